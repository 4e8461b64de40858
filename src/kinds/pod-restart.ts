/**
 * scylla-operator copies a cluster's labels and annotations into its Pod templates, unless the spec gives the Pods their
 * own. This follows `scylladbdatacenter/resource.go` in operator 1.24. A ScyllaDBCluster's metadata is not copied.
 */
import { getRecordAt } from '../api/schema-validation.ts';
import { OPERATOR_HASH } from '../api/names.ts';
import { formatTruncatedList } from '../util/format.ts';
import { asString, isRecord, type JsonObject } from '../util/json.ts';
import { quote } from '../util/text.ts';
import { SCYLLA_CLUSTERS } from './scyllacluster/schema.ts';
import { NAME_OVERRIDE, REGISTER_LABEL, SCYLLADB_DATACENTERS } from './scylladb/schema.ts';

export type MetadataField = 'labels' | 'annotations';

/** By kind, the spec field that has the Pods' own labels and annotations. */
const POD_METADATA_FIELDS: ReadonlyMap<string, string> = new Map([
  [SCYLLA_CLUSTERS.kind, 'podMetadata'],
  [SCYLLADB_DATACENTERS.kind, 'metadata'],
]);

const UNCOPIED_KEYS: Readonly<Record<MetadataField, readonly string[]>> = {
  labels: [REGISTER_LABEL],
  annotations: [OPERATOR_HASH, NAME_OVERRIDE, 'scylla-operator.scylladb.com/force-scylladb-cpu-decrease'],
};

const MAX_NAMED_KEYS = 3;

/** Whether a change to the `field` of `cluster`'s metadata restarts its Pods. `cluster` must not be trimmed. */
export function isCopiedToPods(cluster: JsonObject, field: MetadataField): boolean {
  const specField = POD_METADATA_FIELDS.get(asString(cluster.kind));
  if (!specField) return false;
  const podMetadata = getRecordAt(cluster, 'spec', specField)[field];
  if (!isRecord(podMetadata)) return true;
  // A ScyllaCluster's empty map is dropped when the operator stores its ScyllaDBDatacenter.
  return cluster.kind === SCYLLA_CLUSTERS.kind && Object.keys(podMetadata).length === 0;
}

function listChangedPodKeys(old: JsonObject, next: JsonObject, field: MetadataField): string[] {
  const [before, after] = [getRecordAt(old, 'metadata', field), getRecordAt(next, 'metadata', field)];
  // The operator never removes a label from a ScyllaCluster's ScyllaDBDatacenter, so the Pods keep it too.
  const keepsRemovedKeys = field === 'labels' && next.kind === SCYLLA_CLUSTERS.kind;
  return Object.keys(keepsRemovedKeys ? after : { ...before, ...after }).filter(
    (key) => before[key] !== after[key] && !UNCOPIED_KEYS[field].includes(key),
  );
}

/** One warning each for the labels and the annotations, if their edit from `old` to `next` restarts the Pods. */
export function getPodRestartWarnings(old: JsonObject, next: JsonObject): string[] {
  return (['labels', 'annotations'] as const).flatMap((field) => {
    const keys = isCopiedToPods(next, field) ? listChangedPodKeys(old, next, field) : [];
    if (keys.length === 0) return [];
    const keyList = formatTruncatedList(
      keys.map((key) => quote(key)),
      MAX_NAMED_KEYS,
    );
    const specField = POD_METADATA_FIELDS.get(asString(next.kind));
    return (
      `changing the ${field} (${keyList}) restarts every Pod, because scylla-operator copies them while ` +
      `spec.${specField}.${field} is unset; keep policy labels and our settings in a ManagerClusterConfig`
    );
  });
}
