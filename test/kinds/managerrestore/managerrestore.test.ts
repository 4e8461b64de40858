import test from 'ava';
import { SAMPLE_SCHEMA } from '../../../sandbox/manager/keyspaces.ts';
import { MINUTE, SECOND } from '../../../src/util/time.ts';
import { HOST, location } from '../../world/fixtures.ts';
import {
  createWorldWithSnapshot,
  getFailureMessage,
  getPhaseAndReason,
  getStartedSteps,
  putRestore,
  snapshotTag,
} from './restores.ts';

const isCreate = ({ method, path }) => method === 'POST' && path.includes('/tasks');

for (const serverSideApply of [true, false]) {
  test(`schema comes before tables, with progress every five seconds (server-side apply ${serverSideApply})`, async (t) => {
    const world = createWorldWithSnapshot(t);
    putRestore(world, { keyspace: ['app'], method: 'native', batchSize: 4, rateLimit: [50] });
    await world.start({ serverSideApply });
    const observed = [];
    for (let i = 0; i < 26; i++) {
      await world.advance(5 * SECOND);
      observed.push(world.getStatus('ManagerRestore', 'recover'));
    }
    const percents = observed.map(({ percentDone }) => percentDone);
    t.deepEqual(
      [...new Set(observed.map(({ phase }) => phase))],
      ['RestoringSchema', 'RestoringTables', 'Complete'],
    );
    t.deepEqual(
      percents,
      percents.toSorted((a, b) => a - b),
    );
    t.true(new Set(observed.map(({ stage, bytesRestored }) => `${stage} ${bytesRestored}`)).size > 20);
    t.is(world.getStatusAndReason('ManagerRestore', 'recover', 'Complete'), 'True/RestoreComplete');
    const shared = { location, snapshot_tag: snapshotTag, batch_size: 4, rate_limit: ['50'] };
    t.deepEqual(
      world.runs.map(({ properties }) => properties),
      [
        { ...shared, restore_schema: true },
        { ...shared, restore_tables: true, keyspace: ['app'], method: 'native' },
      ],
    );
    t.deepEqual(
      [world.getEventMessages('RestoreStarted').length, world.getEventMessages('RestoreComplete').length],
      [2, 1],
    );
    const { requests, writes } = await world.recordTraffic(10 * MINUTE);
    t.deepEqual([writes, requests.filter(({ path }) => !path.endsWith('/status')).length], [[], 20]);
  });
}

test('restarts between the steps and after the end, and deleting the finished tasks, replay nothing', async (t) => {
  const world = createWorldWithSnapshot(t);
  putRestore(world);
  await (await world.start()).stop();
  await world.advance(2 * MINUTE);
  const second = await world.start();
  await world.advance(2 * MINUTE);
  await second.stop();
  for (const task of world.sctool.listTasks('db/vm'))
    world.manager.call('DELETE', world.sctool.getTaskPath('db/vm', task));
  await world.start();
  await world.advance(3 * MINUTE);
  world.manager.wipe();
  await world.advance(3 * MINUTE);
  t.deepEqual(
    [getPhaseAndReason(world), getStartedSteps(world), world.sctool.listTasks('db/vm')],
    ['Complete/RestoreComplete', ['Schema', 'Tables'], []],
  );
});

/**
 * Creates transports that crash at request number `call` to either server: before it is sent or, with `isDelivered`,
 * before its response.
 */
function createCrashingTransports(world, call, isDelivered) {
  const crash = { calls: 0, dead: false };
  const withCrash = (transport) => ({
    ...transport,
    async send(request, signal) {
      const counted = !request.path.includes('watch=true') && !request.path.includes('/events');
      const isCrashCall = counted && crash.armed && ++crash.calls === call;
      if (isCrashCall && isDelivered) await transport.send(request, signal);
      crash.dead ||= isCrashCall;
      if (!crash.dead) return transport.send(request, signal);
      signal.throwIfAborted();
      return new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
    },
  });
  const dependencies = {
    kube: { local: { transport: withCrash(world.kube.createTransport()), qps: 50, burst: 75 } },
    manager: {
      transport: withCrash(world.manager.createTransport()),
      timeout: 15 * SECOND,
      writeTimeout: MINUTE,
    },
  };
  return { crash, dependencies };
}

