// `helm install --wait` and `kubectl get` report the actual status of our kinds.
import { mkdir, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { runProgram } from '../../sandbox/tools/run.ts';
import { HELM } from '../../sandbox/tools/toolsets.ts';
import { createKubeSuite } from '../helpers/kube.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { requireTools } from '../helpers/tools.ts';
import { buildNamespace, buildObject } from '../world/builders.ts';
import { clusterRef, notAfter, SEEDED_SOURCE } from '../world/fixtures.ts';
import { CONTROLLER_NAMESPACE, E2eHarness } from './harness.ts';

const { programs, suite } = await requireTools(HELM);
const { test: kubeTest, kube } = createKubeSuite({ installCrds: true });
const test = programs ? kubeTest : suite();
const buildBackupSpec = (bucket) => ({
  clusterRef,
  schedule: { cron: '0 2 1 7 *', numRetries: 0 },
  backup: { location: [`s3:${bucket}`] },
});

test.before(() => kube().apply([buildNamespace('db'), buildNamespace(CONTROLLER_NAMESPACE)]));

/** Installs a chart of one object, and waits for it. */
async function install(t, kind, name, spec, timeout) {
  const chart = createTempDirectory(t);
  const object = buildObject(kind, spec, { name });
  await mkdir(join(chart, 'templates'));
  await writeFile(join(chart, 'Chart.yaml'), JSON.stringify({ apiVersion: 'v2', name, version: '1.0.0' }));
  await writeFile(join(chart, 'templates/object.yaml'), JSON.stringify(object, undefined, 1));
  const env = { ...process.env, KUBECONFIG: kube().kubeconfig, KUBECACHEDIR: createTempDirectory(t) };
  return runProgram(
    programs.helm,
    ['install', name, chart, '--namespace=db', '--wait', `--timeout=${timeout}`],
    {
      env,
    },
  );
}

test('with no daemon, helm does not call a task deployed', async (t) => {
  const harness = await E2eHarness.open(t, kube());
  await t.throwsAsync(install(t, 'ManagerTask', 'unseen', buildBackupSpec('backups'), '3s'), {
    message: /not ready/,
  });
  t.deepEqual((await harness.get('ManagerTask', 'unseen')).status, { observedGeneration: -1 });
});

test('helm waits for Manager to have a task, and fails on a refused task or a failed restore', async (t) => {
  const harness = await E2eHarness.open(t, kube());
  harness.manager.setBucketMissing('typo', true);
  harness.manager.failRuns(() => true, 'disk full');
  harness.start();
  await harness.putManagerCluster('vm');
  t.regex(await install(t, 'ManagerTask', 'good', buildBackupSpec('backups'), '60s'), /STATUS: deployed/);
  t.truthy(harness.sctool.getTask('db/vm', 'good'));
  await t.throwsAsync(install(t, 'ManagerTask', 'refused', buildBackupSpec('typo'), '3s'), {
    message: /not ready/,
  });

  const { tag } = harness.manager.seedSnapshot({ location: 's3:backups' });
  const restore = {
    clusterRef,
    location: ['s3:backups'],
    snapshotTag: tag,
    content: 'Tables',
    source: SEEDED_SOURCE,
    notAfter,
    numRetries: 0,
  };
  await t.throwsAsync(install(t, 'ManagerRestore', 'back', restore, '60s'), { message: /Failed/ });

  harness.manager.call('PUT', `${harness.sctool.getTaskPath('db/vm', 'good')}/start`);
  await harness.waitForCondition('ManagerTask', 'good', 'Healthy', { status: 'False' });
  await harness.waitForCondition('ManagerTask', 'refused', 'Ready', { reason: 'WriteFailed' });
  const table = await kube().kubectl(['get', '--namespace=db', 'mtask', '-o', 'wide']);
  t.regex(table, /^good .* True +False +Scheduled .* RunFailed /m);
  t.regex(table, /^refused .* NotScheduled .* WriteFailed /m);
});
