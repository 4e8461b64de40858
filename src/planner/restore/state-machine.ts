/**
 * The entry point of restore planning.
 *
 * A restore finds its snapshot and then runs its steps in order, each at most once: a step is recorded in status before
 * the request to Manager, and a recorded step is only tracked. After a failure, only a user can restart it.
 */
import type {
  DesiredRestore,
  DesiredState,
  ObservedTask,
  PlanInput,
  RestoreRecord,
  RestoreSpec,
} from '../../model/index.ts';
import { describeOwner } from '../../model/names.ts';
import { parseOwnerLabel } from '../labels.ts';
import { compareByAge } from '../ownership.ts';
import type { PlanBuilder } from '../plan-builder.ts';
import { isRunning } from '../task-schedule.ts';
import { RestorePlanContext } from './context.ts';
import { expireIfLate, recordSnapshotOfOpenStep, startNextStep } from './next-step.ts';
import { buildStartCommand, describeUnfinished, isUnfinishedRestore } from './task-state.ts';
import { finishWithUnknownOutcome, planFailedRestore, trackStep } from './track-step.ts';
import { planRestoreRetry } from './writes.ts';

export { canSucceedIncomplete } from './task-state.ts';
export { isManualRun, isUnfinishedRestore, isTableRestore } from './task-state.ts';

/** How soon after a failure its task is disabled. */
const FAILURE_REQUEUE_DELAY = 1000;

/** A restore's state after a plan. */
interface RestoreState {
  readonly record: RestoreRecord;
  /** The task of the last step begun. */
  readonly observed?: ObservedTask;
}

export const isOpen = ({ record }: RestoreState): boolean => !record.outcome;

export const isComplete = ({ record }: RestoreState): boolean => record.outcome?.reason === 'RestoreComplete';

export const isInProgress = (state: RestoreState): boolean => isOpen(state) && state.observed !== undefined;

/** Views are dropped or tombstone GC is off, and no run or retry is pending to revert that. */
export const isPartiallyRestored = (task: ObservedTask): boolean =>
  isUnfinishedRestore(task) && !isRunning(task) && !task.retryPending;

/** The runs of an unmanaged restore are read only while it affects one of ours, so it is not reported. */
export const isOwnPartialRestore = (task: ObservedTask): boolean =>
  parseOwnerLabel(task.labels) !== undefined && isPartiallyRestored(task);

/** For a partially restored task whose object was deleted. */
export function describePartialRestore(task: ObservedTask, input: PlanInput): string {
  const command = buildStartCommand(input.observed.cluster?.id, task);
  return `${describeUnfinished(task)}. Only this task can revert that, so it is kept. To finish it, restore the same snapshot again or run: ${command}`;
}

/** Tracks the steps that have begun, and starts the next if its preconditions are met. */
function advanceRestore(
  context: RestorePlanContext,
  spec: RestoreSpec | undefined,
  activeRestore: DesiredRestore | undefined,
): void {
  const { input } = context;
  const clusterId = input.observed.cluster?.id;
  if (context.record.steps.length > 0 && context.record.clusterId !== clusterId)
    return finishWithUnknownOutcome(
      context,
      `Manager no longer has cluster ${context.record.clusterId}, on which the restore started`,
    );
  for (;;) {
    if (context.openStep) trackStep(context, context.openStep);
    if (context.record.outcome || !spec) return;
    const { openStep, record } = context;
    if (openStep) {
      recordSnapshotOfOpenStep(context, spec);
      // A user who has fixed the cause need not wait for Manager's own retry.
      const task = context.findTask(openStep);
      if (context.isRunRequested && task?.state === 'ERROR' && task.retryPending)
        planRestoreRetry(context, openStep, task, activeRestore);
      return;
    }
    const next = spec.steps[record.steps.length];
    if (!next) return context.finish('RestoreComplete', 'every step has finished');
    const task = context.findTask(next);
    // An adopted task gets our label before it is started, so it may be ours and not yet begun.
    const isBeingAdopted =
      task && task.name !== context.getTaskName(next.content) && isPartiallyRestored(task);
    if (!task || isBeingAdopted) return startNextStep(context, spec, next, activeRestore);
    // Manager has a task for a step that our copy of the status lacks, so that copy is stale. Track the task.
    context.updateRecord({
      clusterId,
      steps: [...record.steps, { content: next.content, requestedAt: input.now }],
    });
  }
}

