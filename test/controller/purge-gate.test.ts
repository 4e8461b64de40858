/** The purge gate in the whole daemon. Each test checks the simulated bucket or Manager's stored task. */
import test from 'ava';
import { API_KINDS } from '../../src/kinds/registry.ts';
import { LABELS } from '../../src/planner/labels.ts';
import { reviewAdmission } from '../../src/server/webhook/review.ts';
import { DAY, HOUR, MINUTE } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { buildAnnotatedMetadata, location } from '../world/fixtures.ts';
import { inheritFromOperator, runSuggestedCommand } from '../world/setup.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const CLUSTER = 'db/vm';
const [HOURLY, NIGHTLY, MONTHLY, YEARLY] = ['0 * * * *', '0 2 * * *', '0 2 28 * *', '0 2 1 7 *'];

/** Each function declares backups of `db/vm` by name, and returns the object of the first. */
const SOURCES = {
  entry: (world, backups) =>
    world.putScyllaCluster('vm', {
      backups: Object.entries(backups).map(([name, fields]) => ({ name, location, ...fields })),
    }),
  ManagerTask(world, backups) {
    if (!world.get('ManagerCluster', 'vm')) world.putManagerCluster('vm');
    const [first] = Object.entries(backups).map(([name, { cron, suspend, ...backup }]) =>
      world.putManagerTask(name, { schedule: { cron }, backup: { location, ...backup }, suspend }),
    );
    return first;
  },
};
const putTasks = SOURCES.ManagerTask;

const getTask = (world, name) => world.sctool.getTask(CLUSTER, name);
const getCron = (world, name) => JSON.parse(getTask(world, name).schedule.cron).spec;
const getBlockedMessage = (world, reason) => world.getEventMessages(reason).at(-1);

async function runInManager(world, name) {
  world.manager.call('PUT', `${world.sctool.getTaskPath(CLUSTER, name)}/start`);
  await world.advance(RECONCILE_WAIT);
}

/** Seeds `count` snapshots of the backup, `period` apart. Returns a function that counts those still in the bucket. */
function seedSnapshots(world, name, count, period) {
  const owner = { clusterId: world.sctool.getCluster(CLUSTER).id, taskId: getTask(world, name).id };
  const tags = Array.from({ length: count }, (_, index) => {
    const time = world.clock.now() - index * period - HOUR;
    return world.manager.seedSnapshot({ ...owner, location: location[0], time }).tag;
  });
  return () => world.manager.listSnapshots().filter(({ tag }) => tags.includes(tag)).length;
}

async function startWorld(t, backups, { putBackups = putTasks, ...simulator } = {}) {
  const world = new World(t, simulator);
  putBackups(world, backups);
  await world.start();
  return world;
}

async function confirmPurge(world, reason) {
  runSuggestedCommand(world, getBlockedMessage(world, reason));
  await world.advance(2 * POLL_WAIT);
}

test('a removed retentionDays keeps the value in Manager until the purge is confirmed', async (t) => {
  const world = await startWorld(t, { nightly: { cron: NIGHTLY, retentionDays: 30 } });
  const countSnapshots = seedSnapshots(world, 'nightly', 29, DAY);
  putTasks(world, { nightly: { cron: NIGHTLY } });
  await world.advance(RECONCILE_WAIT);
  await runInManager(world, 'nightly');
  t.is(countSnapshots(), 29);
  t.is(world.getStatusAndReason('ManagerTask', 'nightly', 'Ready'), 'False/RetentionRaised');

  await confirmPurge(world, 'RetentionRaised');
  t.deepEqual(getTask(world, 'nightly').properties, { location });
});

test("a new owner's retentionDays lifts the count in Manager while its own limit awaits confirmation", async (t) => {
  const world = await startWorld(t, { nightly: { cron: NIGHTLY, retention: 3 } });
  const countSnapshots = seedSnapshots(world, 'nightly', 3, DAY);
  world.remove('ManagerTask', 'nightly');
  await world.advance(POLL_WAIT);
  putTasks(world, { nightly: { cron: NIGHTLY, retentionDays: 100 } });
  await world.advance(POLL_WAIT);
  await runInManager(world, 'nightly');
  t.is(countSnapshots(), 3);
  t.is(world.getStatusAndReason('ManagerTask', 'nightly', 'Ready'), 'False/RetentionRaised');

  await confirmPurge(world, 'RetentionRaised');
  t.deepEqual(getTask(world, 'nightly').properties, { location, retention_days: 100 });
});

