import test from 'ava';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { clusterRef, DAILY } from '../world/fixtures.ts';
import { World } from '../world/world.ts';
import { HOST, isCreate, isTaskUpdate, startReconciled, weekly } from './fixtures.ts';

const lost = { name: 'lost', cron: '0 3 * * *', location: ['s3:nowhere'] };
const getCreateAttempts = (world, name) =>
  world.requests.filter((item) => isCreate(item) && JSON.parse(item.body).name === name);

async function startWithRejectedTask(t) {
  const world = new World(t);
  world.manager.setBucketMissing('s3:nowhere', true);
  world.putScyllaCluster('prod', { backups: [lost, DAILY], repairs: [weekly] });
  await world.start({ pollInterval: 5 * SECOND });
  return world;
}

test('a task that Manager refuses has its error in status and one Event, and blocks no other', async (t) => {
  const world = await startWithRejectedTask(t);
  await world.advance(MINUTE);
  t.is(world.sctool.listTasks('db/prod').length, 2);
  t.like(world.getStatus('ScyllaCluster', 'prod').backups, [
    { name: 'daily', error: undefined },
    { name: 'lost' },
  ]);
  t.regex(world.getStatus('ScyllaCluster', 'prod').backups[1].error, /bucket does not exist/);
  t.like(world.listEvents('WriteFailed'), [{ count: 1 }]);

  world.manager.setBucketMissing('s3:nowhere', false);
  await world.advance(2 * MINUTE);
  t.like(world.getStatus('ScyllaCluster', 'prod').backups[0], {
    name: 'lost',
    id: world.sctool.getTask('db/prod', 'lost').id,
    error: undefined,
  });
});

test('polls, status writes and edits to other tasks leave a backoff as it is', async (t) => {
  const world = await startWithRejectedTask(t);
  for (let step = 1; step <= 12; step++) {
    world.edit('ScyllaCluster', 'prod', ({ status }) => void (status.readyMembers = step));
    world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.repairs[0].parallel = step));
    await world.advance(MINUTE);
  }
  const times = getCreateAttempts(world, 'lost').map(({ at }) => at);
  t.deepEqual(
    times.slice(1).map((at, index) => at - times[index]),
    [750, 1500, 3000, 6000, 12_000, 24_000, 48_000, 96_000, 192_000, 225_000],
  );
});

for (const [input, change] of [
  [
    'an edit to the task',
    (world) => world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.backups[0].retention = 9)),
  ],
  [
    'reconcile-requested-at',
    (world) => world.annotate('ScyllaCluster', 'prod', 'reconcile-requested-at', '1'),
  ],
]) {
  test(`${input} ends a backoff`, async (t) => {
    const world = await startWithRejectedTask(t);
    await world.advance(2 * MINUTE);
    world.clearTraffic();
    change(world);
    await world.advance(0);
    t.is(getCreateAttempts(world, 'lost').length, 1);
  });
}

test('a task edited to a bad value stays in Manager as it was', async (t) => {
  const { world } = await startReconciled(t);
  world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.backups[0].cron = 'at two'));
  await world.advance(2 * MINUTE);
  t.deepEqual(world.writes, []);
  t.is(world.getStatus('ScyllaCluster', 'prod').backups[0].id, world.sctool.getTask('db/prod', 'daily').id);
  t.regex(world.getStatus('ScyllaCluster', 'prod').backups[0].error, /spec\.backups\[0]\.cron/);
});

test('a write that succeeds and changes nothing stalls, until a reconcile is requested', async (t) => {
  const { world } = await startReconciled(t);
  const stopConcurrentWriter = world.manager.onRequest(
    (request) =>
      isTaskUpdate(request) &&
      world.sctool.editTask('db/prod', 'weekly', (task) => (task.properties.parallel = 7)),
  );
  world.sctool.editTask('db/prod', 'weekly', (task) => (task.properties.parallel = 7));
  await world.advance(10 * MINUTE);
  t.is(world.writes.length, 3);
  t.regex(world.getStatus('ScyllaCluster', 'prod').repairs[0].error, /still differs in properties\.parallel/);
  t.is(world.listEvents('NotConverging').length, 1);

  stopConcurrentWriter();
  world.annotate('ScyllaCluster', 'prod', 'reconcile-requested-at', 'now');
  await world.advance();
  t.like(world.getStatus('ScyllaCluster', 'prod').repairs[0], { parallel: 0, error: undefined });
});

test('a cluster that is not up yet is registered once it is, and no task is tried before', async (t) => {
  const world = new World(t);
  world.manager.setHostDown(HOST, true);
  world.putScyllaCluster('prod', { backups: [DAILY] });
  await world.start();
  await world.advance(MINUTE);
  t.false(world.requests.some(isCreate));
  t.regex(world.getEventMessages('WriteFailed')[0], /unable to connect/);
  world.manager.setHostDown(HOST, false);
  await world.advance(MINUTE);
  t.is(world.getStatus('ScyllaCluster', 'prod').backups[0].id, world.sctool.getTask('db/prod', 'daily').id);
});

test('a registration whose reply is lost is not sent again', async (t) => {
  const world = new World(t);
  world.manager.inject({ match: ({ method }) => method === 'POST', dropReply: true, times: 1 });
  world.putScyllaCluster('prod', { backups: [DAILY] });
  await world.start();
  t.is(world.writes.length, 2);
  t.is(world.getStatus('ScyllaCluster', 'prod').managerId, world.sctool.getCluster('db/prod').id);
});

