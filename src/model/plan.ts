/** The planner's input, and its output: actions, blocked actions, and the state for the next plan. */
import type {
  ActionReason,
  ActionTarget,
  BlockedReason,
  DeletionPolicy,
  NoteReason,
  OwnerRef,
  TraitsByKind,
} from './common.ts';
import type { ClusterRegistration, CredentialKind, DesiredCluster, DesiredState } from './desired.ts';
import type { HoldEvidence, HoldStatus, SnapshotHold } from './holds.ts';
import type { ObservedCluster, ObservedState, ObservedTask, TaskWrite } from './observed.ts';
import type { DesiredRestore, PermanentRestoreFailure, RestoreRecord, SearchResult } from './restores.ts';

/** `from` and `to` are left out for secrets, and `undefined` where there is no value. */
export interface FieldChange {
  readonly field: string;
  readonly from?: unknown;
  readonly to?: unknown;
}

export interface ClusterWrite extends Omit<ObservedCluster, 'id' | 'credentials' | 'operatorHashVersion'> {
  /** Only those to be set. Manager keeps the others. */
  readonly credentials: ClusterRegistration['credentials'];
}

export type WriteOperation =
  | { readonly kind: 'register'; readonly cluster: ClusterWrite }
  | { readonly kind: 'updateCluster'; readonly cluster: ClusterWrite }
  | { readonly kind: 'removeCredentials'; readonly credential: CredentialKind }
  | { readonly kind: 'setSuspended'; readonly suspended: boolean; readonly startMissed?: boolean }
  /** Creates the task if `resumeTask` is undefined, and deletes it if `write` is. */
  | { readonly kind: 'writeResumeTask'; readonly resumeTask?: ObservedTask; readonly write?: TaskWrite }
  | { readonly kind: 'deregister' }
  | { readonly kind: 'createTask'; readonly task: TaskWrite; readonly runRequest?: string }
  | { readonly kind: 'updateTask'; readonly target: ObservedTask; readonly task: TaskWrite }
  | { readonly kind: 'startTask'; readonly target: ObservedTask; readonly runRequest?: string }
  | { readonly kind: 'disableTask'; readonly target: ObservedTask; readonly parkedTask?: TaskWrite }
  | { readonly kind: 'stopTask' | 'deleteTask'; readonly target: ObservedTask }
  | { readonly kind: 'resumeRestore'; readonly target: ObservedTask; readonly intent: RestoreRecord }
  | { readonly kind: 'startRestore'; readonly task: TaskWrite; readonly intent: RestoreRecord };

/** An action applies to the observed cluster, or to the one that an earlier `register` created. */
export type Action = WriteOperation & {
  readonly subject: ActionTarget;
  readonly reason: ActionReason;
  /** The explanation, as a clause that is valid both before and after the write. */
  readonly why: string;
  readonly changes?: readonly FieldChange[];
  /** It changes nothing but labels. */
  readonly labelsOnly?: boolean;
  /** Later actions may assume that it succeeded. */
  readonly blocking?: boolean;
  /** It makes a hold effective and sends only observed values, so it may be sent while settings cannot be read. */
  readonly isForHold?: boolean;
  /** How it could lead Manager to purge snapshots. */
  readonly purgeWarning?: string;
};

export interface Diagnostic<Reason> {
  readonly subject: ActionTarget;
  readonly reason: Reason;
  readonly message: string;
}

/** Why a cluster or task in Manager has no live declaration. */
export type UndeclaredTaskState = 'unmanaged' | 'retired' | 'orphaned';

/** State passed from one plan to the next for the same key. It is in memory only, so a restart loses it. */
export interface PlannerState {
  /** When each restore's task was first observed stopped or missing. */
  readonly anomalySince: ReadonlyMap<string, number>;
  /** Since when we have managed a cluster that still has only operator 1.17's labels. */
  readonly inheritedAt?: number;
  /**
   * By UID, Manager's error for a restore that it rejected. `WriteRecorder` adds entries; a plan only passes them on.
   */
  readonly restoreRejections: ReadonlyMap<
    string,
    {
      readonly message: string;
      readonly permanentFailure?: PermanentRestoreFailure;
      readonly runRequest?: string;
    }
  >;
}

