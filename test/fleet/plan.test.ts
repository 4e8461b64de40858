import test from 'ava';
import { API_VERSION } from '../../src/api/names.ts';
import { CONFIG_MAPS, SECRETS } from '../../src/clientset/types.ts';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { runCommand, runPlan } from '../world/commands.ts';
import { getResource } from '../world/resources.ts';
import { World } from '../world/world.ts';
import { buildNightlySpec, daily } from './specs.ts';

const buildManifest = (kind, name, spec, metadata = {}) =>
  JSON.stringify({ apiVersion: API_VERSION, kind, metadata: { name, namespace: 'db', ...metadata }, spec });
const getActions = (result) =>
  result.parseJson().clusters.flatMap((item) => item.actions.map(({ action }) => action));

/** The daemon has synced and stopped. */
async function reconcileAndStop(world) {
  const daemon = await world.start();
  await world.advance(MINUTE);
  await daemon.stop();
  world.writes.length = world.kubeWrites.length = 0;
}

test('before the daemon has ever run, it shows what the daemon then does, and writes nothing', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', { backups: [daily] });
  const result = await runCommand(world, 'plan');
  t.is(result.code, 2);
  t.regex(
    result.stdout,
    /\+ backup "daily" would be created: it is declared\n(.*\n)*.*properties.retention: +7\n/,
  );
  t.is(result.stderr, '');
  const json = await runCommand(world, 'plan -o json');
  t.deepEqual(getActions(json), ['register', 'createTask']);
  t.notRegex(result.stdout + json.stdout, /token-of-prod/);
  t.deepEqual([world.writes, world.kubeWrites], [[], []]);

  await world.start();
  t.is(world.writes.length, 2);
  t.like(await runCommand(world, 'plan'), { code: 0, stdout: 'Plan for 1 cluster: no changes.\n' });
});

test('-f shows a field-level diff, and warns of a purge', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  const spec = buildNightlySpec();
  world.put('ManagerTask', 'nightly', spec);
  await reconcileAndStop(world);

  const same = await runCommand(world, 'plan -f -', { input: buildManifest('ManagerTask', 'nightly', spec) });
  t.is(same.code, 0);
  const input = buildManifest('ManagerTask', 'nightly', {
    ...spec,
    backup: { ...spec.backup, retention: 2 },
  });
  const result = await runCommand(world, 'plan -f -', { input });
  t.is(result.code, 2);
  t.regex(
    result.stdout,
    /~ backup "nightly" \(ManagerTask db\/nightly\) would be updated: its spec changed\n +properties.retention: 7 -> 2\n +WARNING: retention gets shorter/,
  );
  t.regex(result.stdout, /1 change, 1 that could purge snapshots/);
  t.deepEqual([world.writes, world.kubeWrites], [[], []]);
});

test('a Secret in the manifests replaces the live one, and is never shown', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  await reconcileAndStop(world);
  const input = 'apiVersion: v1\nkind: Secret\nmetadata: {name: vm}\nstringData: {token: rotated-token}';
  for (const forbidden of [false, true]) {
    world.kube.setForbidden(SECRETS, forbidden);
    const { code, stdout } = await runCommand(world, 'plan -n db -f -', { input });
    t.is(code, 2);
    t.regex(stdout, /auth_token: \(secret, changed\)/);
    t.notRegex(stdout, /rotated-token|token-of-vm/);
  }
});

test('-f removes an annotation that the last apply set, and keeps one set by hand', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  const spec = buildNightlySpec();
  await reconcileAndStop(world);
  const paused = { 'manager-controller.io/paused': 'true' };
  const input = buildManifest('ManagerTask', 'nightly', spec);
  world.put('ManagerTask', 'nightly', spec, { annotations: paused });
  t.like((await runPlan(world, ['-f', '-'], { input })).withheld, [{ reason: 'Paused' }]);

  const applied = {
    'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify({ metadata: { annotations: paused } }),
  };
  world.put('ManagerTask', 'nightly', spec, { annotations: { ...paused, ...applied } });
  t.deepEqual(getActions(await runCommand(world, 'plan -f - -o json', { input })), ['createTask']);
});

