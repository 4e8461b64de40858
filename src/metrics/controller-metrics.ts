/** Registers the controller's metrics, and declares the gauges about the controller as a whole. */
import { Counter, type Registry } from '@prometheus-io/client';
import { SECTIONS } from '../tasktypes/properties.ts';
import { SECOND } from '../util/time.ts';
import { CLUSTER_GAUGES, TASK_GAUGES } from './cluster-gauges.ts';
import { listCachingInformers } from './daemon-problems.ts';
import {
  CLUSTER_LABELS,
  DerivedGauge,
  getClusterLabels,
  type GaugeTable,
  type MetricSources,
} from './gauge-table.ts';
import { RECOVERY_GAUGES, RESTORE_GAUGES } from './recovery-gauges.ts';

const CONTROLLER_GAUGES: GaugeTable = [
  {
    name: 'orphans',
    help: 'Deleted objects whose clean-up is not finished, and deleted clusters that raise an alert.',
    getSamples: (sources) => [
      [{}, sources.listTombstones().filter(({ hold }) => hold !== 'elsewhere').length],
    ],
  },
  {
    name: 'cluster_deleted',
    help: "1 during the grace period of a cluster's deleted object, if it needed backups and they have stopped.",
    labelNames: CLUSTER_LABELS,
    getSamples: (sources) =>
      sources
        .listStatuses()
        .flatMap(([, { deletedCluster: owner }]) => (owner ? [[getClusterLabels({ owner }), 1]] : [])),
  },
  {
    name: 'deletions_withheld',
    help: 'Deleted objects whose clean-up requires confirmation.',
    getSamples: (sources) => [[{}, sources.listTombstones().filter(({ hold }) => hold === 'braked').length]],
  },
  {
    name: 'state_failing',
    help: '1 while the state ConfigMap is unreachable, unreadable or full, so that deletions are not recorded.',
    getSamples: (sources) => [[{}, sources.isStateFailing()]],
  },
  {
    name: 'leftovers',
    help: "Clusters and tasks of deleted objects that are not this installation's to clean up.",
    getSamples: (sources) => [
      [
        {},
        sources.listStatuses().reduce((count, [, { foreignOrphanCount }]) => count + foreignOrphanCount, 0),
      ],
    ],
  },
  {
    name: 'manager_up',
    help: "1 if Manager's clusters can be listed.",
    getSamples: (sources) => [[{}, sources.isManagerUp()]],
  },
  {
    name: 'manager_clock_skew_seconds',
    help: "How far Manager's clock is ahead of the controller's; negative if it is behind.",
    getSamples: (sources) => (sources.isManagerUp() ? [[{}, sources.getClockSkew() / SECOND]] : []),
  },
  {
    name: 'sync_delay_seconds',
    help: 'How long the cluster that has waited longest is past its poll.',
    getSamples: (sources) => [[{}, sources.getSyncDelay() / SECOND]],
  },
  {
    name: 'status_writes_failing',
    help: 'Objects whose status is out of date because it cannot be written.',
    getSamples: (sources) => [[{}, sources.countFailingStatusWrites()]],
  },
  {
    name: 'cluster_shard_overlap',
    help: '1 while the controller of another Manager reconciles the cluster too.',
    labelNames: CLUSTER_LABELS,
    getSamples: (sources) =>
      sources.listOverlappingClusters().map((cluster) => [getClusterLabels(cluster), 1]),
  },
  {
    name: 'informer_staleness_seconds',
    help: 'Time since the API server last confirmed a cache. Up to 40 is normal.',
    labelNames: ['resource'],
    getSamples: (sources) =>
      listCachingInformers(sources).map((informer) => [
        { resource: informer.name },
        informer.getStaleness() / SECOND,
      ]),
  },
  {
    name: 'informer_forbidden',
    help: '1 while the daemon may not list a resource that is installed and that it needs.',
    labelNames: ['resource'],
    getSamples: (sources) =>
      sources.listInformers().map(({ name, forbidden }) => [{ resource: name }, forbidden]),
  },
];

const PREFIX = 'manager_controller_';
const GAUGE_TABLES: readonly GaugeTable[] = [
  TASK_GAUGES,
  CLUSTER_GAUGES,
  RESTORE_GAUGES,
  RECOVERY_GAUGES,
  CONTROLLER_GAUGES,
];

export interface ControllerMetrics {
  recordDriftRepair(type: string): void;
}

export function registerControllerMetrics(registry: Registry, sources: MetricSources): ControllerMetrics {
  for (const row of GAUGE_TABLES.flat()) {
    new DerivedGauge(registry, { ...row, name: PREFIX + row.name }, () => row.getSamples(sources));
  }

  const driftCounter = new Counter({
    name: `${PREFIX}drift_repairs_total`,
    help: 'Writes that reverted a change made in Manager, by task type or "cluster".',
    labelNames: ['type'],
    registers: [registry],
  });
  // Prometheus sees no increase in a counter that first appears at 1, so each starts at 0.
  for (const type of ['cluster', ...SECTIONS.map((section) => section.type)]) driftCounter.inc({ type }, 0);
  return { recordDriftRepair: (type) => driftCounter.inc({ type }) };
}
