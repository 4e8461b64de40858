/**
 * Computes the status of each declared cluster, task and restore. It is pure: it makes no request and reads no clock.
 *
 * The rule for stale data is applied here alone. What cannot be observed keeps its previous value, so that an alert
 * keeps firing, but nothing is reported as healthy without a current observation.
 */
import type { ClusterContents } from '../backup/data-parts.ts';
import type {
  Action,
  ActionTarget,
  BlockedReason,
  BlockingReason,
  DesiredCluster,
  DesiredRestore,
  DesiredTask,
  Diagnostic,
  ObservedCluster,
  Owner,
  Plan,
  PlanInput,
  Resolved,
  RestoreRecord,
} from '../model/index.ts';
import type { NodeHealth, RecoveryFacts, StatusInput, StoredStatus } from '../model/status-input.ts';
import { isComplete, isOwnPartialRestore } from '../planner/restore/state-machine.ts';
import { getSuspensionEnd } from '../planner/suspension-state.ts';
import { computeBackupCoverage } from '../planner/task-health.ts';
import {
  buildBlockedCondition,
  buildProgressingCondition,
  buildUnknownCondition,
  type ConditionValue,
} from './conditions.ts';
import {
  evaluateClusterHealth,
  evaluateSnapshotHealth,
  mergeTaskHealth,
  NOT_CHECKED_CAUSES,
} from './health.ts';
import { PreviousStatus } from './previous.ts';
import { evaluateProtection, evaluateRepairDeadline, type ProtectionState } from './recoverability.ts';
import { evaluateRecoveryPoint } from './recovery-point.ts';
import {
  evaluateAbsentTask,
  evaluateTaskHealth,
  evaluateUnreadableTask,
  hasOpenWarning,
} from './run-status.ts';
import {
  type ClusterFacts,
  type ClusterStatus,
  EMPTY_RECONCILE_STATUS,
  type ReconcileStatus,
  type RestoreStatus,
  type SyncStatus,
  type TaskRunStatus,
  type TaskStatus,
} from './types.ts';
import { evaluateUndeclaredTask, listUndeclaredTasks } from './undeclared.ts';
import { describeUnmatchedGlobs } from './unmatched-globs.ts';

interface StatusContext {
  readonly observed: StatusInput;
  readonly previous: PreviousStatus;
  /** Undefined if Manager could not be read. */
  readonly plan: Plan | undefined;
  readonly recovery: RecoveryFacts | undefined;
  readonly blockedActions: readonly Diagnostic<BlockedReason>[];
}

const IN_SYNC: ConditionValue = { status: 'True', reason: 'InSync', message: 'Manager matches the spec' };

const NO_CLUSTER_FACTS: ClusterFacts = {
  suspended: false,
  isPartiallyRestored: false,
  holds: [],
  blockedReasons: [],
  undeclaredTaskStates: [],
};

function findBlockingReason(
  { observed: { failure }, blockedActions }: StatusContext,
  { id }: ActionTarget,
  spec: Resolved<unknown>,
): BlockingReason | undefined {
  if (failure !== undefined) return spec.known ? { reason: 'SyncFailed', message: failure } : spec;
  const diagnostics = blockedActions.filter(({ subject }) => subject.id === id);
  // A target can have several blocking reasons. `WaitingForRun` is transient, so another reason takes precedence.
  const diagnostic = diagnostics.find(({ reason }) => reason !== 'WaitingForRun') ?? diagnostics[0];
  // The diagnostic's subject may contain credentials.
  return diagnostic && { reason: diagnostic.reason, message: diagnostic.message };
}

const listPendingActions = ({ plan }: StatusContext, { id }: ActionTarget): Action[] =>
  plan?.actions.filter(({ subject }) => subject.id === id) ?? [];

function buildReadyCondition(
  blockingReason: BlockingReason | undefined,
  pendingActions: readonly Action[],
  isObserved: boolean,
): ConditionValue {
  // A task whose requested run has to wait still matches its spec.
  if (blockingReason && !(isObserved && blockingReason.reason === 'WaitingForRun'))
    return buildBlockedCondition(blockingReason);
  const write = pendingActions.find(({ kind }) => kind !== 'startTask');
  if (write) return buildProgressingCondition(`a write is in progress, because ${write.why}`);
  return isObserved ? IN_SYNC : buildProgressingCondition('it is not yet in Manager');
}

