/**
 * Indexes the Kubernetes objects by their Manager cluster. It includes objects outside `--selector`: they are not
 * reconciled, but must not count as missing.
 */
import { OPERATOR_OWNER_KIND } from '../../api/names.ts';
import type { Store } from '../../informers/store.ts';
import {
  type ClusterSettings,
  listCredentialSources,
  listSecretNames,
} from '../../model/cluster-settings.ts';
import type {
  BlockingReason,
  DeletionPolicy,
  ObservedCluster,
  OwnerKind,
  OwnerRef,
  RestoreHoldRequest,
} from '../../model/index.ts';
import { buildClusterKey, buildNameKey, buildObjectKey } from '../../model/names.ts';
import { getClusterOwner, getDefaultClusterPolicy } from '../../planner/labels.ts';
import { isNameAllowed } from '../../planner/ownership.ts';
import { getWatchedKinds, type PlanSettings } from '../settings.ts';
import {
  type ConfigState,
  resolveClusterSettings,
  translateConfig,
  translateConfigs,
} from './cluster-settings.ts';
import type { ConfigRetention } from './config-retention.ts';
import {
  buildDesiredState,
  buildFallbackInput,
  type KeyMembers,
  type ReconcileInput,
} from './desired-state.ts';
import type { SecretLookup } from './secret-cache.ts';
import { getSourceKind, isOnlyObserved, type SourceKind } from './source-kind.ts';
import { getOwnerRef, type SourceObject } from './source.ts';

export interface ObjectIndexOptions {
  readonly settings: PlanSettings;
  /** Stores of trimmed objects. A kind whose controller is disabled has none. */
  readonly stores: Readonly<Partial<Record<OwnerKind, Store<SourceObject>>>>;
  readonly secrets: SecretLookup;
  /** Whether the API serves the kinds of operator 1.18. */
  readonly isOperatorInstalled: () => boolean;
  /** Returns the object with any pending status write that the cache does not show yet. */
  readonly getLatestObject?: (object: SourceObject) => SourceObject;
  /** Returns an error while configs are in use and cannot be read. */
  readonly getConfigReadError?: () => BlockingReason | undefined;
  /** Only the daemon observes deletions, and so has this. */
  readonly configRetention?: ConfigRetention;
}

type ObjectName = Omit<OwnerRef, 'uid'>;

export class ObjectIndex {
  readonly #options: ObjectIndexOptions;
  readonly #watchedKinds: ReadonlySet<OwnerKind>;
  readonly #clusters: readonly Store<SourceObject>[];
  readonly #configs: readonly Store<SourceObject>[];
  /** Every store whose objects refer to a cluster, including `#configs`. */
  readonly #attachments: readonly Store<SourceObject>[];

