/** The inventory's state for one backup task: its summary, the time of each snapshot, and any anomaly. */
import { isDeepStrictEqual } from 'node:util';
import { evaluateSnapshots } from '../backup/evaluate-snapshots.ts';
import { getEffectiveRetention } from '../backup/purge.ts';
import { intersectRetention, type RetentionPolicy } from '../backup/retention.ts';
import { getTaskBuckets } from '../backup/snapshot.ts';
import type { AnomalyConfirmation, AnomalyHold, BackupEvidence } from '../model/index.ts';
import type { BackupCheck, BackupRecord, SnapshotInventory } from '../model/inventory.ts';
import type { InventoryBackupTask } from './last-backup.ts';
import { getErrorMessage, truncate } from '../util/text.ts';
import { AnomalyTracker } from './anomaly-tracker.ts';
import type { ClusterScanReader } from './scan-reader.ts';

const MAX_STORED_FAILURE_LENGTH = 300;

/** What earlier processes stored. `check` is from the task's status, and is used only if there is no `record`. */
export interface StoredBackup {
  readonly record: BackupRecord | undefined;
  readonly check: BackupCheck | undefined;
}

/** Status has only the newest and the oldest time. */
function toInventory({ summary }: BackupCheck = {}): SnapshotInventory | undefined {
  return summary && { summary, times: [summary.newest, summary.oldest].filter((time) => time !== undefined) };
}

export class BackupInventoryEntry {
  #task: InventoryBackupTask;
  /** The buckets of its last successful run. A location change takes effect at the next success. */
  #buckets: readonly string[];
  /** The shortest retention since the last listing, by which Manager may have purged. */
  #retention: RetentionPolicy;
  #inventory: SnapshotInventory | undefined;
  /** The buckets that `#inventory` describes. Undefined while it comes from status. */
  #listedBuckets: readonly string[] | undefined;
  /** A listing of this process has succeeded. */
  #isListed = false;
  #managerVersion: string;
  #failure: string | undefined;
  #checkedSuccess: number | undefined;
  #needsFullListing = true;
  readonly #anomalyTracker: AnomalyTracker;

  constructor(task: InventoryBackupTask, managerVersion: string, { record, check }: StoredBackup) {
    this.#task = task;
    this.#managerVersion = managerVersion;
    const retention = this.#getRetention(task);
    this.#retention = intersectRetention(retention, record?.retention ?? retention);
    this.#failure = (record ?? check)?.failure;
    this.#inventory = record ? record.inventory : toInventory(check);
    this.#checkedSuccess = record?.checkedSuccess;
    this.#listedBuckets = record?.buckets;
    const keepsBuckets = !this.hasNewSuccess && this.#failure === undefined;
    this.#buckets = (keepsBuckets ? record?.buckets : undefined) ?? getTaskBuckets(task);
    this.#anomalyTracker = new AnomalyTracker(task.id, this.#inventory?.summary);
  }

  get hasNewSuccess(): boolean {
    return this.#checkedSuccess !== this.#task.lastSuccess;
  }

  get isDue(): boolean {
    return this.hasNewSuccess || this.#needsFullListing || this.#failure !== undefined;
  }

  get check(): BackupCheck {
    const { summary, lastCompleteAt } = this.#inventory ?? {};
    return { summary, lastCompleteAt, failure: this.#failure, pending: this.hasNewSuccess };
  }

  get record(): BackupRecord {
    return {
      checkedSuccess: this.#checkedSuccess,
      failure: this.#failure && truncate(this.#failure, MAX_STORED_FAILURE_LENGTH),
      buckets: this.#listedBuckets,
      retention: this.#retention,
      inventory: this.#inventory,
    };
  }

  /** Undefined until a listing has succeeded, since a stored result ends no hold. */
  get evidence(): BackupEvidence | undefined {
    if (!this.#inventory || !this.#isListed) return undefined;
    const { times, lastCompleteAt } = this.#inventory;
    return {
      times,
      lastCompleteAt,
      anomaly: this.#anomalyTracker.anomaly,
      areNodesReplaced: this.#anomalyTracker.areNodesReplaced,
      checkedSuccess: this.#checkedSuccess,
    };
  }

  applyLabels(storedAnomaly: AnomalyHold | undefined, confirmation: AnomalyConfirmation | undefined): void {
    if (this.#anomalyTracker.applyLabels(storedAnomaly, confirmation)) this.requestFullListing();
  }

  update(task: InventoryBackupTask, managerVersion: string): void {
    this.#managerVersion = managerVersion;
    // An edited location normally counts from the next success. If the old buckets cannot be listed, it counts at once.
    if (task.lastSuccess !== this.#task.lastSuccess || this.#failure !== undefined)
      this.#buckets = getTaskBuckets(task);
    this.#task = task;
    this.#retention = intersectRetention(this.#retention, this.#getRetention(task));
  }

  requestFullListing(): void {
    this.#needsFullListing = true;
  }

  /**
   * Manager reads a manifest for each node of each snapshot, so between full listings this asks only for the latest.
   * `AnomalyListing` describes `ownerCreatedAt`.
   */
  async list(scanReader: ClusterScanReader, ownerCreatedAt?: number): Promise<void> {
    const [task, buckets] = [this.#task, this.#buckets];
    const moved = !isDeepStrictEqual(buckets, this.#listedBuckets ?? buckets);
    const before = moved ? undefined : this.#inventory;
    // After a raise, as by a hold, only a full listing shows which retention the last run applied.
    const isRaised = !isDeepStrictEqual(this.#retention, this.#getRetention(task));
    const after = this.#needsFullListing || isRaised ? undefined : before?.summary.newest;
    try {
      const last = await scanReader.getLastBackup(task);
      const nodes = await scanReader.listNodes();
      const snapshots = (await scanReader.listSnapshots(buckets, after)).filter(
        ({ taskId }) => taskId === task.id,
      );
      const listing = { snapshots, after, last, nodes, retention: this.#retention, now: scanReader.now() };
      const inventory = evaluateSnapshots(listing, before);
      await this.#anomalyTracker.evaluate({
        // A snapshot after that of the last success may be half written.
        snapshots: snapshots.filter(({ time }) => time <= (last?.began ?? task.lastSuccess ?? 0)),
        hostIds: nodes.map(({ hostId }) => hostId).filter(Boolean),
        readHostIds: (snapshot) => scanReader.readHostIds(snapshot),
        now: listing.now,
        ownerCreatedAt,
      });
      this.#inventory = inventory;
      this.#listedBuckets = buckets;
      this.#isListed = true;
      this.#retention = this.#getRetention(this.#task);
      this.#needsFullListing = false;
      this.#failure = undefined;
    } catch (error) {
      this.#failure = getErrorMessage(error);
    }
    this.#checkedSuccess = task.lastSuccess;
  }

  #getRetention(task: InventoryBackupTask): RetentionPolicy {
    return getEffectiveRetention(task, this.#managerVersion);
  }
}
