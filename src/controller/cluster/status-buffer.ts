/**
 * Writes status in the background, so that a slow or throttling API server never slows writes to Manager. A write starts
 * immediately; updates that arrive while it is queued or in flight are merged.
 *
 * A status only replaces the one that it was computed from. If another writer has changed it, that change is kept and
 * the object is reconciled again.
 */
import { isDeepStrictEqual as equal } from 'node:util';
import { hasStatusCode, isNotFound } from '../../clientset/api-error.ts';
import type { Clientset } from '../../clientset/types.ts';
import type { OwnerRef } from '../../model/index.ts';
import { describeOwner } from '../../model/names.ts';
import type { ControllerSettings } from '../../observer/settings.ts';
import { getSourceKind } from '../../observer/desired/source-kind.ts';
import { getOwnerRef, type SourceObject } from '../../observer/desired/source.ts';
import { type JsonObject, toPlainJson } from '../../util/json.ts';
import { MINUTE, SECOND } from '../../util/time.ts';
import { type ReconcileResult, runController } from '../../workqueue/controller.ts';
import {
  API_SERVER_BACKOFF,
  type QueueContext,
  RateLimitingQueue,
} from '../../workqueue/rate-limiting-queue.ts';
import { getForeignStatus, getOwnStatus, type StatusWriter } from '../status-writer.ts';

/** Half of the client's `MAX_WRITES_IN_FLIGHT`, so that another write never queues long behind them. */
const WRITER_COUNT = 8;
const WRITE_TIMEOUT = 30 * SECOND;
/** After this long even a stalled watch has been restarted, so the cache is more current than the entry. */
const MAX_CACHE_LAG = 2 * MINUTE;
/** Conflicts in a row before backing off. They are common where the operator writes the rest of the status. */
const MAX_CONFLICT_ATTEMPTS = 3;

interface StatusBufferOptions extends QueueContext {
  readonly settings: ControllerSettings;
  readonly kube: Clientset;
  readonly statusWriter: StatusWriter;
  readonly getCachedObject: (ref: OwnerRef) => SourceObject | undefined;
  readonly resync: (ref: OwnerRef) => void;
}

interface StatusEntry {
  readonly ref: OwnerRef;
  desired: JsonObject;
  /** The last status confirmed by the API server, and its resource version. */
  stored: JsonObject;
  version: string | undefined;
  confirmedAt: number;
  /** Writes since then whose outcome we do not know. */
  unconfirmed: JsonObject[];
  /** The last attempt to write it failed. */
  failed?: boolean;
  /** Serialises the writes to one object. */
  writeChain: Promise<unknown>;
}

const isUpToDate = ({ desired, stored, unconfirmed }: StatusEntry): boolean =>
  unconfirmed.length === 0 && equal(desired, stored);

export class StatusBuffer {
  readonly #options: StatusBufferOptions;
  /** By UID, from when a write is requested until the cache shows it. */
  readonly #entries = new Map<string, StatusEntry>();
  readonly #queue: RateLimitingQueue;

  constructor(options: StatusBufferOptions) {
    this.#options = options;
    this.#queue = new RateLimitingQueue(options, { name: 'status', backoff: API_SERVER_BACKOFF });
  }

