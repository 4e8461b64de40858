import { execFile } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import test from 'ava';
import { waitUntil } from '../../sandbox/wait.ts';
import { SUBCOMMANDS } from '../../src/cmd/cli.ts';
import { PLUGIN_COMPLETER_NAME, PLUGIN_NAME, PROGRAM_NAME } from '../../src/cmd/command.ts';
import { computeCompletion } from '../../src/cmd/completion/complete.ts';
import { COMPLETION_TIMEOUT } from '../../src/cmd/completion/live-names.ts';
import { daemonCommand } from '../../src/cmd/daemon/command.ts';
import { resolveRateLimit } from '../../src/cmd/options/connection.ts';
import { buildKubeconfig, startServer } from '../clientset/loopback.ts';
import { runCli } from '../helpers/cli.ts';
import { createTempFiles } from '../helpers/temp-directory.ts';
import { runCommand } from '../world/commands.ts';
import { BACKUP } from '../world/fixtures.ts';
import { World } from '../world/world.ts';
import { createCapturedOutput, dryRun } from './io.ts';

const TASK = 'managertask.manager-controller.io/nightly';
const CLUSTER = 'scyllacluster.scylla.scylladb.com/prod';

async function startFleet(t) {
  const world = new World(t);
  world.putScyllaCluster('prod', { backups: [BACKUP] });
  world.putScyllaCluster('trial', {}, { namespace: 'staging' });
  world.putManagerCluster('vm');
  world.putManagerTask('nightly');
  await world.start();
  return world;
}

const createNetwork = (world, transport = world.kube.createTransport()) => ({
  kube: async () => ({ local: { transport, server: 'memory', ...resolveRateLimit(-1, 0) } }),
  manager: async () => world.manager.createTransport(),
  canResolveHost: async () => true,
});

function completeLine(world, line, network = createNetwork(world)) {
  const out = createCapturedOutput();
  const io = { stdout: out, stderr: out, env: {}, clock: world.clock, signal: new AbortController().signal };
  return computeCompletion(line.split(' '), { main: daemonCommand, subcommands: SUBCOMMANDS, io, network });
}

/** Creates a transport that never responds. */
function createHangingTransport() {
  const transport = {
    wasCalled: false,
    close: () => undefined,
    send(_, signal) {
      transport.wasCalled = true;
      return new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
    },
  };
  return transport;
}

/** The built command under each of its names, and a kubeconfig for an API server that has two namespaces. */
async function installBinaries(t) {
  const { directory, write } = createTempFiles(t);
  const main = resolve(process.env.TEST_DIST ?? 'dist', 'main.js');
  for (const name of [PROGRAM_NAME, PLUGIN_NAME, PLUGIN_COMPLETER_NAME])
    symlinkSync(main, join(directory, name));
  const items = ['db', 'staging'].map((name) => ({ metadata: { name } }));
  const api = await startServer(t, (_, response) =>
    response.end(JSON.stringify({ metadata: { resourceVersion: '1' }, items })),
  );
  const env = {
    PATH: `${directory}:${process.env.PATH}`,
    KUBECONFIG: write('config', buildKubeconfig({ server: api.url })),
    MANAGER_CONTROLLER_MANAGER_URL: api.url,
  };
  return { api, env, run: (name, ...args) => runCli(args, { bin: join(directory, name), env }) };
}

test('as a kubectl plugin it prints help in that name, and starts no daemon', async (t) => {
  const { run, api } = await installBinaries(t);
  const bare = await run(PLUGIN_NAME);
  t.like(bare, { code: 0, stderr: '' });
  t.regex(bare.stdout, /^Usage: kubectl manager-controller command[^]*kubectl manager-controller status /);
  t.notRegex(bare.stdout, /With no command/);
  t.regex(
    (await run(PLUGIN_NAME, 'run', '-h')).stdout,
    /^Usage: kubectl manager-controller run \[TASK\][^]*kubectl manager-controller run -n/,
  );
  t.like(await run(PLUGIN_NAME, '--namespace', 'db', '--manager-url', api.url), {
    code: 1,
    stderr: 'Error: give a command; see "kubectl manager-controller --help"\n',
  });
  t.is(api.requests.length, 0);
});

