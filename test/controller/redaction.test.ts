import test from 'ava';
import { SECRETS } from '../../src/clientset/types.ts';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { createAuthority } from '../helpers/certs.ts';
import { runCommand } from '../world/commands.ts';
import { buildYearlyFields, TOKEN } from '../world/fixtures.ts';
import { World } from '../world/world.ts';

const authority = createAuthority();
const PAIRS = { first: authority.issue('first'), second: authority.issue('second') };
const ERROR_WITH_SECRETS = `refused ${TOKEN} first-password first-alternator ${PAIRS.first.key}`;
const SECRET_PATTERN = /token-of-vm|first-password|first-alternator|PRIVATE KEY/;

const buildCredentials = (prefix) => ({
  username: 'manager',
  password: `${prefix}-password`,
  accessKeyId: 'id',
  secretAccessKey: `${prefix}-alternator`,
  'tls.crt': PAIRS[prefix].cert,
  'tls.key': PAIRS[prefix].key,
});

async function startWorld(t) {
  const world = new World(t, { runDuration: 20 * SECOND });
  const ref = { name: 'login' };
  world.putSecret('login', buildCredentials('first'));
  world.putManagerCluster('vm', {
    cqlCredentialsSecretRef: ref,
    clientCertificateSecretRef: ref,
    alternatorCredentialsSecretRef: ref,
  });
  world.putManagerTask('nightly');
  const daemon = await world.start();
  await world.advance(5 * SECOND);
  world.manager.failRuns(() => true, ERROR_WITH_SECRETS);
  return { world, daemon };
}

const CHANGES = {
  'are as they were': () => undefined,
  'were rotated': (world) => {
    world.putSecret('vm', { token: 'second-token' });
    world.putSecret('login', buildCredentials('second'));
  },
  'were deleted': (world) => world.kube.remove(SECRETS, 'db', 'login'),
  'are no longer named': (world) =>
    world.edit('ManagerCluster', 'vm', ({ spec }) => void delete spec.cqlCredentialsSecretRef),
};

/** The change comes while the run is under way. */
async function runUntilFailure(world, change) {
  world.manager.call('PUT', `${world.sctool.getTaskPath('db/vm', world.sctool.listTasks('db/vm')[0])}/start`);
  await world.advance(5 * SECOND);
  change(world);
  await world.advance(3 * MINUTE);
}

for (const [what, change] of Object.entries(CHANGES)) {
  test(`the daemon shows no credentials that ${what}`, async (t) => {
    const { world, daemon } = await startWorld(t);
    world.manager.inject({
      match: ({ path }) => path.endsWith('/status'),
      status: 500,
      message: ERROR_WITH_SECRETS,
    });
    await runUntilFailure(world, change);
    const statuses = [world.getStatus('ManagerTask', 'nightly'), world.getStatus('ManagerCluster', 'vm')];
    t.regex(statuses[0].lastFailure.cause, /^refused \[redacted]/);
    t.notRegex(
      JSON.stringify([daemon.lines, world.listEvents(), statuses, await daemon.scrapeMetrics()]),
      SECRET_PATTERN,
    );
  });
}

for (const [what, change] of Object.entries(CHANGES)) {
  test(`status shows no credentials that ${what}`, async (t) => {
    const { world } = await startWorld(t);
    await runUntilFailure(world, change);
    const { stdout } = await runCommand(world, 'status -o json');
    t.regex(stdout, /refused \[redacted]/);
    t.notRegex(stdout, SECRET_PATTERN);
  });
}

