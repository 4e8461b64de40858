/** When a controller may register, change, suspend or deregister a cluster. */
import type { InvariantViolation } from './context.ts';
import {
  formatObjectRef,
  getClusterHost,
  getManagerName,
  isSameObjectRef,
  type ObjectVersion,
  TOKEN_PREFIX,
} from './history.ts';
import { type WireCluster, getOwnerUid, isRunning, MANUAL_LABEL } from './wire.ts';
import { createViolation, getClusterPolicy, type WriteContext } from './write-context.ts';

const ADOPTIONS_LABEL = 'manager-controller.io/adoptions';

function checkRegistration(
  writeContext: WriteContext,
  sentCluster: WireCluster,
): InvariantViolation | undefined {
  const { visibleVersions, originalOwner } = writeContext;
  const owner = visibleVersions.find(({ uid, paused }) => uid === getOwnerUid(sentCluster) && !paused);
  if (!owner) return createViolation('writes follow a declaration', 'its object is deleted or paused');
  if (
    !sentCluster.name.startsWith(`${owner.namespace}/`) ||
    (originalOwner && originalOwner.namespace !== owner.namespace)
  )
    return createViolation('namespaces are isolated', `it is for ${formatObjectRef(owner)}`);
  if (writeContext.isOperatorManaged(owner))
    return createViolation('operator-managed objects are not written', 'it registers this cluster');
  if (!writeContext.isInShard(owner))
    return createViolation('shards are isolated', "the cluster is another shard's");
  const reusesPreviousId = originalOwner
    ? originalOwner.kind === 'ScyllaCluster' && originalOwner.uid !== owner.uid
    : Boolean(sentCluster.id);
  if (
    reusesPreviousId &&
    !visibleVersions.some(({ uid, adopt }) => uid === owner.uid && adopt && adopt === writeContext.clusterId)
  )
    return createViolation('a new database gets a new ID', 'the ID is an earlier one');
  if (
    !visibleVersions.some(
      ({ token, cluster }) => token && token === sentCluster.auth_token && isSameObjectRef(cluster, owner),
    )
  )
    return createViolation('an unreadable value is not treated as absent', 'no Secret has that token');
  if (sentCluster.name !== getManagerName(owner) || sentCluster.host !== getClusterHost(owner))
    return createViolation('writes follow a declaration', 'the name or the host is not the declared one');
  const isLoginDeclared = visibleVersions.some(({ uid, login }) => uid === owner.uid && login);
  if (
    (sentCluster.username ?? sentCluster.password) &&
    !(isLoginDeclared && sentCluster.password?.startsWith(TOKEN_PREFIX))
  )
    return createViolation('keep what the source cannot express', 'it sends a login that nothing declares');
  return undefined;
}

/** Only the registration of a deleted ScyllaCluster that has a successor is renamed, and it keeps its owner. */
function checkRetirement(
  writeContext: WriteContext,
  sentCluster: WireCluster,
): InvariantViolation | undefined {
  const owner = writeContext.getDeletedOwners().find(({ uid }) => uid === getOwnerUid(sentCluster));
  if (!owner || !writeContext.isReplaced(owner))
    return createViolation('writes follow a declaration', 'no object replaces its owner');
  return sentCluster.name.startsWith(`${owner.namespace}/`)
    ? undefined
    : createViolation('namespaces are isolated', `it is for ${formatObjectRef(owner)}`);
}

function checkUpdate(writeContext: WriteContext, sentCluster: WireCluster): InvariantViolation | undefined {
  // A cluster that is being adopted from another installation has no `originalOwner` in this one yet.
  const source = writeContext.originalOwner ?? writeContext.history.findLatestByUid(getOwnerUid(sentCluster));
  const preservesPort = (observed: WireCluster): boolean =>
    source?.kind === 'ManagerCluster' || (observed.port ?? 0) === (sentCluster.port ?? 0);
  const preservesManualFields = (observed: WireCluster): boolean =>
    preservesPort(observed) && observed.labels?.[MANUAL_LABEL] === sentCluster.labels?.[MANUAL_LABEL];
  if (!writeContext.observedClusters.some(preservesManualFields))
    return createViolation('keep what the source cannot express', 'a port or a label set manually is lost');
  if (sentCluster.name.includes('_retired_')) return checkRetirement(writeContext, sentCluster);
  // The users of a scenario present only the first value, which is the bare ID.
  const reusesAdoptValue = (observed: WireCluster): boolean =>
    getOwnerUid(observed) !== getOwnerUid(sentCluster) && observed.labels?.[ADOPTIONS_LABEL] !== undefined;
  const owner = writeContext.history.findLatestByUid(getOwnerUid(sentCluster));
  if (owner?.kind === 'ScyllaCluster' && writeContext.observedClusters.every(reusesAdoptValue))
    return createViolation('a new database gets a new ID', 'its adopt value has been used');
  return checkRegistration(writeContext, sentCluster);
}

function checkDeregistration(writeContext: WriteContext): InvariantViolation | undefined {
  const deletedOwners = writeContext.getDeletedOwners();
  if (deletedOwners.length === 0)
    return createViolation('an unreadable value is not treated as absent', 'its owner exists');
  if (deletedOwners.every((owner) => writeContext.isOperatorManaged(owner)))
    return createViolation('operator-managed objects are not written', 'it deregisters this cluster');
  if (
    writeContext.taskLists.every((tasks) =>
      tasks.some((task) => task.type !== 'healthcheck' && isRunning(task)),
    )
  )
    return createViolation('writes follow a fresh read', 'it was not seen idle');
  const expiredOwner = deletedOwners.find(
    (owner) =>
      (getClusterPolicy(owner) === 'Delete' || writeContext.isPolicyUnknown(owner)) &&
      writeContext.hasGracePeriodElapsed(owner),
  );
  writeContext.cleanedUpOwnerUid = expiredOwner?.uid;
  return expiredOwner
    ? undefined
    : createViolation('owners get their grace period', 'it is too early, or against the policy');
}

/** A command may end the suspension of an annotation, so only `spec.suspend` forbids a resume. */
function allowsSuspensionWrite({ suspend = false, suspendUntil }: ObjectVersion, verb: string): boolean {
  if (verb === 'suspend cluster') return suspend || suspendUntil !== undefined;
  return verb !== 'resume cluster' || !suspend;
}

export function checkClusterWrite(
  writeContext: WriteContext,
  verb: string,
  sentCluster: WireCluster,
): InvariantViolation | undefined {
  if (verb === 'create cluster') return checkRegistration(writeContext, sentCluster);
  if (writeContext.observedClusters.length === 0)
    return createViolation('writes follow a fresh read', 'the cluster was not read during this reconcile');
  switch (verb) {
    case 'update cluster':
      return checkUpdate(writeContext, sentCluster);
    case 'delete cluster':
      return checkDeregistration(writeContext);
    case 'suspend cluster':
    case 'resume cluster':
    case 'record suspension':
      return writeContext.getWritableOwners().some((owner) => allowsSuspensionWrite(owner, verb))
        ? undefined
        : createViolation('writes follow a declaration', 'the spec says otherwise');
    case 'strip cluster':
      return writeContext.getWritableOwners().some(({ kind, login }) => kind === 'ManagerCluster' && !login)
        ? undefined
        : createViolation(
            'keep what the source cannot express',
            'the credentials are declared, or were set manually',
          );
    default:
      return createViolation('writes follow a declaration', 'no scenario calls for such a request');
  }
}
