/** What the kinds of scylla-operator have in common. */
import { clusterRefFields } from '../api/fields.ts';
import { ANNOTATIONS, OPERATOR_OPT_OUT, OPERATOR_OWNER_KIND } from '../api/names.ts';
import type { KubeObject, ObjectMeta } from '../clientset/types.ts';
import { type ClusterSettings, listCredentialSources } from '../model/cluster-settings.ts';
import type { Credentials, Resolved } from '../model/index.ts';
import type { CredentialReader } from '../observer/desired/credential-reader.ts';
import { createInvalidSpec, type ValidatedCluster } from '../observer/desired/source.ts';

/** A ScyllaDBCluster's datacenters live in other namespaces, where only these labels can name it. */
const PARENT_NAME = 'scylla-operator.scylladb.com/parent-scylladbcluster-name';
const PARENT_NAMESPACE = 'scylla-operator.scylladb.com/parent-scylladbcluster-namespace';

const CLUSTER_KINDS: readonly string[] = Object.values(clusterRefFields.kind.def.entries);

/**
 * scylla-operator makes a ScyllaDBDatacenter for each ScyllaCluster, and for each datacenter of a ScyllaDBCluster.
 * Parent and part are one database, which must not be counted, or get its tasks, twice. This names the parent, if any.
 */
export function findParentCluster({
  namespace,
  labels = {},
  ownerReferences,
}: Partial<ObjectMeta>): string | undefined {
  const owner = ownerReferences?.find(({ kind, controller }) => controller && CLUSTER_KINDS.includes(kind));
  if (owner) return `${owner.kind} ${namespace}/${owner.name}`;
  const name = labels[PARENT_NAME];
  return name && `ScyllaDBCluster ${labels[PARENT_NAMESPACE]}/${name}`;
}

export const hasOperatorOptOut = ({ metadata }: KubeObject): boolean =>
  metadata.annotations?.[OPERATOR_OPT_OUT] === 'true';

/** Whether `cluster` has opted out of Manager, by the operator's annotation or by ours. Only a ScyllaCluster can. */
export const isOptedOut = (cluster: KubeObject, { register }: Pick<ClusterSettings, 'register'>): boolean =>
  cluster.kind === OPERATOR_OWNER_KIND && (hasOperatorOptOut(cluster) || !register);

/**
 * Whether an opt-out keeps `cluster` out of Manager. The operator and this controller each honour only their own, so
 * the result is undefined if it depends on which of them registers the cluster, and that is unknown.
 */
export function isExcludedFromManager(cluster: KubeObject, settings: ClusterSettings): boolean | undefined {
  if (!isOptedOut(cluster, settings)) return false;
  const { register, isOperatorInCharge } = settings;
  if (isOperatorInCharge === undefined) return hasOperatorOptOut(cluster) && !register ? true : undefined;
  return isOperatorInCharge ? hasOperatorOptOut(cluster) : !register;
}

export const UNMANAGED_REGISTRATION: Resolved<never> = {
  known: false,
  reason: 'ClusterNotReady',
  message: 'this controller does not register it',
};

export const CREDENTIAL_ANNOTATIONS = ['cqlCredentialsSecret', 'alternatorCredentialsSecret'] as const;

/**
 * Returns the credentials to add to a cluster that the operator registered. Undefined for an invalid object that names
 * no Secret, so nothing is blocked.
 */
export async function resolveSupplementalCredentials(
  object: KubeObject,
  { settings, errors }: Pick<ValidatedCluster, 'settings' | 'errors'>,
  reader: CredentialReader,
): Promise<Resolved<Credentials> | undefined> {
  if (errors.length === 0) return reader.tryResolve(() => reader.readCredentials(settings));
  // An annotation whose value is invalid is absent from `settings`.
  const namesSecret =
    listCredentialSources(settings).length > 0 ||
    CREDENTIAL_ANNOTATIONS.some((name) => object.metadata.annotations?.[ANNOTATIONS[name]]);
  return namesSecret ? createInvalidSpec(errors) : undefined;
}
