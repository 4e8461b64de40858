import assert from 'node:assert/strict';
import test from 'ava';
import * as fc from 'fast-check';
import { buildOwnerLabels, LABELS } from '../../src/planner/labels.ts';
import { computePlan } from '../../src/planner/plan.ts';
import { MINUTE } from '../../src/util/time.ts';
import { applyPlan, planUntilConverged, withTasks } from './manager-model.ts';
import {
  buildDesiredRestore,
  buildEntryTask,
  buildManagedInput,
  buildMissingOwners,
  buildObservedTask,
  buildOwner,
  buildResolved,
  getActionKinds,
  getReasons,
  INSTANCE,
  NOW,
  SNAPSHOT,
  toUnmanaged,
} from './objects.ts';

const firstRestore = buildDesiredRestore('one');
const buildRestoreInput = (restores, tasks, more) =>
  buildManagedInput([], tasks, { owningCluster: { restores }, ...more });
const startedInput = applyPlan(buildRestoreInput([firstRestore]));
const withLastRun = (input, run) => withTasks(input, (tasks) => tasks.with(-1, { ...tasks.at(-1), ...run }));
const getOutcome = (input) => computePlan(input).restores.get(firstRestore.id).outcome?.reason;
const DONE = { state: 'DONE', lastSuccess: NOW };

test('the schema is restored, then the tables, each with its intent', (t) => {
  t.like(computePlan(buildRestoreInput([firstRestore])).actions, [
    {
      task: { properties: { restore_schema: true } },
      intent: { clusterId: 'cluster-1', steps: [{ content: 'Schema' }] },
    },
  ]);
  t.deepEqual(getActionKinds(computePlan(startedInput)), []);
  const schemaRestoredInput = withLastRun(startedInput, DONE);
  t.like(computePlan(schemaRestoredInput).actions, [
    {
      task: { properties: { restore_tables: true } },
      intent: { steps: [{ completedAt: NOW }, { content: 'Tables' }] },
    },
    { kind: 'disableTask', target: { properties: { restore_schema: true } } },
  ]);
  t.is(getOutcome(withLastRun(applyPlan(schemaRestoredInput), DONE)), 'RestoreComplete');
});

for (const [title, input, expected] of [
  [
    'a failed run with a retry to come',
    withLastRun(startedInput, { state: 'ERROR', retryPending: true }),
    undefined,
  ],
  [
    'a run that failed a moment ago',
    withLastRun(startedInput, { state: 'ERROR', lastFailure: startedInput.now }),
    undefined,
  ],
  [
    'a failed run with no retry',
    withLastRun(startedInput, { state: 'ERROR', lastFailure: NOW - MINUTE }),
    'RestoreFailed',
  ],
  ['a restart of Manager', withLastRun(startedInput, { state: 'ABORTED' }), undefined],
  ['a run stopped by hand', withLastRun(startedInput, { state: 'STOPPED' }), 'RestoreFailed'],
  [
    'a suspension',
    withLastRun(
      { ...startedInput, observed: { ...startedInput.observed, suspension: {} } },
      { state: 'STOPPED' },
    ),
    undefined,
  ],
  ['a create still on its way', withTasks(startedInput, () => []), undefined],
  [
    'a create that never landed',
    withTasks({ ...startedInput, now: NOW + 16 * MINUTE }, () => []),
    'OutcomeUnknown',
  ],
  [
    'a create that was refused',
    withTasks(
      {
        ...startedInput,
        plannerState: {
          anomalySince: new Map(),
          restoreRejections: new Map([[firstRestore.owner.uid, { message: 'no' }]]),
        },
      },
      () => [],
    ),
    'RestoreFailed',
  ],
  ['the deletion of its task', withTasks(applyPlan(startedInput), () => []), 'OutcomeUnknown'],
  [
    'a new cluster ID',
    {
      ...startedInput,
      observed: { ...startedInput.observed, cluster: { ...startedInput.observed.cluster, id: 'x' } },
    },
    'OutcomeUnknown',
  ],
]) {
  test(`after ${title}, nothing is started and the outcome is ${expected ?? 'open'}`, (t) => {
    t.deepEqual([getActionKinds(computePlan(input)), getOutcome(input)], [[], expected]);
  });
}

