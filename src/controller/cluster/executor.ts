/**
 * The write phase of a reconcile: selects the actions to attempt now and handles each outcome. Nothing else writes to
 * Manager.
 */
import type { ManagerClient } from '../../managerclient/client.ts';
import { isManagerError, ManagerError } from '../../managerclient/errors.ts';
import type {
  Action,
  BlockedReason,
  BlockingReason,
  ClusterWrite,
  Diagnostic,
  ObservedCluster,
} from '../../model/index.ts';
import { describeOwner } from '../../model/names.ts';
import type { ManagerClusterCache } from '../../observer/observed/cluster-cache.ts';
import type { PlannedState } from '../../observer/observed/observed-state.ts';
import { classifyStartFailure } from '../../planner/restore/state-machine.ts';
import { getScheduledTaskType } from '../../planner/safety.ts';
import { isRestore } from '../../tasktypes/restore.ts';
import { getErrorMessage } from '../../util/text.ts';
import type { ActionBatch, WriteBackoff } from './write-backoff.ts';
import type { WriteRecorder } from './write-recorder.ts';

interface ActionWriterContext {
  readonly manager: ManagerClient;
  readonly clusterCache: ManagerClusterCache;
  readonly writeRecorder: WriteRecorder;
  /**
   * Aborts when the controller stops, and not at the reconcile's timeout. It is for the writes of a restore's task,
   * which can take longer, and which Manager abandons if the connection closes.
   */
  readonly stopSignal: AbortSignal;
}

/**
 * Sends a start that status already records. Calls `rollBackIntent` only if the request is known to have had no effect.
 */
async function sendWithRollback(send: () => Promise<unknown>, rollBackIntent: () => void): Promise<unknown> {
  try {
    return await send();
  } catch (error) {
    if (isManagerError(error, 'notFound', 'rejected', 'notSent')) rollBackIntent();
    throw error;
  }
}

/**
 * Sends the actions of one plan to Manager, one at a time. They apply to the observed cluster or to the one that it
 * registers.
 */
export class ActionWriter {
  readonly #context: ActionWriterContext;
  readonly #signal: AbortSignal;
  #cluster: Pick<ObservedCluster, 'id' | 'credentials'>;

  constructor(context: ActionWriterContext, cluster: ObservedCluster | undefined, signal: AbortSignal) {
    this.#context = context;
    this.#signal = signal;
    this.#cluster = cluster ?? { id: '', credentials: {} };
  }

  async sendAction(action: Action): Promise<unknown> {
    const { manager, clusterCache } = this.#context;
    const signal = this.#signal;
    const { id } = this.#cluster;
    const cluster = manager.forCluster(id);
    switch (action.kind) {
      case 'register':
        return this.#cacheCluster(await manager.createCluster(action.cluster, signal), action.cluster, {});
      case 'updateCluster':
        await cluster.update(action.cluster, signal);
        return this.#cacheCluster(id, action.cluster, this.#cluster.credentials);
      case 'removeCredentials':
        return cluster.deleteCredentials(action.credential, signal);
      case 'setSuspended':
        return cluster.setSuspended(action.suspended, signal, action.startMissed);
      case 'writeResumeTask':
        return cluster.writeResumeTask(action.resumeTask, action.write, signal);
      case 'deregister':
        await cluster.delete(signal);
        return clusterCache.remove(id);
      case 'createTask':
        return this.#startRun(action, () => cluster.createTask(action.task, signal));
      case 'updateTask':
        return cluster.updateTask(
          action.target,
          action.task,
          isRestore(action.target) ? this.#context.stopSignal : signal,
        );
      case 'startTask':
        return this.#startRun(action, () => cluster.startTask(action.target, signal));
      case 'disableTask':
        return action.parkedTask
          ? cluster.updateTask(action.target, action.parkedTask, signal)
          : cluster.stopTask(action.target, true, signal);
      case 'stopTask':
        return cluster.stopTask(action.target, false, signal);
      case 'deleteTask':
        return cluster.deleteTask(action.target, signal);
      case 'startRestore':
        return this.#startRestore(action);
      case 'resumeRestore':
        return this.#resumeRestore(action);
    }
  }

