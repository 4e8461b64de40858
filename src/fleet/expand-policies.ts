/** Simulates the ManagerPolicy controller on the listed objects, in memory, so that a plan includes its changes. */
import { hasStatusCode } from '../clientset/api-error.ts';
import { type Clientset, type KubeObject, NAMESPACES, type Resource } from '../clientset/types.ts';
import { listOnce } from '../informers/pager.ts';
import { getObjectKey, type Store } from '../informers/store.ts';
import { POLICY_CONTROLLER } from '../kinds/controller-names.ts';
import {
  createPolicyView,
  getPolicyBlockingReason,
  needsNamespaceLabels,
  planAllChildChanges,
  type PolicyInputLists,
  type PolicyView,
} from '../kinds/managerpolicy/changes.ts';
import { getOwningPolicy } from '../kinds/managerpolicy/children.ts';
import { findExpansionError } from '../kinds/managerpolicy/expansion-limit.ts';
import { MANAGER_POLICIES, type ManagerPolicy } from '../kinds/managerpolicy/schema.ts';
import { evaluateClusters } from '../kinds/managerpolicy/status.ts';
import { MANAGER_TASKS, type ManagerTask } from '../kinds/managertask/schema.ts';
import type { ObjectIndex } from '../observer/desired/object-index.ts';
import type { SourceObject } from '../observer/desired/source.ts';
import { getWatchedKinds, type PlanSettings } from '../observer/settings.ts';
import type { Clock } from '../util/clock.ts';
import { computeDigest } from '../util/digest.ts';
import { formatCount } from '../util/format.ts';
import { formatTimestamp } from '../util/time.ts';

export interface PolicyExpansion {
  /** The UIDs of the children that would be deleted. */
  readonly deletedUids: readonly string[];
  /** Policies that would not be applied as specified. */
  readonly warnings: readonly string[];
  /** Policies whose effect cannot be determined. */
  readonly gaps: readonly string[];
}

export const EMPTY_POLICY_EXPANSION: PolicyExpansion = { deletedUids: [], warnings: [], gaps: [] };

interface PolicyReadContext {
  readonly kube: Clientset;
  readonly objectIndex: ObjectIndex;
  readonly overlay: {
    applyTo(live: SourceObject): SourceObject;
    isPruned(live: SourceObject): boolean;
    listNewObjects(kind: string): SourceObject[];
  };
  /** The cluster kinds that the user may not list. Their child tasks are left unchanged. */
  readonly unlisted: readonly string[];
  readonly clock: Clock;
  readonly signal: AbortSignal;
}

/** Lists `resource` with `overlay` applied. On a 403, `forbidden` is true and `items` contains only the manifests. */
async function listClusterScoped<T extends KubeObject>(
  resource: Resource<T>,
  { kube, overlay, clock, signal }: PolicyReadContext,
): Promise<{ items: T[]; refused: boolean }> {
  const prepare = (live: KubeObject): KubeObject => overlay.applyTo({ ...live, kind: resource.kind });
  const client = kube.resource<KubeObject>(resource);
  const { items, refused: forbidden } = await listOnce(client, { prepare, clock }, signal).then(
    (listed) => ({ items: listed, refused: false }),
    (error: unknown) => {
      if (hasStatusCode(error, 403, 404)) return { items: [], refused: error.code === 403 };
      throw error;
    },
  );
  return { items: [...items, ...overlay.listNewObjects(resource.kind)] as T[], refused: forbidden };
}

function getPolicyDiagnostics(
  policy: ManagerPolicy,
  clusters: readonly KubeObject[],
  view: PolicyView,
): Pick<PolicyExpansion, 'warnings' | 'gaps'> {
  const subject = `${MANAGER_POLICIES.kind} ${policy.metadata.name}`;
  const blockingReason = getPolicyBlockingReason(policy);
  if (blockingReason)
    return { warnings: [`${subject} changes nothing: ${blockingReason.message}`], gaps: [] };
  const { ready } = evaluateClusters(policy, clusters, view);
  const formatByReason = (expectedReason: string): string[] => {
    const [first, ...others] = ready.filter(({ reason }) => reason === expectedReason);
    const othersSuffix = others.length > 0 ? ` (and ${formatCount(others.length, 'other')})` : '';
    return first ? [`${subject}: ${first.cluster}${othersSuffix}: ${first.message}`] : [];
  };
  const warnings = ready.length === 0 ? [`${subject} selects no cluster`] : formatByReason('Conflict');
  return { warnings, gaps: formatByReason('SelectionUnknown') };
}

/** Mutates the ManagerTask store in `stores`. */
export async function expandPolicies(
  stores: Readonly<Partial<Record<string, Store<SourceObject>>>>,
  settings: PlanSettings,
  context: PolicyReadContext,
): Promise<PolicyExpansion> {
  const store = stores[MANAGER_TASKS.kind];
  if (!store || !settings.controllers.has(POLICY_CONTROLLER)) return EMPTY_POLICY_EXPANSION;
  const tasks = store.list() as ManagerTask[];
  const { items, refused: forbidden } = await listClusterScoped(MANAGER_POLICIES, context);
  const policies = items.filter(
    (policy) => !context.overlay.isPruned({ ...policy, kind: MANAGER_POLICIES.kind }),
  );
  if (forbidden) {
    const messages = [
      'ManagerPolicies cannot be listed, so the tasks that they would add, change or remove are left out',
    ];
    if (policies.length > 0) return { ...EMPTY_POLICY_EXPANSION, gaps: messages };
    return { ...EMPTY_POLICY_EXPANSION, warnings: tasks.some(getOwningPolicy) ? messages : [] };
  }
  const needsNamespaces = policies.some(
    (policy) => !getPolicyBlockingReason(policy) && needsNamespaceLabels(policy),
  );
  const namespaces = needsNamespaces ? (await listClusterScoped(NAMESPACES, context)).items : [];
  const kinds = getWatchedKinds(settings).flatMap(({ role, resource }) =>
    role === 'cluster' && !context.unlisted.includes(resource.kind) ? resource.kind : [],
  );
  const lists: PolicyInputLists = {
    policies,
    namespaces,
    tasks,
    clusters: kinds.flatMap((kind) => stores[kind]?.list() ?? []),
    getSettings: (cluster) => context.objectIndex.getSettings(cluster as SourceObject),
  };

  const error = findExpansionError(lists);
  if (error) throw new Error(`${MANAGER_POLICIES.kind} ${error.policy.metadata.name} ${error.message}`);

  const deleted: string[] = [];
  for (const { verb, task } of planAllChildChanges(lists, kinds, settings.selects)) {
    if (verb === 'delete') {
      store.delete(getObjectKey(task));
      deleted.push(task.metadata.uid ?? '');
    } else {
      const serverFields = {
        uid: computeDigest(getObjectKey(task)),
        creationTimestamp: formatTimestamp(context.clock.now()),
      };
      store.set({ ...task, kind: MANAGER_TASKS.kind, metadata: { ...serverFields, ...task.metadata } });
    }
  }
  const view = createPolicyView(lists);
  const diagnostics = policies.map((policy) => getPolicyDiagnostics(policy, lists.clusters, view));
  return {
    deletedUids: deleted,
    warnings: diagnostics.flatMap(({ warnings }) => warnings),
    gaps: diagnostics.flatMap(({ gaps }) => gaps),
  };
}
