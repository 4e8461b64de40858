/**
 * The purge gate's prediction: whether an edit, a run or a deletion makes Manager purge a snapshot sooner than before.
 * It needs no bucket listing, so it assumes that a backup has every snapshot that its retention allows. The planner,
 * `run` and the webhook all use this module, so they cannot disagree.
 */
import { getCapabilities } from '../model/capabilities.ts';
import type { Properties } from '../model/index.ts';
import { findNextActivation, type ScheduleTiming } from '../schedule/activation.ts';
import { formatCount } from '../util/format.ts';
import { DAY } from '../util/time.ts';
import { UNKNOWN_TASK_RETENTION } from './purge.ts';
import {
  type BackupSettings,
  computeRetentionSpan,
  formatRetentionSpan,
  takesSnapshots,
} from './retention-span.ts';
import {
  formatRetention,
  getRetention,
  resolveRetention,
  type RetentionPolicy,
  shortensRetention,
} from './retention.ts';

/** Neither text depends on the current time, so that a blocked change does not get an Event at each poll. */
export interface PurgeRisk {
  /** The cause, and the snapshots at stake. */
  readonly description: string;
  /** How to purge nothing. */
  readonly remedy: string;
}

export const formatPurgeRisk = ({ description, remedy }: PurgeRisk): string => `${description}. ${remedy}`;

/** Months differ in length, so going from `@monthly` to every 30 days is not a risk. */
const TOLERANCE = 0.95;
/** A run may purge a snapshot this much sooner than the schedule would. */
const MAX_EARLY_PURGE = 7 * DAY;

/** Describes the snapshots that `before` keeps and `after` does not. */
function describeExpiredSnapshots(before: RetentionPolicy, after: RetentionPolicy): string {
  return [
    after.count < before.count && `all but the newest ${formatCount(after.count, 'snapshot')}`,
    after.days < before.days && `every snapshot older than ${formatCount(after.days, 'day')}`,
  ]
    .filter(Boolean)
    .join(' and ');
}

/** The risk of a schedule that fills the retention count faster. `oldCount` is the count that `before` ran with. */
export function findScheduleRisk(
  before: BackupSettings,
  after: BackupSettings,
  oldCount = getRetention(before.properties).count,
): PurgeRisk | undefined {
  const [a, b] = [before.timing, after.timing];
  const isSameSchedule =
    a.cron === b.cron && a.interval === b.interval && a.window.join() === b.window.join();
  if (isSameSchedule || !takesSnapshots(before) || !takesSnapshots(after)) return undefined;
  const retention = getRetention(after.properties);
  const old = computeRetentionSpan(a, { ...getRetention(before.properties), count: oldCount });
  const next = computeRetentionSpan(b, retention);
  if (!old || !next) return undefined;
  const ends = ['least', 'most'] as const;
  const end = ends.find((item) => next[item] < old[item] * TOLERANCE);
  if (!end) return undefined;
  const requiredCount = Math.max(
    ...ends.map((item) => Math.ceil((retention.count * old[item]) / next[item])),
  );
  return {
    description:
      `it runs more often and keeps ${formatRetention(retention)}, which then cover ${formatRetentionSpan(next[end])} ` +
      `instead of ${formatRetentionSpan(old[end])}, so the next backups purge snapshots early`,
    remedy: `If it has run, the old schedule stays until retention is ${Number.isFinite(requiredCount) ? requiredCount : 0}`,
  };
}

export interface BackupEdit {
  /** What Manager has. */
  readonly current: BackupSettings;
  readonly declared: BackupSettings;
  /** The retention that the same owner declared for `current`. Undefined if unknown, or if the owner is another. */
  readonly previousRetention: RetentionPolicy | undefined;
  /** The count when the new schedule was first blocked. Without it, each raise would raise the required count too. */
  readonly baselineCount?: number;
  /** The declaration is a ScyllaCluster's entry. */
  readonly isEntry?: boolean;
}

/** The ScyllaCluster CRD fills this in. Its list of backups is atomic, so not even `managedFields` shows whether it did. */
const ENTRY_DEFAULT_COUNT = 3;

export interface EditEvaluation {
  /** The declared properties, except that a limit which the owner did not lower is no lower than Manager's. */
  readonly properties: Properties;
  /** Set if `properties` differ from the declared ones. */
  readonly retentionRisk: PurgeRisk | undefined;
  /** Set if the declared schedule purges early even with `properties`. */
  readonly scheduleRisk: PurgeRisk | undefined;
}

