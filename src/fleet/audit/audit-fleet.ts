/** Reads each cluster's history from Manager and evaluates it. A read error in one cluster does not affect the others. */
import type { Clientset } from '../../clientset/types.ts';
import { isSnapshotTask } from '../../planner/task-health.ts';
import { type GracePeriod, isRepair, resolveGrace } from '../../tasktypes/repair-deadline.ts';
import { mapParallel } from '../../util/concurrency.ts';
import type { Fleet } from '../fleet.ts';
import { listTasks, ManagerCircuitBreaker } from '../manager-reads.ts';
import {
  type AuditedCluster,
  type AuditedRunFailure,
  type AuditParameters,
  compareClustersByOutcome,
  type DrillCompliance,
  type FleetAudit,
  type WithNotes,
} from './audit.ts';
import { evaluateDrills } from './drill-compliance.ts';
import { type ClusterHistory, getHistoryStart, getRunEndTime, readClusterHistory } from './history.ts';
import {
  EMPTY_SERIES,
  evaluateIntervalCompliance,
  hasUnknownTime,
  type IntervalCompliance,
  isWithinPeriod,
  type TimePeriod,
} from './interval-compliance.ts';
import { evaluateRepairCompliance } from './repair-compliance.ts';
import { evaluateSnapshotCompliance } from './snapshot-compliance.ts';
import { type AuditTarget, hasActiveTask, listAuditTargets } from './targets.ts';
import type { TaskHistory } from './task-history.ts';

interface AuditContext extends AuditParameters {
  readonly madeAt: number;
}

/** Returns undefined if the cluster is not registered. */
async function readHistory(
  { clusterId: id, earlierIds = [], tasks: listedTasks }: AuditTarget,
  { manager, clusterCache, stateStore, readInventoryRecord }: Fleet,
  { period, madeAt }: AuditContext,
  signal: AbortSignal,
): Promise<ClusterHistory | undefined> {
  const tasks = id === undefined ? undefined : (listedTasks ?? (await listTasks(manager, id, signal))?.tasks);
  if (id === undefined || !tasks) return undefined;
  const request = {
    clusterIds: [id, ...earlierIds],
    tasks,
    managerVersion: clusterCache.version,
    smallTableFaultUntil: stateStore.smallTableFaultUntil,
    period,
    now: madeAt,
    record: await readInventoryRecord(id, signal),
  };
  return readClusterHistory(manager.forCluster(id), request, signal);
}

function listRunFailures(logs: readonly TaskHistory[], period: TimePeriod): AuditedRunFailure[] {
  return logs
    .flatMap(({ task, runs }) =>
      runs
        .filter((run) => run.status === 'ERROR' && isWithinPeriod(period, getRunEndTime(run)))
        .map((run) => ({
          time: getRunEndTime(run),
          task: `${task.type}/${task.name || task.id}`,
          cause: run.cause || 'Manager gives no cause',
        })),
    )
    .sort((a, b) => a.time - b.time);
}

const describeGraceSource = ({ source, table }: GracePeriod): string =>
  ({ Annotation: 'the gc-grace annotation', Schema: `table ${table}`, Default: "ScyllaDB's default" })[
    source
  ];

const FORBIDDEN_DRILLS: WithNotes<DrillCompliance> = {
  value: { outcome: 'unknown', results: [], hasUnknownTime: true },
  notes: ['This user may not list ManagerDrills.'],
};

/** The database can be older than its object. The age of an unmanaged cluster is unknown. */
function getLifeStart(createdAt: number, history: ClusterHistory | undefined): number {
  const oldestSnapshot = history?.listing?.ok ? history.listing.value.at(-1) : undefined;
  const historyStarts = history?.logs.flatMap((log) => getHistoryStart(log) ?? []) ?? [];
  return Math.min(createdAt, oldestSnapshot?.time ?? Infinity, ...historyStarts);
}

function auditCluster(
  target: AuditTarget,
  history: ClusterHistory | undefined,
  error: string | undefined,
  { period, rpo, madeAt }: AuditContext,
): AuditedCluster {
  const {
    cluster,
    kind,
    clusterId,
    createdAt = -Infinity,
    settings,
    declaredBackups = [],
    tasks = [],
  } = target;
  const endsNow = period.to === madeAt;
  const parameters = { period, age: endsNow ? madeAt - createdAt : undefined };
  const buildUnknownResult = (limit: number, ...notes: string[]): WithNotes<IntervalCompliance> => ({
    value: evaluateIntervalCompliance(EMPTY_SERIES, limit, period),
    notes,
  });

  function auditSnapshots(): WithNotes<IntervalCompliance | undefined> {
    if (settings?.backupsRequired === false && !hasActiveTask(tasks, isSnapshotTask, period))
      return { value: undefined, notes: ['It is declared to need no backups.'] };
    return history
      ? evaluateSnapshotCompliance(history, declaredBackups, rpo, parameters)
      : buildUnknownResult(rpo);
  }

  function auditRepairs(): WithNotes<IntervalCompliance | undefined> & { readonly grace?: GracePeriod } {
    if (target.isOptedOut && !hasActiveTask(tasks, isRepair, period))
      return { value: undefined, notes: ['It has opted out, and has no repair.'] };
    const grace = resolveGrace(settings?.gcGrace, undefined);
    if (!history) return { grace, ...buildUnknownResult(grace.period) };
    const { failure } = history.schema;
    if (failure !== undefined && grace.source === 'Default') {
      const note = `Its grace is unknown, since its schema could not be read: ${failure}.`;
      return { grace, ...buildUnknownResult(grace.period, note) };
    }
    return (
      evaluateRepairCompliance(history, { declaredGrace: settings?.gcGrace, now: madeAt }, parameters) ?? {
        value: undefined,
        notes: ['No table in its latest snapshot has a repair deadline.'],
      }
    );
  }

  const [snapshots, repairs] = [auditSnapshots(), auditRepairs()];
  const drills = target.drills ? evaluateDrills(target.drills, period, endsNow) : FORBIDDEN_DRILLS;
  const lifeStart = getLifeStart(createdAt, history);
  return {
    cluster,
    kind,
    clusterId,
    snapshots: snapshots.value,
    drills: drills.value,
    repairs: repairs.value,
    graceSource: repairs.grace
      ? describeGraceSource(repairs.grace)
      : repairs.value && 'an earlier schema or setting',
    failedRuns: history && listRunFailures(history.logs, period),
    hasUnknownTime:
      drills.value?.hasUnknownTime === true ||
      [snapshots, repairs].some(({ value }) => value && hasUnknownTime(value, lifeStart)),
    notes: [
      ...(history || error !== undefined ? [] : ['It is not registered in Manager.']),
      ...[snapshots, drills, repairs].flatMap(({ notes }) => notes),
    ],
    error,
  };
}

export async function auditFleet(
  fleet: Fleet,
  { kube, ...parameters }: AuditContext & { readonly kube: Clientset },
  signal: AbortSignal,
): Promise<FleetAudit> {
  const circuitBreaker = new ManagerCircuitBreaker();
  const clusters = await mapParallel(
    await listAuditTargets(fleet, kube, parameters.period, signal),
    async (target) => {
      const history = await circuitBreaker.run(readHistory(target, fleet, parameters, signal), signal);
      return history.ok
        ? auditCluster(target, history.value, history.value ? undefined : target.error, parameters)
        : auditCluster(target, undefined, history.error, parameters);
    },
    fleet.clock,
  );
  return {
    ...parameters,
    managerVersion: fleet.clusterCache.version,
    clusters: clusters.sort(compareClustersByOutcome),
  };
}
