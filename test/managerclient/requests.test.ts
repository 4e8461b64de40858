import { inspect } from 'node:util';
import { Registry } from '@prometheus-io/client';
import test from 'ava';
import nock from 'nock';
import { createRequestMetrics } from '../../src/managerclient/request-metrics.ts';
import { USER_AGENT } from '../../src/util/version.ts';
import { assertManagerError, CLUSTER, createClient, REF, signal, TASK, TOKEN } from './harness.ts';

nock.disableNetConnect();
let hosts = 0;

/** A Manager of the test's own, which gives every request the reply last set. */
async function mockManager(t, options) {
  const origin = `http://m${hosts++}.invalid`;
  const requests = [];
  let reply = [200, ''];
  for (const method of ['GET', 'POST', 'PUT', 'DELETE']) {
    nock(origin)
      .persist()
      .intercept(/.*/, method)
      .reply(async (request) => {
        const { pathname, search } = new URL(request.url);
        const headers = Object.fromEntries(request.headers);
        const text = await request.text();
        requests.push({ line: `${method} ${pathname}${search}`, body: text && JSON.parse(text), headers });
        return reply;
      });
  }
  const setReply = (status, body = '', headers = {}) => {
    reply = [status, typeof body === 'string' ? body : JSON.stringify(body), headers];
  };
  return { ...(await createClient(t, `${origin}/api/v1/`, options)), origin, requests, answer: setReply };
}

const buildErrorBody = (message) => ({ message, details: '', trace_id: 'x' });
const C = '/api/v1/cluster/c1';
const T = `${C}/task/backup/t1`;
const run = {
  id: 'r1',
  status: 'DONE',
  start_time: '1970-01-01T00:00:01.5Z',
  end_time: '0001-01-01T00:00:00Z',
};
const listed = { id: 't1', type: 'backup', schedule: {} };
const clusterBody = {
  name: 'prod/db',
  host: 'db.invalid',
  auth_token: TOKEN,
  labels: { a: 'b' },
  force_tls_disabled: true,
  force_non_ssl_session_port: false,
};
const taskBody = {
  name: 'nightly',
  enabled: true,
  labels: { c: 'd' },
  schedule: { cron: '0 2 * * *', window: null, num_retries: 3 },
  properties: { location: ['s3:backups'] },
  tags: null,
};
const parsedRun = { id: 'r1', status: 'DONE', cause: undefined, startTime: 1500, endTime: undefined };
const parsedCluster = {
  id: 'c1',
  name: '',
  host: '',
  port: 0,
  authToken: '',
  forceTlsDisabled: false,
  forceNonSslSessionPort: false,
  labels: {},
  credentials: {},
};
const parsedNode = {
  host: 'a',
  hostId: '',
  datacenter: 'dc1',
  status: 'UN',
  cqlStatus: 'UP',
  restStatus: '',
};
const emptyListing = { tasks: [], suspended: false, isEmpty: true };

const READS = [
  ['getVersion', [], '/api/v1/version', { version: '3.12.0' }, '3.12.0'],
  [
    'listClusters',
    [],
    '/api/v1/clusters',
    [{ id: 'c1', password: 'set' }],
    [{ ...parsedCluster, credentials: { cql: false, alternator: false } }],
  ],
  ['get', [], C, { id: 'c1', labels: null }, parsedCluster],
  ['listNodes', [], `${C}/status`, [{ host: 'a', dc: 'dc1', status: 'UN', cql_status: 'UP' }], [parsedNode]],
  ['isSuspended', [], `${C}/suspended`, false, false],
  ['getAllowedTaskType', [], `${C}/suspended/details`, { allow_task_type: 'restore' }, 'restore'],
  [
    'listTasks',
    [],
    `${C}/tasks?all=true`,
    [{ ...listed, type: 'healthcheck' }],
    { ...emptyListing, isEmpty: false },
  ],
  ['listRuns', [REF, 2], `${T}/history?limit=2`, [run], [parsedRun]],
  ['getRawProgress', [REF, undefined], `${T}/latest`, { run }, { run: parsedRun, progress: undefined }],
  ['getRawProgress', [REF, 'r1'], `${T}/r1`, { run, progress: [] }, { run: parsedRun, progress: [] }],
];
const WRITES = [
  ['createCluster', [CLUSTER], 'POST /api/v1/clusters', { ...clusterBody, without_repair: true }],
  ['update', [CLUSTER], `PUT ${C}`, { ...clusterBody, id: 'c1' }],
  ['delete', [], `DELETE ${C}`],
  ['deleteCredentials', ['cql'], `DELETE ${C}?cql_creds=true`],
  ['setSuspended', [true], `PUT ${C}/suspended`, true],
  ['setSuspended', [false], `PUT ${C}/suspended?start_tasks=true`, false],
  ['createTask', [TASK], `POST ${C}/tasks`, { ...taskBody, type: 'backup' }],
  ['updateTask', [REF, TASK], `PUT ${T}`, taskBody],
  ['startTask', [REF], `PUT ${T}/start`],
  ['stopTask', [REF, true], `PUT ${T}/stop?disable=true`],
  ['stopTask', [REF, false], `PUT ${T}/stop?disable=false`],
  ['deleteTask', [REF], `DELETE ${T}`],
];

