/** The operator's own tasks, and its opt-out, against the model of operator 1.24. */
import test from 'ava';
import { OperatorModel } from '../../../sandbox/operator/operator.ts';
import { OPERATOR_OPT_OUT } from '../../../src/api/names.ts';
import { SECRETS } from '../../../src/clientset/types.ts';
import { REGISTER_LABEL, SCYLLADB_DATACENTERS } from '../../../src/kinds/scylladb/schema.ts';
import { SCYLLADB_MANAGER_TASKS } from '../../../src/kinds/scylladbmanagertask/schema.ts';
import { DAY, MINUTE } from '../../../src/util/time.ts';
import { buildObject } from '../../world/builders.ts';
import { runCommand } from '../../world/commands.ts';
import { buildAnnotatedMetadata, DAILY, location } from '../../world/fixtures.ts';
import { POLL_WAIT, RECONCILE_WAIT, SLOW_POLLS, World } from '../../world/world.ts';

const KIND = SCYLLADB_MANAGER_TASKS.kind;
const SETTINGS = { ...SLOW_POLLS, scyllaClusterMode: 'observe' };
const LABELS = { namespace: 'db', cluster: 'prod', type: 'backup', task: 'nightly' };
const OPERATOR_OPT_OUT_METADATA = { annotations: { [OPERATOR_OPT_OUT]: 'true' } };

const buildTaskSpec = (backup = {}) => ({
  scyllaDBClusterRef: { kind: 'ScyllaDBDatacenter', name: 'prod' },
  type: 'Backup',
  backup: { cron: DAILY.cron, location, ...backup },
});

/** The two ways to declare the operator's backup `nightly`, and the name of the object that declares it. */
const SOURCES = [
  {
    kind: KIND,
    objectName: 'nightly',
    putBackup: (world, backup) => world.put(KIND, 'nightly', buildTaskSpec(backup)),
  },
  {
    kind: 'ScyllaCluster',
    objectName: 'prod',
    putBackup: (world, backup) =>
      world.putScyllaCluster('prod', { backups: [{ ...DAILY, name: 'nightly', numRetries: 0, ...backup }] }),
  },
];

function createWorld(t) {
  const world = new World(t).withLongWatches();
  world.putScyllaCluster('prod');
  return { world, operator: new OperatorModel(world.kube, world.manager) };
}

const listTaskRows = async (world) =>
  (await runCommand(world, 'status -A -o json')).parseJson().items.filter(({ type }) => type !== 'cluster');

const listOperatorObjectWrites = (world) =>
  world.kubeWrites.filter((write) => write.includes('/scylla.scylladb.com/'));

