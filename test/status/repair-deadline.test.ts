/** Which repairs count as complete, in the daemon's status and in `status --repairs`. */
import test from 'ava';
import { DAY, MINUTE, SECOND } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { buildYearlySpec, HOST, location } from '../world/fixtures.ts';
import { POLL_WAIT, World } from '../world/world.ts';

/** The clock starts on Thursday 1 January, so the first scheduled run is a week away. */
const schedule = { cron: '59 23 * * WED' };

async function runTask(world, name) {
  world.manager.call('PUT', `${world.sctool.getTaskPath('db/vm', name)}/start`);
  await world.advance(POLL_WAIT);
}

/** Starts a cluster with the repairs `repairs`, by name, and a snapshot of its schema with the extra `tables`. */
async function startWorld(t, repairs, { tables = {}, version } = {}) {
  const world = new World(t, { version }).withLongWatches();
  const cql = world.manager.connectCql(HOST);
  for (const [name, gcGraceSeconds] of Object.entries(tables)) {
    if (!name.startsWith('app.')) cql.createKeyspace(name.split('.')[0], ['dc1', 'dc2']);
    cql.createTable(name, { gcGraceSeconds });
  }
  world.putManagerCluster('vm');
  world.putManagerTask('daily', buildYearlySpec('backup', { backup: { location } }));
  for (const [name, repair] of Object.entries(repairs))
    world.putManagerTask(name, buildYearlySpec('repair', { repair, schedule }));
  await world.start();
  await runTask(world, 'daily');
  return world;
}

/** Asserts the state in the object's status and in the command's output, and returns the former's message. */
async function expectState(t, world, expected) {
  const { state, message } = world.getStatus('ManagerCluster', 'vm').repairDeadline;
  const [item] = (await runCommand(world, 'status --repairs -o json')).parseJson().items;
  t.deepEqual([state, item.status], [expected, expected], message);
  return message;
}

for (const [expected, repair, tables] of [
  ['OnTime', { keyspace: ['*', '!app.samples'] }, { 'app.samples': 0 }],
  ['OnTime', { keyspace: ['*', '!system*'] }, {}],
  ['Unknown', { keyspace: ['*', '!system_*'] }, { 'system_events.log': 864_000 }],
  ['OnTime', { keyspace: ['app'], dc: ['dc1', 'dc2'] }, {}],
  ['Unknown', { dc: ['dc1'] }, {}],
  ['AtRisk', {}, { 'app.short': (2 * DAY) / SECOND }],
]) {
  test(`a weekly repair of ${JSON.stringify(repair)} with the tables ${JSON.stringify(tables)} is ${expected}`, async (t) => {
    const world = await startWorld(t, { weekly: repair }, { tables });
    await expectState(t, world, 'Unknown');
    t.is(await world.daemon.getMetric('cluster_repair_deadline_unknown'), 1);
    await runTask(world, 'weekly');
    await expectState(t, world, expected);
  });
}

test('partial repairs are complete together, and at risk once one is suspended', async (t) => {
  const world = await startWorld(t, {
    users: { keyspace: ['app.users*'] },
    rest: { keyspace: ['*', '!app.users*'] },
  });
  await runTask(world, 'users');
  await expectState(t, world, 'Unknown');
  await runTask(world, 'rest');
  await expectState(t, world, 'OnTime');
  world.editSpec('ManagerTask', 'users', (spec) => (spec.suspend = true));
  await world.advance(POLL_WAIT);
  await expectState(t, world, 'AtRisk');
});

test('an edit does not change what an earlier repair covered, even after a restart', async (t) => {
  const world = await startWorld(t, { weekly: { keyspace: ['app.users'] } });
  async function editRepair(repair) {
    world.editSpec('ManagerTask', 'weekly', (spec) => (spec.repair = repair));
    await world.advance(POLL_WAIT);
    await world.restart();
    await world.advance(2 * MINUTE);
  }
  await runTask(world, 'weekly');
  await editRepair({});
  await expectState(t, world, 'Unknown');
  await runTask(world, 'weekly');
  await expectState(t, world, 'OnTime');
  const { lastRepairBegan } = world.getStatus('ManagerCluster', 'vm').repairDeadline;
  await editRepair({ dc: ['dc1'] });
  await runTask(world, 'weekly');
  await expectState(t, world, 'AtRisk');
  t.like(world.getStatus('ManagerCluster', 'vm').repairDeadline, { lastRepairBegan });
});

test('an unmanaged repair of one datacenter is unknown after sctool widens it', async (t) => {
  const world = await startWorld(t, {});
  world.sctool.addTask('db/vm', 'manual', { type: 'repair', schedule, properties: { dc: ['dc1'] } });
  await runTask(world, 'manual');
  world.sctool.editTask('db/vm', 'manual', (task) => void (task.properties = {}));
  await world.restart();
  await world.advance(2 * MINUTE);
  t.regex(await expectState(t, world, 'Unknown'), /dc2/);
});

