import test from 'ava';
import { POLL_WAIT } from '../../world/world.ts';
import { advanceUntilEnded, putDrill, startDrillWorld } from './drills.ts';

const method = 'native,rclone';

test("a drill's tables are restored with its list of methods", async (t) => {
  const world = await startDrillWorld(t);
  putDrill(world, { method });
  t.like(await advanceUntilEnded(world), { outcome: 'Passed' });
  const restores = world.runs.filter(({ type }) => type === 'restore');
  t.deepEqual(
    restores.map(({ properties }) => properties.method),
    [undefined, method],
  );
});

test('a drill fails without waiting for its timeout if Manager is too old for its method', async (t) => {
  const world = await startDrillWorld(t);
  world.manager.setVersion('3.13.1');
  await world.advance(POLL_WAIT);
  putDrill(world, { method });
  t.like(await advanceUntilEnded(world), { outcome: 'Failed', reason: 'ManagerTooOld' });
});
