import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'yaml';
import { CHART_DIRECTORY } from '../../sandbox/tools/helm.ts';
import { runProgram } from '../../sandbox/tools/run.ts';
import { PROMTOOL } from '../../sandbox/tools/toolsets.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { requireTools } from '../helpers/tools.ts';

const { programs, suite } = await requireTools(PROMTOOL);
const test = suite();

const RULES = join(CHART_DIRECTORY, 'files/alerts.yaml');
const alerts = parse(await readFile(RULES, 'utf8')).groups.flatMap(({ rules }) => rules);

const JOB = { job: 'manager-controller' };
const CLUSTER = { ...JOB, namespace: 'db', cluster: 'prod' };
const BACKUP = { ...CLUSTER, type: 'backup', task: 'daily' };
const REPAIR = { ...CLUSTER, type: 'repair', task: 'weekly' };

const formatSelector = (labels) => `{${Object.entries(labels).map(([name, value]) => `${name}="${value}"`)}}`;
/** `values` has one sample a minute, in promtool's notation: `1x9` is ten ones and `_` is a gap. */
const buildSeries = (name, labels, values) => ({
  series: `manager_controller_${name}${formatSelector({ instance: 'a', ...labels })}`,
  values,
});
const LEADER = buildSeries('leader', JOB, '1x120');
const UP = buildSeries('manager_up', JOB, '1x120');

/** Exactly these alerts are firing at that minute. */
const expectFiring = (minute, ...expected) => ({
  expr: 'sum without (alertstate) (ALERTS{alertstate="firing"})',
  eval_time: `${minute}m`,
  exp_samples: expected.map((labels) => ({ labels: formatSelector(labels), value: 1 })),
});

async function runPromtool(t, command, content) {
  const file = join(createTempDirectory(t), 'input.yaml');
  await writeFile(file, JSON.stringify(content));
  return runProgram(programs.promtool, [command, 'rules', file]);
}

const runRuleTest = (t, input, expectations) =>
  runPromtool(t, 'test', {
    rule_files: [RULES],
    tests: [{ interval: '1m', input_series: input, promql_expr_test: expectations }],
  });