test('a finished task of release 0.1.0 is disabled once Manager has scheduled it again', (t) => {
  const old = { ...firstRestore, record: { steps: [], outcome: { reason: 'RestoreComplete', message: '' } } };
  const planActionKinds = (run) =>
    getActionKinds(computePlan(buildRestoreInput([old], withLastRun(startedInput, run).observed.tasks)));
  t.deepEqual(
    [planActionKinds(DONE), planActionKinds({ ...DONE, nextRun: NOW + MINUTE })],
    [[], ['disableTask']],
  );
});

test('a status that is behind Manager starts nothing twice', (t) => {
  const plan = computePlan(buildRestoreInput([firstRestore], startedInput.observed.tasks));
  t.deepEqual(getActionKinds(plan), []);
  t.like(plan.restores.get(firstRestore.id), {
    steps: [{ content: 'Schema', taskId: startedInput.observed.tasks[0].id }],
  });
});

test('a restore waits for a running backup or repair, and not for a validation', (t) => {
  const planWithRunningTask = (type) =>
    computePlan(
      buildRestoreInput(
        [firstRestore],
        [toUnmanaged(buildObservedTask(buildEntryTask(type, 'a'), { state: 'RUNNING' }))],
      ),
    );
  for (const type of ['backup', 'repair'])
    t.deepEqual(
      [getActionKinds(planWithRunningTask(type)), getReasons(planWithRunningTask(type).blockedActions)],
      [[], ['WaitingForRun']],
    );
  t.deepEqual(getActionKinds(planWithRunningTask('validate_backup')), ['startRestore']);
});

test('a started restore precedes an older one, and a paused one blocks no other', (t) => {
  const older = buildDesiredRestore('older');
  older.owner.createdAt = 0;
  const { restores } = startedInput.desired.desiredClusters[0];
  const next = (...args) =>
    computePlan(buildRestoreInput(...args)).actions.map(({ subject }) => subject.owner.name);
  t.deepEqual(next([firstRestore, older]), ['older']);
  t.deepEqual(
    next([older, ...restores], withLastRun(startedInput, { ...DONE, enabled: false }).observed.tasks),
    ['one'],
  );
  t.deepEqual(next([firstRestore, { ...older, owner: { ...older.owner, paused: true } }]), ['one']);
});

test('deleting a restore stops it at once', (t) => {
  const input = buildRestoreInput([], startedInput.observed.tasks, {
    missing: buildMissingOwners([firstRestore.owner]),
  });
  t.deepEqual(getActionKinds(planUntilConverged(input)), ['disableTask', 'stopTask']);
});

const scenarioParameters = fc.record({
  found: fc.constantFrom('stored', 'stored', 'found', 'searching', 'shared', 'foreign'),
  copy: fc.constantFrom(false, false, false, true),
  late: fc.constantFrom(false, false, false, true),
  isDrill: fc.constantFrom(false, false, true),
  runRequest: fc.constantFrom(undefined, '1'),
  contents: fc.constantFrom(['Tables'], ['Schema', 'Tables']),
  earlier: fc.option(
    fc.record({
      tag: fc.constantFrom(SNAPSHOT.tag, 'sm_20200101000000UTC'),
      state: fc.constantFrom('STOPPED', 'ERROR', 'RUNNING'),
      enabled: fc.boolean(),
      since: fc.constantFrom(NOW, 0),
    }),
    { nil: undefined, freq: 2 },
  ),
  retention: fc.integer({ min: 1, max: 4 }),
  newer: fc.integer({ min: 0, max: 3 }),
  backupState: fc.constantFrom('DONE', 'DONE', 'RUNNING'),
});

/**
 * Builds one new restore, the backup whose snapshot it needs, and optionally the unfinished task of a deleted restore.
 */
