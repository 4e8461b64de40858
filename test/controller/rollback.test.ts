/** etcd is restored from an older backup while the daemon runs. */
import test from 'ava';
import { createClientset } from '../../src/clientset/clientset.ts';
import { LeaseLock, LEASES } from '../../src/leaderelection/lock.ts';
import { HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { buildYearlySpec, generateNames } from '../world/fixtures.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const writeSecretRepeatedly = (world, count) =>
  generateNames(count).forEach((name) => world.putSecret('busy', { name }));

async function startWithBackup(t, settings) {
  const world = new World(t);
  world.putManagerCluster('vm');
  world.putManagerTask('repair', buildYearlySpec('repair'));
  await world.start(settings);
  await world.advance(RECONCILE_WAIT);
  return { world, putBack: world.kube.backUp() };
}

for (const [when, writes] of Object.entries({ 'are behind': 0, 'have caught up': 100 })) {
  for (const age of [SECOND, 3 * MINUTE]) {
    test(`a backup declared while versions ${when} reaches Manager within a minute (copy ${age} ms old)`, async (t) => {
      const { world, putBack: restoreBackup } = await startWithBackup(t);
      writeSecretRepeatedly(world, 50);
      world.editSpec('ManagerTask', 'repair', (spec) => (spec.suspend = true));
      await world.advance(age);
      restoreBackup();
      world.putManagerTask('backup', buildYearlySpec('backup'));
      writeSecretRepeatedly(world, writes);
      await world.advance(MINUTE);
      t.is(world.sctool.summarizeTasks('db/vm'), 'backup on, repair on');
      t.like(world.getStatus('ManagerTask', 'repair'), { observedGeneration: 1 });
      t.is(world.getStatusAndReason('ManagerTask', 'backup', 'Ready'), 'True/InSync');
    });
  }
}

test('an edit that gets the very version of a lost one is noticed', async (t) => {
  const { world, putBack: restoreBackup } = await startWithBackup(t);
  const rename = (name) => world.editSpec('ManagerTask', 'repair', (spec) => (spec.name = name)).metadata;
  // Status writes are refused meanwhile, so that none moves its version on.
  const lost = rename('lost');
  world.kube.setForbidden({ apiVersion: 'manager-controller.io/v1alpha1', plural: 'managertasks' }, true);
  await world.advance(RECONCILE_WAIT);
  restoreBackup();
  t.is(rename('kept').resourceVersion, lost.resourceVersion);
  world.kube.setForbidden({ apiVersion: 'manager-controller.io/v1alpha1', plural: 'managertasks' }, false);
  await world.advance(MINUTE);
  t.is(world.sctool.summarizeTasks('db/vm'), 'kept on');
});

test('an owner that comes back is no longer missing, even before the cache shows it', async (t) => {
  const { world, putBack: restoreBackup } = await startWithBackup(t, {
    orphanGracePeriod: HOUR,
    pollInterval: SECOND,
  });
  const { id } = world.sctool.getTask('db/vm', 'repair');
  world.remove('ManagerTask', 'repair');
  await world.advance(RECONCILE_WAIT);
  t.is(world.sctool.summarizeTasks('db/vm'), 'repair off');
  restoreBackup();
  world.clock.skew(2 * HOUR);
  await world.advance(POLL_WAIT);
  t.like(world.sctool.getTask('db/vm', 'repair'), { id, enabled: true });
  t.is(await world.daemon.getMetric('orphans'), 0);
});

test('a standby waits a whole term for a Lease that was free only in the older copy', async (t) => {
  const { kube, clock } = new World(t);
  const name = { namespace: 'ns', name: 'lock' };
  const clientset = createClientset(kube.createTransport(), { qps: -1, burst: 1, clock });
  const lock = new LeaseLock({ ...name, clientset, clock, identity: 'standby', leaseDuration: MINUTE });
  const isOpen = async () =>
    lock.isAcquirable(await lock.read({ signal: new AbortController().signal, timeout: SECOND }));
  kube.put(LEASES, {
    metadata: name,
    spec: { holderIdentity: '', leaseDurationSeconds: 1, leaseTransitions: 3 },
  });
  const restoreBackup = kube.backUp();
  kube.put(LEASES, {
    metadata: name,
    spec: { holderIdentity: 'leader', leaseDurationSeconds: 60, leaseTransitions: 4 },
  });
  t.false(await isOpen());
  restoreBackup();
  t.false(await isOpen());
  await clock.advance(MINUTE);
  t.true(await isOpen());
});
