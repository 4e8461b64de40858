import { chmodSync, chownSync, existsSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { inspect } from 'node:util';
import test from 'ava';
import { stringify } from 'yaml';
import { waitUntil } from '../../sandbox/wait.ts';
import { PLUGIN_TIMEOUT, REREAD_PERIOD } from '../../src/clientset/credentials.ts';
import { createAuthority } from '../helpers/certs.ts';
import { createTempFiles } from '../helpers/temp-directory.ts';
import {
  respondOk,
  encodeBase64,
  buildKubeconfig,
  openConnection,
  openConnectionWith,
  startServer,
} from './loopback.ts';

const authority = createAuthority();
const tls = { ...authority.issue('server'), ca: authority.cert, requestCert: true };
const buildClusterConfig = (api) => ({ server: api.url, 'certificate-authority': authority.certFile });
const getSentTokens = (api) =>
  api.requests.map(({ headers }) => headers.authorization?.replace('Bearer ', ''));
const respondUnauthorized = (response) =>
  response.writeHead(401).end('{"kind":"Status","message":"Unauthorized"}');

test('a token file is trimmed, read again each minute, and its last good value kept', async (t) => {
  const api = await startServer(t);
  const { write } = createTempFiles(t);
  const tokenFile = write('token', 'one\n');
  const { get, clock, lines } = await openConnectionWith(t, { server: api.url }, { tokenFile });
  await get();
  write('token', ' two\r\n');
  await get();
  for (const change of [() => undefined, () => write('token', '\n'), () => rmSync(tokenFile)]) {
    change();
    await clock.advance(REREAD_PERIOD);
    await get();
  }
  t.deepEqual(getSentTokens(api), ['one', 'one', 'two', 'two', 'two']);
  t.is(lines.filter((line) => line.includes('Keeping the last valid')).length, 2);
  t.is(api.connections, 1);
});

test('a 401 reloads the token at once, and the client outlives a refusal of the new one (kubernetes-client/javascript#1240)', async (t) => {
  const api = await startServer(t, (request, response, n) =>
    n >= 2 && n <= 4 ? respondUnauthorized(response) : respondOk(request, response),
  );
  const { write } = createTempFiles(t);
  const { get, secrets } = await openConnectionWith(
    t,
    { server: api.url },
    { tokenFile: write('token', 'old') },
  );
  await get();
  write('token', 'new');
  await t.throwsAsync(get(), { code: 401 });
  write('token', 'newer');
  await secrets.update({ metadata: { name: 'a' } }, new AbortController());
  t.deepEqual(getSentTokens(api), ['old', 'old', 'new', 'new', 'newer']);
});

test('a 401 for a token that has not changed is not sent again', async (t) => {
  const api = await startServer(t, (_, response) => respondUnauthorized(response));
  const { get } = await openConnectionWith(t, { server: api.url }, { token: 'fixed' });
  await t.throwsAsync(get(), { message: 'get secrets a: Unauthorized (HTTP 401)' });
  t.deepEqual(getSentTokens(api), ['fixed']);
});

test('a new client certificate replaces the pool, but half of one does not, and a watch goes on', async (t) => {
  let stream;
  const api = await startServer(
    t,
    (request, response) =>
      request.url.includes('watch') ? (stream = response) : respondOk(request, response),
    tls,
  );
  const [one, two] = ['one', 'two'].map((name) => authority.issue(name));
  const { write } = createTempFiles(t);
  const user = { 'client-certificate': write('crt', one.cert), 'client-key': write('key', one.key) };
  const { get, watch, clock } = await openConnectionWith(t, buildClusterConfig(api), user);
  const events = watch();
  const event = events.next();
  await waitUntil(() => stream);
  for (const change of [() => undefined, () => write('crt', two.cert), () => write('key', two.key)]) {
    change();
    clock.stall(REREAD_PERIOD);
    await get();
  }
  t.deepEqual(
    api.requests.map(({ client }) => client),
    ['one', 'one', 'one', 'two'],
  );
  t.is(api.connections, 3);
  stream.end('{"type":"ADDED","object":{"metadata":{}}}\n');
  t.is((await event).value.type, 'ADDED');
  t.true((await events.next()).done);
  await waitUntil(() => api.open.size === 1);
});

test('an intermediate CA is trusted for what it signed, and for nothing of its siblings', async (t) => {
  const [own, sibling] = ['own', 'sibling'].map((name) => authority.intermediate(name));
  const { url } = await startServer(t, respondOk, own.issue('server'));
  const getWithAuthority = async ({ certFile }) =>
    (await openConnectionWith(t, { server: url, 'certificate-authority': certFile }, {})).get();
  await t.notThrowsAsync(getWithAuthority(own));
  await t.throwsAsync(getWithAuthority(sibling), { message: /issuer certificate|unable to verify/ });
});

const apiVersion = 'client.authentication.k8s.io/v1';

/** The plugin notes each run in `runs`, then does `script`, which by default prints what `give` last set. */
async function withPlugin(t, api, { script = 'cat "$DIR/output"', ...exec } = {}) {
  const { directory, write } = createTempFiles(t);
  write('plugin', `#!/bin/sh\necho "$$ $1 $KUBERNETES_EXEC_INFO" >> "$DIR/runs"\n${script}\n`);
  const user = {
    exec: {
      apiVersion,
      command: './plugin',
      args: ['hunter2'],
      env: [{ name: 'DIR', value: directory }],
      ...exec,
    },
  };
  const kubeconfig = write('config', buildKubeconfig(buildClusterConfig(api), user));
  const file = join(directory, 'runs');
  return {
    ...(await openConnection(t, { kubeconfig, env: { PATH: process.env.PATH } })),
    give: (status) => write('output', { apiVersion, kind: 'ExecCredential', status }),
    runs: () => (existsSync(file) ? readFileSync(file, 'utf8').split('\n').slice(0, -1) : []),
  };
}

test('a plugin receives the exec info, runs once for many calls, and again only at expiry', async (t) => {
  const api = await startServer(t, respondOk, tls);
  const cert = authority.issue('from-plugin');
  const { get, give, runs, clock } = await withPlugin(t, api, { provideClusterInfo: true });
  const pair = { clientCertificateData: cert.cert, clientKeyData: cert.key };
  give({ token: 'one', expirationTimestamp: '2026-01-01T01:00:00Z', ...pair });
  await Promise.all([get(), get(), get()]);
  give({ token: 'two', ...pair });
  await clock.advance(3_599_000);
  await get();
  await clock.advance(1000);
  await get();
  await clock.advance(30 * 86_400_000);
  await get();
  t.deepEqual(getSentTokens(api), ['one', 'one', 'one', 'one', 'two', 'two']);
  t.is(api.requests[0].client, 'from-plugin');
  t.is(runs().length, 2);
  const [, argument, info] = runs()[0].split(' ');
  t.is(argument, 'hunter2');
  t.like(JSON.parse(info), {
    apiVersion,
    kind: 'ExecCredential',
    spec: {
      interactive: false,
      cluster: { server: api.url, 'certificate-authority-data': encodeBase64(authority.cert.trim()) },
    },
  });
});

const tokenOnly = { ...tls, requestCert: false };

test('many 401s together run the plugin once', async (t) => {
  const api = await startServer(
    t,
    (request, response, n) =>
      n > 1 && request.headers.authorization === 'Bearer one'
        ? respondUnauthorized(response)
        : respondOk(request, response),
    tokenOnly,
  );
  const { get, give, runs } = await withPlugin(t, api);
  give({ token: 'one' });
  await get();
  give({ token: 'two' });
  await Promise.all([get(), get(), get(), get()]);
  t.is(runs().length, 2);
});

test('a failing plugin is reported without its arguments or output', async (t) => {
  const api = await startServer(t, respondOk, tokenOnly);
  const buildPrintingScript = (status) => ({ script: `echo '${JSON.stringify({ apiVersion, status })}'` });
  for (const [exec, message] of [
    [
      { script: 'echo hunter2; echo "log in first" >&2; exit 3' },
      /plugin: exited with status 3: log in first$/,
    ],
    [{ script: 'echo "{hunter2"' }, /did not print an ExecCredential/],
    [buildPrintingScript({ clientKeyData: 'hunter2' }), /neither a token nor a certificate/],
    [buildPrintingScript({ token: 'hunter2', expirationTimestamp: 'soon' }), /not a time/],
    [{ command: './absent', installHint: 'Install it.' }, /absent: not found: Install it\.$/],
  ]) {
    const error = await t.throwsAsync((await withPlugin(t, api, exec)).get(), { message });
    t.false(error.message.includes('hunter2'));
  }
  t.is(api.requests.length, 0);
});

test('a plugin that waits for user input is reported with its prompt', async (t) => {
  const api = await startServer(t, respondOk, tokenOnly);
  // More than a pipe holds, so that the prompt has been read when the last line runs.
  const script = `echo "visit the login page" >&2; printf '%300000s' >&2; echo done >> "$DIR/runs"; exec sleep 300`;
  const { get, runs, clock } = await withPlugin(t, api, { script });
  const failed = t.throwsAsync(get(), { message: /timed out after 1m: visit the login page$/ });
  await waitUntil(() => runs().length === 2);
  await clock.advance(PLUGIN_TIMEOUT);
  await failed;
});

test('a plugin that hangs blocks no aborted caller, and is killed at its timeout or on close', async (t) => {
  const api = await startServer(t, respondOk, tokenOnly);
  const { get, runs, clock, transport } = await withPlugin(t, api, {
    script: 'trap "" TERM; exec sleep 300',
  });
  const hasExited = (run) => {
    try {
      return !process.kill(parseInt(runs()[run]), 0);
    } catch {
      return true;
    }
  };
  const stop = new AbortController();
  const abortedCall = t.throwsAsync(get(stop.signal), { message: 'stopped' });
  const timedOutCall = t.throwsAsync(get(), { message: /plugin: timed out after 1m$/ });
  await waitUntil(() => runs().length === 1);
  stop.abort(new Error('stopped'));
  await abortedCall;
  t.false(hasExited(0));
  await clock.advance(PLUGIN_TIMEOUT);
  await timedOutCall;
  await waitUntil(() => hasExited(0));

  const last = t.throwsAsync(get(), { message: /closed/ });
  await waitUntil(() => runs().length === 2);
  transport.close();
  await last;
  await waitUntil(() => hasExited(1));
});

/** client-node checks token expiry against the system clock. */
const buildJwt = (name, seconds) =>
  [{ alg: 'RS256' }, { sub: name, exp: Math.floor(Date.now() / 1000) + seconds }, 'hunter2']
    .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
    .join('.');
const [EXPIRED, VALID] = [buildJwt('old', -60), buildJwt('new', 3600)];

/** An issuer on loopback, and a kubeconfig as a portal hands it out. `grants` are the token requests. */
async function withOidc(t, config, tokenResponse = [200, { id_token: VALID, refresh_token: 'second' }]) {
  const api = await startServer(t, respondOk, tokenOnly);
  const grants = [];
  const handle = async (request, response) => {
    if (request.url === '/dex/.well-known/openid-configuration')
      return response.end(JSON.stringify({ token_endpoint: `${issuer.url}/dex/token` }));
    const form = Object.fromEntries(new URLSearchParams(await text(request)));
    grants.push({ ...form, client: request.headers.authorization });
    response.writeHead(tokenResponse[0]).end(JSON.stringify(tokenResponse[1]));
  };
  const issuer = await startServer(t, handle, tokenOnly);
  const { write } = createTempFiles(t);
  write('issuer.crt', authority.cert);
  const save = (more) => {
    const defaults = {
      'client-id': 'kubernetes',
      'idp-issuer-url': `${issuer.url}/dex/`,
      'idp-certificate-authority': 'issuer.crt',
    };
    const user = {
      'auth-provider': { name: 'oidc', config: { ...defaults, 'extra-scopes': 'groups', ...more } },
    };
    return write('config', `# from the portal\n${stringify(buildKubeconfig(buildClusterConfig(api), user))}`);
  };
  const kubeconfig = save(config);
  return { ...(await openConnection(t, { kubeconfig })), api, issuer, grants, kubeconfig, save };
}
const renewable = { 'id-token': EXPIRED, 'refresh-token': 'first' };

test("an OIDC renewal keeps the file's owner, group, mode and other documents, and writes the key that is read", async (t) => {
  const { get, kubeconfig } = await withOidc(t, renewable);
  const repeated = readFileSync(kubeconfig, 'utf8').replace(/^( +)id-token: /m, '$1id-token: shadowed\n$&');
  writeFileSync(kubeconfig, `${repeated}---\nkept: true\n`);
  // Only root can give a file away. Any other user can choose among their own groups.
  const [uid, gid] = process.getuid() === 0 ? [4321, 4322] : [process.getuid(), process.getgroups().at(-1)];
  chownSync(kubeconfig, uid, gid);
  chmodSync(kubeconfig, 0o666);
  await get();
  t.like(statSync(kubeconfig), { uid, gid, mode: 0o100666 });
  const saved = readFileSync(kubeconfig, 'utf8');
  t.deepEqual(saved.match(/id-token: .*/g), [`id-token: ${VALID}`]);
  t.true(saved.endsWith('\n---\nkept: true\n'));
});

test('a valid OIDC token is sent, and its issuer is not asked', async (t) => {
  const { get, api, issuer } = await withOidc(t, { 'id-token': VALID });
  await get();
  t.deepEqual([getSentTokens(api), issuer.connections], [[VALID], 0]);
});

test('an expired OIDC token is renewed once, and the kubeconfig gets the new tokens and keeps the rest', async (t) => {
  const { get, api, grants, clock, kubeconfig } = await withOidc(t, { ...renewable, 'client-secret': 'a&b' });
  const before = readFileSync(kubeconfig, 'utf8');
  await Promise.all([get(), get()]);
  await clock.advance(REREAD_PERIOD);
  await get();
  t.deepEqual(getSentTokens(api), [VALID, VALID, VALID]);
  t.deepEqual(grants, [
    {
      grant_type: 'refresh_token',
      refresh_token: 'first',
      client: `Basic ${encodeBase64('kubernetes:a%26b')}`,
    },
  ]);
  t.is(readFileSync(kubeconfig, 'utf8'), before.replace(EXPIRED, VALID).replace(': first', ': second'));
  t.is(statSync(kubeconfig).mode & 0o777, 0o700);
  t.false(existsSync(`${kubeconfig}.lock`));
});

test('an OIDC token that kubectl has renewed meanwhile is taken from the file', async (t) => {
  const { get, api, issuer, save } = await withOidc(t, renewable);
  save({ 'id-token': VALID, 'refresh-token': 'second' });
  await get();
  t.deepEqual([getSentTokens(api), issuer.connections], [[VALID], 0]);
});

test('renewed OIDC tokens that cannot be saved are used all the same', async (t) => {
  const { get, grants, clock, kubeconfig, lines } = await withOidc(t, renewable, [
    200,
    { id_token: EXPIRED, refresh_token: 'second' },
  ]);
  const before = readFileSync(kubeconfig, 'utf8');
  writeFileSync(`${kubeconfig}.lock`, '');
  await get();
  await clock.advance(REREAD_PERIOD);
  await get();
  t.like(grants, [{ refresh_token: 'first', client_id: 'kubernetes' }, { refresh_token: 'second' }]);
  t.is(readFileSync(kubeconfig, 'utf8'), before);
  t.true(existsSync(`${kubeconfig}.lock`));
  t.regex(lines.join(), /Cannot save the renewed OIDC tokens/);
});

test('an OIDC login that cannot be renewed is reported without a token, and nothing is sent', async (t) => {
  for (const [config, tokenResponse, message] of [
    [
      { 'id-token': EXPIRED },
      undefined,
      /user "u" has no valid OIDC id-token.*needs refresh-token.*log in again$/,
    ],
    [{ 'id-token': 'hunter2.hunter2.hunter2' }, undefined, /has no valid OIDC id-token/],
    [
      renewable,
      [400, { error: 'invalid_grant', error_description: 'hunter2' }],
      /HTTP 400 \(invalid_grant\); log in again$/,
    ],
    [renewable, [200, { access_token: 'hunter2' }], /returned no id_token$/],
    [{ ...renewable, 'idp-certificate-authority': null }, undefined, /self-signed certificate/],
  ]) {
    const { get, api } = await withOidc(t, config, tokenResponse);
    const error = await t.throwsAsync(get(), { message });
    t.false(inspect(error, { depth: 9 }).includes('hunter2'));
    t.is(api.requests.length, 0);
  }
});

test('--as and --as-group replace those of the kubeconfig', async (t) => {
  const api = await startServer(t);
  const user = { as: 'a', 'as-groups': ['g'] };
  await (await openConnectionWith(t, { server: api.url }, user, { as: 'b' })).get();
  await (await openConnectionWith(t, { server: api.url }, user, { as: 'c', asGroups: ['h', 'i'] })).get();
  t.deepEqual(
    api.requests.map(({ headers }) => [headers['impersonate-user'], headers['impersonate-group']]),
    [
      ['b', 'g'],
      ['c', 'h, i'],
    ],
  );
});
