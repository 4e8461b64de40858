/**
 * Runs one long operation for each of many clusters, with bounded concurrency. A failure stops no other job, unless
 * it shows that no daemon is running.
 */
import { getErrorMessage } from '../util/text.ts';
import { NoDaemonError } from './poll-status.ts';
import type { ProgressDisplay } from './poll.ts';

export interface BatchJob<Value> {
  /** Identifies the job in the progress display. */
  readonly name: string;
  /** Jobs that have the same key run one at a time. */
  readonly exclusionKey?: string;
  /** Its share of the overall progress, relative to the other jobs. The default is 1. */
  readonly weight?: number;
  run(display: ProgressDisplay): Promise<Value>;
}

export type JobOutcome<Value> =
  | { readonly state: 'returned'; readonly value: Value }
  | { readonly state: 'threw'; readonly message: string }
  /** The signal aborted while the job ran, or the batch ended before its turn. */
  | { readonly state: 'interrupted' | 'notStarted' };

export interface BatchObserver<Value> {
  onStart(job: BatchJob<Value>): ProgressDisplay;
  onEnd(job: BatchJob<Value>, outcome: JobOutcome<Value>): void;
}

export interface BatchOptions<Value> {
  /** The maximum number of jobs in progress. */
  readonly parallel: number;
  readonly observer?: BatchObserver<Value>;
  /** No job starts after it aborts. Each job must stop by itself. */
  readonly signal: AbortSignal;
}

const SILENT_DISPLAY: ProgressDisplay = { showProgress: () => undefined, printMessage: () => undefined };

/** Starts `jobs` in order. Resolves with their outcomes, in the same order, once none is in progress. */
export async function runBatch<Value>(
  jobs: readonly BatchJob<Value>[],
  { parallel, observer, signal }: BatchOptions<Value>,
): Promise<JobOutcome<Value>[]> {
  const outcomes = new Map<BatchJob<Value>, JobOutcome<Value>>();
  const groups = Map.groupBy(jobs, (job) => job.exclusionKey ?? job).values();

  let isDaemonMissing = false;

  async function runJob(job: BatchJob<Value>): Promise<JobOutcome<Value>> {
    try {
      return { state: 'returned', value: await job.run(observer?.onStart(job) ?? SILENT_DISPLAY) };
    } catch (error) {
      isDaemonMissing ||= error instanceof NoDaemonError;
      return signal.aborted ? { state: 'interrupted' } : { state: 'threw', message: getErrorMessage(error) };
    }
  }

  // The workers share the iterator `groups`, so each group is taken once.
  async function runWorker(): Promise<void> {
    for (const group of groups) {
      for (const job of group) {
        if (signal.aborted || isDaemonMissing) return;
        const outcome = await runJob(job);
        outcomes.set(job, outcome);
        observer?.onEnd(job, outcome);
      }
    }
  }

  await Promise.all(Array.from({ length: Math.min(parallel, jobs.length) }, runWorker));
  return jobs.map((job) => outcomes.get(job) ?? { state: 'notStarted' });
}

/** The duration of a batch whose jobs take `durations`, in order. */
export function estimateBatchDuration(durations: readonly number[], parallel: number): number {
  const workerEndTimes = Array.from({ length: Math.min(parallel, durations.length) }, () => 0);
  for (const duration of durations) {
    const earliest = Math.min(...workerEndTimes);
    workerEndTimes[workerEndTimes.indexOf(earliest)] = earliest + duration;
  }
  return Math.max(0, ...workerEndTimes);
}