for (const { kind, objectName, putBackup } of SOURCES) {
  test(`a failing backup of a ${kind} has metrics, Events and a row, and nothing is written`, async (t) => {
    const { world, operator } = createWorld(t);
    putBackup(world);
    operator.reconcile();
    const stopFailures = world.manager.failRuns(({ type }) => type === 'backup', 'the bucket is full');
    await world.start(SETTINGS);
    await world.advance(2 * DAY);

    t.is(await world.daemon.getMetric('task_failing', LABELS), 1);
    t.is(await world.daemon.getMetric('task_overdue', LABELS), 1);
    t.is(await world.daemon.getMetric('undeclared_tasks'), undefined);
    t.regex(world.getEventMessages('RunFailed', objectName)[0], /the bucket is full/);
    t.is(world.getEventMessages('Overdue', objectName).length, 1);
    const rows = await listTaskRows(world);
    t.is(rows.length, 1);
    t.like(rows[0], { status: 'Overdue', source: `${kind} db/${objectName}` });
    t.is((await runCommand(world, 'status -A --check')).code, 2);

    stopFailures();
    await world.advance(DAY);
    t.is(await world.daemon.getMetric('task_overdue', LABELS), 0);
    t.is(world.getEventMessages('Recovered', objectName).length, 1);
    t.deepEqual([...world.writes, ...listOperatorObjectWrites(world)], []);
  });

  test(`the snapshots of a ${kind} are checked`, async (t) => {
    const { world, operator } = createWorld(t);
    putBackup(world);
    operator.reconcile();
    await world.start(SETTINGS);
    await world.advanceTo('01T03:00');
    const countProblems = async () =>
      (await world.daemon.scrapeMetrics()).match(
        /^manager_controller_backup_snapshot_problem\{.*task="nightly".*\} 1$/gm,
      )?.length ?? 0;
    t.is(await countProblems(), 0);
    world.manager.removeSnapshots(() => true);
    await world.advanceTo('01T23:00');
    t.true((await countProblems()) > 0);
  });

  for (const write of ['creation', 'update']) {
    test(`a ${kind} whose ${write} Manager refused has a row with the cause`, async (t) => {
      const { world, operator } = createWorld(t);
      if (write === 'update') putBackup(world);
      operator.reconcile();
      await world.start();
      world.manager.setBucketMissing('missing', true);
      putBackup(world, { location: ['s3:missing'] });
      operator.reconcile();
      await world.advance(POLL_WAIT);
      t.like((await listTaskRows(world))[0], { status: 'Blocked', source: `${kind} db/${objectName}` });
      t.regex(
        world.getEventMessages('WriteFailed', objectName)[0],
        /scylla-operator reports: .*bucket does not exist/,
      );
      t.is(await world.daemon.getMetric('task_ready', LABELS), 0);

      world.manager.setBucketMissing('missing', false);
      operator.reconcile();
      await world.advance(POLL_WAIT);
      t.is(await world.daemon.getMetric('task_ready', LABELS), 1);
    });
  }
}

test('a ScyllaDBManagerTask follows its datacenter into a ScyllaCluster, and its series end with it', async (t) => {
  const world = new World(t);
  const operator = new OperatorModel(world.kube, world.manager);
  world.put(KIND, 'nightly', buildTaskSpec());
  await world.start();
  t.is(world.getEventMessages('ClusterNotFound', 'nightly').length, 1);
  world.putScyllaCluster('prod');
  operator.reconcile();
  await world.advance(POLL_WAIT);
  t.is(await world.daemon.getMetric('task_ready', LABELS), 1);
  world.remove(KIND, 'nightly');
  operator.reconcile();
  await world.advance(RECONCILE_WAIT);
  t.is(await world.daemon.getMetric('task_ready', LABELS), undefined);
  t.deepEqual(world.writes, []);
});

test('a ScyllaDBManagerTask of a datacenter without a ScyllaCluster is monitored', async (t) => {
  const world = new World(t);
  world.putTokenSecret('prod', 'token-of-prod');
  world.put('ScyllaDBDatacenter', 'prod', {}, { labels: { [REGISTER_LABEL]: 'true' } });
  world.put(KIND, 'nightly', buildTaskSpec());
  new OperatorModel(world.kube, world.manager).reconcile();
  t.like((await listTaskRows(world))[0], {
    cluster: 'db/ScyllaDBDatacenter/prod',
    status: 'Scheduled',
    source: `${KIND} db/nightly`,
  });
});

test('a ScyllaDBManagerTask is never created by the daemon, even on a cluster that it registers', async (t) => {
  const { world } = createWorld(t);
  world.put(KIND, 'nightly', buildTaskSpec());
  await world.start({ scyllaClusterMode: 'manage' });
  t.deepEqual(world.sctool.listTasks('db/prod'), []);
  t.is(await world.daemon.getMetric('task_ready', LABELS), 0);
});

test('a ScyllaDBManagerTask with the name of a ManagerTask is a Conflict', async (t) => {
  const { world, operator } = createWorld(t);
  operator.reconcile();
  world.putManagerTask('nightly', { clusterRef: { kind: 'ScyllaCluster', name: 'prod' } });
  await world.start();
  world.put(KIND, 'nightly', buildTaskSpec());
  operator.reconcile();
  await world.advance(RECONCILE_WAIT);
  t.like(world.listEvents('Conflict')[0], { involvedObject: { kind: KIND } });
  t.is(world.getStatusAndReason('ManagerTask', 'nightly', 'Ready'), 'True/InSync');
});

