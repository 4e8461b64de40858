import test from 'ava';
import { NAMESPACES } from '../../../src/clientset/types.ts';
import { buildChildTasks } from '../../../src/kinds/managerpolicy/children.ts';
import { MANAGER_POLICIES } from '../../../src/kinds/managerpolicy/schema.ts';
import { MANAGER_TASKS } from '../../../src/kinds/managertask/schema.ts';
import { SCYLLA_CLUSTERS } from '../../../src/kinds/scyllacluster/schema.ts';
import { isDnsLabel, isLabelValue } from '../../../src/util/kube-syntax.ts';
import { HOUR, MINUTE, SECOND } from '../../../src/util/time.ts';
import { SETTINGS } from '../../world/daemon.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../../world/world.ts';
import {
  buildPolicy,
  editPolicy,
  getPolicyCondition,
  getPolicyStatus,
  GOLD,
  listChildKeys,
  listChildren,
  NIGHTLY,
  putPolicy,
  setClusterLabels,
  WEEKLY,
} from './policies.ts';

const getChildName = (cluster) =>
  buildChildTasks(buildPolicy(), { kind: 'ScyllaCluster', namespace: 'db', name: cluster }, NIGHTLY)[0]
    .metadata.name;
const CHILD = getChildName('a');
const getTaskWrites = (world) => world.kubeWrites.filter((write) => /managertasks(\/[^/]+)?$/.test(write));
const putNamespace = (world, name, labels) => world.kube.put(NAMESPACES, { metadata: { name, labels } });
const disableController = (name) => ({
  controllers: new Set([...SETTINGS.controllers].filter((item) => item !== name)),
});

/** Gold ScyllaClusters in the namespace `db`, under a policy that has done its work. */
async function startWithPolicy(t, { clusters = ['a'], spec = {}, settings = {} } = {}) {
  const world = new World(t);
  putNamespace(world, 'db', { env: 'prod' });
  for (const name of clusters) world.putScyllaCluster(name, {}, GOLD);
  putPolicy(world, spec);
  await world.start(settings);
  await world.advance(RECONCILE_WAIT);
  world.clearTraffic();
  return world;
}

/** Responds with 403 to requests for which `shouldReject` returns true, until the test clears `fault.refuses`. */
function injectForbidden(world, shouldReject) {
  const transport = world.kube.createTransport();
  const fault = { refuses: shouldReject };
  const body = () => [Buffer.from(JSON.stringify({ kind: 'Status', message: 'forbidden' }))];
  const send = async (request, signal) =>
    fault.refuses?.(request) ? { status: 403, headers: {}, body: body() } : transport.send(request, signal);
  return {
    fault,
    dependencies: { kube: { local: { transport: { ...transport, send }, qps: 50, burst: 75 } } },
  };
}

test('each selected cluster of any kind gets one owned ManagerTask for each template', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('a', {}, GOLD);
  world.putManagerCluster('vm', {}, { ...GOLD, namespace: 'eu' });
  world.putScyllaCluster('silver', {}, { labels: { tier: 'silver' } });
  const backup = { location: ['s3:{namespace}-{cluster}'] };
  const { uid } = putPolicy(world, { tasks: [{ ...NIGHTLY, backup }, WEEKLY] }).metadata;
  await world.start();
  await world.advance(RECONCILE_WAIT);

  t.deepEqual(listChildKeys(world), ['db/a/nightly', 'db/a/weekly', 'eu/vm/nightly', 'eu/vm/weekly']);
  t.like(world.get('ManagerTask', CHILD).metadata.ownerReferences, [
    { kind: 'ManagerPolicy', name: 'gold', uid, controller: true },
  ]);
  t.deepEqual(world.sctool.getTask('eu/vm', 'nightly').properties.location, ['s3:eu-vm']);
  t.is(getTaskWrites(world).length, 4);
  t.deepEqual((await world.recordTraffic(5 * MINUTE)).writes, []);
  await world.restart();
  await world.advance(POLL_WAIT);
  t.deepEqual([...world.writes, ...world.kubeWrites], []);
});