  #cacheCluster(
    id: string,
    { credentials: sentCredentials, ...fields }: ClusterWrite,
    previousCredentials: ObservedCluster['credentials'],
  ): void {
    const credentials = {
      cql: Boolean(sentCredentials.cql ?? previousCredentials.cql),
      alternator: Boolean(sentCredentials.alternator ?? previousCredentials.alternator),
    };
    const cluster = { id, ...fields, credentials };
    this.#context.clusterCache.put(cluster);
    this.#cluster = cluster;
  }

  /** A requested run must not start twice, so status records it before `send`. See `planner/task-runs.ts`. */
  async #startRun(
    action: Extract<Action, { kind: 'createTask' | 'startTask' }>,
    send: () => Promise<unknown>,
  ): Promise<unknown> {
    const { subject, runRequest } = action;
    if (runRequest === undefined) return send();
    const task = 'target' in action ? action.target : undefined;
    const rollBackIntent = await this.#context.writeRecorder.persistRunIntent(
      subject,
      runRequest,
      task,
      this.#signal,
    );
    return sendWithRollback(send, rollBackIntent);
  }

  /** Starting a restore that has finished would load it again, so this too is recorded first and sent once. */
  async #resumeRestore({
    subject,
    target,
    intent,
  }: Extract<Action, { kind: 'resumeRestore' }>): Promise<void> {
    const { manager, writeRecorder } = this.#context;
    const rollBackIntent = await writeRecorder.persistIntent(subject, intent, this.#signal);
    await sendWithRollback(
      () => manager.forCluster(this.#cluster.id).startTask(target, this.#signal),
      rollBackIntent,
    );
  }

  /** A restore must not run twice, so its status records the step before the task is created. */
  async #startRestore({ subject, task, intent }: Extract<Action, { kind: 'startRestore' }>): Promise<void> {
    const { manager, writeRecorder } = this.#context;
    const rollBackIntent = await writeRecorder.persistIntent(subject, intent, this.#signal);
    try {
      await manager.forCluster(this.#cluster.id).createTask(task, this.#context.stopSignal);
    } catch (error) {
      if (!(error instanceof ManagerError)) throw error;
      const intentOutcome = classifyStartFailure(error);
      if (intentOutcome === 'rollBack') rollBackIntent();
      if (intentOutcome === 'fail') writeRecorder.recordRestoreRejection(subject, error);
      throw error;
    }
  }
}

export interface ExecutorContext extends ActionWriterContext {
  readonly writeBackoff: WriteBackoff;
}

export interface ExecutionResult {
  /** Manager's state may differ from the observed state. */
  readonly changed: boolean;
  /** The cached cluster may be stale, so the next pass reads it again. */
  readonly isCacheStale: boolean;
  readonly blockedActions: readonly Diagnostic<BlockedReason>[];
  /** Milliseconds until the next retry. */
  readonly retryIn: number;
}

class ExecutionPass {
  changed = false;
  isCacheStale = false;
  readonly #executor: ExecutorContext;
  readonly #writer: ActionWriter;

  constructor(executor: ExecutorContext, writer: ActionWriter) {
    this.#executor = executor;
    this.#writer = writer;
  }

  /** `indeterminate` means that Manager's state must be read again before any further write. */
  async executeBatch(
    batch: ActionBatch,
    signal: AbortSignal,
  ): Promise<'done' | 'rejected' | 'indeterminate'> {
    const { writeBackoff, writeRecorder } = this.#executor;
    for (const action of batch.actions) {
      // A restore's write has outlasted the reconcile's timeout, so the rest is planned again.
      if (this.changed && signal.aborted) return 'indeterminate';
      try {
        await this.#writer.sendAction(action);
      } catch (error) {
        // An unreachable Manager is not specific to one target, so the whole reconcile fails.
        if (isManagerError(error, 'notSent')) throw error;
        const message = error instanceof ManagerError ? error.detail : getErrorMessage(error);
        writeBackoff.recordAttempt(batch, message);
        // The name may be taken because an earlier attempt succeeded, so that rejection requires a fresh read.
        const isRejected = isManagerError(error, 'rejected') && error.rejectionReason !== 'nameTaken';
        if (!isRejected && 'cluster' in action) writeRecorder.invalidateClusterCache();
        if (!(error instanceof ManagerError)) throw error;
        const isRetryOfPurged =
          error.rejectionReason === 'noSnapshot' &&
          batch.actions.some(({ kind }) => kind === 'resumeRestore');
        if (isRetryOfPurged) writeRecorder.recordRestoreRejection(action.subject, error);
        // The next plan marks a rejected restore as failed, so another pass is needed.
        if (isRejected && action.kind !== 'startRestore' && !isRetryOfPurged) return 'rejected';
        this.changed = true;
        this.isCacheStale = true;
        return 'indeterminate';
      }
      this.changed = true;
      if (action.kind === 'updateCluster') {
        this.isCacheStale = true;
        writeBackoff.forgetFailures();
      }
      writeRecorder.recordCompleted(action);
    }
    writeBackoff.recordAttempt(batch);
    return 'done';
  }
}

/** Why `batch` must wait for `pendingBatch`, if it must. A pending `removeCredentials` blocks nothing. */
function findDependencyBlock(batch: ActionBatch, pendingBatch: ActionBatch): BlockingReason | undefined {
  const { owner, title } = pendingBatch.subject;
  const name = owner ? describeOwner(owner) : title;
  const prerequisites = pendingBatch.actions.filter(
    ({ kind, blocking }) => blocking && kind !== 'removeCredentials',
  );
  if (prerequisites.some(({ kind }) => kind !== 'setSuspended'))
    return { reason: 'ClusterNotReady', message: `${name} is not registered in Manager` };
  return prerequisites.length > 0 && batch.actions.some(getScheduledTaskType)
    ? { reason: 'ClusterSuspended', message: `${name} has not been resumed in Manager yet` }
    : undefined;
}

/** If `shouldWrite` is false, sends nothing and only reports what blocks each action. */
export async function executePlan(
  { plan, input }: PlannedState,
  executor: ExecutorContext,
  shouldWrite: boolean,
  signal: AbortSignal,
): Promise<ExecutionResult> {
  const { writeBackoff, writeRecorder } = executor;
  // This changes the status that the plan was computed from, so replan before writing.
  if (shouldWrite && writeRecorder.confirmRuns(plan))
    return { changed: true, isCacheStale: false, blockedActions: [], retryIn: 0 };
  const pass = new ExecutionPass(executor, new ActionWriter(executor, input.observed.cluster, signal));
  const blockedActions: Diagnostic<BlockedReason>[] = [];
  let retryIn = Infinity;
  let blocker: ActionBatch | undefined;
  for (const batch of writeBackoff.groupIntoBatches(plan.actions)) {
    const { subject, actions } = batch;
    const dependencyBlock = blocker && findDependencyBlock(batch, blocker);
    if (dependencyBlock) {
      if (subject.owner !== blocker?.subject.owner) blockedActions.push({ subject, ...dependencyBlock });
      continue;
    }
    const outcome =
      shouldWrite && writeBackoff.getDelay(batch) === 0 ? await pass.executeBatch(batch, signal) : 'waiting';
    if (outcome === 'done') continue;
    if (outcome === 'indeterminate') break;
    const blockingReason = writeBackoff.getBlockingReason(batch);
    if (blockingReason) blockedActions.push({ subject, ...blockingReason });
    retryIn = Math.min(retryIn, writeBackoff.getDelay(batch));
    if (actions.some(({ blocking }) => blocking)) blocker = batch;
  }
  return { changed: pass.changed, isCacheStale: pass.isCacheStale, blockedActions, retryIn };
}
