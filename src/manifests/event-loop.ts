import { setImmediate } from 'node:timers/promises';

/** Signal handlers run only between event loop tasks, so CPU-bound work must yield for SIGINT to be handled. */
export async function yieldToEventLoop(signal: AbortSignal | undefined): Promise<void> {
  await setImmediate();
  signal?.throwIfAborted();
}

/** A yield costs microseconds, and one cluster's schedules can take 100 ms. */
export const OBJECTS_PER_YIELD = 10;

export async function flatMapWithYield<T, U>(
  items: readonly T[],
  map: (item: T) => readonly U[],
  signal: AbortSignal,
): Promise<U[]> {
  const results: (readonly U[])[] = [];
  for (const item of items) {
    results.push(map(item));
    if (results.length % OBJECTS_PER_YIELD === 0) await yieldToEventLoop(signal);
  }
  return results.flat();
}
