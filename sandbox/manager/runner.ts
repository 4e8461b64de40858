/** The lifecycle of a run, and its effects on task counters and buckets. */
import { DAY, MINUTE } from '../../src/util/time.ts';
import { beginBackup, completeBackup, findMissingFiles, findResumableSnapshot } from './backup-run.ts';
import type { SimulatorContext } from './context.ts';
import type { TaskActivation, EndStatus, Properties, Run, RunStatus, Task } from './database.ts';
import { ListenerSet } from './listeners.ts';
import { checkProperties, withDefaultLocations } from './properties.ts';
import {
  beginRestore,
  endRestore,
  findMethodConflict,
  findSchemaConflict,
  skipsSnapshotCheck,
} from './restore-run.ts';
import { HttpError } from './wire.ts';

export interface RunEvent {
  readonly clusterId: string;
  readonly taskId: string;
  readonly type: string;
  readonly name: string;
  readonly properties: Properties;
  /** `RUNNING` at the start, and the outcome at the end. */
  readonly status: RunStatus;
  readonly cause?: string;
}

/** The argument of a `failRuns` predicate. `id` and `taskId` are equal. */
export type FailingTask = Omit<RunEvent, 'status' | 'cause'> & { readonly id: string };

export interface RunnerHooks {
  readonly onRunEnded: (task: Task, run: Run) => void;
  /** Performs a run of a `suspend` task. Throws `HttpError` if it fails. */
  readonly runSuspendTask: (task: Task, properties: Properties) => void;
}

interface ActiveRun {
  readonly task: Task;
  readonly run: Run;
  cancel: () => void;
}

const STOPPED_BY_USER = 'task was stopped';
export const STOPPED_WITH_SCHEDULER = 'scheduler and all tasks were stopped';
const OUT_OF_WINDOW = 'task got out of --window';
const BUSY_MESSAGE = 'another task is running';
const EXCLUSIVE_TYPES = ['restore', '1_1_restore'];
const REPAIR_TYPES = ['repair', 'tablet_repair'];
const LOCKING_TYPES = ['backup', ...REPAIR_TYPES, ...EXCLUSIVE_TYPES];

/** Bounds memory usage in a long soak test. */
const HISTORY_LIMIT = 100;
export const HISTORY_AGE = 180 * DAY;

/** Returns the completed fraction of `run`, from 0 to 1. A run of infinite duration approaches 1 asymptotically. */
export function computeRunFraction(run: Run, now: number): number {
  if (run.status === 'DONE') return 1;
  if (run.failedPrecheck) return run.inherited;
  const elapsed = (run.end ?? now) - run.start;
  const elapsedFraction =
    run.duration === Infinity ? elapsed / (elapsed + MINUTE) : elapsed / Math.max(run.duration, 1);
  return Math.min(run.inherited + (1 - run.inherited) * elapsedFraction, 0.99);
}

export class TaskRunner {
  readonly events = new ListenerSet<RunEvent>();
  readonly failures = new Set<{ match: (task: FailingTask) => boolean; cause: string }>();
  runDuration = 0;
  stopDuration = 0;
  readonly #context: SimulatorContext;
  readonly #hooks: RunnerHooks;
  readonly #active = new Map<Task, ActiveRun>();
  /** Runs that a suspension is stopping. The scheduler no longer tracks them, but they still hold their locks. */
  readonly #detached = new Set<ActiveRun>();

  constructor(context: SimulatorContext, hooks: RunnerHooks) {
    this.#context = context;
    this.#hooks = hooks;
  }

  isRunning(task: Task): boolean {
    return this.#active.has(task);
  }

