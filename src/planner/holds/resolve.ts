/**
 * Decides which holds a cluster has. A hold that a task stores stays until there is positive evidence of its end: a
 * missing object, status or listing is none.
 */
import { formatTag } from '../../api/values.ts';
import { buildConfirmation } from '../../backup/anomaly.ts';
import { findCoverageGaps } from '../../backup/coverage.ts';
import { getHoldKey, getHoldTime } from '../../backup/hold.ts';
import { predictPurge } from '../../backup/purge.ts';
import { getTaskBuckets } from '../../backup/snapshot.ts';
import { computeSpareRetention } from '../../backup/spare-retention.ts';
import type {
  AnomalyConfirmation,
  AnomalyHold,
  DesiredCluster,
  LegalHold,
  ObservedTask,
  PlanInput,
  RestoreHoldRequest,
  RestoreRecord,
  SnapshotHold,
} from '../../model/index.ts';
import { computePurgeDigest, isPurgeConfirmed } from '../purge-confirmation.ts';
import { toBackupSettings } from '../purge-gate.ts';
import { getManagerTime } from '../task-schedule.ts';
import { findAnomalyConfirmation, listStoredHolds, unpinTask } from './pin.ts';
import { getRestoreHoldRequest } from './restore.ts';

export interface ResolvedHold {
  readonly hold: SnapshotHold;
  /** The backups whose retention it must pin. */
  readonly taskIds: readonly string[];
  /** Why it is not known which task took the snapshot. */
  readonly lookupProblem?: { readonly isFailure: boolean; readonly message: string };
  /** The `confirm-purge` value that ends it. */
  readonly confirmationDigest?: string;
}

export interface HoldContext {
  readonly owningCluster: DesiredCluster;
  /** Every backup task of the cluster, as Manager has it. */
  readonly backups: readonly ObservedTask[];
  /** The IDs of those that are not unmanaged. */
  readonly pinnableIds: readonly string[];
  readonly restoreRecords: ReadonlyMap<string, RestoreRecord>;
  readonly input: PlanInput;
}

type RequestContext = Pick<HoldContext, 'owningCluster' | 'restoreRecords' | 'input'>;

/** Each hold that some of `backups` store, with their IDs, by its key. */
function collectStoredHolds(backups: readonly ObservedTask[]): Map<string, ResolvedHold> {
  const storedHolds = new Map<string, ResolvedHold>();
  for (const task of backups) {
    for (const hold of listStoredHolds(task)) {
      const key = getHoldKey(hold);
      storedHolds.set(key, { hold, taskIds: [...(storedHolds.get(key)?.taskIds ?? []), task.id] });
    }
  }
  return storedHolds;
}

function listRestoreHoldRequests({
  owningCluster,
  restoreRecords,
  input,
}: RequestContext): RestoreHoldRequest[] {
  return [
    ...owningCluster.restores.flatMap(
      (restore) => getRestoreHoldRequest(restore, restoreRecords.get(restore.id) ?? restore.record) ?? [],
    ),
    ...(owningCluster.externalSnapshotHolds ?? []),
  ].filter(({ clusterId }) => clusterId === input.observed.cluster?.id);
}

/** Whether a restore or a legal hold may need a snapshot of the task `taskId`, whose labels may be gone. */
export function mayHoldSnapshotOf(taskId: string, context: RequestContext): boolean {
  const { owningCluster, input } = context;
  const mayBeOfTask = ({ tag, until = Infinity }: LegalHold): boolean => {
    const lookup = input.holdEvidence?.tags.get(tag);
    return input.now < until && (lookup?.kind !== 'found' || lookup.taskId === taskId);
  };
  return (
    (owningCluster.legalHolds ?? []).some(mayBeOfTask) ||
    listRestoreHoldRequests(context).some((request) => request.taskId === taskId && !request.isEnded)
  );
}

/** Whether an anomaly or last-complete hold may need a snapshot of the task `taskId`, whose labels are gone. */
export function mayNeedLastGoodSnapshot(
  taskId: string,
  { holdEvidence, storedHolds = [] }: PlanInput,
): boolean {
  const { times: [newestTime] = [], lastCompleteAt = Infinity } = holdEvidence?.backups.get(taskId) ?? {};
  return (
    (newestTime !== undefined && lastCompleteAt < newestTime) ||
    storedHolds.some(({ reason }) => reason === 'Anomaly') ||
    [...(holdEvidence?.backups.values() ?? [])].some(({ anomaly }) => anomaly !== undefined)
  );
}

