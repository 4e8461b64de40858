// Installing without Helm: the CRDs and the webhook.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { findFreePort } from '../../sandbox/kube/process.ts';
import { createAuthority } from '../helpers/certs.ts';
import { runCli } from '../helpers/cli.ts';
import { createKubeSuite } from '../helpers/kube.ts';
import { CHART_ACCOUNT, readChartRbac } from '../helpers/rbac.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { DAILY } from '../world/fixtures.ts';
import { CRDS, E2eHarness, fetchText } from './harness.ts';

const { test, kube } = createKubeSuite();
const PROD = { kind: 'ScyllaCluster', name: 'prod' };

/** The chart's rights, and those that the docs ask for on one more resource. */
async function openHarnessWithRule(t, apiGroup?, resource?, verbs = ['create', 'patch']) {
  const kubeconfig = await kube().createKubeconfig(CHART_ACCOUNT.namespace, CHART_ACCOUNT.name);
  const rule = { apiGroups: [apiGroup], resources: [resource], verbs };
  const widen = (object) =>
    object.kind === 'ClusterRole' ? { ...object, rules: [...object.rules, rule] } : object;
  await kube().apply(resource ? readChartRbac().map(widen) : readChartRbac());
  return E2eHarness.open(t, kube(), kubeconfig);
}

test('without our CRDs it says so once and syncs ScyllaClusters, and picks them up when they appear', async (t) => {
  const harness = await openHarnessWithRule(t);
  await harness.putScyllaCluster('prod');
  const daemon = harness.start();
  await harness.waitForSync('prod');
  await harness.waitForPolls(2, 'db/prod');
  t.is(
    daemon
      .getOutput()
      .split('\n')
      .filter((line) => line.includes('resource=managertasks.')).length,
    1,
  );

  await kube().apply((await runCli(['crds'])).stdout);
  await harness.putBackupTask('extra', PROD);
  await harness.waitForCondition('ManagerTask', 'extra', 'Ready');
  t.truthy(harness.sctool.getTask('db/prod', 'extra'));
});

const CRD_RESOURCE = ['apiextensions.k8s.io', 'customresourcedefinitions'];

test('--install-crds names the right that it lacks', async (t) => {
  const daemon = (await openHarnessWithRule(t, ...CRD_RESOURCE, ['create', 'patch'])).start([
    '--install-crds',
  ]);
  t.is((await daemon.exited).code, 1);
  t.regex(
    daemon.getOutput(),
    /Error: cannot install the CRDs: .*customresourcedefinitions.* forbidden.* cannot get/,
  );
});

test('--install-crds installs them, from two replicas at once', async (t) => {
  const harness = await openHarnessWithRule(t, ...CRD_RESOURCE, ['get', 'create', 'patch']);
  const names = CRDS.map(({ metadata }) => `crd/${metadata.name}`);
  await kube().kubectl(['delete', '--ignore-not-found', ...names]);
  const replicas = [harness.start(['--install-crds']), harness.start(['--install-crds'])];
  await harness.putScyllaCluster('prod');
  await harness.waitUntil(
    () => harness.putBackupTask('extra', PROD).catch(() => false),
    'ManagerTasks to be served',
  );
  await harness.waitForCondition('ManagerTask', 'extra', 'Ready');
  await kube().kubectl(['wait', '--for=condition=Established', ...names]);
  for (const daemon of replicas) t.deepEqual(await daemon.stop(), { code: 0, signal: null });
});

test('the API server calls the webhook that the daemon registers, on a standby too', async (t) => {
  const harness = await openHarnessWithRule(
    t,
    'admissionregistration.k8s.io',
    'validatingwebhookconfigurations',
  );
  t.teardown(() => kube().kubectl(['delete', 'validatingwebhookconfiguration', 'manager-controller']));
  const [directory, authority] = [createTempDirectory(t), createAuthority()];
  const { cert, key } = authority.issue('webhook');
  for (const [name, text] of Object.entries({ 'tls.crt': cert, 'tls.key': key, 'ca.crt': authority.cert }))
    await writeFile(join(directory, name), text);
  await harness.putScyllaCluster('prod');
  harness.start();
  await harness.waitForSync('prod');

  const address = `127.0.0.1:${await findFreePort()}`;
  const standby = harness.start([
    `--webhook-cert-dir=${directory}`,
    `--webhook-bind-address=${address}`,
    '--register-webhook',
    `--webhook-url=https://${address}`,
  ]);
  await standby.waitForLog(/Registered the webhook/);
  t.regex((await fetchText(`${await standby.getHealthUrl()}/readyz?verbose`)).text, /webhook ok/);
  const path = '/apis/scylla.scylladb.com/v1/namespaces/db/scyllaclusters/prod?dryRun=All';
  const propose = (cron) => kube().request('PATCH', path, { spec: { backups: [{ ...DAILY, cron }] } });
  await harness.waitUntil(async () => (await propose('0 25 * * *')).status !== 200, 'a refusal');
  t.regex((await propose('0 25 * * *')).body.message, /denied the request: spec.backups\[0\].cron: .*25/);
  t.is((await propose('0 3 * * *')).status, 200);
});
