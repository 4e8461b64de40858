import { readFile, writeFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import { parseManifests } from '../../sandbox/kube/server.ts';
import { CHART_DIRECTORY, renderChart } from '../../sandbox/tools/helm.ts';
import { runProgram } from '../../sandbox/tools/run.ts';
import { HELM } from '../../sandbox/tools/toolsets.ts';
import { API_KINDS } from '../../src/kinds/registry.ts';
import { INVENTORY_CONFIG_MAP_NAMES } from '../../src/state/inventory-records.ts';
import { createKubeSuite } from '../helpers/kube.ts';
import { CHART_ACCOUNT, readChartRbac } from '../helpers/rbac.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { requireTools } from '../helpers/tools.ts';
import { filterByKind, FULL_VALUES, ROOT } from './_support.ts';

const { programs, suite } = await requireTools(HELM);
const { test, kube } = createKubeSuite();
const helmTest = programs ? test : suite();

const buildRestrictedNamespace = (name) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name, labels: { 'pod-security.kubernetes.io/enforce': 'restricted' } },
});

/** Pod Security only warns about a Deployment, so its Pod is what must be admitted. */
async function admitPod(namespace, name, change = (spec) => spec) {
  const { body } = await kube().request('GET', `/apis/apps/v1/namespaces/${namespace}/deployments/${name}`);
  const pod = { metadata: { name: 'pod' }, spec: change(body.spec.template.spec) };
  return kube().request('POST', `/api/v1/namespaces/${namespace}/pods?dryRun=All`, pod);
}

/** Of requests written as `verb resource[.group][/subresource] namespace [name]`, those that the account may make. */
async function filterAllowed(account, requests) {
  const reviews = requests.map(async (request) => {
    const [verb, target, namespace, name] = request.split(' ');
    const [, resource, group, subresource] = /^(\w+)(?:\.([^/]+))?(?:\/(\w+))?$/.exec(target);
    const resourceAttributes = {
      verb,
      resource,
      group,
      subresource,
      name,
      namespace: namespace.replace('*', ''),
    };
    const { body } = await kube().request('POST', '/apis/authorization.k8s.io/v1/subjectaccessreviews', {
      spec: { user: `system:serviceaccount:${account.namespace}:${account.name}`, resourceAttributes },
    });
    return body.status.allowed ? [request] : [];
  });
  return (await Promise.all(reviews)).flat();
}

const KINDS = [
  'scyllaclusters.scylla.scylladb.com',
  ...['managerclusters', 'managerclusterconfigs', 'managertasks', 'managerrestores'].map(
    (plural) => `${plural}.manager-controller.io`,
  ),
];
const OBSERVED = ['scylladbdatacenters', 'scylladbclusters', 'scylladbmanagertasks'].map(
  (plural) => `${plural}.scylla.scylladb.com`,
);
const buildWatchRequests = (namespace) => [
  ...['secrets', ...KINDS, ...OBSERVED].flatMap((kind) =>
    ['get', 'list', 'watch'].map((v) => `${v} ${kind} ${namespace}`),
  ),
  ...KINDS.map((kind) => `patch ${kind}/status ${namespace}`),
  `create events ${namespace}`,
  `patch events ${namespace}`,
];
const buildLeaderRequests = (namespace, lease) => [
  `create leases.coordination.k8s.io ${namespace}`,
  ...['get', 'update'].map((verb) => `${verb} leases.coordination.k8s.io ${namespace} ${lease}`),
  `create configmaps ${namespace}`,
  ...['get', 'list', 'watch', 'patch'].map(
    (v) => `${v} configmaps ${namespace} scylla-manager-controller-state`,
  ),
  ...INVENTORY_CONFIG_MAP_NAMES.flatMap((name) =>
    ['get', 'patch'].map((verb) => `${verb} configmaps ${namespace} ${name}`),
  ),
  `create events ${namespace}`,
];

