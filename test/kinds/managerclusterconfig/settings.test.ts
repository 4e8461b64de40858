import test from 'ava';
import { CONFIG_RETENTION_PERIOD } from '../../../src/observer/desired/config-retention.ts';
import { DAY, SECOND } from '../../../src/util/time.ts';
import { runCommand } from '../../world/commands.ts';
import { CONTROLLER_NAMESPACE, SETTINGS } from '../../world/daemon.ts';
import { BACKUP, buildAnnotatedMetadata } from '../../world/fixtures.ts';
import { getResource } from '../../world/resources.ts';
import { runSuggestedCommand } from '../../world/setup.ts';
import { STATE } from '../../world/stored-state.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../../world/world.ts';
import { GOLD, getPolicyCondition, listChildKeys, putPolicy } from '../../controller/policy/policies.ts';
import { CONFIG, getConfigReadiness, putConfig } from './configs.ts';

const CONFIGS = getResource(CONFIG);
const CHILDREN = ['db/prod/nightly'];
const LOGIN = { cqlCredentialsSecretRef: { name: 'login' } };
const getManagerLabel = (world, name) =>
  world.sctool.getCluster('db/prod').labels[`manager-controller.io/${name}`];
const getRetention = (world) => world.sctool.getTask('db/prod', 'backup').properties.retention;
const raiseRetention = (world) =>
  world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.backups[0].retention = 30));
const getStateData = (world) => world.get('ConfigMap', STATE, CONTROLLER_NAMESPACE).data ?? {};

/** The ScyllaCluster `prod`, which only its config's label makes gold. */
async function startWithConfig(t, spec = {}, settings = {}) {
  const world = new World(t);
  world.putScyllaCluster('prod', { backups: [BACKUP] });
  world.putSecret('login', { username: 'admin', password: 'first' });
  putConfig(world, spec, GOLD);
  putPolicy(world);
  await world.start(settings);
  await world.advance(RECONCILE_WAIT);
  world.clearTraffic();
  return world;
}

test('a config gives its cluster a login, a deletion policy and a policy, and reports its ID', async (t) => {
  const world = await startWithConfig(t, { ...LOGIN, deletionPolicy: 'Retain' });
  t.is(getConfigReadiness(world), 'True/InSync');
  t.is(world.getStatus(CONFIG, 'prod').clusterId, world.sctool.getCluster('db/prod').id);
  t.is(getManagerLabel(world, 'deletion-policy'), 'Retain');
  t.deepEqual(listChildKeys(world), CHILDREN);

  world.putSecret('login', { username: 'admin', password: 'second' });
  await world.advance(RECONCILE_WAIT);
  t.like(JSON.parse(world.requests.findLast(({ method }) => method === 'PUT').body), {
    username: 'admin',
    password: 'second',
  });
  t.deepEqual((await world.recordTraffic(2 * POLL_WAIT)).writes, []);
});

test('a config overrides the annotations that it declares, even invalid ones, and no others', async (t) => {
  const world = new World(t);
  const annotations = { paused: 'true', 'deletion-policy': 'Keep', scratch: 'true' };
  world.putScyllaCluster('prod', { backups: [BACKUP] }, buildAnnotatedMetadata(annotations));
  putConfig(world, { deletionPolicy: 'Disable' }, buildAnnotatedMetadata({ paused: 'false' }));
  await world.start();
  t.is(getManagerLabel(world, 'deletion-policy'), 'Disable');
  t.is(getManagerLabel(world, 'scratch'), 'true');
});

test('paused on a config blocks the writes of its cluster until it is removed', async (t) => {
  const world = await startWithConfig(t);
  world.annotate(CONFIG, 'prod', 'paused', 'true');
  await world.advance(SECOND);
  raiseRetention(world);
  await world.advance(POLL_WAIT);
  t.deepEqual(world.writes, []);
  world.annotate(CONFIG, 'prod', 'paused', undefined);
  await world.advance(RECONCILE_WAIT);
  t.is(getRetention(world), 30);
});

test('register: false keeps a cluster out of Manager, and the config is ready', async (t) => {
  const world = await startWithConfig(t, { register: false });
  t.deepEqual(world.sctool.listClusters(), []);
  t.is(getConfigReadiness(world), 'True/InSync');
});

