import { once } from 'node:events';
import { createServer } from 'node:net';
import { Readable } from 'node:stream';
import { inspect } from 'node:util';
import { gzipSync } from 'node:zlib';
import test from 'ava';
import { waitUntil } from '../../sandbox/wait.ts';
import { ManagerClient } from '../../src/managerclient/client.ts';
import { omitStringArrays } from '../../src/managerclient/omit-string-arrays.ts';
import { createServiceProxy, MAX_RESPONSE_BYTES } from '../../src/managerclient/transport.ts';
import { encodeBase64, startProxy, startServer, startSocksProxy } from '../clientset/loopback.ts';
import { createAuthority } from '../helpers/certs.ts';
import { createTempFiles } from '../helpers/temp-directory.ts';
import {
  assertManagerError,
  CLUSTER,
  createClient,
  signal,
  TIMEOUT,
  TOKEN,
  WRITE_TIMEOUT,
} from './harness.ts';

const authority = createAuthority();
const caFile = authority.certFile;
const local = authority.issue('server');
const named = authority.issue('server', ['DNS:manager.invalid']);
const respondWithVersion = (_, response) => response.end('{"version":"3.12.0"}');

test('a refused connection is unsent, and a dropped one unclear', async (t) => {
  const closed = createServer();
  await once(closed.listen(0, '127.0.0.1'), 'listening');
  const { client } = await createClient(t, `http://127.0.0.1:${closed.address().port}`);
  await once(closed.close(), 'close');
  const errors = [
    await assertManagerError(t, client.createCluster(CLUSTER, signal), 'notSent', /ECONNREFUSED/),
  ];

  for (const tls of [undefined, local]) {
    const manager = await startServer(
      t,
      (request, response, n) => (n === 2 ? response.end() : request.socket.destroy()),
      tls,
    );
    const { client } = await createClient(t, manager.url, tls && { caFile });
    errors.push(
      await assertManagerError(t, client.forCluster('c1').update(CLUSTER, signal), 'indeterminate'),
    );
    await client.forCluster('c1').update(CLUSTER, signal);
    errors.push(
      await assertManagerError(t, client.forCluster('c1').update(CLUSTER, signal), 'indeterminate'),
    );
    t.deepEqual([manager.requests.length, manager.connections], [3, 2], 'the last used a kept socket, once');
  }
  t.false(inspect(errors, { showHidden: true, depth: 9 }).includes(TOKEN));
});

