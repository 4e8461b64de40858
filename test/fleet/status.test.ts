import test from 'ava';
import { SECRETS } from '../../src/clientset/types.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { runCommand, runStatus } from '../world/commands.ts';
import { World } from '../world/world.ts';
import { buildNightlySpec, daily } from './specs.ts';
import { SEEDED_SOURCE } from '../world/fixtures.ts';

const QUIET = { pollInterval: HOUR, healthcheckInterval: HOUR };
const getStatusRows = (result) =>
  result.parseRows().map(([cluster, task, state, , , , source]) => [cluster, task, state, source].join(' '));

async function startMixedFleet(t) {
  const world = new World(t);
  world.putScyllaCluster('good', { backups: [daily, { ...daily, name: 'old', cron: '0 9 * * *' }] });
  world.putScyllaCluster('bare', { repairs: [{ name: 'weekly', cron: '@weekly' }] });
  world.putScyllaCluster('gone', { backups: [daily] });
  world.putScyllaCluster(
    'typo',
    { backups: [daily, { ...daily, name: 'bad', cron: 'often' }] },
    { namespace: 'far' },
  );
  world.putManagerCluster('vm');
  world.put('ManagerTask', 'nightly', buildNightlySpec());
  world.sctool.addTask(world.sctool.addCluster('legacy'), 'manual');
  world.manager.failRuns(({ name }) => name === 'nightly', 'disk full for token-of-vm');
  await world.start(QUIET);
  world.edit('ScyllaCluster', 'good', ({ spec }) => void spec.backups.pop());
  world.remove('ScyllaCluster', 'gone');
  await world.advance(3 * HOUR);
  return world;
}

test('one table, worst first, with whatever is undeclared marked', async (t) => {
  const world = await startMixedFleet(t);
  world.writes.length = world.kubeWrites.length = 0;
  const result = await runCommand(world, 'status');
  t.is(result.code, 0);
  t.deepEqual(getStatusRows(result), [
    'db/vm backup/nightly Failing ManagerTask',
    'far/typo backup/bad Blocked ScyllaCluster',
    'db/bare - NoBackup ScyllaCluster',
    'db/gone - NoBackup orphaned',
    'db/vm - NoSnapshot ManagerCluster',
    'db/good - Unverified ScyllaCluster',
    'far/typo - Unverified ScyllaCluster',
    'db/gone backup/daily Orphaned orphaned',
    'db/bare repair/weekly Scheduled ScyllaCluster',
    'db/good backup/daily OK ScyllaCluster',
    'far/typo backup/daily OK ScyllaCluster',
    'legacy backup/manual OK unmanaged',
    'db/good backup/old Disabled retired',
  ]);
  t.deepEqual(result.parseRows()[0].slice(3), [
    '0 2 * * *',
    'never',
    'in 22h59m',
    'ManagerTask',
    'disk full for [redacted]',
  ]);
  t.is(result.parseRows().at(-2)[4], '1h59m ago');
  t.is(
    result.stderr,
    '6 clusters, 8 tasks: 1 Failing, 1 Blocked, 2 NoBackup, 1 NoSnapshot, 2 Unverified, 1 Orphaned.\n',
  );
  t.deepEqual([world.writes, world.kubeWrites], [[], []]);

  const json = await runCommand(world, 'status -o json');
  t.like(json.parseJson(), {
    healthy: false,
    items: [
      {
        source: 'ManagerTask db/nightly',
        taskId: world.sctool.listTasks('db/vm')[0].id,
        nextRun: '2026-01-02T02:00:00Z',
      },
    ],
  });
  t.notRegex(json.stdout, /token-of|hand-made-token/);
  t.deepEqual(
    new Set((await runCommand(world, 'status -n far')).parseRows().map(([cluster]) => cluster)),
    new Set(['far/typo']),
  );
});

