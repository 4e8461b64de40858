/** The credentials of a task's cluster, for redacting Manager's messages about the run. */
import type { Clientset } from '../clientset/types.ts';
import { readLiveConfigs, toConfigState } from '../kinds/managerclusterconfig/lookup.ts';
import type { ManagerTask } from '../kinds/managertask/schema.ts';
import { SOURCE_KINDS } from '../kinds/registry.ts';
import type { ManagerClient } from '../managerclient/client.ts';
import { buildDesiredState, collectSecretValues } from '../observer/desired/desired-state.ts';
import { createLiveSecretLookup } from '../observer/desired/secret-cache.ts';
import { getSourceKind } from '../observer/desired/source-kind.ts';
import type { Clock } from '../util/clock.ts';

/** Returns only the credentials that this user can read. Following a run does not require access to them. */
export async function readAccessibleSecrets(
  { metadata, spec: { clusterRef }, status }: ManagerTask,
  kube: Clientset,
  manager: ManagerClient,
  clock: Clock,
  signal: AbortSignal,
): Promise<string[]> {
  async function readDeclaredSecrets(): Promise<string[]> {
    const ref = { namespace: metadata.namespace, name: clusterRef.name };
    const cluster = await kube
      .resource(getSourceKind(SOURCE_KINDS, clusterRef).resource)
      .get(ref, { signal });
    const configState = toConfigState(await readLiveConfigs(cluster, [], { kube, clock }, signal));
    const { desired } = await buildDesiredState(
      '',
      { clusters: [{ cluster, attached: [] }], danglingReferences: undefined },
      {
        kinds: SOURCE_KINDS,
        secrets: createLiveSecretLookup(kube),
        secretStoreDir: undefined,
        getConfigState: () => configState,
        getLatestObject: (object) => object,
        operatorInCharge: () => false,
      },
      signal,
    );
    return collectSecretValues(desired);
  }
  async function readRegisteredToken(): Promise<string[]> {
    return status?.clusterId
      ? [(await manager.forCluster(status.clusterId).get(signal)).authToken ?? '']
      : [];
  }
  const results = await Promise.allSettled([readDeclaredSecrets(), readRegisteredToken()]);
  return results.flatMap((item) => (item.status === 'fulfilled' ? item.value : []));
}
