/** Evaluates from the status of a cluster's ManagerDrills whether its backups were verified by a restore. Pure. */
import type { DrillResult, ManagerDrill } from '../../kinds/managerdrill/schema.ts';
import { parseTimestamp, SECOND } from '../../util/time.ts';
import type { AuditedDrill, DrillCompliance, WithNotes } from './audit.ts';
import {
  type AuditOutcome,
  getWorstOutcome,
  isWithinPeriod,
  type TimePeriod,
} from './interval-compliance.ts';

function toAuditedDrill(drill: string, result: DrillResult): AuditedDrill {
  const { finishedAt, outcome, tooSlow, snapshotTag, bytes, restoreSeconds, check, message } = result;
  return {
    drill,
    time: Date.parse(finishedAt),
    result: outcome === 'Failed' ? 'failed' : tooSlow ? 'slow' : 'passed',
    snapshotTag,
    bytes,
    restoreTime: restoreSeconds === undefined ? undefined : restoreSeconds * SECOND,
    check,
    message,
  };
}

function evaluateDrill(
  { metadata, status }: ManagerDrill,
  period: TimePeriod,
  endsNow: boolean,
): WithNotes<DrillCompliance> {
  const storedResults = (status?.results ?? []).map((result) => toAuditedDrill(metadata.name, result));
  const results = storedResults.filter(({ time }) => isWithinPeriod(period, time));
  const createdAt = Date.parse(metadata.creationTimestamp ?? '');
  // Without `resultsSince`, as release 0.2.0 wrote it, any result before the oldest one may have been dropped.
  const resultsSince = parseTimestamp(status?.resultsSince) ?? storedResults.at(-1)?.time ?? createdAt;
  const hasDroppedResults = resultsSince > Math.max(period.from, createdAt);
  const isNew = period.to <= createdAt || (storedResults.length === 0 && !status?.overdue);
  const checks: [found: boolean, outcome: AuditOutcome, note?: string][] = [
    [results.some(({ result }) => result !== 'passed'), 'missed'],
    [endsNow && status?.overdue === true, 'missed', 'is overdue'],
    [results.length === 0, 'unknown', 'has no result in the period'],
    [
      hasDroppedResults,
      'unknown',
      'may have dropped results of the period; raise its historyLimit to keep later ones',
    ],
  ];
  const failedChecks = checks.filter(([applies]) => applies);
  return {
    value: {
      outcome: getWorstOutcome(['met', ...failedChecks.map(([, outcome]) => outcome)]),
      results,
      hasUnknownTime: !isNew && (hasDroppedResults || results.length === 0),
    },
    notes: failedChecks.flatMap(([, , note]) => (note ? `Drill ${metadata.name} ${note}.` : [])),
  };
}

export function evaluateDrills(
  drills: readonly ManagerDrill[],
  period: TimePeriod,
  endsNow: boolean,
): WithNotes<DrillCompliance | undefined> {
  if (drills.length === 0) return { value: undefined, notes: [] };
  const evaluations = drills.map((drill) => evaluateDrill(drill, period, endsNow));
  return {
    value: {
      outcome: getWorstOutcome(evaluations.map(({ value }) => value.outcome)),
      hasUnknownTime: evaluations.some(({ value }) => value.hasUnknownTime),
      results: evaluations.flatMap(({ value }) => value.results).sort((a, b) => a.time - b.time),
    },
    notes: evaluations.flatMap(({ notes }) => notes),
  };
}
