/** The safety rules. Each is checked on every pass until the plan is empty. */
import assert from 'node:assert/strict';
import test from 'ava';
import * as fc from 'fast-check';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { ActionWriter } from '../../src/controller/cluster/executor.ts';
import { ManagerClient } from '../../src/managerclient/client.ts';
import { LABELS, OPERATOR_HASH, OPERATOR_OWNER, parseOwnerLabel } from '../../src/planner/labels.ts';
import { findTargetCluster } from '../../src/planner/ownership.ts';
import { computePlan } from '../../src/planner/plan.ts';
import { DAY, HOUR, MINUTE } from '../../src/util/time.ts';
import { applyPlan, planUntilConverged, withTasks } from './manager-model.ts';
import {
  buildDesiredCluster,
  buildDesiredRestore,
  buildManagedInput,
  buildObservedCluster,
  buildOwner,
  buildPlanInput,
  getActionKinds,
  getReasons,
} from './objects.ts';
import { forAll, scenarios } from './scenarios.ts';

const forEachAction = (input, check) =>
  planUntilConverged(input).passes.forEach((pass) =>
    pass.plan.actions.forEach((action) => check(action, pass)),
  );
const getDesiredTasks = ({ desired }) => desired.desiredClusters.flatMap(({ tasks }) => tasks);
const getOwnerUid = ({ labels }) => parseOwnerLabel(labels)?.uid ?? labels[OPERATOR_OWNER];

test('rule 1: what cannot be read is left unchanged', async (t) => {
  await forAll(
    t,
    ['unreadable task', 'unreadable cluster', 'owner not proven missing'],
    (first, recordCase) => {
      for (const { input, plan } of planUntilConverged(first).passes) {
        const { cluster, tasks } = input.observed;
        if (
          cluster &&
          input.desired.desiredClusters.length === 0 &&
          !input.missing.has(getOwnerUid(cluster))
        ) {
          recordCase('owner not proven missing');
          assert.deepEqual(plan.actions, []);
        }
        const { owningCluster } = plan;
        if (owningCluster?.mode === 'manage' && !owningCluster.registration.known) {
          recordCase('unreadable cluster');
          assert.deepEqual(plan.actions, []);
          assert.ok(getReasons(plan.blockedActions).includes('SecretUnavailable'));
        }
        for (const desired of owningCluster?.tasks.filter(({ spec }) => !spec.known) ?? []) {
          const isEntry = desired.owner.kind === 'ScyllaCluster';
          const counterparts = tasks.filter((task) =>
            isEntry ? plan.matches.get(desired.id) === task : getOwnerUid(task) === desired.owner.uid,
          );
          recordCase('unreadable task', counterparts.length > 0);
          assert.ok(
            !plan.actions.some(({ subject, target }) => subject === desired || counterparts.includes(target)),
          );
          if (isEntry && owningCluster.mode === 'observe') continue;
          assert.ok(
            plan.blockedActions.some(
              ({ subject, reason }) => subject === desired && reason === 'InvalidSpec',
            ),
          );
        }
      }
    },
  );
});

test('rule 2: what is not ours is left as it is, and reported', async (t) => {
  const cases = ['unmanaged cluster', 'unmanaged task', "operator's task", "live stranger's task"];
  await forAll(t, cases, (first, recordCase) => {
    const { cluster, tasks } = first.observed;
    const input = { ...first, pruneUnmanaged: false };
    const end = planUntilConverged(input);
    if (cluster && !getOwnerUid(cluster) && input.desired.desiredClusters.every(({ adopt }) => !adopt)) {
      recordCase('unmanaged cluster');
      assert.deepEqual(end.actions, []);
    }
    if (!end.passes[0].plan.owningCluster) return;
    for (const task of tasks) {
      const isRequested = getDesiredTasks(input).some(
        ({ owner, type, name, adopt }) =>
          adopt === task.id ||
          (owner.kind === 'ScyllaCluster' && type === task.type && name && name === task.name),
      );
      if (OPERATOR_OWNER in task.labels) recordCase("operator's task");
      else if (parseOwnerLabel(task.labels)?.name.startsWith('alive')) recordCase("live stranger's task");
      else if (!getOwnerUid(task) && !(OPERATOR_HASH in task.labels) && !isRequested) {
        recordCase('unmanaged task');
        assert.equal(end.plan.undeclaredTaskStates.get(task.id), 'unmanaged');
        assert.ok(
          end.plan.notes.some(({ subject, reason }) => subject.id === task.id && reason === 'Unmanaged'),
        );
      } else continue;
      assert.ok(!end.actions.some(({ target }) => target?.id === task.id));
    }
  });
});

