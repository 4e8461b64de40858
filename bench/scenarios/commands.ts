/** Each fleet command, from launch to exit, over a fleet with a year of history and a policy with tiers. */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { serveSimulator } from '../../sandbox/manager/server.ts';
import { SECOND } from '../../src/util/time.ts';
import { AgedFleet, buildPolicy, buildPolicyCluster } from '../commands/aged-fleet.ts';
import { serveMemoryKube } from '../commands/kube-http.ts';
import { type BenchmarkCommand, MANIFESTS_FILE } from '../commands/table.ts';
import { measureMedians } from '../median.ts';
import type { BenchmarkOptions } from '../options.ts';
import { getMonotonicMs } from '../time.ts';

export interface CommandMeasurements {
  readonly seconds: number;
  readonly cpuSeconds: number;
  readonly peakMiB: number;
  readonly managerRequests: number;
}

/** By command name, then by fleet size. */
export type CommandResults = Record<string, Record<number, CommandMeasurements>>;

const LATENCY_MS = 2;
const KUBECONFIG_FILE = 'kubeconfig.json';
const USAGE_FILE = 'usage.json';
/** Preloaded into each command. It reads VmHWM, because `maxRSS` includes the parent's memory at the time of the fork. */
const USAGE_PROBE = `
  import { readFileSync, writeFileSync } from 'node:fs';
  process.on('exit', () => {
    const { user, system } = process.cpuUsage();
    const peakMiB = /VmHWM:\\s+(\\d+)/.exec(readFileSync('/proc/self/status', 'utf8'))[1] / 1024;
    writeFileSync('${USAGE_FILE}', JSON.stringify({ cpuSeconds: (user + system) / 1e6, peakMiB }));
  });`;

interface CommandContext {
  readonly fleet: AgedFleet;
  readonly managerUrl: string;
  /** The working directory. */
  readonly directory: string;
}

async function measureCommand(
  { name, args, exitCode = 0, isComplete }: BenchmarkCommand,
  { fleet, managerUrl, directory }: CommandContext,
  { node, nodeArguments, dist }: BenchmarkOptions,
): Promise<CommandMeasurements> {
  console.error(`Running ${name} with ${fleet.size} clusters`);
  fleet.renewLease();
  const probeArgument = `--import=data:text/javascript,${encodeURIComponent(USAGE_PROBE)}`;
  const [requestsBefore, start] = [fleet.manager.stats.requests, getMonotonicMs()];
  const child = spawn(node, [probeArgument, ...nodeArguments, join(dist, 'main.js'), ...args], {
    cwd: directory,
    env: { KUBECONFIG: KUBECONFIG_FILE, MANAGER_CONTROLLER_MANAGER_URL: managerUrl },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  const seconds = (getMonotonicMs() - start) / SECOND;
  const outputPath = join(directory, `${name}.out`);
  await writeFile(outputPath, stdout);
  if (child.exitCode !== exitCode || !isComplete({ stdout, stderr }, fleet.size))
    throw new Error(
      `${name} exited with ${child.exitCode} and unexpected output (${outputPath}):\n${stderr}`,
    );
  const usage = JSON.parse(await readFile(join(directory, USAGE_FILE), 'utf8')) as CommandMeasurements;
  return { ...usage, seconds, managerRequests: fleet.manager.stats.requests - requestsBefore };
}

function formatManifests(size: number): string {
  const objects = [buildPolicy(14), ...Array.from({ length: size }, (_, index) => buildPolicyCluster(index))];
  return objects.map((object) => `---\n${JSON.stringify(object)}\n`).join('');
}

/** Fills in `results` incrementally, so that a failure preserves the completed measurements. */
export async function measureCommands(results: CommandResults, options: BenchmarkOptions): Promise<void> {
  const fleet = await AgedFleet.create();
  fleet.manager.latency = LATENCY_MS;
  using kubeServer = await serveMemoryKube(fleet.kube);
  const managerServer = await serveSimulator(fleet.manager);
  try {
    for (const size of options.sizes) {
      fleet.growTo(size);
      const directory = join(options.out, `commands-${size}`);
      await mkdir(directory, { recursive: true });
      await writeFile(join(directory, KUBECONFIG_FILE), JSON.stringify(kubeServer.kubeconfig));
      await writeFile(join(directory, MANIFESTS_FILE), formatManifests(size));
      const context = { fleet, managerUrl: managerServer.url, directory };
      for (const command of options.commands) {
        using cleanup = new DisposableStack();
        cleanup.use(command.prepare?.(fleet));
        (results[command.name] ??= {})[size] = await measureMedians(options.repeat, () =>
          measureCommand(command, context, options),
        );
      }
    }
  } finally {
    await managerServer.close();
  }
}
