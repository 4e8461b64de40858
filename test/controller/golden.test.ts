/** golden.json holds what scylla-operator 1.17.1's controller sent, and the status that it wrote. */
import { readFileSync } from 'node:fs';
import test from 'ava';
import { MINUTE } from '../../src/util/time.ts';
import { dryRun } from '../cmd/io.ts';
import { DAILY } from '../world/fixtures.ts';
import { getResource } from '../world/resources.ts';
import { World } from '../world/world.ts';
import { HASH, isCreate, OWNER, startReconciled, weekly } from './fixtures.ts';

const cases = JSON.parse(readFileSync(new URL('../fixtures/golden.json', import.meta.url), 'utf8'));
const findCase = (name) => cases.find((item) => item.name === name);
const accepted = cases.filter(({ error, managerErrors }) => !error && !managerErrors);

function createWorld(t, golden) {
  const { metadata, stored, uid } = golden.scyllaCluster;
  const world = new World(t);
  if (golden.now) world.clock.skew(Date.parse(golden.now) - world.clock.now());
  const yaml = golden.secretYaml ?? `auth_token: ${golden.token}\n`;
  world.putSecret(
    `${metadata.name}-auth-token`,
    { 'auth-token.yaml': yaml },
    { namespace: metadata.namespace },
  );
  world.kube.put(getResource('ScyllaCluster'), { metadata: { ...metadata, uid }, spec: stored });
  return world;
}

const withoutOurLabels = (json) =>
  JSON.parse(json, (key, value) => (key.startsWith('manager-controller.io/') ? undefined : value));
const getSentBodies = (world, match) =>
  world.requests.filter(match).map(({ body }) => withoutOurLabels(body));
/** A difference from the original: where a cluster has several backups, none resumes. */
function withoutResume(requests) {
  const backups = requests.filter(({ type }) => type === 'backup');
  return requests.map((request) =>
    backups.length > 1 && backups.includes(request)
      ? { ...request, properties: { ...request.properties, continue: false } }
      : request,
  );
}
const getStatus = (world, { scyllaCluster: { metadata } }) =>
  world.get('ScyllaCluster', metadata.name, metadata.namespace).status;

/** With the fixture's placeholders for IDs. */
function getComparableStatus(world, golden) {
  const { name } = golden.clusterRequest;
  let json = JSON.stringify(getStatus(world, golden)).replace(
    world.sctool.getCluster(name).id,
    '<cluster-id>',
  );
  for (const task of world.sctool.listTasks(name)) {
    const index = golden.taskRequests.findIndex(({ labels }) => labels[HASH] === task.labels[HASH]);
    json = json.replace(task.id, `<task-id-${index}>`);
  }
  return withoutOurLabels(json);
}

function replayOriginalRequests(world, golden) {
  const id = world.manager.call('POST', '/clusters', { ...golden.clusterRequest, without_repair: true });
  for (const request of golden.taskRequests) world.manager.call('POST', `/cluster/${id}/tasks`, request);
  return id;
}

for (const golden of accepted) {
  test(`${golden.name}: the original's requests and status, and nothing for it to do afterwards`, async (t) => {
    const world = createWorld(t, golden);
    await world.start();

    t.deepEqual(
      getSentBodies(world, ({ method }) => method !== 'GET'),
      [{ ...golden.clusterRequest, without_repair: true }, ...withoutResume(golden.taskRequests)],
    );
    t.deepEqual(getComparableStatus(world, golden), golden.status);

    // All that the original compares.
    await world.advance(2 * MINUTE);
    const { name, labels } = golden.clusterRequest;
    t.like(world.sctool.getCluster(name).labels, labels);
    const getTaskIdentities = (tasks) =>
      tasks.map((task) => `${task.type} ${task.name ?? ''} ${task.labels[HASH]}`).sort();
    t.deepEqual(getTaskIdentities(world.sctool.listTasks(name)), getTaskIdentities(golden.taskRequests));
    t.false(world.sctool.listTasks(name).some((task) => OWNER in task.labels));
    t.is(world.writes.length, 1 + golden.taskRequests.length);
  });

  test(`${golden.name}: taking over from the original writes nothing to Manager`, async (t) => {
    const world = createWorld(t, golden);
    replayOriginalRequests(world, golden);
    await world.advance(MINUTE);
    await world.start();
    await world.advance(2 * MINUTE);
    t.deepEqual(world.writes, []);
    t.deepEqual(getComparableStatus(world, golden), golden.status);
  });
}

test('every case is either accepted or one of the differences below', (t) => {
  t.deepEqual(
    cases.filter((item) => !accepted.includes(item)).map(({ name }) => name),
    [
      'manager-refuses-one-task',
      'reject-start-date',
      'reject-intensity',
      'reject-threshold-blocks-every-task',
    ],
  );
});