for (const isDelivered of [false, true]) {
  test(`no step starts twice if the daemon dies ${isDelivered ? 'after' : 'before'} any one call`, async (t) => {
    const outcomes = new Set();
    for (let call = 1; ; call++) {
      const world = createWorldWithSnapshot(t, { runDuration: 2 * SECOND });
      const { crash, dependencies } = createCrashingTransports(world, call, isDelivered);
      const first = await world.start({}, dependencies);
      crash.armed = true;
      putRestore(world);
      await world.advance(12 * SECOND);
      await first.stop();
      if (!crash.dead) break;
      const second = await world.start();
      await world.advance(15 * SECOND);
      world.clock.skew(15 * MINUTE);
      await world.advance(15 * SECOND);
      await second.stop();

      const expected =
        getPhaseAndReason(world) === 'Complete/RestoreComplete'
          ? 2
          : world.getStatus('ManagerRestore', 'recover').steps.length - 1;
      t.deepEqual(getStartedSteps(world), ['Schema', 'Tables'].slice(0, expected), `at call ${call}`);
      outcomes.add(getPhaseAndReason(world));
    }
    t.deepEqual([...outcomes].sort(), ['Complete/RestoreComplete', 'Failed/OutcomeUnknown']);
  });
}

for (const isDelivered of [false, true]) {
  test(`a retry starts at most once if the daemon dies ${isDelivered ? 'after' : 'before'} any one call`, async (t) => {
    const outcomes = new Set();
    for (let call = 1; ; call++) {
      const world = createWorldWithSnapshot(t, { runDuration: 2 * SECOND });
      const { crash, dependencies } = createCrashingTransports(world, call, isDelivered);
      const clearFault = world.manager.failRuns(() => true, 'no space left');
      putRestore(world, { content: 'Tables', numRetries: 0 });
      const first = await world.start({}, dependencies);
      await world.advance(12 * SECOND);
      clearFault();
      crash.armed = true;
      world.annotate('ManagerRestore', 'recover', 'run-requested-at', '1');
      await world.advance(8 * SECOND);
      await first.stop();
      if (!crash.dead) break;
      const second = await world.start();
      await world.advance(8 * SECOND);
      world.clock.skew(3 * MINUTE);
      await world.advance(8 * SECOND);
      await second.stop();

      const runs = getPhaseAndReason(world) === 'Complete/RestoreComplete' ? 2 : 1;
      t.deepEqual(
        [getStartedSteps(world).length, world.sctool.listTasks('db/vm').length],
        [runs, 1],
        `at call ${call}`,
      );
      outcomes.add(getPhaseAndReason(world));
    }
    t.deepEqual([...outcomes].sort(), ['Complete/RestoreComplete', 'Failed/RestoreFailed']);
  });
}

test('a stale cache starts no step twice, even once its task is gone', async (t) => {
  const world = createWorldWithSnapshot(t, { runDuration: 2 * SECOND });
  putRestore(world, { content: 'Tables' }, 'recover');
  world.manager.down = true;
  await world.start();
  await world.start();
  world.kube.delayWatches(5 * MINUTE);
  world.manager.down = false;
  world.manager.onRun(
    ({ status, taskId }) =>
      status === 'DONE' &&
      world.clock.after(6 * SECOND, () =>
        world.manager.call('DELETE', world.sctool.getTaskPath('db/vm', { type: 'restore', id: taskId })),
      ),
  );
  await world.advance(10 * MINUTE);
  t.deepEqual([getStartedSteps(world), getPhaseAndReason(world)], [['Tables'], 'Complete/RestoreComplete']);
});

