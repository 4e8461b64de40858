/**
 * Gauges about clusters and tasks. Clusters or tasks of two kinds can have one name, and so one series. It then shows
 * the worse of the two.
 */
import type { BlockedReason } from '../model/index.ts';
import type { NodeHealth } from '../model/status-input.ts';
import { isBackup } from '../planner/purge-gate.ts';
import type { ClusterStatus, TaskStatus } from '../status/types.ts';
import { SECOND } from '../util/time.ts';
import {
  buildGaugeTable,
  CLUSTER_LABELS,
  getClusterLabels,
  getTaskNameLabels,
  TASK_NAME_LABELS,
  isMonitored,
  type MetricSources,
  type SampleLabels,
  type SampleValue,
  toAlertSample,
} from './gauge-table.ts';

/** These reasons are user-requested or transient. Conflicts have their own series. */
const UNCOUNTED_REASONS: readonly BlockedReason[] = ['WaitingForRun', 'Paused', 'Conflict'];

const addNumbers = (a: number, b: number): number => a + b;

interface ClusterSubject {
  readonly labels: SampleLabels;
  readonly cluster: ClusterStatus;
  /** The last reconcile failed. */
  readonly isStale: boolean;
  /** The checker's last result, which can be newer than the last reconcile. */
  readonly nodes: NodeHealth | undefined;
}

function listClusters(sources: MetricSources): ClusterSubject[] {
  return sources.listStatuses().flatMap(([key, { clusters, failure }]) =>
    clusters.filter(isMonitored).map((cluster) => ({
      labels: getClusterLabels(cluster),
      cluster,
      isStale: failure !== undefined,
      nodes:
        cluster.clusterId !== undefined && sources.isManagerUp() ? sources.getNodeHealth(key) : undefined,
    })),
  );
}

export const CLUSTER_GAUGES = buildGaugeTable(listClusters, CLUSTER_LABELS, [
  {
    name: 'cluster_ready',
    help: '1 if the cluster is registered as declared. Absent where scylla-operator registers it.',
    getSamples: ({ labels, cluster: { mode, ready } }) =>
      mode === 'manage' ? [[labels, ready.status === 'True']] : [],
    merge: Math.min,
  },
  {
    name: 'cluster_suspended',
    help: '1 if the cluster is suspended in Manager.',
    getSamples: ({ labels, cluster }) => [[labels, cluster.facts.suspended]],
  },
  {
    name: 'cluster_backups_disabled',
    help: '1 if the cluster needs backups and has some in Manager, but none is enabled. One that runs once counts only if none repeats.',
    getSamples: ({ labels, cluster: { protection, facts } }) => [
      [labels, protection !== 'excused' && facts.backups === 'disabled'],
    ],
  },
  {
    name: 'cluster_protected',
    help: '1 if Manager has an enabled, repeating backup of the cluster. Absent if that is unknown, or not needed.',
    getSamples: ({ labels, cluster: { protection } }) =>
      protection === 'excused' || protection === 'unknown' ? [] : [[labels, protection === 'protected']],
    merge: Math.min,
  },
  {
    name: 'cluster_reachable',
    help: "1 if every node passed Manager's health check, where the nodes are checked.",
    getSamples: ({ labels, nodes }) =>
      nodes && nodes.reachable.status !== 'Unknown' ? [[labels, nodes.reachable.status === 'True']] : [],
  },
  {
    name: 'cluster_health_unknown',
    help: '1 while the cluster cannot be read in Manager, or the check of its nodes gets no response.',
    getSamples: ({ labels, isStale, nodes }) => [[labels, isStale || nodes?.reachable.status === 'Unknown']],
  },
  {
    name: 'cluster_nodes',
    help: 'Nodes that Manager found at the last health check.',
    getSamples: ({ labels, nodes }) => [[labels, nodes?.total]],
  },
  {
    name: 'cluster_nodes_up',
    help: 'Nodes that passed the last health check.',
    getSamples: ({ labels, nodes }) => [[labels, nodes?.up]],
  },
  {
    name: 'conflicts',
    help: 'Clusters and tasks whose name or ID in Manager has another owner.',
    getSamples: ({ labels, cluster }) => [
      [labels, cluster.facts.blockedReasons.filter((reason) => reason === 'Conflict').length],
    ],
    merge: addNumbers,
  },
  {
    name: 'withheld',
    help: 'Changes that are blocked, other than by a conflict, a pause or a run.',
    labelNames: ['reason'],
    getSamples: ({ labels, cluster }) =>
      cluster.facts.blockedReasons
        .filter((reason) => !UNCOUNTED_REASONS.includes(reason))
        .map((reason) => [{ ...labels, reason }, 1]),
    merge: addNumbers,
  },
  {
    name: 'undeclared_tasks',
    help: 'Tasks in Manager that are unmanaged, retired or orphaned.',
    labelNames: ['standing'],
    getSamples: ({ labels, cluster }) =>
      cluster.facts.undeclaredTaskStates.map((standing) => [{ ...labels, standing }, 1]),
    merge: addNumbers,
  },
]);

