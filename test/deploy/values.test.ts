// What each value of the chart does, however it is written.
import { cp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'yaml';
import { CHART_DIRECTORY, renderChart } from '../../sandbox/tools/helm.ts';
import { runProgram } from '../../sandbox/tools/run.ts';
import { HELM, OLDEST_KUBERNETES_VERSION } from '../../sandbox/tools/toolsets.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { requireTools } from '../helpers/tools.ts';
import { FULL_VALUES, filterByKind } from './_support.ts';

const { programs, suite } = await requireTools(HELM);
const test = suite();

const render = (values, more = {}) => renderChart(programs.helm, { values, ...more });
const getPodTemplate = (objects) => filterByKind(objects, 'Deployment')[0].spec.template;
const getContainer = (objects) => getPodTemplate(objects).spec.containers[0];
const read = async (...path) => parse(await readFile(join(...path), 'utf8'));
const matchesSelector = (selector, labels) =>
  Object.entries(selector).every(([key, value]) => labels[key] === value);
const DEFAULTS = await read(CHART_DIRECTORY, 'values.yaml');

test('the values of release 0.1.0 give the same Pod, under the same selector', async (t) => {
  const released = await read(import.meta.dirname, 'values-0.1.0.yaml');
  const objects = await render({ ...released, serviceAccountAnnotations: { team: 'db' } });
  t.deepEqual(getPodTemplate(objects).spec.securityContext, released.podSecurityContext);
  t.deepEqual(getContainer(objects), { ...getContainer(await render({})), resources: released.resources });
  t.deepEqual(filterByKind(objects, 'ServiceAccount')[0].metadata.annotations, { team: 'db' });
  t.deepEqual(filterByKind(objects, 'Deployment')[0].spec.selector.matchLabels, {
    'app.kubernetes.io/name': 'manager-controller',
    'app.kubernetes.io/instance': 'manager-controller',
  });
});

test('a key with nothing under it means the default', async (t) => {
  const { resources, podSecurityContext, topologySpreadConstraints, ...rest } = DEFAULTS;
  const toNullValues = (object) => Object.fromEntries(Object.keys(object).map((key) => [key, null]));
  const on = {
    webhook: { enabled: true },
    serviceMonitor: { enabled: true },
    prometheusRule: { enabled: true },
  };
  const sections = Object.entries(rest).filter(([, value]) => value?.constructor === Object);
  const inner = Object.fromEntries(
    sections.map(([key, value]) => [key, { ...toNullValues(value), ...on[key] }]),
  );
  t.deepEqual(await render(toNullValues(rest)), await render({}));
  t.deepEqual(await render(inner), await render(on));
});

test('numbers and booleans become text where Kubernetes wants text, and short forms are expanded', async (t) => {
  const objects = await render({
    image: { tag: 20260101 },
    shard: 0,
    podAnnotations: { 'prometheus.io/scrape': true, 'prometheus.io/port': 8080, removed: null },
    nodeSelector: { system: true },
    imagePullSecrets: ['pull'],
    env: { RETRIES: 3 },
  });
  const { metadata, spec } = getPodTemplate(objects);
  t.deepEqual(metadata.annotations, { 'prometheus.io/scrape': 'true', 'prometheus.io/port': '8080' });
  t.like(spec, { nodeSelector: { system: 'true' }, imagePullSecrets: [{ name: 'pull' }] });
  t.like(spec.containers[0], {
    image: 'manager-controller:20260101',
    env: [{ name: 'RETRIES', value: '3' }],
  });
  t.true(spec.containers[0].args.includes('--shard=0'));
  t.regex(JSON.stringify(filterByKind(objects, 'Role')), /"scylla-manager-controller-lock-0"/);
});

for (const alias of [undefined, 'backupController']) {
  test(`as a subchart${alias ? ' under an alias' : ''}, it leaves the user and group to OpenShift`, async (t) => {
    const chart = createTempDirectory(t);
    const dependencies = [{ name: 'manager-controller', version: '*', alias }];
    const values = {
      podSecurityContext: { runAsUser: null, runAsGroup: null, fsGroup: null },
      env: { A: 1 },
    };
    await cp(CHART_DIRECTORY, join(chart, 'charts/manager-controller'), { recursive: true });
    await writeFile(
      join(chart, 'Chart.yaml'),
      JSON.stringify({ apiVersion: 'v2', name: 'parent', version: '1.0.0', dependencies }),
    );
    await writeFile(join(chart, 'values.yaml'), JSON.stringify({ [alias ?? 'manager-controller']: values }));

    const objects = await render({}, { chart, name: 'db' });
    t.deepEqual(getPodTemplate(objects).spec.securityContext, {
      runAsNonRoot: true,
      seccompProfile: { type: 'RuntimeDefault' },
    });
    t.is(
      filterByKind(objects, 'Service')[0].metadata.name,
      alias ? 'db-backup-controller' : 'db-manager-controller',
    );
  });
}

test('a volume with its own file mode stays readable, through a group that OpenShift may choose', async (t) => {
  const values = {
    secretStore: { enabled: true, volumes: { db: { secret: { secretName: 's', defaultMode: 0o440 } } } },
  };
  const getFsGroup = async (flags) =>
    getPodTemplate(await render(values, { flags })).spec.securityContext.fsGroup;
  t.is(await getFsGroup([]), 65532);
  t.is(await getFsGroup(['--api-versions=security.openshift.io/v1']), undefined);
});

test("on the host's network, Manager's name resolves, a rollout can proceed, and every port follows its value", async (t) => {
  const ports = { metrics: 18080, health: 18081, webhook: 19443 };
  const objects = await render({
    hostNetwork: true,
    ports,
    webhook: { enabled: true },
    networkPolicy: { enabled: true },
  });
  t.like(filterByKind(objects, 'Deployment')[0].spec, {
    strategy: { rollingUpdate: { maxUnavailable: 1 } },
    template: { spec: { hostNetwork: true, dnsPolicy: 'ClusterFirstWithHostNet' } },
  });
  const container = getContainer(objects);
  t.deepEqual(
    container.ports,
    Object.entries(ports).map(([name, containerPort]) => ({ name, containerPort })),
  );
  for (const [name, port] of Object.entries(ports))
    t.true(container.args.includes(`--${name}-bind-address=:${port}`));
  t.like(filterByKind(objects, 'NetworkPolicy')[0].spec.ingress, [
    { ports: [{ port: 18080 }] },
    { ports: [{ port: 19443 }] },
  ]);
});

test("the values that other operators' charts have reach their fields", async (t) => {
  const podFields = {
    runtimeClassName: 'gvisor',
    schedulerName: 'packed',
    terminationGracePeriodSeconds: 30,
    dnsPolicy: 'None',
    dnsConfig: { nameservers: ['192.0.2.53'] },
    hostAliases: [{ ip: '192.0.2.1', hostnames: ['manager'] }],
    initContainers: [{ name: 'wait', image: 'wait' }],
  };
  const deploymentFields = { revisionHistoryLimit: 0, strategy: { type: 'Recreate' } };
  const envFrom = [{ secretRef: { name: 'proxy' } }];
  const objects = await render({
    ...podFields,
    ...deploymentFields,
    envFrom,
    global: { imageRegistry: 'mirror.test', imagePullSecrets: ['shared'] },
    replicaCount: 0,
    env: { A: 1 },
    extraEnv: [{ name: 'B', value: 2 }],
    extraArgs: ['--controllers=*,-orphans', '--debug'],
    extraContainers: [{ name: 'sidecar', image: 'sidecar' }],
    securityContext: { readOnlyRootFilesystem: false },
    containerSecurityContext: { runAsUser: 1000 },
    livenessProbe: { timeoutSeconds: 9 },
    deploymentAnnotations: { reload: true },
    service: { labels: { team: 'db' }, annotations: { port: 8080 }, ipFamilies: ['IPv6'] },
    serviceMonitor: { enabled: true, scrapeTimeout: '20s' },
    podDisruptionBudget: { minAvailable: '50%' },
    extraObjects: [{ apiVersion: 'v1', kind: 'Secret', metadata: { name: '{{ .Release.Name }}-a' } }],
  });
  const getObject = (kind) => filterByKind(objects, kind)[0];
  t.like(getObject('Deployment'), {
    metadata: { annotations: { reload: 'true' } },
    spec: { ...deploymentFields, replicas: 0 },
  });
  t.like(getPodTemplate(objects).spec, {
    ...podFields,
    imagePullSecrets: [{ name: 'shared' }],
    containers: [
      {
        envFrom,
        env: [
          { name: 'A', value: '1' },
          { name: 'B', value: '2' },
        ],
        securityContext: { readOnlyRootFilesystem: false, runAsUser: 1000, capabilities: { drop: ['ALL'] } },
        livenessProbe: { httpGet: { path: '/healthz' }, timeoutSeconds: 9 },
      },
      { name: 'sidecar' },
    ],
  });
  t.regex(getContainer(objects).image, /^mirror\.test\/manager-controller:/);
  t.deepEqual(parse(getObject('ConfigMap').data['config.yaml']), { controllers: '*,-orphans', debug: true });
  t.like(getObject('Service'), {
    metadata: { labels: { team: 'db' }, annotations: { port: '8080' } },
    spec: { ipFamilies: ['IPv6'] },
  });
  t.like(getObject('ServiceMonitor').spec.endpoints, [{ scrapeTimeout: '20s' }]);
  t.like(getObject('PodDisruptionBudget').spec, { minAvailable: '50%', maxUnavailable: undefined });
  t.is(getObject('Secret').metadata.name, 'manager-controller-a');
});

test('a digest pins the image, with or without a tag', async (t) => {
  const { digest } = FULL_VALUES.image;
  t.is(getContainer(await render({ image: { digest } })).image, `manager-controller@${digest}`);
  t.is(getContainer(await render({ image: { digest, tag: 'v1' } })).image, `manager-controller:v1@${digest}`);
});

test('common labels reach every object and Pod, and extra volumes are mounted', async (t) => {
  const commonLabels = { ...FULL_VALUES.commonLabels, 'app.kubernetes.io/name': 'other' };
  const objects = await render({ ...FULL_VALUES, commonLabels });
  const expected = { 'cost-centre': '20260101', 'app.kubernetes.io/name': 'manager-controller' };
  for (const { kind, metadata } of [...objects, getPodTemplate(objects)])
    t.like(metadata.labels, expected, kind);

  const { extraVolumes, extraVolumeMounts } = FULL_VALUES;
  const alone = await render({ extraVolumes, extraVolumeMounts });
  t.deepEqual(
    [getPodTemplate(alone).spec.volumes, getContainer(alone).volumeMounts],
    [extraVolumes, extraVolumeMounts],
  );
});

test('every selector still finds its object once Argo CD or Flux has rewritten the labels of objects', async (t) => {
  const objects = await render(FULL_VALUES);
  const rewritten = { 'app.kubernetes.io/instance': 'argo-app', 'app.kubernetes.io/name': 'platform' };
  const [service] = filterByKind(objects, 'Service');
  const monitor = filterByKind(objects, 'ServiceMonitor')[0].spec.selector.matchLabels;
  t.true(matchesSelector(monitor, { ...service.metadata.labels, ...rewritten }));
  t.false(
    matchesSelector(monitor, filterByKind(await render({}, { name: 'other' }), 'Service')[0].metadata.labels),
  );

  const { metadata, spec } = getPodTemplate(objects);
  for (const selector of [
    service.spec.selector,
    filterByKind(objects, 'PodDisruptionBudget')[0].spec.selector.matchLabels,
    filterByKind(objects, 'NetworkPolicy')[0].spec.podSelector.matchLabels,
    ...spec.topologySpreadConstraints.map(({ labelSelector }) => labelSelector.matchLabels),
  ])
    t.true(matchesSelector(selector, metadata.labels));
});

test('replicas spread over zones and nodes, unless told how', async (t) => {
  const getSpreadConstraints = async (values) =>
    getPodTemplate(await render(values)).spec.topologySpreadConstraints.map(
      (item) => `${item.topologyKey} ${item.whenUnsatisfiable}`,
    );
  t.deepEqual(await getSpreadConstraints({}), [
    'topology.kubernetes.io/zone ScheduleAnyway',
    'kubernetes.io/hostname ScheduleAnyway',
  ]);
  const topologySpreadConstraints = [{ topologyKey: 'rack', whenUnsatisfiable: 'DoNotSchedule' }];
  t.deepEqual(await getSpreadConstraints({ topologySpreadConstraints }), ['rack DoNotSchedule']);
});

test('the NetworkPolicy opens the ports in use, and closes egress only when given rules', async (t) => {
  const renderNetworkPolicy = async (values) => filterByKind(await render(values), 'NetworkPolicy')[0].spec;
  const getPorts = (rules) => rules.map((rule) => [...new Set(rule.ports.map(({ port }) => port))]);
  const open = await renderNetworkPolicy({ networkPolicy: { enabled: true } });
  t.deepEqual([getPorts(open.ingress), open.egress], [[[8080]], [{}]]);
  const full = await renderNetworkPolicy(FULL_VALUES);
  t.deepEqual(getPorts(full.ingress), [[8080], [9443]]);
  t.deepEqual(
    full.ingress.map(({ from }) => from),
    [FULL_VALUES.networkPolicy.metricsFrom, undefined],
  );
  t.deepEqual(getPorts(full.egress), [
    [53, 5353],
    [6443, 5080],
  ]);
});

test("the user's own account gets the rights, and the user's own RBAC leaves the chart none", async (t) => {
  const objects = await render({ serviceAccount: { create: false, name: 'mine' } });
  t.deepEqual(filterByKind(objects, 'ServiceAccount'), []);
  t.is(getPodTemplate(objects).spec.serviceAccountName, 'mine');
  t.deepEqual(
    [...new Set(objects.flatMap(({ subjects = [] }) => subjects.map(({ name }) => name)))],
    ['mine'],
  );

  const bare = await render({ rbac: { create: false } });
  t.deepEqual(
    bare.filter(({ kind }) => kind.includes('Role')),
    [],
  );
  t.notRegex(getContainer(bare).args.join(), /install-crds/);
});

test('the aggregated roles and the upgrade of CRDs can each be turned off, or on for one namespace', async (t) => {
  const getEnabledFeatures = async (values) => {
    const objects = await render(values);
    const roles = filterByKind(objects, 'ClusterRole').flatMap(
      ({ metadata }) => metadata.name.split(':')[1] ?? [],
    );
    t.is(getContainer(objects).args.includes('--install-crds=true'), roles.includes('crds'));
    return roles.sort().join();
  };
  t.is(await getEnabledFeatures({ rbac: { aggregate: false } }), 'crds');
  t.is(await getEnabledFeatures({ crds: { upgrade: false } }), 'admin,edit,view');
  t.is(
    await getEnabledFeatures({ watchNamespace: 'db', rbac: { aggregate: true }, crds: { upgrade: true } }),
    'admin,crds,edit,view',
  );
});

test('relabelings leave the job as the alerts select it, and alert labels reach every alert', async (t) => {
  const relabelings = [{ targetLabel: 'job', replacement: 'mine' }];
  const metricRelabelings = [{ action: 'drop', sourceLabels: ['__name__'], regex: 'nodejs_.*' }];
  const objects = await render({
    serviceMonitor: { enabled: true, relabelings, metricRelabelings },
    prometheusRule: { enabled: true, alertLabels: { team: 'db', tier: 1 } },
  });
  t.like(filterByKind(objects, 'ServiceMonitor')[0].spec.endpoints[0], {
    relabelings: [...relabelings, { replacement: 'scylla-manager/manager-controller' }],
    metricRelabelings,
  });
  const getRuleLabels = ({ groups }) => groups.flatMap(({ rules }) => rules.map(({ labels }) => labels));
  t.deepEqual(
    getRuleLabels(filterByKind(objects, 'PrometheusRule')[0].spec),
    getRuleLabels(await read(CHART_DIRECTORY, 'files/alerts.yaml')).map((labels) => ({
      ...labels,
      team: 'db',
      tier: '1',
    })),
  );
});

test("it takes the oldest Kubernetes that is tested, with a vendor's suffix too, and none before", async (t) => {
  const on = (version) => render({}, { flags: [`--kube-version=${version}`] });
  await t.notThrowsAsync(on(`v${OLDEST_KUBERNETES_VERSION}.0-eks-036c24b`));
  const [major, minor] = OLDEST_KUBERNETES_VERSION.split('.');
  await t.throwsAsync(on(`v${major}.${minor - 1}.9`), { message: /kubeVersion/ });
});

test('the notes say who upgrades the CRDs', async (t) => {
  const env = { ...process.env, KUBECONFIG: '/dev/null' };
  // Helm 3 asks a cluster even for a dry run, and `template` prints no notes. So a ConfigMap carries them.
  const chart = createTempDirectory(t);
  await cp(CHART_DIRECTORY, chart, { recursive: true });
  const carrier = `kind: ConfigMap\nnotes: {{ include (print .Template.BasePath "/NOTES.txt") . | quote }}`;
  await writeFile(join(chart, 'templates/notes.yaml'), carrier);
  const renderNotes = async (...flags) =>
    parse(
      await runProgram(
        programs.helm,
        ['template', 'a', chart, '--show-only=templates/notes.yaml', ...flags],
        {
          env,
        },
      ),
    ).notes;
  t.regex(await renderNotes(), /deployment\/a-manager-controller[^]*CRDs are upgraded with the release/);
  t.regex(
    await renderNotes('--set=watchNamespace=db'),
    /must be upgraded with the release[^]*crds \| kubectl apply/,
  );
});

test("the chart's README names every value", async (t) => {
  const readme = await readFile(join(CHART_DIRECTORY, 'README.md'), 'utf8');
  const { properties } = await read(CHART_DIRECTORY, 'values.schema.json');
  const names = Object.keys(DEFAULTS).flatMap((key) =>
    Object.keys(properties[key].properties ?? { '': {} }).map((field) => (field ? `${key}.${field}` : key)),
  );
  t.deepEqual(
    names.filter((name) => !readme.includes(`\`${name}\``)),
    [],
  );
});
