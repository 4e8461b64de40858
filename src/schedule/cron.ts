/**
 * Manager's dialect of cron (robfig/cron 3, seconds optional). General cron libraries differ from it in what
 * they accept, in how the two day fields combine, and at clock changes.
 */
import { LRUCache } from 'lru-cache';
import { fail, ok, type Result } from '../util/result.ts';
import { quote } from '../util/text.ts';
import { DAY, GO_UNITS, HOUR, parseDuration, SECOND } from '../util/time.ts';
import { checkTimezone, findFirstInstant } from './zone.ts';

export interface CronFieldBounds {
  readonly label: string;
  readonly min: number;
  readonly max: number;
  readonly names?: readonly string[];
}

export const CRON_FIELD_BOUNDS: readonly CronFieldBounds[] = [
  { label: 'second', min: 0, max: 59 },
  { label: 'minute', min: 0, max: 59 },
  { label: 'hour', min: 0, max: 23 },
  { label: 'day of month', min: 1, max: 31 },
  { label: 'month', min: 1, max: 12, names: 'jan feb mar apr may jun jul aug sep oct nov dec'.split(' ') },
  { label: 'day of week', min: 0, max: 6, names: 'sun mon tue wed thu fri sat'.split(' ') },
];

interface CronField {
  /** Ascending. */
  readonly values: readonly number[];
  /** Written as `*` or `?` without a step, which decides how the two day fields combine. */
  readonly wildcard: boolean;
}

/** Second, minute, hour, day of month, month, day of week. */
export type CronFields = readonly [CronField, CronField, CronField, CronField, CronField, CronField];

const parseInteger = (text: string): number => (/^\+?\d+$/.test(text) ? Number(text) : NaN);

/** NaN unless the word is a number or one of the field's names. */
export function parseFieldValue(word: string, { min, names }: CronFieldBounds): number {
  const index = names?.indexOf(word.toLowerCase()) ?? -1;
  return index < 0 ? parseInteger(word) : min + index;
}

export const splitFields = (text: string): string[] => text.split(/\p{White_Space}+/u).filter(Boolean);

export function parseCronField(text: string, bounds: CronFieldBounds): Result<CronField> {
  const { label, min, max, names } = bounds;
  const values = new Set<number>();
  let wildcard = false;
  for (const term of text.split(',').filter(Boolean)) {
    const failWith = (reason: string): Result<never> => fail(`${label} ${quote(term)} ${reason}`);
    const [range = '', stepText, ...moreSteps] = term.split('/');
    const [low = '', high, ...moreEnds] = range.split('-');
    const all = low === '*' || low === '?';
    const step = stepText === undefined ? 1 : parseInteger(stepText);
    const first = all ? min : parseFieldValue(low, bounds);
    const openEnded = all || (high === undefined && stepText !== undefined);
    const last = openEnded ? max : parseFieldValue(high ?? low, bounds);
    if (Number.isNaN(first + last) || moreSteps.length > 0 || (!all && moreEnds.length > 0)) {
      return failWith(`is not a number${names ? ', a three-letter name' : ''}, a range or *`);
    }
    if (first < min || Math.max(first, last) > max) {
      return failWith(`is outside ${min}-${max}${max === 6 ? '; Sunday is 0 or SUN' : ''}`);
    }
    if (first > last) return failWith('runs backwards; write it as two ranges');
    if (!(step > 0 && step < 2 ** 63)) return failWith('needs a step of 1 or more');
    wildcard ||= all && step === 1;
    for (let value = first; value <= last; value += step) values.add(value);
  }
  return ok({ values: [...values].sort((a, b) => a - b), wildcard });
}

function parseCronFields(text: string): Result<CronFields> {
  const words = splitFields(text);
  if (words.length === 5) words.unshift('0');
  if (words.length !== 6) {
    return fail(`has ${words.length} fields; write five, as in "0 2 * * *", or six with seconds first`);
  }
  const fields: CronField[] = [];
  for (const [index, bounds] of CRON_FIELD_BOUNDS.entries()) {
    const field = parseCronField(words[index] ?? '', bounds);
    if (!field.ok) return field;
    fields.push(field.value);
  }
  return ok(fields as unknown as CronFields);
}

const hasOverlap = (a: CronField, b: CronField, modulus = Infinity): boolean =>
  a.values.some((left) => b.values.some((right) => left % modulus === right % modulus));

/** False only if no instant matches both. Every zone is a multiple of 15 minutes away from every other. */
export function mayCoincide(a: CronFields, b: CronFields, sameZone: boolean): boolean {
  if (!hasOverlap(a[0], b[0])) return false;
  if (!sameZone) return hasOverlap(a[1], b[1], 15);
  if (!hasOverlap(a[1], b[1]) || !hasOverlap(a[2], b[2]) || !hasOverlap(a[4], b[4])) return false;
  // Where both day fields are given, either one makes a match, so neither rules a day out.
  const requiresBothDayFields = (fields: CronFields): boolean => fields[3].wildcard || fields[5].wildcard;
  return (
    !requiresBothDayFields(a) ||
    !requiresBothDayFields(b) ||
    (hasOverlap(a[3], b[3]) && hasOverlap(a[5], b[5]))
  );
}

