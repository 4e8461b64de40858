/** The search for a restore's snapshot. The daemon runs it in the background, and a command awaits it. */
import type { CoverageRequest } from '../backup/snapshot-gaps.ts';
import { getBucket, getTaskLocations, type SnapshotSource } from '../backup/snapshot.ts';
import type { ManagerClient } from '../managerclient/client.ts';
import type { BlockingReason, ObservedTask, RestoreSpec, SearchResult } from '../model/index.ts';
import { getGlobs } from '../tasktypes/glob-match.ts';
import { getTaskType } from '../tasktypes/lookup.ts';
import { waitForAbort } from '../util/clock.ts';
import { isRecord } from '../util/json.ts';
import { getErrorMessage } from '../util/text.ts';
import type { BucketQueue } from './bucket-queue.ts';
import { findSnapshot } from './find-snapshot.ts';
import type { BucketReader } from './listing.ts';

export interface SearchQuery extends Pick<
  RestoreSpec,
  'selector' | 'location' | 'steps' | 'isSourceAccepted'
> {
  /** The cluster to restore into, whose agents read the buckets. */
  readonly targetId: string;
  readonly source: SnapshotSource;
  /** Whether Manager has the source, and it belongs to a namespace. An unmanaged cluster's tasks are not read. */
  readonly canReadSourceTasks: boolean;
  readonly getAnomalyConfirmedAt: (backups: readonly ObservedTask[]) => number | undefined;
  readonly managerVersion: string;
  readonly getClusterName: (clusterId: string) => string | undefined;
}

export type CompletedSearch = Exclude<SearchResult, { kind: 'blocked' }>;

/** The reconciler's interface to snapshot searches. */
export interface SnapshotFinder {
  /** Starts a search in the background, and returns a function that cancels it. */
  start(query: SearchQuery, onDone: (result: CompletedSearch | BlockingReason) => void): () => void;
  /** Once `signal` aborts, cancels every search and resolves when they have stopped. */
  run(signal: AbortSignal): Promise<void>;
}

export interface RestoreSearchOptions {
  readonly manager: ManagerClient;
  readonly buckets: BucketQueue;
}

type SearchOptions = Omit<RestoreSearchOptions, 'buckets'>;

/** The restore names no location, and no backup suggests one. */
export class NoLocationError extends Error {}

function toCoverageRequest(steps: RestoreSpec['steps']): CoverageRequest {
  const { properties } = steps.find(({ content }) => content === 'Tables') ?? {};
  const mappedDatacenters = isRecord(properties?.dc_mapping) ? Object.keys(properties.dc_mapping) : [];
  return {
    keyspace: getGlobs(properties ?? {}, 'keyspace'),
    // Manager skips the datacenters that a mapping leaves out.
    datacenters: mappedDatacenters.length > 0 ? mappedDatacenters : undefined,
    needsSchema: steps.some(({ content }) => content === 'Schema'),
    needsRows: properties !== undefined,
  };
}

class SnapshotSearch {
  readonly #options: SearchOptions;
  readonly #query: SearchQuery;
  readonly #reader: BucketReader;
  readonly #signal: AbortSignal;

  constructor(options: SearchOptions, reader: BucketReader, query: SearchQuery, signal: AbortSignal) {
    this.#options = options;
    this.#query = query;
    this.#reader = reader;
    this.#signal = signal;
  }

