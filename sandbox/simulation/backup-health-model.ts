/**
 * A reference model of which declared backups are failing or overdue, computed from Manager's runs and the unskewed
 * clock. It does not derive health from the controller's labels. Where the manual is ambiguous, as for a run in
 * progress, it uses the later deadline.
 */
import { MINUTE, SECOND } from '../../src/util/time.ts';
import type { SimulationContext } from './context.ts';
import { formatObjectRef, getManagerName, type ObjectVersion, type TaskSpec } from './history.ts';
import { countActivations } from './schedules.ts';
import {
  getCronSpec,
  getCronStartTime,
  getOwnerUid,
  getSerial,
  getStartDelay,
  isOperatorOwned,
  listManagerClusters,
  listManagerTasks,
  type WireCluster,
  type WireTask,
} from './wire.ts';

/** One ScyllaCluster entry or ManagerTask, across all its edits and all its Manager tasks. */
export interface BackupHealth {
  readonly title: string;
  owner: ObjectVersion;
  failing: boolean;
  overdue: boolean;
  /**
   * When the controller reported the backup as overdue, on the monotonic clock. After that, only a successful run
   * clears `overdue`.
   */
  acknowledgedAt?: number;
  /** The labels of its metric series. */
  readonly labels: Readonly<Record<'namespace' | 'cluster' | 'type' | 'task', string>>;
}

interface TrackedBackup extends BackupHealth {
  /** Identifies the task and its schedule in Manager, and changes whenever either may have changed. */
  schedule: string;
  scheduledAt: number;
  /** A success at or after this time clears `overdue`. */
  overdueAt: number;
  readonly declaredAt: number;
  readonly taskIds: Set<string>;
}

interface SuccessfulRun {
  readonly taskId: string;
  readonly name: string;
  readonly at: number;
  /** By Manager's clock. */
  readonly managerTime: number;
}

/**
 * A success time that is at most this far in the future is indistinguishable from a correct one. So a success that
 * Manager's skewed clock dated too late counts from that date once it is within this limit.
 */
const MAX_FUTURE_SKEW = 5 * MINUTE;

export class BackupHealthModel {
  readonly #context: SimulationContext;
  #backups = new Map<string, TrackedBackup>();
  /** By task ID, whether the latest finished run failed. */
  readonly #hasFailedByTask = new Map<string, boolean>();
  readonly #successes: SuccessfulRun[] = [];
  /** By task ID, the declared name of its cluster. */
  readonly #clusterOfTask = new Map<string, string | undefined>();

  constructor(context: SimulationContext) {
    this.#context = context;
    context.manager.onRun(({ clusterId, taskId, type, name, status }) => {
      if (type !== 'backup' || (status !== 'DONE' && status !== 'ERROR')) return;
      this.#hasFailedByTask.set(taskId, status === 'ERROR');
      if (status === 'ERROR') return;
      const at = context.clock.now();
      this.#successes.push({ taskId, name, at, managerTime: at + context.manager.clockSkew });
      const originalOwner = context.findOriginalOwner(clusterId);
      this.#clusterOfTask.set(taskId, originalOwner && getManagerName(originalOwner));
    });
  }

  /**
   * Returns the current health of every declared backup. Changes that are reverted between two calls are not detected.
   */
  evaluateBackups(): BackupHealth[] {
    const { history, manager } = this.#context;
    const clusters = listManagerClusters(manager);
    const lists = new Map<string, WireTask[]>();
    const listClusterTasks = (name: string): WireTask[] => {
      const cluster = clusters.find((candidate) => candidate.name === name);
      return cluster ? lists.getOrInsertComputed(name, () => listManagerTasks(manager, cluster)) : [];
    };
    const current = new Map<string, TrackedBackup>();
    for (const owner of history.listLive().filter(({ kind }) => kind !== 'ManagerPolicy')) {
      for (const spec of owner.tasks.filter(({ type }) => type === 'backup')) {
        const key = `${owner.uid} ${spec.name}`;
        const backup = this.#backups.get(key) ?? this.#createTrackedBackup(owner, spec);
        const task = listClusterTasks(getManagerName(owner.cluster ?? owner)).find(
          (candidate) =>
            candidate.name === spec.name &&
            (getOwnerUid(candidate) === owner.uid ||
              (owner.kind === 'ScyllaCluster' && isOperatorOwned(candidate))),
        );
        this.#update(backup, owner, spec, task);
        if (backup.failing && this.#hasSucceededOnOwnCluster(owner, spec, clusters)) backup.failing = false;
        current.set(key, backup);
      }
    }
    this.#backups = current;
    return [...current.values()];
  }

  /**
   * An etcd rollback can restore an object whose registration is retired while its successor's has the name. The
   * backup's task is then the one under the object's own cluster ID.
   */
  #hasSucceededOnOwnCluster(
    owner: ObjectVersion,
    { name }: TaskSpec,
    clusters: readonly WireCluster[],
  ): boolean {
    const { history, manager } = this.#context;
    const clusterObject = history.findLive(owner.cluster ?? owner);
    if (!clusterObject) return false;
    const ownClusters = clusters.filter((cluster) => getOwnerUid(cluster) === clusterObject.uid);
    if (ownClusters.some((cluster) => cluster.name === getManagerName(clusterObject))) return false;
    return ownClusters
      .flatMap((cluster) => listManagerTasks(manager, cluster))
      .some(
        (task) =>
          task.name === name &&
          getOwnerUid(task) === owner.uid &&
          this.#hasFailedByTask.get(task.id) === false,
      );
  }

