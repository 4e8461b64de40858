/** A read-only snapshot of Kubernetes and Manager, using the daemon's model types. */
import { hasStatusCode, isNotFound } from '../clientset/api-error.ts';
import { type Clientset, CONFIG_MAPS, type ConfigMap } from '../clientset/types.ts';
import { listOnce } from '../informers/pager.ts';
import { Store } from '../informers/store.ts';
import { MANAGER_CLUSTER_CONFIGS } from '../kinds/managerclusterconfig/schema.ts';
import type { ManagerClient } from '../managerclient/client.ts';
import { type DesiredCluster, type OwnerKind, STATE_CONFIG_MAP_NAME } from '../model/index.ts';
import type { InventoryRecord } from '../model/inventory.ts';
import { formatKey } from '../model/names.ts';
import {
  type ClusterReaders,
  type ObservedClusterState,
  readClusterState,
  type ReadOptions,
} from '../observer/cluster-state.ts';
import { buildConfigReadError } from '../observer/desired/cluster-settings.ts';
import type { ReconcileInput } from '../observer/desired/desired-state.ts';
import { ObjectIndex } from '../observer/desired/object-index.ts';
import { createListedSecretReader, type SecretLookup } from '../observer/desired/secret-cache.ts';
import { isOptionalKind } from '../observer/desired/source-kind.ts';
import type { SourceObject } from '../observer/desired/source.ts';
import { trimSource } from '../observer/desired/trim-source.ts';
import { OwnerLookup } from '../observer/observed/owner-lookup.ts';
import { type BucketCheckReader, RecoverabilityReader } from '../observer/observed/recoverability-reader.ts';
import { STORED_RUN_OPTIONS } from '../observer/observed/run-history.ts';
import { loadNamespaceIndex } from '../observer/observed/source-access.ts';
import { OPERATOR_REGISTRATIONS } from '../observer/operator-probe.ts';
import { getWatchedKinds, type PlanSettings, shouldProbeForOperator } from '../observer/settings.ts';
import { getClusterOwner } from '../planner/labels.ts';
import { isRetiredCluster } from '../planner/retirement.ts';
import { getHealthEntryName, type HealthRecord, parseHealthRecord } from '../state/health-records.ts';
import { createEntryReader, parseInventoryRecord } from '../state/inventory-records.ts';
import { createStateReader, parseState, reduceState, type State } from '../state/state.ts';
import type { Clock } from '../util/clock.ts';
import { mapParallel } from '../util/concurrency.ts';
import type { Labels } from '../util/kube-syntax.ts';
import { getErrorMessage } from '../util/text.ts';
import { EMPTY_POLICY_EXPANSION, expandPolicies, type PolicyExpansion } from './expand-policies.ts';
import { loadClusterCache, ManagerCircuitBreaker } from './manager-reads.ts';
import { ObjectFilter } from './object-filter.ts';

/** Objects that replace or add to the live objects. */
export interface ObjectOverlay {
  /** Called for each live object, before it is trimmed. */
  applyTo(live: SourceObject): SourceObject;
  /** Whether the live object is treated as deleted. */
  isPruned(live: SourceObject): boolean;
  /**
   * Returns the objects that have no live counterpart. Call it after `applyTo` has been called for every live object of
   * `kind`.
   */
  listNewObjects(kind: OwnerKind): SourceObject[];
  wrapSecretLookup(live: SecretLookup): SecretLookup;
}

export interface FleetConnections {
  /** The API server that stores the watched objects. */
  readonly watched: Clientset;
  /** The API server that stores the daemon's state ConfigMap. */
  readonly local: Clientset;
  readonly manager: ManagerClient;
}

export interface FleetOptions {
  /** The daemon's settings, so that the command computes the same plans as the daemon. */
  readonly daemon: PlanSettings;
  /** The namespace filter (`-n`). If undefined, all namespaces match. */
  readonly namespace?: string;
  /** The label filter (`-l`). */
  readonly selects?: (labels: Labels) => boolean;
  /** If set, the fleet represents the state after an apply, so ManagerPolicies are expanded too. */
  readonly overlay?: ObjectOverlay;
  /**
   * Also lists objects outside `-n`, if permitted. They can declare the same cluster, and count towards the deletion
   * circuit breaker.
   */
  readonly listAllNamespaces?: boolean;
}

