/**
 * The snapshots and schemas of a command. It starts from the results that the daemon stored. Within a time budget, it
 * lists the buckets whose result is missing or outdated, and in a small selection the others too.
 */
import type { InventoryRequest, InventoryResult, BackupCheck } from '../../model/inventory.ts';
import type { BucketCheckReader } from '../../observer/observed/recoverability-reader.ts';
import { isSnapshotTask } from '../../planner/task-health.ts';
import { BackupInventoryEntry } from '../../snapshots/backup-entry.ts';
import { findSchemaBackup, readSchemaCheck } from '../../snapshots/contents.ts';
import { type ClusterScanReader, createScanReader } from '../../snapshots/scan-reader.ts';
import { hasSelections } from '../../tasktypes/table-summary.ts';
import { DeadlineExceededError, runWithTimeout } from '../../util/clock.ts';
import { MINUTE, SECOND } from '../../util/time.ts';
import type { Fleet } from '../fleet.ts';

const CLUSTER_TIMEOUT = 5 * SECOND;
/** Summed over the clusters, which are read in parallel. */
const TOTAL_BUDGET = MINUTE;
const TIMEOUT_FAILURE = 'the daemon has no current result, and the listing timed out; --refresh waits for it';

export interface BucketCheckOptions {
  /**
   * - `outdated`: lists only the buckets without a current result.
   * - `verify`: also lists the others, whose stored result applies if that times out.
   * - `refresh`: lists every bucket, without a time budget.
   * - `schema`: lists none, and reads a schema without a time budget.
   */
  readonly mode: 'outdated' | 'verify' | 'refresh' | 'schema';
  /** If false, the stored results are outdated, since nothing has repeated the listings. */
  readonly isDaemonLeading: boolean;
}

export type BucketCheckRequest = Pick<
  InventoryRequest,
  'clusterId' | 'managerVersion' | 'tasks' | 'storedChecks' | 'keyspaceSelections'
> & { readonly needsSchema?: boolean };

export class BucketChecker {
  readonly #fleet: Fleet;
  readonly #options: BucketCheckOptions;
  /** Separate, so that verifying current results does not use up the time for outdated ones. */
  readonly #remainingBudgets = { outdated: TOTAL_BUDGET, current: TOTAL_BUDGET };

  constructor(fleet: Fleet, options: BucketCheckOptions) {
    this.#fleet = fleet;
    this.#options = options;
  }

  /** For `readClusterStates`. */
  readonly readBuckets: BucketCheckReader = (request, signal) =>
    request && this.check(request.isScratch ? { ...request, tasks: [] } : request, signal);

  async check(request: BucketCheckRequest, signal: AbortSignal): Promise<InventoryResult> {
    const { clusterId, managerVersion, storedChecks, needsSchema = true } = request;
    const { mode, isDaemonLeading } = this.#options;
    const tasks = request.tasks.filter((task) => isSnapshotTask(task) && task.lastSuccess !== undefined);
    if (tasks.length === 0) return { backups: new Map(), schema: {} };

    const record = await this.#fleet.readInventoryRecord(clusterId, signal);
    const entries = tasks
      .filter(({ id, enabled }) => mode !== 'schema' && (enabled || storedChecks.has(id)))
      .map((task) => {
        const stored = { check: storedChecks.get(task.id), record: record?.backups[task.id] };
        return [task.id, new BackupInventoryEntry(task, managerVersion, stored)] as const;
      });
    const backups = new Map<string, BackupCheck>();
    for (const [id, entry] of entries) {
      const isOutdated = !isDaemonLeading || entry.hasNewSuccess;
      backups.set(id, isOutdated ? { ...entry.check, failure: TIMEOUT_FAILURE } : entry.check);
      if (!isOutdated && mode === 'outdated') continue;
      await this.#runWithinBudget(isOutdated ? 'outdated' : 'current', signal, async (deadline) => {
        await entry.list(this.#createScanReader(clusterId, deadline));
        deadline.throwIfAborted();
        backups.set(id, entry.check);
      });
    }

    const { grace, checkedSuccess } = record?.schema ?? {};
    const schemaSuccess = needsSchema ? findSchemaBackup(tasks, managerVersion)?.lastSuccess : undefined;
    const isCurrent =
      schemaSuccess === checkedSuccess && (!grace || hasSelections(grace, request.keyspaceSelections));
    if (schemaSuccess === undefined || isCurrent) return { backups, schema: { grace } };
    const schema = await this.#runWithinBudget('outdated', signal, (deadline) =>
      readSchemaCheck(this.#fleet.manager, request, deadline),
    );
    return {
      backups,
      schema: { grace: schema?.grace ?? grace, failure: schema ? schema.failure : TIMEOUT_FAILURE },
    };
  }

  /** Only the daemon detects anomalies, so the host IDs of snapshots are not requested. */
  #createScanReader(clusterId: string, signal: AbortSignal): ClusterScanReader {
    const { manager } = this.#fleet;
    return {
      ...createScanReader(manager, manager.forCluster(clusterId).getBucketClient(), clusterId, signal),
      readHostIds: () => Promise.resolve(undefined),
    };
  }

  /** Returns undefined if `read` times out, or is skipped because `budget` is spent. */
  async #runWithinBudget<T>(
    budget: 'outdated' | 'current',
    signal: AbortSignal,
    read: (signal: AbortSignal) => Promise<T>,
  ): Promise<T | undefined> {
    const { clock } = this.#fleet;
    if (this.#options.mode === 'refresh' || this.#options.mode === 'schema') return read(signal);
    if (this.#remainingBudgets[budget] <= 0) return undefined;
    const startedAt = clock.monotonic();
    try {
      return await runWithTimeout(clock, CLUSTER_TIMEOUT, signal, read);
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof DeadlineExceededError) return undefined;
      throw error;
    } finally {
      this.#remainingBudgets[budget] -= clock.monotonic() - startedAt;
    }
  }
}
