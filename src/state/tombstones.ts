/** Computes the tombstones of missing owners. The daemon stores them; the `plan` command only simulates that. */
import type { Plan, PlanInput, TombstoneRecord } from '../model/index.ts';
import { getClusterOwnerUid, getDefaultClusterPolicy, LABELS, parseOwnerLabel } from '../planner/labels.ts';
import type { OwnerTombstone } from './section.ts';

/** One key's plan, and the input from which it was computed. */
export interface KeyPlan {
  readonly reconcileInput: { readonly key: string };
  readonly input: PlanInput;
  readonly plan: Plan;
}

/**
 * A placeholder for an observed deletion that is not stored yet. `hold: 'elsewhere'` keeps the planner from acting on
 * it.
 */
export function createPendingTombstone(since: number, policy: TombstoneRecord['policy']): TombstoneRecord {
  return { since, seen: true, policy, hold: 'elsewhere' };
}

/**
 * Whether `tombstone` replaces `existing`. An observed deletion takes precedence over an inferred one, and a changed
 * policy restarts the grace period.
 */
export function shouldReplaceTombstone(
  tombstone: OwnerTombstone,
  existing: OwnerTombstone | undefined,
): boolean {
  if (!existing) return true;
  return tombstone.seen === true && !(existing.seen && existing.policy === tombstone.policy);
}

/** The tombstones that a key's plan needs and that `existing` lacks. An opt-out counts as an observed deletion. */
export function computeNewTombstones(
  { reconcileInput: { key }, input, plan }: KeyPlan,
  existing: (uid: string) => OwnerTombstone | undefined,
  since: number,
): OwnerTombstone[] {
  const { cluster, tasks } = input.observed;
  const scratchUid = cluster && LABELS.scratch in cluster.labels ? getClusterOwnerUid(cluster) : undefined;
  const tombstones = plan.stillMissing.map((owner): OwnerTombstone => {
    const optedOut = input.desired.desiredClusters.find(
      (desiredCluster) => desiredCluster.owner.uid === owner.uid,
    );
    if (!optedOut) {
      const task = tasks.find(({ labels }) => parseOwnerLabel(labels)?.uid === owner.uid);
      const taskType = input.traits[owner.kind]?.declaresCluster ? undefined : task?.type;
      return { owner, key, since, taskType, ...(owner.uid === scratchUid && { hold: 'confirmed' }) };
    }
    return {
      owner,
      key,
      since,
      seen: true,
      exempt: true,
      policy: optedOut.deletionPolicy ?? getDefaultClusterPolicy(input.traits[owner.kind]),
    };
  });
  return tombstones.flatMap((tombstone) => {
    const record = existing(tombstone.owner.uid);
    // A tombstone can be deferred to another shard whose cluster has since moved to this one. The other shard no longer
    // processes it, so this one takes it over.
    const isOwnShard =
      plan.owningCluster &&
      (plan.owningCluster.mode === 'manage' || !input.traits[tombstone.owner.kind]?.operatorMayManage);
    // A user may have cancelled the cleanup in the other shard's list. The grace period restarts, to give them time to
    // do the same in this one.
    if (isOwnShard && record?.seen && record.hold === 'elsewhere')
      return [{ ...record, key, since, hold: undefined }];
    return shouldReplaceTombstone(tombstone, record) ? [tombstone] : [];
  });
}
