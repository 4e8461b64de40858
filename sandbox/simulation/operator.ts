/**
 * Runs scylla-operator's registration and task syncs as a second writer. Like the operator, it reconciles when an
 * object changes. Its own objects are stored here, not in the API server.
 */
import type { KubeObject } from '../../src/clientset/types.ts';
import { SECOND } from '../../src/util/time.ts';
import { buildClusterRequest, OperatorManagerSync, type TaskObject } from '../operator/manager-sync.ts';
import { REGISTRATIONS } from '../operator/operator.ts';
import type { SimulationContext } from './context.ts';
import { getManagerName, type ObjectVersion, type TaskSpec } from './history.ts';
import { getResource, getSecretRef } from './manifests.ts';
import type { NetworkState } from './network.ts';
import { buildRegistration, buildTaskRequest, computeEntryHash } from './operator-wire.ts';
import type { RunOracle } from './run-oracle.ts';
import type { SeededRandom } from './seeded-random.ts';
import {
  getOwnerUid,
  listManagerClusters,
  OPERATOR_HASH_LABEL,
  type WireCluster,
  WRITTEN_FOR_LABEL,
} from './wire.ts';

interface Registration {
  readonly uid: string;
  object: ObjectVersion;
  /** The Secret as it was at the last sync. */
  secret?: ObjectVersion;
  clusterId?: string;
  readonly tasks: Map<string, TaskObject>;
}

export class SimulatedOperator {
  readonly #context: SimulationContext;
  readonly #runOracle: RunOracle;
  readonly #networkState: NetworkState;
  readonly #rng: SeededRandom;
  readonly #sync: OperatorManagerSync;
  /** By the ScyllaCluster's UID. */
  readonly #registrations = new Map<string, Registration>();
  #isResyncDue = false;

