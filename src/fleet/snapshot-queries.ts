/** Queries of the `snapshots` command. */
import { describePassedOver, type SnapshotChoice, type SnapshotSelector } from '../backup/choose-snapshot.ts';
import { describeHold } from '../backup/hold.ts';
import { evaluateRecoveryPoints, type RecoveryPoint } from '../backup/recovery-point.ts';
import { getRetention, isBeyondRetention } from '../backup/retention.ts';
import {
  type BackupRun,
  listSourceIds,
  listUserKeyspaces,
  type Snapshot,
  type SnapshotSource,
} from '../backup/snapshot.ts';
import type { ClusterClient } from '../managerclient/client.ts';
import { isManagerError } from '../managerclient/errors.ts';
import type { SnapshotHold } from '../model/index.ts';
import { formatTaskTitle } from '../model/names.ts';
import { findAnomalyConfirmation, listStoredHolds, unpinTask } from '../planner/holds/pin.ts';
import { getTaskTiming } from '../planner/task-schedule.ts';
import { listBackupRuns } from '../snapshots/backup-runs.ts';
import { readContents } from '../snapshots/contents.ts';
import { findSnapshot } from '../snapshots/find-snapshot.ts';
import { type BucketReader, type ListingQuery, listSnapshots } from '../snapshots/listing.ts';
import type { ClusterBuckets } from './resolve-cluster.ts';

/** Checking a tag for collisions requires a listing of the whole bucket, so only the newest tags are checked. */
const MAX_TAGS_CHECKED = 30;

export interface SnapshotQueryContext {
  readonly cluster: ClusterBuckets;
  readonly client: ClusterClient;
  readonly reader: BucketReader;
  readonly query: Omit<ListingQuery, 'clusterIds' | 'tag'>;
  /** A cluster ID to list instead of the cluster's own. */
  readonly from: string | undefined;
  readonly managerVersion: string;
  readonly now: number;
  readonly signal: AbortSignal;
  readonly warn: (message: string) => void;
}

export interface AnnotatedSnapshot extends RecoveryPoint {
  /** Undefined if Manager does not list its task under the cluster. */
  readonly task: string | undefined;
  readonly earlierId: boolean;
  /** The holds that name it. */
  readonly holds: readonly { readonly reason: SnapshotHold['reason']; readonly message: string }[];
  /** Its task's own retention has expired it, and only a hold keeps it. */
  readonly keptByHold: boolean;
  /** The other cluster IDs that have its tag. Undefined if that was not checked. */
  readonly sharedWith: readonly string[] | undefined;
}

export interface SourceSummary {
  readonly clusterId: string;
  readonly snapshots: number;
  readonly oldest: Snapshot;
  readonly newest: Snapshot;
  /** Snapshots share files, so the bucket has at least this many bytes under the ID. */
  readonly largestSize: number;
  readonly keyspaces: readonly string[];
  readonly datacenters: readonly string[];
}

/** For optional details: if Manager rejects `read` or its result is indeterminate, warns and returns undefined. */
async function warnOnRejection<T>(
  { warn }: SnapshotQueryContext,
  operation: string,
  read: Promise<T>,
): Promise<T | undefined> {
  try {
    return await read;
  } catch (error) {
    if (!isManagerError(error, 'rejected', 'indeterminate')) throw error;
    warn(`cannot ${operation}: ${error.detail}`);
    return undefined;
  }
}

/** Maps each tag to the snapshots, of any cluster, that have it. */
async function findTagCollisions(
  queryContext: SnapshotQueryContext,
  visible: readonly Snapshot[],
): Promise<Map<string, Snapshot[]>> {
  const { reader, query, signal, warn } = queryContext;
  const tags = [...new Set(visible.map(({ tag }) => tag))];
  if (tags.length > MAX_TAGS_CHECKED)
    warn(
      `only the newest ${MAX_TAGS_CHECKED} are checked for a tag that another cluster shares; use --before for older ones`,
    );
  const snapshotsByTag = new Map<string, Snapshot[]>();
  for (const tag of tags.slice(0, MAX_TAGS_CHECKED)) {
    const listing = listSnapshots(reader, { locations: query.locations, tag }, signal);
    const tagged = await warnOnRejection(
      queryContext,
      `tell whether another cluster shares ${tag} or an older tag`,
      listing,
    );
    if (!tagged) break;
    snapshotsByTag.set(tag, tagged);
  }
  return snapshotsByTag;
}