test('a manifest that would be refused is an error, and nothing is planned', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  const spec = buildNightlySpec();
  world.put('ManagerTask', 'nightly', spec);
  const { backup, ...bare } = spec;
  for (const [input, expected, flags = ''] of [
    [buildManifest('ManagerTask', 'nightly', { ...spec, shedule: {} }), /spec.shedule: unknown field/],
    [
      buildManifest('ManagerTask', 'nightly', { ...bare, repair: {} }),
      /spec.repair: the type of a task cannot be changed/,
    ],
    [
      buildManifest('ManagerTask', 'nightly', { ...spec, clusterRef: { kind: 'ManagerCluster', name: 'b' } }),
      /spec.clusterRef: cannot be changed/,
    ],
    [
      buildManifest('ManagerCluster', 'a', { host: 'a', name: 'db/a' }, { namespace: undefined }),
      /must begin with "default\/"/,
    ],
    [buildManifest('ManagerTask', 'nightly', spec), /does not match -n other/, ' -n other'],
    ['# nothing', /found no Kubernetes object/],
  ]) {
    const result = await runCommand(world, `plan -f -${flags}`, { input });
    t.like(result, { code: 1, stdout: '' });
    t.regex(result.stderr, expected);
  }
});

test('an invalid live object is blocked, which is neither a change nor an error', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', { backups: [daily, { ...daily, name: 'bad', cron: 'often' }] });
  await reconcileAndStop(world);
  const { code, stdout } = await runCommand(world, 'plan');
  t.is(code, 0);
  t.regex(stdout, /! backup "bad" is blocked \(InvalidSpec\): spec.backups\[1\].cron/);
  t.regex(stdout, /no changes, 1 blocked/);
});

