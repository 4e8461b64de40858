/** Sends requests to the API server over keep-alive HTTP/1.1 connections. Redirects are never followed. */
import type { IncomingMessage } from 'node:http';
import { type Clock, onAbort } from '../util/clock.ts';
import { CONNECT_TIMEOUT, ReloadingAgent, startRequest } from '../util/reloading-agent.ts';
import { explainRequestFailure } from '../util/scheme-mismatch.ts';
import { formatDuration, SECOND } from '../util/time.ts';
import { getUrlHost, getUrlPort } from '../util/url.ts';
import { USER_AGENT } from '../util/version.ts';
import type { ClientConfig, Credential, CredentialCache } from './credentials.ts';
import type { Transport, TransportRequest, TransportResponse } from './types.ts';

/** Before the API server (90 s) or a load balancer (often 60 s) would close it. */
const IDLE_TIMEOUT = 30 * SECOND;

export class HttpTransport implements Transport {
  readonly #server: URL;
  readonly #credentials: CredentialCache;
  readonly #clock: Clock;
  readonly #agent: ReloadingAgent;
  readonly #impersonation: Record<string, string[]>;
  #hasResponded = false;

  constructor(config: ClientConfig, credentials: CredentialCache, clock: Clock) {
    this.#server = config.server;
    this.#credentials = credentials;
    this.#clock = clock;
    this.#agent = new ReloadingAgent({
      ...config,
      insecure: !!config.insecure,
      idleTimeout: IDLE_TIMEOUT,
      clock,
    });
    // Node writes headers as Latin-1, and the server reads them as UTF-8.
    this.#impersonation = Object.fromEntries(
      Object.entries(config.impersonation ?? {}).map(([name, values]) => [
        name,
        values.map((value) => Buffer.from(value).toString('latin1')),
      ]),
    );
  }

  /** The server does nothing for a request that it rejects with 401, so any verb is safe to send again. */
  async send(request: TransportRequest, signal: AbortSignal): Promise<TransportResponse> {
    let credential = await this.#getCredential(signal);
    let response = await this.#roundTrip(request, credential, signal);
    this.#hasResponded = true;
    if (response.statusCode === 401) {
      const used = credential;
      try {
        this.#credentials.invalidate(used);
        credential = await this.#getCredential(signal);
      } catch (error) {
        response.destroy();
        throw error;
      }
      if (credential.authorization !== used.authorization || credential.tls !== used.tls) {
        response.destroy();
        response = await this.#roundTrip(request, credential, signal);
      }
    }
    return {
      status: response.statusCode ?? 0,
      headers: response.headers,
      body: readChunks(response, signal),
    };
  }

  close(): void {
    this.#agent.close();
    this.#credentials.close();
  }

  #getCredential(signal: AbortSignal): Credential | Promise<Credential> {
    this.#agent.closed.throwIfAborted();
    signal.throwIfAborted();
    return this.#credentials.get(signal);
  }

  #roundTrip(
    { method, path, headers, body }: TransportRequest,
    { authorization, tls }: Credential,
    signal: AbortSignal,
  ): Promise<IncomingMessage> {
    return new Promise((resolve, reject) => {
      const agent = this.#agent.getPool(tls);
      signal.throwIfAborted();
      const server = this.#server;
      const options = {
        agent,
        protocol: server.protocol,
        host: getUrlHost(server),
        port: getUrlPort(server),
        method,
        path: server.pathname.replace(/\/+$/, '') + path,
        headers: {
          host: server.host,
          'user-agent': USER_AGENT,
          ...(authorization && { authorization }),
          // For a DELETE, Node sends a body without `content-length`. The server would parse it as the next request.
          ...(body !== undefined && { 'content-length': Buffer.byteLength(body) }),
          ...this.#impersonation,
          ...headers,
        },
      };
      const request = startRequest(options, resolve);
      const release = (): void => cleanups.forEach((cleanup) => cleanup());
      // A request that has no socket yet emits nothing when destroyed, so this settles the promise itself.
      const fail = (error: Error): void => {
        release();
        this.#agent.discardPool(agent);
        request.destroy();
        reject(error);
      };
      const cancelConnectTimeout = this.#clock.after(CONNECT_TIMEOUT, () =>
        fail(new Error(`no connection within ${formatDuration(CONNECT_TIMEOUT)}`)),
      );
      const cleanups = [
        cancelConnectTimeout,
        ...[signal, this.#agent.closed].map((source) => onAbort(source, () => fail(source.reason as Error))),
      ];
      request
        .on('error', (error) =>
          fail(Object.assign(error, { message: explainRequestFailure(error, server, this.#hasResponded) })),
        )
        .on('close', release)
        .on('finish', cancelConnectTimeout)
        .on('response', cancelConnectTimeout);
      // Given a string, Node would encode the headers along with it.
      request.end(body === undefined ? undefined : Buffer.from(body));
    });
  }
}

async function* readChunks(response: IncomingMessage, signal: AbortSignal): AsyncGenerator<Uint8Array> {
  try {
    yield* response as AsyncIterable<Uint8Array>;
  } catch (error) {
    signal.throwIfAborted();
    const { code } = error as NodeJS.ErrnoException;
    throw Object.assign(new Error('the connection closed in the middle of the response', { cause: error }), {
      code,
    });
  }
  signal.throwIfAborted();
}
