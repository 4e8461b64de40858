/**
 * Evaluates a task's runs, whether or not an object declares the task.
 *
 * A task that was overdue or failing stays so until a run succeeds. An edit can move its deadline, and Manager can lose
 * its history, so each evaluation starts from the previous run state.
 */
import type { DesiredTask, ObservedTask } from '../model/index.ts';
import type { PreviousRunState, TaskRuns } from '../model/status-input.ts';
import { computeAbsentTaskDeadline } from '../planner/task-health.ts';
import { formatTimestamp } from '../util/time.ts';
import { buildUnknownCondition, type ConditionValue } from './conditions.ts';
import type { TaskRunStatus } from './types.ts';

/** For a failure whose cause has not been read. */
export const UNEXPLAINED_FAILURE = 'the last run failed';

const buildOverdueCondition = (message: string): ConditionValue => ({
  status: 'False',
  reason: 'Overdue',
  message,
});
const wasOverdue = ({ overdue, overdueBeforeWrite }: PreviousRunState): boolean | undefined =>
  overdueBeforeWrite ?? overdue;

function formatOverdueMessage(enabled: boolean, lastSuccess: number | undefined): string {
  const state = enabled ? 'it is overdue' : 'it is disabled and overdue';
  return lastSuccess === undefined
    ? `${state}, and has never succeeded`
    : `${state}: it last succeeded at ${formatTimestamp(lastSuccess)}`;
}

function describeUnknownLateness(
  { lastSuccess }: ObservedTask,
  { health, facts, missedDeclaredDeadline }: TaskRuns,
): string | undefined {
  if (health.misdated)
    return `its last success is dated ${formatTimestamp(lastSuccess)}, in the future, so Manager's clock was wrong`;
  if (missedDeclaredDeadline !== undefined)
    return `Manager does not have the declared schedule, by which a success was needed by ${formatTimestamp(missedDeclaredDeadline)}`;
  return facts.overdue === undefined
    ? 'its history cannot be read to tell whether its run began in time'
    : undefined;
}

function buildHealthyCondition(
  task: ObservedTask,
  { overdue, failure, uncertainty, lastSuccess }: Omit<TaskRunStatus, 'healthy'>,
): ConditionValue {
  if (overdue) return buildOverdueCondition(formatOverdueMessage(task.enabled, lastSuccess));
  if (failure !== undefined) return { status: 'False', reason: 'RunFailed', message: failure };
  if (uncertainty !== undefined) return buildUnknownCondition('LatenessUnknown', uncertainty);
  return task.lastSuccess === undefined
    ? buildUnknownCondition('AwaitingFirstRun', 'no run has finished yet, and none is late')
    : { status: 'True', reason: 'RunSucceeded', message: 'the last run succeeded, and none is late' };
}

export function evaluateTaskHealth(
  task: ObservedTask,
  runs: TaskRuns,
  before: PreviousRunState = {},
): TaskRunStatus {
  const { health, facts } = runs;
  const lastSuccess = task.lastSuccess ?? before.lastSuccess;
  // Status keeps whole seconds, so the two times are compared as it writes them.
  const applicableState = formatTimestamp(lastSuccess) === formatTimestamp(before.lastSuccess) ? before : {};
  const overdue = facts.overdue === true || wasOverdue(applicableState) === true;
  const previousFailure = task.state === 'DONE' ? undefined : applicableState.failure;
  const runStatus = {
    facts,
    overdue,
    beganTooLate: overdue && health.excusedByRun,
    failure: health.failing ? (facts.cause ?? UNEXPLAINED_FAILURE) : previousFailure,
    lastSuccess,
    missedDeadline: facts.overdue ? (health.excusedByRun ? health.idleDeadline : health.deadline) : undefined,
    uncertainty: overdue ? undefined : describeUnknownLateness(task, runs),
  };
  return { ...runStatus, healthy: buildHealthyCondition(task, runStatus) };
}

/** For a task that Manager is known not to have. It is overdue if a run should have succeeded by now. */
export function evaluateAbsentTask(task: DesiredTask, before: PreviousRunState, now: number): TaskRunStatus {
  const { facts, failure, lastSuccess } = before;
  const deadline = computeAbsentTaskDeadline({ ...task, previousSuccess: lastSuccess });
  const overdue = now > deadline || wasOverdue(before) === true;
  const healthy = overdue
    ? buildOverdueCondition('it is overdue, and Manager has no such task')
    : buildUnknownCondition('NotScheduled', 'Manager has no such task');
  return {
    facts,
    failure,
    healthy,
    overdue,
    lastSuccess,
    missedDeadline: now > deadline ? deadline : undefined,
  };
}

/** For a task of a cluster that could not be read. Only a success ends being overdue, so that stays as it was. */
export function evaluateUnreadableTask(readError: string, before: PreviousRunState): TaskRunStatus {
  const overdue = wasOverdue(before);
  const healthy = overdue
    ? buildOverdueCondition('it was overdue when Manager could last be read')
    : buildUnknownCondition('SyncFailed', readError);
  const { facts, failure, lastSuccess } = before;
  return { facts, failure, healthy, overdue, lastSuccess };
}

/** Whether a warning Event is due a `Recovered`. After a restart, that is inferred from stored status. */
export const hasOpenWarning = ({
  hasOpenWarning: isOpen,
  overdue = false,
  facts,
}: PreviousRunState): boolean => isOpen ?? (overdue || (facts?.failedAt ?? '') > (facts?.succeededAt ?? ''));
