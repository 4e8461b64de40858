/**
 * Manager's cron dialect. Fields are checked here and reach croner as plain lists, because croner
 * also takes `L`, `#` and weekday 7, refuses `5/15`, and treats clock changes differently.
 */
import { Cron } from 'croner';
import { LRUCache } from 'lru-cache';
import { DAY, GO_UNITS, MINUTE, parseDuration, SECOND } from '../../src/util/time.ts';
import { findZone, getZoneOffset, type TimeZone } from './time.ts';
import { createBadRequestError, quote } from './wire.ts';

/** The first match strictly after `time`, if there is one. */
export type NextMatch = (time: number, zone: TimeZone) => number | undefined;

interface CronField {
  readonly min: number;
  readonly max: number;
  readonly names?: string;
}

const FIELDS: readonly CronField[] = [
  { min: 0, max: 59 },
  { min: 0, max: 59 },
  { min: 0, max: 23 },
  { min: 1, max: 31 },
  { min: 1, max: 12, names: 'jan feb mar apr may jun jul aug sep oct nov dec' },
  { min: 0, max: 6, names: 'sun mon tue wed thu fri sat' },
];

const DESCRIPTORS: Readonly<Record<string, string>> = {
  '@yearly': '0 0 1 1 *',
  '@annually': '0 0 1 1 *',
  '@monthly': '0 0 1 * *',
  '@weekly': '0 0 * * 0',
  '@daily': '0 0 * * *',
  '@midnight': '0 0 * * *',
  '@hourly': '0 * * * *',
};

const MAX_DAYS_BY_MONTH = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
/** Manager stops looking for a match after five years. */
const SEARCH_HORIZON = 6 * 365 * DAY;
/** Tasks that share an expression query few distinct intervals: those of the last and the next activation. */
const CACHED_INTERVAL_COUNT = 8;

const parseCache = new LRUCache<string, NextMatch>({ max: 4096 });

export function parseCron(spec: string): NextMatch {
  const next = parseCache.get(spec) ?? compileCron(spec);
  parseCache.set(spec, next);
  return next;
}

function compileCron(spec: string): NextMatch {
  const [, name, rest] = /^(?:CRON_)?TZ=(\S*) (.*)$/s.exec(spec) ?? [];
  if (name !== undefined && rest !== undefined) {
    const zone = findZone(name);
    if (zone === undefined)
      throw createBadRequestError(`provided bad location ${name}: unknown time zone ${name}`);
    const next = parseCron(rest.trim());
    return (time) => next(time, zone);
  }
  if (spec.startsWith('@every ')) return parseEveryDescriptor(spec);
  if (spec.startsWith('@') && !DESCRIPTORS[spec])
    throw createBadRequestError(`unrecognized descriptor: ${spec}`);
  const texts = (DESCRIPTORS[spec] ?? spec).split(/\s+/).filter(Boolean);
  if (texts.length < 5 || texts.length > 6) {
    throw createBadRequestError(`expected 5 to 6 fields, found ${texts.length}: [${texts.join(' ')}]`);
  }
  if (texts.length === 5) texts.unshift('0');
  const lists = FIELDS.map((field, i) => expandField(texts[i] ?? '', field));
  if (neverMatches(lists)) return () => undefined;
  const pattern = lists.map((list) => list?.join(',') ?? '*').join(' ');
  if (pattern === '0 * * * * *') return (time) => (Math.floor(time / MINUTE) + 1) * MINUTE;
  return memoizeMatcher(createZonedMatcher(new Cron(pattern, { utcOffset: 0 })));
}

function parseEveryDescriptor(spec: string): NextMatch {
  const text = spec.slice('@every '.length);
  const period = parseDuration(text, GO_UNITS);
  if (period === undefined) {
    const unit = text.match(/[^\d.+-]+/g)?.find((found) => !GO_UNITS.some((known) => known === found));
    const reason = unit && /^\d/.test(text) ? `unknown unit ${quote(unit)} in duration` : 'invalid duration';
    throw createBadRequestError(`failed to parse duration ${spec}: time: ${reason} ${quote(text)}`);
  }
  return (time) => (Math.floor(time / SECOND) + Math.max(Math.floor(period / SECOND), 1)) * SECOND;
}

