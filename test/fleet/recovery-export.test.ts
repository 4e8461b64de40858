import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import test from 'ava';
import { parse, stringify } from 'yaml';
import { buildSnapshotContents } from '../../sandbox/manager/snapshots.ts';
import { readRecoveryFile } from '../../src/fleet/recovery/file.ts';
import { getRecoveryRestoreName } from '../../src/fleet/recovery/restore-object.ts';
import { MANAGER_DRILLS } from '../../src/kinds/managerdrill/schema.ts';
import { DAY, HOUR, MINUTE } from '../../src/util/time.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { runCommand } from '../world/commands.ts';
import { POLL_WAIT, World } from '../world/world.ts';
import { copyManifests, getHost, MIB, runFor, startAfterLoss, startBackedUpFleet } from './recovery-world.ts';

const DATACENTERS = [
  { name: 'dc1', nodes: 2 },
  { name: 'dc2', nodes: 1 },
];
const [ID_1, ID_2, ID_3] = [1, 2, 3].map((digit) => `0000000${digit}-0000-4000-8000-000000000000`);

/** A stored format. Every later release must read this text. */
const VERSION_1_FILE = `version: 1
clusters:
  - name: db/a
    priority: 5
    clusterIds: [${ID_1}]
    buckets: [s3:backups]
    datacenters: [{ name: dc1, nodes: 3 }]
    size: 1024
    restoreSpeed: { bytesPerSecond: 8, measuredBy: ManagerDrill db/weekly, measuredAt: 2026-01-01T00:00:00Z }
`;

const readText = (text) => readRecoveryFile('-', [text], new AbortController().signal);

test('version 1 is read whole, and the name of its restore is stable', async (t) => {
  t.deepEqual(await readText(VERSION_1_FILE), parse(VERSION_1_FILE).clusters);
  t.deepEqual(getRecoveryRestoreName({ metadata: { namespace: 'db', name: 'a', uid: ID_1 } }), {
    namespace: 'db',
    name: 'a-recovery-c857bd61',
  });
});

test('a wrong file is refused with its line and field', async (t) => {
  for (const [text, message] of [
    ['', /lists no cluster/],
    ['kind: Pod', /:1: it is not a recovery file/],
    [VERSION_1_FILE.replace('version: 1', 'version: 2'), /:1: version: 2 needs a newer release/],
    [VERSION_1_FILE.replace('priority', 'priorty'), /:4: clusters\[0\]\.priorty: .*"priority"/],
    [VERSION_1_FILE.replace('priority: 5', 'priority: high'), /:4: clusters\[0\]\.priority: /],
    [VERSION_1_FILE.replace(ID_1, 'prod'), /:5: clusters\[0\]\.clusterIds\[0\]: /],
    [VERSION_1_FILE.replace('s3:backups', 's3://backups'), /:6: clusters\[0\]\.buckets\[0\]: /],
  ])
    await t.throwsAsync(readText(text), { message });
});

test('an export has every ID, and stays the same until an ID changes', async (t) => {
  const { world, snapshots } = await startBackedUpFleet(t, ['a']);
  world.putScyllaCluster('no-backup');
  await world.advance(POLL_WAIT);
  const { code, stdout, stderr } = await runCommand(world, 'recovery export');
  const entry = {
    name: 'db/a',
    priority: 0,
    clusterIds: [snapshots.a.clusterId],
    buckets: ['s3:backups'],
    datacenters: DATACENTERS,
    size: 3 * (1025 * MIB + 3 * 2 ** 14),
  };
  t.deepEqual([code, parse(stdout)], [0, { version: 1, clusters: [entry] }]);
  t.regex(stderr, /db\/no-backup/);

  world.manager.wipe();
  await world.advance(2 * POLL_WAIT);
  const later = await runCommand(world, 'recovery export --priorities-from -', { input: VERSION_1_FILE });
  const clusterIds = [world.sctool.getCluster('db/a').id, snapshots.a.clusterId];
  t.deepEqual(parse(later.stdout).clusters, [{ ...entry, priority: 5, clusterIds }]);
});

