/** Parsers for user input. Ambiguous text is rejected with a suggested fix. */
import { fail, ok, type Result } from '../util/result.ts';
import { formatSuggestion, quote } from '../util/text.ts';
import { formatDuration, formatTimestamp, MANAGER_UNITS, MINUTE, parseDuration } from '../util/time.ts';

const SIZE_PREFIXES = ['', 'Ki', 'Mi', 'Gi', 'Ti', 'Pi', 'Ei'];

function formatSizeAdvice(text: string): string {
  const [, amount = '', unit = ''] = /^([-+.,\d]{1,40})\s*([a-z]*)$/i.exec(text) ?? [];
  const binary = SIZE_PREFIXES.find((prefix) => prefix[0] === unit[0]?.toUpperCase()) ?? '';
  if (amount.startsWith('-')) return `is negative; write "${amount.slice(1)}${binary}B"`;
  if (/^\.\d+$/.test(amount)) return `needs a digit before the point; write "0${amount}${binary}B"`;
  if (/^\d+,\d+$/.test(amount)) {
    const [decimal, thousands] = ['.', ''].map((mark) => `"${amount.replace(',', mark)}${binary}B"`);
    return `has a comma; write ${decimal}${/,\d{3}$/.test(amount) ? ` or ${thousands}` : ''}`;
  }
  if (/^\d+(\.\d+)?$/.test(amount) && /^[kmgtpe]b?$/i.test(unit)) {
    return `could count in 1000s or 1024s; write "${amount}${binary}B" or a number of bytes`;
  }
  return 'is not a size; write a number of bytes, or use KiB, MiB, GiB or TiB, as in "1GiB"';
}

/** Bytes. Multiplies as doubles and truncates, as scylla-operator does. */
export function parseSize(text: string): Result<number> {
  const trimmed = text.trim();
  const [, amount, unit = '', prefix = ''] = /^\+?(\d+(?:\.\d+)?)\s*(([kmgtpe]i)?b?)$/i.exec(trimmed) ?? [];
  if (amount === undefined || (unit === '' && amount.includes('.'))) {
    return fail(`${quote(text)} ${formatSizeAdvice(trimmed)}`);
  }
  const power = SIZE_PREFIXES.findIndex((candidate) => candidate.toLowerCase() === prefix.toLowerCase());
  const bytes = Math.trunc(Number(amount) * 2 ** (10 * power));
  return bytes < 2 ** 63 ? ok(bytes) : fail(`${quote(text)} is too large; write a size below 8EiB`);
}

/** Uses the largest unit that divides `bytes` exactly. */
export function formatSize(bytes: number): string {
  const power = SIZE_PREFIXES.findLastIndex((_, n) => n === 0 || (bytes > 0 && bytes % 2 ** (10 * n) === 0));
  return `${BigInt(bytes / 2 ** (10 * power))}${SIZE_PREFIXES[power]}B`;
}

function parseGoFloat(text: string): number {
  // Go allows an underscore only between digits, or after 0x.
  const separator = /^[+-]?0x/i.test(text) ? /(?<=[\da-fx])_(?=[\da-f])/gi : /(?<=\d)_(?=\d)/g;
  const normalized = text.replace(separator, '');
  if (/^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i.test(normalized)) return Number(normalized);
  const [, sign, whole = '', fraction = '', exponent] =
    /^([+-]?)0x([\da-f]*)(?:\.([\da-f]*))?p([+-]?\d+)$/i.exec(normalized) ?? [];
  const size = parseInt(whole + fraction, 16) * 2 ** (Number(exponent) - 4 * fraction.length);
  return sign === '-' ? -size : size;
}

/** A ScyllaCluster's `intensity`: a finite number in Go's syntax. */
export function parseIntensity(text: string): Result<number> {
  const value = parseGoFloat(text.trim());
  if (Number.isFinite(value)) return ok(value);
  const example = /^\d{1,9},\d{1,2}$/.test(text) ? text.replace(',', '.') : '1';
  return fail(`${quote(text)} is not a number; write one such as "${example}", or "0" for the maximum`);
}

const UNIT_ALIASES: readonly (readonly [RegExp, string])[] = [
  [/^(w|wks?|weeks?)$/, 'w'],
  [/^(d|days?)$/, 'd'],
  [/^(h|hrs?|hours?)$/, 'h'],
  [/^(m|mins?|minutes?)$/, 'm'],
  [/^(s|secs?|seconds?)$/, 's'],
];

/** Non-negative milliseconds in `36h`, `1d 12h`, `2w` or `90 min`. */
export function parseDurationInput(text: string): Result<number> {
  const compact = text
    .trim()
    .split(/\s+/)
    .join(' ')
    // A lone capital M may mean months or minutes, so it is left as it is, to be refused.
    .replace(/ ?([a-z]+) ?/gi, (_, word: string) =>
      word === 'M' ? word : (UNIT_ALIASES.find(([words]) => words.test(word.toLowerCase()))?.[1] ?? word),
    );
  const ms = parseDuration(compact);
  if (ms !== undefined) return ms < 0 ? fail(`${quote(text)} is negative; leave out the sign`) : ok(ms);
  if (/^\d{1,9}$/.test(compact))
    return fail(`${quote(text)} has no unit; write "${compact}s" or "${compact}h"`);
  return fail(`${quote(text)} is not a duration; use w, d, h, m and s, as in "36h" or "1d 12h"`);
}

