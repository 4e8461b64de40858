/** `describe CLUSTER`: prints a cluster's health, settings, tasks, holds and recent runs. */
import { type ClusterDescription, describeCluster } from '../../fleet/cluster-description.ts';
import type { Fleet } from '../../fleet/fleet.ts';
import type { ClusterMatch } from '../../fleet/resolve-cluster.ts';
import { describeOwner } from '../../model/names.ts';
import { getOwnerRef } from '../../observer/desired/source.ts';
import { formatTimeWithAge } from '../../util/format.ts';
import { truncate } from '../../util/text.ts';
import { formatTimestamp } from '../../util/time.ts';
import type { Io, OutputStream } from '../command.ts';
import type { FlagValues } from '../flag.ts';
import { printInFormat, printLine, printTable, printWarnings, type TextSpan } from '../output.ts';
import type { Session } from '../session.ts';
import { buildClusterRecord, formatRecoveryPoint } from '../status/clusters.ts';
import { buildStatusRecord, printStatusRows, STATE_STYLES } from '../status/table.ts';
import type { describeFlags } from './command.ts';
import {
  buildFieldRows,
  formatRunStatus,
  formatSeconds,
  MAX_CAUSE_LENGTH,
  printHeading,
} from './sections.ts';

function buildSummaryRows({ summary }: ClusterDescription, now: number): TextSpan[][] {
  if (!summary) return [['Status:', 'opted out of Manager']];
  const { cluster, state, detail, clusterRow } = summary;
  const { listed, repairs, lastDrill } = clusterRow ?? {};
  const deadline =
    repairs?.deadline === undefined ? '' : `, ${formatTimeWithAge(formatTimestamp(repairs.deadline), now)}`;
  return [
    ['Cluster:', `${cluster} (${listed?.id ?? 'not registered'})`],
    ['Status:', { text: [state, detail].filter(Boolean).join(': '), style: STATE_STYLES[state] }],
    ['Recovery point:', formatRecoveryPoint(summary)],
    ['Repair deadline:', repairs ? repairs.state + deadline : '-'],
    [
      'Last drill:',
      lastDrill
        ? `${lastDrill.outcome}, ${formatTimeWithAge(formatTimestamp(lastDrill.finishedAt), now)}`
        : '-',
    ],
  ];
}

function printCluster(out: OutputStream, source: string, description: ClusterDescription, now: number): void {
  const { settings, tasks, holds, runs } = description;
  printTable(out, [], [...buildSummaryRows(description, now), ['Source:', source]]);
  printHeading(out, 'Settings');
  printTable(out, [], buildFieldRows(settings));
  printHeading(out, 'Tasks');
  if (tasks.length === 0) printLine(out, 'None.');
  else printStatusRows(out, tasks, now);
  printHeading(out, 'Holds');
  const holdRows = holds.map(({ reason, tag, state, message }) => [reason, tag, state, message]);
  if (holds.length === 0) printLine(out, 'None.');
  else printTable(out, ['REASON', 'SNAPSHOT', 'STATE', 'DETAIL'], holdRows);
  printHeading(out, 'Recent runs');
  if (runs.length === 0) return printLine(out, 'None yet.');
  printTable(
    out,
    ['STARTED', 'TASK', 'STATUS', 'DURATION', 'CAUSE'],
    runs.map(({ startedAt = '-', task, status, durationSeconds, cause = '' }) => [
      startedAt,
      task,
      formatRunStatus(status),
      formatSeconds(durationSeconds),
      truncate(cause, MAX_CAUSE_LENGTH),
    ]),
  );
}

/** Returns the exit code. */
export async function showCluster(
  fleet: Fleet,
  cluster: ClusterMatch,
  flags: FlagValues<typeof describeFlags>,
  { stdout, stderr, signal }: Io,
  session: Session,
): Promise<number> {
  const description = await describeCluster(
    fleet,
    cluster,
    await session.getKubeClients(),
    flags.runs,
    signal,
  );
  const { summary, settings, tasks, holds, runs, errors, daemonProblems } = description;
  const source = cluster.object ? describeOwner(getOwnerRef(cluster.object)) : 'unmanaged';
  const record = {
    ...(summary && buildClusterRecord(summary)),
    source,
    settings,
    tasks: tasks.map(buildStatusRecord),
    holds: holds.map(({ reason, tag, state, message }) => ({ reason, snapshotTag: tag, state, message })),
    runs,
  };
  printInFormat(stdout, flags.output, record, () =>
    printCluster(stdout, source, description, fleet.manager.now()),
  );
  printWarnings(stderr, [...daemonProblems.map(({ message }) => message), ...fleet.unlistedWarnings]);
  for (const error of errors) printLine(stderr, `Error: ${error}`);
  return errors.length > 0 ? 1 : 0;
}
