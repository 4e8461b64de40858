/** Reads as much of a cluster's runs and snapshots as a period needs. */
import { getTaskBuckets, getTaskLocations, type Snapshot } from '../../backup/snapshot.ts';
import type { ClusterClient } from '../../managerclient/client.ts';
import { ManagerError } from '../../managerclient/errors.ts';
import type { ObservedTask } from '../../model/index.ts';
import type { InventoryRecord, SchemaCheck } from '../../model/inventory.ts';
import type { CompletedRepair } from '../../model/status-input.ts';
import { hasDatacenterGlobs, readDatacenters, readRepair } from '../../observer/observed/repair-history.ts';
import { findNarrowerRuns } from '../../observer/observed/run-scope.ts';
import {
  SchemaHistory,
  type SchemaObservation,
  type StartedRun,
} from '../../observer/observed/schema-history.ts';
import { listKeyspaceSelections } from '../../planner/scope-history.ts';
import { isSnapshotTask } from '../../planner/task-health.ts';
import { readBackupRun } from '../../snapshots/backup-runs.ts';
import { findSchemaBackup } from '../../snapshots/contents.ts';
import { listSnapshots } from '../../snapshots/listing.ts';
import { findRepairSuccesses, isRepair, type RepairEnvironment } from '../../tasktypes/repair-deadline.ts';
import { fail, ok, type Result } from '../../util/result.ts';
import { SECOND } from '../../util/time.ts';
import type { TimePeriod } from './interval-compliance.ts';
import type { TaskHistory } from './task-history.ts';

/** A month of daily runs, plus retries. */
const FIRST_PAGE_SIZE = 64;

export const getRunEndTime = (run: StartedRun): number => run.endTime ?? run.startTime;

/**
 * Reads back to the second-last success before `from`. The last one starts the period's first gap, and the one before
 * it is needed to determine its start time.
 */
async function readRunsSince(
  client: ClusterClient,
  task: ObservedTask,
  from: number,
  signal: AbortSignal,
): Promise<StartedRun[]> {
  const runs: StartedRun[] = [];
  let earlierSuccessCount = 0;
  for await (const { startTime, ...fields } of client.iterateRuns(task, signal, FIRST_PAGE_SIZE)) {
    if (startTime === undefined) continue;
    const run = { ...fields, startTime };
    runs.push(run);
    if (run.status === 'DONE' && getRunEndTime(run) < from && ++earlierSuccessCount === 2) break;
  }
  return runs;
}

/** A run that follows an unfinished run may have resumed it, in which case its snapshot predates its own start. */
async function readSnapshotTimes(
  client: ClusterClient,
  task: ObservedTask,
  runs: readonly StartedRun[],
  signal: AbortSignal,
): Promise<number[]> {
  const times: number[] = [];
  for (const [index, run] of runs.entries()) {
    if (run.status !== 'DONE') continue;
    const mayHaveResumed = (runs[index + 1] ?? run).status !== 'DONE';
    const backupRun = mayHaveResumed ? await readBackupRun(client, task, run, signal) : undefined;
    if (backupRun?.hasMissingFiles) continue;
    const tagTime = backupRun?.began ?? Infinity;
    // Manager makes tags unique, so in a large fleet a tag's time can be minutes after the start of its run.
    const originatingRun = runs.find(
      (item, candidateIndex) => candidateIndex >= index && item.startTime < tagTime + SECOND,
    );
    times.push(originatingRun ? originatingRun.startTime : tagTime);
  }
  return times;
}

/**
 * Returns the earliest time in the task's history. Manager expires old runs, but keeps the time of the last success.
 */
export function getHistoryStart({ task, runs }: TaskHistory): number | undefined {
  const oldest = runs.at(-1);
  const first = oldest?.startTime;
  return first === undefined ? task.lastSuccess : Math.min(first, task.lastSuccess ?? first);
}

async function readTaskHistory(
  client: ClusterClient,
  task: ObservedTask,
  from: number,
  environment: RepairEnvironment,
  signal: AbortSignal,
): Promise<TaskHistory> {
  const isRelevant = isSnapshotTask(task) || isRepair(task) || (task.lastFailure ?? -Infinity) >= from;
  const runs = isRelevant ? await readRunsSince(client, task, from, signal) : [];
  const snapshots = isSnapshotTask(task) ? await readSnapshotTimes(client, task, runs, signal) : [];
  const repairs: CompletedRepair[] = [];
  for (const success of isRepair(task) ? findRepairSuccesses(task, runs) : [])
    repairs.push(await readRepair(client, task, success, environment, signal));
  return { task, runs, snapshots, repairs, narrowerRuns: [] };
}

export interface HistoryRequest {
  /** The cluster's ID, then the earlier IDs of the same database. */
  readonly clusterIds: readonly string[];
  readonly tasks: readonly ObservedTask[];
  readonly managerVersion: string;
  readonly smallTableFaultUntil: number | undefined;
  readonly period: TimePeriod;
  readonly now: number;
  /** What the daemon has stored of the cluster. */
  readonly record: InventoryRecord | undefined;
}

