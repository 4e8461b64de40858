/** Warns of backups whose snapshots would share a tag with another cluster's, as the daemon's Event does. */
import { BackupScheduleIndex } from '../backup/schedule-index.ts';
import { ManagerError } from '../managerclient/errors.ts';
import { formatKey } from '../model/names.ts';
import type { PlannedState } from '../observer/observed/observed-state.ts';
import {
  canShareSnapshotTags,
  findTagCollisions,
  predictBucketSchedules,
  recordAndFindTagCollisions,
} from '../planner/tag-collisions.ts';
import { mapParallel } from '../util/concurrency.ts';
import type { Fleet } from './fleet.ts';
import { listTasks } from './manager-reads.ts';

/**
 * The other cluster may not match the filter, so if Manager's version has this bug, every cluster's tasks are listed.
 * The clusters in `planned` are evaluated with their plans applied.
 */
export async function getSharedTagWarnings(
  { clusterCache, manager, objectFilter, clock }: Fleet,
  planned: readonly PlannedState[],
  signal: AbortSignal,
): Promise<string[]> {
  if (!canShareSnapshotTags(clusterCache.version)) return [];
  const scheduleIndex = new BackupScheduleIndex();
  const selectedClusters = new Map(planned.map(({ reconcileInput: { key } }) => [key, formatKey(key)]));
  const plannedIds = new Set(planned.map(({ input }) => input.observed.cluster?.id));
  for (const plannedState of planned)
    recordAndFindTagCollisions(scheduleIndex, plannedState.reconcileInput.key, plannedState);

  const readErrors: string[] = [];
  const others = clusterCache.list().filter(({ id }) => !plannedIds.has(id));
  for (const cluster of others)
    if (objectFilter.matchesManagerCluster(cluster))
      selectedClusters.set(cluster.id, cluster.name || cluster.id);
  await mapParallel(
    others,
    async ({ id, name }) => {
      try {
        const tasks = (await listTasks(manager, id, signal))?.tasks ?? [];
        scheduleIndex.setSchedules(id, predictBucketSchedules(tasks, clock.now()));
      } catch (error) {
        if (!(error instanceof ManagerError)) throw error;
        readErrors.push(
          `cannot tell whether a backup shares its tags with cluster ${name || id}: ${error.message}`,
        );
      }
    },
    clock,
  );
  const warnings = [...selectedClusters].flatMap(([key, cluster]) =>
    findTagCollisions(scheduleIndex, key).map(
      ({ subject, message }) => `${subject.title} of cluster ${cluster}: ${message}`,
    ),
  );
  return [...warnings.sort(), ...readErrors.sort()];
}