test('the names of children are a stored format, and stay valid and apart however long their parts are', (t) => {
  t.is(CHILD, 'gold-a-nightly-5cf0a418');
  const long = `${'x'.repeat(53)}.${'y'.repeat(190)}`;
  const childMetadata = [
    [long, 'ScyllaCluster', 'a', 'nightly'],
    [long, 'ScyllaCluster', 'b', 'nightly'],
    ['gold', 'ScyllaCluster', long, 'nightly'],
    ['gold', 'ScyllaCluster', long, 'weekly'],
    ['gold', 'ScyllaCluster', 'a-b', 'c'],
    ['gold', 'ScyllaCluster', 'a', 'b-c'],
    ['gold', 'ManagerCluster', 'a', 'b-c'],
  ].map(([owner, kind, name, task]) => {
    const template = { ...NIGHTLY, name: task };
    return buildChildTasks(buildPolicy({}, owner), { kind, namespace: 'db', name }, template)[0].metadata;
  });
  t.is(new Set(childMetadata.map(({ name }) => name)).size, childMetadata.length);
  t.true(
    childMetadata.every(({ name, labels }) => isDnsLabel(name) && Object.values(labels).every(isLabelValue)),
  );
});

test('a new cluster is covered within a second, even while a policy is working through a large fleet', async (t) => {
  const world = new World(t);
  for (let i = 0; i < 60; i++) world.putScyllaCluster(`c${i}`, {}, GOLD);
  await world.start({}, { kube: { local: { transport: world.kube.createTransport(), qps: 20, burst: 1 } } });
  await world.advance(RECONCILE_WAIT);
  putPolicy(world);
  await world.advance(SECOND / 2);
  world.putScyllaCluster('new', {}, GOLD);
  await world.advance(SECOND);
  t.true(listChildKeys(world).includes('db/new/nightly'));
  t.true(listChildren(world).length < 30);
});

test('an edit updates tasks in place, and only those of the edited template', async (t) => {
  const world = await startWithPolicy(t, { spec: { tasks: [{ ...NIGHTLY, maxAge: '30h' }, WEEKLY] } });
  const [{ uid }, { id }] = [
    world.get('ManagerTask', CHILD).metadata,
    world.sctool.getTask('db/a', 'nightly'),
  ];
  editPolicy(world, ({ tasks: [nightly] }) => {
    nightly.backup.retentionDays = 60;
    nightly.extraProperties = { unset: null };
    delete nightly.maxAge;
  });
  await world.advance(POLL_WAIT);
  t.like(world.get('ManagerTask', CHILD), { metadata: { uid }, spec: { maxAge: undefined } });
  t.like(world.sctool.getTask('db/a', 'nightly'), { id, properties: { retention_days: 60 } });
  t.is(getTaskWrites(world).length, 1);
});

test('a hand edit or deletion of a child is put back, and its annotations are left alone', async (t) => {
  const world = await startWithPolicy(t);
  const [before, { id }] = [world.get('ManagerTask', CHILD), world.sctool.getTask('db/a', 'nightly')];
  world.edit('ManagerTask', CHILD, ({ metadata, spec }) => {
    Object.assign(spec, { suspend: true, name: 'mine' });
    Object.assign(metadata, { annotations: { note: 'kept' }, labels: { team: 'a' } });
  });
  await world.advance(RECONCILE_WAIT);
  const { spec, metadata } = world.get('ManagerTask', CHILD);
  t.deepEqual(spec, before.spec);
  t.deepEqual(
    [metadata.annotations, metadata.labels],
    [{ note: 'kept' }, { team: 'a', ...before.metadata.labels }],
  );

  world.remove('ManagerTask', CHILD);
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(world.get('ManagerTask', CHILD).spec, before.spec);
  t.like(world.sctool.getTask('db/a', 'nightly'), { id, enabled: true });
});

