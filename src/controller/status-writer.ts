/** Every status write, for cluster objects (through the `StatusBuffer`), policies and drills. */
import { isDeepStrictEqual } from 'node:util';
import type { Clientset, KubeObject, ObjectName, Resource } from '../clientset/types.ts';
import type { SourceKind } from '../observer/desired/source-kind.ts';
import type { SourceObject } from '../observer/desired/source.ts';
import { isRecord, type JsonObject, toPlainJson } from '../util/json.ts';

type ObjectWithStatus = KubeObject & { readonly status?: object };

interface StatusWrite {
  readonly ref: ObjectName;
  /**
   * The API server ignores a UID in a status write, so only the resource version prevents writing to a recreated
   * object.
   */
  readonly version: string | undefined;
  readonly stored: JsonObject;
  readonly desired: JsonObject;
  /** Only for a status that is entirely ours. The default is a merge patch, which touches only the fields named. */
  readonly serverSideApply?: boolean;
}

function selectStatusFields(
  { status: { ownFields } }: SourceKind,
  object: SourceObject,
  isOwn: boolean,
): JsonObject {
  const fields = Object.entries(object.status ?? {});
  return toPlainJson(
    Object.fromEntries(fields.filter(([field]) => (ownFields?.includes(field) ?? true) === isOwn)),
  );
}

/** The part of the status that is ours. */
export const getOwnStatus = (kind: SourceKind, object: SourceObject): JsonObject =>
  selectStatusFields(kind, object, true);

/** The part of the status that another controller writes. */
export const getForeignStatus = (kind: SourceKind, object: SourceObject): JsonObject =>
  selectStatusFields(kind, object, false);

/** The JSON merge patch that turns `before` into `after`. */
export function createMergePatch(before: JsonObject, after: JsonObject): JsonObject {
  const keys = [...new Set([...Object.keys(before), ...Object.keys(after)])];
  return Object.fromEntries(
    keys.map((key) => {
      const [old, value] = [before[key], after[key]];
      return [key, isRecord(old) && isRecord(value) ? createMergePatch(old, value) : (value ?? null)];
    }),
  );
}

const hasExtraFields = (stored: JsonObject, desired: JsonObject): boolean =>
  Object.entries(stored).some(([key, value]) => {
    const other = desired[key];
    return other === undefined || (isRecord(value) && isRecord(other) && hasExtraFields(value, other));
  });

export class StatusWriter {
  readonly #kube: Clientset;

  constructor(kube: Clientset) {
    this.#kube = kube;
  }

  /** Replaces `stored` with `desired`. The API server responds with 409 if the object is no longer at `version`. */
  async write<T extends ObjectWithStatus>(
    resource: Resource<T>,
    { ref, version, stored, desired, serverSideApply }: StatusWrite,
    signal: AbortSignal,
  ): Promise<T> {
    const client = this.#kube.resource(resource);
    const options = { signal, subresource: 'status' } as const;
    const sendPatch = (from: JsonObject, resourceVersion: string | undefined): Promise<T> =>
      client.mergePatch(
        ref,
        { metadata: { resourceVersion }, status: createMergePatch(from, desired) },
        options,
      );
    if (!serverSideApply) return sendPatch(stored, version);

    const { apiVersion, kind } = resource;
    const metadata = { namespace: ref.namespace, name: ref.name, resourceVersion: version };
    const object = { apiVersion, kind, metadata, status: desired };
    const applied = await client.apply(object, options);
    // Applying cannot remove a field that a merge patch set, as under --disable-ssa.
    const appliedStatus = toPlainJson(applied.status ?? {});
    return hasExtraFields(appliedStatus, desired)
      ? sendPatch(appliedStatus, applied.metadata.resourceVersion)
      : applied;
  }

  /** Replaces the whole status. Returns the object as written, or undefined if it already has `status`. */
  async update<T extends ObjectWithStatus>(
    resource: Resource<T>,
    { metadata, status: before = {} }: T,
    status: object,
    signal: AbortSignal,
  ): Promise<T | undefined> {
    const [stored, desired] = [toPlainJson(before), toPlainJson(status)];
    if (isDeepStrictEqual(stored, desired)) return undefined;
    return this.write(
      resource,
      { ref: metadata, version: metadata.resourceVersion, stored, desired },
      signal,
    );
  }
}
