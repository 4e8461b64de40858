import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import http from 'node:http';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import test from 'ava';
import { serveSimulator } from '../../../sandbox/manager/server.ts';
import { MINUTE } from '../../../src/util/time.ts';
import { setup } from './setup.ts';

const MAIN = [fileURLToPath(new URL('../../../sandbox/manager/main.ts', import.meta.url))];

/** `path` goes into the request line as it is; the connection is always to loopback. */
async function request(port, method, path, body) {
  const [response] = await once(
    http.request({ host: '127.0.0.1', port, method, path, agent: false }).end(body),
    'response',
  );
  const reply = await text(response);
  return {
    status: response.statusCode,
    location: response.headers.location,
    body: reply && JSON.parse(reply),
  };
}

async function startServer(t) {
  const world = setup();
  const server = await serveSimulator(world.simulator);
  t.teardown(() => server.close());
  return { ...world, sendRequest: (method, path, body) => request(server.port, method, path, body) };
}

test('it serves the API, and acts as a proxy for scylla-manager alone', async (t) => {
  const { sendRequest } = await startServer(t);
  const { status, location } = await sendRequest('POST', '/api/v1/clusters', '{"name":"żółw","host":"h"}');
  t.is(status, 201);
  t.is((await sendRequest('GET', `http://scylla-manager${location}`)).body.name, 'żółw');
  t.is((await sendRequest('GET', `http://other.invalid${location}`)).status, 403);
  t.is((await sendRequest('GET', '/ping')).status, 204);
  t.like((await sendRequest('GET', '/_sim/stats')).body, { requests: 3, writes: 1, clusters: 2, tasks: 1 });
});

test('control routes take it down and bring it back', async (t) => {
  const { sendRequest } = await startServer(t);
  await sendRequest('POST', '/_sim/down');
  await t.throwsAsync(sendRequest('GET', '/api/v1/version'), { code: 'ECONNRESET' });
  await sendRequest('DELETE', '/_sim/down');
  t.is((await sendRequest('GET', '/api/v1/version')).status, 200);
});

test('control routes hang one cluster', async (t) => {
  const { simulator, base, sendRequest } = await startServer(t);
  await sendRequest('POST', '/_sim/hang?cluster=c');
  const arrived = new Promise((resolve) => simulator.onRequest(resolve));
  const hangingRequest = t.throwsAsync(sendRequest('GET', `/api/v1${base}/tasks`), { code: 'ECONNRESET' });
  t.like(await arrived, { status: 0 });
  t.is((await sendRequest('GET', '/api/v1/clusters')).status, 200);
  await sendRequest('DELETE', '/_sim/hang');
  t.is((await sendRequest('GET', `/api/v1${base}/tasks`)).status, 200);
  await sendRequest('POST', '/_sim/restart');
  await hangingRequest;
});

test('control routes fail runs, list snapshots and wipe', async (t) => {
  const { clock, sendRequest, add } = await startServer(t);
  await sendRequest('POST', '/_sim/fail?type=backup&cause=disk+full');
  const [backup, repair] = [add({}), add({}, {}, 'repair')];
  await clock.advance(MINUTE);
  t.deepEqual([backup.get('/history')[0].cause, repair.entry().status], ['disk full', 'DONE']);
  await sendRequest('DELETE', '/_sim/fail');
  backup.performRandomAction('start');
  await clock.advance(MINUTE);
  await sendRequest('POST', '/_sim/wipe');
  t.like((await sendRequest('GET', '/_sim/snapshots')).body, [{ taskId: backup.id }]);
  t.deepEqual((await sendRequest('GET', '/api/v1/clusters')).body, []);
});

test('control routes say what is wrong with a request', async (t) => {
  const { simulator, sendRequest } = await startServer(t);
  t.regex((await sendRequest('POST', '/_sim/latency?ms=soon')).body.message, /whole number/);
  t.regex((await sendRequest('POST', '/_sim/hang?cluster=x')).body.message, /no cluster/);
  t.regex((await sendRequest('GET', '/_sim/x')).body.message, /POST wipe/);
  await sendRequest('POST', '/_sim/latency?ms=5');
  t.is(simulator.latency, 5);
});

test('the process prints its URL, and exits on SIGTERM with tasks scheduled', async (t) => {
  const child = spawn(process.execPath, [...MAIN, '--version', '3.7.0', '--latency', '1'], {
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  t.teardown(() => child.kill('SIGKILL'));
  const [url] = await once(createInterface(child.stdout), 'line');
  const { port, pathname } = new URL(url);
  t.deepEqual((await request(port, 'GET', `${pathname}/version`)).body, { version: '3.7.0' });
  t.is((await request(port, 'POST', `${pathname}/clusters`, '{"host":"h"}')).status, 201);
  child.kill('SIGTERM');
  t.deepEqual(await once(child, 'exit'), [0, null]);
});

test.serial('the process refuses a bad flag', (t) => {
  const { status, stderr } = spawnSync(process.execPath, [...MAIN, '--latency', 'soon'], {
    encoding: 'utf8',
  });
  t.is(status, 1);
  t.regex(stderr, /--latency takes/);
});
