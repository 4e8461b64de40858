/** Updates the started step from Manager's state, and detects its failure. */
import { isDeepStrictEqual } from 'node:util';
import type { DesiredRestore, ObservedTask, RestoreStep } from '../../model/index.ts';
import { describeOwner } from '../../model/names.ts';
import { formatRestoredBytes } from '../../tasktypes/restore.ts';
import { MINUTE, SECOND } from '../../util/time.ts';
import { parseOwnerLabel } from '../labels.ts';
import { isRunning } from '../task-schedule.ts';
import { describeStep, type RestorePlanContext } from './context.ts';
import { getFailureAdvice } from './failure-advice.ts';
import { classifySuccess, describePendingCleanup } from './task-state.ts';
import { planRestoreRetry } from './writes.ts';

/** Manager records a failed run a moment before it schedules the retry. */
const RETRY_GRACE_PERIOD = 2 * SECOND;
/** Just after a resume, Manager still lists the run that it is about to continue as stopped. */
const STOP_GRACE_PERIOD = 2 * SECOND;
/** One task list that lacks a task does not prove that it is gone. */
const ABSENCE_GRACE_PERIOD = 30 * SECOND;
/**
 * Manager reads the bucket before it stores a restore's task, which can take minutes. It then starts the task at once,
 * but if it restarts in between, the task stays new for ever.
 */
const START_TIMEOUT = 15 * MINUTE;

/** Whether `anomaly` was first observed less than `gracePeriod` ago, and so may be transient. */
function isWithinGracePeriod(
  { builder, restore, input }: RestorePlanContext,
  anomaly: 'stopped' | 'absent',
  gracePeriod: number,
): boolean {
  const { plannerState, now } = input;
  if (!plannerState) return false;
  const key = `${restore.id} ${anomaly}`;
  const since = plannerState.anomalySince.get(key) ?? now;
  builder.anomalySince.set(key, since);
  builder.requeueAt(now + STOP_GRACE_PERIOD);
  return Math.abs(now - since) < gracePeriod;
}

/** Until this time, a write that got no response may still take effect. */
const getWriteDeadline = ({ input }: RestorePlanContext, step: RestoreStep): number =>
  step.requestedAt + 2 * input.writeTimeout;

export function finishWithUnknownOutcome(context: RestorePlanContext, detail: string): void {
  const pendingCleanup = describePendingCleanup(context.record.leftUndone);
  const advice = `It is not started again: check the data, then create a new ${context.restore.owner.kind}`;
  context.finish(
    'OutcomeUnknown',
    `${detail}. ${pendingCleanup && `As last seen, ${pendingCleanup}. `}${advice}`,
  );
}

function trackMissingTask(context: RestorePlanContext, step: RestoreStep): void {
  const { input, restore } = context;
  const stepDescription = describeStep(step.content);
  const rejection = input.plannerState?.restoreRejections.get(restore.owner.uid);
  if (rejection) {
    const advice = getFailureAdvice(context, rejection.permanentFailure);
    return context.finish(
      rejection.permanentFailure === 'snapshotNotFound' ? 'SnapshotPurged' : 'RestoreFailed',
      `Manager refused ${stepDescription}: ${rejection.message}${advice ? `. ${advice}` : ''}`,
    );
  }
  const name = JSON.stringify(context.getTaskName(step.content));
  if (step.taskId !== undefined) {
    if (isWithinGracePeriod(context, 'absent', ABSENCE_GRACE_PERIOD))
      return context.waitForRun(`Manager did not list the task of ${stepDescription}`);
    return finishWithUnknownOutcome(
      context,
      `${stepDescription} had started, but Manager has no task ${name}`,
    );
  }
  const message = `${stepDescription} was requested, and its task has not appeared in Manager`;
  if (input.now < getWriteDeadline(context, step)) return context.waitForRun(message);
  if (input.now < step.requestedAt + START_TIMEOUT)
    return context.block({ reason: 'WaitingForRun', message });
  context.finish(
    'OutcomeUnknown',
    `${stepDescription} was requested, but Manager has no task ${name}. If Manager was too slow, raise --manager-write-timeout. Check that it did not run; then, to send it again, run: ${context.requestCommand}`,
  );
}