test('an edit in Manager that raises one limit and lowers the other keeps only the raise', async (t) => {
  const world = await startWorld(t, { nightly: { cron: NIGHTLY, retention: 7 } });
  world.sctool.editTask(CLUSTER, 'nightly', ({ properties }) =>
    Object.assign(properties, { retention: 30, retention_days: 1 }),
  );
  await world.advance(POLL_WAIT);
  t.like(getTask(world, 'nightly').properties, { retention: 30, retention_days: 0 });
});

test('a written-settings label that an earlier release left stale is ignored', async (t) => {
  const world = await startWorld(t, { nightly: { cron: NIGHTLY, retention: 7 } });
  const staleLabel = getTask(world, 'nightly').labels[LABELS.writtenSettings];
  putTasks(world, { nightly: { cron: NIGHTLY, retention: 4 } });
  await world.advance(POLL_WAIT);
  world.sctool.editTask(CLUSTER, 'nightly', ({ labels }) => (labels[LABELS.writtenSettings] = staleLabel));
  t.deepEqual(await world.recordWrites(() => world.advance(POLL_WAIT)), []);
});

for (const [source, putBackups] of Object.entries(SOURCES)) {
  test(`${source}: a raise in the spec keeps a higher manual value, and a confirmation acts once`, async (t) => {
    const world = await startWorld(t, { nightly: { cron: NIGHTLY, retention: 7 } }, { putBackups });
    const raiseManually = () =>
      world.sctool.editTask(CLUSTER, 'nightly', ({ properties }) => (properties.retention = 30));
    raiseManually();
    putBackups(world, { nightly: { cron: NIGHTLY, retention: 10 } });
    await world.advance(POLL_WAIT);
    t.is(getTask(world, 'nightly').properties.retention, 30);
    await confirmPurge(world, 'RetentionRaised');
    t.is(getTask(world, 'nightly').properties.retention, 10);
    raiseManually();
    await world.advance(POLL_WAIT);
    t.is(getTask(world, 'nightly').properties.retention, 30);
  });

  test(`${source}: the daemon, plan and the webhook block a faster cron until retention covers the old span`, async (t) => {
    const world = new World(t);
    const oldObject = putBackups(world, { nightly: { cron: NIGHTLY, retention: 7 } });
    await world.start();
    await runInManager(world, 'nightly');
    const object = putBackups(world, { nightly: { cron: HOURLY, retention: 7 } });
    t.deepEqual(await world.recordWrites(() => world.advance(POLL_WAIT)), []);
    const message = getBlockedMessage(world, 'NeedsConfirmation');
    const [withheld] = (await runCommand(world, 'plan -A -o json')).parseJson().clusters[0].withheld;
    t.regex(message, /\. At stake: sm_\w+/);
    t.is(`backup "nightly": ${withheld.message}`, message);
    // The webhook has no listing.
    const messageWithoutTags = message.replace(/\. At stake: sm_\w+/, '');
    const { warnings } = reviewAdmission(API_KINDS, { uid: 'u', operation: 'UPDATE', object, oldObject });
    t.deepEqual(warnings, [messageWithoutTags.split('. To accept')[0]]);
    t.regex(message, /retention is 168\b/);

    for (const [retention, expectedCron] of [
      [100, NIGHTLY],
      [168, HOURLY],
    ]) {
      putBackups(world, { nightly: { cron: HOURLY, retention } });
      await world.advance(POLL_WAIT);
      t.deepEqual(
        [getCron(world, 'nightly'), getTask(world, 'nightly').properties.retention],
        [expectedCron, retention],
      );
    }
  });

  test(`${source}: drift repair returns to the schedule that the gate kept`, async (t) => {
    const world = await startWorld(t, { nightly: { cron: NIGHTLY, retention: 7 } }, { putBackups });
    await runInManager(world, 'nightly');
    const countSnapshots = seedSnapshots(world, 'nightly', 6, DAY);
    putBackups(world, { nightly: { cron: HOURLY, retention: 7 } });
    await world.advance(POLL_WAIT);
    world.sctool.editTask(CLUSTER, 'nightly', ({ schedule }) => (schedule.cron = '30 * * * *'));
    await world.restart();
    await world.advanceTo('01T01:05');
    t.deepEqual([getCron(world, 'nightly'), countSnapshots()], [NIGHTLY, 6]);
    t.is(world.listEvents('DriftRepaired').length, 1);
    await confirmPurge(world, 'NeedsConfirmation');
    t.is(getCron(world, 'nightly'), HOURLY);
  });

  test(`${source}: drift repair returns to the retention that the gate kept`, async (t) => {
    const world = await startWorld(t, { nightly: { cron: NIGHTLY, retention: 7 } }, { putBackups });
    const countSnapshots = seedSnapshots(world, 'nightly', 6, DAY);
    // The ScyllaCluster CRD fills in 3 for a removed field.
    putBackups(world, { nightly: { cron: NIGHTLY, retention: source === 'entry' ? 3 : undefined } });
    await world.advance(POLL_WAIT);
    world.sctool.editTask(CLUSTER, 'nightly', ({ properties }) => (properties.retention = 1));
    await world.advance(POLL_WAIT);
    await runInManager(world, 'nightly');
    t.deepEqual([getTask(world, 'nightly').properties.retention, countSnapshots()], [7, 6]);
    t.deepEqual(await world.recordWrites(() => world.advance(POLL_WAIT)), []);
    await confirmPurge(world, 'RetentionRaised');
    t.is(getTask(world, 'nightly').properties.retention ?? 3, 3);
  });

  test(`${source}: a backup without the written-settings label gets it only when a schedule is blocked`, async (t) => {
    const world = await startWorld(t, { nightly: { cron: NIGHTLY, retention: 7 } }, { putBackups });
    await runInManager(world, 'nightly');
    world.sctool.editTask(CLUSTER, 'nightly', ({ labels }) =>
      Reflect.deleteProperty(labels, LABELS.writtenSettings),
    );
    t.deepEqual(await world.recordWrites(() => world.advance(POLL_WAIT)), []);
    putBackups(world, { nightly: { cron: HOURLY, retention: 7 } });
    t.is((await world.recordWrites(() => world.advance(2 * POLL_WAIT))).length, 1);
    world.sctool.editTask(CLUSTER, 'nightly', ({ schedule }) => (schedule.cron = HOURLY));
    await world.advance(POLL_WAIT);
    t.is(getCron(world, 'nightly'), NIGHTLY);
  });

  test(`${source}: undoing a blocked edit also undoes its raise, and neither counts as drift`, async (t) => {
    const original = { nightly: { cron: NIGHTLY, retention: 7 } };
    const world = await startWorld(t, original, { putBackups });
    await runInManager(world, 'nightly');
    putBackups(world, { nightly: { cron: HOURLY, retention: 100 } });
    await world.advance(RECONCILE_WAIT);
    t.is(getTask(world, 'nightly').properties.retention, 100);
    putBackups(world, original);
    await world.advance(RECONCILE_WAIT);
    t.deepEqual([getTask(world, 'nightly').properties.retention, world.listEvents('DriftRepaired')], [7, []]);
  });

  test(`${source}: a monthly backup deleted in Manager stops the backups to its bucket, with an alert`, async (t) => {
    const backups = {
      monthly: { cron: MONTHLY, retention: 12 },
      nightly: { cron: '5 0 * * *', retention: 7 },
      elsewhere: { cron: NIGHTLY, retention: 7, location: ['s3:other'] },
    };
    const world = await startWorld(t, backups, { putBackups });
    const countSnapshots = seedSnapshots(world, 'monthly', 12, 31 * DAY);
    world.manager.call('DELETE', world.sctool.getTaskPath(CLUSTER, 'monthly'));
    await world.advance(POLL_WAIT);
    await world.restart();
    await world.advanceTo('01T00:07');
    const getStoppedSamples = () =>
      Promise.all(Object.keys(backups).map((task) => world.daemon.getMetric('task_stopped', { task })));
    t.deepEqual([countSnapshots(), world.sctool.summarizeTasks(CLUSTER)], [12, 'elsewhere on, nightly off']);
    t.deepEqual(await getStoppedSamples(), [1, 1, 0]);
    t.like(await runCommand(world, 'run -n db vm/nightly --yes'), { code: 1 });

    await confirmPurge(world, 'NeedsConfirmation');
    t.is(world.sctool.summarizeTasks(CLUSTER), 'elsewhere on, monthly on, nightly on');
    t.deepEqual(await getStoppedSamples(), [0, 0, 0]);
  });
}

