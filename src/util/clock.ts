/** The injectable clock, and abortable waits, timeouts and error groups. */
import { setMaxListeners } from 'node:events';
import { formatDuration } from './time.ts';

/** The only source of time and timers, so that tests can replace it. */
export interface Clock {
  /** Milliseconds since the epoch. May jump. */
  now(): number;
  /** Milliseconds from an arbitrary origin. Never jumps: use it for timeouts. */
  monotonic(): number;
  /** Calls `callback` once, no sooner than `ms` from now. Returns a function that cancels it. */
  after(ms: number, callback: () => void): () => void;
  /** Lets timers and I/O run, which a chain of resolved promises does not. */
  yield(): Promise<void>;
}

/** A number in [0, 1), injected so that simulations can be replayed. */
export type Random = () => number;

/** `setTimeout` fires after 1 ms when given more than this. */
const MAX_TIMER_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after(ms, callback) {
    if (Number.isNaN(ms)) throw new RangeError('a timer needs a delay, got NaN');
    const due = performance.now() + ms;
    const onTimer = (): void => {
      const remaining = due - performance.now();
      if (remaining > 0) timer = setTimeout(onTimer, Math.min(Math.ceil(remaining), MAX_TIMER_MS));
      else callback();
    };
    let timer = setTimeout(onTimer, Math.min(Math.max(ms, 0), MAX_TIMER_MS));
    return () => clearTimeout(timer);
  },
  yield: () => new Promise((resolve) => setImmediate(resolve)),
};

/** Calls `callback` when `signal` aborts, at once if it has. Returns a function that stops listening. */
export function onAbort(signal: AbortSignal, callback: () => void): () => void {
  // A signal merges registrations of one function, so stopping one would stop them all.
  const listener = (): void => callback();
  if (signal.aborted) callback();
  else signal.addEventListener('abort', listener, { once: true });
  return () => signal.removeEventListener('abort', listener);
}

export function waitForAbort(signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => onAbort(signal, resolve));
}

/** Waits `ms` and returns true, or returns false as soon as `signal` aborts. */
export function sleep(clock: Clock, ms: number, signal: AbortSignal): Promise<boolean> {
  if (signal.aborted) return Promise.resolve(false);
  return new Promise((resolve) => {
    const cancel = clock.after(ms, () => {
      stopListening();
      resolve(true);
    });
    const stopListening = onAbort(signal, () => {
      cancel();
      resolve(false);
    });
  });
}

/**
 * Runs `work` with a controller that also aborts when `parent` does. `AbortSignal.any` would leak memory on a
 * long-lived parent at every call.
 */
export async function runWithCancel<T>(
  parent: AbortSignal,
  work: (controller: AbortController) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  const stopListening = onAbort(parent, () => controller.abort(parent.reason));
  try {
    return await work(controller);
  } finally {
    stopListening();
  }
}

export class DeadlineExceededError extends Error {
  constructor(ms: number) {
    super(`timed out after ${formatDuration(ms)}`);
  }
}

/** Aborts `work` with `DeadlineExceededError` after `ms`, and still waits for it to settle. */
export function runWithTimeout<T>(
  clock: Clock,
  ms: number,
  parent: AbortSignal,
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  return runWithCancel(parent, async (controller) => {
    const cancel = clock.after(ms, () => controller.abort(new DeadlineExceededError(ms)));
    try {
      return await work(controller.signal);
    } finally {
      cancel();
    }
  });
}

export type Runnable = (signal: AbortSignal) => Promise<void>;

/** Runs all `runnables` and settles when all have stopped. The first failure aborts the rest and is rethrown. */
export function runErrorGroup(parent: AbortSignal, runnables: readonly Runnable[]): Promise<void> {
  return runWithCancel(parent, async (controller) => {
    const failures: unknown[] = [];
    await Promise.all(
      runnables.map(async (runnable) => {
        try {
          await runnable(controller.signal);
        } catch (error) {
          failures.push(error);
          controller.abort(error);
        }
      }),
    );
    if (failures.length > 0) throw failures[0];
  });
}

/** Wakes one waiting loop. A `notify` while the loop is not waiting makes its next `wait` return immediately. */
export class Notifier {
  readonly #clock: Clock;
  #isNotified = false;
  #wake: (() => void) | undefined;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  notify(): void {
    this.#isNotified = true;
    this.#wake?.();
  }

  /** Waits for `notify`, or for `ms`. Returns false once `signal` has aborted. */
  async wait(ms: number, signal: AbortSignal): Promise<boolean> {
    if (!this.#isNotified) {
      await runWithCancel(signal, (controller) => {
        this.#wake = () => controller.abort(null);
        return sleep(this.#clock, ms, controller.signal);
      });
    }
    this.#isNotified = false;
    this.#wake = undefined;
    return !signal.aborted;
  }
}
