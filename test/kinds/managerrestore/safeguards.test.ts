/** A restore is never a surprise: it does not repeat, cross namespaces, outlive its object or fail for a suspension. */
import test from 'ava';
import { stringify } from 'yaml';
import { describeRestoreEffects } from '../../../src/controller/restore-admission.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../../src/util/time.ts';
import { buildObject } from '../../world/builders.ts';
import { runCommand } from '../../world/commands.ts';
import { SETTINGS } from '../../world/daemon.ts';
import { BACKUP, buildYearlySpec, clusterRef, HOST, location, notAfter } from '../../world/fixtures.ts';
import { Operator } from '../../world/operator.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../../world/world.ts';
import {
  createWorldWithSnapshot,
  getFailureMessage,
  getPhaseAndReason,
  getStartedSteps,
  putRestore,
} from './restores.ts';

const TABLES = { content: 'Tables' };
const UNKNOWN_ID = '0b5f4a52-6c1e-4a0e-9d53-3f1f0c7a9e11';

const requestRun = (world, value) => world.annotate('ManagerRestore', 'recover', 'run-requested-at', value);
const getRestoreTask = (world) => world.sctool.listTasks('db/vm').find(({ type }) => type === 'restore');
const getOutcome = (world) => [getPhaseAndReason(world), getStartedSteps(world).length];

function describeAdmission(world, spec) {
  const { watched, local, manager } = world.daemon.daemon;
  const context = { kube: watched, local, manager, settings: SETTINGS, clock: world.clock };
  return describeRestoreEffects({ object: buildObject('ManagerRestore', spec) }, context);
}

test('tables without notAfter wait for a confirmation, and again when the finished restore is applied again', async (t) => {
  const world = createWorldWithSnapshot(t);
  const apply = (metadata) => putRestore(world, { ...TABLES, notAfter: undefined }, 'recover', metadata);
  const { spec } = apply();
  await world.start({ orphanGracePeriod: MINUTE });
  await world.advance(MINUTE);
  t.deepEqual(getOutcome(world), ['Pending/NeedsConfirmation', 0]);
  t.regex((await describeAdmission(world, spec)).join(), /wait for a confirmation/);
  t.deepEqual(await describeAdmission(world, { ...spec, notAfter }), []);
  requestRun(world, '1');
  await world.advance(2 * MINUTE);
  t.deepEqual(getOutcome(world), ['Complete/RestoreComplete', 1]);

  const { annotations } = world.get('ManagerRestore', 'recover').metadata;
  world.remove('ManagerRestore', 'recover');
  await world.advance(4 * MINUTE);
  t.is(getRestoreTask(world), undefined);
  apply({ annotations });
  await world.advance(3 * MINUTE);
  t.deepEqual(getOutcome(world), ['Pending/NeedsConfirmation', 1]);
});

test('a restore by time that is applied again after its snapshot was purged does not load an older one', async (t) => {
  const world = createWorldWithSnapshot(t);
  await world.start();
  const { id: clusterId } = world.sctool.getCluster('db/vm');
  const [newer] = [1, 2].map((days) =>
    world.manager.seedSnapshot({
      location: location[0],
      clusterId,
      time: world.clock.now() - (days + 1) * DAY,
    }),
  );
  const snapshot = { before: '2026-01-01T00:00:00Z' };
  const apply = () => putRestore(world, { ...TABLES, snapshotTag: undefined, snapshot, notAfter: undefined });
  apply();
  await world.advance(POLL_WAIT);
  requestRun(world, '1');
  await world.advance(2 * MINUTE);
  world.remove('ManagerRestore', 'recover');
  world.manager.removeSnapshots(({ tag }) => tag === newer.tag);
  apply();
  await world.advance(3 * MINUTE);
  t.deepEqual(getOutcome(world), ['Pending/NeedsConfirmation', 1]);
});

test('a restore that an earlier release began without notAfter or source continues', async (t) => {
  const world = createWorldWithSnapshot(t);
  putRestore(world, TABLES);
  await world.start();
  await world.advance(RECONCILE_WAIT);
  await world.daemon.stop();
  world.editSpec('ManagerRestore', 'recover', (spec) => delete spec.notAfter && delete spec.source);
  await world.start();
  await world.advance(2 * MINUTE);
  t.deepEqual(getOutcome(world), ['Complete/RestoreComplete', 1]);
});

