/** Kubeconfigs that kubectl accepts, and errors for a URL with the wrong scheme. */
import { execFile } from 'node:child_process';
import { resolve } from 'node:path';
import { inspect } from 'node:util';
import test from 'ava';
import { stringify } from 'yaml';
import { waitUntil } from '../../sandbox/wait.ts';
import { PLUGIN_TIMEOUT } from '../../src/clientset/credentials.ts';
import { CONNECT_TIMEOUT } from '../../src/util/reloading-agent.ts';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { createAuthority } from '../helpers/certs.ts';
import { runCli } from '../helpers/cli.ts';
import { createTempFiles } from '../helpers/temp-directory.ts';
import {
  buildKubeconfig,
  openConnection,
  openConnectionWith,
  respondOk,
  startServer,
  startSocksProxy,
} from './loopback.ts';

const authority = createAuthority();
const certificate = authority.issue('server');
const trusted = { 'certificate-authority': authority.certFile };

test('repeated keys, further documents and YAML 1.1 booleans are read as kubectl reads them', async (t) => {
  const api = await startServer(t, respondOk, certificate);
  const text = stringify(buildKubeconfig({ server: api.url, ...trusted }, { token: 'first' }));
  for (const [content, token] of [
    [`kind: Config\n${text}kind: Config\n`, 'first'],
    [`${text}      token: last\n`, 'last'],
    [`---\n${text}---\ncurrent-context: other\n`, 'first'],
    [text.replace(/certificate-authority: .*/, 'insecure-skip-tls-verify: yes'), 'first'],
    [`${text}      client-key: absent.key\n`, 'first'],
    [`${text}      tokenFile: absent\n`, 'first'],
  ]) {
    await (await openConnection(t, { kubeconfig: createTempFiles(t).write('config', content) })).get();
    t.is(api.requests.at(-1).headers.authorization, `Bearer ${token}`);
  }
  const untrusted = text.replace(/certificate-authority: .*/, 'insecure-skip-tls-verify: no');
  const { get } = await openConnection(t, { kubeconfig: createTempFiles(t).write('config', untrusted) });
  await t.throwsAsync(get(), { message: /certificate/ });
});

test('an undefined user is anonymous on plain HTTP', async (t) => {
  const api = await startServer(t);
  const content = { ...buildKubeconfig({ server: api.url }), users: [] };
  await (await openConnection(t, { kubeconfig: createTempFiles(t).write('config', content) })).get();
  t.is(api.requests[0].headers.authorization, undefined);
});

test('a SOCKS proxy gets the host name and its credentials, and its tunnel is reused', async (t) => {
  const api = await startServer(t, respondOk, authority.issue('server', ['DNS:kube.invalid']));
  const proxy = await startSocksProxy(t, api.port);
  const proxyUrl = proxy.url.replace('//', '//me:hunter%402@');
  const cluster = { server: 'https://kube.invalid:6443', ...trusted };
  const { get, lines } = await openConnectionWith(t, { ...cluster, 'proxy-url': proxyUrl }, { token: 't' });
  await get();
  await get();
  await (await openConnectionWith(t, cluster, { token: 't' }, { env: { HTTPS_PROXY: proxy.url } })).get();
  t.deepEqual(proxy.tunnels, [
    { target: 'kube.invalid:6443', login: 'me:hunter@2' },
    { target: 'kube.invalid:6443' },
  ]);
  t.regex(lines.join(), /socks5:\/\/127\.0\.0\.1/);
  t.notRegex(lines.join(), /hunter/);

  const otherName = { ...cluster, server: 'https://other.invalid', 'proxy-url': proxy.url };
  await t.throwsAsync((await openConnectionWith(t, otherName)).get(), { message: /altnames/ });
});

test('a SOCKS proxy that refuses or hangs is named, and leaves no socket or password', async (t) => {
  const connectThrough = ({ url }) =>
    openConnectionWith(t, {
      server: 'https://kube.invalid',
      'proxy-url': url.replace('//', '//me:hunter2@'),
    });
  const refusing = await startSocksProxy(t, 0, (socket) =>
    socket.write(Buffer.from([5, 2, 0, 1, 0, 0, 0, 0, 0, 0])),
  );
  const error = await t.throwsAsync((await connectThrough(refusing)).get(), {
    message: /SOCKS proxy .*NotAllowed/,
  });
  t.false(inspect(error, { depth: 9 }).includes('hunter2'));

  const hanging = await startSocksProxy(t, 0, () => undefined);
  const { get, clock } = await connectThrough(hanging);
  const failure = t.throwsAsync(get(), { message: /30s/ });
  await waitUntil(() => hanging.tunnels.length === 1);
  await clock.advance(CONNECT_TIMEOUT);
  await failure;
  await waitUntil(() => refusing.open.size + hanging.open.size === 0);
});

