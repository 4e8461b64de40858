import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import test from 'ava';
import { runCommandLine, SUBCOMMANDS } from '../../src/cmd/cli.ts';
import { daemonFlags } from '../../src/cmd/daemon/command.ts';
import { VERSION } from '../../src/util/version.ts';
import { runCli, startDaemon } from '../helpers/cli.ts';
import { writeTempFile } from '../helpers/temp-directory.ts';
import { dryRun } from './io.ts';

test('a mistyped command never starts the daemon', async (t) => {
  for (const argv of [
    ['valdate'],
    ['--debug', 'valdate'],
    ['--qps', '1', 'valdate', 'x'],
    ['--', 'valdate'],
  ]) {
    const { code, stderr, ran } = await dryRun(argv, {}, SUBCOMMANDS);
    t.deepEqual(
      [code, stderr, ran],
      [1, 'Error: unknown command "valdate"; did you mean validate?\n', undefined],
    );
  }
});

test('a subcommand gets its arguments as typed, and only its own flags', async (t) => {
  const run = (...argv) => dryRun(argv, { MANAGER_CONTROLLER_CONFIG: '/absent' }, SUBCOMMANDS);
  t.like((await run('validate', '010', '-', '-ojson', '--', '-o')).ran, {
    args: ['010', '-', '-o'],
    flags: { output: 'json' },
  });
  t.regex((await run('validate')).stderr, /validate needs FILE/);
  t.regex((await run('crds', 'x')).stderr, /unexpected argument "x"/);
  t.is((await run('crds', '--qps=1')).stderr, 'Error: unknown flag --qps\n');
});

test('a command of two words needs both, and its first word shows the help of each', async (t) => {
  const run = (...argv) => dryRun(argv, {}, SUBCOMMANDS);
  t.like((await run('recovery', '-f', 'a.yaml', 'run', 'prod')).ran, {
    name: 'recovery run',
    args: ['prod'],
  });
  for (const argv of [['recovery'], ['recovery', 'rnu'], ['recovery', 'run']])
    t.like(await run(...argv), { code: 1, ran: undefined });
  t.regex((await run('recovery', '--help')).stdout, /--manifests[^]*--parallel/);
  t.notRegex((await run('help', 'recovery', 'run')).stdout, /--manifests/);
});

test('--help shows every command on one screen, and help daemon every group and flag', async (t) => {
  const top = await runCli(['--help']);
  t.deepEqual([top.code, top.stderr], [0, '']);
  for (const { name } of SUBCOMMANDS) t.true(top.stdout.includes(`manager-controller ${name} `), name);
  t.true(top.stdout.split('\n').length < 40);
  t.true(top.stdout.includes('manager-controller help daemon'));
  const { stdout } = await runCli(['help', 'daemon']);
  for (const [name, { group }] of Object.entries(daemonFlags))
    t.regex(stdout, new RegExp(`^${group}:\n(.+\n)*.* --${name} `, 'm'));
});

test("a subcommand's help has only its own flags", async (t) => {
  const { stdout } = await runCli(['validate', '-h']);
  t.regex(stdout, /^Usage: manager-controller validate FILE\.\.\.[^]*--output/);
  t.notRegex(stdout, /--kubeconfig/);
});

test('--version prints the version', async (t) => {
  t.deepEqual(await runCli(['--version']), {
    code: 0,
    stdout: `manager-controller ${VERSION}\n`,
    stderr: '',
  });
});

test('the shell completes commands, flags and choices', async (t) => {
  // The last line of output is the directive for the shell.
  const complete = async (...words) =>
    (await runCli(['__complete', ...words])).stdout.trim().split('\n').slice(0, -1);
  t.regex((await runCli(['completion'])).stdout, /complete .* manager-controller\n/);
  t.true((await complete('')).includes('validate'));
  t.true((await complete('--po')).includes('--poll-interval'));
  t.deepEqual(await complete('validate', '--output', ''), ['table', 'json', 'yaml', 'name']);
});

test('a failed start names its step and exits 1, with no credentials in the log', async (t) => {
  const kubeconfig = `${writeTempFile(t, '')}-absent`;
  const daemon = startDaemon([
    '--namespace=a',
    '--kubeconfig',
    kubeconfig,
    '--manager-url=http://me:hunter2@127.0.0.1:1',
  ]);
  t.is((await daemon.exited).code, 1);
  t.regex(daemon.getOutput(), /^Error: cannot load the Kubernetes credentials: .*-absent/m);
  t.regex(daemon.getOutput(), /Flags manager-url="http:\/\/\*\*\*@127.0.0.1:1"/);
  t.notRegex(daemon.getOutput(), /hunter2/);
});

test('a command cut short by a signal exits 130 without a message', async (t) => {
  const signal = AbortSignal.abort();
  const waiting = { name: 'wait', flags: {}, load: async () => ({ run: () => signal.throwIfAborted() }) };
  t.is(await runCommandLine([], { signal, env: {} }, waiting, []), 130);
});

test('help loads no kind, offline commands load neither client-node nor axios, and a pod does not load client-node', async (t) => {
  const hooks = writeTempFile(
    t,
    `import { appendFileSync } from 'node:fs';
     export function load(url, context, next) {
       appendFileSync(process.env.LOADED, url + '\\n');
       return next(url, context);
     }`,
    'hooks.mjs',
  );
  const register = writeTempFile(
    t,
    `require('node:module').register(${JSON.stringify(`file://${hooks}`)});`,
    'register.cjs',
  );
  let runs = 0;
  async function getLoadedModules(args, env = {}, expected = /^/) {
    const LOADED = join(dirname(hooks), `${runs++}.txt`);
    t.regex(
      (await runCli(args, { env: { LOADED, ...env }, nodeArguments: ['--import', register] })).stderr,
      expected,
    );
    const files = readFileSync(LOADED, 'utf8').match(/^file:.*/gm);
    const code = files.map((url) => readFileSync(fileURLToPath(url), 'utf8')).join();
    return {
      kubernetes: code.includes('].cluster.server is missing'),
      axios: code.includes('isAxiosError'),
      kinds: code.includes('databaseDiesWithObject'),
    };
  }
  for (const args of [['--help'], ['--version'], ['crds'], ['validate', '-']]) {
    const kinds = !args[0].startsWith('--');
    t.deepEqual(await getLoadedModules(args), { kubernetes: false, axios: false, kinds }, args[0]);
  }
  // The daemon shows that the markers can be seen. Its missing CA file stops it before it sends anything.
  const kubeconfig = writeTempFile(
    t,
    `{apiVersion: v1, kind: Config, current-context: c, contexts: [{name: c, context: {cluster: c, user: u}}],
      clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}], users: [{name: u, user: {token: t}}]}`,
  );
  const daemon = [
    '--namespace=a',
    '--kubeconfig',
    kubeconfig,
    '--metrics-bind-address=0',
    '--health-bind-address=0',
  ];
  const manager = ['--manager-url=https://127.0.0.1:1', '--manager-ca-file', `${kubeconfig}-absent`];
  t.deepEqual(await getLoadedModules([...daemon, ...manager]), {
    kubernetes: true,
    axios: true,
    kinds: true,
  });
  // The pod's daemon reads its service account, or fails to, before it meets the missing CA file.
  const pod = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: '1' };
  const inPod = [...daemon.filter((arg) => arg !== '--kubeconfig' && arg !== kubeconfig), ...manager];
  t.like(await getLoadedModules(inPod, pod, /kubernetes\.io\/serviceaccount|set up the Manager client/), {
    kubernetes: false,
  });
});
