import { cp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'yaml';
import { CHART_DIRECTORY, renderChart } from '../../sandbox/tools/helm.ts';
import { runProgram } from '../../sandbox/tools/run.ts';
import { HELM } from '../../sandbox/tools/toolsets.ts';
import { parseArguments } from '../../src/cmd/arguments.ts';
import { daemonCommand } from '../../src/cmd/daemon/command.ts';
import { resolveInvocation } from '../../src/cmd/settings/resolve.ts';
import { API_KINDS } from '../../src/kinds/registry.ts';
import { buildWebhookConfiguration } from '../../src/server/webhook/configuration.ts';
import { VERSION } from '../../src/util/version.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { requireTools } from '../helpers/tools.ts';
import { filterByKind, FULL_VALUES, ROOT } from './_support.ts';

const { programs, suite } = await requireTools(HELM);
const test = suite();

const render = (values, name?) => renderChart(programs.helm, { values, name });
const getPodTemplate = (objects) => filterByKind(objects, 'Deployment')[0].spec.template;
const getFlags = (pod) =>
  Object.fromEntries(pod.containers[0].args.map((arg) => /^--(.+?)=(.*)$/s.exec(arg).slice(1)));
const renderScript = (...args) =>
  runProgram(process.execPath, ['scripts/render-deploy.ts', ...args], { cwd: ROOT });

test('the rendered files are current', async (t) => {
  await t.notThrowsAsync(renderScript('--check'));
});

test('an edited rendered file counts as stale', async (t) => {
  const copy = createTempDirectory(t);
  await cp(join(ROOT, 'deploy'), copy, { recursive: true });
  await writeFile(join(copy, 'manifests/manager-controller.yaml'), '\n', { flag: 'a' });
  await t.throwsAsync(renderScript('--check', `--into=${copy}`), {
    message: /manager-controller.yaml is stale/,
  });
});

test("the chart lints, has the package's version, and its schema covers its values", async (t) => {
  await runProgram(programs.helm, ['lint', '--strict', CHART_DIRECTORY]);
  const read = async (file) => parse(await readFile(join(CHART_DIRECTORY, file), 'utf8'));
  t.like(await read('Chart.yaml'), { version: VERSION, appVersion: VERSION });
  const { global, enabled, ...described } = (await read('values.schema.json')).properties;
  t.deepEqual(Object.keys(described).sort(), Object.keys(await read('values.yaml')).sort());
});

for (const [title, values, message, name] of [
  ["a release name that yields the original's", {}, /must not be named/, 'scylla'],
  ["the original's name", { fullnameOverride: 'scylla-manager-controller' }, /must not be named/],
  ['an account that nobody names', { serviceAccount: { create: false } }, /serviceAccount\.name must/],
  ['a digest without its algorithm', { image: { digest: 'a'.repeat(64) } }, /digest/],
  ['a tag that YAML has read as a fraction', { image: { tag: 1.1 } }, /tag/],
  ['an alert label that Prometheus would refuse', { prometheusRule: { alertLabels: { 'a-b': 'c' } } }, /a-b/],
  ['a misspelt value', { watchNamspace: 'db' }, /watchNamspace/],
  ['a shard that cannot name a Lease', { shard: 'EU West' }, /shard/],
  ['a Manager URL without a scheme', { manager: { url: 'scylla-manager' } }, /url/],
  ['a flag that the RBAC depends on', { config: { shard: 'a' } }, /config\.shard: the chart sets/],
  ['a flag that needs more rights', { config: { 'install-crds': true } }, /set crds\.upgrade/],
  ['turning leader election off in extraArgs', { extraArgs: ['--no-leader-elect'] }, /needs leader election/],
  ['a flag in two values', { extraArgs: ['--qps=1'], config: { qps: 2 } }, /--qps is given twice/],
  ['two disruption budgets', { podDisruptionBudget: { minAvailable: 1, maxUnavailable: 1 } }, /not both/],
  ['a second webhook', { config: { 'register-webhook': true } }, /without Helm/],
  ['turning leader election off', { config: { 'leader-elect': false } }, /needs leader election/],
  ['a webhook Secret without its CA', { webhook: { enabled: true, existingSecret: 's' } }, /go together/],
  [
    'a webhook for a remote cluster',
    { webhook: { enabled: true }, remoteKubeconfig: { secret: 's' } },
    /cannot go/,
  ],
  [
    'store volumes that nothing would read',
    { secretStore: { volumes: { db: { csi: {} } } } },
    /needs secretStore/,
  ],
]) {
  test(`the chart refuses ${title}`, (t) => t.throwsAsync(render(values, name), { message }));
}

for (const [title, values, count] of [
  ['every option', FULL_VALUES, 6],
  ['a remote cluster', { remoteKubeconfig: { secret: 'remote', key: 'value' } }, 1],
]) {
  test(`with ${title}, each path on the command line is mounted`, async (t) => {
    const pod = getPodTemplate(await render(values)).spec;
    const mounts = pod.containers[0].volumeMounts.map(({ mountPath }) => `${mountPath}/`);
    const paths = Object.values(getFlags(pod)).filter((value) => value.startsWith('/'));
    t.is(paths.length, count);
    const isMounted = (path) =>
      mounts.some((mount) => path.startsWith(mount) || mount.startsWith(`${path}/`));
    t.deepEqual(paths.filter(isMounted), paths);
  });
}

test('values reach the daemon unchanged, and a new config rolls the Pods', async (t) => {
  const objects = await render(FULL_VALUES);
  t.like(getFlags(getPodTemplate(objects).spec), {
    selector: FULL_VALUES.selector,
    shard: 'a',
    'manager-url': FULL_VALUES.manager.url,
    'feature-gates': 'ExternalSecretStores=true',
  });
  const { data } = filterByKind(objects, 'ConfigMap').find(
    ({ metadata }) => metadata.name === 'manager-controller',
  );
  t.deepEqual(parse(data['config.yaml']), FULL_VALUES.config);
  t.notDeepEqual(
    getPodTemplate(await render({ ...FULL_VALUES, config: { qps: 1 } })),
    getPodTemplate(objects),
  );
});

for (const [title, values, expected] of [
  ['its defaults', {}, { namespace: 'scylla-manager' }],
  ['every option', FULL_VALUES, { shard: 'a', 'poll-interval': 30_000, qps: 100 }],
  [
    'a remote namespace',
    { remoteKubeconfig: { secret: 's' }, watchNamespace: 'db' },
    { 'watch-namespace': 'db' },
  ],
]) {
  test(`the daemon accepts the flags and config that the chart renders for ${title}`, async (t) => {
    const objects = await render(values);
    const config = join(createTempDirectory(t), 'config.yaml');
    await writeFile(
      config,
      filterByKind(objects, 'ConfigMap').find(({ data }) => data['config.yaml'])?.data['config.yaml'] ?? '',
    );
    const args = getPodTemplate(objects).spec.containers[0].args.map((arg) =>
      arg.startsWith('--config=') ? `--config=${config}` : arg,
    );
    const { flags } = await resolveInvocation(
      daemonCommand,
      parseArguments(args, daemonCommand.flags),
      {},
      daemonCommand.flags,
    );
    t.like(flags, expected);
  });
}

test('watching one namespace, or a remote cluster, needs nothing cluster-wide', async (t) => {
  const getRoleNamespaces = async (values) =>
    (await render(values))
      .filter(({ kind }) => kind.endsWith('Role'))
      .map(({ metadata }) => metadata.namespace);
  t.deepEqual((await getRoleNamespaces({ watchNamespace: 'db' })).sort(), ['db', 'scylla-manager']);
  t.deepEqual(await getRoleNamespaces({ remoteKubeconfig: { secret: 'remote' } }), ['scylla-manager']);
});

test('two shards in one namespace share no object and no Pod, and neither owns the state', async (t) => {
  const a = await render({ ...FULL_VALUES, shard: 'a' }, 'a');
  const b = await render({ ...FULL_VALUES, shard: 'b' }, 'b');
  const ids = [...a, ...b].map(({ kind, metadata }) => `${kind}/${metadata.name}`);
  t.deepEqual([...new Set(ids)], ids);
  t.false(ids.includes('ConfigMap/scylla-manager-controller-state'));
  t.notDeepEqual(filterByKind(a, 'Service')[0].spec.selector, filterByKind(b, 'Service')[0].spec.selector);
});

test('the webhook certificate names its Service, reaches the Pods and has its issuers', async (t) => {
  const objects = await render({ webhook: { enabled: true } });
  const [{ metadata, webhooks }] = filterByKind(objects, 'ValidatingWebhookConfiguration');
  const { name, namespace } = webhooks[0].clientConfig.service;
  const certificates = filterByKind(objects, 'Certificate');
  const { spec } = certificates.find(
    (item) => `${namespace}/${item.metadata.name}` === metadata.annotations['cert-manager.io/inject-ca-from'],
  );
  t.is(webhooks[0].failurePolicy, 'Ignore');
  t.is(filterByKind(objects, 'Service')[0].metadata.name, name);
  t.deepEqual(spec.dnsNames, [`${name}.${namespace}.svc`]);
  t.is(getPodTemplate(objects).spec.volumes[0].secret.secretName, spec.secretName);
  t.deepEqual(
    certificates.map((item) => item.spec.issuerRef.name).sort(),
    filterByKind(objects, 'Issuer')
      .map((item) => item.metadata.name)
      .sort(),
  );
});

test('the chart sends the webhook the same requests as the daemon registers for', async (t) => {
  const getWebhookRequests = ({ webhooks: [{ rules }] }) =>
    rules
      .flatMap(({ apiGroups, apiVersions, resources, operations }) =>
        resources.map((resource) => `${apiGroups}/${apiVersions} ${resource} ${operations}`),
      )
      .sort();
  const [chartConfiguration] = filterByKind(
    await render({ webhook: { enabled: true } }),
    'ValidatingWebhookConfiguration',
  );
  const own = buildWebhookConfiguration({
    kinds: API_KINDS,
    name: 'a',
    caBundle: '',
    target: { url: 'https://127.0.0.1' },
  });
  t.deepEqual(getWebhookRequests(chartConfiguration), getWebhookRequests(own));
});

test('with a certificate of its own, the webhook needs no cert-manager', async (t) => {
  const objects = await render({ webhook: { enabled: true, existingSecret: 'mine', caBundle: 'PEM' } });
  t.notRegex(JSON.stringify(objects), /cert-manager/);
  t.is(
    filterByKind(objects, 'ValidatingWebhookConfiguration')[0].webhooks[0].clientConfig.caBundle,
    btoa('PEM'),
  );
  t.is(getPodTemplate(objects).spec.volumes[0].secret.secretName, 'mine');
});

test('the alerts select the job that the ServiceMonitor sets, which keeps our labels', async (t) => {
  const objects = await render(FULL_VALUES);
  const [endpoint] = filterByKind(objects, 'ServiceMonitor')[0].spec.endpoints;
  t.true(endpoint.honorLabels);
  const rules = await readFile(join(CHART_DIRECTORY, 'files/alerts.yaml'), 'utf8');
  const [rule] = filterByKind(objects, 'PrometheusRule');
  const job = endpoint.relabelings[0].replacement;
  t.deepEqual(rule.spec, parse(rules.replaceAll(/job="[^"]+"/g, `job="${job}"`)));
  t.is(rule.metadata.labels.release, 'monitoring');
});

test('the ServiceMonitor and the alerts are on by default where their kinds are served', async (t) => {
  const bothKinds = ['ServiceMonitor', 'PrometheusRule'];
  async function listMonitoringKinds(servedKinds, values = {}) {
    const flags = servedKinds.map((kind) => `--api-versions=monitoring.coreos.com/v1/${kind}`);
    const objects = await renderChart(programs.helm, { values, flags });
    return bothKinds.filter((kind) => filterByKind(objects, kind).length > 0);
  }
  t.deepEqual(await listMonitoringKinds(bothKinds), bothKinds);
  t.deepEqual(await listMonitoringKinds([]), []);
  t.deepEqual(await listMonitoringKinds(['ServiceMonitor']), ['ServiceMonitor']);
  t.deepEqual(await listMonitoringKinds(bothKinds, { prometheusRule: { enabled: false } }), [
    'ServiceMonitor',
  ]);
  t.deepEqual(await listMonitoringKinds(bothKinds, { serviceMonitor: { enabled: false } }), []);
});
