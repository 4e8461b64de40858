/** Safety rule 11: only a success clears an alert, and every failure to observe Manager shows in a metric. */
import test from 'ava';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { DAILY, HOST, location, SEEDED_SOURCE } from '../world/fixtures.ts';
import { getResource } from '../world/resources.ts';
import { POLL_WAIT, SLOW_POLLS, World } from '../world/world.ts';

const createWorld = (t, simulator) => new World(t, simulator).withLongWatches();
const getMetrics = (world, ...names) => Promise.all(names.map((name) => world.daemon.getMetric(name)));
const startRun = (world, cluster) =>
  world.manager.call('PUT', `${world.sctool.getTaskPath(cluster, 'daily')}/start`);

async function getBackupRow(world) {
  const result = await runCommand(world, 'status --check -o json');
  return { code: result.code, ...result.parseJson().items.find(({ type }) => type === 'backup') };
}

/** The same backup, declared in either way. */
const SOURCES = {
  'a ManagerTask': {
    cluster: 'db/vm',
    declare(world, schedule = { cron: '0 2 * * *' }) {
      world.putManagerCluster('vm');
      world.putManagerTask('daily', { schedule: { numRetries: 0, ...schedule } });
    },
    setCron: (world, cron) => world.editSpec('ManagerTask', 'daily', (spec) => (spec.schedule.cron = cron)),
  },
  'an entry': {
    cluster: 'db/prod',
    declare: (world, schedule = { cron: '0 2 * * *' }) =>
      world.putScyllaCluster('prod', { backups: [{ name: 'daily', numRetries: 0, location, ...schedule }] }),
    setCron: (world, cron) =>
      world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.backups[0].cron = cron)),
  },
};

