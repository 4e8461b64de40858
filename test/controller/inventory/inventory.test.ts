/** The whole daemon: what it finds in the buckets, and the repair deadline that it works out. */
import test from 'ava';
import * as fc from 'fast-check';
import { stringify } from 'yaml';
import { SNAPSHOT_PROBLEMS } from '../../../src/model/inventory.ts';
import { getInventoryConfigMapName } from '../../../src/state/inventory-records.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../../src/util/time.ts';
import { buildCluster, buildTask } from '../../world/builders.ts';
import { runCommand, runStatus } from '../../world/commands.ts';
import { CONTROLLER_NAMESPACE, SETTINGS } from '../../world/daemon.ts';
import {
  buildAnnotatedMetadata,
  buildYearlySpec,
  generateNames,
  HOST,
  location,
  YEARLY_ENTRIES,
} from '../../world/fixtures.ts';
import { POLL_WAIT, World } from '../../world/world.ts';

const INTERVAL = 30 * MINUTE;
const START = Date.parse('2026-01-01T00:00:00Z');

/** The clock starts on Thursday 1 January. No backup runs by itself, and the repair first does after a week. */
const WEEKLY_CRON = '59 23 * * WED';

async function startWorld(t, { backup = {}, repair = {}, annotations = {}, settings, simulator } = {}) {
  const world = new World(t, simulator).withLongWatches();
  world.putManagerCluster('vm', {}, buildAnnotatedMetadata(annotations));
  world.putManagerTask('daily', buildYearlySpec('backup', { backup: { location, retention: 3, ...backup } }));
  world.putManagerTask('weekly', buildYearlySpec('repair', { repair, schedule: { cron: WEEKLY_CRON } }));
  await world.start({ inventoryInterval: INTERVAL, scyllaClusterMode: 'manage', ...settings });
  return world;
}

/** Gives when the run began. */
async function runTask(world, task = 'daily', cluster = 'db/vm') {
  const began = world.clock.now();
  world.manager.call('PUT', `${world.sctool.getTaskPath(cluster, task)}/start`);
  await world.advance(POLL_WAIT);
  return began;
}

async function runBackups(world, count) {
  const times = [];
  for (let done = 0; done < count; done++) times.push(await runTask(world));
  return times;
}

const getSnapshotsStatus = (world) => world.getStatus('ManagerTask', 'daily').snapshots;
const getRepairDeadline = (world) => world.getStatus('ManagerCluster', 'vm').repairDeadline;
const filterListings = (requests) => requests.filter(({ path }) => /\/backups(\?|$)/.test(path));
const formatTimestamp = (time) => new Date(time).toISOString().replace(/\.\d+/, '');

async function getProblems(world) {
  const values = await Promise.all(
    SNAPSHOT_PROBLEMS.map((problem) => world.daemon.getMetric('backup_snapshot_problem', { problem })),
  );
  if (values.every((value) => value === undefined)) return 'unknown';
  return SNAPSHOT_PROBLEMS.filter((_, index) => values[index] === 1);
}

test('status and metrics have what is in the bucket, and a purge by retention is no problem', async (t) => {
  const world = await startWorld(t);
  const times = await runBackups(world, 5);
  const expected = {
    count: 3,
    oldest: formatTimestamp(times[2]),
    newest: formatTimestamp(times[4]),
    nodes: 3,
    duration: '2s',
  };
  t.like(getSnapshotsStatus(world), { ...expected, problems: undefined });
  await world.advance(INTERVAL);
  t.like(getSnapshotsStatus(world), { ...expected, problems: undefined });
  const expectedMetrics = {
    snapshots: 3,
    oldest_snapshot_timestamp_seconds: Math.floor(times[2] / SECOND),
    newest_snapshot_timestamp_seconds: Math.floor(times[4] / SECOND),
    snapshot_size_bytes: 3 * (2 ** 30 + 3 * 2 ** 14),
    duration_seconds: 2,
    snapshots_unknown: 0,
    snapshot_problem: 0,
  };
  for (const [name, value] of Object.entries(expectedMetrics))
    t.is(await world.daemon.getMetric(`backup_${name}`, { cluster: 'vm', task: 'daily' }), value, name);
});

test('a success lists only the latest snapshots, and an interval lists all once', async (t) => {
  const world = await startWorld(t);
  await runTask(world);
  world.clearTraffic();
  await runTask(world);
  const listNarrowedFlags = () =>
    filterListings(world.requests).map((request) => JSON.stringify(request).includes('min_date'));
  t.deepEqual(listNarrowedFlags(), [true]);
  await world.recordTraffic(INTERVAL);
  t.deepEqual(listNarrowedFlags(), [false]);
});

