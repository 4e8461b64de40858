import { recordRunRequest } from '../../api/run-requests.ts';
import type { RestoreRecord } from '../../model/index.ts';
import { isComplete } from '../../planner/restore/state-machine.ts';
import {
  buildBlockedCondition,
  buildCommonStatus,
  buildStalledCondition,
  type ConditionValue,
} from '../../status/conditions.ts';
import { computeRestorePercent } from '../../status/restore-progress.ts';
import type { KindStatus, ReconcileStatus, RestoreStatus } from '../../status/types.ts';
import { formatTimestamp } from '../../util/time.ts';
import type { ManagerRestore, ManagerRestoreStatus, RestorePhase } from './schema.ts';

function getPhase({ outcome, steps }: RestoreRecord): RestorePhase {
  if (outcome) return outcome.reason === 'RestoreComplete' ? 'Complete' : 'Failed';
  const step = steps.at(-1);
  return step ? `Restoring${step.content}` : 'Pending';
}

function buildConditions({
  record,
  blockingReason,
}: RestoreStatus): Record<'Complete' | 'Failed' | 'Ready', ConditionValue> {
  const phase = getPhase(record);
  const { reason, message } = record.outcome ??
    blockingReason ?? {
      reason: 'Progressing',
      message: phase === 'Pending' ? 'it is about to start' : 'Manager is at work',
    };
  const buildPhaseCondition = (type: RestorePhase): ConditionValue => ({
    status: phase === type ? 'True' : 'False',
    reason,
    message,
  });
  let ready = buildPhaseCondition('Complete');
  if (phase === 'Failed') {
    // It stays failed until a requested retry has started, and only `Ready` says what that is waiting for.
    const isRetryBlocked = blockingReason && blockingReason.reason !== 'SyncFailed';
    ready = isRetryBlocked
      ? buildStalledCondition(blockingReason.reason, blockingReason.message)
      : buildStalledCondition(reason, message);
  } else if (blockingReason && !record.outcome) ready = buildBlockedCondition(blockingReason);
  return { Complete: buildPhaseCondition('Complete'), Failed: buildPhaseCondition('Failed'), Ready: ready };
}

type ProgressFields = Pick<ManagerRestoreStatus, 'percentDone' | 'stage' | 'bytesRestored' | 'bytesTotal'>;

/** If Manager reported no progress for the step, the values in the previous status are kept. */
function computeProgress({ status }: ManagerRestore, report: RestoreStatus): ProgressFields {
  const { record, observed } = report;
  const last = record.steps.at(-1);
  const before = status?.steps?.length === record.steps.length ? status : undefined;
  const run = last?.completedAt === undefined ? observed?.restoreRun : undefined;
  const bytesTotal = run?.size ?? before?.bytesTotal;
  if (isComplete(report)) return { percentDone: 100, stage: 'DONE', bytesRestored: bytesTotal, bytesTotal };

  return {
    percentDone: computeRestorePercent(report) ?? before?.percentDone ?? 0,
    stage: run?.stage ?? before?.stage,
    bytesRestored: run?.restored ?? before?.bytesRestored,
    bytesTotal,
  };
}

function buildStatus(
  object: ManagerRestore,
  { restores }: ReconcileStatus,
  now: number,
): ManagerRestoreStatus | undefined {
  const report = restores.find(({ restore }) => restore.owner.uid === object.metadata.uid);
  // Once a status is complete, it is never written again.
  if (!report || isComplete(report.restore)) return undefined;
  const { record, blockingReason } = report;
  const { snapshot, leftUndone, confirmed } = record;
  const steps = record.steps.map((step) => ({
    content: step.content,
    taskId: step.taskId,
    retryOf: step.retryOf,
    suspendedRun: step.suspendedRun,
    resumedByHand: step.resumedByHand,
    requestedAt: formatTimestamp(step.requestedAt),
    completedAt: formatTimestamp(step.completedAt),
  }));
  return {
    ...buildCommonStatus(object, buildConditions(report), blockingReason?.reason !== 'SyncFailed', now),
    ...computeProgress(object, report),
    clusterId: record.clusterId,
    phase: getPhase(record),
    steps: steps.length > 0 ? steps : undefined,
    snapshot: snapshot && {
      tag: snapshot.tag,
      takenAt: formatTimestamp(snapshot.takenAt),
      clusterId: snapshot.clusterId,
      clusterName: snapshot.clusterName,
      taskId: snapshot.taskId,
      location: [...snapshot.location],
      size: snapshot.size,
      selection: snapshot.selection,
      backupNumber: snapshot.backupNumber,
    },
    leftUndone: leftUndone && {
      droppedViews: [...leftUndone.droppedViews],
      tombstoneGcOff: [...leftUndone.tombstoneGcOff],
    },
    awaitingConfirmation: record.awaiting,
    confirmed: confirmed && [...confirmed],
    ...recordRunRequest(record.handledRequest, object.status),
  };
}

/** A restore's stored status is parsed in `translate.ts`, since the planner needs it. */
export const managerRestoreStatus: KindStatus<ManagerRestore> = { buildStatus, parseStatus: () => ({}) };
