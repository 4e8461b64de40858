/**
 * The purge gate for a backup that was deleted in Manager. No release can undelete a task, and any backup to its bucket
 * then purges its snapshots by age. So until that is confirmed, it is not created again and the others are disabled.
 */
import { findDeletionRisk, type PurgeRisk } from '../backup/purge-risk.ts';
import { DELETION_PURGE_WARNING } from '../backup/purge.ts';
import { getRetention, replaceRetention, shortensRetention } from '../backup/retention.ts';
import { getCapabilities } from '../model/capabilities.ts';
import type { DesiredCluster, DesiredTask, ObservedTask, PlanInput } from '../model/index.ts';
import { buildUndeclaredTarget } from '../model/names.ts';
import { mayHoldSnapshotOf, mayNeedLastGoodSnapshot } from './holds/resolve.ts';
import { isOperatorTask } from './labels.ts';
import { isOwnTask, isWrittenByOperator, type TaskMatching } from './matching.ts';
import type { PlanBuilder } from './plan-builder.ts';
import { computePurgeDigest, formatConfirmationRequest, isPurgeConfirmed } from './purge-confirmation.ts';
import { isBackup, sharesBucket } from './purge-gate.ts';
import { planDisable } from './removal.ts';
import { computeDeclaredTiming } from './task-health.ts';
import { isOneShot } from './task-schedule.ts';
import { toTaskWrite } from './task-write.ts';
import { parseWrittenSettings, raiseRetention } from './written-settings.ts';

/** Whether the task in the object's status is gone, although its cluster in Manager is the same. */
export function wasDeletedInManager(
  owningCluster: DesiredCluster,
  { previousId, previousClusterId }: DesiredTask,
  { observed: { cluster, tasks } }: PlanInput,
): boolean {
  if (!cluster || previousId === undefined) return false;
  const isSameCluster = (previousClusterId ?? owningCluster.previousId ?? cluster.id) === cluster.id;
  return isSameCluster && !tasks.some(({ id }) => id === previousId);
}

const UNKNOWN_RISK: PurgeRisk = {
  description: `its spec cannot be read, and ${DELETION_PURGE_WARNING}`,
  remedy: 'To see what is at stake, correct the spec',
};

const HELD_SNAPSHOT_RISK: PurgeRisk = {
  description: `a hold may need one of its snapshots, and ${DELETION_PURGE_WARNING}`,
  remedy: 'To keep it, copy it or move the backups to another bucket before you confirm',
};

/** From Manager 3.11, the pinned retention of a deleted task still applies. */
function findHeldSnapshotRisk(
  { restores: restoreRecords }: PlanBuilder,
  owningCluster: DesiredCluster,
  { previousId = '' }: DesiredTask,
  input: PlanInput,
): PurgeRisk | undefined {
  if (getCapabilities(input.observed.version).keepsDisabledRetention) return undefined;
  return mayHoldSnapshotOf(previousId, { owningCluster, restoreRecords, input }) ||
    mayNeedLastGoodSnapshot(previousId, input)
    ? HELD_SNAPSHOT_RISK
    : undefined;
}

const EDITED_RISK: PurgeRisk = {
  description: `it may have kept more than its current spec does, and ${DELETION_PURGE_WARNING}`,
  remedy: 'To keep them, copy them or move the backups to another bucket before you confirm',
};

/**
 * Manager does not list a deleted task, so it is assumed to have run, and to have matched its spec except for a longer
 * retention in status, such as that of a hold.
 */
function findDeletedBackupRisk(desired: DesiredTask, input: PlanInput): PurgeRisk | undefined {
  const { spec, declaredAt, previousSuccess: lastSuccess, previousRetention } = desired;
  if (!spec.known) return UNKNOWN_RISK;
  const { enabled, schedule, properties: declared } = spec.value;
  const properties =
    previousRetention && shortensRetention(previousRetention, declared)
      ? replaceRetention(declared, previousRetention)
      : declared;
  const timing = computeDeclaredTiming(schedule, Math.min(declaredAt, lastSuccess ?? Infinity));
  const risk = findDeletionRisk(
    { enabled, timing, properties, lastSuccess },
    input.observed.version,
    input.now,
  );
  // The block puts a confirmation request in status, so no later edit of the spec ends it.
  return risk ?? (desired.mayHaveDiffered ? EDITED_RISK : undefined);
}

/**
 * A stopped backup gets no update from its spec. But a backup that cannot be stopped still purges it, so a retention
 * that was lowered in Manager is reverted if that puts a snapshot at risk.
 */