for (const [source, { cluster, declare, setCron }] of Object.entries(SOURCES)) {
  /** It succeeded on the first night, and failed on the second. */
  async function startWithFailedBackup(t) {
    const world = createWorld(t);
    declare(world);
    await world.start(SLOW_POLLS);
    await world.advanceTo('01T03:00');
    const clearFault = world.manager.failRuns(() => true, 'disk full');
    await world.advanceTo('02T03:00');
    clearFault();
    return world;
  }

  const DISRUPTIONS = {
    "Manager's loss of its database": (world) => world.manager.wipe(),
    'that loss while no daemon runs': async (world) => {
      await world.daemon.stop();
      world.manager.wipe();
      await world.restart();
    },
    'its deletion in Manager': (world) =>
      world.manager.call('DELETE', world.sctool.getTaskPath(cluster, 'daily')),
    'an edit to a yearly cron': (world) => setCron(world, '0 2 1 7 *'),
  };
  for (const [disruption, disrupt] of Object.entries(DISRUPTIONS)) {
    test(`${source} stays overdue through ${disruption} and a restart, until it succeeds`, async (t) => {
      const world = await startWithFailedBackup(t);
      await world.advanceTo('02T08:15');
      await disrupt(world);
      const lastSuccess = '2026-01-01T02:00:02Z';
      for (const step of [() => world.advance(25 * MINUTE), () => world.restart()]) {
        await step();
        t.deepEqual(
          await getMetrics(
            world,
            'task_ready',
            'task_overdue',
            'task_failing',
            'task_last_success_timestamp_seconds',
          ),
          [1, 1, 1, Date.parse(lastSuccess) / 1000],
        );
        t.like(await getBackupRow(world), { code: 2, status: 'Overdue', lastSuccess });
      }
      t.is(world.getEventMessages('Overdue').length, 1);
      startRun(world, cluster);
      await world.advance(11 * MINUTE);
      t.deepEqual(await getMetrics(world, 'task_overdue', 'task_failing'), [0, 0]);
      t.like(await getBackupRow(world), { status: 'OK', overdue: false, failing: false });
    });
  }

  test(`a wipe does not put off the deadline of ${source}`, async (t) => {
    const world = await startWithFailedBackup(t);
    world.manager.wipe();
    await world.advanceTo('02T07:59');
    t.deepEqual(await getMetrics(world, 'task_overdue', 'task_failing'), [0, 1]);
    await world.advanceTo('02T08:11');
    t.is(await world.daemon.getMetric('task_overdue'), 1);
    t.regex((await getBackupRow(world)).detail, /^a success was needed by 2026-01-02T08:00:00Z/);
  });

  test(`${source} that is paused on a slower schedule is not healthy once its own has been missed`, async (t) => {
    const world = createWorld(t);
    declare(world, { cron: '0 2 1 * *' });
    await world.start(SLOW_POLLS);
    await world.advanceTo('01T03:00');
    const [kind, name] = cluster === 'db/vm' ? ['ManagerCluster', 'vm'] : ['ScyllaCluster', 'prod'];
    world.annotate(kind, name, 'paused', 'true');
    await world.advance(POLL_WAIT);
    setCron(world, '0 2 * * *');
    await world.advanceTo('02T07:59');
    t.deepEqual(await getMetrics(world, 'task_overdue', 'task_health_unknown'), [0, 0]);
    await world.advanceTo('02T08:11');
    t.deepEqual(await getMetrics(world, 'task_overdue', 'task_health_unknown'), [undefined, 1]);
    const row = await getBackupRow(world);
    t.like(row, { code: 1, status: 'Unknown' });
    t.regex(row.detail, /does not have the declared schedule.* by 2026-01-02T08:00:00Z/);
  });

  for (const schedule of [{ cron: '0 2 * * *' }, { interval: '1d', startDate: '2025-12-01T02:00:00Z' }]) {
    test(`${source} with ${Object.keys(schedule)} that Manager gets just after its first run was due is overdue for it`, async (t) => {
      const world = createWorld(t);
      declare(world, schedule);
      world.manager.setBucketMissing(location[0], true);
      await world.start(SLOW_POLLS);
      await world.advanceTo('01T03:00');
      world.manager.setBucketMissing(location[0], false);
      await world.advanceTo('01T07:59');
      t.deepEqual(await getMetrics(world, 'task_ready', 'task_overdue'), [1, 0]);
      await world.advanceTo('01T08:11');
      t.is(await world.daemon.getMetric('task_overdue'), 1);
      t.like(await getBackupRow(world), { code: 2, status: 'Overdue' });
      await world.advanceTo('02T02:11');
      t.is(await world.daemon.getMetric('task_overdue'), 0);
    });
  }

  test(`a wipe raises no alarm for ${source} that is on time`, async (t) => {
    const world = createWorld(t);
    declare(world);
    await world.start(SLOW_POLLS);
    await world.advanceTo('02T12:00');
    await world.daemon.stop();
    world.manager.wipe();
    await world.restart();
    await world.advanceTo('03T12:00');
    t.deepEqual(world.getEventMessages('Overdue'), []);
    t.is(world.runs.length, 3);
  });

  test(`${source} that became overdue and was edited while no daemon ran is overdue`, async (t) => {
    const world = await startWithFailedBackup(t);
    await world.daemon.stop();
    await world.advanceTo('02T09:00');
    setCron(world, '0 2 1 7 *');
    await world.restart();
    t.deepEqual(await getMetrics(world, 'task_ready', 'task_overdue'), [1, 1]);
    t.is(world.getEventMessages('Overdue').length, 1);
  });

  test(`a success of ${source} that is dated a day ahead hides no later failure`, async (t) => {
    const world = createWorld(t);
    declare(world, { cron: '0 2 1 7 *' });
    await world.start();
    world.manager.clockSkew = DAY;
    startRun(world, cluster);
    await world.advance(POLL_WAIT);
    t.deepEqual(await getMetrics(world, 'task_failing', 'task_health_unknown'), [0, 0]);
    world.manager.clockSkew = 0;
    await world.advance(POLL_WAIT);
    t.deepEqual(await getMetrics(world, 'task_overdue', 'task_health_unknown'), [undefined, 1]);
    t.like(await getBackupRow(world), { code: 1, status: 'Unknown' });

    world.manager.failRuns(() => true, 'disk full');
    for (const runDuration of [SECOND, HOUR]) {
      world.manager.runDuration = runDuration;
      startRun(world, cluster);
      await world.advance(POLL_WAIT);
      t.is(await world.daemon.getMetric('task_failing'), 1);
      t.like(await getBackupRow(world), { code: 2, status: 'Failing' });
    }
    t.regex((await getBackupRow(world)).detail, /it is running again$/);
  });

  for (const minutes of [10, -10]) {
    test(`a clock that is ${minutes} minutes off is reported once, and is no drift in ${source}`, async (t) => {
      for (const schedule of [
        { cron: '0 2 * * *' },
        { interval: '1d' },
        { interval: '1d', startDate: 'now+2m' },
        {},
      ]) {
        const world = createWorld(t);
        world.manager.clockSkew = minutes * MINUTE;
        declare(world, schedule);
        await world.start();
        t.deepEqual(await world.recordWrites(() => world.advance(5 * MINUTE)), []);
        t.deepEqual(world.getEventMessages('DriftRepaired'), []);
        t.true(Math.abs((await world.daemon.getMetric('manager_clock_skew_seconds')) - minutes * 60) <= 1);
        t.is(world.getEventMessages('ClockSkewed').length, 1);
        t.regex(world.getEventMessages('ClockSkewed')[0], minutes > 0 ? /ahead of/ : /behind/);
        world.manager.clockSkew = 0;
        await world.advance(POLL_WAIT);
        t.is(await world.daemon.getMetric('manager_clock_skew_seconds'), 0);
        t.is(world.getEventMessages('Recovered').length, 1);
      }
    });
  }

  test(`the end of a run of ${source} shows within 5 s, at no cost while nothing runs`, async (t) => {
    for (const runDuration of [SECOND, 97 * SECOND]) {
      const world = createWorld(t, { runDuration });
      declare(world, { cron: '20 * * * *' });
      await world.start();
      const countTaskLists = async () =>
        (await world.recordTraffic(10 * MINUTE)).requests.filter(({ path }) => path.includes('/tasks'))
          .length;
      t.is(await countTaskLists(), 10);
      await world.advanceTo('01T00:20');
      await world.advance(runDuration + 5 * SECOND);
      const ended = Date.parse('2026-01-01T00:20Z') + runDuration;
      t.is(await world.daemon.getMetric('task_last_success_timestamp_seconds'), ended / 1000);
      t.is(await countTaskLists(), 10);
    }
  });
}

