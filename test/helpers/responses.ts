/** Responses for a mock of the Kubernetes transport. */
import { waitForAbort } from '../../src/util/clock.ts';

/** Throws a part that is an Error. Any other part but text or bytes becomes one line of JSON. */
export async function* generateChunks(...parts) {
  for (const part of parts) {
    if (part instanceof Error) throw part;
    yield Buffer.from(
      typeof part === 'string' || part instanceof Uint8Array ? part : `${JSON.stringify(part)}\n`,
    );
  }
}

export const buildResponse = (status, ...parts) => ({ status, headers: {}, body: generateChunks(...parts) });

export const buildStatusResponse = (code, fields = {}, headers = {}) => ({
  ...buildResponse(code, { kind: 'Status', code, message: 'refused', ...fields }),
  headers,
});

export async function hangUntilAborted(signal) {
  await waitForAbort(signal);
  throw signal.reason;
}
