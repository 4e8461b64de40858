import type { Agent } from 'node:http';
import type { Readable } from 'node:stream';
import { Axios } from 'axios';
import type { Clock } from '../util/clock.ts';
import type { Logger } from '../util/log.ts';
import { ReloadingAgent } from '../util/reloading-agent.ts';
import { explainRequestFailure } from '../util/scheme-mismatch.ts';
import { readResponseText } from '../util/text-file.ts';
import { getErrorMessage } from '../util/text.ts';
import { SECOND } from '../util/time.ts';
import { readTlsFiles, type TlsMaterial, type TlsPaths } from '../util/tls-files.ts';
import { type Env, formatProxy, getProxyFromEnv, isSocksProxy } from '../util/url.ts';
import { createHttpAdapter } from './http-adapter.ts';
import { omitStringArrays } from './omit-string-arrays.ts';
import { type ManagerResponse, type ManagerTransport, MAX_RESPONSE_BYTES } from './transport.ts';

interface HttpTransportOptions extends TlsPaths {
  readonly url: string;
  /** For `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`. */
  readonly env: Env;
  readonly clock: Clock;
  readonly log: Logger;
}

/** The maximum age of the cached certificate files. A failed request rereads them sooner. */
const REREAD_INTERVAL = 10 * SECOND;
/** Idle sockets close before a server or load balancer is likely to close them under a write. */
const IDLE_TIMEOUT = 4 * SECOND;

/** axios errors contain the request, including its token. */
function toSanitizedError(error: unknown, message: string, unsent: boolean): Error {
  const { code } = error as NodeJS.ErrnoException;
  return Object.assign(new Error(message), { code, unsent });
}

export async function createHttpTransport(options: HttpTransportOptions): Promise<ManagerTransport> {
  const { url, env, clock, log } = options;
  const server = new URL(url);
  const secure = server.protocol === 'https:';
  const proxy = getProxyFromEnv(server, env);
  if (proxy) log.info('Connecting to Manager through a proxy', { proxy: formatProxy(proxy) });

  // As with Go's client, plain HTTP is handed to an HTTP proxy, and everything else takes a tunnel.
  const forwardProxy = proxy && !secure && !isSocksProxy(proxy) ? proxy : undefined;
  const route = forwardProxy ? { server: forwardProxy } : { server, proxy };
  const agent = new ReloadingAgent({
    ...route,
    idleTimeout: IDLE_TIMEOUT,
    clock,
  });
  let tls = secure ? await readTlsFiles(options) : undefined;
  let rereadAt = clock.monotonic() + REREAD_INTERVAL;
  let hasResponded = false;

  async function reloadTlsFiles(previous: TlsMaterial): Promise<void> {
    rereadAt = clock.monotonic() + REREAD_INTERVAL;
    try {
      const current = await readTlsFiles(options, previous);
      if (current === previous) return;
      tls = current;
      log.info("Reloaded Manager's TLS files");
    } catch (error) {
      log.warn("Keeping the last valid copy of Manager's TLS files", { error: getErrorMessage(error) });
    }
  }

  // `axios.create` would add the library's defaults, which every request copies, and which parse each body once more.
  const client = new Axios({ adapter: createHttpAdapter(server, forwardProxy) });

  return {
    async send({ method, path, body, omitsStringArrays }, signal): Promise<ManagerResponse> {
      if (tls && clock.monotonic() >= rereadAt) await reloadTlsFiles(tls);
      let pool: Agent | undefined;
      let unsent = true;
      try {
        pool = agent.getPool(tls?.context);
        const response = await client.request<string | Readable>({
          method,
          url: path,
          data: body,
          headers: { 'Content-Type': body !== undefined && 'application/json' },
          httpAgent: pool,
          signal,
          responseType: omitsStringArrays ? 'stream' : 'text',
          onUploadProgress: () => (unsent = false),
        });
        hasResponded = true;
        return {
          status: response.status,
          location: response.headers.location as string | undefined,
          date: response.headers.date as string | undefined,
          body:
            typeof response.data === 'string'
              ? response.data
              : await readResponseText(omitStringArrays(response.data), MAX_RESPONSE_BYTES),
        };
      } catch (error) {
        if (pool) agent.discardPool(pool);
        rereadAt = -Infinity;
        throw toSanitizedError(error, explainRequestFailure(error, route.server, hasResponded), unsent);
      }
    },
    close: () => agent.close(),
  };
}
