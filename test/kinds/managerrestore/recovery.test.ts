/**
 * Finding the snapshot, resuming a partial restore, and keeping backups from purging a snapshot that a restore needs.
 */
import test from 'ava';
import { DRILL_LABEL } from '../../../src/api/names.ts';
import { LABELS } from '../../../src/planner/labels.ts';
import { HOUR, MINUTE, SECOND } from '../../../src/util/time.ts';
import { clusterRef, location, SEEDED_SOURCE } from '../../world/fixtures.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../../world/world.ts';
import {
  createWorldWithSnapshot,
  getDatabase,
  getFailureMessage,
  getPhaseAndReason,
  getStartedSteps,
  putRestore,
  snapshotTag,
} from './restores.ts';

const OTHER_TAG = 'sm_20251230020000UTC';
const OTHER_ID = '0b5f4a52-6c1e-4a0e-9d53-3f1f0c7a9e11';
const TABLES = { content: 'Tables' };
const LATEST = { ...TABLES, snapshotTag: undefined, location: undefined, snapshot: { latest: true } };

const getRestoreStatus = (world, name = 'recover') => world.getStatus('ManagerRestore', name);
const requestRun = (world, value, name = 'recover') =>
  world.annotate('ManagerRestore', name, 'run-requested-at', value);
const listRestoreTasks = (world) => world.sctool.listTasks('db/vm').filter(({ type }) => type === 'restore');
const sendTaskAction = (world, verb) =>
  world.manager.call(
    'PUT',
    `${world.sctool.getTaskPath(
      'db/vm',
      listRestoreTasks(world).find(({ properties }) => properties.restore_tables),
    )}/${verb}`,
  );
const getSeries = async (world, name) =>
  (await world.daemon.scrapeMetrics())
    .split('\n')
    .filter((line) => line.startsWith(`manager_controller_${name}{`));

function getSchemaState(world) {
  const { views, tables } = getDatabase(world).schema;
  return { views: views.length, tombstoneGc: [...new Set(tables.map(({ tombstoneGc }) => tombstoneGc))] };
}
const INTACT = { views: 2, tombstoneGc: ['timeout'] };
const DAMAGED = { views: 0, tombstoneGc: ['disabled'] };

async function startWithPartialRestore(t, spec = TABLES, settings = {}) {
  const world = createWorldWithSnapshot(t);
  world.manager.seedSnapshot({ location: location[0], tag: OTHER_TAG });
  putRestore(world, { ...spec, numRetries: 0 });
  const clearFault = world.manager.failRuns(({ properties }) => properties.restore_tables, 'no space left');
  await world.start(settings);
  await world.advance(2 * MINUTE + 30 * SECOND);
  clearFault();
  return world;
}

/** `nightly` keeps two snapshots and has taken two. Returns their tags, oldest first. */
async function startWithBackup(t) {
  const world = new World(t, { runDuration: MINUTE });
  world.putManagerCluster('vm');
  world.putManagerCluster('other');
  world.putManagerTask('nightly', { backup: { location, retention: 2 } });
  await world.start();
  const tags = [];
  for (const value of ['1', '2']) {
    world.annotate('ManagerTask', 'nightly', 'run-requested-at', value);
    await world.advance(2 * POLL_WAIT);
    tags.push(world.getStatus('ManagerTask', 'nightly').lastSnapshotTag);
  }
  return { world, tags };
}

test('a restore that fails halfway names what is still dropped, in status and in metrics', async (t) => {
  const world = await startWithPartialRestore(t);
  t.deepEqual(getSchemaState(world), DAMAGED);
  t.like(getRestoreStatus(world), {
    phase: 'Failed',
    stage: 'DATA',
    bytesTotal: 3 * 2 ** 30,
    bytesRestored: 1.5 * 2 ** 30,
    leftUndone: {
      droppedViews: ['app.orders_by_day', 'app.users_by_mail'],
      tombstoneGcOff: ['app.events', 'app.orders', 'app.users'],
    },
  });
  t.regex(
    getFailureMessage(world),
    /no space left.*app\.users_by_mail.*tombstone GC is still off.*run-requested-at/,
  );
  t.is(world.getStatusAndReason('ManagerRestore', 'recover', 'Stalled'), 'True/RestoreFailed');
  t.regex((await getSeries(world, 'restore_state')).join(), /restore="recover",state="Failed"} 1$/);
  t.is((await getSeries(world, 'cluster_restore_unfinished')).length, 1);
});

