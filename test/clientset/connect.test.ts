import { delimiter, join } from 'node:path';
import { inspect } from 'node:util';
import test from 'ava';
import { USER_AGENT } from '../../src/util/version.ts';
import { createAuthority } from '../helpers/certs.ts';
import { createTempFiles } from '../helpers/temp-directory.ts';
import {
  buildKubeconfig,
  encodeBase64,
  openConnection,
  openConnectionWith,
  respondOk,
  startServer,
} from './loopback.ts';

const authority = createAuthority();
const serverCert = authority.issue('server');
/** Never dialled: connect() only reads files. */
const server = 'https://kube.invalid';

test('the flag comes first, then KUBECONFIG, the home directory and the service account', async (t) => {
  const { directory, write } = createTempFiles(t);
  const config = (name) => buildKubeconfig({ server: `https://${name}.invalid` });
  write('.kube/config', config('home'));
  write('token', 't');
  write('ca.crt', authority.cert);
  const pod = { KUBERNETES_SERVICE_HOST: '::1', KUBERNETES_SERVICE_PORT: '6443' };
  const env = { ...pod, HOME: directory, KUBECONFIG: write('variable', config('variable')) };
  const resolveServer = async (settings) =>
    (await openConnection(t, { serviceAccountDirectory: directory, ...settings })).server;
  t.is(await resolveServer({ env, kubeconfig: write('flag', config('flag')) }), 'https://flag.invalid');
  t.is(await resolveServer({ env }), 'https://variable.invalid');
  t.is(await resolveServer({ env: { ...env, KUBECONFIG: '' } }), 'https://home.invalid');
  t.is(await resolveServer({ env: { ...pod, HOME: join(directory, 'nobody') } }), 'https://[::1]:6443');
  await t.throwsAsync(resolveServer({}), { message: /^no Kubernetes configuration: pass --kubeconfig/ });

  const missing = join(directory, 'missing');
  await t.throwsAsync(resolveServer({ env, kubeconfig: missing }), {
    message: `--kubeconfig: no such file: ${missing}`,
  });
  await t.throwsAsync(resolveServer({ env: { ...env, KUBECONFIG: missing } }), {
    message: /^KUBECONFIG: no such file/,
  });
  await t.throwsAsync(resolveServer({ kubeconfig: directory }), {
    message: /^cannot read kubeconfig .*EISDIR/,
  });
  await t.throwsAsync(resolveServer({ env: pod, context: 'x' }), { message: /there is no kubeconfig/ });
});

test('a pod uses its token, authority and namespace', async (t) => {
  const api = await startServer(t, respondOk, serverCert);
  const { directory, write } = createTempFiles(t);
  const env = { KUBERNETES_SERVICE_HOST: '127.0.0.1', KUBERNETES_SERVICE_PORT: `${api.port}` };
  write('ca.crt', authority.cert);
  write('namespace', 'scylla-manager\n');
  await t.throwsAsync(openConnection(t, { env, serviceAccountDirectory: directory }), {
    message: /cannot read the Kubernetes token from/,
  });
  write('token', 'pod-token\n');
  const { get, namespace } = await openConnection(t, { env, serviceAccountDirectory: directory });
  await get();
  t.is(namespace, 'scylla-manager');
  t.like(api.requests[0].headers, { authorization: 'Bearer pod-token', 'user-agent': USER_AGENT });
});

test('of merged files the first to set a name wins, and paths are relative to their own file', async (t) => {
  const api = await startServer(t, respondOk, serverCert);
  const { directory, write } = createTempFiles(t);
  write('a/ca.crt', authority.cert);
  write('b/token', 'from-b');
  const { users, ...first } = buildKubeconfig(
    { server: api.url, 'certificate-authority': 'ca.crt' },
    {},
    'first',
  );
  const second = { ...buildKubeconfig({ server }, { tokenFile: 'token' }, 'second'), 'current-context': 'y' };
  second.contexts.push({ name: 'y', context: { cluster: 'c', namespace: 'other' } }, { name: 'incomplete' });
  const paths = [
    join(directory, 'missing'),
    write('empty', ''),
    '',
    write('a/config', first),
    write('b/config', second),
  ];
  const env = { KUBECONFIG: paths.join(delimiter) };
  const merged = await openConnection(t, { env });
  await merged.get();
  t.is(merged.namespace, 'first');
  const other = await openConnection(t, { env, context: 'y' });
  await other.get();
  t.is(other.namespace, 'other');
  t.deepEqual(
    api.requests.map(({ headers }) => headers.authorization),
    ['Bearer from-b', undefined],
  );
});

test('a kubeconfig may have a byte order mark, CRLF or CR, comments and null sections', async (t) => {
  const lines = [
    '\ufeff# saved on Windows',
    'current-context: x',
    'contexts: [{name: x, context: {cluster: c, namespace: null}}]',
    'clusters:',
    '- name: c',
    '  cluster: {server: "kube.invalid:6443"}',
    'users: null',
  ];
  for (const ending of ['\r\n', '\r']) {
    t.like(await openConnection(t, { kubeconfig: createTempFiles(t).write('config', lines.join(ending)) }), {
      server: 'https://kube.invalid:6443',
      namespace: undefined,
    });
  }
});

