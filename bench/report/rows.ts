/** Compares the measurements with their targets. A row exists only if its value was measured. */
import { type BenchmarkCommand, COMMANDS } from '../commands/table.ts';
import { REFERENCE_SIZE, SMALL_FLEET, type BenchmarkMeasurements } from '../measure.ts';
import type { BenchmarkOptions } from '../options.ts';
import { HANGING_CLUSTERS, SLOW_WRITE_MS } from '../scenarios/edits.ts';
import type { StartMeasurements } from '../scenarios/start.ts';

export interface BenchmarkRow {
  readonly figure: string;
  readonly unit: string;
  readonly ours: number;
  readonly original?: number;
  /** The original without its client-side rate limit. */
  readonly unlimited?: number;
  /** The maximum value that meets the target, and its basis. A row without a target is informational. */
  readonly target?: { readonly atMost: number; readonly basis?: string };
  readonly met?: boolean;
}

interface BaselineMeasurements {
  readonly original?: BenchmarkMeasurements;
  readonly unlimited?: BenchmarkMeasurements;
}

type MeasurementReader = (measurements: BenchmarkMeasurements) => number | undefined;
type RowTarget = BenchmarkRow['target'];
type RowSpec = readonly [figure: string, unit: string, read: MeasurementReader, target?: RowTarget];

type ComparedMetric = 'tasksSeconds' | 'statusSeconds' | 'cpuSeconds';

/**
 * A target of `ratio` times scylla-operator's value. `recordedValue`, measured on two cores, is the fallback without
 * `--baseline`.
 */
interface BaselineComparison {
  readonly ratio: number;
  readonly description: string;
  readonly recordedValue: number;
}

/** For `REFERENCE_SIZE` clusters. */
const COMPARISONS: Readonly<Record<ComparedMetric, BaselineComparison>> = {
  tasksSeconds: { ratio: 1 / 6, description: 'a sixth of', recordedValue: 28 },
  statusSeconds: { ratio: 1 / 12, description: 'a twelfth of', recordedValue: 123 },
  cpuSeconds: { ratio: 1 / 8, description: 'an eighth of', recordedValue: 41 },
};
const MEMORY_TARGET: RowTarget = { atMost: 125 };
const POLICY_TARGET: RowTarget = { atMost: 82 / 4, basis: "a quarter of release 0.2.0's recorded 82 s" };
const EDIT_TARGET: RowTarget = { atMost: 10 };
const RUN_END_TARGET: RowTarget = { atMost: 5000 };
/** Renewals are 10 s apart, and the leader gives up after 35 s. */
const LEASE_GAP_TARGET: RowTarget = { atMost: 20, basis: 'no renewal missed' };
const LINEAR_TOLERANCE = 1.1;

const formatClusterCount = (size: number): string => `${size.toLocaleString('en')} clusters`;
const getFleetSizes = (record: object): number[] => Object.keys(record).map(Number);

function buildStartSpecs(size: number, original: BenchmarkMeasurements | undefined): RowSpec[] {
  const buildSpec = (
    figure: string,
    unit: string,
    read: (start: StartMeasurements) => number,
    target?: RowTarget,
  ): RowSpec => [
    `${formatClusterCount(size)}: ${figure}`,
    unit,
    ({ start }) => start[size] && read(start[size]),
    target,
  ];
  const buildComparedSpec = (figure: string, unit: string, key: ComparedMetric): RowSpec => {
    const comparison = size === REFERENCE_SIZE ? COMPARISONS[key] : undefined;
    const measured = original?.start[size]?.[key];
    const target = comparison && {
      atMost: (measured ?? comparison.recordedValue) * comparison.ratio,
      basis: `${comparison.description} the original${measured === undefined ? `'s recorded ${comparison.recordedValue} ${unit}` : ''}`,
    };
    return buildSpec(figure, unit, (start) => start[key], target);
  };
  return [
    buildComparedSpec('until every task is in Manager', 's', 'tasksSeconds'),
    buildComparedSpec('until every status is written', 's', 'statusSeconds'),
    buildSpec('status writes a cluster', '', (start) => start.statusWritesEach, { atMost: 1 }),
    buildSpec('requests a cluster, to the last task', '', (start) => start.trafficToTasks.requests, {
      atMost: 6,
    }),
    buildSpec('requests a cluster, to the last status', '', (start) => start.trafficToStatus.requests, {
      atMost: 6,
    }),
    buildSpec('replies a cluster, to the last task', 'kB', (start) => start.trafficToTasks.kilobytes, {
      atMost: 8,
    }),
    buildSpec('replies a cluster, to the last status', 'kB', (start) => start.trafficToStatus.kilobytes, {
      atMost: 8,
    }),
    buildComparedSpec('CPU, to the last status', 's', 'cpuSeconds'),
    buildSpec(
      'peak memory',
      'MiB',
      (start) => start.peakMiB,
      size === REFERENCE_SIZE ? MEMORY_TARGET : undefined,
    ),
  ];
}

