import test from 'ava';
import { advanceUntilEnded, EXISTING, putDrill, startDrillWorld, TAG } from '../controller/drill/drills.ts';
import { putPolicy } from '../controller/policy/policies.ts';
import { createWorldWithSnapshot, putRestore, snapshotTag } from '../kinds/managerrestore/restores.ts';
import { runTask, startHealthyWorld } from '../status/healthy-world.ts';
import { runCommand } from '../world/commands.ts';
import { buildYearlySpec, generateNames, HOST, TOKEN } from '../world/fixtures.ts';
import { POLL_WAIT, World } from '../world/world.ts';

async function describe(t, world, name) {
  const { code, stderr, parseJson } = await runCommand(world, `describe ${name} -o json`);
  t.is(code, 0, stderr);
  return parseJson();
}

test("a cluster's description has its settings, tasks, holds and recent runs, and no token", async (t) => {
  const world = await startHealthyWorld(t);
  const [{ tag }] = world.manager.listSnapshots();
  world.editSpec(
    'ManagerCluster',
    'vm',
    (spec) => (spec.snapshotHolds = [{ snapshotTag: tag, reason: 'case 17' }]),
  );
  world.manager.failRuns(({ name }) => name === 'weekly', 'node down');
  await runTask(world, 'weekly');
  const description = await describe(t, world, 'db/vm');
  t.like(description, {
    cluster: 'db/vm',
    source: 'ManagerCluster db/vm',
    status: 'Failing',
    settings: { host: HOST, backupsRequired: true },
    tasks: [
      { name: 'weekly', status: 'Failing' },
      { name: 'daily', status: 'OK' },
    ],
    holds: [{ reason: 'Legal', snapshotTag: tag, state: 'Active' }],
  });
  t.deepEqual(
    description.runs.map(({ task, status }) => `${task} ${status}`),
    ['repair/weekly ERROR', 'repair/weekly DONE', 'backup/daily DONE'],
  );
  t.is((await describe(t, world, 'db/vm --runs 1')).runs.length, 1);
  const { stdout } = await runCommand(world, 'describe -n db vm');
  t.regex(stdout, /^Cluster: +db\/vm[^]*host: +192[^]*backup\/daily[^]*Legal[^]*case 17[^]*ERROR.*node down/);
  t.false((stdout + JSON.stringify(description)).includes(TOKEN));
  t.is((await runCommand(world, 'describe db/vm --follow')).code, 1);
});

test('a cluster that nothing declares is described, and a ManagerTask keeps its bare name', async (t) => {
  const world = await startHealthyWorld(t);
  world.sctool.addCluster('legacy', { host: '192.0.2.7' });
  world.sctool.addTask('legacy', 'old');
  t.like(await describe(t, world, 'legacy'), { source: 'unmanaged', tasks: [{ name: 'old' }] });
  world.putManagerTask('vm', buildYearlySpec('repair'));
  await world.advance(POLL_WAIT);
  t.like(await describe(t, world, '-n db vm'), { source: 'ManagerTask db/vm' });
  t.like(await describe(t, world, 'db/vm'), { source: 'ManagerCluster db/vm' });
  t.regex(
    (await runCommand(world, 'describe db/dailly')).stderr,
    /"dailly" in namespace db; did you mean daily/,
  );
});

test('a restore is described by each of its names, with its task once it has one', async (t) => {
  const world = createWorldWithSnapshot(t);
  putRestore(world);
  putRestore(world, { clusterRef: { kind: 'ManagerCluster', name: 'absent' } }, 'waiting');
  await world.start();
  await world.advance(10 * POLL_WAIT);
  for (const name of [
    '-n db recover',
    'db/recover',
    'db/vm/restore/recover',
    'managerrestore.manager-controller.io/db/recover',
  ])
    t.like(await describe(t, world, name), {
      kind: 'ManagerRestore',
      status: { phase: 'Complete', snapshot: { tag: snapshotTag } },
      task: { type: 'restore', runs: [{ status: 'DONE' }] },
    });
  t.regex((await runCommand(world, 'describe db/recover')).stdout, /phase: +Complete[^]*Recent runs/);
  t.like(await describe(t, world, 'db/waiting'), { status: { phase: 'Pending' }, task: undefined });
  t.like((await runCommand(world, 'status db/absent -o json')).parseJson().items, [{ name: 'waiting' }]);
});

test('a drill and a policy are described, and what a drill leaves in Manager comes last in status', async (t) => {
  const world = await startDrillWorld(t);
  putDrill(world, { scratch: EXISTING });
  await advanceUntilEnded(world);
  for (const name of ['-n db weekly', 'db/weekly', 'mdrill/db/weekly'])
    t.like(await describe(t, world, name), {
      kind: 'ManagerDrill',
      status: { results: [{ snapshotTag: TAG }] },
    });
  t.regex((await runCommand(world, 'describe db/weekly')).stdout, new RegExp(`Passed .*${TAG}`));
  await world.advance(10 * POLL_WAIT);
  const rows = (await runCommand(world, 'status')).parseRows();
  t.deepEqual(
    rows.slice(-2).map((row) => [row[0], row[6]]),
    Array(2).fill(['db/spare', 'retired']),
  );
  putPolicy(world);
  t.like(await describe(t, world, 'mpolicy/gold'), { kind: 'ManagerPolicy', name: 'gold' });
});

test('many retired rows are summarised, unless their cluster is named, and come last in JSON', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  const names = generateNames(20, 'backup');
  for (const name of names) world.putManagerTask(name, buildYearlySpec('backup'));
  await world.start();
  // Removing fewer than half keeps the deletion circuit breaker closed.
  for (const name of names.slice(0, 6)) world.remove('ManagerTask', name);
  await world.advance(3 * POLL_WAIT);
  const countRetired = ({ stdout }) => stdout.match(/ retired/g)?.length ?? 0;
  const table = await runCommand(world, 'status');
  t.is(countRetired(table), 0);
  t.regex(table.stderr, /6 retired tasks of 1 cluster \(6 backup\)/);
  t.is(countRetired(await runCommand(world, 'status db/vm')), 6);
  const { items } = (await runCommand(world, 'status -o json')).parseJson();
  t.deepEqual(
    items.slice(-6).map(({ source }) => source),
    Array(6).fill('retired'),
  );
});