test('rule 3: a task is changed in place', async (t) => {
  await forAll(t, ['updated', 'renamed', 'deleted'], (input, recordCase) => {
    const { passes, actions, plan: last } = planUntilConverged(input);
    const first = passes[0].plan;
    for (const desired of first.owningCluster?.tasks ?? []) {
      const own = input.observed.tasks.find((task) =>
        desired.owner.kind === 'ManagerTask'
          ? getOwnerUid(task) === desired.owner.uid
          : first.matches.get(desired.id) === task,
      );
      if (!own || first.owningCluster.mode === 'observe') continue;
      assert.equal(last.matches.get(desired.id).id, own.id);
      recordCase(
        'updated',
        actions.some(({ kind, target }) => kind === 'updateTask' && target.id === own.id),
      );
      recordCase('renamed', last.matches.get(desired.id).name !== own.name);
    }
    for (const { target } of actions.filter(({ kind }) => kind === 'deleteTask')) {
      recordCase('deleted');
      const isSameTaskCreation = ({ kind, task }) =>
        kind === 'createTask' && task.type === target.type && task.name === target.name;
      assert.ok(target.name === '' || !actions.some(isSameTaskCreation));
    }
  });
});

test('rule 4: a backup is deleted only by policy, and any task only once it is idle', async (t) => {
  const cases = ['backup disabled', 'backup deleted', 'repair deleted', 'run stopped'];
  await forAll(t, cases, (first, recordCase) => {
    forEachAction({ ...first, pruneUnmanaged: false }, (action, { input, plan }) => {
      const { kind, target, purgeWarning } = action;
      recordCase('run stopped', kind === 'stopTask');
      const disables =
        kind === 'disableTask' ||
        (kind === 'updateTask' && action.changes.some(({ field, to }) => field === 'enabled' && !to));
      recordCase('backup disabled', disables && target.type === 'backup');
      if (kind === 'deregister')
        assert.ok(!input.observed.tasks.some(({ state }) => /RUNNING|STOPPING/.test(state)));
      if (kind !== 'deleteTask') return;
      recordCase(`${target.type} deleted`);
      assert.ok(!target.enabled && !/RUNNING|STOPPING/.test(target.state));
      const policy = input.missing.has(getOwnerUid(target))
        ? (input.missing.get(getOwnerUid(target)).policy ?? target.labels[LABELS.deletionPolicy])
        : plan.owningCluster.deletionPolicy;
      assert.equal(policy ?? (target.type === 'backup' ? 'Disable' : 'Delete'), 'Delete');
      if (target.type === 'backup') assert.match(purgeWarning, /30 days/);
    });
  });
});

test('rule 4: a backup that is declared again returns under its old ID', async (t) => {
  await forAll(t, ['returned'], (first, recordCase) => {
    const { input, plan: converged } = planUntilConverged({ ...first, pruneUnmanaged: false });
    const { owningCluster } = converged;
    if (
      owningCluster?.mode !== 'manage' ||
      owningCluster.deletionPolicy ||
      converged.blockedActions.length > 0
    )
      return;
    // A task whose takeover is postponed is still hand-made.
    if (getReasons(converged.notes).includes('Postponed')) return;
    const entries = owningCluster.tasks.filter(
      ({ owner, type }) => owner.kind === 'ScyllaCluster' && type === 'backup',
    );
    const reduced = {
      ...owningCluster,
      tasks: owningCluster.tasks.filter((task) => !entries.includes(task)),
    };
    const removed = planUntilConverged({ ...input, desired: { desiredClusters: [reduced] } });
    const back = planUntilConverged({ ...removed.input, desired: input.desired });
    for (const desired of entries) {
      const { id } = converged.matches.get(desired.id);
      assert.equal(removed.tasks.find((task) => task.id === id).enabled, false);
      assert.equal(back.plan.matches.get(desired.id).enabled, true);
      // Nameless tasks with one hash are alike in every way.
      if (!desired.name) continue;
      recordCase('returned');
      assert.equal(back.plan.matches.get(desired.id).id, id);
    }
  });
});

