/** A drill's copy cannot displace its source or expose its data, and one that cannot start fails quickly. */
import { Readable } from 'node:stream';
import test from 'ava';
import { CLUSTER_BEHAVIOUR } from '../../../sandbox/drills/fake-controllers.ts';
import { API_VERSION, DRILL_LABEL, OPERATOR_OPT_OUT } from '../../../src/api/names.ts';
import {
  JOBS,
  NETWORK_POLICIES,
  PODS,
  SERVICE_ACCOUNTS,
  VOLUME_CLAIMS,
} from '../../../src/controller/drill/resources.ts';
import { SCYLLA_CLUSTERS } from '../../../src/kinds/scyllacluster/schema.ts';
import { readManifests } from '../../../src/manifests/read.ts';
import { formatTimestamp, MINUTE } from '../../../src/util/time.ts';
import { POLL_WAIT, RECONCILE_WAIT } from '../../world/world.ts';
import {
  advanceUntil,
  advanceUntilEnded,
  advanceUntilPhase,
  buildDrillSpec,
  getDrillCondition,
  getDrillStatus,
  listDrillObjects,
  PROD,
  putCronJob,
  putDrill,
  RACK,
  recordCreatedObjects,
  startDrillWorld,
} from './drills.ts';

const REQUIRED = 'requiredDuringSchedulingIgnoredDuringExecution';
const TOLERATIONS = [{ key: 'dedicated', operator: 'Exists' }];
const buildPoolTerm = (pool) => ({ matchExpressions: [{ key: 'pool', operator: 'In', values: [pool] }] });
const buildNodeAffinity = (nodeSelectorTerms) => ({ [REQUIRED]: { nodeSelectorTerms } });
const buildSourceSpec = (rack) => ({
  datacenter: { name: 'dc1', racks: [RACK, { ...RACK, name: 'b', ...rack }] },
});
const buildCopySpec = (copyOfSource) => ({ scratch: { copyOfSource } });
const getCopy = (world) => world.get('ScyllaCluster', 'weekly-scratch');
const getElapsedTime = ({ startedAt, finishedAt }) => Date.parse(finishedAt) - Date.parse(startedAt);
const EXCLUSIONS = ['node-0', 'node-1'].map((name) => ({
  key: 'metadata.name',
  operator: 'NotIn',
  values: [name],
}));

const putSourcePod = (world, index, spec = { nodeName: `node-${index}` }) =>
  world.put(PODS, `prod-dc1-a-${index}`, spec, { labels: { 'scylla/cluster': 'prod', 'scylla/rack': 'a' } });
const setConditions = (world, resource, name, conditions) =>
  world.kube.edit(resource, 'db', name, (object) => void (object.status = { ...object.status, conditions }));

test("by default the copy excludes the source's nodes, and inherits no placement", async (t) => {
  const source = buildSourceSpec({
    placement: { podAntiAffinity: { [REQUIRED]: [{ topologyKey: 'zone' }] } },
  });
  const world = await startDrillWorld(t, { source, operator: false });
  for (const index of [0, 1]) putSourcePod(world, index);
  putDrill(world);
  await world.advance(RECONCILE_WAIT);
  const expected = { nodeAffinity: buildNodeAffinity([{ matchFields: EXCLUSIONS }]) };
  t.deepEqual(
    getCopy(world).spec.datacenter.racks.map(({ placement }) => placement),
    [expected, expected],
  );
});

test("the copy gets its own placement, resources, storage class and identity, and still excludes the source's nodes", async (t) => {
  const source = buildSourceSpec({
    placement: { tolerations: TOLERATIONS },
    resources: { limits: { cpu: 32 } },
  });
  const world = await startDrillWorld(t, { source, operator: false });
  for (const index of [0, 1]) putSourcePod(world, index);
  const terms = ['scylla', 'spare'].map(buildPoolTerm);
  const resources = { limits: { cpu: 2, memory: '8Gi' } };
  const annotations = { 'eks.amazonaws.com/role-arn': 'arn:aws:iam::1:role/drill' };
  const placement = { tolerations: TOLERATIONS, nodeAffinity: buildNodeAffinity(terms) };
  putDrill(world, buildCopySpec({ placement, resources, storageClassName: 'scratch', annotations }));
  await world.advance(RECONCILE_WAIT);
  t.like(getCopy(world).metadata.annotations, annotations);
  const rack = getCopy(world).spec.datacenter.racks[1];
  t.deepEqual([rack.resources, rack.storage.storageClassName], [resources, 'scratch']);
  t.deepEqual(rack.placement, {
    tolerations: TOLERATIONS,
    nodeAffinity: buildNodeAffinity(terms.map((term) => ({ ...term, matchFields: EXCLUSIONS }))),
  });
});

