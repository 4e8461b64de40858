import test from 'ava';
import { stringify } from 'yaml';
import { parseTagTime } from '../../../src/api/values.ts';
import { buildChildTasks } from '../../../src/kinds/managerpolicy/children.ts';
import { parseCron } from '../../../src/schedule/cron.ts';
import { DAY, HOUR, MINUTE } from '../../../src/util/time.ts';
import { runCommand } from '../../world/commands.ts';
import { generateNames, location } from '../../world/fixtures.ts';
import { RECONCILE_WAIT, SLOW_POLLS, World } from '../../world/world.ts';
import { buildPolicy, editPolicy, getPolicyCondition, GOLD, listChildren, putPolicy } from './policies.ts';

const TIERS = { daily: 7, weekly: 4, monthly: 12, yearly: 7 };
const UNTIERED = { name: 'nightly', schedule: { cron: '0 2 * * *', numRetries: 0 }, backup: { location } };
const TIERED = { ...UNTIERED, tiers: TIERS };
const SETTINGS = { ...SLOW_POLLS, pollInterval: HOUR };

async function startWithTemplate(t, template) {
  const world = new World(t).withLongWatches();
  world.putScyllaCluster('a', {}, GOLD);
  putPolicy(world, { tasks: [template] });
  await world.start(SETTINGS);
  await world.advance(RECONCILE_WAIT);
  return world;
}

/** Manager runs alone until `date`, which is far cheaper than polling it. Then the daemon lists the bucket. */
async function advanceWithoutDaemon(world, date) {
  await world.daemon.stop();
  await world.advance(Date.parse(date) - world.clock.now());
  await world.start(SETTINGS);
  await world.advance(5 * MINUTE);
}

async function replaceTemplate(world, template) {
  editPolicy(world, (spec) => (spec.tasks = [template]));
  await world.advance(MINUTE);
}

function listSnapshotDates(world, task) {
  const { id } = world.sctool.getTask('db/a', task);
  return world.manager
    .listSnapshots()
    .filter(({ taskId }) => taskId === id)
    .map(({ tag }) => new Date(parseTagTime(tag)).toISOString().slice(0, 10))
    .sort();
}

const buildChildren = (template, name = 'a') =>
  buildChildTasks(buildPolicy(), { kind: 'ScyllaCluster', namespace: 'db', name }, template);

/** The local date of each run of `children` in 2028, a leap year. */
function listRunDates(children, timezone) {
  const dates = [];
  for (const { spec } of children) {
    const cron = parseCron(spec.schedule.cron, timezone).value;
    for (let run = cron.next(Date.UTC(2027, 11, 30)); run < Date.UTC(2029, 0, 3); run = cron.next(run))
      dates.push(
        Temporal.Instant.fromEpochMilliseconds(run).toZonedDateTimeISO(timezone).toPlainDate().toString(),
      );
  }
  return dates.filter((date) => date.startsWith('2028'));
}

test('every combination of tiers has exactly one run on each day', (t) => {
  for (let mask = 0; mask < 8; mask++) {
    const tiers = { daily: 7, weekly: mask & 1, monthly: mask & 2, yearly: mask & 4 };
    const dates = listRunDates(buildChildren({ ...TIERED, tiers }), 'UTC');
    t.deepEqual([dates.length, new Set(dates).size], [366, 366], JSON.stringify(tiers));
  }
});

for (const timezone of ['Europe/Warsaw', 'America/New_York', 'America/Santiago', 'Australia/Lord_Howe']) {
  test(`clock changes in ${timezone} neither skip nor repeat a run`, (t) => {
    const cases = [
      ...['@daily', '45 1 * * *', '15 2 * * *', '30 23 * * *'].map((cron) => [cron, 'a']),
      ...generateNames(6).map((name) => ['H H(1-3) * * *', name]),
    ];
    for (const [cron, name] of cases) {
      const dates = listRunDates(buildChildren({ ...TIERED, schedule: { cron, timezone } }, name), timezone);
      t.deepEqual([dates.length, new Set(dates).size], [366, 366], `${cron} of ${name}`);
    }
  });
}

test('an H avoids the hour of a clock change within its own range', (t) => {
  const template = { ...TIERED, schedule: { cron: 'CRON_TZ=Europe/Warsaw H H(1-2) * * *' } };
  const crons = generateNames(20).map((name) => buildChildren(template, name)[0].spec.schedule.cron);
  t.deepEqual([...new Set(crons.map((cron) => cron.split(' ')[2]))], ['1']);
});

test('after two years each tier has the snapshots that its number says, or one more', async (t) => {
  const world = await startWithTemplate(t, { ...TIERED, tiers: { ...TIERS, yearly: 2 } });
  await advanceWithoutDaemon(world, '2028-03-21T12:00Z');
  const getDays = (task) => listSnapshotDates(world, task).map((date) => date.slice(5));
  t.deepEqual(getDays('nightly'), ['03-14', '03-16', '03-17', '03-18', '03-19', '03-20', '03-21']);
  t.deepEqual(getDays('nightly-weekly'), ['02-15', '02-22', '02-29', '03-08', '03-15']);
  const monthly = listSnapshotDates(world, 'nightly-monthly');
  t.deepEqual([monthly.length, monthly[0], monthly.at(-1)], [13, '2027-02-01', '2028-03-01']);
  t.deepEqual(listSnapshotDates(world, 'nightly-yearly'), ['2027-01-01', '2028-01-01']);
});

