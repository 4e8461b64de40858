/** `status --check` fails whenever a shipped alert would fire, and the alert's commands work. A new alert needs a row in `CASES`. */
import { readFileSync } from 'node:fs';
import test from 'ava';
import { parse } from 'yaml';
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { MANAGER_TASKS } from '../../src/kinds/managertask/schema.ts';
import { getLeaseName } from '../../src/leaderelection/lock.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { GATE_ON, putFailedReset } from '../controller/drill/drills.ts';
import { putPolicy } from '../controller/policy/policies.ts';
import { runCommand } from '../world/commands.ts';
import { buildYearlySpec, clusterRef, generateNames, HOST, location } from '../world/fixtures.ts';
import { POLL_WAIT } from '../world/world.ts';
import {
  checkStatus,
  INVENTORY_INTERVAL,
  runTask,
  simulateShardOverlap,
  startHealthyWorld,
} from './healthy-world.ts';

const RULES = parse(readFileSync('deploy/chart/files/alerts.yaml', 'utf8')).groups.flatMap(
  ({ rules }) => rules,
);

/** Evaluates the first comparison of `expr`, without its `for` duration. Returns the labels of a firing alert. */
async function findFiringAlert({ daemon, clock }, expr) {
  const [, metric, selector, operator, operand] = /(manager_controller_\w+)\{(.*?)\}\)+ ([=<>]+) (\S+)/.exec(
    expr,
  );
  const matchers = [...selector.matchAll(/(\w+)(=~?|!=)"(.*?)"/g)].filter(([, label]) => label !== 'job');
  const threshold = operand === 'time()' ? clock.now() / SECOND : Number(operand);
  const samples = (await daemon.scrapeMetrics()).matchAll(new RegExp(`^${metric}(\\{.*\\})? (\\S+)$`, 'gm'));
  const sample = samples.find(
    ([, labels = '', value]) =>
      matchers.every(
        ([, label, match, text]) => new RegExp(`\\b${label}="(${text})"`).test(labels) === (match !== '!='),
      ) && { '==': Number(value) === threshold, '>': value > threshold, '<': value < threshold }[operator],
  );
  const groupingLabels = /by \((.*?)\)/.exec(expr)[1].split(', ');
  const labels = [...(sample?.[1] ?? '').matchAll(/(\w+)="(.*?)"/g)].map((match) => match.slice(1));
  return sample && Object.fromEntries(labels.filter(([name]) => groupingLabels.includes(name)));
}

/** The commands in an alert's description, without the program's name. No label needs escaping here. */
const listCommands = (description, labels) =>
  [...description.matchAll(/`manager-controller (.*?)`/g)].map(([, command]) =>
    command.replace(/\{\{ \$labels\.(\w+)[^}]*\}\}/g, (_, name) => labels[name]),
  );

/** Their fault is a read that fails, so the command reports that error. */
const FAILING_READS = {
  ManagerTaskHealthUnknown: /no quorum/,
  ManagerClusterHealthUnknown: /no quorum/,
  ManagerSnapshotsUnknown: /no quorum/,
  ManagerRepairDeadlineUnknown: /deadline of db\/vm is uncertain/,
};

async function assertCommandsWork(t, world, alert, commands) {
  t.not(commands.length, 0);
  for (const command of commands) {
    const result = runCommand(world, command);
    await world.advance(POLL_WAIT);
    const { code, stdout, stderr } = await result;
    if (code === 1) t.regex(stderr, FAILING_READS[alert] ?? /^$/, command);
    else t.true([0, 2].includes(code) && stdout + stderr !== '', command);
  }
}

const editTask = (world, name, fields) =>
  world.editSpec('ManagerTask', name, (spec) => Object.assign(spec, fields));

const failRequests = (world, pattern) =>
  world.manager.inject({ match: ({ path }) => pattern.test(path), status: 500, message: 'no quorum' });

const suspendBackup = (world) => editTask(world, 'daily', { suspend: true });

async function shrinkDatabase(world) {
  world.manager.emptyDatabase(HOST);
  await runTask(world);
}

async function emptyBucket(world) {
  world.manager.removeSnapshots(() => true);
  await world.advance(INVENTORY_INTERVAL);
}

function putRestore(world, spec) {
  const [{ tag: snapshotTag }] = world.manager.listSnapshots();
  world.put('ManagerRestore', 'recover', {
    clusterRef,
    location,
    snapshotTag,
    content: 'Tables',
    notAfter: '2027-01-01T00:00:00Z',
    ...spec,
  });
}

