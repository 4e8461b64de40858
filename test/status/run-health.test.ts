import test from 'ava';
import { HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { location, TOKEN } from '../world/fixtures.ts';
import { SLOW_POLLS, World } from '../world/world.ts';

const createWorld = (t, simulator) => new World(t, simulator).withLongWatches();
const toUnixSeconds = (time) => Date.parse(`2026-01-${time}Z`) / 1000;
const getHealthyCondition = (world, name = 'daily') =>
  world.getStatusAndReason('ManagerTask', name, 'Healthy');
const countRunEvents = (world) =>
  ['RunFailed', 'Overdue', 'Recovered'].map(
    (reason) => world.getEventMessages(reason).filter((text) => !text.startsWith('Manager')).length,
  );
const isHistory = ({ path }) => path.includes('/history');

/** The same backup, declared in either way. */
const SOURCES = {
  'a ManagerTask'(world, schedule = {}) {
    world.putManagerCluster('vm');
    world.putManagerTask('daily', { schedule: { cron: '0 2 * * *', numRetries: 0, ...schedule } });
    return 'db/vm';
  },
  "a ScyllaCluster's entry"(world, schedule = {}) {
    world.putScyllaCluster('prod', {
      backups: [{ name: 'daily', cron: '0 2 * * *', numRetries: 0, location, ...schedule }],
    });
    return 'db/prod';
  },
};

for (const [source, putBackup] of Object.entries(SOURCES)) {
  test(`a failed run of ${source} is one Warning with its cause, and the next success one Normal Event`, async (t) => {
    const world = createWorld(t);
    putBackup(world, { cron: '@hourly' });
    const daemon = await world.start();
    const clearFault = world.manager.failRuns(() => true, 'disk full');
    await world.advanceTo('01T01:30');
    t.like(world.listEvents('RunFailed'), [
      {
        type: 'Warning',
        count: 1,
        message: 'backup "daily": a run failed at 2026-01-01T01:00:02Z: disk full',
      },
    ]);
    t.is(await daemon.getMetric('task_failing'), 1);
    t.is(await daemon.getMetric('task_last_failure_timestamp_seconds'), toUnixSeconds('01T01:00:02'));

    const { requests, writes } = await world.recordTraffic(10 * MINUTE);
    t.deepEqual(writes, []);
    t.is(requests.filter(({ path }) => !path.endsWith('/status')).length, 20);

    clearFault();
    await world.advanceTo('01T02:10');
    t.deepEqual(countRunEvents(world), [1, 0, 1]);
    t.is(world.listEvents('Recovered')[0].type, 'Normal');
    t.is(await daemon.getMetric('task_failing'), 0);
  });

  test(`every failed run of ${source} is told, though several end between two polls`, async (t) => {
    const world = createWorld(t);
    putBackup(world, { numRetries: 2 });
    await world.start({ ...SLOW_POLLS, pollInterval: 2 * HOUR });
    world.manager.failRuns(() => true, 'disk full');
    await world.advanceTo('01T07:00');
    t.is(world.runs.length, 3);
    t.is(new Set(world.getEventMessages('RunFailed')).size, 3);
    t.deepEqual(countRunEvents(world), [3, 0, 0]);
  });

  test(`${source} that has never succeeded is overdue six hours after its first run, in its own zone`, async (t) => {
    const world = createWorld(t);
    putBackup(world, { timezone: 'America/New_York' });
    const daemon = await world.start(SLOW_POLLS);
    world.manager.failRuns(() => true, 'disk full');
    await world.advanceTo('01T12:59');
    t.is(await daemon.getMetric('task_overdue'), 0);
    await world.advanceTo('01T13:11');
    t.is(await daemon.getMetric('task_overdue'), 1);
    t.is(await daemon.getMetric('task_last_success_timestamp_seconds'), 0);
    await world.advanceTo('02T08:00');
    t.deepEqual(world.getEventMessages('Overdue'), [
      'backup "daily": it is overdue, and has never succeeded',
    ]);
    t.deepEqual(countRunEvents(world), [2, 1, 0]);
  });

  test(`${source} on a suspended cluster becomes overdue, and stays so until a run has succeeded`, async (t) => {
    const world = createWorld(t);
    const name = putBackup(world);
    const daemon = await world.start(SLOW_POLLS);
    const suspend = (value) =>
      world.manager.call('PUT', `/cluster/${world.sctool.getCluster(name).id}/suspended`, value);
    await world.advanceTo('01T03:00');
    suspend(true);
    await world.advanceTo('02T08:15');
    t.deepEqual(countRunEvents(world), [0, 1, 0]);
    t.is(await daemon.getMetric('cluster_suspended'), 1);

    suspend(false);
    world.manager.runDuration = HOUR;
    world.manager.call('PUT', `${world.sctool.getTaskPath(name, world.sctool.listTasks(name)[0])}/start`);
    await world.advance(30 * MINUTE);
    t.deepEqual([await daemon.getMetric('task_overdue'), ...countRunEvents(world)], [1, 0, 1, 0]);
    await world.advance(HOUR);
    t.deepEqual([await daemon.getMetric('task_overdue'), ...countRunEvents(world)], [0, 0, 1, 1]);
  });

  test(`a run of ${source} that began on time may take longer than six hours`, async (t) => {
    const world = createWorld(t, { runDuration: 10 * HOUR });
    putBackup(world);
    await world.start(SLOW_POLLS);
    await world.advanceTo('01T13:00');
    t.is(world.runs.length, 1);
    t.deepEqual(countRunEvents(world), [0, 0, 0]);
  });

  test(`drift in ${source} is one Warning that names the fields`, async (t) => {
    const world = createWorld(t);
    const name = putBackup(world);
    const daemon = await world.start();
    const [task] = world.sctool.listTasks(name);
    world.manager.call('PUT', world.sctool.getTaskPath(name, task), {
      name: task.name,
      labels: task.labels,
      enabled: true,
      schedule: { cron: '@weekly' },
      properties: { ...task.properties, dc: ['dc1'] },
    });
    await world.advance(10 * MINUTE);
    t.is(world.getEventMessages('DriftRepaired').length, 1);
    t.regex(world.getEventMessages('DriftRepaired')[0], /schedule\.cron.*properties\.dc/);
    t.is(world.listEvents('DriftRepaired')[0].type, 'Warning');
    t.is(await daemon.getMetric('drift_repairs_total', { type: 'backup' }), 1);
  });

  test(`the last success and the lateness of ${source} survive restarts of both programs, and are unknown while Manager is down`, async (t) => {
    const world = createWorld(t);
    const name = putBackup(world);
    const first = await world.start(SLOW_POLLS);
    await world.advanceTo('01T03:00');
    world.manager.call('PUT', `/cluster/${world.sctool.getCluster(name).id}/suspended`, true);
    await first.stop();
    world.manager.restart();
    await world.advanceTo('02T07:00');

    const daemon = await world.start();
    const getHealthMetrics = () =>
      Promise.all(
        ['overdue', 'health_unknown', 'last_success_timestamp_seconds'].map((item) =>
          daemon.getMetric(`task_${item}`),
        ),
      );
    const success = toUnixSeconds('01T02:00:02');
    t.deepEqual(await getHealthMetrics(), [0, 0, success]);
    world.manager.down = true;
    await world.advance(3 * MINUTE);
    t.deepEqual(await getHealthMetrics(), [undefined, 1, success]);
    world.manager.down = false;
    await world.advanceTo('02T08:02');
    t.deepEqual(await getHealthMetrics(), [1, 0, success]);
    world.manager.down = true;
    await world.advance(3 * MINUTE);
    t.deepEqual(await getHealthMetrics(), [1, 1, success]);
    world.manager.down = false;
    await world.advance(3 * MINUTE);
    t.deepEqual(countRunEvents(world), [0, 1, 0]);
  });

  test(`the Event for a failure of ${source} waits one poll for a cause that cannot be read`, async (t) => {
    const world = createWorld(t);
    putBackup(world, { cron: '@hourly' });
    await world.start(SLOW_POLLS);
    world.manager.failRuns(() => true, 'disk full');
    world.manager.inject({ match: isHistory, status: 500, times: 1 });
    await world.advanceTo('01T01:50');
    world.manager.inject({ match: isHistory, status: 500 });
    await world.advanceTo('01T02:50');
    t.deepEqual(
      world.getEventMessages('RunFailed').map((text) => text.split(': ').at(-1)),
      ['disk full', 'its cause cannot be read'],
    );
  });
}

test('status shows runs apart from sync errors, and each clears when it is resolved', async (t) => {
  const world = createWorld(t);
  world.putManagerCluster('vm');
  world.putManagerTask('daily', { schedule: { cron: '@hourly', numRetries: 0 } });
  await world.start();
  t.is(getHealthyCondition(world), 'Unknown/AwaitingFirstRun');
  const clearFault = world.manager.failRuns(() => true, 'disk full');
  await world.advanceTo('01T01:05');
  const lastFailure = { time: '2026-01-01T01:00:02Z', cause: 'disk full' };
  t.like(world.getStatus('ManagerTask', 'daily'), {
    state: 'ERROR',
    lastFailure,
    nextRun: '2026-01-01T02:00:00Z',
  });
  t.deepEqual(
    [world.getStatusAndReason('ManagerTask', 'daily', 'Ready'), getHealthyCondition(world)],
    ['True/InSync', 'False/RunFailed'],
  );

  clearFault();
  await world.advanceTo('01T02:05');
  t.like(world.getStatus('ManagerTask', 'daily'), {
    state: 'DONE',
    lastFailure,
    lastSuccess: '2026-01-01T02:00:02Z',
    lastSnapshotTag: world.manager.listSnapshots()[0].tag,
  });

  world.manager.setBucketMissing('typo', true);
  world.edit('ManagerTask', 'daily', ({ spec }) => void (spec.backup.location = ['s3:typo']));
  await world.advance();
  t.deepEqual(
    [world.getStatusAndReason('ManagerTask', 'daily', 'Ready'), getHealthyCondition(world)],
    ['False/WriteFailed', 'True/RunSucceeded'],
  );
  world.edit('ManagerTask', 'daily', ({ spec }) => void (spec.backup.location = location));
  await world.advance();
  t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Ready'), 'True/InSync');
});

for (const version of ['3.8.0', '3.12.0']) {
  test(`the next run is Manager ${version}'s own, and a midnight cron in Warsaw is never late`, async (t) => {
    const world = createWorld(t, { version });
    world.putManagerCluster('vm');
    world.putManagerTask('daily', { schedule: { cron: '0 0 * * *', timezone: 'Europe/Warsaw' } });
    world.putManagerTask('both', {
      schedule: { cron: 'TZ=Asia/Tokyo 0 0 * * *', timezone: 'Europe/Warsaw' },
    });
    await world.start(SLOW_POLLS);
    t.is(world.getStatus('ManagerTask', 'daily').nextRun, '2026-01-01T23:00:00Z');
    for (const time of ['01T23:30', '03T12:00']) {
      await world.advanceTo(time);
      t.is(
        Date.parse(world.getStatus('ManagerTask', 'daily').nextRun),
        Date.parse(world.sctool.listTasks('db/vm')[0].next_activation),
      );
    }
    t.deepEqual([world.getEventMessages('RunFailed'), world.getEventMessages('Overdue', 'daily')], [[], []]);
    t.is(getHealthyCondition(world, 'both'), 'False/Overdue');
    t.is(world.getStatusAndReason('ManagerTask', 'both', 'Ready'), 'False/InvalidSpec');
  });
}

test('a restart repeats no Event of a ManagerTask, and reads no run again', async (t) => {
  const world = createWorld(t);
  world.putManagerCluster('vm');
  world.putManagerTask('daily');
  const first = await world.start(SLOW_POLLS);
  await world.advanceTo('01T03:00');
  const clearFault = world.manager.failRuns(() => true, 'disk full');
  await world.advanceTo('02T09:00');
  await first.stop();

  world.requests.length = world.kubeWrites.length = 0;
  await world.start(SLOW_POLLS);
  t.deepEqual([world.requests.filter(({ path }) => path.includes('/task/')), world.kubeWrites], [[], []]);
  clearFault();
  await world.advanceTo('03T03:00');
  t.deepEqual(countRunEvents(world), [1, 1, 1]);
});

test('a failure while the controller was down is reported when it is back', async (t) => {
  const world = createWorld(t);
  world.putManagerCluster('vm');
  world.putManagerTask('daily', { schedule: { cron: '0 2 * * *' } });
  await (await world.start()).stop();
  const clearFault = world.manager.failRuns(() => true, 'disk full');
  await world.advanceTo('01T02:05');
  clearFault();
  await world.advanceTo('01T03:00');
  await world.start();
  t.deepEqual(countRunEvents(world), [1, 0, 1]);
});

test('Healthy and Ready are Unknown while Manager is down, and what was known stays', async (t) => {
  const world = createWorld(t);
  world.putManagerCluster('vm');
  world.putManagerTask('daily', { schedule: {} });
  await world.start();
  await world.advance(2 * MINUTE);
  const { conditions, ...known } = world.getStatus('ManagerTask', 'daily');
  world.manager.down = true;
  await world.advance(3 * MINUTE);
  t.deepEqual(
    [world.getStatusAndReason('ManagerTask', 'daily', 'Ready'), getHealthyCondition(world)],
    ['Unknown/SyncFailed', 'Unknown/SyncFailed'],
  );
  t.like(world.getStatus('ManagerTask', 'daily'), known);
  t.deepEqual((await world.recordTraffic(20 * MINUTE)).writes, []);
  world.manager.down = false;
  await world.advance(MINUTE);
  t.is(getHealthyCondition(world), 'True/RunSucceeded');
});

test('maxAge replaces the schedule, in both directions', async (t) => {
  const world = createWorld(t);
  world.putManagerCluster('vm');
  world.putManagerTask('strict', { maxAge: '3h' });
  world.putManagerTask('lax', { repair: {}, suspend: true, maxAge: '2d' });
  world.putManagerTask('off', { validateBackup: { location }, suspend: true });
  await world.start(SLOW_POLLS);
  await world.advanceTo('01T04:59');
  t.is(getHealthyCondition(world, 'strict'), 'True/RunSucceeded');
  await world.advanceTo('01T09:00');
  t.deepEqual(
    ['strict', 'lax', 'off'].map((name) => getHealthyCondition(world, name)),
    ['False/Overdue', 'Unknown/AwaitingFirstRun', 'False/Overdue'],
  );
  t.regex(world.getEventMessages('Overdue', 'off')[0], /disabled/);
});

test('an interval task whose first run fails is overdue that day, not a week later', async (t) => {
  const world = createWorld(t);
  world.putManagerCluster('vm');
  world.putManagerTask('daily', { schedule: { interval: '7d', numRetries: 0 } });
  world.manager.failRuns(() => true, 'disk full');
  await world.start(SLOW_POLLS);
  await world.advanceTo('01T06:15');
  t.is(getHealthyCondition(world), 'False/Overdue');
});

test('a finished one-shot task is awaited again when it is given a later start date', async (t) => {
  const world = createWorld(t);
  world.putManagerCluster('vm');
  world.putManagerTask('daily', { schedule: {} });
  await world.start(SLOW_POLLS);
  await world.advanceTo('01T08:00');
  t.is(getHealthyCondition(world), 'True/RunSucceeded');
  world.putManagerTask('daily', { schedule: { startDate: '2026-01-01T09:00:00Z' }, suspend: true });
  await world.advanceTo('01T15:15');
  t.is(getHealthyCondition(world), 'False/Overdue');
});

test('a backup that only purges offers no snapshot to restore', async (t) => {
  const world = createWorld(t);
  world.putManagerCluster('vm');
  world.putManagerTask('daily', { schedule: {}, backup: { location, purgeOnly: true } });
  await world.start();
  await world.advance(2 * MINUTE);
  t.like(world.getStatus('ManagerTask', 'daily'), { state: 'DONE', lastSnapshotTag: undefined });
});

test('a cause reaches status, Events and the log without secrets or control characters', async (t) => {
  const world = createWorld(t);
  world.putSecret('cql', { username: 'manager', password: 'cql-password' });
  world.putManagerCluster('vm', { cqlCredentialsSecretRef: { name: 'cql' } });
  world.putManagerTask('daily', { schedule: {} });
  world.manager.failRuns(() => true, `agent refused ${TOKEN} and cql-password\u001b[2J${'x'.repeat(9000)}`);
  const { lines } = await world.start();
  await world.advance(2 * MINUTE);
  const { cause } = world.getStatus('ManagerTask', 'daily').lastFailure;
  t.true(cause.startsWith('agent refused [redacted] and [redacted]') && cause.length <= 2000);
  t.false(
    [cause, ...world.getEventMessages(), ...lines].some(
      (text) => text.includes(TOKEN) || text.includes('\u001b'),
    ),
  );
});

test('run histories that hang cost a sync one timeout, not one for each task', async (t) => {
  const world = createWorld(t);
  world.putManagerCluster('vm');
  for (const name of ['a', 'b', 'c'])
    world.putManagerTask(name, { schedule: {}, validateBackup: { location } });
  world.manager.failRuns(() => true, 'broken');
  const first = await world.start();
  await first.stop();
  world.manager.inject({ match: isHistory, hang: true });
  await world.start();
  await world.advance(16 * SECOND);
  t.deepEqual(
    ['a', 'b', 'c'].map((name) => getHealthyCondition(world, name)),
    Array(3).fill('False/RunFailed'),
  );
});

test('a cluster that loses its last enabled backup says so, through an outage, until it has another', async (t) => {
  const world = createWorld(t);
  world.putManagerCluster('vm');
  const { getMetric } = await world.start();
  const pollBackupsDisabled = async () => {
    await world.advance(2 * MINUTE);
    return getMetric('cluster_backups_disabled', { cluster: 'vm' });
  };
  t.is(await pollBackupsDisabled(), 0);
  world.putManagerTask('daily');
  world.putManagerTask('purge', { backup: { location, purgeOnly: true } });
  t.is(await pollBackupsDisabled(), 0);
  world.remove('ManagerTask', 'daily');
  t.is(await pollBackupsDisabled(), 1);
  world.manager.down = true;
  t.deepEqual([await pollBackupsDisabled(), await getMetric('manager_up')], [1, 0]);
  world.manager.down = false;
  world.putManagerTask('other');
  t.is(await pollBackupsDisabled(), 0);
});

test("the last snapshot keeps the cluster ID that it lies under, after Manager's database is lost", async (t) => {
  const world = createWorld(t);
  SOURCES['a ManagerTask'](world);
  await world.start(SLOW_POLLS);
  await world.advanceTo('01T02:10');
  const { clusterId, lastSnapshotTag } = world.getStatus('ManagerTask', 'daily');
  t.truthy(lastSnapshotTag);
  world.manager.wipe();
  await world.advanceTo('01T02:30');
  const newId = world.sctool.getCluster('db/vm').id;
  t.not(newId, clusterId);
  t.like(world.getStatus('ManagerTask', 'daily'), {
    clusterId: newId,
    lastSnapshotTag,
    lastSnapshotClusterId: clusterId,
  });
});

test('a one-shot backup that has finished does not stand in for a disabled schedule', async (t) => {
  const world = createWorld(t);
  world.putManagerCluster('vm');
  world.putManagerTask('once', { schedule: {} });
  const { getMetric } = await world.start(SLOW_POLLS);
  await world.advanceTo('01T00:30');
  t.is(await getMetric('cluster_backups_disabled'), 0);
  world.putManagerTask('daily', { suspend: true });
  await world.advance(MINUTE);
  t.is(await getMetric('cluster_backups_disabled'), 1);
});
