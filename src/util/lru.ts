import { LRUCache } from 'lru-cache';

/** Holds up to `limit` entries. It uses `maxSize`, because `max` would preallocate memory for all entries. */
export function createLruCache<V extends NonNullable<unknown>>(limit: number): LRUCache<string, V> {
  return new LRUCache<string, V>({ maxSize: limit, sizeCalculation: () => 1 });
}