for (const version of ['3.10.1', '3.14.1']) {
  test(`a stopped backup regains its lowered retention before an unmanaged one purges, on Manager ${version}`, async (t) => {
    const backups = { monthly: { cron: MONTHLY, retention: 12 }, nightly: { cron: NIGHTLY, retention: 7 } };
    const world = await startWorld(t, backups, { version });
    await runInManager(world, 'nightly');
    await runInManager(world, 'nightly');
    const schedule = { cron: YEARLY };
    world.sctool.addTask(CLUSTER, 'backup', {
      name: 'unmanaged',
      enabled: true,
      schedule,
      properties: { location },
    });
    world.manager.call('DELETE', world.sctool.getTaskPath(CLUSTER, 'monthly'));
    await world.advance(POLL_WAIT);
    world.sctool.editTask(CLUSTER, 'nightly', ({ properties }) => (properties.retention = 1));
    await world.advance(POLL_WAIT);
    await runInManager(world, 'unmanaged');
    const { id, properties, next_activation: nextActivation } = getTask(world, 'nightly');
    const snapshots = world.manager.listSnapshots().filter(({ taskId }) => taskId === id);
    t.deepEqual([properties.retention, snapshots.length, nextActivation], [7, 2, null]);
    t.deepEqual(await world.recordWrites(() => world.advance(POLL_WAIT)), []);
  });
}

