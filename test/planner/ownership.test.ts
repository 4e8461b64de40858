import test from 'ava';
import { LABELS } from '../../src/planner/labels.ts';
import { findTargetCluster, ownsCluster, selectOwner } from '../../src/planner/ownership.ts';
import { computePlan } from '../../src/planner/plan.ts';
import { planUntilConverged } from './manager-model.ts';
import {
  buildDesiredCluster,
  buildEntryTask,
  buildManagerTask,
  buildMissingOwners,
  buildObservedCluster,
  buildObservedTask,
  buildPlanInput,
  buildPreviousOwner,
  buildUnresolved,
  getActionKinds,
  getReasons,
  SCYLLA,
  toInherited,
  toOperatorOwned,
  toUnmanaged,
  VMS,
} from './objects.ts';

const buildOwnedCluster = (of, more) => buildObservedCluster(buildDesiredCluster(of), more);
const adopt = 'cluster-1';
const foreign = { labels: { [LABELS.instance]: 'another-instance' } };
const [OLD_SCYLLA, OLD_VMS] = [buildPreviousOwner(SCYLLA), buildPreviousOwner(VMS)];
const REPLACED = ['ClusterReplaced', 'ClusterRegistered'];
const buildAdoptingCluster = (registration) =>
  buildDesiredCluster(VMS, { name: 'prod', adopt, registration });

for (const [title, desired, cluster, missing, expected] of [
  ['nothing', buildDesiredCluster(), undefined, [], ['ClusterRegistered']],
  ['its UID', buildDesiredCluster(), buildOwnedCluster(SCYLLA), [], []],
  ['its UID, by operator 1.17', buildDesiredCluster(), toInherited(buildOwnedCluster(SCYLLA)), [], []],
  [
    'its UID, renamed in Manager',
    buildDesiredCluster(),
    buildOwnedCluster(SCYLLA, { name: 'x' }),
    [],
    ['DriftRepaired'],
  ],
  [
    'the ID to adopt, in its namespace',
    buildDesiredCluster(VMS, { adopt }),
    toUnmanaged(buildOwnedCluster(VMS, { authToken: 'x' })),
    [],
    ['ClusterAdopted'],
  ],
  [
    'the ID to adopt, with its token',
    buildAdoptingCluster(),
    toUnmanaged(buildOwnedCluster(VMS, { name: 'prod' })),
    [],
    ['ClusterAdopted'],
  ],
  [
    'the ID to adopt, of an earlier ScyllaCluster',
    buildDesiredCluster(SCYLLA, { adopt }),
    buildOwnedCluster(OLD_SCYLLA),
    [OLD_SCYLLA],
    ['ClusterAdopted'],
  ],
  ['an earlier ScyllaCluster', buildDesiredCluster(), buildOwnedCluster(OLD_SCYLLA), [OLD_SCYLLA], REPLACED],
  [
    'a ScyllaCluster whose deletion was not observed, by operator 1.17',
    buildDesiredCluster(),
    toInherited(buildOwnedCluster(OLD_SCYLLA)),
    [OLD_SCYLLA],
    /adopt=cluster-1.*sctool cluster delete -c cluster-1/,
  ],
  [
    'an earlier ManagerCluster with its host',
    buildDesiredCluster(VMS),
    buildOwnedCluster(OLD_VMS),
    [OLD_VMS],
    ['ClusterAdopted'],
  ],
  [
    'the ID to adopt, with another token',
    buildAdoptingCluster(),
    toUnmanaged(buildOwnedCluster(VMS, { name: 'prod', authToken: 'x' })),
    [],
    /agent token/,
  ],
  [
    'the ID to adopt, with no token and another host',
    buildAdoptingCluster({ authToken: '' }),
    toUnmanaged(buildOwnedCluster(VMS, { name: 'prod', authToken: '', host: 'x' })),
    [],
    /agent token/,
  ],
  [
    'the ID to adopt, of a live object',
    buildDesiredCluster(VMS, { adopt }),
    buildOwnedCluster(SCYLLA),
    [],
    /belongs to ScyllaCluster ns\/db/,
  ],
  [
    "the ID to adopt, operator 1.18's",
    buildDesiredCluster(VMS, { adopt }),
    toOperatorOwned(buildOwnedCluster(SCYLLA)),
    [],
    /refer to its ScyllaCluster/,
  ],
  [
    'an earlier ScyllaCluster not proven missing',
    buildDesiredCluster(),
    buildOwnedCluster(OLD_SCYLLA),
    [],
    /belongs to/,
  ],
  [
    'an earlier ScyllaCluster of another instance',
    buildDesiredCluster(),
    buildOwnedCluster(OLD_SCYLLA, foreign),
    [OLD_SCYLLA],
    /adopt=cluster-1/,
  ],
  [
    'an earlier ManagerCluster with another host',
    buildDesiredCluster(VMS),
    buildOwnedCluster(OLD_VMS, { host: 'x' }),
    [OLD_VMS],
    /adopt=cluster-1/,
  ],
  [
    'an earlier object of another kind',
    buildDesiredCluster(),
    buildOwnedCluster(VMS),
    [VMS],
    /adopt=cluster-1/,
  ],
  [
    'a hand-made cluster',
    buildDesiredCluster(),
    toUnmanaged(buildOwnedCluster(SCYLLA)),
    [],
    /kubectl -n ns annotate --overwrite scyllacluster db \S+adopt=cluster-1.*sctool cluster delete -c cluster-1/,
  ],
]) {
  const conflict = expected instanceof RegExp;
  test(`registered: ${title}. Result: ${conflict ? 'Conflict' : expected.join(', ') || 'no write'}`, (t) => {
    const { actions, plan: last } = planUntilConverged(
      buildPlanInput({ desiredClusters: [desired], cluster, missing: buildMissingOwners(missing) }),
    );
    t.deepEqual(getReasons(actions), conflict ? [] : expected);
    t.deepEqual(getReasons(last.blockedActions), conflict ? ['Conflict'] : []);
    t.is(last.owningCluster?.id, conflict ? undefined : desired.id);
    if (conflict) t.regex(last.blockedActions[0].message, expected);
  });
}

