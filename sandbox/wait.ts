/** Polling in real time, for conditions on sockets and other processes that a fake clock cannot advance. */
import { setTimeout as sleep } from 'node:timers/promises';
import { formatDuration, MINUTE, SECOND } from '../src/util/time.ts';

type Falsy = undefined | null | false;

/** Returns a falsy value to be polled again. An error that it throws ends the wait. */
export type Condition<T> = () => T | Falsy | Promise<T | Falsy>;

export interface WaitOptions {
  readonly timeout?: number;
  /** Returns text to append to the timeout error, such as a process's log. */
  readonly getDiagnostics?: () => string;
}

/** Long enough for a machine that is starting several API servers at once. */
const DEFAULT_TIMEOUT = 3 * MINUTE;
const INITIAL_INTERVAL_MS = 5;
const MAX_INTERVAL_MS = 200;

/** Resolves to the first truthy result of `condition`. `description` completes the error "waited 3m for …". */
export async function waitUntil<T>(
  condition: Condition<T>,
  description: string = String(condition),
  { timeout = DEFAULT_TIMEOUT, getDiagnostics }: WaitOptions = {},
): Promise<T> {
  const deadline = performance.now() + timeout;
  for (let interval = INITIAL_INTERVAL_MS; ; interval = Math.min(2 * interval, MAX_INTERVAL_MS)) {
    const pollStart = performance.now();
    const result = await condition();
    if (result) return result;
    if (performance.now() > deadline) {
      const diagnostics = getDiagnostics ? `\n${getDiagnostics()}` : '';
      throw new Error(`waited ${formatDuration(timeout)} for ${description}${diagnostics}`);
    }
    // A condition that spawns a process would otherwise occupy a whole core.
    await sleep(Math.max(interval, Math.min(performance.now() - pollStart, SECOND)));
  }
}
