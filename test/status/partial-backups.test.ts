/** Backups that together omit tables or datacenters fail the check and raise an alert, unless one excludes them. */
import test from 'ava';
import { MINUTE } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { SETTINGS } from '../world/daemon.ts';
import { BACKUP, buildYearlyFields, buildYearlySpec, HOST, location } from '../world/fixtures.ts';
import { POLL_WAIT, World } from '../world/world.ts';
import { checkStatus, runTask } from './healthy-world.ts';

const getPartialSample = (world) => world.daemon.getMetric('cluster_backup_partial');

/** Returns the reasons of the findings about backups. No repair has run, so the others are left out. */
async function listBackupReasons(world) {
  const { findings } = await checkStatus(world);
  return findings.map((finding) => finding.split(':')[0]).filter((reason) => reason !== 'Unverified');
}

/** The database has the keyspaces `app` and `keyspace`. Each of `backups` has run once. */
async function startWithBackups(t, backups, { keyspace = 'scratch', version, settings } = {}) {
  const world = new World(t, { version }).withLongWatches();
  const session = world.manager.connectCql(HOST);
  session.createKeyspace(keyspace);
  session.createTable(`${keyspace}.items`, { tombstoneGc: 'repair' });
  world.putManagerCluster('vm');
  for (const [index, fields] of backups.entries())
    world.putManagerTask(`b${index}`, buildYearlySpec('backup', { backup: { location, ...fields } }));
  await world.start(settings);
  for (const index of backups.keys()) await runTask(world, `b${index}`);
  return world;
}

for (const [backups, isPartial, options] of [
  [[{ keyspace: ['app'] }], true],
  [[{ keyspace: ['app', 'scratch'] }], false],
  [[{ keyspace: ['app'] }, { keyspace: ['scratch'] }], false],
  [[{ keyspace: ['*', '!scratch'] }], false],
  [[{ keyspace: ['app', '!scr*'] }], false],
  // The view app.users_by_mail needs no backup.
  [[{ keyspace: ['app.{events,orders,users}', 'scratch'] }], false],
  [[{ keyspace: ['*', '!system*'] }], false],
  [[{ keyspace: ['*', '!system*'] }], true, { keyspace: 'system_events' }],
  [[{ dc: ['dc1'] }], true],
  [[{ dc: ['dc1', '!dc2'] }], false],
  [[{ dc: ['dc1'] }, { dc: ['dc2'], keyspace: ['app'] }], true],
  // This Manager cannot show a schema.
  [[{ keyspace: ['app', 'scratch'] }], true, { version: '3.5.1' }],
  [[{ keyspace: ['*', '!scratch'] }], false, { version: '3.5.1' }],
]) {
  test(`${JSON.stringify([backups, options])} is ${isPartial ? 'partial' : 'complete'}`, async (t) => {
    const world = await startWithBackups(t, backups, options);
    t.deepEqual(await listBackupReasons(world), isPartial ? ['PartialBackup'] : []);
    t.is(await getPartialSample(world), isPartial ? 1 : undefined);
    const [line] = (await runCommand(world, 'status --clusters -o json')).parseJson().items;
    t.is(line.recoveryPoint.partial, isPartial);
  });
}

test('the alert outlasts an outage, and a widened backup has no complete snapshot until it runs', async (t) => {
  const world = await startWithBackups(t, [{ keyspace: ['app'] }]);
  t.regex((await checkStatus(world)).findings[0], /^PartialBackup: .*table scratch\.items/);
  world.manager.down = true;
  await world.advance(POLL_WAIT);
  t.is(await getPartialSample(world), 1);
  world.manager.down = false;

  world.editSpec('ManagerTask', 'b0', ({ backup }) => void delete backup.keyspace);
  await world.advance(5 * MINUTE);
  t.is(await getPartialSample(world), undefined);
  t.deepEqual(await listBackupReasons(world), ['NoSnapshot']);
  await runTask(world, 'b0');
  t.deepEqual(await listBackupReasons(world), []);
});

