/** Edits, second installations and old Managers that could cost snapshots, in the whole daemon. */
import test from 'ava';
import { API_KINDS } from '../../src/kinds/registry.ts';
import { LABELS } from '../../src/planner/labels.ts';
import { reviewAdmission } from '../../src/server/webhook/review.ts';
import { HOUR, MINUTE } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import {
  BACKUP,
  buildAnnotatedMetadata,
  buildYearlyFields,
  buildYearlySpec,
  location,
  SAME_DATABASE,
} from '../world/fixtures.ts';
import { RESOURCES } from '../world/resources.ts';
import { createRestoredCopy, inheritFromOperator, runSuggestedCommand } from '../world/setup.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const NIGHTLY = { cron: '0 2 * * *', location, retention: 14 };
/** Each function declares the backup `nightly` of `db/vm`, and returns the object that contains it. */
const SOURCES = {
  entry: (world, change) =>
    world.putScyllaCluster('vm', { backups: [{ name: 'nightly', ...NIGHTLY, ...change }] }),
  ManagerTask(world, change) {
    const { cron, suspend, ...backup } = { ...NIGHTLY, ...change };
    if (!world.get('ManagerCluster', 'vm')) world.putManagerCluster('vm');
    return world.putManagerTask('nightly', { schedule: { cron }, backup, ...(suspend && { suspend }) });
  },
};
const getNightlyTask = (world) => world.sctool.getTask('db/vm', 'nightly');
const editNightlyTask = (world, change) => world.sctool.editTask('db/vm', 'nightly', change);
const raiseRetention = (world) => editNightlyTask(world, ({ properties }) => (properties.retention = 100));
const createKubeCopy = (world) =>
  createRestoredCopy(
    world,
    RESOURCES.filter(({ kind }) => /Secret|Cluster$|ManagerTask/.test(kind)),
  );

for (const [source, putBackup] of Object.entries(SOURCES)) {
  for (const [edit, change, expected] of [
    ['a narrower backup', { keyspace: ['app'] }, /leave out some keyspaces/],
    ['another bucket', { location: ['s3:other'] }, /moves from "s3:backups" to "s3:other"/],
  ]) {
    test(`${source}: plan, the webhook and the Event say the same of ${edit}`, async (t) => {
      const world = new World(t);
      const oldObject = putBackup(world);
      await (await world.start()).stop();
      const object = putBackup(world, change);
      const { purgeWarning } = (await runCommand(world, 'plan -A -o json')).parseJson().clusters[0]
        .actions[0];
      t.regex(purgeWarning, expected);
      const messages = [`backup "nightly": ${purgeWarning}`];
      t.deepEqual(
        reviewAdmission(API_KINDS, { uid: 'u', operation: 'UPDATE', object, oldObject }).warnings,
        messages,
      );
      await world.start();
      t.deepEqual(world.getEventMessages('SnapshotsAtRisk'), messages);
    });
  }

  for (const [writer, downgradeLabels] of Object.entries({
    'this release': () => {},
    'the first release': (world) =>
      editNightlyTask(world, ({ labels }) => Reflect.deleteProperty(labels, LABELS.specRetention)),
  })) {
    test(`${source} written by ${writer}: a raised retention outlasts a new cron, but not a lower retention`, async (t) => {
      const world = new World(t);
      putBackup(world);
      await world.start();
      downgradeLabels(world);
      raiseRetention(world);
      t.deepEqual(await world.recordWrites(() => world.advance(POLL_WAIT)), []);
      putBackup(world, { cron: '0 3 * * *' });
      await world.advance(RECONCILE_WAIT);
      t.regex(getNightlyTask(world).schedule.cron, /0 3 /);
      t.deepEqual(
        [getNightlyTask(world).properties.retention, world.listEvents('SnapshotsAtRisk')],
        [100, []],
      );
      putBackup(world, { cron: '0 3 * * *', retention: 10 });
      await world.advance(RECONCILE_WAIT);
      t.deepEqual(
        [getNightlyTask(world).properties.retention, world.listEvents('SnapshotsAtRisk').length],
        [10, 1],
      );
    });
  }
}

test('a raised retention outlasts suspending and resuming', async (t) => {
  const world = new World(t);
  SOURCES.ManagerTask(world);
  await world.start();
  raiseRetention(world);
  for (const suspend of [true, false]) {
    SOURCES.ManagerTask(world, { suspend });
    await world.advance(RECONCILE_WAIT);
    t.like(getNightlyTask(world), { enabled: suspend ? undefined : true, properties: { retention: 100 } });
  }
});

test('a raised retention outlasts suspending a task that the first release wrote', async (t) => {
  const world = new World(t);
  SOURCES.ManagerTask(world);
  await world.start();
  editNightlyTask(world, ({ labels }) => Reflect.deleteProperty(labels, LABELS.specRetention));
  raiseRetention(world);
  // The task is disabled but its update is refused, so retention is all that still differs at the next try.
  world.manager.setBucketMissing(location[0], true);
  SOURCES.ManagerTask(world, { suspend: true });
  await world.advance(RECONCILE_WAIT);
  world.manager.setBucketMissing(location[0], false);
  await world.advance(2 * POLL_WAIT);
  t.like(getNightlyTask(world), { enabled: undefined, properties: { retention: 100 } });
});

test('a raised retentionDays outlasts a new cron, and a higher retentionDays, but not a lower one', async (t) => {
  const world = new World(t);
  SOURCES.ManagerTask(world, { retentionDays: 7 });
  await world.start();
  editNightlyTask(world, ({ properties }) => (properties.retention_days = 90));
  for (const [retentionDays, kept] of [
    [7, 90],
    [10, 90],
    [8, 8],
  ]) {
    SOURCES.ManagerTask(world, { cron: '0 3 * * *', retentionDays });
    await world.advance(POLL_WAIT);
    t.is(getNightlyTask(world).properties.retention_days, kept);
  }
});

