import { Registry } from '@prometheus-io/client';
import test from 'ava';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { createStepRunner, openServers } from '../../src/cmd/daemon/startup.ts';
import { VERSION } from '../../src/util/version.ts';
import { createCapturedLog } from '../helpers/log.ts';

const ANY_PORT = { host: '127.0.0.1', port: 0 };

async function startServers(t, serving) {
  const clock = new FakeClock();
  const { log, lines } = createCapturedLog();
  const state = { stale: undefined, unsynced: [] };
  const daemon = {
    getLivenessError: () => state.stale,
    getAcquireError: () => state.acquireError,
    listUnsyncedInformers: () => state.unsynced,
  };
  const registry = new Registry();
  const members = await openServers(serving, {
    daemon,
    registry,
    clock,
    log,
    step: createStepRunner(clock, log),
  });
  const controller = new AbortController();
  const running = Promise.all(members.map((member) => member(controller.signal)));
  const stop = () => {
    controller.abort();
    return running;
  };
  t.teardown(stop);
  const address = /Serving .* address=(\S+)/.exec(lines.join('\n'))?.[1];
  const get = async (path, init) => {
    const response = await fetch(`http://${address}${path}`, init);
    return [response.status, await response.text()];
  };
  return { get, state, clock, registry, address, stop };
}

test('a standby is live and ready', async (t) => {
  const { get } = await startServers(t, { health: ANY_PORT });
  t.deepEqual(await get('/readyz'), [200, 'ok']);
  t.deepEqual(await get('/healthz?verbose'), [200, '[+]ping ok\n[+]leadership ok\nhealthz check passed\n']);
});

test('a standby that cannot acquire the Lease is live but not ready', async (t) => {
  const { get, state } = await startServers(t, { health: ANY_PORT });
  state.acquireError = 'cannot acquire the Lease a/b: forbidden';
  t.deepEqual(await get('/readyz/lease'), [
    500,
    '[-]lease failed: cannot acquire the Lease a/b: forbidden\nreadyz check failed\n',
  ]);
  t.is((await get('/readyz'))[0], 500);
  t.deepEqual(await get('/healthz'), [200, 'ok']);
});

test('a failing check fails only its own probe, and says why', async (t) => {
  const { get, state } = await startServers(t, { health: ANY_PORT });
  state.unsynced = ['secrets'];
  t.deepEqual(await get('/readyz'), [
    500,
    '[+]ping ok\n[+]lease ok\n[-]informers failed: not synced: secrets\nreadyz check failed\n',
  ]);
  for (const path of ['/healthz', '/readyz/ping', '/readyz?exclude=informers'])
    t.is((await get(path))[0], 200, path);
  Object.assign(state, { unsynced: [], stale: 'expired' });
  t.deepEqual([(await get('/healthz'))[0], (await get('/readyz'))[0]], [500, 200]);
});

test('other paths and methods are refused', async (t) => {
  const { get } = await startServers(t, { health: ANY_PORT });
  t.is((await get('/metrics'))[0], 404);
  t.is((await get('/healthz', { method: 'POST' }))[0], 405);
});

test('metrics give the version and the use of CPU and memory', async (t) => {
  const [, body] = await (await startServers(t, { metrics: ANY_PORT })).get('/metrics');
  t.true(body.includes(`manager_controller_build_info{version="${VERSION}"} 1`));
  for (const name of [
    'process_cpu_seconds_total',
    'process_resident_memory_bytes',
    'nodejs_heap_size_used_bytes',
  ]) {
    t.true(Number(new RegExp(`^${name} (.*)`, 'm').exec(body)[1]) > 0, name);
  }
});

test('a stall is reported by one scrape, whether or not the timer has fired since', async (t) => {
  const { get, clock } = await startServers(t, { metrics: ANY_PORT });
  const delay = async () =>
    Number(/^manager_controller_event_loop_delay_seconds (.*)/m.exec((await get('/metrics'))[1])[1]);
  clock.stall(3500);
  await clock.advance(1000);
  t.deepEqual([await delay(), await delay()], [3, 0]);
  clock.stall(2500);
  t.is(await delay(), 2);
  await clock.advance(1000);
  t.is(await delay(), 0);
});

test('a collector that throws fails its scrape and nothing else', async (t) => {
  const { get, registry } = await startServers(t, { metrics: ANY_PORT });
  registry.getSingleMetric('process_cpu_seconds_total').collect = () => Promise.reject(new Error('broken'));
  t.is((await get('/metrics'))[0], 500);
  registry.removeSingleMetric('process_cpu_seconds_total');
  t.is((await get('/metrics'))[0], 200);
});

test('a port in use fails the step that wanted it, and stopping frees it', async (t) => {
  const first = await startServers(t, { health: ANY_PORT });
  await first.get('/healthz');
  const metrics = { host: '127.0.0.1', port: Number(first.address.split(':')[1]) };
  await t.throwsAsync(startServers(t, { metrics }), { message: /^cannot serve metrics: .*EADDRINUSE/ });
  await first.stop();
  await t.throwsAsync(first.get('/healthz'));
});
