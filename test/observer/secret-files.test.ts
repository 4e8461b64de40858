import { mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import test from 'ava';
import { readSecretFile } from '../../src/observer/desired/credential-reader.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { World } from '../world/world.ts';

const fromFile = { name: 'vault', source: 'File' };

function createSecretStore(t) {
  const dir = createTempDirectory(t);
  const preparePath = (path) => {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    rmSync(join(dir, path), { force: true });
    return join(dir, path);
  };
  return {
    dir,
    write: (path, text) => writeFileSync(preparePath(path), text),
    link: (path, target) => symlinkSync(target, preparePath(path)),
  };
}

/** The fake clock does not wait for the disk, so it moves no faster than the disk answers. */
async function advanceUntil(world, predicate) {
  for (let seconds = 0; seconds < 600; seconds++) {
    if (predicate()) return;
    await stat(tmpdir());
    await world.advance();
  }
  throw new Error('ten polls were not enough');
}

test('without the feature gate a File source is refused, and says what to set', async (t) => {
  const world = new World(t);
  world.putManagerCluster('vm', { authTokenSecretRef: fromFile });
  await world.start();
  t.regex(world.getCondition('ManagerCluster', 'vm', 'Ready').message, /ExternalSecretStores=true/);
  t.deepEqual(world.writes, []);
});

test('credentials come from a mount made of links, and follow its rotation', async (t) => {
  const store = createSecretStore(t);
  const mount = (version) => {
    for (const key of ['token', 'username', 'password']) {
      store.write(`db/vault/..${version}/${key}`, `${key}-${version}\n`);
      store.link(`db/vault/${key}`, `..data/${key}`);
    }
    store.link('db/vault/..data', `..${version}`);
  };
  const world = new World(t);
  world.putManagerCluster('vm', { authTokenSecretRef: fromFile, cqlCredentialsSecretRef: fromFile });
  await world.start({ secretStoreDir: store.dir });
  await advanceUntil(
    world,
    () => world.getStatusAndReason('ManagerCluster', 'vm', 'Ready') === 'False/SecretUnavailable',
  );
  t.regex(world.getCondition('ManagerCluster', 'vm', 'Ready').message, /vault.token does not exist/);

  for (const version of ['one', 'two']) {
    mount(version);
    await advanceUntil(world, () => world.sctool.getCluster('db/vm')?.auth_token === `token-${version}`);
    t.deepEqual(world.manager.getCredentials(world.sctool.getCluster('db/vm').id).cql, {
      username: `username-${version}`,
      password: `password-${version}`,
    });
  }
});

for (const [title, prepare, error, name = 'vault'] of [
  [
    'a link to another namespace',
    (store) => store.link('db/vault/token', '../../db2/vault/token'),
    /leads out of/,
  ],
  ['a linked folder', (store) => store.link('db/vault', '../db2/vault'), /leads out of/],
  ['a name that climbs', (store) => store.write('db/other', ''), /leads out of/, '../db2/vault'],
  ['a directory', (store) => store.write('db/vault/token/inner', ''), /is not a file/],
  ['a loop of links', (store) => store.link('db/vault/token', 'token'), /ELOOP/],
  [
    'a file above the limit',
    (store) => store.write('db/vault/token', 'x'.repeat(2 ** 20 + 1)),
    /limit of 1 MiB/,
  ],
]) {
  test(`${title} is refused`, async (t) => {
    const store = createSecretStore(t);
    store.write('db2/vault/token', 'theirs');
    prepare(store);
    t.regex((await readSecretFile(store.dir, 'db', name, 'token')).error, error);
  });
}
