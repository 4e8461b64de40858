/** The whole daemon: holds that pin retention, judged by what is left in the simulated bucket. */
import test from 'ava';
import { LABELS } from '../../src/planner/labels.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { CONFIG, putConfig } from '../kinds/managerclusterconfig/configs.ts';
import { putRestore } from '../kinds/managerrestore/restores.ts';
import { runCommand } from '../world/commands.ts';
import { BACKUP, buildYearlySpec, clusterRef, HOST, location } from '../world/fixtures.ts';
import { Operator } from '../world/operator.ts';
import { runSuggestedCommand } from '../world/setup.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const OTHER_HOST = '192.0.2.77';
const UNKNOWN_TAG = 'sm_20250305020000UTC';
const PINNED = { retention: 0, retention_days: 0 };

const listTags = (world) =>
  world.manager
    .listSnapshots()
    .map(({ tag }) => tag)
    .sort();
const getTask = (world, name = 'daily', cluster = 'db/vm') => world.sctool.getTask(cluster, name);
const listHolds = (world) => world.getStatus('ManagerCluster', 'vm').snapshotHolds ?? [];
const summarizeHolds = (world) => listHolds(world).map(({ reason, state }) => `${reason} ${state}`);

function getRetention(...args) {
  const { retention, retention_days } = getTask(...args).properties;
  return retention_days === undefined ? { retention } : { retention, retention_days };
}

async function runBackups(world, count, name = 'daily', cluster = 'db/vm') {
  for (let index = 0; index < count; index++) {
    world.manager.call('PUT', `${world.sctool.getTaskPath(cluster, name)}/start`);
    await world.advance(POLL_WAIT + RECONCILE_WAIT);
  }
}

/** `daily` has taken three snapshots, whose tags are returned oldest first. Nothing runs by itself. */
async function startWithSnapshots(t, { backup = { retention: 3 }, version } = {}) {
  const world = new World(t, { version }).withLongWatches();
  world.putManagerCluster('vm');
  world.putManagerCluster('other', { host: OTHER_HOST });
  world.putManagerTask('daily', buildYearlySpec('backup', { backup: { location, ...backup } }));
  await world.start({ scyllaClusterMode: 'manage' });
  await runBackups(world, 3);
  return { world, tags: listTags(world) };
}

async function setLegalHolds(world, snapshotHolds) {
  world.editSpec('ManagerCluster', 'vm', (spec) => Object.assign(spec, { snapshotHolds }));
  await world.advance(POLL_WAIT);
}

const confirmAnomaly = (world) =>
  runSuggestedCommand(world, world.getEventMessages('SnapshotAnomaly').at(-1));

for (const version of ['3.5.0', '3.14.1']) {
  test(`a dropped keyspace holds the good snapshots until the size recovers, on Manager ${version}`, async (t) => {
    const { world, tags } = await startWithSnapshots(t, { version });
    const database = world.manager.connectCql(HOST);
    const { schema } = database;
    database.dropEverything();
    await runBackups(world, 2);
    await world.restart();
    await runBackups(world, 2);
    t.deepEqual(listTags(world).slice(0, 2), tags.slice(1));
    t.like(listHolds(world), [
      { reason: 'Anomaly', snapshotTag: tags[2], state: 'Active', extraSnapshots: 3 },
    ]);
    t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Healthy'), 'False/SnapshotAnomaly');
    t.is(await world.daemon.getMetric('snapshot_hold', { reason: 'Anomaly', state: 'Active' }), 1);
    t.is(await world.daemon.getMetric('snapshot_hold_extra_snapshots', { reason: 'Anomaly' }), 3);

    database.schema = schema;
    await runBackups(world, 1);
    t.deepEqual([listHolds(world), getRetention(world)], [[], { retention: 3 }]);
    await runBackups(world, 1);
    t.is(listTags(world).length, 3);
    t.deepEqual(
      ['BackupHeld', 'BackupReleased', 'DriftRepaired'].map(
        (reason) => world.getEventMessages(reason).length,
      ),
      [1, 1, 0],
    );
  });
}