const exec = { apiVersion: 'client.authentication.k8s.io/v1', command: 'plugin' };
const withUser = (user) => buildKubeconfig({ server }, user);
for (const [title, content, message] of [
  [
    'bad YAML',
    'users:\n- user:\n    token: hunter2: x\n',
    /^kubeconfig \S+config: invalid YAML at line 3, column/,
  ],
  ['a Markdown fence', '```yaml\nkind: Config\n```\n', /line 1, column 1: remove the Markdown fence/],
  ['a no-break space', 'apiVersion:\u00a0v1\nkind: Config\n', /not a no-break one/],
  ['an unknown alias', 'token: *hunter2', /invalid YAML/],
  ['a bare token', 'hunter2', /top level: expected object/],
  ['UTF-16', Buffer.from('\ufefftoken: hunter2', 'utf16le'), /save it as UTF-8/],
  ['Latin-1', Buffer.from('users: [{name: a, user: {password: hunter2é}}]', 'latin1'), /save it as UTF-8/],
  ['a wrong type', withUser({ token: ['hunter2'] }), /users\[0\]\.user\.token: expected string/],
  ['nothing in it', '', /current-context is not set/],
  ['an unknown context', { ...withUser({}), 'current-context': 'y' }, /context "y" is not defined/],
  ['no server', buildKubeconfig({}), /cluster "c" of context "x" is not defined, or has no server/],
  ['an unknown user', { ...withUser({}), users: [] }, /user "u" of context "x" is not defined/],
  ['a bad server', buildKubeconfig({ server: 'https://a:hunter2@[' }), /cluster "c": server is not an http/],
  [
    'a SOCKS4 proxy',
    buildKubeconfig({ server, 'proxy-url': 'socks4://a:hunter2@p.invalid' }),
    /proxy-url is not an http/,
  ],
  [
    'a bad authority',
    buildKubeconfig({ server, 'certificate-authority-data': encodeBase64('hunter2') }),
    /authority is not a PEM/,
  ],
  [
    'an authority that it also skips',
    buildKubeconfig({ server, 'certificate-authority': 'ca', 'insecure-skip-tls-verify': true }),
    /are mutually exclusive/,
  ],
  [
    'a certificate alone',
    withUser({ 'client-certificate-data': encodeBase64('hunter2') }),
    /user "u": client-certificate needs a client-key/,
  ],
  [
    'a bad key',
    withUser({ 'client-certificate': serverCert.certFile, 'client-key-data': encodeBase64('hunter2') }),
    /not a key pair/,
  ],
  [
    'an auth-provider',
    withUser({ 'auth-provider': { name: 'gcp', config: { a: 'hunter2' } } }),
    /use an exec plugin/,
  ],
  ['an old plugin', withUser({ exec: { ...exec, apiVersion: 'v1alpha1' } }), /exec.apiVersion must be/],
  ['an interactive plugin', withUser({ exec: { ...exec, interactiveMode: 'Always' } }), /without a terminal/],
  [
    'an unknown interactiveMode',
    withUser({ exec: { ...exec, interactiveMode: 'always' } }),
    /must be Never or/,
  ],
  ['groups without a user', withUser({ 'as-groups': ['g'] }), /need "as" too/],
]) {
  test(`a kubeconfig with ${title} is refused without quoting a secret`, async (t) => {
    const error = await t.throwsAsync(
      openConnection(t, { kubeconfig: createTempFiles(t).write('config', content) }),
      {
        message,
      },
    );
    t.false(inspect(error, { depth: 9 }).includes('hunter2'));
  });
}

test('a plain HTTP server, its path prefix, basic auth and impersonation', async (t) => {
  const api = await startServer(t);
  const { secrets, server: displayedServer } = await openConnectionWith(
    t,
    { server: `${api.url.replace('//', '//a:hunter2@')}/k8s/clusters/c-1/` },
    {
      username: 'a',
      password: 'b',
      as: 'zoë',
      'as-uid': '7',
      'as-groups': ['g1', 'g2'],
      'as-user-extra': { 'a.io/b': ['c'] },
    },
  );
  await secrets.create({ metadata: { name: 'a' } }, new AbortController());
  const [{ url, headers, headersDistinct }] = api.requests;
  t.is(displayedServer, `${api.url}/k8s/clusters/c-1`);
  t.is(url, '/k8s/clusters/c-1/api/v1/secrets');
  t.like(headers, {
    authorization: `Basic ${encodeBase64('a:b')}`,
    'impersonate-uid': '7',
    'impersonate-extra-a.io%2fb': 'c',
  });
  t.is(Buffer.from(headers['impersonate-user'], 'latin1').toString(), 'zoë');
  t.deepEqual(headersDistinct['impersonate-group'], ['g1', 'g2']);
});

test('the server is verified by authority and name, unless the kubeconfig says not to', async (t) => {
  const api = await startServer(t, respondOk, authority.issue('server', ['DNS:kube.invalid']));
  const get = async (cluster) => (await openConnectionWith(t, { server: api.url, ...cluster })).get();
  const trusted = { 'certificate-authority-data': encodeBase64(authority.cert) };
  await t.throwsAsync(get({ 'tls-server-name': 'kube.invalid' }), {
    code: 'UNABLE_TO_VERIFY_LEAF_SIGNATURE',
  });
  await t.throwsAsync(get(trusted), { code: 'ERR_TLS_CERT_ALTNAME_INVALID' });
  t.is(api.requests.length, 0);
  await get({ ...trusted, 'tls-server-name': 'kube.invalid' });
  await get({ 'insecure-skip-tls-verify': true });
  t.deepEqual(
    api.requests.map(({ servername }) => servername),
    ['kube.invalid', false],
  );
});
