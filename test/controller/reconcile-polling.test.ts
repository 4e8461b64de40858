import test from 'ava';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { DAILY } from '../world/fixtures.ts';
import { World } from '../world/world.ts';
import { isTaskUpdate, startReconciled } from './fixtures.ts';

async function startFleet(t, size, settings = {}) {
  const world = new World(t);
  const names = Array.from({ length: size }, (_, index) => `c${index}`);
  for (const name of names) world.putScyllaCluster(name, { backups: [DAILY] });
  await world.start(settings);
  await world.advance(10 * SECOND);
  world.clearTraffic();
  return { world, names };
}

const getPolls = (world) => world.requests.filter(({ path }) => path.includes('/tasks?'));
const getPeakCount = (requests, window) =>
  Math.max(
    ...requests.map((first) => requests.filter(({ at }) => at >= first.at && at < first.at + window).length),
  );
const setRetention = (world, name, count) =>
  world.editSpec('ScyllaCluster', name, (spec) => (spec.backups[0].retention = count));
const getRetention = (world, name) => world.sctool.getTask(`db/${name}`, 'daily').properties.retention;

test('a poll is one request plus one a cluster, spread over the interval', async (t) => {
  const { world } = await startFleet(t, 40);
  await world.advance(MINUTE);
  t.is(world.requests.length, 41);
  t.is(new Set(getPolls(world).map(({ path }) => path)).size, 40);
  t.true(getPeakCount(getPolls(world), 6 * SECOND) <= 10);
  t.deepEqual([world.writes, world.kubeWrites], [[], []]);
});

test('polls keep to the rate in round-robin order, and an edit does not wait for them', async (t) => {
  const { world } = await startFleet(t, 20, { pollInterval: SECOND, maxReconcileRate: 2 });
  await world.advance(11 * SECOND);
  t.is(getPeakCount(getPolls(world), 5 * SECOND), 10);
  t.is(new Set(getPolls(world).map(({ path }) => path)).size, 20);
  setRetention(world, 'c7', 9);
  await world.advance(0);
  t.is(getRetention(world, 'c7'), 9);
});

test('an edit is prompt while five other clusters hang, from their first poll on', async (t) => {
  const { world, names } = await startFleet(t, 6, { pollInterval: 2 * SECOND });
  const hangingIds = names.slice(1).map((name) => world.sctool.getCluster(`db/${name}`).id);
  world.manager.inject({ match: ({ path }) => hangingIds.some((id) => path.includes(id)), hang: true });
  for (let count = 4; count < 14; count++) {
    await world.advance(7 * SECOND);
    if (count > 8) for (const name of names.slice(1)) setRetention(world, name, count);
    setRetention(world, 'c0', count);
    await world.advance(0);
    t.is(getRetention(world, 'c0'), count);
  }
});

test('clusters whose writes hang stay apart through their backoff', async (t) => {
  const { world, names } = await startFleet(t, 6, { pollInterval: 5 * SECOND });
  const healthy = world.sctool.getCluster('db/c0').id;
  world.manager.inject({ match: (item) => isTaskUpdate(item) && !item.path.includes(healthy), hang: true });
  for (const name of names.slice(1)) setRetention(world, name, 9);
  await world.advance(2 * MINUTE);
  world.clearTraffic();
  await world.advance(5 * MINUTE);
  t.is(getPolls(world).filter(({ path }) => path.includes(healthy)).length, 60);
});

test('an edit to a cluster that is merely slow does not wait for the polls of those that hang', async (t) => {
  const { world, names } = await startFleet(t, 8, { pollInterval: 10 * SECOND });
  const [slow, ...hangingIds] = names.map((name) => world.sctool.getCluster(`db/${name}`).id);
  world.manager.inject({ match: ({ path }) => hangingIds.some((id) => path.includes(id)), hang: true });
  world.manager.inject({
    match: (item) => isTaskUpdate(item) && item.path.includes(slow),
    delay: 3 * SECOND,
  });
  await world.advance(MINUTE);
  for (let count = 4; count < 10; count++) {
    setRetention(world, 'c0', count);
    await world.advance(3 * SECOND);
    t.is(getRetention(world, 'c0'), count);
  }
});

test('an outage is reported once and leaves status unchanged, and pending work resumes within one poll', async (t) => {
  const { world, daemon } = await startReconciled(t);
  const status = world.getStatus('ScyllaCluster', 'prod');
  world.manager.down = true;
  world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.backups[0].retention = 9));
  await world.advance(20 * MINUTE);
  world.putScyllaCluster('late', { backups: [DAILY] });
  await world.advance();
  t.deepEqual(world.getStatus('ScyllaCluster', 'prod'), status);
  t.like(world.listEvents('ManagerUnavailable'), [{ count: 1 }, undefined]);
  t.is(await daemon.getMetric('manager_up'), 0);

  world.manager.down = false;
  await world.advance(15 * SECOND);
  t.is(getRetention(world, 'prod'), 9);
  t.truthy(world.sctool.getTask('db/late', 'daily'));
  t.is(await daemon.getMetric('manager_up'), 1);
});