function resolveRestoreHolds(context: HoldContext, storedHolds: readonly ResolvedHold[]): ResolvedHold[] {
  const { input } = context;
  const requests = listRestoreHoldRequests(context);
  const requestedUids = new Set(requests.map(({ hold }) => hold.restore.uid));
  return [
    ...requests.flatMap(({ hold, taskId, isEnded }) => (isEnded ? [] : { hold, taskIds: [taskId] })),
    ...storedHolds.filter(
      ({ hold }) =>
        hold.reason === 'Restore' &&
        !requestedUids.has(hold.restore.uid) &&
        !input.endedRestoreUids?.has(hold.restore.uid),
    ),
  ];
}

/** Until the tag is found, every backup is pinned, unless an earlier lookup has narrowed that. */
function resolveLegalHold(
  { pinnableIds, input }: HoldContext,
  declaredHold: LegalHold,
  storedTaskId: string | undefined,
): ResolvedHold {
  const lookup = input.holdEvidence?.tags.get(declaredHold.tag);
  const taskId = lookup?.kind === 'found' ? lookup.taskId : storedTaskId;
  const hold = { ...declaredHold, taskId };
  const taskIds = taskId === undefined ? pinnableIds : [taskId];
  if (lookup?.kind === 'found' || (!lookup && taskId !== undefined)) return { hold, taskIds };
  if (lookup?.kind === 'notFound') {
    const message = `no bucket of its backups has that snapshot under cluster ID ${input.observed.cluster?.id}`;
    return { hold, taskIds, lookupProblem: { isFailure: true, message } };
  }
  const message = lookup
    ? `the buckets cannot be listed: ${lookup.message}`
    : 'the buckets are not listed yet';
  return { hold, taskIds, lookupProblem: { isFailure: lookup !== undefined, message } };
}

function resolveLegalHolds(context: HoldContext, storedHolds: readonly ResolvedHold[]): ResolvedHold[] {
  const storedLegalHolds = storedHolds.flatMap(({ hold }) => (hold.reason === 'Legal' ? hold : []));
  return (context.owningCluster.legalHolds ?? storedLegalHolds)
    .filter(({ until = Infinity }) => context.input.now < until)
    .map((hold) =>
      resolveLegalHold(
        context,
        hold,
        storedLegalHolds.find(({ tag, taskId }) => tag === hold.tag && taskId !== undefined)?.taskId,
      ),
    );
}

/** The listing of a task starts from the anomaly that its labels store, so a result without one shows a recovery. */
function listAnomalies({ backups, input }: HoldContext, storedHolds: readonly ResolvedHold[]): AnomalyHold[] {
  const evidence = input.holdEvidence?.backups;
  const { confirmedAt = -Infinity } = findAnomalyConfirmation(backups) ?? {};
  return [
    ...storedHolds.flatMap(({ hold }) =>
      hold.reason === 'Anomaly' && !evidence?.has(hold.taskId) ? hold : [],
    ),
    ...[...(evidence?.values() ?? [])].flatMap(({ anomaly }) => anomaly ?? []),
  ].filter(({ noticedAt }) => noticedAt > confirmedAt);
}

/** An anomaly concerns the database, so it pins every backup: the others would show it only after their own purge. */
function resolveAnomalyHolds(
  context: HoldContext,
  storedHolds: readonly ResolvedHold[],
): { holds: ResolvedHold[]; confirmation?: AnomalyConfirmation } {
  const { owningCluster, pinnableIds, input } = context;
  const anomalies = listAnomalies(context, storedHolds);
  if (anomalies.length === 0) return { holds: [] };
  const confirmationDigest = computePurgeDigest(
    anomalies
      .map(({ taskId, tag, noticedAt, shrunkSnapshot, currentHostIds }) =>
        [taskId, tag, noticedAt, shrunkSnapshot?.size, currentHostIds].join(' '),
      )
      .sort(),
  );
  if (!isPurgeConfirmed(owningCluster, confirmationDigest, input))
    return { holds: anomalies.map((hold) => ({ hold, taskIds: pinnableIds, confirmationDigest })) };
  return { holds: [], confirmation: buildConfirmation(anomalies, getManagerTime(input)) };
}

