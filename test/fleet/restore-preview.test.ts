// Each refusal of the preview is tested by running the command that it prints.
import { readFileSync } from 'node:fs';
import test from 'ava';
import { SAMPLE_SCHEMA } from '../../sandbox/manager/keyspaces.ts';
import { buildSnapshotContents } from '../../sandbox/manager/snapshots.ts';
import { MANAGER_RESTORES } from '../../src/kinds/managerrestore/schema.ts';
import { DAY, HOUR, MINUTE } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { BACKUP, HOST } from '../world/fixtures.ts';
import { runShellLine } from '../world/shell.ts';
import { POLL_WAIT, World } from '../world/world.ts';

const [location] = BACKUP.location;
const SOURCE = '11111111-2222-3333-4444-555555555555';
const MIDNIGHT = Date.UTC(2026, 0, 1);
const LOGIN = { CQL_USERNAME: 'admin', CQL_PASSWORD: "it's $ecret" };

const readInput = (name) =>
  JSON.parse(readFileSync(new URL(`../fixtures/inputs/${name}.json`, import.meta.url), 'utf8'));

/** The target `prod` has the sample schema. The bucket has one snapshot, of a cluster that is lost. */
async function startWithSnapshot(
  t,
  { kind = 'ScyllaCluster', schema = SAMPLE_SCHEMA, age = HOUR, datacenters, contents, ...simulator } = {},
) {
  const world = new World(t, { runDuration: MINUTE, ...simulator });
  const host = kind === 'ScyllaCluster' ? 'prod-client.db.svc' : HOST;
  if (datacenters) world.manager.setDatacenters(host, datacenters);
  world[`put${kind}`]('prod', {});
  await world.start();
  const { tag } = world.manager.seedSnapshot({
    clusterId: SOURCE,
    location,
    time: MIDNIGHT - age,
    contents: { ...buildSnapshotContents(schema), ...contents },
  });
  const run = (flags) =>
    runCommand(
      world,
      `restore -n db prod --snapshot ${tag} --from ${SOURCE} ${flags.includes('--location') ? '' : `--location ${location} `}${flags}`,
    );
  const listPhases = () => world.kube.list(MANAGER_RESTORES).map(({ status }) => status?.phase);
  const readPreview = async (flags) => (await run(`${flags} --dry-run -o json`)).parseJson().preview;
  /** Returns the first problem, whose command must be in the error. */
  const assertRefused = async (flags, ...reasons) => {
    const previousPhases = listPhases();
    const { code, stderr, parseJson } = await run(`${flags} --yes -o json`);
    t.is(code, 1, stderr);
    const { problems } = parseJson().preview;
    t.deepEqual(
      problems.map(({ reason }) => reason),
      reasons,
    );
    t.true(stderr.includes(problems[0].command), stderr);
    t.deepEqual(listPhases(), previousPhases);
    return problems[0];
  };
  const assertComplete = async (phases = ['Complete']) => {
    await world.advance(4 * MINUTE);
    t.deepEqual(listPhases().sort(), phases);
  };
  const putRestore = (spec) =>
    world.put('ManagerRestore', 'recover', {
      clusterRef: { kind, name: 'prod' },
      source: { clusterId: SOURCE },
      snapshotTag: tag,
      location: [location],
      notAfter: '2026-01-02T00:00:00Z',
      ...spec,
    });
  const database = world.manager.connectCql(host);
  return { world, host, tag, database, run, readPreview, assertRefused, assertComplete, putRestore };
}

const listRestoreRuns = (world) => world.runs.filter(({ type }) => type === 'restore');
const getFailure = (world) => world.getCondition('ManagerRestore', 'recover', 'Failed').message;
const getCommand = (text) => /: (manager-controller \P{Cc}*)/u.exec(text)[1];

/** As the backup leaves out `keyspaces`, only the snapshot's schema has them. */
function addKeyspaces(keyspaces) {
  const tables = keyspaces.map((keyspace) => ({ ...SAMPLE_SCHEMA.tables[0], keyspace }));
  return {
    keyspaces: [...SAMPLE_SCHEMA.keyspaces, ...keyspaces.map((name) => ({ name, datacenters: ['dc1'] }))],
    tables: [...SAMPLE_SCHEMA.tables, ...tables],
    views: SAMPLE_SCHEMA.views,
  };
}

