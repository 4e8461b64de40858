/** The daemon and scylla-operator 1.18 or later, both writing to one Manager. */
import test from 'ava';
import { LABELS, OPERATOR_OWNER } from '../../../src/planner/labels.ts';
import { runCommand, runPlan } from '../../world/commands.ts';
import { BACKUP, buildAnnotatedMetadata, buildYearlySpec, location } from '../../world/fixtures.ts';
import { Operator } from '../../world/operator.ts';
import { RESOURCES } from '../../world/resources.ts';
import { createRestoredCopy, runSuggestedCommand } from '../../world/setup.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../../world/world.ts';

const clusterRef = { kind: 'ScyllaCluster', name: 'prod' };
const YEAR = { location, retentionDays: 365 };
const putYearly = (world) =>
  world.putManagerTask('backup', buildYearlySpec('backup', { clusterRef, backup: YEAR }));
const getOwnTask = (world) => world.sctool.getTask('db/prod', 'backup');

function createWorldWithOperator(t, { spec, metadata, version } = {}) {
  const world = new World(t, { version });
  world.putScyllaCluster('prod', spec, metadata);
  const operator = new Operator(world);
  operator.register();
  return { world, operator };
}

const dropOwnerLabel = (world) =>
  world.sctool.editTask('db/prod', 'backup', ({ labels }) => Reflect.deleteProperty(labels, OPERATOR_OWNER));

for (const [title, isEntry, unguarded] of [
  ['an entry', true, 'updated'],
  ['a ScyllaDBManagerTask', false, 'created'],
]) {
  test(`the operator refuses ${title} named like a ManagerTask, and would not without the owner label`, async (t) => {
    const { world, operator } = createWorldWithOperator(t);
    putYearly(world);
    await (await world.start()).stop();
    t.is(operator.declareBackup({ ...BACKUP, retention: 3 }, { isEntry }), 'refused');
    // A yearly snapshot is kept until the next run has ended.
    t.is(getOwnTask(world).properties.retention_days, 367);
    dropOwnerLabel(world);
    t.is(operator.declareBackup({ ...BACKUP, retention: 3 }, { isEntry }), unguarded);
  });
}

test('a task without the owner label gets it at once under the operator, and otherwise with its next write', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', { repairs: [{ name: 'entry', cron: '@yearly' }] });
  putYearly(world);
  await world.start();
  t.is(getOwnTask(world).labels[OPERATOR_OWNER], world.get('ManagerTask', 'backup').metadata.uid);
  t.false(OPERATOR_OWNER in world.sctool.getTask('db/prod', 'entry').labels);
  dropOwnerLabel(world);
  t.deepEqual(await world.recordWrites(() => world.advance(POLL_WAIT)), []);
  new Operator(world).register();
  t.is((await world.recordWrites(() => world.advance(2 * POLL_WAIT))).length, 1);
  t.true(OPERATOR_OWNER in getOwnTask(world).labels);
});

test('a ManagerTask created again gets its task back, owner label and all', async (t) => {
  const { world } = createWorldWithOperator(t);
  putYearly(world);
  await world.start();
  const { id } = getOwnTask(world);
  world.remove('ManagerTask', 'backup');
  await world.advance(RECONCILE_WAIT);
  const { metadata } = putYearly(world);
  await world.advance(RECONCILE_WAIT);
  t.like(getOwnTask(world), { id, enabled: true, labels: { [OPERATOR_OWNER]: metadata.uid } });
});

test('a refused entry is told to rename our task first, which saves it from the finalizer', async (t) => {
  const { world, operator } = createWorldWithOperator(t);
  putYearly(world);
  await world.start();
  const { id } = getOwnTask(world);
  world.putScyllaCluster('prod', { backups: [BACKUP] });
  await world.advance(RECONCILE_WAIT);
  t.regex(
    world.getEventMessages('Conflict', 'prod')[0],
    /ManagerTask db\/backup has that name. Rename that task first/,
  );
  world.editSpec('ManagerTask', 'backup', (spec) => (spec.name = 'yearly'));
  await world.advance(RECONCILE_WAIT);
  operator.removeBackup('backup');
  t.is(world.sctool.getTask('db/prod', 'yearly').id, id);
});

test("a ManagerCluster with a ScyllaCluster's name is warned of what the operator then does", async (t) => {
  const world = new World(t);
  world.putManagerCluster('prod');
  await world.start();
  const { id } = world.sctool.getCluster('db/prod');
  const operator = new Operator(world);
  world.putScyllaCluster('prod');
  await world.advance(POLL_WAIT);
  t.regex(world.getEventMessages('NameCollision').join(), /scylla-operator deletes this cluster/);
  t.true((await runPlan(world, ['-A'])).notes.some(({ reason }) => reason === 'NameCollision'));
  world.editSpec('ManagerCluster', 'prod', (spec) => (spec.name = 'db/vms'));
  await world.advance(RECONCILE_WAIT);
  operator.register();
  t.is(world.sctool.getCluster('db/vms').id, id);
});