test('difference: an interval that Manager would refuse is not sent, and the error says what to write', async (t) => {
  const golden = findCase('manager-refuses-one-task');
  const world = createWorld(t, golden);
  await world.start();
  t.deepEqual(
    getSentBodies(world, isCreate),
    withoutResume(golden.taskRequests.filter(({ name }) => name !== 'bad')),
  );
  const status = getComparableStatus(world, golden);
  t.regex(status.backups.at(-1).error, /spec\.backups\[\d]\.interval.*"2w".*write "14d"/);
  status.backups.at(-1).error = golden.managerErrors[0].message;
  t.deepEqual(status, golden.status);
});

for (const [name, list, field] of [
  ['reject-start-date', 'backups', 'startDate'],
  ['reject-intensity', 'repairs', 'intensity'],
  ['reject-threshold-blocks-every-task', 'repairs', 'smallTableThreshold'],
]) {
  test(`difference: ${name} is shown in status and an Event, and blocks no other task`, async (t) => {
    const golden = findCase(name);
    const { backups = [], repairs = [] } = golden.scyllaCluster.stored;
    const world = createWorld(t, golden);
    await world.start();
    t.deepEqual(golden.taskRequests, []);
    t.like(world.sctool.getCluster(golden.clusterRequest.name), golden.clusterRequest);
    t.is(world.sctool.listTasks(golden.clusterRequest.name).length, backups.length + repairs.length - 1);
    t.regex(getStatus(world, golden)[list].at(-1).error, new RegExp(`spec.${list}\\[0].${field}`));
    t.is(world.listEvents('InvalidSpec').length, 1);
  });
}

test('difference: ".5GiB" is refused and "1 GiB" works', async (t) => {
  const repairs = [
    { ...weekly, name: 'half', smallTableThreshold: '.5GiB' },
    { ...weekly, name: 'spaced', smallTableThreshold: '1 GiB' },
  ];
  const { world } = await startReconciled(t, { repairs });
  t.is(world.sctool.getTask('db/prod', 'half'), undefined);
  t.regex(world.getStatus('ScyllaCluster', 'prod').repairs[1].error, /write "0\.5GiB"/);
  t.is(world.sctool.getTask('db/prod', 'spaced').properties.small_table_threshold, 2 ** 30);
});

test('difference: all-weekly is never created', async (t) => {
  const { world } = await startReconciled(t, {});
  t.deepEqual(world.sctool.listTasks('db/prod'), []);
  t.deepEqual(world.listEvents('TaskDeleted'), []);
});

test('difference: a failed removal is an Event, not a nameless status entry', async (t) => {
  const { world } = await startReconciled(t);
  world.manager.inject({ match: ({ method }) => method === 'DELETE', status: 500, message: 'no quorum' });
  world.editSpec('ScyllaCluster', 'prod', (spec) => delete spec.repairs);
  await world.advance();
  t.is(world.getStatus('ScyllaCluster', 'prod').repairs, undefined);
  t.deepEqual(world.getEventMessages('WriteFailed'), ['repair "weekly": no quorum']);
});

test('difference: a removed backup is disabled, and returns under its ID', async (t) => {
  const { world } = await startReconciled(t);
  const { id } = world.sctool.getTask('db/prod', 'daily');
  world.editSpec('ScyllaCluster', 'prod', (spec) => delete spec.backups);
  await world.advance();
  t.like(world.sctool.getTask('db/prod', 'daily'), { id, enabled: undefined });
  world.put('ScyllaCluster', 'prod', { backups: [DAILY] });
  await world.advance();
  t.like(world.sctool.getTask('db/prod', 'daily'), { id, enabled: true });
});

test('difference: an interval whose start date has passed is created from its next activation', async (t) => {
  const { world } = await startReconciled(t, {
    repairs: [{ name: 'old', interval: '7d', startDate: '2025-12-01T03:00:00Z' }],
  });
  t.is(world.sctool.getTask('db/prod', 'old').schedule.start_date, '2026-01-05T03:00:00Z');
});

test('difference: --loglevel beats SCYLLA_OPERATOR_V', async (t) => {
  t.is((await dryRun(['--loglevel=2'], { SCYLLA_OPERATOR_V: '4' })).flags.loglevel, 2);
});

test('a cluster inherited from the original and renamed in Manager is not taken for an orphan', async (t) => {
  const golden = findCase('backup-defaults');
  const world = createWorld(t, golden);
  const id = replayOriginalRequests(world, golden);
  await world.start({ orphanGracePeriod: MINUTE });
  const isClusterUpdate = ({ method, path }) => method === 'PUT' && path.endsWith(id);
  const clearFault = world.manager.inject({ match: isClusterUpdate, status: 500 });
  world.sctool.editCluster(golden.clusterRequest.name, (cluster) => (cluster.name = 'db/renamed'));
  await world.advance(4 * MINUTE);
  t.deepEqual(
    world.requests.filter((request) => request.method !== 'GET' && !isClusterUpdate(request)),
    [],
  );
  t.deepEqual([world.getEventMessages('Leftover'), world.getEventMessages('Orphaned')], [[], []]);
  clearFault();
  await world.advance(5 * MINUTE);
  t.is(world.sctool.getCluster(golden.clusterRequest.name).id, id);
});
