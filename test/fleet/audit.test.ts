import test from 'ava';
import * as fc from 'fast-check';
import { SECRETS } from '../../src/clientset/types.ts';
import { evaluateIntervalCompliance, sumOutcomeDuration } from '../../src/fleet/audit/interval-compliance.ts';
import { MANAGER_DRILLS } from '../../src/kinds/managerdrill/schema.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { buildAnnotatedMetadata, generateNames, HOST, location } from '../world/fixtures.ts';
import { Operator } from '../world/operator.ts';
import { World } from '../world/world.ts';

const NIGHTLY = { name: 'nightly', cron: '0 2 * * *', location, numRetries: 0 };
const WEEKLY = { name: 'weekly', cron: '0 4 * * FRI', numRetries: 0 };
const SPEC = { backups: [NIGHTLY], repairs: [WEEKLY] };
const toSeconds = (n) => n * 3600;

/** The clock starts on Thursday 1 January. Manager needs no daemon to run tasks, and without one a month passes quickly. */
async function startRegistered(t, declare = (world) => world.putScyllaCluster('prod', SPEC), simulator = {}) {
  const world = new World(t, { runDuration: HOUR, ...simulator });
  declare(world);
  await world.start();
  await world.advance(5 * SECOND);
  await world.daemon.stop();
  const run = (line = '') => runCommand(world, `report ${line}`.trim());
  const getFirstItem = async (line) => (await run(`${line} -o json`)).parseJson().items[0];
  async function failUntil(time, name, cause = 'disk full') {
    const clearFault = world.manager.failRuns((task) => task.name === name, cause);
    await world.advanceTo(time);
    clearFault();
  }
  return { world, run, first: getFirstItem, failUntil };
}

function putDrill(world, results, { spec, status } = {}) {
  const source = { clusterRef: { kind: 'ScyllaCluster', name: 'prod' } };
  const drill = { source, schedule: { cron: '@weekly' }, scratch: { copyOfSource: {} }, ...spec };
  world.put(MANAGER_DRILLS, 'weekly', drill);
  const whole = results.map(([day, more]) => ({
    finishedAt: `2026-01-${day}T07:00:00Z`,
    outcome: 'Passed',
    restoreSeconds: 600,
    ...more,
  }));
  world.edit(MANAGER_DRILLS, 'weekly', (object) => void (object.status = { results: whole, ...status }));
}

test('a good month is met, the time before its history is unknown, and nothing is written', async (t) => {
  const { world, run, first: getFirstItem } = await startRegistered(t);
  await world.advanceTo('31T12:00');
  world.clearTraffic();
  const good = await run('--since 28d --strict');
  t.deepEqual(good.parseRows(), [['db/prod', 'met', '1d', 'none', '-', '-', 'met', '7d1h', '10d', '0']]);
  t.is(
    good.stderr,
    '1 cluster from 2026-01-03 12:00 to 2026-01-31 12:00 UTC, with a recovery point of 1d: 1 met.\n',
  );
  t.is(good.code, 0);

  t.like(await getFirstItem('--since 2025-12-31'), {
    result: 'unknown',
    snapshots: { result: 'unknown', unknownSeconds: toSeconds(26), missedSeconds: 0, successes: 31 },
    repairs: { result: 'unknown', unknownSeconds: toSeconds(53) },
  });
  t.deepEqual([(await run('--since 60d')).code, (await run('--since 60d --strict')).code], [0, 2]);
  t.is((await run('--since 28d --rpo 23h')).code, 2);
  t.deepEqual([...world.writes, ...world.kubeWrites], []);
});

