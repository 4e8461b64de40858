/**
 * Evaluates whether a cluster met its recovery point objective. Pure.
 *
 * The period is split wherever the set of backups changed. In each part, the required coverage is the selection of the
 * widest backups of that time. So a backup of one keyspace or datacenter does not count for a wider one.
 */
import { findCoverageGaps } from '../../backup/coverage.ts';
import type { Properties } from '../../model/index.ts';
import type { StartedRun } from '../../observer/observed/schema-history.ts';
import { listScopePeriods } from '../../planner/scope-history.ts';
import { isSnapshotTask } from '../../planner/task-health.ts';
import { getGlobs } from '../../tasktypes/glob-match.ts';
import { formatTimestamp } from '../../util/time.ts';
import type { WithNotes } from './audit.ts';
import { applyOmissions } from './coverage-compliance.ts';
import { type ClusterHistory, getHistoryStart, getRunEndTime, hasSnapshotSince } from './history.ts';
import {
  type ComplianceParameters,
  concatCompliance,
  evaluateIntervalCompliance,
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
import { filterCoveringSeries, findLostSnapshots, listUnrecordedSeries } from './snapshot-evidence.ts';
import type { TaskHistory } from './task-history.ts';

export interface DeclaredBackup {
  readonly name: string;
  readonly properties: Properties;
  readonly declaredAt: number;
  /** Undefined if Manager has no task for it. */
  readonly taskId: string | undefined;
  /** Its object's status records no task and no success, so no history of it can have been lost. */
  readonly wasNeverCreated: boolean;
}

/** A selection that had to be backed up from `from` to `to`. */
interface RequiredScope extends TimePeriod {
  readonly name: string;
  readonly properties: Properties;
  /** Set if the backup is known not to have run since then. */
  readonly idleSince?: number;
}

/** A backup is required from its declaration or first run. One that is disabled and undeclared, until its last run. */
function listRequiredScopes(
  backups: readonly TaskHistory[],
  declared: readonly DeclaredBackup[],
): RequiredScope[] {
  const observedScopes = backups.flatMap((log) => {
    const { task, runs } = log;
    const declaration = declared.find(({ taskId }) => taskId === task.id);
    const start = Math.min(getHistoryStart(log) ?? Infinity, declaration?.declaredAt ?? Infinity);
    const lastRunEnd = runs[0] ? getRunEndTime(runs[0]) : -Infinity;
    const end = task.enabled || declaration ? Infinity : lastRunEnd;
    return listScopePeriods(task).map(({ from, until, properties }) => ({
      name: task.name,
      properties,
      from: Math.max(from, start),
      to: Math.min(until, end),
    }));
  });
  const absentScopes = declared
    .filter(({ taskId }) => taskId === undefined)
    .map(({ name, properties, declaredAt, wasNeverCreated }) => ({
      name,
      properties,
      from: declaredAt,
      to: Infinity,
      idleSince: wasNeverCreated ? declaredAt : undefined,
    }));
  return [...observedScopes, ...absentScopes];
}

const coversScope = (actual: Properties, required: Properties): boolean =>
  findCoverageGaps(required, actual).length === 0;

/** Returns the scopes that were required throughout `period`, or all if none was. */
function listScopesDuring(scopes: readonly RequiredScope[], period: TimePeriod): readonly RequiredScope[] {
  const required = scopes.filter(({ from, to }) => from <= period.from && period.to <= to);
  return required.length > 0 ? required : scopes;
}

function findWidestScopes(scopes: readonly RequiredScope[], period: TimePeriod): RequiredScope[] {
  const candidates = listScopesDuring(scopes, period);
  return candidates.filter(
    ({ properties }) =>
      !candidates.some(
        (other) => coversScope(other.properties, properties) && !coversScope(properties, other.properties),
      ),
  );
}

/** Returns a series for each time in which the task's properties covered `scope`. */
function listRunSeries(log: TaskHistory, scope: Properties): SuccessSeries[] {
  const { task, runs, snapshots } = log;
  const firstEndedIndex = runs.findIndex(({ status }) => status !== 'RUNNING' && status !== 'WAITING');
  const inProgress = runs.slice(0, firstEndedIndex < 0 ? undefined : firstEndedIndex).at(-1);
  const historyStart = getHistoryStart(log);
  return listScopePeriods(task)
    .filter(({ properties }) => coversScope(properties, scope))
    .map(({ from, until }) => ({
      successes: snapshots.filter((time) => time > from && time <= until).map(toSuccess),
      historyStart: historyStart && Math.max(historyStart, from),
      pendingAt:
        inProgress && inProgress.startTime > from && inProgress.startTime <= until
          ? inProgress.startTime
          : undefined,
    }));
}

const toSuccess = (began: number): SuccessSeries['successes'][number] => ({ began, countsAt: began });

function describeLimitedScope({ name, properties }: RequiredScope): string[] {
  if (coversScope(properties, {})) return [];
  const limits = ['keyspace', 'dc']
    .filter((key) => getGlobs(properties, key).length > 0)
    .map((key) => `${key} ${getGlobs(properties, key).join(',')}`);
  return [`Backup ${name} is limited to ${limits.join(' and ')}.`];
}

function evaluateSnapshots(
  history: ClusterHistory,
  declared: readonly DeclaredBackup[],
  limit: number,
  parameters: ComplianceParameters,
): WithNotes<IntervalCompliance> {
  const { logs, listing, schemas } = history;
  const { period, age } = parameters;
  const backups = logs.filter(({ task }) => isSnapshotTask(task));
  const scopes = listRequiredScopes(backups, declared);
  const timeZones = [...new Set(backups.map(({ task }) => task.schedule.timezone))];
  const listed = listing?.ok ? listing.value : [];
  const unrecordedSeries = listUnrecordedSeries(backups, listed);
  // The bucket shows the present, so a loss or a failed listing affects only a period that ends now.
  const endsNow = age !== undefined;
  const hasEnabledBackup = backups.some(({ task }) => task.enabled);
  const lostLogs = new Map(
    backups.flatMap((log) => {
      const isListed = endsNow && listing?.ok && (log.task.enabled || !hasEnabledBackup);
      const lostSince = isListed ? findLostSnapshots(log, listed, period.to).at(-1) : undefined;
      return lostSince === undefined ? [] : [[log, lostSince] as const];
    }),
  );
  const lostSince = Math.min(...lostLogs.values());
  const newestSuccess = Math.max(...backups.map(({ snapshots }) => snapshots[0] ?? -Infinity));
  const unverifiedSince = endsNow && listing?.ok === false ? newestSuccess : Infinity;
  // A purge takes each task's oldest snapshots, so a gap before a series' oldest one proves nothing.
  const purgedUntil = Math.min(
    Math.max(...unrecordedSeries.map(({ times }) => times.at(-1) ?? -Infinity)),
    ...backups.map((log) => getHistoryStart(log) ?? Infinity),
  );

  function buildSeries({ properties, idleSince }: RequiredScope, part: TimePeriod): SuccessSeries {
    const remainingLogs = backups.map((log) =>
      part.from >= (lostLogs.get(log) ?? Infinity)
        ? { ...log, snapshots: log.snapshots.filter((time) => hasSnapshotSince(listed, log.task.id, time)) }
        : log,
    );
    const times = filterCoveringSeries(unrecordedSeries, properties).flatMap((series) => series.times);
    return unionSeries([
      ...remainingLogs.flatMap((log) => listRunSeries(log, properties)),
      { successes: times.map(toSuccess), historyStart: idleSince },
    ]);
  }

  function evaluatePart(part: TimePeriod): IntervalCompliance {
    const series = intersectSeries(findWidestScopes(scopes, part).map((scope) => buildSeries(scope, part)));
    if (part.from >= lostSince && series.successes.length === 0) {
      const emptySeries = { successes: [], historyStart: lostSince };
      return replaceOutcome(evaluateIntervalCompliance(emptySeries, limit, part), 'unknown', 'missed');
    }
    const compliance = evaluateIntervalCompliance(series, limit, part, timeZones);
    if (part.to <= purgedUntil)
      return { ...replaceOutcome(compliance, 'missed', 'unknown'), longestGap: undefined };
    return part.from >= unverifiedSince ? replaceOutcome(compliance, 'met', 'unknown') : compliance;
  }

  const changes = [
    ...scopes.flatMap(({ from, to }) => [from, to]),
    ...lostLogs.values(),
    ...schemas.map(({ time }) => time),
    unverifiedSince,
    purgedUntil,
  ];
  const parts = splitPeriod(period, changes);
  const results = parts.map((part) => {
    const selections = listScopesDuring(scopes, part).map(({ properties }) => properties);
    return applyOmissions(evaluatePart(part), selections, part, history);
  });
  const value = concatCompliance(
    results.map((result) => result.value),
    limit,
  );
  if (backups.length === 0)
    return { value: markUnprotected(value, parameters), notes: ['It has no backup task.'] };

  const isBucketEmpty = endsNow && listing?.ok === true && listed.length === 0;
  const notes = [
    ...(hasEnabledBackup ? [] : ['All of its backups are disabled.']),
    ...declared.flatMap(({ name, taskId }) =>
      taskId === undefined ? `Backup ${name} is not in Manager.` : [],
    ),
    ...(listing?.ok === false ? [`Its snapshots could not be listed: ${listing.error}.`] : []),
    ...[...lostLogs].map(
      ([{ task }, time]) =>
        `The snapshots of backup ${task.name} since ${formatTimestamp(time)} are not in the bucket.`,
    ),
    ...new Set(parts.flatMap((part) => findWidestScopes(scopes, part)).flatMap(describeLimitedScope)),
    ...new Set(results.flatMap((result) => result.notes)),
  ];
  // A first backup that is in progress may yet meet the limit.
  const isUnprotected = isBucketEmpty && !backups.some(({ task }) => task.state === 'RUNNING');
  return { value: isUnprotected ? markUnprotected(value, parameters) : value, notes };
}

/** What a narrower run omitted may have been excluded on purpose then, so a time that depends on one is unknown. */
export function evaluateSnapshotCompliance(
  history: ClusterHistory,
  declared: readonly DeclaredBackup[],
  limit: number,
  parameters: ComplianceParameters,
): WithNotes<IntervalCompliance> {
  const result = evaluateSnapshots(history, declared, limit, parameters);
  const widenedLogs = history.logs.filter((log) => isSnapshotTask(log.task) && log.narrowerRuns.length > 0);
  if (widenedLogs.length === 0) return result;
  const logs = history.logs.map((log) => {
    // A resumed run's snapshot has the time of an earlier run, so it belongs to the first success since then.
    const findRun = (time: number): StartedRun | undefined =>
      log.runs.findLast(({ status, startTime }) => status === 'DONE' && startTime >= time);
    return {
      ...log,
      snapshots: log.snapshots.filter((time) => !log.narrowerRuns.some((run) => run === findRun(time))),
    };
  });
  const { value } = evaluateSnapshots({ ...history, logs }, declared, limit, parameters);
  return {
    value: mergeAlternatives(result.value, value),
    notes: [
      ...result.notes,
      ...widenedLogs.map(
        ({ task }) => `Earlier runs of backup ${task.name} covered less than it selects now.`,
      ),
    ],
  };
}