function computeSyncStatus(
  context: StatusContext,
  subject: DesiredCluster | DesiredTask,
  isObserved: boolean,
  { storedSyncError }: StoredStatus,
): SyncStatus {
  const blockingReason = findBlockingReason(
    context,
    subject,
    'spec' in subject ? subject.spec : subject.registration,
  );
  const pendingActions = listPendingActions(context, subject);
  return {
    id: subject.id,
    title: subject.title,
    owner: subject.owner,
    ready: buildReadyCondition(blockingReason, pendingActions, isObserved),
    blockingReason,
    hasPendingWrites: pendingActions.length > 0,
    pendingChange: pendingActions.find(({ labelsOnly }) => !labelsOnly)?.why,
    storedSyncError,
  };
}

function evaluateNodeHealth(
  observed: StatusInput,
  cluster: ObservedCluster | undefined,
  { nodes }: StoredStatus,
): NodeHealth {
  const buildNotChecked = (explanation: string): NodeHealth => ({
    reachable: buildUnknownCondition('NotChecked', explanation),
  });
  if (!observed.plannedState) return { reachable: buildUnknownCondition('SyncFailed', observed.failure) };
  if (!cluster) return buildNotChecked(NOT_CHECKED_CAUSES.unregistered);
  if (observed.nodes === 'off') return buildNotChecked(NOT_CHECKED_CAUSES.off);
  // A command never checks the nodes, and a new leader has not yet. Both use the result stored in status.
  const last = observed.nodes ?? (nodes?.clusterId === cluster.id ? nodes : undefined);
  return last ?? buildNotChecked(NOT_CHECKED_CAUSES.inProgress);
}

/** `input` is undefined unless `desired` owns the observed cluster. */
function computeClusterFacts(
  { plan, previous, blockedActions }: StatusContext,
  desired: DesiredCluster,
  input: PlanInput | undefined,
): ClusterFacts {
  if (!plan) return previous.getCluster(desired)?.facts ?? NO_CLUSTER_FACTS;
  const owners = new Set([desired, ...desired.tasks, ...desired.restores].map(({ owner }) => owner));
  const blockedReasons = blockedActions
    .filter(({ subject }) => subject.owner && owners.has(subject.owner))
    .map(({ reason }) => reason);
  if (!input) return { ...NO_CLUSTER_FACTS, blockedReasons };
  const { tasks, suspension } = input.observed;
  return {
    suspended: suspension !== undefined,
    suspendedUntil: getSuspensionEnd(desired, input),
    backups: computeBackupCoverage(tasks),
    isPartiallyRestored: tasks.some(isOwnPartialRestore),
    holds: plan.holds,
    blockedReasons,
    undeclaredTaskStates: [...plan.undeclaredTaskStates.values()],
  };
}

const toStaleProtection = (last: ProtectionState | undefined): ProtectionState =>
  last === 'unprotected' ? last : 'unknown';

function computeProtection(
  { plan, previous }: StatusContext,
  desired: DesiredCluster,
  input: PlanInput | undefined,
): ProtectionState {
  if (desired.mode === 'ignore' || desired.isOptedOut || desired.isBackupExempt) return 'excused';
  if (!plan) return toStaleProtection(previous.getCluster(desired)?.protection);
  return input ? evaluateProtection(input.observed.tasks, input.now) : 'unprotected';
}

/** A command or a new leader has no previous result, so it evaluates an unreadable cluster from the stored repairs. */
function buildStoredRepairFacts(
  { usesStoredRepairs, failure = 'the cluster is not registered in Manager' }: StatusInput,
  { repairs }: StoredStatus,
): Pick<RecoveryFacts, 'repairs' | 'schema'> | undefined {
  if (!usesStoredRepairs && !repairs?.completed.length) return undefined;
  return {
    repairs: { completed: repairs?.completed ?? [], failure },
    schema: { grace: repairs?.schema },
  };
}

const getClusterContents = (recovery: RecoveryFacts | undefined): ClusterContents => ({
  schema: recovery?.schema.grace,
  datacenters: recovery?.repairs.datacenters,
});

function evaluateBackups(
  { plan, recovery }: StatusContext,
  { observed, now }: PlanInput,
  protection: ProtectionState,
): ReturnType<typeof evaluateRecoveryPoint> {
  const subjectIds = new Map(plan?.matches.entries().map(([subjectId, { id }]) => [id, subjectId]));
  const { pending, isUnchecked, failure } = recovery?.schema ?? {};
  return evaluateRecoveryPoint({
    tasks: observed.tasks.map((task) => ({
      task,
      snapshots: recovery?.backups.get(subjectIds.get(task.id) ?? task.id),
    })),
    protection,
    ...getClusterContents(recovery),
    isSchemaUnread: pending || isUnchecked || failure !== undefined,
    now,
  });
}