test("an entry's retention that falls to the CRD's default needs confirmation, which names the oldest tags", async (t) => {
  const world = new World(t);
  const oldObject = SOURCES.entry(world, { nightly: { cron: NIGHTLY, retention: 12 } });
  await world.start();
  seedSnapshots(world, 'nightly', 9, DAY);
  await runInManager(world, 'nightly');
  await world.advance(2 * POLL_WAIT);
  const object = SOURCES.entry(world, { nightly: { cron: NIGHTLY, retention: 3 } });
  await world.advance(POLL_WAIT);
  t.is(getTask(world, 'nightly').properties.retention, 12);
  const message = getBlockedMessage(world, 'RetentionRaised');
  const tags = world.manager
    .listSnapshots()
    .map(({ tag }) => tag)
    .sort();
  t.deepEqual(message.match(/sm_\w+/g), tags.slice(0, 5));
  t.regex(message, /\b3 more\b/);
  const { warnings } = reviewAdmission(API_KINDS, { uid: 'u', operation: 'UPDATE', object, oldObject });
  t.deepEqual(warnings, [message.split('. At stake')[0]]);
  await confirmPurge(world, 'RetentionRaised');
  t.is(getTask(world, 'nightly').properties.retention, 3);
});

test("an entry's purge can be confirmed on the cluster's config", async (t) => {
  const world = await startWorld(
    t,
    { nightly: { cron: NIGHTLY, retention: 7 } },
    { putBackups: SOURCES.entry },
  );
  world.sctool.editTask(CLUSTER, 'nightly', ({ properties }) => (properties.retention = 30));
  await world.advance(POLL_WAIT);
  const digest = getBlockedMessage(world, 'RetentionRaised').split('=').at(-1);
  const metadata = buildAnnotatedMetadata({ 'confirm-purge': digest });
  world.put('ManagerClusterConfig', 'vm', { clusterRef: { kind: 'ScyllaCluster', name: 'vm' } }, metadata);
  await world.advance(RECONCILE_WAIT);
  t.is(getTask(world, 'nightly').properties.retention, 7);
});

