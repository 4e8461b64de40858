/** Reconciles the children of one cluster with all policies. */
import { ApiError, getIfExists, hasStatusCode, isNotFound } from '../../clientset/api-error.ts';
import { type KubeObject, NAMESPACES, type ObjectName, type Resource } from '../../clientset/types.ts';
import type { AnyInformer } from '../../informers/factory.ts';
import type { Informer, ResourceEventHandler } from '../../informers/informer.ts';
import { getObjectKey } from '../../informers/store.ts';
import { readLiveConfigs } from '../../kinds/managerclusterconfig/lookup.ts';
import {
  type ChildChange,
  getPolicyBlockingReason,
  needsNamespaceLabels,
  planChildChanges,
  type PolicyView,
} from '../../kinds/managerpolicy/changes.ts';
import {
  type ClusterName,
  getOwningPolicy,
  getTaskCluster,
  toClusterName,
} from '../../kinds/managerpolicy/children.ts';
import { MANAGER_POLICIES, type ManagerPolicy } from '../../kinds/managerpolicy/schema.ts';
import { MANAGER_TASKS, type ManagerTask } from '../../kinds/managertask/schema.ts';
import { getSourceKind } from '../../observer/desired/source-kind.ts';
import type { SourceObject } from '../../observer/desired/source.ts';
import { toPlainJson } from '../../util/json.ts';
import { getErrorMessage } from '../../util/text.ts';
import { SECOND } from '../../util/time.ts';
import type { ReconcileResult } from '../../workqueue/controller.ts';
import type { ControllerContext } from '../descriptor.ts';
import { createMergePatch } from '../status-writer.ts';

const BY_CLUSTER = 'cluster of a child';
const BY_NAMESPACE = 'namespace of a cluster';

export const toClusterKey = ({ kind, namespace, name }: ClusterName): string =>
  `${kind}/${namespace}/${name}`;

export function parseClusterKey(key: string): ClusterName {
  const [kind = '', namespace = '', name = ''] = key.split('/');
  return { kind, namespace, name };
}

/** An informer whose CRD or RBAC permission was removed keeps its cached objects, which may be stale. */
const isReadable = (informer: AnyInformer | undefined): boolean =>
  informer !== undefined && informer.hasSynced && !informer.unavailable;

/** The informers that policies depend on, seen as one `PolicyView`. */
export class PolicyCaches {
  readonly policies: Informer<ManagerPolicy>;
  readonly tasks: Informer<ManagerTask>;
  /** By kind. */
  readonly clusters: ReadonlyMap<string, Informer<SourceObject>>;
  readonly #context: ControllerContext;
  #namespaces: Informer<KubeObject> | undefined;

  constructor(context: ControllerContext, tasks: Informer<ManagerTask>) {
    const { factory, sources, settings } = context;
    this.#context = context;
    this.policies = factory.getInformer(MANAGER_POLICIES, { optional: true });
    this.tasks = tasks;
    this.clusters = new Map([...sources].filter(([kind]) => settings.kinds[kind]?.role === 'cluster'));
    for (const { store } of this.clusters.values())
      store.addIndex(BY_NAMESPACE, ({ metadata }) => [metadata.namespace ?? '']);
    tasks.store.addIndex(BY_CLUSTER, (task) =>
      getOwningPolicy(task) ? [toClusterKey(getTaskCluster(task))] : [],
    );
  }

