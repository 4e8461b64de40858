/** The retention that a backup task declares. `purge.ts` has the one that Manager applies. */
import type { Properties } from '../model/index.ts';
import { formatCount } from '../util/format.ts';
import { DAY } from '../util/time.ts';

/** A snapshot expires when it passes either limit. A limit that is off is Infinity. */
export interface RetentionPolicy {
  readonly count: number;
  readonly days: number;
}

/** What Manager keeps when a backup gives neither limit. */
const DEFAULT_RETENTION: RetentionPolicy = { count: 3, days: Infinity };

const toLimit = (value: unknown): number => (typeof value === 'number' && value > 0 ? value : Infinity);

/** Manager's value for `limit`, where 0 turns it off. */
export const toLimitValue = (limit: number): number => (limit === Infinity ? 0 : limit);

export function getRetention({ retention, retention_days: days }: Properties): RetentionPolicy {
  if (typeof retention !== 'number' && typeof days !== 'number') return DEFAULT_RETENTION;
  return { count: toLimit(retention), days: toLimit(days) };
}

/** Whether a snapshot of `age` milliseconds, with `newerCount` newer ones of its task, has passed a limit. */
export const isBeyondRetention = (
  { count, days }: RetentionPolicy,
  newerCount: number,
  age: number,
): boolean => newerCount >= count || age > days * DAY;

/** Whether `after` could expire a snapshot that `before` keeps. Trading a count for an age can. */
export function shortensRetention(before: Properties, after: Properties): boolean {
  const [old, next] = [getRetention(before), getRetention(after)];
  return next.count < old.count || next.days < old.days;
}

export function hasSameRetention(a: Properties, b: Properties): boolean {
  return !shortensRetention(a, b) && !shortensRetention(b, a);
}

const LIMIT_KEYS = { count: 'retention', days: 'retention_days' } as const;

/** The retention properties that are set. */
export function pickRetention({ retention, retention_days: days }: Properties): Properties {
  return {
    ...(typeof retention === 'number' && { retention }),
    ...(typeof days === 'number' && { retention_days: days }),
  };
}

/** Replaces both retention properties with those of `source`. */
export function replaceRetention(properties: Properties, source: Properties): Properties {
  const { retention: _count, retention_days: _days, ...otherProperties } = properties;
  return { ...otherProperties, ...pickRetention(source) };
}

/**
 * Returns `declared`, with a limit below that of `current` only where the owner set it lower than in `previous`. A limit
 * that `declared` raises or turns off applies even so. If it sets neither, its default count was not asked for.
 */
export function resolveRetention(
  current: Properties,
  declared: Properties,
  previous: RetentionPolicy | undefined,
): Properties {
  const [old, next] = [getRetention(current), getRetention(declared)];
  const isLowered = (limit: keyof RetentionPolicy): boolean =>
    next !== DEFAULT_RETENTION && previous !== undefined && next[limit] < previous[limit];
  const refusedLimits = (['count', 'days'] as const).filter(
    (limit) => next[limit] < old[limit] && !isLowered(limit),
  );
  if (refusedLimits.length === 0) return declared;
  const keptEntries = refusedLimits.map((limit) => [LIMIT_KEYS[limit], toLimitValue(old[limit])] as const);
  const resolved = { ...declared, ...Object.fromEntries(keptEntries) };
  // An equal retention keeps Manager's form, so that it causes no write.
  return next === DEFAULT_RETENTION || hasSameRetention(current, resolved)
    ? replaceRetention(declared, current)
    : resolved;
}

/** The policy that keeps only what both `a` and `b` keep. */
export const intersectRetention = (a: RetentionPolicy, b: RetentionPolicy): RetentionPolicy => ({
  count: Math.min(a.count, b.count),
  days: Math.min(a.days, b.days),
});

export function formatRetention({ count, days }: RetentionPolicy): string {
  const limits = [
    ...(count < Infinity ? [formatCount(count, 'snapshot')] : []),
    ...(days < Infinity ? [formatCount(days, 'day')] : []),
  ];
  return limits.join(' and ') || 'no limit';
}