test('failed backups are a miss in every period that their gap reaches into', async (t) => {
  const { world, run, first: getFirstItem, failUntil } = await startRegistered(t);
  await world.advanceTo('10T12:00');
  await failUntil('12T12:00', 'nightly');
  await world.advanceTo('20T12:00');
  const gap = {
    result: 'missed',
    longestGapSeconds: toSeconds(72),
    longestGapFrom: '2026-01-10T02:00:00Z',
  };
  t.like(await getFirstItem('--since 2026-01-03'), {
    snapshots: { ...gap, missedSeconds: toSeconds(48) },
    failedRuns: [
      { time: '2026-01-11T03:00:00Z', task: 'backup/nightly', cause: 'disk full' },
      { time: '2026-01-12T03:00:00Z' },
    ],
  });
  t.like(await getFirstItem('--since 2026-01-13'), {
    snapshots: { ...gap, missedSeconds: toSeconds(2) },
  });
  t.is((await run('--since 2026-01-03')).code, 2);
  for (const line of ['--since 2026-01-14', '--since 2026-01-03 --until 2026-01-11', '--since 17d --rpo 3d'])
    t.is((await run(`${line} --strict`)).code, 0, line);
});

test('a backup that never succeeded is missed, and unknown, with exit code 2, once Manager has lost its history', async (t) => {
  const { world, run, first: getFirstItem, failUntil } = await startRegistered(t);
  await failUntil('04T02:00', 'nightly');
  t.like(await getFirstItem('--since 30d'), {
    snapshots: { result: 'missed', longestGapSeconds: toSeconds(72) },
  });
  world.manager.wipe();
  t.like(await getFirstItem('--since 30d'), {
    result: 'unknown',
    notes: ['It is not registered in Manager.'],
  });
  await world.start();
  await world.advance(5 * SECOND);
  await world.daemon.stop();
  await world.advanceTo('08T12:00');
  t.like(await getFirstItem('--since 7d'), { snapshots: { result: 'unknown', missedSeconds: 0 } });
  t.is((await run('--since 7d')).code, 2);
});

test('a backup under way is unknown, and a resumed one counts from when its snapshot began', async (t) => {
  const { world, first: getFirstItem } = await startRegistered(t);
  await world.advanceTo('03T02:30');
  t.like(await getFirstItem('--since 1d'), {
    snapshots: { result: 'unknown', unknownSeconds: toSeconds(0.5) },
  });
  const path = world.sctool.getTaskPath('db/prod', 'nightly');
  world.manager.call('PUT', `${path}/stop`);
  await world.advanceTo('03T06:00');
  t.like(await getFirstItem('--since 1d'), {
    snapshots: { result: 'missed', missedSeconds: toSeconds(4) },
  });
  world.manager.call('PUT', `${path}/start`);
  await world.advanceTo('03T12:00');
  t.like(await getFirstItem('--since 1d'), {
    snapshots: { result: 'met', longestGapSeconds: toSeconds(24) },
  });
});

test('a backup of one part does not hide the failures of a wider one, or of another part', async (t) => {
  const other = { ...NIGHTLY, name: 'other', cron: '0 8 * * *' };
  const { world, run, failUntil } = await startRegistered(t, (testWorld) => {
    testWorld.putScyllaCluster('wider', { ...SPEC, backups: [NIGHTLY, { ...other, keyspace: ['app'] }] });
    testWorld.putScyllaCluster('same', { ...SPEC, backups: [NIGHTLY, other] });
    const split = [
      { ...NIGHTLY, dc: ['dc1'] },
      { ...other, dc: ['dc2'] },
    ];
    testWorld.putScyllaCluster('split', { ...SPEC, backups: split });
  });
  await world.advanceTo('04T12:00');
  await failUntil('06T12:00', 'nightly');
  const report = await run('--since 3d');
  t.deepEqual(
    report.parseRows().map((row) => row.slice(0, 3)),
    [
      ['db/split', 'missed', '2d10h'],
      ['db/wider', 'missed', '2d10h'],
      ['db/same', 'met', '1d'],
    ],
  );
  t.regex(report.stderr, /^db\/split: Backup other is limited to dc dc2\.$/m);
});

async function syncOnce(world) {
  await world.start();
  await world.advance(5 * SECOND);
  await world.daemon.stop();
}

