/**
 * Creates and updates the declared tasks. A task is always updated in place, since its snapshots are stored under its
 * ID.
 */
import type {
  ActionReason,
  DesiredCluster,
  DesiredTask,
  FieldChange,
  ObservedTask,
  PlanInput,
  TaskSpec,
  TaskWrite,
} from '../model/index.ts';
import { formatTaskTitle } from '../model/names.ts';
import { HOUR } from '../util/time.ts';
import { adjustBackupWrite, adjustRetention, describeAdjustmentChange } from './backup-adjustments.ts';
import { gateDeletedBackups, wasDeletedInManager } from './deleted-backups.ts';
import {
  getDefaultTaskPolicy,
  isInherited,
  LABELS,
  OPERATOR_OWNER,
  parseOwnerLabel,
  parsePolicyLabel,
} from './labels.ts';
import { checkVersionRequirements } from './manager-version.ts';
import { isOwnTask, isWrittenByOperator, type TaskMatching } from './matching.ts';
import { planOperatorBackup } from './operator-backups.ts';
import { checkOperatorTask } from './operator-coexistence.ts';
import { diffLabels, formatFieldList, type PlanBuilder } from './plan-builder.ts';
import { gateTaskUpdate, getDeletionWarning, getEditWarning } from './purge-gate.ts';
import { buildDisableAction } from './removal.ts';
import { removeSpareRetention } from './spare-retention.ts';
import { isRunOnCreation, markStartPending, planRun } from './task-runs.ts';
import { areMutuallyExclusive, getManagerTime, hasPendingRun, isRunning } from './task-schedule.ts';
import { buildTaskWrite, diffTask, diffTaskSettings } from './task-write.ts';
import {
  hasOverwrittenSettings,
  parseWrittenSettings,
  recordWrittenSettings,
  restoreWrittenSettings,
} from './written-settings.ts';

/**
 * How long a new task waits for a run that is being stopped. Manager may never show that run as ended, and a first run
 * that fails beside it costs less than having no schedule.
 */
const PREDECESSOR_TIMEOUT = HOUR;

/** Finds a stopping task whose run is mutually exclusive with the new task's. */
function findPredecessor(
  builder: PlanBuilder,
  { type, declaredAt }: DesiredTask,
  { properties }: TaskSpec,
  { unmatchedTasks }: TaskMatching,
  now: number,
): ObservedTask | undefined {
  if (now - declaredAt >= PREDECESSOR_TIMEOUT) return undefined;
  const isStopping = (task: ObservedTask): boolean =>
    task.state === 'STOPPING' ||
    builder.actions.some((action) => action.kind === 'stopTask' && action.target === task);
  return unmatchedTasks.find(
    (task) => isRunning(task) && isStopping(task) && areMutuallyExclusive({ type, properties }, task),
  );
}

/** The write for `spec`, with the adjustments and without the changes that the purge gate blocks. */
function buildGatedWrite(
  builder: PlanBuilder,
  owningCluster: DesiredCluster,
  desired: DesiredTask,
  spec: TaskSpec,
  target: ObservedTask | undefined,
  input: PlanInput,
): TaskWrite {
  const task = target && removeSpareRetention(target);
  const context = { builder, desiredTasks: owningCluster.tasks, desired, spec, task, input };
  const write = adjustBackupWrite(buildTaskWrite(owningCluster, desired, spec, task, input), context);
  const gatedWrite = task
    ? gateTaskUpdate(builder, desired, spec, restoreWrittenSettings(task), write, input)
    : write;
  return adjustRetention(recordWrittenSettings(gatedWrite, desired, spec), context);
}

function planTaskCreation(
  builder: PlanBuilder,
  owningCluster: DesiredCluster,
  desired: DesiredTask,
  spec: TaskSpec,
  input: PlanInput,
): void {
  const wasDeleted = wasDeletedInManager(owningCluster, desired, input);
  const task = buildGatedWrite(builder, owningCluster, desired, spec, undefined, input);
  builder.actions.push({
    kind: 'createTask',
    task,
    subject: desired,
    reason: wasDeleted ? 'DriftRepaired' : 'TaskCreated',
    why: wasDeleted ? `task ${desired.previousId} was deleted in Manager` : 'it is declared',
    changes: diffTaskSettings(undefined, task),
    runRequest: isRunOnCreation(task) ? desired.runRequest : undefined,
    purgeWarning: wasDeleted ? getDeletionWarning(desired.type) : undefined,
  });
}

function getTaskUpdateReason(
  desired: DesiredTask,
  task: ObservedTask,
  write: TaskWrite,
  changes: readonly FieldChange[],
  input: PlanInput,
): { reason: ActionReason; why: string } | undefined {
  if (!isOwnTask(desired, task, input)) return { reason: 'TaskAdopted', why: `it adopts task ${task.id}` };
  if (LABELS.heldForRestore in task.labels)
    return {
      reason: 'TaskUpdated',
      why: 'release 0.2.0 disabled it for a restore, which is no longer needed',
    };
  const labelChanges = diffLabels(task.labels, write.labels, [desired.specHash.label, LABELS.deletionPolicy]);
  // While the purge gate blocks a schedule, `write` keeps the old hash.
  const isEdited =
    changes.length > 0 &&
    [task, write].some(({ labels }) => LABELS.baselineCount in labels) &&
    !hasOverwrittenSettings(task);
  if (labelChanges.length > 0 || isEdited)
    return { reason: 'TaskUpdated', why: `its spec changed: ${formatFieldList(changes) || 'labels'}` };
  if (changes.length === 0 && LABELS.baselineCount in write.labels && !parseWrittenSettings(task))
    return { reason: 'TaskUpdated', why: 'its labels record the schedule that the purge gate keeps' };
  if (changes.length === 0) return undefined;
  const adjustment = describeAdjustmentChange(task, write);
  if (adjustment) return { reason: 'TaskUpdated', why: adjustment };
  // An entry that was removed and is declared again matches its disabled task with the same hash, just as if it had
  // been disabled manually. The difference is that a removed entry is no longer in status.
  const reenabled = write.enabled && formatFieldList(changes) === 'enabled' && desired.previousId !== task.id;
  return reenabled
    ? { reason: 'TaskUpdated', why: 'it is declared again' }
    : { reason: 'DriftRepaired', why: `changed in Manager: ${formatFieldList(changes)}` };
}

