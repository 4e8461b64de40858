/**
 * The table and the records of `status`. The table is fitted to the terminal width; without a terminal, it is printed
 * in full.
 */
import type { RowStateName } from '../../fleet/status/row-state.ts';
import { formatTaskLabel, type StatusRow } from '../../fleet/status/rows.ts';
import { describeOwner } from '../../model/names.ts';
import { getTaskTiming } from '../../planner/task-schedule.ts';
import { formatTiming } from '../../schedule/activation.ts';
import { formatRelativeTime } from '../../util/format.ts';
import { escapeControlCharacters, truncate } from '../../util/text.ts';
import { formatTimestamp } from '../../util/time.ts';
import type { OutputStream } from '../command.ts';
import { COLUMN_GAP, printLine, printTable, type TextSpan, type TextStyle, toPlainText } from '../output.ts';

export interface TableColumn {
  readonly title: string;
  readonly cells: readonly TextSpan[];
  /** If the table is too wide, columns with a rank are dropped, lowest rank first. */
  readonly rank?: number;
  /** Whether its cells may be truncated. */
  readonly truncatable?: boolean;
}

const MIN_TRUNCATED_WIDTH = 10;
const INDENT = '    ';

const getColumnWidth = ({ title, cells }: TableColumn): number =>
  cells.reduce((maxWidth, cell) => Math.max(maxWidth, [...toPlainText(cell)].length), title.length);
const getTotalWidth = (columns: readonly TableColumn[]): number =>
  columns.reduce((sum, column) => sum + getColumnWidth(column) + COLUMN_GAP, -COLUMN_GAP);

function fitColumns(all: readonly TableColumn[], width: number): TableColumn[] {
  let columns = [...all];
  const optional = all.filter(({ rank }) => rank !== undefined).sort((a, b) => (a.rank ?? 0) - (b.rank ?? 0));
  for (const column of optional) {
    if (getTotalWidth(columns) > width) columns = columns.filter((item) => item !== column);
  }
  const truncatableWidths = columns.filter((column) => column.truncatable).map(getColumnWidth);
  const excess = getTotalWidth(columns) - width;
  const getSavedWidth = (limit: number): number =>
    truncatableWidths.reduce((sum, item) => sum + Math.max(item - limit, 0), 0);
  let limit = Math.max(...truncatableWidths, MIN_TRUNCATED_WIDTH);
  while (limit > MIN_TRUNCATED_WIDTH && getSavedWidth(limit) < excess) limit--;
  return columns.map((column) =>
    column.truncatable
      ? { ...column, cells: column.cells.map((cell) => truncate(toPlainText(cell), limit)) }
      : column,
  );
}

/** Wraps at spaces, and within a word only if it is longer than `width`. */
const wrapText = (text: string, width: number): string[] =>
  escapeControlCharacters(text).match(new RegExp(`\\S.{0,${width - 1}}(?=\\s|$)|\\S{${width}}`, 'gu')) ?? [];

function printColumns(out: OutputStream, columns: readonly TableColumn[]): void {
  const rows = (columns[0]?.cells ?? []).map((_, row) => columns.map(({ cells }) => cells[row] ?? ''));
  printTable(
    out,
    columns.map(({ title }) => title),
    rows,
  );
}

/**
 * Prints `detailColumn` as the last column if it fits. Otherwise each of its cells is printed in full below its row.
 */
export function printFittedTable(
  out: OutputStream,
  columns: readonly TableColumn[],
  detailColumn: TableColumn,
): void {
  const { columns: width = Infinity } = out;
  if (getTotalWidth([...columns, detailColumn]) <= width)
    return printColumns(out, [...columns, detailColumn]);
  const lines: string[] = [];
  printColumns({ ...out, write: (line) => void lines.push(line) }, fitColumns(columns, width));
  for (const [index, line] of lines.entries()) {
    out.write(line);
    const detailText = toPlainText(detailColumn.cells[out.omitsHeaders ? index : index - 1] ?? '');
    for (const part of wrapText(detailText, Math.max(width - INDENT.length, MIN_TRUNCATED_WIDTH)))
      printLine(out, INDENT, part);
  }
}

