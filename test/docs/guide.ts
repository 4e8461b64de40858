/**
 * Runs the commands of a guide in one bash process, against the sandbox of `npm start`.
 *
 * - In a `sh` block every command must succeed.
 * - In a `console` block each line that begins with `$ ` is a command, and what follows is its whole output. Its exit
 *   code is not checked unless the page shows `$ echo $?`. A line of `...` matches any lines, and `…` any text within
 *   one. Times, IDs, snapshot tags, durations and column widths may differ.
 * - After the language, `not-run` skips a block, and `eventually` retries each command until its output matches.
 *
 * The shell starts in a temporary directory that has links to `examples`, `deploy` and `sandbox`.
 */
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFile, symlink, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { parsers } from 'prettier/plugins/markdown';
import { createShell, quoteShellWord } from '../../sandbox/demo/shell.ts';
import { DRILL_FLAGS, runFakeDrillControllers } from '../../sandbox/drills/fake-controllers.ts';
import { serveSimulator } from '../../sandbox/manager/server.ts';
import { ManagerSimulator } from '../../sandbox/manager/simulator.ts';
import { GO_COMMAND_ENV } from '../../sandbox/tools/run.ts';
import { waitUntil } from '../../sandbox/wait.ts';
import { systemClock } from '../../src/util/clock.ts';
import { ROOT } from '../deploy/_support.ts';
import { startDaemon } from '../helpers/cli.ts';
import { CHART_ACCOUNT } from '../helpers/rbac.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { Sctool } from '../world/sctool.ts';
import { watchRollouts } from './rollout-watch.ts';

const TIMEOUT_MS = 120_000;
const END = '--- the command has ended with ';
const VARYING = [
  /\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?Z?/g,
  /[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}/g,
  /sm_\d{14}UTC/g,
  // The end of the name that `restore` gives its object.
  /\d{8}-\d{6}/g,
  /(?<![\w-])(\d+(ms|[dhms]))+(?![\w-])/g,
];

const read = (path) => readFile(join(ROOT, path), 'utf8');

const normalizeLines = (text) =>
  VARYING.reduce((rest, pattern, kind) => rest.replace(pattern, `<${kind}>`), text)
    .split('\n')
    .map((line) => line.trim().replace(/\s+/g, ' '))
    .filter(Boolean);

export function matchesOutput(expectedOutput: string, printed: string): boolean {
  const pattern = normalizeLines(expectedOutput).map((line) =>
    line === '...' ? '(.*\\n)*' : `${line.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&').replaceAll('…', '.*')}\\n`,
  );
  return new RegExp(`^${pattern.join('')}$`).test(
    normalizeLines(printed)
      .map((line) => `${line}\n`)
      .join(''),
  );
}

/** The nodes between the heading `title` and the next heading of the same or a higher level. */
function selectSection(nodes, title: string) {
  const start = nodes.findIndex(({ type, children }) => type === 'heading' && children[0]?.value === title);
  if (start === -1) throw new Error(`the page has no heading "${title}"`);
  const following = nodes.slice(start + 1);
  const end = following.findIndex(({ type, depth }) => type === 'heading' && depth <= nodes[start].depth);
  return end === -1 ? following : following.slice(0, end);
}

/**
 * The steps of the whole page, or of the section with the heading `section`. Each is `{command, line}`, with
 * `expectedOutput` and `shouldRetry` for a command of a `console` block.
 */
export async function parseSteps(markdown: string, section?: string) {
  const findCodeBlocks = (node) =>
    node.type === 'code' ? [node] : (node.children ?? []).flatMap(findCodeBlocks);
  const { children } = await parsers.markdown.parse(markdown, {});
  const nodes = section === undefined ? children : selectSection(children, section);
  return nodes.flatMap(findCodeBlocks).flatMap(({ lang, meta, value, position }) => {
    const { line } = position.start;
    if (meta === 'not-run' || !['sh', 'console'].includes(lang)) return [];
    if (lang === 'sh') return [{ command: value, line }];
    return value
      .split(/^\$ /m)
      .slice(1)
      .map((text) => {
        const [, command, expectedOutput] = /^((?:.*\\\n)*.*)([^]*)$/.exec(text);
        return { command, expectedOutput, line, shouldRetry: meta === 'eventually' };
      });
  });
}

/** Gives a function that runs a command. Variables, and `$?`, carry over from one to the next. */
export function openBash(t, directory: string, envFile: string) {
  const { PATH, NODE_COMPILE_CACHE } = process.env;
  const bash = spawn('bash', ['--norc'], {
    cwd: directory,
    detached: true,
    env: { PATH, NODE_COMPILE_CACHE, HOME: directory, TZ: 'UTC', ...GO_COMMAND_ENV },
  });
  t.teardown(() => bash.exitCode === null && process.kill(-bash.pid, 'SIGKILL'));
  let output = '';
  bash.stdout.setEncoding('utf8').on('data', (text) => (output += text));
  // If the shell cannot be pointed at the sandbox, nothing may run.
  bash.stdin.write(`. ${quoteShellWord(envFile)} || exit; _code=0; trap '_failed=$?' ERR\n`);
  const script = join(directory, '.step');
  return async (command: string) => {
    await writeFile(script, `${command}\n`);
    output = '';
    bash.stdin.write(
      `_failed=0; (exit $_code) && :; . ${quoteShellWord(script)} </dev/null 2>&1; _code=$?; echo "${END}$_failed"\n`,
    );
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    while (!new RegExp(`${END}\\d+\\n`).test(output)) {
      await once(bash.stdout, 'data', { signal }).catch(() => {
        throw new Error(`this did not end:\n${command}\nIt printed:\n${output}`);
      });
    }
    const [printed, code] = output.split(END);
    return { printed, failed: Number(code) !== 0 };
  };
}

