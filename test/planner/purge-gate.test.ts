/** Safety rule 5, the purge gate, checked on every pass. The expected values come from Manager's rules alone. */
import assert from 'node:assert/strict';
import test from 'ava';
import { LABELS, OPERATOR_HASH, parseOwnerLabel } from '../../src/planner/labels.ts';
import { computePlan } from '../../src/planner/plan.ts';
import { planUntilConverged, withTasks } from './manager-model.ts';
import { getActionKinds, getReasons, INSTANCE } from './objects.ts';
import { forAll } from './scenarios.ts';

const LIMIT_KEYS = ['retention', 'retention_days'];

/** The value of a limit in Manager. Infinity if it is off. */
function getLimit(properties, key) {
  const isDefault = LIMIT_KEYS.every((item) => properties[item] === undefined);
  return (isDefault && key === 'retention' ? 3 : properties[key]) || Infinity;
}

const isBackup = ({ type }) => type === 'backup';
const listPasses = (input) => planUntilConverged(input).passes;

/** Yields each backup of a converged cluster that is written and not blocked, with a function that edits its spec. */
function* listEditableBackups(first) {
  const { input, plan } = planUntilConverged(first);
  const { owningCluster, matches, blockedActions, notes } = plan;
  if (owningCluster?.mode !== 'manage' || owningCluster.owner.paused || !owningCluster.registration.known)
    return;
  for (const desired of owningCluster.tasks.filter(isBackup)) {
    const task = matches.get(desired.id);
    const isBlocked = [...blockedActions, ...notes].some(({ subject }) => subject.id === desired.id);
    if (!task || !desired.name || desired.owner.paused || isBlocked) continue;
    const spec = desired.spec.value;
    const editSpec = (change) => {
      const specHash = { ...desired.specHash, value: 'edited' };
      const edited = { ...desired, specHash, spec: { known: true, value: { ...spec, ...change } } };
      const tasks = owningCluster.tasks.map((item) => (item === desired ? edited : item));
      return { ...input, desired: { desiredClusters: [{ ...owningCluster, tasks }] } };
    };
    yield { desired, spec, task, editSpec };
  }
}

const editTask = (input, { id }, change) =>
  withTasks(input, (tasks) => tasks.map((item) => (item.id === id ? { ...item, ...change } : item)));

test('a limit is lowered only by the owner of the task, who has set it lower than before', async (t) => {
  await forAll(t, ['kept', 'lowered', 'raised by drift repair'], (first, recordCase) => {
    for (const { plan } of listPasses(first)) {
      recordCase('kept', getReasons(plan.blockedActions).includes('RetentionRaised'));
      for (const { kind, target, task, subject, purgeWarning, reason } of plan.actions) {
        if (kind !== 'updateTask' || !isBackup(task)) continue;
        for (const [index, key] of LIMIT_KEYS.entries()) {
          const [before, after] = [target, task].map(({ properties }) => getLimit(properties, key));
          recordCase('raised by drift repair', reason === 'DriftRepaired' && after > before);
          if (after >= before) continue;
          recordCase('lowered');
          const ownerUid = parseOwnerLabel(target.labels)?.uid;
          assert.ok(ownerUid ? ownerUid === subject.owner.uid : OPERATOR_HASH in target.labels);
          assert.equal(subject.spec.value.properties[key], after);
          const declaredBefore = Number(target.labels[LABELS.specRetention].split(/[/ ]/)[index]) || Infinity;
          assert.ok(after < declaredBefore);
          assert.match(purgeWarning, /shorter/);
        }
      }
    }
  });
});