export const STATE_STYLES: Readonly<Record<RowStateName, TextStyle | undefined>> = {
  Unknown: 'red',
  BadSnapshot: 'red',
  Overdue: 'red',
  Failing: 'red',
  DrillFailed: 'red',
  RepairMissed: 'red',
  Blocked: 'red',
  NoBackup: 'red',
  PartialBackup: 'red',
  Unreachable: 'red',
  NoDaemon: 'red',
  DaemonFailing: 'red',
  RepairAtRisk: 'yellow',
  ClockSkewed: 'yellow',
  Unverified: 'yellow',
  NoSnapshot: 'yellow',
  Orphaned: 'yellow',
  Suspended: 'yellow',
  Pending: 'yellow',
  Paused: 'yellow',
  Disabled: 'dim',
  Running: 'cyan',
  Scheduled: undefined,
  OK: 'green',
};

/** One long name must not widen every row. */
export const MAX_NAME_LENGTH = 60;
/** Manager's failure cause can list every node of a cluster, so it is truncated to this length. */
export const MAX_DETAIL_LENGTH = 400;

/** For `-o json` and `-o yaml`. Built field by field because a `StatusRow` contains the cluster's token. */
export function buildStatusRecord(entry: StatusRow): object {
  const { namespace, cluster, listed, task, observed, health, source, state, detail } = entry;
  return {
    namespace,
    cluster,
    clusterId: listed?.id,
    type: task?.type ?? 'cluster',
    name: task?.name,
    taskId: observed?.id,
    source: typeof source === 'string' ? source : describeOwner(source),
    status: state,
    protection: entry.protection,
    percentDone: entry.percentDone,
    failing: health && health.failure !== undefined,
    overdue: state === 'Overdue' || health?.overdue,
    schedule: observed && formatTiming(getTaskTiming(observed)),
    lastSuccess: formatTimestamp(entry.lastSuccess),
    lastFailure: formatTimestamp(observed?.lastFailure),
    nextRun: formatTimestamp(observed?.nextRun),
    detail,
  };
}

function formatDetail({ percentDone, detail }: StatusRow): string {
  const phrases = [percentDone !== undefined && `${percentDone}% done`, detail];
  return truncate(phrases.filter(Boolean).join('; '), MAX_DETAIL_LENGTH);
}

export function printStatusRows(out: OutputStream, entries: readonly StatusRow[], now: number): void {
  // A healthy cluster is already named in the rows of its tasks, so it gets no row of its own.
  const clustersWithTasks = new Set(entries.flatMap(({ task, cluster }) => (task ? cluster : [])));
  const rows = entries.filter(
    ({ task, state, cluster }) => task || state !== 'OK' || !clustersWithTasks.has(cluster),
  );
  const buildColumn = (
    title: string,
    cell: (entry: StatusRow) => TextSpan,
    layoutOptions?: Pick<TableColumn, 'rank' | 'truncatable'>,
  ): TableColumn => ({ title, cells: rows.map(cell), ...layoutOptions });

  const formatSchedule = ({ observed }: StatusRow): string =>
    observed ? truncate(formatTiming(getTaskTiming(observed)), MAX_NAME_LENGTH) : '-';
  function formatLastSuccess({ lastSuccess: time, observed }: StatusRow): string {
    if (time !== undefined) return formatRelativeTime(Math.min(time, now), now);
    return observed ? 'never' : '-';
  }
  function formatNextRun({ observed }: StatusRow): string {
    if (observed?.nextRun === undefined) return '-';
    return `${observed.retryPending ? 'retry ' : ''}${formatRelativeTime(observed.nextRun, now)}`;
  }
  const formatSource = ({ source: from }: StatusRow): TextSpan =>
    typeof from === 'string' ? { text: from, style: 'yellow' } : from.kind;

  const columns = [
    buildColumn('CLUSTER', ({ cluster }) => truncate(cluster, MAX_NAME_LENGTH), { truncatable: true }),
    buildColumn('TASK', (entry) => truncate(formatTaskLabel(entry), MAX_NAME_LENGTH) || '-', {
      truncatable: true,
    }),
    buildColumn('STATUS', ({ state }) => ({ text: state, style: STATE_STYLES[state] })),
    buildColumn('SCHEDULE', formatSchedule, { rank: 1 }),
    buildColumn('LAST SUCCESS', formatLastSuccess),
    buildColumn('NEXT RUN', formatNextRun, { rank: 3 }),
    buildColumn('SOURCE', formatSource, { rank: 2 }),
  ];
  printFittedTable(out, columns, buildColumn('DETAIL', formatDetail));
}
