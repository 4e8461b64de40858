import test from 'ava';
import { buildSnapshotContents } from '../../sandbox/manager/snapshots.ts';
import { parseTimeInput, resolveTimeInput } from '../../src/api/time-input.ts';
import { ManagerClient } from '../../src/managerclient/client.ts';
import { createServiceProxy } from '../../src/managerclient/transport.ts';
import { BucketQueue } from '../../src/snapshots/bucket-queue.ts';
import { findSnapshot } from '../../src/snapshots/find-snapshot.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { BACKUP } from '../world/fixtures.ts';
import { getStoredState } from '../world/stored-state.ts';
import { POLL_WAIT, SLOW_POLLS, World } from '../world/world.ts';

const OTHER = '11111111-2222-3333-4444-555555555555';
const [location] = BACKUP.location;
const { signal } = new AbortController();
const SPEC = { backups: [{ ...BACKUP, retention: 3 }] };

async function startWithBackup(t, simulator) {
  const world = new World(t, simulator);
  world.putScyllaCluster('prod', SPEC);
  await world.start();
  const id = () => world.sctool.getCluster('db/prod').id;
  const seed = (days, more) => {
    const owner = { clusterId: id(), taskId: world.sctool.getTask('db/prod', 'backup').id };
    return world.manager.seedSnapshot({
      ...owner,
      location,
      time: Date.UTC(2026, 0, 1) - days * DAY,
      ...more,
    });
  };
  const client = (transport = world.manager.createTransport()) =>
    new ManagerClient({ transport, clock: world.clock, timeout: SECOND, writeTimeout: SECOND });
  const run = (line = '') => runCommand(world, `snapshots -n db prod ${line}`.trim());
  return { world, id, seed, run, client };
}

test('snapshots are listed newest first, with their marks', async (t) => {
  const { seed, run } = await startWithBackup(t);
  const tags = [seed(1), seed(2, { contents: buildSnapshotContents(undefined, 2) }), seed(3)].map(
    ({ tag }) => tag,
  );
  seed(1, { clusterId: OTHER });
  const listing = await run();
  t.deepEqual(
    listing.parseRows().map((row) => [row[0], ...row.slice(3)]),
    [
      [tags[0], 'backup', '3', '3.0 GiB', 'app', 'full', '2028-07-01T02:00:00Z', `tag shared with ${OTHER}`],
      [tags[1], 'backup', '2', '2.0 GiB', 'app', 'lacks nodes', '2027-07-01T02:00:00Z', 'fewer nodes'],
      [tags[2], 'backup', '3', '3.0 GiB', 'app', 'full', '2026-07-01T02:00:00Z', 'next backup purges it'],
    ],
  );
  const narrowed = await run('--before 2025-12-29T01:00+01 -o json');
  t.like(narrowed.parseJson().items, [{ tag: tags[2], purgedNext: true }]);
  t.is(narrowed.stderr, '1 snapshot in s3:backups up to 2025-12-29T00:00:00Z.\n');
});

