import test from 'ava';
import { MINUTE } from '../../../src/util/time.ts';
import { BUCKET, setup } from './setup.ts';

const LIST = { method: 'GET', path: '/clusters' };
const CREATE = { method: 'POST', path: '/clusters', body: '{"host":"other.test"}' };
const match = ({ method }) => method === 'POST';

function setupWithTransport() {
  const world = setup();
  const client = new AbortController();
  const transport = world.simulator.createTransport();
  const send = (request) => transport.send(request, client.signal);
  return { ...world, client, send, countClusters: () => world.simulator.getCounts().clusters };
}

test('only what comes through a transport is traffic', async (t) => {
  const { simulator, send } = setupWithTransport();
  const observed = [];
  const stop = simulator.onRequest((exchange) => observed.push(exchange));
  await send(CREATE);
  stop();
  const { body } = await send(LIST);
  t.deepEqual(observed, [{ ...CREATE, path: '/api/v1/clusters', status: 201 }]);
  t.deepEqual(simulator.stats, { requests: 2, writes: 1, replyBytes: body.length });
});

test('an injected status applies as often as asked, and nothing lands', async (t) => {
  const { simulator, send, countClusters } = setupWithTransport();
  simulator.inject({ match, times: 1, status: 503, message: 'busy' });
  t.is((await send(LIST)).status, 200);
  const { status, body } = await send(CREATE);
  t.deepEqual([status, JSON.parse(body).message, countClusters()], [503, 'busy', 1]);
  t.is((await send(CREATE)).status, 201);
});

test('a delayed write lands after its client gave up', async (t) => {
  const { clock, simulator, client, send, countClusters } = setupWithTransport();
  simulator.latency = 10;
  simulator.inject({ match, delay: MINUTE });
  const reply = send(CREATE);
  client.abort(new Error('gave up'));
  await t.throwsAsync(reply, { message: 'gave up' });
  await clock.advance(MINUTE + 9);
  t.is(countClusters(), 1);
  await clock.advance(1);
  t.is(countClusters(), 2);
});

test('a write whose reply is dropped lands; one to a Manager that is down does not', async (t) => {
  const { simulator, send, countClusters } = setupWithTransport();
  simulator.inject({ match, dropReply: true });
  await t.throwsAsync(send(CREATE), { code: 'ECONNRESET' });
  simulator.down = true;
  await t.throwsAsync(send(CREATE), { code: 'ECONNREFUSED' });
  t.is(countClusters(), 2);
});

test('a hung request ends only with a restart or its signal', async (t) => {
  const { clock, simulator, client, send, countClusters } = setupWithTransport();
  simulator.inject({ match, hang: true });
  const first = send(CREATE);
  await clock.advance(MINUTE);
  simulator.restart();
  await t.throwsAsync(first, { code: 'ECONNRESET' });
  const second = send(CREATE);
  client.abort(new Error('gave up'));
  await t.throwsAsync(second, { message: 'gave up' });
  t.is(countClusters(), 1);
});

test('a dead host fails updates and runs, but not stop and delete', async (t) => {
  const { clock, simulator, base, add } = setup();
  const task = add({});
  simulator.setHostDown('db.test', true);
  t.like(simulator.call('GET', `${base}/status`)[0], {
    status: 'DN',
    cql_status: 'DOWN',
    rest_status: 'DOWN',
  });
  t.throws(() => task.put({ enabled: false }), { message: /500.*unable to connect/ });
  await clock.advance(MINUTE);
  t.is(task.entry().status, 'ERROR');
  task.performRandomAction('stop?disable=true');
  simulator.call('DELETE', task.path);
  t.is(task.entry(), undefined);
});

test('one dead node refuses a repair unless it is ignored', (t) => {
  const { simulator, base, add } = setup();
  simulator.setNodeDown('db.test', 1, true);
  t.deepEqual(
    simulator.call('GET', `${base}/status`).map(({ status }) => status),
    ['UN', 'DN', 'UN'],
  );
  t.throws(() => add({}, {}, 'repair'), { message: /node is down/ });
  t.notThrows(() => add({}, { ignore_down_hosts: true }, 'repair'));
});

test('a rotated token breaks task writes until the cluster has it', (t) => {
  const { simulator, base, cluster, add } = setup();
  simulator.setAgentToken('db.test', 'new');
  t.throws(() => add({}), { message: /500/ });
  simulator.call('PUT', base, { ...cluster, auth_token: 'new' });
  t.notThrows(() => add({}));
});

test('wrong CQL credentials are stored, and show in the node status', (t) => {
  const { simulator, base, cluster, clusterId } = setup();
  simulator.requireCql('db.test', 'u', 'p');
  for (const [password, status] of [
    ['set', 'UNAUTHORIZED'],
    ['p', 'UP'],
  ]) {
    simulator.call('PUT', base, { ...cluster, username: 'u', password });
    t.deepEqual(simulator.getCredentials(clusterId), { cql: { username: 'u', password } });
    t.is(simulator.call('GET', `${base}/status`)[0].cql_status, status);
  }
});

test("globs choose among the host's datacenters", (t) => {
  const { simulator, add } = setup();
  simulator.setDatacenters('db.test', ['eu-1', 'us-1']);
  t.notThrows(() => add({}, { location: ['eu-1:s3:bucket'], dc: ['*', '!us*'] }));
  t.throws(() => add({}, { ...BUCKET, dc: ['dc1'] }), { message: /no matching DCs/ });
});