test('between two desired clusters the current owner wins, then one with the adopt annotation, then the older', (t) => {
  const [old, newer] = [
    buildDesiredCluster({ ...SCYLLA, createdAt: 0 }),
    buildDesiredCluster(VMS, { adopt }),
  ];
  t.is(selectOwner([newer, old], undefined), old);
  t.is(selectOwner([old, newer], toUnmanaged(buildOwnedCluster(VMS))), newer);
  t.is(selectOwner([newer, old], buildOwnedCluster(SCYLLA)), old);
  const planned = computePlan(
    buildPlanInput({ desiredClusters: [old, newer], cluster: buildOwnedCluster(VMS) }),
  );
  t.is(planned.owningCluster, newer);
  t.like(planned.blockedActions, [{ subject: old, reason: 'Conflict' }]);
});

test("the target cluster is the one with the object's UID, else its name, else the ID to adopt", (t) => {
  const [own, named, adoptTarget] = [
    buildOwnedCluster(SCYLLA, { name: 'x' }),
    toUnmanaged(buildOwnedCluster(SCYLLA)),
    toUnmanaged(buildOwnedCluster(VMS)),
  ];
  const findTarget = (own, named) =>
    findTargetCluster([buildDesiredCluster(SCYLLA, { adopt })], {
      named,
      getByOwner: () => own,
      getById: () => adoptTarget,
    });
  t.is(findTarget(own, named), own);
  t.is(findTarget(undefined, named), named);
  t.is(findTarget(undefined, undefined), adoptTarget);
});

