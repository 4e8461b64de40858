import { readFileSync } from 'node:fs';
import test from 'ava';
import * as fc from 'fast-check';
import { parseManifests } from '../../sandbox/kube/server.ts';
import { toObservedTask } from '../../src/managerclient/conversion.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { runCommand } from '../world/commands.ts';
import { SLOW_POLLS, World } from '../world/world.ts';
import { daily } from './specs.ts';

const noKubernetes = { network: { kube: () => Promise.reject(new Error('import asked for Kubernetes')) } };

const buildOptionalArbitrary = (...values) => fc.constantFrom(undefined, ...values);
const oddName = fc.oneof(
  fc.constantFrom(
    '',
    'daily',
    'Daily',
    'daily!',
    'no',
    '1e3',
    ' padded ',
    '日本語',
    'a\nb',
    '..',
    '-',
    'x'.repeat(300),
  ),
  fc.string({ unit: 'grapheme', maxLength: 8 }).filter((name) => !name.includes('/')),
);
const common = {
  keyspace: buildOptionalArbitrary(['app', '!app.cache'], [], null),
  dc: buildOptionalArbitrary(['dc1']),
  future_option: buildOptionalArbitrary({ a: [1] }, 'on'),
};
const location = fc.constantFrom(['s3:old'], ['dc1:gcs:a', 'dc2:s3:b']);
const buildBodyArbitrary = (type, properties) =>
  fc.record({ type: fc.constant(type), properties: fc.record(properties) });
const schedule = fc
  .tuple(
    fc.constantFrom(
      {},
      { cron: '0 2 * * *' },
      { cron: 'CRON_TZ=Asia/Tokyo 0 4 * * SUN' },
      { cron: '@daily', timezone: 'Europe/Warsaw' },
      { interval: '36h' },
      { cron: '@weekly', interval: '7d' },
    ),
    fc.record({
      start_date: buildOptionalArbitrary('2026-01-01T05:00:00.250Z', '2026-06-01T02:00:00+02:00'),
      window: buildOptionalArbitrary(['sat-01:00', 'Sun-23:00'], ['22:00', '6:00']),
      num_retries: buildOptionalArbitrary(1, 3),
      retry_wait: buildOptionalArbitrary('90s'),
    }),
  )
  .map(([recurrence, rest]) => ({ ...recurrence, ...rest }));
const task = fc
  .tuple(
    fc.oneof(
      buildBodyArbitrary('backup', {
        ...common,
        location,
        retention: buildOptionalArbitrary(0, 3, 30),
        retention_days: buildOptionalArbitrary(14),
        rate_limit: buildOptionalArbitrary(['dc1:50', '100']),
        method: buildOptionalArbitrary('auto'),
      }),
      buildBodyArbitrary('repair', {
        ...common,
        intensity: buildOptionalArbitrary(0, 0.5, 2),
        small_table_threshold: buildOptionalArbitrary(0, 1000, 2 ** 30),
        fail_fast: buildOptionalArbitrary(true, false),
      }),
      buildBodyArbitrary('validate_backup', {
        location,
        delete_orphaned_files: buildOptionalArbitrary(true),
      }),
    ),
    fc.record({
      name: oddName,
      enabled: fc.boolean(),
      schedule,
      labels: buildOptionalArbitrary({ team: 'a' }),
    }),
  )
  .map(([a, b]) => ({ ...a, ...b }));
const uniqueUnlessNameless = { comparator: (a, b) => a.name !== '' && a.name === b.name };
const cluster = fc.record({
  name: fc.tuple(fc.constantFrom('', '', 'db/', 'other/'), oddName).map((parts) => parts.join('')),
  fields: fc.record({
    auth_token: buildOptionalArbitrary('hand-made-token', ' spaced: "token" ', '0012e3'),
    port: buildOptionalArbitrary(10002),
    force_tls_disabled: buildOptionalArbitrary(true),
    labels: buildOptionalArbitrary({ team: 'a' }),
  }),
  login: buildOptionalArbitrary({ username: 'cassandra', password: 'hand-made-password' }),
  tasks: fc.uniqueArray(task, { ...uniqueUnlessNameless, maxLength: 5 }),
});

const getForeignLabels = (labels) =>
  Object.entries(labels ?? {}).filter(([key]) => !key.startsWith('manager-controller.io/'));

