/**
 * Keeps a deleted config in effect for a short time. Deleting a namespace or a directory of manifests may delete the
 * config just before its cluster, which must keep its deletion policy, shard and policies until then. A config that is
 * deleted and created again, as by `kubectl replace --force`, likewise changes nothing.
 */
import { type Clock, Notifier } from '../../util/clock.ts';
import { MINUTE } from '../../util/time.ts';
import type { ClusterConfig } from './cluster-settings.ts';
import { getOwnerRef, type SourceObject } from './source.ts';

export const CONFIG_RETENTION_PERIOD = 5 * MINUTE;

export class ConfigRetention {
  readonly #clock: Clock;
  readonly #notifier: Notifier;
  /** By the cluster's UID, its configs when it last had any. */
  readonly #lastConfigs = new Map<string, readonly ClusterConfig[]>();
  /** By UID, the clusters whose configs were deleted, earliest expiry first. */
  readonly #expiries = new Map<string, { cluster: SourceObject; readonly expiresAt: number }>();
  readonly #listeners: ((cluster: SourceObject) => void)[] = [];

  constructor(clock: Clock) {
    this.#clock = clock;
    this.#notifier = new Notifier(clock);
  }

  /** Returns the configs in effect for `cluster`, given the `existingConfigs` that refer to it now. */
  resolveConfigs(cluster: SourceObject, existingConfigs: readonly ClusterConfig[]): readonly ClusterConfig[] {
    const { uid } = getOwnerRef(cluster);
    if (existingConfigs.length > 0) {
      this.#lastConfigs.set(uid, existingConfigs);
      this.#expiries.delete(uid);
      return existingConfigs;
    }
    const deletedConfigs = this.#lastConfigs.get(uid);
    if (!deletedConfigs) return existingConfigs;
    const expiry = this.#expiries.getOrInsertComputed(uid, () => {
      this.#notifier.notify();
      return { cluster, expiresAt: this.#clock.monotonic() + CONFIG_RETENTION_PERIOD };
    });
    expiry.cluster = cluster;
    return deletedConfigs;
  }

  forgetCluster(uid: string): void {
    this.#lastConfigs.delete(uid);
    this.#expiries.delete(uid);
  }

  /** `listener` is called with each cluster whose deleted config no longer applies. */
  onExpiry(listener: (cluster: SourceObject) => void): void {
    this.#listeners.push(listener);
  }

  async run(signal: AbortSignal): Promise<void> {
    let delay = this.#expireConfigs();
    while (await this.#notifier.wait(delay, signal)) delay = this.#expireConfigs();
  }

  /** Returns the milliseconds until the next expiry. */
  #expireConfigs(): number {
    for (const [uid, { cluster, expiresAt }] of this.#expiries) {
      // A finalizer can delay a cluster's deletion for any time.
      if (cluster.metadata.deletionTimestamp) continue;
      const delay = expiresAt - this.#clock.monotonic();
      if (delay > 0) return delay;
      this.forgetCluster(uid);
      for (const listener of this.#listeners) listener(cluster);
    }
    return Infinity;
  }
}
