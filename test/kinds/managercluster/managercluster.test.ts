import test from 'ava';
import { SECRETS } from '../../../src/clientset/types.ts';
import { CONTROLLERS } from '../../../src/cmd/options/plan.ts';
import { MINUTE, SECOND } from '../../../src/util/time.ts';
import { createAuthority } from '../../helpers/certs.ts';
import { HOST, TOKEN } from '../../world/fixtures.ts';
import { World } from '../../world/world.ts';

const getReadyCondition = (world, name = 'vm', namespace = 'db') =>
  world.getStatusAndReason('ManagerCluster', name, 'Ready', namespace);
const getReachableCondition = (world) => world.getStatusAndReason('ManagerCluster', 'vm', 'Reachable');
const listClusters = (world) => world.manager.call('GET', '/clusters');
const getStoredCredentials = (world, name = 'db/vm') =>
  world.manager.getCredentials(world.sctool.getCluster(name).id);
const buildLoginPair = (secret) => ['public-half', secret];
const issueKeyPair = (name) => {
  const { cert, key } = createAuthority().issue(name);
  return [cert.trim(), key.trim()];
};

for (const [field, keys, buildPair] of [
  ['cqlCredentialsSecretRef', ['username', 'password'], buildLoginPair],
  ['clientCertificateSecretRef', ['tls.crt', 'tls.key'], issueKeyPair],
  ['alternatorCredentialsSecretRef', ['accessKeyId', 'secretAccessKey'], buildLoginPair],
]) {
  test(`${field} waits for its Secret, follows rotation, and is removed with the field`, async (t) => {
    const world = new World(t);
    world.putManagerCluster('vm', { [field]: { name: 'login' } });
    const daemon = await world.start();
    t.is(getReadyCondition(world), 'False/SecretUnavailable');
    t.regex(world.getCondition('ManagerCluster', 'vm', 'Ready').message, /Secret "login" does not exist/);
    t.deepEqual(world.writes, []);

    for (const value of ['first-secret', 'second-secret']) {
      const pair = buildPair(value);
      world.putSecret('login', { [keys[0]]: `${pair[0]}\n`, [keys[1]]: `${pair[1]}\n` });
      await world.advance();
      t.is(getReadyCondition(world), 'True/InSync');
      const [kept] = Object.values(getStoredCredentials(world));
      t.deepEqual(
        Object.values(kept).map((half) => half.replace(/(?<=-)\n$/, '')),
        pair,
      );
    }
    const before = getStoredCredentials(world);
    world.putSecret('vm', { token: 'another-token' });
    await world.advance();
    t.deepEqual(
      [world.sctool.getCluster('db/vm').auth_token, getStoredCredentials(world)],
      ['another-token', before],
    );
    t.deepEqual((await world.recordTraffic(10 * MINUTE)).writes, []);
    const output = JSON.stringify([
      daemon.lines,
      world.listEvents(),
      world.getStatus('ManagerCluster', 'vm'),
      await daemon.scrapeMetrics(),
      world.sctool.getCluster('db/vm').labels,
    ]);
    t.notRegex(output, /first-secret|second-secret|another-token|token-of-vm|PRIVATE KEY/);

    world.putManagerCluster('vm');
    await world.advance();
    t.deepEqual(
      [getReadyCondition(world), getStoredCredentials(world), listClusters(world).length],
      ['True/InSync', {}, 1],
    );
  });
}

test('every field arrives, and TLS is forced off only on request', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  await world.start();
  t.like(world.sctool.getCluster('db/vm'), { host: HOST, auth_token: TOKEN, port: undefined });
  t.falsy(world.sctool.getCluster('db/vm').force_tls_disabled);
  t.deepEqual(world.sctool.listTasks('db/vm'), []);

  world.putSecret('agent', { 'agent.yaml': 'auth_token: 0012e3\n', user: 'manager', pass: 'password' });
  world.putManagerCluster('vm', {
    host: '192.0.2.2',
    port: 10002,
    forceTLSDisabled: true,
    forceNonSSLSessionPort: true,
    authTokenSecretRef: { name: 'agent', key: 'agent.yaml' },
    cqlCredentialsSecretRef: { name: 'agent', usernameKey: 'user', passwordKey: 'pass' },
  });
  await world.advance();
  t.like(listClusters(world), [
    {
      id: world.getStatus('ManagerCluster', 'vm').clusterId,
      host: '192.0.2.2',
      port: 10002,
      auth_token: '0012e3',
      force_tls_disabled: true,
      force_non_ssl_session_port: true,
      username: 'set',
    },
  ]);
  t.is(world.getStatus('ManagerCluster', 'vm').observedGeneration, 2);
});

