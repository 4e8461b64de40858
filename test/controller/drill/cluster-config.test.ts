import test from 'ava';
import { CONFIG, putConfig } from '../../kinds/managerclusterconfig/configs.ts';
import { buildAnnotatedMetadata } from '../../world/fixtures.ts';
import { RECONCILE_WAIT } from '../../world/world.ts';
import {
  advanceUntilEnded,
  advanceUntilPhase,
  getDrillCondition,
  PROD,
  putDrill,
  startDrillWorld,
} from './drills.ts';

test("a drill and its copy follow the shard label in the source's config", async (t) => {
  const world = await startDrillWorld(t, {
    metadata: { labels: { shard: 'a' } },
    operator: false,
    settings: { selects: ({ shard }) => shard !== undefined },
  });
  putConfig(world, {}, { labels: { shard: 'b', tier: 'gold' } });
  putDrill(world);
  await world.advance(RECONCILE_WAIT);
  t.like(world.get('ScyllaCluster', 'weekly-scratch').metadata.labels, { shard: 'b', tier: undefined });
});

test('a config marks an existing cluster as scratch, and deleting it ends the drill at once', async (t) => {
  const world = await startDrillWorld(t);
  const clusterRef = { kind: 'ScyllaCluster', name: 'spare' };
  world.remove('ManagerCluster', 'spare');
  world.putScyllaCluster('spare', { ...PROD, backups: [] });
  putDrill(world, { scratch: { clusterRef, resetCronJob: 'reset' } });
  await world.advance(RECONCILE_WAIT);
  t.is(getDrillCondition(world, 'Stalled'), 'True/NotScratch');

  putConfig(world, { clusterRef, scratch: true }, {}, 'spare');
  await advanceUntilPhase(world, 'Restoring');
  world.remove(CONFIG, 'spare');
  t.is((await advanceUntilEnded(world)).reason, 'NotScratch');
});

const COPY_REF = { kind: 'ScyllaCluster', name: 'weekly-scratch' };

for (const [title, spec, annotations] of [
  ['opts it out', { register: false }, {}],
  ['pauses it', {}, { paused: 'true' }],
]) {
  test(`a config of the copy that ${title} is a Conflict`, async (t) => {
    const world = await startDrillWorld(t, { operator: false });
    putConfig(world, { clusterRef: COPY_REF, ...spec }, buildAnnotatedMetadata(annotations));
    await world.advance(RECONCILE_WAIT);
    putDrill(world);
    await world.advance(RECONCILE_WAIT);
    t.falsy(world.get('ScyllaCluster', COPY_REF.name));
    t.is(getDrillCondition(world, 'Healthy'), 'False/Conflict');
  });
}

test('a config of the copy with other settings does not prevent the drill', async (t) => {
  const world = await startDrillWorld(t, { operator: false });
  putConfig(world, { clusterRef: COPY_REF, gcGrace: '20d' });
  await world.advance(RECONCILE_WAIT);
  putDrill(world);
  await world.advance(RECONCILE_WAIT);
  t.truthy(world.get('ScyllaCluster', COPY_REF.name));
});
