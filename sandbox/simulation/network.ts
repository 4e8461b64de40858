/**
 * The network between one process and the two servers. Every call is checked by the oracle and may have a fault
 * injected.
 */
import type { Transport, TransportRequest, TransportResponse } from '../../src/clientset/types.ts';
import type { ManagerRequest, ManagerResponse, ManagerTransport } from '../../src/managerclient/transport.ts';
import { SECOND } from '../../src/util/time.ts';
import { API_PREFIX } from '../manager/wire.ts';
import type { SimulationContext } from './context.ts';
import { getStreamForPath } from './observation-log.ts';
import { isChildWrite, recordChildren } from './policy-rules.ts';
import type { SimulatedProcess } from './process.ts';
import type { SeededRandom } from './seeded-random.ts';
import type { WriteOracle } from './write-oracle.ts';

/** Shared by all processes of an installation, and mutated as the scenario runs. */
export interface NetworkState {
  /** The fault probability of a read. Writes have a higher one, because they are rare and matter most. */
  faultRate: number;
  managerDown: boolean;
  kubeDown: boolean;
  /** By stream, the time until which its watches deliver nothing. */
  readonly stalledUntil: Map<string, number>;
  /** The lists for which Manager returns an empty result, with the end time and the response body. */
  readonly emptyListFaults: Map<string, { readonly until: number; readonly body: 'null' | '[]' }>;
}

const OPERATOR_GROUP = '/apis/scylla.scylladb.com/v1alpha1';
const WRITE_FAULT_MULTIPLIER = 4;
/** Longer than the sender's Lease, so that a write can be applied after the next leader's. */
export const MAX_FAULT_DELAY = 60 * SECOND;

const FAULTS = [
  'error status',
  'error status',
  'error status',
  'lost request',
  'lost reply',
  'lost reply',
  'error after commit',
  'slow request',
  'slow reply',
  'hang',
  'crash before a call',
  'crash after a call',
  'pause before a call',
  'pause after a call',
] as const;

interface NetworkCall<Reply> {
  readonly server: 'manager' | 'kube';
  readonly title: string;
  /** If true, the call is traced even without a fault. */
  readonly isTraced: boolean;
  readonly statuses: readonly [number, ...number[]];
  execute(): Reply | Promise<Reply>;
  buildErrorReply(status: number): Reply;
}

const createNetworkError = (code: string): Error => Object.assign(new Error(code), { code });
const REASONS: Record<number, string> = { 409: 'Conflict', 410: 'Expired', 429: 'TooManyRequests' };

// eslint-disable-next-line @typescript-eslint/require-await -- a stream would wait on the real event loop
async function* streamText(text: string): AsyncGenerator<Uint8Array> {
  yield Buffer.from(text);
}

export class ProcessNetwork {
  readonly #context: SimulationContext;
  readonly #process: SimulatedProcess;
  readonly #networkState: NetworkState;
  readonly #oracle: WriteOracle;
  readonly #rng: SeededRandom;
  readonly #crash: () => void;
  /** Each seed enables a subset of the fault types, so that each occurs more often. */
  readonly #faults: readonly (typeof FAULTS)[number][];

  constructor(
    context: SimulationContext,
    process: SimulatedProcess,
    networkState: NetworkState,
    oracle: WriteOracle,
    crash: () => void,
  ) {
    this.#context = context;
    this.#process = process;
    this.#networkState = networkState;
    this.#oracle = oracle;
    this.#crash = crash;
    const faultKindRng = context.createRng('kinds of fault');
    this.#faults = FAULTS.filter(() => faultKindRng.nextBoolean(0.4));
    this.#rng = context.createRng(`links of ${process.name}`);
  }

  readonly manager: ManagerTransport = {
    send: (request, signal) => this.#sendToManager(request, signal),
    close: () => undefined,
  };

  readonly kube: Transport = {
    send: (request, signal) => this.#sendToKube(request, signal),
    close: () => undefined,
  };

