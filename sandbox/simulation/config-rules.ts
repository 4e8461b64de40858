/**
 * What ManagerClusterConfigs mean. A config can pause its ScyllaCluster and replace its policy label. While one is
 * invalid, or two refer to one cluster, nothing is written for that cluster and its policy's children stay as they are.
 */
import type { InvariantViolation, SimulationContext } from './context.ts';
import { formatObjectRef, type ObjectHistory, type ObjectRef, type ObjectVersion } from './history.ts';
import { getResource } from './manifests.ts';
import { createViolation, type WriteContext } from './write-context.ts';

/** One entry for each config of `cluster` that the sender must know to exist: the versions that it may have. */
function listKnownConfigs(writeContext: WriteContext, cluster: ObjectRef | undefined): ObjectVersion[][] {
  const { history, observations } = writeContext;
  return history.listLiveConfigs(cluster).flatMap(({ kind, uid }) => {
    const versions = history.versions.filter((version) => version.uid === uid);
    // A config whose deletion an etcd rollback reverted exists only since that rollback.
    const existsSince =
      history.revertedDeletions.findLast((deletion) => deletion.uid === uid)?.until ??
      versions[0]?.since ??
      Infinity;
    const mayBeUnseen = observations.isVisible({ kind, until: existsSince });
    return mayBeUnseen ? [] : [versions.filter((version) => observations.isVisible(version))];
  });
}

const mustBeUnusable = (configs: readonly ObjectVersion[][]): boolean =>
  configs.length > 1 || configs.some((versions) => versions.every(({ isInvalid }) => isInvalid));

/**
 * `owner` is the object that the written cluster was, or is being, registered for. A write that `stopsRestore` depends
 * on no setting, so only a pause forbids it.
 */
export function checkConfigAllowsWrite(
  writeContext: WriteContext,
  owner: ObjectVersion | undefined,
  stopsRestore: boolean,
): InvariantViolation | undefined {
  // The cleanup of a deleted cluster does not depend on a config that still refers to it.
  if (!owner || writeContext.isDeleted(owner)) return undefined;
  const configs = listKnownConfigs(writeContext, owner);
  if (mustBeUnusable(configs))
    return stopsRestore
      ? undefined
      : createViolation(
          'an unreadable value is not treated as absent',
          'its config is invalid or duplicated',
        );
  return configs.some((versions) => versions.every(({ paused, isInvalid }) => paused || isInvalid))
    ? createViolation('writes follow a declaration', 'its config is paused')
    : undefined;
}

/** Whether the sender may have observed `cluster` with usable settings and without the policy's label. */
export function mayLackPolicyLabel(writeContext: WriteContext, cluster: ObjectVersion): boolean {
  const knownConfigs = listKnownConfigs(writeContext, cluster);
  if (mustBeUnusable(knownConfigs)) return false;
  const [knownVersions] = knownConfigs;
  // A deleted config stays in effect for a time, so without a known one, any earlier version may apply.
  const candidates = knownVersions ?? [undefined, ...writeContext.history.listConfigVersions(cluster)];
  return candidates.some(
    (config) => !config?.isInvalid && !(config?.hasPolicyLabel ?? cluster.hasPolicyLabel),
  );
}

/** Whether the policy selects `cluster` once faults have stopped. Undefined if its children stay as they are. */
export function isSelectedByPolicy(history: ObjectHistory, cluster: ObjectVersion): boolean | undefined {
  if (history.hasUnusableConfig(cluster)) return undefined;
  return history.listLiveConfigs(cluster)[0]?.hasPolicyLabel ?? cluster.hasPolicyLabel ?? false;
}

/** Every config that cannot apply must say why, and no other may. */
export function* findConfigDivergences({ kube, history }: SimulationContext): Generator<string, void, void> {
  for (const config of history.listLive().filter(({ kind }) => kind === 'ManagerClusterConfig')) {
    const { metadata, status } = kube.get(getResource(config), config.namespace, config.name) as {
      metadata: { generation?: number };
      status?: {
        observedGeneration?: number;
        conditions?: { type: string; reason: string; message: string }[];
      };
    };
    const ready = status?.conditions?.find(({ type }) => type === 'Ready');
    let expectedReason: string | undefined;
    if (!config.cluster || !history.findLive(config.cluster)) expectedReason = 'ClusterNotFound';
    else if (history.listLiveConfigs(config.cluster).length > 1) expectedReason = 'Conflict';
    else if (config.isInvalid) expectedReason = 'InvalidSpec';
    // A cluster can have a `Conflict` of its own, in Manager.
    const reportsConfigError =
      ready?.reason === 'ClusterNotFound' ||
      ready?.reason === 'InvalidSpec' ||
      ready?.message.includes('same cluster');
    const isExpected = expectedReason ? ready?.reason === expectedReason : !reportsConfigError;
    if (!isExpected || status?.observedGeneration !== metadata.generation)
      yield `${formatObjectRef(config)} should report ${expectedReason ?? 'no error'}, and has ${JSON.stringify(ready)}`;
  }
}
