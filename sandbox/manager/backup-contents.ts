/** Computes what a backup that started now would store. */
import type { SimulatorContext } from './context.ts';
import type { SnapshotContents, Cluster, Properties } from './database.ts';
import { filterTables, matchesGlobList } from './globs.ts';
import { SYSTEM_TABLES } from './keyspaces.ts';
import { stripDatacenter } from './snapshots.ts';

/** Keyed by bucket. A node that is down is omitted, and the backup still succeeds. */
export function computeBackupContents(
  { nodes }: SimulatorContext,
  cluster: Cluster,
  properties: Properties,
): Map<string, SnapshotContents> {
  const backupProperties = properties as {
    location?: string[];
    keyspace?: string[] | null;
    dc?: string[] | null;
  };
  const {
    session: { schema },
    downNodes,
  } = nodes.getHost(cluster.knownHost);
  const tables = [...filterTables(schema.tables, backupProperties.keyspace ?? []), ...SYSTEM_TABLES];
  const findLocation = (dc: string | undefined): string | undefined =>
    backupProperties.location?.findLast((location) => location.split(':').at(-3) === dc);
  const contents = new Map<string, SnapshotContents>();
  for (const [index, { dc, address }] of nodes.list(cluster).entries()) {
    const location = findLocation(dc) ?? findLocation(undefined);
    if (downNodes.has(index) || !location || !matchesGlobList(backupProperties.dc ?? [], dc)) continue;
    const bucket = stripDatacenter(location);
    const previousNodes = contents.get(bucket)?.nodes ?? [];
    contents.set(bucket, {
      nodes: [...previousNodes, { dc, address, hostId: nodes.getHostId(cluster, index) }],
      tables,
      schema: properties.skip_schema ? undefined : schema,
    });
  }
  return contents;
}
