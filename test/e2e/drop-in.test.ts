// Every daemon here has the rights of scylla-operator 1.17's controller and no others. Our CRDs are not installed.
import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'yaml';
import { createKubeSuite } from '../helpers/kube.ts';
import { buildOriginalRbac } from '../helpers/rbac.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { DAILY } from '../world/fixtures.ts';
import { CONTROLLER_NAMESPACE, E2eHarness, fetchText, LEADING, LOCK } from './harness.ts';

const { test, kube } = createKubeSuite();
const golden = JSON.parse(readFileSync(new URL('../fixtures/golden.json', import.meta.url), 'utf8'));
const OWNER = 'scylla-operator.scylladb.com/owner-uid';
const HASH = 'scylla-operator.scylladb.com/managed-hash';
const buildLeaseFlags = (duration, deadline) => [
  `--leader-election-lease-duration=${duration}s`,
  `--leader-election-renew-deadline=${deadline}s`,
  '--leader-election-retry-period=500ms',
];

let kubeconfig;
test.before(async () => {
  kubeconfig = await kube().createKubeconfig(CONTROLLER_NAMESPACE, 'scylla-manager-controller');
  await kube().apply(buildOriginalRbac(CONTROLLER_NAMESPACE));
});
const openHarness = (t) => E2eHarness.open(t, kube(), kubeconfig);
const readHolderIdentity = async (harness) =>
  (await harness.get('Lease', `${CONTROLLER_NAMESPACE}/${LOCK}`)).spec.holderIdentity;
const isLeader = async (daemon) =>
  /^manager_controller_leader 1$/m.test((await fetchText(`${await daemon.getMetricsUrl()}/metrics`)).text);

/** Waits until the edit has reached Manager. */
async function setRetention(harness, retention) {
  await harness.patch('ScyllaCluster', 'prod', { spec: { backups: [{ ...DAILY, retention }] } });
  await harness.waitUntil(
    () => harness.sctool.getTask('db/prod', 'daily').properties.retention === retention,
    'the edit',
  );
}

/** Sends Manager the original's recorded requests. The cluster's hash covers the UID, which is new. */
async function replayOriginalRequests(
  harness,
  { scyllaCluster, token, secretYaml, clusterRequest, taskRequests },
) {
  const { name, namespace } = scyllaCluster.metadata;
  const stringData = { 'auth-token.yaml': secretYaml ?? `auth_token: ${token}` };
  await harness.create('Secret', `${namespace}/${name}-auth-token`, { stringData });
  const { metadata } = await harness.create('ScyllaCluster', `${namespace}/${name}`, {
    spec: scyllaCluster.spec,
  });
  const cluster = { ...clusterRequest, labels: { [OWNER]: metadata.uid } };
  cluster.labels[HASH] = createHash('sha512')
    .update(`${JSON.stringify(cluster)}\n`)
    .digest('base64');
  const id = harness.manager.call('POST', '/clusters', { ...cluster, without_repair: true });
  for (const task of taskRequests) harness.manager.call('POST', `/cluster/${id}/tasks`, task);
  return cluster.name;
}

test("with the original's arguments it takes over a full Manager without a write", async (t) => {
  const harness = await openHarness(t);
  const recorded = [
    'no-tasks',
    'several-tasks',
    'backup-and-repair-share-a-name',
    'cron-and-timezone',
    'fractions',
  ];
  const names = [];
  for (const name of recorded)
    names.push(
      await replayOriginalRequests(
        harness,
        golden.find((item) => item.name === name),
      ),
    );

  const flags = [
    '--loglevel=2',
    '--kubeconfig',
    kubeconfig,
    '--qps=50',
    '--burst=75',
    '--feature-gates=AllBeta=true',
  ];
  const daemon = harness.spawn(['manager-controller', ...flags], {
    env: {
      POD_NAMESPACE: CONTROLLER_NAMESPACE,
      SCYLLA_OPERATOR_CONCURRENT_SYNCS: '2',
      MANAGER_CONTROLLER_POLL_INTERVAL: '1s',
    },
  });
  for (const name of names)
    t.is((await harness.waitForSync(name)).status.managerId, harness.sctool.getCluster(name).id);
  const statusWrites = await harness.countStatusWrites();
  await harness.waitForPolls(2, ...names);
  t.deepEqual(harness.writes, []);
  t.is(await harness.countStatusWrites(), statusWrites);
  t.is((await fetchText(`${await daemon.getHealthUrl()}/readyz`)).status, 200);

  await harness.patch('Secret', 'fractions-auth-token', {
    stringData: { 'auth-token.yaml': 'auth_token: rotated-token' },
  });
  await harness.waitUntil(
    () => harness.sctool.getCluster('db/fractions').auth_token === 'rotated-token',
    'the new token',
  );
  await harness.waitForEvent('ClusterUpdated');
  t.is(harness.writes.length, 1);
  t.notRegex(
    daemon.getOutput() + JSON.stringify(await harness.listEvents()),
    /rotated-token|token-fractions/,
  );
  t.deepEqual(await daemon.stop(), { code: 0, signal: null });
});

