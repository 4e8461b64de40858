/** Reads what exists in a changed cluster, where a finding could depend on it. */
import { isDeepStrictEqual } from 'node:util';
import { type ClusterContents, listGlobLists } from '../../backup/data-parts.ts';
import type { ManagerClient } from '../../managerclient/client.ts';
import { ManagerError } from '../../managerclient/errors.ts';
import type { ObservedNode, ObservedState } from '../../model/index.ts';
import { readSchemaCheck } from '../../snapshots/contents.ts';
import { canCompileGlobs } from '../../tasktypes/glob-match.ts';
import { isRepair } from '../../tasktypes/repair-deadline.ts';
import type { ProjectedChange, ProjectedCluster } from './projection.ts';

export interface GateContents extends ClusterContents {
  /** The addresses of the cluster's nodes. Undefined if they were not read. */
  readonly nodeAddresses?: readonly string[];
  /** Why the schema could not be read. */
  readonly failure?: string;
}

export const getDeclaredHost = ({ desired }: ProjectedCluster): string | undefined =>
  desired?.registration.known ? desired.registration.value.host : undefined;

/** Returns undefined if Manager cannot reach the cluster, in which case any datacenter may exist. */
async function readNodes(
  manager: ManagerClient,
  clusterId: string,
  signal: AbortSignal,
): Promise<ObservedNode[] | undefined> {
  try {
    return await manager.forCluster(clusterId).listNodes(signal);
  } catch (error) {
    if (error instanceof ManagerError) return undefined;
    throw error;
  }
}

/** Sends no request for a change that leaves the host, the repairs and the grace alone, unless a backup has globs. */
export async function readGateContents(
  { before, after }: ProjectedChange,
  { cluster, tasks, version }: ObservedState,
  manager: ManagerClient,
  signal: AbortSignal,
): Promise<GateContents> {
  if (!cluster) return {};
  const selections = [...before.tasks, ...after.tasks].map(({ properties }) => properties);
  const keyspaceSelections = listGlobLists(selections, 'keyspace').filter(canCompileGlobs);
  const getRepairSettings = (side: ProjectedCluster): unknown => [
    side.tasks.filter(isRepair),
    side.desired?.gcGrace,
  ];
  const needsSchema =
    keyspaceSelections.length > 0 || !isDeepStrictEqual(getRepairSettings(before), getRepairSettings(after));
  const needsNodes =
    listGlobLists(selections, 'dc').length > 0 || getDeclaredHost(before) !== getDeclaredHost(after);
  const request = { clusterId: cluster.id, tasks, managerVersion: version, keyspaceSelections };
  const { grace, failure } = needsSchema ? await readSchemaCheck(manager, request, signal) : {};
  const nodes = needsNodes ? await readNodes(manager, cluster.id, signal) : undefined;
  return {
    schema: grace,
    failure,
    datacenters: nodes && [...new Set(nodes.map(({ datacenter }) => datacenter))],
    nodeAddresses: nodes?.map(({ host }) => host),
  };
}
