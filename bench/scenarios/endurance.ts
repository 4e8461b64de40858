/**
 * Runs the built command on real sockets with an accelerated clock. The API server runs in real time, so every watch
 * times out as idle and is reopened. Manager drops its connections periodically.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import type { BenchmarkContext } from './context.ts';

export interface ResourceUsage {
  readonly heapMiB: number;
  readonly sockets: number;
  readonly timers: number;
}

export interface EnduranceMeasurements {
  readonly clusters: number;
  readonly simulatedMinutes: number;
  readonly speed: number;
  readonly managerRequests: number;
  readonly samples: readonly ResourceUsage[];
  /**
   * The minimum in the second quarter (after warm-up) and in the last quarter. A leak raises the minimum; transient
   * load does not.
   */
  readonly early: ResourceUsage;
  readonly late: ResourceUsage;
}

const SAMPLE_COUNT = 24;
const SAMPLES_BETWEEN_OUTAGES = 4;
const OUTAGE_DURATION = 5 * SECOND;
/** The limit under the default flags. */
const MAX_POLLS_PER_SECOND = 100;
/** The rate that one core sustains. */
const REAL_POLLS_PER_SECOND = 500;
const MAX_CLOCK_SPEED = 30;

/**
 * With an accelerated clock the default renew deadline would be one real second, which a garbage collection on a loaded
 * machine can exceed.
 */
export const ENDURANCE_FLAGS = [
  '--leader-election-lease-duration=1h',
  '--leader-election-renew-deadline=30m',
];

export function computeClockSpeed(clusters: number): number {
  const pollsPerSecond = Math.min(MAX_POLLS_PER_SECOND, clusters / (MINUTE / SECOND));
  return Math.min(MAX_CLOCK_SPEED, REAL_POLLS_PER_SECOND / pollsPerSecond);
}

function getMinimumUsage(samples: readonly ResourceUsage[]): ResourceUsage {
  const getMinimum = (key: keyof ResourceUsage): number => Math.min(...samples.map((sample) => sample[key]));
  return { heapMiB: getMinimum('heapMiB'), sockets: getMinimum('sockets'), timers: getMinimum('timers') };
}

export async function measureEndurance(
  { fleet, manager, daemon }: BenchmarkContext,
  duration: number,
): Promise<EnduranceMeasurements> {
  const speed = computeClockSpeed(fleet.size);
  const before = await manager.getStats();
  const samples: ResourceUsage[] = [];
  while (samples.length < SAMPLE_COUNT) {
    if (samples.length % SAMPLES_BETWEEN_OUTAGES === 1) {
      await manager.setDown(true);
      await sleep(OUTAGE_DURATION / speed);
      await manager.setDown(false);
    }
    await sleep(duration / SAMPLE_COUNT / speed);
    const { heapBytes, timers } = await daemon.takeSample();
    samples.push({ heapMiB: heapBytes / 2 ** 20, sockets: daemon.countSockets(), timers });
  }
  return {
    clusters: fleet.size,
    simulatedMinutes: duration / MINUTE,
    speed,
    managerRequests: (await manager.getStats()).requests - before.requests,
    samples,
    early: getMinimumUsage(samples.slice(SAMPLE_COUNT / 4, SAMPLE_COUNT / 2)),
    late: getMinimumUsage(samples.slice(-SAMPLE_COUNT / 4)),
  };
}