for (const [input, reason] of [
  ['target-other-datacenters', 'DatacenterMissing'],
  ['target-shares-a-keyspace', 'SchemaExists'],
]) {
  const { datacenters, shared, mentions } = readInput(input);
  const start = async (t) => {
    const setup = await startWithSnapshot(t, { datacenters, contents: { schema: addKeyspaces(shared) } });
    setup.database.dropEverything();
    for (const keyspace of shared) {
      setup.database.createKeyspace(keyspace);
      setup.database.createTable(`${keyspace}.events`);
    }
    return setup;
  };

  test(`${input} is refused, and the command restores every table`, async (t) => {
    const { world, database, assertRefused, assertComplete } = await start(t);
    const { message, command } = await assertRefused('--content SchemaAndTables', reason);
    t.true(message.includes(mentions));
    await runShellLine(world, command);
    await assertComplete();
    t.deepEqual(database.schema.keyspaces.at(-1), { name: 'app', datacenters });
    t.is(database.getTable('app.users').size, 128 * 2 ** 20);
    t.is(database.schema.views.length, 2);
  });

  test(`${input} in a manifest fails after one run, and its advice leads to a restore`, async (t) => {
    const { world, putRestore, assertComplete } = await start(t);
    putRestore({ content: 'SchemaAndTables', retryWait: '1m' });
    await world.advance(5 * MINUTE);
    t.is(listRestoreRuns(world).length, 1);
    t.notRegex(getFailure(world), /retry|run-requested-at/);
    await runShellLine(
      world,
      getCommand(await runShellLine(world, getCommand(getFailure(world)), { isReport: true })),
    );
    await assertComplete(['Complete', 'Failed']);
  });
}

test('two datacenters of a schema are merged for a target that has one', async (t) => {
  const { world, database, assertRefused } = await startWithSnapshot(t, { datacenters: ['east'] });
  database.dropEverything();
  await runShellLine(world, (await assertRefused('--content Schema', 'DatacenterMissing')).command);
  t.deepEqual(database.schema.keyspaces, [{ name: 'app', datacenters: ['east'] }]);
  t.is(database.schema.tables.length, 3);
});

for (const [flags, reason] of [
  ['--content SchemaAndTables --keyspace app.orders', 'SchemaExists'],
  ['--content SchemaAndTables', 'SchemaExists'],
  ['--content Tables --keyspace app.{orders,users}', 'TableMissing'],
]) {
  test(`for one dropped table, ${flags} is refused, and the command creates only that table`, async (t) => {
    const { world, database, assertRefused, assertComplete } = await startWithSnapshot(t);
    database.dropTable('app.orders');
    const { command } = await assertRefused(flags, reason);
    t.regex(command, /--schema .*--keyspace app\.orders \|/);
    await runShellLine(world, command);
    await assertComplete();
    t.is(database.getTable('app.orders').size, 384 * 2 ** 20);
  });
}

for (const version of ['3.3.1', '3.14.1']) {
  test(`on Manager ${version}, the command has the content that fits the target`, async (t) => {
    const { world, database, assertRefused, assertComplete } = await startWithSnapshot(t, { version });
    await runShellLine(world, (await assertRefused('--content SchemaAndTables', 'SchemaExists')).command);
    await assertComplete();
    database.dropEverything();
    await runShellLine(world, (await assertRefused('--content Tables', 'TableMissing')).command);
    await assertComplete(['Complete', 'Complete']);
  });
}

test('without a schema in the snapshot, the command works once the tables are created', async (t) => {
  const setup = await startWithSnapshot(t, { contents: { schema: undefined } });
  setup.database.dropEverything();
  const { command } = await setup.assertRefused('--content SchemaAndTables', 'NoSchema');
  t.is((await setup.assertRefused('--content Tables', 'TableMissing')).command, command);
  setup.database.schema = SAMPLE_SCHEMA;
  await runShellLine(setup.world, command);
  await setup.assertComplete();
});

