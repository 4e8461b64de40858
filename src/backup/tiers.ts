/**
 * Tiered retention. Manager has one retention for each task, so each tier is a task, and the tiers divide the days of
 * the year between them. They share a bucket, and with it their SSTables.
 */
import { LRUCache } from 'lru-cache';
import { parseCron } from '../schedule/cron.ts';
import { DAY } from '../util/time.ts';

/** From the most frequent. */
export const TIER_NAMES = ['daily', 'weekly', 'monthly', 'yearly'] as const;
export type TierName = (typeof TIER_NAMES)[number];

/** How many snapshots each tier keeps. A tier that is unset or 0 is not used. */
export type TierCounts = { readonly daily: number } & Partial<Readonly<Record<TierName, number>>>;

export interface Tier {
  readonly name: TierName;
  /** The last three fields of its cron: day of month, month and day of week. */
  readonly days: string;
  readonly retention: { readonly retention: number } | { readonly retentionDays: number };
}

/**
 * A cron matches either of its two day fields, so it cannot express "Sundays except the 1st". Beside a monthly tier,
 * the weekly one therefore uses days of the month. Nor can one cron exclude only 1 January, so a yearly tier always
 * comes with a monthly one.
 */
function assignDays({ weekly, monthly, yearly }: TierCounts): Partial<Record<TierName, string>> {
  if (!monthly && !yearly) return weekly ? { daily: '* * MON-SAT', weekly: '* * SUN' } : { daily: '* * *' };
  return {
    daily: weekly ? '2-7,9-14,16-21,23-28,30,31 * *' : '2-31 * *',
    weekly: weekly ? '8,15,22,29 * *' : undefined,
    monthly: yearly ? '1 2-12 *' : '1 * *',
    yearly: yearly ? '1 1 *' : undefined,
  };
}

/** Four years from this date contain every sequence of month lengths. */
const SAMPLE_START = Date.UTC(2026, 0, 1);
const SAMPLE_END = Date.UTC(2030, 0, 1);
const spanCache = new LRUCache<string, number>({ max: 1024 });

/** The greatest age in days that a snapshot reaches before `count` later runs on `days` have replaced it. */
export function computeSpanDays(days: string, count: number): number {
  const key = `${count} ${days}`;
  const cached = spanCache.get(key);
  if (cached !== undefined) return cached;
  const cron = parseCron(`0 0 ${days}`, '');
  const runs: number[] = [];
  let longest = 0;
  let run = cron.ok ? cron.value.next(SAMPLE_START) : undefined;
  while (cron.ok && run !== undefined) {
    runs.push(run);
    const replacedRun = runs.at(-1 - count) ?? Infinity;
    longest = Math.max(longest, (run - replacedRun) / DAY);
    run = replacedRun > SAMPLE_END && runs.length > count ? undefined : cron.value.next(run);
  }
  spanCache.set(key, longest);
  return longest;
}

/**
 * The daily tier keeps a count, which survives an outage. The others keep the age that their count spans: an age
 * survives the deletion of its task, and before Manager 3.12 a task within its count can lose superseded SSTables to
 * another task's purge. Each tier keeps at least the span of the one below, or that series would have gaps.
 */
export function planTiers(counts: TierCounts): Tier[] {
  const daysByTier = assignDays(counts);
  let retentionDays = 0;
  return TIER_NAMES.flatMap((name) => {
    const days = daysByTier[name];
    if (days === undefined) return [];
    retentionDays = Math.max(retentionDays, computeSpanDays(days, counts[name] ?? 0));
    return { name, days, retention: name === 'daily' ? { retention: counts.daily } : { retentionDays } };
  });
}
