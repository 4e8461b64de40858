/** One cluster's period as SVG: a lane each for snapshots, drills and repairs. */
import type { AuditedCluster, AuditedDrill } from '../../fleet/audit/audit.ts';
import {
  type AuditOutcome,
  getPeriodLength,
  type IntervalCompliance,
  type TimePeriod,
} from '../../fleet/audit/interval-compliance.ts';
import { DAY, formatTimestamp, HOUR, MINUTE, SECOND } from '../../util/time.ts';
import { formatReportTime, markup, type HtmlMarkup } from './format.ts';

const [PLOT_LEFT, PLOT_RIGHT] = [84, 964];
/** Space for half of the last axis label. */
const RIGHT_MARGIN = 30;
const BAR_HEIGHT = 16;
/** The y coordinate of the top of each lane. */
const ROW_OFFSETS = { snapshots: 4, drills: 26, repairs: 48, failures: 70 };
const AXIS_Y = 90;
/** Keeps a violation of a few minutes visible on a timeline of a month. */
const MIN_BAR_WIDTH = 4;
const MAX_TICKS = 10;
const TICK_STEPS = [10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 3 * HOUR, 12 * HOUR, DAY];

type TimeScale = (time: number) => number;

/** Defined once per page and referenced by every bar. */
export const SVG_PATTERNS = markup`<svg class="patterns" width="0" height="0" aria-hidden="true"><defs>
<pattern id="missed" width="5" height="5" patternUnits="userSpaceOnUse" patternTransform="rotate(45)"><rect width="5" height="5" fill="#fff"/><rect width="3.2" height="5" fill="#a8151c"/></pattern>
<pattern id="unknown" width="5" height="5" patternUnits="userSpaceOnUse"><circle cx="2.5" cy="2.5" r=".8" fill="#775200"/></pattern>
</defs></svg>`;

const OUTCOME_FILLS: Record<AuditOutcome, HtmlMarkup> = {
  met: markup`fill="#c3e0cf"`,
  missed: markup`fill="url(#missed)" stroke="#a8151c"`,
  unknown: markup`fill="url(#unknown)"`,
};

const renderBar = (outcome: AuditOutcome, x: number, y: number, width: number, title: string): HtmlMarkup =>
  markup`<rect x="${x}" y="${y}" width="${width}" height="${BAR_HEIGHT}" ${OUTCOME_FILLS[outcome]}><title>${title}</title></rect>`;

/** Deduplicates `xs`, so that frequent runs do not increase the page size. */
const renderPath = (
  xs: readonly number[],
  shape: (x: number) => string,
  attributes: HtmlMarkup,
): HtmlMarkup | false =>
  xs.length > 0 && markup`<path d="${[...new Set(xs)].map(shape).join('')}" ${attributes}/>`;

const renderTicks = (xs: readonly number[], y: number): HtmlMarkup | false =>
  renderPath(xs, (x) => `M${x} ${y + 4}v8`, markup`stroke="#1b2430" stroke-width="1.5"`);

const renderCrosses = (xs: readonly number[], y: number): HtmlMarkup | false =>
  renderPath(xs, (x) => `M${x - 4} ${y + 4}l8 8m0-8l-8 8`, markup`stroke="#a8151c" stroke-width="2"`);

function renderDrillMarker(result: AuditedDrill['result'], x: number, y: number): HtmlMarkup | false {
  if (result === 'failed') return renderCrosses([x], y);
  return result === 'passed'
    ? markup`<circle cx="${x}" cy="${y + 8}" r="5" fill="#1c6641"/>`
    : markup`<path d="M${x} ${y + 2}l6 11h-12z" fill="#fff" stroke="#a8151c" stroke-width="2"/>`;
}

const renderLegendItem = (symbol: HtmlMarkup | false, description: string): HtmlMarkup =>
  markup`<li><svg width="24" height="18" viewBox="0 -1 24 18" aria-hidden="true">${symbol}</svg> ${description}</li>`;

