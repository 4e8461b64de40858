/** `run -l` and `run -A`: runs the tasks of many clusters. */
import type { Clientset } from '../../clientset/types.ts';
import { type BatchJob, type JobOutcome, runBatch } from '../../fleet/batch.ts';
import { assertSafeToStart, findTargetRisk, startAndFollowRun, startRun } from '../../fleet/direct-run.ts';
import type { ProgressDisplay, RunResult } from '../../fleet/poll.ts';
import {
  describeExpectedDelay,
  getRunnableTask,
  requestAndFollowRun,
  requestRun,
} from '../../fleet/run-request.ts';
import { selectTasks } from '../../fleet/select-tasks.ts';
import type { TaskTarget } from '../../fleet/task.ts';
import { MANAGER_TASKS } from '../../kinds/managertask/schema.ts';
import { isBackup } from '../../planner/purge-gate.ts';
import { TASK_TYPES } from '../../tasktypes/lookup.ts';
import { formatSuggestion, getErrorMessage, quote } from '../../util/text.ts';
import { BATCH_INCOMPLETE_EXIT_CODE, formatResultCounts, runBatchWithProgress } from '../batch-progress.ts';
import { CommandError, type Io } from '../command.ts';
import type { FlagValues } from '../flag.ts';
import { openFleet } from '../open-fleet.ts';
import { printInFormat, printLine, printTable, printWarnings, type TextSpan } from '../output.ts';
import type { Session } from '../session.ts';
import { describeRunStatus } from '../task.ts';
import type { runFlags } from './command.ts';
import { confirmPurge } from './confirm-purge.ts';

type RunValues = FlagValues<typeof runFlags>;

/** With `--wait`, each run in progress costs Manager a request a second. */
const DEFAULT_PARALLEL = 16;

/** `Unknown` is a run that was no longer followed, and that may be in progress. */
type TaskEnd = Partial<RunResult> & {
  readonly result: 'Requested' | 'Started' | 'Succeeded' | 'Failed' | 'NotStarted' | 'Unknown';
  readonly message?: string;
};

interface RunContext {
  readonly kube: Clientset;
  /** Undefined if runs are not followed. */
  readonly timeout: number | undefined;
  readonly io: Io;
  readonly session: Session;
  /** The IDs of the clusters on which this command has started a run that it does not follow. */
  readonly busyClusterIds: Set<string>;
}

const isSuccess = ({ result }: TaskEnd): boolean => ['Requested', 'Started', 'Succeeded'].includes(result);

function toFinishedEnd(run: RunResult): TaskEnd {
  if (run.status === 'DONE') return { ...run, result: 'Succeeded', message: run.snapshotTag };
  return { ...run, result: 'Failed', message: run.cause ?? `it ${describeRunStatus(run.status)}` };
}

function toTaskEnd(outcome: JobOutcome<TaskEnd> | undefined): TaskEnd {
  if (outcome?.state === 'returned') return outcome.value;
  if (outcome?.state === 'threw') return { result: 'Unknown', message: outcome.message };
  return { result: outcome?.state === 'interrupted' ? 'Unknown' : 'NotStarted' };
}

const formatResult = (end: TaskEnd, text: string): TextSpan => ({
  text,
  style: isSuccess(end) ? 'green' : 'red',
});

/** Runs every check that precedes a start, including the question about a purge. Throws if the task may not run. */
async function prepareRun(
  target: TaskTarget,
  acceptsPurge: boolean,
  { kube, timeout, io, session: { readLeadership }, busyClusterIds }: RunContext,
): Promise<(display: ProgressDisplay) => Promise<TaskEnd>> {
  const { clock, signal } = io;
  const { task, title, ref, declaredBy, resolvedCluster } = target;
  const { manager } = resolvedCluster.fleet;
  const object =
    declaredBy?.kind === MANAGER_TASKS.kind ? await getRunnableTask(kube, declaredBy, signal) : undefined;
  if (!object) assertSafeToStart(target, task);
  const confirmsPurge = acceptsPurge
    ? isBackup(task)
    : await confirmPurge(title, await findTargetRisk(target, signal), io);

  return async (display) => {
    const pollContext = { manager, secrets: [], display, clock, signal };
    const request = { requestedAt: new Date(clock.now()).toISOString(), confirmsPurge };
    if (timeout !== undefined) {
      return toFinishedEnd(
        await (object
          ? requestAndFollowRun(object, request, { ...pollContext, kube, timeout, readLeadership })
          : startAndFollowRun(target, timeout, pollContext)),
      );
    }
    // Manager queues no run, and would fail this one beside the first. The daemon does queue a request.
    if (!object && busyClusterIds.has(ref.clusterId))
      return {
        result: 'NotStarted',
        message: 'another task of its cluster was started; --wait runs them in turn',
      };
    busyClusterIds.add(ref.clusterId);
    try {
      await (object ? requestRun(kube, object, request, signal) : startRun(target, pollContext));
    } catch (error) {
      signal.throwIfAborted();
      return { result: 'Failed', message: getErrorMessage(error) };
    }
    return object ? { result: 'Requested', message: describeExpectedDelay(object) } : { result: 'Started' };
  };
}