test('the first refused connection reveals an outage, so the other clusters do not each report it', async (t) => {
  const { world } = await startFleet(t, 40);
  world.manager.down = true;
  await world.advance(2 * MINUTE);
  t.is(world.listEvents('ManagerUnavailable').length, 1);
  t.true(world.listEvents('SyncFailed').length <= 3);
});

test('an unresponsive Manager gets one request at a time, whatever the size of the fleet', async (t) => {
  const { world } = await startFleet(t, 10);
  world.manager.inject({ match: () => true, hang: true });
  await world.advance(3 * MINUTE);
  world.clearTraffic();
  await world.advance(2 * MINUTE);
  t.deepEqual([...new Set(world.requests.map(({ path }) => path))], ['/api/v1/version']);
});

test('a controller that starts during an outage syncs when Manager comes up', async (t) => {
  const world = new World(t);
  world.manager.down = true;
  world.putScyllaCluster('prod', { backups: [DAILY] });
  await world.start();
  await world.advance(5 * MINUTE);
  world.manager.down = false;
  await world.advance(15 * SECOND);
  t.truthy(world.sctool.getTask('db/prod', 'daily'));
});

test('a Manager too old for labels gets no write until it is upgraded', async (t) => {
  const world = new World(t, { version: '3.3.0' });
  world.putScyllaCluster('prod', { backups: [DAILY] });
  await world.start();
  await world.advance(2 * MINUTE);
  t.deepEqual(world.writes, []);
  t.regex(world.getEventMessages('SyncFailed')[0], /upgrade it to 3\.3\.1/);
  world.manager.setVersion('3.5.0');
  await world.advance(15 * SECOND);
  t.truthy(world.sctool.getTask('db/prod', 'daily'));
});

test('a field that Manager would ignore blocks its task until Manager is upgraded', async (t) => {
  const world = new World(t, { version: '3.5.0' });
  world.putScyllaCluster('prod', { backups: [DAILY] });
  world.put('ManagerTask', 'native', {
    clusterRef: { kind: 'ScyllaCluster', name: 'prod' },
    schedule: { cron: '@weekly' },
    backup: { location: ['s3:backups'], method: 'native' },
  });
  await world.start();
  t.is(world.getCondition('ManagerTask', 'native', 'Ready').reason, 'ManagerTooOld');
  t.is(world.sctool.listTasks('db/prod').length, 1);
  world.manager.setVersion('3.6.0');
  await world.advance(2 * MINUTE);
  t.is(world.getCondition('ManagerTask', 'native', 'Ready').status, 'True');
});

test('a kind whose controller is off is not watched, and what it made is left alone', async (t) => {
  const { world, daemon } = await startReconciled(t);
  const clusterRef = { kind: 'ScyllaCluster', name: 'prod' };
  world.put('ManagerTask', 'extra', { clusterRef, schedule: { cron: '@weekly' }, repair: {} });
  await world.advance();
  await daemon.stop();

  const paths = [];
  world.kube.onRequest(({ path }) => paths.push(path));
  world.clearTraffic();
  const second = await world.start({
    controllers: new Set(['scyllacluster', 'orphans']),
    orphanGracePeriod: 0,
  });
  await world.advance(2 * MINUTE);
  t.false(paths.some((path) => path.includes('managertasks')));
  await second.stop();

  paths.length = 0;
  await world.start({
    controllers: new Set(['managercluster', 'managertask', 'orphans']),
    orphanGracePeriod: 0,
  });
  await world.advance(2 * MINUTE);
  t.false(paths.some((path) => path.includes('scyllaclusters')));
  t.deepEqual(world.writes, []);
  t.true(world.sctool.getTask('db/prod', 'extra').enabled);
});

test('a cluster moves between shards without a write, and its new shard looks after it', async (t) => {
  const world = new World(t);
  const startShard = (name) =>
    world.start({ shard: name, selects: (labels) => labels.shard === name, orphanGracePeriod: 0 });
  const [a, b] = [await startShard('a'), await startShard('b')];
  world.putScyllaCluster('prod', { backups: [DAILY] }, { labels: { shard: 'a' } });
  await world.advance();
  world.clearTraffic();

  world.edit('ScyllaCluster', 'prod', ({ metadata }) => void (metadata.labels.shard = 'b'));
  await world.advance(3 * MINUTE);
  t.deepEqual([world.writes, world.kubeWrites], [[], []]);
  t.notRegex(await a.scrapeMetrics(), /cluster="prod"/);
  t.regex(await b.scrapeMetrics(), /cluster="prod"/);
  setRetention(world, 'prod', 9);
  await world.advance();
  t.is(world.writes.length, 1);
});

test('a development build of Manager is not too old for any field', async (t) => {
  const world = new World(t);
  const real = world.manager.createTransport();
  const send = (request, signal) =>
    request.path === '/version'
      ? Promise.resolve({ status: 200, body: '{"version":"Snapshot"}' })
      : real.send(request, signal);
  world.putManagerCluster('vm');
  world.putManagerTask('native', { backup: { location: ['s3:backups'], method: 'native' } });
  await world.start({}, { manager: { transport: { send }, timeout: MINUTE, writeTimeout: MINUTE } });
  t.is(world.getStatusAndReason('ManagerTask', 'native', 'Ready'), 'True/InSync');
});
