import test from 'ava';
import { OPERATOR_CONDITION } from '../../../src/kinds/scyllacluster/schema.ts';
import { computeClusterHash } from '../../../src/model/operator-hash.ts';
import { OPERATOR_REGISTRATIONS } from '../../../src/observer/operator-probe.ts';
import { OPERATOR_HASH, OPERATOR_OWNER } from '../../../src/planner/labels.ts';
import { DAY } from '../../../src/util/time.ts';
import {
  BACKUP,
  buildYearlyFields,
  buildYearlySpec,
  SAME_DATABASE,
  YEARLY_ENTRIES,
} from '../../world/fixtures.ts';
import { inheritFromOperator } from '../../world/setup.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../../world/world.ts';

const ON = 'backup on, repair on';
const installOperator = (world) => world.kube.setServed(OPERATOR_REGISTRATIONS, true);
const setOperatorCondition = (world) =>
  world.edit('ScyllaCluster', 'prod', (object) => {
    object.status = { ...object.status, conditions: [{ type: OPERATOR_CONDITION, status: 'False' }] };
  });
const getStatusWrites = (world) => world.kubeWrites.filter((write) => write.includes('/scyllaclusters/'));

/** Registers the cluster and its backup as operator 1.18 does, under UIDs of its own kinds. */
function registerAsOperator(world) {
  const cluster = {
    name: 'db/prod',
    host: 'prod-client.db.svc',
    authToken: 'token-of-prod',
    ownerUid: 'registration',
  };
  const labels = { [OPERATOR_OWNER]: cluster.ownerUid, [OPERATOR_HASH]: computeClusterHash(cluster, '1.18') };
  world.sctool.addCluster(cluster.name, {
    ...SAME_DATABASE,
    host: cluster.host,
    auth_token: cluster.authToken,
    labels,
  });
  return world.sctool.addTask(
    'db/prod',
    'backup',
    buildYearlyFields('backup', {
      labels: { [OPERATOR_OWNER]: 'task', [OPERATOR_HASH]: 'hash' },
    }),
  );
}

for (const [indicator, applyIndicator] of Object.entries({
  'its kind is served': installOperator,
  'the object has its condition': (world) => void setOperatorCondition(world),
  'the mode is observe': () => ({ scyllaClusterMode: 'observe' }),
})) {
  test(`when ${indicator}, a ScyllaCluster gets no registration, task or status`, async (t) => {
    const world = new World(t);
    world.putScyllaCluster('prod', YEARLY_ENTRIES);
    await world.start({ pruneUnmanaged: true, orphanGracePeriod: 0, ...applyIndicator(world) });
    await world.advance(POLL_WAIT);
    registerAsOperator(world);
    world.sctool.addTask('db/prod', 'mine', buildYearlyFields('backup'));
    await world.advance(2 * POLL_WAIT);
    world.remove('ScyllaCluster', 'prod');
    await world.advance(POLL_WAIT);
    t.deepEqual([world.writes, getStatusWrites(world)], [[], []]);
    t.is(world.listEvents('StandingAside').length, 1);
  });

  test(`when ${indicator}, run health and ManagerTasks still work`, async (t) => {
    const world = new World(t);
    world.putScyllaCluster('prod', YEARLY_ENTRIES);
    const id = registerAsOperator(world);
    world.putManagerTask(
      'extra',
      buildYearlySpec('repair', { clusterRef: { kind: 'ScyllaCluster', name: 'prod' } }),
    );
    const daemon = await world.start(applyIndicator(world));
    const start = () =>
      world.manager.call('PUT', `/cluster/${world.sctool.getCluster('db/prod').id}/task/backup/${id}/start`);
    start();
    await world.advance(POLL_WAIT);
    t.true((await daemon.getMetric('task_last_success_timestamp_seconds', { task: 'backup' })) > 0);
    world.manager.failRuns(() => true, 'disk full');
    start();
    await world.advance(POLL_WAIT);
    t.regex(world.listEvents('RunFailed')[0].message, /disk full/);

    t.is(world.getCondition('ManagerTask', 'extra', 'Ready').status, 'True');
    t.true(OPERATOR_OWNER in world.sctool.listTasks('db/prod').find(({ name }) => name === 'extra').labels);
    world.remove('ManagerTask', 'extra');
    await world.skip(DAY);
    t.deepEqual([world.sctool.summarizeTasks('db/prod'), getStatusWrites(world)], ['backup on', []]);
  });
}

