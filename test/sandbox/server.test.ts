import { createKubeSuite } from '../helpers/kube.ts';
import { buildOriginalRbac } from '../helpers/rbac.ts';

const { test, kube } = createKubeSuite();

let revert;
test.before(async () => {
  revert = await kube().checkpoint();
});

const CLUSTERS = '/apis/scylla.scylladb.com/v1/namespaces/default/scyllaclusters';

test('a ScyllaCluster gets the task defaults, keeps its other fields and has a status subresource', async (t) => {
  await kube().apply({
    apiVersion: 'scylla.scylladb.com/v1',
    kind: 'ScyllaCluster',
    metadata: { name: 'a' },
    spec: { datacenter: { name: 'dc1' }, backups: [{ name: 'b' }], repairs: [{ name: 'r' }] },
    status: { managerId: 'ignored' },
  });
  t.is((await kube().request('GET', `${CLUSTERS}/a`)).body.status, undefined);
  const { body } = await kube().request('PATCH', `${CLUSTERS}/a/status`, {
    status: { members: 3, backups: [{ name: 'b', id: '1', unknown: true }] },
  });
  t.deepEqual(body.spec, {
    datacenter: { name: 'dc1' },
    backups: [{ name: 'b', numRetries: 3, retention: 3 }],
    repairs: [{ name: 'r', numRetries: 3, intensity: '1', parallel: 0, smallTableThreshold: '1GiB' }],
  });
  t.deepEqual(body.status, { members: 3, backups: [{ name: 'b', id: '1' }] });
});

test('apply takes a CRD and an object of its kind together', async (t) => {
  await kube().apply(`
apiVersion: example.com/v1
kind: Widget
metadata: {name: w}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec:
  group: example.com
  scope: Cluster
  names: {kind: Widget, plural: widgets}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
`);
  t.is(await kube().kubectl(['get', 'widgets', '-o', 'name']), 'widget.example.com/w\n');
});

test('apply stores an object as kubectl does, updates an existing one, and rejects an unknown field', async (t) => {
  const manifest = {
    kind: 'ConfigMap',
    apiVersion: 'v1',
    metadata: { name: 'c' },
    data: { b: '<&>', a: '1' },
  };
  await kube().apply(manifest);
  t.is(
    await kube().kubectl(['apply', '--filename=-'], { input: JSON.stringify(manifest) }),
    'configmap/c unchanged\n',
  );

  await kube().apply({ ...manifest, data: { a: '2' } });
  t.deepEqual((await kube().request('GET', '/api/v1/namespaces/default/configmaps/c')).body.data, { a: '2' });
  await t.throwsAsync(kube().apply({ ...manifest, metadata: { name: 'd' }, extra: 1 }), {
    message: /unknown field/,
  });
});

test('a service account has only the rights that it is granted, and keeps them over a restart', async (t) => {
  const kubeconfig = await kube().createKubeconfig('ops', 'scylla-manager-controller');
  const asAccount = (...args) => kube().kubectl([`--kubeconfig=${kubeconfig}`, ...args]);
  await t.throwsAsync(asAccount('get', 'secrets'), { message: /serviceaccount:ops:.* cannot list/ });

  await kube().apply(buildOriginalRbac('ops'));
  await kube().kubectl(['create', 'secret', 'generic', 'kept', '-n', 'ops']);
  await kube().restart();
  t.is(await asAccount('get', 'secrets', '-o', 'name'), 'secret/kept\n');
  await t.throwsAsync(asAccount('delete', 'secret', 'kept'), { message: /cannot delete/ });
});

test('a revert to a checkpoint removes what was created, finalizers notwithstanding, and restores what was changed', async (t) => {
  const getStatus = async (path) => (await kube().request('GET', path)).status;
  const metadata = { name: 'finalized', finalizers: ['example.com/never'] };
  await kube().apply({ apiVersion: 'example.com/v1', kind: 'Widget', metadata });
  await kube().kubectl(['label', 'namespace', 'default', 'changed=true']);
  await kube().kubectl(['delete', 'clusterrole', 'view']);

  await revert();
  t.is(await getStatus('/apis/example.com/v1/widgets/finalized'), 404);
  t.is(await getStatus('/api/v1/namespaces/ops'), 404);
  t.is(await getStatus('/apis/rbac.authorization.k8s.io/v1/clusterroles/view'), 200);
  t.is(await kube().kubectl(['get', 'namespaces', '--selector=changed', '-o', 'name']), '');
});
