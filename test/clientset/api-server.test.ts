import { waitUntil } from '../../sandbox/wait.ts';
import { isNotFound } from '../../src/clientset/api-error.ts';
import { buildObjectPath, createClientset } from '../../src/clientset/clientset.ts';
import { connect } from '../../src/clientset/connect.ts';
import { BufferedEventRecorder, EVENTS } from '../../src/clientset/recorder.ts';
import { CONFIG_MAPS, SECRETS } from '../../src/clientset/types.ts';
import { MAX_WRITES_IN_FLIGHT } from '../../src/clientset/write-limiter.ts';
import { LeaderElector } from '../../src/leaderelection/elector.ts';
import { LEASES } from '../../src/leaderelection/lock.ts';
import { systemClock as clock, waitForAbort } from '../../src/util/clock.ts';
import { createKubeSuite } from '../helpers/kube.ts';
import { createCapturedLog } from '../helpers/log.ts';
import { NEVER_ABORTED } from './mock-clientset.ts';

// The elector is tested here too, to spare the suite another API server.
const { test, kube } = createKubeSuite();
const namespace = 'default';
const toStatus = { ...NEVER_ABORTED, subresource: 'status' };
const CLUSTERS = { apiVersion: 'scylla.scylladb.com/v1', kind: 'ScyllaCluster', plural: 'scyllaclusters' };

async function setUp(t, kubeconfig = kube().kubeconfig) {
  const { log, lines } = createCapturedLog();
  const { transport } = await connect({ kubeconfig, env: {}, clock, log });
  t.teardown(() => transport.close());
  return { clientset: createClientset(transport, { qps: 500, burst: 500, clock }), transport, log, lines };
}

test('only a 404 that names the object counts as not found', async (t) => {
  const { clientset } = await setUp(t);
  const isReportedNotFound = async (resource, targetNamespace = namespace) =>
    isNotFound(
      await t.throwsAsync(
        clientset.resource(resource).get({ namespace: targetNamespace, name: 'x' }, NEVER_ABORTED),
        {
          code: 404,
        },
      ),
      'x',
    );
  const unserved = [
    { ...CLUSTERS, plural: 'others' },
    { ...CLUSTERS, apiVersion: 'absent.invalid/v1' },
  ];
  t.deepEqual(
    [
      await isReportedNotFound(SECRETS),
      await isReportedNotFound(CLUSTERS),
      await isReportedNotFound(CLUSTERS, 'absent'),
    ],
    [true, true, true],
  );
  t.true(await clientset.isServed(CLUSTERS, NEVER_ABORTED));
  for (const resource of unserved) {
    t.deepEqual(
      [await isReportedNotFound(resource), await clientset.isServed(resource, NEVER_ABORTED)],
      [false, false],
    );
  }
});

test('409 tells AlreadyExists from Conflict', async (t) => {
  const maps = (await setUp(t)).clientset.resource(CONFIG_MAPS);
  const map = { metadata: { namespace, name: 'twice' } };
  const first = await maps.create(map, NEVER_ABORTED);
  t.like(await t.throwsAsync(maps.create(map, NEVER_ABORTED)), { code: 409, reason: 'AlreadyExists' });
  await maps.update({ ...first, data: { a: '1' } }, NEVER_ABORTED);
  t.like(await t.throwsAsync(maps.update(first, NEVER_ABORTED)), { code: 409, reason: 'Conflict' });
});

test('a merge patch replaces arrays and clears with null', async (t) => {
  const clusters = (await setUp(t)).clientset.resource(CLUSTERS);
  const name = { namespace, name: 'patched' };
  await clusters.create({ metadata: name, spec: {} }, NEVER_ABORTED);
  const patch = (status) => clusters.mergePatch(name, { status }, toStatus);
  await patch({ managerId: 'a', repairs: [{ name: 'one' }, { name: 'two' }] });
  const { status } = await patch({ managerId: null, repairs: [{ name: 'two' }] });
  t.deepEqual(status, { repairs: [{ name: 'two' }] });
});

test("a UID keeps a merge patch off a successor, but off a custom resource's status only a version does", async (t) => {
  const clusters = (await setUp(t)).clientset.resource(CLUSTERS);
  const name = { namespace, name: 'replaced' };
  const { uid, resourceVersion } = (await clusters.create({ metadata: name, spec: {} }, NEVER_ABORTED))
    .metadata;
  await kube().request('DELETE', buildObjectPath(CLUSTERS, namespace, name.name));
  await clusters.create({ metadata: name, spec: {} }, NEVER_ABORTED);
  const status = { managerId: 'stale' };

  await t.throwsAsync(clusters.mergePatch(name, { metadata: { uid }, spec: { a: 1 } }, NEVER_ABORTED), {
    code: 422,
  });
  await t.throwsAsync(clusters.mergePatch(name, { metadata: { resourceVersion }, status }, toStatus), {
    code: 409,
  });
  t.deepEqual((await clusters.apply({ metadata: { ...name, uid }, status }, toStatus)).status, status);
  status.managerId = 'staler';
  t.deepEqual((await clusters.mergePatch(name, { metadata: { uid }, status }, toStatus)).status, status);
});

