import { type Clock, systemClock } from '../src/util/clock.ts';

interface Timer {
  readonly due: number;
  readonly fire: () => void;
  cancel: () => void;
}

/** The system clock, with a `skip` method that advances it instantly. */
export class SkippingClock implements Clock {
  readonly #timers = new Set<Timer>();
  #skippedMs: number;

  /** The clock starts `offsetMs` ahead of the system clock. */
  constructor(offsetMs = 0) {
    this.#skippedMs = offsetMs;
  }

  now(): number {
    return systemClock.now() + this.#skippedMs;
  }

  monotonic(): number {
    return systemClock.monotonic() + this.#skippedMs;
  }

  after(ms: number, callback: () => void): () => void {
    const removeTimer = (): void => {
      timer.cancel();
      this.#timers.delete(timer);
    };
    const fire = (): void => {
      removeTimer();
      callback();
    };
    const timer: Timer = { due: this.now() + ms, fire, cancel: systemClock.after(ms, fire) };
    this.#timers.add(timer);
    return removeTimer;
  }

  yield(): Promise<void> {
    return systemClock.yield();
  }

  /** Fires every timer that is due within `ms`, each at its own time. */
  skip(ms: number): void {
    const end = this.now() + ms;
    for (;;) {
      const [next] = [...this.#timers].sort((a, b) => a.due - b.due);
      this.#skippedMs += Math.max(Math.min(next?.due ?? end, end) - this.now(), 0);
      if (!next || next.due > end) break;
      next.fire();
    }
    for (const timer of this.#timers) {
      timer.cancel();
      timer.cancel = systemClock.after(timer.due - this.now(), timer.fire);
    }
  }
}