for (const [title, retry, name] of [
  ['run-requested-at', (world) => requestRun(world, '1'), 'recover'],
  ['a new object for the same tag', (world) => putRestore(world, {}, 'again'), 'again'],
  [
    'the same manifest, created again',
    (world) => (world.remove('ManagerRestore', 'recover'), putRestore(world)),
    'recover',
  ],
  ['sctool start', (world) => sendTaskAction(world, 'start'), 'recover'],
]) {
  test(`${title} finishes it on the same task, with its views and tombstone settings`, async (t) => {
    const world = await startWithPartialRestore(t, {});
    retry(world);
    await world.advance(4 * MINUTE);
    t.like(getRestoreStatus(world, name), { phase: 'Complete', leftUndone: undefined });
    t.deepEqual(
      [getSchemaState(world), getStartedSteps(world), listRestoreTasks(world).length],
      [INTACT, ['Schema', 'Tables', 'Tables'], 2],
    );
    t.deepEqual(await getSeries(world, 'cluster_restore_unfinished'), []);
  });
}

for (const [title, spec] of [
  ['another tag', { snapshotTag: OTHER_TAG }],
  ['other tables of the same tag', { keyspace: ['app.users'] }],
]) {
  test(`a restore of ${title} waits for a person, whom a request that came with it does not replace`, async (t) => {
    const world = await startWithPartialRestore(t);
    putRestore(world, { ...TABLES, ...spec }, 'next', {
      annotations: { 'manager-controller.io/run-requested-at': '1' },
    });
    await world.advance(5 * MINUTE);
    t.is(world.getStatusAndReason('ManagerRestore', 'next', 'Stalled'), 'True/NeedsConfirmation');
    t.regex(
      world.getCondition('ManagerRestore', 'next', 'Ready').message,
      /app\.users_by_mail.*sctool start/,
    );
    t.deepEqual(getStartedSteps(world), ['Tables']);
    requestRun(world, '2', 'next');
    await world.advance(2 * MINUTE);
    t.deepEqual([getRestoreStatus(world, 'next').phase, getSchemaState(world)], ['Complete', DAMAGED]);
  });
}

test("an unfinished task outlives its object and the grace period, and a person's run of it is not stopped", async (t) => {
  const world = await startWithPartialRestore(t, TABLES, { orphanGracePeriod: 2 * MINUTE });
  world.remove('ManagerRestore', 'recover');
  await world.advance(6 * MINUTE);
  t.regex(world.getEventMessages('RestoreUnfinished').join(), /app\.users_by_mail.*sctool start/);
  world.manager.runDuration = 6 * MINUTE;
  sendTaskAction(world, 'start');
  await world.advance(7 * MINUTE);
  t.deepEqual(getSchemaState(world), INTACT);
  await world.advance(5 * MINUTE);
  t.deepEqual(listRestoreTasks(world), []);
});

test("under the policy Delete too, an unfinished task stays and a person's run of it is not stopped", async (t) => {
  const world = await startWithPartialRestore(t, TABLES, { orphanGracePeriod: 4 * MINUTE });
  const [task] = listRestoreTasks(world);
  world.sctool.editTask('db/vm', task, ({ labels }) => (labels[LABELS.deletionPolicy] = 'Delete'));
  world.remove('ManagerRestore', 'recover');
  await world.advance(RECONCILE_WAIT);
  world.manager.runDuration = HOUR;
  sendTaskAction(world, 'start');
  await world.advance(2 * POLL_WAIT);
  t.like(listRestoreTasks(world)[0], { status: 'RUNNING' });
  world.manager.finishRun(task.id, 'ERROR', 'no space left');
  await world.advance(6 * MINUTE);
  t.like(listRestoreTasks(world)[0], { id: task.id });
});