export interface Fleet extends ClusterReaders {
  /** The contents of the daemon's state ConfigMap, which a command never writes. `stateStore` reads it. */
  readonly state: State;
  readonly hasStateConfigMap: boolean;
  /** The error that reading or parsing the state ConfigMap returned, if any. */
  readonly stateError: string | undefined;
  readonly objectFilter: ObjectFilter;
  readonly policies: PolicyExpansion;
  /** The objects that the overlay pruned, excluding policies. */
  readonly dropped: readonly SourceObject[];
  /** Warnings for kinds that objects refer to, but that the user may not list. */
  readonly unlistedWarnings: readonly string[];
  /** All keys that the daemon would reconcile, and those that match `objectFilter`. */
  readonly keys: { readonly all: readonly string[]; readonly selected: readonly string[] };
  /** `listAllNamespaces` was set, but the user may list only the namespace of `-n`. */
  readonly listedOneNamespace: boolean;
  /** Both return undefined if the daemon has stored no such record, or this user cannot read it. */
  readonly readInventoryRecord: (
    clusterId: string,
    signal: AbortSignal,
  ) => Promise<InventoryRecord | undefined>;
  readonly readHealthRecord: (key: string, signal: AbortSignal) => Promise<HealthRecord | undefined>;
  /** Whether this user cannot read the cluster's credentials. The daemon may still be able to. */
  lacksSecretAccess(desiredCluster: DesiredCluster): boolean;
}

export type ClusterState =
  | (ObservedClusterState & { readonly failure?: undefined })
  | {
      readonly reconcileInput: ReconcileInput;
      readonly failure: string;
      readonly plannedState?: undefined;
      readonly recovery?: undefined;
    };

type StoresByKind = Partial<Record<OwnerKind, Store<SourceObject>>>;

interface ObjectListing {
  readonly stores: StoresByKind;
  readonly dropped: readonly SourceObject[];
  /** Optional kinds that the user may not list. */
  readonly unlisted: readonly OwnerKind[];
  readonly areConfigsListed: boolean;
}

async function listObjects(
  kube: Clientset,
  settings: PlanSettings,
  overlay: ObjectOverlay | undefined,
  { clock, signal }: { clock: Clock; signal: AbortSignal },
): Promise<ObjectListing> {
  const dropped: SourceObject[] = [];
  const unlisted: OwnerKind[] = [];
  const unserved: OwnerKind[] = [];
  const trimObject = (object: SourceObject): SourceObject => trimSource(settings.kinds, object);
  const prepareObject = (object: SourceObject): SourceObject =>
    trimObject(overlay?.applyTo(object) ?? object);
  const selection = { namespace: settings.watchNamespace };
  const entries = await mapParallel(getWatchedKinds(settings), async (kind) => {
    const { resource } = kind;
    const client = kube.resource(resource);
    const items = await listOnce(client, { selection, prepare: prepareObject, clock }, signal).catch(
      (error: unknown) => {
        // A kind whose CRD is not installed has no objects.
        if (hasStatusCode(error, 404)) unserved.push(resource.kind);
        else if (hasStatusCode(error, 403) && isOptionalKind(kind)) unlisted.push(resource.kind);
        else throw error;
        return [];
      },
    );
    const store = new Store<SourceObject>();
    for (const object of [...items, ...(overlay?.listNewObjects(resource.kind).map(trimObject) ?? [])]) {
      if (overlay?.isPruned(object)) dropped.push(object);
      else store.set(object);
    }
    return [resource.kind, store] as const;
  });
  const areConfigsListed = getWatchedKinds(settings).some(
    ({ role, resource }) => role === 'config' && ![...unlisted, ...unserved].includes(resource.kind),
  );
  return { stores: Object.fromEntries(entries), dropped, unlisted, areConfigsListed };
}

function buildUnlistedWarnings(unlisted: readonly OwnerKind[], objectIndex: ObjectIndex): string[] {
  const isReferenced = (kind: OwnerKind): boolean =>
    objectIndex.listSelected().some((object) => objectIndex.getClusterRef(object)?.kind === kind);
  return unlisted
    .filter(isReferenced)
    .map((kind) => `you may not list ${kind}s, so the objects that refer to one show as ClusterNotFound`);
}

/** Neither field is set if the ConfigMap does not exist. */
async function readStateConfigMap(
  local: Clientset,
  namespace: string,
  signal: AbortSignal,
): Promise<{ configMap?: ConfigMap; readError?: string }> {
  try {
    const name = { namespace, name: STATE_CONFIG_MAP_NAME };
    return { configMap: await local.resource(CONFIG_MAPS).get(name, { signal }) };
  } catch (error) {
    signal.throwIfAborted();
    const isMissing = isNotFound(error, STATE_CONFIG_MAP_NAME) || isNotFound(error, namespace);
    return isMissing ? {} : { readError: getErrorMessage(error) };
  }
}

