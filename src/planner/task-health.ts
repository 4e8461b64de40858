/**
 * Computes whether a task's runs succeed on time from Manager's task list alone, so that the result survives a restart.
 *
 * A run is due at the first activation after the last success. The task is overdue if it has not succeeded by the
 * deadline: the following activation while the run is in progress and has not failed, and otherwise the shorter of one
 * period and six hours after it was due.
 */
import type { DesiredSchedule, DesiredTask, ObservedTask } from '../model/index.ts';
import type { TaskHealth } from '../model/status-input.ts';
import { findNextActivation, type ScheduleTiming } from '../schedule/activation.ts';
import { getTaskType } from '../tasktypes/lookup.ts';
import { HOUR, ZERO_TIME } from '../util/time.ts';
import { LABELS } from './labels.ts';
import {
  computeCreateStartDate,
  getTaskTiming,
  isOneShot,
  matchesSchedule,
  MAX_CLOCK_SKEW,
  toWholeSeconds,
} from './task-schedule.ts';

/** Manager's default retries end after 70 minutes; this also allows for the runs between them. */
const OVERDUE_TIMEOUT = 6 * HOUR;

export interface HealthCriteria {
  /** The task cannot have been expected to run before this, when the object that declares it was created. */
  readonly declaredAt?: number;
  /** Replaces the schedule: the longest that may pass without a success. */
  readonly maxAge?: number;
  /** The last success stored in status. It applies if Manager has lost the task's history. */
  readonly previousSuccess?: number;
  /** For a tier of a backup, the newest success of any of its tiers. `maxAge` counts from it. */
  readonly tierSuccess?: number;
  /** The date in the spec from which an interval counts. Manager is given the first future activation. */
  readonly firstActivation?: number;
}

function getFirstActivation(spec: DesiredTask['spec']): number | undefined {
  if (!spec.known) return undefined;
  const { cron, interval, start } = spec.value.schedule;
  return !cron && interval.ms > 0 && start?.kind === 'at' && start.time !== ZERO_TIME
    ? start.time
    : undefined;
}

export const getHealthCriteria = ({ owner, maxAge, previousSuccess, spec }: DesiredTask): HealthCriteria => ({
  declaredAt: owner.createdAt,
  maxAge,
  previousSuccess,
  firstActivation: getFirstActivation(spec),
});

export const isSnapshotTask = ({ type, properties }: ObservedTask): boolean =>
  getTaskType(type).takesSnapshot?.(properties) ?? false;

/** The time from which the next success is expected. */
function computeBaselineTime(task: ObservedTask, { declaredAt = 0 }: HealthCriteria, now: number): number {
  const labelled = Date.parse(task.labels[LABELS.scheduledSince] ?? '') || 0;
  // A future label value was written by a fast clock. It would postpone the deadline, so it is ignored.
  const scheduled = labelled > now + MAX_CLOCK_SKEW ? 0 : labelled;
  if (task.lastSuccess !== undefined) return Math.max(task.lastSuccess, scheduled);
  const { cron, startDate = 0 } = task.schedule;
  // Without a cron, the start date is itself the first activation.
  const created = cron ? startDate : startDate - 1;
  if (scheduled && !cron && Math.abs(scheduled - startDate) <= MAX_CLOCK_SKEW)
    return Math.min(scheduled, created);
  return scheduled || Math.max(declaredAt, startDate <= now ? created : 0);
}

interface ExpectedRun {
  /** When the awaited run should start. */
  readonly due: number;
  /** When the run after it should. */
  readonly following: number;
  readonly idleDeadline: number;
}

/** Undefined if no run is awaited. */
function computeExpectedRun(
  timing: ScheduleTiming,
  since: number,
  lastSuccess: number | undefined,
): ExpectedRun | undefined {
  const oneShot = !timing.cron && !(timing.interval > 0);
  // A later start date asks for another run.
  if (oneShot && (lastSuccess ?? -Infinity) >= (timing.startDate ?? 0)) return undefined;
  // With no activation to come, such as on 30 February, the run was due when the task was scheduled.
  const due = findNextActivation(timing, since) ?? since;
  const following = findNextActivation(timing, due) ?? (oneShot ? Infinity : due + OVERDUE_TIMEOUT);
  return { due, following, idleDeadline: Math.min(following, due + OVERDUE_TIMEOUT) };
}

/**
 * A task created late in Manager starts at a later activation of its interval. The earlier activations were due too.
 */
function withMissedActivations(timing: ScheduleTiming, { firstActivation }: HealthCriteria): ScheduleTiming {
  if (firstActivation === undefined || timing.cron) return timing;
  const intervalCount =
    (toWholeSeconds(timing.startDate ?? NaN) - toWholeSeconds(firstActivation)) /
    toWholeSeconds(timing.interval);
  return Number.isInteger(intervalCount) && intervalCount > 0
    ? { ...timing, startDate: firstActivation }
    : timing;
}

/** The first activation since the last success, which may still be to come. */
export const findDueTime = (
  task: ObservedTask,
  healthCriteria: HealthCriteria,
  now: number,
): number | undefined =>
  findNextActivation(getTaskTiming(task), computeBaselineTime(task, healthCriteria, now));

