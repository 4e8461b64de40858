/** Lists a kind that a command can work without. */
import { hasStatusCode } from '../clientset/api-error.ts';
import type { Clientset, KubeObject, Resource } from '../clientset/types.ts';
import { listOnce } from '../informers/pager.ts';
import type { Fleet } from './fleet.ts';

/** Returns no objects if the CRD of `resource` is not installed, and undefined if the user may not list it. */
export async function listOptionalObjects<T extends KubeObject>(
  kube: Clientset,
  resource: Resource<T>,
  { settings, clock }: Fleet,
  signal: AbortSignal,
): Promise<readonly T[] | undefined> {
  const selection = { namespace: settings.watchNamespace };
  try {
    return await listOnce(kube.resource(resource), { selection, clock }, signal);
  } catch (error) {
    if (hasStatusCode(error, 404)) return [];
    if (hasStatusCode(error, 403)) return undefined;
    throw error;
  }
}