/** A ManagerCluster with the backups `full` and `narrow`, which keep a month of snapshots. */
function declareFullAndNarrow(world, fullBackup = {}) {
  world.putManagerCluster('vm');
  const buildSpec = (cron, backup) => ({
    schedule: { cron, numRetries: 0 },
    backup: { location, retention: 30, ...backup },
  });
  world.putManagerTask('full', buildSpec('0 2 * * *', fullBackup));
  world.putManagerTask('narrow', buildSpec('0 8 * * *', { keyspace: ['app.users'] }));
}

const SPEC_CHANGES = {
  suspended: (world) => world.editSpec('ManagerTask', 'full', (spec) => (spec.suspend = true)),
  narrowed: (world) =>
    world.editSpec('ManagerTask', 'full', (spec) => (spec.backup.keyspace = ['app.users'])),
  'replaced by a wider narrow': (world) =>
    world.editSpec('ManagerTask', 'narrow', (spec) => delete spec.backup.keyspace),
  'lost by Manager': (world) => world.manager.wipe(),
};
for (const [name, applyChange] of Object.entries(SPEC_CHANGES)) {
  test(`a failed full backup is still missed after it is ${name}`, async (t) => {
    const { world, first: getFirstItem, failUntil } = await startRegistered(t, declareFullAndNarrow);
    await world.advanceTo('03T12:00');
    await failUntil('08T12:00', 'full');
    const line = '--since 2026-01-02 --until 2026-01-08';
    const expected = { snapshots: { result: 'missed', missedSeconds: toSeconds(94) } };
    t.like(await getFirstItem(line), expected);
    applyChange(world);
    await syncOnce(world);
    t.like(await getFirstItem(line), expected);
  });
}

test('a full backup that Manager refused is missed beside a narrow one', async (t) => {
  const { world, first: getFirstItem } = await startRegistered(t, (testWorld) => {
    testWorld.manager.setBucketMissing('s3:typo', true);
    declareFullAndNarrow(testWorld, { location: ['s3:typo'] });
  });
  await world.advanceTo('05T12:00');
  const { snapshots, notes } = await getFirstItem('--since 3d');
  t.like(snapshots, { result: 'missed', missedSeconds: toSeconds(72) });
  t.true(notes.includes('Backup full is not in Manager.'));
});

test('an empty bucket is missed, whatever the objective is, and leaves an earlier period met', async (t) => {
  const { world, run, first: getFirstItem } = await startRegistered(t);
  await world.advanceTo('09T12:00');
  world.clearTraffic();
  t.is((await run('--since 5d')).code, 0);
  t.is(world.requests.filter(({ path }) => path.includes('/cluster/')).length, 7);
  world.manager.removeSnapshots(() => true);
  for (const rpo of ['1d', '30d'])
    t.like(await getFirstItem(`--since 5d --rpo ${rpo}`), { snapshots: { result: 'missed' } });
  t.like(await getFirstItem('--since 2026-01-03 --until 2026-01-06'), { snapshots: { result: 'met' } });
});

test("after Manager loses its database, the bucket's snapshots count, and purged time is unknown", async (t) => {
  const { world, run, first: getFirstItem } = await startRegistered(t);
  await world.advanceTo('09T12:00');
  world.manager.wipe();
  await syncOnce(world);
  await world.advanceTo('11T12:00');
  t.like(await getFirstItem('--since 4d'), { snapshots: { result: 'met', successes: 4 } });
  t.like(await getFirstItem('--since 8d'), { snapshots: { result: 'unknown', missedSeconds: 0 } });
  t.is((await run('--since 8d')).code, 2);
});

test('a partial repair that is edited into a complete one leaves the past missed', async (t) => {
  const { world, first: getFirstItem } = await startRegistered(t, (testWorld) =>
    testWorld.putScyllaCluster('prod', { ...SPEC, repairs: [{ ...WEEKLY, keyspace: ['app.users'] }] }),
  );
  await world.advanceTo('17T12:00');
  t.like(await getFirstItem('--since 7d'), { repairs: { result: 'missed', successes: 0 } });
  world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.repairs = [WEEKLY]));
  await syncOnce(world);
  t.like(await getFirstItem('--since 7d'), { repairs: { result: 'missed', successes: 0 } });
});

