/**
 * Selects the clusters of each valid policy, and plans the changes that policies require to the ManagerTasks of one
 * cluster. It is pure, and `plan` and the daemon share it.
 */
import { readAnnotations } from '../../api/annotations.ts';
import { CHILD_METADATA, formatFieldProblem, OPERATOR_OPT_OUT } from '../../api/names.ts';
import { validateAsKind } from '../../api/validation.ts';
import type { KubeObject } from '../../clientset/types.ts';
import type { ClusterSettings } from '../../model/cluster-settings.ts';
import type { BlockingReason } from '../../model/index.ts';
import { describeOwner } from '../../model/names.ts';
import { findCondition } from '../../status/conditions.ts';
import {
  type LabelRequirement,
  type Labels,
  matchesSelector,
  type Selector,
} from '../../util/kube-syntax.ts';
import type { ManagerTask } from '../managertask/schema.ts';
import { getSpecTaskType, parseOverlaps } from '../managertask/translate.ts';
import { findParentCluster, isExcludedFromManager } from '../operator-objects.ts';
import {
  buildChildTasks,
  buildUpdatedChild,
  type ClusterName,
  getOwningPolicy,
  getTaskCluster,
  isChild,
  isUpToDate,
  toClusterName,
  withAnnotation,
  withCarriedRetention,
} from './children.ts';
import { managerPolicyKind } from './kind.ts';
import type { LabelSelector, ManagerPolicy } from './schema.ts';

/** Kubernetes gives every namespace this label, so a selector that uses no other needs no read of namespaces. */
const NAMESPACE_NAME = 'kubernetes.io/metadata.name';

/** Undefined if the namespace's labels are not known. */
export type NamespaceLabels = (namespace: string) => Labels | undefined;

export function toSelector({ matchLabels = {}, matchExpressions = [] }: LabelSelector = {}): Selector {
  const operators = { In: 'in', NotIn: 'notin', Exists: 'exists', DoesNotExist: 'absent' } as const;
  return [
    ...Object.entries(matchLabels).map(([key, value]): LabelRequirement => ({
      key,
      operator: 'in',
      values: [value],
    })),
    ...matchExpressions.map(({ key, operator, values = [] }) => ({
      key,
      operator: operators[operator],
      values,
    })),
  ];
}

export const needsNamespaceLabels = ({ spec }: ManagerPolicy): boolean =>
  toSelector(spec.namespaceSelector).some(({ key }) => key !== NAMESPACE_NAME);

/** Whether its status names a task in Manager, and does not say that its cluster has opted out and is unregistered. */
export const isInManager = (task: ManagerTask): boolean =>
  task.status?.taskId !== undefined && !findCondition(task, 'Ready')?.message?.includes(OPERATOR_OPT_OUT);

/**
 * The operator neither makes nor removes a registration for a cluster that has its opt-out. One from before the operator's
 * upgrade therefore stays, and its tasks run until their status says that it is gone.
 */
function hasRemainingRegistration(cluster: KubeObject, settings: ClusterSettings, view: PolicyView): boolean {
  return settings.isOperatorInCharge === true && view.listChildren(toClusterName(cluster)).some(isInManager);
}

/** Undefined if the selection cannot be determined. The tasks of such a cluster are left unchanged. */
export function isClusterSelected(
  policy: ManagerPolicy,
  cluster: KubeObject,
  settings: ClusterSettings,
  view: PolicyView,
): boolean | undefined {
  const { namespace = '' } = cluster.metadata;
  const { labels, scratch, error } = settings;
  const isExcluded =
    isExcludedFromManager(cluster, settings) && !hasRemainingRegistration(cluster, settings, view);
  if (scratch || isExcluded || findParentCluster(cluster.metadata)) return false;
  if (error) return undefined;
  if (!matchesSelector(toSelector(policy.spec.clusterSelector), labels)) return false;
  const labelsOfNamespace = needsNamespaceLabels(policy) ? view.getNamespaceLabels(namespace) : {};
  if (!labelsOfNamespace) return undefined;
  if (
    !matchesSelector(toSelector(policy.spec.namespaceSelector), {
      ...labelsOfNamespace,
      [NAMESPACE_NAME]: namespace,
    })
  )
    return false;
  return scratch === undefined || isExcluded === undefined ? undefined : true;
}