/** Lists the objects and Manager's clusters. Tasks are read later, by `readClusterStates`. */
export async function loadFleet(
  { watched, local, manager }: FleetConnections,
  { daemon, namespace, selects, overlay, listAllNamespaces = false }: FleetOptions,
  context: { clock: Clock; signal: AbortSignal },
): Promise<Fleet> {
  const { clock, signal } = context;

  async function listWithNamespaceFallback(
    settings: PlanSettings,
  ): Promise<{ settings: PlanSettings } & ObjectListing> {
    try {
      return { settings, ...(await listObjects(watched, settings, overlay, context)) };
    } catch (error) {
      if (!hasStatusCode(error, 403)) throw error;
      if (settings.watchNamespace !== namespace)
        return listWithNamespaceFallback({ ...daemon, watchNamespace: namespace });
      const hint = namespace ? 'leave that kind out with --controllers' : 'try one namespace, with -n';
      throw new Error(`${error.message}; ${hint}`, { cause: error });
    }
  }

  const [
    { settings, stores, dropped, unlisted, areConfigsListed },
    clusterCache,
    { configMap, readError },
    isOperatorInstalled,
  ] = await Promise.all([
    listWithNamespaceFallback(listAllNamespaces ? daemon : { ...daemon, watchNamespace: namespace }),
    loadClusterCache(manager, context),
    readStateConfigMap(local, daemon.namespace, signal),
    shouldProbeForOperator(daemon) ? watched.isServed(OPERATOR_REGISTRATIONS, { signal }) : false,
  ]);
  const secrets = createListedSecretReader(watched, namespace, clock);
  const storedState = parseState(configMap, daemon);
  const configReadError =
    storedState.usesConfigs && !areConfigsListed ? buildConfigReadError(daemon) : undefined;
  const objectIndex = new ObjectIndex({
    settings,
    stores,
    secrets: overlay?.wrapSecretLookup(secrets.lookup) ?? secrets.lookup,
    isOperatorInstalled: () => isOperatorInstalled,
    getConfigReadError: () => configReadError,
  });
  const policies = overlay
    ? await expandPolicies(stores, settings, { kube: watched, objectIndex, overlay, unlisted, ...context })
    : EMPTY_POLICY_EXPANSION;
  // Without the state ConfigMap, only discovery tells whether any config can exist.
  const mayLackConfigs =
    configReadError !== undefined ||
    (readError !== undefined &&
      !areConfigsListed &&
      (await watched.isServed(MANAGER_CLUSTER_CONFIGS, { signal })));
  const listKeys = (objectFilter: ObjectFilter): string[] => {
    const reconcileInput = objectIndex
      .listSelected()
      .filter((item) => objectFilter.matches(item))
      .map((item) => objectIndex.getKey(item));
    const orphans = objectIndex.getOrphanKeys(
      clusterCache.list().filter((item) => objectFilter.matchesManagerCluster(item)),
    );
    return [...new Set([...reconcileInput, ...orphans])].sort();
  };
  const objectFilter = new ObjectFilter(objectIndex, namespace, selects);
  const owners = new OwnerLookup(watched, objectIndex);
  const droppedUids = dropped.map(({ metadata }) => metadata.uid ?? '');
  for (const uid of [...policies.deletedUids, ...droppedUids]) owners.assumeMissing(uid);
  // Reducing applies a confirmation that the daemon has not processed yet.
  const { state } = reduceState(storedState, {}, { settings, objects: objectIndex, now: clock.now() });
  const { unreadableKey } = state.tombstones;
  const readEntry = createEntryReader(local, daemon.namespace);
  const readInventoryRecord: Fleet['readInventoryRecord'] = async (clusterId, readSignal) =>
    parseInventoryRecord(await readEntry(clusterId, readSignal));

  return {
    settings,
    manager,
    clusterCache,
    owners,
    policies,
    dropped,
    unlistedWarnings: [
      ...buildUnlistedWarnings(unlisted, objectIndex),
      ...(mayLackConfigs
        ? [`${MANAGER_CLUSTER_CONFIGS.kind}s cannot be listed, so their settings and labels are missing`]
        : []),
    ],
    state,
    stateStore: createStateReader(state),
    hasStateConfigMap: configMap !== undefined,
    stateError: unreadableKey
      ? `its entry ${unreadableKey} is not in a format that this release knows`
      : readError,
    clock,
    objectIndex,
    getNamespaceIndex: async (other, readSignal) =>
      other === (settings.watchNamespace ?? other)
        ? objectIndex
        : loadNamespaceIndex({ kube: watched, settings: daemon, clock }, other, readSignal),
    readInventoryRecord,
    readHealthRecord: async (key, readSignal) =>
      parseHealthRecord(await readEntry(getHealthEntryName(key), readSignal)),
    async readSnapshotTimes(clusterId, readSignal) {
      const { backups = {} } = (await readInventoryRecord(clusterId, readSignal)) ?? {};
      return new Map(Object.entries(backups).map(([id, { inventory }]) => [id, inventory?.times ?? []]));
    },
    objectFilter,
    keys: { all: listKeys(new ObjectFilter(objectIndex)), selected: listKeys(objectFilter) },
    listedOneNamespace: listAllNamespaces && settings !== daemon,
    lacksSecretAccess({ registration, owner }) {
      if (registration.known || registration.reason !== 'SecretUnavailable') return false;
      const objects = [objectIndex.find(owner), ...objectIndex.listConfigs(owner)];
      const fields = objects.flatMap((object): unknown[] => Object.values(object?.spec ?? {}));
      const usesFiles = fields.some((field) => (field as { source?: string } | undefined)?.source === 'File');
      return (
        secrets.forbiddenNamespaces.has(owner.namespace) ||
        (usesFiles && settings.secretStoreDir === undefined)
      );
    },
  };
}

