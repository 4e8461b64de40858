import test from 'ava';
import { LABELS } from '../../src/planner/labels.ts';
import { computePlan } from '../../src/planner/plan.ts';
import { HOUR } from '../../src/util/time.ts';
import { applyPlan, planUntilConverged } from './manager-model.ts';
import {
  buildDesiredRestore,
  buildDesiredTask,
  buildEntryTask,
  buildManagedInput,
  buildManagerTask,
  buildMissingOwners,
  buildObservedTask,
  buildPreviousOwner,
  buildUnresolved,
  EVERY_DAY,
  getActionKinds,
  getReasons,
  NOW,
  toInherited,
  toUnmanaged,
} from './objects.ts';

const daily = buildManagerTask('backup', 'a');
const suspended = buildManagerTask('backup', 'a', { enabled: false });
const withPreviousId = (desired) => ({ ...desired, previousId: 'id-backup-a' });

test("the original's tasks are taken over with no write", (t) => {
  const desired = [buildEntryTask('backup', 'a'), buildEntryTask('repair', '')];
  t.deepEqual(
    getActionKinds(
      computePlan(
        buildManagedInput(
          desired,
          desired.map((item) => toInherited(buildObservedTask(item))),
        ),
      ),
    ),
    [],
  );
});

test('drift is repaired in one write that names the fields', (t) => {
  const task = buildObservedTask(daily, { name: 'x', enabled: false, schedule: { cron: '@hourly' } });
  const { actions } = planUntilConverged(buildManagedInput([withPreviousId(daily)], [task]));
  t.deepEqual(
    actions.map(({ reason, why: explanation }) => [reason, explanation]),
    [['DriftRepaired', 'changed in Manager: name, enabled, schedule.cron']],
  );
});

test('a backup deleted in Manager is created again, with a warning', (t) => {
  const [{ kind, reason, purgeWarning }] = computePlan(buildManagedInput([withPreviousId(daily)])).actions;
  t.deepEqual([kind, reason], ['createTask', 'DriftRepaired']);
  t.regex(purgeWarning, /30 days/);
});

test('an entry that was renamed in Manager and edited in the spec keeps its task', (t) => {
  const task = buildObservedTask(buildEntryTask('backup', 'a'), { name: 'x' });
  const desired = withPreviousId(buildEntryTask('backup', 'a', { schedule: { cron: '@weekly' } }));
  t.deepEqual(getActionKinds(planUntilConverged(buildManagedInput([desired], [task]))), ['updateTask']);
});

test('suspending and resuming a ManagerTask are not drift, and each takes one pass', (t) => {
  const off = planUntilConverged(buildManagedInput([withPreviousId(suspended)], [buildObservedTask(daily)]));
  t.deepEqual(getReasons(off.passes[0].plan.actions), ['TaskDisabled', 'TaskUpdated']);
  t.is(off.passes.length, 2);
  t.deepEqual(getReasons(planUntilConverged(buildManagedInput([withPreviousId(daily)], off.tasks)).actions), [
    'TaskUpdated',
  ]);
});

test('a suspended task that is enabled in Manager is drift', (t) => {
  for (const state of ['DONE', 'RUNNING']) {
    const { actions } = planUntilConverged(
      buildManagedInput([suspended], [buildObservedTask(suspended, { enabled: true, state })]),
    );
    t.deepEqual(getReasons(actions), ['DriftRepaired']);
  }
});

test('suspending a running backup lets the run finish, and parks it on an old Manager', (t) => {
  const planned = computePlan(
    buildManagedInput([suspended], [buildObservedTask(daily, { state: 'RUNNING' })], { version: '3.10.0' }),
  );
  t.deepEqual(getActionKinds(planned), ['updateTask']);
  t.like(planned.actions[0], { task: { enabled: false, parked: true }, purgeWarning: undefined });
});

test('a write of labels alone waits for a pending retry or window, and only for that', (t) => {
  const desired = { ...daily, deletionPolicy: 'Retain' };
  for (const run of [{ retryPending: true }, { state: 'WAITING', nextRun: NOW + HOUR }]) {
    const planned = computePlan(buildManagedInput([desired], [buildObservedTask(daily, run)]));
    t.deepEqual([getActionKinds(planned), getReasons(planned.notes)], [[], ['Postponed']]);
  }
  t.like(
    computePlan(buildManagedInput([desired], [buildObservedTask(daily, { state: 'WAITING' })])).actions,
    [{ labelsOnly: true }],
  );
});

