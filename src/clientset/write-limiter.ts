/** Bounds the concurrent writes to the API server, and lowers the bound when the server responds with 429. */
import { type Clock, onAbort } from '../util/clock.ts';
import { SECOND } from '../util/time.ts';

/** More than the status workers, so that their backlog does not delay another write. */
export const MAX_WRITES_IN_FLIGHT = 16;
/** A lowered limit grows by one per interval. */
const RECOVERY_INTERVAL = SECOND;

export class WriteLimiter {
  readonly #clock: Clock;
  /** In order of arrival. A background write starts only if no normal write is waiting. */
  readonly #waiters = { normal: new Set<() => void>(), background: new Set<() => void>() };
  #inFlightCount = 0;
  #pauseCount = 0;
  #loweredLimit = MAX_WRITES_IN_FLIGHT;
  /** The monotonic time from which `#loweredLimit` grows. */
  #recoveryStart = 0;
  #cancelTimer: (() => void) | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Waits for a slot, which the caller must `release`. Throws the signal's reason if it aborts first. */
  async acquire(priority: 'normal' | 'background', signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    if (!this.#hasWaiters() && this.#hasFreeSlot()) return void this.#inFlightCount++;
    const queue = this.#waiters[priority];
    const { promise, resolve, reject }: PromiseWithResolvers<void> = Promise.withResolvers();
    const stopListening = onAbort(signal, () => {
      if (queue.delete(resolve)) reject(signal.reason);
      this.#dispatchWaiters();
    });
    queue.add(resolve);
    this.#dispatchWaiters();
    await promise.finally(stopListening);
  }

  release(): void {
    this.#inFlightCount--;
    this.#dispatchWaiters();
  }

  /**
   * Call it before `release` for a write that got 429. The limit becomes the number of other writes in flight, which
   * the server has not rejected, and does not grow for `retryAfter` ms.
   */
  lowerLimit(retryAfter: number): void {
    this.#loweredLimit = Math.max(1, Math.min(this.#getLimit(), this.#inFlightCount - 1));
    this.#recoveryStart = this.#clock.monotonic() + retryAfter;
  }

  /** No write starts until the returned function is called. */
  pause(): () => void {
    this.#pauseCount++;
    return () => {
      this.#pauseCount--;
      this.#dispatchWaiters();
    };
  }

  #getLimit(): number {
    if (this.#pauseCount > 0) return 0;
    const growth = Math.floor((this.#clock.monotonic() - this.#recoveryStart) / RECOVERY_INTERVAL);
    return Math.min(this.#loweredLimit + Math.max(growth, 0), MAX_WRITES_IN_FLIGHT);
  }

  #hasFreeSlot(): boolean {
    return this.#inFlightCount < this.#getLimit();
  }

  #hasWaiters(): boolean {
    return this.#waiters.normal.size + this.#waiters.background.size > 0;
  }

  #dispatchWaiters(): void {
    this.#cancelTimer?.();
    for (const queue of [this.#waiters.normal, this.#waiters.background]) {
      for (const start of queue) {
        if (!this.#hasFreeSlot()) break;
        queue.delete(start);
        this.#inFlightCount++;
        start();
      }
    }
    // The limit grows with time, even if every write in flight hangs.
    this.#cancelTimer = this.#hasWaiters()
      ? this.#clock.after(RECOVERY_INTERVAL, () => this.#dispatchWaiters())
      : undefined;
  }
}
