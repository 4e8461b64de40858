import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import test from 'ava';
import { parse, stringify } from 'yaml';
import { MANAGER_RESTORES } from '../../src/kinds/managerrestore/schema.ts';
import { formatTimestamp, MINUTE, SECOND } from '../../src/util/time.ts';
import { writeTempFile } from '../helpers/temp-directory.ts';
import { renewLeases, runCommand } from '../world/commands.ts';
import { POLL_WAIT } from '../world/world.ts';
import {
  backUp,
  copyManifests,
  getHost,
  listRestoredClusters,
  MIB,
  runFor,
  startAfterLoss,
  startBackedUpFleet,
  summarizeResults,
} from './recovery-world.ts';

const RUN = 'recovery run -f - -o json';
const ALL_COMPLETE = { 'db/a': 'Complete', 'db/b': 'Complete', 'db/c': 'Complete' };

/** `file` was exported before the loss. `run` and `preview` read it as it is when they are called. */
async function loseFleet(t, targetNames) {
  const { world: lostWorld, snapshots } = await startBackedUpFleet(t);
  const file = parse((await runCommand(lostWorld, 'recovery export')).stdout);
  const world = await startAfterLoss(t, lostWorld, targetNames);
  const run = (ms, flags = '', options = {}) =>
    runFor(world, ms, `${RUN} --yes ${flags}`.trim(), { input: stringify(file), ...options });
  const preview = (flags = '') =>
    runCommand(world, `${RUN} --dry-run ${flags}`.trim(), { input: stringify(file) });
  return { world, snapshots, file, run, preview };
}

const listOwnTables = (world, name) =>
  world.manager
    .connectCql(getHost(name))
    .schema.tables.filter((table) => table.name.length === 1 && table.size > 0)
    .map((table) => table.name);

/** Creates the lost database's tables without rows, as an application does when it starts. */
function createEmptyTables(world, name, { contents: { schema } }) {
  world.manager.connectCql(getHost(name)).schema = {
    ...schema,
    tables: schema.tables.map((table) => ({ ...table, size: 0 })),
  };
}

const countRestoreRuns = (world) => world.runs.filter(({ type }) => type === 'restore').length;

test('a dry run shows each snapshot and its estimate, and writes nothing', async (t) => {
  const { world, snapshots, file, preview } = await loseFleet(t);
  file.clusters[0].restoreSpeed = { bytesPerSecond: 3 * MIB, measuredBy: 'ManagerDrill db/weekly' };
  await world.advance(POLL_WAIT);
  world.clearTraffic();
  const result = await preview();
  t.is(result.code, 0, result.stderr);
  const { items } = result.parseJson();
  t.deepEqual(
    items.map(({ result, snapshot, estimate }) => [result, snapshot.tag, estimate?.seconds]),
    [
      ['Ready', snapshots.a.tag, 1025],
      ['Ready', snapshots.b.tag, undefined],
      ['Ready', snapshots.c.tag, undefined],
    ],
  );
  t.regex(items[0].estimate.basis, /ManagerDrill db\/weekly/);
  t.regex(result.stderr, /Estimated time: unknown/);
  t.deepEqual([...world.writes, ...world.kubeWrites], []);
  const bucketReads = world.requests.map(({ path }) => path).filter((path) => path.includes('/backups'));
  t.not(bucketReads.length, 0);
  t.deepEqual(bucketReads, [...new Set(bucketReads)]);

  for (const entry of file.clusters) entry.restoreSpeed = { bytesPerSecond: 3 * MIB };
  t.regex((await preview('--parallel 2')).stderr, /Estimated time: 34m/);
});

