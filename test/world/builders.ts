/** Builders of valid Kubernetes objects, for a World or a real server. `spec` and `metadata` override the defaults. */
import { TASK_TYPES } from '../../src/tasktypes/lookup.ts';
import { clusterRef, HOST, location, TOKEN } from './fixtures.ts';
import { getResource } from './resources.ts';

export const buildObject = (kind, spec, metadata = {}) => ({
  apiVersion: getResource(kind).apiVersion,
  kind: getResource(kind).kind,
  metadata: { name: 'x', namespace: 'db', ...metadata },
  spec,
});

const createBuilder =
  (kind, defaults) =>
  (spec = {}, metadata = {}) =>
    buildObject(kind, { ...defaults, ...spec }, metadata);

export const buildTask = createBuilder('ManagerTask', { clusterRef });
export const buildCluster = createBuilder('ManagerCluster', { host: HOST });
export const buildRestore = createBuilder('ManagerRestore', {
  clusterRef,
  location,
  snapshotTag: 'sm_20260101000000UTC',
  content: 'Tables',
});
export const buildScyllaCluster = createBuilder('ScyllaCluster', {});

export const buildNamespace = (name, labels) => ({
  apiVersion: 'v1',
  kind: 'Namespace',
  metadata: { name, labels },
});

export function buildSecret(name, data, { namespace = 'db', ...metadata } = {}) {
  const encoded = Object.entries(data).map(([key, value]) => [key, Buffer.from(value).toString('base64')]);
  return {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { namespace, name, ...metadata },
    data: Object.fromEntries(encoded),
  };
}

/** The Secret that the operator makes for a ScyllaCluster. */
export function buildTokenSecret(cluster, token, namespace) {
  const labels = { 'app.kubernetes.io/managed-by': 'scylla-operator' };
  const data = { 'auth-token.yaml': `auth_token: ${token}\n` };
  return buildSecret(`${cluster}-auth-token`, data, { namespace, labels });
}

/** Returns the token Secret and the ScyllaCluster, in creation order. */
export const buildScyllaClusterWithSecret = (name, spec = {}, metadata = {}) => [
  buildTokenSecret(name, `token-of-${name}`, metadata.namespace),
  buildScyllaCluster(spec, { name, ...metadata }),
];

/** Returns a Secret of the same name that contains `TOKEN`, and the ManagerCluster, in creation order. */
export const buildManagerClusterWithSecret = (name, spec = {}, metadata = {}) => [
  buildSecret(name, { token: TOKEN }, { namespace: metadata.namespace }),
  buildCluster({ authTokenSecretRef: { name }, ...spec }, { name, ...metadata }),
];

/** A backup of the ManagerCluster `vm` at 2:00 without retries, unless `spec` says otherwise. */
export function buildScheduledTask(name, spec = {}, metadata = {}) {
  const hasSection = TASK_TYPES.some(({ section }) => section && spec[section.field]);
  const work = hasSection ? {} : { backup: { location } };
  const schedule = { cron: '0 2 * * *', numRetries: 0 };
  return buildTask({ schedule, ...work, ...spec }, { name, ...metadata });
}
