/**
 * A queue of keys to reconcile. A key is processed by one worker at a time, whatever its priority. Any number of adds
 * before a run cause one run, and any number during it cause one more. Each priority is FIFO.
 *
 * A worker always prefers its highest priority, so a priority is safe from starvation only if some worker serves none
 * higher.
 */
import { type Clock, onAbort } from '../util/clock.ts';

interface FifoNode {
  readonly key: string;
  previous: FifoNode | undefined;
  next: FifoNode | undefined;
}

/**
 * Distinct keys in order of arrival, every operation in constant time. A `Set` would not do: finding its first
 * key walks past the slots of those already deleted.
 */
class Fifo {
  readonly #nodes = new Map<string, FifoNode>();
  #head: FifoNode | undefined;
  #tail: FifoNode | undefined;

  get size(): number {
    return this.#nodes.size;
  }

  get first(): string | undefined {
    return this.#head?.key;
  }

  /** `key` must not be present. */
  push(key: string): void {
    const node: FifoNode = { key, previous: this.#tail, next: undefined };
    if (this.#tail) this.#tail.next = node;
    else this.#head = node;
    this.#tail = node;
    this.#nodes.set(key, node);
  }

  delete(key: string): void {
    const node = this.#nodes.get(key);
    if (!node) return;
    this.#nodes.delete(key);
    if (node.previous) node.previous.next = node.next;
    else this.#head = node.next;
    if (node.next) node.next.previous = node.previous;
    else this.#tail = node.previous;
  }

  clear(): void {
    this.#nodes.clear();
    this.#head = this.#tail = undefined;
  }
}

interface DelayedEntry {
  readonly key: string;
  due: number;
  /** Keeps keys that fall due together in their order of arrival. */
  readonly sequence: number;
  rank: number;
  heapIndex: number;
}

const precedes = (a: DelayedEntry, b: DelayedEntry): boolean =>
  a.due === b.due ? a.sequence < b.sequence : a.due < b.due;

/** Delayed keys, on one timer. A key has one entry, with the earliest due time and the lowest rank requested. */
class DelayingQueue {
  readonly #clock: Clock;
  readonly #release: (key: string, rank: number) => void;
  readonly #entries = new Map<string, DelayedEntry>();
  /** A binary heap, earliest first. */
  #heap: DelayedEntry[] = [];
  #nextSequence = 0;
  #cancelTimer: (() => void) | undefined;

  constructor(clock: Clock, release: (key: string, rank: number) => void) {
    this.#clock = clock;
    this.#release = release;
  }

  add(key: string, ms: number, rank: number): void {
    const due = this.#clock.monotonic() + ms;
    const existing = this.#entries.get(key);
    if (existing) existing.rank = Math.min(existing.rank, rank);
    if (existing && existing.due <= due) return;
    const entry = existing ?? {
      key,
      due,
      sequence: this.#nextSequence++,
      rank,
      heapIndex: this.#heap.length,
    };
    entry.due = due;
    this.#entries.set(key, entry);
    this.#heap[entry.heapIndex] = entry;
    this.#siftUp(entry);
    if (entry.heapIndex === 0) this.#setTimer();
  }

  clear(): void {
    this.#entries.clear();
    this.#heap = [];
    this.#setTimer();
  }

  #setTimer(): void {
    this.#cancelTimer?.();
    const next = this.#heap[0];
    this.#cancelTimer =
      next && this.#clock.after(next.due - this.#clock.monotonic(), () => this.#releaseDue());
  }

  #releaseDue(): void {
    const now = this.#clock.monotonic();
    for (let next = this.#heap[0]; next && next.due <= now; next = this.#heap[0]) {
      const last = this.#heap.at(-1) ?? next;
      this.#swap(next, last);
      this.#heap.pop();
      if (last !== next) this.#siftDown(last);
      this.#entries.delete(next.key);
      this.#release(next.key, next.rank);
    }
    this.#setTimer();
  }

  #siftUp(entry: DelayedEntry): void {
    while (entry.heapIndex > 0) {
      const parent = this.#heap[(entry.heapIndex - 1) >> 1];
      if (!parent || !precedes(entry, parent)) return;
      this.#swap(entry, parent);
    }
  }

  #siftDown(entry: DelayedEntry): void {
    for (;;) {
      const left = this.#heap[2 * entry.heapIndex + 1];
      const right = this.#heap[2 * entry.heapIndex + 2];
      const child = left && right && precedes(right, left) ? right : left;
      if (!child || !precedes(child, entry)) return;
      this.#swap(entry, child);
    }
  }

  #swap(a: DelayedEntry, b: DelayedEntry): void {
    [a.heapIndex, b.heapIndex] = [b.heapIndex, a.heapIndex];
    this.#heap[a.heapIndex] = a;
    this.#heap[b.heapIndex] = b;
  }
}

export interface QueueObserver {
  /** The key now needs a run. Not called again until that run has started. */
  onAdd(key: string): void;
  onStart(key: string): void;
  onFinish(key: string): void;
  /** Every key that was waiting has been dropped. */
  shutDown(): void;
}

interface QueueOptions<Priority> {
  readonly clock: Clock;
  /** Highest priority first. */
  readonly priorities: readonly Priority[];
  readonly observer?: QueueObserver;
}

