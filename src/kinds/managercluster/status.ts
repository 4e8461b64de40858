import type { StoredStatus } from '../../model/status-input.ts';
import { buildCommonStatus, findCondition, findNotReadyCondition } from '../../status/conditions.ts';
import { buildProtectedCondition } from '../../status/protection-condition.ts';
import type { KindStatus, ReconcileStatus } from '../../status/types.ts';
import { formatTimestamp } from '../../util/time.ts';
import { buildHoldsStatus } from '../snapshot-holds.ts';
import {
  buildDeadlineStatus,
  type ManagerCluster,
  type ManagerClusterStatus,
  parseDeadlineStatus,
} from './schema.ts';

function buildStatus(
  object: ManagerCluster,
  { clusters, failure }: ReconcileStatus,
  now: number,
): ManagerClusterStatus | undefined {
  const report = clusters.find(({ owner }) => owner.uid === object.metadata.uid);
  if (!report?.nodes) return undefined;
  const { clusterId, facts, ready, nodes } = report;
  const conditions = buildCommonStatus(
    object,
    {
      Ready: ready,
      Reachable: nodes.reachable,
      Protected: buildProtectedCondition(report, findCondition(object, 'Protected'), now),
    },
    failure === undefined,
    now,
  );
  const repairDeadline = report.repairs ? buildDeadlineStatus(report.repairs) : object.status?.repairDeadline;
  const common = { ...conditions, ...(repairDeadline && { repairDeadline }) };
  if (failure !== undefined) return { ...object.status, ...common };
  // If Manager has lost the cluster, its snapshots still lie under the old ID. No Event names that ID until the
  // cluster is registered again, so status keeps it.
  if (clusterId === undefined) return { clusterId: object.status?.clusterId, ...common };
  return {
    clusterId,
    suspended: facts.suspended,
    suspendedUntil: formatTimestamp(facts.suspendedUntil),
    ...common,
    snapshotHolds: buildHoldsStatus(facts.holds),
    nodesUp: nodes.up,
    nodesTotal: nodes.total,
  };
}

function parseStatus(object: ManagerCluster): StoredStatus {
  const { clusterId, nodesUp: up, nodesTotal: total, repairDeadline } = object.status ?? {};
  const reachable = findCondition(object, 'Reachable');
  return {
    storedSyncError: findNotReadyCondition(object),
    repairs: repairDeadline && parseDeadlineStatus(repairDeadline),
    nodes: reachable && { clusterId, reachable, up, total },
  };
}

export const managerClusterStatus: KindStatus<ManagerCluster> = {
  buildStatus,
  parseStatus,
  showsHealth: true,
  showsNodes: true,
};
