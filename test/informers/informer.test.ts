import { getEventListeners } from 'node:events';
import test from 'ava';
import * as fc from 'fast-check';
import { CONFIG_MAPS, SECRETS } from '../../src/clientset/types.ts';
import { buildResponse, buildStatusResponse, hangUntilAborted } from '../helpers/responses.ts';
import { buildListPage, createInformerHarness, createRecordingHandler } from './harness.ts';

test('a relist reports vanished keys with their last cached state, and nothing for unchanged objects', async (t) => {
  const { clock, script, informer, events, put, remove, start } = createInformerHarness(t);
  for (const name of ['changed', 'gone', 'same']) put(name, { v: 'cached' });
  script.watch.push(() => buildStatusResponse(410));
  await start();
  const same = informer.store.get('ns', 'same');
  const deleted = [];
  informer.addHandler({ delete: (object) => deleted.push(object.data.v) });
  put('changed', { v: 'new' });
  put('gone', { v: 'new' });
  remove('gone');
  await clock.advance(800);
  t.deepEqual(events.slice(3), ['delete gone', 'update changed']);
  t.deepEqual(deleted, ['cached']);
  t.is(informer.store.get('ns', 'same'), same);
});

test('an object re-created during a gap is a delete and then an add', async (t) => {
  const { clock, script, informer, put, remove, start } = createInformerHarness(t);
  put('a', {}, { uid: 'first' });
  script.watch.push(() => buildStatusResponse(410));
  await start();
  const observed = [];
  const recordEvent = (what) => (object) => observed.push(`${what} ${object.metadata.uid}`);
  informer.addHandler({
    add: recordEvent('add'),
    update: recordEvent('update'),
    delete: recordEvent('delete'),
  });
  remove('a');
  put('a', {}, { uid: 'second' });
  await clock.advance(800);
  t.deepEqual(observed, ['add first', 'delete first', 'add second']);
});

test('leaving the selector is a delete although the object lives', async (t) => {
  const { clock, kube, informer, events, put, start } = createInformerHarness(t, {
    selection: { labelSelector: 'a=b' },
  });
  put('x', {}, { labels: { a: 'b' } });
  await start();
  put('x', {}, { labels: { a: 'c' } });
  await clock.advance(0);
  t.deepEqual(events, ['add x', 'delete x']);
  t.is(informer.store.get('ns', 'x'), undefined);
  t.truthy(kube.get(CONFIG_MAPS, 'ns', 'x'));
});

test('handlers see the store and indexes already updated, and both ends of a moved reference', async (t) => {
  const { clock, informer, put, remove, start } = createInformerHarness(t);
  informer.store.addIndex('ref', ({ data }) => [data.ref]);
  const observed = [];
  const recordEvent = (...objects) =>
    observed.push(
      objects.map(({ data }) => `${data.ref}=${informer.store.listByIndex('ref', data.ref).length}`).join(),
    );
  informer.addHandler({ add: recordEvent, update: recordEvent, delete: recordEvent });
  await start();
  put('a', { ref: 'x' });
  put('a', { ref: 'y' });
  remove('a');
  await clock.advance(0);
  t.deepEqual(observed, ['x=1', 'x=0,y=1', 'y=0']);
});

test('a handler that throws is logged, and stops neither other handlers nor later events', async (t) => {
  const { clock, informer, lines, put, start } = createInformerHarness(t);
  const events = [];
  informer.addHandler({ add: () => JSON.parse('') });
  informer.addHandler(createRecordingHandler(events));
  await start();
  put('a');
  put('b');
  await clock.advance(0);
  t.deepEqual(events, ['add a', 'add b']);
  t.regex(lines[0], /ERROR.*handler failed.*object=ns\/a/);
});

test('hasSynced waits for delivery and stays true, while staleness reports an outage', async (t) => {
  const { clock, kube, informer, put, start } = createInformerHarness(t);
  const during = [];
  informer.addHandler({ add: () => during.push(informer.hasSynced) });
  put('a');
  await start();
  t.deepEqual(during, [false]);
  await clock.advance(260_000);
  t.is(informer.getStaleness(), 10_000);
  kube.setForbidden(CONFIG_MAPS, true);
  kube.resetWatches();
  await clock.advance(600_000);
  t.is(informer.getStaleness(), 610_000);
  t.like(informer, { hasSynced: true, unavailable: true });
  t.is(informer.store.keys().length, 1);
});

