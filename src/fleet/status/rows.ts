/** The rows of `status`: one for each cluster, task and restore, declared or not. */
import type {
  DesiredRestore,
  DesiredTask,
  ObservedCluster,
  ObservedTask,
  OwnerRef,
  Plan,
  UndeclaredTaskState,
} from '../../model/index.ts';
import { describeOwner } from '../../model/names.ts';
import type { HealthProblem } from '../../model/status-input.ts';
import { getClusterOwner, parseOwnerLabel } from '../../planner/labels.ts';
import { computeBackupCoverage } from '../../planner/task-health.ts';
import { computeRestorePercent } from '../../status/restore-progress.ts';
import type {
  ClusterStatus,
  ReconcileStatus,
  TaskRunStatus,
  UndeclaredTaskStatus,
  UnownedClusterStatus,
} from '../../status/types.ts';
import { compareStrings } from '../../util/format.ts';
import type { ClusterState, Fleet } from '../fleet.ts';
import { getValidClusterNamespace } from '../object-filter.ts';
import {
  computeClusterRowState,
  computeRestoreRowState,
  computeRunState,
  computeTaskRowState,
  getUndeclaredBlockedState,
  getNoBackupState,
  mergeRowStates,
  ROW_STATES,
  type RowState,
  toRowState,
  toSnapshotState,
  toUnmatchedGlobsState,
} from './row-state.ts';

interface ClusterFields {
  /** Its name in Manager, or its ID if it has none. */
  readonly cluster: string;
  readonly namespace: string | undefined;
  readonly listed?: ObservedCluster;
  readonly suspended?: boolean;
  /** Tasks or restores refer to the cluster, but it does not exist. */
  readonly clusterMissing?: boolean;
}

/** Only in a row about the cluster itself, unless that is an orphan. */
type ClusterHealthFields = Partial<
  Pick<ClusterStatus, 'protection' | 'recoveryPoint' | 'repairs' | 'lastDrill'>
>;

export interface StatusRow extends ClusterFields, ClusterHealthFields, RowState {
  /** Absent in a row about the cluster itself. */
  readonly task?: { readonly type: string; readonly name: string };
  readonly observed?: ObservedTask;
  /** Absent where Manager does not have the task, or no run of it is expected. */
  readonly health?: TaskRunStatus;
  /** Includes a success that Manager no longer records. A restore has none until all its steps are complete. */
  readonly lastSuccess?: number;
  /** Absent unless it is running and Manager knows the size of the job. For a restore, over all its steps. */
  readonly percentDone?: number;
  /** The object that declares it, or why none does. */
  readonly source: OwnerRef | UndeclaredTaskState;
}

const buildClusterFields = (listed: ObservedCluster, suspended: boolean): ClusterFields => ({
  cluster: listed.name || listed.id,
  namespace: getValidClusterNamespace(listed),
  listed,
  suspended,
});

function buildUndeclaredTaskRow(
  { task, runs: health, snapshotHealth, unmatchedGlobs }: UndeclaredTaskStatus,
  plan: Plan | undefined,
  clusterFields: ClusterFields,
): StatusRow {
  const source = plan?.undeclaredTaskStates.get(task.id) ?? 'unmanaged';
  const owner = parseOwnerLabel(task.labels);
  const orphaned = source === 'orphaned' && {
    state: 'Orphaned' as const,
    detail:
      owner && owner.uid !== (clusterFields.listed && getClusterOwner(clusterFields.listed)?.uid)
        ? `it was declared by ${describeOwner(owner)}`
        : undefined,
  };
  return {
    ...clusterFields,
    ...mergeRowStates(
      computeRunState(task, health, clusterFields.suspended),
      toSnapshotState(snapshotHealth),
      toUnmatchedGlobsState({ unmatchedGlobs }),
      orphaned,
      getUndeclaredBlockedState(task.id, plan),
    ),
    task,
    observed: task,
    lastSuccess: task.lastSuccess,
    health,
    source,
  };
}

/** Builds the rows for a Manager cluster that no object owns. */
export function buildUnownedClusterRows(
  cluster: ObservedCluster,
  { tasks, protection, recoveryPoint, problems }: UnownedClusterStatus,
  suspended: boolean,
  missing?: { readonly owner: OwnerRef; readonly plan: Plan },
): StatusRow[] {
  const clusterFields = buildClusterFields(cluster, suspended);
  const observed = tasks.map(({ task }) => task);
  const rowState = missing
    ? (getUndeclaredBlockedState(cluster.id, missing.plan) ?? {
        state: missing.plan.deletedCluster ? ('NoBackup' as const) : ('Orphaned' as const),
        detail: `${describeOwner(missing.owner)} no longer declares it`,
      })
    : mergeRowStates(
        getNoBackupState(protection, computeBackupCoverage(observed)),
        suspended && { state: 'Suspended' },
        ...problems.map(toRowState),
      );
  return [
    {
      ...clusterFields,
      ...rowState,
      recoveryPoint,
      ...(missing ? { source: 'orphaned' } : { source: 'unmanaged', protection }),
    },
    ...tasks.map((task) => buildUndeclaredTaskRow(task, missing?.plan, clusterFields)),
  ];
}

