/** Backup storage, which survives a wipe, and the retention rules that purge it. */
import { DAY, SECOND } from '../../src/util/time.ts';
import type { Properties, Retention, SnapshotContents, Task } from './database.ts';
import { SAMPLE_SCHEMA, SYSTEM_TABLES } from './keyspaces.ts';
import { ListenerSet } from './listeners.ts';
import type { SimulatedVersion } from './version.ts';

/** Builds the contents of a full backup of a cluster with `schema` and `nodeCount` nodes. */
export function buildSnapshotContents(schema = SAMPLE_SCHEMA, nodeCount = 3): SnapshotContents {
  const nodes = Array.from({ length: nodeCount }, (_, i) => ({
    dc: `dc${(i % 2) + 1}`,
    address: `192.0.2.${i + 1}`,
  }));
  return { nodes, tables: [...schema.tables, ...SYSTEM_TABLES], schema };
}

/** The part of a snapshot that is in one bucket. */
export interface Snapshot {
  readonly clusterId: string;
  /** As of the backup. Only the manifest files have it. */
  readonly clusterName?: string;
  readonly taskId: string;
  /** `provider:bucket`, without a datacenter. */
  readonly location: string;
  readonly tag: string;
  /** Milliseconds since the epoch. */
  readonly time: number;
  readonly contents: SnapshotContents;
  /** Its backup has not ended. It is not listed, but before 3.12 it can be restored. */
  readonly temporary?: boolean;
  /** It is listed at its full size, but a validation or a restore of it fails. */
  readonly hasMissingFiles?: boolean;
  /** No purge removes it before this time. Infinity stands for an event-based hold. */
  lockedUntil?: number;
}

/** The last stage of a backup run. */
export interface Purge {
  readonly clusterId: string;
  /** The task whose run purges. */
  readonly taskId: string;
  readonly locations: readonly string[];
  readonly retentions: ReadonlyMap<string, Retention>;
  readonly time: number;
}

const UNKNOWN_TASK_RETENTION: Retention = { count: 0, days: 30 };
const DEFAULT_RETENTION_COUNT = 3;

export const formatTag = (time: number): string =>
  `sm_${new Date(time).toISOString().replace(/\D/g, '').slice(0, 14)}UTC`;

/** NaN if the text is not a tag. */
export function parseTagTime(tag: string): number {
  const pattern = /^sm_(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)UTC$/;
  return pattern.test(tag) ? Date.parse(tag.replace(pattern, '$1-$2-$3T$4:$5:$6Z')) : NaN;
}

export const stripDatacenter = (location: string): string => location.split(':').slice(-2).join(':');

export function getLocations(properties: Properties | null | undefined): string[] {
  return [...new Set((properties?.location as string[] | undefined)?.map(stripDatacenter))];
}

/** Returns undefined if Manager omits `task` from a run's retention map. */
export function getRetention(task: Task, managerVersion: SimulatedVersion): Retention | undefined {
  if ((task.deleted || !task.enabled) && !managerVersion.isAtLeast('3.11')) return undefined;
  const properties = (task.properties ?? {}) as { retention?: number | null; retention_days?: number | null };
  const count =
    properties.retention ?? (typeof properties.retention_days === 'number' ? 0 : DEFAULT_RETENTION_COUNT);
  const days = properties.retention_days ?? 0;
  return task.deleted && count > 0
    ? { count: 0, days: Math.max(days, UNKNOWN_TASK_RETENTION.days) }
    : { count, days };
}

const getTagKey = ({ location, tag }: Pick<Snapshot, 'location' | 'tag'>): string => `${location} ${tag}`;

export class BucketStore {
  readonly purges = new ListenerSet<Snapshot>();
  /** Bucket names, without a provider. */
  readonly missing = new Set<string>();
  /** A listing breaks off after this many snapshots of a bucket. */
  listingLimit = Infinity;
  /** By cluster ID, oldest first. */
  readonly #snapshotsByCluster = new Map<string, Snapshot[]>();
  /** By `getTagKey`. */
  readonly #snapshotsByTag = new Map<string, Set<Snapshot>>();

  #lastTagTime = -Infinity;

