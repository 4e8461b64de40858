import { describeOwner } from '../../model/names.ts';
import {
  buildBlockedCondition,
  buildCommonStatus,
  buildStalledCondition,
  type ConditionValue,
} from '../../status/conditions.ts';
import type { ClusterStatus, KindStatus, ReconcileStatus } from '../../status/types.ts';
import { formatTimestamp } from '../../util/time.ts';
import { SCYLLA_CLUSTERS } from '../scyllacluster/schema.ts';
import { buildHoldsStatus } from '../snapshot-holds.ts';
import type { ManagerClusterConfig, ManagerClusterConfigStatus } from './schema.ts';

function buildReadyCondition(
  { metadata: { namespace = '' }, spec }: ManagerClusterConfig,
  cluster: ClusterStatus | undefined,
): ConditionValue {
  const clusterTitle = describeOwner({ ...spec.clusterRef, namespace });
  if (!cluster)
    return buildBlockedCondition({ reason: 'ClusterNotFound', message: `${clusterTitle} does not exist` });
  if (cluster.mode === 'ignore' && cluster.owner.kind !== SCYLLA_CLUSTERS.kind) {
    return buildStalledCondition(
      'InvalidSpec',
      `${clusterTitle} is a part of another cluster object: refer to that instead`,
    );
  }
  if (cluster.blockingReason || cluster.hasPendingWrites || cluster.clusterId !== undefined)
    return cluster.ready;
  // The cluster has opted out, or scylla-operator decides whether to register it. `helm --wait` must not wait for that.
  return {
    status: 'True',
    reason: 'InSync',
    message: `${clusterTitle} is not registered in Manager, so there is nothing to write`,
  };
}

function buildStatus(
  config: ManagerClusterConfig,
  { clusters, failure }: ReconcileStatus,
  now: number,
): ManagerClusterConfigStatus {
  const { kind, name } = config.spec.clusterRef;
  const cluster = clusters.find(
    ({ owner }) =>
      owner.kind === kind && owner.name === name && owner.namespace === config.metadata.namespace,
  );
  const common = buildCommonStatus(
    config,
    { Ready: buildReadyCondition(config, cluster) },
    failure === undefined,
    now,
  );
  if (failure !== undefined) return { ...config.status, ...common };
  if (cluster?.clusterId === undefined) return common;
  const { suspended, suspendedUntil } = cluster.facts;
  return {
    ...common,
    clusterId: cluster.clusterId,
    suspended,
    suspendedUntil: formatTimestamp(suspendedUntil),
    snapshotHolds: buildHoldsStatus(cluster.facts.holds),
  };
}

export const managerClusterConfigStatus: KindStatus<ManagerClusterConfig> = {
  buildStatus,
  parseStatus: () => ({}),
  showsHealth: true,
};
