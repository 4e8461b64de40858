/**
 * Overlays manifests on the live objects, simulating `kubectl apply`, and determines which objects `plan --prune`
 * treats as deleted.
 */
import { isDeepStrictEqual } from 'node:util';
import { findApiKind } from '../api/api-kind.ts';
import { getRecordAt } from '../api/schema-validation.ts';
import { hasStatusCode } from '../clientset/api-error.ts';
import { type KubeObject, NAMESPACES, type ObjectMeta, type Secret } from '../clientset/types.ts';
import { getPodRestartWarnings } from '../kinds/pod-restart.ts';
import { API_KINDS, applyManifestDefaults, UNVALIDATED_KINDS, validateObject } from '../kinds/registry.ts';
import { type LocatedProblem, locateProblem, type Manifest } from '../manifests/read.ts';
import type { OwnerKind } from '../model/index.ts';
import { describeOwner } from '../model/names.ts';
import type { ObjectIndex } from '../observer/desired/object-index.ts';
import type { SecretLookup } from '../observer/desired/secret-cache.ts';
import { getOwnerRef, type SourceObject } from '../observer/desired/source.ts';
import { computeDigest } from '../util/digest.ts';
import { isRecord, type JsonObject, parseJsonObject } from '../util/json.ts';
import type { Labels } from '../util/kube-syntax.ts';
import { formatTimestamp } from '../util/time.ts';
import type { ObjectOverlay } from './fleet.ts';

/** The live objects that the manifests are authoritative for. */
export interface PruneScope {
  /** If set, cluster-scoped objects are out of scope. */
  readonly namespace: string | undefined;
  readonly selects: ((labels: Labels) => boolean) | undefined;
}

/**
 * An object with a controller reference, such as a policy's child, is never in manifests. It is garbage-collected with
 * its owner.
 */
function isInPruneScope({ metadata }: KubeObject, { namespace, selects }: PruneScope): boolean {
  if (metadata.ownerReferences?.some(({ controller }) => controller)) return false;
  if (namespace !== undefined && metadata.namespace !== namespace) return false;
  return selects?.(metadata.labels ?? {}) ?? true;
}

/**
 * If scylla-operator reconciles a cluster, the daemon plans nothing for its deletion, yet its backups stop. Returns a
 * warning that describes the operator's action for each such object in `pruned`.
 */
export function listOperatorRemovals(pruned: readonly SourceObject[], objectIndex: ObjectIndex): string[] {
  return pruned
    .filter((object) => objectIndex.getKind(object).role === 'cluster')
    .filter((object) => objectIndex.isSelected(object) && !objectIndex.isInScope(getOwnerRef(object)))
    .flatMap((object) =>
      objectIndex
        .getKind(object)
        .getChangeWarnings({ ...object }, undefined)
        .map((warning) => `${describeOwner(getOwnerRef(object))}: ${warning}`),
    );
}

const LAST_APPLIED_ANNOTATION = 'kubectl.kubernetes.io/last-applied-configuration';

const buildObjectKey = (kind = '', namespace = '', name = ''): string => `${kind}/${namespace}/${name}`;

const isClusterScoped = (object: KubeObject): boolean =>
  object.kind === NAMESPACES.kind || findApiKind(API_KINDS, object)?.scope === 'Cluster';

/** Three-way merge: removes keys that the last apply set and `desired` omits, and keeps keys set by other writers. */
function mergeMetadataField(
  field: 'labels' | 'annotations',
  live: ObjectMeta,
  desired: ObjectMeta,
): ObjectMeta['labels'] {
  const applied = parseJsonObject(live.annotations?.[LAST_APPLIED_ANNOTATION] ?? '')?.metadata;
  const lastApplied = isRecord(applied) && isRecord(applied[field]) ? applied[field] : {};
  const retainedEntries = Object.entries(live[field] ?? {}).filter(
    ([key]) => !Object.hasOwn(lastApplied, key),
  );
  return { ...Object.fromEntries(retainedEntries), ...desired[field] };
}

/** Whether a client-side apply of `desired` would rewrite the copy of its manifest that kubectl keeps on `live`. */
function changesLastApplied(live: KubeObject, desired: SourceObject): boolean {
  const lastApplied = parseJsonObject(live.metadata.annotations?.[LAST_APPLIED_ANNOTATION] ?? '');
  const pickFields = (object: JsonObject): unknown[] => [
    object.spec,
    getRecordAt(object, 'metadata', 'labels'),
    { ...getRecordAt(object, 'metadata', 'annotations'), [LAST_APPLIED_ANNOTATION]: '' },
  ];
  return (
    lastApplied !== undefined &&
    !isDeepStrictEqual(pickFields(applyManifestDefaults(lastApplied)), pickFields({ ...desired }))
  );
}

/** The API server records the time of each writer's last change. Writes of the status are left out. */
function getLastEditTime({ metadata }: KubeObject): number {
  const { managedFields = [] } = metadata as { managedFields?: { time?: string; subresource?: string }[] };
  return Math.max(
    0,
    ...managedFields.map(({ time = '', subresource }) => (subresource ? 0 : Date.parse(time) || 0)),
  );
}