export function buildUnreadableClusterRow(cluster: ObservedCluster, detail: string): StatusRow {
  const source = getClusterOwner(cluster) ? 'orphaned' : 'unmanaged';
  return { ...buildClusterFields(cluster, false), state: 'Unknown', detail, source };
}

export function buildStatusRows(
  { reconcileInput, plannedState }: ClusterState,
  reconcileStatus: ReconcileStatus,
  daemonProblems: readonly HealthProblem[],
  fleet: Fleet,
): StatusRow[] {
  const isSelected = ({ owner }: { owner: OwnerRef }): boolean => {
    const object = reconcileInput.objects.get(owner.uid);
    return object !== undefined && fleet.objectFilter.matches(object);
  };
  const taskStatuses = new Map(reconcileStatus.tasks.map((task) => [task.id, task]));
  const rows: StatusRow[] = [];

  function addAttachedRows(
    parent: { tasks: readonly DesiredTask[]; restores: readonly DesiredRestore[] },
    clusterFields: ClusterFields,
    lacksSecretAccess: boolean,
  ): void {
    for (const task of parent.tasks.filter(isSelected)) {
      const report = taskStatuses.get(task.id);
      if (!report) continue;
      const observed = plannedState?.plan.matches.get(task.id);
      const health = observed && report.runs;
      const rowState = computeTaskRowState(report, observed, reconcileStatus.failure, {
        suspended: clusterFields.suspended,
        lacksSecretAccess,
      });
      rows.push({
        ...clusterFields,
        ...rowState,
        task,
        observed,
        health,
        lastSuccess: report.runs.lastSuccess,
        source: task.owner,
      });
    }
    for (const report of reconcileStatus.restores.filter(
      ({ restore }) => parent.restores.includes(restore) && isSelected(restore),
    )) {
      const { restore, observed } = report;
      const task = { type: 'restore', name: restore.owner.name };
      rows.push({
        ...clusterFields,
        ...computeRestoreRowState(report, reconcileStatus.failure, lacksSecretAccess),
        task,
        observed,
        lastSuccess: report.record.outcome?.reason === 'RestoreComplete' ? observed?.lastSuccess : undefined,
        percentDone: observed?.state === 'RUNNING' ? computeRestorePercent(report) : undefined,
        source: restore.owner,
      });
    }
  }

  for (const desiredCluster of reconcileInput.desired.desiredClusters) {
    const report = reconcileStatus.clusters.find(({ id }) => id === desiredCluster.id);
    if (!report) continue;
    const listed = report.clusterId === undefined ? undefined : plannedState?.input.observed.cluster;
    const { suspended } = report.facts;
    const { owner } = desiredCluster;
    const cluster = desiredCluster.name || (listed?.id ?? `${owner.namespace}/${owner.name}`);
    const clusterFields = { cluster, namespace: owner.namespace, listed, suspended };
    const firstRowIndex = rows.length;
    addAttachedRows(desiredCluster, clusterFields, fleet.lacksSecretAccess(desiredCluster));
    // If tasks are Unknown, only the cluster's row has the cause and makes it an error, so that row is always included.
    const hasUnknownRows = rows.slice(firstRowIndex).some(({ state }) => state === 'Unknown');
    const isExcluded =
      desiredCluster.mode === 'ignore' ||
      (desiredCluster.mode === 'observe' && desiredCluster.isOptedOut && !listed);
    if (!hasUnknownRows && (isExcluded || !isSelected(desiredCluster))) continue;
    rows.push({
      ...clusterFields,
      ...computeClusterRowState(
        report,
        reconcileStatus.failure,
        fleet.lacksSecretAccess(desiredCluster),
        daemonProblems,
      ),
      protection: report.protection,
      recoveryPoint: report.recoveryPoint,
      repairs: report.repairs,
      lastDrill: report.lastDrill,
      source: owner,
    });
    const { undeclaredTasks = [] } = reconcileStatus;
    if (listed)
      rows.push(
        ...undeclaredTasks.map((task) => buildUndeclaredTaskRow(task, plannedState?.plan, clusterFields)),
      );
  }

  const { danglingReferences } = reconcileInput.desired;
  if (danglingReferences) {
    const { namespace, name } = danglingReferences.cluster;
    addAttachedRows(
      danglingReferences,
      { cluster: `${namespace}/${name}`, namespace, clusterMissing: true },
      false,
    );
  }
  return rows;
}

export const formatTaskLabel = ({ task, observed }: StatusRow): string =>
  task ? `${task.type}/${task.name || (observed?.id ?? '')}` : '';

export function compareRowsBySeverity(a: StatusRow, b: StatusRow): number {
  return (
    ROW_STATES.indexOf(a.state) - ROW_STATES.indexOf(b.state) ||
    compareStrings(a.cluster, b.cluster) ||
    compareStrings(formatTaskLabel(a), formatTaskLabel(b))
  );
}
