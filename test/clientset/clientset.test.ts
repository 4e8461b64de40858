import { getEventListeners } from 'node:events';
import test from 'ava';
import { ApiError, isNotFound, MAX_STATUS_BYTES, readJsonBody } from '../../src/clientset/api-error.ts';
import { MAX_RETRY_WAIT, REQUEST_TIMEOUT } from '../../src/clientset/rest.ts';
import { SECRETS } from '../../src/clientset/types.ts';
import { EVENTS_PER_YIELD } from '../../src/clientset/watch.ts';
import { MAX_WRITES_IN_FLIGHT } from '../../src/clientset/write-limiter.ts';
import {
  buildResponse,
  buildStatusResponse,
  generateChunks,
  hangUntilAborted,
} from '../helpers/responses.ts';
import { createMockClientset, createNetworkError, NEVER_ABORTED, trackPromise } from './mock-clientset.ts';

const name = { namespace: 'ns', name: 'a' };
const secret = { metadata: name };
const query = { resourceVersion: '5', timeoutSeconds: 30 };
const formatEventLine = (type, object = secret) => `${JSON.stringify({ type, object })}\n`;
const buildStreamResponse = (...parts) => ({ status: 200, headers: {}, body: generateChunks(...parts) });
const buildOkResponse = () => buildResponse(200, secret);

function setUp(respond, limits) {
  const world = createMockClientset(respond, limits);
  return {
    ...world,
    secrets: world.clientset.resource(SECRETS),
    times: () => world.requests.map(({ at }) => at),
  };
}

test('each verb has its method, path and content type', async (t) => {
  const { secrets, requests } = setUp(buildOkResponse);
  await secrets.get({ name: 'a b?#é' }, NEVER_ABORTED);
  await secrets.create(secret, NEVER_ABORTED);
  await secrets.update({ ...secret, unknown: 1 }, NEVER_ABORTED);
  await secrets.mergePatch(name, { data: null }, { ...NEVER_ABORTED, subresource: 'status' });
  await secrets.apply(secret, NEVER_ABORTED);
  const path = '/api/v1/namespaces/ns/secrets';
  t.deepEqual(
    requests.map(({ method, path, headers }) => [method, path, headers['content-type']]),
    [
      ['GET', '/api/v1/secrets/a%20b%3F%23%C3%A9', undefined],
      ['POST', path, 'application/json'],
      ['PUT', `${path}/a`, 'application/json'],
      ['PATCH', `${path}/a/status`, 'application/merge-patch+json'],
      ['PATCH', `${path}/a?fieldManager=manager-controller&force=true`, 'application/apply-patch+yaml'],
    ],
  );
  t.deepEqual(requests[2].json, { apiVersion: 'v1', kind: 'Secret', ...secret, unknown: 1 });
  t.deepEqual(requests[3].json, { data: null });
});

test('a name that would reach another path is refused unsent', async (t) => {
  const { secrets, requests } = setUp(buildOkResponse);
  for (const bad of ['', '.', '..', '../b', 'a%2Fb']) {
    await t.throwsAsync(secrets.get({ namespace: 'ns', name: bad }, NEVER_ABORTED), {
      message: /valid Secret name/,
    });
  }
  await t.throwsAsync(secrets.list({ namespace: '..' }, NEVER_ABORTED), { message: /valid namespace/ });
  t.deepEqual(requests, []);
});

test('a list sends its selectors and token but no version, and fills in kinds', async (t) => {
  const { secrets, requests } = setUp(() =>
    buildResponse(200, { metadata: { resourceVersion: '9', continue: 'next' }, items: [secret] }),
  );
  const page = await secrets.list(
    { labelSelector: 'a in (b,c&d)', limit: 500, continue: 'x+=' },
    NEVER_ABORTED,
  );
  t.is(requests[0].path, '/api/v1/secrets?labelSelector=a%20in%20(b%2Cc%26d)&limit=500&continue=x%2B%3D');
  t.deepEqual(page, {
    items: [{ apiVersion: 'v1', kind: 'Secret', ...secret }],
    resourceVersion: '9',
    continue: 'next',
  });
});

