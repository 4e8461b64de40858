/** Holds together with the purge gate, judged by what is left in the simulated bucket. */
import test from 'ava';
import { DAY, HOUR, MINUTE } from '../../src/util/time.ts';
import { putConfig } from '../kinds/managerclusterconfig/configs.ts';
import { putRestore } from '../kinds/managerrestore/restores.ts';
import { clusterRef, HOST, location } from '../world/fixtures.ts';
import { POLL_WAIT, World } from '../world/world.ts';

const CLUSTER = 'db/vm';
const NIGHTLY = { schedule: { cron: '0 2 * * *' }, backup: { location, retention: 7 } };
const FREQUENT = { schedule: { cron: '20 * * * *' }, backup: { location, retention: 7 } };

/** `first` has a snapshot that is 60 days old, and `second` backs up to the same bucket at 00:20. */
async function startWithOldSnapshot(t, { version, firstSpec = NIGHTLY, settings }) {
  const world = new World(t, { version }).withLongWatches();
  world.putManagerCluster('vm');
  world.putManagerTask('first', firstSpec);
  world.putManagerTask('second', FREQUENT);
  await world.start(settings);
  const { tag } = world.manager.seedSnapshot({
    clusterId: world.sctool.getCluster(CLUSTER).id,
    taskId: world.sctool.getTask(CLUSTER, 'first').id,
    location: location[0],
    time: world.clock.now() - 60 * DAY,
  });
  const hasSnapshot = () => world.manager.listSnapshots().some((snapshot) => snapshot.tag === tag);
  return { world, tag, hasSnapshot };
}

async function addLegalHold(world, snapshotTag) {
  world.editSpec('ManagerCluster', 'vm', (spec) => (spec.snapshotHolds = [{ snapshotTag, reason: 'audit' }]));
  await world.advance(2 * POLL_WAIT);
}

async function deleteInManager(world, name) {
  world.manager.call('DELETE', world.sctool.getTaskPath(CLUSTER, name));
  await world.advance(POLL_WAIT);
}

test('on Manager 3.5, stopping the other backups after a deletion purges none of their snapshots', async (t) => {
  const monthly = { schedule: { cron: '0 2 28 * *' }, backup: { location, retention: 12 } };
  const { world, hasSnapshot } = await startWithOldSnapshot(t, { version: '3.5.0', firstSpec: monthly });
  world.putManagerTask('third', monthly);
  await world.advance(POLL_WAIT);
  await deleteInManager(world, 'third');
  t.is(await world.daemon.getMetric('task_stopped', { task: 'first' }), 1);
  world.sctool.addTask(CLUSTER, 'manual');
  world.sctool.editTask(CLUSTER, 'manual', ({ properties }) => (properties.location = location));
  world.manager.call('PUT', `${world.sctool.getTaskPath(CLUSTER, 'manual')}/start`);
  await world.advanceTo('01T00:25');
  t.deepEqual([world.manager.listSnapshots().length, hasSnapshot()], [2, true]);
});

for (const [version, expectedStopped] of [
  ['3.5.0', 1],
  ['3.14.1', 0],
]) {
  test(`on Manager ${version}, a held snapshot outlasts the deletion of its task in Manager`, async (t) => {
    const { world, tag, hasSnapshot } = await startWithOldSnapshot(t, { version });
    await addLegalHold(world, tag);
    await deleteInManager(world, 'first');
    await world.restart();
    await world.advanceTo('01T00:25');
    t.true(hasSnapshot());
    t.is(await world.daemon.getMetric('task_stopped', { task: 'second' }), expectedStopped);
  });
}

test('on Manager 3.5, a backup that is deleted before an anomaly has pinned it is not created again', async (t) => {
  const { world } = await startWithOldSnapshot(t, { version: '3.5.0' });
  await world.advanceTo('01T00:25');
  world.annotate('ManagerTask', 'first', 'paused', 'true');
  world.manager.emptyDatabase(HOST);
  world.manager.call('PUT', `${world.sctool.getTaskPath(CLUSTER, 'second')}/start`);
  await world.advance(2 * POLL_WAIT);
  await deleteInManager(world, 'first');
  t.is(await world.daemon.getMetric('task_stopped', { task: 'second' }), 1);
});

