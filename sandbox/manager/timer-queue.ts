import type { Clock } from '../../src/util/clock.ts';

interface Slot {
  readonly callbacks: Set<() => void>;
  cancel?: () => void;
}

/**
 * Schedules callbacks at absolute times. Callbacks with the same due time share one timer, so 10,000 nightly backups
 * need only one.
 */
export class TimerQueue {
  readonly #clock: Clock;
  readonly #slots = new Map<number, Slot>();
  #isPaused = false;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Returns a function that cancels the call. */
  scheduleAt(time: number, callback: () => void): () => void {
    if (time === Infinity) return () => undefined;
    const slot = this.#slots.get(time) ?? { callbacks: new Set() };
    if (!this.#slots.has(time)) {
      this.#slots.set(time, slot);
      if (!this.#isPaused) this.#startTimer(time, slot);
    }
    slot.callbacks.add(callback);
    return () => {
      slot.callbacks.delete(callback);
      if (slot.callbacks.size > 0 || this.#slots.get(time) !== slot) return;
      slot.cancel?.();
      this.#slots.delete(time);
    };
  }

  /** Cancels every timer, but keeps the scheduled callbacks for `resume`. */
  pause(): void {
    this.#isPaused = true;
    for (const slot of this.#slots.values()) slot.cancel?.();
  }

  resume(): void {
    if (!this.#isPaused) return;
    this.#isPaused = false;
    for (const [time, slot] of this.#slots) this.#startTimer(time, slot);
  }

  #startTimer(time: number, slot: Slot): void {
    slot.cancel = this.#clock.after(time - this.#clock.now(), () => {
      this.#slots.delete(time);
      for (const callback of slot.callbacks) callback();
    });
  }
}