test('a 200 that is not a list is never taken for an empty one, nor quoted', async (t) => {
  for (const body of [
    '{"data": hunter2}',
    '<html>',
    '[]',
    {},
    { items: [] },
    { metadata: { resourceVersion: '1' } },
  ]) {
    const error = await t.throwsAsync(setUp(() => buildResponse(200, body)).secrets.list({}, NEVER_ABORTED));
    t.regex(error.message, /^list secrets: the response is not a (JSON object|Kubernetes list)$/);
  }
});

test('a reply over the limit is refused, and a huge refusal keeps its code', async (t) => {
  const oversized = buildStreamResponse('{"a":', `"${'b'.repeat(2 ** 20)}"}`);
  await t.throwsAsync(readJsonBody(oversized, 2 ** 20), {
    message: /limit of 1 MiB/,
  });
  const { secrets } = setUp(() => buildStatusResponse(403, { message: 'x'.repeat(MAX_STATUS_BYTES) }));
  await t.throwsAsync(secrets.get(name, NEVER_ABORTED), {
    message: 'get secrets ns/a: Forbidden (HTTP 403)',
  });
});

test("a Status gives its reason and details, and a proxy's page only its code", async (t) => {
  const getError = (response) =>
    t.throwsAsync(setUp(() => response).secrets.get(name, NEVER_ABORTED), { instanceOf: ApiError });
  t.like(await getError(buildStatusResponse(409, { reason: 'AlreadyExists' })), {
    code: 409,
    reason: 'AlreadyExists',
  });
  t.true(isNotFound(await getError(buildStatusResponse(404, { details: { name: 'a' } })), 'a'));
  t.false(isNotFound(await getError(buildResponse(404, '404 page not found')), 'a'));
  t.like(await getError(buildResponse(502, '<html>Bearer hunter2')), {
    message: 'get secrets ns/a: Bad Gateway (HTTP 502)',
    reason: '',
  });
  t.like(await getError({ ...buildResponse(302, ''), headers: { location: '/elsewhere' } }), { code: 302 });
});

test('429 and 5xx with Retry-After are retried ten times, for writes too', async (t) => {
  for (const code of [429, 503]) {
    const { secrets, clock, times } = setUp(() => buildStatusResponse(code, {}, { 'retry-after': '2' }));
    const call = trackPromise(secrets.create(secret, NEVER_ABORTED));
    await clock.advance(60_000);
    t.deepEqual(
      times(),
      Array.from({ length: 11 }, (_, i) => i * 2000),
    );
    t.is(call.error.code, code);
  }
});

test('nothing is retried without an integer Retry-After, nor other codes with one', async (t) => {
  for (const [code, after] of [
    [429],
    [500],
    [503, '1.5'],
    [503, 'Fri, 01 Jan 2027 00:00:00 GMT'],
    [403, '1'],
  ]) {
    const { secrets, requests } = setUp(() => buildStatusResponse(code, {}, { 'retry-after': after }));
    await t.throwsAsync(secrets.get(name, NEVER_ABORTED), { code });
    t.is(requests.length, 1);
  }
});

test('a retry waits for the limiter again', async (t) => {
  const respond = (_, __, n) =>
    n < 3 ? buildStatusResponse(429, {}, { 'retry-after': '0' }) : buildOkResponse();
  const { secrets, clock, times } = setUp(respond, { qps: 1, burst: 1 });
  const call = trackPromise(secrets.get(name, NEVER_ABORTED));
  await clock.advance(5000);
  t.deepEqual(times(), [0, 1000, 2000]);
  t.like(call.value, secret);
});

test('the wait before a retry is capped and abortable', async (t) => {
  const { secrets, clock, times } = setUp(() =>
    buildStatusResponse(429, {}, { 'retry-after': '99999999999' }),
  );
  const stop = new AbortController();
  const call = trackPromise(secrets.get(name, stop));
  await clock.advance(MAX_RETRY_WAIT + 1);
  stop.abort();
  await clock.advance(0);
  t.deepEqual(times(), [0, MAX_RETRY_WAIT]);
  t.is(call.error, stop.signal.reason);
  t.is(clock.pendingTimers, 0);
});

