/** The backups that scylla-operator 1.18 and later write, after an edit or a deletion in Manager. */
import test from 'ava';
import { OperatorModel } from '../../sandbox/operator/operator.ts';
import { translateScyllaCluster } from '../../src/kinds/scyllacluster/translate.ts';
import { scyllaDbManagerTaskKind } from '../../src/kinds/scylladbmanagertask/kind.ts';
import { computeBackupHash } from '../../src/model/operator-hash.ts';
import { LABELS, OPERATOR_HASH, OPERATOR_OWNER } from '../../src/planner/labels.ts';
import { DAY, HOUR, MINUTE } from '../../src/util/time.ts';
import { location } from '../world/fixtures.ts';
import { runSuggestedCommand } from '../world/setup.ts';
import { POLL_WAIT, World } from '../world/world.ts';

const CLUSTER = 'db/prod';
const NIGHTLY = { cron: '10 0 * * *', location, retention: 7 };
const clusterRef = { kind: 'ScyllaCluster', name: 'prod' };

/** Each function declares the operator's backup `nightly`. */
const SOURCES = {
  entry: (world, backup) => world.putScyllaCluster('prod', { backups: [{ name: 'nightly', ...backup }] }),
  ScyllaDBManagerTask: (world, backup) =>
    world.put('ScyllaDBManagerTask', 'nightly', {
      scyllaDBClusterRef: { kind: 'ScyllaDBDatacenter', name: 'prod' },
      type: 'Backup',
      backup,
    }),
};

async function startWorld(t, { putBackup = SOURCES.entry, backup = NIGHTLY, ...simulator } = {}) {
  const world = new World(t, simulator);
  const operator = new OperatorModel(world.kube, world.manager);
  world.putScyllaCluster('prod');
  putBackup(world, backup);
  operator.reconcile();
  await world.start();
  return { world, operator };
}

const getTask = (world) => world.sctool.getTask(CLUSTER, 'nightly');
const getCron = (world) => JSON.parse(getTask(world).schedule.cron).spec;

/** Returns the controller's writes to Manager during the next two polls. */
function editInManager(world, change) {
  world.sctool.editTask(CLUSTER, 'nightly', change);
  return world.recordWrites(() => world.advance(2 * POLL_WAIT));
}

/** Asserts that neither the operator's sync nor the next poll changes the backup. */
async function assertConverged(t, world, operator) {
  const task = getTask(world);
  operator.reconcile();
  t.deepEqual(await world.recordWrites(() => world.advance(POLL_WAIT)), []);
  t.deepEqual(getTask(world), task);
}

/** Seeds `count` snapshots of the backup, `period` apart. Returns a function that counts those still in the bucket. */
function seedSnapshots(world, name, count, period) {
  const { id: taskId } = world.sctool.getTask(CLUSTER, name);
  const owner = { clusterId: world.sctool.getCluster(CLUSTER).id, taskId, location: location[0] };
  const tags = Array.from(
    { length: count },
    (_, index) =>
      world.manager.seedSnapshot({ ...owner, time: world.clock.now() - index * period - HOUR }).tag,
  );
  return () => world.manager.listSnapshots().filter(({ tag }) => tags.includes(tag)).length;
}

/** Deletes a ManagerTask's monthly backup in Manager. Returns a function that counts its remaining snapshots. */
async function deleteMonthlyBackup(world) {
  const backup = { location, retention: 12 };
  world.putManagerTask('monthly', { clusterRef, schedule: { cron: '0 2 28 * *' }, backup });
  await world.advance(POLL_WAIT);
  const countSnapshots = seedSnapshots(world, 'monthly', 12, 31 * DAY);
  world.manager.call('DELETE', world.sctool.getTaskPath(CLUSTER, 'monthly'));
  await world.advance(POLL_WAIT);
  return countSnapshots;
}

async function confirmPurge(world) {
  runSuggestedCommand(world, world.getEventMessages('NeedsConfirmation').at(-1));
  await world.advance(2 * POLL_WAIT);
}

