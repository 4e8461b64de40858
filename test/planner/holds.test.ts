/** Rule 14 as an invariant of every plan: the generated scenarios, with a hold on each of their backups. */
import assert from 'node:assert/strict';
import test from 'ava';
import { isOperatorTask, LABELS, OPERATOR_HASH, OPERATOR_OWNER } from '../../src/planner/labels.ts';
import { planUntilConverged, withTasks } from './manager-model.ts';
import { buildOwner } from './objects.ts';
import { forAll } from './scenarios.ts';

const tag = 'sm_20251231020000UTC';
const LEGAL_HOLD = { reason: 'Legal', tag, description: 'case 17' };
const STORED_HOLDS = [
  LEGAL_HOLD,
  { reason: 'Restore', tag, restore: buildOwner('ManagerRestore', 'unseen') },
  { reason: 'Anomaly', tag, size: 1024, taskId: 'unlisted', kind: 'Shrunk', noticedAt: 1 },
  { reason: 'LastComplete', tag },
];
const PINNED = { retention: 0, retention_days: 0 };

const isBackup = ({ type }) => type === 'backup';
const isPinned = ({ properties }) => properties.retention === 0 && properties.retention_days === 0;
const pickRetention = ({ properties: { retention, retention_days } }) => ({ retention, retention_days });

function withLegalHolds(input, legalHolds) {
  const desiredClusters = input.desired.desiredClusters.map((item) => ({ ...item, legalHolds }));
  return { ...input, desired: { ...input.desired, desiredClusters } };
}

function withStoredHold(task, hold) {
  const pin = { holds: [hold], since: 0, released: pickRetention(task), pinned: PINNED };
  const labels = { ...task.labels, [LABELS.snapshotHolds]: JSON.stringify(pin) };
  return { ...task, labels, properties: { ...task.properties, ...PINNED } };
}

test('without evidence of its end, no write unpins or deletes a held backup', async (t) => {
  let index = 0;
  await forAll(t, ['updateTask', 'disableTask'], (input, recordCase) => {
    const hold = STORED_HOLDS[index++ % STORED_HOLDS.length];
    const heldInput = withTasks(input, (tasks) =>
      tasks.map((task) => (isBackup(task) ? withStoredHold(task, hold) : task)),
    );
    const heldIds = heldInput.observed.tasks.filter(isBackup).map(({ id }) => id);
    for (const { kind, target, task } of planUntilConverged(heldInput).actions) {
      if (!heldIds.includes(target?.id)) continue;
      recordCase(kind);
      assert.notEqual(kind, 'deleteTask');
      if (task) assert.ok(isPinned(task) && LABELS.snapshotHolds in task.labels);
    }
  });
});

test('a hold pins every backup but an unmanaged one, and its release restores them all', async (t) => {
  await forAll(t, ['pinned', 'unmanaged', "the operator's"], (input, recordCase) => {
    const before = planUntilConverged(input);
    const held = planUntilConverged(withLegalHolds(before.input, [LEGAL_HOLD]));
    const released = planUntilConverged(withLegalHolds(held.input, []));
    const isWritable =
      held.plan.holds.length > 0 &&
      held.plan.blockedActions.every(({ reason }) => !/Paused|ClusterNotReady/.test(reason));
    for (const task of before.tasks.filter(isBackup)) {
      const [heldTask, releasedTask] = [held, released].map(({ tasks }) =>
        tasks.find(({ id }) => id === task.id),
      );
      const isMatched = before.plan.matches.values().some(({ id }) => id === task.id);
      if (!isMatched && ![LABELS.owner, OPERATOR_OWNER, OPERATOR_HASH].some((key) => key in task.labels)) {
        recordCase('unmanaged');
        assert.deepEqual(heldTask, task);
      } else if (isWritable && (isMatched || isOperatorTask(task))) {
        recordCase(isOperatorTask(task) ? "the operator's" : 'pinned');
        assert.ok(isPinned(heldTask));
      }
      // Only the deletion in Manager of a backup whose snapshot may be held stops the others.
      const isStopped = [...held.plan.stoppedBackups].some((id) => held.plan.matches.get(id)?.id === task.id);
      if (isStopped)
        assert.ok(
          held.plan.owningCluster.tasks.some(
            ({ id, previousId }) => previousId && !held.plan.matches.has(id),
          ),
        );
      else assert.equal(heldTask.enabled, task.enabled);
      // A pin cancels a pending retry, so an adoption that waited for it proceeds and replaces the labels.
      const isAdopted = held.actions.some(
        ({ reason, target }) => reason === 'TaskAdopted' && target.id === task.id,
      );
      for (const key of isAdopted ? [] : [OPERATOR_OWNER, OPERATOR_HASH])
        assert.equal(heldTask.labels[key], task.labels[key]);
      // A pin is written even if the cluster's settings cannot be read, but its release is not.
      const isReleaseBlocked =
        isPinned(releasedTask) &&
        released.plan.blockedActions.some(({ reason }) => reason === 'ClusterNotReady');
      if (!releasedTask.retryPending && !isReleaseBlocked)
        assert.deepEqual(pickRetention(releasedTask), pickRetention(task));
    }
  });
});