test('a tag that Manager moved, to keep it apart from others, makes no gap longer', async (t) => {
  const { world, run, failUntil } = await startRegistered(t, ({ sctool }) => {
    for (const name of generateNames(70))
      sctool.addTask(sctool.addCluster(name), 'nightly', {
        schedule: { cron: '0 1 * * *', num_retries: 0 },
        // A moved tag is under a day old at the next run, which would otherwise resume it.
        properties: { location, continue: false },
      });
  });
  await world.advanceTo('01T12:00');
  await failUntil('02T12:00', 'nightly');
  await world.advanceTo('03T12:00');
  const { items } = (await run('--since 2d --rpo 2d -o json')).parseJson();
  t.deepEqual(
    items.map(({ snapshots }) => snapshots.longestGapSeconds),
    Array(70).fill(toSeconds(48)),
  );
});

test('a history longer than one page is read back to the start of the period', async (t) => {
  const hourly = { backups: [{ ...NIGHTLY, cron: '0 * * * *' }] };
  const { world, first: getFirstItem } = await startRegistered(
    t,
    (testWorld) => testWorld.putScyllaCluster('prod', hourly),
    {
      runDuration: MINUTE,
    },
  );
  await world.advanceTo('04T18:30');
  t.like(await getFirstItem('--since 80h --rpo 1h'), { snapshots: { result: 'met', successes: 80 } });
});

test('repairs are checked against gc_grace, from the start of one to the end of the next', async (t) => {
  const { world, first: getFirstItem, failUntil } = await startRegistered(t);
  await world.advanceTo('08T12:00');
  await failUntil('10T12:00', 'weekly');
  await world.advanceTo('17T12:00');
  t.like(await getFirstItem('--since 14d'), {
    repairs: {
      result: 'missed',
      longestGapSeconds: toSeconds(14 * 24 + 1),
      limitSeconds: toSeconds(240),
    },
  });
  world.manager.setBucketMissing(location[0], true);
  const withoutBucket = await getFirstItem('--since 14d');
  t.is(withoutBucket.repairs.result, 'unknown');
  t.is(withoutBucket.snapshots.result, 'unknown');
  t.regex(withoutBucket.notes.join('\n'), /^Its grace is unknown/m);
  // Nothing shows that this grace applied during the period.
  world.annotate('ScyllaCluster', 'prod', 'gc-grace', '15d');
  t.like(await getFirstItem('--since 14d'), { repairs: { result: 'unknown' } });
});

test('a repair that could not begin lengthens its own gap, and not the next', async (t) => {
  const { world, first: getFirstItem } = await startRegistered(t);
  const { host } = world.sctool.getCluster('db/prod');
  await world.advanceTo('08T12:00');
  world.manager.setNodeDown(host, 0, true);
  await world.advanceTo('10T12:00');
  world.manager.setNodeDown(host, 0, false);
  await world.advanceTo('24T12:00');
  t.like(await getFirstItem('--since 21d'), { repairs: { result: 'missed' } });
  t.like(await getFirstItem('--since 7d'), {
    repairs: { result: 'met', longestGapSeconds: toSeconds(7 * 24 + 1) },
  });
});

test("the grace is the smallest in the latest snapshot's schema", async (t) => {
  const { world, first: getFirstItem } = await startRegistered(t);
  world.manager
    .connectCql(world.sctool.getCluster('db/prod').host)
    .alterTable('app.users', { gcGraceSeconds: toSeconds(72) });
  await world.advanceTo('10T12:00');
  t.like(await getFirstItem('--since 7d'), {
    repairs: { result: 'missed', limitSeconds: toSeconds(72), graceSource: 'table app.users' },
  });
});

/** Runs the daemon until it has read the latest schema and stored the grace. */
async function recordGrace(world) {
  await world.start();
  await world.advance(2 * MINUTE);
  await world.daemon.stop();
}

