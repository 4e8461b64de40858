/** Clusters and tasks as Manager has them. */
import type { Labels, ManagerDuration, Properties } from './common.ts';
import type { CredentialKind } from './desired.ts';
import type { RestoreRun } from './restores.ts';

export interface ObservedCluster {
  readonly id: string;
  readonly name: string;
  readonly host: string;
  readonly port: number;
  readonly authToken: string;
  readonly forceTlsDisabled: boolean;
  readonly forceNonSslSessionPort: boolean;
  readonly labels: Labels;
  /** Whether each credential is set, if Manager has reported that. */
  readonly credentials: Readonly<Partial<Record<CredentialKind, boolean>>>;
  /**
   * The scylla-operator version whose algorithm matches the `managed-hash` label; undefined if neither does. This
   * controller uses 1.17's.
   */
  readonly operatorHashVersion: '1.17' | '1.18' | undefined;
}

export type ClusterFields = Omit<ObservedCluster, 'operatorHashVersion'>;

export interface Schedule {
  readonly cron: string;
  readonly timezone: string;
  readonly interval: ManagerDuration;
  /** Manager fills this with its clock when a task is created without one. */
  readonly startDate: number | undefined;
  readonly window: readonly string[];
  readonly numRetries: number;
  readonly retryWait: ManagerDuration;
}

export interface TaskWrite {
  readonly type: string;
  readonly name: string;
  readonly enabled: boolean;
  /** Disabled by a cron that never fires, while Manager has it as enabled. See `managerclient/parking.ts`. */
  readonly parked?: boolean;
  readonly labels: Labels;
  readonly schedule: Schedule;
  readonly properties: Properties;
}

/** A state that a later Manager release adds is passed through, so do not treat this union as exhaustive. */
export type RunState = 'NEW' | 'RUNNING' | 'STOPPING' | 'STOPPED' | 'WAITING' | 'DONE' | 'ERROR' | 'ABORTED';

export interface Run {
  /** Empty if Manager reports none. */
  readonly id: string;
  readonly status: RunState;
  /** Redacted, and so safe to display. */
  readonly cause: string | undefined;
  readonly startTime: number | undefined;
  readonly endTime: number | undefined;
}

export interface ObservedNode {
  readonly host: string;
  /** Empty if Manager reports none. */
  readonly hostId: string;
  readonly datacenter: string;
  /** As nodetool prints it: `UN` is up and normal. */
  readonly status: string;
  readonly cqlStatus: string;
  readonly restStatus: string;
  /** Manager's error for a failed ping, if it gives one. Redacted, and so safe to display. */
  readonly cause?: string;
}

export interface ObservedTask extends TaskWrite {
  readonly id: string;
  /** The start date that applies to a cron, which Manager stores separately from the schedule's. */
  readonly cronStart: number | undefined;
  /** The cron as Manager lists it: JSON text. */
  readonly listedCron: string;
  /** The state of the latest run. Empty if Manager reports none. */
  readonly state: RunState | '';
  readonly lastSuccess: number | undefined;
  readonly lastFailure: number | undefined;
  readonly nextRun: number | undefined;
  readonly retryPending: boolean;
  readonly successes?: number;
  /** Read only for a restore that can affect the plan; undefined if that read failed. */
  readonly restoreRun?: RestoreRun;
}

export interface TaskListing {
  /** Every type, including disabled tasks, but not Manager's built-in tasks or `resumeTask`. */
  readonly tasks: readonly ObservedTask[];
  /** See `planner/resume-task.ts`. */
  readonly resumeTask?: ObservedTask;
  /** Manager marks every task that it suspends, so this is false for a suspended cluster without tasks. */
  readonly suspended: boolean;
  /** The response lacked even the health checks, so it may be incomplete. */
  readonly isEmpty: boolean;
}

export interface ObservedState {
  /** The desired clusters' target in Manager, as selected by `findTargetCluster`. */
  readonly cluster: ObservedCluster | undefined;
  /** Its tasks, without Manager's built-in tasks and `resumeTask`. */
  readonly tasks: readonly ObservedTask[];
  readonly resumeTask?: ObservedTask;
  readonly suspension: { readonly allowedType?: string } | undefined;
  readonly version: string;
}
