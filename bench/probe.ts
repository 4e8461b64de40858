/**
 * Preloaded into the controller to measure at a finer resolution than its metrics. It is compiled separately, so it
 * imports no project module.
 */
import { appendFileSync } from 'node:fs';
import { monitorEventLoopDelay } from 'node:perf_hooks';

export interface ProbeSettings {
  /** Each SIGUSR2 appends a `ProbeSample` to this file as one line of JSON. */
  readonly file: string;
  /** How many times faster the controller's clock runs. */
  readonly speed: number;
}

export interface ProbeSample {
  readonly worstStallMs: number;
  /** After a full garbage collection. */
  readonly heapBytes: number;
  readonly timers: number;
}

/** `worstStallMs` overestimates by up to this many milliseconds. */
const RESOLUTION_MS = 10;

const { file, speed } = JSON.parse(process.env.BENCH_PROBE ?? '') as ProbeSettings;
const delays = monitorEventLoopDelay({ resolution: RESOLUTION_MS });
delays.enable();

if (speed !== 1) {
  const [realNow, realTimeout] = [performance.now.bind(performance), setTimeout];
  performance.now = () => realNow() * speed;
  const setScaledTimeout = (callback: () => void, ms = 0): NodeJS.Timeout =>
    realTimeout(callback, ms / speed);
  Object.assign(globalThis, { setTimeout: setScaledTimeout });
}

process.on('SIGUSR2', () => {
  const worstStallMs = delays.max / 1e6;
  if (!globalThis.gc) throw new Error('the probe needs --expose-gc');
  globalThis.gc();
  const sample: ProbeSample = {
    worstStallMs,
    heapBytes: process.memoryUsage().heapUsed,
    timers: process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout').length,
  };
  appendFileSync(file, `${JSON.stringify(sample)}\n`);
});