  /** How many objects show an old status, because the new one cannot be written. */
  get failingCount(): number {
    return [...this.#entries.values()].filter((entry) => entry.failed && !isUpToDate(entry)).length;
  }

  /** The cached object, with the status that it has or is about to have. */
  readonly withPendingStatus = (cached: SourceObject): SourceObject => {
    this.observe(cached);
    const entry = this.#entries.get(cached.metadata.uid ?? '');
    if (!entry) return cached;
    return {
      ...cached,
      status: {
        ...getForeignStatus(getSourceKind(this.#options.settings.kinds, cached), cached),
        ...entry.desired,
      },
    };
  };

  /** Call it when the cache changes. */
  observe(cached: SourceObject): void {
    const entry = this.#entries.get(cached.metadata.uid ?? '');
    if (!entry || !isUpToDate(entry)) return;
    const expired = this.#options.clock.monotonic() - entry.confirmedAt > MAX_CACHE_LAG;
    if (expired || equal(this.#getOwnStatus(cached), entry.stored)) this.forget(entry.ref.uid);
  }

  forget(uid: string): void {
    this.#entries.delete(uid);
    this.#queue.forget(uid);
  }

  /** `object` is the result of `withPendingStatus` from which `status` was computed. */
  set(object: SourceObject, status: object): void {
    const ref = getOwnerRef(object);
    const [from, desired] = [this.#getOwnStatus(object), toPlainJson(status)];
    if (equal(from, desired) || !this.#options.getCachedObject(ref)) return;
    const entry = this.#entries.get(ref.uid) ?? {
      ref,
      desired: from,
      stored: from,
      version: object.metadata.resourceVersion,
      confirmedAt: this.#options.clock.monotonic(),
      unconfirmed: [],
      writeChain: Promise.resolve(),
    };
    if (!equal(from, entry.desired)) return this.#options.resync(ref);
    entry.desired = desired;
    this.#entries.set(ref.uid, entry);
    this.#queue.add(ref.uid, 'normal');
  }

  /** Like `set`, but resolves only once the status is stored. If it throws, the previous status is restored. */
  async commit(object: SourceObject, status: object, signal: AbortSignal): Promise<() => void> {
    const undo = (): void => this.set({ ...object, status }, this.#getOwnStatus(object));
    this.set(object, status);
    const entry = this.#entries.get(object.metadata.uid ?? '');
    const desired = entry?.desired;
    try {
      if (entry) await this.#flush(entry, signal);
      // Another leader may have stored an equal status and acted on it, so only one from this very call counts.
      if (!entry || entry.stored !== desired || !equal(desired, toPlainJson(status))) {
        throw new Error('the object changed while its status was being written');
      }
      return undo;
    } catch (error) {
      if (entry && entry.desired === desired) undo();
      throw error;
    }
  }

  run(signal: AbortSignal): Promise<void> {
    const getFields = (uid: string): Record<string, string | undefined> => {
      const entry = this.#entries.get(uid);
      return { object: entry && describeOwner(entry.ref) };
    };
    return runController(
      {
        queue: this.#queue,
        workerCount: WRITER_COUNT,
        timeout: WRITE_TIMEOUT,
        reconcile: (uid, deadline) => this.#processEntry(uid, deadline),
        errorLog: { message: 'Cannot write status; will retry', getFields },
      },
      signal,
    );
  }

  async #processEntry(uid: string, signal: AbortSignal): Promise<ReconcileResult> {
    const entry = this.#entries.get(uid);
    if (!entry) return {};
    try {
      await this.#flush(entry, signal);
    } catch (error) {
      if (!this.#entries.has(uid)) return {};
      entry.failed = true;
      throw error;
    }
    entry.failed = false;
    const cached = this.#options.getCachedObject(entry.ref);
    if (cached) this.observe(cached);
    return {};
  }

  #flush(entry: StatusEntry, signal: AbortSignal): Promise<void> {
    const flush = entry.writeChain.then(async () => {
      for (let attempt = 1; !isUpToDate(entry) && this.#entries.get(entry.ref.uid) === entry; attempt++) {
        try {
          await this.#write(entry, attempt > 1, signal);
        } catch (error) {
          if (isNotFound(error, entry.ref.name)) return this.forget(entry.ref.uid);
          if (!hasStatusCode(error, 409) || attempt >= MAX_CONFLICT_ATTEMPTS) throw error;
          await this.#refreshEntry(entry, signal);
        }
      }
    });
    entry.writeChain = flush.catch(() => undefined);
    return flush;
  }

  async #write(entry: StatusEntry, wasJustRead: boolean, signal: AbortSignal): Promise<void> {
    const { ref, desired, stored } = entry;
    // The cache usually has the operator's later writes, but it can be older than the response that was just read.
    const cachedObject = wasJustRead ? undefined : this.#options.getCachedObject(ref);
    const version =
      cachedObject && equal(this.#getOwnStatus(cachedObject), stored)
        ? cachedObject.metadata.resourceVersion
        : entry.version;
    if (!entry.unconfirmed.includes(desired)) entry.unconfirmed.push(desired);
    const { settings, statusWriter } = this.#options;
    const { resource, status } = getSourceKind(settings.kinds, ref);
    // A status that is shared with another controller is always patched.
    const serverSideApply = settings.serverSideApply && !status.ownFields;
    const written = await statusWriter.write(
      resource,
      { ref, version, stored, desired, serverSideApply },
      signal,
    );
    this.#recordStored(entry, desired, written);
  }

  #recordStored(entry: StatusEntry, stored: JsonObject, { metadata }: SourceObject): void {
    entry.stored = stored;
    entry.version = metadata.resourceVersion;
    entry.confirmedAt = this.#options.clock.monotonic();
    entry.unconfirmed = [];
  }

  async #refreshEntry(entry: StatusEntry, signal: AbortSignal): Promise<void> {
    const { kube, resync } = this.#options;
    const { ref } = entry;
    const live = await kube
      .resource(getSourceKind(this.#options.settings.kinds, ref).resource)
      .get(ref, { signal });
    if (live.metadata.uid !== ref.uid) return this.forget(ref.uid);
    const stored = this.#getOwnStatus(live);
    const isOwnWrite = [entry.stored, ...entry.unconfirmed].some((status) => equal(status, stored));
    this.#recordStored(entry, stored, live);
    if (isOwnWrite) return;
    entry.desired = stored;
    resync(ref);
  }

  #getOwnStatus(object: SourceObject): JsonObject {
    return getOwnStatus(getSourceKind(this.#options.settings.kinds, object), object);
  }
}
