/** ScyllaDBDatacenters and ScyllaDBClusters, which scylla-operator 1.18 and later register. */
import test from 'ava';
import { API_KINDS } from '../../../src/kinds/registry.ts';
import { SCYLLADB_CLUSTERS, SCYLLADB_DATACENTERS } from '../../../src/kinds/scylladb/schema.ts';
import { reviewAdmission } from '../../../src/server/webhook/review.ts';
import { GOLD, listChildren, putPolicy } from '../../controller/policy/policies.ts';
import { runCommand } from '../../world/commands.ts';
import { buildAnnotatedMetadata } from '../../world/fixtures.ts';
import { Operator } from '../../world/operator.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../../world/world.ts';

const OPERATOR = 'scylla-operator.scylladb.com';
const LABELS = { ...GOLD.labels, [`${OPERATOR}/register-with-global-scylladb-manager`]: 'true' };
const buildNameOverride = (name) => ({
  [`internal.${OPERATOR}/scylladb-manager-cluster-name-override`]: name,
});
const RESOURCES = [SCYLLADB_DATACENTERS, SCYLLADB_CLUSTERS];

function createWorld(t) {
  const world = new World(t);
  for (const resource of RESOURCES) world.kube.setServed(resource, true);
  return world;
}
const putTask = (world, kind, name) => world.putManagerTask('nightly', { clusterRef: { kind, name } });
const getReadyCondition = (world) => world.getCondition('ManagerTask', 'nightly', 'Ready');
const getStatusRows = async (world, line = 'status') =>
  (await runCommand(world, `${line} -o json`))
    .parseJson()
    .items.map(({ cluster, type, source }) => `${cluster} ${type} ${source}`);

for (const { kind } of RESOURCES) {
  test(`a ${kind} is observed under the operator's name for it, and takes tasks and credentials`, async (t) => {
    const world = createWorld(t);
    const name = `db/${kind}/prod`;
    world.putSecret('login', { username: 'manager', password: 'a-password' });
    world.put(
      kind,
      'prod',
      { racks: [] },
      { labels: LABELS, ...buildAnnotatedMetadata({ 'cql-credentials-secret': 'login' }) },
    );
    putTask(world, kind, 'prod');
    await world.start({ scyllaClusterMode: 'manage' });
    t.is(getReadyCondition(world).reason, 'ClusterNotReady');
    t.deepEqual(world.writes, []);
    t.is(await world.daemon.getMetric('cluster_protected'), 0);

    const operator = new Operator(world, `${kind}/prod`);
    operator.register();
    await world.advance(2 * POLL_WAIT);
    t.is(getReadyCondition(world).status, 'True');
    t.is(await world.daemon.getMetric('cluster_protected'), 1);
    t.is(
      world.sctool.getCluster(name).labels['manager-controller.io/credentials-owner'],
      world.get(kind, 'prod').metadata.uid,
    );
    t.is(operator.register(), 'unchanged');
    t.is(operator.declareBackup({ name: 'nightly', cron: '@daily', location: ['s3:other'] }), 'refused');
    t.deepEqual(await getStatusRows(world), [
      `${name} cluster ${kind} db/prod`,
      `${name} backup ManagerTask db/nightly`,
    ]);
    t.is(world.get(kind, 'prod').status, undefined);

    const oldObject = world.get(kind, 'prod');
    t.regex(
      reviewAdmission(API_KINDS, { uid: 'u', operation: 'DELETE', oldObject }, 0).warnings[0],
      /backups will stop/,
    );
    world.remove(kind, 'prod');
    t.deepEqual(await world.recordWrites(() => world.advance(POLL_WAIT)), []);
  });
}

test('one without the label is told how to get registered', async (t) => {
  const world = createWorld(t);
  world.put('ScyllaDBDatacenter', 'prod', {});
  putTask(world, 'ScyllaDBDatacenter', 'prod');
  await world.start();
  t.regex(getReadyCondition(world).message, /register-with-global-scylladb-manager=true/);
});

test("a datacenter that outlives its ScyllaCluster keeps that one's name in Manager", async (t) => {
  const world = createWorld(t);
  world.put('ScyllaDBDatacenter', 'prod', {}, { labels: LABELS, annotations: buildNameOverride('db/prod') });
  putTask(world, 'ScyllaDBDatacenter', 'prod');
  new Operator(world).register();
  await world.start();
  t.true(world.sctool.getTask('db/prod', 'nightly').enabled);
});

