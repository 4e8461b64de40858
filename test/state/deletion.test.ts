import test from 'ava';
import { SECRETS } from '../../src/clientset/types.ts';
import { CONTROLLERS } from '../../src/cmd/options/plan.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import {
  buildAnnotatedMetadata,
  buildYearlyFields,
  buildYearlySpec,
  notAfter,
  SEEDED_SOURCE,
  YEARLY_ENTRIES,
} from '../world/fixtures.ts';
import { getResource, SOURCE_RESOURCES } from '../world/resources.ts';
import { inheritFromOperator } from '../world/setup.ts';
import { getTombstones } from '../world/stored-state.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const ON = 'backup on, repair on';
const OFF = 'backup off, repair off';
const DEREGISTERED = 'deregistered';

const DELETIONS = {
  async 'with Manager up'(world, daemon, remove) {
    remove();
    await world.advance(RECONCILE_WAIT);
    return daemon;
  },
  async 'with Manager down'(world, daemon, remove) {
    world.manager.down = true;
    await world.advance(POLL_WAIT);
    remove();
    await world.advance(POLL_WAIT);
    world.manager.down = false;
    await world.advance(POLL_WAIT);
    return daemon;
  },
  async 'with the controller stopped'(world, daemon, remove) {
    await daemon.stop();
    remove();
    const next = await world.start();
    await world.advance(RECONCILE_WAIT);
    return next;
  },
};

for (const [when, deletion] of Object.entries(DELETIONS)) {
  for (const [policy, expectedImmediately, expectedAfterGrace] of [
    [undefined, OFF, DEREGISTERED],
    ['Delete', OFF, DEREGISTERED],
    ['Disable', OFF, OFF],
    ['Retain', ON, ON],
  ]) {
    test(`a ScyllaCluster deleted ${when} follows policy ${policy ?? '(default)'}`, async (t) => {
      const world = new World(t);
      world.putScyllaCluster(
        'prod',
        YEARLY_ENTRIES,
        policy && buildAnnotatedMetadata({ 'deletion-policy': policy }),
      );
      const daemon = await deletion(world, await world.start(), () => world.remove('ScyllaCluster', 'prod'));
      t.is(world.sctool.summarizeTasks('db/prod'), expectedImmediately);
      await world.skip(DAY - 10 * MINUTE);
      t.is(world.sctool.summarizeTasks('db/prod'), expectedImmediately);
      t.is(await daemon.getMetric('orphans'), policy === 'Retain' ? 0 : 1);
      await world.skip(10 * MINUTE);
      t.is(world.sctool.summarizeTasks('db/prod'), expectedAfterGrace);
      t.deepEqual(getTombstones(world), []);
    });
  }

  test(`ManagerTasks deleted ${when} follow their policies`, async (t) => {
    const world = new World(t);
    world.putManagerCluster('vm');
    const tasks = [
      world.putManagerTask('a', buildYearlySpec('backup')),
      world.putManagerTask('b', buildYearlySpec('backup', { deletionPolicy: 'Delete' })),
      world.putManagerTask('c', buildYearlySpec('backup', { deletionPolicy: 'Retain' })),
      world.putManagerTask('d', buildYearlySpec('repair')),
      world.putManagerTask('e', buildYearlySpec('repair', { deletionPolicy: 'Disable' })),
    ];
    await deletion(world, await world.start(), () => {
      for (const { metadata } of tasks) world.remove('ManagerTask', metadata.name);
    });
    t.is(world.sctool.summarizeTasks('db/vm'), 'a off, b off, c on, d off, e off');
    await world.skip(DAY);
    t.is(world.sctool.summarizeTasks('db/vm'), 'a off, c on, e off');
    t.is(world.listEvents('SnapshotsAtRisk').length, 1);
    t.deepEqual(getTombstones(world), []);
  });

  test(`a namespace force-deleted ${when} is cleaned up, and its neighbour is not`, async (t) => {
    const world = new World(t);
    world.putScyllaCluster('prod', YEARLY_ENTRIES);
    world.putScyllaCluster('prod', YEARLY_ENTRIES, { namespace: 'other' });
    world.putManagerCluster('vm');
    world.putManagerTask('backup', buildYearlySpec('backup'));
    world.putManagerTask('repair', buildYearlySpec('repair'));
    await deletion(world, await world.start(), () => {
      for (const resource of [SECRETS, ...SOURCE_RESOURCES]) {
        for (const { metadata } of world.kube.list(resource, 'db'))
          world.kube.remove(resource, 'db', metadata.name);
      }
    });
    const getSummaries = () =>
      ['db/prod', 'db/vm', 'other/prod'].map((name) => world.sctool.summarizeTasks(name));
    t.deepEqual(getSummaries(), [OFF, OFF, ON]);
    await world.skip(DAY);
    t.deepEqual(getSummaries(), [DEREGISTERED, 'backup off', ON]);
  });
}