/**
 * The Kubernetes state that policies depend on. An absent object counts as nonexistent, so the view must be complete.
 */
export interface PolicyView {
  readonly policies: readonly ManagerPolicy[];
  readonly getNamespaceLabels: NamespaceLabels;
  getCluster(name: ClusterName): KubeObject | undefined;
  readonly getSettings: (cluster: KubeObject) => ClusterSettings;
  getTask(namespace: string, name: string): ManagerTask | undefined;
  /** The cluster's tasks that some policy controls. */
  listChildren(cluster: ClusterName): readonly ManagerTask[];
  /** Undefined in a preview, which writes nothing. */
  readonly now?: number;
}

/** `task` is the desired child, or the one to delete. `policy` is a name, since the policy may have been deleted. */
export type ChildChange = { readonly policy: string; readonly task: ManagerTask } & (
  | { readonly verb: 'create' }
  | { readonly verb: 'update'; readonly existing: ManagerTask }
  | { readonly verb: 'delete' }
);

function validatePolicy(policy: ManagerPolicy): BlockingReason | undefined {
  const { errors } = validateAsKind(managerPolicyKind, policy);
  if (errors.length > 0) return { reason: 'InvalidSpec', message: errors.map(formatFieldProblem).join('; ') };
  if (policy.metadata.deletionTimestamp) return { reason: 'Paused', message: 'the policy is being deleted' };
  if (!readAnnotations(policy.metadata).values.paused) return undefined;
  return { reason: 'Paused', message: 'the policy is paused, so its ManagerTasks stay as they are' };
}

/** Memoized, since a policy is validated once for each cluster and cached objects are immutable. */
const blockingReasons = new WeakMap<ManagerPolicy, BlockingReason | undefined>();

/** Returns the reason that blocks all changes by `policy`, if any. */
export function getPolicyBlockingReason(policy: ManagerPolicy): BlockingReason | undefined {
  return blockingReasons.getOrInsertComputed(policy, validatePolicy);
}

/** The children that `policy` gives a cluster that it selects, whatever other policies select it. */
export function listDesiredChildren(
  policy: ManagerPolicy,
  cluster: ClusterName,
  view: PolicyView,
): ManagerTask[] {
  return policy.spec.tasks
    .flatMap((template) => buildChildTasks(policy, cluster, template))
    .map((desired) =>
      withCarriedRetention(desired, view.getTask(cluster.namespace, desired.metadata.name), view.now),
    );
}

const getTaskKey = ({ spec }: ManagerTask): string => `${getSpecTaskType(spec)}/${spec.name}`;

/**
 * The names of the other children that declare the task of `desired`. The planner never gives it their task, so a child
 * that is deleted and created again keeps its own. An undecided policy may still want a child that `existing` lists.
 */
function findOverlaps(
  desired: ManagerTask,
  childrenByTask: ReadonlyMap<string, readonly ManagerTask[]>,
  existing: ManagerTask | undefined,
): string[] {
  const overlapping = (childrenByTask.get(getTaskKey(desired)) ?? [])
    .filter((other) => other !== desired)
    .map(({ metadata }) => metadata.name);
  return [...new Set([...overlapping, ...(existing ? parseOverlaps(existing.metadata) : [])])].sort();
}

function diffChild(desired: ManagerTask, existing: ManagerTask | undefined): ChildChange[] {
  const policy = getOwningPolicy(desired) ?? '';
  if (!existing) return [{ verb: 'create', policy, task: desired }];
  if (!isChild(existing, desired) || existing.metadata.deletionTimestamp || isUpToDate(existing, desired))
    return [];
  return [{ verb: 'update', policy, task: buildUpdatedChild(existing, desired), existing }];
}