interface WorkItem<Priority> {
  readonly key: string;
  readonly priority: Priority;
}

interface Waiter<Priority> {
  readonly priorities: readonly Priority[];
  readonly wake: (work: WorkItem<Priority> | undefined) => void;
}

export class WorkQueue<Priority extends string = string> {
  /** A priority's rank is its index. A key is in its priority's FIFO exactly when it is dirty and not processing. */
  readonly #priorities: readonly { readonly priority: Priority; readonly fifo: Fifo }[];
  /** The keys that need a run, each with the rank of its priority. */
  readonly #dirty = new Map<string, number>();
  /** The keys that a worker holds. */
  readonly #processing = new Set<string>();
  readonly #delayingQueue: DelayingQueue;
  /** Idle workers, fewest priorities first, so that those that serve more stay free. */
  #waiters: Waiter<Priority>[] = [];
  readonly #observer: QueueObserver | undefined;
  #dispatchPending = false;
  #shutDown = false;

  constructor({ clock, priorities, observer }: QueueOptions<Priority>) {
    this.#priorities = priorities.map((priority) => ({ priority, fifo: new Fifo() }));
    this.#delayingQueue = new DelayingQueue(clock, (key, rank) => this.#add(key, rank));
    this.#observer = observer;
  }

  /** Keys ready for a worker: not those that are delayed, nor those waiting for their own run to end. */
  countWaiting(priority?: Priority): number {
    const counted = this.#priorities.filter((item) => priority === undefined || item.priority === priority);
    return counted.reduce((sum, { fifo }) => sum + fifo.size, 0);
  }

  /**
   * Moves a waiting key to the back of a higher priority's FIFO, never a lower one's. Its delayed entry is unchanged.
   */
  add(key: string, priority: Priority): void {
    this.#add(key, this.#getRank(priority));
  }

  /** A key has one delayed entry, which keeps the earliest time and the highest priority requested. */
  addAfter(key: string, ms: number, priority: Priority): void {
    if (Number.isNaN(ms)) throw new RangeError(`cannot delay ${key} by NaN ms`);
    if (ms <= 0) this.add(key, priority);
    else if (!this.#shutDown) this.#delayingQueue.add(key, ms, this.#getRank(priority));
  }

  /** Waits for a key, which the caller must pass to `done`. Undefined after shutdown, or once `signal` aborts. */
  async get(priorities: readonly Priority[], signal?: AbortSignal): Promise<WorkItem<Priority> | undefined> {
    for (const priority of priorities) this.#getRank(priority);
    if (this.#shutDown || signal?.aborted) return undefined;
    return new Promise((resolve) => {
      const waiter: Waiter<Priority> = {
        priorities,
        wake: (work) => {
          this.#waiters = this.#waiters.filter((other) => other !== waiter);
          stopListening?.();
          resolve(work);
        },
      };
      const stopListening = signal && onAbort(signal, () => waiter.wake(undefined));
      this.#waiters = [...this.#waiters, waiter].sort((a, b) => a.priorities.length - b.priorities.length);
      this.#dispatch();
    });
  }

  done(key: string): void {
    if (!this.#processing.delete(key)) return;
    this.#observer?.onFinish(key);
    const rank = this.#dirty.get(key);
    if (rank !== undefined) this.#enqueue(key, rank);
  }

  /** Drops waiting and delayed keys, ignores later adds and wakes every idle worker. */
  shutDown(): void {
    this.#shutDown = true;
    this.#delayingQueue.clear();
    this.#dirty.clear();
    for (const { fifo } of this.#priorities) fifo.clear();
    for (const waiter of this.#waiters) waiter.wake(undefined);
    this.#observer?.shutDown();
  }

  #getRank(priority: Priority): number {
    const rank = this.#priorities.findIndex((candidate) => candidate.priority === priority);
    if (rank < 0) throw new RangeError(`the queue has no priority named ${priority}`);
    return rank;
  }

  #add(key: string, rank: number): void {
    const before = this.#dirty.get(key);
    if (this.#shutDown || (before !== undefined && before <= rank)) return;
    if (before === undefined) this.#observer?.onAdd(key);
    else this.#priorities[before]?.fifo.delete(key);
    this.#dirty.set(key, rank);
    if (!this.#processing.has(key)) this.#enqueue(key, rank);
  }

  #enqueue(key: string, rank: number): void {
    this.#priorities[rank]?.fifo.push(key);
    if (this.#dispatchPending) return;
    // Handing the key over now would turn a handler's second add of it into a second run.
    this.#dispatchPending = true;
    queueMicrotask(() => {
      this.#dispatchPending = false;
      this.#dispatch();
    });
  }

  #dispatch(): void {
    for (const { priority, fifo } of this.#priorities) {
      for (let key = fifo.first; key !== undefined; key = fifo.first) {
        const waiter = this.#waiters.find(({ priorities }) => priorities.includes(priority));
        if (!waiter) break;
        fifo.delete(key);
        this.#dirty.delete(key);
        this.#processing.add(key);
        this.#observer?.onStart(key);
        waiter.wake({ key, priority });
      }
    }
  }
}
