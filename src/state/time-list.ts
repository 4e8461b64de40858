/**
 * The stored format of a list of times: the difference of each from its predecessor, as a JSON array, deflated and in
 * base64. A schedule repeats few differences, so a time takes about one byte.
 */
import { deflateRawSync, inflateRawSync } from 'node:zlib';

/** `chunkSize` is small because most lists are, and `maxOutputLength` allows a million times. */
const INFLATE_OPTIONS = { chunkSize: 1024, maxOutputLength: 2 ** 24 };

export function encodeTimes(times: readonly number[]): string {
  const deltas = times.map((time, index) => time - (times[index - 1] ?? 0));
  return deflateRawSync(JSON.stringify(deltas)).toString('base64');
}

/** Returns undefined if `text` is corrupt. */
export function decodeTimes(text: string): number[] | undefined {
  try {
    const json = inflateRawSync(Buffer.from(text, 'base64'), INFLATE_OPTIONS);
    let time = 0;
    return (JSON.parse(json.toString()) as number[]).map((delta) => (time += delta));
  } catch {
    return undefined;
  }
}
