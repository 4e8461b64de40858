/**
 * Builds recovery entries from a local copy of a bucket's `backup/meta`. Manager writes one gzipped JSON manifest there
 * for each node of each snapshot. Its path has every fact but the cluster's name and the size.
 */
import { createReadStream } from 'node:fs';
import { opendir } from 'node:fs/promises';
import { join, resolve, sep } from 'node:path';
import { pipeline } from 'node:stream';
import { createGunzip } from 'node:zlib';
import * as z from 'zod/mini';
import { parseTagTime } from '../../api/values.ts';
import { mapParallel } from '../../util/concurrency.ts';
import { parseJson } from '../../util/json.ts';
import { MIB } from '../../util/text-file.ts';
import { getErrorMessage, quote } from '../../util/text.ts';
import { CLUSTER_ID_PATTERN, countNodesByDatacenter, type ExportResult, type RecoveryEntry } from './file.ts';

/** Enough for 10,000 clusters of 10 nodes with 50 snapshots each. */
const MAX_DIRECTORY_ENTRIES = 10_000_000;
/** The fields before `index` take about 6 kB, nearly all of it the node's tokens. */
const MAX_HEADER_LENGTH = MIB;

/** An unfinished backup's manifests end in `.tmp`, and do not match. */
const MANIFEST_PATH = new RegExp(
  `/(${CLUSTER_ID_PATTERN})/dc/([^/]+)/node/[^/]+/task_(${CLUSTER_ID_PATTERN})_tag_(sm_\\d{14}UTC)_manifest\\.json\\.gz$`,
);
/** In a copy of the whole bucket, these directories have nearly all the files and no manifest. */
const DATA_DIRECTORY = /\/backup\/(sst|schema)$/;
/** Manager writes the list of files last. Quotes inside a JSON string are escaped, so none can match. */
const INDEX_KEY = /,\s*"index"\s*:/;

const headerSchema = z.object({ cluster_name: z.string(), size: z.int().check(z.minimum(0)) });

interface ManifestFile {
  readonly path: string;
  readonly datacenter: string;
}

interface LocalSnapshot {
  readonly time: number;
  readonly files: ManifestFile[];
}

interface SourceListing {
  oldestTime: number;
  /** By task ID. Only these manifests are opened. */
  readonly newestSnapshots: Map<string, LocalSnapshot>;
}

interface SourceSummary extends Required<Pick<RecoveryEntry, 'name' | 'size'>> {
  readonly clusterId: string;
  readonly datacenters: RecoveryEntry['datacenters'];
  readonly oldestTime: number;
  readonly newestTime: number;
}

const toPortablePath = (path: string): string => path.replaceAll(sep, '/');

/** Does not follow symlinks to directories, which could form a cycle. */
async function* walkFiles(root: string, signal: AbortSignal): AsyncGenerator<string> {
  const directories = [resolve(root)];
  let entryCount = 0;
  for (let directory = directories.pop(); directory !== undefined; directory = directories.pop()) {
    signal.throwIfAborted();
    for await (const entry of await opendir(directory, { bufferSize: 256 })) {
      if (++entryCount > MAX_DIRECTORY_ENTRIES)
        throw new Error(`it has more than the limit of ${MAX_DIRECTORY_ENTRIES} files and directories`);
      const path = join(directory, entry.name);
      if (!entry.isDirectory()) yield path;
      else if (!DATA_DIRECTORY.test(toPortablePath(path))) directories.push(path);
    }
  }
}

/** By cluster ID. */
async function listSources(root: string, signal: AbortSignal): Promise<Map<string, SourceListing>> {
  const sources = new Map<string, SourceListing>();
  for await (const path of walkFiles(root, signal)) {
    const [, clusterId = '', datacenter = '', taskId = '', tag = ''] =
      MANIFEST_PATH.exec(toPortablePath(path)) ?? [];
    const time = parseTagTime(tag);
    if (time === undefined) continue;
    const source = sources.getOrInsert(clusterId, { oldestTime: time, newestSnapshots: new Map() });
    source.oldestTime = Math.min(source.oldestTime, time);
    const newest = source.newestSnapshots.get(taskId);
    if (!newest || time > newest.time)
      source.newestSnapshots.set(taskId, { time, files: [{ path, datacenter }] });
    else if (time === newest.time) newest.files.push({ path, datacenter });
  }
  return sources;
}

