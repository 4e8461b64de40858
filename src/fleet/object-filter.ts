/** The `-n` and `-l` filters. They select the output, and never affect the computed plan. */
import type { ObservedCluster } from '../model/index.ts';
import type { ObjectIndex } from '../observer/desired/object-index.ts';
import type { SourceObject } from '../observer/desired/source.ts';
import { getClusterNamespace } from '../planner/labels.ts';
import { isDnsLabel, type Labels } from '../util/kube-syntax.ts';

/** Undefined also if the cluster's name has a prefix that no Kubernetes namespace can have, as in `Prod EU/main`. */
export function getValidClusterNamespace(cluster: ObservedCluster): string | undefined {
  const namespace = getClusterNamespace(cluster);
  return namespace !== undefined && isDnsLabel(namespace) ? namespace : undefined;
}

export class ObjectFilter {
  readonly #objectIndex: ObjectIndex;
  readonly #namespace: string | undefined;
  readonly #selects: ((labels: Labels) => boolean) | undefined;

  constructor(objectIndex: ObjectIndex, namespace?: string, selects?: (labels: Labels) => boolean) {
    this.#objectIndex = objectIndex;
    this.#namespace = namespace;
    this.#selects = selects;
  }

  matches(object: SourceObject): boolean {
    return (
      this.#matchesNamespace(object.metadata.namespace ?? '') &&
      (this.#selects?.(this.#getLabels(object)) ?? true)
    );
  }

  /** For a Manager cluster without an object. It has no labels, so it never matches when `-l` is set. */
  matchesManagerCluster(cluster: ObservedCluster): boolean {
    return this.#matchesNamespace(getValidClusterNamespace(cluster)) && !this.#selects;
  }

  /** A cluster has the labels of its config too, and any other object those of its cluster. */
  #getLabels(object: SourceObject): Labels {
    const clusterRef = this.#objectIndex.getClusterRef(object);
    if (!clusterRef) return this.#objectIndex.getSettings(object).labels;
    const cluster = this.#objectIndex.findByName(clusterRef);
    return { ...(cluster && this.#getLabels(cluster)), ...object.metadata.labels };
  }

  #matchesNamespace(namespace: string | undefined): boolean {
    return this.#namespace === undefined || namespace === this.#namespace;
  }
}