for (const [deletionPolicy, expectedImmediately, expectedAfterGrace] of [
  [undefined, 'backup off, mine on', 'backup off, mine on'],
  ['Delete', 'backup off, mine on', DEREGISTERED],
  ['Retain', 'backup on, mine on', 'backup on, mine on'],
]) {
  test(`a deleted ManagerCluster follows policy ${deletionPolicy ?? '(default)'}`, async (t) => {
    const world = new World(t);
    world.putManagerCluster('vm', { deletionPolicy });
    world.putManagerTask('backup', buildYearlySpec('backup'));
    await world.start();
    world.sctool.addTask('db/vm', 'mine', buildYearlyFields('backup'));
    world.remove('ManagerCluster', 'vm');
    await world.advance(RECONCILE_WAIT);
    t.is(world.sctool.summarizeTasks('db/vm'), expectedImmediately);
    await world.skip(DAY);
    t.is(world.sctool.summarizeTasks('db/vm'), expectedAfterGrace);
  });
}

test('a deleted ManagerRestore is stopped at once, and its unfinished task is kept', async (t) => {
  const world = new World(t, { runDuration: Infinity });
  world.putManagerCluster('vm');
  const { tag } = world.manager.seedSnapshot({ location: 's3:backups' });
  const clusterRef = { kind: 'ManagerCluster', name: 'vm' };
  world.put('ManagerRestore', 'r', {
    clusterRef,
    location: ['s3:backups'],
    snapshotTag: tag,
    content: 'Tables',
    source: SEEDED_SOURCE,
    notAfter,
  });
  await world.start();
  await world.advance(RECONCILE_WAIT);
  t.like(world.sctool.listTasks('db/vm'), [{ status: 'RUNNING' }]);
  world.remove('ManagerRestore', 'r');
  await world.advance(2 * RECONCILE_WAIT);
  t.like(world.sctool.listTasks('db/vm'), [{ status: 'STOPPED' }]);
  // Only this task can put back the views and tombstone settings that its run took away.
  await world.skip(DAY);
  t.deepEqual(
    world.sctool.listTasks('db/vm').map(({ type, status }) => [type, status]),
    [['restore', 'STOPPED']],
  );
});

for (const grace of [HOUR, 30 * DAY]) {
  test(`a grace period of ${grace / HOUR} h is neither restarted nor cut short by restarts`, async (t) => {
    const world = new World(t);
    world.putScyllaCluster('prod', YEARLY_ENTRIES);
    let daemon = await world.start({ orphanGracePeriod: grace });
    world.remove('ScyllaCluster', 'prod');
    const end = world.clock.now() + grace;
    await world.advance(RECONCILE_WAIT);
    for (const remaining of [grace / 2, 2 * MINUTE]) {
      await daemon.stop();
      await world.advance(end - remaining - world.clock.now());
      daemon = await world.start({ orphanGracePeriod: grace });
    }
    await world.advance(end - SECOND - world.clock.now());
    t.is(world.sctool.summarizeTasks('db/prod'), OFF);
    await world.advance(2 * SECOND);
    t.is(world.sctool.summarizeTasks('db/prod'), DEREGISTERED);
  });
}