test('a confirmation ends one anomaly for good, and not the next', async (t) => {
  const { world } = await startWithSnapshots(t, { backup: { retention: 9 } });
  world.manager.emptyDatabase(HOST);
  await runBackups(world, 1);
  confirmAnomaly(world);
  await world.advance(POLL_WAIT);
  await world.restart();
  await runBackups(world, 1);
  t.deepEqual([listHolds(world), getRetention(world)], [[], { retention: 9 }]);
  world.manager.replaceDatabase(HOST);
  await runBackups(world, 1);
  t.deepEqual(summarizeHolds(world), ['Anomaly Active']);
});

const replaceWithSameSize = (manager) => manager.replaceDatabase(HOST, manager.connectCql(HOST).schema);

test('a database that is replaced before the snapshot that ends a shrink is listed stays held', async (t) => {
  const { world } = await startWithSnapshots(t);
  const { schema } = world.manager.connectCql(HOST);
  world.manager.emptyDatabase(HOST);
  await runBackups(world, 1);
  world.manager.replaceDatabase(HOST, schema);
  await world.daemon.stop();
  await runBackups(world, 1);
  replaceWithSameSize(world.manager);
  await world.start({ scyllaClusterMode: 'manage' });
  await world.advance(POLL_WAIT);
  t.deepEqual([summarizeHolds(world), getRetention(world)], [['Anomaly Active'], PINNED]);
});

for (const [change, applyChange] of [
  ['is replaced again', replaceWithSameSize],
  ['is emptied', (manager) => manager.emptyDatabase(HOST)],
]) {
  for (const isObserved of [false, true]) {
    test(`a confirmation of new hosts does not accept a database that ${change} ${isObserved ? 'before' : 'right after'} it`, async (t) => {
      const { world } = await startWithSnapshots(t);
      replaceWithSameSize(world.manager);
      await runBackups(world, 1);
      const message = world.getEventMessages('SnapshotAnomaly').at(-1);
      const heldTag = listTags(world).at(-1);
      applyChange(world.manager);
      if (isObserved) await runBackups(world, 1);
      runSuggestedCommand(world, message);
      await world.advance(2 * POLL_WAIT);
      await runBackups(world, 4);
      t.deepEqual([summarizeHolds(world), listTags(world).includes(heldTag)], [['Anomaly Active'], true]);

      confirmAnomaly(world);
      await world.advance(POLL_WAIT);
      await world.restart();
      await runBackups(world, 2);
      t.deepEqual([listHolds(world), getRetention(world)], [[], { retention: 3 }]);
    });
  }
}

for (const [change, applyChange] of [
  ['a shrink', (manager) => manager.emptyDatabase(HOST)],
  ['a replaced database', replaceWithSameSize],
]) {
  test(`a first start detects ${change} that is 30 nightly snapshots old`, async (t) => {
    const world = new World(t).withLongWatches();
    world.putManagerCluster('vm');
    world.putManagerTask('daily', {
      clusterRef,
      schedule: { cron: '0 2 * * *' },
      backup: { location, retention: 40 },
    });
    await world.start();
    await world.daemon.stop();
    await world.advance(5 * DAY);
    const lastGoodTag = listTags(world).at(-1);
    applyChange(world.manager);
    await world.advance(30 * DAY);
    await world.restart();
    await world.advance(3 * POLL_WAIT);
    t.like(listHolds(world), [{ reason: 'Anomaly', snapshotTag: lastGoodTag, state: 'Active' }]);
  });
}

for (const [change, applyChange] of [
  ['lost its volumes', (manager) => manager.replaceDatabase(HOST)],
  ['was replaced by one of its size', replaceWithSameSize],
]) {
  test(`a database that ${change} while no daemon ran is detected from the bucket`, async (t) => {
    const { world, tags } = await startWithSnapshots(t);
    await world.daemon.stop();
    applyChange(world.manager);
    await runBackups(world, 2);
    await world.restart();
    await world.advance(2 * POLL_WAIT);
    await runBackups(world, 2);
    t.is(listTags(world)[0], tags[2]);
    t.like(listHolds(world), [{ reason: 'Anomaly', snapshotTag: tags[2] }]);
  });
}