/** The database also has the keyspace `billing`. The unmanaged repair `manual` has run once, after a backup. */
async function startWithUnmanagedRepair(t, properties) {
  const world = await startWorld(t, {}, { tables: { 'billing.invoices': 864_000 } });
  world.sctool.addTask('db/vm', 'manual', { type: 'repair', schedule, properties });
  await runTask(world, 'manual');
  return world;
}

/** Returns the paths of the requests to Manager from the restart until the daemon is idle. */
async function restartDaemon(world) {
  const requestCount = world.requests.length;
  await world.restart();
  await world.advance(2 * MINUTE);
  return world.requests.slice(requestCount).map(({ path }) => path);
}

for (const keyspace of [['app'], ['*', '!app.orders']]) {
  test(`an unmanaged repair of ${keyspace} is unknown after sctool widens it, until it runs`, async (t) => {
    const world = await startWithUnmanagedRepair(t, { keyspace });
    world.sctool.editTask('db/vm', 'manual', (task) => void (task.properties = {}));
    await world.advance(POLL_WAIT);
    await expectState(t, world, 'Unknown');
    await restartDaemon(world);
    t.regex(await expectState(t, world, 'Unknown'), /covered less/);
    const { requests } = await world.recordTraffic(10 * MINUTE);
    t.is(requests.filter(({ path }) => path.includes('/cluster/') && !path.endsWith('/status')).length, 10);
    await runTask(world, 'manual');
    await expectState(t, world, 'OnTime');
  });
}

test('a repair that was widened while no daemon ran is compared with the current schema, even with a declared grace', async (t) => {
  const world = await startWorld(t, {});
  world.annotate('ManagerCluster', 'vm', 'gc-grace', '20d');
  await world.advance(POLL_WAIT);
  await world.daemon.stop();
  const session = world.manager.connectCql(HOST);
  session.createKeyspace('shop', ['dc1', 'dc2']);
  session.createTable('shop.items');
  world.sctool.addTask('db/vm', 'manual', { type: 'repair', schedule, properties: { keyspace: ['app'] } });
  for (const name of ['daily', 'manual']) await runTask(world, name);
  world.sctool.editTask('db/vm', 'manual', (task) => void (task.properties = {}));
  await world.start();
  await world.advance(2 * MINUTE);
  t.regex(await expectState(t, world, 'Unknown'), /covered less/);
});

test('a complete unmanaged repair costs no schema request, and a later keyspace does not make it unknown', async (t) => {
  const world = await startWithUnmanagedRepair(t, {});
  t.deepEqual(
    (await restartDaemon(world)).filter((path) => path.includes('/schema?')),
    [],
  );
  await expectState(t, world, 'OnTime');
  const session = world.manager.connectCql(HOST);
  session.createKeyspace('shop', ['dc1', 'dc2']);
  session.createTable('shop.items');
  await runTask(world, 'daily');
  t.true((await restartDaemon(world)).some((path) => path.includes('/schema?')));
  await expectState(t, world, 'OnTime');
});

for (const [version, repair, threshold, expected] of [
  ['3.12.0', {}, 0, 'OnTime'],
  ['3.12.0', { smallTableThreshold: 1024 }, 1024, 'Unknown'],
  ['3.12.1', {}, undefined, 'OnTime'],
]) {
  test(`on Manager ${version}, a repair of ${JSON.stringify(repair)} is ${expected}`, async (t) => {
    const world = await startWorld(t, { weekly: repair }, { version });
    t.is(world.sctool.getTask('db/vm', 'weekly').properties.small_table_threshold, threshold);
    await runTask(world, 'weekly');
    const message = await expectState(t, world, expected);
    t.is(/smallTableThreshold to 0, or upgrade Manager to 3\.12\.1/.test(message), expected === 'Unknown');
  });
}

test('a repair from before an upgrade of Manager past 3.12.0 stays unknown until the next', async (t) => {
  const world = await startWorld(t, { weekly: { smallTableThreshold: 1024 } }, { version: '3.12.0' });
  await runTask(world, 'weekly');
  world.manager.setVersion('3.12.1');
  await world.restart();
  await world.advance(2 * MINUTE);
  t.regex(await expectState(t, world, 'Unknown'), /began before Manager was upgraded/);
  const { items } = (await runCommand(world, 'report --since 1m -o json')).parseJson();
  t.is(items[0].repairs.result, 'unknown');
  await runTask(world, 'weekly');
  await expectState(t, world, 'OnTime');
});
