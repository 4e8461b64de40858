/** Which snapshot a restore by time selects, with the source's tasks in Manager and with only the bucket. */
import { readFileSync } from 'node:fs';
import test from 'ava';
import { EMPTY_SCHEMA, SAMPLE_SCHEMA } from '../../sandbox/manager/keyspaces.ts';
import { buildSnapshotContents } from '../../sandbox/manager/snapshots.ts';
import { DAY, HOUR, MINUTE } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { buildYearlySpec, clusterRef, HOST, location } from '../world/fixtures.ts';
import { runSuggestedCommand } from '../world/setup.ts';
import { POLL_WAIT, World } from '../world/world.ts';

const LOST_ID = '11111111-2222-3333-4444-555555555555';
const NEW_HOST = '192.0.2.50';
const MIDNIGHT = Date.UTC(2026, 0, 1);
/** Manager 3.5 cannot show a snapshot's schema. */
const VERSIONS = ['3.5.1', '3.14.1'];

const runPreview = (world, line) =>
  runCommand(world, `restore -n db ${line} --location ${location} --latest --dry-run -o json`);

async function getSelection(world, line) {
  const { snapshot, selection } = (await runPreview(world, line)).parseJson().preview;
  return [snapshot.tag, ...selection.passedOver.map(({ tag, reason }) => `${tag} ${reason}`)];
}

async function runBackup(world, name) {
  world.annotate('ManagerTask', name, 'run-requested-at', `${world.clock.now()}`);
  await world.advance(2 * POLL_WAIT);
  return world.getStatus('ManagerTask', name).lastSnapshotTag;
}

for (const [name, reason] of [
  ['narrow-backup', 'MissingTables'],
  ['one-datacenter', 'MissingDatacenters'],
  ['node-down', 'MissingNodes'],
]) {
  const input = JSON.parse(readFileSync(`test/fixtures/inputs/choice-${name}.json`, 'utf8'));
  for (const version of VERSIONS) {
    test(`${input.about} Manager ${version} restores the complete one, also from the bucket alone`, async (t) => {
      const world = new World(t, { version });
      world.putManagerCluster('vm');
      for (const run of input.runs)
        world.putManagerTask(run.name, buildYearlySpec('backup', { backup: { location, ...run.backup } }));
      const database = world.manager.connectCql(HOST);
      for (const table of input.tables) {
        database.createKeyspace(table.split('.')[0]);
        database.createTable(table);
      }
      await world.start();
      const tags = [];
      for (const { name: taskName, nodeDown } of input.runs) {
        if (nodeDown) world.manager.setNodeDown(HOST, nodeDown, true);
        tags.push(await runBackup(world, taskName));
        if (nodeDown) world.manager.setNodeDown(HOST, nodeDown, false);
      }
      const expected = [tags[0], `${tags[1]} ${reason}`];
      t.deepEqual(await getSelection(world, 'vm --content Tables'), expected);
      const { stdout } = await runCommand(world, 'restore -n db vm --latest --content Tables --dry-run');
      t.regex(stdout, new RegExp(`Skipped +${tags[1]}: it `));

      const { id: clusterId } = world.sctool.getCluster('db/vm');
      await world.daemon.stop();
      world.manager.wipe();
      world.remove('ManagerCluster', 'vm');
      world.putManagerCluster('new', { host: NEW_HOST });
      world.manager.emptyDatabase(NEW_HOST);
      world.put('ManagerRestore', 'recover', {
        clusterRef: { ...clusterRef, name: 'new' },
        source: { clusterId },
        location,
        snapshot: { latest: true },
        content: 'SchemaAndTables',
      });
      await world.start();
      await world.advance(MINUTE);
      t.like(world.getStatus('ManagerRestore', 'recover'), {
        phase: 'Complete',
        snapshot: {
          tag: tags[0],
          selection: { coverage: { nodeCount: 3 }, passedOver: [{ tag: tags[1], reason }] },
        },
      });
    });
  }
}

