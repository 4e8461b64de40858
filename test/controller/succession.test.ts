/** A ScyllaCluster finds a cluster that has only operator 1.17's labels, with another UID. */
import test from 'ava';
import { MINUTE } from '../../src/util/time.ts';
import { buildYearlySpec, YEARLY_ENTRIES } from '../world/fixtures.ts';
import { RESOURCES } from '../world/resources.ts';
import { createRestoredCopy, inheritFromOperator, runSuggestedCommand } from '../world/setup.ts';
import { POLL_WAIT, World } from '../world/world.ts';

const ON = 'backup on, repair on';
const HOST = 'prod-client.db.svc';

async function runBackup(world) {
  world.manager.call('PUT', `${world.sctool.getTaskPath('db/prod', 'backup')}/start`);
  await world.advance(POLL_WAIT);
}

/** The cluster has one snapshot, and no daemon runs. */
async function createInheritedCluster(t) {
  const world = new World(t).withLongWatches();
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  await inheritFromOperator(world);
  await runBackup(world);
  return { world, id: world.sctool.getCluster('db/prod').id };
}

function recreateObject(world) {
  world.remove('ScyllaCluster', 'prod');
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
}

function assertRetired(t, world, id, retiredTasks = 'backup off, repair off') {
  t.not(world.sctool.getCluster('db/prod').id, id);
  t.deepEqual([world.sctool.summarizeTasks(id), world.sctool.summarizeTasks('db/prod')], [retiredTasks, ON]);
}

async function replaceNodes(world) {
  world.manager.replaceDatabase(HOST, world.manager.connectCql(HOST).schema);
  await runBackup(world);
}

const doNothing = () => undefined;

for (const [title, beforeCopy, afterCopy] of [
  ['is unchanged', doNothing, doNothing],
  ['had its nodes replaced earlier', replaceNodes, doNothing],
  ['has its nodes replaced later', doNothing, (world) => runBackup(world).then(() => replaceNodes(world))],
  ['loses its data', doNothing, (world) => world.manager.emptyDatabase(HOST)],
]) {
  test(`a copy of the Kubernetes cluster writes nothing if the original database ${title}`, async (t) => {
    const { world } = await createInheritedCluster(t);
    await beforeCopy(world);
    world.kube = createRestoredCopy(world, RESOURCES);
    recreateObject(world);
    world.clearTraffic();
    await world.start();
    await afterCopy(world);
    await runBackup(world);
    await world.advance(POLL_WAIT);
    t.deepEqual([world.writes, world.sctool.summarizeTasks('db/prod')], [[], ON]);
    t.is(world.listEvents('Conflict').length, 1);
  });
}

test('a re-creation that the controller observes retires the cluster', async (t) => {
  const { world, id } = await createInheritedCluster(t);
  await world.start();
  recreateObject(world);
  await world.advance(POLL_WAIT);
  assertRetired(t, world, id);
});

test('an unobserved re-creation retires a cluster on which this installation wrote a task', async (t) => {
  const { world, id } = await createInheritedCluster(t);
  const clusterRef = { kind: 'ScyllaCluster', name: 'prod' };
  world.putManagerTask('extra', buildYearlySpec('repair', { clusterRef }));
  await (await world.start()).stop();
  world.remove('ManagerTask', 'extra');
  recreateObject(world);
  await world.start();
  await world.advance(POLL_WAIT);
  assertRetired(t, world, id, 'backup off, extra off, repair off');
});

test('an unobserved re-creation retires the cluster within a poll of its new nodes starting', async (t) => {
  const { world, id } = await createInheritedCluster(t);
  recreateObject(world);
  world.manager.setHostDown(HOST, true);
  await world.start();
  await world.advance(3 * MINUTE);
  t.is(world.listEvents('Conflict').length, 1);
  world.manager.replaceDatabase(HOST);
  world.manager.setHostDown(HOST, false);
  await world.advance(POLL_WAIT);
  assertRetired(t, world, id);
  t.is(world.manager.listSnapshots().length, 1);
});

test('an unobserved re-creation retires the cluster after a backup of the empty database too', async (t) => {
  const { world, id } = await createInheritedCluster(t);
  recreateObject(world);
  world.manager.replaceDatabase(HOST);
  await runBackup(world);
  await world.start();
  await world.advance(2 * POLL_WAIT);
  assertRetired(t, world, id);
});

for (const program of ['kubectl', 'sctool']) {
  test(`an unproven re-creation is a conflict until the message's ${program} command is run`, async (t) => {
    const { world, id } = await createInheritedCluster(t);
    recreateObject(world);
    await world.start();
    await world.advance(POLL_WAIT);
    t.is(await world.daemon.getMetric('conflicts', { cluster: 'prod' }), 1);
    runSuggestedCommand(world, world.listEvents('Conflict')[0].message, program);
    await world.advance(POLL_WAIT);
    const { managerId } = world.getStatus('ScyllaCluster', 'prod');
    t.deepEqual([world.sctool.summarizeTasks(managerId), managerId === id], [ON, program === 'kubectl']);
  });
}
