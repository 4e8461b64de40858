/** The worker loop of every controller: client-go's `processNextWorkItem`, with a timeout and slow-key isolation. */
import { hasStatusCode } from '../clientset/api-error.ts';
import { runErrorGroup, type Runnable, runWithTimeout } from '../util/clock.ts';
import { SlowTaskPool } from '../util/concurrency.ts';
import { getErrorMessage } from '../util/text.ts';
import type { Priority, RateLimitingQueue } from './rate-limiting-queue.ts';

export interface ReconcileResult {
  /** Milliseconds until the next reconcile of the key. */
  readonly requeueAfter?: number;
  /** Retries with backoff, as an error does, but logs nothing. */
  readonly requeue?: boolean;
}

interface ErrorLogOptions {
  readonly message: string;
  /**
   * Logs one error until the key succeeds again, since a missing RBAC permission fails every retry alike. A 409
   * conflict, which only means that the cache was stale, is then not logged.
   */
  readonly once?: boolean;
  /** The log fields that identify the key. Defaults to `object: key`. */
  readonly getFields?: (key: string) => Record<string, string | undefined>;
}

export interface ControllerOptions {
  readonly queue: RateLimitingQueue;
  readonly workerCount: number;
  /** Milliseconds after which the signal of a reconcile aborts. */
  readonly timeout: number;
  /** If it throws, the error is logged and the key is retried with backoff, without limit. */
  readonly reconcile: (key: string, signal: AbortSignal) => Promise<ReconcileResult>;
  readonly errorLog: ErrorLogOptions;
  /** The second worker takes only `high` keys. With a `workerCount` of 1, the only worker takes all. */
  readonly reserveHighPriorityWorker?: boolean;
  /**
   * Enables slow-key isolation. A long reconcile continues in a `SlowTaskPool`, which frees its worker. A key for which
   * this returns a priority moves to a second, identical set of workers, so that slow keys block only each other.
   */
  readonly getSlowPriority?: (key: string) => 'slowHigh' | 'slowNormal' | undefined;
}

/**
 * Reconciles the keys of `queue` until `signal` aborts or the queue shuts down, and settles once every reconcile has
 * finished. A reconcile is awaited even after its timeout: releasing its key sooner would allow a concurrent reconcile
 * of that key.
 */
export async function runController(options: ControllerOptions, signal: AbortSignal): Promise<void> {
  const { queue, workerCount, timeout, reconcile, errorLog, getSlowPriority } = options;
  const { clock, log } = queue.context;
  const loggedKeys = new Set<string>();

  function logError(key: string, error: unknown): void {
    if (errorLog.once && (loggedKeys.has(key) || hasStatusCode(error, 409))) return;
    if (errorLog.once) loggedKeys.add(key);
    const fields = errorLog.getFields?.(key) ?? { object: key };
    log.warn(errorLog.message, { ...fields, error: getErrorMessage(error) });
  }

  async function processKey(key: string, stop: AbortSignal): Promise<void> {
    try {
      const result = await runWithTimeout(clock, timeout, stop, (deadline) => reconcile(key, deadline));
      if (result.requeue) return queue.addRateLimited(key);
      if (result.requeueAfter !== undefined) queue.addAfter(key, result.requeueAfter, 'normal');
      queue.forget(key);
      loggedKeys.delete(key);
    } catch (error) {
      if (stop.aborted) return;
      logError(key, error);
      queue.addRateLimited(key);
    } finally {
      queue.done(key);
    }
  }

  /** Only a worker with a `slowTaskPool` hands slow keys over. */
  function createWorker(priorities: readonly Priority[], slowTaskPool?: SlowTaskPool): Runnable {
    return async (stop) => {
      const running = new Set<Promise<void>>();
      for (let work; (work = await queue.get(priorities, stop)); await clock.yield()) {
        const slowPriority = slowTaskPool && getSlowPriority?.(work.key);
        if (slowPriority) {
          queue.add(work.key, slowPriority);
          queue.done(work.key);
          continue;
        }
        const run: Promise<void> = processKey(work.key, stop).then(() => void running.delete(run));
        running.add(run);
        await (slowTaskPool?.awaitOrDetach(run) ?? run);
      }
      await Promise.all(running);
    };
  }

  const slowTaskPool = getSlowPriority && new SlowTaskPool(clock, workerCount);
  const workers = Array.from({ length: workerCount }, (_, index) => {
    const isReserved = options.reserveHighPriorityWorker && index === 1;
    const worker = createWorker(isReserved ? ['high'] : ['high', 'normal'], slowTaskPool);
    if (!slowTaskPool) return [worker];
    return [worker, createWorker(isReserved ? ['slowHigh'] : ['slowHigh', 'slowNormal'])];
  });
  await runErrorGroup(signal, workers.flat()).finally(() => queue.shutDown());
}
