/**
 * A model of scylla-operator 1.24 on the in-memory API server. A ScyllaCluster gets a ScyllaDBDatacenter and a
 * ScyllaDBManagerTask for each entry, datacenters with the label are registered in Manager, and tasks are synced.
 * Finalizers run after their object is removed, and registrations are stored here.
 */
import { type KubeObject, type Resource, SECRETS } from '../../src/clientset/types.ts';
import type { ManagerSimulator } from '../manager/simulator.ts';
import type { MemoryKube } from '../memory-kube/memory-kube.ts';
import {
  type ClusterRegistration,
  OperatorManagerSync,
  type TaskFields,
  type TaskObject,
} from './manager-sync.ts';
import { CLUSTER_NAME_OVERRIDE, REGISTER_LABEL } from './pod-template.ts';

const OPT_OUT = 'scylla-operator.scylladb.com/disable-global-scylladb-manager-integration';
const TASK_NAME_OVERRIDE = 'internal.scylla-operator.scylladb.com/scylladb-manager-task-name-override';

interface TaskOptions {
  readonly name?: string;
  readonly cron?: string;
  readonly numRetries?: number;
  /** In Go's canonical form, such as `1h0m0s`. */
  readonly retryWait?: string;
  readonly dc?: readonly string[];
  readonly keyspace?: readonly string[];
  readonly location?: readonly string[];
  readonly retention?: number;
}

interface ScyllaCluster extends KubeObject {
  readonly spec: Partial<Record<'backups' | 'repairs', readonly TaskOptions[]>> & { podMetadata?: object };
}

interface ManagerTask extends KubeObject {
  readonly spec: Partial<Record<'backup' | 'repair', TaskOptions>> & {
    readonly scyllaDBClusterRef: { readonly kind: string; readonly name: string };
    readonly type: string;
  };
  readonly status?: {
    readonly taskID?: string;
    readonly conditions?: readonly { readonly status: string; readonly message: string }[];
  };
}

const defineResource = <T extends KubeObject>(version: string, kind: string): Resource<T> => ({
  apiVersion: `scylla.scylladb.com/${version}`,
  kind,
  plural: `${kind.toLowerCase()}s`,
});

const CLUSTERS = defineResource<ScyllaCluster>('v1', 'ScyllaCluster');
const DATACENTERS = defineResource<KubeObject & { spec?: object }>('v1alpha1', 'ScyllaDBDatacenter');
const TASKS = defineResource<ManagerTask>('v1alpha1', 'ScyllaDBManagerTask');
export const REGISTRATIONS = defineResource('v1alpha1', 'ScyllaDBManagerClusterRegistration');

const ENTRY_TYPES = { backup: 'Backup', repair: 'Repair' } as const;

export function buildTaskFields(type: string, name: string, options: TaskOptions): TaskFields {
  const { cron, numRetries, retryWait, dc, keyspace, location, retention } = options;
  const properties = { dc, keyspace, location, retention };
  return { type, name, schedule: { cron, num_retries: numRetries, retry_wait: retryWait }, properties };
}

const isOptedOut = ({ metadata }: KubeObject): boolean => metadata.annotations?.[OPT_OUT] === 'true';

const isCreatedForCluster = ({ metadata }: KubeObject): boolean =>
  metadata.ownerReferences?.some(({ kind, controller }) => controller && kind === CLUSTERS.kind) ?? false;

function buildChildMetadata({ metadata }: ScyllaCluster, childName: string): KubeObject['metadata'] {
  const { namespace, name, uid = '' } = metadata;
  const { apiVersion, kind } = CLUSTERS;
  return { namespace, name: childName, ownerReferences: [{ apiVersion, kind, name, uid, controller: true }] };
}

function buildDatacenter(cluster: ScyllaCluster): KubeObject & { spec: object } {
  const { namespace, name, labels, annotations } = cluster.metadata;
  const metadata = {
    ...buildChildMetadata(cluster, name),
    labels: { ...labels, [REGISTER_LABEL]: String(!isOptedOut(cluster)) },
    annotations: { ...annotations, [CLUSTER_NAME_OVERRIDE]: `${namespace}/${name}` },
  };
  return { metadata, spec: { metadata: cluster.spec.podMetadata } };
}

const getEntryTaskName = ({ metadata }: ScyllaCluster, type: string, { name }: TaskOptions): string =>
  `${metadata.name}-${type}-${name}`;

function buildEntryTasks(cluster: ScyllaCluster): ManagerTask[] {
  if (isOptedOut(cluster)) return [];
  const scyllaDBClusterRef = { kind: DATACENTERS.kind, name: cluster.metadata.name };
  return (['backup', 'repair'] as const).flatMap((type) =>
    (cluster.spec[`${type}s`] ?? []).map((entry) => ({
      metadata: {
        ...buildChildMetadata(cluster, getEntryTaskName(cluster, type, entry)),
        annotations: { [TASK_NAME_OVERRIDE]: entry.name ?? '' },
      },
      spec: { scyllaDBClusterRef, type: ENTRY_TYPES[type], [type]: { ...entry, name: undefined } },
    })),
  );
}

const getObjectKey = ({ metadata }: KubeObject, name = metadata.name): string =>
  `${metadata.namespace}/${name}`;

export class OperatorModel {
  readonly #kube: MemoryKube;
  readonly #sync: OperatorManagerSync;
  /** By the datacenter's namespace and name. */
  readonly #registrations = new Map<string, ClusterRegistration>();
  /** By UID, what the finalizer of each ScyllaDBManagerTask needs. */
  readonly #tasks = new Map<string, TaskObject & { readonly datacenterKey: string }>();

