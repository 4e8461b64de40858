/**
 * The controller's interface to a Kubernetes kind that declares clusters, tasks or restores. The controller receives a
 * list of these, and names no kind itself. `defineKind` supplies the defaults of the members that a kind may omit.
 */
import type { ApiKind } from '../../api/api-kind.ts';
import type { KubeObject } from '../../clientset/types.ts';
import type { SettingsOverrides } from '../../model/cluster-settings.ts';
import type {
  DeletionPolicy,
  DesiredCluster,
  KindTraits,
  RestoreHoldRequest,
  TraitsByKind,
} from '../../model/index.ts';
import type { KindStatus } from '../../status/types.ts';
import type { CredentialReader } from './credential-reader.ts';
import type { SourceObject, ValidatedCluster, ValidatedSource } from './source.ts';

interface SourceKindBase<T extends KubeObject> extends ApiKind<T> {
  /** A source object is in the same namespace as its cluster's object and its Secrets. */
  readonly scope: 'Namespaced';
  readonly traits: Omit<KindTraits, 'declaresCluster'>;
  /** Only scylla-operator writes its cluster or task, so its deletion needs no cleanup, and the kind is optional. */
  readonly onlyObserved?: boolean;
  /**
   * Removes the fields that no reconcile reads, since every object is cached. Metadata is trimmed afterwards for all
   * kinds.
   */
  trim(object: T): T;
  readonly status: KindStatus<T>;
}

/** Each of its objects represents a cluster in Manager. */
export interface ClusterKind<T extends KubeObject = SourceObject> extends SourceKindBase<T> {
  readonly role: 'cluster';
  /** Empty for a cluster without a name. */
  getManagerName(object: T): string;
  /** The settings that its spec declares, in place of annotations. The object may be invalid. */
  getSpecSettings?(object: T): SettingsOverrides;
  /** The Secrets that `translate` reads, besides those in its settings. A change to one triggers a reconcile. */
  getSecretNames(object: T): string[];
  /** Whether the object's own fields show that scylla-operator 1.18 or later reconciles it. */
  isOperatorManaged(object: T): boolean;
  /** The planner retires what is left out, so whatever cannot be read must be returned as unknown. */
  translate(
    object: T,
    validated: ValidatedCluster,
    reader: CredentialReader,
    operatorInCharge: boolean,
  ): Promise<DesiredCluster>;
}

/** Each of its objects adds tasks or restores to a cluster that another object represents. */
export interface AttachedKind<T extends KubeObject = SourceObject> extends SourceKindBase<T> {
  readonly role: 'attached';
  /** That other object, which is in the same namespace. */
  getClusterRef(object: T): { readonly kind: string; readonly name: string };
  /** The type of the one task that the object declares. The object may be invalid. */
  getTaskType?(object: T): string;
  /** The cluster object that the referenced one may be a part of. If it exists, the object is attached to it instead. */
  getParentClusterRef?(object: T): { readonly kind: string; readonly name: string } | undefined;
  /** What becomes of its task in Manager once it is deleted. Undefined if users have no choice. */
  getDeletionPolicy(object: T): DeletionPolicy | undefined;
  /**
   * The object's snapshot hold. The snapshot may be another cluster's, whose reconcile does not translate this object.
   */
  getSnapshotHold?(object: T): RestoreHoldRequest | undefined;
  /** The planner retires what is left out, so whatever cannot be read must be returned as unknown. */
  translate(object: T, validated: ValidatedSource): Pick<DesiredCluster, 'tasks' | 'restores'>;
}

/** Each of its objects, called a config, carries the settings and labels of a cluster that scylla-operator owns. */
export interface ConfigKind<T extends KubeObject = SourceObject> extends SourceKindBase<T> {
  readonly role: 'config';
  /** That cluster's object, which is in the same namespace. */
  getClusterRef(object: T): { readonly kind: string; readonly name: string };
  /** Called only for a valid object. */
  translate(object: T): SettingsOverrides;
}

export type SourceKind<T extends KubeObject = SourceObject> =
  ClusterKind<T> | AttachedKind<T> | ConfigKind<T>;

/** By the kind's name. */
export type SourceKinds = Readonly<Record<string, SourceKind>>;

/**
 * Throws for an unknown kind. A kind from a label or a `clusterRef` may be any string: look that up in `kinds` instead.
 */
export function getSourceKind(kinds: SourceKinds, { kind }: { readonly kind: string }): SourceKind {
  const sourceKind = kinds[kind];
  if (!sourceKind) throw new Error(`${kind} is not a kind that this controller syncs`);
  return sourceKind;
}

export const isOnlyObserved = (kind: SourceKind): boolean => kind.onlyObserved === true;

/** Whether a command continues without the permission to list the kind. Roles written for 0.2.0 lack the configs. */
export const isOptionalKind = (kind: SourceKind): boolean => isOnlyObserved(kind) || kind.role === 'config';

export function collectTraits(kinds: SourceKinds): TraitsByKind {
  return Object.fromEntries(
    Object.entries(kinds).map(([name, { role, traits }]) => [
      name,
      { ...traits, declaresCluster: role === 'cluster' },
    ]),
  );
}