test('a datacenter that is part of another cluster is neither selected nor counted', async (t) => {
  const world = createWorld(t);
  world.putScyllaCluster('prod', {}, GOLD);
  const { apiVersion, kind, metadata } = world.get('ScyllaCluster', 'prod');
  const ownerReferences = [{ apiVersion, kind, name: 'prod', uid: metadata.uid, controller: true }];
  world.put(
    'ScyllaDBDatacenter',
    'prod',
    {},
    { labels: LABELS, annotations: buildNameOverride('db/prod'), ownerReferences },
  );
  world.put('ScyllaDBCluster', 'wide', {}, { labels: LABELS });
  const parent = {
    [`${OPERATOR}/parent-scylladbcluster-name`]: 'wide',
    [`${OPERATOR}/parent-scylladbcluster-namespace`]: 'db',
  };
  world.put('ScyllaDBDatacenter', 'wide-eu', {}, { labels: { ...GOLD.labels, ...parent } });
  for (const name of ['prod', 'ScyllaDBCluster/wide']) new Operator(world, name).register();
  putPolicy(world);
  await world.start();
  await world.advance(RECONCILE_WAIT);

  t.deepEqual(
    listChildren(world)
      .map(({ spec }) => spec.clusterRef.kind)
      .sort(),
    ['ScyllaCluster', 'ScyllaDBCluster'],
  );
  t.deepEqual(
    (await world.daemon.scrapeMetrics())
      .match(/^manager_controller_cluster_protected.*/gm)
      .map((line) => line.at(-1)),
    ['1', '1'],
  );
  t.like(await runCommand(world, 'status'), {
    code: 0,
    stderr: '2 clusters, 2 tasks: 2 NoSnapshot.\n',
  });
  t.regex((await runCommand(world, 'plan')).stdout, /^Plan for 2 clusters: no changes/);

  putTask(world, 'ScyllaDBDatacenter', 'prod');
  await world.advance(RECONCILE_WAIT);
  t.is(
    getReadyCondition(world).message,
    'ScyllaDBDatacenter db/prod is a part of ScyllaCluster db/prod: refer to that instead',
  );
});

test("the webhook validates a datacenter's annotations, but never rejects the operator's write of an owned one", (t) => {
  const { apiVersion, kind } = SCYLLADB_DATACENTERS;
  const isAllowed = (ownerReferences) => {
    const metadata = {
      namespace: 'db',
      name: 'prod',
      ownerReferences,
      ...buildAnnotatedMetadata({ paused: 'perhaps' }),
    };
    const object = { apiVersion, kind, metadata, spec: { racks: [] } };
    return reviewAdmission(API_KINDS, { uid: 'u', operation: 'CREATE', object }, 0).allowed;
  };
  t.false(isAllowed([]));
  t.true(isAllowed([{ kind: 'ScyllaCluster', name: 'prod', controller: true }]));
});

test('without the right to list them, the daemon and the commands go on, and no task is lost', async (t) => {
  const world = createWorld(t);
  world.putScyllaCluster('prod', {}, GOLD);
  world.put('ScyllaDBCluster', 'wide', {}, { labels: LABELS });
  for (const name of ['prod', 'ScyllaDBCluster/wide']) new Operator(world, name).register();
  putPolicy(world);
  await world.start();
  await world.advance(RECONCILE_WAIT);
  for (const resource of RESOURCES) world.kube.setForbidden(resource, true);
  await world.restart();
  world.putManagerCluster('vm');
  await world.advance(POLL_WAIT);

  t.truthy(world.sctool.getCluster('db/vm'));
  t.is(listChildren(world).length, 2);
  t.true(world.sctool.getTask('db/ScyllaDBCluster/wide', 'nightly').enabled);
  for (const line of ['status', 'plan']) {
    const { code, stderr } = await runCommand(world, line);
    t.is(code, 0);
    t.regex(stderr, /Warning: you may not list ScyllaDBClusters/);
    t.notRegex(stderr, /ScyllaDBDatacenters/);
  }
});