test('a deleted ManagerCluster stays registered while it has an unfinished task', async (t) => {
  const world = await startWithPartialRestore(t, TABLES, { orphanGracePeriod: 2 * MINUTE });
  world.editSpec('ManagerCluster', 'vm', (spec) => (spec.deletionPolicy = 'Delete'));
  await world.advance(RECONCILE_WAIT);
  world.remove('ManagerCluster', 'vm');
  await world.advance(6 * MINUTE);
  t.regex(world.sctool.summarizeTasks('db/vm'), /^recover-tables-\w+ off$/);
  sendTaskAction(world, 'start');
  await world.advance(5 * MINUTE);
  t.deepEqual([getSchemaState(world), world.sctool.summarizeTasks('db/vm')], [INTACT, 'deregistered']);
});

test("a deleted restore of tables is stopped before it is disabled, so its run never looks like a person's", async (t) => {
  const world = createWorldWithSnapshot(t, { version: '3.5.0', runDuration: HOUR });
  putRestore(world, TABLES);
  await world.start();
  await world.advance(RECONCILE_WAIT);
  const isDisabling = ({ path }) => path.includes('disable=true');
  world.manager.inject({ match: isDisabling, times: 1, dropReply: true });
  world.remove('ManagerRestore', 'recover');
  await world.advance(2 * POLL_WAIT);
  t.like(listRestoreTasks(world)[0], { status: 'STOPPED', enabled: undefined });
});

test('a failure that the first release stored is not retried by a request that it ignored', async (t) => {
  const world = await startWithPartialRestore(t);
  await world.daemon.stop();
  requestRun(world, 'long ago');
  world.edit('ManagerRestore', 'recover', ({ status: stored }) => {
    stored.conditions = stored.conditions.filter(({ type }) => type === 'Complete' || type === 'Failed');
    delete stored.snapshot;
    delete stored.leftUndone;
  });
  await world.start();
  await world.advance(3 * MINUTE);
  t.deepEqual(getStartedSteps(world), ['Tables']);
  t.is(getRestoreStatus(world).leftUndone.droppedViews.length, 2);
});

test('a restore that the first release had begun goes on to its next step', async (t) => {
  const world = createWorldWithSnapshot(t);
  putRestore(world);
  await world.start();
  await world.advance(RECONCILE_WAIT);
  await world.daemon.stop();
  world.edit('ManagerRestore', 'recover', ({ status: stored }) => {
    stored.conditions = stored.conditions.filter(({ type }) => type !== 'Ready');
    delete stored.snapshot;
  });
  world.editSpec('ManagerRestore', 'recover', (spec) => delete spec.source);
  await world.start();
  await world.advance(3 * MINUTE);
  t.deepEqual(
    [getPhaseAndReason(world), getStartedSteps(world)],
    ['Complete/RestoreComplete', ['Schema', 'Tables']],
  );
});

for (const [title, deletesTask, expected, runs] of [
  ["loads the tables of its schema's snapshot", false, 'Complete/RestoreComplete', 2],
  ['fails if the task of its schema is gone too', true, 'Failed/SnapshotNotFound', 1],
]) {
  test(`when status has a step but no snapshot, latest ${title}`, async (t) => {
    const { world, tags } = await startWithBackup(t);
    getDatabase(world).dropEverything();
    putRestore(world, { ...LATEST, content: 'SchemaAndTables' });
    await world.advance(RECONCILE_WAIT);
    await world.daemon.stop();
    await world.advance(2 * MINUTE);
    world.edit('ManagerRestore', 'recover', ({ status: stored }) => {
      stored.steps[0].completedAt = new Date(world.clock.now()).toISOString();
      delete stored.snapshot;
    });
    world.manager.seedSnapshot({ location: location[0], clusterId: world.sctool.getCluster('db/vm').id });
    if (deletesTask)
      world.manager.call('DELETE', world.sctool.getTaskPath('db/vm', listRestoreTasks(world)[0]));
    await world.start();
    await world.advance(3 * MINUTE);
    const loaded = world.runs.flatMap(({ properties }) => properties.snapshot_tag ?? []);
    t.deepEqual([getPhaseAndReason(world), loaded], [expected, Array(runs).fill(tags[1])]);
  });
}

