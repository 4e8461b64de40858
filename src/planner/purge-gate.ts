/**
 * The purge gate for updates and runs. A change that `backup/purge-risk.ts` predicts to purge snapshots early goes
 * ahead only if the task's owner lowered its retention, or with a confirmation. The rest of the update is written.
 *
 * `deleted-backups.ts`, `parking.ts` and `run-restart.ts` gate the other writes.
 */
import { getBackupEditWarnings } from '../backup/edit-warnings.ts';
import {
  buildDisabledBackupRisk,
  evaluateBackupEdit,
  findRunRisk,
  isDueSoon,
  type PurgeRisk,
  type ScheduledBackup,
} from '../backup/purge-risk.ts';
import { DELETION_PURGE_WARNING, keepsOwnRetention } from '../backup/purge.ts';
import type { BackupSettings } from '../backup/retention-span.ts';
import { getRetention, isBeyondRetention, type RetentionPolicy, toLimitValue } from '../backup/retention.ts';
import { getTaskBuckets } from '../backup/snapshot.ts';
import type {
  DesiredTask,
  ObservedTask,
  PlanInput,
  Properties,
  TaskSpec,
  TaskWrite,
} from '../model/index.ts';
import { formatTaskTitle } from '../model/names.ts';
import { computeOperatorHash } from '../model/operator-hash.ts';
import { buildTaskSpecHashV1 } from '../model/task-spec-hash.ts';
import { getTaskType } from '../tasktypes/lookup.ts';
import { HOUR } from '../util/time.ts';
import { LABELS, withLabels } from './labels.ts';
import { isEntry, isOwnTask } from './matching.ts';
import type { PlanBuilder } from './plan-builder.ts';
import {
  computePurgeDigest,
  computeRunDigest,
  formatConfirmationRequest,
  isPurgeConfirmed,
} from './purge-confirmation.ts';
import { getManagerTime, getTaskTiming } from './task-schedule.ts';

export const isBackup = ({ type }: { type: string }): boolean => getTaskType(type).ownsSnapshots === true;

/** A backup purges every bucket that it writes to, whichever task took the snapshots there. */
export function sharesBucket(a: Pick<TaskWrite, 'properties'>, b: Pick<TaskWrite, 'properties'>): boolean {
  const buckets = getTaskBuckets(a);
  return getTaskBuckets(b).some((bucket) => buckets.includes(bucket));
}

/** Even a run that failed may have stored its snapshot. */
export const mayHaveSnapshots = (task: ObservedTask): boolean => isBackup(task) && task.state !== 'NEW';

export const getDeletionWarning = (type: string): string | undefined =>
  isBackup({ type }) ? DELETION_PURGE_WARNING : undefined;

export const toBackupSettings = ({
  schedule: { cron, interval, window },
  properties,
}: TaskWrite): BackupSettings => ({
  timing: { cron, interval: interval.ms, window },
  properties,
});

export function getEditWarning(task: ObservedTask, write: TaskWrite): string | undefined {
  if (!isBackup(task)) return undefined;
  return getBackupEditWarnings(toBackupSettings(task), toBackupSettings(write)).join('; also, ') || undefined;
}

/** A release that does not know this label preserves it, so it includes the spec hash to detect a stale value. */
export function buildRetentionLabel(
  desired: DesiredTask,
  properties: Properties,
  hash = desired.specHash.value,
): string | undefined {
  if (!isBackup(desired)) return undefined;
  const { count, days } = getRetention(properties);
  return `${[count, days].map(toLimitValue).join('/')} ${hash}`;
}

/** The hash that `spec` would have with the retention of `task`. */
function computeHashWithRetention(desired: DesiredTask, spec: TaskSpec, task: ObservedTask): string {
  const { retention, retention_days } = task.properties;
  const { operatorFields } = desired.specHash;
  return operatorFields
    ? computeOperatorHash({ ...operatorFields, retention: retention || undefined })
    : buildTaskSpecHashV1(desired.name, {
        ...spec,
        properties: { ...spec.properties, retention, retention_days },
      });
}

/** The retention in the spec for which `task` was last written. Undefined if unknown. */
function findPreviousRetention(
  desired: DesiredTask,
  spec: TaskSpec,
  task: ObservedTask,
): RetentionPolicy | undefined {
  const writtenHash = task.labels[desired.specHash.label];
  const [, count, days, hash] = /^(\d+)\/(\d+) (.*)$/.exec(task.labels[LABELS.specRetention] ?? '') ?? [];
  if (hash !== undefined && hash === writtenHash)
    return getRetention({ retention: Number(count), retention_days: Number(days) });
  if (writtenHash === desired.specHash.value) return getRetention(spec.properties);
  // Operator 1.17 and release 0.1.0 stored only the hash, which can prove that retention is all that was edited.
  return computeHashWithRetention(desired, spec, task) === writtenHash
    ? getRetention(task.properties)
    : undefined;
}

