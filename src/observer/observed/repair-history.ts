/** Reads a cluster's successful repairs. The task list has only when a repair ended, so each success costs a request. */
import { isDeepStrictEqual } from 'node:util';
import type { ClusterClient, TaskId } from '../../managerclient/client.ts';
import { ManagerError } from '../../managerclient/errors.ts';
import type { ObservedTask, Run, SchemaGrace } from '../../model/index.ts';
import type { CompletedRepair, RepairFacts } from '../../model/status-input.ts';
import { parseOwnerLabel } from '../../planner/labels.ts';
import { getRunProperties, listScopePeriods } from '../../planner/scope-history.ts';
import { getTaskTiming, isOneShot, toWholeSeconds } from '../../planner/task-schedule.ts';
import { findNextActivation } from '../../schedule/activation.ts';
import { getGlobs } from '../../tasktypes/glob-match.ts';
import {
  buildRepairScope,
  findRepairSuccesses,
  isRepair,
  type RepairEnvironment,
  type RepairSuccess,
} from '../../tasktypes/repair-deadline.ts';
import { isRecord } from '../../util/json.ts';
import { HOUR } from '../../util/time.ts';
import {
  computeRunDigest,
  findExpectedDigest,
  isNarrowerRepair,
  UNVERIFIED_TABLES_UNCERTAINTY,
  type VerificationContext,
} from './repair-verification.ts';
import { parseRunScope, type RunScope } from './run-scope.ts';
import type { StartedRun } from './schema-history.ts';

/** How many failed runs are checked per success: eight weekly repairs, each with Manager's three retries. */
const MAX_FAILED_RUNS_CHECKED = 32;
/** Bounds the repairs that are kept of deleted and edited tasks. */
const MAX_SCOPE_COUNT = 256;
const VERIFICATION_RETRY_DELAY = HOUR;

/** What is needed to compare a run's tables with a schema, which may be read later. */
interface PendingVerification {
  /** As it was when the run was read. */
  readonly task: ObservedTask;
  readonly run: StartedRun;
  readonly digest: string;
  /** Set once an attempt has begun. */
  retryAt?: number;
}

interface RepairRecord extends CompletedRepair {
  readonly verification?: PendingVerification;
}

const addUncertainty = (
  { began, ended, scope }: CompletedRepair,
  uncertainty: string | undefined,
): CompletedRepair => ({
  began,
  ended,
  scope: { ...scope, uncertainty: scope.uncertainty ?? uncertainty },
});

/** Returns the latest of `repairs` for each scope, newest first. One that awaits verification supersedes only its task's. */
function selectLatestRepairs(repairs: readonly RepairRecord[]): RepairRecord[] {
  const newestFirst = repairs.toSorted((a, b) => b.began - a.began);
  const supersedes = (newer: RepairRecord, older: RepairRecord): boolean =>
    isDeepStrictEqual(newer.scope, older.scope) &&
    (!newer.verification || newer.verification.task.id === older.verification?.task.id);
  return newestFirst
    .filter((repair) => newestFirst.find((newer) => supersedes(newer, repair)) === repair)
    .slice(0, MAX_SCOPE_COUNT);
}

/** Manager has no progress for a run that could not begin, as when a node was down or another task was running. */
async function isEmptyRepairRun(
  client: ClusterClient,
  task: TaskId,
  runId: string,
  signal: AbortSignal,
): Promise<boolean> {
  const { progress } = await client.getRawProgress(task, runId, signal);
  return progress === null || (isRecord(progress) && progress.success === 0);
}

/**
 * A run skips the ranges that the unfinished runs before it have repaired, so the repair began with the first of them
 * that repaired any. Each failed run up to that one costs a request.
 */
async function readRepairStart(
  client: ClusterClient,
  task: TaskId,
  { began, unfinished }: RepairSuccess,
  signal: AbortSignal,
): Promise<number> {
  for (const [index, run] of unfinished.entries()) {
    const isEmptyRun =
      run.status === 'ERROR' &&
      index < MAX_FAILED_RUNS_CHECKED &&
      run.id &&
      (await isEmptyRepairRun(client, task, run.id, signal));
    if (!isEmptyRun) return run.began;
  }
  return began;
}

