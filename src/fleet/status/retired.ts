/** The rows of tasks that are no longer declared. Manager keeps them, disabled, so they accumulate. */
import { formatCount } from '../../util/format.ts';
import type { StatusRow } from './rows.ts';

/** A retired task that is still running, or has a problem, counts as active. */
export const isRetired = ({ source, state }: StatusRow): boolean =>
  source === 'retired' && state === 'Disabled';

export const moveRetiredLast = (rows: readonly StatusRow[]): StatusRow[] =>
  rows.toSorted((a, b) => Number(isRetired(a)) - Number(isRetired(b)));

/** Such as `52 retired tasks of 26 clusters (26 backup, 26 repair)`. */
export function summarizeRetiredRows(rows: readonly StatusRow[]): string {
  const clusterCount = new Set(rows.map(({ cluster }) => cluster)).size;
  const typeCounts = [...Map.groupBy(rows, ({ task }) => task?.type)].map(
    ([type, group]) => `${group.length} ${type}`,
  );
  return `${formatCount(rows.length, 'retired task')} of ${formatCount(clusterCount, 'cluster')} (${typeCounts.join(', ')})`;
}
