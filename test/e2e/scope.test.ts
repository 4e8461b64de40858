// Each daemon has the arguments and the rights that the chart renders for the values in question.
import { renderChart } from '../../sandbox/tools/helm.ts';
import { HELM } from '../../sandbox/tools/toolsets.ts';
import { createKubeSuite } from '../helpers/kube.ts';
import { requireTools } from '../helpers/tools.ts';
import { buildNamespace } from '../world/builders.ts';
import { DAILY } from '../world/fixtures.ts';
import { CONTROLLER_NAMESPACE, E2eHarness, fetchText, LOCK, STATE } from './harness.ts';

const helm = await requireTools(HELM);
const { test: kubeTest, kube } = createKubeSuite({ installCrds: true });
const test = helm.programs ? kubeTest : helm.suite();

test.before(() => kube().apply([buildNamespace(CONTROLLER_NAMESPACE), buildNamespace('db')]));

const isRbac = ({ apiVersion }) => apiVersion.startsWith('rbac.');
const REPLACED = /^--(manager-url|remote-kubeconfig|\w+-bind-address)=/;

/** Applies a release's RBAC, and gives its flags, less the addresses and files that exist only in a pod. */
async function applyRelease(name, values) {
  const objects = await renderChart(helm.programs.helm, { name, values });
  const pod = objects.find(({ kind }) => kind === 'Deployment').spec.template.spec;
  const kubeconfig = await kube().createKubeconfig(CONTROLLER_NAMESPACE, pod.serviceAccountName);
  await kube().apply(objects.filter(isRbac));
  const flags = [
    `--kubeconfig=${kubeconfig}`,
    ...pod.containers[0].args.filter((arg) => !REPLACED.test(arg)),
  ];
  return { flags, objects };
}

test('--watch-namespace works with Roles alone, and leaves other namespaces be', async (t) => {
  const harness = await E2eHarness.open(t, kube());
  const { flags, objects } = await applyRelease('narrow', { watchNamespace: 'db' });
  t.false(objects.some(({ kind }) => kind.startsWith('ClusterRole')));
  await harness.putScyllaCluster('other/prod');
  await harness.putScyllaCluster('prod');
  await harness.putBackupTask('extra', { kind: 'ScyllaCluster', name: 'prod' });

  const daemon = harness.start(flags);
  await harness.waitForSync('prod');
  await harness.waitForCondition('ManagerTask', 'extra', 'Ready');
  await harness.waitForEvent('TaskCreated');
  await harness.remove('ManagerTask', 'extra');
  await harness.waitUntil(
    () => !harness.sctool.getTask('db/prod', 'extra').enabled,
    'the backup to be disabled',
  );
  t.is(harness.sctool.getCluster('other/prod'), undefined);
  t.is((await fetchText(`${await daemon.getHealthUrl()}/readyz`)).status, 200);
  // No Role can grant a cluster-scoped kind, so the daemon says once that it goes on without policies.
  await daemon.waitForLog(/resource=managerpolicies/);
  const forbiddenLines = daemon.getOutput().match(/^.*forbidden.*$/gim);
  t.is(forbiddenLines.length, 1);
  t.regex(forbiddenLines[0], /INFO .*continuing without it.* resource=managerpolicies/);
});

test('two shards split a fleet, and a cluster moves between them with no write', async (t) => {
  const harness = await E2eHarness.open(t, kube());
  const shards = {};
  for (const shard of ['a', 'b']) {
    const { flags } = await applyRelease(shard, { shard, selector: `shard=${shard}` });
    shards[shard] = harness.start([...flags, '--orphan-grace-period=0s']);
  }
  const fleet = { one: 'a', two: 'a', three: 'b', nobodys: 'c' };
  for (const [name, shard] of Object.entries(fleet))
    await harness.putScyllaCluster(name, undefined, { labels: { shard } });
  for (const name of ['one', 'two', 'three']) await harness.waitForSync(name);
  // A second backup also updates the first, with `continue: false`.
  await harness.putBackupTask('extra', { kind: 'ScyllaCluster', name: 'two' });
  await harness.waitForCondition('ManagerTask', 'extra', 'Ready');

  const getShardClusters = async (shard) => {
    const { text } = await fetchText(`${await shards[shard].getMetricsUrl()}/metrics`);
    const samples = text.matchAll(
      /^manager_controller_cluster_ready\{.*?\bcluster="(?:db\/)?(\w+)".*\} 1$/gm,
    );
    return [...samples]
      .map(([, name]) => name)
      .sort()
      .join();
  };
  t.deepEqual([await getShardClusters('a'), await getShardClusters('b')], ['one,two', 'three']);
  const leases = (await harness.get('Lease', `${CONTROLLER_NAMESPACE}/`)).items.map(
    ({ metadata }) => metadata.name,
  );
  t.deepEqual(leases, [`${LOCK}-a`, `${LOCK}-b`]);
  t.is(harness.writes.length, 8);

  await harness.patch('ScyllaCluster', 'two', { metadata: { labels: { shard: 'b' } } });
  await harness.waitUntil(
    async () => (await getShardClusters('a')) === 'one' && (await getShardClusters('b')) === 'three,two',
    'the move',
  );
  // Longer than a missing owner takes to be acted on.
  await harness.waitForPolls(4, 'db/one', 'db/two');
  t.is(harness.writes.length, 8);

  await shards.a.stop();
  await harness.patch('ScyllaCluster', 'two', { spec: { backups: [{ ...DAILY, retention: 9 }] } });
  await harness.remove('ManagerTask', 'extra');
  await harness.waitUntil(() => {
    return (
      harness.sctool.getTask('db/two', 'daily').properties.retention === 9 &&
      !harness.sctool.getTask('db/two', 'extra').enabled
    );
  }, 'the new shard to work on it');
  t.notRegex(harness.getLogs(), /forbidden/i);
});

test('with --remote-kubeconfig the objects are remote, and the Lease and the state are local', async (t) => {
  const harness = await E2eHarness.open(t, kube());
  // One server stands for both. Neither account has any of the other's rights, so a call to the wrong one fails.
  const { flags } = await applyRelease('hub', { remoteKubeconfig: { secret: 'remote' } });
  const objects = await renderChart(helm.programs.helm, { name: 'spoke', namespace: 'spoke' });
  const account = objects.find(({ kind }) => kind === 'ServiceAccount').metadata.name;
  const remote = await kube().createKubeconfig('spoke', account);
  await kube().apply(objects.filter(({ kind }) => kind.startsWith('ClusterRole')));
  await harness.putScyllaCluster('prod');

  const daemon = harness.start([...flags, `--remote-kubeconfig=${remote}`, '--remote-qps=20']);
  await harness.waitForSync('prod');
  await harness.waitForEvent('ClusterRegistered');
  t.truthy((await harness.get('Lease', `${CONTROLLER_NAMESPACE}/${LOCK}`)).spec.holderIdentity);
  const state = await harness.get('ConfigMap', `${CONTROLLER_NAMESPACE}/${STATE}`);
  t.true(
    harness.sctool
      .getCluster('db/prod')
      .labels['manager-controller.io/instance'].startsWith(state.metadata.uid),
  );

  await harness.remove('ScyllaCluster', 'prod');
  await harness.waitUntil(
    () => !harness.sctool.getTask('db/prod', 'daily').enabled,
    'the backup to be disabled',
  );
  t.notRegex(daemon.getOutput(), /forbidden/i);
});
