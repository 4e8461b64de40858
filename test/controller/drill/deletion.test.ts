/** A drill leaves no restored data in an existing scratch cluster unreported, even if it is deleted while it runs. */
import test from 'ava';
import { JOB_BEHAVIOUR } from '../../../sandbox/drills/fake-controllers.ts';
import { CRON_JOBS, JOBS } from '../../../src/controller/drill/resources.ts';
import { MANAGER_RESTORES } from '../../../src/kinds/managerrestore/schema.ts';
import { HOUR } from '../../../src/util/time.ts';
import { STATE } from '../../world/stored-state.ts';
import { POLL_WAIT } from '../../world/world.ts';
import {
  advanceUntilEnded,
  advanceUntilPhase,
  buildDrillSpec,
  EXISTING,
  GATE_ON,
  listDrillObjects,
  putCronJob,
  putDrill,
  recordCreatedObjects,
  SPARE_HOST,
  startDrillWorld,
} from './drills.ts';

const hasRestoredData = (world) => Boolean(world.manager.connectCql(SPARE_HOST).getTable('app.users'));

const getResetGauge = (world) =>
  world.daemon.getMetric('drill_reset_failed', {
    namespace: 'db',
    cluster: 'prod',
    drill: 'weekly',
    scratch: 'spare',
  });

const getJobName = (world, purpose) =>
  world.kube.list(JOBS).find(({ metadata }) => metadata.name.endsWith(purpose)).metadata.name;

/** Sets the outcome of each Job that is created from the completed reset Job. */
const setRepeatedJobBehaviour = (world, behaviour) =>
  world.edit(
    JOBS,
    getJobName(world, 'reset'),
    ({ metadata }) => void (metadata.annotations[JOB_BEHAVIOUR] = behaviour),
  );

/** Deletes the drill and its reset CronJob, and then what Kubernetes' garbage collector would. */
function deleteDrill(world) {
  world.remove('ManagerDrill', 'weekly');
  world.remove(CRON_JOBS, 'reset');
  for (const resource of [MANAGER_RESTORES, JOBS]) {
    for (const { metadata } of world.kube.list(resource))
      if (metadata.ownerReferences) world.remove(resource, metadata.name);
  }
}

async function startWithRestoredData(t) {
  const world = await startDrillWorld(t);
  putCronJob(world, 'check', 'hang');
  putDrill(world, { scratch: EXISTING });
  await advanceUntilPhase(world, 'Verifying');
  t.true(hasRestoredData(world));
  return world;
}

for (const [title, whileStopped] of [
  ['while no daemon runs', () => undefined],
  ['and created again', (world) => world.put('ManagerDrill', 'weekly', buildDrillSpec())],
  ['and created again with a copy and a request', (world) => putDrill(world)],
]) {
  test(`the scratch cluster of a drill that is deleted ${title} is emptied`, async (t) => {
    const world = await startWithRestoredData(t);
    await world.daemon.stop();
    deleteDrill(world);
    putCronJob(world, 'check');
    whileStopped(world);
    await world.start(GATE_ON);
    await world.advance(5 * POLL_WAIT);
    t.deepEqual([hasRestoredData(world), listDrillObjects(world)], [false, []]);
  });
}

test('a deleted drill does not empty a cluster that has lost its scratch mark', async (t) => {
  const world = await startWithRestoredData(t);
  deleteDrill(world);
  world.annotate('ManagerCluster', 'spare', 'scratch', undefined);
  await world.advance(POLL_WAIT);
  t.true(hasRestoredData(world));
  t.deepEqual(listDrillObjects(world), []);
  t.deepEqual(
    [world.getEventMessages('ResetFailed', STATE).length, await getResetGauge(world)],
    [1, undefined],
  );
});

test('a drill that shares the scratch cluster begins after the deleted drill has emptied it', async (t) => {
  const world = await startWithRestoredData(t);
  const jobs = recordCreatedObjects(world, JOBS);
  deleteDrill(world);
  putCronJob(world, 'check');
  putCronJob(world, 'reset', 'empty');
  putDrill(world, { scratch: EXISTING }, 'other');
  t.is((await advanceUntilEnded(world, 1, 'other')).outcome, 'Passed');
  t.deepEqual(
    jobs.map(({ metadata }) => metadata.name.replace(/-\d+-1/, '')).filter((name) => name !== 'weekly-reset'),
    ['weekly-clear', 'other-reset', 'other-check', 'other-clear'],
  );
});

async function startWithFailedReset(t, isDeleted) {
  const world = await startWithRestoredData(t);
  setRepeatedJobBehaviour(world, 'fail');
  putCronJob(world, 'reset', 'fail');
  if (isDeleted) deleteDrill(world);
  else world.remove(JOBS, getJobName(world, 'check'));
  await world.advance(2 * POLL_WAIT);
  t.deepEqual([hasRestoredData(world), await getResetGauge(world)], [true, 1]);
  return world;
}

for (const [title, isDeleted, eventTarget] of [
  ['a deleted drill', true, STATE],
  ['a drill', false, 'weekly'],
]) {
  test(`the failed reset of ${title} is reported across a restart, until a retry succeeds`, async (t) => {
    const world = await startWithFailedReset(t, isDeleted);
    t.like(world.listEvents('ResetFailed'), [
      { type: 'Warning', count: 1, involvedObject: { name: eventTarget } },
    ]);
    await world.restart();
    await world.advance(POLL_WAIT);
    t.is(await getResetGauge(world), 1);
    setRepeatedJobBehaviour(world, 'empty');
    world.remove(JOBS, getJobName(world, 'clear'));
    await world.advance(3 * POLL_WAIT);
    t.deepEqual(
      [hasRestoredData(world), await getResetGauge(world), listDrillObjects(world)],
      [false, undefined, []],
    );
  });
}

test('deleting the reset Job ends the report of a failed reset', async (t) => {
  const world = await startWithFailedReset(t, true);
  world.remove(JOBS, getJobName(world, 'reset'));
  await world.advance(POLL_WAIT);
  t.deepEqual(
    [await getResetGauge(world), listDrillObjects(world), world.daemon.daemon.listProblems()],
    [undefined, [], []],
  );
});

for (const name of ['weekly', 'other']) {
  test(`a failed reset does not block the drill ${name}, which empties the same scratch cluster`, async (t) => {
    const world = await startWithFailedReset(t, true);
    putCronJob(world, 'check');
    putCronJob(world, 'reset', 'empty');
    putDrill(world, { scratch: EXISTING }, name);
    t.is((await advanceUntilEnded(world, 1, name)).outcome, 'Passed');
    t.deepEqual(
      [hasRestoredData(world), await getResetGauge(world), listDrillObjects(world)],
      [false, undefined, []],
    );
  });
}

test('a drill that is created again with a copy keeps the record of a failed reset', async (t) => {
  const world = await startWithFailedReset(t, true);
  putDrill(world);
  await world.advance(2 * POLL_WAIT);
  t.deepEqual(
    [await getResetGauge(world), world.getStatus('ManagerDrill', 'weekly').lastStart],
    [1, undefined],
  );
});

test('a reset that does not end is reported after 12 hours', async (t) => {
  const world = await startWithRestoredData(t);
  setRepeatedJobBehaviour(world, 'hang');
  deleteDrill(world);
  await world.advance(POLL_WAIT);
  t.is(await getResetGauge(world), undefined);
  await world.skip(12 * HOUR);
  t.is(await getResetGauge(world), 1);
});