test('a tier keeps its days for as long as a more frequent tier needs them', async (t) => {
  const world = await startWithTemplate(t, { ...TIERED, tiers: { daily: 60, weekly: 1, yearly: 1 } });
  await advanceWithoutDaemon(world, '2026-06-10T12:00Z');
  const times = world.manager.listSnapshots().map(({ tag }) => parseTagTime(tag));
  t.is(times.filter((time) => time > world.clock.now() - 60 * DAY).length, 60);
});

test('neither a tier that is not yet due nor a skipped day makes anything unhealthy', async (t) => {
  const world = await startWithTemplate(t, { ...TIERED, maxAge: '26h' });
  t.is(getPolicyCondition(world, 'Healthy'), 'Unknown/AwaitingFirstRun');
  // The daily tier last ran on the 7th.
  await advanceWithoutDaemon(world, '2026-01-09T01:00Z');
  t.is(getPolicyCondition(world, 'Healthy'), 'True/RunSucceeded');
  t.deepEqual(
    world
      .listEvents()
      .filter(({ type }) => type === 'Warning')
      .map(({ message }) => message),
    [],
  );
  const overdueSamples = (await world.daemon.scrapeMetrics()).match(/^manager_controller_task_overdue.*/gm);
  t.deepEqual(
    overdueSamples.map((line) => line.at(-1)),
    ['0', '0', '0', '0'],
  );
  const { items } = (await runCommand(world, 'status -A -o json')).parseJson();
  t.notRegex(JSON.stringify(items), /Overdue/);
  const report = await runCommand(world, 'report -A --since 5d -o json');
  t.is(report.parseJson().items[0].snapshots.result, 'met');
});

test('maxAge is exceeded when the tier of that day fails', async (t) => {
  const world = await startWithTemplate(t, { ...TIERED, maxAge: '26h' });
  world.manager.failRuns(({ name }) => name === 'nightly-weekly', 'disk full');
  await advanceWithoutDaemon(world, '2026-01-08T05:00Z');
  const { metadata } = listChildren(world).find(({ spec }) => spec.name === 'nightly');
  t.is(world.getStatusAndReason('ManagerTask', metadata.name, 'Healthy'), 'False/Overdue');
});

test('a failed monthly run is made up once, and no attempt fails a daily run', async (t) => {
  const world = await startWithTemplate(t, TIERED);
  await advanceWithoutDaemon(world, '2026-02-01T01:00Z');
  const stopFailing = world.manager.failRuns(({ name }) => name === 'nightly-monthly', 'disk full');
  await world.advance(DAY + 12 * HOUR);
  t.is(getPolicyCondition(world, 'Healthy'), 'False/Overdue');
  stopFailing();
  await world.advance(3 * DAY);
  t.deepEqual(listSnapshotDates(world, 'nightly-monthly'), ['2026-02-03']);
  t.is(world.sctool.getTask('db/a', 'nightly').error_count ?? 0, 0);
  t.true(world.sctool.getTask('db/a', 'nightly-monthly').error_count <= 7);
  t.is(getPolicyCondition(world, 'Healthy'), 'True/RunSucceeded');
});

test('a yearly run that was missed during a suspension is made up', async (t) => {
  const world = await startWithTemplate(t, TIERED);
  await advanceWithoutDaemon(world, '2027-01-01T01:00Z');
  const path = `${world.sctool.getClusterPath('db/a')}/suspended`;
  world.manager.call('PUT', path, true);
  await world.advance(5 * HOUR);
  world.manager.call('PUT', path, false);
  await world.advance(6 * HOUR);
  t.deepEqual(listSnapshotDates(world, 'nightly-yearly'), ['2026-01-01', '2027-01-01']);
});

for (const retention of [{ retention: 20 }, { retentionDays: 20 }]) {
  test(`adding tiers to ${JSON.stringify(retention)} keeps the task, and its snapshots for their time`, async (t) => {
    const world = await startWithTemplate(t, { ...UNTIERED, backup: { location, ...retention } });
    await advanceWithoutDaemon(world, '2026-01-15T12:00Z');
    const { id } = world.sctool.getTask('db/a', 'nightly');
    const dates = listSnapshotDates(world, 'nightly');
    await replaceTemplate(world, TIERED);
    await advanceWithoutDaemon(world, '2026-01-20T12:00Z');
    t.is(world.sctool.getTask('db/a', 'nightly').id, id);
    t.deepEqual(listSnapshotDates(world, 'nightly').slice(0, dates.length), dates);
    t.is(getPolicyCondition(world, 'Ready'), 'True/InSync');
    t.deepEqual(world.getEventMessages('SnapshotsAtRisk'), []);

    await advanceWithoutDaemon(world, '2026-02-10T12:00Z');
    await advanceWithoutDaemon(world, '2026-02-11T12:00Z');
    t.is(listSnapshotDates(world, 'nightly').length, 7);
    t.is(getPolicyCondition(world, 'Ready'), 'True/InSync');
  });
}

