/**
 * Collects and aggregates the rows of `status`: declared objects, undeclared clusters and tasks in Manager, and failure
 * causes.
 */
import type { ManagerClient } from '../../managerclient/client.ts';
import { ManagerError } from '../../managerclient/errors.ts';
import type { ObservedCluster } from '../../model/index.ts';
import { buildClusterKey } from '../../model/names.ts';
import type { HealthProblem } from '../../model/status-input.ts';
import { hasDatacenterGlobs, readDatacenters } from '../../observer/observed/repair-history.ts';
import { readUndeclaredRuns, RunReader } from '../../observer/observed/run-history.ts';
import { getClusterOwner, parseOwnerLabel } from '../../planner/labels.ts';
import { listKeyspaceSelections } from '../../planner/scope-history.ts';
import { computeStatus } from '../../status/compute-status.ts';
import { computeUnownedClusterStatus } from '../../status/undeclared.ts';
import { mapParallel } from '../../util/concurrency.ts';
import { type ClusterState, type Fleet, getOwnedClusterId, mapClusterStates } from '../fleet.ts';
import { listTasks } from '../manager-reads.ts';
import type { BucketChecker } from './bucket-checks.ts';
import type { InstallationHealth } from './installation.ts';
import {
  isUnhealthy,
  mergeRowStates,
  needsAttention,
  ROW_STATES,
  type RowStateName,
  toRowState,
} from './row-state.ts';
import {
  buildStatusRows,
  buildUnownedClusterRows,
  buildUnreadableClusterRow,
  compareRowsBySeverity,
  type StatusRow,
} from './rows.ts';

/** Whether an object declares `cluster`, including an object that was not read or could not be read. */
function hasObject(cluster: ObservedCluster, { objectIndex }: Fleet): boolean {
  const owner = getClusterOwner(cluster);
  if (cluster.operatorHashVersion !== '1.18')
    return owner !== undefined && objectIndex.find(owner) !== undefined;
  return objectIndex.hasOperatorObject(cluster.name);
}

export interface StatusSources {
  readonly fleet: Fleet;
  readonly installation: InstallationHealth;
  readonly buckets: BucketChecker;
}

async function collectUnownedClusterRows(
  cluster: ObservedCluster,
  { plannedState }: Partial<ClusterState>,
  { fleet: { manager, clusterCache }, buckets }: StatusSources,
  signal: AbortSignal,
): Promise<StatusRow[]> {
  const owner = getClusterOwner(cluster);
  const planned = plannedState?.input.observed.cluster?.id === cluster.id ? plannedState : undefined;
  const missingOwner =
    owner && planned?.input.missing.has(owner.uid) ? { owner, plan: planned.plan } : undefined;
  try {
    const listed = planned
      ? { tasks: planned.input.observed.tasks, suspended: planned.input.observed.suspension !== undefined }
      : await listTasks(manager, cluster.id, signal);
    if (!listed) return [];
    const { tasks, suspended } = listed;
    const runs = await readUndeclaredRuns(
      new RunReader(manager.forCluster(cluster.id), signal),
      tasks,
      manager.now(),
    );
    // An orphan's database may no longer exist, and Manager lists a bucket only through its nodes.
    const checkedTasks = missingOwner ? [] : tasks;
    const keyspaceSelections = listKeyspaceSelections(checkedTasks);
    const { backups, schema } = await buckets.check(
      {
        clusterId: cluster.id,
        managerVersion: clusterCache.version,
        tasks: checkedTasks,
        storedChecks: new Map(),
        needsSchema: keyspaceSelections.length > 0,
        keyspaceSelections,
      },
      signal,
    );
    const datacenters = checkedTasks.some(hasDatacenterGlobs)
      ? await readDatacenters(manager.forCluster(cluster.id), signal)
      : undefined;
    const contents = { schema: schema.grace, datacenters };
    const status = computeUnownedClusterStatus(tasks, { runs }, backups, contents, manager.now());
    return buildUnownedClusterRows(cluster, status, suspended, missingOwner);
  } catch (error) {
    if (!(error instanceof ManagerError)) throw error;
    return [buildUnreadableClusterRow(cluster, error.message)];
  }
}

function buildDeclaredRows(clusterState: ClusterState, { fleet, installation }: StatusSources): StatusRow[] {
  const { getDrills, daemonProblems } = installation;
  const reconcileStatus = computeStatus({
    ...clusterState,
    getDrills,
    daemonProblems,
    now: fleet.manager.now(),
  });
  return buildStatusRows(clusterState, reconcileStatus, daemonProblems, fleet);
}

/**
 * If a task object's cluster is missing, both the object and its remaining task in Manager produce a row. They are the
 * same task, so the object's state is merged into the row of the Manager task.
 */
