/**
 * Applies the holds to a plan. The rest of the planner sees each backup as it would be without holds, so its rules
 * govern the retention that returns on release. This adds the pins to its writes, and the writes that pin and release.
 */
import { describeHold, getHoldKey } from '../../backup/hold.ts';
import { hasSameRetention, pickRetention } from '../../backup/retention.ts';
import type {
  Action,
  ActionTarget,
  AnomalyConfirmation,
  ObservedTask,
  PlanInput,
  SnapshotHold,
  TaskWrite,
} from '../../model/index.ts';
import { buildUndeclaredTarget } from '../../model/names.ts';
import { isInherited, isOperatorTask, LABELS } from '../labels.ts';
import { diffFields, type PlanBuilder } from '../plan-builder.ts';
import { isBackup } from '../purge-gate.ts';
import { getManagerTime } from '../task-schedule.ts';
import { toTaskWrite } from '../task-write.ts';
import { listStoredHolds, parsePin, pinTask, unpinTask } from './pin.ts';
import { resolveHolds } from './resolve.ts';
import { reportHold } from './status.ts';

/** The input for the rest of the planner. */
export function withoutHolds(input: PlanInput): PlanInput {
  const { observed } = input;
  if (!observed.tasks.some(({ labels }) => LABELS.snapshotHolds in labels)) return input;
  const storedHolds = observed.tasks.flatMap(listStoredHolds);
  return { ...input, storedHolds, observed: { ...observed, tasks: observed.tasks.map(unpinTask) } };
}

interface BackupHolds {
  /** As Manager has it. */
  readonly task: ObservedTask;
  readonly subject: ActionTarget;
  readonly holds: readonly SnapshotHold[];
  readonly confirmation: AnomalyConfirmation | undefined;
}

const describeHolds = (holds: readonly SnapshotHold[]): string => holds.map(describeHold).join('; ');

function applyHolds(
  write: TaskWrite,
  { task, holds, confirmation }: BackupHolds,
  input: PlanInput,
): TaskWrite {
  const labels = confirmation
    ? { ...write.labels, [LABELS.anomalyConfirmed]: JSON.stringify(confirmation) }
    : write.labels;
  return pinTask({ ...write, labels }, holds, parsePin(task.labels), getManagerTime(input));
}

/** The write that changes only the task's holds. Undefined if Manager already has them. */
function buildHoldAction(backup: BackupHolds, input: PlanInput): Action | undefined {
  const { task, subject, holds } = backup;
  const write = applyHolds(toTaskWrite(unpinTask(task)), backup, input);
  const labelsOnly = hasSameRetention(task.properties, write.properties);
  if (labelsOnly && diffFields(task.labels, write.labels).length === 0) return undefined;

  const changes = diffFields(pickRetention(task.properties), pickRetention(write.properties), 'properties.');
  const action = { kind: 'updateTask', target: task, task: write, subject, changes, labelsOnly } as const;
  const storedKeys = listStoredHolds(task).map(getHoldKey);
  const newHolds = holds.filter((hold) => !storedKeys.includes(getHoldKey(hold)));
  if (holds.length === 0)
    return {
      ...action,
      reason: 'BackupReleased',
      why: 'no snapshot hold remains, so its own retention applies',
    };
  if (newHolds.length === 0 && labelsOnly)
    return { ...action, reason: 'TaskUpdated', why: `its snapshot holds changed: ${describeHolds(holds)}` };
  const explanation = describeHolds(newHolds.length > 0 ? newHolds : holds);
  return { ...action, reason: 'BackupHeld', why: `it keeps all its snapshots, because ${explanation}` };
}

