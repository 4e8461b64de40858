/** Invariants of every plan, other than the safety rules. */
import assert from 'node:assert/strict';
import test from 'ava';
import {
  buildOwnerLabels,
  LABELS,
  OPERATOR_HASH,
  OPERATOR_OWNER,
  parseOwnerLabel,
} from '../../src/planner/labels.ts';
import { computePlan } from '../../src/planner/plan.ts';
import { planUntilConverged, withTasks } from './manager-model.ts';
import { buildOwner, getActionKinds, getReasons, INSTANCE, omitKeys } from './objects.ts';
import { forAll } from './scenarios.ts';

const getOwnerUid = ({ labels }) => parseOwnerLabel(labels)?.uid ?? labels[OPERATOR_OWNER];
const forEachPass = (input, check) =>
  planUntilConverged(input).passes.forEach((pass) => check(pass.plan, pass.input));
const toObserveMode = (input) => ({
  ...input,
  desired: {
    desiredClusters: input.desired.desiredClusters.map((item) =>
      item.owner.kind === 'ScyllaCluster' ? { ...item, mode: 'observe' } : item,
    ),
  },
});

test('a plan is plain data that depends on its input alone, and leaves that unchanged', async (t) => {
  await forAll(t, ['has actions', 'has rivals'], (input, recordCase) => {
    const copy = structuredClone(input);
    const planned = computePlan(input);
    recordCase('has actions', planned.actions.length > 0);
    assert.deepEqual(input, copy);
    assert.deepEqual(planned, structuredClone(computePlan(copy)));

    recordCase('has rivals', input.desired.desiredClusters.length > 1);
    const reversed = computePlan({
      ...input,
      desired: { desiredClusters: input.desired.desiredClusters.toReversed() },
    });
    assert.deepEqual(reversed.actions, planned.actions);
  });
});

test('no reason, change or diagnostic contains a token or a password', async (t) => {
  await forAll(t, ['auth_token', 'cql credentials'], (input, recordCase) => {
    const { actions, blockedActions, notes } = computePlan(input);
    for (const { field } of actions.flatMap(({ changes = [] }) => changes)) recordCase(field);
    const messages = [...actions, ...blockedActions, ...notes].map(
      ({ why: explanation, changes, message }) => [explanation, changes, message],
    );
    assert.doesNotMatch(JSON.stringify(messages), /secret-/);
  });
});

test("the operator's owner label goes on the ManagerTasks of a ScyllaCluster, and on no other task", async (t) => {
  await forAll(
    t,
    ['guarded', 'entry', 'ManagerCluster', 'startRestore', 'written for it alone'],
    (first, recordCase) => {
      forEachPass(first, ({ actions }, { desired }) => {
        for (const { kind, task, subject } of actions.filter((action) => action.task)) {
          const owningCluster = desired.desiredClusters.find(({ tasks }) => tasks.includes(subject));
          const guarded =
            owningCluster?.owner.kind === 'ScyllaCluster' && subject.owner.kind === 'ManagerTask';
          recordCase(
            guarded
              ? 'guarded'
              : owningCluster?.owner.kind === 'ScyllaCluster'
                ? 'entry'
                : (owningCluster?.owner.kind ?? kind),
          );
          assert.equal(task.labels[OPERATOR_OWNER], guarded ? subject.owner.uid : undefined);
        }
      });

      // As after an upgrade from a release that did not write the label.
      const { input, plan: converged } = planUntilConverged(first);
      const { owningCluster, matches, blockedActions, notes } = converged;
      if (owningCluster?.owner.kind !== 'ScyllaCluster' || owningCluster.owner.paused) return;
      const unlabelled = withTasks(input, (tasks) =>
        tasks.map((task) =>
          parseOwnerLabel(task.labels) ? { ...task, labels: omitKeys(task.labels, OPERATOR_OWNER) } : task,
        ),
      );
      if (owningCluster.mode === 'manage') assert.deepEqual(computePlan(unlabelled).actions, []);
      const guarded = computePlan(toObserveMode(unlabelled));
      const isBlocked = ({ id }) =>
        [...blockedActions, ...notes, ...guarded.blockedActions, ...guarded.notes].some(
          ({ subject }) => subject.id === id,
        );
      for (const desired of owningCluster.tasks.filter(
        (item) => item.owner.kind === 'ManagerTask' && !isBlocked(item),
      )) {
        recordCase('written for it alone');
        const { labelsOnly, task, changes } = guarded.actions.find(
          ({ target }) => target?.id === matches.get(desired.id).id,
        );
        assert.equal(task.labels[OPERATOR_OWNER], desired.owner.uid);
        // During a takeover `continue: false` is deferred. In observe mode it no longer is, so it joins this write.
        if (labelsOnly) continue;
        assert.equal(input.observed.cluster.labels[LABELS.instance], undefined);
        assert.deepEqual(
          changes.filter(({ field }) => !field.startsWith('labels')),
          [{ field: 'properties.continue', from: undefined, to: false }],
        );
      }
    },
  );
});

