/**
 * Persists the daemon's state in the ConfigMap. A change is pending until a write that includes it has succeeded, and an
 * owner's cleanup starts only after its tombstone is stored.
 */
import { isNotFound } from '../clientset/api-error.ts';
import { type Clientset, CONFIG_MAPS, type ConfigMap } from '../clientset/types.ts';
import { type ObservedCluster, STATE_CONFIG_MAP_NAME, type TombstoneRecord } from '../model/index.ts';
import { buildClusterKey } from '../model/names.ts';
import { getClusterNamespace, getClusterOwner } from '../planner/labels.ts';
import { type Clock, Notifier, type Random, runWithTimeout, sleep } from '../util/clock.ts';
import type { Logger } from '../util/log.ts';
import { computeBackoff } from '../util/rate-limit.ts';
import { getErrorMessage } from '../util/text.ts';
import { HOUR, SECOND } from '../util/time.ts';
import { buildConfirmCommand, listBlockedTombstones } from './deletion-circuit-breaker.ts';
import {
  buildPreviousId,
  findPreviousId,
  findRetiredClusterId,
  getPreviousIdKey,
  listPreviousIds,
} from './previous-cluster-ids.ts';
import type {
  LiveObjects,
  OwnerTombstone,
  PreviousIdRecord,
  StateChanges,
  StateSettings,
} from './section.ts';
import { parseState, reduceState, serializeState, type State, type StateReader } from './state.ts';
import { parseSuspension, type TimedSuspension } from './timed-suspensions.ts';
import { TombstoneBuffer } from './tombstone-buffer.ts';
import { updateFaultEnd } from './small-table-fault.ts';
import { formatTombstone } from './tombstone-section.ts';
import { computeNewTombstones, type KeyPlan, shouldReplaceTombstone } from './tombstones.ts';

const RETRY_BACKOFF = { base: SECOND, cap: 30 * SECOND };
/** Concurrent writes by shards cause a few conflicts, which must not raise an alert. */
const FAILURES_TO_ALERT = 4;
const MIN_WRITE_INTERVAL = SECOND / 4;
const REQUEST_TIMEOUT = 30 * SECOND;
/** An Event expires after an hour, and the circuit breaker's Event contains the command that resets it. */
const ALERT_REPEAT_INTERVAL = HOUR / 2;

type AlertReason = 'DeletionWithheld' | 'StateUnreadable';

export interface StateStoreOptions {
  readonly settings: StateSettings;
  readonly local: Clientset;
  readonly objectIndex: LiveObjects;
  /** Whether any cluster config exists. Returns undefined while they cannot be listed. */
  readonly hasConfigs?: () => boolean | undefined;
  readonly getServedKinds?: () => StateChanges['servedKinds'];
  /** Called when a tombstone or a previous ID of `key` has changed. */
  readonly onChange: (key: string) => void;
  readonly recordAlert: (reason: AlertReason, message: string) => void;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
}

/** The keys whose reconciles read something else from `next` than they did from `previous` and the pending changes. */
function listAffectedKeys(previous: State, next: State, applied: StateChanges): Set<string> {
  const addedRecords = [
    ...(applied.previousIds?.values() ?? []),
    ...(applied.addedTombstones?.values() ?? []),
  ];
  const keys = new Set(addedRecords.map(({ key }) => key));
  for (const [uid, { key }] of [...previous.tombstones.byUid, ...next.tombstones.byUid]) {
    const [before, after] = [previous, next].map(({ tombstones }) => tombstones.byUid.get(uid));
    const isUnchanged = before && after && formatTombstone(before) === formatTombstone(after);
    if (!isUnchanged && !applied.droppedTombstones?.has(uid)) keys.add(key);
  }
  return keys;
}

/** Removes `applied` from `pending`, except for changes that were replaced during the write. */
function removeApplied<T>(pending: Map<string, T>, applied: ReadonlyMap<string, T> | undefined): void {
  for (const [id, change] of applied ?? []) if (pending.get(id) === change) pending.delete(id);
}

export class StateStore implements StateReader {
  readonly #options: StateStoreOptions;
  readonly #notifier: Notifier;
  readonly #tombstones: TombstoneBuffer;
  readonly #pendingIds = new Map<string, PreviousIdRecord>();
  readonly #pendingSuspensions = new Map<string, null>();
  #state: State;
  #configMap: ConfigMap | undefined;
  /** That of the last plan. */
  #managerVersion: string | undefined;
  /** The alerts that are still active. */
  readonly #activeAlerts = new Map<AlertReason, { message: string; at: number }>();

