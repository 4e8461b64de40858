/** A policy's status. It depends only on Kubernetes objects, so every shard computes the same one. */
import type { Condition } from '../../api/fields.ts';
import { CHILD_METADATA } from '../../api/names.ts';
import type { KubeObject } from '../../clientset/types.ts';
import { describeOwner } from '../../model/names.ts';
import {
  buildBlockedCondition,
  buildCommonStatus,
  buildProgressingCondition,
  buildStalledCondition,
  buildUnknownCondition,
  type ConditionValue,
  findCondition,
  sanitizeStatusText,
} from '../../status/conditions.ts';
import { compareStrings, formatCount } from '../../util/format.ts';
import type { ManagerTask } from '../managertask/schema.ts';
import {
  getPolicyBlockingReason,
  isClusterSelected,
  listDesiredChildren,
  type PolicyView,
} from './changes.ts';
import { getOwningPolicy, isChild, isUpToDate, toClusterName, withAnnotation } from './children.ts';
import type { ManagerPolicy, ManagerPolicyStatus } from './schema.ts';

const MAX_WORST_CLUSTERS = 5;

/** A condition of one cluster, which is that of its worst task. */
interface ClusterCondition extends ConditionValue {
  readonly cluster: string;
  readonly task?: string;
  /** Set if the task is a tier. */
  readonly template?: string;
}

const toConditionValue = ({ status, reason, message }: Condition): ConditionValue => ({
  status,
  reason,
  message,
});

function evaluateChildReadiness(desired: ManagerTask, existing: ManagerTask | undefined): ConditionValue {
  const unwritten = "is yet to be written; if this persists, see the policy's Events";
  if (!existing) return buildProgressingCondition(`the ManagerTask ${unwritten}`);
  if (!isChild(existing, desired)) {
    return buildStalledCondition(
      'Conflict',
      'a ManagerTask of this name exists that this policy did not create; delete it',
    );
  }
  // The overlaps depend on the other policies, and are reported by the child that has the conflict.
  const { overlapsWith } = CHILD_METADATA;
  if (
    !isUpToDate(
      existing,
      withAnnotation(desired, overlapsWith, existing.metadata.annotations?.[overlapsWith]),
    )
  )
    return buildProgressingCondition(`a change to the ManagerTask ${unwritten}`);
  const ready = findCondition(existing, 'Ready');
  if (!ready || existing.status?.observedGeneration !== existing.metadata.generation) {
    return buildProgressingCondition('the ManagerTask has not been reconciled yet');
  }
  return { ...toConditionValue(ready), isStalled: findCondition(existing, 'Stalled')?.status === 'True' };
}

function evaluateChildHealth(desired: ManagerTask, existing: ManagerTask | undefined): ConditionValue {
  const healthy = existing && isChild(existing, desired) && findCondition(existing, 'Healthy');
  return healthy
    ? toConditionValue(healthy)
    : buildUnknownCondition('NotScheduled', 'Manager has no such task yet');
}

function getSeverity({ status, reason, isStalled }: ConditionValue): number {
  if (status === 'True') return 0;
  if (reason === 'Progressing' || reason === 'AwaitingFirstRun') return 1;
  return status === 'Unknown' ? 2 : isStalled ? 4 : 3;
}

const sortBySeverity = (clusterConditions: readonly ClusterCondition[]): ClusterCondition[] =>
  clusterConditions.toSorted(
    (a, b) => getSeverity(b) - getSeverity(a) || compareStrings(a.cluster, b.cluster),
  );

const isTrue = ({ status }: ConditionValue): boolean => status === 'True';

/** Once any tier of a backup has succeeded, the others need not have run: a yearly tier may wait for a year. */
function omitTiersNotYetDue(healthConditions: readonly ClusterCondition[]): ClusterCondition[] {
  const succeededTemplates = new Set(
    healthConditions.filter(isTrue).flatMap(({ template }) => template ?? []),
  );
  return healthConditions.filter(
    ({ reason, template = '' }) => reason !== 'AwaitingFirstRun' || !succeededTemplates.has(template),
  );
}

/** Returns `successCondition` if every cluster's condition is true. */
function aggregateConditions(
  clusterConditions: readonly ClusterCondition[],
  description: string,
  successCondition: ConditionValue,
): ConditionValue {
  const problems = sortBySeverity(clusterConditions.filter((item) => !isTrue(item)));
  const [worst] = problems;
  if (!worst) return successCondition;
  const summary = `${problems.length} of ${formatCount(clusterConditions.length, 'cluster')} not ${description}`;
  return { ...worst, message: `${summary}, such as ${worst.cluster}: ${worst.message}` };
}

const SELECTION_UNKNOWN = buildUnknownCondition(
  'SelectionUnknown',
  "cannot tell whether it is selected: its namespace's labels cannot be read, or its scratch annotation is invalid",
);