/** Count-based retention depends on the newer snapshots, which a filtered listing may have omitted. */
async function includeNewerSnapshots(
  { cluster, reader, query, signal }: SnapshotQueryContext,
  visible: readonly Snapshot[],
): Promise<Snapshot[]> {
  const clusterSnapshots = visible.filter(({ clusterId }) => clusterId === cluster.clusterId);
  const hasCountRetention = cluster.backups.some(
    (task) => getRetention(unpinTask(task).properties).count < Infinity,
  );
  if (clusterSnapshots.length === 0 || !hasCountRetention || (query.before === undefined && !query.keyspace))
    return clusterSnapshots;
  const widerQuery = {
    locations: query.locations,
    clusterIds: [cluster.clusterId],
    after: clusterSnapshots.at(-1)?.time,
  };
  return listSnapshots(reader, widerQuery, signal);
}

/** `clusterSnapshots` must include the newer snapshots of its task. */
function annotateHolds(
  { cluster, now }: SnapshotQueryContext,
  { clusterId, taskId, tag, time }: Snapshot,
  clusterSnapshots: readonly Snapshot[],
): Pick<AnnotatedSnapshot, 'holds' | 'keptByHold'> {
  const task = cluster.backups.find(({ id }) => id === taskId && clusterId === cluster.clusterId);
  const holds = task ? listStoredHolds(task) : [];
  if (!task || holds.length === 0) return { holds: [], keptByHold: false };
  const newerCount = clusterSnapshots.filter((other) => other.taskId === taskId && other.time > time).length;
  return {
    holds: holds.flatMap((hold) =>
      hold.tag === tag ? { reason: hold.reason, message: describeHold(hold) } : [],
    ),
    keptByHold: isBeyondRetention(getRetention(unpinTask(task).properties), newerCount, now - time),
  };
}

/** By tag, the runs that may have left one of `visible` locked or without some of its files. */
async function readRunsByTag(
  queryContext: SnapshotQueryContext,
  visible: readonly Snapshot[],
): Promise<Map<string, BackupRun>> {
  const { cluster, client, signal } = queryContext;
  const runs: BackupRun[] = [];
  for (const task of cluster.backups) {
    const snapshots = visible.filter(({ taskId }) => taskId === task.id);
    const since = snapshots.at(-1)?.time;
    if (since === undefined) continue;
    // Manager can lock snapshots only in GCS.
    const includeAll = snapshots.some(({ locations }) => locations.some((item) => item.startsWith('gcs:')));
    const pendingRead = listBackupRuns(client, task, { since, includeAll }, signal);
    runs.push(
      ...((await warnOnRejection(queryContext, `read the runs of ${formatTaskTitle(task)}`, pendingRead)) ??
        []),
    );
  }
  return new Map(runs.map((run) => [run.tag, run]));
}

export async function listAnnotatedSnapshots(
  queryContext: SnapshotQueryContext,
): Promise<AnnotatedSnapshot[]> {
  const { cluster, reader, query, from, managerVersion, now, signal } = queryContext;
  const { backups, source } = cluster;
  const visible = await listSnapshots(
    reader,
    { ...query, clusterIds: from ? [from] : listSourceIds(source) },
    signal,
  );
  const clusterSnapshots = await includeNewerSnapshots(queryContext, visible);
  const snapshotsByTag = await findTagCollisions(queryContext, visible);
  const input = {
    backups: backups.map((task) => ({ ...task, timing: getTaskTiming(task) })),
    snapshots: clusterSnapshots,
    runs: await readRunsByTag(queryContext, visible),
    managerVersion,
    now,
  };
  return evaluateRecoveryPoints(visible, cluster.clusterId, input).map((recoveryPoint) => {
    const { clusterId, taskId, tag } = recoveryPoint;
    const tagged = snapshotsByTag.get(tag);
    const exact = query.keyspace
      ? undefined
      : tagged?.find((item) => item.taskId === taskId && item.clusterId === clusterId);
    return {
      ...recoveryPoint,
      ...exact,
      ...annotateHolds(queryContext, recoveryPoint, clusterSnapshots),
      task: backups.find(({ id }) => id === taskId)?.name || undefined,
      earlierId: clusterId !== cluster.clusterId && listSourceIds(source).includes(clusterId),
      sharedWith:
        tagged && [...new Set(tagged.map((item) => item.clusterId))].filter((id) => id !== clusterId),
    };
  });
}

