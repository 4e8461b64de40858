/** What the users of the snapshot scenario declare, in the scenario's own model. */
import { DAY, HOUR } from '../../../src/util/time.ts';

export const UPPER_TIERS = ['weekly', 'monthly', 'yearly'] as const;
export type UpperTier = (typeof UPPER_TIERS)[number];

export type TierCounts = { readonly daily: number } & Partial<Readonly<Record<UpperTier, number>>>;

/** `Infinity` turns a limit off. */
export interface RetentionLimits {
  readonly count: number;
  readonly days: number;
}

export interface BackupDeclaration {
  /** Unique to each edit. It is sent as `num_retries`, so a task in Manager identifies its declaration. */
  readonly serial: number;
  /** The ManagerTask, entry or policy that declares it. */
  readonly owner: string;
  /** The name of its task in Manager. */
  readonly name: string;
  readonly cron: string;
  readonly retention?: number;
  readonly retentionDays?: number;
  /** Only a policy has them, in place of `retention` and `retentionDays`. */
  readonly tiers?: TierCounts;
  /**
   * True if the template had `retentionDays` before its tiers. The daily task carries that limit for its older
   * snapshots, so a count of N may be applied as N days.
   */
  readonly mayCarryAge?: boolean;
  readonly isSuspended: boolean;
}

/** The fields of a cron after the minute, with the shortest time between two activations. */
export const PERIODS_BY_SCHEDULE: Readonly<Record<string, number>> = {
  '2 1 * *': 28 * DAY,
  '2 * * 0': 7 * DAY,
  '2 * * *': DAY,
  '2,14 * * *': 12 * HOUR,
};

/** Infinity for a cron that no user declares, which in this scenario is one that never fires. */
export const getPeriod = (cron: string): number => PERIODS_BY_SCHEDULE[cron.replace(/^\S+ /, '')] ?? Infinity;

/** Undefined if neither limit is set. */
export function toLimits(count: unknown, days: unknown): RetentionLimits | undefined {
  if (count === undefined && days === undefined) return undefined;
  return { count: Number(count) || Infinity, days: Number(days) || Infinity };
}

export const getDeclaredLimits = ({
  retention,
  retentionDays,
}: BackupDeclaration): RetentionLimits | undefined => toLimits(retention, retentionDays);

/** Manager's retention for a task that sets neither limit. */
export const DEFAULT_LIMITS: RetentionLimits = { count: 3, days: Infinity };

export function combineLimits(
  select: (a: number, b: number) => number,
  a: RetentionLimits,
  b: RetentionLimits,
): RetentionLimits {
  return { count: select(a.count, b.count), days: select(a.days, b.days) };
}
