/**
 * `report`: prints the audit as a table, JSON, CSV or HTML. In JSON and CSV, durations are whole seconds and times are
 * UTC.
 */
import { stringify } from 'csv-stringify/sync';
import { resolveTimeInput } from '../../api/time-input.ts';
import { auditFleet } from '../../fleet/audit/audit-fleet.ts';
import {
  type AuditedCluster,
  countOutcomes,
  countPassedDrills,
  type FleetAudit,
  getClusterOutcome,
  getMaxRestoreTime,
} from '../../fleet/audit/audit.ts';
import {
  type AuditOutcome,
  getPeriodLength,
  getWorstOutcome,
  type IntervalCompliance,
  sumOutcomeDuration,
  type TimePeriod,
} from '../../fleet/audit/interval-compliance.ts';
import { formatCount } from '../../util/format.ts';
import { escapeControlCharacters, redactTokens } from '../../util/text.ts';
import { formatTimestamp, SECOND } from '../../util/time.ts';
import { CommandError, type OutputStream } from '../command.ts';
import type { FlagValues } from '../flag.ts';
import { getNamespaceFilter, openFleet } from '../open-fleet.ts';
import { printJson, printLine, printTable, type TextSpan } from '../output.ts';
import { withSession } from '../session.ts';
import type { reportFlags } from './command.ts';
import {
  formatLongestGap,
  formatOutcomeCounts,
  formatPassedDrills,
  formatReportDuration,
  formatReportTime,
} from './format.ts';
import { renderReportPage } from './page.ts';

const toSeconds = (ms: number | undefined): number | undefined =>
  ms === undefined ? undefined : Math.round(ms / SECOND);

const buildPeriodRecord = ({ from, to }: TimePeriod): object => ({
  from: formatTimestamp(from),
  to: formatTimestamp(to),
});

function buildComplianceMetrics(
  compliance: IntervalCompliance | undefined,
): Record<string, string | number | undefined> {
  return {
    result: compliance?.outcome ?? 'none',
    limitSeconds: toSeconds(compliance?.limit),
    longestGapSeconds: toSeconds(compliance?.longestGap && getPeriodLength(compliance.longestGap)),
    longestGapFrom: formatTimestamp(compliance?.longestGap?.from),
    missedSeconds: toSeconds(compliance && sumOutcomeDuration('missed', compliance)),
    unknownSeconds: toSeconds(compliance && sumOutcomeDuration('unknown', compliance)),
    successes: compliance?.successes.length,
  };
}

const buildComplianceRecord = (compliance: IntervalCompliance | undefined): object => ({
  ...buildComplianceMetrics(compliance),
  timeline: compliance?.segments.map((segment) => ({
    ...buildPeriodRecord(segment),
    result: segment.outcome,
  })),
});

function buildClusterRecord(audited: AuditedCluster): object {
  const { cluster, kind, clusterId, snapshots, repairs, graceSource, drills, failedRuns, notes, error } =
    audited;
  return {
    cluster,
    kind,
    clusterId,
    result: getClusterOutcome(audited),
    hasUnknownTime: audited.hasUnknownTime,
    snapshots: buildComplianceRecord(snapshots),
    repairs: { ...buildComplianceRecord(repairs), graceSource },
    drills: {
      result: drills?.outcome ?? 'none',
      items: (drills?.results ?? []).map(({ time, restoreTime, ...rest }) => ({
        time: formatTimestamp(time),
        ...rest,
        restoreSeconds: toSeconds(restoreTime),
      })),
    },
    failedRuns: failedRuns?.map((run) => ({ ...run, time: formatTimestamp(run.time) })),
    notes,
    error,
  };
}

function buildReportRecord(audit: FleetAudit): object {
  const { met, missed, unknown } = countOutcomes(audit);
  return {
    result: getWorstOutcome(audit.clusters.map(getClusterOutcome)),
    ...buildPeriodRecord(audit.period),
    madeAt: formatTimestamp(audit.madeAt),
    rpoSeconds: toSeconds(audit.rpo),
    clusters: { met, missed, unknown },
    items: audit.clusters.map(buildClusterRecord),
  };
}

