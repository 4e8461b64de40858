/** The status buffer, between the whole controller and an API server that misbehaves. */
import test from 'ava';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { DAILY } from '../world/fixtures.ts';
import { World } from '../world/world.ts';

/** `hooks.before` and `hooks.after` run around each status write. */
async function startWithStatusHooks(t, limit = { qps: 50, burst: 75 }) {
  const world = new World(t);
  const inner = world.kube.createTransport();
  const hooks = { responseCodes: [] };
  const transport = {
    ...inner,
    async send(request, signal) {
      if (!request.path.includes('/status')) return inner.send(request, signal);
      await hooks.before?.();
      const response = await inner.send(request, signal);
      hooks.responseCodes.push(response.status);
      await hooks.after?.();
      return response;
    },
  };
  world.putScyllaCluster('prod', { backups: [DAILY] });
  const daemon = await world.start({}, { kube: { local: { transport, ...limit } } });
  await world.advance(20 * SECOND);
  hooks.responseCodes.length = 0;
  return { world, hooks, daemon };
}

const setHookOnce = (hooks, hook, act) => {
  hooks[hook] = () => {
    hooks[hook] = undefined;
    return act();
  };
};
const sleepOnClock = (world, ms) => new Promise((resolve) => world.clock.after(ms, resolve));
const setRetention = (world, count) =>
  world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.backups[0].retention = count));
const getRetention = (world) => world.getStatus('ScyllaCluster', 'prod').backups[0].retention;

test('changes that arrive during a status write are merged into one more', async (t) => {
  const { world, hooks } = await startWithStatusHooks(t);
  setHookOnce(hooks, 'after', () => sleepOnClock(world, 10 * SECOND));
  for (let count = 4; count <= 9; count++) {
    setRetention(world, count);
    await world.advance();
    t.is(world.sctool.getTask('db/prod', 'daily').properties.retention, count);
  }
  await world.advance(5 * SECOND);
  t.is(getRetention(world), 9);
  t.is(hooks.responseCodes.filter((status) => status === 200).length, 2);
});

test("a conflict with the operator's write keeps both", async (t) => {
  const { world, hooks } = await startWithStatusHooks(t);
  const operatorStatus = { readyMembers: 3, conditions: [{ type: 'Available', status: 'True' }] };
  setHookOnce(hooks, 'before', () =>
    world.edit('ScyllaCluster', 'prod', ({ status }) => void Object.assign(status, operatorStatus)),
  );
  setRetention(world, 9);
  await world.advance();
  t.deepEqual(hooks.responseCodes, [409, 200]);
  t.like(world.getStatus('ScyllaCluster', 'prod'), { ...operatorStatus, backups: [{ retention: 9 }] });
});

test('a status meant for a deleted object never lands on its successor', async (t) => {
  const { world, hooks } = await startWithStatusHooks(t);
  setHookOnce(hooks, 'before', () => {
    world.kube.delayWatches(10 * SECOND);
    world.remove('ScyllaCluster', 'prod');
    world.put('ScyllaCluster', 'prod', {});
  });
  setRetention(world, 9);
  await world.advance(5 * SECOND);
  t.deepEqual(hooks.responseCodes, [409]);
  t.is(world.getStatus('ScyllaCluster', 'prod'), undefined);
});

test('a write whose reply is lost does not hide the next change', async (t) => {
  const { world, hooks } = await startWithStatusHooks(t);
  setRetention(world, 4);
  await world.advance(20 * SECOND);
  setHookOnce(hooks, 'after', () => Promise.reject(new Error('socket hang up')));
  setRetention(world, 9);
  await world.advance(0);
  t.is(getRetention(world), 9);
  setRetention(world, 4);
  await world.advance(5 * SECOND);
  t.is(getRetention(world), 4);
});

test('a status write that fails is tried again with backoff until it lands', async (t) => {
  const { world, hooks, daemon } = await startWithStatusHooks(t);
  let attemptCount = 0;
  hooks.before = () => (attemptCount++, Promise.reject(new Error('connection refused')));
  setRetention(world, 9);
  await world.advance(2 * MINUTE);
  t.true(attemptCount > 3 && attemptCount < 12);
  t.regex(daemon.lines.join('\n'), /Cannot write status/);
  hooks.before = undefined;
  await world.advance(MINUTE);
  t.is(getRetention(world), 9);
});

test('a status that someone erased returns within one poll, without a write to Manager', async (t) => {
  const { world } = await startWithStatusHooks(t);
  const status = world.getStatus('ScyllaCluster', 'prod');
  world.clearTraffic();
  world.edit('ScyllaCluster', 'prod', (object) => void (object.status = {}));
  await world.advance(MINUTE);
  t.deepEqual([world.getStatus('ScyllaCluster', 'prod'), world.writes], [status, []]);
});

test("Kubernetes' rate limit does not slow the work on Manager", async (t) => {
  const { world } = await startWithStatusHooks(t, { qps: 1, burst: 1 });
  const names = Array.from({ length: 20 }, (_, index) => `c${index}`);
  const countWithStatus = () => names.filter((name) => world.getStatus('ScyllaCluster', name)).length;
  for (const name of names) world.putScyllaCluster(name, { backups: [DAILY] });
  await world.advance(0);
  t.deepEqual(world.manager.getCounts(), { clusters: 21, tasks: 21 });
  t.true(countWithStatus() < 3);
  await world.advance(30 * SECOND);
  t.is(countWithStatus(), 20);
});