test('a host that points at another database is held before its first backup, until the old one is backed up again', async (t) => {
  const { world, tags } = await startWithSnapshots(t);
  const setHost = async (host) => {
    world.editSpec('ManagerCluster', 'vm', (spec) => (spec.host = host));
    await world.advance(POLL_WAIT);
  };
  await setHost('192.0.2.99');
  await runBackups(world, 3);
  await world.restart();
  await setHost(HOST);
  await world.advance(POLL_WAIT);
  t.deepEqual([listTags(world).slice(0, 3), summarizeHolds(world)], [tags, ['Anomaly Active']]);
  await runBackups(world, 1);
  t.deepEqual([listHolds(world), getRetention(world)], [[], { retention: 3 }]);
});

for (const [title, downtime] of [
  ['at once', 0],
  ['after a minute', MINUTE],
  ['after a month', 30 * DAY],
]) {
  for (const isReplaced of [true, false]) {
    test(`a ManagerCluster that is re-created ${title} ${isReplaced ? 'with new nodes is held before its first backup' : 'with its old nodes gets no hold'}`, async (t) => {
      const { world, tags } = await startWithSnapshots(t, { backup: { retentionDays: 7 } });
      world.remove('ManagerCluster', 'vm');
      if (downtime > 0) await world.skip(downtime);
      if (isReplaced) world.manager.replaceDatabase(HOST);
      world.putManagerCluster('vm');
      await world.advance(2 * RECONCILE_WAIT);
      t.deepEqual(summarizeHolds(world), isReplaced ? ['Anomaly Active'] : []);
      if (!isReplaced) return;
      await runBackups(world, 1);
      t.deepEqual(listTags(world).slice(0, 3), tags);
    });
  }
}

test("an anomaly pins the operator's backup and keeps its labels, but not an unmanaged backup", async (t) => {
  const world = new World(t).withLongWatches();
  const operator = new Operator(world);
  const entry = { name: 'daily', cron: '0 2 1 7 *', location, retention: 3 };
  world.putScyllaCluster('prod', { backups: [entry] });
  operator.register();
  operator.declareBackup(entry);
  world.sctool.addTask('db/prod', 'manual', { schedule: { cron: entry.cron } });
  const { labels } = getTask(world, 'daily', 'db/prod');
  await world.start();
  await runBackups(world, 3, 'daily', 'db/prod');
  world.manager.emptyDatabase('prod-client.db.svc');
  await runBackups(world, 1, 'daily', 'db/prod');
  t.like(getTask(world, 'daily', 'db/prod'), { labels, properties: PINNED, enabled: true });
  t.is(operator.declareBackup(entry), 'unchanged');
  t.deepEqual(getTask(world, 'manual', 'db/prod').properties, { location: ['s3:old'] });

  // The operator's update replaces the labels and the retention.
  operator.declareBackup({ ...entry, retention: 4 });
  await world.advance(POLL_WAIT);
  t.deepEqual(getRetention(world, 'daily', 'db/prod'), PINNED);
  confirmAnomaly(world);
  await world.advance(POLL_WAIT);
  t.deepEqual(getRetention(world, 'daily', 'db/prod'), { retention: 4 });
});

test("the operator's backup with a retention of 1 keeps the last good snapshot, and the operator accepts that", async (t) => {
  const world = new World(t).withLongWatches();
  const operator = new Operator(world);
  const entry = { name: 'daily', cron: '0 2 1 7 *', location, retention: 1 };
  world.putScyllaCluster('prod', { backups: [entry] });
  operator.register();
  operator.declareBackup(entry);
  const { labels } = getTask(world, 'daily', 'db/prod');
  await world.start();
  t.like(getTask(world, 'daily', 'db/prod'), { labels, properties: { retention: 2 }, enabled: true });
  t.is(operator.declareBackup(entry), 'unchanged');
  t.deepEqual(await world.recordWrites(() => world.advance(POLL_WAIT)), []);

  // The operator's update replaces the labels and the retention.
  const editedEntry = { ...entry, cron: '0 3 1 7 *' };
  world.putScyllaCluster('prod', { backups: [editedEntry] });
  operator.declareBackup(editedEntry);
  await world.advance(POLL_WAIT);
  await runBackups(world, 1, 'daily', 'db/prod');
  const [goodTag] = listTags(world);
  world.manager.emptyDatabase('prod-client.db.svc');
  await runBackups(world, 3, 'daily', 'db/prod');
  t.deepEqual([listTags(world)[0], world.listEvents('SnapshotsAtRisk')], [goodTag, []]);
});

