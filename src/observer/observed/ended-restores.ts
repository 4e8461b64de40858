/** Finds the evidence that ends the hold of a restore that no longer requests one. */
import type { ManagerClient } from '../../managerclient/client.ts';
import { isManagerError, ManagerError } from '../../managerclient/errors.ts';
import type { ObservedTask, RestoreHold } from '../../model/index.ts';
import { listStoredHolds } from '../../planner/holds/pin.ts';
import { hasUnfinishedRestore } from '../../planner/holds/restore.ts';
import type { ObjectIndex } from '../desired/object-index.ts';
import type { OwnerLookup } from './owner-lookup.ts';

interface RestoreReaders {
  readonly objectIndex: ObjectIndex;
  readonly owners: OwnerLookup;
  readonly manager: ManagerClient;
}

async function hasEnded(
  hold: RestoreHold,
  ownTasks: readonly ObservedTask[],
  { objectIndex, owners, manager }: RestoreReaders,
  signal: AbortSignal,
): Promise<boolean> {
  const object = objectIndex.find(hold.restore);
  if (object) return objectIndex.getSnapshotHold(object)?.isEnded === true;
  if ((await owners.checkPresence(hold.restore, signal)) !== 'missing') return false;
  if (hold.targetClusterId === undefined) return !hasUnfinishedRestore(ownTasks, hold);
  try {
    const { tasks, isEmpty } = await manager.forCluster(hold.targetClusterId).listTasks(signal);
    return !isEmpty && !hasUnfinishedRestore(tasks, hold);
  } catch (error) {
    if (!(error instanceof ManagerError)) throw error;
    return isManagerError(error, 'notFound');
  }
}

/** Of the restores whose holds `tasks` store, the UIDs of those that have ended, or were deleted with nothing half done. */
export async function findEndedRestores(
  tasks: readonly ObservedTask[],
  context: RestoreReaders,
  signal: AbortSignal,
): Promise<Set<string>> {
  const endedUids = new Set<string>();
  for (const hold of tasks.flatMap(listStoredHolds)) {
    if (hold.reason === 'Restore' && (await hasEnded(hold, tasks, context, signal)))
      endedUids.add(hold.restore.uid);
  }
  return endedUids;
}
