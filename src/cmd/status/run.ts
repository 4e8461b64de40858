/** `status`: reads and prints the status once, or with `--watch` repeatedly until interrupted. */
import { computeForecast } from '../../fleet/forecast.ts';
import { resolveClusterKeys } from '../../fleet/resolve-cluster.ts';
import { getSharedTagWarnings } from '../../fleet/shared-tags.ts';
import { BucketChecker } from '../../fleet/status/bucket-checks.ts';
import { buildClusterLines } from '../../fleet/status/clusters.ts';
import {
  collectStatusRows,
  type StatusSummary,
  summarizeStatusRows,
  withPercentDone,
} from '../../fleet/status/collect.ts';
import { readInstallationHealth } from '../../fleet/status/installation.ts';
import { isRetired, moveRetiredLast, summarizeRetiredRows } from '../../fleet/status/retired.ts';
import { needsAttention, type RowState } from '../../fleet/status/row-state.ts';
import { sleep } from '../../util/clock.ts';
import { formatCount } from '../../util/format.ts';
import { getErrorMessage } from '../../util/text.ts';
import { formatTimestamp, SECOND } from '../../util/time.ts';
import { CommandError, type CommandInvocation, type Io, type OutputStream } from '../command.ts';
import { getNamespaceFilter, openFleet } from '../open-fleet.ts';
import { formatObjectName, type OutputFormat, printInFormat, printLine, printWarnings } from '../output.ts';
import { type Session, withSession } from '../session.ts';
import { buildClusterRecord, printClusterLines } from './clusters.ts';
import type { statusFlags } from './command.ts';
import { showDeadlines } from './deadlines.ts';
import { buildStatusRecord, printStatusRows } from './table.ts';
import { buildForecastRecord, printTimeline, TIMELINE_LEGEND } from './timeline.ts';

const WATCH_INTERVAL = 5 * SECOND;
/**
 * The delay between reads is at least this multiple of the read duration, to limit the load on Manager for a large
 * fleet.
 */
const IDLE_TIME_FACTOR = 4;
const CLEAR_SCREEN = '\x1b[H\x1b[2J';

interface WatchFrame {
  /** Used for change detection. Equal for two frames that differ only in their read time. */
  readonly content: string;
  print(stdout: OutputStream, stderr: OutputStream): void;
}

/** Rows are sorted by severity, so a table taller than the terminal is truncated at the bottom. */
function redrawFrame(frame: WatchFrame, { stdout, clock }: Io): void {
  const table: string[] = [];
  const messages: string[] = [];
  const captureOutput = (lines: string[]): OutputStream => ({
    ...stdout,
    write: (line) => void lines.push(line),
  });
  frame.print(captureOutput(table), captureOutput(messages));
  printLine(captureOutput(messages), `Read at ${formatTimestamp(clock.now())}.`);
  const availableRows = Math.max((stdout.rows ?? Infinity) - messages.length - 2, 1);
  const hiddenRowCount = table.splice(availableRows).length;
  if (hiddenRowCount > 0) table.push(`… and ${formatCount(hiddenRowCount, 'more line')}\n`);
  stdout.write(CLEAR_SCREEN + [...table, ...messages].join(''));
}

/** Throws if the first `readFrame` fails. A later error is displayed in place of the stale table. */
async function watchStatus(
  readFrame: () => Promise<WatchFrame>,
  format: OutputFormat,
  io: Io,
): Promise<never> {
  const { stdout, stderr, clock, signal } = io;
  let lastContent: string | undefined;
  for (;;) {
    const startedAt = clock.monotonic();
    const frame = await readFrame().catch((error: unknown): WatchFrame => {
      if (lastContent === undefined || signal.aborted) throw error;
      const content = `Error: ${getErrorMessage(error)}`;
      return { content, print: (_, messages) => printLine(messages, content) };
    });
    if (stdout.isTerminal && format === 'table') redrawFrame(frame, io);
    else if (frame.content !== lastContent) {
      if (lastContent !== undefined && format !== 'json' && format !== 'name')
        stdout.write(format === 'yaml' ? '---\n' : '\n');
      frame.print(stdout, stderr);
    }
    lastContent = frame.content;
    await sleep(clock, Math.max(WATCH_INTERVAL, IDLE_TIME_FACTOR * (clock.monotonic() - startedAt)), signal);
    signal.throwIfAborted();
  }
}

const CHECK_FAILED_EXIT_CODE = 2;
/** Up to this many clusters, the buckets are listed even if the daemon's results are current. */
const MAX_VERIFIED_CLUSTERS = 100;
const MAX_LISTED_RETIRED_ROWS = 5;

function formatStatusSummary(
  { clusterCount: clusters, taskCount: tasks, needAttention }: StatusSummary,
  collisions = 0,
): string {
  const problemCounts = needAttention.map(({ state, entries }) => `${entries} ${state}`);
  if (collisions > 0) problemCounts.push(formatCount(collisions, 'collision'));
  return `${formatCount(clusters, 'cluster')}, ${formatCount(tasks, 'task')}: ${problemCounts.join(', ') || 'nothing needs attention'}.`;
}

interface StatusFrame extends WatchFrame {
  readonly summary: StatusSummary;
  readonly isEmpty: boolean;
  readonly hasCollisions: boolean;
}