test("operator 1.17's cluster is not marked as ours while it is paused, nor for an hour after that", async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', { backups: [BACKUP] });
  await inheritFromOperator(world);
  world.annotate('ScyllaCluster', 'prod', 'paused', 'true');
  world.clearTraffic();
  await world.start();
  await world.skip(2 * HOUR);
  world.annotate('ScyllaCluster', 'prod', 'paused', undefined);
  await world.advance(POLL_WAIT);
  t.deepEqual(world.writes, []);
  await world.skip(HOUR);
  t.is(world.writes.length, 1);
});

test("after an hour, operator 1.17's cluster is marked as ours, and a restored copy cannot replace it", async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', { backups: [BACKUP] });
  await inheritFromOperator(world);
  const before = world.sctool.getCluster('db/prod');
  world.clearTraffic();
  await world.start();
  await world.skip(HOUR - 5 * MINUTE);
  t.deepEqual(world.writes, []);
  await world.advance(5 * MINUTE);
  t.is(world.writes.length, 1);
  t.like(world.sctool.getCluster('db/prod'), before);

  world.kube = createKubeCopy(world);
  t.deepEqual(await world.recordWrites(() => world.start().then(() => world.advance(POLL_WAIT))), []);
  t.is(world.listEvents('Conflict').length, 1);
});

test('of two installations that keep adopt, the cluster moves only when one asks with a new value', async (t) => {
  const world = new World(t);
  const id = world.sctool.addCluster('db/vm', SAME_DATABASE);
  const taskId = world.sctool.addTask('db/vm', 'backup', buildYearlyFields('backup'));
  world.putManagerCluster('vm', {}, buildAnnotatedMetadata({ adopt: id }));
  world.putManagerTask('backup', buildYearlySpec('backup'), buildAnnotatedMetadata({ adopt: taskId }));
  await world.start();
  const [first, second] = [world.kube, createKubeCopy(world)];
  const getReadyConditions = () =>
    [second, first].map(
      (kube) => ((world.kube = kube), world.getStatusAndReason('ManagerCluster', 'vm', 'Ready')),
    );
  world.kube = second;
  t.deepEqual(await world.recordWrites(() => world.start().then(() => world.advance(POLL_WAIT))), []);
  runSuggestedCommand(world, world.getCondition('ManagerCluster', 'vm', 'Ready').message);
  t.is((await world.recordWrites(() => world.advance(5 * POLL_WAIT))).length, 2);
  t.deepEqual(getReadyConditions(), ['True/InSync', 'False/Conflict']);

  runSuggestedCommand(world, world.getCondition('ManagerCluster', 'vm', 'Ready').message);
  t.is((await world.recordWrites(() => world.advance(5 * POLL_WAIT))).length, 2);
  t.deepEqual(getReadyConditions(), ['False/Conflict', 'True/InSync']);
  t.is(world.sctool.getTask('db/vm', 'backup').id, taskId);
});

for (const [title, version, change, shared] of [
  ['are moved apart on Manager 3.5.0', '3.5.0', {}, true],
  ['are moved apart if they meet once a week', '3.5.0', { cron: '5 0 * * THU' }, true],
  ['get their own tags from 3.5.1', '3.5.1', {}, false],
  ['may be a minute apart', '3.5.0', { cron: '6 0 * * *' }, false],
  ['may use two buckets', '3.5.0', { location: ['s3:other'] }, false],
]) {
  test(`two clusters' backups ${title}`, async (t) => {
    const world = new World(t, { version });
    const cron = '5 0 * * *';
    SOURCES.entry(world, { cron });
    await world.start();
    world.putScyllaCluster(
      'b',
      { backups: [{ name: 'theirs', ...NIGHTLY, cron, ...change }] },
      { namespace: 'other' },
    );
    await world.daemon.stop();
    const warning = /another cluster's backup to "s3:backups" starts in the same second/;
    t.is(warning.test((await runCommand(world, 'plan -n other')).stderr), shared);
    await world.start();
    await world.advance(2 * POLL_WAIT);
    t.notRegex((await runCommand(world, 'status -n db')).stderr, warning);
    const delayed = ['db/vm', 'other/b'].filter(
      (name) => world.sctool.listTasks(name)[0].labels['manager-controller.io/start-delay'],
    );
    t.is(delayed.length, shared ? 1 : 0);

    await world.advanceTo('01T00:07');
    const snapshotKeys = world.manager
      .listSnapshots()
      .map((snapshot) => `${snapshot.location} ${snapshot.tag}`);
    t.deepEqual([snapshotKeys.length, new Set(snapshotKeys).size], [2, 2]);
  });
}

test('a schedule that the purge gate keeps is not labelled with the delay of the blocked schedule', async (t) => {
  const world = new World(t, { version: '3.5.0' });
  const hourlyCron = '30 * * * *';
  SOURCES.ManagerTask(world, { cron: '5 0 * * *' });
  world.putScyllaCluster('b', { backups: [{ name: 'theirs', ...NIGHTLY, cron: hourlyCron }] });
  await world.start();
  await world.advanceTo('01T00:07');
  SOURCES.ManagerTask(world, { cron: hourlyCron, retention: 15 });
  await world.advance(POLL_WAIT);
  const { schedule, labels } = getNightlyTask(world);
  t.is(world.getStatusAndReason('ManagerTask', 'nightly', 'Ready'), 'False/NeedsConfirmation');
  t.deepEqual([JSON.parse(schedule.cron).spec, labels[LABELS.startDelay]], ['5 0 * * *', undefined]);
});
