import { unescape } from 'node:querystring';
import { BackupHandlers } from './backups.ts';
import { serializeCluster } from './cluster-wire.ts';
import { ClusterHandlers } from './clusters.ts';
import type { SimulatorContext } from './context.ts';
import type { Cluster, Task } from './database.ts';
import { handleDryRun } from './dry-run.ts';
import type { Scheduler } from './scheduler.ts';
import { serializeTask } from './task-wire.ts';
import { TaskHandlers } from './tasks.ts';
import {
  API_PREFIX,
  EMPTY_REPLY,
  HttpError,
  buildErrorReply,
  buildJsonReply,
  type ApiReply,
  type ApiRequest,
} from './wire.ts';

interface RouteRequest {
  readonly query: URLSearchParams;
  readonly body: string | undefined;
  /** These look up the cluster or task in the path, and throw `HttpError` if it does not exist. */
  readonly getCluster: () => Cluster;
  readonly getTask: () => Task;
  readonly run: string;
}

/** Keyed by method. A handler that returns undefined responds with 200 and no body. */
type MethodHandlers = Readonly<Record<string, (call: RouteRequest) => ApiReply | undefined>>;

/** The first version that has each route. */
const FIRST_VERSION_BY_ROUTE: Readonly<Record<string, string>> = {
  'C/suspended/details': '3.6',
  'C/backups/schema': '3.7',
};

const buildCreatedReply = (path: string): ApiReply => ({
  status: 201,
  location: `${API_PREFIX}${path}`,
  body: '',
});

/** `C` stands for a cluster's path and `T` for a task's. */
function buildRouteTable(
  context: SimulatorContext,
  scheduler: Scheduler,
  clusters: ClusterHandlers,
  tasks: TaskHandlers,
): Map<string, MethodHandlers> {
  const { db, managerVersion, nodes } = context;
  const backups = new BackupHandlers(context);
  const table: Record<string, MethodHandlers> = {
    '/version': { GET: () => buildJsonReply({ version: managerVersion.version }) },
    '/clusters': {
      GET: () => buildJsonReply(clusters.list()),
      POST: ({ body }) => buildCreatedReply(`/cluster/${clusters.create(body)}`),
    },
    C: {
      GET: ({ getCluster }) => buildJsonReply(serializeCluster(getCluster(), managerVersion)),
      PUT: ({ getCluster, body }) => buildJsonReply(clusters.update(getCluster(), body)),
      DELETE: ({ getCluster, query }) => void clusters.delete(getCluster(), query),
    },
    'C/status': {
      GET: ({ getCluster }) => buildJsonReply(nodes.getStatus(getCluster(), managerVersion.version)),
    },
    'C/suspended': {
      GET: ({ getCluster }) => buildJsonReply(db.suspensions.has(getCluster().id)),
      PUT: ({ getCluster, body, query }) => scheduler.suspensions.handleRequest(getCluster().id, body, query),
    },
    'C/suspended/details': {
      GET({ getCluster }) {
        const suspension = db.suspensions.get(getCluster().id);
        return buildJsonReply({
          allow_task_type: suspension?.allowedType || undefined,
          suspended: !!suspension,
        });
      },
    },
    'C/tasks': {
      GET: ({ getCluster, query }) => buildJsonReply(tasks.list(getCluster(), query)),
      POST({ getCluster, body }) {
        const { clusterId, type, id } = tasks.create(getCluster(), body);
        return buildCreatedReply(`/cluster/${clusterId}/task/${type}/${id}`);
      },
    },
    'C/tasks/target': {
      GET: ({ getCluster, body }) => buildJsonReply(handleDryRun(context, getCluster(), body)),
    },
    'C/backups': { GET: ({ getCluster, query }) => backups.list(getCluster(), query) },
    'C/backups/files': { GET: ({ getCluster, query }) => backups.listFiles(getCluster(), query) },
    'C/backups/schema': {
      GET: ({ getCluster, query }) => buildJsonReply(backups.getSchema(getCluster(), query)),
    },
    T: {
      GET: ({ getTask }) => buildJsonReply(serializeTask(getTask(), managerVersion)),
      PUT: ({ getCluster, getTask, body }) => buildJsonReply(tasks.update(getCluster(), getTask(), body)),
      DELETE: ({ getTask }) => void tasks.delete(getTask()),
    },
    'T/start': { PUT: ({ getTask, query }) => void tasks.start(getTask(), query) },
    'T/stop': { PUT: ({ getTask, query }) => void tasks.stop(getTask(), query) },
    'T/history': { GET: ({ getTask, query }) => buildJsonReply(tasks.getHistory(getTask(), query)) },
    'T/run': {
      GET: ({ getCluster, getTask, run }) => buildJsonReply(tasks.getProgress(getCluster(), getTask(), run)),
    },
  };
  return new Map(Object.entries(table));
}

export function createRouter(
  context: SimulatorContext,
  scheduler: Scheduler,
): (request: ApiRequest) => ApiReply {
  const tasks = new TaskHandlers(context, scheduler);
  const clusters = new ClusterHandlers(context, tasks);
  const table = buildRouteTable(context, scheduler, clusters, tasks);

  return ({ method, path: target, body }) => {
    const [path = '', search] = target.split(/\?(.*)/s);
    if (path === '/ping') return { status: 204, body: '' };
    const apiPath = path.startsWith(`${API_PREFIX}/`) ? path.slice(API_PREFIX.length).replace(/\/$/, '') : '';
    const [, name, type, id = '', rest = ''] =
      /^\/cluster\/([^/]+)(?:\/task\/([^/]+)\/([^/]+))?(\/.*)?$/.exec(apiPath) ?? [];
    const key = name === undefined ? apiPath : `${type === undefined ? 'C' : 'T'}${rest}`;
    const methods =
      table.get(key) ??
      table.get(key.replace(/^T\/[^/]+$/, 'T/run').replace(/^C\/tasks\/[^/]+\/target$/, 'C/tasks/target'));
    if (!methods || !context.managerVersion.isAtLeast(FIRST_VERSION_BY_ROUTE[key] ?? '0.0')) {
      return buildErrorReply(404, `find endpoint for path ${path} - make sure api-url is correct`);
    }
    const handler = methods[method];
    if (!handler) return { status: 405, body: '' };
    const getCluster = (): Cluster => clusters.find(unescape(name ?? ''));
    const getTask = (): Task => tasks.find(getCluster(), type ?? '', id);
    try {
      return (
        handler({ query: new URLSearchParams(search), body, getCluster, getTask, run: rest.slice(1) }) ??
        EMPTY_REPLY
      );
    } catch (error) {
      if (error instanceof HttpError) return buildErrorReply(error.status, error.message);
      throw error;
    }
  };
}
