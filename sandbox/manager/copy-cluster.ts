import type { SimulatorContext } from './context.ts';
import type { Scheduler } from './scheduler.ts';

/** Returns a deep copy of the JSON value `value`, with the names and IDs of another cluster. */
export type IdentityRewriter = <T>(value: T) => T;

/**
 * Copies a cluster with its tasks, runs and snapshots, which costs far less than simulating its history again. The copy
 * shares the ended runs and the contents of the snapshots with the original.
 */
export function copyCluster(
  { db, buckets }: SimulatorContext,
  scheduler: Scheduler,
  sourceId: string,
  rewrite: IdentityRewriter,
): void {
  const cluster = rewrite(db.clusters.get(sourceId));
  if (!cluster) throw new Error(`there is no cluster ${sourceId}`);
  db.clusters.set(cluster.id, cluster);
  db.clusterIdsByName.set(cluster.name, cluster.id);
  const taskIds = new Map<string, string>();
  for (const source of db.listTasks(sourceId)) {
    if (scheduler.runner.isRunning(source)) throw new Error(`task ${source.id} is running`);
    const { id, labels } = rewrite({ id: source.id, labels: source.labels });
    const task = db.addTask({ clusterId: cluster.id, type: source.type, id }, source);
    Object.assign(task, source, { clusterId: cluster.id, id, labels, runs: [...source.runs] });
    scheduler.schedule(task);
    taskIds.set(source.id, id);
  }
  for (const snapshot of buckets.listByCluster(sourceId))
    buckets.add({
      ...snapshot,
      clusterId: cluster.id,
      clusterName: cluster.name,
      taskId: taskIds.get(snapshot.taskId) ?? snapshot.taskId,
    });
}