test('a takeover that only writes labels is no change', async (t) => {
  const world = new World(t);
  const id = world.sctool.addCluster('db/vm', { host: '192.0.2.1', auth_token: 'token-of-vm' });
  world.sctool.addTask(id, 'old');
  world.putManagerCluster('vm');
  world.annotate('ManagerCluster', 'vm', 'adopt', id);
  const { code, stdout } = await runCommand(world, 'plan');
  t.is(code, 0);
  t.regex(stdout, /= cluster "db\/vm" would only be relabelled.*\n {2}# backup "old": nothing declares it/);
});

async function createFleetWithDeletions(t, deletedCount) {
  const world = new World(t);
  const names = [...'abcdefgh'];
  for (const name of names) world.putScyllaCluster(name, { backups: [daily] }, { namespace: name });
  await reconcileAndStop(world);
  for (const name of names.slice(0, deletedCount)) world.remove('ScyllaCluster', name, name);
  return world;
}

test('an owner deleted while the daemon was down is cleaned up in the plan as the daemon would', async (t) => {
  const world = await createFleetWithDeletions(t, 2);
  const result = await runCommand(world, 'plan -o json');
  t.deepEqual(getActions(result), ['disableTask', 'disableTask']);
  t.deepEqual(getActions(await runCommand(world, 'plan -o json --controllers *,-orphans')), []);
  t.deepEqual(world.kubeWrites, []);
  await world.start();
  await world.advance(10 * SECOND);
  t.is(world.writes.length, 2);
});

test('the circuit breaker is evaluated on the whole fleet, whatever is shown, and a confirmation resets it', async (t) => {
  const world = await createFleetWithDeletions(t, 7);
  for (const [line, withheld] of [
    ['plan', 7],
    ['plan -n a', 1],
  ]) {
    const { code, stdout } = await runCommand(world, line);
    t.is(code, 0);
    t.is(stdout.match(/blocked \(DeletionWithheld\)/g).length, withheld);
  }

  const daemon = await world.start();
  await world.advance(10 * SECOND);
  await daemon.stop();
  t.deepEqual(world.writes, []);
  const [, key, value] = world
    .listEvents('DeletionWithheld')
    .map(({ message }) => / (\S+confirm-deletions)=(\w+)/.exec(message))
    .find(Boolean);
  world.kube.edit(
    CONFIG_MAPS,
    'scylla-manager',
    'scylla-manager-controller-state',
    ({ metadata }) => void (metadata.annotations = { [key]: value }),
  );
  t.is(getActions(await runCommand(world, 'plan -o json')).length, 7);
});

test('a state that is elsewhere or out of reach is pointed out', async (t) => {
  const world = await createFleetWithDeletions(t, 1);
  t.regex(
    (await runCommand(world, 'plan --controller-namespace other')).stderr,
    /check --controller-namespace/,
  );
  t.is((await runCommand(world, 'plan', { env: { MANAGER_CONTROLLER_NAMESPACE: 'other' } })).code, 0);
  world.kube.setForbidden(CONFIG_MAPS, true);
  t.regex(
    (await runCommand(world, 'plan')).stderr,
    /^Warning: the clean-up after deleted objects is left out/,
  );
});

test("-n and -l choose what is shown, and a task has its cluster's labels", async (t) => {
  const world = new World(t);
  world.putScyllaCluster('eu', {}, { labels: { region: 'eu' } });
  world.putScyllaCluster('us', {}, { namespace: 'far' });
  world.put(
    'ManagerTask',
    'fix',
    { clusterRef: { kind: 'ScyllaCluster', name: 'eu' }, repair: {} },
    { labels: { team: 'a' } },
  );
  const getSubjects = async (flags) =>
    (await runCommand(world, `plan -o json ${flags}`))
      .parseJson()
      .clusters.flatMap((item) => item.actions.map(({ subject }) => subject));
  t.deepEqual(await getSubjects('-n far'), ['cluster "far/us"']);
  t.deepEqual(await getSubjects('-l region=eu'), ['cluster "db/eu"', 'repair "fix"']);
  t.deepEqual(await getSubjects('-l team=a'), ['repair "fix"']);
  t.deepEqual(await getSubjects('--controller-selector !region'), ['cluster "far/us"']);
  t.is((await getSubjects('-n far -A')).length, 3);
});

test('what cannot be read makes the plan incomplete, and hides nothing else', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('a');
  await reconcileAndStop(world);
  world.putScyllaCluster('b');
  const manager = async () => ({
    ...world.manager.createTransport(),
    send: (request, signal) =>
      request.path.includes('/tasks')
        ? Promise.reject(new Error('reset'))
        : world.manager.createTransport().send(request, signal),
  });
  const partial = await runCommand(world, 'plan', { network: { manager } });
  t.is(partial.code, 1);
  t.regex(partial.stdout, /cluster "db\/b" would be registered[^]*Incomplete plan/);
  t.regex(partial.stderr, /^Error: cannot read cluster db\/a: .*reset/);

  world.kube.setForbidden(SECRETS, true);
  t.regex(
    (await runCommand(world, 'plan')).stderr,
    /^Error: cannot plan for ScyllaCluster db\/a without reading its credentials/,
  );
  world.manager.down = true;
  t.like(await runCommand(world, 'plan'), { code: 1, stdout: '' });
});

test('a kind whose CRD is not installed is empty, and one that is forbidden is an error', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod');
  world.kube.setServed(getResource('ManagerTask'), false);
  t.is((await runCommand(world, 'plan')).code, 2);
  world.kube.setForbidden(getResource('ScyllaCluster'), true);
  t.regex(
    (await runCommand(world, 'plan')).stderr,
    /^Error: list scyllaclusters.*try one namespace, with -n/,
  );
});

test('a large fleet costs Kubernetes no request per cluster, and Manager one', async (t) => {
  const world = new World(t);
  for (let i = 0; i < 60; i++) world.putScyllaCluster(`c${i}`);
  await reconcileAndStop(world);
  let requests = 0;
  world.kube.onRequest(() => requests++);
  const before = world.manager.stats.requests;
  t.is((await runCommand(world, 'plan')).code, 0);
  t.true(requests < 40, `${requests} requests`);
  t.is(world.manager.stats.requests - before, 60 + 2);
});