async function readStatus(
  { flags, args }: CommandInvocation<typeof statusFlags>,
  io: Io,
  session: Session,
): Promise<StatusFrame> {
  const { clock, signal } = io;
  const fleet = await openFleet(flags, io, session);
  const keyFilter = args.length > 0 ? resolveClusterKeys(fleet, args) : undefined;
  const clients = await session.getKubeClients();
  const installation = await readInstallationHealth(
    fleet,
    clients,
    { checksDaemon: flags['check-daemon'], isUnfiltered: !keyFilter && !flags.selector },
    signal,
  );
  const isSmall = (keyFilter?.size ?? fleet.keys.selected.length) <= MAX_VERIFIED_CLUSTERS;
  const defaultMode = isSmall && !flags.watch ? 'verify' : 'outdated';
  const buckets = new BucketChecker(fleet, {
    mode: flags.refresh ? 'refresh' : defaultMode,
    isDaemonLeading: installation.isDaemonLeading,
  });
  const rows = await collectStatusRows({ fleet, installation, buckets }, signal, keyFilter);
  const isShown = (row: RowState): boolean => !flags.problems || needsAttention(row);
  const clusterLines = flags.clusters
    ? buildClusterLines(rows, installation.daemonProblems).filter(isShown)
    : undefined;
  const entries = clusterLines
    ? []
    : await withPercentDone(moveRetiredLast(rows.filter(isShown)), fleet.manager, signal);
  const now = clock.now();
  const weekForecast = flags.timeline
    ? await computeForecast(entries, fleet.manager, now, signal)
    : undefined;
  const warnings = [...fleet.unlistedWarnings, ...(await getSharedTagWarnings(fleet, [], signal))];
  const statusSummary = summarizeStatusRows(rows, installation);
  const record = {
    healthy: statusSummary.healthy,
    problems: statusSummary.problems.map(({ reason, message }) => ({ status: reason, detail: message })),
    items: clusterLines?.map(buildClusterRecord) ?? entries.map(buildStatusRecord),
    ...(weekForecast && buildForecastRecord(weekForecast)),
  };

  const namedRows = clusterLines?.flatMap(({ clusterRow }) => clusterRow ?? []) ?? entries;
  const owners = namedRows.flatMap(({ source }) => (typeof source === 'string' ? [] : source));
  const names = [
    ...new Map(
      owners.map((owner) => [owner.uid, formatObjectName(owner, getNamespaceFilter(flags))]),
    ).values(),
  ];

  function printTaskRows(stdout: OutputStream, stderr: OutputStream): void {
    const retiredRows = entries.filter(isRetired);
    const isSummarized = !keyFilter && retiredRows.length > MAX_LISTED_RETIRED_ROWS;
    const listedRows = isSummarized ? entries.filter((row) => !isRetired(row)) : entries;
    if (listedRows.length > 0) printStatusRows(stdout, listedRows, now);
    if (isSummarized)
      printLine(stderr, `And ${summarizeRetiredRows(retiredRows)}, which "status CLUSTER" and -o json list.`);
  }

  function printStatus(stdout: OutputStream, stderr: OutputStream): void {
    printInFormat(
      stdout,
      flags.output,
      record,
      () => {
        if (rows.length === 0) return printLine(stderr, 'No clusters or tasks found.');
        if (clusterLines?.length) printClusterLines(stdout, clusterLines, now);
        if (!weekForecast) printTaskRows(stdout, stderr);
        if (weekForecast?.timelines.length) printTimeline(stdout, weekForecast, now);
        if (weekForecast)
          printLine(
            stderr,
            weekForecast.timelines.length > 0 ? TIMELINE_LEGEND : 'Nothing runs in the coming week.',
          );
        printLine(stderr, formatStatusSummary(statusSummary, weekForecast?.collisions.length));
      },
      names,
    );
    for (const { reason, message } of statusSummary.problems) printLine(stderr, `${reason}: ${message}`);
    printWarnings(stderr, warnings);
    for (const { cluster, detail } of statusSummary.unreadable)
      printLine(stderr, `Error: cannot read cluster ${cluster}: ${detail}`);
  }
  return {
    summary: statusSummary,
    isEmpty: rows.length === 0,
    hasCollisions: Boolean(weekForecast?.collisions.length),
    content: JSON.stringify([record, warnings]),
    print: printStatus,
  };
}

export const run = withSession<typeof statusFlags>(async (invocation, io, session) => {
  if (invocation.flags.repairs) return showDeadlines(invocation, io, session);
  const { strict, watch, output, timeline, clusters, problems } = invocation.flags;
  if (timeline && (clusters || problems))
    throw new CommandError(['--timeline cannot go with --clusters or --problems']);
  const check = invocation.flags.check || strict;
  if (watch && check)
    throw new CommandError(['--watch never ends, so it cannot go with --check or --strict']);
  if (watch) return watchStatus(() => readStatus(invocation, io, session), output, io);

  const status = await readStatus(invocation, io, session);
  status.print(io.stdout, io.stderr);
  const { healthy, unreadable } = status.summary;
  if (unreadable.length > 0) return 1;
  // A misspelt namespace has no rows, and must fail `--check`.
  if (check && status.isEmpty) throw new CommandError(['found no cluster or task to check']);
  return check && (!healthy || status.hasCollisions) ? CHECK_FAILED_EXIT_CODE : 0;
});
