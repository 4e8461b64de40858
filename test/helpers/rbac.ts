import { readFileSync } from 'node:fs';
import { parseManifests } from '../../sandbox/kube/server.ts';

const RBAC = 'rbac.authorization.k8s.io';
const READ = ['get', 'list', 'watch'];

/** What scylla-operator 1.17.1 grants its ServiceAccount scylla-manager-controller. The namespace must exist. */
export function buildOriginalRbac(namespace: string): object[] {
  const name = 'scylla-manager-controller';
  const role = 'scylladb:controller:manager-controller';
  const buildRule = (group: string, resources: string[], verbs: string[]) => ({
    apiGroups: [group],
    resources,
    verbs,
  });
  const allVerbs = [...READ, 'create', 'patch', 'update', 'delete'];
  return [
    { apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name, namespace } },
    {
      apiVersion: `${RBAC}/v1`,
      kind: 'ClusterRole',
      metadata: { name: role },
      rules: [
        buildRule('scylla.scylladb.com', ['scyllaclusters'], READ),
        buildRule('scylla.scylladb.com', ['scyllaclusters/status'], [...READ, 'patch', 'update']),
        buildRule('', ['secrets'], READ),
        buildRule('', ['configmaps'], allVerbs),
        buildRule('coordination.k8s.io', ['leases'], allVerbs),
        buildRule('', ['events'], ['create', 'patch', 'update']),
        buildRule('', ['services'], ['get', 'list']),
        buildRule('apps', ['statefulsets'], ['get', 'list']),
      ],
    },
    {
      apiVersion: `${RBAC}/v1`,
      kind: 'ClusterRoleBinding',
      metadata: { name: `${role}:${namespace}` },
      roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: role },
      subjects: [{ kind: 'ServiceAccount', name, namespace }],
    },
  ];
}

/** The ServiceAccount that `readChartRbac()` grants rights to. */
export const CHART_ACCOUNT = { namespace: 'scylla-manager', name: 'manager-controller' };

/** The ServiceAccount and RBAC objects of the committed manifests. `CHART_ACCOUNT.namespace` must exist. */
export function readChartRbac(): object[] {
  const yaml = readFileSync(
    new URL('../../deploy/manifests/manager-controller.yaml', import.meta.url),
    'utf8',
  );
  return parseManifests(yaml).filter(
    ({ apiVersion, kind }) => apiVersion === `${RBAC}/v1` || kind === 'ServiceAccount',
  );
}
