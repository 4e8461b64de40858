import { join } from 'node:path';
import { createClientset } from '../../src/clientset/clientset.ts';
import { connect } from '../../src/clientset/connect.ts';
import { StatusWriter } from '../../src/controller/status-writer.ts';
import { buildCrds } from '../../src/kinds/crds.ts';
import { MANAGER_TASKS } from '../../src/kinds/managertask/schema.ts';
import { SOURCE_KINDS, validateObject } from '../../src/kinds/registry.ts';
import { readManifests } from '../../src/manifests/read.ts';
import { getOwnerRef } from '../../src/observer/desired/source.ts';
import { trimSource } from '../../src/observer/desired/trim-source.ts';
import { systemClock as clock } from '../../src/util/clock.ts';
import { createKubeSuite } from '../helpers/kube.ts';
import { createCapturedLog } from '../helpers/log.ts';
import { buildCluster, buildRestore, buildTask } from '../world/builders.ts';
import { location } from '../world/fixtures.ts';

const { test, kube } = createKubeSuite();
const ROOT = join(import.meta.dirname, '../..');

const getCollectionPath = ({ kind }) =>
  `/apis/manager-controller.io/v1alpha1/namespaces/db/${kind.toLowerCase()}s`;
const create = (object, query = '') => kube().request('POST', getCollectionPath(object) + query, object);
const patch = (object, body, suffix = '') =>
  kube().request('PATCH', `${getCollectionPath(object)}/${object.metadata.name}${suffix}`, body);

test.before(() =>
  kube().apply([...buildCrds(), { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'db' } }]),
);

test('the examples apply, and are stored as the offline reader predicts', async (t) => {
  const directory = join(ROOT, 'examples');
  const stored = JSON.parse(await kube().kubectl(['apply', '-f', directory, '-o', 'json'])).items;
  const { manifests, problems } = await readManifests([directory], []);
  const pickContents = ({ kind, spec, data }) => ({ kind, spec, data });
  t.deepEqual(problems, []);
  t.deepEqual(
    manifests.map(({ object }) => pickContents(object)),
    // The reader skips kinds that the controller does not validate, such as the CronJob of a drill's check.
    stored.filter(({ kind }) => kind !== 'CronJob').map(pickContents),
  );
  for (const { spec } of buildCrds()) t.true(stored.some(({ kind }) => kind === spec.names.kind));
});

test('the API server alone refuses what a schema or CEL can see', async (t) => {
  for (const [object, message] of [
    [buildTask(), /exactly one of/],
    [buildTask({ repair: {}, backup: { location } }), /exactly one of/],
    [buildTask({ repair: {}, tabletRepair: {} }), /exactly one of/],
    [buildTask({ backup: {} }), /location: Required/],
    [buildTask({ backup: { location, transfers: 0 } }), /must be 1 or more/],
    [buildTask({ repair: {}, schedule: { cron: 'CRON_TZ=UTC @daily', timezone: 'UTC' } }), /not both/],
    [buildCluster({ name: '0b5f4a52-6c1e-4a0e-9d53-3f1f0c7a9e11' }), /UUID/],
    [buildCluster({ authTokenSecretRef: { name: 'a', key: '../b' } }), /should match/],
    [buildRestore({ content: 'Schema', method: 'native' }), /tables only/],
    [buildRestore({ snapshotTag: 'latest' }), /should match/],
  ]) {
    const { status, body } = await create(object, '?dryRun=All');
    t.is(status, 422);
    t.regex(body.message, message);
    t.not(validateObject(object).errors.length, 0);
  }
});

test('free forms are stored as written, with no default added', async (t) => {
  for (const object of [
    buildTask({
      name: '',
      backup: { location, rateLimit: [1, 'dc:2'] },
      extraProperties: { a: { b: [1, 'c'] } },
    }),
    buildTask({ repair: { intensity: 0.5, smallTableThreshold: 2 ** 40 } }),
    buildRestore({ dcMapping: { a: 'b' } }),
    buildCluster({ authTokenSecretRef: { name: 'a' } }),
  ]) {
    const { body } = await create(object, '?dryRun=All');
    t.deepEqual(body.spec, object.spec, body.message);
  }
});

test("a task's cluster and type cannot change, but the rest can", async (t) => {
  const object = buildTask({ repair: {} }, { name: 'fixed' });
  await create(object);
  const edit = async (spec) => (await patch(object, { spec })).body;
  t.regex((await edit({ clusterRef: { name: 'other' } })).message, /clusterRef cannot be changed/);
  t.regex((await edit({ repair: null, validateBackup: { location } })).message, /type of a task cannot/);
  t.is((await edit({ repair: { parallel: 2 } })).spec.repair.parallel, 2);
});

test('an empty tabletRepair is stored, and no section can take the place of another', async (t) => {
  const sections = { backup: { location }, repair: {}, tabletRepair: {}, validateBackup: { location } };
  for (const [from, values] of Object.entries(sections)) {
    const object = buildTask({ [from]: values }, { name: `only-${from.toLowerCase()}` });
    t.deepEqual((await create(object)).body.spec, object.spec);
    for (const to of Object.keys(sections).filter((other) => other !== from)) {
      const { body } = await patch(object, { spec: { [from]: null, [to]: sections[to] } });
      t.regex(body.message, /type of a task cannot/, `${from} to ${to}`);
    }
    t.is((await patch(object, { spec: { suspend: true } })).status, 200);
  }
});