test('a restore that began before its notAfter goes on to its tables after it', async (t) => {
  const world = createWorldWithSnapshot(t);
  putRestore(world, { notAfter: '2026-01-01T00:00:30Z' });
  await world.start();
  await world.advance(3 * MINUTE);
  t.deepEqual(
    [getPhaseAndReason(world), getStartedSteps(world)],
    ['Complete/RestoreComplete', ['Schema', 'Tables']],
  );
});

test('a schema that is already there fails it at once, and Manager tries no more', async (t) => {
  const world = createWorldWithSnapshot(t);
  world.put('ManagerRestore', 'recover', {
    clusterRef,
    source: SEEDED_SOURCE,
    location,
    snapshotTag,
    content: 'SchemaAndTables',
    retryWait: '1m',
  });
  await world.start();
  await world.advance(2 * RECONCILE_WAIT);
  t.is(getPhaseAndReason(world), 'Failed/RestoreFailed');
  t.regex(getFailureMessage(world), /existing keyspace "app"/);
  await world.advance(5 * MINUTE);
  t.deepEqual(getStartedSteps(world), ['Schema']);
});

test("an unknown cluster's tag is restored with its ID as the source, and status says whose it is", async (t) => {
  const world = createWorldWithSnapshot(t);
  world.manager.seedSnapshot({ location: location[0], tag: OTHER_TAG, clusterId: OTHER_ID });
  putRestore(world, { ...TABLES, snapshotTag: OTHER_TAG, source: { clusterId: OTHER_ID } });
  await world.start();
  await world.advance(2 * MINUTE);
  t.like(getRestoreStatus(world), { phase: 'Complete', snapshot: { tag: OTHER_TAG, clusterId: OTHER_ID } });
});

for (const [reason, spec, seededParameters] of [
  ['WrongSource', { source: { clusterRef } }],
  ['AmbiguousSnapshot', {}, { tag: snapshotTag, clusterId: OTHER_ID }],
  ['SnapshotNotFound', { snapshotTag: OTHER_TAG }],
  ['Expired', { notAfter: '2025-12-31T23:00:00Z' }],
  ['Expired', { notAfter: '2026-01-01T00:01:00Z', clusterRef: { kind: 'ManagerCluster', name: 'absent' } }],
]) {
  test(`${JSON.stringify(spec)} fails with ${reason}, and nothing is sent`, async (t) => {
    const world = createWorldWithSnapshot(t);
    if (seededParameters) world.manager.seedSnapshot({ location: location[0], ...seededParameters });
    putRestore(world, { ...TABLES, ...spec });
    await world.start();
    await world.advance(2 * MINUTE);
    t.deepEqual([getPhaseAndReason(world), listRestoreTasks(world)], [`Failed/${reason}`, []]);
  });
}

test('latest and before choose among the snapshots of the source, where it backs up to', async (t) => {
  const { world, tags } = await startWithBackup(t);
  const before = new Date(world.clock.now() - 3 * MINUTE).toISOString();
  putRestore(world, LATEST);
  putRestore(
    world,
    { ...LATEST, snapshot: { before }, source: { clusterRef }, clusterRef: { ...clusterRef, name: 'other' } },
    'copy',
  );
  await world.advance(2 * MINUTE);
  t.like(getRestoreStatus(world), {
    phase: 'Complete',
    snapshot: { tag: tags[1], clusterName: 'db/vm', location },
  });
  t.like(getRestoreStatus(world, 'copy'), {
    phase: 'Complete',
    snapshot: { tag: tags[0], clusterName: 'db/vm' },
  });
});

