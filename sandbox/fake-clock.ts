import { setImmediate as settle } from 'node:timers/promises';
import type { Clock } from '../src/util/clock.ts';

interface Timer {
  readonly due: number;
  readonly callback: () => void;
}

/** A manually advanced clock. Timers with the same due time fire in the order they were set. */
export class FakeClock implements Clock {
  /** Sorted by due time. */
  readonly #timers: Timer[] = [];
  #elapsed = 0;
  #origin: number;

  constructor(start: number | string = '2026-01-01T00:00:00Z') {
    this.#origin = new Date(start).getTime();
  }

  get pendingTimers(): number {
    return this.#timers.length;
  }

  now(): number {
    return this.#origin + this.#elapsed;
  }

  monotonic(): number {
    return this.#elapsed;
  }

  after(ms: number, callback: () => void): () => void {
    if (Number.isNaN(ms)) throw new RangeError('a timer needs a delay, got NaN');
    const timer = { due: this.#elapsed + Math.ceil(Math.max(ms, 0)), callback };
    this.#timers.splice(this.#timers.findLastIndex(({ due }) => due <= timer.due) + 1, 0, timer);
    return () => {
      const index = this.#timers.indexOf(timer);
      if (index >= 0) this.#timers.splice(index, 1);
    };
  }

  yield(): Promise<void> {
    return Promise.resolve();
  }

  /** Fires every timer due within `ms`, letting promises settle after each. It does not wait for real I/O. */
  async advance(ms: number): Promise<void> {
    const end = this.#elapsed + ms;
    await settle();
    for (let next = this.#timers[0]; next && next.due <= end; next = this.#timers[0]) {
      this.#timers.shift();
      this.#elapsed = Math.max(this.#elapsed, next.due);
      next.callback();
      await settle();
    }
    this.#elapsed = Math.max(this.#elapsed, end);
  }

  /** Advances time by `ms` without firing timers, as in a paused process. */
  stall(ms: number): void {
    this.#elapsed += ms;
  }

  /** Shifts only the wall clock by `ms`, like an NTP step. */
  skew(ms: number): void {
    this.#origin += ms;
  }
}
