/**
 * Chooses among the cluster IDs of a recovery entry. A new cluster is backed up soon after it is created, possibly
 * under one of those IDs, so the newest snapshot can be one of the empty target. Host IDs tell the two apart.
 */
import { listSourceIds, listUserKeyspaces, type Snapshot } from '../../backup/snapshot.ts';
import type { ManagerRestore } from '../../kinds/managerrestore/schema.ts';
import { readSnapshotHostIds } from '../../snapshots/contents.ts';
import { listSnapshots } from '../../snapshots/listing.ts';
import { formatBytes } from '../../util/format.ts';
import { formatTimestamp, SECOND } from '../../util/time.ts';
import { getClusterBuckets, type ResolvedCluster } from '../resolve-cluster.ts';
import type { PreviewContext, RestorePreview } from '../restore/preview.ts';
import {
  buildRestoreManifest,
  proposeRestore,
  type RestoreProposal,
  type RestoreRequest,
} from '../restore/propose.ts';
import type { RecoveryEntry } from './file.ts';
import type { RecoveryProblem } from './targets.ts';

/** A snapshot under this fraction of the lost database's size is not taken for a copy of its data. */
const MIN_SIZE_FRACTION = 0.5;

export interface SourceQuery extends Pick<RestoreRequest, 'content' | 'before' | 'notAfter'> {
  readonly entry: RecoveryEntry;
  readonly target: ResolvedCluster;
  readonly targetHostIds: readonly string[];
  readonly locations: readonly string[];
  /** Of the ManagerRestore, since the daemon's plan depends on its name and labels. */
  readonly metadata: ManagerRestore['metadata'];
}

/** The cluster cannot be restored as the file and the flags ask. */
export class RecoveryProblemError extends Error implements RecoveryProblem {
  readonly reason: string;

  constructor(reason: string, message: string) {
    super(message);
    this.reason = reason;
  }
}

const getSnapshotTime = ({ preview }: RestoreProposal): number => Date.parse(preview.snapshot.takenAt);

class SourceSearch {
  readonly #context: PreviewContext;
  readonly #query: SourceQuery;
  /** Why each search found nothing. */
  readonly #notFoundMessages = new Set<string>();

  constructor(context: PreviewContext, query: SourceQuery) {
    this.#context = context;
    this.#query = query;
  }

