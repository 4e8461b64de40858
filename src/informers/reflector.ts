/**
 * Sends the sink one complete list, then every later change in order, over one watch at a time. It retries indefinitely
 * with backoff, and never advances past an event that it did not apply. Changes missed after the watch history expired
 * are included in the next list.
 *
 * After etcd is restored from a backup, the server reuses resource versions. It accepts a watch from a version that it
 * has not reached yet, and silently skips every change up to it. Comparing versions detects that only until they catch
 * up, but such a restore always interrupts the watch. So every interruption is followed by a list.
 */
import { ApiError, hasStatusCode } from '../clientset/api-error.ts';
import type { KubeObject, ResourceClient } from '../clientset/types.ts';
import { type Clock, DeadlineExceededError, type Random, runWithTimeout, sleep } from '../util/clock.ts';
import type { Logger } from '../util/log.ts';
import { getErrorMessage } from '../util/text.ts';
import { MINUTE, SECOND } from '../util/time.ts';
import { listAll, type ListSource } from './pager.ts';

/** client-go's values, which API servers are sized for. */
const INITIAL_BACKOFF = 800;
const MAX_BACKOFF = 60 * SECOND;
const BACKOFF_RESET_PERIOD = 2 * MINUTE;

/**
 * Backoff between reconnections. Only time without a failure resets it: a successful list does not prove that the watch
 * works.
 */
class ReconnectBackoff {
  readonly #clock: Clock;
  readonly #random: Random;
  #step = INITIAL_BACKOFF;
  #lastEnded = -Infinity;

  constructor(clock: Clock, random: Random) {
    this.#clock = clock;
    this.#random = random;
  }