test('an entry takes a hand-made task of its name, and a ManagerTask needs the annotation', (t) => {
  const tasks = [toUnmanaged(buildObservedTask(daily))];
  t.deepEqual(
    getReasons(planUntilConverged(buildManagedInput([buildEntryTask('backup', 'a')], tasks)).actions),
    ['TaskAdopted'],
  );
  const refused = computePlan(buildManagedInput([daily], tasks, { pruneUnmanaged: true }));
  t.deepEqual(getActionKinds(refused), []);
  t.regex(refused.blockedActions[0].message, /annotate --overwrite managertask a \S+adopt=id-backup-a/);
  t.deepEqual(
    getReasons(planUntilConverged(buildManagedInput([{ ...daily, adopt: tasks[0].id }], tasks)).actions),
    ['TaskAdopted'],
  );
});

test('a ManagerTask that is created again gets its old task back', (t) => {
  const old = buildDesiredTask(buildPreviousOwner(daily.owner), 'backup', 'a');
  const { tasks } = planUntilConverged(
    buildManagedInput([daily], [buildObservedTask(old, { enabled: false })], {
      missing: buildMissingOwners([old.owner]),
    }),
  );
  t.deepEqual(
    tasks.map(({ id, enabled }) => [id, enabled]),
    [['id-backup-a', true]],
  );
});

test('a name that is taken is a conflict, and the rest of the spec still applies', (t) => {
  const tasks = [
    buildObservedTask(daily, { name: 'x', enabled: false }),
    toUnmanaged(buildObservedTask(daily, { id: 'other' })),
  ];
  const end = planUntilConverged(buildManagedInput([daily], tasks));
  t.like(end.tasks[0], { name: 'x', enabled: true });
  t.deepEqual(getReasons(end.plan.blockedActions), ['Conflict']);
});

test('a second copy of a ManagerTask is disabled, unless the spec cannot be read', (t) => {
  const nameless = buildDesiredTask(daily.owner, 'backup', '');
  const tasks = [buildObservedTask(nameless, { id: 'one' }), buildObservedTask(nameless, { id: 'two' })];
  t.deepEqual(
    planUntilConverged(buildManagedInput([nameless], tasks)).tasks.map(({ enabled }) => enabled),
    [true, false],
  );
  t.deepEqual(
    getActionKinds(computePlan(buildManagedInput([{ ...nameless, spec: buildUnresolved() }], tasks))),
    [],
  );
});

test('a key dropped from extraProperties is removed, and a hand-set one stays', (t) => {
  const { tasks } = planUntilConverged(
    buildManagedInput([buildManagerTask('repair', 'a', { properties: { novel: 1 } })]),
  );
  const edited = { ...tasks[0], properties: { novel: 1, byHand: 2 } };
  t.deepEqual(
    planUntilConverged(buildManagedInput([buildManagerTask('repair', 'a')], [edited])).tasks[0].properties,
    { byHand: 2 },
  );
});

test('a field that Manager is too old for withholds that task alone', (t) => {
  const novel = buildManagerTask('backup', 'b', { needs: [{ field: 'spec.backup.method', since: '3.6.0' }] });
  const planned = computePlan(buildManagedInput([novel, daily], [], { version: '3.5.1-0.2025' }));
  t.deepEqual(
    planned.actions.map(({ subject }) => subject),
    [daily],
  );
  t.regex(planned.blockedActions[0].message, /spec.backup.method needs Manager 3.6.0/);
});

test('a repair renamed in mid-run is stopped and deleted before its successor is created', (t) => {
  const running = buildObservedTask(buildEntryTask('repair', 'old'), { state: 'RUNNING' });
  for (const task of [running, toUnmanaged(running)]) {
    const end = planUntilConverged(
      buildManagedInput([buildEntryTask('repair', 'new')], [task], { pruneUnmanaged: true }),
    );
    t.deepEqual(getActionKinds(end), ['disableTask', 'stopTask', 'deleteTask', 'createTask']);
  }
});

test('a retired backup that someone started is neither stopped nor waited for', (t) => {
  const retired = buildObservedTask(buildEntryTask('backup', 'old'), { enabled: false, state: 'RUNNING' });
  t.deepEqual(getActionKinds(computePlan(buildManagedInput([buildEntryTask('backup', 'new')], [retired]))), [
    'createTask',
  ]);
});

test('a requested run starts once, whether or not creating the task runs it', (t) => {
  for (const [schedule, expected] of [
    [{}, ['createTask', 'startTask']],
    [{ cron: '' }, ['createTask']],
    [{ cron: '', interval: EVERY_DAY }, ['createTask']],
    [{ cron: '', start: { kind: 'relative', offset: 0 } }, ['createTask']],
  ]) {
    const end = planUntilConverged(
      buildManagedInput([buildManagerTask('repair', 'a', { schedule, runRequest: 'r' })]),
    );
    t.deepEqual([getActionKinds(end), end.plan.blockedActions], [expected, []]);
  }
});

