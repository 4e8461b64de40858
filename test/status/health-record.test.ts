/** A restart keeps what no object's status can store: the run state of the operator's tasks, and the last repairs. */
import test from 'ava';
import { OperatorModel } from '../../sandbox/operator/operator.ts';
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { runCommand, runStatus } from '../world/commands.ts';
import { CONTROLLER_NAMESPACE, SETTINGS } from '../world/daemon.ts';
import { BACKUP, buildYearlySpec, DAILY, location } from '../world/fixtures.ts';
import { POLL_WAIT, RECONCILE_WAIT, SLOW_POLLS, World } from '../world/world.ts';

const WITHOUT_INVENTORY = { controllers: SETTINGS.controllers.difference(new Set(['inventory'])) };
const OBSERVE_SETTINGS = { ...SLOW_POLLS, ...WITHOUT_INVENTORY, scyllaClusterMode: 'observe' };
const SLOW_POLL_WAIT = SLOW_POLLS.pollInterval + MINUTE;
/** The clock starts on Thursday 1 January, so the first scheduled run is a week away. */
const WEEKLY = { name: 'weekly', cron: '59 23 * * WED' };

const getMetrics = (world, ...names) => Promise.all(names.map((name) => world.daemon.getMetric(name)));
const listRecordWrites = (world) => world.kubeWrites.filter((write) => write.includes('-inventory-'));
const listHealthEntryNames = (world) =>
  world.kube
    .list(CONFIG_MAPS, CONTROLLER_NAMESPACE)
    .flatMap(({ data = {} }) => Object.keys(data).filter((name) => name.startsWith('health.')));

/** Returns the start time of the run. */
async function runTask(world, name, { cluster = 'db/prod', duration = POLL_WAIT } = {}) {
  const began = world.clock.now();
  world.manager.call('PUT', `${world.sctool.getTaskPath(cluster, name)}/start`);
  await world.advance(duration);
  return began;
}

/** Each declares the operator's backup `daily` with the given cron. */
const BACKUP_SOURCES = {
  'an entry': (world, cron) =>
    world.putScyllaCluster('prod', { backups: [{ ...DAILY, numRetries: 0, cron }] }),
  'a ScyllaDBManagerTask': (world, cron) =>
    world.put('ScyllaDBManagerTask', 'daily', {
      scyllaDBClusterRef: { kind: 'ScyllaDBDatacenter', name: 'prod' },
      type: 'Backup',
      backup: { cron, location, numRetries: 0 },
    }),
};

function createOperatorWorld(t, putBackup = BACKUP_SOURCES['an entry']) {
  const world = new World(t).withLongWatches();
  world.putScyllaCluster('prod');
  const operator = new OperatorModel(world.kube, world.manager);
  putBackup(world, DAILY.cron);
  operator.reconcile();
  return { world, operator };
}

/** The backup succeeds on the first night, fails on the second, and is overdue when this returns. */
async function startWithOverdueBackup(t, putBackup) {
  const { world, operator } = createOperatorWorld(t, putBackup);
  await world.advanceTo('02T01:00');
  const clearFault = world.manager.failRuns(() => true, 'disk full');
  await world.advanceTo('02T08:15');
  clearFault();
  await world.start(OBSERVE_SETTINGS);
  t.deepEqual(await getMetrics(world, 'task_overdue', 'task_failing'), [1, 1]);
  return { world, operator };
}

for (const [source, putBackup] of Object.entries(BACKUP_SOURCES)) {
  for (const [disruption, disrupt] of Object.entries({
    "the loss of Manager's database": (world) => world.manager.wipe(),
    'an edit to a yearly cron': (world) => putBackup(world, BACKUP.cron),
  })) {
    test(`${source} of the operator stays overdue through ${disruption} and a restart, until it succeeds`, async (t) => {
      const { world, operator } = await startWithOverdueBackup(t, putBackup);
      await world.daemon.stop();
      disrupt(world);
      operator.reconcile();
      await world.restart();
      t.deepEqual(await getMetrics(world, 'task_ready', 'task_overdue', 'task_failing'), [1, 1, 1]);
      t.like((await runStatus(world)).getItem('db/prod', 'backup/daily'), {
        status: 'Overdue',
        lastSuccess: '2026-01-01T02:00:02Z',
      });
      t.is(world.getEventMessages('Overdue').length, 1);

      await runTask(world, 'daily', { duration: SLOW_POLL_WAIT });
      await world.restart();
      t.deepEqual(await getMetrics(world, 'task_overdue', 'task_failing'), [0, 0]);
      t.like((await runStatus(world)).getItem('db/prod', 'backup/daily'), { overdue: false, failing: false });
    });
  }
}

test("the operator's task stays overdue and failing through a restart while Manager is down", async (t) => {
  const { world } = await startWithOverdueBackup(t);
  world.manager.down = true;
  await world.restart();
  await world.advance(POLL_WAIT);
  t.deepEqual(await getMetrics(world, 'task_overdue', 'task_failing'), [1, 1]);
});

