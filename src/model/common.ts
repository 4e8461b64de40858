/**
 * Types shared by the desired state, the observed state and the plan: values, reasons for Events and conditions, owners
 * and action targets.
 */
import {
  type ACTION_REASONS,
  type BLOCKED_REASONS,
  type DIAGNOSTIC_REASONS,
  RESTORE_OUTCOMES,
} from '../api/event-reasons.ts';

export type Labels = Readonly<Record<string, string>>;

export type Properties = Readonly<Record<string, unknown>>;

export type DeletionPolicy = 'Disable' | 'Delete' | 'Retain';

/** A label that holds a hash of the spec as last written. While it is unchanged, any difference is drift. */
export interface SpecHash {
  readonly label: string;
  readonly value: string;
  /** The input of `computeOperatorHash`, if `value` is the hash of a ScyllaCluster entry. */
  readonly operatorFields?: Properties;
}

/** A field that Managers older than `since` would silently ignore. */
export interface VersionRequirement {
  readonly field: string;
  readonly since: string;
}

export interface ManagerDuration {
  /** In Manager's format; empty for none. */
  readonly text: string;
  /** NaN if Manager would reject `text`. */
  readonly ms: number;
}

export const ZERO_DURATION: ManagerDuration = { text: '', ms: 0 };

export type ActionReason = keyof typeof ACTION_REASONS;
export type BlockedReason = keyof typeof BLOCKED_REASONS;
export type NoteReason = keyof typeof DIAGNOSTIC_REASONS;
export type RestoreOutcome = keyof typeof RESTORE_OUTCOMES;

export const RESTORE_FAILURES = (Object.keys(RESTORE_OUTCOMES) as RestoreOutcome[]).filter(
  (outcome) => outcome !== 'RestoreComplete',
);

/** The name of a kind. Labels in Manager and the state ConfigMap store it, so it may be one that we do not know. */
export type OwnerKind = string;

/** How a kind behaves. The planner decides by these, and never by the kind's name. */
export interface KindTraits {
  /** It represents a cluster in Manager. An object of another kind refers to one that does. */
  readonly declaresCluster: boolean;
  /** It lists any number of tasks, called entries, which are identified only by type and name. */
  readonly manyTasks: boolean;
  /** Deleting the object deletes its database, so a later object of the same name is a new, empty one. */
  readonly databaseDiesWithObject: boolean;
  /** scylla-operator may register it too, so its cluster in Manager carries the operator's labels. */
  readonly operatorMayManage: boolean;
  /** It is deleted in order to stop its run, so the deletion circuit breaker does not block its cleanup. */
  readonly deletionIsUrgent: boolean;
}

/** By kind name, because only the label in Manager remains of a deleted owner. */
export type TraitsByKind = Readonly<Record<string, KindTraits>>;

/** A Kubernetes object, which may no longer exist. */
export interface OwnerRef {
  readonly kind: OwnerKind;
  readonly namespace: string;
  readonly name: string;
  readonly uid: string;
}

export interface Owner extends OwnerRef {
  readonly createdAt: number;
  /** Paused by annotation, or being deleted: nothing is written for it. */
  readonly paused: boolean;
  /** Annotated as having no data worth keeping. Applies only to a cluster. */
  readonly scratch?: boolean;
}

/** The target of an action or a diagnostic. */
export interface ActionTarget {
  /** Stable across reconciles. */
  readonly id: string;
  /** For display: `backup "daily"`. */
  readonly title: string;
  /** For a target with no owner: it is a Manager cluster, not one of its tasks. */
  readonly isCluster?: boolean;
  /** The existing object that gets its Events, if any. */
  readonly owner: Owner | undefined;
  /** Changes whenever the user's input for it changes. */
  readonly revision: string;
}

export interface BlockingReason {
  readonly reason: BlockedReason;
  readonly message: string;
}

/** A desired value, or the reason why it cannot be resolved. Unknown is never treated as absent. */
export type Resolved<T> =
  { readonly known: true; readonly value: T } | ({ readonly known: false } & BlockingReason);