/**
 * The daemon has exactly the rights of deploy/manifests, and the shell an administrator's. `kube` is that of
 * `createKubeSuite({ installCrds: true })`, and keeps what the guide creates. Options: the daemon's `flags`, the
 * `simulator`'s options, and the `examples` to apply first, by default those that `npm start` applies. With `drills`,
 * they run in `db` as they do there.
 */
export async function openSandbox(
  t,
  kube,
  {
    flags = [],
    drills = false,
    simulator = {},
    examples = ['scyllacluster', 'managercluster', 'managertask'],
  } = {},
) {
  const { namespace, name } = CHART_ACCOUNT;
  const manager = new ManagerSimulator({
    clock: systemClock,
    random: Math.random,
    runDuration: 500,
    ...simulator,
  });
  const server = await serveSimulator(manager);
  t.teardown(() => server.close());
  const kubeconfig = await kube.createKubeconfig(namespace, name);
  await kube.request('POST', '/api/v1/namespaces', { metadata: { name: 'db' } });
  const files = [
    'deploy/manifests/manager-controller',
    ...(drills ? ['deploy/drills/rights'] : []),
    ...examples.map((item) => `examples/${item}`),
  ];
  await kube.apply((await Promise.all(files.map((file) => read(`${file}.yaml`)))).join('\n---\n'));
  const listRollouts = await watchRollouts(t, kube);
  async function launchDaemon() {
    const daemon = startDaemon([
      `--kubeconfig=${kubeconfig}`,
      `--manager-url=${server.url}`,
      `--namespace=${namespace}`,
      '--poll-interval=2s',
      ...(drills ? DRILL_FLAGS : []),
      ...flags,
    ]);
    t.teardown(async () => {
      await daemon.stop('SIGKILL');
      if (!t.passed) t.log(daemon.getOutput());
    });
    await daemon.waitForLog(/Caches are synced/);
    return daemon;
  }
  const daemon = await launchDaemon();
  if (drills) {
    const stop = new AbortController();
    const fakeOperatorDone = runFakeDrillControllers({ kube, manager, clock: systemClock }, stop.signal);
    t.teardown(() => {
      stop.abort();
      return fakeOperatorDone;
    });
  }

  const directory = createTempDirectory(t);
  for (const link of ['examples', 'deploy', 'sandbox'])
    await symlink(join(ROOT, link), join(directory, link));
  const main = resolve(process.env.TEST_DIST ?? join(ROOT, 'dist'), 'main.js');
  const metricsAddress = new URL(await daemon.getMetricsUrl()).host;
  const { envFile } = await createShell(directory, {
    kube,
    manager: server,
    main,
    metricsAddress,
    namespace,
  });
  const run = openBash(t, directory, envFile);
  await waitUntil(
    async () => !(await run('manager-controller plan')).failed,
    'the examples to reach Manager',
  );
  return { kube, manager, sctool: new Sctool(manager), daemon, launchDaemon, run, listRollouts };
}

/**
 * Throws at the first command that fails or prints something else, and at the end if a Pod template of
 * scylla-operator's has changed. `before(command)` runs ahead of each step, for
 * what a reader would wait for or cannot cause. `section` is the heading of the only section to run. Gives
 * `{command, printed}` for each step.
 */
export async function runGuide(
  { run, listRollouts },
  page: string,
  { before = () => undefined, section } = {},
) {
  const steps = await parseSteps(await readFile(resolve(ROOT, page), 'utf8'), section);
  if (steps.length === 0) throw new Error(`${page} has no commands`);
  const transcript = [];
  for (const { command, expectedOutput, line, shouldRetry } of steps) {
    await before(command);
    const deadline = performance.now() + (shouldRetry ? TIMEOUT_MS / 2 : 0);
    const isWrong = ({ printed, failed }) =>
      expectedOutput === undefined ? failed : !matchesOutput(expectedOutput, printed);
    let result = await run(command);
    while (isWrong(result) && performance.now() < deadline)
      result = await sleep(500).then(() => run(command));
    if (isWrong(result)) {
      const what = expectedOutput === undefined ? 'failed' : 'printed something else than the page shows';
      throw new Error(`${page}:${line}: this ${what}:\n${command}\nIt printed:\n${result.printed}`);
    }
    transcript.push({ command, printed: result.printed });
  }
  const rollouts = await listRollouts();
  if (rollouts.length > 0) throw new Error(`${page} restarts database nodes:\n${rollouts.join('\n')}`);
  return transcript;
}