interface ClusterReadOptions {
  readonly runs?: boolean;
  /** With `runs`, also reads those of the tasks that nothing declares. */
  readonly includesUndeclared?: boolean;
  /** If set, the repairs and the buckets are read. */
  readonly readBuckets?: BucketCheckReader;
}

/**
 * Keeps only what `project` returns of each state, which bounds the memory for a large fleet. A read error becomes that
 * cluster's `failure`, and does not affect the other clusters.
 */
export function mapClusterStates<T>(
  fleet: Fleet,
  keys: readonly string[],
  project: (clusterState: ClusterState) => T,
  signal: AbortSignal,
  { runs = false, includesUndeclared = false, readBuckets }: ClusterReadOptions = {},
): Promise<T[]> {
  const circuitBreaker = new ManagerCircuitBreaker();
  return mapParallel(
    keys,
    async (key): Promise<T> => {
      let reconcileInput: ReconcileInput | undefined;
      const options: ReadOptions = {
        healthRecord: runs || readBuckets ? await fleet.readHealthRecord(key, signal) : undefined,
        runs: runs ? { ...STORED_RUN_OPTIONS, includesUndeclared } : undefined,
        recoverability: readBuckets && new RecoverabilityReader(readBuckets, fleet.clock),
        beforeObserve(input) {
          reconcileInput = input;
          return {};
        },
      };
      const result = await circuitBreaker.run(readClusterState(key, fleet, options, signal), signal);
      if (result.ok) return project(result.value);
      reconcileInput ??= fleet.objectIndex.buildFallbackInput(key, result.error);
      return project({ reconcileInput, failure: result.error });
    },
    fleet.clock,
  );
}

export const readClusterStates = (
  fleet: Fleet,
  keys: readonly string[],
  signal: AbortSignal,
  options?: ClusterReadOptions,
): Promise<ClusterState[]> => mapClusterStates(fleet, keys, (clusterState) => clusterState, signal, options);

/** The clusters of one key whose objects match the filter, and have not opted out of registration. */
export function listSelectedClusters(
  { reconcileInput }: ClusterState,
  { objectFilter }: Fleet,
): DesiredCluster[] {
  return reconcileInput.desired.desiredClusters.filter(({ owner, mode, isOptedOut }) => {
    const object = reconcileInput.objects.get(owner.uid);
    return mode !== 'ignore' && !isOptedOut && object !== undefined && objectFilter.matches(object);
  });
}

/** The name in Manager of the cluster that has, or once had, the ID `clusterId`. */
export function findClusterName({ clusterCache, stateStore }: Fleet, clusterId: string): string | undefined {
  const formerKey = stateStore.findPreviousId(clusterId)?.key;
  return clusterCache.getById(clusterId)?.name ?? (formerKey && formatKey(formerKey));
}

/** Whether Manager has a cluster with the ID `clusterId` that is neither retired nor known to have lost its object. */
export function isLiveClusterId({ clusterCache, objectIndex }: Fleet, clusterId: string): boolean {
  const cluster = clusterCache.getById(clusterId);
  if (!cluster || isRetiredCluster(cluster)) return false;
  const owner = getClusterOwner(cluster);
  return !owner || !objectIndex.isInScope(owner) || objectIndex.find(owner) !== undefined;
}

/** Returns the ID of the cluster in Manager, if an object of this key owns it. */
export const getOwnedClusterId = ({ plannedState }: ClusterState): string | undefined =>
  plannedState?.plan.owningCluster && plannedState.input.observed.cluster?.id;
