/** The effects of a backup run on the nodes and the buckets, and the state that remains if it ends early. */
import { DAY } from '../../src/util/time.ts';
import { computeBackupContents } from './backup-contents.ts';
import type { SimulatorContext } from './context.ts';
import type { BackupRunState, PendingSnapshot, Properties, Retention, Task } from './database.ts';
import { withDefaultLocations } from './properties.ts';
import { getLocations, getRetention, parseTagTime } from './snapshots.ts';

/** Manager's default `backup.age_max`: an older snapshot is not resumed. */
const MAX_RESUME_AGE = DAY;

const listBackups = ({ db }: SimulatorContext, clusterId: string): Task[] =>
  db.listTasks(clusterId).filter(({ type }) => type === 'backup');

/**
 * Returns the retention by task ID. Manager overwrites the property `retention_map`, but decodes keys without regard to
 * case, so another spelling supplies the entries that Manager's own map lacks.
 */
function readRetentions(
  context: SimulatorContext,
  task: Task,
  properties: Properties,
): Map<string, Retention> {
  const retentions = new Map<string, Retention>();
  for (const [key, value] of Object.entries(properties)) {
    if (key === 'retention_map' || key.toLowerCase() !== 'retention_map') continue;
    const policies = (value ?? {}) as Record<string, { retention?: number; retention_days?: number }>;
    for (const [id, policy] of Object.entries(policies))
      retentions.set(id, { count: policy.retention ?? 0, days: policy.retention_days ?? 0 });
  }
  for (const backup of listBackups(context, task.clusterId)) {
    const retention = getRetention(backup, context.managerVersion);
    if (retention) retentions.set(backup.id, retention);
  }
  return retentions;
}

function takeSnapshot(context: SimulatorContext, task: Task, properties: Properties): PendingSnapshot {
  const { db, buckets, clock, managerVersion } = context;
  const cluster = db.clusters.get(task.clusterId);
  const contents = cluster ? computeBackupContents(context, cluster, properties) : new Map();
  const tag = buckets.allocateTag(task.clusterId, clock.now(), managerVersion);
  if (properties.purge_only) return { tag, contents, manifestLocations: new Set() };
  // Taking a snapshot deletes Manager's earlier snapshots from the nodes.
  for (const { pendingSnapshot } of listBackups(context, task.clusterId)) {
    if (pendingSnapshot) pendingSnapshot.isDeletedFromNodes = true;
  }
  return { tag, contents, manifestLocations: new Set<string>(contents.keys()) };
}

/** Returns the unfinished snapshot that a run of `task` with `properties` would resume now. */
export function findResumableSnapshot(
  { clock }: SimulatorContext,
  { pendingSnapshot, discardProgress }: Task,
  properties: Properties,
): PendingSnapshot | undefined {
  if (!pendingSnapshot || discardProgress || properties.continue === false) return undefined;
  return clock.now() - parseTagTime(pendingSnapshot.tag) < MAX_RESUME_AGE ? pendingSnapshot : undefined;
}

/** Retention policies are read here, so a later edit does not affect this run's purge. */
export function beginBackup(context: SimulatorContext, task: Task, properties: Properties): BackupRunState {
  const snapshot =
    findResumableSnapshot(context, task, properties) ?? takeSnapshot(context, task, properties);
  task.pendingSnapshot = snapshot;
  return { snapshot, retentions: readRetentions(context, task, properties) };
}

function computeLockExpiry(properties: Properties, time: number): number | undefined {
  const mode = properties.retention_lock_mode;
  if (mode === 'event-based-hold') return Infinity;
  return mode === 'locked' || mode === 'unlocked'
    ? time + Number(properties.retention_days) * DAY
    : undefined;
}

/** Publishes the manifests that still exist, and purges the buckets that the run wrote to. */
export function completeBackup(
  context: SimulatorContext,
  task: Task,
  properties: Properties,
  { snapshot, retentions }: BackupRunState,
): void {
  const { buckets, clock } = context;
  const { clusterId, id: taskId } = task;
  const { tag } = snapshot;
  const time = parseTagTime(tag);
  const lockedUntil = computeLockExpiry(properties, time);
  if (lockedUntil === Infinity) buckets.releaseEventHolds(clusterId, taskId);
  task.pendingSnapshot = undefined;
  for (const [location, contents] of snapshot.contents) {
    if (!snapshot.manifestLocations.has(location)) continue;
    buckets.add({
      clusterId,
      clusterName: context.db.clusters.get(clusterId)?.name,
      taskId,
      location,
      tag,
      time,
      contents,
      ...(lockedUntil && { lockedUntil }),
      ...(snapshot.isDeletedFromNodes && { hasMissingFiles: true }),
    });
  }
  const locations = [...snapshot.contents.keys()];
  // A purge removes the temporary manifests of every unfinished snapshot.
  for (const { pendingSnapshot } of listBackups(context, clusterId)) {
    for (const location of locations) pendingSnapshot?.manifestLocations.delete(location);
  }
  buckets.purge({ clusterId, taskId, locations, retentions, time: clock.now() });
}

/** Returns the cause of failure if a run of `task` validates or restores a snapshot that lacks files. */
export function findMissingFiles(
  context: SimulatorContext,
  { clusterId, type }: Task,
  properties: Properties,
): string | undefined {
  if (type === 'restore' && properties.restore_tables) {
    const isBroken = getLocations(properties)
      .flatMap((location) => context.buckets.findByTag(location, properties.snapshot_tag as string))
      .some(({ hasMissingFiles }) => hasMissingFiles);
    return isBroken ? 'restore data: object not found' : undefined;
  }
  if (type !== 'validate_backup') return undefined;
  const locations = getLocations(withDefaultLocations(context, clusterId, properties));
  const tags = context.buckets.listBrokenTags(clusterId, locations);
  return tags.length > 0 ? `broken snapshots: ${tags.join(', ')}` : undefined;
}
