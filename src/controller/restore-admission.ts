/** For the webhook: why a new ManagerRestore would be refused, or would wait for a confirmation. */
import { getIfExists } from '../clientset/api-error.ts';
import { type Clientset, CONFIG_MAPS } from '../clientset/types.ts';
import { MANAGER_RESTORES, type ManagerRestore } from '../kinds/managerrestore/schema.ts';
import type { ManagerClient } from '../managerclient/client.ts';
import { STATE_CONFIG_MAP_NAME } from '../model/index.ts';
import { ManagerClusterCache } from '../observer/observed/cluster-cache.ts';
import { findSourceAccessError, loadNamespaceIndex } from '../observer/observed/source-access.ts';
import type { PlanSettings } from '../observer/settings.ts';
import { createStateReader, parseState } from '../state/state.ts';
import { type Clock, runWithTimeout } from '../util/clock.ts';
import { isRecord } from '../util/json.ts';
import { getErrorMessage } from '../util/text.ts';
import { SECOND } from '../util/time.ts';

/** The API server waits 5 s for the webhook. */
const READ_TIMEOUT = 3 * SECOND;

interface RestoreAdmissionContext {
  readonly kube: Clientset;
  /** The API server that stores the state ConfigMap. */
  readonly local: Clientset;
  readonly manager: ManagerClient;
  readonly settings: PlanSettings;
  readonly clock: Clock;
}

/** Any replica may answer, so this reads what the leader has in its caches. */
async function readSourceAccessError(
  context: RestoreAdmissionContext,
  targetNamespace: string,
  clusterId: string,
  signal: AbortSignal,
): Promise<string | undefined> {
  const { local, settings } = context;
  const clusterCache = new ManagerClusterCache(context);
  const stateName = { namespace: settings.namespace, name: STATE_CONFIG_MAP_NAME };
  const [configMap] = await Promise.all([
    getIfExists(local.resource(CONFIG_MAPS), stateName, signal),
    clusterCache.refreshCluster(clusterId, signal),
  ]);
  return findSourceAccessError(
    {
      clusterCache,
      stateStore: createStateReader(parseState(configMap, settings)),
      getNamespaceIndex: (namespace) => loadNamespaceIndex(context, namespace, signal),
    },
    targetNamespace,
    clusterId,
    signal,
  );
}

/**
 * Returns warnings for an allowed request. It never throws, and returns none for other kinds. It rejects nothing,
 * since the same apply may go on to edit `allowRestoreTo`.
 */
export async function describeRestoreEffects(
  { object, oldObject }: { readonly object?: unknown; readonly oldObject?: unknown },
  context: RestoreAdmissionContext,
): Promise<string[]> {
  if (!isRecord(object) || object.kind !== MANAGER_RESTORES.kind || oldObject) return [];
  const { metadata, spec } = object as unknown as ManagerRestore;
  const warnings =
    spec.content === 'Tables' && spec.notAfter === undefined
      ? ['it will wait for a confirmation, because content is Tables and notAfter is unset']
      : [];
  const clusterId = spec.source?.clusterId?.toLowerCase();
  if (clusterId === undefined) return warnings;
  try {
    const accessError = await runWithTimeout(
      context.clock,
      READ_TIMEOUT,
      new AbortController().signal,
      (signal) => readSourceAccessError(context, metadata.namespace ?? '', clusterId, signal),
    );
    return accessError ? [`it will fail as WrongSource: ${accessError}`] : warnings;
  } catch (error) {
    return [
      ...warnings,
      `cannot tell whether it may restore cluster ID ${clusterId}: ${getErrorMessage(error)}`,
    ];
  }
}
