/**
 * An axios adapter for one base URL, whose responses are text or a stream. axios's own HTTP adapter resolves the URL, the proxy and its other
 * options again for every request, which costs more CPU than the request itself.
 */
import type { Agent, ClientRequest, IncomingMessage, OutgoingHttpHeaders } from 'node:http';
import { pipeline, type Readable } from 'node:stream';
import { TLSSocket } from 'node:tls';
import { createGunzip } from 'node:zlib';
import type { AxiosAdapter, AxiosResponse, InternalAxiosRequestConfig } from 'axios';
import { onAbort } from '../util/clock.ts';
import { startRequest } from '../util/reloading-agent.ts';
import { MIB } from '../util/text-file.ts';
import { getUrlHost, getUrlPort } from '../util/url.ts';
import { USER_AGENT } from '../util/version.ts';
import { MAX_RESPONSE_BYTES } from './transport.ts';

const hasUserInfo = (url: URL | undefined): url is URL => Boolean(url?.username || url?.password);

function buildBasicAuthorization({ username, password }: URL): string {
  return `Basic ${Buffer.from(decodeURIComponent(`${username}:${password}`)).toString('base64')}`;
}

/** Calls `callback` once request bytes may have been sent: after the TCP connect and any TLS handshake. */
function onConnected(request: ClientRequest, callback: () => void): void {
  request.once('socket', (socket) => {
    if (socket instanceof TLSSocket && !socket.authorized && !request.reusedSocket)
      socket.once('secureConnect', callback);
    else if (socket.connecting) socket.once('connect', callback);
    else callback();
  });
}

/** Errors reach the returned stream, and destroying it closes the connection. */
function decompressBody(response: IncomingMessage): Readable {
  if (response.headers['content-encoding'] !== 'gzip') return response;
  return pipeline(response, createGunzip(), () => undefined);
}

/** Uses events, since an async iterator costs more than reading a short body. */
function readText(body: Readable): Promise<string> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    body.on('error', reject).on('end', () => resolve(Buffer.concat(chunks, size).toString()));
    body.on('data', (chunk: Buffer) => {
      size += chunk.length;
      if (size <= MAX_RESPONSE_BYTES) return void chunks.push(chunk);
      body.destroy(new Error(`the response is larger than the limit of ${MAX_RESPONSE_BYTES / MIB} MiB`));
    });
  });
}

/**
 * A request's `url` is a path below `baseUrl`, and it needs a `signal` and an `httpAgent`. `forwardProxy` is sent whole
 * URLs. No redirect is followed, since that could send a token elsewhere.
 * `onUploadProgress` is called once, as soon as bytes of the request may have been sent.
 */
export function createHttpAdapter(baseUrl: URL, forwardProxy: URL | undefined): AxiosAdapter {
  const peer = forwardProxy ?? baseUrl;
  const [protocol, host, port] = [peer.protocol, getUrlHost(peer), getUrlPort(peer)];
  const pathPrefix = (forwardProxy ? baseUrl.origin : '') + baseUrl.pathname.replace(/\/+$/, '');
  const commonHeaders = {
    Host: baseUrl.host,
    'User-Agent': USER_AGENT,
    Accept: 'application/json',
    'Accept-Encoding': 'gzip',
    ...(hasUserInfo(baseUrl) && { Authorization: buildBasicAuthorization(baseUrl) }),
    ...(hasUserInfo(forwardProxy) && { 'Proxy-Authorization': buildBasicAuthorization(forwardProxy) }),
  };

  function sendRequest(config: InternalAxiosRequestConfig<string>): Promise<IncomingMessage> {
    const { method, url, data: body, onUploadProgress } = config;
    const headers: OutgoingHttpHeaders = { ...commonHeaders, ...config.headers.toJSON(true) };
    // Node gives a GET or a DELETE no length of its own.
    if (body !== undefined) headers['Content-Length'] = Buffer.byteLength(body);
    const agent = config.httpAgent as Agent;
    return new Promise((resolve, reject) => {
      const request = startRequest(
        { agent, protocol, host, port, method, path: pathPrefix + url, headers },
        resolve,
      );
      // A request that has no socket yet emits nothing when destroyed, so this settles the promise itself.
      const stopListening = onAbort(config.signal as AbortSignal, () => {
        request.destroy();
        reject(new Error('the request was aborted'));
      });
      onConnected(request, () => onUploadProgress?.({ loaded: 0, bytes: 0, lengthComputable: false }));
      request.on('error', reject).on('close', stopListening).end(body);
    });
  }

  return async (config) => {
    const response = await sendRequest(config as InternalAxiosRequestConfig<string>);
    const { statusCode: status = 0, statusMessage: statusText = '' } = response;
    const body = decompressBody(response);
    const data = config.responseType === 'stream' ? body : await readText(body);
    return { status, statusText, headers: response.headers as AxiosResponse['headers'], data, config };
  };
}