test('a slow listing blocks no other work on the cluster, and a failed one is retried', async (t) => {
  const world = createWorldWithSnapshot(t);
  const isListing = ({ path }) => path.includes('/backups');
  world.manager.inject({ match: isListing, times: 1, delay: 3 * MINUTE, dropReply: true });
  putRestore(world, TABLES);
  await world.start();
  world.putManagerTask('nightly');
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(
    [getPhaseAndReason(world), world.getStatusAndReason('ManagerTask', 'nightly', 'Ready')],
    ['Pending/FindingSnapshot', 'True/InSync'],
  );
  await world.advance(3 * MINUTE);
  t.is(getPhaseAndReason(world), 'Pending/ListingFailed');
  await world.advance(2 * MINUTE);
  t.is(getPhaseAndReason(world), 'Complete/RestoreComplete');
});

for (const target of ['vm', 'other']) {
  test(`a backup that would purge the snapshot is pinned and restarted during a restore into ${target}`, async (t) => {
    const { world, tags } = await startWithBackup(t);
    world.annotate('ManagerTask', 'nightly', 'run-requested-at', '3');
    await world.advance(RECONCILE_WAIT);
    putRestore(world, { ...TABLES, snapshotTag: tags[0], clusterRef: { ...clusterRef, name: target } });
    await world.advance(20 * SECOND);
    t.like(world.sctool.getTask('db/vm', 'nightly'), { enabled: true, properties: { retention: 0 } });
    t.is(world.getEventMessages('RunStopped').length, 1);
    await world.advance(4 * MINUTE);
    t.is(getPhaseAndReason(world), 'Complete/RestoreComplete');
    t.like(world.sctool.getTask('db/vm', 'nightly'), { status: 'DONE', properties: { retention: 2 } });
    t.deepEqual(
      ['BackupHeld', 'BackupReleased', 'DriftRepaired'].map(
        (reason) => world.getEventMessages(reason).length,
      ),
      [1, 1, 0],
    );
  });
}

test('a retry finds its snapshot after a backup that was running', async (t) => {
  const { world, tags } = await startWithBackup(t);
  const clearFault = world.manager.failRuns(() => true, 'no space left');
  putRestore(world, { ...TABLES, snapshotTag: tags[0], numRetries: 0 });
  await world.advance(2 * MINUTE);
  clearFault();
  world.annotate('ManagerTask', 'nightly', 'run-requested-at', '3');
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(
    [getRestoreStatus(world).phase, world.sctool.getTask('db/vm', 'nightly').status],
    ['Failed', 'RUNNING'],
  );
  requestRun(world, '1');
  await world.advance(4 * MINUTE);
  t.is(getPhaseAndReason(world), 'Complete/RestoreComplete');
});

test('a paused backup is not held, and an Event says so', async (t) => {
  const { world, tags } = await startWithBackup(t);
  world.annotate('ManagerTask', 'nightly', 'paused', 'true');
  putRestore(world, { ...TABLES, snapshotTag: tags[0] });
  await world.advance(20 * SECOND);
  t.true(world.sctool.getTask('db/vm', 'nightly').enabled);
  t.regex(
    world.getEventMessages('CannotHoldBackup').join(),
    new RegExp(`needs ${tags[0]}, but .* is paused`),
  );
});

test('pausing a restore keeps its hold', async (t) => {
  const { world, tags } = await startWithBackup(t);
  world.manager.runDuration = HOUR;
  putRestore(world, { ...TABLES, snapshotTag: tags[0], clusterRef: { ...clusterRef, name: 'other' } });
  await world.advance(20 * SECOND);
  world.annotate('ManagerRestore', 'recover', 'paused', 'true');
  await world.advance(POLL_WAIT);
  t.is(world.sctool.getTask('db/vm', 'nightly').properties.retention, 0);
});

/** Starts a restore of the older snapshot of `db/vm` into `eu/vm`, while a backup that would purge it is running. */
async function startRestoreInOtherNamespace(t, allowRestoreTo) {
  const { world, tags } = await startWithBackup(t);
  world.editSpec('ManagerCluster', 'vm', (spec) => (spec.allowRestoreTo = allowRestoreTo));
  world.putManagerCluster('vm', {}, { namespace: 'eu' });
  world.annotate('ManagerTask', 'nightly', 'run-requested-at', '3');
  await world.advance(RECONCILE_WAIT);
  const source = { clusterId: world.getStatus('ManagerCluster', 'vm').clusterId };
  putRestore(world, { ...TABLES, snapshotTag: tags[0], source }, 'recover', { namespace: 'eu' });
  await world.advance(20 * SECOND);
  const getRetention = () => world.sctool.getTask('db/vm', 'nightly').properties.retention;
  const getPhase = () => world.getStatus('ManagerRestore', 'recover', 'eu').phase;
  return { world, getRetention, getPhase };
}

