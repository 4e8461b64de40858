/**
 * The ManagerPolicy controller. It maintains one ManagerTask for each selected cluster and template, as the CronJob
 * controller maintains Jobs, and never calls Manager. A queue key is one cluster, so failing writes for one cluster
 * block no other. The state of each policy is reported as its status, Events and metrics.
 */
import { isDeepStrictEqual } from 'node:util';
import type { Registry } from '@prometheus-io/client';
import { CHILD_METADATA } from '../../api/names.ts';
import type { KubeObject } from '../../clientset/types.ts';
import type { Informer, ResourceEventHandler } from '../../informers/informer.ts';
import { MANAGER_CLUSTER_CONFIGS } from '../../kinds/managerclusterconfig/schema.ts';
import {
  getPolicyBlockingReason,
  isInManager,
  needsNamespaceLabels,
} from '../../kinds/managerpolicy/changes.ts';
import { canCollideWithChild, getTaskCluster, toClusterName } from '../../kinds/managerpolicy/children.ts';
import { MANAGER_POLICIES, type ManagerPolicy } from '../../kinds/managerpolicy/schema.ts';
import { computePolicyStatus } from '../../kinds/managerpolicy/status.ts';
import { MANAGER_TASKS, type ManagerTask } from '../../kinds/managertask/schema.ts';
import { DerivedGauge } from '../../metrics/gauge-table.ts';
import type { SourceObject } from '../../observer/desired/source.ts';
import { findCondition } from '../../status/conditions.ts';
import { runErrorGroup } from '../../util/clock.ts';
import { MINUTE, SECOND } from '../../util/time.ts';
import { type ControllerOptions, runController } from '../../workqueue/controller.ts';
import { API_SERVER_BACKOFF, RateLimitingQueue } from '../../workqueue/rate-limiting-queue.ts';
import type { ControllerContext } from '../descriptor.ts';
import {
  CACHE_SYNC_TIMEOUT,
  parseClusterKey,
  PolicyCaches,
  PolicyReconciler,
  toClusterKey,
} from './reconciler.ts';

const STATES = ['selected', 'ready', 'healthy'] as const;

export function registerPolicyGauges(registry: Registry, policies: ReadonlyMap<string, ManagerPolicy>): void {
  const ready = {
    name: 'manager_controller_policy_ready',
    help: '1 if Manager has the tasks of every cluster that a ManagerPolicy selects.',
    labelNames: ['policy'],
  };
  new DerivedGauge(registry, ready, () =>
    [...policies].map(([policy, item]) => [{ policy }, findCondition(item, 'Ready')?.status === 'True']),
  );
  const clusters = {
    name: 'manager_controller_policy_clusters',
    help: 'The clusters of a ManagerPolicy that are selected, ready or healthy. Every shard counts them all.',
    labelNames: ['policy', 'state'],
  };
  new DerivedGauge(registry, clusters, () =>
    [...policies].flatMap(([policy, { status }]) =>
      STATES.map((state) => [{ policy, state }, status?.[state]] as const),
    ),
  );
}

class PolicyReporter {
  readonly #context: ControllerContext;
  readonly #caches: PolicyCaches;
  /** By name, each policy with its last computed status, whether or not that was persisted. */
  readonly #evaluated = new Map<string, ManagerPolicy>();
  /** By name, the result of our last write, and the version that it replaced. The cache may still hold that one. */
  readonly #written = new Map<string, { replaced: string | undefined; at: number; policy: ManagerPolicy }>();

