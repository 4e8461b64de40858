/**
 * A cache of Manager's clusters: listed once per poll, shared by all reconciles and updated by our own writes. It may
 * lag behind other clients' writes, so a reconcile refreshes a cluster before changing or removing it.
 */
import type { ManagerClient } from '../../managerclient/client.ts';
import { isManagerError } from '../../managerclient/errors.ts';
import { CAPABILITY_VERSIONS, isReleaseBefore } from '../../model/capabilities.ts';
import type { ClusterFields, ObservedCluster } from '../../model/index.ts';
import { detectHashVersion } from '../../model/operator-hash.ts';
import { getAgentAddress } from '../../planner/host-conflict.ts';
import { getClusterOwnerUid } from '../../planner/labels.ts';
import type { Clock } from '../../util/clock.ts';
import { SingleFlight } from '../../util/concurrency.ts';

/** Clusters processed before yielding to the event loop. */
const BATCH_SIZE = 500;

export interface ManagerClusterCacheOptions {
  readonly manager: ManagerClient;
  readonly clock: Clock;
  /** Called with the old and the new value of each cluster that a list shows as added, changed or removed. */
  readonly onChange?: (cluster: ObservedCluster) => void;
  /** Called with each cluster that leaves the cache, whichever request showed that. */
  readonly onRemove?: (cluster: ObservedCluster) => void;
}

export class ManagerClusterCache {
  readonly #options: ManagerClusterCacheOptions;
  readonly #byId = new Map<string, ObservedCluster>();
  readonly #byName = new Map<string, ObservedCluster>();
  readonly #byOwner = new Map<string, ObservedCluster>();
  readonly #tokenlessByAddress = new Map<string, Set<ObservedCluster>>();
  /** List generations start at 1, and one list runs at a time. */
  #startedGeneration = 0;
  #finishedGeneration = 0;
  readonly #listing = new SingleFlight((signal) => this.#relist(signal));
  /** The IDs updated since the running list began, whose cached values are newer than its response. */
  readonly #updatedDuringList = new Set<string>();
  #version = '';
  #versionReadAt = -Infinity;

  constructor(options: ManagerClusterCacheOptions) {
    this.#options = options;
  }

  get version(): string {
    return this.#version;
  }

  list(): ObservedCluster[] {
    return [...this.#byId.values()];
  }

  getById(id: string): ObservedCluster | undefined {
    return this.#byId.get(id);
  }

  getByName(name: string): ObservedCluster | undefined {
    return this.#byName.get(name);
  }

  getByOwner(uid: string): ObservedCluster | undefined {
    return this.#byOwner.get(uid);
  }

  /** The clusters without an agent token whose `getAgentAddress` is `address`. */
  listTokenless(address: string): ObservedCluster[] {
    return [...(this.#tokenlessByAddress.get(address) ?? [])];
  }

  /** The generation of the first list that will reflect all changes made so far. */
  getNextListGeneration(): number {
    return this.#startedGeneration + 1;
  }

  /** Lists until `generation` or a later one has finished. Concurrent callers share one request. */
  async waitForList(generation: number, signal: AbortSignal): Promise<void> {
    while (this.#finishedGeneration < generation) await this.#listing.join(signal);
  }

  /** Requests Manager's version unless the cached one is newer than `maxAge`. */
  async checkVersion(maxAge: number, signal: AbortSignal): Promise<void> {
    const { manager, clock } = this.#options;
    if (clock.monotonic() - this.#versionReadAt < maxAge) return;
    const version = await manager.getVersion(signal);
    if (isReleaseBefore(version, CAPABILITY_VERSIONS.labels)) {
      throw new Error(
        `Manager ${version} cannot carry ownership labels: upgrade it to ${CAPABILITY_VERSIONS.labels} or later`,
      );
    }
    this.#version = version;
    this.#versionReadAt = clock.monotonic();
  }

  async refreshCluster(id: string, signal: AbortSignal): Promise<void> {
    try {
      const cluster = await this.#options.manager.forCluster(id).get(signal);
      this.put({ ...cluster, credentials: this.getById(cluster.id)?.credentials ?? {} });
    } catch (error) {
      if (!isManagerError(error, 'notFound')) throw error;
      this.remove(id);
    }
  }

  put(cluster: ClusterFields): void {
    if (this.#listing.isRunning) this.#updatedDuringList.add(cluster.id);
    this.#set(cluster.id, detectHashVersion(cluster, this.getById(cluster.id)));
  }

  remove(id: string): void {
    if (this.#listing.isRunning) this.#updatedDuringList.add(id);
    this.#set(id, undefined);
  }

  async #relist(signal: AbortSignal): Promise<void> {
    const { manager, clock, onChange } = this.#options;
    const generation = ++this.#startedGeneration;
    this.#updatedDuringList.clear();
    if (this.#version === '') await this.checkVersion(0, signal);
    const listed = new Map<string, ObservedCluster>();
    for (const cluster of await manager.listClusters(signal)) {
      listed.set(cluster.id, detectHashVersion(cluster, this.getById(cluster.id)));
      if (listed.size % BATCH_SIZE === 0) await clock.yield();
    }

    const changed: ObservedCluster[] = [];
    for (const id of new Set([...this.#byId.keys(), ...listed.keys()])) {
      const [old, cluster] = [this.getById(id), listed.get(id)];
      if (old === cluster || this.#updatedDuringList.has(id)) continue;
      this.#set(id, cluster);
      changed.push(...[old, cluster].filter((item) => item !== undefined));
    }
    if (onChange && this.#finishedGeneration > 0) changed.forEach(onChange);
    this.#finishedGeneration = generation;
    // If two clusters shared an owner or a name, removing one may have deleted the other's index entry.
    for (const cluster of this.#byId.values()) this.#addToIndexes(cluster, false);
  }

  #set(id: string, cluster: ObservedCluster | undefined): void {
    const old = this.getById(id);
    if (old) {
      for (const [index, value] of this.#getIndexEntries(old))
        if (index.get(value) === old) index.delete(value);
    }
    if (old?.authToken === '') {
      const peers = this.#tokenlessByAddress.get(getAgentAddress(old));
      if (peers?.delete(old) && peers.size === 0) this.#tokenlessByAddress.delete(getAgentAddress(old));
    }
    if (cluster) {
      if (cluster.authToken === '')
        this.#tokenlessByAddress.getOrInsert(getAgentAddress(cluster), new Set()).add(cluster);
      this.#byId.set(id, cluster);
      this.#addToIndexes(cluster, true);
    } else {
      this.#byId.delete(id);
      if (old) this.#options.onRemove?.(old);
    }
  }

  #addToIndexes(cluster: ObservedCluster, overwrite: boolean): void {
    for (const [index, value] of this.#getIndexEntries(cluster)) {
      if (value && (overwrite || !index.has(value))) index.set(value, cluster);
    }
  }

  #getIndexEntries(cluster: ObservedCluster): [Map<string, ObservedCluster>, string][] {
    return [
      [this.#byName, cluster.name],
      [this.#byOwner, getClusterOwnerUid(cluster) ?? ''],
    ];
  }
}