test('a faster cron is applied to a backup that has never run', async (t) => {
  const world = await startWorld(t, { nightly: { cron: NIGHTLY, retention: 7 } });
  putTasks(world, { nightly: { cron: HOURLY, retention: 7 } });
  await world.advance(RECONCILE_WAIT);
  t.is(getCron(world, 'nightly'), HOURLY);
});

for (const [manualRetention, retention, expected] of [
  [7, 5, 5],
  [30, 10, 30],
]) {
  test(`operator 1.17's retention of 7, at ${manualRetention} in Manager and edited to ${retention}, ends at ${expected}`, async (t) => {
    const world = new World(t);
    SOURCES.entry(world, { nightly: { cron: NIGHTLY, retention: 7 } });
    await inheritFromOperator(world);
    world.sctool.editTask(CLUSTER, 'nightly', ({ properties }) => (properties.retention = manualRetention));
    SOURCES.entry(world, { nightly: { cron: NIGHTLY, retention } });
    await world.start();
    t.is(getTask(world, 'nightly').properties.retention, expected);
  });
}

test("another owner's faster cron and lower retention are both blocked", async (t) => {
  const world = await startWorld(t, { nightly: { cron: NIGHTLY, retention: 7 } });
  await runInManager(world, 'nightly');
  world.remove('ManagerTask', 'nightly');
  putTasks(world, { nightly: { cron: HOURLY, retention: 2 } });
  await world.advance(2 * POLL_WAIT);
  t.deepEqual([getCron(world, 'nightly'), getTask(world, 'nightly').properties.retention], [NIGHTLY, 7]);
  t.is(world.getStatusAndReason('ManagerTask', 'nightly', 'Ready'), 'False/NeedsConfirmation');
});

test("another owner's lower retention is not an edit", async (t) => {
  const world = await startWorld(t, { gold: { cron: NIGHTLY, retention: 365 } });
  const { id } = getTask(world, 'gold');
  world.remove('ManagerTask', 'gold');
  world.putManagerTask('silver', {
    name: 'gold',
    schedule: { cron: NIGHTLY },
    backup: { location, retention: 2 },
  });
  await world.advance(2 * POLL_WAIT);
  t.like(getTask(world, 'gold'), { id, enabled: true, properties: { retention: 365 } });
  t.is(world.getStatusAndReason('ManagerTask', 'silver', 'Ready'), 'False/RetentionRaised');
});

test('from Manager 3.11, a deleted backup that had only retentionDays is created again at once', async (t) => {
  const world = await startWorld(t, { monthly: { cron: MONTHLY, retentionDays: 366 } });
  const countSnapshots = seedSnapshots(world, 'monthly', 12, 31 * DAY);
  world.manager.call('DELETE', world.sctool.getTaskPath(CLUSTER, 'monthly'));
  await world.advance(POLL_WAIT);
  await runInManager(world, 'monthly');
  t.is(countSnapshots(), 12);
});

for (const [source, putBackups] of Object.entries(SOURCES)) {
  test(`a deleted backup that kept more than its spec is not created again: ${source}`, async (t) => {
    const world = await startWorld(t, { nightly: { cron: NIGHTLY, retention: 7 } }, { putBackups });
    const path = world.sctool.getTaskPath(CLUSTER, 'nightly');
    const task = getTask(world, 'nightly');
    world.manager.call('PUT', path, { ...task, properties: { ...task.properties, retention: 90 } });
    await world.advance(POLL_WAIT);
    world.manager.call('DELETE', path);
    await world.advance(3 * POLL_WAIT);
    t.deepEqual(world.sctool.listTasks(CLUSTER), []);
    await confirmPurge(world, 'NeedsConfirmation');
    t.is(getTask(world, 'nightly').properties.retention, 7);
  });

  for (const steps of [
    ['delete', 'poll', 'edit'],
    ['delete', 'edit'],
    ['edit', 'poll', 'delete'],
  ]) {
    test(`a faster cron does not hide what a deleted backup kept (${steps.join(', ')}): ${source}`, async (t) => {
      const world = await startWorld(t, { backup: { cron: MONTHLY, retention: 12 } }, { putBackups });
      await runInManager(world, 'backup');
      const actions = {
        delete: () => world.manager.call('DELETE', world.sctool.getTaskPath(CLUSTER, 'backup')),
        edit: () => putBackups(world, { backup: { cron: NIGHTLY, retention: 12 } }),
        poll: () => world.advance(POLL_WAIT),
      };
      for (const step of steps) await actions[step]();
      await world.advance(3 * POLL_WAIT);
      t.deepEqual(world.sctool.listTasks(CLUSTER), []);
      await confirmPurge(world, 'NeedsConfirmation');
      t.is(getCron(world, 'backup'), NIGHTLY);
    });
  }
}