/** Every ID and setting. To Manager, a null property is an absent one. */
function getSettings({ manager }) {
  return manager.call('GET', '/clusters').map(({ labels, ...cluster }) => ({
    ...cluster,
    labels: getForeignLabels(labels),
    credentials: manager.getCredentials(cluster.id),
    tasks: manager
      .call('GET', `/cluster/${cluster.id}/tasks?all=true`)
      .filter(({ type }) => type !== 'healthcheck')
      .map(toObservedTask)
      .map(({ id, type, name, enabled, schedule, properties, labels, lastSuccess }) => ({
        ...{ id, type, name, enabled, schedule, lastSuccess },
        properties: Object.fromEntries(Object.entries(properties).filter(([, value]) => value !== null)),
        labels: getForeignLabels(labels),
      })),
  }));
}

test('import, apply and plan shows no change, and the daemon keeps every ID and setting', async (t) => {
  const fleets = fc.uniqueArray(cluster, { ...uniqueUnlessNameless, minLength: 1, maxLength: 3 });
  let adopted = 0;
  const property = fc.property(fleets, fc.constantFrom(HOUR, 2 * DAY + 7 * HOUR), async (clusters, age) => {
    const world = new World(t);
    for (const { name, fields, login, tasks } of clusters) {
      const id = world.sctool.addCluster(name, { ...fields, ...login });
      const hasSeveralBackups = tasks.filter(({ type }) => type === 'backup').length > 1;
      for (const item of tasks) {
        const needsContinue = hasSeveralBackups && item.type === 'backup';
        const properties = needsContinue ? { ...item.properties, continue: true } : item.properties;
        world.sctool.addTask(id, item.name, { ...item, properties });
      }
    }
    await world.advance(age + 30 * SECOND);
    const before = getSettings(world);

    const imported = await runCommand(world, 'import --include-secrets', noKubernetes);
    t.notRegex(imported.stderr, /Warning|Error/);
    t.is((await runCommand(world, 'validate -', { input: imported.stdout })).code, 0);
    t.is((await runCommand(world, 'plan -n db -A -f -', { input: imported.stdout })).code, 0);
    world.putManifests(imported.stdout);
    const plan = await runCommand(world, 'plan');
    t.is(plan.code, 0, plan.stdout);
    t.notRegex(plan.stdout, /blocked|nothing declares/);

    const daemon = await world.start();
    await world.advance(5 * SECOND);
    t.deepEqual(getSettings(world), before);
    t.regex((await runCommand(world, 'plan')).stdout, /no changes\.\n$/);
    t.like(await runCommand(world, 'import', noKubernetes), { code: 0, stdout: '' });
    adopted += clusters.flatMap(({ tasks }) => tasks).length;
    await daemon.stop();
  });
  await fc.assert(property, { seed: 6, numRuns: 25, endOnFailure: true, includeErrorInReport: true });
  t.true(adopted > 50);
});

test('import warns that each of several backups will stop resuming', async (t) => {
  const world = new World(t);
  const id = world.sctool.addCluster('legacy');
  for (const name of ['a', 'b']) world.sctool.addTask(id, name);
  t.is((await runCommand(world, 'import', noKubernetes)).stderr.match(/continue: false/g).length, 2);
});

test('tokens are printed only when asked for, and a namespace only when asked for or implied', async (t) => {
  const world = new World(t);
  for (const name of ['legacy', 'prod/main']) world.sctool.addCluster(name);
  const getKindsAndNamespaces = ({ stdout }) =>
    parseManifests(stdout).map(({ kind, metadata }) => `${kind} ${metadata.namespace}`);
  const plain = await runCommand(world, 'import', {
    ...noKubernetes,
    env: { MANAGER_CONTROLLER_NAMESPACE: 'daemon' },
  });
  t.deepEqual(getKindsAndNamespaces(plain), ['ManagerCluster undefined', 'ManagerCluster prod']);
  t.regex(plain.stderr, /2 Secrets for agent tokens, which --include-secrets prints/);
  t.notRegex(plain.stdout, new RegExp(`hand-made-token|${btoa('hand-made-token')}`));
  t.deepEqual(getKindsAndNamespaces(await runCommand(world, 'import -n db --include-secrets')), [
    'Secret db',
    'ManagerCluster db',
    'Secret prod',
    'ManagerCluster prod',
  ]);
  t.like((await runCommand(world, 'import -o json')).parseJson(), {
    kind: 'List',
    items: [{ spec: { deletionPolicy: 'Retain' } }],
  });
});

test('a hand-made task on a managed cluster refers to its object, and replaces no other object', async (t) => {
  const world = new World(t);
  const clusterRef = { kind: 'ScyllaCluster', name: 'prod' };
  world.putScyllaCluster('prod', { backups: [daily] });
  world.put('ManagerTask', 'prod-extra', { clusterRef, schedule: { cron: '@weekly' }, repair: {} });
  await world.start();
  const id = world.sctool.addTask(world.sctool.getCluster('db/prod').id, 'extra');

  const { stdout } = await runCommand(world, 'import');
  const [manifest, ...others] = parseManifests(stdout);
  t.deepEqual(others, []);
  t.like(manifest, { metadata: { namespace: 'db' }, spec: { clusterRef, name: 'extra' } });
  t.regex(manifest.metadata.name, /^prod-extra-\w{8}$/);
  world.putManifests(stdout);
  await world.advance(5 * SECOND);
  t.is(world.get('ManagerTask', manifest.metadata.name).status.taskId, id);
});

