/** Resolves cluster settings for callers that have no `ObjectIndex`. */
import { getIfExists, hasStatusCode } from '../../clientset/api-error.ts';
import type { Clientset, KubeObject } from '../../clientset/types.ts';
import { listOnce } from '../../informers/pager.ts';
import type { ClusterSettings, SettingsOverrides } from '../../model/cluster-settings.ts';
import { buildObjectKey } from '../../model/names.ts';
import {
  type ConfigState,
  resolveClusterSettings,
  translateConfig,
} from '../../observer/desired/cluster-settings.ts';
import { type Clock, runWithTimeout } from '../../util/clock.ts';
import { isRecord } from '../../util/json.ts';
import { SECOND } from '../../util/time.ts';
import { isOperatorManaged, SCYLLA_CLUSTERS } from '../scyllacluster/schema.ts';
import { managerClusterConfigKind } from './kind.ts';
import { MANAGER_CLUSTER_CONFIGS, type ManagerClusterConfig } from './schema.ts';

const getClusterKey = ({ kind = '', metadata: { namespace = '', name } }: KubeObject): string =>
  buildObjectKey({ kind, namespace, name });

export const getReferencedClusterKey = ({
  metadata: { namespace = '' },
  spec,
}: ManagerClusterConfig): string => buildObjectKey({ ...spec.clusterRef, namespace });

export const toConfigState = (configs: readonly ManagerClusterConfig[]): ConfigState => ({
  configs: configs.map((config) => translateConfig(managerClusterConfigKind, config)),
});

/** The returned function reads only a cluster's metadata, so it omits the settings in a ManagerCluster's spec. */
export function createSettingsLookup(
  configs: readonly ManagerClusterConfig[],
): (cluster: KubeObject) => ClusterSettings {
  const configsByCluster = Map.groupBy(configs, getReferencedClusterKey);
  return (cluster) =>
    resolveClusterSettings({}, cluster, toConfigState(configsByCluster.get(getClusterKey(cluster)) ?? []));
}

/**
 * Reads the configs of `cluster` from the API server. There are none without the CRD or the permission. If any of
 * `cachedConfigs` still exists, the namespace is not listed.
 */
export async function readLiveConfigs(
  cluster: KubeObject,
  cachedConfigs: readonly KubeObject[],
  { kube, clock }: { readonly kube: Clientset; readonly clock: Clock },
  signal: AbortSignal,
): Promise<ManagerClusterConfig[]> {
  const client = kube.resource(MANAGER_CLUSTER_CONFIGS);
  const filterByCluster = (configs: readonly (ManagerClusterConfig | undefined)[]): ManagerClusterConfig[] =>
    configs.flatMap((config) =>
      config && getReferencedClusterKey(config) === getClusterKey(cluster) ? config : [],
    );
  try {
    const configs = filterByCluster(
      await Promise.all(cachedConfigs.map(({ metadata }) => getIfExists(client, metadata, signal))),
    );
    if (configs.length > 0) return configs;
    return filterByCluster(
      await listOnce(client, { selection: { namespace: cluster.metadata.namespace }, clock }, signal),
    );
  } catch (error) {
    if (hasStatusCode(error, 403, 404)) return [];
    throw error;
  }
}

/** The API server waits 5 s for the webhook. */
const ADMISSION_READ_TIMEOUT = 2 * SECOND;

/**
 * For the webhook: the settings of the config of a ScyllaCluster that is edited or deleted. Undefined if they do not
 * affect its warnings, or cannot be read in time.
 */
export async function readConfigOverrides(
  { oldObject }: { readonly oldObject?: unknown },
  context: { readonly kube: Clientset; readonly clock: Clock },
): Promise<SettingsOverrides | undefined> {
  if (!isRecord(oldObject) || oldObject.kind !== SCYLLA_CLUSTERS.kind || isOperatorManaged(oldObject))
    return undefined;
  const configs = await runWithTimeout(
    context.clock,
    ADMISSION_READ_TIMEOUT,
    new AbortController().signal,
    (signal) => readLiveConfigs(oldObject as unknown as KubeObject, [], context, signal),
  ).catch(() => []);
  return configs.length === 1 ? toConfigState(configs).configs[0]?.overrides : undefined;
}
