/** Selects the tasks that `run -l` and `run -A` start. */
import { CHILD_METADATA } from '../api/names.ts';
import { TIER_NAMES } from '../backup/tiers.ts';
import { POLICY_LABEL } from '../kinds/managerpolicy/children.ts';
import type { DesiredCluster, ObservedTask, Owner } from '../model/index.ts';
import { describeOwner, formatKey } from '../model/names.ts';
import { getOwnedCluster } from '../observer/cluster-state.ts';
import type { SourceObject } from '../observer/desired/source.ts';
import { isSnapshotTask } from '../planner/task-health.ts';
import { getTaskType } from '../tasktypes/lookup.ts';
import { type ClusterState, type Fleet, readClusterStates } from './fleet.ts';
import type { ResolvedCluster } from './resolve-cluster.ts';
import { findTask, type TaskTarget } from './task.ts';

/** A task to run, or the reason why a selected cluster or task has none. `name` is `CLUSTER` or `CLUSTER/TYPE/TASK`. */
export type TaskSelection = { readonly name: string } & (
  | { readonly target: TaskTarget; readonly error?: undefined }
  | { readonly target?: undefined; readonly error: string }
);

interface TaskCandidate {
  readonly selection: TaskSelection;
  /** The object that declares the task, or else the cluster's. */
  readonly object: SourceObject;
}

/** Excludes a suspended task, a parked backup, which is listed as disabled, and a backup that only purges. */
const isRunnable = (task: ObservedTask): boolean =>
  task.enabled && (!getTaskType(task.type).ownsSnapshots || isSnapshotTask(task));

/** The tiers of one template back up the same data, so only the most frequent of the selected ones runs. */
function omitRedundantTiers(candidates: readonly TaskCandidate[]): TaskCandidate[] {
  const getTierIndex = ({ object }: TaskCandidate): number =>
    TIER_NAMES.findIndex((name) => name === object.metadata.labels?.[CHILD_METADATA.tier]);
  const groups = Map.groupBy(candidates, (candidate) => {
    const { labels = {} } = candidate.object.metadata;
    return getTierIndex(candidate) < 0
      ? candidate
      : `${labels[POLICY_LABEL]} ${labels[CHILD_METADATA.template]}`;
  });
  return [...groups.values()].map((group) =>
    group.reduce((a, b) => (getTierIndex(b) < getTierIndex(a) ? b : a)),
  );
}

function listCandidates(cluster: ResolvedCluster, clusterName: string, type: string): TaskCandidate[] {
  const { reconcileInput, input, plan } = cluster.plannedState;
  const getObject = (owner: Owner | undefined): SourceObject =>
    reconcileInput.objects.get(owner?.uid ?? '') ?? cluster.object;
  const existing = input.observed.tasks
    .filter((task) => task.type === type && isRunnable(task))
    .map((task): TaskCandidate => {
      const target = findTask(cluster, task.id);
      const name = `${clusterName}/${type}/${task.name || task.id}`;
      return { selection: { name, target }, object: getObject(target.declaredBy) };
    });
  const missing = (plan.owningCluster?.tasks ?? [])
    .filter((task) => task.type === type && !plan.matches.has(task.id))
    .map(({ id, name, owner }): TaskCandidate => {
      const explanation = plan.blockedActions.find(({ subject }) => subject.id === id)?.message;
      const error = `it is not in Manager${explanation ? `: ${explanation}` : ' yet'}`;
      return { selection: { name: `${clusterName}/${type}/${name}`, error }, object: getObject(owner) };
    });
  return [...existing, ...missing];
}

function selectInCluster(
  fleet: Fleet,
  { reconcileInput, plannedState, failure }: ClusterState,
  { name, owner }: DesiredCluster,
  type: string,
): TaskSelection[] {
  const object = reconcileInput.objects.get(owner.uid);
  const clusterName = name || formatKey(reconcileInput.key);
  if (!plannedState || !object) return [{ name: clusterName, error: `cannot read the cluster: ${failure}` }];
  const owned = getOwnedCluster(plannedState, owner.uid);
  if (!owned.ok) return [{ name: clusterName, error: `${describeOwner(owner)} ${owned.error}` }];

  const candidates = listCandidates({ fleet, object, plannedState }, clusterName, type);
  const { scratch, backupsRequired } = fleet.objectIndex.getSettings(object);
  // A script that backs up before a change must not pass if one of its clusters has no backup.
  const needsTask = getTaskType(type).ownsSnapshots && backupsRequired && !scratch;
  if (candidates.length === 0 && needsTask && fleet.objectFilter.matches(object))
    return [{ name: clusterName, error: `it has no enabled ${type} task` }];
  return omitRedundantTiers(candidates.filter((item) => fleet.objectFilter.matches(item.object))).map(
    ({ selection }) => selection,
  );
}

/** The enabled tasks of `type` that match the fleet's filter. A task has its cluster's labels too. */
export async function selectTasks(fleet: Fleet, type: string, signal: AbortSignal): Promise<TaskSelection[]> {
  return (await readClusterStates(fleet, fleet.keys.selected, signal)).flatMap((clusterState) =>
    clusterState.reconcileInput.desired.desiredClusters
      .filter(({ mode, isOptedOut }) => mode !== 'ignore' && !isOptedOut)
      .flatMap((desiredCluster) => selectInCluster(fleet, clusterState, desiredCluster, type)),
  );
}
