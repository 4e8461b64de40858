/**
 * Reads buckets through the agents of one registered cluster, whichever cluster wrote them. Every call can take
 * minutes, so it uses `listTimeout` and must not run in a reconcile.
 *
 * There is deliberately no call that deletes a snapshot: Manager's route for it ignores the cluster ID parameter, and
 * deletes the reading cluster's snapshots of the same tags.
 */
import { getCapabilities } from '../model/capabilities.ts';
import type { RestoreDryRun, SchemaStatement, SnapshotSeries, TableFiles } from '../model/index.ts';
import { expandCommas } from '../tasktypes/property-rules.ts';
import { formatTimestamp } from '../util/time.ts';
import { filterSchemaStatements, toRestoreDryRun, toSnapshotSeries, toTableFiles } from './conversion.ts';
import type { RequestPath, RequestSender } from './sender.ts';
import * as wire from './wire.ts';

export interface BucketQuery {
  /** One at a time: a reply does not say which location a snapshot is in. */
  readonly location: string;
  /** Whose snapshots. If absent, those of every cluster ID in the bucket. */
  readonly clusterId?: string;
  /** Overrides the times. */
  readonly tag?: string;
  /** Both are inclusive, and go by when a backup began. */
  readonly after?: number;
  readonly before?: number;
  /** Globs. They narrow the tables and sizes, but save Manager no work. */
  readonly keyspace?: readonly string[];
}

export interface SchemaQuery extends Pick<BucketQuery, 'location'> {
  readonly tag: string;
  readonly clusterId: string;
  readonly taskId: string;
}

/** What a backup would cover if it were created now. Manager leaves out views and indexes. */
export interface BackupDryRun {
  readonly datacenters: readonly string[];
  readonly tables: readonly { readonly keyspace: string; readonly table: string }[];
}

export class BucketClient {
  readonly #sender: RequestSender;
  readonly #cluster: RequestPath;

  constructor(sender: RequestSender, cluster: RequestPath) {
    this.#sender = sender;
    this.#cluster = cluster;
  }

  async list(query: BucketQuery, signal: AbortSignal): Promise<SnapshotSeries[]> {
    const path = this.#buildPath('/backups', await this.#buildQuery(query, signal));
    return ((await this.#sender.read(path, wire.seriesListReply, signal)) ?? []).map(toSnapshotSeries);
  }

  async listFiles(query: BucketQuery & { readonly tag: string }, signal: AbortSignal): Promise<TableFiles[]> {
    // The reply names every file of every SSTable: over 64 MiB for 150,000 SSTables.
    const path = {
      ...this.#buildPath('/backups/files', await this.#buildQuery(query, signal)),
      omitsStringArrays: true,
    };
    return ((await this.#sender.read(path, wire.filesReply, signal)) ?? []).flatMap(({ files }) =>
      files.map(toTableFiles),
    );
  }

  /** Needs the `snapshotSchema` capability. A snapshot that was taken without its schema is rejected as `noSchema`. */
  async getSchema(
    { location, tag, clusterId, taskId }: SchemaQuery,
    signal: AbortSignal,
  ): Promise<SchemaStatement[]> {
    const query = { location, snapshot_tag: tag, query_cluster_id: clusterId, query_task_id: taskId };
    const path = this.#buildPath('/backups/schema', new URLSearchParams(query));
    return filterSchemaStatements(await this.#sender.read(path, wire.schemaReply, signal));
  }

  /**
   * For a restore into this cluster. Manager stores nothing, but each node writes and deletes a probe in the bucket.
   * Until the tables exist, a restore of them is rejected as `tableMissing`.
   */
  async dryRunRestore(
    properties: Readonly<Record<string, unknown>>,
    signal: AbortSignal,
  ): Promise<RestoreDryRun> {
    const [path, body] = [this.#buildPath('/tasks/restore/target'), { type: 'restore', properties }];
    return toRestoreDryRun(await this.#sender.read(path, wire.restoreTargetReply, signal, body));
  }

  /** Manager stores nothing, but each live node of the backup's datacenters writes and deletes a probe in its bucket. */
  async dryRunBackup(
    properties: Readonly<Record<string, unknown>>,
    signal: AbortSignal,
  ): Promise<BackupDryRun> {
    const [path, body] = [this.#buildPath('/tasks/backup/target'), { type: 'backup', properties }];
    const { units, dc } = await this.#sender.read(path, wire.backupTargetReply, signal, body);
    return {
      datacenters: dc,
      tables: units.flatMap(({ keyspace, tables }) => tables.map((table) => ({ keyspace, table }))),
    };
  }

  async #buildQuery(query: BucketQuery, signal: AbortSignal): Promise<URLSearchParams> {
    const { location, clusterId, tag, after, before, keyspace = [] } = query;
    const parameters = new URLSearchParams({ locations: location });
    const filters = {
      query_cluster_id: clusterId,
      snapshot_tag: tag,
      min_date: formatTimestamp(after),
      max_date: formatTimestamp(before),
    };
    for (const [name, value] of Object.entries(filters)) if (value) parameters.set(name, value);
    const globs = keyspace.flatMap((glob) => (glob.includes(',') ? expandCommas(glob) : glob));
    const joined = globs.length > 1 && (await this.#supportsCommaLists(signal));
    for (const value of joined ? [globs.join(',')] : globs) parameters.append('keyspace', value);
    return parameters;
  }

  async #supportsCommaLists(signal: AbortSignal): Promise<boolean> {
    const { version } = await this.#sender.read(
      { route: '/version', path: '/version' },
      wire.versionReply,
      signal,
    );
    return getCapabilities(version).commaSeparatedLists;
  }

  #buildPath(suffix: string, query?: URLSearchParams): RequestPath {
    const { route, path } = this.#cluster;
    return {
      route: route + suffix,
      path: path + suffix + (query ? `?${query.toString()}` : ''),
      readsBucket: true,
    };
  }
}
