/**
 * A task's run state, timing and start date. Manager defaults, copies and sometimes rejects a start date, so it must be
 * normalised before it is compared or sent.
 */
import type { DesiredSchedule, ObservedTask, PlanInput, Schedule } from '../model/index.ts';
import { findNextActivation, type ScheduleTiming } from '../schedule/activation.ts';
import { delayCron } from '../schedule/cron-delay.ts';
import { MINUTE, SECOND, ZERO_TIME } from '../util/time.ts';
import { LABELS } from './labels.ts';

export { areMutuallyExclusive } from '../tasktypes/lookup.ts';

/** A Manager that was killed while it stopped a run never corrects the state, but it schedules only idle tasks. */
export function isRunning({ state, nextRun }: ObservedTask): boolean {
  return (state === 'RUNNING' || state === 'STOPPING') && nextRun === undefined;
}

/** A date that Manager took from its own clock may be this far from ours. */
export const MAX_CLOCK_SKEW = 5 * MINUTE;

/** Manager starts runs and fills in dates by its own clock, so they are compared with that one. */
export const getManagerTime = ({ now, clockSkew = 0 }: PlanInput): number => now + clockSkew;

export const toWholeSeconds = (ms: number): number => Math.floor(ms / SECOND);

export const isOneShot = ({ cron, interval }: Pick<Schedule, 'cron' | 'interval'>): boolean =>
  !cron && !(interval.ms > 0);

/** The start date that applies to the task. */
export function getEffectiveStart(task: ObservedTask): number | undefined {
  return task.schedule.cron ? task.cronStart : task.schedule.startDate;
}

export function getTaskTiming(task: ObservedTask): ScheduleTiming {
  const { cron, timezone, interval, window } = task.schedule;
  return { cron, timezone, interval: interval.ms, startDate: getEffectiveStart(task), window };
}

/** A due run that is waiting for its window is lost when an update recomputes the next activation. */
function isAwaitingWindow(task: ObservedTask, now: number): boolean {
  const timing = getTaskTiming(task);
  if (timing.window.length === 0 || (timing.startDate ?? 0) > now) return false;
  // Every update postpones the next run of an @every, so for such a task we could wait for ever.
  if (timing.cron.includes('@every')) return false;
  return (task.nextRun ?? Infinity) < (findNextActivation(timing, now) ?? -Infinity);
}

/** An update makes Manager count a task's retries from zero again, so one made during a retry would add more. */
const mayBeRetrying = (task: ObservedTask): boolean =>
  isRunning(task) && (task.lastFailure ?? 0) > (task.lastSuccess ?? 0);

/** Whether an update would cancel a run or a retry of `task`. */
export const hasPendingRun = (task: ObservedTask, now: number): boolean =>
  task.retryPending ||
  mayBeRetrying(task) ||
  (task.state === 'WAITING' && task.nextRun !== undefined) ||
  isAwaitingWindow(task, now);

/** To Manager, the zero time is another way to write `now`. */
function normalizeStart({ start }: DesiredSchedule): DesiredSchedule['start'] {
  return start?.kind === 'at' && start.time === ZERO_TIME ? { kind: 'relative', offset: 0 } : start;
}

/**
 * Whether `startDate` has passed. If the spec gives none, it is from Manager's clock, so `MAX_CLOCK_SKEW` is allowed.
 */
export function hasStartDatePassed(
  schedule: DesiredSchedule,
  startDate: number | undefined,
  now: number,
): boolean {
  const start = normalizeStart(schedule);
  const hasExplicitDate = start !== undefined && (start.kind === 'at' || start.offset !== 0);
  return (startDate ?? 0) <= now + (hasExplicitDate ? 0 : MAX_CLOCK_SKEW);
}