for (const [source, putBackup] of Object.entries(SOURCES)) {
  test(`${source}: a lower retention and a faster cron are reverted in one write that the operator accepts`, async (t) => {
    const { world, operator } = await startWorld(t, { putBackup });
    const { labels } = getTask(world);
    const countSnapshots = seedSnapshots(world, 'nightly', 6, DAY);
    const writes = await editInManager(world, (task) => {
      task.properties.retention = 2;
      task.schedule.cron = '*/5 * * * *';
    });
    await world.advanceTo('01T00:12');
    t.deepEqual([countSnapshots(), writes.length, getCron(world)], [6, 1, NIGHTLY.cron]);
    t.deepEqual([getTask(world).labels, getTask(world).properties.retention], [labels, 7]);
    t.is(world.getEventMessages('DriftRepaired').length, 1);
    await assertConverged(t, world, operator);
  });

  test(`${source}: an edit of the spec is left to the operator, and is then the baseline`, async (t) => {
    const { world, operator } = await startWorld(t, { putBackup });
    putBackup(world, { ...NIGHTLY, cron: '0 2 * * 0', retention: 9, retryWait: '1h0m30s' });
    t.deepEqual(await world.recordWrites(() => world.advance(2 * POLL_WAIT)), []);
    operator.reconcile();
    await assertConverged(t, world, operator);
    await editInManager(world, (task) => (task.properties.retention = 7));
    t.is(getTask(world).properties.retention, 9);
  });

  for (const version of ['3.10.1', '3.14.1']) {
    test(`${source}: on Manager ${version}, it is stopped until the purge of a deleted backup is confirmed`, async (t) => {
      const { world, operator } = await startWorld(t, { putBackup, version });
      const { labels } = getTask(world);
      const countSnapshots = await deleteMonthlyBackup(world);
      await world.restart();
      await assertConverged(t, world, operator);
      // The operator's update undoes the parking.
      putBackup(world, { ...NIGHTLY, retention: 8 });
      operator.reconcile();
      const editedHash = getTask(world).labels[OPERATOR_HASH];
      await world.advanceTo('01T00:12');
      t.is(countSnapshots(), 12);
      t.is(await world.daemon.getMetric('task_stopped', { task: 'nightly' }), 1);

      await world.restart();
      await confirmPurge(world);
      t.like(getTask(world), { enabled: true, properties: { retention: 8 } });
      t.deepEqual(getTask(world).labels, { ...labels, [OPERATOR_HASH]: editedHash });
      t.is(getCron(world), NIGHTLY.cron);
      t.is(await world.daemon.getMetric('task_stopped', { task: 'nightly' }), 0);
      await assertConverged(t, world, operator);
    });
  }
}

test('an edit that purges nothing sooner causes no write', async (t) => {
  const { world } = await startWorld(t);
  for (const [retention, cron] of [
    [{ retention: 30 }, NIGHTLY.cron],
    [{ retention: 7 }, '0 2 * * 0'],
    [{ retention: 168 }, '30 * * * *'],
    [{ retention: 7, retention_days: 90 }, NIGHTLY.cron],
  ]) {
    const writes = await editInManager(world, (task) => {
      task.properties = { location, ...retention };
      task.schedule.cron = cron;
    });
    t.deepEqual(writes, [], JSON.stringify(retention));
  }
});

test('a short retention_days is removed, and a raised count stays', async (t) => {
  const { world } = await startWorld(t);
  await editInManager(world, ({ properties }) =>
    Object.assign(properties, { retention: 9, retention_days: 3 }),
  );
  t.deepEqual(getTask(world).properties, { location, retention: 9, retention_days: 0 });
});

test('a run that has read a lowered retention is restarted', async (t) => {
  const { world } = await startWorld(t, { runDuration: 3 * MINUTE });
  const startRun = () => world.manager.call('PUT', `${world.sctool.getTaskPath(CLUSTER, 'nightly')}/start`);
  const countSnapshots = seedSnapshots(world, 'nightly', 3, DAY);
  startRun();
  await world.advance(4 * MINUTE);
  world.sctool.editTask(CLUSTER, 'nightly', (task) => (task.properties.retention = 1));
  startRun();
  await world.advance(5 * MINUTE);
  t.deepEqual([countSnapshots(), getTask(world).status], [3, 'DONE']);
});