for (const [indicator, applyIndicator, within] of [
  ['its kind', installOperator, POLL_WAIT],
  ['its condition', setOperatorCondition, 0],
]) {
  test(`an operator installed meanwhile is known by ${indicator}, and what we registered is left to it`, async (t) => {
    const world = new World(t);
    world.putScyllaCluster('prod', YEARLY_ENTRIES);
    await world.start({ orphanGracePeriod: 0 });
    applyIndicator(world);
    await world.advance(within);
    world.writes.length = world.kubeWrites.length = 0;
    world.putScyllaCluster('prod', {});
    await world.advance(POLL_WAIT);
    world.remove('ScyllaCluster', 'prod');
    await world.advance(2 * POLL_WAIT);
    t.deepEqual([world.writes, getStatusWrites(world), world.sctool.summarizeTasks('db/prod')], [[], [], ON]);
  });
}

test('syncing resumes when its kind is no longer served', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  installOperator(world);
  await world.start();
  world.kube.setServed(OPERATOR_REGISTRATIONS, false);
  await world.advance(POLL_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), ON);
});

test('the mode manage overrides both indicators of the operator, for deletion too', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  installOperator(world);
  setOperatorCondition(world);
  await world.start({ scyllaClusterMode: 'manage', orphanGracePeriod: 0 });
  t.is(world.sctool.summarizeTasks('db/prod'), ON);
  world.remove('ScyllaCluster', 'prod');
  await world.advance(RECONCILE_WAIT);
  t.is(world.sctool.summarizeTasks('db/prod'), 'deregistered');
});

test('the mode manage does not take a cluster that the operator registered', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  registerAsOperator(world);
  await world.start({ scyllaClusterMode: 'manage' });
  t.deepEqual([world.writes, world.listEvents('Conflict').length], [[], 1]);
});

test('an entry that the operator adds to an old cluster is due from the edit, whatever its start date', async (t) => {
  const world = new World(t);
  world.putScyllaCluster('prod', YEARLY_ENTRIES);
  registerAsOperator(world);
  const daemon = await world.start({ scyllaClusterMode: 'observe' });
  await world.skip(30.5 * DAY);

  const entry = { ...BACKUP, name: 'daily', cron: '0 2 * * *', startDate: '2021-01-01T00:00:00Z' };
  world.edit('ScyllaCluster', 'prod', ({ metadata, spec }) => {
    spec.backups.push(entry);
    const time = new Date(world.clock.now()).toISOString();
    metadata.managedFields = [{ time, fieldsV1: { 'f:spec': { 'f:backups': {} } } }];
  });
  world.sctool.addTask(
    'db/prod',
    entry.name,
    buildYearlyFields('backup', {
      schedule: { cron: entry.cron, start_date: entry.startDate },
      labels: { [OPERATOR_OWNER]: 'task', [OPERATOR_HASH]: 'hash' },
    }),
  );
  await world.advance(POLL_WAIT);
  t.is(await daemon.getMetric('task_overdue', { task: 'daily' }), 0);

  world.manager.call('PUT', `/cluster/${world.sctool.getCluster('db/prod').id}/suspended`, true);
  await world.skip(DAY);
  t.is(await daemon.getMetric('task_overdue', { task: 'daily' }), 1);
});

for (const startDate of [undefined, 'now']) {
  test(`a one-shot entry whose date the original kept under ${startDate} is taken over with no write`, async (t) => {
    const world = new World(t);
    world.putScyllaCluster('prod', { repairs: [{ name: 'once', startDate }] });
    await inheritFromOperator(world);
    const [{ id, name, labels, schedule, properties }] = world.sctool.listTasks('db/prod');
    world.manager.call('DELETE', `/cluster/${world.sctool.getCluster('db/prod').id}/task/repair/${id}`);
    const deferredSchedule = { ...schedule, start_date: '2099-01-01T00:00:00Z' };
    world.sctool.addTask(
      'db/prod',
      name,
      buildYearlyFields('repair', { labels, properties, schedule: deferredSchedule }),
    );
    t.deepEqual(await world.recordWrites(() => world.start()), []);
  });
}
