/** Evaluates whether every table was repaired within its grace. Pure. */
import { isDeepStrictEqual } from 'node:util';
import type { SchemaGrace } from '../../model/index.ts';
import type { CompletedRepair } from '../../model/status-input.ts';
import { listScopePeriods } from '../../planner/scope-history.ts';
import {
  buildRepairScope,
  type GracePeriod,
  isRepair,
  listRepairRequirements,
  type RepairRequirement,
  resolveGrace,
} from '../../tasktypes/repair-deadline.ts';
import { formatDuration } from '../../util/time.ts';
import type { WithNotes } from './audit.ts';
import { type ClusterHistory, getHistoryStart, getRunEndTime } from './history.ts';
import {
  AUDIT_OUTCOMES,
  type ComplianceParameters,
  concatCompliance,
  evaluateIntervalCompliance,
  getWorstOutcome,
  intersectSeries,
  type IntervalCompliance,
  markUnprotected,
  mergeAlternatives,
  replaceOutcome,
  splitPeriod,
  type SuccessSeries,
  type TimePeriod,
  unionSeries,
} from './interval-compliance.ts';
import { buildGraceTimeline, listChangeTimes, listPossibleValues, type Timeline } from './timelines.ts';
import type { TaskHistory } from './task-history.ts';

export interface RepairCompliance extends WithNotes<IntervalCompliance> {
  /** Undefined if the result is for a grace other than today's. */
  readonly grace?: GracePeriod;
}

function listRepairs({ task, repairs, narrowerRuns }: TaskHistory): CompletedRepair[] {
  const uncertainty = `earlier runs of repair ${task.name} covered less than it selects now`;
  return repairs.map((repair) =>
    narrowerRuns.some((run) => getRunEndTime(run) === repair.ended)
      ? { ...repair, scope: { ...repair.scope, uncertainty } }
      : repair,
  );
}

/** Returns a series for each task that covers `requirement`, or did before an edit. */
function listCoveringSeries(
  { logs, environment }: ClusterHistory,
  { filterRepairs }: RepairRequirement,
  includesUncertain: boolean,
): SuccessSeries[] {
  return logs.flatMap((log) => {
    const { type } = log.task;
    const periods = listScopePeriods(log.task).map(({ properties }) => ({
      scope: buildRepairScope({ type, properties }, environment),
    }));
    if (filterRepairs(periods).length === 0) return [];
    return {
      successes: filterRepairs(listRepairs(log))
        .filter(({ scope }) => includesUncertain || scope.uncertainty === undefined)
        .map(({ began, ended }) => ({ began, countsAt: ended })),
      historyStart: getHistoryStart(log),
    };
  });
}

/** All of `requirements` have the period of `grace`. */
function evaluateRequirements(
  history: ClusterHistory,
  requirements: readonly RepairRequirement[],
  grace: GracePeriod,
  parameters: ComplianceParameters,
): WithNotes<IntervalCompliance> {
  const evaluateSeries = (includesUncertain: boolean): IntervalCompliance => {
    const series = requirements.map((item) =>
      unionSeries(listCoveringSeries(history, item, includesUncertain)),
    );
    return evaluateIntervalCompliance(intersectSeries(series), grace.period, parameters.period);
  };
  const value = evaluateSeries(false);
  if (requirements.some((item) => listCoveringSeries(history, item, true).length === 0)) {
    const hasRepair = history.logs.some(({ task }) => isRepair(task));
    const note = hasRepair ? 'Its repairs cover only a part of it.' : 'It has no repair task.';
    return { value: markUnprotected(value, parameters), notes: [note] };
  }
  const repairs = history.logs.flatMap(listRepairs);
  const [uncertainty] = requirements
    .flatMap(({ filterRepairs }) => filterRepairs(repairs))
    .flatMap(({ scope }) => scope.uncertainty ?? []);
  if (value.outcome === 'met' || uncertainty === undefined) return { value, notes: [] };
  return {
    value: replaceOutcome(evaluateSeries(true), 'met', 'unknown'),
    notes: [`Some repairs may be incomplete, since ${uncertainty}.`],
  };
}

