/** The parts of `describe`'s output that tasks, clusters and objects share. */
import { formatAge } from '../../util/format.ts';
import { SECOND } from '../../util/time.ts';
import type { OutputStream } from '../command.ts';
import { printLine, type TextSpan, type TextStyle } from '../output.ts';

/** Manager's failure cause can list every node of a cluster. `-o json` prints more of it. */
export const MAX_CAUSE_LENGTH = 400;

const RUN_STATUS_STYLES: Readonly<Record<string, TextStyle>> = {
  DONE: 'green',
  RUNNING: 'cyan',
  ERROR: 'red',
  ABORTED: 'red',
};

export const formatRunStatus = (status: string): TextSpan => ({
  text: status,
  style: RUN_STATUS_STYLES[status],
});

export const formatSeconds = (seconds: number | undefined): string =>
  seconds === undefined ? '-' : formatAge(seconds * SECOND);

export function printHeading(out: OutputStream, text: string): void {
  printLine(out);
  printLine(out, { text, style: 'bold' });
}

/** One indented row for each field that has a value. */
export const buildFieldRows = (fields: object): string[][] =>
  Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([key, value]) => [`  ${key}:`, typeof value === 'string' ? value : JSON.stringify(value)]);
