/** Resolves a cluster name from the command line, and reads only that cluster from Manager. */
import { getTaskLocations, type SnapshotSource } from '../backup/snapshot.ts';
import type { ObservedCluster, ObservedTask } from '../model/index.ts';
import { buildClusterKey } from '../model/names.ts';
import { getOwnedCluster } from '../observer/cluster-state.ts';
import type { SourceObject } from '../observer/desired/source.ts';
import type { PlannedState } from '../observer/observed/observed-state.ts';
import { getClusterOwner } from '../planner/labels.ts';
import { getTaskType } from '../tasktypes/lookup.ts';
import { formatDidYouMean, quote } from '../util/text.ts';
import { type Fleet, readClusterStates } from './fleet.ts';
import {
  formatReference,
  matchesReference,
  NameNotFoundError,
  parseObjectReference,
} from './object-names.ts';

export interface ResolvedCluster {
  readonly fleet: Fleet;
  readonly object: SourceObject;
  /**
   * Objects that declare the same name in Manager are planned together. The plan identifies which of them owns the
   * cluster.
   */
  readonly plannedState: PlannedState;
}

/** A selected cluster, as an object or as it is in Manager. */
interface ClusterCandidate {
  /** Its name and ID in Manager. */
  readonly managerNames: readonly string[];
  /** Undefined for an object. */
  readonly clusterId?: string;
  readonly keys: readonly string[];
  /** Undefined for a cluster in Manager that no object owns. */
  readonly object: SourceObject | undefined;
}

export const listClusterObjects = ({ objectIndex, objectFilter }: Fleet): SourceObject[] =>
  objectIndex
    .listSelected()
    .filter((object) => objectIndex.getKind(object).role === 'cluster' && objectFilter.matches(object));

function listClusterCandidates(fleet: Fleet): ClusterCandidate[] {
  const { objectIndex, clusterCache, objectFilter } = fleet;
  const objects = listClusterObjects(fleet);
  const declared = objects.map((object) => {
    const kind = objectIndex.getKind(object);
    const managerName = kind.role === 'cluster' ? kind.getManagerName(object) : '';
    return { managerNames: [managerName], keys: [objectIndex.getKey(object)], object };
  });

  // Operator 1.18 labels a cluster with the UID of a registration, so only its name leads to the object.
  const operatorObjects = new Map(
    objects
      .filter((object) => objectIndex.getKind(object).traits.operatorMayManage)
      .map((object) => [objectIndex.getKey(object), object]),
  );
  function findOwnerObject(cluster: ObservedCluster): SourceObject | undefined {
    if (cluster.operatorHashVersion === '1.18') return operatorObjects.get(buildClusterKey(cluster));
    const owner = getClusterOwner(cluster);
    const object = owner && objectIndex.find(owner);
    return object && objectIndex.isSelected(object) ? object : undefined;
  }
  const listed = clusterCache
    .list()
    .filter((cluster) => objectFilter.matchesManagerCluster(cluster))
    .map((cluster) => ({
      managerNames: [cluster.name, cluster.id],
      clusterId: cluster.id,
      keys: objectIndex.getKeysForCluster(cluster),
      object: findOwnerObject(cluster),
    }));
  return [...declared, ...listed];
}

/** The clusters that tasks or restores refer to, but that do not exist. `status` has rows for them. */
function listMissingClusters({ objectIndex, objectFilter }: Fleet): ClusterCandidate[] {
  return objectIndex.listSelected().flatMap((object) => {
    const clusterRef = objectIndex.getClusterRef(object);
    if (!clusterRef || objectIndex.findByName(clusterRef) || !objectFilter.matches(object)) return [];
    const managerNames = [`${clusterRef.namespace}/${clusterRef.name}`];
    return { managerNames, keys: [objectIndex.getKey(object)], object: undefined };
  });
}

/** An object's own name takes precedence over another cluster's name or ID in Manager. Case is ignored. */
function matchCandidates(
  candidates: readonly ClusterCandidate[],
  defaultNamespace: string | undefined,
  clusterName: string,
): { byObjectName: ClusterCandidate[]; byManagerName: ClusterCandidate[] } {
  const reference = parseObjectReference(clusterName);
  const lowerCaseName = clusterName.toLowerCase();
  return {
    byObjectName: candidates.filter(
      ({ object }) => object && matchesReference(object, reference, defaultNamespace),
    ),
    byManagerName: candidates.filter(({ managerNames }) =>
      managerNames.some((name) => name !== '' && name.toLowerCase() === lowerCaseName),
    ),
  };
}

/** The keys of all clusters that match. Throws if a name matches none, so that a misspelt name fails `--check`. */
export function resolveClusterKeys(fleet: Fleet, clusterNames: readonly string[]): Set<string> {
  const candidates = [...listClusterCandidates(fleet), ...listMissingClusters(fleet)];
  return new Set(
    clusterNames.flatMap((clusterName) => {
      const matches = Object.values(matchCandidates(candidates, undefined, clusterName)).flat();
      if (matches.length > 0) return matches.flatMap(({ keys }) => keys);
      const knownNames = candidates.flatMap(({ object, managerNames }) => [
        ...(object ? [object.metadata.name] : []),
        ...managerNames,
      ]);
      throw new Error(`found no cluster ${quote(clusterName)}${formatDidYouMean(clusterName, knownNames)}`);
    }),
  );
}

/** The cluster that a name matches. It has no object if nothing declares it, and no ID until it is registered. */
export interface ClusterMatch {
  readonly object?: SourceObject;
  readonly clusterId?: string;
}

