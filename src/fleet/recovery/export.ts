/** Builds recovery entries from the live fleet. */
import { getBuckets, listSourceIds, listUserKeyspaces } from '../../backup/snapshot.ts';
import type { Clientset } from '../../clientset/types.ts';
import type { DesiredCluster } from '../../model/index.ts';
import { describeOwner, formatKey } from '../../model/names.ts';
import { getOwnedCluster } from '../../observer/cluster-state.ts';
import { listSnapshots } from '../../snapshots/listing.ts';
import { mapParallel } from '../../util/concurrency.ts';
import { formatTruncatedList } from '../../util/format.ts';
import { DAY } from '../../util/time.ts';
import { type Fleet, listSelectedClusters, readClusterStates } from '../fleet.ts';
import { ManagerCircuitBreaker } from '../manager-reads.ts';
import { getClusterBuckets } from '../resolve-cluster.ts';
import { countNodesByDatacenter, type ExportResult, type RecoveryEntry } from './file.ts';
import { readRestoreSpeeds } from './restore-speed.ts';

const MAX_LISTED_NAMES = 10;
/** Includes a weekly backup, and spares Manager reading the manifests of older snapshots. */
const RECENT_PERIOD = 8 * DAY;

/** The fields of an entry that locate a cluster's snapshots. A file is current as long as these are unchanged. */
export interface LiveSource {
  readonly name: string;
  readonly owner: DesiredCluster['owner'];
  readonly currentId: string;
  readonly clusterIds: string[];
  /** Empty if the cluster has no backup. */
  readonly buckets: string[];
}

/** Reads Manager's tasks, but no node and no bucket. `errors` names the clusters that may be missing. */
export async function readLiveSources(
  fleet: Fleet,
  keys: readonly string[],
  signal: AbortSignal,
): Promise<{ sources: LiveSource[]; errors: string[] }> {
  const sources: LiveSource[] = [];
  const errors = fleet.stateError
    ? [`earlier cluster IDs are missing, since the daemon's state cannot be read: ${fleet.stateError}`]
    : [];
  for (const clusterState of await readClusterStates(fleet, keys, signal)) {
    const { reconcileInput, plannedState, failure } = clusterState;
    if (!plannedState) {
      errors.push(`cannot read cluster ${formatKey(reconcileInput.key)}: ${failure}`);
      continue;
    }
    for (const { name, owner } of listSelectedClusters(clusterState, fleet)) {
      const object = reconcileInput.objects.get(owner.uid);
      const owned = getOwnedCluster(plannedState, owner.uid);
      if (!owned.ok) errors.push(`${describeOwner(owner)} ${owned.error}`);
      if (!owned.ok || !object) continue;
      const { clusterId, source, locations } = getClusterBuckets({ fleet, object, plannedState });
      const [clusterIds, buckets] = [listSourceIds(source), getBuckets(locations)];
      sources.push({ name, owner, currentId: clusterId, clusterIds, buckets });
    }
  }
  return { sources, errors };
}

/** The largest of each task's newest snapshot, since a task may cover one keyspace. Undefined if none has data. */
async function readSnapshotSize(
  { manager, clock }: Fleet,
  { currentId, clusterIds, buckets }: LiveSource,
  signal: AbortSignal,
): Promise<number | undefined> {
  const reader = manager.forCluster(currentId).getBucketClient();
  for (const after of [clock.now() - RECENT_PERIOD, undefined]) {
    const snapshots = await listSnapshots(reader, { locations: buckets, clusterIds, after }, signal);
    const snapshotsWithData = snapshots.filter((snapshot) => listUserKeyspaces(snapshot).length > 0);
    const series = [...Map.groupBy(snapshotsWithData, ({ taskId }) => taskId).values()];
    if (series.length > 0) return Math.max(...series.map(([newest]) => newest?.size ?? 0));
  }
  return undefined;
}

async function readDimensions(
  fleet: Fleet,
  source: LiveSource,
  signal: AbortSignal,
): Promise<Pick<RecoveryEntry, 'datacenters' | 'size'>> {
  const nodes = await fleet.manager.forCluster(source.currentId).listNodes(signal);
  return {
    datacenters: countNodesByDatacenter(nodes.map(({ datacenter }) => datacenter)),
    size: await readSnapshotSize(fleet, source, signal),
  };
}

/** A cluster whose nodes are down still gets an entry, since its IDs and buckets suffice to restore it. */
export async function exportFromFleet(
  fleet: Fleet,
  kube: Clientset,
  signal: AbortSignal,
): Promise<ExportResult> {
  const { sources, errors } = await readLiveSources(fleet, fleet.keys.selected, signal);
  const { speeds, warnings } = await readRestoreSpeeds(kube, fleet, signal);
  const omittedNames = sources.filter(({ buckets }) => buckets.length === 0).map(({ name }) => name);
  if (omittedNames.length > 0)
    warnings.push(`left out for lack of a backup: ${formatTruncatedList(omittedNames, MAX_LISTED_NAMES)}`);

  const emptyNames: string[] = [];
  const circuitBreaker = new ManagerCircuitBreaker();
  const entries = await mapParallel(
    sources.filter(({ buckets }) => buckets.length > 0),
    async (source): Promise<RecoveryEntry> => {
      const { name, owner, clusterIds, buckets } = source;
      const dimensions = await circuitBreaker.run(readDimensions(fleet, source, signal), signal);
      if (!dimensions.ok)
        warnings.push(`the datacenters and size of ${name} are missing: ${dimensions.error}`);
      else if (dimensions.value.size === undefined) emptyNames.push(name);
      const restoreSpeed = speeds.get(describeOwner(owner));
      return { name, clusterIds, buckets, ...(dimensions.ok && dimensions.value), restoreSpeed };
    },
    fleet.clock,
  );
  // After a loss, a scheduled export would replace the only record of the old IDs.
  if (emptyNames.length > 0) {
    const names = formatTruncatedList(emptyNames.sort(), MAX_LISTED_NAMES);
    warnings.push(`no snapshot has data of ${names}; keep any earlier file, which may have the IDs that do`);
  }
  return { entries, warnings, errors };
}
