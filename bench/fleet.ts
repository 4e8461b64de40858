/**
 * A real API server populated with ScyllaClusters. The fleet only grows, so each size reuses the previous size's
 * objects.
 */
import { setMaxListeners } from 'node:events';
import { type KubeServer, startKubeServer } from '../sandbox/kube/server.ts';
import { waitUntil } from '../sandbox/wait.ts';
import { createClientset } from '../src/clientset/clientset.ts';
import { connect } from '../src/clientset/connect.ts';
import { type Clientset, SECRETS } from '../src/clientset/types.ts';
import { InformerFactory } from '../src/informers/factory.ts';
import { buildCrds } from '../src/kinds/crds.ts';
import { MANAGER_TASKS, type ManagerTask } from '../src/kinds/managertask/schema.ts';
import { SCYLLA_CLUSTERS, type ScyllaCluster } from '../src/kinds/scyllacluster/schema.ts';
import { type Lease, LEASES } from '../src/leaderelection/lock.ts';
import { systemClock as clock } from '../src/util/clock.ts';
import { createLogger } from '../src/util/log.ts';
import {
  BACKUP,
  buildScyllaCluster,
  buildTokenSecret,
  buildUnrelatedSecret,
  getClusterName,
  NAMESPACE,
  REPAIR,
} from './objects.ts';
import type { ApiAccess } from './pod.ts';
import { getMonotonicMs, WAIT_OPTIONS } from './time.ts';

export const CONTROLLER_NAMESPACE = 'scylla-manager';
const PARALLEL_WRITES = 16;
const log = createLogger({ level: 'warn', format: 'text', clock, write: (line) => console.error(line) });

async function forEachConcurrently(
  from: number,
  to: number,
  write: (index: number) => Promise<unknown>,
): Promise<void> {
  let next = from;
  const runWorker = async (): Promise<void> => {
    while (next < to) await write(next++);
  };
  await Promise.all(Array.from({ length: PARALLEL_WRITES }, runWorker));
}

function isComplete({ status }: ScyllaCluster): boolean {
  const lists = [
    [status?.backups, BACKUP.name],
    [status?.repairs, REPAIR.name],
  ] as const;
  return (
    Boolean(status?.managerId) &&
    lists.every(([list, name]) => list?.some((entry) => entry.name === name && entry.id))
  );
}

export class BenchmarkFleet {
  size = 0;
  /**
   * Since the last `reset`: the ScyllaCluster update count, when each status became complete, and the Lease renewal
   * times.
   */
  writeCount = 0;
  readonly completedAt = new Map<string, number>();
  readonly leaseRenewalTimes: number[] = [];
  /** When each ManagerTask `lastSuccess` value was first observed together with a snapshot tag. */
  readonly successObservedAt = new Map<string, number>();
  readonly api: ApiAccess;
  readonly #server: KubeServer;
  readonly #kube: Clientset;
  readonly #callOptions: { readonly signal: AbortSignal };
  /** The names of the ScyllaClusters that have any controller-written status field. */
  readonly #namesWithStatus = new Set<string>();
  #observedCount = 0;
  #editCount = 0;

