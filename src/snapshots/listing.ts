/**
 * Lists snapshots. Manager downloads a manifest for each node of each snapshot that matches, so queries must
 * be narrow.
 */
import { parseTagTime } from '../api/values.ts';
import { getBuckets, type KeyspaceTables, type Snapshot } from '../backup/snapshot.ts';
import type { BucketClient, BucketQuery } from '../managerclient/bucket-client.ts';
import type { SnapshotSeries } from '../model/index.ts';
import { computeDigest } from '../util/digest.ts';
import { compareStrings } from '../util/format.ts';

export interface ListingQuery extends Omit<BucketQuery, 'location' | 'clusterId'> {
  readonly locations: readonly string[];
  /** If absent, every cluster ID in the buckets. */
  readonly clusterIds?: readonly string[];
}

/** `manager.forCluster(id).getBucketClient()`, or in the daemon `queue.createReader(id, priority)`. */
export type BucketReader = Pick<BucketClient, 'list' | 'listFiles' | 'getSchema'>;

/** Returns a function that wraps readers of one cluster, so that together they send each distinct query once. */
export function createReadCache(): (reader: BucketReader) => BucketReader {
  const cache = new Map<string, Promise<unknown>>();
  const readOnce = <T>(key: unknown[], read: () => Promise<T>): Promise<T> =>
    cache.getOrInsertComputed(computeDigest(key), read) as Promise<T>;
  return (reader) => ({
    list: (query, signal) => readOnce(['list', query], () => reader.list(query, signal)),
    listFiles: (query, signal) => readOnce(['files', query], () => reader.listFiles(query, signal)),
    getSchema: (query, signal) => readOnce(['schema', query], () => reader.getSchema(query, signal)),
  });
}

export function mergeKeyspaces(units: readonly KeyspaceTables[]): KeyspaceTables[] {
  return [...Map.groupBy(units, ({ keyspace }) => keyspace)]
    .map(([keyspace, group]) => ({
      keyspace,
      tables: [...new Set(group.flatMap(({ tables }) => tables))].sort(compareStrings),
    }))
    .sort((a, b) => compareStrings(a.keyspace, b.keyspace));
}

function toSnapshots(series: SnapshotSeries, location: string): Snapshot[] {
  const { clusterId, taskId } = series;
  const keyspaces = mergeKeyspaces(series.keyspaces);
  return series.snapshots.flatMap(({ tag, nodes, size }) => {
    const time = parseTagTime(tag);
    return time === undefined
      ? []
      : { tag, time, clusterId, taskId, locations: [location], nodes, size, keyspaces };
  });
}

/** A backup with a bucket for each datacenter leaves a part of its snapshot in each. */
function mergeSnapshotParts(parts: readonly Snapshot[]): Snapshot[] {
  const merged = new Map<string, Snapshot>();
  for (const part of parts) {
    const key = `${part.clusterId} ${part.taskId} ${part.tag}`;
    const existing = merged.get(key);
    merged.set(
      key,
      existing
        ? {
            ...existing,
            locations: [...existing.locations, ...part.locations],
            nodes: existing.nodes + part.nodes,
            size: existing.size + part.size,
            keyspaces: mergeKeyspaces([...existing.keyspaces, ...part.keyspaces]),
          }
        : part,
    );
  }
  return [...merged.values()];
}

/**
 * Newest first. One request for each bucket and cluster ID, in turn; if any fails, so does the listing. Datacenters
 * are dropped from the locations: the reading cluster may have others, and Manager then tries every node.
 */
export async function listSnapshots(
  reader: BucketReader,
  { locations, clusterIds, ...filters }: ListingQuery,
  signal: AbortSignal,
): Promise<Snapshot[]> {
  const parts: Snapshot[][] = [];
  for (const location of getBuckets(locations)) {
    for (const clusterId of clusterIds ? new Set(clusterIds) : [undefined]) {
      const found = await reader.list({ ...filters, location, clusterId }, signal);
      parts.push(...found.map((series) => toSnapshots(series, location)));
    }
  }
  return mergeSnapshotParts(parts.flat()).sort(
    (a, b) => b.time - a.time || compareStrings(a.clusterId, b.clusterId),
  );
}
