/** The snapshot model. Times are milliseconds since the epoch, and sizes are bytes. */
import type { TaskWrite } from '../model/index.ts';
import { SYSTEM_KEYSPACES } from '../tasktypes/glob-match.ts';

export interface KeyspaceTables {
  readonly keyspace: string;
  readonly tables: readonly string[];
}

export interface Snapshot {
  readonly tag: string;
  /** When its backup began. Writes after that may be missing from it. */
  readonly time: number;
  readonly clusterId: string;
  readonly taskId: string;
  /** The buckets that hold a part of it, as `provider:bucket`. */
  readonly locations: readonly string[];
  /** How many nodes it has data of. Manager does not say how many there should be. */
  readonly nodes: number;
  /** Counts every replica. */
  readonly size: number;
  /**
   * Manager gives one list for all of a task's snapshots that match a request. So this is exact in a listing by tag,
   * and may otherwise name a table that only a neighbouring snapshot has.
   */
  readonly keyspaces: readonly KeyspaceTables[];
}

/** An ID that Manager knew a cluster by, and under which its snapshots of that time are still stored. */
export interface PreviousClusterId {
  readonly id: string;
  /** The next ID belongs to the same database: Manager lost the cluster, but its object was not recreated. */
  readonly sameDatabase: boolean;
}

/** Whose snapshots are meant. For a bare cluster ID, there are no earlier ones. */
export interface SnapshotSource {
  /** Undefined while the cluster is not registered. */
  readonly clusterId: string | undefined;
  /** Newest first. */
  readonly earlierIds: readonly PreviousClusterId[];
}

/** Newest first. */
export const listSourceIds = ({ clusterId, earlierIds }: SnapshotSource): string[] => [
  ...new Set([...(clusterId ? [clusterId] : []), ...earlierIds.map(({ id }) => id)]),
];

export const isSystemKeyspace = (keyspace: string): boolean => SYSTEM_KEYSPACES.has(keyspace);

/** Every snapshot has ScyllaDB's own keyspaces, so only the others tell one database from another. */
export function listUserKeyspaces({ keyspaces }: Pick<Snapshot, 'keyspaces'>): string[] {
  return keyspaces.map(({ keyspace }) => keyspace).filter((keyspace) => !isSystemKeyspace(keyspace));
}

/** ScyllaDB creates these two tables itself, under their base table's name with a suffix. */
export const CDC_LOG_SUFFIX = '_scylla_cdc_log';
export const LWT_STATE_SUFFIX = '$paxos';

/** A snapshot can contain change data capture logs and lightweight transaction state. Manager restores neither. */
export const isRestorableTable = ({ keyspace, table }: { keyspace: string; table: string }): boolean =>
  !isSystemKeyspace(keyspace) && !table.endsWith(CDC_LOG_SUFFIX) && !table.endsWith(LWT_STATE_SUFFIX);

/** The restorable tables, as `keyspace.table`. */
export function listUserTables({ keyspaces }: Pick<Snapshot, 'keyspaces'>): string[] {
  return keyspaces.flatMap(({ keyspace, tables }) =>
    tables.filter((table) => isRestorableTable({ keyspace, table })).map((table) => `${keyspace}.${table}`),
  );
}

/** A location without its datacenter, which only says which nodes use the bucket. */
export const getBucket = (location: string): string => location.split(':').slice(-2).join(':');

/** Each bucket once. */
export const getBuckets = (locations: readonly string[]): string[] => [...new Set(locations.map(getBucket))];

export function getTaskLocations({ properties: { location } }: Pick<TaskWrite, 'properties'>): string[] {
  return Array.isArray(location) ? location.filter((item) => typeof item === 'string') : [];
}

export const getTaskBuckets = (task: Pick<TaskWrite, 'properties'>): string[] =>
  getBuckets(getTaskLocations(task));

/** A backup task's run that ended as `DONE`. */
export interface BackupRun {
  readonly tag: string;
  readonly began: number;
  readonly ended: number;
  /** Those that it backed up. Empty if Manager does not say. */
  readonly datacenters: readonly string[];
  /**
   * It resumed a snapshot that another backup had deleted from the nodes, so its uploaded bytes fall short of its size.
   * Manager still lists the snapshot at full size.
   */
  readonly hasMissingFiles: boolean;
  /** The GCS retention lock that it set. An event-based hold has no `until`. */
  readonly lock: { readonly mode: string; readonly until: number | undefined } | undefined;
}
