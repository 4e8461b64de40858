/** What keeps a cluster from going without backups unnoticed: the metric, `status` and `plan`. */
import test from 'ava';
import { stringify } from 'yaml';
import { API_KINDS } from '../../src/kinds/registry.ts';
import { reviewAdmission } from '../../src/server/webhook/review.ts';
import { HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { buildPolicy, GOLD, NIGHTLY, putPolicy } from '../controller/policy/policies.ts';
import { runCommand, runStatus } from '../world/commands.ts';
import { buildAnnotatedMetadata, location } from '../world/fixtures.ts';
import { Operator } from '../world/operator.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';
import { buildNightlySpec, daily } from './specs.ts';

const QUIET = { pollInterval: HOUR, healthcheckInterval: HOUR };
const isProtected = (world, cluster = 'vm') => world.daemon.getMetric('cluster_protected', { cluster });

/** The live object as it would be kept in git. */
function getManifest(world, kind, name, namespace = 'db') {
  const { apiVersion, metadata, spec } = world.get(kind, name, namespace);
  return { apiVersion, kind, metadata: { namespace, name, labels: metadata.labels }, spec };
}
const plan = (world, flags, ...objects) =>
  runCommand(world, `plan -f - ${flags}`.trim(), {
    input: objects.map((item) => stringify(item)).join('---\n'),
  });
const getActions = (result) =>
  result
    .parseJson()
    .clusters.flatMap(({ cluster, actions }) =>
      actions.map(({ verb, subject }) => `${cluster} ${subject} ${verb}`),
    );

async function startWithBackup(t, simulator) {
  const world = new World(t, simulator);
  world.putManagerCluster('vm');
  world.put('ManagerTask', 'nightly', buildNightlySpec());
  await world.start();
  await world.advance(RECONCILE_WAIT);
  return world;
}

test('only an enabled backup that repeats protects a cluster, whoever made it', async (t) => {
  const world = new World(t);
  const tasks = {
    bare: undefined,
    good: {},
    off: { suspend: true },
    once: { schedule: { startDate: '2026-06-01T00:00:00Z' } },
    purges: { backup: { location, purgeOnly: true } },
    repaired: { repair: {} },
    invalid: { schedule: { cron: 'often' } },
    manual: undefined,
  };
  for (const [name, spec] of Object.entries(tasks)) {
    world.putScyllaCluster(name);
    if (spec) world.putManagerTask(name, { clusterRef: { kind: 'ScyllaCluster', name }, ...spec });
  }
  world.put('ScyllaCluster', 'tokenless', { backups: [daily] });
  await world.start();
  world.sctool.addTask('db/manual', 'by-hand');
  await world.advance(POLL_WAIT);

  const unprotected = ['bare', 'invalid', 'off', 'once', 'purges', 'repaired', 'tokenless'];
  for (const name of unprotected) t.is(await isProtected(world, name), 0, name);
  for (const name of ['good', 'manual']) t.is(await isProtected(world, name), 1, name);
  const { items } = (await runCommand(world, 'status -o json')).parseJson();
  t.deepEqual(
    items
      .filter(({ protection }) => protection === 'unprotected')
      .map(({ cluster }) => cluster)
      .sort(),
    unprotected.map((name) => `db/${name}`),
  );
  const [row] = (await runCommand(world, 'status once -o json')).parseJson().items;
  t.like(row, { status: 'NoBackup', protection: 'unprotected' });
  t.regex(row.detail, /^no backup repeats;/);
});

test('--check and --strict fail on an unprotected cluster, until it is excused', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  world.putScyllaCluster('copy', {}, buildAnnotatedMetadata({ scratch: 'true' }));
  world.putManagerTask('repair', { schedule: { cron: '1 0 * * THU' }, repair: {} });
  await world.start();
  await world.advance(3 * MINUTE);
  const getExitCodes = async () => [
    (await runCommand(world, 'status --check')).code,
    (await runCommand(world, 'status --check --strict')).code,
  ];
  t.deepEqual(await getExitCodes(), [2, 2]);
  t.is(await isProtected(world, 'copy'), undefined);

  world.annotate('ManagerCluster', 'vm', 'backups', 'not-neded');
  await world.advance(RECONCILE_WAIT);
  t.is(await isProtected(world), 0);
  t.is(world.getStatusAndReason('ManagerCluster', 'vm', 'Ready'), 'True/InSync');
  t.regex(world.getEventMessages('QuestionableValue').join(), /is not a valid exemption/);

  world.annotate('ManagerCluster', 'vm', 'backups', 'not-needed');
  await world.advance(RECONCILE_WAIT);
  t.deepEqual(await getExitCodes(), [0, 0]);
  t.is(await isProtected(world), undefined);
  t.false((await runStatus(world)).items.some(({ status }) => status === 'NoBackup'));
});