interface TaskSubject {
  readonly labels: SampleLabels;
  readonly task: TaskStatus;
  /** Manager has the task, and has been up since it was read. */
  readonly isCurrent: boolean;
}

/** When Manager goes down, all values are stale immediately, before their keys are reconciled again. */
function listTasks(sources: MetricSources): TaskSubject[] {
  const isManagerDown = sources.isManagerUp() === false;
  return sources
    .listStatuses()
    .flatMap(([, { tasks }]) => tasks)
    .filter(({ clusterOwner }) => !clusterOwner?.scratch)
    .map((task) => ({
      labels: {
        namespace: task.owner.namespace,
        cluster: task.clusterName,
        type: task.type,
        ...getTaskNameLabels(task),
      },
      task,
      isCurrent: task.isObserved && !isManagerDown,
    }));
}

/** 0 for never, and no series for a task that Manager has not been seen to have. */
function toTimestampSample({ lastObserved }: TaskStatus, time = 0): SampleValue {
  return lastObserved && Math.floor(time / SECOND);
}

const TASK_LABELS = [...CLUSTER_LABELS, 'type', ...TASK_NAME_LABELS];

export const TASK_GAUGES = buildGaugeTable(listTasks, TASK_LABELS, [
  {
    name: 'task_last_success_timestamp_seconds',
    help: 'When the last successful run ended; 0 if none has.',
    getSamples: ({ labels, task }) => [[labels, toTimestampSample(task, task.runs.lastSuccess)]],
    merge: Math.min,
  },
  {
    name: 'task_last_failure_timestamp_seconds',
    help: 'When the last failed run ended; 0 if none has.',
    getSamples: ({ labels, task }) => [[labels, toTimestampSample(task, task.lastObserved?.lastFailure)]],
  },
  {
    name: 'task_next_run_timestamp_seconds',
    help: 'When Manager will next start the task; 0 if it is running or not scheduled.',
    getSamples: ({ labels, task }) => [[labels, toTimestampSample(task, task.lastObserved?.nextRun)]],
  },
  {
    name: 'task_failing',
    help: '1 if the latest run that ended failed.',
    getSamples: ({ labels, task: { runs }, isCurrent }) => [
      [labels, toAlertSample(runs.failure !== undefined, isCurrent)],
    ],
  },
  {
    name: 'task_overdue',
    help: '1 if the task has not succeeded when it should have.',
    getSamples: ({ labels, task: { runs }, isCurrent }) =>
      runs.uncertainty === undefined ? [[labels, toAlertSample(runs.overdue, isCurrent)]] : [],
  },
  {
    name: 'task_health_unknown',
    help: '1 while Manager cannot be read, does not have the task, or cannot show whether it is overdue.',
    getSamples: ({ labels, task, isCurrent }) => [
      [labels, !isCurrent || task.runs.uncertainty !== undefined],
    ],
  },
  {
    name: 'task_ready',
    help: '1 if Manager has the task as declared.',
    getSamples: ({ labels, task }) => [[labels, task.ready.status === 'True']],
    merge: Math.min,
  },
  {
    name: 'task_stopped',
    help: '1 while a backup does not run, because a run would purge snapshots.',
    getSamples: ({ labels, task }) => (isBackup(task) ? [[labels, task.isStoppedByGate]] : []),
  },
  {
    name: 'task_state',
    help: "1, labelled with Manager's status of the latest run.",
    labelNames: ['state'],
    getSamples: ({ labels, task: { lastObserved }, isCurrent }) =>
      isCurrent && lastObserved ? [[{ ...labels, state: lastObserved.state }, 1]] : [],
  },
]);
