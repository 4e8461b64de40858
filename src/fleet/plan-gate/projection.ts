/** Predicts which tasks a cluster runs once the daemon and scylla-operator have applied its objects. */
import type { DesiredCluster, DesiredTask, Properties, TaskWrite } from '../../model/index.ts';
import type { PlannedState } from '../../observer/observed/observed-state.ts';
import { withoutHolds } from '../../planner/holds/writes.ts';
import { isEntry, isWrittenByOperator } from '../../planner/matching.ts';
import { getTaskTiming, isOneShot } from '../../planner/task-schedule.ts';
import { buildTaskWrite } from '../../planner/task-write.ts';
import type { ScheduleTiming } from '../../schedule/activation.ts';

/** One cluster, planned without and with the manifests. `before` is undefined if no live object declares it. */
export interface ClusterChange {
  readonly before: PlannedState | undefined;
  readonly after: PlannedState;
}

/** An enabled task that repeats. */
export interface RecurringTask {
  readonly type: string;
  readonly name: string;
  readonly properties: Properties;
  readonly timing: ScheduleTiming;
}

export interface ProjectedCluster {
  /** Undefined if no object declares it. */
  readonly desired: DesiredCluster | undefined;
  readonly tasks: readonly RecurringTask[];
}

export type ProjectedChange = Record<keyof ClusterChange, ProjectedCluster>;

export const getDesiredCluster = (state: PlannedState | undefined): DesiredCluster | undefined =>
  state?.plan.owningCluster ?? state?.input.desired.desiredClusters[0];

/** The declared tasks, including those whose cluster object is missing. */
export function listDesiredTasks(state: PlannedState | undefined): DesiredTask[] {
  const { desiredClusters = [], danglingReferences = [] } = state?.input.desired ?? {};
  return [desiredClusters, danglingReferences].flat().flatMap(({ tasks }) => tasks);
}

function toRecurringTasks(task: TaskWrite, startDate: number | undefined): RecurringTask[] {
  const { type, name, enabled, properties, schedule } = task;
  const { cron, timezone, interval, window } = schedule;
  const timing = { cron, timezone, interval: interval.ms, window, startDate };
  return enabled && !isOneShot(schedule) ? [{ type, name, properties, timing }] : [];
}

function listObservedTasks({ input }: PlannedState, excludedIds?: ReadonlySet<string>): RecurringTask[] {
  return withoutHolds(input)
    .observed.tasks.filter(({ id }) => !excludedIds?.has(id))
    .flatMap((task) => toRecurringTasks(task, getTaskTiming(task).startDate));
}

/** `removedIds` are tasks in Manager that stop although `state.plan` may have no action for them. */
function projectCluster(state: PlannedState, removedIds: readonly string[]): ProjectedCluster {
  const { plan, input } = state;
  const desired = getDesiredCluster(state);
  if (desired?.suspend || plan.actions.some(({ kind }) => kind === 'deregister'))
    return { desired, tasks: [] };

  const excludedIds = new Set(removedIds);
  for (const action of plan.actions)
    if (action.kind === 'disableTask' || action.kind === 'deleteTask') excludedIds.add(action.target.id);
  const blockedIds = new Set(
    plan.blockedActions.filter(({ reason }) => reason !== 'WaitingForRun').map(({ subject }) => subject.id),
  );
  const tasks: RecurringTask[] = [];
  for (const task of desired?.tasks ?? []) {
    const observed = plan.matches.get(task.id);
    const isNeverCreated = plan.stoppedBackups.has(task.id) || (!observed && blockedIds.has(task.id));
    if (!desired || desired.mode === 'ignore' || !task.spec.known || isNeverCreated) continue;
    if (observed) excludedIds.add(observed.id);
    const write = buildTaskWrite(desired, task, task.spec.value, observed, input);
    tasks.push(...toRecurringTasks(write, write.schedule.startDate));
  }
  tasks.push(...listObservedTasks(state, excludedIds));

  if (!desired?.suspendUntil?.known || desired.suspendUntil.value <= input.now) return { desired, tasks };
  const resumeTime = desired.suspendUntil.value;
  const postponedTasks = tasks.map(({ timing, ...task }) => ({
    ...task,
    timing: { ...timing, startDate: Math.max(timing.startDate ?? 0, resumeTime) },
  }));
  return { desired, tasks: postponedTasks };
}

/**
 * The IDs in Manager of the tasks that stop because the change removes their declaration. The plan has no action for
 * them if scylla-operator deletes them, or if the state ConfigMap cannot be read.
 */
function listRemovedTaskIds(before: PlannedState, after: PlannedState): string[] {
  const cluster = before.plan.owningCluster;
  if (!cluster) return [];
  const afterCluster = getDesiredCluster(after);
  const isClusterRemoved =
    cluster.mode === 'observe'
      ? !afterCluster || afterCluster.unregisteredReason !== cluster.unregisteredReason
      : (!afterCluster || afterCluster.mode === 'ignore') && cluster.deletionPolicy !== 'Retain';
  if (isClusterRemoved) return before.input.observed.tasks.map(({ id }) => id);

  const declaredIds = new Set(listDesiredTasks(after).map(({ id }) => id));
  const isRetained = (task: DesiredTask): boolean =>
    !isWrittenByOperator(cluster, task, before.input) &&
    (isEntry(task, before.input) ? cluster : task).deletionPolicy === 'Retain';
  return cluster.tasks
    .filter((task) => !declaredIds.has(task.id) && !isRetained(task))
    .flatMap(({ id }) => before.plan.matches.get(id)?.id ?? []);
}

export function projectChange({ before, after }: ClusterChange): ProjectedChange {
  return {
    before: before ? projectCluster(before, []) : { desired: undefined, tasks: listObservedTasks(after) },
    after: projectCluster(after, before ? listRemovedTaskIds(before, after) : []),
  };
}