async function failRestore(world) {
  world.manager.runDuration = MINUTE;
  world.manager.failRuns(({ type }) => type === 'restore', 'no space left');
  putRestore(world, { numRetries: 0 });
  await world.advance(5 * MINUTE);
}

/** The daemon computes the conditions and the gauges from the stored `status`. */
function putDrill(world, status, spec = {}) {
  world.putManagerCluster(
    'spare',
    { host: '192.0.2.9' },
    { annotations: { 'manager-controller.io/scratch': 'true' } },
  );
  const scratch = { clusterRef: { kind: 'ManagerCluster', name: 'spare' }, resetCronJob: 'reset' };
  world.put('ManagerDrill', 'proof', {
    source: { clusterRef },
    schedule: { cron: '0 6 1 7 *' },
    scratch,
    ...spec,
  });
  world.edit('ManagerDrill', 'proof', (drill) => void (drill.status = status));
}

const ELECTION = {
  name: getLeaseName(),
  leaseDuration: MINUTE,
  renewDeadline: 30 * SECOND,
  retryPeriod: 10 * SECOND,
};
const TIME = '2026-01-01T00:00:00Z';
const DRILL_RESULT = { startedAt: TIME, finishedAt: TIME, reason: 'CheckFailed', message: 'no rows' };

/** By alert: what `status` reports, and the fault that causes it. */
const CASES = {
  ManagerBackupOverdue: [/^Overdue/, (world) => editTask(world, 'daily', { maxAge: '1m' })],
  ManagerBackupStopped: [
    /^Blocked: NeedsConfirmation/,
    async (world) => {
      const { id: taskId } = world.sctool.getTask('db/vm', 'daily');
      const clusterId = world.sctool.getCluster('db/vm').id;
      world.manager.seedSnapshot({
        location: location[0],
        clusterId,
        taskId,
        time: world.clock.now() - 40 * DAY,
      });
      world.manager.call('DELETE', world.sctool.getTaskPath('db/vm', 'daily'));
    },
  ],
  ManagerTaskOverdue: [/^Overdue/, (world) => editTask(world, 'weekly', { maxAge: '1s' })],
  ManagerTaskFailing: [
    /^Failing: disk full/,
    (world) => {
      world.manager.failRuns(() => true, 'disk full');
      return runTask(world);
    },
  ],
  ManagerTaskNotReady: [
    /^Pending: Paused/,
    (world) => {
      world.annotate('ManagerTask', 'daily', 'paused', 'true');
      editTask(world, 'daily', { backup: { location, retention: 30 } });
    },
  ],
  ManagerTaskHealthUnknown: [/^Unknown/, (world) => failRequests(world, /\/tasks/)],
  ManagerClusterHealthUnknown: [
    /^Unverified: its nodes/,
    async (world) => {
      world.manager.inject({ match: ({ path }) => path.endsWith('/status'), dropReply: true });
      await world.advance(3 * MINUTE);
    },
  ],
  ManagerClusterNotReady: [/^Blocked: SecretUnavailable/, (world) => world.remove('Secret', 'vm')],
  ManagerClusterUnprotected: [/^NoBackup/, (world) => world.putManagerCluster('bare', { host: '192.0.2.8' })],
  ManagerClusterBackupsDisabled: [/^NoBackup: every backup is disabled/, suspendBackup],
  ManagerClusterDeleted: [
    /^NoBackup: ManagerCluster db\/vm no longer declares it/,
    (world) => {
      world.remove('ManagerCluster', 'vm');
      for (const name of ['daily', 'weekly']) world.remove('ManagerTask', name);
    },
  ],
  ManagerClusterBackupPartial: [
    /^PartialBackup: no backup selects table app\.events/,
    (world) => editTask(world, 'daily', { backup: { location, retention: 24, keyspace: ['app.users'] } }),
  ],
  ManagerClusterUnreachable: [/^Unreachable/, (world) => world.manager.setNodeDown(HOST, 0, true)],
  ManagerRestoreFailed: [/^Failing: .*no space left/, failRestore],
  ManagerRestoreUnfinished: [/^Failing: a restore of its tables is unfinished/, failRestore],
  ManagerRestoreWaiting: [
    /^(Blocked|Pending)/,
    (world) => putRestore(world, { clusterRef: { ...clusterRef, name: 'missing' } }),
  ],
  ManagerDrillFailed: [
    /^DrillFailed: drill db\/proof: CheckFailed/,
    (world) => putDrill(world, { results: [{ ...DRILL_RESULT, outcome: 'Failed' }] }),
  ],
  ManagerDrillOverdue: [
    /^DrillFailed: drill db\/proof: Overdue/,
    (world) => putDrill(world, { overdue: true }),
  ],
  ManagerDrillTooSlow: [
    /^DrillFailed: drill db\/proof: TooSlow/,
    (world) =>
      putDrill(world, {
        results: [{ ...DRILL_RESULT, outcome: 'Passed', restoreSeconds: 9, tooSlow: true }],
      }),
  ],
  ManagerDrillNotReady: [
    /^Blocked: drill db\/proof: ClusterNotFound/,
    (world) => putDrill(world, {}, { source: { clusterRef: { ...clusterRef, name: 'missing' } } }),
  ],
  ManagerDrillResetFailed: [
    /^DaemonFailing: .*drill db\/gone: Job gone-clear failed/,
    (world) => {
      putDrill(world, {});
      putFailedReset(world);
      return world.restart();
    },
  ],
  ManagerSnapshotMissing: [/^BadSnapshot: NewestMissing/, emptyBucket],
  ManagerSnapshotLacksFiles: [
    /^BadSnapshot: MissingFiles/,
    async (world) => {
      editTask(world, 'daily', { backup: { location, retention: 24, continue: true } });
      world.putManagerTask('other', buildYearlySpec('backup', { backup: { location: ['s3:other'] } }));
      await world.advance(POLL_WAIT);
      world.manager.runDuration = 2 * MINUTE;
      await runTask(world);
      world.manager.call('PUT', `${world.sctool.getTaskPath('db/vm', 'daily')}/stop`);
      world.manager.runDuration = SECOND;
      await world.advance(MINUTE);
      await runTask(world, 'other');
      await runTask(world);
    },
  ],
  ManagerSnapshotLacksNodes: [
    /^BadSnapshot: FewerNodes/,
    (world) => {
      world.manager.setNodeDown(HOST, 0, true);
      return runTask(world);
    },
  ],
  ManagerSnapshotShrunk: [/^BadSnapshot: Snapshot/, shrinkDatabase],
  ManagerSnapshotsVanished: [/^BadSnapshot: .*1 snapshot left the bucket/, emptyBucket],
  ManagerSnapshotAnomaly: [/^BadSnapshot: SnapshotAnomaly/, shrinkDatabase],
  ManagerSnapshotNotHeld: [
    /^(Blocked|Pending): .*Legal hold/,
    (world) =>
      world.editSpec('ManagerCluster', 'vm', (spec) => {
        spec.snapshotHolds = [{ snapshotTag: 'sm_20200101000000UTC', reason: 'case 17' }];
      }),
  ],
  ManagerSnapshotsUnknown: [
    /^Unverified: its snapshots cannot be listed/,
    (world) => {
      failRequests(world, /\/backups(\?|$)/);
      return runTask(world);
    },
  ],
  ManagerRepairDeadlineNear: [/^RepairAtRisk/, (world) => world.skip(9 * DAY + 12 * HOUR)],
  ManagerRepairDeadlinePassed: [/^RepairMissed/, (world) => world.skip(11 * DAY)],
  ManagerRepairDeadlineUnknown: [
    /^Unverified: its repair deadline is unknown/,
    (world) => {
      failRequests(world, /\/repair\/.*\/history/);
      return runTask(world, 'weekly');
    },
  ],
  ManagerConflict: [
    /^Blocked: Conflict/,
    (world) => {
      world.sctool.addCluster('db/taken');
      world.putManagerCluster('taken', { host: '192.0.2.8' });
    },
  ],
  ManagerWorkWithheld: [/^Blocked: InvalidSpec/, (world) => editTask(world, 'daily', { maxAge: 'often' })],
  ManagerPolicyNotReady: [
    /^Blocked: policy gold/,
    (world) => putPolicy(world, { tasks: [{ name: 'empty' }] }),
  ],
  ManagerDeletionsWithheld: [
    /^Blocked: DeletionWithheld/,
    async (world) => {
      const names = generateNames(6);
      for (const name of names) world.putManagerTask(name, buildYearlySpec('repair'));
      await world.advance(POLL_WAIT);
      for (const name of names) world.remove('ManagerTask', name);
    },
  ],
  ManagerControllerStateFailing: [
    /^DaemonFailing: .*state ConfigMap/,
    (world) => {
      world.kube.setForbidden(CONFIG_MAPS, true);
      world.remove('ManagerTask', 'weekly');
    },
  ],
  ManagerUnreachable: [/^Error: /, (world) => (world.manager.down = true)],
  ManagerClockSkewed: [/^ClockSkewed/, (world) => (world.manager.clockSkew = 2 * MINUTE)],
  ManagerControllerBehind: [
    /^DaemonFailing: .*late with a poll/,
    async (world) => {
      for (const name of generateNames(20)) world.putScyllaCluster(name);
      await world.restart({ ...world.daemon.settings, maxReconcileRate: 0.01 });
      await world.advance(15 * MINUTE);
    },
  ],
  ManagerStatusNotWritten: [
    /^DaemonFailing: .*cannot write the status/,
    async (world) => {
      const transport = world.kube.createTransport();
      const send = (request, signal) =>
        request.path.includes('/status')
          ? Promise.reject(new Error('reset'))
          : transport.send(request, signal);
      const local = { transport: { ...transport, send }, qps: 50, burst: 75 };
      await world.restart(world.daemon.settings, { kube: { local } });
      await runTask(world);
    },
  ],
  ManagerShardsOverlap: [/^DaemonFailing: .*shard of another Manager/, simulateShardOverlap],
  ManagerControllerCacheStale: [
    /^DaemonFailing: .*no longer sees changes/,
    async (world) => {
      world.kube.setForbidden(MANAGER_TASKS, true);
      await world.advance(4 * MINUTE);
      return () => world.kube.setForbidden(MANAGER_TASKS, false);
    },
  ],
  ManagerControllerForbidden: [
    /^DaemonFailing: .*may not list/,
    async (world) => {
      world.kube.setForbidden(MANAGER_TASKS, true);
      await world.restart();
      return () => world.kube.setForbidden(MANAGER_TASKS, false);
    },
  ],
  ManagerControllerNotSyncing: [
    /^DaemonFailing: .*has not begun to reconcile/,
    (world) => {
      world.kube.setForbidden(CONFIG_MAPS, true);
      return world.restart(world.daemon.settings, { election: ELECTION }).then(() => world.advance(MINUTE));
    },
  ],
  ManagerControllerNoLeader: [
    /^NoDaemon/,
    async (world) => {
      await world.restart(world.daemon.settings, { election: ELECTION });
      await world.daemon.stop();
    },
  ],
};