/** The scope is that of the properties which `task` had when the successful run started. */
export async function readRepair(
  client: ClusterClient,
  task: ObservedTask,
  success: RepairSuccess,
  environment: RepairEnvironment,
  signal: AbortSignal,
): Promise<CompletedRepair> {
  const properties = getRunProperties(task, success.began);
  const began = await readRepairStart(client, task, success, signal);
  return {
    began,
    ended: success.ended,
    scope: buildRepairScope({ type: task.type, properties }, environment, began),
  };
}

export const hasDatacenterGlobs = (task: ObservedTask): boolean =>
  listScopePeriods(task).some(({ properties }) => getGlobs(properties, 'dc').length > 0);

export async function readDatacenters(client: ClusterClient, signal: AbortSignal): Promise<string[]> {
  return [...new Set((await client.listNodes(signal)).map(({ datacenter }) => datacenter))];
}

/** A task that another writer edits has no scope history, so its run's progress is compared with the datacenters. */
async function findOmittedNodes(
  client: ClusterClient,
  { host, datacenters }: RunScope,
  signal: AbortSignal,
): Promise<string | undefined> {
  if (host) return `the last repair was limited to host ${host}`;
  const omitted = (await readDatacenters(client, signal)).filter((name) => !datacenters.has(name));
  return omitted.length > 0 ? `the last repair omitted datacenter ${omitted.join(', ')}` : undefined;
}

/** Compares `repair` with the progress of `run`, unless the controller owns `task`. */
async function checkRunProgress(
  client: ClusterClient,
  { task, run }: Pick<PendingVerification, 'task' | 'run'>,
  repair: CompletedRepair,
  signal: AbortSignal,
): Promise<RepairRecord> {
  const { kinds, uncertainty } = repair.scope;
  if (parseOwnerLabel(task.labels) || !run.id || kinds.length === 0 || uncertainty !== undefined)
    return repair;
  const { progress } = await client.getRawProgress(task, run.id, signal);
  if (!isRecord(progress) || !Array.isArray(progress.dcs)) return repair;
  const runScope = parseRunScope(progress);
  const omission = await findOmittedNodes(client, runScope, signal);
  if (omission !== undefined) return addUncertainty(repair, omission);
  return { ...repair, verification: { task, run, digest: computeRunDigest(runScope) } };
}

/** Returns the last success in each of the task's scope periods, newest first. */
async function readLastRepairs(
  client: ClusterClient,
  task: ObservedTask,
  environment: RepairEnvironment,
  signal: AbortSignal,
): Promise<RepairRecord[]> {
  const periods = listScopePeriods(task).reverse();
  const oldestPeriodEnd = periods.at(-1)?.until ?? Infinity;
  const runs: Run[] = [];
  let successCount = 0;
  for await (const run of client.iterateRuns(task, signal)) {
    runs.push(run);
    // Only the success before it, or the start of the history, shows where a repair began.
    if (run.status === 'DONE' && (run.startTime ?? 0) <= oldestPeriodEnd && ++successCount === 2) break;
  }
  const successes = findRepairSuccesses(task, runs);
  const repairs: RepairRecord[] = [];
  for (const { from, until } of periods) {
    const success = successes.find(({ began }) => began > from && began <= until);
    if (!success) continue;
    const repair = await readRepair(client, task, success, environment, signal);
    const run = runs.find(({ id }) => id === success.runId);
    repairs.push(
      run
        ? await checkRunProgress(client, { task, run: { ...run, startTime: success.began } }, repair, signal)
        : repair,
    );
  }
  return repairs;
}

function findNextStart(task: ObservedTask, now: number): number | undefined {
  if (!task.enabled) return undefined;
  return (
    task.nextRun ?? (isOneShot(task.schedule) ? undefined : findNextActivation(getTaskTiming(task), now))
  );
}

/**
 * The repair history of one database. It survives the deletion of the repair task and the loss of Manager's database.
 */
export class RepairHistory {
  /** The latest repair of each scope, newest first. */
  #repairs: readonly RepairRecord[] = [];
  /** Those that an earlier process stored. Each is dropped once the same repair has been read from Manager. */
  #storedRepairs: readonly CompletedRepair[];
  /** By task ID, the last success evaluated, so that a later edit of the task does not change its scope. */
  #evaluatedSuccesses = new Map<string, number | undefined>();
  #datacenters: readonly string[] | undefined;
  /** The ID, `dc` globs and last success of each task with such globs, when `#datacenters` was read. */
  #datacentersKey = '';

