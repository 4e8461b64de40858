import test from 'ava';
import { runStatus } from '../world/commands.ts';
import { buildAnnotatedMetadata, buildYearlySpec } from '../world/fixtures.ts';
import { POLL_WAIT, World } from '../world/world.ts';

test('a task whose object lost its cluster to another has one undeclared state, one Event and one row', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm', { deletionPolicy: 'Retain' });
  world.putManagerTask('old', buildYearlySpec('backup'));
  const daemon = await world.start();
  const { id } = world.sctool.getCluster('db/vm');
  world.remove('ManagerCluster', 'vm');
  await world.advance(POLL_WAIT);
  world.putManagerCluster('heir', {}, buildAnnotatedMetadata({ adopt: id }));
  await world.advance(2 * POLL_WAIT);

  t.is(world.sctool.summarizeTasks('db/heir'), 'old on');
  t.is(await daemon.getMetric('undeclared_tasks', { cluster: 'heir', standing: 'unmanaged' }), 1);
  const [message, ...more] = world.getEventMessages('Unmanaged', 'heir');
  t.regex(message, /created for ManagerTask db\/old, which does not declare it on ManagerCluster db\/heir/);
  t.deepEqual(more, []);
  const rows = (await runStatus(world)).items.filter(({ name }) => name === 'old');
  t.deepEqual(
    rows.map(({ cluster }) => cluster),
    ['db/heir'],
  );
  t.regex(rows[0].detail, /ManagerCluster db\/vm does not exist/);
});

test("a task whose label names an owner of an unknown kind, or another's object, is unmanaged", async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  const daemon = await world.start();
  world.sctool.addTask('db/vm', 'later', { labels: { 'manager-controller.io/owner': 'Future/db/a/uid' } });
  await world.advance(POLL_WAIT);
  t.is(await daemon.getMetric('undeclared_tasks', { standing: 'unmanaged' }), 1);
});
