/** How long an edit takes to reach Manager. */
import { setTimeout as sleep } from 'node:timers/promises';
import type { BenchmarkContext } from './context.ts';

export interface EditLatency {
  readonly medianMs: number;
  readonly p90Ms: number;
  readonly worstMs: number;
}

export interface HangLatency {
  /** The first edit after the others begin to hang. */
  readonly unknownMs: number;
  /** The worst of several, once a request for each of the others has timed out. */
  readonly knownMs: number;
}

export const HANGING_CLUSTERS = 20;
/** The latency of each write to the healthy cluster. The controller must not classify that cluster as hanging. */
export const SLOW_WRITE_MS = 2500;
const EDITS_DURING_HANG = 3;
/** Allows one edit's status write before the next edit. It is prime, so that edits do not synchronize with polls. */
const PAUSE_MS = 97;

/** Measures from the API server's response until Manager has handled the update, including the simulator's latency. */
async function measureEditLatency(
  { fleet, manager, daemon }: BenchmarkContext,
  index: number,
): Promise<number> {
  await sleep(PAUSE_MS);
  const { retention, at } = await fleet.editRetention(index);
  return (await daemon.waitUntil(() => manager.updatedAt.get(retention), 'an edit to reach Manager')) - at;
}

export async function measureEdits(context: BenchmarkContext, count: number): Promise<EditLatency> {
  const times: number[] = [];
  for (let edit = 0; edit < count; edit++)
    times.push(await measureEditLatency(context, Math.floor((edit * context.fleet.size) / count)));
  times.sort((a, b) => a - b);
  const getQuantile = (fraction: number): number => times[Math.ceil(fraction * count) - 1] ?? NaN;
  return { medianMs: getQuantile(0.5), p90Ms: getQuantile(0.9), worstMs: getQuantile(1) };
}

export async function measureHang(context: BenchmarkContext): Promise<HangLatency> {
  const { fleet, manager, daemon } = context;
  const hangingIndexes = [...Array(HANGING_CLUSTERS).keys()];
  const editHangingClusters = (): Promise<unknown> =>
    Promise.all(hangingIndexes.map((index) => fleet.editRetention(index)));
  const healthyIndex = HANGING_CLUSTERS;

  await manager.delayWrites(healthyIndex, SLOW_WRITE_MS);
  for (const index of hangingIndexes) await manager.hangCluster(index);
  await editHangingClusters();
  const unknownMs = await measureEditLatency(context, healthyIndex);

  // A cluster receives a second request only after its first has timed out.
  await daemon.waitUntil(
    () =>
      [...manager.hangingRequestCounts.values()].filter((requests) => requests > 1).length ===
      HANGING_CLUSTERS,
    'each hanging cluster to be tried again',
  );
  let knownMs = 0;
  for (let edit = 0; edit < EDITS_DURING_HANG; edit++) {
    await editHangingClusters();
    knownMs = Math.max(knownMs, await measureEditLatency(context, healthyIndex));
  }
  await manager.stopHanging();
  return { unknownMs, knownMs };
}
