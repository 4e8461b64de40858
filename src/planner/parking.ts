/**
 * The purge gate for disabling a backup. Before 3.11, Manager purges a disabled backup's snapshots at 30 days, so it is
 * parked instead. The rest of the planner plans a plain disable, and this changes how it is sent.
 *
 * The operator's backup is parked on any version, so that `operator-backups.ts` can tell it from one that a user disabled.
 */
import { keepsOwnRetention } from '../backup/purge.ts';
import { getCapabilities } from '../model/capabilities.ts';
import type { Action, ActionTarget, ObservedTask, PlanInput } from '../model/index.ts';
import { buildUndeclaredTarget } from '../model/names.ts';
import { isOperatorTask, LABELS, withLabels } from './labels.ts';
import { isOwnTask, isWrittenByOperator } from './matching.ts';
import type { PlanBuilder } from './plan-builder.ts';
import { isBackup } from './purge-gate.ts';
import { buildDisableAction } from './removal.ts';
import { toTaskWrite } from './task-write.ts';

type DisableAction = Extract<Action, { kind: 'disableTask' }>;

const isWriteTo = (action: Action, task: ObservedTask): boolean =>
  'target' in action && action.target === task && action.kind !== 'startTask' && action.kind !== 'stopTask';

const isHeld = ({ labels }: ObservedTask): boolean => LABELS.snapshotHolds in labels;

/** The subject of a write to `task`, if it is held, stopped or disabled by a retirement, or is our declared or retired task. */
function findSubject(builder: PlanBuilder, task: ObservedTask, input: PlanInput): ActionTarget | undefined {
  const { owningCluster, matches, undeclaredTaskStates } = builder;
  if (!owningCluster) return undefined;
  const desired = owningCluster.tasks.find(({ id }) => matches.get(id) === task);
  // Manager ignores the pinned retention of a disabled backup, whoever disabled it.
  if (isHeld(task)) return desired ?? buildUndeclaredTarget(task, owningCluster.owner);
  if (desired && isOperatorTask(task)) return builder.stoppedBackups.has(desired.id) ? desired : undefined;
  const retiredBackupIds = input.observed.cluster?.labels[LABELS.retiredBackups]?.split(',');
  if (!desired && retiredBackupIds?.includes(task.id))
    return buildUndeclaredTarget(task, owningCluster.owner);
  if (task.labels[LABELS.instance] !== input.instance) return undefined;
  if (desired)
    return desired.spec.known &&
      isOwnTask(desired, task, input) &&
      !isWrittenByOperator(owningCluster, desired, input)
      ? desired
      : undefined;
  return undeclaredTaskStates.get(task.id) === 'retired'
    ? buildUndeclaredTarget(task, owningCluster.owner)
    : undefined;
}

/**
 * Parking is an update, which Manager rejects while the cluster is down. So a backup is disabled after all if the
 * cluster has lost its owner and no backup stays enabled to purge it, or if its owner has asked for its deletion and it
 * is not held.
 */
function isSafeToDisable(builder: PlanBuilder, action: DisableAction, input: PlanInput): boolean {
  if (action.purgeWarning !== undefined && !isHeld(action.target)) return true;
  const staysEnabled = (task: ObservedTask): boolean =>
    isBackup(task) && task.enabled && !builder.actions.some((item) => isWriteTo(item, task));
  return !builder.owningCluster && !input.observed.tasks.some(staysEnabled);
}

export function parkDisabledBackups(builder: PlanBuilder, input: PlanInput): void {
  const { tasks, version } = input.observed;
  const { keepsDisabledRetention } = getCapabilities(version);
  const { actions } = builder;
  for (const task of tasks.filter((item) => isBackup(item) && !keepsOwnRetention(item, version))) {
    const subject = findSubject(builder, task, input);
    if (!subject || actions.some((action) => isWriteTo(action, task))) continue;
    const explanation = `Manager ${version} ignores the retention of a disabled backup, so it is parked`;
    // First, so that it precedes a start of this task.
    actions.unshift({ ...buildDisableAction(subject, task, explanation), isForHold: isHeld(task) });
  }
  for (const [index, action] of actions.entries()) {
    if (action.kind === 'disableTask' && isBackup(action.target)) {
      const { target } = action;
      const parkedBy = builder.owningCluster && isOperatorTask(target) ? input.instance : undefined;
      if (!parkedBy && (keepsDisabledRetention || isSafeToDisable(builder, action, input))) continue;
      const labels = withLabels(target.labels, { [LABELS.parkedBy]: parkedBy });
      actions[index] = {
        ...action,
        parkedTask: { ...toTaskWrite(target), labels, enabled: false, parked: true },
      };
    } else if (
      !keepsDisabledRetention &&
      (action.kind === 'createTask' || action.kind === 'updateTask') &&
      isBackup(action.task)
    ) {
      actions[index] = action.task.enabled ? action : { ...action, task: { ...action.task, parked: true } };
    }
  }
}
