/**
 * The snapshot searches for one key's restores. Listing a bucket can take minutes, so a reconcile only starts a search
 * and reads the available results. A completed search requeues the key.
 */
import type { SnapshotSource } from '../../backup/snapshot.ts';
import type {
  BlockingReason,
  DesiredRestore,
  ObservedCluster,
  RestoreSpec,
  SearchResult,
} from '../../model/index.ts';
import { describeOwner } from '../../model/names.ts';
import { findAnomalyConfirmation } from '../../planner/holds/pin.ts';
import { getClusterNamespace } from '../../planner/labels.ts';
import { ownsCluster } from '../../planner/ownership.ts';
import type { BucketReader } from '../../snapshots/listing.ts';
import {
  type CompletedSearch,
  runSnapshotSearch,
  type SearchQuery,
  type SnapshotFinder,
} from '../../snapshots/restore-search.ts';
import { SECOND } from '../../util/time.ts';
import type { ClusterReaders } from '../cluster-state.ts';
import { findCachedTargetCluster, type PlannedState } from './observed-state.ts';
import { findSourceAccessError } from './source-access.ts';

/** The delay before a blocked search is retried. */
const RETRY_AFTER = 30 * SECOND;

export interface SearchContext extends ClusterReaders {
  readonly snapshotFinder: SnapshotFinder;
  /** Enqueues the key, subject to the poll rate limit. */
  readonly enqueueRateLimited: (key: string) => void;
}

async function resolveSearchSource(
  { objectIndex, clusterCache, stateStore }: ClusterReaders,
  namespace: string,
  { source }: RestoreSpec,
  targetId: string,
  signal: AbortSignal,
): Promise<SnapshotSource | BlockingReason> {
  // A cluster of another namespace may have had the same name in Manager.
  const listEarlierIds = (key: string): SnapshotSource['earlierIds'] =>
    stateStore.getPreviousIds(key).filter((record) => (record.namespace ?? namespace) === namespace);
  if (!source) {
    const target = clusterCache.getById(targetId);
    const [key = ''] = target ? objectIndex.getKeysForCluster(target) : [];
    return { clusterId: targetId, earlierIds: listEarlierIds(key) };
  }
  if ('clusterId' in source) return { clusterId: source.clusterId, earlierIds: [] };
  const name = { ...source, namespace };
  const title = `its source, ${describeOwner({ ...name })},`;
  const object = objectIndex.findByName(name);
  if (!object) {
    const message = `${title} does not exist. For a deleted cluster, give source.clusterId instead`;
    return { reason: 'ClusterNotFound', message };
  }
  const reconcileInput = await objectIndex.buildDesiredState(objectIndex.getKey(object), signal);
  const desiredCluster = reconcileInput.desired.desiredClusters.find(
    ({ owner }) => owner.uid === object.metadata.uid,
  );
  const cluster = findCachedTargetCluster(reconcileInput, clusterCache);
  if (!desiredCluster || !cluster || !ownsCluster(desiredCluster, cluster)) {
    const message = `${title} is not registered in Manager by this controller. Wait for that, or give source.clusterId instead`;
    return { reason: 'ClusterNotReady', message };
  }
  return { clusterId: cluster.id, earlierIds: listEarlierIds(reconcileInput.key) };
}

/** What to search for, or why the restore's source may not be searched, or cannot be yet. */
async function buildSearchQuery(
  context: ClusterReaders,
  namespace: string,
  spec: RestoreSpec,
  targetId: string,
  signal: AbortSignal,
): Promise<SearchQuery | CompletedSearch | BlockingReason> {
  const { clusterCache, objectIndex, getNamespaceIndex = () => Promise.resolve(objectIndex) } = context;
  const source = await resolveSearchSource(context, namespace, spec, targetId, signal);
  if ('reason' in source) return source;
  const accessError =
    spec.source && 'clusterId' in spec.source && !spec.isSourceAccepted
      ? await findSourceAccessError(
          { ...context, getNamespaceIndex },
          namespace,
          spec.source.clusterId,
          signal,
        )
      : undefined;
  if (accessError) return { kind: 'forbidden', message: accessError };
  const sourceCluster = clusterCache.getById(source.clusterId ?? '');
  return {
    selector: spec.selector,
    location: spec.location,
    steps: spec.steps,
    managerVersion: clusterCache.version,
    getAnomalyConfirmedAt: (backups) => findAnomalyConfirmation(backups)?.confirmedAt,
    targetId,
    source,
    isSourceAccepted: spec.isSourceAccepted,
    canReadSourceTasks:
      source.clusterId === targetId ||
      (sourceCluster !== undefined && getClusterNamespace(sourceCluster) !== undefined),
    getClusterName: (id) => clusterCache.getById(id)?.name,
  };
}

