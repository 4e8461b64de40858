import test from 'ava';
import { SECRETS } from '../../src/clientset/types.ts';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { DAILY } from '../world/fixtures.ts';
import { World } from '../world/world.ts';
import { HOST, startReconciled } from './fixtures.ts';

const putUnlabelledSecret = (world, yaml) => world.putSecret('prod-auth-token', { 'auth-token.yaml': yaml });

test('a rotated token reaches Manager at once, with or without the labels of the operator', async (t) => {
  const { world } = await startReconciled(t);
  const { id } = world.sctool.getCluster('db/prod');
  for (const [token, labelled] of [
    ['second', true],
    ['third', false],
    ['fourth', false],
    ['fifth', true],
  ]) {
    if (labelled) world.putTokenSecret('prod', token);
    else putUnlabelledSecret(world, `auth_token: ${token}`);
    await world.advance(0);
    t.like(world.sctool.getCluster('db/prod'), { id, auth_token: token });
  }
  t.is(world.writes.length, 4);
});

test('an unlabelled Secret is fetched once, not at every poll', async (t) => {
  const world = new World(t);
  const fetches = [];
  world.kube.onRequest(({ path }) => path.includes('/secrets/') && fetches.push(path));
  world.put('ScyllaCluster', 'prod', {});
  putUnlabelledSecret(world, 'auth_token: first');
  await world.start();
  await world.advance(3 * MINUTE);
  t.is(fetches.length, 1);
});

for (const [yaml, token] of [
  ['auth_token: 0012e3', '0012e3'],
  ['auth_token: 0012345e3\n', '0012345e3'],
  ['auth_token: firstline\n  continued\n', 'firstline continued'],
  ['auth_token: null\n', ''],
  ['auth_token: true', 'true'],
  ['auth_token: abc\r', 'abc'],
  ['\ufeffauth_token: abc\r\n', 'abc'],
  ["auth_token: 'it''s' # note", "it's"],
  ['auth_token: "a\\u0062"', 'ab'],
  ['auth_token: >-\n  folded\n', 'folded'],
  ['{"auth_token": "json"}', 'json'],
  ['\uFEFF---\r\nauth_token: windows\r\n', 'windows'],
  ['auth_token: first\n---\nauth_token: second\n', 'first'],
  ['shared: &token anchored\nauth_token: *token', 'anchored'],
  ['other: key', ''],
  ['auth_token:', ''],
]) {
  test(`the token in ${JSON.stringify(yaml)} is "${token}"`, async (t) => {
    const { world } = await startReconciled(t, {});
    putUnlabelledSecret(world, yaml);
    await world.advance();
    t.is(world.sctool.getCluster('db/prod').auth_token, token);
  });
}

for (const [fault, injectFault, message] of [
  ['is missing', (world) => world.kube.remove(SECRETS, 'db', 'prod-auth-token'), /does not exist/],
  ['lacks its key', (world) => world.putSecret('prod-auth-token', { token: 'hunter2' }), /has no key/],
  ['is not YAML', (world) => putUnlabelledSecret(world, 'auth_token: "hunter2'), /not valid YAML/],
  ['is a bare token', (world) => putUnlabelledSecret(world, 'hunter2'), /must be a YAML mapping/],
  ['holds a list', (world) => putUnlabelledSecret(world, 'auth_token: [hunter2]'), /must be text/],
  [
    'names no anchor',
    (world) => putUnlabelledSecret(world, 'auth_token: *hunter2'),
    /must be text|not valid/,
  ],
]) {
  test(`while the Secret ${fault}, Manager is left as it is`, async (t) => {
    const { world, daemon } = await startReconciled(t);
    injectFault(world);
    await world.advance();
    world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.backups[0].retention = 9));
    await world.advance(2 * MINUTE);
    t.deepEqual(world.writes, []);
    t.is(world.getStatus('ScyllaCluster', 'prod').managerId, world.sctool.getCluster('db/prod').id);
    t.is(world.listEvents('SecretUnavailable').length, 1);
    t.regex(world.getEventMessages('SecretUnavailable')[0], message);
    t.notRegex(JSON.stringify([daemon.lines, world.listEvents()]), /hunter2/);

    world.putTokenSecret('prod', 'token-of-prod');
    await world.advance(0);
    t.is(world.sctool.getTask('db/prod', 'daily').properties.retention, 9);
  });
}

