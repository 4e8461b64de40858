/** `plan -f` exits 3 if the manifests are blocked or reduce protection. */
import { mkdtempDisposable, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import test from 'ava';
import { API_VERSION } from '../../src/api/names.ts';
import { buildPolicy, GOLD, putPolicy } from '../controller/policy/policies.ts';
import { runCommand } from '../world/commands.ts';
import { buildAnnotatedMetadata, clusterRef, HOST, location } from '../world/fixtures.ts';
import { Operator } from '../world/operator.ts';
import { RECONCILE_WAIT, World } from '../world/world.ts';
import { buildNightlySpec, daily } from './specs.ts';

const buildManifest = (kind, name, spec) => ({
  apiVersion: API_VERSION,
  kind,
  metadata: { name, namespace: 'db' },
  spec,
});
const buildBackup = (fields = {}, name = 'nightly') =>
  buildManifest('ManagerTask', name, { ...buildNightlySpec(), ...fields });
const buildRepair = (cron, fields = {}) =>
  buildManifest('ManagerTask', 'repair', { clusterRef, schedule: { cron }, repair: {}, ...fields });

function editManifest(world, kind, name, fields = {}, annotations = {}) {
  const { apiVersion, spec } = world.get(kind, name);
  return { apiVersion, kind, metadata: { name, namespace: 'db', annotations }, spec: { ...spec, ...fields } };
}

const runPlan = (world, manifests, flags = '') =>
  runCommand(world, `plan -f - ${flags}`.trim(), {
    input: manifests.map((item) => JSON.stringify(item)).join('\n---\n'),
  });

/** Returns the exit code, followed by each finding's cluster and reason. */
async function getGateResult(world, manifests, flags = '') {
  const result = await runPlan(world, manifests, `-o json ${flags}`);
  if (result.code === 1) throw new Error(result.stderr);
  return [result.code, ...result.parseJson().findings.map(({ cluster, reason }) => `${cluster} ${reason}`)];
}

async function startWithTasks(t, ...tasks) {
  const world = new World(t).withLongWatches();
  world.putManagerCluster('vm');
  for (const { metadata, spec } of tasks) world.put('ManagerTask', metadata.name, spec);
  await world.start();
  await world.advance(RECONCILE_WAIT);
  return world;
}

test('an edit of the only backup fails if it stops it, narrows it or more than doubles its interval', async (t) => {
  const world = await startWithTasks(t, buildBackup());
  for (const [fields, expected] of [
    [{}, [0]],
    [{ suspend: true }, [3, 'db/vm Unprotected']],
    [{ backup: { location, retention: 7, purgeOnly: true } }, [3, 'db/vm Unprotected']],
    [{ schedule: { startDate: '2026-06-01T00:00:00Z' } }, [3, 'db/vm Unprotected']],
    [{ schedule: { cron: '0 2 1 1 *' } }, [3, 'db/vm IntervalIncreased']],
    [{ schedule: { cron: '0 2 * * MON-FRI' } }, [3, 'db/vm IntervalIncreased']],
    [{ schedule: { cron: '0 2 * * *', startDate: '2027-01-01T00:00:00Z' } }, [3, 'db/vm IntervalIncreased']],
    [{ schedule: { cron: '0 4 * * MON-SAT', timezone: 'Europe/Berlin' } }, [2]],
    [{ backup: { location, retention: 7, keyspace: ['app'] } }, [3, 'db/vm CoverageReduced']],
  ])
    t.deepEqual(await getGateResult(world, [buildBackup(fields)]), expected, JSON.stringify(fields));
  const { stdout, stderr } = await runPlan(world, [buildBackup({ suspend: true })]);
  t.regex(stdout, /^ {2}[0-9a-f]{12} db\/vm Unprotected: /m);
  t.regex(stderr, /reduces protection for db\/vm;/);
});

test('a cluster that is suspended or removed is unprotected, and one that is renamed is not', async (t) => {
  const world = await startWithTasks(t, buildBackup());
  const editCluster = (...edits) => [editManifest(world, 'ManagerCluster', 'vm', ...edits)];
  const suspendUntil = (time) => editCluster({}, { 'manager-controller.io/suspend-until': time });
  t.deepEqual(await getGateResult(world, editCluster({ suspend: true })), [3, 'db/vm Unprotected']);
  t.deepEqual(await getGateResult(world, suspendUntil('2026-01-01T06:00:00Z')), [2]);
  t.deepEqual(await getGateResult(world, suspendUntil('2026-01-06T00:00:00Z')), [
    3,
    'db/vm IntervalIncreased',
  ]);
  t.deepEqual(await getGateResult(world, editCluster({ name: 'renamed' })), [2]);
  const secret = { apiVersion: 'v1', kind: 'Secret', metadata: { name: 'other', namespace: 'db' } };
  t.deepEqual(await getGateResult(world, [secret], '--prune'), [3, 'db/vm Unprotected']);
  t.deepEqual(await getGateResult(world, [...editCluster(), buildBackup({}, 'replacement')], '--prune'), [2]);
});

test('a frequent backup of some keyspaces does not replace a full one', async (t) => {
  const partial = buildBackup(
    { schedule: { cron: '30 * * * *' }, backup: { location, keyspace: ['app'] } },
    'partial',
  );
  const world = await startWithTasks(t, buildBackup(), partial);
  t.deepEqual(await getGateResult(world, [buildBackup({ suspend: true })]), [3, 'db/vm CoverageReduced']);
  t.deepEqual(await getGateResult(world, [buildBackup({ schedule: { cron: '0 2 * * SUN' } })]), [
    3,
    'db/vm IntervalIncreased',
  ]);
  t.deepEqual(await getGateResult(world, [buildBackup({ ...partial.spec, suspend: true }, 'partial')]), [
    3,
    'db/vm IntervalIncreased',
  ]);
});

test("a policy's tiers count as one backup, and its suspension names every cluster", async (t) => {
  const world = new World(t);
  for (const name of 'ab') world.putScyllaCluster(name, {}, GOLD);
  const template = { name: 'nightly', schedule: { cron: '0 2 * * *' }, backup: { location } };
  putPolicy(world, { tasks: [template] });
  await world.start();
  await world.advance(RECONCILE_WAIT);
  const editPolicy = (fields) => [buildPolicy({ tasks: [{ ...template, ...fields }] })];
  t.deepEqual(
    await getGateResult(world, editPolicy({ tiers: { daily: 7, weekly: 4, monthly: 12, yearly: 2 } })),
    [2],
  );
  t.deepEqual(await getGateResult(world, editPolicy({ suspend: true })), [
    3,
    'db/a Unprotected',
    'db/b Unprotected',
  ]);
});

test('removing an entry that scylla-operator writes leaves its cluster unprotected', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', { backups: [daily] });
  new Operator(world).register();
  await world.start();
  const editBackups = (backups) => [editManifest(world, 'ScyllaCluster', 'prod', { backups })];
  t.deepEqual(await getGateResult(world, editBackups([daily])), [0]);
  t.deepEqual(await getGateResult(world, editBackups([])), [3, 'db/prod Unprotected']);
  t.deepEqual(await getGateResult(world, editBackups([{ ...daily, cron: '0 2 1 * *' }])), [
    3,
    'db/prod IntervalIncreased',
  ]);
});

