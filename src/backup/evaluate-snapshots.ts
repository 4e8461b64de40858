/** Compares what a backup task has in its buckets with what it should have. It makes no request. */
import type { ObservedNode } from '../model/index.ts';
import type { SnapshotInventory, SnapshotProblem, SnapshotSummary } from '../model/inventory.ts';
import { formatBytes, formatCount } from '../util/format.ts';
import { DAY, formatTimestamp, HOUR } from '../util/time.ts';
import { isShrunk } from './anomaly.ts';
import { computeExpectedNodeCount } from './coverage.ts';
import { formatRetention, type RetentionPolicy } from './retention.ts';
import type { BackupRun, Snapshot } from './snapshot.ts';

/** Unless the snapshots are listed again, `Vanished` expires this long after the last change. */
const VANISHED_ALERT_DURATION = 7 * DAY;
/** For this long after a backup, the cluster is taken to have the nodes that it had during it. */
const TOPOLOGY_MAX_AGE = HOUR;

export interface SnapshotListing {
  /** The task's own, newest first. */
  readonly snapshots: readonly Snapshot[];
  /** If set, older snapshots were not asked for. */
  readonly after: number | undefined;
  /** Undefined if Manager no longer has that run. */
  readonly last: BackupRun | undefined;
  /** The task's shortest retention since the previous listing. */
  readonly retention: RetentionPolicy;
  readonly nodes: readonly ObservedNode[];
  readonly now: number;
}

type DetectedProblem = Omit<SnapshotProblem, 'noticedAt'>;

const isExpired = (time: number, { retention, now }: SnapshotListing): boolean =>
  time < now - retention.days * DAY;

/** Of the snapshots seen before, those that are not in this listing although retention keeps them. */
function findUnlistedRetained(before: readonly number[], listing: SnapshotListing): number[] {
  const listed = new Set(listing.snapshots.map(({ time }) => time));
  return [...new Set([...listed, ...before])]
    .sort((a, b) => b - a)
    .filter(
      (time, newer) => !listed.has(time) && newer < listing.retention.count && !isExpired(time, listing),
    );
}

/** The snapshots that have vanished earlier, and are still not listed. */
function findStillVanished(before: SnapshotInventory | undefined, { snapshots }: SnapshotListing): number[] {
  const listed = new Set(snapshots.map(({ time }) => time));
  return before?.vanishedTimes?.filter((time) => !listed.has(time)) ?? [];
}

/** The problem `Vanished` of a listing, and its snapshots. `newTimes` are those that have vanished since `before`. */
function evaluateVanished(
  newTimes: readonly number[],
  before: SnapshotInventory | undefined,
  listing: SnapshotListing,
): { problem?: DetectedProblem; times?: readonly number[] } {
  const previous = before?.summary.problems.find(
    ({ reason, noticedAt }) => reason === 'Vanished' && listing.now - noticedAt < VANISHED_ALERT_DURATION,
  );
  const remaining = previous ? findStillVanished(before, listing) : [];
  // A problem that comes from a task's status has no times, so it can only expire.
  if (newTimes.length === 0 && remaining.length === (before?.vanishedTimes?.length ?? 0))
    return { problem: previous, times: before?.vanishedTimes };
  const times = [...newTimes, ...remaining].sort((a, b) => b - a);
  return times.length > 0 ? { problem: buildVanishedProblem(times, listing), times } : {};
}

function buildVanishedProblem(
  vanishedTimes: readonly number[],
  { retention }: SnapshotListing,
): DetectedProblem {
  const description = `${formatCount(vanishedTimes.length, 'snapshot')} left the bucket, the newest from ${formatTimestamp(vanishedTimes[0])}`;
  return {
    reason: 'Vanished',
    message: `${description}, although the retention is ${formatRetention(retention)}; look for a lifecycle rule`,
  };
}

/**
 * The snapshot of the last success. A newer one may still be half written, so the newest is used only if that snapshot
 * is no longer listed.
 */
function findLatestSnapshot({ snapshots, last }: SnapshotListing): Snapshot | undefined {
  return snapshots.find(({ tag }) => tag === last?.tag) ?? snapshots[0];
}

function checkNewestMissing(
  latest: Snapshot | undefined,
  listing: SnapshotListing,
): DetectedProblem | undefined {
  const { last } = listing;
  if (!last && !latest && listing.retention.days === Infinity)
    return { reason: 'NewestMissing', message: 'the backup succeeded, but the bucket has no snapshot of it' };
  if (!last || isExpired(last.began, listing) || (latest && latest.time >= last.began)) return undefined;
  return {
    reason: 'NewestMissing',
    message: `the backup succeeded, but its snapshot ${last.tag} is not in the bucket`,
  };
}

