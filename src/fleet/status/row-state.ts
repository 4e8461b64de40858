/**
 * Maps a reconcile status to row states. `lacksSecretAccess` means that this user cannot read the cluster's
 * credentials, though the daemon may.
 */
import type { ObservedTask, Owner, Plan } from '../../model/index.ts';
import type { HealthProblem, StoredSyncError } from '../../model/status-input.ts';
import type { BackupCoverage } from '../../planner/task-health.ts';
import type { ConditionValue } from '../../status/conditions.ts';
import type { ProtectionState } from '../../status/recoverability.ts';
import type { ClusterStatus, RestoreStatus, TaskStatus, TaskRunStatus } from '../../status/types.ts';
import { formatTimestamp } from '../../util/time.ts';

/** Most severe first. */
export const ROW_STATES = [
  'Unknown',
  'BadSnapshot',
  'Overdue',
  'Failing',
  'DrillFailed',
  'RepairMissed',
  'Blocked',
  'NoBackup',
  'PartialBackup',
  'Unreachable',
  'NoDaemon',
  'DaemonFailing',
  'RepairAtRisk',
  'ClockSkewed',
  'NoSnapshot',
  'Unverified',
  'Pending',
  'Orphaned',
  'Suspended',
  'Paused',
  'Disabled',
  'Running',
  'Scheduled',
  'OK',
] as const;
export type RowStateName = (typeof ROW_STATES)[number];

export interface RowState {
  readonly state: RowStateName;
  readonly detail?: string;
}

const isAtLeast = (state: RowStateName, threshold: RowStateName): boolean =>
  ROW_STATES.indexOf(state) <= ROW_STATES.indexOf(threshold);

/** Whether it fails `--check`. */
export const isUnhealthy = ({ state }: RowState): boolean => isAtLeast(state, 'Pending');

/** Includes the states that a user has requested, and may have forgotten. */
export const needsAttention = ({ state }: RowState): boolean => isAtLeast(state, 'Paused');

export const toRowState = ({ reason, message }: HealthProblem): RowState => ({
  state: reason,
  detail: message,
});

export function toSnapshotState(health: ConditionValue | undefined): RowState | undefined {
  if (!health) return undefined;
  const { status, reason, message } = health;
  return status === 'False'
    ? { state: 'BadSnapshot', detail: `${reason}: ${message}` }
    : { state: 'Unverified', detail: message };
}

/** It adds only a detail. Data that the item was meant to select shows as a problem of the cluster. */
export const toUnmatchedGlobsState = ({ unmatchedGlobs }: Pick<TaskStatus, 'unmatchedGlobs'>): RowState => ({
  state: 'OK',
  detail: unmatchedGlobs,
});

/** These reasons are transient or user-requested, so they need no intervention. */
const TRANSIENT_REASONS: readonly string[] = ['Progressing', 'WaitingForRun', 'Paused', 'ClusterSuspended'];

function toBlockedState({ reason, message }: StoredSyncError): RowState {
  if (reason === undefined) return { state: 'Blocked', detail: message };
  return {
    state: TRANSIENT_REASONS.includes(reason) ? 'Pending' : 'Blocked',
    detail: `${reason}: ${message}`,
  };
}

/** Returns the most severe state of `candidates`, with all their details joined. */
export function mergeRowStates(...candidates: readonly (RowState | false | undefined)[]): RowState {
  const rowStates = candidates
    .filter((item) => !!item)
    .sort((a, b) => ROW_STATES.indexOf(a.state) - ROW_STATES.indexOf(b.state));
  const detail = rowStates.flatMap((item) => item.detail ?? []).join('; ');
  return { state: rowStates[0]?.state ?? 'OK', detail: detail || undefined };
}

function describeOverdue({ overdue, missedDeadline }: TaskRunStatus): string | undefined {
  if (!overdue) return undefined;
  return missedDeadline === undefined
    ? 'no run has succeeded since it became overdue'
    : `a success was needed by ${formatTimestamp(missedDeadline)}`;
}

const getPausedState = ({ paused }: Owner): RowState | false =>
  paused && { state: 'Paused', detail: 'its object is paused or being deleted' };

export function computeRunState(
  task: ObservedTask,
  runs: TaskRunStatus | undefined,
  suspended = false,
): RowState {
  let idleState: RowStateName | undefined;
  if (!task.enabled) idleState = 'Disabled';
  else if (suspended) idleState = 'Suspended';
  const isFailing = runs?.failure !== undefined;
  if (runs && (runs.overdue || isFailing)) {
    const details = [
      describeOverdue(runs),
      runs.beganTooLate && 'the run in progress began too late',
      runs.failure,
      isFailing && !runs.beganTooLate && task.state === 'RUNNING' && 'it is running again',
      idleState && `it is ${idleState.toLowerCase()}`,
    ];
    return {
      state: runs.overdue ? 'Overdue' : 'Failing',
      detail: details.filter(Boolean).join('; ') || undefined,
    };
  }
  if (runs?.uncertainty !== undefined)
    return { state: 'Unknown', detail: `${task.type}/${task.name}: ${runs.uncertainty}` };
  if (task.state === 'RUNNING')
    return {
      state: 'Running',
      detail: task.enabled ? undefined : 'it is disabled, which lets this run finish',
    };
  return { state: idleState ?? (task.lastSuccess === undefined ? 'Scheduled' : 'OK') };
}

