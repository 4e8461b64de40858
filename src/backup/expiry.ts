/** When Manager will purge a snapshot, if every backup keeps its settings and succeeds on schedule. */
import { findNextActivation, type ScheduleTiming } from '../schedule/activation.ts';
import { DAY } from '../util/time.ts';
import {
  type BackupTask,
  getEffectiveRetention,
  isInBuckets,
  type PurgeInput,
  type StoredSnapshot,
} from './purge.ts';
import { getTaskBuckets } from './snapshot.ts';

export interface ScheduledBackupTask extends BackupTask {
  readonly timing: ScheduleTiming;
}

export interface ExpiryInput extends PurgeInput {
  readonly backups: readonly ScheduledBackupTask[];
}

/** Bounds the time of a prediction. A snapshot that a count keeps for more runs than this has no predicted expiry. */
const MAX_PREDICTED_RUNS = 10_000;

/** Returns a function that gives the start of the run that purges a snapshot, or undefined if none is scheduled. */
export function createExpiryPredictor({
  backups,
  snapshots,
  managerVersion,
  now,
}: ExpiryInput): (snapshot: StoredSnapshot, lockedUntil?: number) => number | undefined {
  const snapshotsByTask = Map.groupBy(snapshots, ({ taskId }) => taskId);
  const upcomingRuns = new Map<ScheduledBackupTask, number[]>();

  /** The start of the task's next run if `index` is 0, and so on. A run in progress starts `now`. */
  function getRunTime(task: ScheduledBackupTask, index: number): number {
    const firstRun = task.state === 'RUNNING' ? now : task.enabled ? task.nextRun : undefined;
    const runs = upcomingRuns.getOrInsert(task, [firstRun ?? Infinity]);
    for (
      let last = runs.at(-1) ?? Infinity;
      runs.length <= Math.min(index, MAX_PREDICTED_RUNS);
      runs.push(last)
    ) {
      if (last === Infinity || !task.enabled) return Infinity;
      last = findNextActivation(task.timing, last) ?? Infinity;
    }
    return runs[index] ?? Infinity;
  }

  function findRunSince(task: ScheduledBackupTask, time: number): number {
    const firstRun = getRunTime(task, 0);
    if (firstRun >= time) return firstRun;
    return (
      (task.enabled && time < Infinity ? findNextActivation(task.timing, time - 1) : undefined) ?? Infinity
    );
  }

  return (snapshot, lockedUntil = 0) => {
    const owningTask = backups.find(({ id }) => id === snapshot.taskId);
    const { count, days } = getEffectiveRetention(owningTask, managerVersion);
    const newer = (snapshotsByTask.get(snapshot.taskId) ?? []).filter(({ time }) => time > snapshot.time);

    /** When `buckets` have `count` newer snapshots of the owning task. */
    function getCountExceededTime(buckets: readonly string[]): number {
      const newerCount = newer.filter((other) => isInBuckets(other, buckets)).length;
      if (newerCount >= count) return now;
      const addsSnapshots =
        owningTask &&
        owningTask.properties.purge_only !== true &&
        getTaskBuckets(owningTask).some((bucket) => buckets.includes(bucket));
      return addsSnapshots && count < Infinity ? getRunTime(owningTask, count - newerCount - 1) : Infinity;
    }

    const purgeTimes = backups.map((task) => {
      const buckets = getTaskBuckets(task);
      if (!isInBuckets(snapshot, buckets)) return Infinity;
      // A run purges at its end, so one that starts when the snapshot reaches its age finds it older.
      const staleAt = Math.min(snapshot.time + days * DAY, getCountExceededTime(buckets));
      return findRunSince(task, Math.max(staleAt, lockedUntil));
    });
    const expiry = Math.min(...purgeTimes);
    return expiry < Infinity ? expiry : undefined;
  };
}