test('a missing table that the schema does not create is left out by the command', async (t) => {
  const { tables } = buildSnapshotContents();
  const contents = { tables: [...tables, { keyspace: 'audit', name: 'audit_log', size: 1 }] };
  const { world, assertRefused, assertComplete } = await startWithSnapshot(t, { contents });
  await runShellLine(world, (await assertRefused('--content Tables', 'TableMissing')).command);
  await assertComplete();
  t.deepEqual(listRestoreRuns(world)[0].properties.keyspace, ['*', '!audit.audit_log']);
});

test('for a missing Alternator table, the command works once Alternator has created it', async (t) => {
  const schema = addKeyspaces(['alternator_events']);
  const { world, database, assertRefused, assertComplete } = await startWithSnapshot(t, { schema });
  const { remedy, command } = await assertRefused('--content Tables', 'TableMissing');
  t.regex(remedy, /alternator_events\.events through Alternator/);
  database.schema = schema;
  await runShellLine(world, command);
  await assertComplete();
});

test('a login that the daemon has yet to send is a warning', async (t) => {
  const { world, host, readPreview } = await startWithSnapshot(t, { kind: 'ManagerCluster' });
  world.manager.requireCql(host, 'admin', 'password');
  await world.daemon.stop();
  world.putSecret('login', { username: 'admin', password: 'password' });
  world.editSpec('ManagerCluster', 'prod', (spec) => (spec.cqlCredentialsSecretRef = { name: 'login' }));
  const { problems, warnings } = await readPreview('--content Tables');
  t.deepEqual([problems, warnings.length], [[], 1]);
});

test('when no table matches, the command lists the tables', async (t) => {
  const { world, assertRefused } = await startWithSnapshot(t);
  const { command } = await assertRefused('--content Tables --keyspace shop', 'NoMatchingTables');
  t.regex(await runShellLine(world, command), /app +orders/);
});

for (const [title, kind, hasConfig] of [
  ['a ManagerCluster', 'ManagerCluster', false],
  ['a ScyllaCluster', 'ScyllaCluster', false],
  ['a ScyllaCluster with a config', 'ScyllaCluster', true],
]) {
  test(`${title} without CQL credentials is refused, and the command gives them to Manager`, async (t) => {
    const { world, host, run, assertRefused, assertComplete } = await startWithSnapshot(t, { kind });
    if (hasConfig) world.put('ManagerClusterConfig', 'settings', { clusterRef: { kind, name: 'prod' } });
    world.manager.requireCql(host, LOGIN.CQL_USERNAME, LOGIN.CQL_PASSWORD);
    const { command } = await assertRefused('--content Tables', 'CredentialsMissing');
    await t.throwsAsync(runShellLine(world, command), { message: /CQL_USERNAME/ });
    await runShellLine(world, command, { env: LOGIN });
    await world.advance(POLL_WAIT);
    t.is((await run('--content Tables --yes')).code, 0);
    await assertComplete();

    world.manager.requireCql(host, LOGIN.CQL_USERNAME, 'rotated');
    const rejected = await assertRefused('--content Tables', 'LoginRejected');
    t.regex(await runShellLine(world, rejected.command, { isReport: true }), /UNAUTHORIZED/);
  });
}

test('a manifest fails without CQL credentials, after one request', async (t) => {
  const { world, host, putRestore } = await startWithSnapshot(t);
  world.manager.requireCql(host, 'admin', 'password');
  putRestore({ content: 'Tables' });
  const { writes } = await world.recordTraffic(10 * MINUTE);
  t.is(writes.filter((item) => item.endsWith('/tasks')).length, 1);
  t.regex(await runShellLine(world, getCommand(getFailure(world)), { isReport: true }), /create secret/);
});

