/**
 * Evaluates whether the gaps between successful runs stayed within a limit during a period, for both snapshots and
 * repairs.
 *
 * With a limit of 24h and snapshots on days 1, 2 and 5, the longest gap is three days, and days 3 to 5 are `missed`.
 * The time before day 1 is `unknown`, since the age of the newest snapshot at that time is not known.
 */
import { getClockSetback } from '../../schedule/zone.ts';
import { DAY, MINUTE } from '../../util/time.ts';

/** Most severe first. */
export const AUDIT_OUTCOMES = ['missed', 'unknown', 'met'] as const;
export type AuditOutcome = (typeof AUDIT_OUTCOMES)[number];

export const getWorstOutcome = (outcomes: readonly AuditOutcome[]): AuditOutcome =>
  AUDIT_OUTCOMES.find((item) => outcomes.includes(item)) ?? 'unknown';

export interface TimePeriod {
  readonly from: number;
  readonly to: number;
}

export const getPeriodLength = ({ from, to }: TimePeriod): number => to - from;
export const isWithinPeriod = ({ from, to }: TimePeriod, time: number): boolean => time >= from && time <= to;

export interface SuccessfulRun {
  /** Start of the following gap. */
  readonly began: number;
  /** End of the preceding gap. */
  readonly countsAt: number;
}

export interface SuccessSeries {
  readonly successes: readonly SuccessfulRun[];
  /** The earliest time in Manager's history. Undefined if there is no history. */
  readonly historyStart: number | undefined;
  /** If a run is in progress, the time at which the last gap ends if that run succeeds. */
  readonly pendingAt?: number;
}

export interface TimelineSegment extends TimePeriod {
  readonly outcome: AuditOutcome;
}

export interface IntervalCompliance {
  readonly outcome: AuditOutcome;
  readonly limit: number;
  /** The longest gap that overlaps the period. It may begin before the period. */
  readonly longestGap: TimePeriod | undefined;
  /** Consecutive segments that cover the whole period. */
  readonly segments: readonly TimelineSegment[];
  /** The `countsAt` time of each success in the period. */
  readonly successes: readonly number[];
}

/** Daily runs start a few seconds more or less than 24 hours apart, which must not violate a limit of 24h. */
const JITTER_TOLERANCE = MINUTE;

const toFiniteOrUndefined = (time: number): number | undefined => (Number.isFinite(time) ? time : undefined);

export const sumOutcomeDuration = (outcome: AuditOutcome, { segments }: IntervalCompliance): number =>
  segments.reduce((sum, segment) => sum + (segment.outcome === outcome ? getPeriodLength(segment) : 0), 0);

/**
 * Combines `series` that each cover a part of a cluster. At any time, the combined last success is the oldest of their
 * last successes.
 */
export function intersectSeries(series: readonly SuccessSeries[]): SuccessSeries {
  const newest = series.map(() => -Infinity);
  const successes: SuccessfulRun[] = [];
  const sortedSuccesses = series
    .flatMap((item, index) => item.successes.map((success) => ({ ...success, index })))
    .sort((a, b) => a.countsAt - b.countsAt);
  for (const { began, countsAt, index } of sortedSuccesses) {
    newest[index] = Math.max(newest[index] ?? began, began);
    const oldestStart = Math.min(...newest);
    if (oldestStart > (successes.at(-1)?.began ?? -Infinity))
      successes.push({ began: oldestStart, countsAt });
  }
  const historyStart = Math.max(...series.map((item) => item.historyStart ?? Infinity));
  const pendingAt = Math.min(...series.map((item) => item.pendingAt ?? Infinity));
  return {
    successes,
    historyStart: toFiniteOrUndefined(historyStart),
    pendingAt: toFiniteOrUndefined(pendingAt),
  };
}

/** Combines `series` with the same coverage, so that a success in any of them counts. */
export const unionSeries = (series: readonly SuccessSeries[]): SuccessSeries => ({
  successes: series.flatMap(({ successes }) => successes),
  historyStart: toFiniteOrUndefined(Math.min(...series.map((item) => item.historyStart ?? Infinity))),
  pendingAt: toFiniteOrUndefined(Math.min(...series.map((item) => item.pendingAt ?? Infinity))),
});

export const EMPTY_SERIES: SuccessSeries = { successes: [], historyStart: undefined };