test('rule 6: what the source cannot express is kept', async (t) => {
  await forAll(t, ['property', 'window', 'port', 'credentials'], (first, recordCase) => {
    forEachAction(first, ({ kind, subject, target, task, cluster, credential }, { input }) => {
      const current = input.observed.cluster;
      const isScylla = subject.owner?.kind === 'ScyllaCluster';
      if (kind === 'updateTask') {
        recordCase('property', 'transfers' in target.properties);
        assert.equal(task.properties.transfers, target.properties.transfers);
        assert.equal(task.labels.team, target.labels.team);
        if (!isScylla) return;
        recordCase('window', target.schedule.window.length > 0);
        assert.deepEqual(task.schedule.window, target.schedule.window);
        assert.deepEqual(task.schedule.retryWait, target.schedule.retryWait);
      } else if (kind === 'updateCluster') {
        assert.equal(cluster.labels.team, current.labels.team);
        recordCase('port', isScylla && current.port !== 0);
        if (isScylla) assert.equal(cluster.port, current.port);
        for (const [name, sent] of Object.entries(cluster.credentials))
          assert.equal(sent, (subject.credentials?.value ?? subject.registration.value.credentials)[name]);
      } else if (kind === 'removeCredentials') {
        recordCase('credentials');
        assert.ok(LABELS[credential] in current.labels);
        assert.ok(subject.mode === 'observe' || getOwnerUid(current) === subject.owner.uid);
      }
    });
  });
});

test('rule 7: the second plan is empty, unless the first had to wait or to remove in steps', async (t) => {
  const cases = ['register', 'updateCluster', 'createTask', 'updateTask', 'disableTask', 'in steps'];
  await forAll(t, cases, (input, recordCase) => {
    const { passes } = planUntilConverged(input);
    const [first, second] = passes.map((pass) => pass.plan);
    if (!second) return;
    const inSteps =
      first.blockedActions.some(({ reason }) =>
        ['WaitingForRun', 'ClusterNotReady', 'Conflict'].includes(reason),
      ) ||
      first.stillMissing.length > 0 ||
      (getReasons(first.notes).includes('Postponed') && getActionKinds(first).includes('startTask')) ||
      first.actions.some(({ why: explanation }) => /once idle|is restarted/.test(explanation)) ||
      first.actions.some(({ kind, subject }) => kind === 'register' && subject.suspend) ||
      first.actions.some(({ kind, resumeTask }) => kind === 'writeResumeTask' && !resumeTask) ||
      first.actions.some(({ kind, reason }) => reason === 'ClusterDeregistered' && kind === 'deregister') ||
      first.actions.some(
        ({ kind, subject, runRequest }) => kind === 'createTask' && subject.runRequest !== runRequest,
      );
    if (inSteps) return recordCase('in steps');
    // A backup that is stopped for a deleted one is disabled first, and then gets its lowered retention reverted.
    const disabledIds = first.actions.flatMap(({ kind, target }) =>
      kind === 'disableTask' ? target.id : [],
    );
    const isRetentionRevert = ({ reason, target, task }) =>
      reason === 'DriftRepaired' && disabledIds.includes(target?.id) && !task.enabled;
    assert.deepEqual(
      getActionKinds({ actions: second.actions.filter((action) => !isRetentionRevert(action)) }),
      [],
    );
    for (const kind of getActionKinds(first)) recordCase(kind);
  });
});

test('rule 7: every state converges on the spec, and stays so as time passes', async (t) => {
  await forAll(t, ['matches the spec', 'wrote something'], (first, recordCase) => {
    const { input, plan: last, actions } = planUntilConverged(first);
    recordCase('wrote something', actions.length > 0);
    const blockedIds = new Set(last.blockedActions.map(({ subject }) => subject.id));
    for (const desired of last.owningCluster?.tasks ?? []) {
      if (
        blockedIds.has(desired.id) ||
        (last.owningCluster.mode === 'observe' && desired.owner.kind === 'ScyllaCluster')
      )
        continue;
      const { name, enabled, schedule, properties } = last.matches.get(desired.id);
      const spec = desired.spec.value;
      recordCase('matches the spec');
      assert.deepEqual([name, enabled, schedule.cron], [desired.name, spec.enabled, spec.schedule.cron]);
      for (const key of spec.expressible) assert.deepEqual(properties[key] ?? [], spec.properties[key] ?? []);
    }
    for (const later of [MINUTE, 5 * DAY, 400 * DAY]) {
      const now = input.now + later;
      if (now < (last.recheckAt ?? Infinity))
        assert.deepEqual(getActionKinds(computePlan({ ...input, now })), []);
    }
  });
});