  constructor(context: ControllerContext, caches: PolicyCaches) {
    this.#context = context;
    this.#caches = caches;
    registerPolicyGauges(context.registry, this.#evaluated);
  }

  /** False if the policy is gone. */
  async report(name: string, signal: AbortSignal): Promise<boolean> {
    const { statusWriter, settings, clock } = this.#context;
    const caches = this.#caches;
    const cached = caches.policies.store.getByKey(name);
    if (!cached) {
      this.#evaluated.delete(name);
      this.#written.delete(name);
      return false;
    }
    const policy = this.#getLatest(cached);
    const fleet = {
      clusters: caches.listClusters(),
      view: caches.createView(),
      unreadable: caches.findUnreadableResource(name),
    };
    const status = computePolicyStatus(policy, fleet, clock.now());
    this.#recordStalledEvent({ ...policy, status });

    // A daemon that sees one namespace would overwrite the counts of the whole fleet with its own.
    if (settings.watchNamespace) return true;
    const result = await statusWriter.update(MANAGER_POLICIES, policy, status, signal);
    if (result)
      this.#written.set(name, {
        replaced: cached.metadata.resourceVersion,
        at: clock.monotonic(),
        policy: result,
      });
    return true;
  }

  /**
   * After an etcd restore, the version that our write replaced returns permanently. So the write result is used for at
   * most `CACHE_SYNC_TIMEOUT`.
   */
  #getLatest(cached: ManagerPolicy): ManagerPolicy {
    const written = this.#written.get(cached.metadata.name);
    if (!written || written.replaced !== cached.metadata.resourceVersion) return cached;
    return this.#context.clock.monotonic() - written.at < CACHE_SYNC_TIMEOUT ? written.policy : cached;
  }

  /** A child's own problems get Events on the child. These two have no child to show them. */
  #recordStalledEvent(policy: ManagerPolicy): void {
    const { name } = policy.metadata;
    const previous = this.#evaluated.get(name);
    const [before, now] = [previous && findCondition(previous, 'Stalled'), findCondition(policy, 'Stalled')];
    this.#evaluated.set(name, policy);
    if (now?.reason !== 'InvalidSpec' && now?.reason !== 'Conflict') return;
    if (before?.reason === now.reason && before.observedGeneration === now.observedGeneration) return;
    this.#context.recordEvent(policy, now.reason, now.message);
  }
}

/** Everything but status. */
function getReconcileInputs({ metadata }: KubeObject): unknown[] {
  const { generation, labels, annotations, ownerReferences, deletionTimestamp } = metadata;
  return [generation, labels, annotations, ownerReferences, deletionTimestamp];
}

/** Ignores edits of status alone. An informer's resync passes the same object twice, and counts as a change. */
function onChange<T extends KubeObject>(callback: (object: T) => void): ResourceEventHandler<T> {
  return {
    add: callback,
    delete: callback,
    update(old, object) {
      if (old === object || !isDeepStrictEqual(getReconcileInputs(old), getReconcileInputs(object)))
        callback(object);
    },
  };
}

/**
 * Maps changes of Kubernetes objects to clusters to reconcile and policies whose status to update. A change to one
 * cluster or child has priority over a fleet-wide reconcile after a policy change.
 */
