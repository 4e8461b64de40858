/** Checks each drill against its source, if both are among the manifests. */
import type { FieldProblem } from '../api/names.ts';
import { getRecordAt } from '../api/schema-validation.ts';
import type { KubeObject } from '../clientset/types.ts';
import { getObjectKey } from '../informers/store.ts';
import { findCopyProblem } from '../kinds/managerdrill/copy-rules.ts';
import { MANAGER_DRILLS, type ManagerDrill } from '../kinds/managerdrill/schema.ts';
import { SCYLLA_CLUSTERS } from '../kinds/scyllacluster/schema.ts';

/** Returns each drill that cannot copy its source, with the problem. The objects must be valid individually. */
export function findDrillProblems<T extends { readonly object: KubeObject }>(
  manifests: readonly T[],
): [T, FieldProblem][] {
  const filterByKind = (kind: string): T[] => manifests.filter(({ object }) => object.kind === kind);
  const sources = new Map(
    filterByKind(SCYLLA_CLUSTERS.kind).map(({ object }) => [getObjectKey(object), object]),
  );
  return filterByKind(MANAGER_DRILLS.kind).flatMap((manifest): [T, FieldProblem][] => {
    const { metadata, spec } = manifest.object as ManagerDrill;
    const { copyOfSource } = spec.scratch;
    const source = sources.get(
      getObjectKey({ metadata: { ...metadata, name: spec.source.clusterRef.name } }),
    );
    const problem = copyOfSource && findCopyProblem(metadata.name, copyOfSource, getRecordAt(source, 'spec'));
    return problem
      ? [[manifest, { path: ['spec', 'scratch', 'copyOfSource'], message: problem.message }]]
      : [];
  });
}