test('polls of running tasks stay within --max-reconcile-rate', async (t) => {
  const world = createWorld(t, { runDuration: HOUR });
  for (let index = 0; index < 12; index++)
    world.putScyllaCluster(`c${index}`, { repairs: [{ name: 'now' }] });
  await world.start({ maxReconcileRate: 1 });
  await world.advance(MINUTE);
  const { requests } = await world.recordTraffic(MINUTE);
  const countTaskLists = requests.filter(({ path }) => path.includes('/tasks')).length;
  t.true(countTaskLists > 50 && countTaskLists <= 61, `${countTaskLists} lists`);
});

test('a task with maxAge that never succeeded stays overdue through edits, an outage and a restart', async (t) => {
  const world = createWorld(t);
  world.putManagerCluster('vm');
  world.putManagerTask('daily', { schedule: { cron: '0 2 1 7 *' }, maxAge: '1h' });
  await world.start(SLOW_POLLS);
  await world.advance(2 * HOUR);
  const steps = [
    () => world.editSpec('ManagerTask', 'daily', (spec) => (spec.schedule.cron = '0 3 1 7 *')),
    () => world.editSpec('ManagerTask', 'daily', (spec) => (spec.maxAge = '400d')),
    () => (world.manager.down = true),
    () => world.restart(),
    () => (world.manager.down = false),
  ];
  for (const step of steps) {
    await step();
    await world.advance(11 * MINUTE);
    t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Healthy'), 'False/Overdue');
  }
});

test('maxAge counts from the creation of a ManagerTask that reaches Manager late', async (t) => {
  const world = createWorld(t);
  world.putManagerTask('daily', { schedule: { cron: '0 2 1 7 *' }, maxAge: '1h' });
  await world.start(SLOW_POLLS);
  await world.advance(40 * MINUTE);
  world.putManagerCluster('vm');
  await world.advance(15 * MINUTE);
  t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Healthy'), 'Unknown/AwaitingFirstRun');
  await world.advance(20 * MINUTE);
  t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Healthy'), 'False/Overdue');
});

test('a long run whose start cannot be read is of unknown health', async (t) => {
  const world = createWorld(t, { runDuration: 10 * HOUR });
  SOURCES['a ManagerTask'].declare(world);
  await (await world.start()).stop();
  await world.advanceTo('01T09:00');
  world.manager.inject({ match: ({ path }) => path.includes('/history'), status: 500 });
  await world.start();
  t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Healthy'), 'Unknown/LatenessUnknown');
  t.is(await world.daemon.getMetric('task_health_unknown'), 1);
});