test('removing or weakening a retention lock fails', async (t) => {
  const withLock = (retentionLockMode) =>
    buildBackup({ backup: { location: ['gcs:backups'], retentionDays: 30, retentionLockMode } });
  const world = await startWithTasks(t, withLock('locked'));
  for (const mode of [undefined, 'disabled', 'unlocked'])
    t.deepEqual(await getGateResult(world, [withLock(mode)]), [3, 'db/vm LockRemoved'], mode);

  const buildPart = (name, keyspace, mode) =>
    buildBackup({ backup: { ...withLock(mode).spec.backup, keyspace } }, name);
  const first = buildPart('nightly', ['*', '!app.users'], 'locked');
  t.deepEqual(await getGateResult(world, [first, buildPart('users', ['app.users'], 'locked')]), [2]);
  t.deepEqual(await getGateResult(world, [first, buildPart('users', ['app.users'])]), [
    3,
    'db/vm LockRemoved',
  ]);
});

test('repairs fail the plan if they become rarer than the grace', async (t) => {
  const weekly = '0 5 * * SUN';
  const world = await startWithTasks(t, buildRepair(weekly));
  const withGrace = (grace) =>
    editManifest(world, 'ManagerCluster', 'vm', {}, { 'manager-controller.io/gc-grace': grace });
  const failure = [3, 'db/vm RepairTooRare'];
  t.deepEqual(await getGateResult(world, [buildRepair('0 5 * * SAT')]), [2]);
  t.deepEqual(await getGateResult(world, [buildRepair('0 5 1 * *')]), failure);
  t.deepEqual(await getGateResult(world, [buildRepair(weekly, { suspend: true })]), failure);
  t.deepEqual(await getGateResult(world, [buildRepair(weekly, { repair: { keyspace: ['app'] } })]), failure);
  t.deepEqual(await getGateResult(world, [withGrace('3d')]), failure);
  t.deepEqual(await getGateResult(world, [buildRepair('0 5 1 * *'), withGrace('40d')]), [2]);
});

