/** The gauge of the alert ManagerClusterDeleted. */
import test from 'ava';
import { DAY, HOUR } from '../../src/util/time.ts';
import {
  buildAnnotatedMetadata,
  buildYearlyFields,
  buildYearlySpec,
  YEARLY_ENTRIES,
} from '../world/fixtures.ts';
import { getTombstones } from '../world/stored-state.ts';
import { POLL_WAIT, World } from '../world/world.ts';

const getGauge = (world, cluster = 'vm') =>
  world.daemon.getMetric('cluster_deleted', { namespace: 'db', cluster });

function putObjects(world, { cluster, metadata, section = 'backup', task } = {}) {
  world.putManagerCluster('vm', cluster, metadata);
  world.putManagerTask('daily', buildYearlySpec(section, task));
}

function removeObjects(world) {
  world.remove('ManagerCluster', 'vm');
  world.remove('ManagerTask', 'daily');
}

async function startWorld(t, objects) {
  const world = new World(t);
  putObjects(world, objects);
  await world.start();
  return world;
}

for (const [title, remove] of [
  ['with its backup', removeObjects],
  [
    'after its backup',
    async (world) => {
      world.remove('ManagerTask', 'daily');
      await world.advance(POLL_WAIT);
      world.remove('ManagerCluster', 'vm');
    },
  ],
  [
    'while no daemon runs',
    async (world) => {
      await world.daemon.stop();
      removeObjects(world);
      await world.start();
    },
  ],
]) {
  for (const deletionPolicy of ['Disable', 'Delete']) {
    test(`a ManagerCluster with ${deletionPolicy} that is deleted ${title} is reported for the grace period`, async (t) => {
      const world = await startWorld(t, { cluster: { deletionPolicy } });
      await remove(world);
      await world.advance(POLL_WAIT);
      t.deepEqual([world.sctool.summarizeTasks('db/vm'), await getGauge(world)], ['daily off', 1]);
      await world.restart();
      await world.skip(DAY - HOUR);
      t.is(await getGauge(world), 1);
      await world.skip(HOUR);
      await world.advance(2 * POLL_WAIT);
      t.deepEqual([await getGauge(world), getTombstones(world)], [undefined, []]);
    });
  }
}

test('the gauge outlasts an outage of Manager, and applying the objects again undoes the deletion', async (t) => {
  const world = await startWorld(t);
  const { id } = world.sctool.getTask('db/vm', 'daily');
  removeObjects(world);
  await world.advance(POLL_WAIT);
  world.manager.down = true;
  await world.advance(2 * POLL_WAIT);
  t.is(await getGauge(world), 1);
  world.manager.down = false;
  putObjects(world);
  await world.advance(POLL_WAIT);
  t.like(world.sctool.getTask('db/vm', 'daily'), { id, enabled: true });
  t.deepEqual([await getGauge(world), getTombstones(world)], [undefined, []]);
});

test("a cluster with the policy Retain is reported if its backup's own policy disables it", async (t) => {
  const world = await startWorld(t, { cluster: { deletionPolicy: 'Retain' } });
  removeObjects(world);
  await world.advance(POLL_WAIT);
  t.is(await getGauge(world), 1);
});

for (const [title, objects, arrange] of [
  [
    'is retained with its backup',
    { cluster: { deletionPolicy: 'Retain' }, task: { deletionPolicy: 'Retain' } },
  ],
  ['has a backup with the policy Retain', { task: { deletionPolicy: 'Retain' } }],
  ['is scratch', { metadata: buildAnnotatedMetadata({ scratch: 'true' }) }],
  ['needs no backup', { metadata: buildAnnotatedMetadata({ backups: 'not-needed' }) }],
  ['has no backup', { section: 'repair' }],
  [
    'has an unmanaged backup',
    {},
    (world) => world.sctool.addTask('db/vm', 'manual', buildYearlyFields('backup')),
  ],
]) {
  test(`a deleted cluster that ${title} is not reported`, async (t) => {
    const world = await startWorld(t, objects);
    arrange?.(world);
    removeObjects(world);
    await world.advance(POLL_WAIT);
    t.is(await getGauge(world), undefined);
    await world.restart();
    await world.advance(POLL_WAIT);
    t.is(await getGauge(world), undefined);
  });
}

test('a deleted ScyllaCluster is reported until it is created again', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await world.start();
  world.remove('ScyllaCluster', 'prod');
  await world.advance(POLL_WAIT);
  t.is(await getGauge(world, 'prod'), 1);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await world.advance(2 * POLL_WAIT);
  t.deepEqual([world.sctool.listClusters().length, await getGauge(world, 'prod')], [2, undefined]);
});

for (const [title, spec] of [
  ['has opted out', { register: false }],
  ['has opted out with the policy Disable', { register: false, deletionPolicy: 'Disable' }],
  ['needs no backup', { backupsRequired: false }],
]) {
  test(`a ScyllaCluster that ${title} is not reported when it is deleted with its config`, async (t) => {
    const world = new World(t);
    world.putScyllaCluster('prod', YEARLY_ENTRIES);
    await world.start();
    world.put('ManagerClusterConfig', 'prod', {
      clusterRef: { kind: 'ScyllaCluster', name: 'prod' },
      ...spec,
    });
    await world.advance(POLL_WAIT);
    t.is(await getGauge(world, 'prod'), undefined);
    world.remove('ManagerClusterConfig', 'prod');
    world.remove('ScyllaCluster', 'prod');
    await world.advance(POLL_WAIT);
    t.deepEqual(
      [world.sctool.summarizeTasks('db/prod'), await getGauge(world, 'prod')],
      ['backup off, repair off', undefined],
    );
  });
}
