/**
 * A year of monthly snapshots, under a policy that keeps them all. After each flow every enabled backup runs, since
 * that is when Manager purges, and so does a hand-made one to the same bucket.
 */
import test from 'ava';
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { DAY } from '../../src/util/time.ts';
import {
  BACKUP,
  buildAnnotatedMetadata,
  buildYearlyFields,
  buildYearlySpec,
  SAME_DATABASE,
} from '../world/fixtures.ts';
import { inheritFromOperator } from '../world/setup.ts';
import { STATE } from '../world/stored-state.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const NAME = 'db/prod';
const MONTHS = 12;

/** The same backup, declared as a ScyllaCluster's entry and as a ManagerTask. */
const SOURCES = {
  entry: {
    kind: 'ScyllaCluster',
    cluster: (world, metadata) => world.putScyllaCluster('prod', { backups: [BACKUP] }, metadata),
    buildDesiredState: (world, change) =>
      world.putScyllaCluster('prod', { backups: [{ ...BACKUP, ...change }] }),
    undeclare: (world) => world.putScyllaCluster('prod', {}),
  },
  ManagerTask: {
    kind: 'ManagerCluster',
    cluster(world, metadata) {
      world.putManagerCluster('prod', {}, metadata);
      this.buildDesiredState(world);
    },
    buildDesiredState(world, change) {
      const { name, cron, ...backup } = { ...BACKUP, ...change };
      const clusterRef = { kind: 'ManagerCluster', name: 'prod' };
      world.putManagerTask(
        'backup',
        buildYearlySpec('backup', { clusterRef, name, schedule: { cron }, backup }),
      );
    },
    undeclare: (world) => world.remove('ManagerTask', 'backup'),
  },
};

const findBackup = (world) => world.sctool.listTasks(NAME).find(({ name }) => name === 'backup');
const deleteTaskInManager = (world) =>
  world.manager.call(
    'DELETE',
    `/cluster/${world.sctool.getCluster(NAME).id}/task/backup/${findBackup(world).id}`,
  );

function seedYear(world) {
  const owner = {
    clusterId: world.sctool.getCluster(NAME).id,
    taskId: findBackup(world).id,
    location: BACKUP.location[0],
  };
  return Array.from({ length: MONTHS }, (_, month) =>
    world.manager.seedSnapshot({ ...owner, time: world.clock.now() - (31 * month + 1) * DAY }),
  );
}

async function runBackups(world) {
  if (!world.sctool.getCluster(NAME)) world.sctool.addCluster(NAME, SAME_DATABASE);
  world.sctool.addTask(NAME, 'bystander', buildYearlyFields('backup'));
  for (const { id } of world.sctool
    .listTasks(NAME)
    .filter(({ type, enabled }) => type === 'backup' && enabled)) {
    const getLatestTag = () =>
      world.manager
        .listSnapshots()
        .filter(({ taskId }) => taskId === id)
        .at(-1)?.tag;
    const before = getLatestTag();
    world.manager.call('PUT', `/cluster/${world.sctool.getCluster(NAME).id}/task/backup/${id}/start`);
    await world.advance(RECONCILE_WAIT);
    if (getLatestTag() === before)
      throw new Error(`backup ${id} took no snapshot, so nothing could have been purged`);
  }
}

/** How many of the year's snapshots are purged. `arrange` puts the backup in Manager. */
async function countLostSnapshots(t, source, flow, { version, arrange } = {}) {
  const world = new World(t, { version });
  if (arrange) await arrange(world);
  else source.cluster(world);
  await world.start();
  const year = seedYear(world).map(({ tag }) => tag);
  const purged = [];
  world.manager.onPurge(({ tag }) => purged.push(tag));
  await flow(world, source);
  await world.advance(POLL_WAIT);
  await runBackups(world);
  return { lost: year.filter((tag) => purged.includes(tag)).length, world };
}

