/** Hashes and derived names that are stored in Manager or Kubernetes. Every expected value is from release 0.2.0. */
import test from 'ava';
import { GOLD, listChildren, NIGHTLY, putPolicy, WEEKLY } from '../controller/policy/policies.ts';
import { generateNames, location } from '../world/fixtures.ts';
import { editStoredState, ENTRY, getStoredState } from '../world/stored-state.ts';
import { POLL_WAIT, RECONCILE_WAIT, World } from '../world/world.ts';

const SPEC_HASH = 'manager-controller.io/spec-hash';

const TASK_CASES = [
  ['a cron', { schedule: { cron: '0 2 * * *' } }, 'CCIz4YPwDFAkLrw_lZ35Ex3hMIdgSHm0'],
  ['a hashed cron', { schedule: { cron: 'H H(1-4) * * *' } }, 'ewiCiMIOaLPbmC0YChkWDse14bjXziC5'],
  ['no schedule', { schedule: undefined, repair: {} }, 'fXkD_bDYx0L9bhPM13FRfSUbGZo7KOnz'],
  [
    'an absolute start date',
    { schedule: { interval: '36h', startDate: '2026-02-01T03:00:00Z' } },
    'NinauK2crsl-0fs_XxVBcrdPeC-j1XrY',
  ],
  [
    'a relative start date',
    { schedule: { interval: '7d', startDate: 'now+90m' } },
    'qThJY-MGF6_i2yiv1Cq4FSwmLPftqD8n',
  ],
  [
    'a time zone, a window and retries',
    {
      schedule: {
        cron: '0 23 * * SAT',
        timezone: 'Europe/Warsaw',
        window: ['sat-22:00', 'Sun-06:00'],
        numRetries: 5,
        retryWait: '90s',
      },
    },
    'CNXxg-Q7Pr5z8jCCd2M0f5i1x7Itbw2j',
  ],
  [
    'a name, suspend and extra properties',
    {
      name: 'renamed',
      suspend: true,
      backup: { location, retention: 7, retentionDays: 30, rateLimit: ['50'] },
      extraProperties: { custom: { b: 1, a: [2] } },
    },
    'gNDJlWaVnOHQRF8rwQSBnOSClDavl5Lt',
  ],
];

for (const [title, spec, expected] of TASK_CASES) {
  test(`the spec hash of a ManagerTask with ${title}`, async (t) => {
    const world = new World(t);
    world.putManagerCluster('vm');
    world.putManagerTask('task', spec);
    await world.start();
    t.is(world.sctool.listTasks('db/vm')[0].labels[SPEC_HASH], expected);
  });
}

const CLUSTER_CASES = [
  ['defaults', {}, 'IoUGE8UIzZQYEGSyk0BHE8S-bAx8PsK9'],
  ['no token', { authTokenSecretRef: undefined }, 'R8uNm_L1jqXzOt9qU2h-BxHflNtwbqra'],
  [
    'a name, a port and TLS disabled',
    { name: 'renamed', port: 10002, forceTLSDisabled: true },
    'HA7a376b_X9M-OrwKPG7J5lAKoKfTTHT',
  ],
  ['the non-SSL session port', { forceNonSSLSessionPort: true }, 'iR6-6Q_cC0pwV5B3UU-0fKxq1KOoRV3u'],
];

for (const [title, spec, expected] of CLUSTER_CASES) {
  test(`the spec hash of a ManagerCluster with ${title}`, async (t) => {
    const world = new World(t);
    world.putManagerCluster('vm', spec);
    await world.start();
    t.is(world.sctool.listClusters()[0].labels[SPEC_HASH], expected);
  });
}

test('the fingerprint of CQL credentials', async (t) => {
  const world = new World(t);
  world.putSecret('cql', { username: 'user', password: 'password' }, { uid: 'uid-of-secret' });
  world.putManagerCluster('vm', { cqlCredentialsSecretRef: { name: 'cql' } });
  await world.start();
  t.is(
    world.sctool.getCluster('db/vm').labels['manager-controller.io/cql-credentials'],
    'E9cJdYMd8saMuHNJ9ox4GzFtbm3crmc1',
  );
});

const CHILD_CASES = [
  ['a backup', 'gold', NIGHTLY, 'gold-prod-nightly-c33c8087 gold 3 1 * * *'],
  [
    'a repair, under a truncated policy name',
    'long-'.repeat(14) + 'name',
    WEEKLY,
    'long-long-long-long-long-long-long-long-long-long-long-ad7cd784 long-long-long-long-long-long-long-long-long-long-long-ebbc5ca1 38 12 * * SAT',
  ],
];

for (const [title, policyName, template, expected] of CHILD_CASES) {
  test(`the name, label and cron of a policy's child: ${title}`, async (t) => {
    const world = new World(t);
    world.putScyllaCluster('prod', {}, GOLD);
    putPolicy(world, { tasks: [template] }, policyName);
    await world.start();
    await world.advance(RECONCILE_WAIT);
    const [{ metadata }] = listChildren(world);
    const { cron } = world.sctool.getTask('db/prod', template.name).schedule;
    t.is(
      `${metadata.name} ${metadata.labels['manager-controller.io/policy']} ${JSON.parse(cron).spec}`,
      expected,
    );
  });
}

test('the digest that confirms a mass deletion', async (t) => {
  const world = new World(t);
  for (const name of generateNames(6)) world.putScyllaCluster(name, {}, { uid: `uid-of-${name}` });
  await world.start();
  await world.advance(POLL_WAIT);
  await world.daemon.stop();
  for (const name of generateNames(6)) world.remove('ScyllaCluster', name);
  await world.start();
  await world.advance(POLL_WAIT);
  await world.daemon.stop();
  // The digest covers each `since`, which is fixed here so that the controller's timing does not affect it.
  editStoredState(world, ({ data }) => {
    data[ENTRY] = data[ENTRY].replaceAll(/"since":"[^"]+"/g, '"since":"2026-01-01T00:01:00.000Z"');
  });
  await world.start();
  await world.advance(POLL_WAIT);
  t.is(getStoredState(world).data['to-confirm'].split('=').at(-1).trim(), 'c535fb54dd36');
});
