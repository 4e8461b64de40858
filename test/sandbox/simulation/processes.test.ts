/** The built command, twice over, against a real API server. Its leader is killed between a write and the reply. */
import { serveSimulator } from '../../../sandbox/manager/server.ts';
import { ManagerSimulator } from '../../../sandbox/manager/simulator.ts';
import { buildManifest, getSecretRef } from '../../../sandbox/simulation/manifests.ts';
import { listManagerClusters, listManagerTasks } from '../../../sandbox/simulation/wire.ts';
import { waitUntil } from '../../../sandbox/wait.ts';
import { systemClock } from '../../../src/util/clock.ts';
import { runCli, startDaemon } from '../../helpers/cli.ts';
import { createKubeSuite } from '../../helpers/kube.ts';
import { CHART_ACCOUNT, readChartRbac } from '../../helpers/rbac.ts';

const { test, kube } = createKubeSuite();

const OURS = '/apis/manager-controller.io/v1alpha1/namespaces/db';
const PROD = '/apis/scylla.scylladb.com/v1/namespaces/db/scyllaclusters/prod';
const LEASE = `/apis/coordination.k8s.io/v1/namespaces/${CHART_ACCOUNT.namespace}/leases/scylla-manager-controller-lock`;
const prod = { kind: 'ScyllaCluster', namespace: 'db', name: 'prod' };
const buildBackup = (name, serial) => ({ type: 'backup', name, cron: '0 0 29 2 *', retention: 7, serial });
const read = async (path) => (await kube().request('GET', path)).body;

/** Two daemons, each replaced when it exits. */
function startReplicas(t, args) {
  const daemons = [];
  let shouldRestart = true;
  function start() {
    const daemon = startDaemon(args);
    daemons.push(daemon);
    daemon.exited.then(() => shouldRestart && start());
  }
  start();
  start();
  t.teardown(() => {
    shouldRestart = false;
    return Promise.all(daemons.map((daemon) => daemon.stop('SIGKILL')));
  });
  const isRunning = ({ child }) => child.exitCode === null && child.signalCode === null;
  return {
    leaders: () =>
      daemons.filter((item) => isRunning(item) && item.getOutput().includes('Acquired the Lease')),
    getOutput: () => daemons.map((item) => item.getOutput()).join('\n'),
  };
}

test('leaders that get SIGKILL in the middle of writes lose nothing and repeat nothing', async (t) => {
  const manager = new ManagerSimulator({ clock: systemClock, runDuration: 200 });
  const server = await serveSimulator(manager);
  t.teardown(() => server.close());
  const kubeconfig = await kube().createKubeconfig(CHART_ACCOUNT.namespace, CHART_ACCOUNT.name);
  await kube().apply((await runCli(['crds'])).stdout);
  await kube().apply([
    ...readChartRbac(),
    { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'db' } },
    buildManifest({ ...getSecretRef(prod), cluster: prod, token: 's3cr3t-token' }),
    buildManifest({ ...prod, tasks: [buildBackup('daily', 1), buildBackup('dropped', 2)] }),
  ]);

  const pods = startReplicas(t, [
    ...['--kubeconfig', kubeconfig, '--manager-url', server.url, '--namespace', CHART_ACCOUNT.namespace],
    ...['--leader-election-lease-duration=5s', '--leader-election-renew-deadline=4s'],
    ...['--leader-election-retry-period=500ms', '--poll-interval=1s'],
  ]);
  const waitOptions = { getDiagnostics: () => pods.getOutput() };

  // The write lands, the reply is lost, and its sender dies before it can record anything.
  const killPatterns = [/"host"/, /"name":"daily"/, /"restore_schema":true/];
  const kills = [];
  for (const pattern of killPatterns) {
    const match = ({ method, body }) => method === 'POST' && pattern.test(body);
    const leaders = () => pods.leaders().map((leader) => leader.stop('SIGKILL'));
    manager.inject({
      match: (request) => match(request) && kills.push(...leaders()) >= 0,
      times: 1,
      dropReply: true,
    });
  }
  const created = [];
  manager.onRequest(({ method, body }) => method === 'POST' && created.push(JSON.parse(body).name));
  const restored = [];
  manager.onRun(
    ({ type, status, name }) => type === 'restore' && status === 'RUNNING' && restored.push(name),
  );

  await waitUntil(
    async () => {
      return (await read(PROD)).status?.backups?.filter(({ id }) => id).length === 2;
    },
    'both backups to be in status',
    waitOptions,
  );
  const { tag } = manager.seedSnapshot({ location: 's3:backups' });
  manager.connectCql('prod-client.db.svc').dropEverything();
  const restore = { tag, content: 'SchemaAndTables' };
  await kube().apply([
    buildManifest({ kind: 'ManagerRestore', namespace: 'db', name: 'r', cluster: prod, tasks: [], restore }),
    buildManifest({ ...prod, tasks: [buildBackup('daily', 3)] }),
  ]);
  await waitUntil(
    async () => {
      return /Complete|Failed/.test((await read(`${OURS}/managerrestores/r`)).status?.phase);
    },
    'the restore to end',
    waitOptions,
  );
  await waitUntil(
    async () => (await read(PROD)).status.backups.length === 1,
    'one backup to be in status',
    waitOptions,
  );

  const [cluster, ...others] = listManagerClusters(manager);
  const backups = listManagerTasks(manager, cluster).filter(({ type }) => type === 'backup');
  t.deepEqual(others, []);
  t.is((await read(PROD)).status.managerId, cluster.id);
  t.deepEqual(
    backups.map(({ name, enabled = false, schedule }) => [name, enabled, schedule.num_retries]).sort(),
    [
      ['daily', true, 3],
      ['dropped', false, 2],
    ],
  );
  t.is((await read(`${OURS}/managerrestores/r`)).status.phase, 'Complete');
  t.is(restored.length, 2);
  t.deepEqual(created.toSorted(), ['daily', 'db/prod', 'dropped', ...restored].sort());
  t.deepEqual(
    (await Promise.all(kills)).map(({ signal }) => signal),
    killPatterns.map(() => 'SIGKILL'),
  );
  t.true((await read(LEASE)).spec.leaseTransitions >= killPatterns.length);
  t.false(pods.getOutput().includes('s3cr3t'));

  const { writes, requests } = manager.stats;
  await waitUntil(() => manager.stats.requests >= requests + 6, '6 more requests to Manager', waitOptions);
  t.is(manager.stats.writes, writes);
});
