/** Decodes the lines of a watch response into events. */
import type { Clock } from '../util/clock.ts';
import { isRecord, type JsonObject, parseJsonObject } from '../util/json.ts';
import { ApiError, type ApiStatus } from './api-error.ts';
import type { WatchEvent } from './types.ts';

/** One watch event. The API server stores objects of up to 1.5 MiB, and JSON escapes grow a byte to six. */
export const MAX_LINE_BYTES = 32 * 2 ** 20;

const NEWLINE = 0x0a;

/**
 * Splits UTF-8 into lines in one pass. A newline byte is never part of another character, so decoding whole lines is
 * safe. Throws as soon as a line exceeds `limit` bytes, and if the last line has no newline.
 */
export async function* decodeLines(
  chunks: AsyncIterable<Uint8Array>,
  limit = MAX_LINE_BYTES,
): AsyncGenerator<string> {
  let pendingChunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of chunks) {
    for (let start = 0; start < chunk.length;) {
      const newline = chunk.indexOf(NEWLINE, start);
      const end = newline < 0 ? chunk.length : newline;
      size += end - start;
      if (size > limit) throw new Error(`a line is longer than the limit of ${limit} bytes`);
      pendingChunks.push(chunk.subarray(start, end));
      start = end + 1;
      if (newline < 0) break;
      const line = Buffer.concat(pendingChunks, size).toString();
      pendingChunks = [];
      size = 0;
      yield line;
    }
  }
  if (size > 0) throw new Error('the stream ended in the middle of a line');
}

/** Buffered events arrive as resolved promises, which would keep the Lease's timers from running. */
export const EVENTS_PER_YIELD = 100;
const CHARACTERS_PER_YIELD = 2 ** 20;

const WATCH_EVENT_TYPES: readonly WatchEvent<JsonObject>['type'][] = [
  'ADDED',
  'MODIFIED',
  'DELETED',
  'BOOKMARK',
];

function decodeEvent(operation: string, line: string): WatchEvent<JsonObject> {
  const event = parseJsonObject(line);
  if (!event) throw new Error('a line is not a JSON object');
  const { object } = event;
  if (event.type === 'ERROR' && isRecord(object)) {
    const status: ApiStatus = object;
    throw new ApiError(operation, status.code ?? 500, status);
  }
  const type = WATCH_EVENT_TYPES.find((known) => known === event.type);
  if (!type || !isRecord(object) || !isRecord(object.metadata))
    throw new Error('a line is not a watch event');
  return { type, object };
}

/** Never skips a line that it cannot read: the caller would move its version past the lost event. */
export async function* decodeEvents(
  operation: string,
  body: AsyncIterable<Uint8Array>,
  clock: Clock,
): AsyncGenerator<WatchEvent<JsonObject>> {
  let events = 0;
  let characters = 0;
  for await (const line of decodeLines(body)) {
    if (line.trim()) yield decodeEvent(operation, line);
    characters += line.length;
    if (++events >= EVENTS_PER_YIELD || characters >= CHARACTERS_PER_YIELD) {
      events = characters = 0;
      await clock.yield();
    }
  }
}
