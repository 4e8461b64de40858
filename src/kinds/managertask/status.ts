import { getRetention, shortensRetention } from '../../backup/retention.ts';
import type { ObservedTask, Plan } from '../../model/index.ts';
import type { StoredStatus } from '../../model/status-input.ts';
import { isRunning } from '../../planner/task-schedule.ts';
import {
  buildCommonStatus,
  buildUnknownCondition,
  type ConditionValue,
  findCondition,
  findNotReadyCondition,
  sanitizeStatusText,
} from '../../status/conditions.ts';
import { UNEXPLAINED_FAILURE } from '../../status/run-status.ts';
import type { ClusterStatus, KindStatus, ReconcileStatus, TaskStatus } from '../../status/types.ts';
import { formatTimestamp, parseTimestamp } from '../../util/time.ts';
import {
  buildSnapshotStatus,
  type ManagerTask,
  type ManagerTaskSchedule,
  type ManagerTaskStatus,
  parseSnapshotStatus,
} from './schema.ts';
import { resolveSchedule } from './translate.ts';

function formatScheduleSummary({ cron, timezone, interval, startDate }: ManagerTaskSchedule = {}): string {
  if (cron) return timezone ? `${cron} (${timezone})` : cron;
  if (interval) return `every ${interval}`;
  return startDate ? `once at ${startDate}` : 'once';
}

/** The `Running` condition. Its reason says in one word what the task is doing, which kubectl shows as a column. */
function buildRunningCondition(
  { runs }: TaskStatus,
  observed: ObservedTask | undefined,
  cluster: ClusterStatus | undefined,
  failure: string | undefined,
): ConditionValue {
  const buildIdleCondition = (reason: string, message: string): ConditionValue => ({
    status: 'False',
    reason,
    message,
  });
  if (failure !== undefined) return buildUnknownCondition('SyncFailed', failure);
  if (!observed) return buildIdleCondition('NotScheduled', 'Manager has no such task');
  if (isRunning(observed)) {
    const isFailing = runs.failure !== undefined;
    const retryText = isFailing ? ', and the one before it failed' : '';
    const suspensionText = observed.enabled
      ? ''
      : '. Suspending a task lets its run finish; "manager-controller stop" ends it';
    return {
      status: 'True',
      reason: isFailing ? 'RunningAgain' : 'Running',
      message: `a run is in progress${retryText}${suspensionText}`,
    };
  }
  if (cluster?.facts.suspended) {
    const end = formatTimestamp(cluster.facts.suspendedUntil) ?? 'it is resumed';
    return buildIdleCondition(
      'ClusterSuspended',
      `the cluster is suspended in Manager, so no run starts until ${end}`,
    );
  }
  if (!observed.enabled) return buildIdleCondition('Suspended', 'it is disabled in Manager');
  if (observed.nextRun === undefined) return buildIdleCondition('Idle', 'no run is scheduled');
  return observed.retryPending
    ? buildIdleCondition('RetryPending', 'the failed run will be retried')
    : buildIdleCondition('Scheduled', 'it waits for its next run');
}

/** If the task is deleted in Manager, this tells the purge gate that more is at stake than the spec shows. */
function buildExtendedRetention(
  { spec: { backup } }: ManagerTask,
  { properties }: ObservedTask,
): ManagerTaskStatus['extendedRetention'] {
  const declared = { retention: backup?.retention, retention_days: backup?.retentionDays };
  if (!backup || !shortensRetention(properties, declared)) return undefined;
  const { count, days } = getRetention(properties);
  return { retention: count < Infinity ? count : 0, retentionDays: days < Infinity ? days : 0 };
}

function buildStatus(
  object: ManagerTask,
  { clusters, tasks, failure }: ReconcileStatus,
  now: number,
  observedTasks?: Plan['matches'],
): ManagerTaskStatus | undefined {
  const report = tasks.find(({ owner }) => owner.uid === object.metadata.uid);
  if (!report) return undefined;
  const { id, type, clusterOwner, ready, runs } = report;
  const observed = observedTasks?.get(id);
  const facts = observed && runs.facts;
  const cluster = clusters.find(({ owner }) => owner.uid === clusterOwner?.uid);
  const clusterId = cluster?.clusterId;
  // People need the last snapshot most when Manager has lost the task or the cluster, so old fields are kept.
  const baseStatus: ManagerTaskStatus = {
    ...object.status,
    ...buildCommonStatus(
      object,
      {
        Ready: ready,
        Healthy: report.healthy,
        Running: buildRunningCondition(report, observed, cluster, failure),
      },
      failure === undefined,
      now,
    ),
    type,
    schedule: sanitizeStatusText(formatScheduleSummary(resolveSchedule(object))),
  };
  if (failure !== undefined) return baseStatus;
  // If the task was deleted in Manager, the old ID stays until it is back: it marks that creation as a drift repair.
  const lastKnown = clusterId === baseStatus.clusterId ? baseStatus : undefined;
  return {
    ...baseStatus,
    clusterId,
    taskId: observed?.id ?? lastKnown?.taskId,
    extendedRetention: observed ? buildExtendedRetention(object, observed) : lastKnown?.extendedRetention,
    state: observed?.state,
    nextRun: formatTimestamp(observed?.nextRun),
    unmatchedGlobs: report.unmatchedGlobs && sanitizeStatusText(report.unmatchedGlobs),
    snapshots: buildSnapshotStatus(report.snapshots),
    ...(facts?.succeededAt && {
      lastSuccess: facts.succeededAt,
      lastSnapshotTag: facts.snapshotTag || undefined,
      lastSnapshotClusterId: facts.snapshotTag ? clusterId : undefined,
    }),
    ...(facts?.failedAt && { lastFailure: { time: facts.failedAt, cause: facts.cause } }),
  };
}

function parseStatus(object: ManagerTask): StoredStatus {
  const { taskId, lastFailure, lastSuccess, lastSnapshotTag } = object.status ?? {};
  const healthy = findCondition(object, 'Healthy');
  const overdue = healthy?.reason === 'Overdue';
  // `Healthy` has only one reason, so while it is overdue or unknown, `lastFailure.time` and `lastSuccess` determine
  // whether the task is failing.
  const failedLast = healthy?.status !== 'True' && (lastFailure?.time ?? '') > (lastSuccess ?? '');
  const failing = healthy?.reason === 'RunFailed' || failedLast;
  const facts = {
    failedAt: lastFailure?.time,
    cause: lastFailure?.cause,
    lastReportedFailureAt: lastFailure?.time,
    succeededAt: lastSuccess,
    snapshotTag: lastSnapshotTag,
    // The deadline may have passed while no daemon was running, so "not overdue" in status proves nothing.
    overdue: overdue || undefined,
  };
  return {
    storedSyncError: findNotReadyCondition(object),
    snapshots: parseSnapshotStatus(object.status?.snapshots),
    runs: {
      facts: taskId === undefined ? undefined : { taskId, ...facts },
      overdue,
      lastSuccess: parseTimestamp(lastSuccess),
      failure: failing ? (lastFailure?.cause ?? UNEXPLAINED_FAILURE) : undefined,
    },
  };
}

export const managerTaskStatus: KindStatus<ManagerTask> = { buildStatus, parseStatus, showsHealth: true };
