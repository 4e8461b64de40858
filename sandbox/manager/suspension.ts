/** Suspending and resuming a cluster, by `PUT C/suspended` or by a task of type `suspend`. */
import { SECOND } from '../../src/util/time.ts';
import type { SimulatorContext } from './context.ts';
import {
  type Properties,
  RESUME_TASK_ID,
  type ClusterSuspension,
  type Task,
  type TaskActivation,
  type TaskSpec,
} from './database.ts';
import type { TaskRunner } from './runner.ts';
import { parseSchedule, toStoredSchedule } from './schedule.ts';
import {
  parseAllowedType,
  parseSuspendProperties,
  serializeResumeProperties,
  type SuspendOptions,
} from './suspend-properties.ts';
import { clearRunFields } from './task-wire.ts';
import { toTimestamp } from './time.ts';
import {
  EMPTY_REPLY,
  HttpError,
  createInternalError,
  parseBooleanParameter,
  getJsonKind,
  parseJson,
  type ApiReply,
  withErrorPrefix,
} from './wire.ts';

interface ResumeOptions {
  readonly startsInterrupted: boolean;
  readonly startsMissed?: boolean;
  readonly discardsProgress?: boolean;
}

/** Parses the body of `PUT C/suspended`. */
function parseSuspended(body: string | undefined): boolean {
  const value = withErrorPrefix('parse body', () => parseJson(body)) ?? false;
  if (typeof value === 'boolean') return value;
  throw createInternalError(
    `parse body: json: cannot unmarshal ${getJsonKind(value)} into Go value of type models.Suspended`,
  );
}

/** What a suspension needs of the scheduler. */
interface TaskScheduler {
  readonly runner: TaskRunner;
  getActivation(task: Task): TaskActivation | undefined;
  schedule(task: Task, runNow?: boolean): void;
  unschedule(task: Task): void;
}

/** A one-shot task with a window remains due until one of its runs has finished. */
export function hasPendingOneShotRun({ schedule, successCount, errorCount }: Task): boolean {
  return !schedule.cron && !schedule.interval && !!schedule.window && successCount + errorCount === 0;
}

export class SuspensionService {
  readonly #context: SimulatorContext;
  readonly #scheduler: TaskScheduler;
  /** Cancels the remainder of each suspend request that is waiting for runs to stop. */
  readonly #pendingRequests = new Set<() => void>();

  constructor(context: SimulatorContext, scheduler: TaskScheduler) {
    this.#context = context;
    this.#scheduler = scheduler;
  }