const NO_BACKUP_DETAILS: Readonly<Record<BackupCoverage, string>> = {
  none: 'Manager has no backup task for it',
  disabled: 'every backup is disabled',
  enabled: 'no backup repeats',
};

export function getNoBackupState(protection: ProtectionState, cover: BackupCoverage): RowState | undefined {
  return protection === 'unprotected' ? { state: 'NoBackup', detail: NO_BACKUP_DETAILS[cover] } : undefined;
}

/** For a cluster or task that no object owns. `id` is its ID in Manager. */
export function getUndeclaredBlockedState(id: string, plan: Plan | undefined): RowState | undefined {
  const blockedAction = plan?.blockedActions.find(
    ({ subject, reason }) => subject.id === id && !TRANSIENT_REASONS.includes(reason),
  );
  return blockedAction && toBlockedState(blockedAction);
}

/**
 * The daemon sends new credentials within a second, and runs fail until Manager has them. So if Manager lacks them, it
 * rejected them or no daemon is running. A ScyllaCluster's status has no field to distinguish the two.
 */
const STALE_CREDENTIALS: RowState = {
  state: 'Blocked',
  detail:
    "Manager has not taken the declared token or credentials: see the object's Events, or check that the daemon runs",
};

export function computeClusterRowState(
  report: ClusterStatus,
  failure: string | undefined,
  lacksSecretAccess: boolean,
  daemonProblems: readonly HealthProblem[],
): RowState {
  if (failure !== undefined) return { state: 'Unknown', detail: failure };
  const { clusterId, nodes, hasPendingWrites, pendingChange, storedSyncError: syncError } = report;
  const { suspended, suspendedUntil, backups } = report.facts;
  const isRegistered = clusterId !== undefined;
  const blockingReason = lacksSecretAccess ? undefined : report.blockingReason;
  const end = formatTimestamp(suspendedUntil);
  return mergeRowStates(
    blockingReason && toBlockedState(blockingReason),
    (lacksSecretAccess || hasPendingWrites) && syncError && toBlockedState(syncError),
    !syncError && report.hasPendingCredentials && STALE_CREDENTIALS,
    !blockingReason && getPausedState(report.owner),
    !isRegistered && !blockingReason && { state: 'Pending', detail: 'it is not registered in Manager' },
    isRegistered && pendingChange !== undefined && { state: 'Pending', detail: pendingChange },
    backups && getNoBackupState(report.protection, backups),
    nodes?.reachable.status === 'False' && { state: 'Unreachable', detail: nodes.reachable.message },
    suspended && { state: 'Suspended', detail: end && `suspended until ${end}` },
    // The daemon's problems are printed once, and not in the row of every cluster.
    ...report.problems.filter((problem) => !daemonProblems.includes(problem)).map(toRowState),
  );
}

export function computeTaskRowState(
  report: TaskStatus,
  observed: ObservedTask | undefined,
  failure: string | undefined,
  { suspended, lacksSecretAccess }: { suspended?: boolean; lacksSecretAccess: boolean },
): RowState {
  if (failure !== undefined) return { state: 'Unknown' };
  const { owner, clusterOwner, blockingReason, hasPendingWrites, pendingChange } = report;
  const runs = observed
    ? mergeRowStates(
        computeRunState(observed, report.runs, suspended),
        toSnapshotState(report.snapshotHealth),
        toUnmatchedGlobsState(report),
      )
    : report.runs.overdue && ({ state: 'Overdue', detail: describeOverdue(report.runs) } as const);
  // Without the credentials, the planner blocks a write that the daemon may be able to make.
  const isBlockedBySecretAccess = lacksSecretAccess && blockingReason?.reason === 'ClusterNotReady';
  if (blockingReason && !isBlockedBySecretAccess) return mergeRowStates(runs, toBlockedState(blockingReason));
  const syncError = report.storedSyncError && toBlockedState(report.storedSyncError);
  if (observed && pendingChange === undefined && !isBlockedBySecretAccess)
    return mergeRowStates(
      runs,
      hasPendingWrites && syncError,
      owner.uid !== clusterOwner?.uid && getPausedState(owner),
    );
  const detail = observed
    ? (pendingChange ?? 'Manager does not match the spec yet')
    : 'it is not yet in Manager';
  return mergeRowStates(runs, syncError ?? { state: 'Pending', detail });
}

export function computeRestoreRowState(
  { record, observed, blockingReason }: RestoreStatus,
  failure: string | undefined,
  lacksSecretAccess: boolean,
): RowState {
  const { outcome } = record;
  if (outcome?.reason === 'RestoreComplete') return { state: 'OK' };
  if (outcome) return { state: 'Failing', detail: outcome.message };
  if (failure !== undefined) return { state: 'Unknown' };
  if (blockingReason && !(lacksSecretAccess && blockingReason.reason === 'ClusterNotReady'))
    return toBlockedState(blockingReason);
  return { state: observed ? 'Running' : 'Pending' };
}
