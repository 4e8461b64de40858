/** The read phase of a reconcile: the observed state of one key, and its plan. It writes nothing. */
import type { ManagerClient } from '../../managerclient/client.ts';
import { isManagerError } from '../../managerclient/errors.ts';
import { getCapabilities } from '../../model/capabilities.ts';
import type {
  Action,
  DesiredCluster,
  ObservedCluster,
  ObservedState,
  OwnerRef,
  Plan,
  PlanInput,
  TaskListing,
  TombstoneRecord,
} from '../../model/index.ts';
import { parseKeyPart } from '../../model/names.ts';
import { getClusterOwner, parseOwnerLabel } from '../../planner/labels.ts';
import { findTargetCluster } from '../../planner/ownership.ts';
import { computePlan } from '../../planner/plan.ts';
import { asksForConfirmation } from '../../planner/purge-confirmation.ts';
import { isOpen } from '../../planner/restore/state-machine.ts';
import { hasSuspensionLabel } from '../../planner/suspension-state.ts';
import type { StateReader } from '../../state/state.ts';
import { createPendingTombstone } from '../../state/tombstones.ts';
import type { Clock } from '../../util/clock.ts';
import { MINUTE } from '../../util/time.ts';
import { collectSecretValues, type ReconcileInput } from '../desired/desired-state.ts';
import type { ObjectIndex } from '../desired/object-index.ts';
import type { PlanSettings } from '../settings.ts';
import type { ManagerClusterCache } from './cluster-cache.ts';
import { findEndedRestores } from './ended-restores.ts';
import type { OwnerLookup } from './owner-lookup.ts';
import { withRestoreRuns } from './restore-runs.ts';
import type { SourceAccessContext } from './source-access.ts';

export interface ObserverContext {
  readonly settings: PlanSettings;
  readonly manager: ManagerClient;
  readonly clusterCache: ManagerClusterCache;
  readonly objectIndex: ObjectIndex;
  /** Only a command has this, since its `objectIndex` may lack namespaces that the daemon watches. */
  readonly getNamespaceIndex?: SourceAccessContext['getNamespaceIndex'];
  /** Only a command has this, since it has no inventory of its own. */
  readonly readSnapshotTimes?: (
    clusterId: string,
    signal: AbortSignal,
  ) => Promise<PlanInput['storedSnapshotTimes']>;
  readonly owners: OwnerLookup;
  readonly stateStore: StateReader;
  readonly clock: Clock;
}

export interface ObserveOptions {
  /** Read the cluster from Manager instead of using the cached copy. */
  readonly reread?: boolean;
  readonly plannerState?: PlanInput['plannerState'];
  readonly searches?: PlanInput['searches'];
  readonly getHoldEvidence?: (clusterId: string) => PlanInput['holdEvidence'];
  readonly isStartTaken?: PlanInput['isStartTaken'];
}

export interface PlannedState {
  readonly reconcileInput: ReconcileInput;
  readonly input: PlanInput;
  readonly plan: Plan;
  /** False if the API server could not confirm whether some owner exists. */
  readonly conclusive: boolean;
}

/**
 * The cache can be one poll interval stale. These writes are unsafe on stale data, so the cluster is refreshed first.
 */
const NEED_FRESH_READ = new Set<Action['kind']>([
  'updateCluster',
  'removeCredentials',
  'setSuspended',
  'writeResumeTask',
  'deregister',
  'disableTask',
  'deleteTask',
  'startRestore',
  'resumeRestore',
]);
/** A task that has a new owner may be the first sign that another installation has adopted its cluster. */
const needsFreshRead = ({ kind, reason }: Action): boolean =>
  NEED_FRESH_READ.has(kind) || reason === 'TaskAdopted';

export function findCachedTargetCluster(
  { key, desired }: ReconcileInput,
  clusterCache: ManagerClusterCache,
): ObservedCluster | undefined {
  return findTargetCluster(desired.desiredClusters, {
    named:
      clusterCache.getByName(parseKeyPart(key, 'cluster') ?? '') ??
      clusterCache.getById(parseKeyPart(key, 'id') ?? ''),
    getByOwner: (uid) => clusterCache.getByOwner(uid),
    getById: (id) => clusterCache.getById(id),
  });
}

