/** Forecasts the next week's runs, and those that Manager would fail because another is in progress. */
import { BackupScheduleIndex, type BucketLoad, getUploadBuckets } from '../backup/schedule-index.ts';
import type { ManagerClient } from '../managerclient/client.ts';
import { ManagerError } from '../managerclient/errors.ts';
import type { ObservedTask } from '../model/index.ts';
import { areMutuallyExclusive, getTaskTiming } from '../planner/task-schedule.ts';
import { findNextActivation } from '../schedule/activation.ts';
import { mapParallel } from '../util/concurrency.ts';
import { compareStrings } from '../util/format.ts';
import { HOUR, MINUTE, WEEK } from '../util/time.ts';
import { formatTaskLabel, type StatusRow } from './status/rows.ts';

/** The duration of one character of the timeline. */
export const CELL_DURATION = 3 * HOUR;
/** One week of runs ten minutes apart. Beyond this count, only the first run of each cell is computed. */
const MAX_RUNS = 1008;
/** Lower bound on a run's duration, and the assumed duration for a task that has never succeeded. */
const MIN_RUN_DURATION = MINUTE;

export interface TaskTimeline {
  readonly entry: StatusRow;
  readonly task: ObservedTask;
  readonly clusterId: string;
  readonly runs: readonly number[];
  /** Duration of the last successful run. Read only if the task could collide, or shares a bucket. */
  readonly duration?: number;
}

export interface RunCollision {
  /** The task that starts while `running` is in progress, or at the same time. */
  readonly starting: TaskTimeline;
  readonly running: TaskTimeline;
  /** The start times of both runs, for each occurrence. */
  readonly times: { readonly starting: number; readonly running: number }[];
}

/** A fleet has few distinct schedules, so `runTimeCache` avoids most of the computation. */
function computeRunTimes(task: ObservedTask, now: number, runTimeCache: Map<string, number[]>): number[] {
  const taskTiming = getTaskTiming(task);
  // A cron ignores a start date that has passed. Dropping it lets tasks with the same cron share their runs.
  const timing =
    taskTiming.cron && (taskTiming.startDate ?? 0) <= now
      ? { ...taskTiming, startDate: undefined }
      : taskTiming;
  const key = JSON.stringify([timing, task.nextRun]);
  const runs = runTimeCache.get(key) ?? [];
  if (runTimeCache.has(key)) return runs;
  // A retry or an "@every" schedule cannot be computed from the cron, so Manager's `nextRun` is the first run.
  let next = task.nextRun ?? findNextActivation(timing, now);
  while (next !== undefined && next < now + WEEK) {
    runs.push(next);
    next = findNextActivation(
      timing,
      runs.length < MAX_RUNS ? next : next - (next % CELL_DURATION) + CELL_DURATION - 1,
    );
  }
  runTimeCache.set(key, runs);
  return runs;
}

const getRunDuration = ({ duration = 0 }: TaskTimeline): number => Math.max(duration, MIN_RUN_DURATION);

const canCollide = (a: TaskTimeline, b: TaskTimeline): boolean =>
  a.task !== b.task && areMutuallyExclusive(a.task, b.task);

async function withDuration(
  timeline: TaskTimeline,
  manager: ManagerClient,
  signal: AbortSignal,
): Promise<TaskTimeline> {
  const { clusterId, task } = timeline;
  const { runs } = await manager
    .forCluster(clusterId)
    .listRecentRuns(task, signal)
    .catch((error: unknown) => {
      if (error instanceof ManagerError) return { runs: [] };
      throw error;
    });
  const success = runs.find(({ status }) => status === 'DONE');
  const duration = (success?.endTime ?? NaN) - (success?.startTime ?? NaN);
  return duration >= 0 ? { ...timeline, duration } : timeline;
}

