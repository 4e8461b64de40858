/**
 * Writes core v1 Events in the background, with create and patch only. Events are best effort: one may be dropped, but
 * recording never blocks, throws or consumes a rate-limit token that another call could use. Occurrences are aggregated
 * and writes are rate-limited, with client-go's parameters.
 */
import { LRUCache } from 'lru-cache';
import { type Clock, Notifier, onAbort, type Random, sleep } from '../util/clock.ts';
import type { Logger } from '../util/log.ts';
import { TokenBucket } from '../util/rate-limit.ts';
import { escapeControlCharacters, getErrorMessage, truncate } from '../util/text.ts';
import { formatTimestamp, HOUR, MINUTE, SECOND } from '../util/time.ts';
import { ApiError, hasStatusCode } from './api-error.ts';
import type { Clientset, EventRecorder, KubeObject, ObjectName, Resource, ResourceClient } from './types.ts';

export const MAX_MESSAGE_LENGTH = 1024;
export const CACHE_SIZE = 4096;
const MAX_NAME_LENGTH = 253;
const AGGREGATION_THRESHOLD = 10;
const AGGREGATION_INTERVAL = 10 * MINUTE;
const BURST = 25;
const REFILL_PERIOD = 5 * MINUTE;

type EventType = 'Normal' | 'Warning';

/** One Event object, with the occurrences counted in it so far. */
interface EventSeries {
  readonly name: string;
  readonly involvedObject: Readonly<
    Record<'apiVersion' | 'kind' | 'namespace' | 'name' | 'uid' | 'resourceVersion', string | undefined>
  >;
  readonly type: EventType;
  readonly reason: string;
  readonly first: number;
  last: number;
  count: number;
  message: string;
  /** Whether the API server is thought to have it. */
  stored: boolean;
}

class EventCorrelator {
  readonly #clock: Clock;
  readonly #random: Random;
  readonly #series = new LRUCache<string, EventSeries>({ max: CACHE_SIZE });
  readonly #similar = new LRUCache<string, { messages: readonly string[]; at: number }>({ max: CACHE_SIZE });
  readonly #rateLimiters = new LRUCache<string, TokenBucket>({ max: CACHE_SIZE });
  #serial = 0;

  constructor(clock: Clock, random: Random) {
    this.#clock = clock;
    this.#random = random;
  }

  /** Counts the occurrence. Returns its series, or undefined if the object's write rate limit is exhausted. */
  observe(object: KubeObject, type: EventType, reason: string, text: string): EventSeries | undefined {
    const { apiVersion, kind } = object;
    const { namespace, name, uid, resourceVersion } = object.metadata;
    const now = this.#clock.now();
    const source = `${uid ?? `${kind}/${namespace}/${name}`} ${type}`;
    const similar = `${source} ${reason}`;
    const message = truncate(
      escapeControlCharacters(text.slice(0, MAX_MESSAGE_LENGTH + 1)),
      MAX_MESSAGE_LENGTH,
    );
    const isAggregated = this.#shouldAggregate(similar, message);

    const key = isAggregated ? similar : `${similar} ${message}`;
    const series = this.#series.get(key) ?? {
      name: this.#generateName(name),
      involvedObject: { apiVersion, kind, namespace, name, uid, resourceVersion },
      type,
      reason,
      first: now,
      last: now,
      count: 0,
      message,
      stored: false,
    };
    this.#series.set(key, series);
    series.count++;
    series.last = now;
    if (isAggregated)
      series.message = truncate(`(combined from similar events): ${message}`, MAX_MESSAGE_LENGTH);

