import test from 'ava';
import { ManagerSimulator } from '../../sandbox/manager/simulator.ts';
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { parseState } from '../../src/state/state.ts';
import { formatTombstone } from '../../src/state/tombstone-section.ts';
import { DAY, HOUR, MINUTE } from '../../src/util/time.ts';
import { SETTINGS } from '../world/daemon.ts';
import { buildYearlySpec, generateNames, YEARLY_ENTRIES } from '../world/fixtures.ts';
import { RESOURCES } from '../world/resources.ts';
import { Sctool } from '../world/sctool.ts';
import { createRestoredCopy, putFleet, runSuggestedCommand } from '../world/setup.ts';
import { editStoredState, ENTRY, getStoredState, getTombstones, STATE } from '../world/stored-state.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const ON = 'backup on, repair on';
const OFF = 'backup off, repair off';

async function startWithDeletedCluster(t) {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  world.putScyllaCluster('next', YEARLY_ENTRIES, {});
  await world.start();
  world.remove('ScyllaCluster', 'prod');
  await world.advance(RECONCILE_WAIT);
  return world;
}

test('a restored copy of the Kubernetes cluster owns nothing, and deleting its objects destroys nothing', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  world.putManagerCluster('vm', { deletionPolicy: 'Delete' });
  world.putManagerTask('repair', buildYearlySpec('repair'));
  await (await world.start()).stop();
  world.kube = createRestoredCopy(world, RESOURCES);
  const writes = await world.recordWrites(async () => {
    await world.start({ orphanGracePeriod: 0, pruneUnmanaged: true });
    await world.advance(POLL_WAIT);
    t.is(world.listEvents('Conflict').length, 2);
    world.remove('ScyllaCluster', 'prod');
    world.remove('ManagerCluster', 'vm');
    world.remove('ManagerTask', 'repair');
    await world.skip(2 * DAY);
  });
  t.deepEqual(writes, []);
});

test("a restored copy does not act on the original's records", async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  const daemon = await world.start();
  world.annotate('ScyllaCluster', 'prod', 'register', 'false');
  await world.advance(RECONCILE_WAIT);
  const copy = createRestoredCopy(world, RESOURCES);
  world.annotate('ScyllaCluster', 'prod', 'register', 'true');
  await world.skip(2 * DAY);
  await daemon.stop();

  world.kube = copy;
  t.is(getTombstones(world).length, 1);
  await world.start();
  await world.advance(POLL_WAIT);
  t.deepEqual([world.sctool.summarizeTasks('db/prod'), getTombstones(world)], [ON, []]);
});

test('a deleted ConfigMap is made again: old orphans become leftovers, and live objects carry on', async (t) => {
  const world = await startWithDeletedCluster(t);
  const { uid } = getStoredState(world).metadata;
  const writes = await world.recordWrites(async () => {
    world.kube.remove(CONFIG_MAPS, 'scylla-manager', STATE);
    await world.skip(2 * DAY);
  });
  t.deepEqual(writes, []);
  t.not(getStoredState(world).metadata.uid, uid);
  t.is(await world.daemon.getMetric('leftovers'), 1);
  t.true(world.daemon.lines.some((line) => line.includes('new instance')));

  world.remove('ScyllaCluster', 'next');
  await world.advance(RECONCILE_WAIT);
  t.is(world.sctool.summarizeTasks('db/next'), OFF);
});

test('under a new ConfigMap, a ManagerCluster that is created again has to adopt its cluster', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  world.putManagerTask('backup', buildYearlySpec('backup'));
  await world.start();
  world.kube.remove(CONFIG_MAPS, 'scylla-manager', STATE);
  await world.advance(POLL_WAIT);
  world.remove('ManagerCluster', 'vm');
  world.putManagerCluster('vm');
  await world.advance(POLL_WAIT);
  t.is(world.sctool.summarizeTasks('db/vm'), 'backup off');
  runSuggestedCommand(world, world.listEvents('Conflict')[0].message);
  await world.advance(RECONCILE_WAIT);
  t.is(world.sctool.summarizeTasks('db/vm'), 'backup on');
});