/** For a cluster whose config is unusable. One tenant's invalid config must not make every policy unready. */
function mayConcernPolicy(policy: ManagerPolicy, cluster: KubeObject, view: PolicyView): boolean {
  const knownSettings = { ...view.getSettings(cluster), error: undefined };
  return (
    isClusterSelected(policy, cluster, knownSettings, view) !== false ||
    view.listChildren(toClusterName(cluster)).some((task) => getOwningPolicy(task) === policy.metadata.name)
  );
}

/** Returns a `ready` and a `healthy` condition for every cluster that a valid `policy` selects or may select. */
export function evaluateClusters(
  policy: ManagerPolicy,
  clusters: readonly KubeObject[],
  view: PolicyView,
): { selected: number; ready: ClusterCondition[]; healthy: ClusterCondition[] } {
  const result = { selected: 0, ready: [] as ClusterCondition[], healthy: [] as ClusterCondition[] };
  for (const object of clusters) {
    const settings = view.getSettings(object);
    const selected = !object.metadata.deletionTimestamp && isClusterSelected(policy, object, settings, view);
    if (selected === false || (settings.error && !mayConcernPolicy(policy, object, view))) continue;
    const selectionUnknown = settings.error
      ? { ...SELECTION_UNKNOWN, message: `cannot tell whether it is selected: ${settings.error.message}` }
      : SELECTION_UNKNOWN;
    const name = toClusterName(object);
    const cluster = describeOwner(name);
    const children = selected ? listDesiredChildren(policy, name, view) : [];
    const evaluateChildren = (evaluate: typeof evaluateChildReadiness): ClusterCondition[] =>
      children.map((desired) => {
        const task = desired.metadata.name;
        const template = desired.metadata.labels?.[CHILD_METADATA.template];
        return { ...evaluate(desired, view.getTask(name.namespace, task)), cluster, task, template };
      });
    const findWorstCondition = (clusterConditions: readonly ClusterCondition[]): ClusterCondition =>
      sortBySeverity(clusterConditions)[0] ?? { ...selectionUnknown, cluster };
    result.selected += Number(selected === true);
    result.ready.push(findWorstCondition(evaluateChildren(evaluateChildReadiness)));
    result.healthy.push(findWorstCondition(omitTiersNotYetDue(evaluateChildren(evaluateChildHealth))));
  }
  return result;
}

/** `unreadable` says what could not be read, if the view is incomplete. */
export function computePolicyStatus(
  policy: ManagerPolicy,
  { clusters, view, unreadable }: { clusters: readonly KubeObject[]; view: PolicyView; unreadable?: string },
  now: number,
): ManagerPolicyStatus {
  const blockingReason = getPolicyBlockingReason(policy);
  const buildStatusWithoutCounts = (Ready: ConditionValue): ManagerPolicyStatus => {
    const Healthy = buildUnknownCondition(Ready.reason, 'the clusters cannot be counted; Ready says why');
    return buildCommonStatus(policy, { Ready, Healthy }, false, now);
  };
  if (blockingReason?.reason === 'InvalidSpec')
    return buildStatusWithoutCounts(buildBlockedCondition(blockingReason));
  if (unreadable)
    return buildStatusWithoutCounts(buildUnknownCondition('SyncFailed', `cannot read ${unreadable}`));

  const { selected, ready, healthy } = evaluateClusters(policy, clusters, view);
  const none = { reason: 'NoClusters', message: 'no cluster matches the selectors' };
  const buildTrueCondition = (reason: string, message: string): ConditionValue => ({
    status: 'True',
    reason,
    message,
  });
  const conditions =
    ready.length === 0
      ? {
          Ready: buildTrueCondition(none.reason, none.message),
          Healthy: buildUnknownCondition(none.reason, none.message),
        }
      : {
          Ready: aggregateConditions(
            ready,
            'ready',
            buildTrueCondition('InSync', 'Manager has the tasks of every selected cluster'),
          ),
          Healthy: aggregateConditions(
            healthy,
            'known to be healthy',
            buildTrueCondition('RunSucceeded', 'all tasks succeed on time'),
          ),
        };
  // A task that is waiting for its first run has no problem, and an unknown health is explained by Ready.
  const problems = [
    ...ready.filter((item) => !isTrue(item)),
    ...healthy.filter(({ status }) => status === 'False'),
  ];
  const worst = new Map<string, ClusterCondition>();
  for (const item of sortBySeverity(problems)) {
    if (worst.size < MAX_WORST_CLUSTERS) worst.getOrInsert(item.cluster, item);
  }
  const listed = [...worst.values()].map(({ cluster, task, reason, message }) => ({
    cluster,
    task,
    reason,
    message: sanitizeStatusText(message),
  }));
  return {
    ...buildCommonStatus(
      policy,
      { ...conditions, ...(blockingReason && { Ready: buildBlockedCondition(blockingReason) }) },
      true,
      now,
    ),
    selected,
    ready: ready.filter(isTrue).length,
    healthy: healthy.filter(isTrue).length,
    worst: listed.length > 0 ? listed : undefined,
  };
}