test('rule 8: a new database never gets the old cluster ID', async (t) => {
  await forAll(t, ['replaced', 'waited for a run', 'lost'], (input, recordCase) => {
    const { cluster } = input.observed;
    const desired = input.desired.desiredClusters.find(({ owner }) => owner.kind === 'ScyllaCluster');
    const end = planUntilConverged(input);
    const first = end.passes[0].plan;
    if (!cluster && first.actions[0]?.subject.previousId) {
      recordCase('lost');
      assert.equal(first.actions[0].cluster.id, undefined);
      assert.match(first.notes.find(({ reason }) => reason === 'ClusterLost').message, /cluster-1/);
    }
    if (!desired || !cluster || !getOwnerUid(cluster)?.startsWith('old-') || desired.adopt) return;
    for (const pass of end.passes.filter((item) => item.input.observed.cluster?.id === cluster.id))
      assert.notEqual(pass.plan.owningCluster?.id, desired.id);
    const replaced = end.actions.find(({ reason }) => reason === 'ClusterReplaced');
    if (!replaced) return;
    recordCase('replaced');
    assert.ok(replaced.blocking && replaced.why.includes(cluster.id));
    assert.notEqual(end.input.observed.cluster.id, cluster.id);
    if (first.actions.includes(replaced)) return;
    recordCase('waited for a run');
    assert.ok(!end.passes[1].input.observed.tasks.some(({ type, enabled }) => type === 'backup' && enabled));
  });
});

test("rule 8: operator 1.17's cluster gets our labels after an hour, and a copy of its object then writes nothing", async (t) => {
  await forAll(t, ['marked'], (first, recordCase) => {
    const { input, plan: converged } = planUntilConverged(first);
    const { owningCluster, plannerState } = converged;
    if (owningCluster?.mode !== 'manage' || LABELS.instance in input.observed.cluster.labels) return;
    if (owningCluster.owner.paused || !owningCluster.registration.known) return;
    recordCase('marked');
    const after = (ms) => ({ ...input, plannerState, now: plannerState.inheritedAt + ms });
    assert.ok(!getActionKinds(computePlan(after(HOUR - 1))).includes('updateCluster'));
    const marked = planUntilConverged(after(HOUR)).input;
    const copy = { ...owningCluster, adopt: undefined, owner: { ...owningCluster.owner, uid: 'copy' } };
    const { actions, blockedActions } = computePlan({
      ...marked,
      instance: 'the-copy',
      desired: { desiredClusters: [copy] },
      missing: new Map([[owningCluster.owner.uid, undefined]]),
    });
    assert.deepEqual([actions, blockedActions[0].reason], [[], 'Conflict']);
  });
});

const setState = (fields) => (input) =>
  withTasks(input, (tasks) =>
    tasks.map((task) => (task.state === 'RUNNING' ? { ...task, ...fields } : task)),
  );
const RESTORE_EVENTS = {
  sync: (input) => applyPlan(input),
  crashBeforeCreate: (input) => ({ ...applyPlan(input), observed: input.observed }),
  crashBeforeStatus: (input) => {
    const planned = computePlan(input);
    return applyPlan(input, { ...planned, restores: new Map() });
  },
  succeed: setState({ state: 'DONE' }),
  reportViolation: setState({ state: 'ERROR' }),
  deleteTasks: (input) => withTasks(input, () => []),
  wipe: (input) => ({ ...input, observed: { ...input.observed, cluster: undefined, tasks: [] } }),
  wait: (input) => ({ ...input, now: input.now + 10 * MINUTE }),
};

test('rule 9: a restore step starts at most once, in order, whatever crashes or is wiped', async (t) => {
  const event = fc.constantFrom(...Object.keys(RESTORE_EVENTS), 'sync', 'sync', 'sync', 'succeed', 'succeed');
  const cases = ['Schema', 'Tables', 'RestoreComplete', 'RestoreFailed', 'OutcomeUnknown'];
  const property = (events, recordCase) => {
    let input = buildManagedInput([], [], {
      owningCluster: { restores: [buildDesiredRestore('one'), buildDesiredRestore('two')] },
    });
    const started = [];
    for (const name of events) {
      for (const { kind, subject, intent } of /sync|crash/.test(name) ? computePlan(input).actions : []) {
        if (kind === 'register' || kind === 'disableTask') continue;
        assert.equal(kind, 'startRestore');
        const { content } = intent.steps.at(-1);
        recordCase(content);
        assert.ok(!started.includes(`${subject.id} ${content}`));
        assert.ok(content === 'Schema' || intent.steps[0].completedAt !== undefined);
        started.push(`${subject.id} ${content}`);
      }
      input = RESTORE_EVENTS[name](input);
      assert.ok(input.observed.tasks.filter(({ state }) => state === 'RUNNING').length <= 1);
    }
    for (const { record } of input.desired.desiredClusters[0].restores)
      if (record.outcome) recordCase(record.outcome.reason);
  };
  await forAll(t, cases, property, fc.array(event, { minLength: 6, maxLength: 20 }));
});