test('a task of the same name that the policy did not create is a conflict, and is never written or deleted', async (t) => {
  const world = await startWithPolicy(t, { clusters: ['b'] });
  world.putManagerTask(CHILD);
  world.putScyllaCluster('a', {}, GOLD);
  await world.advance(POLL_WAIT);
  t.is(getPolicyCondition(world, 'Stalled'), 'True/Conflict');
  t.like(getPolicyStatus(world), {
    selected: 2,
    ready: 1,
    worst: [{ cluster: 'ScyllaCluster db/a', task: CHILD, reason: 'Conflict' }],
  });
  t.is(world.getEventMessages('Conflict', 'gold').length, 1);
  setClusterLabels(world, 'a', {});
  await world.advance(RECONCILE_WAIT);
  setClusterLabels(world, 'a', GOLD.labels);
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(getTaskWrites(world), []);

  world.remove('ManagerTask', CHILD);
  await world.advance(RECONCILE_WAIT);
  t.is(getPolicyCondition(world, 'Ready'), 'True/InSync');
});

test('a cluster that is no longer selected loses its children, and gets its task IDs back', async (t) => {
  const world = await startWithPolicy(t, { clusters: ['a', 'b'], spec: { tasks: [NIGHTLY, WEEKLY] } });
  const getTasks = () => ['nightly', 'weekly'].map((name) => world.sctool.getTask('db/a', name));
  const ids = getTasks().map(({ id }) => id);
  setClusterLabels(world, 'a', {});
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(listChildKeys(world), ['db/b/nightly', 'db/b/weekly']);
  t.false(getTasks().some(({ enabled }) => enabled));

  setClusterLabels(world, 'a', GOLD.labels);
  await world.advance(RECONCILE_WAIT);
  t.like(
    getTasks(),
    ids.map((id) => ({ id, enabled: true })),
  );

  setClusterLabels(world, 'a', {});
  await world.skip(25 * HOUR);
  t.like(world.sctool.getTask('db/a', 'nightly'), { id: ids[0], enabled: undefined });
  t.false(world.sctool.listTasks('db/a').some(({ name }) => name === 'weekly'));
});

test('a cluster that moves to another policy keeps the tasks that have the same name there', async (t) => {
  const world = await startWithPolicy(t);
  const { id } = world.sctool.getTask('db/a', 'nightly');
  const tasks = [{ ...NIGHTLY, backup: { ...NIGHTLY.backup, retentionDays: 90 } }];
  putPolicy(world, { clusterSelector: { matchLabels: { tier: 'platinum' } }, tasks }, 'platinum');
  setClusterLabels(world, 'a', { tier: 'platinum' });
  await world.advance(RECONCILE_WAIT);
  t.like(world.sctool.getTask('db/a', 'nightly'), { id, enabled: true, properties: { retention_days: 90 } });
});

test('a selector that drops the whole fleet opens the deletion circuit breaker', async (t) => {
  const world = await startWithPolicy(t, { clusters: [...'abcdef'], spec: { tasks: [NIGHTLY] } });
  editPolicy(world, (spec) => (spec.clusterSelector.matchLabels.tier = 'glod'));
  await world.advance(POLL_WAIT);
  t.deepEqual([listChildKeys(world), world.writes], [[], []]);
  t.is(await world.daemon.getMetric('deletions_withheld'), 6);
  t.is(getPolicyCondition(world, 'Ready'), 'True/NoClusters');

  editPolicy(world, (spec) => (spec.clusterSelector.matchLabels.tier = 'gold'));
  await world.advance(POLL_WAIT);
  t.is(await world.daemon.getMetric('deletions_withheld'), 0);
  t.like(getPolicyStatus(world), { ready: 6 });
});