test('credentials set by hand outlive a rotation of the token, and ours return if they are removed', async (t) => {
  const world = new World(t);
  world.putSecret('keys', { accessKeyId: 'id', secretAccessKey: 'key' });
  world.putManagerCluster('vm', { alternatorCredentialsSecretRef: { name: 'keys' } });
  await world.start();
  const { id, name, host, auth_token, labels } = world.sctool.getCluster('db/vm');
  world.manager.call('PUT', `/cluster/${id}`, {
    name,
    host,
    auth_token,
    labels,
    username: 'by',
    password: 'hand',
  });
  const before = getStoredCredentials(world);
  world.putSecret('vm', { token: 'another-token' });
  await world.advance(2 * MINUTE);
  t.deepEqual(getStoredCredentials(world), before);
  world.manager.call('DELETE', `/cluster/${id}?alternator_creds=true`);
  await world.advance(2 * MINUTE);
  t.deepEqual(getStoredCredentials(world), before);
});

test('Alternator keys on a Manager that would ignore them are an error', async (t) => {
  const world = new World(t, { version: '3.6.0' });
  world.putSecret('keys', { accessKeyId: 'id', secretAccessKey: 'key' });
  world.putManagerCluster('vm', { alternatorCredentialsSecretRef: { name: 'keys' } });
  await world.start();
  t.deepEqual([getReadyCondition(world), world.writes], ['False/ManagerTooOld', []]);
});

test("a ScyllaCluster's annotation gives it a CQL login, which follows its Secret and goes with the annotation", async (t) => {
  const world = new World(t);
  world.putSecret('cql', { username: 'manager', password: 'first' });
  world.putScyllaCluster(
    'prod',
    {},
    { annotations: { 'manager-controller.io/cql-credentials-secret': 'cql' } },
  );
  await world.start();
  t.is(getStoredCredentials(world, 'db/prod').cql.password, 'first');
  world.putSecret('cql', { username: 'manager', password: 'second' });
  await world.advance();
  t.is(getStoredCredentials(world, 'db/prod').cql.password, 'second');
  world.annotate('ScyllaCluster', 'prod', 'cql-credentials-secret', undefined);
  await world.advance();
  t.deepEqual(getStoredCredentials(world, 'db/prod'), {});
});

test('it keeps its ID and tasks through renames, with or without a name, and across a restart', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm', { name: '' });
  world.putManagerTask('daily');
  const first = await world.start();
  const [{ id }] = listClusters(world);
  await first.stop();
  const daemon = await world.start();
  for (const name of ['', 'plain', 'db/other', '', 'a b?c#d']) {
    world.putManagerCluster('vm', { name });
    await world.advance(2 * MINUTE);
    t.deepEqual(
      listClusters(world).map((item) => [item.id, item.name ?? '']),
      [[id, name]],
    );
    t.deepEqual(
      [getReadyCondition(world), getReachableCondition(world), await daemon.getMetric('task_ready')],
      ['True/InSync', 'True/NodesUp', 1],
    );
    t.deepEqual((await world.recordTraffic(MINUTE)).writes, []);
  }
  t.is(world.getEventMessages('TaskCreated').length, 1);
});

test("suspend suspends it and its removal resumes it, but someone else's suspension stays", async (t) => {
  const world = new World(t);
  const getSuspendedPath = () => `/cluster/${world.sctool.getCluster('db/vm').id}/suspended`;
  const getSuspendedFlags = () => [
    world.manager.call('GET', getSuspendedPath()),
    world.getStatus('ManagerCluster', 'vm').suspended,
  ];
  world.putManagerCluster('vm', { suspend: true });
  world.putManagerTask('daily');
  await world.start();
  t.deepEqual([...getSuspendedFlags(), getReadyCondition(world)], [true, true, 'True/InSync']);
  t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Ready'), 'False/ClusterSuspended');
  world.manager.call('PUT', getSuspendedPath(), false);
  await world.advance(2 * MINUTE);
  t.deepEqual(getSuspendedFlags(), [true, true]);

  world.putManagerCluster('vm');
  await world.advance();
  t.deepEqual(
    [...getSuspendedFlags(), world.getStatusAndReason('ManagerTask', 'daily', 'Ready')],
    [false, false, 'True/InSync'],
  );
  world.manager.call('PUT', getSuspendedPath(), true);
  await world.advance(5 * MINUTE);
  t.deepEqual(getSuspendedFlags(), [true, true]);
});