test('a token that the agents reject at first is retried with backoff, under the same ID', async (t) => {
  const { world } = await startReconciled(t);
  const { id } = world.sctool.getCluster('db/prod');
  world.manager.setAgentToken(HOST, 'token-of-prod');
  world.putTokenSecret('prod', 'rotated-token');
  await world.advance(MINUTE);
  t.true(world.writes.length > 3 && world.writes.length < 9);
  t.is(world.listEvents('WriteFailed').length, 1);

  world.manager.setAgentToken(HOST, 'rotated-token');
  await world.advance(2 * MINUTE);
  t.like(world.sctool.getCluster('db/prod'), { id, host: HOST, auth_token: 'rotated-token' });
  world.clearTraffic();
  await world.advance(5 * MINUTE);
  t.deepEqual(world.writes, []);
});

test('a new token ends the backoff of the tasks that failed for want of it', async (t) => {
  const { world } = await startReconciled(t);
  world.manager.setAgentToken(HOST, 'rotated-token');
  world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.backups[0].retention = 9));
  await world.advance(5 * MINUTE);
  world.putTokenSecret('prod', 'rotated-token');
  await world.advance(SECOND);
  t.is(world.sctool.getTask('db/prod', 'daily').properties.retention, 9);
  t.is(world.getStatus('ScyllaCluster', 'prod').backups[0].error, undefined);
});

const OLD = 'token-of-prod';
for (const [call, match, quoted] of [
  ['any write', ({ method }) => method !== 'GET', `${OLD} rotated-token cql-password`],
  ['the task list', ({ path }) => path.includes('/tasks'), `${OLD} rotated-token cql-password`],
  ['the cluster list', ({ path }) => path.endsWith('/clusters'), OLD],
]) {
  test(`secrets that Manager quotes in answer to ${call} are shown nowhere`, async (t) => {
    const world = new World(t);
    world.putSecret('login', { username: 'manager', password: 'cql-password' });
    const annotations = { 'manager-controller.io/cql-credentials-secret': 'login' };
    world.putScyllaCluster('prod', { backups: [DAILY] }, { annotations });
    const daemon = await world.start();
    world.manager.inject({ match, status: 500, message: `agent refused ${quoted}` });
    if (quoted !== OLD) world.putTokenSecret('prod', 'rotated-token');
    await world.advance();
    world.editSpec('ScyllaCluster', 'prod', (spec) => (spec.backups[0].retention = 9));
    await world.advance(2 * MINUTE);

    const output = JSON.stringify([
      daemon.lines,
      world.listEvents(),
      world.getStatus('ScyllaCluster', 'prod'),
      await daemon.scrapeMetrics(),
    ]);
    t.regex(output, /agent refused \[redacted]/);
    t.notRegex(output, /token-of-prod|rotated-token|cql-password/);
  });
}

test('a token that is not UTF-8 is refused, and the one in Manager stays', async (t) => {
  const world = new World(t);
  world.putSecret('vm', { token: 'first' });
  world.put('ManagerCluster', 'vm', { host: '192.0.2.1', authTokenSecretRef: { name: 'vm' } });
  await world.start();
  world.putSecret('vm', { token: Buffer.from('\ufeffsecond', 'utf16le') });
  await world.advance();
  t.is(world.sctool.getCluster('db/vm').auth_token, 'first');
  t.like(world.getCondition('ManagerCluster', 'vm', 'Ready'), {
    reason: 'SecretUnavailable',
    message: 'key "token" of Secret "vm" is not UTF-8 text: save it as UTF-8',
  });
});