  start(task: Task, activation: TaskActivation): void {
    const { clock, timers } = this.#context;
    const run = this.#createRun(task, activation);
    const conflict = this.#findConflict(task, activation.properties) ?? this.#beginRestore(task, run);
    if (task.type === 'backup' && !conflict) {
      run.backup = beginBackup(this.#context, task, activation.properties);
      run.hasMissingFiles = run.backup.snapshot.isDeletedFromNodes;
    }
    task.runs.unshift(run);
    task.runs.length = Math.min(task.runs.length, HISTORY_LIMIT);
    task.status = 'RUNNING';
    task.discardProgress = false;
    const due = clock.now() + run.duration;
    const cancel = timers.scheduleAt(Math.min(due, activation.end), () => {
      if (due <= activation.end) this.#completeRun(task, run);
      else this.end(task, 'WAITING', OUT_OF_WINDOW);
    });
    this.#active.set(task, { task, run, cancel });
    this.#emitRunEvent(task, run);
    if (task.type === 'suspend') return this.#runSuspendTask(task, run);
    if (!conflict || run.end !== undefined) return;
    run.failedPrecheck = task.type === 'repair';
    this.end(task, 'ERROR', conflict);
  }

  stop(task: Task): void {
    const active = this.#active.get(task);
    if (!active || active.run.status === 'STOPPING') return;
    const { clock, timers, managerVersion } = this.#context;
    const endAsStopped = (): void => this.end(task, 'STOPPED', STOPPED_BY_USER);
    if (this.stopDuration === 0) return endAsStopped();
    active.cancel();
    active.run.status = 'STOPPING';
    if (managerVersion.isAtLeast('3.8.1')) task.status = 'STOPPING';
    active.cancel = timers.scheduleAt(clock.now() + this.stopDuration, endAsStopped);
  }

  /** Stops the run of `task` for a suspension. It stays `RUNNING` for `stopDuration`. */
  detach(task: Task): void {
    const active = this.#active.get(task);
    if (!active || this.stopDuration === 0) return this.end(task, 'STOPPED', STOPPED_WITH_SCHEDULER);
    const { clock, timers } = this.#context;
    active.cancel();
    this.#active.delete(task);
    this.#detached.add(active);
    active.cancel = timers.scheduleAt(clock.now() + this.stopDuration, () =>
      this.#endDetached(active, 'STOPPED'),
    );
  }

  abortDetachedRuns(): void {
    for (const active of this.#detached) this.#endDetached(active, 'ABORTED');
  }

  /** Drops a run that is being stopped, and records nothing. */
  abandonIfStopping(task: Task): void {
    const active = this.#active.get(task);
    if (active?.run.status !== 'STOPPING') return;
    active.cancel();
    this.#active.delete(task);
  }

  /** Does nothing if the task is not running. */
  end(task: Task, status: EndStatus, cause?: string): void {
    const active = this.#active.get(task);
    if (!active) return;
    this.#active.delete(task);
    this.#recordEnd(active, status, cause);
    this.#hooks.onRunEnded(task, active.run);
    this.#emitRunEvent(task, active.run);
  }

  #endDetached(active: ActiveRun, status: EndStatus): void {
    this.#detached.delete(active);
    this.#recordEnd(active, status, STOPPED_WITH_SCHEDULER);
    this.#emitRunEvent(active.task, active.run);
  }

  #recordEnd({ task, run, cancel }: ActiveRun, status: EndStatus, cause: string | undefined): void {
    const context = this.#context;
    const now = context.clock.now();
    cancel();
    run.status = task.status = status;
    run.cause = cause;
    run.end = now;
    endRestore(context, context.db.clusters.get(task.clusterId), run, status);
    if (run.backup && !run.hasMissingFiles)
      run.backup.snapshot.uploadedFraction = computeRunFraction(run, now);
    if (status === 'DONE') {
      task.successCount++;
      task.lastSuccess = now;
      if (run.backup) completeBackup(context, task, run.activation.properties, run.backup);
    } else if (status === 'ERROR') {
      task.errorCount++;
      task.lastError = now;
    }
  }