test('no copy is created while a Pod of the source has no node', async (t) => {
  const world = await startDrillWorld(t, { operator: false });
  const copies = recordCreatedObjects(world, SCYLLA_CLUSTERS);
  putSourcePod(world, 0, {});
  putDrill(world);
  t.like(await advanceUntilEnded(world), { outcome: 'Failed', reason: 'SourceUnschedulable' });
  t.deepEqual([copies, listDrillObjects(world)], [[], []]);
});

for (const [title, displace] of [
  [
    'is unschedulable',
    (world) =>
      setConditions(world, PODS, 'prod-dc1-a-0', [
        { type: 'PodScheduled', status: 'False', reason: 'Unschedulable', message: 'no room' },
      ]),
  ],
  [
    'cannot be created',
    (world) => world.kube.edit(SCYLLA_CLUSTERS, 'db', 'prod', ({ status }) => void (status.members = 2)),
  ],
]) {
  test(`the copy is deleted despite keepFailedFor when a Pod of the source ${title}`, async (t) => {
    const world = await startDrillWorld(t);
    putSourcePod(world, 0);
    putCronJob(world, 'check', 'hang');
    putDrill(world, { keepFailedFor: '1d' });
    await advanceUntilPhase(world, 'Restoring');
    displace(world);
    t.is((await advanceUntilEnded(world)).reason, 'SourceUnschedulable');
    t.deepEqual(listDrillObjects(world), []);
  });
}

