/** The output of `describe CLUSTER`. `settings`, `holds` and `runs` are printed unchanged, so they contain no secret. */
import { ManagerError } from '../managerclient/errors.ts';
import type { HoldStatus, ObservedCluster } from '../model/index.ts';
import { buildClusterKey } from '../model/names.ts';
import type { HealthProblem } from '../model/status-input.ts';
import type { SourceObject } from '../observer/desired/source.ts';
import { mapParallel } from '../util/concurrency.ts';
import { formatDuration, formatTimestamp, SECOND } from '../util/time.ts';
import { type Fleet, type FleetConnections, readClusterStates } from './fleet.ts';
import type { ClusterMatch } from './resolve-cluster.ts';
import { BucketChecker } from './status/bucket-checks.ts';
import { buildClusterLines, type ClusterLine } from './status/clusters.ts';
import { collectStatusRows, withPercentDone } from './status/collect.ts';
import { readInstallationHealth } from './status/installation.ts';
import { moveRetiredLast } from './status/retired.ts';
import { formatTaskLabel, type StatusRow } from './status/rows.ts';

export interface ClusterRun {
  /** As `type/name`. */
  readonly task: string;
  readonly id: string;
  readonly status: string;
  readonly startedAt: string | undefined;
  readonly endedAt: string | undefined;
  /** The elapsed time, if the run is in progress. */
  readonly durationSeconds: number | undefined;
  readonly cause: string | undefined;
}

export interface ClusterDescription {
  /** Undefined for a cluster that is opted out and has no rows. */
  readonly summary: ClusterLine | undefined;
  readonly settings: Readonly<Record<string, unknown>>;
  readonly tasks: readonly StatusRow[];
  readonly holds: readonly HoldStatus[];
  /** Of all tasks, newest first. */
  readonly runs: readonly ClusterRun[];
  /** The reads that failed. */
  readonly errors: readonly string[];
  readonly daemonProblems: readonly HealthProblem[];
}

/** Built field by field, because an `ObservedCluster` contains its token. */
const listRegistrationSettings = (cluster: ObservedCluster): object => ({
  host: cluster.host,
  port: cluster.port || undefined,
  forceTlsDisabled: cluster.forceTlsDisabled,
  forceNonSslSessionPort: cluster.forceNonSslSessionPort,
  credentials: Object.entries(cluster.credentials).flatMap(([kind, isSet]) => (isSet ? kind : [])),
});

function listObjectSettings({ objectIndex }: Fleet, object: SourceObject): object {
  const { labels, gcGrace, backupsRequired, scratch, register } = objectIndex.getSettings(object);
  const { namespace = '', name } = object.metadata;
  return {
    config: objectIndex.listConfigs({ kind: object.kind, namespace, name })[0]?.metadata.name,
    labels,
    deletionPolicy: objectIndex.getDeletionPolicy(object),
    gcGrace: gcGrace && formatDuration(gcGrace),
    backupsRequired,
    scratch,
    register,
  };
}

/** Costs one request for each task. */
async function readRecentRuns(
  { manager }: Fleet,
  rows: readonly StatusRow[],
  limit: number,
  signal: AbortSignal,
): Promise<Pick<ClusterDescription, 'runs' | 'errors'>> {
  const errors: string[] = [];
  const histories = await mapParallel(rows, async (row) => {
    if (!row.listed || !row.observed) return [];
    try {
      const runs = await manager.forCluster(row.listed.id).listRuns(row.observed, limit, signal);
      return runs.map((run) => ({ ...run, task: formatTaskLabel(row) }));
    } catch (error) {
      if (!(error instanceof ManagerError)) throw error;
      errors.push(error.message);
      return [];
    }
  });
  const runs = histories
    .flat()
    .sort((a, b) => (b.startTime ?? 0) - (a.startTime ?? 0))
    .slice(0, limit)
    .map(({ task, id, status, startTime, endTime, cause }) => ({
      task,
      id,
      status,
      startedAt: formatTimestamp(startTime),
      endedAt: formatTimestamp(endTime),
      durationSeconds:
        startTime && Math.max(Math.floor(((endTime ?? manager.now()) - startTime) / SECOND), 0),
      cause,
    }));
  return { runs, errors };
}

/** Its health is that of `status`, which does not list a bucket again if the daemon's result is current. */
export async function describeCluster(
  fleet: Fleet,
  { object, clusterId = '' }: ClusterMatch,
  clients: Omit<FleetConnections, 'manager'>,
  runLimit: number,
  signal: AbortSignal,
): Promise<ClusterDescription> {
  const undeclared = object ? undefined : fleet.clusterCache.getById(clusterId);
  const keys = object ? [fleet.objectIndex.getKey(object)] : undeclared ? [buildClusterKey(undeclared)] : [];
  const installation = await readInstallationHealth(
    fleet,
    clients,
    { checksDaemon: true, isUnfiltered: false },
    signal,
  );
  const { isDaemonLeading, daemonProblems } = installation;
  const buckets = new BucketChecker(fleet, { mode: 'outdated', isDaemonLeading });
  const [rows, [clusterState]] = await Promise.all([
    collectStatusRows({ fleet, installation, buckets }, signal, new Set(keys)),
    readClusterStates(fleet, object ? keys : [], signal),
  ]);
  const listed = rows.find((row) => row.listed)?.listed;
  const tasks = await withPercentDone(
    moveRetiredLast(rows.filter(({ task }) => task)),
    fleet.manager,
    signal,
  );
  const { runs, errors } = await readRecentRuns(fleet, tasks, runLimit, signal);
  return {
    summary: buildClusterLines(rows, [])[0],
    settings: {
      ...(listed && listRegistrationSettings(listed)),
      ...(object && listObjectSettings(fleet, object)),
    },
    tasks,
    holds: clusterState?.plannedState?.plan.holds ?? [],
    runs,
    errors: [
      ...rows.flatMap(({ state, task, detail }) => (state === 'Unknown' && !task && detail) || []),
      ...errors,
    ],
    daemonProblems,
  };
}
