/** Feeds the listings of one backup task to the anomaly detection. */
import { formatTag } from '../api/values.ts';
import {
  type AnomalyState,
  applySnapshot,
  applyTopology,
  areHostsDisjoint,
  isShrunk,
  MAX_HOST_COMPARISON_INTERVAL,
  toAnomalyState,
} from '../backup/anomaly.ts';
import { getHoldTime } from '../backup/hold.ts';
import type { Snapshot } from '../backup/snapshot.ts';
import type { AnomalyConfirmation, AnomalyHold } from '../model/index.ts';
import type { SnapshotSummary } from '../model/inventory.ts';

export interface AnomalyListing {
  /** The task's finished snapshots, newest first. */
  readonly snapshots: readonly Snapshot[];
  /** The host IDs that the cluster has now. */
  readonly hostIds: readonly string[];
  /** Costs a request. Undefined if the snapshot lists no files. */
  readonly readHostIds: (snapshot: Snapshot) => Promise<string[] | undefined>;
  readonly now: number;
  /** Host IDs from before this time are compared as if they were seen at it, however old they are. */
  readonly ownerCreatedAt?: number;
}

/**
 * Returns the host IDs of some of `snapshots`, such that any two consecutive results share a host or are adjacent
 * there. `before` and `after` are the host IDs at each end. It bisects, so it reads nothing if those intersect.
 */
async function findHostChanges(
  snapshots: readonly Snapshot[],
  [before, after]: readonly (readonly string[] | undefined)[],
  readHostIds: AnomalyListing['readHostIds'],
): Promise<[Snapshot, string[]][]> {
  const index = Math.floor(snapshots.length / 2);
  const snapshot = snapshots[index];
  if (!snapshot || !areHostsDisjoint(before, after)) return [];
  const hostIds = await readHostIds(snapshot);
  if (!hostIds) return findHostChanges(snapshots.toSpliced(index, 1), [before, after], readHostIds);
  return [
    ...(await findHostChanges(snapshots.slice(0, index), [before, hostIds], readHostIds)),
    [snapshot, hostIds],
    ...(await findHostChanges(snapshots.slice(index + 1), [hostIds, after], readHostIds)),
  ];
}

/** Reads the host IDs of as few of `snapshots` as show whether the database was replaced after `state`. */
async function sampleHostIds(
  state: AnomalyState,
  snapshots: readonly Snapshot[],
  { hostIds, readHostIds }: Pick<AnomalyListing, 'hostIds' | 'readHostIds'>,
): Promise<Map<Snapshot, string[]>> {
  const [oldest, ...newerSnapshots] = snapshots;
  if (!oldest || state.anomaly) return new Map();
  if (state.hostIds) return new Map(await findHostChanges(snapshots, [state.hostIds, hostIds], readHostIds));
  const oldestHostIds = await readHostIds(oldest);
  if (!oldestHostIds) return sampleHostIds(state, newerSnapshots, { hostIds, readHostIds });
  const changes = await findHostChanges(newerSnapshots, [oldestHostIds, hostIds], readHostIds);
  return new Map([[oldest, oldestHostIds], ...changes]);
}

export class AnomalyTracker {
  readonly #taskId: string;
  #state: AnomalyState = {};
  /** The start time of the newest evaluated snapshot. */
  #evaluatedUntil = -Infinity;
  #confirmation: AnomalyConfirmation | undefined;
  /** From status. It is the last good size if the snapshots of its time were purged while no daemon ran. */
  #storedSummary: SnapshotSummary | undefined;

  constructor(taskId: string, storedSummary: SnapshotSummary | undefined) {
    this.#taskId = taskId;
    this.#storedSummary = storedSummary;
  }

  get anomaly(): AnomalyHold | undefined {
    return this.#state.anomaly;
  }