const GRACE_CHANGES = {
  'a setting': (world, days) => world.annotate('ScyllaCluster', 'prod', 'gc-grace', `${days}d`),
  'the schema'(world, days) {
    const session = world.manager.connectCql(world.sctool.getCluster('db/prod').host);
    session.dropView('app.users_by_mail');
    for (const table of ['events', 'orders', 'users'])
      session.alterTable(`app.${table}`, { gcGraceSeconds: toSeconds(24 * days) });
  },
};
for (const [source, setGrace] of Object.entries(GRACE_CHANGES)) {
  for (const [before, after, result] of [
    [5, 10, 'missed'],
    [10, 5, 'met'],
  ]) {
    test(`a change of the grace in ${source} from ${before}d to ${after}d leaves the past ${result}`, async (t) => {
      const { world, first: getFirstItem } = await startRegistered(t);
      for (const [days, day] of [
        [before, '02'],
        [after, '20'],
      ]) {
        await world.advanceTo(`${day}T00:00`);
        setGrace(world, days);
        await world.advanceTo(`${day}T12:00`);
        await recordGrace(world);
      }
      // No snapshot of the period is left.
      await world.advanceTo('25T12:00');
      t.like(await getFirstItem('--since 2026-01-03 --until 2026-01-19'), {
        repairs: { result, unknownSeconds: 0, limitSeconds: toSeconds(24 * before) },
      });
    });
  }
}

test("without the daemon's record, the grace of the past comes from the bucket, or is unknown", async (t) => {
  const spec = { ...SPEC, backups: [{ ...NIGHTLY, retention: 12 }] };
  const { world, first: getFirstItem } = await startRegistered(t, (testWorld) =>
    testWorld.putScyllaCluster('prod', spec),
  );
  const line = '--since 2026-01-06 --until 2026-01-09';
  GRACE_CHANGES['the schema'](world, 5);
  await world.advanceTo('11T12:00');
  GRACE_CHANGES['the schema'](world, 20);
  await world.advanceTo('13T12:00');
  t.like(await getFirstItem(line), { repairs: { result: 'missed', limitSeconds: toSeconds(120) } });

  const clearFault = world.manager.failRuns(({ type }) => type === 'repair', 'no quorum');
  await world.advanceTo('24T12:00');
  clearFault();
  await world.advanceTo('31T12:00');
  world.manager.removeSnapshots(({ time }) => time < world.clock.now() - DAY);
  t.like(await getFirstItem('--since 2026-01-15 --until 2026-01-25'), {
    repairs: { result: 'unknown', missedSeconds: 0 },
  });
});

/** The unmanaged cluster `legacy`, which has the keyspaces `app` and `billing`. Its tasks have `properties`. */
async function startUnmanaged(t, properties) {
  const started = await startRegistered(t, ({ sctool, manager }) => {
    sctool.addCluster('legacy', { host: HOST });
    manager.connectCql(HOST).createKeyspace('billing');
    manager.connectCql(HOST).createTable('billing.invoices');
    sctool.addTask('legacy', 'backup', { properties: { location, ...properties } });
    sctool.addTask('legacy', 'repair', { type: 'repair', schedule: { cron: '0 4 * * *' }, properties });
  });
  await started.world.advanceTo('15T12:00');
  return started;
}

for (const properties of [{ keyspace: ['app'] }, { dc: ['dc1'] }]) {
  test(`tasks that sctool widens from ${JSON.stringify(properties)} do not meet the past`, async (t) => {
    const { world, first: getFirstItem } = await startUnmanaged(t, properties);
    const [field] = Object.keys(properties);
    for (const name of ['backup', 'repair'])
      world.sctool.editTask('legacy', name, (task) => Reflect.deleteProperty(task.properties, field));
    for (const time of ['15T13:00', '20T12:00']) {
      await world.advanceTo(time);
      t.like(await getFirstItem('--since 2026-01-12 --until 2026-01-15'), {
        snapshots: { result: 'unknown' },
        repairs: { result: 'unknown' },
      });
    }
    t.like(await getFirstItem('--since 3d'), { result: 'met' });
  });
}