test('clusters are restored by priority, at most --parallel at a time, each from its own snapshot', async (t) => {
  const { world, file, run } = await loseFleet(t);
  file.clusters[2].priority = 10;
  file.clusters[0].priority = -1;
  const pendingResult = run(0, '--parallel 2');
  await world.advance(MINUTE);
  t.deepEqual(listRestoredClusters(world).sort(), ['b', 'c']);
  await world.advance(5 * MINUTE);
  const result = await pendingResult;
  t.deepEqual([result.code, summarizeResults(result)], [0, ALL_COMPLETE]);
  t.deepEqual(Object.keys(summarizeResults(result)), ['db/c', 'db/b', 'db/a']);
  for (const name of ['a', 'b', 'c']) t.deepEqual(listOwnTables(world, name), [name]);
  t.regex(result.stderr, /^db\/a +\[#+\.+\] +\d+%/m);
  t.regex(result.stderr, /^Overall +\[#+\] 100%.* 3 of 3 ended/m);
});

test('after Ctrl-C, a second run continues and repeats nothing', async (t) => {
  const { world, file, run } = await loseFleet(t);
  const interrupt = new AbortController();
  world.clock.after(3 * MINUTE, () => interrupt.abort(new Error('received SIGINT')));
  const first = await run(3 * MINUTE + SECOND, '--parallel 1', { signal: interrupt.signal });
  t.deepEqual(
    [first.code, summarizeResults(first)],
    [130, { 'db/a': 'Complete', 'db/b': 'InProgress', 'db/c': 'NotStarted' }],
  );

  // The restore in progress keeps its slot, even beside a higher priority.
  file.clusters[2].priority = 10;
  const pendingResult = run(10 * SECOND, '--parallel 1');
  await world.advance(10 * SECOND);
  t.deepEqual(listRestoredClusters(world).sort(), ['a', 'b']);
  await world.advance(5 * MINUTE);
  const second = await pendingResult;
  t.deepEqual([second.code, summarizeResults(second)], [0, ALL_COMPLETE]);
  const third = await run(SECOND);
  t.deepEqual([third.code, summarizeResults(third)], [0, ALL_COMPLETE]);
  t.is(countRestoreRuns(world), 6, 'one schema step and one tables step for each cluster');
});

test('a failed or missing cluster stops no other, and a retried one is continued', async (t) => {
  const { world, run } = await loseFleet(t, ['a', 'c']);
  const { id } = world.sctool.getCluster('db/a');
  const stopFailing = world.manager.failRuns(
    ({ clusterId }) => clusterId === id,
    'create app: it already exists',
  );
  const first = await run(5 * MINUTE, '--parallel 1');
  t.deepEqual(
    [first.code, summarizeResults(first)],
    [2, { 'db/a': 'Failed RestoreFailed', 'db/b': 'Blocked TargetNotFound', 'db/c': 'Complete' }],
  );
  const [, name, annotation] = /annotate --overwrite managerrestore (\S+) \S+\/(\S+)=/.exec(
    first.parseJson().items[0].problems[0].message,
  );

  stopFailing();
  world.annotate('ManagerRestore', name, annotation, '1');
  await world.advance(10 * SECOND);
  t.deepEqual(summarizeResults(await run(4 * MINUTE, 'a c')), { 'db/a': 'Complete', 'db/c': 'Complete' });
  t.deepEqual(listOwnTables(world, 'a'), ['a']);
});

test('a target whose nodes are down, or that has the tables, is blocked', async (t) => {
  const { world, snapshots, preview } = await loseFleet(t);
  world.manager.setHostDown(getHost('a'), true);
  createEmptyTables(world, 'b', snapshots.b);
  const result = await preview();
  t.deepEqual(
    [result.code, summarizeResults(result)],
    [2, { 'db/a': 'Blocked ReadFailed', 'db/b': 'Blocked SchemaExists', 'db/c': 'Ready' }],
  );
});

test('a target whose volumes are too small gets a warning', async (t) => {
  const { world, preview } = await loseFleet(t);
  for (const [name, capacity] of Object.entries({ a: '1100Mi', b: '1.2G' }))
    world.editSpec('ScyllaCluster', name, (spec) => {
      spec.datacenter = { name: 'dc1', racks: [{ name: 'rack', members: 3, storage: { capacity } }] };
    });
  const { items } = (await preview()).parseJson();
  t.deepEqual(
    items.map(({ warnings }) => warnings.some((text) => text.includes('may not fit'))),
    [true, false, false],
  );
});

test('two clusters that name one source ID are refused, even one at a time', async (t) => {
  const { world, file, run } = await loseFleet(t);
  file.clusters[1].clusterIds.push(file.clusters[0].clusterIds[0].toUpperCase());
  t.deepEqual(summarizeResults(await run(SECOND, 'db/b')), { 'db/b': 'Blocked DuplicateSource' });
  const result = await run(3 * MINUTE);
  t.deepEqual(
    [result.code, summarizeResults(result)],
    [2, { 'db/a': 'Blocked DuplicateSource', 'db/b': 'Blocked DuplicateSource', 'db/c': 'Complete' }],
  );
  t.deepEqual(listRestoredClusters(world), ['c']);
});

test("a new cluster's own backups are not selected, although the file has its ID", async (t) => {
  const { world, snapshots } = await loseFleet(t);
  await backUp(world, 'a');
  createEmptyTables(world, 'b', snapshots.b);
  for (let count = 0; count < 3; count++) await backUp(world, 'b');
  const directory = copyManifests(t, world.manager.listSnapshots());
  const { stdout: input } = await runCommand(world, `recovery export --manifests ${directory}`);
  t.deepEqual(
    parse(input).clusters.map(({ clusterIds }) => clusterIds.length),
    [2, 2, 1],
  );
  for (const [name, content] of [
    ['a', 'SchemaAndTables'],
    ['b', 'Tables'],
  ]) {
    const result = await runCommand(world, `${RUN} --dry-run --content ${content} ${name}`, { input });
    t.like(result.parseJson().items, [{ result: 'Ready', snapshot: { tag: snapshots[name].tag } }]);
  }

  // Once the new nodes have backed up real data, neither snapshot is clearly the one that is meant.
  world.manager.connectCql(getHost('b')).schema = snapshots.b.contents.schema;
  const { time } = await backUp(world, 'b');
  const preview = (flags) => runCommand(world, `${RUN} --dry-run --content Tables ${flags}`, { input });
  t.deepEqual(summarizeResults(await preview('b')), { 'db/b': 'Blocked AmbiguousSnapshot' });
  t.like((await preview(`b --before ${formatTimestamp(time - SECOND)}`)).parseJson().items, [
    { result: 'Ready', snapshot: { tag: snapshots.b.tag } },
  ]);
});

test('under an unchanged ID, the backups of new nodes or of emptied tables are not selected', async (t) => {
  const { world, snapshots } = await startBackedUpFleet(t);
  const { stdout: input } = await runCommand(world, 'recovery export');
  world.manager.replaceDatabase(getHost('a'));
  for (const name of ['a', 'b']) {
    createEmptyTables(world, name, snapshots[name]);
    await backUp(world, name);
  }
  const result = await runCommand(world, `${RUN} --dry-run --content Tables`, { input });
  t.like(result.parseJson().items, [
    { result: 'Ready', snapshot: { tag: snapshots.a.tag } },
    { result: 'Ready', snapshot: { tag: snapshots.b.tag } },
    { result: 'Ready', snapshot: { tag: snapshots.c.tag } },
  ]);

  world.manager.removeSnapshots(({ tag }) => tag === snapshots.a.tag);
  const withoutSource = await runCommand(world, `${RUN} --dry-run --content Tables a`, { input });
  t.deepEqual(summarizeResults(withoutSource), { 'db/a': 'Blocked SnapshotNotFound' });
});

test('an earlier recovery does not count for other nodes, another source or an earlier time', async (t) => {
  const { world, file, snapshots, run, preview } = await loseFleet(t);
  await run(3 * MINUTE);
  world.manager.replaceDatabase(getHost('a'));
  file.clusters[1].clusterIds = ['11111111-2222-3333-4444-555555555555'];
  const result = await preview(`--before ${formatTimestamp(snapshots.c.time - SECOND)}`);
  t.deepEqual(new Set(Object.values(summarizeResults(result))), new Set(['Blocked EarlierRecovery']));
  t.is(summarizeResults(await preview())['db/c'], 'Complete');
});

test('an earlier recovery can be deleted and run again, as its refusal says', async (t) => {
  const { world, snapshots, run, preview } = await loseFleet(t);
  await run(3 * MINUTE, 'a');
  world.manager.replaceDatabase(getHost('a'));
  const [{ problems }] = (await preview('a')).parseJson().items;
  const [, name] = /delete managerrestore (\S+)/.exec(problems[0].message);
  world.remove('ManagerRestore', name);
  await world.advance(10 * SECOND);
  // Nothing would stop a second load of the rows, so that is refused, and already by the preview.
  createEmptyTables(world, 'a', snapshots.a);
  t.deepEqual(summarizeResults(await preview('--content Tables a')), { 'db/a': 'Blocked Rejected' });
  world.manager.replaceDatabase(getHost('a'));
  t.deepEqual(summarizeResults(await run(3 * MINUTE, 'a')), { 'db/a': 'Complete' });
  t.deepEqual(listOwnTables(world, 'a'), ['a']);
});

test("a short-lived replacement's small snapshot is not taken for the lost database", async (t) => {
  const { world: replacedWorld, snapshots } = await loseFleet(t);
  createEmptyTables(replacedWorld, 'a', snapshots.a);
  replacedWorld.manager.connectCql(getHost('a')).createTable('app.sessions', { size: MIB });
  const small = await backUp(replacedWorld, 'a');
  const world = await startAfterLoss(t, replacedWorld);
  const directory = copyManifests(t, world.manager.listSnapshots());
  const file = parse((await runCommand(world, `recovery export --manifests ${directory}`)).stdout);
  const preview = () => runCommand(world, `${RUN} --dry-run a`, { input: stringify(file) });
  t.deepEqual(summarizeResults(await preview()), { 'db/a': 'Blocked AmbiguousSnapshot' });

  for (const { clusterId, tag } of [snapshots.a, small]) {
    file.clusters[0].clusterIds = [clusterId];
    t.like((await preview()).parseJson().items, [{ result: 'Ready', snapshot: { tag } }]);
  }
});

test('a queued cluster that another run has restored from another snapshot is not reported as complete', async (t) => {
  const { world: lostWorld, snapshots } = await startBackedUpFleet(t);
  await backUp(lostWorld, 'b');
  const { stdout: input } = await runCommand(lostWorld, 'recovery export');
  const world = await startAfterLoss(t, lostWorld);
  const pendingResult = runFor(world, 0, `${RUN} --yes --parallel 1 a b`, { input });
  await world.advance(10 * SECOND);
  const before = formatTimestamp(snapshots.b.time);
  const other = await runFor(world, 5 * MINUTE, `${RUN} --yes --before ${before} b`, { input });
  t.like(other.parseJson().items, [{ result: 'Complete', snapshot: { tag: snapshots.b.tag } }]);
  const result = await pendingResult;
  t.deepEqual(
    [result.code, summarizeResults(result)],
    [2, { 'db/a': 'Complete', 'db/b': 'Blocked EarlierRecovery' }],
  );
});

test('a restore that nobody confirms releases its slot, and is reported as left', async (t) => {
  const { world, run } = await loseFleet(t);
  const stopFailing = world.manager.failRuns(
    ({ type }) => type === 'restore',
    'create app: it already exists',
  );
  await run(3 * MINUTE, 'a');
  stopFailing();
  // A schema step that is finished manually needs a confirmation before the tables step.
  const task = world.sctool.listTasks('db/a').find(({ type }) => type === 'restore');
  world.manager.call('PUT', `${world.sctool.getTaskPath('db/a', task)}/start`);
  await world.advance(3 * MINUTE);
  const pendingResult = run(0, '--parallel 1 a b');
  await world.advance(9 * MINUTE);
  t.deepEqual(listOwnTables(world, 'b'), ['b']);
  const result = await pendingResult;
  t.deepEqual(
    [result.code, summarizeResults(result)],
    [2, { 'db/a': 'InProgress NeedsConfirmation', 'db/b': 'Complete' }],
  );

  const [, name, annotation] = /annotate --overwrite managerrestore (\S+) \S+\/(\S+)=/.exec(
    result.parseJson().items[0].problems[0].message,
  );
  world.annotate('ManagerRestore', name, annotation, '1');
  t.deepEqual(summarizeResults(await run(3 * MINUTE, 'a')), { 'db/a': 'Complete' });
});

test('-l, -n and names select clusters, and a misspelt name selects none', async (t) => {
  const { snapshots, preview } = await loseFleet(t);
  const listNames = async (flags) => Object.keys(summarizeResults(await preview(flags)));
  t.deepEqual(await listNames('-l name=b'), ['db/b']);
  t.deepEqual(await listNames('-n db db/c a'), ['db/a', 'db/c']);
  t.deepEqual(await listNames(`scyllacluster/db/a ${snapshots.b.clusterId}`), ['db/a', 'db/b']);
  for (const flags of ['db/x', '-n other', '-l name=x'])
    t.like(await preview(flags), { code: 1, stdout: '' });
});

test('nothing is created without a confirmation', async (t) => {
  const { world, file } = await loseFleet(t);
  const line = `recovery run -f ${writeTempFile(t, stringify(file))}`;
  for (const options of [{ input: 'y\n' }, { input: 'n\n', terminal: true }]) {
    t.is((await runCommand(world, line, options)).code, 1);
    t.deepEqual(listRestoredClusters(world), []);
  }
  const pendingResult = runCommand(world, line, { input: 'y\n', terminal: true });
  while (world.kube.list(MANAGER_RESTORES).length < 3) await yieldToEventLoop();
  await world.advance(3 * MINUTE);
  const { code, stderr } = await pendingResult;
  t.is(code, 0);
  t.true(stderr.includes('\x1b[4F\x1b[J'), 'three clusters and the total are redrawn');
});

for (const [title, hasLease] of [
  ['has stopped', true],
  ['has left no Lease', false],
]) {
  test(`it gives up if the daemon ${title}, creates no more restores, and continues once one runs`, async (t) => {
    const { world, run } = await loseFleet(t);
    await world.daemon.stop();
    if (hasLease) renewLeases(world);
    const result = await run(3 * MINUTE, '--parallel 1');
    t.is(result.code, 2);
    t.deepEqual(summarizeResults(result), {
      'db/a': 'Unknown RequestFailed',
      'db/b': 'NotStarted',
      'db/c': 'NotStarted',
    });
    t.regex(result.stderr, /ManagerRestore db\/.*no daemon leads/);
    t.is(world.kube.list(MANAGER_RESTORES).length, 1);
    await world.start();
    t.deepEqual(summarizeResults(await run(10 * MINUTE)), ALL_COMPLETE);
  });
}
