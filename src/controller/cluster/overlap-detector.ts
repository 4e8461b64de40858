/**
 * Detects that the controller of another Manager reconciles the same cluster object, as when two shards' selectors
 * overlap. The two share nothing but the object, in whose status each keeps replacing the other's cluster ID.
 *
 * It does not prevent the second registration. An unknown ID in status is also what a moved cluster or a lost Manager
 * database looks like, and a refusal would then stop the cluster's only backups.
 */
import type { Diagnostic } from '../../model/index.ts';
import type { PlannedState } from '../../observer/observed/observed-state.ts';

/** A new registration, or a restore of etcd, outdates the ID in status once. */
const MIN_OVERWRITE_COUNT = 3;
/** Overwrites are counted together until this many poll intervals pass without one. */
const RESET_POLL_COUNT = 3;

export class OverlapDetector {
  #overwriteCount = 0;
  #overwrittenAt = -Infinity;
  #foreignId: string | undefined;

  get hasOverlap(): boolean {
    return this.#overwriteCount >= MIN_OVERWRITE_COUNT;
  }

  /** Call once for each reconcile that reports status. Returns a diagnostic while there is an overlap. */
  recordReconcile(
    { plan: { owningCluster }, input }: PlannedState,
    pollInterval: number,
    monotonicTime: number,
  ): Diagnostic<'Conflict'>[] {
    if (monotonicTime - this.#overwrittenAt > RESET_POLL_COUNT * pollInterval) this.#overwriteCount = 0;
    if (owningCluster?.mode !== 'manage') return [];
    const { previousId } = owningCluster;
    if (previousId && previousId !== input.observed.cluster?.id) {
      this.#overwriteCount = previousId === this.#foreignId ? this.#overwriteCount + 1 : 1;
      this.#overwrittenAt = monotonicTime;
      this.#foreignId = previousId;
    }
    const message = `another controller keeps writing cluster ID ${this.#foreignId} to its status, so two Managers run its tasks and a restore can fail midway. Change the selectors so that only one controller matches it, and then delete the cluster from the other Manager`;
    return this.hasOverlap ? [{ subject: owningCluster, reason: 'Conflict', message }] : [];
  }
}
