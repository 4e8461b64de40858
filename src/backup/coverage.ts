/** How much of a cluster a backup or a snapshot covers: its tables, datacenters and nodes. */
import type { Properties } from '../model/index.ts';
import { getGlobs } from '../tasktypes/glob-match.ts';
import { narrowsSelection } from '../tasktypes/glob-selection.ts';
import type { Snapshot } from './snapshot.ts';

/** The dimensions in which a task with the properties `actual` could omit something that `required` selects. */
export function findCoverageGaps(required: Properties, actual: Properties): ('tables' | 'datacenters')[] {
  return (['tables', 'datacenters'] as const).filter((dimension) => {
    const key = dimension === 'tables' ? 'keyspace' : 'dc';
    return narrowsSelection(getGlobs(required, key), getGlobs(actual, key), dimension);
  });
}

/** A node can be down for several consecutive backups. After a scale-down, the warning ends this many backups later. */
const ADJACENT_SNAPSHOT_COUNT = 3;

/**
 * How many nodes a snapshot should have. Manager skips a node that is down, and does not record that. Each of `sides`
 * has the node counts before or after the snapshot, nearest first. The smaller side decides, so that a change of the
 * cluster's size is not reported.
 */
export function computeExpectedNodeCount(...sides: (readonly Pick<Snapshot, 'nodes'>[])[]): number {
  const maxima = sides.map((side) =>
    Math.max(0, ...side.slice(0, ADJACENT_SNAPSHOT_COUNT).map(({ nodes }) => nodes)),
  );
  return maxima.length > 0 ? Math.min(...maxima) : 0;
}

/** The snapshots that have fewer nodes than the adjacent snapshots of their task. */
export function findSnapshotsWithFewerNodes(newestFirst: readonly Snapshot[]): Set<Snapshot> {
  const seriesByTask = Map.groupBy(newestFirst, ({ clusterId, taskId }) => `${clusterId} ${taskId}`);
  return new Set(
    seriesByTask.values().flatMap((series) =>
      series.filter(({ nodes }, index) => {
        const newer = series.slice(Math.max(index - ADJACENT_SNAPSHOT_COUNT, 0), index).reverse();
        const older = series.slice(index + 1, index + 1 + ADJACENT_SNAPSHOT_COUNT);
        return nodes < computeExpectedNodeCount(...[newer, older].filter((side) => side.length > 0));
      }),
    ),
  );
}