test('a restore is never printed, and what no manifest can express is left out with the reason', async (t) => {
  const world = new World(t);
  const id = world.sctool.addCluster('legacy');
  const { tag } = world.manager.seedSnapshot({ location: 's3:old', clusterId: id });
  world.sctool.addTask(id, 'undo', {
    type: 'restore',
    properties: { location: ['s3:old'], snapshot_tag: tag, restore_tables: true },
  });
  world.sctool.addTask(id, 'never', { schedule: { cron: '0 0 30 2 *' } });
  world.sctool.addTask(id, 'quiet', { type: 'suspend', properties: {} });
  world.sctool.addTask(world.sctool.addCluster('EU West/prod'), 'daily');
  const { code, stdout, stderr } = await runCommand(world, 'import');
  t.is(code, 0);
  t.deepEqual(
    parseManifests(stdout).map(({ kind }) => kind),
    ['ManagerCluster'],
  );
  t.regex(stderr, /cluster "EU West\/prod" and its tasks are left out: .*sctool cluster update/);
  t.regex(stderr, /backup "never" of cluster "legacy" is left out: spec.schedule.cron/);
  t.regex(stderr, /suspend "quiet" of cluster "legacy" is left out/);
});

test('nothing is printed if any cluster cannot be read', async (t) => {
  const world = new World(t);
  world.sctool.addCluster('a');
  const id = world.sctool.addCluster('b');
  const inner = world.manager.createTransport();
  const send = (request, signal) =>
    request.path.includes(id) ? Promise.reject(new Error('reset')) : inner.send(request, signal);
  const result = await runCommand(world, 'import', {
    network: { manager: async () => ({ ...inner, send }) },
  });
  t.like(result, { code: 1, stdout: '' });
  t.regex(result.stderr, /^Error: cannot read cluster b: /);
});

/** When the runs of a hand-made task begin in its first day, with and without an import at 03:00. */
async function compareRunStarts(t, fields, prepare = () => undefined) {
  const starts = [[], []];
  for (const [index, imported] of [false, true].entries()) {
    const world = new World(t, { runDuration: MINUTE }).withLongWatches();
    prepare(world.manager);
    world.manager.onRun(({ status }) => status === 'RUNNING' && starts[index].push(world.clock.now()));
    world.sctool.addTask(world.sctool.addCluster('legacy'), 'manual', fields);
    await world.advanceTo('01T03:00');
    if (imported) {
      world.putManifests((await runCommand(world, 'import --include-secrets')).stdout);
      await world.start(SLOW_POLLS);
    }
    await world.advanceTo('02T01:00');
    t.is('manager-controller.io/owner' in (world.sctool.listTasks('legacy')[0].labels ?? {}), imported);
  }
  return starts;
}

test('an import costs a repair neither its retry nor the rest of its run', async (t) => {
  const repair = (schedule) => ({
    type: 'repair',
    properties: {},
    schedule: { cron: '0 1 1 * *', ...schedule },
  });
  const retried = await compareRunStarts(t, repair({ num_retries: 1, retry_wait: '3h' }), (manager) =>
    manager.failRuns(() => true, 'a node is down'),
  );
  const paused = await compareRunStarts(
    t,
    repair({ window: ['1:00', '2:00', '5:00', '9:00'] }),
    (manager) => (manager.runDuration = 2 * HOUR),
  );
  for (const [without, withImport] of [retried, paused]) {
    t.is(without.length, 2);
    t.deepEqual(withImport, without);
  }
});

test('an import keeps a run that is due and waits for its window', async (t) => {
  const [without, withImport] = await compareRunStarts(t, {
    schedule: { cron: '0 2 * * *', window: ['22:00', '23:00'] },
  });
  t.is(without.length, 1);
  t.deepEqual(withImport, without);
});

const sctoolTask = JSON.parse(readFileSync('test/fixtures/inputs/sctool-tz-prefix.json', 'utf8'));
const buildWarsawSchedule = (more) => ({ ...sctoolTask.schedule, ...more });