test('children go with their template, their cluster or their policy, also while no daemon runs', async (t) => {
  const world = await startWithPolicy(t, { clusters: ['a', 'b'], spec: { tasks: [NIGHTLY, WEEKLY] } });
  await world.daemon.stop();
  editPolicy(world, (spec) => spec.tasks.pop());
  world.remove('ScyllaCluster', 'b');
  await world.start();
  await world.advance(2 * RECONCILE_WAIT);
  t.deepEqual(listChildKeys(world), ['db/a/nightly']);

  world.remove('ManagerPolicy', 'gold', '');
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(listChildKeys(world), []);
  t.falsy(world.sctool.getTask('db/a', 'nightly').enabled);
  t.is(await world.daemon.getMetric('policy_ready'), undefined);
});

test('children that were orphaned on purpose stay, and a new policy of that name takes them back', async (t) => {
  const world = await startWithPolicy(t);
  const markDeleting = ({ metadata }) => void (metadata.deletionTimestamp = '2026-01-01T00:00:00Z');
  world.edit('ManagerPolicy', 'gold', markDeleting, '');
  world.edit('ManagerTask', CHILD, ({ metadata }) => void delete metadata.ownerReferences);
  await world.advance(RECONCILE_WAIT);
  world.remove('ManagerPolicy', 'gold', '');
  await world.advance(POLL_WAIT);
  t.deepEqual(getTaskWrites(world), []);

  const { uid } = putPolicy(world).metadata;
  await world.advance(RECONCILE_WAIT);
  t.like(world.get('ManagerTask', CHILD).metadata.ownerReferences, [{ uid }]);
  t.deepEqual(world.writes, []);
});

test("a namespace's labels select too, and are followed", async (t) => {
  const namespaceSelector = { matchExpressions: [{ key: 'env', operator: 'In', values: ['prod'] }] };
  const world = await startWithPolicy(t, { spec: { namespaceSelector } });
  putNamespace(world, 'eu', { env: 'test' });
  world.putScyllaCluster('b', {}, { ...GOLD, namespace: 'eu' });
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(listChildKeys(world), ['db/a/nightly']);
  putNamespace(world, 'eu', { env: 'prod' });
  putNamespace(world, 'db', {});
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(listChildKeys(world), ['eu/b/nightly']);
});

test('a scratch cluster is never selected, nor one that is part of another', async (t) => {
  const world = await startWithPolicy(t);
  world.putScyllaCluster('drill', {}, { ...GOLD, annotations: { 'manager-controller.io/scratch': 'true' } });
  const ownerReferences = [
    { apiVersion: 'v1', kind: 'ScyllaCluster', name: 'a', uid: '1', controller: true },
  ];
  world.putManagerCluster('part', {}, { ...GOLD, ownerReferences });
  world.annotate('ScyllaCluster', 'a', 'scratch', 'ture');
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(getTaskWrites(world), []);
  t.like(getPolicyStatus(world).worst, [{ cluster: 'ScyllaCluster db/a', reason: 'SelectionUnknown' }]);
});

test('an invalid or paused policy changes nothing, while another goes on', async (t) => {
  const world = await startWithPolicy(t);
  editPolicy(world, (spec) => {
    spec.clusterSelector = { matchExpressions: [{ key: 'tier', operator: 'In' }] };
    spec.tasks[0].backup.location = ['s3:{region}'];
  });
  await world.advance(POLL_WAIT);
  t.deepEqual(getTaskWrites(world), []);
  t.is(getPolicyCondition(world, 'Stalled'), 'True/InvalidSpec');
  t.like(getPolicyStatus(world), { selected: undefined });
  t.deepEqual(world.getEventMessages('InvalidSpec', 'gold'), [
    'spec.tasks[0].backup.location[0]: "s3:{region}" has an unknown placeholder; there are {namespace} and {cluster}; ' +
      'spec.clusterSelector.matchExpressions[0].values: In needs at least one value',
  ]);
  t.is(await world.daemon.getMetric('policy_ready', { policy: 'gold' }), 0);

  world.annotate('ManagerPolicy', 'gold', 'paused', 'true', '');
  editPolicy(world, (spec) =>
    Object.assign(spec, buildPolicy({ tasks: [{ ...WEEKLY, name: 'other' }] }).spec),
  );
  putPolicy(world, { tasks: [WEEKLY] }, 'repairs');
  await world.advance(RECONCILE_WAIT);
  t.is(getPolicyCondition(world, 'Ready'), 'False/Paused');
  t.deepEqual(listChildKeys(world), ['db/a/nightly', 'db/a/weekly']);
});