test('validate and plan -f say that they skip a ScyllaDBManagerTask, and --prune leaves it', async (t) => {
  const { world, operator } = createWorld(t);
  world.put(KIND, 'nightly', buildTaskSpec());
  operator.reconcile();
  const input = [
    buildObject('ScyllaCluster', {}, { name: 'prod' }),
    buildObject(KIND, buildTaskSpec({ retention: 1 }), { name: 'nightly' }),
  ]
    .map((object) => JSON.stringify(object))
    .join('\n---\n');
  for (const line of ['validate -f -', 'plan -n db --prune -f -']) {
    const { code, stdout, stderr } = await runCommand(world, line, { input });
    t.is(code, 0, stdout + stderr);
    t.regex(stdout + stderr, /ScyllaDBManagerTask db\/nightly.* skipped/);
    t.is((stdout + stderr).match(/ScyllaDBManagerTask/g).length, 1);
  }
});

for (const [title, restrictAccess] of [
  ['is not served', (kube) => kube.setServed(SCYLLADB_MANAGER_TASKS, false)],
  ['is forbidden', (kube) => kube.setForbidden(SCYLLADB_MANAGER_TASKS, true)],
]) {
  test(`if ScyllaDBManagerTask ${title}, its tasks are unmanaged and entries are still monitored`, async (t) => {
    const { world, operator } = createWorld(t);
    world.putScyllaCluster('prod', { backups: [DAILY] });
    world.put(KIND, 'nightly', buildTaskSpec());
    operator.reconcile();
    restrictAccess(world.kube);
    await world.start();
    t.is(await world.daemon.getMetric('task_ready', { task: 'daily' }), 1);
    const sources = (await listTaskRows(world)).map(({ source }) => source);
    t.deepEqual(sources, ['ScyllaCluster db/prod', 'unmanaged']);

    world.kube.setServed(SCYLLADB_MANAGER_TASKS, true);
    world.kube.setForbidden(SCYLLADB_MANAGER_TASKS, false);
    await world.advance(7 * MINUTE);
    t.is(await world.daemon.getMetric('task_ready', LABELS), 1);
    t.deepEqual(world.writes, []);
  });
}

test("a ScyllaCluster's ScyllaDBManagerTask is monitored without the right to list datacenters", async (t) => {
  const { world, operator } = createWorld(t);
  world.put(KIND, 'nightly', buildTaskSpec());
  operator.reconcile();
  world.kube.setForbidden(SCYLLADB_DATACENTERS, true);
  await world.start();
  t.is(await world.daemon.getMetric('task_ready', LABELS), 1);
});

test("a standard install is green: Manager's own database and opted-out datacenters are exempt", async (t) => {
  const { world, operator } = createWorld(t);
  const joinsRing = { externalSeeds: ['prod-client.db.svc'] };
  world.put(KIND, 'nightly', buildTaskSpec());
  world.putScyllaCluster(
    'scylla-manager-cluster',
    {},
    { namespace: 'scylla-manager', ...OPERATOR_OPT_OUT_METADATA },
  );
  world.putScyllaCluster('dc2', { ...joinsRing, backups: [DAILY] }, OPERATOR_OPT_OUT_METADATA);
  world.putScyllaCluster('dc3', joinsRing, buildAnnotatedMetadata({ register: 'false' }));
  const tasks = [{ name: 'repair', schedule: { cron: '0 4 * * *' }, repair: {} }];
  world.put('ManagerPolicy', 'all', { tasks }, { namespace: undefined });
  operator.reconcile();
  await world.start(SETTINGS);
  await world.advance(DAY);

  const { code, stdout } = await runCommand(world, 'status -A --check --strict');
  t.is(code, 0, stdout);
  t.notRegex(stdout, /scylla-manager-cluster|dc2/);
  const policy = world.kube.list({
    apiVersion: 'manager-controller.io/v1alpha1',
    plural: 'managerpolicies',
  })[0];
  // The operator registers dc3 despite our opt-out, so it is selected too.
  t.like(policy.status, { selected: 2, ready: 2, healthy: 2 });
  t.is(await world.daemon.getMetric('policy_ready'), 1);
  const metrics = await world.daemon.scrapeMetrics();
  for (const name of ['cluster_protected', 'cluster_repair_at_risk']) {
    const pattern = new RegExp(`^manager_controller_${name}\\{.*cluster="([^"]+)"`, 'gm');
    t.deepEqual(
      [...metrics.matchAll(pattern)].map(([, cluster]) => cluster),
      ['prod'],
    );
  }
  t.is(await world.daemon.getMetric('cluster_protected'), 1);
  t.notRegex(metrics, /^manager_controller_task_(failing|overdue|health_unknown)\{.*\} 1$/m);
  t.deepEqual(
    world.listEvents().filter(({ type }) => type === 'Warning'),
    [],
  );
  const { items } = (await runCommand(world, 'report -A --since 12h -o json')).parseJson();
  t.deepEqual(
    items.map(({ cluster }) => cluster),
    ['db/prod'],
  );
  t.deepEqual(listOperatorObjectWrites(world), []);
});