test('the newest complete snapshot is held while newer ones lack a node', async (t) => {
  const { world, tags } = await startWithSnapshots(t);
  world.manager.setNodeDown(HOST, 2, true);
  await runBackups(world, 1);
  t.deepEqual(listHolds(world), []);
  await runBackups(world, 3);
  t.like(listHolds(world), [{ reason: 'LastComplete', snapshotTag: tags[2], state: 'Active' }]);
  t.is(listTags(world)[0], tags[2]);
  world.manager.setNodeDown(HOST, 2, false);
  await runBackups(world, 1);
  t.deepEqual([listHolds(world), getRetention(world)], [[], { retention: 3 }]);
});

test('a run that succeeds during a listing begins no hold', async (t) => {
  const { world } = await startWithSnapshots(t, { backup: { retention: 2 } });
  const startBackup = () => world.manager.call('PUT', `${world.sctool.getTaskPath('db/vm', 'daily')}/start`);
  let listingCount = 0;
  world.manager.inject({
    delay: 10 * SECOND,
    match({ path }) {
      if (!path.includes('/backups?')) return false;
      if (listingCount++ === 0) world.clock.after(SECOND, startBackup);
      return true;
    },
  });
  t.deepEqual(await world.recordWrites(() => runBackups(world, 1).then(() => world.advance(POLL_WAIT))), []);
  t.like(getTask(world), { success_count: 5 });
});

for (const [backup, cron, period] of [
  [{ retention: 1 }, '0 2 * * *', DAY],
  [{ retentionDays: 1 }, '0 2 * * *', DAY],
  [{ retentionDays: 3 }, '0 2 * * 0', 7 * DAY],
]) {
  test(`with ${JSON.stringify(backup)} at "${cron}", the last good snapshot outlasts a backup of an emptied database`, async (t) => {
    const world = new World(t).withLongWatches();
    world.putManagerCluster('vm');
    world.putManagerTask('daily', { clusterRef, schedule: { cron }, backup: { location, ...backup } });
    await world.start();
    await world.daemon.stop();
    await world.advance(4 * period);
    const tags = listTags(world);
    t.is(tags.length, 2);
    world.manager.emptyDatabase(HOST);
    await world.advance(period);
    await world.restart();
    await world.advance(3 * POLL_WAIT);
    t.is(listTags(world)[0], tags[1]);
    t.like(listHolds(world), [{ reason: 'Anomaly', snapshotTag: tags[1], state: 'Active' }]);
  });
}

test('a retention of 1 is written as 2 unless another backup runs more often, and blocks nothing', async (t) => {
  const { world, tags } = await startWithSnapshots(t, { backup: { retention: 1 } });
  t.deepEqual([tags.length, await world.recordWrites(() => world.advance(POLL_WAIT))], [2, []]);
  world.putManagerTask('monthly', { clusterRef, schedule: { cron: '0 3 28 * *' }, backup: { location } });
  await world.advance(POLL_WAIT);
  t.deepEqual(getRetention(world), { retention: 1 });
  t.deepEqual(
    ['BackupHeld', 'RetentionRaised', 'DriftRepaired'].flatMap((reason) => world.getEventMessages(reason)),
    [],
  );
});