test('a table or keyspace that is created later does not change the past of unmanaged tasks', async (t) => {
  const { world, first: getFirstItem } = await startUnmanaged(t, {});
  const session = world.manager.connectCql(HOST);
  session.createTable('app.carts');
  await world.advanceTo('20T12:00');
  session.createKeyspace('shop');
  session.createTable('shop.items');
  await world.advanceTo('21T12:00');
  t.like(await getFirstItem('--since 10d'), { result: 'met' });
});

test('backups that omit a table miss, unless they exclude it', async (t) => {
  const { world, run } = await startRegistered(t, (testWorld) => {
    for (const [name, keyspace] of [
      ['omits', ['app.users']],
      ['excludes', ['app.users', '!app.events', '!app.orders']],
    ])
      testWorld.putScyllaCluster(name, { ...SPEC, backups: [{ ...NIGHTLY, keyspace }] });
  });
  await world.advanceTo('09T12:00');
  t.like((await run('--since 5d -o json')).parseJson().items, [
    { cluster: 'db/omits', snapshots: { result: 'missed' } },
    { cluster: 'db/excludes', snapshots: { result: 'met' } },
  ]);
});

test('a cluster that is backed up is reported, although it has opted out or needs no backups', async (t) => {
  const { world, run, failUntil } = await startRegistered(t, (testWorld) => {
    for (const name of ['exempt', 'out']) testWorld.putScyllaCluster(name, { backups: [NIGHTLY] });
    testWorld.putScyllaCluster('never', {}, buildAnnotatedMetadata({ register: 'false' }));
  });
  await world.advanceTo('03T12:00');
  await failUntil('06T12:00', 'nightly');
  world.annotate('ScyllaCluster', 'exempt', 'backups', 'not-needed');
  world.annotate('ScyllaCluster', 'out', 'register', 'false');
  const { items } = (await run('--since 3d -o json')).parseJson();
  t.deepEqual(
    items.map(({ cluster, snapshots }) => `${cluster} ${snapshots.result}`),
    ['db/exempt missed', 'db/out missed'],
  );
});

test('a cluster without a backup or a complete repair misses, once it is older than the limit', async (t) => {
  const partial = { repairs: [{ ...WEEKLY, dc: ['dc1'] }] };
  const { world, first: getFirstItem } = await startRegistered(t, (testWorld) =>
    testWorld.putScyllaCluster('prod', partial),
  );
  t.like(await getFirstItem('--since 30d'), { result: 'unknown' });
  await world.advanceTo('12T12:00');
  t.like(await getFirstItem('--since 7d'), {
    snapshots: { result: 'missed' },
    repairs: { result: 'missed', successes: 0 },
    notes: ['It has no backup task.', 'Its repairs cover only a part of it.'],
  });
  world.annotate('ScyllaCluster', 'prod', 'backups', 'not-needed');
  t.like(await getFirstItem('--since 7d'), { snapshots: { result: 'none' }, repairs: { result: 'missed' } });
});

test('drills give their restore times, and miss if they fail, are slow or are overdue', async (t) => {
  const { world, run, first: getFirstItem } = await startRegistered(t);
  putDrill(world, []);
  await world.advanceTo('20T12:00');
  const passed = [['18', { restoreSeconds: 1500 }], ['11'], ['04', { outcome: 'Failed' }]];
  putDrill(world, passed);
  t.deepEqual((await run('--since 14d')).parseRows()[0].slice(3, 6), ['met', '2 of 2', '25m']);
  const cases = [
    ['missed', '17d', passed],
    ['unknown', '1d', passed],
    ['missed', '14d', [['18', { tooSlow: true }]]],
    ['missed', '14d', passed, { status: { overdue: true } }],
    ['unknown', '14d', [['18']], { spec: { historyLimit: 1 } }],
    [
      'unknown',
      '14d',
      [['18']],
      { spec: { historyLimit: 40 }, status: { resultsSince: '2026-01-11T07:00:00Z' } },
    ],
    ['met', '7d', [['18']], { spec: { historyLimit: 1 }, status: { resultsSince: '2026-01-11T07:00:00Z' } }],
  ];
  for (const [result, since, ...drill] of cases) {
    putDrill(world, ...drill);
    t.like(await getFirstItem(`--since ${since}`), { result, drills: { result } }, JSON.stringify(drill));
  }
  world.kube.setForbidden(MANAGER_DRILLS, true);
  t.like(await getFirstItem('--since 14d'), { drills: { result: 'unknown' } });
  world.kube.setForbidden(MANAGER_DRILLS, false);
  world.kube.setServed(MANAGER_DRILLS, false);
  t.like(await getFirstItem('--since 14d'), { result: 'met', drills: { result: 'none' } });
});