    const rateLimiter =
      this.#rateLimiters.get(source) ?? new TokenBucket(this.#clock, SECOND / REFILL_PERIOD, BURST);
    this.#rateLimiters.set(source, rateLimiter);
    return rateLimiter.tryTake() ? series : undefined;
  }

  #shouldAggregate(key: string, message: string): boolean {
    const at = this.#clock.monotonic();
    const previous = this.#similar.get(key);
    const messages = previous && at - previous.at < AGGREGATION_INTERVAL ? previous.messages : [];
    const isNew = !messages.includes(message);
    const shouldAggregate = isNew && messages.length >= AGGREGATION_THRESHOLD - 1;
    this.#similar.set(key, { at, messages: isNew && !shouldAggregate ? [...messages, message] : messages });
    return shouldAggregate;
  }

  /** The serial number makes names unique within this process; the time and the random salt, across processes. */
  #generateName(objectName: string): string {
    const salt = Math.floor(this.#random() * 0x10000);
    const suffix = `.${[this.#clock.now(), salt, this.#serial++].map((n) => Math.floor(n).toString(16).padStart(4, '0')).join('')}`;
    return objectName.slice(0, MAX_NAME_LENGTH - suffix.length).replace(/[.-]+$/, '') + suffix;
  }
}

/** The correlator's cache already retains this many series, so a full buffer costs no more memory. */
export const BUFFER_SIZE = CACHE_SIZE;
const BUFFER_FULL_CAUSE = `${BUFFER_SIZE} Events are already queued`;
export const FLUSH_TIMEOUT = SECOND;
/**
 * Normal Events a second. A first start records three for each cluster, and each costs the API server about as much as
 * a status write. Warnings are not limited.
 */
export const NORMAL_EVENT_RATE = 20;
export const NORMAL_EVENT_BURST = 50;
const MAX_ATTEMPTS = 12;
const RETRY_PERIOD = 10 * SECOND;

interface CoreEvent
  extends KubeObject, Pick<EventSeries, 'involvedObject' | 'type' | 'reason' | 'message' | 'count'> {
  readonly firstTimestamp: string;
  readonly lastTimestamp: string;
  readonly source: { readonly component: string };
  readonly reportingComponent: string;
}

export const EVENTS: Resource<CoreEvent> = { apiVersion: 'v1', kind: 'Event', plural: 'events' };

interface RecorderSettings {
  readonly clientset: Clientset;
  readonly component: string;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
}

function dequeueSeries(queue: Set<EventSeries>): EventSeries | undefined {
  const [first] = queue;
  if (first) queue.delete(first);
  return first;
}

export class BufferedEventRecorder implements EventRecorder {
  readonly #settings: RecorderSettings;
  readonly #client: ResourceClient<CoreEvent>;
  readonly #correlator: EventCorrelator;
  readonly #notifier: Notifier;
  readonly #normalRateLimiter: TokenBucket;
  /** Sets, so that repeats of an Event that is still waiting cost one write. */
  readonly #pending = { Warning: new Set<EventSeries>(), Normal: new Set<EventSeries>() };
  /** The drop causes already logged as warnings since a successful write last emptied the buffer. */
  readonly #warned = new Set<string>();

  constructor(settings: RecorderSettings) {
    this.#settings = settings;
    this.#client = settings.clientset.resource(EVENTS);
    this.#correlator = new EventCorrelator(settings.clock, settings.random);
    this.#notifier = new Notifier(settings.clock);
    this.#normalRateLimiter = new TokenBucket(settings.clock, NORMAL_EVENT_RATE, NORMAL_EVENT_BURST);
  }

  record(object: KubeObject, type: EventType, reason: string, message: string): void {
    try {
      // As in client-go, this comes before the correlator, so that a flood of Events does not fill its caches.
      if (type === 'Normal' && this.#size >= BUFFER_SIZE)
        return this.#logDropped({ involvedObject: object.metadata, reason }, 'full', BUFFER_FULL_CAUSE);
      const series = this.#correlator.observe(object, type, reason, message);
      if (series) this.#enqueue(series);
    } catch (error) {
      this.#settings.log.warn('Cannot record an Event', { reason, error: getErrorMessage(error) });
    }
  }