test('the last snapshot is held against its own next run once failures have let it pass retentionDays', async (t) => {
  const world = new World(t).withLongWatches();
  world.putManagerCluster('vm');
  world.putManagerTask('daily', {
    clusterRef,
    schedule: { cron: '0 2 * * *' },
    backup: { location, retentionDays: 3 },
  });
  await world.start();
  await runBackups(world, 1);
  t.deepEqual(listHolds(world), []);
  const [tag] = listTags(world);
  await world.daemon.stop();
  world.sctool.editTask('db/vm', 'daily', (task) => (task.enabled = false));
  await world.advance(5 * DAY);
  await world.restart();
  await world.advance(3 * POLL_WAIT);
  t.like(listHolds(world), [{ reason: 'LastComplete', snapshotTag: tag, state: 'Active' }]);
  await runBackups(world, 1);
  t.deepEqual([listTags(world).length, listHolds(world)], [2, []]);
});

test("before Manager 3.11, the operator's held backup is enabled again and stays pinned", async (t) => {
  const world = new World(t, { version: '3.5.0' }).withLongWatches();
  const operator = new Operator(world);
  const entry = { name: 'daily', cron: '0 2 1 7 *', location, retention: 3 };
  world.putScyllaCluster('prod', { backups: [entry] });
  operator.register();
  operator.declareBackup(entry);
  await world.start();
  await runBackups(world, 1, 'daily', 'db/prod');
  putConfig(world, { snapshotHolds: [{ snapshotTag: listTags(world)[0], reason: 'audit' }] });
  await world.advance(POLL_WAIT);
  world.sctool.editTask('db/prod', 'daily', (task) => (task.enabled = false));
  await world.advance(POLL_WAIT);
  const getCron = () => JSON.parse(getTask(world, 'daily', 'db/prod').schedule.cron).spec;
  t.is(getCron(), entry.cron);
  t.like(getTask(world, 'daily', 'db/prod'), { enabled: true, properties: PINNED });
  putConfig(world, { snapshotHolds: [] });
  await world.advance(2 * POLL_WAIT);
  t.is(getCron(), entry.cron);
  t.like(getTask(world, 'daily', 'db/prod'), { enabled: true, properties: { retention: 3 } });
});

test('a legal hold pins only the backup that took the snapshot, and `snapshots` shows it', async (t) => {
  const { world, tags } = await startWithSnapshots(t);
  world.putManagerTask('weekly', buildYearlySpec('backup'));
  await setLegalHolds(world, [{ snapshotTag: tags[0], reason: 'case 17' }]);
  await runBackups(world, 2);
  t.like(listHolds(world), [{ reason: 'Legal', snapshotTag: tags[0], state: 'Active', extraSnapshots: 2 }]);
  t.deepEqual([getRetention(world), getRetention(world, 'weekly')], [PINNED, { retention: 24 }]);

  const command = runCommand(world, 'snapshots vm -n db -o json');
  await world.advance(RECONCILE_WAIT);
  const { items: snapshots } = JSON.parse((await command).stdout);
  t.deepEqual(
    snapshots.map(({ holds, keptByHold }) => [holds.map(({ reason }) => reason), keptByHold]),
    [
      [[], false],
      [[], false],
      [[], false],
      [[], true],
      [['Legal'], true],
    ],
  );
  await world.restart();
  t.deepEqual(
    (await world.recordTraffic(3 * POLL_WAIT)).writes.filter((write) => write.includes('/task')),
    [],
  );
});

for (const [change, applyChange, expected] of [
  [
    'is raised manually',
    (world) => world.sctool.editTask('db/vm', 'daily', ({ properties }) => (properties.retention = 40)),
    40,
  ],
  [
    'is lowered manually',
    (world) => world.sctool.editTask('db/vm', 'daily', ({ properties }) => (properties.retention = 1)),
    3,
  ],
  [
    'is edited in the spec',
    (world) => world.editSpec('ManagerTask', 'daily', ({ backup }) => (backup.retention = 2)),
    2,
  ],
]) {
  test(`a retention that ${change} during a hold stays pinned, and is ${expected} afterwards`, async (t) => {
    const { world, tags } = await startWithSnapshots(t);
    await setLegalHolds(world, [{ snapshotTag: tags[0], reason: 'case 17' }]);
    applyChange(world);
    await world.advance(POLL_WAIT);
    t.deepEqual(getRetention(world), PINNED);
    await setLegalHolds(world, []);
    t.is(getRetention(world).retention, expected);
  });
}

