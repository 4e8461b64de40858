import test from 'ava';
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { DAY } from '../../src/util/time.ts';
import {
  buildAnnotatedMetadata,
  buildYearlyFields,
  buildYearlySpec,
  SAME_DATABASE,
  YEARLY_ENTRIES,
} from '../world/fixtures.ts';
import { runSuggestedCommand } from '../world/setup.ts';
import { getTombstones, STATE } from '../world/stored-state.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const ON = 'backup on, repair on';
const getConflictMessage = (world) => world.listEvents('Conflict').at(-1).message;
const getReadyCondition = (world, kind, name, namespace) =>
  world.getCondition(kind, name, 'Ready', namespace);

test("a free name is registered, without Manager's own repair", async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod');
  world.putManagerCluster('vm');
  await world.start();
  t.deepEqual([world.sctool.summarizeTasks('db/prod'), world.sctool.summarizeTasks('db/vm')], ['', '']);
});

test("a cluster with the object's UID is managed under any name, and by any instance", async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await (await world.start()).stop();
  const { id } = world.sctool.getCluster('db/prod');
  world.sctool.editCluster('db/prod', (cluster) => (cluster.name = 'renamed'));
  world.kube.remove(CONFIG_MAPS, 'scylla-manager', STATE);
  await world.start();
  await world.advance(POLL_WAIT);
  t.deepEqual(
    [
      world.sctool.getCluster('db/prod').id,
      world.sctool.summarizeTasks('db/prod'),
      world.manager.getCounts().clusters,
    ],
    [id, ON, 1],
  );
});

for (const [kind, putObjects] of [
  ['ScyllaCluster', (world) => world.putScyllaCluster('vm', YEARLY_ENTRIES, {})],
  [
    'ManagerCluster',
    (world) => [
      world.putManagerCluster('vm'),
      world.putManagerTask('backup', buildYearlySpec('backup')),
      world.putManagerTask('repair', buildYearlySpec('repair')),
    ],
  ],
]) {
  for (const program of ['kubectl', 'sctool']) {
    test(`a ${kind} conflicts with a hand-made cluster until the message's ${program} command is run`, async (t) => {
      const world = new World(t);
      const id = world.sctool.addCluster('db/vm', SAME_DATABASE);
      putObjects(world);
      await world.start();
      await world.advance(POLL_WAIT);
      t.deepEqual(world.writes, []);
      runSuggestedCommand(world, getConflictMessage(world), program);
      await world.advance(POLL_WAIT);
      t.is(world.sctool.summarizeTasks('db/vm'), ON);
      t.is(world.sctool.getCluster('db/vm').id === id, program === 'kubectl');
    });
  }
}

test("a name outside the object's namespace is adopted only with the same token", async (t) => {
  const world = new World(t);
  const id = world.sctool.addCluster('legacy', { ...SAME_DATABASE, auth_token: 'another' });
  world.putManagerCluster('vm', { name: 'legacy' }, buildAnnotatedMetadata({ adopt: id }));
  await world.start();
  t.deepEqual(world.writes, []);
  t.regex(getReadyCondition(world, 'ManagerCluster', 'vm').message, /put the same token in the Secret/);
  world.putSecret('vm', { token: 'another' });
  await world.advance(POLL_WAIT);
  t.like(world.get('ManagerCluster', 'vm').status, { clusterId: id });
});

test("another namespace's cluster cannot be adopted, even with its token", async (t) => {
  const world = new World(t);
  world.putManagerCluster(
    'vm',
    {},
    buildAnnotatedMetadata({ adopt: world.sctool.addCluster('other/vm', SAME_DATABASE) }),
  );
  await world.start();
  t.deepEqual(world.writes, []);
  t.is(getReadyCondition(world, 'ManagerCluster', 'vm').reason, 'Conflict');
});

test("a live object's cluster cannot be adopted until that object is deleted, and is then not cleaned up", async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm', { deletionPolicy: 'Delete' });
  await world.start();
  const { id } = world.sctool.getCluster('db/vm');
  world.putManagerCluster('heir', {}, buildAnnotatedMetadata({ adopt: id }));
  t.deepEqual(await world.recordWrites(() => world.advance(POLL_WAIT)), []);
  t.regex(getConflictMessage(world), /belongs to ManagerCluster db\/vm: delete that object/);
  world.remove('ManagerCluster', 'vm');
  await world.advance(POLL_WAIT);
  await world.skip(2 * DAY);
  t.deepEqual([world.sctool.getCluster('db/heir').id, getTombstones(world)], [id, []]);
});

test('a ScyllaCluster created again retires what this instance registered, whatever its policy was', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES, buildAnnotatedMetadata({ 'deletion-policy': 'Retain' }));
  await (await world.start()).stop();
  const { id } = world.sctool.getCluster('db/prod');
  world.remove('ScyllaCluster', 'prod');
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await world.start();
  t.not(world.sctool.getCluster('db/prod').id, id);
  t.deepEqual([world.sctool.summarizeTasks('db/prod'), world.manager.getCounts().clusters], [ON, 2]);
  t.true(world.listEvents('ClusterReplaced')[0].message.includes(id));
});

