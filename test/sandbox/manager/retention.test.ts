import test from 'ava';
import { DAY, MINUTE } from '../../../src/util/time.ts';
import { BUCKET, setup } from './setup.ts';

const AGES = [400, 100, 40, 20, 1];

/** The ages of one task's snapshots that survive another task's backup to the same bucket. */
async function getRetainedAges(version, properties, taskState) {
  const { clock, simulator, clusterId, add } = setup({ version });
  const task = add({ cron: '@yearly' }, { ...BUCKET, ...properties });
  const now = clock.now();
  const taskId = taskState === 'unknown' ? 'lost' : task.id;
  for (const age of AGES)
    simulator.seedSnapshot({ clusterId, taskId, location: 's3:bucket', time: now - age * DAY });
  if (taskState === 'disabled') task.performRandomAction('stop?disable=true');
  if (taskState === 'deleted') simulator.call('DELETE', task.path);
  add({});
  await clock.advance(MINUTE);
  return simulator
    .listSnapshots()
    .flatMap((snapshot) => (snapshot.taskId === taskId ? [(now - snapshot.time) / DAY] : []));
}

for (const [version, properties, taskState, expected] of [
  ['3.12.0', {}, 'enabled', [40, 20, 1]],
  ['3.12.0', { retention: 4 }, 'enabled', [100, 40, 20, 1]],
  ['3.12.0', { retention_days: 200 }, 'enabled', [100, 40, 20, 1]],
  ['3.12.0', { retention: 4, retention_days: 30 }, 'enabled', [20, 1]],
  ['3.12.0', { retention: 1, retention_days: 30 }, 'enabled', [1]],
  ['3.12.0', { retention: 0 }, 'enabled', AGES],
  ['3.12.0', { retention: 12 }, 'disabled', AGES],
  ['3.10.0', { retention: 12 }, 'disabled', [20, 1]],
  ['3.12.0', { retention: 12 }, 'deleted', [20, 1]],
  ['3.12.0', { retention: 1, retention_days: 50 }, 'deleted', [40, 20, 1]],
  ['3.12.0', { retention_days: 10 }, 'deleted', [1]],
  ['3.12.0', { retention_days: 0 }, 'deleted', AGES],
  ['3.10.0', { retention_days: 200 }, 'deleted', [20, 1]],
  ['3.12.0', { retention: 12 }, 'unknown', [20, 1]],
]) {
  test(`${version} keeps ${expected.length} snapshots of a task with ${JSON.stringify(properties)}, ${taskState}`, async (t) => {
    t.deepEqual(await getRetainedAges(version, properties, taskState), expected);
  });
}

test('a purge stays within its cluster and locations, and needs a successful run', async (t) => {
  const { clock, simulator, clusterId, add } = setup();
  const purged = [];
  simulator.onPurge((snapshot) => purged.push(snapshot));
  const expiredSnapshot = simulator.seedSnapshot({ clusterId, location: 's3:bucket', time: 0 });
  simulator.seedSnapshot({ clusterId, location: 's3:other', time: 0 });
  simulator.seedSnapshot({ clusterId: 'other', location: 's3:bucket', time: 0 });
  const task = add({}, { location: ['dc1:s3:bucket', 'dc2:s3:bucket'] });
  simulator.finishRun(task.id, 'ERROR', 'no');
  t.deepEqual(purged, []);
  task.performRandomAction('start');
  await clock.advance(MINUTE);
  t.deepEqual(purged, [expiredSnapshot]);
  t.is(simulator.listSnapshots().length, 3);
});

test('a wipe keeps snapshots, which can be restored, and never reuses an ID', async (t) => {
  const { clock, simulator, cluster, clusterId, add } = setup({ random: () => 0.5 });
  const task = add({ interval: '1d' });
  await clock.advance(5 * DAY);
  simulator.wipe();
  t.deepEqual(simulator.call('GET', '/clusters'), []);
  t.is(clock.pendingTimers, 0);
  const tags = ['03', '04', '05'].map((day) => `sm_202601${day}000000UTC`);
  t.deepEqual(
    simulator.listSnapshots().map(({ tag, taskId }) => [tag, taskId]),
    tags.map((tag) => [tag, task.id]),
  );
  const id = simulator.call('POST', '/clusters', cluster);
  t.not(id, clusterId);
  const restore = (snapshot_tag) => () =>
    simulator.call('POST', `/cluster/${id}/tasks`, {
      type: 'restore',
      properties: { ...BUCKET, snapshot_tag, restore_tables: true },
    });
  t.notThrows(restore(tags[0]));
  t.throws(restore('sm_20260101000000UTC'), { message: /no snapshot with tag/ });
});
