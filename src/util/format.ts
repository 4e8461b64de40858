import { DAY, formatDuration, HOUR, MINUTE, SECOND } from './time.ts';

export const formatCount = (n: number, noun: string): string => `${n} ${noun}${n === 1 ? '' : 's'}`;

const DEFAULT_MAX_LISTED_COUNT = 8;

/** Joins the first `maxCount` of `items`, and counts the rest: `a, b and 3 more`. */
export function formatTruncatedList(
  items: readonly string[],
  maxCount = DEFAULT_MAX_LISTED_COUNT,
  separator = ', ',
): string {
  const omittedCount = items.length - maxCount;
  return items.slice(0, maxCount).join(separator) + (omittedCount > 0 ? ` and ${omittedCount} more` : '');
}

/** At most two units, as in kubectl's AGE column. */
export function formatAge(ms: number): string {
  const size = Math.abs(ms);
  const unit = size >= 10 * DAY ? DAY : size >= DAY ? HOUR : size >= 10 * MINUTE ? MINUTE : SECOND;
  return formatDuration(Math.floor(size / unit) * unit);
}

export function formatRelativeTime(time: number, now: number): string {
  return time > now ? `in ${formatAge(time - now)}` : `${formatAge(now - time)} ago`;
}

/** Such as `2026-03-05T14:00:00Z (6h ago)`. */
export const formatTimeWithAge = (time: string, now: number): string =>
  `${time} (${formatRelativeTime(Date.parse(time), now)})`;

/** Compares by code unit, independent of the locale. */
export const compareStrings = (a: string, b: string): number => (a < b ? -1 : Number(a > b));

/** Formats a rounded size for display. */
export function formatBytes(size: number): string {
  const power = Math.min(Math.floor(Math.log2(Math.max(size, 1)) / 10), 5);
  return `${(size / 1024 ** power).toFixed(power && 1)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'][power]}`;
}
