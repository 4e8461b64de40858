/**
 * A backup purges in the run that takes its snapshot, before anything can check that snapshot. So a retention that keeps
 * only the newest one lets a single backup of an emptied database purge the last good one, and no hold can come in time.
 */
import { LRUCache } from 'lru-cache';
import type { Properties } from '../model/index.ts';
import { DAY } from '../util/time.ts';
import { type BackupSettings, computeRetentionSpan, takesSnapshots } from './retention-span.ts';
import { getRetention } from './retention.ts';

const MIN_COUNT = 2;
const intervalCache = new LRUCache<string, number>({ max: 16_384 });

/** The longest time between two runs. Infinity if the schedule does not recur. */
export function computeLongestInterval(timing: BackupSettings['timing']): number {
  const key = JSON.stringify([timing.cron, timing.interval, timing.window]);
  const interval =
    intervalCache.get(key) ?? computeRetentionSpan(timing, { count: 1, days: Infinity })?.most ?? Infinity;
  intervalCache.set(key, interval);
  return interval;
}

/** The limits that must be raised for a snapshot to outlast the next run, which may take up to a day. Undefined if none. */
export function computeSpareRetention(backup: BackupSettings): Properties | undefined {
  if (!takesSnapshots(backup)) return undefined;
  const { count, days } = getRetention(backup.properties);
  const interval = days < Infinity ? computeLongestInterval(backup.timing) : Infinity;
  const minDays = interval < Infinity ? Math.ceil((interval + Math.min(interval, DAY)) / DAY) : 0;
  if (count >= MIN_COUNT && days >= minDays) return undefined;
  return {
    ...(count < MIN_COUNT && { retention: MIN_COUNT }),
    ...(days < minDays && { retention_days: minDays }),
  };
}
