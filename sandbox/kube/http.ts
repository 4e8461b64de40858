import { once } from 'node:events';
import type { IncomingMessage } from 'node:http';
import { Agent, request as httpsRequest } from 'node:https';
import { text } from 'node:stream/consumers';
import { MINUTE } from '../../src/util/time.ts';

export interface KubeEndpoint {
  readonly url: string;
  /** PEM. */
  readonly ca: string;
  /** A cluster administrator's bearer token. */
  readonly token: string;
}

export interface KubeResponse<Body = unknown> {
  readonly status: number;
  /** Parsed if it is JSON, else text. */
  readonly body: Body;
}

/** Long enough for a machine that is starting several servers at once. */
const TIMEOUT = 3 * MINUTE;

/** A TLS handshake costs both ends several times the CPU of a request, and tests poll. */
const agent = new Agent({ keepAlive: true });

export async function sendRequest<Body>(
  { url, ca, token }: KubeEndpoint,
  method: string,
  path: string,
  body?: unknown,
  headers: Readonly<Record<string, string>> = {},
): Promise<KubeResponse<Body>> {
  const request = httpsRequest(`${url}${path}`, {
    method,
    ca,
    headers: { authorization: `Bearer ${token}`, ...headers },
    agent,
    signal: AbortSignal.timeout(TIMEOUT),
  });
  const payload = body === undefined || typeof body === 'string' ? body : JSON.stringify(body);
  // Node sends an unframed body on a DELETE unless `content-length` is set.
  if (payload !== undefined) request.setHeader('content-length', Buffer.byteLength(payload));
  const [response] = (await once(request.end(payload), 'response')) as [IncomingMessage];
  const content = await text(response);
  const isJson = content !== '' && response.headers['content-type']?.includes('json');
  return { status: response.statusCode ?? 0, body: (isJson ? JSON.parse(content) : content) as Body };
}
