/** Prints a human-readable restore preview, for both `restore` and `plan`. */
import { describePassedOver } from '../../backup/choose-snapshot.ts';
import type { RestorePreview } from '../../fleet/restore/preview.ts';
import { formatBytes, formatCount, formatTimeWithAge, formatTruncatedList } from '../../util/format.ts';
import type { OutputStream } from '../command.ts';
import { printLine, type TextSpan } from '../output.ts';

/** More would push the rest of the preview off the screen. */
const MAX_TABLE_ROWS = 20;
const MAX_LISTED_TABLES = 5;
const LABEL_WIDTH = 10;

type PreviewRow = readonly [label: string, value: TextSpan];

function formatSnapshotOrigin({ origin, clusterId, clusterName }: RestorePreview['snapshot']): TextSpan {
  if (origin === 'ThisCluster') return `this cluster (ID ${clusterId})`;
  if (origin === 'EarlierId') return `this cluster, under its earlier ID ${clusterId}`;
  return { text: `ANOTHER cluster: ${clusterName ?? 'name unknown'} (ID ${clusterId})`, style: 'yellow' };
}

function buildSelectionRows({ selection }: RestorePreview): PreviewRow[] {
  return [
    ...describePassedOver(selection).map((text): PreviewRow => ['Skipped', { text, style: 'yellow' }]),
    ...(selection?.warnings ?? []).map((text): PreviewRow => ['Warning', { text, style: 'yellow' }]),
  ];
}

function buildTableRows({ tables, size }: RestorePreview): PreviewRow[] {
  const visible = tables
    .slice(0, MAX_TABLE_ROWS)
    .map((item) => ({ ...item, name: `${item.keyspace}.${item.table}` }));
  const width = Math.max(0, ...visible.map(({ name }) => name.length));
  const omittedCount = tables.length - visible.length;
  return [
    ['Tables', `${formatCount(tables.length, 'table')}, ${formatBytes(size)} with all replicas`],
    ...visible.map((item): PreviewRow => ['', `${item.name.padEnd(width)}  ${formatBytes(item.size)}`]),
    ...(omittedCount > 0 ? [['', `and ${omittedCount} more, which -o yaml lists`] as const] : []),
  ];
}

const STEP_DESCRIPTIONS = {
  Schema: 'Create every keyspace and table of the snapshot. None of those keyspaces may exist.',
  Tables: 'Load the tables and repair them. Their tombstone GC is off meanwhile.',
} as const;

function describeRowEffect({ tablesPastGrace }: RestorePreview): TextSpan {
  const merge = 'They merge with those that are there.';
  if (tablesPastGrace.length === 0) return `${merge} Newer writes and deletions win: this is no rollback.`;
  const names = formatTruncatedList(tablesPastGrace, MAX_LISTED_TABLES);
  const text = `${merge} Newer writes win, but deleted rows can return in ${names}: the snapshot is older than gc_grace_seconds, or tombstone_gc drops tombstones sooner.`;
  return { text, style: 'yellow' };
}

function buildEffectRows(preview: RestorePreview): PreviewRow[] {
  const { steps, views } = preview;
  if (!steps.includes('Tables')) return [['Rows', 'None are loaded.']];
  const viewNames = views?.join(', ') ?? 'any that these tables have';
  return [
    [
      'Views',
      viewNames ? `Dropped meanwhile, and built again at the end: ${viewNames}` : 'None are dropped.',
    ],
    ['Rows', describeRowEffect(preview)],
  ];
}

/** Problems that share a remedy give it once. */
export const listRemedies = ({ problems }: RestorePreview): string[] => [
  ...new Set(problems.map(({ remedy, command }) => `${remedy}: ${command}`)),
];

/** `restore` sets `omitsRemedies`, since its error has them. */
export function printPreview(
  out: OutputStream,
  preview: RestorePreview,
  now: number,
  indent: string,
  { omitsRemedies = false } = {},
): void {
  const { snapshot, before, notAfter, steps, warnings, problems } = preview;
  const { tag, takenAt, location, nodes, datacenters } = snapshot;
  const topologyText = `, of ${formatCount(nodes, 'node')}${datacenters.length > 0 ? ` in ${datacenters.join(', ')}` : ''}`;
  const rows: PreviewRow[] = [
    ['Snapshot', `${tag} in ${location.join(', ')}${before ? `, the newest up to ${before}` : ''}`],
    ['Of', formatSnapshotOrigin(snapshot)],
    ['Taken', formatTimeWithAge(takenAt, now) + topologyText],
    ...buildSelectionRows(preview),
    ...buildTableRows(preview),
    ...steps.map((step, index): PreviewRow => [`Step ${index + 1}`, STEP_DESCRIPTIONS[step]]),
    ...buildEffectRows(preview),
    ...(notAfter ? [['Begins by', `${formatTimeWithAge(notAfter, now)}, or not at all`] as const] : []),
    ...warnings.map((text): PreviewRow => ['Warning', { text, style: 'yellow' }]),
    ...problems.map(({ message: text }): PreviewRow => ['Problem', { text, style: 'red' }]),
    ...(omitsRemedies ? [] : listRemedies(preview)).map((text): PreviewRow => ['Remedy', text]),
  ];
  for (const [label, value] of rows) printLine(out, `${indent}${label.padEnd(LABEL_WIDTH)} `, value);
}
