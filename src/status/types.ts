/**
 * The result of `computeStatus` for one key. Object status, Events, metrics and the commands' rows are all projections
 * of it, so that they cannot disagree.
 *
 * The daemon retains one result for each key. So it contains no credentials, and refers to no plan, task spec or
 * Manager response, except for the task of a restore.
 */
import type {
  ActionTarget,
  BlockedReason,
  BlockingReason,
  DesiredCluster,
  DesiredRestore,
  HoldStatus,
  ObservedTask,
  Owner,
  Plan,
  RestoreRecord,
  UndeclaredTaskState,
} from '../model/index.ts';
import type { BackupCheck } from '../model/inventory.ts';
import type {
  DrillFacts,
  FailedRun,
  HealthProblem,
  NodeHealth,
  PreviousRunState,
  RecoveryFacts,
  RunFacts,
  StoredStatus,
  StoredSyncError,
  TaskName,
} from '../model/status-input.ts';
import type { BackupCoverage } from '../planner/task-health.ts';
import type { ConditionValue } from './conditions.ts';
import type { ProtectionState, RepairDeadlineStatus } from './recoverability.ts';

/** Whether Manager has a cluster or task as it is declared. */
export interface SyncStatus extends Pick<ActionTarget, 'id' | 'title'> {
  readonly owner: Owner;
  readonly ready: ConditionValue;
  readonly blockingReason: BlockingReason | undefined;
  readonly hasPendingWrites: boolean;
  /** The explanation of the first pending write that changes more than labels. */
  readonly pendingChange: string | undefined;
  /** A command makes no writes, so it sees a failed write only in the status that the daemon stored. */
  readonly storedSyncError: StoredSyncError | undefined;
}

/** Whether a task's runs succeed on time. It is also the previous run state of the next evaluation. */
export interface TaskRunStatus extends Omit<PreviousRunState, 'overdueBeforeWrite'> {
  readonly healthy: ConditionValue;
  /** It is overdue although a run is in progress, because that run began after the deadline. */
  readonly beganTooLate?: boolean;
  /** When an overdue task needed a success by. Undefined if an edit has since moved that time. */
  readonly missedDeadline?: number;
  /** Why it is unknown whether the task is overdue, although Manager lists it. */
  readonly uncertainty?: string;
}

/** What is last known of a cluster in Manager. While Manager cannot be read, it is that of the previous result. */
export interface ClusterFacts {
  readonly suspended: boolean;
  /** When the controller will resume it, if a time is set. */
  readonly suspendedUntil?: number;
  readonly backups?: BackupCoverage;
  /** One of our restores has left the cluster partially restored. */
  readonly isPartiallyRestored: boolean;
  readonly holds: readonly HoldStatus[];
  /** One for each blocked write to the cluster, its tasks and its restores. */
  readonly blockedReasons: readonly BlockedReason[];
  /** One for each task in Manager that nothing declares. */
  readonly undeclaredTaskStates: readonly UndeclaredTaskState[];
}

/** The time to which all the data can be restored from listed snapshots that have every node and every file. */
export interface RecoveryPointStatus {
  readonly time: number;
  /** Some data is in no such snapshot, and no backup excludes it on purpose. `time` is that of the rest. */
  readonly isPartial: boolean;
}

/** Whether a cluster can be restored. */
export interface ClusterHealth {
  readonly protection: ProtectionState;
  /** Undefined if none is known. */
  readonly recoveryPoint: RecoveryPointStatus | undefined;
  /** Those of its tasks and restores are not included. */
  readonly problems: readonly HealthProblem[];
}

export interface UndeclaredTaskStatus {
  readonly task: ObservedTask;
  /** Undefined if it is disabled: nothing declares it, so no run is expected. */
  readonly runs: TaskRunStatus | undefined;
  readonly snapshotHealth: ConditionValue | undefined;
  readonly unmatchedGlobs: TaskStatus['unmatchedGlobs'];
}

/** A cluster in Manager that no object owns. */
export interface UnownedClusterStatus extends ClusterHealth {
  readonly tasks: readonly UndeclaredTaskStatus[];
}

