import type { Clientset, ListSelection, Resource } from '../clientset/types.ts';
import { isOnlyObserved } from './desired/source-kind.ts';
import { OPERATOR_REGISTRATIONS } from './operator-probe.ts';
import type { PlanSettings } from './settings.ts';

/**
 * Whether the daemon needs the permission to list `resource`. A 403 does not show that, since Kubernetes authorizes a
 * request before it looks up the resource.
 */
export async function isResourceRequired(
  kube: Clientset,
  { kinds, watchNamespace }: PlanSettings,
  resource: Resource,
  { namespace }: ListSelection,
  signal: AbortSignal,
): Promise<boolean> {
  // An installation for one namespace has only Roles, which cannot grant cluster-scoped resources.
  if (watchNamespace && !namespace) return false;
  if (!(await kube.isServed(resource, { signal }))) return false;
  // Operator 1.17 serves some of the observed kinds, but registers none of their objects in Manager.
  const kind = kinds[resource.kind];
  return !kind || !isOnlyObserved(kind) || kube.isServed(OPERATOR_REGISTRATIONS, { signal });
}