  /** Handles `PUT C/suspended`. The reply to a suspension is delayed until its runs have stopped. */
  handleRequest(clusterId: string, body: string | undefined, query: URLSearchParams): ApiReply {
    const { managerVersion } = this.#context;
    const shouldSuspend = parseSuspended(body);
    const parseFlagSince38 = (name: string): boolean =>
      managerVersion.isAtLeast('3.8') && parseBooleanParameter(query, name);
    if (!shouldSuspend) {
      this.#resume(clusterId, {
        startsInterrupted: parseBooleanParameter(query, 'start_tasks'),
        startsMissed: parseFlagSince38('start_tasks_missed_activation'),
        discardsProgress: parseFlagSince38('no_continue'),
      });
      return EMPTY_REPLY;
    }
    const options = {
      allowedType: parseAllowedType(query.get('allow_task_type'), managerVersion),
      policy: (managerVersion.isAtLeast('3.8') && query.get('suspend_policy')) || '',
      discardsProgress: parseFlagSince38('no_continue'),
      duration: 0,
      startsInterrupted: false,
    };
    const delay = this.#suspend(clusterId, options, 'request');
    return delay > 0 ? { ...EMPTY_REPLY, delay } : EMPTY_REPLY;
  }

  /** Performs a run of a `suspend` task. Throws `HttpError` if the run fails. */
  runTask(clusterId: string, properties: Properties): void {
    const options = parseSuspendProperties(properties, this.#context.managerVersion);
    if (options.resumes) this.#resume(clusterId, { startsInterrupted: options.startsInterrupted });
    else this.#suspend(clusterId, options, 'task');
  }

  /** Replaces the suspensions in memory with the stored ones, as Manager does when it starts. */
  reload(): void {
    const { suspensions, storedSuspensions } = this.#context.db;
    for (const cancel of this.#pendingRequests) cancel();
    this.#pendingRequests.clear();
    suspensions.clear();
    for (const [clusterId, suspension] of storedSuspensions) suspensions.set(clusterId, suspension);
  }

  /** Returns the time until the interrupted runs have stopped, in milliseconds. */
  #suspend(clusterId: string, options: SuspendOptions, origin: 'request' | 'task'): number {
    const { db, managerVersion, clock, timers } = this.#context;
    const scheduler = this.#scheduler;
    if (db.suspensions.has(clusterId)) return 0;
    const tasks = db.listTasks(clusterId).filter(({ type }) => type !== 'healthcheck');
    const interruptedTasks = new Set(
      tasks.filter((task) => task.type !== 'suspend' && scheduler.runner.isRunning(task)),
    );
    const blockingTasks = [...interruptedTasks].filter(({ type }) => type !== options.allowedType);
    if (options.policy === 'fail_if_running_tasks' && blockingTasks.length > 0) {
      const ids = blockingTasks.map(({ id }) => id).join(' ');
      const advice = "Use suspend_policy='stop_running_tasks' to stop those tasks before suspending cluster";
      throw new HttpError(409, `running tasks [${ids}]: not allowed tasks are running. ${advice}`);
    }
    const pendingActivations = new Map<Task, number>(
      tasks.map((task) => [task, scheduler.getActivation(task)?.time ?? Infinity]),
    );
    const suspension = { allowedType: options.allowedType, interruptedTasks, pendingActivations };
    db.suspensions.set(clusterId, suspension);
    // Other `suspend` tasks are unscheduled too. Runs of the allowed type are stopped, and then started again.
    for (const task of tasks) scheduler.unschedule(task);
    for (const task of interruptedTasks) scheduler.runner.detach(task);

    const stopDuration = interruptedTasks.size > 0 ? scheduler.runner.stopDuration : 0;
    const complete = (): void => this.#completeSuspension(clusterId, tasks, suspension, options);
    if (origin === 'request' && stopDuration > 0 && managerVersion.isAtLeast('3.8')) {
      // A resume during this wait finds no stored suspension, so the one that is stored later outlives it.
      const cancel = timers.scheduleAt(clock.now() + stopDuration, () => {
        this.#pendingRequests.delete(cancel);
        complete();
      });
      this.#pendingRequests.add(cancel);
    } else {
      complete();
    }
    return stopDuration;
  }

  #completeSuspension(
    clusterId: string,
    tasks: readonly Task[],
    suspension: ClusterSuspension,
    options: SuspendOptions,
  ): void {
    const { db, clock, managerVersion } = this.#context;
    for (const task of tasks) {
      if (task.type === options.allowedType)
        this.#scheduler.schedule(task, suspension.interruptedTasks.has(task));
      else task.discardProgress ||= options.discardsProgress;
    }
    db.storedSuspensions.set(clusterId, suspension);
    if (options.duration <= 0) return;
    const start = toTimestamp(clock.now() + options.duration);
    const resumeTask = this.#putResumeTask(clusterId, {
      enabled: true,
      schedule: toStoredSchedule({ ...parseSchedule({}), start, numRetries: 3, retryWait: 5 * SECOND }),
      properties: serializeResumeProperties(options, managerVersion),
    });
    Object.assign(resumeTask, clearRunFields(resumeTask), { deleted: false, status: 'NEW' });
    this.#scheduler.schedule(resumeTask);
  }

  #resume(clusterId: string, { startsInterrupted, startsMissed, discardsProgress }: ResumeOptions): void {
    const { db, clock } = this.#context;
    if (!db.suspensions.delete(clusterId)) return;
    const stored = db.storedSuspensions.get(clusterId);
    db.storedSuspensions.delete(clusterId);
    for (const task of db.listTasks(clusterId)) {
      if (task.deleted || task.type === stored?.allowedType || task.type === 'healthcheck') continue;
      const wasInterrupted = stored?.interruptedTasks.has(task);
      const wasMissed = (stored?.pendingActivations.get(task) ?? Infinity) < clock.now();
      const isDue =
        (startsInterrupted && wasInterrupted) || (startsMissed && wasMissed) || hasPendingOneShotRun(task);
      task.discardProgress ||= discardsProgress;
      this.#scheduler.schedule(task, isDue && task.type !== 'suspend');
    }
    // Every resume leaves this disabled task, even if the suspension had no duration.
    const spec = { enabled: false, schedule: parseSchedule({}), properties: undefined };
    this.#scheduler.schedule(this.#putResumeTask(clusterId, spec));
  }

  #putResumeTask(clusterId: string, fields: Omit<TaskSpec, 'name' | 'labels'>): Task {
    const { db } = this.#context;
    const spec = { ...fields, name: 'resume', labels: undefined };
    const existingTask = db.findTask(clusterId, RESUME_TASK_ID);
    if (existingTask) return Object.assign(existingTask, spec);
    const task = db.addTask({ clusterId, type: 'suspend', id: RESUME_TASK_ID }, spec);
    task.status = '';
    return task;
  }
}
