import test from 'ava';
import { findExpansionError, MAX_ADDED_TASKS } from '../../src/kinds/managerpolicy/expansion-limit.ts';
import { readMetadataSettings } from '../../src/model/cluster-settings.ts';
import { buildPolicy, GOLD, NIGHTLY } from '../controller/policy/policies.ts';
import { buildObject } from '../world/builders.ts';
import { runCommand } from '../world/commands.ts';
import { generateNames, HOST } from '../world/fixtures.ts';
import { World } from '../world/world.ts';

const buildPolicies = (count, templateCount, template = NIGHTLY) =>
  generateNames(count, 'p').map((name) =>
    buildPolicy(
      { tasks: generateNames(templateCount, `${name}t`).map((task) => ({ ...template, name: task })) },
      name,
    ),
  );
const buildClusters = (count, metadata = GOLD) =>
  generateNames(count).map((name) =>
    buildObject('ManagerCluster', { host: HOST, authTokenSecretRef: { name } }, { name, ...metadata }),
  );
const findError = (policies, clusters, tasks = []) =>
  findExpansionError({
    policies,
    clusters,
    tasks,
    namespaces: [],
    getSettings: ({ metadata }) => readMetadataSettings(metadata),
  });

test('validate and plan -f refuse an expansion past the limit, and name the policy', async (t) => {
  const world = new World(t);
  const input = JSON.stringify({ kind: 'List', items: [...buildPolicies(10, 32), ...buildClusters(400)] });
  const validation = await runCommand(world, 'validate - -o json', { input });
  t.is(validation.code, 1);
  t.false(validation.parseJson().schedules.some(({ object }) => object.startsWith('ManagerTask')));
  t.regex(JSON.stringify(validation.parseJson().problems), /ManagerPolicy p5.*limit of 100000 new tasks/);
  const plan = await runCommand(world, 'plan -f -', { input });
  t.like(plan, { code: 1, stdout: '' });
  t.regex(plan.stderr, /ManagerPolicy p5 .*limit of 100000 new tasks/);
});

test('the limit counts each tier, and neither unselected clusters nor tasks that exist', (t) => {
  const [policies, atLimit] = [buildPolicies(1, 25), MAX_ADDED_TASKS / 25];
  t.is(findError(policies, buildClusters(atLimit)), undefined);
  t.truthy(findError(policies, buildClusters(atLimit + 1)));
  t.is(findError(policies, buildClusters(atLimit + 1, {})), undefined);
  const ownerReferences = [
    { apiVersion: policies[0].apiVersion, kind: 'ManagerPolicy', name: 'p0', controller: true },
  ];
  const children = generateNames(25).map((name) =>
    buildObject(
      'ManagerTask',
      { clusterRef: { kind: 'ManagerCluster', name: 'c0' } },
      { name, ownerReferences },
    ),
  );
  t.is(findError(policies, buildClusters(atLimit + 1), children), undefined);
  const tiered = {
    schedule: NIGHTLY.schedule,
    backup: { location: ['s3:backups'] },
    tiers: { daily: 7, weekly: 4 },
  };
  t.truthy(findError(buildPolicies(1, 25, tiered), buildClusters(atLimit / 2 + 1)));
});

test("one cluster's tasks, and policies times clusters, have limits too", (t) => {
  t.regex(
    findError(buildPolicies(79, 32), buildClusters(1)).message,
    /db\/c0 exceed the limit of 2500 tasks/,
  );
  t.regex(findError(buildPolicies(1001, 1), buildClusters(2000, {})).message, /limit of 2000000/);
  t.is(findError(buildPolicies(1, 1), []), undefined);
});