test('a URL with the wrong scheme is explained', async (t) => {
  const goServer = (_, response) =>
    response.writeHead(400).end('Client sent an HTTP request to an HTTPS server.\n');
  for (const [scheme, { port }, kind, message] of [
    ['https', await startServer(t), 'notSent', /does not answer in TLS.*http:\/\/$/],
    ['http', await startServer(t, goServer), 'notSent', /must begin with https:\/\/; check --manager-url/],
    ['http', await startServer(t, respondWithVersion, local), 'indeterminate', /must begin with https:\/\//],
  ]) {
    const { client } = await createClient(t, `${scheme}://127.0.0.1:${port}`);
    await assertManagerError(t, client.createCluster(CLUSTER, signal), kind, message);
  }
});

test('a reply cut short is an error, even if what came is JSON', async (t) => {
  const manager = await startServer(t, (request, response) =>
    response.write('null', () => request.socket.destroy()),
  );
  const { client } = await createClient(t, manager.url);
  await assertManagerError(t, client.forCluster('c1').listTasks(signal), 'indeterminate');
});

test('a slowly streamed body times out, and its socket is closed', async (t) => {
  let writeChunk;
  const manager = await startServer(
    t,
    (_, response) => (writeChunk = () => new Promise((resolve) => response.write(' ', resolve))),
  );
  const { client, clock } = await createClient(t, manager.url);
  const failed = assertManagerError(
    t,
    client.listClusters(signal),
    'indeterminate',
    'GET /clusters: timed out after 15s',
  );
  await waitUntil(() => writeChunk);
  for (let i = 0; i < 5; i++) {
    await writeChunk();
    await clock.advance(TIMEOUT / 5);
  }
  await failed;
  await waitUntil(() => manager.open.size === 0);
  t.is(clock.pendingTimers, 0);
});

test('a create has the longer timeout, after which idle sockets are discarded too', async (t) => {
  const manager = await startServer(
    t,
    (request, response) => request.method === 'GET' && respondWithVersion(request, response),
  );
  const { client, clock } = await createClient(t, manager.url);
  const failed = assertManagerError(
    t,
    client.createCluster(CLUSTER, signal),
    'indeterminate',
    /timed out after 1m$/,
  );
  await waitUntil(() => manager.requests.length === 1);
  await clock.advance(WRITE_TIMEOUT - 1);
  await client.getVersion(signal);
  t.is(manager.open.size, 2);
  await clock.advance(1);
  await failed;
  await client.getVersion(signal);
  t.is(manager.connections, 3);
});

test("an abort ends a call in flight with the signal's reason", async (t) => {
  const manager = await startServer(t, () => undefined);
  const { client } = await createClient(t, manager.url);
  const stop = new AbortController();
  const reason = new Error('the Lease is lost');
  const failed = t.throwsAsync(client.createCluster(CLUSTER, stop.signal), { is: reason });
  await waitUntil(() => manager.requests.length === 1);
  stop.abort(reason);
  await failed;
  await waitUntil(() => manager.open.size === 0);
});

test('a reply is cut off at the size limit, compressed or not', async (t) => {
  const chunk = Buffer.alloc(2 ** 20, ' ');
  const repeatChunk = (bytes) => Readable.from(Array(MAX_RESPONSE_BYTES / chunk.length + 1).fill(bytes));
  const manager = await startServer(t, (_, response, n) => {
    if (n === 2) response.setHeader('content-encoding', 'gzip');
    repeatChunk(n === 2 ? gzipSync(chunk) : chunk).pipe(response);
  });
  const { client } = await createClient(t, manager.url);
  for (let i = 0; i < 2; i++)
    await assertManagerError(
      t,
      client.listClusters(signal),
      'indeterminate',
      /larger than the limit of 64 MiB/,
    );
});

test('the files of 200,000 SSTables are listed, directly and through the service proxy', async (t) => {
  const names = Buffer.from('"me-3gq7_0b1c_2xk4g2m8s1p9v7d5e3-big-CompressionInfo.db",'.repeat(9000));
  const path = 'backup/sst/cluster/c1/dc/dc1/node/n1/keyspace/app/table/users/9f';
  const chunks = [
    Buffer.from('[{"files":[{"keyspace":"app","table":"users","files":['),
    ...Array(200).fill(names),
    Buffer.from(`"last"],"size":300,"path":"${path}"}]}]`),
  ];
  t.true(200 * names.length > MAX_RESPONSE_BYTES);
  const manager = await startServer(t, (_, response) => Readable.from(chunks).pipe(response));
  const { client, clock } = await createClient(t, manager.url);
  const apiServer = { send: async () => ({ status: 200, headers: {}, body: Readable.from(chunks) }) };
  const transport = createServiceProxy(apiServer, { namespace: 'a', name: 'b', path: '' });
  for (const reader of [client, new ManagerClient({ transport, clock })]) {
    const query = { location: 's3:backups', tag: 'sm_20260101000000UTC' };
    t.like(await reader.forCluster('c1').getBucketClient().listFiles(query, signal), [
      { keyspace: 'app', table: 'users', size: 300, datacenter: 'dc1', node: 'n1' },
    ]);
  }
});

test('a file list that stalls can be aborted, and one that is cut off is an error', async (t) => {
  const manager = await startServer(t, (request, response, n) =>
    response.write('[{"files":[{"files":["a",', () => n === 2 && request.socket.destroy()),
  );
  const { client } = await createClient(t, manager.url);
  const listFiles = (abortSignal) =>
    client.forCluster('c1').getBucketClient().listFiles({ location: 's3:b', tag: 'sm_1' }, abortSignal);
  const abort = new AbortController();
  const stalled = t.throwsAsync(listFiles(abort.signal), { message: 'stopped' });
  await waitUntil(() => manager.requests.length === 1);
  abort.abort(new Error('stopped'));
  await stalled;
  await assertManagerError(t, listFiles(signal), 'indeterminate');
});

test('arrays of strings are emptied wherever the chunks are split', async (t) => {
  const value = [{ a: ['x]"', 'y\\'], b: '["é"]\\', c: [], d: [{ e: ['z'] }, {}], f: [1] }];
  const bytes = Buffer.from(JSON.stringify(value, undefined, 1));
  for (let index = 0; index <= bytes.length; index++) {
    const chunks = await Array.fromAsync(omitStringArrays([bytes.subarray(0, index), bytes.subarray(index)]));
    t.deepEqual(JSON.parse(Buffer.concat(chunks)), [{ ...value[0], a: [], d: [{ e: [] }, {}] }]);
  }
});

test('a character split between chunks arrives whole', async (t) => {
  const bytes = Buffer.from('{"version":"é"}');
  const manager = await startServer(t, (_, response) =>
    response.write(bytes.subarray(0, 13), () => response.end(bytes.subarray(13))),
  );
  t.is(await (await createClient(t, manager.url)).client.getVersion(signal), 'é');
});

test('nothing is sent to a Manager whose certificate fails', async (t) => {
  for (const [certificate, options] of [
    [local, {}],
    [named, { caFile }],
  ]) {
    const manager = await startServer(t, respondWithVersion, certificate);
    const { client } = await createClient(t, manager.url, options);
    await assertManagerError(t, client.createCluster(CLUSTER, signal), 'notSent', /certificate/);
    t.deepEqual(manager.requests, []);
  }
});

test('a rotated client certificate is used, and a half-rotated one is not', async (t) => {
  const manager = await startServer(t, respondWithVersion, {
    ...local,
    ca: authority.cert,
    requestCert: true,
  });
  const { write } = createTempFiles(t);
  const [first, second] = [authority.issue('first'), authority.issue('second')];
  const files = { caFile, certFile: write('crt', first.cert), keyFile: write('key', first.key) };
  const { client, clock, lines } = await createClient(t, manager.url, files);
  for (const [name, text] of [
    ['crt', first.cert],
    ['key', ''],
    ['crt', ''],
    ['key', first.key],
    ['crt', second.cert],
    ['key', second.key],
  ]) {
    write(name, text);
    await clock.advance(10_000);
    await client.getVersion(signal);
  }
  t.deepEqual(
    manager.requests.map(({ client }) => client),
    [...Array(5).fill('first'), 'second'],
  );
  t.is(lines.filter((line) => line.includes('Keeping the last valid copy')).length, 4);
  t.notRegex(lines.join(), /BEGIN/);
  await assertManagerError(
    t,
    (await createClient(t, manager.url, { caFile })).client.getVersion(signal),
    'indeterminate',
  );
});

test('a new CA is read at once after a failure', async (t) => {
  const manager = await startServer(t, respondWithVersion, local);
  const { write } = createTempFiles(t);
  const { client } = await createClient(t, manager.url, { caFile: write('ca', createAuthority().cert) });
  await assertManagerError(t, client.getVersion(signal), 'notSent');
  write('ca', `# The current CA\n${authority.cert}`);
  t.is(await client.getVersion(signal), '3.12.0');
});

test('bad TLS files and proxy settings fail the start, and are named', async (t) => {
  const { write, directory } = createTempFiles(t);
  for (const [options, message] of [
    [{ caFile: directory }, `cannot read ${directory}: EISDIR`],
    [{ caFile: write('half', authority.cert.slice(0, 200)) }, 'half is not a PEM certificate'],
    [{ caFile: local.keyFile }, `${local.keyFile} is not a PEM certificate`],
    [{ certFile: local.certFile, keyFile: named.keyFile }, `${named.keyFile} are not a key pair`],
    [{ env: { HTTPS_PROXY: 'ftp://me:hunter2@proxy.invalid' } }, 'HTTPS_PROXY is not an http'],
    [{ env: { HTTPS_PROXY: 'me:hunter2%@proxy.invalid' } }, 'HTTPS_PROXY has an unescaped %'],
  ]) {
    const error = await t.throwsAsync(createClient(t, 'https://manager.invalid', options));
    t.true(error.message.includes(message), error.message);
    t.notRegex(inspect(error), /hunter2/);
  }
});

test('HTTP_PROXY is handed plain requests, and logged without its password', async (t) => {
  const proxy = await startServer(t, respondWithVersion);
  const env = { http_proxy: proxy.url.replace('//', '//me:hunter%402@') };
  const { client, lines } = await createClient(t, 'http://manager.invalid:5080/api/v1', { env });
  await client.getVersion(signal);
  const headers = {
    host: 'manager.invalid:5080',
    'proxy-authorization': `Basic ${encodeBase64('me:hunter@2')}`,
  };
  t.like(proxy.requests, [{ url: 'http://manager.invalid:5080/api/v1/version', headers }]);
  t.regex(lines.join(), new RegExp(`through a proxy proxy=${proxy.url}$`));
});

test('HTTPS_PROXY gives one kept tunnel, with our CA and certificate inside it', async (t) => {
  const manager = await startServer(t, respondWithVersion, {
    ...named,
    ca: authority.cert,
    requestCert: true,
  });
  const proxy = await startProxy(t, manager.port);
  const { certFile, keyFile } = authority.issue('controller');
  const options = { env: { HTTPS_PROXY: proxy.url }, caFile, certFile, keyFile };
  const { client } = await createClient(t, 'https://manager.invalid/api/v1', options);
  await client.getVersion(signal);
  await client.getVersion(signal);
  t.deepEqual(proxy.tunnels, [{ target: 'manager.invalid:443', authorization: undefined }]);
  const request = {
    client: 'controller',
    servername: 'manager.invalid',
    headers: { host: 'manager.invalid' },
  };
  t.like(manager.requests, [request, request]);
  await assertManagerError(
    t,
    (await createClient(t, 'https://other.invalid', options)).client.getVersion(signal),
    'notSent',
    /altnames/,
  );
});

test('a tunnel that is refused or never opens leaves the write unsent', async (t) => {
  const connectThroughProxy = (proxy) =>
    createClient(t, 'https://manager.invalid', { env: { HTTPS_PROXY: proxy.url } });
  const refusing = await connectThroughProxy(
    await startProxy(t, 0, (socket) => socket.end('HTTP/1.1 404 Not Found\r\n\r\n')),
  );
  await assertManagerError(
    t,
    refusing.client.createCluster(CLUSTER, signal),
    'notSent',
    /refused a tunnel with HTTP 404/,
  );

  const silent = await startProxy(t, 0, () => undefined);
  const { client, clock } = await connectThroughProxy(silent);
  const failed = assertManagerError(
    t,
    client.forCluster('c1').delete(signal),
    'notSent',
    /timed out after 15s/,
  );
  await waitUntil(() => silent.tunnels.length === 1);
  await clock.advance(WRITE_TIMEOUT);
  await failed;
  await waitUntil(() => silent.open.size === 0);
});

test('a Manager on loopback is never proxied', async (t) => {
  const [manager, proxy] = [
    await startServer(t, respondWithVersion),
    await startServer(t, respondWithVersion),
  ];
  await (await createClient(t, manager.url, { env: { HTTP_PROXY: proxy.url } })).client.getVersion(signal);
  t.deepEqual([manager.requests.length, proxy.connections], [1, 0]);
});

test("a URL's path and user reach Manager, and a compressed reply is read", async (t) => {
  const manager = await startServer(t, (_, response) =>
    response.setHeader('content-encoding', 'gzip').end(gzipSync('{"version":"3.12.0"}')),
  );
  const { client } = await createClient(t, `${manager.url.replace('//', '//me:hunter%402@')}/api/v1/`);
  t.is(await client.getVersion(signal), '3.12.0');
  const headers = { authorization: `Basic ${encodeBase64('me:hunter@2')}`, 'accept-encoding': 'gzip' };
  t.like(manager.requests, [{ url: '/api/v1/version', headers }]);
});

test('a SOCKS proxy gives a tunnel to a plain Manager too', async (t) => {
  const manager = await startServer(t, respondWithVersion);
  const proxy = await startSocksProxy(t, Number(new URL(manager.url).port));
  const env = { HTTP_PROXY: proxy.url };
  const { client, lines } = await createClient(t, 'http://manager.invalid:5080/api/v1', { env });
  await client.getVersion(signal);
  t.deepEqual(proxy.tunnels, [{ target: 'manager.invalid:5080' }]);
  t.like(manager.requests, [{ url: '/api/v1/version' }]);
  t.true(lines.join().endsWith(`proxy=${proxy.url}`));
});