test('a reset or a cut body is retried for GET only, and a refused connection never', async (t) => {
  const reset = createNetworkError('ECONNRESET');
  for (const fault of [() => Promise.reject(reset), () => buildStreamResponse('{"meta', reset)]) {
    const respond = (_, __, n) => (n === 1 ? fault() : buildOkResponse());
    t.like(await setUp(respond).secrets.get(name, NEVER_ABORTED), secret);
    await t.throwsAsync(setUp(respond).secrets.update(secret, NEVER_ABORTED), { code: 'ECONNRESET' });
  }
  const { secrets, requests } = setUp(() => Promise.reject(createNetworkError('ECONNREFUSED')));
  await t.throwsAsync(secrets.get(name, NEVER_ABORTED), {
    code: 'ECONNREFUSED',
    message: /^get secrets ns\/a: /,
  });
  t.is(requests.length, 1);
});

test('a write that times out is not sent again', async (t) => {
  const { secrets, clock, requests } = setUp((_, signal) => hangUntilAborted(signal));
  const call = trackPromise(secrets.create(secret, NEVER_ABORTED));
  await clock.advance(10 * REQUEST_TIMEOUT);
  t.is(call.error.message, 'create secrets ns/a: timed out after 1m5s');
  t.is(requests.length, 1);
});

test('calls keep to the burst and rate, while the Lease and watches pass the queue', async (t) => {
  const { secrets, clock, times } = setUp(
    ({ path }) => (path.includes('watch') ? buildStreamResponse() : buildOkResponse()),
    {
      qps: 10,
      burst: 2,
    },
  );
  for (let i = 0; i < 4; i++) trackPromise(secrets.get(name, NEVER_ABORTED));
  await secrets.get(name, { ...NEVER_ABORTED, priority: 'critical' });
  await Array.fromAsync(secrets.watch(query, NEVER_ABORTED));
  await clock.advance(1000);
  t.deepEqual(times(), [0, 0, 0, 0, 100, 200]);
});

for (const workers of [1, 1000]) {
  test(`1,000 writes from ${workers} workers take no longer beside 3,000 background calls`, async (t) => {
    const finish = async (background) => {
      const { secrets, clock, requests } = setUp(async ({ method }) => {
        if (method === 'PUT') await new Promise((resolve) => clock.after(5, resolve));
        return buildOkResponse();
      });
      const options = () => ({ signal: new AbortController().signal });
      for (let i = 0; i < background; i++)
        trackPromise(secrets.create(secret, { ...options(), priority: 'background' }));
      await clock.advance(2000);
      const work = async () => {
        for (let i = 0; i < 1000 / workers; i++) await secrets.update(secret, options());
      };
      for (let i = 0; i < workers; i++) trackPromise(work());
      await clock.advance(80_000);
      t.is(requests.length, 1000 + background);
      t.true(requests.at(-1).at >= (requests.length - 76) * 20, 'all calls together keep to the rate');
      return requests.findLast(({ method }) => method === 'PUT').at;
    };
    t.is(await finish(3000), await finish(0));
  });
}

test('calls leave no listener or timer behind, whether they end or are aborted in the queue', async (t) => {
  const { secrets, clock, requests } = setUp(buildOkResponse, { qps: 1, burst: 1 });
  const stop = new AbortController();
  const calls = ['normal', 'normal', 'background', 'background'].map((priority) =>
    trackPromise(secrets.get(name, { signal: stop.signal, priority })),
  );
  await clock.advance(10_000);
  t.true(calls.every(({ value }) => value));
  t.is(getEventListeners(stop.signal, 'abort').length, 0);

  await secrets.get(name, stop);
  const queued = ['normal', 'background'].map((priority) =>
    trackPromise(secrets.get(name, { signal: stop.signal, priority })),
  );
  stop.abort();
  await clock.advance(0);
  t.true(queued.every(({ error }) => error === stop.signal.reason));
  t.is(requests.length, 5);
  t.is(clock.pendingTimers, 0);
});

