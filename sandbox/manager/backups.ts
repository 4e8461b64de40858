/** The endpoints that read buckets. Methods return the response body, or throw `HttpError`. */
import type { SimulatorContext } from './context.ts';
import type { Cluster } from './database.ts';
import { describeSchema } from './describe.ts';
import { filterTables } from './globs.ts';
import type { Table } from './keyspaces.ts';
import { checkLocation } from './properties.ts';
import { getLocations, formatTag, parseTagTime, stripDatacenter, type Snapshot } from './snapshots.ts';
import {
  NIL_ID,
  withDecodeErrorPrefix,
  createInternalError,
  createBadRequestError,
  buildJsonReply,
  parseId,
  quote,
  withErrorPrefix,
  type ApiReply,
} from './wire.ts';

/** A snapshot whose manifests were read, with its tables that match the request. */
interface SnapshotMatch {
  readonly snapshot: Snapshot;
  readonly tables: readonly Table[];
}

const getSeriesKey = ({ clusterId, taskId }: Snapshot): string => `${clusterId} ${taskId}`;
const compareByPath = (a: Snapshot, b: Snapshot): number =>
  `${getSeriesKey(a)} ${a.tag}` < `${getSeriesKey(b)} ${b.tag}` ? -1 : 1;

function parseTagBound(query: URLSearchParams, name: string): string | undefined {
  const text = query.get(name);
  if (!text) return undefined;
  const time = /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/.test(text)
    ? Date.parse(text)
    : NaN;
  if (Number.isNaN(time))
    throw createBadRequestError(`malformed request: invalid ${name}: parsing time ${quote(text)}`);
  return formatTag(time);
}

function serializeSeries(matches: readonly SnapshotMatch[]): object {
  const units = new Map<string, Set<string>>();
  const infos = new Map<string, { snapshot_tag: string; nodes: number; size: number }>();
  for (const { snapshot, tables } of matches) {
    for (const { keyspace, name } of tables) units.getOrInsert(keyspace, new Set()).add(name);
    const info = infos.getOrInsert(snapshot.tag, { snapshot_tag: snapshot.tag, nodes: 0, size: 0 });
    const { length } = snapshot.contents.nodes;
    info.nodes += length;
    info.size += length * tables.reduce((sum, { size }) => sum + size, 0);
  }
  return {
    cluster_id: matches[0]?.snapshot.clusterId,
    task_id: matches[0]?.snapshot.taskId,
    // Manager's order is random. Reversing ensures that clients cannot rely on a sorted order.
    units: [...units]
      .reverse()
      .map(([keyspace, names]) => ({ keyspace, tables: [...names].sort(), all_tables: false })),
    snapshot_info: [...infos.values()].sort((a, b) => (a.snapshot_tag < b.snapshot_tag ? 1 : -1)),
  };
}

function serializeManifests({ snapshot, tables }: SnapshotMatch): object[] {
  const { clusterId, taskId, tag, location, contents } = snapshot;
  const version = '0'.repeat(32);
  return contents.nodes.map(({ dc, address, hostId }) => {
    const node = hostId ?? NIL_ID.slice(0, 24) + address.replace(/\D/g, '').padStart(12, '0');
    return {
      location,
      schema: contents.schema
        ? `backup/schema/cluster/${clusterId}/task_${taskId}_tag_${tag}_schema_with_internals.json.gz`
        : '',
      files: tables.map(({ keyspace, name, size }) => ({
        keyspace,
        table: name,
        version,
        files: ['me-1-big-Data.db'],
        size,
        path: `backup/sst/cluster/${clusterId}/dc/${dc}/node/${node}/keyspace/${keyspace}/table/${name}/${version}`,
      })),
    };
  });
}

/** Returns the single schema file among `snapshots`. Throws if there is none or more than one. */
export function getSchemaFile(snapshots: readonly Snapshot[]): NonNullable<Snapshot['contents']['schema']> {
  const [first, second] = snapshots.flatMap(({ contents }) => contents.schema ?? []);
  if (!first) throw createInternalError('get schema file path: no cql schema file found in backup location');
  if (second) throw createInternalError('get schema file path: multiple cql schema files found');
  return first;
}

export class BackupHandlers {
  readonly #context: SimulatorContext;

  constructor(context: SimulatorContext) {
    this.#context = context;
  }