/** A `limit` of a day or more is measured on the wall clock of any of `timeZones`, where a day can have 25 hours. */
export function evaluateIntervalCompliance(
  { successes, historyStart, pendingAt }: SuccessSeries,
  limit: number,
  period: TimePeriod,
  timeZones: readonly string[] = [],
): IntervalCompliance {
  const segments: TimelineSegment[] = [];
  let longestGap: TimePeriod | undefined;

  function extendTimeline(end: number, outcome: AuditOutcome): void {
    const last = segments.at(-1);
    const [from, to] = [last?.to ?? period.from, Math.min(end, period.to)];
    if (to <= from) return;
    if (last?.outcome === outcome) segments[segments.length - 1] = { ...last, to };
    else segments.push({ from, to, outcome });
  }

  function isTooLong(gap: TimePeriod): boolean {
    const excess = getPeriodLength(gap) - limit - JITTER_TOLERANCE;
    if (excess < 0) return false;
    return limit < DAY || timeZones.every((zone) => excess >= getClockSetback(zone, gap.from, gap.to));
  }

  function addGap(gap: TimePeriod, outcomeWithinLimit: AuditOutcome): void {
    if (gap.to <= period.from) return;
    if (getPeriodLength(gap) > (longestGap ? getPeriodLength(longestGap) : 0)) longestGap = gap;
    extendTimeline(isTooLong(gap) ? gap.from + limit : gap.to, outcomeWithinLimit);
    extendTimeline(gap.to, 'missed');
  }

  const successesToDate = successes
    .filter(({ countsAt }) => countsAt <= period.to)
    .sort((a, b) => a.countsAt - b.countsAt);
  let newest: number | undefined;
  // Before the first success, the gap starts no later than `historyStart`. That lower bound can prove a violation.
  function closeGapAt(to: number): void {
    if (newest !== undefined) addGap({ from: newest, to }, 'met');
    else if (historyStart !== undefined) addGap({ from: historyStart, to }, 'unknown');
    extendTimeline(to, 'unknown');
  }
  for (const { began, countsAt } of successesToDate) {
    closeGapAt(countsAt);
    newest = Math.max(newest ?? began, began);
  }
  // If the last gap is within the limit only if the run in progress succeeds, the time since `pendingAt` is unknown.
  const isLate = (from: number): boolean => isTooLong({ from, to: period.to });
  const isPending = pendingAt !== undefined && isLate(newest ?? pendingAt) && !isLate(pendingAt);
  closeGapAt(isPending ? Math.min(pendingAt, period.to) : period.to);
  extendTimeline(period.to, 'unknown');

  return {
    outcome: getWorstOutcome(segments.map(({ outcome }) => outcome)),
    limit,
    longestGap,
    segments,
    successes: successesToDate.map(({ countsAt }) => countsAt).filter((time) => time >= period.from),
  };
}

/** Returns `compliance` with each segment of outcome `from` changed to `to`. */
export function replaceOutcome(
  compliance: IntervalCompliance,
  from: AuditOutcome,
  to: AuditOutcome,
): IntervalCompliance {
  const segments = compliance.segments.map((segment) =>
    segment.outcome === from ? { ...segment, outcome: to } : segment,
  );
  return concatCompliance([{ ...compliance, segments }], compliance.limit);
}

/** Joins the results of consecutive periods. */
export function concatCompliance(parts: readonly IntervalCompliance[], limit: number): IntervalCompliance {
  const segments: TimelineSegment[] = [];
  for (const segment of parts.flatMap((part) => part.segments)) {
    const last = segments.at(-1);
    if (last?.outcome === segment.outcome) segments[segments.length - 1] = { ...last, to: segment.to };
    else segments.push(segment);
  }
  const gaps = parts.flatMap(({ longestGap }) => longestGap ?? []);
  return {
    outcome: getWorstOutcome(segments.map(({ outcome }) => outcome)),
    limit,
    longestGap: gaps.sort((a, b) => getPeriodLength(b) - getPeriodLength(a))[0],
    segments,
    successes: [...new Set(parts.flatMap(({ successes }) => successes))],
  };
}

export function splitPeriod(period: TimePeriod, times: readonly number[]): TimePeriod[] {
  const innerTimes = [...new Set(times)]
    .filter((time) => time > period.from && time < period.to)
    .sort((a, b) => a - b);
  return [period.from, ...innerTimes].map((from, index) => ({ from, to: innerTimes[index] ?? period.to }));
}

/** Combines the results of one period under several assumptions. A time on which they disagree is unknown. */
export function mergeAlternatives(
  first: IntervalCompliance,
  ...others: IntervalCompliance[]
): IntervalCompliance {
  const boundaries = others.flatMap(({ segments }) => segments.map(({ to }) => to));
  const segments = first.segments.flatMap((segment) =>
    splitPeriod(segment, boundaries).map((part): TimelineSegment => {
      const isAgreed = others.every(
        (other) => other.segments.find(({ to }) => to >= part.to)?.outcome === segment.outcome,
      );
      return { ...part, outcome: isAgreed ? segment.outcome : 'unknown' };
    }),
  );
  const merged = concatCompliance([{ ...first, segments }], first.limit);
  // `markUnprotected` changes no segment.
  return [first, ...others].every(({ outcome }) => outcome === 'missed') && merged.outcome === 'unknown'
    ? { ...merged, outcome: 'missed' }
    : merged;
}

export interface ComplianceParameters {
  readonly period: TimePeriod;
  /** The cluster's age if the period ends now, and Infinity if that is unknown. Undefined for an earlier period. */
  readonly age: number | undefined;
}

/** For a cluster that has no means of meeting the limit now. Once it is older than the limit, that is a miss. */
export const markUnprotected = (
  compliance: IntervalCompliance,
  { age }: ComplianceParameters,
): IntervalCompliance =>
  age !== undefined && age > compliance.limit ? { ...compliance, outcome: 'missed' } : compliance;

/** Whether any time is unknown after the first `limit` of a life that began at `lifeStart`, in which nothing is due. */
export const hasUnknownTime = ({ segments, limit }: IntervalCompliance, lifeStart: number): boolean =>
  segments.some(({ outcome, to }) => outcome === 'unknown' && to > lifeStart + limit + JITTER_TOLERANCE);
