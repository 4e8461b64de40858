import test from 'ava';
import { computeClusterHash } from '../../../src/model/operator-hash.ts';
import { OPERATOR_REGISTRATIONS } from '../../../src/observer/operator-probe.ts';
import { OPERATOR_HASH, OPERATOR_OWNER } from '../../../src/planner/labels.ts';
import { getTaskType } from '../../../src/tasktypes/lookup.ts';
import { HOUR, MINUTE, SECOND } from '../../../src/util/time.ts';
import { HOST, location } from '../../world/fixtures.ts';
import { getResource } from '../../world/resources.ts';
import { World } from '../../world/world.ts';

const getReadyCondition = (world, name = 'daily') => world.getStatusAndReason('ManagerTask', name, 'Ready');
const requestRun = (world, value) => world.annotate('ManagerTask', 'daily', 'run-requested-at', value);

async function startWorld(t, spec, settings, simulator) {
  const world = new World(t, simulator);
  world.putManagerCluster('vm');
  world.putManagerTask('daily', spec);
  return [world, await world.start(settings)];
}

/** Each is a field, its value, Manager's key, and Manager's value if that differs. */
const EVERY_PROPERTY = {
  backup: [
    ['location', ['gcs:backups'], 'location'],
    ['keyspace', ['app', '!app.cache'], 'keyspace'],
    ['dc', ['dc1'], 'dc'],
    ['retention', 0, 'retention'],
    ['retentionDays', 30, 'retention_days'],
    ['rateLimit', [50, 'dc1:20'], 'rate_limit', ['50', 'dc1:20']],
    ['snapshotParallel', [2], 'snapshot_parallel', ['2']],
    ['uploadParallel', ['dc1:1'], 'upload_parallel'],
    ['transfers', 4, 'transfers'],
    ['method', 'auto', 'method'],
    ['retentionLockMode', 'unlocked', 'retention_lock_mode'],
    ['overrideRetentionLock', true, 'override_retention_lock'],
    ['purgeOnly', false, 'purge_only'],
    ['skipSchema', true, 'skip_schema'],
    ['continue', false, 'continue'],
  ],
  repair: [
    ['keyspace', ['app'], 'keyspace'],
    ['dc', ['dc1'], 'dc'],
    ['intensity', 0.5, 'intensity'],
    ['parallel', 2, 'parallel'],
    ['smallTableThreshold', '1.5GiB', 'small_table_threshold', 1610612736],
    ['host', HOST, 'host'],
    ['keyspaceReplication', 'vnodes', 'keyspace_replication'],
    ['incrementalMode', 'full', 'incremental_mode'],
    ['failFast', true, 'fail_fast'],
    ['ignoreDownHosts', true, 'ignore_down_hosts'],
    ['allowEmpty', true, 'allow_empty'],
    ['continue', false, 'continue'],
  ],
  validateBackup: [
    ['location', location, 'location'],
    ['deleteOrphanedFiles', true, 'delete_orphaned_files'],
    ['parallel', 3, 'parallel'],
  ],
};

for (const [section, rows] of Object.entries(EVERY_PROPERTY)) {
  test(`every property of ${section} arrives, converges, and goes with its field`, async (t) => {
    const values = Object.fromEntries(rows);
    const [world] = await startWorld(t, { [section]: values, extraProperties: { novel: { a: [1] } } });
    const [task] = world.sctool.listTasks('db/vm');
    t.is(rows.length, getTaskType(task.type).properties.length);
    t.deepEqual(task.properties, {
      ...Object.fromEntries(rows.map(([, value, key, wire]) => [key, wire ?? value])),
      novel: { a: [1] },
    });
    t.deepEqual(
      [getReadyCondition(world), (await world.recordTraffic(5 * MINUTE)).writes],
      ['True/InSync', []],
    );

    const minimalProperties = values.location ? { location } : {};
    world.putManagerTask('daily', { [section]: minimalProperties });
    await world.advance();
    t.deepEqual(
      world.sctool.listTasks('db/vm').map(({ id, properties }) => [id, properties]),
      // An unset retention never lowers Manager's.
      [
        [
          task.id,
          { ...minimalProperties, ...(section === 'backup' && { retention: 0, retention_days: 30 }) },
        ],
      ],
    );
  });
}

