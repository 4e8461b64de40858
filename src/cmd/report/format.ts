/** Formatting shared by the table and the HTML page, and the page's markup template and stylesheet. */
import { countPassedDrills, type DrillCompliance, type OutcomeCounts } from '../../fleet/audit/audit.ts';
import {
  AUDIT_OUTCOMES,
  getPeriodLength,
  type IntervalCompliance,
} from '../../fleet/audit/interval-compliance.ts';
import { escapeControlCharacters, redactTokens } from '../../util/text.ts';
import { formatDuration, formatTimestamp, HOUR, MINUTE, SECOND } from '../../util/time.ts';

/** Rounds to a minute at most, so that a gap that exceeds its limit is not displayed as equal to it. */
export function formatReportDuration(ms: number | undefined): string {
  if (ms === undefined) return '-';
  const unit = ms >= HOUR - SECOND ? MINUTE : SECOND;
  return formatDuration(Math.round(ms / unit) * unit);
}

/** In UTC, to the minute. */
export const formatReportTime = (time: number): string =>
  formatTimestamp(time).slice(0, 16).replace('T', ' ');

export const formatLongestGap = (compliance: IntervalCompliance | undefined): string =>
  formatReportDuration(compliance?.longestGap && getPeriodLength(compliance.longestGap));

export const formatPassedDrills = (drills: DrillCompliance | undefined): string =>
  drills?.results.length ? `${countPassedDrills(drills)} of ${drills.results.length}` : '-';

export const formatOutcomeCounts = (counts: OutcomeCounts): string =>
  AUDIT_OUTCOMES.filter((outcome) => counts[outcome] > 0)
    .map((outcome) => `${counts[outcome]} ${outcome}`)
    .join(', ');

export interface HtmlMarkup {
  readonly source: string;
}

type MarkupValue = HtmlMarkup | string | number | false | undefined | readonly MarkupValue[];

function renderValue(value: MarkupValue): string {
  if (value === false || value === undefined) return '';
  if (typeof value !== 'object')
    return escapeControlCharacters(redactTokens(String(value))).replace(
      /[&<>"']/g,
      (c) => `&#${c.charCodeAt(0)};`,
    );
  return 'source' in value ? value.source : value.map(renderValue).join('');
}

/**
 * HTML and SVG templates that escape every interpolated value except nested `Markup`. Attribute values must be quoted
 * in the template.
 */
export function markup(literals: TemplateStringsArray, ...values: readonly MarkupValue[]): HtmlMarkup {
  return { source: literals.map((text, i) => text + renderValue(values[i])).join('') };
}

/**
 * Colour is redundant with text, shapes and patterns. No information depends on backgrounds, which browsers omit when
 * printing.
 */
export const STYLESHEET = markup`
:root { color-scheme: light; --ink: #1b2430; --soft: #525c69; --line: #ccd2da; --met: #1c6641; --missed: #a8151c; --unknown: #775200 }
* { box-sizing: border-box }
body { max-width: 1040px; margin: 0 auto; padding: 32px 24px; font: 14px/1.45 system-ui, sans-serif; color: var(--ink); background: #fff }
h1 { margin: 0; font-size: 26px }
h2 { margin: 28px 0 10px; font-size: 18px; break-after: avoid }
h3 { margin: 0; font-size: 15px }
p { margin: 4px 0 }
a { color: inherit }
header { padding-bottom: 12px; border-bottom: 2px solid var(--ink) }
small, dt, th, caption { color: var(--soft); font-size: 12px; font-weight: 400 }
.lead { font-size: 16px }
.terms { display: flex; flex-wrap: wrap; gap: 4px 32px; margin: 10px 0 0 }
dd { margin: 0 }
.answers { display: grid; grid-template-columns: repeat(auto-fit, minmax(200px, 1fr)); gap: 12px; margin-top: 18px }
.answers div { padding: 12px 14px; border: 1px solid var(--line); border-radius: 6px }
.answers h3 { min-height: 2.9em; font-size: 14px; font-weight: 400 }
.answers strong { display: block; font-size: 22px }
.met { color: var(--met) }
.missed { color: var(--missed); font-weight: 700 }
.unknown { color: var(--unknown); font-style: italic }
.none { color: var(--soft) }
span.met, span.missed, span.unknown, span.none, time { white-space: nowrap }
.wide { overflow-x: auto }
table { width: 100%; border-collapse: collapse; font-size: 13px; font-variant-numeric: tabular-nums }
caption { margin-top: 8px; text-align: left; font-weight: 700 }
th, td { padding: 3px 8px 3px 0; text-align: left; vertical-align: top; border-bottom: 1px solid var(--line) }
th[scope=colgroup] { color: var(--ink); font-weight: 700; border-bottom: 0 }
tr { break-inside: avoid }
.summary td:not(:first-child) { white-space: nowrap }
.text, h3, dd { overflow-wrap: anywhere }
.summary tbody td:is(:nth-child(2), :nth-child(4), :nth-child(7), :nth-child(10)), .group { padding-left: 8px; border-left: 1px solid var(--line) }
.summary th { vertical-align: bottom }
.note { padding-left: 8px; border-left: 3px solid var(--soft) }
.summary .text { width: 22%; min-width: 9em }
.legend { display: flex; flex-wrap: wrap; gap: 2px 18px; margin: 0 0 10px; padding: 0; list-style: none; font-size: 12px; break-after: avoid }
.legend svg { vertical-align: middle }
article { padding: 12px 0; border-top: 1px solid var(--ink); break-inside: avoid }
article > div:first-child { display: flex; justify-content: space-between; gap: 12px }
article p { font-size: 13px }
.timeline { display: block; width: 100%; min-width: 640px; margin: 4px 0 }
.timeline text { font-size: 13px; fill: var(--soft) }
.patterns { position: absolute }
.method { font-size: 13px; break-inside: avoid }
@page { margin: 14mm; @bottom-right { content: counter(page) " of " counter(pages); font: 9px system-ui, sans-serif } }
@media print {
  body { max-width: none; padding: 0; font-size: 12px }
  table, article p, .method { font-size: 10.5px }
  small, dt, th, caption, .legend { font-size: 10px }
  a { text-decoration: none }
  article h3 { font-size: 13px }
  article p { margin: 2px 0 }
  .wide { overflow: visible }
}
`;
