// A restore never starts twice, wherever the daemon is killed. It has the rights of the default chart.
import { createKubeSuite } from '../helpers/kube.ts';
import { CHART_ACCOUNT, readChartRbac } from '../helpers/rbac.ts';
import { SEEDED_SOURCE } from '../world/fixtures.ts';
import { CONTROLLER_NAMESPACE, E2eHarness, findCondition, LOCK } from './harness.ts';

const { test, kube } = createKubeSuite({ installCrds: true });

let kubeconfig;
test.before(async () => {
  kubeconfig = await kube().createKubeconfig(CHART_ACCOUNT.namespace, CHART_ACCOUNT.name);
  await kube().apply(readChartRbac());
});

const matchRestoreCreate = (content) => (request) =>
  request.method === 'POST' && JSON.parse(request.body).properties?.[`restore_${content}`] === true;

async function openHarness(t, flags = []) {
  const harness = await E2eHarness.open(t, kube(), kubeconfig);
  harness.manager.runDuration = Infinity;
  const { tag } = harness.manager.seedSnapshot({ location: 's3:backups' });
  /** What Manager was asked to restore, whether or not the request got through. */
  const requestedSteps = [];
  harness.manager.onRequest((request) =>
    requestedSteps.push(...['schema', 'tables'].filter((item) => matchRestoreCreate(item)(request))),
  );
  await harness.putScyllaCluster('prod', {});
  const clusterRef = { kind: 'ScyllaCluster', name: 'prod' };
  const spec = {
    clusterRef,
    location: ['s3:backups'],
    source: SEEDED_SOURCE,
    snapshotTag: tag,
    content: 'SchemaAndTables',
  };
  harness.manager.connectCql('prod-client.db.svc').dropEverything();
  await harness.create('ManagerRestore', 'recover', { spec });

  let daemon;
  const start = async () => {
    // Avoids waiting for the killed leader's Lease to expire.
    if (daemon) await harness.remove('Lease', `${CONTROLLER_NAMESPACE}/${LOCK}`);
    daemon = harness.start(['--readiness-poll-interval=200ms', ...flags]);
  };
  const kill = () => daemon.stop('SIGKILL');
  /** Starts a daemon, which dies on sending that step to Manager. With `hang`, Manager never gets it. */
  const killOnCreate = async (content, fault = {}) => {
    const match = (request) => matchRestoreCreate(content)(request) && daemon.child.kill('SIGKILL');
    harness.manager.inject({ match, times: 1, ...fault });
    await start();
    await harness.waitUntil(() => requestedSteps.includes(content), `the ${content} step`);
    await daemon.exited;
  };
  const findRunningTask = () =>
    harness.sctool.listTasks('db/prod').find(({ status }) => status === 'RUNNING');
  const finish = () => harness.manager.finishRun(findRunningTask().id, 'DONE');
  const waitForTaskInStatus = () =>
    harness.waitUntil(async () => {
      const { status } = await harness.get('ManagerRestore', 'recover');
      return findRunningTask() && status?.steps?.at(-1).taskId === findRunningTask().id && status;
    }, 'the running task to be in status');
  return {
    harness,
    requestedSteps,
    start,
    kill,
    killOnCreate,
    findRunningTask,
    finish,
    waitForTaskInStatus,
  };
}

test('killed as each step is created, while it runs and after the end, it restores once', async (t) => {
  const { harness, requestedSteps, start, kill, killOnCreate, finish, waitForTaskInStatus } =
    await openHarness(t);
  for (const [content, phase] of [
    ['schema', 'RestoringSchema'],
    ['tables', 'RestoringTables'],
  ]) {
    await killOnCreate(content);
    await start();
    t.is((await waitForTaskInStatus()).phase, phase);
    await kill();
    finish();
  }
  await start();
  t.is((await harness.waitForCondition('ManagerRestore', 'recover', 'Complete')).status.percentDone, 100);

  await kill();
  harness.manager.wipe();
  await start();
  await harness.waitUntil(() => harness.sctool.getCluster('db/prod'), 'the cluster to be registered again');
  await harness.waitForPolls(2, 'db/prod');
  t.deepEqual(requestedSteps, ['schema', 'tables']);
  t.is((await harness.get('ManagerRestore', 'recover')).status.phase, 'Complete');
});

for (const [content, expected] of [
  ['schema', ['schema']],
  ['tables', ['schema', 'tables']],
]) {
  test(`killed between recording the ${content} step and Manager getting it, it fails and says so`, async (t) => {
    const { harness, requestedSteps, start, killOnCreate } = await openHarness(t, [
      '--manager-write-timeout=3s',
    ]);
    harness.manager.runDuration = 50;
    await killOnCreate(content, { hang: true });
    // A task that has not appeared is waited for a quarter of an hour, so the request is made to look older than that.
    const { steps } = (await harness.get('ManagerRestore', 'recover')).status;
    await kube().request(
      'PATCH',
      '/apis/manager-controller.io/v1alpha1/namespaces/db/managerrestores/recover/status',
      { status: { steps: steps.with(-1, { ...steps.at(-1), requestedAt: '2020-01-01T00:00:00Z' }) } },
    );
    await start();
    const failed = findCondition(
      await harness.waitForCondition('ManagerRestore', 'recover', 'Failed'),
      'Failed',
    );
    t.is(failed.reason, 'OutcomeUnknown');
    t.regex(failed.message, new RegExp(`the ${content} restore was requested`));
    await harness.waitForPolls(1, 'db/prod');
    t.deepEqual(requestedSteps, expected);
  });
}

test('deleted while no daemon runs, it is stopped by the next, and its other step never starts', async (t) => {
  const { harness, requestedSteps, start, kill, findRunningTask, waitForTaskInStatus } = await openHarness(t);
  await start();
  await waitForTaskInStatus();
  await kill();
  await harness.remove('ManagerRestore', 'recover');
  await start();
  await harness.waitUntil(() => !findRunningTask(), 'the run to stop');
  await harness.waitForPolls(1, 'db/prod');
  t.deepEqual(requestedSteps, ['schema']);
});