test('backupsRequired: false exempts a cluster from the protection gauge', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod');
  const daemon = await world.start();
  t.is(await daemon.getMetric('cluster_protected'), 0);
  putConfig(world, { backupsRequired: false });
  await world.advance(RECONCILE_WAIT);
  t.is(await daemon.getMetric('cluster_protected'), undefined);
});

test('a config reports a missing cluster, and applies once it exists', async (t) => {
  const world = new World(t);
  putConfig(world, { deletionPolicy: 'Retain' });
  await world.start();
  t.is(getConfigReadiness(world), 'False/ClusterNotFound');
  world.putScyllaCluster('prod');
  await world.advance(RECONCILE_WAIT);
  t.is(getConfigReadiness(world), 'True/InSync');
  t.is(getManagerLabel(world, 'deletion-policy'), 'Retain');
});

const FAULTS = {
  invalid: {
    readiness: 'False/InvalidSpec',
    inject: (world) => putConfig(world, { gcGrace: 'soon', register: false }, { labels: {} }),
    repair: (world) => putConfig(world, { ...LOGIN, deletionPolicy: 'Retain' }, GOLD),
  },
  duplicated: {
    readiness: 'False/Conflict',
    inject: (world) => putConfig(world, { register: false }, { labels: { tier: 'tin' } }, 'other'),
    repair: (world) => world.remove(CONFIG, 'other'),
  },
  forbidden: {
    inject: (world) => world.kube.setForbidden(CONFIGS, true),
    repair: (world) => world.kube.setForbidden(CONFIGS, false),
  },
  unserved: {
    inject: (world) => world.kube.setServed(CONFIGS, false),
    repair: (world) => world.kube.setServed(CONFIGS, true),
  },
};

for (const [name, { readiness, inject, repair }] of Object.entries(FAULTS)) {
  test(`a config that is ${name} changes nothing, even across a restart`, async (t) => {
    const world = await startWithConfig(t, { ...LOGIN, deletionPolicy: 'Retain' });
    inject(world);
    await world.advance(POLL_WAIT);
    await world.restart();
    raiseRetention(world);
    await world.advance(CONFIG_RETENTION_PERIOD + POLL_WAIT);
    t.deepEqual(world.writes, []);
    t.deepEqual(listChildKeys(world), CHILDREN);
    t.is(getPolicyCondition(world, 'Ready'), 'Unknown/SelectionUnknown');
    if (readiness) t.is(getConfigReadiness(world), readiness);
    t.is((await runCommand(world, 'status -A --check')).code, 2);

    repair(world);
    await world.advance(POLL_WAIT);
    t.is(getRetention(world), 30);
    t.is(getConfigReadiness(world), 'True/InSync');
  });

  test(`a cluster that is deleted while its config is ${name} keeps its deletion policy`, async (t) => {
    const world = await startWithConfig(t, { deletionPolicy: 'Retain' });
    inject(world);
    await world.restart();
    world.remove('ScyllaCluster', 'prod');
    await world.skip(2 * DAY);
    t.true(world.sctool.getTask('db/prod', 'backup').enabled);
  });
}

test('an installation that never had a config runs without the permission to list them', async (t) => {
  const world = new World(t);
  world.kube.setForbidden(CONFIGS, true);
  world.putScyllaCluster('prod', { backups: [BACKUP] });
  await world.start();
  t.is(getRetention(world), BACKUP.retention);
  t.like(await runCommand(world, 'plan -A'), { code: 0, stderr: '' });
  t.false('uses-cluster-configs' in getStateData(world));
});

test('leaving configs out of --controllers changes nothing while they are in use', async (t) => {
  const world = await startWithConfig(t, LOGIN);
  const controllers = new Set([...SETTINGS.controllers].filter((name) => name !== 'managerclusterconfig'));
  await world.restart({ controllers });
  await world.advance(POLL_WAIT);
  t.deepEqual(world.writes, []);
  t.deepEqual(listChildKeys(world), CHILDREN);
});

for (const order of [
  [CONFIG, 'ScyllaCluster'],
  ['ScyllaCluster', CONFIG],
]) {
  test(`deleting the ${order.join(' and then the ')} keeps the deletion policy and the shard`, async (t) => {
    const selects = ({ tier }) => tier === 'gold';
    const world = await startWithConfig(t, { deletionPolicy: 'Disable' }, { selects });
    for (const kind of order) {
      world.remove(kind, 'prod');
      await world.advance(2 * POLL_WAIT);
    }
    await world.skip(2 * DAY);
    t.falsy(world.sctool.getTask('db/prod', 'backup').enabled);
  });
}

