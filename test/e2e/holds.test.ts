// The built daemon holds snapshots, and the real API server accepts the spec and status of holds.
import { createKubeSuite } from '../helpers/kube.ts';
import { buildNamespace } from '../world/builders.ts';
import { CONTROLLER_NAMESPACE, E2eHarness } from './harness.ts';

const { test, kube } = createKubeSuite({ installCrds: true });

test('an emptied database and a legal hold both show in status, and keep the first snapshot', async (t) => {
  await kube().apply(buildNamespace(CONTROLLER_NAMESPACE));
  const harness = await E2eHarness.open(t, kube());
  const { manager, sctool } = harness;
  await harness.putManagerCluster('vm');
  await harness.putBackupTask('daily', { kind: 'ManagerCluster', name: 'vm' });
  harness.start();
  await harness.waitForCondition('ManagerTask', 'daily', 'Ready');
  const runBackup = (expectedCount) => {
    manager.call('PUT', `${sctool.getTaskPath('db/vm', 'daily')}/start`);
    return harness.waitUntil(
      async () => (await harness.get('ManagerTask', 'daily')).status.snapshots?.count === expectedCount,
      `${expectedCount} snapshots`,
    );
  };
  await runBackup(1);
  const [{ tag: snapshotTag }] = manager.listSnapshots();
  manager.emptyDatabase('vm.test');
  await runBackup(2);
  await harness.patch('ManagerCluster', 'vm', {
    spec: { snapshotHolds: [{ snapshotTag, reason: 'case 17' }] },
  });
  const holds = await harness.waitUntil(async () => {
    const { snapshotHolds = [] } = (await harness.get('ManagerCluster', 'vm')).status;
    return snapshotHolds.filter(({ state }) => state === 'Active').length === 2 && snapshotHolds;
  }, 'two active holds');
  t.like(holds, [
    { reason: 'Anomaly', snapshotTag },
    { reason: 'Legal', snapshotTag },
  ]);
  await runBackup(3);
  await runBackup(4);
  t.true(manager.listSnapshots().some(({ tag }) => tag === snapshotTag));
});