function mergeDuplicateRows(entries: readonly StatusRow[]): StatusRow[] {
  const withoutTask = new Map<string | undefined, StatusRow>();
  for (const entry of entries) {
    const { task, observed, source } = entry;
    if (task && !observed && typeof source !== 'string')
      withoutTask.set(`${source.uid}/${task.type}/${task.name}`, entry);
  }
  const merged = new Set<StatusRow>();
  const rows = entries.map((entry) => {
    const { observed, source } = entry;
    const owner = observed && typeof source === 'string' ? parseOwnerLabel(observed.labels) : undefined;
    const duplicate = withoutTask.get(owner && `${owner.uid}/${observed?.type}/${observed?.name}`);
    if (!duplicate) return entry;
    merged.add(duplicate);
    return { ...entry, ...mergeRowStates(entry, duplicate) };
  });
  return rows.filter((row) => !merged.has(row));
}

/** If `keyFilter` is set, only those keys are read. */
export async function collectStatusRows(
  sources: StatusSources,
  signal: AbortSignal,
  keyFilter?: ReadonlySet<string>,
): Promise<StatusRow[]> {
  const { fleet, buckets } = sources;
  const isSelected = (key: string): boolean => keyFilter?.has(key) ?? true;
  const ownedIds = new Set<string>();
  // Only these states are needed again: for the rows of an orphan, or of a cluster whose object has opted out.
  const byKey = new Map<string, ClusterState>();
  function buildRows(clusterState: ClusterState): StatusRow[] {
    const ownedId = getOwnedClusterId(clusterState);
    if (ownedId !== undefined) ownedIds.add(ownedId);
    if (ownedId === undefined || clusterState.plannedState?.input.missing.size)
      byKey.set(clusterState.reconcileInput.key, clusterState);
    return buildDeclaredRows(clusterState, sources);
  }
  const declaredRows = await mapClusterStates(
    fleet,
    fleet.keys.selected.filter(isSelected),
    buildRows,
    signal,
    {
      runs: true,
      includesUndeclared: true,
      readBuckets: buckets.readBuckets,
    },
  );
  const hasOptedOut = (cluster: ObservedCluster): boolean =>
    byKey
      .get(buildClusterKey(cluster))
      ?.plannedState?.input.missing.has(getClusterOwner(cluster)?.uid ?? '') ?? false;
  const unownedClusters = fleet.clusterCache
    .list()
    .filter(
      (item) =>
        !ownedIds.has(item.id) &&
        fleet.objectFilter.matchesManagerCluster(item) &&
        isSelected(buildClusterKey(item)),
    )
    .filter((item) => !hasObject(item, fleet) || hasOptedOut(item));
  const unownedRows = await mapParallel(
    unownedClusters,
    (cluster) =>
      collectUnownedClusterRows(cluster, byKey.get(buildClusterKey(cluster)) ?? {}, sources, signal),
    fleet.clock,
  );
  return mergeDuplicateRows([...declaredRows.flat(), ...unownedRows.flat()]).sort(compareRowsBySeverity);
}

/**
 * Reads the progress of running tasks, with one request per task. Progress does not affect a row's state, so a row
 * whose progress cannot be read is returned without it.
 */
export function withPercentDone(
  entries: readonly StatusRow[],
  manager: ManagerClient,
  signal: AbortSignal,
): Promise<StatusRow[]> {
  return mapParallel(entries, async (entry): Promise<StatusRow> => {
    const { listed, observed } = entry;
    if (!listed || observed?.state !== 'RUNNING' || entry.percentDone !== undefined) return entry;
    try {
      const { share: fraction } = await manager
        .forCluster(listed.id)
        .getProgress(observed, undefined, signal);
      return fraction === undefined ? entry : { ...entry, percentDone: Math.floor(fraction * 100) };
    } catch (error) {
      if (error instanceof ManagerError) return entry;
      throw error;
    }
  });
}

export interface StatusSummary {
  readonly clusterCount: number;
  readonly taskCount: number;
  /** The row count of each state that needs attention, most severe first. */
  readonly needAttention: readonly { readonly state: RowStateName; readonly entries: number }[];
  /** The clusters that could not be read. */
  readonly unreadable: readonly StatusRow[];
  /** The problems that have no row. */
  readonly problems: readonly HealthProblem[];
  /** Nothing is failing or unknown. */
  readonly healthy: boolean;
}

export function summarizeStatusRows(
  entries: readonly StatusRow[],
  installation: InstallationHealth,
): StatusSummary {
  const unreadable = entries.filter(({ state, detail }) => state === 'Unknown' && detail);
  const problems = [...installation.daemonProblems, ...installation.objectProblems];
  const rowStates = [...entries, ...problems.map(toRowState)];
  return {
    clusterCount: new Set(entries.flatMap(({ cluster, clusterMissing }) => (clusterMissing ? [] : cluster)))
      .size,
    taskCount: entries.filter(({ task }) => task).length,
    needAttention: ROW_STATES.filter((state) => needsAttention({ state }))
      .map((state) => ({ state, entries: rowStates.filter((entry) => entry.state === state).length }))
      .filter((item) => item.entries > 0),
    unreadable,
    problems,
    healthy: !rowStates.some(isUnhealthy),
  };
}
