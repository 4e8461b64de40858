/** `status --repairs`: its table, its records and its exit code. */
import { resolveClusterKeys } from '../../fleet/resolve-cluster.ts';
import { type ClusterDeadline, listRepairDeadlines } from '../../fleet/status/repair-deadlines.ts';
import { describeOwner } from '../../model/names.ts';
import type { DeadlineState } from '../../status/recoverability.ts';
import { formatAge, formatRelativeTime } from '../../util/format.ts';
import { truncate } from '../../util/text.ts';
import { formatDuration, formatTimestamp, SECOND } from '../../util/time.ts';
import { CommandError, type CommandInvocation, type Io, type OutputStream } from '../command.ts';
import { getNamespaceFilter, openFleet } from '../open-fleet.ts';
import {
  formatObjectName,
  printInFormat,
  printLine,
  printTable,
  printWarnings,
  type TextStyle,
} from '../output.ts';
import type { Session } from '../session.ts';
import type { statusFlags } from './command.ts';
import { MAX_NAME_LENGTH } from './table.ts';

const DEADLINE_STYLES: Readonly<Record<DeadlineState, TextStyle>> = {
  Missed: 'red',
  AtRisk: 'yellow',
  Unknown: 'red',
  OnTime: 'green',
  NoDeadline: 'dim',
};

function buildDeadlineRecord(row: ClusterDeadline): object {
  const { cluster, owner, state, deadline, last, grace, scratch, message } = row;
  return {
    namespace: owner.namespace,
    cluster,
    source: describeOwner(owner),
    status: state,
    deadline: formatTimestamp(deadline),
    lastRepairBegan: formatTimestamp(last?.began),
    lastRepairEnded: formatTimestamp(last?.ended),
    graceSeconds: grace.period === Infinity ? undefined : grace.period / SECOND,
    graceSource: grace.source,
    graceTable: grace.table,
    scratch,
    detail: message,
  };
}

function printDeadlines(out: OutputStream, deadlines: readonly ClusterDeadline[], now: number): void {
  const rows = deadlines.map(({ cluster, state, deadline, last, grace }) => [
    truncate(cluster, MAX_NAME_LENGTH),
    { text: state, style: DEADLINE_STYLES[state] },
    deadline === undefined ? '-' : formatRelativeTime(deadline, now),
    last ? formatRelativeTime(Math.min(last.began, now), now) : 'none known',
    last ? formatAge(last.ended - last.began) : '-',
    grace.period === Infinity ? '-' : formatDuration(grace.period),
    truncate([grace.source, grace.table].filter(Boolean).join(' of '), 2 * MAX_NAME_LENGTH),
  ]);
  printTable(
    out,
    ['CLUSTER', 'STATUS', 'DEADLINE', 'LAST COMPLETE REPAIR', 'TOOK', 'GRACE', 'GRACE FROM'],
    rows,
  );
}

const DEADLINE_PASSED_EXIT_CODE = 2;

export async function showDeadlines(
  { flags, args }: CommandInvocation<typeof statusFlags>,
  io: Io,
  session: Session,
): Promise<number> {
  const { stdout, stderr, clock, signal } = io;
  if (flags.timeline || flags.watch || flags.strict || flags.clusters || flags.problems || flags.refresh)
    throw new CommandError([
      '--repairs cannot go with --timeline, --watch, --strict, --clusters, --problems or --refresh',
    ]);
  const fleet = await openFleet(flags, io, session);
  const deadlines = await listRepairDeadlines(
    fleet,
    args.length > 0 ? resolveClusterKeys(fleet, args) : undefined,
    signal,
  );
  printInFormat(
    stdout,
    flags.output,
    { items: deadlines.map(buildDeadlineRecord) },
    () =>
      deadlines.length > 0
        ? printDeadlines(stdout, deadlines, clock.now())
        : printLine(stderr, 'No clusters found.'),
    deadlines.map(({ owner }) => formatObjectName(owner, getNamespaceFilter(flags))),
  );
  printWarnings(stderr, fleet.unlistedWarnings);
  const uncertainDeadlines = deadlines.filter(({ uncertainty }) => uncertainty !== undefined);
  for (const { cluster, uncertainty } of uncertainDeadlines)
    printLine(stderr, `Error: the deadline of ${cluster} is uncertain: ${uncertainty}`);
  if (uncertainDeadlines.length > 0) return 1;
  if (flags.check && deadlines.length === 0) throw new CommandError(['found no cluster to check']);
  return flags.check &&
    deadlines.some(({ state, scratch }) => state !== 'OnTime' && state !== 'NoDeadline' && !scratch)
    ? DEADLINE_PASSED_EXIT_CODE
    : 0;
}