/** Applies the holds to the actions that the rest of the planner has planned for the task. */
function rewriteActions(builder: PlanBuilder, backup: BackupHolds, input: PlanInput): void {
  const { task, holds } = backup;
  const isRelease = holds.length === 0 && listStoredHolds(task).length > 0;
  const actions = builder.actions.flatMap((action): Action | Action[] => {
    if (!('target' in action) || action.target.id !== task.id) return action;
    if (action.kind === 'deleteTask' && holds.length > 0) {
      const message = `it is deleted once its snapshot holds have ended: ${describeHolds(holds)}`;
      builder.blockAction(action.subject, { reason: 'DeletionWithheld', message });
      return [];
    }
    if (action.kind !== 'updateTask') return { ...action, target: task };
    const cause =
      isRelease &&
      ({ reason: 'BackupReleased', why: `no snapshot hold remains, and ${action.why}` } as const);
    return { ...action, ...cause, target: task, task: applyHolds(action.task, backup, input) };
  });
  builder.actions.splice(0, Infinity, ...actions);
}

function planBackupHolds(builder: PlanBuilder, backup: BackupHolds, input: PlanInput): void {
  const { task, subject } = backup;
  rewriteActions(builder, backup, input);
  const otherActions = builder.actions.filter((other) => 'target' in other && other.target === task);
  const action = builder.owningCluster && buildHoldAction(backup, input);
  if (!action) return;
  if (action.reason !== 'BackupHeld') {
    // An update cancels a pending retry, and only a pin is urgent enough for that.
    const isWritten = otherActions.some(({ kind }) => kind !== 'startTask');
    if (!isWritten && !task.retryPending) builder.actions.unshift(action);
    return;
  }
  // A pin has an action target of its own, so that it and a rejected update of the spec cannot delay each other.
  const pinSubject = { ...subject, id: `hold ${task.id}` };
  const isRetryLost = task.retryPending && task.enabled && otherActions.length === 0;
  builder.actions.unshift({ ...action, subject: pinSubject, isForHold: true });
  if (isRetryLost) {
    const explanation = 'pinning its retention has cancelled a pending retry';
    builder.actions.push({
      kind: 'startTask',
      target: task,
      subject: pinSubject,
      reason: 'RunStarted',
      why: explanation,
      isForHold: true,
    });
  }
}

/** `input` has the tasks as Manager has them. Without an owning cluster, the stored holds are only preserved. */
export function planSnapshotHolds(builder: PlanBuilder, input: PlanInput): void {
  const { owningCluster, matches, restores: restoreRecords, undeclaredTaskStates } = builder;
  const backups = input.observed.tasks.filter(isBackup);
  const subjects = new Map<string, ActionTarget>();
  for (const desired of owningCluster?.tasks ?? []) {
    const task = backups.find(({ id }) => id === matches.get(desired.id)?.id);
    if (!task) continue;
    matches.set(desired.id, task);
    subjects.set(task.id, desired);
  }
  const isPinnable = (task: ObservedTask): boolean =>
    subjects.has(task.id) ||
    isOperatorTask(task) ||
    isInherited(task) ||
    LABELS.snapshotHolds in task.labels ||
    (undeclaredTaskStates.get(task.id) ?? 'unmanaged') !== 'unmanaged';
  const pinnableBackups = backups.filter(isPinnable);
  const pinnableIds = pinnableBackups.map(({ id }) => id);
  const context = owningCluster && { owningCluster, backups, pinnableIds, restoreRecords, input };
  const resolution = context && resolveHolds(context);

  for (const task of pinnableBackups) {
    const holds =
      resolution?.holds.flatMap(({ hold, taskIds }) => (taskIds.includes(task.id) ? hold : [])) ??
      listStoredHolds(task);
    const confirmation = resolution?.confirmation;
    if (holds.length === 0 && !confirmation && !(LABELS.snapshotHolds in task.labels)) continue;
    const subject = subjects.get(task.id) ?? buildUndeclaredTarget(task, owningCluster?.owner);
    planBackupHolds(builder, { task, subject, holds, confirmation }, input);
  }
  if (context) for (const resolvedHold of resolution?.holds ?? []) reportHold(builder, resolvedHold, context);
}