for (const [schedule, wire, nextRun, summary] of [
  [
    { cron: '0 2 * * *', timezone: 'Asia/Tokyo', numRetries: 5, retryWait: '90 min' },
    { timezone: 'Asia/Tokyo', num_retries: 5, retry_wait: '1h30m' },
    '01T17:00:00',
    '0 2 * * * (Asia/Tokyo)',
  ],
  [{ cron: '@daily', startDate: '2026-01-05T12:00:00.5+02:00' }, { num_retries: 3 }, '06T00:00:00', '@daily'],
  [{ cron: '@every 36h', numRetries: 0 }, { num_retries: 0 }, '02T12:00:00', '@every 36h'],
  [{ interval: '2w', startDate: 'now+1d' }, { interval: '14d' }, '02T00:00:00', 'every 2w'],
  [
    { interval: '1d 12h', startDate: '2025-12-31T00:00:00Z' },
    { interval: '1d12h' },
    '01T12:00:00',
    'every 1d 12h',
  ],
  [
    { cron: '@daily', window: ['sat-01:00', 'sun-06:00'] },
    { window: ['Sat-1:00', 'Sun-6:00'] },
    '03T01:00:00',
    '@daily',
  ],
  [{ startDate: '2026-01-09T00:00:00Z' }, { interval: '' }, '09T00:00:00', 'once at 2026-01-09T00:00:00Z'],
]) {
  test(`the schedule ${JSON.stringify(schedule)} arrives and converges`, async (t) => {
    const [world] = await startWorld(t, { schedule });
    t.like(world.sctool.listTasks('db/vm')[0].schedule, wire);
    t.like(world.getStatus('ManagerTask', 'daily'), {
      type: 'backup',
      schedule: summary,
      observedGeneration: 1,
    });
    t.true(world.getStatus('ManagerTask', 'daily').nextRun.startsWith(`2026-01-${nextRun.slice(0, 8)}`));
    t.deepEqual(
      [getReadyCondition(world), (await world.recordTraffic(5 * MINUTE)).writes],
      ['True/InSync', []],
    );
  });
}

test('a field that Manager is too old for is an error until it is upgraded', async (t) => {
  const [world] = await startWorld(t, { backup: { location, method: 'native' } }, {}, { version: '3.5.1' });
  t.deepEqual([getReadyCondition(world), world.sctool.listTasks('db/vm')], ['False/ManagerTooOld', []]);
  t.regex(
    world.getEventMessages('ManagerTooOld')[0],
    /spec\.backup\.method needs Manager 3\.6\.0, but this is 3\.5\.1/,
  );
  world.manager.setVersion('3.6.0');
  await world.advance(3 * MINUTE);
  t.is(getReadyCondition(world), 'True/InSync');
});

test('suspend disables the task and keeps its ID', async (t) => {
  const [world] = await startWorld(t);
  const [{ id }] = world.sctool.listTasks('db/vm');
  world.putManagerTask('daily', { suspend: true });
  await world.advance();
  t.like(world.sctool.listTasks('db/vm'), [{ id, enabled: undefined }]);
  t.deepEqual(
    [getReadyCondition(world), world.getStatus('ManagerTask', 'daily').nextRun],
    ['True/InSync', undefined],
  );
  world.putManagerTask('daily');
  await world.advance();
  t.like(world.sctool.listTasks('db/vm'), [{ id, enabled: true }]);
  t.deepEqual(world.getEventMessages('DriftRepaired'), []);
});

for (const [spec, expectedImmediately, expectedAfterGrace] of [
  [{}, [false], [false]],
  [{ repair: {} }, [false], []],
  [{ deletionPolicy: 'Delete' }, [false], []],
  [{ repair: {}, deletionPolicy: 'Disable' }, [false], [false]],
  [{ deletionPolicy: 'Retain' }, [true], [true]],
]) {
  test(`deleting a task with ${JSON.stringify(spec)} follows its policy`, async (t) => {
    const [world] = await startWorld(t, spec, { orphanGracePeriod: 10 * MINUTE });
    const getEnabledFlags = () => world.sctool.listTasks('db/vm').map((task) => Boolean(task.enabled));
    world.remove('ManagerTask', 'daily');
    await world.advance(5 * SECOND);
    t.deepEqual(getEnabledFlags(), expectedImmediately);
    await world.advance(11 * MINUTE);
    t.deepEqual(getEnabledFlags(), expectedAfterGrace);
  });
}

test('a backup that is declared again returns under its old ID', async (t) => {
  const [world] = await startWorld(t);
  const [{ id }] = world.sctool.listTasks('db/vm');
  world.remove('ManagerTask', 'daily');
  await world.advance(MINUTE);
  world.putManagerTask('daily');
  await world.advance(5 * SECOND);
  t.like(world.sctool.listTasks('db/vm'), [{ id, enabled: true }]);
});

