/** How much time the snapshots that a backup retains cover, given its schedule. */
import { findNextActivation, type ScheduleTiming } from '../schedule/activation.ts';
import { splitZone } from '../schedule/cron.ts';
import type { JsonObject } from '../util/json.ts';
import { DAY, formatDuration, HOUR, MINUTE } from '../util/time.ts';
import type { RetentionPolicy } from './retention.ts';

export interface BackupSettings {
  readonly timing: Pick<ScheduleTiming, 'cron' | 'interval' | 'window'>;
  /** In Manager's terms. They may come from a stored object that is invalid, so no type is assumed. */
  readonly properties: JsonObject;
}

/** Only the intervals between runs matter, so every schedule is evaluated from this date, in UTC. */
const SAMPLE_START = Date.parse('2025-01-01T00:00:00Z');
/** How many runs in a row are looked at, since the gaps between runs may differ, as on weekdays only. */
const RUNS_SAMPLED = 60;
/** For a higher retention count, the span is extrapolated from this many runs. */
const MAX_COUNT = 120;

/** The minimum and maximum age of the oldest retained snapshot just before a run. */
interface RetentionSpan {
  readonly least: number;
  readonly most: number;
}

export const isRecurring = ({ cron, interval }: BackupSettings['timing']): boolean =>
  cron !== '' || interval > 0;
export const takesSnapshots = ({ properties }: Pick<BackupSettings, 'properties'>): boolean =>
  properties.purge_only !== true;

/** Undefined if the schedule is invalid or never fires. */
export function computeRetentionSpan(
  schedule: BackupSettings['timing'],
  { count, days }: RetentionPolicy,
): RetentionSpan | undefined {
  const age = days * DAY;
  if (count === Infinity || !isRecurring(schedule)) return { least: age, most: age };
  const cron = splitZone(schedule.cron, '').expression;
  const timing = { ...schedule, cron, timezone: '', startDate: SAMPLE_START };
  const sampled = Math.min(Math.ceil(count), MAX_COUNT);
  const runs: number[] = [];
  while (runs.length < sampled + RUNS_SAMPLED) {
    const next = findNextActivation(timing, runs.at(-1) ?? SAMPLE_START);
    if (next === undefined) return undefined;
    runs.push(next);
  }
  const spans = runs.slice(sampled).map((run, index) => ((run - (runs[index] ?? run)) * count) / sampled);
  return { least: Math.min(age, ...spans), most: Math.min(age, Math.max(...spans)) };
}

export function formatRetentionSpan(ms: number): string {
  if (ms === Infinity) return 'any length of time';
  const unit = [DAY, HOUR, MINUTE].find((item) => ms >= 2 * item) ?? 1000;
  return formatDuration(Math.round(ms / unit) * unit);
}