test('while Manager cannot be read, no cluster counts as protected, and an unprotected one stays at 0', async (t) => {
  const world = await startWithBackup(t);
  world.putScyllaCluster('bare');
  await world.advance(RECONCILE_WAIT);
  const getProtectedValues = async () => [await isProtected(world), await isProtected(world, 'bare')];
  t.deepEqual(await getProtectedValues(), [1, 0]);
  world.manager.down = true;
  await world.advance(3 * POLL_WAIT);
  t.deepEqual(await getProtectedValues(), [undefined, 0]);
});

test("plan --prune shows the removal of a cluster's only backup, as the daemon then makes it", async (t) => {
  const world = await startWithBackup(t);
  const cluster = getManifest(world, 'ManagerCluster', 'vm');
  t.is((await plan(world, '', cluster)).code, 0);
  world.clearTraffic();
  const result = await plan(world, '--prune -o json', cluster);
  t.is(result.code, 3);
  t.deepEqual(result.parseJson().pruned, ['ManagerTask db/nightly']);
  t.deepEqual(getActions(result), ['db/vm backup "nightly" disabled']);
  t.deepEqual([world.writes, world.kubeWrites], [[], []]);
  t.regex((await plan(world, '--prune', cluster)).stdout, /^ManagerTask db\/nightly is not in the manifests/);

  t.is((await plan(world, '--prune', cluster, getManifest(world, 'ManagerTask', 'nightly'))).code, 0);
  t.is((await plan(world, '--prune -l app=other', cluster)).code, 0);
  t.like(await runCommand(world, 'plan --prune'), {
    code: 1,
    stderr: 'Error: --prune needs the manifests, with -f\n',
  });

  world.remove('ManagerTask', 'nightly');
  await world.advance(RECONCILE_WAIT);
  t.falsy(world.sctool.getTask('db/vm', 'nightly').enabled);
});

test("plan --prune takes a policy's children with the policy or the cluster, and never by themselves", async (t) => {
  const world = new World(t);
  for (const name of 'ab') world.putScyllaCluster(name, {}, GOLD);
  putPolicy(world);
  await world.start();
  await world.advance(RECONCILE_WAIT);
  const [a, b] = ['a', 'b'].map((name) => getManifest(world, 'ScyllaCluster', name));
  const planWithPrune = (flags, ...objects) => plan(world, `--prune -o json${flags}`, ...objects);

  t.like((await planWithPrune('', a, b, buildPolicy())).parseJson(), { changes: 0, errors: [] });
  const withoutPolicy = await planWithPrune('', a, b);
  t.deepEqual(withoutPolicy.parseJson().pruned, ['ManagerPolicy gold']);
  t.deepEqual(getActions(withoutPolicy), [
    'db/a backup "nightly" disabled',
    'db/b backup "nightly" disabled',
  ]);
  t.deepEqual(getActions(await planWithPrune('', a, buildPolicy())), ['db/b backup "nightly" disabled']);
  t.deepEqual((await planWithPrune(' -n db', a, b)).parseJson().pruned, []);
});

