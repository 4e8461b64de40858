import { LRUCache } from 'lru-cache';
import { fail, ok, type Result } from '../util/result.ts';
import { quote } from '../util/text.ts';
import { DAY, HOUR, WEEK } from '../util/time.ts';

/** These never load ICU's zone data, which costs megabytes. `Local` is Manager's own zone, taken to be UTC. */
const UTC_NAMES = ['', 'UTC', 'Etc/UTC', 'Local'];

/** `ms` in the zone `name`. Undefined if Temporal does not know the zone. */
function toZonedTime(name: string, ms: number): Temporal.ZonedDateTime | undefined {
  const nanoseconds = BigInt(Math.floor(ms)) * 1_000_000n;
  try {
    return new Temporal.ZonedDateTime(nanoseconds, name);
  } catch {
    return undefined;
  }
}

/** Temporal also accepts offsets such as `+01:00` and ignores case. Go does neither. */
const hasIanaName = (time: Temporal.ZonedDateTime, name: string): boolean =>
  time.timeZoneId === name && /^[A-Z]/.test(name);

const getOffsetMs = (time: Temporal.ZonedDateTime): number => time.offsetNanoseconds / 1e6;

/** Accepts the names that Go's `time.LoadLocation` does. The empty name is UTC. */
export function checkTimezone(text: string): Result<string> {
  if (UTC_NAMES.includes(text)) return ok(text);
  const time = toZonedTime(text, 0);
  if (time && hasIanaName(time, text)) return ok(text);
  const hint =
    time && hasIanaName(time, time.timeZoneId)
      ? `did you mean "${time.timeZoneId}"?`
      : 'use an IANA name such as Europe/Warsaw or UTC (case matters)';
  return fail(`unknown time zone ${quote(text)}; ${hint}`);
}

/**
 * Returns the first instant at or after `from` whose wall-clock time in `zone` matches `findWallTime`, which takes and
 * returns wall-clock times encoded as UTC. As in Manager, a time that a transition skips never matches, and one that it
 * repeats matches twice. Undefined for an unknown zone.
 */
export function findFirstInstant(
  zone: string,
  from: number,
  findWallTime: (wallTime: number) => number | undefined,
): number | undefined {
  if (UTC_NAMES.includes(zone)) return findWallTime(from);
  const start = toZonedTime(zone, from);
  if (!start || !hasIanaName(start, zone)) return undefined;
  for (let time = start; ;) {
    const offset = getOffsetMs(time);
    const wallTime = findWallTime(time.epochMilliseconds + offset);
    if (wallTime === undefined) return undefined;
    const transition = time.getTimeZoneTransition('next');
    if (!transition || wallTime - offset < transition.epochMilliseconds) return wallTime - offset;
    // Nine years pass without a match only if every transition skips the matching time.
    if (transition.epochMilliseconds - from > 9 * 366 * DAY) return undefined;
    time = transition;
  }
}

/** The first span of wall-clock times that the clocks of `zone` jump over in the year after `after`, written as if UTC. */
export function findNextSkippedTimes(zone: string, after: number): { from: number; to: number } | undefined {
  const start = UTC_NAMES.includes(zone) ? undefined : toZonedTime(zone, after);
  if (!start || !hasIanaName(start, zone)) return undefined;
  for (let time = start; ;) {
    const transition = time.getTimeZoneTransition('next');
    if (!transition || transition.epochMilliseconds > after + 54 * WEEK) return undefined;
    const from = transition.epochMilliseconds + getOffsetMs(time);
    const to = transition.epochMilliseconds + getOffsetMs(transition);
    if (to > from) return { from, to };
    time = transition;
  }
}

/** A fixed period, so that the result does not change with the date. */
const TRANSITION_PERIOD = { from: Date.UTC(2026, 0, 1), to: Date.UTC(2036, 0, 1) };
const transitionHoursByZone = new LRUCache<string, ReadonlySet<number>>({ max: 256 });

/** The hours of the day that a clock change in `zone` skips or repeats, in whole or in part. */
export function getTransitionHours(zone: string): ReadonlySet<number> {
  const cached = transitionHoursByZone.get(zone);
  if (cached) return cached;
  const hours = new Set<number>();
  let time = UTC_NAMES.includes(zone) ? undefined : toZonedTime(zone, TRANSITION_PERIOD.from);
  while (time && time.epochMilliseconds < TRANSITION_PERIOD.to) {
    const transition = time.getTimeZoneTransition('next');
    if (!transition) break;
    const wallTimes = [time, transition].map((side) => transition.epochMilliseconds + getOffsetMs(side));
    const [from, to] = [Math.min(...wallTimes), Math.max(...wallTimes)];
    for (let hour = Math.floor(from / HOUR); hour * HOUR < to; hour++) hours.add(hour % (DAY / HOUR));
    time = transition;
  }
  transitionHoursByZone.set(zone, hours);
  return hours;
}

/** How much longer the time between `from` and `to` is than the wall clock of `zone` shows. 0 for an unknown zone. */
export function getClockSetback(zone: string, from: number, to: number): number {
  const [start, end] = [toZonedTime(zone, from), toZonedTime(zone, to)];
  return start && end ? getOffsetMs(start) - getOffsetMs(end) : 0;
}
