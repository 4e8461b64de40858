/** A recovery point is a listed snapshot with its coverage, its lock and its predicted expiry. */
import { findCoverageGaps, findSnapshotsWithFewerNodes } from './coverage.ts';
import { createExpiryPredictor, type ExpiryInput } from './expiry.ts';
import { type BackupTask, predictPurge } from './purge.ts';
import type { BackupRun, Snapshot } from './snapshot.ts';

export interface SnapshotCoverage {
  /** `unknown` if no gap is known, but Manager does not list the snapshot's task. */
  readonly result: 'full' | 'partial' | 'unknown';
  /** What it lacks, or what its task is now set to leave out. */
  readonly gaps: readonly ('files' | 'nodes' | 'tables' | 'datacenters' | 'schema')[];
}

export interface RecoveryPoint extends Snapshot {
  readonly fewerNodes: boolean;
  readonly purgedNext: boolean;
  readonly coverage: SnapshotCoverage;
  /** The start of the run that will purge it. Undefined if no scheduled run will. */
  readonly expiresAt: number | undefined;
  /** Undefined if it has no lock now, or if Manager no longer has its run. */
  readonly lock: BackupRun['lock'];
}

export interface RecoveryPointInput extends ExpiryInput {
  /** By tag, the runs that have been read. */
  readonly runs: ReadonlyMap<string, BackupRun>;
}

function evaluateCoverage(
  task: BackupTask | undefined,
  run: BackupRun | undefined,
  hasFewerNodes: boolean,
): SnapshotCoverage {
  const gaps = [
    ...(run?.hasMissingFiles ? (['files'] as const) : []),
    ...(hasFewerNodes ? (['nodes'] as const) : []),
    ...(task ? findCoverageGaps({}, task.properties) : []),
    ...(task?.properties.skip_schema === true ? (['schema'] as const) : []),
  ];
  return { result: gaps.length > 0 ? 'partial' : task ? 'full' : 'unknown', gaps };
}

/** A run in mode `event-based-hold` releases the holds on its task's older snapshots. */
function findActiveLock({ tag, taskId, time }: Snapshot, input: RecoveryPointInput): BackupRun['lock'] {
  const lock = input.runs.get(tag)?.lock;
  if (lock?.until !== undefined) return lock.until > input.now ? lock : undefined;
  const releasesHold = (other: Pick<Snapshot, 'taskId' | 'time'>): boolean =>
    other.taskId === taskId && other.time > time;
  return lock && !input.snapshots.some(releasesHold) ? lock : undefined;
}

/** `input` describes `currentClusterId`. Manager never purges the snapshots of another ID. */
export function evaluateRecoveryPoints(
  newestFirst: readonly Snapshot[],
  currentClusterId: string,
  input: RecoveryPointInput,
): RecoveryPoint[] {
  const incomplete = findSnapshotsWithFewerNodes(newestFirst);
  const predictExpiry = createExpiryPredictor(input);
  return newestFirst.map((snapshot) => {
    const isCurrent = snapshot.clusterId === currentClusterId;
    const task = input.backups.find(({ id }) => id === snapshot.taskId);
    const lock = task && findActiveLock(snapshot, input);
    return {
      ...snapshot,
      fewerNodes: incomplete.has(snapshot),
      purgedNext: isCurrent && predictPurge(snapshot, input).isPurgedNext,
      coverage: evaluateCoverage(task, task && input.runs.get(snapshot.tag), incomplete.has(snapshot)),
      expiresAt: isCurrent ? predictExpiry(snapshot, lock?.until) : undefined,
      lock,
    };
  });
}
