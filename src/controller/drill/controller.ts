/**
 * The ManagerDrill controller. It creates a scratch cluster, a ManagerRestore and Jobs, reads their conditions and
 * deletes them. It never calls Manager. Each reconcile advances one drill by one step: read, plan, persist the step in
 * status, and only then execute it.
 */
import { isDeepStrictEqual } from 'node:util';
import type { ClusterRef } from '../../api/fields.ts';
import { getRecordAt } from '../../api/schema-validation.ts';
import { hasStatusCode } from '../../clientset/api-error.ts';
import type { KubeObject } from '../../clientset/types.ts';
import type { Informer } from '../../informers/informer.ts';
import { getObjectKey } from '../../informers/store.ts';
import { MANAGER_DRILLS, type ManagerDrill } from '../../kinds/managerdrill/schema.ts';
import { MANAGER_RESTORES } from '../../kinds/managerrestore/schema.ts';
import { SCYLLA_CLUSTERS } from '../../kinds/scyllacluster/schema.ts';
import { buildBlockedCondition, type ConditionValue } from '../../status/conditions.ts';
import { runErrorGroup, sleep } from '../../util/clock.ts';
import { getErrorMessage } from '../../util/text.ts';
import { MINUTE, SECOND } from '../../util/time.ts';
import { type ControllerOptions, type ReconcileResult, runController } from '../../workqueue/controller.ts';
import { API_SERVER_BACKOFF, RateLimitingQueue } from '../../workqueue/rate-limiting-queue.ts';
import type { ControllerContext } from '../descriptor.ts';
import { type OrphanStep, planOrphanedData } from './orphaned-data.ts';
import { DrillReader } from './reader.ts';
import { DrillReporter } from './reporter.ts';
import {
  type DrillCluster,
  type DrillStep,
  findKeptVolumes,
  findStaleResources,
  getDrillName,
  getResetRecord,
  isCopyOf,
  type OwnedResources,
} from './resources.ts';
import {
  checkDrillPreconditions,
  computeDrillStatus,
  findBlockingCondition,
  getNextDrillTime,
  isDrillDue,
} from './status.ts';
import { computeNextStep, failDrill, startDrill } from './steps.ts';
import { releaseVolumes, writeResources } from './writes.ts';

interface DrillDecision {
  readonly step: DrillStep;
  readonly unready?: ConditionValue;
  /** Returns the step to take if the API server rejects `step.create` as invalid, which no retry can change. */
  readonly planRejection?: (message: string) => DrillStep;
}

class DrillReconciler {
  readonly #context: ControllerContext;
  readonly #drills: Informer<ManagerDrill>;
  readonly #reporter: DrillReporter;
  /** The keys of drills that may have stale resources, and must be checked even if they are idle or deleted. */
  readonly #cleanupCandidates = new Set<string>();
  /** By key, the error of the last step. `Ready` reports it until a step succeeds. */
  readonly #failures = new Map<string, ConditionValue>();
  /** By key, the last live read of a drill's source. The cache omits the fields that decide whether it can be copied. */
  readonly #liveSources = new Map<string, DrillCluster | undefined>();

  constructor(context: ControllerContext, drills: Informer<ManagerDrill>) {
    this.#context = context;
    this.#drills = drills;
    this.#reporter = new DrillReporter(context);
  }

  markForCleanup(key: string): void {
    this.#cleanupCandidates.add(key);
  }

