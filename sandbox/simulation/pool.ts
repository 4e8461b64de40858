/** Runs seeds on every core, from a bundle of the current sources with the optional `mutation` applied. */
import { once } from 'node:events';
import { mkdtempDisposable, readFile } from 'node:fs/promises';
import { availableParallelism, tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { Worker } from 'node:worker_threads';
import { build, type Plugin } from 'esbuild';
import type { SimulationResult } from './scenario.ts';

const ROOT = resolve(import.meta.dirname, '../..');

/**
 * In real milliseconds; hundreds of times a typical seed's duration. It detects loops that await no timer and so block
 * the fake clock.
 */
const SEED_TIMEOUT = 120_000;

export interface SourceMutation {
  /** Relative to the repository root. */
  readonly file: string;
  readonly find: RegExp;
  readonly replace: string;
}

export interface PoolOptions {
  readonly threads?: number;
  /** The worker entry point of another scenario family, relative to this directory. */
  readonly entry?: string;
  readonly mutation?: SourceMutation;
}

function createMutationPlugin({ file, find, replace }: SourceMutation): Plugin {
  return {
    name: 'mutation',
    setup(builder) {
      let applied = false;
      builder.onLoad({ filter: /\.ts$/ }, async ({ path }) => {
        if (path !== join(ROOT, file)) return undefined;
        const source = await readFile(path, 'utf8');
        applied = find.test(source);
        return { contents: source.replace(find, replace), loader: 'ts' };
      });
      builder.onEnd(() => (applied ? {} : { errors: [{ text: `${file} no longer contains ${find}` }] }));
    },
  };
}

/** On a loaded machine a seed may wait for a core, so only CPU time and idle time count toward `SEED_TIMEOUT`. */
async function runSeed(worker: Worker, seed: number): Promise<SimulationResult> {
  const [cpuBefore, loopBefore] = [process.cpuUsage(), worker.performance.eventLoopUtilization()];
  const timeout = new AbortController();
  const watchdog = setInterval(() => {
    const cpuMs = process.cpuUsage(cpuBefore).user / 1000;
    const { idle } = worker.performance.eventLoopUtilization(loopBefore);
    if (cpuMs + idle > SEED_TIMEOUT) timeout.abort();
  }, SEED_TIMEOUT);
  try {
    worker.postMessage(seed);
    const [result] = (await once(worker, 'message', { signal: timeout.signal })) as [SimulationResult];
    return result;
  } finally {
    clearInterval(watchdog);
  }
}

export const buildRange = (first: number, count: number): number[] =>
  Array.from({ length: count }, (_, index) => first + index);

/** Results come in no fixed order. It stops early once `onResult` returns `'stop'`. */
export async function runSeeds(
  seeds: readonly number[],
  onResult: (result: SimulationResult) => unknown,
  { threads = availableParallelism(), mutation, entry = 'worker.ts' }: PoolOptions = {},
): Promise<void> {
  await using directory = await mkdtempDisposable(join(tmpdir(), 'simulation-'));
  const outfile = join(directory.path, 'worker.cjs');
  const pendingSeeds = seeds.toReversed();
  async function runWorker(): Promise<void> {
    // Scenarios make much short-lived garbage.
    await using worker = new Worker(outfile, {
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 96 },
    });
    let seed: number | undefined;
    try {
      while ((seed = pendingSeeds.pop()) !== undefined) {
        if (onResult(await runSeed(worker, seed)) === 'stop') pendingSeeds.length = 0;
      }
    } catch (cause) {
      pendingSeeds.length = 0;
      throw new Error(`seed ${seed} crashed its thread, or never ended`, { cause });
    }
  }
  await build({
    entryPoints: [join(import.meta.dirname, entry)],
    outfile,
    // yargs-parser reads it, and CommonJS has no `import.meta`.
    define: { 'import.meta.url': JSON.stringify(import.meta.url) },
    bundle: true,
    platform: 'node',
    logLevel: 'silent',
    plugins: mutation ? [createMutationPlugin(mutation)] : [],
  });
  await Promise.all(buildRange(0, Math.min(threads, seeds.length)).map(runWorker));
}

export function describeFailure({ seed, violation, trace }: SimulationResult, lineCount: number): string {
  return [
    `Seed ${seed} breaks "${violation?.rule}": ${violation?.detail}`,
    `Replay it with: npm run soak -- --seed ${seed}`,
    ...trace.slice(trace.length - Math.min(lineCount, trace.length)).map((line) => `  ${line}`),
  ].join('\n');
}