test('objects created again within the grace period get their IDs back, and the period ends harmlessly', async (t) => {
  const world = new World(t);
  const putObjects = () => [
    world.putManagerCluster('vm', { deletionPolicy: 'Delete' }),
    world.putManagerTask('repair', buildYearlySpec('repair')),
  ];
  const getIds = () => [world.sctool.getCluster('db/vm').id, world.sctool.listTasks('db/vm')[0].id];
  putObjects();
  await world.start();
  const before = getIds();
  world.remove('ManagerTask', 'repair');
  world.remove('ManagerCluster', 'vm');
  await world.skip(HOUR);
  t.is(world.sctool.summarizeTasks('db/vm'), 'repair off');
  putObjects();
  await world.skip(2 * DAY);
  t.deepEqual(
    [getIds(), world.sctool.summarizeTasks('db/vm'), getTombstones(world)],
    [before, 'repair on', []],
  );
});

test('a policy set just before the deletion applies, though Manager never got its label', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  const daemon = await world.start();
  world.manager.down = true;
  world.annotate('ScyllaCluster', 'prod', 'deletion-policy', 'Retain');
  world.remove('ScyllaCluster', 'prod');
  await world.advance(RECONCILE_WAIT);
  await daemon.stop();
  world.manager.down = false;
  await world.start();
  await world.skip(2 * DAY);
  t.is(world.sctool.summarizeTasks('db/prod'), ON);
});

for (const restart of [false, true]) {
  test(`so does that of a task deleted after its cluster${restart ? ' and a restart' : ''}`, async (t) => {
    const world = new World(t);
    world.putManagerCluster('vm', { deletionPolicy: 'Retain' });
    world.putManagerTask('repair', buildYearlySpec('repair'));
    const daemon = await world.start();
    world.remove('ManagerCluster', 'vm');
    await world.advance(RECONCILE_WAIT);
    if (restart) await daemon.stop().then(() => world.start());
    world.putManagerTask('repair', buildYearlySpec('repair', { deletionPolicy: 'Retain' }));
    world.remove('ManagerTask', 'repair');
    await world.advance(2 * POLL_WAIT);
    await world.skip(2 * DAY);
    t.is(world.sctool.summarizeTasks('db/vm'), 'repair on');
  });
}

test("renaming a cluster keeps its deleted tasks' grace period", async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  world.putManagerTask('repair', buildYearlySpec('repair'));
  await world.start();
  world.remove('ManagerTask', 'repair');
  await world.skip(HOUR);
  const [{ since }] = getTombstones(world);
  world.putManagerCluster('vm', { name: 'renamed' });
  await world.advance(2 * POLL_WAIT);
  t.like(getTombstones(world), [{ since, seen: true, key: 'cluster:renamed' }]);
});

test("the original's cluster is cleaned up if its deletion was observed, even by an earlier process", async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await inheritFromOperator(world);
  let daemon;
  t.deepEqual(await world.recordWrites(async () => (daemon = await world.start())), []);
  world.remove('ScyllaCluster', 'prod');
  await world.advance(RECONCILE_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), OFF);
  await daemon.stop();
  await world.start();
  await world.skip(DAY);
  t.is(world.sctool.summarizeTasks('db/prod'), DEREGISTERED);
});

test("the original's cluster is a reported leftover if its deletion was not seen", async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await inheritFromOperator(world);
  world.remove('ScyllaCluster', 'prod');
  const daemon = await world.start();
  t.deepEqual(await world.recordWrites(() => world.skip(2 * DAY)), []);
  t.is(world.sctool.summarizeTasks('db/prod'), ON);
  t.like(world.listEvents('Leftover'), [{ involvedObject: { kind: 'ConfigMap' } }]);
  t.is(await daemon.getMetric('leftovers'), 1);
});

const SCYLLA = getResource('ScyllaCluster');
const disableController = (name) => ({ controllers: new Set(CONTROLLERS.filter((item) => item !== name)) });

