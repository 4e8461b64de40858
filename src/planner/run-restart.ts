/**
 * The purge gate for a run in progress. Manager reads every backup's retention when a run starts, so a run that began
 * before a raise still purges by the old value. It is stopped and started again, which continues the same snapshot.
 *
 * The update that raises retention also labels its task with that run, so that a crash cannot lose the restart.
 */
import { isAtRetentionCount } from '../backup/purge-risk.ts';
import { getRetention } from '../backup/retention.ts';
import type {
  Action,
  ActionTarget,
  DesiredTask,
  ObservedTask,
  PlanInput,
  TaskWrite,
} from '../model/index.ts';
import { buildUndeclaredTarget, formatTaskTitle } from '../model/names.ts';
import { LABELS, withLabels } from './labels.ts';
import type { PlanBuilder } from './plan-builder.ts';
import { isBackup, mayHaveSnapshots, sharesBucket } from './purge-gate.ts';
import { buildStopAction } from './removal.ts';
import { findBlockingRun } from './task-runs.ts';
import { isRunning } from './task-schedule.ts';
import { toTaskWrite } from './task-write.ts';

type UpdateAction = Extract<Action, { kind: 'updateTask' }>;

/** Stops matching once a run of `task` has succeeded or failed. */
const buildRunLabel = ({ id, lastSuccess = 0, lastFailure = 0 }: ObservedTask): string =>
  `${id} ${lastSuccess} ${lastFailure}`;

/**
 * Whether the current run of `running` may purge a snapshot of `task` that `write` keeps. Any task's run purges by a
 * count that was lowered, or that returned at the end of a hold.
 */
function purgesByOldRetention(running: ObservedTask, task: ObservedTask, write: TaskWrite): boolean {
  if (!mayHaveSnapshots(task) || !sharesBucket(running, task)) return false;
  const [before, after] = [getRetention(task.properties), getRetention(write.properties)];
  return after.days > before.days || (after.count > before.count && isAtRetentionCount(task));
}

const findDeclaration = (builder: PlanBuilder, task: ObservedTask): DesiredTask | undefined =>
  builder.owningCluster?.tasks.find(({ id }) => builder.matches.get(id) === task);

/** Whether the restart is for a pin of `task`, which Manager has or `update` writes. */
const isRestartForHold = (task: ObservedTask, update: UpdateAction | undefined): boolean =>
  LABELS.snapshotHolds in (update?.task ?? task).labels;

/** An undeclared task is restarted only for a write to itself, and one with an invalid spec only for a hold. */
function canRestart(
  builder: PlanBuilder,
  running: ObservedTask,
  updatedTask: ObservedTask,
  isForHold: boolean,
): boolean {
  const desired = findDeclaration(builder, running);
  if (!desired) return running === updatedTask && !(LABELS.owner in running.labels);
  return (
    (desired.spec.known || isForHold) && !desired.owner.paused && !builder.stoppedBackups.has(desired.id)
  );
}

function planRestart(
  builder: PlanBuilder,
  subject: ActionTarget,
  task: ObservedTask,
  running: ObservedTask,
  update: UpdateAction | undefined,
  input: PlanInput,
): void {
  const { actions } = builder;
  const explanation = `the run of ${formatTaskTitle(running)} began before retention was raised, so it is restarted`;
  const requestedStart = actions.find((action) => action.kind === 'startTask' && action.target === running);
  const canStart =
    running.state === 'STOPPED' &&
    !input.observed.suspension &&
    (requestedStart !== undefined || !findBlockingRun(builder, running, running, input));
  const withRestartLabel = (write: TaskWrite): TaskWrite => ({
    ...write,
    labels: withLabels(write.labels, {
      [LABELS.restartPending]: canStart ? undefined : buildRunLabel(running),
    }),
  });
  const isForHold = isRestartForHold(task, update);
  const cause = { subject, why: explanation, isForHold };
  // The label is removed before the start, or the new run could not be distinguished from the old one.
  // A hold can add a second update, and each replaces all the labels.
  for (const [index, action] of actions.entries()) {
    if (action.kind === 'updateTask' && action.target === task)
      actions[index] = { ...action, task: withRestartLabel(action.task) };
  }
  // An update of the spec may be blocked while the start is not.
  if (canStart && (!update || (isForHold && !update.isForHold))) {
    const labelUpdate = {
      kind: 'updateTask',
      target: task,
      task: withRestartLabel(toTaskWrite(task)),
      changes: [],
    } as const;
    const index = actions.findIndex(
      (action) => action === requestedStart || (action.kind === 'updateTask' && action.target === task),
    );
    actions.splice(index < 0 ? actions.length : index, 0, {
      ...cause,
      ...labelUpdate,
      reason: 'TaskUpdated',
      labelsOnly: true,
    });
  }

  if (running.state === 'RUNNING')
    actions.push({ ...buildStopAction(subject, running, explanation), isForHold });
  else if (isRunning(running)) builder.waitForRun(subject, explanation, input.now);
  else if (canStart && !requestedStart)
    actions.push({ ...cause, kind: 'startTask', target: running, reason: 'RunStarted' });
}

/** Call after all updates are planned. */
export function planRunRestarts(builder: PlanBuilder, input: PlanInput): void {
  const { owningCluster, actions } = builder;
  if (!owningCluster) return;
  const backups = input.observed.tasks.filter(isBackup);
  for (const task of backups) {
    const update = actions.find(
      (action): action is UpdateAction => action.kind === 'updateTask' && action.target === task,
    );
    const running = backups.find(
      (other) =>
        (update &&
          other.state === 'RUNNING' &&
          isRunning(other) &&
          purgesByOldRetention(other, task, update.task)) ||
        task.labels[LABELS.restartPending] === buildRunLabel(other),
    );
    if (!running) continue;
    const subject =
      update?.subject ?? findDeclaration(builder, task) ?? buildUndeclaredTarget(task, owningCluster.owner);
    const isForHold = isRestartForHold(task, update);
    if ([running, task].every((item) => canRestart(builder, item, task, isForHold))) {
      planRestart(builder, subject, task, running, update, input);
    } else if (isRunning(running)) {
      const message = `the run of ${formatTaskTitle(running)} still purges by the old retention, and the controller may not restart it`;
      builder.addNote(subject, 'SnapshotsAtRisk', message);
    }
  }
}
