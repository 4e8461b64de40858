import type { KubeObject, ObjectMeta } from '../../src/clientset/types.ts';

export type JsonObject = Record<string, unknown>;

export interface StoredObject extends KubeObject {
  readonly status?: unknown;
}

export const isJsonObject = (value: unknown): value is JsonObject =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** A deep copy without the fields that are undefined. */
export const cloneJson = <T>(value: T): T => JSON.parse(JSON.stringify(value)) as T;

/** Compares without recursion, because a real server stores values that are nested deeper than our stack allows. */
export function isJsonEqual(first: unknown, second: unknown): boolean {
  const pairs = [[first, second]];
  for (const [a, b] of pairs) {
    if (a === b) continue;
    if (!(isJsonObject(a) && isJsonObject(b)) && !(Array.isArray(a) && Array.isArray(b))) return false;
    const otherFields = new Map<string, unknown>(Object.entries(b));
    if (Object.keys(a).length !== otherFields.size) return false;
    for (const [key, value] of Object.entries(a)) pairs.push([value, otherFields.get(key)]);
  }
  return true;
}

export const withMeta = (object: StoredObject, changes: Partial<ObjectMeta>): StoredObject => ({
  ...object,
  metadata: { ...object.metadata, ...changes },
});

/** RFC 7386. */
export function mergePatch(target: unknown, patch: unknown): unknown {
  if (!isJsonObject(patch)) return patch;
  const fields = new Map(Object.entries(isJsonObject(target) ? target : {}));
  for (const [name, value] of Object.entries(patch)) {
    if (value === null) fields.delete(name);
    else fields.set(name, mergePatch(fields.get(name), value));
  }
  return Object.fromEntries(fields);
}

export const toPartialMetadata = ({ metadata }: StoredObject): StoredObject => ({
  apiVersion: 'meta.k8s.io/v1',
  kind: 'PartialObjectMetadata',
  metadata,
});

/** An error that is returned to the client as a `Status`. */
export class StatusError extends Error {
  readonly code: number;
  readonly status: JsonObject;

  constructor(code: number, reason: string, message: string, name?: string) {
    super(message);
    this.code = code;
    const details = name === undefined ? {} : { name };
    this.status = { apiVersion: 'v1', kind: 'Status', status: 'Failure', code, reason, message, details };
  }
}

export const createBadRequestError = (message: string): StatusError =>
  new StatusError(400, 'BadRequest', message);