  private constructor(server: KubeServer, kube: Clientset, factory: InformerFactory, signal: AbortSignal) {
    this.api = server;
    this.#server = server;
    this.#kube = kube;
    this.#callOptions = { signal };
    const onLeaseRenewed = ({ spec }: Lease): void => {
      if (spec?.holderIdentity) this.leaseRenewalTimes.push(getMonotonicMs());
    };
    factory.getInformer(LEASES, { selection: { namespace: CONTROLLER_NAMESPACE } }).addHandler({
      add: onLeaseRenewed,
      update: (_, lease) => onLeaseRenewed(lease),
      delete: () => undefined,
    });
    factory.getInformer(MANAGER_TASKS, {}).addHandler({ update: (_, task) => this.#onTaskChanged(task) });
    factory.getInformer(SCYLLA_CLUSTERS, {}).addHandler({
      add: () => void this.#observedCount++,
      update: (_, cluster) => this.#onClusterChanged(cluster),
      delete: () => undefined,
    });
  }

  static async use<T>(callback: (fleet: BenchmarkFleet) => Promise<T>): Promise<T> {
    const server = await startKubeServer();
    const stop = new AbortController();
    setMaxListeners(0, stop.signal);
    try {
      const namespaces = [NAMESPACE, CONTROLLER_NAMESPACE].map((name) => ({
        apiVersion: 'v1',
        kind: 'Namespace',
        metadata: { name },
      }));
      await server.apply([...buildCrds(), ...namespaces]);
      const { transport } = await connect({ kubeconfig: server.kubeconfig, env: {}, clock, log });
      const clientset = createClientset(transport, { qps: -1, burst: 1, clock });
      const factory = new InformerFactory({ clientset, resyncPeriod: 0, clock, random: Math.random, log });
      const fleet = new BenchmarkFleet(server, clientset, factory, stop.signal);
      const informersDone = factory.run(stop.signal);
      await factory.waitForSync(stop.signal);
      return await callback(fleet).finally(async () => {
        stop.abort();
        await informersDone;
        transport.close();
      });
    } finally {
      await server.stop();
    }
  }

  async growTo(size: number): Promise<void> {
    await forEachConcurrently(this.size, size, async (index) => {
      await this.#kube.resource(SECRETS).create(buildTokenSecret(index), this.#callOptions);
      await this.#kube.resource(SCYLLA_CLUSTERS).create(buildScyllaCluster(index), this.#callOptions);
    });
    this.size = size;
    await waitUntil(() => this.#observedCount >= size, 'the new clusters to be seen', WAIT_OPTIONS);
  }

  addUnrelatedSecrets(count: number): Promise<void> {
    return forEachConcurrently(0, count, (index) =>
      this.#kube.resource(SECRETS).create(buildUnrelatedSecret(index), this.#callOptions),
    );
  }

  /** Removes the controller's state, statuses and Lease. Events remain, since no controller reads them. */
  async reset(): Promise<void> {
    await this.#deleteCollection('/api/v1', 'configmaps');
    const names = [...this.#namesWithStatus];
    const patch = { status: { managerId: null, backups: null, repairs: null } };
    await forEachConcurrently(0, names.length, (index) =>
      this.#kube
        .resource(SCYLLA_CLUSTERS)
        .mergePatch({ namespace: NAMESPACE, name: names[index] ?? '' }, patch, {
          ...this.#callOptions,
          subresource: 'status',
        }),
    );
    await waitUntil(() => this.#namesWithStatus.size === 0, 'every status to be cleared', WAIT_OPTIONS);
    await this.deleteLease();
    this.writeCount = 0;
    this.completedAt.clear();
    this.leaseRenewalTimes.length = 0;
  }

  deleteLease(): Promise<void> {
    return this.#deleteCollection('/apis/coordination.k8s.io/v1', 'leases');
  }

  /**
   * Sets the backup retention of cluster `index` to an unused value. Returns that value and the time of the API
   * server's response.
   */
  async editRetention(index: number): Promise<{ retention: number; at: number }> {
    const retention = 10 + this.#editCount++;
    const name = { namespace: NAMESPACE, name: getClusterName(index) };
    const patch = { spec: { backups: [{ ...BACKUP, retention }] } };
    await this.#kube.resource(SCYLLA_CLUSTERS).mergePatch(name, patch, this.#callOptions);
    return { retention, at: getMonotonicMs() };
  }

  /** Creates a ManagerTask, or replaces the one of that name. */
  async applyTask(task: ManagerTask): Promise<void> {
    await this.#kube.resource(MANAGER_TASKS).apply(task, this.#callOptions);
  }

  removeTasks(): Promise<void> {
    return this.#deleteCollection(`/apis/${MANAGER_TASKS.apiVersion}`, MANAGER_TASKS.plural, NAMESPACE);
  }

  #onTaskChanged({ status: { lastSuccess, lastSnapshotTag } = {} }: ManagerTask): void {
    if (lastSuccess && lastSnapshotTag && !this.successObservedAt.has(lastSuccess))
      this.successObservedAt.set(lastSuccess, getMonotonicMs());
  }

  /** Sends a request as the administrator. Throws on a status of 300 or above. */
  async request<T>(method: string, path: string, body?: object): Promise<T> {
    const reply = await this.#server.request<T>(method, path, body);
    if (reply.status >= 300)
      throw new Error(`${method} ${path} answered ${reply.status}: ${JSON.stringify(reply.body)}`);
    return reply.body;
  }

  async #deleteCollection(group: string, plural: string, namespace = CONTROLLER_NAMESPACE): Promise<void> {
    const path = `${group}/namespaces/${namespace}/${plural}`;
    const { status } = await this.#server.request('DELETE', path);
    if (status !== 200) throw new Error(`DELETE ${path} answered ${status}`);
  }

  #onClusterChanged(cluster: ScyllaCluster): void {
    const { metadata, status } = cluster;
    this.writeCount++;
    this.#namesWithStatus[(status?.managerId ?? status?.backups ?? status?.repairs) ? 'add' : 'delete'](
      metadata.name,
    );
    if (isComplete(cluster) && !this.completedAt.has(metadata.name))
      this.completedAt.set(metadata.name, getMonotonicMs());
  }
}