for (const [what, hide] of Object.entries({
  'whose CRD is removed': (world) => world.kube.setServed(SCYLLA, false),
  'that may not be read': (world) => world.kube.setForbidden(SCYLLA, true),
  'outside the selector': () => ({ selects: () => false }),
  'outside the watched namespace': () => ({ watchNamespace: 'other' }),
  'whose controller is off': () => disableController('scyllacluster'),
})) {
  test(`an object ${what} is not missing`, async (t) => {
    const world = new World(t);
    world.putScyllaCluster('prod', YEARLY_ENTRIES);
    await (await world.start()).stop();
    await world.start({ orphanGracePeriod: 0, ...hide(world) });
    await world.advance(2 * POLL_WAIT);
    t.deepEqual([world.sctool.summarizeTasks('db/prod'), getTombstones(world)], [ON, []]);
  });
}

for (const [title, serveKind] of Object.entries({
  'while the controller runs': (world) => world.kube.setServed(SCYLLA, true),
  async 'while no controller runs'(world) {
    await world.daemon.stop();
    world.kube.setServed(SCYLLA, true);
    await world.start();
  },
})) {
  test(`the grace period of an object deleted with its CRD restarts if the CRD returns ${title}`, async (t) => {
    const world = new World(t);
    world.putScyllaCluster('prod', YEARLY_ENTRIES);
    await world.start();
    world.remove('ScyllaCluster', 'prod');
    await world.advance(RECONCILE_WAIT);
    world.kube.setServed(SCYLLA, false);
    await world.advance(POLL_WAIT);
    await world.skip(2 * DAY);
    await serveKind(world);
    await world.advance(POLL_WAIT);
    await world.skip(DAY - HOUR);
    t.is(world.sctool.summarizeTasks('db/prod'), 'backup off, repair off');
    await world.skip(HOUR);
    t.is(world.sctool.summarizeTasks('db/prod'), 'deregistered');
  });
}

test('a deletion that is recorded after its CRD was removed gets a full grace period', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await world.start();
  world.remove('ScyllaCluster', 'prod');
  world.kube.setServed(SCYLLA, false);
  await world.skip(2 * DAY);
  world.kube.setServed(SCYLLA, true);
  await world.advance(2 * POLL_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), 'backup off, repair off');
});

test('an object that leaves the selector is not missing, and is not cleaned up when it is deleted', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES, { labels: { ours: 'yes' } });
  await world.start({ orphanGracePeriod: 0, selects: (labels) => 'ours' in labels });
  world.edit('ScyllaCluster', 'prod', ({ metadata }) => void (metadata.labels = {}));
  await world.advance(POLL_WAIT);
  world.remove('ScyllaCluster', 'prod');
  await world.advance(2 * POLL_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), ON);
});

test('a grace period waits out a time in which Kubernetes cannot confirm the deletion', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  const daemon = await world.start();
  world.remove('ScyllaCluster', 'prod');
  await world.advance(RECONCILE_WAIT);
  await daemon.stop();
  world.kube.setForbidden(SCYLLA, true);
  await world.start();
  await world.skip(2 * DAY);
  t.is(world.sctool.summarizeTasks('db/prod'), OFF);
  world.kube.setForbidden(SCYLLA, false);
  await world.advance(POLL_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), DEREGISTERED);
});

test('an object that a stale cache lacks is not missing', async (t) => {
  const world = new World(t);
  world.kube.delayWatches(10 * MINUTE);
  await world.start({ orphanGracePeriod: 0 });
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await (await world.start()).stop();
  await world.advance(2 * POLL_WAIT);
  t.deepEqual([world.sctool.summarizeTasks('db/prod'), getTombstones(world)], [ON, []]);
});

test('a deletion that the watch missed is noticed by the next list', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await inheritFromOperator(world);
  await world.start();
  world.kube.stallWatches();
  world.remove('ScyllaCluster', 'prod');
  world.kube.compact();
  world.kube.resetWatches();
  await world.advance(POLL_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), OFF);
});

test('without the orphans controller, what a deleted object leaves is only reported', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await world.start(disableController('orphans'));
  world.remove('ScyllaCluster', 'prod');
  await world.skip(2 * DAY);
  t.deepEqual([world.sctool.summarizeTasks('db/prod'), getTombstones(world)], [ON, []]);
  t.regex(world.listEvents('Leftover')[0].message, /orphans controller is disabled/);
});

