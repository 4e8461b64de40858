/** The final safety filter on a plan. Every action that it removes is reported in `blockedActions`. */
import type {
  Action,
  BlockedReason,
  BlockingReason,
  DesiredCluster,
  Diagnostic,
  Plan,
  PlanInput,
} from '../model/index.ts';
import { describeOwner } from '../model/names.ts';
import { isRestore } from '../tasktypes/restore.ts';
import { shouldSuspend } from './suspension-state.ts';

/** The type of task that the action would make Manager schedule, which it refuses on a suspended cluster. */
export function getScheduledTaskType(action: Action): string | undefined {
  if (action.kind === 'createTask' || action.kind === 'startRestore') return action.task.type;
  return action.kind === 'startTask' || action.kind === 'resumeRestore' ? action.target.type : undefined;
}

/** The condition for writing to the cluster, if it is not met. */
function findSettingsProblem(
  { owningCluster }: Plan,
  selectedCluster: DesiredCluster | undefined,
): string | undefined {
  if (selectedCluster?.settingsError)
    return `the settings of ${describeOwner(selectedCluster.owner)} can be read`;
  return owningCluster?.mode === 'manage' && !owningCluster.registration.known
    ? `${describeOwner(owningCluster.owner)} can be read`
    : undefined;
}

function findBlockingReason(
  action: Action,
  plan: Plan,
  selectedCluster: DesiredCluster | undefined,
  input: PlanInput,
): BlockingReason | undefined {
  const paused = [action.subject.owner, selectedCluster?.owner].find((owner) => owner?.paused);
  if (paused) {
    return {
      reason: 'Paused',
      message: `${describeOwner(paused)} is paused or being deleted, so nothing is written although ${action.why}`,
    };
  }
  // Stopping a restore depends on no setting, and the restore changes data for as long as it runs.
  const stopsRestore =
    (action.kind === 'stopTask' || action.kind === 'disableTask') && isRestore(action.target);
  const settingsProblem =
    action.isForHold || stopsRestore ? undefined : findSettingsProblem(plan, selectedCluster);
  if (settingsProblem)
    return {
      reason: 'ClusterNotReady',
      message: `nothing is written until ${settingsProblem}, although ${action.why}`,
    };

  const type = getScheduledTaskType(action);
  const { suspension } = input.observed;
  const isResumed = plan.actions.some(
    (item) => item.kind === 'register' || (item.kind === 'setSuspended' && !item.suspended),
  );
  const suspended =
    (selectedCluster !== undefined && shouldSuspend(selectedCluster, input)) ||
    (suspension !== undefined && !isResumed);
  if (type && suspended && type !== suspension?.allowedType) {
    return {
      reason: 'ClusterSuspended',
      message: 'the cluster is suspended in Manager, so this waits until it is resumed',
    };
  }
  return undefined;
}

export function filterBlockedActions(
  plan: Plan,
  selectedCluster: DesiredCluster | undefined,
  input: PlanInput,
): Plan {
  const actions: Action[] = [];
  const blockedActions: Diagnostic<BlockedReason>[] = [...plan.blockedActions];
  for (const action of plan.actions) {
    const blockingReason = findBlockingReason(action, plan, selectedCluster, input);
    const { subject } = action;
    if (!blockingReason) actions.push(action);
    else if (
      !blockedActions.some(
        (diagnostic) => diagnostic.subject === subject && diagnostic.message === blockingReason.message,
      )
    )
      blockedActions.push({ subject, ...blockingReason });
  }
  return { ...plan, actions, blockedActions };
}
