/**
 * Predicts which snapshots the next backups of a cluster will purge. At its end, any backup purges all of its cluster
 * ID's snapshots in its buckets, each by the retention of the task that took it.
 *
 * With `retention: 3` and the snapshots A, B and C, the next run of their task adds D and purges A. A run of another
 * task adds nothing to that series, so it purges only what is already too many or too old.
 */
import { getCapabilities } from '../model/capabilities.ts';
import type { ObservedTask } from '../model/index.ts';
import { DAY } from '../util/time.ts';
import { getRetention, type RetentionPolicy } from './retention.ts';
import { getTaskBuckets, type Snapshot } from './snapshot.ts';

/** What Manager keeps of a task that it does not know. Before 3.11, that includes a disabled task. */
export const UNKNOWN_TASK_RETENTION: RetentionPolicy = { count: Infinity, days: 30 };

export const DELETION_PURGE_WARNING = `Manager purges a deleted task's snapshots once they are ${UNKNOWN_TASK_RETENTION.days} days old, at the next backup to their location`;

export interface BackupTask extends Pick<
  ObservedTask,
  'id' | 'enabled' | 'parked' | 'nextRun' | 'properties'
> {
  /** Undefined for a predicted task, which is not running. */
  readonly state?: ObservedTask['state'];
}

export type StoredSnapshot = Pick<Snapshot, 'taskId' | 'time' | 'locations'>;

export interface PurgeInput {
  /** Every backup task of the cluster, disabled ones included. */
  readonly backups: readonly BackupTask[];
  /** The snapshots of the cluster ID. Only those newer than the evaluated one are needed. */
  readonly snapshots: readonly StoredSnapshot[];
  readonly managerVersion: string;
  readonly now: number;
}

export interface PurgePrediction {
  /** The tasks whose current or next run purges the snapshot. */
  readonly purgingTasks: readonly BackupTask[];
  /** Whether they include its own task, or the first backup to its bucket. Later runs would purge more. */
  readonly isPurgedNext: boolean;
}

/** Whether Manager applies the task's own retention to its snapshots. */
export const keepsOwnRetention = (
  { enabled, parked }: Pick<BackupTask, 'enabled' | 'parked'>,
  managerVersion: string,
): boolean => enabled || parked === true || getCapabilities(managerVersion).keepsDisabledRetention;

/** Manager does not list a deleted task, so it is assumed to have the shortest retention that one can have. */
export function getEffectiveRetention(
  task: Pick<BackupTask, 'enabled' | 'parked' | 'properties'> | undefined,
  managerVersion: string,
): RetentionPolicy {
  const isKnown = task && keepsOwnRetention(task, managerVersion);
  return isKnown ? getRetention(task.properties) : UNKNOWN_TASK_RETENTION;
}

/** 0 for a running task, and Infinity for one that is not scheduled. */
const getNextStartTime = ({ state, enabled, nextRun }: BackupTask): number =>
  state === 'RUNNING' ? 0 : enabled ? (nextRun ?? Infinity) : Infinity;

/** A run lists all of its buckets, and counts their tags together. */
export const isInBuckets = ({ locations }: StoredSnapshot, buckets: readonly string[]): boolean =>
  locations.some((bucket) => buckets.includes(bucket));

export function predictPurge(
  snapshot: StoredSnapshot,
  { backups, snapshots, managerVersion, now }: PurgeInput,
): PurgePrediction {
  const owningTask = backups.find(({ id }) => id === snapshot.taskId);
  const { count, days } = getEffectiveRetention(owningTask, managerVersion);
  const newer = snapshots.filter(({ taskId, time }) => taskId === snapshot.taskId && time > snapshot.time);

  const scheduledTasks = backups.filter(
    (task) => getNextStartTime(task) < Infinity && isInBuckets(snapshot, getTaskBuckets(task)),
  );
  const purgingTasks = scheduledTasks.filter((task) => {
    const buckets = getTaskBuckets(task);
    const addedCount = task === owningTask && task.properties.purge_only !== true ? 1 : 0;
    return (
      snapshot.time < Math.max(getNextStartTime(task), now) - days * DAY ||
      newer.filter((other) => isInBuckets(other, buckets)).length + addedCount >= count
    );
  });
  const firstStartTime = Math.min(...scheduledTasks.map(getNextStartTime));
  return {
    purgingTasks,
    isPurgedNext: purgingTasks.some(
      (task) => task === owningTask || getNextStartTime(task) === firstStartTime,
    ),
  };
}