  constructor(options: StateStoreOptions) {
    this.#options = options;
    this.#notifier = new Notifier(options.clock);
    this.#state = parseState(undefined, options.settings);
    this.#tombstones = new TombstoneBuffer(options.clock, () => this.#state.tombstones.byUid);
  }

  get configMap(): ConfigMap | undefined {
    return this.#configMap;
  }

  get instance(): string {
    if (!this.#configMap) throw new Error('the state ConfigMap has not been read');
    return this.#state.tombstones.instance;
  }

  get confirmPurge(): string | undefined {
    return this.#state.tombstones.confirmPurge;
  }

  /** Whether deletions cannot be recorded: the ConfigMap is unreachable, unreadable or full. */
  get isFailing(): boolean {
    return this.#activeAlerts.has('StateUnreadable');
  }

  /** Whether there were cluster configs when they could last be listed. */
  get usesConfigs(): boolean {
    return this.#state.usesConfigs;
  }

  get smallTableFaultUntil(): number | undefined {
    return this.#state.smallTableFaultUntil;
  }

  listTombstones(): OwnerTombstone[] {
    return [...this.#state.tombstones.byUid.values()];
  }

  getTombstone(uid: string): TombstoneRecord | undefined {
    return this.#tombstones.getTombstone(uid);
  }

  getPreviousIds(key: string): readonly PreviousIdRecord[] {
    return listPreviousIds(this.#state.previousIds, key, this.#pendingIds);
  }

  findPreviousId(clusterId: string): PreviousIdRecord | undefined {
    return findPreviousId(this.#state.previousIds, clusterId, this.#pendingIds);
  }

  getTimedSuspension(uid: string): TimedSuspension {
    const entries = this.#pendingSuspensions.has(uid) ? this.#pendingSuspensions : this.#state.suspensions;
    return parseSuspension(entries.get(uid));
  }

  /** Records Manager's version and a cluster ID that the plan retires, and removes the entries of ended suspensions. */
  recordBeforeWrites(keyPlan: KeyPlan): void {
    const { smallTableFaultUntil: faultEnd } = this.#state;
    this.#managerVersion = keyPlan.input.observed.version;
    if (updateFaultEnd(faultEnd, this.#managerVersion, keyPlan.input.now) !== faultEnd)
      this.#notifier.notify();

    const retiredId = findRetiredClusterId(keyPlan);
    if (retiredId && !this.getPreviousIds(retiredId.key).some(({ id }) => id === retiredId.id))
      this.#addPreviousId(retiredId);

    const { timedSuspension } = keyPlan.plan;
    for (const { owner } of keyPlan.input.desired.desiredClusters)
      if (!timedSuspension?.label.startsWith(`${owner.uid}/`)) this.#removeSuspension(owner.uid);
  }

  /**
   * Records the ID of a namespace's cluster that another client removed from Manager, as scylla-operator 1.18 does. If
   * the cluster's owner exists, its plan records the ID instead, as one of the same database.
   */
  recordRemovedCluster(cluster: ObservedCluster): void {
    const namespace = getClusterNamespace(cluster);
    const isOwnerless =
      !getClusterOwner(cluster) || this.#options.objectIndex.getOrphanKeys([cluster]).length > 0;
    if (namespace === undefined || !isOwnerless || this.findPreviousId(cluster.id)) return;
    this.#addPreviousId(
      buildPreviousId({ key: buildClusterKey(cluster), id: cluster.id, sameDatabase: false, namespace }),
    );
  }

  #addPreviousId(record: PreviousIdRecord): void {
    this.#pendingIds.set(getPreviousIdKey(record), record);
    this.#notifier.notify();
  }

  /** Whether the plan retires an ID that is not stored yet, and can be. `onChange` is called once it is. */
  isPersistingRetiredId(keyPlan: KeyPlan): boolean {
    const retiredId = findRetiredClusterId(keyPlan);
    if (!retiredId || !this.#state.previousIds || this.isFailing) return false;
    return this.#pendingIds.has(getPreviousIdKey(retiredId));
  }

  /** Records an observed deletion of an object. */
  recordDeletion(deleted: Omit<OwnerTombstone, 'since' | 'seen'>): void {
    this.#removeSuspension(deleted.owner.uid);
    const tombstone = { ...deleted, seen: true, since: this.#options.clock.now() };
    if (shouldReplaceTombstone(tombstone, this.#tombstones.getCurrent(deleted.owner.uid)))
      this.#addTombstone(tombstone, 0);
  }

  /**
   * Keeps the tombstones that the plan still needs, and drops this key's others. `elapsedMs` is the duration of the
   * pass.
   */
  updateTombstones(keyPlan: KeyPlan & { readonly conclusive: boolean }, elapsedMs: number): void {
    const { reconcileInput, plan, conclusive } = keyPlan;
    const { key } = reconcileInput;
    const getCurrentTombstone = (uid: string): OwnerTombstone | undefined => this.#tombstones.getCurrent(uid);
    for (const tombstone of computeNewTombstones(keyPlan, getCurrentTombstone, this.#options.clock.now())) {
      const { owner, seen } = tombstone;
      if (seen) this.#addTombstone(tombstone, 0);
      // Owners deleted together are detected in successive reconciles. If Manager is slow, so are those reconciles, so
      // the debounce delay is extended.
      else
        this.#addTombstone(
          { ...tombstone, ...this.#tombstones.getRecentlyDropped(owner.uid), owner, key },
          2 * elapsedMs,
        );
    }
    const neededUids = new Set(plan.stillMissing.map(({ uid }) => uid));
    if (conclusive && this.#tombstones.prune(key, neededUids)) this.#notifier.notify();
  }

  /** Call when another writer may have changed the ConfigMap. */
  requestRefresh(): void {
    this.#notifier.notify();
  }

  /** Reads the ConfigMap, creating it if necessary, and writes pending changes. Retries until `signal` aborts. */
  async open(signal: AbortSignal): Promise<void> {
    const { clock, random, log } = this.#options;
    for (let failures = 0; !signal.aborted; failures++) {
      try {
        return await runWithTimeout(clock, REQUEST_TIMEOUT, signal, (deadline) =>
          this.#syncConfigMap(deadline),
        );
      } catch (error) {
        if (signal.aborted) return;
        log.warn('Cannot update the state ConfigMap; will retry', { error: getErrorMessage(error) });
        if (failures + 1 >= FAILURES_TO_ALERT) {
          this.#raiseAlert(
            'StateUnreadable',
            'this ConfigMap cannot be read or written, so the tasks of objects deleted since then keep running: the log has the cause',
          );
        }
        await sleep(clock, computeBackoff(failures, RETRY_BACKOFF, random), signal);
      }
    }
  }

  async run(signal: AbortSignal): Promise<void> {
    const records = this.#tombstones;
    while (
      await this.#notifier.wait(this.#activeAlerts.size > 0 ? ALERT_REPEAT_INTERVAL : Infinity, signal)
    ) {
      // New tombstones are debounced, but a previous ID is written immediately: a user who has just recreated a cluster
      // is about to restore it, and the command finds its snapshots by that ID.
      while (records.getDebounceDelay() > 0 && this.#pendingIds.size === 0 && !signal.aborted)
        await this.#notifier.wait(records.getDebounceDelay(), signal);
      if (records.getDebounceDelay() > 0) this.#notifier.notify();
      await this.open(signal);
      await this.#throttleWrites(signal);
    }
  }

  /**
   * Batches one second's changes into one write. Returns early for a pending previous ID, which a cluster is waiting
   * for.
   */
  async #throttleWrites(signal: AbortSignal): Promise<void> {
    for (let waitedMs = 0; waitedMs < SECOND; waitedMs += MIN_WRITE_INTERVAL) {
      await sleep(this.#options.clock, MIN_WRITE_INTERVAL, signal);
      if (this.#pendingIds.size > 0) return;
    }
  }

  #removeSuspension(uid: string): void {
    if (!this.getTimedSuspension(uid)) return;
    this.#pendingSuspensions.set(uid, null);
    this.#notifier.notify();
  }

  #addTombstone(tombstone: OwnerTombstone, extraDelay: number): void {
    if (!this.#options.settings.controllers.has('orphans')) return;
    this.#tombstones.add(tombstone, extraDelay);
    this.#notifier.notify();
  }

  async #syncConfigMap(signal: AbortSignal): Promise<void> {
    const { local, settings, objectIndex, clock } = this.#options;
    const client = local.resource(CONFIG_MAPS);
    const name = { namespace: settings.namespace, name: STATE_CONFIG_MAP_NAME };
    const configMap = await client.get(name, { signal }).catch((error: unknown) => {
      if (!isNotFound(error, STATE_CONFIG_MAP_NAME)) throw error;
      return client.create({ apiVersion: 'v1', kind: 'ConfigMap', metadata: name }, { signal });
    });
    const storedState = parseState(configMap, settings);
    this.#observe(configMap, storedState);

    const { recentDeletions } = this.#state.tombstones;
    const { unreadableKey } = storedState.tombstones;
    if (unreadableKey) {
      this.#activeAlerts.delete('DeletionWithheld');
      this.#commit({ ...storedState, tombstones: { ...storedState.tombstones, recentDeletions } }, {});
      return this.#raiseAlert(
        'StateUnreadable',
        `entry ${unreadableKey} is not in a format that this release knows, so no missing owner is cleaned up: remove it, or go back to the release that wrote it`,
      );
    }

    const isDebouncing = this.#tombstones.getDebounceDelay() > 0;
    const changes = {
      addedTombstones: new Map(isDebouncing ? [] : this.#tombstones.added),
      droppedTombstones: new Map(this.#tombstones.dropped),
      previousIds: new Map(this.#pendingIds),
      suspensions: new Map(this.#pendingSuspensions),
      usesConfigs: this.#options.hasConfigs?.(),
      servedKinds: this.#options.getServedKinds?.(),
      managerVersion: this.#managerVersion,
    };
    const context = { settings, objects: objectIndex, now: clock.now(), recentDeletions };
    const { state, applied } = reduceState(storedState, changes, context);
    const data = serializeState(state, storedState, settings);
    if (Object.entries(data).some(([key, text]) => text !== (configMap.data?.[key] ?? null))) {
      const { resourceVersion } = configMap.metadata;
      await client.mergePatch(name, { metadata: { resourceVersion }, data }, { signal });
    }
    this.#commit(state, applied);
    this.#updateAlerts((applied.addedTombstones?.size ?? 0) < changes.addedTombstones.size);
  }

  /** Adopts what was read, except for the tombstones: the planner may act on those only once they are reduced. */
  #observe(configMap: ConfigMap, storedState: State): void {
    const previous = this.#configMap && this.instance;
    const { instance } = storedState.tombstones;
    this.#configMap = { ...configMap, data: undefined };
    this.#state = { ...storedState, tombstones: { ...this.#state.tombstones, instance } };
    if (previous === undefined || previous === instance) return;
    this.#options.log.warn(
      'The state ConfigMap was deleted, so this is a new instance; what was waiting to be cleaned up is left as it is',
      { previous, instance },
    );
  }

  /** The ConfigMap now stores `state`, which includes `applied`. */
  #commit(state: State, applied: StateChanges): void {
    const affectedKeys = listAffectedKeys(this.#state, state, applied);
    this.#state = state;
    removeApplied(this.#tombstones.added, applied.addedTombstones);
    removeApplied(this.#tombstones.dropped, applied.droppedTombstones);
    removeApplied(this.#pendingIds, applied.previousIds);
    removeApplied(this.#pendingSuspensions, applied.suspensions);
    for (const key of affectedKeys) this.#options.onChange(key);
  }

  #updateAlerts(isFull: boolean): void {
    if (isFull) {
      this.#raiseAlert(
        'StateUnreadable',
        'this ConfigMap is full, so the tasks of objects deleted since then keep running: remove the entries of retired shards, or wait for the listed clean-ups to end',
      );
    } else {
      this.#activeAlerts.delete('StateUnreadable');
    }

    const { byUid } = this.#state.tombstones;
    const blockedTombstones = listBlockedTombstones(byUid);
    const command = buildConfirmCommand(byUid, this.#options.settings.namespace);
    if (command === undefined) return void this.#activeAlerts.delete('DeletionWithheld');
    this.#raiseAlert(
      'DeletionWithheld',
      `the deletion circuit breaker is open, so the clean-up of the clusters and tasks of ${blockedTombstones.length} deleted objects is blocked. Restore them, or check the list in this ConfigMap and run: ${command}`,
    );
  }

  #raiseAlert(reason: AlertReason, message: string): void {
    const now = this.#options.clock.monotonic();
    const last = this.#activeAlerts.get(reason);
    if (message === last?.message && now - last.at < ALERT_REPEAT_INTERVAL) return;
    this.#activeAlerts.set(reason, { message, at: now });
    this.#options.recordAlert(reason, message);
  }
}