async function startOptedOut(t) {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await world.start();
  world.annotate('ScyllaCluster', 'prod', 'register', 'false');
  await world.advance(RECONCILE_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), OFF);
  return world;
}

test('opting out deregisters after the grace period, and opting in then registers anew', async (t) => {
  const world = await startOptedOut(t);
  await world.skip(DAY);
  t.is(world.sctool.summarizeTasks('db/prod'), DEREGISTERED);
  world.annotate('ScyllaCluster', 'prod', 'register', undefined);
  await world.advance(RECONCILE_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), ON);
});

test('opting back in keeps the IDs, and a second opt-out gets a whole grace period', async (t) => {
  const world = await startOptedOut(t);
  const getIds = () => world.sctool.listTasks('db/prod').map(({ id }) => id);
  const before = getIds();
  await world.skip(DAY - HOUR);
  world.annotate('ScyllaCluster', 'prod', 'register', undefined);
  await world.advance(RECONCILE_WAIT);
  t.deepEqual([getIds(), world.sctool.summarizeTasks('db/prod'), getTombstones(world)], [before, ON, []]);
  world.annotate('ScyllaCluster', 'prod', 'register', 'false');
  await world.skip(2 * HOUR);
  t.is(world.sctool.summarizeTasks('db/prod'), OFF);
});

for (const policy of ['Retain', 'Disable']) {
  for (const deleted of [false, true]) {
    test(`${policy}, set after opting out, keeps the cluster${deleted ? ' of an object then deleted' : ''}`, async (t) => {
      const world = await startOptedOut(t);
      world.annotate('ScyllaCluster', 'prod', 'deletion-policy', policy);
      await world.advance(RECONCILE_WAIT);
      await world.daemon.stop();
      if (deleted) world.remove('ScyllaCluster', 'prod');
      await world.start();
      await world.skip(2 * DAY);
      t.is(world.sctool.summarizeTasks('db/prod'), OFF);
    });
  }
}

test('going from Retain back to Delete after opting out starts the grace period', async (t) => {
  const world = await startOptedOut(t);
  world.annotate('ScyllaCluster', 'prod', 'deletion-policy', 'Retain');
  await world.skip(2 * DAY);
  world.annotate('ScyllaCluster', 'prod', 'deletion-policy', undefined);
  await world.advance(POLL_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), OFF);
  await world.skip(DAY);
  t.is(world.sctool.summarizeTasks('db/prod'), DEREGISTERED);
});

test('an Event about a task with no object names its cluster', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await world.start();
  world.remove('ScyllaCluster', 'prod');
  await world.advance(RECONCILE_WAIT);
  t.true(
    world
      .listEvents('TaskDisabled')
      .some(({ message }) => message.startsWith('backup "backup" of cluster "db/prod": ')),
  );
});

test('a backup taken off the policy Delete while a retry is pending is not deleted', async (t) => {
  const buildTaskSpec = (more) => ({
    clusterRef: { kind: 'ScyllaCluster', name: 'prod' },
    schedule: { cron: '1 0 * * *', numRetries: 3, retryWait: '2h' },
    backup: { location: ['s3:backups'] },
    ...more,
  });
  const world = new World(t);
  world.putScyllaCluster('prod');
  world.put('ManagerTask', 'nightly', buildTaskSpec({ deletionPolicy: 'Delete' }));
  world.manager.failRuns(() => true, 'disk full');
  await world.start({ orphanGracePeriod: MINUTE });
  await world.advance(2 * MINUTE);
  t.is(world.sctool.listTasks('db/prod')[0].retry, 1);

  world.remove('ManagerTask', 'nightly');
  world.put('ManagerTask', 'nightly', buildTaskSpec());
  await world.advance(2 * MINUTE);
  world.remove('ManagerTask', 'nightly');
  await world.advance(HOUR / 6);
  t.deepEqual(
    world.sctool.listTasks('db/prod').map(({ name, enabled = false }) => [name, enabled]),
    [['nightly', false]],
  );
});
