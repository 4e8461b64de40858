/** An object that makes the controller throw must not hide the status of other objects. */
import test from 'ava';
import { MAX_DEPTH } from '../../src/api/schema-validation.ts';
import { SOURCE_KINDS, validateObject } from '../../src/kinds/registry.ts';
import { MINUTE } from '../../src/util/time.ts';
import { runPlan, runStatus } from '../world/commands.ts';
import { clusterRef, YEARLY_ENTRIES } from '../world/fixtures.ts';
import { POLL_WAIT, World } from '../world/world.ts';

const buildNestedObject = (depth) => JSON.parse(`${'{"a":'.repeat(depth)}1${'}'.repeat(depth)}`);

async function startWithOtherTask(t, settings) {
  const world = new World(t);
  world.putManagerCluster('vm');
  world.putManagerTask('neighbour');
  await world.start(settings);
  return world;
}

async function failOtherTask(world) {
  world.manager.failRuns(() => true, 'disk full');
  world.manager.call('PUT', `${world.sctool.getTaskPath('db/vm', 'neighbour')}/start`);
  await world.advance(2 * MINUTE);
}

/** Builds settings in which `part` of `kind` throws for the object named `odd` while `when` returns true. */
function buildThrowingSettings(kind, part, when = () => true) {
  const original = SOURCE_KINDS[kind][part];
  const throwForOddObject = (...args) => {
    const name = args[0].metadata?.name ?? args[0].name;
    if (name === 'odd' && when(...args)) throw new Error('boom');
    return original(...args);
  };
  return { kinds: { ...SOURCE_KINDS, [kind]: { ...SOURCE_KINDS[kind], [part]: throwForOddObject } } };
}
function buildThrowingStatusSettings() {
  const { status } = SOURCE_KINDS.ManagerTask;
  function project(object, ...rest) {
    if (object.metadata.name === 'odd') throw new Error('boom');
    return status.buildStatus(object, ...rest);
  }
  return {
    kinds: {
      ...SOURCE_KINDS,
      ManagerTask: { ...SOURCE_KINDS.ManagerTask, status: { ...status, buildStatus: project } },
    },
  };
}
const hasNoErrors = (_object, { errors }) => errors.length === 0;

test('a spec nested 3,000 deep is its own InvalidSpec, for the daemon and the commands', async (t) => {
  const world = await startWithOtherTask(t);
  world.putManagerTask('odd', { extraProperties: buildNestedObject(3000) });
  await failOtherTask(world);
  const message = 'spec.extraProperties: is nested more than 100 levels deep';
  t.like(world.getCondition('ManagerTask', 'odd', 'Ready'), { reason: 'InvalidSpec', message });
  t.is(world.getStatusAndReason('ManagerTask', 'neighbour', 'Healthy'), 'False/RunFailed');
  const { getItem } = await runStatus(world);
  t.like(getItem('db/vm', 'backup/neighbour'), { status: 'Failing', detail: 'disk full' });
  t.is(getItem('db/vm', 'backup/odd').reason, 'InvalidSpec');
  t.like((await runPlan(world)).withheld, [{ reason: 'InvalidSpec', message }]);
});

test('a spec that its own status cannot show is InvalidSpec, and other tasks are still evaluated', async (t) => {
  const world = await startWithOtherTask(t);
  world.putManagerTask('a-list', { schedule: { cron: [] } });
  await failOtherTask(world);
  t.is(world.getStatusAndReason('ManagerTask', 'a-list', 'Ready'), 'False/InvalidSpec');
  t.is(world.getStatusAndReason('ManagerTask', 'neighbour', 'Healthy'), 'False/RunFailed');
  t.regex(await world.daemon.scrapeMetrics(), /task_failing\{.*task_name="neighbour"\} 1/);
  t.is((await runStatus(world)).getItem('db/vm', 'backup/a-list').reason, 'InvalidSpec');
});

test('the depth limit is exact', (t) => {
  const getErrorsAtDepth = (depth) =>
    validateObject({
      kind: 'ManagerTask',
      spec: { clusterRef, repair: {}, extraProperties: buildNestedObject(depth) },
    }).errors;
  t.deepEqual([getErrorsAtDepth(MAX_DEPTH).length, getErrorsAtDepth(MAX_DEPTH + 1).length], [0, 1]);
});

