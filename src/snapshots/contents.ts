/** Reads what one snapshot contains: its tables, its schema and its host IDs. */
import {
  getBucket,
  getBuckets,
  getTaskLocations,
  type BackupRun,
  type Snapshot,
} from '../backup/snapshot.ts';
import type { ManagerClient } from '../managerclient/client.ts';
import { isManagerError, ManagerError } from '../managerclient/errors.ts';
import { getCapabilities } from '../model/capabilities.ts';
import type { SchemaGrace, SchemaStatement } from '../model/index.ts';
import type { InventoryRequest, SchemaCheck } from '../model/inventory.ts';
import { getTaskType } from '../tasktypes/lookup.ts';
import { summarizeSchema } from '../tasktypes/table-summary.ts';
import { compareStrings } from '../util/format.ts';
import { type InventoryBackupTask, readLastBackup } from './last-backup.ts';
import type { BucketReader } from './listing.ts';

export interface TableContents {
  readonly keyspace: string;
  readonly table: string;
  readonly nodes: number;
  readonly size: number;
}

export interface SnapshotContents {
  /** Those of the cluster that was backed up. Its schema can be restored only where they have the same names. */
  readonly datacenters: readonly string[];
  readonly tables: readonly TableContents[];
}

export async function readContents(
  reader: BucketReader,
  { locations, clusterId, tag }: Snapshot,
  keyspace: readonly string[] | undefined,
  signal: AbortSignal,
): Promise<SnapshotContents> {
  const datacenters = new Set<string>();
  const tables = new Map<string, { keyspace: string; table: string; size: number; nodes: Set<string> }>();
  for (const location of locations) {
    for (const files of await reader.listFiles({ location, clusterId, tag, keyspace }, signal)) {
      const { datacenter, node } = files;
      const key = `${files.keyspace}.${files.table}`;
      const sum = tables.get(key) ?? {
        keyspace: files.keyspace,
        table: files.table,
        size: 0,
        nodes: new Set(),
      };
      tables.set(key, { ...sum, size: sum.size + files.size, nodes: sum.nodes.add(node) });
      datacenters.add(datacenter);
    }
  }
  return {
    datacenters: [...datacenters].sort(compareStrings),
    tables: [...tables]
      .sort(([a], [b]) => compareStrings(a, b))
      .map(([, sum]) => ({ ...sum, nodes: sum.nodes.size })),
  };
}

/**
 * Undefined if the snapshot was taken without its schema. Needs the `snapshotSchema` capability. Here Manager asks only one node, so
 * where not every node may read the bucket, give the `locations` with their datacenters.
 */
export async function readSchema(
  reader: BucketReader,
  snapshot: Pick<Snapshot, 'tag' | 'clusterId' | 'taskId' | 'locations'>,
  locations: readonly string[],
  signal: AbortSignal,
): Promise<SchemaStatement[] | undefined> {
  const { tag, clusterId, taskId } = snapshot;
  const [bucket = ''] = snapshot.locations;
  const location = locations.find((item) => getBucket(item) === bucket) ?? bucket;
  try {
    return await reader.getSchema({ location, tag, clusterId, taskId }, signal);
  } catch (error) {
    if (isManagerError(error, 'rejected') && error.rejectionReason === 'noSchema') return undefined;
    throw error;
  }
}

/** The task whose last success has the latest schema. Undefined if there is none that this Manager could show. */
export function findSchemaBackup(
  tasks: readonly InventoryBackupTask[],
  managerVersion: string,
): InventoryBackupTask | undefined {
  if (!getCapabilities(managerVersion).snapshotSchema) return undefined;
  return tasks
    .filter(
      (task) =>
        getTaskType(task.type).takesSnapshot?.(task.properties) &&
        task.lastSuccess &&
        task.properties.skip_schema !== true,
    )
    .sort((a, b) => (b.lastSuccess ?? 0) - (a.lastSuccess ?? 0))[0];
}

/** A backup writes nothing to the location of a datacenter that it leaves out, nor to a default that none needs. */
function getWrittenLocations(task: InventoryBackupTask, { datacenters }: BackupRun): string[] {
  const all = getTaskLocations(task);
  const withPrefix = (prefix: string): string | undefined =>
    all.findLast((item) => item === prefix + getBucket(item));
  const written = datacenters.flatMap((dc) => withPrefix(`${dc}:`) ?? withPrefix('') ?? []);
  return written.length > 0 ? written : all;
}

/**
 * The grace period for repairs, as the schema in a cluster's latest snapshot gives it. Undefined if the snapshot has no
 * schema. It reads one file, and no manifest.
 */
export async function readSnapshotGrace(
  reader: BucketReader,
  {
    clusterId,
    task,
    last,
    keyspaceSelections,
  }: Pick<InventoryRequest, 'clusterId' | 'keyspaceSelections'> & {
    readonly task: InventoryBackupTask;
    readonly last: BackupRun;
  },
  signal: AbortSignal,
): Promise<SchemaGrace | undefined> {
  const locations = getWrittenLocations(task, last);
  const snapshot = { tag: last.tag, clusterId, taskId: task.id, locations: getBuckets(locations) };
  const statements = await readSchema(reader, snapshot, locations, signal);
  return statements && summarizeSchema(statements, keyspaceSelections);
}

/** For a command, which has no inventory. An error from Manager is returned as `failure`. */
export async function readSchemaCheck(
  manager: ManagerClient,
  {
    clusterId,
    tasks,
    managerVersion,
    keyspaceSelections,
  }: Pick<InventoryRequest, 'clusterId' | 'tasks' | 'managerVersion' | 'keyspaceSelections'>,
  signal: AbortSignal,
): Promise<SchemaCheck> {
  const client = manager.forCluster(clusterId);
  try {
    const task = findSchemaBackup(tasks, managerVersion);
    const last = task && (await readLastBackup(client, task, signal));
    return {
      grace:
        last &&
        (await readSnapshotGrace(
          client.getBucketClient(),
          { clusterId, task, last, keyspaceSelections },
          signal,
        )),
    };
  } catch (error) {
    if (!(error instanceof ManagerError)) throw error;
    return { failure: error.message };
  }
}

/** The host IDs of the nodes that took `snapshot`. Every node has the schema tables, which keep the response small. */
export async function readSnapshotHostIds(
  reader: BucketReader,
  { tag, clusterId, locations }: Snapshot,
  signal: AbortSignal,
): Promise<string[] | undefined> {
  const hostIds = new Set<string>();
  for (const location of locations) {
    const files = await reader.listFiles({ location, clusterId, tag, keyspace: ['system_schema'] }, signal);
    for (const { node } of files) if (node) hostIds.add(node);
  }
  return hostIds.size > 0 ? [...hostIds] : undefined;
}