test('on SIGTERM the leader releases the Lease and exits 0, even with Manager hanging, and the standby goes on', async (t) => {
  const harness = await openHarness(t);
  await harness.putScyllaCluster('prod');
  // A Lease this long can change hands only by being released.
  const first = harness.start(buildLeaseFlags(3600, 60));
  await harness.waitForSync('prod');
  const second = harness.start(buildLeaseFlags(3600, 60));
  t.deepEqual([await isLeader(first), await isLeader(second)], [true, false]);
  const before = await readHolderIdentity(harness);

  const requestHangs = new Promise((resolve) =>
    harness.manager.onRequest(({ status }) => status === 0 && resolve()),
  );
  harness.manager.inject({ match: () => true, hang: true, times: 1 });
  await requestHangs;
  // As the kubelet does, when the original's grace period is over.
  const kubelet = setTimeout(() => first.child.kill('SIGKILL'), 10_000);
  t.deepEqual(await first.stop().finally(() => clearTimeout(kubelet)), { code: 0, signal: null });
  t.not(await readHolderIdentity(harness), before);

  await setRetention(harness, 9);
  t.true(await isLeader(second));
  t.is(harness.writes.length, 3);
  t.deepEqual(await second.stop(), { code: 0, signal: null });
  t.is(await readHolderIdentity(harness), '');
});

test('after SIGKILL the standby waits out the Lease, and applies what changed meanwhile', async (t) => {
  const harness = await openHarness(t);
  await harness.putScyllaCluster('prod');
  const first = harness.start(buildLeaseFlags(6, 5));
  await harness.waitForSync('prod');
  await harness.start(buildLeaseFlags(60, 35)).getHealthUrl();

  await first.stop('SIGKILL');
  const last = (await harness.get('Lease', `${CONTROLLER_NAMESPACE}/${LOCK}`)).spec;
  await setRetention(harness, 9);
  const next = (await harness.get('Lease', `${CONTROLLER_NAMESPACE}/${LOCK}`)).spec;
  t.not(next.holderIdentity, last.holderIdentity);
  t.true(Date.parse(next.acquireTime) - Date.parse(last.renewTime) >= 6000);
  t.is(harness.writes.length, 3);
});

test('a leader whose Lease is taken exits 255, and leaves it to the new holder', async (t) => {
  const harness = await openHarness(t);
  const daemon = harness.start(buildLeaseFlags(60, 35));
  await daemon.waitForLog(LEADING);
  await harness.patch('Lease', `${CONTROLLER_NAMESPACE}/${LOCK}`, { spec: { holderIdentity: 'another' } });
  t.is((await daemon.exited).code, 255);
  t.is(await readHolderIdentity(harness), 'another');
});

test('a leader that was frozen past its Lease wakes, writes nothing and exits 255 (kubernetes/kubernetes#44887)', async (t) => {
  const harness = await openHarness(t);
  await harness.putScyllaCluster('prod');
  const frozen = harness.start(buildLeaseFlags(6, 5));
  await harness.waitForSync('prod');
  frozen.child.kill('SIGSTOP');
  harness.start(buildLeaseFlags(60, 35));
  // Its watch buffers both edits, and the first is stale by the time it resumes.
  await setRetention(harness, 5);
  await setRetention(harness, 9);

  const writes = harness.writes.length;
  t.is((await frozen.stop('SIGCONT')).code, 255);
  t.is(harness.writes.length, writes);
});

test('in a pod it finds its server, token and namespace, and outlives a new token and an API server restart', async (t) => {
  const harness = await openHarness(t);
  const directory = createTempDirectory(t);
  const account = `/api/v1/namespaces/${CONTROLLER_NAMESPACE}/serviceaccounts/scylla-manager-controller`;
  // A token bound to an object is revoked with it.
  const { metadata } = await harness.create('Secret', `${CONTROLLER_NAMESPACE}/anchor`, {});
  const boundObjectRef = { apiVersion: 'v1', kind: 'Secret', name: 'anchor', uid: metadata.uid };
  const { token } = (await kube().request('POST', `${account}/token`, { spec: { boundObjectRef } })).body
    .status;
  for (const [name, text] of Object.entries({ token, 'ca.crt': kube().ca, namespace: CONTROLLER_NAMESPACE }))
    await writeFile(join(directory, name), text);

  await harness.putScyllaCluster('prod');
  const daemon = harness.spawn(['manager-controller', '--loglevel=2', ...buildLeaseFlags(600, 300)], {
    nodeArguments: ['--import', new URL('service-account.js', import.meta.url).href],
    env: {
      KUBERNETES_SERVICE_HOST: '127.0.0.1',
      KUBERNETES_SERVICE_PORT: new URL(kube().url).port,
      TEST_SERVICE_ACCOUNT: directory,
    },
  });
  await harness.waitForSync('prod');
  const before = await readHolderIdentity(harness);

  await writeFile(join(directory, 'token'), parse(readFileSync(kubeconfig, 'utf8')).users[0].user.token);
  await harness.remove('Secret', `${CONTROLLER_NAMESPACE}/anchor`);
  // The restart empties the server's cache of accepted tokens.
  await kube().restart();
  await setRetention(harness, 9);
  await harness.putScyllaCluster('new');
  await harness.waitForSync('new');
  t.is(await readHolderIdentity(harness), before);
  t.is(harness.writes.length, 5);
  t.deepEqual(await daemon.stop(), { code: 0, signal: null });
});
