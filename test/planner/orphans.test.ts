import test from 'ava';
import { LABELS } from '../../src/planner/labels.ts';
import { computePlan } from '../../src/planner/plan.ts';
import { DAY } from '../../src/util/time.ts';
import { planUntilConverged } from './manager-model.ts';
import {
  buildDesiredCluster,
  buildEntryTask,
  buildManagedInput,
  buildManagerTask,
  buildMissingOwners,
  buildObservedCluster,
  buildObservedTask,
  buildPlanInput,
  getActionKinds,
  getReasons,
  NOW,
  SCYLLA,
  toInherited,
  toUnmanaged,
  VMS,
} from './objects.ts';

const backup = buildObservedTask(buildEntryTask('backup', 'a'));
const cluster = buildObservedCluster(buildDesiredCluster());
const buildDeletedInput = (absence, more) =>
  buildPlanInput({
    cluster,
    tasks: [backup, toUnmanaged(buildObservedTask(buildEntryTask('repair', 'b')))],
    missing: new Map([[SCYLLA.uid, absence]]),
    ...more,
  });
const buildPolicyLabels = (value) => ({ labels: { [LABELS.deletionPolicy]: value } });

test('a deleted ScyllaCluster is recorded, then has its tasks disabled, and is deregistered after the grace period', (t) => {
  const { passes, actions, input, plan: waiting } = planUntilConverged(buildDeletedInput(undefined));
  t.deepEqual(getActionKinds(passes[0].plan), []);
  t.like(passes[0].plan.stillMissing, [{ uid: SCYLLA.uid }]);
  t.deepEqual(
    actions.map(({ kind, target }) => [kind, target]),
    [['disableTask', backup]],
  );
  t.is(waiting.recheckAt, NOW + DAY);
  t.deepEqual(getActionKinds(computePlan({ ...input, now: NOW + DAY - 1 })), []);
  t.deepEqual(getActionKinds(computePlan({ ...input, now: NOW + DAY })), ['deregister']);
});

test('the circuit breaker blocks every action until the deletions are confirmed', (t) => {
  const blockedPlan = computePlan(buildDeletedInput({ since: 0, hold: 'braked' }));
  t.deepEqual(
    [getActionKinds(blockedPlan), getReasons(blockedPlan.blockedActions)],
    [[], ['DeletionWithheld']],
  );
  t.deepEqual(getActionKinds(computePlan(buildDeletedInput({ since: 0, hold: 'confirmed' }))), [
    'deregister',
  ]);
});

test("the original's orphan is cleaned up only if this instance observed the deletion of its object", (t) => {
  const unseen = computePlan(buildDeletedInput({ since: 0 }, { cluster: toInherited(cluster) }));
  t.deepEqual([getActionKinds(unseen), getReasons(unseen.notes)], [[], ['Leftover']]);
  t.deepEqual(
    getActionKinds(
      computePlan(buildDeletedInput({ since: 0, seen: true }, { cluster: toInherited(cluster) })),
    ),
    ['deregister'],
  );
});

test('a ScyllaCluster that opts out is not said to be gone', (t) => {
  const { actions } = computePlan(
    buildDeletedInput(
      { since: NOW, seen: true },
      { desiredClusters: [buildDesiredCluster(SCYLLA, { mode: 'ignore' })] },
    ),
  );
  t.like(actions, [{ kind: 'disableTask', why: 'ScyllaCluster ns/db has opted out of registration' }]);
});

for (const [type, label, expected] of [
  ['backup', undefined, ['disableTask']],
  ['backup', 'Delete', ['disableTask', 'deleteTask']],
  ['backup', 'Retain', []],
  ['backup', 'a typing error', []],
  ['repair', undefined, ['disableTask', 'deleteTask']],
  ['repair', 'Disable', ['disableTask']],
]) {
  const desired = buildManagerTask(type, 'a');
  const tasks = [buildObservedTask(desired, label && buildPolicyLabels(label))];
  const title = `a deleted ManagerTask's ${type} follows its policy (${label ?? 'the default'})`;

  test(title, (t) => {
    t.deepEqual(
      getActionKinds(
        planUntilConverged(
          buildManagedInput([], tasks, { missing: buildMissingOwners([desired.owner], { since: 0 }) }),
        ),
      ),
      expected,
    );
  });

  test(`${title} when its ManagerCluster is deleted too`, (t) => {
    for (const more of [undefined, buildPolicyLabels('Retain')]) {
      const missing = buildMissingOwners([desired.owner, VMS], { since: 0 });
      t.deepEqual(
        getActionKinds(
          planUntilConverged(
            buildPlanInput({ cluster: buildObservedCluster(buildDesiredCluster(VMS), more), tasks, missing }),
          ),
        ),
        expected,
      );
    }
  });
}

test("a deleted ScyllaCluster's backups are disabled whatever their own policy", (t) => {
  const desired = buildManagerTask('backup', 'a');
  const input = buildPlanInput({
    cluster,
    tasks: [buildObservedTask(desired, buildPolicyLabels('Retain'))],
    missing: buildMissingOwners([SCYLLA, desired.owner]),
  });
  t.deepEqual(getActionKinds(planUntilConverged(input)), ['disableTask']);
});
