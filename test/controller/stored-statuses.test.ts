/**
 * The fixture was read back from a real API server and the simulator, after a build of the first release had run the
 * `install` of test/release/tour.ts. Unlike stored-formats.json, it has statuses and a finished restore. Never change it.
 */
import { readFileSync } from 'node:fs';
import test from 'ava';
import { DAY, MINUTE } from '../../src/util/time.ts';
import { World } from '../world/world.ts';

const TEXT = readFileSync(new URL('stored-statuses.json', import.meta.url), 'utf8');

/** Manager chooses the IDs of clusters and tasks, so the objects are given the new ones in place of those stored. */
async function loadFixture(t) {
  const world = new World(t);
  const { manager, clock } = world;
  const { recordedAt, clusters, snapshots } = JSON.parse(TEXT);
  clock.skew(Date.parse(recordedAt) - clock.now());
  for (const snapshot of snapshots) manager.seedSnapshot(snapshot);

  let text = TEXT;
  const create = (path, { id, ...body }) => {
    const newId = manager.call('POST', path, body);
    text = text.replaceAll(id, newId);
    return newId;
  };
  for (const { cluster, credentials, tasks } of clusters) {
    const id = create('/clusters', {
      ...cluster,
      ...credentials.cql,
      alternator_access_key_id: credentials.alternator?.accessKeyId,
      alternator_secret_access_key: credentials.alternator?.secretAccessKey,
      without_repair: true,
    });
    for (const { id: storedId, type, name, labels, enabled, schedule, properties, status } of tasks) {
      // A restore has no schedule, and runs at once if its start date is left out.
      const timing = type === 'restore' ? { ...schedule, start_date: undefined } : schedule;
      const task = { id: storedId, type, name, labels, enabled, schedule: timing, properties };
      if (properties.restore_schema) manager.connectCql(cluster.host).dropEverything();
      const taskId = create(`/cluster/${id}/tasks`, task);
      if (status === 'NEW') continue;
      if (type !== 'restore') manager.call('PUT', `/cluster/${id}/task/${type}/${taskId}/start`);
      await world.advance();
      manager.finishRun(taskId, status, status === 'ERROR' ? 'disk full' : undefined);
    }
  }

  const { objects } = JSON.parse(text);
  for (const object of objects) {
    const { apiVersion, kind } = object;
    world.kube.put({ apiVersion, kind, plural: `${kind.toLowerCase()}s`, namespaced: true }, object);
  }
  await world.start();
  await world.advance(2 * MINUTE);
  const getStoredStatus = (name) =>
    objects.find(({ kind, metadata }) => kind !== 'Secret' && metadata.name === name).status;
  return { world, stored: getStoredStatus };
}

test('the only writes set continue: false on backups that share a cluster, and no request or restore runs again', async (t) => {
  const { world, stored: getStoredStatus } = await loadFixture(t);
  const updates = world.requests.filter(({ method }) => method !== 'GET');
  t.deepEqual(
    updates.map(({ method, path, body }) => [
      method,
      /\/task\/backup\/[\w-]+$/.test(path),
      JSON.parse(body).properties.continue,
    ]),
    [
      ['PUT', true, false],
      ['PUT', true, false],
    ],
  );
  t.like(world.get('ManagerRestore', 'recover').status, getStoredStatus('recover'));
});

test('each object keeps its IDs, its handled request and its conditions', async (t) => {
  const { world, stored: getStoredStatus } = await loadFixture(t);
  t.is(world.get('ScyllaCluster', 'prod').status.managerId, getStoredStatus('prod').managerId);
  const kinds = { ManagerCluster: ['vm', 'waiting'], ManagerTask: ['nightly', 'broken', 'paused'] };
  for (const [kind, names] of Object.entries(kinds)) {
    for (const name of names) {
      const { clusterId, taskId, lastHandledRunRequest, conditions } = getStoredStatus(name);
      t.like(world.get(kind, name).status, { clusterId, taskId, lastHandledRunRequest }, name);
      for (const { type, status, lastTransitionTime } of conditions) {
        // This status has no `snapshots`, so the backup's health is unknown until its bucket has been listed.
        const expected =
          name === 'nightly' && type === 'Healthy' ? { status } : { status, lastTransitionTime };
        t.like(world.getCondition(kind, name, type), expected, `${name} ${type}`);
      }
    }
  }
});

test('the grace period of a deleted object runs from the stored time', async (t) => {
  const { world } = await loadFixture(t);
  const hasDeletedTask = () => world.sctool.listTasks('db/vm').some(({ name }) => name === 'deleted');
  world.clock.skew(DAY - 6 * MINUTE);
  await world.advance(2 * MINUTE);
  t.true(hasDeletedTask());
  await world.advance(3 * MINUTE + MINUTE / 2);
  t.false(hasDeletedTask());
});