  /** Most policies need no namespace's labels, so these are watched only from the first call on. */
  watchNamespaces(handler: ResourceEventHandler<KubeObject>): void {
    if (this.#namespaces) return;
    const { factory, settings } = this.#context;
    const fieldSelector = settings.watchNamespace && `metadata.name=${settings.watchNamespace}`;
    this.#namespaces = factory.getInformer(NAMESPACES, {
      selection: { fieldSelector, metadataOnly: true },
      optional: true,
    });
    this.#namespaces.addHandler(handler);
  }

  listClustersInNamespace(namespace: string): SourceObject[] {
    return [...this.clusters.values()].flatMap(({ store }) => store.listByIndex(BY_NAMESPACE, namespace));
  }

  /** False if no policy can affect the cluster `key`, so that a fleet without policies does no reconciles here. */
  isRelevant(key: string): boolean {
    return this.policies.store.size > 0 || this.tasks.store.listByIndex(BY_CLUSTER, key).length > 0;
  }

  createView(): PolicyView {
    const namespaces = this.#namespaces?.unavailable ? undefined : this.#namespaces?.store;
    return {
      now: this.#context.clock.now(),
      policies: this.policies.store.list(),
      getNamespaceLabels(name) {
        const namespace = namespaces?.get(undefined, name);
        return namespace && (namespace.metadata.labels ?? {});
      },
      getCluster: ({ kind, namespace, name }) => this.clusters.get(kind)?.store.get(namespace, name),
      getSettings: (cluster) => this.#context.objectIndex.getSettings(cluster as SourceObject),
      getTask: (namespace, name) => this.tasks.store.get(namespace, name),
      listChildren: (cluster) => this.tasks.store.listByIndex(BY_CLUSTER, toClusterKey(cluster)),
    };
  }

  listClusters(): SourceObject[] {
    return [...this.clusters.values()].flatMap(({ store }) => store.list());
  }

  countClusters(): number {
    return this.clusters.values().reduce((count, { store }) => count + store.size, 0);
  }

  /** Every cluster that exists or still has children. */
  listClusterKeys(): string[] {
    const parents = this.#listChildren().map(getTaskCluster);
    return [...this.listClusters().map(toClusterName), ...parents].map(toClusterKey);
  }

  /** Whether the view can be trusted about a cluster of this kind. */
  canDecide(kind: string): boolean {
    return [this.policies, this.tasks, this.clusters.get(kind)].every(isReadable);
  }

  /** The resource that keeps the policy's clusters from being counted. A kind that was never served has none. */
  findUnreadableResource(policy: string): string | undefined {
    const parents = this.#listChildren().filter((task) => getOwningPolicy(task) === policy);
    const inUse = new Set<string>(parents.map(({ spec }) => spec.clusterRef.kind));
    const clusters = [...this.clusters]
      .filter(([kind, { store }]) => inUse.has(kind) || store.size > 0)
      .map(([, informer]) => informer);
    return [this.tasks, ...clusters].find((informer) => !isReadable(informer))?.name;
  }

  #listChildren(): ManagerTask[] {
    return this.tasks.store.list().filter(getOwningPolicy);
  }
}

/** How long to wait for a write to appear in the cache before it may be repeated. */
export const CACHE_SYNC_TIMEOUT = 5 * SECOND;

const isCreation = ({ verb }: ChildChange): boolean => verb === 'create';

export class PolicyReconciler {
  readonly #context: ControllerContext;
  readonly #caches: PolicyCaches;
  /** By child key, the start time of a write that the cache does not reflect yet. */
  readonly #expectations = new Map<string, number>();
  /** By policy, the last error recorded as an Event. A missing RBAC permission fails every child in the same way. */
  readonly #reportedErrors = new Map<string, string>();

  constructor(context: ControllerContext, caches: PolicyCaches) {
    this.#context = context;
    this.#caches = caches;
  }

  /** Call it when the cache shows that a task was created, edited or deleted. */
  clearExpectation(task: KubeObject): void {
    this.#expectations.delete(getObjectKey(task));
  }

  /** Call it when a policy changes, so that its next write error is recorded again. */
  forget(policy: string): void {
    this.#reportedErrors.delete(policy);
  }