function buildScenario({
  found,
  copy,
  late,
  isDrill,
  runRequest,
  contents,
  earlier,
  retention,
  newer,
  backupState,
}) {
  const backup = buildEntryTask('backup', 'daily', {
    properties: { location: SNAPSHOT.location, retention },
  });
  const backupTask = buildObservedTask(backup, { state: backupState, successes: 10 + newer });
  const snapshot = { ...SNAPSHOT, clusterId: 'cluster-1', taskId: backupTask.id };
  const base = buildDesiredRestore('new', contents);
  const desired = {
    ...base,
    spec: buildResolved({ ...base.spec.value, notAfter: NOW + (late ? -MINUTE : MINUTE) }),
    record: { steps: [], snapshot: found === 'stored' ? snapshot : undefined },
    copiedBy: copy ? 'Velero' : undefined,
    isDrill,
    runRequest,
  };
  const result = { stored: undefined, searching: undefined, found: { kind: 'found', snapshot } };
  const deleted = buildOwner('ManagerRestore', 'deleted');
  const unfinishedTask = earlier && {
    ...startedInput.observed.tasks[0],
    id: 'left',
    name: 'deleted-tables',
    labels: { ...buildOwnerLabels(deleted, INSTANCE), [LABELS.restoreStep]: 'Tables' },
    properties: { restore_tables: true, snapshot_tag: earlier.tag, location: SNAPSHOT.location },
    state: earlier.state,
    enabled: earlier.enabled,
    restoreRun: { id: 'run' },
  };
  return buildManagedInput([backup], unfinishedTask ? [backupTask, unfinishedTask] : [backupTask], {
    owningCluster: { restores: [desired] },
    searches: new Map([[desired.id, found in result ? result[found] : { kind: found, message: 'no' }]]),
    missing: buildMissingOwners(unfinishedTask ? [deleted] : [], { since: earlier?.since }),
  });
}

/** `check` returns whether the rule applied to the scenario, so that a rule which never applies fails. */
function testProperty(title, check) {
  test(title, async (t) => {
    let applied = 0;
    const property = fc.property(scenarioParameters, (parameters) => {
      const { actions } = planUntilConverged(buildScenario(parameters));
      const starts = actions.filter(({ intent }) => intent);
      if (check(parameters, { actions, startCount: starts })) applied++;
    });
    await fc.assert(property, { seed: 14, numRuns: 500 });
    t.true(applied > 10, `it applied ${applied} times`);
  });
}

testProperty('rule 9: neither a copy nor a late restore starts', ({ copy, late }, { startCount: starts }) => {
  if (copy || late) assert.deepEqual(starts, []);
  return copy || late;
});

testProperty(
  'rule 12: a step starts only with its one snapshot in the intent',
  ({ found }, { startCount: starts }) => {
    for (const { intent, task, target } of starts) {
      assert.ok(found === 'stored' || found === 'found');
      assert.equal(intent.snapshot.tag, (task ?? target).properties.snapshot_tag);
    }
    return starts.length > 0;
  },
);

testProperty(
  'rule 13: an unfinished task is never deleted, replaced or given another tag',
  ({ earlier }, { actions }) => {
    if (!earlier) return false;
    assert.ok(!actions.some(({ kind }) => kind === 'deleteTask' || kind === 'startRestore'));
    const own = actions.filter(({ target }) => target?.id === 'left');
    for (const { task } of own) assert.equal(task?.properties.snapshot_tag ?? earlier.tag, earlier.tag);
    if (earlier.tag !== SNAPSHOT.tag) assert.ok(!own.some(({ kind }) => kind === 'resumeRestore'));
    if (earlier.state === 'RUNNING' && !earlier.enabled) assert.deepEqual(own, []);
    return own.some(({ kind }) => kind === 'resumeRestore');
  },
);

testProperty(
  'rule 14: a backup is pinned exactly when a restore has selected its snapshot, and is never disabled',
  ({ found, copy, late, isDrill, retention }, { actions }) => {
    const isHeld = !late && !isDrill && (found === 'stored' || (found === 'found' && !copy));
    const writes = actions.filter(({ target }) => target?.type === 'backup');
    // Without a hold, a retention of 1 is still raised to 2.
    assert.equal(writes.length > 0, isHeld || retention === 1);
    for (const { kind, task } of writes.filter(({ kind }) => kind !== 'stopTask' && kind !== 'startTask'))
      assert.deepEqual([kind, task.enabled, task.properties.retention], ['updateTask', true, isHeld ? 0 : 2]);
    return isHeld;
  },
);