test('bash and kubectl are offered namespaces, as the user of --as', async (t) => {
  const { run, api, env } = await installBinaries(t);
  t.is(
    (await run(PLUGIN_COMPLETER_NAME, 'status', '--as', 'ada', '--as-group=sre', '-n', '')).stdout,
    'db\nstaging\n:4\n',
  );
  t.like(api.requests, [{ headers: { 'impersonate-user': 'ada', 'impersonate-group': 'sre' } }]);
  const script = `source <(${PROGRAM_NAME} completion bash); COMP_LINE=$0; COMP_POINT=\${#0}; _manager_controller; echo "\${COMPREPLY[@]}"`;
  const { stdout } = await promisify(execFile)(
    'bash',
    ['-c', script, `${PROGRAM_NAME} status --namespace=s`],
    {
      env,
    },
  );
  t.is(stdout, 'staging\n');
});

test('completion obeys its argument, and without one $SHELL', async (t) => {
  const script = async (SHELL, ...args) => await dryRun(['completion', ...args], { SHELL }, SUBCOMMANDS);
  t.regex((await script('/bin/bash', 'zsh')).stdout, /^#compdef/);
  t.regex((await script('/bin/zsh', 'fish')).stdout, /^# fish/);
  t.regex((await script('/bin/fish', 'bash')).stdout, /^# bash/);
  t.regex((await script('/usr/bin/zsh')).stdout, /^#compdef/);
  t.like(await script('/bin/bash', 'powershell'), {
    code: 1,
    stdout: '',
    stderr: 'Error: there is no completion for "powershell", only for bash, zsh, fish\n',
  });
});

test('commands, flags, files, clusters and tasks are completed', async (t) => {
  const world = await startFleet(t);
  for (const [line, candidates, directive = ':4'] of [
    ['rec', ['recovery']],
    ['recovery ', ['export', 'run']],
    ['recovery run --par', ['--parallel']],
    ['recovery run -f ', [], ':0'],
    ['sta', ['status']],
    ['-n db sus', ['suspend']],
    ['help dae', ['daemon']],
    ['completion ', ['bash', 'zsh', 'fish']],
    ['status --no', ['--no-headers']],
    ['status --sh', ['--shard']],
    ['status -o=n', ['name']],
    ['plan -f ', [], ':0'],
    ['validate a.yaml ', [], ':0'],
    ['status --kubeconfig=', [], ':0'],
    ['run --timeout ', []],
    ['status ', ['prod', 'trial', 'vm']],
    ['suspend -n db prod ', ['vm']],
    ['-n staging restore ', ['trial']],
    ['restore -n db vm --from p', ['prod']],
    ['snapshots -n db prod ', []],
    ['run -n db --wait ', ['nightly', 'prod/', 'vm/']],
    ['run -n db p', ['prod/'], ':6'],
    ['stop -n db prod/', ['prod/backup']],
    ['stop -n db prod/backup/', ['prod/backup/backup']],
    ['describe -n db managertask/', ['managertask/nightly']],
    ['describe -n db absent/', []],
  ]) {
    t.deepEqual(await completeLine(world, line), { candidates, directive }, line);
  }
});

test('an API server that hangs blocks neither completion nor a command with --request-timeout', async (t) => {
  const world = new World(t);
  const [first, second] = [createHangingTransport(), createHangingTransport()];
  const completion = completeLine(world, 'status -n ', createNetwork(world, first));
  await waitUntil(() => first.wasCalled);
  await world.clock.advance(COMPLETION_TIMEOUT);
  t.deepEqual((await completion).candidates, []);

  const status = runCommand(world, 'status --request-timeout 2', { network: createNetwork(world, second) });
  await waitUntil(() => second.wasCalled);
  await world.clock.advance(2000);
  t.regex((await status).stderr, /timed out after 2s/);
});

test('-o name prints names that the commands take back', async (t) => {
  const world = await startFleet(t);
  const getPrintedNames = async (line, options) => {
    const { stdout, code, stderr } = await runCommand(world, `${line} -o name`, options);
    t.is(code, 0, stderr);
    return stdout.split('\n').slice(0, -1).sort();
  };
  t.deepEqual(await getPrintedNames('status -n db'), [
    'managercluster.manager-controller.io/vm',
    TASK,
    CLUSTER,
  ]);
  t.deepEqual(await getPrintedNames(`status ${CLUSTER}`), [CLUSTER.replace('/', '/db/')]);
  t.deepEqual(await getPrintedNames('status -n db prod --repairs'), [CLUSTER]);
  t.deepEqual(await getPrintedNames(`run -n db ${TASK}`), [TASK]);
  const [task] = await getPrintedNames('stop -n db prod/backup');
  t.is(task, 'ScyllaCluster/prod/backup/backup');
  const owner = {
    clusterId: world.sctool.getCluster('db/prod').id,
    taskId: world.sctool.getTask('db/prod', 'backup').id,
  };
  const { tag } = world.manager.seedSnapshot({
    ...owner,
    location: BACKUP.location[0],
    time: Date.UTC(2025, 11, 30),
  });
  t.deepEqual(await getPrintedNames(`snapshots -n db ${CLUSTER}`), [tag]);
  t.true((await getPrintedNames(`snapshots -n db prod ${tag}`)).includes('app.users'));
  const restore = 'restore -n db prod --latest --content Tables';
  t.deepEqual(await getPrintedNames(`${restore} --dry-run`), []);
  t.regex(
    (await getPrintedNames(`${restore} --yes`)).join(),
    /^managerrestore\.manager-controller\.io\/[\w-]+$/,
  );
  t.deepEqual(await getPrintedNames(`suspend -n db ${CLUSTER} --for 1h --no-wait`), [CLUSTER]);
  t.true(
    (await getPrintedNames('crds')).includes(
      'customresourcedefinition.apiextensions.k8s.io/managertasks.manager-controller.io',
    ),
  );
  t.deepEqual(
    await getPrintedNames('validate -', { input: '{apiVersion: v1, kind: Secret, metadata: {name: a}}' }),
    ['secret/a'],
  );
  t.regex(
    (await runCommand(world, `snapshots -n db prod ${tag} --schema -o name`)).stderr,
    /--schema cannot go with -o name/,
  );
});

test('--no-headers drops the first line and nothing else, on a narrow terminal too', async (t) => {
  const world = await startFleet(t);
  const normalizeLines = (text) => text.split('\n').map((line) => line.trim().split(/ +/).join(' '));
  for (const options of [{}, { size: { columns: 90 } }]) {
    const whole = await runCommand(world, 'status', options);
    t.regex(whole.stdout, /^CLUSTER /);
    t.deepEqual(
      normalizeLines((await runCommand(world, 'status --no-headers', options)).stdout),
      normalizeLines(whole.stdout).slice(1),
    );
  }
});

test("a command's help leaves out the daemon's flags, which it still accepts", async (t) => {
  const run = (...argv) => dryRun(argv, {}, SUBCOMMANDS);
  const { stdout } = await run('status', '--help');
  for (const flag of ['no-headers', 'as', 'request-timeout', 'manager-url'])
    t.regex(stdout, new RegExp(` --${flag} `));
  t.notRegex(stdout, /--(qps|shard|prune-unmanaged|log-format)/);
  t.regex((await run('plan', '--help')).stdout, /--prune-unmanaged/);
  t.like((await run('status', '--qps=3', '--shard=eu')).flags, { qps: 3, shard: 'eu' });
  t.is((await run('status', '--as-group=a')).stderr, 'Error: --as-group needs --as\n');
  t.like((await run('daemon', '--qps=3')).ran, { name: daemonCommand.name, args: [], flags: { qps: 3 } });
});
