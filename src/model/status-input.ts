/** The input of `computeStatus`: what was read of one key, and what earlier reconciles stored in status. */
import type { Condition } from '../api/fields.ts';
import type { BlockedReason, OwnerRef } from './common.ts';
import type { DesiredState, DesiredTask } from './desired.ts';
import type { BackupCheck, SchemaCheck } from './inventory.ts';
import type { Diagnostic, Plan, PlanInput } from './plan.ts';
import type { SchemaGrace, TableKind } from './snapshots.ts';

export interface TaskHealth {
  /** The latest finished run failed. */
  readonly failing: boolean;
  readonly overdue: boolean;
  /** `lastSuccess` is in the future, so its real age is unknown. */
  readonly misdated: boolean;
  /** The task would be overdue if no run were in progress. */
  readonly excusedByRun: boolean;
  /** When a success is needed by; Infinity if none is, as for a finished one-shot task. */
  readonly deadline: number;
  /** The deadline if no run were in progress. */
  readonly idleDeadline: number;
}

/** Times are as in status. A cause or tag is undefined until it has been fetched. */
export interface RunFacts {
  readonly taskId: string;
  readonly failedAt: string | undefined;
  readonly cause: string | undefined;
  /** The time of the last failure for which an Event was recorded. */
  readonly lastReportedFailureAt: string | undefined;
  readonly succeededAt: string | undefined;
  readonly snapshotTag: string | undefined;
  /** Undefined while it is unknown whether the current run began before the deadline. */
  readonly overdue: boolean | undefined;
}

export interface FailedRun {
  readonly time: string;
  readonly cause: string;
}

/** What a previous reconcile observed and reported. */
export interface PreviousRunState {
  readonly facts?: RunFacts;
  /** As of the last reconcile that could read Manager. A task that Manager lacks has no `facts`, yet can be overdue. */
  readonly overdue?: boolean;
  /** The task was overdue just before a write that may move its deadline, and no status has reported that yet. */
  readonly overdueBeforeWrite?: boolean;
  /** Includes a success that Manager no longer lists. */
  readonly lastSuccess?: number;
  /** The cause of the last failed run, as long as no success has followed it. */
  readonly failure?: string;
  /** A warning Event has been recorded that no `Recovered` has followed. Status does not store this. */
  readonly hasOpenWarning?: boolean;
}

/** One task's state, from the task list and the run history. */
export interface TaskRuns {
  readonly health: TaskHealth;
  /** Set if Manager's schedule differs from the spec's: the deadline that was missed under the spec's schedule. */
  readonly missedDeclaredDeadline?: number;
  readonly facts: RunFacts;
  /** The failed runs without a recorded Event, oldest first. */
  readonly newFailures: readonly FailedRun[];
}

/** By subject ID. That of an undeclared task is its ID in Manager. */
export interface RunHistory {
  readonly runs: ReadonlyMap<string, TaskRuns>;
  readonly includesUndeclared?: boolean;
}

export interface RepairInterval {
  readonly began: number;
  readonly ended: number;
}

/** What a successful run of a repair covers. */
export interface RepairScope {
  /** The kinds of table that it repairs on every node. Empty if it omits a node. */
  readonly kinds: readonly TableKind[];
  /** Its `keyspace` globs. Empty if they select every user table. */
  readonly keyspaceGlobs: readonly string[];
  /** Why it may cover less than that. */
  readonly uncertainty?: string;
}

export interface CompletedRepair extends RepairInterval {
  readonly scope: RepairScope;
}

export interface ScheduledRepair {
  readonly scope: RepairScope;
  /** Undefined if the task is disabled, or has no further run. */
  readonly nextStart: number | undefined;
  readonly isUnderWay: boolean;
}

