/** Starts and stops a run by calling Manager, so it works for any task and needs no daemon. */
import type { PurgeRisk } from '../backup/purge-risk.ts';
import type { ObservedTask } from '../model/index.ts';
import { formatTaskTitle } from '../model/names.ts';
import { formatPurgedTags } from '../planner/purge-confirmation.ts';
import { findStartRisk, listPurgedTimes } from '../planner/purge-gate.ts';
import { isSnapshotTask } from '../planner/task-health.ts';
import { areMutuallyExclusive, isRunning } from '../planner/task-schedule.ts';
import { getTaskType } from '../tasktypes/lookup.ts';
import { runWithTimeout } from '../util/clock.ts';
import { listTasks } from './manager-reads.ts';
import { followRun, PollAbortedError, type PollContext, pollUntilDefined, type RunResult } from './poll.ts';
import type { TaskTarget } from './task.ts';

/** Lists the cluster's tasks again, and returns them with the target task. */
async function refreshTask(
  { ref, title }: TaskTarget,
  { manager, signal }: PollContext,
): Promise<{ task: ObservedTask; tasks: readonly ObservedTask[] }> {
  const { tasks = [] } = (await listTasks(manager, ref.clusterId, signal)) ?? {};
  const task = tasks.find(({ id }) => id === ref.id);
  if (!task) throw new PollAbortedError(`Manager no longer has ${title}`);
  return { task, tasks };
}

/**
 * Manager does not queue starts: it ignores the start of a running task, and fails a run that is mutually exclusive
 * with a running one.
 */
const findBlockingTask = (task: ObservedTask, tasks: readonly ObservedTask[]): ObservedTask | undefined =>
  tasks.find((other) => isRunning(other) && (other.id === task.id || areMutuallyExclusive(task, other)));

/** The remedy names the snapshots at stake, if the daemon's inventory has them. */
export async function findTargetRisk(
  { task, ref, resolvedCluster }: TaskTarget,
  signal: AbortSignal,
): Promise<PurgeRisk | undefined> {
  const { input } = resolvedCluster.plannedState;
  const risk = findStartRisk(task, input.observed.tasks, input);
  if (!risk) return undefined;
  const storedSnapshotTimes = await resolvedCluster.fleet.readSnapshotTimes?.(ref.clusterId, signal);
  const purgedTimes = listPurgedTimes(task, task.properties, 1, { ...input, storedSnapshotTimes });
  return { ...risk, remedy: `${risk.remedy}${formatPurgedTags(purgedTimes)}` };
}

export function assertSafeToStart({ resolvedCluster, title }: TaskTarget, task: ObservedTask): void {
  const { plan, input } = resolvedCluster.plannedState;
  if (!getTaskType(task.type).section) {
    throw new Error(
      `${title} is not started, since only backups, repairs and validations are safe to run again`,
    );
  }
  const stopped = plan.blockedActions.find(
    ({ subject }) => plan.stoppedBackups.has(subject.id) && plan.matches.get(subject.id)?.id === task.id,
  );
  if (stopped) throw new Error(`${title} is not started: ${stopped.message}`);
  if (input.observed.suspension)
    throw new Error(`${title} is not started, since the cluster is suspended; resume it first`);
}

/** Call `assertSafeToStart` first, as for `startAndFollowRun`. */
export async function startRun(target: TaskTarget, { manager, signal }: PollContext): Promise<void> {
  const { task, ref, title, resolvedCluster } = target;
  const blocker = findBlockingTask(task, resolvedCluster.plannedState.input.observed.tasks);
  if (blocker) {
    throw new Error(
      `${title} is not started, since ${formatTaskTitle(blocker)} is running; with --wait it starts after that run`,
    );
  }
  await manager.forCluster(ref.clusterId).startTask(ref, signal);
}

/** Manager assigns a tag even to a purge-only backup. No snapshot has that tag, so it is omitted. */
export const omitUnusedSnapshotTag = ({ task }: TaskTarget, result: RunResult): RunResult =>
  isSnapshotTask(task) ? result : { ...result, snapshotTag: undefined };

export function startAndFollowRun(
  target: TaskTarget,
  timeout: number,
  baseContext: PollContext,
): Promise<RunResult> {
  const { ref, title } = target;
  const { manager, display, clock } = baseContext;
  const cluster = manager.forCluster(ref.clusterId);
  return runWithTimeout(clock, timeout, baseContext.signal, async (signal) => {
    const pollContext = { ...baseContext, signal };
    await pollUntilDefined(pollContext, async () => {
      const { task, tasks } = await refreshTask(target, pollContext);
      const blocker = findBlockingTask(task, tasks);
      if (blocker) display.printMessage(`Waiting for the run of ${formatTaskTitle(blocker)} to end`);
      return blocker ? undefined : task;
    });
    const ids = new Set((await cluster.listRuns(ref, 1, signal)).map(({ id }) => id));
    await cluster.startTask(ref, signal);
    display.printMessage(`Started ${title}`);
    const result = await followRun(ref, { ids, notBefore: -Infinity }, pollContext).catch(
      (error: unknown) => {
        display.printMessage('No longer following it. That does not stop the run.');
        throw error;
      },
    );
    return omitUnusedSnapshotTag(target, result);
  });
}

export interface StopResult {
  /** Undefined if no run was in progress. `status` may not be STOPPED if the run ended just before the stop request. */
  readonly run: { readonly id: string; readonly status: string } | undefined;
  /** The task's state after the stop. */
  readonly task: ObservedTask;
}

export async function stopRun(
  target: TaskTarget,
  timeout: number,
  baseContext: PollContext,
): Promise<StopResult> {
  const { ref, title } = target;
  const { manager, display, clock } = baseContext;
  const cluster = manager.forCluster(ref.clusterId);
  if (!isRunning(target.task)) return { run: undefined, task: target.task };
  const [latest] = await cluster.listRuns(ref, 1, baseContext.signal);
  const id = latest?.id ?? '';
  await cluster.stopTask(ref, false, baseContext.signal);
  return runWithTimeout(clock, timeout, baseContext.signal, (signal) => {
    const pollContext = { ...baseContext, signal };
    // If the task became due again during a long run, Manager starts it as soon as that run ends. So this polls the
    // run's status, not the task's.
    return pollUntilDefined(pollContext, async () => {
      const { run } = await cluster.getProgress(ref, id, signal);
      const { task } = await refreshTask(target, pollContext);
      const isListedRunning = run.status === 'RUNNING' || run.status === 'STOPPING';
      if (!isListedRunning) return { run: { id, status: run.status }, task };
      // A Manager that was killed while it stopped the run never records its end, but does schedule the next.
      if (task.nextRun !== undefined && task.state !== 'DONE' && task.state !== 'ERROR')
        return { run: { id, status: 'STOPPED' }, task };
      display.printMessage(`Waiting for the run of ${title} to end`);
      return undefined;
    });
  });
}
