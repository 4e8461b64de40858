/** Maps changes of Kubernetes objects to queue keys, and deletions to tombstones in the `StateStore`. */
import { isDeepStrictEqual } from 'node:util';
import { ANNOTATIONS } from '../../api/names.ts';
import type { ResourceEventHandler } from '../../informers/informer.ts';
import { isOptedOut } from '../../kinds/operator-objects.ts';
import { buildClusterKey, buildObjectKey, describeOwner } from '../../model/names.ts';
import type { SourceKind } from '../../observer/desired/source-kind.ts';
import { getOwnerRef, type SourceObject } from '../../observer/desired/source.ts';
import type { Logger } from '../../util/log.ts';
import { createLruCache } from '../../util/lru.ts';
import type { ControllerContext } from '../descriptor.ts';
import { getForeignStatus } from '../status-writer.ts';
import type { ReconcileQueue } from './reconcile-queue.ts';
import type { ReconcileContext } from './reconciler.ts';

/**
 * Deleting a namespace deletes a cluster's object and, soon after, its tasks. Those need the key and the shard that
 * the cluster had, so this many deleted clusters are remembered.
 */
const MAX_DELETED_CLUSTERS = 10_000;

interface ShardAssignment {
  readonly key: string;
  /** This shard is responsible for the cleanup. */
  readonly isOwnShard: boolean;
}

/**
 * The fields that a reconcile depends on. Our part of the status is excluded, or each write would trigger another
 * reconcile; the next poll repairs changes to it. Only a status that is entirely ours reports the generation.
 */
function getReconcileInputs(kind: SourceKind, object: SourceObject): unknown[] {
  const { generation, labels, annotations, deletionTimestamp } = object.metadata;
  const rest = kind.status.ownFields ? getForeignStatus(kind, object) : generation;
  return [object.spec, labels, annotations, deletionTimestamp, rest];
}

const getReconcileRequest = ({ metadata }: SourceObject): string | undefined =>
  metadata.annotations?.[ANNOTATIONS.reconcileRequestedAt];

export function createSourceHandler(
  {
    objectIndex,
    clusterCache,
    stateStore,
    buffer,
    settings,
    configRetention,
  }: ReconcileContext & Pick<ControllerContext, 'configRetention'>,
  reconcileQueue: ReconcileQueue,
  log: Logger,
): ResourceEventHandler<SourceObject> {
  const deletedClusters = createLruCache<ShardAssignment>(MAX_DELETED_CLUSTERS);

  /** A task has the key and shard of its cluster, even if that was deleted. */
  function resolveAssignment(object: SourceObject): ShardAssignment {
    const key = objectIndex.getKey(object);
    if (objectIndex.getClusterRef(object))
      return deletedClusters.get(key) ?? { key, isOwnShard: objectIndex.isSelected(object) };
    const cachedCluster = clusterCache.getByOwner(getOwnerRef(object).uid);
    // Operator 1.18 and later remove the clusters that they reconcile from Manager, so no cleanup is needed.
    const isOperatorManaged = settings.scyllaClusterMode === 'auto' && objectIndex.isOperated(object);
    const assignment = {
      key: cachedCluster ? buildClusterKey(cachedCluster) : key,
      isOwnShard: objectIndex.isSelected(object),
    };
    deletedClusters.set(buildObjectKey(getOwnerRef(object)), assignment);
    return { ...assignment, isOwnShard: assignment.isOwnShard && !isOperatorManaged };
  }
  function enqueueAffectedKeys(object: SourceObject, reset = false): void {
    for (const key of objectIndex.getAffectedKeys(object)) reconcileQueue.enqueue(key, { reset });
  }
  /** A restore may need a snapshot of another cluster than its own, whose backups may then have to be held. */
  function onSnapshotHoldChange(before: SourceObject | undefined, after: SourceObject | undefined): void {
    const [oldRequest, newRequest] = [before, after].map((item) => item && objectIndex.getSnapshotHold(item));
    if (isDeepStrictEqual(oldRequest, newRequest)) return;
    const cluster = clusterCache.getById((newRequest ?? oldRequest)?.clusterId ?? '');
    for (const key of cluster ? objectIndex.getKeysForCluster(cluster) : [])
      reconcileQueue.enqueueRateLimited(key);
  }
  function logSkippedObject(object: SourceObject): void {
    const explanation =
      objectIndex.getKind(object).role === 'cluster'
        ? 'its labels do not match --selector'
        : 'its cluster is outside --selector or --controllers';
    log.info('Skipping an object', { object: describeOwner(getOwnerRef(object)), why: explanation });
  }

  configRetention.onExpiry(enqueueAffectedKeys);
  return {
    add(object) {
      if (!objectIndex.isSelected(object)) logSkippedObject(object);
      enqueueAffectedKeys(object);
    },
    update(old, object) {
      if (old === object) return reconcileQueue.enqueueRateLimited(objectIndex.getKey(object));
      buffer.observe(object);
      onSnapshotHoldChange(old, object);
      const kind = objectIndex.getKind(object);
      if (isDeepStrictEqual(getReconcileInputs(kind, old), getReconcileInputs(kind, object))) return;
      if (objectIndex.isSelected(old) && !objectIndex.isSelected(object)) logSkippedObject(object);
      enqueueAffectedKeys(old);
      enqueueAffectedKeys(object, getReconcileRequest(old) !== getReconcileRequest(object));
    },
    delete(object) {
      const owner = getOwnerRef(object);
      const { key, isOwnShard } = resolveAssignment(object);
      buffer.forget(owner.uid);
      onSnapshotHoldChange(object, undefined);
      if (objectIndex.isInScope(owner)) {
        const policy = objectIndex.getDeletionPolicy(object);
        const clusterSettings =
          objectIndex.getKind(object).role === 'cluster' ? objectIndex.getSettings(object) : undefined;
        const cleanupState = clusterSettings?.scratch ? 'confirmed' : undefined;
        const isExempt =
          clusterSettings && (!clusterSettings.backupsRequired || isOptedOut(object, clusterSettings));
        stateStore.recordDeletion({
          owner,
          key,
          policy,
          taskType: objectIndex.getTaskType(object),
          hold: isOwnShard ? cleanupState : 'elsewhere',
          exempt: isExempt || undefined,
        });
      }
      reconcileQueue.enqueue(key);
      enqueueAffectedKeys(object);
      configRetention.forgetCluster(owner.uid);
    },
  };
}
