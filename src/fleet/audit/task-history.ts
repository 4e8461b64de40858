import type { CompletedRepair } from '../../model/status-input.ts';
import type { RunLog, StartedRun } from '../../observer/observed/schema-history.ts';

export interface TaskHistory extends RunLog {
  /** The start time of each successful snapshot, newest first. */
  readonly snapshots: readonly number[];
  readonly repairs: readonly CompletedRepair[];
  /** The successful runs that may have covered less than the task selects now. */
  readonly narrowerRuns: readonly StartedRun[];
}