test('-n and -l choose clusters, scratch ones are left out, and an unreadable one hides no other', async (t) => {
  const { world, run } = await startRegistered(t, (testWorld) => {
    testWorld.putScyllaCluster('prod', SPEC, { labels: { tier: 'gold' } });
    testWorld.putScyllaCluster('shop', SPEC, { namespace: 'web' });
    testWorld.putScyllaCluster('scratch', {}, buildAnnotatedMetadata({ scratch: 'true' }));
    testWorld.sctool.addCluster('by-hand');
  });
  await world.advanceTo('05T12:00');
  const listClusters = async (line) => (await run(line)).parseRows().map(([name]) => name);
  t.deepEqual(await listClusters('--since 2d'), ['by-hand', 'db/prod', 'web/shop']);
  t.deepEqual(await listClusters('-n web'), ['web/shop']);
  t.deepEqual(await listClusters('-l tier=gold'), ['db/prod']);
  t.regex(
    (await run('-n db -l tier=gold -o html')).stdout,
    /1 cluster in namespace db, with labels tier=gold/,
  );
  t.like(await run('-n wbe'), { code: 1, stdout: '', stderr: 'Error: found no cluster to report on\n' });

  const { id } = world.sctool.getCluster('db/prod');
  world.manager.inject({ match: ({ path }) => path.includes(id) && path.includes('/history'), status: 500 });
  const broken = await run('--since 2d -o json');
  t.is(broken.code, 1);
  t.like(broken.parseJson().items, [
    { result: 'missed' },
    { cluster: 'db/prod', result: 'unknown' },
    { result: 'met' },
  ]);
  t.regex(broken.stderr, /^Error: cannot read cluster db\/prod: /m);
});

test("the operator's cluster is reported too, and an auditor needs no Secret", async (t) => {
  const { world, run } = await startRegistered(t, (testWorld) => {
    const operator = new Operator(testWorld);
    testWorld.putScyllaCluster('prod', { backups: [NIGHTLY] });
    operator.register();
    operator.declareBackup(NIGHTLY);
    testWorld.putManagerCluster('vm');
    testWorld.putManagerTask('daily');
  });
  await world.advanceTo('05T12:00');
  world.kube.setForbidden(SECRETS, true);
  t.deepEqual(
    (await run('--since 3d')).parseRows().map((row) => row.slice(0, 3).join(' ')),
    ['db/prod met 1d', 'db/vm met 1d'],
  );
});

test('a period or a format that makes no sense is refused', async (t) => {
  const { run } = await startRegistered(t);
  const expectedErrors = {
    '--since 30': /--since.* is not a time/,
    '--since 2d --until 3d': /--since must be before the period's end/,
    '--since 2027-01-01': /--since must be before the period's end/,
    '--rpo 0s': /--rpo.* at least 1m/,
    '-o pdf': /one of table, json, csv, html/,
  };
  for (const [line, message] of Object.entries(expectedErrors)) {
    const { code, stdout, stderr } = await run(line);
    t.deepEqual([code, stdout], [1, ''], line);
    t.regex(stderr, message);
  }
});

