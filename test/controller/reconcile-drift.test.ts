import test from 'ava';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { DAILY } from '../world/fixtures.ts';
import { World } from '../world/world.ts';
import { HOST, startReconciled, weekly } from './fixtures.ts';

async function assertNoWrites(t, world) {
  world.clearTraffic();
  await world.advance(3 * MINUTE);
  t.deepEqual([world.writes, world.kubeWrites], [[], []]);
}

const getSettings = ({ id, name, enabled, labels, properties, schedule }) => ({
  ...{ id, name, enabled, labels, properties },
  schedule: { ...schedule, start_date: undefined, cron: JSON.parse(schedule.cron).spec },
});

for (const [field, change] of Object.entries({
  'schedule.cron': (task) => (task.schedule.cron = '@yearly'),
  'schedule.timezone': (task) => (task.schedule.timezone = 'Asia/Tokyo'),
  'schedule.num_retries': (task) => (task.schedule.num_retries = 0),
  'schedule.start_date': (task) =>
    Object.assign(task.schedule, { cron: DAILY.cron, start_date: '2040-01-01T00:00:00Z' }),
  'properties.location': (task) => (task.properties.location = ['s3:elsewhere']),
  'properties.keyspace': (task) => (task.properties.keyspace = ['only']),
  'properties.retention': (task) => (task.properties.retention = 1),
  enabled: (task) => (task.enabled = false),
  name: (task) => (task.name = 'renamed'),
})) {
  test(`a task's ${field} is put back in place within one poll`, async (t) => {
    const { world } = await startReconciled(t);
    const before = getSettings(world.sctool.getTask('db/prod', 'daily'));
    world.sctool.editTask('db/prod', 'daily', change);
    await world.advance(MINUTE);
    t.deepEqual(getSettings(world.sctool.getTask('db/prod', 'daily')), before);
    t.is(world.sctool.getTask('db/prod', 'daily').next_activation, '2026-01-01T02:00:00Z');
    t.is(world.writes.length, 1);
    t.true(world.getEventMessages('DriftRepaired')[0].includes(field));
    await assertNoWrites(t, world);
  });
}

test('a deleted backup is created again, with a warning about its snapshots', async (t) => {
  const { world, daemon } = await startReconciled(t);
  world.manager.call('DELETE', world.sctool.getTaskPath('db/prod', 'daily'));
  await world.advance(MINUTE);
  t.is(world.getStatus('ScyllaCluster', 'prod').backups[0].id, world.sctool.getTask('db/prod', 'daily').id);
  t.is(world.listEvents('SnapshotsAtRisk').length, 1);
  t.is(await daemon.getMetric('drift_repairs_total', { type: 'backup' }), 1);
  await assertNoWrites(t, world);
});

for (const [field, value] of Object.entries({
  host: '192.0.2.9',
  auth_token: 'another-token',
  force_tls_disabled: false,
  name: 'db/renamed',
})) {
  test(`a registration's ${field} is put back in place within one poll`, async (t) => {
    const { world } = await startReconciled(t);
    const before = world.sctool.getCluster('db/prod');
    world.sctool.editCluster('db/prod', (cluster) => (cluster[field] = value));
    await world.advance(MINUTE);
    t.deepEqual(world.manager.call('GET', '/clusters'), [before]);
    t.is(world.writes.length, 1);
    t.true(world.getEventMessages('DriftRepaired')[0].includes(field));
    await assertNoWrites(t, world);
  });
}

test('a deleted registration returns with its tasks within one poll', async (t) => {
  const { world } = await startReconciled(t);
  world.manager.call('DELETE', `/cluster/${world.sctool.getCluster('db/prod').id}`);
  await world.advance(MINUTE);
  t.is(world.sctool.listTasks('db/prod').length, 2);
  t.is(world.getStatus('ScyllaCluster', 'prod').managerId, world.sctool.getCluster('db/prod').id);
  await assertNoWrites(t, world);
});

test('what a ScyllaCluster cannot express survives its updates', async (t) => {
  const { world } = await startReconciled(t);
  world.sctool.editCluster('db/prod', (cluster) => {
    Object.assign(cluster, { port: 10002, username: 'manager', password: 'by-hand' });
    cluster.labels.team = 'storage';
  });
  world.sctool.editTask('db/prod', 'daily', (task) => {
    Object.assign(task.schedule, { window: ['Sat-1:00', 'Sun-1:00'], retry_wait: '1m' });
    task.properties.transfers = 4;
    task.labels.team = 'storage';
  });
  // At once, while the cluster list that was last read has none of this.
  world.putTokenSecret('prod', 'rotated-token');
  world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.backups[0].retention = 9));
  await world.advance();

  const cluster = world.sctool.getCluster('db/prod');
  t.like(cluster, { host: HOST, port: 10002, auth_token: 'rotated-token', labels: { team: 'storage' } });
  t.deepEqual(world.manager.getCredentials(cluster.id).cql, { username: 'manager', password: 'by-hand' });
  t.like(world.sctool.getTask('db/prod', 'daily'), {
    labels: { team: 'storage' },
    schedule: { window: ['Sat-1:00', 'Sun-1:00'], retry_wait: '1m' },
    properties: { transfers: 4, retention: 9 },
  });
  await assertNoWrites(t, world);
});

test('raised retention is blocked while other drift is repaired, and only the spec lowers it', async (t) => {
  const { world } = await startReconciled(t);
  world.sctool.editTask('db/prod', 'daily', (task) => {
    task.properties.retention = 30;
    task.enabled = false;
  });
  await world.advance(MINUTE);
  t.like(world.sctool.getTask('db/prod', 'daily'), { enabled: true, properties: { retention: 30 } });
  t.regex(world.getStatus('ScyllaCluster', 'prod').backups[0].error, /keeps 30 snapshots/);
  t.is(world.listEvents('RetentionRaised').length, 1);
  await assertNoWrites(t, world);

  world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.backups[0].retention = 2));
  await world.advance();
  t.like(world.getStatus('ScyllaCluster', 'prod').backups[0], { retention: 2, error: undefined });
  t.is(world.listEvents('SnapshotsAtRisk').length, 1);
});