function runJobs(
  jobs: readonly BatchJob<TaskEnd>[],
  parallel: number,
  { timeout, io }: RunContext,
): Promise<JobOutcome<TaskEnd>[]> {
  if (timeout === undefined) return runBatch(jobs, { parallel, signal: io.signal });
  const formatOutcome = ({ name }: BatchJob<TaskEnd>, outcome: JobOutcome<TaskEnd>): TextSpan => {
    const end = toTaskEnd(outcome);
    return formatResult(end, [name, end.result, end.message].filter(Boolean).join(': '));
  };
  return runBatchWithProgress(jobs, { parallel, formatOutcome }, io);
}

function printResults(items: readonly (TaskEnd & { name: string })[], { output }: RunValues, io: Io): void {
  const { stdout, stderr } = io;
  const rows = items.map((item) => [item.name, formatResult(item, item.result), item.message ?? '']);
  const names = items.filter(isSuccess).map(({ name }) => name);
  printInFormat(
    stdout,
    output,
    { items },
    () => printTable(stdout, ['TASK', 'RESULT', 'DETAIL'], rows),
    names,
  );
  for (const { name, result, message } of items.filter((item) => output === 'name' && !isSuccess(item)))
    printLine(stderr, [name, result, message].filter(Boolean).join(': '));
  printLine(stderr, `${formatResultCounts(items)}.`);
}

/** Returns the exit code. */
export async function runSelectedTasks(flags: RunValues, io: Io, session: Session): Promise<number> {
  const { type = 'backup', parallel = DEFAULT_PARALLEL } = flags;
  const runnableTypes = TASK_TYPES.flatMap((item) => (item.section ? item.name : []));
  if (!runnableTypes.includes(type))
    throw new CommandError([
      `--type: ${quote(type)} cannot be run; ${formatSuggestion(type, runnableTypes)}`,
    ]);
  const { watched: kube, defaultNamespace: namespace } = await session.getKubeClients();
  const fleet = await openFleet({ ...flags, namespace }, io, session);
  printWarnings(io.stderr, fleet.unlistedWarnings);
  const selections = await selectTasks(fleet, type, io.signal);
  if (selections.length === 0) {
    const scope = flags['all-namespaces'] ? '' : ` in namespace ${namespace}; -A looks in all`;
    throw new CommandError([`no enabled ${type} task matches${scope}`]);
  }

  const shouldWait = flags.wait || flags.parallel !== undefined;
  const timeout = shouldWait ? flags.timeout || Infinity : undefined;
  const context = { kube, timeout, io, session, busyClusterIds: new Set<string>() };
  const ends = new Map<string, TaskEnd>();
  const jobs: BatchJob<TaskEnd>[] = [];
  // Every question is asked before the first run starts, so that the user need not stay at the terminal.
  for (const { name, target, error } of selections) {
    try {
      if (!target) throw new Error(error);
      jobs.push({
        name,
        exclusionKey: target.ref.clusterId,
        run: await prepareRun(target, flags.yes, context),
      });
    } catch (refusal) {
      io.signal.throwIfAborted();
      ends.set(name, { result: 'NotStarted', message: getErrorMessage(refusal) });
    }
  }

  const outcomes = await runJobs(jobs, parallel, context);
  jobs.forEach(({ name }, index) => ends.set(name, toTaskEnd(outcomes[index])));
  const items = selections.map(({ name }) => ({ name, ...(ends.get(name) ?? toTaskEnd(undefined)) }));
  printResults(items, flags, io);
  io.signal.throwIfAborted();
  return items.every(isSuccess) ? 0 : BATCH_INCOMPLETE_EXIT_CODE;
}