test('two deleted entries are created again after two confirmations', async (t) => {
  const backups = { monthly: { cron: MONTHLY, retention: 12 }, yearly: { cron: YEARLY, retention: 7 } };
  const world = await startWorld(t, backups, { putBackups: SOURCES.entry });
  for (const name of Object.keys(backups))
    world.manager.call('DELETE', world.sctool.getTaskPath(CLUSTER, name));
  await world.advance(POLL_WAIT);
  await confirmPurge(world, 'NeedsConfirmation');
  t.is(world.sctool.listTasks(CLUSTER).length, 0);
  await confirmPurge(world, 'NeedsConfirmation');
  t.is(world.sctool.listTasks(CLUSTER).length, 2);
});

const MONTHLY_AND_NIGHTLY = { monthly: { cron: MONTHLY, retention: 24 }, nightly: { cron: NIGHTLY } };
const suspendMonthly = (world) =>
  putTasks(world, { monthly: { cron: MONTHLY, retention: 24, suspend: true } });

for (const [title, putBackups, flow] of [
  ['suspending it', putTasks, suspendMonthly],
  ['deleting its object', putTasks, (world) => world.remove('ManagerTask', 'monthly')],
  [
    'renaming its entry',
    SOURCES.entry,
    (world) => SOURCES.entry(world, { renamed: MONTHLY_AND_NIGHTLY.monthly, nightly: { cron: NIGHTLY } }),
  ],
  [
    'running it while it is suspended',
    putTasks,
    async (world) => {
      suspendMonthly(world);
      world.annotate('ManagerTask', 'monthly', 'run-requested-at', 'now');
      await world.advance(RECONCILE_WAIT);
      if (getTask(world, 'monthly').status !== 'DONE') throw new Error('the requested run did not succeed');
    },
  ],
  [
    'an upgrade from a release that disabled it',
    putTasks,
    async (world) => {
      suspendMonthly(world);
      await world.advance(RECONCILE_WAIT);
      world.sctool.editTask(CLUSTER, 'monthly', (task) => {
        Object.assign(task, { enabled: false, schedule: { ...task.schedule, cron: MONTHLY } });
        delete task.labels['manager-controller.io/parked-cron'];
      });
    },
  ],
]) {
  test(`on Manager 3.5, a monthly backup loses no snapshot by ${title}, and returns under its ID`, async (t) => {
    const world = await startWorld(t, MONTHLY_AND_NIGHTLY, { putBackups, version: '3.5.0' });
    const { id } = getTask(world, 'monthly');
    const countSnapshots = seedSnapshots(world, 'monthly', 12, 31 * DAY);
    await flow(world);
    await world.advance(POLL_WAIT);
    await runInManager(world, 'nightly');
    t.is(countSnapshots(), 12);
    t.falsy(getTask(world, 'monthly').next_activation);
    t.like((await runCommand(world, 'describe -n db vm/monthly -o json')).parseJson(), {
      enabled: false,
      schedule: MONTHLY,
    });
    t.deepEqual(await world.recordWrites(() => world.advance(POLL_WAIT)), []);

    putBackups(world, MONTHLY_AND_NIGHTLY);
    await world.advance(POLL_WAIT);
    t.like(getTask(world, 'monthly'), { id, next_activation: '2026-01-28T02:00:00Z' });
  });
}

/** A backup with `retention: 2` that has run twice. */
async function startAtCount(t, cron, simulator) {
  const world = await startWorld(t, { backup: { cron, retention: 2 } }, simulator);
  for (let run = 0; run < 2; run++) await runInManager(world, 'backup');
  await world.advance(POLL_WAIT);
  return world;
}

