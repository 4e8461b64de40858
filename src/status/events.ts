/** The Events about health, which are the difference between two results of `computeStatus`. */
import type { EventReason } from '../api/event-reasons.ts';
import type { Action, ActionTarget, FoundSnapshot } from '../model/index.ts';
import type { DeclaredState, FailedRun } from '../model/status-input.ts';
import { isComplete } from '../planner/restore/state-machine.ts';
import { sanitizeStatusText } from './conditions.ts';
import { PreviousStatus } from './previous.ts';
import { hasOpenWarning } from './run-status.ts';
import type { ClusterStatus, ReconcileStatus, RestoreStatus, TaskStatus } from './types.ts';

/** What each action does to its subject, as in "it was …" and "it would be …". */
const ACTION_LABELS: Readonly<Record<Exclude<Action['kind'], 'setSuspended'>, string>> = {
  register: 'registered',
  updateCluster: 'updated',
  removeCredentials: 'updated',
  writeResumeTask: 'updated',
  deregister: 'deregistered',
  createTask: 'created',
  updateTask: 'updated',
  startTask: 'started',
  disableTask: 'disabled',
  stopTask: 'stopped',
  deleteTask: 'deleted',
  startRestore: 'started',
  resumeRestore: 'started again',
};

export function getActionLabel(action: Action): string {
  if (action.kind === 'setSuspended') return action.suspended ? 'suspended' : 'resumed';
  return ACTION_LABELS[action.kind];
}

export interface StatusEvent {
  readonly subject: Pick<ActionTarget, 'owner' | 'title' | 'isCluster'>;
  readonly reason: EventReason;
  readonly message: string;
}

const toRunFailedEvents = (subject: StatusEvent['subject'], runs: readonly FailedRun[]): StatusEvent[] =>
  runs.map(({ time, cause }) => ({
    subject,
    reason: 'RunFailed',
    message: `a run failed at ${time}: ${cause}`,
  }));

function diffCluster(previous: PreviousStatus, cluster: ClusterStatus): StatusEvent[] {
  const { nodes, isUnreachable } = cluster;
  if (!nodes || isUnreachable === previous.wasUnreachable(cluster)) return [];
  const reason = isUnreachable ? 'NodesUnreachable' : 'Recovered';
  return [{ subject: cluster, reason, message: sanitizeStatusText(nodes.reachable.message) }];
}

function diffTask(previous: PreviousStatus, task: TaskStatus): StatusEvent[] {
  const { runs, newFailures } = task;
  const { status, message } = runs.healthy;
  const before = previous.getRunState(task);
  const events = toRunFailedEvents(task, newFailures);
  if (runs.overdue && !before.overdue) events.push({ subject: task, reason: 'Overdue', message });
  if (task.unmatchedGlobs && task.unmatchedGlobs !== previous.getTask(task)?.unmatchedGlobs)
    events.push({ subject: task, reason: 'UnmatchedGlob', message: sanitizeStatusText(task.unmatchedGlobs) });
  if (status === 'True' && (hasOpenWarning(before) || newFailures.length > 0))
    events.push({ subject: task, reason: 'Recovered', message });
  return events;
}

function describeFoundSnapshot({ tag, clusterId, clusterName }: FoundSnapshot): string {
  return `${tag} of cluster ${clusterName ? `${JSON.stringify(clusterName)}, ` : ''}ID ${clusterId}`;
}

/** The previous outcome is that in the restore's stored record. */
function diffRestore(previous: PreviousStatus, restoreStatus: RestoreStatus): StatusEvent[] {
  const { restore: subject, record, newFailures, hasForeignSnapshot } = restoreStatus;
  if (isComplete(subject)) return [];
  const { snapshot, outcome } = record;
  const previousOutcome = subject.record.outcome;
  const events: StatusEvent[] = [];
  if (snapshot && hasForeignSnapshot && !previous.getRestore(subject)?.hasForeignSnapshot) {
    const message = `it loads ${describeFoundSnapshot(snapshot)}, which is not this cluster's current ID`;
    events.push({ subject, reason: 'ForeignSnapshot', message });
  }
  if (previousOutcome && !outcome)
    events.push({ subject, reason: 'RestoreResumed', message: 'it continues after its failure' });
  if (!previousOutcome) events.push(...toRunFailedEvents(subject, newFailures));
  if (outcome && outcome.reason !== previousOutcome?.reason) events.push({ subject, ...outcome });
  return events;
}

/** Returns the Events for the changes from `previous` to `next`. `reconcileInput` has the stored status, as for `next`. */
export function diffStatus(
  reconcileInput: DeclaredState,
  previous: ReconcileStatus,
  next: ReconcileStatus,
): StatusEvent[] {
  const previousStatus = new PreviousStatus(reconcileInput, previous);
  return [
    ...next.clusters.flatMap((cluster) => diffCluster(previousStatus, cluster)),
    ...next.tasks.flatMap((task) => diffTask(previousStatus, task)),
    ...next.restores.flatMap((restore) => diffRestore(previousStatus, restore)),
  ];
}