for (const [title, schedule, warning] of [
  ["a zone prefix beside sctool's own zone", sctoolTask.schedule, /two time zones/],
  ['the same with a window', buildWarsawSchedule({ window: ['3:00', '6:00'] }), /two time zones/],
  [
    'one zone given twice',
    buildWarsawSchedule({ timezone: 'Europe/Warsaw', window: ['3:00', '6:00'] }),
    /two time zones/,
  ],
  ['@every', { cron: '@every 36h' }, /gets an interval of 1d12h/],
]) {
  test(`an import keeps the next run of ${title}`, async (t) => {
    const world = new World(t);
    const id = world.sctool.addCluster('legacy');
    world.sctool.addTask(id, 'nightly', { ...sctoolTask, schedule });
    await world.advance(10 * HOUR);
    const before = toObservedTask(world.sctool.getTask('legacy', 'nightly'));
    const { stdout, stderr } = await runCommand(world, 'import --include-secrets');
    t.regex(stderr, warning);
    world.putManifests(stdout);
    await world.start();
    await world.advance(5 * SECOND);
    t.is(world.getStatusAndReason('ManagerTask', 'legacy-nightly', 'Ready'), 'True/InSync');
    t.true(before.nextRun > world.clock.now());
    t.like(toObservedTask(world.sctool.getTask('legacy', 'nightly')), {
      id: before.id,
      nextRun: before.nextRun,
    });
  });
}

test('an import warns of a property that this Manager is too old for', async (t) => {
  const world = new World(t, { version: '3.5.0' });
  const properties = { location: ['s3:old'], method: 'native' };
  world.sctool.addTask(world.sctool.addCluster('legacy'), 'nightly', { properties });
  t.regex((await runCommand(world, 'import')).stderr, /"nightly" .* spec.backup.method needs Manager 3.6.0/);
});

/** Leaves the cluster `db/legacy` and its backup as a stopped daemon wrote them, without their owner labels. */
function removeOwnerLabels(world) {
  const removeLabels = ({ labels }) => {
    delete labels['manager-controller.io/owner'];
    delete labels['manager-controller.io/instance'];
  };
  world.sctool.editCluster('db/legacy', removeLabels);
  world.sctool.editTask('db/legacy', 'nightly', removeLabels);
}

async function importBackup(world) {
  const properties = { location: ['s3:old'], retention: 2 };
  world.sctool.addTask(world.sctool.addCluster('db/legacy'), 'nightly', { properties });
  const { stdout } = await runCommand(world, 'import --include-secrets');
  return parseManifests(stdout);
}

const putObjects = (world, objects) =>
  world.putManifests(objects.map((object) => JSON.stringify(object)).join('\n---\n'));

test('a held backup is imported with its own retention and its legal holds, and describe names both', async (t) => {
  const world = new World(t);
  const [secret, cluster, task] = await importBackup(world);
  const snapshotHolds = [
    { snapshotTag: 'sm_20260305020000UTC', reason: 'case 17', until: '2030-01-01T00:00:00Z' },
  ];
  putObjects(world, [secret, { ...cluster, spec: { ...cluster.spec, snapshotHolds } }, task]);
  const daemon = await world.start();
  await world.advance(MINUTE);
  await daemon.stop();
  t.is(world.sctool.getTask('db/legacy', 'nightly').properties.retention, 0);

  const description = (await runCommand(world, 'describe -n db legacy-nightly -o json')).parseJson();
  t.like(description, { properties: { retention: 0 }, retentionAfterHolds: { retention: 2 } });
  t.regex(description.snapshotHolds[0], /case 17/);
  t.regex((await runCommand(world, 'describe -n db legacy-nightly')).stdout, /Hold: .*case 17/);

  removeOwnerLabels(world);
  const imported = parseManifests((await runCommand(world, 'import')).stdout);
  t.deepEqual(imported[1].spec.backup, task.spec.backup);
  t.deepEqual(imported[0].spec.snapshotHolds, snapshotHolds);
});

test('a parked backup is imported as suspended, with its own cron', async (t) => {
  const world = new World(t, { version: '3.5.0' });
  const [secret, cluster, task] = await importBackup(world);
  putObjects(world, [secret, cluster, { ...task, spec: { ...task.spec, suspend: true } }]);
  const daemon = await world.start();
  await world.advance(MINUTE);
  await daemon.stop();
  t.like(world.sctool.getTask('db/legacy', 'nightly'), { enabled: true });
  t.regex(world.sctool.getTask('db/legacy', 'nightly').schedule.cron, /0 0 30 2 \*/);

  const description = (await runCommand(world, 'describe -n db legacy-nightly -o json')).parseJson();
  t.false(description.enabled);
  t.regex(description.schedule, /0 1 \* \* \*/);

  removeOwnerLabels(world);
  const imported = parseManifests((await runCommand(world, 'import')).stdout);
  t.like(imported[1].spec, { suspend: true, schedule: { cron: '0 1 * * *' } });
});