test('a faster schedule is blocked, alone, until its own confirmation', async (t) => {
  await forAll(t, ['blocked'], (first, recordCase) => {
    for (const { desired, spec, task, editSpec } of listEditableBackups(first)) {
      if (task.state === 'NEW' || getLimit(task.properties, 'retention') === Infinity) continue;
      recordCase('blocked');
      const buildEdit = (cron) =>
        editSpec({ schedule: { ...spec.schedule, cron, numRetries: 9, window: spec.schedule.window && [] } });
      const getSchedule = ({ plan }) => plan.matches.get(desired.id).schedule;
      const blocked = planUntilConverged(buildEdit('* * * * *'));
      assert.deepEqual([getSchedule(blocked).cron, getSchedule(blocked).numRetries], [task.schedule.cron, 9]);
      const { message } = blocked.plan.blockedActions.find(
        ({ subject, reason }) => subject.id === desired.id && reason === 'NeedsConfirmation',
      );
      const confirmPurge = message.split('=').at(-1);
      assert.equal(getSchedule(planUntilConverged({ ...blocked.input, confirmPurge })).cron, '* * * * *');
      const other = planUntilConverged({ ...buildEdit('*/2 * * * *'), confirmPurge });
      assert.equal(getSchedule(other).cron, task.schedule.cron);
    }
  });
});

test('before Manager 3.11, our disabled backups are parked while another can purge them', async (t) => {
  await forAll(t, ['parked', 'disabled by an earlier release'], (first, recordCase) => {
    const input = { ...first, observed: { ...first.observed, version: '3.5.0' } };
    const { tasks, actions, plan } = planUntilConverged(input);
    if (!tasks.some((task) => isBackup(task) && task.enabled)) return;
    for (const task of tasks.filter((item) => isBackup(item) && !item.enabled)) {
      const isWritten = actions.some(({ target }) => target?.id === task.id);
      const isOurs =
        task.labels[LABELS.instance] === INSTANCE && plan.undeclaredTaskStates.get(task.id) === 'retired';
      const isWritable = plan.owningCluster && plan.blockedActions.length === 0;
      if (!isWritten && !(isOurs && isWritable)) continue;
      recordCase('parked');
      recordCase(
        'disabled by an earlier release',
        first.observed.tasks.some(({ id, enabled }) => id === task.id && !enabled),
      );
      assert.equal(task.parked, true);
    }
  });
});

test('a run that began before a raise is stopped, and started again', async (t) => {
  await forAll(t, ['restarted'], (first, recordCase) => {
    for (const { spec, task, editSpec } of listEditableBackups(first)) {
      const count = getLimit(spec.properties, 'retention');
      const edited = editSpec({ properties: { ...spec.properties, retention: count + 1 } });
      const { suspension, tasks } = edited.observed;
      if (count === Infinity || suspension || tasks.some(({ state }) => state === 'RUNNING')) continue;
      recordCase('restarted');
      const { actions } = planUntilConverged(
        editTask(edited, task, { state: 'RUNNING', nextRun: undefined }),
      );
      assert.deepEqual(getActionKinds({ actions }), ['updateTask', 'stopTask', 'updateTask', 'startTask']);
    }
  });
});

test('no backup of ours is created or stays enabled beside the snapshots of a deleted one', async (t) => {
  await forAll(t, ['stopped', 'another stopped'], (first, recordCase) => {
    for (const { desired, spec, task, editSpec } of listEditableBackups(first)) {
      const edited = editSpec({
        schedule: { ...spec.schedule, cron: '@monthly' },
        properties: { location: ['s3:b'], retention: 12 },
      });
      const [cluster] = edited.desired.desiredClusters;
      const desiredTasks = cluster.tasks.map((item) => ({
        ...item,
        previousId: item.id === desired.id ? task.id : undefined,
      }));
      const deleted = withTasks(
        {
          ...edited,
          desired: { desiredClusters: [{ ...cluster, previousId: undefined, tasks: desiredTasks }] },
        },
        (tasks) => tasks.filter(({ id }) => id !== task.id),
      );
      // An earlier task of the same owner takes its place.
      if (computePlan(deleted).matches.has(desired.id)) continue;
      const { actions, plan } = planUntilConverged(deleted);
      recordCase('stopped');
      assert.ok(
        !actions.some(({ kind, task, target }) => /create|start/.test(kind) && isBackup(task ?? target)),
      );
      for (const { id } of desiredTasks.filter(
        (item) => isBackup(item) && item.spec.known && !item.owner.paused,
      )) {
        recordCase('another stopped', id !== desired.id);
        assert.ok(plan.stoppedBackups.has(id) && !plan.matches.get(id)?.enabled);
      }
    }
  });
});
