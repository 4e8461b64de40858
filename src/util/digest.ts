import { hash } from 'node:crypto';

/** A replacer for `JSON.stringify`. */
export function sortKeys(_key: string, value: unknown): unknown {
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Hashes JSON regardless of key order. The digest is stored in labels, so the algorithm must not change. */
export function computeDigest(value: unknown): string {
  return hash('sha256', JSON.stringify(value, sortKeys), 'base64url').slice(0, 32);
}