for (const [title, cluster, expected] of [
  ["operator 1.18's", toOperatorOwned(buildOwnedCluster(SCYLLA)), true],
  [
    "operator 1.18's, edited by hand",
    { ...toOperatorOwned(buildOwnedCluster(SCYLLA)), operatorHashVersion: undefined },
    true,
  ],
  ['its own from before the upgrade', buildOwnedCluster(SCYLLA), true],
  ["an earlier object's", buildOwnedCluster(OLD_SCYLLA), false],
  ["an earlier object's, by operator 1.17", toInherited(buildOwnedCluster(OLD_SCYLLA)), false],
  ['a hand-made one', toUnmanaged(buildOwnedCluster(SCYLLA)), false],
  ['one of another name', toOperatorOwned(buildOwnedCluster(SCYLLA, { name: 'other/db' })), false],
]) {
  test(`an observed ScyllaCluster ${expected ? 'has' : 'does not have'} ${title}`, (t) => {
    t.is(ownsCluster(buildDesiredCluster(SCYLLA, { mode: 'observe' }), cluster), expected);
    t.false(ownsCluster(buildDesiredCluster(SCYLLA, { mode: 'ignore' }), cluster));
  });
}

test("a stale owner label on operator 1.18's cluster does not cause its cleanup", (t) => {
  const cluster = buildOwnedCluster(OLD_SCYLLA, { operatorHashVersion: '1.18' });
  t.deepEqual(
    getActionKinds(
      computePlan(buildPlanInput({ cluster, missing: buildMissingOwners([OLD_SCYLLA], { since: 0 }) })),
    ),
    [],
  );
});

test("a re-created ScyllaCluster without its Secret still gets the old one's backups disabled", (t) => {
  const desiredClusters = [
    buildDesiredCluster(SCYLLA, { registration: buildUnresolved('SecretUnavailable') }),
  ];
  const tasks = [toInherited(buildObservedTask(buildEntryTask('backup', 'a')))];
  const input = buildPlanInput({
    desiredClusters,
    cluster: buildOwnedCluster(OLD_SCYLLA),
    tasks,
    missing: buildMissingOwners([OLD_SCYLLA]),
  });
  t.deepEqual(getActionKinds(computePlan(input)), ['disableTask']);
});

test('a task whose cluster object does not exist says so', (t) => {
  const danglingReferences = {
    cluster: { kind: 'ManagerCluster', namespace: 'ns', name: 'x' },
    tasks: [buildManagerTask('backup', 'a')],
    restores: [],
  };
  t.like(computePlan(buildPlanInput({ danglingReferences })).blockedActions, [
    { reason: 'ClusterNotFound', message: 'ManagerCluster ns/x does not exist' },
  ]);
});

test('a label is removed only after the change that it records has been reverted', (t) => {
  const credentials = { cql: { pair: ['user', 'password'], fingerprint: 'f' } };
  const of = VMS;
  const cluster = buildObservedCluster(buildDesiredCluster(of, { registration: { credentials } }), {
    labels: { [LABELS.suspended]: 'true' },
  });
  const { actions } = computePlan(
    buildPlanInput({
      desiredClusters: [buildDesiredCluster(of, { suspend: false })],
      cluster,
      suspension: {},
    }),
  );
  t.like(actions, [
    { kind: 'removeCredentials', blocking: true },
    { reason: 'Resumed', blocking: true },
    { kind: 'updateCluster' },
  ]);
});

test('Alternator keys are neither sent to nor removed from a Manager before 3.7', (t) => {
  const credentials = { alternator: { pair: ['id', 'key'], fingerprint: 'f' } };
  const keyed = buildDesiredCluster(VMS, { registration: { credentials } });
  const version = '3.6.1';
  t.like(computePlan(buildPlanInput({ desiredClusters: [keyed], version })), {
    blockedActions: [{ reason: 'ManagerTooOld' }],
  });
  t.deepEqual(getActionKinds(computePlan(buildPlanInput({ desiredClusters: [keyed], version }))), []);
  t.deepEqual(
    getActionKinds(
      computePlan(
        buildPlanInput({
          desiredClusters: [buildDesiredCluster(VMS)],
          cluster: buildObservedCluster(keyed),
          version,
        }),
      ),
    ),
    ['updateCluster'],
  );
});
