import test from 'ava';
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { sleep } from '../../src/util/clock.ts';
import { buildResponse, buildStatusResponse, hangUntilAborted } from '../helpers/responses.ts';
import { buildErrorEvent, buildListPage, createInformerHarness } from './harness.ts';

const getIntervals = (requests) => requests.slice(1).map(({ at }, index) => at - requests[index].at);
const getVersions = (requests) => requests.map(({ query }) => query.resourceVersion);
const buildEvent = (type, name, resourceVersion) => ({
  type,
  object: { metadata: { namespace: 'ns', name, uid: name, resourceVersion } },
});

test('lists 500 at a time with the same selectors and no version, until the token is empty', async (t) => {
  const { script, sent, events, start } = createInformerHarness(t, { selection: { labelSelector: 'a=b' } });
  script.list.push(
    () => buildListPage({ resourceVersion: 'opaque', continue: 'one' }, 'a'),
    () => buildListPage({ resourceVersion: 'opaque', continue: 'two' }),
    () => buildListPage({ resourceVersion: 'opaque' }, 'b'),
  );
  script.watch.push(hangUntilAborted);
  await start();
  const first = { labelSelector: 'a=b', limit: '500' };
  t.deepEqual(
    sent.list.map(({ query }) => query),
    [first, { ...first, continue: 'one' }, { ...first, continue: 'two' }],
  );
  t.deepEqual(events, ['add a', 'add b']);
  t.like(sent.watch[0].query, {
    resourceVersion: 'opaque',
    labelSelector: 'a=b',
    allowWatchBookmarks: 'true',
  });
});

test('a 410 on a later page discards the pages so far and lists once without a limit', async (t) => {
  const { kube, script, sent, events, put, remove, start } = createInformerHarness(t, { pageSize: 2 });
  for (const name of ['a', 'b', 'c']) put(name);
  script.list.push(undefined, () => {
    remove('a');
    kube.compact();
  });
  await start();
  t.is(sent.list.length, 3);
  t.deepEqual(sent.list[2].query, {});
  t.deepEqual(events, ['add b', 'add c']);
});

test('a relist that fails part of the way leaves the store alone', async (t) => {
  const { clock, script, sent, informer, events, put, start } = createInformerHarness(t, { pageSize: 1 });
  put('a');
  put('b');
  script.watch.push(() => buildStatusResponse(410));
  await start();
  script.list.push(undefined, () => buildStatusResponse(500));
  await clock.advance(800);
  t.is(sent.list.length, 4);
  t.is(informer.store.keys().length, 2);
  t.deepEqual(events, ['add a', 'add b']);
});

test('a list that hangs is given up after a minute and tried again', async (t) => {
  const { clock, script, informer, start } = createInformerHarness(t);
  script.list.push(hangUntilAborted);
  await start();
  await clock.advance(60_799);
  t.false(informer.hasSynced);
  await clock.advance(1);
  t.true(informer.hasSynced);
});

for (const resourceVersion of ['', '0']) {
  test(`never watches from "${resourceVersion}"`, async (t) => {
    const { clock, script, sent, start } = createInformerHarness(t);
    script.list.push(() => buildListPage({ resourceVersion }));
    await start();
    await clock.advance(800);
    t.deepEqual(getVersions(sent.watch), ['1']);
  });
}

test('after a clean close it watches from the last event without listing, bookmarks or not', async (t) => {
  const { clock, script, sent, start } = createInformerHarness(t);
  script.watch.push(async () => {
    await new Promise((resolve) => clock.after(5000, resolve));
    return buildResponse(200, buildEvent('ADDED', 'a', 'z9'), buildEvent('MODIFIED', 'a', 'a1'));
  }, hangUntilAborted);
  await start();
  await clock.advance(5000);
  t.deepEqual(getVersions(sent.watch), ['1', 'a1']);
  t.is(sent.list.length, 1);
});

