import test from 'ava';
import { parseManifests } from '../../sandbox/kube/server.ts';
import { readProgress } from '../../src/tasktypes/lookup.ts';
import { HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { clusterRef } from '../world/fixtures.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const SPEC = { clusterRef, schedule: { cron: '0 4 * * *', numRetries: 0 }, tabletRepair: {} };
const getCondition = (world, type) => world.getStatusAndReason('ManagerTask', 'tablets', type);
const requestRun = (world, name, value = 'now') =>
  world.annotate('ManagerTask', name, 'run-requested-at', value);

async function startWorld(t, simulator = {}) {
  const world = new World(t, { runDuration: 20 * SECOND, ...simulator });
  world.putManagerCluster('vm');
  world.put('ManagerTask', 'tablets', SPEC);
  await world.start();
  await world.advance(RECONCILE_WAIT);
  return world;
}

test('a tablet repair is created, runs on schedule, and is deleted with its object', async (t) => {
  const world = await startWorld(t);
  const { type, enabled, properties } = world.sctool.getTask('db/vm', 'tablets');
  t.deepEqual([type, enabled, properties], ['tablet_repair', true, {}]);
  t.is(getCondition(world, 'Ready'), 'True/InSync');
  t.deepEqual((await world.recordTraffic(5 * MINUTE)).writes, []);

  await world.advanceTo('01T04:03');
  t.is(getCondition(world, 'Healthy'), 'True/RunSucceeded');
  t.like(world.getStatus('ManagerTask', 'tablets'), { type, state: 'DONE', lastSnapshotTag: undefined });

  world.remove('ManagerTask', 'tablets');
  await world.skip(48 * HOUR);
  await world.advance(5 * MINUTE);
  t.deepEqual(world.sctool.listTasks('db/vm'), []);
});

test('a Manager before 3.8 is not asked for one, until it is upgraded', async (t) => {
  const world = await startWorld(t, { version: '3.7.0' });
  t.is(getCondition(world, 'Ready'), 'False/ManagerTooOld');
  t.regex(
    world.getCondition('ManagerTask', 'tablets', 'Ready').message,
    /spec\.tabletRepair needs Manager 3\.8\.0, but this is 3\.7\.0/,
  );
  t.deepEqual(
    world.writes.filter((write) => write.endsWith('/tasks')),
    [],
  );
  world.manager.setVersion('3.8.0');
  await world.advance(2 * POLL_WAIT);
  t.is(getCondition(world, 'Ready'), 'True/InSync');
});

for (const [repair, waits] of [
  [{}, true],
  [{ keyspaceReplication: 'vnodes' }, false],
]) {
  test(`a requested run ${waits ? 'waits for' : 'joins'} a repair of ${JSON.stringify(repair)}`, async (t) => {
    const world = await startWorld(t, { runDuration: 5 * MINUTE });
    world.putManagerTask('rest', { repair });
    requestRun(world, 'rest');
    await world.advance(RECONCILE_WAIT);
    requestRun(world, 'tablets');
    await world.advance(POLL_WAIT);
    t.deepEqual(
      world.runs.map(({ name }) => name),
      waits ? ['rest'] : ['rest', 'tablets'],
    );
    await world.advance(15 * MINUTE);
    t.like(world.sctool.getTask('db/vm', 'tablets'), { success_count: 1, error_count: 0 });
  });
}

test('run --wait counts tables, and does not count the one that failed', async (t) => {
  const world = await startWorld(t);
  const run = async () => {
    const result = runCommand(world, 'run -n db tablets --wait');
    await world.advance(MINUTE);
    return result;
  };
  const succeeded = await run();
  t.like(succeeded, { code: 0, stdout: 'ManagerTask db/tablets succeeded after 20s\n' });
  t.regex(succeeded.stderr, /50% .* 2 of 4 tables\n[^]*100% .* 4 of 4 tables/);

  world.manager.failRuns(() => true, 'node is down');
  const failed = await run();
  t.like(failed, { code: 2, stdout: 'ManagerTask db/tablets failed after 20s: node is down\n' });
  t.regex(failed.stderr, /3 of 4 tables\n$/);
});

test('progress without tables has no share', (t) => {
  for (const wire of [null, 'text', [], { tables: null }, { tables: [null] }]) {
    t.deepEqual(readProgress('tablet_repair', wire), { share: undefined, text: '' });
  }
});

test('import gives a manifest that takes a hand-made one over unchanged', async (t) => {
  const world = new World(t);
  world.sctool.addCluster('legacy');
  world.sctool.addTask('legacy', '', { type: 'tablet_repair', properties: {} });
  const getSettings = () =>
    world.sctool
      .listTasks('legacy')
      .map(({ id, schedule, properties }) => [id, JSON.parse(schedule.cron).spec, properties]);
  const before = getSettings();
  const { stdout, stderr } = await runCommand(world, 'import --include-secrets');
  t.notRegex(stderr, /Warning/);
  const { metadata, spec } = parseManifests(stdout).find(({ kind }) => kind === 'ManagerTask');
  t.deepEqual([metadata.name, spec.tabletRepair], ['legacy-tablet-repair', {}]);

  world.putManifests(stdout);
  await world.start();
  await world.advance(POLL_WAIT);
  t.is(world.getStatusAndReason('ManagerTask', metadata.name, 'Ready'), 'True/InSync');
  t.deepEqual(getSettings(), before);
});

test("validate refuses a repair's field in it, and a second section", async (t) => {
  const validate = (spec) => {
    const head = {
      apiVersion: 'manager-controller.io/v1alpha1',
      kind: 'ManagerTask',
      metadata: { name: 'a' },
    };
    const input = JSON.stringify({ ...head, spec: { ...SPEC, ...spec } });
    return runCommand(new World(t), 'validate -', { input });
  };
  t.is((await validate({})).code, 0);
  for (const [spec, problem] of [
    [
      { tabletRepair: { intensity: 2 } },
      /spec\.tabletRepair\.intensity: unknown field; this takes no fields/,
    ],
    [{ repair: {} }, /spec\.tabletRepair: cannot go with repair/],
  ]) {
    const { code, stdout, stderr } = await validate(spec);
    t.not(code, 0);
    t.regex(stdout + stderr, problem);
  }
});
