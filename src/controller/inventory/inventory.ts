/**
 * Verifies that the buckets contain the snapshots of successful backups: after each success, and fully at an interval.
 *
 * - A reconcile only passes in the tasks and reads the last results, so it never waits for a scan.
 * - After startup it waits `INITIAL_DELAY`, then starts the clusters' scans `SCAN_SPACING` apart.
 * - It reads through the daemon's `BucketQueue` at `background` priority.
 */
import { isDeepStrictEqual } from 'node:util';
import { getTaskBuckets } from '../../backup/snapshot.ts';
import type { ManagerClient } from '../../managerclient/client.ts';
import type { HoldEvidence, TagLookup } from '../../model/index.ts';
import type {
  InventoryProvider,
  InventoryRecord,
  InventoryRequest,
  InventoryResult,
  SchemaCheck,
} from '../../model/inventory.ts';
import { findAnomalyConfirmation, listStoredHolds } from '../../planner/holds/pin.ts';
import { isSnapshotTask } from '../../planner/task-health.ts';
import { BackupInventoryEntry } from '../../snapshots/backup-entry.ts';
import type { BucketQueue } from '../../snapshots/bucket-queue.ts';
import { findSchemaBackup, readSnapshotGrace } from '../../snapshots/contents.ts';
import type { InventoryBackupTask } from '../../snapshots/last-backup.ts';
import { listSnapshots } from '../../snapshots/listing.ts';
import { type ClusterScanReader, createScanReader } from '../../snapshots/scan-reader.ts';
import type { InventoryStore } from '../../state/inventory-store.ts';
import { resolveGrace } from '../../tasktypes/repair-deadline.ts';
import { hasSelections } from '../../tasktypes/table-summary.ts';
import { DeadlineExceededError } from '../../util/clock.ts';
import { getErrorMessage } from '../../util/text.ts';
import { HOUR, MINUTE, SECOND } from '../../util/time.ts';
import { type ReconcileResult, runController } from '../../workqueue/controller.ts';
import { type QueueContext, RateLimitingQueue } from '../../workqueue/rate-limiting-queue.ts';

/** After a start: the wait before the first cluster, and between clusters. A thousand begin within 35 minutes. */
const INITIAL_DELAY = MINUTE;
const SCAN_SPACING = 2 * SECOND;
const RETRY_DELAY = 15 * MINUTE;
/** A new object's database may still be starting, and its host IDs must be compared before its first backup. */
const NEW_OWNER_RETRY_DELAY = MINUTE;
/** More than the buckets that are read at once, since most of them wait for their bucket. */
const WORKER_COUNT = 16;
/** Each request has its own timeout. This one only bounds the waits in the `BucketQueue`. */
const SCAN_TIMEOUT = 6 * HOUR;
const MAX_GRACE_HISTORY_LENGTH = 8;

interface InventoryOptions extends QueueContext {
  readonly manager: ManagerClient;
  readonly buckets: BucketQueue;
  readonly store: InventoryStore;
  readonly interval: number;
}

/** Its times are monotonic. */
interface TrackedCluster {
  readonly id: string;
  notBefore: number;
  readonly onChange: () => void;
  fullListingAt?: number;
  backups: Map<string, BackupInventoryEntry>;
  /** The backup whose last snapshot provides the schema, and the success time that was last read. */
  schemaBackup?: InventoryBackupTask;
  schemaSuccess?: number;
  schema: SchemaCheck;
  graceHistory: InventoryRecord['graceHistory'];
  keyspaceSelections?: InventoryRequest['keyspaceSelections'];
  host: string;
  ownerCreatedAt: number;
  /** The ID of the backup that succeeded last, if that was before `ownerCreatedAt`. */
  previousOwnerBackupId?: string;
  /** The buckets in which `tags` are looked up. */
  buckets: readonly string[];
  /** By the tag of each legal hold. The value is undefined until its first lookup. */
  tags: Map<string, TagLookup | undefined>;
}

