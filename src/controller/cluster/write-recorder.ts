/** Records the effects of a reconcile's writes outside Manager: Events, metrics, status and cache invalidation. */
import { recordRunRequest } from '../../api/run-requests.ts';
import { classifyPermanentFailure, type ManagerError } from '../../managerclient/errors.ts';
import type { ControllerMetrics } from '../../metrics/controller-metrics.ts';
import type {
  Action,
  ActionTarget,
  ObservedTask,
  Plan,
  PlannerState,
  RestoreRecord,
} from '../../model/index.ts';
import type { ReconcileInput } from '../../observer/desired/desired-state.ts';
import type { ObjectIndex } from '../../observer/desired/object-index.ts';
import { getSourceKind } from '../../observer/desired/source-kind.ts';
import type { ManagerClusterCache } from '../../observer/observed/cluster-cache.ts';
import { buildSentRun, getFulfilledRequest } from '../../planner/task-runs.ts';
import { EMPTY_RECONCILE_STATUS } from '../../status/types.ts';
import type { Clock } from '../../util/clock.ts';
import { formatTimestamp } from '../../util/time.ts';
import type { StatusReporter } from './reporter.ts';
import type { StatusBuffer } from './status-buffer.ts';

export interface WriteRecorderContext {
  readonly objectIndex: ObjectIndex;
  readonly clusterCache: ManagerClusterCache;
  readonly buffer: StatusBuffer;
  readonly metrics: ControllerMetrics;
  readonly clock: Clock;
}

/** State passed from one reconcile pass of a key to the next. `WriteRecorder` updates it as writes succeed or fail. */
export interface ReconcileState {
  plannerState: PlannerState;
  /** The cluster cache must reach this list generation before it is used. */
  minListGeneration: number;
}

export class WriteRecorder {
  readonly #context: WriteRecorderContext;
  readonly #reconcileInput: ReconcileInput;
  readonly #reporter: StatusReporter;
  readonly #reconcileState: ReconcileState;

  constructor(
    context: WriteRecorderContext,
    reconcileInput: ReconcileInput,
    reporter: StatusReporter,
    reconcileState: ReconcileState,
  ) {
    this.#context = context;
    this.#reconcileInput = reconcileInput;
    this.#reporter = reporter;
    this.#reconcileState = reconcileState;
  }

  recordCompleted(action: Action): void {
    // The Event for a requested run is deferred until the run is observed.
    if (action.kind !== 'startTask' || action.runRequest === undefined)
      this.#reporter.reportAction(this.#reconcileInput, action);
    if (action.reason === 'DriftRepaired') {
      const task = 'target' in action ? action.target : 'task' in action ? action.task : undefined;
      this.#context.metrics.recordDriftRepair(task?.type ?? 'cluster');
    }
  }

  /** Persists in status that a requested run is about to start, or throws. Returns a rollback function. */
  persistRunIntent(
    { id }: ActionTarget,
    request: string,
    task: ObservedTask | undefined,
    signal: AbortSignal,
  ): Promise<() => void> {
    const { buffer, clock } = this.#context;
    const desiredTask = this.#reconcileInput.desired.desiredClusters
      .flatMap(({ tasks }) => tasks)
      .find((item) => item.id === id);
    const object = this.#reconcileInput.objects.get(id);
    if (!desiredTask || !object) throw new Error(`${id} is not a task that can be asked to run`);
    const sentRun = buildSentRun(request, task, desiredTask.sentRun, clock.now());
    const sentRunRequest = {
      request: sentRun.request,
      sentAt: formatTimestamp(sentRun.sentAt),
      attempts: sentRun.attempts,
      taskId: sentRun.taskId,
      taskState: sentRun.taskState,
    };
    return buffer.commit(object, { ...object.status, sentRunRequest }, signal);
  }

  /** Marks as handled each request whose run has been observed. Returns whether there was one. */
  confirmRuns({ owningCluster, matches }: Plan): boolean {
    let confirmed = false;
    for (const subject of owningCluster?.tasks ?? []) {
      const target = matches.get(subject.id);
      const request = getFulfilledRequest(subject, target);
      const object = this.#reconcileInput.objects.get(subject.id);
      if (request === undefined || !target || !object) continue;
      const status = {
        ...object.status,
        sentRunRequest: undefined,
        ...recordRunRequest(request, object.status),
      };
      this.#context.buffer.set(object, status);
      const explanation = `a run was requested (${JSON.stringify(request)})`;
      this.#reporter.reportAction(this.#reconcileInput, {
        kind: 'startTask',
        target,
        subject,
        reason: 'RunStarted',
        why: explanation,
      });
      confirmed = true;
    }
    return confirmed;
  }

  /** Persists the intent in status before the restore task is created, or throws. Returns a rollback function. */
  persistIntent({ id }: ActionTarget, record: RestoreRecord, signal: AbortSignal): Promise<() => void> {
    const { buffer, clock } = this.#context;
    const object = this.#reconcileInput.objects.get(id);
    const restores = this.#reconcileInput.desired.desiredClusters
      .flatMap((desiredCluster) => desiredCluster.restores)
      .flatMap((restore) => (restore.id === id ? { restore, record, newFailures: [] } : []));
    const status =
      object &&
      getSourceKind(this.#reconcileInput.kinds, object).status.buildStatus(
        object,
        { ...EMPTY_RECONCILE_STATUS, restores },
        clock.now(),
      );
    if (!object || !status) throw new Error(`${id} is not a restore that can start`);
    // A recorded rejection applies only to the previous request.
    this.#setRestoreRejections(
      new Map([...this.#reconcileState.plannerState.restoreRejections].filter(([uid]) => uid !== id)),
    );
    return buffer.commit(object, status, signal);
  }

  recordRestoreRejection({ id }: ActionTarget, { detail }: ManagerError): void {
    const live = [...this.#reconcileState.plannerState.restoreRejections].filter(([uid]) =>
      this.#reconcileInput.objects.has(uid),
    );
    const { runRequest } =
      this.#reconcileInput.desired.desiredClusters
        .flatMap(({ restores }) => restores)
        .find((item) => item.id === id) ?? {};
    this.#setRestoreRejections(
      new Map(live).set(id, {
        message: detail,
        permanentFailure: classifyPermanentFailure(detail),
        runRequest,
      }),
    );
  }

  /** Call when Manager may have a cluster that the cache lacks. */
  invalidateClusterCache(): void {
    this.#reconcileState.minListGeneration = this.#context.clusterCache.getNextListGeneration();
  }

  #setRestoreRejections(restoreRejections: PlannerState['restoreRejections']): void {
    this.#reconcileState.plannerState = { ...this.#reconcileState.plannerState, restoreRejections };
  }
}