for (const [what, text] of Object.entries({
  'is not JSON': '{"version":',
  'is from a later release': '{"version":2,"owners":{}}',
})) {
  test(`an entry that ${what} is kept, and stops all clean-up until it is removed`, async (t) => {
    const world = await startWithDeletedCluster(t);
    editStoredState(world, ({ data }) => (data[ENTRY] = text));
    world.remove('ScyllaCluster', 'next');
    world.putScyllaCluster('new', YEARLY_ENTRIES, {});
    await world.skip(2 * DAY);
    t.deepEqual(
      ['prod', 'next', 'new'].map((name) => world.sctool.summarizeTasks(`db/${name}`)),
      [OFF, ON, ON],
    );
    t.is(getStoredState(world).data[ENTRY], text);
    t.regex(world.listEvents('StateUnreadable')[0].message, /missing-owners\.json/);

    editStoredState(world, (state) => delete state.data);
    await world.skip(DAY);
    t.deepEqual(
      ['prod', 'next'].map((name) => world.sctool.summarizeTasks(`db/${name}`)),
      ['deregistered', 'deregistered'],
    );
  });
}

test('a ConfigMap that becomes forbidden delays clean-up and says so, and syncing goes on', async (t) => {
  const world = await startWithDeletedCluster(t);
  world.kube.setForbidden(CONFIG_MAPS, true);
  world.remove('ScyllaCluster', 'next');
  world.putScyllaCluster('new', YEARLY_ENTRIES, {});
  await world.advance(POLL_WAIT);
  t.deepEqual([world.sctool.summarizeTasks('db/next'), world.sctool.summarizeTasks('db/new')], [ON, ON]);
  t.is(world.listEvents('StateUnreadable').length, 1);
  world.kube.setForbidden(CONFIG_MAPS, false);
  await world.advance(POLL_WAIT);
  t.is(world.sctool.summarizeTasks('db/next'), OFF);
});

test('without the ConfigMap a controller is not ready, and writes nothing', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  world.kube.setForbidden(CONFIG_MAPS, true);
  await world.start();
  await world.advance(POLL_WAIT);
  t.deepEqual(world.writes, []);
  world.kube.setForbidden(CONFIG_MAPS, false);
  await world.advance(POLL_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), ON);
});

const editTombstones = (world, change) =>
  editStoredState(world, ({ data }) => {
    const entry = JSON.parse(data[ENTRY]);
    change(entry.owners);
    data[ENTRY] = JSON.stringify(entry);
  });

test('an earlier time, written by hand, ends the grace period', async (t) => {
  const world = await startWithDeletedCluster(t);
  editTombstones(world, ([record]) => (record.since = '2020-01-01T00:00:00Z'));
  await world.advance(RECONCILE_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), 'deregistered');
});

test('Retain, written by hand, calls the clean-up off', async (t) => {
  const world = await startWithDeletedCluster(t);
  editTombstones(world, ([record]) => (record.policy = 'Retain'));
  await world.skip(2 * DAY);
  t.is(world.sctool.summarizeTasks('db/prod'), OFF);
});

test('a record of a live object, written by hand, does nothing to it', async (t) => {
  const world = await startWithDeletedCluster(t);
  const { uid } = world.get('ScyllaCluster', 'next').metadata;
  editTombstones(world, (owners) =>
    owners.push({ ...owners[0], name: 'next', uid, key: 'cluster:db/next', since: '2020-01-01' }),
  );
  await world.advance(POLL_WAIT);
  t.deepEqual(
    [world.sctool.summarizeTasks('db/next'), getTombstones(world).map(({ name }) => name)],
    [ON, ['prod']],
  );
});

test('the record of a cluster that was removed by hand goes, even across a restart', async (t) => {
  const world = await startWithDeletedCluster(t);
  await world.daemon.stop();
  world.manager.call('DELETE', `/cluster/${world.sctool.getCluster('db/prod').id}`);
  await world.start();
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(getTombstones(world), []);
});