  /** Installs the operator's CRDs. */
  constructor(kube: MemoryKube, manager: ManagerSimulator) {
    this.#kube = kube;
    this.#sync = new OperatorManagerSync(manager);
    for (const resource of [DATACENTERS, TASKS, REGISTRATIONS]) kube.setServed(resource, true);
  }

  /** Runs each of the operator's controllers once, in the order in which they trigger each other. */
  reconcile(): void {
    const clusters = this.#kube.list(CLUSTERS);
    this.#applyChildren(DATACENTERS, clusters.map(buildDatacenter));
    this.#applyChildren(TASKS, clusters.flatMap(buildEntryTasks));
    this.#syncRegistrations();
    this.#syncTasks();
    for (const cluster of clusters) this.#writeClusterStatus(cluster);
  }

  #applyChildren<T extends KubeObject>(resource: Resource<T>, children: readonly T[]): void {
    const desiredKeys = new Set(children.map((child) => getObjectKey(child)));
    for (const child of this.#kube.list(resource).filter(isCreatedForCluster)) {
      const { namespace, name } = child.metadata;
      if (!desiredKeys.has(getObjectKey(child))) this.#kube.remove(resource, namespace, name);
    }
    for (const child of children) {
      const { namespace, name, labels } = child.metadata;
      // The operator's apply keeps the existing labels that the required object lacks.
      const existingLabels = this.#kube.get(resource, namespace, name)?.metadata.labels;
      const metadata = { ...child.metadata, labels: labels && { ...existingLabels, ...labels } };
      this.#kube.put(resource, { ...child, metadata });
    }
  }

  #syncRegistrations(): void {
    const staleKeys = new Set(this.#registrations.keys());
    for (const datacenter of this.#kube.list(DATACENTERS)) {
      const { namespace, name, uid, labels, annotations } = datacenter.metadata;
      const encoded = this.#kube.get(SECRETS, namespace, `${name}-auth-token`)?.data?.['auth-token.yaml'];
      if (labels?.[REGISTER_LABEL] !== 'true') continue;
      const key = getObjectKey(datacenter);
      staleKeys.delete(key);
      // Without the Secret, the sync fails and the registration stays.
      if (!encoded) continue;
      const registration = {
        uid: `registration-of-${uid}`,
        name: annotations?.[CLUSTER_NAME_OVERRIDE] ?? `${namespace}/${DATACENTERS.kind}/${name}`,
        host: `${name}-client.${namespace}.svc`,
        token: Buffer.from(encoded, 'base64').toString().replace('auth_token:', '').trim(),
        clusterId: this.#registrations.get(key)?.clusterId,
      };
      this.#registrations.set(key, { ...registration, clusterId: this.#sync.syncCluster(registration).id });
    }
    for (const [key, registration] of this.#registrations) {
      if (!staleKeys.has(key)) continue;
      this.#sync.deleteCluster(registration);
      this.#registrations.delete(key);
    }
  }

  #syncTasks(): void {
    const findCluster = (datacenterKey: string): ReturnType<OperatorManagerSync['findCluster']> => {
      const registration = this.#registrations.get(datacenterKey);
      return registration && this.#sync.findCluster(registration);
    };
    const tasks = this.#kube.list(TASKS);
    const liveUids = new Set(tasks.map(({ metadata }) => metadata.uid));
    for (const [uid, object] of this.#tasks) {
      if (liveUids.has(uid)) continue;
      const cluster = findCluster(object.datacenterKey);
      if (cluster) this.#sync.deleteTask(cluster, object);
      this.#tasks.delete(uid);
    }
    for (const task of tasks) {
      const { metadata, spec, status } = task;
      const datacenterKey = getObjectKey(task, spec.scyllaDBClusterRef.name);
      const cluster = findCluster(datacenterKey);
      if (!cluster) continue;
      const type = spec.type === ENTRY_TYPES.repair ? 'repair' : 'backup';
      const name = metadata.annotations?.[TASK_NAME_OVERRIDE] ?? metadata.name;
      const { uid = '' } = metadata;
      const object = { uid, type, name, taskId: status?.taskID, isEntry: isCreatedForCluster(task) };
      const fields = buildTaskFields(type, name, spec[type] ?? {});
      const { id = object.taskId, error } = this.#sync.syncTask(cluster, object, fields);
      this.#tasks.set(uid, { ...object, taskId: id, datacenterKey });
      const degraded = { type: 'Degraded', status: error ? 'True' : 'False', message: error ?? '' };
      this.#writeStatus(TASKS, task, { taskID: id, conditions: [degraded] });
    }
  }

  #writeClusterStatus(cluster: ScyllaCluster): void {
    const buildEntryStatuses = (type: 'backup' | 'repair'): object[] =>
      (cluster.spec[`${type}s`] ?? []).flatMap((entry) => {
        const taskName = getEntryTaskName(cluster, type, entry);
        const { status } = this.#kube.get(TASKS, cluster.metadata.namespace, taskName) ?? {};
        const error = status?.conditions?.find((condition) => condition.status === 'True')?.message;
        return status ? { name: entry.name, id: status.taskID, error } : [];
      });
    this.#writeStatus(CLUSTERS, cluster, {
      conditions: [{ type: 'ScyllaDBManagerTaskControllerDegraded', status: 'False' }],
      managerId: this.#registrations.get(getObjectKey(cluster))?.clusterId,
      backups: buildEntryStatuses('backup'),
      repairs: buildEntryStatuses('repair'),
    });
  }

  #writeStatus(resource: Resource, { metadata }: KubeObject, status: object): void {
    this.#kube.edit(resource, metadata.namespace, metadata.name, (stored) =>
      Object.assign(stored, { status }),
    );
  }
}
