// A ManagerClusterConfig on a real API server, with the rights of the default chart.
import { runCli } from '../helpers/cli.ts';
import { createKubeSuite } from '../helpers/kube.ts';
import { CHART_ACCOUNT, readChartRbac } from '../helpers/rbac.ts';
import { buildNamespace } from '../world/builders.ts';
import { runShellLine } from '../world/shell.ts';
import { E2eHarness, readManifest } from './harness.ts';

const { test, kube } = createKubeSuite({ installCrds: true });
const kubectl = (...args) => kube().kubectl(['--namespace=db', ...args]);

async function readClusterMetadata() {
  const { metadata } = JSON.parse(await kubectl('get', 'scyllacluster/example', '-o=json'));
  return [metadata.labels, metadata.annotations];
}

test("the example gives its cluster a login and a policy, and leaves the cluster's metadata alone", async (t) => {
  const kubeconfig = await kube().createKubeconfig(CHART_ACCOUNT.namespace, CHART_ACCOUNT.name);
  await kube().apply([...readChartRbac(), buildNamespace('db')]);
  const harness = await E2eHarness.open(t, kube(), kubeconfig);
  harness.start([]);
  const policy = {
    apiVersion: 'manager-controller.io/v1alpha1',
    kind: 'ManagerPolicy',
    metadata: { name: 'gold' },
    spec: {
      clusterSelector: { matchLabels: { tier: 'gold' } },
      tasks: [{ name: 'check', schedule: { cron: '0 9 * * MON' }, repair: {} }],
    },
  };
  await kube().apply([
    ...['managerclusterconfig', 'scyllacluster'].flatMap((name) => readManifest(`examples/${name}.yaml`)),
    policy,
  ]);
  const metadataBefore = await readClusterMetadata();
  await kubectl('wait', 'mconfig/example', '--for=condition=Ready', '--timeout=90s');
  const { id } = harness.sctool.getCluster('db/example');
  t.is(harness.manager.getCredentials(id).cql.username, 'manager');
  t.regex(await kubectl('get', 'mconfig'), /example +example +True +InSync +false/);

  await kubectl('label', 'mconfig/example', 'tier=gold');
  await kubectl('wait', 'mpolicy/gold', '--for=jsonpath={.status.ready}=1', '--timeout=90s');
  t.deepEqual(await readClusterMetadata(), metadataBefore);

  const patchSpec = (spec) =>
    kubectl('patch', 'mconfig/example', '--type=merge', '-p', JSON.stringify({ spec }));
  await t.throwsAsync(patchSpec({ clusterRef: { name: 'other' } }), { message: /cannot be changed/ });
  await patchSpec({ gcGrace: 'soon' });
  await kubectl('wait', 'mconfig/example', '--for=condition=Stalled', '--timeout=90s');
});

test("the command of a restore that lacks a login creates the cluster's config", async (t) => {
  await kube().apply(buildNamespace('db'));
  const harness = await E2eHarness.open(t, kube());
  const host = 'prod-client.db.svc';
  harness.manager.setDatacenters(host, ['dc1']);
  harness.manager.requireCql(host, 'admin', "it's $ecret");
  harness.manager.runDuration = 200;
  harness.start(['--readiness-poll-interval=200ms']);
  await harness.putScyllaCluster('prod');
  const { managerId: clusterId } = (await harness.waitForSync('prod')).status;
  harness.manager.seedSnapshot({ location: 's3:old', clusterId });
  const flags = '--latest --location dc2:s3:old --content Tables --method tablet,rclone --yes --wait -o json';
  const connection = [`--kubeconfig=${kube().kubeconfig}`, `--manager-url=${harness.managerUrl}`];
  const restore = () => runCli(['restore', '-n', 'db', 'prod', ...flags.split(' '), ...connection]);

  const [{ reason, command }] = JSON.parse((await restore()).stdout).preview.problems;
  t.is(reason, 'CredentialsMissing');
  await runShellLine(undefined, command, {
    env: { CQL_USERNAME: 'admin', CQL_PASSWORD: "it's $ecret" },
    kubectl: (args, input) => kube().kubectl(args, { input }),
  });
  await kubectl('wait', 'mconfig/prod', '--for=condition=Ready', '--timeout=90s');
  const { code, stderr } = await restore();
  t.is(code, 0, stderr);
});
