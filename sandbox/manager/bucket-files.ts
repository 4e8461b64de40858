/** The manifests under a bucket's `backup/meta`, with the paths and the field order of Manager's `backupspec`. */
import { gzipSync } from 'node:zlib';
import type { SnapshotContents } from './database.ts';
import type { Snapshot } from './snapshots.ts';
import { NIL_ID } from './wire.ts';

type SnapshotNode = SnapshotContents['nodes'][number];

export const TABLE_VERSION = '0'.repeat(32);

/** A seeded node without a host ID gets one that is derived from its address. */
export const getNodeId = ({ address, hostId }: SnapshotNode): string =>
  hostId ?? NIL_ID.slice(0, 24) + address.replace(/\D/g, '').padStart(12, '0');

/** Empty for a snapshot without a schema. */
export const getSchemaPath = ({ clusterId, taskId, tag, contents }: Snapshot): string =>
  contents.schema
    ? `backup/schema/cluster/${clusterId}/task_${taskId}_tag_${tag}_schema_with_internals.json.gz`
    : '';

function buildManifest(snapshot: Snapshot, node: SnapshotNode): object {
  const { clusterId, clusterName, taskId, tag, contents } = snapshot;
  return {
    version: 'v2',
    scylla_version: '2026.1.0',
    // Manager writes the ID of a cluster that has no name.
    cluster_name: clusterName || clusterId,
    ip: node.address,
    size: contents.tables.reduce((sum, { size }) => sum + size, 0),
    tokens: [-1, 1],
    schema: getSchemaPath(snapshot),
    rack: 'rack1',
    shard_count: 2,
    cpu_count: 2,
    storage_size: 2 ** 40,
    instance_details: {},
    dc: node.dc,
    cluster_id: clusterId,
    node_id: getNodeId(node),
    task_id: taskId,
    snapshot_tag: tag,
    index: contents.tables.map(({ keyspace, name, size }) => ({
      keyspace,
      table: name,
      version: TABLE_VERSION,
      files: ['me-1-big-Data.db'],
      size,
    })),
  };
}

/** One file for each node. `path` is relative to the bucket. */
export function listManifestFiles(snapshot: Snapshot): { path: string; content: Buffer }[] {
  const { clusterId, taskId, tag, contents, temporary } = snapshot;
  const fileName = `task_${taskId}_tag_${tag}_manifest.json.gz${temporary ? '.tmp' : ''}`;
  return contents.nodes.map((node) => ({
    path: `backup/meta/cluster/${clusterId}/dc/${node.dc}/node/${getNodeId(node)}/${fileName}`,
    content: gzipSync(`${JSON.stringify(buildManifest(snapshot, node))}\n`),
  }));
}
