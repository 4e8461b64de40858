import test from 'ava';
import { FakeClock } from '../../../sandbox/fake-clock.ts';
import { HISTORY_LIMIT } from '../../../sandbox/memory-kube/collection.ts';
import { MemoryKube } from '../../../sandbox/memory-kube/memory-kube.ts';
import { createClientset } from '../../../src/clientset/clientset.ts';
import { createInformerHarness } from '../../informers/harness.ts';

const WIDGETS = { apiVersion: 'example.com/v1', kind: 'Widget', plural: 'widgets' };
const metadata = { namespace: 'ns', name: 'a' };
const options = { signal: new AbortController().signal };

function setup() {
  const clock = new FakeClock();
  const kube = new MemoryKube({ clock });
  const clientset = createClientset(kube.createTransport(), { qps: 100, burst: 100, clock });
  return { kube, clientset, client: clientset.resource(WIDGETS) };
}

test('put keeps the UID and status, edit may change the status, and callers get copies', (t) => {
  const { kube } = setup();
  const created = kube.put(WIDGETS, { metadata, spec: { n: 1 } });
  t.deepEqual(setup().kube.put(WIDGETS, { metadata, spec: { n: 1 } }), created);
  kube.edit(WIDGETS, 'ns', 'a', (copy) => (copy.status = { ready: true }));
  kube.put(WIDGETS, { metadata, spec: { n: 2 } }).spec.n = 3;
  t.like(kube.list(WIDGETS), [
    { metadata: { uid: created.metadata.uid, generation: 2 }, spec: { n: 2 }, status: { ready: true } },
  ]);
  t.deepEqual([kube.remove(WIDGETS, 'ns', 'a'), kube.remove(WIDGETS, 'ns', 'a')], [true, false]);
});

test('an unserved or forbidden resource is refused, and listeners hear of each request', async (t) => {
  const { kube, clientset, client } = setup();
  const statuses = [];
  kube.onRequest(({ status }) => statuses.push(status));
  t.false(await clientset.isServed({ apiVersion: 'scylla.scylladb.com/v1alpha1', plural: 'any' }, options));
  kube.put(WIDGETS, { metadata });
  t.true(await clientset.isServed(WIDGETS, options));
  kube.setServed(WIDGETS, false);
  t.false(await clientset.isServed(WIDGETS, options));
  t.is((await t.throwsAsync(client.get(metadata, options))).details.name, undefined);
  kube.setForbidden(WIDGETS, true);
  await t.throwsAsync(client.get(metadata, options));
  t.deepEqual(statuses, [404, 200, 404, 404, 403]);
});

test('a selector that it cannot evaluate is refused', async (t) => {
  const { client } = setup();
  for (const query of [{ labelSelector: 'a in (b)' }, { fieldSelector: 'type=Opaque' }]) {
    t.like(await t.throwsAsync(client.list(query, options)), { code: 400 });
  }
});

test('history is bounded: a watch from too far back gets 410', async (t) => {
  const { kube, client } = setup();
  for (let n = 0; n < 2 * HISTORY_LIMIT; n++) kube.put(WIDGETS, { metadata, spec: { n } });
  t.like(await t.throwsAsync(client.watch({ resourceVersion: '2', timeoutSeconds: 1 }, options).next()), {
    code: 410,
  });
});

test('a delay postpones each event by its length, across the end of a watch, until it is removed', async (t) => {
  const { clock, kube, events, put, start } = createInformerHarness(t);
  await start();
  kube.delayWatches(60_000);
  put('a');
  await clock.advance(59_999);
  put('b');
  t.deepEqual(events, []);
  await clock.advance(1);
  t.deepEqual(events, ['add a']);
  kube.delayWatches(0);
  await clock.advance(0);
  t.deepEqual(events, ['add a', 'add b']);
});