  listByCluster(clusterId: string): readonly Snapshot[] {
    return this.#snapshotsByCluster.get(clusterId) ?? [];
  }

  /** Searches all cluster IDs. */
  findByTag(location: string, tag: string): Snapshot[] {
    return [...(this.#snapshotsByTag.get(getTagKey({ location, tag })) ?? [])];
  }

  list(): Snapshot[] {
    return [...this.#snapshotsByCluster.values()].flat();
  }

  listBrokenTags(clusterId: string, locations: readonly string[]): string[] {
    const brokenSnapshots = this.listByCluster(clusterId).filter(
      ({ location, hasMissingFiles }) => hasMissingFiles && locations.includes(location),
    );
    return [...new Set(brokenSnapshots.map(({ tag }) => tag))];
  }

  exists(location: string): boolean {
    return !this.missing.has(location.slice(location.lastIndexOf(':') + 1));
  }

  has(location: string, tag: string): boolean {
    return this.#snapshotsByTag.has(getTagKey({ location, tag }));
  }

  /** Real runs take time, so no two of a cluster share a tag; on a fake clock they might. From 3.5.1, no two of one Manager do. */
  allocateTag(clusterId: string, now: number, managerVersion: SimulatedVersion): string {
    const newest = this.#snapshotsByCluster.get(clusterId)?.at(-1)?.time ?? -Infinity;
    const lastUsedTime = managerVersion.isAtLeast('3.5.1') ? Math.max(newest, this.#lastTagTime) : newest;
    const tag = formatTag(Math.max(now, lastUsedTime + SECOND));
    const time = parseTagTime(tag);
    // A seeded snapshot may be from the future, which must not move the tags of other clusters.
    if (newest <= now) this.#lastTagTime = time;
    return tag;
  }

  add(snapshot: Snapshot): void {
    const snapshots = this.#snapshotsByCluster.getOrInsert(snapshot.clusterId, []);
    snapshots.splice(snapshots.findLastIndex(({ time }) => time <= snapshot.time) + 1, 0, snapshot);
    this.#snapshotsByTag.getOrInsert(getTagKey(snapshot), new Set()).add(snapshot);
  }

  releaseEventHolds(clusterId: string, taskId: string): void {
    for (const snapshot of this.listByCluster(clusterId)) {
      if (snapshot.taskId === taskId && snapshot.lockedUntil === Infinity) delete snapshot.lockedUntil;
    }
  }

  /**
   * Applies each task's own policy to its tags in all of `locations` together. A tag that is stale for one task is
   * removed for every task, unless one of its manifests is locked.
   */
  purge({ clusterId, locations, retentions, time }: Purge): void {
    const snapshots = this.listByCluster(clusterId).filter(({ location }) => locations.includes(location));
    const tagsByTask = new Map<string, Set<string>>();
    const staleTags = new Set<string>();
    for (const snapshot of snapshots.toReversed()) {
      const { count, days } = retentions.get(snapshot.taskId) ?? UNKNOWN_TASK_RETENTION;
      const isStale =
        snapshot.temporary ||
        (days > 0 && snapshot.time < time - days * DAY) ||
        (count > 0 && tagsByTask.getOrInsert(snapshot.taskId, new Set()).add(snapshot.tag).size > count);
      if (isStale) staleTags.add(snapshot.tag);
    }
    for (const { tag, lockedUntil = 0 } of snapshots) if (lockedUntil > time) staleTags.delete(tag);
    const staleSnapshots = new Set(snapshots.filter(({ tag }) => staleTags.has(tag)));
    this.remove(clusterId, (snapshot) => staleSnapshots.has(snapshot));
    for (const snapshot of staleSnapshots) this.purges.emit(snapshot);
  }

  remove(clusterId: string, match: (snapshot: Snapshot) => boolean): void {
    const snapshots = this.listByCluster(clusterId);
    this.#snapshotsByCluster.set(
      clusterId,
      snapshots.filter((snapshot) => !match(snapshot)),
    );
    for (const snapshot of snapshots.filter(match)) {
      const tagged = this.#snapshotsByTag.get(getTagKey(snapshot));
      tagged?.delete(snapshot);
      if (tagged?.size === 0) this.#snapshotsByTag.delete(getTagKey(snapshot));
    }
  }
}
