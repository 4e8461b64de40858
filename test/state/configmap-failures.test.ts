/** Behaviour when the state ConfigMap is unusable, and its compatibility with other releases. */
import test from 'ava';
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { DAY, HOUR } from '../../src/util/time.ts';
import { createWorldWithSnapshot, putRestore } from '../kinds/managerrestore/restores.ts';
import { runStatus } from '../world/commands.ts';
import { YEARLY_ENTRIES } from '../world/fixtures.ts';
import { editStoredState, ENTRY, getStoredState, getTombstones } from '../world/stored-state.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const setData = (world, data) => editStoredState(world, (state) => (state.data = data));
const FAULTS = {
  corrupt: (world) => setData(world, { [ENTRY]: '{"version":' }),
  full: (world) => setData(world, { 'missing-owners.other.json': 'x'.repeat(800_000) }),
  forbidden: (world) => world.kube.setForbidden(CONFIG_MAPS, true),
};

for (const [what, injectFault] of Object.entries(FAULTS)) {
  test(`while the ConfigMap is ${what}, a deleted restore stops and a metric says so`, async (t) => {
    const world = createWorldWithSnapshot(t, { runDuration: HOUR });
    // An unfinished restore of tables is never deleted, so only one of the schema needs a record.
    putRestore(world, { content: 'Schema' });
    const daemon = await world.start();
    await world.advance(RECONCILE_WAIT);
    t.like(world.sctool.listTasks('db/vm'), [{ status: 'RUNNING' }]);
    t.is(await daemon.getMetric('state_failing'), 0);
    injectFault(world);
    world.remove('ManagerRestore', 'recover');
    await world.advance(POLL_WAIT);
    t.like(world.sctool.listTasks('db/vm'), [{ status: 'STOPPED', enabled: undefined }]);
    t.is(await daemon.getMetric('state_failing'), 1);
    t.is(world.listEvents('StateUnreadable').length, 1);

    world.kube.setForbidden(CONFIG_MAPS, false);
    setData(world, {});
    await world.advance(POLL_WAIT);
    t.is(await daemon.getMetric('state_failing'), 0);
  });
}

test('deleting a finished restore gives no Warning, and its task goes after the grace period', async (t) => {
  const world = createWorldWithSnapshot(t);
  putRestore(world, { content: 'Tables' });
  await world.start();
  await world.advance(2 * POLL_WAIT);
  t.is(world.getStatus('ManagerRestore', 'recover').phase, 'Complete');
  const getWarnings = () => world.listEvents().filter(({ type }) => type === 'Warning');
  const before = getWarnings();
  world.remove('ManagerRestore', 'recover');
  await world.advance(POLL_WAIT);
  t.deepEqual(getWarnings(), before);
  t.false((await runStatus(world)).items.some(({ status }) => status === 'Orphaned'));
  await world.skip(DAY);
  t.deepEqual(world.sctool.listTasks('db/vm'), []);
});

test('a record of an unknown kind is kept as it is, and clean-up goes on around it', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await world.start();
  const record = { kind: 'Future', uid: 'u', hold: 'new', more: [1] };
  const instance = getStoredState(world).metadata.uid;
  setData(world, { [ENTRY]: JSON.stringify({ version: 1, instance, owners: [record] }) });
  world.remove('ScyllaCluster', 'prod');
  await world.skip(2 * DAY);
  t.is(world.sctool.summarizeTasks('db/prod'), 'deregistered');
  t.deepEqual(getTombstones(world), [record]);
  t.is(await world.daemon.getMetric('state_failing'), 0);
});

test('records under missing-owners-more.json are read, and the next write moves them', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  const daemon = await world.start();
  world.remove('ScyllaCluster', 'prod');
  await world.advance(POLL_WAIT);
  await daemon.stop();
  const list = JSON.parse(getStoredState(world).data[ENTRY]);
  const unknownRecord = { kind: 'Future', uid: 'u' };
  // The grace period has expired only according to this record.
  const expiredRecord = { ...list.owners[0], since: new Date(0).toISOString() };
  const owners = [expiredRecord, unknownRecord];
  setData(world, { 'missing-owners-more.json': JSON.stringify({ ...list, owners }) });
  await world.start();
  await world.advance(2 * POLL_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), 'deregistered');
  t.deepEqual(getTombstones(world), [unknownRecord]);
  t.false('missing-owners-more.json' in getStoredState(world).data);
});