test('a Secret that goes missing changes nothing in Manager, and the old ID is still named after a wipe', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  await world.start();
  const { id } = world.sctool.getCluster('db/vm');
  world.writes.length = 0;
  world.kube.remove(SECRETS, 'db', 'vm');
  await world.advance(2 * MINUTE);
  t.deepEqual([getReadyCondition(world), world.writes], ['False/SecretUnavailable', []]);
  world.manager.wipe();
  await world.advance(3 * MINUTE);
  world.putManagerCluster('vm');
  await world.advance();
  t.is(getReadyCondition(world), 'True/InSync');
  t.true(world.getEventMessages('ClusterLost')[0].includes(id));
  t.not(world.getStatus('ManagerCluster', 'vm').clusterId, id);
});

test('Reachable follows the nodes at the health check interval, with one Event each way despite an outage', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  const daemon = await world.start();
  const getGauges = () =>
    Promise.all(['reachable', 'nodes_up', 'nodes'].map((item) => daemon.getMetric(`cluster_${item}`)));
  const simulateOutage = async () => {
    world.manager.down = true;
    await world.advance(6 * MINUTE);
    t.deepEqual(
      [getReachableCondition(world), await getGauges()],
      ['Unknown/SyncFailed', Array(3).fill(undefined)],
    );
    world.manager.down = false;
    await world.advance(2 * MINUTE);
  };
  t.deepEqual([getReachableCondition(world), await getGauges()], ['True/NodesUp', [1, 3, 3]]);
  const { requests, writes } = await world.recordTraffic(20 * MINUTE);
  t.deepEqual([requests.filter(({ path }) => path.endsWith('/status')).length, writes], [4, []]);

  world.manager.setNodeDown(HOST, 1, true);
  await world.advance(5 * MINUTE);
  t.deepEqual([getReachableCondition(world), await getGauges()], ['False/NodesUnreachable', [0, 2, 3]]);
  await simulateOutage();
  t.deepEqual(world.getEventMessages('NodesUnreachable'), [
    'cluster "db/vm": 2 of 3 nodes are up; 192.0.2.2 is DN',
  ]);
  world.manager.setNodeDown(HOST, 1, false);
  await simulateOutage();
  t.like(world.getStatus('ManagerCluster', 'vm'), { nodesUp: 3, nodesTotal: 3 });
  t.is(world.getEventMessages('Recovered', 'vm').length, 1);

  world.remove('ManagerCluster', 'vm');
  await world.advance(10 * SECOND);
  t.false((await world.recordTraffic(10 * MINUTE)).requests.some(({ path }) => path.endsWith('/status')));
});

test('a refused CQL login or token makes it unreachable, and a corrected Secret is checked at once', async (t) => {
  const world = new World(t);
  world.manager.requireCql(HOST, 'manager', 'right');
  world.putSecret('cql', { username: 'manager', password: 'wrong' });
  world.putManagerCluster('vm', { cqlCredentialsSecretRef: { name: 'cql' } });
  await world.start();
  t.regex(world.getCondition('ManagerCluster', 'vm', 'Reachable').message, /0 of 3.*CQL UNAUTHORIZED/);
  world.putSecret('cql', { username: 'manager', password: 'right' });
  await world.advance();
  t.is(getReachableCondition(world), 'True/NodesUp');
  world.manager.setAgentToken(HOST, 'changed-on-the-nodes');
  await world.advance(5 * MINUTE);
  t.is(getReachableCondition(world), 'False/NodesUnreachable');
});

test('a node that is joining does not make it unreachable', async (t) => {
  const world = new World(t);
  const transport = world.manager.createTransport();
  const joining = { host: '192.0.2.4', status: 'UJ', cql_status: '', rest_status: '' };
  const send = async (request, signal) => {
    const reply = await transport.send(request, signal);
    return request.path.endsWith('/status')
      ? { ...reply, body: JSON.stringify([...JSON.parse(reply.body), joining]) }
      : reply;
  };
  world.putManagerCluster('vm');
  await world.start(
    {},
    { manager: { transport: { ...transport, send }, timeout: MINUTE, writeTimeout: MINUTE } },
  );
  t.deepEqual(
    [getReachableCondition(world), world.getStatus('ManagerCluster', 'vm').nodesTotal],
    ['True/NodesUp', 4],
  );
});