test('a config that is deleted and created again causes no write', async (t) => {
  const world = await startWithConfig(t, LOGIN);
  world.remove(CONFIG, 'prod');
  await world.advance(POLL_WAIT);
  putConfig(world, LOGIN, GOLD);
  await world.advance(CONFIG_RETENTION_PERIOD + POLL_WAIT);
  t.deepEqual(world.writes, []);
  t.deepEqual(listChildKeys(world), CHILDREN);
});

test('a deleted config stops applying after the retention period', async (t) => {
  const world = await startWithConfig(t, { ...LOGIN, deletionPolicy: 'Retain' });
  t.is(getStateData(world)['uses-cluster-configs'], 'true');
  world.remove(CONFIG, 'prod');
  await world.advance(CONFIG_RETENTION_PERIOD + RECONCILE_WAIT);
  t.deepEqual(listChildKeys(world), []);
  t.is(getManagerLabel(world, 'deletion-policy'), undefined);
  t.is(getManagerLabel(world, 'cql-credentials'), undefined);
  t.false('uses-cluster-configs' in getStateData(world));
});

test("a config's label moves its cluster between shards without a write", async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', { backups: [BACKUP] });
  const europe = await world.start({ shard: 'eu', selects: ({ region }) => region === 'eu' });
  const rest = await world.start({ shard: 'rest', selects: ({ region }) => region !== 'eu' });
  const getGauges = () => Promise.all([europe, rest].map((daemon) => daemon.getMetric('cluster_protected')));
  t.deepEqual(await getGauges(), [undefined, 1]);
  world.clearTraffic();

  putConfig(world, {}, { labels: { region: 'eu' } });
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(await getGauges(), [1, undefined]);
  world.remove(CONFIG, 'prod');
  await world.advance(CONFIG_RETENTION_PERIOD + RECONCILE_WAIT);
  t.deepEqual(await getGauges(), [undefined, 1]);
  t.deepEqual(world.writes, []);
});

test("-l selects a cluster and its tasks by its config's labels", async (t) => {
  const world = await startWithConfig(t);
  world.putScyllaCluster('other', { backups: [BACKUP] });
  await world.advance(RECONCILE_WAIT);
  const { stdout } = await runCommand(world, 'status -A -l tier=gold');
  t.regex(stdout, /nightly/);
  t.notRegex(stdout, /other/);
});

for (const hasConfig of [false, true]) {
  test(`the command in a Conflict adopts through ${hasConfig ? 'the' : 'a new'} config`, async (t) => {
    const world = new World(t);
    world.sctool.addCluster('db/prod');
    const { id } = world.sctool.getCluster('db/prod');
    world.putScyllaCluster('prod');
    if (hasConfig) putConfig(world, {}, {}, 'settings');
    await world.start();
    await world.advance(RECONCILE_WAIT);
    runSuggestedCommand(world, world.getEventMessages('Conflict')[0]);
    await world.advance(RECONCILE_WAIT);
    t.is(world.get('ScyllaCluster', 'prod').metadata.annotations, undefined);
    t.is(world.getStatus(CONFIG, hasConfig ? 'settings' : 'prod').clusterId, id);
  });
}

test("confirm-purge on a config accepts a blocked edit of its cluster's entry", async (t) => {
  const world = await startWithConfig(t);
  const getCron = () => JSON.parse(world.sctool.getTask('db/prod', 'backup').schedule.cron).spec;
  const { id } = world.sctool.getCluster('db/prod');
  const taskId = world.sctool.getTask('db/prod', 'backup').id;
  world.manager.call('PUT', `/cluster/${id}/task/backup/${taskId}/start`);
  await world.advance(POLL_WAIT);
  world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.backups[0].cron = '0 * * * *'));
  await world.advance(RECONCILE_WAIT);
  const [, digest] = /confirm-purge=(\w+)/.exec(world.getEventMessages('NeedsConfirmation')[0]);
  t.is(getCron(), BACKUP.cron);
  world.annotate(CONFIG, 'prod', 'confirm-purge', digest);
  await world.advance(RECONCILE_WAIT);
  t.is(getCron(), '0 * * * *');
});
