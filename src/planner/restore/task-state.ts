/**
 * Classifies the state of a restore's task. A table restore drops the tables' views and disables tombstone GC, and
 * reverts both only when it ends. Only its own task stores the original settings: a new task would treat the modified
 * state as the original.
 */
import { getCapabilities } from '../../model/capabilities.ts';
import type { ObservedTask, PendingRestoreCleanup } from '../../model/index.ts';
import { isRestore } from '../../tasktypes/restore.ts';
import { formatTruncatedList } from '../../util/format.ts';
import { LABELS } from '../labels.ts';
import { isRunning } from '../task-schedule.ts';

export const isTableRestore = (task: ObservedTask): boolean =>
  isRestore(task) && task.properties.restore_tables === true;

/** A task whose runs could not be read counts as unfinished. A drill's does not, since its cluster is emptied anyway. */
export function isUnfinishedRestore(task: ObservedTask): boolean {
  if (!isTableRestore(task) || LABELS.drill in task.labels) return false;
  if (isRunning(task)) return true;
  return task.state !== 'NEW' && task.state !== 'DONE' && task.restoreRun?.changedNothing !== true;
}

/** We disable a restore's task only once its run has stopped, and start only enabled ones. Any other run is manual. */
export const isManualRun = (task: ObservedTask): boolean =>
  isTableRestore(task) && !task.enabled && task.state === 'RUNNING';

/** Empty if no cleanup is pending. */
export function describePendingCleanup(pendingCleanup: PendingRestoreCleanup | undefined): string {
  const { droppedViews = [], tombstoneGcOff = [] } = pendingCleanup ?? {};
  return [
    ...(droppedViews.length > 0
      ? [`views and indexes are still dropped (${formatTruncatedList(droppedViews)})`]
      : []),
    ...(tombstoneGcOff.length > 0
      ? [`tombstone GC is still off (${formatTruncatedList(tombstoneGcOff)})`]
      : []),
  ].join(' and ');
}

export function describeUnfinished({ properties, restoreRun }: ObservedTask): string {
  const pendingCleanup =
    describePendingCleanup(restoreRun?.leftUndone) || 'views may still be dropped and tombstone GC off';
  return `the restore of ${String(properties.snapshot_tag)} is incomplete, so ${pendingCleanup}`;
}

export const buildStartCommand = (clusterId: string | undefined, { id }: ObservedTask): string =>
  `sctool start -c ${clusterId} restore/${id}`;

/**
 * Before 3.5, Manager looks for the snapshot only in a task's first run. If it is purged after that, the next run finds
 * nothing left to load and succeeds. On those versions a table restore counts as successful only if `restored` reaches
 * `size`.
 */
export const canSucceedIncomplete = (task: ObservedTask, version: string): boolean =>
  isTableRestore(task) && !getCapabilities(version).restoreChecksEveryRun;

/** Undefined if Manager reports no success. `unknown` if it does, and the run's progress could not be read. */
export function classifySuccess(
  task: ObservedTask,
  version: string,
): 'complete' | 'incomplete' | 'unknown' | undefined {
  const { state, lastSuccess, restoreRun } = task;
  if (!canSucceedIncomplete(task, version))
    return state === 'DONE' || lastSuccess !== undefined ? 'complete' : undefined;
  if (state !== 'DONE') return undefined;
  if (!restoreRun) return 'unknown';
  return (restoreRun.restored ?? 0) < (restoreRun.size ?? 0) ? 'incomplete' : 'complete';
}
