// Installs the chart with helm, and acts as the kubelet: runs the Deployment's container from the image, under
// bubblewrap. The container shares this machine's network, so that it reaches the servers on loopback.
import { randomInt } from 'node:crypto';
import { mkdir, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import ava from 'ava';
import { createTempDirectory as createSuiteDirectory } from '../../sandbox/kube/process.ts';
import { startKubeServer } from '../../sandbox/kube/server.ts';
import { CHART_DIRECTORY } from '../../sandbox/tools/helm.ts';
import { runProgram } from '../../sandbox/tools/run.ts';
import * as toolsets from '../../sandbox/tools/toolsets.ts';
import { VERSION } from '../../src/util/version.ts';
import { buildAndUnpackImage } from '../deploy/_image.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { requireTools } from '../helpers/tools.ts';
import { buildNamespace } from '../world/builders.ts';
import { DAILY } from '../world/fixtures.ts';
import { CONTROLLER_NAMESPACE, CRDS, E2eHarness, fetchText, LOCK } from './harness.ts';

const { KUBERNETES, OLDEST_API_SERVER, OLDEST_KUBERNETES_VERSION, HELM, UMOCI, BUBBLEWRAP } = toolsets;
const needs = await Promise.all([KUBERNETES, OLDEST_API_SERVER, HELM, UMOCI, BUBBLEWRAP].map(requireTools));
const test = needs.find(({ programs }) => !programs)?.suite() ?? ava.serial;
const [newest, oldest, { helm } = {}, { umoci } = {}, { bwrap } = {}] = needs.map(({ programs }) => programs);

const ACCOUNT_MOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
/** From the range that OpenShift gives to namespaces. */
const UID = randomInt(1_000_000_000, 2_000_000_000);

let directory;
let image;
test.before('build the image', async () => {
  directory = createSuiteDirectory();
  image = await buildAndUnpackImage(umoci, directory.path);
});
test.after.always(() => directory?.remove());

/** bubblewrap's arguments. `mounts` maps a path in the container to its files. */
async function buildContainerArguments(t, args, mounts = {}) {
  const { rootfs, config } = image;
  const binds = [];
  for (const path of ['/proc', '/dev', ...Object.keys(mounts)])
    await mkdir(join(rootfs, path), { recursive: true });
  for (const [path, files] of Object.entries(mounts)) {
    const source = createTempDirectory(t);
    for (const [name, text] of Object.entries(files)) await writeFile(join(source, name), text);
    binds.push('--ro-bind', source, path);
  }
  return [
    ...['--unshare-user', '--uid', `${UID}`, '--gid', '0', '--cap-drop', 'ALL'],
    ...['--unshare-pid', '--as-pid-1', '--die-with-parent'],
    ...['--ro-bind', rootfs, '/', '--proc', '/proc', '--dev', '/dev', ...binds],
    ...config.Env.flatMap((pair) => ['--setenv', ...pair.split(/=(.*)/, 2)]),
    ...['--chdir', config.WorkingDir, '--', ...config.Entrypoint, ...args],
  ];
}

/** Starts a Pod of the installed Deployment. `pid` is its process as this machine sees it. */
async function startPod(t, harness) {
  const { kube } = harness;
  const deployment = `/apis/apps/v1/namespaces/${CONTROLLER_NAMESPACE}/deployments/manager-controller`;
  const pod = (await kube.request('GET', deployment)).body.spec.template.spec;
  const account = `/api/v1/namespaces/${CONTROLLER_NAMESPACE}/serviceaccounts/${pod.serviceAccountName}`;
  const { token } = (await kube.request('POST', `${account}/token`, { spec: {} })).body.status;
  const [spec] = pod.containers;
  const mounts = { [ACCOUNT_MOUNT]: { token, 'ca.crt': kube.ca, namespace: CONTROLLER_NAMESPACE } };
  for (const { name, mountPath } of spec.volumeMounts) {
    const { configMap } = pod.volumes.find((volume) => volume.name === name);
    mounts[mountPath] = (await harness.get('ConfigMap', `${CONTROLLER_NAMESPACE}/${configMap.name}`)).data;
  }
  const args = spec.args.map((arg) => arg.replace(/-bind-address=.*/, '-bind-address=127.0.0.1:0'));
  const info = join(createTempDirectory(t), 'info.json');
  const command = [bwrap, '--info-fd', '3', ...(await buildContainerArguments(t, args, mounts))];
  const daemon = harness.spawn(['-c', 'exec "$@" 3>"$0"', info, ...command], {
    bin: '/bin/sh',
    env: { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: new URL(kube.url).port },
  });
  const health = await daemon.getHealthUrl();
  return { daemon, spec, health, pid: JSON.parse(await readFile(info, 'utf8'))['child-pid'] };
}

test("the image has a user that the kubelet can tell from root, and takes the original's arguments", async (t) => {
  t.regex(image.config.User, /^[1-9]\d*:[1-9]\d*$/);
  const args = await buildContainerArguments(t, ['manager-controller', '--loglevel=2', '--version']);
  t.true((await runProgram(bwrap, args, { env: {} })).includes(VERSION));
});

/** The CRDs as other releases left them: ManagerTask's lacks a field, and ManagerCluster's is of a later release. */
function buildOtherReleaseCrds() {
  const cloneCrd = (kind) => structuredClone(CRDS.find(({ spec }) => spec.names.kind === kind));
  const [earlier, later] = [cloneCrd('ManagerTask'), cloneCrd('ManagerCluster')];
  delete earlier.metadata.annotations;
  delete earlier.spec.versions[0].schema.openAPIV3Schema.properties.spec.properties.suspend;
  later.metadata.annotations['manager-controller.io/version'] = '10.0.0';
  return { earlier, later };
}

for (const [title, programs, minor] of [
  ['newest', newest, /^\d+/],
  ['oldest', oldest, new RegExp(`^${OLDEST_KUBERNETES_VERSION.split('.')[1]}`)],
]) {
  test(`on the ${title} Kubernetes, the chart's Pod upgrades the CRDs, syncs, and hands over on SIGTERM`, async (t) => {
    const kube = await startKubeServer({ apiServer: programs['kube-apiserver'] });
    t.teardown(() => kube.stop());
    const version = (await kube.request('GET', '/version')).body;
    t.log(version.gitVersion);
    t.regex(version.minor, minor);

    const harness = await E2eHarness.open(t, kube);
    const { earlier, later } = buildOtherReleaseCrds();
    await kube.apply([buildNamespace(CONTROLLER_NAMESPACE), earlier, later]);
    const values = { manager: { url: harness.managerUrl }, config: { 'poll-interval': '1s' } };
    await runProgram(
      helm,
      [
        'install',
        'manager-controller',
        CHART_DIRECTORY,
        `--namespace=${CONTROLLER_NAMESPACE}`,
        '--skip-crds',
        '--values=-',
      ],
      {
        input: JSON.stringify(values),
        env: { ...process.env, KUBECONFIG: kube.kubeconfig, KUBECACHEDIR: createTempDirectory(t) },
      },
    );
    const { daemon, spec, health, pid } = await startPod(t, harness);

    const readProcFile = (file) => readFile(`/proc/${pid}/${file}`, 'utf8');
    t.regex(await readProcFile('status'), /^NSpid:.*\s1$/m);
    t.regex(await readProcFile('uid_map'), new RegExp(`^ *${UID} `));
    t.regex(await readProcFile('mounts'), /^\S+ \/ \S+ ro\b/m);

    await harness.putScyllaCluster('prod');
    t.is(
      (await harness.waitForSync('prod')).status.backups[0].id,
      harness.sctool.getTask('db/prod', 'daily').id,
    );
    for (const probe of [spec.startupProbe, spec.livenessProbe, spec.readinessProbe])
      await harness.waitUntil(
        async () => (await fetchText(health + probe.httpGet.path)).status === 200,
        probe.httpGet.path,
      );

    const installed = (await kube.request('GET', '/apis/apiextensions.k8s.io/v1/customresourcedefinitions'))
      .body;
    const getCrdRelease = ({ metadata: { name } }) =>
      installed.items.find(({ metadata }) => metadata.name === name)?.metadata.annotations[
        'manager-controller.io/version'
      ];
    t.deepEqual(
      CRDS.map(getCrdRelease),
      CRDS.map(({ metadata }) => (metadata.name === later.metadata.name ? '10.0.0' : VERSION)),
    );

    const clusterRef = { kind: 'ScyllaCluster', name: 'prod' };
    await harness.putBackupTask('paused', clusterRef, { suspend: true });
    await harness.waitForCondition('ManagerTask', 'paused', 'Ready');
    t.deepEqual(
      ['daily', 'paused'].map((name) => Boolean(harness.sctool.getTask('db/prod', name).enabled)),
      [true, false],
    );
    await t.throwsAsync(harness.putBackupTask('both', clusterRef, { repair: {} }), {
      message: /exactly one/i,
    });

    const tasks = [
      { name: 'nightly', schedule: { cron: 'H 3 * * *' }, backup: { location: DAILY.location } },
    ];
    const policy = {
      apiVersion: 'manager-controller.io/v1alpha1',
      kind: 'ManagerPolicy',
      metadata: { name: 'all' },
    };
    await kube.apply({ ...policy, spec: { tasks } });
    await harness.waitUntil(() => harness.sctool.getTask('db/prod', 'nightly'), "the policy's task");

    process.kill(pid, 'SIGTERM');
    t.deepEqual(await daemon.exited, { code: 0, signal: null });
    t.falsy((await harness.get('Lease', `${CONTROLLER_NAMESPACE}/${LOCK}`)).spec.holderIdentity);
    t.notRegex(daemon.getOutput(), /forbidden|EROFS/);
  });
}
