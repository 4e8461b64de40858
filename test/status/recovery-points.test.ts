/** Health comes from the snapshots in the buckets, for every kind of backup and across restarts. */
import test from 'ava';
import { OperatorModel } from '../../sandbox/operator/operator.ts';
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { LEASES } from '../../src/leaderelection/lock.ts';
import { DAY, MINUTE } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { BACKUP, buildYearlyFields, buildYearlySpec, generateNames, location } from '../world/fixtures.ts';
import { POLL_WAIT, World } from '../world/world.ts';
import { checkStatus, INVENTORY_INTERVAL, runTask, startHealthyWorld } from './healthy-world.ts';

const countListings = (world) => world.requests.filter(({ path }) => /\/backups(\?|$)/.test(path)).length;
const getVanishedSample = (world) =>
  world.daemon.getMetric('backup_snapshot_problem', { problem: 'Vanished' });

/** Each declares the backup `backup` of `db/vm`, and returns the daemon's `scyllaClusterMode`. */
const SOURCES = {
  'a ManagerTask'(world) {
    world.putManagerCluster('vm');
    world.putManagerTask('backup', buildYearlySpec('backup'));
    return 'manage';
  },
  'an entry'(world) {
    world.putScyllaCluster('vm', { backups: [BACKUP] });
    return 'manage';
  },
  "the operator's task"(world) {
    world.putScyllaCluster('vm', { backups: [BACKUP] });
    new OperatorModel(world.kube, world.manager).reconcile();
    return 'observe';
  },
};

for (const [source, putBackup] of Object.entries(SOURCES)) {
  test(`snapshots of ${source} that vanish across a restart are a problem until they are listed again`, async (t) => {
    const world = new World(t).withLongWatches();
    await world.start({ scyllaClusterMode: putBackup(world), inventoryInterval: INVENTORY_INTERVAL });
    for (let count = 0; count < 7; count++) await runTask(world, 'backup');
    await world.daemon.stop();
    const removed = world.manager
      .listSnapshots()
      .sort((a, b) => a.time - b.time)
      .slice(1, 6);
    world.manager.removeSnapshots(({ tag }) => removed.some((snapshot) => snapshot.tag === tag));
    await world.restart();
    await world.advance(2 * MINUTE);
    t.is(await getVanishedSample(world), 1);

    world.clearTraffic();
    await world.restart();
    t.deepEqual([await getVanishedSample(world), countListings(world)], [1, 0]);
    t.regex((await checkStatus(world)).findings[0], /^BadSnapshot: Vanished: 5 snapshots left/);

    for (const snapshot of removed) world.manager.seedSnapshot(snapshot);
    await world.advance(INVENTORY_INTERVAL);
    t.is(await getVanishedSample(world), 0);
    t.deepEqual(
      world.kubeWrites.filter((write) => write.includes('/scylla.scylladb.com/')),
      [],
    );
  });
}

for (const [version, expected] of [
  ['3.10.0', 0],
  ['3.11.0', 1],
]) {
  test(`an old snapshot that a disabled backup loses on Manager ${version} sets Vanished to ${expected}`, async (t) => {
    const world = new World(t, { version }).withLongWatches();
    world.putManagerCluster('vm');
    world.putManagerTask('daily', buildYearlySpec('backup'));
    await world.start({ scyllaClusterMode: 'manage', inventoryInterval: INVENTORY_INTERVAL });
    const [clusterId, taskId] = [
      world.sctool.getCluster('db/vm').id,
      world.sctool.getTask('db/vm', 'daily').id,
    ];
    const time = world.clock.now() - 40 * DAY;
    world.manager.seedSnapshot({ location: location[0], clusterId, taskId, time });
    await runTask(world);
    world.annotate('ManagerTask', 'daily', 'paused', 'true');
    await world.advance(POLL_WAIT);
    world.sctool.editTask('db/vm', world.sctool.getTask('db/vm', 'daily'), (task) => (task.enabled = false));
    await world.advance(POLL_WAIT);
    world.manager.removeSnapshots((snapshot) => snapshot.time === time);
    await world.advance(INVENTORY_INTERVAL);
    t.is(await getVanishedSample(world), expected);
  });
}

