import { type Clock, onAbort } from '../util/clock.ts';
import { TokenBucket } from '../util/rate-limit.ts';
import type { CallOptions } from './types.ts';

/** Background calls a second if there is no rate limit. A first start records three Events for each cluster. */
const DEFAULT_BACKGROUND_RATE = 50;

/**
 * The client's rate limiter. Background calls use only the tokens that exceed a full bucket's capacity, so normal calls
 * always get the full rate and burst.
 */
export class RequestThrottle {
  readonly #clock: Clock;
  /** Undefined if there is no rate limit. */
  readonly #bucket: TokenBucket | undefined;
  /** Holds one token and is charged for every call that `#bucket` admits: it has that token only while `#bucket` is full. */
  readonly #surplus: TokenBucket;
  /** Background calls in order of arrival. One timer serves them all. */
  readonly #waiting = new Set<() => void>();
  #cancelTimer: (() => void) | undefined;

  /** As in client-go, a negative `qps` disables the limit. */
  constructor(clock: Clock, qps: number, burst: number) {
    this.#clock = clock;
    this.#bucket = qps < 0 ? undefined : new TokenBucket(clock, qps, burst);
    this.#surplus = new TokenBucket(clock, qps < 0 ? DEFAULT_BACKGROUND_RATE : qps, 1);
  }

  /** Waits until the rate limit admits the call. Throws the signal's reason if it aborts. */
  async acquire({ signal, priority = 'normal' }: CallOptions): Promise<void> {
    signal.throwIfAborted();
    if (priority === 'background') await this.#waitForSurplus(signal);
    else if (priority === 'normal' && (await this.#bucket?.take(signal))) this.#surplus.reserve();
    signal.throwIfAborted();
  }

  #waitForSurplus(signal: AbortSignal): Promise<void> {
    return new Promise((resolve) => {
      const release = (): void => {
        this.#waiting.delete(release);
        stopListening();
        resolve();
      };
      const stopListening = onAbort(signal, () => {
        release();
        this.#dispatchWaiters();
      });
      this.#waiting.add(release);
      this.#dispatchWaiters();
    });
  }

  #dispatchWaiters(): void {
    this.#cancelTimer?.();
    const [first] = this.#waiting;
    if (first && this.#surplus.tryTake()) first();
    this.#cancelTimer =
      this.#waiting.size > 0
        ? this.#clock.after(this.#surplus.getDelay(), () => this.#dispatchWaiters())
        : undefined;
  }
}