function findCollisions(timelines: readonly TaskTimeline[]): RunCollision[] {
  const starts = timelines
    .filter((timeline) => timelines.some((other) => canCollide(timeline, other)))
    .flatMap((timeline) => timeline.runs.map((time) => ({ timeline, time })))
    .sort((a, b) => a.time - b.time);
  const collisions = new Map<string, RunCollision>();
  let inProgress: typeof starts = [];
  for (const start of starts) {
    inProgress = inProgress.filter(({ timeline, time }) => time + getRunDuration(timeline) > start.time);
    // While a task's previous run is in progress, Manager skips its activation, so that is not a collision.
    if (inProgress.some(({ timeline }) => timeline === start.timeline)) continue;
    const conflicting = inProgress.find(({ timeline }) => canCollide(timeline, start.timeline));
    if (!conflicting) {
      inProgress.push(start);
      continue;
    }
    const key = `${start.timeline.task.id} ${conflicting.timeline.task.id}`;
    const collision = collisions.getOrInsert(key, {
      starting: start.timeline,
      running: conflicting.timeline,
      times: [],
    });
    collision.times.push({ starting: start.time, running: conflicting.time });
  }
  return [...collisions.values()];
}

function indexTimelines(
  timelinesByCluster: ReadonlyMap<string, readonly TaskTimeline[]>,
): BackupScheduleIndex<ObservedTask> {
  const index = new BackupScheduleIndex<ObservedTask>();
  for (const [clusterId, timelines] of timelinesByCluster) {
    const schedules = timelines.flatMap(({ task, runs }) =>
      getUploadBuckets(task).map((bucket) => ({ subject: task, bucket, startTimes: runs })),
    );
    index.setSchedules(clusterId, schedules);
  }
  return index;
}

export interface RunForecast {
  /** The buckets that more than one cluster backs up to. */
  readonly buckets: readonly BucketLoad[];
  readonly timelines: readonly TaskTimeline[];
  readonly collisions: readonly RunCollision[];
}

/** Clusters with a collision come first. */
export async function computeForecast(
  entries: readonly StatusRow[],
  manager: ManagerClient,
  now: number,
  signal: AbortSignal,
): Promise<RunForecast> {
  const runTimeCache = new Map<string, number[]>();
  const byCluster = new Map<string, TaskTimeline[]>();
  for (const entry of entries.toSorted(
    (a, b) => compareStrings(a.cluster, b.cluster) || compareStrings(formatTaskLabel(a), formatTaskLabel(b)),
  )) {
    const { observed: task, listed, suspended } = entry;
    const runs = task?.enabled && !suspended ? computeRunTimes(task, now, runTimeCache) : [];
    if (!task || !listed || runs.length === 0) continue;
    byCluster.getOrInsert(listed.id, []).push({ entry, task, clusterId: listed.id, runs });
  }
  const index = indexTimelines(byCluster);
  const clusters = await mapParallel([...byCluster.values()], async (clusterTimelines) => {
    const timelines: TaskTimeline[] = [];
    for (const timeline of clusterTimelines) {
      const sharesBucket = getUploadBuckets(timeline.task).some((bucket) => index.isSharedBucket(bucket));
      const isRelevant =
        timeline.task.lastSuccess !== undefined &&
        (sharesBucket || clusterTimelines.some((other) => canCollide(timeline, other)));
      timelines.push(isRelevant ? await withDuration(timeline, manager, signal) : timeline);
    }
    return { timelines, collisions: findCollisions(timelines) };
  });
  clusters.sort((a, b) => Math.sign(b.collisions.length) - Math.sign(a.collisions.length));
  const timelines = clusters.flatMap((cluster) => cluster.timelines);
  const durations = new Map(timelines.map((timeline) => [timeline.task, getRunDuration(timeline)]));
  return {
    timelines,
    buckets: index.computeBucketLoads((task) => durations.get(task) ?? MIN_RUN_DURATION),
    collisions: clusters.flatMap(({ collisions }) => collisions),
  };
}