test('an adopt annotation acts once, whoever has the cluster or task afterwards', async (t) => {
  await forAll(t, ['cluster', 'task'], (first, recordCase) => {
    const { input, actions } = planUntilConverged(first);
    const withOtherOwner = (it) => ({
      ...it,
      labels: {
        ...omitKeys(it.labels, OPERATOR_OWNER),
        ...buildOwnerLabels(buildOwner('ManagerCluster', 'elsewhere'), 'another-instance'),
      },
    });
    const replan = (observed) =>
      computePlan({
        ...(observed.tasks ? toObserveMode(input) : input),
        observed: { ...input.observed, ...observed },
        missing: new Map([...input.missing, [buildOwner('ManagerCluster', 'elsewhere').uid, undefined]]),
      });
    for (const { reason, subject, target } of actions) {
      if (reason === 'ClusterAdopted' && subject.adopt) {
        recordCase('cluster');
        const again = replan({ cluster: withOtherOwner(input.observed.cluster) });
        assert.ok(!again.actions.some((action) => action.subject.id === subject.id));
      } else if (
        reason === 'TaskAdopted' &&
        subject.adopt === target.id &&
        computePlan(input).owningCluster.owner.kind === 'ScyllaCluster'
      ) {
        recordCase('task');
        const tasks = input.observed.tasks.map((task) =>
          task.id === target.id ? withOtherOwner(task) : task,
        );
        assert.ok(!replan({ tasks }).actions.some((action) => action.target?.id === target.id));
      }
    }
  });
});

test('nothing is written for a paused object, or on a paused cluster, and that is reported', async (t) => {
  await forAll(t, ['ScyllaCluster', 'ManagerCluster', 'ManagerTask'], (first, recordCase) => {
    forEachPass(first, ({ actions, blockedActions, owningCluster }) => {
      assert.ok(!actions.some(({ subject }) => subject.owner?.paused));
      if (owningCluster?.owner.paused) assert.deepEqual(actions, []);
      for (const { owner } of owningCluster?.tasks.filter((task) => task.owner.paused) ?? [])
        assert.ok(!actions.some(({ target }) => target && getOwnerUid(target) === owner.uid));
      for (const { subject, reason } of blockedActions)
        if (reason === 'Paused' && subject.owner?.paused) recordCase(subject.owner.kind);
    });
  });
});

test('a suspended cluster is waited for, and resumed only if its spec suspended it', async (t) => {
  await forAll(
    t,
    ['waited', 'suspended', 'resumed', 'updated meanwhile', 'allowed type'],
    (first, recordCase) => {
      forEachPass(first, (planned, { observed }) => {
        recordCase('waited', getReasons(planned.blockedActions).includes('ClusterSuspended'));
        for (const { suspended, subject } of planned.actions.filter(({ kind }) => kind === 'setSuspended')) {
          recordCase(suspended ? 'suspended' : 'resumed');
          assert.equal(subject.suspend, suspended);
          assert.ok(suspended || LABELS.suspended in observed.cluster.labels);
        }
        if (
          !observed.suspension ||
          getActionKinds(planned).some((kind) => /setSuspended|register/.test(kind))
        )
          return;
        recordCase('updated meanwhile', getActionKinds(planned).includes('updateTask'));
        for (const { task, target } of planned.actions.filter(({ kind }) => /create|start/.test(kind))) {
          recordCase('allowed type');
          assert.equal((task ?? target).type, observed.suspension.allowedType);
        }
      });
    },
  );
});

