import test from 'ava';
import { ManagerClient } from '../../src/managerclient/client.ts';
import { ManagerClusterCache } from '../../src/observer/observed/cluster-cache.ts';
import { runWithTimeout } from '../../src/util/clock.ts';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { DAILY, generateNames } from '../world/fixtures.ts';
import { World } from '../world/world.ts';
import { isTaskUpdate } from './fixtures.ts';

const setRetention = (world, name, count) =>
  world.editSpec('ScyllaCluster', name, (spec) => (spec.backups[0].retention = count));

/** From now on, `count` clusters hang, and each write to the cluster `healthy` takes 2.5 s. */
async function startWithHangingClusters(t, count) {
  const world = new World(t);
  for (const name of ['healthy', ...generateNames(count)]) world.putScyllaCluster(name, { backups: [DAILY] });
  await world.start();
  await world.advance(10 * SECOND);
  const { id } = world.sctool.getCluster('db/healthy');
  world.manager.inject({ match: ({ path }) => path.includes('/cluster/') && !path.includes(id), hang: true });
  world.manager.inject({ match: isTaskUpdate, delay: 2.5 * SECOND });
  return world;
}

async function isEditAppliedWithin(world, ms, count) {
  for (const name of [...generateNames(20), 'healthy']) setRetention(world, name, count);
  await world.advance(ms - 1);
  return world.sctool.getTask('db/healthy', 'daily').properties.retention === count;
}

test('beside 20 clusters that begin to hang, an edit takes under 10 s, and later ones under 3 s', async (t) => {
  const world = await startWithHangingClusters(t, 20);
  t.true(await isEditAppliedWithin(world, 10 * SECOND, 4));
  await world.advance(15 * SECOND);
  for (let count = 5; count < 15; count++) {
    t.true(await isEditAppliedWithin(world, 3 * SECOND, count));
    await world.advance(11 * SECOND);
  }
});

test('however many clusters hang, at most seven times --concurrent-syncs are asked at once', async (t) => {
  const world = await startWithHangingClusters(t, 100);
  world.clearTraffic();
  for (const name of generateNames(100)) setRetention(world, name, 9);
  await world.advance(3 * MINUTE);
  const healthy = world.sctool.getCluster('db/healthy').id;
  const hangingRequests = world.requests.filter(
    ({ path }) => path.includes('/cluster/') && !path.includes(healthy),
  );
  const countInFlight = (now) =>
    hangingRequests.filter(({ at }) => at <= now && now < at + 15 * SECOND).length;
  const maxInFlight = Math.max(...hangingRequests.map(({ at }) => countInFlight(at)));
  t.true(maxInFlight >= 30 && maxInFlight <= 35, `${maxInFlight} requests were in flight`);
});

test("one caller's deadline does not abort the cluster list that another waits for", async (t) => {
  const { clock, manager: simulator, sctool, requests } = new World(t);
  sctool.addCluster('old');
  simulator.inject({ match: ({ path }) => path.endsWith('/clusters'), delay: 5 * SECOND });
  const manager = new ManagerClient({
    transport: simulator.createTransport(),
    clock,
    timeout: MINUTE,
    writeTimeout: MINUTE,
  });
  const clusterCache = new ManagerClusterCache({ manager, clock });
  const waitForListWithin = (ms) =>
    runWithTimeout(clock, ms, new AbortController().signal, (signal) => clusterCache.waitForList(1, signal));
  const outcomes = Promise.allSettled([waitForListWithin(SECOND), waitForListWithin(MINUTE)]);
  await clock.advance(5 * SECOND);
  t.like(await outcomes, [{ status: 'rejected' }, { status: 'fulfilled' }]);
  t.truthy(clusterCache.getByName('old'));
  t.is(requests.filter(({ path }) => path.endsWith('/clusters')).length, 1);
});

test('node checks that hang delay no other check once they are known, and by seconds before', async (t) => {
  const world = new World(t);
  for (const [index, name] of [...generateNames(20), 'healthy'].entries())
    world.putManagerCluster(name, { host: `192.0.2.${index + 1}` });
  await world.start({ healthcheckInterval: 20 * SECOND });
  await world.advance(10 * SECOND);
  const { id } = world.sctool.getCluster('db/healthy');
  world.manager.inject({ match: ({ path }) => path.endsWith('/status') && !path.includes(id), hang: true });
  await world.advance(5 * MINUTE);
  const times = world.requests.filter(({ path }) => path.endsWith(`${id}/status`)).map(({ at }) => at);
  const [first, ...later] = times.slice(1).map((at, index) => at - times[index]);
  t.true(first <= 25 * SECOND, `the first gap was ${first} ms`);
  t.true(later.length >= 13);
  t.deepEqual([...new Set(later)], [20 * SECOND]);
});

for (const command of ['status -o json', 'plan', 'report']) {
  test(`beside 40 clusters that hang, "${command}" waits for one timeout, and reads the healthy one`, async (t) => {
    const world = await startWithHangingClusters(t, 40);
    await world.daemon.stop();
    setRetention(world, 'healthy', 9);
    let result;
    void runCommand(world, `${command} --manager-timeout 15s`).then((ended) => (result = ended));
    await world.advance(20 * SECOND);
    t.regex(result.stdout, /db\/healthy/);
    t.notRegex(result.stderr, /stopped responding/);
  });
}

test('a command gives up on a Manager that lists its clusters and then answers for none', async (t) => {
  const world = new World(t);
  for (const name of generateNames(200)) world.sctool.addCluster(`db/${name}`, { host: name });
  world.manager.inject({ match: ({ path }) => path.includes('/cluster/'), hang: true });
  const result = runCommand(world, 'report --manager-timeout 15s');
  await world.advance(20 * SECOND);
  t.regex((await result).stderr, /Manager has stopped responding/);
});