const PROD = { namespace: 'prod' };
const SOURCE_KINDS = {
  ManagerCluster(world, allowRestoreTo) {
    world.putManagerCluster('orders', { host: '192.0.2.77', allowRestoreTo }, PROD);
    world.putManagerTask(
      'backup',
      buildYearlySpec('backup', { clusterRef: { ...clusterRef, name: 'orders' } }),
      PROD,
    );
  },
  ScyllaCluster(world, allowRestoreTo) {
    if (!world.get('ScyllaCluster', 'orders', 'prod'))
      world.putScyllaCluster('orders', { backups: [BACKUP] }, PROD);
    const spec = { clusterRef: { kind: 'ScyllaCluster', name: 'orders' }, allowRestoreTo };
    world.put('ManagerClusterConfig', 'orders', spec, PROD);
  },
};

/** `prod/orders` has a snapshot, and `db/vm` is the target. */
async function startWithSource(t, kind) {
  const world = new World(t, { runDuration: 10 * SECOND });
  world.putManagerCluster('vm');
  SOURCE_KINDS[kind](world, ['elsewhere']);
  await world.start();
  const { id: clusterId } = world.sctool.getCluster('prod/orders');
  const { tag } = world.manager.seedSnapshot({
    location: location[0],
    clusterId,
    time: world.clock.now() - HOUR,
  });
  return { world, clusterId, tag };
}

for (const kind of Object.keys(SOURCE_KINDS)) {
  test(`the daemon, restore, plan and the webhook all need allowRestoreTo for another namespace's ${kind}`, async (t) => {
    const { world, clusterId, tag } = await startWithSource(t, kind);
    const spec = {
      clusterRef,
      source: { clusterId },
      snapshot: { latest: true },
      content: 'Tables',
      notAfter,
    };
    const input = stringify(buildObject('ManagerRestore', spec));
    const listRefusals = async () => {
      const preview = await runCommand(
        world,
        'restore -n db vm --from prod/orders --latest --content Tables --dry-run',
      );
      const plan = await runCommand(world, 'plan -n db -f -', { input });
      const warnings = await describeAdmission(world, spec);
      return [preview.stderr, plan.stdout, warnings.join()].map((text) => text.includes('allowRestoreTo'));
    };
    t.deepEqual(await listRefusals(), [true, true, true]);
    world.put('ManagerRestore', 'recover', spec);
    await world.advance(MINUTE);
    t.deepEqual(getOutcome(world), ['Failed/WrongSource', 0]);

    SOURCE_KINDS[kind](world, ['db']);
    await world.advance(RECONCILE_WAIT);
    t.deepEqual(await listRefusals(), [false, false, false]);
    const line = 'restore -n db vm --from prod/orders --latest --content Tables --yes --wait -o json';
    const [{ parseJson }] = await Promise.all([runCommand(world, line), world.advance(MINUTE)]);
    t.like(parseJson(), {
      manifest: { spec: { snapshotTag: tag, source: { clusterId } } },
      result: { phase: 'Complete' },
    });
  });
}

test("another cluster's tag alone is refused, even if that cluster allows the restore", async (t) => {
  const { world, tag } = await startWithSource(t, 'ManagerCluster');
  SOURCE_KINDS.ManagerCluster(world, ['db']);
  putRestore(world, { ...TABLES, snapshotTag: tag, source: undefined });
  await world.advance(MINUTE);
  t.deepEqual(getOutcome(world), ['Failed/WrongSource', 0]);
});

test("an earlier ID still belongs to its cluster's namespace, and an unknown ID to none", async (t) => {
  const { world, clusterId, tag } = await startWithSource(t, 'ScyllaCluster');
  const check = async (id) =>
    (
      await runCommand(
        world,
        `restore -n db vm --from ${id} --location ${location} --latest --content Tables --dry-run`,
      )
    ).code;
  world.manager.seedSnapshot({ location: location[0], clusterId: UNKNOWN_ID });
  world.manager.wipe();
  await world.advance(3 * POLL_WAIT);
  t.not(world.sctool.getCluster('prod/orders').id, clusterId);
  putRestore(world, { ...TABLES, snapshotTag: tag });
  await world.advance(MINUTE);
  t.deepEqual(getOutcome(world), ['Failed/WrongSource', 0]);
  t.deepEqual([await check(clusterId), await check(UNKNOWN_ID)], [1, 0]);
  t.is((await describeAdmission(world, world.get('ManagerRestore', 'recover').spec)).length, 1);

  SOURCE_KINDS.ScyllaCluster(world, ['db']);
  requestRun(world, '1');
  await world.advance(MINUTE);
  t.deepEqual(getOutcome(world), ['Complete/RestoreComplete', 1]);
});