for (const [tasks, repairs] of [
  ['with tasks', [weekly]],
  ['without tasks', []],
]) {
  test(`a suspended cluster ${tasks} is waited for, never resumed`, async (t) => {
    const { world } = await startReconciled(t, { repairs });
    const path = `/cluster/${world.sctool.getCluster('db/prod').id}/suspended`;
    world.manager.call('PUT', path, true);
    world.put('ScyllaCluster', 'prod', { repairs, backups: [DAILY] });
    await world.advance(3 * MINUTE);
    t.deepEqual(world.writes, []);
    t.regex(world.getStatus('ScyllaCluster', 'prod').backups[0].error, /suspended/);

    world.manager.call('PUT', path, false);
    await world.advance(MINUTE);
    t.like(world.getStatus('ScyllaCluster', 'prod').backups[0], {
      id: world.sctool.getTask('db/prod', 'daily').id,
      error: undefined,
    });
  });
}

test('a paused cluster is observed, and catches up once the annotation goes', async (t) => {
  const { world } = await startReconciled(t);
  world.annotate('ScyllaCluster', 'prod', 'paused', 'true');
  world.putTokenSecret('prod', 'rotated-token');
  world.editSpec('ScyllaCluster', 'prod', (spec) => delete spec.repairs);
  world.sctool.editTask('db/prod', 'daily', (task) => (task.properties.retention = 1));
  await world.advance(2 * MINUTE);
  t.deepEqual(world.writes, []);
  t.is(world.getStatus('ScyllaCluster', 'prod').backups[0].retention, 1);
  t.is(world.listEvents('Paused').length, 3);

  world.annotate('ScyllaCluster', 'prod', 'paused', undefined);
  await world.advance(0);
  t.is(world.sctool.getCluster('db/prod').auth_token, 'rotated-token');
  t.like(world.sctool.listTasks('db/prod'), [{ name: 'daily', properties: { retention: 3 } }, undefined]);
});

test('reconcile-requested-at reads Manager afresh, once for each value', async (t) => {
  const { world } = await startReconciled(t);
  world.sctool.editCluster('db/prod', (cluster) => (cluster.host = '192.0.2.9'));
  world.annotate('ScyllaCluster', 'prod', 'reconcile-requested-at', '1');
  await world.advance(0);
  t.is(world.sctool.getCluster('db/prod').host, HOST);

  world.clearTraffic();
  world.annotate('ScyllaCluster', 'prod', 'reconcile-requested-at', '1');
  await world.advance(0);
  t.deepEqual(world.requests, []);
});

for (const [annotation, minPollInterval, polls] of [
  ['5s', SECOND, 24],
  ['1s', 20 * SECOND, 6],
  ['soon', SECOND, 2],
]) {
  test(`poll-interval ${annotation} with a floor of ${minPollInterval} ms polls ${polls} times in 2m`, async (t) => {
    const { world } = await startReconciled(t, undefined, { minPollInterval });
    world.annotate('ScyllaCluster', 'prod', 'poll-interval', annotation);
    await world.advance(MINUTE);
    world.clearTraffic();
    await world.advance(2 * MINUTE);
    t.is(world.requests.filter(({ path }) => path.includes('/tasks')).length, polls);
    t.is(world.listEvents('QuestionableValue').length, Number(annotation === 'soon'));
  });
}

test('a short poll-interval covers the registration too', async (t) => {
  const { world } = await startReconciled(t);
  world.annotate('ScyllaCluster', 'prod', 'poll-interval', '5s');
  await world.advance();
  world.sctool.editCluster('db/prod', (cluster) => (cluster.host = '192.0.2.9'));
  await world.advance(5 * SECOND);
  t.is(world.sctool.getCluster('db/prod').host, HOST);
});

test('drift on a suspended task is counted under the type of the task', async (t) => {
  const { world, daemon } = await startReconciled(t);
  const clusterRef = { kind: 'ScyllaCluster', name: 'prod' };
  world.putManagerTask('off', { clusterRef, suspend: true });
  await world.advance();
  world.sctool.editTask('db/prod', 'off', (task) => (task.enabled = true));
  await world.advance(65_000);
  const getDriftRepairCount = (type) => daemon.getMetric('drift_repairs_total', { type });
  t.deepEqual([await getDriftRepairCount('backup'), await getDriftRepairCount('cluster')], [1, 0]);
});

test('a task that went with an earlier cluster ID is not reported as deleted by hand', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod');
  world.putManagerTask('nightly', {
    clusterRef: { kind: 'ScyllaCluster', name: 'prod' },
    schedule: { cron: '1 0 * * *', numRetries: 3, retryWait: '2h' },
  });
  const first = await world.start();
  await first.stop();
  const { status } = world.get('ManagerTask', 'nightly');

  // A leader that dies after a wipe may have written the cluster's status and not the task's.
  world.manager.wipe();
  const clearFault = world.manager.inject({ match: ({ path }) => path.endsWith('/tasks'), status: 503 });
  await (await world.start()).stop();
  world.edit('ManagerTask', 'nightly', (object) => void (object.status = status));
  clearFault();
  await world.start();

  t.is(world.sctool.listTasks('db/prod').length, 1);
  t.deepEqual([...world.listEvents('DriftRepaired'), ...world.listEvents('SnapshotsAtRisk')], []);
});
