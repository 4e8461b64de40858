/** The work queue's metrics, under client-go's names so that existing dashboards and alerts apply. */
import { Counter, Gauge, Histogram, type Registry } from '@prometheus-io/client';
import type { Clock } from '../util/clock.ts';
import { SECOND } from '../util/time.ts';
import type { QueueObserver } from './queue.ts';

/** Seconds, from a no-op reconcile to one that reaches its timeout. */
const BUCKETS = [0.001, 0.005, 0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300];

export interface QueueMetrics extends QueueObserver {
  /** The queue cannot tell a retry from any other delayed add, so its caller counts them. */
  onRetry(): void;
}

interface QueueSample {
  readonly depth: number;
  /** The age in seconds of each sync under way. */
  readonly running: readonly number[];
}

/** The metrics of one registry, which its queues share. */
interface MetricFamily {
  readonly queues: Map<string, () => QueueSample>;
  readonly adds: Counter<string>;
  readonly retries: Counter<string>;
  readonly waits: Histogram<string>;
  readonly runs: Histogram<string>;
}

interface MetricDescriptor {
  readonly name: string;
  readonly help: string;
  readonly labelNames: string[];
  readonly registers: Registry[];
}

const families = new WeakMap<Registry, MetricFamily>();

function registerMetricFamily(registry: Registry): MetricFamily {
  const queues = new Map<string, () => QueueSample>();
  const buildDescriptor = (suffix: string, help: string): MetricDescriptor => ({
    name: `workqueue_${suffix}`,
    help,
    labelNames: ['name'],
    registers: [registry],
  });
  const createGauge = (
    suffix: string,
    help: string,
    read: (snapshot: QueueSample) => number,
  ): Gauge<string> =>
    new Gauge({
      ...buildDescriptor(suffix, help),
      collect() {
        for (const [name, snapshot] of queues) this.set({ name }, read(snapshot()));
      },
    });
  const createHistogram = (suffix: string, help: string): Histogram<string> =>
    new Histogram({ ...buildDescriptor(suffix, help), buckets: BUCKETS });

  createGauge('depth', 'Keys that wait for a reconcile.', ({ depth }) => depth);
  createGauge('unfinished_work_seconds', 'Summed age of the reconciles in progress.', ({ running }) =>
    running.reduce((sum, age) => sum + age, 0),
  );
  createGauge(
    'longest_running_processor_seconds',
    'Age of the oldest reconcile in progress.',
    ({ running }) => Math.max(0, ...running),
  );
  return {
    queues,
    adds: new Counter(buildDescriptor('adds_total', 'Keys added, not counting those already waiting.')),
    retries: new Counter(buildDescriptor('retries_total', 'Retries scheduled after a failed reconcile.')),
    waits: createHistogram('queue_duration_seconds', 'Time from adding a key to the start of its reconcile.'),
    runs: createHistogram('work_duration_seconds', 'Duration of a reconcile.'),
  };
}

export function createQueueMetrics(registry: Registry, name: string, clock: Clock): QueueMetrics {
  const family = families.getOrInsertComputed(registry, registerMetricFamily);
  const labels = { name };
  const addedAt = new Map<string, number>();
  const startedAt = new Map<string, number>();
  const getSecondsSince = (time: number): number => (clock.monotonic() - time) / SECOND;
  const observe = (histogram: Histogram<string>, times: Map<string, number>, key: string): void => {
    const time = times.get(key);
    if (time !== undefined) histogram.observe(labels, getSecondsSince(time));
    times.delete(key);
  };

  family.queues.set(name, () => ({
    depth: addedAt.size,
    running: [...startedAt.values()].map(getSecondsSince),
  }));
  // A series that appears with its first event hides that event from rate().
  for (const counter of [family.adds, family.retries]) counter.inc(labels, 0);
  for (const histogram of [family.waits, family.runs]) histogram.zero(labels);

  return {
    onAdd(key) {
      family.adds.inc(labels);
      addedAt.set(key, clock.monotonic());
    },
    onStart(key) {
      observe(family.waits, addedAt, key);
      startedAt.set(key, clock.monotonic());
    },
    onFinish: (key) => observe(family.runs, startedAt, key),
    shutDown: () => addedAt.clear(),
    onRetry: () => family.retries.inc(labels),
  };
}