const UNLIMITED = { qps: -1 };
const CRITICAL = { ...NEVER_ABORTED, priority: 'critical' };
const BACKGROUND = { ...NEVER_ABORTED, priority: 'background' };
const buildThrottledResponse = (seconds) => buildStatusResponse(429, {}, { 'retry-after': String(seconds) });

/** A server that takes 100 ms for a request, and responds with 429 while `server.seats` are in use. */
function setUpSeats(seats, retryAfter = 1) {
  const server = { seats, inFlightCount: 0, maxInFlightCount: 0, rejectedCount: 0 };
  const world = setUp(async () => {
    if (server.inFlightCount >= server.seats) {
      server.rejectedCount++;
      return buildThrottledResponse(retryAfter);
    }
    server.maxInFlightCount = Math.max(server.maxInFlightCount, ++server.inFlightCount);
    await new Promise((resolve) => world.clock.after(100, resolve));
    server.inFlightCount--;
    return buildOkResponse();
  }, UNLIMITED);
  const startWrites = (length) =>
    Array.from({ length }, () => trackPromise(world.secrets.update(secret, NEVER_ABORTED)));
  return { ...world, server, startWrites };
}

test('without a rate limit only the writes in flight are bounded, and reads and the Lease pass them', async (t) => {
  const { secrets, clock, server, startWrites, times } = setUpSeats(Infinity);
  const writes = startWrites(10 * MAX_WRITES_IN_FLIGHT);
  await clock.advance(0);
  t.is(server.inFlightCount, MAX_WRITES_IN_FLIGHT);
  trackPromise(secrets.get(name, NEVER_ABORTED));
  trackPromise(secrets.update(secret, CRITICAL));
  await clock.advance(0);
  t.is(server.inFlightCount, MAX_WRITES_IN_FLIGHT + 2);
  await clock.advance(1000);
  t.true(writes.every(({ value }) => value));
  t.is(times().at(-1), 900);
  t.is(clock.pendingTimers, 0);
});

test('a background write waits for the other writes, and keeps to 50 a second', async (t) => {
  const { secrets, clock, requests, startWrites } = setUpSeats(Infinity);
  const getBackgroundTimes = () => requests.filter(({ method }) => method === 'POST').map(({ at }) => at);
  startWrites(MAX_WRITES_IN_FLIGHT);
  await clock.advance(0);
  trackPromise(secrets.create(secret, BACKGROUND));
  await clock.advance(0);
  startWrites(2 * MAX_WRITES_IN_FLIGHT);
  await clock.advance(1000);
  for (let i = 0; i < 3; i++) trackPromise(secrets.create(secret, BACKGROUND));
  await clock.advance(1000);
  t.deepEqual(getBackgroundTimes(), [300, 1000, 1020, 1040]);
});

test('429 lowers the writes in flight to what the server accepts, and the limit recovers', async (t) => {
  const { clock, server, startWrites } = setUpSeats(2);
  const writes = startWrites(200);
  await clock.advance(20_000);
  t.true(writes.every(({ value }) => value));
  t.true(server.rejectedCount < 2 * MAX_WRITES_IN_FLIGHT, `${server.rejectedCount} rejections`);
  server.seats = Infinity;
  await clock.advance(20_000);
  startWrites(200);
  await clock.advance(2000);
  t.is(server.maxInFlightCount, MAX_WRITES_IN_FLIGHT);
});

test('a Lease that gets 429 is retried after a second, while the other writes pause', async (t) => {
  const { secrets, clock, startWrites } = setUpSeats(1, 30);
  const writes = startWrites(200);
  await clock.advance(550);
  const renewal = trackPromise(secrets.update(secret, CRITICAL));
  await clock.advance(1100);
  t.like(renewal.value, secret);
  await clock.advance(300_000);
  t.true(writes.every(({ value }) => value));
});

