/** A restore's spec, stored record and snapshot search result. */
import type {
  ActionTarget,
  BlockingReason,
  ManagerDuration,
  Owner,
  OwnerRef,
  Properties,
  Resolved,
  RestoreOutcome,
  VersionRequirement,
} from './common.ts';

/** Each is named as `keyspace.name`. */
export interface PendingRestoreCleanup {
  readonly droppedViews: readonly string[];
  readonly tombstoneGcOff: readonly string[];
}

export interface RestoreProgress {
  readonly stage: string;
  readonly size: number;
  readonly restored: number;
  /** Undefined before a restore of tables has changed anything, and once it is done. */
  readonly leftUndone: PendingRestoreCleanup | undefined;
}

export type RestoreContent = 'Schema' | 'Tables';

export interface RestoreStep {
  readonly content: RestoreContent;
  /** Recorded before the request to Manager. Only a user's request starts such a step again. */
  readonly requestedAt: number;
  readonly taskId?: string;
  readonly completedAt?: number;
  /** The run that had ended when we last started the task again. */
  readonly retryOf?: string;
  /** The failed run whose retry a suspension of the cluster cancelled. */
  readonly suspendedRun?: string;
  /** The task was resumed in Manager after the restore had failed. */
  readonly resumedByHand?: boolean;
}

export const GAP_REASONS = [
  'Empty',
  'MissingTables',
  'MissingDatacenters',
  'MissingNodes',
  'MissingFiles',
  'MissingSchema',
  'Shrunk',
] as const;
export type GapReason = (typeof GAP_REASONS)[number];

/** Why a snapshot is incomplete, or does not cover a request. */
export interface SnapshotGap {
  readonly reason: GapReason;
  readonly message: string;
}

export interface PassedOverSnapshot extends SnapshotGap {
  readonly tag: string;
}

/** What a snapshot has of the tables that a restore requests. */
export interface RequestCoverage {
  readonly tableCount: number;
  readonly nodeCount: number;
  readonly datacenters: readonly string[];
  /** Describes the requested tables that no backup includes, if any. */
  readonly gap?: string;
}

/** How a snapshot was selected by time. */
export interface SnapshotSelection {
  readonly coverage: RequestCoverage;
  /** The first few of the `passedOverCount` newer snapshots, newest first. */
  readonly passedOver: readonly PassedOverSnapshot[];
  readonly passedOverCount: number;
  readonly warnings: readonly string[];
}

export interface FoundSnapshot {
  readonly tag: string;
  readonly takenAt: number;
  /** The cluster that the snapshot belongs to. */
  readonly clusterId: string;
  readonly clusterName?: string;
  readonly taskId: string;
  readonly location: readonly string[];
  readonly size?: number;
  readonly selection?: SnapshotSelection;
  /** Only release 0.2.0 stored it. It is preserved, and not used. */
  readonly backupNumber?: number;
}

/** The record stored in a restore's status. */
export interface RestoreRecord {
  readonly clusterId?: string;
  readonly snapshot?: FoundSnapshot;
  readonly steps: readonly RestoreStep[];
  readonly leftUndone?: PendingRestoreCleanup;
  /** The confirmation that is awaited, and those already given. */
  readonly awaiting?: string;
  readonly confirmed?: readonly string[];
  readonly handledRequest?: string;
  readonly outcome?: { readonly reason: RestoreOutcome; readonly message: string };
}

export interface PlannedStep {
  readonly content: RestoreContent;
  readonly properties: Properties;
}

export interface RestoreSpec {
  readonly steps: readonly PlannedStep[];
  readonly selector:
    | { readonly kind: 'tag'; readonly tag: string }
    | { readonly kind: 'latest' }
    /** The newest that began at this time or earlier. */
    | { readonly kind: 'before'; readonly time: number };
  /** A cluster's object in the restore's namespace, or a bare ID. Without one, it is the target. */
  readonly source?: Pick<OwnerRef, 'kind' | 'name'> | { readonly clusterId: string };
  /** Set only for a search on behalf of a restore that has begun, whose source was accepted at the time. */
  readonly isSourceAccepted?: boolean;
  readonly location?: readonly string[];
  readonly notAfter?: number;
  readonly numRetries: number;
  readonly retryWait: ManagerDuration;
  readonly needs: readonly VersionRequirement[];
}

export interface DesiredRestore extends ActionTarget {
  readonly owner: Owner;
  readonly spec: Resolved<RestoreSpec>;
  readonly record: RestoreRecord;
  /** The `run-requested-at` value if it is new, and otherwise the last that was handled. */
  readonly runRequest?: string;
  /** The tool that recreated the object from a backup of its namespace. */
  readonly copiedBy?: string;
  /** `recovery run` created it, under a name that the user cannot choose. */
  readonly isRecovery?: boolean;
  readonly isDrill?: boolean;
}

/**
 * - `none`: nothing matches.
 * - `incomplete`: there are snapshots, but none is complete and covers the request.
 * - `ambiguous`: the cluster has been more than one database, and several of them have a match.
 * - `foreign`: the tag is another cluster's.
 * - `forbidden`: the source belongs to another namespace, which has not allowed the restore.
 * - `shared`: several cluster IDs have the tag. Manager cannot be told which to restore, and would load them all.
 */
export type SearchFailureKind = 'none' | 'incomplete' | 'ambiguous' | 'foreign' | 'forbidden' | 'shared';

/** The result of a restore's snapshot search. */
export type SearchResult =
  | { readonly kind: 'found'; readonly snapshot: FoundSnapshot }
  | { readonly kind: SearchFailureKind; readonly message: string }
  | { readonly kind: 'blocked'; readonly blockingReason: BlockingReason; readonly retryAt: number };

/** `targetMismatch`: the target's schema, datacenters or login do not fit the restore. */
export type PermanentRestoreFailure = 'snapshotNotFound' | 'targetMismatch' | 'methodUnsupported';

/** The last run of a restore's task. Its progress is that of the last run that passed its initial checks. */
export interface RestoreRun extends Partial<RestoreProgress> {
  readonly id: string;
  readonly cause?: string;
  /** The failure is permanent: no retry can succeed. */
  readonly permanentFailure?: PermanentRestoreFailure;
  /** No run of the task has got as far as dropping views. */
  readonly changedNothing?: boolean;
}