/** Every cluster ID in the buckets, the one with the newest snapshot first. */
export async function summariseSources(queryContext: SnapshotQueryContext): Promise<SourceSummary[]> {
  const { reader, query, signal } = queryContext;
  const all = await listSnapshots(reader, query, signal);
  const summaries: SourceSummary[] = [];
  for (const [clusterId, clusterSnapshots] of Map.groupBy(all, (item) => item.clusterId)) {
    const [newest, oldest] = [clusterSnapshots[0], clusterSnapshots.at(-1)];
    if (!newest || !oldest) continue;
    // Every node stores the small schema tables, so they show the datacenters without a list of all files.
    const pendingRead = readContents(reader, newest, ['system_schema'], signal);
    const contents = await warnOnRejection(queryContext, `read the datacenters of ${clusterId}`, pendingRead);
    const keyspaces = [...new Set(clusterSnapshots.flatMap(listUserKeyspaces))];
    summaries.push({
      clusterId,
      snapshots: clusterSnapshots.length,
      oldest,
      newest,
      largestSize: clusterSnapshots.reduce((max, { size }) => Math.max(max, size), 0),
      keyspaces,
      datacenters: contents?.datacenters ?? [],
    });
  }
  return summaries;
}

const getSnapshotSource = ({ cluster, from }: SnapshotQueryContext): SnapshotSource =>
  from ? { clusterId: from, earlierIds: [] } : cluster.source;

function searchSnapshot(
  queryContext: SnapshotQueryContext,
  selector: SnapshotSelector,
): Promise<SnapshotChoice> {
  const { cluster, client, reader, query, managerVersion, signal } = queryContext;
  const request = {
    locations: query.locations,
    selector,
    source: getSnapshotSource(queryContext),
    coverage: { keyspace: query.keyspace ?? [], needsSchema: true, needsRows: true },
    client,
    backups: cluster.backups,
    anomalyConfirmedAt: findAnomalyConfirmation(cluster.backups)?.confirmedAt,
    managerVersion,
  };
  return findSnapshot(reader, request, signal);
}

/** Returns the snapshot that `restore --before` would select. */
export async function findSnapshotBefore(
  queryContext: SnapshotQueryContext,
  time: number,
): Promise<Snapshot> {
  const choice = await searchSnapshot(queryContext, { kind: 'before', time });
  if (choice.kind === 'chosen')
    for (const line of describePassedOver(choice.selection)) queryContext.warn(`passed over ${line}`);
  if (choice.kind === 'chosen') return choice.snapshot;
  throw new Error(
    choice.kind === 'none' ? choice.message : `${choice.message}; give a TAG instead of --before`,
  );
}

/** This is read-only, so a tag that a restore would reject is returned with a warning, provided it is unambiguous. */
export async function findSnapshotByTag(queryContext: SnapshotQueryContext, tag: string): Promise<Snapshot> {
  const { from, warn } = queryContext;
  const source = getSnapshotSource(queryContext);
  const choice = await searchSnapshot(queryContext, { kind: 'tag', tag });
  if (choice.kind === 'chosen') return choice.snapshot;
  if (choice.kind === 'none') throw new Error(choice.message);
  const clusterSnapshots = choice.candidates.filter(({ clusterId }) =>
    listSourceIds(source).includes(clusterId),
  );
  const [snapshot, conflicting] = clusterSnapshots.length > 0 || from ? clusterSnapshots : choice.candidates;
  if (!snapshot || conflicting) throw new Error(`${choice.message}; choose with --from`);
  warn(choice.message);
  return snapshot;
}
