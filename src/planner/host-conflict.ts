/**
 * An agent without a token obeys anyone, whatever token they send. Registering its host from another namespace would
 * give that namespace its data, so the first registration keeps the host.
 */
import type { BlockingReason, ClusterRegistration, DesiredCluster, PlanInput } from '../model/index.ts';
import { getClusterNamespace } from './labels.ts';

const DEFAULT_AGENT_PORT = 10001;

/** One spelling of an agent's host and port. Another node's address, or a DNS alias, cannot be recognised. */
export function getAgentAddress({ host, port }: Pick<ClusterRegistration, 'host' | 'port'>): string {
  const hostname = (URL.parse(`http://[${host}]`) ?? URL.parse(`http://${host}`))?.hostname ?? host;
  return `${hostname.replace(/(\.svc(\.cluster\.local)?)?\.?$/, '')}:${port || DEFAULT_AGENT_PORT}`;
}

/** A registration that already has the host keeps it: either one may be the rightful one, and needs its backups. */
export function findHostConflict(
  { owner }: DesiredCluster,
  desired: ClusterRegistration,
  { observed: { cluster }, traits, listTokenlessClusters }: PlanInput,
): BlockingReason | undefined {
  const address = getAgentAddress(desired);
  // The host of such a kind is a Service in its own namespace.
  if (traits[owner.kind]?.operatorMayManage || (cluster && getAgentAddress(cluster) === address))
    return undefined;
  const other = listTokenlessClusters?.(address).find(
    (item) => (getClusterNamespace(item) ?? owner.namespace) !== owner.namespace,
  );
  return (
    other && {
      reason: 'Conflict',
      message: `namespace ${getClusterNamespace(other)} has registered the host ${JSON.stringify(desired.host)} without an agent token (ID ${other.id}). To share that database, give its agents a token and both objects its Secret. To move it, first delete the other object with deletionPolicy: Delete`,
    }
  );
}
