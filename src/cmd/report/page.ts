/** Renders the report as a self-contained HTML page without scripts, so it can be mailed, archived and printed. */
import {
  AUDIT_CRITERIA,
  type AuditCriterion,
  type AuditedCluster,
  type AuditedDrill,
  type AuditedRunFailure,
  countOutcomes,
  type FleetAudit,
  getClusterOutcome,
  getMaxRestoreTime,
} from '../../fleet/audit/audit.ts';
import {
  type AuditOutcome,
  type IntervalCompliance,
  sumOutcomeDuration,
  type TimePeriod,
} from '../../fleet/audit/interval-compliance.ts';
import { formatBytes, formatCount } from '../../util/format.ts';
import { truncate } from '../../util/text.ts';
import { VERSION } from '../../util/version.ts';
import {
  formatLongestGap,
  formatOutcomeCounts,
  formatPassedDrills,
  formatReportDuration,
  formatReportTime,
  markup,
  type HtmlMarkup,
  STYLESHEET,
} from './format.ts';
import { renderTimeline, REPORT_LEGEND, SVG_PATTERNS } from './timeline.ts';

const BADGES = { met: '✓ Met', missed: '✗ Missed', unknown: '? Unknown', none: 'None' };
const DRILL_RESULT_LABELS = { passed: 'Passed', slow: 'Too slow', failed: 'Failed' };
/** Keeps the page short. The JSON output has every run, with its full cause. */
const MAX_CAUSES = 5;
const MAX_CAUSE_LENGTH = 300;

const renderBadge = (outcome: AuditOutcome | 'none' = 'none'): HtmlMarkup =>
  markup`<span class="${outcome}">${BADGES[outcome]}</span>`;

const renderTime = (time: number): HtmlMarkup => markup`<time>${formatReportTime(time)}</time>`;

function renderComplianceText(
  title: string,
  noun: string,
  limit: string,
  compliance: IntervalCompliance,
): HtmlMarkup {
  const { outcome, longestGap: longest, successes } = compliance;
  const [missed, unknown] = [
    sumOutcomeDuration('missed', compliance),
    sumOutcomeDuration('unknown', compliance),
  ];
  return markup`<p><b>${title}</b> ${renderBadge(outcome)}. ${[
    successes.length > 0 && `${formatCount(successes.length, noun)}. `,
    longest &&
      markup`Longest gap ${formatLongestGap(compliance)}, from ${renderTime(longest.from)}, against ${limit}. `,
    missed > 0 && `Past the limit for ${formatReportDuration(missed)}. `,
    unknown > 0 && `No history for ${formatReportDuration(unknown)}.`,
  ]}</p>`;
}

function renderDrillsText(audited: AuditedCluster): HtmlMarkup {
  const { drills } = audited;
  if (!drills)
    return markup`<p><b>Drills</b> None is declared, so nothing shows that its backups restore.</p>`;
  const slowest = getMaxRestoreTime(audited);
  return markup`<p><b>Drills</b> ${renderBadge(drills.outcome)}. ${[
    drills.results.length > 0 && `${formatPassedDrills(drills)} passed. `,
    slowest !== undefined && `The slowest restore took ${formatReportDuration(slowest)}.`,
  ]}</p>`;
}

function renderDrillTable(results: readonly AuditedDrill[]): HtmlMarkup {
  const rows = results.map(
    ({ time, drill, result, snapshotTag, bytes, restoreTime, check, message }) =>
      markup`<tr><td>${renderTime(time)}</td><td class="text">${drill}</td><td>${snapshotTag ?? '-'}</td><td>${bytes === undefined ? '-' : formatBytes(bytes)}</td><td>${formatReportDuration(restoreTime)}</td><td>${check ?? '-'}</td><td class="text"><span class="${result === 'passed' ? 'met' : 'missed'}">${DRILL_RESULT_LABELS[result]}</span>${result === 'failed' && message && `: ${truncate(message, MAX_CAUSE_LENGTH)}`}</td></tr>`,
  );
  return markup`<div class="wide"><table><caption>Drills</caption><thead><tr><th width="16%">Ended</th><th width="11%">Drill</th><th width="22%">Snapshot</th><th width="10%">Size</th><th width="14%">Time to restore</th><th width="8%">Check</th><th>Result</th></tr></thead><tbody>${rows}</tbody></table></div>`;
}