function buildGrowthSpecs(ours: BenchmarkMeasurements): RowSpec[] {
  const [from, to] = getFleetSizes(ours.start).slice(-2);
  if (from === undefined || to === undefined) return [];
  const measurements = [
    ['time to the last task', 'tasksSeconds'],
    ['time to the last status', 'statusSeconds'],
    ['CPU', 'cpuSeconds'],
    ['peak memory', 'peakMiB'],
  ] as const;
  return measurements.map(([figure, key]) => [
    `From ${from.toLocaleString('en')} to ${formatClusterCount(to)}: ${figure}`,
    '×',
    ({ start }) => start[from] && start[to] && start[to][key] / start[from][key],
    { atMost: (to / from) * LINEAR_TOLERANCE, basis: 'linear, within a tenth' },
  ]);
}

function buildLeaseSpecs({ stall }: BenchmarkMeasurements): RowSpec[] {
  if (!stall) return [];
  const size = stall.clusters;
  return [
    [
      `${formatClusterCount(size)}: worst event-loop stall`,
      'ms',
      (measurements) => measurements.stall?.worstMs,
    ],
    [
      `${formatClusterCount(size)}: longest gap between Lease renewals`,
      's',
      ({ start }) => start[size]?.longestLeaseGapSeconds,
      LEASE_GAP_TARGET,
    ],
  ];
}

function buildSecretSpecs({ secrets }: BenchmarkMeasurements, count: number): RowSpec[] {
  if (!secrets) return [];
  const figure = `${formatClusterCount(SMALL_FLEET)}: peak memory beside ${count.toLocaleString('en')} unrelated 20 kB Secrets`;
  const basis = `15% over the ${secrets.withoutMiB.toFixed(1)} MiB without them`;
  return [
    [
      figure,
      'MiB',
      (measurements) => measurements.secrets?.withMiB,
      { atMost: secrets.withoutMiB * 1.15, basis },
    ],
  ];
}

function buildEditSpecs(ours: BenchmarkMeasurements, editFleet: number): RowSpec[] {
  const settings = [
    ['edits', 'edit'],
    ['editsWhilePolling', 'edit during constant polling'],
  ] as const;
  const hangLabel = `${formatClusterCount(editFleet)}: edit that takes Manager ${SLOW_WRITE_MS / 1000} s, while ${HANGING_CLUSTERS} others hang`;
  return [
    ...settings.flatMap(([key, description]) =>
      getFleetSizes(ours[key]).flatMap((size): RowSpec[] => [
        [
          `${formatClusterCount(size)}: ${description}, median`,
          'ms',
          (measurements) => measurements[key][size]?.medianMs,
          EDIT_TARGET,
        ],
        [
          `${formatClusterCount(size)}: ${description}, 90th percentile`,
          'ms',
          (measurements) => measurements[key][size]?.p90Ms,
        ],
      ]),
    ),
    [`${hangLabel}, at first`, 'ms', ({ hang }) => hang?.unknownMs, { atMost: 10_000 }],
    [`${hangLabel}, once they are known to hang`, 'ms', ({ hang }) => hang?.knownMs, { atMost: 3000 }],
  ];
}

function buildRunSpecs(editFleet: number): RowSpec[] {
  const fleet = formatClusterCount(editFleet);
  const idleTarget = { atMost: 1.02, basis: 'one, and a poll may fall on both edges of the minute' };
  return [
    [
      `${fleet}: end of a scheduled run until it is in status`,
      'ms',
      ({ runs }) => runs?.scheduledMs,
      RUN_END_TARGET,
    ],
    [
      `${fleet}: end of a requested run until it is in status`,
      'ms',
      ({ runs }) => runs?.requestedMs,
      RUN_END_TARGET,
    ],
    [
      `${fleet}: requests a cluster in a minute without runs`,
      '',
      ({ runs }) => runs?.idleRequestsEach,
      idleTarget,
    ],
  ];
}

