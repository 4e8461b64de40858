/** The HTTP server, and its probes in the format of Kubernetes' own components. */
import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { waitForAbort } from '../util/clock.ts';
import type { Logger } from '../util/log.ts';
import { escapeControlCharacters, getErrorMessage } from '../util/text.ts';

/** No host is every interface. Port 0 is any free one. */
export interface ListenAddress {
  readonly host: string | undefined;
  readonly port: number;
}

/** Returns the bound address. */
export async function startListening(
  server: Server,
  listenAddress: ListenAddress,
  log: Logger,
): Promise<string> {
  await once(server.listen(listenAddress), 'listening');
  // Running out of file descriptors must not end the process.
  server.on('error', (error) => log.warn('Cannot accept a connection', { error: error.message }));
  const { address, port } = server.address() as AddressInfo;
  return `${address.includes(':') ? `[${address}]` : address}:${port}`;
}

/** Closes active connections too. */
export async function closeServer(server: Server): Promise<void> {
  await new Promise((resolve) => server.close(resolve).closeAllConnections());
}

export interface HttpResponse {
  readonly status: number;
  readonly body: string;
  readonly contentType?: string;
}

/** By path. */
export type RouteTable = ReadonlyMap<
  string,
  (query: URLSearchParams) => HttpResponse | Promise<HttpResponse>
>;

/** Answers GET and HEAD on a few fixed paths, and never reads a body. */
export class HttpServer {
  readonly #address: ListenAddress;
  readonly #routes: RouteTable;
  readonly #log: Logger;
  readonly #server: Server;

  constructor(address: ListenAddress, routes: RouteTable, log: Logger) {
    this.#address = address;
    this.#routes = routes;
    this.#log = log;
    this.#server = createServer((request, response) => {
      void this.#handleRequest(request).then(
        ({ status, body, contentType = 'text/plain; charset=utf-8' }) => {
          const headers = {
            'content-type': contentType,
            'x-content-type-options': 'nosniff',
            allow: 'GET, HEAD',
          };
          response.writeHead(status, headers).end(body);
        },
      );
    });
  }

  /** Returns the bound address. */
  listen(): Promise<string> {
    return startListening(this.#server, this.#address, this.#log);
  }

  async run(signal: AbortSignal): Promise<void> {
    await waitForAbort(signal);
    await closeServer(this.#server);
  }

  async #handleRequest({ method, url = '' }: IncomingMessage): Promise<HttpResponse> {
    const [path = '', query] = url.split('?');
    const route = this.#routes.get(path.replace(/\/$/, ''));
    if (!route) return { status: 404, body: `not found; try ${[...this.#routes.keys()].join(', ')}\n` };
    if (method !== 'GET' && method !== 'HEAD')
      return { status: 405, body: 'only GET and HEAD are allowed\n' };
    try {
      return await route(new URLSearchParams(query));
    } catch (error) {
      this.#log.error('Cannot answer a request', { path, error: getErrorMessage(error) });
      return { status: 500, body: 'internal error; see the log\n' };
    }
  }
}

/** Returns the failure reason, or undefined if the check passes. */
export type HealthCheck = () => string | undefined;
export type HealthChecks = Readonly<Record<string, HealthCheck>>;

function runProbe(endpoint: string, checks: HealthChecks, query: URLSearchParams): HttpResponse {
  const results = Object.entries(checks)
    .filter(([name]) => !query.getAll('exclude').includes(name))
    .map(([name, check]) => ({ name, failure: check() }));
  const passed = results.every(({ failure }) => failure === undefined);
  if (passed && !query.has('verbose')) return { status: 200, body: 'ok' };
  const lines = results.map(({ name, failure }) =>
    failure === undefined ? `[+]${name} ok\n` : `[-]${name} failed: ${escapeControlCharacters(failure)}\n`,
  );
  return {
    status: passed ? 200 : 500,
    body: `${lines.join('')}${endpoint} check ${passed ? 'passed' : 'failed'}\n`,
  };
}

/** `/healthz` and `/readyz`, and each check alone below them. */
export function createHealthRoutes(healthz: HealthChecks, readyz: HealthChecks): RouteTable {
  const routes = new Map<string, (query: URLSearchParams) => HttpResponse>();
  for (const [endpoint, checks] of Object.entries({ healthz, readyz })) {
    routes.set(`/${endpoint}`, (query) => runProbe(endpoint, checks, query));
    for (const [name, check] of Object.entries(checks)) {
      routes.set(`/${endpoint}/${name}`, (query) => runProbe(endpoint, { [name]: check }, query));
    }
  }
  return routes;
}
