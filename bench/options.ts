import { existsSync, mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { parseDuration } from '../src/util/time.ts';
import { type BenchmarkCommand, COMMANDS } from './commands/table.ts';
import { HANGING_CLUSTERS } from './scenarios/edits.ts';

export const SCENARIOS = [
  'start',
  'secrets',
  'edits',
  'runs',
  'hang',
  'endurance',
  'policy',
  'commands',
] as const;
export type ScenarioName = (typeof SCENARIOS)[number];

const COMMAND_NAMES = COMMANDS.map(({ name }) => name);

export const USAGE = `Usage: npm run bench -- [options]

  --scenarios LIST   of ${SCENARIOS.join(', ')} (default: all)
  --sizes LIST       clusters for start and commands; endurance takes the largest (default: 10,100,1000,10000)
  --repeat N         take the median of N runs of start, policy and commands (default: 1)
  --baseline PATH    a scylla-operator 1.17.1 binary to measure too, up to 1,000 clusters;
                     start also runs it with --qps 5000 --burst 5000
  --dist DIR          the built command (default: dist)
  --out DIR           for the report, the plot and the logs (default: a new temporary directory)
  --linger TIME      how long memory is watched after every status is written (default: 65s)
  --secrets N        unrelated Secrets, beside 10 clusters (default: 5000)
  --edit-fleet N     clusters for edits, runs and hang (default: 300)
  --edits N          edits timed in each setting (default: 100)
  --policy-fleet N   clusters for policy (default: 1000)
  --commands LIST    of ${COMMAND_NAMES.join(', ')} (default: all)
  --endurance TIME   simulated time (default: 1h)
  --node PATH        the Node that runs the controller (default: this one)
  --node-arg=ARG     for the controller's Node, such as --cpu-prof; may be repeated
  --check            exit 1 if a target is missed
`;

export interface BenchmarkOptions {
  readonly scenarios: ReadonlySet<ScenarioName>;
  /** Ascending. */
  readonly sizes: readonly number[];
  readonly repeat: number;
  readonly baseline: string | undefined;
  readonly dist: string;
  readonly out: string;
  readonly linger: number;
  readonly secrets: number;
  readonly editFleet: number;
  readonly edits: number;
  readonly policyFleet: number;
  readonly commands: readonly BenchmarkCommand[];
  readonly endurance: number;
  readonly node: string;
  readonly nodeArguments: readonly string[];
  readonly check: boolean;
}

function parseCount(flag: string, text: string, minimum = 1): number {
  if (/^\d+$/.test(text) && Number(text) >= minimum) return Number(text);
  throw new Error(`--${flag} takes a whole number from ${minimum}, not "${text}"`);
}

function parseDurationFlag(flag: string, text: string): number {
  const ms = parseDuration(text);
  if (ms === undefined || ms < 0) throw new Error(`--${flag} takes a duration such as 90s, not "${text}"`);
  return ms;
}

function parseScenarioName(text: string): ScenarioName {
  const scenarioName = SCENARIOS.find((name) => name === text);
  if (!scenarioName) throw new Error(`--scenarios takes any of ${SCENARIOS.join(', ')}, not "${text}"`);
  return scenarioName;
}

function parseCommandName(text: string): BenchmarkCommand {
  const command = COMMANDS.find(({ name }) => name === text);
  if (!command) throw new Error(`--commands takes any of ${COMMAND_NAMES.join(', ')}, not "${text}"`);
  return command;
}

/** Returns undefined for `--help`. */
export function parseOptions(args: string[]): BenchmarkOptions | undefined {
  const { values } = parseArgs({
    args,
    options: {
      scenarios: { type: 'string', default: SCENARIOS.join() },
      sizes: { type: 'string', default: '10,100,1000,10000' },
      repeat: { type: 'string', default: '1' },
      baseline: { type: 'string' },
      dist: { type: 'string', default: 'dist' },
      out: { type: 'string' },
      linger: { type: 'string', default: '65s' },
      secrets: { type: 'string', default: '5000' },
      'edit-fleet': { type: 'string', default: '300' },
      edits: { type: 'string', default: '100' },
      'policy-fleet': { type: 'string', default: '1000' },
      commands: { type: 'string', default: COMMAND_NAMES.join() },
      endurance: { type: 'string', default: '1h' },
      node: { type: 'string', default: process.execPath },
      'node-arg': { type: 'string', multiple: true, default: [] },
      check: { type: 'boolean', default: false },
      help: { type: 'boolean', short: 'h' },
    },
  });
  if (values.help) return undefined;
  const scenarios = new Set(values.scenarios.split(',').map(parseScenarioName));
  const options = {
    scenarios,
    sizes: [...new Set(values.sizes.split(',').map((size) => parseCount('sizes', size)))].sort(
      (a, b) => a - b,
    ),
    repeat: parseCount('repeat', values.repeat),
    baseline: values.baseline === undefined ? undefined : resolve(values.baseline),
    dist: resolve(values.dist),
    linger: parseDurationFlag('linger', values.linger),
    secrets: parseCount('secrets', values.secrets),
    editFleet: parseCount(
      'edit-fleet',
      values['edit-fleet'],
      scenarios.has('hang') ? HANGING_CLUSTERS + 1 : 1,
    ),
    edits: parseCount('edits', values.edits),
    policyFleet: parseCount('policy-fleet', values['policy-fleet']),
    commands: values.commands.split(',').map(parseCommandName),
    endurance: parseDurationFlag('endurance', values.endurance),
    node: resolve(values.node),
    nodeArguments: values['node-arg'],
    check: values.check,
  };
  const { dist, baseline, node } = options;
  if (!existsSync(join(dist, 'main.js')))
    throw new Error(`--dist: ${dist} has no main.js; run npm run build`);
  if (!existsSync(node)) throw new Error(`--node: no such file: ${node}`);
  if (baseline && !existsSync(baseline)) throw new Error(`--baseline: no such file: ${baseline}`);
  return { ...options, out: resolve(values.out ?? mkdtempSync(join(tmpdir(), 'manager-controller-bench-'))) };
}