/** Groups `failures` by task and cause, since retries usually fail with the same cause. */
function renderFailureTable(failures: readonly AuditedRunFailure[]): HtmlMarkup {
  const groups = new Map<string, AuditedRunFailure & { runs: number }>();
  for (const failure of failures) {
    const key = JSON.stringify([failure.task, failure.cause]);
    groups.set(key, { ...failure, runs: (groups.get(key)?.runs ?? 0) + 1 });
  }
  const visible = [...groups.values()].sort((a, b) => b.time - a.time).slice(0, MAX_CAUSES);
  const omittedCount = failures.length - visible.reduce((sum, { runs }) => sum + runs, 0);
  const rows = visible.map(
    ({ time, task, runs, cause }) =>
      markup`<tr><td>${renderTime(time)}</td><td class="text">${task}</td><td>${runs}</td><td class="text">${truncate(cause, MAX_CAUSE_LENGTH)}</td></tr>`,
  );
  return markup`<table><caption>Failed runs${omittedCount > 0 && ` (and ${omittedCount} earlier, with other causes)`}</caption><thead><tr><th width="16%">Latest</th><th width="20%">Task</th><th width="6%">Runs</th><th>Cause</th></tr></thead><tbody>${rows}</tbody></table>`;
}

/** One cluster's section of the page: its timeline, a text summary, and its drills and failed runs. */
function renderClusterSection(audited: AuditedCluster, anchor: string, period: TimePeriod): HtmlMarkup {
  const {
    cluster,
    kind,
    clusterId,
    snapshots,
    repairs,
    graceSource,
    drills,
    failedRuns = [],
    error,
  } = audited;
  const notes =
    error === undefined ? audited.notes : [...audited.notes, `Its history could not be read: ${error}`];
  const grace = `a grace of ${formatReportDuration(repairs?.limit)} (${graceSource})`;
  return markup`<article id="${anchor}">
<div><h3>${cluster} <small>${[kind ?? 'Only in Manager', clusterId].filter(Boolean).join(' · ')}</small></h3>${renderBadge(getClusterOutcome(audited))}</div>
<div class="wide">${renderTimeline(audited, period)}</div>
${[
  notes.length > 0 && markup`<p class="text note">${notes.join(' ')}</p>`,
  snapshots &&
    renderComplianceText(
      'Recovery point',
      'good snapshot',
      `an objective of ${formatReportDuration(snapshots.limit)}`,
      snapshots,
    ),
  renderDrillsText(audited),
  repairs && renderComplianceText('Repairs', 'complete repair', grace, repairs),
  drills && drills.results.length > 0 && renderDrillTable(drills.results),
  failedRuns.length > 0 && renderFailureTable(failedRuns),
]}
</article>
`;
}

/** The `-n` and `-l` filters. The page shows them, so that a subset is not mistaken for the whole fleet. */
export interface ReportScope {
  readonly namespace: string | undefined;
  readonly selector: string | undefined;
}

const CRITERION_LABELS: Record<AuditCriterion, { readonly heading: string; readonly none: string }> = {
  snapshots: { heading: 'Did every cluster meet its recovery point?', none: 'exempt' },
  drills: { heading: 'Do the backups restore, and quickly enough?', none: 'without a drill' },
  repairs: { heading: 'Did repairs finish within gc_grace_seconds?', none: 'without a deadline' },
};

const METHOD_SECTION = markup`<section class="method"><h2>How this was measured</h2>
<p><b>Recovery point.</b> A good snapshot is a backup that Scylla Manager recorded as successful or, where it has lost its records, that is in the bucket. A gap runs from when one snapshot began to when the next did. If the period ends when this report was made, the newest snapshots must also be in their bucket.</p>
<p><b>Drills.</b> A drill restores the latest snapshot into a scratch cluster, and may then run a check of the data. One that failed, or took longer than its limit, is a miss.</p>
<p><b>Repairs.</b> A gap runs from the start of one complete repair to the end of the next, and a repair that resumed a failed one started with it. Repairs count if together they cover every table that has a deadline, in every datacenter, and those that Manager did not start are not seen. The grace is the one in force when this report was made.</p>
<p><b>Unknown.</b> Time for which there is no history is unknown, and never counts as met. Manager keeps runs for 180 days, and loses them with their task, their cluster's registration or its own database.</p>
<p>A gap that began before the period counts in full. Less than a minute over a limit is no miss. Every retry counts as a run.</p>
</section>`;