/** `seed` stores a snapshot of a lost cluster, whose task is identified by a digit. */
async function startWithBucket(t, version) {
  const world = new World(t, { version });
  world.putManagerCluster('vm');
  await world.start();
  const seed = (age, task, contents = buildSnapshotContents(), clusterId = LOST_ID) =>
    world.manager.seedSnapshot({
      location: location[0],
      clusterId,
      taskId: LOST_ID.replace(/5$/, task),
      time: MIDNIGHT - age,
      contents,
    }).tag;
  const select = (flags = '') => getSelection(world, `vm --from ${LOST_ID} --content Tables ${flags}`.trim());
  return { world, seed, select };
}

/** The sample schema after each of `sizes` was given to its table. Undefined drops the table. */
function buildContents(sizes) {
  const tables = SAMPLE_SCHEMA.tables
    .map((table) => (table.name in sizes ? { ...table, size: sizes[table.name] } : table))
    .filter(({ size }) => size !== undefined);
  return buildSnapshotContents({ ...SAMPLE_SCHEMA, tables, views: [] });
}

/** A backup of only `tableNames`, whose schema has every table. */
function buildNarrowContents(...tableNames) {
  const contents = buildSnapshotContents();
  const isSelected = ({ keyspace, name }) => keyspace !== 'app' || tableNames.includes(name);
  return { ...contents, tables: contents.tables.filter(isSelected) };
}

for (const version of VERSIONS) {
  test(`on Manager ${version}, a dropped table is looked for only if the request names it`, async (t) => {
    const { world, seed, select } = await startWithBucket(t, version);
    seed(300 * DAY, 2);
    const before = seed(2 * DAY, 1);
    const after = seed(DAY, 1, buildContents({ users: undefined }));
    for (const keyspace of ['app.users', 'app.orders,app.users'])
      t.deepEqual(await select(`--keyspace ${keyspace}`), [before, `${after} MissingTables`]);
    t.deepEqual(await select('--keyspace app.orders'), [after]);
    const { preview } = (await runPreview(world, `vm --from ${LOST_ID} --content Tables`)).parseJson();
    t.is(preview.snapshot.tag, after);
    t.regex(preview.selection.warnings.join(), /lacks app\.users/);
  });

  test(`on Manager ${version}, a table or datacenter that was removed long ago does not select a yearly snapshot`, async (t) => {
    const { seed, select } = await startWithBucket(t, version);
    seed(300 * DAY, 2);
    const { schema, nodes, tables } = buildContents({ users: undefined });
    const keyspaces = [{ name: 'app', datacenters: ['dc1'] }];
    const remainingNodes = nodes.filter(({ dc }) => dc === 'dc1');
    const daily = seed(DAY, 1, { schema: { ...schema, keyspaces }, nodes: remainingNodes, tables });
    t.deepEqual(await select(), [daily]);
  });

  test(`on Manager ${version}, a monthly backup of everything is found behind a frequent, narrow one`, async (t) => {
    const { world, seed, select } = await startWithBucket(t, version);
    const monthly = seed(25 * DAY, 1);
    const hourly = Array.from({ length: 100 }, (_, index) =>
      seed((index + 1) * HOUR, 2, buildNarrowContents('users')),
    );
    world.clearTraffic();
    let readCount = 0;
    world.manager.onRequest(({ path }) => (readCount += Number(path.includes('/backups'))));
    const { preview } = (await runPreview(world, `vm --from ${LOST_ID} --content Tables`)).parseJson();
    t.like(preview, { snapshot: { tag: monthly }, selection: { passedOverCount: 100 } });
    t.is(preview.selection.passedOver.length, 10);
    t.true(readCount < 15, `${readCount} reads`);
    t.deepEqual(await select('--keyspace app.users'), [hourly[0]]);
  });

  test(`on Manager ${version}, backups of different tables cover no request for all`, async (t) => {
    const { world, seed, select } = await startWithBucket(t, version);
    seed(3 * HOUR, 2, buildNarrowContents('users'));
    const orders = seed(2 * HOUR, 1, buildNarrowContents('events', 'orders'));
    seed(HOUR, 2, buildNarrowContents('users'));
    const { code, stderr } = await runPreview(world, `vm --from ${LOST_ID} --content Tables`);
    t.is(code, 1);
    t.regex(stderr, /no snapshot is complete and covers the request/);
    t.is((await select('--keyspace app.orders'))[0], orders);
  });
}