for (const isRevoked of [false, true]) {
  test(`a restore in another namespace holds its snapshot until it ends${isRevoked ? ', even if allowRestoreTo is removed' : ''}`, async (t) => {
    const { world, getRetention, getPhase } = await startRestoreInOtherNamespace(t, ['eu']);
    if (isRevoked) world.editSpec('ManagerCluster', 'vm', (spec) => delete spec.allowRestoreTo);
    await world.advance(RECONCILE_WAIT);
    t.deepEqual([getPhase(), getRetention()], ['RestoringTables', 0]);
    await world.advance(4 * MINUTE);
    t.deepEqual([getPhase(), getRetention()], ['Complete', 2]);
  });
}

test('a restore in another namespace that allowRestoreTo does not list holds no backup', async (t) => {
  const { getRetention, getPhase } = await startRestoreInOtherNamespace(t, ['us']);
  t.deepEqual([getPhase(), getRetention()], ['Failed', 2]);
});

test("a drill's restore holds no backup, and says so when its snapshot is purged", async (t) => {
  const { world, tags } = await startWithBackup(t);
  world.annotate('ManagerTask', 'nightly', 'run-requested-at', '3');
  await world.advance(RECONCILE_WAIT);
  const spec = { ...TABLES, snapshotTag: tags[0], clusterRef: { ...clusterRef, name: 'other' } };
  putRestore(world, spec, 'recover', { labels: { [DRILL_LABEL]: 'weekly' } });
  await world.advance(2 * MINUTE);
  t.deepEqual(
    [getPhaseAndReason(world), world.getEventMessages('BackupHeld')],
    ['Failed/SnapshotPurged', []],
  );
});

test('a finished restore does not run again when Manager restarts with its clock set back', async (t) => {
  const world = createWorldWithSnapshot(t);
  putRestore(world);
  await world.start();
  await world.advance(5 * MINUTE);
  world.manager.clockSkew = -10 * MINUTE;
  world.manager.restart();
  world.manager.clockSkew = 0;
  await world.advance(15 * MINUTE);
  t.deepEqual(
    [getPhaseAndReason(world), getStartedSteps(world)],
    ['Complete/RestoreComplete', ['Schema', 'Tables']],
  );
});

for (const [version, purged, expected, message] of [
  ['3.4.2', true, 'Failed/SnapshotPurged', /loaded only 1\.5 ?GiB of 3(\.0)? ?GiB/],
  ['3.4.2', false, 'Complete/RestoreComplete', /every step/],
  ['3.5.0', true, 'Failed/SnapshotPurged', /no snapshot with tag/],
]) {
  test(`between two runs on Manager ${version}, a snapshot that ${purged ? 'goes' : 'stays'} gives ${expected}`, async (t) => {
    const world = createWorldWithSnapshot(t, { version });
    putRestore(world, { ...TABLES, retryWait: '1m' });
    const clearFault = world.manager.failRuns(() => true, 'object not found');
    await world.start();
    await world.advance(MINUTE + 30 * SECOND);
    clearFault();
    world.manager.removeSnapshots(() => purged);
    await world.advance(4 * MINUTE);
    t.deepEqual([getPhaseAndReason(world), getStartedSteps(world)], [expected, ['Tables', 'Tables']]);
    t.regex(getFailureMessage(world), message);
  });
}