test('it waits for a running backup, and for an older restore, without a failed run', async (t) => {
  const world = createWorldWithSnapshot(t);
  world.putManagerTask('once', { schedule: {} });
  await world.start();
  putRestore(world, { content: 'Tables' });
  await world.advance(2 * SECOND);
  putRestore(world, { content: 'Tables', keyspace: ['app.users'] }, 'later');
  await world.advance(30 * SECOND);
  t.is(getPhaseAndReason(world), 'Pending/WaitingForRun');
  t.regex(getFailureMessage(world), /backup "once"/);
  await world.advance(4 * MINUTE);
  t.deepEqual(
    world.runs.map(({ properties }) => properties.keyspace),
    [undefined, undefined, ['app.users']],
  );
  t.deepEqual(
    world.sctool.listTasks('db/vm').map(({ error_count }) => error_count || 0),
    [0, 0, 0],
  );
});

for (const version of ['3.7.0', '3.12.0']) {
  test(`deleting it stops the run on Manager ${version}, and the next step never starts`, async (t) => {
    const world = createWorldWithSnapshot(t, { version });
    putRestore(world);
    await world.start();
    world.remove('ManagerRestore', 'recover');
    await world.advance(5 * SECOND);
    t.like(world.sctool.listTasks('db/vm'), [{ status: 'STOPPED', enabled: undefined }]);
    await world.advance(15 * MINUTE);
    t.deepEqual(getStartedSteps(world), ['Schema']);
  });
}

test("a refusal fails it with Manager's reason, and is not sent again", async (t) => {
  const world = createWorldWithSnapshot(t);
  putRestore(world, { content: 'Tables', keyspace: ['absent'] });
  await world.start();
  await world.advance(10 * MINUTE);
  t.is(getPhaseAndReason(world), 'Failed/RestoreFailed');
  t.regex(getFailureMessage(world), /Manager refused the tables restore: .*no data/);
  t.is(world.writes.filter((item) => item.includes('/tasks')).length, 1);
  t.is(world.getEventMessages('RestoreFailed').length, 1);
});

test('it follows retries, reading each cause once, and fails with the last', async (t) => {
  const world = createWorldWithSnapshot(t);
  putRestore(world, { numRetries: 1, retryWait: '2m' });
  world.manager.failRuns(() => true, 'no space left');
  await world.start();
  await world.advance(2 * MINUTE);
  t.deepEqual(
    [getPhaseAndReason(world), getFailureMessage(world)],
    ['RestoringSchema/WaitingForRun', 'a run failed, and Manager will retry it: no space left'],
  );
  await world.advance(3 * MINUTE);
  t.is(getPhaseAndReason(world), 'Failed/RestoreFailed');
  t.regex(getFailureMessage(world), /^the schema restore failed: no space left\. To retry/);
  t.deepEqual(getStartedSteps(world), ['Schema', 'Schema']);
  t.is(world.requests.filter(({ path }) => path.includes('/history')).length, 2);
  t.deepEqual(
    [world.getEventMessages('RunFailed').length, world.getEventMessages('RestoreFailed').length],
    [2, 1],
  );
});

test('a retry that succeeds leads on to the next step', async (t) => {
  const world = createWorldWithSnapshot(t);
  putRestore(world, { retryWait: '1m' });
  const clearFault = world.manager.failRuns(() => true, 'no space left');
  await world.start();
  await world.advance(90 * SECOND);
  clearFault();
  await world.advance(4 * MINUTE);
  t.deepEqual(
    [getPhaseAndReason(world), world.sctool.listTasks('db/vm').length],
    ['Complete/RestoreComplete', 2],
  );
});

test('a create that reads a slow bucket for nine minutes is awaited, and no reconcile fails', async (t) => {
  const world = createWorldWithSnapshot(t);
  putRestore(world);
  world.manager.inject({ match: isCreate, delay: 9 * MINUTE, cancelsOnAbort: true });
  await world.start();
  await world.advance(21 * MINUTE);
  t.is(getPhaseAndReason(world), 'Complete/RestoreComplete');
  t.deepEqual(getStartedSteps(world), ['Schema', 'Tables']);
  t.is(world.getEventMessages('RestoreStarted').length, 2);
  t.deepEqual(world.getEventMessages('SyncFailed'), []);
});

