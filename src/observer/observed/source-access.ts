/** Decides whether a namespace may restore a cluster ID's snapshots. The daemon, the commands and the webhook share it. */
import { hasStatusCode } from '../../clientset/api-error.ts';
import type { Clientset } from '../../clientset/types.ts';
import { listOnce } from '../../informers/pager.ts';
import { Store } from '../../informers/store.ts';
import { buildClusterKey, formatKey, parseKeyPart } from '../../model/names.ts';
import { getClusterNamespace, getClusterOwner, getNameNamespace } from '../../planner/labels.ts';
import type { StateReader } from '../../state/state.ts';
import type { Clock } from '../../util/clock.ts';
import { mapParallel } from '../../util/concurrency.ts';
import { quote } from '../../util/text.ts';
import { ObjectIndex } from '../desired/object-index.ts';
import type { SourceObject } from '../desired/source.ts';
import { trimSource } from '../desired/trim-source.ts';
import { getWatchedKinds, type PlanSettings } from '../settings.ts';
import type { ManagerClusterCache } from './cluster-cache.ts';

export interface SourceAccessContext {
  readonly clusterCache: ManagerClusterCache;
  readonly stateStore: Pick<StateReader, 'findPreviousId'>;
  /** An index that has the clusters of `namespace`, if the daemon watches it. Undefined if the caller may not list them. */
  readonly getNamespaceIndex: (namespace: string, signal: AbortSignal) => Promise<ObjectIndex | undefined>;
}

/** The key of the cluster that has or had `clusterId`, and its namespace. Undefined if it belongs to none. */
function findSourceOwner(
  { clusterCache, stateStore }: Omit<SourceAccessContext, 'getNamespaceIndex'>,
  clusterId: string,
): { readonly key: string; readonly namespace: string } | undefined {
  const cluster = clusterCache.getById(clusterId);
  const currentNamespace = cluster && getClusterNamespace(cluster);
  if (cluster && currentNamespace) return { key: buildClusterKey(cluster), namespace: currentNamespace };
  const previousId = stateStore.findPreviousId(clusterId);
  if (!previousId) return undefined;
  const { key } = previousId;
  const successor = clusterCache.getByName(parseKeyPart(key, 'cluster') ?? '');
  const namespace =
    previousId.namespace ?? getNameNamespace(formatKey(key)) ?? (successor && getClusterNamespace(successor));
  return namespace === undefined ? undefined : { key, namespace };
}

/** Why a restore in `targetNamespace` may not load the snapshots of `clusterId`, if it may not. */
export async function findSourceAccessError(
  context: SourceAccessContext,
  targetNamespace: string,
  clusterId: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const sourceOwner = findSourceOwner(context, clusterId);
  if (!sourceOwner || sourceOwner.namespace === targetNamespace) return undefined;
  const { key, namespace } = sourceOwner;
  const objectIndex = await context.getNamespaceIndex(namespace, signal);
  // Only a command can lack the right to read them, and the daemon checks again.
  if (!objectIndex) return undefined;
  // A retired registration has another name than its object.
  const cluster = context.clusterCache.getById(clusterId);
  const owner = cluster && getClusterOwner(cluster);
  const ownerObject = owner && objectIndex.findByName(owner);
  const objects = (ownerObject ? [ownerObject] : objectIndex.listClusters(key)).filter(
    ({ metadata }) => metadata.namespace === namespace,
  );
  if (objects.some((object) => objectIndex.getSettings(object).allowRestoreTo?.includes(targetNamespace)))
    return undefined;
  const cause =
    objects.length > 0
      ? `its allowRestoreTo does not list ${quote(targetNamespace)}`
      : `this controller sees no object for it there whose allowRestoreTo could list ${quote(targetNamespace)}`;
  return `cluster ID ${clusterId} belongs to ${quote(formatKey(key))} in namespace ${namespace}, and ${cause}`;
}

/** Lists the clusters and configs of `namespace`, for a caller without informers. Undefined if that is forbidden. */
export async function loadNamespaceIndex(
  {
    kube,
    settings,
    clock,
  }: { readonly kube: Clientset; readonly settings: PlanSettings; readonly clock: Clock },
  namespace: string,
  signal: AbortSignal,
): Promise<ObjectIndex | undefined> {
  const isWatched = namespace === (settings.watchNamespace ?? namespace);
  const kinds = getWatchedKinds(settings).filter(({ role }) => isWatched && role !== 'attached');
  const prepare = (object: SourceObject): SourceObject => trimSource(settings.kinds, object);
  let isForbidden = false;
  const entries = await mapParallel(kinds, async ({ resource, onlyObserved }) => {
    const store = new Store<SourceObject>();
    try {
      const options = { selection: { namespace }, prepare, clock };
      for (const object of await listOnce(kube.resource(resource), options, signal)) store.set(object);
    } catch (error) {
      if (!hasStatusCode(error, 403, 404)) throw error;
      isForbidden ||= hasStatusCode(error, 403) && !onlyObserved;
    }
    return [resource.kind, store] as const;
  });
  if (isForbidden) return undefined;
  return new ObjectIndex({
    settings,
    stores: Object.fromEntries(entries),
    secrets: () => Promise.reject(new Error('an index of cluster settings reads no Secret')),
    isOperatorInstalled: () => false,
  });
}
