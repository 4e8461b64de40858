/** The output of `describe`. `-o json` prints it unchanged, so times are strings and it contains no secret. */
import { describeHold } from '../backup/hold.ts';
import { pickRetention } from '../backup/retention.ts';
import type { DetailedRun } from '../managerclient/client.ts';
import type { Properties } from '../model/index.ts';
import { describeOwner } from '../model/names.ts';
import { listStoredHolds, unpinTask } from '../planner/holds/pin.ts';
import { getSuspensionEnd } from '../planner/suspension-state.ts';
import { isSnapshotTask } from '../planner/task-health.ts';
import { getTaskTiming, isRunning } from '../planner/task-schedule.ts';
import { formatTiming } from '../schedule/activation.ts';
import { getTaskType } from '../tasktypes/lookup.ts';
import { NO_DETAIL, type RunFailure, UNKNOWN_PROGRESS } from '../tasktypes/run-progress.ts';
import { mapParallel } from '../util/concurrency.ts';
import { formatTimestamp, SECOND } from '../util/time.ts';
import { requireOwnedCluster } from './resolve-cluster.ts';
import type { TaskTarget } from './task.ts';

export interface RunDescription {
  readonly id: string;
  readonly status: string;
  readonly startedAt: string | undefined;
  readonly endedAt: string | undefined;
  /** The elapsed time, if the run is in progress. */
  readonly durationSeconds: number | undefined;
  readonly percent: number | undefined;
  readonly progress: string | undefined;
  readonly estimatedEnd: string | undefined;
  /** Bytes. */
  readonly size: number | undefined;
  /** Set only if the run created a snapshot. */
  readonly snapshotTag: string | undefined;
  readonly cause: string | undefined;
  readonly nodes: readonly { node: string; percent: number | undefined; progress: string }[];
  readonly failures: readonly RunFailure[];
}

export interface TaskDescription {
  readonly cluster: string;
  readonly clusterId: string;
  readonly type: string;
  readonly name: string;
  readonly taskId: string;
  /** The object that declares it, or else why none does. */
  readonly source: string;
  readonly enabled: boolean;
  readonly running: boolean;
  readonly clusterSuspended: boolean;
  readonly suspendedUntil: string | undefined;
  readonly schedule: string;
  readonly numRetries: number;
  readonly retryWait: string | undefined;
  readonly nextRun: string | undefined;
  readonly retryPending: boolean;
  readonly lastSuccess: string | undefined;
  /** As stored in Manager, with Manager's property names. */
  readonly properties: Properties;
  /** Why the retention in `properties` is pinned. Undefined if no snapshot hold applies. */
  readonly snapshotHolds: readonly string[] | undefined;
  /** The retention properties that return when the last hold ends. */
  readonly retentionAfterHolds: Properties | undefined;
  /** Newest first. */
  readonly runs: readonly RunDescription[];
}

const toPercent = (share: number | undefined): number | undefined =>
  share === undefined ? undefined : Math.floor(share * 100);

/**
 * Extrapolates at a constant rate. The rate excludes work that this run did not do: files that were already in the
 * bucket, and the progress of an unfinished run that it resumed.
 */
function estimateEndTime(
  { run, share, skippedShare = 0 }: DetailedRun,
  previousRun: DetailedRun | undefined,
  now: number,
): number | undefined {
  const start = run.startTime;
  if (run.status !== 'RUNNING' || start === undefined || share === undefined || share === 1) return undefined;
  const resumedFraction = previousRun && previousRun.run.status !== 'DONE' ? (previousRun.share ?? 0) : 0;
  // A run with less progress than `previousRun` restarted instead of resuming.
  const ownFraction = share - Math.max(skippedShare, resumedFraction <= share ? resumedFraction : 0);
  return ownFraction > 0 && now > start ? now + ((now - start) * (1 - share)) / ownFraction : undefined;
}

function describeRun(
  detailed: DetailedRun,
  previousRun: DetailedRun | undefined,
  hasSnapshots: boolean,
  now: number,
): RunDescription {
  const { run, share, text, size, snapshotTag, nodes, failures } = detailed;
  const { startTime: start, endTime: end } = run;
  const done = run.status === 'DONE';
  return {
    id: run.id,
    status: run.status,
    startedAt: formatTimestamp(start),
    endedAt: formatTimestamp(end),
    durationSeconds: start && Math.max(Math.floor(((end ?? now) - start) / SECOND), 0),
    percent: done ? 100 : toPercent(share),
    progress: text || undefined,
    estimatedEnd: formatTimestamp(estimateEndTime(detailed, previousRun, now)),
    size,
    snapshotTag: (done && hasSnapshots && snapshotTag) || undefined,
    cause: run.cause,
    nodes: nodes.map((item) => ({ node: item.node, percent: toPercent(item.share), progress: item.text })),
    failures,
  };
}

/** Costs one request for each run. */
export async function describeTask(
  target: TaskTarget,
  limit: number,
  signal: AbortSignal,
): Promise<TaskDescription> {
  const { resolvedCluster, task, ref, declaredBy } = target;
  const { manager } = resolvedCluster.fleet;
  const { plan, input } = resolvedCluster.plannedState;
  const cluster = manager.forCluster(ref.clusterId);
  // The estimate needs the run before the latest, even if that is not shown.
  const history = await cluster.listRuns(ref, Math.max(limit, 2), signal);
  // Manager rejects progress requests for some task types, such as its own `suspend`.
  const detailed = getTaskType(task.type).readProgress
    ? await mapParallel(history, ({ id }) => cluster.getRunDetail(ref, id, signal))
    : history.map((run) => ({ run, ...UNKNOWN_PROGRESS, ...NO_DETAIL }));
  const now = manager.now();
  const holds = listStoredHolds(task);
  const isHeld = holds.length > 0;
  return {
    cluster: requireOwnedCluster(resolvedCluster).name,
    clusterId: ref.clusterId,
    type: task.type,
    name: task.name,
    taskId: task.id,
    source: declaredBy ? describeOwner(declaredBy) : (plan.undeclaredTaskStates.get(task.id) ?? 'unmanaged'),
    enabled: task.enabled,
    running: isRunning(task),
    clusterSuspended: input.observed.suspension !== undefined,
    suspendedUntil: formatTimestamp(plan.owningCluster && getSuspensionEnd(plan.owningCluster, input)),
    schedule: formatTiming(getTaskTiming(task)),
    numRetries: task.schedule.numRetries,
    retryWait: task.schedule.retryWait.text || undefined,
    nextRun: formatTimestamp(task.nextRun),
    retryPending: task.retryPending,
    lastSuccess: formatTimestamp(task.lastSuccess),
    properties: task.properties,
    snapshotHolds: isHeld ? holds.map(describeHold) : undefined,
    retentionAfterHolds: isHeld ? pickRetention(unpinTask(task).properties) : undefined,
    runs: detailed
      .slice(0, limit)
      .map((item, i) => describeRun(item, detailed[i + 1], isSnapshotTask(task), now)),
  };
}