  constructor(context: SimulationContext, runOracle: RunOracle, networkState: NetworkState) {
    this.#context = context;
    this.#runOracle = runOracle;
    this.#networkState = networkState;
    this.#rng = context.createRng('operator');
    this.#sync = new OperatorManagerSync(context.manager, (description) => {
      context.incrementCounter('operator write');
      context.addTrace('operator', description);
    });
  }

  install(): void {
    const { kube, history } = this.#context;
    this.#context.addTrace('operator', '1.18 is installed');
    kube.setServed(REGISTRATIONS, true);
    history.isOperatorInstalled = true;
    this.#reconcile();
  }

  /** Requests a full resync, which the operator performs every 12 hours and on restart. */
  resync(): void {
    this.#isResyncDue = true;
  }

  #reconcile(): void {
    const { history, clock } = this.#context;
    clock.after(this.#rng.nextInt(SECOND, 8 * SECOND), () => this.#reconcile());
    if (this.#networkState.managerDown || this.#networkState.kubeDown) return;
    // A registration's name follows from the cluster's, so a successor gets one only after the finalizer has run.
    for (const [uid, registration] of this.#registrations) {
      if (!history.deletedAt.has(uid)) continue;
      this.#sync.deleteCluster({
        clusterId: registration.clusterId,
        name: getManagerName(registration.object),
      });
      this.#registrations.delete(uid);
    }
    for (const object of history.listLive().filter(({ kind }) => kind === 'ScyllaCluster')) {
      const existing = this.#registrations.get(object.uid);
      const secret = history.findLive(getSecretRef(object));
      if (existing?.object === object && existing.secret === secret && !this.#isResyncDue) continue;
      const registration: Registration = existing ?? { uid: history.allocateUid(), object, tasks: new Map() };
      this.#registrations.set(object.uid, Object.assign(registration, { object, secret }));
      if (secret?.token) this.#register(registration, secret.token);
      this.#syncTasks(registration);
      this.#writeStatus(registration);
    }
    this.#isResyncDue = false;
  }

  #register(registration: Registration, token: string): void {
    const { object, uid, clusterId } = registration;
    registration.clusterId = this.#sync.syncCluster({
      ...buildRegistration(object, token, uid),
      clusterId,
    }).id;
    if (registration.clusterId) this.#context.history.originalOwners.set(registration.clusterId, object);
  }

  #syncTasks({ clusterId, object, tasks }: Registration): void {
    const { manager, history } = this.#context;
    const cluster = listManagerClusters(manager).find(({ id }) => id === clusterId);
    if (!cluster) return;
    for (const [name, taskObject] of tasks) {
      if (object.tasks.some((spec) => spec.name === name)) continue;
      tasks.delete(name);
      const deletedTask = this.#sync.deleteTask(cluster, taskObject);
      if (deletedTask) this.#runOracle.approveRetention(cluster.id, deletedTask.id);
    }
    // The operator's webhook rejects an invalid cron, so such an entry never reaches its controllers.
    for (const spec of object.tasks.filter(({ broken }) => !broken)) {
      const { type, name } = spec;
      const taskObject = tasks.get(name) ?? { uid: history.allocateUid(), type, name, isEntry: true };
      tasks.set(name, {
        ...taskObject,
        taskId: this.#syncTask(cluster, spec, taskObject) ?? taskObject.taskId,
      });
    }
  }

  /** Returns the ID of the entry's task, if it has one. */
  #syncTask(cluster: WireCluster, spec: TaskSpec, taskObject: TaskObject): string | undefined {
    const previous = this.#sync.findTask(cluster, taskObject);
    const { outcome, id } = this.#sync.syncTask(cluster, taskObject, buildTaskRequest(spec));
    if (outcome === 'refused') this.#context.incrementCounter('operator refused a task');
    if (id === undefined) return undefined;
    if (outcome === 'created' && spec.type === 'backup') this.#runOracle.onBackupCreated(cluster.id, id);
    if (previous && this.#context.history.findLatestByUid(getOwnerUid(previous))?.kind === 'ManagerTask')
      this.#context.reportViolation(
        'the operator cannot overwrite managed tasks',
        `its entry overwrites ${previous.name} (${id})`,
      );
    if (outcome === 'updated') this.#runOracle.approveRetention(cluster.id, id);
    return id;
  }

  #writeStatus({ object, clusterId, tasks }: Registration): void {
    const { kube, history } = this.#context;
    const buildEntries = (desired: string): object[] =>
      [...tasks]
        .filter(([, { type }]) => type === desired)
        .map(([name, { taskId }]) => ({ name, id: taskId }));
    const status = {
      conditions: [{ type: 'ScyllaDBManagerTaskControllerDegraded', status: 'False' }],
      managerId: clusterId,
      backups: buildEntries('backup'),
      repairs: buildEntries('repair'),
    };
    kube.edit(getResource(object), object.namespace, object.name, (stored): KubeObject => {
      return Object.assign(stored as KubeObject, { status });
    });
    history.operatorManagedSince.getOrInsert(object.uid, this.#context.revision);
  }
}

/** Populates Manager as operator 1.17 would for the existing ScyllaClusters. */

export function seedOperatorState(context: SimulationContext, runOracle: RunOracle): void {
  const { history, manager } = context;
  for (const object of history.listLive().filter(({ kind }) => kind === 'ScyllaCluster')) {
    const { uid, tasks } = object;
    const token = history.findLive(getSecretRef(object))?.token ?? '';
    const cluster = buildClusterRequest(buildRegistration(object, token, uid), '1.17');
    // The operator lets Manager add a weekly repair and then deletes it, which is equivalent to `without_repair`.
    const body = {
      ...cluster,
      labels: { ...cluster.labels, [WRITTEN_FOR_LABEL]: uid },
      without_repair: true,
    };
    const clusterId = manager.call('POST', '/clusters', body) as string;
    history.originalOwners.set(clusterId, object);
    history.unclaimedClusterIds.add(clusterId);
    for (const spec of tasks) {
      const labels = { [OPERATOR_HASH_LABEL]: computeEntryHash(spec), [WRITTEN_FOR_LABEL]: uid };
      const id = manager.call('POST', `/cluster/${clusterId}/tasks`, {
        ...buildTaskRequest(spec),
        labels,
      }) as string;
      if (spec.type === 'backup') runOracle.onBackupCreated(clusterId, id);
    }
    context.addTrace('operator', `1.17 has registered ${object.namespace}/${object.name} as ${clusterId}`);
  }
}
