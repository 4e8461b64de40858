/** Compares a cluster's runs with the snapshots in its buckets. Pure. */
import { isDeepStrictEqual } from 'node:util';
import { getRetention, isBeyondRetention } from '../../backup/retention.ts';
import { getTaskBuckets, listUserTables, type Snapshot } from '../../backup/snapshot.ts';
import type { Properties } from '../../model/index.ts';
import { getRunProperties } from '../../planner/scope-history.ts';
import { canCompileGlobs, compileSelection, getGlobs } from '../../tasktypes/glob-match.ts';
import { SECOND } from '../../util/time.ts';
import { getHistoryStart, hasSnapshotSince } from './history.ts';
import type { TaskHistory } from './task-history.ts';

/** Returns the start times of the task's newest successes that are not in `listed`, although retention keeps them. */
export function findLostSnapshots(
  { task, snapshots }: TaskHistory,
  listed: readonly Snapshot[],
  now: number,
): number[] {
  const retention = getRetention(task.properties);
  const wasListed = (time: number): boolean =>
    isDeepStrictEqual(getTaskBuckets({ properties: getRunProperties(task, time) }), getTaskBuckets(task));
  return snapshots.filter(
    (time, newerCount) =>
      !isBeyondRetention(retention, newerCount, now - time) &&
      !hasSnapshotSince(listed, task.id, time) &&
      wasListed(time),
  );
}

/** The snapshots of one task for which Manager has no runs. */
export interface UnrecordedSeries {
  readonly clusterId: string;
  readonly times: readonly number[];
  /** The restorable tables, as `keyspace.table`. */
  readonly tables: ReadonlySet<string>;
  readonly maxNodeCount: number;
}

export function listUnrecordedSeries(
  logs: readonly TaskHistory[],
  listed: readonly Snapshot[],
): UnrecordedSeries[] {
  const historyStarts = new Map(logs.map((log) => [log.task.id, getHistoryStart(log)]));
  const unrecorded = listed.filter(
    ({ taskId, time }) => time < (historyStarts.get(taskId) ?? Infinity) - SECOND,
  );
  return [...Map.groupBy(unrecorded, ({ taskId }) => taskId).values()].flatMap((snapshots) =>
    // A listing has one table list for all snapshots of a task.
    snapshots.slice(0, 1).map((newest) => ({
      clusterId: newest.clusterId,
      times: snapshots.map(({ time }) => time),
      tables: new Set(listUserTables(newest)),
      maxNodeCount: snapshots.reduce((max, { nodes }) => Math.max(max, nodes), 0),
    })),
  );
}

/**
 * The properties of a lost task are unknown. So its series covers `scope` if it has as many nodes, and every table that
 * `scope` selects, as any series of its cluster ID. A listing does not name datacenters, so none covers `dc` globs.
 */
export function filterCoveringSeries(
  allSeries: readonly UnrecordedSeries[],
  scope: Properties,
): UnrecordedSeries[] {
  const globs = getGlobs(scope, 'keyspace');
  if (getGlobs(scope, 'dc').length > 0 || !canCompileGlobs(globs)) return [];
  const isSelected = compileSelection(globs, 'keyspace');
  const includesSeries = (series: UnrecordedSeries, other: UnrecordedSeries): boolean =>
    series.maxNodeCount >= other.maxNodeCount &&
    !other.tables.difference(series.tables).values().some(isSelected);
  return allSeries.filter((series) =>
    allSeries.every((other) => other.clusterId !== series.clusterId || includesSeries(series, other)),
  );
}