for (const [part, when] of Object.entries({ rules: undefined, translate: hasNoErrors })) {
  test(`a task whose ${part} step throws is invalid, and its neighbour is still judged`, async (t) => {
    const world = await startWithOtherTask(t, buildThrowingSettings('ManagerTask', part, when));
    world.putManagerTask('odd', { name: 'odd' });
    await failOtherTask(world);
    t.regex(world.getCondition('ManagerTask', 'odd', 'Ready').message, /cannot process this object: boom/);
    t.is(world.getStatusAndReason('ManagerTask', 'odd', 'Ready'), 'False/InvalidSpec');
    t.is(world.getStatusAndReason('ManagerTask', 'neighbour', 'Healthy'), 'False/RunFailed');
  });
}

test('a cluster whose translation throws is invalid, and keeps its tasks', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('odd', YEARLY_ENTRIES);
  await world.start();
  await world.restart(buildThrowingSettings('ScyllaCluster', 'translate', hasNoErrors));
  await world.advance(POLL_WAIT);
  t.regex(world.getEventMessages('InvalidSpec')[0], /boom/);
  t.is(world.sctool.summarizeTasks('db/odd'), 'backup on, repair on');
  t.is(await world.daemon.getMetric('cluster_ready'), 0);
});

test('a sync that cannot even report its failure makes health unknown', async (t) => {
  const world = await startWithOtherTask(t, buildThrowingSettings('ManagerTask', 'translate'));
  t.is(await world.daemon.getMetric('task_health_unknown'), 0);
  world.putManagerTask('odd');
  await world.advance(POLL_WAIT);
  t.is(await world.daemon.getMetric('task_health_unknown', { task: 'neighbour' }), 1);
  t.is(await world.daemon.getMetric('task_failing', { task: 'neighbour' }), undefined);
});

const getHealthConditions = (world) =>
  ['odd', 'neighbour'].map((name) => world.getStatusAndReason('ManagerTask', name, 'Healthy'));

/** Both tasks have succeeded when a daemon with these settings takes over. */
async function restartAfterSuccess(t, settings) {
  const world = await startWithOtherTask(t);
  world.putManagerTask('odd');
  await world.advance(POLL_WAIT);
  for (const name of ['odd', 'neighbour']) {
    world.manager.call('PUT', `${world.sctool.getTaskPath('db/vm', name)}/start`);
    await world.advance(POLL_WAIT);
  }
  t.deepEqual(getHealthConditions(world), ['True/RunSucceeded', 'True/RunSucceeded']);
  await world.restart(settings);
  await world.advance(POLL_WAIT);
  return world;
}

test('a translation that throws even in its fallback leaves no status healthy, and writes nothing', async (t) => {
  const world = await restartAfterSuccess(t, buildThrowingSettings('ManagerTask', 'translate'));
  t.deepEqual(getHealthConditions(world), ['Unknown/SyncFailed', 'Unknown/SyncFailed']);
  t.is(world.getStatusAndReason('ManagerCluster', 'vm', 'Ready'), 'Unknown/SyncFailed');
  t.regex(world.getCondition('ManagerTask', 'odd', 'Ready').message, /ManagerTask db\/odd: boom/);
  t.is(await world.daemon.getMetric('cluster_health_unknown'), 1);
  t.is(world.getEventMessages('SyncFailed').length, 1);
  t.deepEqual((await world.recordTraffic(5 * MINUTE)).writes, []);

  await world.restart({});
  await world.advance(POLL_WAIT);
  t.deepEqual(getHealthConditions(world), ['True/RunSucceeded', 'True/RunSucceeded']);
});

test('a status that cannot be built even in its fallback reports unknown health, and blocks no other', async (t) => {
  const world = await restartAfterSuccess(t, buildThrowingStatusSettings());
  t.deepEqual(getHealthConditions(world), ['Unknown/SyncFailed', 'True/RunSucceeded']);
  t.regex(world.getCondition('ManagerTask', 'odd', 'Ready').message, /boom/);
  t.deepEqual((await world.recordTraffic(5 * MINUTE)).writes, []);
});

test.serial('status shows a cluster that cannot be translated as unknown, beside the others', async (t) => {
  const world = await startWithOtherTask(t);
  world.putManagerTask('odd');
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await world.advance(POLL_WAIT);
  const { translate } = SOURCE_KINDS.ManagerTask;
  SOURCE_KINDS.ManagerTask.translate = buildThrowingSettings(
    'ManagerTask',
    'translate',
  ).kinds.ManagerTask.translate;
  t.teardown(() => (SOURCE_KINDS.ManagerTask.translate = translate));
  const { code, stdout, stderr, getItem } = await runStatus(world, '--check');
  t.is(code, 1);
  t.is(getItem('db/vm').status, 'Unknown');
  t.truthy(getItem('db/prod', 'backup/backup'));
  t.regex(stdout + stderr, /cannot process ManagerTask db\/odd: boom/);
});