/** The task list usually shows a suspension, which saves a request: Manager marks every task that it suspends. */
async function readSuspension(
  { id, labels }: ObservedCluster,
  listing: TaskListing,
  desiredClusters: readonly DesiredCluster[],
  { manager, clusterCache, clock }: ObserverContext,
  signal: AbortSignal,
): Promise<ObservedState['suspension']> {
  const hasOpenRestore = desiredClusters.some(({ restores }) => restores.some(isOpen));
  // A cluster without tasks shows no sign of a suspension, and nor does a scheduled resume task.
  const needsSuspensionQuery = ({ suspend, suspendUntil, tasks: desiredTasks }: DesiredCluster): boolean =>
    suspend === true ||
    (suspendUntil?.known === true && suspendUntil.value > clock.now()) ||
    (listing.tasks.length === 0 &&
      (suspend !== undefined || suspendUntil !== undefined || desiredTasks.length > 0));
  const shouldQuery =
    hasOpenRestore ||
    listing.resumeTask !== undefined ||
    hasSuspensionLabel(labels, clock.now()) ||
    desiredClusters.some(needsSuspensionQuery);
  const suspended = listing.suspended || (shouldQuery && (await manager.forCluster(id).isSuspended(signal)));
  if (!suspended) return undefined;
  const detailed = hasOpenRestore && getCapabilities(clusterCache.version).suspensionDetails;
  return { allowedType: detailed ? await manager.forCluster(id).getAllowedTaskType(signal) : undefined };
}

async function readObservedState(
  reconcileInput: ReconcileInput,
  context: ObserverContext,
  signal: AbortSignal,
): Promise<ObservedState> {
  const { manager, clusterCache, owners } = context;
  const { desiredClusters } = reconcileInput.desired;
  const cluster = findCachedTargetCluster(reconcileInput, clusterCache);
  const owner = cluster && getClusterOwner(cluster);
  const isRelevant =
    desiredClusters.length > 0 || (owner && (await owners.checkPresence(owner, signal)) !== 'present');
  if (!cluster || !isRelevant)
    return { cluster: undefined, tasks: [], suspension: undefined, version: clusterCache.version };
  manager.forCluster(cluster.id).registerSecrets(collectSecretValues(reconcileInput.desired));
  try {
    const client = manager.forCluster(cluster.id);
    let listed = await client.listTasks(signal);
    // A list without even Manager's health checks may be incomplete, and could omit a task that a restore must wait
    // for.
    if (listed.isEmpty && desiredClusters.some(({ restores }) => restores.some(isOpen)))
      listed = await client.listTasks(signal);
    const suspension = await readSuspension(cluster, listed, desiredClusters, context, signal);
    return {
      cluster,
      tasks: await withRestoreRuns(
        listed.tasks,
        reconcileInput.desired,
        clusterCache.version,
        client,
        signal,
      ),
      resumeTask: listed.resumeTask,
      suspension,
      version: clusterCache.version,
    };
  } catch (error) {
    if (!isManagerError(error, 'notFound')) throw error;
    await clusterCache.refreshCluster(cluster.id, signal);
    if (clusterCache.getById(cluster.id)) throw error;
    return readObservedState(reconcileInput, context, signal);
  }
}

async function findMissingOwners(
  { desired }: ReconcileInput,
  { cluster, tasks }: ObservedState,
  { owners, stateStore, clock }: ObserverContext,
  signal: AbortSignal,
): Promise<{ missing: PlanInput['missing']; conclusive: boolean }> {
  const labelledOwners = [
    cluster && getClusterOwner(cluster),
    ...tasks.map(({ labels }) => parseOwnerLabel(labels)),
  ];
  const ownersByUid = new Map(
    labelledOwners.flatMap((owner): [string, OwnerRef][] => (owner ? [[owner.uid, owner]] : [])),
  );
  const missing = new Map<string, TombstoneRecord | undefined>();
  let conclusive = true;
  for (const [uid, owner] of ownersByUid) {
    const optedOut = desired.desiredClusters.find(
      (desiredCluster) => desiredCluster.mode === 'ignore' && desiredCluster.owner.uid === uid,
    );
    const presence = await owners.checkPresence(owner, signal);
    if (optedOut)
      missing.set(
        uid,
        stateStore.getTombstone(uid) ?? createPendingTombstone(clock.now(), optedOut.deletionPolicy),
      );
    else if (presence === 'missing') missing.set(uid, stateStore.getTombstone(uid));
    else if (presence === 'unknown') conclusive = false;
  }
  return { missing, conclusive };
}