test('a newest snapshot that is not in the bucket is a problem until the next one is', async (t) => {
  const world = await startWorld(t);
  await runTask(world);
  const began = world.clock.now();
  world.manager.call('PUT', `${world.sctool.getTaskPath('db/vm', 'daily')}/start`);
  await world.advance(2 * SECOND);
  world.manager.removeSnapshots(({ time }) => time > began - SECOND);
  await world.advance(POLL_WAIT);
  t.deepEqual(await getProblems(world), ['NewestMissing']);
  await runTask(world);
  t.deepEqual(await getProblems(world), []);
});

test('a backup that skipped a node stays a problem through a restart, and one of a datacenter is none', async (t) => {
  const world = await startWorld(t, { backup: { dc: ['dc1', '!dc2'] } });
  await runTask(world);
  t.deepEqual(await getProblems(world), []);
  world.manager.setNodeDown(HOST, 0, true);
  await runTask(world);
  world.manager.setNodeDown(HOST, 0, false);
  t.regex(getSnapshotsStatus(world).problems[0].message, /has 1 of 2 nodes/);
  await world.restart();
  t.deepEqual(await getProblems(world), ['FewerNodes']);
  t.deepEqual((await world.recordTraffic(INTERVAL)).writes, []);
  await runTask(world);
  t.deepEqual(await getProblems(world), []);
});

test('a snapshot of under half the size is a problem, even if the one before is purged', async (t) => {
  const world = await startWorld(t, { backup: { retention: 1 } });
  await runTask(world);
  world.manager.connectCql(HOST).alterTable('app.events', { size: 2 ** 20 });
  await runTask(world);
  t.deepEqual(await getProblems(world), []);
  world.manager.connectCql(HOST).alterTable('app.orders', { size: 2 ** 20 });
  await runTask(world);
  await world.advance(INTERVAL);
  t.deepEqual(await getProblems(world), ['Shrunk']);
});

for (const restarts of [false, true]) {
  test(`a lifecycle rule is noticed${restarts ? ' across a restart' : ''}, and the alarm lasts a week`, async (t) => {
    const world = await startWorld(t);
    const [, second] = await runBackups(world, 3);
    if (restarts) await world.daemon.stop();
    world.manager.removeSnapshots(({ time }) => time < second - SECOND);
    if (restarts) await world.restart();
    await world.advance(INTERVAL);
    t.deepEqual(await getProblems(world), ['Vanished']);
    t.is(getSnapshotsStatus(world).count, 2);
    await runTask(world);
    t.deepEqual(await getProblems(world), ['Vanished']);
    await world.skip(7 * DAY);
    await world.advance(INTERVAL);
    t.deepEqual(await getProblems(world), []);
  });
}

test('the loss of one of 1,000 snapshots while no daemon runs is detected, from a record of under 2 KiB', async (t) => {
  const world = await startWorld(t, { backup: { retention: 2000 } });
  await runTask(world);
  const [{ tag, time: newestTime, ...template }] = world.manager.listSnapshots();
  const delays = await fc.sample(fc.noBias(fc.nat(3)), { seed: 1, numRuns: 999 });
  const times = delays.map((delay, index) => newestTime - (index + 1) * HOUR + delay * SECOND);
  for (const time of times) world.manager.seedSnapshot({ ...template, time });
  await world.advance(INTERVAL);
  t.like(getSnapshotsStatus(world), { count: 1000, problems: undefined });
  const { clusterId } = template;
  const { data } = world.get('ConfigMap', getInventoryConfigMapName(clusterId), CONTROLLER_NAMESPACE);
  t.true(data[clusterId].length < 2048, `${data[clusterId].length} bytes`);

  await world.daemon.stop();
  world.manager.removeSnapshots(({ time }) => time === times[500]);
  t.like((await runStatus(world)).getItem('db/vm', 'backup/daily'), { reason: 'Vanished' });
  await world.restart();
  await world.advance(2 * MINUTE);
  t.deepEqual(await getProblems(world), ['Vanished']);
  t.regex(
    getSnapshotsStatus(world).problems[0].message,
    new RegExp(`^1 snapshot .* ${formatTimestamp(times[500])}`),
  );
});

