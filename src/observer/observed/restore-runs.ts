/** Reads the restore details that the task list lacks: its stage, failure cause and pending cleanup. */
import type { ClusterClient } from '../../managerclient/client.ts';
import { classifyPermanentFailure, ManagerError } from '../../managerclient/errors.ts';
import type { DesiredState, ObservedTask, RestoreRun } from '../../model/index.ts';
import { parseOwnerLabel } from '../../planner/labels.ts';
import { canSucceedIncomplete, isComplete, isTableRestore } from '../../planner/restore/state-machine.ts';
import { isRestore, readRestoreProgress } from '../../tasktypes/restore.ts';

async function readRestoreRun(
  cluster: ClusterClient,
  task: ObservedTask,
  signal: AbortSignal,
): Promise<RestoreRun> {
  const { run, progress: wire } = await cluster.getRawProgress(task, undefined, signal);
  const cause = run.status === 'ERROR' ? run.cause : undefined;
  const latest = {
    id: run.id,
    cause,
    permanentFailure: cause === undefined ? undefined : classifyPermanentFailure(cause),
  };
  const progress = readRestoreProgress(wire, isTableRestore(task));
  if (progress?.leftUndone || !isTableRestore(task) || run.status === 'RUNNING' || run.status === 'DONE')
    return { ...latest, ...progress };

  // A run that failed its initial checks has no progress, so `leftUndone` comes from an earlier run.
  const { runs, isComplete: isWholeHistory } = await cluster.listRecentRuns(task, signal);
  for (const { id, status } of runs.filter((item) => item.id !== run.id)) {
    if (status === 'DONE') return { ...latest, changedNothing: true };
    const previousProgress = readRestoreProgress(
      (await cluster.getRawProgress(task, id, signal)).progress,
      true,
    );
    if (previousProgress?.leftUndone) return { ...latest, ...previousProgress };
  }
  return { ...latest, ...progress, changedNothing: runs.length > 0 && isWholeHistory };
}

/** Adds `restoreRun` to the tasks where it can affect the plan. Each costs a request, and most clusters have none. */
export async function withRestoreRuns(
  tasks: readonly ObservedTask[],
  { desiredClusters }: DesiredState,
  version: string,
  cluster: ClusterClient,
  signal: AbortSignal,
): Promise<ObservedTask[]> {
  const pending = desiredClusters.flatMap(({ restores }) => restores).filter((item) => !isComplete(item));
  const needsRunDetails = (task: ObservedTask): boolean => {
    if (!isRestore(task) || task.state === 'NEW') return false;
    const owner = parseOwnerLabel(task.labels);
    const isPending = pending.some((restore) => restore.owner.uid === owner?.uid);
    if (task.state === 'DONE') return isPending && canSucceedIncomplete(task, version);
    if (isTableRestore(task)) return owner !== undefined || pending.length > 0;
    return isPending;
  };
  const results: ObservedTask[] = [];
  let isResponsive = true;
  for (const task of tasks) {
    try {
      results.push(
        isResponsive && needsRunDetails(task)
          ? { ...task, restoreRun: await readRestoreRun(cluster, task, signal) }
          : task,
      );
    } catch (error) {
      if (!(error instanceof ManagerError)) throw error;
      // After one read without a response, further reads would only add their timeouts to the reconcile.
      isResponsive = error.failure === 'rejected' || error.failure === 'notFound';
      results.push(task);
    }
  }
  return results;
}
