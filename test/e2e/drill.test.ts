// Drills on a real API server, with exactly the rights that the chart grants when it lists the namespace db.
import { runFakeDrillControllers } from '../../sandbox/drills/fake-controllers.ts';
import { renderChart } from '../../sandbox/tools/helm.ts';
import { HELM } from '../../sandbox/tools/toolsets.ts';
import { DRILL_LABEL } from '../../src/api/names.ts';
import { systemClock } from '../../src/util/clock.ts';
import {
  buildCronJobSpec,
  buildDrillSpec,
  EXISTING,
  PROD,
  SOURCE,
  SPARE_HOST,
} from '../controller/drill/drills.ts';
import { createKubeSuite } from '../helpers/kube.ts';
import { CHART_ACCOUNT } from '../helpers/rbac.ts';
import { requireTools } from '../helpers/tools.ts';
import { buildNamespace, buildObject, buildScyllaCluster } from '../world/builders.ts';
import { buildAnnotatedMetadata } from '../world/fixtures.ts';
import { E2eHarness } from './harness.ts';

const { programs } = await requireTools(HELM);
const { test, kube } = createKubeSuite({ installCrds: true });

const CREATED = 'scyllaclusters,persistentvolumeclaims,managerrestores,jobs,networkpolicies';
const REFUSED = { message: /only objects that have the label manager-controller.io\/drill/ };
const VOLUME_CLAIM = { apiVersion: 'v1', kind: 'PersistentVolumeClaim' };
const buildDrill = (name, spec) =>
  buildObject('ManagerDrill', buildDrillSpec(spec), {
    name,
    ...buildAnnotatedMetadata({ 'run-requested-at': '1' }),
  });
const buildCluster = (name, metadata) => buildScyllaCluster(PROD, { name, ...metadata });
/** Rejects a ScyllaCluster with the annotation `rejected` as invalid, as the operator's webhook does a bad spec. */
const REJECTING_POLICY = Object.entries({
  ValidatingAdmissionPolicy: {
    matchConstraints: {
      resourceRules: [
        {
          apiGroups: ['scylla.scylladb.com'],
          apiVersions: ['v1'],
          resources: ['scyllaclusters'],
          operations: ['CREATE'],
        },
      ],
    },
    validations: [
      { expression: "!has(object.metadata.annotations) || !('rejected' in object.metadata.annotations)" },
    ],
  },
  ValidatingAdmissionPolicyBinding: { policyName: 'rejecting', validationActions: ['Deny'] },
}).map(([kind, spec]) => ({
  apiVersion: 'admissionregistration.k8s.io/v1',
  kind,
  metadata: { name: 'rejecting' },
  spec,
}));
const render = (values) => renderChart(programs.helm, { values });

const runAsController = (args, input) =>
  kube().kubectl(
    [`--as=system:serviceaccount:${CHART_ACCOUNT.namespace}:${CHART_ACCOUNT.name}`, '-n', 'db', ...args],
    { input: input && JSON.stringify(input) },
  );

let kubeconfig, flags;
test.before(async () => {
  kubeconfig = await kube().createKubeconfig(CHART_ACCOUNT.namespace, CHART_ACCOUNT.name);
  const chart = await render({ drills: { namespaces: ['db'] } });
  const { args } = chart.find(({ kind }) => kind === 'Deployment').spec.template.spec.containers[0];
  flags = args.filter((flag) => /drill/i.test(flag));
  await kube().apply([buildNamespace('db'), buildNamespace('other'), ...chart, ...REJECTING_POLICY]);
});

test('a drill passes on a copy and on an existing cluster, and leaves nothing', async (t) => {
  const harness = await E2eHarness.open(t, kube(), kubeconfig);
  const stop = new AbortController();
  const fakeOperatorDone = runFakeDrillControllers(
    { kube: kube(), manager: harness.manager, clock: systemClock },
    stop.signal,
  );
  await harness.putScyllaCluster('prod', PROD);
  await harness.putManagerCluster('spare', { host: SPARE_HOST }, buildAnnotatedMetadata({ scratch: 'true' }));
  const daemon = harness.start([...flags, '--readiness-poll-interval=500ms']);
  const { status } = await harness.waitForSync('prod');
  const { tag } = harness.manager.seedSnapshot({ location: 's3:backups', clusterId: status.managerId });
  await kube().apply([
    ...Object.entries({ check: 'pass', reset: 'empty', wrong: 'fail', endless: 'hang' }).map(
      ([name, behaviour]) =>
        buildObject({ apiVersion: 'batch/v1', kind: 'CronJob' }, buildCronJobSpec(behaviour), { name }),
    ),
    buildDrill('copy', {
      scratch: {
        copyOfSource: {
          placement: { tolerations: [{ key: 'spare', operator: 'Exists' }] },
          resources: { limits: { cpu: 1, memory: '4Gi' } },
          storageClassName: 'scratch',
        },
      },
    }),
    buildDrill('rejected', { scratch: { copyOfSource: { annotations: { rejected: 'true' } } } }),

    buildDrill('existing', { scratch: EXISTING }),
    buildDrill('failing', { verifyCronJob: 'wrong' }),
  ]);

  const results = [];
  for (const name of ['copy', 'existing', 'failing', 'rejected']) {
    const ended = harness.waitUntil(async () => {
      const { body } = await kube().request(
        'GET',
        `/apis/manager-controller.io/v1alpha1/namespaces/db/managerdrills/${name}`,
      );
      return !body.status.current && body.status.results?.[0];
    }, `the drill ${name} to end`);
    results.push(await Promise.race([ended, fakeOperatorDone]));
  }
  // The API server must accept the Job that a deleted drill builds from its reset Job.
  const listJobs = () => kube().kubectl(['-n', 'db', 'get', 'jobs', '-o=name']);
  const getRestoredTable = () => harness.manager.connectCql(SPARE_HOST).getTable('app.users');
  await kube().apply(buildDrill('deleted', { scratch: EXISTING, verifyCronJob: 'endless' }));
  await harness.waitUntil(async () => (await listJobs()).includes('-check'), 'the check to begin');
  t.truthy(getRestoredTable());
  await kube().kubectl(['-n', 'db', 'delete', 'mdrill', 'deleted']);
  await harness.waitUntil(async () => (await listJobs()) === '', 'the Jobs to be deleted');
  t.falsy(getRestoredTable());
  stop.abort();
  await fakeOperatorDone;
  t.deepEqual(
    results.map(({ reason, snapshotTag }) => [reason, snapshotTag]),
    [
      ['DrillPassed', tag],
      ['DrillPassed', tag],
      ['CheckFailed', tag],
      ['CopyRejected', undefined],
    ],
  );
  t.is(
    await kube().kubectl(['-n', 'db', 'get', CREATED, '-o=name']),
    'scyllacluster.scylla.scylladb.com/prod\n',
  );
  t.regex(await kube().kubectl(['-n', 'db', 'get', 'mdrill', 'copy']), /copy +prod +True +True +Idle/);
  t.deepEqual(daemon.getOutput().match(/HTTP (400|403|422).*/g), [
    'HTTP 422) reason=DrillFailed object=ManagerDrill/db/rejected',
  ]);
});