for (const version of ['3.4.2', '3.12.0']) {
  test(`stopped in its last stage on Manager ${version}, it names the views that are still dropped`, async (t) => {
    const world = createWorldWithSnapshot(t, { version, runDuration: 10 * MINUTE });
    putRestore(world, TABLES);
    await world.start();
    await world.advance(9 * MINUTE + 45 * SECOND);
    sendTaskAction(world, 'stop');
    await world.advance(2 * POLL_WAIT);
    t.like(getRestoreStatus(world), { phase: 'Failed', stage: 'RECREATE_VIEWS' });
    t.deepEqual(getRestoreStatus(world).leftUndone?.droppedViews, ['app.orders_by_day', 'app.users_by_mail']);
  });
}

test('a copy that Velero restored waits for confirmation, whatever annotations it has', async (t) => {
  const world = createWorldWithSnapshot(t);
  putRestore(world, TABLES, 'recover', {
    labels: { 'velero.io/restore-name': 'namespace' },
    annotations: { 'manager-controller.io/run-requested-at': 'last spring' },
  });
  await world.start();
  await world.advance(3 * MINUTE);
  await world.restart();
  await world.advance(3 * MINUTE);
  t.deepEqual([getPhaseAndReason(world), getStartedSteps(world)], ['Pending/NeedsConfirmation', []]);
  requestRun(world, 'today');
  await world.advance(2 * MINUTE);
  t.deepEqual([getPhaseAndReason(world), getStartedSteps(world)], ['Complete/RestoreComplete', ['Tables']]);
});

test('it waits while a node is down', async (t) => {
  const world = createWorldWithSnapshot(t);
  const { host } = world.get('ManagerCluster', 'vm').spec;
  await world.start();
  world.manager.setNodeDown(host, 0, true);
  putRestore(world, TABLES);
  await world.advance(MINUTE);
  t.is(getPhaseAndReason(world), 'Pending/WriteFailed');
  world.manager.setNodeDown(host, 0, false);
  await world.advance(4 * MINUTE);
  t.deepEqual([getPhaseAndReason(world), getStartedSteps(world)], ['Complete/RestoreComplete', ['Tables']]);
});

test('it waits while a ScyllaCluster reports that it is rolling out', async (t) => {
  const world = createWorldWithSnapshot(t);
  const setProgressing = (value) =>
    world.edit('ScyllaCluster', 'main', (object) => {
      object.status = { ...object.status, conditions: [{ type: 'Progressing', status: value }] };
    });
  world.putScyllaCluster('main');
  setProgressing('True');
  putRestore(world, { ...TABLES, clusterRef: { kind: 'ScyllaCluster', name: 'main' } });
  await world.start();
  await world.advance(MINUTE);
  t.deepEqual([getPhaseAndReason(world), getStartedSteps(world)], ['Pending/ClusterNotReady', []]);
  setProgressing('False');
  await world.advance(MINUTE + 3 * RECONCILE_WAIT);
  t.is(getPhaseAndReason(world), 'Complete/RestoreComplete');
});

test('task lists that are null for a moment do not end it', async (t) => {
  const world = createWorldWithSnapshot(t);
  const transport = world.manager.createTransport();
  let nulls = 0;
  const send = async (call, signal) => {
    const reply = await transport.send(call, signal);
    return call.path.includes('/tasks?') && nulls-- > 0 ? { ...reply, body: 'null' } : reply;
  };
  putRestore(world, TABLES);
  await world.start(
    {},
    { manager: { transport: { ...transport, send }, timeout: MINUTE, writeTimeout: MINUTE } },
  );
  await world.advance(2 * RECONCILE_WAIT);
  nulls = 4;
  await world.advance(2 * MINUTE);
  t.deepEqual(
    [getPhaseAndReason(world), world.getEventMessages('OutcomeUnknown')],
    ['Complete/RestoreComplete', []],
  );
});

test('a request that is rolled back to a handled value does not retry a failed restore', async (t) => {
  const world = await startWithPartialRestore(t);
  world.manager.failRuns(({ properties }) => properties.restore_tables, 'no space left');
  for (const value of ['1', '2', '1']) {
    requestRun(world, value);
    await world.advance(3 * MINUTE);
  }
  t.deepEqual(getStartedSteps(world), ['Tables', 'Tables', 'Tables']);
  t.like(getRestoreStatus(world), { phase: 'Failed', lastHandledRunRequest: '2' });
});
