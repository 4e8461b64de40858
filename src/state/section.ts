/** The types that the sections of the state ConfigMap share. */
import type { ConfigMap, KubeObject } from '../clientset/types.ts';
import type { ObservedCluster, OwnerKind, OwnerRef, TombstoneRecord, TraitsByKind } from '../model/index.ts';

export interface StateSettings {
  readonly traits: TraitsByKind;
  /** The namespace of the state ConfigMap. */
  readonly namespace: string;
  readonly shard: string | undefined;
  /** The URL of the watched API server, when it is not the one that stores the state. */
  readonly remoteServer: string | undefined;
  readonly controllers: ReadonlySet<string>;
}

export interface OwnerTombstone extends TombstoneRecord {
  readonly owner: OwnerRef;
  /** The key whose reconcile decides when the tombstone is removed. */
  readonly key: string;
  /** For an owner that declared one task, its type. */
  readonly taskType?: string;
}

/** By UID. */
export type OwnerTombstones = ReadonlyMap<string, OwnerTombstone>;

export type DeletedOwner = Pick<OwnerTombstone, 'owner' | 'taskType'>;

export interface PreviousIdRecord {
  readonly key: string;
  readonly id: string;
  /** Manager lost the cluster while its object still existed, so the next ID is of the same database. */
  readonly sameDatabase: boolean;
  /** The namespace that the cluster belonged to. Set only if the name in `key` does not begin with it. */
  readonly namespace?: string;
}

/** Each map is keyed by what its change targets, so that a later change replaces an earlier one. */
export interface StateChanges {
  readonly addedTombstones?: OwnerTombstones;
  readonly droppedTombstones?: OwnerTombstones;
  /** By `getPreviousIdKey`, oldest first. */
  readonly previousIds?: ReadonlyMap<string, PreviousIdRecord>;
  /** By the UID of the cluster's object, the entry's text. Null removes the entry. */
  readonly suspensions?: ReadonlyMap<string, string | null>;
  readonly usesConfigs?: boolean;
  /** By kind, whether the API server serves it, if that is known. */
  readonly servedKinds?: ReadonlyMap<OwnerKind, boolean | undefined>;
  readonly managerVersion?: string;
}

/** The existing source objects, against which the deletion circuit breaker measures a deletion. */
export interface LiveObjects {
  findByName(name: Omit<OwnerRef, 'uid'>): KubeObject | undefined;
  getOrphanKeys(clusters: readonly ObservedCluster[]): string[];
  getTaskType(object: KubeObject & { readonly kind: OwnerKind }): string | undefined;
  listProtectedOwners(): readonly (KubeObject & { readonly kind: OwnerKind })[];
}

/**
 * Recently deleted owners, by UID. A tombstone is removed once its cleanup is complete, but its owner must still count
 * towards the circuit breaker's threshold. This is not persisted.
 */
export type RecentDeletions = ReadonlyMap<string, DeletedOwner & { readonly at: number }>;

export interface ReduceContext {
  readonly settings: StateSettings;
  readonly objects: LiveObjects;
  readonly now: number;
  /** Those of the last reduction, if there was one. */
  readonly recentDeletions?: RecentDeletions;
}

/** Data entries in merge patch format: null removes an entry. */
export type Entries = Readonly<Record<string, string | null>>;

/** A group of the ConfigMap's entries. All three functions are pure. */
export interface StateSection<Value> {
  /** `configMap` is undefined if it does not exist. */
  parse(configMap: ConfigMap | undefined, settings: StateSettings): Value;
  /** A change that is absent from `applied` cannot be stored yet. Returning `value` itself leaves the entries as is. */
  reduce(
    value: Value,
    changes: StateChanges,
    context: ReduceContext,
  ): { readonly value: Value; readonly applied: StateChanges };
  serialize(value: Value, settings: StateSettings): Entries;
}
