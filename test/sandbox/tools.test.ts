import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, readdir, readFile, symlink, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { join } from 'node:path';
import ava from 'ava';
import { createCondaInstaller } from '../../sandbox/tools/conda.ts';
import { createEnvtestInstaller } from '../../sandbox/tools/envtest.ts';
import { findTools, getPathDirectories, findExecutable } from '../../sandbox/tools/find.ts';
import { runProgram } from '../../sandbox/tools/run.ts';
import { KUBERNETES } from '../../sandbox/tools/toolsets.ts';
import { ROOT } from '../deploy/_support.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';

const test = ava.serial;

async function writePrograms(directory, names = KUBERNETES.programs, body = 'echo ran') {
  await mkdir(directory, { recursive: true });
  for (const name of names) await writeFile(join(directory, name), `#!/bin/sh\n${body}\n`, { mode: 0o755 });
}

/** A machine with an empty cache, and only basic tools on its PATH. */
async function createFakeHost(t) {
  const home = createTempDirectory(t);
  const bin = join(home, 'bin');
  await mkdir(bin);
  for (const name of ['tar', 'gzip', 'mkdir', 'cp']) {
    await symlink(findExecutable(name, getPathDirectories(process.env)), join(bin, name));
  }
  const env = { PATH: bin, XDG_CACHE_HOME: join(home, 'cache') };
  const messages = [];
  const find = (installers, more = {}) =>
    findTools(
      { ...KUBERNETES, installers },
      { env: { ...env, ...more }, reportProgress: (line) => messages.push(line) },
    );
  return { home, bin, env, messages, find, cache: join(home, 'cache/manager-controller') };
}

/** Serves an archive laid out like the real one, behind a redirect like the real one. */
async function startReleaseServer(t, names?) {
  const directory = createTempDirectory(t);
  await writePrograms(join(directory, 'controller-tools/envtest'), names);
  await runProgram('tar', ['-czf', 'archive', 'controller-tools/envtest'], { cwd: directory });
  const archive = await readFile(join(directory, 'archive'));
  const state = { downloads: 0, cut: false };
  const server = createServer(({ url }, response) => {
    if (url === '/envtest-v1/envtest-v1-linux-amd64.tar.gz')
      return response.writeHead(302, { location: '/blob' }).end();
    if (url !== '/blob') return response.writeHead(404).end();
    state.downloads++;
    if (state.cut) return response.write(archive.subarray(0, 10), () => response.destroy());
    return response.end(archive);
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');
  t.teardown(() => server.close().closeAllConnections());
  const release = {
    baseUrl: `http://127.0.0.1:${server.address().port}`,
    version: 'v1',
    sha512: { 'linux-amd64': createHash('sha512').update(archive).digest('hex') },
  };
  return {
    state,
    installer: (change = {}) => createEnvtestInstaller({ ...release, ...change }, 'linux-amd64'),
  };
}

test('KUBEBUILDER_ASSETS beats PATH, which beats the cache', async (t) => {
  const { home, bin, cache, find } = await createFakeHost(t);
  await writePrograms(join(cache, 'kubernetes/bin'));
  await writePrograms(bin, ['kubectl']);
  t.is((await find([])).kubectl, join(cache, 'kubernetes/bin/kubectl'));
  await writePrograms(bin);
  t.is((await find([])).etcd, join(bin, 'etcd'));
  await writePrograms(join(home, 'assets'));
  t.is((await find([], { KUBEBUILDER_ASSETS: join(home, 'assets') })).etcd, join(home, 'assets/etcd'));
});

test('an incomplete KUBEBUILDER_ASSETS is an error, not passed over', async (t) => {
  const { home, bin, find } = await createFakeHost(t);
  await writePrograms(bin);
  await writePrograms(join(home, 'assets'), ['etcd', 'kubectl']);
  await t.throwsAsync(find([], { KUBEBUILDER_ASSETS: join(home, 'assets') }), {
    message: /lacks kube-apiserver\./,
  });
});

test('conda installs from conda-forge and no other channel', async (t) => {
  const { home, bin, find, messages } = await createFakeHost(t);
  await writePrograms(join(home, 'package'));
  await writePrograms(
    bin,
    ['conda'],
    `echo "$@" > ${home}/args; mkdir -p "$5"; cp -R ${home}/package "$5/bin"`,
  );
  const { etcd } = await find([createCondaInstaller(['one', 'two'])]);
  t.is(await runProgram(etcd, []), 'ran\n');
  t.regex(
    await readFile(join(home, 'args'), 'utf8'),
    / --override-channels --channel conda-forge one two\n$/,
  );
  t.regex(messages[0], /^Installing one, two from conda-forge with conda/);
});

test('when conda fails, the release is downloaded: once, however many ask at a time', async (t) => {
  const { bin, cache, find } = await createFakeHost(t);
  const { state, installer } = await startReleaseServer(t);
  await writePrograms(bin, ['micromamba'], 'exit 1');
  const found = await Promise.all([1, 2, 3].map(() => find([createCondaInstaller(['etcd']), installer()])));
  t.deepEqual(await Promise.all(found.map(({ kubectl }) => runProgram(kubectl, []))), [
    'ran\n',
    'ran\n',
    'ran\n',
  ]);
  t.is(state.downloads, 1);
  t.deepEqual(await readdir(cache), ['kubernetes']);
});

test('the lock and leftovers of an installer that died are cleared', async (t) => {
  const { cache, find } = await createFakeHost(t);
  const { state, installer } = await startReleaseServer(t);
  await writePrograms(join(cache, 'kubernetes.partial/prefix/bin'), ['etcd']);
  await symlink(String(spawnSync('true').pid), join(cache, 'kubernetes.lock'));
  await Promise.all([1, 2, 3].map(() => find([installer()])));
  t.is(state.downloads, 1);
  t.deepEqual(await readdir(cache), ['kubernetes']);
});

for (const [title, message, { change, cut = false, names }] of [
  ['a wrong checksum', /wrong checksum/, { change: { sha512: { 'linux-amd64': '00' } } }],
  ['a missing release', /404/, { change: { version: 'v2' } }],
  ['an unknown platform', /none for linux-amd64/, { change: { sha512: {} } }],
  ['a cut download', /aborted/, { cut: true }],
  ['an incomplete archive', /did not provide kubectl/, { names: ['etcd', 'kube-apiserver'] }],
]) {
  test(`${title} leaves nothing in the cache, and the error says what to install`, async (t) => {
    const { cache, find } = await createFakeHost(t);
    const { state, installer } = await startReleaseServer(t, names);
    state.cut = cut;
    const error = await t.throwsAsync(find([createCondaInstaller(['etcd']), installer(change)]), { message });
    t.regex(error.message, /none of micromamba, mamba, conda is on PATH[^]*set KUBEBUILDER_ASSETS/);
    t.deepEqual(await readdir(cache), []);
  });
}

test('without a server, its tests fail in CI and are loudly skipped elsewhere', async (t) => {
  const env = { PATH: process.env.PATH, KUBEBUILDER_ASSETS: createTempDirectory(t) };
  const ava = (more) =>
    spawnSync(process.execPath, ['node_modules/.bin/ava', 'test/sandbox/server.test.ts'], {
      cwd: ROOT,
      env: { ...env, ...more },
      encoding: 'utf8',
    });
  const local = ava({});
  t.is(local.status, 0);
  t.regex(local.stderr + local.stdout, /SKIPPING[^]*lacks etcd[^]*tests skipped/);
  const ci = ava({ CI: 'true' });
  t.is(ci.status, 1);
  t.regex(ci.stdout, /lacks etcd/);
});