function renderCriterionSummary(audit: FleetAudit, criterion: AuditCriterion): HtmlMarkup {
  const counts = countOutcomes(audit, criterion);
  const { met, missed, unknown, none } = counts;
  // A cluster without a drill has no evidence that its backups restore.
  const unproven = unknown > 0 || met === 0 || (criterion === 'drills' && none > 0);
  const [style, label] =
    missed > 0 ? ['missed', '✗ No'] : unproven ? ['unknown', '? Not proven'] : ['met', '✓ Yes'];
  const detail = [formatOutcomeCounts(counts), none > 0 && `${none} ${CRITERION_LABELS[criterion].none}`]
    .filter(Boolean)
    .join(', ');
  return markup`<div><h3>${CRITERION_LABELS[criterion].heading}</h3><strong class="${style}">${label}</strong>${detail}</div>`;
}

const formatAnchorId = (index: number): string => `cluster-${index + 1}`;

function renderSummaryRow(audited: AuditedCluster, index: number): HtmlMarkup {
  const cells = [
    renderBadge(audited.snapshots?.outcome),
    formatLongestGap(audited.snapshots),
    renderBadge(audited.drills?.outcome),
    formatPassedDrills(audited.drills),
    formatReportDuration(getMaxRestoreTime(audited)),
    renderBadge(audited.repairs?.outcome),
    formatLongestGap(audited.repairs),
    formatReportDuration(audited.repairs?.limit),
    audited.failedRuns?.length ?? '-',
  ];
  return markup`<tr><td class="text"><a href="#${formatAnchorId(index)}">${audited.cluster}</a></td>${cells.map((cell) => markup`<td>${cell}</td>`)}</tr>
`;
}

export function renderReportPage(audit: FleetAudit, { namespace, selector }: ReportScope): string {
  const { period, clusters, rpo, madeAt: generatedAt, managerVersion } = audit;
  const dates = `${formatReportTime(period.from)} to ${formatReportTime(period.to)} UTC`;
  const scopeText = namespace ? `namespace ${namespace}` : 'all namespaces';
  return markup`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>ScyllaDB recovery report, ${dates}</title>
<style>${STYLESHEET}</style>
</head>
<body>
${SVG_PATTERNS}
<header>
<h1>ScyllaDB recovery report</h1>
<p class="lead">${dates}</p>
<dl class="terms">
<div><dt>Covers</dt><dd>${formatCount(clusters.length, 'cluster')} in ${scopeText}${selector && `, with labels ${selector}`}</dd></div>
<div><dt>Recovery point objective</dt><dd>${formatReportDuration(rpo)}</dd></div>
<div><dt>Made</dt><dd>${formatReportTime(generatedAt)} UTC</dd></div>
<div><dt>By</dt><dd>manager-controller ${VERSION}, from Scylla Manager ${managerVersion}</dd></div>
</dl>
</header>
<main>
<section class="answers">${AUDIT_CRITERIA.map((criterion) => renderCriterionSummary(audit, criterion))}</section>
<h2>Summary <small>${formatOutcomeCounts(countOutcomes(audit))}; worst first</small></h2>
<div class="wide"><table class="summary">
<thead>
<tr><th rowspan="2" scope="col">Cluster</th><th colspan="2" scope="colgroup" class="group">Recovery point</th><th colspan="3" scope="colgroup" class="group">Drills</th><th colspan="3" scope="colgroup" class="group">Repairs</th><th rowspan="2" scope="col" class="group">Failed<br>runs</th></tr>
<tr><th class="group">Result</th><th>Longest gap</th><th class="group">Result</th><th>Passed</th><th>Slowest</th><th class="group">Result</th><th>Longest gap</th><th>Grace</th></tr>
</thead>
<tbody>
${clusters.map(renderSummaryRow)}</tbody>
</table></div>
<h2>Clusters</h2>
${REPORT_LEGEND}
${clusters.map((audited, index) => renderClusterSection(audited, formatAnchorId(index), period))}${METHOD_SECTION}
</main>
</body>
</html>
`.source;
}