const getRank = ({ value }: RepairCompliance): number => AUDIT_OUTCOMES.indexOf(value.outcome);

/** Returns the result of the tables with the worst outcome, or undefined if no table has a deadline. */
function evaluateWorstTables(
  history: ClusterHistory,
  requirements: readonly RepairRequirement[],
  parameters: ComplianceParameters,
): RepairCompliance | undefined {
  return [...Map.groupBy(requirements, ({ grace }) => grace.period).values()]
    .flatMap((group) =>
      group
        .slice(0, 1)
        .map(({ grace }) => ({ grace, ...evaluateRequirements(history, group, grace, parameters) })),
    )
    .sort((a, b) => getRank(a) - getRank(b))[0];
}

/** Equal schemas become one value, so that the timeline changes only where the schema did. */
function buildSchemaTimeline({ schemas }: ClusterHistory): Timeline<SchemaGrace | undefined> {
  const graces = schemas.map(({ grace }) => grace);
  return schemas.length === 0
    ? [{ time: -Infinity, value: undefined }]
    : schemas.map(({ time, grace }) => ({
        time,
        value: graces.find((other) => isDeepStrictEqual(other, grace)),
      }));
}

const formatGracePeriod = (period: number): string => (period === Infinity ? 'none' : formatDuration(period));

/**
 * Evaluates each part of the period by the grace and the tables of that time. Where several are possible, an outcome
 * needs all of them to agree. Returns undefined if no table had a deadline.
 */
export function evaluateRepairCompliance(
  history: ClusterHistory,
  { declaredGrace, now }: { readonly declaredGrace: number | undefined; readonly now: number },
  parameters: ComplianceParameters,
): RepairCompliance | undefined {
  const { period, age } = parameters;
  const { period: currentGrace, source } = resolveGrace(declaredGrace, history.schema.grace);
  const currentSince = source === 'Schema' ? (history.schemas.at(-1)?.time ?? now) : now;
  const graces = buildGraceTimeline(history.record ?? {}, history.schemas, {
    time: currentSince,
    value: currentGrace,
  });
  const schemas = buildSchemaTimeline(history);

  function evaluateAlternative(
    grace: number,
    schema: SchemaGrace | undefined,
    part: TimePeriod,
  ): RepairCompliance {
    const isCurrent = grace === currentGrace;
    // Each table has its own grace, unless a declared or recorded one differs from the schema's.
    const isOwnGrace =
      grace === resolveGrace(undefined, schema).period && !(isCurrent && source === 'Annotation');
    const requirements = listRepairRequirements(isOwnGrace ? undefined : grace, schema);
    const result = evaluateWorstTables(history, requirements, {
      period: part,
      age: part.to === period.to ? age : undefined,
    });
    if (result) return { ...result, grace: isCurrent ? result.grace : undefined };
    const segments = [{ ...part, outcome: 'met' as const }];
    return {
      value: { outcome: 'met', limit: Infinity, longestGap: undefined, segments, successes: [] },
      notes: [],
    };
  }

  const parts = splitPeriod(period, [...listChangeTimes(graces), ...listChangeTimes(schemas)]).map((part) =>
    listPossibleValues(graces, part).flatMap((grace) =>
      listPossibleValues(schemas, part).map((schema) => evaluateAlternative(grace, schema, part)),
    ),
  );
  const results = parts.flat().filter(({ value }) => value.limit < Infinity);
  const shown = results.toReversed().sort((a, b) => getRank(a) - getRank(b))[0];
  if (!shown) return undefined;
  const values = parts.flatMap(([first, ...others]) =>
    first ? mergeAlternatives(first.value, ...others.map(({ value }) => value)) : [],
  );
  const outcome = getWorstOutcome(values.map((value) => value.outcome));
  const limits = [...new Set(parts.flat().map(({ value }) => formatGracePeriod(value.limit)))];
  return {
    value: { ...concatCompliance(values, shown.value.limit), outcome },
    grace: shown.grace,
    notes: [
      ...new Set(results.flatMap(({ notes }) => notes)),
      ...(limits.length > 1 && outcome !== 'met'
        ? [`Its grace was, or may have been, ${limits.join(' and ')}.`]
        : []),
    ],
  };
}
