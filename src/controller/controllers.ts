/** Creates the caches that the controllers share, and starts every controller from one list. */
import { type Clientset, CONFIG_MAPS, type EventRecorder } from '../clientset/types.ts';
import { InformerFactory } from '../informers/factory.ts';
import type { ManagerClient } from '../managerclient/client.ts';
import { listDaemonProblems } from '../metrics/daemon-problems.ts';
import { STATE_CONFIG_MAP_NAME } from '../model/index.ts';
import { buildConfigReadError } from '../observer/desired/cluster-settings.ts';
import { ConfigRetention } from '../observer/desired/config-retention.ts';
import { ObjectIndex } from '../observer/desired/object-index.ts';
import { SecretCache } from '../observer/desired/secret-cache.ts';
import { isOnlyObserved } from '../observer/desired/source-kind.ts';
import type { SourceObject } from '../observer/desired/source.ts';
import { trimSource } from '../observer/desired/trim-source.ts';
import { ManagerClusterCache } from '../observer/observed/cluster-cache.ts';
import { OperatorProbe } from '../observer/operator-probe.ts';
import { isResourceRequired } from '../observer/required-resources.ts';
import {
  type ControllerSettings,
  getKindsDeferredToOperator,
  getWatchedKinds,
  shouldProbeForOperator,
} from '../observer/settings.ts';
import { BucketQueue } from '../snapshots/bucket-queue.ts';
import { createSnapshotFinder } from '../snapshots/restore-search.ts';
import { getHealthEntryName } from '../state/health-records.ts';
import { InventoryStore } from '../state/inventory-store.ts';
import { StateStore } from '../state/store.ts';
import { runErrorGroup, type Runnable } from '../util/clock.ts';
import { MINUTE, SECOND } from '../util/time.ts';
import type { QueueContext } from '../workqueue/rate-limiting-queue.ts';
import { type ClusterController, createClusterController } from './cluster/controller.ts';
import { PollScheduler } from './cluster/poll-scheduler.ts';
import { StatusBuffer } from './cluster/status-buffer.ts';
import type { ControllerContext, ControllerDescriptor } from './descriptor.ts';
import { createEventRecorder } from './event-recorder.ts';
import { BucketInventory } from './inventory/inventory.ts';
import { NodeHealthChecker } from './nodehealth/health-checker.ts';
import { StatusWriter } from './status-writer.ts';

/** The operator's objects are large, and a page is held in memory before it is trimmed. */
const PAGE_SIZE = 100;

/**
 * Many installations never have the operator's newer kinds, or permission to read them, so listing them is retried
 * rarely.
 */
const OBSERVED_KIND_RETRY_INTERVAL = 5 * MINUTE;

interface ControllersOptions extends QueueContext {
  readonly settings: ControllerSettings;
  /** The API server that holds the objects. */
  readonly kube: Clientset;
  /** The API server that stores the state ConfigMap. */
  readonly local: Clientset;
  readonly manager: ManagerClient;
  readonly descriptors: readonly ControllerDescriptor[];
  readonly recorder: EventRecorder;
  readonly localRecorder: EventRecorder;
}

export interface Controllers {
  /** The caches without which the workers can do nothing. Manager is not included. */
  listUnsyncedCaches(): string[];
  /** What is wrong with the daemon itself. */
  listProblems(): string[];
  run(signal: AbortSignal): Promise<void>;
}

/** An undefined component is one that the settings disable. */
function runAll(signal: AbortSignal, components: readonly ({ run: Runnable } | undefined)[]): Promise<void> {
  return runErrorGroup(
    signal,
    components.map((component) => async (stop) => component?.run(stop)),
  );
}