test('someone who may not read Secrets sees the same', async (t) => {
  const world = await startMixedFleet(t);
  const allowed = await runCommand(world, 'status');
  world.kube.setForbidden(SECRETS, true);
  t.like(await runCommand(world, 'status'), { code: 0, stdout: allowed.stdout, stderr: allowed.stderr });
});

test('--check fails once a task fails, and it stays failed as the task becomes overdue', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  world.put('ManagerTask', 'nightly', buildNightlySpec());
  world.putManagerTask('repair', { schedule: { cron: '0 1 * * THU' }, repair: {} });
  await (await world.start(QUIET)).stop();
  await world.advance(3 * HOUR);
  t.is((await runCommand(world, 'status --check --check-daemon=false')).code, 0);
  world.manager.failRuns(({ type }) => type === 'backup', 'disk full');
  for (const [wait, state] of [
    [DAY, 'Failing'],
    [6 * HOUR, 'Overdue'],
  ]) {
    await world.advance(wait);
    const result = await runCommand(world, 'status --check --check-daemon=false');
    t.is(result.code, 2);
    t.is(result.parseRows()[0][2], state);
  }
  world.manager.down = true;
  t.like(await runCommand(world, 'status --check'), { code: 1, stdout: '' });
});

test('what cannot be synced says why', async (t) => {
  const world = new World(t);
  world.put('ScyllaCluster', 'tokenless', {});
  world.put('ManagerTask', 'lost', { clusterRef: { kind: 'ManagerCluster', name: 'nope' }, repair: {} });
  world.sctool.addTask(world.sctool.addCluster('db/taken'), 'manual');
  world.putScyllaCluster('taken');
  const { getItem } = await runStatus(world);
  t.like(getItem('db/nope', 'repair/lost'), { status: 'Blocked', reason: 'ClusterNotFound' });
  t.like(getItem('db/tokenless'), { status: 'Blocked', reason: 'SecretUnavailable' });
  t.like(getItem('db/taken'), { status: 'Blocked', reason: 'Conflict' });
  t.like(getItem('db/taken', 'backup/manual'), { status: 'Scheduled', source: 'unmanaged' });
});

test('a write that Manager refuses is blocked, not pending', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  world.put('ManagerTask', 'nightly', buildNightlySpec());
  world.putScyllaCluster('prod', { backups: [daily] });
  world.manager.setBucketMissing('s3:backups', true);
  await world.start();
  await world.advance(5 * SECOND);
  for (const forbidden of [false, true]) {
    world.kube.setForbidden(SECRETS, forbidden);
    const { code, getItem } = await runStatus(world, '--check');
    t.is(code, 2);
    t.like(getItem('db/vm', 'backup/nightly'), { status: 'Blocked', reason: 'WriteFailed' });
    t.is(getItem('db/prod', 'backup/daily').status, 'Blocked');
    t.regex(getItem('db/prod', 'backup/daily').detail, /bucket does not exist/);
  }
});

test('a restore is one row, and a cluster that opted out is an orphan', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  const { clusterRef } = buildNightlySpec();
  const { tag: snapshotTag } = world.manager.seedSnapshot({ location: 's3:backups' });
  world.manager.connectCql(world.get('ManagerCluster', 'vm').spec.host).dropEverything();
  world.put('ManagerRestore', 'undo', {
    clusterRef,
    location: ['s3:backups'],
    source: SEEDED_SOURCE,
    snapshotTag,
    content: 'SchemaAndTables',
  });
  world.putScyllaCluster('out', { backups: [daily] });
  await world.start();
  world.annotate('ScyllaCluster', 'out', 'register', 'false');
  await world.advance(MINUTE);
  t.deepEqual(getStatusRows(await runCommand(world, 'status')), [
    'db/vm - NoBackup ManagerCluster',
    'db/out - Orphaned orphaned',
    'db/out backup/daily Orphaned orphaned',
    'db/vm restore/undo OK ManagerRestore',
  ]);
});