test('on an observed ScyllaCluster only credentials and the tasks of our own kinds are written', async (t) => {
  await forAll(t, ['own kind written', 'entry paired', 'updateCluster'], (first, recordCase) => {
    forEachPass(first, ({ actions, owningCluster, matches, notes }, { observed }) => {
      if (owningCluster?.mode !== 'observe') return;
      assert.ok(getReasons(notes).includes('StandingAside'));
      recordCase(
        'entry paired',
        owningCluster.tasks.some(({ id, owner }) => owner === owningCluster.owner && matches.has(id)),
      );
      const getOperatorFields = ({ id, operatorHashVersion, credentials, labels, ...fields }) => [
        fields,
        omitKeys(labels, LABELS.cql, LABELS.credentialsOwner),
      ];
      for (const { kind, cluster } of actions.filter(({ subject }) => subject === owningCluster)) {
        recordCase(kind);
        if (kind !== 'removeCredentials')
          assert.deepEqual(getOperatorFields(cluster), getOperatorFields(observed.cluster));
      }
      // Raising a retention restarts any run that could still purge by the old one. That changes no task.
      const isRestart = ({ kind, why }) =>
        /^(stop|start)Task$/.test(kind) && why.includes('began before retention was raised');
      const taskWrites = actions.filter((action) => action.subject !== owningCluster && !isRestart(action));
      for (const { task, target, subject } of taskWrites) {
        recordCase('own kind written');
        const kind = parseOwnerLabel((task ?? target).labels)?.kind ?? subject.owner.kind;
        assert.match(subject.adopt && subject.adopt === target?.id ? subject.owner.kind : kind, /^Manager/);
        assert.ok(
          !target || [undefined, parseOwnerLabel(target.labels)?.uid].includes(target.labels[OPERATOR_OWNER]),
        );
      }
    });
  });
});

test('an orphan is cleaned up only if it is owned, recorded and not blocked by the circuit breaker, and removed only after the grace period', async (t) => {
  const cases = ['disableTask', 'deleteTask', 'deregister', 'Orphaned', 'Leftover', 'DeletionWithheld'];
  await forAll(t, cases, (first, recordCase) => {
    forEachPass(first, (planned, { observed, missing, now, gracePeriod, cleanUpOrphans }) => {
      for (const reason of getReasons([...planned.notes, ...planned.blockedActions])) recordCase(reason);
      if (getReasons(planned.notes).includes('Orphaned')) assert.ok(planned.recheckAt <= now + gracePeriod);
      const canCleanUp = (it, removed) => {
        const absence = missing.get(getOwnerUid(it));
        return (
          cleanUpOrphans &&
          absence !== undefined &&
          (absence.seen || it.labels[LABELS.instance] === INSTANCE) &&
          (absence.hold ?? 'confirmed') === 'confirmed' &&
          (absence.policy ?? it.labels[LABELS.deletionPolicy]) !== 'Retain' &&
          (!removed || now >= absence.since + gracePeriod)
        );
      };
      for (const { kind, target, why: explanation } of planned.actions.filter(({ why: explanation }) =>
        /no longer exists|opted out/.test(explanation),
      )) {
        recordCase(kind);
        if (kind === 'deregister') assert.ok(canCleanUp(observed.cluster, true), explanation);
        else if (kind === 'deleteTask') assert.ok(canCleanUp(target, true), explanation);
        else assert.ok(canCleanUp(target, false) || canCleanUp(observed.cluster, false), explanation);
      }
    });
  });
});

test("--prune-unmanaged adds only the deletion of a managed ScyllaCluster's hand-made tasks", async (t) => {
  await forAll(t, ['pruned', 'spared'], (input, recordCase) => {
    const [off, on] = [false, true].map((pruneUnmanaged) => planUntilConverged({ ...input, pruneUnmanaged }));
    const { owningCluster } = off.passes[0].plan;
    for (const task of owningCluster ? input.observed.tasks : []) {
      const survives = ({ tasks }) => tasks.some(({ id }) => id === task.id);
      if (!survives(off)) continue;
      const isHandMade = !getOwnerUid(task) && !(OPERATOR_HASH in task.labels);
      const desired = owningCluster.tasks.some(
        ({ type, name, adopt }) => adopt === task.id || (name && type === task.type && name === task.name),
      );
      const writes =
        owningCluster.owner.kind === 'ScyllaCluster' &&
        owningCluster.mode === 'manage' &&
        owningCluster.registration.known &&
        !owningCluster.owner.paused;
      // A desired name protects a task only if its declaration has no task yet.
      if (isHandMade && writes && desired) continue;
      if (isHandMade) recordCase(writes ? 'pruned' : 'spared');
      assert.equal(survives(on), !(isHandMade && writes));
    }
  });
});
