// The daemon and the command run in process, against one real API server. Each test breaks one part of a chart install.
import { setMaxListeners } from 'node:events';
import { Registry } from '@prometheus-io/client';
import { ManagerSimulator } from '../../sandbox/manager/simulator.ts';
import { getDefaultSettings } from '../../sandbox/settings.ts';
import { waitUntil } from '../../sandbox/wait.ts';
import { connect } from '../../src/clientset/connect.ts';
import { runCommandLine } from '../../src/cmd/cli.ts';
import { doctorCommand } from '../../src/cmd/doctor/command.ts';
import { run } from '../../src/cmd/doctor/run.ts';
import { createDaemon } from '../../src/cmd/daemon/create-daemon.ts';
import { resolveRateLimit } from '../../src/cmd/options/connection.ts';
import { PRELOADED_CONTROLLERS } from '../../sandbox/preloaded-controllers.ts';
import { systemClock as clock } from '../../src/util/clock.ts';
import { createCapturedOutput } from '../cmd/io.ts';
import { createKubeSuite } from '../helpers/kube.ts';
import { createCapturedLog } from '../helpers/log.ts';
import { buildOriginalRbac, CHART_ACCOUNT, readChartRbac } from '../helpers/rbac.ts';
import { buildNamespace } from '../world/builders.ts';
import { DAILY } from '../world/fixtures.ts';
import { CONTROLLER_NAMESPACE, CRDS, E2eHarness, LOCK, readManifest } from './harness.ts';

const { test, kube } = createKubeSuite({ installCrds: true });
const CRD_PATH = '/apis/apiextensions.k8s.io/v1/customresourcedefinitions';
const POD_NAME = 'manager-controller-0';
const POD_PATH = `/api/v1/namespaces/${CONTROLLER_NAMESPACE}/pods`;

const buildCrd = (apiVersion, kind, plural) => {
  const [group, name] = apiVersion.split('/');
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  return {
    apiVersion: 'apiextensions.k8s.io/v1',
    kind: 'CustomResourceDefinition',
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: 'Namespaced',
      names: { kind, plural },
      versions: [{ name, served: true, storage: true, schema }],
    },
  };
};

async function connectAs(t, kubeconfig) {
  const target = await connect({ kubeconfig, env: {}, clock, log: createCapturedLog(clock).log });
  t.teardown(() => target.transport.close());
  return { ...target, ...resolveRateLimit(-1, 0) };
}

