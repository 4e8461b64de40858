import test from 'ava';
import { generateNames, location } from '../../world/fixtures.ts';
import { POLL_WAIT, World } from '../../world/world.ts';
import { editPolicy, GOLD, listChildren, NIGHTLY, putPolicy, WEEKLY } from './policies.ts';

const buildSpec = (retention) => ({ tasks: [{ ...NIGHTLY, backup: { location, retention } }] });
const getChildName = (world, policy) =>
  listChildren(world).find(({ metadata }) => metadata.name.startsWith(policy)).metadata.name;
const getTaskOwner = (world) => world.sctool.getTask('db/a', 'nightly').labels['manager-controller.io/owner'];

/** The policy `gold` has the task, and the child of `silver` waits for it. */
async function startWithOverlap(t) {
  const world = new World(t);
  world.putScyllaCluster('a', {}, GOLD);
  putPolicy(world, buildSpec(365));
  await world.start();
  await world.advance(POLL_WAIT);
  putPolicy(world, buildSpec(2), 'silver');
  await world.advance(POLL_WAIT);
  return world;
}

for (const isPaused of [false, true]) {
  test(`the winner keeps its task when its child is deleted${isPaused ? ' while its policy is paused' : ''}`, async (t) => {
    const world = await startWithOverlap(t);
    const { id } = world.sctool.getTask('db/a', 'nightly');
    world.annotate('ManagerPolicy', 'gold', 'paused', String(isPaused), '');
    world.remove('ManagerTask', getChildName(world, 'gold'));
    await world.advance(POLL_WAIT);
    world.annotate('ManagerPolicy', 'gold', 'paused', undefined, '');
    await world.advance(POLL_WAIT);

    t.like(world.sctool.listTasks('db/a'), [{ id, enabled: true, properties: { retention: 365 } }]);
    t.regex(getTaskOwner(world), /\/gold-a-nightly-/);
    t.is(world.getStatusAndReason('ManagerTask', getChildName(world, 'silver'), 'Ready'), 'False/Conflict');
  });
}

test('the other policy gets the task once the winner no longer selects the cluster', async (t) => {
  const world = await startWithOverlap(t);
  editPolicy(world, (spec) => (spec.clusterSelector = { matchLabels: { tier: 'none' } }));
  await world.advance(POLL_WAIT);
  t.regex(getTaskOwner(world), /\/silver-a-nightly-/);
  t.true(world.sctool.getTask('db/a', 'nightly').enabled);
});

for (const [mistyped, other] of [
  [NIGHTLY, WEEKLY],
  [WEEKLY, NIGHTLY],
]) {
  test(`a mistyped selector of the ${mistyped.name} policy opens the circuit breaker, though it drops only half of the tasks`, async (t) => {
    const world = new World(t);
    for (const name of generateNames(12)) world.putScyllaCluster(name, {}, GOLD);
    putPolicy(world, { tasks: [mistyped] });
    putPolicy(world, { tasks: [other] }, 'other');
    await world.start();
    await world.advance(POLL_WAIT);
    const writes = await world.recordWrites(async () => {
      editPolicy(world, (spec) => (spec.clusterSelector = { matchLabels: { tier: 'glod' } }));
      await world.advance(POLL_WAIT);
      await world.restart();
      await world.advance(POLL_WAIT);
    });
    t.deepEqual(writes, []);
    t.is(await world.daemon.getMetric('deletions_withheld'), 12);
  });
}

test('backups that were deleted while no daemon ran are counted apart too', async (t) => {
  const world = new World(t);
  for (const name of generateNames(12)) world.putScyllaCluster(name, {}, GOLD);
  putPolicy(world, { tasks: [NIGHTLY, WEEKLY] });
  await world.start();
  await world.advance(POLL_WAIT);
  await world.daemon.stop();
  editPolicy(world, (spec) => (spec.tasks = [WEEKLY]));
  for (const { metadata, spec } of listChildren(world))
    if (spec.backup) world.remove('ManagerTask', metadata.name);
  await world.start();
  await world.advance(POLL_WAIT);
  t.is(await world.daemon.getMetric('deletions_withheld'), 12);
});
