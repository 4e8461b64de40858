/** The commands that the `commands` scenario times. To add one, add an entry. */
import type { CheckResult } from '../../src/fleet/doctor/check.ts';
import { getClusterName, NAMESPACE } from '../objects.ts';
import type { AgedFleet } from './aged-fleet.ts';

/** In the working directory of each command: every ScyllaCluster, and the policy with a longer daily retention. */
export const MANIFESTS_FILE = 'fleet.yaml';

export interface CommandOutput {
  readonly stdout: string;
  readonly stderr: string;
}

export interface BenchmarkCommand {
  /** For the report and for `--commands`. Its standard output is kept as `NAME.out` in the working directory. */
  readonly name: string;
  readonly args: readonly string[];
  /** Changes the fleet for this command alone. */
  readonly prepare?: (fleet: AgedFleet) => Disposable;
  /** The default is 0. */
  readonly exitCode?: number;
  /** Whether the output shows that the command did all of its work for a fleet of `size` clusters. */
  readonly isComplete: (output: CommandOutput, size: number) => boolean;
  /** The target for 1,000 clusters. */
  readonly maxSeconds?: number;
}

const TASKS_PER_CLUSTER = 4;
const FIRST_CLUSTER = getClusterName(0);

const countMatches = (text: string, pattern: RegExp): number => text.match(pattern)?.length ?? 0;

export const COMMANDS: readonly BenchmarkCommand[] = [
  {
    name: 'status',
    args: ['status', '--check'],
    isComplete: ({ stdout }, size) =>
      countMatches(stdout, /\b(backup|repair)\//g) === size * TASKS_PER_CLUSTER,
  },
  {
    name: 'status-clusters',
    args: ['status', '--clusters', '--check'],
    isComplete: ({ stdout }, size) => countMatches(stdout, /\bOK\b/g) === size,
  },
  {
    name: 'plan',
    args: ['plan'],
    isComplete: ({ stdout }, size) => new RegExp(`^Plan for ${size} clusters?: no changes\\.`).test(stdout),
  },
  {
    name: 'plan-file',
    args: ['plan', `--filename=${MANIFESTS_FILE}`],
    exitCode: 2,
    isComplete: ({ stdout }, size) => stdout.includes(`: ${size} change`),
  },
  {
    name: 'report',
    args: ['report', '--since=30d', '--output=html'],
    isComplete: ({ stderr }, size) => stderr.endsWith(`: ${size} met.\n`),
    maxSeconds: 60,
  },
  {
    name: 'doctor',
    args: ['doctor', '--output=json'],
    isComplete: ({ stdout }, size) =>
      (JSON.parse(stdout) as { items: CheckResult[] }).items.filter(
        ({ check, result }) => check === 'buckets' && result === 'pass',
      ).length === size,
    maxSeconds: 60,
  },
  {
    name: 'recovery-export',
    args: ['recovery', 'export'],
    isComplete: ({ stdout }, size) => countMatches(stdout, /^ {4}size: \d+$/gm) === size,
    maxSeconds: 60,
  },
  {
    // It reads the output of `recovery-export`. These clusters still have their tables.
    name: 'recovery-preview',
    args: ['recovery', 'run', '--filename=recovery-export.out', '--content=Tables', '--dry-run'],
    prepare: (fleet) => fleet.addRestorableSnapshots(),
    isComplete: ({ stdout }, size) => countMatches(stdout, / Ready +sm_\d{14}UTC /g) === size,
    maxSeconds: 60,
  },
  {
    name: 'describe',
    args: ['describe', `--namespace=${NAMESPACE}`, `${FIRST_CLUSTER}/nightly`],
    isComplete: ({ stdout }) => stdout.includes('DONE'),
  },
  {
    name: 'snapshots',
    args: ['snapshots', `--namespace=${NAMESPACE}`, FIRST_CLUSTER],
    isComplete: ({ stdout }) => countMatches(stdout, /sm_\d{14}UTC/g) > 20,
  },
  {
    name: 'import',
    args: ['import'],
    isComplete: ({ stderr }, size) => stderr.includes(`leaving out ${size * (TASKS_PER_CLUSTER + 1)} `),
  },
  {
    name: 'validate',
    args: ['validate', `--filename=${MANIFESTS_FILE}`],
    isComplete: ({ stdout, stderr }, size) => (stdout + stderr).includes(`${size + 1} objects`),
  },
];
