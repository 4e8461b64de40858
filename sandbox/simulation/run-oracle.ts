/** Checks the effects of Manager's runs: snapshot purges and restores. */
import { DAY, HOUR } from '../../src/util/time.ts';
import type { Snapshot } from '../manager/simulator.ts';
import { API_PREFIX } from '../manager/wire.ts';
import type { SimulationContext } from './context.ts';
import { LOCATION } from './manifests.ts';
import { getRetentionCount, type WireTask } from './wire.ts';

export const getRestoreStepKey = (properties: WireTask['properties']): string =>
  `${String(properties.snapshot_tag)} ${properties.restore_schema ? 'Schema' : 'Tables'}`;

interface RestoreRun {
  readonly clusterId: string;
  readonly taskId: string;
  readonly at: number;
  /** How far Manager's clock was ahead. */
  readonly skew: number;
}

export class RunOracle {
  lastRunAt = 0;
  /** The steps of restores that have finished. */
  readonly completedSteps = new Set<string>();
  readonly #context: SimulationContext;
  /** By task ID, the user-approved retention count, currently and at the start of each run. */
  readonly #approvedRetention = new Map<string, number>();
  readonly #approvedRetentionAtStart = new Map<string, Map<string, number>>();
  /** By step, the task that ran it. Manager may itself resume that task after a restart. */
  readonly #restores = new Map<string, RestoreRun>();
  #purged: Snapshot[] = [];

  constructor(context: SimulationContext) {
    this.#context = context;
    context.manager.onPurge((snapshot) => this.#purged.push(snapshot));
    context.manager.onRun(({ clusterId, taskId, type, name, status, properties }) => {
      this.lastRunAt = context.clock.monotonic();
      context.addTrace('manager', `${type} ${name} (${taskId.slice(0, 8)}) is ${status}`);
      if (type === 'restore')
        this.#checkRestoreRun(
          { clusterId, taskId, at: this.lastRunAt, skew: context.manager.clockSkew },
          getRestoreStepKey(properties),
          status,
        );
      if (type !== 'backup') return;
      if (status === 'RUNNING') this.#approvedRetentionAtStart.set(taskId, new Map(this.#approvedRetention));
      else for (const snapshot of this.#purged.splice(0)) this.#checkPurge(snapshot, taskId);
    });
  }

  /** Seeds a snapshot for a new backup that is old enough for the 30-day purge of a deleted task's snapshots. */
  onBackupCreated(clusterId: string, taskId: string): void {
    const { manager, clock } = this.#context;
    // Manager purges a tag for every task that has it, so each seeded snapshot needs its own.
    const time = clock.now() - 40 * DAY - this.#approvedRetention.size * HOUR;
    manager.seedSnapshot({ location: LOCATION, clusterId, taskId, time });
    this.approveRetention(clusterId, taskId);
  }

  /** Records the task's current retention in Manager as approved by a user. */
  approveRetention(clusterId: string, taskId: string): void {
    const path = `${API_PREFIX}/cluster/${clusterId}/task/backup/${taskId}`;
    const reply = this.#context.manager.handle({ method: 'GET', path });
    const task =
      reply.status === 200 ? (JSON.parse(reply.body) as WireTask & { deleted?: boolean }) : undefined;
    this.#approvedRetention.set(taskId, task && !task.deleted ? getRetentionCount(task) : 0);
  }

  /**
   * A step is recorded in its object's status and as a task of its cluster. If both are lost, the controller cannot
   * detect that it ran.
   */
  #isRunRecordLost({ clusterId, taskId, at }: RestoreRun, currentClusterId: string): boolean {
    const { manager, restoredEtcdBackupTimes: restoredBackups } = this.#context;
    if (!restoredBackups.some((takenAt) => takenAt <= at)) return false;
    if (clusterId !== currentClusterId) return true;
    const tasks = manager.call('GET', `/cluster/${clusterId}/tasks?all=true`) as WireTask[];
    return !tasks.some(({ id }) => id === taskId);
  }

  #checkRestoreRun(run: RestoreRun, step: string, status: string): void {
    const { clusterId, taskId } = run;
    const previousRun = this.#restores.get(step);
    if (!previousRun || (previousRun.taskId !== taskId && this.#isRunRecordLost(previousRun, clusterId))) {
      this.#restores.set(step, run);
      this.completedSteps.delete(step);
    }
    // If Manager's clock is set back past a task's start date before it is disabled, Manager runs it again by itself.
    const repeats =
      status === 'RUNNING' && this.completedSteps.has(step) && run.skew >= (previousRun?.skew ?? 0);
    if (this.#restores.get(step)?.taskId !== taskId || repeats)
      this.#context.reportViolation('a restore starts at most once', `${step} runs again, as task ${taskId}`);
    if (status !== 'DONE') return;
    this.completedSteps.add(step);
    this.#context.incrementCounter('restore finished');
  }

  #checkPurge({ taskId, tag, time }: Snapshot, purgingTaskId: string): void {
    const context = this.#context;
    context.incrementCounter('snapshot purged');
    // Before 3.11, Manager itself treats a disabled task as an unknown one.
    if (!context.retainsDisabledBackups && time < context.clock.now() - 30 * DAY) return;
    const approvedCount = this.#approvedRetentionAtStart.get(purgingTaskId)?.get(taskId) ?? 0;
    const remainingCount = context.manager
      .listSnapshots()
      .filter((candidate) => candidate.taskId === taskId).length;
    if (remainingCount < approvedCount) {
      const detail = `${tag} of task ${taskId} is purged, leaving ${remainingCount} where ${approvedCount} were asked for`;
      context.reportViolation('retention is never shortened', detail);
    }
  }
}
