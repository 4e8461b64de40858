import test from 'ava';
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { loggingOptions, resolveRateLimit } from '../../src/cmd/options/connection.ts';
import { electionOptions, findNamespace, servingOptions, syncOptions } from '../../src/cmd/options/daemon.ts';
import { planOptions } from '../../src/cmd/options/plan.ts';
import { writeTempFile } from '../helpers/temp-directory.ts';
import { createCapturedOutput, dryRun } from './io.ts';

const parseFlags = async (line) => (await dryRun(line.split(' ').filter(Boolean))).flags;

for (const [line, message] of [
  ['--logtostderr', /unknown flag --logtostderr/],
  ['--no-kubeconfig', /unknown flag --no-kubeconfig/],
  ['--qps', /^Error: --qps needs a value\n$/],
  ['--concurrent-syncs 0', /whole number from 1/],
  ['--sync-timeout=-1s', /must be at least/],
  ['--max-reconcile-rate 0', /more than 0/],
  ['--leader-election-lease-duration 30s', /renew/],
  ['--leader-election-lease-duration soon --leader-election-renew-deadline 90s', /^[^\n]*"soon"[^\n]*\n$/],
  ['--manager-url scylla-manager:80', /begins with http:\/\/ or https:\/\//],
  ['--manager-cert-file c', /given together[^]*begins with https/],
  ['--controllers *,-orphan', /did you mean orphans/],
  ['--controllers -orphans', /turns nothing on/],
  ['--controllers orphans,-orphans', /both on and off/],
  ['--feature-gates ExternalSecretStore=true', /did you mean ExternalSecretStores/],
  ['--drill-namespaces db', /needs --feature-gates RestoreDrills=true/],
  ['--feature-gates RestoreDrills=true --drill-namespaces db,No', /"No", which cannot be a namespace/],
  ['--feature-gates ExternalSecretStores', /ExternalSecretStores=true or/],
  ['--selector a=b=c', /not a label selector: "b=c" is not a label value/],
  ['--shard EU', /lower-case/],
  ['--metrics-bind-address 8080', /host:port/],
  ['--metrics-bind-address 127.0.0.1:8081', /both use port 8081/],
  ['--register-webhook', /--webhook-cert-dir[^]*either --webhook-url or --webhook-service/],
  ['--webhook-url https://127.0.0.1', /needs --register-webhook/],
]) {
  test(`${line} is refused`, async (t) => {
    const { code, stderr, ran } = await dryRun(line.split(' '));
    t.regex(stderr, message);
    t.deepEqual([code, ran], [1, undefined]);
  });
}

test('the controller of drills runs only behind its gate', async (t) => {
  const runsDrills = async (line) =>
    planOptions.complete(await parseFlags(line), {}).controllers.has('managerdrill');
  t.false(await runsDrills(''));
  t.true(await runsDrills('--feature-gates RestoreDrills=true'));
  t.false(await runsDrills('--feature-gates RestoreDrills=true --controllers *,-managerdrill'));
  t.false(await runsDrills('--feature-gates AllAlpha=true,RestoreDrills=false'));
});

test('each flag reaches its setting', async (t) => {
  const flags = await parseFlags(
    '--watch-namespace db --selector tier=gold --shard eu --controllers managertask,orphans --scyllacluster-mode observe ' +
      '--prune-unmanaged --orphan-grace-period 0 --feature-gates AllAlpha=true --secret-store-dir /s --concurrent-syncs 2 ' +
      '--drill-namespaces db,web --sync-timeout 3s --resync-period 4s --poll-interval 5s --min-poll-interval 6s --max-reconcile-rate 7 ' +
      '--readiness-poll-interval 8s --healthcheck-interval 9s --inventory-interval 11s --healthcheck-concurrent-syncs 10 --disable-ssa',
  );
  const { selects, kinds, traits, ...settings } = syncOptions.complete(
    flags,
    planOptions.complete(flags, { namespace: 'ops' }),
  );
  t.deepEqual([selects({ tier: 'gold' }), selects({})], [true, false]);
  t.deepEqual(settings, {
    namespace: 'ops',
    watchNamespace: 'db',
    shard: 'eu',
    controllers: new Set(['managertask', 'orphans']),
    scyllaClusterMode: 'observe',
    pruneUnmanaged: true,
    orphanGracePeriod: 0,
    secretStoreDir: '/s',
    drillNamespaces: ['db', 'web'],
    concurrentSyncs: 2,
    syncTimeout: 3000,
    resyncPeriod: 4000,
    pollInterval: 5000,
    minPollInterval: 6000,
    maxReconcileRate: 7,
    readinessPollInterval: 8000,
    healthcheckInterval: 9000,
    healthcheckConcurrentSyncs: 10,
    inventoryInterval: 11_000,
    serverSideApply: false,
  });
});

test("the election is the original's, unless sharded or off", async (t) => {
  const flags = await parseFlags('');
  t.deepEqual(electionOptions.complete(flags, undefined), {
    name: 'scylla-manager-controller-lock',
    leaseDuration: 60_000,
    renewDeadline: 35_000,
    retryPeriod: 10_000,
  });
  t.is(electionOptions.complete(flags, 'eu').name, 'scylla-manager-controller-lock-eu');
  t.is(electionOptions.complete(await parseFlags('--no-leader-elect'), 'eu'), undefined);
});

test('the namespace falls back in order, and is never guessed', async (t) => {
  const file = writeTempFile(t, 'd\n', 'namespace');
  const env = { LEADER_ELECTION_NAMESPACE: 'b', POD_NAMESPACE: 'c' };
  t.is(await findNamespace('a', env, file), 'a');
  t.is(await findNamespace(undefined, env, file), 'b');
  t.is(await findNamespace(undefined, { POD_NAMESPACE: 'c' }, file), 'c');
  t.is(await findNamespace(undefined, {}, file), 'd');
  await t.throwsAsync(findNamespace(undefined, {}, `${file}-absent`), { message: /set --namespace/ });
  await t.throwsAsync(findNamespace(undefined, { POD_NAMESPACE: 'a/b' }, file), {
    message: /^POD_NAMESPACE/,
  });
});

test('addresses and the webhook registration are completed', async (t) => {
  t.deepEqual(servingOptions.complete(await parseFlags('--metrics-bind-address 0'), { namespace: 'ops' }), {
    metrics: undefined,
    health: { host: undefined, port: 8081 },
    webhook: undefined,
  });
  const flags = await parseFlags(
    '--webhook-cert-dir /c --webhook-bind-address [::1]:0 --register-webhook --webhook-service hook',
  );
  t.deepEqual(
    servingOptions.complete(flags, { namespace: 'ops', shard: 'eu', watchNamespace: 'db' }).webhook,
    {
      address: { host: '::1', port: 0 },
      certDir: '/c',
      registration: {
        name: 'manager-controller-eu.db',
        target: { service: { namespace: 'ops', name: 'hook' } },
        watchNamespace: 'db',
      },
    },
  );
});

test('rate limits mean what they do in client-go', (t) => {
  t.deepEqual(resolveRateLimit(0, 0), { qps: 5, burst: 10 });
  t.like(resolveRateLimit(-1, 1), { qps: -1 });
});

test('there is no rate limit unless --qps or --burst is set', (t) => {
  t.like(resolveRateLimit(undefined, undefined), { qps: -1 });
  t.deepEqual(resolveRateLimit(20, undefined), { qps: 20, burst: 75 });
  t.deepEqual(resolveRateLimit(undefined, 20), { qps: 50, burst: 20 });
});

test('debug lines are logged from level 4, or with --debug', async (t) => {
  for (const [line, isLogged] of [
    ['--loglevel=3', false],
    ['--loglevel=4', true],
    ['-d', true],
  ]) {
    const stderr = createCapturedOutput();
    loggingOptions.complete(await parseFlags(line), { stderr, clock: new FakeClock() }).debug('detail');
    t.is(stderr.text.includes('detail'), isLogged, line);
  }
});