test('a cluster whose nodes are down keeps its entry, and an unreadable one makes the export incomplete', async (t) => {
  const { world, snapshots } = await startBackedUpFleet(t);
  world.manager.setHostDown(getHost('a'), true);
  world.manager.inject({ match: ({ path }) => path.includes(snapshots.b.clusterId), status: 500 });
  const { code, stdout } = await runFor(world, MINUTE, 'recovery export');
  t.is(code, 2);
  t.like(parse(stdout).clusters, [{ name: 'db/a', clusterIds: [snapshots.a.clusterId] }, { name: 'db/c' }]);
});

test('an export after a loss warns that its IDs have no data', async (t) => {
  const { world: lostWorld } = await startBackedUpFleet(t, ['a']);
  const { stderr } = await runCommand(await startAfterLoss(t, lostWorld, ['a']), 'recovery export');
  t.regex(stderr, /^Warning: no snapshot has data of db\/a/);
});

test('the speed is that of the last drill or whole restore', async (t) => {
  const { world } = await startBackedUpFleet(t, ['a']);
  const readSpeed = async () =>
    parse((await runCommand(world, 'recovery export')).stdout).clusters[0].restoreSpeed;
  const finishedAt = '2026-01-01T00:00:30Z';
  await world.daemon.stop();
  world.kube.put(MANAGER_DRILLS, {
    metadata: { namespace: 'db', name: 'weekly' },
    spec: { source: { clusterRef: { kind: 'ScyllaCluster', name: 'a' } } },
    status: {
      results: [{ finishedAt: '2026-01-01T00:00:40Z' }, { finishedAt, bytes: 600, restoreSeconds: 60 }],
    },
  });
  t.deepEqual(await readSpeed(), {
    bytesPerSecond: 10,
    measuredBy: 'ManagerDrill db/weekly',
    measuredAt: finishedAt,
  });

  world.remove('ManagerDrill', 'weekly');
  await world.start();
  const restore = 'restore -n db a --latest --content Tables --yes --wait';
  await runFor(world, 2 * MINUTE, `${restore} --keyspace app.a`);
  t.is(await readSpeed(), undefined);
  await runFor(world, 2 * MINUTE, restore);
  const { bytesPerSecond } = await readSpeed();
  t.true(
    bytesPerSecond > 45 * MIB && bytesPerSecond < 52 * MIB,
    `3 GiB in a minute, not ${bytesPerSecond}/s`,
  );
});

test('the manifests give the same file as the live fleet, from any directory above them', async (t) => {
  const { world } = await startBackedUpFleet(t);
  const { stdout } = await runCommand(world, 'recovery export');
  const root = copyManifests(t, world.manager.listSnapshots());
  world.manager.down = true;
  for (const directory of [root, join(root, 'backup/meta')])
    t.like(await runCommand(world, `recovery export --manifests ${directory} --location s3:backups`), {
      code: 0,
      stdout,
    });
});

function seedBucket(t, seeds) {
  const world = new World(t);
  for (const { age, ...seed } of seeds)
    world.manager.seedSnapshot({ location: 's3:backups', time: world.clock.now() - age, ...seed });
  const directory = copyManifests(t, world.manager.listSnapshots());
  const runExport = () => runCommand(world, `recovery export --manifests ${directory} -o json`);
  return { directory, runExport };
}

test('IDs of one name are merged only if they follow each other, and unfinished backups are ignored', async (t) => {
  const seeds = [
    { clusterId: ID_1, clusterName: 'db/a', age: 3 * DAY },
    { clusterId: ID_2, clusterName: 'db/a', age: DAY, contents: buildSnapshotContents(undefined, 1) },
    { clusterId: ID_3, clusterName: 'db/b', age: DAY, temporary: true },
  ];
  t.like((await seedBucket(t, seeds).runExport()).parseJson(), {
    clusters: [{ name: 'db/a', clusterIds: [ID_2, ID_1], datacenters: DATACENTERS }, undefined],
  });
  const { clusters } = (await seedBucket(t, [...seeds, { ...seeds[0], age: HOUR }]).runExport()).parseJson();
  t.deepEqual(
    clusters.map(({ clusterIds }) => clusterIds),
    [[ID_1], [ID_2]],
  );
});

