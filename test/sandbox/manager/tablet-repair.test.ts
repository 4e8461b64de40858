import test from 'ava';
import { MINUTE } from '../../../src/util/time.ts';
import { setup } from './setup.ts';

test('the type dates from 3.8, and needs no properties', (t) => {
  const create = (version) => {
    const { simulator, base } = setup({ version });
    const body = JSON.stringify({ type: 'tablet_repair' });
    return simulator.handle({ method: 'POST', path: `/api/v1${base}/tasks`, body }).status;
  };
  t.deepEqual([create('3.7.0'), create('3.8.0')], [400, 201]);
});

for (const [version, replication, status] of [
  ['3.8.0', 'all', 'RUNNING'],
  ['3.8.1', undefined, 'ERROR'],
  ['3.8.1', 'tablets', 'ERROR'],
  ['3.8.1', 'vnodes', 'RUNNING'],
]) {
  test(`on ${version}, the later of it and a repair of ${replication ?? 'everything'} is ${status}`, (t) => {
    const pair = [
      [{ keyspace_replication: replication }, 'repair'],
      [{}, 'tablet_repair'],
    ];
    for (const order of [pair, pair.toReversed()]) {
      const { add } = setup({ version });
      const tasks = order.map(([properties, type]) => add({}, properties, type));
      t.deepEqual(
        tasks.map((task) => task.entry().status),
        ['RUNNING', status],
      );
    }
  });
}

test('a stop ends the table under way with an error, and the next run starts over', async (t) => {
  const { clock, add } = setup({ runDuration: 4 * MINUTE });
  const task = add({ cron: '@yearly' }, {}, 'tablet_repair');
  const getTableProgress = () =>
    task
      .get('/latest')
      .progress.tables.map((item) => [item.started_at, item.completed_at, item.error].map(Boolean));
  const [done, stopped, begun, waiting] = [
    [true, true, false],
    [true, true, true],
    [true, false, false],
    [false, false, false],
  ];
  t.deepEqual(task.get('/latest').progress, { tables: null });
  task.performRandomAction('start');
  await clock.advance(2.5 * MINUTE);
  task.performRandomAction('stop');
  t.deepEqual(getTableProgress(), [done, done, stopped, waiting]);
  task.performRandomAction('start');
  t.deepEqual(getTableProgress(), [begun, waiting, waiting, waiting]);
  await clock.advance(4 * MINUTE);
  t.deepEqual(getTableProgress(), [done, done, done, done]);
});
