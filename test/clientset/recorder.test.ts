import test from 'ava';
import {
  BUFFER_SIZE,
  BufferedEventRecorder,
  CACHE_SIZE,
  FLUSH_TIMEOUT,
  MAX_MESSAGE_LENGTH,
  NORMAL_EVENT_BURST,
  NORMAL_EVENT_RATE,
} from '../../src/clientset/recorder.ts';
import { createCapturedLog } from '../helpers/log.ts';
import { buildResponse, buildStatusResponse, hangUntilAborted } from '../helpers/responses.ts';
import { createMockClientset, createNetworkError, trackPromise } from './mock-clientset.ts';

const MINUTE = 60_000;
const buildOkResponse = () => buildResponse(200, { metadata: {} });
const buildObject = (name = 'a', uid = name) => ({
  apiVersion: 'x/v1',
  kind: 'X',
  metadata: { namespace: 'ns', name, uid },
});

function setUp(respond = buildOkResponse, limits = { qps: 1000 }) {
  const { clientset, clock, requests } = createMockClientset(respond, limits);
  const { log, lines } = createCapturedLog();
  const recorder = new BufferedEventRecorder({
    clientset,
    component: 'test',
    clock,
    random: () => 0.25,
    log,
  });
  const stop = new AbortController();
  const running = trackPromise(recorder.run(stop.signal));
  const send = (message = 'hello', subject = buildObject(), type = 'Normal', reason = 'Did') => {
    recorder.record(subject, type, reason, message);
    return clock.advance(10);
  };
  const getMethods = () => requests.map(({ method }) => method);
  return { recorder, clock, requests, lines, stop, running, send, methods: getMethods };
}

test('an Event is created, and a repeat patches its count and time', async (t) => {
  const { send, clock, requests } = setUp();
  await send();
  await clock.advance(MINUTE);
  await send();
  t.like(requests[0], { method: 'POST', path: '/api/v1/namespaces/ns/events' });
  t.like(requests[0].json, {
    involvedObject: { apiVersion: 'x/v1', kind: 'X', namespace: 'ns', name: 'a', uid: 'a' },
    source: { component: 'test' },
    type: 'Normal',
    reason: 'Did',
    count: 1,
    firstTimestamp: '2026-01-01T00:00:00Z',
  });
  t.like(requests[1], { method: 'PATCH', path: `${requests[0].path}/${requests[0].json.metadata.name}` });
  t.deepEqual(requests[1].json, { message: 'hello', count: 2, lastTimestamp: '2026-01-01T00:01:00Z' });
});

test('another UID, type, reason or message is another Event with its own name', async (t) => {
  const { recorder, clock, requests, methods: getMethods } = setUp();
  recorder.record(buildObject(), 'Normal', 'Did', 'hello');
  recorder.record(buildObject('a', 'successor'), 'Normal', 'Did', 'hello');
  recorder.record(buildObject(), 'Warning', 'Did', 'hello');
  recorder.record(buildObject(), 'Normal', 'Other', 'hello');
  recorder.record(buildObject(), 'Normal', 'Did', 'other');
  await clock.advance(100);
  t.deepEqual(getMethods(), Array(5).fill('POST'));
  t.is(new Set(requests.map(({ json }) => json.metadata.name)).size, 5);
});

test('a repeat of an expired Event creates it anew', async (t) => {
  const {
    send,
    requests,
    methods: getMethods,
  } = setUp(({ method }) => (method === 'PATCH' ? buildStatusResponse(404) : buildOkResponse()));
  await send();
  await send();
  t.deepEqual(getMethods(), ['POST', 'PATCH', 'POST']);
  t.is(requests[2].json.count, 2);
});

test('a create whose answer was lost ends as one Event', async (t) => {
  const responders = [
    () => Promise.reject(createNetworkError('ECONNRESET')),
    () => buildStatusResponse(409),
    buildOkResponse,
  ];
  const { send, clock, methods: getMethods, lines } = setUp(() => responders.shift()());
  await send();
  await clock.advance(MINUTE);
  t.deepEqual(getMethods(), ['POST', 'POST', 'PATCH']);
  t.deepEqual(lines, []);
});

test('from the tenth distinct message Events are combined, until ten quiet minutes pass', async (t) => {
  const { send, clock, requests, methods: getMethods } = setUp();
  for (let i = 1; i <= 11; i++) await send(`m${i}`);
  t.deepEqual(getMethods(), [...Array(10).fill('POST'), 'PATCH']);
  t.is(requests[8].json.message, 'm9');
  t.like(requests[10].json, { message: '(combined from similar events): m11', count: 2 });
  await clock.advance(9 * MINUTE);
  await send('m12');
  t.is(requests.at(-1).json.count, 3);
  await clock.advance(10 * MINUTE);
  await send('m13');
  t.like(requests.at(-1).json, { message: 'm13', count: 1 });
});

test('an object gets 25 writes of a type, then one per five minutes with the full count', async (t) => {
  const { send, clock, requests } = setUp();
  for (let i = 0; i < 30; i++) await send();
  t.is(requests.length, 25);
  await send('hello', buildObject(), 'Warning');
  await send('hello', buildObject('b'));
  t.is(requests.length, 27);
  await clock.advance(5 * MINUTE);
  await send();
  await send();
  t.deepEqual(
    requests.slice(27).map(({ json }) => json.count),
    [31],
  );
});