export interface ClusterStatus extends SyncStatus, ClusterHealth {
  /** Undefined if its object could not be translated. */
  readonly mode: DesiredCluster['mode'] | undefined;
  /** Undefined unless Manager was read and the object owns the cluster there. */
  readonly clusterId: string | undefined;
  readonly facts: ClusterFacts;
  /** It has the problem `PartialBackup`, or had when Manager could last be read. Undefined if that is unknown. */
  readonly isBackupPartial: boolean | undefined;
  /** A pending write has a token or credentials that Manager lacks. */
  readonly hasPendingCredentials: boolean;
  /** Undefined for a kind whose nodes are not checked. */
  readonly nodes: NodeHealth | undefined;
  /** The last conclusive check found unreachable nodes. Undefined if `nodes` is. */
  readonly isUnreachable: boolean | undefined;
  /** Undefined until its repairs have been read. */
  readonly repairs: RepairDeadlineStatus | undefined;
  /** The newest result of the drills that restore it. */
  readonly lastDrill: DrillFacts['lastResult'];
}

export interface TaskStatus extends SyncStatus, TaskName {
  /** The object of its cluster. Undefined if that does not exist, and equal to `owner` for an entry. */
  readonly clusterOwner: Owner | undefined;
  /** The name of the cluster's object. */
  readonly clusterName: string;
  /** Manager was read and has the task. */
  readonly isObserved: boolean;
  /** Names its `keyspace` and `dc` items that match nothing. */
  readonly unmatchedGlobs?: string;
  /** It is a backup that does not run, because of the purge gate. */
  readonly isStoppedByGate: boolean;
  /** From the last task list that had the task. Undefined if this process has never observed it. */
  readonly lastObserved: Pick<ObservedTask, 'state' | 'lastFailure' | 'nextRun'> | undefined;
  readonly runs: TaskRunStatus;
  /** The failed runs without a recorded Event, oldest first. */
  readonly newFailures: readonly FailedRun[];
  /** Only a backup that has succeeded has this, and in a daemon only with the inventory. */
  readonly snapshots: BackupCheck | undefined;
  /** Undefined unless its snapshots have a problem or are unknown. */
  readonly snapshotHealth: ConditionValue | undefined;
  /** Combines `runs.healthy` and `snapshotHealth`. */
  readonly healthy: ConditionValue;
}

export interface RestoreStatus {
  readonly restore: DesiredRestore;
  readonly record: RestoreRecord;
  /** The task of the last step begun. */
  readonly observed?: ObservedTask;
  readonly blockingReason?: BlockingReason;
  /** From the last read, which is made only while the task's last run has failed. */
  readonly facts?: RunFacts;
  readonly newFailures: readonly FailedRun[];
  /** It has no `source`, and was observed loading a snapshot of another cluster. */
  readonly hasForeignSnapshot?: boolean;
  /** The name of the cluster's object. */
  readonly clusterName?: string;
}

export interface ReconcileStatus {
  /** Why Manager's state could not be read, if it could not. */
  readonly failure: string | undefined;
  readonly clusters: readonly ClusterStatus[];
  readonly tasks: readonly TaskStatus[];
  readonly restores: readonly RestoreStatus[];
  /** Only in a command, since the daemon does not read their runs. */
  readonly undeclaredTasks?: readonly UndeclaredTaskStatus[];
  /** The inputs of `repairs` and `snapshots`, retained so that the deadline approaches while they cannot be read. */
  readonly recovery?: RecoveryFacts;
  /** How many clusters and tasks of missing owners are not this instance's to clean up. */
  readonly foreignOrphanCount: number;
  readonly deletedCluster?: Plan['deletedCluster'];
  /** By subject ID, the run states that `markOverdueBeforeWrites` has added since this result was computed. */
  readonly overdueBeforeWrites?: ReadonlyMap<string, PreviousRunState>;
}

/** The previous result of a command, and of a key's first reconcile. Earlier values then come from stored status. */
export const EMPTY_RECONCILE_STATUS: ReconcileStatus = {
  failure: undefined,
  clusters: [],
  tasks: [],
  restores: [],
  foreignOrphanCount: 0,
};

/** How a kind builds and parses its status, so that the reporter is independent of kinds. All methods are pure. */
export interface KindStatus<T> {
  /**
   * Returns the status that `object` should now have, or undefined to leave it as it is. `observedTasks` has the tasks
   * in Manager by subject ID, for the fields that status copies from them.
   */
  buildStatus(
    object: T,
    reconcileStatus: ReconcileStatus,
    now: number,
    observedTasks?: Plan['matches'],
  ): object | undefined;
  /** Parses the stored status of the object itself, or of `task` if given. */
  parseStatus(object: T, task?: TaskName): StoredStatus;
  /** Its conditions describe current health, so they must not stay `True` while its cluster cannot be evaluated. */
  readonly showsHealth?: boolean;
  /** Its status shows whether the cluster's nodes can be reached, so they are checked. */
  readonly showsNodes?: boolean;
  /** Where another controller writes the rest of the status, the fields that are ours. */
  readonly ownFields?: readonly string[];
}