  /** Sends until `signal` aborts, then flushes pending Events for at most `FLUSH_TIMEOUT`. */
  async run(signal: AbortSignal): Promise<void> {
    const { clock } = this.#settings;
    const flush = new AbortController();
    using cleanup = new DisposableStack();
    cleanup.defer(onAbort(signal, () => cleanup.defer(clock.after(FLUSH_TIMEOUT, () => flush.abort()))));
    while (!flush.signal.aborted) {
      const series = dequeueSeries(this.#pending.Warning) ?? this.#dequeueNormal(signal.aborted);
      if (series) await this.#deliver(series, signal, flush.signal);
      else if (signal.aborted) return;
      else await this.#notifier.wait(this.#size > 0 ? this.#normalRateLimiter.getDelay() : HOUR, signal);
    }
  }

  #dequeueNormal(isFlushing: boolean): EventSeries | undefined {
    const queue = this.#pending.Normal;
    return queue.size > 0 && (isFlushing || this.#normalRateLimiter.tryTake())
      ? dequeueSeries(queue)
      : undefined;
  }

  get #size(): number {
    return this.#pending.Warning.size + this.#pending.Normal.size;
  }

  #enqueue(series: EventSeries): void {
    const queue = this.#pending[series.type];
    if (this.#size >= BUFFER_SIZE && !queue.has(series)) {
      const evicted = dequeueSeries(this.#pending.Normal);
      this.#logDropped(evicted ?? series, 'full', BUFFER_FULL_CAUSE);
      if (!evicted) return;
    }
    // If other Normal Events are queued, `run` is sending or waiting for the rate limiter.
    if (series.type === 'Warning' || queue.size === 0) this.#notifier.notify();
    queue.add(series);
  }

  async #deliver(series: EventSeries, stopping: AbortSignal, signal: AbortSignal): Promise<void> {
    const { clock, random } = this.#settings;
    for (let attemptCount = 1; ; attemptCount++) {
      try {
        await this.#write(series, signal);
        if (this.#size === 0) this.#warned.clear();
        return;
      } catch (error) {
        if (error instanceof ApiError) return this.#logDropped(series, `${error.code}`, error.message);
        if (attemptCount === MAX_ATTEMPTS || stopping.aborted)
          return this.#logDropped(series, 'unsent', getErrorMessage(error));
      }
      // The first wait is random, so that clients do not return to a recovering server together.
      await sleep(clock, attemptCount === 1 ? RETRY_PERIOD * random() : RETRY_PERIOD, stopping);
    }
  }

  async #write(series: EventSeries, signal: AbortSignal): Promise<void> {
    try {
      await (series.stored ? this.#patch(series, signal) : this.#create(series, signal));
    } catch (error) {
      // 404: the Event has expired. 409: an earlier create succeeded, but its response was lost.
      if (!hasStatusCode(error, series.stored ? 404 : 409)) throw error;
      await (series.stored ? this.#create(series, signal) : this.#patch(series, signal));
    }
    series.stored = true;
  }

  #create(series: EventSeries, signal: AbortSignal): Promise<CoreEvent> {
    const { name, involvedObject, type, reason, message, count } = series;
    const { component } = this.#settings;
    const event: CoreEvent = {
      metadata: { name, namespace: involvedObject.namespace ?? 'default' },
      involvedObject,
      type,
      reason,
      message,
      count,
      firstTimestamp: formatTimestamp(series.first),
      lastTimestamp: formatTimestamp(series.last),
      source: { component },
      reportingComponent: component,
    };
    return this.#client.create(event, { signal, priority: 'background' });
  }

  #patch(
    { name, involvedObject, message, count, last }: EventSeries,
    signal: AbortSignal,
  ): Promise<CoreEvent> {
    return this.#client.mergePatch(
      { name, namespace: involvedObject.namespace ?? 'default' },
      { message, count, lastTimestamp: formatTimestamp(last) },
      { signal, priority: 'background' },
    );
  }

  #logDropped(
    { involvedObject: { namespace, name }, reason }: { involvedObject: Partial<ObjectName>; reason: string },
    kind: string,
    cause: string,
  ): void {
    const level = this.#warned.has(kind) ? 'debug' : 'warn';
    this.#warned.add(kind);
    this.#settings.log[level]('Dropped an Event', { namespace, name, reason, cause });
  }
}