function computeClusterStatus(context: StatusContext, desired: DesiredCluster): ClusterStatus {
  const { observed, previous, plan, recovery } = context;
  const { reconcileInput, plannedState, now } = observed;
  const { owner, mode, gcGrace } = desired;
  const cluster = desired === plan?.owningCluster ? plannedState?.input.observed.cluster : undefined;
  const input = cluster && plannedState?.input;
  const stored = reconcileInput.readStoredStatus(owner);
  const nodes = desired.showsNodes ? evaluateNodeHealth(observed, cluster, stored) : undefined;
  const reachable = nodes?.reachable.status;
  const facts = computeClusterFacts(context, desired, input);
  const protection = computeProtection(context, desired, input);
  const repairFacts = recovery?.uid === owner.uid ? recovery : buildStoredRepairFacts(observed, stored);
  const repairs =
    repairFacts && !desired.isOptedOut
      ? evaluateRepairDeadline({ ...repairFacts, now }, { gcGrace, createdAt: owner.createdAt })
      : undefined;
  const backups = input && evaluateBackups(context, input, protection);
  const drills = observed.getDrills?.(owner) ?? [];
  const { daemonProblems } = observed;
  return {
    ...computeSyncStatus(context, desired, cluster !== undefined, stored),
    ...evaluateClusterHealth({ owner, facts, nodes, repairs, backups, drills, daemonProblems }),
    mode,
    clusterId: cluster?.id,
    facts,
    hasPendingCredentials: listPendingActions(context, desired).some(
      (action) =>
        action.kind === 'updateCluster' &&
        (action.cluster.authToken !== cluster?.authToken ||
          Object.keys(action.cluster.credentials).length > 0),
    ),
    protection,
    isBackupPartial: backups
      ? backups.problems.some(({ reason }) => reason === 'PartialBackup')
      : previous.getCluster(desired)?.isBackupPartial || undefined,
    nodes,
    isUnreachable:
      reachable === 'Unknown' ? previous.wasUnreachable(desired) : reachable && reachable === 'False',
    repairs,
  };
}

function computeRunStatus({ observed, previous }: StatusContext, desired: DesiredTask): TaskRunStatus {
  const before = previous.getRunState(desired);
  if (!observed.plannedState) return evaluateUnreadableTask(observed.failure, before);
  const { plan, input } = observed.plannedState;
  const [task, taskRuns] = [plan.matches.get(desired.id), observed.history.runs.get(desired.id)];
  return task && taskRuns
    ? evaluateTaskHealth(task, taskRuns, before)
    : evaluateAbsentTask(desired, before, input.now);
}

function computeTaskStatus(
  context: StatusContext,
  desired: DesiredTask,
  clusterName: string,
  clusterOwner: Owner | undefined,
): TaskStatus {
  const { observed, previous, plan } = context;
  const { id, owner, type, name } = desired;
  const task = plan?.matches.get(id);
  const runs = computeRunStatus(context, desired);
  const { newFailures = [] } = (observed.plannedState && observed.history.runs.get(id)) ?? {};
  const snapshots = context.recovery?.backups.get(id);
  const snapshotHealth = evaluateSnapshotHealth(
    snapshots,
    task && plan?.holds.find(({ reason, taskIds }) => reason === 'Anomaly' && taskIds.includes(task.id)),
  );
  const isWarned =
    hasOpenWarning(previous.getRunState(desired)) || newFailures.length > 0 || runs.overdue === true;
  return {
    ...computeSyncStatus(
      context,
      desired,
      task !== undefined,
      observed.reconcileInput.readStoredStatus(owner, desired),
    ),
    type,
    name,
    clusterOwner,
    clusterName,
    isObserved: task !== undefined,
    unmatchedGlobs: task
      ? describeUnmatchedGlobs(task, getClusterContents(context.recovery))
      : previous.getTask(desired)?.unmatchedGlobs,
    isStoppedByGate: plan?.stoppedBackups.has(id) ?? previous.getTask(desired)?.isStoppedByGate ?? false,
    lastObserved: task
      ? { state: task.state, lastFailure: task.lastFailure, nextRun: task.nextRun }
      : previous.getTask(desired)?.lastObserved,
    runs: { ...runs, hasOpenWarning: isWarned && runs.healthy.status !== 'True' },
    newFailures,
    snapshots,
    snapshotHealth,
    healthy: mergeTaskHealth(runs.healthy, snapshotHealth),
  };
}

function isLoadingForeignSnapshot(
  restore: DesiredRestore,
  { snapshot, clusterId, outcome }: RestoreRecord,
): boolean {
  if (!snapshot || clusterId === undefined || outcome || isComplete(restore)) return false;
  return restore.spec.known && restore.spec.value.source === undefined && snapshot.clusterId !== clusterId;
}

