/** The API verbs on a collection. The parity test compares their responses with those of a real API server. */
import type { ObjectName } from '../../src/clientset/types.ts';
import type { ObjectCollection } from './collection.ts';
import {
  createBadRequestError,
  isJsonObject,
  type JsonObject,
  mergePatch,
  StatusError,
  type StoredObject,
  withMeta,
} from './objects.ts';
import type { ObjectPredicate } from './selectors.ts';

export interface RequestTarget extends ObjectName {
  readonly collection: ObjectCollection;
  /** Whether the request is for the status subresource. */
  readonly status: boolean;
}

const createStatusError = (
  { collection, name }: RequestTarget,
  code: number,
  reason: string,
  message: string,
): StatusError => new StatusError(code, reason, `${collection.plural} "${name}" ${message}`, name);

export function list(
  collection: ObjectCollection,
  filter: ObjectPredicate,
  query: URLSearchParams,
  view: (object: StoredObject) => StoredObject,
): JsonObject {
  const token = query.get('continue');
  const [, from, after = ''] = /^(\d+):(.*)$/.exec(token ?? '') ?? [];
  if (token && !from) throw createBadRequestError('the continue token is not valid');
  const version = from ? Number(from) : collection.version;
  const rest = collection.listAtVersion(version).filter(([key, object]) => key > after && filter(object));
  const page = rest.slice(0, Number(query.get('limit')) || undefined);
  const next = page.length < rest.length ? `${version}:${page.at(-1)?.[0]}` : undefined;
  return {
    apiVersion: collection.apiVersion,
    kind: 'List',
    metadata: { resourceVersion: String(version), continue: next },
    items: page.map(([, object]) => view(object)),
  };
}

export function create(target: RequestTarget, object: StoredObject): StoredObject {
  const { collection, namespace, name } = target;
  if (!name) throw createStatusError(target, 422, 'Invalid', 'is invalid: metadata.name: Required value');
  if (collection.find(target)) throw createStatusError(target, 409, 'AlreadyExists', 'already exists');
  const serverOwnedFields = { uid: undefined, creationTimestamp: undefined, generation: undefined };
  return collection.save(
    withMeta({ ...object, status: undefined }, { namespace, name, ...serverOwnedFields }),
  );
}

function writeObject(target: RequestTarget, current: StoredObject, next: StoredObject): StoredObject {
  const { collection, namespace, name } = target;
  const { resourceVersion, uid } = next.metadata;
  if (next.metadata.name !== name)
    throw createBadRequestError('the name of the object does not match the name on the URL');
  if (resourceVersion && resourceVersion !== current.metadata.resourceVersion) {
    throw createStatusError(
      target,
      409,
      'Conflict',
      'has been modified; apply your changes to the latest version',
    );
  }
  // A custom resource's status subresource ignores the other fields, so a wrong UID in a patch is not detected.
  if (target.status) return collection.save({ ...current, status: next.status });
  if (uid && uid !== current.metadata.uid) {
    throw createStatusError(target, 422, 'Invalid', 'is invalid: metadata.uid: field is immutable');
  }
  const { deletionTimestamp } = current.metadata;
  return collection.save(withMeta({ ...next, status: current.status }, { namespace, deletionTimestamp }));
}

export function update(target: RequestTarget, object: StoredObject): StoredObject {
  const { collection } = target;
  const { uid, resourceVersion } = object.metadata;
  const isLease = collection.plural === 'leases';
  const current = isLease ? collection.find(target) : collection.require(target);
  if (uid && uid !== current?.metadata.uid)
    throw createStatusError(target, 409, 'Conflict', 'failed its UID precondition');
  if (!current) return create(target, object);
  if (!resourceVersion && (collection.isCustom || isLease)) {
    throw createStatusError(
      target,
      422,
      'Invalid',
      'is invalid: metadata.resourceVersion: must be specified for an update',
    );
  }
  return writeObject(target, current, object);
}

export function patch(target: RequestTarget, changes: JsonObject): StoredObject {
  const current = target.collection.require(target);
  return writeObject(target, current, mergePatch(current, changes) as StoredObject);
}

export function remove(target: RequestTarget, { preconditions }: JsonObject): void {
  const { metadata } = target.collection.require(target);
  for (const field of ['uid', 'resourceVersion'] as const) {
    const expected = isJsonObject(preconditions) ? preconditions[field] : undefined;
    if (expected && expected !== metadata[field])
      throw createStatusError(target, 409, 'Conflict', `failed its ${field} precondition`);
  }
  target.collection.remove(target);
}

/** Keeps no field ownership: it replaces a status, and merges into anything else. */
export function apply(target: RequestTarget, object: StoredObject): StoredObject {
  if (target.status) return writeObject(target, target.collection.require(target), object);
  return target.collection.find(target) ? patch(target, { ...object }) : create(target, object);
}