test('a restore cannot change, but takes annotations and status', async (t) => {
  const object = buildRestore({ rateLimit: [1, 'a:2'] }, { name: 'fixed' });
  await create(object);
  t.regex((await patch(object, { spec: { keyspace: ['a'] } })).body.message, /restore cannot be changed/);
  t.is((await patch(object, { metadata: { annotations: { a: 'b' } } })).status, 200);
  const status = {
    phase: 'RestoringTables',
    steps: [{ content: 'Tables', requestedAt: '2026-01-01T00:00:00.000Z' }],
  };
  t.deepEqual((await patch(object, { status }, '/status')).body.status, {
    ...status,
    observedGeneration: -1,
  });
});

test('kubectl get shows the health of a task, by short name and by category', async (t) => {
  const object = buildTask({ repair: {} }, { name: 'shown' });
  await create(object);
  const past = '2020-01-01T00:00:00Z';
  const buildCondition = (type, status) => ({
    type,
    status,
    reason: 'R',
    message: '',
    lastTransitionTime: past,
  });
  const conditions = [buildCondition('Healthy', 'False'), buildCondition('Ready', 'True')];
  const status = {
    type: 'repair',
    schedule: '@daily',
    conditions,
    lastSuccess: past,
    nextRun: '2999-01-01T00:00:00Z',
  };
  await patch(object, { status }, '/status');
  const table = await kube().kubectl(['get', '-n', 'db', 'mtask', 'shown']);
  t.regex(table, /^NAME +CLUSTER +TYPE +SCHEDULE +READY +HEALTHY +ACTIVITY +LAST SUCCESS +NEXT RUN +AGE\n/);
  t.regex(table, /shown +vm +repair +@daily +True +False +\d+y\w* +2999-01-01T00:00:00Z/);
  t.regex(await kube().kubectl(['get', '-n', 'db', 'scylla-manager', '-o', 'name']), /managertask.*\/shown/);
});

test('every field has a description, which kubectl explain shows', async (t) => {
  const findUndescribedFields = (schema) =>
    Object.entries((schema.items ?? schema).properties ?? {}).flatMap(([name, child]) =>
      child.description || name === 'metadata' ? findUndescribedFields(child) : name,
    );
  t.deepEqual(
    buildCrds().flatMap(({ spec }) => findUndescribedFields(spec.versions[0].schema.openAPIV3Schema)),
    [],
  );
  t.regex(
    await kube().kubectl(['explain', 'managertask.spec.backup.retentionDays']),
    /How many days to keep/,
  );
});

test('an apply leaves no nested field that a merge patch set', async (t) => {
  const { transport } = await connect({
    kubeconfig: kube().kubeconfig,
    env: {},
    clock,
    ...createCapturedLog(),
  });
  t.teardown(() => transport.close());
  const clientset = createClientset(transport, { qps: 50, burst: 50, clock });
  const { signal } = new AbortController();
  const manifest = buildTask({ backup: { location } }, { namespace: 'default', name: 'daily' });
  let object = await clientset.resource(MANAGER_TASKS).create(manifest, { signal });

  for (const [serverSideApply, lastFailure] of [
    [false, { time: '2026-01-01T00:00:00Z', cause: 'the bucket is gone' }],
    [true, { time: '2026-01-02T00:00:00Z' }],
  ]) {
    const write = {
      ref: getOwnerRef(object),
      version: object.metadata.resourceVersion,
      stored: object.status ?? {},
    };
    object = await new StatusWriter(clientset).write(
      MANAGER_TASKS,
      { ...write, desired: { lastFailure }, serverSideApply },
      signal,
    );
    t.deepEqual(object.status, { lastFailure });
  }
});

// Only a real API server computes `managedFields`.
test('a ScyllaCluster tells when its entries were edited, once it has any', async (t) => {
  const metadata = { namespace: 'default', name: 'prod' };
  await kube().apply([
    { apiVersion: 'scylla.scylladb.com/v1', kind: 'ScyllaCluster', metadata, spec: { version: '1' } },
  ]);
  const patchSpec = async (spec) => {
    const patch = ['patch', 'scyllacluster', 'prod', '--type=merge', '-p', JSON.stringify({ spec })];
    await kube().kubectl(['-n', 'default', ...patch]);
    const path = '/apis/scylla.scylladb.com/v1/namespaces/default/scyllaclusters/prod';
    return JSON.parse(await kube().kubectl(['get', '--raw', path]));
  };
  t.is(trimSource(SOURCE_KINDS, await patchSpec({ version: '2' })).entriesEditedAt, undefined);
  const edited = await patchSpec({ backups: [{ name: 'daily' }] });
  const { time } = edited.metadata.managedFields.find(({ manager }) => manager === 'kubectl-patch');
  t.is(trimSource(SOURCE_KINDS, edited).entriesEditedAt, Date.parse(time));
});
