/** `validate`, `plan`, the webhook and the daemon report the same problems for a spec with ineffective values. */
import { readFileSync } from 'node:fs';
import test from 'ava';
import { parseAllDocuments, stringify } from 'yaml';
import { API_KINDS, applyManifestDefaults } from '../../src/kinds/registry.ts';
import { reviewAdmission } from '../../src/server/webhook/review.ts';
import { buildCluster, buildRestore, buildScyllaCluster, buildTask } from '../world/builders.ts';
import { runCommand } from '../world/commands.ts';
import { location } from '../world/fixtures.ts';
import { POLL_WAIT, World } from '../world/world.ts';

const readInput = (name) =>
  parseAllDocuments(readFileSync(`test/fixtures/inputs/${name}.yaml`, 'utf8')).map((item) => item.toJS());
const [repairsNothing, backsUpNothing, hostName, sameBucket, mappedSchema] = readInput('never-works');
const [skippedRepair] = readInput('weekly-in-dst-gap');
const buildAnnotations = (name, value) => ({ annotations: { [`manager-controller.io/${name}`]: value } });
const buildBackup = (values, spec, metadata) =>
  buildTask({ backup: { location, ...values }, ...spec }, metadata);
const buildRepair = (schedule, spec) => buildTask({ repair: {}, schedule, ...spec });
const buildEntryCluster = (values) =>
  buildScyllaCluster({ repairs: [{ name: 'a', cron: '@daily', ...values }] });
const toManifestInput = (objects) => ({ input: objects.map((object) => stringify(object)).join('---\n') });

/** A world that has the clusters which the objects refer to. */
function createWorld(t, settings) {
  const world = new World(t, settings);
  world.putManagerCluster('vm');
  for (const name of ['example', 'main', 'x']) world.putScyllaCluster(name);
  return world;
}

function storeObject(world, object) {
  const { kind, metadata, spec } = applyManifestDefaults(object);
  if (kind !== 'ScyllaCluster') return world.put(kind, metadata.name, spec, metadata);
  return world.edit(kind, metadata.name, (stored) => {
    Object.assign(stored.spec, spec);
    Object.assign(stored.metadata, metadata);
  });
}

const getEventMessages = (world, reason) => world.listEvents(reason).map(({ message }) => message);
const admit = (world, object) =>
  reviewAdmission(API_KINDS, { uid: 'u', operation: 'CREATE', object }, world.clock.now());

async function validate(world, ...objects) {
  const { problems, schedules } = (
    await runCommand(world, 'validate - -o json', toManifestInput(objects))
  ).parseJson();
  const filterBySeverity = (expectedSeverity) =>
    problems
      .filter(({ severity }) => severity === expectedSeverity)
      .map(({ field, message }) => `${field}: ${message}`);
  return { errors: filterBySeverity('error'), warnings: filterBySeverity('warning'), schedules };
}

async function getPlanNotes(world, ...objects) {
  const { clusters } = (await runCommand(world, 'plan -f - -o json', toManifestInput(objects))).parseJson();
  const notes = clusters.flatMap((item) => item.notes);
  return notes.filter(({ reason }) => reason === 'QuestionableValue').map(({ message }) => message);
}

function assertMatches(t, found, expected) {
  t.is(found.length, expected.length, found.join('\n'));
  for (const pattern of expected) t.regex(found.join('\n'), pattern);
}

