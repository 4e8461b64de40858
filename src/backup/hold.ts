/**
 * Manager cannot pin one snapshot, so a hold lifts the retention limits of the task that took it. Backups continue, and
 * if the controller stops, the only effect is a larger bucket.
 */
import { parseTagTime } from '../api/values.ts';
import type { Properties, SnapshotHold } from '../model/index.ts';
import { describeOwner } from '../model/names.ts';
import { formatBytes } from '../util/format.ts';
import { DAY, formatTimestamp } from '../util/time.ts';
import { getRetention, isBeyondRetention, type RetentionPolicy } from './retention.ts';

/** Under a retention lock, `retention_days` grows in steps of this many days, and stays at least one step ahead. */
const LOCK_EXTENSION_DAYS = 30;

export const getHoldTime = ({ tag }: Pick<SnapshotHold, 'tag'>): number => parseTagTime(tag) ?? 0;

export const hasRetentionLock = ({ retention_lock_mode: mode }: Properties): boolean =>
  mode === 'locked' || mode === 'unlocked';

/**
 * The retention properties that keep every snapshot that the task had at `since`. Manager requires `retention_days` with
 * a retention lock, and locks each new snapshot for that long, so the value is no larger than necessary.
 */
export function computePinnedRetention(
  properties: Properties,
  holds: readonly SnapshotHold[],
  since: number,
  now: number,
): Properties {
  const { days } = getRetention(properties);
  if (!hasRetentionLock(properties) || days === Infinity) return { retention: 0, retention_days: 0 };
  const oldestTime = Math.min(since - days * DAY, ...holds.map(getHoldTime));
  const stepCount = Math.ceil((now - oldestTime) / DAY / LOCK_EXTENSION_DAYS) + 1;
  return { retention: 0, retention_days: stepCount * LOCK_EXTENSION_DAYS };
}

/** How many of the snapshots that began at `newestFirst` are beyond `retention`. */
export function countExtraSnapshots(
  newestFirst: readonly number[],
  retention: RetentionPolicy,
  now: number,
): number {
  return newestFirst.filter((time, index) => isBeyondRetention(retention, index, now - time)).length;
}

/** Identifies a hold across reconciles, whatever its details. */
export function getHoldKey(hold: SnapshotHold): string {
  if (hold.reason === 'Restore') return `Restore ${hold.restore.uid}`;
  return hold.reason === 'Anomaly' ? `Anomaly ${hold.taskId}` : `${hold.reason} ${hold.tag}`;
}

export function describeHold(hold: SnapshotHold): string {
  switch (hold.reason) {
    case 'Restore':
      return `${describeOwner(hold.restore)} needs ${hold.tag}`;
    case 'Legal': {
      const untilText = hold.until === undefined ? '' : ` until ${formatTimestamp(hold.until)}`;
      return `snapshotHolds keeps ${hold.tag}${untilText} for ${JSON.stringify(hold.description)}`;
    }
    case 'Anomaly':
      return hold.kind === 'Shrunk'
        ? `a snapshot has less than half the size of ${hold.tag} (${formatBytes(hold.size)}), so data may be lost`
        : `the nodes have had none of the host IDs of ${hold.tag}, so this may be another database`;
    case 'LastComplete':
      return `${hold.tag} is the newest complete snapshot, and the next purge would take it`;
  }
}
