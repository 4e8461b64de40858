/**
 * Keeps a copy from displacing its source, and detects a copy that cannot start.
 *
 * A ScyllaCluster has no field for a priority class, so the source cannot preempt the copy. Pod anti-affinity does not
 * help either: it has no effect while a Pod of the source is being recreated, and then repels that Pod. So the copy
 * excludes the source's Kubernetes nodes by name, and is deleted if the source lacks a node nevertheless.
 */
import { getRecordAt } from '../../api/schema-validation.ts';
import { REQUIRED_AFFINITY } from '../../kinds/managerdrill/copy-rules.ts';
import { asArray, filterRecords, type JsonObject } from '../../util/json.ts';
import { MINUTE } from '../../util/time.ts';
import { type DrillCluster, findTrueCondition, type ObjectCondition, type Pod } from './resources.ts';
import type { DrillFailure } from './scratch-validation.ts';

/** Long enough for a cluster autoscaler to add a node. */
export const SCHEDULING_TIMEOUT = 10 * MINUTE;

/** The operator also reports transient errors, such as write conflicts, as `Degraded`. */
const DEGRADED_TIMEOUT = 5 * MINUTE;

/** Returns `placement`, restricted to the nodes on which none of `sourcePods` runs. */
export function excludeSourceNodes(placement: JsonObject, sourcePods: readonly Pod[]): JsonObject {
  const nodeNames = [...new Set(sourcePods.flatMap(({ spec }) => spec?.nodeName ?? []))].sort();
  if (nodeNames.length === 0) return placement;
  // A field requirement takes exactly one value.
  const exclusions = nodeNames.map((name) => ({ key: 'metadata.name', operator: 'NotIn', values: [name] }));
  const nodeAffinity = getRecordAt(placement, 'nodeAffinity');
  const terms = filterRecords(getRecordAt(nodeAffinity, REQUIRED_AFFINITY).nodeSelectorTerms);
  // A node needs to match only one term, so each term gets every exclusion.
  const nodeSelectorTerms = (terms.length > 0 ? terms : [{}]).map((term: JsonObject) => ({
    ...term,
    matchFields: [...asArray(term.matchFields), ...exclusions],
  }));
  return { ...placement, nodeAffinity: { ...nodeAffinity, [REQUIRED_AFFINITY]: { nodeSelectorTerms } } };
}

const findUnschedulableCondition = ({ status }: Pod): ObjectCondition | undefined =>
  status?.conditions?.find(({ type, reason }) => type === 'PodScheduled' && reason === 'Unschedulable');

/** Describes a member of `source` that the scheduler rejected or that has no Pod, as when a quota is exhausted. */
export function describeDisplacedMember(
  source: DrillCluster,
  sourcePods: readonly Pod[],
): string | undefined {
  for (const pod of sourcePods) {
    const condition = findUnschedulableCondition(pod);
    if (condition) return `Pod ${pod.metadata.name} of the source is unschedulable: ${condition.message}`;
  }
  const memberCount = source.status?.members ?? 0;
  return sourcePods.length < memberCount
    ? `the source has ${sourcePods.length} Pods for ${memberCount} members`
    : undefined;
}

/** Describes a member of `source` whose node is unknown, and so cannot be excluded. */
export function describeUnscheduledMember(
  source: DrillCluster,
  sourcePods: readonly Pod[],
): string | undefined {
  const pendingPod = sourcePods.find(({ spec }) => !spec?.nodeName);
  return (
    describeDisplacedMember(source, sourcePods) ??
    (pendingPod && `Pod ${pendingPod.metadata.name} of the source has no node`)
  );
}

/** Returns the reason why `copy`, which is not available yet, is not expected to become so. */
export function findStartupFailure(
  copy: DrillCluster,
  copyPods: readonly Pod[],
  now: number,
): DrillFailure | undefined {
  const { name, creationTimestamp = '' } = copy.metadata;
  const getAge = (condition?: ObjectCondition): number =>
    now - Date.parse(condition?.lastTransitionTime ?? creationTimestamp);
  const degraded = findTrueCondition(copy, 'Degraded');
  if (degraded && getAge(degraded) >= DEGRADED_TIMEOUT)
    return {
      reason: 'Degraded',
      message: `scylla-operator reports ${degraded.reason} for ScyllaCluster ${name}: ${degraded.message}`,
    };
  for (const pod of copyPods) {
    const condition = findUnschedulableCondition(pod);
    if (condition && getAge(condition) >= SCHEDULING_TIMEOUT)
      return {
        reason: 'Unschedulable',
        message:
          `Pod ${pod.metadata.name} fits no node that spec.scratch.copyOfSource.placement allows ` +
          `and the source does not use: ${condition.message}`,
      };
  }
  if (copyPods.length > 0 || getAge() < SCHEDULING_TIMEOUT) return undefined;
  return {
    reason: 'Unschedulable',
    message: `no Pod was created for ScyllaCluster ${name}; see the Events of its StatefulSets, and the operator's log`,
  };
}