test('a node that is down is a warning, and any other refusal of Manager is a problem', async (t) => {
  const { world, host, readPreview, assertRefused } = await startWithSnapshot(t);
  world.manager.setNodeDown(host, 0, true);
  t.like(await readPreview('--content Tables'), { problems: { length: 0 }, warnings: { length: 1 } });
  const match = ({ path }) => path.endsWith('/restore/target');
  world.manager.inject({ match, times: 1, status: 400, message: 'malformed request: EOF' });
  t.deepEqual((await readPreview('--content Tables')).problems, []);
  world.manager.inject({ match, status: 500, message: 'location s3:backups is not accessible' });
  const { command } = await assertRefused('--content Tables', 'Refused');
  t.regex(await runShellLine(world, command, { isReport: true }), /192\.0\.2\.1/);
});

test('a mapping to an unknown datacenter is refused', async (t) => {
  const { world, assertRefused, assertComplete } = await startWithSnapshot(t);
  const { command } = await assertRefused('--content Tables --dc-mapping dc1=mars', 'InvalidDcMapping');
  await runShellLine(world, command);
  await assertComplete();
});

test('the preview of a schema and its tables makes five requests after the search', async (t) => {
  const { world, database, readPreview } = await startWithSnapshot(t);
  database.dropEverything();
  const paths = [];
  world.manager.onRequest(({ path }) => paths.push(...(/\/backups[/\w]*|\w+\/target/.exec(path) ?? [])));
  t.deepEqual((await readPreview('--content SchemaAndTables')).problems, []);
  t.deepEqual(paths.slice(1), [
    '/backups',
    '/backups/files',
    '/backups/schema',
    'restore/target',
    'backup/target',
  ]);
});

const withTables = (settings) => ({
  ...SAMPLE_SCHEMA,
  tables: SAMPLE_SCHEMA.tables.map((table) => ({ ...table, ...settings[table.name] })),
});
const ALL_TABLES = ['app.events', 'app.orders', 'app.users'];

for (const [title, options, expected] of [
  ['within the grace', { age: 9 * DAY }, []],
  ['past the grace', { age: 11 * DAY }, ALL_TABLES],
  [
    'past the default grace, on a Manager that shows no schema',
    { age: 11 * DAY, version: '3.5.0' },
    ALL_TABLES,
  ],
  [
    'past a short grace, or with tombstones that a repair drops',
    {
      age: 2 * DAY,
      schema: withTables({ events: { gcGraceSeconds: 3600 }, users: { tombstoneGc: 'repair' } }),
    },
    ['app.events', 'app.users'],
  ],
  [
    'within a long grace, or with tombstone GC disabled',
    {
      age: 11 * DAY,
      schema: withTables({ events: { gcGraceSeconds: 2e6 }, users: { tombstoneGc: 'disabled' } }),
    },
    ['app.orders'],
  ],
]) {
  test(`the preview says where deleted rows can return: ${title}`, async (t) => {
    const { database, run, readPreview } = await startWithSnapshot(t, options);
    database.schema = options.schema ?? SAMPLE_SCHEMA;
    t.deepEqual((await readPreview('--content Tables')).tablesPastGrace, expected);
    const { stdout } = await run('--content Tables --dry-run');
    t.is(stdout.includes('deleted rows can return'), expected.length > 0);
    t.is(stdout.includes('deletions win'), expected.length === 0);
  });
}

const ONE_DATACENTER = { datacenters: ['dc1'], contents: { nodes: [{ dc: 'dc1', address: '192.0.2.1' }] } };
const buildSchema = (tablets) => ({
  ...SAMPLE_SCHEMA,
  keyspaces: [{ name: 'app', datacenters: ['dc1'], tablets }],
});

for (const method of ['tablet', 'tablet,rclone', 'rclone,native,tablet']) {
  test(`the method ${method} works on Manager 3.14, and is refused on 3.13`, async (t) => {
    const options = { ...ONE_DATACENTER, schema: buildSchema(true) };
    const flags = `--content SchemaAndTables --method ${method}`;
    const current = await startWithSnapshot(t, options);
    current.database.dropEverything();
    t.is((await current.run(`${flags} --yes`)).code, 0);
    await current.assertComplete();
    t.deepEqual(
      listRestoreRuns(current.world).map(({ properties }) => properties.method),
      [undefined, method],
    );

    const old = await startWithSnapshot(t, { ...options, version: '3.13.1' });
    old.database.dropEverything();
    const { message, command } = await old.assertRefused(flags, 'ManagerTooOld');
    t.regex(message, /method needs Manager 3\.14/);
    await runShellLine(old.world, command);
    await old.assertComplete();
    old.putRestore({ content: 'Tables', method });
    await old.world.advance(POLL_WAIT);
    t.is(old.world.getStatusAndReason('ManagerRestore', 'recover', 'Ready'), 'False/ManagerTooOld');
  });
}

