/** Reads the run details that the task list lacks. Each costs a request, so it is fetched only when it has changed. */
import type { ClusterClient } from '../../managerclient/client.ts';
import { isManagerError, ManagerError } from '../../managerclient/errors.ts';
import type { DesiredCluster, DesiredRestore, DesiredTask, ObservedTask, Plan } from '../../model/index.ts';
import type {
  DeclaredState,
  FailedRun,
  RunFacts,
  RunHistory,
  TaskHealth,
  TaskRuns,
} from '../../model/status-input.ts';
import { isWrittenByOperator } from '../../planner/matching.ts';
import {
  computeTaskHealth,
  findMissedDeclaredDeadline,
  type HealthCriteria,
  isSnapshotTask,
} from '../../planner/task-health.ts';
import { getManagerTime } from '../../planner/task-schedule.ts';
import { getTieredHealthCriteria } from '../../planner/tiers.ts';
import { sanitizeStatusText } from '../../status/conditions.ts';
import { listUndeclaredTasks } from '../../status/undeclared.ts';
import { formatTimestamp } from '../../util/time.ts';
import type { PlannedState } from './observed-state.ts';

const NO_CAUSE = 'Manager gives no cause';

/** Reads one cluster's runs. A failed read returns undefined, since these details must never fail a reconcile. */
export class RunReader {
  readonly #cluster: ClusterClient;
  readonly #signal: AbortSignal;
  /** After one read without a response, further reads would only add their timeouts to the reconcile. */
  #isUnresponsive = false;

  constructor(cluster: ClusterClient, signal: AbortSignal) {
    this.#cluster = cluster;
    this.#signal = signal;
  }

  /** With `detailed`, the facts also include the cause of a past failure and a backup's last snapshot tag. */
  async readTaskRuns(
    task: ObservedTask,
    health: TaskHealth,
    previousFacts: RunFacts | undefined,
    detailed: boolean,
  ): Promise<TaskRuns> {
    const cachedFacts = previousFacts?.taskId === task.id ? previousFacts : undefined;
    const [failedAt, succeededAt] = [formatTimestamp(task.lastFailure), formatTimestamp(task.lastSuccess)];
    // A task seen for the first time may have failed long ago. That gets an Event only if no success has followed.
    let lastReportedFailureAt = cachedFacts || health.failing ? cachedFacts?.lastReportedFailureAt : failedAt;
    let cause = cachedFacts?.failedAt === failedAt ? cachedFacts?.cause : undefined;
    let newFailures: FailedRun[] = [];
    if (failedAt && (failedAt !== lastReportedFailureAt || (detailed && cause === undefined))) {
      const failures = await this.#readFailures(
        task,
        failedAt,
        cachedFacts ? (lastReportedFailureAt ?? '') : failedAt,
      );
      cause = failures?.at(-1)?.cause;
      // If the cause cannot be read, the Event is deferred for one reconcile, and then recorded without it.
      const wasDeferred =
        cachedFacts !== undefined && cachedFacts.failedAt !== cachedFacts.lastReportedFailureAt;
      if (failedAt !== lastReportedFailureAt && (failures || wasDeferred)) {
        newFailures = failures ?? [{ time: failedAt, cause: 'its cause cannot be read' }];
        lastReportedFailureAt = failedAt;
      }
    }

    const sameSuccess = cachedFacts !== undefined && cachedFacts.succeededAt === succeededAt;
    let snapshotTag = sameSuccess ? cachedFacts.snapshotTag : undefined;
    if (succeededAt && detailed && isSnapshotTask(task)) snapshotTag ??= await this.#readSnapshotTag(task);
    const overdue = await this.#isOverdue(task, health, sameSuccess ? cachedFacts.overdue : undefined);
    return {
      facts: { taskId: task.id, failedAt, cause, lastReportedFailureAt, succeededAt, snapshotTag, overdue },
      health,
      newFailures,
    };
  }

  /**
   * A run in progress keeps a task from being overdue only if it began before the deadline. The task list lacks its
   * start time, so this uses `previousOverdue` or the history.
   */
  async #isOverdue(
    task: ObservedTask,
    { overdue, excusedByRun, idleDeadline }: TaskHealth,
    previousOverdue: boolean | undefined,
  ): Promise<boolean | undefined> {
    if (!excusedByRun) return overdue;
    if (previousOverdue !== undefined) return previousOverdue;
    if (task.state !== 'RUNNING' && task.state !== 'WAITING') return false;
    return this.#tryRead(async () => {
      const { runs, isComplete } = await this.#cluster.listRecentRuns(task, this.#signal);
      const runBeforeDeadline = runs.find(({ startTime = Infinity }) => startTime <= idleDeadline);
      // Each window of a long run is one entry, so a full page without an early start may just not reach back to it.
      if (!runBeforeDeadline) return isComplete;
      const hasEnded = !['RUNNING', 'WAITING'].includes(runBeforeDeadline.status);
      return hasEnded && (runBeforeDeadline.endTime ?? Infinity) < idleDeadline;
    });
  }

  /**
   * The failures after `since`, oldest first, always including the one at `last`. The next reconcile handles later
   * ones.
   */
  #readFailures(task: ObservedTask, last: string, since: string): Promise<FailedRun[] | undefined> {
    return this.#tryRead(async () => {
      const { runs } = await this.#cluster.listRecentRuns(task, this.#signal);
      const failures = runs
        .filter(({ status }) => status === 'ERROR')
        .map(({ endTime, cause }) => ({
          time: formatTimestamp(endTime) ?? last,
          cause: cause ? sanitizeStatusText(cause) : NO_CAUSE,
        }));
      const [newest = { time: last, cause: NO_CAUSE }, ...older] = failures.filter(
        ({ time }) => time <= last,
      );
      return [...older.filter(({ time }) => time > since).reverse(), newest];
    });
  }

  #readSnapshotTag(task: ObservedTask): Promise<string | undefined> {
    return this.#tryRead(async () => {
      const { runs } = await this.#cluster.listRecentRuns(task, this.#signal);
      const success = runs.find(({ status }) => status === 'DONE');
      if (!success?.id) return '';
      const { snapshotTag = '' } = await this.#cluster.getProgress(task, success.id, this.#signal);
      return sanitizeStatusText(snapshotTag);
    });
  }

  async #tryRead<T>(read: () => Promise<T>): Promise<T | undefined> {
    if (this.#isUnresponsive) return undefined;
    try {
      return await read();
    } catch (error) {
      if (isManagerError(error, 'notSent', 'indeterminate')) this.#isUnresponsive = true;
      if (error instanceof ManagerError) return undefined;
      throw error;
    }
  }
}

