/**
 * One reconcile: build the desired state, observe, plan and execute, repeating until nothing is left to write; then
 * read the run history, and compute and report status. Errors from Manager or an object are returned, not thrown. The
 * result says when to requeue.
 */
import type { BackupScheduleIndex } from '../../backup/schedule-index.ts';
import { isManagerError } from '../../managerclient/errors.ts';
import type { Diagnostic, NoteReason, PlannerState } from '../../model/index.ts';
import type { NodeHealth } from '../../model/status-input.ts';
import { type ClusterReaders, readClusterDetails, readClusterState } from '../../observer/cluster-state.ts';
import type { ReconcileInput } from '../../observer/desired/desired-state.ts';
import type { ObserveOptions, PlannedState } from '../../observer/observed/observed-state.ts';
import {
  createInventoryBucketReader,
  RecoverabilityReader,
  type RecoveryContext,
} from '../../observer/observed/recoverability-reader.ts';
import { type SearchContext, SnapshotSearches } from '../../observer/observed/snapshot-searches.ts';
import type { ControllerSettings } from '../../observer/settings.ts';
import { isInProgress } from '../../planner/restore/state-machine.ts';
import { recordAndFindTagCollisions } from '../../planner/tag-collisions.ts';
import { getManagerTime } from '../../planner/task-schedule.ts';
import { buildHealthRecord, getHealthEntryName, isRecordRedundant } from '../../state/health-records.ts';
import type { InventoryStore } from '../../state/inventory-store.ts';
import type { StateStore } from '../../state/store.ts';
import { PreviousStatus } from '../../status/previous.ts';
import type { ReconcileStatus } from '../../status/types.ts';
import { DeadlineExceededError, type Random } from '../../util/clock.ts';
import { getErrorMessage } from '../../util/text.ts';
import { SECOND } from '../../util/time.ts';
import type { NodeHealthChecker } from '../nodehealth/health-checker.ts';
import { executePlan, type ExecutionResult, type ExecutorContext } from './executor.ts';
import { computeNextPollDelay } from './poll-scheduler.ts';
import { OverlapDetector } from './overlap-detector.ts';
import { type ReportContext, StatusReporter } from './reporter.ts';
import { WriteBackoff } from './write-backoff.ts';
import { type ReconcileState, WriteRecorder, type WriteRecorderContext } from './write-recorder.ts';

/** Removing a task takes three passes. Work that remains after `MAX_PASSES` is requeued. */
const MAX_PASSES = 6;
/** A cluster is not backed up while it waits for its new ID, which is worse than losing the record of its old ID. */
const CLUSTER_ID_PERSIST_TIMEOUT = 10 * SECOND;

const EMPTY_PLANNER_STATE: PlannerState = { anomalySince: new Map(), restoreRejections: new Map() };

export interface ReconcileContext
  extends ClusterReaders, WriteRecorderContext, ReportContext, SearchContext, RecoveryContext {
  readonly settings: ControllerSettings;
  readonly stateStore: StateStore;
  readonly inventoryStore: InventoryStore;
  readonly backupScheduleIndex: BackupScheduleIndex;
  /** Undefined if that controller is off. */
  readonly healthChecks: NodeHealthChecker | undefined;
  /** Returns the cause of a known Manager outage, so that a reconcile fails without waiting for a timeout. */
  readonly getOutage: () => string | undefined;
  readonly requestOutageCheck: () => void;
  readonly random: Random;
}

export type ReconcileResult =
  /** Nothing is declared for the key, and Manager has nothing relevant under it. */
  | { readonly kind: 'empty' }
  | {
      readonly kind: 'synced';
      readonly pollInterval: number;
      readonly requeueAfter: number;
      /**
       * The poll delay while a run is due or in progress. Unlike `requeueAfter`, it is subject to the poll rate limit.
       */
      readonly nextPollDelay?: number;
    }
  | { readonly kind: 'failed'; readonly pollInterval: number; readonly error: string };

/** Reconciles one key. docs/internals/architecture.md lists which of its state a restart loses. */
export class ClusterReconciler {
  /** A user's edit has not been reconciled yet. */
  hasPendingEdit = false;
  /** The next reconcile may run into a timeout, so it uses the workers for slow keys. */
  isSlow = false;
  readonly overlapDetector = new OverlapDetector();
  readonly #key: string;
  readonly #healthEntryName: string;
  readonly #createdAt: number;
  readonly #context: ReconcileContext;
  readonly #writeBackoff: WriteBackoff;
  readonly #reporter: StatusReporter;
  readonly #searches: SnapshotSearches;
  readonly #recovery: RecoverabilityReader;
  readonly #reconcileState: ReconcileState = { plannerState: EMPTY_PLANNER_STATE, minListGeneration: 0 };
  #idPersistDeadline: number | undefined;
  #shouldReset = false;

