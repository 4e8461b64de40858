import test from 'ava';
import { runCommand } from '../world/commands.ts';
import { BACKUP, buildYearlySpec, location, SAME_DATABASE } from '../world/fixtures.ts';
import { World } from '../world/world.ts';

const ORDERS = { namespace: 'orders' };

/** No object is in the default namespace, and `eu` is in two. */
async function startFleet(t) {
  const world = new World(t);
  world.putScyllaCluster('eu', { backups: [BACKUP] }, ORDERS);
  world.putScyllaCluster('eu', { backups: [BACKUP] });
  world.putManagerCluster('vm', { name: 'users-on-vms' });
  world.putManagerTask('nightly', buildYearlySpec('backup'));
  await world.start();
  return world;
}

async function runSuccessfully(t, world, ...argv) {
  const result = await runCommand(world, argv);
  t.is(result.code, 0, `${argv.join(' ')}: ${result.stderr}`);
  return result;
}

const splitLines = ({ stdout }) => stdout.split('\n').slice(0, -1);

test("every form of a cluster's name is accepted without -n", async (t) => {
  const world = await startFleet(t);
  const { items } = (await runCommand(world, 'status -o json')).parseJson();
  const clusters = items.filter(({ type }) => type === 'cluster');
  t.is(clusters.length, 3);
  for (const { cluster, clusterId, source } of clusters) {
    const { tag } = world.manager.seedSnapshot({ clusterId, location: location[0] });
    const [printedName] = splitLines(
      await runCommand(world, ['status', cluster, '--clusters', '-o', 'name']),
    );
    for (const name of [cluster, clusterId, source, source.split(' ')[1], printedName]) {
      const run = (command, ...flags) => runSuccessfully(t, world, command, name, ...flags);
      t.deepEqual(splitLines(await run('snapshots', '-o', 'name')), [tag]);
      t.like((await run('status', '--clusters', '-o', 'json')).parseJson().items, [{ clusterId }]);
      t.deepEqual(splitLines(await run('resume', '--no-wait', '-o', 'name')), [printedName]);
      const other = await runSuccessfully(
        t,
        world,
        'snapshots',
        '-n',
        'db',
        'eu',
        '--from',
        name,
        '-o',
        'name',
      );
      t.deepEqual(splitLines(other), [tag]);
    }
  }
});

test("every form of a task's name is accepted without -n", async (t) => {
  const world = await startFleet(t);
  const { items } = (await runCommand(world, 'status -o json')).parseJson();
  const tasks = items.filter(({ type }) => type !== 'cluster');
  t.is(tasks.length, 3);
  for (const { cluster, clusterId, type, name, taskId, source } of tasks) {
    const [printedName] = splitLines(await runCommand(world, `stop ${cluster}/${name} -o name`));
    const objectNames = source.startsWith('ManagerTask') ? [source, 'db/nightly', 'mtask/db/nightly'] : [];
    for (const form of [`${cluster}/${type}/${name}`, `${clusterId}/${taskId}`, printedName, ...objectNames])
      t.like((await runSuccessfully(t, world, 'describe', form, '-o', 'json')).parseJson(), { taskId });
  }
});

test('run passes a ManagerTask of another namespace to the daemon, unless -n excludes it', async (t) => {
  const world = await startFleet(t);
  t.like(await runCommand(world, 'run -n orders mtask/db/nightly'), { code: 1, stdout: '' });
  t.like(await runCommand(world, 'suspend -n orders db/eu --for 1h --no-wait'), { code: 1, stdout: '' });
  t.falsy(world.get('ManagerTask', 'nightly').metadata.annotations);
  t.deepEqual(splitLines(await runCommand(world, 'run db/nightly -o name')), [
    'managertask.manager-controller.io/db/nightly',
  ]);
  t.truthy(
    world.get('ManagerTask', 'nightly').metadata.annotations['manager-controller.io/run-requested-at'],
  );
});

test('suspend takes clusters of several namespaces, each once', async (t) => {
  const world = await startFleet(t);
  const result = await runCommand(
    world,
    'suspend orders/eu db/eu ScyllaCluster/db/eu --for 1h --no-wait -o name',
  );
  t.deepEqual(splitLines(result), [
    'scyllacluster.scylla.scylladb.com/db/eu',
    'scyllacluster.scylla.scylladb.com/orders/eu',
  ]);
});

test('an error names the part of the name that matched nothing', async (t) => {
  const world = await startFleet(t);
  world.sctool.addCluster('legacy', { ...SAME_DATABASE, host: '192.0.2.7' });
  for (const [line, message] of [
    ['snapshots orders/eus', /no cluster "eus" in namespace orders; did you mean eu\?/],
    ['stop orders/eus/backup/backup', /no cluster "eus" in namespace orders/],
    ['stop orders/eu/bakup', /no task "bakup" on orders\/eu; did you mean backup/],
    ['stop db/nighly', /no task "nighly" in namespace db; did you mean nightly/],
    ['snapshots legacy', /no object declares it/],
    ['stop legacy/daily', /no object declares it/],
  ]) {
    const { code, stderr } = await runCommand(world, line);
    t.is(code, 1);
    t.regex(stderr, message);
  }
});
