import type { SimulatorContext } from './context.ts';
import type { Cluster, Run, Task, TaskSpec } from './database.ts';
import { serializeProgress } from './progress.ts';
import { checkProperties, withDefaultLocations } from './properties.ts';
import { resolveRestoreTarget } from './restore-target.ts';
import { HISTORY_AGE } from './runner.ts';
import { toStoredSchedule, parseSchedule } from './schedule.ts';
import type { Scheduler } from './scheduler.ts';
import {
  clearRunFields,
  parseStatus,
  parseTask,
  parseType,
  extractPropertiesJson,
  serializeRun,
  serializeTask,
  toStoredLabels,
} from './task-wire.ts';
import { ZERO_TIMESTAMP, formatTime, toTimestamp } from './time.ts';
import {
  NIL_ID,
  withDecodeErrorPrefix,
  createInternalError,
  parseBooleanParameter,
  createBadRequestError,
  isId,
  createNotFoundError,
  parseId,
  quote,
  withErrorPrefix,
} from './wire.ts';

/** The task endpoints. Methods return the response body, or throw `HttpError`. */
export class TaskHandlers {
  readonly #context: SimulatorContext;
  readonly #scheduler: Scheduler;

  constructor(context: SimulatorContext, scheduler: Scheduler) {
    this.#context = context;
    this.#scheduler = scheduler;
  }

  find(cluster: Cluster, type: string, id: string): Task {
    const { db, managerVersion } = this.#context;
    withDecodeErrorPrefix(() => parseType(type, managerVersion));
    if (!isId(id)) throw createBadRequestError('malformed request: invalid task ID');
    const task = db.findTask(cluster.id, parseId(id));
    if (task?.type !== type) throw createNotFoundError(`load task ${quote(id)}`);
    if (task.deleted && managerVersion.isAtLeast('3.5.1'))
      throw createInternalError(`task ${quote(id)} is deleted`);
    this.#scheduler.updateHealthCheck(task);
    return task;
  }

  list(cluster: Cluster, query: URLSearchParams): object[] | null {
    const { db, managerVersion } = this.#context;
    const parseFilter = (name: string, parse: (text: string) => string): string | undefined => {
      const text = query.get(name);
      return text ? withDecodeErrorPrefix(() => parse(text)) : undefined;
    };
    const [all, short] = [parseBooleanParameter(query, 'all'), parseBooleanParameter(query, 'short')];
    const type = parseFilter('type', (text) => parseType(text, managerVersion));
    const [status, id] = [parseFilter('status', parseStatus), parseFilter('task_id', parseId)];
    const entries = [];
    for (const task of db.listTasks(cluster.id)) {
      if (task.deleted || !(all || task.enabled) || (type && task.type !== type) || (id && task.id !== id))
        continue;
      this.#scheduler.updateHealthCheck(task);
      if (status && task.status !== status) continue;
      const next = short ? undefined : this.#scheduler.getActivation(task);
      const listedTask = short
        ? {
            ...clearRunFields(task),
            labels: undefined,
            enabled: false,
            schedule: parseSchedule({}),
            properties: undefined,
          }
        : task;
      entries.push(
        Object.assign(serializeTask(listedTask, managerVersion), {
          suspended: !short && !next && db.suspensions.has(cluster.id),
          next_activation: next ? formatTime(next.time, next.zone) : null,
          retry: next?.retry ?? 0,
        }),
      );
    }
    return entries.length > 0 ? entries : null;
  }

  create(cluster: Cluster, body: string | undefined): Task {
    const context = this.#context;
    const { id, type, spec } = withDecodeErrorPrefix(() => parseTask(body, context.managerVersion));
    if (id !== NIL_ID) throw createBadRequestError(`malformed request: unexpected ID ${quote(id)}`);
    // Manager's handler panics on this.
    if (type === 'backup' && spec.properties === undefined) throw createInternalError('');
    const usesDefaultLocations = type === 'validate_backup' && spec.properties !== undefined;
    const properties = usesDefaultLocations
      ? withDefaultLocations(context, cluster.id, spec.properties ?? {})
      : spec.properties;
    checkProperties(context, cluster, type, properties, () => extractPropertiesJson(body));
    this.#checkRestore(cluster, type, spec);
    return withErrorPrefix('create task', () => this.add(cluster.id, type, spec));
  }