function revertLoweredRetention(builder: PlanBuilder, desired: DesiredTask, task: ObservedTask): void {
  if (!desired.spec.known) return;
  const isWrittenForSpec = task.labels[desired.specHash.label] === desired.specHash.value;
  const minimum =
    parseWrittenSettings(task)?.retention ?? (isWrittenForSpec && desired.spec.value.properties);
  if (!minimum) return;
  const properties = raiseRetention(task.properties, minimum);
  const [current, expected] = [getRetention(task.properties), getRetention(properties)];
  const isAtRisk =
    current.days < expected.days || current.count < Math.min(expected.count, task.successes ?? Infinity);
  if (!isAtRisk) return;
  builder.actions.push({
    kind: 'updateTask',
    target: task,
    task: { ...toTaskWrite(task), enabled: false, properties },
    subject: desired,
    reason: 'DriftRepaired',
    why: 'its retention was lowered in Manager',
    changes: ['retention', 'retention_days']
      .filter((key) => task.properties[key] !== properties[key])
      .map((key) => ({ field: `properties.${key}`, from: task.properties[key], to: properties[key] })),
  });
}

/** The operator creates a missing task by itself, and a one-shot task would not run after it was parked. */
const canParkOperatorTask = (task: ObservedTask | undefined): boolean =>
  task !== undefined && isOperatorTask(task) && !isOneShot(task.schedule);

/** Adds the backups that may not run to `builder.stoppedBackups`. They must not be enabled or started. */
export function gateDeletedBackups(
  builder: PlanBuilder,
  owningCluster: DesiredCluster,
  { matches }: TaskMatching,
  input: PlanInput,
): void {
  const backups = owningCluster.tasks.filter(
    (desired) =>
      isBackup(desired) &&
      (!isWrittenByOperator(owningCluster, desired, input) || canParkOperatorTask(matches.get(desired.id))),
  );
  const deletions = backups.flatMap((deleted) => {
    if (matches.has(deleted.id) || !wasDeletedInManager(owningCluster, deleted, input)) return [];
    const risk =
      findDeletedBackupRisk(deleted, input) ?? findHeldSnapshotRisk(builder, owningCluster, deleted, input);
    const digest = computePurgeDigest(['deleted', deleted.previousId]);
    return risk ? { deleted, risk, digest, isConfirmed: isPurgeConfirmed(deleted, digest, input) } : [];
  });
  // Entries share one annotation, so the command for one deletion must not overwrite the confirmation of another.
  const confirmedDigests = deletions.flatMap(({ digest, isConfirmed }) => (isConfirmed ? digest : []));
  const blocks = deletions.flatMap(({ deleted, risk, digest, isConfirmed }) => {
    if (isConfirmed) return [];
    const digests = [...confirmedDigests, digest].join();
    const cause = `task ${deleted.previousId} of ${deleted.title} was deleted in Manager`;
    const message = `${cause}: ${formatConfirmationRequest(deleted, [risk], digests, input)}`;
    const isInBucket = (other: Pick<ObservedTask, 'properties'>): boolean =>
      deleted.spec.known && sharesBucket(deleted.spec.value, other);
    return { deleted, cause, message, isInBucket };
  });
  if (blocks.length === 0) return;

  for (const desired of backups) {
    if (!desired.spec.known) continue;
    const [spec, task] = [desired.spec.value, matches.get(desired.id)];
    // The deleted task's bucket is known only from a spec, so an edit of it must not release a stopped backup.
    const block =
      blocks.find(({ deleted }) => deleted === desired) ??
      blocks.find(
        ({ isInBucket }) =>
          isInBucket(spec) || (task && (isInBucket(task) || (spec.enabled && !task.enabled))),
      );
    if (!block) continue;
    builder.stoppedBackups.add(desired.id);
    builder.blockAction(desired, {
      reason: 'NeedsConfirmation',
      message: `it does not run, because ${block.message}`,
    });
    if (task) planDisable(builder, desired, task, `${block.cause}, and a run would purge its snapshots`);
  }

  const stoppedTasks = backups
    .filter(({ id, owner }) => builder.stoppedBackups.has(id) && !owner.paused)
    .map(({ id }) => matches.get(id));
  const enabledTasks = input.observed.tasks.filter(
    (task) => isBackup(task) && task.enabled && !stoppedTasks.includes(task),
  );
  for (const desired of backups.filter(({ id }) => builder.stoppedBackups.has(id))) {
    const task = matches.get(desired.id);
    // An enabled task is disabled first, and repaired by the next reconcile.
    if (
      task &&
      !task.enabled &&
      isOwnTask(desired, task, input) &&
      enabledTasks.some((other) => sharesBucket(task, other))
    )
      revertLoweredRetention(builder, desired, task);
  }
  for (const task of enabledTasks) {
    const block = blocks.find(({ isInBucket }) => isInBucket(task));
    if (!block) continue;
    const message = `${block.cause}. This backup will purge its snapshots, and the controller may not disable it`;
    builder.addNote(buildUndeclaredTarget(task, owningCluster.owner), 'SnapshotsAtRisk', message);
  }
}
