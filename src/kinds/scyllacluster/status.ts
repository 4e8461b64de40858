/** The three status fields of scylla-operator 1.17. They show Manager's observed state, not the spec. */
import type { BlockingReason, ObservedTask, Plan } from '../../model/index.ts';
import type { StoredStatus, TaskName } from '../../model/status-input.ts';
import { sanitizeStatusText } from '../../status/conditions.ts';
import type { KindStatus, ReconcileStatus, TaskStatus } from '../../status/types.ts';
import { isRecord, type JsonObject } from '../../util/json.ts';
import { ZERO_TIME } from '../../util/time.ts';
import type { ScyllaCluster } from './schema.ts';
import {
  buildRunLabels,
  ENTRY_LISTS,
  type EntryType,
  getEntryProperties,
  parseRunLabels,
} from './translate.ts';

function asNumberText(value: unknown): string | undefined {
  if (typeof value !== 'number') return undefined;
  // String() would write a large integer with an exponent.
  return Number.isInteger(value) ? BigInt(value).toString() : String(value);
}
const asInteger = (value: unknown): unknown => (Number.isSafeInteger(value) ? value : undefined);
const asList = (value: unknown): unknown =>
  Array.isArray(value) && value.length > 0 && !value.some(isRecord) ? value.map(String) : undefined;

/** A hand-edited value of another type would make the API server refuse the whole status. */
const PROPERTY_CONVERTERS: Readonly<Record<string, (value: unknown) => unknown>> = {
  intensity: asNumberText,
  smallTableThreshold: asNumberText,
  parallel: asInteger,
  retention: asInteger,
  failFast: (value) => (typeof value === 'boolean' ? value : undefined),
  host: (value) => (typeof value === 'string' ? value : undefined),
};

function toEntryFields(type: EntryType, { id, schedule, listedCron, properties }: ObservedTask): JsonObject {
  return {
    id,
    interval: schedule.interval.text,
    cron: listedCron,
    timezone: schedule.timezone,
    numRetries: schedule.numRetries,
    startDate: new Date(schedule.startDate ?? ZERO_TIME).toISOString(),
    ...Object.fromEntries(
      getEntryProperties(type).map(({ field, key }) => [
        field,
        (PROPERTY_CONVERTERS[field] ?? asList)(properties[key]),
      ]),
    ),
  };
}

/** Status is the only lasting record of these runs once Manager has lost the task, so the entry must stay. */
const hasRunRecord = (report: TaskStatus): boolean => Object.keys(buildRunLabels(report.runs)).length > 0;

/**
 * `unregistered` is why Manager lacks the cluster, for which status has no field of its own. `previousEntries` keep the
 * ID and retention of a task that was deleted in Manager, which is all that tells the purge gate about its snapshots.
 */
function buildEntryStatuses(
  type: EntryType,
  reports: readonly TaskStatus[],
  observedTasks: Plan['matches'] | undefined,
  unregistered: BlockingReason | undefined,
  previousEntries?: readonly JsonObject[],
): JsonObject[] | undefined {
  const entryStatuses = reports
    .filter((report) => report.type === type)
    .map((report) => {
      const { id, name, blockingReason = unregistered } = report;
      const observed = observedTasks?.get(id);
      const { id: previousId, retention } =
        previousEntries?.find((entry) => (entry.name ?? '') === name) ?? {};
      const labels = { ...observed?.labels, ...buildRunLabels(report.runs) };
      return {
        name: name || undefined,
        ...(observed
          ? toEntryFields(type, observed)
          : typeof previousId === 'string' && { id: previousId, retention }),
        labels: Object.keys(labels).length > 0 ? labels : undefined,
        error:
          blockingReason && blockingReason.reason !== 'WaitingForRun'
            ? sanitizeStatusText(blockingReason.message)
            : undefined,
      };
    });
  const all = [
    ...entryStatuses.filter((entry) => 'id' in entry),
    ...entryStatuses.filter((entry) => !('id' in entry) && (entry.error ?? entry.labels)),
  ];
  return all.length > 0 ? all : undefined;
}

function buildStatus(
  { metadata, status }: ScyllaCluster,
  { clusters, tasks, failure }: ReconcileStatus,
  _now: number,
  observedTasks?: Plan['matches'],
): ScyllaCluster['status'] {
  const report = clusters.find(({ owner }) => owner.uid === metadata.uid);
  // Operator 1.18 and later write these fields themselves. And the fields cannot say "unknown", so after a failed
  // sync they stay as they are.
  if (!report || report.mode === 'observe' || failure !== undefined) return undefined;
  const { clusterId, blockingReason } = report;
  const unregistered = clusterId === undefined ? blockingReason : undefined;
  const includesAllTasks = clusterId !== undefined || blockingReason?.reason === 'WriteFailed';
  const ownedTasks = tasks.filter(
    (item) => item.owner.uid === metadata.uid && (includesAllTasks || hasRunRecord(item)),
  );
  const observedIds = new Set<unknown>(observedTasks?.values().map(({ id }) => id));
  const previousBackups =
    status?.managerId === clusterId ? status?.backups?.filter(({ id }) => !observedIds.has(id)) : undefined;
  return {
    managerId: clusterId,
    backups: buildEntryStatuses('backup', ownedTasks, observedTasks, unregistered, previousBackups),
    repairs: buildEntryStatuses('repair', ownedTasks, observedTasks, unregistered),
  };
}

function parseStatus({ status }: ScyllaCluster, task?: TaskName): StoredStatus {
  const list = ENTRY_LISTS.find(({ type }) => type === task?.type)?.list;
  const entry = list && status?.[list]?.find(({ name = '' }) => name === task?.name);
  if (!entry) return {};
  const { error, labels } = entry;
  return {
    storedSyncError: typeof error === 'string' ? { message: error } : undefined,
    runs: parseRunLabels(labels),
  };
}

export const scyllaClusterStatus: KindStatus<ScyllaCluster> = {
  buildStatus,
  parseStatus,
  ownFields: ['managerId', 'backups', 'repairs'],
};
