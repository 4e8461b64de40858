/**
 * The requests of scylla-operator's registration and task controllers to Manager, which are alike from 1.18.0 to 1.24.0
 * (`sync_manager.go` and `sync_finalizer.go` of each). They compare only their own two labels, and replace all labels
 * when they write. The controller implements the hashes independently.
 */
import { createHash } from 'node:crypto';
import type { ManagerSimulator } from '../manager/simulator.ts';
import { API_PREFIX } from '../manager/wire.ts';
import {
  listManagerClusters,
  listManagerTasks,
  OPERATOR_HASH_LABEL,
  OPERATOR_OWNER_LABEL,
  type WireCluster,
  type WireTask,
} from '../simulation/wire.ts';

/** `value` must have no character that Go's JSON encoder would escape. */
export const computeOperatorHash = (value: object): string =>
  createHash('sha512')
    .update(`${JSON.stringify(value)}\n`)
    .digest('base64');

export interface LabelledRequest {
  readonly labels: Readonly<Record<string, string>>;
}

const withHashLabel = (request: LabelledRequest): LabelledRequest => ({
  ...request,
  labels: { ...request.labels, [OPERATOR_HASH_LABEL]: computeOperatorHash(request) },
});

export interface ClusterRegistration {
  readonly uid: string;
  readonly name: string;
  readonly host: string;
  readonly token: string;
  /** The ID in its status. */
  readonly clusterId?: string;
}

export function buildClusterRequest(
  { uid, name, host, token }: ClusterRegistration,
  operatorVersion: '1.17' | '1.18',
): LabelledRequest {
  const request = {
    auth_token: token,
    force_non_ssl_session_port: true,
    force_tls_disabled: true,
    host,
    labels: { [OPERATOR_OWNER_LABEL]: uid },
    name,
    without_repair: operatorVersion === '1.18' || undefined,
  };
  return withHashLabel(request);
}

export interface TaskFields {
  readonly type: string;
  readonly name: string;
  readonly properties: object;
  readonly schedule: object;
}

/** Go sorts the keys of a map, and the fields of the operator's structs are in the same order. */
const sortKeys = (value: object): object =>
  Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));

function buildLabelledTask(clusterId: string, uid: string, fields: TaskFields): LabelledRequest {
  const scheduleEntries = Object.entries(fields.schedule).filter(([, value]) => value !== 0 && value !== '');
  const request = {
    cluster_id: clusterId,
    enabled: true,
    labels: { [OPERATOR_OWNER_LABEL]: uid },
    name: fields.name || undefined,
    properties: sortKeys(fields.properties),
    schedule: sortKeys({ ...Object.fromEntries(scheduleEntries), window: null }),
    tags: null,
    type: fields.type,
  };
  return withHashLabel(request);
}

/** A ScyllaDBManagerTask. */
export interface TaskObject {
  readonly uid: string;
  readonly type: string;
  /** The name in Manager. */
  readonly name: string;
  /** The ID in its status. */
  readonly taskId?: string;
  /** It was created for an entry of a ScyllaCluster, so it adopts a task of its name that has no owner label. */
  readonly isEntry?: boolean;
}

export interface SyncResult {
  /** `refused`: the task has another owner. `failed`: Manager rejected the write. */
  readonly outcome: 'created' | 'updated' | 'unchanged' | 'refused' | 'failed';
  readonly id?: string;
  readonly error?: string;
}

const isCurrent = (observed: WireCluster | WireTask, { labels }: LabelledRequest): boolean =>
  [OPERATOR_OWNER_LABEL, OPERATOR_HASH_LABEL].every((label) => observed.labels?.[label] === labels[label]);

export class OperatorManagerSync {
  readonly #manager: ManagerSimulator;
  readonly #onWrite: ((description: string) => void) | undefined;

  constructor(manager: ManagerSimulator, onWrite?: (description: string) => void) {
    this.#manager = manager;
    this.#onWrite = onWrite;
  }