  constructor(key: string, context: ReconcileContext) {
    this.#key = key;
    this.#healthEntryName = getHealthEntryName(key);
    this.#createdAt = context.clock.now();
    this.#context = context;
    this.#writeBackoff = new WriteBackoff(context.clock, context.random);
    this.#reporter = new StatusReporter(context);
    this.#recovery = new RecoverabilityReader(createInventoryBucketReader(key, context), context.clock);
    this.#searches = new SnapshotSearches(key, context);
  }

  get status(): ReconcileStatus {
    return this.#reporter.status;
  }

  get isRetrying(): boolean {
    return this.#writeBackoff.hasFailures;
  }

  /** Makes the next reconcile relist the clusters and reset all write backoff. */
  reset(): void {
    this.#reconcileState.minListGeneration = this.#context.clusterCache.getNextListGeneration();
    this.#shouldReset = true;
  }

  /** Call when `reconcile` has thrown, and so could not report its own failure. */
  reportFailure(failure: string): void {
    this.#reporter.reportFailure(this.#context.objectIndex.buildFallbackInput(this.#key, failure), failure);
  }

  onManagerRecovered(): void {
    this.#writeBackoff.forgetFailures();
  }

  /**
   * Each write is normally followed by a read. While `shouldDeferRead` returns true, that read is deferred to the key's
   * next reconcile, so that other keys' writes come first. `signal` aborts at the reconcile's timeout, and `stopSignal`
   * when the controller stops.
   */
  async reconcile(
    shouldDeferRead: () => boolean,
    signal: AbortSignal,
    stopSignal: AbortSignal,
  ): Promise<ReconcileResult> {
    const context = this.#context;
    const { clusterCache, stateStore, settings, clock } = context;
    const wasEdited = this.hasPendingEdit;
    const notes: Diagnostic<NoteReason>[] = [];

    const healthRecord = context.inventoryStore.getHealthRecord(this.#healthEntryName);
    let lastInput: ReconcileInput | undefined;
    let reread = false;

    const beforeObserve = async (reconcileInput: ReconcileInput): Promise<ObserveOptions> => {
      const isFirstPass = lastInput === undefined;
      lastInput = reconcileInput;
      if (isFirstPass) {
        this.hasPendingEdit = false;
        if (this.#shouldReset) this.#writeBackoff.forgetAll();
        this.#shouldReset = false;
        // The cluster cache is relisted at the default interval, so a key with a shorter one refreshes its own cluster.
        reread = this.#getPollInterval(reconcileInput) < settings.pollInterval;
        const outage = context.getOutage();
        if (outage !== undefined) throw new Error(outage);
      }
      await clusterCache.waitForList(this.#reconcileState.minListGeneration, signal);
      return {
        reread,
        plannerState: this.#reconcileState.plannerState,
        searches: this.#searches.results,
        getHoldEvidence: (clusterId) => context.inventory?.getHoldEvidence(this.#key, clusterId),
        isStartTaken: (bucket, time) => context.backupScheduleIndex.hasOtherStart(this.#key, bucket, time),
      };
    };

    try {
      for (let pass = 1; ; pass++) {
        const passStartedAt = clock.monotonic();
        const { reconcileInput, plannedState } = await readClusterState(
          this.#key,
          context,
          { beforeObserve, healthRecord },
          signal,
        );
        notes.push(
          ...plannedState.plan.notes,
          ...recordAndFindTagCollisions(context.backupScheduleIndex, reconcileInput.key, plannedState),
        );
        this.#reconcileState.plannerState = plannedState.plan.plannerState;
        this.#reporter.recordBeforeWrites(plannedState);
        await this.#searches.reconcileSearches(plannedState, signal);
        stateStore.recordBeforeWrites(plannedState);
        const idPersistDelay = this.#getIdPersistDelay(plannedState);
        if (idPersistDelay > 0)
          return {
            kind: 'synced',
            pollInterval: this.#getPollInterval(reconcileInput),
            requeueAfter: idPersistDelay,
          };

        const execution = await executePlan(
          plannedState,
          this.#createExecutorContext(plannedState, stopSignal),
          pass < MAX_PASSES,
          signal,
        );
        if (!execution.changed) {
          stateStore.updateTombstones(plannedState, clock.monotonic() - passStartedAt);
          return await this.#finishReconcile(plannedState, execution, notes, signal);
        }

        // A restore's write can outlast the timeout, which is no failure.
        if (signal.aborted || (shouldDeferRead() && !execution.isCacheStale)) {
          this.#reporter.reportDiagnostics(reconcileInput, notes, true);
          return { kind: 'synced', pollInterval: this.#getPollInterval(reconcileInput), requeueAfter: 0 };
        }

        reread = execution.isCacheStale;
      }
    } catch (error) {
      const stopping = signal.aborted && !(signal.reason instanceof DeadlineExceededError);
      if (stopping || !lastInput) throw error;
      this.hasPendingEdit ||= wasEdited;
      if (isManagerError(error, 'notSent')) context.requestOutageCheck();
      return this.#handleFailure(lastInput, getErrorMessage(error), notes);
    }
  }

  /**
   * Milliseconds to delay a plan that retires a cluster ID until the ID is persisted, so that a crash cannot lose it.
   */
  #getIdPersistDelay(plannedState: PlannedState): number {
    const { stateStore, clock } = this.#context;
    const now = clock.monotonic();
    this.#idPersistDeadline = stateStore.isPersistingRetiredId(plannedState)
      ? (this.#idPersistDeadline ?? now + CLUSTER_ID_PERSIST_TIMEOUT)
      : undefined;
    return (this.#idPersistDeadline ?? now) - now;
  }

  #createExecutorContext({ reconcileInput }: PlannedState, stopSignal: AbortSignal): ExecutorContext {
    return {
      stopSignal,
      manager: this.#context.manager,
      clusterCache: this.#context.clusterCache,
      writeBackoff: this.#writeBackoff,
      writeRecorder: new WriteRecorder(this.#context, reconcileInput, this.#reporter, this.#reconcileState),
    };
  }

  async #finishReconcile(
    plannedState: PlannedState,
    execution: ExecutionResult,
    notes: readonly Diagnostic<NoteReason>[],
    signal: AbortSignal,
  ): Promise<ReconcileResult> {
    const { reconcileInput, plan, input } = plannedState;
    const previous = new PreviousStatus(reconcileInput, this.status);
    const { history, recovery } = await readClusterDetails(
      plannedState,
      this.#context,
      {
        runs: { getKnownFacts: (subject) => previous.getRunFacts(subject), forStatus: true },
        recoverability: this.#recovery,
      },
      signal,
    );
    const nodes = this.#trackNodeHealth(plannedState);
    const { blockedActions } = execution;
    const { settings, clock, objectIndex } = this.#context;
    const pollInterval = this.#getPollInterval(reconcileInput);
    const overlaps = this.overlapDetector.recordReconcile(plannedState, pollInterval, clock.monotonic());
    this.#reporter.reportDiagnostics(
      reconcileInput,
      [...notes, ...plan.blockedActions, ...blockedActions, ...overlaps],
      false,
    );
    const wasDeclared = this.status.clusters.length + this.status.tasks.length > 0;
    const reconcileStatus = this.#reporter.report({
      reconcileInput,
      now: this.#context.manager.now(),
      plannedState,
      history,
      nodes,
      recovery,
      blockedActions,
    });
    // The record of a key without objects may be another shard's, so it is removed only after an observed deletion.
    if (reconcileInput.objects.size > 0 || (wasDeclared && objectIndex.listClusters(this.#key).length === 0))
      this.#storeHealthRecord(plannedState);
    if (reconcileInput.objects.size === 0 && !input.observed.cluster) return { kind: 'empty' };

    const delays = [
      execution.retryIn,
      (plan.recheckAt ?? Infinity) - clock.now(),
      reconcileStatus.restores.some(isInProgress) ? settings.readinessPollInterval : Infinity,
    ];
    const tasks = reconcileStatus.tasks.flatMap(({ id }) => plan.matches.get(id) ?? []);
    const nextPollDelay = computeNextPollDelay(tasks, pollInterval, getManagerTime(input));
    return { kind: 'synced', pollInterval, requeueAfter: Math.min(...delays), nextPollDelay };
  }

  #storeHealthRecord({ input }: PlannedState): void {
    const { inventoryStore } = this.#context;
    const stored = inventoryStore.getHealthRecord(this.#healthEntryName);
    const record = buildHealthRecord(input.desired, this.status, stored);
    if (stored ?? (record && !isRecordRedundant(record, this.status, input.observed.tasks, this.#createdAt)))
      inventoryStore.setRecord(this.#healthEntryName, record);
  }

  /** Starts node health checks if the owning object's status shows them, and returns the last result. */
  #trackNodeHealth({ plan, input }: PlannedState): NodeHealth | 'off' | undefined {
    const { healthChecks } = this.#context;
    const { cluster } = input.observed;
    if (!healthChecks) return 'off';
    if (!plan.owningCluster?.showsNodes) return void healthChecks.forget(this.#key);
    return cluster && healthChecks.track(this.#key, cluster);
  }

  #handleFailure(
    reconcileInput: ReconcileInput,
    error: string,
    notes: readonly Diagnostic<NoteReason>[],
  ): ReconcileResult {
    const { desiredClusters } = reconcileInput.desired;
    // An outage gets one Event, not one per object, except on objects that a user has just edited.
    const notifiedClusters =
      this.#context.getOutage() === undefined || this.hasPendingEdit ? desiredClusters : [];
    const failures = notifiedClusters.map(
      (subject) => ({ subject, reason: 'SyncFailed', message: error }) as const,
    );
    this.#reporter.reportDiagnostics(reconcileInput, [...notes, ...failures], true);
    this.#reporter.report({ reconcileInput, failure: error, now: this.#context.manager.now() });
    return { kind: 'failed', pollInterval: this.#getPollInterval(reconcileInput), error };
  }

  #getPollInterval({ pollInterval }: ReconcileInput): number {
    const { settings } = this.#context;
    return pollInterval === undefined
      ? settings.pollInterval
      : Math.max(pollInterval, settings.minPollInterval);
  }
}
