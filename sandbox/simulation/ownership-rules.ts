/**
 * Checks whether a controller may write to a cluster at all, when users, the operator and a copied installation share
 * one Manager.
 */
import { HOUR } from '../../src/util/time.ts';
import type { SimulationContext, InvariantViolation } from './context.ts';
import { type WireCluster, getOwnerUid, type WireTask } from './wire.ts';
import { createViolation, type WriteContext } from './write-context.ts';

export function checkClusterOwnership(
  context: SimulationContext,
  writeContext: WriteContext,
  verb: string,
  requestBody: unknown,
): InvariantViolation | undefined {
  const { history, clusterId, originalOwner, observedClusters, visibleVersions } = writeContext;
  if (history.manuallyCreatedIds.has(clusterId))
    return createViolation('only managed resources are written', 'the cluster is unmanaged');

  // Such a seed has no edits in its first hour. A deletion policy is specific to this controller, and requires a label
  // in Manager. A ManagerTask's task is not one that operator 1.17 left.
  const isTaskBody = verb === 'create task' || verb === 'update task';
  const taskOwner = isTaskBody ? history.findLatestByUid(getOwnerUid(requestBody as WireTask)) : undefined;
  const owner = verb === 'create task' || taskOwner?.kind === 'ManagerTask' ? taskOwner : originalOwner;
  if (
    context.hasWarmUpHour &&
    context.clock.monotonic() < HOUR &&
    owner?.kind === 'ScyllaCluster' &&
    !owner.policy
  )
    return createViolation('a takeover writes nothing', 'operator 1.17 left it as declared');

  const isForeignCluster = (cluster: WireCluster): boolean =>
    getOwnerUid(cluster) !== undefined && !history.findLatestByUid(getOwnerUid(cluster));
  const isAdoption = verb === 'update cluster' && visibleVersions.some(({ adopt }) => adopt === clusterId);
  // A controller may still clean up its own tasks on a cluster that it no longer owns. The task rules determine which
  // those are.
  const sentTask = verb === 'update task' ? (requestBody as WireTask) : undefined;
  // Before Manager 3.11, the backup of a deleted owner is disabled by an update that parks it.
  const isParking =
    sentTask !== undefined &&
    !sentTask.enabled &&
    !history.listLive().some(({ uid }) => uid === getOwnerUid(sentTask));
  const isCleanup = isParking || /^(stop|disable|delete) task/.test(verb);
  const isOwnedElsewhere =
    observedClusters.length > 0 &&
    observedClusters.every(isForeignCluster) &&
    !writeContext.observations.hasRecentlyUpdated(clusterId);
  return isOwnedElsewhere && !isAdoption && !isCleanup
    ? createViolation('installations are isolated', "the cluster is the other installation's")
    : undefined;
}