  async #sendToManager(request: ManagerRequest, signal: AbortSignal): Promise<ManagerResponse> {
    const { method, path, body } = request;
    const isWrite = method !== 'GET';
    if (!this.#process.alive) await this.#process.waitUntilRunning();
    signal.throwIfAborted();
    if (isWrite) this.#oracle.checkManagerWrite(this.#process, request);
    const reply = await this.#call<ManagerResponse>(signal, {
      server: 'manager',
      title: `${method} ${path}${body ? ` ${this.#oracle.summarizeRequest(request)}` : ''}`,
      isTraced: isWrite,
      statuses: [429, 502, 503, 504],
      execute: () => this.#oracle.applyRequest(request, () => this.#getManagerReply(request)),
      buildErrorReply: (status) => ({ status, body: 'the proxy timed out' }),
    });
    if (!isWrite && reply.status === 200) this.#process.observations.recordReply(path, reply.body);
    if (isWrite && reply.status < 400) this.#oracle.onWriteSucceeded(this.#process, request);
    return reply;
  }

  #getManagerReply({ method, path, body }: ManagerRequest): ManagerResponse {
    const context = this.#context;
    const reply = {
      ...context.manager.handle({ method, path: API_PREFIX + path, body }),
      date: context.manager.getDateHeader(),
    };
    const emptyListFault = this.#networkState.emptyListFaults.get(/(\w*)(\?.*)?$/.exec(path)?.[1] ?? '');
    if (
      method !== 'GET' ||
      reply.status !== 200 ||
      !emptyListFault ||
      emptyListFault.until < context.clock.monotonic()
    )
      return reply;
    context.incrementCounter('empty reply');
    context.addTrace(this.#process.name, `receives ${emptyListFault.body} for GET ${path}`);
    return { ...reply, body: emptyListFault.body };
  }

  async #sendToKube(request: TransportRequest, signal: AbortSignal): Promise<TransportResponse> {
    const { method, path } = request;
    const isWrite = method !== 'GET';
    const isList = !isWrite && /s(\?|$)/.test(path);
    const isWatch = path.includes('watch=true');
    const isTraced = isWrite && !/\/(leases|events)/.test(path);
    if (!this.#process.alive) await this.#process.waitUntilRunning();
    signal.throwIfAborted();
    if (isWrite) this.#oracle.checkKubeWrite(this.#process, request);
    let offset = 0;
    const reply = await this.#call<TransportResponse>(signal, {
      server: 'kube',
      title: `${method} ${path.replace(/^\/apis?\/.*?v1\w*|\?.*/g, '')}${isWatch ? ' (watch)' : ''}`,
      isTraced,
      statuses: [429, 500, 503, isWrite && method !== 'POST' ? 409 : isList ? 410 : 504],
      execute: () => {
        ({ offset } = this.#context.epoch);
        const response = this.#context.kube
          .createTransport()
          .send(request, isWatch ? signal : new AbortController().signal);
        if (isChildWrite(request)) recordChildren(this.#context);
        return response;
      },
      buildErrorReply: (code) => ({
        status: code,
        headers: code === 429 ? { 'retry-after': '1' } : {},
        body: streamText(
          JSON.stringify({ kind: 'Status', code, reason: REASONS[code], message: 'injected' }),
        ),
      }),
    });
    if (path === OPERATOR_GROUP && [200, 404].includes(reply.status))
      this.#process.observations.recordDiscovery(reply.status === 200);
    if (!isList || reply.status !== 200) return reply;
    return { ...reply, body: this.#relayStream(reply.body, getStreamForPath(path), isWatch, offset) };
  }

  async *#relayStream(
    body: AsyncIterable<Uint8Array>,
    stream: string,
    isWatch: boolean,
    offset: number,
  ): AsyncGenerator<Uint8Array> {
    const process = this.#process;
    try {
      for await (const chunk of body) {
        const stall = (this.#networkState.stalledUntil.get(stream) ?? 0) - this.#context.clock.monotonic();
        if (isWatch && stall > 0) await this.#sleep(stall);
        await process.waitUntilRunning();
        const versions = [
          ...Buffer.from(chunk)
            .toString()
            .matchAll(/"resourceVersion":"(\d+)"/g),
        ];
        const version = versions.at(isWatch ? -1 : 0)?.[1];
        if (version)
          process.observations.recordResourceVersion(
            stream,
            offset,
            Number(version),
            isWatch ? 'watch' : 'list',
          );
        yield chunk;
      }
    } finally {
      await process.waitUntilRunning();
    }
  }

  #sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.#context.clock.after(ms, resolve));
  }

  #call<Reply extends { status: number }>(signal: AbortSignal, call: NetworkCall<Reply>): Promise<Reply> {
    return this.#process.receive(this.#executeWithFaults(call), signal);
  }

  async #executeWithFaults<Reply extends { status: number }>(call: NetworkCall<Reply>): Promise<Reply> {
    const [context, rng, process, networkState] = [
      this.#context,
      this.#rng,
      this.#process,
      this.#networkState,
    ];
    const isDown = (): boolean =>
      call.server === 'manager' ? networkState.managerDown : networkState.kubeDown;
    if (isDown()) throw createNetworkError('ECONNREFUSED');
    const fault =
      rng.nextBoolean(networkState.faultRate * (call.isTraced ? WRITE_FAULT_MULTIPLIER : 1)) &&
      rng.pick(this.#faults);
    const delay = fault ? rng.nextInt(SECOND, rng.pick([3 * SECOND, MAX_FAULT_DELAY])) : 0;
    const status = fault === 'error status' ? rng.pick(call.statuses) : 504;
    if (fault) {
      context.incrementCounter(fault === 'error status' ? `${call.server} ${status}` : fault);
      context.addTrace(
        process.name,
        `gets the fault "${fault === 'error status' ? status : fault}" on ${call.title}`,
      );
    }

    if (fault === 'error status') return call.buildErrorReply(status);
    if (fault === 'crash before a call') this.#crash();
    if (fault === 'lost request' || fault === 'crash before a call') throw createNetworkError('ECONNRESET');
    if (fault === 'hang') return new Promise(() => undefined);
    if (fault === 'pause before a call') process.pause(delay);
    if (process.paused) await process.waitUntilRunning();
    if (fault === 'slow request') await this.#sleep(delay);
    // Writes have a short latency, so that other events can interleave with the writes of one reconcile.
    else if (call.isTraced) await this.#sleep(rng.nextInt(1, 40));
    if (isDown()) throw createNetworkError('ECONNRESET');

    const reply = await call.execute();
    if (call.isTraced)
      context.addTrace(process.name, `${call.title} -> ${reply.status} ${formatReplyDetail(reply)}`);
    if (fault === 'crash after a call') this.#crash();
    if (fault === 'pause after a call') process.pause(delay);
    if (fault === 'slow reply') await this.#sleep(delay);
    if (fault === 'lost reply') throw createNetworkError('ECONNRESET');
    return fault === 'error after commit' ? call.buildErrorReply(status) : reply;
  }
}

function formatReplyDetail(reply: { status: number; location?: string; body?: unknown }): string {
  if (reply.status >= 400 && typeof reply.body === 'string') return reply.body;
  return reply.location?.split('/').at(-1) ?? '';
}
