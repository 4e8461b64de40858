/** The inputs for checking one write to one cluster. */
import { type SafetyRule, type SimulationContext, TIMING, type InvariantViolation } from './context.ts';
import {
  type DeletionPolicyName,
  isCluster,
  isSameObjectRef,
  type ObjectHistory,
  type ObjectVersion,
  type Shard,
} from './history.ts';
import type { ObservationLog } from './observation-log.ts';
import type { SimulatedProcess } from './process.ts';
import { type WireCluster, getOwnerUid, type WireTask } from './wire.ts';

export const createViolation = (rule: SafetyRule, detail: string): InvariantViolation => ({ rule, detail });

export const getClusterPolicy = ({ policy, kind }: ObjectVersion): DeletionPolicyName =>
  policy ?? (kind === 'ScyllaCluster' ? 'Delete' : 'Disable');

export const getTaskPolicy = ({ policy }: ObjectVersion, { type }: WireTask): DeletionPolicyName =>
  policy ?? (type === 'backup' ? 'Disable' : 'Delete');

export class WriteContext {
  readonly history: ObjectHistory;
  readonly observations: ObservationLog;
  readonly clusterId: string;
  readonly originalOwner: ObjectVersion | undefined;
  /** The object versions that the sender may consider current. */
  readonly visibleVersions: readonly ObjectVersion[];
  readonly observedClusters: readonly WireCluster[];
  readonly taskLists: readonly WireTask[][];
  /** The UID of the deleted owner whose resources this write cleans up, set by the checks. */
  cleanedUpOwnerUid: string | undefined;
  readonly #context: SimulationContext;
  readonly #shard: Shard | undefined;

  constructor(context: SimulationContext, { observations, shard }: SimulatedProcess, clusterId: string) {
    this.history = context.history;
    this.clusterId = clusterId;
    this.originalOwner = context.history.originalOwners.get(clusterId);
    this.visibleVersions = context.history.versions.filter((version) => observations.isVisible(version));
    this.observedClusters = observations.getObservedClusters(clusterId);
    this.taskLists = observations.getRecentTaskLists(clusterId);
    this.#context = context;
    this.observations = observations;
    this.#shard = shard;
  }

  /** Whether `owner` is deleted in the API server, regardless of any cache. */
  isDeleted(owner: ObjectVersion): boolean {
    return this.#getDeletionTime(owner) !== Infinity;
  }

  /**
   * The grace period is stored as a wall-clock time, so a leader change can shorten it by the skew between the
   * replicas.
   */
  hasGracePeriodElapsed(owner: ObjectVersion): boolean {
    const { clock, replicaSkew } = this.#context;
    return clock.monotonic() - this.#getDeletionTime(owner) >= TIMING.grace - Math.abs(replicaSkew);
  }

  /**
   * Whether the default policy applies instead of that of the deleted `owner`: no controller has labelled the cluster
   * with it, and the sender never observed it.
   */
  isPolicyUnknown(owner: ObjectVersion): boolean {
    return (
      this.history.unclaimedClusterIds.has(this.clusterId) && this.observations.hasEndedBeforeFirstList(owner)
    );
  }

  /** Whether the sender must have observed that operator 1.18 manages this object's registration and entries. */
  isOperatorManaged({ kind, uid }: ObjectVersion): boolean {
    const until = this.history.operatorManagedSince.get(uid) ?? Infinity;
    return (
      kind === 'ScyllaCluster' &&
      (this.observations.hasDiscoveredOperator || !this.observations.isVisible({ kind, until }))
    );
  }

  /**
   * Under operator 1.18 the sender needs no token, and cannot determine which ScyllaCluster of that name a cluster
   * belongs to.
   */
  get mayObserve(): boolean {
    return this.history.isOperatorInstalled && this.originalOwner?.kind === 'ScyllaCluster';
  }

  get hasDeletedBackup(): boolean {
    return this.#context.manager.hasDeletedBackup(this.clusterId);
  }

  /** Whether the sender's shard may select the cluster of `object`. */
  isInShard(object: ObjectVersion): boolean {
    return this.visibleVersions.some(
      (candidate) => isSameObjectRef(object.cluster ?? object, candidate) && candidate.shard === this.#shard,
    );
  }

  /** Returns the deleted objects that the sender observed as owners of the cluster. */
  getDeletedOwners(): ObjectVersion[] {
    const owners = this.observedClusters.flatMap(
      (cluster) => this.history.findLatestByUid(getOwnerUid(cluster)) ?? [],
    );
    return owners.filter((owner) => this.isDeleted(owner));
  }

  /** Whether a later ScyllaCluster of the same name needs that name in Manager. */
  isReplaced(owner: ObjectVersion): boolean {
    const { versions } = this.history;
    const creationIndex = versions.findIndex(({ uid }) => uid === owner.uid);
    const isSuccessor = (candidate: ObjectVersion): boolean =>
      isSameObjectRef(candidate, owner) &&
      candidate.uid !== owner.uid &&
      versions.indexOf(candidate) > creationIndex;
    return owner.kind === 'ScyllaCluster' && this.visibleVersions.some(isSuccessor);
  }

  /** The versions of the cluster's object that allow writing to it. */
  getWritableOwners(): ObjectVersion[] {
    const { originalOwner, visibleVersions, mayObserve } = this;
    return visibleVersions.filter(
      (candidate) =>
        originalOwner &&
        isCluster(candidate) &&
        (originalOwner.kind === 'ScyllaCluster' && !mayObserve
          ? candidate.uid === originalOwner.uid
          : isSameObjectRef(candidate, originalOwner)) &&
        !candidate.paused &&
        (mayObserve ||
          visibleVersions.some(({ token, cluster }) => token && isSameObjectRef(cluster, candidate))),
    );
  }

  /** A deletion that an etcd rollback reverted still counts until the sender has relisted that kind. */
  #getDeletionTime({ uid, kind }: ObjectVersion): number {
    const revertedDeletion = this.history.revertedDeletions.find(
      (candidate) => candidate.uid === uid && this.observations.isVisible({ kind, until: candidate.until }),
    );
    return revertedDeletion?.deletedAt ?? this.history.deletedAt.get(uid) ?? Infinity;
  }
}
