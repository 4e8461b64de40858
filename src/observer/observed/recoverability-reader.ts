/** Reads the recoverability data of one key's cluster: its repairs and the contents of its buckets. */
import type { ClusterClient } from '../../managerclient/client.ts';
import type { DesiredCluster, ObservedCluster, SchemaGrace } from '../../model/index.ts';
import type { InventoryProvider, InventoryRequest, InventoryResult } from '../../model/inventory.ts';
import type { RecoveryFacts } from '../../model/status-input.ts';
import { listKeyspaceSelections } from '../../planner/scope-history.ts';
import { getManagerTime } from '../../planner/task-schedule.ts';
import type { StateReader } from '../../state/state.ts';
import type { Clock } from '../../util/clock.ts';
import type { PlannedState } from './observed-state.ts';
import { RepairHistory } from './repair-history.ts';

export interface RecoveryContext {
  /** Undefined if that controller is off. */
  readonly inventory: InventoryProvider | undefined;
  readonly enqueueRateLimited: (key: string) => void;
}

type BucketRequest = InventoryRequest & { readonly isScratch: boolean };

/**
 * Reads what one key's buckets contain. `request` is undefined once the key has no cluster, and the result if the
 * buckets are not checked.
 */
export type BucketCheckReader = (
  request: BucketRequest | undefined,
  signal: AbortSignal,
) => Promise<InventoryResult> | InventoryResult | undefined;

/** For the daemon. It never waits for a bucket: the inventory enqueues `key` when it has a newer result. */
export function createInventoryBucketReader(key: string, context: RecoveryContext): BucketCheckReader {
  return (request) =>
    request && !request.isScratch
      ? context.inventory?.track(key, request, () => context.enqueueRateLimited(key))
      : void context.inventory?.forget(key);
}

function buildRequest(
  { plan, input }: PlannedState,
  { owner, gcGrace }: DesiredCluster,
  cluster: ObservedCluster,
  storedChecks: InventoryRequest['storedChecks'],
): BucketRequest {
  return {
    clusterId: cluster.id,
    managerVersion: input.observed.version,
    tasks: input.observed.tasks,
    storedChecks,
    declaredGrace: gcGrace,
    keyspaceSelections: listKeyspaceSelections(input.observed.tasks),
    host: cluster.host,
    ownerCreatedAt: owner.createdAt,
    heldTags: plan.holds.flatMap(({ reason, tag }) => (reason === 'Legal' ? tag : [])),
    isScratch: owner.scratch === true,
  };
}

/** What is known of a cluster's database. It outlasts the cluster's ID in Manager. */
interface DatabaseState {
  /** The UID of the cluster's object. */
  readonly uid: string;
  readonly history: RepairHistory;
  /** The smallest grace in the last schema that was read. */
  grace?: SchemaGrace;
}

export class RecoverabilityReader {
  readonly #readBuckets: BucketCheckReader;
  readonly #clock: Clock;
  #database: DatabaseState | undefined;

  constructor(readBuckets: BucketCheckReader, clock: Clock) {
    this.#clock = clock;
    this.#readBuckets = readBuckets;
  }

  /** Reads a repair's history once after each success. */
  async read(
    plannedState: PlannedState,
    client: ClusterClient | undefined,
    { smallTableFaultUntil }: StateReader,
    signal: AbortSignal,
  ): Promise<RecoveryFacts | undefined> {
    const { owningCluster, possibleSuccessor } = plannedState.plan;
    const { cluster, tasks, version } = plannedState.input.observed;
    if (!owningCluster || !cluster || !client) {
      const storedChecks = new Map(tasks.map(({ id }) => [id, undefined]));
      const request =
        cluster && possibleSuccessor && buildRequest(plannedState, possibleSuccessor, cluster, storedChecks);
      await this.#readBuckets(request, signal);
      return undefined;
    }
    const { uid } = owningCluster.owner;
    if (this.#database?.uid !== uid) {
      const stored = plannedState.reconcileInput.readStoredStatus(owningCluster.owner);
      this.#database = { uid, history: new RepairHistory(stored.repairs?.completed) };
    }
    const database = this.#database;
    const buckets = await this.#checkBuckets(plannedState, owningCluster, cluster, signal);
    const { grace } = buckets.schema;
    database.grace = grace && { period: grace.period, table: grace.table };
    const repairs = await database.history.read(
      client,
      {
        tasks,
        version,
        smallTableFaultUntil,
        clusterId: cluster.id,
        clock: this.#clock,
        // A repair is verified only once, so that waits for the current tables.
        schema: buckets.schema.isOutdated ? undefined : buckets.schema.grace,
      },
      getManagerTime(plannedState.input),
      signal,
    );
    return { uid, repairs, ...buckets };
  }

  async #checkBuckets(
    plannedState: PlannedState,
    owningCluster: DesiredCluster,
    cluster: ObservedCluster,
    signal: AbortSignal,
  ): Promise<Pick<RecoveryFacts, 'backups' | 'schema'>> {
    const { reconcileInput, plan } = plannedState;
    const matched = owningCluster.tasks.flatMap((task) => {
      const observed = plan.matches.get(task.id);
      return observed?.lastSuccess === undefined ? [] : { task, id: observed.id };
    });
    const storedChecks = matched.map(({ task, id }) => {
      const { snapshots } = reconcileInput.readStoredStatus(task.owner, task);
      return [id, task.previousId === id ? snapshots : undefined] as const;
    });
    const request = buildRequest(plannedState, owningCluster, cluster, new Map(storedChecks));
    const result = await this.#readBuckets(request, signal);
    if (!result) return { backups: new Map(), schema: { isUnchecked: true } };
    const { backups, schema } = result;
    const subjectIds = new Map(matched.map(({ task, id }) => [id, task.id]));
    const { repairs: storedRepairs } = reconcileInput.readStoredStatus(owningCluster.owner);
    return {
      backups: new Map(backups.entries().map(([id, check]) => [subjectIds.get(id) ?? id, check])),
      // Until a schema has been read under this cluster ID, the stored or the last grace period applies.
      schema: {
        ...schema,
        grace: schema.grace ?? storedRepairs?.schema ?? this.#database?.grace,
        pending: schema.pending && !storedRepairs,
      },
    };
  }
}