export interface ClusterHistory {
  readonly logs: readonly TaskHistory[];
  /** Newest first. Undefined if no task names a bucket. It omits old snapshots that the runs account for. */
  readonly listing: Result<readonly Snapshot[]> | undefined;
  /** That of the latest snapshot. */
  readonly schema: SchemaCheck;
  /** The schemas that were read, the latest included. Oldest first. */
  readonly schemas: readonly SchemaObservation[];
  readonly record: InventoryRecord | undefined;
  readonly environment: RepairEnvironment;
}

/** Whether `snapshots` has one of the task `taskId` from the run that began at `time`, or a later one. */
export const hasSnapshotSince = (snapshots: readonly Snapshot[], taskId: string, time: number): boolean =>
  snapshots.some((snapshot) => snapshot.taskId === taskId && snapshot.time > time - SECOND);

async function catchManagerError<T>(pendingRead: Promise<T>): Promise<Result<T>> {
  try {
    return ok(await pendingRead);
  } catch (error) {
    if (!(error instanceof ManagerError)) throw error;
    return fail(error.message);
  }
}

/**
 * Manager reads a manifest for each node of each listed snapshot. So if the runs cover the period, and each backup's
 * newest snapshot is in its bucket, no older snapshot is listed.
 */
async function listEvidence(
  client: ClusterClient,
  backups: readonly TaskHistory[],
  { clusterIds, period: { from } }: HistoryRequest,
  signal: AbortSignal,
): Promise<Snapshot[]> {
  const reader = client.getBucketClient();
  const locations = backups.flatMap(({ task }) => getTaskBuckets(task));
  if (backups.every(({ snapshots }) => snapshots.some((time) => time <= from))) {
    const after = Math.min(...backups.map(({ snapshots: [newest = 0] }) => newest)) - SECOND;
    const recent = await listSnapshots(
      reader,
      { locations, clusterIds: clusterIds.slice(0, 1), after },
      signal,
    );
    if (backups.every(({ task, snapshots: [newest = 0] }) => hasSnapshotSince(recent, task.id, newest)))
      return recent;
  }
  return listSnapshots(reader, { locations, clusterIds }, signal);
}

async function readLatestSchema(
  schemas: SchemaHistory,
  listing: ClusterHistory['listing'],
  { tasks, managerVersion }: HistoryRequest,
): Promise<Result<SchemaObservation | undefined>> {
  const task = findSchemaBackup(selectCurrentBackups(tasks), managerVersion);
  if (!task || !listing) return ok(undefined);
  if (!listing.ok) return listing;
  const snapshot = listing.value.find(({ taskId }) => taskId === task.id);
  if (!snapshot) return fail('its snapshot is not in the bucket');
  return catchManagerError(schemas.readSnapshot(snapshot, getTaskLocations(task)));
}

/** The schemas at both ends of the period. They are needed unless the grace is recorded and every task selects all. */
async function readPeriodSchemas(
  schemas: SchemaHistory,
  { tasks, period, now, record }: HistoryRequest,
): Promise<(SchemaObservation | undefined)[]> {
  const isGraceRecorded = (record?.graceHistory?.[0]?.from ?? Infinity) <= period.from;
  if (isGraceRecorded && listKeyspaceSelections(tasks).length === 0) return [];
  return [
    await schemas.readNearest(period.from),
    period.to < now ? await schemas.readNearest(period.to) : undefined,
  ];
}

/** Returns the enabled backups, or all if none is enabled. The bucket of a retired backup may no longer exist. */
function selectCurrentBackups(tasks: readonly ObservedTask[]): ObservedTask[] {
  const backups = tasks.filter(isSnapshotTask);
  return backups.some(({ enabled }) => enabled) ? backups.filter(({ enabled }) => enabled) : backups;
}

export async function readClusterHistory(
  client: ClusterClient,
  request: HistoryRequest,
  signal: AbortSignal,
): Promise<ClusterHistory> {
  const { tasks, period, managerVersion, smallTableFaultUntil, now, record } = request;
  const environment = {
    version: managerVersion,
    smallTableFaultUntil,
    datacenters: tasks.some(hasDatacenterGlobs) ? await readDatacenters(client, signal) : undefined,
  };
  const runLogs: TaskHistory[] = [];
  for (const task of tasks)
    runLogs.push(await readTaskHistory(client, task, period.from, environment, signal));
  const currentBackups = selectCurrentBackups(tasks);
  const backups = runLogs.filter(({ task }) => currentBackups.includes(task));
  const listing =
    backups.length > 0 ? await catchManagerError(listEvidence(client, backups, request, signal)) : undefined;

  const [clusterId = ''] = request.clusterIds;
  const schemas = new SchemaHistory(client, { clusterId, logs: runLogs, managerVersion, now }, signal);
  const latest = await readLatestSchema(schemas, listing, request);
  const latestSchema = latest.ok ? latest.value : undefined;
  const observations = new Set([...(await readPeriodSchemas(schemas, request)), latestSchema]);
  const logs: TaskHistory[] = [];
  for (const log of runLogs)
    logs.push({
      ...log,
      narrowerRuns: await findNarrowerRuns(client, log, { schemas, latestSchema }, signal),
    });
  return {
    logs,
    listing,
    environment,
    schema: latest.ok ? { grace: latest.value?.grace } : { failure: latest.error },
    schemas: [...observations].filter((item) => item !== undefined).sort((a, b) => a.time - b.time),
    record,
  };
}