test('a ScyllaCluster created again with the adopt annotation keeps the ID', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await world.start();
  const getIds = () => [
    world.sctool.getCluster('db/prod').id,
    ...world.sctool.listTasks('db/prod').map(({ id }) => id),
  ];
  const before = getIds();
  world.remove('ScyllaCluster', 'prod');
  await world.advance(RECONCILE_WAIT);
  world.putScyllaCluster('prod', YEARLY_ENTRIES, buildAnnotatedMetadata({ adopt: before[0] }));
  await world.skip(2 * DAY);
  t.deepEqual([getIds(), world.sctool.summarizeTasks('db/prod')], [before, ON]);
});

for (const [policy, expectedSummary] of [
  [undefined, 'backup off'],
  ['Delete', ''],
]) {
  test(`entries that an adopter does not declare are removed by policy ${policy ?? '(default)'}`, async (t) => {
    const world = new World(t);
    world.putScyllaCluster(
      'prod',
      YEARLY_ENTRIES,
      policy && buildAnnotatedMetadata({ 'deletion-policy': policy }),
    );
    await world.start();
    const { id } = world.sctool.getCluster('db/prod');
    world.remove('ScyllaCluster', 'prod');
    await world.advance(RECONCILE_WAIT);
    world.putScyllaCluster('prod', {}, buildAnnotatedMetadata({ adopt: id }));
    await world.skip(2 * DAY);
    t.deepEqual([world.sctool.summarizeTasks('db/prod'), getTombstones(world)], [expectedSummary, []]);
  });
}

test("another instance's ScyllaCluster is a conflict, which the message's command resolves", async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await (await world.start()).stop();
  const { id } = world.sctool.getCluster('db/prod');
  world.kube.remove(CONFIG_MAPS, 'scylla-manager', STATE);
  world.remove('ScyllaCluster', 'prod');
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  t.deepEqual(await world.recordWrites(() => world.start()), []);
  runSuggestedCommand(world, getConflictMessage(world));
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(
    [world.get('ScyllaCluster', 'prod').status.managerId, world.sctool.summarizeTasks('db/prod')],
    [id, ON],
  );
});

test('a ManagerCluster created again with another host is a conflict, and the old tasks stay off', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  world.putManagerTask('backup', buildYearlySpec('backup'));
  await world.start();
  const { id } = world.sctool.getCluster('db/vm');
  world.remove('ManagerCluster', 'vm');
  world.putManagerCluster('vm', { host: '192.0.2.9' });
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(
    [world.sctool.getCluster('db/vm').host, world.sctool.summarizeTasks('db/vm')],
    ['192.0.2.1', 'backup off'],
  );
  runSuggestedCommand(world, getReadyCondition(world, 'ManagerCluster', 'vm').message);
  await world.advance(RECONCILE_WAIT);
  t.like(world.sctool.getCluster('db/vm'), { id, host: '192.0.2.9' });
  t.is(world.sctool.summarizeTasks('db/vm'), 'backup on');
});

test('of two objects that declare one name, the current owner keeps it', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm', { name: 'shared' });
  await world.start();
  world.putManagerCluster(
    'vm',
    { name: 'shared', host: '192.0.2.9' },
    { namespace: 'other', creationTimestamp: '2020-01-01T00:00:00Z' },
  );
  t.deepEqual(await world.recordWrites(() => world.advance(POLL_WAIT)), []);
  t.is(getReadyCondition(world, 'ManagerCluster', 'vm', 'other').reason, 'Conflict');
});

test("an entry takes over a hand-made task, and a ManagerTask does once the message's command is run", async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod');
  await world.start();
  const ids = [
    world.sctool.addTask('db/prod', 'backup', buildYearlyFields('backup')),
    world.sctool.addTask('db/prod', 'extra', buildYearlyFields('backup')),
  ];
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  world.putManagerTask(
    'extra',
    buildYearlySpec('backup', { clusterRef: { kind: 'ScyllaCluster', name: 'prod' } }),
  );
  await world.advance(RECONCILE_WAIT);
  t.is(world.get('ScyllaCluster', 'prod').status.backups[0].id, ids[0]);
  runSuggestedCommand(world, getReadyCondition(world, 'ManagerTask', 'extra').message);
  await world.advance(RECONCILE_WAIT);
  t.like(world.get('ManagerTask', 'extra').status, { taskId: ids[1] });
  t.is(world.sctool.summarizeTasks('db/prod'), 'backup on, extra on, repair on');
});

for (const [pruneUnmanaged, expectedSummary] of [
  [false, 'b on, backup on, r on, repair on, v on'],
  [true, 'backup on, repair on, v on'],
]) {
  test(`hand-made backups and repairs ${pruneUnmanaged ? 'go with' : 'stay without'} --prune-unmanaged`, async (t) => {
    const world = new World(t);
    world.putScyllaCluster('prod', YEARLY_ENTRIES);
    world.putManagerCluster('vm');
    await world.start({ pruneUnmanaged });
    world.sctool.addCluster('foreign', SAME_DATABASE);
    for (const cluster of ['db/prod', 'db/vm', 'foreign'])
      world.sctool.addTask(cluster, 'b', buildYearlyFields('backup'));
    world.sctool.addTask('db/prod', 'r', buildYearlyFields('repair'));
    world.sctool.addTask('db/prod', 'v', buildYearlyFields('validate_backup'));
    await world.advance(POLL_WAIT);
    t.deepEqual(
      ['db/prod', 'db/vm', 'foreign'].map((name) => world.sctool.summarizeTasks(name)),
      [expectedSummary, 'b on', 'b on'],
    );
    t.is(world.listEvents('SnapshotsAtRisk').length, Number(pruneUnmanaged));
  });
}
