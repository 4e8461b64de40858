/**
 * Measures the latency from the end of a run to its status update at the default poll interval, and the request rate
 * while idle.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { ANNOTATIONS } from '../../src/api/names.ts';
import { MINUTE } from '../../src/util/time.ts';
import { BACKUP, getClusterName, NAMESPACE } from '../objects.ts';
import type { BenchmarkContext } from './context.ts';

export interface RunMeasurements {
  /** From the end of a run in Manager until its snapshot tag is in status. */
  readonly scheduledMs: number;
  readonly requestedMs: number;
  /** Requests to Manager per cluster in the next poll interval, excluding the single cluster list request. */
  readonly idleRequestsEach: number;
}

const DEFAULT_POLL_INTERVAL = MINUTE;

/** Applies the task with these annotations, and times the run that follows. */
async function measureRunLatency(
  { fleet, manager, daemon }: BenchmarkContext,
  annotations: Record<string, string>,
): Promise<number> {
  const [endedCount, observedCount] = [manager.runEndTimes.length, fleet.successObservedAt.size];
  await fleet.applyTask({
    metadata: { namespace: NAMESPACE, name: 'timed', annotations },
    spec: {
      clusterRef: { kind: 'ScyllaCluster', name: getClusterName(0) },
      schedule: { startDate: 'now+10s' },
      backup: { location: BACKUP.location },
    },
  });
  const endedAt = await daemon.waitUntil(() => manager.runEndTimes[endedCount], 'a run to end');
  return (
    (await daemon.waitUntil(
      () => [...fleet.successObservedAt.values()][observedCount],
      'its end to show in status',
    )) - endedAt
  );
}

export async function measureRuns(context: BenchmarkContext): Promise<RunMeasurements> {
  const { fleet, manager } = context;
  const scheduledMs = await measureRunLatency(context, {});
  const requestedMs = await measureRunLatency(context, { [ANNOTATIONS.runRequestedAt]: 'benchmark' });
  const before = (await manager.getStats()).requests;
  await sleep(DEFAULT_POLL_INTERVAL);
  const idleRequestsEach = ((await manager.getStats()).requests - before - 1) / fleet.size;
  await fleet.removeTasks();
  return { scheduledMs, requestedMs, idleRequestsEach };
}
