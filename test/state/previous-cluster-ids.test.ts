/** A cluster's previous ID must be stored before it is replaced, so that a crash cannot lose it. */
import test from 'ava';
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { SECOND } from '../../src/util/time.ts';
import { YEARLY_ENTRIES } from '../world/fixtures.ts';
import { getStoredState } from '../world/stored-state.ts';
import { POLL_WAIT, World } from '../world/world.ts';

const ID_CHANGES = {
  'is replaced': (world) => {
    world.remove('ScyllaCluster', 'prod');
    world.putScyllaCluster('prod', YEARLY_ENTRIES);
  },
  'is lost by Manager': (world) => world.manager.wipe(),
};

async function startRegistered(t) {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await world.start();
  await world.advance(POLL_WAIT);
  return { world, id: world.sctool.getCluster('db/prod').id };
}

for (const [what, changeId] of Object.entries(ID_CHANGES)) {
  test(`the ID of a cluster that ${what} is stored before Manager is written to`, async (t) => {
    const { world, id } = await startRegistered(t);
    const storedAtWrite = [];
    world.manager.onRequest(({ method, path }) => {
      if (method !== 'GET' && /\/clusters$|\/cluster\/[^/]+$/.test(path))
        storedAtWrite.push(getStoredState(world).data?.['earlier-ids.json']?.includes(id));
    });
    changeId(world);
    await world.advance(POLL_WAIT);
    t.not(world.sctool.getCluster('db/prod').id, id);
    t.deepEqual([...new Set(storedAtWrite)], [true]);
  });

  test(`a cluster that ${what} gets its backup although its old ID cannot be stored`, async (t) => {
    const { world, id } = await startRegistered(t);
    world.kube.setForbidden(CONFIG_MAPS, true);
    changeId(world);
    await world.advance(POLL_WAIT + 15 * SECOND);
    t.not(world.sctool.getCluster('db/prod').id, id);
    t.is(world.sctool.summarizeTasks('db/prod'), 'backup on, repair on');
    world.kube.setForbidden(CONFIG_MAPS, false);
    await world.advance(POLL_WAIT);
    t.true(getStoredState(world).data['earlier-ids.json'].includes(id));
  });
}
