/** `plan` persists no state, and must still predict the writes that the daemon's state store leads to. */
import test from 'ava';
import { runCommand } from '../world/commands.ts';
import { YEARLY_ENTRIES } from '../world/fixtures.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

test('plan predicts the writes after an opted-out cluster changes its policy', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await (await world.start()).stop();
  // Both at once, so that the policy is in the state ConfigMap and not in Manager's labels.
  world.annotate('ScyllaCluster', 'prod', 'deletion-policy', 'Retain');
  world.annotate('ScyllaCluster', 'prod', 'register', 'false');
  const daemon = await world.start();
  await world.advance(POLL_WAIT);
  await daemon.stop();
  t.is(world.sctool.summarizeTasks('db/prod'), 'backup on, repair on');

  world.annotate('ScyllaCluster', 'prod', 'deletion-policy', 'Disable');
  const [{ actions = [] } = {}] = (await runCommand(world, 'plan -o json')).parseJson().clusters;
  t.deepEqual(
    actions.map(({ action }) => action),
    ['disableTask', 'disableTask'],
  );
  await world.start();
  await world.advance(RECONCILE_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), 'backup off, repair off');
});