function checkMissingFiles(
  latest: Snapshot | undefined,
  { last }: SnapshotListing,
): DetectedProblem | undefined {
  if (!last?.hasMissingFiles || latest?.tag !== last.tag) return undefined;
  return {
    reason: 'MissingFiles',
    message: `${last.tag} lacks files and cannot be restored: its run resumed after another backup had run`,
  };
}

/** Manager skips a node that is down, and the backup succeeds all the same. */
function checkNodeCount(
  latest: Snapshot,
  earlier: readonly Snapshot[],
  listing: SnapshotListing,
): DetectedProblem | undefined {
  const { last, now } = listing;
  const datacenters = last?.datacenters ?? [];
  const members = listing.nodes.filter(
    ({ datacenter, status }) =>
      (datacenters.length === 0 || datacenters.includes(datacenter)) && !status.endsWith('J'),
  );
  // The cluster may have grown since an older backup, so that snapshot is compared only with its predecessors.
  const sameCluster =
    (last && now - last.ended < TOPOLOGY_MAX_AGE) || members.some(({ status }) => status.startsWith('D'));
  const topology = [{ nodes: members.length }];
  const expected = computeExpectedNodeCount(topology, sameCluster ? topology : earlier);
  if (latest.nodes >= expected) return undefined;
  return {
    reason: 'FewerNodes',
    message: `${latest.tag} has ${latest.nodes} of ${formatCount(expected, 'node')}`,
  };
}

function checkSize({ tag, size }: Snapshot, sizeBefore = 0): DetectedProblem | undefined {
  if (!isShrunk(size, sizeBefore)) return undefined;
  return {
    reason: 'Shrunk',
    message: `${tag} has ${formatBytes(size)}, and the snapshot before it had ${formatBytes(sizeBefore)}`,
  };
}

function checkLatestSnapshot(
  latest: Snapshot,
  before: SnapshotSummary | undefined,
  listing: SnapshotListing,
): (DetectedProblem | undefined)[] {
  // A snapshot is evaluated once, since its predecessors may since have been purged or the cluster scaled.
  if (before?.newest === latest.time && before.nodes === latest.nodes && before.size === latest.size)
    return before.problems.filter(({ reason }) => reason === 'FewerNodes' || reason === 'Shrunk');
  const earlier = listing.snapshots.filter(({ time }) => time < latest.time);
  return [checkNodeCount(latest, earlier, listing), checkSize(latest, earlier[0]?.size ?? before?.size)];
}

/** While the latest snapshot lacks nodes or files, the previous result stands. After a start, it is the newest with more nodes. */
function findLastCompleteTime(
  latest: Snapshot | undefined,
  problems: readonly SnapshotProblem[],
  { snapshots }: SnapshotListing,
  previousTime: number | undefined,
): number | undefined {
  if (!latest) return undefined;
  if (problems.some(({ reason }) => reason === 'MissingFiles'))
    return previousTime ?? snapshots.find(({ time }) => time < latest.time)?.time;
  if (!problems.some(({ reason }) => reason === 'FewerNodes')) return latest.time;
  return (
    previousTime ?? snapshots.find(({ time, nodes }) => time < latest.time && nodes > latest.nodes)?.time
  );
}

export function evaluateSnapshots(
  listing: SnapshotListing,
  before: SnapshotInventory | undefined,
): SnapshotInventory {
  const { snapshots, after = -Infinity, last, now } = listing;
  const unlisted = findUnlistedRetained(before?.times ?? [], listing);
  const times = [...snapshots.map(({ time }) => time), ...unlisted.filter((time) => time < after)];
  const latest = findLatestSnapshot(listing);
  const earlierProblems = before?.summary.problems ?? [];
  const vanished = evaluateVanished(
    unlisted.filter((time) => time >= after),
    before,
    listing,
  );
  const detected = [
    checkNewestMissing(latest, listing),
    checkMissingFiles(latest, listing),
    ...(latest ? checkLatestSnapshot(latest, before?.summary, listing) : []),
    vanished.problem,
  ];
  const problems = detected
    .filter((item) => item !== undefined)
    .map(
      (item) =>
        earlierProblems.find(({ message }) => message === item.message) ?? { ...item, noticedAt: now },
    );
  const lastCompleteAt = findLastCompleteTime(
    latest,
    problems,
    listing,
    times.find((time) => time === before?.lastCompleteAt),
  );
  return {
    times,
    vanishedTimes: vanished.times,
    lastCompleteAt,
    summary: {
      count: times.length,
      oldest: times.at(-1),
      newest: latest?.time ?? times[0],
      size: latest?.size,
      nodes: latest?.nodes,
      duration: last && last.ended - last.began,
      problems,
    },
  };
}