test('a record with a corrupt time list is replaced after the next listing', async (t) => {
  const world = await startWorld(t);
  await runBackups(world, 2);
  await world.daemon.stop();
  const { id } = world.sctool.getCluster('db/vm');
  const name = getInventoryConfigMapName(id);
  const getRecord = () => world.get('ConfigMap', name, CONTROLLER_NAMESPACE).data[id];
  const expected = getRecord();
  const corrupt = ({ data }) => void (data[id] = expected.replace(/"times":"[^"]+"/, '"times":"corrupt"'));
  world.edit('ConfigMap', name, corrupt, CONTROLLER_NAMESPACE);
  t.not(getRecord(), expected);
  await world.restart();
  await world.advance(2 * MINUTE);
  t.deepEqual(JSON.parse(getRecord()).backups, JSON.parse(expected).backups);
});

test('edits of the retention and of the location raise no alarm', async (t) => {
  const world = await startWorld(t);
  await runBackups(world, 3);
  for (const edit of [{ retention: 1 }, { retention: 9 }, { location: ['s3:other'] }]) {
    world.editSpec('ManagerTask', 'daily', (spec) => Object.assign(spec.backup, edit));
    await world.advance(INTERVAL);
    t.deepEqual(await getProblems(world), []);
    await runTask(world);
    t.deepEqual(await getProblems(world), []);
  }
  t.is(getSnapshotsStatus(world).count, 1);
});

test('a listing that fails is unknown, and is tried again', async (t) => {
  const world = await startWorld(t);
  await runTask(world);
  world.manager.setBucketMissing('backups', true);
  await world.advance(INTERVAL);
  const read = () =>
    Promise.all(
      ['snapshots_unknown', 'snapshots', 'snapshot_problem'].map((name) =>
        world.daemon.getMetric(`backup_${name}`),
      ),
    );
  t.deepEqual(await read(), [1, undefined, undefined]);
  t.regex(getSnapshotsStatus(world).listingError, /no matching hosts/);
  world.manager.setBucketMissing('backups', false);
  await world.advance(16 * MINUTE);
  t.deepEqual(await read(), [0, 1, 0]);
});

test('after a start, listings are delayed, run one at a time in a bucket, and block no reconcile', async (t) => {
  const world = new World(t).withLongWatches();
  for (const name of generateNames(3)) world.putScyllaCluster(name, YEARLY_ENTRIES);
  await world.start({ scyllaClusterMode: 'manage' });
  for (const name of generateNames(3)) await runTask(world, 'backup', `db/${name}`);
  world.manager.manifestReadTime = MINUTE;
  world.clearTraffic();
  await world.restart();
  await world.advance(55 * SECOND);
  t.deepEqual(filterListings(world.requests), []);

  await world.advance(MINUTE);
  world.editSpec('ScyllaCluster', 'c0', (spec) => (spec.backups[0].retention = 30));
  await world.advance(SECOND);
  t.is(world.sctool.getTask('db/c0', 'backup').properties.retention, 30);
  const getUnknownMetrics = () =>
    Promise.all(
      generateNames(3).map((cluster) => world.daemon.getMetric('backup_snapshots_unknown', { cluster })),
    );
  // The stored results apply until the buckets have been listed again.
  t.deepEqual(await getUnknownMetrics(), [0, 0, 0]);
  // Each first scan reads a snapshot's manifests twice: for the listing, and for its host IDs.
  await world.advance(21 * MINUTE);
  t.deepEqual(await getUnknownMetrics(), [0, 0, 0]);
  const times = filterListings(world.requests).map(({ at }) => at);
  t.true(times.length === 3 && times[1] - times[0] >= 3 * MINUTE && times[2] - times[1] >= 3 * MINUTE);
});

test('with the inventory off, no bucket is read and the deadline is still known', async (t) => {
  const controllers = new Set([...SETTINGS.controllers].filter((name) => name !== 'inventory'));
  const world = await startWorld(t, { settings: { controllers } });
  await runTask(world);
  const began = await runTask(world, 'weekly');
  t.false(world.requests.some(({ path }) => path.includes('/backups')));
  t.is(getSnapshotsStatus(world), undefined);
  t.like(getRepairDeadline(world), {
    state: 'OnTime',
    time: formatTimestamp(began + 10 * DAY),
    graceSource: 'Default',
  });
});

test('a scratch cluster has no series to alert on', async (t) => {
  const world = await startWorld(t, { annotations: { scratch: 'true' } });
  await runTask(world);
  await world.skip(11 * DAY);
  t.notRegex(await world.daemon.scrapeMetrics(), /^manager_controller_(backup_|cluster_repair_)/m);
});

test('the grace is the annotation, else the schema, else ten days', async (t) => {
  const world = await startWorld(t);
  const began = await runTask(world, 'weekly');
  const expect = async (graceSource, days) => {
    t.like(getRepairDeadline(world), {
      graceSource,
      grace: `${days}d`,
      time: formatTimestamp(began + days * DAY),
    });
    const metric = await world.daemon.getMetric('cluster_repair_deadline_timestamp_seconds');
    t.is(metric, Math.floor((began + days * DAY) / SECOND));
    t.is(
      await world.daemon.getMetric('cluster_repair_grace_seconds', { source: graceSource }),
      days * 86_400,
    );
    t.like((await runCommand(world, 'status --repairs -o json')).parseJson().items[0], {
      graceSource,
      deadline: getRepairDeadline(world).time,
    });
  };
  await expect('Default', 10);
  world.manager.connectCql(HOST).alterTable('app.orders', { gcGraceSeconds: 3 * 86_400 });
  await runTask(world);
  await expect('Schema', 3);
  t.regex(getRepairDeadline(world).message, /from table app.orders/);
  await world.restart();
  await expect('Schema', 3);
  world.annotate('ManagerCluster', 'vm', 'gc-grace', '20d');
  await world.advance(POLL_WAIT);
  await expect('Annotation', 20);
});

test('a cluster whose tables all wait for repair has no deadline', async (t) => {
  const world = await startWorld(t);
  for (const name of ['events', 'orders', 'users'])
    world.manager.connectCql(HOST).alterTable(`app.${name}`, { tombstoneGc: 'repair' });
  world.manager.connectCql(HOST).dropView('app.users_by_mail');
  await runTask(world);
  await world.skip(11 * DAY);
  t.is(getRepairDeadline(world).state, 'NoDeadline');
  t.is(await world.daemon.getMetric('cluster_repair_deadline_timestamp_seconds'), undefined);
});

test("a materialized view's own grace sets the deadline, whatever its base table's is", async (t) => {
  const world = await startWorld(t);
  const cql = world.manager.connectCql(HOST);
  for (const name of ['events', 'orders', 'users']) cql.alterTable(`app.${name}`, { tombstoneGc: 'repair' });
  const view = { keyspace: 'app', name: 'by_hour', baseTable: 'events', type: 'MaterializedView' };
  cql.createView({ ...view, gcGraceSeconds: 2 * 86_400 });
  await runBackups(world, 2);
  t.like(getRepairDeadline(world), { graceSource: 'Schema', grace: '2d' });
  t.regex(getRepairDeadline(world).message, /app\.by_hour/);
});

test('the warning leaves time for a repair as long as the last, and is suppressed while one runs', async (t) => {
  const world = await startWorld(t, { simulator: { runDuration: Infinity } });
  const finish = () => world.manager.finishRun(world.sctool.getTask('db/vm', 'weekly').id, 'DONE');
  const getDeadlineState = async () =>
    `${getRepairDeadline(world).state} ${await world.daemon.getMetric('cluster_repair_at_risk')}`;
  await runTask(world, 'weekly');
  await world.skip(2 * DAY);
  finish();
  await world.skip(5 * DAY - HOUR);
  t.is(await getDeadlineState(), 'OnTime 0');
  await world.skip(2 * HOUR);
  t.is(await getDeadlineState(), 'AtRisk 1');
  await runTask(world, 'weekly');
  t.is(await getDeadlineState(), 'OnTime 0');
  await world.skip(2 * DAY);
  t.is(await getDeadlineState(), 'AtRisk 1');
  await world.skip(DAY);
  t.is(await getDeadlineState(), 'Missed 0');
  const late = await runCommand(world, 'status --repairs --check');
  t.deepEqual([late.code, late.parseRows()[0].slice(0, 2)], [2, ['db/vm', 'Missed']]);
  finish();
  await world.advance(POLL_WAIT);
  t.is(await getDeadlineState(), 'OnTime 0');
});

test('a repair counts from the first failed run that repaired anything, not from one that could not begin', async (t) => {
  const world = await startWorld(t, { simulator: { runDuration: SECOND } });
  async function runWithNodeDown() {
    world.manager.setNodeDown(HOST, 0, true);
    await runTask(world, 'weekly');
    world.manager.setNodeDown(HOST, 0, false);
  }
  await runWithNodeDown();
  const whole = await runTask(world, 'weekly');
  t.is(getRepairDeadline(world).lastRepairBegan, formatTimestamp(whole));

  await runWithNodeDown();
  const clearFault = world.manager.failRuns(({ type }) => type === 'repair', 'timed out');
  const partly = await runTask(world, 'weekly');
  clearFault();
  await runWithNodeDown();
  await runTask(world, 'weekly');
  t.is(getRepairDeadline(world).lastRepairBegan, formatTimestamp(partly));
});

test("the grace is read from a bucket that the backup wrote to, not from a left-out datacenter's", async (t) => {
  const backup = { dc: ['dc2'], location: ['dc1:s3:east', 's3:spare', 'dc2:s3:west'] };
  const world = await startWorld(t, { backup });
  world.manager.connectCql(HOST).alterTable('app.users', { gcGraceSeconds: 2 * 86_400 });
  await runBackups(world, 2);
  t.like(getRepairDeadline(world), { graceSource: 'Schema', grace: '2d' });
});

test('a partial repair does not count, even once its task is made complete', async (t) => {
  const world = await startWorld(t, { repair: { dc: ['dc1'] } });
  await runTask(world, 'weekly');
  world.editSpec('ManagerTask', 'weekly', (spec) => (spec.repair = {}));
  await world.advance(POLL_WAIT);
  t.like(getRepairDeadline(world), { lastRepairBegan: undefined, time: formatTimestamp(START + 10 * DAY) });
  t.regex(getRepairDeadline(world).message, /no complete repair is known/);
});

test('the deadline outlasts an outage, a wipe and a restart', async (t) => {
  const world = await startWorld(t);
  await world.skip(DAY);
  const time = formatTimestamp((await runTask(world, 'weekly')) + 10 * DAY);
  world.manager.down = true;
  await world.advance(2 * POLL_WAIT);
  t.like(getRepairDeadline(world), { state: 'Unknown', time });
  t.is(await world.daemon.getMetric('cluster_repair_deadline_unknown'), 1);
  world.manager.wipe();
  world.manager.down = false;
  await world.restart();
  await world.advance(2 * POLL_WAIT);
  t.like(getRepairDeadline(world), { state: 'OnTime', time });
});

test('status --repairs gives the deadline of a ScyllaCluster, and fails where history cannot be read', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('a', { ...YEARLY_ENTRIES, repairs: [{ name: 'repair', cron: WEEKLY_CRON }] });
  await world.start();
  await runTask(world, 'backup', 'db/a');
  await runTask(world, 'repair', 'db/a');
  const { code, parseRows } = await runCommand(world, 'status --repairs --check');
  t.deepEqual(
    [code, parseRows()],
    [0, [['db/a', 'OnTime', 'in 9d23h', '1m5s ago', '2s', '10d', 'Schema of app.events']]],
  );
  world.manager.inject({ match: ({ path }) => /repair.*history/.test(path), status: 500 });
  t.like(await runCommand(world, 'status --repairs'), { code: 1 });
});