test('the caches forget what was least recently used', async (t) => {
  const { recorder, send, clock, requests } = setUp();
  for (let i = 0; i < 25; i++) await send('hello', buildObject('old'));
  await send('hello', buildObject('busy'));
  for (let i = 0; i < CACHE_SIZE; i++) {
    recorder.record(buildObject(`o${i}`), 'Normal', 'Did', 'hello');
    if (i === CACHE_SIZE / 2) await clock.advance(2 * MINUTE);
    if (i === 100) recorder.record(buildObject('busy'), 'Normal', 'Did', 'hello');
  }
  await clock.advance(2 * MINUTE);
  await send('hello', buildObject('busy'));
  t.like(requests.at(-1), { method: 'PATCH', json: { count: 3 } });
  await send('hello', buildObject('old'));
  t.like(requests.at(-1), { method: 'POST', json: { count: 1, involvedObject: { name: 'old' } } });
});

test('in a full buffer a Warning displaces a Normal Event, and is sent first', async (t) => {
  const { recorder, clock, requests, lines } = setUp();
  for (let i = 0; i < BUFFER_SIZE + 5; i++) recorder.record(buildObject(`n${i}`), 'Normal', 'Did', 'hello');
  recorder.record(buildObject('w'), 'Warning', 'Failed', 'hello');
  await clock.advance(5 * MINUTE);
  const names = requests.map(({ json }) => json.involvedObject.name);
  t.deepEqual(
    [names.length, names[0], names[1], names.at(-1)],
    [BUFFER_SIZE, 'w', 'n1', `n${BUFFER_SIZE - 1}`],
  );
  t.is(lines.filter((text) => text.includes('WARN')).length, 1);
});

test('Normal Events are rate-limited without loss, and a Warning does not wait for them', async (t) => {
  const { recorder, send, clock, requests } = setUp();
  const eventCount = NORMAL_EVENT_BURST + 3 * NORMAL_EVENT_RATE;
  for (let i = 0; i < eventCount; i++) recorder.record(buildObject(`n${i}`), 'Normal', 'Did', 'hello');
  await clock.advance(1010);
  t.is(requests.length, NORMAL_EVENT_BURST + NORMAL_EVENT_RATE);
  await send('hello', buildObject('w'), 'Warning');
  t.like(requests.at(-1), { at: 1010, json: { type: 'Warning' } });
  await clock.advance(2000);
  t.is(requests.length, eventCount + 1);
});

test('Warnings cannot grow the buffer past its size either', async (t) => {
  const { recorder, clock, requests } = setUp();
  for (let i = 0; i < BUFFER_SIZE + 5; i++)
    recorder.record(buildObject(`w${i}`), 'Warning', 'Failed', 'hello');
  await clock.advance(5000);
  t.is(requests.length, BUFFER_SIZE);
});

test('a transport failure is tried 12 times, 10 s apart, the first wait random', async (t) => {
  const { send, clock, requests, lines } = setUp(() => Promise.reject(createNetworkError('ECONNREFUSED')));
  await send();
  await clock.advance(10 * MINUTE);
  t.deepEqual(
    requests.map(({ at }) => at),
    [0, ...Array.from({ length: 11 }, (_, i) => 2500 + i * 10_000)],
  );
  t.regex(lines.join(), /Dropped an Event.*ECONNREFUSED/);
});

test('a rejection is not retried, and the next Event is still sent', async (t) => {
  const { send, clock, requests } = setUp(() => buildStatusResponse(403));
  await send('one');
  await send('two');
  await clock.advance(10 * MINUTE);
  t.deepEqual(
    requests.map(({ json }) => json.message),
    ['one', 'two'],
  );
});

test('messages are printable and short, and names valid', async (t) => {
  const { send, requests } = setUp();
  await send(`\u001b[2J\n${'x'.repeat(5000)}`, buildObject(`${'a-'.repeat(126)}a`));
  await send('hello', buildObject(`b${'a-'.repeat(125)}aa`));
  t.true(requests[0].json.message.startsWith('\\u001b[2J\\u000axxx'));
  t.is(requests[0].json.message.length, MAX_MESSAGE_LENGTH);
  for (const { json } of requests) {
    t.regex(json.metadata.name, /^[ab-]{200,}a\.[0-9a-f]+$/);
    t.true(json.metadata.name.length <= 253);
  }
});

test('recording a broken object does not throw', (t) => {
  const { recorder, lines } = setUp();
  recorder.record({}, 'Normal', 'Did', 'hello');
  t.regex(lines[0], /Cannot record an Event/);
});

test('at exit what is waiting is sent, and no timer is left', async (t) => {
  const { recorder, stop, clock, requests, running } = setUp();
  for (const name of ['a', 'b', 'c']) recorder.record(buildObject(name), 'Normal', 'Did', 'hello');
  stop.abort();
  await clock.advance(10);
  t.deepEqual([requests.length, running.settled, clock.pendingTimers], [3, true, 0]);
});

test('the flush ends within a second, whether the server hangs, is down or throttles', async (t) => {
  for (const respond of [
    (_, signal) => hangUntilAborted(signal),
    () => Promise.reject(createNetworkError('ECONNREFUSED')),
    () => buildStatusResponse(429, {}, { 'retry-after': '20' }),
  ]) {
    const { send, stop, clock, running } = setUp(respond);
    await send('one');
    await send('two');
    stop.abort();
    await clock.advance(FLUSH_TIMEOUT);
    t.deepEqual([running.settled, running.error, clock.pendingTimers], [true, undefined, 0]);
  }
});