test('plan --prune counts a cluster that scylla-operator would remove', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', { backups: [daily] });
  world.putManagerCluster('vm');
  new Operator(world).register();
  await world.start();
  const result = await plan(world, '--prune', getManifest(world, 'ManagerCluster', 'vm'));
  t.is(result.code, 3);
  t.regex(result.stderr, /Warning: ScyllaCluster db\/prod: .*backups.* will stop/);
});

test('plan --strict exits 3 on a purge warning or anything withheld, and otherwise as ever', async (t) => {
  const world = await startWithBackup(t);
  const withRetention = (retention) => {
    const task = getManifest(world, 'ManagerTask', 'nightly');
    return { ...task, spec: { ...task.spec, backup: { location, retention } } };
  };
  const getExitCodes = async (task) => [
    (await plan(world, '', task)).code,
    (await plan(world, '--strict', task)).code,
  ];
  t.deepEqual(await getExitCodes(withRetention(7)), [0, 0]);
  t.deepEqual(await getExitCodes(withRetention(9)), [2, 2]);
  t.deepEqual(await getExitCodes(withRetention(2)), [2, 3]);
  world.putManagerTask('lost', { clusterRef: { kind: 'ManagerCluster', name: 'nowhere' } });
  t.deepEqual(await getExitCodes(withRetention(7)), [0, 3]);
});

test('the webhook and plan resolve H before they evaluate a faster schedule', async (t) => {
  const world = new World(t);
  const buildBackupSpec = (cron) => ({ schedule: { cron }, backup: { location, retention: 7 } });
  const [slow, fast] = [buildBackupSpec('H H * * *'), buildBackupSpec('H * * * *')];
  world.putManagerCluster('vm');
  world.putManagerTask('nightly', slow);
  await world.start();
  const task = getManifest(world, 'ManagerTask', 'nightly');
  const faster = { ...task, spec: { ...task.spec, ...fast } };
  const [{ purgeWarning }] = (await plan(world, '-o json', faster)).parseJson().clusters[0].actions;
  t.regex(purgeWarning, /purge/);

  const getWarnings = (oldObject, object) =>
    reviewAdmission(API_KINDS, { uid: 'u', operation: 'UPDATE', oldObject, object }, world.clock.now())
      .warnings;
  const [before, after] = [slow, fast].map((item) =>
    buildPolicy({ tasks: [{ name: NIGHTLY.name, ...item }] }),
  );
  const expected = `backup "nightly": ${purgeWarning}. If it has run, the old schedule stays until retention is 168`;
  t.deepEqual([getWarnings(task, faster), getWarnings(before, after)], [[expected], [expected]]);
});

test('status reads only the clusters that it is given, and refuses a name that it cannot find', async (t) => {
  const world = await startWithBackup(t);
  world.putScyllaCluster('prod', { backups: [daily] });
  world.putScyllaCluster('prod', { backups: [daily] }, { namespace: 'far' });
  world.sctool.addTask(world.sctool.addCluster('legacy'), 'manual');
  await world.advance(RECONCILE_WAIT);
  const getShownClusters = async (words) => [
    ...new Set((await runCommand(world, `status ${words}`)).parseRows().map(([cluster]) => cluster)),
  ];
  t.deepEqual(await getShownClusters('prod'), ['db/prod', 'far/prod']);
  t.deepEqual(await getShownClusters('-n far scyllacluster/prod'), ['far/prod']);
  t.deepEqual(await getShownClusters('db/prod legacy'), ['db/prod', 'legacy']);
  world.clearTraffic();
  t.deepEqual(await getShownClusters('vm'), ['db/vm']);
  t.is(world.requests.filter(({ path }) => path.includes('/tasks')).length, 1);
  const misspelt = await runCommand(world, 'status vm prdo --check');
  t.is(misspelt.code, 1);
  t.regex(misspelt.stderr, /found no cluster "prdo".*prod/);
});

