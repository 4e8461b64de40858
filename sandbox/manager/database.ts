/** Manager's persistent state, which a wipe deletes. */
import type { Schema, Table, View } from './keyspaces.ts';
import type { ZonedTime, Schedule } from './schedule.ts';

export type Labels = Readonly<Record<string, string>>;
export type Properties = Readonly<Record<string, unknown>>;
export type EndStatus = 'STOPPED' | 'WAITING' | 'DONE' | 'ERROR' | 'ABORTED';
export type RunStatus = 'NEW' | 'RUNNING' | 'STOPPING' | EndStatus;

/** The ID of the task that ends a suspension with a duration. It is the same in every cluster. */
export const RESUME_TASK_ID = '805e43b0-2c0a-481e-bab8-9c2418940d67';

export interface Credentials {
  cql?: { readonly username: string; readonly password: string };
  alternator?: { readonly accessKeyId: string; readonly secretAccessKey: string };
  /** PEM text. */
  tls?: { readonly cert: string; readonly key: string };
}

export interface Cluster {
  readonly id: string;
  readonly name: string;
  readonly labels: Labels | undefined;
  readonly host: string;
  readonly port: number;
  readonly authToken: string;
  readonly forceTlsDisabled: boolean;
  readonly forceNonSslSessionPort: boolean;
  readonly credentials: Credentials;
  /** The host through which the nodes were last discovered. */
  readonly knownHost: string;
}

export interface TaskSpec {
  name: string;
  labels: Labels | undefined;
  enabled: boolean;
  schedule: Schedule;
  properties: Properties | null | undefined;
}

export interface TaskActivation extends ZonedTime {
  /** When the window closes. */
  readonly end: number;
  readonly retry: number;
  /** A retry or a continuation keeps the properties and the scheduled time of the run it follows. */
  readonly properties: Properties;
  readonly origin: number;
}

/** `tables` and `views` are as the task's first run found them. Fractions are of the whole restore, from 0 to 1. */
export interface RestoreRunState {
  readonly tables: readonly Table[];
  readonly views: readonly View[];
  readonly schema: Schema | undefined;
  readonly from: number;
  /** Set if the snapshot is missing: the run loads no more than this fraction, which earlier runs loaded. */
  readonly maxLoadedFraction?: number;
  /** Set when the run ends. */
  finalFraction?: number;
}

export interface SnapshotContents {
  /** Each has a manifest of its own. */
  readonly nodes: readonly { readonly dc: string; readonly address: string; readonly hostId?: string }[];
  readonly tables: readonly Table[];
  /** The full schema, regardless of the table filter. Undefined with `skip_schema`. */
  readonly schema: Schema | undefined;
}

/** Zero turns a limit off. */
export interface Retention {
  readonly count: number;
  readonly days: number;
}

/** A snapshot that a backup has taken and not yet published. */
export interface PendingSnapshot {
  readonly tag: string;
  /** By bucket, as of the time of the snapshot. */
  readonly contents: ReadonlyMap<string, SnapshotContents>;
  /** The buckets that still have its temporary manifests. */
  readonly manifestLocations: Set<string>;
  /** True once another snapshot has replaced it on the nodes. Its remaining files are then never uploaded. */
  isDeletedFromNodes?: boolean;
  /** The fraction of its bytes that unfinished runs have uploaded. */
  uploadedFraction?: number;
}

export interface BackupRunState {
  readonly snapshot: PendingSnapshot;
  /** The retention by task ID when the run started. */
  readonly retentions: ReadonlyMap<string, Retention>;
}

export interface Run {
  readonly id: string;
  readonly activation: TaskActivation;
  readonly start: number;
  readonly duration: number;
  /** The fraction of the work completed by earlier, unfinished runs. */
  readonly inherited: number;
  /** Set only on a backup run that was not refused for a conflict. */
  backup?: BackupRunState;
  /** True for a backup run that resumed a snapshot whose files were deleted. It uploads nothing more. */
  hasMissingFiles?: boolean;
  /** Set only on a restore run that passed its prechecks. */
  restore?: RestoreRunState;
  /** True for a repair run that failed its prechecks. It has no progress, and has repaired nothing. */
  failedPrecheck?: boolean;
  /** For a repair run that has completed, the schema at that time. */
  repairedSchema?: Schema;
  status: RunStatus;
  cause?: string;
  end?: number;
}

export interface Task extends TaskSpec {
  readonly clusterId: string;
  readonly type: string;
  readonly id: string;
  deleted: boolean;
  /** Empty only in replies that leave out the run fields. */
  status: RunStatus | '';
  successCount: number;
  errorCount: number;
  lastSuccess?: number;
  lastError?: number;
  /** Newest first. */
  readonly runs: Run[];
  /** If true, the next run does not resume the previous run's progress. */
  discardProgress?: boolean;
  pendingSnapshot?: PendingSnapshot;
}

export interface ClusterSuspension {
  readonly allowedType: string;
  readonly interruptedTasks: ReadonlySet<Task>;
  readonly pendingActivations: ReadonlyMap<Task, number>;
}

export class Database {
  readonly clusters = new Map<string, Cluster>();
  readonly clusterIdsByName = new Map<string, string>();
  /** Deleted tasks included. */
  readonly tasks = new Set<Task>();
  /** The suspensions in effect, by cluster ID. Like the tasks, these outlive their cluster. */
  readonly suspensions = new Map<string, ClusterSuspension>();
  /** The suspensions that a restart loads. They differ from `suspensions` after a resume during a suspend request. */
  readonly storedSuspensions = new Map<string, ClusterSuspension>();
  readonly #tasksByCluster = new Map<string, Task[]>();

  /** By type and then ID, deleted tasks included. */
  listTasks(clusterId: string): readonly Task[] {
    return this.#tasksByCluster.get(clusterId) ?? [];
  }

  findTask(clusterId: string, taskId: string): Task | undefined {
    return this.listTasks(clusterId).find(({ id }) => id === taskId);
  }

  addTask(key: Pick<Task, 'clusterId' | 'type' | 'id'>, spec: TaskSpec): Task {
    const task: Task = {
      ...spec,
      ...key,
      deleted: false,
      status: 'NEW',
      successCount: 0,
      errorCount: 0,
      runs: [],
    };
    const tasks = [...this.listTasks(key.clusterId), task];
    tasks.sort((a, b) => ((a.type === b.type ? a.id < b.id : a.type < b.type) ? -1 : 1));
    this.#tasksByCluster.set(key.clusterId, tasks);
    this.tasks.add(task);
    return task;
  }

  isSuspendedFor(clusterId: string, type: string): boolean {
    const suspension = this.suspensions.get(clusterId);
    return suspension !== undefined && suspension.allowedType !== type;
  }

  clear(): void {
    for (const map of [
      this.clusters,
      this.clusterIdsByName,
      this.tasks,
      this.suspensions,
      this.storedSuspensions,
      this.#tasksByCluster,
    ]) {
      map.clear();
    }
  }
}
