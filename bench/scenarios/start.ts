/** From an empty Manager until every task is in it and every status is written. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { TrafficStats } from '../../sandbox/manager/simulator.ts';
import { SECOND } from '../../src/util/time.ts';
import { TASKS_PER_CLUSTER } from '../manager.ts';
import { getMonotonicMs } from '../time.ts';
import type { BenchmarkContext } from './context.ts';

/** Per cluster. */
export interface ClusterTraffic {
  readonly requests: number;
  readonly kilobytes: number;
}

export interface StartMeasurements {
  readonly tasksSeconds: number;
  readonly statusSeconds: number;
  readonly statusWritesEach: number;
  readonly trafficToTasks: ClusterTraffic;
  /** Includes the polls that begin before the last status is written. */
  readonly trafficToStatus: ClusterTraffic;
  readonly cpuSecondsToTasks: number;
  readonly cpuSeconds: number;
  /** This and `longestLeaseGapSeconds` include the `linger` period. */
  readonly peakMiB: number;
  readonly longestLeaseGapSeconds: number;
}

/** Memory may peak only in the polls that follow, so the controller is left running for `linger` ms. */
export async function measureStart(
  { fleet, manager, daemon }: BenchmarkContext,
  linger: number,
): Promise<StartMeasurements> {
  const { size } = fleet;
  const toElapsedSeconds = (at: number): number => (at - daemon.startedAt) / SECOND;
  const toClusterTraffic = ({ requests, replyBytes }: TrafficStats): ClusterTraffic => ({
    requests: requests / size,
    kilobytes: replyBytes / size / 1000,
  });

  const allTasksCreated = await daemon.waitUntil(
    () => manager.allTasksCreated,
    'every task to be in Manager',
  );
  const cpuSecondsToTasks = daemon.readCpuSeconds();
  await daemon.waitUntil(() => fleet.completedAt.size === size, 'every status to be written');
  const cpuSeconds = daemon.readCpuSeconds();
  const stats = await manager.getStats();
  if (stats.clusters !== size || stats.tasks < size * TASKS_PER_CLUSTER) {
    throw new Error(`Manager has ${stats.clusters} clusters and ${stats.tasks} tasks for a fleet of ${size}`);
  }
  await sleep(linger);

  await daemon.waitUntil(() => fleet.leaseRenewalTimes.length > 0, 'the Lease to be taken');
  const gaps = fleet.leaseRenewalTimes.map(
    (at, index) => (fleet.leaseRenewalTimes[index + 1] ?? getMonotonicMs()) - at,
  );
  return {
    tasksSeconds: toElapsedSeconds(allTasksCreated.at),
    statusSeconds: toElapsedSeconds(fleet.completedAt.values().reduce((a, b) => Math.max(a, b))),
    statusWritesEach: fleet.writeCount / size,
    trafficToTasks: toClusterTraffic(allTasksCreated.stats),
    trafficToStatus: toClusterTraffic(stats),
    cpuSecondsToTasks,
    cpuSeconds,
    peakMiB: daemon.readPeakMiB(),
    longestLeaseGapSeconds: Math.max(...gaps) / SECOND,
  };
}
