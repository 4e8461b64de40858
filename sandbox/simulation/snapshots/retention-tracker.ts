/** Tracks, for each backup task in Manager, the retention and the schedule that its owner has declared. */
import { DAY } from '../../../src/util/time.ts';
import { getCronSpec, getSerial, type WireTask } from '../wire.ts';
import type { DeclarationLog } from './declaration-log.ts';
import {
  type BackupDeclaration,
  combineLimits,
  DEFAULT_LIMITS,
  getDeclaredLimits,
  getPeriod,
  type RetentionLimits,
  toLimits,
} from './declarations.ts';
import { EXTERNAL_ACTS, type ExternalAct } from './external-acts.ts';
import { expandDeclaration } from './tiers.ts';

/** The snapshots of one task ID. */
export interface SnapshotSeries {
  /** The declaration for which the task was last written. Undefined for an unmanaged task. */
  declaration: BackupDeclaration | undefined;
  /** The retention that must hold. It is lowered at once, and raised when the controller has had time to act. */
  enforced: RetentionLimits;
  /** True if the owner has lowered the retention, or confirmed that, since the controller last had time to act. */
  isLowered?: boolean;
  /** The retention before that. It may still be in Manager if the object is deleted before the controller acts. */
  unlowered?: RetentionLimits;
  /** When tiers were added, and the earlier retention, which still applies to the snapshots taken until then. */
  beforeTiers?: { readonly time: number; readonly limits: RetentionLimits };
  /** The period of the accepted schedule, and the shortest that it has been. */
  period: number;
  shortestPeriod: number;
  /** The retention count when that schedule was accepted. */
  countAtPeriod: number | undefined;
  /** True if the owner has edited the retention, or confirmed a purge, since that schedule was accepted. */
  acceptsFasterSchedule?: boolean;
  /** The act in Manager that the controller has not been able to undo or contain. */
  pendingAct?: ExternalAct;
  isDeleted?: boolean;
  /** True if it was deleted before the controller could see its retention lowered. Manager then hides that edit. */
  isDeletedAfterLowering?: boolean;
  /** True if it is deleted, and the status that named it is gone too. */
  isUnrecorded?: boolean;
  /** True if its owner chose `deletionPolicy: Delete`, or confirmed the purge that follows its deletion. */
  isReleased?: boolean;
}

export const isExpired = ({ count, days }: RetentionLimits, newerCount: number, age: number): boolean =>
  newerCount >= count || age > days * DAY;

export class RetentionTracker {
  /** By task ID. */
  readonly series = new Map<string, SnapshotSeries>();
  readonly #declarations: DeclarationLog;

  constructor(declarations: DeclarationLog) {
    this.#declarations = declarations;
  }

  /** Returns the series of `task`, and records for which declaration Manager has it. */
  observeTask(task: WireTask): SnapshotSeries {
    const declaration = this.#declarations.findTask(getSerial(task), task.name);
    const series = this.series.getOrInsertComputed(task.id, () => {
      const period = getPeriod(declaration?.cron ?? getCronSpec(task));
      const { retention, retention_days: days } = task.properties;
      const enforced =
        (declaration ? getDeclaredLimits(declaration) : toLimits(retention, days)) ?? DEFAULT_LIMITS;
      return { declaration, enforced, period, shortestPeriod: period, countAtPeriod: declaration?.retention };
    });
    series.declaration = declaration;
    return series;
  }

  /** The latest declaration of the series' owner, unless that owner no longer declares it. */
  findActiveDeclaration({ declaration }: SnapshotSeries): BackupDeclaration | undefined {
    return declaration && this.#declarations.active.get(declaration.owner);
  }

  /** The retention that is to hold once the controller has acted. An unset one changes nothing, and neither does a shorter one that the owner did not lower. */
  getTargetLimits(series: SnapshotSeries): RetentionLimits {
    const declaration = this.findActiveDeclaration(series);
    const limits = declaration && getDeclaredLimits(declaration);
    if (!limits || series.isDeleted) return series.enforced;
    const { count, days } = combineLimits(Math.max, series.enforced, series.unlowered ?? series.enforced);
    return series.isLowered || (limits.count >= count && limits.days >= days) ? limits : series.enforced;
  }

