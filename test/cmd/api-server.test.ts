import { serveSimulator } from '../../sandbox/manager/server.ts';
import { ManagerSimulator } from '../../sandbox/manager/simulator.ts';
import { buildCrds } from '../../src/kinds/crds.ts';
import { systemClock } from '../../src/util/clock.ts';
import { runCli } from '../helpers/cli.ts';
import { createKubeSuite } from '../helpers/kube.ts';
import { Sctool } from '../world/sctool.ts';

const { test, kube } = createKubeSuite();

test('Kubernetes stores what import prints, and plan, status and run work on it', async (t) => {
  const manager = new ManagerSimulator({ clock: systemClock });
  const sctool = new Sctool(manager);
  const server = await serveSimulator(manager);
  t.teardown(() => server.close());
  const startDate = '2999-01-01T00:00:00Z';
  for (const name of ['', 'EU: "Main" ✓', 'db/no']) {
    const id = sctool.addCluster(name);
    const schedule = { cron: '0 1 * * *', start_date: startDate, window: ['22:00', '6:00'] };
    const backup = { schedule, properties: { location: ['s3:old'], continue: false } };
    for (const task of ['', '', 'yes', '1e3', 'a\nb']) sctool.addTask(id, task, backup);
    const properties = { intensity: 0.5, small_table_threshold: 1000, future_option: { on: ['off'] } };
    sctool.addTask(id, 'x'.repeat(300), { type: 'repair', schedule, properties, enabled: false });
  }
  const runCommand = (line, kubeconfig) =>
    runCli([
      ...line.split(' '),
      '--manager-url',
      server.url,
      ...(kubeconfig ? ['--kubeconfig', kubeconfig] : []),
    ]);

  const imported = await runCommand('import -n db --include-secrets');
  t.regex(imported.stderr, /^Printed 3 ManagerClusters and 18 ManagerTasks\.\n.*remove the annotation.*\n$/);
  await kube().apply([...buildCrds(), { apiVersion: 'v1', kind: 'Namespace', metadata: { name: 'db' } }]);
  await kube().kubectl(['apply', '-f', '-'], { input: imported.stdout });
  const plan = await runCommand('plan', kube().kubeconfig);
  t.like(plan, { code: 0, stderr: '' });
  t.regex(plan.stdout, /Plan for 3 clusters: no changes, 21 relabellings\.\n$/);

  const viewer = await kube().createKubeconfig('db', 'viewer');
  const apiVersion = 'rbac.authorization.k8s.io/v1';
  const metadata = { namespace: 'db', name: 'viewer' };
  const rules = [
    { apiGroups: ['manager-controller.io', 'scylla.scylladb.com'], resources: ['*'], verbs: ['get', 'list'] },
  ];
  const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'viewer' };
  await kube().apply([
    { apiVersion, kind: 'Role', metadata, rules },
    {
      apiVersion,
      kind: 'RoleBinding',
      metadata,
      roleRef,
      subjects: [{ kind: 'ServiceAccount', ...metadata }],
    },
  ]);
  const status = await runCommand('status -n db --check', viewer);
  t.is(status.code, 2, status.stdout + status.stderr);
  t.regex(status.stderr, /^Unverified: cannot read the Lease/m);
  t.regex(status.stdout, /db\/no +backup\/yes /);

  t.is((await runCommand('run -n db no-yes', kube().kubeconfig)).code, 0);
  t.regex(
    await kube().kubectl(['-n', 'db', 'get', 'managertask', 'no-yes', '-o', 'yaml']),
    /run-requested-at: "20/,
  );
  t.is(manager.stats.writes, 0);
});
