/** The lines of `status --clusters`: each cluster's row, with the worst state among the rows of that cluster. */
import type { HealthProblem } from '../../model/status-input.ts';
import { compareStrings } from '../../util/format.ts';
import { needsAttention, ROW_STATES, type RowState, toRowState } from './row-state.ts';
import { formatTaskLabel, type StatusRow } from './rows.ts';

export interface ClusterLine extends RowState, Pick<StatusRow, 'cluster' | 'namespace'> {
  /** Undefined if its object does not exist, or a filter selects only tasks of it. */
  readonly clusterRow: StatusRow | undefined;
  /** Includes the worst problem. */
  readonly problemCount: number;
}

const getSeverityRank = ({ state }: RowState): number => ROW_STATES.indexOf(state);

function describeRow(row: StatusRow): RowState {
  const detail = [formatTaskLabel(row), row.detail].filter(Boolean).join(': ');
  return { state: row.state, detail: detail || undefined };
}

/** Sorted most severe first. `daemonProblems` apply to every cluster. */
export function buildClusterLines(
  rows: readonly StatusRow[],
  daemonProblems: readonly HealthProblem[],
): ClusterLine[] {
  const lines = [...Map.groupBy(rows, ({ cluster }) => cluster)].map(
    ([cluster, clusterRows]): ClusterLine => {
      const problems = [
        ...clusterRows.filter(needsAttention).map(describeRow),
        ...daemonProblems.map(toRowState),
      ];
      const [worst] = problems.sort((a, b) => getSeverityRank(a) - getSeverityRank(b));
      return {
        cluster,
        namespace: clusterRows[0]?.namespace,
        clusterRow: clusterRows.find(({ task }) => !task),
        problemCount: problems.length,
        ...(worst ?? { state: 'OK' }),
      };
    },
  );
  return lines.sort(
    (a, b) => getSeverityRank(a) - getSeverityRank(b) || compareStrings(a.cluster, b.cluster),
  );
}
