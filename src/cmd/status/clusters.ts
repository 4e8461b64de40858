/** The table and the records of `status --clusters`. */
import type { ClusterLine } from '../../fleet/status/clusters.ts';
import { formatAge, formatRelativeTime } from '../../util/format.ts';
import { truncate } from '../../util/text.ts';
import { formatTimestamp } from '../../util/time.ts';
import type { OutputStream } from '../command.ts';
import type { TextSpan } from '../output.ts';
import {
  MAX_DETAIL_LENGTH,
  MAX_NAME_LENGTH,
  printFittedTable,
  STATE_STYLES,
  type TableColumn,
} from './table.ts';

export function buildClusterRecord(line: ClusterLine): object {
  const { namespace, cluster, clusterRow, state, detail, problemCount } = line;
  const { listed, protection, recoveryPoint, repairs, lastDrill } = clusterRow ?? {};
  return {
    namespace,
    cluster,
    clusterId: listed?.id,
    status: state,
    protection,
    recoveryPoint: recoveryPoint && {
      time: formatTimestamp(recoveryPoint.time),
      partial: recoveryPoint.isPartial,
    },
    repairDeadline: repairs && { status: repairs.state, time: formatTimestamp(repairs.deadline) },
    lastDrill: lastDrill && { outcome: lastDrill.outcome, time: formatTimestamp(lastDrill.finishedAt) },
    problemCount,
    detail,
  };
}

export function formatRecoveryPoint({ clusterRow }: ClusterLine): string {
  const point = clusterRow?.recoveryPoint;
  return point ? `${formatTimestamp(point.time)}${point.isPartial ? ' (partial)' : ''}` : 'none known';
}

function formatWorstProblem({ detail = '', problemCount }: ClusterLine): string {
  const others = problemCount > 1 ? ` (and ${problemCount - 1} more)` : '';
  return truncate(detail, MAX_DETAIL_LENGTH) + others;
}

export function printClusterLines(out: OutputStream, lines: readonly ClusterLine[], now: number): void {
  const buildColumn = (
    title: string,
    getCell: (line: ClusterLine) => TextSpan,
    layoutOptions?: Pick<TableColumn, 'rank' | 'truncatable'>,
  ): TableColumn => ({ title, cells: lines.map(getCell), ...layoutOptions });

  function formatPointAge({ clusterRow }: ClusterLine): string {
    const point = clusterRow?.recoveryPoint;
    return point ? formatAge(Math.max(now - point.time, 0)) : '-';
  }
  function formatRepairDeadline({ clusterRow }: ClusterLine): string {
    const { deadline, state } = clusterRow?.repairs ?? {};
    if (state === 'Unknown') return 'unknown';
    return deadline === undefined ? '-' : formatRelativeTime(deadline, now);
  }
  function formatLastDrill({ clusterRow }: ClusterLine): string {
    const drill = clusterRow?.lastDrill;
    return drill ? `${drill.outcome} ${formatRelativeTime(Math.min(drill.finishedAt, now), now)}` : '-';
  }

  const columns = [
    buildColumn('CLUSTER', ({ cluster }) => truncate(cluster, MAX_NAME_LENGTH), { truncatable: true }),
    buildColumn('STATUS', ({ state }) => ({ text: state, style: STATE_STYLES[state] })),
    buildColumn('RECOVERY POINT', formatRecoveryPoint, { rank: 1 }),
    buildColumn('AGE', formatPointAge),
    buildColumn('REPAIR DEADLINE', formatRepairDeadline),
    buildColumn('LAST DRILL', formatLastDrill),
  ];
  printFittedTable(out, columns, buildColumn('WORST PROBLEM', formatWorstProblem));
}
