/** Which clusters back up to each bucket, and when. A plan covers one cluster, so this index spans plans. */
import type { ActionTarget, TaskWrite } from '../model/index.ts';
import { getTaskType } from '../tasktypes/lookup.ts';
import { compareStrings } from '../util/format.ts';
import { SECOND } from '../util/time.ts';
import { getTaskBuckets } from './snapshot.ts';

/** The buckets to which a task uploads snapshots. Empty if it takes none. */
export const getUploadBuckets = (task: Pick<TaskWrite, 'type' | 'properties'>): string[] =>
  getTaskType(task.type).takesSnapshot?.(task.properties) ? getTaskBuckets(task) : [];

/** One backup task's upcoming runs to one bucket. `Subject` identifies the task to the caller. */
export interface BucketSchedule<Subject> {
  readonly subject: Subject;
  readonly bucket: string;
  readonly startTimes: readonly number[];
}

/** An interval with a constant number of uploading clusters. */
export interface BusyPeriod {
  readonly start: number;
  readonly end: number;
  readonly clusters: number;
}

export interface BucketLoad {
  readonly bucket: string;
  /** Total number of clusters that use the bucket. */
  readonly clusters: number;
  readonly periods: readonly BusyPeriod[];
  /** The earliest period with the highest cluster count. */
  readonly peak: BusyPeriod;
}

/** The start (`delta` 1) or the end (`delta` -1) of a run of the cluster `key`. */
interface RunEvent {
  readonly key: string;
  readonly time: number;
  readonly delta: number;
}

interface BucketEntry<Subject> {
  /** By cluster key. */
  readonly schedules: Map<string, readonly BucketSchedule<Subject>[]>;
  /** How many clusters start a backup in each second since the epoch. */
  readonly startCounts: Map<number, number>;
}

const toSecond = (time: number): number => Math.floor(time / SECOND);

/** Deletes a count that reaches 0. */
function adjustCount<Key>(counts: Map<Key, number>, key: Key, delta: number): void {
  const count = (counts.get(key) ?? 0) + delta;
  if (count === 0) counts.delete(key);
  else counts.set(key, count);
}

function computeBusyPeriods(events: RunEvent[]): BusyPeriod[] {
  events.sort((a, b) => a.time - b.time);
  const activeRunCounts = new Map<string, number>();
  const periods: BusyPeriod[] = [];
  for (const [index, { key, time, delta }] of events.entries()) {
    adjustCount(activeRunCounts, key, delta);
    const end = events[index + 1]?.time ?? time;
    if (end > time && activeRunCounts.size > 0)
      periods.push({ start: time, end, clusters: activeRunCounts.size });
  }
  return periods;
}

export class BackupScheduleIndex<Subject = ActionTarget> {
  readonly #schedules = new Map<string, readonly BucketSchedule<Subject>[]>();
  readonly #buckets = new Map<string, BucketEntry<Subject>>();

  /** Replaces the schedules of the cluster `key`. */
  setSchedules(key: string, schedules: readonly BucketSchedule<Subject>[]): void {
    this.#updateBuckets(key, -1);
    const upcoming = schedules.filter(({ startTimes }) => startTimes.length > 0);
    if (upcoming.length > 0) this.#schedules.set(key, upcoming);
    else this.#schedules.delete(key);
    this.#updateBuckets(key, 1);
  }

  isSharedBucket(bucket: string): boolean {
    return (this.#buckets.get(bucket)?.schedules.size ?? 0) > 1;
  }

  /** Whether a cluster other than `key` starts a backup to `bucket` in the same second as `time`. */
  hasOtherStart(key: string, bucket: string, time: number): boolean {
    const entry = this.#buckets.get(bucket);
    const count = entry?.startCounts.get(toSecond(time)) ?? 0;
    if (count !== 1) return count > 1;
    const ownSchedules = entry?.schedules.get(key) ?? [];
    return !ownSchedules.some(({ startTimes }) => startTimes.some((own) => toSecond(own) === toSecond(time)));
  }

  /** The schedules of `key` with a run that starts in the same second as another cluster's to the same bucket. */
  findSimultaneousStarts(key: string): BucketSchedule<Subject>[] {
    return (this.#schedules.get(key) ?? []).filter(({ bucket, startTimes }) =>
      startTimes.some((time) => (this.#buckets.get(bucket)?.startCounts.get(toSecond(time)) ?? 0) > 1),
    );
  }

  /** The shared buckets, sorted by peak cluster count, descending. `getDuration` must return a positive number. */
  computeBucketLoads(getDuration: (subject: Subject) => number): BucketLoad[] {
    return [...this.#buckets]
      .filter(([bucket]) => this.isSharedBucket(bucket))
      .map(([bucket, { schedules }]): BucketLoad => {
        const events = [...schedules].flatMap(([key, clusterSchedules]) =>
          clusterSchedules.flatMap(({ subject, startTimes }) =>
            startTimes.flatMap((time) => [
              { key, time, delta: 1 },
              { key, time: time + getDuration(subject), delta: -1 },
            ]),
          ),
        );
        const periods = computeBusyPeriods(events);
        const peak = periods.reduce((busiest, item) => (item.clusters > busiest.clusters ? item : busiest));
        return { bucket, clusters: schedules.size, periods, peak };
      })
      .sort((a, b) => b.peak.clusters - a.peak.clusters || compareStrings(a.bucket, b.bucket));
  }

  /** Adds (`delta` 1) or removes (`delta` -1) the schedules of `key` in `#buckets`. */
  #updateBuckets(key: string, delta: 1 | -1): void {
    for (const [bucket, schedules] of Map.groupBy(this.#schedules.get(key) ?? [], (item) => item.bucket)) {
      const entry = this.#buckets.getOrInsert(bucket, { schedules: new Map(), startCounts: new Map() });
      for (const second of new Set(schedules.flatMap(({ startTimes }) => startTimes.map(toSecond))))
        adjustCount(entry.startCounts, second, delta);
      if (delta > 0) entry.schedules.set(key, schedules);
      else entry.schedules.delete(key);
      if (entry.schedules.size === 0) this.#buckets.delete(bucket);
    }
  }
}