test('health checks that hang take only their own worker and its five slots in the slow task pool', async (t) => {
  const world = new World(t);
  world.manager.inject({ match: ({ path }) => path.endsWith('/status'), hang: true });
  for (const name of 'abcdefgh') world.put('ManagerCluster', name, { host: HOST });
  await world.start({ healthcheckConcurrentSyncs: 1 });
  world.putManagerCluster('vm');
  await world.advance(10 * SECOND);
  t.deepEqual(
    [getReadyCondition(world), getReachableCondition(world)],
    ['True/InSync', 'Unknown/NotChecked'],
  );
  t.is(world.requests.filter(({ path }) => path.endsWith('/status')).length, 6);
});

test('with the health check off, no node is asked about', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm');
  await world.start({ controllers: new Set(CONTROLLERS.filter((name) => name !== 'healthcheck')) });
  t.deepEqual(
    [getReachableCondition(world), world.requests.filter(({ path }) => path.endsWith('/status'))],
    ['Unknown/NotChecked', []],
  );
});

for (const [title, ownName, otherName, adopts, expectedReady] of [
  ['by its name', undefined, 'db/vm', false, 'False/InvalidSpec'],
  ['by its name and ID', undefined, 'db/vm', true, 'False/InvalidSpec'],
  ['by its ID', undefined, undefined, true, 'False/Conflict'],
  ['by its ID, without a name', undefined, '', true, 'False/Conflict'],
  ['by its plain name and ID', 'plain', 'plain', true, 'False/Conflict'],
]) {
  test(`another namespace cannot claim a cluster ${title}, even once its owner is gone`, async (t) => {
    const world = new World(t);
    world.putManagerCluster('vm', { name: ownName, deletionPolicy: 'Retain' });
    await world.start();
    const namespace = 'other';
    const annotations = adopts ? { 'manager-controller.io/adopt': listClusters(world)[0].id } : {};
    world.writes.length = 0;
    world.putSecret('vm', { token: 'token-of-other' }, { namespace });
    world.put(
      'ManagerCluster',
      'vm',
      { host: HOST, name: otherName, authTokenSecretRef: { name: 'vm' } },
      { namespace, annotations },
    );
    world.putManagerTask('daily', {}, { namespace });
    await world.advance(2 * MINUTE);
    t.deepEqual(
      [getReadyCondition(world), getReadyCondition(world, 'vm', namespace)],
      ['True/InSync', expectedReady],
    );
    world.remove('ManagerCluster', 'vm');
    await world.advance(2 * MINUTE);
    t.deepEqual([getReadyCondition(world, 'vm', namespace), world.writes], [expectedReady, []]);
    t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Ready', namespace), 'False/ClusterNotReady');
    t.is(world.get('ManagerCluster', 'vm', namespace).status.clusterId, undefined);
  });
}

test("references do not reach another namespace's Secret or cluster", async (t) => {
  const world = new World(t);
  const namespace = 'other';
  world.putManagerCluster('vm');
  world.put('ManagerCluster', 'mine', { host: HOST, authTokenSecretRef: { name: 'vm' } }, { namespace });
  world.putManagerTask('daily', {}, { namespace });
  await world.start();
  t.is(getReadyCondition(world, 'mine', namespace), 'False/SecretUnavailable');
  t.is(world.getStatusAndReason('ManagerTask', 'daily', 'Ready', namespace), 'False/ClusterNotFound');
  t.is(world.writes.length, 1);
});

test('the client certificate is in Manager after a refused edit is reverted', async (t) => {
  const world = new World(t);
  const [cert, key] = issueKeyPair('manager');
  world.putSecret('tls', { 'tls.crt': cert, 'tls.key': key });
  world.putSecret('wrong', { token: 'wrong-token' });
  world.manager.setAgentToken(HOST, TOKEN);
  const spec = { clientCertificateSecretRef: { name: 'tls' } };
  world.putManagerCluster('vm', spec);
  await world.start();
  const before = getStoredCredentials(world);
  t.truthy(before.tls);

  world.putManagerCluster('vm', { authTokenSecretRef: { name: 'wrong' } });
  await world.advance(MINUTE);
  t.is(getReadyCondition(world), 'False/WriteFailed');
  world.putManagerCluster('vm', spec);
  await world.advance(2 * MINUTE);
  t.deepEqual([getReadyCondition(world), getStoredCredentials(world)], ['True/InSync', before]);
});
