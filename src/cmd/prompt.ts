/** Interactive confirmation prompt. */
import type { Io } from './command.ts';

export const canPrompt = ({ stdin, stderr }: Io): boolean =>
  stderr.isTerminal && 'isTTY' in stdin && stdin.isTTY === true;

/** A terminal is line-buffered, so each chunk has whole lines. */
async function* readLines(stdin: Io['stdin']): AsyncGenerator<string, undefined> {
  for await (const chunk of stdin) yield* Buffer.from(chunk).toString().replace(/\n$/, '').split('\n');
}

/** Ending the iteration would destroy the stream, so each stream's iterator is kept for the next question. */
const lineReaders = new WeakMap<Io['stdin'], AsyncGenerator<string, undefined>>();

/** Reads one line. Returns true only for "y" or "yes"; EOF returns false. */
export async function promptConfirmation({ stdin, stderr }: Io, question: string): Promise<boolean> {
  stderr.write(`${question} [y/N] `);
  const { value: line } = await lineReaders.getOrInsertComputed(stdin, readLines).next();
  if (line === undefined) stderr.write('\n');
  return /^y(es)?$/i.test(line?.trim() ?? '');
}