export interface Plan {
  readonly actions: readonly Action[];
  readonly blockedActions: readonly Diagnostic<BlockedReason>[];
  readonly notes: readonly Diagnostic<NoteReason>[];
  /** When to requeue: the plan changes with time alone, or a run must be polled again. */
  readonly recheckAt: number | undefined;
  /** The desired cluster that owns the observed cluster. */
  readonly owningCluster: DesiredCluster | undefined;
  /** A desired cluster in conflict, which retires the observed cluster if a listing shows that its nodes were replaced. */
  readonly possibleSuccessor?: DesiredCluster;
  /** The cluster's object, while its deletion is in the grace period and has stopped backups that it needed. */
  readonly deletedCluster?: OwnerRef;
  /** Each declared task's counterpart in Manager, by subject ID. */
  readonly matches: ReadonlyMap<string, ObservedTask>;
  /** The subject IDs of the backups that do not run because of the purge gate. */
  readonly stoppedBackups: ReadonlySet<string>;
  /** The other tasks, by their ID in Manager. */
  readonly undeclaredTaskStates: ReadonlyMap<string, UndeclaredTaskState>;
  /** The record to store in each restore's status, by subject ID. */
  readonly restores: ReadonlyMap<string, RestoreRecord>;
  /** The restores that need a snapshot search. */
  readonly searches: readonly DesiredRestore[];
  /** The holds on the owning cluster's snapshots. */
  readonly holds: readonly HoldStatus[];
  readonly plannerState: PlannerState;
  /** The state ConfigMap's record of a timed suspension that version 0.2.0 began, while that suspension lasts. */
  readonly timedSuspension?: { readonly clusterId: string; readonly label: string };
  /** The missing owners whose tombstones the state ConfigMap must keep. */
  readonly stillMissing: readonly OwnerRef[];
}

/** Of the ConfigMap whose UID is this instance's identity, and which records missing owners. */
export const STATE_CONFIG_MAP_NAME = 'scylla-manager-controller-state';

/** The state ConfigMap's record of a missing owner. */
export interface TombstoneRecord {
  readonly since: number;
  /** This instance observed its deletion or opt-out. */
  readonly seen?: boolean;
  /** Its deletion policy at that time, which its label in Manager may not reflect yet. */
  readonly policy?: DeletionPolicy;
  /**
   * `braked`: the deletion circuit breaker blocks its cleanup. `confirmed`: a user has confirmed it, or it was a
   * scratch cluster. `elsewhere`: another shard or the operator cleans it up.
   */
  readonly hold?: 'braked' | 'confirmed' | 'elsewhere';
  /** Its kind is not served, so it cannot be created again. The grace period restarts when the kind returns. */
  readonly unserved?: boolean;
  /** It was a cluster that needed no backups, so their end raises no alert. */
  readonly exempt?: boolean;
}

export interface PlanInput {
  readonly desired: DesiredState;
  readonly observed: ObservedState;
  readonly traits: TraitsByKind;
  /** By UID, the owners confirmed missing, with their tombstone once it is stored. All others may exist. */
  readonly missing: ReadonlyMap<string, TombstoneRecord | undefined>;
  /** By subject ID. A command makes no searches. */
  readonly searches?: ReadonlyMap<string, SearchResult>;
  /** From the inventory, which a command does not have. */
  readonly holdEvidence?: HoldEvidence;
  /** By task ID, the snapshot times that the daemon stored, newest first. A command uses them only in messages. */
  readonly storedSnapshotTimes?: ReadonlyMap<string, readonly number[]>;
  /** The holds that `withoutHolds` has removed from the labels of the observed tasks. */
  readonly storedHolds?: readonly SnapshotHold[];
  /** Of the restores whose holds the tasks store, those that can never need their snapshot again. */
  readonly endedRestoreUids?: ReadonlySet<string>;
  /** From the previous plan. A command reads Manager only once, so it has none and applies no grace periods. */
  readonly plannerState?: PlannerState;
  readonly timedSuspension?: Plan['timedSuspension'];
  /** Whether another cluster starts a backup to `bucket` in that second. Only the daemon has planned the others. */
  readonly isStartTaken?: (bucket: string, time: number) => boolean;
  /** The clusters in Manager that have no agent token, and whose `getAgentAddress` is `address`. */
  readonly listTokenlessClusters?: (address: string) => readonly ObservedCluster[];
  readonly now: number;
  /** How far Manager's clock is ahead of `now`. Use `getManagerTime` for times that Manager records or schedules. */
  readonly clockSkew?: number;
  readonly instance: string;
  /** Where the state ConfigMap lives, for messages. */
  readonly stateNamespace: string;
  /** The value of the state ConfigMap's `confirm-purge` annotation. */
  readonly confirmPurge?: string;
  readonly cleanUpOrphans: boolean;
  readonly pruneUnmanaged: boolean;
  readonly gracePeriod: number;
  readonly writeTimeout: number;
}