test('a long delivery yields, and a handler added during it gets one add per object', async (t) => {
  const { clock, informer, events, put, start } = createInformerHarness(t);
  for (let i = 0; i < 450; i++) put(`o${i}`);
  const late = [];
  const yieldedAt = [];
  clock.yield = async () => {
    if (yieldedAt.push(events.length) === 1) informer.addHandler(createRecordingHandler(late));
  };
  await start();
  t.deepEqual(yieldedAt, [199, 399]);
  t.deepEqual(late, events);
  t.is(late.length, 450);
});

test('a resync never overtakes the adds of a list', async (t) => {
  const { clock, events, put, start } = createInformerHarness(t, { resyncPeriod: 5 });
  for (let i = 0; i < 450; i++) put(`o${i}`);
  let pauses = 1;
  clock.yield = async () => pauses-- > 0 && new Promise((resolve) => clock.after(7, resolve));
  await start();
  await clock.advance(7);
  t.deepEqual(
    events.map((text) => text.split(' ')[0]),
    [...Array(450).fill('add'), ...Array(450).fill('update')],
  );
});

test('a resync replays the cache with one reference for old and new, and makes no request', async (t) => {
  const { clock, kube, sent, informer, put, remove, start } = createInformerHarness(t, {
    resyncPeriod: 10_000,
  });
  put('a');
  await start();
  const same = [];
  informer.addHandler({ update: (old, object) => same.push(old === object) });
  kube.stallWatches();
  remove('a');
  await clock.advance(20_000);
  t.deepEqual(same, [true, true]);
  t.is(sent.list.length + sent.watch.length, 2);
});

test('stored objects are trimmed, typed and frozen, from lists and watches alike', async (t) => {
  const transform = (object) => ({ ...object, data: { keep: object.data.keep } });
  const { clock, informer, put, start } = createInformerHarness(t, { transform });
  put('listed', { keep: '1', drop: '2' }, { managedFields: [{}] });
  await start();
  put('watched', { keep: '1', drop: '2' }, { managedFields: [{}] });
  await clock.advance(0);
  t.is(informer.store.keys().length, 2);
  for (const object of informer.store.list()) {
    t.deepEqual(object.data, { keep: '1' });
    t.false('managedFields' in object.metadata);
    t.throws(() => (object.data.keep = 'changed'), { instanceOf: TypeError });
  }
});

test('each page is typed and trimmed, and the event loop runs, before the next is requested', async (t) => {
  const steps = [];
  const transform = (object) => (steps.push(`${object.apiVersion} ${object.kind}`), object);
  const { clock, script, start } = createInformerHarness(t, { transform });
  clock.yield = async () => void steps.push('yield');
  script.list.push(
    () => buildListPage({ resourceVersion: '1', continue: 'more' }, 'a'),
    (signal) => (steps.push('second page'), hangUntilAborted(signal)),
  );
  await start();
  t.deepEqual(steps, ['v1 ConfigMap', 'yield', 'second page']);
});

test('informers are shared per resource and selection, and one asked for late is started', async (t) => {
  const { clock, factory, informer, start } = createInformerHarness(t);
  await start();
  t.is(factory.getInformer(CONFIG_MAPS, { selection: { namespace: undefined } }), informer);
  t.throws(() => factory.getInformer(CONFIG_MAPS, { transform: (object) => object }), {
    message: /another transform/,
  });
  const late = factory.getInformer(CONFIG_MAPS, { selection: { namespace: 'db', metadataOnly: true } });
  t.deepEqual(factory.listUnsynced(), ['configmaps{namespace=db,metadata-only}']);
  await clock.advance(0);
  t.true(late.hasSynced);
  t.is(factory.informers.length, 2);
});