export const REPORT_LEGEND = markup`<ul class="legend">${[
  renderLegendItem(renderBar('met', 1, 0, 22, 'met'), 'Within the limit'),
  renderLegendItem(renderBar('missed', 1, 0, 22, 'missed'), 'Past the limit'),
  renderLegendItem(renderBar('unknown', 1, 0, 22, 'unknown'), 'No history'),
  renderLegendItem(renderTicks([20], 0), 'Good snapshot or complete repair'),
  renderLegendItem(renderDrillMarker('passed', 16, 0), 'Drill passed'),
  renderLegendItem(renderDrillMarker('slow', 16, 0), 'Drill too slow'),
  renderLegendItem(renderCrosses([16], 0), 'Failed'),
]}</ul>`;

function renderAxis(period: TimePeriod, x: TimeScale): HtmlMarkup[] {
  const minStep = getPeriodLength(period) / MAX_TICKS;
  const step = TICK_STEPS.find((item) => item >= minStep) ?? Math.ceil(minStep / DAY) * DAY;
  const marks: HtmlMarkup[] = [];
  for (let time = Math.ceil(period.from / step) * step; time <= period.to; time += step) {
    const date = new Date(time).toUTCString().slice(5, 11).replace(/^0/, '');
    const text = time % DAY === 0 ? date : formatTimestamp(time).slice(11, step < MINUTE ? 19 : 16);
    marks.push(
      markup`<path d="M${x(time)} 2V${AXIS_Y}" stroke="#dde1e7"/><text x="${x(time)}" y="${AXIS_Y + 14}" text-anchor="middle">${text}</text>`,
    );
  }
  return marks;
}

const renderLabel = (text: string, x: number, y: number): HtmlMarkup =>
  markup`<text x="${x}" y="${y + 12}">${text}</text>`;

function renderTimelineRow(compliance: IntervalCompliance | undefined, y: number, x: TimeScale): HtmlMarkup {
  if (!compliance) return renderLabel('not needed', PLOT_LEFT + 4, y);
  // Missed segments are drawn last, since one widened to `MIN_BAR_WIDTH` overlaps its neighbour.
  const bars = compliance.segments
    .toSorted((a, b) => Number(a.outcome === 'missed') - Number(b.outcome === 'missed'))
    .map(({ from, to, outcome }) => {
      const width = Math.max(x(to) - x(from), MIN_BAR_WIDTH);
      const title = `${outcome} from ${formatReportTime(from)} to ${formatReportTime(to)}`;
      return renderBar(outcome, Math.min(x(from), PLOT_RIGHT - width), y, width, title);
    });
  return markup`${bars}${renderTicks(compliance.successes.map(x), y)}`;
}

export function renderTimeline(audited: AuditedCluster, period: TimePeriod): HtmlMarkup {
  const { cluster, snapshots, repairs, drills, failedRuns = [] } = audited;
  const x: TimeScale = (time) =>
    Math.round(PLOT_LEFT + ((time - period.from) / getPeriodLength(period)) * (PLOT_RIGHT - PLOT_LEFT));
  return markup`<svg class="timeline" viewBox="0 0 ${PLOT_RIGHT + RIGHT_MARGIN} ${AXIS_Y + 18}" role="img" aria-label="Timeline of ${cluster}">${[
    renderAxis(period, x),
    renderLabel('Snapshots', 0, ROW_OFFSETS.snapshots),
    renderTimelineRow(snapshots, ROW_OFFSETS.snapshots, x),
    renderLabel('Drills', 0, ROW_OFFSETS.drills),
    drills?.results.map(({ result, time }) => renderDrillMarker(result, x(time), ROW_OFFSETS.drills)),
    renderLabel('Repairs', 0, ROW_OFFSETS.repairs),
    renderTimelineRow(repairs, ROW_OFFSETS.repairs, x),
    renderLabel('Failed runs', 0, ROW_OFFSETS.failures),
    renderCrosses(
      failedRuns.map(({ time }) => x(time)),
      ROW_OFFSETS.failures,
    ),
  ]}</svg>`;
}