for (const task of ['backup', 'vm/backup']) {
  for (const [title, cron, flags, options, isStarted] of [
    ['is refused without a terminal', YEARLY, '', {}, false],
    ['is refused if the answer is no', YEARLY, '', { terminal: true, input: 'n\n' }, false],
    ['starts if the answer is yes', YEARLY, '', { terminal: true, input: 'y\n' }, true],
    ['starts with --yes', YEARLY, ' --yes', {}, true],
    ['starts if the schedule would purge the snapshot tonight', NIGHTLY, '', {}, true],
  ]) {
    test(`run ${task} at its count ${title}`, async (t) => {
      const world = await startAtCount(t, cron);
      const { code } = await runCommand(world, `run -n db ${task}${flags}`, options);
      await world.advance(RECONCILE_WAIT);
      t.deepEqual([code, getTask(world, 'backup').success_count], isStarted ? [0, 3] : [1, 2]);
    });
  }
}

test('run names the snapshot that it would purge', async (t) => {
  const world = await startAtCount(t, YEARLY);
  await world.advance(3 * POLL_WAIT);
  const [oldestTag] = world.manager
    .listSnapshots()
    .map(({ tag }) => tag)
    .sort();
  for (const task of ['backup', 'vm/backup'])
    t.regex((await runCommand(world, `run -n db ${task}`)).stderr, new RegExp(`At stake: ${oldestTag}\\. `));
});

test('a run request by annotation that would purge a year needs its own confirmation', async (t) => {
  const world = await startAtCount(t, YEARLY);
  for (const [request, successCount] of [
    ['first', 2],
    ['second', 3],
  ]) {
    world.annotate('ManagerTask', 'backup', 'run-requested-at', request);
    await world.advance(RECONCILE_WAIT);
    t.is(getTask(world, 'backup').success_count, successCount);
    t.is(world.getStatusAndReason('ManagerTask', 'backup', 'Ready'), 'False/NeedsConfirmation');
    await confirmPurge(world, 'NeedsConfirmation');
    t.is(getTask(world, 'backup').success_count, successCount + 1);
  }
});

test('a run is restarted when its retention is raised, and purges nothing', async (t) => {
  const world = await startAtCount(t, NIGHTLY);
  world.manager.runDuration = 2 * MINUTE;
  await runInManager(world, 'backup');
  putTasks(world, { backup: { cron: NIGHTLY, retention: 3 } });
  await world.advance(3 * MINUTE);
  t.deepEqual([world.manager.listSnapshots().length, getTask(world, 'backup').status], [3, 'DONE']);
  t.is(world.listEvents('RunStopped').length, 1);
});

test("a run is restarted when another backup's retentionDays is raised", async (t) => {
  const backups = { monthly: { cron: MONTHLY, retentionDays: 30 }, nightly: { cron: NIGHTLY } };
  const world = await startWorld(t, backups);
  await runInManager(world, 'monthly');
  const countSnapshots = seedSnapshots(world, 'monthly', 2, 31 * DAY);
  world.manager.runDuration = 2 * MINUTE;
  await runInManager(world, 'nightly');
  putTasks(world, { monthly: { cron: MONTHLY, retentionDays: 366 } });
  await world.advance(3 * MINUTE);
  t.deepEqual([countSnapshots(), getTask(world, 'nightly').status], [2, 'DONE']);
});

test("a run is restarted when another backup's lowered count is raised again", async (t) => {
  const world = await startWorld(t, { monthly: { cron: MONTHLY, retention: 3 }, nightly: { cron: NIGHTLY } });
  for (let count = 0; count < 3; count++) await runInManager(world, 'monthly');
  putTasks(world, { monthly: { cron: MONTHLY, retention: 1 } });
  await world.advance(RECONCILE_WAIT);
  world.manager.runDuration = 2 * MINUTE;
  await runInManager(world, 'nightly');
  putTasks(world, { monthly: { cron: MONTHLY, retention: 3 } });
  await world.advance(3 * MINUTE);
  t.deepEqual([world.manager.listSnapshots().length, getTask(world, 'nightly').status], [4, 'DONE']);
});
