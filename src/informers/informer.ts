/**
 * A cache of one resource that notifies handlers of changes. The store and its indexes are updated before any handler
 * runs, each object's notifications arrive in order, and a new UID is always a delete and then an add. Intermediate
 * states may be skipped.
 */
import { isDeepStrictEqual } from 'node:util';
import type { KubeObject } from '../clientset/types.ts';
import { runErrorGroup, sleep } from '../util/clock.ts';
import { getErrorMessage } from '../util/text.ts';
import { Reflector, type ReflectorOptions, YIELD_BATCH_SIZE } from './reflector.ts';
import { getObjectKey, Store } from './store.ts';

/** Handlers should only enqueue: they run synchronously in the watch loop. */
export interface ResourceEventHandler<T> {
  add?(object: T): void;
  /** On a resync, `old` and `object` are the same reference. */
  update?(old: T, object: T): void;
  /** The last state seen, which may be out of date. The object may merely have left the selector. */
  delete?(object: T): void;
  /** Called when the informer's `isServed` has changed. */
  servedChange?(): void;
}

interface InformerOptions<T extends KubeObject> extends ReflectorOptions<T> {
  /** Zero for never. */
  readonly resyncPeriod: number;
}

type ObjectChange<T> = readonly [old: T | undefined, object: T | undefined];

export class Informer<T extends KubeObject> {
  readonly store = new Store<T>();
  readonly name: string;
  readonly optional: boolean;
  readonly #options: InformerOptions<T>;
  readonly #reflector: Reflector<T>;
  /** Copy-on-write, so that a delivery in progress skips a new handler, which has already received its initial adds. */
  #handlers: readonly ResourceEventHandler<T>[] = [];
  /** Set while a list's changes are being delivered. */
  #delivery: Promise<void> | undefined;
  #hasSynced = false;

  constructor(options: InformerOptions<T>) {
    this.name = options.name;
    this.optional = options.optional;
    this.#options = options;
    this.#reflector = new Reflector(options, {
      replace: (objects) => this.#replace(objects),
      set: (object) => this.#set(object),
      delete: (object) => this.#delete(object),
    });
  }

  /** Whether a first list has been stored and delivered. It stays true, however stale the cache becomes. */
  get hasSynced(): boolean {
    return this.#hasSynced;
  }

  /** Whether the last list was refused with 403 or 404. The store keeps what it had. */
  get unavailable(): boolean {
    return this.#reflector.unavailable;
  }

  /** False from a list that got a 404 until one succeeds. Undefined before either. */
  get isServed(): boolean | undefined {
    return this.#reflector.isServed;
  }

  /** Whether the permission to list a required resource is missing. */
  get forbidden(): boolean {
    return this.#reflector.forbidden;
  }

  /**
   * While this value is unchanged, etcd has not been restored from a backup, so earlier reads remain valid. Undefined
   * from a watch interruption until the next list.
   */
  get epoch(): number | undefined {
    return this.#reflector.epoch;
  }

  /** Milliseconds since the server last confirmed the cache. A quiet, healthy watch lets it reach 40 s. */
  getStaleness(): number {
    return this.#reflector.getStaleness();
  }

  /** The handler first gets an add for each object already cached. */
  addHandler(handler: ResourceEventHandler<T>): void {
    this.#handlers = [...this.#handlers, handler];
    for (const object of this.store.list()) this.#notify([handler], [undefined, object]);
  }

  /** `onListed` is called whenever `hasSynced` or `unavailable` may have changed. */
  run(signal: AbortSignal, onListed: () => void): Promise<void> {
    let wasServed = this.isServed;
    const handleListAttempt = (): void => {
      if (this.isServed !== wasServed) for (const handler of this.#handlers) handler.servedChange?.();
      wasServed = this.isServed;
      onListed();
    };
    return runErrorGroup(signal, [
      (stop) => this.#reflector.run(stop, handleListAttempt),
      (stop) => this.#resync(stop),
    ]);
  }

  #set(object: T): void {
    const old = this.store.getByKey(getObjectKey(object));
    this.store.set(object);
    this.#notify(this.#handlers, [old, object]);
  }

  #delete(object: T): void {
    const key = getObjectKey(object);
    const old = this.store.getByKey(key);
    if (!old) return;
    this.store.delete(key);
    this.#notify(this.#handlers, [old.metadata.uid === object.metadata.uid ? object : old, undefined]);
  }

  /** Swaps the store without yielding, so that no reader sees half of one list and half of another. */
  async #replace(objects: readonly T[]): Promise<void> {
    const changes: ObjectChange<T>[] = [];
    const listed = new Set(objects.map(getObjectKey));
    for (const key of this.store.keys()) {
      if (listed.has(key)) continue;
      changes.push([this.store.getByKey(key), undefined]);
      this.store.delete(key);
    }
    for (const object of objects) {
      const old = this.store.getByKey(getObjectKey(object));
      // After an etcd restore the server reuses resource versions, so an equal version does not prove an equal object.
      if (isDeepStrictEqual(old, object)) continue;
      changes.push([old, object]);
      this.store.set(object);
    }
    this.#delivery = this.#deliver(this.#handlers, changes);
    await this.#delivery;
    this.#delivery = undefined;
    this.#hasSynced = true;
  }

  async #deliver(
    handlers: readonly ResourceEventHandler<T>[],
    changes: readonly ObjectChange<T>[],
  ): Promise<void> {
    for (const [index, change] of changes.entries()) {
      if (index % YIELD_BATCH_SIZE === YIELD_BATCH_SIZE - 1) await this.#options.clock.yield();
      this.#notify(handlers, change);
    }
  }

  async #resync(signal: AbortSignal): Promise<void> {
    const { clock, resyncPeriod } = this.#options;
    while (resyncPeriod > 0 && (await sleep(clock, resyncPeriod, signal))) {
      for (const [index, key] of this.store.keys().entries()) {
        if (index % YIELD_BATCH_SIZE === YIELD_BATCH_SIZE - 1) await clock.yield();
        // An update must not overtake the add that a list has yet to deliver.
        while (this.#delivery) await this.#delivery;
        const object = this.store.getByKey(key);
        if (object) this.#notify(this.#handlers, [object, object]);
      }
    }
  }

  #notify(handlers: readonly ResourceEventHandler<T>[], [old, object]: ObjectChange<T>): void {
    for (const handler of handlers) {
      if (old && object && old.metadata.uid === object.metadata.uid) {
        this.#invokeHandler(object, () => handler.update?.(old, object));
        continue;
      }
      if (old) this.#invokeHandler(old, () => handler.delete?.(old));
      if (object) this.#invokeHandler(object, () => handler.add?.(object));
    }
  }

  #invokeHandler(object: T, call: () => void): void {
    try {
      call();
    } catch (error) {
      const fields = { resource: this.name, object: getObjectKey(object), error: getErrorMessage(error) };
      this.#options.log.error('An informer handler failed', fields);
    }
  }
}
