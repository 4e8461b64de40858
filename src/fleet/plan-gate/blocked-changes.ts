/** Selects the blocked actions and failing restores that a change causes, and that do not end by themselves. */
import { isDeepStrictEqual } from 'node:util';
import type { BlockedReason, DesiredRestore, Diagnostic } from '../../model/index.ts';
import { describeOwner } from '../../model/names.ts';
import type { PlannedState } from '../../observer/observed/observed-state.ts';
import type { PlannedRestore } from '../restore/preview.ts';
import { type ClusterChange, getDesiredCluster, listDesiredTasks } from './projection.ts';

export interface BlockedChange {
  readonly reason: 'Blocked' | 'RestoreWouldFail';
  readonly message: string;
  /** Identifies the target and the cause. Unlike `message`, it does not vary with time. */
  readonly identity: readonly unknown[];
}

function listDesiredRestores(state: PlannedState | undefined): DesiredRestore[] {
  const { desiredClusters = [], danglingReferences = [] } = state?.input.desired ?? {};
  return [desiredClusters, danglingReferences].flat().flatMap(({ restores }) => restores);
}

/** By subject ID, what each cluster, task and restore declares. */
function getSpecsById(state: PlannedState | undefined): Map<string, unknown> {
  return new Map<string, unknown>([
    ...(state?.input.desired.desiredClusters ?? []).map(
      ({ id, registration, suspend }) => [id, { registration, suspend }] as const,
    ),
    ...[...listDesiredTasks(state), ...listDesiredRestores(state)].map(({ id, spec }) => [id, spec] as const),
  ]);
}

function isTransient({ reason, subject }: Diagnostic<BlockedReason>, change: ClusterChange): boolean {
  const { input, plan } = change.after;
  const cluster = getDesiredCluster(change.after);
  if (reason === 'WaitingForRun' || reason === 'FindingSnapshot') return true;
  if (!cluster) return false;
  switch (reason) {
    case 'ClusterSuspended': {
      const hasEndTime = cluster.suspendUntil?.known && cluster.suspendUntil.value > input.now;
      return !cluster.suspend && (hasEndTime === true || input.observed.resumeTask !== undefined);
    }
    case 'SecretUnavailable':
      // scylla-operator creates the token Secret of a new cluster.
      return (
        input.traits[cluster.owner.kind]?.operatorMayManage === true &&
        getDesiredCluster(change.before)?.id !== cluster.id
      );
    case 'ClusterNotReady':
      // The cluster is about to be registered or is rolling out, unless it has a lasting block of its own.
      return (
        subject.id !== cluster.id &&
        cluster.mode !== 'ignore' &&
        cluster.unregisteredReason === undefined &&
        plan.blockedActions.every((item) => item.subject.id !== cluster.id || isTransient(item, change))
      );
    default:
      return false;
  }
}

/** `restores` are the previews of the pending restores in `change.after`. */
export function findBlockedChanges(
  change: ClusterChange,
  restores: readonly PlannedRestore[],
): BlockedChange[] {
  const { before, after } = change;
  const [oldSpecs, newSpecs] = [getSpecsById(before), getSpecsById(after)];
  const isEdited = (id: string): boolean => !isDeepStrictEqual(oldSpecs.get(id), newSpecs.get(id));
  const desiredRestores = listDesiredRestores(after);
  const restoreIds = new Set(desiredRestores.map(({ id }) => id));
  const oldBlocks = Map.groupBy(before?.plan.blockedActions ?? [], ({ subject }) => subject.id);
  const writtenIds = new Set(
    after.plan.actions.flatMap(({ subject, labelsOnly }) => (labelsOnly ? [] : subject.id)),
  );

  function isCausedByChange({ subject: { id }, reason, message }: Diagnostic<BlockedReason>): boolean {
    // `before` has no snapshot searches, so the blocks of its restores are not comparable.
    if (restoreIds.has(id)) return isEdited(id);
    const oldBlock = oldBlocks.get(id)?.find((item) => item.reason === reason);
    if (!oldBlock) return true;
    // `WriteFailed` is scylla-operator's error for the live spec, which the edit may correct.
    return reason !== 'WriteFailed' && isEdited(id) && (!writtenIds.has(id) || oldBlock.message !== message);
  }

  const blockedChanges = after.plan.blockedActions
    .filter((diagnostic) => isCausedByChange(diagnostic) && !isTransient(diagnostic, change))
    .map(({ subject: { id, title, owner }, reason, message }): BlockedChange => {
      const target = title || (owner ? describeOwner(owner) : 'the cluster');
      return {
        reason: 'Blocked',
        message: `${target} is blocked (${reason}): ${message}`,
        identity: [id, reason],
      };
    });
  const editedRestores = new Set(
    desiredRestores.filter(({ id }) => isEdited(id)).map(({ owner }) => describeOwner(owner)),
  );
  const failingRestores = restores
    .filter(({ object }) => editedRestores.has(object))
    .flatMap(({ object, failure, preview }) =>
      (failure ? [failure] : (preview?.problems ?? [])).map(({ reason, message }): BlockedChange => ({
        reason: 'RestoreWouldFail',
        message: `${object} would fail (${reason}): ${message}`,
        identity: [object, reason],
      })),
    );
  return [...blockedChanges, ...failingRestores];
}