export interface RunHistoryOptions {
  readonly includesUndeclared?: boolean;
  /** Returns cached facts, which need not be requested again. */
  readonly getKnownFacts: (
    subject: DesiredTask | DesiredRestore,
    reconcileInput: DeclaredState,
  ) => RunFacts | undefined;
  /** Also read what only an object's status shows: causes of past failures, snapshot tags and restore failures. */
  readonly forStatus: boolean;
}

/**
 * For a command. If status has the cause of a failure, that text is used: the daemon has also redacted credentials that
 * this user cannot read, or that have since been rotated. `overdue` is always recomputed.
 */
export const STORED_RUN_OPTIONS: RunHistoryOptions = {
  getKnownFacts({ owner }, reconcileInput) {
    const facts = reconcileInput.readStoredStatus(owner).runs?.facts;
    return facts?.cause === undefined ? undefined : { ...facts, overdue: undefined };
  },
  forStatus: false,
};

function getObservedHealthCriteria(
  task: DesiredTask,
  observed: ObservedTask,
  { mode }: DesiredCluster,
  plan: Plan,
): HealthCriteria {
  // The operator's tasks have no creation-time label, so the last edit of their entries is used instead. A task that
  // has failed predates that edit, which must not postpone its deadline.
  const fromEdit = mode === 'observe' && observed.lastFailure === undefined;
  const criteria = getTieredHealthCriteria(task, plan);
  return fromEdit ? { ...criteria, declaredAt: task.declaredAt } : criteria;
}

/** Returns the runs by task ID. A disabled task that nothing declares is not expected to run, and is omitted. */
export async function readUndeclaredRuns(
  reader: RunReader,
  tasks: readonly ObservedTask[],
  now: number,
): Promise<Map<string, TaskRuns>> {
  const runs = new Map<string, TaskRuns>();
  for (const task of tasks.filter(({ enabled }) => enabled)) {
    // Without a start date, the time from which a first success is expected is unknown, so `now` is used.
    const criteria = { declaredAt: task.schedule.startDate === undefined ? now : 0 };
    runs.set(
      task.id,
      await reader.readTaskRuns(task, computeTaskHealth(task, criteria, now), undefined, false),
    );
  }
  return runs;
}

/** Reads the run history of all tasks and restores of one key, so that `computeStatus` can be pure. */
export async function readRunHistory(
  { reconcileInput, plan, input }: PlannedState,
  client: ClusterClient | undefined,
  { getKnownFacts, forStatus, includesUndeclared }: RunHistoryOptions,
  signal: AbortSignal,
): Promise<RunHistory> {
  const runs = new Map<string, TaskRuns>();
  if (!client) return { runs };
  const reader = new RunReader(client, signal);

  for (const desiredCluster of input.desired.desiredClusters) {
    for (const task of desiredCluster.tasks) {
      const observed = plan.matches.get(task.id);
      if (!observed) continue;
      const health = computeTaskHealth(
        observed,
        getObservedHealthCriteria(task, observed, desiredCluster, plan),
        getManagerTime(input),
      );
      const isOperatorManaged = isWrittenByOperator(desiredCluster, task, input);
      const hasOwnStatus = !isOperatorManaged && task.owner.uid !== desiredCluster.owner.uid;
      const taskRuns = await reader.readTaskRuns(
        observed,
        health,
        getKnownFacts(task, reconcileInput),
        forStatus && hasOwnStatus,
      );
      // The operator writes a schedule in its own format, which cannot be compared with ours.
      const missedDeadline = isOperatorManaged
        ? undefined
        : findMissedDeclaredDeadline(task, observed, getManagerTime(input));
      runs.set(task.id, { ...taskRuns, missedDeclaredDeadline: missedDeadline });
    }
    for (const restore of desiredCluster.restores) {
      const observed = forStatus && !restore.record.outcome ? plan.matches.get(restore.id) : undefined;
      if (observed?.state !== 'ERROR') continue;
      runs.set(
        restore.id,
        await reader.readTaskRuns(
          observed,
          computeTaskHealth(observed, {}, input.now),
          getKnownFacts(restore, reconcileInput),
          true,
        ),
      );
    }
  }
  if (!includesUndeclared) return { runs };
  const undeclaredRuns = await readUndeclaredRuns(
    reader,
    listUndeclaredTasks(plan, input),
    getManagerTime(input),
  );
  return { runs: new Map([...runs, ...undeclaredRuns]), includesUndeclared };
}