test('waitForSync waits for every informer, and gives false on abort', async (t) => {
  const { clock, kube, factory, signal, start } = createInformerHarness(t);
  factory.getInformer(SECRETS);
  kube.setForbidden(SECRETS, true);
  const abortController = new AbortController();
  const results = [];
  for (const item of [signal, abortController.signal])
    factory.waitForSync(item).then((ok) => results.push(ok));
  await start();
  abortController.abort();
  await clock.advance(5000);
  t.deepEqual(results, [false]);
  kube.setForbidden(SECRETS, false);
  await clock.advance(5000);
  t.deepEqual(results, [false, true]);
});

test('an optional informer blocks nothing, logs once, and syncs within 10 s of being served', async (t) => {
  const { clock, kube, factory, sent, lines, events, signal, put, start } = createInformerHarness(t, {
    optional: true,
    random: () => 0.9999,
  });
  put('a');
  kube.setServed(CONFIG_MAPS, false);
  await start();
  t.true(await factory.waitForSync(signal));
  await clock.advance(600_000);
  t.is(lines.length, 1);
  t.true(sent.list.length > 60);
  kube.setServed(CONFIG_MAPS, true);
  await clock.advance(10_000);
  t.deepEqual(events, ['add a']);
  t.regex(lines[1], /now available resource=configmaps/);
});

test('an optional informer that fails for another reason is still waited for', async (t) => {
  const { factory, script, start } = createInformerHarness(t, { optional: true });
  script.list.push(() => buildStatusResponse(500));
  await start();
  t.deepEqual(factory.listUnsynced(), ['configmaps']);
});

test('stopping leaves no watch, timer, listener or log line behind', async (t) => {
  const { clock, kube, factory, lines, signal, start, stop } = createInformerHarness(t, {
    resyncPeriod: 1000,
  });
  await start();
  await factory.waitForSync(signal);
  t.is(getEventListeners(signal, 'abort').length, 1);
  await clock.advance(100_000);
  await stop();
  t.deepEqual([kube.openWatches, clock.pendingTimers, lines], [0, 0, []]);
});

test('after any mix of writes and faults, the store and a replay of the notifications match the server', async (t) => {
  const step = fc.record({
    kind: fc.constantFrom('put', 'put', 'remove', 'resetWatches', 'stallWatches', 'compact', 'delay', 'wait'),
    name: fc.constantFrom('a', 'b', 'c'),
    ms: fc.integer({ min: 0, max: 40_000 }),
  });
  const converges = fc.property(fc.array(step, { minLength: 20, maxLength: 60 }), async (steps) => {
    const { clock, kube, informer, lines, put, remove, start, stop } = createInformerHarness(t, {
      pageSize: 2,
    });
    const replay = new Map();
    const move = (old, object) => {
      const { name } = (old ?? object).metadata;
      t.is(replay.get(name)?.metadata.uid, old?.metadata.uid);
      replay.set(name, object);
    };
    informer.addHandler({ add: (o) => move(undefined, o), update: move, delete: (o) => move(o, undefined) });
    await start();
    for (const { kind, name, ms } of steps) {
      if (kind === 'put') put(name, { ms: String(ms) });
      else if (kind === 'remove') remove(name);
      else if (kind === 'delay') kube.delayWatches(ms);
      else if (kind === 'wait') await clock.advance(ms);
      else kube[kind]();
    }
    await clock.advance(180_000);
    for (const name of ['a', 'b', 'c']) {
      t.deepEqual(informer.store.get('ns', name), kube.get(CONFIG_MAPS, 'ns', name));
      t.is(replay.get(name), informer.store.get('ns', name));
    }
    t.false(lines.some((line) => line.includes('ERROR')));
    await stop();
  });
  await fc.assert(converges, { seed: 1, numRuns: 60 });
});

test('a deletion under another UID is reported for the object that was cached', async (t) => {
  const { script, informer, start } = createInformerHarness(t);
  const deleted = [];
  informer.addHandler({ delete: ({ metadata }) => deleted.push(metadata.uid) });
  const metadata = { namespace: 'ns', name: 'a', uid: 'successor', resourceVersion: '9' };
  script.list.push(() => buildListPage({ resourceVersion: '1' }, 'a'));
  script.watch.push(() => buildResponse(200, { type: 'DELETED', object: { metadata } }), hangUntilAborted);
  await start();
  t.deepEqual([deleted, informer.store.list()], [['a'], []]);
});