function describeFailureCause({ record }: RestorePlanContext, { id, restoreRun }: ObservedTask): string {
  return restoreRun?.cause ?? `for the cause, run: sctool progress -c ${record.clusterId} restore/${id}`;
}

/** Ends the restore on a task that is idle and has not succeeded. */
function failRestore(context: RestorePlanContext, step: RestoreStep, task: ObservedTask): void {
  const stepDescription = describeStep(step.content);
  let detail = `${stepDescription} was stopped in Manager`;
  if (task.state === 'NEW') detail = `Manager stored ${stepDescription} but never started it`;
  if (task.state === 'ERROR') detail = `${stepDescription} failed: ${describeFailureCause(context, task)}`;
  const pendingCleanup = describePendingCleanup(context.record.leftUndone);
  const pendingCleanupText = pendingCleanup && `Until it is finished, ${pendingCleanup}. `;
  if (task.restoreRun?.permanentFailure === 'snapshotNotFound')
    return context.finish('SnapshotPurged', `${pendingCleanupText}${detail}`);
  // A drill deletes its failed restore and empties the cluster, so retry instructions would mislead.
  if (context.restore.isDrill) return context.finish('RestoreFailed', detail);
  const advice =
    getFailureAdvice(context, task.restoreRun?.permanentFailure) ??
    `To retry, run: ${context.requestCommand}`;
  context.finish('RestoreFailed', `${detail}. ${pendingCleanupText}${advice}`);
}

function failIncompleteRestore(
  context: RestorePlanContext,
  stepDescription: string,
  { restoreRun }: ObservedTask,
): void {
  context.updateRecord({ leftUndone: undefined });
  context.finish(
    'SnapshotPurged',
    `${stepDescription} loaded only ${formatRestoredBytes(restoreRun)}. Before 3.5, Manager reports DONE if the snapshot is purged during the run. Restore another snapshot`,
  );
}

/** Whether Manager still lists the run that had ended before we started the task again. */
function isAwaitingRetry(context: RestorePlanContext, step: RestoreStep, task: ObservedTask): boolean {
  if (step.retryOf === undefined || isRunning(task)) return false;
  return (
    (task.restoreRun?.id ?? step.retryOf) === step.retryOf &&
    context.input.now < getWriteDeadline(context, step)
  );
}

/**
 * A suspension cancels Manager's pending retry, and a resume does not schedule it again. So the failed run is recorded,
 * and the task is started after the resume. Returns false if no suspension followed that run.
 */
function continueSuspendedRetry(context: RestorePlanContext, task: ObservedTask): boolean {
  const { openStep: step, input } = context;
  const { suspension } = input.observed;
  const failedRun = task.restoreRun?.id ?? step?.suspendedRun;
  const wasSuspended =
    suspension !== undefined || (failedRun !== undefined && failedRun === step?.suspendedRun);
  if (!step || !wasSuspended || !task.enabled || task.schedule.numRetries === 0) return false;
  context.updateStep({ ...step, suspendedRun: failedRun });
  if (suspension && suspension.allowedType !== task.type) {
    const message = `a run failed, and is retried when the cluster is resumed: ${describeFailureCause(context, task)}`;
    context.block({ reason: 'ClusterSuspended', message });
  } else if (!isWithinGracePeriod(context, 'stopped', STOP_GRACE_PERIOD))
    planRestoreRetry(context, step, task, undefined, 'a suspension cancelled its retry');
  return true;
}