test('a backup deleted in Manager is drift, with a warning about its snapshots, though it cannot return at once', async (t) => {
  const [world] = await startWorld(t);
  world.manager.call('DELETE', world.sctool.getTaskPath('db/vm', world.sctool.listTasks('db/vm')[0]));
  world.manager.setHostDown(HOST, true);
  await world.advance(2 * MINUTE);
  t.deepEqual(
    [getReadyCondition(world), world.getStatusAndReason('ManagerTask', 'daily', 'Healthy')],
    ['False/WriteFailed', 'Unknown/NotScheduled'],
  );
  world.manager.setHostDown(HOST, false);
  await world.advance(6 * MINUTE);
  t.deepEqual(
    [world.getEventMessages('DriftRepaired').length, world.getEventMessages('SnapshotsAtRisk').length],
    [1, 1],
  );
});

test('each run request starts one run, also across a restart and with a stale cache', async (t) => {
  const [world, first] = await startWorld(t);
  requestRun(world, 'a');
  await world.advance(5 * MINUTE);
  t.deepEqual([world.runs.length, world.getStatus('ManagerTask', 'daily').lastHandledRunRequest], [1, 'a']);
  await first.stop();
  await world.start();
  await world.advance(2 * MINUTE);
  t.is(world.runs.length, 1);

  requestRun(world, 'b');
  world.kube.delayWatches(90 * SECOND);
  await world.advance(10 * MINUTE);
  t.deepEqual([world.runs.length, world.getStatus('ManagerTask', 'daily').lastHandledRunRequest], [2, 'b']);
});

test('a run request whose reply is lost starts one run', async (t) => {
  const [world] = await startWorld(t, {}, {}, { runDuration: MINUTE });
  world.manager.inject({ match: ({ path }) => path.includes('/start'), times: 1, dropReply: true });
  requestRun(world, 'a');
  await world.advance(10 * MINUTE);
  t.deepEqual([world.runs.length, world.getStatus('ManagerTask', 'daily').lastHandledRunRequest], [1, 'a']);
});

test('a run request waits for the run in progress, and does not hide a refused edit', async (t) => {
  const [world] = await startWorld(t, { schedule: {} }, {}, { runDuration: MINUTE });
  requestRun(world, 'a');
  await world.advance(10 * SECOND);
  t.deepEqual(
    [getReadyCondition(world), world.getStatus('ManagerTask', 'daily').lastHandledRunRequest],
    ['True/InSync', undefined],
  );
  world.manager.setBucketMissing('typo', true);
  world.edit('ManagerTask', 'daily', ({ spec }) => void (spec.backup.location = ['s3:typo']));
  await world.advance();
  t.is(getReadyCondition(world), 'False/WriteFailed');
  world.edit('ManagerTask', 'daily', ({ spec }) => void (spec.backup.location = location));
  await world.advance(5 * MINUTE);
  t.is(world.runs.length, 2);
});

test('a one-shot task created with a run request runs once', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  world.putManagerTask(
    'daily',
    { schedule: {} },
    { annotations: { 'manager-controller.io/run-requested-at': 'a' } },
  );
  await world.start();
  await world.advance(5 * MINUTE);
  t.deepEqual([world.runs.length, world.getStatus('ManagerTask', 'daily').lastHandledRunRequest], [1, 'a']);
});

test('a hand-made task of its name is a conflict until the command in the message is run', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  await world.start();
  const id = world.manager.call('POST', `/cluster/${world.sctool.getCluster('db/vm').id}/tasks`, {
    type: 'backup',
    name: 'daily',
    enabled: true,
    schedule: { cron: '@weekly' },
    properties: { location },
  });
  world.putManagerTask('daily');
  await world.advance();
  t.is(getReadyCondition(world), 'False/Conflict');
  const [, named] = /adopt=(\S+)/.exec(world.getCondition('ManagerTask', 'daily', 'Ready').message);
  world.annotate('ManagerTask', 'daily', 'adopt', named);
  await world.advance();
  t.like(world.getStatus('ManagerTask', 'daily'), { taskId: id, nextRun: '2026-01-01T02:00:00Z' });
  t.deepEqual([getReadyCondition(world), world.sctool.listTasks('db/vm').length], ['True/InSync', 1]);
});

test('a missing cluster is named in a condition that clears when it appears', async (t) => {
  const world = new World(t);
  world.putManagerTask('daily');
  await world.start();
  t.like(world.getCondition('ManagerTask', 'daily', 'Ready'), {
    reason: 'ClusterNotFound',
    message: 'ManagerCluster db/vm does not exist',
  });
  world.putManagerCluster('vm');
  await world.advance();
  t.is(getReadyCondition(world), 'True/InSync');
  world.annotate('ManagerTask', 'daily', 'reconcile-requested-at', 'now');
  await world.advance();
  t.is(world.getStatus('ManagerTask', 'daily').lastHandledReconcileAt, 'now');
  t.deepEqual((await world.recordTraffic(5 * MINUTE)).writes, []);
});