  async run(): Promise<CompletedSearch> {
    const { selector, source, location, steps, targetId, managerVersion, getClusterName } = this.#query;
    const sourceId = source.clusterId ?? targetId;
    const needsTasks = selector.kind !== 'tag' || !location;
    const backups = needsTasks && this.#query.canReadSourceTasks ? await this.#listBackupTasks(sourceId) : [];
    const locations = location ?? (await this.#findDefaultLocations(backups));
    const request = {
      locations,
      selector,
      source,
      isSourceAccepted: this.#query.isSourceAccepted,
      coverage: toCoverageRequest(steps),
      client: this.#options.manager.forCluster(sourceId),
      backups,
      anomalyConfirmedAt: this.#query.getAnomalyConfirmedAt(backups),
      managerVersion,
    };
    const choice = await findSnapshot(this.#reader, request, this.#signal);
    if (choice.kind !== 'chosen') return { kind: choice.kind, message: choice.message };

    const { tag, time: takenAt, clusterId, taskId, size, locations: buckets } = choice.snapshot;
    const snapshot = {
      tag,
      takenAt,
      clusterId,
      clusterName: getClusterName(clusterId),
      taskId,
      // Manager refuses a location that has no part of the snapshot.
      location: location?.filter((item) => buckets.includes(getBucket(item))) ?? buckets,
      size,
      selection: choice.selection,
    };
    return { kind: 'found', snapshot };
  }

  async #listBackupTasks(clusterId: string): Promise<ObservedTask[]> {
    const { tasks } = await this.#options.manager.forCluster(clusterId).listTasks(this.#signal);
    return tasks.filter(({ type }) => getTaskType(type).ownsSnapshots);
  }

  /** A source that Manager no longer has often shared the target's. */
  async #findDefaultLocations(sourceBackups: readonly ObservedTask[]): Promise<string[]> {
    const backups =
      sourceBackups.length > 0 ? sourceBackups : await this.#listBackupTasks(this.#query.targetId);
    const locations = backups.flatMap(getTaskLocations);
    if (locations.length > 0) return locations;
    throw new NoLocationError(
      'there is no backup to take a location from; declare one, or create the restore again with spec.location',
    );
  }
}

/**
 * A location's datacenter selects the target's nodes that download from it, and Manager refuses one that the target
 * lacks. So the source's is dropped, as is any beside a mapping, which selects the nodes itself.
 */
async function adaptLocations(
  { manager }: SearchOptions,
  { location, steps, targetId }: SearchQuery,
  signal: AbortSignal,
): Promise<readonly string[] | undefined> {
  if (!location?.some((item) => item !== getBucket(item))) return location;
  const nodes = toCoverageRequest(steps).datacenters
    ? []
    : await manager.forCluster(targetId).listNodes(signal);
  return location.map((item) =>
    nodes.some(({ datacenter }) => item === `${datacenter}:${getBucket(item)}`) ? item : getBucket(item),
  );
}

export async function runSnapshotSearch(
  options: SearchOptions,
  reader: BucketReader,
  query: SearchQuery,
  signal: AbortSignal,
): Promise<CompletedSearch> {
  const location = await adaptLocations(options, query, signal);
  return new SnapshotSearch(options, reader, { ...query, location }, signal).run();
}

export function createSnapshotFinder(options: RestoreSearchOptions): SnapshotFinder {
  const running = new Map<AbortController, Promise<void>>();
  let stopped = false;

  async function search(query: SearchQuery, signal: AbortSignal): Promise<CompletedSearch | BlockingReason> {
    try {
      return await runSnapshotSearch(
        options,
        options.buckets.createReader(query.targetId, 'urgent'),
        query,
        signal,
      );
    } catch (error) {
      return {
        reason: 'ListingFailed',
        message: `its snapshot cannot be looked for yet: ${getErrorMessage(error)}`,
      };
    }
  }

  const cancelSearch = (controller: AbortController): void =>
    controller.abort(new Error('the search result is no longer needed'));

  return {
    start(query, done) {
      if (stopped) return () => undefined;
      const controller = new AbortController();
      const ended = search(query, controller.signal).then((result) => {
        running.delete(controller);
        if (!controller.signal.aborted) done(result);
      });
      running.set(controller, ended);
      return () => cancelSearch(controller);
    },
    async run(signal) {
      await waitForAbort(signal);
      stopped = true;
      for (const controller of running.keys()) cancelSearch(controller);
      await Promise.all(running.values());
    },
  };
}
