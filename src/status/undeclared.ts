/** Evaluates the tasks and clusters in Manager that no object declares. Only the commands read their runs. */
import type { ClusterContents } from '../backup/data-parts.ts';
import type { ObservedTask, Plan, PlanInput } from '../model/index.ts';
import type { BackupCheck } from '../model/inventory.ts';
import type { RunHistory } from '../model/status-input.ts';
import { parseOwnerLabel } from '../planner/labels.ts';
import { evaluateSnapshotHealth } from './health.ts';
import { evaluateProtection } from './recoverability.ts';
import { evaluateRecoveryPoint } from './recovery-point.ts';
import { evaluateTaskHealth } from './run-status.ts';
import type { UndeclaredTaskStatus, UnownedClusterStatus } from './types.ts';
import { describeUnmatchedGlobs } from './unmatched-globs.ts';

/** Returns the tasks of an owned cluster that no object declares. */
export function listUndeclaredTasks(plan: Plan, input: PlanInput): ObservedTask[] {
  if (!plan.owningCluster) return [];
  const matched = new Set(plan.matches.values());
  // Only a restore's latest step is matched. Its earlier step belongs to the same restore.
  const restores = new Set<string | undefined>(plan.owningCluster.restores.map(({ owner }) => owner.uid));
  return input.observed.tasks.filter(
    (task) => !matched.has(task) && !restores.has(parseOwnerLabel(task.labels)?.uid),
  );
}

/** `history` and `backups` are keyed by the task's ID in Manager. */
export function evaluateUndeclaredTask(
  task: ObservedTask,
  history: RunHistory,
  backups: ReadonlyMap<string, BackupCheck> | undefined,
  contents: ClusterContents,
): UndeclaredTaskStatus {
  const runs = history.runs.get(task.id);
  return {
    task,
    runs: runs && evaluateTaskHealth(task, runs),
    snapshotHealth: evaluateSnapshotHealth(backups?.get(task.id)),
    unmatchedGlobs: describeUnmatchedGlobs(task, contents),
  };
}

export function computeUnownedClusterStatus(
  tasks: readonly ObservedTask[],
  history: RunHistory,
  backups: ReadonlyMap<string, BackupCheck>,
  contents: ClusterContents,
  now: number,
): UnownedClusterStatus {
  const protection = evaluateProtection(tasks, now);
  const checkedTasks = tasks.map((task) => ({ task, snapshots: backups.get(task.id) }));
  return {
    protection,
    ...evaluateRecoveryPoint({ ...contents, tasks: checkedTasks, protection, now }),
    tasks: tasks.map((task) => evaluateUndeclaredTask(task, history, backups, contents)),
  };
}
