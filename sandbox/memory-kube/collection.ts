import type { ObjectName } from '../../src/clientset/types.ts';
import type { Clock } from '../../src/util/clock.ts';
import { cloneJson, isJsonEqual, StatusError, type StoredObject, withMeta } from './objects.ts';

/** The minimum number of changes kept for each resource. Requests for older versions may get 410. */
export const HISTORY_LIMIT = 1000;

export interface ObjectChange {
  readonly key: string;
  readonly version: number;
  /** On the monotonic clock. */
  readonly at: number;
  readonly before: StoredObject | undefined;
  readonly after: StoredObject | undefined;
}

/** The counters shared by the collections of one server. */
export interface RequestCounters {
  version: number;
  uids: number;
}

const getObjectKey = ({ namespace = '', name }: ObjectName): string => `${namespace}/${name}`;

function getSpecFields({ metadata, status, ...spec }: StoredObject): object {
  return spec;
}

/** The objects of one resource and their recent changes. A stored object is never changed, only replaced. */
export class ObjectCollection {
  readonly apiVersion: string;
  readonly plural: string;
  readonly listeners = new Set<(change: ObjectChange) => void>();
  /** Custom resources have a generation and a status subresource. The built-in kinds used here have neither. */
  readonly isCustom: boolean;
  served: boolean;
  forbidden = false;
  readonly #counters: RequestCounters;
  readonly #clock: Clock;
  readonly #objects = new Map<string, StoredObject>();
  #history: ObjectChange[] = [];
  /** Every change after this version is in the history. */
  #compactedVersion = 0;

  constructor(apiVersion: string, plural: string, served: boolean, counters: RequestCounters, clock: Clock) {
    this.apiVersion = apiVersion;
    this.plural = plural;
    this.served = served;
    this.isCustom = /\..*\//.test(apiVersion) && !apiVersion.includes('.k8s.io/');
    this.#counters = counters;
    this.#clock = clock;
  }

  get version(): number {
    return this.#counters.version;
  }

  find(name: ObjectName): StoredObject | undefined {
    return this.#objects.get(getObjectKey(name));
  }

  require(name: ObjectName): StoredObject {
    const object = this.find(name);
    if (!object) throw new StatusError(404, 'NotFound', `${this.plural} "${name.name}" not found`, name.name);
    return object;
  }

  listChangesSince(version: number): ObjectChange[] {
    if (version < this.#compactedVersion)
      throw new StatusError(410, 'Expired', `too old resource version: ${version}`);
    return this.#history.slice(this.#history.findLastIndex((change) => change.version <= version) + 1);
  }

  /** The objects as they were at `version`, in key order. */
  listAtVersion(version = this.version): [key: string, object: StoredObject][] {
    const objects = new Map(this.#objects);
    for (const { key, before } of this.listChangesSince(version).reverse()) {
      if (before) objects.set(key, before);
      else objects.delete(key);
    }
    return [...objects].sort(([a], [b]) => (a < b ? -1 : 1));
  }

  /**
   * Creates or replaces `object`, and sets the server-owned fields. A no-op write does not change `resourceVersion`.
   */
  save(object: StoredObject): StoredObject {
    const before = this.find(object.metadata);
    const { uid, creationTimestamp, resourceVersion, generation = 1 } = (before ?? object).metadata;
    const next = cloneJson(
      withMeta(object, {
        uid: uid ?? `00000000-0000-4000-8000-${String(++this.#counters.uids).padStart(12, '0')}`,
        creationTimestamp:
          creationTimestamp ?? new Date(this.#clock.now()).toISOString().replace(/\.\d+/, ''),
        resourceVersion,
        generation: this.isCustom ? generation : undefined,
      }),
    );
    if (before && isJsonEqual(before, next)) return before;
    const hasSpecChanged =
      this.isCustom && before && !isJsonEqual(getSpecFields(before), getSpecFields(next));
    const after = withMeta(next, {
      resourceVersion: String(++this.#counters.version),
      ...(hasSpecChanged && { generation: generation + 1 }),
    });
    this.#objects.set(getObjectKey(after.metadata), after);
    this.#recordChange(after.metadata, before, after);
    return after;
  }

  remove(name: ObjectName): void {
    const before = this.require(name);
    this.#objects.delete(getObjectKey(name));
    this.#counters.version++;
    this.#recordChange(name, before, undefined);
  }

  /** Replaces the contents with `objects`, as of the server's current version. Sends no watch events. */
  reset(objects: readonly (readonly [key: string, object: StoredObject])[]): void {
    this.#objects.clear();
    for (const [key, object] of objects) this.#objects.set(key, object);
    this.compact();
  }

  compact(): void {
    this.#history = [];
    this.#compactedVersion = this.version;
  }

  #recordChange(name: ObjectName, before: StoredObject | undefined, after: StoredObject | undefined): void {
    const change = {
      key: getObjectKey(name),
      version: this.version,
      at: this.#clock.monotonic(),
      before,
      after,
    };
    if (this.#history.push(change) >= 2 * HISTORY_LIMIT) {
      this.#compactedVersion =
        this.#history.splice(0, HISTORY_LIMIT).at(-1)?.version ?? this.#compactedVersion;
    }
    for (const listener of this.listeners) listener(change);
  }
}