test('runs that Manager would fail side by side are started one after the other', (t) => {
  const desired = ['a', 'b'].map((name) => buildManagerTask('repair', name, { runRequest: 'r' }));
  const input = buildManagedInput(
    desired,
    desired.map((item) => buildObservedTask(item)),
  );
  t.deepEqual(
    [getActionKinds(computePlan(input)), getReasons(computePlan(input).blockedActions)],
    [['startTask'], ['WaitingForRun']],
  );
  t.deepEqual(getActionKinds(computePlan(applyPlan(input))), []);
  const restoring = buildManagedInput(desired, input.observed.tasks, {
    owningCluster: { restores: [buildDesiredRestore('r')] },
  });
  t.deepEqual(getActionKinds(computePlan(restoring)), ['startRestore']);
});

test('a requested run waits only for a run that is under way and that Manager would fail it beside', (t) => {
  const isStarted = (type, other, properties) => {
    const desired = buildManagerTask(type, 'a', { runRequest: 'r', properties });
    const running = buildObservedTask(buildEntryTask('repair', 'other'), { state: 'RUNNING', ...other });
    return getActionKinds(
      computePlan(buildManagedInput([desired], [buildObservedTask(desired), { ...running, labels: {} }])),
    ).includes('startTask');
  };
  t.false(isStarted('backup', { type: '1_1_restore' }));
  t.false(isStarted('repair', { type: 'tablet_repair' }));
  t.true(isStarted('repair', { type: 'tablet_repair' }, { keyspace_replication: 'vnodes' }));
  t.true(isStarted('backup', { type: 'tablet_repair' }));
  t.false(isStarted('repair', { state: 'STOPPING' }));
  t.true(isStarted('repair', { state: 'STOPPING', nextRun: NOW + 1 }));
});

test('a one-shot task that was created suspended runs when it is resumed', (t) => {
  const buildOneShot = (enabled) => buildManagerTask('repair', 'a', { enabled, schedule: { cron: '' } });
  const { tasks } = planUntilConverged(buildManagedInput([buildOneShot(false)]));
  t.deepEqual(getActionKinds(planUntilConverged(buildManagedInput([buildOneShot(true)], tasks))), [
    'updateTask',
    'startTask',
  ]);
});

test('the first run of a resumed one-shot task waits for a run that it would fail beside', (t) => {
  const buildOneShot = (enabled) => buildManagerTask('repair', 'a', { enabled, schedule: { cron: '' } });
  const conflictingTask = toUnmanaged(
    buildObservedTask(buildEntryTask('repair', 'other'), { state: 'RUNNING' }),
  );
  const input = buildManagedInput(
    [buildOneShot(true)],
    [...planUntilConverged(buildManagedInput([buildOneShot(false)])).tasks, conflictingTask],
  );
  t.deepEqual(
    [getActionKinds(computePlan(input)), getReasons(computePlan(input).blockedActions)],
    [['updateTask'], ['WaitingForRun']],
  );
  const [resumed] = applyPlan(input).observed.tasks;
  t.deepEqual(
    getActionKinds(
      computePlan(buildManagedInput([buildOneShot(true)], [resumed, { ...conflictingTask, state: 'DONE' }])),
    ),
    ['startTask'],
  );
});

test('a new task waits for a run that is stopping only if they exclude each other, and an hour at most', (t) => {
  const isCreated = (other, declaredAt = NOW) => {
    const old = buildObservedTask(buildEntryTask('backup', 'old'), {
      enabled: false,
      state: 'STOPPING',
      ...other,
    });
    return getActionKinds(
      computePlan(buildManagedInput([buildEntryTask('backup', 'new', { declaredAt })], [toUnmanaged(old)])),
    ).includes('createTask');
  };
  t.false(isCreated({}));
  t.false(isCreated({ type: 'restore' }));
  t.true(isCreated({ type: 'repair' }));
  t.true(isCreated({ enabled: true, nextRun: NOW + HOUR }));
  t.false(isCreated({}, NOW - HOUR + 1));
  t.true(isCreated({}, NOW - HOUR));
});

test('a new schedule is awaited from now, unless the task is late already', (t) => {
  const before = buildManagerTask('backup', 'a', { schedule: { window: ['Sat-1:00', 'Sun-1:00'] } });
  const unlimited = buildManagerTask('backup', 'a', { properties: { location: ['s3:b'], retention: 0 } });
  const getScheduledSince = (lastSuccess) =>
    planUntilConverged(buildManagedInput([unlimited], [buildObservedTask(before, { lastSuccess })])).tasks[0]
      .labels[LABELS.scheduledSince];
  t.is(getScheduledSince(Date.parse('2026-01-11T00:59Z')), new Date(NOW).toISOString());
  t.is(getScheduledSince(Date.parse('2025-12-01T00:00Z')), undefined);
});
