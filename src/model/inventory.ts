/**
 * The reconciler's interface to the inventory, which lists buckets asynchronously. `controller/inventory` implements
 * it.
 */
import type { HoldEvidence, ObservedTask, SchemaGrace } from './index.ts';

export const SNAPSHOT_PROBLEMS = [
  'NewestMissing',
  'FewerNodes',
  'Shrunk',
  'Vanished',
  'MissingFiles',
] as const;

export interface SnapshotProblem {
  readonly reason: (typeof SNAPSHOT_PROBLEMS)[number];
  readonly message: string;
  readonly noticedAt: number;
}

/** What one backup task has in its buckets. */
export interface SnapshotSummary {
  readonly count: number;
  /** When their backups began. */
  readonly oldest?: number;
  readonly newest?: number;
  /** The size and node count of the newest snapshot. */
  readonly size?: number;
  readonly nodes?: number;
  /** How long the last successful backup took. */
  readonly duration?: number;
  readonly problems: readonly SnapshotProblem[];
}

/** All that is kept of a task's snapshots between listings. */
export interface SnapshotInventory {
  /** The start time of each snapshot, newest first. */
  readonly times: readonly number[];
  /** Those of the problem `Vanished`, newest first. */
  readonly vanishedTimes?: readonly number[];
  readonly summary: SnapshotSummary;
  /** The start time of the newest snapshot that has every node and every file. */
  readonly lastCompleteAt?: number;
}

/** What is stored of one backup task, for the next leader and for the commands. */
export interface BackupRecord {
  /** The task's last success at the time of the last listing. */
  readonly checkedSuccess?: number;
  readonly failure?: string;
  /** The buckets that `inventory` describes. */
  readonly buckets?: readonly string[];
  /** The shortest retention since the last listing. */
  readonly retention: { readonly count: number; readonly days: number };
  readonly inventory?: SnapshotInventory;
}

/** What is stored of one cluster ID. */
export interface InventoryRecord {
  /** By task ID. */
  readonly backups: Readonly<Record<string, BackupRecord>>;
  /** The last schema that was read, and the success of its backup. */
  readonly schema?: { readonly checkedSuccess: number; readonly grace?: SchemaGrace };
  /** Each value of the smallest grace, declared or from the schema, and when the daemon first saw it. Oldest first. */
  readonly graceHistory?: readonly { readonly from: number; readonly period: number }[];
}

export interface BackupCheck {
  /** From the last successful listing. */
  readonly summary?: SnapshotSummary;
  readonly lastCompleteAt?: number;
  /** The error of the last listing, if it failed. */
  readonly failure?: string;
  /** The buckets have not been listed since the last successful run. */
  readonly pending?: boolean;
}

export interface SchemaCheck {
  readonly grace?: SchemaGrace;
  readonly failure?: string;
  /** A snapshot may have a schema, and none has been read yet. */
  readonly pending?: boolean;
  /** A newer snapshot than that of `grace` has not been read yet. */
  readonly isOutdated?: boolean;
  /** The inventory is off, so the daemon reads no schema, although a command may. */
  readonly isUnchecked?: boolean;
}

export interface InventoryRequest {
  readonly clusterId: string;
  readonly managerVersion: string;
  /** All of the cluster's tasks. */
  readonly tasks: readonly ObservedTask[];
  /** By task ID, the tasks whose snapshots are listed, each with the result stored in its status. */
  readonly storedChecks: ReadonlyMap<string, BackupCheck | undefined>;
  readonly declaredGrace: number | undefined;
  /** The tasks' `keyspace` lists, which are evaluated against the schema. */
  readonly keyspaceSelections: readonly (readonly string[])[];
  /** The address at which Manager reaches the cluster. When it changes, the host IDs are compared at once. */
  readonly host: string;
  /** When the cluster's object was created. A new object may stand for a new database, so the same applies. */
  readonly ownerCreatedAt: number;
  /** The tags of the legal holds, which are looked up in the buckets of `tasks`. */
  readonly heldTags: readonly string[];
}

export interface InventoryResult {
  /** By task ID. A backup that has never succeeded has none. */
  readonly backups: ReadonlyMap<string, BackupCheck>;
  readonly schema: SchemaCheck;
}

export interface InventoryProvider {
  /** Returns the cached result immediately. Calls `onChange` when a newer one is available. */
  track(key: string, request: InventoryRequest, onChange: () => void): InventoryResult;
  getHoldEvidence(key: string, clusterId: string): HoldEvidence | undefined;
  forget(key: string): void;
  run(signal: AbortSignal): Promise<void>;
}
