/**
 * The fixture is what the first release left in Kubernetes and in Manager. Every later one must read it, so never
 * change it: add another.
 */
import { readFileSync } from 'node:fs';
import test from 'ava';
import { DAY } from '../../src/util/time.ts';
import { RESOURCES } from '../world/resources.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const fixture = JSON.parse(readFileSync(new URL('stored-formats.json', import.meta.url), 'utf8'));

async function loadFixture(t) {
  const world = new World(t);
  for (const object of fixture.objects)
    world.kube.put(
      RESOURCES.find(({ kind }) => kind === object.kind),
      object,
    );
  for (const { cluster, tasks } of fixture.clusters) {
    const id = world.manager.call('POST', '/clusters', { ...cluster, without_repair: true });
    for (const task of tasks) world.manager.call('POST', `/cluster/${id}/tasks`, task);
    if (cluster.name === 'db/idle') world.manager.call('PUT', `/cluster/${id}/suspended`, true);
  }
  await world.start();
  await world.advance(POLL_WAIT);
  return world;
}

test('stored labels are recognised: the only write disables the task whose owner they show to be missing', async (t) => {
  const world = await loadFixture(t);
  t.is(world.writes.length, 1);
  t.is(world.sctool.summarizeTasks('db/vm'), 'kept off, nightly on, spared on');
  t.deepEqual(
    world
      .listEvents()
      .filter(({ type }) => type === 'Warning')
      .map(({ reason }) => reason),
    ['Orphaned'],
  );
});

test('stored records and policies decide what goes after the grace period', async (t) => {
  const world = await loadFixture(t);
  t.is(world.sctool.summarizeTasks('db/gone'), 'backup off, repair off');
  await world.skip(DAY - POLL_WAIT - RECONCILE_WAIT);
  t.deepEqual(
    [world.sctool.summarizeTasks('db/gone'), world.sctool.summarizeTasks('db/vm')],
    ['deregistered', 'kept off, nightly on, spared on'],
  );
});

test('stored labels record what the spec had set, so that it can be reverted', async (t) => {
  const world = await loadFixture(t);
  world.edit('ManagerCluster', 'idle', ({ spec }) => void (spec.suspend = false));
  world.edit('ManagerCluster', 'vm', ({ spec }) => void delete spec.cqlCredentialsSecretRef);
  world.edit('ManagerTask', 'nightly', ({ spec }) => void delete spec.extraProperties);
  await world.advance(RECONCILE_WAIT);
  t.false(world.manager.call('GET', `/cluster/${world.sctool.getCluster('db/idle').id}/suspended`));
  t.not(world.sctool.getCluster('db/vm').username, 'set');
  t.false('custom' in world.sctool.listTasks('db/vm').find(({ name }) => name === 'nightly').properties);
});