  findCluster({ clusterId, name }: Pick<ClusterRegistration, 'clusterId' | 'name'>): WireCluster | undefined {
    const clusters = listManagerClusters(this.#manager);
    return clusters.find(({ id }) => id === clusterId) ?? clusters.find((item) => item.name === name);
  }

  syncCluster(registration: ClusterRegistration): SyncResult {
    const { name } = registration;
    const request = buildClusterRequest(registration, '1.18');
    const cluster = this.findCluster(registration);
    if (!cluster?.labels?.[OPERATOR_OWNER_LABEL]) {
      if (cluster) this.#deregister(cluster);
      return this.#write(`registers ${name}`, 'POST', '/clusters', request);
    }
    const { id } = cluster;
    if (isCurrent(cluster, request)) return { outcome: 'unchanged', id };
    return { ...this.#write(`updates ${name}`, 'PUT', `/cluster/${id}`, request), id };
  }

  /** The finalizer repeats until it finds no cluster, so it deletes the one with the ID and the one with the name. */
  deleteCluster({ clusterId, name }: Pick<ClusterRegistration, 'clusterId' | 'name'>): void {
    for (const cluster of listManagerClusters(this.#manager)) {
      if (cluster.id === clusterId || cluster.name === name) this.#deregister(cluster);
    }
  }

  findTask(cluster: WireCluster, { type, name, taskId }: Omit<TaskObject, 'uid'>): WireTask | undefined {
    return listManagerTasks(this.#manager, cluster).find(
      (task) => task.type === type && task.name === name && task.id === (taskId ?? task.id),
    );
  }

  /** `fields` is the task in Manager's format, without labels. */
  syncTask(cluster: WireCluster, object: TaskObject, fields: TaskFields): SyncResult {
    const { uid, type, name, isEntry } = object;
    const request = buildLabelledTask(cluster.id, uid, fields);
    const task = this.findTask(cluster, object);
    const ownerUid = task?.labels?.[OPERATOR_OWNER_LABEL] ?? (isEntry ? uid : undefined);
    if (!task || ownerUid === undefined) {
      this.deleteTask(cluster, object);
      return this.#write(`adds ${name} to ${cluster.name}`, 'POST', `/cluster/${cluster.id}/tasks`, request);
    }
    if (ownerUid !== uid)
      return { outcome: 'refused', error: `task "${name}" has the owner UID ${ownerUid}` };
    const { id } = task;
    if (isCurrent(task, request)) return { outcome: 'unchanged', id };
    const path = `/cluster/${cluster.id}/task/${type}/${id}`;
    return { ...this.#write(`updates ${name} (${id}) of ${cluster.name}`, 'PUT', path, request), id };
  }

  /** The finalizer matches by name, and ignores the labels. Returns the task that it deleted. */
  deleteTask(cluster: WireCluster, object: Omit<TaskObject, 'uid'>): WireTask | undefined {
    const task = this.findTask(cluster, object);
    if (!task) return undefined;
    const path = `/cluster/${cluster.id}/task/${task.type}/${task.id}`;
    this.#write(`deletes ${task.name} (${task.id}) of ${cluster.name}`, 'DELETE', path);
    return task;
  }

  #deregister({ id, name }: WireCluster): void {
    this.#write(`deregisters ${name}`, 'DELETE', `/cluster/${id}`);
  }

  #write(description: string, method: string, path: string, body?: object): SyncResult {
    const reply = this.#manager.handle({ method, path: API_PREFIX + path, body: JSON.stringify(body) });
    const id = reply.location?.split('/').at(-1);
    const error = reply.status >= 400 ? reply.body : undefined;
    this.#onWrite?.(`${description} -> ${reply.status} ${error ?? id ?? ''}`);
    if (error !== undefined) return { outcome: 'failed', error };
    return { outcome: method === 'POST' ? 'created' : 'updated', id };
  }
}
