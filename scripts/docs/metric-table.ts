/** Registers the metrics as the daemon does, and reads their definitions back. Nothing is ever collected. */
import { Registry } from '@prometheus-io/client';
import { registerDrillGauges } from '../../src/controller/drill/reporter.ts';
import { registerPolicyGauges } from '../../src/controller/policy/controller.ts';
import { createRequestMetrics } from '../../src/managerclient/request-metrics.ts';
import { registerControllerMetrics } from '../../src/metrics/controller-metrics.ts';
import type { MetricSources } from '../../src/metrics/gauge-table.ts';
import {
  createEventLoopMonitor,
  registerLeaderGauge,
  registerProcessMetrics,
} from '../../src/server/metrics-routes.ts';
import { systemClock } from '../../src/util/clock.ts';
import { createQueueMetrics } from '../../src/workqueue/metrics.ts';
import { formatCode, formatTable, markLiteralsAsCode } from './markdown.ts';

/** The Prometheus client's types omit `labelNames`, and declare `type` as a number. */
interface MetricDefinition {
  readonly name: string;
  readonly help: string;
  readonly type: string;
  readonly labelNames: readonly string[];
}

const getDefinitions = (registry: Registry): MetricDefinition[] =>
  registry.getMetricsAsArray() as unknown as MetricDefinition[];

function getLeaderDefinitions(): MetricDefinition[] {
  const registry = new Registry();
  registerControllerMetrics(registry, {} as MetricSources);
  registerDrillGauges(registry, () => [], new Map());
  registerPolicyGauges(registry, new Map());
  createRequestMetrics(registry);
  createQueueMetrics(registry, 'sync', systemClock);
  return getDefinitions(registry);
}

function getReplicaDefinitions(): MetricDefinition[] {
  const registry = new Registry();
  registerLeaderGauge(registry, () => false);
  createEventLoopMonitor(registry, systemClock);
  registerProcessMetrics(registry);
  return getDefinitions(registry);
}

/** Each of the leader's metrics is in the first group whose pattern its name matches. */
const GROUPS = Object.entries({
  tasks: /controller_task_/,
  recovery: /controller_(backup|cluster_repair)_/,
  restores: /controller_(cluster_)?restore_/,
  drills: /controller_drill_/,
  clusters: /controller_(cluster_|conflicts|withheld|undeclared_)/,
  controller: /./,
});

const findMetricGroup = ({ name }: MetricDefinition): string | undefined =>
  GROUPS.find(([, pattern]) => pattern.test(name))?.[0];

export const getMetricDefinitions = (): MetricDefinition[] => [
  ...getLeaderDefinitions(),
  ...getReplicaDefinitions(),
];

export function renderMetricTable(group: string): string {
  const metrics =
    group === 'process'
      ? getReplicaDefinitions()
      : getLeaderDefinitions().filter((definition) => findMetricGroup(definition) === group);
  const sharedLabels = (metrics[0]?.labelNames ?? []).filter((label) =>
    metrics.every(({ labelNames }) => labelNames.includes(label)),
  );
  const rows = metrics.map(({ name, labelNames, help, type }) => {
    const specificLabels = labelNames.filter((label) => !sharedLabels.includes(label));
    return [
      formatCode(specificLabels.length > 0 ? `${name}{${specificLabels.join(',')}}` : name),
      markLiteralsAsCode(type === 'histogram' ? `${help} A histogram.` : help),
    ];
  });
  const preface =
    sharedLabels.length > 0 ? `Each has the labels ${sharedLabels.map(formatCode).join(', ')}.\n\n` : '';
  return preface + formatTable(['Metric', 'Meaning'], rows);
}
