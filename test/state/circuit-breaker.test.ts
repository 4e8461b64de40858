import test from 'ava';
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { STATE_CONFIG_MAP_NAME } from '../../src/model/index.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { CONTROLLER_NAMESPACE } from '../world/daemon.ts';
import { buildYearlySpec, DAILY, generateNames, notAfter, SEEDED_SOURCE } from '../world/fixtures.ts';
import { putFleet, runSuggestedCommand } from '../world/setup.ts';
import { editStoredState, getTombstones } from '../world/stored-state.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const removeObjects = (world, count, kind = 'ScyllaCluster', prefix = 'c') =>
  generateNames(count, prefix).forEach((name) => world.remove(kind, name));
const getBreakerEvents = (world) =>
  world.listEvents('DeletionWithheld').filter(({ message }) => message.includes('confirm-deletions='));
const confirmDeletions = (world) => runSuggestedCommand(world, getBreakerEvents(world).at(-1).message);

async function startFleet(t, count) {
  const world = new World(t);
  putFleet(world, count);
  await world.start();
  return world;
}

for (const [deleted, total, isBlocked] of [
  [5, 5, false],
  [6, 6, true],
  [6, 11, true],
  [6, 12, false],
  [7, 13, true],
]) {
  test(`deleting ${deleted} of ${total} clusters is ${isBlocked ? 'withheld' : 'acted on'}`, async (t) => {
    const world = await startFleet(t, total);
    removeObjects(world, deleted);
    await world.advance(RECONCILE_WAIT);
    t.is(world.sctool.countActiveClusters(), isBlocked ? total : total - deleted);
    t.is(await world.daemon.getMetric('deletions_withheld'), isBlocked ? deleted : 0);
  });
}

test("the circuit breaker stays open past the grace period and a restart, and the Event's command resets it", async (t) => {
  const world = await startFleet(t, 6);
  const writes = await world.recordWrites(async () => {
    removeObjects(world, 6);
    await world.skip(2 * DAY);
    await world.restart();
    await world.advance(POLL_WAIT);
  });
  t.deepEqual(writes, []);
  t.is(await world.daemon.getMetric('deletions_withheld'), 6);
  t.like(getBreakerEvents(world)[0], { type: 'Warning', involvedObject: { kind: 'ConfigMap' } });

  runSuggestedCommand(world, getBreakerEvents(world)[0].message);
  await world.advance(RECONCILE_WAIT);
  t.deepEqual([world.manager.getCounts().clusters, getTombstones(world)], [0, []]);
  t.is(await world.daemon.getMetric('deletions_withheld'), 0);
});

test('the Event with the command is recorded again before it expires', async (t) => {
  const world = await startFleet(t, 6);
  removeObjects(world, 6);
  await world.advance(RECONCILE_WAIT);
  world.clock.stall(HOUR / 2);
  await world.advance(RECONCILE_WAIT);
  t.is(world.daemon.lines.filter((line) => line.includes('confirm-deletions=')).length, 2);
});

for (const latency of [0, 3 * SECOND]) {
  test(`a mass deletion found at start-up is blocked whole, at ${latency} ms a request`, async (t) => {
    const world = await startFleet(t, 12);
    await world.daemon.stop();
    removeObjects(world, 12);
    world.manager.latency = latency;
    const writes = await world.recordWrites(async () => {
      await world.start({ orphanGracePeriod: 0 });
      await world.advance(POLL_WAIT);
    });
    t.deepEqual(writes, []);
    t.is(getTombstones(world).filter(({ hold }) => hold === 'braked').length, 12);
  });
}

async function removeAtInterval(world, from, to, interval) {
  for (const name of generateNames(to).slice(from)) {
    world.remove('ScyllaCluster', name);
    await world.advance(interval);
  }
}

test('deletions a second apart count as one', async (t) => {
  const world = await startFleet(t, 8);
  await removeAtInterval(world, 0, 8, SECOND);
  await world.advance(RECONCILE_WAIT);
  t.is(world.sctool.countActiveClusters(), 8);
});

for (const restart of [false, true]) {
  test(`a slower trickle${restart ? ' with a restart in it' : ''} disables five, and deregisters none`, async (t) => {
    const world = await startFleet(t, 8);
    await removeAtInterval(world, 0, 4, 20 * SECOND);
    if (restart) await world.daemon.stop().then(() => world.start());
    await removeAtInterval(world, 4, 8, 20 * SECOND);
    await world.skip(2 * DAY);
    t.deepEqual([world.sctool.countActiveClusters(), world.manager.getCounts().clusters], [3, 8]);
  });
}

test('deletions more than ten minutes apart do not add up', async (t) => {
  const world = await startFleet(t, 8);
  await removeAtInterval(world, 0, 5, SECOND);
  await world.skip(10 * MINUTE);
  await removeAtInterval(world, 5, 8, RECONCILE_WAIT);
  t.is(world.sctool.countActiveClusters(), 0);
});