test('an empty bucket fails the check at once, and the Healthy condition after the next listing', async (t) => {
  const world = await startHealthyWorld(t);
  t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Healthy'), 'True/RunSucceeded');
  world.manager.removeSnapshots(() => true);
  const { code, findings } = await checkStatus(world);
  t.deepEqual([code, findings.map((finding) => finding.split(':')[0])], [2, ['BadSnapshot', 'NoSnapshot']]);
  await world.advance(INVENTORY_INTERVAL);
  t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Healthy'), 'False/NewestMissing');
});

test('the bucket of an unmanaged backup is checked too', async (t) => {
  const world = await startHealthyWorld(t);
  world.sctool.addTask(world.sctool.addCluster('legacy'), 'manual', buildYearlyFields('backup'));
  t.deepEqual((await checkStatus(world)).findings, [
    'NoSnapshot: none of its backups has a complete snapshot',
  ]);
  await runTask(world, 'manual', 'legacy');
  t.is((await checkStatus(world)).code, 0);
  const { id } = world.sctool.getCluster('legacy');
  world.manager.removeSnapshots(({ clusterId }) => clusterId === id);
  t.regex((await checkStatus(world)).findings[0], /^BadSnapshot: NewestMissing/);
});

test('a large fleet uses the stored listings, unless --refresh is set', async (t) => {
  const world = await startHealthyWorld(t);
  const scratch = { annotations: { 'manager-controller.io/scratch': 'true' } };
  for (const name of generateNames(100)) world.putScyllaCluster(name, {}, scratch);
  await world.advance(POLL_WAIT);
  world.manager.removeSnapshots(() => true);
  world.clearTraffic();
  t.deepEqual([(await checkStatus(world)).code, countListings(world)], [0, 0]);
  t.deepEqual([(await checkStatus(world, '--refresh')).code, countListings(world)], [2, 1]);
});

test('a listing that times out is unknown, unless the daemon has a current result', async (t) => {
  const world = await startHealthyWorld(t);
  world.manager.inject({ match: ({ path }) => /\/backups(\?|$)/.test(path), delay: DAY });
  async function checkSlowly() {
    const pending = checkStatus(world);
    await world.advance(MINUTE);
    return pending;
  }
  t.is((await checkSlowly()).code, 0);
  world.kube.setForbidden(CONFIG_MAPS, true);
  t.regex(
    (await checkSlowly()).findings.join('\n'),
    /^Unverified: its snapshots cannot be listed: .*--refresh/m,
  );
});

test('a Lease that cannot be read fails the check, unless --check-daemon=false is set', async (t) => {
  const world = await startHealthyWorld(t);
  world.kube.setForbidden(LEASES, true);
  const { code, findings } = await checkStatus(world);
  t.is(code, 2);
  t.regex(findings.join(), /^Unverified: cannot read the Lease/);
  t.is((await checkStatus(world, '--check-daemon=false')).code, 0);
});

test('--clusters has one line for each cluster, worst first, and --problems omits the healthy ones', async (t) => {
  const world = await startHealthyWorld(t);
  world.putManagerCluster('bare', { host: '192.0.2.8' });
  await world.advance(POLL_WAIT);
  const { items } = (await runCommand(world, 'status --clusters -o json')).parseJson();
  t.like(items, [
    { cluster: 'db/bare', status: 'NoBackup', recoveryPoint: undefined },
    {
      cluster: 'db/vm',
      status: 'OK',
      recoveryPoint: { time: '2026-01-01T00:00:01Z', partial: false },
      repairDeadline: { status: 'OnTime', time: '2026-01-11T00:01:11Z' },
      problemCount: 0,
    },
    undefined,
  ]);
  t.deepEqual((await runCommand(world, 'status --clusters')).parseRows()[1], [
    'db/vm',
    'OK',
    '2026-01-01T00:00:01Z',
    '3m25s',
    'in 9d23h',
    '-',
  ]);
  for (const line of ['status --clusters --problems', 'status --problems'])
    t.deepEqual(
      (await runCommand(world, line)).parseRows().map(([cluster]) => cluster),
      ['db/bare'],
    );
  await world.daemon.stop();
  t.is((await runCommand(world, 'status --clusters')).parseRows()[1][1], 'NoDaemon');
});