test('a method that is no list, or goes with a schema, is an error', async (t) => {
  const { run } = await startWithSnapshot(t);
  for (const flags of [
    'Tables --method auto,tablet',
    'Tables --method tablet,tablet',
    'Schema --method tablet',
  ]) {
    const { code, stderr } = await run(`--content ${flags} --yes`);
    t.is(code, 1);
    t.regex(stderr, /--method/);
  }
});

for (const [title, options] of [
  ['a target of two datacenters', {}],
  ['a keyspace with vnodes', { ...ONE_DATACENTER, schema: buildSchema(false) }],
  ['a snapshot of another datacenter', { ...ONE_DATACENTER, datacenters: ['east'] }],
]) {
  test(`the method tablet is refused for ${title}`, async (t) => {
    const { world, assertRefused, assertComplete } = await startWithSnapshot(t, options);
    const { command } = await assertRefused('--content Tables --method tablet', 'MethodUnsupported');
    await runShellLine(world, command);
    await assertComplete();
  });
}

test('a run that no method fits is not retried, and the advised command brings the views back', async (t) => {
  const { world, database, putRestore, assertComplete } = await startWithSnapshot(t, ONE_DATACENTER);
  database.schema = buildSchema(false);
  putRestore({ content: 'Tables', method: 'tablet', retryWait: '1m' });
  await world.advance(5 * MINUTE);
  t.deepEqual([listRestoreRuns(world).length, database.schema.views], [1, []]);
  await runShellLine(world, getCommand(getFailure(world)));
  await assertComplete(['Complete', 'Failed']);
  t.is(database.schema.views.length, 2);
});

for (const [version, datacenters, flags, expected] of [
  ['3.14.1', ['east', 'west'], '', location],
  ['3.14.1', ['dc1', 'west'], '', `dc1:${location}`],
  ['3.12.0', ['east', 'west'], ' --dc-mapping dc1=east,dc2=west', location],
]) {
  test(`a location with the source's datacenter works on Manager ${version} for ${datacenters}`, async (t) => {
    const { world, run, assertComplete } = await startWithSnapshot(t, { version, datacenters });
    t.is((await run(`--content Tables --location dc1:${location}${flags} --yes`)).code, 0);
    await assertComplete();
    t.deepEqual(listRestoreRuns(world)[0].properties.location, [expected]);
  });
}

test("a manifest's location may have the source's datacenter", async (t) => {
  const { putRestore, assertComplete } = await startWithSnapshot(t, { datacenters: ['east'] });
  putRestore({ content: 'Tables', location: [`dc1:${location}`] });
  await assertComplete();
});

const CONFIG_ROW = {
  keyspace: 'shop',
  type: 'table_config',
  name: 'carts',
  cql_stmt: 'ALTER TABLE shop.carts WITH x = 1;',
};

