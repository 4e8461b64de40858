/** Faults that people have reported against scylla-operator and Scylla Manager. */
import test from 'ava';
import { ManagerSimulator } from '../../sandbox/manager/simulator.ts';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { DAILY } from '../world/fixtures.ts';
import { World } from '../world/world.ts';
import { isCreate, startReconciled, weekly } from './fixtures.ts';

test('scylla-operator#1752: a conflict on status and a stale cache create a task once', async (t) => {
  const world = new World(t);
  const statusCodes = [];
  world.kube.onRequest(({ path, status }) => path.includes('/status') && statusCodes.push(status));
  world.putScyllaCluster('prod', { repairs: [weekly] });
  world.manager.onRequest((request) => {
    if (!isCreate(request)) return;
    world.kube.delayWatches(30 * SECOND);
    world.edit('ScyllaCluster', 'prod', (object) => void (object.status = { readyMembers: 3 }));
  });
  await world.start({ pollInterval: 5 * SECOND });
  t.deepEqual(statusCodes, [409, 200]);
  await world.advance(MINUTE);
  t.is(world.writes.length, 2);
  t.like(world.getStatus('ScyllaCluster', 'prod'), {
    readyMembers: 3,
    repairs: [{ id: world.sctool.getTask('db/prod', 'weekly').id }],
  });
});

test('scylla-manager#4090: a task added with sctool stays, unless pruning is asked for', async (t) => {
  const { world, daemon } = await startReconciled(t);
  const task = {
    type: 'repair',
    name: 'by-hand',
    enabled: true,
    schedule: { cron: '@monthly' },
    properties: {},
  };
  world.manager.call('POST', `/cluster/${world.sctool.getCluster('db/prod').id}/tasks`, task);
  await world.advance(3 * MINUTE);
  t.deepEqual(world.writes, []);
  t.like(world.listEvents('Unmanaged'), [{ count: 1 }]);
  await daemon.stop();
  await world.start({ pruneUnmanaged: true });
  t.is(world.sctool.getTask('db/prod', 'by-hand'), undefined);
});

test('scylla-operator#1799: a token mismatch is cleared by a full update', async (t) => {
  const { world } = await startReconciled(t);
  const { id, host } = world.sctool.getCluster('db/prod');
  world.manager.setAgentToken(host, 'token-of-prod');
  world.putTokenSecret('prod', 'rotated-token');
  await world.advance(10 * SECOND);
  t.is(world.sctool.getCluster('db/prod').auth_token, 'token-of-prod');
  world.manager.setAgentToken(host, 'rotated-token');
  await world.advance(MINUTE);
  const updates = world.requests.filter(({ method }) => method !== 'GET');
  t.is(updates.at(-1).status, 200);
  for (const { body } of updates)
    t.like(JSON.parse(body), { id, host, name: 'db/prod', auth_token: 'rotated-token' });
});

test('scylla-operator#1968: with two Managers, each cluster reaches exactly one', async (t) => {
  const world = new World(t);
  const other = new ManagerSimulator({ clock: world.clock, random: () => 0.7 });
  world.putScyllaCluster('one', { backups: [DAILY] }, { labels: { manager: 'a' } });
  world.putScyllaCluster(
    'two',
    { backups: [DAILY] },
    { labels: { manager: 'b' }, namespace: 'scylla-manager' },
  );
  const first = await world.start({ selects: (labels) => labels.manager === 'a' });
  await world.start(
    { selects: (labels) => labels.manager === 'b' },
    { manager: { transport: other.createTransport(), timeout: 15 * SECOND, writeTimeout: MINUTE } },
  );
  await world.advance(2 * MINUTE);
  t.deepEqual(
    [world.manager, other].map((manager) => manager.call('GET', '/clusters').map(({ name }) => name)),
    [['db/one'], ['scylla-manager/two']],
  );
  t.regex(first.lines.join('\n'), /Skipping.*scylla-manager\/two.*--selector/);
});

test('scylla-operator#2119: a second datacenter is warned of, may opt out, and leaves without harm', async (t) => {
  const { world } = await startReconciled(t, undefined, { orphanGracePeriod: MINUTE });
  const before = world.sctool.listTasks('db/prod');
  world.putScyllaCluster('dc2', { externalSeeds: ['192.0.2.1'], backups: [DAILY] });
  await world.advance();
  t.regex(world.getEventMessages('LikelyDuplicate')[0], /spec\.register to false/);

  world.annotate('ScyllaCluster', 'dc2', 'register', 'false');
  await world.advance(10 * SECOND);
  t.falsy(world.sctool.getTask('db/dc2', 'daily').enabled);
  t.is(world.getStatus('ScyllaCluster', 'dc2').managerId, undefined);
  world.remove('ScyllaCluster', 'dc2');
  await world.advance(3 * MINUTE);
  t.is(world.sctool.getCluster('db/dc2'), undefined);
  t.deepEqual(world.sctool.listTasks('db/prod'), before);
});