  async reconcile(cluster: ClusterName, signal: AbortSignal): Promise<ReconcileResult> {
    if (!this.#caches.clusters.has(cluster.kind)) return {};
    if (!this.#caches.canDecide(cluster.kind)) return { requeueAfter: CACHE_SYNC_TIMEOUT };
    const cached = this.#caches.createView();
    const { selects, pollInterval } = this.#context.settings;
    const planned = planChildChanges(cluster, cached, selects);
    const due = planned.filter(({ task }) => !this.#hasExpectation(task));
    // A creation cannot undo another writer's change, so it needs no confirmation.
    const confirmed = due.every(isCreation) ? due : await this.#confirmChanges(cluster, cached, due, signal);
    // A change that is not confirmed means that a cache is stale.
    let result: ReconcileResult =
      confirmed.length < planned.length ? { requeueAfter: CACHE_SYNC_TIMEOUT } : {};
    // No event says that the configs can be read again.
    const object = cached.getCluster(cluster);
    if (object && cached.getSettings(object).error?.reason === 'SyncFailed')
      result = { requeueAfter: pollInterval };
    return (await this.#applyChanges(confirmed, signal)) ? result : { requeue: true };
  }

  /**
   * False if some change has to be tried again. New children are created concurrently, so that the cluster controller
   * usually reconciles them together.
   */
  async #applyChanges(changes: readonly ChildChange[], signal: AbortSignal): Promise<boolean> {
    if (changes.every(isCreation)) {
      const results = await Promise.all(changes.map((change) => this.#applyChange(change, signal)));
      return results.every(Boolean);
    }
    let areAllApplied = true;
    for (const change of changes) if (!(await this.#applyChange(change, signal))) areAllApplied = false;
    return areAllApplied;
  }

  /** Returns those of `changes` that are still planned from the live objects. */
  async #confirmChanges(
    cluster: ClusterName,
    cached: PolicyView,
    changes: readonly ChildChange[],
    signal: AbortSignal,
  ): Promise<ChildChange[]> {
    const liveView = await this.#readLiveView(cluster, cached, changes, signal);
    return planChildChanges(cluster, liveView, this.#context.settings.selects).filter((change) =>
      changes.some(
        ({ task, verb }) => verb === change.verb && getObjectKey(task) === getObjectKey(change.task),
      ),
    );
  }

  #hasExpectation(task: KubeObject): boolean {
    return (
      this.#context.clock.monotonic() - (this.#expectations.get(getObjectKey(task)) ?? -Infinity) <
      CACHE_SYNC_TIMEOUT
    );
  }

  /**
   * Each cache lags on its own, and another shard or leader may have written a child from newer objects than we have
   * seen. Undoing that could disable a backup or lower its retention. So the policy is read from the API server
   * before an update, and the cluster, its config and its namespace too before a deletion.
   */
  async #readLiveView(
    name: ClusterName,
    view: PolicyView,
    changes: readonly ChildChange[],
    signal: AbortSignal,
  ): Promise<PolicyView> {
    const { kube, settings, objectIndex } = this.#context;
    const readObject = <T extends KubeObject>(
      resource: Resource<T>,
      object: ObjectName,
    ): Promise<T | undefined> => getIfExists(kube.resource(resource), object, signal);
    const owners = new Set(changes.filter(({ verb }) => verb !== 'create').map(({ policy }) => policy));
    const found = await Promise.all(
      [...owners].map((owner) => readObject(MANAGER_POLICIES, { name: owner })),
    );
    const live = found.filter((policy) => policy !== undefined);
    const policies = [...view.policies.filter(({ metadata }) => !owners.has(metadata.name)), ...live];
    if (!changes.some(({ verb }) => verb === 'delete')) return { ...view, policies };

    const cluster = await readObject(getSourceKind(settings.kinds, name).resource, name);
    if (!cluster || live.length === 0) return { ...view, policies, getCluster: () => cluster };
    const configs = getSourceKind(settings.kinds, name).traits.operatorMayManage
      ? await readLiveConfigs(cluster, objectIndex.listConfigs(name), this.#context, signal)
      : [];
    const clusterSettings = objectIndex.getSettings(cluster, objectIndex.getConfigState(cluster, configs));
    const liveView = { ...view, policies, getCluster: () => cluster, getSettings: () => clusterSettings };
    if (!live.some((policy) => !getPolicyBlockingReason(policy) && needsNamespaceLabels(policy)))
      return liveView;
    const namespace = await readObject(NAMESPACES, { name: name.namespace });
    return { ...liveView, getNamespaceLabels: () => namespace && (namespace.metadata.labels ?? {}) };
  }

  /** False if it has to be tried again. */
  async #applyChange(change: ChildChange, signal: AbortSignal): Promise<boolean> {
    const { clock, log } = this.#context;
    const { verb, task, policy } = change;
    this.#expectations.set(getObjectKey(task), clock.monotonic());
    try {
      await this.#write(change, signal);
      log.info(`A policy ${verb}d a ManagerTask`, { policy, task: getObjectKey(task) });
      return true;
    } catch (error) {
      this.clearExpectation(task);
      signal.throwIfAborted();
      // Both errors mean that the cache is stale, which the retry resolves.
      if (!hasStatusCode(error, 409) && !isNotFound(error, task.metadata.name))
        this.#recordWriteFailure(policy, error);
      return false;
    }
  }

  /** The `resourceVersion` precondition prevents a write to a task that the policy no longer owns. */
  #write(change: ChildChange, signal: AbortSignal): Promise<unknown> {
    const client = this.#context.kube.resource(MANAGER_TASKS);
    const { metadata, spec } = change.task;
    const { uid, resourceVersion, labels, annotations, ownerReferences } = metadata;
    switch (change.verb) {
      case 'create':
        return client.create(change.task, { signal });
      case 'update': {
        const { existing } = change;
        const diffValues = (before: object = {}, after: object = {}): unknown =>
          createMergePatch(toPlainJson(before), toPlainJson(after));
        const patch = {
          metadata: {
            resourceVersion,
            ownerReferences,
            labels: diffValues(existing.metadata.labels, labels),
            annotations: diffValues(existing.metadata.annotations, annotations),
          },
          spec: diffValues(existing.spec, spec),
        };
        return client.mergePatch(metadata, patch, { signal });
      }
      case 'delete':
        return client.delete(metadata, { signal, preconditions: { uid, resourceVersion } });
    }
  }

  #recordWriteFailure(name: string, error: unknown): void {
    const { recordEvent, log } = this.#context;
    const errorKey = error instanceof ApiError ? String(error.code) : 'no answer';
    if (this.#reportedErrors.get(name) === errorKey) {
      return log.debug('Cannot write a ManagerTask', { policy: name, error: getErrorMessage(error) });
    }
    this.#reportedErrors.set(name, errorKey);
    const policy = this.#caches.policies.store.getByKey(name);
    recordEvent(policy, 'WriteFailed', `the policy ${name} will keep trying to ${getErrorMessage(error)}`);
  }
}
