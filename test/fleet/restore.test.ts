import test from 'ava';
import { stringify } from 'yaml';
import { EMPTY_SCHEMA } from '../../sandbox/manager/keyspaces.ts';
import { buildSnapshotContents } from '../../sandbox/manager/snapshots.ts';
import { MANAGER_RESTORES } from '../../src/kinds/managerrestore/schema.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { BACKUP } from '../world/fixtures.ts';
import { POLL_WAIT, World } from '../world/world.ts';

const OTHER = '11111111-2222-3333-4444-555555555555';
const [location] = BACKUP.location;
const clusterRef = { kind: 'ScyllaCluster', name: 'prod' };
const MIDNIGHT = Date.UTC(2026, 0, 1);

/** `prod` has a snapshot from each of the last two midnights. */
async function startWithBackup(t, { retention = 5, ...simulator } = {}) {
  const world = new World(t, { runDuration: MINUTE, ...simulator });
  const declare = () => world.putScyllaCluster('prod', { backups: [{ ...BACKUP, retention }] });
  declare();
  await world.start();
  const id = () => world.sctool.getCluster('db/prod').id;
  const seed = (age, more) =>
    world.manager.seedSnapshot({
      clusterId: id(),
      taskId: world.sctool.getTask('db/prod', 'backup').id,
      location,
      time: MIDNIGHT - age,
      ...more,
    }).tag;
  const tags = [seed(DAY), seed(2 * DAY)];
  const database = world.manager.connectCql('prod-client.db.svc');
  const run = (line, options) => runCommand(world, `restore -n db prod ${line}`, options);
  const runFor = async (ms, line) => (await Promise.all([run(line), world.advance(ms)]))[0];
  const listRestores = () => world.kube.list(MANAGER_RESTORES);
  const replace = async () => {
    world.remove('ScyllaCluster', 'prod');
    database.dropEverything();
    declare();
    await world.advance(POLL_WAIT);
  };
  return { world, id, seed, tags, database, run, runFor, listRestores, replace };
}

test('a dry run says what would happen, repeats the instant, and writes nothing', async (t) => {
  const { world, id, tags, run } = await startWithBackup(t);
  world.clearTraffic();
  const { code, stdout } = await run(
    '--before 2025-12-30T14:00+02 --content tables --keyspace app.users --dry-run',
  );
  t.is(code, 0);
  t.deepEqual(
    stdout
      .split('\n')
      .slice(0, 8)
      .map((line) => line.trim().replace(/ +/g, ' ')),
    [
      'Restore into ScyllaCluster db/prod',
      `Snapshot ${tags[1]} in s3:backups, the newest up to 2025-12-30T12:00:00Z`,
      `Of this cluster (ID ${id()})`,
      'Taken 2025-12-30T00:00:00Z (2d ago), of 3 nodes in dc1, dc2',
      'Tables 1 table, 384.0 MiB with all replicas',
      'app.users 384.0 MiB',
      'Step 1 Load the tables and repair them. Their tombstone GC is off meanwhile.',
      'Views Dropped meanwhile, and built again at the end: app.users_by_mail',
    ],
  );
  t.regex(stdout, /merge with those that are there/);
  t.deepEqual([...world.writes, ...world.kubeWrites], []);
});

test('it creates nothing without a yes, and then an object with the snapshot fixed', async (t) => {
  const { id, tags, run, listRestores } = await startWithBackup(t);
  const line = '--latest --content Tables';
  const piped = await run(line, { input: 'y\n' });
  t.regex(piped.stderr, /add --yes/);
  t.is(piped.code, 1);
  for (const input of ['\n', 'no\n', 'yesterday\n'])
    t.is((await run(line, { terminal: true, input })).code, 1);
  t.deepEqual(listRestores(), []);

  const confirmed = await run(`${line} -o json`, { terminal: true, input: 'Y\n' });
  t.regex(confirmed.stderr, /Restore into[^]*Restore it\? \[y\/N\]/);
  t.like(confirmed.parseJson(), { created: true, preview: { size: 3 * 2 ** 30 } });
  t.deepEqual(
    listRestores().map(({ spec }) => spec),
    [
      {
        clusterRef,
        content: 'Tables',
        source: { clusterId: id() },
        snapshotTag: tags[0],
        location: [location],
        notAfter: '2026-01-01T06:00:01Z',
      },
    ],
  );
  t.regex((await run(`${line} --yes`)).stderr, /prod-20260101-000001 is the same restore/);
});