  /** Only an edit that lowers a limit shortens the retention, and only of the tasks that this owner has. */
  recordEdit(before: BackupDeclaration, after: BackupDeclaration): void {
    const [previous, limits] = [getDeclaredLimits(before), getDeclaredLimits(after)];
    if (!limits || (limits.count === previous?.count && limits.days === previous.days)) return;
    const isLowered = !previous || limits.count < previous.count || limits.days < previous.days;
    // The ScyllaCluster CRD fills in the default count for an entry that has none.
    const mayBeUnset = after.owner === 'entry' && limits.count === DEFAULT_LIMITS.count;
    for (const series of this.listByOwner(after.owner)) {
      series.acceptsFasterSchedule = true;
      if (isLowered && !mayBeUnset) this.#lower(series, limits);
    }
  }

  /** An edit that adds, changes or removes tiers declares the retention of each task anew. */
  recordTierEdit(before: BackupDeclaration, after: BackupDeclaration, time: number): void {
    for (const declaration of expandDeclaration(after)) {
      for (const series of this.listByOwner(declaration.owner)) {
        // If Manager does not have `before` yet, the controller never sees the template without tiers.
        const addsTiers = !before.tiers && series.declaration?.serial === before.serial;
        const limits = series.enforced;
        this.#lower(series, getDeclaredLimits(declaration) ?? DEFAULT_LIMITS);
        if (addsTiers) series.beforeTiers = { time, limits };
      }
    }
  }

  /** Accepts the change that is blocked for the backup `name`, whichever owner declares it now. */
  recordConfirmation(name: string): void {
    const declarations = [...this.#declarations.active.values()].filter((item) => item.name === name);
    for (const series of this.series.values()) {
      if (series.isDeleted || series.declaration?.name !== name) continue;
      series.acceptsFasterSchedule = true;
      for (const declaration of declarations)
        this.#lower(series, getDeclaredLimits(declaration) ?? DEFAULT_LIMITS);
    }
  }

  listByOwner(owner: string): SnapshotSeries[] {
    return [...this.series.values()].filter(({ declaration }) => declaration?.owner === owner);
  }

  /** Whether the snapshots that `task` takes on its schedule in Manager may displace older ones. */
  acceptSchedule(task: WireTask, hasSnapshots: boolean): boolean {
    const series = this.observeTask(task);
    const period = getPeriod(getCronSpec(task));
    if (period === series.period || period === Infinity) return true;
    const count = series.declaration?.retention;
    const keepsSpan = period > series.period || !hasSnapshots || count !== series.countAtPeriod;
    if (series.pendingAct === EXTERNAL_ACTS.editedInManager) return keepsSpan;
    if (!keepsSpan && !series.acceptsFasterSchedule) return false;
    series.period = period;
    series.shortestPeriod = Math.min(series.shortestPeriod, period);
    series.countAtPeriod = count;
    // The edit may belong to a later change of the schedule, which Manager does not have yet.
    series.acceptsFasterSchedule &&= this.findActiveDeclaration(series)?.cron !== getCronSpec(task);
    return true;
  }

  /** Call once the controller has had time to act. It can neither repair nor guard a task that nobody declares. */
  enforce(series: SnapshotSeries): void {
    if (!this.findActiveDeclaration(series)) return;
    series.enforced = this.getTargetLimits(series);
    if (series.isLowered) series.unlowered = undefined;
    series.isLowered = false;
    series.pendingAct = undefined;
  }

  #lower(series: SnapshotSeries, limits: RetentionLimits): void {
    series.unlowered ??= series.enforced;
    series.enforced = combineLimits(Math.min, series.enforced, limits);
    series.isLowered = true;
    series.beforeTiers = undefined;
  }
}
