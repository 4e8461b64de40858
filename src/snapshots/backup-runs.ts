/** What only the run that took a snapshot can tell: whether all its files were uploaded, and how it is locked. */
import { parseTagTime } from '../api/values.ts';
import type { BackupRun, Snapshot } from '../backup/snapshot.ts';
import type { ClusterClient, TaskId } from '../managerclient/client.ts';
import type { Run } from '../model/index.ts';
import { readProgress } from '../tasktypes/lookup.ts';
import { asCount } from '../tasktypes/run-progress.ts';
import { asArray, asString, isRecord } from '../util/json.ts';
import { DAY, SECOND } from '../util/time.ts';

function parseLock(mode: string, days: number, began: number): BackupRun['lock'] {
  if (mode === 'event-based-hold') return { mode, until: undefined };
  return mode === 'locked' || mode === 'unlocked' ? { mode, until: began + days * DAY } : undefined;
}

/** `run` has ended as `DONE`. Undefined if Manager no longer has its tag. */
export async function readBackupRun(
  client: ClusterClient,
  task: TaskId,
  run: Run,
  signal: AbortSignal,
): Promise<BackupRun | undefined> {
  if (!run.id) return undefined;
  const { progress } = await client.getRawProgress(task, run.id, signal);
  const fields = isRecord(progress) ? progress : {};
  const tag = asString(fields.snapshot_tag);
  const began = parseTagTime(tag);
  if (began === undefined) return undefined;
  const isResumed = began + SECOND <= (run.startTime ?? 0);
  return {
    tag,
    began,
    ended: Math.max(run.endTime ?? 0, began),
    datacenters: asArray(fields.dcs).map(asString),
    hasMissingFiles: isResumed && (readProgress(task.type, progress).share ?? 1) < 1,
    lock: parseLock(asString(fields.retention_lock_mode), asCount(fields.retention_days), began),
  };
}

/**
 * The successful runs of `task` that ended at `since` or later. Each costs a request, so unless `includeAll` is set,
 * only those that follow an unfinished run are read: no other can have resumed one.
 */
export async function listBackupRuns(
  client: ClusterClient,
  task: TaskId,
  { since, includeAll = false }: { readonly since: number; readonly includeAll?: boolean },
  signal: AbortSignal,
): Promise<BackupRun[]> {
  const runs: Run[] = [];
  for await (const run of client.iterateRuns(task, signal)) {
    runs.push(run);
    if ((run.endTime ?? Infinity) < since) break;
  }
  const backupRuns: BackupRun[] = [];
  for (const [index, run] of runs.entries()) {
    const followsUnfinished = (runs[index + 1] ?? run).status !== 'DONE';
    if (run.status !== 'DONE' || !(includeAll || followsUnfinished)) continue;
    const backupRun = await readBackupRun(client, task, run, signal);
    if (backupRun) backupRuns.push(backupRun);
  }
  return backupRuns;
}

/** False if the snapshot's task is not among `backups`, or Manager no longer has its run. */
export async function hasMissingFiles(
  client: ClusterClient,
  backups: readonly TaskId[],
  { taskId, tag, time }: Snapshot,
  signal: AbortSignal,
): Promise<boolean> {
  const task = backups.find(({ id }) => id === taskId);
  const runs = task ? await listBackupRuns(client, task, { since: time }, signal) : [];
  return runs.some((run) => run.tag === tag && run.hasMissingFiles);
}