function getIdsToRefresh(
  reconcileInput: ReconcileInput,
  clusterCache: ManagerClusterCache,
  { reread }: ObserveOptions,
): Set<string> {
  const cachedCluster = findCachedTargetCluster(reconcileInput, clusterCache);
  if (cachedCluster) return new Set(reread ? [cachedCluster.id] : []);
  // An ID that is not cached may have just been registered by another shard or a previous leader.
  const candidateIds = reconcileInput.desired.desiredClusters
    .filter(({ mode }) => mode !== 'ignore')
    .flatMap(({ previousId, adopt }) => [previousId ?? '', adopt ?? '']);
  return new Set(candidateIds.filter((id) => id !== ''));
}

/** A command reads the stored inventory only for a plan that blocks a purge, to name the snapshots at stake. */
async function computePlanWithTags(
  input: PlanInput,
  { readSnapshotTimes }: ObserverContext,
  signal: AbortSignal,
): Promise<Plan> {
  const plan = computePlan(input);
  const { cluster } = input.observed;
  if (
    !readSnapshotTimes ||
    !cluster ||
    !plan.blockedActions.some(({ message }) => asksForConfirmation(message))
  )
    return plan;
  return computePlan({ ...input, storedSnapshotTimes: await readSnapshotTimes(cluster.id, signal) });
}

export async function observeAndPlan(
  reconcileInput: ReconcileInput,
  context: ObserverContext,
  options: ObserveOptions,
  signal: AbortSignal,
): Promise<PlannedState> {
  const { settings, clusterCache, stateStore, clock } = context;
  const { desired } = reconcileInput;
  for (const id of getIdsToRefresh(reconcileInput, clusterCache, options)) {
    context.manager.forCluster(id).registerSecrets(collectSecretValues(desired));
    await clusterCache.refreshCluster(id, signal);
  }

  const observed = await readObservedState(reconcileInput, context, signal);
  const { missing, conclusive } = await findMissingOwners(reconcileInput, observed, context, signal);
  const input: PlanInput = {
    desired,
    observed,
    traits: settings.traits,
    missing,
    plannerState: options.plannerState,
    searches: options.searches,
    holdEvidence: observed.cluster && options.getHoldEvidence?.(observed.cluster.id),
    endedRestoreUids: await findEndedRestores(observed.tasks, context, signal),
    isStartTaken: options.isStartTaken,
    listTokenlessClusters: (address) => clusterCache.listTokenless(address),
    timedSuspension: desired.desiredClusters
      .map(({ owner }) => stateStore.getTimedSuspension(owner.uid))
      .find(Boolean),
    now: clock.now(),
    clockSkew: context.manager.clockSkew,
    instance: stateStore.instance,
    stateNamespace: settings.namespace,
    confirmPurge: stateStore.confirmPurge,
    cleanUpOrphans: settings.controllers.has('orphans'),
    pruneUnmanaged: settings.pruneUnmanaged,
    gracePeriod: settings.orphanGracePeriod,
    writeTimeout: settings.managerWriteTimeout,
  };
  const planned = await computePlanWithTags(input, context, signal);

  const { actions, blockedActions } = planned;
  if (actions.length > 0 || blockedActions.some(({ reason }) => reason === 'ManagerTooOld')) {
    // A Manager too old for a credential kind interprets its removal as deleting the cluster. Manager may be downgraded
    // at any time, so the version is always read again before a removal.
    await clusterCache.checkVersion(
      actions.some(({ kind }) => kind === 'removeCredentials') ? 0 : MINUTE,
      signal,
    );
  }
  if (observed.cluster && !options.reread && actions.some(needsFreshRead)) {
    await clusterCache.refreshCluster(observed.cluster.id, signal);
  }
  const outdated =
    clusterCache.version !== observed.version ||
    (observed.cluster && findCachedTargetCluster(reconcileInput, clusterCache) !== observed.cluster);
  return outdated
    ? observeAndPlan(reconcileInput, context, { ...options, reread: false }, signal)
    : { reconcileInput, input, plan: planned, conclusive };
}
