/** What `validate`, `plan -f` and the webhook say about configs, and about edits that restart Pods. */
import test from 'ava';
import { createClientset } from '../../../src/clientset/clientset.ts';
import { readConfigOverrides } from '../../../src/kinds/managerclusterconfig/lookup.ts';
import { getPodRestartWarnings } from '../../../src/kinds/pod-restart.ts';
import { API_KINDS } from '../../../src/kinds/registry.ts';
import { REGISTER_LABEL } from '../../../src/kinds/scylladb/schema.ts';
import { reviewAdmission } from '../../../src/server/webhook/review.ts';
import { buildPolicy, GOLD, putPolicy } from '../../controller/policy/policies.ts';
import { buildObject } from '../../world/builders.ts';
import { runCommand } from '../../world/commands.ts';
import { BACKUP } from '../../world/fixtures.ts';
import { RECONCILE_WAIT, World } from '../../world/world.ts';
import { CONFIG, putConfig } from './configs.ts';

const clusterRef = { kind: 'ScyllaCluster', name: 'prod' };
const buildConfig = (spec = {}, metadata = {}) =>
  buildObject(CONFIG, { clusterRef, ...spec }, { name: 'prod', ...metadata });
const buildCluster = (spec = {}, metadata = {}) =>
  buildObject('ScyllaCluster', spec, { name: 'prod', ...metadata });
const runWithManifests = (world, line, ...objects) =>
  runCommand(world, line, { input: objects.map((object) => JSON.stringify(object)).join('\n---\n') });

const NOTE = { annotations: { note: 'x' } };
for (const [title, kind, spec, metadata, expectedCount, expectedRemovalCount = expectedCount] of [
  ['a label', 'ScyllaCluster', {}, GOLD, 1, 0],
  ['a label and an annotation', 'ScyllaCluster', {}, { ...GOLD, ...NOTE }, 2, 1],
  ['a shielded label', 'ScyllaCluster', { podMetadata: { labels: { a: 'b' } } }, GOLD, 0],
  ['an annotation beside shielded labels', 'ScyllaCluster', { podMetadata: { labels: { a: 'b' } } }, NOTE, 1],
  ['a label with an empty shield', 'ScyllaCluster', { podMetadata: { labels: {} } }, GOLD, 1, 0],
  ['a label', 'ScyllaDBDatacenter', {}, GOLD, 1],
  ['a label with an empty shield', 'ScyllaDBDatacenter', { metadata: { labels: {} } }, GOLD, 0],
  [
    "the operator's registration label",
    'ScyllaDBDatacenter',
    {},
    { labels: { [REGISTER_LABEL]: 'true' } },
    0,
  ],
  ['a label', 'ScyllaDBCluster', {}, GOLD, 0],
  ['a label', 'ManagerCluster', {}, GOLD, 0],
]) {
  test(`adding ${title} on a ${kind} gives ${expectedCount} restart warnings, and removing it ${expectedRemovalCount}`, (t) => {
    const [bare, edited] = [
      { kind, spec, metadata: {} },
      { kind, spec, metadata },
    ];
    t.is(getPodRestartWarnings(bare, edited).length, expectedCount);
    t.is(getPodRestartWarnings(edited, bare).length, expectedRemovalCount);
    t.deepEqual(getPodRestartWarnings(edited, edited), []);
  });
}

test('the webhook and plan -f warn of a label that restarts the Pods', async (t) => {
  const request = {
    uid: 'u',
    operation: 'UPDATE',
    oldObject: buildCluster(),
    object: buildCluster({}, GOLD),
  };
  t.regex(reviewAdmission(API_KINDS, request, 0).warnings[0], /"tier".*restarts.*ManagerClusterConfig/);

  const world = new World(t);
  world.putScyllaCluster('prod');
  await world.start();
  const plan = async (object) => (await runWithManifests(world, 'plan -o json -f -', object)).parseJson();
  t.regex((await plan(request.object)).warnings[0], /^ScyllaCluster db\/prod: .*restarts/);
  t.deepEqual((await plan(buildConfig({}, GOLD))).warnings, []);
});

