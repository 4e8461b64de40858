// Our own kinds, as a user meets them. Every daemon here has the rights of the default chart and no others.
import { SCYLLADB_CLUSTERS, SCYLLADB_DATACENTERS } from '../../src/kinds/scylladb/schema.ts';
import { createKubeSuite } from '../helpers/kube.ts';
import { CHART_ACCOUNT, readChartRbac } from '../helpers/rbac.ts';
import { buildNamespace } from '../world/builders.ts';
import { Operator } from '../world/operator.ts';
import {
  CONTROLLER_NAMESPACE,
  E2eHarness,
  findCondition,
  fetchText,
  LEADING,
  readManifest,
} from './harness.ts';

const { test, kube } = createKubeSuite({ installCrds: true });
const VM = { kind: 'ManagerCluster', name: 'vm' };
const kubectl = (...args) => kube().kubectl(['--namespace=db', ...args]);
const annotate = (harness, kind, ref, name, value) =>
  harness.patch(kind, ref, { metadata: { annotations: { [`manager-controller.io/${name}`]: value } } });

let kubeconfig;
test.before(async () => {
  kubeconfig = await kube().createKubeconfig(CHART_ACCOUNT.namespace, CHART_ACCOUNT.name);
  await kube().apply([...readChartRbac(), buildNamespace('db')]);
});
const openHarness = (t) => E2eHarness.open(t, kube(), kubeconfig);

/** The rows of `kubectl get` by name, each by its headings. */
async function getKubectlTable(kind) {
  const [head, ...rows] = (await kubectl('get', kind)).trimEnd().split('\n');
  const columns = [...head.matchAll(/\S+( \S+)*/g)];
  const parseCells = (row) =>
    columns.map((match, i) => [match[0], row.slice(match.index, columns[i + 1]?.index).trim()]);
  return Object.fromEntries(rows.map((row) => [row.split(' ')[0], Object.fromEntries(parseCells(row))]));
}

test('every example becomes ready and shows in kubectl, Events and metrics, and then nothing is written', async (t) => {
  const harness = await openHarness(t);
  harness.manager.seedSnapshot({
    location: 's3:backups',
    tag: 'sm_20260101020000UTC',
    clusterId: '5ca1ab1e-0000-4000-8000-000000000001',
  });
  // The example restores a schema, which needs an empty cluster.
  harness.manager.connectCql('example-client.db.svc').dropEverything();
  const daemon = harness.start(['--readiness-poll-interval=200ms']);
  const examples = ['scyllacluster', 'managercluster', 'managertask', 'managerrestore'];
  await kube().apply(examples.flatMap((name) => readManifest(`examples/${name}.yaml`)));

  await kubectl('wait', 'managerclusters,managertasks', '--all', '--for=condition=Ready', '--timeout=90s');
  await kubectl('wait', 'mrestore/recover', '--for=condition=Complete', '--timeout=90s');
  await harness.waitForCondition('ManagerCluster', 'vm', 'Reachable');
  await harness.waitForSync('example');
  const tasks = await getKubectlTable('mtask');
  t.deepEqual(Object.keys(tasks), ['vm-backup', 'vm-repair', 'vm-validate']);
  t.like(tasks['vm-backup'], { TYPE: 'backup', READY: 'True' });
  t.regex(tasks['vm-backup'].SCHEDULE, /^0 2 \* \* \*/);
  t.is(
    Date.parse(tasks['vm-backup']['NEXT RUN']),
    Date.parse(harness.sctool.getTask('db/vm', 'vm-backup').next_activation),
  );
  t.like((await getKubectlTable('mcluster')).vm, { READY: 'True', REACHABLE: 'True' });
  t.like((await getKubectlTable('mrestore')).recover, { PHASE: 'Complete' });
  t.like(harness.manager.getCredentials(harness.sctool.getCluster('db/vm').id).cql, { username: 'manager' });

  await harness.waitForEvent('RestoreComplete');
  t.regex(await kubectl('describe', 'mtask', 'vm-backup'), /Normal +TaskCreated .* manager-controller /);
  const { text: metrics } = await fetchText(`${await daemon.getMetricsUrl()}/metrics`);
  t.regex(metrics, /^manager_controller_task_ready\{.*"vm-backup".*\} 1$/m);
  t.regex(metrics, /^manager_controller_manager_up 1$/m);

  await harness.waitForPolls(1, 'db/vm', 'db/example');
  const before = [harness.writes.length, await harness.countStatusWrites()];
  await harness.waitForPolls(3, 'db/vm', 'db/example');
  t.deepEqual([harness.writes.length, await harness.countStatusWrites()], before);
  t.true(before[1] > 0);

  const objects = await kubectl('get', 'scyllacluster,mcluster,mtask,mrestore,events', '-o=yaml');
  t.notRegex(objects + metrics + daemon.getOutput(), /not-a-real-(token|password)/);
  t.notRegex(daemon.getOutput(), /forbidden/i);
});

