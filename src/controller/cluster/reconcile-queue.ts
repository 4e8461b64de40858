/**
 * Decides when each cluster is reconciled. Edits have `high` priority and a reserved worker, so a poll never delays an
 * edit. A cluster whose last reconcile failed slowly is isolated on the slow-key workers.
 */
import { runErrorGroup, type Runnable } from '../../util/clock.ts';
import { SLOW_FAILURE_THRESHOLD } from '../../util/concurrency.ts';
import { TokenBucket } from '../../util/rate-limit.ts';
import { getErrorMessage } from '../../util/text.ts';
import { type ReconcileResult, runController } from '../../workqueue/controller.ts';
import { type QueueContext, RateLimitingQueue } from '../../workqueue/rate-limiting-queue.ts';
import type { PollScheduler } from './poll-scheduler.ts';
import { ClusterReconciler, type ReconcileContext } from './reconciler.ts';

/** Reads a second that follow their writes immediately while edits are queued. */
const BACKLOG_READ_RATE = 10;

export class ReconcileQueue {
  readonly #context: ReconcileContext & QueueContext;
  readonly #queue: RateLimitingQueue;
  readonly #poller: PollScheduler;
  readonly #reconcilers = new Map<string, ClusterReconciler>();
  /** By key, the monotonic time by which its next reconcile should have finished. */
  readonly #dueAt = new Map<string, number>();
  readonly #backlogReads: TokenBucket;
  #wasLastReadDeferred = false;

  constructor(context: ReconcileContext & QueueContext, poller: PollScheduler) {
    this.#context = context;
    this.#queue = new RateLimitingQueue(context, { name: 'sync' });
    this.#poller = poller;
    this.#backlogReads = new TokenBucket(context.clock, BACKLOG_READ_RATE, BACKLOG_READ_RATE);
  }

  get reconcilers(): ReadonlyMap<string, ClusterReconciler> {
    return this.#reconcilers;
  }

  /** The largest delay past `#dueAt` of any key, in milliseconds. That key's metrics are stale by this much. */
  get maxDelay(): number {
    const now = this.#context.clock.monotonic();
    return this.#dueAt.values().reduce((maxDelay, dueAt) => Math.max(maxDelay, now - dueAt), 0);
  }

  /** Enqueues `key` at `high` priority, after a change in Kubernetes. */
  enqueue(key: string, { reset = false } = {}): void {
    const reconciler = this.#getReconciler(key);
    reconciler.hasPendingEdit = true;
    if (reset) reconciler.reset();
    this.#queue.add(key, 'high');
  }

  /** Enqueues `key` as soon as the poll rate limit allows. */
  enqueueRateLimited(key: string): void {
    this.#poller.enqueue(key);
  }

  enqueueAllRateLimited(): void {
    for (const key of this.#reconcilers.keys()) this.enqueueRateLimited(key);
  }

  onManagerRecovered(): void {
    for (const [key, reconciler] of this.#reconcilers) {
      reconciler.onManagerRecovered();
      this.#queue.forget(key);
      if (reconciler.hasPendingEdit) this.#queue.add(key, 'high');
      else this.enqueueRateLimited(key);
    }
  }

  run(signal: AbortSignal): Promise<void> {
    const { settings } = this.#context;
    const runPoller: Runnable = (stop) => this.#poller.run(stop, (key) => this.#queue.add(key, 'normal'));
    const runWorkers: Runnable = (stop) =>
      runController(
        {
          queue: this.#queue,
          workerCount: settings.concurrentSyncs,
          timeout: settings.syncTimeout,
          reconcile: (key, deadline) => this.#reconcileKey(key, deadline, stop),
          errorLog: { message: 'Reconcile failed; requeuing', getFields: (key) => ({ key }) },
          reserveHighPriorityWorker: true,
          getSlowPriority: (key) => {
            const { isSlow, hasPendingEdit } = this.#getReconciler(key);
            if (!isSlow) return undefined;
            return hasPendingEdit ? 'slowHigh' : 'slowNormal';
          },
        },
        stop,
      );
    return runErrorGroup(signal, [runPoller, runWorkers]);
  }

  #getReconciler(key: string): ClusterReconciler {
    this.#dueAt.getOrInsert(key, this.#context.clock.monotonic());
    return this.#reconcilers.getOrInsertComputed(key, () => new ClusterReconciler(key, this.#context));
  }

  /**
   * Whether a reconcile that has written defers its read, and so its status. While edits are queued, their writes come
   * first. So that status still shows progress, every second reconcile reads immediately, up to `BACKLOG_READ_RATE`.
   */
  #shouldDeferRead(): boolean {
    if (this.#queue.countWaiting('high') <= this.#context.settings.concurrentSyncs) return false;
    this.#wasLastReadDeferred = !this.#wasLastReadDeferred || !this.#backlogReads.tryTake();
    return this.#wasLastReadDeferred;
  }

  async #reconcileKey(key: string, deadline: AbortSignal, stop: AbortSignal): Promise<ReconcileResult> {
    const { clock, settings, log, getOutage } = this.#context;
    const reconciler = this.#getReconciler(key);
    const startedAt = clock.monotonic();
    const result = await reconciler
      .reconcile(() => this.#shouldDeferRead(), deadline, stop)
      .catch((error: unknown) => {
        if (!stop.aborted) reconciler.reportFailure(getErrorMessage(error));
        return {
          kind: 'failed',
          pollInterval: settings.pollInterval,
          error: getErrorMessage(error),
        } as const;
      });
    stop.throwIfAborted();
    const elapsedMs = clock.monotonic() - startedAt;
    // While a write that timed out is in backoff, reconciles skip it and are fast. The retry may time out again, so the
    // key stays marked as slow.
    reconciler.isSlow =
      (result.kind === 'failed' || reconciler.isRetrying) &&
      (reconciler.isSlow || elapsedMs > SLOW_FAILURE_THRESHOLD);
    log.debug('Synced', { key, result: result.kind, ms: Math.round(elapsedMs) });

    if (result.kind === 'empty') {
      if (reconciler.hasPendingEdit) return {};
      this.#reconcilers.delete(key);
      this.#dueAt.delete(key);
      return {};
    }
    this.#dueAt.set(key, clock.monotonic() + result.pollInterval);
    this.#poller.schedule(key, result.pollInterval);
    if (result.kind === 'failed') {
      // The end of an outage enqueues every key, so none is retried during it.
      if (getOutage() !== undefined) return {};
      throw new Error(result.error);
    }
    const { pollInterval, requeueAfter, nextPollDelay = Infinity } = result;
    if (nextPollDelay < pollInterval) this.#poller.enqueueAfter(key, nextPollDelay);
    return requeueAfter < pollInterval ? { requeueAfter } : {};
  }
}
