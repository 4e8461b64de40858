/** The single conversion from file bytes to text. */
import { createReadStream } from 'node:fs';

/** Reads the whole stream. Returns undefined as soon as it exceeds `limit` bytes. */
export async function readAtMost(
  stream: AsyncIterable<Uint8Array | string>,
  limit: number,
): Promise<Buffer | undefined> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of stream) {
    const bytes = typeof chunk === 'string' ? Buffer.from(chunk) : chunk;
    size += bytes.length;
    if (size > limit) return undefined;
    chunks.push(bytes);
  }
  return Buffer.concat(chunks, size);
}

export const MIB = 1024 * 1024;

const STRICT_DECODER = new TextDecoder('utf-8', { fatal: true });

/** Strict, since a lenient decoder would turn a password in another encoding into another password. Drops a BOM. */
export function decodeText(bytes: Uint8Array): string {
  try {
    return STRICT_DECODER.decode(bytes);
  } catch (cause) {
    throw new Error('it is not UTF-8 text; save it as UTF-8', { cause });
  }
}

export async function readText(stream: AsyncIterable<Uint8Array | string>, limit: number): Promise<string> {
  const bytes = await readAtMost(stream, limit);
  if (!bytes) throw new Error(`it is larger than the limit of ${limit / MIB} MiB`);
  return decodeText(bytes);
}

/** Lenient, unlike `readText`: a proxy's error page in another encoding must not hide its HTTP status. */
export async function readResponseText(body: AsyncIterable<Uint8Array>, limit: number): Promise<string> {
  const bytes = await readAtMost(body, limit);
  if (!bytes) throw new Error(`the response is larger than the limit of ${limit / MIB} MiB`);
  return bytes.toString();
}

/** The default limit is many times a kubeconfig of a thousand clusters. */
export const readTextFile = (path: string, limit = 16 * MIB): Promise<string> =>
  readText(createReadStream(path), limit);