/** Starts a daemon as `account`, and creates the Pod that it would run in. */
async function install(t, account = CHART_ACCOUNT.name) {
  const harness = await E2eHarness.open(t, kube());
  const local = await connectAs(t, await kube().createKubeconfig(CONTROLLER_NAMESPACE, account));
  const [{ spec }] = readManifest('deploy/manifests/manager-controller.yaml').filter(
    ({ kind }) => kind === 'Deployment',
  );
  const podSpec = { ...spec.template.spec, serviceAccountName: account };
  await harness.create('Pod', `${CONTROLLER_NAMESPACE}/${POD_NAME}`, { spec: podSpec });
  await kube().request('PATCH', `${POD_PATH}/${POD_NAME}/status`, { status: { phase: 'Running' } });
  const { log, lines } = createCapturedLog(clock);
  const [registry, abort] = [new Registry(), new AbortController()];
  const daemon = createDaemon({
    kube: { local },
    manager: { transport: harness.manager.createTransport(), timeout: 15_000, writeTimeout: 60_000 },
    settings: getDefaultSettings(CONTROLLER_NAMESPACE),
    controllerDescriptors: PRELOADED_CONTROLLERS,
    election: { name: LOCK, leaseDuration: 60_000, renewDeadline: 35_000, retryPeriod: 10_000 },
    identity: `${POD_NAME}_1`,
    registry,
    clock,
    random: Math.random,
    log,
  });
  const finished = daemon.run(abort.signal);
  const stopDaemon = () => (abort.abort(new Error('stopped')), finished);
  t.teardown(() => Promise.all([stopDaemon(), kube().request('DELETE', POD_PATH)]));
  const waitForLog = (pattern) =>
    waitUntil(() => lines.some((line) => pattern.test(line)), `a log line ${pattern}`);
  async function listForbidden() {
    const { values } = await registry.getSingleMetric('manager_controller_informer_forbidden').get();
    return values.filter(({ value }) => value).map(({ labels }) => labels.resource.split(/[.{]/)[0]);
  }
  return { harness, manager: harness.manager, daemon, lines, stopDaemon, waitForLog, listForbidden };
}

/** A working installation with the ScyllaCluster `db/prod`. */
async function installWithCluster(t, metadata = {}) {
  const installation = await install(t);
  await installation.harness.putScyllaCluster('prod', undefined, metadata);
  await installation.harness.waitForSync('prod');
  return { ...installation, host: installation.harness.sctool.getCluster('db/prod').host };
}

async function runDoctor(
  t,
  manager: ManagerSimulator,
  args = ['-o', 'json'],
  kubeconfig = kube().kubeconfig,
) {
  const network = {
    kube: async () => ({ local: await connectAs(t, kubeconfig) }),
    manager: async () => manager.createTransport(),
    canResolveHost: async () => true,
  };
  const command = {
    ...doctorCommand,
    load: async () => ({ run: (invocation, io) => run(invocation, io, network) }),
  };
  const [stdout, stderr] = [createCapturedOutput(), createCapturedOutput()];
  const io = { stdout, stderr, env: {}, clock, signal: new AbortController().signal };
  setMaxListeners(0, io.signal);
  const code = await runCommandLine(['doctor', ...args], io, undefined, [command]);
  const items = args.includes('json') ? JSON.parse(stdout.text).items : [];
  const problems = items.filter(({ remedy }) => remedy);
  const causes = problems.map(({ result, check, reason }) => `${result} ${check} ${reason}`);
  return { code, items, problems, causes, stdout: stdout.text, stderr: stderr.text };
}

async function expectCauses(t, manager, expectedCauses, args = []) {
  const output = await runDoctor(t, manager, ['-o', 'json', ...args]);
  t.deepEqual(output.causes, expectedCauses, JSON.stringify(output.problems));
  t.is(output.code, expectedCauses.some((cause) => cause.startsWith('fail')) ? 2 : 0);
  return output;
}

test.before(async () => {
  // Operator 1.17 serves this kind, and its controller's role does not grant it.
  const datacenters = buildCrd('scylla.scylladb.com/v1alpha1', 'ScyllaDBDatacenter', 'scylladbdatacenters');
  await kube().apply([
    datacenters,
    buildNamespace(CONTROLLER_NAMESPACE),
    ...readChartRbac(),
    ...buildOriginalRbac(CONTROLLER_NAMESPACE),
  ]);
});

test("a drop-in install with operator 1.17's RBAC is green until our CRDs are served", async (t) => {
  await kube().kubectl(['delete', 'crd', ...CRDS.map(({ metadata }) => metadata.name)]);
  await waitUntil(
    async () => (await kube().request('GET', `/apis/${CRDS[0].spec.group}/v1alpha1`)).status === 404,
    'discovery to drop the CRDs',
  );
  const { manager, daemon, lines, waitForLog, listForbidden } = await install(t, 'scylla-manager-controller');
  await waitForLog(/not permitted.*managerpolicies/);
  t.deepEqual([daemon.listUnsyncedInformers(), await listForbidden()], [[], []]);
  t.deepEqual(
    lines.filter((line) => line.includes('is forbidden;')),
    [],
  );
  await expectCauses(t, manager, ['warn crds CrdsNotInstalled', 'warn clusters NoClusters']);

  await kube().apply(CRDS);
  await waitUntil(async () => (await listForbidden()).includes('managertasks'), 'the metric');
  t.deepEqual(daemon.listUnsyncedInformers(), []);
});

test('a working installation passes, and nothing is written to Manager', async (t) => {
  const { harness, manager } = await installWithCluster(t);
  const writeCount = harness.writes.length;
  const { items } = await expectCauses(t, manager, []);
  t.deepEqual(
    items.filter(({ result }) => result !== 'pass').map(({ check }) => check),
    ['alerts'],
  );
  t.is(harness.writes.length, writeCount);
  t.regex((await runDoctor(t, manager, ['-n', 'db', 'prod'])).stdout, /^pass +buckets +db\/prod /m);
  t.like(await runDoctor(t, manager, ['prdo']), { code: 1 });
  await expectCauses(t, manager, ['warn clusters NoClusters'], ['-l', 'tier=gold']);
});

test('a missing CRD', async (t) => {
  const { manager } = await installWithCluster(t);
  await kube().kubectl(['delete', 'crd', 'managerdrills.manager-controller.io']);
  t.teardown(() => kube().apply(CRDS));
  await waitUntil(async () => (await runDoctor(t, manager)).code === 2, 'discovery to drop the CRD');
  t.regex((await expectCauses(t, manager, ['fail crds CrdMissing'])).problems[0].message, /managerdrills/);
});

test('a CRD of an older release', async (t) => {
  const { manager } = await installWithCluster(t);
  const path = '/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/historyLimit';
  await kube().request(
    'PATCH',
    `${CRD_PATH}/managerdrills.manager-controller.io`,
    [{ op: 'remove', path }],
    'application/json-patch+json',
  );
  t.teardown(() => kube().apply(CRDS));
  t.regex(
    (await expectCauses(t, manager, ['fail crds CrdOutdated'])).problems[0].message,
    /spec\.historyLimit/,
  );
});

test('a stopped daemon whose Pod cannot start', async (t) => {
  const { manager, stopDaemon } = await installWithCluster(t);
  await stopDaemon();
  const state = { waiting: { reason: 'ImagePullBackOff' } };
  const containerStatuses = [
    { name: 'manager-controller', ready: false, restartCount: 0, image: 'a', imageID: '', state },
  ];
  await kube().request('PATCH', `${POD_PATH}/${POD_NAME}/status`, { status: { containerStatuses } });
  t.regex((await expectCauses(t, manager, ['fail leader NoLeader'])).problems[0].message, /ImagePullBackOff/);
});

test('a daemon that may list none of its kinds is not ready, until the remedies are applied', async (t) => {
  // The chart's RBAC for another account, without the rules for the kinds and the inventory.
  const rbac = JSON.parse(
    JSON.stringify(readChartRbac()).replaceAll(/"name":"manager-controller/g, '"name":"limited'),
  );
  for (const role of rbac.filter(({ rules }) => rules))
    role.rules = role.rules.filter(
      ({ resources, resourceNames, verbs }) =>
        !(verbs.includes('list') && /^(scylla|manager)/.test(resources[0])) &&
        !/inventory/.test(resourceNames),
    );
  await kube().apply(rbac);
  const { manager, daemon, waitForLog, listForbidden } = await install(t, 'limited');
  await waitForLog(/error.*is forbidden;.*scyllaclusters/i);
  await waitForLog(/Caches are synced/);
  t.regex(daemon.listUnsyncedInformers().join(), /scyllaclusters\S* \(forbidden\)/);
  t.true((await listForbidden()).includes('scyllaclusters'));

  const { code, problems } = await runDoctor(t, manager);
  const failures = problems.filter(({ result }) => result === 'fail');
  t.is(code, 2);
  t.deepEqual([...new Set(failures.map(({ reason }) => reason))], ['PermissionMissing']);
  t.true(failures.some(({ message }) => /may not get, patch configmaps \(.*-inventory-0/.test(message)));
  for (const { remedy } of failures) {
    for (const [, command] of remedy.matchAll(/kubectl ([^&]+)/g))
      await kube().kubectl(command.trim().split(' '));
  }
  await waitUntil(() => daemon.listUnsyncedInformers().length === 0, 'the daemon to be ready');
  await expectCauses(t, manager, ['warn clusters NoClusters']);
});

test('Manager is down, or has known faults', async (t) => {
  const { manager } = await installWithCluster(t);
  manager.setVersion('3.12.1');
  await expectCauses(t, manager, ['warn version TruncatedListings', 'warn version ResumedBackupLacksSchema']);
  manager.down = true;
  await expectCauses(t, manager, ['fail manager ManagerUnreachable']);
});

test('a missing token Secret', async (t) => {
  const { harness, manager } = await installWithCluster(t);
  await harness.remove('Secret', 'prod-auth-token');
  await expectCauses(t, manager, ['fail secrets SecretUnavailable']);
});

test('a wrong token, before and after registration', async (t) => {
  const { harness, manager, host } = await installWithCluster(t);
  manager.setAgentToken(host, 'another-token');
  await expectCauses(t, manager, ['fail agents TokenRejected']);
  manager.setAgentToken(host.replace('prod', 'new'), 'another-token');
  await harness.putScyllaCluster('new');
  await harness.waitForEvent('WriteFailed');
  await expectCauses(t, manager, ['fail registration RegistrationRejected'], ['new']);
});

test('a token in the Secret that the agents do not have', async (t) => {
  const { harness, manager, host } = await installWithCluster(t);
  manager.setAgentToken(host, 'token-of-prod');
  await harness.patch('Secret', 'prod-auth-token', {
    stringData: { 'auth-token.yaml': 'auth_token: mistyped' },
  });
  await harness.waitForEvent('WriteFailed');
  await expectCauses(t, manager, ['fail sync WriteFailed']);
});

test('a node that is down', async (t) => {
  const { manager, host } = await installWithCluster(t);
  manager.setNodeDown(host, 1, true);
  const { problems } = await expectCauses(t, manager, [
    'fail agents NodesDown',
    'warn buckets NodesNotProbed',
  ]);
  t.regex(problems[0].message, /192\.0\.2\.2/);
});

test('a CQL login that is rejected, or missing', async (t) => {
  const { harness, manager, host } = await installWithCluster(t);
  manager.failRuns(() => true, 'cluster requires CQL authentication but username/password was not set');
  const { id } = harness.sctool.getTask('db/prod', 'daily');
  manager.call('PUT', `/cluster/${harness.sctool.getCluster('db/prod').id}/task/backup/${id}/start`);
  await waitUntil(() => harness.sctool.getTask('db/prod', 'daily').status === 'ERROR', 'the run to fail');
  await expectCauses(t, manager, ['fail cql CqlLoginMissing']);
  manager.requireCql(host, 'admin', 'password');
  await expectCauses(t, manager, ['fail cql CqlLoginRejected']);
});

test('a bucket that does not exist, or that one node may not use', async (t) => {
  const { manager, host } = await installWithCluster(t);
  manager.setBucketMissing(DAILY.location[0], true);
  await expectCauses(t, manager, ['fail buckets BucketMissing']);
  manager.setBucketMissing(DAILY.location[0], false);
  manager.denyBucketAccess(host, 2, 'AccessDenied for token-of-prod');
  const { problems, stdout, stderr } = await expectCauses(t, manager, ['fail buckets BucketInaccessible']);
  t.regex(problems[0].message, /192\.0\.2\.3: AccessDenied/);
  t.notRegex(stdout + stderr, /token-of-prod/);
});

test('a task that refers to no cluster', async (t) => {
  const { harness, manager } = await installWithCluster(t);
  await harness.putBackupTask('nightly', { kind: 'ScyllaCluster', name: 'prdo' });
  await expectCauses(t, manager, ['fail sync ClusterNotFound']);
});

test('an annotation that restarts Pods, unless podMetadata is set', async (t) => {
  const { harness, manager } = await installWithCluster(t, {
    annotations: { 'manager-controller.io/gc-grace': '20d' },
  });
  await expectCauses(t, manager, ['warn annotations AnnotationRestartsPods']);
  await harness.patch('ScyllaCluster', 'prod', { spec: { podMetadata: { annotations: { team: 'db' } } } });
  await expectCauses(t, manager, []);
});

test('a cluster that hangs fails alone', async (t) => {
  const { harness, manager } = await installWithCluster(t);
  await harness.putScyllaCluster('slow');
  const { managerId } = (await harness.waitForSync('slow')).status;
  manager.inject({ match: ({ path }) => path.includes(`${managerId}/tasks/backup/target`), hang: true });
  const { items } = await expectCauses(t, manager, ['fail buckets NoResponse'], ['--timeout=2s']);
  t.deepEqual(
    items.filter(({ check }) => check === 'buckets').map(({ cluster, result }) => `${cluster} ${result}`),
    ['db/prod pass', 'db/slow fail'],
  );
});

test('a check that the user may not make is skipped', async (t) => {
  const { manager } = await installWithCluster(t);
  const kubeconfig = await kube().createKubeconfig(CONTROLLER_NAMESPACE, CHART_ACCOUNT.name);
  const args = ['-o', 'json', `--service-account=${CHART_ACCOUNT.name}`];
  const { code, items } = await runDoctor(t, manager, args, kubeconfig);
  t.is(code, 0);
  t.deepEqual(
    items.filter(({ reason }) => reason === 'Forbidden').map(({ check }) => check),
    ['crds', 'permissions'],
  );
});

test('alerts that are missing, or that no Prometheus selects', async (t) => {
  const { manager } = await installWithCluster(t);
  const apiVersion = 'monitoring.coreos.com/v1';
  const plurals = {
    PrometheusRule: 'prometheusrules',
    ServiceMonitor: 'servicemonitors',
    Prometheus: 'prometheuses',
  };
  await kube().apply(Object.entries(plurals).map(([kind, plural]) => buildCrd(apiVersion, kind, plural)));
  await expectCauses(t, manager, ['warn alerts PrometheusRuleMissing', 'warn alerts ServiceMonitorMissing']);

  const buildObject = (kind, spec) => ({
    apiVersion,
    kind,
    metadata: { namespace: CONTROLLER_NAMESPACE, name: 'a' },
    spec,
  });
  await kube().apply([
    buildObject('PrometheusRule', readManifest('deploy/chart/files/alerts.yaml')[0]),
    buildObject('ServiceMonitor', { selector: { matchLabels: { 'manager-controller.io/metrics-of': 'a' } } }),
    buildObject('Prometheus', {
      ruleSelector: { matchLabels: { release: 'a' } },
      serviceMonitorSelector: {},
    }),
  ]);
  await expectCauses(t, manager, ['warn alerts PrometheusRuleNotSelected']);
});
