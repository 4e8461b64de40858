import test from 'ava';
import { HOUR, MINUTE } from '../../src/util/time.ts';
import { clusterRef, location, notAfter, SEEDED_SOURCE } from '../world/fixtures.ts';
import { World } from '../world/world.ts';

for (const [version, stale] of [
  ['3.8.0', 'RUNNING'],
  ['3.12.0', 'STOPPING'],
]) {
  test(`a run that Manager ${version} was killed while stopping holds up no restore`, async (t) => {
    const world = new World(t, { version, runDuration: HOUR });
    world.manager.stopDuration = HOUR;
    world.putManagerCluster('vm');
    world.putManagerTask('nightly');
    await world.start();
    const path = world.sctool.getTaskPath('db/vm', world.sctool.listTasks('db/vm')[0]);
    for (const action of ['start', 'stop']) world.manager.call('PUT', `${path}/${action}`);
    world.manager.kill();

    const { tag: snapshotTag } = world.manager.seedSnapshot({ location: location[0] });
    world.put('ManagerRestore', 'recover', {
      clusterRef,
      location,
      snapshotTag,
      source: SEEDED_SOURCE,
      notAfter,
      content: 'Tables',
    });
    await world.advance(MINUTE);
    t.deepEqual(
      world.sctool.listTasks('db/vm').map(({ type, status }) => [type, status]),
      [
        ['backup', stale],
        ['restore', 'RUNNING'],
      ],
    );
  });
}
