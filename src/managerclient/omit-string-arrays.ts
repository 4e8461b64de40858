const QUOTE = 0x22;
const BACKSLASH = 0x5c;
const OPEN_BRACKET = 0x5b;
const CLOSE_BRACKET = 0x5d;
/** JSON's other whitespace characters have lower codes. */
const SPACE = 0x20;

/**
 * Empties each array of strings in a JSON text, in constant memory. An array counts as one if its first item is a
 * string, and must then contain no other array. The chunks may be split at any byte.
 */
export async function* omitStringArrays(chunks: AsyncIterable<Uint8Array>): AsyncGenerator<Uint8Array> {
  let [isInString, isEscaped, isAtArrayStart, isOmitting] = [false, false, false, false];
  for await (const chunk of chunks) {
    let start = 0;
    for (let index = 0; index < chunk.length; index++) {
      const byte = chunk[index] ?? 0;
      if (isInString) {
        isInString = isEscaped || byte !== QUOTE;
        isEscaped = !isEscaped && byte === BACKSLASH;
        continue;
      }
      isInString = byte === QUOTE;
      if (isInString && isAtArrayStart) {
        // A copy, since a view would keep the whole chunk in memory.
        yield Buffer.from(chunk.subarray(start, index));
        isOmitting = true;
      } else if (isOmitting && byte === CLOSE_BRACKET) {
        start = index;
        isOmitting = false;
      }
      if (byte > SPACE) isAtArrayStart = byte === OPEN_BRACKET;
    }
    if (!isOmitting) yield Buffer.from(chunk.subarray(start));
  }
}
