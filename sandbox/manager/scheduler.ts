/** Schedules task runs. Manager keeps this state in memory, so a restart rebuilds it from the database. */
import { HOUR, MINUTE } from '../../src/util/time.ts';
import type { SimulatorContext } from './context.ts';
import { RESUME_TASK_ID, type Run, type Task, type TaskActivation } from './database.ts';
import { STOPPED_WITH_SCHEDULER, TaskRunner } from './runner.ts';
import { computeNextActivation, type ZonedTime } from './schedule.ts';
import { hasPendingOneShotRun, SuspensionService } from './suspension.ts';
import { fitWindow } from './window.ts';
import { createInternalError } from './wire.ts';

/** The scheduler's state for one task. It has an `activation` unless the task is running. */
interface SchedulerEntry {
  /** False for a disabled or finished task that was started manually. */
  readonly recurs: boolean;
  /** Reset only by a run that does not fail, or by an update. */
  retriesUsed: number;
  activation?: TaskActivation;
  cancel?: () => void;
}

const DEFAULT_RETRY_WAIT = 10 * MINUTE;
const MAX_RETRY_WAIT = 3 * HOUR;

export class Scheduler {
  readonly runner: TaskRunner;
  readonly suspensions: SuspensionService;
  readonly #context: SimulatorContext;
  readonly #entries = new Map<Task, SchedulerEntry>();
  /**
   * Manager finds the cluster of a run in one map by task ID, and all clusters share `RESUME_TASK_ID`. So any cluster's
   * resume task resumes the cluster whose resume task was written last, and fails if one was deleted since.
   */
  #resumeClusterId: string | undefined;

  constructor(context: SimulatorContext) {
    this.#context = context;
    this.suspensions = new SuspensionService(context, this);
    this.runner = new TaskRunner(context, {
      onRunEnded: (task, run) => this.#scheduleAfterRun(task, run),
      runSuspendTask: (task, properties) => {
        const clusterId = task.id === RESUME_TASK_ID ? this.#resumeClusterId : task.clusterId;
        if (!clusterId) throw createInternalError('not found');
        this.suspensions.runTask(clusterId, properties);
      },
    });
  }

  getActivation(task: Task): TaskActivation | undefined {
    return this.#entries.get(task)?.activation;
  }

