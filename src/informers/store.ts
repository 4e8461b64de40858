import type { KubeObject } from '../clientset/types.ts';

const joinKey = (namespace: string | undefined, name: string): string =>
  namespace ? `${namespace}/${name}` : name;

/** `namespace/name`, or the bare name of a cluster-scoped object. */
export function getObjectKey({ metadata }: KubeObject): string {
  return joinKey(metadata.namespace, metadata.name);
}

class StoreIndex<T> {
  readonly #getIndexValues: (object: T) => readonly string[];
  /** Empty buckets are deleted, so that transient values do not leak memory. */
  readonly #buckets = new Map<string, Map<string, T>>();

  constructor(getIndexValues: (object: T) => readonly string[]) {
    this.#getIndexValues = getIndexValues;
  }

  add(key: string, object: T): void {
    for (const value of this.#getIndexValues(object)) {
      this.#buckets.getOrInsertComputed(value, () => new Map()).set(key, object);
    }
  }

  remove(key: string, object: T): void {
    for (const value of this.#getIndexValues(object)) {
      const bucket = this.#buckets.get(value);
      bucket?.delete(key);
      if (bucket?.size === 0) this.#buckets.delete(value);
    }
  }

  find(value: string): T[] {
    return [...(this.#buckets.get(value)?.values() ?? [])];
  }
}

/** Objects by key and by index. They are shared with every reader and must never be changed. */
export class Store<T extends KubeObject> {
  readonly #objects = new Map<string, T>();
  readonly #indexes = new Map<string, StoreIndex<T>>();

  get size(): number {
    return this.#objects.size;
  }

  /** A miss never proves deletion: the cache may lag, or the object may be outside the selector. */
  get(namespace: string | undefined, name: string): T | undefined {
    return this.getByKey(joinKey(namespace, name));
  }

  getByKey(key: string): T | undefined {
    return this.#objects.get(key);
  }

  keys(): string[] {
    return [...this.#objects.keys()];
  }

  list(): T[] {
    return [...this.#objects.values()];
  }

  set(object: T): void {
    const key = getObjectKey(object);
    const old = this.#objects.get(key);
    for (const index of this.#indexes.values()) {
      if (old) index.remove(key, old);
      index.add(key, object);
    }
    this.#objects.set(key, object);
  }

  delete(key: string): void {
    const old = this.#objects.get(key);
    if (!old) return;
    for (const index of this.#indexes.values()) index.remove(key, old);
    this.#objects.delete(key);
  }

  /** `getIndexValues` must be pure and never throw: it is called again to remove the object. */
  addIndex(name: string, getIndexValues: (object: T) => readonly string[]): void {
    if (this.#indexes.has(name)) throw new Error(`the store already has an index named ${name}`);
    const index = new StoreIndex(getIndexValues);
    for (const [key, object] of this.#objects) index.add(key, object);
    this.#indexes.set(name, index);
  }

  listByIndex(name: string, value: string): T[] {
    const index = this.#indexes.get(name);
    if (!index) throw new Error(`the store has no index named ${name}`);
    return index.find(value);
  }
}