const pickBackupFields = ({
  id,
  type,
  enabled,
  parked,
  properties,
  lastSuccess,
}: InventoryBackupTask): InventoryBackupTask => ({
  id,
  type,
  enabled,
  parked,
  properties,
  lastSuccess,
});

const hasNewSchema = ({ schemaBackup: task, schemaSuccess }: TrackedCluster): boolean =>
  task !== undefined && task.lastSuccess !== schemaSuccess;

function findPreviousOwnerBackup(
  tasks: readonly InventoryBackupTask[],
  ownerCreatedAt: number,
): InventoryBackupTask | undefined {
  const [latest] = tasks.toSorted((a, b) => (b.lastSuccess ?? 0) - (a.lastSuccess ?? 0));
  return (latest?.lastSuccess ?? Infinity) < ownerCreatedAt ? latest : undefined;
}

function buildInventoryResult(cluster: TrackedCluster): InventoryResult {
  const pending = hasNewSchema(cluster) && cluster.schemaSuccess === undefined;
  return {
    backups: new Map([...cluster.backups].map(([id, { check }]) => [id, check])),
    schema: { ...cluster.schema, pending, isOutdated: hasNewSchema(cluster) },
  };
}

function buildHoldEvidence({ backups, tags }: TrackedCluster): HoldEvidence {
  return {
    backups: new Map([...backups].flatMap(([id, { evidence }]) => (evidence ? [[id, evidence]] : []))),
    tags: new Map([...tags].flatMap(([tag, lookup]) => (lookup ? [[tag, lookup]] : []))),
  };
}

function buildInventoryRecord({
  backups,
  schema,
  schemaSuccess,
  graceHistory,
}: TrackedCluster): InventoryRecord | undefined {
  const hasSchema = schemaSuccess !== undefined && schema.failure === undefined;
  if (backups.size === 0 && !hasSchema && !graceHistory) return undefined;
  return {
    backups: Object.fromEntries([...backups].map(([id, { record }]) => [id, record])),
    schema: hasSchema ? { checkedSuccess: schemaSuccess, grace: schema.grace } : undefined,
    graceHistory,
  };
}

export class BucketInventory implements InventoryProvider {
  readonly #options: InventoryOptions;
  readonly #queue: RateLimitingQueue;
  readonly #tracked = new Map<string, TrackedCluster>();
  #lastInitialScanAt = -Infinity;

  constructor(options: InventoryOptions) {
    this.#options = options;
    this.#queue = new RateLimitingQueue(options, { name: 'inventory' });
  }

