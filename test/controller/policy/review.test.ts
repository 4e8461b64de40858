import test from 'ava';
import { stringify } from 'yaml';
import { createClientset } from '../../../src/clientset/clientset.ts';
import { NAMESPACES } from '../../../src/clientset/types.ts';
import { describePolicyEffects } from '../../../src/controller/policy/admission-effects.ts';
import { MANAGER_POLICIES } from '../../../src/kinds/managerpolicy/schema.ts';
import { SCYLLA_CLUSTERS } from '../../../src/kinds/scyllacluster/schema.ts';
import { resolveHashedCron } from '../../../src/schedule/hashed-cron.ts';
import { buildNamespace, buildScyllaCluster } from '../../world/builders.ts';
import { runCommand, runPlan } from '../../world/commands.ts';
import { SETTINGS } from '../../world/daemon.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../../world/world.ts';
import { buildPolicy, GOLD, NIGHTLY, putPolicy, WEEKLY } from './policies.ts';

const SHORTER = { ...NIGHTLY, backup: { ...NIGHTLY.backup, retentionDays: 7 } };
const PROD = { namespaceSelector: { matchLabels: { env: 'prod' } } };
const buildCluster = (name, labels) => buildScyllaCluster({}, { name, labels });
const run = (world, line, ...objects) =>
  runCommand(world, line, { input: objects.map((object) => stringify(object)).join('---\n') });
const getActions = (result) =>
  result
    .parseJson()
    .clusters.flatMap(({ cluster, actions }) =>
      actions.map(({ verb, subject }) => `${cluster} ${subject} ${verb}`),
    );

async function startFleet(t, spec, names = 'ab') {
  const world = new World(t);
  world.kube.put(NAMESPACES, buildNamespace('db', { env: 'prod' }));
  for (const name of names) world.putScyllaCluster(name, {}, { labels: { ...GOLD.labels, name } });
  if (spec) putPolicy(world, spec);
  await world.start();
  await world.advance(RECONCILE_WAIT);
  world.clearTraffic();
  return world;
}

test('validate lists the runs of each cluster in the files that the policy selects', async (t) => {
  const objects = [
    buildPolicy(PROD),
    buildNamespace('db', { env: 'prod' }),
    buildCluster('a', GOLD.labels),
    buildCluster('b', {}),
  ];
  const { schedules } = (await run(new World(t), 'validate - -o json', ...objects)).parseJson();
  t.is(schedules.length, 2);
  t.like(schedules, [
    { object: 'ManagerPolicy gold', schedule: NIGHTLY.schedule.cron, nextRuns: [] },
    {
      line: schedules[0].line,
      schedule: resolveHashedCron(NIGHTLY.schedule.cron, { namespace: 'db', cluster: 'a', task: 'nightly' }),
    },
  ]);
});

test('validate locates each error in its template, and warns once however many clusters have it', async (t) => {
  const world = new World(t);
  const tasks = [{ ...NIGHTLY, name: 'Nightly', clusterRef: {} }, { name: 'empty' }, WEEKLY, WEEKLY];
  const wrong = await run(
    world,
    'validate - -o json',
    buildPolicy({ tasks, clusterSelector: { matchLabels: { tier: 'a b' } } }),
  );
  t.deepEqual(
    wrong
      .parseJson()
      .problems.map(({ field }) => field)
      .sort(),
    [
      'spec.clusterSelector.matchLabels.tier',
      'spec.tasks[0].clusterRef',
      'spec.tasks[0].name',
      'spec.tasks[1]',
      'spec.tasks[3].name',
    ],
  );
  const clusters = [buildCluster('a', GOLD.labels), buildCluster('b', GOLD.labels)];
  const withWarning = await run(
    world,
    'validate - -o json',
    buildPolicy({ tasks: [{ ...NIGHTLY, maxAge: '1h' }] }),
    ...clusters,
  );
  t.is(withWarning.parseJson().problems.length, 1);
  t.regex(withWarning.parseJson().problems[0].message, /will go overdue/);
});

test('plan shows what a new policy does to every cluster, writes nothing, and is empty once it is applied', async (t) => {
  const world = await startFleet(t);
  const result = await run(world, 'plan -n db -f - -o json', buildPolicy(PROD));
  t.is(result.code, 2);
  t.deepEqual(getActions(result), ['db/a backup "nightly" created', 'db/b backup "nightly" created']);
  t.deepEqual([...world.writes, ...world.kubeWrites], []);
  putPolicy(world, PROD);
  await world.advance(POLL_WAIT);
  t.like(await run(world, 'plan -f -', buildPolicy(PROD)), { code: 0, stderr: '' });
});

