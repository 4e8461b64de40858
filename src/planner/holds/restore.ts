/** A restore holds its snapshot from the selection until nothing can need it again. */
import type {
  DesiredRestore,
  ObservedTask,
  OwnerRef,
  RestoreHold,
  RestoreHoldRequest,
  RestoreOutcome,
  RestoreRecord,
} from '../../model/index.ts';
import { isUnfinishedRestore } from '../restore/task-state.ts';

/** After any other outcome, the restore can be retried. */
const FINAL_OUTCOMES: readonly (RestoreOutcome | undefined)[] = [
  'RestoreComplete',
  'Expired',
  'SnapshotPurged',
];

/** A drill requests none: it must not write to its source's backups. */
export function getRestoreHoldRequest(
  { owner, isDrill }: Pick<DesiredRestore, 'isDrill'> & { readonly owner: OwnerRef },
  { snapshot, outcome, clusterId: restoredId }: RestoreRecord,
): RestoreHoldRequest | undefined {
  if (!snapshot || isDrill) return undefined;
  const { kind, namespace, name, uid } = owner;
  const { tag, clusterId, taskId } = snapshot;
  const targetClusterId = restoredId === clusterId ? undefined : restoredId;
  return {
    hold: { reason: 'Restore', tag, restore: { kind, namespace, name, uid }, targetClusterId },
    clusterId,
    taskId,
    isEnded: FINAL_OUTCOMES.includes(outcome?.reason),
  };
}

/** Whether one of `tasks` has restored a part of the held snapshot, and needs it to finish. */
export const hasUnfinishedRestore = (tasks: readonly ObservedTask[], { tag }: RestoreHold): boolean =>
  tasks.some((task) => isUnfinishedRestore(task) && task.properties.snapshot_tag === tag);
