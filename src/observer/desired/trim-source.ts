/** Reduces each object to the fields that are cached. */
import { GROUP, OPERATOR_OPT_OUT } from '../../api/names.ts';
import { limitDepth } from '../../api/schema-validation.ts';
import type { KubeObject } from '../../clientset/types.ts';
import { getSourceKind, type SourceKinds } from './source-kind.ts';
import type { SourceObject } from './source.ts';

function trimMetadata({ metadata }: KubeObject): KubeObject['metadata'] {
  const { name, namespace, uid, resourceVersion, generation, creationTimestamp, deletionTimestamp, labels } =
    metadata;
  const ownAnnotations = Object.entries(metadata.annotations ?? {}).filter(
    ([key]) => key.startsWith(`${GROUP}/`) || key === OPERATOR_OPT_OUT,
  );
  const annotations = ownAnnotations.length > 0 ? Object.fromEntries(ownAnnotations) : undefined;
  return {
    name,
    namespace,
    uid,
    resourceVersion,
    generation,
    creationTimestamp,
    deletionTimestamp,
    labels,
    annotations,
    ...(metadata.ownerReferences && { ownerReferences: metadata.ownerReferences }),
  };
}

/** Removes the fields that no reconcile reads. */
export function trimSource(kinds: SourceKinds, object: SourceObject): SourceObject {
  const trimmed = getSourceKind(kinds, object).trim(object);
  return { ...trimmed, spec: limitDepth(trimmed.spec), metadata: trimMetadata(object) };
}