test("the operator's opt-out never deregisters a cluster that the controller registered", async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', { backups: [DAILY] });
  await world.start();
  world.putScyllaCluster('prod', { backups: [DAILY] }, OPERATOR_OPT_OUT_METADATA);
  await world.skip(DAY);
  await world.restart({ scyllaClusterMode: 'observe' });
  await world.skip(DAY);
  t.is(world.sctool.summarizeTasks('db/prod'), 'daily on');
});

for (const [mode, ignoredOptOut, effectiveOptOut] of [
  ['observe', buildAnnotatedMetadata({ register: 'false' }), OPERATOR_OPT_OUT_METADATA],
  ['manage', OPERATOR_OPT_OUT_METADATA, buildAnnotatedMetadata({ register: 'false' })],
]) {
  test(`in mode ${mode}, a policy backs up an opted-out cluster exactly if it stays registered`, async (t) => {
    const { world, operator } = createWorld(t);
    world.putScyllaCluster('prod', {}, ignoredOptOut);
    world.putScyllaCluster('excluded', {}, effectiveOptOut);
    const tasks = [{ name: 'nightly', schedule: { cron: DAILY.cron }, backup: { location } }];
    world.put('ManagerPolicy', 'all', { tasks }, { namespace: undefined });
    if (mode === 'observe') operator.reconcile();
    await world.start({ scyllaClusterMode: mode });
    await world.advance(POLL_WAIT);
    t.is(world.sctool.summarizeTasks('db/prod'), 'nightly on');
    t.is(await world.daemon.getMetric('policy_ready'), 1);
  });
}

test("a policy's backup runs under the operator's opt-out for as long as the controller's registration remains", async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', {}, OPERATOR_OPT_OUT_METADATA);
  const tasks = [{ name: 'nightly', schedule: { cron: DAILY.cron }, backup: { location } }];
  world.put('ManagerPolicy', 'all', { tasks }, { namespace: undefined });
  await world.start({ scyllaClusterMode: 'manage' });
  await world.advance(POLL_WAIT);
  await world.restart({ scyllaClusterMode: 'observe' });
  await world.advance(2 * POLL_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), 'nightly on');

  const { labels } = world.sctool.getTask('db/prod', 'nightly');
  const childName = labels['manager-controller.io/owner'].split('/')[2];
  t.is(world.getStatusAndReason('ManagerTask', childName, 'Ready').split('/')[0], 'True');
  world.manager.call('DELETE', world.sctool.getClusterPath('db/prod'));
  await world.advance(3 * POLL_WAIT);
  t.is(world.get('ManagerTask', childName), undefined);
});

test("the operator keeps a cluster and its tasks while the token's Secret is missing", (t) => {
  const { world, operator } = createWorld(t);
  world.put(KIND, 'nightly', buildTaskSpec());
  operator.reconcile();
  const { id } = world.sctool.getTask('db/prod', 'nightly');
  world.kube.remove(SECRETS, 'db', 'prod-auth-token');
  operator.reconcile();
  t.is(world.sctool.getTask('db/prod', 'nightly').id, id);
});