for (const [what, fault] of Object.entries({
  'takes 40 s': { delay: 40 * SECOND },
  'lands without a reply': { dropReply: true },
})) {
  test(`scylla-manager#4220: a create that ${what} is sent once, and other clusters go on`, async (t) => {
    const { world } = await startReconciled(t, {});
    const { id } = world.sctool.getCluster('db/prod');
    const match = (request) => isCreate(request) && request.path.includes(id);
    world.manager.inject({ match, ...fault });
    world.put('ScyllaCluster', 'prod', { repairs: [weekly] });
    world.putScyllaCluster('other', { backups: [DAILY] });
    await world.advance();
    t.truthy(world.sctool.getTask('db/other', 'daily'));
    await world.advance(2 * MINUTE);
    t.is(world.requests.filter(match).length, 1);
    t.like(world.getStatus('ScyllaCluster', 'prod').repairs, [
      { id: world.sctool.getTask('db/prod', 'weekly').id, error: undefined },
    ]);
  });
}

test('scylla-manager#4564: no resync, restart or change of labels cancels a pending retry', async (t) => {
  const world = new World(t);
  const clearFault = world.manager.failRuns(() => true, 'node down');
  world.putScyllaCluster('prod', { backups: [{ name: 'once', location: DAILY.location }] });
  const daemon = await world.start();
  await world.advance(5 * SECOND);
  clearFault();
  world.clearTraffic();
  world.annotate('ScyllaCluster', 'prod', 'reconcile-requested-at', '1');
  world.annotate('ScyllaCluster', 'prod', 'deletion-policy', 'Retain');
  await daemon.stop();
  await world.start();
  await world.advance(2 * MINUTE);
  t.like(world.sctool.getTask('db/prod', 'once'), { status: 'ERROR', retry: 1 });
  t.false(world.writes.some((write) => write.includes('/task')));

  await world.advance(10 * MINUTE);
  t.like(world.sctool.getTask('db/prod', 'once'), {
    status: 'DONE',
    labels: { 'manager-controller.io/deletion-policy': 'Retain' },
  });
});

test('scylla-manager#4400: a task deleted in the middle of its removal is simply gone', async (t) => {
  const { world } = await startReconciled(t);
  const path = world.sctool.getTaskPath('db/prod', 'weekly');
  const stop = world.manager.onRequest((request) => {
    if (!request.path.includes('/tasks?')) return;
    stop();
    world.manager.call('DELETE', path);
  });
  world.editSpec('ScyllaCluster', 'prod', (spec) => delete spec.repairs);
  await world.advance(2 * MINUTE);
  t.like(
    world.requests.filter((request) => request.path.includes(path)),
    [{ method: 'PUT', status: 500 }, undefined],
  );
  t.deepEqual(world.listEvents('WriteFailed'), []);
});

for (const version of ['3.5.0', '3.12.0']) {
  test(`scylla-operator#1744: on ${version}, a repair renamed in mid-run is replaced once it has stopped`, async (t) => {
    const world = new World(t, { version, runDuration: Infinity });
    world.manager.stopDuration = 20 * SECOND;
    world.putScyllaCluster('prod', { repairs: [{ name: 'old' }] });
    await world.start();
    world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.repairs[0].name = 'new'));
    await world.advance(15 * SECOND);
    t.like(world.sctool.listTasks('db/prod'), [
      { name: 'old', status: version === '3.5.0' ? 'RUNNING' : 'STOPPING' },
      undefined,
    ]);
    await world.advance(10 * SECOND);
    t.like(world.sctool.listTasks('db/prod'), [
      { name: 'new', status: 'RUNNING', error_count: 0 },
      undefined,
    ]);
    t.regex(world.writes.slice(-2).join(), /^DELETE .*,POST /);
  });
}

test('scylla-manager#4559: after a wipe the cluster gets a new ID, and an Event names the old one', async (t) => {
  const { world } = await startReconciled(t);
  const { id } = world.sctool.getCluster('db/prod');
  world.manager.wipe();
  await world.advance(MINUTE);
  t.not(world.sctool.getCluster('db/prod').id, id);
  t.like(world.getStatus('ScyllaCluster', 'prod'), {
    managerId: world.sctool.getCluster('db/prod').id,
    backups: [{ id: world.sctool.getTask('db/prod', 'daily').id }],
  });
  t.true(world.getEventMessages('ClusterLost')[0].includes(id));
  t.is(world.writes.length, 3);
});