test('the controller cannot delete a live cluster or its volume, nor give them the label', async (t) => {
  const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  const labelled = { labels: { [DRILL_LABEL]: 'weekly' } };
  await kube().apply([
    buildCluster('live'),
    buildCluster('ours', labelled),
    buildCluster('ours', { ...labelled, namespace: 'other' }),
    buildObject(VOLUME_CLAIM, claim, { name: 'data-live' }),
  ]);
  await t.throwsAsync(runAsController(['delete', 'scyllacluster', 'live']), REFUSED);
  await t.throwsAsync(runAsController(['delete', 'pvc', 'data-live']), REFUSED);
  await t.throwsAsync(runAsController(['create', '-f', '-'], buildCluster('unlabelled')), REFUSED);
  await t.throwsAsync(runAsController(['-n', 'other', 'delete', 'scyllacluster', 'ours']), {
    message: /cannot delete resource/,
  });

  const label = [
    'patch',
    'scyllacluster',
    'live',
    '--type=merge',
    `--patch=${JSON.stringify({ metadata: labelled })}`,
  ];
  await t.throwsAsync(runAsController(label), { message: /cannot patch resource/ });
  // The policy must apply even if another role has granted the account more.
  await kube().kubectl(['-n', 'db', 'create', 'role', 'more', '--verb=patch', '--resource=scyllaclusters']);
  await kube().kubectl([
    '-n',
    'db',
    'create',
    'rolebinding',
    'more',
    '--role=more',
    `--serviceaccount=${CHART_ACCOUNT.namespace}:${CHART_ACCOUNT.name}`,
  ]);
  await t.throwsAsync(runAsController(label), REFUSED);
  await t.throwsAsync(runAsController(['delete', 'scyllacluster', 'live']), REFUSED);

  await runAsController(['delete', 'scyllacluster', 'ours']);
  await kube().kubectl(['-n', 'db', 'delete', 'scyllacluster', 'live']);
});

test("the controller can neither isolate a live cluster nor delete or label another's NetworkPolicy or claim", async (t) => {
  const labels = { [DRILL_LABEL]: 'weekly' };
  const buildPolicy = (name, podSelector, metadata) =>
    buildObject(
      { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy' },
      { podSelector },
      { name, ...metadata },
    );
  await kube().apply(buildPolicy('live', {}));
  await t.throwsAsync(runAsController(['delete', 'networkpolicy', 'live']), REFUSED);
  for (const selector of [{}, { matchLabels: { 'scylla/cluster': 'live' } }])
    await t.throwsAsync(runAsController(['create', '-f', '-'], buildPolicy('wide', selector, { labels })), {
      message: /may select only Pods/,
    });

  const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
  await kube().apply(buildObject(VOLUME_CLAIM, claim, { name: 'data-kept', labels }));
  const patchLabel = (value) =>
    runAsController([
      'patch',
      'pvc',
      'data-kept',
      '--type=merge',
      `--patch=${JSON.stringify({ metadata: { labels: { [DRILL_LABEL]: value } } })}`,
    ]);
  // kubectl reads an object before it patches it, which the daemon does not.
  await kube().kubectl(['-n', 'db', 'create', 'role', 'read', '--verb=get', '--resource=pvc']);
  await kube().kubectl([
    '-n',
    'db',
    'create',
    'rolebinding',
    'read',
    '--role=read',
    `--serviceaccount=${CHART_ACCOUNT.namespace}:${CHART_ACCOUNT.name}`,
  ]);
  await patchLabel(null);
  await t.throwsAsync(patchLabel('weekly'), REFUSED);
});

test('the API server itself refuses a drill into its own source', async (t) => {
  await t.throwsAsync(kube().apply(buildDrill('own', { scratch: { ...EXISTING, clusterRef: SOURCE } })), {
    message: /must not be the source/,
  });
});

test('the chart grants nothing for drills by default, and refuses a namespace that is not watched', async (t) => {
  t.deepEqual(
    (await render({})).filter(({ metadata }) => metadata.name.includes('.drills')),
    [],
  );
  await t.throwsAsync(render({ watchNamespace: 'db', drills: { namespaces: ['other'] } }), {
    message: /other is not the watchNamespace/,
  });
});