test('a retention that was raised manually returns when `until` passes', async (t) => {
  const { world, tags } = await startWithSnapshots(t);
  world.sctool.editTask('db/vm', 'daily', ({ properties }) => (properties.retention = 30));
  await setLegalHolds(world, [{ snapshotTag: tags[0], reason: 'audit', until: '2026-01-01T05:00:00Z' }]);
  t.deepEqual(getRetention(world), PINNED);
  await world.skip(5 * HOUR);
  t.deepEqual([listHolds(world), getRetention(world)], [[], { retention: 30 }]);
});

test('under a retention lock, a hold keeps extending `retention_days`', async (t) => {
  const backup = { location: ['gcs:backups'], retentionDays: 7, retentionLockMode: 'locked' };
  const { world, tags } = await startWithSnapshots(t, { backup });
  await setLegalHolds(world, [{ snapshotTag: tags[0], reason: 'case 17' }]);
  t.is(getRetention(world).retention_days, 60);
  await world.skip(90 * DAY);
  await runBackups(world, 1);
  t.deepEqual([getRetention(world).retention_days, listTags(world)[0]], [150, tags[0]]);
  await setLegalHolds(world, []);
  t.is(getRetention(world).retention_days, 7);
});

test('a tag that is not in the bucket, or that an unmanaged backup took, is an error in status', async (t) => {
  const { world } = await startWithSnapshots(t);
  world.sctool.addTask('db/vm', 'manual');
  await runBackups(world, 1, 'manual');
  const reason = 'case 17';
  await setLegalHolds(
    world,
    [UNKNOWN_TAG, listTags(world).at(-1)].map((snapshotTag) => ({ snapshotTag, reason })),
  );
  t.deepEqual(summarizeHolds(world), ['Legal Failed', 'Legal Failed']);
  t.is(world.getStatusAndReason('ManagerCluster', 'vm', 'Ready'), 'False/SnapshotNotHeld');
  t.deepEqual(getTask(world, 'manual').properties, { location: ['s3:old'] });
});

for (const [change, applyChange] of [
  [
    'an invalid spec',
    (world) =>
      world.editSpec('ManagerCluster', 'vm', (spec) =>
        Object.assign(spec, { host: 'a b', snapshotHolds: [] }),
      ),
  ],
  ['deleting the cluster object', (world) => world.remove('ManagerCluster', 'vm')],
  ['deleting the task object', (world) => world.remove('ManagerTask', 'daily')],
]) {
  test(`${change} does not end a legal hold`, async (t) => {
    const { world, tags } = await startWithSnapshots(t);
    world.editSpec('ManagerTask', 'daily', (spec) => (spec.deletionPolicy = 'Delete'));
    await setLegalHolds(world, [{ snapshotTag: tags[0], reason: 'case 17' }]);
    applyChange(world);
    await world.skip(2 * DAY);
    t.deepEqual(getRetention(world), PINNED);
  });
}

test("a config's legal hold outlasts the config, and ends with one that lacks it", async (t) => {
  const world = new World(t).withLongWatches();
  world.putScyllaCluster('prod', { backups: [BACKUP] });
  await world.start();
  await runBackups(world, 1, 'backup', 'db/prod');
  putConfig(world, { snapshotHolds: [{ snapshotTag: listTags(world)[0], reason: 'case 17' }] });
  await world.advance(2 * POLL_WAIT);
  t.like(world.getStatus(CONFIG, 'prod').snapshotHolds, [{ reason: 'Legal', state: 'Active' }]);
  world.remove(CONFIG, 'prod');
  await world.advance(10 * MINUTE);
  t.deepEqual(getRetention(world, 'backup', 'db/prod'), PINNED);
  putConfig(world);
  await world.advance(POLL_WAIT);
  t.deepEqual(getRetention(world, 'backup', 'db/prod'), { retention: 24 });
});