export function trackStep(context: RestorePlanContext, step: RestoreStep): void {
  const { builder, restore, input } = context;
  const { now, observed } = input;
  const task = context.findTask(step);
  if (!task) return trackMissingTask(context, step);

  builder.matches.set(restore.id, task);
  const success = classifySuccess(task, observed.version);
  const completedAt = success === 'complete' ? (task.lastSuccess ?? now) : undefined;
  context.updateStep({ ...step, taskId: task.id, completedAt });
  if (completedAt !== undefined) return context.updateRecord({ leftUndone: undefined });
  const stepDescription = describeStep(step.content);
  if (success === 'unknown')
    return context.waitForRun(
      `${stepDescription} has ended, and its restored byte count cannot be read from Manager`,
    );
  if (success === 'incomplete') return failIncompleteRestore(context, stepDescription, task);
  context.updateRecord({ leftUndone: task.restoreRun?.leftUndone ?? context.record.leftUndone });

  if (isAwaitingRetry(context, step, task))
    return context.waitForRun(`${stepDescription} was started again, and its run has not appeared`);
  if (task.state === 'ERROR') {
    if (task.restoreRun?.permanentFailure) return failRestore(context, step, task);
    if (task.retryPending) {
      const message = `a run failed, and Manager will retry it: ${describeFailureCause(context, task)}`;
      return context.block({ reason: 'WaitingForRun', message });
    }
    if (continueSuspendedRetry(context, task)) return;
    if (Math.abs(now - (task.lastFailure ?? 0)) >= RETRY_GRACE_PERIOD) failRestore(context, step, task);
  } else if (task.state === 'STOPPED') {
    if (observed.suspension)
      context.block({
        reason: 'ClusterSuspended',
        message: `${stepDescription} was interrupted by a suspension of the cluster`,
      });
    else if (!isWithinGracePeriod(context, 'stopped', STOP_GRACE_PERIOD)) failRestore(context, step, task);
  } else {
    const unscheduled = task.state === 'NEW' && task.nextRun === undefined && !observed.suspension;
    const neverStarted = unscheduled && now - step.requestedAt > START_TIMEOUT;
    if (neverStarted || (!task.enabled && !isRunning(task))) failRestore(context, step, task);
  }
}

function planFailedTask(
  context: RestorePlanContext,
  step: RestoreStep,
  task: ObservedTask,
  activeRestore: DesiredRestore | undefined,
): void {
  const { builder, restore, record } = context;
  const newOwner = context.ownsTask(task) ? undefined : parseOwnerLabel(task.labels);
  if (newOwner) {
    context.updateRecord({ leftUndone: undefined });
    return context.finish(
      'RestoreFailed',
      `${describeStep(step.content)} failed, and ${describeOwner(newOwner)} adopted its task`,
    );
  }
  const success = classifySuccess(task, context.input.observed.version);
  // The task may since have finished with incomplete data. The restore is then reopened, so that its message reports
  // that.
  const isIncomplete = success === 'incomplete' && record.outcome?.reason !== 'SnapshotPurged';
  if (
    isRunning(task) ||
    success === 'complete' ||
    isIncomplete ||
    record.outcome?.reason === 'OutcomeUnknown'
  ) {
    context.updateStep({ ...step, resumedByHand: true });
    return context.updateRecord({ outcome: undefined });
  }

  builder.matches.set(restore.id, task);
  if (success) return;
  const { leftUndone = record.leftUndone } = task.restoreRun ?? {};
  if (!isDeepStrictEqual(leftUndone, record.leftUndone)) {
    context.updateRecord({ leftUndone });
    failRestore(context, step, task);
  }
  if (context.isRunRequested) return planRestoreRetry(context, step, task, activeRestore);
  // This cancels a retry that cannot succeed, and marks any later run as manual.
  if (task.enabled) {
    const explanation = 'it has failed, and is retried only on a run request';
    builder.actions.push({
      kind: 'disableTask',
      target: task,
      subject: restore,
      reason: 'TaskDisabled',
      why: explanation,
    });
  }
}

/**
 * A failed restore stays failed until a user requests a retry, or starts its task in Manager. Clears the record's
 * `outcome` if the restore is to continue.
 */
export function planFailedRestore(
  context: RestorePlanContext,
  activeRestore: DesiredRestore | undefined,
): void {
  const { record, input, openStep: step } = context;
  if (record.outcome?.reason === 'Expired') return;
  if (record.steps.length > 0 && record.clusterId !== input.observed.cluster?.id) return;
  const task = step && context.findTask(step);
  if (step && task) return planFailedTask(context, step, task, activeRestore);
  // A step that never had a task may be sent again. One whose task was deleted may have run, so it may not.
  if (context.isRunRequested && step?.taskId === undefined)
    context.updateRecord({ outcome: undefined, steps: step ? record.steps.slice(0, -1) : record.steps });
}
