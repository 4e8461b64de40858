import { getEventListeners } from 'node:events';
import { json } from 'node:stream/consumers';
import test from 'ava';
import { waitUntil } from '../../sandbox/wait.ts';
import { REQUEST_TIMEOUT } from '../../src/clientset/rest.ts';
import { CONNECT_TIMEOUT } from '../../src/util/reloading-agent.ts';
import { openConnectionWith, respondOk, startServer } from './loopback.ts';

const EVENT = '{"type":"ADDED","object":{"metadata":{"name":"é"}}}\n';

async function setUp(t, handle) {
  const api = await startServer(t, handle);
  return { api, ...(await openConnectionWith(t, { server: api.url })) };
}

test('the preconditions of a deletion reach the server', async (t) => {
  let received;
  const { secrets } = await setUp(t, async (request, response) => {
    received = await json(request).catch(String);
    response.end('{"kind":"Status"}');
  });
  await secrets.delete({ name: 'a' }, { signal: new AbortController().signal, preconditions: { uid: 'é' } });
  t.deepEqual(received, { preconditions: { uid: 'é' }, propagationPolicy: 'Background' });
});

test('a watch can be aborted before its headers arrive (kubernetes-client/javascript#2860)', async (t) => {
  const { api, watch } = await setUp(t, () => undefined);
  const stop = new AbortController();
  const failed = t.throwsAsync(Array.fromAsync(watch(stop.signal)), { message: 'stopped' });
  await waitUntil(() => api.requests.length === 1);
  stop.abort(new Error('stopped'));
  await failed;
  await waitUntil(() => api.open.size === 0);
});

test('a healthy watch outlives every deadline, until it is aborted (kubernetes-client/javascript#3020)', async (t) => {
  let stream;
  const { api, watch, clock } = await setUp(t, (_, response) => (stream = response).write(EVENT));
  const stop = new AbortController();
  const events = watch(stop.signal);
  for (let i = 0; i < 3; i++) {
    t.is((await events.next()).value.object.metadata.name, 'é');
    await clock.advance(CONNECT_TIMEOUT + REQUEST_TIMEOUT);
    if (i < 2) stream.write(EVENT);
  }
  const failed = t.throwsAsync(events.next(), { message: 'stopped' });
  stop.abort(new Error('stopped'));
  await failed;
  await waitUntil(() => api.open.size === 0);
});

test('1,000 ended and failed watches leave no socket, listener or timer (kubernetes-client/javascript#2893)', async (t) => {
  const { api, watch, clock } = await setUp(t, (_, response, n) => {
    if (n % 100 === 0) response.write('not json\n');
    else if (n % 2 === 0) response.writeHead(500).end('<html>');
    else response.end(EVENT);
  });
  const { signal } = new AbortController();
  let failures = 0;
  for (let i = 0; i < 1000; i++) await Array.fromAsync(watch(signal)).catch(() => failures++);
  await waitUntil(() => api.open.size === 0 && getEventListeners(signal, 'abort').length === 0);
  t.deepEqual([failures, api.connections, clock.pendingTimers], [500, 10, 0]);
});

test('leaving the loop closes a watch', async (t) => {
  const { api, watch } = await setUp(t, (_, response) => response.write(EVENT));
  for await (const { type } of watch()) {
    t.is(type, 'ADDED');
    break;
  }
  await waitUntil(() => api.open.size === 0);
});

test('a stream cut between two lines is an error, not a clean end', async (t) => {
  let stream;
  const { watch } = await setUp(t, (_, response) => (stream = response).write(EVENT));
  const events = watch();
  await events.next();
  stream.socket.end();
  await t.throwsAsync(events.next(), {
    message: 'watch secrets: the connection closed in the middle of the response',
  });
});

test('an incomplete response body is still subject to the request timeout', async (t) => {
  const { api, get, clock } = await setUp(t, (_, response) => response.write('{'));
  const failed = t.throwsAsync(get(), { message: /timed out after 1m5s/ });
  await waitUntil(() => api.requests.length === 1);
  await clock.advance(REQUEST_TIMEOUT);
  await failed;
});

test('after one timeout no other pooled socket is used', async (t) => {
  const { api, get, clock } = await setUp(
    t,
    (request, response) => request.url.endsWith('/silent') || respondOk(request, response),
  );
  await Promise.all([get(), get(), get()]);
  const failed = t.throwsAsync(get(undefined, 'silent'), { message: /timed out/ });
  await waitUntil(() => api.requests.length === 4);
  t.is(api.connections, 3);
  await clock.advance(REQUEST_TIMEOUT);
  await failed;
  await get();
  t.is(api.connections, 4);
  await waitUntil(() => api.open.size === 1);
});

test('a pooled socket that is closed as we reuse it costs a GET nothing, and fails a write', async (t) => {
  const { api, get, secrets } = await setUp(t, (request, response, n) =>
    n % 2 === 0 ? request.socket.destroy() : respondOk(request, response),
  );
  await get();
  await get();
  await t.throwsAsync(secrets.create({ metadata: { name: 'a' } }, new AbortController()), {
    code: 'ECONNRESET',
  });
  t.is(api.requests.length, 4);
});

test('open watches never block a call, and close() ends them all', async (t) => {
  const { api, get, watch, transport } = await setUp(t, (request, response) =>
    request.url.includes('watch') ? response.flushHeaders() : respondOk(request, response),
  );
  const watches = Array.from({ length: 50 }, () => t.throwsAsync(Array.fromAsync(watch())));
  await waitUntil(() => api.requests.length === 50);
  await get();
  transport.close();
  await Promise.all(watches);
  await t.throwsAsync(get(), { message: /the connection is closed/ });
  await waitUntil(() => api.open.size === 0);
});

test('a redirect is not followed', async (t) => {
  const { api, get } = await setUp(t, (_, response) =>
    response.writeHead(307, { location: '/elsewhere' }).end(),
  );
  await t.throwsAsync(get(), { code: 307 });
  t.is(api.requests.length, 1);
});
