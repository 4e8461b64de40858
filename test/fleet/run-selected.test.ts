import test from 'ava';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { BACKUP, buildYearlySpec, DAILY, REPAIR } from '../world/fixtures.ts';
import { World } from '../world/world.ts';
import { runFor } from './recovery-world.ts';

const GOLD = { labels: { tier: 'gold' } };

/** `a` and `b` have a backup entry, and `vm` a ManagerTask. `other/c` is in another namespace, and `d` is not gold. */
async function startFleet(t, backup = DAILY) {
  const world = new World(t, { runDuration: MINUTE });
  const spec = { backups: [backup], repairs: [REPAIR] };
  for (const name of ['a', 'b']) world.putScyllaCluster(name, spec, GOLD);
  world.putScyllaCluster('c', spec, { ...GOLD, namespace: 'other' });
  world.putScyllaCluster('d', spec);
  world.putManagerCluster('vm', {}, GOLD);
  world.putManagerTask('nightly');
  await world.start();
  return world;
}

function listRuns(world) {
  const getName = (id) => world.sctool.getCluster(id).name;
  return world.runs.map(({ clusterId, type }) => `${getName(clusterId)} ${type}`).sort();
}

const summarizeResults = ({ parseJson }) => parseJson().items.map(({ name, result }) => `${name} ${result}`);

test('-l starts the backups of the matching clusters, and -A those of every namespace', async (t) => {
  const world = await startFleet(t);
  world.putManagerTask('suspended', { suspend: true });
  await world.advance(SECOND);
  const result = await runFor(world, 2 * MINUTE, 'run -n db -l tier=gold -o json');
  t.deepEqual(
    [result.code, summarizeResults(result)],
    [0, ['db/a/backup/daily Started', 'db/b/backup/daily Started', 'db/vm/backup/nightly Requested']],
  );
  t.deepEqual(listRuns(world), ['db/a backup', 'db/b backup', 'db/vm backup']);

  world.runs.length = 0;
  t.is((await runFor(world, SECOND, 'run -A --type repair')).code, 0);
  t.deepEqual(listRuns(world), ['db/a repair', 'db/b repair', 'db/d repair', 'other/c repair']);
});

test('--parallel limits the runs in progress, and a failure stops no other', async (t) => {
  const world = await startFleet(t);
  const { id } = world.sctool.getCluster('db/a');
  world.manager.failRuns(({ clusterId }) => clusterId === id, 'disk full');
  const pendingResult = runCommand(world, 'run -A -l tier=gold --parallel 2 -o json');
  await world.advance(MINUTE / 2);
  t.deepEqual(listRuns(world), ['db/a backup', 'db/b backup']);
  await world.advance(3 * MINUTE);
  const { code, parseJson } = await pendingResult;
  t.is(code, 2);
  t.deepEqual(
    parseJson().items.map(({ result, snapshotTag }) => [result, snapshotTag !== undefined]),
    [['Failed', false], ...Array(3).fill(['Succeeded', true])],
  );
});

test('the backups of one cluster run in turn, and a cluster without one is reported', async (t) => {
  const world = await startFleet(t);
  world.sctool.addTask('db/a', 'offsite');
  world.putScyllaCluster('bare', {}, GOLD);
  await world.advance(SECOND);
  const result = await runFor(world, 4 * MINUTE, 'run -n db -l tier=gold --wait -o json');
  t.is(result.code, 2);
  t.deepEqual(summarizeResults(result).sort(), [
    'db/a/backup/daily Succeeded',
    'db/a/backup/offsite Succeeded',
    'db/b/backup/daily Succeeded',
    'db/bare NotStarted',
    'db/vm/backup/nightly Succeeded',
  ]);
  const unfollowed = summarizeResults(await runFor(world, SECOND, 'run -n db -l tier=gold -o json'));
  t.deepEqual(
    unfollowed.slice(0, 2).map((item) => item.split(' ')[1]),
    ['Started', 'NotStarted'],
  );
});

test('the purge question is asked for each task that needs it', async (t) => {
  const world = await startFleet(t, { ...BACKUP, retention: 2 });
  world.putManagerTask(
    'nightly',
    buildYearlySpec('backup', { backup: { location: BACKUP.location, retention: 2 } }),
  );
  for (let count = 0; count < 2; count++) await runFor(world, 2 * MINUTE, 'run -n db -l tier=gold');
  async function run(flags, options) {
    world.runs.length = 0;
    const { code, stderr } = await runFor(world, 2 * MINUTE, `run -n db -l tier=gold${flags}`, options);
    return [code, stderr.match(/Run it\?/g)?.length ?? 0, listRuns(world)];
  }
  t.deepEqual(await run(''), [2, 0, []]);
  t.deepEqual(await run('', { terminal: true, input: 'n\ny\ny\n' }), [2, 3, ['db/b backup', 'db/vm backup']]);
  t.deepEqual(await run(' --yes'), [0, 0, ['db/a backup', 'db/b backup', 'db/vm backup']]);
});

test("of a policy's tiers, only the most frequent one that matches runs", async (t) => {
  const world = new World(t, { runDuration: MINUTE });
  world.putScyllaCluster('a');
  const task = { name: 'nightly', schedule: { cron: '0 2 * * *' }, backup: { location: BACKUP.location } };
  const tasks = [{ ...task, tiers: { daily: 7, weekly: 4, monthly: 12 } }];
  world.put('ManagerPolicy', 'all', { tasks }, { namespace: undefined });
  await world.start();
  await world.advance(MINUTE);
  t.is((await runFor(world, 2 * MINUTE, 'run -A -o name')).stdout, 'db/a/backup/nightly\n');
  const { stdout } = await runFor(world, SECOND, 'run -A -l manager-controller.io/tier=monthly -o name');
  t.regex(stdout, /^db\/a\/backup\/\S*monthly\S*\n$/);
});

test('a wrong selection starts nothing', async (t) => {
  const world = await startFleet(t);
  for (const flags of ['', ' nightly -A', ' nightly --parallel 2', ' -A --type restore', ' -l tier=none'])
    t.like(await runFor(world, SECOND, `run -n db${flags}`), { code: 1, stdout: '' }, flags);
  t.deepEqual(listRuns(world), []);
});
