import type { Registry } from '@prometheus-io/client';
import type { Clock, Random } from '../util/clock.ts';
import type { Logger } from '../util/log.ts';
import { type BackoffRange, computeBackoff, TokenBucket } from '../util/rate-limit.ts';
import { MINUTE, SECOND } from '../util/time.ts';
import { createQueueMetrics, type QueueMetrics } from './metrics.ts';
import { WorkQueue } from './queue.ts';

/** client-go starts at 5 ms, which suits a conflict on a write but not a Manager that is down. */
const PER_KEY_BACKOFF: BackoffRange = { base: SECOND, cap: 1000 * SECOND };
/** For keys whose reconcile calls only the API server. */
export const API_SERVER_BACKOFF: BackoffRange = { base: SECOND, cap: MINUTE };
/** client-go's values. They limit the retries of all keys together. */
const GLOBAL_RATE_LIMIT = { perSecond: 10, burst: 100 };

/** Computes the retry delay of a failed key. Retries are unlimited. */
export class RetryLimiter {
  readonly #failures = new Map<string, number>();
  readonly #bucket: TokenBucket;
  readonly #random: Random;
  readonly #range: BackoffRange;

  constructor({
    clock,
    random,
    range = PER_KEY_BACKOFF,
  }: {
    clock: Clock;
    random: Random;
    range?: BackoffRange;
  }) {
    this.#bucket = new TokenBucket(clock, GLOBAL_RATE_LIMIT.perSecond, GLOBAL_RATE_LIMIT.burst);
    this.#random = random;
    this.#range = range;
  }

  /** Milliseconds to wait. Each call counts a failure and takes a token. */
  getDelay(key: string): number {
    const failures = this.#failures.get(key) ?? 0;
    this.#failures.set(key, failures + 1);
    return Math.max(computeBackoff(failures, this.#range, this.#random), this.#bucket.reserve());
  }

  /** Call it on success and for a deleted key, or the failure count leaks. */
  forget(key: string): void {
    this.#failures.delete(key);
  }
}

/** Highest first. Only `runController` adds keys at the `slow` priorities. */
const PRIORITIES = ['high', 'slowHigh', 'normal', 'slowNormal'] as const;
export type Priority = (typeof PRIORITIES)[number];

export interface QueueContext {
  readonly registry: Registry;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
}

interface RateLimitingQueueOptions {
  /** The `name` label of the `workqueue_*` metrics. A queue without a name exports none. */
  readonly name?: string;
  readonly backoff?: BackoffRange;
}

/** The queue of one controller. It exists before `runController` starts, so that event handlers can add to it. */
export class RateLimitingQueue extends WorkQueue<Priority> {
  readonly context: QueueContext;
  readonly #limiter: RetryLimiter;
  readonly #metrics: QueueMetrics | undefined;

  constructor(context: QueueContext, { name, backoff }: RateLimitingQueueOptions) {
    const { registry, clock, random } = context;
    const metrics = name === undefined ? undefined : createQueueMetrics(registry, name, clock);
    super({ clock, priorities: PRIORITIES, observer: metrics });
    this.context = context;
    this.#limiter = new RetryLimiter({ clock, random, range: backoff });
    this.#metrics = metrics;
  }

  /** Counts a failure of `key`, and adds it after its backoff. */
  addRateLimited(key: string): void {
    this.#metrics?.onRetry();
    this.addAfter(key, this.#limiter.getDelay(key), 'normal');
  }

  /** Resets the backoff of `key`. */
  forget(key: string): void {
    this.#limiter.forget(key);
  }
}
