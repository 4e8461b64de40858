/** `describe TASK`: prints one task with its recent runs, and optionally follows the run in progress. */
import { formatRetention, getRetention } from '../../backup/retention.ts';
import { omitUnusedSnapshotTag } from '../../fleet/direct-run.ts';
import { followRun } from '../../fleet/poll.ts';
import { readResolvedCluster } from '../../fleet/resolve-cluster.ts';
import { describeTask, type RunDescription, type TaskDescription } from '../../fleet/task-description.ts';
import { findTask, type TaskTarget } from '../../fleet/task.ts';
import { formatBytes, formatTimeWithAge } from '../../util/format.ts';
import { truncate } from '../../util/text.ts';
import type { Io, OutputStream } from '../command.ts';
import type { FlagValues } from '../flag.ts';
import { printInFormat, printLine, printTable } from '../output.ts';
import { ProgressLine } from '../progress.ts';
import { createPollContext, formatRunOutcome, getRunExitCode } from '../task.ts';
import type { describeFlags } from './command.ts';
import {
  buildFieldRows,
  formatRunStatus,
  formatSeconds,
  MAX_CAUSE_LENGTH,
  printHeading,
} from './sections.ts';

/** When a node goes down, each of its tables fails. */
const MAX_FAILURE_ROWS = 20;

const formatPercent = (value: number | undefined): string => (value === undefined ? '-' : `${value}%`);

function formatTaskState({ enabled, running, clusterSuspended, suspendedUntil }: TaskDescription): string {
  const phrases = [
    enabled ? 'enabled' : 'disabled',
    running && (enabled ? 'running' : 'but its run is left to finish'),
    clusterSuspended && `cluster suspended${suspendedUntil ? ` until ${suspendedUntil}` : ''}`,
  ];
  return phrases.filter(Boolean).join(', ');
}

function buildHoldRows({ snapshotHolds = [], retentionAfterHolds }: TaskDescription): string[][] {
  if (!retentionAfterHolds) return [];
  return [
    ...snapshotHolds.map((hold) => ['Hold:', hold]),
    ['Retention after holds:', formatRetention(getRetention(retentionAfterHolds))],
  ];
}

function printSettings(out: OutputStream, task: TaskDescription, now: number): void {
  const { nextRun, lastSuccess, retryWait } = task;
  const properties = buildFieldRows(task.properties);
  printTable(
    out,
    [],
    [
      ['Task:', `${task.type}/${task.name} (${task.taskId})`],
      ['Cluster:', `${task.cluster} (${task.clusterId})`],
      ['Source:', task.source],
      ['State:', formatTaskState(task)],
      ['Schedule:', task.schedule],
      ['Retries:', `${task.numRetries}${retryWait ? `, the first after ${retryWait}` : ''}`],
      [task.retryPending ? 'Next retry:' : 'Next run:', nextRun ? formatTimeWithAge(nextRun, now) : '-'],
      ['Last success:', lastSuccess ? formatTimeWithAge(lastSuccess, now) : 'never'],
      ...buildHoldRows(task),
      ['Properties:', properties.length > 0 ? '' : "Manager's defaults"],
      ...properties,
    ],
  );
}

function printActiveRun(out: OutputStream, run: RunDescription, now: number): void {
  printHeading(out, 'Run in progress');
  printTable(
    out,
    [],
    [
      ['Progress:', [formatPercent(run.percent), run.progress].filter(Boolean).join('  ')],
      ['Estimated end:', run.estimatedEnd ? formatTimeWithAge(run.estimatedEnd, now) : 'not known yet'],
    ],
  );
  if (run.nodes.length === 0) return;
  printLine(out);
  printTable(
    out,
    ['NODE', 'DONE', 'PROGRESS'],
    run.nodes.map((item) => [item.node, formatPercent(item.percent), item.progress]),
  );
}

function printFailures(out: OutputStream, { startedAt, failures }: RunDescription): void {
  if (failures.length === 0) return;
  printHeading(out, `Failures in the run of ${startedAt}`);
  const rows = failures
    .slice(0, MAX_FAILURE_ROWS)
    .map(({ node = '-', table = '-', error }) => [node, table, truncate(error, MAX_CAUSE_LENGTH)]);
  printTable(out, ['NODE', 'TABLE', 'ERROR'], rows);
  if (failures.length > rows.length)
    printLine(out, `and ${failures.length - rows.length} more, which -o json lists`);
}

/** `now` is in Manager's clock. */
export function printTaskDescription(out: OutputStream, task: TaskDescription, now: number): void {
  const { runs } = task;
  printSettings(out, task, now);
  printHeading(out, 'Recent runs');
  if (!runs[0]) return printLine(out, 'None yet.');
  printTable(
    out,
    ['STARTED', 'STATUS', 'DURATION', 'DONE', 'SIZE', 'SNAPSHOT', 'CAUSE'],
    runs.map((run) => [
      run.startedAt ?? '-',
      formatRunStatus(run.status),
      formatSeconds(run.durationSeconds),
      formatPercent(run.percent),
      run.size === undefined ? '-' : formatBytes(run.size),
      run.snapshotTag ?? '-',
      truncate(run.cause ?? '', MAX_CAUSE_LENGTH),
    ]),
  );
  if (task.running) printActiveRun(out, runs[0], now);
  // Stopping a run also marks the interrupted tables as failed, so STOPPED runs are skipped.
  const failed = runs.find(
    ({ status, failures }) => status === 'DONE' || (status !== 'STOPPED' && failures.length > 0),
  );
  if (failed) printFailures(out, failed);
}

/** Includes a WAITING run, since it resumes when its window opens. */
const hasRunToFollow = ({ running, runs: [latest], nextRun }: TaskDescription): boolean =>
  running || (latest?.status === 'WAITING' && nextRun !== undefined);

/** Returns the exit code. */
export async function showTask(
  target: TaskTarget,
  flags: FlagValues<typeof describeFlags>,
  io: Io,
): Promise<number> {
  const { stdout, stderr, signal } = io;
  const { fleet, object } = target.resolvedCluster;
  const initialDescription = await describeTask(target, flags.runs, signal);
  const printInitialDescription = (): void =>
    printTaskDescription(stdout, initialDescription, fleet.manager.now());
  if (!flags.follow || !hasRunToFollow(initialDescription)) {
    printInFormat(stdout, flags.output, initialDescription, printInitialDescription);
    if (flags.follow) printLine(stderr, 'No run is in progress, so there is nothing to follow');
    return 0;
  }

  // JSON and YAML output is a single document, printed after the run has ended.
  if (flags.output === 'table') printInitialDescription();
  const display = new ProgressLine(stderr);
  const noExcludedRuns = { ids: new Set<string>(), notBefore: -Infinity };
  const result = await followRun(target.ref, noExcludedRuns, createPollContext(target, display, io)).finally(
    () => display.end(),
  );
  const cluster = await readResolvedCluster(fleet, object, signal);
  const finalDescription = await describeTask(findTask(cluster, target.ref.id), flags.runs, signal);
  printInFormat(stdout, flags.output, finalDescription, () => {
    printLine(stdout, formatRunOutcome(target.title, omitUnusedSnapshotTag(target, result)));
    const failedRun = finalDescription.runs.find(
      ({ id, status }) => id === result.runId && status === 'ERROR',
    );
    if (failedRun) printFailures(stdout, failedRun);
  });
  return getRunExitCode(result);
}