test("apply takes over its own fields, drops those it stops sending, and keeps others'", async (t) => {
  const maps = (await setUp(t)).clientset.resource(CONFIG_MAPS);
  const metadata = { namespace, name: 'applied' };
  await kube().apply([
    { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { foreign: '1', shared: '1' } },
  ]);
  await maps.apply({ metadata, data: { shared: '2', ours: '2' } }, NEVER_ABORTED);
  const { data } = await maps.apply({ metadata, data: { shared: '3' } }, NEVER_ABORTED);
  t.deepEqual(data, { foreign: '1', shared: '3' });
});

test('a metadata-only list pages, and neither it nor its watch carries data', async (t) => {
  const secrets = (await setUp(t)).clientset.resource(SECRETS);
  const create = (name) =>
    secrets.create(
      { metadata: { namespace, name, labels: { set: 'a' } }, data: { k: 'dg==' } },
      NEVER_ABORTED,
    );
  await create('s1');
  await create('s2');
  const selection = { labelSelector: 'set in (a,b)', metadataOnly: true };
  const first = await secrets.list({ ...selection, limit: 1 }, NEVER_ABORTED);
  const second = await secrets.list({ ...selection, limit: 5, continue: first.continue }, NEVER_ABORTED);
  t.is(second.continue, '');
  await create('s3');
  const receivedObjects = [...first.items, ...second.items];
  const query = { ...selection, resourceVersion: second.resourceVersion, timeoutSeconds: 60 };
  for await (const { type, object } of secrets.watch(query, NEVER_ABORTED)) {
    if (type === 'ADDED' && receivedObjects.push(object)) break;
  }
  t.deepEqual(
    receivedObjects.map(({ metadata, ...rest }) => [metadata.name, rest]),
    ['s1', 's2', 's3'].map((name) => [name, { apiVersion: 'v1', kind: 'Secret' }]),
  );
});

test('Events are accepted, counted and re-created, with create and patch rights alone', async (t) => {
  const metadata = { namespace, name: 'recorder' };
  const rbac = { apiVersion: 'rbac.authorization.k8s.io/v1', metadata };
  await kube().apply([
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata },
    {
      ...rbac,
      kind: 'Role',
      rules: [{ apiGroups: [''], resources: ['events'], verbs: ['create', 'patch'] }],
    },
    {
      ...rbac,
      kind: 'RoleBinding',
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'recorder' },
      subjects: [{ kind: 'ServiceAccount', ...metadata }],
    },
  ]);
  const admin = (await setUp(t)).clientset;
  const limited = await setUp(t, await kube().createKubeconfig(namespace, 'recorder'));
  // The authorizer learns of a new binding a moment later: a patch then turns from 403 to 404.
  const probe = () =>
    limited.clientset
      .resource(EVENTS)
      .mergePatch(metadata, {}, NEVER_ABORTED)
      .catch(({ code }) => code);
  await waitUntil(async () => (await probe()) === 404);

  const subject = await admin
    .resource(CONFIG_MAPS)
    .create({ metadata: { namespace, name: 'x'.repeat(253) } }, NEVER_ABORTED);
  const recorder = new BufferedEventRecorder({ ...limited, component: 'test', clock, random: Math.random });
  const stop = new AbortController();
  const running = recorder.run(stop.signal);
  t.teardown(() => stop.abort());
  const events = admin.resource(EVENTS);
  const recordAndList = async (count) => {
    recorder.record(subject, 'Warning', 'Failed', '€'.repeat(2000));
    const list = () =>
      events.list({ namespace, fieldSelector: `involvedObject.uid=${subject.metadata.uid}` }, NEVER_ABORTED);
    return waitUntil(async () => {
      const { items } = await list();
      return items[0]?.count === count && items;
    });
  };
  await recordAndList(1);
  const [event, ...others] = await recordAndList(2);
  t.like(event, { type: 'Warning', reason: 'Failed', involvedObject: { kind: 'ConfigMap' } });
  t.deepEqual(others, []);
  await kube().request('DELETE', buildObjectPath(EVENTS, namespace, event.metadata.name));
  await recordAndList(3);
  stop.abort();
  await running;
  t.deepEqual(limited.lines, []);
});

