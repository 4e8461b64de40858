/** Policies in a `World`. They are cluster-scoped, so their namespace is the empty one. */
import { MANAGER_TASKS } from '../../../src/kinds/managertask/schema.ts';

export const NIGHTLY = {
  name: 'nightly',
  schedule: { cron: 'H H(1-4) * * *', numRetries: 0 },
  backup: { location: ['s3:backups-{namespace}'], retentionDays: 30 },
};
export const WEEKLY = { name: 'weekly', schedule: { cron: 'H 12 * * SAT' }, repair: {} };
export const GOLD = { labels: { tier: 'gold' } };

export const buildPolicy = (spec = {}, name = 'gold') => ({
  apiVersion: 'manager-controller.io/v1alpha1',
  kind: 'ManagerPolicy',
  metadata: { name },
  spec: { clusterSelector: { matchLabels: GOLD.labels }, tasks: [NIGHTLY], ...spec },
});

export const putPolicy = (world, spec = {}, name = 'gold') =>
  world.put('ManagerPolicy', name, buildPolicy(spec).spec, { namespace: undefined });

export const editPolicy = (world, change) => world.editSpec('ManagerPolicy', 'gold', change, '');
export const getPolicyStatus = (world) => world.getStatus('ManagerPolicy', 'gold', '');
export const getPolicyCondition = (world, type) =>
  world.getStatusAndReason('ManagerPolicy', 'gold', type, '');

export const setClusterLabels = (world, name, labels, namespace = 'db') =>
  world.edit('ScyllaCluster', name, ({ metadata }) => void (metadata.labels = labels), namespace);

export const listChildren = (world) => world.kube.list(MANAGER_TASKS);

/** Each ManagerTask as `namespace/cluster/task`. */
export const listChildKeys = (world) =>
  listChildren(world)
    .map(({ metadata, spec }) => `${metadata.namespace}/${spec.clusterRef.name}/${spec.name}`)
    .sort();
