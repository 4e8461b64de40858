/** Reads the file of `--accept`, and prints the findings of the gate. */
import { readFile } from 'node:fs/promises';
import type { Finding } from '../../fleet/plan-gate/findings.ts';
import { getErrorMessage } from '../../util/text.ts';
import { CommandError, type OutputStream } from '../command.ts';
import { printLine } from '../output.ts';

export interface ReviewedFinding extends Finding {
  readonly accepted: boolean;
}

const FINDING_ID = /^[0-9a-f]{12}$/;

/** Each line starts with the ID of a finding, and the rest of it is free text. Blank lines and `#` comments are skipped. */
export async function readAcceptedIds(path: string): Promise<Set<string>> {
  const text = await readFile(path, 'utf8').catch((error: unknown) => {
    throw new CommandError([`--accept: cannot read ${path}: ${getErrorMessage(error)}`]);
  });
  const ids = new Set<string>();
  for (const [index, line] of text.split('\n').entries()) {
    const [id = ''] = line.trim().split(/\s/, 1);
    if (id === '' || id.startsWith('#')) continue;
    if (!FINDING_ID.test(id))
      throw new CommandError([
        `${path}:${index + 1}: a line must start with the 12 hexadecimal digits of a finding's ID, or with #`,
      ]);
    ids.add(id);
  }
  return ids;
}

/** Each finding is printed in the format of the `--accept` file. */
export function printFindings(out: OutputStream, findings: readonly ReviewedFinding[]): void {
  for (const [accepted, group] of Map.groupBy(findings, (finding) => finding.accepted)) {
    const heading = accepted ? 'Accepted:' : 'Blocked, or reduces protection:';
    printLine(out, { text: heading, style: accepted ? 'bold' : 'red' });
    for (const { id, cluster, reason, message } of group)
      printLine(out, `  ${id} ${cluster} ${reason}: ${message}`);
    printLine(out);
  }
}

export function formatGateError(findings: readonly Finding[]): string {
  const clusters = [...new Set(findings.map(({ cluster }) => cluster))].join(', ');
  return `the change is blocked or reduces protection for ${clusters}; if that is intended, copy each finding's line to the file of --accept`;
}
