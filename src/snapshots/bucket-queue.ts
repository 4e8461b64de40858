/**
 * Queues the daemon's bucket requests, separately from its work queue so that no reconcile waits for a listing.
 *
 * - Each bucket has one request at a time, and at most `MAX_CONCURRENT_BUCKETS` buckets are read for each priority.
 * - Requests are FIFO, except that `urgent` ones precede `background` ones and have their own slots.
 * - A request has the client's timeout, counted from when it is sent. An aborted request leaves the queue.
 *
 * It has no timers or loop, and does not retry.
 */
import { getBucket } from '../backup/snapshot.ts';
import type { ManagerClient } from '../managerclient/client.ts';
import { onAbort } from '../util/clock.ts';
import type { BucketReader } from './listing.ts';

/** `urgent` is for requests that block a user, such as the search for a restore's snapshot. */
export type BucketPriority = 'urgent' | 'background';

/** For each priority. Manager holds a listing's manifests in memory, and a node's agent does the reading. */
const MAX_CONCURRENT_BUCKETS = 4;

interface Waiter {
  readonly bucket: string;
  readonly begin: () => void;
}

export class BucketQueue {
  readonly #manager: Pick<ManagerClient, 'forCluster'>;
  readonly #waiting = { urgent: new Set<Waiter>(), background: new Set<Waiter>() };
  /** The buckets being read. */
  readonly #busy = new Map<string, BucketPriority>();

  constructor(manager: Pick<ManagerClient, 'forCluster'>) {
    this.#manager = manager;
  }

  /** Reads through the agents of this cluster. */
  createReader(clusterId: string, priority: BucketPriority): BucketReader {
    const client = this.#manager.forCluster(clusterId).getBucketClient();
    return {
      list: (query, signal) =>
        this.#runExclusive(query.location, priority, signal, () => client.list(query, signal)),
      listFiles: (query, signal) =>
        this.#runExclusive(query.location, priority, signal, () => client.listFiles(query, signal)),
      getSchema: (query, signal) =>
        this.#runExclusive(query.location, priority, signal, () => client.getSchema(query, signal)),
    };
  }

  async #runExclusive<T>(
    location: string,
    priority: BucketPriority,
    signal: AbortSignal,
    read: () => Promise<T>,
  ): Promise<T> {
    const bucket = getBucket(location);
    await this.#acquireBucket(bucket, priority, signal);
    try {
      return await read();
    } finally {
      this.#busy.delete(bucket);
      this.#dispatchWaiters();
    }
  }

  #acquireBucket(bucket: string, priority: BucketPriority, signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const stopListening = onAbort(signal, () => {
        this.#waiting[priority].delete(waiter);
        reject(signal.reason as Error);
      });
      const begin = (): void => {
        stopListening();
        resolve();
      };
      const waiter = { bucket, begin };
      this.#waiting[priority].add(waiter);
      this.#dispatchWaiters();
    });
  }

  #dispatchWaiters(): void {
    for (const priority of ['urgent', 'background'] as const) {
      let running = [...this.#busy.values()].filter((item) => item === priority).length;
      for (const waiter of this.#waiting[priority]) {
        if (running >= MAX_CONCURRENT_BUCKETS) break;
        if (this.#busy.has(waiter.bucket)) continue;
        running++;
        this.#busy.set(waiter.bucket, priority);
        this.#waiting[priority].delete(waiter);
        waiter.begin();
      }
    }
  }
}
