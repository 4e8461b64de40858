/** The repair deadline of each selected cluster, from `computeStatus`. */
import type { Owner } from '../../model/index.ts';
import { computeStatus } from '../../status/compute-status.ts';
import { DEADLINE_STATES, type RepairDeadlineStatus } from '../../status/recoverability.ts';
import { compareStrings } from '../../util/format.ts';
import { type ClusterState, type Fleet, listSelectedClusters, readClusterStates } from '../fleet.ts';
import { BucketChecker } from './bucket-checks.ts';

export interface ClusterDeadline extends RepairDeadlineStatus {
  readonly cluster: string;
  readonly owner: Owner;
  readonly scratch: boolean;
}

function listDeadlines(clusterState: ClusterState, fleet: Fleet): ClusterDeadline[] {
  const { clusters } = computeStatus({ ...clusterState, now: fleet.manager.now(), usesStoredRepairs: true });
  return listSelectedClusters(clusterState, fleet).flatMap(({ id, name, owner }) => {
    const repairs = clusters.find((cluster) => cluster.id === id)?.repairs;
    const cluster = name || `${owner.namespace}/${owner.name}`;
    return repairs ? { ...repairs, cluster, owner, scratch: owner.scratch ?? false } : [];
  });
}

/** Sorted most severe first. If `keyFilter` is set, only those keys are read. */
export async function listRepairDeadlines(
  fleet: Fleet,
  keyFilter: ReadonlySet<string> | undefined,
  signal: AbortSignal,
): Promise<ClusterDeadline[]> {
  const keys = fleet.keys.selected.filter((key) => keyFilter?.has(key) ?? true);
  const { readBuckets } = new BucketChecker(fleet, { mode: 'schema', isDaemonLeading: true });
  const clusterStates = await readClusterStates(fleet, keys, signal, { readBuckets });
  const deadlines = clusterStates.flatMap((clusterState) => listDeadlines(clusterState, fleet));
  const getSeverityRank = ({ state }: ClusterDeadline): number => DEADLINE_STATES.indexOf(state);
  return deadlines.sort(
    (a, b) => getSeverityRank(a) - getSeverityRank(b) || compareStrings(a.cluster, b.cluster),
  );
}