test('a Lease is created, renewed, released and taken over (kubernetes-client/javascript#828)', async (t) => {
  const { clientset, log } = await setUp(t);
  const name = { namespace, name: 'lock' };
  const read = () => clientset.resource(LEASES).get(name, NEVER_ABORTED);
  const startElector = (identity) => {
    const timing = { leaseDuration: 600_000, renewDeadline: 300_000, retryPeriod: 100 };
    const elector = new LeaderElector({
      clientset,
      ...name,
      identity,
      ...timing,
      clock,
      random: Math.random,
      log,
    });
    const stop = new AbortController();
    const done = elector.run(stop.signal, waitForAbort);
    t.teardown(() => stop.abort());
    return { elector, stop: () => (stop.abort(), done) };
  };
  const a = startElector('a');
  await waitUntil(() => a.elector.isLeader);
  const b = startElector('b');
  const spec = await waitUntil(async () => {
    const lease = await read();
    return lease.spec.renewTime > lease.spec.acquireTime && lease.spec;
  });
  t.like(spec, { holderIdentity: 'a', leaseDurationSeconds: 600, leaseTransitions: 0 });
  t.false(b.elector.isLeader);
  await a.stop();
  await waitUntil(() => b.elector.isLeader);
  await b.stop();
  t.like((await read()).spec, { holderIdentity: '', leaseDurationSeconds: 1, leaseTransitions: 1 });
});

test('in a tight priority level every write succeeds, few are rejected, and the Lease is kept', async (t) => {
  const metadata = { namespace, name: 'throttled' };
  const subjects = [{ kind: 'ServiceAccount', ...metadata }];
  const flowControl = { apiVersion: 'flowcontrol.apiserver.k8s.io/v1', metadata: { name: 'tight' } };
  await kube().apply([
    {
      ...flowControl,
      kind: 'PriorityLevelConfiguration',
      spec: {
        type: 'Limited',
        // One share is 3 of the server's 600 seats.
        limited: { nominalConcurrencyShares: 1, borrowingLimitPercent: 0, limitResponse: { type: 'Reject' } },
      },
    },
    {
      ...flowControl,
      kind: 'FlowSchema',
      spec: {
        priorityLevelConfiguration: { name: 'tight' },
        matchingPrecedence: 500,
        rules: [
          {
            subjects: [{ kind: 'ServiceAccount', serviceAccount: metadata }],
            resourceRules: [{ verbs: ['*'], apiGroups: ['*'], resources: ['*'], namespaces: ['*'] }],
          },
        ],
      },
    },
    {
      apiVersion: 'rbac.authorization.k8s.io/v1',
      kind: 'RoleBinding',
      metadata,
      roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'cluster-admin' },
      subjects,
    },
  ]);
  const levelPath = `/apis/${flowControl.apiVersion}/prioritylevelconfigurations/tight`;
  const { uid } = (await kube().request('GET', levelPath)).body.metadata;
  const { transport, log } = await setUp(t, await kube().createKubeconfig(namespace, metadata.name));
  const responses = [];
  const inFlight = { count: 0, max: 0 };
  async function send(request, signal) {
    const weight = request.path.includes('/configmaps') ? 1 : 0;
    inFlight.max = Math.max(inFlight.max, (inFlight.count += weight));
    const response = await transport.send(request, signal).finally(() => (inFlight.count -= weight));
    responses.push(response);
    return response;
  }
  const clientset = createClientset({ send }, { qps: -1, burst: 1, clock });
  const maps = clientset.resource(CONFIG_MAPS);
  await waitUntil(async () => {
    const { code } = await maps.get(metadata, NEVER_ABORTED).catch((error) => error);
    return code === 404 && responses.at(-1).headers['x-kubernetes-pf-prioritylevel-uid'] === uid;
  });

  const timing = { leaseDuration: 30_000, renewDeadline: 20_000, retryPeriod: 200 };
  const elector = new LeaderElector({
    clientset,
    ...metadata,
    identity: 'a',
    ...timing,
    clock,
    random: Math.random,
    log,
  });
  const writeCount = 300;
  // This rejects if a write fails or the Lease is lost.
  await elector.run(NEVER_ABORTED.signal, async (signal) => {
    const createMap = (_, index) =>
      maps.create({ metadata: { namespace, name: `tight-${index}` } }, { signal });
    await Promise.all(Array.from({ length: writeCount }, createMap));
    const { spec } = await clientset.resource(LEASES).get(metadata, { signal });
    t.true(spec.renewTime > spec.acquireTime);
  });
  const rejectedCount = responses.filter(({ status }) => status === 429).length;
  t.true(rejectedCount > 0 && rejectedCount < writeCount / 2, `${rejectedCount} rejections`);
  t.is(inFlight.max, MAX_WRITES_IN_FLIGHT);
});
