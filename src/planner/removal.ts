/**
 * Removes tasks and clusters. If either is deleted during a run, the run continues in Manager without being listed, so
 * runs are stopped first.
 */
import type {
  Action,
  ActionReason,
  ActionTarget,
  DeletionPolicy,
  ObservedTask,
  PlanInput,
} from '../model/index.ts';
import { buildUndeclaredTarget, formatTaskTitle } from '../model/names.ts';
import { getTaskType } from '../tasktypes/lookup.ts';
import type { PlanBuilder } from './plan-builder.ts';
import { getDeletionWarning } from './purge-gate.ts';
import { isManualRun, isTableRestore, isUnfinishedRestore } from './restore/state-machine.ts';
import { isRunning } from './task-schedule.ts';

export const buildStopAction = (
  subject: ActionTarget,
  target: ObservedTask,
  explanation: string,
): Action => ({
  kind: 'stopTask',
  target,
  subject,
  reason: 'RunStopped',
  why: explanation,
});

/** Before Manager 3.11, `parkDisabledBackups` changes how this is sent for a backup. */
export const buildDisableAction = (
  subject: ActionTarget,
  target: ObservedTask,
  explanation: string,
): Action => ({
  kind: 'disableTask',
  target,
  subject,
  reason: 'TaskDisabled',
  why: explanation,
});

export function planDisable(
  builder: PlanBuilder,
  subject: ActionTarget,
  target: ObservedTask,
  explanation: string,
): void {
  if (!target.enabled) return;
  const writes = [buildDisableAction(subject, target, explanation)];
  // Before 3.8.1, disabling does not stop the run.
  if (target.state === 'RUNNING') writes.push(buildStopAction(subject, target, explanation));
  // A disabled table restore that is running counts as a manual run, so stop it first, in case of a crash between the
  // writes.
  builder.actions.push(...(isTableRestore(target) ? writes.reverse() : writes));
}

/** Disables the task and ends its run. True once a read shows it idle and unable to start again. */
export function planQuiesce(
  builder: PlanBuilder,
  subject: ActionTarget,
  task: ObservedTask,
  explanation: string,
  input: PlanInput,
): boolean {
  if (task.enabled) planDisable(builder, subject, task, explanation);
  else if (isManualRun(task))
    builder.addNote(subject, 'Unmanaged', 'it was restarted manually, so its run is not stopped');
  else if (task.state === 'RUNNING') builder.actions.push(buildStopAction(subject, task, explanation));
  else if (task.state === 'STOPPING') builder.waitForRun(subject, 'its run is stopping', input.now);
  else return true;
  return false;
}

export function planTaskRemoval(
  builder: PlanBuilder,
  subject: ActionTarget,
  task: ObservedTask,
  policy: DeletionPolicy,
  explanation: string,
  input: PlanInput,
): void {
  if (policy === 'Retain') return;
  if (policy === 'Disable' || isUnfinishedRestore(task))
    return planDisable(builder, subject, task, explanation);
  const purgeWarning = getDeletionWarning(task.type);
  const firstActionIndex = builder.actions.length;
  if (planQuiesce(builder, subject, task, `${explanation}; it is deleted once idle`, input)) {
    builder.actions.push({
      kind: 'deleteTask',
      target: task,
      subject,
      reason: 'TaskDeleted',
      why: explanation,
      purgeWarning,
    });
  } else if (builder.actions[firstActionIndex] && purgeWarning) {
    // The deletion comes in a later reconcile, and `plan` shows only this first action, so it carries the warning.
    builder.actions[firstActionIndex] = { ...builder.actions[firstActionIndex], purgeWarning };
  }
}

/** Deregistering purges no snapshot. Returns false while any run, including an unmanaged task's, has not ended. */
export function planDeregistration(
  builder: PlanBuilder,
  subject: ActionTarget,
  reason: ActionReason,
  explanation: string,
  input: PlanInput,
): boolean {
  const running = input.observed.tasks.filter(isRunning);
  if (running.length > 0) {
    // While we wait, a new, empty database may already answer at this address. A backup of it would purge the old
    // database's snapshots, so idle backups are disabled too.
    for (const task of input.observed.tasks.filter(
      (item) => isRunning(item) || getTaskType(item.type).ownsSnapshots,
    ))
      planQuiesce(builder, buildUndeclaredTarget(task, subject.owner), task, explanation, input);
    builder.waitForRun(
      subject,
      `the old registration is deleted when ${running.map(formatTaskTitle).join(' and ')} has stopped`,
      input.now,
    );
    return false;
  }
  builder.actions.push({ kind: 'deregister', subject, reason, why: explanation, blocking: true });
  return true;
}