  track(key: string, request: InventoryRequest, onChange: () => void): InventoryResult {
    const { clusterId: id, storedChecks, managerVersion, host, ownerCreatedAt, heldTags } = request;
    const tasks = request.tasks
      .filter((task) => isSnapshotTask(task) && task.lastSuccess !== undefined)
      .map(pickBackupFields);
    let cluster = this.#tracked.get(key);
    const { store } = this.#options;
    const isNew = cluster?.id !== id;
    const record = isNew ? store.getRecord(id) : undefined;
    if (cluster?.id !== id) {
      this.forget(key);
      const notBefore = tasks.length > 0 ? this.#reserveInitialScanTime() : -Infinity;
      cluster = {
        id,
        notBefore,
        onChange,
        backups: new Map(),
        schemaSuccess: record?.schema?.checkedSuccess,
        schema: { grace: record?.schema?.grace },
        graceHistory: record?.graceHistory,
        host,
        ownerCreatedAt,
        buckets: [],
        tags: new Map(),
      };
      this.#tracked.set(key, cluster);
    }

    const anomalies = request.tasks.flatMap(listStoredHolds).filter((hold) => hold.reason === 'Anomaly');
    const confirmation = findAnomalyConfirmation(request.tasks);
    const isRepointed = cluster.host !== host || cluster.ownerCreatedAt !== ownerCreatedAt;
    const backups = new Map<string, BackupInventoryEntry>();
    for (const task of tasks.filter((item) => storedChecks.has(item.id))) {
      const backup =
        cluster.backups.get(task.id) ??
        new BackupInventoryEntry(task, managerVersion, {
          record: (record ?? store.getRecord(id))?.backups[task.id],
          check: storedChecks.get(task.id),
        });
      backup.update(task, managerVersion);
      backup.applyLabels(
        anomalies.find(({ taskId }) => taskId === task.id),
        confirmation,
      );
      if (isRepointed) backup.requestFullListing();
      backups.set(task.id, backup);
    }
    const { tags } = cluster;
    cluster.backups = backups;
    cluster.host = host;
    cluster.ownerCreatedAt = ownerCreatedAt;
    cluster.previousOwnerBackupId = findPreviousOwnerBackup(tasks, ownerCreatedAt)?.id;
    if (cluster.previousOwnerBackupId) cluster.notBefore = -Infinity;
    cluster.buckets = heldTags.length > 0 ? request.tasks.filter(isSnapshotTask).flatMap(getTaskBuckets) : [];
    cluster.tags = new Map(heldTags.map((tag) => [tag, tags.get(tag)]));
    cluster.schemaBackup = findSchemaBackup(tasks, managerVersion);
    // The tables are not kept, so a new `keyspace` list needs the schema again.
    const { keyspaceSelections } = request;
    const isEdited = !isDeepStrictEqual(keyspaceSelections, cluster.keyspaceSelections);
    if (isEdited && !hasSelections(cluster.schema.grace, keyspaceSelections))
      cluster.schemaSuccess = undefined;
    cluster.keyspaceSelections = keyspaceSelections;
    this.#recordGrace(cluster, request.declaredGrace);
    const hasNewTag = heldTags.some((tag) => !tags.get(tag));
    if (
      (isNew && backups.size > 0) ||
      isRepointed ||
      hasNewTag ||
      hasNewSchema(cluster) ||
      backups.values().some(({ hasNewSuccess }) => hasNewSuccess)
    )
      this.#queue.addAfter(key, cluster.notBefore - this.#options.clock.monotonic(), 'normal');
    return buildInventoryResult(cluster);
  }

  getHoldEvidence(key: string, clusterId: string): HoldEvidence | undefined {
    const cluster = this.#tracked.get(key);
    return cluster?.id === clusterId ? buildHoldEvidence(cluster) : undefined;
  }

  forget(key: string): void {
    const cluster = this.#tracked.get(key);
    if (cluster) this.#options.store.setRecord(cluster.id, undefined);
    this.#tracked.delete(key);
  }

  run(signal: AbortSignal): Promise<void> {
    return runController(
      {
        queue: this.#queue,
        workerCount: WORKER_COUNT,
        timeout: SCAN_TIMEOUT,
        reconcile: (key, deadline) => this.#scan(key, deadline),
        errorLog: { message: 'Cannot scan the buckets of a cluster; will retry' },
      },
      signal,
    );
  }

