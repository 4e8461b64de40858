import { spawn } from 'node:child_process';
import { text } from 'node:stream/consumers';
import { waitUntil } from '../../../sandbox/wait.ts';
import { createClientset } from '../../../src/clientset/clientset.ts';
import { connect } from '../../../src/clientset/connect.ts';
import { buildCrds } from '../../../src/kinds/crds.ts';
import { API_KINDS } from '../../../src/kinds/registry.ts';
import { registerWebhook } from '../../../src/server/webhook/configuration.ts';
import { systemClock as clock } from '../../../src/util/clock.ts';
import { createKubeSuite } from '../../helpers/kube.ts';
import { createCapturedLog } from '../../helpers/log.ts';
import { buildScyllaCluster, buildTask } from '../../world/builders.ts';
import { location } from '../../world/fixtures.ts';
import { authority, startWebhook } from './start.ts';

const { test, kube } = createKubeSuite();

const getTasksPath = (namespace) =>
  `/apis/manager-controller.io/v1alpha1/namespaces/${namespace}/managertasks`;
const buildInvalidTask = (name, namespace = 'db') =>
  buildTask({ schedule: { cron: '0 0 * * 7' }, backup: { location, retention: 7 } }, { name, namespace });
const tryCreate = (namespace) =>
  kube().request('POST', `${getTasksPath(namespace)}?dryRun=All`, buildInvalidTask('new', namespace));

function getKubectlStderr(...args) {
  const { kubectlPath, kubeconfig } = kube();
  const child = spawn(kubectlPath, ['--kubeconfig', kubeconfig, '--cache-dir=', '-n', 'db', ...args], {
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  return text(child.stderr);
}

test('the API server refuses and warns through the webhook, and goes on without it', async (t) => {
  const namespaces = ['db', 'other'].map((name) => ({
    apiVersion: 'v1',
    kind: 'Namespace',
    metadata: { name },
  }));
  await kube().apply([...buildCrds(), ...namespaces, buildInvalidTask('old')]);
  const { url, stop } = await startWebhook(t);
  const { transport } = await connect({
    kubeconfig: kube().kubeconfig,
    env: {},
    clock,
    ...createCapturedLog(),
  });
  t.teardown(() => transport.close());
  const clientset = createClientset(transport, { qps: 50, burst: 50, clock });
  const registration = {
    clientset,
    name: 'test',
    kinds: API_KINDS,
    caBundle: authority.cert,
    target: { url },
    watchNamespace: 'db',
  };
  await registerWebhook(registration, new AbortController().signal);
  await waitUntil(async () => (await tryCreate('db')).status !== 201);

  t.regex((await tryCreate('db')).body.message, /denied the request: spec.schedule.cron: .*Sunday is 0/);
  t.is((await tryCreate('other')).status, 201);
  const invalidCluster = buildScyllaCluster({ repairs: [{ name: 'r', smallTableThreshold: '.5GiB' }] });
  await t.throwsAsync(kube().apply(invalidCluster), {
    message: /spec.repairs\[0\].smallTableThreshold: .*"0.5GiB"/,
  });

  const validCluster = buildScyllaCluster({ repairs: [{ name: 'r' }] });
  await kube().apply(validCluster);
  const getUid = () =>
    kube().kubectl(['-n', 'db', 'get', 'scyllaclusters', '-o=jsonpath={.items[0].metadata.uid}']);
  const before = await getUid();
  const forced = kube().kubectl(['apply', '--force', '-f', '-'], { input: JSON.stringify(invalidCluster) });
  await t.throwsAsync(forced, { message: /smallTableThreshold/ });
  t.is(await getUid(), before, 'a forced apply must not answer a refusal by deleting the database');

  const lower = '{"spec":{"backup":{"retention":2}}}';
  t.regex(
    await getKubectlStderr('patch', 'mtask', 'old', '--type=merge', '-p', lower),
    /^Warning: .*7 snapshots to 2/,
  );
  t.regex(await getKubectlStderr('delete', 'mtask', 'old'), /^Warning: backup "old" will be retired/);
  t.is((await kube().request('GET', `${getTasksPath('db')}/old`)).status, 404);

  await stop();
  t.is((await tryCreate('db')).status, 201);
});
