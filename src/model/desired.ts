/** The clusters and tasks that Kubernetes objects declare, once their kinds have translated them. */
import type {
  ActionTarget,
  BlockingReason,
  DeletionPolicy,
  ManagerDuration,
  Owner,
  OwnerRef,
  Properties,
  Resolved,
  SpecHash,
  VersionRequirement,
} from './common.ts';
import type { LegalHold, RestoreHoldRequest } from './holds.ts';
import type { DesiredRestore } from './restores.ts';

export type CredentialKind = 'cql' | 'certificate' | 'alternator';

/** Manager never returns credentials, so they are compared by a fingerprint label. */
export interface Credential {
  readonly pair: readonly [string, string];
  readonly fingerprint: string;
}

export interface DeclaredCredential extends Credential {
  /** The spec field that references it, for messages. */
  readonly field: string;
}

export type Credentials = Readonly<Partial<Record<CredentialKind, DeclaredCredential>>>;

export interface ClusterRegistration {
  readonly host: string;
  /** 0 is Manager's default. Undefined if the source cannot express it. */
  readonly port: number | undefined;
  readonly authToken: string;
  readonly forceTlsDisabled: boolean;
  readonly forceNonSslSessionPort: boolean;
  readonly credentials: Credentials;
  readonly specHash: SpecHash;
}

export type StartDate =
  { readonly kind: 'at'; readonly time: number } | { readonly kind: 'relative'; readonly offset: number };

export interface DesiredSchedule {
  readonly cron: string;
  readonly timezone: string;
  readonly interval: ManagerDuration;
  readonly start: StartDate | undefined;
  /** As in scylla-operator 1.17, `now+1d` never moves a task's date, and only another date moves a one-shot task's. */
  readonly keepsDate?: boolean;
  readonly numRetries: number;
  /** These two are undefined if the source cannot express them. */
  readonly window: readonly string[] | undefined;
  readonly retryWait: ManagerDuration | undefined;
}

export interface TaskSpec {
  readonly enabled: boolean;
  readonly schedule: DesiredSchedule;
  readonly properties: Properties;
  /** The properties that the source has fields for. Others in Manager are kept. */
  readonly expressible: readonly string[];
  readonly needs: readonly VersionRequirement[];
}

export interface DesiredTask extends ActionTarget {
  readonly owner: Owner;
  readonly type: string;
  readonly name: string;
  readonly specHash: SpecHash;
  readonly spec: Resolved<TaskSpec>;
  readonly adopt?: string;
  /** Distinguishes repeated requests to adopt the same ID. */
  readonly adoptAttempt?: number;
  /** Set if it is a tier of a policy's backup. The tiers of one backup have the same `template`. */
  readonly tier?: { readonly name: string; readonly template: string };
  /** The objects of its kind and namespace, by name, whose task it may not take even while they are missing. */
  readonly overlapsWith?: readonly string[];
  /** When the task was declared, according to Kubernetes metadata. */
  readonly declaredAt: number;
  /** The last success in the object's status, which outlasts the task in Manager. */
  readonly previousSuccess?: number;
  /** The ID in the object's status. */
  readonly previousId?: string;
  /** That task's retention properties, if status has them. */
  readonly previousRetention?: Properties;
  /** True if status shows that task with an earlier spec, or waiting for a purge to be confirmed. */
  readonly mayHaveDiffered?: boolean;
  /** That task's cluster ID, if status has it. It may lag behind the ID in the cluster object's status. */
  readonly previousClusterId?: string;
  readonly deletionPolicy?: DeletionPolicy;
  readonly maxAge?: number;
  /** A `run-requested-at` value that has not been acted on. */
  readonly runRequest?: string;
  readonly sentRun?: SentRun;
  /** Only scylla-operator writes it, whatever its cluster's mode, and labels it with the UID of `owner`. */
  readonly isOperatorManaged?: boolean;
  /** Its declared `retryWait`, which only scylla-operator sends. */
  readonly operatorRetryWait?: string;
  /** scylla-operator's error for its last write of the task, from the object's status. */
  readonly operatorError?: string;
  /** The value of its object's `confirm-purge` annotation. */
  readonly confirmPurge?: string;
}

/** A requested run whose start was sent to Manager and has not been observed yet. */
export interface SentRun {
  readonly request: string;
  readonly sentAt: number;
  readonly attempts: number;
  /** Undefined if the task was about to be created. */
  readonly taskId?: string;
  /** The task's run fingerprint just before the start. */
  readonly taskState: string;
}

/** The config that takes a cluster's request annotations, since one on an object of scylla-operator restarts its Pods. */
export interface ConfigRef {
  readonly kind: string;
  /** Undefined if the cluster has no config yet. */
  readonly name: string | undefined;
}

export interface DesiredCluster extends ActionTarget {
  readonly owner: Owner;
  /** Undefined if its own object takes annotations. */
  readonly configRef?: ConfigRef;
  readonly name: string;
  /** `observe`: scylla-operator registers it. `ignore`: it opted out. */
  readonly mode: 'manage' | 'observe' | 'ignore';
  /** It has our opt-out or the operator's, in any mode. It needs no backups or repairs. */
  readonly isOptedOut?: boolean;
  /** Why Manager lacks the cluster, if its object shows that. In messages it follows the object's name. */
  readonly unregisteredReason?: string;
  readonly registration: Resolved<ClusterRegistration>;
  /** Its config is invalid, duplicated or unreadable, so nothing is written for it, its tasks or its restores. */
  readonly settingsError?: BlockingReason;
  /** In mode `observe`, the credentials to add to the operator's registration. Undefined leaves it unchanged. */
  readonly credentials?: Resolved<Credentials>;
  readonly adopt?: string;
  /** Distinguishes repeated requests to adopt the same ID. */
  readonly adoptAttempt?: number;
  /** The ID in the object's status. */
  readonly previousId?: string;
  readonly deletionPolicy?: DeletionPolicy;
  /** Undefined if the source cannot express it. */
  readonly suspend?: boolean;
  /** The time in its `suspend-until` annotation, which may have passed. */
  readonly suspendUntil?: Resolved<number>;
  /** It joins another cluster's ring and declares tasks of its own. */
  readonly sharesRing?: boolean;
  readonly tasks: readonly DesiredTask[];
  readonly restores: readonly DesiredRestore[];
  /** The snapshot holds of restores into other clusters, in its namespace or one of its `allowRestoreTo`. */
  readonly externalSnapshotHolds?: readonly RestoreHoldRequest[];
  /** Its `snapshotHolds`. Undefined without a valid spec that has the field, which ends no hold. */
  readonly legalHolds?: readonly LegalHold[];
  /** The value of its `confirm-purge` annotation, which can end an anomaly hold. */
  readonly confirmPurge?: string;
  /** Its object reports that nodes are still starting or being replaced. */
  readonly rollingOut?: boolean;
  /** Its declared `gc_grace_seconds`, in milliseconds. */
  readonly gcGrace?: number;
  /** It is a scratch cluster, or needs no backups. */
  readonly isBackupExempt?: boolean;
  /** Its object's status shows whether the nodes can be reached, so they are checked. */
  readonly showsNodes?: boolean;
}

/** The desired state for one cluster name in Manager. */
export interface DesiredState {
  readonly desiredClusters: readonly DesiredCluster[];
  /** Tasks and restores that refer to a cluster object that does not exist. */
  readonly danglingReferences?: {
    readonly cluster: Omit<OwnerRef, 'uid'>;
    readonly tasks: readonly DesiredTask[];
    readonly restores: readonly DesiredRestore[];
  };
}