/** The old spec hash stays too, or the next plan would treat the difference in schedule as drift. */
function withCurrentSchedule(
  desired: DesiredTask,
  spec: TaskSpec,
  task: ObservedTask,
  write: TaskWrite,
): TaskWrite {
  const { numRetries, retryWait } = write.schedule;
  const hash = task.labels[desired.specHash.label] ?? 'none';
  const { count } = getRetention(task.properties);
  return {
    ...write,
    schedule: { ...task.schedule, numRetries, retryWait },
    labels: withLabels(write.labels, {
      [desired.specHash.label]: hash,
      [LABELS.specRetention]: buildRetentionLabel(desired, spec.properties, hash),
      [LABELS.scheduledSince]: task.labels[LABELS.scheduledSince],
      [LABELS.startDelay]: task.labels[LABELS.startDelay],
      [LABELS.baselineCount]: task.labels[LABELS.baselineCount] ?? String(count),
    }),
  };
}

/** The start times of the listed snapshots that `runCount` more runs of `task` purge under `properties`, newest first. */
export function listPurgedTimes(
  task: ObservedTask,
  properties: Properties,
  runCount: number,
  input: PlanInput,
): number[] {
  const [retention, now] = [getRetention(properties), getManagerTime(input)];
  const times =
    input.holdEvidence?.backups.get(task.id)?.times ?? input.storedSnapshotTimes?.get(task.id) ?? [];
  return times.filter((time, index) => isBeyondRetention(retention, index + runCount, now - time));
}

/** Returns the part of `write` that may be sent, and blocks the rest. */
export function gateTaskUpdate(
  builder: PlanBuilder,
  desired: DesiredTask,
  spec: TaskSpec,
  task: ObservedTask,
  write: TaskWrite,
  input: PlanInput,
): TaskWrite {
  if (!isBackup(task)) return write;
  // Reverting a manual change of the schedule restores the span that the owner declared.
  const isDrift = task.labels[desired.specHash.label] === desired.specHash.value;
  const current = toBackupSettings(task);
  const declared = toBackupSettings(
    isDrift || !mayHaveSnapshots(task) ? { ...write, schedule: task.schedule } : write,
  );
  const { properties, retentionRisk, scheduleRisk } = evaluateBackupEdit({
    current,
    declared,
    previousRetention: isOwnTask(desired, task, input)
      ? findPreviousRetention(desired, spec, task)
      : undefined,
    baselineCount: Number(task.labels[LABELS.baselineCount]) || undefined,
    isEntry: isEntry(desired, input),
  });
  const risks = [scheduleRisk, retentionRisk].filter((risk) => risk !== undefined);
  if (risks.length === 0) return write;

  const digest = computePurgeDigest([
    task.id,
    task.labels[LABELS.confirmedPurge],
    [properties, write.properties].map(getRetention),
    scheduleRisk && [current.timing, declared.timing],
  ]);
  if (isPurgeConfirmed(desired, digest, input))
    return { ...write, labels: { ...write.labels, [LABELS.confirmedPurge]: digest } };
  // A faster schedule displaces every snapshot early.
  const purgedTimes = listPurgedTimes(task, write.properties, scheduleRisk ? Infinity : 1, input);
  builder.blockAction(desired, {
    reason: scheduleRisk ? 'NeedsConfirmation' : 'RetentionRaised',
    message: formatConfirmationRequest(desired, risks, digest, input, purgedTimes),
  });
  return { ...(scheduleRisk ? withCurrentSchedule(desired, spec, task, write) : write), properties };
}

const toScheduledBackup = (task: ObservedTask): ScheduledBackup => ({ ...task, timing: getTaskTiming(task) });

/** The risk of starting `task` now. `tasks` are all those of its cluster. */
export function findStartRisk(
  task: ObservedTask,
  tasks: readonly ObservedTask[],
  input: PlanInput,
): PurgeRisk | undefined {
  if (!isBackup(task)) return undefined;
  const now = getManagerTime(input);
  const backups = tasks.filter((other) => isBackup(other) && sharesBucket(task, other));
  const disabled = backups.find(
    (other) => mayHaveSnapshots(other) && !keepsOwnRetention(other, input.observed.version),
  );
  if (disabled && !backups.some((other) => isDueSoon(toScheduledBackup(other), now)))
    return buildDisabledBackupRisk(formatTaskTitle(disabled));
  return findRunRisk(toScheduledBackup(task), now);
}

/** Whether the run that `desired` requests may start after `write`. If not, it is blocked. */
export function gateRequestedRun(
  builder: PlanBuilder,
  desired: DesiredTask,
  task: ObservedTask,
  write: TaskWrite,
  input: PlanInput,
): boolean {
  // `parkDisabledBackups` parks it before it starts.
  const updatedTask = { ...task, ...write, parked: true };
  const tasks = input.observed.tasks.map((item) => (item === task ? updatedTask : item));
  const risk = findStartRisk(updatedTask, tasks, input);
  const digest = computeRunDigest(desired.owner.uid, desired.runRequest ?? '');
  if (!risk || isPurgeConfirmed(desired, digest, input)) return true;
  const purgedTimes = listPurgedTimes(task, write.properties, 1, input);
  const message = formatConfirmationRequest(desired, [risk], digest, input, purgedTimes);
  builder.blockAction(desired, { reason: 'NeedsConfirmation', message });
  // The risk ends when a scheduled run is near.
  builder.requeueAt(input.now + HOUR);
  return false;
}
