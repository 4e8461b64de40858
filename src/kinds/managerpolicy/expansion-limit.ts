/** Limits how far a command expands policies, since a small file can multiply templates by clusters. */
import { describeOwner } from '../../model/names.ts';
import { getOwningPolicy, toClusterName } from './children.ts';
import {
  createPolicyView,
  getPolicyBlockingReason,
  isClusterSelected,
  listDesiredChildren,
  type PolicyInputLists,
} from './changes.ts';
import type { ManagerPolicy } from './schema.ts';

/** Ten for each of 10,000 clusters. */
export const MAX_ADDED_TASKS = 100_000;
/** Each policy's selectors are matched against each cluster. */
const MAX_POLICY_CLUSTER_PAIRS = 2_000_000;
/** Planning compares each task of a cluster with every other. A real cluster has only a few. */
export const MAX_TASKS_PER_CLUSTER = 2500;

export interface ExpansionError {
  /** The policy at which the limit is exceeded. */
  readonly policy: ManagerPolicy;
  /** A predicate for a sentence about that policy. */
  readonly message: string;
}

/** Counts the ManagerTasks that the policies would add to those in `lists`, without building them. */
export function findExpansionError(lists: PolicyInputLists): ExpansionError | undefined {
  const { policies, clusters, tasks } = lists;
  const excessPolicy = policies[Math.floor(MAX_POLICY_CLUSTER_PAIRS / clusters.length)];
  if (excessPolicy) {
    const message = `makes ${policies.length} policies times ${clusters.length} clusters exceed the limit of ${MAX_POLICY_CLUSTER_PAIRS}; check fewer at once`;
    return { policy: excessPolicy, message };
  }

  const view = createPolicyView(lists);
  const activePolicies = policies.filter((policy) => !getPolicyBlockingReason(policy));
  const childCounts = new Map<ManagerPolicy, number>();
  let addedCount = -tasks.filter(getOwningPolicy).length;
  for (const cluster of clusters) {
    const [name, settings] = [toClusterName(cluster), view.getSettings(cluster)];
    let clusterCount = 0;
    for (const policy of activePolicies) {
      if (!isClusterSelected(policy, cluster, settings, view)) continue;
      const count = childCounts.getOrInsertComputed(
        policy,
        () => listDesiredChildren(policy, name, view).length,
      );
      addedCount += count;
      clusterCount += count;
      if (addedCount > MAX_ADDED_TASKS)
        return {
          policy,
          message: `makes the policies expand beyond the limit of ${MAX_ADDED_TASKS} new tasks; check fewer policies or clusters at once`,
        };
      if (clusterCount > MAX_TASKS_PER_CLUSTER)
        return {
          policy,
          message: `makes ${describeOwner(name)} exceed the limit of ${MAX_TASKS_PER_CLUSTER} tasks`,
        };
    }
  }
  return undefined;
}
