/**
 * Sends one request with a timeout; the caller decides whether to retry. Failures are classified, redacted and
 * truncated only here, so any `ManagerError` is safe to display.
 */
import type * as z from 'zod/mini';
import { type Clock, runWithTimeout } from '../util/clock.ts';
import { parseJson } from '../util/json.ts';
import { getErrorMessage } from '../util/text.ts';
import { MINUTE, SECOND } from '../util/time.ts';
import { classifyResponse, ManagerError, type ManagerErrorKind, parseRejectionReason } from './errors.ts';
import { redactAndTruncate, type SecretValues } from './redaction.ts';
import { type ManagerRequest, type ManagerResponse, type ManagerTransport, wasUnsent } from './transport.ts';

/** Estimates Manager's clock skew from the `Date` header of its responses. */
export class ClockSkewEstimator {
  #ms = 0;

  /** Positive if Manager's clock is ahead. */
  get ms(): number {
    return this.#ms;
  }

  /**
   * The header has whole seconds and is written between `sentAt` and `receivedAt`, so a response gives only a range. If
   * the range includes 0, the skew is 0. Otherwise the previous estimate is clamped to the range.
   */
  observe(header: string | undefined, sentAt: number, receivedAt: number): void {
    const date = Date.parse(header ?? '');
    if (Number.isNaN(date)) return;
    const [minSkew, maxSkew] = [date - receivedAt, date + SECOND - sentAt];
    this.#ms = minSkew <= 0 && maxSkew >= 0 ? 0 : Math.min(Math.max(this.#ms, minSkew), maxSkew);
  }
}

export interface RequestSample {
  readonly method: string;
  /** The path with its IDs left out. */
  readonly route: string;
  /** The HTTP status, or `error` when there was none. */
  readonly code: string;
  readonly ms: number;
}

/** Manager reads one manifest at a time: at 200 ms each, this covers 30 nodes with 100 snapshots. */
const LIST_TIMEOUT = 10 * MINUTE;
/** A write that reads a bucket gets this many times `writeTimeout`. By default, that equals `LIST_TIMEOUT`. */
const BUCKET_WRITE_TIMEOUT_FACTOR = 10;

export interface ManagerClientOptions {
  readonly transport: ManagerTransport;
  readonly clock: Clock;
  readonly timeout: number;
  /** For creates and updates, which wait for the cluster's nodes. */
  readonly writeTimeout: number;
  /** For a read of a bucket. `LIST_TIMEOUT` if absent. */
  readonly listTimeout?: number;
  /** Called right before each write. Throws if this process may no longer write. */
  readonly fence?: () => void;
  readonly observe?: (sample: RequestSample) => void;
  /** Set by the client, so that all its senders share one. */
  readonly skew?: ClockSkewEstimator;
}

export interface RequestPath {
  /** As in `RequestSample`. */
  readonly route: string;
  readonly path: string;
  readonly readsBucket?: boolean;
  /** As in `ManagerRequest`. */
  readonly omitsStringArrays?: boolean;
}

export class RequestSender {
  readonly #options: ManagerClientOptions;
  readonly #secrets: () => SecretValues;

  /** `secrets` are those that an answer to these requests could quote. */
  constructor(options: ManagerClientOptions, secrets: () => SecretValues) {
    this.#options = options;
    this.#secrets = secrets;
  }

  async read<T>(path: RequestPath, schema: z.ZodMiniType<T>, signal: AbortSignal, body?: object): Promise<T> {
    const parsed = schema.safeParse(parseJson((await this.send('GET', path, signal, body)).body));
    if (parsed.success) return parsed.data;
    const fieldPath = parsed.error.issues[0]?.path.join('.');
    const detail = `the reply is not Manager's JSON${fieldPath ? ` (at ${fieldPath})` : ''}; check --manager-url`;
    throw new ManagerError(`GET ${path.route}`, 'indeterminate', detail);
  }

  async create(path: RequestPath, body: object, signal: AbortSignal): Promise<string> {
    const id = (await this.send('POST', path, signal, body)).location?.split('/').at(-1);
    if (!id) throw new ManagerError(`POST ${path.route}`, 'indeterminate', 'the reply names no new ID');
    return id;
  }

  async send(
    method: ManagerRequest['method'],
    { route, path, readsBucket, omitsStringArrays }: RequestPath,
    signal: AbortSignal,
    body?: object | boolean,
  ): Promise<ManagerResponse> {
    const {
      transport,
      clock,
      timeout,
      writeTimeout,
      listTimeout = LIST_TIMEOUT,
      fence,
      observe,
    } = this.#options;
    const createError = (kind: ManagerErrorKind, detail: string): ManagerError => {
      const rejectionReason = kind === 'rejected' ? parseRejectionReason(detail) : undefined;
      return new ManagerError(
        `${method} ${route}`,
        kind,
        redactAndTruncate(detail, this.#secrets()),
        rejectionReason,
      );
    };
    const request = {
      method,
      path,
      body: body === undefined ? undefined : JSON.stringify(body),
      ...(omitsStringArrays && { omitsStringArrays }),
    };
    const bucketTimeout = method === 'GET' ? listTimeout : BUCKET_WRITE_TIMEOUT_FACTOR * writeTimeout;

    signal.throwIfAborted();
    if (method !== 'GET') fence?.();
    const started = clock.monotonic();
    const sentAt = clock.now();
    let code = 'error';
    try {
      const response = await runWithTimeout(
        clock,
        readsBucket ? bucketTimeout : body === undefined ? timeout : writeTimeout,
        signal,
        (deadline) =>
          transport.send(request, deadline).catch((error: unknown) => {
            signal.throwIfAborted();
            throw createError(
              wasUnsent(error) ? 'notSent' : 'indeterminate',
              getErrorMessage(deadline.aborted ? deadline.reason : error),
            );
          }),
      );
      code = String(response.status);
      const classification = classifyResponse(method, response);
      if (classification) throw createError(...classification);
      // An error may come from a gateway, which has a clock of its own.
      this.#options.skew?.observe(response.date, sentAt, clock.now());
      return response;
    } finally {
      observe?.({ method, route, code, ms: clock.monotonic() - started });
    }
  }
}