/** The first matching second of a day that is not before `from`. */
function findFirstSecond([seconds, minutes, hours]: CronFields, from: number): number | undefined {
  for (const hour of hours.values) {
    if ((hour + 1) * 3600 <= from) continue;
    for (const minute of minutes.values) {
      const base = hour * 3600 + minute * 60;
      const second = base + 60 > from ? seconds.values.find((value) => base + value >= from) : undefined;
      if (second !== undefined) return base + second;
    }
  }
  return undefined;
}

/** Manager gives up looking for a match after this many calendar years. */
const YEARS_SEARCHED = 5;

/** Returns the first match at or after `wallTime`, a wall-clock time encoded as UTC. */
function findFirstMatch(fields: CronFields, wallTime: number): number | undefined {
  if (fields.slice(0, 3).some((field) => field.values.length === 0)) return undefined;
  const [, , , days, months, weekdays] = fields;
  const date = new Date(Math.floor(wallTime / DAY) * DAY);
  const lastYear = date.getUTCFullYear() + YEARS_SEARCHED;
  while (date.getUTCFullYear() <= lastYear) {
    if (!months.values.includes(date.getUTCMonth() + 1)) {
      date.setUTCMonth(date.getUTCMonth() + 1, 1);
      continue;
    }
    const midnight = date.getTime();
    const byDay = days.values.includes(date.getUTCDate());
    const byWeekday = weekdays.values.includes(date.getUTCDay());
    if (days.wildcard || weekdays.wildcard ? byDay && byWeekday : byDay || byWeekday) {
      const second = findFirstSecond(fields, (wallTime - midnight) / SECOND);
      if (second !== undefined) return midnight + second * SECOND;
    }
    date.setTime(midnight + DAY);
  }
  return undefined;
}

export interface Cron {
  /** The first activation strictly after `afterMs`; undefined if there is none. */
  next(afterMs: number): number | undefined;
  /** Undefined for `@every`. */
  readonly calendar?: { readonly zone: string; readonly fields: CronFields };
}

export const DESCRIPTORS: Readonly<Record<string, string>> = {
  '@yearly': '0 0 1 1 *',
  '@annually': '0 0 1 1 *',
  '@monthly': '0 0 1 * *',
  '@weekly': '0 0 * * 0',
  '@daily': '0 0 * * *',
  '@midnight': '0 0 * * *',
  '@hourly': '0 * * * *',
};

const floorToSeconds = (ms: number): number => Math.floor(ms / SECOND) * SECOND;

export const hasZonePrefix = (text: string): boolean => /^(CRON_)?TZ=/.test(text);

function parseEvery(text: string): Result<Cron> {
  const duration = parseDuration(text, GO_UNITS);
  if (duration === undefined) {
    const suggestion = parseDuration(text.trim());
    const example = suggestion && suggestion > 0 ? `${suggestion / HOUR}h` : '36h';
    return fail(`@every takes hours, minutes and seconds; write "@every ${example}"`);
  }
  const delay = Math.max(floorToSeconds(duration), SECOND);
  return ok({ next: (afterMs) => floorToSeconds(afterMs) + delay });
}

/** The zone that a cron runs in, and the expression without its prefix. */
export function splitZone(text: string, timezone: string): { zone: string; expression: string } {
  const space = text.indexOf(' ');
  if (!hasZonePrefix(text) || space < 0) return { zone: timezone, expression: text };
  return { zone: text.slice(text.indexOf('=') + 1, space), expression: text.slice(space).trim() };
}

function parseCronUncached(text: string, timezone: string): Result<Cron> {
  if (hasZonePrefix(text) && !text.includes(' '))
    return fail('the time zone must be followed by a space and an expression');
  const { zone, expression } = splitZone(text, timezone);
  const checked = checkTimezone(zone);
  if (!checked.ok) return checked;
  if (expression.startsWith('@every ')) return parseEvery(expression.slice('@every '.length));
  const expanded = expression.startsWith('@') ? DESCRIPTORS[expression] : expression;
  if (expanded === undefined) {
    const known = Object.keys(DESCRIPTORS).join(', ');
    return fail(`unknown descriptor ${quote(expression)}; use ${known} or "@every 36h"`);
  }
  const fields = parseCronFields(expanded);
  if (!fields.ok) return fields;
  const match = (wallTime: number): number | undefined => findFirstMatch(fields.value, wallTime);
  return ok({
    next: (afterMs) => findFirstInstant(zone, floorToSeconds(afterMs) + SECOND, match),
    calendar: { zone, fields: fields.value },
  });
}

/** A fleet shares few expressions. The size counts characters, so that long ones cannot fill memory. */
const parsed = new LRUCache<string, Result<Cron>>({
  max: 1024,
  maxSize: 128 * 1024,
  sizeCalculation: (_, key) => key.length,
});

/** A `TZ=` or `CRON_TZ=` prefix wins over `timezone`. An empty zone is UTC. */
export function parseCron(text: string, timezone: string): Result<Cron> {
  const key = `${timezone.length} ${timezone}${text}`;
  let cron = parsed.get(key);
  if (!cron) parsed.set(key, (cron = parseCronUncached(text, timezone)));
  return cron;
}