test('every shipped alert has a case', (t) => {
  t.deepEqual(Object.keys(CASES).sort(), RULES.map(({ alert }) => alert).sort());
});

test('the check passes before any case is applied', async (t) => {
  t.deepEqual(await checkStatus(await startHealthyWorld(t, GATE_ON)), { code: 0, findings: [] });
});

for (const { alert, expr, annotations } of RULES) {
  test(`status --check fails while ${alert} would fire, and its commands work`, async (t) => {
    const [expectedFinding, applyFault] = CASES[alert];
    const world = await startHealthyWorld(t, GATE_ON);
    const result = await applyFault(world);
    await world.advance(POLL_WAIT);
    // The command lists the same kinds as the daemon, so these faults have to end first.
    if (['ManagerControllerCacheStale', 'ManagerControllerForbidden'].includes(alert)) result();
    const labels = await findFiringAlert(world, expr);
    t.truthy(labels);
    const { code, findings } = await checkStatus(world);
    t.not(code, 0);
    t.true(
      findings.some((finding) => expectedFinding.test(finding)),
      findings.join('\n'),
    );
    await assertCommandsWork(t, world, alert, listCommands(annotations.description, labels));
  });
}

test("an alert names a policy's task as status does", async (t) => {
  const { expr, annotations } = RULES.find(({ alert }) => alert === 'ManagerTaskFailing');
  const world = await startHealthyWorld(t, GATE_ON);
  putPolicy(world, { clusterSelector: {} });
  await world.advance(POLL_WAIT);
  world.manager.failRuns(({ name }) => name === 'nightly', 'disk full');
  await runTask(world, 'nightly');
  const commands = listCommands(annotations.description, await findFiringAlert(world, expr));
  const [[cluster, task]] = (await runCommand(world, 'status --problems')).parseRows();
  t.deepEqual(commands, [`describe ${cluster}/${task}`]);
  t.regex((await runCommand(world, commands[0])).stdout, /backup\/nightly[^]*disk full/);
});
