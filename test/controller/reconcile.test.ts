import test from 'ava';
import { HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { DAILY } from '../world/fixtures.ts';
import { World } from '../world/world.ts';

test('a ScyllaCluster is registered with its tasks, and then nothing more is written', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', { backups: [DAILY], repairs: [{ name: 'weekly', cron: '@weekly' }] });
  await world.start();

  t.deepEqual(
    world.sctool.listTasks('db/prod').map(({ name }) => name),
    ['daily', 'weekly'],
  );
  t.is(world.get('ScyllaCluster', 'prod').status.managerId, world.sctool.getCluster('db/prod').id);
  t.is(world.writes.length, 3);
  t.is(world.kubeWrites.filter((write) => write.includes('/status')).length, 1);

  world.writes.length = world.kubeWrites.length = 0;
  const before = world.manager.stats.requests;
  await world.advance(10 * MINUTE);
  t.deepEqual([world.writes, world.kubeWrites], [[], []]);
  t.is(world.manager.stats.requests - before, 10 * 2);
});

test('a deleted ScyllaCluster is disabled at once and deregistered after the grace period', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', { backups: [DAILY] });
  await world.start({ orphanGracePeriod: HOUR });

  world.remove('ScyllaCluster', 'prod');
  await world.advance(5 * SECOND);
  t.falsy(world.sctool.listTasks('db/prod')[0].enabled);
  await world.advance(HOUR);
  t.is(world.sctool.getCluster('db/prod'), undefined);
});

test('a backup of a ManagerCluster can be restored from the tag in its status', async (t) => {
  const world = new World(t);
  const clusterRef = { kind: 'ManagerCluster', name: 'vm' };
  world.putSecret('vm', { token: 'token-of-vm' });
  world.put('ManagerCluster', 'vm', { host: '192.0.2.1', authTokenSecretRef: { name: 'vm' } });
  world.put('ManagerTask', 'once', { clusterRef, backup: { location: ['s3:backups'] } });
  await world.start();
  await world.advance(2 * MINUTE);
  t.is(world.getCondition('ManagerCluster', 'vm', 'Reachable').status, 'True');
  t.is(world.getCondition('ManagerTask', 'once', 'Healthy').status, 'True');

  const snapshotTag = world.get('ManagerTask', 'once').status.lastSnapshotTag;
  world.manager.connectCql(world.get('ManagerCluster', 'vm').spec.host).dropEverything();
  world.put('ManagerRestore', 'recover', {
    clusterRef,
    location: ['s3:backups'],
    snapshotTag,
    content: 'SchemaAndTables',
  });
  await world.advance(MINUTE);
  t.like(world.get('ManagerRestore', 'recover').status, { phase: 'Complete', percentDone: 100 });
  t.is(world.sctool.listTasks('db/vm').filter(({ type }) => type === 'restore').length, 2);
});

async function startWithBacklog(t, clusters, latency) {
  const world = new World(t);
  world.manager.latency = latency;
  const names = Array.from({ length: clusters }, (_, index) => `c${index}`);
  for (const name of names) world.putScyllaCluster(name, { backups: [DAILY] });
  await world.start();
  const countCalls = (method) =>
    world.requests.filter((request) => request.method === method && request.path.includes('/tasks')).length;
  const countWithStatus = () =>
    names.filter((name) => world.get('ScyllaCluster', name).status?.backups).length;
  return { world, calls: countCalls, withStatus: countWithStatus };
}

test('with a backlog, only ten clusters a second are read back before the last write', async (t) => {
  const { world, calls: countCalls, withStatus: countWithStatus } = await startWithBacklog(t, 450, 6);

  // After one second: the burst of ten, and those that the rate has allowed since.
  t.true(countCalls('POST') > 300 && countCalls('POST') < 450);
  t.true(countWithStatus() >= 15);
  t.true(countCalls('GET') <= 20);

  await world.advance(9 * SECOND);
  t.deepEqual([countCalls('POST'), countWithStatus()], [450, 450]);
});

test('with a backlog and a slow Manager, every second cluster is read back', async (t) => {
  const { world, calls: countCalls, withStatus: countWithStatus } = await startWithBacklog(t, 100, 200);
  await world.advance(5 * SECOND);

  t.true(countCalls('POST') < 100 && countWithStatus() > 10);
  t.true(countCalls('GET') <= countCalls('POST') / 2);
});
