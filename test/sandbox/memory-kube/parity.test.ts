import { MemoryKube } from '../../../sandbox/memory-kube/memory-kube.ts';
import { ApiError, readJsonBody, readStatusError } from '../../../src/clientset/api-error.ts';
import { buildObjectPath, createClientset } from '../../../src/clientset/clientset.ts';
import { connect } from '../../../src/clientset/connect.ts';
import { CONFIG_MAPS } from '../../../src/clientset/types.ts';
import { systemClock as clock } from '../../../src/util/clock.ts';
import { createKubeSuite } from '../../helpers/kube.ts';
import { createCapturedLog } from '../../helpers/log.ts';

const { test, kube } = createKubeSuite();

const CLUSTERS = { apiVersion: 'scylla.scylladb.com/v1', kind: 'ScyllaCluster', plural: 'scyllaclusters' };
const LEASES = { apiVersion: 'coordination.k8s.io/v1', kind: 'Lease', plural: 'leases' };
const UNSERVED = { apiVersion: 'scylla.scylladb.com/v1alpha1', kind: 'Widget', plural: 'widgets' };
const OTHER_UID = '11111111-1111-4111-8111-111111111111';
const namespace = 'default';

/** Runs one script, and returns what it saw with versions and UIDs numbered in order of appearance. */
async function recordTranscript(transport) {
  const clientset = createClientset(transport, { qps: 1000, burst: 1000, clock });
  const options = { signal: new AbortController().signal };
  const onStatus = { ...options, subresource: 'status' };
  const observed = {};
  const numbers = new Map();
  const getOrdinal = (id) => numbers.get(id) ?? numbers.set(id, numbers.size).get(id);
  const summarizeObject = ({
    kind,
    metadata: { name, labels, generation, uid, resourceVersion },
    spec,
    data,
    status,
  }) => ({
    ...{ kind, name, labels, generation, spec, data, status },
    uid: getOrdinal(uid),
    version: getOrdinal(resourceVersion),
  });

  for (const [resource, body] of [
    [CLUSTERS, (text) => ({ spec: { version: text } })],
    [CONFIG_MAPS, (text) => ({ data: { version: text } })],
    [LEASES, (text) => ({ spec: { holderIdentity: text } })],
  ]) {
    const client = clientset.resource(resource);
    const step = async (title, call) => {
      const result = await call.catch((error) => (error instanceof ApiError ? error : Promise.reject(error)));
      observed[`${resource.plural}: ${title}`] =
        result instanceof ApiError
          ? `${result.code} ${result.reason} ${result.details?.name}`
          : (result?.items?.map(summarizeObject) ?? (result && summarizeObject(result)));
      return result;
    };
    const remove = async (name) => {
      const path = buildObjectPath(resource, namespace, name);
      const reply = await transport.send({ method: 'DELETE', path, headers: {} }, options.signal);
      if (reply.status >= 300) throw await readStatusError('delete', reply);
      await readJsonBody(reply);
    };
    const buildObject = (name, text, metadata = {}) => ({
      metadata: { namespace, name, labels: { test: name }, ...metadata },
      ...body(text),
    });
    const a = { namespace, name: 'a' };
    const missing = { namespace, name: 'missing' };
    const selection = { namespace, labelSelector: 'test,test!=left' };
    const start = await client.list(selection, options);

    const created = await step(
      'create',
      client.create({ ...buildObject('a', '1'), status: { managerId: 'x' } }, options),
    );
    const { uid, resourceVersion: stale } = created.metadata;
    await step('create again', client.create(buildObject('a', '1'), options));
    await step('get missing', client.get(missing, options));
    await step('no-op update', client.update(created, options));
    await step('update', client.update({ ...created, ...body('2') }, options));
    await step('stale update', client.update({ ...created, ...body('3') }, options));
    await step('update without a version', client.update(buildObject('a', '4'), options));
    await step(
      'update of another UID',
      client.update(buildObject('a', '5', { uid: OTHER_UID, resourceVersion: stale }), options),
    );
    await step(
      'update missing',
      client.update(buildObject('missing', '1', { uid, resourceVersion: stale }), options),
    );
    await step('patch', client.mergePatch(a, { metadata: { uid }, ...body('6') }, options));
    await step('no-op patch', client.mergePatch(a, body('6'), options));
    await step('patch labels', client.mergePatch(a, { metadata: { labels: { x: 'y', z: null } } }, options));
    await step('stale patch', client.mergePatch(a, { metadata: { resourceVersion: stale } }, options));
    await step('patch of another UID', client.mergePatch(a, { metadata: { uid: OTHER_UID } }, options));
    await step('patch missing', client.mergePatch(missing, {}, options));
    if (resource === CLUSTERS) {
      const buildStatusPatch = (managerId, metadata = {}) => ({
        metadata: { ...a, ...metadata },
        status: { managerId },
      });
      await step('apply status', client.apply({ metadata: a, status: { one: 1, two: 2 } }, onStatus));
      await step('apply less status', client.apply(buildStatusPatch('1'), onStatus));
      await step('no-op apply', client.apply(buildStatusPatch('1'), onStatus));
      await step('stale apply', client.apply(buildStatusPatch('2', { resourceVersion: stale }), onStatus));
      await step('apply of another UID', client.apply(buildStatusPatch('3', { uid: OTHER_UID }), onStatus));
      await step('apply missing', client.apply(buildStatusPatch('4', missing), onStatus));
      await step(
        'apply missing with a UID',
        client.apply(buildStatusPatch('4', { ...missing, uid }), onStatus),
      );
      await step(
        'patch status',
        client.mergePatch(a, { ...buildStatusPatch('5'), ...body('ignored') }, onStatus),
      );
      await step(
        'stale status',
        client.mergePatch(a, buildStatusPatch('6', { resourceVersion: stale }), onStatus),
      );
      await step(
        'status of another UID',
        client.mergePatch(a, buildStatusPatch('7', { uid: OTHER_UID }), onStatus),
      );
      await step('status through the object', client.mergePatch(a, buildStatusPatch('ignored'), options));
    }

    for (const name of ['c', 'b'])
      await step(`create ${name}`, client.create(buildObject(name, '1'), options));
    await step('by label', client.list({ labelSelector: 'test=b' }, options));
    await step(
      'by name',
      client.list({ namespace, fieldSelector: 'metadata.name=c', metadataOnly: true }, options),
    );
    const first = await step('first page', client.list({ ...selection, limit: 2 }, options));
    await step('delete', remove('c'));
    await step('delete again', remove('c'));
    await step('second page', client.list({ ...selection, limit: 2, continue: first.continue }, options));
    await step('leave', client.mergePatch(a, { metadata: { labels: { test: 'left' } } }, options));

    const events = (observed[`${resource.plural}: watch`] = []);
    const query = { ...selection, resourceVersion: start.resourceVersion, timeoutSeconds: 60 };
    for await (const { type, object } of client.watch(query, options)) {
      if (type !== 'BOOKMARK') events.push({ type, ...summarizeObject(object) });
      if (type === 'DELETED' && object.metadata.name === 'a') break;
    }
  }

  const unserved = await clientset
    .resource(UNSERVED)
    .get({ namespace, name: 'a' }, options)
    .catch((error) => error);
  observed.unserved = [unserved.code, unserved.details?.name];
  observed.discovery = await Promise.all(
    [CLUSTERS, LEASES, UNSERVED].map((item) => clientset.isServed(item, options)),
  );
  return observed;
}

test('the in-memory server answers a script of reads, writes and watches as a real one does', async (t) => {
  const { transport } = await connect({
    kubeconfig: kube().kubeconfig,
    env: {},
    clock,
    log: createCapturedLog().log,
  });
  t.teardown(() => transport.close());
  t.deepEqual(
    await recordTranscript(new MemoryKube({ clock }).createTransport()),
    await recordTranscript(transport),
  );
});