test('a bookmark moves the version and touches neither store nor handlers', async (t) => {
  const { clock, sent, informer, events, put, start } = createInformerHarness(t, {
    selection: { labelSelector: 'wanted' },
  });
  await start();
  const { resourceVersion } = put('other').metadata;
  await clock.advance(25_000);
  t.deepEqual(getVersions(sent.watch), ['1', resourceVersion]);
  t.deepEqual(events, []);
  t.is(informer.store.keys().length, 0);
});

test('each watch asks for its own random timeout', async (t) => {
  const draws = [0, 0.5, 0.999];
  const { clock, sent, start } = createInformerHarness(t, { random: () => draws.shift() });
  await start();
  await clock.advance(57_000);
  t.deepEqual(
    sent.watch.map(({ query }) => query.timeoutSeconds),
    ['25', '32', '39'],
  );
});

test('a stalled watch is replaced within 45 s and nothing is missed (kubernetes-client/javascript#2127)', async (t) => {
  const { clock, kube, sent, events, put, remove, start } = createInformerHarness(t, { random: () => 0.999 });
  put('a');
  await start();
  kube.stallWatches();
  put('b');
  remove('a');
  await clock.advance(40_000);
  t.deepEqual(events, ['add a']);
  await clock.advance(4_999);
  t.deepEqual(events, ['add a', 'delete a', 'add b']);
  t.is(sent.list.length, 2);
  t.is(kube.openWatches, 1);
});

test('a watch whose headers never come is replaced within 45 s', async (t) => {
  const { clock, script, events, put, start } = createInformerHarness(t, { random: () => 0.999 });
  script.watch.push(hangUntilAborted);
  await start();
  put('a');
  await clock.advance(44_999);
  t.deepEqual(events, ['add a']);
});

const RELIST = {
  'HTTP 410': () => buildStatusResponse(410),
  'an ERROR event with 410': () => buildErrorEvent(410),
  'an ERROR event with 500': () => buildErrorEvent(500),
  'a watch that closes empty at once': () => buildResponse(200),
};
for (const [cause, respond] of Object.entries(RELIST)) {
  test(`${cause} means back off, relist and report the missed delete`, async (t) => {
    const { clock, script, sent, events, put, remove, start } = createInformerHarness(t);
    put('a');
    script.watch.push(respond);
    await start();
    remove('a');
    await clock.advance(1000);
    t.deepEqual(getIntervals(sent.list), [800]);
    t.deepEqual(events, ['add a', 'delete a']);
  });
}

const RESUME = {
  'a refused connection': () => Promise.reject(Object.assign(new Error('refused'), { code: 'ECONNREFUSED' })),
  'HTTP 429': () => buildStatusResponse(429),
  'an ERROR event with 429': () => buildErrorEvent(429),
  'a watch that closes at once after a bookmark': () =>
    buildResponse(200, buildEvent('BOOKMARK', '', `0${++bookmarks}`)),
};
let bookmarks = 0;
for (const [cause, respond] of Object.entries(RESUME)) {
  test(`${cause} means back off and resume the watch`, async (t) => {
    const { clock, script, sent, start } = createInformerHarness(t);
    script.watch.push(respond, respond, respond);
    await start();
    await clock.advance(10_000);
    t.deepEqual(getIntervals(sent.watch), [800, 1600, 3200]);
    t.is(sent.list.length, 1);
  });
}

test('a cut stream is resumed, and relisted only if its version has expired', async (t) => {
  const { clock, kube, sent, events, put, start } = createInformerHarness(t);
  await start();
  kube.resetWatches();
  put('a');
  await clock.advance(800);
  t.deepEqual([events, sent.list.length], [['add a'], 1]);
  kube.resetWatches();
  put('b');
  kube.compact();
  await clock.advance(5000);
  t.deepEqual([events, sent.list.length], [['add a', 'add b'], 2]);
});