async function takeSnapshot(world) {
  world.manager.call('PUT', `${world.sctool.getTaskPath('db/vm', 'nightly')}/start`);
  await world.advance(RECONCILE_WAIT);
}

test('repairs are compared with the grace of the tables that exist', async (t) => {
  const world = await startWithTasks(t, buildBackup(), buildRepair('0 5 * * *'));
  const session = world.manager.connectCql(HOST);
  session.alterTable('app.users', { gcGraceSeconds: 3 * 86_400 });
  await takeSnapshot(world);
  const [weekly, monthly] = [buildRepair('0 5 * * SUN'), buildRepair('0 5 1 * *')];
  t.regex((await runPlan(world, [weekly])).stdout, /RepairTooRare: table app\.users .* the grace is 3d/);

  for (const table of ['events', 'orders', 'users'])
    session.alterTable(`app.${table}`, { tombstoneGc: 'repair' });
  session.dropView('app.users_by_mail');
  await takeSnapshot(world);
  t.deepEqual(await getGateResult(world, [monthly]), [2]);

  world.manager.inject({ match: ({ path }) => path.includes('/schema'), status: 500, message: 'no quorum' });
  const { code, stderr } = await runPlan(world, [monthly]);
  t.is(code, 3);
  t.regex(stderr, /cannot read the schema of cluster db\/vm.*no quorum/);
});

test('a backup may be split into parts that together cover everything', async (t) => {
  const world = await startWithTasks(t, buildBackup());
  const buildParts = (first, second, fields) => [
    buildBackup({ backup: { location, retention: 7, ...first } }),
    buildBackup({ backup: { location, retention: 7, ...second }, ...fields }, 'rest'),
  ];
  const reduced = [3, 'db/vm CoverageReduced'];
  const byExclusion = [{ keyspace: ['*', '!app.users'] }, { keyspace: ['app.users'] }];
  const byName = [{ keyspace: ['app.events', 'app.orders'] }, { keyspace: ['app.users'] }];
  t.deepEqual(await getGateResult(world, buildParts(...byExclusion)), [2]);
  t.deepEqual(await getGateResult(world, buildParts(...byExclusion, { schedule: { cron: '0 8 1 * *' } })), [
    3,
    'db/vm IntervalIncreased',
  ]);
  t.deepEqual(await getGateResult(world, buildParts({ dc: ['dc1'] }, { dc: ['dc2'] })), [2]);
  t.deepEqual(
    await getGateResult(world, buildParts({ dc: ['dc1'] }, { dc: ['dc2'], ...byName[1] })),
    reduced,
  );
  // Until a snapshot has a schema, any other table may exist.
  t.deepEqual(await getGateResult(world, buildParts(...byName)), reduced);
  await takeSnapshot(world);
  t.deepEqual(await getGateResult(world, buildParts(...byName)), [2]);
  t.deepEqual(await getGateResult(world, buildParts({ keyspace: ['app.events'] }, byName[1])), reduced);
});

test("a change of host fails, unless it is to one of the cluster's nodes", async (t) => {
  const world = await startWithTasks(t, buildBackup());
  const withHost = (host) => [editManifest(world, 'ManagerCluster', 'vm', { host })];
  const [, node] = world.manager.call('GET', `${world.sctool.getClusterPath('db/vm')}/status`);
  t.deepEqual(await getGateResult(world, withHost('198.51.100.7')), [3, 'db/vm HostChanged']);
  t.deepEqual(await getGateResult(world, withHost(node.host)), [2]);
});