for (const resource of [MANAGER_POLICIES, SCYLLA_CLUSTERS, NAMESPACES, MANAGER_TASKS]) {
  test(`nothing changes while ${resource.plural} cannot be read`, async (t) => {
    const world = await startWithPolicy(t, { spec: { namespaceSelector: { matchLabels: { env: 'prod' } } } });
    world.kube.setForbidden(resource, true);
    await world.restart();
    await world.advance(POLL_WAIT);
    t.deepEqual([getTaskWrites(world), world.writes], [[], []]);
    if (resource !== MANAGER_POLICIES) t.regex(getPolicyCondition(world, 'Ready'), /^Unknown/);

    world.putScyllaCluster('b', {}, GOLD);
    world.kube.setForbidden(resource, false);
    await world.advance(POLL_WAIT);
    t.like(getPolicyStatus(world), { selected: 2, ready: 2 });
  });
}

test('a cache that lags neither deletes a child nor puts an older spec back', async (t) => {
  const world = await startWithPolicy(t, { clusters: ['a', 'b'] });
  world.kube.delayWatches(20 * SECOND);
  setClusterLabels(world, 'a', {});
  editPolicy(world, ({ tasks }) => (tasks[0].backup.retentionDays = 1));
  await world.advance(10 * SECOND);
  setClusterLabels(world, 'a', GOLD.labels);
  editPolicy(world, ({ tasks }) => (tasks[0].backup.retentionDays = 30));
  await world.advance(2 * MINUTE);
  t.deepEqual(getTaskWrites(world), []);
});

test('a child that a person has just taken away from its policy is not deleted', async (t) => {
  const world = await startWithPolicy(t);
  world.kube.delayWatches(20 * SECOND);
  setClusterLabels(world, 'a', {});
  await world.advance(10 * SECOND);
  world.edit('ManagerTask', CHILD, ({ metadata }) => {
    delete metadata.labels;
    delete metadata.ownerReferences;
  });
  await world.advance(2 * MINUTE);
  t.truthy(world.get('ManagerTask', CHILD));
  t.is(world.sctool.summarizeTasks('db/a'), 'nightly on');
});

test('status counts the clusters that are selected, ready and healthy, and names the worst few', async (t) => {
  const world = await startWithPolicy(t, { clusters: [...'abcdefg'] });
  t.like(getPolicyStatus(world), { selected: 7, ready: 7, healthy: 0, worst: undefined });
  t.is(getPolicyCondition(world, 'Healthy'), 'Unknown/AwaitingFirstRun');
  for (const name of 'abcdefg') world.annotate('ManagerTask', getChildName(name), 'run-requested-at', 'now');
  await world.advance(3 * POLL_WAIT);
  t.like(getPolicyStatus(world), { healthy: 7 });
  t.is(getPolicyCondition(world, 'Healthy'), 'True/RunSucceeded');

  for (const name of 'hijklm') world.put('ScyllaCluster', name, {}, GOLD);
  await world.advance(RECONCILE_WAIT);
  const status = getPolicyStatus(world);
  t.like(status, { selected: 13, ready: 7, healthy: 7 });
  t.deepEqual(
    status.worst.map(({ cluster }) => cluster.at(-1)),
    [...'hijkl'],
  );
  t.regex(status.conditions[0].message, /^6 of 13 clusters not ready, such as ScyllaCluster db\/h: /);
  t.is(await world.daemon.getMetric('policy_clusters', { policy: 'gold', state: 'ready' }), 7);
});