test('a version that is always expired never causes a fast loop (kubernetes-client/javascript#1933)', async (t) => {
  const { clock, script, sent, start } = createInformerHarness(t);
  script.watch.push(...Array(20).fill(() => buildErrorEvent(410)));
  await start();
  await clock.advance(110_400);
  t.deepEqual(getIntervals(sent.watch), [800, 1600, 3200, 6400, 12_800, 25_600, 30_000, 30_000]);
});

test('jitter adds up to as much again, and the longest wait does not reset the backoff', async (t) => {
  const { clock, kube, sent, start } = createInformerHarness(t, { random: () => 1 });
  kube.setServed(CONFIG_MAPS, false);
  await start();
  await clock.advance(340_800);
  t.deepEqual(
    getIntervals(sent.list),
    [1600, 3200, 6400, 12_800, 25_600, 51_200, 60_000, 60_000, 60_000, 60_000],
  );
});

test('the backoff starts over after two minutes without a failure', async (t) => {
  const { clock, kube, script, sent, start } = createInformerHarness(t);
  script.list.push(...Array(4).fill(() => buildStatusResponse(500)));
  await start();
  await clock.advance(12_000 + 120_000);
  kube.resetWatches();
  await clock.advance(800);
  t.is(sent.watch.at(-1).at, 132_800);
});

for (const code of [403, 404]) {
  test(`never gives up on ${code}`, async (t) => {
    const { clock, script, informer, lines, start } = createInformerHarness(t);
    script.list.push(...Array(50).fill(() => buildStatusResponse(code)));
    await start();
    t.like(informer, { hasSynced: false, unavailable: true });
    t.regex(lines[0], new RegExp(`${code === 403 ? 'ERROR' : 'WARN'}.*configmaps.*HTTP ${code}`));
    await clock.advance(50 * 30_000);
    t.like(informer, { hasSynced: true, unavailable: false });
  });
}

const BROKEN = {
  'a line that is not JSON': ['{"type":\n', buildEvent('ADDED', 'later', '9')],
  'an unterminated last line': [JSON.stringify(buildEvent('ADDED', 'later', '9'))],
  'an event without a version': [buildEvent('ADDED', 'later', undefined)],
};
for (const [cause, chunks] of Object.entries(BROKEN)) {
  test(`${cause} is never skipped: the watch resumes before it, and a list gets past a repeat`, async (t) => {
    const { clock, script, sent, events, start } = createInformerHarness(t);
    script.watch.push(
      () => buildResponse(200, buildEvent('ADDED', 'a', '7'), ...chunks),
      () => buildResponse(200, ...chunks),
    );
    await start();
    await clock.advance(800);
    t.deepEqual(getVersions(sent.watch), ['1', '7']);
    t.deepEqual(events, ['add a']);
    await clock.advance(1600);
    t.is(sent.list.length, 2);
  });
}

test('every event makes the cache fresh, without waiting for its watch to end', async (t) => {
  const { clock, informer, put, start } = createInformerHarness(t);
  await start();
  await clock.advance(10_000);
  put('a');
  await clock.advance(2000);
  t.is(informer.getStaleness(), 2000);
});

test('two cuts at one version cost no list if a watch ended well in between', async (t) => {
  const { clock, script, sent, start } = createInformerHarness(t);
  const cut = () => buildResponse(200, '{"type":');
  const respondWithoutEvents = (signal) => sleep(clock, 5000, signal).then(() => buildResponse(200));
  script.watch.push(cut, respondWithoutEvents, cut);
  await start();
  await clock.advance(10_000);
  t.deepEqual([sent.list.length, sent.watch.length], [1, 4]);
});

test('minWatchSeconds sets the timeout of the watch request and of the client', async (t) => {
  const { clock, sent, start } = createInformerHarness(t, { minWatchSeconds: 600 });
  await start();
  await clock.advance(599_000);
  t.deepEqual(
    sent.watch.map(({ query }) => query.timeoutSeconds),
    ['600'],
  );
});
