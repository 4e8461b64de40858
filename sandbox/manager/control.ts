/** The routes under `/_sim/`, through which users and other processes inject faults. README.md lists them. */
import { getErrorMessage } from '../../src/util/text.ts';
import { DAY, HOUR, SECOND } from '../../src/util/time.ts';
import { listManifestFiles } from './bucket-files.ts';
import { runCql } from './cqlsh.ts';
import type { Properties } from './database.ts';
import type { ManagerSimulator } from './simulator.ts';
import { formatTag, getLocations, type Snapshot } from './snapshots.ts';
import {
  API_PREFIX,
  buildErrorReply,
  buildJsonReply,
  createBadRequestError,
  HttpError,
  parseBooleanParameter,
  quote,
  type ApiReply,
} from './wire.ts';

export const CONTROL_PREFIX = '/_sim/';

function getRequiredParameter(query: URLSearchParams, name: string): string {
  const value = query.get(name);
  if (!value) throw createBadRequestError(`the query needs "${name}"`);
  return value;
}

export function parseMilliseconds(name: string, text: string): number {
  if (!/^\d+$/.test(text))
    throw createBadRequestError(`${name} must be a whole number of milliseconds, not ${quote(text)}`);
  return Number(text);
}

export function createControlHandler(simulator: ManagerSimulator): (method: string, url: URL) => ApiReply {
  const hangRemovers: (() => void)[] = [];
  const failureRemovers: (() => void)[] = [];
  const removeAll = (removers: (() => void)[]): void => removers.splice(0).forEach((remove) => remove());

  const resolveClusterId = (idOrName: string): string => {
    const clusters = simulator.call('GET', '/clusters') as { id: string; name: string }[];
    const cluster = clusters.find(({ id, name }) => idOrName === id || idOrName === name);
    if (!cluster) throw new HttpError(404, `no cluster has the ID or name ${quote(idOrName)}`);
    return cluster.id;
  };

  /** Targets the first backup task of `cluster`, or an `id` that need not be registered in Manager. */
  function resolveBackupTarget(query: URLSearchParams): Partial<Snapshot> & { location: string } {
    if (query.has('id'))
      return {
        clusterId: getRequiredParameter(query, 'id'),
        location: getRequiredParameter(query, 'location'),
      };
    const id = resolveClusterId(getRequiredParameter(query, 'cluster'));
    const tasks = simulator.call('GET', `/cluster/${id}/tasks?all=true`) as {
      id: string;
      type: string;
      properties: Properties;
    }[];
    const backup = tasks.find(({ type }) => type === 'backup');
    const [location] = getLocations(backup?.properties);
    if (!location) throw createBadRequestError('that cluster has no backup task');
    return { clusterId: id, taskId: backup?.id, location };
  }

  const routes: Record<string, (query: URLSearchParams) => unknown> = {
    'GET stats': () => ({ ...simulator.stats, ...simulator.getCounts() }),
    'GET snapshots': () => simulator.listSnapshots(),
    'GET manifests': (query) =>
      simulator
        .listSnapshots()
        .filter(({ location }) => location === getRequiredParameter(query, 'location'))
        .flatMap(listManifestFiles)
        .map(({ path, content }) => `${path} ${content.toString('base64')}\n`)
        .join(''),
    'POST nightly'(query) {
      const backup = resolveBackupTarget(query);
      for (const days of [2, 1, 0]) {
        let time = Date.parse(simulator.getDateHeader()) - days * DAY - 2 * HOUR;
        while (simulator.listSnapshots().some(({ tag }) => tag === formatTag(time))) time -= SECOND;
        simulator.seedSnapshot({ ...backup, time });
      }
    },
    'POST cql'(query) {
      const [host, script] = [getRequiredParameter(query, 'host'), getRequiredParameter(query, 'script')];
      try {
        return runCql(simulator.connectCql(host), script);
      } catch (error) {
        throw createBadRequestError(getErrorMessage(error));
      }
    },
    'POST empty': (query) => simulator.emptyDatabase(getRequiredParameter(query, 'host')),
    'POST replace': (query) => simulator.replaceDatabase(getRequiredParameter(query, 'host')),
    'POST restart': () => simulator.restart(),
    'POST wipe': () => simulator.wipe(),
    'POST down': (query) => void (simulator.down = parseBooleanParameter(query, 'value', true)),
    'DELETE down': () => void (simulator.down = false),
    'POST latency': (query) =>
      void (simulator.latency = parseMilliseconds('ms', getRequiredParameter(query, 'ms'))),
    'POST runs': (query) =>
      void (simulator.runDuration = parseMilliseconds('ms', getRequiredParameter(query, 'ms'))),
    'POST hang'(query) {
      const prefix = `${API_PREFIX}/cluster/${resolveClusterId(getRequiredParameter(query, 'cluster'))}`;
      hangRemovers.push(simulator.inject({ match: ({ path }) => path.startsWith(prefix), hang: true }));
    },
    'POST slow'(query) {
      const prefix = `${API_PREFIX}/cluster/${resolveClusterId(getRequiredParameter(query, 'cluster'))}`;
      const delay = parseMilliseconds('ms', getRequiredParameter(query, 'ms'));
      hangRemovers.push(
        simulator.inject({ match: ({ method, path }) => method !== 'GET' && path.startsWith(prefix), delay }),
      );
    },
    'DELETE hang': () => removeAll(hangRemovers),
    'POST fail'(query) {
      const cluster = query.get('cluster');
      const criteria = {
        clusterId: cluster && resolveClusterId(cluster),
        type: query.get('type'),
        name: query.get('task'),
      };
      const keys = (['clusterId', 'type', 'name'] as const).filter((key) => criteria[key]);
      failureRemovers.push(
        simulator.failRuns(
          (task) => keys.every((key) => task[key] === criteria[key]),
          getRequiredParameter(query, 'cause'),
        ),
      );
    },
    'DELETE fail': () => removeAll(failureRemovers),
  };

  return (method, { pathname, searchParams }) => {
    const route = routes[`${method} ${pathname.slice(CONTROL_PREFIX.length)}`];
    if (!route)
      return buildErrorReply(404, `no such control route; there are: ${Object.keys(routes).join(', ')}`);
    try {
      const result = route(searchParams);
      return typeof result === 'string' ? { status: 200, body: result } : buildJsonReply(result ?? {});
    } catch (error) {
      if (error instanceof HttpError) return buildErrorReply(error.status, error.message);
      throw error;
    }
  };
}
