/**
 * `stored-0.2.0.json` is what release 0.2.0 stored in `FleetScenario.populate`. Manager's run history cannot be
 * imported, so the record also has the release's writes to Manager, which are replayed on the simulator.
 */
import { readFileSync } from 'node:fs';
import test from 'ava';
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { LABELS } from '../../src/planner/labels.ts';
import { DAY, HOUR } from '../../src/util/time.ts';
import { GATE_ON } from '../controller/drill/drills.ts';
import { runCommand } from '../world/commands.ts';
import { CONTROLLER_NAMESPACE } from '../world/daemon.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const RECORD = JSON.parse(readFileSync(new URL('stored-0.2.0.json', import.meta.url), 'utf8'));
const UUID = /[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}/g;

const getResource = ({ apiVersion, kind, metadata }) => ({
  apiVersion,
  kind,
  plural: `${kind.toLowerCase().replace(/y$/, 'ie')}s`,
  namespaced: Boolean(metadata.namespace),
});

/** Returns the record, with the IDs that the simulator assigned in place of the recorded ones. */
async function replayManagerWrites(world) {
  const { manager, clock } = world;
  const assignedIds = new Map();
  const replaceIds = (value) =>
    JSON.parse(JSON.stringify(value).replaceAll(UUID, (id) => assignedIds.get(id) ?? id));
  manager.failRuns(({ name }) => name === 'broken', 'disk full');
  for (const write of RECORD.managerWrites) {
    const { time, runDuration, method, path, body } = replaceIds(write);
    await world.advance(Date.parse(time) - clock.now());
    manager.runDuration = runDuration;
    if (body?.properties?.restore_schema) {
      manager.connectCql(world.sctool.getCluster(path.split('/')[2]).host).dropEverything();
    }
    const assignedId = manager.call(method, path, body);
    if (write.createdId) assignedIds.set(write.createdId, assignedId);
  }
  await world.advance(Date.parse(RECORD.recordedAt) - clock.now());
  return replaceIds(RECORD);
}

async function openRecord(t) {
  const world = new World(t);
  const record = await replayManagerWrites(world);
  for (const object of record.objects) world.kube.put(getResource(object), object);
  await world.start(GATE_ON);
  await world.advance(2 * POLL_WAIT);
  return { world, record };
}

test('only the backup that was disabled for a restore is written, and Manager keeps the other labels and tasks', async (t) => {
  const { world, record } = await openRecord(t);
  const heldPath = world.sctool.getTaskPath('db/vm', 'nightly');
  t.deepEqual(
    world.writes.map((write) => write.endsWith(heldPath) || write),
    [true, true],
  );
  t.is(world.sctool.listClusters().length, record.clusters.length);
  for (const { id, labels, tasks } of record.clusters) {
    t.deepEqual(world.sctool.getCluster(id).labels, labels);
    for (const task of tasks.filter((item) => !item.labels?.[LABELS.heldForRestore]))
      t.like(world.sctool.getTask(id, task.name), task);
  }
});

test('every object keeps its metadata, spec, status and data, and no policy child is added', async (t) => {
  const { world, record } = await openRecord(t);
  for (const expected of record.objects) {
    const { namespace = '', name } = expected.metadata;
    const actual = structuredClone(world.kube.get(getResource(expected), namespace, name));
    delete actual.metadata.resourceVersion;
    // Both restores are running, and have made progress since they were recorded.
    if (expected.kind === 'ManagerRestore') {
      t.true(actual.status.bytesRestored > expected.status.bytesRestored);
      actual.status.bytesRestored = expected.status.bytesRestored;
    }
    // Release 0.2.0 reported a cluster that was never repaired as on time.
    if (expected.status?.repairDeadline && !expected.status.repairDeadline.lastRepairBegan) {
      t.is(actual.status.repairDeadline.state, 'Unknown');
      actual.status.repairDeadline.state = expected.status.repairDeadline.state;
    }
    // Release 0.2.0 had no `Protected` condition.
    if (expected.kind === 'ManagerCluster') t.is(actual.status.conditions.pop().type, 'Protected');
    // The restore's hold has moved from the backup's conditions to the cluster's status.
    if (expected.kind === 'ManagerCluster' && name === 'vm') {
      t.like(actual.status.snapshotHolds, [{ reason: 'Restore', state: 'Active' }]);
      delete actual.status.snapshotHolds;
    }
    if (expected.status?.conditions?.some(({ reason }) => reason === 'HeldForRestore')) {
      t.like(actual.status.conditions, [
        { reason: 'InSync' },
        { reason: 'RunSucceeded' },
        { reason: 'Scheduled' },
      ]);
      actual.status.conditions = expected.status.conditions;
      t.deepEqual(actual.status.extendedRetention, { retention: 0, retentionDays: 0 });
      delete actual.status.extendedRetention;
      delete actual.status.nextRun;
    }
    t.deepEqual(actual, expected, `${expected.kind} ${name}`);
  }
  const tasks = record.objects.filter(({ kind }) => kind === 'ManagerTask');
  t.is(world.kube.list(getResource(tasks[0])).length, tasks.length);
});

test('the disabled backup is enabled and pinned, until the stored restore completes', async (t) => {
  const { world } = await openRecord(t);
  t.like(world.sctool.getTask('db/vm', 'nightly'), { enabled: true, properties: { retention: 0 } });
  world.manager.finishRun(world.getStatus('ManagerRestore', 'recover').steps[0].taskId, 'DONE');
  await world.advance(2 * POLL_WAIT);
  t.is(world.getStatus('ManagerRestore', 'recover').phase, 'Complete');
  t.like(world.sctool.getTask('db/vm', 'nightly'), { enabled: true, properties: { retention: 2 } });
});

test('the timed suspension and the grace period of a missing owner expire', async (t) => {
  const { world } = await openRecord(t);
  const isSuspended = () => world.manager.call('GET', `${world.sctool.getClusterPath('db/gold')}/suspended`);
  await world.skip(5 * HOUR);
  t.true(isSuspended());
  await world.skip(HOUR);
  t.false(isSuspended());
  t.truthy(world.sctool.getTask('db/vm', 'deleted'));
  await world.skip(DAY - 6 * HOUR);
  t.is(world.sctool.getTask('db/vm', 'deleted'), undefined);
});

test('resume ends the timed suspension, and its annotation does not renew it', async (t) => {
  const { world } = await openRecord(t);
  const command = runCommand(world, 'resume gold -n db');
  await world.advance(RECONCILE_WAIT);
  t.is((await command).code, 0);
  await world.skip(HOUR);
  t.false(world.manager.call('GET', `${world.sctool.getClusterPath('db/gold')}/suspended`));
  t.notRegex(JSON.stringify(world.sctool.getCluster('db/gold').labels), /suspen/);
  t.notRegex(JSON.stringify(world.kube.list(CONFIG_MAPS, CONTROLLER_NAMESPACE)), /suspension\./);
});

test('snapshots are found under the stored earlier ID', async (t) => {
  const { world, record } = await openRecord(t);
  const { data } = record.objects.find(({ kind }) => kind === 'ConfigMap');
  const { id } = JSON.parse(data['earlier-ids.json']).ids.find(({ key }) => key === 'cluster:db/replaced');
  const { tag } = world.manager.seedSnapshot({ location: 's3:backups', clusterId: id });
  const command = runCommand(world, 'snapshots replaced -n db -o json');
  await world.advance(RECONCILE_WAIT);
  t.regex((await command).stdout, new RegExp(tag));
});