  /** `report` evaluates past repairs by this history. It begins once the grace is declared or read from a schema. */
  #recordGrace(cluster: TrackedCluster, declaredGrace: number | undefined): void {
    const { graceHistory = [], schema } = cluster;
    const { period, source } = resolveGrace(declaredGrace, schema.grace);
    const isUndetermined = source !== 'Annotation' && hasNewSchema(cluster);
    const isUnchanged =
      graceHistory.length > 0 ? period === graceHistory.at(-1)?.period : source === 'Default';
    if (isUndetermined || isUnchanged) return;
    const { clock, store } = this.#options;
    cluster.graceHistory = [...graceHistory, { from: clock.now(), period }].slice(-MAX_GRACE_HISTORY_LENGTH);
    store.setRecord(cluster.id, buildInventoryRecord(cluster));
  }

  #reserveInitialScanTime(): number {
    this.#lastInitialScanAt = Math.max(
      this.#lastInitialScanAt + SCAN_SPACING,
      this.#options.clock.monotonic() + INITIAL_DELAY,
    );
    return this.#lastInitialScanAt;
  }

  async #scan(key: string, signal: AbortSignal): Promise<ReconcileResult> {
    const { manager, buckets, store, clock, random, interval } = this.#options;
    const cluster = this.#tracked.get(key);
    if (!cluster) return {};
    const [before, evidenceBefore] = [buildInventoryResult(cluster), buildHoldEvidence(cluster)];
    const isFullScan = clock.monotonic() >= (cluster.fullListingAt ?? Infinity);
    if (cluster.fullListingAt === undefined) {
      // Initial scans are close together, so the second scan is jittered, and later scans keep that offset.
      cluster.fullListingAt = clock.monotonic() + interval * (1 - random() / 2);
    } else if (isFullScan) {
      cluster.fullListingAt = clock.monotonic() + interval;
      for (const backup of cluster.backups.values()) backup.requestFullListing();
    }

    const scanReader = createScanReader(
      manager,
      buckets.createReader(cluster.id, 'background'),
      cluster.id,
      signal,
    );
    for (const [id, backup] of cluster.backups) {
      const ownerCreatedAt = id === cluster.previousOwnerBackupId ? cluster.ownerCreatedAt : undefined;
      if (backup.isDue) await backup.list(scanReader, ownerCreatedAt);
    }
    await this.#lookUpTags(cluster, isFullScan, signal);
    await this.#readSchema(cluster, scanReader, signal);
    if (signal.aborted && !(signal.reason instanceof DeadlineExceededError)) return {};
    if (this.#tracked.get(key) !== cluster) return {};
    store.setRecord(cluster.id, buildInventoryRecord(cluster));

    const after = buildInventoryResult(cluster);
    const failed =
      [after.schema, ...after.backups.values()].some(({ failure }) => failure !== undefined) ||
      cluster.tags.values().some((lookup) => lookup?.kind === 'failed');
    if (!isDeepStrictEqual([before, evidenceBefore], [after, buildHoldEvidence(cluster)])) cluster.onChange();
    const retryDelay = cluster.previousOwnerBackupId ? NEW_OWNER_RETRY_DELAY : RETRY_DELAY;
    return {
      requeueAfter: Math.min(cluster.fullListingAt - clock.monotonic(), failed ? retryDelay : Infinity),
    };
  }

  /** A tag that was found is looked up again only in a full scan, and a failure then keeps that result. */
  async #lookUpTags(cluster: TrackedCluster, isFullScan: boolean, signal: AbortSignal): Promise<void> {
    const reader = this.#options.buckets.createReader(cluster.id, 'background');
    for (const [tag, previousLookup] of [...cluster.tags]) {
      const wasFound = previousLookup?.kind === 'found';
      if (wasFound && !isFullScan) continue;
      const query = { locations: cluster.buckets, clusterIds: [cluster.id], tag };
      const lookup = await listSnapshots(reader, query, signal).then(
        ([snapshot]): TagLookup =>
          snapshot ? { kind: 'found', taskId: snapshot.taskId } : { kind: 'notFound' },
        (error: unknown): TagLookup =>
          wasFound ? previousLookup : { kind: 'failed', message: getErrorMessage(error) },
      );
      if (cluster.tags.has(tag)) cluster.tags.set(tag, lookup);
    }
  }

  /** A snapshot without a schema, or a failure, keeps the previous grace period. */
  async #readSchema(
    cluster: TrackedCluster,
    scanReader: ClusterScanReader,
    signal: AbortSignal,
  ): Promise<void> {
    const { id: clusterId, schemaBackup: task, schema, keyspaceSelections = [] } = cluster;
    if (!task) return void (cluster.schema = { grace: schema.grace });
    if (!hasNewSchema(cluster) && schema.failure === undefined) return;
    try {
      const reader = this.#options.buckets.createReader(clusterId, 'background');
      const last = await scanReader.getLastBackup(task);
      const grace =
        last && (await readSnapshotGrace(reader, { clusterId, task, last, keyspaceSelections }, signal));
      cluster.schema = { grace: grace ?? schema.grace };
    } catch (error) {
      cluster.schema = { grace: schema.grace, failure: getErrorMessage(error) };
    }
    if (isDeepStrictEqual(keyspaceSelections, cluster.keyspaceSelections))
      cluster.schemaSuccess = task.lastSuccess;
  }
}