test('--wait shows progress and exits 2 on a failure, which the same command then finishes on its task', async (t) => {
  const { world, database, runFor } = await startWithBackup(t);
  const clearFault = world.manager.failRuns(({ type }) => type === 'restore', 'disk full');
  const line = '--latest --content Tables --yes --wait';
  const failed = await runFor(2 * HOUR, line);
  t.is(failed.code, 2);
  t.regex(failed.stdout, /failed after .*disk full/);
  t.regex(failed.stdout, /still dropped/);

  clearFault();
  const again = await runFor(5 * MINUTE, line);
  t.is(again.code, 0);
  t.regex(
    again.stdout,
    /built again at the end: app.orders_by_day, app.users_by_mail[^]*It makes no new task/,
  );
  t.regex(again.stderr, /100% .*tables, 3.0 GiB of 3.0 GiB, done/);
  t.is(world.sctool.listTasks('db/prod').filter(({ type }) => type === 'restore').length, 1);
  t.is(database.schema.views.length, 2);
});

test('--wait says when no daemon answers, and its timeout leaves the restore be', async (t) => {
  const { world, runFor, listRestores } = await startWithBackup(t);
  await world.daemon.stop();
  const { code, stderr } = await runFor(MINUTE, '--latest --content Tables -y --wait --timeout 30s');
  t.regex(stderr, /Is the daemon running\?\n.*does not stop the restore.\n.*timed out after 30s/);
  t.deepEqual([code, listRestores().length], [1, 1]);
});

test('what would fail is refused with the remedy, even after --yes', async (t) => {
  const { seed, tags, database, run, listRestores } = await startWithBackup(t);
  const foreign = seed(3 * DAY, { clusterId: OTHER });
  seed(2 * DAY, { clusterId: OTHER });
  const assertRejected = async (line, pattern) => {
    const { code, stderr } = await run(`${line} --yes`);
    t.regex(stderr, pattern, line);
    t.is(code, 1, line);
  };
  await assertRejected('--content Tables', /exactly one of --latest, --before and --snapshot/);
  await assertRejected('--latest', /give --content/);
  await assertRejected('--before 14:00 --content Tables', /has no date/);
  await assertRejected(
    '--before 2025-01-01 --content Tables',
    /no snapshot from 2025-01-01T00:00:00Z or earlier/,
  );
  await assertRejected('--latest --content Tables --not-after 2025-01-01', /has already passed/);
  await assertRejected('--latest --content Tables --from prdo', /no cluster "prdo".*prod/);
  await assertRejected('--latest --content Tables --keyspace shop', /there is no table to restore/);
  await assertRejected('--latest --content SchemaAndTables', /the tables exist.* --content Tables\n/);
  await assertRejected(
    `--snapshot ${foreign} --content Tables`,
    new RegExp(`another cluster's.*${OTHER}.*--from`),
  );
  await assertRejected(`--snapshot ${tags[1]} --content Tables`, /Manager would load them all/);
  t.regex(
    (await run(`--snapshot ${foreign} --from ${OTHER} --content Tables --dry-run`)).stdout,
    /ANOTHER cluster/,
  );
  database.dropTable('app.orders');
  await assertRejected('--latest --content Tables', new RegExp(`snapshots -n db prod ${tags[0]} .*--schema`));
  t.deepEqual(listRestores(), []);
});

for (const version of ['3.3.1', '3.10.1', '3.11.0']) {
  test(`a snapshot without its schema is refused with the remedy on Manager ${version}`, async (t) => {
    const { seed, database, run, listRestores } = await startWithBackup(t, { version });
    const tag = seed(HOUR, { contents: { ...buildSnapshotContents(), schema: undefined } });
    database.dropEverything();
    const { code, stderr } = await run(`--snapshot ${tag} --content SchemaAndTables --yes`);
    t.regex(stderr, /from your own records.* --content Tables\n/);
    t.deepEqual([code, listRestores()], [1, []]);
  });
}

test('the preview has the same tables whether or not they exist, without those that Manager skips', async (t) => {
  const { seed, database, run } = await startWithBackup(t);
  for (const name of ['users_scylla_cdc_log', 'users$paxos']) database.createTable(`app.${name}`);
  seed(HOUR, { contents: buildSnapshotContents(database.schema) });
  const getPreviewTables = async (content) =>
    (await run(`--latest --content ${content} --keyspace app.{users*,orders} --dry-run -o json`))
      .parseJson()
      .preview.tables.map(({ table }) => table);
  t.deepEqual(await getPreviewTables('Tables'), ['orders', 'users']);
  database.dropEverything();
  t.deepEqual(await getPreviewTables('SchemaAndTables'), ['orders', 'users']);
});