const CASES = [
  ['ManagerBackupOverdue', 'critical', 5, 'task_overdue', BACKUP, 0, 1],
  ['ManagerBackupStopped', 'critical', 5, 'task_stopped', BACKUP, 0, 1],
  ['ManagerTaskOverdue', 'warning', 5, 'task_overdue', REPAIR, 0, 1],
  ['ManagerTaskFailing', 'warning', 15, 'task_failing', BACKUP, 0, 1],
  ['ManagerTaskNotReady', 'warning', 15, 'task_ready', BACKUP, 1, 0],
  ['ManagerTaskHealthUnknown', 'warning', 30, 'task_health_unknown', BACKUP, 0, 1],
  ['ManagerClusterHealthUnknown', 'warning', 30, 'cluster_health_unknown', CLUSTER, 0, 1],
  ['ManagerClusterNotReady', 'warning', 15, 'cluster_ready', CLUSTER, 1, 0],
  ['ManagerClusterUnprotected', 'warning', 30, 'cluster_protected', CLUSTER, 1, 0],
  ['ManagerClusterBackupsDisabled', 'warning', 30, 'cluster_backups_disabled', CLUSTER, 0, 1],
  ['ManagerClusterDeleted', 'warning', 15, 'cluster_deleted', CLUSTER, 0, 1],
  ['ManagerClusterBackupPartial', 'warning', 30, 'cluster_backup_partial', CLUSTER, 0, 1],
  ['ManagerClusterUnreachable', 'warning', 15, 'cluster_reachable', CLUSTER, 1, 0],
  [
    'ManagerRestoreFailed',
    'critical',
    1,
    'restore_state',
    { ...CLUSTER, restore: 'recover', state: 'Failed' },
    0,
    1,
  ],
  ['ManagerRestoreUnfinished', 'critical', 5, 'cluster_restore_unfinished', CLUSTER, 0, 1],
  [
    'ManagerRestoreWaiting',
    'warning',
    30,
    'restore_state',
    { ...CLUSTER, restore: 'recover', state: 'Pending' },
    0,
    1,
  ],
  ['ManagerDrillFailed', 'critical', 5, 'drill_failing', { ...CLUSTER, drill: 'weekly' }, 0, 1],
  ['ManagerDrillOverdue', 'warning', 5, 'drill_overdue', { ...CLUSTER, drill: 'weekly' }, 0, 1],
  ['ManagerDrillTooSlow', 'warning', 5, 'drill_too_slow', { ...CLUSTER, drill: 'weekly' }, 0, 1],
  ['ManagerDrillNotReady', 'warning', 15, 'drill_ready', { ...CLUSTER, drill: 'weekly' }, 1, 0],
  [
    'ManagerDrillResetFailed',
    'warning',
    5,
    'drill_reset_failed',
    { ...CLUSTER, drill: 'weekly', scratch: 'spare' },
    0,
    1,
  ],
  ...[
    ['ManagerSnapshotMissing', 'critical', 'NewestMissing'],
    ['ManagerSnapshotLacksFiles', 'critical', 'MissingFiles'],
    ['ManagerSnapshotLacksNodes', 'warning', 'FewerNodes'],
    ['ManagerSnapshotShrunk', 'warning', 'Shrunk'],
    ['ManagerSnapshotsVanished', 'critical', 'Vanished'],
  ].map(([name, severity, problem]) => [
    name,
    severity,
    5,
    'backup_snapshot_problem',
    { ...CLUSTER, task: 'daily', problem },
    0,
    1,
  ]),
  ['ManagerSnapshotAnomaly', 'critical', 1, 'snapshot_hold', { ...CLUSTER, reason: 'Anomaly' }, 0, 1],
  [
    'ManagerSnapshotNotHeld',
    'critical',
    60,
    'snapshot_hold',
    { ...CLUSTER, reason: 'Legal', snapshot_tag: 'sm_1', state: 'Failed' },
    0,
    1,
  ],
  ['ManagerSnapshotsUnknown', 'warning', 60, 'backup_snapshots_unknown', { ...CLUSTER, task: 'daily' }, 0, 1],
  ['ManagerRepairDeadlineNear', 'warning', 5, 'cluster_repair_at_risk', CLUSTER, 0, 1],
  [
    'ManagerRepairDeadlinePassed',
    'critical',
    5,
    'cluster_repair_deadline_timestamp_seconds',
    CLUSTER,
    9000,
    2399,
  ],
  ['ManagerRepairDeadlineUnknown', 'warning', 60, 'cluster_repair_deadline_unknown', CLUSTER, 0, 1],
  ['ManagerConflict', 'warning', 15, 'conflicts', CLUSTER, 0, 2],
  ['ManagerWorkWithheld', 'warning', 30, 'withheld', { ...CLUSTER, reason: 'Some' }, 0, 2],
  ['ManagerPolicyNotReady', 'warning', 15, 'policy_ready', { ...JOB, policy: 'gold' }, 1, 0],
  ['ManagerDeletionsWithheld', 'critical', 5, 'deletions_withheld', JOB, 0, 7],
  ['ManagerControllerStateFailing', 'critical', 10, 'state_failing', JOB, 0, 1],
  ['ManagerUnreachable', 'critical', 5, 'manager_up', JOB, 1, 0],
  ['ManagerClockSkewed', 'warning', 15, 'manager_clock_skew_seconds', JOB, 60, -61],
  ['ManagerControllerBehind', 'warning', 5, 'sync_delay_seconds', JOB, 600, 601],
  ['ManagerStatusNotWritten', 'warning', 15, 'status_writes_failing', JOB, 0, 1],
  ['ManagerShardsOverlap', 'warning', 5, 'cluster_shard_overlap', CLUSTER, 0, 1],
  [
    'ManagerControllerCacheStale',
    'warning',
    5,
    'informer_staleness_seconds',
    { ...JOB, resource: 'secrets' },
    40,
    121,
  ],
  ['ManagerControllerForbidden', 'warning', 5, 'informer_forbidden', { ...JOB, resource: 'secrets' }, 0, 1],
  ['ManagerControllerNotSyncing', 'critical', 10, 'manager_up', JOB, 1, undefined],
  ['ManagerControllerNoLeader', 'critical', 5, 'leader', JOB, 1, 0],
];

for (const [alertname, severity, wait, metric, labels, good, bad] of CASES) {
  test(`${alertname} fires after ${wait} minutes, alone, and clears`, async (t) => {
    // Bad from minute 40 until the alert fires.
    const subject = buildSeries(
      metric,
      labels,
      `${good}x39 ${bad === undefined ? `stale _x${wait}` : `${bad}x${wait}`} ${good}x9`,
    );
    const input = [subject, ...[LEADER, UP].filter((item) => item.series !== subject.series)];
    const fired = expectFiring(40 + wait, { alertname, severity, ...labels });
    await t.notThrowsAsync(
      runRuleTest(t, input, [expectFiring(39), expectFiring(39 + wait), fired, expectFiring(41 + wait)]),
    );
  });
}

test('every alert has a case above', (t) => {
  const actual = alerts.map((rule) => [rule.alert, rule.labels.severity, rule.for]);
  t.deepEqual(
    CASES.map(([name, severity, wait]) => [name, severity, `${wait}m`]),
    actual,
  );
});