  constructor(storedRepairs: readonly CompletedRepair[] = []) {
    // `selectLatestRepairs` compares scopes strictly, so `uncertainty` has to be present even if it is undefined.
    this.#storedRepairs = storedRepairs.map((repair) => addUncertainty(repair, undefined));
  }

  async read(
    client: ClusterClient,
    {
      tasks: allTasks,
      clusterId,
      clock,
      schema,
      ...environment
    }: Omit<RepairEnvironment, 'datacenters'> &
      Pick<VerificationContext, 'tasks' | 'clusterId' | 'clock'> & {
        readonly schema: SchemaGrace | undefined;
      },
    now: number,
    signal: AbortSignal,
  ): Promise<RepairFacts> {
    const tasks = allTasks.filter(isRepair);
    this.#evaluatedSuccesses = new Map(tasks.map(({ id }) => [id, this.#evaluatedSuccesses.get(id)]));
    let failure: string | undefined;
    try {
      await this.#refreshDatacenters(client, allTasks, signal);
      for (const task of tasks) await this.#evaluateTask(client, task, environment, signal);
      const context = { tasks: allTasks, clusterId, clock, managerVersion: environment.version, now };
      await this.#verifyRepairs(client, schema, context, signal);
    } catch (error) {
      if (!(error instanceof ManagerError)) throw error;
      failure = "a repair's history or the cluster's datacenters cannot be read";
    }
    const datacenters = this.#datacenters;
    const scheduled = tasks.map((task) => ({
      scope: buildRepairScope(task, { ...environment, datacenters }),
      nextStart: findNextStart(task, now),
      isUnderWay: task.state === 'RUNNING' || task.state === 'WAITING',
    }));
    return {
      completed: selectLatestRepairs([...this.#repairs, ...this.#storedRepairs]).map((repair) =>
        addUncertainty(
          repair,
          repair.verification?.retryAt === undefined ? undefined : UNVERIFIED_TABLES_UNCERTAINTY,
        ),
      ),
      scheduled,
      datacenters,
      failure,
    };
  }

  /** Sends a request only after a success or an edit of a task that has `dc` globs. */
  async #refreshDatacenters(
    client: ClusterClient,
    tasks: readonly ObservedTask[],
    signal: AbortSignal,
  ): Promise<void> {
    const key = tasks
      .filter((task) => task.lastSuccess !== undefined && hasDatacenterGlobs(task))
      .map(({ id, properties, lastSuccess }) => JSON.stringify([id, properties.dc, lastSuccess]))
      .join();
    if (key === this.#datacentersKey) return;
    this.#datacenters = key ? await readDatacenters(client, signal) : undefined;
    this.#datacentersKey = key;
  }

  /** Verifies each repair once, when `schema` has the digest to compare it with. */
  async #verifyRepairs(
    client: ClusterClient,
    schema: SchemaGrace | undefined,
    context: VerificationContext,
    signal: AbortSignal,
  ): Promise<void> {
    for (const repair of this.#repairs) {
      const { verification } = repair;
      const expectedDigest = verification && findExpectedDigest(verification.task, schema);
      if (!verification || expectedDigest === undefined || context.now < (verification.retryAt ?? 0))
        continue;
      verification.retryAt = context.now + VERIFICATION_RETRY_DELAY;
      const isNarrower =
        verification.digest !== expectedDigest &&
        (await isNarrowerRepair(client, verification, context, signal));
      if (isNarrower === undefined) continue;
      const uncertainty = `the last run of repair ${verification.task.name} covered less than it selects now`;
      const verified = addUncertainty(repair, isNarrower ? uncertainty : undefined);
      this.#repairs = selectLatestRepairs(this.#repairs.map((item) => (item === repair ? verified : item)));
    }
  }

  async #evaluateTask(
    client: ClusterClient,
    task: ObservedTask,
    environment: RepairEnvironment,
    signal: AbortSignal,
  ): Promise<void> {
    if (task.lastSuccess === this.#evaluatedSuccesses.get(task.id)) return;
    const repairs = await readLastRepairs(
      client,
      task,
      { ...environment, datacenters: this.#datacenters },
      signal,
    );
    const endSeconds = new Set(repairs.map(({ ended }) => toWholeSeconds(ended)));
    this.#storedRepairs = this.#storedRepairs.filter(({ ended }) => !endSeconds.has(toWholeSeconds(ended)));
    this.#repairs = selectLatestRepairs([...repairs, ...this.#repairs]);
    this.#evaluatedSuccesses.set(task.id, task.lastSuccess);
  }
}