test('plan warns of a purge on every cluster', async (t) => {
  const input = stringify(buildPolicy({ tasks: [SHORTER] }));
  const { actions } = await runPlan(await startFleet(t, {}), ['-f', '-'], { input });
  t.deepEqual(
    actions.map(({ purgeWarning }) => typeof purgeWarning),
    ['string', 'string'],
  );
});

test('plan shows a cluster that leaves a policy, by its selector or by the labels of a cluster or namespace', async (t) => {
  const world = await startFleet(t, PROD);
  const formatDisabledAction = (name) => `db/${name} backup "nightly" disabled`;
  const plan = async (object) => getActions(await run(world, 'plan -f - -o json', object));
  t.deepEqual(await plan(buildPolicy({ clusterSelector: { matchLabels: { name: 'a' } } })), [
    formatDisabledAction('b'),
  ]);
  t.deepEqual(await plan(buildCluster('a', { tier: 'silver' })), [formatDisabledAction('a')]);
  t.deepEqual(await plan(buildNamespace('db', { env: 'test' })), [
    formatDisabledAction('a'),
    formatDisabledAction('b'),
  ]);
});

test('plan says when a policy selects nothing, would be refused, or cannot be expanded', async (t) => {
  const world = await startFleet(t, {});
  const plan = (object) => run(world, 'plan -f -', object);
  t.regex(
    (await plan(buildPolicy({ clusterSelector: { matchLabels: { a: 'b' } } }, 'x'))).stderr,
    /ManagerPolicy x selects no cluster/,
  );
  t.regex(
    (await plan(buildPolicy({ tasks: [{ ...WEEKLY, name: 'nightly' }] }))).stderr,
    /type of a task cannot be changed/,
  );
  world.kube.setForbidden(NAMESPACES, true);
  const withoutAccess = await plan(buildPolicy(PROD));
  t.is(withoutAccess.code, 1);
  t.regex(withoutAccess.stderr, /cannot tell whether it is selected/);
  world.kube.setForbidden(MANAGER_POLICIES, true);
  t.is((await plan(buildPolicy())).code, 1);
  const plain = await runCommand(world, 'plan');
  t.is(plain.code, 0);
  t.regex(plain.stderr, /ManagerPolicies cannot be listed/);
});

test('the webhook counts the clusters that gain, change and lose tasks, with the risks', async (t) => {
  const world = await startFleet(t, {}, 'abcde');
  const { clock } = world;
  const kube = createClientset(world.kube.createTransport(), { qps: 50, burst: 75, clock });
  const oldObject = world.get('ManagerPolicy', 'gold', '');
  const edit = (spec) => ({ oldObject, object: { ...oldObject, spec: buildPolicy(spec).spec } });
  const getEffects = (request) => describePolicyEffects(request, { kube, settings: SETTINGS, clock });

  const clusterSelector = { matchExpressions: [{ key: 'name', operator: 'NotIn', values: ['e'] }] };
  const lines = await getEffects(edit({ clusterSelector, tasks: [SHORTER, WEEKLY] }));
  t.is(lines.length, 5);
  t.is(lines[0], 'updates backup "nightly" on 4 clusters: db/a, db/b, db/c and 1 more');
  t.regex(lines[1], /^backup "nightly": .*purge/);
  t.is(lines[2], 'creates repair "weekly" on 4 clusters: db/a, db/b, db/c and 1 more');
  t.is(lines[3], 'deletes backup "nightly" on 1 cluster: db/e');
  t.regex(lines[4], /^backup "nightly" will be retired/);

  t.regex((await getEffects({ oldObject, object: null }))[0], /^deletes backup "nightly" on 5 clusters/);
  t.is((await getEffects(edit({ clusterSelector: { matchLabels: { a: 'b' } } })))[0], 'selects no cluster');
  t.deepEqual(await getEffects(edit({})), []);
  t.deepEqual(await getEffects({ object: buildCluster('a') }), []);
  world.kube.setForbidden(SCYLLA_CLUSTERS, true);
  t.regex(
    (await getEffects(edit({ tasks: [SHORTER] }))).join(),
    /^cannot tell which clusters this changes: .*403/,
  );
});