for (const [version, isEnabled] of [
  ['3.10.1', true],
  ['3.11.0', false],
]) {
  test(`on Manager ${version}, a backup that is disabled there ${isEnabled ? 'is enabled' : 'stays disabled'}`, async (t) => {
    const { world } = await startWorld(t, { version });
    await editInManager(world, (task) => (task.enabled = false));
    t.deepEqual([Boolean(getTask(world).enabled), getCron(world)], [isEnabled, NIGHTLY.cron]);
    await deleteMonthlyBackup(world);
    await confirmPurge(world);
    t.deepEqual([Boolean(getTask(world).enabled), getCron(world)], [isEnabled, NIGHTLY.cron]);
  });
}

test('a stopped backup regains its retention, and does not run if it is disabled before Manager 3.11', async (t) => {
  const { world } = await startWorld(t, { version: '3.10.1' });
  await deleteMonthlyBackup(world);
  for (const change of [(task) => (task.properties.retention = 2), (task) => (task.enabled = false)]) {
    t.is((await editInManager(world, change)).length, 1);
    t.like(getTask(world), { enabled: true, properties: { retention: 7 } });
    t.is(getCron(world), '0 0 30 2 *');
  }
});

test('a backup to another bucket is not stopped', async (t) => {
  const { world } = await startWorld(t, { backup: { ...NIGHTLY, location: ['s3:other'] } });
  await deleteMonthlyBackup(world);
  t.deepEqual([getTask(world).enabled, getCron(world)], [true, NIGHTLY.cron]);
});

test('a backup that another installation parked is not resumed', async (t) => {
  const { world } = await startWorld(t);
  await deleteMonthlyBackup(world);
  await editInManager(world, ({ labels }) => (labels[LABELS.parkedBy] = 'another-instance'));
  await confirmPurge(world);
  t.deepEqual([getCron(world), world.listEvents('Conflict').length], ['0 0 30 2 *', 1]);
});

test('the hash of a backup equals the values that the unit tests of operator 1.18.0 expect', async (t) => {
  const backup = {
    cron: '0 23 * * SAT',
    numRetries: 3,
    startDate: '2024-03-20T14:49:33.590Z',
    dc: ['dc1', '!otherdc*'],
    keyspace: ['keyspace', '!keyspace.table_prefix_*'],
    location: ['gcs:test'],
    rateLimit: ['dc1:1', '2'],
    retention: 3,
    snapshotParallel: ['dc1:2', '3'],
    uploadParallel: ['dc1:3', '4'],
  };
  const validated = { owner: { name: 'backup' }, settings: { register: true }, errors: [] };
  const translateTask = (options) =>
    scyllaDbManagerTaskKind.translate({ spec: { type: 'Backup', backup: options } }, validated).tasks[0];
  async function translateEntry(fields) {
    const object = { metadata: {}, spec: { backups: [{ name: 'backup', ...backup, ...fields }] } };
    return (await translateScyllaCluster(object, validated, { tryResolve: () => ({}) }, false)).tasks[0];
  }
  const task = {
    labels: { [OPERATOR_OWNER]: 'uid' },
    schedule: { startDate: Date.parse('2021-01-01T11:11:11Z') },
  };
  for (const [desired, expectedPrefix] of [
    [translateTask(backup), 'p2WwP2A/kXBvlMZM'],
    [translateTask({ location: ['s3:test'] }), 'T5G8Gq6d57eDIXsP'],
    [await translateEntry({ interval: '7d' }), '6HnivVqLpVb16NDT'],
    [await translateEntry({ startDate: '2025-05-08T17:24:00.000Z' }), 'GhcaxI4G+qbAK0Xw'],
    [await translateEntry({ startDate: 'now+3d2h10m' }), '4UTdVpY6eSf5DWFX'],
  ])
    t.is(computeBackupHash(desired, desired.spec.value, task, 'cluster-id').slice(0, 16), expectedPrefix);
});