/** The values a field allows, or undefined for a wildcard, which matters to how the two day fields combine. */
function expandField(text: string, { min, max, names }: CronField): number[] | undefined {
  const parseInteger = (word: string): number => {
    if (/^\+?\d+$/.test(word)) return Number(word);
    throw createBadRequestError(
      `failed to parse int from ${word}: strconv.Atoi: parsing ${quote(word)}: invalid syntax`,
    );
  };
  const parseValue = (word: string): number => {
    const index = names?.split(' ').indexOf(word.toLowerCase()) ?? -1;
    return index >= 0 ? min + index : parseInteger(word);
  };
  const values = new Set<number>();
  let wildcard = false;
  for (const term of text.split(',').filter(Boolean)) {
    const [range = '', stepText, extraStep] = term.split('/');
    const [low = '', high, extraBound] = range.split('-');
    const all = low === '*' || low === '?';
    if (!all && extraBound !== undefined) throw createBadRequestError(`too many hyphens: ${term}`);
    const first = all ? min : parseValue(low);
    const last = all || (high === undefined && stepText !== undefined) ? max : parseValue(high ?? low);
    if (extraStep !== undefined) throw createBadRequestError(`too many slashes: ${term}`);
    const step = stepText === undefined ? 1 : parseInteger(stepText);
    if (first < min)
      throw createBadRequestError(`beginning of range (${first}) below minimum (${min}): ${term}`);
    if (last > max) throw createBadRequestError(`end of range (${last}) above maximum (${max}): ${term}`);
    if (first > last)
      throw createBadRequestError(`beginning of range (${first}) beyond end of range (${last}): ${term}`);
    if (step === 0) throw createBadRequestError(`step of range should be a positive number: ${term}`);
    wildcard ||= all && step === 1;
    for (let n = first; n <= last; n += step) values.add(n);
  }
  return wildcard ? undefined : [...values];
}

/** Croner would search thousands of years for 30 February. */
function neverMatches(lists: readonly (number[] | undefined)[]): boolean {
  const [, , , days, months, weekdays] = lists;
  if (lists.some((list) => list?.length === 0)) return true;
  if (!days || !months || weekdays) return false;
  return months.every((month) => Math.min(...days) > (MAX_DAYS_BY_MONTH[month - 1] ?? 0));
}

/** Croner 10 rolls a matching 31 February over to 3 March, missing the days before, so March is searched again. */
function findNextWallClockMatch(cron: Cron, from: number): number | undefined {
  const found = cron.nextRun(new Date(from));
  if (found?.getUTCMonth() !== 2) return found?.getTime();
  const endOfFebruary = Date.UTC(found.getUTCFullYear(), 2) - SECOND;
  return (from < endOfFebruary ? cron.nextRun(new Date(endOfFebruary)) : found)?.getTime();
}

/**
 * Matches wall-clock time, one UTC offset at a time: a skipped hour never matches and a repeated hour matches twice.
 */
function createZonedMatcher(cron: Cron): NextMatch {
  return (time, zone) => {
    for (let from = time; from < time + SEARCH_HORIZON;) {
      const offset = getZoneOffset(zone, from + 1);
      const wall = findNextWallClockMatch(cron, from + offset);
      if (wall === undefined) return undefined;
      const match = wall - offset;
      if (getZoneOffset(zone, match) === offset) return match;
      from += 1;
      for (let changed = match; changed - from > 1;) {
        const middle = Math.floor((from + changed) / 2);
        if (getZoneOffset(zone, middle) === offset) from = middle;
        else changed = middle;
      }
    }
    return undefined;
  };
}

function memoizeMatcher(next: NextMatch): NextMatch {
  const zones = new Map<TimeZone, { from: number; match: number | undefined }[]>();
  return (time, zone) => {
    const intervals = zones.get(zone) ?? [];
    const known = intervals.find(({ from, match }) => from <= time && time < (match ?? Infinity));
    if (known) return known.match;
    const match = next(time, zone);
    zones.set(zone, [{ from: time, match }, ...intervals].slice(0, CACHED_INTERVAL_COUNT));
    return match;
  };
}