export interface RepairFacts {
  /** The latest repair of each scope. */
  readonly completed: readonly CompletedRepair[];
  /** Undefined if Manager's tasks were not read. */
  readonly scheduled?: readonly ScheduledRepair[];
  /** Read only if a task that has succeeded has `dc` globs. */
  readonly datacenters?: readonly string[];
  /** The read error, if any, because of which `completed` may be outdated. */
  readonly failure: string | undefined;
}

export interface RecoveryFacts {
  /** The UID of the cluster's object. */
  readonly uid: string;
  readonly repairs: RepairFacts;
  readonly schema: SchemaCheck;
  /** By subject ID. */
  readonly backups: ReadonlyMap<string, BackupCheck>;
}

/** Something that needs attention, and fails `status --check`. `Unverified` means that health is unknown. */
export interface HealthProblem {
  readonly reason:
    | 'BadSnapshot'
    | 'PartialBackup'
    | 'NoSnapshot'
    | 'RepairMissed'
    | 'RepairAtRisk'
    | 'DrillFailed'
    | 'Failing'
    | 'Blocked'
    | 'Pending'
    | 'Unverified'
    | 'NoDaemon'
    | 'DaemonFailing'
    | 'ClockSkewed';
  readonly message: string;
}

/** What a drill's status says. A condition is undefined until the daemon has written it. */
export interface DrillFacts {
  readonly name: string;
  readonly ready: Condition | undefined;
  readonly healthy: Condition | undefined;
  readonly lastResult: { readonly outcome: 'Passed' | 'Failed'; readonly finishedAt: number } | undefined;
}

export interface NodeHealth {
  readonly reachable: Pick<Condition, 'status' | 'reason' | 'message'>;
  readonly up?: number;
  readonly total?: number;
}

/** Why an object's status says that Manager does not match it. */
export interface StoredSyncError {
  /** Undefined if the status has only a message field. */
  readonly reason?: string;
  readonly message: string;
}

/** What a previous reconcile stored in status or in the key's health record. A new leader or a command has no other record of it. */
export interface StoredStatus {
  readonly storedSyncError?: StoredSyncError;
  readonly runs?: PreviousRunState;
  readonly snapshots?: BackupCheck;
  /** The inputs of the repair deadline. */
  readonly repairs?: { readonly completed: readonly CompletedRepair[]; readonly schema?: SchemaGrace };
  /** The last check of the nodes, and the ID that the cluster had then. */
  readonly nodes?: NodeHealth & { readonly clusterId: string | undefined };
}

/** Identifies a task among those of one object. */
export type TaskName = Pick<DesiredTask, 'type' | 'name'>;

/** What the Kubernetes objects of one key declare and store. */
export interface DeclaredState {
  readonly desired: DesiredState;
  /** Parses the status of `owner`: the part about `task` if given, or else about the owner itself. */
  readonly readStoredStatus: (owner: OwnerRef, task?: TaskName & Pick<DesiredTask, 'id'>) => StoredStatus;
}

/** What was read of one key, or why Manager could not be read. */
export type StatusInput = {
  readonly reconcileInput: DeclaredState;
  /** By Manager's clock. */
  readonly now: number;
  /** A cluster whose repairs were not read gets a repair status even if none of them is stored. */
  readonly usesStoredRepairs?: boolean;
  /** Only a command sets these two. In the daemon, the drill controller and the leader report them directly. */
  readonly getDrills?: (cluster: OwnerRef) => readonly DrillFacts[];
  readonly daemonProblems?: readonly HealthProblem[];
} & (
  | {
      readonly plannedState: { readonly plan: Plan; readonly input: PlanInput };
      readonly history: RunHistory;
      /** Undefined if the cluster is not registered. */
      readonly recovery?: RecoveryFacts;
      /** Writes that were planned, but failed or had to wait. */
      readonly blockedActions?: readonly Diagnostic<BlockedReason>[];
      /** The last check of the cluster's nodes, if this process has made one. */
      readonly nodes?: NodeHealth | 'off';
      readonly failure?: undefined;
    }
  | { readonly failure: string; readonly plannedState?: undefined }
);