for (const [title, object, ...expected] of [
  [
    'globs joined by commas',
    readInput('comma-globs')[0],
    /keyspace\[1\].*write "orders", "payments" as separate/,
  ],
  ['commas in an entry', buildEntryCluster({ dc: ['dc1,dc2'] }), /repairs\[0\].dc\[0\].*matches nothing/],
  ['exclusions alone with allowEmpty', repairsNothing, /every run succeeds and does nothing/],
  ['an exclusion that comes first', buildBackup({ keyspace: ['!app.cache', '*'] }), /excludes nothing/],
  ['two buckets for one datacenter', buildBackup({ location: ['s3:a', 's3:b'] }), /replaces "s3:a"/],
  ['a mapped schema', mappedSchema, /dcMapping: does not apply to the schema/],
  ['mapped tables', buildRestore({ dcMapping: { dc1: 'dr1' } }), /dcMapping: leaves out/],
  [
    'a run in a clock change',
    buildBackup({}, { schedule: skippedRepair.spec.schedule }),
    /the run of 2026-03-08 is skipped/,
  ],
  [
    'the same under a prefix',
    buildEntryCluster({ cron: 'TZ=Europe/Warsaw 30 2 * * *' }),
    /2026-03-29 .* over 02:30/,
  ],
  ['backups that start together', readInput('daily-and-weekly')[0], /backups\[1\].cron.*backup "every-day"/],
  [
    'old-style names',
    readInput('old-style-names')[0],
    /"Nightly Copy" is a name/,
    /"weekly_repair" is a name/,
  ],
  [
    'a maxAge below the period',
    buildRepair({ cron: '@weekly' }, { maxAge: '24h' }),
    /maxAge.* the 7d between/,
  ],
  ['a maxAge below a weekend', buildRepair({ cron: '0 1 * * 1-5' }, { maxAge: '26h' }), /the 3d between/],
  ['a maxAge below the interval', buildRepair({ interval: '2d' }, { maxAge: '1d' }), /the 2d between/],
  ['a one-shot task in the past', buildRepair({ startDate: '2020-01-01T00:00:00Z' }), /never run/],
  [
    'an annotation of another kind',
    buildBackup({}, {}, buildAnnotations('deletion-policy', 'Retain')),
    /does nothing on a ManagerTask; .*spec.deletionPolicy/,
  ],
  [
    'an opt-out of a ManagerCluster',
    buildCluster({}, buildAnnotations('register', 'false')),
    /a ManagerClusterConfig has spec.register/,
  ],
  ['the zero time', buildRepair({ startDate: '0001-01-01T00:00:00Z' })],
  ['globs that work', buildBackup({ keyspace: ['{a,b}', 'c[0-9].[,x]', '!a.[!x]*'], dc: ['*', '!dc2'] })],
  ['an escaped exclusion', buildEntryCluster({ keyspace: ['\\*', '\\!a'], host: '2001:db8::1' })],
  ['an hourly run in a clock change', buildRepair({ cron: '@hourly', timezone: 'Europe/Warsaw' })],
  ['a maxAge above the period', buildRepair({ cron: '@daily' }, { maxAge: '26h' })],
]) {
  test(`all give ${expected.length} warnings of ${title}`, async (t) => {
    const world = createWorld(t);
    const { errors, warnings } = await validate(world, object);
    t.deepEqual(errors, []);
    assertMatches(t, warnings, expected);
    t.deepEqual(admit(world, object), { uid: 'u', allowed: true, warnings });
    t.deepEqual(await getPlanNotes(world, object), warnings);

    storeObject(world, object);
    await world.start();
    await world.advance(POLL_WAIT);
    t.deepEqual(getEventMessages(world, 'QuestionableValue'), warnings);
    t.deepEqual(getEventMessages(world, 'InvalidSpec'), []);
  });
}

for (const [title, object, ...expected] of [
  [
    'bad globs',
    backsUpNothing,
    /dc: .*exclusions alone/,
    /".events" has no keyspace/,
    /"app\[" is not a glob/,
  ],
  ['a backward range', buildBackup({ dc: ['dc[9-1]'] }), /is not a glob/],
  ['commas in the only glob', buildEntryCluster({ keyspace: ['a,b'] }), /no item matches anything/],
  ['a host name', hostName, /host: .* is not an IP address/],
  ["an entry's host name", buildEntryCluster({ host: 'node-0' }), /host: .* is not an IP address/],
  [
    'a restore that cannot work',
    sameBucket,
    /same bucket/,
    /no valid timestamp/,
    /exclusions alone/,
    /two datacenters/,
  ],
]) {
  test(`all refuse ${title}`, async (t) => {
    const world = createWorld(t);
    const { errors } = await validate(world, object);
    assertMatches(t, errors, expected);
    t.deepEqual(admit(world, object).status.message.split('\n').sort(), errors.toSorted());
    t.is((await runCommand(world, 'plan -f -', toManifestInput([object]))).code, 1);

    storeObject(world, object);
    await world.start();
    for (const error of errors) t.true(getEventMessages(world, 'InvalidSpec').join().includes(error), error);
    t.deepEqual(
      world.writes.filter((write) => write.endsWith('/tasks')),
      [],
    );
  });
}

