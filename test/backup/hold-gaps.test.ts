/** Snapshot protection with `--prune-unmanaged`, unreadable settings, retired clusters and removed CRDs. */
import test from 'ava';
import { DAY, HOUR, MINUTE } from '../../src/util/time.ts';
import { CONFIG, putConfig } from '../kinds/managerclusterconfig/configs.ts';
import { putRestore } from '../kinds/managerrestore/restores.ts';
import { buildAnnotatedMetadata, location } from '../world/fixtures.ts';
import { getResource } from '../world/resources.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const CLUSTER = 'db/prod';
const YEARLY_CRON = '0 2 1 7 *';
const ENTRIES = { backups: [{ name: 'daily', cron: YEARLY_CRON, location, retention: 3 }] };
const PINNED = { retention: 0, retention_days: 0 };

const listTags = (world) => world.manager.listSnapshots().map(({ tag }) => tag);

async function startWithCluster(t, version) {
  const world = new World(t, { version }).withLongWatches();
  world.putScyllaCluster('prod', ENTRIES);
  await world.start();
  return world;
}

async function runBackups(world, count) {
  for (let index = 0; index < count; index++) {
    world.manager.call('PUT', `${world.sctool.getTaskPath(CLUSTER, 'daily')}/start`);
    await world.advance(POLL_WAIT + RECONCILE_WAIT);
  }
}

/** Returns the tag of the new backup's snapshot, which is 60 days old. */
function addUnmanagedBackup(world, name) {
  const properties = { location, retention: 12 };
  world.sctool.addTask(CLUSTER, name, { schedule: { cron: YEARLY_CRON }, properties });
  return world.manager.seedSnapshot({
    clusterId: world.sctool.getCluster(CLUSTER).id,
    taskId: world.sctool.getTask(CLUSTER, name).id,
    location: location[0],
    time: world.clock.now() - 60 * DAY,
  }).tag;
}

const addLegalHold = (world, snapshotTag) =>
  putConfig(world, { snapshotHolds: [{ snapshotTag, reason: 'audit' }] });

function addRestore(world, snapshotTag) {
  const clusterRef = { kind: 'ScyllaCluster', name: 'prod' };
  world.manager.runDuration = HOUR;
  putRestore(world, {
    content: 'Tables',
    snapshotTag,
    clusterRef,
    source: { clusterRef },
    notAfter: '2026-02-01T00:00:00Z',
  });
}

for (const [reason, addHold] of [
  ['legal', addLegalHold],
  ['restore', addRestore],
]) {
  test(`--prune-unmanaged skips only the backup whose snapshot has a ${reason} hold`, async (t) => {
    const world = await startWithCluster(t);
    addHold(world, addUnmanagedBackup(world, 'held'));
    world.sctool.addTask(CLUSTER, 'other');
    await world.advance(5 * MINUTE);
    await world.restart({ pruneUnmanaged: true });
    await world.advance(2 * POLL_WAIT);
    const summary = world.sctool.summarizeTasks(CLUSTER);
    t.regex(summary, /held on/);
    t.notRegex(summary, /other/);
    t.not(world.listEvents('DeletionWithheld').length, 0);
  });
}

const addDuplicateConfigs = (world, annotations = {}) => {
  putConfig(world);
  putConfig(world, {}, buildAnnotatedMetadata(annotations), 'second');
};

for (const [fault, injectFault, expected] of [
  ['an invalid config', (world) => putConfig(world, { gcGrace: 'soon' }), PINNED],
  ['duplicate configs', addDuplicateConfigs, PINNED],
  ['a missing token Secret', (world) => world.remove('Secret', 'prod-auth-token'), PINNED],
  [
    'an invalid config that is paused',
    (world) => putConfig(world, { gcGrace: 'soon' }, buildAnnotatedMetadata({ paused: 'true' })),
    { retention: 3 },
  ],
  ['a paused duplicate config', (world) => addDuplicateConfigs(world, { paused: 'true' }), { retention: 3 }],
]) {
  test(`with ${fault}, an anomaly leaves the retention at ${expected.retention}`, async (t) => {
    const world = await startWithCluster(t);
    await runBackups(world, 2);
    injectFault(world);
    await world.advance(RECONCILE_WAIT);
    world.editSpec('ScyllaCluster', 'prod', ({ backups }) => (backups[0].cron = '0 3 1 7 *'));
    world.manager.emptyDatabase('prod-client.db.svc');
    await runBackups(world, 2);
    const task = world.sctool.getTask(CLUSTER, 'daily');
    t.like(task, { enabled: true, properties: expected });
    t.true(JSON.stringify(task.schedule).includes(YEARLY_CRON));
    t.is(listTags(world).length, expected === PINNED ? 4 : 3);
  });
}

test('with a missing token Secret and a pending edit, a pin restarts the run in progress once', async (t) => {
  const world = await startWithCluster(t);
  await runBackups(world, 3);
  const [oldestTag] = listTags(world);
  world.remove('Secret', 'prod-auth-token');
  await world.advance(RECONCILE_WAIT);
  world.editSpec('ScyllaCluster', 'prod', ({ backups }) => (backups[0].cron = '0 3 1 7 *'));
  world.manager.runDuration = 10 * MINUTE;
  await runBackups(world, 1);
  addLegalHold(world, oldestTag);
  await world.advance(15 * MINUTE);
  t.deepEqual([listTags(world).length, listTags(world)[0]], [4, oldestTag]);
  t.is(world.getEventMessages('RunStopped').length, 1);
  t.true(JSON.stringify(world.sctool.getTask(CLUSTER, 'daily').schedule).includes(YEARLY_CRON));
});

test('on Manager 3.5, adopting a retired cluster parks the unmanaged backup that was disabled', async (t) => {
  const world = await startWithCluster(t, '3.5.0');
  const tag = addUnmanagedBackup(world, 'manual');
  const { id } = world.sctool.getCluster(CLUSTER);
  world.remove('ScyllaCluster', 'prod');
  world.putScyllaCluster('prod', ENTRIES);
  await world.advance(POLL_WAIT);
  t.is(world.sctool.summarizeTasks(id), 'daily off, manual off');

  world.manager.call('DELETE', world.sctool.getClusterPath(CLUSTER));
  world.annotate('ScyllaCluster', 'prod', 'adopt', id);
  await world.restart();
  await world.advance(POLL_WAIT);
  t.is(world.sctool.getCluster(CLUSTER).id, id);
  await runBackups(world, 1);
  t.deepEqual([listTags(world).length, listTags(world).includes(tag)], [2, true]);
});

test('removing the CRDs during a hold leaves the backup enabled and pinned', async (t) => {
  const world = await startWithCluster(t);
  await runBackups(world, 1);
  addLegalHold(world, listTags(world)[0]);
  await world.advance(2 * POLL_WAIT);
  world.remove(CONFIG, 'prod');
  for (const kind of [
    CONFIG,
    'ManagerCluster',
    'ManagerTask',
    'ManagerRestore',
    'ManagerPolicy',
    'ManagerDrill',
  ])
    world.kube.setServed(getResource(kind), false);
  await world.skip(2 * DAY);
  await world.restart();
  await runBackups(world, 3);
  t.like(world.sctool.getTask(CLUSTER, 'daily'), { enabled: true, properties: PINNED });
  t.is(listTags(world).length, 4);
});
