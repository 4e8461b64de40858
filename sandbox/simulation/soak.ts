/** `npm run soak`: many seeds, or one with its whole trace. */
import { parseArgs } from 'node:util';
import { getErrorMessage } from '../../src/util/text.ts';
import { describeFailure, runSeeds } from './pool.ts';
import { findSeedsWithVariants, SCENARIO_VARIANTS, type ScenarioVariant } from './variants.ts';

const USAGE = 'npm run soak -- [--count 10000] [--from 1] [--threads N] [--with VARIANT]... | --seed N';
const TRACE_LINES = 30;
const PROGRESS_INTERVAL = 500;

interface SoakFlags extends Partial<Record<'seed' | 'from' | 'count' | 'threads', number>> {
  readonly variants: readonly ScenarioVariant[];
}

function parseVariant(name: string): ScenarioVariant {
  const variant = SCENARIO_VARIANTS.find((candidate) => candidate === name);
  if (!variant) throw new Error(`--with must be one of ${SCENARIO_VARIANTS.join(', ')}`);
  return variant;
}

function readFlags(): SoakFlags {
  const text = { type: 'string' } as const;
  const { with: variants = [], ...numbers } = parseArgs({
    options: { seed: text, from: text, count: text, threads: text, with: { ...text, multiple: true } },
  }).values;
  const entries = Object.entries(numbers).map(([flag, value]): [string, number] => {
    if (!/^[1-9]\d{0,8}$/.test(value)) throw new Error(`--${flag} must be a positive whole number`);
    return [flag, Number(value)];
  });
  return { ...Object.fromEntries(entries), variants: variants.map(parseVariant) };
}

async function replaySeed(seed: number): Promise<void> {
  await runSeeds([seed], ({ trace, violation, digest }) => {
    console.log(trace.join('\n'));
    console.log(`Seed ${seed} ${violation ? 'fails' : 'passes'}. Trace digest: ${digest.slice(0, 16)}`);
    if (violation) process.exitCode = 1;
  });
}

async function runSoak(seeds: readonly number[], threads: number | undefined): Promise<void> {
  const started = performance.now();
  let [doneCount, failedCount] = [0, 0];
  await runSeeds(
    seeds,
    (result) => {
      if (result.violation) {
        failedCount++;
        process.exitCode = 1;
        console.log(`${describeFailure(result, TRACE_LINES)}\n`);
      }
      if (++doneCount % PROGRESS_INTERVAL !== 0 && doneCount < seeds.length) return;
      const seconds = Math.round((performance.now() - started) / 1000);
      console.log(`${doneCount} of ${seeds.length} seeds in ${seconds} s: ${failedCount} failed`);
    },
    { threads },
  );
}

let flags, seeds;
try {
  flags = readFlags();
  seeds = findSeedsWithVariants(flags.variants, flags.from ?? 1, flags.count ?? 10_000);
} catch (error) {
  console.error(`${getErrorMessage(error)}\nUsage: ${USAGE}`);
  process.exit(2);
}
await (flags.seed === undefined ? runSoak(seeds, flags.threads) : replaySeed(flags.seed));
