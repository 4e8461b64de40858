/**
 * Distinguishes a re-created ScyllaCluster from one in a copy of the Kubernetes cluster. Both find a registration whose
 * owner has their name and another UID, and operator 1.17's labels do not say where that owner lived.
 */
import { MAX_HOST_COMPARISON_INTERVAL } from '../backup/anomaly.ts';
import { getHoldTime } from '../backup/hold.ts';
import type { Owner, OwnerRef, PlanInput } from '../model/index.ts';
import { LABELS } from './labels.ts';

/** Whether this installation observed the deletion of `previousOwner`, or wrote a task of its cluster. */
const wasLocalOwner = (previousOwner: OwnerRef, { missing, observed, instance }: PlanInput): boolean =>
  missing.get(previousOwner.uid)?.seen === true ||
  observed.tasks.some(({ labels }) => labels[LABELS.instance] === instance);

/**
 * Whether the registration reaches none of the nodes of its last snapshot before `successor` was created. A copy leaves
 * the original's nodes in place. An earlier or later replacement of the nodes says nothing about `successor`.
 */
function wasDatabaseReplacedBy({ createdAt }: Owner, { holdEvidence }: PlanInput): boolean {
  const backups = [...(holdEvidence?.backups.values() ?? [])];
  const lastSnapshotTime = backups
    .flatMap(({ times }) => times.filter((time) => time < createdAt))
    .reduce((latest, time) => Math.max(latest, time), -Infinity);
  return (
    createdAt - lastSnapshotTime <= MAX_HOST_COMPARISON_INTERVAL &&
    backups.some(
      ({ anomaly, areNodesReplaced }) =>
        anomaly && areNodesReplaced && getHoldTime(anomaly) === lastSnapshotTime,
    )
  );
}

/** For a cluster that has only operator 1.17's labels. */
export const isProvenSuccessor = (successor: Owner, previousOwner: OwnerRef, input: PlanInput): boolean =>
  wasLocalOwner(previousOwner, input) || wasDatabaseReplacedBy(successor, input);
