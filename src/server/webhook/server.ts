/** Serves the validating webhook over HTTPS. It keeps no state, so any replica can answer. */
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer, type Server } from 'node:https';
import { join } from 'node:path';
import type { ApiKind, ConfigOverrides } from '../../api/api-kind.ts';
import { type Clock, sleep } from '../../util/clock.ts';
import { isRecord, parseJsonObject } from '../../util/json.ts';
import type { Logger } from '../../util/log.ts';
import { readAtMost } from '../../util/text-file.ts';
import { getErrorMessage } from '../../util/text.ts';
import { SECOND } from '../../util/time.ts';
import { readTlsFiles, type TlsMaterial } from '../../util/tls-files.ts';
import { closeServer, type ListenAddress, startListening } from '../http-server.ts';
import { WEBHOOK_PATH } from './configuration.ts';
import { type AdmissionRequest, reviewAdmission, withWarnings } from './review.ts';

/** A review holds an object twice, and the API server takes none above 3 MiB. */
export const MAX_BODY_BYTES = 8 * 1024 * 1024;
/** Polled, because a mounted Secret rotates by swapping a symbolic link, which file watches miss. */
export const RELOAD_INTERVAL = 10 * SECOND;

export interface WebhookSettings {
  readonly kinds: readonly ApiKind[];
  /** Returns more warnings for an allowed request, by reading other objects. It must be fast and never throw. */
  readonly describeEffects?: (request: AdmissionRequest) => Promise<readonly string[]>;
  /** Reads the settings of the config that refers to the request's cluster. It must be fast and never throw. */
  readonly readConfigOverrides?: (request: AdmissionRequest) => Promise<ConfigOverrides | undefined>;
  readonly address: ListenAddress;
  /** Directory of tls.crt and tls.key. */
  readonly certDir: string;
  readonly clock: Clock;
  readonly log: Logger;
}

type WebhookResponse = readonly [status: number, body: string | object];

const TOO_LARGE: WebhookResponse = [413, `the body is larger than ${MAX_BODY_BYTES / 2 ** 20} MiB`];

function parseReview(body: Buffer): AdmissionRequest | undefined {
  const request = parseJsonObject(body.toString())?.request;
  return isRecord(request) && typeof request.uid === 'string' ? { ...request, uid: request.uid } : undefined;
}

async function handleRequest(
  { kinds, describeEffects, readConfigOverrides, clock }: WebhookSettings,
  request: IncomingMessage,
): Promise<WebhookResponse> {
  if (request.url?.split('?')[0] !== WEBHOOK_PATH) return [404, `not found; try ${WEBHOOK_PATH}`];
  if (request.method !== 'POST') return [405, 'only POST is allowed'];
  if (Number(request.headers['content-length']) > MAX_BODY_BYTES) return TOO_LARGE;
  const body = await readAtMost(request.iterator({ destroyOnReturn: false }), MAX_BODY_BYTES);
  if (!body) return TOO_LARGE;
  const admission = parseReview(body);
  if (!admission) return [400, 'the body is not an AdmissionReview in JSON with request.uid'];
  const decision = reviewAdmission(kinds, admission, clock.now(), await readConfigOverrides?.(admission));
  const response =
    decision.allowed && describeEffects ? withWarnings(decision, await describeEffects(admission)) : decision;
  return [
    200,
    {
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      response,
    },
  ];
}

function sendResponse(response: ServerResponse, [status, body]: WebhookResponse): void {
  if (typeof body === 'string') {
    // Closing the connection avoids reading the rest of a rejected body.
    response.writeHead(status, { 'content-type': 'text/plain', allow: 'POST', connection: 'close' });
    response.end(`${body}\n`);
  } else response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
}

export class WebhookServer {
  readonly #settings: WebhookSettings;
  readonly #server: Server;
  /** The pair being served. */
  #tls: TlsMaterial | undefined;
  /** Why the last reload failed, so that it is logged once. */
  #failure = '';

  constructor(settings: WebhookSettings) {
    this.#settings = settings;
    // The API server waits for a webhook 30 s at most. It drops idle connections after 90 s, and must be the first
    // to: it does not send a review again.
    const timeouts = { requestTimeout: 30 * SECOND, keepAliveTimeout: 120 * SECOND };
    this.#server = createServer(timeouts, (request, response) => {
      void handleRequest(settings, request)
        .catch((error: unknown): WebhookResponse => {
          settings.log.warn('Cannot answer an admission request', { error: getErrorMessage(error) });
          return [500, 'internal error; see the log'];
        })
        .then((reply) => sendResponse(response, reply));
    });
  }

  get started(): boolean {
    return this.#server.listening;
  }

  /** Returns the bound address. */
  async listen(): Promise<string> {
    await this.#load();
    return startListening(this.#server, this.#settings.address, this.#settings.log);
  }

  /** Follows the certificate's rotation, and closes the server when `signal` aborts. */
  async run(signal: AbortSignal): Promise<void> {
    const { clock, log, certDir } = this.#settings;
    while (await sleep(clock, RELOAD_INTERVAL, signal)) {
      try {
        if (await this.#load()) log.info('Reloaded the webhook certificate', { dir: certDir });
        this.#failure = '';
      } catch (error) {
        const failure = getErrorMessage(error);
        if (failure !== this.#failure)
          log.warn('Keeping the previous webhook certificate', { error: failure });
        this.#failure = failure;
      }
    }
    await closeServer(this.#server);
  }

  /** Returns whether the pair changed. A half-written pair throws and changes nothing. */
  async #load(): Promise<boolean> {
    const { certDir } = this.#settings;
    const paths = { certFile: join(certDir, 'tls.crt'), keyFile: join(certDir, 'tls.key') };
    const tls = await readTlsFiles(paths, this.#tls);
    if (tls === this.#tls) return false;
    this.#server.setSecureContext(tls.pems);
    this.#tls = tls;
    return true;
  }
}