test('status shows how far a running task has got', async (t) => {
  const world = await startWithBackup(t, { runDuration: 20 * MINUTE });
  await world.restart(QUIET);
  await world.advanceTo('01T02:10');
  const { percentDone } = (await runCommand(world, 'status -o json'))
    .parseJson()
    .items.find(({ type }) => type === 'backup');
  t.true(percentDone > 30 && percentDone < 70, `${percentDone}`);
  t.is((await runCommand(world, 'status')).parseRows()[1].at(-1), `${percentDone}% done`);
});

test('status fits a narrow terminal and loses no word of a cause', async (t) => {
  const world = new World(t);
  const name = 'a-cluster-with-a-name-that-goes-on-for-rather-long';
  const cause = `node 192.0.2.7 said: ${'no space left on device, '.repeat(6)}${'x'.repeat(90)}`;
  world.putScyllaCluster(name, { backups: [{ ...daily, numRetries: 0 }] });
  world.manager.failRuns(() => true, cause);
  await world.start(QUIET);
  await world.advance(3 * HOUR);
  const renderAtWidth = async (columns) => (await runCommand(world, 'status', { size: { columns } })).stdout;
  for (const columns of [60, 80, 132]) {
    const text = await renderAtWidth(columns);
    t.true(Math.max(...text.split('\n').map((line) => line.length)) <= columns, text);
    t.true(text.replace(/\s/g, '').includes(cause.replace(/\s/g, '')), text);
    t.regex(text, /backup\/daily +Failing/);
  }
  t.is(await renderAtWidth(500), await renderAtWidth(undefined));
});

test('status --watch prints again only on a change, and outlasts an outage', async (t) => {
  const world = await startWithBackup(t);
  const stop = new AbortController();
  const watching = runCommand(world, 'status --watch', { signal: stop.signal });
  await world.advance(30 * SECOND);
  world.editSpec('ManagerTask', 'nightly', (spec) => (spec.suspend = true));
  await world.advance(30 * SECOND);
  world.manager.down = true;
  await world.advance(POLL_WAIT);
  stop.abort();
  const { code, stdout, stderr } = await watching;
  t.is(code, 130);
  t.deepEqual(stdout.match(/Scheduled|Disabled/g), ['Scheduled', 'Disabled']);
  t.regex(stderr, /Error: cannot read Manager/);
  t.is((await runCommand(world, 'status --watch --check')).code, 1);
});

test('on a terminal, --watch redraws, and keeps the worst rows on the screen', async (t) => {
  const world = await startWithBackup(t);
  for (const name of 'abcdefgh') world.putScyllaCluster(name);
  const stop = new AbortController();
  const watching = runCommand(world, 'status -w', { terminal: true, size: { rows: 8 }, signal: stop.signal });
  await world.advance(12 * SECOND);
  stop.abort();
  const screens = (await watching).stdout.split('\x1b[H\x1b[2J').slice(1);
  t.is(screens.length, 3);
  t.is(screens[2].split('\n').length, 8);
  t.regex(screens[2], /^CLUSTER.*\ndb\/a .*NoBackup[^]*… and 7 more lines\n9 clusters/);
});

test('the timeline counts the clusters that use a bucket at once, by how long their runs take', async (t) => {
  const world = new World(t, { runDuration: 40 * MINUTE });
  const backups = {
    a: daily,
    b: { ...daily, cron: '30 2 * * *' },
    c: { ...daily, cron: '0 7 * * *' },
    alone: { ...daily, location: ['s3:own'] },
  };
  for (const [name, backup] of Object.entries(backups)) world.putScyllaCluster(name, { backups: [backup] });
  await world.start(QUIET);
  const getBuckets = async () => (await runCommand(world, 'status --timeline -o json')).parseJson().buckets;
  t.like(await getBuckets(), [{ mostAtOnce: 1 }]);
  await world.advance(9 * HOUR);
  t.deepEqual(await getBuckets(), [
    { bucket: 's3:backups', clusters: 3, mostAtOnce: 2, firstAt: '2026-01-02T02:30:00Z' },
  ]);
  t.regex(
    (await runCommand(world, 'status --timeline')).stdout,
    /^s3:backups +2 of 3, Fri 02 02:30 +\.+\|211\.{5}\|/m,
  );
});