export function createControllers(options: ControllersOptions): Controllers {
  const { settings, kube, local, manager, registry, clock, random, log } = options;
  const { watchNamespace: namespace, controllers, resyncPeriod } = settings;
  const createdAt = clock.monotonic();
  const statusWriter = new StatusWriter(kube);
  const commonOptions = { settings, kube, manager, statusWriter, registry, clock, random, log };
  const poller = new PollScheduler(clock, settings.maxReconcileRate);
  const enqueueRateLimited = (key: string): void => poller.enqueue(key);

  const informerOptions = { minWatchSeconds: settings.minWatchSeconds, clock, random, log };
  const isRequired = isResourceRequired.bind(undefined, kube, settings);
  const factory = new InformerFactory({ ...informerOptions, clientset: kube, resyncPeriod, isRequired });
  const localFactory = new InformerFactory({ ...informerOptions, clientset: local, resyncPeriod: 0 });
  const sharedFactory = new InformerFactory({
    ...informerOptions,
    clientset: kube,
    resyncPeriod,
    isRequired,
  });
  const factories = [factory, localFactory, sharedFactory];
  const observedRetryInterval = Math.max(
    OBSERVED_KIND_RETRY_INTERVAL,
    (settings.minWatchSeconds ?? 0) * SECOND,
  );
  const informers = getWatchedKinds(settings).map((kind) => {
    const { resource } = kind;
    const refusedRetryInterval = isOnlyObserved(kind) ? observedRetryInterval : undefined;
    const transform = (object: SourceObject): SourceObject => trimSource(settings.kinds, object);
    const request = {
      selection: { namespace },
      transform,
      pageSize: PAGE_SIZE,
      optional: true,
      refusedRetryInterval,
    };
    return [resource.kind, factory.getInformer(resource, request)] as const;
  });
  const secrets = new SecretCache(factory, kube, namespace);
  const operator = shouldProbeForOperator(settings)
    ? new OperatorProbe({
        ...commonOptions,
        kinds: getKindsDeferredToOperator(settings),
        onChange: () => cluster.queue.enqueueAllRateLimited(),
      })
    : undefined;
  const configInformer = informers.find(([kind]) => settings.kinds[kind]?.role === 'config')?.[1];
  const isConfigCacheCurrent = (): boolean =>
    configInformer?.hasSynced === true && !configInformer.unavailable;
  const configReadError = buildConfigReadError(settings);
  const configRetention = new ConfigRetention(clock);
  const objectIndex: ObjectIndex = new ObjectIndex({
    settings,
    stores: Object.fromEntries(informers.map(([kind, { store }]) => [kind, store])),
    secrets: secrets.lookup,
    isOperatorInstalled: () => operator?.installed ?? false,
    getLatestObject: (object) => buffer.withPendingStatus(object),
    getConfigReadError: () =>
      stateStore.usesConfigs && !isConfigCacheCurrent() ? configReadError : undefined,
    configRetention,
  });
  const buffer: StatusBuffer = new StatusBuffer({
    ...commonOptions,
    getCachedObject: (ref) => objectIndex.find(ref),
    resync(ref) {
      const object = objectIndex.find(ref);
      if (object) enqueueRateLimited(objectIndex.getKey(object));
    },
  });

  function hasConfigs(): boolean | undefined {
    if (configInformer?.store.size) return true;
    return configInformer?.hasSynced ? false : undefined;
  }
  const recordEvent = createEventRecorder({ ...options, getStateConfigMap: () => stateStore.configMap });
  const stateStore: StateStore = new StateStore({
    ...commonOptions,
    local,
    objectIndex,
    hasConfigs,
    getServedKinds: () => new Map(informers.map(([kind, { isServed }]) => [kind, isServed])),
    onChange: (key) => cluster.queue.enqueue(key),
    recordAlert: (reason, message) => recordEvent(undefined, reason, message),
  });
  const clusterCache: ManagerClusterCache = new ManagerClusterCache({
    manager,
    clock,
    onChange: (changed) => objectIndex.getKeysForCluster(changed).forEach(enqueueRateLimited),
    onRemove: (removed) => stateStore.recordRemovedCluster(removed),
  });
  const context: ControllerContext = {
    ...commonOptions,
    objectIndex,
    configRetention,
    clusterCache,
    sources: new Map(informers),
    factory: sharedFactory,
    recordEvent,
    problems: new Map(),
  };

  const buckets = new BucketQueue(manager);
  const snapshotFinder = createSnapshotFinder({ manager, buckets });
  const inventoryStore = new InventoryStore({ local, namespace: settings.namespace, clock, log });
  const inventory = controllers.has('inventory')
    ? new BucketInventory({
        ...context,
        buckets,
        store: inventoryStore,
        interval: settings.inventoryInterval,
      })
    : undefined;
  const healthChecks = controllers.has('healthcheck')
    ? new NodeHealthChecker({ ...context, onChange: enqueueRateLimited })
    : undefined;
  const cluster: ClusterController = createClusterController(context, {
    poller,
    secrets,
    factories,
    stateStore,
    buffer,
    healthChecks,
    snapshotFinder,
    inventory,
    inventoryStore,
  });
  const lazyControllers = options.descriptors
    .filter(({ name }) => controllers.has(name))
    .map((descriptor) => ({
      run: async (stop: AbortSignal) => (await descriptor.load()).run(context, stop),
    }));

  function recordConfigUsage(): void {
    if (hasConfigs() === !stateStore.usesConfigs) stateStore.requestRefresh();
  }

  async function run(signal: AbortSignal): Promise<void> {
    await Promise.all([factory.waitForSync(signal), operator?.open(signal), stateStore.open(signal)]);
    if (signal.aborted) return;
    configInformer?.addHandler({ add: recordConfigUsage, delete: recordConfigUsage });
    recordConfigUsage();
    await cluster.open(signal);
    const isListed = cluster.metricSources.isManagerUp();
    const entryNames = [
      ...clusterCache.list().map(({ id }) => id),
      ...cluster.queue.reconcilers.keys().map(getHealthEntryName),
    ];
    await inventoryStore.open(isListed ? entryNames : undefined, signal);
    log.info('Caches are synced; starting workers', {
      instance: stateStore.instance,
      manager: clusterCache.version || undefined,
    });
    await runAll(signal, [
      snapshotFinder,
      inventory,
      inventoryStore,
      configRetention,
      cluster,
      stateStore,
      buffer,
      operator,
      healthChecks,
      ...lazyControllers,
    ]);
  }

  const requestStateRefresh = (): void => stateStore.requestRefresh();
  for (const [, informer] of informers) informer.addHandler({ servedChange: requestStateRefresh });
  localFactory
    .getInformer(CONFIG_MAPS, {
      selection: {
        namespace: settings.namespace,
        fieldSelector: `metadata.name=${STATE_CONFIG_MAP_NAME}`,
        metadataOnly: true,
      },
    })
    .addHandler({ add: requestStateRefresh, update: requestStateRefresh, delete: requestStateRefresh });

  /** Each kind is optional, but a daemon that may list none of them can do no work. */
  function listBlockingInformers(): string[] {
    if (informers.some(([, { unavailable }]) => !unavailable)) return [];
    return informers.flatMap(([, { name, forbidden }]) => (forbidden ? `${name} (forbidden)` : []));
  }

  return {
    listUnsyncedCaches: () => [
      ...factory.listUnsynced(),
      ...listBlockingInformers(),
      ...(stateStore.configMap ? [] : [`configmap/${STATE_CONFIG_MAP_NAME}`]),
      ...(operator && operator.installed === undefined ? ['discovery'] : []),
    ],
    listProblems: () => [
      ...listDaemonProblems(cluster.metricSources, clock.monotonic() - createdAt),
      ...context.problems.values(),
    ],
    run: (signal) => runAll(signal, [...factories, { run }]),
  };
}
