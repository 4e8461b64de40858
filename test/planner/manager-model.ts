/** A pure model of Manager and of what the controller remembers between passes. It throws where Manager refuses. */
import assert from 'node:assert/strict';
import { OPERATOR_HASH } from '../../src/planner/labels.ts';
import { computePlan } from '../../src/planner/plan.ts';
import { DAY, SECOND, ZERO_TIME } from '../../src/util/time.ts';

/** Offset of Manager's clock from the controller's, in milliseconds. */
const SKEW = 1234;
const MAX_PASSES = 6;

function normalizeDuration({ ms }) {
  const seconds = Math.floor(ms / SECOND);
  const text = seconds === 0 ? '' : ms % DAY === 0 ? `${ms / DAY}d` : `${seconds}s`;
  return { text, ms: seconds * SECOND };
}

function toStoredTask({ schedule, properties, ...write }, omittedStart) {
  const sent = schedule.startDate === ZERO_TIME ? undefined : schedule.startDate;
  return {
    parked: undefined,
    ...write,
    schedule: {
      ...schedule,
      interval: normalizeDuration(schedule.interval),
      retryWait: normalizeDuration(schedule.retryWait),
      startDate: sent ?? omittedStart,
    },
    properties: JSON.parse(JSON.stringify(properties)),
    cronStart: sent,
    listedCron: '',
    retryPending: false,
  };
}

function write(observed, action, now, id) {
  const { cluster, tasks, suspension } = observed;
  assert.equal(cluster === undefined, action.kind === 'register', `${action.kind} on ${cluster?.id}`);
  const { target, task } = action;
  if (target)
    assert.ok(
      tasks.some((item) => item.id === target.id),
      'the task is deleted',
    );
  if (task?.name) {
    const taken = tasks.some(
      (item) => item.id !== target?.id && item.type === task.type && item.name === task.name,
    );
    assert.ok(!taken, 'the name is already used');
  }
  if (suspension && ['createTask', 'startTask', 'startRestore', 'resumeRestore'].includes(action.kind))
    assert.equal((task ?? target).type, suspension.allowedType, 'the cluster is suspended');
  const change = (to) => ({
    tasks: tasks.map((item) => (item.id === target.id ? { ...item, ...to(item) } : item)),
  });

  // Under its new name, the cluster belongs to another reconcile.
  if (action.kind === 'updateCluster' && action.cluster.name.includes('_retired_'))
    return { cluster: undefined, tasks: [], suspension: undefined };
  switch (action.kind) {
    case 'register':
    case 'updateCluster': {
      const set = Object.keys(action.cluster.credentials).map((kind) => [kind, true]);
      const credentials = { ...cluster?.credentials, ...Object.fromEntries(set) };
      const hashVersion = action.subject.mode === 'observe' ? cluster.operatorHashVersion : '1.17';
      const operatorHashVersion = OPERATOR_HASH in action.cluster.labels ? hashVersion : undefined;
      return {
        cluster: {
          ...action.cluster,
          id: cluster?.id ?? id,
          credentials,
          operatorHashVersion,
        },
      };
    }
    case 'removeCredentials':
      return { cluster: { ...cluster, credentials: { ...cluster.credentials, [action.credential]: false } } };
    case 'setSuspended':
      return { suspension: action.suspended ? {} : undefined };
    case 'writeResumeTask': {
      assert.equal(action.resumeTask === undefined || action.resumeTask.id === observed.resumeTask?.id, true);
      if (!action.write) return { resumeTask: undefined };
      assert.ok(action.resumeTask || !(suspension || observed.resumeTask), 'the task cannot be created');
      const nextRun = action.write.enabled ? action.write.schedule.startDate : undefined;
      return { resumeTask: { ...action.write, id: action.resumeTask?.id ?? id, state: 'NEW', nextRun } };
    }
    case 'deregister':
      return { cluster: undefined, tasks: [], resumeTask: undefined, suspension: undefined };
    case 'createTask':
    case 'startRestore': {
      const created = toStoredTask(task, now + SKEW);
      const { cron, interval, startDate } = created.schedule;
      assert.ok(!(interval.ms > 0 && startDate < now), 'an interval cannot start in the past');
      const runs = task.enabled && !cron && created.cronStart === undefined;
      return { tasks: [...tasks, { ...created, id, state: runs ? 'RUNNING' : 'NEW' }] };
    }
    case 'updateTask':
      return change(() => toStoredTask(task, undefined));
    case 'resumeRestore':
    case 'startTask':
      return change(() => ({ state: 'RUNNING' }));
    case 'disableTask':
      if (action.parkedTask) return change(() => toStoredTask(action.parkedTask, undefined));
      // As before 3.8.1, the run goes on.
      return change(() => ({ enabled: false, retryPending: false, nextRun: undefined }));
    case 'stopTask':
      return change(({ state }) => ({ state: state === 'RUNNING' ? 'STOPPING' : state }));
    case 'deleteTask':
      return { tasks: tasks.filter((item) => item.id !== target.id) };
  }
  throw new Error(`unknown action ${action.kind}`);
}

export const withTasks = (input, change) => ({
  ...input,
  observed: { ...input.observed, tasks: change(input.observed.tasks) },
});

/** The input of the next pass. A run that was already stopping has ended by then. */
export function applyPlan(input, planned = computePlan(input)) {
  const now = input.now + SECOND;
  let { observed } = withTasks(input, (tasks) =>
    tasks.map((task) => (task.state === 'STOPPING' ? { ...task, state: 'STOPPED' } : task)),
  );
  for (const [index, action] of planned.actions.entries())
    observed = { ...observed, ...write(observed, action, input.now, `new-${now}-${index}`) };

  const getActions = ({ id }) => planned.actions.filter(({ subject }) => subject.id === id);
  const desiredClusters = input.desired.desiredClusters.map((desiredCluster) => ({
    ...desiredCluster,
    tasks: desiredCluster.tasks.map((task) =>
      getActions(task).some(({ runRequest }) => runRequest) ? { ...task, runRequest: undefined } : task,
    ),
    restores: desiredCluster.restores.map((restore) => ({
      ...restore,
      record:
        getActions(restore).findLast(({ intent }) => intent)?.intent ??
        planned.restores.get(restore.id) ??
        restore.record,
    })),
  }));
  const missing = new Map(input.missing);
  for (const { uid } of planned.stillMissing) missing.set(uid, missing.get(uid) ?? { since: input.now });
  return { ...input, now, observed, missing, desired: { ...input.desired, desiredClusters } };
}

/** Many properties check the same generated inputs. */
const resultsByInput = new WeakMap();

/** Plans and applies until nothing is left to write, to record or to wait for. `first` must not be modified later. */
export const planUntilConverged = (first) => resultsByInput.getOrInsertComputed(first, runPasses);

function runPasses(first) {
  const passes = [];
  for (let input = first; passes.length < MAX_PASSES;) {
    const planned = computePlan(input);
    passes.push({ input, plan: planned });
    const busy =
      planned.actions.length > 0 ||
      planned.stillMissing.some(({ uid }) => !input.missing.get(uid)) ||
      input.observed.tasks.some(({ state }) => state === 'STOPPING');
    if (!busy) {
      const actions = passes.flatMap((pass) => pass.plan.actions);
      return { passes, actions, input, plan: planned, tasks: input.observed.tasks };
    }
    input = applyPlan(input, planned);
  }
  const last = passes.at(-1).plan.actions.map(({ kind, why: explanation }) => `${kind}: ${explanation}`);
  throw new Error(`it does not converge: ${last.join('; ')}`);
}
