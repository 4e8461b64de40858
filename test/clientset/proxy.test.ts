import test from 'ava';
import { waitUntil } from '../../sandbox/wait.ts';
import { ApiError } from '../../src/clientset/api-error.ts';
import { CONNECT_TIMEOUT } from '../../src/util/reloading-agent.ts';
import { getProxyFromEnv } from '../../src/util/url.ts';
import { createAuthority } from '../helpers/certs.ts';
import { encodeBase64, openConnectionWith, respondOk, startProxy, startServer } from './loopback.ts';

const authority = createAuthority();
const namedCertificate = authority.issue('server', ['DNS:kube.invalid']);
const trusted = { 'certificate-authority': authority.certFile };

test('NO_PROXY takes names, domains, ports, addresses and ranges', (t) => {
  const isProxied = (url, NO_PROXY) =>
    !!getProxyFromEnv(new URL(url), { HTTPS_PROXY: 'proxy.invalid:3128', NO_PROXY });
  for (const [url, exempt, other] of [
    ['https://10.96.0.1', 'a.invalid, 10.96.0.0/12', '10.0.0.0/12,10.96.0.0/99,10.96.0.1/,0.1'],
    ['https://10.96.0.1', '10.96.0.1:443', '10.96.0.1:6443'],
    ['https://[fd00::1]:6443', 'fd00::/8', 'fc00::/8,10.0.0.0/8'],
    ['https://[fd00::1]:6443', '[fd00:0::1]:6443', 'fd00::2'],
    ['https://api.kube.invalid', 'KUBE.invalid', 'ube.invalid'],
    ['https://api.kube.invalid', '*.kube.invalid', '.api.kube.invalid'],
    ['https://api.kube.invalid', '*', ''],
  ]) {
    t.deepEqual([isProxied(url, exempt), isProxied(url, other)], [false, true], `${url} ${exempt}`);
  }
  for (const host of ['localhost', '127.0.0.2', '[::1]']) t.false(isProxied(`https://${host}`, ''));
});

test("the variable follows the server's scheme, in either case", (t) => {
  const env = { https_proxy: 'secure.invalid:1', HTTP_PROXY: 'https://plain.invalid' };
  t.is(getProxyFromEnv(new URL('https://kube.invalid'), env).origin, 'http://secure.invalid:1');
  t.is(getProxyFromEnv(new URL('http://kube.invalid'), env).origin, 'https://plain.invalid');
  t.is(getProxyFromEnv(new URL('https://kube.invalid'), { ...env, no_proxy: '.invalid' }), undefined);
});

test('proxy-url beats the environment, and all calls share it and tls-server-name (kubernetes-client/javascript#2246)', async (t) => {
  const api = await startServer(
    t,
    (request, response) => {
      if (request.url.includes('watch')) response.end();
      else response.end('{"metadata":{"resourceVersion":"1"},"items":[]}');
    },
    namedCertificate,
  );
  const [proxy, unused] = [await startProxy(t, api.port), await startProxy(t, api.port)];
  const cluster = {
    ...trusted,
    server: 'https://hidden.invalid:6443',
    'tls-server-name': 'kube.invalid',
    'proxy-url': proxy.url.replace('//', '//me:hunter2@'),
  };
  const env = { HTTPS_PROXY: unused.url, NO_PROXY: '*' };
  const { secrets, watch, lines } = await openConnectionWith(t, cluster, { token: 't' }, { env });
  const { signal } = new AbortController();
  await secrets.list({}, { signal });
  await Array.fromAsync(watch());
  await secrets.update({ metadata: { name: 'a' } }, { signal, priority: 'critical' });
  t.deepEqual(proxy.tunnels, [
    { target: 'hidden.invalid:6443', authorization: `Basic ${encodeBase64('me:hunter2')}` },
  ]);
  t.is(unused.connections, 0);
  t.deepEqual(
    api.requests.map(({ servername, headers }) => [servername, headers.host, headers.authorization]),
    Array(3).fill(['kube.invalid', 'hidden.invalid:6443', 'Bearer t']),
  );
  t.regex(lines.join(), new RegExp(`through a proxy.* proxy=${proxy.url}$`));
});

test('HTTPS_PROXY is used', async (t) => {
  const api = await startServer(t, respondOk, namedCertificate);
  const proxy = await startProxy(t, api.port);
  await (
    await openConnectionWith(
      t,
      { ...trusted, server: 'https://kube.invalid' },
      {},
      { env: { HTTPS_PROXY: proxy.url } },
    )
  ).get();
  t.like(proxy.tunnels, [{ target: 'kube.invalid:443' }]);
});

test("through a tunnel the certificate must name the server's address, not the proxy's", async (t) => {
  const get = async (altNames) => {
    const api = await startServer(t, respondOk, authority.issue('server', altNames));
    const proxy = await startProxy(t, api.port);
    return (
      await openConnectionWith(t, {
        ...trusted,
        server: `https://127.0.0.2:${api.port}`,
        'proxy-url': proxy.url,
      })
    ).get();
  };
  await t.notThrowsAsync(get(['IP:127.0.0.2']));
  await t.throwsAsync(get(['IP:127.0.0.1', 'DNS:localhost']), { code: 'ERR_TLS_CERT_ALTNAME_INVALID' });
});

test('credentials never leave the machine over plain HTTP', async (t) => {
  const api = await startServer(t);
  const proxy = await startProxy(t, api.port);
  const { get, lines } = await openConnectionWith(
    t,
    { server: 'http://kube.invalid', 'proxy-url': proxy.url },
    { token: 't' },
  );
  await get();
  t.is(api.requests[0].headers.authorization, undefined);
  t.regex(lines.join(), /Sending no Kubernetes credentials/);
});

test("a proxy's refusal is not taken for the API server's", async (t) => {
  const proxy = await startProxy(t, 0, (socket) => socket.end('HTTP/1.1 404 Not Found\r\n\r\n'));
  const { get } = await openConnectionWith(t, { server: 'https://kube.invalid', 'proxy-url': proxy.url });
  const error = await t.throwsAsync(get(), { message: /the proxy refused a tunnel with HTTP 404/ });
  t.false(error instanceof ApiError);
});

test('a silent proxy or TLS peer meets the connect deadline, and its socket is closed', async (t) => {
  for (const respond of [() => undefined, (socket) => socket.write('HTTP/1.1 200 OK\r\n\r\n')]) {
    const proxy = await startProxy(t, 0, respond);
    const { watch, clock } = await openConnectionWith(t, {
      server: 'https://kube.invalid',
      'proxy-url': proxy.url,
    });
    const failed = t.throwsAsync(Array.fromAsync(watch()), {
      message: 'watch secrets: no connection within 30s',
    });
    await waitUntil(() => proxy.tunnels.length === 1);
    await clock.advance(CONNECT_TIMEOUT);
    await failed;
    await waitUntil(() => proxy.open.size === 0);
  }
});

test('a call that waits for a silent proxy can be aborted, and close() frees the socket', async (t) => {
  const proxy = await startProxy(t, 0, () => undefined);
  const { get, transport } = await openConnectionWith(t, {
    server: 'https://kube.invalid',
    'proxy-url': proxy.url,
  });
  const stop = new AbortController();
  const failed = t.throwsAsync(get(stop.signal), { message: 'stopped' });
  await waitUntil(() => proxy.tunnels.length === 1);
  stop.abort(new Error('stopped'));
  await failed;
  transport.close();
  await waitUntil(() => proxy.open.size === 0);
});
