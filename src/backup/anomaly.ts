/**
 * Detects that a database has lost its data or been replaced, from the size of each snapshot and the nodes' host IDs.
 * The state can be rebuilt from the bucket, so a restart loses nothing.
 */
import type { AnomalyConfirmation, AnomalyHold, SnapshotSize } from '../model/index.ts';
import { DAY } from '../util/time.ts';
import { getHoldTime } from './hold.ts';

/** Over a longer interval, disjoint host IDs prove nothing, since every node may have been replaced in turn. */
export const MAX_HOST_COMPARISON_INTERVAL = 8 * DAY;

/** An anomaly is stored in a label, which this keeps short. */
const MAX_STORED_HOST_IDS = 10;

export interface AnomalyState {
  readonly lastGood?: SnapshotSize;
  /** The host IDs that the database had when it was last known to be good. */
  readonly hostIds?: readonly string[];
  readonly anomaly?: AnomalyHold;
}

interface DetectionContext {
  readonly taskId: string;
  readonly now: number;
}

export const isShrunk = (size: number, referenceSize: number): boolean => size < referenceSize / 2;

/** False if either list is unknown or empty. */
export const areHostsDisjoint = (a: readonly string[] = [], b: readonly string[] = []): boolean =>
  a.length > 0 && b.length > 0 && new Set(a).isDisjointFrom(new Set(b));

export const toAnomalyState = (anomaly: AnomalyHold): AnomalyState => ({
  lastGood: { tag: anomaly.tag, size: anomaly.size },
  hostIds: anomaly.hostIds,
  anomaly,
});

function withAnomaly(
  state: AnomalyState,
  kind: AnomalyHold['kind'],
  { taskId, now }: DetectionContext,
  shrunkSnapshot?: SnapshotSize,
): AnomalyState {
  const { lastGood, anomaly } = state;
  if (!lastGood) return state;
  const hostIds = kind === 'Replaced' ? state.hostIds?.slice(0, MAX_STORED_HOST_IDS) : undefined;
  const { noticedAt = now, currentHostIds } = anomaly ?? {};
  const details = { kind, hostIds, shrunkSnapshot, currentHostIds, noticedAt };
  return { ...state, anomaly: { reason: 'Anomaly', ...lastGood, taskId, ...details } };
}

/** Only a change that is an anomaly itself replaces the recorded hosts, so the confirmation's digest is stable. */
function withCurrentHostIds(state: AnomalyState, hostIds: readonly string[]): AnomalyState {
  const { anomaly } = state;
  if (!anomaly || (anomaly.currentHostIds && !areHostsDisjoint(anomaly.currentHostIds, hostIds)))
    return state;
  return { ...state, anomaly: { ...anomaly, currentHostIds: hostIds.slice(0, MAX_STORED_HOST_IDS) } };
}

/**
 * Evaluates the next snapshot. `hostIds` are those of its nodes, or undefined if they were not read. A database that
 * lost its volumes and was restored has new host IDs, so a recovered size ends `Shrunk` on any hosts.
 */
export function applySnapshot(
  state: AnomalyState,
  { tag, size }: SnapshotSize,
  hostIds: readonly string[] | undefined,
  context: DetectionContext,
): AnomalyState {
  const { lastGood, anomaly } = state;
  if (lastGood && isShrunk(size, lastGood.size)) {
    const recorded = anomaly?.shrunkSnapshot;
    const shrunkSnapshot = recorded && !isShrunk(size, recorded.size) ? recorded : { tag, size };
    return withAnomaly(state, 'Shrunk', context, shrunkSnapshot);
  }
  if (anomaly?.kind === 'Shrunk') return { lastGood: { tag, size }, hostIds };
  const isReplaced = hostIds ? areHostsDisjoint(state.hostIds, hostIds) : anomaly !== undefined;
  if (lastGood && isReplaced) return withAnomaly(state, 'Replaced', context);
  return { lastGood: { tag, size }, hostIds: hostIds ?? state.hostIds };
}

/**
 * Evaluates the nodes that the cluster has now. Their return ends `Replaced` only if `newestTag` is the last good
 * snapshot, since newer snapshots of the other database would displace it.
 */
export function applyTopology(
  state: AnomalyState,
  hostIds: readonly string[],
  newestTag: string | undefined,
  context: DetectionContext,
): AnomalyState {
  const { lastGood, anomaly } = state;
  if (hostIds.length === 0) return state;
  if (anomaly?.kind === 'Shrunk') return withCurrentHostIds(state, hostIds);
  if (lastGood && areHostsDisjoint(state.hostIds, hostIds))
    return withCurrentHostIds(withAnomaly(state, 'Replaced', context), hostIds);
  return anomaly && newestTag !== lastGood?.tag ? withCurrentHostIds(state, hostIds) : { lastGood, hostIds };
}

/**
 * Accepts only the hosts and sizes that `anomalies` record. Once a shrink is accepted, the other backups have no
 * expected size, since their next snapshots show the same shrink.
 */
export function buildConfirmation(anomalies: readonly AnomalyHold[], now: number): AnomalyConfirmation {
  const shrinks = anomalies.filter(({ kind }) => kind === 'Shrunk');
  const sizes = (shrinks.length > 0 ? shrinks : anomalies).map(
    ({ taskId, tag, size, shrunkSnapshot }) => [taskId, shrunkSnapshot ?? { tag, size }] as const,
  );
  return {
    confirmedAt: Math.max(now, ...anomalies.map(({ noticedAt }) => noticedAt)),
    lastGoodAt: Math.max(...anomalies.map(getHoldTime)),
    hostIds: [...new Set(anomalies.flatMap(({ currentHostIds = [] }) => currentHostIds))],
    sizes: Object.fromEntries(sizes),
  };
}