test("a tag alone may be of the target's earlier ID", async (t) => {
  const world = createWorldWithSnapshot(t);
  await world.start();
  const { tag } = world.manager.seedSnapshot({
    location: location[0],
    clusterId: world.sctool.getCluster('db/vm').id,
  });
  world.manager.wipe();
  await world.advance(3 * POLL_WAIT);
  putRestore(world, { ...TABLES, snapshotTag: tag, source: undefined });
  await world.advance(2 * MINUTE);
  t.is(world.getEventMessages('ForeignSnapshot').length, 1);
  t.deepEqual(getOutcome(world), ['Complete/RestoreComplete', 1]);
});

test("another namespace's host without a token is a conflict, however it is spelled and whatever token is sent", async (t) => {
  const world = new World(t);
  const getReady = (name, namespace) => world.getStatusAndReason('ManagerCluster', name, 'Ready', namespace);
  world.put('ManagerCluster', 'orders', { host: 'orders.prod.svc' }, PROD);
  world.putManagerCluster('moved');
  await world.start();
  world.put('ManagerCluster', 'same', { host: 'orders.prod.svc' });
  world.putManagerCluster('alias', { host: 'Orders.prod.svc.cluster.local.', port: 10001 });
  world.putManagerCluster('moved', { host: 'orders.prod' });
  world.putManagerTask('backup', { clusterRef: { ...clusterRef, name: 'same' } });
  world.put('ManagerCluster', 'port', { host: 'orders.prod.svc', port: 10002 });
  world.put('ManagerCluster', 'twin', { host: 'orders.prod.svc' }, PROD);
  await world.advance(POLL_WAIT);
  t.deepEqual(
    ['same', 'alias', 'moved'].map((name) => getReady(name)),
    Array(3).fill('False/Conflict'),
  );
  t.deepEqual(
    world.sctool
      .listClusters()
      .map(({ name, host }) => `${name} ${host}`)
      .sort(),
    [
      `db/moved ${HOST}`,
      'db/port orders.prod.svc',
      'prod/orders orders.prod.svc',
      'prod/twin orders.prod.svc',
    ],
  );

  for (const name of ['orders', 'twin']) {
    world.editSpec('ManagerCluster', name, (spec) => (spec.host = '192.0.2.99'), 'prod');
  }
  await world.advance(2 * POLL_WAIT);
  t.is(getReady('same'), 'True/InSync');
});

test("a running restore that is deleted stops, although its cluster's Secret is missing", async (t) => {
  const world = createWorldWithSnapshot(t, { runDuration: HOUR });
  putRestore(world, TABLES);
  await world.start();
  await world.advance(RECONCILE_WAIT);
  world.remove('Secret', 'vm');
  await world.advance(POLL_WAIT);
  t.is(getRestoreTask(world).status, 'RUNNING');
  world.remove('ManagerRestore', 'recover');
  await world.advance(POLL_WAIT);
  t.like(getRestoreTask(world), { status: 'STOPPED', enabled: undefined });
});

for (const [title, suspendAfter, suspendFor] of [
  ['before a retry, and ends before it is due', 2 * MINUTE, MINUTE],
  ['before a retry, and ends after it was due', 2 * MINUTE, 15 * MINUTE],
  ['while a retry runs', 6.5 * MINUTE, MINUTE],
]) {
  test(`a restore continues on resume if a suspension begins ${title}`, async (t) => {
    const world = createWorldWithSnapshot(t);
    putRestore(world, { ...TABLES, retryWait: '5m' });
    const clearFault = world.manager.failRuns(() => true, 'no space left');
    await world.start();
    await world.advance(suspendAfter);
    const runCount = getStartedSteps(world).length;
    world.putManagerCluster('vm', { suspend: true });
    await world.advance(suspendFor);
    clearFault();
    t.is(getPhaseAndReason(world), 'RestoringTables/ClusterSuspended');
    await world.restart();
    world.putManagerCluster('vm');
    await world.advance(3 * MINUTE);
    t.deepEqual(getOutcome(world), ['Complete/RestoreComplete', runCount + 1]);
  });
}