export class ManifestOverlay implements ObjectOverlay {
  /** Errors that would make an apply fail. Complete once the live objects have been listed. */
  readonly problems: LocatedProblem[] = [];
  /** The live objects that are treated as deleted. Complete once the live objects have been listed. */
  readonly pruned = new Set<string>();
  /** The edits that would restart a cluster's Pods. Complete once the live objects have been listed. */
  readonly restartWarnings = new Set<string>();
  /** By UID, when each live object that has a manifest was last edited. */
  readonly editTimes = new Map<string, number>();
  readonly #manifests = new Map<string, Manifest>();
  readonly #liveKeys = new Set<string>();
  readonly #now: number;
  readonly #pruneScope: PruneScope | undefined;

  /** `namespaces.required` is `-n`, which every manifest must match. */
  constructor(
    manifests: readonly Manifest[],
    namespaces: { fallback: string; required?: string },
    now: number,
    prune?: PruneScope,
  ) {
    this.#pruneScope = prune;
    this.#now = now;
    for (const [index, manifest] of manifests.entries()) {
      const desired = manifest.object.metadata as ObjectMeta & { generateName?: string };
      // The API server ignores the namespace of such a manifest, which Kustomize may have added.
      const namespace = isClusterScoped(manifest.object)
        ? undefined
        : desired.namespace || namespaces.fallback;
      const name = desired.name || `${desired.generateName}${index}`;
      const object = { ...manifest.object, metadata: { ...desired, namespace, name } };
      // Some rules need the namespace, which the manifest may have lacked.
      const problems =
        object.kind === 'Secret' || desired.namespace || !namespace ? [] : validateObject(object).errors;
      if (namespace && namespace !== (namespaces.required ?? namespace)) {
        problems.push({
          path: ['metadata', 'namespace'],
          message: `does not match -n ${namespaces.required}`,
        });
      }
      this.problems.push(...problems.map((problem) => locateProblem(manifest, 'error', problem)));
      this.#manifests.set(buildObjectKey(object.kind, namespace, name), { ...manifest, object });
    }
  }

  applyTo(live: SourceObject): SourceObject {
    const { kind, metadata } = live;
    const name = buildObjectKey(kind, metadata.namespace, metadata.name);
    const manifest = this.#manifests.get(name);
    if (!manifest) return live;
    const desired = manifest.object as SourceObject;
    const problem = this.#liveKeys.has(name)
      ? undefined
      : findApiKind(API_KINDS, live)?.findImmutableChange(live, desired);
    if (problem) this.problems.push(locateProblem(manifest, 'error', problem));
    this.#liveKeys.add(name);
    const labels = mergeMetadataField('labels', metadata, desired.metadata);
    const annotations = {
      ...mergeMetadataField('annotations', metadata, desired.metadata),
      ...(changesLastApplied(live, desired) && { [LAST_APPLIED_ANNOTATION]: JSON.stringify(desired) }),
    };
    this.editTimes.set(metadata.uid ?? '', getLastEditTime(live));
    const applied = { ...live, metadata: { ...metadata, labels, annotations }, spec: desired.spec };
    for (const warning of getPodRestartWarnings({ ...live }, applied))
      this.restartWarnings.add(`${describeOwner(getOwnerRef(live))}: ${warning}`);
    return applied;
  }

  isPruned(live: SourceObject): boolean {
    const { namespace, name } = live.metadata;
    if (!this.#pruneScope || this.#manifests.has(buildObjectKey(live.kind, namespace, name))) return false;
    // The manifests of such a kind are skipped, so their absence means nothing.
    if (findApiKind(UNVALIDATED_KINDS, live) || !isInPruneScope(live, this.#pruneScope)) return false;
    this.pruned.add(`${live.kind} ${namespace ? `${namespace}/` : ''}${name}`);
    return true;
  }

  listNewObjects(kind: OwnerKind): SourceObject[] {
    return [...this.#manifests]
      .filter(([name, { object }]) => object.kind === kind && !this.#liveKeys.has(name))
      .map(([key, { object }]) => {
        // The server ignores the UID and status of a manifest that `kubectl get` wrote.
        const { name, namespace, labels, annotations } = object.metadata;
        const serverFields = { uid: computeDigest(key), creationTimestamp: formatTimestamp(this.#now) };
        return {
          ...object,
          metadata: { name, namespace, labels, annotations, ...serverFields },
          status: undefined,
        } as SourceObject;
      });
  }

  wrapSecretLookup(live: SecretLookup): SecretLookup {
    return async (namespace, name, keys, signal) => {
      const desired: Secret | undefined = this.#manifests.get(
        buildObjectKey('Secret', namespace, name),
      )?.object;
      const liveSecret = await live(namespace, name, keys, signal).catch((error: unknown) => {
        if (hasStatusCode(error, 403) && keys.every((key) => desired?.data?.[key] !== undefined))
          return undefined;
        throw error;
      });
      // A credential's fingerprint is salted with its Secret's UID. The live metadata is kept, or every fingerprint
      // would change.
      return desired
        ? { ...desired, ...liveSecret, data: { ...liveSecret?.data, ...desired.data } }
        : liveSecret;
    };
  }
}
