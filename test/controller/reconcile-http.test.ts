/** The whole controller over the real axios transport, against replies that nock gives. */
import { readFileSync } from 'node:fs';
import { setImmediate as turn } from 'node:timers/promises';
import test from 'ava';
import nock from 'nock';
import { createHttpTransport } from '../../src/managerclient/axios-transport.ts';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { createCapturedLog } from '../helpers/log.ts';
import { World } from '../world/world.ts';
import { HASH } from './fixtures.ts';

const golden = JSON.parse(readFileSync(new URL('../fixtures/golden.json', import.meta.url), 'utf8')).find(
  ({ name }) => name === 'backup-defaults',
);
const { metadata, stored, uid } = golden.scyllaCluster;
const ORIGIN = 'http://manager.invalid';
const CLUSTER = '/api/v1/cluster/c1';
const TASK = `${CLUSTER}/task/backup/t1`;
const cluster = { ...golden.clusterRequest, id: 'c1' };
const task = { ...golden.managerTasks[0], cluster_id: 'c1', id: 't1' };

test.before(() => nock.disableNetConnect());
test.afterEach.always(() => nock.cleanAll());

const mockManager = (clusters) =>
  nock(ORIGIN)
    .get('/api/v1/version')
    .reply(200, { version: '3.5.0' })
    .get('/api/v1/clusters')
    .reply(200, clusters);
const mockTaskList = (scope, tasks) =>
  scope.get(`${CLUSTER}/tasks?all=true`).reply(200, JSON.stringify(tasks));

/** Starts a controller and returns once it has written a status. Its clock is stopped, so no retry fires. */
async function runFirstReconcile(t) {
  const world = new World(t);
  const { clock } = world;
  const unexpected = [];
  const recordUnexpected = (request) => unexpected.push(`${request.method} ${request.url}`);
  nock.emitter.on('no match', recordUnexpected);
  t.teardown(() => nock.emitter.off('no match', recordUnexpected));
  const transport = await createHttpTransport({
    url: `${ORIGIN}/api/v1`,
    env: {},
    clock,
    log: createCapturedLog().log,
  });
  t.teardown(() => transport.close());

  const advance = world.advance.bind(world);
  world.advance = () => advance(0);
  world.putTokenSecret(metadata.name, golden.token);
  world.put('ScyllaCluster', metadata.name, stored, { uid });
  await world.start({}, { manager: { transport, timeout: 15 * SECOND, writeTimeout: MINUTE } });
  while (!world.getStatus('ScyllaCluster', metadata.name) && unexpected.length === 0) await turn();
  t.deepEqual([unexpected, nock.pendingMocks()], [[], []]);
  return world.getStatus('ScyllaCluster', metadata.name);
}

test.serial('a new cluster is registered, and its task created under the ID in Location', async (t) => {
  const scope = mockManager([])
    .post('/api/v1/clusters', (body) => t.like(body, { ...golden.clusterRequest, without_repair: true }))
    .matchHeader('user-agent', /manager-controller/)
    .reply(201, '', { Location: CLUSTER })
    .post(`${CLUSTER}/tasks`, (body) => t.like(body, golden.taskRequests[0]))
    .reply(201, '', { Location: TASK });
  mockTaskList(scope, [task]);
  t.like(await runFirstReconcile(t), { managerId: 'c1', backups: [{ id: 't1', retention: 3 }] });
});

test.serial('a Manager that the original filled is only read', async (t) => {
  mockTaskList(mockManager([cluster]), [task]);
  t.like(await runFirstReconcile(t), { managerId: 'c1', backups: [{ id: 't1', labels: task.labels }] });
});

test.serial('a disabled task is updated in place', async (t) => {
  const scope = mockTaskList(mockManager([cluster]), [{ ...task, enabled: undefined, status: 'DONE' }]);
  scope
    .put(TASK, (body) => t.like(body, { enabled: true, labels: { [HASH]: task.labels[HASH] } }))
    .reply(200, task);
  mockTaskList(scope, [task]);
  t.like(await runFirstReconcile(t), { backups: [{ id: 't1', error: undefined }] });
});

test.serial("Manager's refusal reaches status without the token that it quotes", async (t) => {
  mockTaskList(mockManager([cluster]), null)
    .get(`${CLUSTER}/suspended`)
    .reply(200, 'false')
    .post(`${CLUSTER}/tasks`)
    .reply(500, { message: `agent refused ${golden.token}`, details: '', trace_id: 'abc' });
  t.like(await runFirstReconcile(t), { backups: [{ id: undefined, error: 'agent refused [redacted]' }] });
});

test.serial(
  "after a gateway's timeout the tasks are listed, and one that landed is not created again",
  async (t) => {
    const scope = mockTaskList(mockManager([cluster]), null)
      .get(`${CLUSTER}/suspended`)
      .reply(200, 'false');
    scope
      .post(`${CLUSTER}/tasks`)
      .reply(504, '<html>Gateway Timeout</html>')
      .get(CLUSTER)
      .reply(200, cluster);
    mockTaskList(scope, [task]);
    t.like(await runFirstReconcile(t), { backups: [{ id: 't1', error: undefined }] });
  },
);