test('each shard writes the children of its own clusters, and all agree on the status', async (t) => {
  const buildShardSettings = (name) => ({ shard: name, selects: ({ region }) => region === name });
  const world = new World(t);
  for (const region of ['eu', 'us'])
    world.putScyllaCluster(region, {}, { labels: { ...GOLD.labels, region } });
  putPolicy(world);
  await world.start(buildShardSettings('eu'));
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(listChildKeys(world), ['db/eu/nightly']);
  t.like(getPolicyStatus(world), { selected: 2, ready: 1 });
  await world.start(buildShardSettings('us'));
  await world.advance(RECONCILE_WAIT);
  t.like(getPolicyStatus(world), { selected: 2, ready: 2 });
  t.deepEqual((await world.recordTraffic(3 * MINUTE)).writes, []);

  setClusterLabels(world, 'eu', { ...GOLD.labels, region: 'us' });
  await world.advance(POLL_WAIT);
  t.deepEqual([getTaskWrites(world), world.writes], [[], []]);
});

test('with --watch-namespace only that namespace gets children, and status is left to others', async (t) => {
  const world = await startWithPolicy(t, { settings: { watchNamespace: 'db' } });
  world.putScyllaCluster('b', {}, { ...GOLD, namespace: 'eu' });
  await world.advance(POLL_WAIT);
  t.deepEqual(listChildKeys(world), ['db/a/nightly']);
  t.is(getPolicyStatus(world), undefined);
  t.is(await world.daemon.getMetric('policy_ready'), 1);
});

for (const name of ['managerpolicy', 'managertask', 'scyllacluster']) {
  test(`with --controllers *,-${name} children are neither created nor deleted`, async (t) => {
    const world = await startWithPolicy(t);
    await world.restart(disableController(name));
    setClusterLabels(world, 'a', {});
    world.putScyllaCluster('b', {}, GOLD);
    await world.advance(POLL_WAIT);
    t.deepEqual(listChildKeys(world), ['db/a/nightly']);
  });
}

test('without its CRD the daemon says so once and goes on, and takes the CRD up when it comes', async (t) => {
  const world = new World(t);
  world.kube.setServed(MANAGER_POLICIES, false);
  world.putScyllaCluster('a', {}, GOLD);
  const { lines, daemon } = await world.start();
  await world.advance(5 * MINUTE);
  t.is(lines.filter((line) => line.includes('managerpolicies')).length, 1);
  t.deepEqual(daemon.listUnsyncedInformers(), []);
  t.truthy(world.sctool.getCluster('db/a'));
  world.kube.setServed(MANAGER_POLICIES, true);
  putPolicy(world);
  await world.advance(POLL_WAIT);
  t.deepEqual(listChildKeys(world), ['db/a/nightly']);
});

test('without the right to create tasks it says so once, and keeps trying', async (t) => {
  const world = new World(t);
  for (const name of 'abc') world.putScyllaCluster(name, {}, GOLD);
  putPolicy(world);
  const { fault, dependencies } = injectForbidden(
    world,
    ({ method, path }) => method === 'POST' && path.endsWith('managertasks'),
  );
  const { lines } = await world.start({}, dependencies);
  await world.advance(5 * MINUTE);
  t.is(lines.filter((line) => line.includes('HTTP 403') && !/debug/i.test(line)).length, 1);
  t.regex(
    world.getEventMessages('WriteFailed', 'gold').join('\n'),
    /^the policy gold will keep trying to create .*403\)$/,
  );
  t.is(await world.daemon.getMetric('policy_ready'), 0);
  fault.refuses = undefined;
  await world.advance(2 * POLL_WAIT);
  t.like(getPolicyStatus(world), { ready: 3 });
});

test('a status that is lost when etcd is restored is written again', async (t) => {
  const world = await startWithPolicy(t);
  world.putScyllaCluster('b', {}, GOLD);
  const restoreBackup = world.kube.backUp();
  await world.advance(RECONCILE_WAIT);
  t.is(getPolicyStatus(world).selected, 2);
  restoreBackup();
  t.is(getPolicyStatus(world).selected, 1);
  await world.advance(3 * MINUTE);
  t.like(getPolicyStatus(world), { selected: 2, ready: 2 });
});
