/**
 * Checks the last repair of a task that another writer edits, and that therefore has no scope history. The check is
 * that of `report`. It reads schemas from a bucket, so it is made only if the run's tables differ from the summary's.
 */
import { isRestorableTable } from '../../backup/snapshot.ts';
import type { ClusterClient } from '../../managerclient/client.ts';
import type { ObservedTask, SchemaGrace } from '../../model/index.ts';
import { isSnapshotTask } from '../../planner/task-health.ts';
import { getGlobs } from '../../tasktypes/glob-match.ts';
import { computeTablesDigest, findSelectionIndex } from '../../tasktypes/table-summary.ts';
import { type Clock, DeadlineExceededError, runWithTimeout } from '../../util/clock.ts';
import { SECOND } from '../../util/time.ts';
import { findNarrowerRuns, type RunScope } from './run-scope.ts';
import { type RunLog, SchemaHistory, type SchemaHistoryScope, type StartedRun } from './schema-history.ts';

/** A reconcile waits for the check, so a slow bucket must not delay it for long. */
const VERIFICATION_TIMEOUT = 10 * SECOND;

export const UNVERIFIED_TABLES_UNCERTAINTY =
  "the last repair's tables differ from the latest snapshot's, and no schema can be read to explain that";

export const computeRunDigest = ({ tables }: RunScope): string =>
  computeTablesDigest(
    [...tables].filter((name) => {
      const [keyspace = '', table = ''] = name.split('.');
      return isRestorableTable({ keyspace, table });
    }),
  );

/** The digest of the tables that a run of `task` would repair. Undefined if `schema` does not have it. */
export function findExpectedDigest(task: ObservedTask, schema: SchemaGrace | undefined): string | undefined {
  const globs = getGlobs(task.properties, 'keyspace');
  const summary = schema?.summary;
  return (globs.length === 0 ? summary : summary?.selections[findSelectionIndex(schema, globs)])
    ?.repairDigest;
}

/** Reads the runs of `task` back to its last success at or before `time`. */
async function readRunLog(
  client: ClusterClient,
  task: ObservedTask,
  time: number,
  signal: AbortSignal,
): Promise<RunLog> {
  const runs: StartedRun[] = [];
  for await (const run of client.iterateRuns(task, signal)) {
    const { startTime } = run;
    if (startTime === undefined) continue;
    runs.push({ ...run, startTime });
    if (run.status === 'DONE' && startTime <= time) break;
  }
  return { task, runs };
}

export interface VerificationContext extends Omit<SchemaHistoryScope, 'logs'> {
  readonly clock: Clock;
  /** All of the cluster's tasks. */
  readonly tasks: readonly ObservedTask[];
}

interface RepairRun {
  readonly task: ObservedTask;
  readonly run: StartedRun;
}

async function compareWithSchemas(
  client: ClusterClient,
  { task, run }: RepairRun,
  { tasks, ...scope }: VerificationContext,
  signal: AbortSignal,
): Promise<boolean | undefined> {
  const logs: RunLog[] = [];
  for (const backup of tasks.filter((item) => isSnapshotTask(item) && item.lastSuccess !== undefined))
    logs.push(await readRunLog(client, backup, run.startTime, signal));
  const schemas = new SchemaHistory(client, { ...scope, logs }, signal);
  const latestSchema = await schemas.readNearest(Infinity);
  if (!latestSchema) return undefined;
  return (
    (await findNarrowerRuns(client, { task, runs: [run] }, { schemas, latestSchema }, signal)).length > 0
  );
}

/** Returns whether the run lacks tables that its task selects and that existed then. Undefined if no schema can be read. */
export async function isNarrowerRepair(
  client: ClusterClient,
  repairRun: RepairRun,
  context: VerificationContext,
  signal: AbortSignal,
): Promise<boolean | undefined> {
  try {
    return await runWithTimeout(context.clock, VERIFICATION_TIMEOUT, signal, (deadline) =>
      compareWithSchemas(client, repairRun, context, deadline),
    );
  } catch (error) {
    signal.throwIfAborted();
    if (error instanceof DeadlineExceededError) return undefined;
    throw error;
  }
}
