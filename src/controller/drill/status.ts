/**
 * Computes a drill's start time, timeout, blocking conditions and result, and its status after a step. Times are in
 * milliseconds.
 */
import { readAnnotations } from '../../api/annotations.ts';
import { toTiming } from '../../api/api-kind.ts';
import { formatFieldProblem } from '../../api/names.ts';
import { getPendingRunRequest, recordRunRequest } from '../../api/run-requests.ts';
import { validateAsKind } from '../../api/validation.ts';
import { parseDurationInput } from '../../api/values.ts';
import { findCopyProblem } from '../../kinds/managerdrill/copy-rules.ts';
import { managerDrillKind } from '../../kinds/managerdrill/kind.ts';
import {
  type CurrentDrill,
  DEFAULT_HISTORY_LIMIT,
  type DrillResult,
  type ManagerDrill,
  type ManagerDrillStatus,
} from '../../kinds/managerdrill/schema.ts';
import type { ManagerRestore } from '../../kinds/managerrestore/schema.ts';
import { unwrapValidated } from '../../observer/desired/source.ts';
import { findNextActivation } from '../../schedule/activation.ts';
import { resolveHashedCron } from '../../schedule/hashed-cron.ts';
import {
  buildBlockedCondition,
  buildCommonStatus,
  buildStalledCondition,
  buildUnknownCondition,
  type ConditionValue,
  sanitizeStatusText,
} from '../../status/conditions.ts';
import { escapeControlCharacters, truncate } from '../../util/text.ts';
import { formatDuration, formatTimestamp, HOUR, SECOND } from '../../util/time.ts';
import type { DrillCluster, DrillStep } from './resources.ts';
import { buildClusterNotFound, validateScratchCluster } from './scratch-validation.ts';

export const parseValidDuration = (duration: string): number => unwrapValidated(parseDurationInput(duration));

const DEFAULT_DRILL_TIMEOUT = 12 * HOUR;

export const getDrillTimeout = ({ spec }: ManagerDrill): number =>
  spec.timeout === undefined ? DEFAULT_DRILL_TIMEOUT : parseValidDuration(spec.timeout);

/** The first scheduled time after `time`, or after the drill's creation. Undefined while it is suspended. */
function findScheduledTimeAfter(
  { metadata, spec }: ManagerDrill,
  time: string | undefined,
): number | undefined {
  if (spec.suspend) return undefined;
  const { namespace = '', name, creationTimestamp = '' } = metadata;
  const cron = resolveHashedCron(spec.schedule.cron, {
    namespace,
    cluster: spec.source.clusterRef.name,
    task: name,
  });
  const after = Date.parse(time ?? creationTimestamp);
  return findNextActivation(toTiming({ ...spec.schedule, cron }, after), after);
}

/** The result is in the past if scheduled times were missed. One drill then replaces them all. */
export const getNextDrillTime = (drill: ManagerDrill): number | undefined =>
  findScheduledTimeAfter(drill, drill.status?.lastStart);

const getDrillRequest = ({ metadata, status }: ManagerDrill): string | undefined =>
  getPendingRunRequest(readAnnotations(metadata).values.runRequestedAt, status);

export const isDrillDue = (drill: ManagerDrill, now: number): boolean =>
  getDrillRequest(drill) !== undefined || (getNextDrillTime(drill) ?? Infinity) <= now;

/** Whether the timeout of the first drill scheduled after the last success has elapsed. */
const isDrillOverdue = (drill: ManagerDrill, now: number): boolean =>
  now > (findScheduledTimeAfter(drill, drill.status?.lastSuccess) ?? Infinity) + getDrillTimeout(drill);

export type DrillOutcome = Pick<DrillResult, 'outcome' | 'reason' | 'message' | 'check'>;

/** Status stores up to 400 results, and an error from Manager can be long. */
const MAX_MESSAGE_LENGTH = 600;

const computeSecondsBetween = (from: string | undefined, to: string | undefined): number | undefined =>
  from && to ? Math.max(0, Math.round((Date.parse(to) - Date.parse(from)) / SECOND)) : undefined;

/** The outcome of a drill, with the measurements of its restore. */
export function buildDrillResult(
  { spec }: ManagerDrill,
  { startedAt }: CurrentDrill,
  outcome: DrillOutcome,
  restore: ManagerRestore | undefined,
  now: number,
): DrillResult {
  const { snapshot, steps = [], phase, bytesRestored } = restore?.status ?? {};
  const restoreStartedAt = steps[0]?.requestedAt;
  const complete = phase === 'Complete';
  const restoreSeconds = complete
    ? computeSecondsBetween(restoreStartedAt, steps.at(-1)?.completedAt)
    : undefined;
  const tooSlow =
    spec.maxRestoreTime !== undefined &&
    (restoreSeconds ?? 0) * SECOND > parseValidDuration(spec.maxRestoreTime);
  const durationText =
    restoreSeconds === undefined ? '' : `; the restore took ${formatDuration(restoreSeconds * SECOND)}`;
  const limit = tooSlow ? `, and maxRestoreTime is ${spec.maxRestoreTime}` : '';
  return {
    ...outcome,
    message: `${truncate(escapeControlCharacters(outcome.message), MAX_MESSAGE_LENGTH)}${durationText}${limit}`,
    startedAt,
    finishedAt: formatTimestamp(now),
    snapshotTag: snapshot?.tag,
    snapshotAgeSeconds: computeSecondsBetween(snapshot?.takenAt, restoreStartedAt),
    coverage: snapshot?.selection?.coverage,
    passedOverCount: snapshot?.selection?.passedOverCount || undefined,
    bytes: complete ? (bytesRestored ?? snapshot?.size) : undefined,
    restoreSeconds,
    tooSlow: tooSlow || undefined,
  };
}

