/** Lists the clusters that a report covers, with their data from Kubernetes. */
import { groupIdsByDatabase } from '../../backup/choose-snapshot.ts';
import { hasStatusCode } from '../../clientset/api-error.ts';
import type { Clientset } from '../../clientset/types.ts';
import { listOnce } from '../../informers/pager.ts';
import { MANAGER_DRILLS, type ManagerDrill } from '../../kinds/managerdrill/schema.ts';
import type { ClusterSettings } from '../../model/cluster-settings.ts';
import type { DesiredTask, ObservedTask, Plan } from '../../model/index.ts';
import { getOwnedCluster, type OwnedCluster } from '../../observer/cluster-state.ts';
import { getClusterOwnerUid } from '../../planner/labels.ts';
import { isSnapshotTask } from '../../planner/task-health.ts';
import { getTaskType } from '../../tasktypes/lookup.ts';
import { type ClusterState, type Fleet, getOwnedClusterId, mapClusterStates } from '../fleet.ts';
import type { TimePeriod } from './interval-compliance.ts';
import type { DeclaredBackup } from './snapshot-compliance.ts';

export interface AuditTarget {
  readonly cluster: string;
  readonly kind?: string;
  readonly createdAt?: number;
  readonly settings?: ClusterSettings;
  readonly isOptedOut?: boolean;
  /** Undefined if the cluster is not registered, or Manager could not be read. */
  readonly clusterId?: string;
  /** The IDs that the same database had before. */
  readonly earlierIds?: readonly string[];
  readonly declaredBackups?: readonly DeclaredBackup[];
  /** Undefined if the tasks have not been listed. */
  readonly tasks?: readonly ObservedTask[];
  /** Undefined if this user may not list ManagerDrills. */
  readonly drills: readonly ManagerDrill[] | undefined;
  readonly error?: string;
}

type DrillsBySource = ReadonlyMap<string, readonly ManagerDrill[]> | undefined;

async function listDrills(
  kube: Clientset,
  { settings, clock }: Fleet,
  signal: AbortSignal,
): Promise<DrillsBySource> {
  const bySource = new Map<string, ManagerDrill[]>();
  const client = kube.resource(MANAGER_DRILLS);
  const selection = { namespace: settings.watchNamespace };
  try {
    for (const drill of await listOnce(client, { selection, clock }, signal)) {
      const { kind, name } = drill.spec.source.clusterRef;
      const key = `${kind} ${drill.metadata.namespace}/${name}`;
      bySource.getOrInsert(key, []).push(drill);
    }
  } catch (error) {
    if (hasStatusCode(error, 403)) return undefined;
    // Without the CRD, there are no drills.
    if (!hasStatusCode(error, 404)) throw error;
  }
  return bySource;
}

function listDeclaredBackups(tasks: readonly DesiredTask[], plan: Plan | undefined): DeclaredBackup[] {
  return tasks.flatMap(({ id, type, name, spec, declaredAt, previousId, previousSuccess }) => {
    const task = plan?.matches.get(id);
    // A spec that cannot be translated is taken to select everything.
    const properties = spec.known ? spec.value.properties : {};
    const isSuspendedFromStart = !task && spec.known && !spec.value.enabled;
    if (!getTaskType(type).takesSnapshot?.(properties) || isSuspendedFromStart) return [];
    const wasNeverCreated = previousId === undefined && previousSuccess === undefined;
    return { name, properties, declaredAt, taskId: task?.id, wasNeverCreated };
  });
}

/** Whether one of the `tasks` that match is enabled, or ran after `period`. No later exemption hides such a task. */
export const hasActiveTask = (
  tasks: readonly ObservedTask[],
  matches: (task: ObservedTask) => boolean,
  period: TimePeriod,
): boolean =>
  tasks.some(
    (task) =>
      matches(task) && (task.enabled || Math.max(task.lastSuccess ?? 0, task.lastFailure ?? 0) >= period.to),
  );

/** The cluster in Manager that still has the owner label of an object that has opted out, if it is backed up. */
function findBackedUpCluster(
  { plannedState }: ClusterState,
  uid: string,
  period: TimePeriod,
): Pick<OwnedCluster, 'cluster' | 'tasks'> | undefined {
  const { cluster, tasks = [] } = plannedState?.input.observed ?? {};
  return cluster && getClusterOwnerUid(cluster) === uid && hasActiveTask(tasks, isSnapshotTask, period)
    ? { cluster, tasks }
    : undefined;
}

function listDeclaredTargets(
  clusterState: ClusterState,
  fleet: Fleet,
  drills: DrillsBySource,
  period: TimePeriod,
): AuditTarget[] {
  const { reconcileInput, plannedState, failure } = clusterState;
  return reconcileInput.desired.desiredClusters.flatMap(({ owner, tasks, ...desired }) => {
    const object = reconcileInput.objects.get(owner.uid);
    const settings = reconcileInput.clusterSettings.get(owner.uid);
    if (!object || !fleet.objectFilter.matches(object) || settings?.scratch) return [];
    const isOptedOut = desired.mode === 'ignore' || desired.isOptedOut;
    const ownership = plannedState && getOwnedCluster(plannedState, owner.uid);
    const registered = ownership?.ok ? ownership.value : undefined;
    const owned = isOptedOut ? findBackedUpCluster(clusterState, owner.uid, period) : registered;
    if (isOptedOut && !owned) return [];
    const cluster = `${owner.namespace}/${owner.name}`;
    const clusterId = owned?.cluster.id;
    const earlierIds = fleet.stateStore.getPreviousIds(reconcileInput.key);
    const [databaseIds = []] = groupIdsByDatabase({ clusterId, earlierIds });
    return {
      cluster,
      kind: owner.kind,
      createdAt: owner.createdAt,
      settings,
      isOptedOut,
      clusterId,
      earlierIds: databaseIds.filter((id) => id !== clusterId),
      declaredBackups: isOptedOut && !registered ? [] : listDeclaredBackups(tasks, plannedState?.plan),
      tasks: owned?.tasks,
      drills: drills && (drills.get(`${owner.kind} ${cluster}`) ?? []),
      error: failure,
    };
  });
}

/**
 * Returns the clusters that objects declare, and the unmanaged clusters in Manager. A cluster whose object was deleted
 * is excluded, since its database may no longer exist.
 */
export async function listAuditTargets(
  fleet: Fleet,
  kube: Clientset,
  period: TimePeriod,
  signal: AbortSignal,
): Promise<AuditTarget[]> {
  const drills = await listDrills(kube, fleet, signal);
  const ownedIds = new Set<string | undefined>();
  function listTargets(clusterState: ClusterState): AuditTarget[] {
    ownedIds.add(getOwnedClusterId(clusterState));
    return listDeclaredTargets(clusterState, fleet, drills, period);
  }
  const declaredTargets = await mapClusterStates(fleet, fleet.keys.selected, listTargets, signal);
  const unmanagedClusters = fleet.clusterCache
    .list()
    .filter(
      (item) =>
        !ownedIds.has(item.id) && !getClusterOwnerUid(item) && fleet.objectFilter.matchesManagerCluster(item),
    );
  return [
    ...declaredTargets.flat(),
    ...unmanagedClusters.map(({ id, name }) => ({ cluster: name || id, clusterId: id, drills: [] })),
  ];
}
