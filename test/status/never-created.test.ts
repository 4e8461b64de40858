/** A declared task that Manager does not have, and a run that began too late: the daemon and `status` must agree. */
import test from 'ava';
import { HOUR, MINUTE } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { DAILY, location } from '../world/fixtures.ts';
import { SLOW_POLLS, World } from '../world/world.ts';

/** The same backup as a ManagerTask and as an entry. */
function createWorld(t, simulator) {
  const world = new World(t, simulator).withLongWatches();
  world.putManagerCluster('vm');
  world.putManagerTask('daily');
  world.putScyllaCluster('prod', { backups: [DAILY] });
  return world;
}

const getOverdueMetrics = (daemon) =>
  Promise.all(['vm', 'prod'].map((cluster) => daemon.getMetric('task_overdue', { cluster })));

async function runStatusCheck(world) {
  const result = await runCommand(world, 'status --check -o json');
  const backups = result.parseJson().items.filter(({ type }) => type === 'backup');
  return [result.code, ...backups.map(({ status }) => status)];
}

test('with no daemon, a pending backup is overdue six hours after the first run was due', async (t) => {
  const world = createWorld(t);
  await world.advanceTo('01T08:00');
  t.deepEqual(await runStatusCheck(world), [2, 'Pending', 'Pending']);
  await world.advanceTo('01T08:01');
  t.deepEqual(await runStatusCheck(world), [2, 'Overdue', 'Overdue']);
});

test('a backup that Manager keeps refusing is overdue, through a restart and an outage, until it succeeds', async (t) => {
  const world = createWorld(t);
  world.manager.setBucketMissing(location[0], true);
  const first = await world.start(SLOW_POLLS);
  await world.advanceTo('01T07:59');
  t.deepEqual(await getOverdueMetrics(first), [undefined, undefined]);
  t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Healthy'), 'Unknown/NotScheduled');
  await world.advanceTo('01T08:11');
  t.deepEqual(await getOverdueMetrics(first), [1, 1]);
  t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Healthy'), 'False/Overdue');
  t.deepEqual(await runStatusCheck(world), [2, 'Overdue', 'Overdue']);

  await first.stop();
  const second = await world.start();
  world.manager.down = true;
  await world.advance(3 * MINUTE);
  t.deepEqual(await getOverdueMetrics(second), [1, 1]);
  t.deepEqual(world.getEventMessages('Overdue', 'daily'), [
    'backup "daily": it is overdue, and Manager has no such task',
  ]);

  world.manager.down = false;
  world.manager.setBucketMissing(location[0], false);
  await world.advance(3 * MINUTE);
  t.deepEqual(await getOverdueMetrics(second), [1, 1]);
  for (const name of ['db/vm', 'db/prod'])
    world.manager.call('PUT', `${world.sctool.getTaskPath(name, 'daily')}/start`);
  await world.advance(2 * MINUTE);
  t.deepEqual(await getOverdueMetrics(second), [0, 0]);
});

test('a ManagerTask that Manager has lost is due from its last success', async (t) => {
  const world = createWorld(t);
  const daemon = await world.start(SLOW_POLLS);
  await world.advanceTo('01T09:00');
  world.manager.setBucketMissing(location[0], true);
  world.manager.call('DELETE', world.sctool.getTaskPath('db/vm', world.sctool.listTasks('db/vm')[0]));
  await world.advanceTo('02T07:59');
  t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Healthy'), 'Unknown/NotScheduled');
  await world.advanceTo('02T08:11');
  t.is(await daemon.getMetric('task_overdue', { cluster: 'vm' }), 1);
});

async function createWorldWithLateEntry(t) {
  const world = new World(t).withLongWatches();
  world.putScyllaCluster('prod');
  await world.advanceTo('05T00:00');
  world.manager.setBucketMissing(location[0], true);
  world.edit('ScyllaCluster', 'prod', ({ metadata, spec }) => {
    spec.backups = [DAILY];
    metadata.managedFields = [
      { time: '2026-01-05T00:00:00Z', fieldsV1: { 'f:spec': { 'f:backups': {} } } },
      { time: '2026-01-05T07:00:00Z', fieldsV1: { 'f:status': { 'f:backups': {} } } },
    ];
  });
  return world;
}

test("status counts an entry's deadline from when the entry was added", async (t) => {
  const world = await createWorldWithLateEntry(t);
  await world.advanceTo('05T08:00');
  t.deepEqual(await runStatusCheck(world), [2, 'Pending']);
  await world.advanceTo('05T08:01');
  t.deepEqual(await runStatusCheck(world), [2, 'Overdue']);
});

test("the daemon counts an entry's deadline from when the entry was added", async (t) => {
  const world = await createWorldWithLateEntry(t);
  const daemon = await world.start(SLOW_POLLS);
  t.is(await daemon.getMetric('task_overdue'), undefined);
  await world.advanceTo('05T08:11');
  t.is(await daemon.getMetric('task_overdue'), 1);
});

test('a run that began too late is overdue to a daemon that did not see it begin', async (t) => {
  const world = createWorld(t, { runDuration: HOUR });
  await (await world.start()).stop();
  const suspend = (name, value) =>
    world.manager.call('PUT', `/cluster/${world.sctool.getCluster(name).id}/suspended`, value);
  for (const name of ['db/vm', 'db/prod']) suspend(name, true);
  await world.advanceTo('01T09:00');
  for (const name of ['db/vm', 'db/prod']) {
    suspend(name, false);
    world.manager.call('PUT', `${world.sctool.getTaskPath(name, world.sctool.listTasks(name)[0])}/start`);
  }
  const daemon = await world.start(SLOW_POLLS);
  t.is(world.getStatus('ManagerTask', 'daily').state, 'RUNNING');
  t.deepEqual(await getOverdueMetrics(daemon), [1, 1]);
  t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Healthy'), 'False/Overdue');
  t.deepEqual(await runStatusCheck(world), [2, 'Overdue', 'Overdue']);
  await world.advanceTo('01T10:15');
  t.deepEqual(await getOverdueMetrics(daemon), [0, 0]);
});

test('a long run that began on time is not, and its history is read once', async (t) => {
  const world = createWorld(t, { runDuration: 10 * HOUR });
  await (await world.start()).stop();
  await world.advanceTo('01T09:00');
  const daemon = await world.start(SLOW_POLLS);
  await world.advance(HOUR);
  t.is(world.requests.filter(({ path }) => path.includes('/history')).length, 2);
  t.deepEqual(await getOverdueMetrics(daemon), [0, 0]);
  t.deepEqual(await runStatusCheck(world), [2, 'Running', 'Running']);
});