for (const [behaviour, reason, message, timeout] of [
  ['degraded', 'Degraded', /can't apply the StatefulSet/, 5 * MINUTE],
  ['unschedulable', 'Unschedulable', /0\/3 nodes are available/, 10 * MINUTE],
  [undefined, 'Unschedulable', /no Pod was created/, 10 * MINUTE],
]) {
  test(`a copy that is ${behaviour ?? 'without Pods'} fails within minutes, with the cause`, async (t) => {
    const world = await startDrillWorld(t, { operator: behaviour !== undefined });
    putDrill(world, buildCopySpec({ annotations: { [CLUSTER_BEHAVIOUR]: behaviour ?? '' } }));
    const result = await advanceUntilEnded(world);
    t.like(result, { outcome: 'Failed', reason });
    t.regex(result.message, message);
    t.is(Math.floor(getElapsedTime(result) / MINUTE), timeout / MINUTE);
    t.deepEqual(listDrillObjects(world), []);
  });
}

test('a transient Degraded condition does not fail the drill', async (t) => {
  const world = await startDrillWorld(t, { operator: false });
  putDrill(world);
  await world.advance(6 * MINUTE);
  const lastTransitionTime = formatTimestamp(world.clock.now());
  setConditions(world, SCYLLA_CLUSTERS, 'weekly-scratch', [
    { type: 'Degraded', status: 'True', lastTransitionTime },
  ]);
  await world.advance(POLL_WAIT);
  t.like(getDrillStatus(world), { current: { phase: 'Preparing' }, results: undefined });
});

async function validateDrill(name, spec, source = {}) {
  const objects = [
    { apiVersion: API_VERSION, kind: 'ManagerDrill', metadata: { name }, spec: buildDrillSpec(spec) },
    {
      apiVersion: SCYLLA_CLUSTERS.apiVersion,
      kind: 'ScyllaCluster',
      metadata: { name: 'prod' },
      spec: { ...PROD, ...source },
    },
  ];
  const { problems } = await readManifests(['-'], Readable.from([Buffer.from(JSON.stringify(objects))]));
  return problems.filter(({ severity }) => severity === 'error');
}

for (const [title, reason, source] of [
  ['tolerations', 'PlacementRequired', buildSourceSpec({ placement: { tolerations: TOLERATIONS } })],
  [
    'a required nodeAffinity',
    'PlacementRequired',
    buildSourceSpec({ placement: { nodeAffinity: buildNodeAffinity([buildPoolTerm('scylla')]) } }),
  ],
  ['names of 43 characters', 'NameTooLong', buildSourceSpec({ name: 'r'.repeat(34) })],
  ['externalSeeds', 'MultiDatacenter', { externalSeeds: ['192.0.2.7'] }],
]) {
  test(`the daemon and validate both refuse to copy a source with ${title}`, async (t) => {
    const world = await startDrillWorld(t, { source, operator: false });
    putDrill(world);
    await world.advance(RECONCILE_WAIT);
    t.deepEqual([getDrillCondition(world, 'Stalled'), listDrillObjects(world)], [`True/${reason}`, []]);
    t.deepEqual(
      (await validateDrill('weekly', {}, source)).map(({ message }) => message),
      [world.getCondition('ManagerDrill', 'weekly', 'Ready').message],
    );
    world.putScyllaCluster('prod', { ...PROD, ...buildSourceSpec({ name: 'r'.repeat(33) }) });
    await world.advance(POLL_WAIT);
    t.truthy(getCopy(world));
  });
}

for (const [name, copyOfSource, field] of [
  ['weekly.prod', {}, 'metadata.name'],
  ['1st', {}, 'metadata.name'],
  ['weekly', { annotations: { [OPERATOR_OPT_OUT]: 'true' } }, `annotations["${OPERATOR_OPT_OUT}"]`],
  ['weekly', { annotations: { 'a b': 'c' } }, 'annotations["a b"]'],
  ['weekly', { resources: { limits: { memory: '8GB' } } }, 'resources.limits.memory'],
  ['weekly', { placement: { nodeSelector: {} } }, 'placement.nodeSelector'],
  ['weekly', { storageClassName: 'Fast' }, 'storageClassName'],
]) {
  test(`validate refuses the drill ${name} with ${JSON.stringify(copyOfSource)}`, async (t) => {
    const problems = await validateDrill(name, buildCopySpec(copyOfSource));
    t.deepEqual(
      problems.map((problem) => problem.field.replace('spec.scratch.copyOfSource.', '')),
      [field],
    );
  });
}

for (const [title, resource, name, spec] of [
  ['a ManagerCluster', 'ManagerCluster', 'weekly-scratch', { host: '192.0.2.1' }],
  [
    'the spec of a ManagerCluster',
    'ManagerCluster',
    'other',
    { host: '192.0.2.1', name: 'db/weekly-scratch' },
  ],
  ['a NetworkPolicy', NETWORK_POLICIES, 'weekly-scratch', {}],
  ['a ServiceAccount', SERVICE_ACCOUNTS, 'weekly-scratch-member', {}],
]) {
  test(`the copy's name in ${title} is a Conflict`, async (t) => {
    const world = await startDrillWorld(t, { operator: false });
    const copies = recordCreatedObjects(world, SCYLLA_CLUSTERS);
    world.put(resource, name, spec);
    await world.advance(RECONCILE_WAIT);
    putDrill(world);
    t.is((await advanceUntilEnded(world)).reason, 'Conflict');
    t.deepEqual(copies, []);
    t.truthy(world.get(resource, name));
  });
}

for (const [title, change] of [
  ['exists', () => undefined],
  ['is paused', (world) => world.annotate('ManagerDrill', 'weekly', 'paused', 'true')],
  ['is deleted', (world) => world.remove('ManagerDrill', 'weekly')],
]) {
  test(`the claims of a kept copy outlive that cluster, if the drill ${title}`, async (t) => {
    const world = await startDrillWorld(t);
    putDrill(world);
    await advanceUntilPhase(world, 'Restoring');
    world.annotate('ScyllaCluster', 'weekly-scratch', 'scratch', undefined);
    change(world);
    await world.advance(RECONCILE_WAIT);
    world.remove('ScyllaCluster', 'weekly-scratch');
    if (title === 'is paused') world.annotate('ManagerDrill', 'weekly', 'paused', undefined);
    await world.restart();
    await world.advance(2 * POLL_WAIT);
    t.deepEqual([world.kube.list(VOLUME_CLAIMS).length, listDrillObjects(world)], [2, []]);
  });
}

/** Keeps the copy of a failed drill as the manual says, and deletes the drill, while no daemon runs. */
async function keepCopyWithoutDaemon(t) {
  const world = await startDrillWorld(t);
  putCronJob(world, 'check', 'fail');
  putDrill(world, { keepFailedFor: '1h' });
  await advanceUntilPhase(world, 'KeepingFailed');
  await world.daemon.stop();
  world.annotate('ScyllaCluster', 'weekly-scratch', 'scratch', undefined);
  world.edit('ScyllaCluster', 'weekly-scratch', ({ metadata }) => void delete metadata.ownerReferences);
  world.remove('ManagerDrill', 'weekly');
  return world;
}

test('a copy that is kept while no daemon runs outlives its drill, and its claims outlive the copy', async (t) => {
  const world = await keepCopyWithoutDaemon(t);
  await world.restart();
  await world.advance(POLL_WAIT);
  t.truthy(world.get('ScyllaCluster', 'weekly-scratch'));
  world.remove('ScyllaCluster', 'weekly-scratch');
  await world.restart();
  await world.advance(POLL_WAIT);
  t.deepEqual([world.kube.list(VOLUME_CLAIMS).length, listDrillObjects(world)], [2, []]);
});

test('claims whose label a user removed survive, even if the copy is deleted while no daemon runs', async (t) => {
  const world = await keepCopyWithoutDaemon(t);
  const [kept] = world.kube.list(VOLUME_CLAIMS).map(({ metadata }) => metadata.name);
  world.edit(VOLUME_CLAIMS, kept, ({ metadata }) => Reflect.deleteProperty(metadata.labels, DRILL_LABEL));
  world.remove('ScyllaCluster', 'weekly-scratch');
  await world.restart();
  await world.advance(POLL_WAIT);
  t.deepEqual(
    world.kube.list(VOLUME_CLAIMS).map(({ metadata }) => metadata.name),
    [kept],
  );
});

test('the NetworkPolicy precedes the copy, outlasts its claims, and admits only what the drill needs', async (t) => {
  const world = await startDrillWorld(t, { settings: { namespace: 'backups' } });
  const [policies, copies, jobs] = [NETWORK_POLICIES, SCYLLA_CLUSTERS, JOBS].map((item) =>
    recordCreatedObjects(world, item),
  );
  const writes = [];
  world.kube.onRequest(({ method, path }) => {
    const plural = /networkpolicies|scyllaclusters|persistentvolumeclaims/.exec(path)?.[0];
    if (plural && ['POST', 'DELETE'].includes(method)) writes.push(`${method} ${plural}`);
  });
  putDrill(world);
  await advanceUntil(world, () => jobs.length > 0);
  t.is((await advanceUntilEnded(world)).outcome, 'Passed');
  t.deepEqual(
    [...writes.slice(0, 2), ...writes.slice(-2)],
    [
      'POST networkpolicies',
      'POST scyllaclusters',
      'DELETE persistentvolumeclaims',
      'DELETE networkpolicies',
    ],
  );
  const labels = { [DRILL_LABEL]: 'weekly' };
  const buildPeer = (name, values) => ({
    namespaceSelector: { matchExpressions: [{ key: 'kubernetes.io/metadata.name', operator: 'In', values }] },
    podSelector: { matchLabels: { 'app.kubernetes.io/name': name } },
  });
  t.deepEqual(policies[0].spec, {
    podSelector: { matchLabels: { ...labels, 'scylla/cluster': 'weekly-scratch' } },
    policyTypes: ['Ingress'],
    ingress: [
      {
        from: [
          { podSelector: { matchLabels: labels } },
          buildPeer('scylla-manager', ['scylla-manager', 'backups']),
          buildPeer('scylla-operator', ['scylla-operator']),
        ],
      },
    ],
  });
  t.like(copies[0].spec.podMetadata.labels, labels);
  t.like(jobs[0].spec.template.metadata.labels, labels);
});