test("the operator's task that Manager has lost counts from its last success after a restart", async (t) => {
  const { world } = createOperatorWorld(t);
  await world.advanceTo('02T03:00');
  await world.start(OBSERVE_SETTINGS);
  world.manager.wipe();
  await world.advance(2 * SLOW_POLL_WAIT);
  await world.restart();
  await world.advanceTo('03T07:59');
  t.deepEqual(world.getEventMessages('Overdue'), []);
  await world.advanceTo('03T08:11');
  t.is(await world.daemon.getMetric('task_overdue'), 1);
});

test('a first start with a healthy cluster writes no record, and an idle cluster or a restart rewrites none', async (t) => {
  const { world, operator } = createOperatorWorld(t);
  world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.repairs = [WEEKLY]));
  operator.reconcile();
  await runTask(world, 'weekly');
  await world.advanceTo('01T03:00');
  await world.start(OBSERVE_SETTINGS);
  await world.advance(HOUR);
  t.is(await world.daemon.getMetric('cluster_repair_at_risk'), 0);
  t.deepEqual(listRecordWrites(world), []);

  await runTask(world, 'weekly', { duration: SLOW_POLL_WAIT });
  t.is(listHealthEntryNames(world).length, 1);
  world.clearTraffic();
  await world.restart();
  await world.advance(HOUR);
  t.deepEqual(listRecordWrites(world), []);
});

test('a record is removed with its cluster, and never by another shard', async (t) => {
  const { world, operator } = await startWithOverdueBackup(t);
  await world.start({ ...OBSERVE_SETTINGS, shard: 'other', selects: () => false });
  await world.advance(SLOW_POLL_WAIT);
  t.is(listHealthEntryNames(world).length, 1);
  world.remove('ScyllaCluster', 'prod');
  operator.reconcile();
  await world.advance(POLL_WAIT);
  t.deepEqual(listHealthEntryNames(world), []);
});

/** Returns the `status --repairs` item of the only cluster, after asserting that the daemon has the same deadline. */
async function getRepairItem(t, world) {
  const [item] = (await runCommand(world, 'status --repairs -o json')).parseJson().items;
  const metric = await world.daemon.getMetric('cluster_repair_deadline_timestamp_seconds');
  t.is(metric, Date.parse(item.deadline) / SECOND);
  return { status: item.status, deadline: metric };
}

async function wipeAndRestart(world) {
  await world.daemon.stop();
  world.manager.wipe();
  await world.restart();
  await world.advance(RECONCILE_WAIT);
}

const toSeconds = (time) => Math.floor(time / SECOND);

test("a ScyllaCluster's last repair outlasts the loss of Manager's database and a restart", async (t) => {
  const world = new World(t).withLongWatches();
  world.putScyllaCluster('prod', { repairs: [WEEKLY] });
  await world.start(WITHOUT_INVENTORY);
  await world.skip(20 * DAY);
  const deadline = toSeconds((await runTask(world, 'weekly')) + 10 * DAY);
  await wipeAndRestart(world);
  t.deepEqual(await getRepairItem(t, world), { status: 'OnTime', deadline });

  world.manager.down = true;
  await world.restart();
  await world.advance(POLL_WAIT);
  t.is(await world.daemon.getMetric('cluster_repair_deadline_timestamp_seconds'), deadline);
});

test("a deadline that the schema's grace has made Missed stays so without that schema", async (t) => {
  const world = new World(t).withLongWatches();
  world.manager.connectCql('prod-client.db.svc').alterTable('app.orders', { gcGraceSeconds: DAY / SECOND });
  world.putScyllaCluster('prod', { backups: [BACKUP], repairs: [WEEKLY] });
  await world.start();
  await runTask(world, 'backup');
  const deadline = toSeconds((await runTask(world, 'weekly')) + DAY);
  await world.skip(2 * DAY);
  t.deepEqual(await getRepairItem(t, world), { status: 'Missed', deadline });
  await wipeAndRestart(world);
  t.deepEqual(await getRepairItem(t, world), { status: 'Missed', deadline });
});

test("a ManagerCluster's repair that may be incomplete does not become complete when Manager loses it", async (t) => {
  const world = new World(t).withLongWatches();
  world.putManagerCluster('vm');
  const repair = { keyspace: ['app.users'] };
  world.putManagerTask('weekly', buildYearlySpec('repair', { repair, schedule: { cron: WEEKLY.cron } }));
  await world.start();
  await runTask(world, 'weekly', { cluster: 'db/vm' });
  t.like(await getRepairItem(t, world), { status: 'Unknown' });
  world.editSpec('ManagerTask', 'weekly', (spec) => (spec.repair = {}));
  await wipeAndRestart(world);
  t.like(await getRepairItem(t, world), { status: 'Unknown' });
  t.like(world.getStatus('ManagerCluster', 'vm').repairDeadline, { state: 'Unknown' });
  await runTask(world, 'weekly', { cluster: 'db/vm' });
  t.like(await getRepairItem(t, world), { status: 'OnTime' });
});