test('names and causes stay text in a terminal, a page and a spreadsheet', async (t) => {
  const name = '=1+1,"<b x>\u001b[31m';
  const { world, run, failUntil } = await startRegistered(t, ({ sctool }) => {
    sctool.addTask(sctool.addCluster(name), 'nightly');
  });
  await failUntil('03T12:00', 'nightly', '@SUM(A1);</td><script>alert("&")</script>\r\nżółw');
  await world.advance(HOUR);
  const [table, csv, html, json] = await Promise.all(
    ['table', 'csv', 'html', 'json'].map((testWorld) => run(`-o ${testWorld}`)),
  );
  for (const { stdout, stderr } of [table, csv, html, json]) t.false((stdout + stderr).includes('\u001b'));
  t.is(json.parseJson().items[0].cluster, name);

  const [header, row, ...rest] = csv.stdout.split('\r\n');
  t.deepEqual(rest, ['']);
  t.regex(header, /^cluster,kind,cluster_id,from,to,result,snapshots_result,/);
  t.true(row.startsWith(`"'=1+1,""<b x>\\u001b[31m",`));
  t.regex(row, /,"'@SUM\(A1\);.*żółw"/);

  t.notRegex(html.stdout, /<script|<b x|\ssrc=|href="[^#]|url\([^#]/);
  t.true(html.stdout.includes('aria-label="Timeline of =1+1,&#34;&#60;b x&#62;\\u001b[31m"'));
  t.true(html.stdout.includes('&#60;script&#62;alert(&#34;&#38;&#34;)'));
});

test('starts that are seconds late miss nothing', (t) => {
  const computeOutcome = (late) => {
    const successes = [0, DAY + late].map((began) => ({ began, countsAt: began }));
    return evaluateIntervalCompliance({ successes, historyStart: 0 }, DAY, { from: 0, to: 2 * DAY }).outcome;
  };
  t.deepEqual([computeOutcome(5 * SECOND), computeOutcome(MINUTE)], ['met', 'missed']);
});

test('an hour is met exactly if a success that had counted by then was fresh enough', async (t) => {
  const buildHourArbitrary = (max) => fc.integer({ min: 0, max }).map((n) => n * HOUR);
  const success = fc
    .tuple(buildHourArbitrary(100), buildHourArbitrary(10))
    .map(([began, length]) => ({ began, countsAt: began + length }));
  const period = { from: 20 * HOUR, to: 90 * HOUR };
  const property = fc.property(fc.array(success), buildHourArbitrary(30), (successes, limit) => {
    const compliance = evaluateIntervalCompliance({ successes, historyStart: undefined }, limit, period);
    const expected = { met: 0, missed: 0, unknown: 0 };
    for (let time = period.from + HOUR / 2; time < period.to; time += HOUR) {
      const ages = successes.filter(({ countsAt }) => countsAt <= time).map(({ began }) => time - began);
      const outcome = ages.length === 0 ? 'unknown' : Math.min(...ages) <= limit ? 'met' : 'missed';
      expected[outcome] += HOUR;
      t.is(compliance.segments.find(({ from, to }) => from <= time && time < to).outcome, outcome);
    }
    for (const [outcome, time] of Object.entries(expected))
      t.is(sumOutcomeDuration(outcome, compliance), time);
  });
  await fc.assert(property, { seed: 16, numRuns: 60 });
});

test("the 25-hour day of a backup's time zone is met, and a gap of 25 hours on another day is missed", async (t) => {
  // Sydney's clocks go back on 5 April 2026.
  const { world, first: getFirstItem } = await startRegistered(t, (item) =>
    item.putScyllaCluster('prod', {
      backups: [{ ...NIGHTLY, cron: '0 12 * * *', timezone: 'Australia/Sydney' }],
    }),
  );
  await world.skip(87 * DAY);
  await world.advance(9 * DAY);
  t.like(await getFirstItem('--since 7d'), {
    snapshots: { result: 'met', longestGapSeconds: toSeconds(25) },
  });

  const successes = [0, 25 * HOUR].map((time) => ({ began: time, countsAt: time }));
  const period = { from: 0, to: 25 * HOUR };
  t.is(
    evaluateIntervalCompliance({ successes, historyStart: 0 }, DAY, period, ['Australia/Sydney']).outcome,
    'missed',
  );
});
