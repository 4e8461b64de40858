import test from 'ava';
import { DAY } from '../../src/util/time.ts';
import { buildAnnotatedMetadata, YEARLY_ENTRIES } from '../world/fixtures.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

/** As `kubectl replace --force` does. */
async function recreateCluster(world, annotations) {
  world.remove('ScyllaCluster', 'prod');
  world.putScyllaCluster('prod', YEARLY_ENTRIES, buildAnnotatedMetadata(annotations));
  await world.advance(POLL_WAIT);
  return world.sctool.getCluster('db/prod').id;
}

async function startWithCluster(t, annotations, version) {
  const world = new World(t, { version });
  world.putScyllaCluster('prod', YEARLY_ENTRIES, buildAnnotatedMetadata(annotations));
  await world.start();
  return { world, id: world.sctool.getCluster('db/prod').id };
}

for (const version of ['3.5.0', '3.12.0']) {
  for (const [policy, afterGracePeriod] of [
    ['Retain', 'backup off, manual off, repair off'],
    ['Disable', 'backup off, manual off, repair off'],
    ['Delete', 'deregistered'],
  ]) {
    test(`on ${version}, a replaced cluster is retired, and then its policy ${policy} applies`, async (t) => {
      const annotations = { 'deletion-policy': policy };
      const { world, id } = await startWithCluster(t, annotations, version);
      world.sctool.addTask(id, 'manual');
      const manualPath = world.sctool.getTaskPath(id, 'manual');
      world.manager.call('PUT', `${manualPath}/start`);
      await world.advance(RECONCILE_WAIT);

      t.not(await recreateCluster(world, annotations), id);
      t.is(world.sctool.summarizeTasks('db/prod'), 'backup on, repair on');
      t.is(world.sctool.getCluster(id).name, `db/prod_retired_${id.slice(0, 8)}`);
      t.is(world.sctool.summarizeTasks(id), 'backup off, manual off, repair off');
      t.like(world.manager.call('GET', `${manualPath}/history`), [{ status: 'DONE' }]);

      await world.restart();
      await world.advance(POLL_WAIT);
      await world.skip(2 * DAY);
      t.is(world.sctool.summarizeTasks(id), afterGracePeriod);
      t.is(world.sctool.summarizeTasks('db/prod'), 'backup on, repair on');
    });
  }
}

test('a Manager that connects for every update retires a cluster whose token has changed', async (t) => {
  const { world, id } = await startWithCluster(t, {}, '3.5.0');
  world.remove('ScyllaCluster', 'prod');
  world.manager.setAgentToken(world.sctool.getCluster(id).host, 'new-token');
  world.putTokenSecret('prod', 'new-token');
  world.put('ScyllaCluster', 'prod', YEARLY_ENTRIES);
  await world.advance(POLL_WAIT);
  t.not(world.sctool.getCluster('db/prod').id, id);
});

test('nothing is renamed or registered while an old backup cannot be disabled', async (t) => {
  const { world, id } = await startWithCluster(t, {});
  world.manager.inject({ match: ({ path }) => path.includes('/stop'), status: 400 });
  t.is(await recreateCluster(world, {}), id);
  t.is(world.manager.getCounts().clusters, 1);
});

test('an adopt value is used once for a cluster, whichever object presents it', async (t) => {
  const { world, id } = await startWithCluster(t, {});
  t.is(await recreateCluster(world, { adopt: id }), id);
  t.is(await recreateCluster(world, { adopt: `${id}/2` }), id);
  t.not(await recreateCluster(world, { adopt: id }), id);
  t.is(world.sctool.summarizeTasks(id), 'backup off, repair off');
  t.is(world.sctool.summarizeTasks('db/prod'), 'backup on, repair on');
});

test('a ManagerCluster with a used adopt value keeps its ID only at the same host', async (t) => {
  const world = new World(t);
  const id = world.sctool.addCluster('db/vm');
  const metadata = buildAnnotatedMetadata({ adopt: id });
  const recreateAt = async (host) => {
    world.remove('ManagerCluster', 'vm');
    world.putManagerCluster('vm', { host }, metadata);
    await world.advance(POLL_WAIT);
    return world.getStatusAndReason('ManagerCluster', 'vm', 'Ready');
  };
  world.putManagerCluster('vm', { host: '192.0.2.10' }, metadata);
  await world.start();
  t.is(await recreateAt('192.0.2.10'), 'True/InSync');
  t.is(await recreateAt('192.0.2.99'), 'False/Conflict');
  t.is(world.sctool.getCluster(id).host, '192.0.2.10');
});