function addPolicyEventHandlers(
  { sources, objectIndex, configRetention }: ControllerContext,
  caches: PolicyCaches,
  children: PolicyReconciler,
  clusterQueue: RateLimitingQueue,
  statusQueue: RateLimitingQueue,
): void {
  const enqueuePolicy = (name: string): void =>
    statusQueue.addAfter(
      name,
      Math.max(MIN_REPORT_DELAY, caches.countClusters() * REPORT_DELAY_PER_CLUSTER),
      'normal',
    );
  const enqueueAllPolicies = (): void => caches.policies.store.keys().forEach(enqueuePolicy);
  function onClusterChange(key: string, priority: 'high' | 'normal'): void {
    if (!caches.isRelevant(key)) return;
    clusterQueue.add(key, priority);
    enqueueAllPolicies();
  }
  /** `object` is a cluster or its config. */
  function onSettingsChange(object: SourceObject): void {
    onClusterChange(toClusterKey(objectIndex.getClusterRef(object) ?? toClusterName(object)), 'high');
  }
  function onNamespaceChange(name: string): void {
    for (const cluster of caches.listClustersInNamespace(name))
      onClusterChange(toClusterKey(toClusterName(cluster)), 'normal');
  }
  function onPolicyChange(policy: ManagerPolicy): void {
    if (getPolicyBlockingReason(policy)?.reason !== 'InvalidSpec' && needsNamespaceLabels(policy)) {
      caches.watchNamespaces(onChange(({ metadata }) => onNamespaceChange(metadata.name)));
    }
    children.forget(policy.metadata.name);
    for (const key of caches.listClusterKeys()) clusterQueue.add(key, 'normal');
    enqueuePolicy(policy.metadata.name);
  }
  function onTaskChange(task: ManagerTask): void {
    children.clearExpectation(task);
    onClusterChange(toClusterKey(getTaskCluster(task)), 'high');
  }

  caches.policies.addHandler(onChange(onPolicyChange));
  for (const informer of [...caches.clusters.values(), sources.get(MANAGER_CLUSTER_CONFIGS.kind)])
    informer?.addHandler(onChange(onSettingsChange));
  configRetention.onExpiry(onSettingsChange);
  caches.tasks.addHandler(onChange(onTaskChange));
  caches.tasks.addHandler({
    // A task that no policy controls can hold the name that a child needs. Its clusterRef does not tell whose child
    // that is, so when it is deleted, every cluster of its namespace is synced.
    delete(task) {
      if (canCollideWithChild(task)) onNamespaceChange(task.metadata.namespace ?? '');
    },
    update(old, task) {
      if (!isDeepStrictEqual(old.status?.conditions, task.status?.conditions)) enqueueAllPolicies();
      // A retention that was carried over a change of tiers ends when the earlier snapshots have expired.
      const isCarrying = task.metadata.annotations?.[CHILD_METADATA.retentionCarriedThrough] !== undefined;
      const hasExpired = isCarrying && old.status?.snapshots?.oldest !== task.status?.snapshots?.oldest;
      if (hasExpired || (isInManager(old) && !isInManager(task)))
        onClusterChange(toClusterKey(getTaskCluster(task)), 'normal');
    },
  });
}

/** Few enough that another write never queues long behind theirs. */
const WORKER_COUNT = 4;
/**
 * A status covers the whole fleet, so changes are debounced. With a fixed delay, a change to every cluster would cost
 * quadratic time.
 */
const MIN_REPORT_DELAY = SECOND;
const REPORT_DELAY_PER_CLUSTER = MIN_REPORT_DELAY / 1000;
/** No event says that a cache can no longer be read, or that someone else wrote the status. */
const REPORT_PERIOD = MINUTE;

export async function run(context: ControllerContext, stop: AbortSignal): Promise<void> {
  const { settings, sources, log } = context;
  const tasks = sources.get(MANAGER_TASKS.kind) as Informer<ManagerTask> | undefined;
  if (!tasks) return log.info('Ignoring ManagerPolicies, since --controllers leaves out managertask');

  const caches = new PolicyCaches(context, tasks);
  const children = new PolicyReconciler(context, caches);
  const reporter = new PolicyReporter(context, caches);
  const clusterQueue = new RateLimitingQueue(context, { name: 'policy', backoff: API_SERVER_BACKOFF });
  const statusQueue = new RateLimitingQueue(context, { backoff: API_SERVER_BACKOFF });
  addPolicyEventHandlers(context, caches, children, clusterQueue, statusQueue);

  const clusterController: ControllerOptions = {
    queue: clusterQueue,
    workerCount: WORKER_COUNT,
    timeout: settings.syncTimeout,
    reconcile: (key, signal) => children.reconcile(parseClusterKey(key), signal),
    errorLog: { message: 'Cannot apply the policies to a cluster; will retry', once: true },
  };
  const statusController: ControllerOptions = {
    queue: statusQueue,
    workerCount: 1,
    timeout: settings.syncTimeout,
    reconcile: async (name, signal) =>
      (await reporter.report(name, signal)) ? { requeueAfter: REPORT_PERIOD } : {},
    errorLog: { message: "Cannot write a policy's status; will retry", once: true },
  };
  await runErrorGroup(stop, [
    (signal) => runController(clusterController, signal),
    (signal) => runController(statusController, signal),
  ]);
}
