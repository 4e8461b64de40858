/** Builders for the Kubernetes objects that the benchmark creates. */
import { createHash, randomBytes } from 'node:crypto';
import type { KubeObject, Secret } from '../src/clientset/types.ts';

export const NAMESPACE = 'db';
export const BACKUP = { name: 'daily', cron: '0 2 * * *', location: ['s3:backups'] };
export const REPAIR = { name: 'weekly', cron: '0 4 * * SUN' };
const UNRELATED_SECRET_BYTES = 20_000;

export const getClusterName = (index: number): string => `cluster-${index}`;

export function buildScyllaCluster(index: number): KubeObject & { spec: object } {
  const rack = {
    name: 'rack1',
    members: 3,
    storage: { capacity: '100Gi' },
    resources: { limits: { cpu: '4', memory: '16Gi' } },
  };
  return {
    apiVersion: 'scylla.scylladb.com/v1',
    kind: 'ScyllaCluster',
    metadata: { namespace: NAMESPACE, name: getClusterName(index) },
    spec: {
      version: '6.2.0',
      agentVersion: '3.5.0',
      datacenter: { name: 'dc1', racks: [rack] },
      backups: [BACKUP],
      repairs: [REPAIR],
    },
  };
}

/** The Secret that the operator would create, with a 128-character token. */
export function buildTokenSecret(index: number): Secret {
  const name = getClusterName(index);
  const labels = {
    app: 'scylla',
    'app.kubernetes.io/name': 'scylla',
    'app.kubernetes.io/managed-by': 'scylla-operator',
    'scylla/cluster': name,
  };
  return {
    metadata: { namespace: NAMESPACE, name: `${name}-auth-token`, labels },
    data: { 'auth-token.yaml': btoa(`auth_token: ${createHash('sha512').update(name).digest('hex')}\n`) },
  };
}

export function buildUnrelatedSecret(index: number): Secret {
  return {
    metadata: { namespace: NAMESPACE, name: `unrelated-${index}` },
    data: { blob: randomBytes(UNRELATED_SECRET_BYTES).toString('base64') },
  };
}