test('a task whose writes hang until the deadline starves no other', async (t) => {
  const world = new World(t);
  world.manager.inject({ match: (item) => isCreate(item) && item.body.includes('"repair"'), hang: true });
  world.putScyllaCluster('prod', { repairs: [weekly, { ...weekly, name: 'other' }], backups: [DAILY] });
  await world.start();
  await world.advance(3 * MINUTE);
  t.truthy(world.sctool.getTask('db/prod', 'daily'));
});

test('credentials that cannot be removed block no task', async (t) => {
  const { world } = await startReconciled(t);
  world.putSecret('login', { username: 'manager', password: 'cql-password' });
  world.annotate('ScyllaCluster', 'prod', 'cql-credentials-secret', 'login');
  await world.advance();
  const clearFault = world.manager.inject({ match: ({ method }) => method === 'DELETE', status: 500 });
  world.annotate('ScyllaCluster', 'prod', 'cql-credentials-secret', undefined);
  world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.backups[0].retention = 9));
  await world.advance();
  t.is(world.sctool.getTask('db/prod', 'daily').properties.retention, 9);
  clearFault();
  await world.advance(MINUTE);
  t.falsy(world.manager.getCredentials(world.sctool.getCluster('db/prod').id).cql);
});

const vm = { host: '192.0.2.1', authTokenSecretRef: { name: 'vm' } };
const schedule = { cron: '0 4 * * 0' };

async function startWithManagerCluster(t, task) {
  const world = new World(t);
  world.putSecret('vm', { token: 'token-of-vm' });
  world.put('ManagerCluster', 'vm', vm);
  world.put('ManagerTask', 'first', { clusterRef, repair: {}, ...task });
  return { world, daemon: await world.start() };
}

test('a resume that fails blocks only what a suspended cluster rejects, and reports it', async (t) => {
  const { world } = await startWithManagerCluster(t, { schedule });
  world.put('ManagerCluster', 'vm', { ...vm, suspend: true });
  await world.advance();
  world.manager.inject({
    match: ({ method, path }) => method === 'PUT' && path.includes('/suspended'),
    status: 500,
  });
  world.put('ManagerCluster', 'vm', vm);
  world.put('ManagerTask', 'first', { clusterRef, schedule, repair: { parallel: 2 } });
  world.put('ManagerTask', 'second', { clusterRef, schedule, repair: {} });
  await world.advance();
  t.is(world.sctool.getTask('db/vm', 'first').properties.parallel, 2);
  t.like(world.getCondition('ManagerTask', 'second', 'Ready'), {
    status: 'False',
    reason: 'ClusterSuspended',
  });
});

test('a resumed one-shot task whose start fails is started once, even after a restart', async (t) => {
  const { world, daemon } = await startWithManagerCluster(t, { suspend: true });
  const clearFault = world.manager.inject({ match: ({ path }) => path.endsWith('/start'), status: 500 });
  world.put('ManagerTask', 'first', { clusterRef, repair: {} });
  await world.advance();
  t.like(world.sctool.getTask('db/vm', 'first'), { enabled: true, status: 'NEW' });
  await daemon.stop();
  clearFault();
  await world.start();
  await world.advance(3 * MINUTE);
  t.like(world.sctool.getTask('db/vm', 'first'), { status: 'DONE', success_count: 1 });
});

for (const name of ['weekly', '']) {
  test(`a create of "${name}" that lands after its timeout and its retry leaves one task`, async (t) => {
    const { world } = await startReconciled(t, {});
    world.manager.inject({ match: isCreate, delay: 90 * SECOND, times: 1 });
    world.put('ScyllaCluster', 'prod', { repairs: [{ ...weekly, name }] });
    await world.advance(4 * MINUTE);
    t.is(world.requests.filter(isCreate).length, 2);
    t.is(world.sctool.listTasks('db/prod').length, 1);
    t.like(world.getStatus('ScyllaCluster', 'prod').repairs, [
      { id: world.sctool.listTasks('db/prod')[0].id, error: undefined },
    ]);
  });
}

test('an update that lands after a newer one is undone', async (t) => {
  const { world } = await startReconciled(t);
  world.manager.inject({ match: isTaskUpdate, delay: 90 * SECOND, times: 1 });
  for (const retention of [5, 9]) {
    world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.backups[0].retention = retention));
    await world.advance();
  }
  await world.advance(3 * MINUTE);
  t.is(world.sctool.getTask('db/prod', 'daily').properties.retention, 9);
});

test('of two entries with one name, the first is synced and the second says why it is not', async (t) => {
  const { world } = await startReconciled(t);
  world.editSpec('ScyllaCluster', 'prod', (spec) => spec.backups.push({ ...DAILY, retention: 1 }));
  await world.advance(2 * MINUTE);
  t.deepEqual(world.writes, []);
  t.like(world.getStatus('ScyllaCluster', 'prod').backups, [
    { retention: 3, error: undefined },
    { id: undefined },
  ]);
  t.regex(world.getStatus('ScyllaCluster', 'prod').backups[1].error, /spec\.backups\[1]\.name/);
});