for (const [title, fault, state, restored] of [
  ['a lost reply', { dropReply: true }, 'Complete/RestoreComplete', ['Schema', 'Tables']],
  ['a slow reply', { delay: 40 * SECOND }, 'Complete/RestoreComplete', ['Schema', 'Tables']],
  [
    'a request that lands after its timeout',
    { delay: 10 * MINUTE + 20 * SECOND },
    'Complete/RestoreComplete',
    ['Schema', 'Tables'],
  ],
  [
    'a request that lands minutes later',
    { delay: 14 * MINUTE },
    'Complete/RestoreComplete',
    ['Schema', 'Tables'],
  ],
  ['a request that never arrives', { hang: true }, 'Failed/OutcomeUnknown', []],
]) {
  test(`${title} ends in ${state}, with no second request`, async (t) => {
    const world = createWorldWithSnapshot(t);
    putRestore(world);
    world.manager.inject({ match: isCreate, times: 1, ...fault });
    await world.start();
    await world.advance(18 * MINUTE);
    t.deepEqual([getPhaseAndReason(world), getStartedSteps(world)], [state, restored]);
    t.is(world.writes.filter((item) => item.includes('/tasks')).length, restored.length || 1);
  });
}

for (const [title, disrupt, state, message] of [
  [
    'Manager loses its database',
    (world) => world.manager.wipe(),
    'Failed/OutcomeUnknown',
    /no longer has cluster/,
  ],
  [
    'its task is deleted',
    (world, path) => world.manager.call('DELETE', path),
    'Failed/OutcomeUnknown',
    /has no task/,
  ],
  [
    'its task is stopped',
    (world, path) => world.manager.call('PUT', `${path}/stop`),
    'Failed/RestoreFailed',
    /stopped in Manager/,
  ],
]) {
  test(`it fails, and starts nothing more, when ${title} in mid-run`, async (t) => {
    const world = createWorldWithSnapshot(t);
    putRestore(world);
    await world.start();
    disrupt(world, world.sctool.getTaskPath('db/vm', world.sctool.listTasks('db/vm')[0]));
    await world.advance(40 * SECOND);
    t.is(getPhaseAndReason(world), state);
    t.regex(getFailureMessage(world), message);
    await world.advance(5 * MINUTE);
    t.deepEqual(getStartedSteps(world), ['Schema']);
  });
}

test('it carries on through an outage and a restart of Manager', async (t) => {
  const world = createWorldWithSnapshot(t, { runDuration: 5 * MINUTE });
  putRestore(world);
  await world.start();
  world.manager.down = true;
  await world.advance(2 * MINUTE);
  t.is(getPhaseAndReason(world), 'RestoringSchema/SyncFailed');
  world.manager.restart();
  world.manager.down = false;
  await world.advance(10 * MINUTE);
  t.deepEqual(
    [getPhaseAndReason(world), world.sctool.listTasks('db/vm').length],
    ['Complete/RestoreComplete', 2],
  );
});

test('a suspension interrupts it, and it goes on though Manager is slow to continue the run', async (t) => {
  const world = createWorldWithSnapshot(t);
  const transport = world.manager.createTransport();
  let resumedAt = -Infinity;
  const send = async (request, signal) => {
    if (request.path.includes('start_tasks')) resumedAt = world.clock.now();
    const reply = await transport.send(request, signal);
    const lagging = world.clock.now() < resumedAt + SECOND;
    return lagging ? { ...reply, body: reply.body.replace('"RUNNING"', '"STOPPED"') } : reply;
  };
  putRestore(world);
  await world.start(
    {},
    { manager: { transport: { ...transport, send }, timeout: MINUTE, writeTimeout: MINUTE } },
  );
  world.putManagerCluster('vm', { suspend: true });
  await world.advance(MINUTE);
  t.is(getPhaseAndReason(world), 'RestoringSchema/ClusterSuspended');
  world.putManagerCluster('vm');
  await world.advance(3 * MINUTE);
  t.deepEqual(
    [
      getPhaseAndReason(world),
      world.sctool.listTasks('db/vm').filter(({ type }) => type === 'restore').length,
    ],
    ['Complete/RestoreComplete', 2],
  );
});