const FLOWS = {
  'an edit': (world, source) => source.buildDesiredState(world, { cron: '0 3 1 7 *', rateLimit: ['50'] }),
  'a rename': (world, source) => source.buildDesiredState(world, { name: 'renamed' }),
  async 'a removal, and its grace period'(world, source) {
    source.undeclare(world);
    await world.skip(2 * DAY);
  },
  async 'a removal and a new declaration'(world, source) {
    await FLOWS['a removal, and its grace period'](world, source);
    source.buildDesiredState(world);
  },
  'drift repair': (world) =>
    world.sctool.editTask(NAME, 'backup', (task) => {
      Object.assign(task, { name: 'drifted', enabled: false, schedule: { cron: '@yearly' } });
      task.properties.retention = 1;
    }),
  'the loss of its labels': (world) => world.sctool.editTask(NAME, 'backup', (task) => (task.labels = {})),
  async 'a retention raised in Manager, with other drift'(world, source) {
    source.buildDesiredState(world, { retention: 3 });
    await world.advance(RECONCILE_WAIT);
    world.sctool.editTask(NAME, 'backup', (task) => {
      task.schedule = { cron: '@yearly' };
      task.properties.retention = 24;
    });
  },
  async 'deleting and creating the cluster object'(world, source) {
    world.remove(source.kind, 'prod');
    await world.advance(RECONCILE_WAIT);
    source.cluster(world);
  },
  "the loss of Manager's database": (world) => world.manager.wipe(),
  'deregistering by hand': (world) =>
    world.manager.call('DELETE', `/cluster/${world.sctool.getCluster(NAME).id}`),
  async 'orphan cleanup'(world, source) {
    source.undeclare(world);
    world.remove(source.kind, 'prod');
    await world.skip(2 * DAY);
  },
  async 'adoption by a new instance'(world, source) {
    await world.daemon.stop();
    world.kube.remove(CONFIG_MAPS, 'scylla-manager', STATE);
    source.undeclare(world);
    world.remove(source.kind, 'prod');
    source.cluster(world, buildAnnotatedMetadata({ adopt: world.sctool.getCluster(NAME).id }));
    await world.start();
  },
};

for (const [title, source] of Object.entries(SOURCES)) {
  for (const [name, flow] of Object.entries(FLOWS)) {
    test(`${title}: no snapshot is lost by ${name}`, async (t) => {
      t.like(await countLostSnapshots(t, source, flow), { lost: 0 });
    });
  }

  test(`${title}: no snapshot is lost by adopting a hand-made backup with a shorter retention in the spec`, async (t) => {
    const arrange = (world) => [
      world.sctool.addCluster(NAME, SAME_DATABASE),
      world.sctool.addTask(NAME, 'backup', buildYearlyFields('backup')),
    ];
    const adopt = (world) => {
      source.cluster(world);
      source.buildDesiredState(world, { retention: 3 });
      world.annotate(source.kind, 'prod', 'adopt', world.sctool.getCluster(NAME).id);
      if (title === 'ManagerTask') world.annotate(title, 'backup', 'adopt', findBackup(world).id);
    };
    const { lost, world } = await countLostSnapshots(t, source, adopt, { arrange });
    t.deepEqual(
      [lost, world.listEvents('TaskAdopted').length, world.listEvents('RetentionRaised').length],
      [0, 1, 1],
    );
  });

  test(`${title}: no snapshot is lost by a removal before Manager 3.11`, async (t) => {
    t.like(await countLostSnapshots(t, source, source.undeclare, { version: '3.10.0' }), { lost: 0 });
  });

  test(`${title}: a shorter retention in the spec does lose snapshots, with a warning`, async (t) => {
    const flow = (world) => source.buildDesiredState(world, { retention: 4 });
    const { lost, world } = await countLostSnapshots(t, source, flow);
    t.deepEqual([lost, world.listEvents('SnapshotsAtRisk').length], [MONTHS - 3, 1]);
  });
}

test("no snapshot is lost by taking over the original's backup and editing it", async (t) => {
  const { entry } = SOURCES;
  const arrange = (world) => (entry.cluster(world), inheritFromOperator(world));
  t.like(await countLostSnapshots(t, entry, FLOWS['an edit'], { arrange }), { lost: 0 });
});

test('no snapshot is lost by moving an entry to a ManagerTask', async (t) => {
  const { lost, world } = await countLostSnapshots(t, SOURCES.entry, async (world, source) => {
    source.undeclare(world);
    world.putManagerTask(
      'backup',
      buildYearlySpec('backup', { clusterRef: { kind: 'ScyllaCluster', name: 'prod' } }),
    );
  });
  t.deepEqual([lost, world.sctool.summarizeTasks(NAME)], [0, 'backup on, bystander on']);
});

test('control: a controller that changed a task by deleting and creating it would be caught', async (t) => {
  const { lost } = await countLostSnapshots(t, SOURCES.entry, async (world) => {
    await world.daemon.stop();
    deleteTaskInManager(world);
    world.sctool.addTask(NAME, 'backup', buildYearlyFields('backup'));
  });
  t.is(lost, MONTHS - 1);
});