function buildEnduranceSpecs({ endurance }: BenchmarkMeasurements): RowSpec[] {
  if (!endurance) return [];
  const { early, simulatedMinutes } = endurance;
  const after = `${formatClusterCount(endurance.clusters)}, after ${simulatedMinutes} simulated minutes`;
  // Requests in flight hold a few sockets and timers, and compiled code adds a little heap.
  const tolerances = [
    ['heap', 'MiB', 'heapMiB', Math.max(1, early.heapMiB * 0.05)],
    ['sockets', '', 'sockets', 5],
    ['timers', '', 'timers', 5],
  ] as const;
  return [
    [`${after}: requests to Manager`, '', (measurements) => measurements.endurance?.managerRequests],
    ...tolerances.map(([figure, unit, key, tolerance]): RowSpec => [
      `${after}: ${figure}`,
      unit,
      (measurements) => measurements.endurance?.late[key],
      { atMost: early[key] + tolerance, basis: `flat: ${Number(early[key].toFixed(1))} early on` },
    ]),
  ];
}

function buildPolicySpecs({ policy }: BenchmarkMeasurements): RowSpec[] {
  if (!policy) return [];
  const label = `${formatClusterCount(policy.clusters)}, one policy of two tasks`;
  const target = policy.clusters <= REFERENCE_SIZE ? POLICY_TARGET : undefined;
  return [
    [`${label}: until it is ready`, 's', (measurements) => measurements.policy?.seconds, target],
    [`${label}: writes to Kubernetes a task`, '', (measurements) => measurements.policy?.writesPerTask],
    [`${label}: writes afterwards`, '', (measurements) => measurements.policy?.laterWrites, { atMost: 0 }],
  ];
}

function buildCommandSpecs(ours: BenchmarkMeasurements, { name, maxSeconds }: BenchmarkCommand): RowSpec[] {
  const sizes = getFleetSizes(ours.commands[name] ?? {});
  const figures = [
    ['time', 's', 'seconds'],
    ['CPU', 's', 'cpuSeconds'],
    ['peak memory', 'MiB', 'peakMiB'],
    ['requests to Manager', '', 'managerRequests'],
  ] as const;
  return sizes.flatMap((size, index) =>
    figures.map(([figure, unit, key]): RowSpec => {
      const previousSize = sizes[index - 1] ?? 0;
      const previous = ours.commands[name]?.[previousSize];
      const linearTarget = previous && {
        atMost: previous[key] * (size / previousSize) * LINEAR_TOLERANCE,
        basis: 'linear, within a tenth',
      };
      const hasFixedTarget = key === 'seconds' && maxSeconds !== undefined && size === REFERENCE_SIZE;
      return [
        `${formatClusterCount(size)}, ${name}: ${figure}`,
        unit,
        ({ commands }) => commands[name]?.[size]?.[key],
        hasFixedTarget ? { atMost: maxSeconds } : linearTarget,
      ];
    }),
  );
}

export function buildReportRows(
  ours: BenchmarkMeasurements,
  { original, unlimited }: BaselineMeasurements,
  { secrets, editFleet }: Pick<BenchmarkOptions, 'secrets' | 'editFleet'>,
): BenchmarkRow[] {
  const specs = [
    ...getFleetSizes(ours.start).flatMap((size) => buildStartSpecs(size, original)),
    ...buildGrowthSpecs(ours),
    ...buildLeaseSpecs(ours),
    ...buildSecretSpecs(ours, secrets),
    ...buildEditSpecs(ours, editFleet),
    ...buildRunSpecs(editFleet),
    ...buildEnduranceSpecs(ours),
    ...buildPolicySpecs(ours),
    ...COMMANDS.flatMap((command) => buildCommandSpecs(ours, command)),
  ];
  return specs.flatMap(([figure, unit, read, target]) => {
    const value = read(ours);
    if (value === undefined) return [];
    const met = target && value <= target.atMost;
    return [
      {
        figure,
        unit,
        ours: value,
        original: original && read(original),
        unlimited: unlimited && read(unlimited),
        target,
        met,
      },
    ];
  });
}