test('a cluster that cannot be read is unknown, and an error', async (t) => {
  const world = await startMixedFleet(t);
  const unread = [world.sctool.getCluster('db/good').id, world.sctool.getCluster('legacy').id];
  const inner = world.manager.createTransport();
  const send = (request, signal) =>
    unread.some((id) => request.path.includes(id))
      ? Promise.reject(new Error('reset'))
      : inner.send(request, signal);
  const result = await runCommand(world, 'status', {
    network: { manager: async () => ({ ...inner, send }) },
  });
  t.is(result.code, 1);
  t.deepEqual(getStatusRows(result).slice(0, 4), [
    'db/good - Unknown ScyllaCluster',
    'db/good backup/daily Unknown ScyllaCluster',
    'legacy - Unknown unmanaged',
    'db/vm backup/nightly Failing ManagerTask',
  ]);
});

test('no text from Manager drives the terminal', async (t) => {
  const world = new World(t);
  const odd = 'a\x1b[2J\r\n\u009b\u202eb';
  world.sctool.addTask(world.sctool.addCluster(odd), odd);
  world.manager.failRuns(() => true, odd);
  await world.advance(2 * HOUR);
  for (const line of ['status', 'status --timeline', 'status -o yaml', 'import']) {
    const { stdout, stderr } = await runCommand(world, line);
    t.regex(stdout, /a\\u001b\[2J/);
    t.notRegex((stdout + stderr).replaceAll('\n', ''), /[\p{Cc}\u202e]/u);
  }
  t.true((await runCommand(world, 'status', { terminal: true })).stdout.includes('\x1b[31mFailing'));
});

test('the timeline flags the collisions that Manager then has', async (t) => {
  const world = new World(t, { runDuration: 45 * MINUTE });
  const id = world.sctool.addCluster('prod');
  world.sctool.addTask(id, 'daily', { schedule: { cron: '0 2 * * *' } });
  world.sctool.addTask(id, 'weekly', { schedule: { cron: '30 2 * * SUN' } });
  world.sctool.addTask(id, 'later', { schedule: { cron: '0 3 * * *' } });
  world.sctool.addTask(id, 'off', { schedule: { cron: '0 2 * * *' }, enabled: false });
  world.sctool.addTask(id, 'fix', { type: 'repair', schedule: { cron: '0 2 * * *' }, properties: {} });
  await world.advance(12 * HOUR);

  const result = await runCommand(world, 'status --timeline --check');
  t.is(result.code, 2);
  t.is(
    result.stdout,
    `CLUSTER   TASK            Thu |Fri 02  |Sat 03  |Sun 04  |Mon 05  |Tue 06  |Wed 07  |Thu
prod      backup/daily    ....|o.......|o.......|X.......|o.......|o.......|o.......|o...
prod      backup/later    ....|.o......|.o......|.o......|.o......|.o......|.o......|.o..
prod      backup/weekly   ....|........|........|X.......|........|........|........|....
prod      repair/fix      ....|o.......|o.......|o.......|o.......|o.......|o.......|o...

Collision: prod: backup/weekly starts while backup/daily is running (its last run took 45m): 1 time, first on Sun 04 02:30
`,
  );
  t.deepEqual((await runCommand(world, 'status --timeline -o json')).parseJson().collisions[0].times, [
    '2026-01-04T02:30:00Z',
  ]);

  await world.advance(7 * DAY);
  const failed = world.sctool.listTasks('prod').filter((task) => task.last_error);
  t.deepEqual(
    failed.map(({ name }) => name),
    ['weekly'],
  );
});

test('the timeline flags a tablet repair beside a repair, unless that leaves tablets alone', async (t) => {
  const world = new World(t);
  const schedule = { cron: '0 2 * * *' };
  for (const name of ['all', 'vnodes']) {
    const id = world.sctool.addCluster(name);
    world.sctool.addTask(id, 'fix', { type: 'repair', schedule, properties: { keyspace_replication: name } });
    world.sctool.addTask(id, 'tablets', { type: 'tablet_repair', schedule, properties: {} });
  }
  const { collisions } = (await runCommand(world, 'status --timeline -o json')).parseJson();
  t.like(collisions, [
    { cluster: 'all', starting: 'tablet_repair/tablets', running: 'repair/fix' },
    undefined,
  ]);
});

test('a task that runs every second fills its row without a run-by-run count', async (t) => {
  const world = new World(t);
  world.sctool.addTask(world.sctool.addCluster('prod'), 'busy', { schedule: { cron: '* * * * * *' } });
  t.regex((await runCommand(world, 'status --timeline')).parseRows()[0][2], /^(o{8}\|){6}o{8}$/);
  t.true((await runCommand(world, 'status --timeline -o json')).parseJson().timeline[0].runs.length < 1100);
});

test('--check does not pass on a namespace that has nothing to check', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('good', { backups: [daily] });
  const { code, stderr } = await runCommand(world, 'status -n typo --check');
  t.is(code, 1);
  t.regex(stderr, /found no cluster or task to check/);
  t.is((await runCommand(world, 'status -n typo')).code, 0);
});

