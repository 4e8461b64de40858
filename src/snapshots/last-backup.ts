/** What Manager says of a backup task's last successful run, and so what its bucket should hold. */
import type { BackupRun } from '../backup/snapshot.ts';
import type { ClusterClient, TaskId } from '../managerclient/client.ts';
import type { ObservedTask } from '../model/index.ts';
import { readBackupRun } from './backup-runs.ts';

export type InventoryBackupTask = Pick<
  ObservedTask,
  'id' | 'type' | 'enabled' | 'parked' | 'properties' | 'lastSuccess'
>;

/** Undefined if Manager no longer has that run, or its tag. */
export async function readLastBackup(
  client: ClusterClient,
  task: TaskId,
  signal: AbortSignal,
): Promise<BackupRun | undefined> {
  for await (const run of client.iterateRuns(task, signal)) {
    if (run.status === 'DONE') return readBackupRun(client, task, run, signal);
  }
  return undefined;
}