function computeDeadlines(
  task: ObservedTask,
  healthCriteria: HealthCriteria,
  now: number,
): Pick<TaskHealth, 'deadline' | 'idleDeadline'> {
  const since = computeBaselineTime(task, healthCriteria, now);
  const timing = getTaskTiming(task);
  if (healthCriteria.maxAge !== undefined) {
    // Before a first success it counts from the object's creation, however late Manager got the task or its schedule.
    const baseline = healthCriteria.declaredAt ? Math.min(since, healthCriteria.declaredAt) : since;
    const lastSuccess = healthCriteria.tierSuccess ?? task.lastSuccess ?? healthCriteria.previousSuccess;
    const deadline = (lastSuccess ?? Math.max(baseline, timing.startDate ?? 0)) + healthCriteria.maxAge;
    return { deadline, idleDeadline: deadline };
  }

  const expected = computeExpectedRun(withMissedActivations(timing, healthCriteria), since, task.lastSuccess);
  if (!expected) return { deadline: Infinity, idleDeadline: Infinity };
  const { due, following, idleDeadline } = expected;

  const resumesLater = task.state === 'WAITING' && task.nextRun !== undefined;
  // Manager's own next run counts too: versions 3.5.1 to 3.8.0 compute it in the wrong time zone.
  const isInProgress = task.state === 'RUNNING' || resumesLater || (task.nextRun ?? Infinity) < following;
  const failedSinceDue = (task.lastFailure ?? -Infinity) >= due;
  return { deadline: isInProgress && !failedSinceDue ? following : idleDeadline, idleDeadline };
}

/** Manager's clock may have been set between two runs, so their dates decide only where the state does not. */
function hasLastRunFailed({ state, lastFailure, lastSuccess }: ObservedTask): boolean {
  if (state === 'ERROR' || state === 'DONE') return state === 'ERROR';
  return (lastFailure ?? -Infinity) > (lastSuccess ?? -Infinity);
}

/** `now` is by Manager's clock. */
export function computeTaskHealth(
  task: ObservedTask,
  healthCriteria: HealthCriteria,
  now: number,
): TaskHealth {
  const { deadline, idleDeadline } = computeDeadlines(task, healthCriteria, now);
  return {
    failing: hasLastRunFailed(task),
    misdated: (task.lastSuccess ?? 0) > now + MAX_CLOCK_SKEW,
    overdue: now > deadline,
    excusedByRun: now > idleDeadline && now <= deadline,
    deadline,
    idleDeadline,
  };
}

/** The timing that the task would have in Manager, had it been created as soon as it was declared. */
export function computeDeclaredTiming(
  schedule: DesiredSchedule,
  declaredAt: number,
): ScheduleTiming & { startDate: number } {
  const sent = computeCreateStartDate(schedule, declaredAt) ?? ZERO_TIME;
  const { cron, timezone, interval, window = [] } = schedule;
  return { cron, timezone, interval: interval.ms, startDate: sent === ZERO_TIME ? declaredAt : sent, window };
}

/**
 * Whether a fixed-time activation has passed since `declaredAt`. Any other schedule begins when the task is created.
 */
export function hasMissedFirstRun({ spec, declaredAt }: DesiredTask, now: number): boolean {
  if (!spec.known || (!spec.value.schedule.cron && getFirstActivation(spec) === undefined)) return false;
  return (
    (findNextActivation(computeDeclaredTiming(spec.value.schedule, declaredAt), declaredAt) ?? Infinity) <=
    now
  );
}

/** When a task that Manager does not have needs a success by: as if it had been created at once, and never ran. */
export function computeAbsentTaskDeadline({
  spec,
  declaredAt,
  previousSuccess,
  maxAge,
}: DesiredTask): number {
  // A schedule that cannot be read has no activation to come.
  if (!spec.known) return (previousSuccess ?? declaredAt) + OVERDUE_TIMEOUT;
  const timing = computeDeclaredTiming(spec.value.schedule, declaredAt);
  if (maxAge !== undefined) return (previousSuccess ?? Math.max(declaredAt, timing.startDate)) + maxAge;

  // Without a cron, the start date is itself the first activation.
  const since = previousSuccess ?? (timing.cron ? declaredAt : declaredAt - 1);
  return computeExpectedRun(timing, since, previousSuccess)?.idleDeadline ?? Infinity;
}

/**
 * While a task is paused or its update is refused, Manager may have another schedule than the spec. This is when the
 * spec's schedule needed a success by, if that time has passed. `now` is by Manager's clock.
 */
export function findMissedDeclaredDeadline(
  desired: DesiredTask,
  task: ObservedTask,
  now: number,
): number | undefined {
  if (!desired.spec.known || matchesSchedule(desired.spec.value.schedule, task, now)) return undefined;
  const deadline = computeAbsentTaskDeadline({
    ...desired,
    previousSuccess: task.lastSuccess ?? desired.previousSuccess,
  });
  return now > deadline ? deadline : undefined;
}

export type BackupCoverage = 'enabled' | 'disabled' | 'none';

/** Whether any task takes snapshots of the cluster, whoever made it. */
export function computeBackupCoverage(tasks: readonly ObservedTask[]): BackupCoverage {
  const backups = tasks.filter(isSnapshotTask);
  if (backups.length === 0) return 'none';
  // A one-shot backup stays enabled after its run, and must not hide that the schedule is off.
  const repeating = backups.filter(({ schedule }) => !isOneShot(schedule));
  return (repeating.length > 0 ? repeating : backups).some(({ enabled }) => enabled) ? 'enabled' : 'disabled';
}