test("tombstones that do not fit beside another shard's entry are deferred until there is space", async (t) => {
  const world = await startWithDeletedCluster(t);
  const [{ since, key, ...owner }] = getTombstones(world);
  const tombstoneSize = formatTombstone({
    owner,
    key,
    since: Date.parse(since),
    seen: true,
    policy: 'Delete',
  }).length;
  const filler = 'x'.repeat(
    parseState(getStoredState(world), SETTINGS).tombstones.capacityBytes - Math.round(1.5 * tombstoneSize),
  );
  editStoredState(world, ({ data }) => (data['missing-owners.big.json'] = filler));
  world.remove('ScyllaCluster', 'next');
  await world.advance(POLL_WAIT);
  t.is(world.sctool.summarizeTasks('db/next'), ON);
  editTombstones(world, ([record]) => (record.since = '2020-01-01T00:00:00Z'));
  await world.advance(2 * RECONCILE_WAIT);
  t.is(world.sctool.summarizeTasks('db/next'), OFF);
});

const buildShardSettings = (name, more) => ({
  shard: name,
  selects: ({ region }) => region === name,
  ...more,
});
const buildRegionMetadata = (region) => ({ labels: { region } });

test('of two shards, only the one that had a cluster cleans it up, after its own grace period', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('eu', YEARLY_ENTRIES, buildRegionMetadata('eu'));
  world.putScyllaCluster('us', YEARLY_ENTRIES, buildRegionMetadata('us'));
  const eu = await world.start(buildShardSettings('eu'));
  const us = await world.start(buildShardSettings('us', { orphanGracePeriod: HOUR }));
  world.remove('ScyllaCluster', 'eu');
  world.remove('ScyllaCluster', 'us');
  await world.advance(RECONCILE_WAIT);
  t.deepEqual([await eu.getMetric('orphans'), await us.getMetric('orphans')], [1, 1]);
  await us.stop();
  await world.start(buildShardSettings('us', { orphanGracePeriod: HOUR }));
  await world.skip(HOUR);
  t.deepEqual(
    [world.sctool.summarizeTasks('db/eu'), world.sctool.summarizeTasks('db/us')],
    [OFF, 'deregistered'],
  );
  await world.skip(DAY);
  await world.advance(POLL_WAIT);
  t.is(world.sctool.summarizeTasks('db/eu'), 'deregistered');
  t.deepEqual(Object.keys(getStoredState(world).data), ['earlier-ids.json']);
});

test('shards of two Managers that select one cluster report it, until one of them stops', async (t) => {
  const world = new World(t);
  const otherManager = new ManagerSimulator({ clock: world.clock });
  // Both simulators generate the same sequence of IDs.
  new Sctool(otherManager).addCluster('unrelated');
  const manager = { transport: otherManager.createTransport(), timeout: MINUTE, writeTimeout: MINUTE };
  world.putManagerCluster('vm');
  const eu = await world.start({ shard: 'eu' });
  const us = await world.start({ shard: 'us' }, { manager });
  await world.advance(4 * POLL_WAIT);
  for (let pollCount = 0; pollCount < 5; pollCount++) {
    t.is(await eu.getMetric('cluster_shard_overlap', { namespace: 'db', cluster: 'vm' }), 1);
    t.is(await eu.getMetric('status_writes_failing'), 0);
    await world.advance(POLL_WAIT);
  }
  t.like(world.listEvents('Conflict'), [{ involvedObject: { name: 'vm' } }]);
  await us.stop();
  await world.advance(5 * POLL_WAIT);
  t.is(await eu.getMetric('cluster_shard_overlap'), undefined);
});

test('a cluster that Manager loses repeatedly is no overlap of shards', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  const daemon = await world.start();
  for (let lossCount = 0; lossCount < 4; lossCount++) {
    world.manager.call('DELETE', `/cluster/${world.sctool.getCluster('db/vm').id}`);
    await world.advance(POLL_WAIT);
  }
  t.deepEqual(
    [await daemon.getMetric('cluster_shard_overlap'), world.listEvents('Conflict')],
    [undefined, []],
  );
});

