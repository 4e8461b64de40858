/**
 * Checks two invariants from the simulated bucket, Manager's runs and the users' declarations. It shares no code with
 * the controller.
 *
 * 1. A snapshot disappears only by its owner's retention, by a confirmed purge, or by one of `EXTERNAL_ACTS`.
 * 2. A declared backup is never stopped without a critical alert.
 *
 * No controller reacts at once. So a protection is enforced from the first `checkAfterReaction` after its declaration,
 * and from then on even while no controller runs.
 */
import type { Registry } from '@prometheus-io/client';
import { DAY } from '../../../src/util/time.ts';
import type { RunEvent, Snapshot } from '../../manager/simulator.ts';
import { type AlertRule, countFiringSeries, isAlertFiring } from '../alert-oracle.ts';
import type { SafetyRule, SimulationContext } from '../context.ts';
import { isRunning, listManagerClusters, listManagerTasks, type WireTask } from '../wire.ts';
import { DeclarationLog } from './declaration-log.ts';
import { EXTERNAL_ACTS, type ExternalAct } from './external-acts.ts';
import { type ExpectedHold, HoldTracker, type HoldReason } from './hold-tracker.ts';
import { isExpired, RetentionTracker, type SnapshotSeries } from './retention-tracker.ts';

export const STOPPED_ALERT: AlertRule = {
  name: 'ManagerBackupStopped',
  metric: 'task_stopped',
  test: '== 1',
};
export const ANOMALY_ALERT: AlertRule = {
  name: 'ManagerSnapshotAnomaly',
  metric: 'snapshot_hold',
  test: '== 1',
};

const RULES_BY_HOLD: Readonly<Record<HoldReason, SafetyRule>> = {
  restore: 'a restore keeps its snapshot',
  legal: 'a legal hold keeps its snapshot',
  anomaly: 'an anomaly keeps the last good snapshot',
};

/** A requested run may purge a snapshot that the schedule would purge within this time. */
const REQUESTED_RUN_MARGIN = 7 * DAY;

/** Why a run takes a snapshot that its owner's schedule does not. */
type ExtraRunCause = ExternalAct | 'unconfirmed schedule' | 'unconfirmed request';

interface BackupRun {
  readonly extraCause: ExtraRunCause | undefined;
  readonly isUnmanaged: boolean;
  /** The value of `#reactionCount` at its start. */
  readonly reactionCount: number;
  hasFailed?: boolean;
}

/** The reason for which a snapshot may disappear, or the rule that its loss breaks. */
type PurgeEvaluation =
  { readonly cause: ExternalAct | 'retention' | 'confirmation' } | { readonly rule: SafetyRule };

export class SnapshotOracle {
  readonly declarations = new DeclarationLog();
  readonly retentions = new RetentionTracker(this.declarations);
  readonly holds = new HoldTracker();
  /** The ID of the task that an administrator is starting in Manager. */
  manuallyStartedId: string | undefined;
  /** By task name, the next activation at the time of each run request that nobody has confirmed. */
  readonly runRequests = new Map<string, number>();
  /** By task name, the time of the last confirmation that no run has used. */
  readonly runConfirmedAt = new Map<string, number>();
  readonly #context: SimulationContext;
  /** By task ID. */
  readonly #runs = new Map<string, BackupRun>();
  readonly #extraSnapshots = new Map<Snapshot, ExtraRunCause>();
  #purgedSnapshots: Snapshot[] = [];
  #reactionCount = 0;