  #createTrackedBackup(owner: ObjectVersion, { name }: TaskSpec): TrackedBackup {
    const { namespace, name: cluster } = owner.cluster ?? owner;
    return {
      title: `${name} of ${formatObjectRef(owner)}`,
      owner,
      labels: { namespace, cluster, type: 'backup', task: owner.kind === 'ManagerTask' ? owner.name : name },
      failing: false,
      overdue: false,
      schedule: '',
      scheduledAt: Infinity,
      overdueAt: Infinity,
      declaredAt: this.#context.clock.now(),
      taskIds: new Set(),
    };
  }

  #update(backup: TrackedBackup, owner: ObjectVersion, spec: TaskSpec, task: WireTask | undefined): void {
    const now = this.#context.clock.now();
    if (task) backup.taskIds.add(task.id);
    // Positive clock skew leaves a start date in the future, and a pause blocks the write that would correct it.
    const paused = [owner, this.#context.history.findLive(owner.cluster ?? owner)].some(
      (candidate) => candidate && this.#context.history.isWriteBlocked(candidate),
    );
    const postponed = task && paused && getCronStartTime(task) > now;
    const matchesSpec =
      task &&
      !postponed &&
      !spec.broken &&
      getCronSpec(task) === spec.cron &&
      getSerial(task) === spec.serial;
    const schedule = matchesSpec ? `${task.id} ${spec.serial}` : '';
    if (schedule !== backup.schedule || owner !== backup.owner) backup.scheduledAt = now;
    backup.schedule = schedule;
    if (this.#mayHaveLostOverdueStatus(backup, spec)) backup.acknowledgedAt = undefined;
    backup.owner = owner;

    const { at = -Infinity, managerTime = -Infinity } = this.#findLastSuccess(backup, spec) ?? {};
    if (at >= backup.overdueAt) backup.acknowledgedAt = undefined;
    const acknowledged = backup.acknowledgedAt !== undefined;
    const lastSuccess = managerTime <= now + MAX_FUTURE_SKEW ? Math.max(at, managerTime) : at;
    const isLate =
      owner.maxAge !== undefined
        ? !spec.broken && now > Math.max(lastSuccess, backup.declaredAt) + owner.maxAge
        : matchesSpec &&
          countActivations(
            spec.cron,
            Math.max(lastSuccess, backup.scheduledAt),
            now - getStartDelay(task) * SECOND,
          ) >= 2;
    if (isLate && !acknowledged) backup.overdueAt = now;
    backup.overdue = Boolean(isLate) || acknowledged;
    backup.failing = task !== undefined && this.#hasFailedByTask.get(task.id) === true;
  }

  /**
   * Whether the object's status may lack the record that the controller reported the backup as overdue: operator 1.18
   * writes that status, etcd was rolled back to before the report, or the entry was removed and added again. The
   * controller cannot know of the report then, so the backup is evaluated without it.
   */
  #mayHaveLostOverdueStatus({ owner, acknowledgedAt }: TrackedBackup, { name }: TaskSpec): boolean {
    if (acknowledgedAt === undefined) return false;
    const { history, epoch, restoredEtcdBackupTimes: restoredBackups } = this.#context;
    const isOperatorManaged = owner.kind === 'ScyllaCluster' && history.isOperatorInstalled;
    const rolledBack = epoch.began >= acknowledgedAt && (restoredBackups.at(-1) ?? 0) <= acknowledgedAt;
    const removedMeanwhile = history.versions
      .slice(history.versions.indexOf(owner))
      .some(({ uid, tasks }) => uid === owner.uid && !tasks.some((task) => task.name === name));
    return isOperatorManaged || rolledBack || removedMeanwhile;
  }

  /**
   * Includes any task of the same name on the same cluster, regardless of its owner at the time, since the declaration
   * may adopt it.
   */
  #findLastSuccess({ owner, taskIds }: TrackedBackup, spec: TaskSpec): SuccessfulRun | undefined {
    const cluster = getManagerName(owner.cluster ?? owner);
    return this.#successes.findLast(
      ({ taskId, name }) =>
        taskIds.has(taskId) || (name === spec.name && this.#clusterOfTask.get(taskId) === cluster),
    );
  }
}