test('a write that is aborted while it waits for a slot is not sent, and leaks none', async (t) => {
  const { secrets, clock, server, requests, startWrites } = setUpSeats(Infinity);
  startWrites(MAX_WRITES_IN_FLIGHT);
  const stop = new AbortController();
  const queued = trackPromise(secrets.update(secret, stop));
  await clock.advance(0);
  stop.abort();
  await clock.advance(100);
  t.is(queued.error, stop.signal.reason);
  t.deepEqual([requests.length, clock.pendingTimers], [MAX_WRITES_IN_FLIGHT, 0]);
  startWrites(100);
  await clock.advance(0);
  t.is(server.inFlightCount, MAX_WRITES_IN_FLIGHT);
});

test('a watch asks for bookmarks and ends with the stream', async (t) => {
  const { secrets, requests } = setUp(() =>
    buildStreamResponse(formatEventLine('ADDED'), '\n', formatEventLine('BOOKMARK')),
  );
  const events = await Array.fromAsync(secrets.watch(query, NEVER_ABORTED));
  t.is(
    requests[0].path,
    '/api/v1/secrets?watch=true&allowWatchBookmarks=true&resourceVersion=5&timeoutSeconds=30',
  );
  t.deepEqual(
    events.map(({ type }) => type),
    ['ADDED', 'BOOKMARK'],
  );
});

test('410 is the same error as an HTTP status and as an ERROR event', async (t) => {
  for (const response of [
    buildStatusResponse(410),
    buildStreamResponse(formatEventLine('ERROR', { kind: 'Status', code: 410 })),
  ]) {
    await t.throwsAsync(Array.fromAsync(setUp(() => response).secrets.watch(query, NEVER_ABORTED)), {
      instanceOf: ApiError,
      code: 410,
    });
  }
});

test('a watch fails at a line it cannot read, without quoting it or going past it', async (t) => {
  for (const bad of [
    '{"a": hunter2}\n',
    formatEventLine('hunter2'),
    formatEventLine('ADDED', {}),
    createNetworkError('ECONNRESET'),
  ]) {
    const events = setUp(() =>
      buildStreamResponse(formatEventLine('ADDED'), bad, formatEventLine('DELETED')),
    ).secrets.watch(query, NEVER_ABORTED);
    t.is((await events.next()).value.type, 'ADDED');
    const error = await t.throwsAsync(events.next(), { message: /^watch secrets: / });
    t.false(error instanceof ApiError || error.message.includes('hunter2'));
  }
});

test('a burst of events yields to the event loop, and stops at an abort', async (t) => {
  const { secrets, clock } = setUp(() =>
    buildStreamResponse(formatEventLine('ADDED').repeat(10 * EVENTS_PER_YIELD)),
  );
  const stop = new AbortController();
  const yieldCounts = [];
  let eventCount = 0;
  clock.yield = async () => yieldCounts.push(eventCount) === 3 && stop.abort();
  const error = await t.throwsAsync(
    async () => {
      for await (const { type } of secrets.watch(query, stop)) if (type === 'ADDED') eventCount++;
    },
    { any: true },
  );
  t.is(error, stop.signal.reason);
  t.deepEqual(
    [...yieldCounts, eventCount],
    [1, 2, 3, 3].map((n) => n * EVENTS_PER_YIELD),
  );
});

test('discovery says no only for a missing resource or group', async (t) => {
  const serves = (response) => setUp(() => response).clientset.isServed(SECRETS, NEVER_ABORTED);
  t.true(await serves(buildResponse(200, { resources: [{ name: 'secrets' }] })));
  t.false(await serves(buildResponse(200, { resources: [{ name: 'secrets/status' }] })));
  t.false(await serves(buildResponse(404, '404 page not found')));
  await t.throwsAsync(serves(buildStatusResponse(503)), { code: 503 });
  await t.throwsAsync(serves(buildResponse(200, {})), { message: /not a list of resources/ });
});