test("a task can name either of the operator's newer kinds", async (t) => {
  const harness = await openHarness(t);
  const resources = [SCYLLADB_DATACENTERS, SCYLLADB_CLUSTERS];
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  await kube().apply(
    resources.map(({ kind, plural }) => ({
      apiVersion: 'apiextensions.k8s.io/v1',
      kind: 'CustomResourceDefinition',
      metadata: { name: `${plural}.scylla.scylladb.com` },
      spec: {
        group: 'scylla.scylladb.com',
        scope: 'Namespaced',
        names: { kind, plural },
        versions: [{ name: 'v1alpha1', served: true, storage: true, schema }],
      },
    })),
  );
  t.teardown(() => kubectl('delete', resources.map(({ plural }) => plural).join(), '--all'));
  const labels = { 'scylla-operator.scylladb.com/register-with-global-scylladb-manager': 'true' };
  for (const { apiVersion, kind, plural } of resources) {
    await kube().apply([{ apiVersion, kind, metadata: { namespace: 'db', name: 'prod', labels }, spec: {} }]);
    const { manager, sctool } = harness;
    new Operator({ manager, sctool, kube: { setServed() {} } }, `${kind}/prod`).register();
    const work = { schedule: { cron: '@yearly' }, backup: { location: ['s3:backups'] } };
    await harness.create('ManagerTask', plural, { spec: { clusterRef: { kind, name: 'prod' }, ...work } });
  }
  harness.start();
  for (const { kind, plural } of resources) {
    await harness.waitForCondition('ManagerTask', plural, 'Ready');
    t.true(harness.sctool.getTask(`db/${kind}/prod`, plural).enabled);
  }
});

test('a standby is ready, and Manager being down fails no probe but shows on the objects', async (t) => {
  const harness = await openHarness(t);
  await harness.putManagerCluster('vm');
  const leader = harness.start();
  await harness.waitForCondition('ManagerCluster', 'vm', 'Ready');
  const standby = harness.start();
  await standby.waitForLog(/Another process holds the Lease/);

  harness.manager.down = true;
  await harness.waitForCondition('ManagerCluster', 'vm', 'Ready', { status: 'Unknown' });
  await harness.waitForEvent('ManagerUnavailable', CONTROLLER_NAMESPACE);
  for (const daemon of [leader, standby]) {
    for (const probe of ['healthz', 'readyz'])
      t.is((await fetchText(`${await daemon.getHealthUrl()}/${probe}`)).status, 200);
  }
  t.regex((await fetchText(`${await leader.getHealthUrl()}/readyz?verbose`)).text, /informers ok/);
  t.regex(
    (await fetchText(`${await leader.getMetricsUrl()}/metrics`)).text,
    /^manager_controller_manager_up 0$/m,
  );
  t.notRegex(standby.getOutput(), LEADING);

  harness.manager.down = false;
  await harness.waitForCondition('ManagerCluster', 'vm', 'Ready');
  t.is(harness.writes.length, 1);
});

test('each value of run-requested-at gives one run, across a restart too, and its outcome shows', async (t) => {
  const harness = await openHarness(t);
  await harness.putManagerCluster('vm');
  await harness.putBackupTask('nightly', VM);
  const daemon = harness.start();
  await harness.waitForCondition('ManagerTask', 'nightly', 'Ready');
  const countStarts = () => harness.writes.filter((write) => write.includes('/start')).length;

  const clearFault = harness.manager.failRuns(() => true, 'disk full');
  await annotate(harness, 'ManagerTask', 'nightly', 'run-requested-at', 'first');
  const failed = await harness.waitForCondition('ManagerTask', 'nightly', 'Healthy', { status: 'False' });
  t.like(failed.status, { lastHandledRunRequest: 'first', lastFailure: { cause: 'disk full' } });
  t.regex((await harness.waitForEvent('RunFailed')).message, /disk full/);

  await daemon.stop();
  harness.start();
  await harness.waitForPolls(2, 'db/vm');
  t.is(countStarts(), 1);

  clearFault();
  await annotate(harness, 'ManagerTask', 'nightly', 'run-requested-at', 'second');
  const { status } = await harness.waitForCondition('ManagerTask', 'nightly', 'Healthy');
  t.like(status, {
    lastHandledRunRequest: 'second',
    lastSnapshotTag: harness.manager.listSnapshots()[0].tag,
  });
  t.is(countStarts(), 2);
});