test("a flag's value that looks like a short flag stays its value", async (t) => {
  const world = new World(t);
  world.putScyllaCluster('good', { backups: [daily] });
  const result = await runCommand(world, 'status --controllers * --controllers -orphans -ojson');
  t.like(result.parseJson().items, [{ cluster: 'db/good' }]);
});

for (const kind of ['ScyllaCluster', 'ManagerTask']) {
  test(`${kind}s whose clean-up the brake holds fail --check`, async (t) => {
    const world = new World(t);
    const names = [...'abcdef'];
    const clusterRef = { kind: 'ScyllaCluster', name: 'kept' };
    world.putScyllaCluster('kept', { backups: [daily] });
    for (const name of names) {
      if (kind === 'ScyllaCluster') world.putScyllaCluster(name, { backups: [daily] });
      else world.put(kind, name, { clusterRef, schedule: { cron: '@daily' }, repair: {} });
    }
    await world.start();
    for (const name of names) world.remove(kind, name);
    await world.advance(MINUTE);
    const result = await runCommand(world, 'status --check -o json');
    const blocked = result.parseJson().items.filter(({ status }) => status === 'Blocked');
    t.deepEqual([result.code, blocked.length], [2, names.length]);
    t.regex(blocked[0].detail, /^DeletionWithheld: .*describe configmap/);
  });
}

test('a cluster that cannot be read is an error when -l shows only a task of it', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  world.put('ManagerTask', 'nightly', buildNightlySpec(), { labels: { tier: 'gold' } });
  await world.start(QUIET);
  world.manager.inject({ match: ({ path }) => path.includes('/tasks'), status: 500, message: 'no quorum' });
  const result = await runCommand(world, 'status --check -l tier=gold -o json');
  t.deepEqual([result.code, result.parseJson().healthy], [1, false]);
  t.regex(result.stderr, /^Error: cannot read cluster db\/vm: .*no quorum\n$/);
});

test('a refused write of labels alone is blocked too', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  world.put('ManagerTask', 'nightly', buildNightlySpec());
  await world.start(QUIET);
  world.manager.setBucketMissing('backups', true);
  world.edit('ManagerTask', 'nightly', ({ spec }) => void (spec.deletionPolicy = 'Retain'));
  await world.advance(MINUTE);
  const { code, getItem } = await runStatus(world, '--check');
  t.is(code, 2);
  t.like(getItem('db/vm', 'backup/nightly'), { status: 'Blocked', reason: 'WriteFailed' });
});

test('a refused adoption of a cluster, which writes labels alone, is blocked', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  const id = world.sctool.addCluster('db/vm', { host: '192.0.2.1', auth_token: 'token-of-vm' });
  world.annotate('ManagerCluster', 'vm', 'adopt', id);
  world.manager.inject({ match: ({ method }) => method === 'PUT', status: 500, message: 'no agent answers' });
  await world.start(QUIET);
  await world.advance(MINUTE);
  t.is((await runCommand(world, 'status --check')).code, 2);
});
