/** The one read path of the daemon and the commands. It writes nothing. */
import type { DesiredCluster, ObservedCluster, ObservedTask } from '../model/index.ts';
import type { RecoveryFacts, RunHistory } from '../model/status-input.ts';
import { type HealthRecord, withHealthRecord } from '../state/health-records.ts';
import { fail, ok, type Result } from '../util/result.ts';
import type { ReconcileInput } from './desired/desired-state.ts';
import {
  observeAndPlan,
  type ObserveOptions,
  type ObserverContext,
  type PlannedState,
} from './observed/observed-state.ts';
import type { RecoverabilityReader } from './observed/recoverability-reader.ts';
import { readRunHistory, type RunHistoryOptions } from './observed/run-history.ts';

/** The daemon's readers are backed by informers, and a command's by one list of each kind. */
export type ClusterReaders = ObserverContext;

/** Each detail costs requests, so it is read only if its option is set. */
export interface DetailOptions {
  readonly runs?: RunHistoryOptions;
  readonly recoverability?: RecoverabilityReader;
}

export interface ReadOptions extends DetailOptions {
  /** Only a caller that computes status needs it. */
  readonly healthRecord?: HealthRecord;
  /** Called once the objects are translated, before Manager is read. A caller needs `reconcileInput` to report a failure. */
  readonly beforeObserve?: (reconcileInput: ReconcileInput) => ObserveOptions | Promise<ObserveOptions>;
}

export interface ClusterDetails {
  /** Empty without the `runs` option. */
  readonly history: RunHistory;
  readonly recovery: RecoveryFacts | undefined;
}

export interface ObservedClusterState extends ClusterDetails {
  readonly reconcileInput: ReconcileInput;
  readonly plannedState: PlannedState;
}

/** The daemon calls this itself, since it needs the details only after the last pass of a reconcile. */
export async function readClusterDetails(
  plannedState: PlannedState,
  { manager, stateStore }: ClusterReaders,
  { runs, recoverability }: DetailOptions,
  signal: AbortSignal,
): Promise<ClusterDetails> {
  const { cluster } = plannedState.input.observed;
  // One client serves both readers, so that each page of run history is requested once.
  const client = cluster && manager.forCluster(cluster.id);
  const history = runs ? await readRunHistory(plannedState, client, runs, signal) : { runs: new Map() };
  return { history, recovery: await recoverability?.read(plannedState, client, stateStore, signal) };
}

/** Reads the objects of `key` and their cluster in Manager, and plans. Throws if either cannot be read. */
export async function readClusterState(
  key: string,
  readers: ClusterReaders,
  options: ReadOptions,
  signal: AbortSignal,
): Promise<ObservedClusterState> {
  const reconcileInput = withHealthRecord(
    await readers.objectIndex.buildDesiredState(key, signal),
    options.healthRecord,
  );
  const observeOptions = (await options.beforeObserve?.(reconcileInput)) ?? {};
  const plannedState = await observeAndPlan(reconcileInput, readers, observeOptions, signal);
  return {
    reconcileInput,
    plannedState,
    ...(await readClusterDetails(plannedState, readers, options, signal)),
  };
}

export interface OwnedCluster {
  readonly desiredCluster: DesiredCluster;
  readonly cluster: ObservedCluster;
  readonly tasks: readonly ObservedTask[];
}

/**
 * The cluster in Manager that the object with `uid` owns. Otherwise the error is a predicate for a sentence about that
 * object, with the planner's explanation if it has one.
 */
export function getOwnedCluster(
  { plan, input }: PlannedState,
  uid: string | undefined,
): Result<OwnedCluster> {
  const { cluster, tasks } = input.observed;
  const desiredCluster = plan.owningCluster;
  if (cluster && desiredCluster && desiredCluster.owner.uid === uid)
    return ok({ desiredCluster, cluster, tasks });
  const explanation = plan.blockedActions.find(({ subject }) => subject.id === uid)?.message;
  return fail(`is not registered in Manager${explanation ? `: ${explanation}` : ''}`);
}
