/** For the webhook: what a change to a ManagerPolicy would do, and to which clusters. */
import { isDeepStrictEqual } from 'node:util';
import { getRecordAt } from '../../api/schema-validation.ts';
import { hasStatusCode } from '../../clientset/api-error.ts';
import {
  type Clientset,
  type KubeObject,
  type ListSelection,
  NAMESPACES,
  type Resource,
} from '../../clientset/types.ts';
import { listOnce } from '../../informers/pager.ts';
import { POLICY_CONTROLLER } from '../../kinds/controller-names.ts';
import { createSettingsLookup } from '../../kinds/managerclusterconfig/lookup.ts';
import { MANAGER_CLUSTER_CONFIGS } from '../../kinds/managerclusterconfig/schema.ts';
import {
  type ChildChange,
  createPolicyView,
  getPolicyBlockingReason,
  needsNamespaceLabels,
  planAllChildChanges,
  type PolicyInputLists,
} from '../../kinds/managerpolicy/changes.ts';
import { POLICY_LABEL, toPolicyLabel } from '../../kinds/managerpolicy/children.ts';
import { MANAGER_POLICIES, type ManagerPolicy } from '../../kinds/managerpolicy/schema.ts';
import { evaluateClusters } from '../../kinds/managerpolicy/status.ts';
import { managerTaskKind } from '../../kinds/managertask/kind.ts';
import { MANAGER_TASKS, type ManagerTask } from '../../kinds/managertask/schema.ts';
import { getSpecTaskType } from '../../kinds/managertask/translate.ts';
import { isOptionalKind } from '../../observer/desired/source-kind.ts';
import { getWatchedKinds, type PlanSettings } from '../../observer/settings.ts';
import { type Clock, runWithTimeout } from '../../util/clock.ts';
import { formatCount, formatTruncatedList } from '../../util/format.ts';
import { isRecord, type JsonObject } from '../../util/json.ts';
import { getErrorMessage, quote } from '../../util/text.ts';
import { SECOND } from '../../util/time.ts';

/** The API server waits 5 s for the webhook, and an answer without the clusters is better than none. */
const READ_TIMEOUT = 3 * SECOND;
const MAX_NAMED_CLUSTERS = 3;

interface AdmissionContext {
  readonly kube: Clientset;
  readonly settings: PlanSettings;
  readonly clock: Clock;
}

async function readPolicyInputs(
  name: string,
  policies: readonly ManagerPolicy[],
  kinds: readonly Resource[],
  { kube, settings: { watchNamespace: namespace, kinds: allKinds }, clock }: AdmissionContext,
  signal: AbortSignal,
): Promise<PolicyInputLists> {
  async function listResource<T extends KubeObject>(
    resource: Resource<T>,
    selection: ListSelection,
  ): Promise<readonly T[]> {
    try {
      return await listOnce(kube.resource(resource), { selection, clock }, signal);
    } catch (error) {
      const kind = allKinds[resource.kind];
      if (hasStatusCode(error, 404) || (hasStatusCode(error, 403) && kind && isOptionalKind(kind))) return [];
      throw error;
    }
  }
  const [configs, tasks, namespaces, ...clusters] = await Promise.all([
    listResource(MANAGER_CLUSTER_CONFIGS, { namespace }),
    listResource(MANAGER_TASKS, { namespace, labelSelector: `${POLICY_LABEL}=${toPolicyLabel(name)}` }),
    policies.some(needsNamespaceLabels) ? listResource(NAMESPACES, { metadataOnly: true }) : [],
    ...kinds.map((resource) => listResource(resource, { namespace, metadataOnly: true })),
  ]);
  return {
    policies,
    tasks,
    namespaces,
    clusters: clusters.flat(),
    getSettings: createSettingsLookup(configs),
  };
}

/** Uses the template's name, so that a warning is identical for every cluster and for the policy itself. */
const toTemplateTask = ({ metadata: { namespace }, spec }: ManagerTask): JsonObject => ({
  metadata: { namespace, name: spec.name },
  spec,
});

function getChangeWarnings(change: ChildChange): string[] {
  if (change.verb === 'create') return [];
  return change.verb === 'delete'
    ? managerTaskKind.getChangeWarnings(toTemplateTask(change.task), undefined)
    : managerTaskKind.getChangeWarnings(toTemplateTask(change.existing), toTemplateTask(change.task));
}

function formatChanges(changes: readonly ChildChange[]): string[] {
  const groups = new Map<string, { first: ChildChange; clusters: string[] }>();
  for (const change of changes) {
    const { metadata, spec } = change.task;
    const description = `${change.verb}s ${getSpecTaskType(spec)} ${quote(spec.name ?? '')}`;
    const group = groups.getOrInsert(description, { first: change, clusters: [] });
    group.clusters.push(`${metadata.namespace}/${spec.clusterRef.name}`);
  }
  return [...groups].flatMap(([description, { first, clusters }]) => {
    const names = formatTruncatedList(clusters, MAX_NAMED_CLUSTERS);
    return [
      `${description} on ${formatCount(clusters.length, 'cluster')}: ${names}`,
      ...getChangeWarnings(first),
    ];
  });
}

/** Returns warnings for an allowed request. It never throws, and returns none for other kinds. */
export async function describePolicyEffects(
  { object, oldObject }: { readonly object?: unknown; readonly oldObject?: unknown },
  context: AdmissionContext,
): Promise<string[]> {
  const { settings, clock } = context;
  const subject = object ?? oldObject;
  if (!isRecord(subject) || subject.kind !== MANAGER_POLICIES.kind) return [];
  const getInputs = (policy: unknown): JsonObject[] => [
    getRecordAt(policy, 'spec'),
    getRecordAt(policy, 'metadata', 'annotations'),
  ];
  if (
    !settings.controllers.has(POLICY_CONTROLLER) ||
    isDeepStrictEqual(getInputs(object), getInputs(oldObject))
  )
    return [];
  try {
    const { name } = (subject as unknown as ManagerPolicy).metadata;
    const policies = object ? [object as ManagerPolicy] : [];
    if (policies.some(getPolicyBlockingReason)) return [];
    const kinds = getWatchedKinds(settings).flatMap(({ role, resource }) =>
      role === 'cluster' ? resource : [],
    );
    const lists = await runWithTimeout(clock, READ_TIMEOUT, new AbortController().signal, (signal) =>
      readPolicyInputs(name, policies, kinds, context, signal),
    );
    const changes = planAllChildChanges(
      lists,
      kinds.map(({ kind }) => kind),
    ).filter(({ policy }) => policy === name);
    const selectsNothing = policies.some(
      (policy) => evaluateClusters(policy, lists.clusters, createPolicyView(lists)).selected === 0,
    );
    return [...(selectsNothing ? ['selects no cluster'] : []), ...formatChanges(changes)];
  } catch (error) {
    return [`cannot tell which clusters this changes: ${getErrorMessage(error)}`];
  }
}