  constructor(context: SimulationContext) {
    this.#context = context;
    context.manager.onPurge((snapshot) => this.#purgedSnapshots.push(snapshot));
    context.manager.onRun((event) => {
      const { type, name, taskId, status } = event;
      context.addTrace(
        'manager',
        `${type} ${name} (${taskId.slice(0, 8)}) is ${status} at ${this.#formatNow()}`,
      );
      if (type !== 'backup') return;
      if (status === 'RUNNING') this.#onRunStarted(event);
      else if (status === 'DONE') this.#onRunSucceeded(event);
      else if (status === 'ERROR') this.#onRunFailed(event);
    });
  }

  /** Lists the backup tasks in Manager, and records each in `retentions`. */
  observeBackups(): WireTask[] {
    const { manager } = this.#context;
    const backups = listManagerClusters(manager)
      .flatMap((cluster) => listManagerTasks(manager, cluster))
      .filter(({ type }) => type === 'backup');
    for (const task of backups) this.retentions.observeTask(task);
    return backups;
  }

  listSnapshots(taskId: string): Snapshot[] {
    return this.#context.manager.listSnapshots().filter((snapshot) => snapshot.taskId === taskId);
  }

  /** Returns the holds that the controller can know of now. One that arises later waits for the next reaction. */
  beginReaction(): ExpectedHold[] {
    return this.holds.list();
  }

  /** Call when the controller has run without a fault since `beginReaction`, for long enough to act. */
  async checkAfterReaction(knownHolds: readonly ExpectedHold[], registry: Registry): Promise<void> {
    const backups = this.observeBackups();
    this.#reactionCount++;
    for (const task of backups) this.retentions.acceptSchedule(task, this.listSnapshots(task.id).length > 0);
    for (const series of this.retentions.series.values()) this.retentions.enforce(series);
    await this.#enforceHolds(knownHolds, backups, registry);
    await this.#checkStoppedBackups(backups, registry);
  }

  async #enforceHolds(
    knownHolds: readonly ExpectedHold[],
    backups: readonly WireTask[],
    registry: Registry,
  ): Promise<void> {
    for (const hold of this.holds.list().filter((item) => knownHolds.includes(item))) {
      const { taskId, tag } = hold.snapshot;
      const series = this.retentions.series.get(taskId);
      const isPinnable = series?.declaration && backups.some(({ id }) => id === taskId);
      if (!isPinnable || !this.listSnapshots(taskId).includes(hold.snapshot)) continue;
      // Only the snapshots of a declared backup are listed.
      if (hold.reason === 'anomaly' && !this.retentions.findActiveDeclaration(series)) continue;
      if (!hold.isEnforced) this.#context.incrementCounter(`${hold.reason} hold enforced`);
      hold.isEnforced = true;
      if (hold.reason === 'anomaly' && !(await isAlertFiring(registry, ANOMALY_ALERT, { reason: 'Anomaly' })))
        this.#context.reportViolation(
          'an anomaly has a critical alert',
          `the snapshots after ${tag} have none`,
        );
    }
  }

  async #checkStoppedBackups(backups: readonly WireTask[], registry: Registry): Promise<void> {
    const declarationsByName = Map.groupBy(this.declarations.active.values(), ({ name }) => name);
    const willRun = (name: string): boolean =>
      backups.some(
        (task) => task.name === name && (task.next_activation || (task.enabled && isRunning(task))),
      );
    const stoppedNames = [...declarationsByName]
      .filter(
        ([name, declarations]) => declarations.every(({ isSuspended }) => !isSuspended) && !willRun(name),
      )
      .map(([name]) => name);
    if (stoppedNames.length === 0) return;
    this.#context.incrementCounter('backup stopped');
    const alertCount = await countFiringSeries(registry, STOPPED_ALERT);
    if (alertCount >= stoppedNames.length) return;
    this.#context.reportViolation(
      'a stopped backup has a critical alert',
      `${stoppedNames.join(', ')} will not run, and ${STOPPED_ALERT.name} has ${alertCount} series`,
    );
  }

  #onRunStarted({ taskId }: RunEvent): void {
    const task = this.observeBackups().find(({ id }) => id === taskId);
    if (!task) return;
    this.#runs.set(taskId, {
      extraCause: this.#findExtraRunCause(task),
      isUnmanaged: !this.retentions.observeTask(task).declaration,
      reactionCount: this.#reactionCount,
    });
  }

  #findExtraRunCause(task: WireTask): ExtraRunCause | undefined {
    if (task.id === this.manuallyStartedId) return EXTERNAL_ACTS.startedInManager;
    const nextActivation = this.runRequests.get(task.name) ?? -Infinity;
    // The controller may start a confirmed run before it sees a request that was made at the same instant.
    const isConfirmed = this.runConfirmedAt.get(task.name) === this.#context.clock.now();
    this.runConfirmedAt.delete(task.name);
    if (!isConfirmed) this.runRequests.delete(task.name);
    if (!isConfirmed && nextActivation > this.#context.clock.now() + REQUESTED_RUN_MARGIN) {
      // Manager's retry of a failed run that was started in Manager is not the requested run.
      const { extraCause, hasFailed } = this.#runs.get(task.id) ?? {};
      return hasFailed && extraCause === EXTERNAL_ACTS.startedInManager ? extraCause : 'unconfirmed request';
    }
    if (this.retentions.acceptSchedule(task, this.listSnapshots(task.id).length > 0)) return undefined;
    const { pendingAct, enforced } = this.retentions.observeTask(task);
    // Without a retention count, a faster schedule displaces no snapshot and needs no confirmation.
    return pendingAct ?? (enforced.count === Infinity ? undefined : 'unconfirmed schedule');
  }

  #onRunFailed({ taskId }: RunEvent): void {
    const run = this.#runs.get(taskId);
    if (run) run.hasFailed = true;
  }

  #onRunSucceeded({ taskId }: RunEvent): void {
    const context = this.#context;
    const run = this.#runs.get(taskId);
    const newSnapshot = this.listSnapshots(taskId).at(-1);
    const purgedSnapshots = this.#purgedSnapshots.splice(0);
    if (newSnapshot && run?.extraCause) this.#extraSnapshots.set(newSnapshot, run.extraCause);
    if (newSnapshot) this.holds.recordSnapshot(newSnapshot);
    for (const snapshot of purgedSnapshots) {
      const newerSnapshots = [...this.listSnapshots(snapshot.taskId), ...purgedSnapshots].filter(
        (other) => other.taskId === snapshot.taskId && other.time > snapshot.time,
      );
      const series = this.retentions.series.get(snapshot.taskId);
      if (!series || !run)
        throw new Error(`the oracle has no record of task ${snapshot.taskId} or ${taskId}`);
      const evaluation = this.#evaluatePurge(snapshot, newerSnapshots, series, run);
      const description = `${snapshot.tag} of ${snapshot.taskId.slice(0, 8)}, with ${newerSnapshots.length} newer snapshots`;
      if ('rule' in evaluation) {
        const { count, days } = series.enforced;
        context.reportViolation(
          evaluation.rule,
          `${description}, is purged; its retention is ${count}, or ${days} days`,
        );
      } else {
        context.addTrace('oracle', `accepts the purge of ${description}: ${evaluation.cause}`);
        context.incrementCounter(`purged by: ${evaluation.cause}`);
        if (series.declaration?.tiers) context.incrementCounter('tier purged');
      }
    }
    // A request is evaluated by its own purge only. From then on its snapshot counts like a scheduled one.
    if (newSnapshot && run?.extraCause === 'unconfirmed request') this.#extraSnapshots.delete(newSnapshot);
  }

  #evaluatePurge(
    snapshot: Snapshot,
    newer: readonly Snapshot[],
    series: SnapshotSeries,
    run: BackupRun,
  ): PurgeEvaluation {
    if (series.isDeleted && series.isReleased) return { cause: 'confirmation' };
    const now = this.#context.clock.now();
    const age = now - snapshot.time;
    const holds = this.holds.list().filter((hold) => hold.snapshot === snapshot && now < hold.until);
    // A deleted task takes no more snapshots, so its count stands for the time that its schedule would have needed.
    const scheduledCount = series.isDeleted
      ? Math.max(newer.length, Math.floor(age / series.shortestPeriod))
      : newer.filter((other) => !this.#extraSnapshots.has(other)).length;
    const { beforeTiers } = series;
    const earlierLimits = beforeTiers && snapshot.time <= beforeTiers.time ? beforeTiers.limits : undefined;
    const enforcedLimits = earlierLimits ?? series.enforced;
    const isDue = isExpired(earlierLimits ?? this.retentions.getTargetLimits(series), scheduledCount, age);
    if (isDue && holds.length === 0) return { cause: 'retention' };

    const act = this.#findExternalAct(series, run);
    if (act) return { cause: act };
    const enforcedHold = holds.find(({ isEnforced }) => isEnforced);
    if (enforcedHold) return { rule: RULES_BY_HOLD[enforcedHold.reason] };
    if (isExpired(enforcedLimits, scheduledCount, age))
      return { cause: series.isDeleted ? EXTERNAL_ACTS.deletedInManager : EXTERNAL_ACTS.notYetApplied };
    const extraActs = newer.flatMap((other) =>
      Object.values(EXTERNAL_ACTS).filter((item) => item === this.#extraSnapshots.get(other)),
    );
    const [extraAct] = extraActs;
    return extraAct && isExpired(enforcedLimits, scheduledCount + extraActs.length, age)
      ? { cause: extraAct }
      : { rule: 'a snapshot lasts as long as its owner declared' };
  }

  /** The act by which `run` purges `series` whatever the controller does. */
  #findExternalAct(series: SnapshotSeries, run: BackupRun): ExternalAct | undefined {
    if (series.isUnrecorded) return EXTERNAL_ACTS.deletedInManager;
    if (series.isDeletedAfterLowering) return EXTERNAL_ACTS.editedInManager;
    if (series.pendingAct) return series.pendingAct;
    // The controller does not stop or restart an unmanaged run.
    if (run.isUnmanaged && (series.isDeleted || run.reactionCount < this.#reactionCount))
      return EXTERNAL_ACTS.unmanagedRun;
    return series.isDeleted && run.extraCause === EXTERNAL_ACTS.startedInManager ? run.extraCause : undefined;
  }

  #formatNow(): string {
    return new Date(this.#context.clock.now()).toISOString().slice(0, 16);
  }
}