  async reconcile(key: string, signal: AbortSignal): Promise<ReconcileResult> {
    const [namespace = '', name = ''] = key.split('/');
    const reader = new DrillReader(this.#context, namespace, signal);
    const cached = this.#drills.store.getByKey(key);
    if (cached && !this.#isInShard(cached)) {
      this.#forgetDrill(key);
      this.#reporter.recordResetFailure(key, undefined);
      return { requeueAfter: this.#context.settings.pollInterval };
    }
    let drill = cached;
    try {
      if (!cached || this.#needsLiveRead(cached)) drill = await reader.getDrill(name);
      if (!drill || drill.metadata.deletionTimestamp)
        return await this.#cleanUpDeletedDrill(key, name, reader, signal);
      const { step, unready, planRejection } = await this.#planStep(drill, reader);
      const before = drill;
      drill = await this.#persistStatus(before, step, unready ?? this.#failures.get(key), signal);
      const persisted = drill;
      const acted = await this.#executeStep(step, name, drill, reader, signal).catch(
        async (error: unknown) => {
          if (!planRejection || !hasStatusCode(error, 400, 422)) throw error;
          await this.#persistStatus(persisted, planRejection(getErrorMessage(error)), undefined, signal);
          return true;
        },
      );
      const changed =
        this.#failures.delete(key) || !isDeepStrictEqual(before.status?.current, drill.status?.current);
      return { requeueAfter: acted || changed ? 0 : this.#computeRequeueDelay(drill) };
    } catch (error) {
      if (drill && !signal.aborted && !hasStatusCode(error, 409))
        await this.#reportFailure(drill, error, signal);
      throw error;
    }
  }

  #getCachedCluster({ metadata }: ManagerDrill, ref: ClusterRef | undefined): DrillCluster | undefined {
    const { sources, objectIndex } = this.#context;
    const cluster = ref && sources.get(ref.kind)?.store.get(metadata.namespace, ref.name);
    return cluster && ({ ...cluster, settings: objectIndex.getSettings(cluster) } as DrillCluster);
  }

  /** Reads the source of a copy only when the cache has a version other than the last one read. */
  async #getSource(drill: ManagerDrill, reader: DrillReader): Promise<DrillCluster | undefined> {
    const { source, scratch } = drill.spec;
    const key = getObjectKey(drill);
    const cached = this.#getCachedCluster(drill, source.clusterRef);
    if (!cached || !scratch.copyOfSource) return cached;
    if (this.#liveSources.get(key)?.metadata.resourceVersion !== cached.metadata.resourceVersion)
      this.#liveSources.set(key, await reader.getCluster(source.clusterRef));
    return this.#liveSources.get(key);
  }

  /** A drill belongs to the shard of its source cluster. If that cluster does not exist, every shard reports so. */
  #isInShard(drill: ManagerDrill): boolean {
    const source = this.#getCachedCluster(drill, drill.spec.source.clusterRef);
    return !source || this.#context.settings.selects(source.settings?.labels ?? {});
  }

  /**
   * An idle drill is evaluated from the cache. If the cache is stale, the next status write gets a conflict and is
   * retried.
   */
  #needsLiveRead(drill: ManagerDrill): boolean {
    return drill.status?.current !== undefined || this.#cleanupCandidates.has(getObjectKey(drill));
  }

