/** Reports whether each hold protects its snapshot. */
import { countExtraSnapshots, describeHold, getHoldKey } from '../../backup/hold.ts';
import { getRetention, hasSameRetention } from '../../backup/retention.ts';
import type { HoldStatus, ObservedTask, SnapshotHold } from '../../model/index.ts';
import { formatTaskTitle } from '../../model/names.ts';
import type { PlanBuilder } from '../plan-builder.ts';
import { buildConfirmCommand } from '../purge-confirmation.ts';
import { getManagerTime } from '../task-schedule.ts';
import { parsePin, unpinTask } from './pin.ts';
import type { HoldContext, ResolvedHold } from './resolve.ts';

function isPinned({ labels, properties }: ObservedTask, hold: SnapshotHold): boolean {
  const pin = parsePin(labels);
  if (!pin || !hasSameRetention(properties, pin.pinned)) return false;
  return pin.holds.some((storedHold) => getHoldKey(storedHold) === getHoldKey(hold));
}

/** Why the task `taskId` cannot be pinned, if it cannot. */
function findPinError(
  builder: PlanBuilder,
  hold: SnapshotHold,
  taskId: string,
  { owningCluster, backups, pinnableIds }: HoldContext,
): string | undefined {
  const task = backups.find(({ id }) => id === taskId);
  if (!task)
    return `Manager no longer has task ${taskId}, which took it, and may purge it once it is 30 days old: copy it to another bucket`;
  if (!pinnableIds.includes(taskId))
    return `${formatTaskTitle(task)}, which took it, is unmanaged: adopt that task, or raise its retention in Manager`;
  const owner = owningCluster.tasks.find(({ id }) => builder.matches.get(id) === task)?.owner;
  return (owner?.paused || owningCluster.owner.paused) && !isPinned(task, hold)
    ? `${formatTaskTitle(task)} is paused, so its retention cannot be pinned`
    : undefined;
}

/** Undefined until some of `tasks` have been listed. */
function sumExtraSnapshots(tasks: readonly ObservedTask[], { input }: HoldContext): number | undefined {
  const counts = tasks.flatMap((task) => {
    const times = input.holdEvidence?.backups.get(task.id)?.times;
    const retention = getRetention(unpinTask(task).properties);
    return times ? countExtraSnapshots(times, retention, getManagerTime(input)) : [];
  });
  return counts.length > 0 ? counts.reduce((sum, count) => sum + count) : undefined;
}

export function reportHold(builder: PlanBuilder, resolvedHold: ResolvedHold, context: HoldContext): void {
  const { hold, taskIds, lookupProblem, confirmationDigest } = resolvedHold;
  const { owningCluster, backups } = context;
  const tasks = backups.filter(({ id }) => taskIds.includes(id));
  const error = lookupProblem?.isFailure
    ? lookupProblem.message
    : taskIds.map((taskId) => findPinError(builder, hold, taskId, context)).find(Boolean);
  const pinnedTasks = tasks.filter((task) => isPinned(task, hold));
  const pendingCause =
    pinnedTasks.length < tasks.length ? 'the retention is not pinned yet' : lookupProblem?.message;
  const problem = error ?? pendingCause;
  const description = describeHold(hold) + (problem ? `, but ${problem}` : '');
  const message = confirmationDigest
    ? `${description}. If the change is intended, run: ${buildConfirmCommand(owningCluster.owner, confirmationDigest, context.input)}`
    : description;
  const state: HoldStatus['state'] = error ? 'Failed' : pendingCause ? 'Pending' : 'Active';
  builder.holds.push({
    reason: hold.reason,
    tag: hold.tag,
    state,
    message,
    taskIds: pinnedTasks.map(({ id }) => id),
    extraSnapshots: sumExtraSnapshots(pinnedTasks, context),
  });

  if (hold.reason === 'Anomaly' && state !== 'Pending')
    builder.addNote(owningCluster, 'SnapshotAnomaly', message);
  if (hold.reason === 'Legal' && hold.until !== undefined) builder.requeueAt(hold.until);
  if (!error) return;
  if (hold.reason === 'Legal') builder.blockAction(owningCluster, { reason: 'SnapshotNotHeld', message });
  else builder.addNote(owningCluster, 'CannotHoldBackup', description);
}
