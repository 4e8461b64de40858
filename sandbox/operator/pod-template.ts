/**
 * The labels and annotations that scylla-operator copies from a cluster's object into the Pod template of each rack.
 * A change to them restarts every node. It follows `scyllacluster/migrate.go` and `scylladbdatacenter/resource.go` at
 * 1.24.0.
 */
import type { KubeObject } from '../../src/clientset/types.ts';

type StringMap = Readonly<Record<string, string>>;

export interface PodTemplateMetadata {
  readonly labels: StringMap;
  readonly annotations: StringMap;
}

export interface OperatorCluster extends KubeObject {
  readonly spec?: {
    /** Of a ScyllaCluster. */
    readonly podMetadata?: Partial<PodTemplateMetadata>;
    /** Of a ScyllaDBDatacenter. */
    readonly metadata?: Partial<PodTemplateMetadata>;
  };
}

export const REGISTER_LABEL = 'scylla-operator.scylladb.com/register-with-global-scylladb-manager';
export const CLUSTER_NAME_OVERRIDE =
  'internal.scylla-operator.scylladb.com/scylladb-manager-cluster-name-override';

const EXCLUDED_KEYS = {
  labels: [REGISTER_LABEL],
  annotations: [
    'scylla-operator.scylladb.com/managed-hash',
    'scylla-operator.scylladb.com/force-scylladb-cpu-decrease',
    CLUSTER_NAME_OVERRIDE,
  ],
};

function computePodTemplateMetadata({ kind, metadata, spec }: OperatorCluster): PodTemplateMetadata {
  function computeField(field: keyof PodTemplateMetadata): StringMap {
    const override = (spec?.podMetadata ?? spec?.metadata)?.[field];
    // An empty map of a ScyllaCluster is lost when its datacenter is stored.
    if (override && (kind !== 'ScyllaCluster' || Object.keys(override).length > 0)) return override;
    const entries = Object.entries(metadata[field] ?? {});
    return Object.fromEntries(entries.filter(([key]) => !EXCLUDED_KEYS[field].includes(key)));
  }
  return { labels: computeField('labels'), annotations: computeField('annotations') };
}

/** Records each change to a Pod template, given every version of the clusters' objects in order. */
export class RolloutRecorder {
  /** Such as `ScyllaCluster db/prod: labels[tier]`. */
  readonly rollouts: string[] = [];
  /** By the object's UID. */
  readonly #templates = new Map<string | undefined, PodTemplateMetadata>();
  /** By a ScyllaCluster's UID, the labels of its datacenter. The operator's apply never removes one. */
  readonly #datacenterLabels = new Map<string | undefined, StringMap>();

  observe(cluster: OperatorCluster): void {
    const { uid, namespace, name } = cluster.metadata;
    const labels = { ...this.#datacenterLabels.get(uid), ...cluster.metadata.labels };
    if (cluster.kind === 'ScyllaCluster') this.#datacenterLabels.set(uid, labels);
    const current = computePodTemplateMetadata({ ...cluster, metadata: { ...cluster.metadata, labels } });
    const previous = this.#templates.get(uid) ?? current;
    this.#templates.set(uid, current);
    const changes = (['labels', 'annotations'] as const).flatMap((field) =>
      Object.keys({ ...previous[field], ...current[field] })
        .filter((key) => previous[field][key] !== current[field][key])
        .map((key) => `${field}[${key}]`),
    );
    if (changes.length > 0) this.rollouts.push(`${cluster.kind} ${namespace}/${name}: ${changes.join(', ')}`);
  }
}