/** A duration that is sent to Manager as written. */
export function parseManagerDuration(text: string): Result<number> {
  const ms = parseDuration(text, MANAGER_UNITS);
  if (ms !== undefined) return ok(ms);
  const suggestion = parseDurationInput(text);
  const example = suggestion.ok && suggestion.value % 1000 === 0 ? formatDuration(suggestion.value) : '1d12h';
  return fail(`${quote(text)} is not a duration that Manager takes (d, h, m and s); write "${example}"`);
}

export type StartDate =
  { readonly kind: 'at'; readonly time: number } | { readonly kind: 'relative'; readonly offset: number };

const TIMESTAMP = /^(\d{4}-\d\d-\d\d)[T ](\d\d?):(\d\d):(\d\d)(?:[.,](\d+))?(?:Z|([+-])(\d\d):(\d\d))$/i;

function parseRfc3339(text: string): number | undefined {
  const [, date, hour = '', minute, second, fraction = '', sign, zoneHours = 0, zoneMinutes = 0] =
    TIMESTAMP.exec(text) ?? [];
  const utc = `${date}T${hour.padStart(2, '0')}:${minute}:${second}.${fraction.padEnd(3, '0').slice(0, 3)}Z`;
  const time = date ? Date.parse(utc) : NaN;
  // `Date` turns 30 February or hour 24 into a later day, so a time counts only if it prints back the same.
  if (Number.isNaN(time) || new Date(time).toISOString() !== utc) return undefined;
  if (Number(zoneHours) > 24 || Number(zoneMinutes) > 60) return undefined;
  return time - (sign === '-' ? -MINUTE : MINUTE) * (Number(zoneHours) * 60 + Number(zoneMinutes));
}

/** RFC 3339, or `now` with an optional signed duration. */
export function parseStartDate(text: string): Result<StartDate> {
  const trimmed = text.trim();
  const [relative, sign, rest = ''] = /^now\s*([+-]?)(.*)$/s.exec(trimmed) ?? [];
  if (relative === 'now') return ok({ kind: 'relative', offset: 0 });
  if (relative && !/^\s*[+-]/.test(rest)) {
    const duration = parseDurationInput(rest);
    if (duration.ok)
      return ok({ kind: 'relative', offset: sign === '-' ? 0 - duration.value : duration.value });
  }
  const time = parseRfc3339(trimmed);
  if (time !== undefined) return ok({ kind: 'at', time });
  const completed = ['Z', ':00Z', 'T00:00:00Z'].map((end) => trimmed.replace(' ', 'T') + end);
  const suggestion = completed.find((candidate) => parseRfc3339(candidate) !== undefined);
  if (suggestion) return fail(`${quote(text)} has no time zone; for UTC write ${quote(suggestion)}`);
  return fail(`${quote(text)} is not a date; write one such as "2030-01-31T02:00:00Z", "now" or "now+1d"`);
}

const PROVIDERS = ['s3', 'gcs', 'azure', 'localstorage'];

export interface BackupLocation {
  readonly dc: string | undefined;
  readonly provider: string;
  readonly bucket: string;
}

export function parseLocation(text: string): Result<BackupLocation> {
  const [, dc, provider, bucket = ''] = /^(?:([\w.-]+):)?(\w+):([^:]*)$/.exec(text) ?? [];
  const failWith = (reason: string): Result<never> => fail(`${quote(text)} ${reason}`);
  if (provider === undefined) return failWith('is not [dc:]provider:bucket; write one such as "s3:backups"');
  if (!PROVIDERS.includes(provider))
    return failWith(`has an unknown provider; ${formatSuggestion(provider, PROVIDERS)}`);
  if (/^[a-z0-9.-]+$/.test(bucket)) return ok({ dc, provider, bucket });
  const suggestion = /[a-z0-9.-]+/.exec(bucket.toLowerCase().replaceAll('_', '-'))?.[0] ?? 'backups';
  const example = quote(text.slice(0, text.length - bucket.length) + suggestion);
  return failWith(`must end in a bucket name (a-z, 0-9, "." and "-") with no path, as in ${example}`);
}

/** `[dc:]number`, for rates and parallelism. */
export function checkLimit(text: string): Result<string> {
  if (/^([\w.-]+:)?\d{1,18}$/.test(text)) return ok(text);
  return fail(
    `${quote(text)} is not [dc:]number; write a whole number with no unit, as in "100" or "dc1:100"`,
  );
}

const SNAPSHOT_TAG = /^sm_(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)UTC$/;

/** The start time of the backup that `tag` names. Undefined if `tag` is not a snapshot tag. */
export function parseTagTime(tag: string): number | undefined {
  if (!SNAPSHOT_TAG.test(tag)) return undefined;
  const text = tag.replace(SNAPSHOT_TAG, '$1-$2-$3T$4:$5:$6Z');
  const time = Date.parse(text);
  // `Date` turns 30 February into a day in March.
  return !Number.isNaN(time) && formatTimestamp(time) === text ? time : undefined;
}

export const formatTag = (time: number): string => `sm_${formatTimestamp(time).replaceAll(/\D/g, '')}UTC`;
