/**
 * A snapshot's tag is the second in which its backup began. Before Manager 3.5.1, two clusters that start a backup to
 * one bucket in the same second get the same tag, and a restore of it finds the files of both.
 */
import { type BackupScheduleIndex, type BucketSchedule, getUploadBuckets } from '../backup/schedule-index.ts';
import { CAPABILITY_VERSIONS, isReleaseBefore } from '../model/capabilities.ts';
import type { ActionTarget, Diagnostic, ObservedTask, Plan, PlanInput, TaskWrite } from '../model/index.ts';
import { buildUndeclaredTarget } from '../model/names.ts';
import { findNextActivation, type ScheduleTiming } from '../schedule/activation.ts';
import { quote } from '../util/text.ts';
import { DAY } from '../util/time.ts';
import { getTaskTiming } from './task-schedule.ts';

/** Long enough to include a monthly backup. */
const HORIZON = 32 * DAY;
/** Bounds the memory that a frequent backup takes. */
const MAX_RUNS = 100;

/** A development build has no version number, and is taken to be recent. */
export const canShareSnapshotTags = (version: string): boolean =>
  isReleaseBefore(version, CAPABILITY_VERSIONS.uniqueSnapshotTags);

export function buildBucketSchedules(
  subject: ActionTarget,
  task: TaskWrite,
  timing: ScheduleTiming,
  now: number,
): BucketSchedule<ActionTarget>[] {
  const buckets = getUploadBuckets(task);
  // Manager counts an @every from the task's last write, so its run times cannot be predicted.
  const isPredictable = timing.cron ? !timing.cron.includes('@every') : timing.startDate !== undefined;
  if (!task.enabled || !isPredictable || buckets.length === 0) return [];
  const startTimes: number[] = [];
  let time = findNextActivation(timing, now);
  while (time !== undefined && time <= now + HORIZON && startTimes.length < MAX_RUNS) {
    startTimes.push(time);
    time = findNextActivation(timing, time);
  }
  return buckets.map((bucket) => ({ subject, bucket, startTimes }));
}

/** The cluster's backups, including unmanaged ones, as they will be after `plan` is executed. */
export function predictBucketSchedules(
  tasks: readonly ObservedTask[],
  now: number,
  plan?: Plan,
): BucketSchedule<ActionTarget>[] {
  const { actions = [], owningCluster } = plan ?? {};
  const written = actions.flatMap((action) => {
    if (action.kind !== 'createTask' && action.kind !== 'updateTask') return [];
    const { subject, task } = action;
    return buildBucketSchedules(
      subject,
      task,
      { ...task.schedule, interval: task.schedule.interval.ms },
      now,
    );
  });
  const isChangedByPlan = (task: ObservedTask): boolean =>
    actions.some(
      (action) =>
        action.kind === 'deregister' ||
        ((action.kind === 'updateTask' || action.kind === 'disableTask') && action.target === task),
    );
  const getTarget = (task: ObservedTask): ActionTarget =>
    owningCluster?.tasks.find(({ id }) => plan?.matches.get(id) === task) ??
    buildUndeclaredTarget(task, owningCluster?.owner);
  return [
    ...written,
    ...tasks
      .filter((task) => !isChangedByPlan(task))
      .flatMap((task) => buildBucketSchedules(getTarget(task), task, getTaskTiming(task), now)),
  ];
}

/** One diagnostic for each backup of `key` that would share a tag with another indexed cluster's. */
export function findTagCollisions(
  index: BackupScheduleIndex,
  key: string,
): Diagnostic<'SharedSnapshotTag'>[] {
  const schedules = new Map(index.findSimultaneousStarts(key).map((item) => [item.subject.id, item]));
  return Array.from(schedules.values(), ({ subject, bucket }) => ({
    subject,
    reason: 'SharedSnapshotTag',
    message: `another cluster's backup to ${quote(bucket)} starts in the same second. This Manager gives both snapshots one tag, so neither restores cleanly. The controller delays a backup with a cron if it may write it; otherwise move one by a minute, give each its own bucket, or upgrade Manager to ${CAPABILITY_VERSIONS.uniqueSnapshotTags}`,
  }));
}

/** Indexes the planned cluster's backups, and compares them with those of the clusters that were planned earlier. */
export function recordAndFindTagCollisions(
  index: BackupScheduleIndex,
  key: string,
  { input, plan }: { readonly input: PlanInput; readonly plan: Plan },
): Diagnostic<'SharedSnapshotTag'>[] {
  const { tasks, version } = input.observed;
  index.setSchedules(
    key,
    canShareSnapshotTags(version) ? predictBucketSchedules(tasks, input.now, plan) : [],
  );
  return findTagCollisions(index, key);
}