/** Returns the `Ready` condition that blocks every step, if any. */
export function findBlockingCondition(
  drill: ManagerDrill,
  namespaces: readonly string[] | undefined,
): ConditionValue | undefined {
  const { namespace = '' } = drill.metadata;
  const problems = validateAsKind(managerDrillKind, drill).errors.map(formatFieldProblem);
  if (problems.length > 0)
    return buildBlockedCondition({ reason: 'InvalidSpec', message: problems.join('; ') });
  if (namespaces && !namespaces.includes(namespace)) {
    const advice = "add it to the chart's drills.namespaces, or to --drill-namespaces";
    return buildStalledCondition(
      'NamespaceNotAllowed',
      `drills may not run in the namespace ${namespace}; ${advice}`,
    );
  }
  if (!readAnnotations(drill.metadata).values.paused) return undefined;
  return buildBlockedCondition({
    reason: 'Paused',
    message: 'the drill is paused, so nothing is created or deleted for it',
  });
}

/** Returns the `Ready` condition that prevents a drill from starting with `source` and `scratch`, if any. */
export function checkDrillPreconditions(
  { metadata, spec }: ManagerDrill,
  source: DrillCluster | undefined,
  scratch: DrillCluster | undefined,
): ConditionValue | undefined {
  const { clusterRef, copyOfSource } = spec.scratch;
  const copyProblem = copyOfSource && findCopyProblem(metadata.name, copyOfSource, source?.spec);
  if (copyProblem) return buildStalledCondition(copyProblem.reason, copyProblem.message);
  const failure = source
    ? clusterRef && validateScratchCluster(clusterRef, scratch, source)
    : buildClusterNotFound(spec.source.clusterRef);
  return failure && { status: 'False', ...failure, isStalled: failure.reason === 'NotScratch' };
}

function buildDrillHealthyCondition(
  { spec }: ManagerDrill,
  { results, overdue, lastSuccess }: ManagerDrillStatus,
): ConditionValue {
  const last = results?.[0];
  const buildUnhealthy = (reason: string, message: string): ConditionValue => ({
    status: 'False',
    reason,
    message,
  });
  if (last?.outcome === 'Failed') return buildUnhealthy(last.reason, last.message);
  if (overdue)
    return buildUnhealthy(
      'Overdue',
      lastSuccess ? `no drill has passed since ${lastSuccess}` : 'no drill has passed yet',
    );
  if (last?.tooSlow) return buildUnhealthy('TooSlow', last.message);
  if (spec.suspend) return buildUnknownCondition('Suspended', 'the spec suspends the schedule');
  if (!last) return buildUnknownCondition('AwaitingFirstRun', 'no drill has ended yet');
  return { status: 'True', reason: last.reason, message: last.message };
}

function buildDrillRunningCondition({ current }: ManagerDrillStatus): ConditionValue {
  if (!current) return { status: 'False', reason: 'Idle', message: 'no drill is in progress' };
  const message = current.waitingFor ? `it is waiting for ${current.waitingFor}` : 'a drill is in progress';
  return { status: 'True', reason: current.phase, message };
}

const READY: ConditionValue = {
  status: 'True',
  reason: 'Scheduled',
  message: 'nothing keeps drills from running',
};

/** `unready` is the blocking `Ready` condition, if any. */
export function computeDrillStatus(
  drill: ManagerDrill,
  { current, result }: DrillStep,
  unready: ConditionValue | undefined,
  now: number,
): ManagerDrillStatus {
  const { status: previous = {}, spec } = drill;
  const isValid = unready?.reason !== 'InvalidSpec';
  const isStarting = current !== undefined && previous.current === undefined;
  const passed = result?.outcome === 'Passed';
  const history = (isValid ? spec.historyLimit : Infinity) ?? DEFAULT_HISTORY_LIMIT;
  const allResults = [...(result ? [result] : []), ...(previous.results ?? [])];
  const results = allResults.slice(0, history);
  const firstResultSince = result && !previous.results ? drill.metadata.creationTimestamp : undefined;
  const record: ManagerDrillStatus = {
    current: current && {
      ...current,
      waitingFor: current.waitingFor && sanitizeStatusText(current.waitingFor),
    },
    results: results.length > 0 ? results : undefined,
    resultsSince: allResults[history]?.finishedAt ?? previous.resultsSince ?? firstResultSince,
    lastStart: current?.startedAt ?? previous.lastStart,
    lastSuccess: passed ? result.finishedAt : previous.lastSuccess,
    overdue: (!passed && (previous.overdue || (isValid && isDrillOverdue(drill, now)))) || undefined,
    ...recordRunRequest(isStarting ? getDrillRequest(drill) : undefined, previous),
  };
  const conditions = {
    Ready: unready ?? READY,
    Healthy: buildDrillHealthyCondition(drill, record),
    Running: buildDrillRunningCondition(record),
  };
  return {
    ...record,
    ...buildCommonStatus(drill, conditions, true, now),
    nextDrill: isValid ? formatTimestamp(getNextDrillTime({ ...drill, status: record })) : undefined,
  };
}