test('the plain manifests apply, and their Pod passes Pod Security restricted', async (t) => {
  const { namespace, name } = CHART_ACCOUNT;
  await kube().apply(buildRestrictedNamespace(namespace));
  await kube().kubectl(['apply', '--filename', join(ROOT, 'deploy/manifests')]);
  t.like(await admitPod(namespace, name), { status: 201 });
  const asRoot = await admitPod(namespace, name, (spec) => ({ ...spec, securityContext: {} }));
  t.regex(asRoot.body.message, /violates PodSecurity "restricted/);
});

test('their budget lets a drain evict a Pod that is not ready', async (t) => {
  const { namespace, name } = CHART_ACCOUNT;
  await kube().apply(buildRestrictedNamespace(namespace));
  await kube().kubectl(['apply', '--filename', join(ROOT, 'deploy/manifests')]);
  const budget = `/apis/policy/v1/namespaces/${namespace}/poddisruptionbudgets/${name}`;
  const pods = `/api/v1/namespaces/${namespace}/pods`;
  const labels = (await kube().request('GET', budget)).body.spec.selector.matchLabels;
  const { spec } = (await admitPod(namespace, name)).body;
  await kube().request('POST', pods, { metadata: { name: 'unready', labels }, spec });
  // No controller runs here, so the test acts as the kubelet and the disruption controller.
  await kube().request('PATCH', `${pods}/unready/status`, { status: { phase: 'Running' } });
  const counts = { currentHealthy: 0, desiredHealthy: 1, disruptionsAllowed: 0, expectedPods: 2 };
  await kube().request('PATCH', `${budget}/status`, { status: { observedGeneration: 1, ...counts } });
  const eviction = { apiVersion: 'policy/v1', kind: 'Eviction', metadata: { name: 'unready' } };
  t.like(await kube().request('POST', `${pods}/unready/eviction`, eviction), { status: 201 });
});

test('they grant what the daemon needs and no more', async (t) => {
  await kube().apply(readChartRbac());
  const forPolicies = ['create', 'patch', 'delete'].map(
    (verb) => `${verb} managertasks.manager-controller.io db`,
  );
  const needed = [
    ...buildWatchRequests('*'),
    ...buildLeaderRequests('scylla-manager', 'scylla-manager-controller-lock'),
    ...forPolicies,
  ];
  const excess = [
    ...['secrets', ...KINDS, ...OBSERVED].flatMap((kind) =>
      ['create', 'update', 'patch', 'delete'].map((v) => `${v} ${kind} db`),
    ),
    ...buildLeaderRequests('db', 'scylla-manager-controller-lock').filter(
      (request) => !request.includes('events'),
    ),
    'update leases.coordination.k8s.io scylla-manager other',
    'get configmaps scylla-manager other',
    'list configmaps scylla-manager',
    'delete configmaps scylla-manager scylla-manager-controller-state',
    'create customresourcedefinitions.apiextensions.k8s.io *',
  ].filter((request) => !forPolicies.includes(request));
  t.deepEqual(await filterAllowed(CHART_ACCOUNT, [...needed, ...excess]), needed);
});

test('in a namespace, view reads our kinds, edit writes tasks, and only admin writes the rest', async (t) => {
  await kube().apply(readChartRbac());
  const rbac = '/apis/rbac.authorization.k8s.io/v1';
  const plurals = API_KINDS.filter(({ crd: buildCrdRequest }) => buildCrdRequest).map(
    ({ resource }) => resource.plural,
  );
  const buildRequests = (verbs, names) =>
    names.flatMap((name) => verbs.map((verb) => `${verb} ${name}.manager-controller.io default`));
  const reads = buildRequests(['get', 'list', 'watch'], plurals);
  const buildWriteRequests = (names) => buildRequests(['create', 'update', 'patch', 'delete'], names);
  const statuses = plurals.map((plural) => `patch ${plural}.manager-controller.io/status default`);

  for (const [name, writable] of Object.entries({
    view: [],
    edit: ['managertasks'],
    admin: plurals.filter((plural) => plural !== 'managerpolicies'),
  })) {
    // No controller runs here, so the test acts as the ClusterRole aggregation controller.
    const role = (await kube().request('GET', `${rbac}/clusterroles/${name}`)).body;
    const [[label, value]] = Object.entries(role.aggregationRule.clusterRoleSelectors[0].matchLabels);
    const { items } = (await kube().request('GET', `${rbac}/clusterroles?labelSelector=${label}%3D${value}`))
      .body;
    await kube().request('PATCH', `${rbac}/clusterroles/${name}`, {
      rules: items.flatMap(({ rules }) => rules),
    });
    await kube().kubectl([
      'create',
      'rolebinding',
      name,
      `--clusterrole=${name}`,
      `--serviceaccount=default:${name}`,
    ]);

    const granted = await filterAllowed({ namespace: 'default', name }, [
      ...reads,
      ...buildWriteRequests(plurals),
      ...statuses,
    ]);
    t.deepEqual(granted, [...reads, ...buildWriteRequests(writable)], name);
  }
});

test('a kustomize overlay can move the plain manifests to another namespace and image', async (t) => {
  const overlay = createTempDirectory(t);
  const kustomization = {
    namespace: 'moved',
    resources: [relative(overlay, join(ROOT, 'deploy'))],
    images: [{ name: 'manager-controller', newName: 'registry.test/mc' }],
  };
  await writeFile(join(overlay, 'kustomization.yaml'), JSON.stringify(kustomization));
  const objects = parseManifests(await kube().kubectl(['kustomize', overlay]));
  const [{ image, args }] = filterByKind(objects, 'Deployment')[0].spec.template.spec.containers;
  t.regex(image, /^registry\.test\/mc:/);
  t.notRegex(args.join(' '), /--namespace/);
  t.is(
    filterByKind(objects, 'CustomResourceDefinition').length,
    API_KINDS.filter(({ crd: buildCrdRequest }) => buildCrdRequest).length,
  );
  const subjects = objects.flatMap(({ subjects = [] }) => subjects.map(({ namespace }) => namespace));
  t.deepEqual([...new Set(subjects)], ['moved']);
});

helmTest('helm installs a shard that is confined to one namespace, and uninstalls it', async (t) => {
  await kube().apply(['ops', 'db'].map(buildRestrictedNamespace));
  const runHelm = (...args) =>
    runProgram(programs.helm, [...args, '-n', 'ops', `--kubeconfig=${kube().kubeconfig}`]);
  await runHelm('install', 'eu', CHART_DIRECTORY, '--set=watchNamespace=db,shard=eu');

  const account = { namespace: 'ops', name: 'eu-manager-controller' };
  const needed = [
    ...buildWatchRequests('db'),
    ...buildLeaderRequests('ops', 'scylla-manager-controller-lock-eu'),
  ];
  const excess = [
    ...buildWatchRequests('*'),
    'get secrets ops',
    'update leases.coordination.k8s.io ops scylla-manager-controller-lock',
  ];
  t.deepEqual(await filterAllowed(account, [...needed, ...excess]), needed);

  await runHelm('uninstall', 'eu');
  t.is(await kube().kubectl(['get', 'deployments,roles', '-n', 'ops', '-o', 'name']), '');
  t.regex(await kube().kubectl(['get', 'crds', '-o', 'name']), /managertasks/);
});

helmTest('with every option on, the chart applies and still passes Pod Security restricted', async (t) => {
  await kube().apply(buildRestrictedNamespace('full'));
  await kube().apply(await readFile(join(CHART_DIRECTORY, 'crds/crds.yaml'), 'utf8'));
  const objects = await renderChart(programs.helm, { namespace: 'full', values: FULL_VALUES });
  const webhooks = filterByKind(objects, 'ValidatingWebhookConfiguration');
  // The CRDs of cert-manager and the Prometheus operator are not here.
  const builtIn = objects.filter(({ apiVersion }) => !/^(cert-manager|monitoring)\./.test(apiVersion));
  await kube().apply(builtIn.filter((object) => !webhooks.includes(object)));
  t.like(await admitPod('full', 'manager-controller'), { status: 201 });

  const buildCrdRequest = (verb, name) => `${verb} customresourcedefinitions.apiextensions.k8s.io * ${name}`;
  const needed = ['get', 'create', 'patch'].map((verb) =>
    buildCrdRequest(verb, 'managertasks.manager-controller.io'),
  );
  const excess = [
    buildCrdRequest('delete', 'managertasks.manager-controller.io'),
    buildCrdRequest('patch', KINDS[0]),
    buildCrdRequest('create', KINDS[0]),
  ];
  t.deepEqual(
    await filterAllowed({ namespace: 'full', name: 'manager-controller' }, [...needed, ...excess]),
    needed,
  );

  // Only a dry run: once stored, it would have the API server dial a Service.
  const input = JSON.stringify(webhooks[0]);
  t.regex(
    await kube().kubectl(['apply', '--dry-run=server', '-f', '-'], { input }),
    /created \(server dry run\)/,
  );
});
