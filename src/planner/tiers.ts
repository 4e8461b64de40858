/** What the tiers of one backup need from each other: make-up runs, and the newest success of any of them. */
import type { DesiredTask, ObservedTask, Plan, PlanInput } from '../model/index.ts';
import { findNextWindowStart } from '../schedule/activation.ts';
import { DAY, formatTimestamp, HOUR } from '../util/time.ts';
import type { PlanBuilder } from './plan-builder.ts';
import { findDueTime, getHealthCriteria, type HealthCriteria } from './task-health.ts';
import { findBlockingRun } from './task-runs.ts';
import { getManagerTime } from './task-schedule.ts';

/** The delay after a failure equals the time since the run was due, within these limits. */
const MAKE_UP_DELAY = { min: HOUR, max: DAY };
/** Manager would fail a tier's scheduled run during a make-up run, so none starts this shortly before one. */
const SCHEDULED_RUN_MARGIN = 6 * HOUR;

/** The observed tasks of all tiers of the backup that `desired` is a tier of. Empty if it is none. */
function listTierTasks(
  { tier }: DesiredTask,
  desiredTasks: readonly DesiredTask[],
  matches: Plan['matches'],
): ObservedTask[] {
  if (!tier) return [];
  return desiredTasks
    .filter((item) => item.tier?.template === tier.template)
    .flatMap(({ id }) => matches.get(id) ?? []);
}

/** The daily tier skips the days of the others, so its `maxAge` counts from the newest success of any tier. */
export function getTieredHealthCriteria(
  desired: DesiredTask,
  { owningCluster, matches }: Plan,
): HealthCriteria {
  const successes = listTierTasks(desired, owningCluster?.tasks ?? [], matches).flatMap(
    ({ lastSuccess }) => lastSuccess ?? [],
  );
  return {
    ...getHealthCriteria(desired),
    tierSuccess: successes.length > 0 ? Math.max(...successes) : undefined,
  };
}

/** A run that a user stopped is not made up, and Manager itself continues one that is waiting or was aborted. */
const IDLE_STATES = ['NEW', 'DONE', 'ERROR'];

function computeMakeUpTime({ lastFailure = -Infinity }: ObservedTask, dueTime: number): number {
  const lastAttempt = Math.max(lastFailure, dueTime);
  return lastAttempt + Math.min(Math.max(lastAttempt - dueTime, MAKE_UP_DELAY.min), MAKE_UP_DELAY.max);
}

/**
 * Starts a weekly, monthly or yearly tier whose run failed or was missed, once Manager's retries have ended. No daily
 * snapshot replaces that run's, since each expires with its own task's retention.
 */
export function planMakeUpRuns(
  builder: PlanBuilder,
  desiredTasks: readonly DesiredTask[],
  input: PlanInput,
): void {
  if (input.observed.suspension) return;
  const now = getManagerTime(input);
  for (const desired of desiredTasks) {
    const { id, tier, spec } = desired;
    const task = builder.matches.get(id);
    if (!tier || tier.name === 'daily' || !task?.enabled || !spec.known || !spec.value.enabled) continue;
    if (task.retryPending || !IDLE_STATES.includes(task.state)) continue;
    const dueTime = findDueTime(task, getHealthCriteria(desired), now);
    if (dueTime === undefined || now < computeMakeUpTime(task, dueTime)) continue;

    const isBlocked =
      builder.actions.some(({ subject }) => subject.id === id) ||
      findBlockingRun(builder, task, task, input) !== undefined ||
      // A start ignores the window.
      findNextWindowStart(task.schedule.window, task.schedule.timezone, now) > now ||
      listTierTasks(desired, desiredTasks, builder.matches).some(
        ({ nextRun = Infinity }) => nextRun < now + SCHEDULED_RUN_MARGIN,
      );
    if (isBlocked) continue;
    builder.actions.push({
      kind: 'startTask',
      target: task,
      subject: desired,
      reason: 'RunStarted',
      why: `its ${tier.name} run of ${formatTimestamp(dueTime)} has not succeeded`,
    });
  }
}
