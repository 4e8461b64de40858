import test from 'ava';
import { MINUTE } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { clusterRef, location } from '../world/fixtures.ts';
import { SLOW_POLLS, World } from '../world/world.ts';

/** On the second day, the run of `first` is stopped halfway, `second` runs, and `first` is started again. */
async function resumeAcrossRun(t, properties) {
  const world = new World(t, { runDuration: 20 * MINUTE }).withLongWatches();
  world.putManagerCluster('vm');
  world.putManagerTask('first', { backup: { location, ...properties } });
  world.putManagerTask('second', {
    schedule: { cron: '0 3 2 * *' },
    backup: { location: ['s3:other'], keyspace: ['app'] },
  });
  await world.start(SLOW_POLLS);
  const path = world.sctool.getTaskPath('db/vm', 'first');
  await world.advanceTo('02T02:10');
  world.manager.call('PUT', `${path}/stop`);
  await world.advanceTo('02T04:00');
  world.manager.call('PUT', `${path}/start`);
  await world.advanceTo('02T06:00');
  return world;
}

test('a run whose bytes fall short is no recovery point', async (t) => {
  const world = await resumeAcrossRun(t, { continue: true });
  const brokenTag = world.manager.listSnapshots().find(({ hasMissingFiles }) => hasMissingFiles).tag;
  t.is(
    await world.daemon.getMetric('backup_snapshot_problem', { task: 'first', problem: 'MissingFiles' }),
    1,
  );

  const { items } = (
    await runCommand(world, `snapshots -n db vm --location ${location} -o json`)
  ).parseJson();
  t.like(items, [{ tag: brokenTag, coverage: { gaps: ['files'] } }, { coverage: { result: 'full' } }]);

  const report = await runCommand(world, 'report -n db --since 1d -o json');
  t.is(report.parseJson().items[0].snapshots.result, 'missed');

  world.put('ManagerRestore', 'latest', {
    clusterRef,
    source: { clusterRef },
    location,
    snapshot: { latest: true },
    content: 'Schema',
  });
  await world.advance(MINUTE);
  t.is(world.getStatus('ManagerRestore', 'latest').snapshot.tag, items[1].tag);
});

test("by default no backup resumes across another's run", async (t) => {
  const world = await resumeAcrossRun(t, {});
  const snapshots = world.manager.listSnapshots().filter((snapshot) => snapshot.location === location[0]);
  t.deepEqual(
    snapshots.map(({ tag, hasMissingFiles = false }) => [tag, hasMissingFiles]),
    [
      ['sm_20260101020000UTC', false],
      ['sm_20260102040000UTC', false],
    ],
  );
});
