/** The result of selecting a snapshot, and selection by tag, which rejects ambiguous input. */
import type { RestoreSpec, SearchFailureKind, SnapshotSelection } from '../model/index.ts';
import { formatBytes, formatCount } from '../util/format.ts';
import { listSourceIds, listUserKeyspaces, type Snapshot, type SnapshotSource } from './snapshot.ts';

export type SnapshotSelector = RestoreSpec['selector'];

export type SnapshotChoice =
  | { readonly kind: 'chosen'; readonly snapshot: Snapshot; readonly selection?: SnapshotSelection }
  | {
      readonly kind: SearchFailureKind;
      /** Says what was found. The caller adds what to do, in terms of its own flags or fields. */
      readonly message: string;
      readonly candidates: readonly Snapshot[];
    };

export function formatSnapshot(snapshot: Snapshot): string {
  const { tag, clusterId, nodes, size } = snapshot;
  const keyspaces = listUserKeyspaces(snapshot).join(', ') || 'no keyspaces';
  return `${tag} of cluster ID ${clusterId} (${formatCount(nodes, 'node')}, ${formatBytes(size)}, ${keyspaces})`;
}

/** One line for each newer snapshot that a selection passed over. */
export function describePassedOver(selection: SnapshotSelection | undefined): string[] {
  const { passedOver = [], passedOverCount = 0 } = selection ?? {};
  const omittedCount = passedOverCount - passedOver.length;
  return [
    ...passedOver.map(({ tag, message }) => `${tag}: ${message}`),
    ...(omittedCount > 0 ? [`${omittedCount} more`] : []),
  ];
}

export function buildRejection(
  kind: SearchFailureKind,
  summary: string,
  candidates: readonly Snapshot[] = [],
): SnapshotChoice {
  const listed = candidates.map(formatSnapshot).join('; ');
  return { kind, message: listed ? `${summary}: ${listed}` : summary, candidates };
}

/** `snapshots` must come from a listing of every cluster ID. Without a `source`, the tag may be any one cluster's. */
export function chooseByTag(
  snapshots: readonly Snapshot[],
  tag: string,
  source?: SnapshotSource,
): SnapshotChoice {
  const tagged = snapshots.filter((item) => item.tag === tag);
  const [snapshot] = tagged;
  if (!snapshot) return buildRejection('none', `there is no snapshot ${tag}`);
  if (tagged.some(({ clusterId }) => clusterId !== snapshot.clusterId))
    return buildRejection(
      'shared',
      'several clusters have a snapshot with this tag, and Manager would load them all',
      tagged,
    );
  if (source && !listSourceIds(source).includes(snapshot.clusterId))
    return buildRejection('foreign', "the snapshot is another cluster's", tagged);
  return { kind: 'chosen', snapshot };
}

/** The IDs of each database that the cluster has been, newest first. */
export function groupIdsByDatabase({ clusterId, earlierIds }: SnapshotSource): string[][] {
  const databases = [clusterId ? [clusterId] : []];
  for (const { id, sameDatabase } of earlierIds.filter((item) => item.id !== clusterId)) {
    if (sameDatabase) databases.at(-1)?.push(id);
    else databases.push([id]);
  }
  return databases;
}