test('a server URL with the wrong scheme is explained', async (t) => {
  const plain = await startServer(t);
  const toPlain = await openConnectionWith(t, { server: `https://127.0.0.1:${plain.port}` });
  await t.throwsAsync(toPlain.get(), { message: /does not answer in TLS.*http:\/\/$/ });
  const goServer = await startServer(t, (_, response) =>
    response.writeHead(400).end('Client sent an HTTP request to an HTTPS server.\n'),
  );
  const toGo = await openConnectionWith(t, { server: goServer.url });
  await t.throwsAsync(toGo.get(), { message: /must begin with https:\/\// });
  const secure = await startServer(t, respondOk, certificate);
  const { secrets } = await openConnectionWith(t, { server: `http://127.0.0.1:${secure.port}` });
  await t.throwsAsync(secrets.update({ metadata: { name: 'a' } }, { signal: new AbortController().signal }), {
    message: /must begin with https:\/\//,
  });
});

const apiVersion = 'client.authentication.k8s.io/v1beta1';

/** The plugin returns as its token what `script` leaves in `$token`. */
async function installLoginPlugin(t, script, interactiveMode) {
  const api = await startServer(t, (_, response) => response.writeHead(403).end(), certificate);
  const { directory, write } = createTempFiles(t);
  const credential = `{"apiVersion":"${apiVersion}","status":{"token":"%s"}}`;
  write('plugin', `#!/bin/sh\n${script}\nprintf '${credential}' "$token"\n`);
  const user = { exec: { apiVersion, command: './plugin', interactiveMode, args: [directory] } };
  const kubeconfig = write('config', buildKubeconfig({ server: api.url, ...trusted }, user));
  return {
    api,
    write,
    kubeconfig,
    args: ['run', 'nightly', `--kubeconfig=${kubeconfig}`, '--manager-url=http://127.0.0.1:1'],
  };
}

/** Runs the built command on a pseudo-terminal from util-linux's `script`, and types `input` when the plugin has printed its code. */
function runOnTerminal(args, input) {
  const command = [process.execPath, resolve(process.env.TEST_DIST ?? 'dist', 'main.js'), ...args].join(' ');
  const { promise, resolve: onExit } = Promise.withResolvers();
  const child = execFile(
    'script',
    ['-qc', command, '/dev/null'],
    { env: { PATH: process.env.PATH } },
    (error, stdout) => onExit(error ?? stdout),
  );
  child.stdout.once('data', () => child.stdin.write(input));
  return promise;
}

test("a command's plugin shows its code, and reads the terminal unless interactiveMode is Never", async (t) => {
  const script =
    'echo "code ABCD-1234 $KUBERNETES_EXEC_INFO" >&2; if [ -t 0 ]; then read token; else token=unattended; fi';
  for (const [mode, interactive, token] of [
    ['Always', true, 'typed'],
    [undefined, true, 'typed'],
    ['Never', false, 'unattended'],
  ]) {
    const { api, args } = await installLoginPlugin(t, script, mode);
    t.regex(await runOnTerminal(args, 'typed\n'), new RegExp(`ABCD-1234 .*"interactive":${interactive}`));
    t.is(api.requests[0].headers.authorization, `Bearer ${token}`);
  }
  const { api, args } = await installLoginPlugin(t, script, 'IfAvailable');
  t.regex((await runCli(args)).stderr, /ABCD-1234 .*"interactive":false/);
  t.is(api.requests[0].headers.authorization, 'Bearer unattended');
});

test('a login on a terminal has no timeout', async (t) => {
  const script = 'until [ -e "$1/approved" ]; do sleep 0.05; done; token=late';
  const { api, write, kubeconfig } = await installLoginPlugin(t, script);
  const clock = new FakeClock();
  const after = clock.after.bind(clock);
  let hasStarted = false;
  clock.after = (...timer) => ((hasStarted = true), after(...timer));
  const connection = openConnection(t, {
    kubeconfig,
    clock,
    env: { PATH: process.env.PATH },
    signal: new AbortController().signal,
    inheritedStreams: { isStdinTerminal: false, isStderrTerminal: true },
  });
  await waitUntil(() => hasStarted);
  await clock.advance(10 * PLUGIN_TIMEOUT);
  write('approved', '');
  await t.throwsAsync((await connection).get(), { message: /403/ });
  t.is(api.requests[0].headers.authorization, 'Bearer late');
});