/** The shard that selects a cluster writes its children. After the cluster is deleted, any shard may delete them. */
export function planChildChanges(
  name: ClusterName,
  view: PolicyView,
  isInShard: (labels: Labels) => boolean = () => true,
): ChildChange[] {
  const cluster = view.getCluster(name);
  if (cluster && !isInShard(view.getSettings(cluster).labels)) return [];
  // Its children are deleted after it is. Its namespace may be terminating too, and would then reject new objects.
  if (cluster?.metadata.deletionTimestamp) return [];
  const settings = cluster && view.getSettings(cluster);
  const undecided = new Set<string>();
  const desiredChildren: ManagerTask[] = [];
  for (const policy of view.policies) {
    const selected = getPolicyBlockingReason(policy)
      ? undefined
      : !!cluster && !!settings && isClusterSelected(policy, cluster, settings, view);
    if (selected === undefined) undecided.add(policy.metadata.name);
    if (selected) desiredChildren.push(...listDesiredChildren(policy, name, view));
  }
  const desiredNames = new Set(desiredChildren.map(({ metadata }) => metadata.name));
  const childrenByTask = Map.groupBy(desiredChildren, getTaskKey);
  const changes = desiredChildren.flatMap((desired) => {
    const existing = view.getTask(name.namespace, desired.metadata.name);
    const overlaps = findOverlaps(desired, childrenByTask, undecided.size > 0 ? existing : undefined);
    return diffChild(withAnnotation(desired, CHILD_METADATA.overlapsWith, overlaps.join(',')), existing);
  });
  for (const task of view.listChildren(name)) {
    const policy = getOwningPolicy(task);
    if (
      !policy ||
      undecided.has(policy) ||
      desiredNames.has(task.metadata.name) ||
      task.metadata.deletionTimestamp
    )
      continue;
    changes.push({ verb: 'delete', policy, task });
  }
  return changes;
}

export interface PolicyInputLists {
  readonly policies: readonly ManagerPolicy[];
  readonly namespaces: readonly KubeObject[];
  readonly clusters: readonly KubeObject[];
  readonly tasks: readonly ManagerTask[];
  readonly getSettings: PolicyView['getSettings'];
}

/** Applies policies to lists of objects, for callers that have no informer caches. */
export function createPolicyView({
  policies,
  namespaces,
  clusters,
  tasks,
  getSettings,
}: PolicyInputLists): PolicyView {
  const labels = new Map(namespaces.map(({ metadata }) => [metadata.name, metadata.labels ?? {}]));
  const clustersByName = new Map(clusters.map((cluster) => [describeOwner(toClusterName(cluster)), cluster]));
  const byName = new Map(tasks.map((task) => [`${task.metadata.namespace}/${task.metadata.name}`, task]));
  const children = Map.groupBy(tasks.filter(getOwningPolicy), (task) => describeOwner(getTaskCluster(task)));
  return {
    policies,
    getSettings,
    getNamespaceLabels: (name) => labels.get(name),
    getCluster: (name) => clustersByName.get(describeOwner(name)),
    getTask: (namespace, name) => byName.get(`${namespace}/${name}`),
    listChildren: (name) => children.get(describeOwner(name)) ?? [],
  };
}

/** `kinds` are the kinds of cluster that were listed. A child of any other kind of cluster is left alone. */
export function planAllChildChanges(
  lists: PolicyInputLists,
  kinds: readonly string[],
  isInShard?: (labels: Labels) => boolean,
): ChildChange[] {
  const view = createPolicyView(lists);
  const names = [
    ...lists.clusters.map(toClusterName),
    ...lists.tasks.filter(getOwningPolicy).map(getTaskCluster),
  ];
  return [...new Map(names.map((name) => [describeOwner(name), name])).values()]
    .filter(({ kind }) => kinds.includes(kind))
    .flatMap((name) => planChildChanges(name, view, isInShard));
}