/**
 * Manager rejects an update while the cluster or its bucket is down, but can still disable a task. So a task that the
 * spec suspends is disabled first, unless that would end a run. Returns the resulting task.
 */
function disableBeforeUpdate(
  builder: PlanBuilder,
  desired: DesiredTask,
  task: ObservedTask,
  write: TaskWrite,
  input: PlanInput,
): ObservedTask {
  if (!task.enabled || write.enabled || isRunning(task)) return task;
  const changes = [{ field: 'enabled', from: true, to: false }];
  const cause = getTaskUpdateReason(desired, task, write, changes, input);
  const action = buildDisableAction(desired, task, 'the spec suspends it');
  builder.actions.push(cause?.reason === 'DriftRepaired' ? { ...action, ...cause, changes } : action);
  return { ...task, enabled: false };
}

/** Operator 1.18 and later overwrite or delete a task that has the name of one of theirs, unless it has an owner. */
function getOperatorLabelReason(
  owningCluster: DesiredCluster,
  task: ObservedTask,
): ReturnType<typeof getTaskUpdateReason> {
  return owningCluster.mode === 'observe' && !(OPERATOR_OWNER in task.labels)
    ? { reason: 'TaskUpdated', why: 'it gets the label that prevents scylla-operator from adopting it' }
    : undefined;
}

function planTaskUpdate(
  builder: PlanBuilder,
  owningCluster: DesiredCluster,
  desired: DesiredTask,
  spec: TaskSpec,
  target: ObservedTask,
  input: PlanInput,
  name: string,
): void {
  const write = { ...buildGatedWrite(builder, owningCluster, desired, spec, target, input), name };
  const task = disableBeforeUpdate(builder, desired, target, write, input);
  const changes = diffTask(task, write, spec, getManagerTime(input));
  const cause =
    getTaskUpdateReason(desired, task, write, changes, input) ?? getOperatorLabelReason(owningCluster, task);
  const labelsOnly = changes.length === 0;
  const canPostpone = changes.every(({ field }) => field === 'properties.continue');

  // Labels normally wait for a pending retry, since an update cancels it. But if the object were deleted meanwhile,
  // the old label would get the task deleted, which is worse than a lost retry.
  const hasDeletePolicy = ({ labels, type }: TaskWrite): boolean =>
    (parsePolicyLabel(labels) ?? getDefaultTaskPolicy(type)) === 'Delete';
  // Only a task with an owner is ever cleaned up, so an unmanaged one is not at risk.
  const owned = parseOwnerLabel(task.labels) !== undefined || isInherited(task);
  const preventsDeletion = owned && hasDeletePolicy(task) && !hasDeletePolicy(write);

  if (
    cause &&
    canPostpone &&
    !preventsDeletion &&
    task.enabled &&
    hasPendingRun(task, getManagerTime(input))
  ) {
    const message = `its ${labelsOnly ? 'labels are' : 'continue property is'} written once its run has ended, since any update cancels a pending retry`;
    builder.addNote(desired, 'Postponed', message);
  } else if (cause) {
    builder.actions.push({
      kind: 'updateTask',
      target,
      task: markStartPending(spec, target, write, getManagerTime(input)),
      subject: desired,
      ...cause,
      changes,
      labelsOnly,
      purgeWarning: getEditWarning(task, write),
    });
  }
  planRun(builder, desired, spec, target, write, input);
}

export function planDeclaredTasks(
  builder: PlanBuilder,
  owningCluster: DesiredCluster,
  matching: TaskMatching,
  input: PlanInput,
): void {
  gateDeletedBackups(builder, owningCluster, matching, input);
  for (const desired of owningCluster.tasks) {
    const task = matching.matches.get(desired.id);
    if (task) builder.matches.set(desired.id, task);
    if (isWrittenByOperator(owningCluster, desired, input)) {
      checkOperatorTask(builder, owningCluster, desired, task, input);
      if (task) planOperatorBackup(builder, desired, task, input);
      continue;
    }
    if (builder.stoppedBackups.has(desired.id)) continue;
    if (!desired.spec.known) {
      builder.blockAction(desired, desired.spec);
      continue;
    }
    const spec = desired.spec.value;
    const conflict = matching.conflicts.get(desired.id);
    const versionError = checkVersionRequirements(spec.needs, input.observed.version);
    if (conflict) builder.blockAction(desired, { reason: 'Conflict', message: conflict });
    if (versionError) {
      builder.blockAction(desired, versionError);
    } else if (task) {
      // If another task has the desired name, this one keeps its current name and gets the rest of the spec.
      planTaskUpdate(builder, owningCluster, desired, spec, task, input, conflict ? task.name : desired.name);
    } else if (!conflict) {
      const predecessor = findPredecessor(builder, desired, spec, matching, input.now);
      if (!predecessor) planTaskCreation(builder, owningCluster, desired, spec, input);
      else
        builder.waitForRun(
          desired,
          `it is created when ${formatTaskTitle(predecessor)} has stopped`,
          input.now,
        );
    }
  }
}
