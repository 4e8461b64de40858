/** Keep-alive connections to one server, direct or through a proxy's tunnel. */
import { setMaxListeners } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import { isIP, type Socket } from 'node:net';
import { checkServerIdentity, type SecureContext } from 'node:tls';
import { HttpsProxyAgent } from 'https-proxy-agent';
import { type Clock, runWithTimeout } from './clock.ts';
import { SECOND } from './time.ts';
import { getUrlHost, isSocksProxy } from './url.ts';

/** Covers the proxy tunnel, TCP and TLS. An established stream has no timeout here. */
export const CONNECT_TIMEOUT = 30 * SECOND;
/** The idle time before the first TCP keep-alive probe. */
const KEEP_ALIVE_DELAY = 15 * SECOND;

interface AgentSettings {
  readonly server: URL;
  /** The name to verify in the server's certificate. Defaults to the host of `server`. */
  readonly serverName?: string;
  /** Whether to skip the verification of the server's certificate. If absent, Node's default applies. */
  readonly insecure?: boolean;
  readonly proxy?: URL;
  /** Closes only sockets that carry no request. */
  readonly idleTimeout: number;
  readonly clock: Clock;
}

type TunnelOptions = Parameters<HttpsProxyAgent<string>['connect']>[1];

class TunnelAgent extends HttpsProxyAgent<string> {
  readonly #clock: Clock;
  readonly #closed: AbortSignal;

  constructor(proxy: URL, options: http.AgentOptions, clock: Clock, closed: AbortSignal) {
    super(proxy, options);
    this.#clock = clock;
    this.#closed = closed;
  }

  override async connect(request: http.ClientRequest, options: TunnelOptions): Promise<Socket> {
    let status = 0;
    request.once('proxyConnect', ({ statusCode }: { statusCode: number }) => (status = statusCode));
    // Until the proxy responds, its socket belongs to no request, and nothing else would ever close it.
    const socket = await runWithTimeout(this.#clock, CONNECT_TIMEOUT, this.#closed, (signal) => {
      // The base class reads these before it first waits, so tunnels do not see each other's signal.
      this.connectOpts = { ...this.connectOpts, signal };
      return super.connect(request, options);
    });
    if (status === 200) return socket;
    // The base class would return the proxy's error response as the server's, where 403 and 404 have specific meanings.
    socket.destroy();
    throw new Error(`the proxy refused a tunnel with HTTP ${status}`);
  }
}

/**
 * Owns the connection pool of one server, and replaces it when the certificates change or a request fails. HTTP/1.1 has
 * no pings, so after one failure the other idle sockets may be dead too.
 */
export class ReloadingAgent {
  readonly #settings: AgentSettings;
  readonly #closed = new AbortController();
  /** Aborted by `close`. */
  readonly closed = this.#closed.signal;
  #current: { readonly pool: http.Agent; readonly tls: SecureContext | undefined } | undefined;

  constructor(settings: AgentSettings) {
    this.#settings = settings;
    setMaxListeners(0, this.closed);
  }

  /** Returns the pool whose connections use `tls`. Throws after `close`. */
  getPool(tls: SecureContext | undefined): http.Agent {
    this.closed.throwIfAborted();
    if (this.#current && this.#current.tls !== tls) this.discardPool(this.#current.pool);
    return (this.#current ??= { pool: this.#createPool(tls), tls }).pool;
  }

  /** Closes the idle sockets of `pool` now, and each of the others when its request ends. */
  discardPool(pool: http.Agent): void {
    if (pool !== this.#current?.pool) return;
    this.#current = undefined;
    pool.maxFreeSockets = 0;
    for (const socket of Object.values(pool.freeSockets).flat()) socket?.destroy();
  }

  close(): void {
    this.#closed.abort(new Error('the connection is closed'));
    this.#current?.pool.destroy();
  }

  #createPool(secureContext: SecureContext | undefined): http.Agent {
    const { server, serverName = getUrlHost(server), insecure, proxy, clock } = this.#settings;
    const timeout = this.#settings.idleTimeout;
    // There is no `maxSockets`: each watch occupies a socket, so a limit could block the Lease's renewal.
    const poolOptions = { keepAlive: true, keepAliveMsecs: KEEP_ALIVE_DELAY, maxFreeSockets: 32, timeout };
    const tlsOptions: https.AgentOptions = {
      secureContext,
      ...(insecure !== undefined && { rejectUnauthorized: !insecure }),
      servername: isIP(serverName) ? '' : serverName,
      // Inside a tunnel to an IP address, Node would verify the proxy's name. This must be the pool's option: Node never
      // reuses the socket of a request that has its own `checkServerIdentity`.
      checkServerIdentity: (_, certificate) => checkServerIdentity(serverName, certificate),
    };
    if (!proxy || isSocksProxy(proxy)) {
      const pool =
        server.protocol === 'http:'
          ? new http.Agent(poolOptions)
          : new https.Agent({ ...poolOptions, ...tlsOptions });
      if (proxy) this.#routeThroughSocks(pool, proxy);
      return pool;
    }
    const tunnel = new TunnelAgent(proxy, poolOptions, clock, this.closed);
    // HttpsProxyAgent applies its constructor options only to the connection to the proxy.
    Object.assign(tunnel.options, { timeout, ...tlsOptions });
    return tunnel;
  }

  #routeThroughSocks(pool: http.Agent, proxy: URL): void {
    const { server, clock } = this.#settings;
    const startTls = server.protocol === 'https:' ? pool.createConnection.bind(pool) : undefined;
    pool.createConnection = (options, onSocket) => {
      runWithTimeout(clock, CONNECT_TIMEOUT, this.closed, async (signal) => {
        const { openSocksTunnel } = await import('./socks-tunnel.ts');
        const socket = await openSocksTunnel(proxy, server, signal);
        return startTls?.({ ...options, socket } as http.ClientRequestArgs) ?? socket;
      }).then(
        (socket) => onSocket?.(null, socket),
        (error: unknown) => onSocket?.(error as Error, undefined as never),
      );
      return undefined;
    };
  }
}

/** Starts a request with the module that matches `options.protocol`. */
export const startRequest = (
  options: https.RequestOptions,
  onResponse: (response: http.IncomingMessage) => void,
): http.ClientRequest => (options.protocol === 'https:' ? https : http).request(options, onResponse);
