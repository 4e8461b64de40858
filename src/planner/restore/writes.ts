/** Starts a step by creating a task or restarting an existing one. Either is recorded in status first. */
import { isDeepStrictEqual } from 'node:util';
import {
  type DesiredRestore,
  type FoundSnapshot,
  type ObservedTask,
  type PlannedStep,
  type RestoreSpec,
  type RestoreStep,
  type TaskWrite,
  ZERO_DURATION,
} from '../../model/index.ts';
import { formatTaskTitle } from '../../model/names.ts';
import { buildOwnerLabels, LABELS } from '../labels.ts';
import { areMutuallyExclusive, isRunning } from '../task-schedule.ts';
import { diffTaskSettings } from '../task-write.ts';
import { describeStep, type RestorePlanContext } from './context.ts';
import { describePendingCleanup } from './task-state.ts';

/** The `retryOf` value for a task that has never run. */
const NO_RUN = 'none';

export function buildRestoreTask(
  context: RestorePlanContext,
  spec: RestoreSpec,
  step: PlannedStep,
  snapshot: FoundSnapshot,
): TaskWrite {
  const { restore, input } = context;
  return {
    type: 'restore',
    name: context.getTaskName(step.content),
    enabled: true,
    labels: {
      ...buildOwnerLabels(restore.owner, input.instance),
      [LABELS.restoreStep]: step.content,
      ...(restore.isDrill && { [LABELS.drill]: 'true' }),
    },
    schedule: {
      cron: '',
      timezone: '',
      interval: ZERO_DURATION,
      startDate: undefined,
      window: [],
      numRetries: spec.numRetries,
      retryWait: spec.retryWait,
    },
    properties: { ...step.properties, location: snapshot.location, snapshot_tag: snapshot.tag },
  };
}

/**
 * Blocks the restore, and returns false, while `activeRestore` precedes it or a mutually exclusive run is in progress.
 */
export function checkClusterAvailable(
  context: RestorePlanContext,
  activeRestore: DesiredRestore | undefined,
): boolean {
  const restoring = { type: 'restore', properties: {} };
  const running = context.input.observed.tasks.find(
    (other) => isRunning(other) && areMutuallyExclusive(restoring, other),
  );
  if (activeRestore)
    context.waitForRun(`it starts after ${activeRestore.owner.kind} ${activeRestore.owner.name}`);
  else if (running) context.waitForRun(`it starts when ${formatTaskTitle(running)} has finished`);
  return !activeRestore && !running;
}

export function planRestoreStart(
  context: RestorePlanContext,
  task: TaskWrite,
  { content }: PlannedStep,
): void {
  const { builder, restore, input, record } = context;
  builder.actions.push({
    kind: 'startRestore',
    task,
    intent: {
      ...record,
      clusterId: input.observed.cluster?.id,
      steps: [...record.steps, { content, requestedAt: input.now }],
    },
    subject: restore,
    reason: 'RestoreStarted',
    why: `its ${content.toLowerCase()} step is next, from ${record.snapshot?.tag} of cluster ID ${record.snapshot?.clusterId}`,
    changes: diffTaskSettings(undefined, task),
  });
}

/** Starts `target` again as the step `content`, after those in `before`. It is first updated, if it differs from `task`. */
export function planRestoreResume(
  { builder, restore, input, record }: RestorePlanContext,
  target: ObservedTask,
  task: TaskWrite,
  {
    before,
    content,
    why: explanation,
  }: { before: readonly RestoreStep[]; content: RestoreStep['content']; why: string },
): void {
  // Without the ID of its last run, we could not determine afterwards whether the start took effect.
  const retryOf = target.state === 'NEW' ? NO_RUN : target.restoreRun?.id;
  if (retryOf === undefined)
    return builder.waitForRun(
      restore,
      `the last run of ${formatTaskTitle(target)} cannot be read`,
      input.now,
    );

  builder.matches.set(restore.id, target);
  if (!target.enabled || !isDeepStrictEqual(target.labels, task.labels))
    builder.actions.push({
      kind: 'updateTask',
      target,
      task,
      subject: restore,
      reason: 'TaskUpdated',
      why: explanation,
    });
  builder.actions.push({
    kind: 'resumeRestore',
    target,
    intent: {
      ...record,
      clusterId: input.observed.cluster?.id,
      steps: [...before, { content, requestedAt: input.now, taskId: target.id, retryOf }],
      handledRequest: restore.runRequest ?? record.handledRequest,
      outcome: undefined,
    },
    subject: restore,
    reason: 'RestoreResumed',
    why: explanation,
  });
}

/** Retries the restore's step. A user's request stays unhandled until the start is recorded. */
export function planRestoreRetry(
  context: RestorePlanContext,
  step: RestoreStep,
  task: ObservedTask,
  activeRestore: DesiredRestore | undefined,
  explanation = 'a retry was requested',
): void {
  const { restore, input, record } = context;
  const rejection = input.plannerState?.restoreRejections.get(restore.owner.uid);
  if (rejection?.permanentFailure === 'snapshotNotFound' && rejection.runRequest === restore.runRequest) {
    const pendingCleanup = describePendingCleanup(record.leftUndone);
    const message = `Manager refused the retry of ${describeStep(step.content)}: ${rejection.message}`;
    return context.finish(
      'SnapshotPurged',
      `${pendingCleanup && `Until it is finished, ${pendingCleanup}. `}${message}`,
    );
  }
  context.updateRecord({ handledRequest: context.restore.record.handledRequest });
  if (!checkClusterAvailable(context, activeRestore)) return;
  const { type, name, labels, schedule, properties } = task;
  planRestoreResume(
    context,
    task,
    { type, name, labels, schedule, properties, enabled: true },
    { before: context.record.steps.slice(0, -1), content: step.content, why: explanation },
  );
}