for (const [what, ending] of Object.entries({ tasks: '/tasks', nodes: '/status' })) {
  test(`a cluster whose ${what} cannot be read is of unknown health`, async (t) => {
    const world = createWorld(t);
    world.putManagerCluster('vm');
    await world.start({ healthcheckInterval: MINUTE });
    t.is(await world.daemon.getMetric('cluster_health_unknown'), 0);
    const clearFault = world.manager.inject({ match: ({ path }) => path.includes(ending), hang: true });
    await world.advance(3 * MINUTE);
    t.deepEqual(await getMetrics(world, 'cluster_health_unknown', 'manager_up'), [1, 1]);
    clearFault();
    await world.advance(3 * MINUTE);
    t.is(await world.daemon.getMetric('cluster_health_unknown'), 0);
  });
}

test('polls that fall behind are measured', async (t) => {
  const measureDelay = async (maxReconcileRate) => {
    const world = createWorld(t);
    for (const name of ['a', 'b', 'c']) world.putScyllaCluster(name);
    await world.start({ maxReconcileRate });
    await world.advance(20 * MINUTE);
    return world.daemon.getMetric('sync_delay_seconds');
  };
  t.is(await measureDelay(100), 0);
  t.true((await measureDelay(0.001)) > 600);
});

test('a status that cannot be written is counted until it can', async (t) => {
  const world = createWorld(t);
  world.putManagerCluster('vm');
  await world.start();
  world.kube.setForbidden(getResource('ManagerCluster'), true);
  world.editSpec('ManagerCluster', 'vm', (spec) => (spec.suspend = true));
  await world.advance(POLL_WAIT);
  t.is(await world.daemon.getMetric('status_writes_failing'), 1);
  world.kube.setForbidden(getResource('ManagerCluster'), false);
  await world.advance(2 * POLL_WAIT);
  t.is(await world.daemon.getMetric('status_writes_failing'), 0);
});

test("a ScyllaCluster's token that Manager refuses is Blocked, at first and after a rotation", async (t) => {
  const world = createWorld(t);
  const host = 'prod-client.db.svc';
  SOURCES['an entry'].declare(world);
  world.manager.setAgentToken(host, 'another');
  await world.start();
  t.like(await getBackupRow(world), { code: 2, status: 'Blocked' });

  world.manager.setAgentToken(host, 'token-of-prod');
  await world.advance(POLL_WAIT);
  t.like(await getBackupRow(world), { status: 'Scheduled' });
  t.is((await runCommand(world, 'status')).parseRows()[0][2], 'NoSnapshot');
  world.putTokenSecret('prod', 'rotated');
  await world.advance(POLL_WAIT);
  const result = await runCommand(world, 'status --check');
  t.is(result.code, 2);
  t.deepEqual(result.parseRows()[0].slice(0, 3), ['db/prod', '-', 'Blocked']);
});

test('Stalled is present only while user action is needed', async (t) => {
  const world = createWorld(t);
  world.putManagerTask('daily');
  const pollConditions = async () => {
    await world.advance(POLL_WAIT);
    return ['Ready', 'Stalled'].map((type) => world.getCondition('ManagerTask', 'daily', type)?.status);
  };
  await world.start();
  t.deepEqual(await pollConditions(), ['False', undefined]);
  world.put('ManagerCluster', 'vm', { host: HOST });
  world.putManagerTask('daily', { schedule: { cron: 'never' } });
  t.deepEqual(await pollConditions(), ['False', 'True']);
  world.putManagerTask('daily');
  t.deepEqual(await pollConditions(), ['True', undefined]);
});

test('the Running condition reports what a task is doing', async (t) => {
  const world = createWorld(t, { runDuration: 2 * MINUTE });
  SOURCES['a ManagerTask'].declare(world, { cron: '0 2 * * *', numRetries: 1, retryWait: '3m' });
  world.manager.failRuns(() => true, 'disk full');
  await world.start();
  const observed = [];
  const recordCondition = async (ms) => {
    await world.advance(ms);
    observed.push(world.getStatusAndReason('ManagerTask', 'daily', 'Running'));
  };
  await recordCondition(SECOND);
  startRun(world, 'db/vm');
  for (const ms of [POLL_WAIT, 2 * MINUTE, 3 * MINUTE]) await recordCondition(ms);
  world.editSpec('ManagerTask', 'daily', (spec) => (spec.suspend = true));
  await recordCondition(5 * MINUTE);
  world.editSpec('ManagerCluster', 'vm', (spec) => (spec.suspend = true));
  await recordCondition(POLL_WAIT);
  t.deepEqual(observed, [
    'False/Scheduled',
    'True/Running',
    'False/RetryPending',
    'True/RunningAgain',
    'False/Suspended',
    'False/ClusterSuspended',
  ]);
  const { code, stderr } = await runCommand(world, 'run -n db daily');
  t.is(code, 0);
  t.regex(stderr, /cluster is suspended, so the run starts only once that is resumed/);
});