test('a manifest is read only up to its index, and a damaged one is reported', async (t) => {
  const { directory, runExport } = seedBucket(t, [{ clusterId: ID_1, clusterName: 'db/a', age: DAY }]);
  const [path] = readdirSync(directory, { recursive: true }).filter((name) => name.endsWith('.gz'));
  const padding = ' '.repeat(2 * MIB);
  for (const [content, expectedCode, message] of [
    [gzipSync(`{"cluster_name":"db/a","size":1,"index":[${padding}`), 0, /Exported 1 cluster/],
    [gzipSync(`{${padding}"cluster_name":"db/a","size":1}`), 2, /\.gz: .*limit of 1 MiB/],
    [gzipSync('[]'), 2, /\.gz: .*cluster_name/],
    ['not gzip', 2, /\.gz: /],
    ['', 2, /\.gz: /],
  ]) {
    writeFileSync(join(directory, path), content);
    const { code, stderr, parseJson } = await runExport();
    t.is(code, expectedCode);
    t.regex(stderr, message);
    t.like(parseJson().clusters, [{ name: 'db/a', clusterIds: [ID_1] }]);
  }
});

test('a directory without manifests is an error', async (t) => {
  for (const directory of [createTempDirectory(t), join(createTempDirectory(t), 'absent')]) {
    const { code, stdout, stderr } = await runCommand(
      new World(t),
      `recovery export --manifests ${directory}`,
    );
    t.deepEqual([code, stdout, stderr.includes(directory)], [1, '', true]);
  }
});

test('doctor says whether a file has every cluster, ID and bucket', async (t) => {
  const { world } = await startBackedUpFleet(t, ['a', 'b']);
  const { stdout } = await runCommand(world, 'recovery export');
  async function check(editClusters, flags = '') {
    const file = parse(stdout);
    editClusters(file.clusters);
    const line = `doctor --recovery-file - -o json ${flags}`.trim();
    const { items } = (await runCommand(world, line, { input: stringify(file) })).parseJson();
    return items.flatMap(({ check, result, reason }) =>
      check === 'recovery-file' ? `${result} ${reason}` : [],
    );
  }
  t.deepEqual(await check(([a]) => Object.assign(a, { priority: 3, size: 1 })), ['pass OK']);
  t.deepEqual(await check((clusters) => clusters.pop()), ['fail RecoveryFileStale']);
  t.deepEqual(await check((clusters) => clusters.pop(), 'db/a'), ['pass OK']);
  t.deepEqual(await check(([a]) => (a.clusterIds = [ID_1])), ['fail RecoveryFileStale']);
  t.deepEqual(await check(([a]) => (a.buckets = ['s3:old'])), ['fail RecoveryFileStale']);
  t.deepEqual(await check(([a, b]) => a.clusterIds.push(...b.clusterIds)), ['fail RecoveryFileConflict']);
  t.deepEqual(await check((clusters) => clusters.push({ name: 'db/x', clusterIds: [ID_1] })), [
    'warn RecoveryTargetNotFound',
  ]);
});

test('snapshots --all-sources marks the IDs that no live cluster has', async (t) => {
  const { world: lostWorld, snapshots } = await startBackedUpFleet(t, ['a']);
  const world = await startAfterLoss(t, lostWorld, ['a']);
  const { id } = world.sctool.getCluster('db/a');
  world.manager.seedSnapshot({ clusterId: id, location: 's3:backups' });
  const { stderr, parseJson } = await runCommand(world, 'snapshots -n db a --all-sources -o json');
  t.like(parseJson().items, [
    { clusterId: id, live: true },
    { clusterId: snapshots.a.clusterId, live: false, largestSize: 3 * (1025 * MIB + 3 * 2 ** 14) },
  ]);
  t.regex(stderr, /1 ID, with at least 3\.0 GiB/);
});
