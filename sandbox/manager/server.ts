import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { getErrorMessage } from '../../src/util/text.ts';
import { CONTROL_PREFIX, createControlHandler } from './control.ts';
import type { ManagerSimulator } from './simulator.ts';
import { API_PREFIX, buildErrorReply, type ApiReply } from './wire.ts';

export interface SimulatorServer {
  /** Ends in `/api/v1`. */
  readonly url: string;
  readonly port: number;
  /** Closes the connections and cancels the simulator's timers. Its state is kept, and can be served again. */
  close(): Promise<void>;
}

/** A client with this host name hard-coded can reach the simulator by using it as its HTTP proxy. */
const PROXIED_HOST = 'scylla-manager';
/** Manager never closes an idle connection, so a client must not race with a close here. */
const NO_TIMEOUT = 0;

export async function serveSimulator(
  simulator: ManagerSimulator,
  { port = 0, tls }: { port?: number; tls?: https.ServerOptions } = {},
): Promise<SimulatorServer> {
  const handleControl = createControlHandler(simulator);

  async function handleRequest(request: http.IncomingMessage, signal: AbortSignal): Promise<ApiReply> {
    const { method = 'GET', url: target = '/' } = request;
    const body = (await text(request)) || undefined;
    const isProxied = !target.startsWith('/');
    const url = new URL(isProxied ? target : `http://${PROXIED_HOST}${target}`);
    if (url.hostname !== PROXIED_HOST)
      return buildErrorReply(403, `only ${PROXIED_HOST} is served here; this is no proxy`);
    if (url.pathname.startsWith(CONTROL_PREFIX)) return handleControl(method, url);
    return simulator.send({ method, path: isProxied ? url.pathname + url.search : target, body }, signal);
  }

  const listener: http.RequestListener = (request, response) => {
    const disconnect = new AbortController();
    response.on('close', () => response.writableEnded || disconnect.abort());
    const writeReply = ({ status, location, body }: ApiReply): void => {
      response.statusCode = status;
      response.setHeader('date', simulator.getDateHeader());
      if (location) response.setHeader('location', location);
      if (body) response.setHeader('content-type', 'application/json');
      response.end(body);
    };
    handleRequest(request, disconnect.signal).then(writeReply, (error: NodeJS.ErrnoException) => {
      // The port stays open for the control routes, so a refused connection is a reset here.
      if (disconnect.signal.aborted || error.code?.startsWith('ECONN')) response.destroy();
      else writeReply(buildErrorReply(500, `the simulator failed: ${getErrorMessage(error)}`));
    });
  };

  const server = tls ? https.createServer(tls, listener) : http.createServer(listener);
  server.keepAliveTimeout = NO_TIMEOUT;
  await once(server.listen(port, '127.0.0.1'), 'listening');
  const boundPort = (server.address() as AddressInfo).port;
  return {
    url: `${tls ? 'https' : 'http'}://127.0.0.1:${boundPort}${API_PREFIX}`,
    port: boundPort,
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      server.closeAllConnections();
      await closed;
      simulator.close();
    },
  };
}