  list(cluster: Cluster, query: URLSearchParams): ApiReply {
    return this.#buildReply(cluster, query, (matches) => {
      const series = Map.groupBy(matches, ({ snapshot }) => getSeriesKey(snapshot));
      return [...series.values()].map(serializeSeries);
    });
  }

  listFiles(cluster: Cluster, query: URLSearchParams): ApiReply {
    return this.#buildReply(cluster, query, (matches) => matches.flatMap(serializeManifests));
  }

  getSchema(cluster: Cluster, query: URLSearchParams): object {
    const { buckets, nodes, managerVersion } = this.#context;
    const [tag, location] = [query.get('snapshot_tag'), query.get('location')];
    if (!tag) throw createBadRequestError('no snapshot_tag specified');
    if (Number.isNaN(parseTagTime(tag))) throw createBadRequestError(`${tag} is not a snapshot tag`);
    if (!location) throw createBadRequestError('no location specified');
    withErrorPrefix('parse location', () => checkLocation(location, managerVersion));
    const [clusterId, taskId] = ['query_cluster_id', 'query_task_id'].map((name) =>
      withErrorPrefix(`parse ${name}`, () => parseId(query.get(name) || NIL_ID)),
    );
    return withErrorPrefix('get schema', () => {
      const connectionError = nodes.getConnectionError(cluster);
      if (connectionError) throw createInternalError(connectionError);
      const dc = location.split(':').at(-3);
      if (dc && !nodes.getDatacenters(cluster).includes(dc))
        throw createInternalError(`get host for location: no nodes in DC ${dc}`);
      if (!buckets.exists(location))
        throw createInternalError('get schema file path: specified bucket does not exist');
      const tagged = (clusterId && clusterId !== NIL_ID ? buckets.listByCluster(clusterId) : buckets.list())
        .filter((snapshot) => snapshot.tag === tag && snapshot.location === stripDatacenter(location))
        .filter((snapshot) => [NIL_ID, snapshot.taskId].includes(taskId ?? NIL_ID));
      return { schema: describeSchema(getSchemaFile(tagged)) };
    });
  }

  #buildReply(
    cluster: Cluster,
    query: URLSearchParams,
    serialize: (matches: SnapshotMatch[]) => object[],
  ): ApiReply {
    const snapshots = this.#readSnapshots(cluster, query);
    const globs = this.#parseListParameter(query, 'keyspace');
    const matches = snapshots
      .map((snapshot) => ({ snapshot, tables: filterTables(snapshot.contents.tables, globs) }))
      .filter(({ tables }) => tables.length > 0);
    const manifests = snapshots.reduce((sum, { contents }) => sum + contents.nodes.length, 0);
    return { ...buildJsonReply(matches.length > 0 ? serialize(matches) : null), manifestCount: manifests };
  }

  /** From 3.9.1 the first value is split at commas and the repeats are dropped. */
  #parseListParameter(query: URLSearchParams, name: string): string[] {
    if (!query.get(name)) return [];
    return this.#context.managerVersion.isAtLeast('3.9.1')
      ? (query.get(name) ?? '').split(',')
      : query.getAll(name);
  }

  #resolveLocations(cluster: Cluster, query: URLSearchParams): Set<string> {
    const { db, managerVersion } = this.#context;
    const requestedLocations = this.#parseListParameter(query, 'locations');
    for (const location of requestedLocations)
      withDecodeErrorPrefix(() => checkLocation(location, managerVersion));
    const taskLocations = db
      .listTasks(cluster.id)
      .filter(({ type, enabled }) => type === 'backup' && enabled)
      .flatMap(({ properties }) => getLocations(properties));
    if (requestedLocations.length + taskLocations.length === 0)
      throw createBadRequestError('malformed request: missing locations');
    return new Set(requestedLocations.length > 0 ? requestedLocations : taskLocations);
  }

  /** The snapshots whose manifests Manager downloads. A bucket that is named with two datacenters is read twice. */
  #readSnapshots(cluster: Cluster, query: URLSearchParams): Snapshot[] {
    const { buckets, nodes, managerVersion } = this.#context;
    const locations = this.#resolveLocations(cluster, query);
    const queryClusterId = query.get('query_cluster_id') || NIL_ID;
    const id =
      queryClusterId === cluster.name
        ? cluster.id
        : withErrorPrefix('malformed request: invalid query_cluster_id', () => parseId(queryClusterId));
    const [tag, min = '', max] = [
      query.get('snapshot_tag'),
      parseTagBound(query, 'min_date'),
      parseTagBound(query, 'max_date'),
    ];
    const connectionError = nodes.getConnectionError(cluster);
    if (connectionError) throw createInternalError(connectionError);
    return [...locations].flatMap((location) => {
      const dc = location.split(':').at(-3);
      if (!buckets.exists(location) || (dc && !nodes.getDatacenters(cluster).includes(dc)))
        throw createInternalError(`resolve hosts: no matching hosts found for location ${location}`);
      const listAllSources = (): Snapshot[] =>
        tag ? buckets.findByTag(stripDatacenter(location), tag) : buckets.list();
      const snapshots = (id === NIL_ID ? listAllSources() : buckets.listByCluster(id))
        .filter((snapshot) => snapshot.location === stripDatacenter(location) && !snapshot.temporary)
        .filter((snapshot) =>
          tag ? snapshot.tag === tag : snapshot.tag >= min && snapshot.tag <= (max ?? snapshot.tag),
        )
        .sort(compareByPath);
      // Before 3.13, a listing that breaks off passes as a complete one.
      if (snapshots.length > buckets.listingLimit && managerVersion.isAtLeast('3.13'))
        throw createInternalError('list manifests: unexpected EOF');
      return snapshots.slice(0, buckets.listingLimit);
    });
  }
}