  async run(): Promise<RestoreProposal> {
    const { entry, before } = this.#query;
    const ownSnapshots = await this.#listOwnSnapshots();
    const lost = await this.#proposeNewest((clusterId) => {
      const firstOwn = ownSnapshots.findLast((snapshot) => snapshot.clusterId === clusterId);
      return firstOwn ? firstOwn.time - SECOND : before;
    });
    if (lost) {
      const rival = ownSnapshots.findLast(
        (item) => listUserKeyspaces(item).length > 0 && item.size >= MIN_SIZE_FRACTION * lost.preview.size,
      );
      if (!rival) return lost;
      throw new RecoveryProblemError(
        'AmbiguousSnapshot',
        `both the target's own nodes (${rival.tag}) and earlier ones (${lost.preview.snapshot.tag}) have backed up data. For the latter, add --before ${formatTimestamp(rival.time - SECOND)}; for the former, use "restore"`,
      );
    }

    // Only the target's nodes have taken snapshots, so it may be the same database, which has lost its keyspaces.
    const own = ownSnapshots.length > 0 ? await this.#proposeNewest(() => before) : undefined;
    if (!own) throw new RecoveryProblemError('SnapshotNotFound', [...this.#notFoundMessages].join('; '));
    const { snapshot, size } = own.preview;
    if (entry.size !== undefined && size >= MIN_SIZE_FRACTION * entry.size) return own;
    throw new RecoveryProblemError(
      'SnapshotNotFound',
      `only the target's own nodes have taken snapshots, and the newest (${snapshot.tag}, ${formatBytes(size)}) may be of an empty database. Check the file's clusterIds and buckets, give --before, or use "restore"`,
    );
  }

  /** The snapshots that the target's present nodes took under the entry's IDs. Those of each ID are newest first. */
  async #listOwnSnapshots(): Promise<Snapshot[]> {
    const { fleet, wrapReader, signal } = this.#context;
    const { entry, target, targetHostIds, locations, before } = this.#query;
    const { clusterId: targetId, source } = getClusterBuckets(target);
    const reader = wrapReader(fleet.manager.forCluster(targetId).getBucketClient());
    const isOwn = async (snapshot: Snapshot): Promise<boolean> =>
      (await readSnapshotHostIds(reader, snapshot, signal))?.some((id) => targetHostIds.includes(id)) ?? true;

    const ownSnapshots: Snapshot[][] = [];
    for (const clusterId of listSourceIds(source).filter((id) => entry.clusterIds.includes(id))) {
      const snapshots = await listSnapshots(reader, { locations, clusterIds: [clusterId], before }, signal);
      // The present nodes took every snapshot since their first, so a binary search finds the count. It is usually
      // none or all, so the newest and the oldest are read first.
      let [minCount, maxCount] = [0, snapshots.length];
      const firstIndexes = [0, snapshots.length - 1];
      while (minCount < maxCount) {
        const index = firstIndexes.shift() ?? Math.floor((minCount + maxCount) / 2);
        const snapshot = snapshots[index];
        if (snapshot && (await isOwn(snapshot))) minCount = index + 1;
        else maxCount = index;
      }
      ownSnapshots.push(snapshots.slice(0, minCount));
    }
    return ownSnapshots.flat();
  }

  /** Over all of the entry's IDs. `getTimeLimit` gives each ID's `before`. */
  async #proposeNewest(
    getTimeLimit: (clusterId: string) => number | undefined,
  ): Promise<RestoreProposal | undefined> {
    const proposals: RestoreProposal[] = [];
    for (const clusterId of this.#query.entry.clusterIds) {
      const result = await this.#propose(clusterId, getTimeLimit(clusterId));
      if (!('failureKind' in result)) {
        proposals.push(result);
        continue;
      }
      const message = `under ID ${clusterId}, ${result.message}`;
      if (result.failureKind === 'none') this.#notFoundMessages.add(message);
      // The IDs are newest first. An older ID is no substitute for a newer one whose snapshots are unusable.
      else if (proposals.length === 0) throw new RecoveryProblemError('SnapshotUnusable', message);
    }
    const [newest, ...older] = proposals.sort((a, b) => getSnapshotTime(b) - getSnapshotTime(a));
    if (newest) this.#assertNotShrunk(newest, older);
    return newest;
  }

  /** An earlier replacement of the lost cluster may have been backed up nearly empty, by nodes that are gone too. */
  #assertNotShrunk({ preview }: RestoreProposal, older: readonly RestoreProposal[]): void {
    const { size: expectedSize = Infinity } = this.#query.entry;
    const larger = older.find(
      (item) => preview.size < MIN_SIZE_FRACTION * Math.min(item.preview.size, expectedSize),
    );
    if (!larger) return;
    const describeSnapshot = ({ snapshot, size }: RestorePreview): string =>
      `${snapshot.tag} of ID ${snapshot.clusterId} (${formatBytes(size)})`;
    throw new RecoveryProblemError(
      'AmbiguousSnapshot',
      `the newest snapshot, ${describeSnapshot(preview)}, is much smaller than ${describeSnapshot(larger.preview)}. Keep only the intended ID in the file's clusterIds`,
    );
  }

  /** Selects as `restore` does. */
  #propose(clusterId: string, before: number | undefined): ReturnType<typeof proposeRestore> {
    const { target, content, locations: location, metadata, notAfter } = this.#query;
    const selector = { latest: before === undefined, before, tag: undefined };
    const request = { content, from: { clusterId }, ...selector, keyspace: undefined, location, notAfter };
    const { restore } = buildRestoreManifest(target, request, this.#context.fleet.clock.now());
    return proposeRestore(this.#context, target, { ...restore, metadata });
  }
}

/** Proposes the restore of the lost database's newest snapshot. Throws a `RecoveryProblemError` if there is none. */
export function proposeRecovery(context: PreviewContext, query: SourceQuery): Promise<RestoreProposal> {
  return new SourceSearch(context, query).run();
}
