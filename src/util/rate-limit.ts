/** Exponential backoff and a token bucket. */
import { type Clock, type Random, sleep } from './clock.ts';

export interface BackoffRange {
  readonly base: number;
  readonly cap: number;
}

/** Returns 50% to 100% of `base * 2^failureCount`, at most `cap`. `failureCount` excludes the current failure. */
export function computeBackoff(failureCount: number, { base, cap }: BackoffRange, random: Random): number {
  return Math.round((Math.min(cap, base * 2 ** failureCount) * (1 + random())) / 2);
}

/** Allows `burst` at once and `perSecond` after that. Reservations are served in order. */
export class TokenBucket {
  readonly #clock: Clock;
  readonly #perMs: number;
  readonly #burst: number;
  /** Negative while reservations are waiting. */
  #tokens: number;
  #refilledAt: number;

  constructor(clock: Clock, perSecond: number, burst: number) {
    this.#clock = clock;
    this.#perMs = perSecond / 1000;
    this.#burst = burst;
    this.#tokens = burst;
    this.#refilledAt = clock.monotonic();
  }

  /** Returns the milliseconds until a token is available, without consuming one. */
  getDelay(): number {
    const now = this.#clock.monotonic();
    this.#tokens = Math.min(this.#burst, this.#tokens + (now - this.#refilledAt) * this.#perMs);
    this.#refilledAt = now;
    return this.#tokens >= 1 ? 0 : Math.ceil((1 - this.#tokens) / this.#perMs);
  }

  /** Consumes a token, even if the balance becomes negative, and returns the milliseconds to wait before using it. */
  reserve(): number {
    const delay = this.getDelay();
    this.#tokens -= 1;
    return delay;
  }

  /** Takes a token only if one is free now. */
  tryTake(): boolean {
    return this.getDelay() === 0 && this.reserve() === 0;
  }

  /** Waits for a token. Returns false, and gives the token back, if `signal` aborts first. */
  async take(signal: AbortSignal): Promise<boolean> {
    const delay = this.reserve();
    if (delay === 0 ? !signal.aborted : await sleep(this.#clock, delay, signal)) return true;
    this.#tokens += 1;
    return false;
  }
}