for (const [inputs, flags, expected] of [
  [['schema-paxos'], '', ['shop', 'carts', 'items']],
  [['schema-paxos'], ' --keyspace shop.carts*', ['shop', 'carts']],
  [['schema-cdc'], '', ['shop', 'carts', 'carts_scylla_cdc_log', 'items']],
  [['schema-cdc'], ' --keyspace shop.carts', ['shop', 'carts', 'carts_scylla_cdc_log']],
  [['schema-cdc'], ' --keyspace shop.items', ['shop', 'items']],
  [['schema-alternator', 'schema-paxos'], '', ['shop', 'carts', 'items']],
  [['schema-alternator', 'schema-paxos'], ' --keyspace alternator_*', []],
]) {
  test(`snapshots --schema${flags} prints what Manager replays of ${inputs}`, async (t) => {
    const rows = [...inputs.flatMap(readInput), CONFIG_ROW];
    const unquote = (name) => name.replaceAll('"', '');
    const tables = rows
      .filter(({ type }) => type === 'table')
      .map(({ keyspace, name }) => ({ keyspace: unquote(keyspace), name: unquote(name), size: 1 }));
    const { world, tag } = await startWithSnapshot(t, { schema: { keyspaces: [], tables, views: [], rows } });
    const line = `snapshots -n db prod ${tag} --from ${SOURCE} --location ${location} --schema -o json${flags}`;
    const { parseJson, stderr } = await runCommand(world, line);
    t.deepEqual(
      parseJson().items.map(({ name }) => name),
      expected,
    );
    t.is(/left out: Sessions/.test(stderr), inputs.includes('schema-alternator'));
  });
}

test('snapshots refuses a mapping that is malformed, or names no datacenter of the schema', async (t) => {
  const { world, tag } = await startWithSnapshot(t);
  for (const [flags, pattern] of [
    ['--schema --dc-mapping dc1', /pairs of datacenters/],
    ['--schema --dc-mapping dc1=a,dc1=b', /twice/],
    ['--schema --dc-mapping dc9=east', /replicated to dc9, only to dc1, dc2/],
    ['--dc-mapping dc1=east', /needs --schema/],
  ]) {
    const { code, stderr } = await runCommand(
      world,
      `snapshots -n db prod ${tag} --from ${SOURCE} --location ${location} ${flags}`,
    );
    t.regex(stderr, pattern);
    t.is(code, 1);
  }
});

const isDryRun = ({ path }) => path.endsWith('/restore/target');

test('a snapshot that is purged after the search is refused, and the command lists the remaining ones', async (t) => {
  const { world, tag, assertRefused } = await startWithSnapshot(t);
  const { tag: olderTag } = world.manager.seedSnapshot({ clusterId: SOURCE, location, time: MIDNIGHT - DAY });
  world.manager.inject({ match: isDryRun, status: 500, message: `no snapshot with tag ${tag}` });
  const { command } = await assertRefused('--content Tables', 'SnapshotGone');
  world.manager.removeSnapshots((snapshot) => snapshot.tag === tag);
  t.deepEqual((await runShellLine(world, command)).match(/sm_\w+/g), [olderTag]);
});

for (const kind of ['ManagerCluster', 'ScyllaCluster']) {
  test(`a ${kind} without an Alternator login is refused, and the command gives it to Manager`, async (t) => {
    const { world, assertRefused } = await startWithSnapshot(t, { kind });
    const message = 'create alternator client: cluster requires alternator authentication';
    world.manager.inject({ match: isDryRun, status: 500, message });
    const { command } = await assertRefused('--content Tables', 'CredentialsMissing');
    await t.throwsAsync(runShellLine(world, command), { message: /ALTERNATOR_ACCESS_KEY_ID/ });
    const bodies = [];
    world.manager.onRequest(({ method, body }) => method === 'PUT' && bodies.push(JSON.parse(body)));
    const env = { ALTERNATOR_ACCESS_KEY_ID: 'key', ALTERNATOR_SECRET_ACCESS_KEY: "it's $ecret" };
    await runShellLine(world, command, { env });
    await world.advance(POLL_WAIT);
    t.like(bodies, [{ alternator_access_key_id: 'key', alternator_secret_access_key: "it's $ecret" }]);
  });
}

test('a cluster without a client certificate is refused, and the command checks it', async (t) => {
  const { world, assertRefused } = await startWithSnapshot(t, { kind: 'ManagerCluster' });
  const message = 'get CQL cluster session: cluster requires encryption authentication';
  world.manager.inject({ match: isDryRun, status: 500, message });
  const { remedy, command } = await assertRefused('--content Tables', 'CredentialsMissing');
  t.regex(remedy, /clientCertificateSecretRef/);
  t.regex(await runShellLine(world, command, { isReport: true }), /db\/prod/);
});
