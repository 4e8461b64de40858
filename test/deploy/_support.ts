import { join } from 'node:path';

export const ROOT = join(import.meta.dirname, '../..');

export const filterByKind = (objects, kind) => objects.filter((object) => object.kind === kind);

/** Every option that can go with the others. */
export const FULL_VALUES = {
  manager: { url: 'https://manager.test/api/v1', caSecret: 'manager-tls', clientCertSecret: 'manager-tls' },
  selector: 'tier in (gold, silver),!paused',
  shard: 'a',
  secretStore: {
    enabled: true,
    volumes: { db: { csi: { driver: 'store.test' } }, ['n'.repeat(63)]: { csi: { driver: 'store.test' } } },
  },
  config: { 'poll-interval': '30s', 'log-format': 'json', qps: 100 },
  webhook: { enabled: true },
  serviceMonitor: { enabled: true, labels: { release: 'monitoring' } },
  prometheusRule: { enabled: true, labels: { release: 'monitoring' } },
  dashboard: { enabled: true },
  imagePullSecrets: [{ name: 'pull' }],
  serviceAccountAnnotations: { team: 'db' },
  podAnnotations: { team: 'db' },
  podLabels: { team: 'db' },
  env: [{ name: 'NO_PROXY', value: '*' }],
  nodeSelector: { pool: 'system' },
  tolerations: [{ operator: 'Exists' }],
  image: { digest: `sha256:${'a'.repeat(64)}` },
  commonLabels: { team: 'storage', 'cost-centre': 20260101 },
  extraVolumes: [{ name: 'roots', configMap: { name: 'roots' } }],
  extraVolumeMounts: [{ name: 'roots', mountPath: '/etc/roots' }],
  networkPolicy: {
    enabled: true,
    metricsFrom: [{ namespaceSelector: { matchLabels: { role: 'monitoring' } } }],
    egress: [{ ports: [{ port: 6443 }, { port: 5080 }] }],
  },
};
