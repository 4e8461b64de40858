import test from 'ava';
import { delayCron } from '../../src/schedule/cron-delay.ts';
import { HOUR, MINUTE } from '../../src/util/time.ts';
import { BACKUP, DAILY, generateNames } from '../world/fixtures.ts';
import { inheritFromOperator } from '../world/setup.ts';
import { POLL_WAIT, SLOW_POLLS, World } from '../world/world.ts';

test('a delay keeps the zone and the days of a cron, and never leaves its hour', (t) => {
  for (const [cron, seconds, expected] of [
    ['0 2 * * *', 23, '23 0 2 * * *'],
    ['@weekly', 61, '1 1 0 * * 0'],
    ['TZ=Europe/Warsaw 50 10 2 * * SAT', 23, 'TZ=Europe/Warsaw 13 11 2 * * SAT'],
    ['*/15 * * * *', 23, '23 */15 * * * *'],
    ['*/15 * * * *', 60, undefined],
    ['59 2 * * *', 60, undefined],
    ['@every 24h', 23, undefined],
    ['', 23, undefined],
  ])
    t.is(delayCron(cron, seconds), expected, cron);
});

test('before 3.5.1, 70 clusters with one cron and one bucket get 70 tags, and keep their delays', async (t) => {
  const world = new World(t, { version: '3.5.0' }).withLongWatches();
  for (const name of generateNames(70))
    world.putScyllaCluster(name, { backups: [{ ...DAILY, cron: '30 0 * * *' }] });
  await world.start(SLOW_POLLS);
  await world.advanceTo('01T00:25');
  const writes = await world.recordWrites(async () => {
    await world.restart();
    await world.advanceTo('01T00:45');
  });
  t.deepEqual(writes, []);
  t.is(new Set(world.manager.listSnapshots().map(({ tag }) => tag)).size, 70);
  t.deepEqual(world.getEventMessages('DriftRepaired'), []);
});

test('a takeover adjusts nothing in its first hour, and keeps the hashes of operator 1.17', async (t) => {
  const world = new World(t, { version: '3.5.0' }).withLongWatches();
  const names = ['db/a', 'db/b'];
  for (const name of ['a', 'b']) world.putScyllaCluster(name, { backups: [DAILY, BACKUP] });
  await inheritFromOperator(world);
  const listTasks = () => names.flatMap((name) => world.sctool.listTasks(name));
  for (const name of names) {
    for (const entry of [DAILY, BACKUP]) {
      world.sctool.editTask(name, entry.name, (task) => {
        delete task.properties.continue;
        task.schedule.cron = entry.cron;
      });
    }
  }
  const listHashes = () =>
    listTasks().map(({ labels }) => labels['scylla-operator.scylladb.com/managed-hash']);
  const hashes = listHashes();
  const writes = await world.recordWrites(async () => {
    await world.start();
    await world.advance(59 * MINUTE);
  });
  t.deepEqual(writes, []);

  await world.advance(HOUR / 4);
  t.deepEqual(
    listTasks().map(({ properties }) => properties.continue),
    [false, false, false, false],
  );
  t.not(...names.map((name) => JSON.parse(world.sctool.getTask(name, 'daily').schedule.cron).spec));
  t.deepEqual(listHashes(), hashes);
});

test('a backup may resume exactly while it is the only one', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', { backups: [DAILY] });
  await world.start();
  const getContinue = () => world.sctool.getTask('db/prod', 'daily').properties.continue;
  t.is(getContinue(), undefined);
  world.sctool.addTask('db/prod', 'manual');
  await world.advance(POLL_WAIT);
  t.false(getContinue());
  world.manager.call('DELETE', world.sctool.getTaskPath('db/prod', 'manual'));
  await world.advance(POLL_WAIT);
  t.is(getContinue(), undefined);
  t.deepEqual(world.getEventMessages('DriftRepaired'), []);
});