/** Whether later restores must wait for this one. One that waits for a confirmation or a fix blocks no other. */
function blocksRestoreQueue({ builder, restore, record }: RestorePlanContext): boolean {
  if (record.outcome) {
    // A stopped run whose failure is not yet in status may turn out to be resuming.
    const justStopped = isOpen(restore) && builder.matches.get(restore.id)?.state === 'STOPPED';
    return (
      justStopped ||
      builder.actions.some(({ kind, subject }) => kind === 'resumeRestore' && subject === restore)
    );
  }
  if (record.steps.length > 0) return record.awaiting === undefined;
  const hasOnlyTransientBlocks = builder.blockedActions.every(
    ({ subject, reason }) =>
      subject !== restore || reason === 'WaitingForRun' || reason === 'FindingSnapshot',
  );
  return !restore.owner.paused && hasOnlyTransientBlocks;
}

/**
 * Manager has no terminal task state. If its clock moves back past the start date of an enabled task, as when its host
 * boots with the wrong time, it schedules that task again.
 *
 * A restore that release 0.1.0 finished has no recorded snapshot. An upgrade must write nothing, so such a task is
 * disabled only once Manager has scheduled it again.
 */
function disableFinishedTasks(builder: PlanBuilder, restore: DesiredRestore, { observed }: PlanInput): void {
  const explanation = 'its step has finished, and must not run again';
  for (const target of observed.tasks) {
    const finished = target.state === 'DONE' && parseOwnerLabel(target.labels)?.uid === restore.owner.uid;
    if (finished && target.enabled && (restore.record.snapshot || target.nextRun !== undefined))
      builder.actions.push({
        kind: 'disableTask',
        target,
        subject: restore,
        reason: 'TaskDisabled',
        why: explanation,
      });
  }
}

/** One restore at a time on a cluster: one that has begun, else the oldest. */
export function planRestores(
  builder: PlanBuilder,
  restores: readonly DesiredRestore[],
  input: PlanInput,
): void {
  const getRank = (restore: DesiredRestore): number =>
    restore.record.steps.length === 0 ? 2 : isOpen(restore) ? 0 : 1;
  const queue = restores
    .filter((item) => !isComplete(item))
    .sort((a, b) => getRank(a) - getRank(b) || compareByAge(a, b));
  let activeRestore: DesiredRestore | undefined;
  for (const restore of queue) {
    const context = new RestorePlanContext(builder, restore, input);
    if (context.record.outcome) planFailedRestore(context, activeRestore);
    if (!context.record.outcome) {
      if (!restore.spec.known) context.block(restore.spec);
      advanceRestore(context, restore.spec.known ? restore.spec.value : undefined, activeRestore);
      if (context.record.outcome && !isComplete(context))
        builder.requeueAt(input.now + FAILURE_REQUEUE_DELAY);
    }
    builder.restores.set(restore.id, context.record);
    if (blocksRestoreQueue(context)) activeRestore ??= restore;
  }
  for (const restore of restores) disableFinishedTasks(builder, restore, input);
}

/** For restores whose cluster is not ready: their only possible transition is to `Expired`. */
export function expireRestores(
  builder: PlanBuilder,
  restores: readonly DesiredRestore[],
  input: PlanInput,
): void {
  for (const restore of restores.filter(isOpen)) {
    const context = new RestorePlanContext(builder, restore, input);
    if (restore.spec.known && expireIfLate(context, restore.spec.value))
      builder.restores.set(restore.id, context.record);
  }
}

/** Fails the restores that have begun on a cluster whose object no longer exists, since nothing tracks them any more. */
export function failOrphanedRestores(
  builder: PlanBuilder,
  { cluster, restores }: NonNullable<DesiredState['danglingReferences']>,
  input: PlanInput,
): void {
  for (const restore of restores.filter((item) => isOpen(item) && item.record.steps.length > 0)) {
    const context = new RestorePlanContext(builder, restore, input);
    finishWithUnknownOutcome(
      context,
      `its target, ${describeOwner(cluster)}, was deleted during the restore`,
    );
    builder.restores.set(restore.id, context.record);
  }
}

/**
 * What to do with a step's record when the request to create its task fails. The record is rolled back only if the task
 * is known not to exist and a retry can succeed. If the outcome is unknown it is kept, so the task is never sent again.
 */
export function classifyStartFailure({
  failure,
  rejectionReason,
}: {
  readonly failure: 'notFound' | 'rejected' | 'notSent' | 'indeterminate';
  readonly rejectionReason?: string;
}): 'rollBack' | 'fail' | 'keep' {
  if (failure === 'indeterminate') return 'keep';
  // A new cluster rejects every login until it has created its superuser.
  const isTransient = ['clusterSuspended', 'nodesUnavailable', 'loginRejected'].includes(
    rejectionReason ?? '',
  );
  return failure === 'rejected' && !isTransient ? 'fail' : 'rollBack';
}