test("rule 10: claiming another namespace's name changes nothing", async (t) => {
  await forAll(t, ['registered', 'not registered'], (input, recordCase) => {
    const isInOtherNamespace = ({ owner }) => owner.namespace !== 'ns';
    const foreignCluster = input.desired.desiredClusters.find(isInOtherNamespace);
    if (!foreignCluster) return;
    recordCase(input.observed.cluster ? 'registered' : 'not registered');
    const desiredClusters = input.desired.desiredClusters.filter((item) => !isInOtherNamespace(item));
    const [withIt, withoutIt] = [computePlan(input), computePlan({ ...input, desired: { desiredClusters } })];
    assert.deepEqual(withIt.actions, withoutIt.actions);
    assert.equal(withIt.owningCluster, withoutIt.owningCluster);
    assert.ok(
      withIt.blockedActions.some(
        ({ subject, reason }) => subject === foreignCluster && reason === 'InvalidSpec',
      ),
    );
  });
});

test("rule 10: an adopt annotation does not reach another namespace's cluster", async (t) => {
  const property = (input, recordCase) => {
    const { cluster } = input.observed;
    if (!cluster) return;
    recordCase(input.missing.has(getOwnerUid(cluster)) ? 'orphan' : 'owned');
    const buildForeignCluster = (kind, more) =>
      buildDesiredCluster(buildOwner(kind, 'x', { namespace: 'other' }), more);
    const buildAdoptingCluster = (kind) => buildForeignCluster(kind, { adopt: cluster.id });
    const observer = buildForeignCluster('ScyllaCluster', { mode: 'observe' });
    for (const desiredClusters of [
      [buildAdoptingCluster('ScyllaCluster')],
      [buildAdoptingCluster('ManagerCluster')],
      [observer, buildAdoptingCluster('ManagerCluster')],
    ]) {
      const focus = findTargetCluster(desiredClusters, {
        named: undefined,
        getByOwner: () => undefined,
        getById: () => cluster,
      });
      const planned = computePlan({
        ...input,
        desired: { desiredClusters },
        observed: { ...input.observed, cluster: focus },
      });
      assert.deepEqual([getActionKinds(planned), planned.owningCluster], [[], undefined]);
    }
  };
  await forAll(t, ['orphan', 'owned'], property);
});

test('rule 10: a cluster owned from another namespace is not the target of a reconcile of the name', (t) => {
  const foreignCluster = buildDesiredCluster(buildOwner('ManagerCluster', 'x', { namespace: 'other' }), {
    name: 'ns/db',
  });
  const lookup = {
    named: undefined,
    getByOwner: (uid) =>
      uid === foreignCluster.owner.uid ? buildObservedCluster(foreignCluster) : undefined,
    getById: () => undefined,
  };
  t.is(findTargetCluster([foreignCluster, buildDesiredCluster()], lookup), undefined);
  t.deepEqual(getActionKinds(computePlan(buildPlanInput({ desiredClusters: [foreignCluster] }))), []);
});

test('rule 15: carrying out any plan deletes only tasks, clusters and credentials, and asks for no purge', async (t) => {
  const sent = [];
  const send = async (request) => {
    sent.push(request);
    return { status: 200, body: '', location: '/api/v1/cluster/11111111-2222-3333-4444-555555555555' };
  };
  const manager = new ManagerClient({
    transport: { send },
    clock: new FakeClock(),
    timeout: MINUTE,
    writeTimeout: MINUTE,
  });
  // The writer is given no client of Kubernetes, so an action that needed one would throw.
  const context = {
    manager,
    stopSignal: new AbortController().signal,
    clusterCache: { put() {}, remove() {} },
    writeRecorder: { async persistIntent() {}, async persistRunIntent() {} },
  };
  for (const first of await fc.sample(scenarios, { seed: 15, numRuns: 600 })) {
    for (const { input, plan: planned } of planUntilConverged(first).passes) {
      const writer = new ActionWriter(context, input.observed.cluster, new AbortController().signal);
      for (const action of planned.actions) await writer.sendAction(action);
    }
  }
  const getRoute = ({ path }) =>
    path
      .replace(/^\/cluster\/[^/?]+/, 'C')
      .replace(/task\/[^/]+\/[^/?]+$/, 'task')
      .replace(/\?\w+_(creds|cert)=.*/, '?credentials');
  const deletions = new Set(sent.filter(({ method }) => method === 'DELETE').map(getRoute));
  t.deepEqual([...deletions].sort(), ['C', 'C/task', 'C?credentials']);
  t.deepEqual(
    sent.filter(({ path, body }) => /\/backups/.test(path) || /purge_only|delete_orphaned_files/.test(body)),
    [],
  );
});