test('the retry of a restore whose snapshot was purged fails as SnapshotPurged, until the snapshot is back', async (t) => {
  const world = createWorldWithSnapshot(t);
  putRestore(world, { ...TABLES, numRetries: 0 });
  const clearFault = world.manager.failRuns(() => true, 'no space left');
  await world.start();
  await world.advance(2 * MINUTE);
  clearFault();
  const [snapshot] = world.manager.listSnapshots();
  world.manager.removeSnapshots(() => true);
  requestRun(world, '1');
  await world.advance(MINUTE);
  t.deepEqual(getOutcome(world), ['Failed/SnapshotPurged', 1]);
  t.is(world.getStatusAndReason('ManagerRestore', 'recover', 'Ready'), 'False/SnapshotPurged');
  t.regex(getFailureMessage(world), /still dropped.*no snapshot with tag/);
  t.deepEqual(await world.recordWrites(() => world.advance(5 * MINUTE)), []);

  world.manager.seedSnapshot(snapshot);
  requestRun(world, '2');
  await world.advance(3 * MINUTE);
  t.deepEqual(getOutcome(world), ['Complete/RestoreComplete', 2]);
});

const seedOwnSnapshot = (world, clusterId) =>
  world.manager.seedSnapshot({ location: location[0], clusterId, time: world.clock.now() - HOUR }).tag;

test("an ID that scylla-operator deregistered stays its namespace's, and its successor's earlier ID", async (t) => {
  const world = new World(t, { runDuration: 10 * SECOND });
  const operator = new Operator(world);
  world.putScyllaCluster('prod', {});
  world.putManagerCluster('vm', {}, PROD);
  operator.register();
  await world.start();
  const { id: clusterId } = world.sctool.getCluster('db/prod');
  const snapshotTag = seedOwnSnapshot(world, clusterId);
  world.remove('ScyllaCluster', 'prod');
  world.manager.call('DELETE', world.sctool.getClusterPath('db/prod'));
  await world.advance(2 * POLL_WAIT);
  world.putScyllaCluster('prod', {});
  operator.register();
  await world.restart();

  const spec = { ...TABLES, location, snapshotTag, notAfter };
  world.put('ManagerRestore', 'recover', { ...spec, clusterRef, source: { clusterId } }, PROD);
  world.put('ManagerRestore', 'recover', { ...spec, clusterRef: { kind: 'ScyllaCluster', name: 'prod' } });
  await world.advance(MINUTE);
  const { conditions } = world.get('ManagerRestore', 'recover', 'prod').status;
  t.is(conditions.find(({ type }) => type === 'Failed').reason, 'WrongSource');
  t.is(world.getStatus('ManagerRestore', 'recover').snapshot.clusterId, clusterId);
});

for (const [title, deletionPolicy] of [
  ['the controller deregistered', 'Delete'],
  ['was retained and then lost', 'Retain'],
]) {
  test(`another namespace does not get an ID that ${title} by taking its name in Manager`, async (t) => {
    const world = new World(t, { runDuration: 10 * SECOND });
    world.putManagerCluster('orders', { name: 'orders', host: '192.0.2.77', deletionPolicy }, PROD);
    await world.start({ orphanGracePeriod: MINUTE });
    const { id: clusterId } = world.sctool.getCluster('orders');
    const snapshotTag = seedOwnSnapshot(world, clusterId);
    world.remove('ManagerCluster', 'orders', 'prod');
    await world.advance(4 * POLL_WAIT);
    world.manager.wipe();
    await world.advance(2 * POLL_WAIT);
    world.putManagerCluster('vm', { name: 'orders' });
    await world.restart();
    putRestore(world, { ...TABLES, snapshotTag, source: { clusterId } }, 'by-id');
    putRestore(world, { ...TABLES, snapshotTag, source: undefined }, 'by-tag');
    await world.advance(MINUTE);
    t.deepEqual(
      ['by-id', 'by-tag'].map((name) => world.getStatusAndReason('ManagerRestore', name, 'Failed')),
      ['True/WrongSource', 'True/WrongSource'],
    );
  });
}