for (const [what, change] of Object.entries(CHANGES)) {
  test(`run --wait shows no credentials that ${what}`, async (t) => {
    const { world } = await startWorld(t);
    const result = runCommand(world, 'run -n db nightly --wait');
    await world.advance(5 * SECOND);
    const match = ({ path }) => /\/task\/backup\/[^/]+\/[\da-f-]{36}$/.test(path);
    world.manager.inject({ match, times: 1, status: 500, message: ERROR_WITH_SECRETS });
    change(world);
    await world.advance(MINUTE);
    const { code, stdout, stderr } = await result;
    t.is(code, 2);
    t.notRegex(stdout + stderr, SECRET_PATTERN);
    t.regex(stderr, /Trying again: .*refused \[redacted]/);
  });
}

test('a token that is pasted into a spec shows nowhere, even in part', async (t) => {
  const token = 'aB3d'.repeat(32);
  const world = new World(t);
  world.putManagerCluster('vm');
  world.putManagerTask('zone', { schedule: { cron: '@daily', timezone: token } });
  world.putManagerTask('place', { backup: { location: [`line\n${token}`] } });
  const daemon = await world.start();
  await world.advance(5 * SECOND);
  const statuses = ['zone', 'place'].map((name) => world.getStatus('ManagerTask', name));
  const outputs = [await runCommand(world, 'status -o json'), await runCommand(world, 'plan')];
  t.regex(JSON.stringify(statuses), /\[redacted]/);
  t.notRegex(
    JSON.stringify([daemon.lines, world.listEvents(), statuses, outputs, await daemon.scrapeMetrics()]),
    /aB3daB3d/,
  );
});

test('a token among the properties of a task shows in no diff or description', async (t) => {
  const token = 'aB3d'.repeat(32);
  const world = new World(t);
  world.putManagerCluster('vm');
  world.putManagerTask('nightly', { extraProperties: { note: `line\n${token}`, nested: { [token]: 1 } } });
  await (await world.start()).stop();
  world.editSpec('ManagerTask', 'nightly', (spec) => (spec.extraProperties = { other: [token] }));
  for (const line of ['plan', 'plan -o json', 'plan -o yaml']) {
    const { stdout, stderr } = await runCommand(world, line);
    t.regex(stdout, /\[redacted]/, line);
    t.notRegex(stdout + stderr, /aB3daB3d/, line);
  }
  const { changes } = (await runCommand(world, 'plan -o json')).parseJson().clusters[0].actions[0];
  t.is(changes.find(({ field }) => field === 'properties.note').from, 'line\n[redacted]');
  const described = await runCommand(world, 'describe -n db nightly -o json');
  t.is(described.code, 0);
  t.notRegex(described.stdout, /aB3daB3d/);
});

test('a token that is the name of a cluster shows in no format of the report', async (t) => {
  const world = new World(t);
  world.sctool.addCluster('aB3d'.repeat(32));
  for (const format of ['table', 'json', 'csv', 'html']) {
    const { stdout, stderr } = await runCommand(world, `report -o ${format}`);
    t.regex(stdout, /\[redacted]/, format);
    t.notRegex(stdout + stderr, /aB3daB3d/, format);
  }
});

test('import leaves out what holds a token, and prints it unchanged only with --include-secrets', async (t) => {
  const token = 'aB3d'.repeat(32);
  const world = new World(t);
  world.sctool.addCluster(token);
  world.sctool.addCluster('old', { host: '192.0.2.9' });
  world.sctool.addTask('old', 'plain', buildYearlyFields('repair'));
  world.sctool.addTask('old', 'odd', buildYearlyFields('repair', { properties: { note: token } }));
  const toCommit = await runCommand(world, 'import -o json');
  t.deepEqual(
    toCommit.parseJson().items.map(({ spec }) => spec.name),
    ['old', 'plain'],
  );
  t.regex(toCommit.stderr, /repair "odd" of cluster "old" is left out: .*--include-secrets/);
  t.notRegex(toCommit.stdout + toCommit.stderr, /aB3daB3d/i);
  const { items } = (await runCommand(world, 'import -o json --include-secrets')).parseJson();
  t.deepEqual(items.find(({ spec }) => spec?.name === 'odd').spec.extraProperties, { note: token });
});