  get areNodesReplaced(): boolean {
    return areHostsDisjoint(this.#state.hostIds, this.#state.anomaly?.currentHostIds);
  }

  /** Applies what the labels in Manager store. Returns whether the state was reset, and needs a full listing. */
  applyLabels(
    storedAnomaly: AnomalyHold | undefined,
    confirmation: AnomalyConfirmation | undefined,
  ): boolean {
    const { confirmedAt = -Infinity } = confirmation ?? {};
    const isNewConfirmation = confirmedAt > (this.#confirmation?.confirmedAt ?? -Infinity);
    if (isNewConfirmation) {
      this.#confirmation = confirmation;
      this.#state = {};
      this.#evaluatedUntil = -Infinity;
    }
    if (storedAnomaly && storedAnomaly.noticedAt > confirmedAt && this.#evaluatedUntil === -Infinity) {
      this.#state = toAnomalyState(storedAnomaly);
      this.#evaluatedUntil = getHoldTime(storedAnomaly);
    }
    return isNewConfirmation;
  }

  /** Throws if host IDs cannot be read, and then leaves the state unchanged. */
  async evaluate(listing: AnomalyListing): Promise<void> {
    const { hostIds, readHostIds, now, ownerCreatedAt = Infinity } = listing;
    const confirmation = this.#confirmation;
    const { confirmedAt = -Infinity } = confirmation ?? {};
    // An anomaly that is no later than the confirmation counts as confirmed.
    const context = { taskId: this.#taskId, now: Math.max(now, confirmedAt + 1) };
    const snapshots = this.#selectNewSnapshots(listing);

    let state = this.#state.lastGood ? this.#state : this.#buildInitialState(snapshots[0], now);
    const unconfirmedSnapshots = snapshots.filter(({ time }) => time > confirmedAt);
    const sampledHostIds = await sampleHostIds(state, unconfirmedSnapshots, listing);
    // The time at which `state.hostIds` were valid. Those of a running tracker are current.
    let hostIdsTime = state.hostIds ? Infinity : -Infinity;
    const expireHostIds = (time: number): AnomalyState => {
      const seenAt = ownerCreatedAt <= time ? Math.max(hostIdsTime, ownerCreatedAt) : hostIdsTime;
      const isComparable = time - seenAt <= MAX_HOST_COMPARISON_INTERVAL;
      return state.anomaly || isComparable ? state : { lastGood: state.lastGood };
    };
    for (const snapshot of snapshots) {
      // Only the newest snapshot can end `Replaced`. If it ends `Shrunk`, the current nodes must be its nodes.
      const { anomaly } = state;
      const mayEndAnomaly =
        anomaly &&
        snapshot === snapshots.at(-1) &&
        (anomaly.kind === 'Replaced' || !isShrunk(snapshot.size, anomaly.size));
      const snapshotHostIds =
        sampledHostIds.get(snapshot) ?? (mayEndAnomaly ? await readHostIds(snapshot) : undefined);
      if (snapshotHostIds) state = expireHostIds(snapshot.time);
      state = applySnapshot(state, snapshot, snapshotHostIds, context);
      if (state.hostIds && hostIdsTime < Infinity) hostIdsTime = snapshot.time;
    }
    state = expireHostIds(now);
    // A confirmation that arrived during a read has reset the state.
    if (confirmation !== this.#confirmation) return;
    this.#state = applyTopology(state, hostIds, listing.snapshots[0]?.tag, context);
    this.#evaluatedUntil = snapshots.at(-1)?.time ?? this.#evaluatedUntil;
  }

  /** Oldest first. After a confirmation, the first is the newest snapshot that shows the confirmed change. */
  #selectNewSnapshots({ snapshots }: AnomalyListing): Snapshot[] {
    const { confirmedAt = -Infinity, lastGoodAt = -Infinity } = this.#confirmation ?? {};
    const confirmedTime = snapshots.find(({ time }) => time <= confirmedAt)?.time ?? -Infinity;
    return snapshots
      .filter(({ time }) => time > Math.max(this.#evaluatedUntil, lastGoodAt) && time >= confirmedTime)
      .reverse();
  }

  /** The reference for the first evaluation: what a recent confirmation accepted, or else the size in status. */
  #buildInitialState(oldestSnapshot: Snapshot | undefined, now: number): AnomalyState {
    const { confirmedAt = -Infinity, hostIds, sizes } = this.#confirmation ?? {};
    if (now - confirmedAt <= MAX_HOST_COMPARISON_INTERVAL)
      return { lastGood: sizes?.[this.#taskId], hostIds };
    const { newest = -Infinity, size } = this.#storedSummary ?? {};
    if (newest <= confirmedAt || size === undefined || !oldestSnapshot || newest >= oldestSnapshot.time)
      return this.#state;
    return { lastGood: { tag: formatTag(newest), size } };
  }
}