test('an edit of annotations alone gets another ID once the object has been edited again', async (t) => {
  const world = await startWithTasks(t, buildRepair('0 5 * * SUN'));
  const manifest = editManifest(
    world,
    'ManagerCluster',
    'vm',
    {},
    { 'manager-controller.io/gc-grace': '3d' },
  );
  async function getFindingId(applyTime, statusTime) {
    world.edit('ManagerCluster', 'vm', ({ metadata }) => {
      metadata.managedFields = [
        { manager: 'kubectl', time: `2026-01-01T${applyTime}:00Z` },
        { manager: 'manager-controller', time: `2026-01-01T${statusTime}:00Z`, subresource: 'status' },
      ];
    });
    return (await runPlan(world, [manifest], '-o json')).parseJson().findings[0].id;
  }
  const id = await getFindingId('01:00', '01:00');
  t.is(await getFindingId('01:00', '02:00'), id);
  t.not(await getFindingId('03:00', '02:00'), id);
});

test('only blocks that the manifests cause count, unless they end by themselves', async (t) => {
  const lost = buildBackup({ clusterRef: { kind: 'ManagerCluster', name: 'nowhere' } }, 'lost');
  const world = await startWithTasks(t, buildBackup(), lost, buildRepair('0 5 1 * *'));
  const longer = buildBackup({ backup: { location, retention: 9 } });
  t.deepEqual(await getGateResult(world, [longer, lost]), [2]);
  t.deepEqual(await getGateResult(world, [longer, lost], '--strict'), [3]);
  t.deepEqual(await getGateResult(world, [buildBackup(lost.spec, 'typo')]), [3, 'db/nowhere Blocked']);

  world.putScyllaCluster('model');
  const newCluster = editManifest(world, 'ScyllaCluster', 'model');
  newCluster.metadata.name = 'new';
  const newTask = buildBackup({ clusterRef: { kind: 'ScyllaCluster', name: 'new' } }, 'new');
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(await getGateResult(world, [newCluster, newTask]), [0]);

  world.put('ManagerTask', 'nightly', buildNightlySpec(), buildAnnotatedMetadata({ paused: 'true' }));
  t.deepEqual(await getGateResult(world, [longer]), [3, 'db/vm Blocked']);
});

test('a restore that would fail counts', async (t) => {
  const world = await startWithTasks(t, buildBackup());
  const restore = buildManifest('ManagerRestore', 'undo', {
    clusterRef,
    location,
    snapshotTag: 'sm_20250101020000UTC',
    content: 'Schema',
  });
  t.deepEqual(await getGateResult(world, [restore]), [3, 'db/vm RestoreWouldFail']);
});

test('--accept covers exactly one reduction, and not its repetition', async (t) => {
  const world = await startWithTasks(t, buildBackup());
  await using directory = await mkdtempDisposable(join(tmpdir(), 'plan-gate-'));
  const path = join(directory.path, 'accepted.txt');
  const weekly = buildBackup({ schedule: { cron: '0 2 * * SUN' } });
  const getExitCode = async (manifest) => (await runPlan(world, [manifest], `--accept ${path}`)).code;
  t.is(await getExitCode(weekly), 1);
  await writeFile(path, 'db/vm\n');
  t.regex((await runPlan(world, [weekly], `--accept ${path}`)).stderr, /accepted.txt:1: /);

  const [line] = (await runPlan(world, [weekly])).stdout.match(/^.* IntervalIncreased: .*$/m);
  await writeFile(path, `# The data is static.\n\n${line}\n`);
  await world.advanceTo('02T05:00');
  t.is(await getExitCode(weekly), 2);
  t.is(await getExitCode(buildBackup({ schedule: { cron: '0 2 1 * *' } })), 3);

  for (const { spec } of [weekly, buildBackup()])
    world.editSpec('ManagerTask', 'nightly', (live) => Object.assign(live, spec));
  await world.advance(RECONCILE_WAIT);
  t.is(await getExitCode(weekly), 3);
});
