/** Bounded and deduplicated concurrent work. */
import { type Clock, onAbort } from './clock.ts';
import { SECOND } from './time.ts';

/** Far above the duration of a reconcile of a healthy cluster. */
const SLOW_TASK_THRESHOLD = SECOND;
const SLOTS_PER_WORKER = 5;

/** A failed operation on a cluster that took longer than this marks the cluster as slow. */
export const SLOW_FAILURE_THRESHOLD = 5 * SECOND;

/**
 * A request for a cluster whose nodes are down can block until its timeout, and a few of those could occupy every
 * worker.
 *
 * This is a pool of `5 * workerCount` slots. A task that runs longer than 1 s takes a slot, and its worker dequeues the
 * next key.
 */
export class SlowTaskPool {
  readonly #clock: Clock;
  #freeSlots: number;

  constructor(clock: Clock, workerCount: number) {
    this.#clock = clock;
    this.#freeSlots = SLOTS_PER_WORKER * workerCount;
  }

  /** Resolves when `work` has settled or has acquired a slot. `work` must not reject. */
  awaitOrDetach(work: Promise<void>): Promise<void> {
    return new Promise((resolve) => {
      let hasSlot = false;
      const tryAcquireSlot = (): void => {
        hasSlot = this.#freeSlots > 0;
        if (!hasSlot) return void (cancel = this.#clock.after(SLOW_TASK_THRESHOLD, tryAcquireSlot));
        this.#freeSlots--;
        resolve();
      };
      let cancel = this.#clock.after(SLOW_TASK_THRESHOLD, tryAcquireSlot);
      void work.then(() => {
        cancel();
        if (hasSlot) this.#freeSlots++;
        resolve();
      });
    });
  }
}

/** Hides network latency without overloading Manager, which reads its database for every request. */
const MAX_CONCURRENCY = 16;

/**
 * `items.map(work)` with at most `MAX_CONCURRENCY` calls in flight. No call starts after a failure. Pass `clock` if a
 * call may block: a slow call then moves to a `SlowTaskPool` and does not delay the others.
 */
export function mapParallel<T, R>(
  items: readonly T[],
  work: (item: T) => Promise<R>,
  clock?: Clock,
): Promise<R[]> {
  const slowTaskPool = clock && new SlowTaskPool(clock, MAX_CONCURRENCY);
  const results: Promise<R>[] = [];
  const pending = [...items.entries()].reverse();
  return new Promise((resolve, reject) => {
    function onError(error: Error): void {
      pending.length = 0;
      reject(error);
    }
    async function runWorker(): Promise<void> {
      for (let next = pending.pop(); next; next = pending.pop()) {
        const [index, item] = next;
        const settled = (results[index] = work(item)).then(() => undefined, onError);
        await (slowTaskPool?.awaitOrDetach(settled) ?? settled);
      }
    }
    Promise.all(Array.from({ length: MAX_CONCURRENCY }, runWorker))
      .then(() => Promise.all(results))
      .then(resolve, onError);
  });
}

interface InFlightCall {
  readonly controller: AbortController;
  readonly settled: Promise<void>;
  waiterCount: number;
}

/** Deduplicates concurrent calls of one operation. A caller's abort ends only its own wait. */
export class SingleFlight {
  readonly #work: (signal: AbortSignal) => Promise<void>;
  #run: InFlightCall | undefined;

  constructor(work: (signal: AbortSignal) => Promise<void>) {
    this.#work = work;
  }

  get isRunning(): boolean {
    return this.#run !== undefined;
  }

  /** Waits for the call in flight, or starts one. The call is aborted when its last waiter aborts. */
  async join(signal: AbortSignal): Promise<void> {
    while (this.#run?.controller.signal.aborted) await this.#run.settled.catch(() => undefined);
    signal.throwIfAborted();
    const run = (this.#run ??= this.#start());
    run.waiterCount++;
    const { promise, resolve, reject }: PromiseWithResolvers<void> = Promise.withResolvers();
    run.settled.then(resolve, reject);
    const stopListening = onAbort(signal, () => {
      if (--run.waiterCount === 0) run.controller.abort(signal.reason);
      else reject(signal.reason);
    });
    await promise.finally(stopListening);
  }

  #start(): InFlightCall {
    const controller = new AbortController();
    const settled = this.#work(controller.signal).finally(() => (this.#run = undefined));
    return { controller, settled, waiterCount: 0 };
  }
}