/** Starts a restore of the oldest snapshot, which runs until `finishRestore`. */
async function startRestore(world, snapshotTag, target) {
  world.manager.runDuration = HOUR;
  putRestore(world, {
    content: 'Tables',
    snapshotTag,
    numRetries: 0,
    clusterRef: { ...clusterRef, name: target },
    source: { clusterRef },
    notAfter: '2026-02-01T00:00:00Z',
  });
  await world.advance(10 * MINUTE);
  world.manager.runDuration = 2000;
}

async function finishRestore(world, ...outcome) {
  world.manager.finishRun(world.getStatus('ManagerRestore', 'recover').steps[0].taskId, ...outcome);
  await world.advance(POLL_WAIT);
}

for (const target of ['vm', 'other']) {
  test(`a restore into ${target} that fails halfway keeps its snapshot until a retry completes`, async (t) => {
    const { world, tags } = await startWithSnapshots(t);
    await startRestore(world, tags[0], target);
    await finishRestore(world, 'ERROR', 'no space left');
    await runBackups(world, 2);
    t.like(listHolds(world), [{ reason: 'Restore', snapshotTag: tags[0], extraSnapshots: 2 }]);
    world.annotate('ManagerRestore', 'recover', 'run-requested-at', '1');
    await world.advance(POLL_WAIT);
    t.is(world.getStatus('ManagerRestore', 'recover').phase, 'Complete');
    t.deepEqual(getRetention(world), { retention: 3 });
  });

  test(`deleting a half-done restore into ${target} keeps the hold until its task has finished`, async (t) => {
    const { world, tags } = await startWithSnapshots(t);
    await startRestore(world, tags[0], target);
    const { taskId: id } = world.getStatus('ManagerRestore', 'recover').steps[0];
    world.remove('ManagerRestore', 'recover');
    await world.advance(POLL_WAIT);
    await runBackups(world, 1);
    t.deepEqual([listTags(world)[0], summarizeHolds(world)], [tags[0], ['Restore Active']]);
    await runBackups(world, 1, { type: 'restore', id }, `db/${target}`);
    t.deepEqual(getRetention(world), { retention: 3 });
  });
}

test('a restore whose target is deleted fails, and its source goes on backing up', async (t) => {
  const { world, tags } = await startWithSnapshots(t);
  await startRestore(world, tags[0], 'other');
  world.remove('ManagerCluster', 'other');
  await world.advance(POLL_WAIT);
  t.is(world.getStatus('ManagerRestore', 'recover').phase, 'Failed');
  t.like(getTask(world), { enabled: true, properties: PINNED });
});

test('after an uninstall during a hold, backups run and purge nothing', async (t) => {
  const { world, tags } = await startWithSnapshots(t);
  await startRestore(world, tags[0], 'other');
  await world.daemon.stop();
  await runBackups(world, 2);
  t.deepEqual([getTask(world).enabled, listTags(world).length], [true, 5]);
  t.is(JSON.parse(getTask(world).labels[LABELS.snapshotHolds]).holds[0].reason, 'Restore');
});

test('a running restore whose status has no snapshot, as 0.1.0 wrote it, gets its hold', async (t) => {
  const { world, tags } = await startWithSnapshots(t);
  const { labels, properties } = getTask(world);
  await startRestore(world, tags[0], 'other');
  await world.daemon.stop();
  world.edit('ManagerRestore', 'recover', ({ status }) => delete status.snapshot);
  world.sctool.editTask('db/vm', 'daily', (task) => Object.assign(task, { labels, properties }));
  await world.restart();
  await world.advance(POLL_WAIT);
  await runBackups(world, 2);
  t.deepEqual([summarizeHolds(world), listTags(world)[0]], [['Restore Active'], tags[0]]);
});

test('a restore whose status is lost keeps its hold', async (t) => {
  const { world, tags } = await startWithSnapshots(t);
  await startRestore(world, tags[0], 'other');
  await world.daemon.stop();
  world.edit('ManagerRestore', 'recover', (object) => delete object.status);
  await world.restart();
  await world.advance(POLL_WAIT);
  t.deepEqual([getRetention(world), world.getEventMessages('BackupReleased')], [PINNED, []]);
});
