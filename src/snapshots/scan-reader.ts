import type { BackupRun, Snapshot } from '../backup/snapshot.ts';
import type { ManagerClient } from '../managerclient/client.ts';
import type { ObservedNode } from '../model/index.ts';
import { readSnapshotHostIds } from './contents.ts';
import { type InventoryBackupTask, readLastBackup } from './last-backup.ts';
import { type BucketReader, listSnapshots } from './listing.ts';

/** The reads of one cluster scan, shared by its backups. */
export interface ClusterScanReader {
  getLastBackup(task: InventoryBackupTask): Promise<BackupRun | undefined>;
  listSnapshots(buckets: readonly string[], after: number | undefined): Promise<Snapshot[]>;
  listNodes(): Promise<ObservedNode[]>;
  readHostIds(snapshot: Snapshot): Promise<string[] | undefined>;
  /** By Manager's clock. */
  now(): number;
}

function memoize<A extends unknown[], T>(read: (...args: A) => T): (...args: A) => T {
  const cache = new Map<string, T>();
  return (...args) => cache.getOrInsertComputed(JSON.stringify(args), () => read(...args));
}

export function createScanReader(
  manager: ManagerClient,
  reader: BucketReader,
  clusterId: string,
  signal: AbortSignal,
): ClusterScanReader {
  const client = manager.forCluster(clusterId);
  return {
    getLastBackup: memoize((task) => readLastBackup(client, task, signal)),
    listSnapshots: memoize((locations, after) =>
      listSnapshots(reader, { locations, clusterIds: [clusterId], after }, signal),
    ),
    listNodes: memoize(() => client.listNodes(signal)),
    readHostIds: (snapshot) => readSnapshotHostIds(reader, snapshot, signal),
    now: () => manager.now(),
  };
}