/** A method that the client itself lacks is one of cluster `c1`. */
const call = (client, method, args) =>
  (method in client ? client : client.forCluster('c1'))[method](...args, signal);

for (const [method, args, path, reply, result] of READS) {
  test(`${method} sends GET ${path}`, async (t) => {
    const { client, requests, answer: setReply } = await mockManager(t);
    setReply(200, reply);
    t.deepEqual(await call(client, method, args), result);
    t.like(requests, [
      { line: `GET ${path}`, body: '', headers: { accept: 'application/json', 'user-agent': USER_AGENT } },
    ]);
  });
}

for (const [method, args, line, body] of WRITES) {
  test(`${method} sends ${line}`, async (t) => {
    const { client, requests, answer: setReply } = await mockManager(t);
    const creates = line.startsWith('POST');
    setReply(creates ? 201 : 200, '', creates ? { location: '/api/v1/x/new-id' } : {});
    t.is(await call(client, method, args), creates ? 'new-id' : undefined);
    t.deepEqual(
      requests.map((request) => [request.line, request.body, request.headers['content-type']]),
      [[line, body ?? '', body === undefined ? undefined : 'application/json']],
    );
  });
}

test('null is an empty list of tasks, but nothing else unreadable is empty', async (t) => {
  const { client, answer: setReply } = await mockManager(t);
  setReply(200, 'null');
  t.deepEqual(await client.forCluster('c1').listTasks(signal), emptyListing);
  await assertManagerError(t, client.listClusters(signal), 'indeterminate');
  for (const body of ['', '{}', '[{"id":"t1","type":"backup","schedule":{}}', '""']) {
    setReply(200, body);
    await assertManagerError(
      t,
      client.forCluster('c1').listTasks(signal),
      'indeterminate',
      /not Manager's JSON/,
    );
  }
  setReply(200, [listed, { ...listed, enabled: 'yes' }]);
  await assertManagerError(
    t,
    client.forCluster('c1').listTasks(signal),
    'indeterminate',
    /\(at 1\.enabled\)/,
  );
});

test("a proxy's page is neither a success nor a refusal, whatever its status", async (t) => {
  const { client, answer: setReply } = await mockManager(t);
  for (const status of [200, 403, 404, 500, 502]) {
    setReply(status, '<html>Sign in</html>', { location: '/login' });
    for (const [method, args] of [...READS, ...WRITES]) {
      t.notRegex((await assertManagerError(t, call(client, method, args), 'indeterminate')).message, /html/);
    }
  }
});

test("only Manager's own error body classifies a failure as not found or rejected", async (t) => {
  const { client, answer: setReply } = await mockManager(t);
  for (const [status, body, failure] of [
    [404, buildErrorBody('get resource: load cluster "c1": not found'), 'notFound'],
    [404, buildErrorBody('get resource: load task "t1": not found'), 'notFound'],
    [500, buildErrorBody('task "t1" is deleted'), 'notFound'],
    [404, buildErrorBody('get resource: create restore target, units and views: not found'), 'rejected'],
    [404, buildErrorBody('find endpoint at /cluster'), 'rejected'],
    [400, buildErrorBody('cluster is suspended'), 'rejected'],
    [500, buildErrorBody('task name nightly is already used'), 'rejected'],
    [500, buildErrorBody('create backup target: bucket is deleted'), 'rejected'],
    [503, buildErrorBody('unavailable'), 'indeterminate'],
    [500, { message: 'the gateway lost its upstream' }, 'indeterminate'],
    [404, { message: 'get resource: no route' }, 'indeterminate'],
  ]) {
    setReply(status, body);
    const error = await assertManagerError(
      t,
      client.forCluster(REF.clusterId).updateTask(REF, TASK, signal),
      failure,
      /^PUT \/cluster\/\{id\}\/task/,
    );
    t.true(error.detail.includes(body.message));
    for (const call of [
      () => client.forCluster(REF.clusterId).deleteTask(REF, signal),
      () => client.forCluster(REF.clusterId).stopTask(REF, true, signal),
    ]) {
      if (failure === 'notFound') await t.notThrowsAsync(call);
      else await assertManagerError(t, call, failure);
    }
  }
});

test('a create that names no ID may have landed', async (t) => {
  const { client, answer: setReply } = await mockManager(t);
  setReply(201);
  await assertManagerError(t, client.createCluster(CLUSTER, signal), 'indeterminate', /names no new ID/);
});

