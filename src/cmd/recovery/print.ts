/** The human-readable preview and summary of `recovery run`. */
import type { ClusterRecovery, RecoveryResult } from '../../fleet/recovery/preview.ts';
import { formatAge, formatBytes } from '../../util/format.ts';
import { SECOND } from '../../util/time.ts';
import type { OutputStream } from '../command.ts';
import { printLine, printTable, type TextSpan, type TextStyle } from '../output.ts';

export const RESULT_STYLES: Readonly<Record<RecoveryResult, TextStyle | undefined>> = {
  Ready: undefined,
  Complete: 'green',
  InProgress: 'yellow',
  NotStarted: 'yellow',
  Unknown: 'red',
  Blocked: 'red',
  Failed: 'red',
};

const formatResult = ({ result }: ClusterRecovery): TextSpan => ({
  text: result,
  style: RESULT_STYLES[result],
});

function formatEstimate({ result, estimate }: ClusterRecovery): string {
  if (result !== 'Ready' && result !== 'InProgress') return '-';
  return estimate ? `${formatAge(estimate.seconds * SECOND)} (${estimate.basis})` : 'unknown';
}

function printProblems(out: OutputStream, { name, problems }: ClusterRecovery): void {
  for (const { reason, message } of problems)
    printLine(out, { text: `${name}: ${reason}: ${message}`, style: 'red' });
}

export function printRecoveryPreview(
  out: OutputStream,
  items: readonly ClusterRecovery[],
  now: number,
): void {
  const rows = items.map((item) => {
    const { name, priority, snapshot, targetNodes } = item;
    return [
      name,
      `${priority}`,
      formatResult(item),
      snapshot?.tag ?? '-',
      snapshot ? formatAge(now - Date.parse(snapshot.takenAt)) : '-',
      snapshot ? formatBytes(snapshot.size) : '-',
      `${targetNodes ?? '-'}`,
      formatEstimate(item),
    ];
  });
  printTable(out, ['CLUSTER', 'PRIORITY', 'STATE', 'SNAPSHOT', 'AGE', 'SIZE', 'NODES', 'ESTIMATE'], rows);
  for (const item of items) {
    printProblems(out, item);
    for (const warning of item.warnings)
      printLine(out, { text: `${item.name}: ${warning}`, style: 'yellow' });
  }
}

export function printRecoverySummary(out: OutputStream, items: readonly ClusterRecovery[]): void {
  const rows = items.map((item) => [item.name, formatResult(item), item.snapshot?.tag ?? '-']);
  printTable(out, ['CLUSTER', 'RESULT', 'SNAPSHOT'], rows);
  for (const item of items) printProblems(out, item);
}
