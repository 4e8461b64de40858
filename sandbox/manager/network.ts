/** The simulated network between a client and Manager, shared by in-memory and HTTP requests. */
import { type Clock, onAbort } from '../../src/util/clock.ts';
import { ListenerSet } from './listeners.ts';
import { buildErrorReply, type ApiReply, type ApiRequest } from './wire.ts';

export interface InjectedFault {
  readonly match: (request: ApiRequest) => boolean;
  /** How many requests it affects. Default: all. */
  readonly times?: number;
  /** Responds with this status; the request does not reach Manager. */
  readonly status?: number;
  readonly message?: string;
  /** Delays the request by this many milliseconds. A write is then applied even if the client has aborted. */
  readonly delay?: number;
  /** The delayed request is dropped if the client aborts, as when Manager is still validating a task. */
  readonly cancelsOnAbort?: boolean;
  /** Never responds; the request does not reach Manager. */
  readonly hang?: boolean;
  /** Resets the connection once Manager has handled the request. */
  readonly dropReply?: boolean;
}

/** `status` is 0 for a request that hangs. */
export type HttpExchange = ApiRequest & { readonly status: number };

export interface TrafficStats {
  requests: number;
  /** Requests other than GET, whatever their outcome. */
  writes: number;
  replyBytes: number;
}

const createRefusedError = (): Error =>
  Object.assign(new Error('connect ECONNREFUSED'), { code: 'ECONNREFUSED' });
const createResetError = (): Error => Object.assign(new Error('socket hang up'), { code: 'ECONNRESET' });

export class SimulatedNetwork {
  latency = 0;
  manifestReadTime = 0;
  down = false;
  readonly stats: TrafficStats = { requests: 0, writes: 0, replyBytes: 0 };
  readonly exchanges = new ListenerSet<HttpExchange>();
  readonly #clock: Clock;
  readonly #handle: (request: ApiRequest) => ApiReply;
  readonly #faults = new Set<{ readonly fault: InjectedFault; left: number }>();
  /** For each delayed or hanging request, a function that drops it. */
  readonly #pendingRequests = new Set<() => void>();

  constructor(clock: Clock, handle: (request: ApiRequest) => ApiReply) {
    this.#clock = clock;
    this.#handle = handle;
  }

  /** The oldest fault that matches a request applies. Returns a function that removes this one. */
  inject(fault: InjectedFault): () => void {
    const entry = { fault, left: fault.times ?? Infinity };
    if (entry.left > 0) this.#faults.add(entry);
    return () => void this.#faults.delete(entry);
  }

  /** Drops the requests in flight, unhandled. */
  resetConnections(): void {
    for (const drop of this.#pendingRequests) drop();
  }

  async send(request: ApiRequest, signal: AbortSignal): Promise<ApiReply> {
    signal.throwIfAborted();
    if (this.down) throw createRefusedError();
    this.stats.requests++;
    if (request.method !== 'GET') this.stats.writes++;
    const fault = this.#consumeFault(request);
    const delayMs = this.latency + (fault?.delay ?? 0) + this.#computeListingTime(request);
    if (fault?.hang) this.exchanges.emit({ ...request, status: 0 });
    const respond = (): ApiReply => {
      if (fault?.cancelsOnAbort) signal.throwIfAborted();
      return this.#respond(request, fault);
    };
    const reply =
      delayMs === 0 && !fault?.hang
        ? respond()
        : await this.#respondAfter(fault?.hang ? Infinity : delayMs, signal, respond);
    return reply.delay ? this.#respondAfter(reply.delay, signal, () => reply) : reply;
  }

  /** Calls `respond` after `delayMs`, even if `signal` has aborted, unless the connection is reset first. */
  #respondAfter(delayMs: number, signal: AbortSignal, respond: () => ApiReply): Promise<ApiReply> {
    const hangs = delayMs === Infinity;
    return new Promise((resolve, reject: (error: Error) => void) => {
      let stopListening = (): void => undefined;
      const settle = (outcome: () => ApiReply): void => {
        this.#pendingRequests.delete(drop);
        stopListening();
        try {
          resolve(outcome());
        } catch (error) {
          reject(error as Error);
        }
      };
      const cancel = hangs ? undefined : this.#clock.after(delayMs, () => settle(respond));
      const drop = (): void => {
        cancel?.();
        settle(() => {
          throw createResetError();
        });
      };
      this.#pendingRequests.add(drop);
      stopListening = onAbort(signal, () => {
        if (hangs) this.#pendingRequests.delete(drop);
        reject(signal.reason as Error);
      });
    });
  }

  /** A listing has no side effects, so it is executed in advance to compute its duration. */
  #computeListingTime(request: ApiRequest): number {
    const isListing =
      this.manifestReadTime > 0 && request.method === 'GET' && request.path.includes('/backups');
    return isListing ? this.manifestReadTime * (this.#handle(request).manifestCount ?? 0) : 0;
  }

  #consumeFault(request: ApiRequest): InjectedFault | undefined {
    for (const entry of this.#faults) {
      if (!entry.fault.match(request)) continue;
      if (--entry.left <= 0) this.#faults.delete(entry);
      return entry.fault;
    }
    return undefined;
  }

  #respond(request: ApiRequest, fault: InjectedFault | undefined): ApiReply {
    const reply = fault?.status
      ? buildErrorReply(fault.status, fault.message ?? 'injected fault')
      : this.#handle(request);
    if (!fault?.dropReply) this.stats.replyBytes += Buffer.byteLength(reply.body);
    this.exchanges.emit({ ...request, status: reply.status });
    if (fault?.dropReply) throw createResetError();
    return reply;
  }
}