test('plan -f warns of a spec edit whose client-side apply would restart the Pods', async (t) => {
  const world = new World(t);
  const applied = buildCluster();
  const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': JSON.stringify(applied) };
  world.putScyllaCluster('prod', {}, { annotations });
  await world.start();
  const getWarnings = async (spec) => {
    const manifest = { ...applied, spec: { ...applied.spec, ...spec } };
    return (await runWithManifests(world, 'plan -o json -f -', manifest)).parseJson().warnings;
  };
  const repairs = [{ name: 'weekly', cron: '@weekly' }];
  t.deepEqual(await getWarnings({}), []);
  t.regex((await getWarnings({ repairs }))[0], /last-applied-configuration.*restarts/);
  t.deepEqual(await getWarnings({ repairs, podMetadata: { annotations: { team: 'db' } } }), []);
});

test("the webhook judges a removed entry by the config's deletion policy", async (t) => {
  const world = new World(t);
  putConfig(world, { deletionPolicy: 'Delete' });
  const { clock } = world;
  const kube = createClientset(world.kube.createTransport(), { qps: 50, burst: 75, clock });
  const request = {
    uid: 'u',
    operation: 'UPDATE',
    oldObject: buildCluster({ backups: [BACKUP] }),
    object: buildCluster(),
  };
  const overrides = await readConfigOverrides(request, { kube, clock });
  t.regex(reviewAdmission(API_KINDS, request, 0, overrides).warnings[0], /will be deleted from Manager/);
});

test("plan -f shows the tasks that a config's label brings, and blocks on a second config", async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod');
  putPolicy(world);
  await world.start();
  const plan = async (...objects) =>
    (await runWithManifests(world, 'plan -o json -f -', ...objects)).parseJson();
  t.like(await plan(buildConfig({}, GOLD)), {
    changes: 1,
    clusters: [{ actions: [{ action: 'createTask' }] }],
  });
  t.like(await plan(buildConfig({}, GOLD), buildConfig({}, { name: 'other' })), {
    changes: 0,
    clusters: [{ withheld: [{ reason: 'Conflict' }] }],
  });
});

test('plan --prune keeps the deletion policy of a config that is pruned with its cluster', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', { backups: [BACKUP] });
  putConfig(world, { deletionPolicy: 'Retain' });
  await world.start();
  await world.advance(RECONCILE_WAIT);
  const { parseJson } = await runWithManifests(world, 'plan -o json --prune -f -', buildPolicy());
  t.like(parseJson(), { changes: 0, pruned: [`${CONFIG} db/prod`, 'ScyllaCluster db/prod'] });
});

test("validate applies a config's labels and grace, and warns of a second config", async (t) => {
  const world = new World(t);
  const validate = async (...objects) =>
    (await runWithManifests(world, 'validate -o json -f -', ...objects)).parseJson();
  const cluster = buildCluster({ repairs: [{ name: 'monthly', cron: '0 4 1 * *' }] });
  t.is((await validate(cluster)).problems.length, 1);
  const { problems, schedules } = await validate(
    cluster,
    buildConfig({ gcGrace: '40d' }, GOLD),
    buildPolicy(),
  );
  t.deepEqual(
    [problems, schedules.map(({ object }) => object.split(' ')[0])],
    [[], ['ScyllaCluster', 'ManagerPolicy', 'ManagerTask']],
  );
  t.like(await validate(buildConfig(), buildConfig({}, { name: 'other' })), {
    valid: true,
    problems: [{ severity: 'warning', field: 'spec.clusterRef' }],
  });
  t.false((await validate(buildConfig({ clusterRef: { kind: 'ManagerCluster', name: 'vm' } }))).valid);
});