/** Returns undefined if nothing matches. Throws if several objects do. A bare name is in `defaultNamespace`. */
export function matchCluster(
  fleet: Fleet,
  defaultNamespace: string,
  clusterName: string,
): ClusterMatch | undefined {
  const { byObjectName, byManagerName } = matchCandidates(
    listClusterCandidates(fleet),
    defaultNamespace,
    clusterName,
  );
  const matches = byObjectName.length > 0 ? byObjectName : byManagerName;
  const objects = [...new Set(matches.flatMap(({ object }) => object ?? []))];
  if (objects.length > 1) {
    const references = objects.map((object) => formatReference(object, defaultNamespace));
    throw new Error(`${quote(clusterName)} names several clusters; say ${references.join(' or ')}`);
  }
  if (matches.length === 0) return undefined;
  const [object] = objects;
  const listed = matches.find((match) => match.clusterId !== undefined && match.object === object);
  return { object, clusterId: listed?.clusterId };
}

export function buildClusterNotFoundError(
  fleet: Fleet,
  defaultNamespace: string,
  clusterName: string,
): NameNotFoundError {
  const { namespace = defaultNamespace, name } = parseObjectReference(clusterName);
  const searchedNamespace = fleet.settings.watchNamespace;
  if (namespace !== (searchedNamespace ?? namespace))
    return new NameNotFoundError(
      `${quote(clusterName)} would be in namespace ${namespace}, but --namespace or --watch-namespace limits the search to ${searchedNamespace}`,
    );
  const clusters = listClusterObjects(fleet).map(({ metadata }) => metadata);
  const namesakes = clusters.filter((cluster) => cluster.name === name && cluster.namespace !== namespace);
  const localNames = clusters.flatMap((cluster) => (cluster.namespace === namespace ? cluster.name : []));
  const hint =
    formatDidYouMean(name, localNames) ||
    formatDidYouMean(
      name,
      namesakes.map((cluster) => `${cluster.namespace}/${cluster.name}`),
    );
  return new NameNotFoundError(
    `there is no cluster ${quote(name)} in namespace ${namespace}${hint}`,
    hint || localNames.length > 0 ? 'namespace' : 'nothing',
  );
}

/** As `matchCluster`, but throws if nothing matches. */
export function requireClusterMatch(
  fleet: Fleet,
  defaultNamespace: string,
  clusterName: string,
): ClusterMatch {
  const match = matchCluster(fleet, defaultNamespace, clusterName);
  if (!match) throw buildClusterNotFoundError(fleet, defaultNamespace, clusterName);
  return match;
}

export function requireClusterId({ clusterId }: ClusterMatch, clusterName: string): string {
  if (clusterId === undefined)
    throw new Error(`cluster ${quote(clusterName)} is not registered in Manager, so it has no cluster ID`);
  return clusterId;
}

export const buildUndeclaredClusterError = (clusterName: string): NameNotFoundError =>
  new NameNotFoundError(
    `cluster ${quote(clusterName)} is in Manager, but no object declares it; "import" prints one that does`,
    'cluster',
  );

/** The one object that matches. */
export function findCluster(fleet: Fleet, defaultNamespace: string, clusterName: string): SourceObject {
  const { object } = requireClusterMatch(fleet, defaultNamespace, clusterName);
  if (!object) throw buildUndeclaredClusterError(clusterName);
  return object;
}

export async function readResolvedCluster(
  fleet: Fleet,
  object: SourceObject,
  signal: AbortSignal,
): Promise<ResolvedCluster> {
  const [clusterState] = await readClusterStates(fleet, [fleet.objectIndex.getKey(object)], signal);
  if (!clusterState?.plannedState)
    throw new Error(`cannot read cluster ${object.metadata.name}: ${clusterState?.failure}`);
  return { fleet, object, plannedState: clusterState.plannedState };
}

/** The object's cluster in Manager. Throws if Manager has none, or if that belongs to another object. */
export function requireOwnedCluster({ object, plannedState }: ResolvedCluster): ObservedCluster {
  const { uid, namespace, name } = object.metadata;
  const owned = getOwnedCluster(plannedState, uid);
  if (!owned.ok) throw new Error(`${object.kind} ${namespace}/${name} ${owned.error}`);
  return owned.value.cluster;
}

/** The information needed to read a resolved cluster's snapshots. */
export interface ClusterBuckets {
  /** Its ID in Manager, through which buckets are read. */
  readonly clusterId: string;
  readonly source: SnapshotSource;
  /** Includes disabled backups, since their snapshots still exist. */
  readonly backups: readonly ObservedTask[];
  /** The locations of `backups`. */
  readonly locations: readonly string[];
}

export function getClusterBuckets({ fleet, object, plannedState }: ResolvedCluster): ClusterBuckets {
  const { reconcileInput, plan } = plannedState;
  const owned = getOwnedCluster(plannedState, object.metadata.uid);
  if (!owned.ok) {
    const hint = plan.blockedActions.length === 0 ? ': is the daemon running?' : '';
    throw new Error(
      `buckets are read through a cluster's agents, and ${object.kind} ${object.metadata.name} ${owned.error}${hint}`,
    );
  }
  const { cluster, tasks } = owned.value;
  const backups = tasks.filter(({ type }) => getTaskType(type).ownsSnapshots);
  return {
    clusterId: cluster.id,
    source: { clusterId: cluster.id, earlierIds: fleet.stateStore.getPreviousIds(reconcileInput.key) },
    backups,
    locations: [...new Set(backups.flatMap(getTaskLocations))],
  };
}

/**
 * Previous cluster IDs are stored only in the state ConfigMap, so their snapshots are not found if it is unreadable.
 */
export function getPreviousIdWarnings({ fleet: { stateError } }: ResolvedCluster): string[] {
  return stateError
    ? [`earlier cluster IDs may be missing, since the daemon's state cannot be read: ${stateError}`]
    : [];
}
