/** Two exemptions of the write oracle that too few seeds reach for a mutation. Each must accept one write only. */
import test from 'ava';
import { checkTaskWrite } from '../../../sandbox/simulation/task-rules.ts';
import { OPERATOR_HASH_LABEL, OPERATOR_OWNER_LABEL, OWNER_LABEL } from '../../../sandbox/simulation/wire.ts';

const CRON = '0 2 * * *';
const NIGHTLY_SPEC = { type: 'backup', name: 'nightly', serial: 1, cron: CRON, retention: 4, suspend: false };
const DELETED_SPEC = { ...NIGHTLY_SPEC, name: 'deleted', serial: 2 };
const OWNER = { kind: 'ScyllaCluster', namespace: 'db', name: 'prod', uid: 'uid' };

const buildTask = (fields) => ({
  id: 'id',
  type: 'backup',
  name: 'nightly',
  status: 'DONE',
  schedule: { cron: CRON, num_retries: 1 },
  properties: { retention: 1 },
  ...fields,
});

/** Returns the rule that an update of `task` with `changes` violates, if any. */
function findViolatedRule(task, changes, contextFields = {}) {
  const version = { ...OWNER, tasks: [NIGHTLY_SPEC, DELETED_SPEC] };
  const writeContext = {
    history: { findSpec: (serial) => version.tasks.find((spec) => spec.serial === serial) },
    originalOwner: version,
    visibleVersions: [version],
    observedClusters: [],
    taskLists: [[task]],
    hasDeletedBackup: true,
    getWritableOwners: () => [version],
    isOperatorManaged: () => false,
    isInShard: () => true,
    ...contextFields,
  };
  return checkTaskWrite(writeContext, 'update task', task.id, { ...task, ...changes })?.rule;
}

test('a backup that is stopped for a deleted one may only regain its retention', (t) => {
  const task = buildTask({ enabled: false, labels: { [OWNER_LABEL]: 'ScyllaCluster/db/prod/uid' } });
  const repair = { properties: { retention: 4 } };
  t.is(findViolatedRule(task, repair), undefined);
  for (const [description, changes, contextFields] of [
    ['no backup was deleted', repair, { hasDeletedBackup: false }],
    ['an undeclared retention', { properties: { retention: 5 } }],
    ['another property', { properties: { retention: 4, purge_only: true } }],
    ['another cron', { ...repair, schedule: { ...task.schedule, cron: '0 * * * *' } }],
  ])
    t.is(findViolatedRule(task, changes, contextFields), 'writes follow a declaration', description);
  t.is(
    findViolatedRule({ ...task, enabled: true }, { ...repair, enabled: false }),
    'writes follow a declaration',
  );
  t.is(findViolatedRule({ ...task, labels: {} }, repair), 'only managed resources are written');
});

test("an operator's backup may only get a second snapshot", (t) => {
  const operatorLabels = { [OPERATOR_OWNER_LABEL]: 'operator-uid', [OPERATOR_HASH_LABEL]: 'hash' };
  const task = buildTask({ enabled: true, labels: operatorLabels });
  const labels = { ...operatorLabels, 'manager-controller.io/spare-retention': '{}' };
  const raise = { labels, properties: { retention: 2 } };
  t.is(findViolatedRule(task, raise), undefined);
  for (const changes of [
    { properties: { retention: 3 } },
    { enabled: false },
    { labels: { ...labels, [OPERATOR_HASH_LABEL]: 'other' } },
    { schedule: { ...task.schedule, cron: '0 * * * *' } },
  ])
    t.is(findViolatedRule(task, { ...raise, ...changes }), 'only managed resources are written');
});