const prefixKeys = (prefix: string, metrics: object): object =>
  Object.fromEntries(
    Object.entries(metrics).map(([name, value]) => [
      `${prefix}_${name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`)}`,
      value,
    ]),
  );

/** One row per cluster. Text that a spreadsheet would evaluate as a formula is prefixed with `'`. */
function formatReportCsv({ period, clusters }: FleetAudit, header = true): string {
  const rows = clusters.map((audited) => ({
    cluster: audited.cluster,
    kind: audited.kind,
    cluster_id: audited.clusterId,
    ...buildPeriodRecord(period),
    result: getClusterOutcome(audited),
    ...prefixKeys('snapshots', buildComplianceMetrics(audited.snapshots)),
    ...prefixKeys('repairs', {
      ...buildComplianceMetrics(audited.repairs),
      graceSource: audited.graceSource,
    }),
    drills_result: audited.drills?.outcome ?? 'none',
    drills_run: audited.drills?.results.length,
    drills_passed: audited.drills && countPassedDrills(audited.drills),
    drills_slowest_restore_seconds: toSeconds(getMaxRestoreTime(audited)),
    failed_runs: audited.failedRuns?.length,
    last_failure: audited.failedRuns?.at(-1)?.cause,
    notes: audited.notes.join(' '),
    error: audited.error,
  }));
  return stringify(rows, {
    header,
    record_delimiter: 'windows',
    escape_formulas: true,
    // In some locales, spreadsheets also split at semicolons.
    quoted_match: ';',
    cast: { string: (text) => escapeControlCharacters(redactTokens(text)).trim() },
  });
}

const TABLE_HEADER = [
  'CLUSTER',
  'SNAPSHOTS',
  'LONGEST GAP',
  'DRILLS',
  'PASSED',
  'SLOWEST',
  'REPAIRS',
  'LONGEST GAP',
  'GRACE',
  'FAILED RUNS',
];
const OUTCOME_STYLES = { met: 'green', unknown: 'yellow', missed: 'red' } as const;

const formatOutcomeCell = (result: { readonly outcome: AuditOutcome } | undefined): TextSpan =>
  result ? { text: result.outcome, style: OUTCOME_STYLES[result.outcome] } : 'none';

function printReportTable(out: OutputStream, { clusters }: FleetAudit): void {
  const rows = clusters.map((audited) => [
    audited.cluster,
    formatOutcomeCell(audited.snapshots),
    formatLongestGap(audited.snapshots),
    formatOutcomeCell(audited.drills),
    formatPassedDrills(audited.drills),
    formatReportDuration(getMaxRestoreTime(audited)),
    formatOutcomeCell(audited.repairs),
    formatLongestGap(audited.repairs),
    formatReportDuration(audited.repairs?.limit),
    String(audited.failedRuns?.length ?? '-'),
  ]);
  printTable(out, TABLE_HEADER, rows);
}

const MISSED_EXIT_CODE = 2;

/** Clamps the end of the period to `now`. */
function resolvePeriod({ since, until }: FlagValues<typeof reportFlags>, now: number): TimePeriod {
  const [from, to] = [
    resolveTimeInput(since, now),
    Math.min(until ? resolveTimeInput(until, now) : now, now),
  ];
  if (from >= to)
    throw new CommandError([
      `--since must be before the period's end, ${formatTimestamp(to)}, but is ${formatTimestamp(from)}`,
    ]);
  return { from, to };
}

export const run = withSession<typeof reportFlags>(async ({ flags, flagSources }, io, session) => {
  const { stdout, stderr, signal } = io;
  const fleet = await openFleet(flags, io, session);
  const namespace = getNamespaceFilter(flags) ?? fleet.settings.watchNamespace;
  const generatedAt = fleet.manager.now();
  const { watched: kube } = await session.getKubeClients();
  const auditParameters = { period: resolvePeriod(flags, generatedAt), rpo: flags.rpo };
  const audit = await auditFleet(fleet, { ...auditParameters, madeAt: generatedAt, kube }, signal);
  const { clusters, period } = audit;
  // A misspelt namespace has no clusters, and must not be reported as compliant.
  if (clusters.length === 0) throw new CommandError(['found no cluster to report on']);

  if (flags.output === 'json') printJson(stdout, buildReportRecord(audit));
  else if (flags.output === 'csv') stdout.write(formatReportCsv(audit, flags.headers));
  else if (flags.output === 'html')
    stdout.write(renderReportPage(audit, { namespace, selector: flagSources.selector?.text }));
  else {
    printReportTable(stdout, audit);
    for (const { cluster, notes } of clusters)
      for (const note of notes) printLine(stderr, `${cluster}: ${note}`);
  }
  const counts = countOutcomes(audit);
  printLine(
    stderr,
    `${formatCount(clusters.length, 'cluster')} from ${formatReportTime(period.from)} to ${formatReportTime(period.to)} UTC, `,
    `with a recovery point of ${formatReportDuration(audit.rpo)}: ${formatOutcomeCounts(counts)}.`,
  );
  const unreadableClusters = clusters.filter(({ error }) => error !== undefined);
  for (const { cluster, error } of unreadableClusters)
    printLine(stderr, `Error: cannot read cluster ${cluster}: ${error}`);
  if (unreadableClusters.length > 0) return 1;
  const isUnproven = flags.strict
    ? counts.unknown > 0
    : clusters.some(({ hasUnknownTime }) => hasUnknownTime);
  return counts.missed > 0 || isUnproven ? MISSED_EXIT_CODE : 0;
});