export function evaluateBackupEdit(edit: BackupEdit): EditEvaluation {
  const { current, declared, isEntry, baselineCount } = edit;
  const mayBeUnset = isEntry === true && declared.properties.retention === ENTRY_DEFAULT_COUNT;
  const previousRetention = mayBeUnset ? undefined : edit.previousRetention;
  const properties = resolveRetention(current.properties, declared.properties, previousRetention);
  const [kept, requested] = [getRetention(properties), getRetention(declared.properties)];
  const retentionRisk = shortensRetention(properties, declared.properties)
    ? {
        description:
          `Manager keeps ${formatRetention(kept)} and the spec ${formatRetention(requested)}, which would purge ` +
          describeExpiredSnapshots(kept, requested),
        remedy: mayBeUnset
          ? `An entry without retention gets ${ENTRY_DEFAULT_COUNT} too, so Manager's retention stays until the spec sets the same or less than ${ENTRY_DEFAULT_COUNT}`
          : "Manager's retention stays until the spec sets the same or lowers its own",
      }
    : undefined;
  // An owner who lowers retention has accepted a shorter span.
  const scheduleRisk = shortensRetention(current.properties, properties)
    ? undefined
    : findScheduleRisk(current, { ...declared, properties }, baselineCount);
  return { properties, retentionRisk, scheduleRisk };
}

export interface ScheduledBackup extends BackupSettings {
  readonly timing: ScheduleTiming;
  readonly enabled: boolean;
  readonly lastSuccess: number | undefined;
  /** An upper bound on its number of snapshots. Undefined if unknown. */
  readonly successes?: number;
}

/** Whether the next run of a task with the properties and the history of `backup` may exceed its retention count. */
export function isAtRetentionCount(backup: Pick<ScheduledBackup, 'properties' | 'successes'>): boolean {
  const { count } = getRetention(backup.properties);
  return takesSnapshots(backup) && count < Infinity && (backup.successes ?? Infinity) >= count;
}

/** A run that failed or was missed is still due, so making it up purges nothing early. */
export const isDueSoon = ({ enabled, timing, lastSuccess }: ScheduledBackup, now: number): boolean =>
  enabled && (findNextActivation(timing, lastSuccess ?? now) ?? Infinity) <= now + MAX_EARLY_PURGE;

/** The risk of a run outside the schedule. */
export function findRunRisk(backup: ScheduledBackup, now: number): PurgeRisk | undefined {
  if (!isAtRetentionCount(backup) || isDueSoon(backup, now)) return undefined;
  const { count } = getRetention(backup.properties);
  return {
    description: `a run now purges the oldest of its ${formatCount(count, 'snapshot')}, which its schedule keeps for over ${MAX_EARLY_PURGE / DAY} more days`,
    remedy: 'To keep it, raise retention first',
  };
}

/** The risk of any run to a bucket with snapshots of the disabled backup `title`, before Manager 3.11. */
export const buildDisabledBackupRisk = (title: string): PurgeRisk => ({
  description: `${title} is disabled, so before Manager 3.11 a run to its bucket purges its snapshots older than ${UNKNOWN_TASK_RETENTION.days} days`,
  remedy: 'To keep them, enable it first',
});

/** For how many days Manager keeps the snapshots of a deleted task that had `retention`. */
function getDeletedRetentionDays({ count, days }: RetentionPolicy, managerVersion: string): number {
  if (!getCapabilities(managerVersion).keepsDisabledRetention) return UNKNOWN_TASK_RETENTION.days;
  return count === Infinity ? days : Math.max(days === Infinity ? 0 : days, UNKNOWN_TASK_RETENTION.days);
}

/** The risk of any run to the buckets of `backup`, whose task was deleted in Manager. */
export function findDeletionRisk(
  backup: ScheduledBackup,
  managerVersion: string,
  now: number,
): PurgeRisk | undefined {
  const retention = getRetention(backup.properties);
  const days = getDeletedRetentionDays(retention, managerVersion);
  const span = computeRetentionSpan(backup.timing, retention)?.most ?? Infinity;
  // While no run succeeds, a count keeps its snapshots for longer.
  const delay = Math.max(0, now - (findNextActivation(backup.timing, backup.lastSuccess ?? now) ?? now));
  const lifetime = Math.min(retention.days * DAY, span + delay);
  if (!takesSnapshots(backup) || lifetime * TOLERANCE <= days * DAY) return undefined;
  return {
    description: `it kept ${formatRetention(retention)}, and any backup to its bucket now purges those older than ${days} days`,
    remedy: 'To keep them, copy them or move the backups to another bucket before you confirm',
  };
}