test('tasks that outlive their clusters do not hide the loss of those', async (t) => {
  const world = await startFleet(t, 6);
  for (const name of generateNames(7, 't'))
    world.putManagerTask(
      name,
      buildYearlySpec('repair', { clusterRef: { kind: 'ScyllaCluster', name: 'c0' } }),
    );
  await world.advance(RECONCILE_WAIT);
  removeObjects(world, 6);
  await world.advance(RECONCILE_WAIT);
  t.is(world.sctool.countActiveClusters(), 6);
});

test('restoring the objects closes the circuit breaker with no confirmation, and with no task disabled', async (t) => {
  const world = new World(t);
  const putTasks = () =>
    generateNames(7).forEach((name) => world.putManagerTask(name, buildYearlySpec('backup')));
  world.putManagerCluster('vm');
  putTasks();
  const daemon = await world.start();
  const ids = world.sctool.listTasks('db/vm').map(({ id }) => id);
  removeObjects(world, 7, 'ManagerTask');
  await world.advance(RECONCILE_WAIT);
  t.is(await daemon.getMetric('deletions_withheld'), 7);
  putTasks();
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(
    [
      world.sctool.listTasks('db/vm').map(({ id }) => id),
      getTombstones(world),
      world.listEvents('TaskDisabled'),
    ],
    [ids, [], []],
  );
});

test('a confirmation of fewer owners than are now blocked unblocks none', async (t) => {
  const world = await startFleet(t, 7);
  removeObjects(world, 6);
  await world.advance(RECONCILE_WAIT);
  const { message } = getBreakerEvents(world).at(-1);
  world.remove('ScyllaCluster', 'c6');
  await world.advance(RECONCILE_WAIT);
  runSuggestedCommand(world, message);
  await world.advance(RECONCILE_WAIT);
  t.is(world.sctool.countActiveClusters(), 7);
  confirmDeletions(world);
  await world.advance(RECONCILE_WAIT);
  t.is(world.sctool.countActiveClusters(), 0);
});

test('a stale confirmation unblocks nothing later, even for the same owners', async (t) => {
  const world = await startFleet(t, 6);
  const register = async (value) => {
    for (const name of generateNames(6)) world.annotate('ScyllaCluster', name, 'register', value);
    await world.advance(RECONCILE_WAIT);
  };
  await register('false');
  confirmDeletions(world);
  await world.advance(RECONCILE_WAIT);
  t.is(world.sctool.countActiveClusters(), 0);
  await register('true');
  await register('false');
  await world.advance(POLL_WAIT);
  t.is(world.sctool.countActiveClusters(), 6);
});

test('removing the blocked owners from the ConfigMap does not bypass the circuit breaker', async (t) => {
  const world = await startFleet(t, 8);
  removeObjects(world, 8);
  await world.skip(HOUR);
  await world.skip(HOUR);
  editStoredState(world, (state) => delete state.data);
  await world.advance(POLL_WAIT);
  t.is(world.sctool.countActiveClusters(), 8);
});

test('a restore is stopped although it was deleted with too many others', async (t) => {
  const world = await startFleet(t, 6);
  world.manager.runDuration = Infinity;
  world.put('ManagerRestore', 'r', {
    clusterRef: { kind: 'ScyllaCluster', name: 'c0' },
    location: ['s3:backups'],
    snapshotTag: world.manager.seedSnapshot({ location: 's3:backups' }).tag,
    content: 'Tables',
    source: SEEDED_SOURCE,
    notAfter,
  });
  const restore = () => world.sctool.listTasks('db/c0').find(({ type }) => type === 'restore');
  await world.advance(RECONCILE_WAIT);
  t.is(restore().status, 'RUNNING');
  world.remove('ManagerRestore', 'r');
  removeObjects(world, 6);
  await world.advance(2 * RECONCILE_WAIT);
  t.deepEqual([restore().status, world.sctool.countActiveClusters()], ['STOPPED', 6]);
});

test('the command that resets the circuit breaker is in the ConfigMap when its Events are throttled', async (t) => {
  const world = new World(t);
  const names = generateNames(32);
  for (const name of names) world.putScyllaCluster(name, { backups: [DAILY] });
  await world.start({ orphanGracePeriod: MINUTE });
  for (const batch of [names.slice(1), names.slice(0, 1)]) {
    for (const name of batch) world.remove('ScyllaCluster', name);
    await world.advance(20 * SECOND);
  }
  const getConfirmCommand = () =>
    world.kube.get(CONFIG_MAPS, CONTROLLER_NAMESPACE, STATE_CONFIG_MAP_NAME).data?.['to-confirm'];
  t.is(world.manager.getCounts().clusters, names.length);

  const [, key, value] = /^kubectl .* (\S+)=(\w+)$/.exec(getConfirmCommand());
  world.kube.edit(CONFIG_MAPS, CONTROLLER_NAMESPACE, STATE_CONFIG_MAP_NAME, ({ metadata }) => {
    metadata.annotations = { [key]: value };
  });
  await world.advance(2 * MINUTE);
  t.is(world.manager.getCounts().clusters, 0);
  t.is(getConfirmCommand(), undefined);
});