test('status loses what is stale with server-side apply, with --disable-ssa, and after switching back', async (t) => {
  const harness = await openHarness(t);
  await harness.putManagerCluster('vm');
  await harness.putBackupTask('nightly', VM);
  const setSuspended = async (suspend) => {
    await harness.patch('ManagerTask', 'nightly', { spec: { suspend } });
    const object = await harness.waitForCondition('ManagerTask', 'nightly', 'Ready');
    await harness.waitUntil(
      async () => suspend !== 'nextRun' in (await harness.get('ManagerTask', 'nightly')).status,
      'nextRun to follow',
    );
    return object;
  };
  const getStatusOperations = ({ metadata }) =>
    metadata.managedFields
      .filter(({ subresource }) => subresource === 'status')
      .map(({ operation }) => operation);

  // Each daemon must remove the nextRun that the one before it wrote in the other way.
  for (const [flags, operation] of [
    [[], 'Apply'],
    [['--disable-ssa'], 'Update'],
    [[], 'Apply'],
  ]) {
    const daemon = harness.start(flags);
    await setSuspended(true);
    t.true(getStatusOperations(await setSuspended(false)).includes(operation));
    await harness.waitForCondition('ManagerCluster', 'vm', 'Reachable');
    const before = await harness.countStatusWrites();
    await harness.waitForPolls(2, 'db/vm');
    t.is(await harness.countStatusWrites(), before);
    await daemon.stop();
    t.notRegex(daemon.getOutput(), /Cannot write status/);
  }
});

test("one namespace cannot claim another's cluster, by name, by ID or by reference", async (t) => {
  const harness = await openHarness(t);
  await harness.putManagerCluster('vm');
  await harness.putManagerCluster('plain', { name: 'plain' });
  harness.start();
  const { clusterId } = (await harness.waitForCondition('ManagerCluster', 'vm', 'Ready')).status;
  const plain = (await harness.waitForCondition('ManagerCluster', 'plain', 'Ready')).status.clusterId;
  const before = harness.manager.call('GET', '/clusters');
  const adopt = (id) => ({ annotations: { 'manager-controller.io/adopt': id } });

  await harness.putManagerCluster('other/by-name', { name: 'db/vm' });
  // These two have the very host and token of the cluster that they ask for.
  await harness.putManagerCluster('other/vm', {}, adopt(clusterId));
  await harness.putManagerCluster('other/plain', { name: 'plain' }, adopt(plain));
  await harness.putBackupTask('other/by-name', { ...VM, name: 'by-name' });
  await harness.putBackupTask('other/by-id', VM);
  for (const [kind, name] of [
    ...['by-name', 'vm', 'plain'].map((name) => ['ManagerCluster', name]),
    ...['by-name', 'by-id'].map((name) => ['ManagerTask', name]),
  ]) {
    const { status } = await harness.waitForCondition(kind, `other/${name}`, 'Ready', { status: 'False' });
    t.falsy(status.taskId);
  }
  t.regex(findCondition(await harness.get('ManagerCluster', 'other/by-name'), 'Ready').message, /other\//);

  await harness.waitForPolls(2, 'db/vm', 'plain');
  t.deepEqual(harness.manager.call('GET', '/clusters'), before);
  t.is(harness.writes.length, 2);
  t.is(findCondition(await harness.get('ManagerCluster', 'vm'), 'Ready').status, 'True');
});

test('objects left behind by a force-deleted namespace keep their tasks until they go too', async (t) => {
  const harness = await openHarness(t);
  await harness.putScyllaCluster('prod');
  const doomed = await harness.putScyllaCluster('doomed/doomed');
  const daemon = harness.start(['--orphan-grace-period=2s']);
  await harness.waitForSync('prod');
  t.falsy((await harness.waitForSync('doomed/doomed')).metadata.finalizers);

  const path = '/api/v1/namespaces/doomed';
  const { body: terminating } = await kube().request('DELETE', path);
  await kube().request('PUT', `${path}/finalize`, { ...terminating, spec: { finalizers: [] } });
  t.is((await kube().request('GET', path)).status, 404);
  t.is((await harness.get('ScyllaCluster', 'doomed/doomed')).metadata.uid, doomed.metadata.uid);

  // Manager loses the task, so a status write is due, which the API server answers with 404 for the namespace.
  const { cluster_id: clusterId, id } = harness.sctool.getTask('doomed/doomed', 'daily');
  harness.manager.call('DELETE', `/cluster/${clusterId}/task/backup/${id}`);
  await harness.waitUntil(() => harness.sctool.getTask('doomed/doomed', 'daily'), 'the task to return');
  await harness.waitForPolls(3, 'doomed/doomed');
  t.true(harness.sctool.getTask('doomed/doomed', 'daily').enabled);

  await harness.remove('ScyllaCluster', 'doomed/doomed');
  await harness.waitUntil(
    () => !harness.sctool.getCluster('doomed/doomed'),
    'the cluster to be deregistered',
  );
  t.true(harness.sctool.getTask('db/prod', 'daily').enabled);
  t.deepEqual(await daemon.stop(), { code: 0, signal: null });
});