test('tiers that are added while no controller runs keep the snapshots of that time', async (t) => {
  const world = await startWithTemplate(t, { ...UNTIERED, backup: { location, retention: 10 } });
  await advanceWithoutDaemon(world, '2026-01-03T12:00Z');
  await world.daemon.stop();
  await world.advance(Date.parse('2026-01-12T12:00Z') - world.clock.now());
  editPolicy(world, (spec) => (spec.tasks = [{ ...UNTIERED, tiers: { daily: 2 } }]));
  await world.start(SETTINGS);
  await world.advance(5 * MINUTE);
  await advanceWithoutDaemon(world, '2026-01-14T12:00Z');
  await advanceWithoutDaemon(world, '2026-01-16T12:00Z');
  t.is(listSnapshotDates(world, 'nightly')[0], '2026-01-07');
});

test('a carried retentionDays covers the count of the daily tier', async (t) => {
  const world = await startWithTemplate(t, { ...UNTIERED, backup: { location, retentionDays: 3 } });
  await advanceWithoutDaemon(world, '2026-01-03T12:00Z');
  await replaceTemplate(world, { ...UNTIERED, tiers: { daily: 10 } });
  await advanceWithoutDaemon(world, '2026-01-10T12:00Z');
  t.is(listSnapshotDates(world, 'nightly').length, 10);
});

test('removing tiers purges no snapshot before it would have expired', async (t) => {
  const [kept, changed] = [
    await startWithTemplate(t, TIERED),
    await startWithTemplate(t, { ...TIERED, deletionPolicy: 'Delete' }),
  ];
  for (const world of [kept, changed]) await advanceWithoutDaemon(world, '2026-03-21T12:00Z');
  const tags = changed.manager.listSnapshots().map(({ tag }) => tag);
  const listRemainingTags = (world) =>
    tags.filter((tag) => world.manager.listSnapshots().some((item) => item.tag === tag));
  await replaceTemplate(changed, { ...UNTIERED, backup: { location, retention: 7 } });
  t.is(
    changed.sctool.summarizeTasks('db/a'),
    'nightly on, nightly-monthly off, nightly-weekly off, nightly-yearly off',
  );
  t.is(getPolicyCondition(changed, 'Ready'), 'True/InSync');

  for (const date of ['2026-03-22T12:00Z', '2026-03-29T12:00Z', '2026-04-10T12:00Z']) {
    for (const world of [kept, changed]) await advanceWithoutDaemon(world, date);
    t.deepEqual(
      new Set(listRemainingTags(kept)).difference(new Set(listRemainingTags(changed))),
      new Set(),
      date,
    );
  }
  t.is(changed.sctool.getTask('db/a', 'nightly').properties.retention, 7);
});

test('plan -f shows the tasks of new tiers, and validate their runs', async (t) => {
  const world = await startWithTemplate(t, { ...UNTIERED, backup: { location, retentionDays: 30 } });
  const input = stringify(buildPolicy({ tasks: [TIERED] }));
  const plan = await runCommand(world, 'plan -A -f -', { input });
  for (const name of ['nightly-weekly', 'nightly-monthly', 'nightly-yearly'])
    t.regex(plan.stdout, new RegExp(name));
  t.notRegex(plan.stdout + plan.stderr, /purge/);
  const validation = await runCommand(world, 'validate - -o json', { input });
  t.deepEqual(
    validation.parseJson().schedules.map(({ name, nextRuns }) => `${name} ${nextRuns[0]}`),
    [
      'nightly 2026-01-02T02:00:00Z',
      'nightly-weekly 2026-01-08T02:00:00Z',
      'nightly-monthly 2026-02-01T02:00:00Z',
      'nightly-yearly 2026-01-01T02:00:00Z',
    ],
  );
});

for (const [field, tasks] of [
  ['tasks[0].tiers', [{ name: 'r', schedule: TIERED.schedule, repair: {}, tiers: TIERS }]],
  ['tasks[0].tiers.daily', [{ ...TIERED, tiers: { weekly: 4 } }]],
  ['tasks[0].tiers.yearly', [{ ...TIERED, tiers: { daily: 1, yearly: 1e9 } }]],
  ['tasks[0].backup.retentionDays', [{ ...TIERED, backup: { location, retentionDays: 30 } }]],
  ['tasks[1].name', [TIERED, { ...UNTIERED, name: 'nightly-weekly' }]],
  ...['0 2 * * SAT', '0 2,14 * * *', 'H H/12 * * *', '@every 24h', '@weekly', ''].map((cron) => [
    'tasks[0].schedule.cron',
    [{ ...TIERED, schedule: { cron } }],
  ]),
]) {
  test(`validate names ${field} in ${JSON.stringify(tasks)}`, async (t) => {
    const input = stringify(buildPolicy({ tasks }));
    const { code, stdout, stderr } = await runCommand(new World(t), 'validate -', { input });
    t.is(code, 1);
    t.true((stdout + stderr).includes(`spec.${field}:`), stdout + stderr);
  });
}
