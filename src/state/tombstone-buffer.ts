/**
 * The tombstone changes that are not yet written to the state ConfigMap. The circuit breaker must see owners
 * that are deleted together as one group, so new tombstones are debounced.
 */
import type { TombstoneRecord } from '../model/index.ts';
import type { Clock } from '../util/clock.ts';
import { createLruCache } from '../util/lru.ts';
import { MINUTE, SECOND } from '../util/time.ts';
import type { OwnerTombstone, OwnerTombstones } from './section.ts';
import { createPendingTombstone } from './tombstones.ts';

const DEBOUNCE = { quiet: 2 * SECOND, atMost: 5 * MINUTE };
const MAX_RECENTLY_DROPPED = 10_000;

export class TombstoneBuffer {
  readonly added = new Map<string, OwnerTombstone>();
  readonly dropped = new Map<string, OwnerTombstone>();
  readonly #clock: Clock;
  readonly #getStored: () => OwnerTombstones;
  /**
   * After a cluster is renamed, the reconcile of its old name drops a tombstone that the reconcile of its new name
   * needs. Dropped tombstones are cached here so that they can be restored.
   */
  readonly #recentlyDropped = createLruCache<OwnerTombstone>(MAX_RECENTLY_DROPPED);
  #flushTimes = { at: 0, atLatest: 0 };

  constructor(clock: Clock, getStored: () => OwnerTombstones) {
    this.#clock = clock;
    this.#getStored = getStored;
  }

  /** Returns the pending or stored tombstone. */
  getCurrent(uid: string): OwnerTombstone | undefined {
    return this.added.get(uid) ?? (this.dropped.has(uid) ? undefined : this.#getStored().get(uid));
  }

  getRecentlyDropped(uid: string): OwnerTombstone | undefined {
    return this.#recentlyDropped.get(uid);
  }

  getTombstone(uid: string): TombstoneRecord | undefined {
    const current = this.getCurrent(uid);
    if (current && !this.added.has(uid)) return current;
    const { seen, since = 0, policy } = current ?? this.getRecentlyDropped(uid) ?? {};
    return seen ? createPendingTombstone(since, policy) : undefined;
  }

  /** `extraDelay` is added to the debounce delay, in milliseconds. */
  add(tombstone: OwnerTombstone, extraDelay: number): void {
    const now = this.#clock.monotonic();
    const at = now + DEBOUNCE.quiet + extraDelay;
    this.#flushTimes =
      this.added.size > 0
        ? { ...this.#flushTimes, at: Math.max(at, this.#flushTimes.at) }
        : { at, atLatest: now + DEBOUNCE.atMost };
    this.added.set(tombstone.owner.uid, tombstone);
    this.#recentlyDropped.delete(tombstone.owner.uid);
  }

  /** Drops the tombstones of `key` except for `neededUids`. Returns whether any were dropped. */
  prune(key: string, neededUids: ReadonlySet<string>): boolean {
    let pruned = false;
    for (const uid of [...this.#getStored().keys(), ...this.added.keys()]) {
      const tombstone = this.getCurrent(uid);
      if (tombstone?.key !== key || neededUids.has(uid)) continue;
      this.added.delete(uid);
      this.dropped.set(uid, tombstone);
      this.#recentlyDropped.set(uid, tombstone);
      pruned = true;
    }
    return pruned;
  }

  /** Milliseconds until the new records may be written. */
  getDebounceDelay(): number {
    const { at, atLatest } = this.#flushTimes;
    return this.added.size > 0 ? Math.min(at, atLatest) - this.#clock.monotonic() : 0;
  }
}
