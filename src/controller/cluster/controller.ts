/** The cluster controller. `reconciler.ts` reconciles one cluster, and `reconcile-queue.ts` decides when. */
import { BackupScheduleIndex } from '../../backup/schedule-index.ts';
import type { InformerFactory } from '../../informers/factory.ts';
import { registerControllerMetrics } from '../../metrics/controller-metrics.ts';
import type { MetricSources } from '../../metrics/gauge-table.ts';
import type { SecretCache } from '../../observer/desired/secret-cache.ts';
import { OwnerLookup } from '../../observer/observed/owner-lookup.ts';
import { runErrorGroup } from '../../util/clock.ts';
import type { ControllerContext } from '../descriptor.ts';
import { createSourceHandler } from './handlers.ts';
import { createSkewReporter, ManagerMonitor, type MonitorHandler } from './manager-monitor.ts';
import type { PollScheduler } from './poll-scheduler.ts';
import { ReconcileQueue } from './reconcile-queue.ts';
import type { ReconcileContext } from './reconciler.ts';

interface ClusterControllerOptions extends Pick<
  ReconcileContext,
  'stateStore' | 'buffer' | 'healthChecks' | 'snapshotFinder' | 'inventory' | 'inventoryStore'
> {
  readonly poller: PollScheduler;
  readonly secrets: SecretCache;
  readonly factories: readonly InformerFactory[];
}

export interface ClusterController {
  readonly metricSources: MetricSources;
  readonly queue: ReconcileQueue;
  /** Call it once the caches have synced, since an object's key depends on the caches of the other kinds. */
  open(signal: AbortSignal): Promise<void>;
  run(signal: AbortSignal): Promise<void>;
}

export function createClusterController(
  shared: ControllerContext,
  { poller, secrets, factories, ...components }: ClusterControllerOptions,
): ClusterController {
  const { settings, kube, manager, objectIndex, clusterCache, sources, recordEvent, registry, log } = shared;
  const { stateStore, buffer, healthChecks } = components;
  const monitor = new ManagerMonitor({ ...shared, pollInterval: settings.pollInterval });
  const metricSources: MetricSources = {
    listStatuses: () => [...queue.reconcilers].map(([key, { status }]) => [key, status] as const),
    getNodeHealth: (key) => healthChecks?.getLastResult(key),
    isManagerUp: () => monitor.isUp,
    getClockSkew: () => manager.clockSkew,
    getSyncDelay: () => queue.maxDelay,
    countFailingStatusWrites: () => buffer.failingCount,
    listOverlappingClusters: () =>
      [...queue.reconcilers.values()].flatMap(({ overlapDetector, status }) =>
        overlapDetector.hasOverlap ? status.clusters : [],
      ),
    listTombstones: () => stateStore.listTombstones(),
    isStateFailing: () => stateStore.isFailing,
    listInformers: () => factories.flatMap((item) => item.informers),
  };
  const context: ControllerContext & ReconcileContext = {
    ...shared,
    ...components,
    owners: new OwnerLookup(kube, objectIndex, (kind) => sources.get(kind)?.epoch),
    backupScheduleIndex: new BackupScheduleIndex(),
    getOutage: () => monitor.outage,
    enqueueRateLimited: (key) => poller.enqueue(key),
    requestOutageCheck: () => monitor.requestCheck(),
    metrics: registerControllerMetrics(registry, metricSources),
  };
  const queue: ReconcileQueue = new ReconcileQueue(context, poller);

  const reportClockSkew = createSkewReporter(recordEvent);
  const monitorHandler: MonitorHandler = {
    onListed() {
      reportClockSkew(manager.clockSkew);
      const keys = objectIndex.getOrphanKeys(clusterCache.list());
      keys.filter((key) => !queue.reconcilers.has(key)).forEach(context.enqueueRateLimited);
    },
    onDown(cause) {
      recordEvent(undefined, 'ManagerUnavailable', cause);
      queue.enqueueAllRateLimited();
    },
    onRecovered() {
      recordEvent(undefined, 'Recovered', 'Manager can be read again');
      queue.onManagerRecovered();
    },
  };

  return {
    queue,
    metricSources,
    open(signal) {
      const handler = createSourceHandler(context, queue, log);
      for (const informer of sources.values()) informer.addHandler(handler);
      secrets.onChange((secret) =>
        objectIndex.getKeysUsingSecret(secret).forEach((key) => queue.enqueue(key)),
      );
      return monitor.open(monitorHandler, signal);
    },
    run: (signal) =>
      runErrorGroup(signal, [(stop) => queue.run(stop), (stop) => monitor.run(monitorHandler, stop)]),
  };
}
