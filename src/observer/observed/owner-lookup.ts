/**
 * Checks whether an owner still exists. The cache can be stale, so only a read from the API server confirms a deletion.
 */
import { isNotFound } from '../../clientset/api-error.ts';
import type { Clientset } from '../../clientset/types.ts';
import type { OwnerKind, OwnerRef } from '../../model/index.ts';
import { createLruCache } from '../../util/lru.ts';
import type { ObjectIndex } from '../desired/object-index.ts';

/** Evicting a confirmed deletion only costs a request. */
const MAX_CACHED_UIDS = 20_000;

/**
 * A deleted owner stays deleted, unless etcd is restored from a backup. So a cached result is valid only while this
 * returns the same number for the owner's kind.
 */
export type EpochGetter = (kind: OwnerKind) => number | undefined;

const STATIC_EPOCH = 1;

export type OwnerPresence = 'missing' | 'present' | 'unknown';

export class OwnerLookup {
  readonly #kube: Clientset;
  readonly #objectIndex: ObjectIndex;
  readonly #getEpoch: EpochGetter;
  /** By UID, the epoch in which an owner was confirmed missing. */
  readonly #confirmedMissing = createLruCache<number>(MAX_CACHED_UIDS);

  /** A command reads only once, and needs no `getEpoch`. */
  constructor(kube: Clientset, objectIndex: ObjectIndex, getEpoch: EpochGetter = () => STATIC_EPOCH) {
    this.#getEpoch = getEpoch;
    this.#kube = kube;
    this.#objectIndex = objectIndex;
  }

  /** For a plan, which treats an object as deleted although the API server still has it. */
  assumeMissing(uid: string): void {
    this.#confirmedMissing.set(uid, STATIC_EPOCH);
  }

  /** An owner that this controller does not watch counts as present. */
  async checkPresence(owner: OwnerRef, signal: AbortSignal): Promise<OwnerPresence> {
    if (this.#objectIndex.find(owner) || !this.#objectIndex.isInScope(owner)) return 'present';
    const epoch = this.#getEpoch(owner.kind);
    if (epoch !== undefined && this.#confirmedMissing.get(owner.uid) === epoch) return 'missing';
    try {
      const live = await this.#kube
        .resource(this.#objectIndex.getKind(owner).resource)
        .get(owner, { signal });
      if (live.metadata.uid === owner.uid) return 'present';
    } catch (error) {
      signal.throwIfAborted();
      if (!isNotFound(error, owner.name)) return 'unknown';
    }
    if (epoch !== undefined) this.#confirmedMissing.set(owner.uid, epoch);
    return 'missing';
  }
}