test('validate warns of repairs that are further apart than the grace', async (t) => {
  const world = new World(t);
  const repair = (name, cron, values = {}) => buildTask({ schedule: { cron }, repair: values }, { name });
  const buildGraceCluster = (grace) =>
    buildCluster({}, { name: 'vm', ...buildAnnotatedMetadata({ 'gc-grace': grace }) });
  async function getValidationMessages(...objects) {
    const input = objects.map((item) => stringify(item)).join('---\n');
    const { problems: getProblems } = (await runCommand(world, 'validate - -o json', { input })).parseJson();
    return getProblems.map(({ message }) => message).join('\n');
  }
  const [monthly, weekly] = [repair('a', '0 4 1 * *'), repair('b', '0 5 * * SUN')];
  t.regex(await getValidationMessages(monthly), /leaves 31d between repairs.*10d.*gc-grace/);
  t.regex(
    await getValidationMessages(monthly, repair('b', '0 5 * * SUN', { dc: ['dc1'] })),
    /^leaves 31d[^\n]*$/,
  );
  t.regex(await getValidationMessages(weekly, buildGraceCluster('3d')), /leaves 7d between repairs.*3d/);
  t.regex(await getValidationMessages(buildGraceCluster('soon')), /"soon"/);
  for (const fine of [[weekly], [monthly, weekly], [monthly, buildGraceCluster('40d')]])
    t.is(await getValidationMessages(...fine), '');
});