test("a task's name is escaped in the command of its alert", async (t) => {
  const labels = { ...BACKUP, task_name: "it's $(x)" };
  const { annotations } = alerts.find(({ alert }) => alert === 'ManagerTaskFailing');
  const expectedAlert = {
    exp_labels: { ...labels, severity: 'warning' },
    exp_annotations: {
      ...annotations,
      summary: "Task backup/it's $(x) of db/prod is failing.",
      description:
        "Its last run failed. `manager-controller describe db/prod/backup/it\\'s\\ \\$\\(x\\)` shows the cause.",
    },
  };
  const testCase = {
    interval: '1m',
    input_series: [buildSeries('task_failing', labels, '1x20')],
    alert_rule_test: [{ alertname: 'ManagerTaskFailing', eval_time: '20m', exp_alerts: [expectedAlert] }],
  };
  await t.notThrowsAsync(runPromtool(t, 'test', { rule_files: [RULES], tests: [testCase] }));
});

test('a wrong expectation fails promtool', async (t) => {
  await t.throwsAsync(runRuleTest(t, [buildSeries('manager_up', JOB, '0x9'), LEADER], [expectFiring(9)]), {
    message: /ManagerUnreachable/,
  });
});

test('a Manager outage is one alert, not one for each task', async (t) => {
  const input = [
    LEADER,
    buildSeries('manager_up', JOB, '0x60'),
    buildSeries('task_health_unknown', BACKUP, '1x60'),
    buildSeries('task_ready', BACKUP, '0x60'),
    buildSeries('cluster_ready', CLUSTER, '0x60'),
    buildSeries('backup_snapshots_unknown', { ...CLUSTER, task: 'daily' }, '1x60'),
    buildSeries('cluster_repair_deadline_unknown', CLUSTER, '1x60'),
    buildSeries('cluster_health_unknown', CLUSTER, '1x60'),
  ];
  const alert = { alertname: 'ManagerUnreachable', severity: 'critical', ...JOB };
  await t.notThrowsAsync(runRuleTest(t, input, [expectFiring(60, alert)]));
});

test('a change of leader raises nothing and keeps what was firing', async (t) => {
  const second = { instance: 'b' };
  const input = [
    UP,
    buildSeries('leader', JOB, '1x19 0x20'),
    buildSeries('leader', { ...JOB, ...second }, '0x19 1x20'),
    buildSeries('task_failing', BACKUP, '1x19 stale'),
    buildSeries('task_failing', { ...BACKUP, ...second }, '_x20 1x20'),
  ];
  const alert = { alertname: 'ManagerTaskFailing', severity: 'warning', ...BACKUP };
  await t.notThrowsAsync(runRuleTest(t, input, [expectFiring(21, alert), expectFiring(30, alert)]));
});

test("Pods that are gone count as no leader, whatever another shard's do", async (t) => {
  const input = [buildSeries('leader', JOB, '1x9 stale'), buildSeries('leader', { job: 'other' }, '1x30')];
  const alert = { alertname: 'ManagerControllerNoLeader', severity: 'critical', ...JOB };
  await t.notThrowsAsync(runRuleTest(t, input, [expectFiring(14), expectFiring(15, alert)]));
});

test('with "All", the dashboard has a row for every task, also one that never succeeded', async (t) => {
  const { panels, templating } = JSON.parse(
    await readFile(join(CHART_DIRECTORY, 'files/dashboard.json'), 'utf8'),
  );
  const { allValue } = templating.list.find(({ name }) => name === 'namespace');
  const [{ expr }] = panels.find(({ title }) => title === 'Time since the last success').targets;
  const buildRowLabels = (task) => ({ namespace: 'db', cluster: 'prod', type: 'backup', task });
  const input = [
    ...['daily', 'never', 'refused'].map((task) =>
      buildSeries('task_ready', { ...JOB, ...buildRowLabels(task) }, '1x9'),
    ),
    buildSeries('task_last_success_timestamp_seconds', { ...JOB, ...buildRowLabels('daily') }, '60x9'),
    buildSeries('task_last_success_timestamp_seconds', { ...JOB, ...buildRowLabels('never') }, '0x9'),
  ];
  const query = expr.replaceAll('$namespace', allValue).replaceAll('$job', JOB.job);
  const ages = { daily: 240, never: 9999, refused: 9999 };
  const expected = Object.entries(ages).map(([task, value]) => ({
    labels: formatSelector(buildRowLabels(task)),
    value,
  }));
  // JSON has no infinity, which is the age of a task that never succeeded.
  const check = { expr: `clamp_max(${query}, 9999)`, eval_time: '5m', exp_samples: expected };
  await t.notThrowsAsync(runRuleTest(t, input, [check]));
});

test("the dashboard's queries are valid PromQL", async (t) => {
  const { panels } = JSON.parse(await readFile(join(CHART_DIRECTORY, 'files/dashboard.json'), 'utf8'));
  const rules = panels
    .flatMap(({ targets }) => targets)
    .map(({ expr }, index) => ({
      record: `query_${index}`,
      expr: expr.replaceAll('$__rate_interval', '5m'),
    }));
  t.true(rules.length >= panels.length);
  const report = await runPromtool(t, 'check', { groups: [{ name: 'dashboard', rules }] });
  t.true(report.includes(`SUCCESS: ${rules.length} rules found`));
});