test('iterateRuns requests older runs on demand, yields each run once and repeats no request', async (t) => {
  const { client, requests, answer: setReply } = await mockManager(t);
  const history = Array.from({ length: 30 }, (_, index) => ({ id: `r${index}`, status: 'ERROR' }));
  const cluster = client.forCluster('c1');
  setReply(200, history.slice(0, 20));
  t.like(await cluster.iterateRuns(REF, signal).next(), { value: { id: 'r0' } });
  t.like(await cluster.listRecentRuns(REF, signal), { isComplete: false });
  t.is(requests.length, 1);

  setReply(200, [{ id: 'newer', status: 'RUNNING' }, ...history]);
  t.deepEqual(
    await Array.fromAsync(cluster.iterateRuns(REF, signal), ({ id }) => id),
    history.map(({ id }) => id),
  );
  t.deepEqual(
    requests.map(({ line }) => line),
    [`GET ${T}/history?limit=20`, `GET ${T}/history?limit=2000`],
  );
});

test('IDs and names stay text in URLs', async (t) => {
  const { client, requests } = await mockManager(t);
  await client.forCluster('a/../b?c#d é%2e\r\n\\').deleteCredentials('cql', signal);
  await client.forCluster('//other.invalid').deleteTask({ type: '%2e%2e', id: '../..' }, signal);
  t.deepEqual(
    requests.map(({ line }) => line),
    [
      'DELETE /api/v1/cluster/a%2F..%2Fb%3Fc%23d%20%C3%A9%252e%0D%0A%5C?cql_creds=true',
      'DELETE /api/v1/cluster/%2F%2Fother.invalid/task/%252e%252e/..%2F..',
    ],
  );
});

test('an ID that a URL cannot carry is not sent', async (t) => {
  const { client, requests } = await mockManager(t);
  for (const id of ['', '.', '..', '\ud800']) {
    for (const field of Object.keys(REF)) {
      const ref = { ...REF, [field]: id };
      await assertManagerError(
        t,
        client.forCluster(ref.clusterId).deleteTask(ref, signal),
        'notSent',
        /is not an ID or a name/,
      );
    }
    await assertManagerError(t, client.forCluster(id).get(signal), 'notSent');
    await assertManagerError(t, client.forCluster(REF.clusterId).getProgress(REF, id, signal), 'notSent');
  }
  t.deepEqual(requests, []);
});

test('no redirect is followed', async (t) => {
  const [{ client, answer: setReply }, elsewhere] = [await mockManager(t), await mockManager(t)];
  for (const status of [301, 302, 307, 308]) {
    setReply(status, '', { location: `${elsewhere.origin}/api/v1/clusters` });
    await assertManagerError(
      t,
      client.createCluster(CLUSTER, signal),
      'indeterminate',
      /HTTP 30\d.*check --manager-url/,
    );
  }
  t.deepEqual(elsewhere.requests, []);
});

test('no error contains a secret', async (t) => {
  const { client, answer: setReply } = await mockManager(t);
  const secrets = {
    password: `${TOKEN}"hunter2`,
    alternator_secret_access_key: 'alternator-key',
    ssl_user_key_file: 'LS0tLS1CRUdJTgo=',
  };
  const credentials = {
    cql: { pair: ['user', secrets.password] },
    alternator: { pair: ['id', secrets.alternator_secret_access_key] },
    certificate: { pair: ['certificate', '-----BEGIN'] },
  };
  const cluster = { ...CLUSTER, credentials };
  const check = (error) =>
    t.notRegex(inspect(error, { showHidden: true, depth: 9 }), /agent-tok|hunter2|alternator-key|LS0t/);
  for (const [status, body, failure] of [
    [
      400,
      buildErrorBody(`bad body ${JSON.stringify({ ...clusterBody, ...secrets })} ${secrets.password}`),
      'rejected',
    ],
    [500, buildErrorBody(`${'x'.repeat(1990)}${TOKEN}`), 'rejected'],
    [502, { message: TOKEN }, 'indeterminate'],
    [200, `{"auth_token":"${TOKEN}"`, 'indeterminate'],
  ]) {
    setReply(status, body);
    check(await assertManagerError(t, client.forCluster('c1').update(cluster, signal), failure));
  }
  for (const body of [`[{"auth_token":"${TOKEN}"`, [{ id: 'c1', port: TOKEN }]]) {
    setReply(200, body);
    check(await assertManagerError(t, client.listClusters(signal), 'indeterminate'));
  }
});

