/** Decides whether an existing cluster may be emptied and restored into. */
import type { ClusterRef } from '../../api/fields.ts';
import { ANNOTATIONS } from '../../api/names.ts';
import { MANAGER_CLUSTERS } from '../../kinds/managercluster/schema.ts';
import { asString } from '../../util/json.ts';
import { type DrillCluster, isScratch } from './resources.ts';

export interface DrillFailure {
  readonly reason: string;
  readonly message: string;
}

/** A cluster that has no host in its spec is scylla-operator's, and is reached through its client Service. */
export const getClusterHost = ({ metadata: { name, namespace }, spec }: DrillCluster): string =>
  asString(spec?.host) || `${name}-client.${namespace}.svc`;

export const getManagerClusterId = ({ status }: DrillCluster): string | undefined =>
  status?.clusterId ?? status?.managerId;

export const buildClusterNotFound = ({ kind, name }: ClusterRef): DrillFailure => ({
  reason: 'ClusterNotFound',
  message: `there is no ${kind} ${name} in this namespace`,
});

function isSameDatabase(a: DrillCluster, b: DrillCluster): boolean {
  const normalizeHost = (cluster: DrillCluster): string =>
    getClusterHost(cluster)
      .toLowerCase()
      .replace(/(\.svc(\.cluster\.local)?)?\.?$/, '');
  return (
    normalizeHost(a) === normalizeHost(b) ||
    (getManagerClusterId(a) !== undefined && getManagerClusterId(a) === getManagerClusterId(b))
  );
}

/** Whether an existing cluster may be emptied and restored into. */
export function validateScratchCluster(
  ref: ClusterRef,
  scratch: DrillCluster | undefined,
  source: DrillCluster | undefined,
): DrillFailure | undefined {
  if (!scratch) return buildClusterNotFound(ref);
  const buildFailure = (reason: string): DrillFailure => ({
    reason: 'NotScratch',
    message: `${ref.kind} ${ref.name} ${reason}`,
  });
  if (source && isSameDatabase(scratch, source))
    return buildFailure('is the same database as the source, so it is never emptied or restored into');
  if (isScratch(scratch)) return undefined;
  const remedy =
    ref.kind === MANAGER_CLUSTERS.kind
      ? `annotate it ${ANNOTATIONS.scratch}: "true"`
      : 'give it a ManagerClusterConfig with spec.scratch: true';
  return buildFailure(`would be emptied; if its data is disposable, ${remedy}`);
}
