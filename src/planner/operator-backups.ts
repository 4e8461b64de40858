/**
 * Protects the snapshots of a backup that scylla-operator 1.18 or later writes. The operator compares only its own hash
 * label, so it neither reverts an edit in Manager nor undoes our updates. Its next update replaces the whole task.
 */
import { hasRetentionLock } from '../backup/hold.ts';
import { findScheduleRisk } from '../backup/purge-risk.ts';
import { keepsOwnRetention } from '../backup/purge.ts';
import { type BackupSettings, computeRetentionSpan } from '../backup/retention-span.ts';
import { getRetention, hasSameRetention } from '../backup/retention.ts';
import type { DesiredTask, ObservedTask, PlanInput, Properties, TaskWrite } from '../model/index.ts';
import { computeBackupHash } from '../model/operator-hash.ts';
import { DAY } from '../util/time.ts';
import { describeAdjustmentChange } from './backup-adjustments.ts';
import { isOperatorTask, LABELS, OPERATOR_HASH, withLabels } from './labels.ts';
import { formatFieldList, type PlanBuilder } from './plan-builder.ts';
import { isBackup, toBackupSettings } from './purge-gate.ts';
import { addSpareRetention, removeSpareRetention } from './spare-retention.ts';
import { getManagerTime, hasPendingRun, isOneShot, isRunning } from './task-schedule.ts';
import { diffTaskSettings, toTaskWrite } from './task-write.ts';
import { raiseRetention } from './written-settings.ts';

/** The operator's objects cannot express `retention_days`, so a value that covers the declared span is no reduction. */
function isRetentionLowered(declared: BackupSettings, properties: Properties): boolean {
  const [expected, { count, days }] = [getRetention(declared.properties), getRetention(properties)];
  if (count < expected.count) return true;
  // Manager rejects a retention lock without `retention_days`.
  if (days === Infinity || hasRetentionLock(properties)) return false;
  return days * DAY < (computeRetentionSpan(declared.timing, expected)?.most ?? Infinity);
}

/** `task` without the edits of its retention and schedule that purge a snapshot sooner than the spec does. */
function revertEdits(desired: DesiredTask, task: ObservedTask, input: PlanInput): ObservedTask {
  const clusterId = input.observed.cluster?.id;
  if (!desired.spec.known || clusterId === undefined) return task;
  const spec = desired.spec.value;
  const { cron, timezone, interval } = spec.schedule;
  const schedule = { ...task.schedule, cron, timezone, interval };
  const declared = toBackupSettings({ ...task, schedule, properties: spec.properties });
  const raisedTask = isRetentionLowered(declared, task.properties)
    ? { ...task, properties: raiseRetention(task.properties, spec.properties) }
    : task;
  const revertedTask = findScheduleRisk(declared, toBackupSettings(raisedTask))
    ? { ...raisedTask, schedule }
    : raisedTask;
  // With another hash, the operator is about to write an edit of the spec, and our update could overwrite that.
  const isDrift =
    revertedTask !== task && task.labels[OPERATOR_HASH] === computeBackupHash(desired, spec, task, clusterId);
  return isDrift ? revertedTask : task;
}

/** Whether to enable a backup that was parked, or whose retention Manager ignores because it was disabled there. */
function shouldEnable(
  builder: PlanBuilder,
  desired: DesiredTask,
  task: ObservedTask,
  input: PlanInput,
): boolean {
  // While the update would be blocked, `parkDisabledBackups` must remain able to park a held backup.
  if (!desired.spec.known || builder.owningCluster?.settingsError) return false;
  if (builder.stoppedBackups.has(desired.id)) return false;
  if (!task.parked) return !keepsOwnRetention(task, input.observed.version);
  if ((task.labels[LABELS.parkedBy] ?? input.instance) === input.instance) return true;
  const message = `another installation parked task ${task.id}, so that it purges no snapshot. If that installation no longer exists, set the task's cron with sctool`;
  builder.blockAction(desired, { reason: 'Conflict', message });
  return false;
}

function applySpareRetention(builder: PlanBuilder, desired: DesiredTask, task: ObservedTask): TaskWrite {
  const labels = withLabels(task.labels, { [LABELS.spareRetention]: undefined });
  const otherTasks = builder.owningCluster?.tasks.filter(({ id }) => id !== desired.id) ?? [];
  return addSpareRetention({ ...toTaskWrite(task), labels }, otherTasks);
}

/** An update cancels a retry and may require the restart of a run, so the spare retention alone waits for them. */
function canAdjustNow(task: ObservedTask, input: PlanInput): boolean {
  if (!task.enabled || isOneShot(task.schedule) || hasPendingRun(task, getManagerTime(input))) return false;
  return !input.observed.tasks.some((other) => isBackup(other) && isRunning(other));
}

export function planOperatorBackup(
  builder: PlanBuilder,
  desired: DesiredTask,
  task: ObservedTask,
  input: PlanInput,
): void {
  if (!isBackup(task) || !isOperatorTask(task)) return;
  // `gateDeletedBackups` has planned to park it.
  if (task.enabled && builder.stoppedBackups.has(desired.id)) return;
  const unadjustedTask = removeSpareRetention(task);
  const revertedTask = revertEdits(desired, unadjustedTask, input);
  const isEnabling = !task.enabled && shouldEnable(builder, desired, task, input);
  const isDrift = revertedTask !== unadjustedTask || (isEnabling && !task.parked);
  const adjusted = applySpareRetention(builder, desired, revertedTask);
  const isAdjusting = !hasSameRetention(task.properties, adjusted.properties) && canAdjustNow(task, input);
  if (!isDrift && !isEnabling && !isAdjusting) return;

  const write = isEnabling
    ? { ...adjusted, enabled: true, labels: withLabels(adjusted.labels, { [LABELS.parkedBy]: undefined }) }
    : adjusted;
  const changes = diffTaskSettings(task, write);
  const updateCause = isEnabling
    ? 'it no longer needs to be parked'
    : (describeAdjustmentChange(task, write) ?? 'its retention was lowered in Manager');
  builder.actions.push({
    kind: 'updateTask',
    target: task,
    task: write,
    subject: desired,
    reason: isDrift ? 'DriftRepaired' : 'TaskUpdated',
    why: isDrift ? `changed in Manager: ${formatFieldList(changes)}` : updateCause,
    changes,
  });
}