for (const [reason, block, unblock] of [
  [
    'ClusterNotFound',
    (world) => world.remove('ManagerCluster', 'vm'),
    (world) => world.putManagerCluster('vm'),
  ],
  [
    'ClusterSuspended',
    (world) => world.putManagerCluster('vm', { suspend: true }),
    (world) => world.putManagerCluster('vm'),
  ],
  [
    'ManagerTooOld',
    (world) => world.manager.setVersion('3.6.0'),
    (world) => world.manager.setVersion('3.7.0'),
  ],
  [
    'Paused',
    (world) => world.annotate('ManagerRestore', 'recover', 'paused', 'true'),
    (world) => world.annotate('ManagerRestore', 'recover', 'paused', undefined),
  ],
]) {
  test(`it is pending with ${reason} until that is resolved`, async (t) => {
    const world = createWorldWithSnapshot(t);
    putRestore(world, { content: 'Tables', method: 'native' });
    block(world);
    await world.start();
    await world.advance(3 * MINUTE);
    t.deepEqual([getPhaseAndReason(world), getStartedSteps(world)], [`Pending/${reason}`, []]);
    unblock(world);
    await world.advance(4 * MINUTE);
    t.deepEqual([getPhaseAndReason(world), getStartedSteps(world)], ['Complete/RestoreComplete', ['Tables']]);
  });
}

test('nothing starts while its intent cannot be stored', async (t) => {
  const world = createWorldWithSnapshot(t);
  const resource = { apiVersion: 'manager-controller.io/v1alpha1', plural: 'managerrestores' };
  await world.start();
  world.kube.setForbidden(resource, true);
  putRestore(world);
  await world.advance(30 * SECOND);
  t.deepEqual(getStartedSteps(world), []);
  world.kube.setForbidden(resource, false);
  await world.advance(6 * MINUTE);
  t.deepEqual(
    [getPhaseAndReason(world), getStartedSteps(world)],
    ['Complete/RestoreComplete', ['Schema', 'Tables']],
  );
});

test('a task that Manager stores but never starts fails it, so that the next restore can begin', async (t) => {
  const world = createWorldWithSnapshot(t);
  world.manager.inject({ match: isCreate, times: 1, hang: true });
  world.manager.onRequest(({ status, path, body }) => {
    if (status !== 0) return;
    const unstartedTask = { ...JSON.parse(body), schedule: { start_date: '2025-12-31T23:59:00Z' } };
    world.manager.handle({ method: 'POST', path, body: JSON.stringify(unstartedTask) });
  });
  putRestore(world);
  await world.start({ readinessPollInterval: MINUTE });
  world.manager.connectCql(HOST).schema = SAMPLE_SCHEMA;
  putRestore(world, { content: 'Tables' }, 'second');
  await world.advance(18 * MINUTE);
  t.deepEqual([getPhaseAndReason(world), getStartedSteps(world)], ['Failed/RestoreFailed', ['Tables']]);
  t.regex(getFailureMessage(world), /never started/);
});

test('a copy of a finished restore fails for good, and one under another name runs', async (t) => {
  const world = createWorldWithSnapshot(t);
  putRestore(world);
  await world.start({ orphanGracePeriod: 5 * MINUTE });
  await world.advance(3 * MINUTE);
  world.remove('ManagerRestore', 'recover');
  await world.advance(MINUTE);
  putRestore(world);
  await world.advance(10 * MINUTE);
  t.deepEqual(
    [getPhaseAndReason(world), getStartedSteps(world)],
    ['Failed/RestoreFailed', ['Schema', 'Tables']],
  );
  t.regex(getFailureMessage(world), /use another name/);

  putRestore(world, { content: 'Tables' }, 'again');
  await world.advance(2 * MINUTE);
  t.deepEqual(getStartedSteps(world), ['Schema', 'Tables', 'Tables']);
});
