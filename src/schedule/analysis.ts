/** Analyzes the future runs of a schedule. The daemon calls this at every poll, so results are cached for a day. */
import { LRUCache } from 'lru-cache';
import { DAY, HOUR, SECOND } from '../util/time.ts';
import { findNextActivation, type ScheduleTiming } from './activation.ts';
import { type Cron, mayCoincide, parseCron, splitZone } from './cron.ts';
import { findNextSkippedTimes } from './zone.ts';

/** Enough to see a week of hourly runs, or half a year of daily ones. */
const RUNS_SEARCHED = 200;

function memoizeDaily<A extends ScheduleTiming[], T>(
  work: (today: number, ...timings: A) => T,
): (now: number, ...timings: A) => T {
  const cache = new LRUCache<string, { value: T }>({
    maxSize: 2 ** 20,
    sizeCalculation: (_, key) => key.length,
  });
  return (now, ...timings) => {
    const today = Math.floor(now / DAY) * DAY;
    const key = JSON.stringify([today, timings]);
    const cached = cache.get(key) ?? { value: work(today, ...timings) };
    cache.set(key, cached);
    return cached.value;
  };
}

/**
 * An `@every` cron counts from the task's last write or run, so the schedule alone does not determine its run times.
 */
export const isEveryCron = ({ cron }: Pick<ScheduleTiming, 'cron'>): boolean => cron.includes('@every ');

/** The longest time from one run to the next, of whichever of these tasks. 0 if no run follows another. */
export const computeLongestGap = memoizeDaily((today, ...timings: ScheduleTiming[]): number => {
  const anchored = timings.map((timing) => ({ ...timing, startDate: timing.startDate ?? today }));
  let upcoming = anchored.map((timing) => ({ timing, at: today }));
  /** Recomputes the next run only for the tasks that have run by `time`. */
  function findRunAfter(time: number): number | undefined {
    upcoming = upcoming.map((item) =>
      item.at > time ? item : { ...item, at: findNextActivation(item.timing, time) ?? Infinity },
    );
    const first = Math.min(...upcoming.map(({ at }) => at));
    return first === Infinity ? undefined : first;
  }
  let longest = 0;
  let run = findRunAfter(today);
  for (let runCount = 0; run !== undefined && runCount < RUNS_SEARCHED; runCount += 1) {
    const next = findRunAfter(run);
    longest = Math.max(longest, (next ?? run) - run);
    run = next;
  }
  return longest;
});

const hasFixedTimes = (timing: ScheduleTiming): boolean =>
  timing.cron === '' ? timing.startDate !== undefined : !isEveryCron(timing);

/** Undefined unless its runs begin exactly at the times of a cron. */
function getCalendar({ cron, timezone, window }: ScheduleTiming): Cron['calendar'] {
  const parsed = cron !== '' && window.length === 0 ? parseCron(cron, timezone) : undefined;
  return parsed?.ok ? parsed.value.calendar : undefined;
}

/** A fast precheck for `hasSimultaneousStart`, which needs hundreds of iterations to return false. */
export function mayStartTogether(a: ScheduleTiming, b: ScheduleTiming): boolean {
  if (!hasFixedTimes(a) || !hasFixedTimes(b)) return false;
  const [calendarA, calendarB] = [getCalendar(a), getCalendar(b)];
  return (
    !calendarA ||
    !calendarB ||
    mayCoincide(calendarA.fields, calendarB.fields, calendarA.zone === calendarB.zone)
  );
}

/** Whether some runs of the two begin in the same second. */
export const hasSimultaneousStart = memoizeDaily((today, a: ScheduleTiming, b: ScheduleTiming): boolean => {
  if (!mayStartTogether(a, b)) return false;
  let run = findNextActivation(a, today);
  for (let runCount = 0; run !== undefined && runCount < RUNS_SEARCHED; runCount += 1) {
    const other = findNextActivation(b, run - 1);
    if (other === run) return true;
    run = other === undefined ? undefined : findNextActivation(a, other - 1);
  }
  return false;
});

/** A skipped run is not reported if the next run follows within this time. */
const MIN_SKIPPED_GAP = 12 * HOUR;

/**
 * Returns the run in the next year that a daylight saving transition skips, if any. `wall` is its local time, encoded
 * as UTC.
 */
export const findSkippedRun = memoizeDaily(
  (today, timing: ScheduleTiming): { wall: number; zone: string } | undefined => {
    if (timing.cron === '' || isEveryCron(timing)) return undefined;
    const { zone, expression } = splitZone(timing.cron, timing.timezone);
    const skipped = findNextSkippedTimes(zone, Math.max(today, timing.startDate ?? today));
    const wallClockCron = parseCron(expression, '');
    if (!skipped || !wallClockCron.ok) return undefined;
    const wall = wallClockCron.value.next(skipped.from - SECOND);
    if (wall === undefined || wall >= skipped.to) return undefined;
    const following = wallClockCron.value.next(skipped.to - SECOND) ?? Infinity;
    return following - wall >= MIN_SKIPPED_GAP ? { wall, zone } : undefined;
  },
);