  /** Stores and schedules a new task, without checking its properties. */
  add(clusterId: string, type: string, spec: TaskSpec): Task {
    const { db, clock, generateId } = this.#context;
    if (type === 'unknown') throw createBadRequestError('invalid task: no TaskType specified');
    if (db.isSuspendedFor(clusterId, type))
      throw createBadRequestError('cluster is suspended, scheduling tasks is not allowed');
    this.#checkName(clusterId, type, spec.name);
    const { start, interval, cron } = spec.schedule;
    if (start !== ZERO_TIMESTAMP && start.time < clock.now() && interval !== 0) {
      throw createInternalError('start date of scheduled task cannot be in the past');
    }
    const schedule = toStoredSchedule({
      ...spec.schedule,
      start: start === ZERO_TIMESTAMP ? toTimestamp(clock.now()) : start,
    });
    const task = db.addTask(
      { clusterId, type, id: generateId() },
      { ...spec, schedule, labels: toStoredLabels(spec.labels) },
    );
    this.#scheduler.schedule(task, start === ZERO_TIMESTAMP && !cron);
    return task;
  }

  update(cluster: Cluster, task: Task, body: string | undefined): object {
    const { managerVersion } = this.#context;
    const { spec } = withDecodeErrorPrefix(() => parseTask(body, managerVersion));
    checkProperties(this.#context, cluster, task.type, spec.properties, () => extractPropertiesJson(body));
    this.#checkRestore(cluster, task.type, spec);
    withErrorPrefix(`update task ${quote(task.id)}`, () =>
      this.#checkName(cluster.id, task.type, spec.name, task),
    );
    Object.assign(task, spec, {
      schedule: toStoredSchedule(spec.schedule),
      labels: toStoredLabels(spec.labels),
    });
    this.#scheduler.schedule(task);
    return serializeTask({ ...clearRunFields(task), ...spec, deleted: false }, managerVersion);
  }

  delete(task: Task): void {
    Object.assign(task, { deleted: true, enabled: false, name: '' });
    this.#scheduler.remove(task);
  }

  start(task: Task, query: URLSearchParams): void {
    const resume = parseBooleanParameter(query, 'continue', true);
    if (this.#context.db.isSuspendedFor(task.clusterId, task.type)) {
      throw createBadRequestError(`start task ${quote(task.id)}: cluster is suspended`);
    }
    if (!resume && !this.#scheduler.runner.isRunning(task)) task.discardProgress = true;
    this.#scheduler.start(task);
  }

  stop(task: Task, query: URLSearchParams): void {
    if (parseBooleanParameter(query, 'disable') && task.enabled) {
      task.enabled = false;
      this.#scheduler.unschedule(task);
      if (!this.#context.managerVersion.isAtLeast('3.8.1')) return;
    }
    this.#scheduler.runner.stop(task);
  }

  getHistory(task: Task, query: URLSearchParams): object[] {
    const limit = query.get('limit') || '10';
    if (!/^[+-]?\d+$/.test(limit)) {
      throw createBadRequestError(`malformed request: strconv.Atoi: parsing ${quote(limit)}: invalid syntax`);
    }
    const runs = this.#listRuns(task).slice(0, Number(limit) > 0 ? Number(limit) : undefined);
    return runs.map((run) => serializeRun(task, run));
  }

  /** `runSelector` is a run ID, `latest`, or `~N` for the Nth run before the latest. */
  getProgress(cluster: Cluster, task: Task, runSelector: string): object {
    const runs = this.#listRuns(task);
    const runIndex =
      runSelector === 'latest' ? 0 : /^~\d+$/.test(runSelector) ? Number(runSelector.slice(1)) : undefined;
    const id =
      runIndex === undefined &&
      withErrorPrefix(`malformed request: parse uuid ${runSelector}`, () => parseId(runSelector));
    const run = runIndex === undefined ? runs.find((candidate) => candidate.id === id) : runs[runIndex];
    if (!run && runIndex !== 0) throw createNotFoundError(`run ${runSelector}`);
    return {
      run: serializeRun(task, run),
      progress: serializeProgress(this.#context, cluster, task, run),
    };
  }

  #checkRestore(cluster: Cluster, type: string, { properties }: TaskSpec): void {
    if (type !== 'restore') return;
    withErrorPrefix('create restore target, units and views', () =>
      resolveRestoreTarget(this.#context, cluster, properties ?? {}),
    );
  }

  #listRuns(task: Task): Run[] {
    const now = this.#context.clock.now();
    return task.runs.filter((run) => now - (run.end ?? now) < HISTORY_AGE);
  }

  #checkName(clusterId: string, type: string, name: string, self?: Task): void {
    if (isId(name)) throw createBadRequestError('invalid task: name cannot be an UUID');
    const isNameInUse = this.#context.db
      .listTasks(clusterId)
      .some((task) => task !== self && task.type === type && task.name === name);
    if (name && isNameInUse) throw createInternalError(`task name ${name} is already used`);
  }
}
