/** Sends throttled requests to the API server, with timeouts and retries. */
import { type Clock, runWithTimeout, sleep } from '../util/clock.ts';
import type { JsonObject } from '../util/json.ts';
import { getErrorMessage } from '../util/text.ts';
import { SECOND } from '../util/time.ts';
import { ApiError, hasStatusCode, readJsonBody, readStatusError } from './api-error.ts';
import type { RequestThrottle } from './throttle.ts';
import type { CallOptions, Transport, TransportRequest, TransportResponse } from './types.ts';
import { WriteLimiter } from './write-limiter.ts';

const MAX_RETRIES = 10;
/** The upper bound on `Retry-After`. */
export const MAX_RETRY_WAIT = 30 * SECOND;
/** The same for a critical call. The API server asks for up to 32 s, in which the Lease could be lost. */
const MAX_CRITICAL_RETRY_WAIT = SECOND;
/** The timeout of one attempt at anything but a watch. The API server times out after 60 s with an error response. */
export const REQUEST_TIMEOUT = 65 * SECOND;

export interface RestCall extends TransportRequest {
  /** Describes the call in errors, such as `get secrets prod/token`. */
  readonly operation: string;
}

/** The call got no usable response. A write may still have been applied. */
class RequestFailedError extends Error {
  /** Node's name for the cause, such as `ECONNREFUSED`. */
  readonly code: string | undefined;

  constructor(operation: string, cause: unknown) {
    super(`${operation}: ${getErrorMessage(cause)}`, { cause });
    this.code = (cause as NodeJS.ErrnoException | undefined)?.code;
  }
}

/**
 * Returns the error to throw for a failed call: the signal's reason, an `ApiError`, or the cause prefixed with
 * `operation`.
 */
export function toRequestError(operation: string, error: unknown, signal: AbortSignal): unknown {
  if (signal.aborted) return signal.reason;
  return error instanceof ApiError ? error : new RequestFailedError(operation, error);
}

function parseRetryAfter({ status, headers }: TransportResponse): number | undefined {
  const seconds = String(headers['retry-after']);
  if ((status !== 429 && status < 500) || !/^\d+$/.test(seconds)) return undefined;
  return Math.min(Number(seconds) * SECOND, MAX_RETRY_WAIT);
}

function isConnectionReset(error: unknown): boolean {
  const code = (error as NodeJS.ErrnoException | undefined)?.code;
  return code === 'ECONNRESET' || code === 'EPIPE';
}

interface AttemptFailure {
  readonly error: unknown;
  /** Milliseconds until the retry. Undefined if the server asked for none. */
  readonly wait: number | undefined;
}

type AttemptResult<T> = { readonly value: T } | AttemptFailure;

const isThrottled = (outcome: AttemptResult<unknown>): outcome is AttemptFailure =>
  'error' in outcome && hasStatusCode(outcome.error, 429);

/**
 * Sends calls within the rate limit and the limit on writes in flight. Retries only on `Retry-After`, or if the
 * connection of a GET is reset.
 */
export class RestClient {
  readonly #transport: Transport;
  readonly #throttle: RequestThrottle;
  readonly #writeLimiter: WriteLimiter;
  readonly #clock: Clock;
  readonly #timeout: number;

  constructor(transport: Transport, throttle: RequestThrottle, clock: Clock, timeout = REQUEST_TIMEOUT) {
    this.#transport = transport;
    this.#throttle = throttle;
    this.#writeLimiter = new WriteLimiter(clock);
    this.#clock = clock;
    this.#timeout = timeout;
  }

  async requestJson(call: RestCall, options: CallOptions): Promise<JsonObject> {
    const { signal, priority = 'normal' } = options;
    const sendOnce = (): Promise<AttemptResult<JsonObject>> =>
      runWithTimeout(this.#clock, this.#timeout, signal, (deadline) =>
        this.#roundTrip(call, deadline, readJsonBody),
      );
    await this.#throttle.acquire(options);
    if (priority === 'critical') return this.#sendCritical(call, options, sendOnce);
    if (call.method === 'GET') return this.#sendWithRetries(call, options, sendOnce);
    return this.#sendWithRetries(call, options, async () => {
      await this.#writeLimiter.acquire(priority, signal);
      try {
        const outcome = await sendOnce();
        if (isThrottled(outcome)) this.#writeLimiter.lowerLimit(outcome.wait ?? 0);
        return outcome;
      } finally {
        this.#writeLimiter.release();
      }
    });
  }

  /** Opens a watch. As in client-go it is not rate-limited, so a backlog of writes cannot make the caches stale. */
  async openStream(call: RestCall, options: CallOptions): Promise<AsyncIterable<Uint8Array>> {
    options.signal.throwIfAborted();
    return this.#sendWithRetries(call, options, () =>
      this.#roundTrip(call, options.signal, ({ body }) => Promise.resolve(body)),
    );
  }

  /**
   * A critical call usually shares its priority level with the client's other writes. So after a 429 they are paused
   * until it ends, which frees the level's seats for its retries.
   */
  async #sendCritical<T>(
    call: RestCall,
    options: CallOptions,
    sendOnce: () => Promise<AttemptResult<T>>,
  ): Promise<T> {
    using cleanup = new DisposableStack();
    return await this.#sendWithRetries(call, options, async () => {
      const outcome = await sendOnce();
      if (isThrottled(outcome)) cleanup.defer(this.#writeLimiter.pause());
      return outcome;
    });
  }

  async #sendWithRetries<T>(
    call: RestCall,
    options: CallOptions,
    sendOnce: () => Promise<AttemptResult<T>>,
  ): Promise<T> {
    for (let retries = 0; ; retries++) {
      const outcome = await sendOnce();
      if ('value' in outcome) return outcome.value;
      let { wait } = outcome;
      // The usual cause is a pooled connection that the server had just closed, so the first retry is at once.
      if (call.method === 'GET' && isConnectionReset(outcome.error)) wait = retries === 0 ? 0 : SECOND;
      if (wait === undefined || retries === MAX_RETRIES) {
        throw toRequestError(call.operation, outcome.error, options.signal);
      }
      if (options.priority === 'critical') wait = Math.min(wait, MAX_CRITICAL_RETRY_WAIT);
      if (wait > 0) await sleep(this.#clock, wait, options.signal);
      await this.#throttle.acquire(options);
    }
  }

  async #roundTrip<T>(
    { operation, ...request }: RestCall,
    signal: AbortSignal,
    read: (response: TransportResponse) => Promise<T>,
  ): Promise<AttemptResult<T>> {
    try {
      const response = await this.#transport.send(request, signal);
      if (response.status >= 200 && response.status < 300) return { value: await read(response) };
      return { error: await readStatusError(operation, response), wait: parseRetryAfter(response) };
    } catch (error) {
      return { error: signal.aborted ? signal.reason : error, wait: undefined };
    }
  }
}
