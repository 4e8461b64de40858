/** `describe` of a restore, drill, policy or config: prints its spec and status, and a restore's task in Manager. */
import type { KubeObject } from '../../clientset/types.ts';
import type { TaskDescription } from '../../fleet/task-description.ts';
import type { DrillResult } from '../../kinds/managerdrill/schema.ts';
import type { Io, OutputStream } from '../command.ts';
import { type OutputFormat, printInFormat, printTable } from '../output.ts';
import { buildFieldRows, formatSeconds, printHeading } from './sections.ts';
import { printTaskDescription } from './task.ts';

export interface DescribedObject extends KubeObject {
  readonly spec?: object;
  readonly status?: {
    readonly conditions?: readonly { type: string; status: string; reason: string; message: string }[];
    readonly results?: readonly DrillResult[];
  };
}

function printObject(out: OutputStream, { kind, metadata, spec = {}, status = {} }: DescribedObject): void {
  const { conditions = [], results = [], ...statusFields } = status;
  printTable(out, [], [[`${kind}:`, [metadata.namespace, metadata.name].filter(Boolean).join('/')]]);
  printHeading(out, 'Spec');
  printTable(out, [], buildFieldRows(spec));
  printHeading(out, 'Status');
  printTable(out, [], buildFieldRows(statusFields));
  printHeading(out, 'Conditions');
  printTable(
    out,
    ['TYPE', 'STATUS', 'REASON', 'MESSAGE'],
    conditions.map((condition) => [condition.type, condition.status, condition.reason, condition.message]),
  );
  if (results.length === 0) return;
  printHeading(out, 'Recent drills');
  printTable(
    out,
    ['STARTED', 'OUTCOME', 'RESTORE TIME', 'SNAPSHOT', 'MESSAGE'],
    results.map(({ startedAt, outcome, restoreSeconds, snapshotTag = '-', message }) => [
      startedAt,
      { text: outcome, style: outcome === 'Passed' ? 'green' : 'red' },
      formatSeconds(restoreSeconds),
      snapshotTag,
      message,
    ]),
  );
}

/** `step` is a restore's current task, with the time on Manager's clock. */
export function showObject(
  object: DescribedObject,
  step: { readonly task: TaskDescription; readonly now: number } | undefined,
  format: Exclude<OutputFormat, 'name'>,
  { stdout }: Io,
): void {
  const { kind, metadata, spec, status } = object;
  const record = { kind, namespace: metadata.namespace, name: metadata.name, spec, status, task: step?.task };
  printInFormat(stdout, format, record, () => {
    printObject(stdout, object);
    if (!step) return;
    printHeading(stdout, 'Its task in Manager');
    printTaskDescription(stdout, step.task, step.now);
  });
}
