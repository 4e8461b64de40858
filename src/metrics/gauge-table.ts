/** Gauges are declared as tables. List a new table in `controller-metrics.ts`. */
import { Gauge, type MetricObjectWithValues, type MetricValue, type Registry } from '@prometheus-io/client';
import type { AnyInformer } from '../informers/factory.ts';
import type { OwnerRef } from '../model/index.ts';
import type { NodeHealth } from '../model/status-input.ts';
import type { OwnerTombstone } from '../state/section.ts';
import type { ClusterStatus, ReconcileStatus, TaskStatus } from '../status/types.ts';

/** A value that is undefined has no series. */
export type SampleValue = number | boolean | undefined;
export type SampleLabels = Readonly<Record<string, string>>;
export type GaugeSample = readonly [labels: SampleLabels, value: SampleValue];

export interface GaugeSpec {
  readonly name: string;
  /** The manual's table of metrics shows this and the labels' names too. */
  readonly help: string;
  readonly labelNames?: readonly string[];
  /** For samples with the same labels, which Prometheus would refuse. The default is the greater. */
  readonly merge?: (a: number, b: number) => number;
}

/** A gauge that is computed at each scrape, so its series vanish with their objects and cost nothing in between. */
export class DerivedGauge extends Gauge<string> {
  readonly #samples: () => readonly GaugeSample[];
  readonly #merge: (a: number, b: number) => number;

  constructor(
    registry: Registry,
    { name, help, labelNames = [], merge = Math.max }: GaugeSpec,
    getSamples: () => readonly GaugeSample[],
  ) {
    super({ name, help, labelNames, registers: [registry] });
    this.#samples = getSamples;
    this.#merge = merge;
  }

  override async get(): Promise<MetricObjectWithValues<MetricValue<string>>> {
    const series = new Map<string, MetricValue<string>>();
    for (const [labels, sample] of this.#samples()) {
      if (sample === undefined) continue;
      const id = Object.values(labels).join('\n');
      const existing = series.get(id);
      series.set(id, {
        labels,
        value: existing ? this.#merge(existing.value, Number(sample)) : Number(sample),
      });
    }
    return { ...(await super.get()), values: [...series.values()] };
  }
}

export interface MetricSources {
  /** The last result of each key. */
  listStatuses(): readonly (readonly [key: string, status: ReconcileStatus])[];
  getNodeHealth(key: string): NodeHealth | undefined;
  /** Undefined before the first attempt. */
  isManagerUp(): boolean | undefined;
  /** These two are in milliseconds. */
  getClockSkew(): number;
  getSyncDelay(): number;
  countFailingStatusWrites(): number;
  /** The clusters that the controller of another Manager reconciles too. */
  listOverlappingClusters(): readonly ClusterStatus[];
  listTombstones(): readonly OwnerTombstone[];
  isStateFailing(): boolean;
  listInformers(): readonly AnyInformer[];
}

/** A gauge, named without the common prefix, and the samples that one `T` adds to it. */
export interface GaugeRow<T> extends GaugeSpec {
  readonly getSamples: (subject: T) => readonly GaugeSample[];
}

export const CLUSTER_LABELS = ['namespace', 'cluster'] as const;

export const getClusterLabels = ({ owner }: { readonly owner: OwnerRef }): SampleLabels => ({
  namespace: owner.namespace,
  cluster: owner.name,
});

export const TASK_NAME_LABELS = ['task', 'task_name'] as const;

/** `task` is an entry's name in Manager, or else that of the task's object. `task_name` is what `status` prints. */
export const getTaskNameLabels = ({ owner, clusterOwner, name }: TaskStatus): SampleLabels => ({
  task: owner.uid === clusterOwner?.uid ? name : owner.name,
  task_name: name,
});

/** A scratch or opted-out cluster has no series, so it raises no alert. */
export const isMonitored = ({ owner, mode }: ClusterStatus): boolean => !owner.scratch && mode !== 'ignore';

/** While a value is stale, a 1 is kept so that its alert keeps firing. A 0 would imply health, so it has no series. */
export const toAlertSample = (isFiring: boolean | undefined, isCurrent: boolean): SampleValue =>
  isCurrent || isFiring ? isFiring : undefined;

export type GaugeTable = readonly GaugeRow<MetricSources>[];

/** Gauges with samples for each of the `subjects`, such as every task. A row names only the labels that it adds. */
export function buildGaugeTable<T>(
  getSubjects: (sources: MetricSources) => readonly T[],
  labelNames: readonly string[],
  rows: readonly GaugeRow<T>[],
): GaugeTable {
  return rows.map((row) => ({
    ...row,
    labelNames: [...labelNames, ...(row.labelNames ?? [])],
    getSamples: (sources) => getSubjects(sources).flatMap(row.getSamples),
  }));
}