test('plan warns of an edit to an entry that the operator would carry out', async (t) => {
  const { world, operator } = createWorldWithOperator(t, { spec: { backups: [BACKUP] } });
  operator.declareBackup(BACKUP);
  t.notRegex((await runCommand(world, 'plan -A')).stdout, /purge/);
  world.putScyllaCluster('prod', { backups: [{ ...BACKUP, cron: '@hourly' }] });
  t.regex(
    (await runCommand(world, 'plan -A')).stdout,
    /when scylla-operator next writes it, it runs more often/,
  );
});

const LOGINS = buildAnnotatedMetadata({
  'cql-credentials-secret': 'cql',
  'alternator-credentials-secret': 'keys',
});
function putLogins(world, password = 'first-password') {
  world.putSecret('cql', { username: 'manager', password });
  world.putSecret('keys', { accessKeyId: 'key-id', secretAccessKey: 'secret-key' });
}
const getSentUpdates = (world) => JSON.stringify(world.requests.filter(({ method }) => method === 'PUT'));

test("credentials are added to the operator's cluster, follow their Secret, and go with their annotation", async (t) => {
  const { world, operator } = createWorldWithOperator(t, { metadata: LOGINS });
  const { labels, ...fields } = world.sctool.getCluster('db/prod');
  putLogins(world);
  await world.start();
  await world.advance(POLL_WAIT);
  t.like(world.sctool.getCluster('db/prod'), {
    ...fields,
    labels,
    username: 'set',
    alternator_access_key_id: 'set',
  });
  t.deepEqual([world.writes.length, operator.register()], [1, 'unchanged']);

  putLogins(world, 'second-password');
  await world.advance(RECONCILE_WAIT);
  t.regex(getSentUpdates(world), /second-password/);

  // The operator's update drops our labels, and with them the record of what we have sent.
  operator.register('rotated-token');
  await world.advance(POLL_WAIT);
  t.is(operator.register('rotated-token'), 'unchanged');
  for (const kind of ['cql', 'alternator'])
    world.annotate('ScyllaCluster', 'prod', `${kind}-credentials-secret`, undefined);
  await world.advance(RECONCILE_WAIT);
  const remainingCluster = world.sctool.getCluster('db/prod');
  t.like(remainingCluster, {
    auth_token: 'rotated-token',
    username: undefined,
    alternator_access_key_id: undefined,
  });
  t.deepEqual(Object.keys(remainingCluster.labels).sort(), Object.keys(labels).sort());
  t.notRegex(JSON.stringify([world.daemon.lines, world.listEvents()]), /-password|secret-key/);
});

test('a missing Secret leaves the credentials unchanged, and blocks no ManagerTask', async (t) => {
  const { world } = createWorldWithOperator(t, { metadata: LOGINS });
  putLogins(world);
  await world.start();
  world.remove('Secret', 'cql');
  putYearly(world);
  await world.advance(POLL_WAIT);
  t.deepEqual(
    [world.sctool.getCluster('db/prod').username, world.sctool.summarizeTasks('db/prod')],
    ['set', 'backup on'],
  );
  t.regex(world.getEventMessages('SecretUnavailable')[0], /"cql" does not exist/);
});

for (const scyllaClusterMode of ['manage', 'observe']) {
  test(`in the mode ${scyllaClusterMode}, Alternator keys need Manager 3.7, and the message names the annotation`, async (t) => {
    const world = new World(t, { version: '3.6.0' });
    world.putScyllaCluster('prod', {}, LOGINS);
    putLogins(world);
    if (scyllaClusterMode === 'observe') new Operator(world).register();
    await world.start({ scyllaClusterMode });
    t.regex(world.getEventMessages('ManagerTooOld')[0], /alternator-credentials-secret"\] needs Manager 3.7/);
    world.manager.setVersion('3.7.0');
    await world.advance(2 * POLL_WAIT);
    t.is(world.sctool.getCluster('db/prod').alternator_access_key_id, 'set');
  });
}

test("a second installation takes neither our task nor our credentials on the operator's cluster, unless asked", async (t) => {
  const { world } = createWorldWithOperator(t, { metadata: LOGINS });
  putLogins(world);
  putYearly(world);
  await world.start();
  const first = world.kube;
  world.kube = createRestoredCopy(
    world,
    RESOURCES.filter(({ kind }) => /Secret|ScyllaCluster|ManagerTask/.test(kind)),
  );
  new Operator(world);
  world.clearTraffic();
  await world.start();
  await world.advance(3 * POLL_WAIT);
  t.deepEqual(world.writes, []);
  t.regex(
    world.getEventMessages('Conflict', 'prod')[0],
    /credentials in Manager come from another ScyllaCluster/,
  );

  runSuggestedCommand(world, world.getEventMessages('Conflict', 'backup')[0]);
  await world.advance(3 * POLL_WAIT);
  t.is(world.writes.length, 1);
  t.regex(getOwnTask(world).labels[LABELS.owner], /copy-of/);
  world.kube = first;
  t.is(world.getStatusAndReason('ManagerTask', 'backup', 'Ready'), 'False/Conflict');
});