test('a dry run that gives no answer is a warning, and the tables come from the snapshot', async (t) => {
  const { world, run } = await startWithBackup(t);
  world.manager.inject({ match: ({ path }) => path.endsWith('/target'), hang: true });
  const [{ code, parseJson }] = await Promise.all([
    run('--latest --content Tables --dry-run --list-timeout 5s -o json'),
    world.advance(10 * SECOND),
  ]);
  t.is(code, 0);
  t.like(parseJson().preview, { size: 3 * 2 ** 30, views: undefined });
  t.regex(parseJson().preview.warnings[0], /dry run returned no response/);
});

test('the preview says that backups will be held', async (t) => {
  const { tags, run } = await startWithBackup(t, { retention: 2 });
  t.regex((await run(`--snapshot ${tags[1]} --content Tables --dry-run`)).stdout, /backup "backup" is held/);
  t.regex((await run('--latest --content Tables --dry-run')).stdout, /backup "backup" is held/);
});

test("latest finds an earlier ID's snapshot, until the new, empty database has one too", async (t) => {
  const { world, id, seed, tags, database, run, replace } = await startWithBackup(t);
  const oldId = id();
  await replace();
  t.like((await run('--latest --content SchemaAndTables --dry-run -o json')).parseJson().preview, {
    snapshot: { tag: tags[0], clusterId: oldId, origin: 'EarlierId' },
    steps: ['Schema', 'Tables'],
    views: ['app.orders_by_day', 'app.users_by_mail'],
  });
  const spec = { clusterRef, snapshot: { latest: true }, content: 'SchemaAndTables' };
  world.put('ManagerRestore', 'first', spec);
  await world.advance(5 * MINUTE);
  t.like(world.getStatus('ManagerRestore', 'first'), {
    phase: 'Complete',
    snapshot: { tag: tags[0], clusterId: oldId },
  });
  t.is(database.getTable('app.users').size, 128 * 2 ** 20);

  const empty = seed(0, { contents: buildSnapshotContents(EMPTY_SCHEMA) });
  const candidates = new RegExp(`${empty}.*no keyspaces.*${tags[0]}`);
  t.regex((await run('--latest --content Tables --yes')).stderr, candidates);
  world.put('ManagerRestore', 'second', spec);
  await world.advance(POLL_WAIT);
  t.is(world.getStatusAndReason('ManagerRestore', 'second', 'Failed'), 'True/AmbiguousSnapshot');
  t.regex(world.getCondition('ManagerRestore', 'second', 'Failed').message, candidates);
});

test('plan shows the same preview and the first step, or why the restore would fail', async (t) => {
  const { world, tags, run } = await startWithBackup(t);
  const plan = (spec, flags = '') => {
    const { apiVersion, kind } = MANAGER_RESTORES;
    const input = stringify({
      apiVersion,
      kind,
      metadata: { name: 'recover' },
      spec: { clusterRef, content: 'Tables', ...spec },
    });
    return runCommand(world, `plan -n db -f - ${flags}`.trim(), { input });
  };
  world.clearTraffic();
  const latest = { snapshot: { latest: true }, notAfter: '2026-01-01T06:00:01Z' };
  const shown = await plan(latest);
  t.is(shown.code, 2);
  t.regex(shown.stdout, new RegExp(`\\+ restore "recover".*${tags[0]}[^]*Views .*app.users_by_mail`));
  t.deepEqual(
    (await plan(latest, '-o json')).parseJson().clusters[0].restores[0].preview,
    (await run('--latest --content Tables --dry-run -o json')).parseJson().preview,
  );
  t.regex(
    (await plan({ snapshotTag: 'sm_20200101000000UTC' })).stdout,
    /ManagerRestore db\/recover would fail \(SnapshotNotFound\)/,
  );
  t.deepEqual([...world.writes, ...world.kubeWrites], []);
});

for (const choice of ['--latest', '--snapshot sm_20200101000000UTC']) {
  test(`when ${choice} finds nothing, the error names the bucket and a command that shows what is in it`, async (t) => {
    const { world, seed, run } = await startWithBackup(t);
    seed(DAY, { clusterId: OTHER, location: 's3:old' });
    const { code, stderr } = await run(`${choice} --location s3:old --content Tables --yes`);
    t.is(code, 1);
    t.regex(stderr, /no snapshot.* in s3:old\. /);
    const [, advised] = /: manager-controller (.*)\n/.exec(stderr);
    t.regex((await runCommand(world, advised)).stdout, new RegExp(OTHER));
  });
}