/** A backup of some tables or datacenters counts only on a cluster that has no other. */
function findLastComplete({ backups, input }: HoldContext): { task: ObservedTask; time: number } | undefined {
  const fullBackups = backups.filter(({ properties }) => findCoverageGaps({}, properties).length === 0);
  return (fullBackups.length > 0 ? fullBackups : backups)
    .flatMap((task) => {
      const time = input.holdEvidence?.backups.get(task.id)?.lastCompleteAt;
      return time === undefined ? [] : { task, time };
    })
    .sort((a, b) => b.time - a.time)[0];
}

/**
 * Whether a task's newest snapshot is held against its own next run, as after failed runs. If every run purges the
 * previous snapshot, the hold would never end. The listing must include the last success.
 */
function isHeldAgainstOwnRun(task: ObservedTask, { holdEvidence }: PlanInput): boolean {
  const isListed = holdEvidence?.backups.get(task.id)?.checkedSuccess === task.lastSuccess;
  return isListed && !computeSpareRetention(toBackupSettings(unpinTask(task)));
}

/** Whether the snapshot of `time` may be that of a run that succeeded during the listing. The next listing evaluates it. */
function isUncheckedSuccess(task: ObservedTask, time: number, { holdEvidence }: PlanInput): boolean {
  const { checkedSuccess = Infinity } = holdEvidence?.backups.get(task.id) ?? {};
  return checkedSuccess < time && time <= (task.lastSuccess ?? -Infinity);
}

function isPurgedNext({ backups, input }: HoldContext, task: ObservedTask, time: number): boolean {
  const snapshot = { taskId: task.id, time, locations: getTaskBuckets(task) };
  const newerTimes = input.holdEvidence?.backups.get(task.id)?.times.filter((other) => other > time) ?? [];
  const { purgingTasks } = predictPurge(snapshot, {
    backups: backups.map(unpinTask),
    snapshots: newerTimes.map((newerTime) => ({ ...snapshot, time: newerTime })),
    managerVersion: input.observed.version,
    now: getManagerTime(input),
  });
  // A later run of another task purges it only if this task's own run has not replaced it by then.
  const replacementTime =
    task.state === 'RUNNING' ? 0 : ((task.enabled ? task.nextRun : undefined) ?? Infinity);
  const hasNewerIncomplete = newerTimes.some((newerTime) => !isUncheckedSuccess(task, newerTime, input));
  return purgingTasks.some(({ id, nextRun = 0 }) =>
    id === task.id ? hasNewerIncomplete || isHeldAgainstOwnRun(task, input) : nextRun < replacementTime,
  );
}

function resolveLastCompleteHolds(
  context: HoldContext,
  storedHolds: readonly ResolvedHold[],
): ResolvedHold[] {
  const lastComplete = findLastComplete(context);
  const remainingHolds = storedHolds.filter(
    ({ hold }) => hold.reason === 'LastComplete' && getHoldTime(hold) >= (lastComplete?.time ?? 0),
  );
  if (remainingHolds.length > 0 || !lastComplete) return remainingHolds;
  const { task, time } = lastComplete;
  return isPurgedNext(context, task, time)
    ? [{ hold: { reason: 'LastComplete', tag: formatTag(time) }, taskIds: [task.id] }]
    : [];
}

/** `confirmation` is set if a user has just confirmed the anomalies, and must be stored with their release. */
export function resolveHolds(context: HoldContext): {
  holds: ResolvedHold[];
  confirmation?: AnomalyConfirmation;
} {
  const storedHolds = [...collectStoredHolds(context.backups).values()];
  const { holds: anomalyHolds, confirmation } = resolveAnomalyHolds(context, storedHolds);
  const holds = [
    ...anomalyHolds,
    ...resolveLegalHolds(context, storedHolds),
    ...resolveRestoreHolds(context, storedHolds),
    ...resolveLastCompleteHolds(context, storedHolds),
  ];
  return { holds, confirmation };
}