/** Converts the outcome of a search to the planner's input. A blocked search is retried at `retryAt`. */
export const toSearchResult = (outcome: CompletedSearch | BlockingReason, retryAt: number): SearchResult =>
  'kind' in outcome ? outcome : { kind: 'blocked', blockingReason: outcome, retryAt };

/** Runs the daemon's search for one restore into the cluster `targetId`, and awaits it. A failed read throws. */
export async function searchSnapshot(
  readers: ClusterReaders,
  bucketReader: BucketReader,
  { namespace, spec, targetId }: { namespace: string; spec: RestoreSpec; targetId: string },
  signal: AbortSignal,
): Promise<CompletedSearch | BlockingReason> {
  const query = await buildSearchQuery(readers, namespace, spec, targetId, signal);
  return 'selector' in query ? runSnapshotSearch(readers, bucketReader, query, signal) : query;
}

export class SnapshotSearches {
  readonly #key: string;
  readonly #context: SearchContext;
  /** These two are by subject ID. A search that is tried again keeps its last result meanwhile. */
  readonly #running = new Map<string, () => void>();
  readonly #results = new Map<string, SearchResult>();

  constructor(key: string, context: SearchContext) {
    this.#key = key;
    this.#context = context;
  }

  get results(): ReadonlyMap<string, SearchResult> {
    return new Map(this.#results);
  }

  /** Starts the searches in `plan.searches` and cancels the others. */
  async reconcileSearches({ plan, input }: PlannedState, signal: AbortSignal): Promise<void> {
    for (const id of [...this.#running.keys(), ...this.#results.keys()]) {
      if (plan.searches.some((restore) => restore.id === id)) continue;
      this.#running.get(id)?.();
      this.#running.delete(id);
      this.#results.delete(id);
    }
    const { cluster } = input.observed;
    for (const restore of plan.searches) {
      const last = this.#results.get(restore.id);
      const isDue = !last || (last.kind === 'blocked' && last.retryAt <= this.#context.clock.now());
      if (!isDue || !cluster || !restore.spec.known) continue;
      // The plan requeues at `retryAt`, so `retryAt` is extended while the search runs.
      if (last?.kind === 'blocked') this.#storeResult(restore, last.blockingReason);
      if (!this.#running.has(restore.id))
        await this.#startSearch(restore, restore.spec.value, cluster, signal);
    }
  }

  #storeResult({ id }: DesiredRestore, result: CompletedSearch | BlockingReason): void {
    this.#results.set(id, toSearchResult(result, this.#context.clock.now() + RETRY_AFTER));
  }

  async #startSearch(
    restore: DesiredRestore,
    spec: RestoreSpec,
    target: ObservedCluster,
    signal: AbortSignal,
  ): Promise<void> {
    const { snapshotFinder, enqueueRateLimited } = this.#context;
    const query = await buildSearchQuery(this.#context, restore.owner.namespace, spec, target.id, signal);
    if (!('selector' in query)) {
      this.#storeResult(restore, query);
      return enqueueRateLimited(this.#key);
    }
    const cancelSearch = snapshotFinder.start(query, (result) => {
      this.#running.delete(restore.id);
      this.#storeResult(restore, result);
      enqueueRateLimited(this.#key);
    });
    this.#running.set(restore.id, cancelSearch);
  }
}