  constructor(options: ObjectIndexOptions) {
    this.#options = options;
    const watched = getWatchedKinds(options.settings);
    this.#watchedKinds = new Set(watched.map(({ resource }) => resource.kind));
    const getStores = (role: SourceKind['role']): Store<SourceObject>[] =>
      watched
        .filter((kind) => kind.role === role)
        .flatMap(({ resource }) => options.stores[resource.kind] ?? []);
    this.#clusters = getStores('cluster');
    this.#configs = getStores('config');
    this.#attachments = [...this.#configs, ...getStores('attached')];
    for (const store of [...this.#clusters, ...this.#configs])
      store.addIndex('secret', (object) => this.#getSecretKeys(object));
    for (const store of this.#attachments)
      store.addIndex('needsSnapshot', (object) =>
        this.getSnapshotHold(object)?.isEnded === false ? [getOwnerRef(object).namespace] : [],
      );
    for (const store of [...this.#clusters, ...this.#attachments]) {
      store.addIndex('key', (object) => {
        const clusterRefs = this.#listClusterRefs(object);
        return clusterRefs.length > 0 ? clusterRefs.map(buildObjectKey) : [this.#getClusterKey(object)];
      });
    }
  }

  /** `object` must be a cached object, or an owner that `isInScope` accepts. */
  getKind(object: { readonly kind: OwnerKind }): SourceKind {
    return getSourceKind(this.#options.settings.kinds, object);
  }

  getTaskType(object: SourceObject): string | undefined {
    const kind = this.getKind(object);
    return kind.role === 'attached' ? kind.getTaskType?.(object) : undefined;
  }

  /** The cluster's object that a task, restore or config refers to, which may not exist. Undefined for a cluster's object. */
  getClusterRef(object: SourceObject): ObjectName | undefined {
    const [clusterRef, parentRef] = this.#listClusterRefs(object);
    return parentRef && this.findByName(parentRef) ? parentRef : clusterRef;
  }

  /** Whether the object's own fields show that scylla-operator 1.18 or later reconciles it. */
  isOperated(object: SourceObject): boolean {
    const kind = this.getKind(object);
    return kind.role === 'cluster' && kind.isOperatorManaged(object);
  }

  getSnapshotHold(object: SourceObject): RestoreHoldRequest | undefined {
    const kind = this.getKind(object);
    return kind.role === 'attached' ? kind.getSnapshotHold?.(object) : undefined;
  }

  /** The cached configs that refer to `cluster`. */
  listConfigs(cluster: ObjectName): SourceObject[] {
    return this.#configs.flatMap((store) => store.listByIndex('key', buildObjectKey(cluster)));
  }

  /** `configs` replace the cached ones, unless there are none: a deleted config may still be in effect. */
  getConfigState(cluster: SourceObject, configs?: readonly SourceObject[]): ConfigState {
    if (!this.getKind(cluster).traits.operatorMayManage) return { configs: [] };
    const { settings, configRetention, getConfigReadError } = this.#options;
    if (configs?.length) return { configs: translateConfigs(settings.kinds, configs) };
    const cachedConfigs = translateConfigs(settings.kinds, this.listConfigs(getOwnerRef(cluster)));
    return {
      configs: configRetention?.resolveConfigs(cluster, cachedConfigs) ?? cachedConfigs,
      readError: getConfigReadError?.(),
    };
  }

  /** `cluster` must be a cluster object. */
  getSettings(cluster: SourceObject, configState = this.getConfigState(cluster)): ClusterSettings {
    const kind = this.getKind(cluster);
    if (kind.role !== 'cluster') throw new Error(`a ${cluster.kind} does not stand for a cluster`);
    const isOperatorInCharge = this.#isOperatorInCharge(kind.isOperatorManaged(cluster));
    return { ...resolveClusterSettings(kind, cluster, configState), isOperatorInCharge };
  }

  /** The policy to record for the deletion of `object`. If undefined, the label in Manager decides. */
  getDeletionPolicy(object: SourceObject, configs?: readonly SourceObject[]): DeletionPolicy | undefined {
    const kind = this.getKind(object);
    if (kind.role !== 'cluster') return kind.role === 'attached' ? kind.getDeletionPolicy(object) : undefined;
    const { deletionPolicy, error } = this.getSettings(object, this.getConfigState(object, configs));
    // The config of a terminating cluster may have been deleted before this process started.
    const mayLackConfig = kind.traits.operatorMayManage && object.metadata.deletionTimestamp !== undefined;
    return deletionPolicy ?? (error || mayLackConfig ? undefined : getDefaultClusterPolicy(kind.traits));
  }

  /** The cached object of that kind and name, whatever its UID. */
  findByName({ kind, namespace, name }: ObjectName): SourceObject | undefined {
    return this.#options.stores[kind]?.get(namespace, name);
  }

  find(ref: OwnerRef): SourceObject | undefined {
    const object = this.findByName(ref);
    return object?.metadata.uid === ref.uid ? object : undefined;
  }

  /** The cluster objects of `key`, in any shard. */
  listClusters(key: string): SourceObject[] {
    return this.#clusters.flatMap((store) => store.listByIndex('key', key));
  }

  /** The objects that this shard reconciles. */
  listSelected(): SourceObject[] {
    return [...this.#clusters, ...this.#attachments].flatMap((store) =>
      store.list().filter((item) => this.#isSynced(item)),
    );
  }

  /** The selected objects that own something in Manager which is worth keeping. */
  listProtectedOwners(): SourceObject[] {
    return this.listSelected().filter((object) => {
      const { role } = this.getKind(object);
      return role === 'cluster' ? !this.getSettings(object).scratch : role === 'attached';
    });
  }

  /**
   * A task is reconciled by its cluster's shard. If that cluster does not exist, every shard reports the task. So does
   * a shard that cannot read the configs, and so the labels, of a cluster; it writes nothing to Manager for it.
   */
  isSelected(object: SourceObject): boolean {
    const clusterRef = this.getClusterRef(object);
    if (!clusterRef) {
      const configState = this.getConfigState(object);
      if (configState.readError && configState.configs.length === 0) return true;
      return this.#options.settings.selects(this.getSettings(object, configState).labels);
    }
    const cluster = this.findByName(clusterRef);
    if (!cluster) return clusterRef.kind in this.#options.stores;
    // The operator's own kinds may refer to a part. Its parent was not found, so that kind is not watched.
    if (isOnlyObserved(this.getKind(object)) && this.getKind(cluster).isPart?.(cluster)) return false;
    return this.isSelected(cluster);
  }

  getKey(object: SourceObject): string {
    const clusterRef = this.getClusterRef(object);
    if (!clusterRef) return this.#getClusterKey(object);
    const cluster = this.findByName(clusterRef);
    return cluster ? this.getKey(cluster) : buildObjectKey(clusterRef);
  }

  /**
   * The keys that a change to `object` affects. While a cluster's object does not exist, its tasks are indexed under a
   * key derived from that object's name, so its creation or deletion affects that key too.
   */
  getAffectedKeys(object: SourceObject): string[] {
    const waitingKeys = this.#listReferrers(buildObjectKey(getOwnerRef(object)))
      .flatMap((item) => this.#listClusterRefs(item))
      .map(buildObjectKey);
    return [...new Set([this.getKey(object), ...waitingKeys])];
  }

  /** The keys that a change to a Manager cluster affects. */
  getKeysForCluster(cluster: ObservedCluster): string[] {
    const owner = getClusterOwner(cluster);
    const object = owner && this.find(owner);
    return object ? [this.getKey(object), buildClusterKey(cluster)] : [buildClusterKey(cluster)];
  }

  /** The keys of those clusters in Manager whose owner may be missing. */
  getOrphanKeys(clusters: readonly ObservedCluster[]): string[] {
    return clusters.flatMap((cluster) => {
      const owner = getClusterOwner(cluster);
      return owner && !this.find(owner) && this.isInScope(owner) ? [buildClusterKey(cluster)] : [];
    });
  }

  /** Whether scylla-operator would register some object under `name`, including one that we do not reconcile. */
  hasOperatorObject(name: string): boolean {
    return this.#clusters.some((store) =>
      store
        .listByIndex('key', buildNameKey(name))
        .some((item) => this.getKind(item).traits.operatorMayManage),
    );
  }

  getKeysUsingSecret(secret: string): string[] {
    return [...this.#clusters, ...this.#configs].flatMap((store) =>
      store.listByIndex('secret', secret).map((item) => this.getKey(item)),
    );
  }

  /**
   * Whether this controller is responsible for detecting the deletion of `owner`. A label can name any kind, such as
   * one added by a later release; an owner of an unwatched kind never counts as missing.
   */
  isInScope(owner: OwnerRef): boolean {
    const { watchNamespace = owner.namespace } = this.#options.settings;
    if (owner.namespace !== watchNamespace || !this.#watchedKinds.has(owner.kind)) return false;
    if (isOnlyObserved(this.getKind(owner)) || this.getKind(owner).role === 'config') return false;
    const isOperatorManaged = this.getKind(owner).traits.operatorMayManage && this.#isOperatorInCharge(false);
    return !isOperatorManaged && !this.#isMisnamed(owner);
  }

  buildDesiredState(key: string, signal: AbortSignal): Promise<ReconcileInput> {
    const { secrets, settings, getLatestObject = (object) => object } = this.#options;
    const context = {
      kinds: settings.kinds,
      secrets,
      secretStoreDir: settings.secretStoreDir,
      getLatestObject,
      getConfigState: (cluster: SourceObject): ConfigState => this.getConfigState(cluster),
      operatorInCharge: (object: SourceObject): boolean => this.#isOperatorInCharge(this.isOperated(object)),
    };
    return buildDesiredState(key, this.#getMembers(key), context, signal);
  }

  /** The input for reporting `failure` after `buildDesiredState` has thrown. */
  buildFallbackInput(key: string, failure: string): ReconcileInput {
    const { settings, getLatestObject = (object) => object } = this.#options;
    const reconcileInput = buildFallbackInput(key, this.#getMembers(key), settings.kinds, failure);
    return {
      ...reconcileInput,
      objects: new Map([...reconcileInput.objects].map(([uid, item]) => [uid, getLatestObject(item)])),
    };
  }

  /**
   * An object that is part of another cluster is reconciled only to report the error on the objects that refer to it.
   */
  #isSynced(object: SourceObject): boolean {
    const isPart = this.getKind(object).isPart?.(object);
    return (
      this.isSelected(object) &&
      (!isPart || this.#listAttached(buildObjectKey(getOwnerRef(object))).length > 0)
    );
  }

  #getMembers(key: string): KeyMembers {
    const filterSelected = (objects: SourceObject[]): SourceObject[] =>
      objects.filter((item) => this.#isSynced(item));
    const clusters = this.listClusters(key);
    const waiting = this.#listAttached(key);
    const referrer = clusters.length === 0 ? waiting.find((item) => this.getKey(item) === key) : undefined;
    const missing = referrer && this.getClusterRef(referrer);
    return {
      clusters: filterSelected(clusters).map((cluster) => ({
        cluster,
        snapshotHolds: this.#listExternalSnapshotHolds(cluster, key),
        attached: filterSelected(this.#listAttached(buildObjectKey(getOwnerRef(cluster)))),
      })),
      danglingReferences: missing && { cluster: missing, attached: filterSelected(waiting) },
    };
  }

  /** A restore's status is its namespace's input, so it counts only if that namespace may restore from `cluster`. */
  #listExternalSnapshotHolds(cluster: SourceObject, key: string): RestoreHoldRequest[] {
    // The spec has not been validated yet.
    const { allowRestoreTo } = this.getSettings(cluster);
    const otherNamespaces: readonly string[] = Array.isArray(allowRestoreTo) ? allowRestoreTo : [];
    return [...new Set([getOwnerRef(cluster).namespace, ...otherNamespaces])]
      .flatMap((namespace) =>
        this.#attachments.flatMap((store) => store.listByIndex('needsSnapshot', namespace)),
      )
      .flatMap((item) => (this.getKey(item) === key ? [] : (this.getSnapshotHold(item) ?? [])));
  }

  /** `object` must be a cluster object. */
  #getClusterKey(object: SourceObject): string {
    const kind = this.getKind(object);
    const name = kind.role === 'cluster' ? kind.getManagerName(object) : '';
    const owner = getOwnerRef(object);
    return name !== '' && isNameAllowed(owner.namespace, name) ? buildNameKey(name) : buildObjectKey(owner);
  }

  #getSecretKeys(object: SourceObject): string[] {
    const kind = this.getKind(object);
    if (kind.role === 'attached') return [];
    // An index may depend only on the object itself, so a cluster's settings are resolved without its configs.
    const settings =
      kind.role === 'cluster'
        ? this.getSettings(object, { configs: [] })
        : translateConfig(kind, object).overrides;
    const names = [
      ...(kind.role === 'cluster' ? kind.getSecretNames(object) : []),
      ...listSecretNames(listCredentialSources(settings)),
    ];
    return names.map((name) => `${object.metadata.namespace}/${name}`);
  }

  /**
   * Operator 1.17 labels a cluster with only a UID, so the owner's name is derived from the cluster's name. If the
   * cluster was renamed in Manager, that name is wrong, and the object with the UID exists under another name.
   */
  #isMisnamed(owner: OwnerRef): boolean {
    if (owner.kind !== OPERATOR_OWNER_KIND || this.find(owner)) return false;
    return (
      this.#options.stores[owner.kind]?.list().some(({ metadata }) => metadata.uid === owner.uid) ?? false
    );
  }

  /** The cluster object that `object` refers to, then its possible parent. Empty for a cluster object. */
  #listClusterRefs(object: SourceObject): ObjectName[] {
    const kind = this.getKind(object);
    if (kind.role === 'cluster') return [];
    const { namespace = '' } = object.metadata;
    const parentRef = kind.role === 'attached' ? kind.getParentClusterRef?.(object) : undefined;
    return [kind.getClusterRef(object), parentRef].flatMap((ref) => (ref ? { ...ref, namespace } : []));
  }

  /** The objects that are attached to `clusterKey`, or would be if another cluster object were created or deleted. */
  #listReferrers(clusterKey: string): SourceObject[] {
    return this.#attachments
      .flatMap((store) => store.listByIndex('key', clusterKey))
      .filter((item) => !this.getKind(item).isPart?.(item));
  }

  #listAttached(clusterKey: string): SourceObject[] {
    return this.#listReferrers(clusterKey).filter((item) => {
      const clusterRef = this.getClusterRef(item);
      return clusterRef && buildObjectKey(clusterRef) === clusterKey;
    });
  }

  #isOperatorInCharge(isMarkedByOperator: boolean): boolean {
    const { settings, isOperatorInstalled } = this.#options;
    return settings.scyllaClusterMode === 'auto'
      ? isMarkedByOperator || isOperatorInstalled()
      : settings.scyllaClusterMode === 'observe';
  }
}