export function computeCreateStartDate(schedule: DesiredSchedule, now: number): number | undefined {
  const { cron, interval } = schedule;
  const start = normalizeStart(schedule);
  if (!start) return undefined;
  if (start.kind === 'relative' && start.offset === 0) return ZERO_TIME;
  const time = start.kind === 'at' ? start.time : now + start.offset;
  if (time > now || !(interval.ms >= SECOND)) return time;
  // Manager rejects a new task with an interval and a past start, which every old task has once Manager has lost it. A
  // cron needs no past start; an interval keeps its phase by starting at the next activation.
  const step = toWholeSeconds(interval.ms) * SECOND;
  return cron ? undefined : time + (Math.floor((now - time) / step) + 1) * step;
}

/** Whether the task's start date is equivalent to the spec's. */
export function matchesStartDate(schedule: DesiredSchedule, task: ObservedTask, now: number): boolean {
  const { cron, interval } = schedule;
  const start = normalizeStart(schedule);
  const actual = getEffectiveStart(task);
  const hasPassed = actual === undefined || actual <= now + MAX_CLOCK_SKEW;
  const isWithinNextInterval = (actual ?? 0) <= now + interval.ms + MAX_CLOCK_SKEW;
  // "now+1d" was fixed when the task was created, so only a date that is further off cannot have come from it.
  if (start?.kind === 'relative' && start.offset > 0)
    return schedule.keepsDate === true || (actual ?? 0) <= now + start.offset + MAX_CLOCK_SKEW;
  if (start?.kind === 'relative' && start.offset < 0 && !cron && interval.ms > 0) return isWithinNextInterval;
  if (start?.kind !== 'at') return hasPassed || (schedule.keepsDate === true && isOneShot(schedule));
  if (actual !== undefined && toWholeSeconds(actual) === toWholeSeconds(start.time)) return true;
  if (start.time > now) return false;
  if (cron) return hasPassed;
  const intervalCount =
    (toWholeSeconds(actual ?? NaN) - toWholeSeconds(start.time)) / toWholeSeconds(interval.ms);
  return Number.isInteger(intervalCount) && intervalCount > 0 && isWithinNextInterval;
}

/** In seconds. Anyone may edit a label, so an invalid value is 0. */
export const getStartDelay = ({ labels }: ObservedTask): number =>
  /^\d{1,3}$/.test(labels[LABELS.startDelay] ?? '') ? Number(labels[LABELS.startDelay]) : 0;

/** Whether the task runs at the times that the spec asks for. */
export function matchesSchedule(schedule: DesiredSchedule, task: ObservedTask, now: number): boolean {
  const { cron, timezone, interval, window } = task.schedule;
  const delay = getStartDelay(task);
  return (
    (cron === schedule.cron || (delay > 0 && cron === delayCron(schedule.cron, delay))) &&
    timezone === schedule.timezone &&
    toWholeSeconds(interval.ms) === toWholeSeconds(schedule.interval.ms) &&
    window.join() === (schedule.window ?? window).join() &&
    matchesStartDate(schedule, task, now)
  );
}

/**
 * If an update leaves out the date, Manager restarts an interval from now. So a stored date that agrees with the spec
 * is sent back as it is.
 */
export function computeUpdateStartDate(
  schedule: DesiredSchedule,
  task: ObservedTask,
  now: number,
): number | undefined {
  const stored = getEffectiveStart(task) ?? task.schedule.startDate;
  const isMatching = matchesStartDate(schedule, task, now);
  const start = normalizeStart(schedule);
  if (start?.kind === 'at') return isMatching && !schedule.cron ? stored : start.time;
  if (start && start.offset > 0 && !isMatching) return now + start.offset;
  // A date within the allowed clock skew counts as begun, so we start a one-shot task ourselves. If the date were
  // kept, Manager would run the task a second time when it came.
  const imminent = (stored ?? 0) > now && hasStartDatePassed(schedule, stored, now);
  if (imminent && isOneShot(schedule)) return undefined;
  // A cron has a start date of its own, and an update copies the schedule's date into it. Sending back a future date
  // that the cron ignores today would therefore postpone its runs.
  const isSafeToResend = getEffectiveStart(task) !== undefined || (stored ?? 0) <= now + MAX_CLOCK_SKEW;
  return isMatching && isSafeToResend ? stored : undefined;
}