test('a token that only a read has shown is redacted before the message is shortened', async (t) => {
  const { client, answer: setReply } = await mockManager(t);
  setReply(200, [{ id: 'c1', auth_token: TOKEN }]);
  await client.listClusters(signal);
  const message = `${'x'.repeat(1990)}${TOKEN} and more`;
  setReply(500, buildErrorBody(message));
  t.notRegex(
    (await assertManagerError(t, client.forCluster('c1').startTask(REF, signal), 'rejected')).message,
    /agent-/,
  );
  setReply(200, [{ ...run, cause: message }]);
  const [{ cause }] = await client.forCluster('c1').listRuns(REF, 1, signal);
  t.is(cause, `${'x'.repeat(1990)}[redacted…`);
});

test('a word shaped like an agent token is redacted though it was never seen', async (t) => {
  const { client, answer: setReply } = await mockManager(t);
  setReply(500, buildErrorBody(`agent refused "${'aB3x'.repeat(32)}"`));
  await assertManagerError(
    t,
    client.forCluster('c1').listTasks(signal),
    'rejected',
    /agent refused "\[redacted]"$/,
  );
});

test('a refusal is recognised even if a password is one of its words', async (t) => {
  const { client, answer: setReply } = await mockManager(t);
  client.forCluster('c1').registerSecrets(['cluster']);
  setReply(400, buildErrorBody('cluster is suspended'));
  const error = await assertManagerError(t, client.forCluster('c1').createTask(TASK, signal), 'rejected');
  t.like(error, { rejectionReason: 'clusterSuspended', detail: '[redacted] is suspended' });
});

test('the fence stops every write and no read', async (t) => {
  const lost = new Error('the Lease is lost');
  const fence = () => {
    throw lost;
  };
  const { client, requests, answer: setReply } = await mockManager(t, { fence });
  for (const [method, args] of WRITES) await t.throwsAsync(call(client, method, args), { is: lost });
  t.deepEqual(requests, []);
  setReply(200, []);
  t.deepEqual(await client.listClusters(signal), []);
});

test('an aborted call sends nothing', async (t) => {
  const { client, requests } = await mockManager(t);
  const reason = new Error('stopping');
  await t.throwsAsync(client.forCluster(REF.clusterId).deleteTask(REF, AbortSignal.abort(reason)), {
    is: reason,
  });
  t.deepEqual(requests, []);
});

test('requests are counted by route, without IDs', async (t) => {
  const registry = new Registry();
  const {
    client,
    answer: setReply,
    transport,
  } = await mockManager(t, { observe: createRequestMetrics(registry) });
  setReply(500, buildErrorBody('no'));
  await assertManagerError(t, client.forCluster(REF.clusterId).startTask(REF, signal), 'rejected');
  transport.close();
  await assertManagerError(t, client.getVersion(signal), 'notSent');
  t.deepEqual((await registry.metrics()).match(/(?<=^manager_controller_manager_requests_total).*/gm), [
    '{method="PUT",route="/cluster/{id}/task/{type}/{id}/start",code="500"} 1',
    '{method="GET",route="/version",code="error"} 1',
  ]);
});

test('NO_PROXY sends a request straight to Manager', async (t) => {
  const env = { HTTP_PROXY: 'proxy.invalid:3128', NO_PROXY: '10.0.0.0/8,.invalid' };
  const { client, requests, lines } = await mockManager(t, { env });
  await client.forCluster(REF.clusterId).deleteTask(REF, signal);
  t.like(requests, [{ line: `DELETE ${T}` }]);
  t.deepEqual(lines, []);
});

test("a proxy's refusal is named as such, not as a wrong URL", async (t) => {
  const { client, answer: setReply } = await mockManager(t);
  for (const status of [401, 403, 407, 429]) {
    setReply(status, '<html>no</html>');
    await assertManagerError(
      t,
      client.forCluster('c').listTasks(signal),
      'indeterminate',
      /^(?!.*--manager-url).*HTTP 4.*proxy/,
    );
  }
});

test('a task whose properties are no mapping does not fail the list', async (t) => {
  const { client, answer: setReply } = await mockManager(t);
  const listed = [[], 'text', 7, { retention: 3 }];
  setReply(
    200,
    listed.map((properties, n) => ({ id: `t${n}`, type: 'backup', schedule: {}, properties })),
  );
  const { tasks } = await client.forCluster('c').listTasks(signal);
  t.deepEqual(
    tasks.map(({ properties }) => properties),
    [{}, {}, {}, { retention: 3 }],
  );
});

test('a short password is redacted wherever it is a whole word', async (t) => {
  const { client, answer: setReply } = await mockManager(t);
  const cluster = client.forCluster('c1');
  cluster.registerSecrets(['a+b', '10', '']);
  setReply(200, [
    { ...run, cause: 'a+b refused: password="a+b", user:10@10.0.0.10 after 100 tries with 10.' },
  ]);
  const [{ cause }] = await cluster.listRuns(REF, 1, signal);
  t.is(
    cause,
    '[redacted] refused: password="[redacted]", user:[redacted]@10.0.0.10 after 100 tries with [redacted].',
  );
});