for (const first of ['eu', 'no shard']) {
  test(`a deleted task is cleaned up by the shard that its cluster moves to from ${first}`, async (t) => {
    const world = new World(t);
    world.putManagerCluster('vm', {}, { labels: { region: 'eu' } });
    world.putManagerTask('repair', buildYearlySpec('repair'));
    const eu = await world.start(buildShardSettings('eu'));
    if (first === 'no shard') await eu.stop();
    await world.start(buildShardSettings('us'));
    world.remove('ManagerTask', 'repair');
    await world.advance(POLL_WAIT);
    world.putManagerCluster('vm', {}, { labels: { region: 'us' } });
    await world.advance(POLL_WAIT);
    t.is(world.sctool.summarizeTasks('db/vm'), 'repair off');
    await world.skip(24 * HOUR);
    t.deepEqual(
      [world.sctool.summarizeTasks('db/vm'), getTombstones(world, 'missing-owners.us.json')],
      ['', []],
    );
  });
}

test('a shard that starts later respects what the other saw', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES, buildRegionMetadata('eu'));
  await world.start(buildShardSettings('eu'));
  world.annotate('ScyllaCluster', 'prod', 'deletion-policy', 'Retain');
  world.remove('ScyllaCluster', 'prod');
  await world.advance(RECONCILE_WAIT);
  await world.start(buildShardSettings('us', { orphanGracePeriod: 0 }));
  await world.advance(2 * POLL_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), ON);
});

test("a large shard does not clean up the tasks that a small shard's circuit breaker blocks", async (t) => {
  const world = new World(t);
  putFleet(world, 8, buildRegionMetadata('us'));
  world.putManagerCluster('vm', {}, buildRegionMetadata('eu'));
  for (const name of generateNames(6, 't')) world.putManagerTask(name, buildYearlySpec('backup'));
  await world.start(buildShardSettings('eu'));
  await world.start(buildShardSettings('us'));
  const writes = await world.recordWrites(async () => {
    world.remove('ManagerCluster', 'vm');
    for (const name of generateNames(6, 't')) world.remove('ManagerTask', name);
    await world.advance(2 * POLL_WAIT);
  });
  t.deepEqual(writes, []);
  t.is(getTombstones(world, 'missing-owners.eu.json').filter(({ hold }) => hold === 'braked').length, 7);
});

test('the shard that a cluster moves to starts the grace period again', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm', {}, buildRegionMetadata('eu'));
  world.putManagerTask('backup', buildYearlySpec('backup', { deletionPolicy: 'Delete' }));
  await world.start(buildShardSettings('eu'));
  await world.start(buildShardSettings('us'));
  world.remove('ManagerTask', 'backup');
  await world.advance(POLL_WAIT);
  const entry = 'missing-owners.eu.json';
  editStoredState(world, ({ data }) => (data[entry] = data[entry].replace('"Delete"', '"Retain"')));
  await world.skip(48 * HOUR);
  world.putManagerCluster('vm', {}, buildRegionMetadata('us'));
  await world.skip(23 * HOUR);
  t.is(world.sctool.summarizeTasks('db/vm'), 'backup off');
});

test('what was left to a retired shard is cleaned up once its key is removed', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm', {}, buildRegionMetadata('eu'));
  world.putManagerTask('repair', buildYearlySpec('repair'));
  const eu = await world.start(buildShardSettings('eu'));
  world.remove('ManagerTask', 'repair');
  await world.advance(POLL_WAIT);
  await eu.stop();
  world.putManagerCluster('vm', {}, buildRegionMetadata('us'));
  await world.start(buildShardSettings('us'));
  await world.advance(POLL_WAIT);
  editStoredState(world, ({ data }) => delete data['missing-owners.eu.json']);
  await world.advance(POLL_WAIT);
  await world.skip(24 * HOUR);
  t.deepEqual(
    [world.sctool.summarizeTasks('db/vm'), getTombstones(world, 'missing-owners.us.json')],
    ['', []],
  );
});
