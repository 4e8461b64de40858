/** Logs the simulator's write requests and run results in readable form. */
import { escapeControlCharacters } from '../../src/util/text.ts';
import type { HttpExchange, ManagerSimulator } from '../manager/simulator.ts';
import { API_PREFIX } from '../manager/wire.ts';

interface NamedEntity {
  readonly id: string;
  readonly name: string;
  readonly type?: string;
}

/** Keyed by method and path, without IDs and the task type. */
const VERBS: Readonly<Record<string, string>> = {
  'POST clusters': 'registered',
  'PUT cluster': 'updated',
  'DELETE cluster': 'deregistered',
  'POST cluster/tasks': 'created',
  'PUT cluster/task': 'updated',
  'DELETE cluster/task': 'deleted',
  'PUT cluster/task/start': 'started',
  'PUT cluster/task/stop': 'stopped',
};

export function logSimulatorActivity(simulator: ManagerSimulator, writeLine: (line: string) => void): void {
  /** Cached, since a deleted cluster or task can no longer be looked up. */
  const titles = new Map<string, string>();
  const refreshTitles = (): void => {
    for (const cluster of simulator.call('GET', '/clusters') as NamedEntity[]) {
      titles.set(cluster.id, cluster.name);
      for (const task of simulator.call('GET', `/cluster/${cluster.id}/tasks?all=true`) as NamedEntity[])
        titles.set(task.id, `${task.type} "${task.name}" of ${cluster.name}`);
    }
  };

  const describeExchange = ({ method, path, body, status }: HttpExchange): string => {
    const { pathname, searchParams } = new URL(path.slice(API_PREFIX.length), 'http://manager');
    const [, root, clusterId = '', subresource, , taskId, action] = pathname.split('/');
    const verb = VERBS[`${method} ${[root, subresource, action].filter(Boolean).join('/')}`];
    if (!verb || status >= 300 || status === 0) return `${method} ${path} answered ${status}`;
    refreshTitles();
    if (method !== 'POST') {
      const actionLabel = searchParams.get('disable') === 'true' ? 'disabled' : verb;
      return `${actionLabel} ${titles.get(taskId ?? clusterId) ?? path}`;
    }
    const { name, type } = JSON.parse(body ?? '{}') as NamedEntity;
    return subresource ? `${verb} ${type} "${name}" of ${titles.get(clusterId)}` : `${verb} cluster ${name}`;
  };

  simulator.onRequest((exchange) => {
    if (exchange.method !== 'GET') writeLine(escapeControlCharacters(describeExchange(exchange)));
  });
  simulator.onRun(({ taskId, status, cause }) => {
    if (status !== 'RUNNING')
      writeLine(
        escapeControlCharacters(`${titles.get(taskId)} ended: ${cause ? `${status}, ${cause}` : status}`),
      );
  });
}