  #forgetDrill(key: string): void {
    this.#reporter.forget(key);
    this.#failures.delete(key);
    this.#liveSources.delete(key);
    this.#cleanupCandidates.delete(key);
  }

  /** Kubernetes deletes what a deleted drill owned, but the volumes, NetworkPolicy and reset Jobs have no owner. */
  async #cleanUpDeletedDrill(
    key: string,
    name: string,
    reader: DrillReader,
    signal: AbortSignal,
  ): Promise<ReconcileResult> {
    const { drillNamespaces, readinessPollInterval } = this.#context.settings;
    this.#forgetDrill(key);
    if (drillNamespaces?.every((namespace) => !key.startsWith(`${namespace}/`))) return {};
    const owned = await reader.readOwnedResources(name);
    await releaseVolumes(this.#context, findKeptVolumes(name, owned), signal);
    const step = await this.#planCleanup(key, name, owned, reader);
    if (!step) return {};
    const liveDrill = await reader.getDrill(name);
    if (!liveDrill || liveDrill.metadata.deletionTimestamp) await writeResources(this.#context, step, signal);
    return { requeueAfter: readinessPollInterval };
  }

  /** For a drill that is idle or deleted. Undefined if nothing of it remains. */
  async #planCleanup(
    key: string,
    name: string,
    owned: OwnedResources,
    reader: DrillReader,
  ): Promise<OrphanStep | undefined> {
    const step = await planOrphanedData(name, owned, reader, this.#context.clock.now());
    this.#reporter.recordResetFailure(key, step?.failure);
    const remove = findStaleResources(name, owned);
    return step ?? (remove.length > 0 ? { remove } : undefined);
  }

  async #planStep(drill: ManagerDrill, reader: DrillReader): Promise<DrillDecision> {
    const { settings, clock } = this.#context;
    const { metadata, spec, status: { current } = {} } = drill;
    const key = getObjectKey(drill);
    const blockedCondition = findBlockingCondition(drill, settings.drillNamespaces);
    if (blockedCondition) {
      // A user may keep the copy of a paused or invalid drill too.
      const mayHaveCopy = current && blockedCondition.reason !== 'NamespaceNotAllowed';
      const release = mayHaveCopy
        ? findKeptVolumes(metadata.name, await reader.readOwnedResources(metadata.name))
        : [];
      return { step: { current, release }, unready: blockedCondition };
    }
    if (current) {
      this.#reporter.recordResetFailure(key, undefined);
      if (current.needsReset) this.markForCleanup(key);
      const observed = await reader.readObservedState(drill, current);
      const input = { drill, current, observed, settings, now: clock.now() };
      const step = computeNextStep(input);
      if (step.create?.resource !== SCYLLA_CLUSTERS) return { step };
      return {
        step,
        planRejection: (message) =>
          failDrill(input, { reason: 'CopyRejected', message: `cannot ${message}` }),
      };
    }
    const existing = spec.scratch.clusterRef;
    const source = await this.#getSource(drill, reader);
    const unready = checkDrillPreconditions(drill, source, this.#getCachedCluster(drill, existing));
    const canStart = !unready && isDrillDue(drill, clock.now());
    if (!canStart && !this.#cleanupCandidates.has(key)) return { step: { current }, unready };
    const owned = await reader.readOwnedResources(metadata.name);
    // An earlier drill of this name may have left data. Starting deletes its records, and empties only `existing`.
    const records = owned.jobs.flatMap((job) => getResetRecord(job) ?? []);
    const hasDataElsewhere = records.some(({ scratch }) => !isDeepStrictEqual(scratch, existing));
    if (canStart && !hasDataElsewhere && !(existing && (await reader.isScratchBusy(existing))))
      return { step: { current: startDrill(drill, clock.now()) } };
    const { create, remove } = (await this.#planCleanup(key, metadata.name, owned, reader)) ?? {};
    const release = findKeptVolumes(metadata.name, owned);
    if (records.length > 0 || remove || release.length > 0) this.#cleanupCandidates.add(key);
    else this.#cleanupCandidates.delete(key);
    return { step: { current, create, remove, release }, unready };
  }

  async #persistStatus(
    drill: ManagerDrill,
    step: DrillStep,
    unready: ConditionValue | undefined,
    signal: AbortSignal,
  ): Promise<ManagerDrill> {
    const { statusWriter, clock } = this.#context;
    const status = computeDrillStatus(drill, step, unready, clock.now());
    this.#reporter.recordStatus({ ...drill, status });
    const written = await statusWriter.update(MANAGER_DRILLS, drill, status, signal);
    if (!written) return drill;
    this.#reporter.recordEvents(drill, written, step);
    return written;
  }

  /** Whether anything was created or deleted. */
  async #executeStep(
    { create, remove = [], release = [] }: DrillStep,
    name: string,
    drill: ManagerDrill,
    reader: DrillReader,
    signal: AbortSignal,
  ): Promise<boolean> {
    await releaseVolumes(this.#context, release, signal);
    if (!create && remove.every(({ object }) => object.metadata.deletionTimestamp)) return false;
    // While this step was planned, another leader or shard may have started a drill that owns these objects.
    if ((await reader.getDrill(name))?.metadata.resourceVersion !== drill.metadata.resourceVersion)
      return true;
    await writeResources(this.#context, { create, remove }, signal);
    return true;
  }

  /** If status cannot be written either, the metrics still show it. */
  async #reportFailure(drill: ManagerDrill, error: unknown, signal: AbortSignal): Promise<void> {
    const failure = buildBlockedCondition({
      reason: 'WriteFailed',
      message: `the drill will keep trying to ${getErrorMessage(error)}`,
    });
    this.#failures.set(getObjectKey(drill), failure);
    const unready = findBlockingCondition(drill, this.#context.settings.drillNamespaces) ?? failure;
    await this.#persistStatus(drill, { current: drill.status?.current }, unready, signal).catch(
      () => undefined,
    );
  }

  /** Jobs and volumes are not watched, so they are polled. A restore's phase change enqueues the drill. */
  #computeRequeueDelay(drill: ManagerDrill): number {
    const { settings, clock } = this.#context;
    const { pollInterval, readinessPollInterval, drillNamespaces } = settings;
    const shortInterval = Math.min(pollInterval, readinessPollInterval);
    if (findBlockingCondition(drill, drillNamespaces)) return pollInterval;
    const phase = drill.status?.current?.phase;
    if (phase) return phase === 'Restoring' || phase === 'KeepingFailed' ? pollInterval : shortInterval;
    const untilDue = (getNextDrillTime(drill) ?? Infinity) - clock.now();
    return untilDue > 0 ? Math.min(untilDue, pollInterval) : pollInterval;
  }
}

/**
 * The period of the search for stale resources: a drill may be deleted while no controller runs, and a create may be
 * applied late.
 */
const CLEANUP_PERIOD = 10 * MINUTE;

const getDrillKey = (child: KubeObject): string | undefined =>
  getDrillName(child) && `${child.metadata.namespace}/${getDrillName(child)}`;

export async function run(context: ControllerContext, stop: AbortSignal): Promise<void> {
  const { settings, sources, factory, clock, log } = context;
  const restores = sources.get(MANAGER_RESTORES.kind);
  if (!restores) return log.warn('Ignoring ManagerDrills, since --controllers leaves out managerrestore');

  const drills = factory.getInformer(MANAGER_DRILLS, {
    selection: { namespace: settings.watchNamespace },
    optional: true,
  });
  const reconciler = new DrillReconciler(context, drills);
  const queue = new RateLimitingQueue(context, { name: 'drill', backoff: API_SERVER_BACKOFF });
  const loggedNamespaces = new Set<string>();

  /** A missing RBAC permission would otherwise be logged in every period. */
  function logListError(namespace: string, error: unknown): void {
    if (stop.aborted || loggedNamespaces.has(namespace)) return;
    loggedNamespaces.add(namespace);
    log.warn('Cannot list the orphaned resources of drills', {
      object: namespace,
      error: getErrorMessage(error),
    });
  }
  function enqueueForCleanup(child: KubeObject): void {
    const key = getDrillKey(child);
    if (!key) return;
    reconciler.markForCleanup(key);
    queue.add(key, 'normal');
  }
  async function runCleanupLoop(signal: AbortSignal): Promise<void> {
    // If the CRD is not installed, a drill's deletion cannot be confirmed.
    while (await sleep(clock, drills.hasSynced ? 0 : SECOND, signal)) {
      if (!drills.hasSynced) continue;
      for (const { store } of sources.values()) store.list().forEach(enqueueForCleanup);
      for (const namespace of settings.drillNamespaces ?? [settings.watchNamespace]) {
        await new DrillReader(context, namespace, signal).listLabelledObjects().then(
          (objects) => objects.forEach(enqueueForCleanup),
          (error: unknown) => logListError(namespace ?? 'all namespaces', error),
        );
      }
      await sleep(clock, CLEANUP_PERIOD, signal);
    }
  }

  const enqueueDrill = (drill: KubeObject): void => queue.add(getObjectKey(drill), 'normal');
  drills.addHandler({ add: enqueueDrill, delete: enqueueDrill, update: (_, drill) => enqueueDrill(drill) });
  restores.addHandler({
    update(old, restore) {
      const key = getDrillKey(restore);
      if (key && getRecordAt(old, 'status').phase !== getRecordAt(restore, 'status').phase)
        queue.add(key, 'normal');
    },
  });
  // The claims of a kept copy must be released before the user deletes that cluster. A node that is added to it
  // gets a claim with the drill's label again.
  sources.get(SCYLLA_CLUSTERS.kind)?.addHandler({
    update(old, cluster) {
      const drill = getDrillName(old);
      if (drill && !isCopyOf(drill, cluster)) enqueueForCleanup(old);
    },
  });
  const controller: ControllerOptions = {
    queue,
    // With one worker, two drills cannot both find a shared scratch cluster free.
    workerCount: 1,
    timeout: settings.syncTimeout,
    reconcile: (key, signal) => reconciler.reconcile(key, signal),
    errorLog: { message: 'Cannot take the next step of a drill; will retry', once: true },
  };
  await runErrorGroup(stop, [(signal) => runController(controller, signal), runCleanupLoop]);
}