test("a deleted backup is created again if the held snapshot is another backup's", async (t) => {
  const { world, tag } = await startWithOldSnapshot(t, { version: '3.5.0' });
  await addLegalHold(world, tag);
  await deleteInManager(world, 'second');
  t.is(world.sctool.summarizeTasks(CLUSTER), 'first on, second on');
});

for (const [title, settings, disable] of [
  ['without a grace period', { orphanGracePeriod: 0 }, () => undefined],
  [
    'and is then disabled manually',
    {},
    (world) => world.sctool.editTask(CLUSTER, 'first', (task) => (task.enabled = false)),
  ],
]) {
  test(`on Manager 3.5, a held backup stays parked if its object is deleted with Delete ${title}`, async (t) => {
    const firstSpec = { ...NIGHTLY, deletionPolicy: 'Delete' };
    const { world, tag, hasSnapshot } = await startWithOldSnapshot(t, {
      version: '3.5.0',
      firstSpec,
      settings,
    });
    await addLegalHold(world, tag);
    world.remove('ManagerTask', 'first');
    await world.advance(2 * POLL_WAIT);
    disable(world);
    await world.advanceTo('01T00:25');
    t.deepEqual([world.manager.listSnapshots().length, hasSnapshot()], [2, true]);
  });
}

test('deleting every object under Retain during a restore stops no backup, and keeps the pin', async (t) => {
  const firstSpec = { ...NIGHTLY, deletionPolicy: 'Retain' };
  const { world, tag } = await startWithOldSnapshot(t, { firstSpec });
  world.editSpec('ManagerCluster', 'vm', (spec) => (spec.deletionPolicy = 'Retain'));
  world.manager.runDuration = HOUR;
  putRestore(world, {
    content: 'Tables',
    snapshotTag: tag,
    clusterRef,
    source: { clusterRef },
    notAfter: '2026-02-01T00:00:00Z',
  });
  await world.advance(5 * MINUTE);
  world.remove('ManagerRestore', 'recover');
  world.remove('ManagerTask', 'first');
  world.remove('ManagerCluster', 'vm');
  await world.advance(2 * POLL_WAIT);
  t.like(world.sctool.getTask(CLUSTER, 'first'), {
    enabled: true,
    properties: { retention: 0, retention_days: 0 },
  });
});

test("relabelling a cluster's config from a tiered policy to a shorter one purges nothing", async (t) => {
  const world = new World(t).withLongWatches();
  const template = { name: 'nightly', schedule: NIGHTLY.schedule };
  for (const [tier, fields] of [
    ['gold', { backup: { location }, tiers: { daily: 30, monthly: 12 } }],
    ['silver', { backup: { location, retention: 2 } }],
  ]) {
    const spec = { clusterSelector: { matchLabels: { tier } }, tasks: [{ ...template, ...fields }] };
    world.put('ManagerPolicy', tier, spec, { namespace: undefined });
  }
  world.putScyllaCluster('prod');
  putConfig(world, {}, { labels: { tier: 'gold' } });
  await world.start();
  await world.advance(POLL_WAIT);
  const [daily, monthly] = ['nightly', 'nightly-monthly'].map((name) =>
    world.sctool.getTask('db/prod', name),
  );
  putConfig(world, {}, { labels: { tier: 'silver' } });
  await world.advance(3 * POLL_WAIT);
  t.like(world.sctool.getTask('db/prod', 'nightly'), {
    id: daily.id,
    enabled: true,
    properties: { retention: 30 },
  });
  t.is(
    world.sctool.getTask('db/prod', 'nightly-monthly').properties.retention_days,
    monthly.properties.retention_days,
  );
  t.is(world.sctool.summarizeTasks('db/prod'), 'nightly on, nightly-monthly off');
  t.not(world.getEventMessages('RetentionRaised').length, 0);
});