test('it attaches to a cluster that operator 1.18 registered, and touches nothing else there', async (t) => {
  const world = new World(t);
  world.kube.setServed(OPERATOR_REGISTRATIONS, true);
  world.putScyllaCluster('prod', { repairs: [{ name: 'theirs', cron: '@hourly' }] });
  world.putManagerTask('daily', { clusterRef: { kind: 'ScyllaCluster', name: 'prod' } });
  const daemon = await world.start({ pruneUnmanaged: true });
  t.deepEqual([getReadyCondition(world), world.writes], ['False/ClusterNotReady', []]);

  const fields = {
    name: 'db/prod',
    host: HOST,
    authToken: 'token-of-prod',
    ownerUid: 'uid-of-a-registration',
  };
  const labels = { [OPERATOR_OWNER]: fields.ownerUid, [OPERATOR_HASH]: computeClusterHash(fields, '1.18') };
  const id = world.manager.call('POST', '/clusters', {
    name: fields.name,
    host: HOST,
    auth_token: fields.authToken,
    labels,
    without_repair: true,
    force_tls_disabled: true,
    force_non_ssl_session_port: true,
  });
  world.manager.call('POST', `/cluster/${id}/tasks`, {
    type: 'repair',
    name: 'theirs',
    enabled: true,
    labels,
    schedule: { cron: '@hourly' },
    properties: {},
  });
  world.manager.failRuns(({ type }) => type === 'repair', 'broken');
  await world.advance(HOUR + 2 * MINUTE);
  t.deepEqual(
    [getReadyCondition(world), world.writes.map((item) => item.split('?')[0])],
    ['True/InSync', [`POST /api/v1/cluster/${id}/tasks`]],
  );
  t.is(world.get('ScyllaCluster', 'prod').status, undefined);
  t.is(await daemon.getMetric('task_failing', { task: 'theirs' }), 1);
});

for (const serverSideApply of [true, false]) {
  test(`status is written by ${serverSideApply ? 'server-side apply' : 'merge patch'}, and loses a field that no longer holds`, async (t) => {
    const world = new World(t);
    const transport = world.kube.createTransport();
    const types = new Set();
    const send = (requestRun, signal) => {
      if (requestRun.path.includes('/status')) types.add(requestRun.headers['content-type']);
      return transport.send(requestRun, signal);
    };
    world.putManagerCluster('vm');
    world.putManagerTask('daily');
    await world.start(
      { serverSideApply },
      { kube: { local: { transport: { ...transport, send }, qps: 50, burst: 75 } } },
    );
    t.deepEqual(
      [...types],
      [serverSideApply ? 'application/apply-patch+yaml' : 'application/merge-patch+json'],
    );
    t.truthy(world.getStatus('ManagerTask', 'daily').nextRun);
    world.putManagerTask('daily', { suspend: true });
    await world.advance();
    t.false('nextRun' in world.getStatus('ManagerTask', 'daily'));
  });
}

for (const [title, hide] of [
  ['installed', (kube, resource, hidden) => kube.setServed(resource, !hidden)],
  ['permitted', (kube, resource, hidden) => kube.setForbidden(resource, hidden)],
]) {
  test(`kinds that are not ${title} are mentioned once, and picked up when they are`, async (t) => {
    const world = new World(t);
    const resources = ['ManagerCluster', 'ManagerTask', 'ManagerRestore'].map((kind) => getResource(kind));
    for (const resource of resources) hide(world.kube, resource, true);
    world.putScyllaCluster('prod');
    const { lines, daemon } = await world.start();
    await world.advance(10 * MINUTE);
    t.truthy(world.sctool.getCluster('db/prod'));
    t.deepEqual(daemon.listUnsyncedInformers(), []);
    t.is(lines.filter((line) => line.includes('resource=managertasks')).length, 1);

    for (const resource of resources) hide(world.kube, resource, false);
    world.putManagerCluster('vm');
    world.putManagerTask('daily');
    await world.advance(2 * MINUTE);
    t.is(getReadyCondition(world), 'True/InSync');
  });

  test(`a kind that is not ${title} is stale only if it once was`, async (t) => {
    const world = new World(t);
    hide(world.kube, getResource('ManagerRestore'), true);
    const { getMetric } = await world.start();
    hide(world.kube, getResource('ManagerTask'), true);
    await world.advance(10 * MINUTE);
    const getStaleness = (plural) =>
      getMetric('informer_staleness_seconds', { resource: `${plural}.manager-controller.io/v1alpha1` });
    t.true((await getStaleness('managertasks')) > 500);
    t.is(await getStaleness('managerrestores'), undefined);
  });
}