function computeRestoreStatus(
  context: StatusContext,
  restore: DesiredRestore,
  clusterName: string,
): RestoreStatus {
  const { observed, previous, plan } = context;
  const before = previous.getRestore(restore);
  const record = plan?.restores.get(restore.id) ?? restore.record;
  const { facts = before?.facts, newFailures = [] } =
    (observed.plannedState && observed.history.runs.get(restore.id)) ?? {};
  return {
    restore,
    clusterName,
    record,
    observed: plan?.matches.get(restore.id),
    blockingReason: findBlockingReason(context, restore, restore.spec),
    facts,
    newFailures,
    hasForeignSnapshot: before?.hasForeignSnapshot === true || isLoadingForeignSnapshot(restore, record),
  };
}

/** Returns the observed facts, or else the previous ones marked as stale. */
function resolveRecoveryFacts(
  observed: StatusInput,
  { recovery }: ReconcileStatus,
): RecoveryFacts | undefined {
  if (observed.plannedState && observed.recovery) return observed.recovery;
  if (!recovery) return undefined;
  const failure = observed.plannedState
    ? 'the cluster is not registered in Manager'
    : 'the cluster cannot be read in Manager';
  return {
    ...recovery,
    backups: new Map(recovery.backups.entries().map(([id, check]) => [id, { ...check, pending: true }])),
    repairs: { ...recovery.repairs, failure },
  };
}

/** `previous` is the last result for the same key. Earlier values that it lacks are parsed from stored status. */
export function computeStatus(observed: StatusInput, previous = EMPTY_RECONCILE_STATUS): ReconcileStatus {
  const plan = observed.plannedState?.plan;
  const context: StatusContext = {
    observed,
    previous: new PreviousStatus(observed.reconcileInput, previous),
    plan,
    recovery: resolveRecoveryFacts(observed, previous),
    blockedActions: observed.plannedState
      ? [...observed.plannedState.plan.blockedActions, ...(observed.blockedActions ?? [])]
      : [],
  };
  const { desiredClusters, danglingReferences } = observed.reconcileInput.desired;
  const parents = [
    ...desiredClusters.map(({ owner, tasks, restores }) => ({ cluster: owner, owner, tasks, restores })),
    ...(danglingReferences ? [{ ...danglingReferences, owner: undefined }] : []),
  ];
  return {
    failure: observed.failure,
    clusters: desiredClusters.map((desired) => computeClusterStatus(context, desired)),
    tasks: parents.flatMap(({ cluster, owner, tasks }) =>
      tasks.map((task) => computeTaskStatus(context, task, cluster.name, owner)),
    ),
    restores: parents.flatMap(({ cluster, restores }) =>
      restores.map((restore) => computeRestoreStatus(context, restore, cluster.name)),
    ),
    undeclaredTasks:
      observed.plannedState && observed.history.includesUndeclared
        ? listUndeclaredTasks(observed.plannedState.plan, observed.plannedState.input).map((task) =>
            evaluateUndeclaredTask(
              task,
              observed.history,
              context.recovery?.backups,
              getClusterContents(context.recovery),
            ),
          )
        : undefined,
    recovery: context.recovery,
    foreignOrphanCount:
      plan?.notes.filter(({ reason }) => reason === 'Leftover').length ?? previous.foreignOrphanCount,
    deletedCluster: (plan ?? previous).deletedCluster,
  };
}

/**
 * The result of a reconcile that threw, so that even the declared tasks are unknown: everything in `previous` becomes
 * stale. A cluster of `fallback` that `previous` lacks is added, or no alert would fire for it.
 */
export function computeFailedStatus(
  fallback: StatusInput & { readonly failure: string },
  previous: ReconcileStatus,
): ReconcileStatus {
  const { reconcileInput, failure } = fallback;
  const ready = buildUnknownCondition('SyncFailed', failure);
  const previousStatus = new PreviousStatus(reconcileInput, previous);
  const newClusters = computeStatus(fallback)
    .clusters.filter((cluster) => !previousStatus.getCluster(cluster))
    .map((cluster) => ({ ...cluster, mode: undefined }));
  const staleClusters = previous.clusters.map((cluster) => ({
    ...cluster,
    ready,
    protection: cluster.protection === 'excused' ? cluster.protection : toStaleProtection(cluster.protection),
  }));
  return {
    ...previous,
    failure,
    clusters: [...staleClusters, ...newClusters],
    tasks: previous.tasks.map((task) => ({ ...task, ready, isObserved: false })),
  };
}