/** Decompresses only up to `index`, which can take hundreds of megabytes. */
async function readHeaderText(path: string): Promise<string> {
  // `pipeline` destroys the last stream with any error, which the loop then throws.
  const stream = pipeline(createReadStream(path), createGunzip(), () => undefined).setEncoding('utf8');
  let text = '';
  for await (const chunk of stream as AsyncIterable<string>) {
    text += chunk;
    const headerLength = text.search(INDEX_KEY);
    if (headerLength >= 0) return `${text.slice(0, headerLength)}}`;
    if (text.length > MAX_HEADER_LENGTH)
      throw new Error(`its fields before "index" exceed the limit of ${MAX_HEADER_LENGTH / MIB} MiB`);
  }
  return text;
}

/** Returns undefined, and appends to `errors`, if the file cannot be read. */
async function readHeader(path: string, errors: string[]): Promise<z.infer<typeof headerSchema> | undefined> {
  try {
    const header = headerSchema.safeParse(parseJson(await readHeaderText(path))).data;
    if (!header) throw new Error('it is not JSON with the fields cluster_name and size');
    return header;
  } catch (error) {
    errors.push(`cannot read the manifest ${path}: ${getErrorMessage(error)}`);
    return undefined;
  }
}

/** The name is that of the newest snapshot. The size is that of the largest, since a task may cover one keyspace. */
async function summarizeSource(
  [clusterId, { oldestTime, newestSnapshots }]: readonly [string, SourceListing],
  errors: string[],
  signal: AbortSignal,
): Promise<SourceSummary> {
  const snapshots = [...newestSnapshots.values()].sort((a, b) => b.time - a.time);
  let name = '';
  let largest = { size: -1, files: [] as ManifestFile[] };
  for (const { files } of snapshots) {
    let size = 0;
    for (const { path } of files) {
      signal.throwIfAborted();
      const header = await readHeader(path, errors);
      name ||= header?.cluster_name ?? '';
      size += header?.size ?? 0;
    }
    if (size > largest.size) largest = { size, files };
  }
  return {
    clusterId,
    name: name || clusterId,
    size: largest.size,
    datacenters: countNodesByDatacenter(largest.files.map(({ datacenter }) => datacenter)),
    oldestTime,
    newestTime: snapshots[0]?.time ?? oldestTime,
  };
}

/** `sources` must be newest first. One cluster has its IDs in turn, so IDs whose snapshots interleave are several. */
const hasConcurrentSources = (sources: readonly SourceSummary[]): boolean =>
  sources.some((source, index) => source.oldestTime <= (sources[index + 1]?.newestTime ?? -Infinity));

/** The newest of `sources` may be a new, empty cluster, so the entry describes the largest. */
function buildEntry(sources: readonly SourceSummary[], buckets: readonly string[]): RecoveryEntry {
  const { name, datacenters, size } = sources.reduce((a, b) => (b.size > a.size ? b : a));
  return {
    name,
    clusterIds: sources.map(({ clusterId }) => clusterId),
    buckets: [...buckets],
    datacenters,
    size,
  };
}

/** `directory` may be `backup/meta` or any directory above it. No manifest names its bucket, so `buckets` does. */
export async function exportFromManifests(
  directory: string,
  buckets: readonly string[],
  signal: AbortSignal,
): Promise<ExportResult> {
  const listings = await listSources(directory, signal).catch((error: unknown) => {
    signal.throwIfAborted();
    throw new Error(`cannot read ${directory}: ${getErrorMessage(error)}`, { cause: error });
  });
  if (listings.size === 0) {
    throw new Error(
      `${directory} has no file like cluster/ID/dc/DC/node/ID/task_ID_tag_TAG_manifest.json.gz; copy the bucket's backup/meta with its subdirectories`,
    );
  }
  const errors: string[] = [];
  const warnings: string[] = [];
  const summaries = await mapParallel([...listings], (listing) => summarizeSource(listing, errors, signal));
  summaries.sort((a, b) => b.newestTime - a.newestTime);
  const entries = [...Map.groupBy(summaries, ({ name }) => name)].flatMap(([name, sources]) => {
    if (!hasConcurrentSources(sources)) return buildEntry(sources, buckets);
    warnings.push(
      `several clusters named ${quote(name)} were backed up in the same period, so each ID has its own entry; keep one, or rename the others`,
    );
    return sources.map((source) => buildEntry([source], buckets));
  });
  return { entries, warnings, errors: errors.sort() };
}
