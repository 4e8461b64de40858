/** The properties of the retained result that the controller's tests cannot observe. */
import { inspect } from 'node:util';
import test from 'ava';
import { computePlan } from '../../src/planner/plan.ts';
import { computeStatus } from '../../src/status/compute-status.ts';
import { diffStatus } from '../../src/status/events.ts';
import { EMPTY_RECONCILE_STATUS } from '../../src/status/types.ts';
import { listStoredRepairs } from '../../src/tasktypes/repair-deadline.ts';
import { DAY } from '../../src/util/time.ts';
import { buildEntryTask, buildManagedInput, getReasons, NOW } from '../planner/objects.ts';

function buildStatusInput(input, storedStatus = {}) {
  return {
    reconcileInput: { desired: input.desired, readStoredStatus: () => storedStatus },
    plannedState: { plan: computePlan(input), input },
    now: NOW,
    history: { runs: new Map() },
  };
}

const buildAbsentTaskInput = () =>
  buildManagedInput([{ ...buildEntryTask('backup', 'daily'), declaredAt: NOW - 10 * DAY }]);

const inspectDeep = (value) => inspect(value, { depth: Infinity, maxStringLength: Infinity });

test('the result has no token, even with a pending and blocked token update', (t) => {
  const owningCluster = { registration: { authToken: 'secret-rotated-token' } };
  const input = buildManagedInput([buildEntryTask('backup', 'daily')], [], { owningCluster });
  const [subject] = input.desired.desiredClusters;
  const observed = {
    ...buildStatusInput(input),
    blockedActions: [{ subject, reason: 'WriteFailed', message: 'status 500' }],
  };
  const status = computeStatus(observed);
  t.like(status.clusters[0], { hasPendingCredentials: true, ready: { reason: 'WriteFailed' } });
  t.true(inspectDeep(observed).includes('secret-'));
  t.false(inspectDeep(status).includes('secret-'));
});

test('a failed read keeps the previous bad values, and repeats no Event', (t) => {
  const observed = buildStatusInput(buildAbsentTaskInput());
  const { reconcileInput } = observed;
  const first = computeStatus(observed);
  t.deepEqual(getReasons(diffStatus(reconcileInput, EMPTY_RECONCILE_STATUS, first)), ['Overdue']);

  const second = computeStatus({ reconcileInput, now: NOW, failure: 'timeout' }, first);
  t.like(second.clusters[0], { protection: 'unprotected', ready: { status: 'Unknown' } });
  t.like(second.tasks[0].runs, { overdue: true, healthy: { reason: 'Overdue' } });
  t.deepEqual(diffStatus(reconcileInput, first, second), []);
});

test('without a previous result, earlier values come from stored status', (t) => {
  const { reconcileInput } = buildStatusInput(buildAbsentTaskInput(), {
    runs: { overdue: true, lastSuccess: 1000 },
  });
  const status = computeStatus({ reconcileInput, now: NOW, failure: 'timeout' });
  t.is(status.clusters[0].protection, 'unknown');
  t.like(status.tasks[0].runs, { overdue: true, lastSuccess: 1000 });
  t.deepEqual(diffStatus(reconcileInput, EMPTY_RECONCILE_STATUS, status), []);
});

test('the repair deadline passes while Manager cannot be read', (t) => {
  const observed = buildStatusInput(buildAbsentTaskInput());
  const { reconcileInput } = observed;
  const recovery = {
    uid: reconcileInput.desired.desiredClusters[0].owner.uid,
    repairs: { completed: listStoredRepairs({ began: NOW - DAY, ended: NOW - DAY }) },
    schema: {},
    backups: new Map(),
  };
  const first = computeStatus({ ...observed, recovery });
  const getDeadlineState = (now) =>
    computeStatus({ reconcileInput, now, failure: 'timeout' }, first).clusters[0].repairs.state;
  t.is(first.clusters[0].repairs.state, 'OnTime');
  t.is(getDeadlineState(NOW), 'Unknown');
  t.is(getDeadlineState(NOW + 10 * DAY), 'Missed');
});