test('snapshots after a loss of data are passed over, for all tables and for one', async (t) => {
  const { seed, select } = await startWithBucket(t);
  const good = seed(5 * DAY, 1);
  const emptiedTable = seed(4 * DAY, 1, buildContents({ users: 1024 }));
  t.deepEqual(await select('--keyspace app.users'), [good, `${emptiedTable} Shrunk`]);
  const emptied = buildContents({ events: 1024, orders: 1024, users: 1024 });
  const tags = [
    seed(HOUR, 1, buildSnapshotContents(EMPTY_SCHEMA)),
    seed(DAY, 2, emptied),
    seed(3 * DAY, 1, emptied),
  ];
  t.deepEqual(await select(), [emptiedTable, `${tags[0]} Empty`, `${tags[1]} Shrunk`, `${tags[2]} Shrunk`]);
});

test('a table that compaction has halved is no loss of data', async (t) => {
  const { seed, select } = await startWithBucket(t);
  seed(2 * DAY, 1);
  const compacted = seed(DAY, 1, buildContents({ users: 40 * 2 ** 20 }));
  t.deepEqual(await select('--keyspace app.users'), [compacted]);
});

test('a snapshot that shrank is selected once its anomaly is confirmed', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  world.putManagerTask('daily', buildYearlySpec('backup'));
  await world.start();
  const large = await runBackup(world, 'daily');
  for (const table of ['app.events', 'app.orders'])
    world.manager.connectCql(HOST).alterTable(table, { size: 1024 });
  const small = await runBackup(world, 'daily');
  await world.advance(10 * MINUTE);
  t.deepEqual(await getSelection(world, 'vm --content Tables'), [large, `${small} Shrunk`]);
  runSuggestedCommand(world, world.getEventMessages('SnapshotAnomaly')[0]);
  await world.advance(POLL_WAIT);
  t.deepEqual(await getSelection(world, 'vm --content Tables'), [small]);
});

test("a new cluster's own backups are never selected, with or without its empty tables", async (t) => {
  const { world, seed } = await startWithBucket(t);
  seed(3 * DAY, 1);
  const { id } = world.sctool.getCluster('db/vm');
  seed(2 * HOUR, 2, buildSnapshotContents(EMPTY_SCHEMA), id);
  seed(HOUR, 2, buildContents({ events: 0, orders: 0, users: 0 }), id);
  const { code, stderr } = await runPreview(world, 'vm --content Tables');
  t.is(code, 1);
  t.regex(stderr, /only snapshots of an empty database.*--all-sources/);
});

test('a restore of the schema, and `snapshots --schema`, pass over a snapshot that has none', async (t) => {
  const { world, seed, select } = await startWithBucket(t);
  const withSchema = seed(2 * DAY, 1);
  const withoutSchema = seed(DAY, 1, { ...buildSnapshotContents(), schema: undefined });
  t.deepEqual(await select(), [withoutSchema]);
  world.manager.emptyDatabase(HOST);
  t.deepEqual(await getSelection(world, `vm --from ${LOST_ID} --content SchemaAndTables`), [
    withSchema,
    `${withoutSchema} MissingSchema`,
  ]);
  const line = `snapshots -n db vm --from ${LOST_ID} --location ${location} --before now --schema`;
  t.regex((await runCommand(world, line)).stderr, new RegExp(`${withoutSchema}[^]*from ${withSchema}`));
});

test('with dcMapping, a snapshot needs only the mapped datacenters', async (t) => {
  const { world, seed } = await startWithBucket(t);
  const contents = buildSnapshotContents();
  const complete = seed(2 * DAY, 1);
  const west = seed(DAY, 2, { ...contents, nodes: contents.nodes.filter(({ dc }) => dc === 'dc2') });
  for (const [datacenter, expectedTag] of [
    ['dc1', complete],
    ['dc2', west],
  ]) {
    world.put('ManagerRestore', datacenter, {
      clusterRef,
      source: { clusterId: LOST_ID },
      location,
      snapshot: { latest: true },
      content: 'Tables',
      dcMapping: { [datacenter]: datacenter },
      notAfter: '2026-01-02T00:00:00Z',
    });
    await world.advance(MINUTE);
    t.is(world.getStatus('ManagerRestore', datacenter).snapshot.tag, expectedTag);
  }
});
