/** A declaration as the Kubernetes object that a user would apply. */
import type { KubeObject, Resource } from '../../src/clientset/types.ts';
import { applyManifestDefaults } from '../../src/kinds/registry.ts';
import { SECOND } from '../../src/util/time.ts';
import { NIL_ID } from '../manager/wire.ts';
import { type DeclaredObject, getClusterHost, type ObjectRef, type TaskSpec } from './history.ts';

export const PREFIX = 'manager-controller.io';
export const LOCATION = 's3:backups';

export const SHARD_LABEL = 'region';
const POLICY_LABELS = { tier: 'gold' };
const NESTING_DEPTH = 3000;

export interface Manifest extends KubeObject {
  readonly spec: object;
}

export function getResource({ kind }: { readonly kind: string }): Resource<KubeObject> {
  const apiVersion =
    kind === 'Secret' ? 'v1' : kind === 'ScyllaCluster' ? 'scylla.scylladb.com/v1' : `${PREFIX}/v1alpha1`;
  return { apiVersion, kind, plural: `${kind.toLowerCase().replace(/y$/, 'ie')}s` };
}

export const getSecretRef = (cluster: ObjectRef): ObjectRef => ({
  kind: 'Secret',
  namespace: cluster.namespace,
  name: `${cluster.name}-auth-token`,
});

const buildSchedule = ({ cron, broken, serial }: TaskSpec): object => ({
  cron: broken === 'cron' ? '61 * * * *' : cron,
  numRetries: serial,
});
const buildTaskSettings = ({ type, retention }: TaskSpec): object =>
  type === 'backup' ? { location: [LOCATION], retention } : {};

function buildSpec(declaration: DeclaredObject): object {
  const {
    tasks,
    cluster,
    policy: deletionPolicy,
    suspend,
    restore,
    crossNamespaceClaim,
    maxAge,
  } = declaration;
  const clusterRef = cluster && { kind: cluster.kind, name: cluster.name };
  const buildEntries = (taskType: string): object[] =>
    tasks
      .filter(({ type }) => type === taskType)
      .map((task) => ({ name: task.name, ...buildSchedule(task), ...buildTaskSettings(task) }));
  if (declaration.kind === 'ScyllaCluster')
    return { backups: buildEntries('backup'), repairs: buildEntries('repair') };
  if (declaration.kind === 'ManagerClusterConfig')
    return { clusterRef, gcGrace: declaration.isInvalid ? 'soon' : '20d' };
  if (declaration.kind === 'ManagerPolicy') {
    const templates = tasks.map((task) => ({
      name: task.name,
      schedule: buildSchedule(task),
      suspend: task.suspend,
      [task.type]: buildTaskSettings(task),
    }));
    return { clusterSelector: { matchLabels: POLICY_LABELS }, tasks: templates };
  }
  if (restore)
    return {
      clusterRef,
      source: { clusterId: NIL_ID },
      location: [LOCATION],
      snapshotTag: restore.tag,
      content: restore.content,
      notAfter: '2099-01-01T00:00:00Z',
    };
  const [task] = tasks;
  if (task) {
    const section = { [task.type]: buildTaskSettings(task) };
    const limit = maxAge === undefined ? {} : { maxAge: `${maxAge / SECOND}s` };
    return {
      clusterRef,
      schedule: buildSchedule(task),
      suspend: task.suspend,
      deletionPolicy,
      ...limit,
      ...section,
    };
  }
  const authTokenSecretRef = { name: getSecretRef(declaration).name };
  const cqlCredentialsSecretRef = declaration.login ? authTokenSecretRef : undefined;
  return {
    name: crossNamespaceClaim?.name,
    host: getClusterHost(declaration),
    authTokenSecretRef,
    cqlCredentialsSecretRef,
    suspend,
    deletionPolicy,
  };
}

/** The fields that replace those of a ManagerTask's spec. */
function buildMalformedFields({ type, serial, broken: defect }: TaskSpec): object {
  if (defect === 'depth') {
    const nested: unknown = JSON.parse(`${'{"a":'.repeat(NESTING_DEPTH)}1${'}'.repeat(NESTING_DEPTH)}`);
    return { extraProperties: nested };
  }
  const shapes = [
    { schedule: 7 },
    { schedule: { cron: [] } },
    { [type]: 'text' },
    { [type]: { dc: [null] } },
  ];
  return defect === 'shape' ? (shapes[serial % shapes.length] ?? {}) : {};
}

export function buildManifest(declaration: DeclaredObject): KubeObject {
  const {
    kind,
    namespace,
    name,
    token = '',
    cluster,
    paused,
    policy,
    adopt,
    runRequest,
    crossNamespaceClaim,
  } = declaration;
  const { apiVersion } = getResource(declaration);
  if (kind === 'Secret') {
    const isOperatorSecret = cluster?.kind === 'ScyllaCluster';
    const labels = isOperatorSecret ? { 'app.kubernetes.io/managed-by': 'scylla-operator' } : undefined;
    const data = isOperatorSecret
      ? { 'auth-token.yaml': btoa(`auth_token: ${token}\n`) }
      : { token: btoa(token), username: btoa('manager'), password: btoa(token) };
    return { apiVersion, kind, metadata: { namespace, name, labels }, data } as KubeObject;
  }
  const annotations = {
    [`${PREFIX}/paused`]: paused ? 'true' : undefined,
    [`${PREFIX}/suspend-until`]: declaration.suspendUntil && new Date(declaration.suspendUntil).toISOString(),
    [`${PREFIX}/adopt`]: adopt ?? crossNamespaceClaim?.adopt,
    [`${PREFIX}/run-requested-at`]: runRequest,
    [`${PREFIX}/deletion-policy`]: kind === 'ScyllaCluster' ? policy : undefined,
  };
  const overridesPolicyLabel = kind === 'ManagerClusterConfig' && declaration.hasPolicyLabel === false;
  const labels = {
    [SHARD_LABEL]: declaration.shard,
    ...(declaration.hasPolicyLabel && POLICY_LABELS),
    ...(overridesPolicyLabel && { tier: 'tin' }),
  };
  const metadata = { namespace: namespace || undefined, name, labels, annotations };
  const manifest = { apiVersion, kind, metadata, spec: buildSpec(declaration) };
  const object = applyManifestDefaults(
    JSON.parse(JSON.stringify(manifest)) as typeof manifest,
  ) as typeof manifest;
  const [task] = kind === 'ManagerTask' ? declaration.tasks : [];
  return { ...object, spec: { ...object.spec, ...(task && buildMalformedFields(task)) } } as KubeObject;
}