for (const version of ['3.9.0', '3.9.1']) {
  test(`several globs choose tables and their CQL on Manager ${version}`, async (t) => {
    const { seed, run } = await startWithBackup(t, { version });
    const { tag } = seed(1);
    t.deepEqual((await run(`${tag} --keyspace app,!app.events`)).parseRows(), [
      ['app', 'orders', '3', '1.1 GiB'],
      ['app', 'users', '3', '384.0 MiB'],
    ]);
    const users = await run(`${tag} --schema --keyspace app.users -o json`);
    t.deepEqual(
      users.parseJson().items.map(({ name }) => name),
      ['app', 'users', 'users_by_mail'],
    );
    const { stdout } = await run(`${tag} --schema`);
    t.regex(stdout, /^CREATE TABLE app.orders \($/m);
    t.notRegex(stdout, /ROLE|GRANT/);
  });
}

test('the usage line names the optional tag', async (t) => {
  t.regex((await runCommand(new World(t), 'snapshots --help')).stdout, /snapshots CLUSTER \[TAG\] \[flags\]/);
});

test('IDs outlast a new ScyllaCluster, a wipe of Manager and a restart', async (t) => {
  const { world, id, seed, run, client } = await startWithBackup(t);
  t.falsy(getStoredState(world).data?.['earlier-ids.json']);
  const first = seed(3);
  world.remove('ScyllaCluster', 'prod');
  await world.advance(POLL_WAIT);
  world.putScyllaCluster('prod', SPEC);
  await world.advance(POLL_WAIT);
  const second = seed(2);
  world.manager.wipe();
  await world.advance(2 * POLL_WAIT);
  const third = seed(1);
  await world.restart();
  t.deepEqual(
    (await run()).parseRows().map((row) => row[9]),
    [undefined, `earlier ID ${second.clusterId}`, `earlier ID ${first.clusterId}`],
  );

  const earlierIds = JSON.parse(getStoredState(world).data['earlier-ids.json']).ids;
  const request = {
    locations: [location],
    source: { clusterId: id(), earlierIds },
    coverage: { keyspace: [], needsSchema: false, needsRows: true },
    backups: [],
    managerVersion: '3.14.1',
  };
  const find = (selector) =>
    findSnapshot(client().forCluster(id()).getBucketClient(), { ...request, selector }, signal);
  const latest = await find({ kind: 'latest' });
  t.deepEqual([latest.kind, ...latest.candidates.map(({ tag }) => tag)], ['ambiguous', third.tag, first.tag]);
  t.like(await find({ kind: 'before', time: first.time }), { kind: 'chosen', snapshot: { tag: first.tag } });
  t.like(await find({ kind: 'tag', tag: seed(9, { clusterId: OTHER }).tag }), { kind: 'foreign' });
  seed(3, { clusterId: OTHER });
  t.like(await find({ kind: 'before', time: first.time }), { kind: 'shared' });
});

test('the snapshots of a replaced cluster are found as soon as the new one has its ID', async (t) => {
  const { world, id, seed, run } = await startWithBackup(t);
  const { clusterId } = seed(3);
  await world.advance(POLL_WAIT);
  world.remove('ScyllaCluster', 'prod');
  world.putScyllaCluster('prod', SPEC);
  await world.advance(100);
  t.not(id(), clusterId);
  t.is((await run()).parseRows()[0][9], `earlier ID ${clusterId}`);
});

test('with only the bucket left, an empty cluster finds what is in it', async (t) => {
  const world = new World(t);
  const { tag } = world.manager.seedSnapshot({ location, clusterId: OTHER });
  world.putScyllaCluster('new');
  const run = (line) => runCommand(world, `snapshots -n db new ${line}`);
  t.regex((await run('--all-sources')).stderr, /not registered in Manager/);
  await world.start();
  t.regex((await run('--all-sources')).stderr, /give one with --location/);
  t.regex((await run(`--location ${location}`)).stderr, /^0 snapshots.*--all-sources/);
  t.deepEqual((await run(`--location ${location} --all-sources`)).parseRows(), [
    [OTHER, '-', 'no', '1', '2026-01-01T00:00:00Z', tag, '3', '3.0 GiB', 'dc1,dc2', 'app'],
  ]);
  t.is((await run(`--location ${location} --from ${OTHER}`)).parseRows()[0][0], tag);
  t.regex((await run(`${tag} --location ${location}`)).stderr, /^Warning: the snapshot is another cluster's/);
});

test('a slow listing shows progress, and has its own deadline', async (t) => {
  const { world, seed, run } = await startWithBackup(t);
  seed(1);
  world.manager.manifestReadTime = 20 * SECOND;
  const runs = [run(), run('--timeout 45s')];
  await world.advance(3 * MINUTE);
  const [defaultTimeoutResult, shortTimeoutResult] = await Promise.all(runs);
  t.deepEqual([defaultTimeoutResult.code, shortTimeoutResult.code], [0, 1]);
  t.regex(defaultTimeoutResult.stderr, /^Reading s3:backups, 30s so far/);
  t.regex(shortTimeoutResult.stderr, /timed out after 45s/);
});

test('a bucket is read one request at a time, urgent ones first, and an aborted one leaves the queue', async (t) => {
  const { world, id, seed, client } = await startWithBackup(t);
  seed(1);
  world.manager.manifestReadTime = 20 * SECOND;
  const completed = [];
  const queue = new BucketQueue(client());
  const requestListing = (key, priority, abort = signal) =>
    queue
      .createReader(id(), priority)
      .list({ location }, abort)
      .then(() => completed.push(key));
  const dropping = new AbortController();
  requestListing('a', 'background');
  const dropped = requestListing('dropped', 'background', dropping.signal);
  requestListing('b', 'background');
  requestListing('restore', 'urgent');
  dropping.abort(new Error('no longer needed'));
  await t.throwsAsync(dropped, { message: 'no longer needed' });
  await world.advance(2 * MINUTE + SECOND);
  t.deepEqual(completed, ['a', 'restore']);
  await world.advance(MINUTE);
  t.deepEqual(completed, ['a', 'restore', 'b']);
});

test('a dry run keeps its body through the service proxy', async (t) => {
  const { world, id, seed, client } = await startWithBackup(t);
  const apiServer = {
    async send({ method, path, headers, body = '' }, abort) {
      const passed = body.slice(0, Number(headers['content-length'] ?? 0));
      const reply = await world.manager.send({ method, path, body: passed }, abort);
      return { status: reply.status, headers: {}, body: [Buffer.from(reply.body)] };
    },
  };
  const buckets = client(createServiceProxy(apiServer, { namespace: 'a', name: 'b', path: '/api/v1' }))
    .forCluster(id())
    .getBucketClient();
  const properties = { location: [location], snapshot_tag: seed(1).tag, restore_tables: true };
  t.like(await buckets.dryRunRestore(properties, signal), {
    size: 3 * 2 ** 30,
    views: [{ name: 'orders_by_day' }, { name: 'users_by_mail' }],
  });
  world.manager.connectCql(world.sctool.getCluster('db/prod').host).dropTable('app.orders');
  t.is((await t.throwsAsync(buckets.dryRunRestore(properties, signal))).rejectionReason, 'tableMissing');
});

test('a dry run reports a dropped table on a Manager that has no specific error for it', async (t) => {
  const { world, id, seed, client } = await startWithBackup(t, { version: '3.3.1' });
  const properties = { location: [location], snapshot_tag: seed(1).tag, restore_tables: true };
  world.manager.connectCql(world.sctool.getCluster('db/prod').host).dropTable('app.orders');
  const error = await t.throwsAsync(
    client().forCluster(id()).getBucketClient().dryRunRestore(properties, signal),
  );
  t.like(error, { failure: 'rejected', rejectionReason: 'tableMissing' });
});

test('times are parsed in common formats, and rejected if they are ambiguous', (t) => {
  const time = Date.UTC(2026, 2, 5, 14);
  const same = [
    '2026-03-05 14:00',
    '2026-03-05T15:00+01',
    '2026-03-05 9:00 -0500',
    '2026-03-05 14:00:00 UTC',
    '6h ago',
    '6 hours ago',
    'now-6h',
    'sm_20260305140000UTC',
  ];
  for (const text of same) t.is(resolveTimeInput(parseTimeInput(text).value, time + 6 * HOUR), time, text);
  for (const text of ['', '6h', '14:00', '03/05/2026', '2026-02-30', '2026-03-05 14:00 IST', '1M ago'])
    t.false(parseTimeInput(text).ok, text);
});

test('the predicted expiry of each snapshot is the run that purges it', async (t) => {
  const world = new World(t).withLongWatches();
  world.putManagerCluster('vm');
  world.putManagerTask('count', {
    schedule: { cron: '0 2 * * MON-FRI' },
    backup: { location: [location], retention: 4 },
  });
  world.putManagerTask('age', {
    schedule: { cron: '0 9 * * SAT' },
    backup: { location: [location], retentionDays: 9 },
  });
  await (await world.start()).stop();
  await world.advanceTo('11T12:00');
  const { items } = (await runCommand(world, 'snapshots -n db vm -o json')).parseJson();
  const purgeTimes = new Map();
  world.manager.onPurge(({ tag }) => purgeTimes.set(tag, Math.floor(world.clock.now() / MINUTE) * MINUTE));
  await world.advanceTo('25T12:00');
  t.is(items.length, 6);
  for (const { tag, expiresAt } of items) t.is(Date.parse(expiresAt), purgeTimes.get(tag), tag);
});

test('a lock is shown only for the snapshots that were taken with it, and coverage follows the task', async (t) => {
  const world = new World(t).withLongWatches();
  world.putManagerCluster('vm');
  world.putManagerTask('daily', { backup: { location: ['gcs:vault'], retentionDays: 5, keyspace: ['app'] } });
  await world.start(SLOW_POLLS);
  await world.advanceTo('01T03:00');
  world.editSpec('ManagerTask', 'daily', ({ backup }) => (backup.retentionLockMode = 'locked'));
  await world.advanceTo('02T03:00');
  const { items } = (await runCommand(world, 'snapshots -n db vm -o json')).parseJson();
  t.like(items, [
    {
      lock: { mode: 'locked', until: '2026-01-07T02:00:00Z' },
      coverage: { result: 'partial', gaps: ['tables'] },
    },
    { lock: null, expiresAt: '2026-01-06T02:00:00Z' },
  ]);
});

test('a snapshot whose tag was not checked for sharing is marked so', async (t) => {
  const { seed, run } = await startWithBackup(t);
  for (let days = 1; days <= 31; days++) seed(days);
  seed(31, { clusterId: OTHER });
  const isUnchecked = (await run()).parseRows().map((row) => row.join().includes('not checked'));
  t.deepEqual(isUnchecked, [...Array(30).fill(false), true]);
  const { items } = (await run('-o json')).parseJson();
  t.deepEqual([items[29].sharedWith, items[30].sharedWith ?? 'unknown'], [[], 'unknown']);
  t.like((await run('--before 2025-12-01T01:00Z -o json')).parseJson().items, [{ sharedWith: [OTHER] }]);
});
