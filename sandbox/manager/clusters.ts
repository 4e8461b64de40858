import {
  parseCluster,
  serializeCluster,
  serializeListedCluster,
  validateCluster,
  type ClusterRequest,
} from './cluster-wire.ts';
import type { SimulatorContext } from './context.ts';
import type { Cluster, Properties } from './database.ts';
import { formatUnreachableError } from './nodes.ts';
import { parseSchedule } from './schedule.ts';
import { toStoredLabels } from './task-wire.ts';
import type { TaskHandlers } from './tasks.ts';
import {
  NIL_ID,
  createInternalError,
  parseBooleanParameter,
  createBadRequestError,
  isId,
  createNotFoundError,
  parseId,
  quote,
  withErrorPrefix,
} from './wire.ts';

/** Each health check, and its schedule before 3.7. */
const HEALTH_CHECKS = { cql: '@every 15s', rest: '@every 1m0s', alternator: '@every 15s' };

/** The cluster endpoints. Methods return the response body, or throw `HttpError`. */
export class ClusterHandlers {
  readonly #context: SimulatorContext;
  readonly #tasks: TaskHandlers;

  constructor(context: SimulatorContext, tasks: TaskHandlers) {
    this.#context = context;
    this.#tasks = tasks;
  }

  find(idOrName: string): Cluster {
    const { db } = this.#context;
    const cluster = db.clusters.get(
      isId(idOrName) ? parseId(idOrName) : (db.clusterIdsByName.get(idOrName) ?? ''),
    );
    if (!cluster) throw createNotFoundError(`load cluster ${quote(idOrName)}`);
    return cluster;
  }

  list(): object[] {
    const { db, managerVersion } = this.#context;
    const sorted = [...db.clusters.values()].sort((a, b) => (a.id < b.id ? -1 : 1));
    return sorted.map((cluster) => serializeListedCluster(cluster, managerVersion));
  }

  /** Returns the ID. An ID that is in use overwrites its cluster. */
  create(body: string | undefined): string {
    const { db, managerVersion, generateId: newId } = this.#context;
    const request = parseCluster(body, managerVersion);
    const id = request.settings.id === NIL_ID ? newId() : request.settings.id;
    const existed = db.clusters.has(id);
    withErrorPrefix('create cluster', () => {
      this.#put(id, request);
      if (!existed) this.#addAutomaticTasks(id, request.withoutRepair);
    });
    return id;
  }

  update({ id }: Cluster, body: string | undefined): object {
    const { managerVersion } = this.#context;
    const request = parseCluster(body, managerVersion);
    withErrorPrefix(`update cluster ${quote(id)}`, () => this.#put(id, request));
    const echo = serializeCluster({ ...request.settings, id }, managerVersion);
    return { ...echo, ...request.secrets, without_repair: request.withoutRepair || undefined };
  }

  /** Removes the credentials named in `query`, or the cluster if `query` names none that this version supports. */
  delete(cluster: Cluster, query: URLSearchParams): void {
    const { db, managerVersion } = this.#context;
    const [cql, tls] = [
      parseBooleanParameter(query, 'cql_creds'),
      parseBooleanParameter(query, 'ssl_user_cert'),
    ];
    const alternator = managerVersion.isAtLeast('3.7') && parseBooleanParameter(query, 'alternator_creds');
    if (cql) delete cluster.credentials.cql;
    if (tls) delete cluster.credentials.tls;
    if (alternator) delete cluster.credentials.alternator;
    if (cql || tls || alternator) return;
    db.clusters.delete(cluster.id);
    db.clusterIdsByName.delete(cluster.name);
    for (const task of db.listTasks(cluster.id)) if (!task.deleted) this.#tasks.delete(task);
  }

  #put(id: string, request: ClusterRequest): void {
    const { db } = this.#context;
    const { settings } = request;
    const credentials = withErrorPrefix('invalid cluster', () => validateCluster(request));
    if ((db.clusterIdsByName.get(settings.name) ?? id) !== id) {
      throw createBadRequestError(
        `check for cluster name conflict: name ${quote(settings.name)} is already taken`,
      );
    }
    const old = db.clusters.get(id);
    db.clusters.set(id, {
      ...settings,
      id,
      labels: toStoredLabels(settings.labels),
      credentials: { ...old?.credentials, ...credentials },
      knownHost: this.#discoverHost(settings, old),
    });
    if (old) db.clusterIdsByName.delete(old.name);
    if (settings.name) db.clusterIdsByName.set(settings.name, id);
  }

  #discoverHost({ host, port, authToken }: ClusterRequest['settings'], old: Cluster | undefined): string {
    const { nodes, managerVersion } = this.#context;
    const unchanged = old?.host === host && old.port === port && old.authToken === authToken;
    if (unchanged && managerVersion.isAtLeast('3.7')) return old.knownHost;
    const reachableHost = [host, old?.knownHost ?? ''].find((candidate) =>
      nodes.isReachable(candidate, authToken),
    );
    if (reachableHost === undefined) throw createInternalError(formatUnreachableError(port));
    return reachableHost;
  }

  #addAutomaticTasks(id: string, withoutRepair: boolean): void {
    const addTask = (type: string, name: string, schedule: object, properties: Properties): void => {
      const parsed = parseSchedule({ ...schedule, timezone: 'UTC' });
      this.#tasks.add(id, type, { name, labels: undefined, enabled: true, schedule: parsed, properties });
    };
    withErrorPrefix(`add automatically scheduled health check for cluster ${id}`, () => {
      for (const [mode, old] of Object.entries(HEALTH_CHECKS)) {
        addTask(
          'healthcheck',
          mode,
          { cron: this.#context.managerVersion.isAtLeast('3.7') ? '* * * * *' : old },
          { mode },
        );
      }
    });
    if (!withoutRepair) addTask('repair', 'all-weekly', { cron: '0 23 * * SAT', num_retries: 3 }, {});
  }
}
