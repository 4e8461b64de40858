/** Runs the subcommands in process against a `World`. Nothing here opens a connection or looks up a name. */
import { setMaxListeners } from 'node:events';
import { runCommandLine, SUBCOMMANDS } from '../../src/cmd/cli.ts';
import { resolveRateLimit } from '../../src/cmd/options/connection.ts';
import { getLeaseName, LEASES } from '../../src/leaderelection/lock.ts';
import { createCapturedOutput } from '../cmd/io.ts';
import { CONTROLLER_NAMESPACE } from './daemon.ts';

/** A World's daemon leads without an elector, so this writes the Lease that it would have renewed. */
export function renewLeases({ daemons = [], kube, clock }) {
  if (daemons.at(-1)?.dependencies.election) return;
  for (const { settings, dependencies, daemon, isStopped } of daemons) {
    if (dependencies.election) continue;
    // With `withLongWatches`, an idle cache is not confirmed for hours.
    const isReported = (problem) => !(settings.minWatchSeconds > 60 && problem.includes('sees changes'));
    const problems = isStopped() ? '' : daemon.listProblems().filter(isReported).join('\n');
    kube.put(LEASES, {
      metadata: {
        namespace: CONTROLLER_NAMESPACE,
        name: getLeaseName(settings.shard),
        annotations: problems ? { 'manager-controller.io/problems': problems } : {},
      },
      spec: {
        holderIdentity: isStopped() ? '' : 'replica',
        leaseDurationSeconds: 60,
        renewTime: new Date(clock.now()).toISOString(),
      },
    });
  }
}

/** Loaded beforehand, so that a command runs on the fake clock alone. */
const modules = new Map(await Promise.all(SUBCOMMANDS.map(async ({ name, load }) => [name, await load()])));

/**
 * `line` is split at spaces, unless it is already an array. Options: `input`, `env`, `terminal`, `signal`, `size`
 * (the `columns` and `rows` of standard output), and `network` to replace parts of it. To test a command that waits, advance the clock before awaiting it.
 */
export async function runCommand(
  world,
  line,
  { input = '', env = {}, terminal = false, size, network, signal } = {},
) {
  if (line.includes('status')) renewLeases(world);
  const mocks = {
    kube: async () => ({
      local: { transport: world.kube.createTransport(), server: 'memory', ...resolveRateLimit(-1, 0) },
    }),
    manager: async () => world.manager.createTransport(),
    canResolveHost: async () => true,
    ...network,
  };
  const commands = SUBCOMMANDS.map((command) => ({
    ...command,
    load: async () => ({ run: (invocation, io) => modules.get(command.name).run(invocation, io, mocks) }),
  }));
  const [stdout, stderr] = [createCapturedOutput(terminal), createCapturedOutput(terminal)];
  Object.assign(stdout, size);
  const io = {
    stdin: Object.assign([input], { isTTY: terminal }),
    stdout,
    stderr,
    env,
    clock: world.clock,
    signal: signal ?? new AbortController().signal,
  };
  setMaxListeners(0, io.signal);
  const code = await runCommandLine(Array.isArray(line) ? line : line.split(' '), io, undefined, commands);
  return {
    code,
    stdout: stdout.text,
    stderr: stderr.text,
    parseJson: () => JSON.parse(stdout.text),
    parseRows: () =>
      stdout.text
        .trimEnd()
        .split('\n')
        .slice(1)
        .map((row) => row.split(/ {3,}/)),
  };
}

/**
 * Runs `status -o json`. `getItem` returns the first item of a cluster for a task such as `backup/daily`, or else for the
 * cluster itself. Its `reason` is the prefix of its `detail`.
 */
export async function runStatus(world, ...flags) {
  const result = await runCommand(world, ['status', '-o', 'json', ...flags]);
  const items = result
    .parseJson()
    .items.map((item) => ({ ...item, reason: /^\w+(?=:)/.exec(item.detail ?? '')?.[0] }));
  const getItem = (cluster, task = 'cluster') =>
    items.find(
      (item) => item.cluster === cluster && [item.type, item.name].filter(Boolean).join('/') === task,
    );
  return { ...result, items, getItem };
}

/** Runs `plan -o json`, and returns its report with the `actions`, `withheld` and `notes` of all clusters. */
export async function runPlan(world, flags = [], options = {}) {
  const { code, parseJson } = await runCommand(world, ['plan', '-o', 'json', ...flags], options);
  const report = parseJson();
  const collect = (key) => report.clusters.flatMap((cluster) => cluster[key]);
  return {
    code,
    ...report,
    actions: collect('actions'),
    withheld: collect('withheld'),
    notes: collect('notes'),
  };
}
