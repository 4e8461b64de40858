/** Earlier values come from the previous result, or from stored status for a subject that the result lacks. */
import type { Plan, PlanInput } from '../model/index.ts';
import type { DeclaredState, PreviousRunState, RunFacts, TaskName } from '../model/status-input.ts';
import { computeTaskHealth } from '../planner/task-health.ts';
import { getManagerTime } from '../planner/task-schedule.ts';
import { getTieredHealthCriteria } from '../planner/tiers.ts';
import { evaluateAbsentTask } from './run-status.ts';
import type { ClusterStatus, ReconcileStatus, RestoreStatus, TaskStatus } from './types.ts';

type Subject = Pick<ClusterStatus, 'id' | 'owner'>;

/** Indexes the previous result for the duration of one call. */
export class PreviousStatus {
  readonly #reconcileInput: DeclaredState;
  readonly #status: ReconcileStatus;
  readonly #tasks: ReadonlyMap<string, TaskStatus>;
  readonly #restores: ReadonlyMap<string, RestoreStatus>;

  constructor(reconcileInput: DeclaredState, status: ReconcileStatus) {
    this.#reconcileInput = reconcileInput;
    this.#status = status;
    this.#tasks = new Map(status.tasks.map((task) => [task.id, task]));
    this.#restores = new Map(status.restores.map((item) => [item.restore.id, item]));
  }

  getTask({ id }: Subject): TaskStatus | undefined {
    return this.#tasks.get(id);
  }

  getRestore({ id }: Subject): RestoreStatus | undefined {
    return this.#restores.get(id);
  }

  /** An object that was recreated under the same name continues the metric series of its predecessor. */
  getCluster({ id, owner }: Subject): ClusterStatus | undefined {
    const { clusters } = this.#status;
    return (
      clusters.find((item) => item.id === id) ??
      clusters.find((item) => item.owner.namespace === owner.namespace && item.owner.name === owner.name)
    );
  }

  getRunState(task: Subject & TaskName): PreviousRunState {
    return (
      this.#status.overdueBeforeWrites?.get(task.id) ??
      this.getTask(task)?.runs ??
      this.#reconcileInput.readStoredStatus(task.owner, task).runs ?? { overdue: false }
    );
  }

  /** The facts about the runs of a task or restore that need not be requested again. */
  getRunFacts(subject: Subject): RunFacts | undefined {
    const runState =
      this.getTask(subject)?.runs ??
      this.getRestore(subject) ??
      this.#reconcileInput.readStoredStatus(subject.owner).runs;
    return runState?.facts;
  }

  wasUnreachable({ id, owner }: Subject): boolean {
    return (
      this.#status.clusters.find((item) => item.id === id)?.isUnreachable ??
      this.#reconcileInput.readStoredStatus(owner).nodes?.reachable.status === 'False'
    );
  }
}

/**
 * A reconcile computes status only after its writes, and creating or editing a task can move its deadline. This adds
 * to `status` the tasks that are overdue before such a write, in case no earlier reconcile observed that.
 */
export function markOverdueBeforeWrites(
  { reconcileInput, plan, input }: { reconcileInput: DeclaredState; plan: Plan; input: PlanInput },
  status: ReconcileStatus,
): ReconcileStatus {
  // After drift or an adoption, the schedule in Manager is someone else's, and says nothing of the spec's.
  const writtenIds = new Set(
    plan.actions
      .filter(({ kind, reason }) => kind === 'createTask' || reason === 'TaskUpdated')
      .map(({ subject }) => subject.id),
  );
  if (writtenIds.size === 0) return status;
  const previous = new PreviousStatus(reconcileInput, status);
  const overdueBeforeWrites = new Map(status.overdueBeforeWrites);
  for (const task of input.desired.desiredClusters.flatMap(({ tasks }) => tasks)) {
    if (!writtenIds.has(task.id)) continue;
    const before = previous.getRunState(task);
    const observed = plan.matches.get(task.id);
    const { overdue } = observed
      ? computeTaskHealth(observed, getTieredHealthCriteria(task, plan), getManagerTime(input))
      : evaluateAbsentTask(task, before, input.now);
    const lastSuccess = observed?.lastSuccess ?? before.lastSuccess;
    if (overdue) overdueBeforeWrites.set(task.id, { ...before, lastSuccess, overdueBeforeWrite: true });
  }
  return { ...status, overdueBeforeWrites };
}