  /** Recomputes the next activation, dropping any pending retry or continuation. */
  schedule(task: Task, runNow = false): void {
    const { db, clock } = this.#context;
    this.unschedule(task);
    if (task.id === RESUME_TASK_ID) this.#resumeClusterId = task.clusterId;
    const ignoresSuspension = task.type === 'healthcheck' || task.type === 'suspend';
    if (!task.enabled || (!ignoresSuspension && db.isSuspendedFor(task.clusterId, task.type))) return;
    const entry: SchedulerEntry = { recurs: true, retriesUsed: 0 };
    this.#entries.set(task, entry);
    if (this.runner.isRunning(task)) return;
    this.#setActivation(
      task,
      entry,
      runNow ? this.#getZonedNow(task) : computeNextActivation(task.schedule, clock.now()),
    );
    this.#startIfDue(task, entry);
  }

  /** A run in progress continues. */
  unschedule(task: Task): void {
    this.#entries.get(task)?.cancel?.();
    this.#entries.delete(task);
  }

  start(task: Task): void {
    if (this.runner.isRunning(task) || task.type === 'healthcheck') return;
    const existingEntry = this.#entries.get(task);
    const entry = existingEntry ?? { recurs: false, retriesUsed: 0 };
    this.#entries.set(task, entry);
    // Only a task that has to be scheduled anew waits for its window.
    this.#setActivation(
      task,
      entry,
      this.#getZonedNow(task),
      existingEntry && { time: this.#context.clock.now(), end: Infinity },
    );
    this.#startIfDue(task, entry);
  }

  /** Unschedules a deleted task. From 3.13 its run is stopped; before, the run continues. */
  remove(task: Task): void {
    this.unschedule(task);
    if (task.id === RESUME_TASK_ID) this.#resumeClusterId = undefined;
    if (this.#context.managerVersion.isAtLeast('3.13')) this.runner.stop(task);
  }

  /** Aborts every run and drops every activation. */
  shutDown(): void {
    this.runner.abortDetachedRuns();
    for (const task of this.#context.db.tasks) {
      this.updateHealthCheck(task);
      this.unschedule(task);
      this.runner.end(task, 'ABORTED', STOPPED_WITH_SCHEDULER);
    }
    this.suspensions.reload();
  }

  /** Schedules the stored tasks. An activation that passed during the shutdown is lost, a resume task's included. */
  loadTasks(): void {
    for (const task of [...this.#context.db.tasks]) {
      if (!task.deleted) this.schedule(task, task.status === 'ABORTED' || hasPendingOneShotRun(task));
    }
  }

  /**
   * Health checks have no timers. This records the runs that were due since the previous call, all with the result that
   * a run would have now.
   */
  updateHealthCheck(task: Task): void {
    const entry = task.type === 'healthcheck' ? this.#entries.get(task) : undefined;
    const { clock, db, nodes } = this.#context;
    const now = clock.now();
    const activation = entry?.activation;
    const cluster = db.clusters.get(task.clusterId);
    if (!entry || !activation || !cluster || activation.time > now) return;
    const period =
      (computeNextActivation(task.schedule, activation.time)?.time ?? Number.MAX_SAFE_INTEGER) -
      activation.time;
    const count = Math.floor((now - activation.time) / period) + 1;
    const end = activation.time + (count - 1) * period;
    const isUnauthorized = task.properties?.mode === 'cql' && !nodes.acceptsCql(cluster);
    const cause = nodes.getConnectionError(cluster) ?? (isUnauthorized ? 'unauthorised' : undefined);
    const status = (task.status = cause ? 'ERROR' : 'DONE');
    task[cause ? 'errorCount' : 'successCount'] += count;
    task[cause ? 'lastError' : 'lastSuccess'] = end;
    task.runs[0] = {
      id: task.id,
      activation,
      start: end,
      end,
      duration: 0,
      inherited: 0,
      status,
      cause,
    };
    this.#setActivation(task, entry, computeNextActivation(task.schedule, now));
  }

  #getZonedNow(task: Task): ZonedTime {
    return { time: this.#context.clock.now(), zone: task.schedule.zone };
  }

  #setActivation(
    task: Task,
    entry: SchedulerEntry,
    requestedTime: ZonedTime | undefined,
    overrides?: Partial<TaskActivation>,
  ): void {
    if (!requestedTime) return this.unschedule(task);
    const { begin, end } = fitWindow(task.schedule.window, requestedTime.time, requestedTime.zone);
    const properties = task.properties ?? {};
    const activation = {
      time: begin,
      zone: requestedTime.zone,
      end,
      retry: 0,
      properties,
      origin: begin,
      ...overrides,
    };
    entry.cancel?.();
    entry.activation = activation;
    if (task.type === 'healthcheck') return;
    entry.cancel = this.#context.timers.scheduleAt(activation.time, () =>
      this.#startRun(task, entry, activation),
    );
  }

  #startIfDue(task: Task, entry: SchedulerEntry): void {
    const { activation } = entry;
    if (task.type === 'healthcheck' || !activation || activation.time > this.#context.clock.now()) return;
    this.#startRun(task, entry, activation);
  }

  #startRun(task: Task, entry: SchedulerEntry, activation: TaskActivation): void {
    entry.cancel?.();
    entry.activation = entry.cancel = undefined;
    this.runner.start(task, activation);
  }

  /** Decides what follows a run: a continuation, a retry or the next activation. */
  #scheduleAfterRun(task: Task, { status, activation: { retry, properties, origin } }: Run): void {
    const entry = this.#entries.get(task);
    if (!entry) return;
    const { schedule } = task;
    const now = this.#getZonedNow(task);
    if (status === 'WAITING') return this.#setActivation(task, entry, now, { retry, properties, origin });
    if (status === 'ERROR' && entry.retriesUsed < schedule.numRetries) {
      const retryDelay = Math.min(
        (schedule.retryWait || DEFAULT_RETRY_WAIT) * 2 ** entry.retriesUsed++,
        MAX_RETRY_WAIT,
      );
      return this.#setActivation(
        task,
        entry,
        { ...now, time: now.time + retryDelay },
        { retry: retry + 1, properties, origin },
      );
    }
    if (status !== 'ERROR') entry.retriesUsed = 0;
    const runsMissedActivation = status !== 'ERROR' && this.#context.managerVersion.isAtLeast('3.5.1');
    this.#setActivation(
      task,
      entry,
      entry.recurs ? computeNextActivation(schedule, runsMissedActivation ? origin : now.time) : undefined,
    );
  }
}