test('tasks of several objects are compared if they are on one cluster and exclude each other', async (t) => {
  const world = createWorld(t);
  const buildNamedTask = (name, spec) => buildTask({ schedule: { cron: '@daily' }, ...spec }, { name });
  const objects = [
    buildNamedTask('a', { backup: { location } }),
    buildNamedTask('b', { backup: { location }, schedule: { cron: '0 1 1 * *', timezone: 'Africa/Lagos' } }),
    buildNamedTask('c', { backup: { location }, suspend: true }),
    buildNamedTask('d', { backup: { location }, clusterRef: { kind: 'ScyllaCluster', name: 'main' } }),
    buildNamedTask('e', { backup: { location }, schedule: { cron: '0 3 * * *' } }),
    buildNamedTask('f', { repair: { keyspaceReplication: 'vnodes' } }),
    buildNamedTask('g', { tabletRepair: {} }),
  ];
  const { warnings } = await validate(world, ...objects);
  assertMatches(t, warnings, [/together with backup "a"/]);
  t.deepEqual(await getPlanNotes(world, ...objects), warnings);
  for (const object of objects) storeObject(world, object);
  await world.start();
  t.deepEqual(getEventMessages(world, 'QuestionableValue'), warnings);
});

test('validate shows that a task with the zero time runs at once', async (t) => {
  const { schedules } = await validate(createWorld(t), buildRepair({ startDate: '0001-01-01T00:00:00Z' }));
  t.deepEqual(schedules[0].nextRuns, ['2026-01-01T00:00:00Z']);
});

for (const [mode, expected] of [
  ['manage', [/retryWait: is ignored/, /ignoreDownHosts: is ignored/]],
  ['observe', [/deletion-policy"\]: does nothing while scylla-operator/]],
]) {
  test(`what is ignored depends on the mode: ${mode}`, async (t) => {
    const world = createWorld(t);
    const object = buildEntryCluster({ retryWait: '1m', ignoreDownHosts: true });
    Object.assign(object.metadata, buildAnnotations('deletion-policy', 'Retain'));
    t.deepEqual((await validate(world, object)).warnings, []);
    storeObject(world, object);
    await world.start({ scyllaClusterMode: mode });
    assertMatches(t, getEventMessages(world, 'QuestionableValue'), expected);
  });
}

test('the daemon reports a misspelt annotation', async (t) => {
  const world = createWorld(t);
  storeObject(world, buildBackup({}, {}, buildAnnotations('pause', 'true')));
  await world.start();
  assertMatches(t, getEventMessages(world, 'QuestionableValue'), [
    /did you mean "manager-controller.io\/paused"/,
  ]);
});

test("an annotation that does nothing does not silence the webhook's warning of a deletion", (t) => {
  const oldObject = buildBackup({}, {}, buildAnnotations('deletion-policy', 'Retain'));
  const { warnings } = reviewAdmission(API_KINDS, { uid: 'u', operation: 'DELETE', oldObject }, 0);
  assertMatches(t, warnings, [/will be retired/]);
});

test('validate also says that a weekly repair which is skipped once outlasts the default grace', async (t) => {
  const { warnings } = await validate(new World(t), skippedRepair);
  assertMatches(t, warnings, [/is skipped/, /leaves 13d23h between repairs/]);
});