test('run --wait returns only once status has the tag', async (t) => {
  const world = createWorld(t, { runDuration: 20 * SECOND });
  SOURCES['a ManagerTask'].declare(world);
  await world.start();
  let tagAtReturn;
  const waiting = runCommand(world, 'run -n db daily --wait -o json').then((result) => {
    tagAtReturn = world.getStatus('ManagerTask', 'daily').lastSnapshotTag;
    return result;
  });
  await world.advance(10 * SECOND);
  await world.daemon.stop();
  await world.advance(MINUTE);
  await world.restart();
  await world.advance(5 * SECOND);
  const { stderr, parseJson } = await waiting;
  t.truthy(tagAtReturn);
  t.is(tagAtReturn, parseJson().snapshotTag);
  t.regex(stderr, /waiting for the daemon to put that in status/);
});

test('status shows a pause, counts no missing cluster, and gives a restore no success before its end', async (t) => {
  const world = createWorld(t, { runDuration: 30 * SECOND });
  SOURCES['an entry'].declare(world);
  const { tag } = world.manager.seedSnapshot({ location: location[0] });
  const clusterRef = { kind: 'ScyllaCluster', name: 'prod' };
  world.manager.connectCql('prod-client.db.svc').dropEverything();
  world.put('ManagerRestore', 'back', {
    clusterRef,
    location,
    source: SEEDED_SOURCE,
    snapshotTag: tag,
    content: 'SchemaAndTables',
  });
  world.putManagerTask('stranded');
  await world.start();
  await world.advance(15 * SECOND);
  await world.daemon.stop();
  world.annotate('ScyllaCluster', 'prod', 'paused', 'true');
  await world.advance(POLL_WAIT);
  t.like(
    world.sctool.listTasks('db/prod').filter(({ type }) => type === 'restore'),
    [{ status: 'DONE' }],
  );
  const { parseRows, stderr } = await runCommand(world, 'status');
  t.regex(stderr, /^1 cluster, 3 tasks/);
  t.regex(
    parseRows()
      .find(([, task]) => task === '-')
      .at(-1),
    /its object is paused/,
  );
  t.is(parseRows().find(([, task]) => task === 'restore/back')[4], 'never');
});

test('an entry stays overdue through a restart while its lost cluster cannot be registered again', async (t) => {
  const world = new World(t).withLongWatches();
  const entry = { ...DAILY, cron: '* * * * *', numRetries: 0 };
  world.putScyllaCluster('prod', { backups: [entry] });
  await world.start();
  await world.advance(90 * SECOND);
  world.manager.failRuns(() => true, 'disk full');
  await world.advance(5 * MINUTE);
  world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.backups[0].cron = DAILY.cron));
  await world.advance(SECOND);

  world.remove('Secret', 'prod-auth-token');
  world.manager.wipe();
  await world.advance(5 * MINUTE);
  const { managerId, backups: [{ id, error }] = [{}] } = world.get('ScyllaCluster', 'prod').status ?? {};
  t.deepEqual([managerId, id], [undefined, undefined]);
  t.regex(error, /prod-auth-token/);
  await world.restart();
  t.is(await world.daemon.getMetric('task_overdue'), 1);

  world.putScyllaCluster('prod', { backups: [{ ...entry, cron: DAILY.cron }] });
  await world.advance(5 * MINUTE);
  t.is(await world.daemon.getMetric('task_ready'), 1);
  t.is(await world.daemon.getMetric('task_overdue'), 1);
  const lastSuccess = await world.daemon.getMetric('task_last_success_timestamp_seconds');
  t.is(lastSuccess, Date.parse('2026-01-01T00:01:02Z') / SECOND);
});