  /** Waits one exponential step plus up to 100% jitter, at most `maxDelay` in total. */
  async wait(signal: AbortSignal, maxDelay = MAX_BACKOFF): Promise<void> {
    if (this.#clock.monotonic() - this.#lastEnded >= BACKOFF_RESET_PERIOD) this.#step = INITIAL_BACKOFF;
    const step = Math.min(this.#step, maxDelay / 2);
    this.#step = step * 2;
    await sleep(this.#clock, step * (1 + this.#random()), signal);
    this.#lastEnded = this.#clock.monotonic();
  }
}

/** HTTP/1.1 has no pings, so only a watch that outlives its timeout shows a dead connection: 44 s at most. */
const WATCH_SECONDS = { min: 25, jitter: 15, grace: 5 };
/** A watch that ends sooner counts as rejected, regardless of its HTTP status. */
const MIN_WATCH_DURATION = SECOND;
/** The server's timer and ours do not start together. A watch that ends earlier than this allows was interrupted. */
const TIMEOUT_SLACK = 2 * SECOND;
/** Behind a proxy that keeps cutting watches, an interruption leads to a list at most this often. */
const RELIST_INTERVAL = 15 * SECOND;
/** How soon a CRD or a role that was installed late takes effect. */
const MAX_OPTIONAL_BACKOFF = 10 * SECOND;
/** Objects handled between turns of the event loop, which the Lease's renewal shares. */
export const YIELD_BATCH_SIZE = 200;

interface ReflectorSink<T> {
  replace(objects: readonly T[]): Promise<void>;
  set(object: T): void;
  delete(object: T): void;
}

export interface ReflectorOptions<T extends KubeObject> extends ListSource<T> {
  readonly name: string;
  readonly client: Pick<ResourceClient<T>, 'list' | 'watch'>;
  /** A 403 or 404 is expected, and is logged only once. */
  readonly optional: boolean;
  readonly refusedRetryInterval?: number;
  /** Called after a 403 for an optional resource. If it returns true, that 403 is a fault after all. */
  readonly isRequired?: (signal: AbortSignal) => Promise<boolean>;
  /** The shortest `timeoutSeconds` of a watch request, to which jitter is added. Default 25. */
  readonly minWatchSeconds?: number;
  readonly random: Random;
  readonly log: Logger;
}

type WatchOutcome = 'resume' | 'resume-later' | 'relist-later';

function isConnectionRefused(error: unknown): boolean {
  if (!(error instanceof Error)) return false;
  return ('code' in error && error.code === 'ECONNREFUSED') || isConnectionRefused(error.cause);
}

export class Reflector<T extends KubeObject> {
  readonly #options: ReflectorOptions<T>;
  readonly #sink: ReflectorSink<T>;
  /** Opaque. Everything up to it has reached the sink. */
  #version = '';
  /** The version at which the last watch failed, if it did. */
  #failedAtVersion: string | undefined;
  #lastContactAt: number;
  #listCount = 0;
  #listedAt = -Infinity;
  /** Since the last list, etcd may have been restored from a backup. */
  #interrupted = true;
  #unavailable = false;
  #isServed: boolean | undefined;
  #isUnavailableLogged = false;
  #forbidden = false;

  constructor(options: ReflectorOptions<T>, sink: ReflectorSink<T>) {
    this.#options = options;
    this.#sink = sink;
    this.#lastContactAt = options.clock.monotonic();
  }

  get unavailable(): boolean {
    return this.#unavailable;
  }

  get isServed(): boolean | undefined {
    return this.#isServed;
  }

  get forbidden(): boolean {
    return this.#forbidden;
  }

  get epoch(): number | undefined {
    return this.#interrupted ? undefined : this.#listCount;
  }

  getStaleness(): number {
    return this.#options.clock.monotonic() - this.#lastContactAt;
  }

  /** `onListed` is called after every list attempt, successful or not. */
  async run(signal: AbortSignal, onListed: () => void): Promise<void> {
    const { clock, random, optional, refusedRetryInterval = MAX_OPTIONAL_BACKOFF } = this.#options;
    const backoff = new ReconnectBackoff(clock, random);
    this.#lastContactAt = clock.monotonic();
    while (!signal.aborted) {
      const listed = await this.#list(signal);
      onListed();
      if (listed && (await this.#runWatchLoop(backoff, signal)) === 'relist') continue;
      await backoff.wait(signal, optional && this.#unavailable ? refusedRetryInterval : undefined);
    }
  }

  async #runWatchLoop(backoff: ReconnectBackoff, signal: AbortSignal): Promise<'relist' | 'relist-later'> {
    const { clock } = this.#options;
    while (!signal.aborted) {
      const next = await this.#watch(signal);
      if (next === 'relist-later') {
        this.#interrupted = true;
        return next;
      }
      if (next === 'resume-later') await backoff.wait(signal);
      if (this.#interrupted && clock.monotonic() - this.#listedAt >= RELIST_INTERVAL) break;
    }
    return 'relist';
  }

  async #list(signal: AbortSignal): Promise<boolean> {
    const { name: resource, clock, log } = this.#options;
    try {
      const { items, resourceVersion } = await listAll(this.#options, signal);
      // A watch from "" or "0" starts at an arbitrary version, and skips deletions.
      if (!resourceVersion || resourceVersion === '0') throw new Error('the list has no resourceVersion');
      await this.#sink.replace(items);
      this.#version = resourceVersion;
      this.#failedAtVersion = undefined;
    } catch (error) {
      if (!signal.aborted) await this.#handleListError(error, signal);
      return false;
    }
    if (this.#isUnavailableLogged) log.info('Resource is now available', { resource });
    this.#lastContactAt = clock.monotonic();
    this.#listedAt = this.#lastContactAt;
    this.#listCount++;
    this.#interrupted = false;
    this.#unavailable = false;
    this.#isServed = true;
    this.#forbidden = false;
    this.#isUnavailableLogged = false;
    return true;
  }

  /** An error that shows nothing about the permission keeps the previous value. */
  async #isForbidden(error: unknown, signal: AbortSignal): Promise<boolean> {
    const { optional, isRequired } = this.#options;
    if (!hasStatusCode(error, 403)) return this.#forbidden && !hasStatusCode(error, 404);
    return !optional || ((await isRequired?.(signal).catch(() => this.#forbidden)) ?? false);
  }

  async #handleListError(error: unknown, signal: AbortSignal): Promise<void> {
    const { name: resource, optional, log } = this.#options;
    const fields = { resource, error: getErrorMessage(error) };
    const wasForbidden = this.#forbidden;
    this.#unavailable = hasStatusCode(error, 403, 404);
    if (hasStatusCode(error, 404)) this.#isServed = false;
    this.#forbidden = await this.#isForbidden(error, signal);
    if (this.#forbidden && !wasForbidden) {
      log.error('Listing a resource is forbidden; grant get, list and watch on it', fields);
      this.#isUnavailableLogged = true;
    } else if (!optional || !this.#unavailable) {
      log.warn('List failed; retrying', fields);
    } else if (!this.#isUnavailableLogged) {
      log.info(
        'Resource is not installed or not permitted; continuing without it until it is available',
        fields,
      );
      this.#isUnavailableLogged = true;
    }
  }

  async #watch(signal: AbortSignal): Promise<WatchOutcome> {
    const { name: resource, clock, random, log, minWatchSeconds = WATCH_SECONDS.min } = this.#options;
    const timeoutSeconds = minWatchSeconds + Math.floor(random() * WATCH_SECONDS.jitter);
    const from = this.#version;
    const started = clock.monotonic();
    const wasShort = (): boolean => clock.monotonic() - started < MIN_WATCH_DURATION;
    try {
      await runWithTimeout(clock, (timeoutSeconds + WATCH_SECONDS.grace) * SECOND, signal, (timeoutSignal) =>
        this.#consumeWatch(timeoutSeconds, timeoutSignal),
      );
    } catch (error) {
      if (signal.aborted) return 'resume';
      if (!hasStatusCode(error, 429)) this.#interrupted = true;
      if (error instanceof DeadlineExceededError) {
        log.warn('Watch timed out; reconnecting', { resource });
        return 'resume';
      }
      log[hasStatusCode(error, 410) ? 'debug' : 'warn']('Watch failed; retrying', {
        resource,
        error: getErrorMessage(error),
      });
      if (hasStatusCode(error, 429) || isConnectionRefused(error)) return 'resume-later';
      // A truncated stream can be resumed. An unparsable event fails again at the same version, and only a list gets
      // past it.
      const failedAtSameVersion = this.#failedAtVersion === this.#version;
      this.#failedAtVersion = this.#version;
      return error instanceof ApiError || failedAtSameVersion ? 'relist-later' : 'resume-later';
    }
    this.#failedAtVersion = undefined;
    if (clock.monotonic() - started < timeoutSeconds * SECOND - TIMEOUT_SLACK) this.#interrupted = true;
    if (wasShort() && this.#version === from) {
      log.warn('Watch closed immediately; relisting', { resource });
      return 'relist-later';
    }
    this.#lastContactAt = clock.monotonic();
    return wasShort() ? 'resume-later' : 'resume';
  }

  async #consumeWatch(timeoutSeconds: number, signal: AbortSignal): Promise<void> {
    const { client, selection, prepare, clock } = this.#options;
    const query = { ...selection, resourceVersion: this.#version, timeoutSeconds };
    let count = 0;
    for await (const { type, object } of client.watch(query, { signal })) {
      const version = object.metadata.resourceVersion;
      if (!version) throw new Error(`a ${type} event has no resourceVersion`);
      if (type === 'DELETED') this.#sink.delete(prepare(object));
      else if (type !== 'BOOKMARK') this.#sink.set(prepare(object));
      this.#version = version;
      this.#lastContactAt = clock.monotonic();
      if (++count % YIELD_BATCH_SIZE === 0) await clock.yield();
    }
    signal.throwIfAborted();
  }
}
