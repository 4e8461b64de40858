// A file of its own, since it restarts its API server.
import { createKubeSuite } from '../helpers/kube.ts';
import { buildNamespace } from '../world/builders.ts';
import { CONTROLLER_NAMESPACE, E2eHarness } from './harness.ts';

const { test, kube } = createKubeSuite({ installCrds: true });

test('after etcd is restored, a running daemon follows the older copy and what is declared next', async (t) => {
  await kube().apply([buildNamespace(CONTROLLER_NAMESPACE), buildNamespace('db')]);
  const harness = await E2eHarness.open(t, kube());
  const clusterRef = { kind: 'ScyllaCluster', name: 'prod' };
  await harness.putScyllaCluster('prod');
  // On a busy machine the restart could outlast the Lease, and a new process would list anyway.
  harness.start(['--leader-elect=false']);
  await harness.waitForSync('prod');

  const restoreBackup = await kube().backUp();
  for (let count = 0; count < 200; count++)
    await harness.patch('Secret', 'prod-auth-token', { metadata: { labels: { count: `${count}` } } });
  const lost = await harness.putBackupTask('lost', clusterRef);
  await harness.waitForCondition('ManagerTask', 'lost', 'Ready');
  await restoreBackup();

  const createdTask = await harness.putBackupTask('new', clusterRef);
  t.true(Number(createdTask.metadata.resourceVersion) < Number(lost.metadata.resourceVersion));
  await harness.waitForCondition('ManagerTask', 'new', 'Ready');
  await harness.waitUntil(
    () => !harness.sctool.getTask('db/prod', 'lost').enabled,
    'the lost backup to be disabled',
  );
  t.is(harness.sctool.summarizeTasks('db/prod'), 'daily on, lost off, new on');
});
