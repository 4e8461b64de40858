import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { createServer, connect as dial } from 'node:net';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { createClientset } from '../../src/clientset/clientset.ts';
import { connect } from '../../src/clientset/connect.ts';
import { SECRETS } from '../../src/clientset/types.ts';
import { createCapturedLog } from '../helpers/log.ts';
import { createTempFiles } from '../helpers/temp-directory.ts';

export const encodeBase64 = (text) => Buffer.from(text).toString('base64');
export const respondOk = (_, response) => response.end('{"metadata":{"name":"a"}}');

async function listen(t, server) {
  const state = { open: new Set(), connections: 0 };
  server.on('connection', (socket) => {
    state.connections++;
    state.open.add(socket);
    socket.on('close', () => state.open.delete(socket)).on('error', () => socket.destroy());
  });
  server.keepAliveTimeout = 0;
  await once(server.listen(0, '127.0.0.1'), 'listening');
  t.teardown(() => {
    server.close();
    for (const socket of state.open) socket.destroy();
  });
  return Object.assign(state, { port: server.address().port });
}

export async function startServer(t, handle = respondOk, tls) {
  const requests = [];
  const record = (request, response) => {
    const { url, headers, headersDistinct, socket } = request;
    const client = socket.getPeerCertificate?.().subject?.CN;
    requests.push({ url, headers, headersDistinct, client, servername: socket.servername });
    handle(request, response, requests.length);
  };
  const state = await listen(t, tls ? https.createServer(tls, record) : http.createServer(record));
  return Object.assign(state, { requests, url: `${tls ? 'https' : 'http'}://127.0.0.1:${state.port}` });
}

/** Starts a CONNECT proxy that tunnels every host to `port` on loopback, unless `respond` handles the socket. */
export async function startProxy(t, port, respond) {
  const tunnels = [];
  const server = http.createServer().on('connect', (request, socket) => {
    tunnels.push({ target: request.url, authorization: request.headers['proxy-authorization'] });
    if (respond) return respond(socket.resume().on('end', () => socket.destroy()));
    const upstream = dial(port, '127.0.0.1', () => socket.write('HTTP/1.1 200 OK\r\n\r\n'));
    upstream.on('error', () => socket.destroy());
    socket.on('close', () => upstream.destroy());
    socket.pipe(upstream).pipe(socket);
  });
  const state = await listen(t, server);
  return Object.assign(state, { tunnels, url: `http://127.0.0.1:${state.port}` });
}

/** Reads a length byte at `offset`, and that many bytes after it. */
const readField = (message, offset) => message.toString('latin1', offset + 1, offset + 1 + message[offset]);

/** Starts a SOCKS5 proxy that tunnels every host name to `port` on loopback, unless `respond` handles the socket. */
export async function startSocksProxy(t, port, respond) {
  const tunnels = [];
  const server = createServer(async (socket) => {
    const receive = async () => (await once(socket, 'data'))[0];
    const tunnel = {};
    const offersLogin = (await receive()).subarray(2).includes(2);
    socket.write(Buffer.from([5, offersLogin ? 2 : 0]));
    if (offersLogin) {
      const login = await receive();
      tunnel.login = `${readField(login, 1)}:${readField(login, 2 + login[1])}`;
      socket.write(Buffer.from([1, 0]));
    }
    const request = await receive();
    tunnels.push({
      ...tunnel,
      target: `${readField(request, 4)}:${request.readUInt16BE(request.length - 2)}`,
    });
    if (respond) return respond(socket);
    const upstream = dial(port, '127.0.0.1', () => socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0])));
    upstream.on('error', () => socket.destroy());
    socket.on('close', () => upstream.destroy());
    socket.pipe(upstream).pipe(socket);
  });
  const state = await listen(t, server);
  return Object.assign(state, { tunnels, url: `socks5://127.0.0.1:${state.port}` });
}

export const buildKubeconfig = (cluster, user = {}, namespace) => ({
  'current-context': 'x',
  contexts: [{ name: 'x', context: { cluster: 'c', user: 'u', namespace } }],
  clusters: [{ name: 'c', cluster }],
  users: [{ name: 'u', user }],
});

/** Connects with an empty environment unless given one, so that no test finds the machine's kubeconfig. */
export async function openConnection(t, settings) {
  const clock = new FakeClock();
  const { log, lines } = createCapturedLog();
  const connection = await connect({ env: {}, clock, log, ...settings });
  t.teardown(() => connection.transport.close());
  const secrets = createClientset(connection.transport, { qps: 1, burst: 10_000, clock }).resource(SECRETS);
  const createSignal = () => new AbortController().signal;
  return {
    ...connection,
    clock,
    lines,
    secrets,
    get: (signal = createSignal(), name = 'a') => secrets.get({ name }, { signal }),
    watch: (signal = createSignal()) =>
      secrets.watch({ resourceVersion: '1', timeoutSeconds: 300 }, { signal }),
  };
}

export function openConnectionWith(t, cluster, user, settings) {
  return openConnection(t, {
    kubeconfig: createTempFiles(t).write('config', buildKubeconfig(cluster, user)),
    ...settings,
  });
}
