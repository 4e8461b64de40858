/**
 * Adjusts a backup's write to avoid behaviour of Manager that leaves no good snapshot to restore. The spec hash does not
 * cover the adjustments. Labels record them, so that they are neither taken for drift nor for manual settings.
 */
import type { DesiredTask, ObservedTask, PlanInput, TaskSpec, TaskWrite } from '../model/index.ts';
import { delayCron } from '../schedule/cron-delay.ts';
import { SECOND } from '../util/time.ts';
import { LABELS } from './labels.ts';
import type { PlanBuilder } from './plan-builder.ts';
import { isBackup } from './purge-gate.ts';
import { addSpareRetention } from './spare-retention.ts';
import { buildBucketSchedules, canShareSnapshotTags } from './tag-collisions.ts';
import { getStartDelay } from './task-schedule.ts';

export interface AdjustmentContext {
  readonly builder: PlanBuilder;
  /** All declared tasks of the cluster. */
  readonly desiredTasks: readonly DesiredTask[];
  readonly desired: DesiredTask;
  readonly spec: TaskSpec;
  /** Undefined if it is to be created. */
  readonly task: ObservedTask | undefined;
  readonly input: PlanInput;
}

/** A suspended backup counts, since it can be started on request. */
function hasOtherBackup({ builder, desiredTasks, desired, task, input }: AdjustmentContext): boolean {
  const staysEnabled = (other: ObservedTask): boolean =>
    other.enabled &&
    !builder.actions.some((action) => action.kind === 'disableTask' && action.target === other);
  return (
    desiredTasks.some((other) => other.id !== desired.id && other.spec.known && isBackup(other)) ||
    input.observed.tasks.some((other) => other.id !== task?.id && isBackup(other) && staysEnabled(other))
  );
}

/**
 * Every backup run deletes the unfinished snapshots on the nodes. A run that then resumes one finds no files to upload,
 * and ends `DONE`. With `continue: false` it takes a new snapshot, and still skips the files that are in the bucket.
 */
function preventResume(write: TaskWrite, context: AdjustmentContext): TaskWrite {
  const { continue: currentValue, ...otherProperties } = write.properties;
  const wasAdjusted = context.task?.labels[LABELS.noResume] !== undefined && currentValue === false;
  if (context.spec.properties.continue !== undefined || (currentValue !== undefined && !wasAdjusted))
    return write;
  if (!hasOtherBackup(context)) return { ...write, properties: otherProperties };
  return {
    ...write,
    properties: { ...otherProperties, continue: false },
    labels: { ...write.labels, [LABELS.noResume]: 'true' },
  };
}

function withStartDelay(write: TaskWrite, seconds: number): TaskWrite | undefined {
  if (seconds === 0) return write;
  const cron = delayCron(write.schedule.cron, seconds);
  if (cron === undefined) return undefined;
  const labels = { ...write.labels, [LABELS.startDelay]: String(seconds) };
  return { ...write, schedule: { ...write.schedule, cron }, labels };
}

/**
 * Up to ten minutes. A tag is the time at which a run has checked its target, which takes a varying time, so
 * consecutive candidates are far apart within their minute.
 */
const START_DELAYS = Array.from({ length: 600 }, (_, index) => index - (index % 60) + ((index * 23) % 60));

/** Before Manager 3.5.1, backups of two clusters that start in the same second get one tag. A delay, once set, stays. */
function avoidSharedTags(write: TaskWrite, { desired, task, input }: AdjustmentContext): TaskWrite {
  const current = withStartDelay(write, task ? getStartDelay(task) : 0) ?? write;
  const { isStartTaken, now, observed } = input;
  if (!isStartTaken || !canShareSnapshotTags(observed.version)) return current;
  const listSchedules = (candidate: TaskWrite): ReturnType<typeof buildBucketSchedules> =>
    buildBucketSchedules(
      desired,
      candidate,
      { ...candidate.schedule, interval: candidate.schedule.interval.ms },
      now,
    );
  const hasCollision = (schedules: ReturnType<typeof buildBucketSchedules>, delay = 0): boolean =>
    schedules.some(({ bucket, startTimes }) =>
      startTimes.some((time) => isStartTaken(bucket, time + delay * SECOND)),
    );
  if (!hasCollision(listSchedules(current))) return current;

  const declaredSchedules = listSchedules(write);
  const delay = START_DELAYS.find(
    (item) => !hasCollision(declaredSchedules, item) && withStartDelay(write, item),
  );
  const delayed = delay === undefined ? undefined : withStartDelay(write, delay);
  // A run that waits for its window starts when that opens, whatever its delay.
  return delayed && !hasCollision(listSchedules(delayed)) ? delayed : current;
}

/** A cluster of operator 1.17 gets our labels after an hour. Until then, its tasks get no first adjustment. */
function isInTakeover({ builder, task, input }: AdjustmentContext): boolean {
  const adjustmentLabels = [LABELS.noResume, LABELS.startDelay, LABELS.spareRetention];
  if (!task || adjustmentLabels.some((label) => label in task.labels)) return false;
  return (
    builder.owningCluster?.mode === 'manage' &&
    input.observed.cluster?.labels[LABELS.instance] === undefined &&
    !builder.actions.some(({ kind }) => kind === 'updateCluster')
  );
}

export function adjustBackupWrite(write: TaskWrite, context: AdjustmentContext): TaskWrite {
  if (!isBackup(write) || isInTakeover(context)) return write;
  return avoidSharedTags(preventResume(write, context), context);
}

/** Call with the write that has passed the purge gate, whose retention and schedule are final. */
export function adjustRetention(write: TaskWrite, context: AdjustmentContext): TaskWrite {
  if (!isBackup(write) || isInTakeover(context)) return write;
  return addSpareRetention(
    write,
    context.desiredTasks.filter(({ id }) => id !== context.desired.id),
  );
}

/** Why `write` adjusts `task` differently than before, if it does. */
export function describeAdjustmentChange(task: ObservedTask, write: TaskWrite): string | undefined {
  const hasChanged = (label: string): boolean => task.labels[label] !== write.labels[label];
  if (hasChanged(LABELS.startDelay))
    return `it starts ${write.labels[LABELS.startDelay] ?? 0}s after its declared time, so that no other cluster's snapshot gets its tag`;
  if (hasChanged(LABELS.spareRetention))
    return LABELS.spareRetention in write.labels
      ? 'it keeps its previous snapshot too, so that one backup of an emptied database cannot purge the last good one'
      : 'a more frequent backup protects the last good snapshot, so its own retention applies';
  if (!hasChanged(LABELS.noResume)) return undefined;
  return LABELS.noResume in write.labels
    ? 'the cluster has another backup, and a run that resumes after that one would lack files'
    : 'its runs may resume again';
}