const getProtected = (world) => world.getStatusAndReason('ManagerCluster', 'vm', 'Protected');

test("a missing backup is awaited for the alert's delay, across a restart, unless none is required", async (t) => {
  const world = await startWithBackups(t, []);
  await world.advance(25 * MINUTE);
  await world.restart();
  await world.advance(2 * MINUTE);
  t.is(getProtected(world), 'False/AwaitingBackup');
  await world.advance(5 * MINUTE);
  t.is(getProtected(world), 'False/NoBackup');
  t.is(world.getStatusAndReason('ManagerCluster', 'vm', 'Ready'), 'True/InSync');
  t.is(world.getCondition('ManagerCluster', 'vm', 'Stalled'), undefined);
  world.annotate('ManagerCluster', 'vm', 'backups', 'not-needed');
  await world.advance(POLL_WAIT);
  t.is(getProtected(world), 'True/NotRequired');
});

test('a partial backup makes Protected false, also during an outage', async (t) => {
  const world = await startWithBackups(t, [{ keyspace: ['app'] }]);
  t.is(getProtected(world), 'False/AwaitingBackup');
  await world.advance(31 * MINUTE);
  t.is(getProtected(world), 'False/PartialBackup');
  await world.restart();
  await world.advance(2 * MINUTE);
  t.is(getProtected(world), 'False/PartialBackup');
  world.manager.down = true;
  await world.advance(POLL_WAIT);
  t.is(getProtected(world), 'False/PartialBackup');
  world.manager.down = false;
  world.editSpec('ManagerTask', 'b0', ({ backup }) => void delete backup.keyspace);
  await world.advance(5 * MINUTE);
  t.is(getProtected(world), 'True/BackupScheduled');
  world.manager.down = true;
  await world.advance(POLL_WAIT);
  t.is(getProtected(world), 'Unknown/SyncFailed');
});

test('a daemon without the inventory raises no alert that the command would contradict', async (t) => {
  const controllers = SETTINGS.controllers.difference(new Set(['inventory']));
  const world = await startWithBackups(t, [{ keyspace: ['app', 'scratch'] }], { settings: { controllers } });
  t.deepEqual(await listBackupReasons(world), []);
  t.is(await getPartialSample(world), undefined);
});

test('the recovery point of a split backup is that of its oldest part', async (t) => {
  const world = await startWithBackups(t, [{ keyspace: ['*', '!app'] }, { keyspace: ['app'] }]);
  const [line] = (await runCommand(world, 'status --clusters -o json')).parseJson().items;
  t.is(
    Date.parse(line.recoveryPoint.time),
    Math.min(...world.manager.listSnapshots().map(({ time }) => time)),
  );
});

test('status names the unmatched items of an entry and of an unmanaged backup, and what they omit', async (t) => {
  const world = new World(t).withLongWatches();
  const keyspace = ['app.users', 'app.order'];
  world.putScyllaCluster('prod', { backups: [{ ...BACKUP, keyspace }] });
  world.sctool.addCluster('legacy');
  world.sctool.addTask(
    'legacy',
    'backup',
    buildYearlyFields('backup', { properties: { location, keyspace } }),
  );
  await world.start();
  for (const cluster of ['db/prod', 'legacy']) await runTask(world, 'backup', cluster);
  const { items } = (await runCommand(world, 'status -o json')).parseJson();
  for (const cluster of ['db/prod', 'legacy']) {
    t.like(
      items.filter((item) => item.cluster === cluster),
      [{ status: 'PartialBackup' }, { status: 'OK', detail: 'keyspace item "app.order" matches no table' }],
    );
  }
  t.deepEqual(
    world.listEvents().flatMap(({ reason, message }) => (reason === 'UnmatchedGlob' ? message : [])),
    ['backup "backup": keyspace item "app.order" matches no table'],
  );
});
