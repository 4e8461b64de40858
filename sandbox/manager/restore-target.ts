/** The target of a restore. Manager resolves it for a dry run, on create, and for a task's first run. */
import { getSchemaFile } from './backups.ts';
import type { SimulatorContext } from './context.ts';
import type { Cluster, Properties } from './database.ts';
import { formatViewStatement } from './describe.ts';
import { filterTables } from './globs.ts';
import { getQualifiedName, SYSTEM_TABLES, type Schema, type Table, type View } from './keyspaces.ts';
import { getLocations, type Snapshot } from './snapshots.ts';
import { createInternalError, HttpError, withErrorPrefix } from './wire.ts';

export interface RestoreTarget {
  /** From every cluster ID that has the tag: a restore cannot select one. */
  readonly snapshots: readonly Snapshot[];
  /** The live tables with their current settings, except that `size` is the total in the snapshots over all nodes. */
  readonly tables: readonly Table[];
  /** The live views and indexes of those tables. */
  readonly views: readonly View[];
  /** What a restore of the schema would replay. */
  readonly schema: Schema | undefined;
}

/** CDC logs and lightweight transaction state, which older versions did back up. */
const NEVER_RESTORED = ['!*.*_scylla_cdc_log', '!*.*$paxos'];

function findSnapshotsByLocation(
  { buckets, managerVersion }: SimulatorContext,
  properties: Properties,
): Snapshot[][] {
  const tag = properties.snapshot_tag as string;
  return getLocations(properties).map((location) => {
    const tagged = buckets.findByTag(location, tag);
    if (tagged.length === 0) throw createInternalError(`no snapshot with tag ${tag}`);
    if (managerVersion.isAtLeast('3.12') && tagged.some(({ temporary }) => temporary))
      throw createInternalError(`getManifestInfo: snapshot ${tag} has temporary manifests`);
    return tagged;
  });
}

/** Returns bytes by table. With a `dc_mapping`, unmapped datacenters are silently skipped. */
function computeTableSizes(
  snapshots: readonly Snapshot[],
  globs: readonly string[],
  mappedDatacenters: readonly string[],
): Map<string, number> {
  const sizes = new Map<string, number>();
  for (const { contents } of snapshots) {
    const { length } = contents.nodes.filter(
      ({ dc }) => mappedDatacenters.length === 0 || mappedDatacenters.includes(dc),
    );
    for (const table of length > 0 ? filterTables(contents.tables, globs) : [])
      sizes.set(getQualifiedName(table), (sizes.get(getQualifiedName(table)) ?? 0) + length * table.size);
  }
  return sizes;
}

/** Before 3.11, a snapshot without a schema file is restored from SSTables, which ScyllaDB 6.0 and later rule out. */
function getSnapshotSchema({ managerVersion }: SimulatorContext, snapshots: readonly Snapshot[]): Schema {
  if (!managerVersion.isAtLeast('3.11') && snapshots.every(({ contents }) => !contents.schema)) {
    const cause = 'restore into cluster with given ScyllaDB version is not supported';
    throw createInternalError(`init target: check safety of restoring schema from sstables: ${cause}`);
  }
  return withErrorPrefix('init target: look for schema file', () => getSchemaFile(snapshots));
}

/** `properties` must have passed `checkProperties`. Throws Manager's `HttpError`. */
export function resolveRestoreTarget(
  context: SimulatorContext,
  cluster: Cluster,
  properties: Properties,
): RestoreTarget {
  const byLocation = findSnapshotsByLocation(context, properties);
  const snapshots = byLocation.flat();
  const schema = properties.restore_schema ? getSnapshotSchema(context, byLocation[0] ?? []) : undefined;
  const globs = schema
    ? ['system_schema']
    : [...((properties.keyspace as string[] | null) ?? ['*']), '!system_schema', ...NEVER_RESTORED];
  const sizes = computeTableSizes(snapshots, globs, Object.keys(properties.dc_mapping ?? {}));
  if (sizes.size === 0)
    throw createInternalError('init units: no data in backup locations match given keyspace pattern');
  const liveSchema = context.nodes.getCqlSession(cluster).schema;
  const tables = [...sizes].map(([name, size]) => {
    const table = [...liveSchema.tables, ...SYSTEM_TABLES].find(
      (candidate) => getQualifiedName(candidate) === name,
    );
    if (!table && !context.managerVersion.isAtLeast('3.4'))
      throw new HttpError(404, `init units: get tombstone_gc of ${name}: not found`);
    if (!table)
      throw createInternalError(`init units: table ${name} of the backup is missing in the restored cluster`);
    return { ...table, size };
  });
  const views = liveSchema.views.filter(({ keyspace, baseTable }) => sizes.has(`${keyspace}.${baseTable}`));
  return { snapshots, tables, views, schema };
}

export function serializeView(view: View, status = ''): object {
  const { keyspace, name, type, baseTable } = view;
  return {
    keyspace,
    view: name,
    type,
    base_table: baseTable,
    create_stmt: formatViewStatement(view, true),
    status,
  };
}
