/**
 * Starts the runs of declared tasks that Manager would not start by itself.
 *
 * A requested run starts exactly once. Manager's response to a start proves nothing, and the daemon may crash before
 * receiving it. So status first records the request and the task's run fingerprint, and the request is handled only
 * when that fingerprint changes.
 */
import type { DesiredTask, ObservedTask, PlanInput, SentRun, TaskSpec, TaskWrite } from '../model/index.ts';
import { formatTaskTitle } from '../model/names.ts';
import { SECOND, ZERO_TIME } from '../util/time.ts';
import { LABELS } from './labels.ts';
import type { PlanBuilder } from './plan-builder.ts';
import { gateRequestedRun } from './purge-gate.ts';
import {
  areMutuallyExclusive,
  getManagerTime,
  hasStartDatePassed,
  isOneShot,
  isRunning,
} from './task-schedule.ts';

/** Manager lists a run a moment after it has answered the start. */
const RUN_LISTING_DELAY = 2 * SECOND;

/** Changes with every run. Where a closed window makes Manager only schedule the run, that changes it too. */
function computeRunFingerprint(task: ObservedTask | undefined): string {
  const { state = 'NEW', lastSuccess = 0, lastFailure = 0, nextRun, schedule } = task ?? {};
  const awaitsWindow = nextRun !== undefined && (schedule?.window.length ?? 0) > 0;
  return [state, lastSuccess, lastFailure, awaitsWindow].join(' ');
}

/** What to record before `task` is started for `request`. Without a task, creating one is about to start it. */
export function buildSentRun(
  request: string,
  task: ObservedTask | undefined,
  previous: SentRun | undefined,
  sentAt: number,
): SentRun {
  const attempts = previous?.request === request ? previous.attempts + 1 : 1;
  return { request, sentAt, attempts, taskId: task?.id, taskState: computeRunFingerprint(task) };
}

/** The request that was sent, if the task has run since. */
export function getFulfilledRequest(
  { sentRun }: DesiredTask,
  task: ObservedTask | undefined,
): string | undefined {
  if (!sentRun || !task) return undefined;
  // A task that was created again in the meantime is compared with a new one.
  const previous = sentRun.taskId === task.id ? sentRun.taskState : computeRunFingerprint(undefined);
  return computeRunFingerprint(task) === previous ? undefined : sentRun.request;
}

/** Whether a start that was sent has taken effect or still may, so that no other may be sent now. */
function isAwaitingSentRun(
  builder: PlanBuilder,
  desired: DesiredTask,
  task: ObservedTask,
  input: PlanInput,
): boolean {
  const { sentRun } = desired;
  if (!sentRun) return false;
  if (getFulfilledRequest(desired, task) !== undefined) return true;
  const elapsedMs = Math.abs(input.now - sentRun.sentAt);
  if (elapsedMs >= input.writeTimeout) return false;
  if (sentRun.attempts > 1) {
    const message =
      'the start request was sent more than once, and Manager lists no run for it: check any proxy between the controller and Manager';
    builder.blockAction(desired, { reason: 'WriteFailed', message });
  }
  if (elapsedMs < RUN_LISTING_DELAY) builder.requeueAt(input.now + RUN_LISTING_DELAY / 4);
  else builder.waitForRun(desired, 'the requested run was sent, and Manager does not list it yet', input.now);
  return true;
}

/** Creating such a task runs it, which fulfils a run request. */
export function isRunOnCreation({ enabled, schedule }: TaskWrite): boolean {
  return enabled && !schedule.cron && (schedule.startDate ?? ZERO_TIME) === ZERO_TIME;
}

/** The states in which a one-shot task's next activation is its first run, a retry or a continuation. */
const UNFINISHED_STATES = ['NEW', 'ERROR', 'WAITING'];

/**
 * The `startPending` label remains after the task has been started. Its value encodes the task's state, so that it stops
 * matching once the task has run.
 */
const buildStartPendingLabel = ({ state, lastFailure = 0 }: ObservedTask): string =>
  state === 'NEW' ? 'true' : `${state}@${lastFailure}`;

/**
 * Manager does not run a one-shot task that was created disabled when it is enabled. An update also cancels the
 * activation that one is waiting for, and no other ever comes.
 */
function needsStart(
  spec: TaskSpec,
  task: ObservedTask,
  write: TaskWrite,
  updating: boolean,
  now: number,
): boolean {
  if (
    !write.enabled ||
    !isOneShot(write.schedule) ||
    !hasStartDatePassed(spec.schedule, write.schedule.startDate, now)
  )
    return false;
  // If the window is closed, the first start only schedules the run, and a second one would run it at once. So a task
  // that has a next run is started only when an update is about to cancel that run.
  if (task.nextRun !== undefined)
    return updating && isOneShot(task.schedule) && UNFINISHED_STATES.includes(task.state);
  // A disabled task that failed may have used up its retries, so enabling it does not start it.
  if (!task.enabled) return task.state === 'NEW' || task.state === 'WAITING';
  return task.labels[LABELS.startPending] === buildStartPendingLabel(task);
}

/**
 * The start that follows an update can fail, be blocked or be lost in a crash, and nothing in Manager would show that
 * it is still needed. So the update itself sets the `startPending` label.
 */
export function markStartPending(
  spec: TaskSpec,
  task: ObservedTask,
  write: TaskWrite,
  now: number,
): TaskWrite {
  if (!needsStart(spec, task, write, true, now)) return write;
  return { ...write, labels: { ...write.labels, [LABELS.startPending]: buildStartPendingLabel(task) } };
}

/** The run that must end first: one that excludes this task, or its own, during which Manager ignores a start. */
export function findBlockingRun(
  builder: PlanBuilder,
  task: ObservedTask,
  write: TaskWrite,
  input: PlanInput,
): TaskWrite | undefined {
  if (isRunning(task)) return task;
  const starting = builder.actions.flatMap((action) => {
    if (action.subject.owner?.paused) return [];
    if (action.kind === 'startTask' || action.kind === 'resumeRestore') return [action.target];
    return action.kind === 'startRestore' ? [action.task] : [];
  });
  return [...input.observed.tasks.filter(isRunning), ...starting].find((other) =>
    areMutuallyExclusive(write, other),
  );
}

export function planRun(
  builder: PlanBuilder,
  desired: DesiredTask,
  spec: TaskSpec,
  task: ObservedTask,
  write: TaskWrite,
  input: PlanInput,
): void {
  const { runRequest } = desired;
  const updating = builder.actions.some((action) => action.kind === 'updateTask' && action.target === task);
  const isStartPending = needsStart(spec, task, write, updating, getManagerTime(input));
  if (!isStartPending && runRequest === undefined) return;
  if (isAwaitingSentRun(builder, desired, task, input)) return;
  if (!isStartPending && !gateRequestedRun(builder, desired, task, write, input)) return;

  const blocker = findBlockingRun(builder, task, write, input);
  if (blocker) {
    const message = `${isStartPending ? 'its' : 'the requested'} run starts when ${formatTaskTitle(blocker)} has finished its current run`;
    return builder.waitForRun(desired, message, input.now);
  }
  builder.actions.push({
    kind: 'startTask',
    target: task,
    runRequest,
    subject: desired,
    reason: 'RunStarted',
    why: isStartPending
      ? 'a one-shot task is left unscheduled when it is enabled or updated'
      : `a run was requested (${JSON.stringify(runRequest)})`,
  });
}
