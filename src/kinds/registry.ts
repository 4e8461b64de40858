/** The one list of kinds. Its order is that of the CRDs, of `--controllers` and of messages that list kinds. */
import { type ApiKind, findApiKind } from '../api/api-kind.ts';
import type { ValidationResult } from '../api/rules.ts';
import { removeNullFields } from '../api/schema-validation.ts';
import { validateAsKind } from '../api/validation.ts';
import type { KubeObject } from '../clientset/types.ts';
import type { TraitsByKind } from '../model/index.ts';
import { collectTraits, type SourceKind, type SourceKinds } from '../observer/desired/source-kind.ts';
import { asString, isRecord, type JsonObject } from '../util/json.ts';
import { formatSuggestion } from '../util/text.ts';
import { managerClusterKind } from './managercluster/kind.ts';
import { managerClusterConfigKind } from './managerclusterconfig/kind.ts';
import { managerDrillKind } from './managerdrill/kind.ts';
import { managerPolicyKind } from './managerpolicy/kind.ts';
import { managerRestoreKind } from './managerrestore/kind.ts';
import { managerTaskKind } from './managertask/kind.ts';
import { scyllaClusterKind } from './scyllacluster/kind.ts';
import { scyllaDbClusterKind, scyllaDbDatacenterKind } from './scylladb/kind.ts';
import { scyllaDbManagerTaskKind } from './scylladbmanagertask/kind.ts';

/**
 * A kind without desired state for the planner must set `role: 'none'`, or an incomplete source kind would type-check
 * as one.
 */
type ListedKind = SourceKind<KubeObject> | (ApiKind & { readonly role: 'none' });

/** All that we validate. Those with a `crd` we also publish. */
export const API_KINDS: readonly ListedKind[] = [
  scyllaClusterKind,
  managerClusterKind,
  managerClusterConfigKind,
  managerTaskKind,
  managerRestoreKind,
  scyllaDbDatacenterKind,
  scyllaDbClusterKind,
  managerPolicyKind,
  managerDrillKind,
];

/** Sources that are read only from the API server. The webhook, `validate` and `plan -f` skip their manifests. */
export const UNVALIDATED_KINDS: readonly ListedKind[] = [scyllaDbManagerTaskKind];

/** The sources of both lists. The cast holds because the controller hands each kind only objects of that kind. */
export const SOURCE_KINDS: SourceKinds = Object.fromEntries(
  [...API_KINDS, ...UNVALIDATED_KINDS]
    .filter(({ role }) => role !== 'none')
    .map((kind) => [kind.resource.kind, kind as SourceKind]),
);

export const KIND_TRAITS: TraitsByKind = collectTraits(SOURCE_KINDS);

/** Validation of an object from a file, which may be of any kind or of none. */
export function validateObject(object: unknown, options: { strict?: boolean } = {}): ValidationResult {
  const buildSingleError = (path: string[], message: string): ValidationResult => ({
    errors: [{ path, message }],
    warnings: [],
  });
  if (!isRecord(object))
    return buildSingleError([], 'must be a mapping with apiVersion, kind, metadata and spec');
  const kind = findApiKind(API_KINDS, object);
  if (kind) return validateAsKind(kind, object, options);
  const names = API_KINDS.map(({ resource }) => resource.kind);
  return buildSingleError(['kind'], `unknown kind; ${formatSuggestion(asString(object.kind), names)}`);
}

/** A manifest as the API server would store it: without null fields, and with the CRD's defaults. */
export function applyManifestDefaults(object: JsonObject): JsonObject {
  const kind = findApiKind(API_KINDS, object);
  const spec = kind && removeNullFields(kind.spec, object.spec);
  return kind && isRecord(spec) ? { ...object, spec: kind.withDefaults(spec) } : object;
}
