/** Reads a cluster's schema at earlier times, from the snapshots that are still in its buckets. */
import { getRetention, isBeyondRetention } from '../../backup/retention.ts';
import { getBuckets, getTaskLocations, type Snapshot } from '../../backup/snapshot.ts';
import type { ClusterClient } from '../../managerclient/client.ts';
import { ManagerError } from '../../managerclient/errors.ts';
import { getCapabilities } from '../../model/capabilities.ts';
import type { ObservedTask, Run, SchemaGrace, SchemaStatement } from '../../model/index.ts';
import { getRunProperties, listKeyspaceSelections } from '../../planner/scope-history.ts';
import { isSnapshotTask } from '../../planner/task-health.ts';
import { readBackupRun } from '../../snapshots/backup-runs.ts';
import { readSchema } from '../../snapshots/contents.ts';
import { toSchemaOutline } from '../../snapshots/find-snapshot.ts';
import { findUnreplicatedKeyspaces, summarizeSchema } from '../../tasktypes/table-summary.ts';

export type StartedRun = Run & { readonly startTime: number };

export interface RunLog {
  readonly task: ObservedTask;
  /** Newest first. */
  readonly runs: readonly StartedRun[];
}

export interface SchemaObservation {
  /** When its snapshot was taken. */
  readonly time: number;
  readonly grace: SchemaGrace;
  /** As `keyspace.table`, without ScyllaDB's own. */
  readonly tables: ReadonlySet<string>;
  /** Those that the keyspaces are replicated in. Undefined unless every keyspace names its own. */
  readonly datacenters: readonly string[] | undefined;
  /** The keyspaces with a replication factor of 1 in all, which Manager does not repair. */
  readonly unreplicatedKeyspaces: ReadonlySet<string>;
}

export interface SchemaHistoryScope {
  readonly clusterId: string;
  readonly logs: readonly RunLog[];
  readonly managerVersion: string;
  readonly now: number;
}

export class SchemaHistory {
  readonly #client: ClusterClient;
  readonly #scope: SchemaHistoryScope;
  readonly #signal: AbortSignal;
  readonly #observationsByTag = new Map<string, Promise<SchemaObservation | undefined>>();
  readonly #observationsByRun = new Map<StartedRun, Promise<SchemaObservation | undefined>>();

  constructor(client: ClusterClient, scope: SchemaHistoryScope, signal: AbortSignal) {
    this.#client = client;
    this.#scope = scope;
    this.#signal = signal;
  }

  /** Undefined if `snapshot` has no schema. Throws if it cannot be read. */
  readSnapshot(
    snapshot: Pick<Snapshot, 'tag' | 'time' | 'clusterId' | 'taskId' | 'locations'>,
    locations: readonly string[],
  ): Promise<SchemaObservation | undefined> {
    return this.#observationsByTag.getOrInsertComputed(snapshot.tag, async () => {
      const statements = await readSchema(this.#client.getBucketClient(), snapshot, locations, this.#signal);
      return statements && this.#toObservation(statements, snapshot.time);
    });
  }

  /** The schema of the last retained snapshot up to `time`, or else of the oldest. Undefined if it cannot be read. */
  async readNearest(time: number): Promise<SchemaObservation | undefined> {
    const candidates = this.#listRetainedRuns();
    const nearest = candidates.find(({ run }) => run.startTime <= time) ?? candidates.at(-1);
    if (!nearest) return undefined;
    return this.#observationsByRun.getOrInsertComputed(nearest.run, (run) =>
      this.#readRunSchema(nearest.task, run).catch((error: unknown) => {
        if (error instanceof ManagerError) return undefined;
        throw error;
      }),
    );
  }

  /** Newest first. Retention predicts them, because a listing makes Manager read a manifest for each node of each. */
  #listRetainedRuns(): { task: ObservedTask; run: StartedRun }[] {
    const { logs, managerVersion, now } = this.#scope;
    if (!getCapabilities(managerVersion).snapshotSchema) return [];
    return logs
      .filter(({ task }) => isSnapshotTask(task) && task.properties.skip_schema !== true)
      .flatMap(({ task, runs }) =>
        runs
          .filter(({ status }) => status === 'DONE')
          .filter(
            (run, index) => !isBeyondRetention(getRetention(task.properties), index, now - run.startTime),
          )
          .map((run) => ({ task, run })),
      )
      .sort((a, b) => b.run.startTime - a.run.startTime);
  }

  async #readRunSchema(task: ObservedTask, run: StartedRun): Promise<SchemaObservation | undefined> {
    const backupRun = await readBackupRun(this.#client, task, run, this.#signal);
    if (!backupRun) return undefined;
    const locations = getTaskLocations({ properties: getRunProperties(task, run.startTime) });
    const { clusterId } = this.#scope;
    // Manager makes tags unique, so a tag's time can be after the start of its run.
    const time = Math.min(backupRun.began, run.startTime);
    const snapshot = {
      tag: backupRun.tag,
      time,
      clusterId,
      taskId: task.id,
      locations: getBuckets(locations),
    };
    return this.readSnapshot(snapshot, locations);
  }

  #toObservation(statements: readonly SchemaStatement[], time: number): SchemaObservation {
    const { tables, datacenters } = toSchemaOutline(statements);
    return {
      time,
      grace: summarizeSchema(statements, listKeyspaceSelections(this.#scope.logs.map(({ task }) => task))),
      tables: new Set(tables),
      datacenters,
      unreplicatedKeyspaces: findUnreplicatedKeyspaces(statements),
    };
  }
}