  #runSuspendTask(task: Task, run: Run): void {
    try {
      this.#hooks.runSuspendTask(task, run.activation.properties);
    } catch (error) {
      if (error instanceof HttpError) return this.end(task, 'ERROR', error.message);
      throw error;
    }
    this.end(task, 'DONE');
  }

  /** Returns the fraction of the work that a run of `task` takes over from earlier runs. */
  #getInheritedFraction(task: Task, properties: Properties): number {
    if (task.type === 'backup')
      return findResumableSnapshot(this.#context, task, properties)?.uploadedFraction ?? 0;
    const last = task.runs[0];
    const canResume = task.type !== 'tablet_repair' && properties.continue !== false && !task.discardProgress;
    return canResume && last && last.status !== 'DONE'
      ? computeRunFraction(last, this.#context.clock.now())
      : 0;
  }

  #createRun(task: Task, activation: TaskActivation): Run {
    const { clock, generateId } = this.#context;
    const inherited = this.#getInheritedFraction(task, activation.properties);
    // A failed run has the rest of its work to redo, so only an interrupted one shortens the next.
    const remainingFraction = task.runs[0]?.status === 'ERROR' ? 1 : 1 - inherited;
    return {
      id: generateId(),
      activation,
      start: clock.now(),
      duration: Math.round(this.runDuration * remainingFraction),
      inherited,
      status: 'RUNNING',
    };
  }

  #findConflict({ clusterId, type }: Task, properties: Properties): string | undefined {
    if (!LOCKING_TYPES.includes(type)) return undefined;
    const { db, managerVersion } = this.#context;
    const holdsLock = (other: Task): boolean =>
      this.#active.has(other) || this.#detached.values().some(({ task }) => task === other);
    const conflictingTasks = db
      .listTasks(clusterId)
      .filter((other) => LOCKING_TYPES.includes(other.type) && holdsLock(other));
    if (conflictingTasks.length === 0) return undefined;
    const exclusive = managerVersion.isAtLeast('3.5') ? EXCLUSIVE_TYPES : [];
    if (exclusive.includes(type)) return `run exclusive task ${type}: ${BUSY_MESSAGE}`;
    if (conflictingTasks.some((other) => exclusive.includes(other.type)))
      return `exclusive task (${type}) is running: ${BUSY_MESSAGE}`;
    if (conflictingTasks.some((other) => other.type === type)) return BUSY_MESSAGE;
    const runs = [
      { type, properties },
      ...conflictingTasks.map((other) => ({
        type: other.type,
        properties: other.runs[0]?.activation.properties,
      })),
    ];
    const repairsTabletsTwice =
      runs.some((run) => run.type === 'tablet_repair') &&
      runs.some((run) => run.type === 'repair' && run.properties?.keyspace_replication !== 'vnodes');
    return managerVersion.isAtLeast('3.8.1') && REPAIR_TYPES.includes(type) && repairsTabletsTwice
      ? `a repair may run beside a tablet repair only with --keyspace-replication=vnodes\n${BUSY_MESSAGE}`
      : undefined;
  }

  #completeRun(task: Task, run: Run): void {
    const { clusterId, id, type, name } = task;
    const subject = { clusterId, id, taskId: id, type, name, properties: run.activation.properties };
    const precheckError =
      run.restore?.maxLoadedFraction === undefined ? this.#checkPreconditions(task, run) : undefined;
    const cause =
      this.failures.values().find(({ match }) => match(subject))?.cause ??
      precheckError ??
      findMissingFiles(this.#context, task, subject.properties);
    // In Manager, such a run fails before it takes a snapshot.
    if (precheckError && run.inherited === 0) task.pendingSnapshot = undefined;
    run.failedPrecheck = type === 'repair' && precheckError !== undefined;
    const cluster = this.#context.db.clusters.get(clusterId);
    if (type === 'repair' && cluster)
      run.repairedSchema = this.#context.nodes.getHost(cluster.knownHost).session.schema;
    this.end(task, cause === undefined ? 'DONE' : 'ERROR', cause);
  }

  /** Returns the cause if the run fails its prechecks, which leaves the database unchanged. */
  #beginRestore(task: Task, run: Run): string | undefined {
    const cluster = this.#context.db.clusters.get(task.clusterId);
    if (task.type !== 'restore' || !cluster) return undefined;
    const precheckError = this.#checkPreconditions(task, run);
    const isSnapshotMissing = precheckError?.includes('no snapshot with tag') === true;
    if (precheckError && !(isSnapshotMissing && skipsSnapshotCheck(this.#context, task, run)))
      return precheckError;
    try {
      beginRestore(this.#context, cluster, task, run, isSnapshotMissing);
    } catch (error) {
      if (error instanceof HttpError) return error.message;
      throw error;
    }
    return findSchemaConflict(this.#context, cluster, run) ?? findMethodConflict(this.#context, cluster, run);
  }

  /** A run fails on any error for which creating its task would be rejected now. */
  #checkPreconditions({ clusterId, type }: Task, { activation: { properties } }: Run): string | undefined {
    const context = this.#context;
    const cluster = context.db.clusters.get(clusterId);
    if (!cluster) return undefined;
    try {
      const effective =
        type === 'validate_backup' ? withDefaultLocations(context, clusterId, properties) : properties;
      checkProperties(context, cluster, type, effective);
      return undefined;
    } catch (error) {
      if (error instanceof HttpError) return error.message.replace(/^create/, 'get');
      throw error;
    }
  }

  #emitRunEvent(
    { clusterId, id, type, name }: Task,
    { activation: { properties }, status, cause }: Run,
  ): void {
    this.events.emit({ clusterId, taskId: id, type, name, properties, status, ...(cause && { cause }) });
  }
}
