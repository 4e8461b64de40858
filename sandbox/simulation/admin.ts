/** A simulated administrator who modifies Manager directly, bypassing the controller. */
import { API_PREFIX } from '../manager/wire.ts';
import type { SimulationContext } from './context.ts';
import { getManagerName } from './history.ts';
import { LOCATION } from './manifests.ts';
import type { RunOracle } from './run-oracle.ts';
import { CRONS } from './schedules.ts';
import type { SeededRandom } from './seeded-random.ts';
import { CLUSTERS, TASK_NAMES } from './users.ts';
import {
  type WireCluster,
  getRetentionCount,
  listManagerClusters,
  listStoredTasks,
  MANUAL_LABEL,
  MANUAL_PROPERTY,
  MANUAL_TOKEN,
  type WireTask,
} from './wire.ts';

export class ManagerAdmin {
  readonly #context: SimulationContext;
  readonly #runOracle: RunOracle;
  readonly #rng: SeededRandom;
  #serial = 0;

  constructor(context: SimulationContext, runOracle: RunOracle) {
    this.#context = context;
    this.#runOracle = runOracle;
    this.#rng = context.createRng('admin');
  }

  performRandomAction(): void {
    const { manager } = this.#context;
    const rng = this.#rng;
    const cluster = rng.pick(listManagerClusters(manager));
    if (!cluster || rng.nextBoolean(0.05)) return this.#registerCluster();
    const task = rng.pick(listStoredTasks(manager, cluster).filter(({ type }) => type !== 'restore'));
    if (task && rng.nextBoolean(0.65)) this.#changeTask(cluster, task);
    else this.#changeCluster(cluster);
  }

  #registerCluster(): void {
    const name = this.#rng.nextBoolean(0.5) ? getManagerName(this.#rng.pick(CLUSTERS)) : 'by-hand';
    this.#sendRequest(`registers ${name}`, 'POST', '/clusters', {
      name,
      host: 'hand.example',
      without_repair: true,
    });
  }

  #changeCluster({ id, name }: WireCluster): void {
    const path = `/cluster/${id}`;
    const put = (description: string, changes: object): void =>
      this.#sendRequest(`${description} ${name}`, 'PUT', path, { ...cluster, ...changes });
    const cluster = this.#context.manager.call('GET', path) as WireCluster;
    const serial = ++this.#serial;
    const taskName = this.#rng.pick(['backup-by-hand', TASK_NAMES[0]]);
    const backup = {
      type: 'backup',
      name: taskName,
      enabled: true,
      schedule: { cron: this.#rng.pick(CRONS) },
      properties: { location: [LOCATION], retention: 2 },
    };
    this.#rng.runWeightedAction([
      [4, () => this.#sendRequest(`adds ${taskName} to ${name}`, 'POST', `${path}/tasks`, backup)],
      [2, () => put('labels', { labels: { ...cluster.labels, [MANUAL_LABEL]: `t${serial}` } })],
      [2, () => put('sets a port on', { port: 10_000 + serial })],
      // Manager never returns a password, so the controller could not detect that a declared one was overwritten.
      [
        cluster.host.endsWith('.svc') ? 1 : 0,
        () => put('sets a login on', { username: 'by-hand', password: 'by-hand' }),
      ],
      [1, () => put('changes the token of', { auth_token: MANUAL_TOKEN })],
      [1, () => put(`gives the name renamed-${serial} to`, { name: `renamed-${serial}` })],
      [1, () => this.#sendRequest(`deletes ${name}`, 'DELETE', path)],
    ]);
  }

  #changeTask(cluster: WireCluster, task: WireTask): void {
    const { id, type, name, enabled, labels, schedule, properties } = task;
    const path = `/cluster/${cluster.id}/task/${type}/${id}`;
    const title = `${name} (${id}) of ${cluster.name}`;
    const put = (description: string, changes: object): void =>
      this.#sendRequest(`${description} ${title}`, 'PUT', path, {
        name,
        enabled,
        labels,
        schedule,
        properties,
        ...changes,
      });
    const setRetention = (retention: number): void => {
      put(`sets retention ${retention} on`, { properties: { ...properties, retention } });
      this.#context.history.manualRetentionIds.add(id);
      this.#runOracle.approveRetention(cluster.id, id);
    };
    const serial = ++this.#serial;
    const remove = (): void => {
      this.#sendRequest(`deletes ${title}`, 'DELETE', path);
      this.#runOracle.approveRetention(cluster.id, id);
    };
    this.#rng.runWeightedAction([
      [type === 'backup' ? 4 : 0, () => setRetention(getRetentionCount(task) + 3)],
      [type === 'backup' ? 1 : 0, () => setRetention(1)],
      [2, () => put('reschedules', { schedule: { ...schedule, cron: '0 7 * * *' } })],
      [2, () => put(enabled ? 'disables' : 'enables', { enabled: !enabled })],
      [1, () => put('labels', { labels: { ...labels, [MANUAL_LABEL]: `t${serial}` } })],
      [1, () => put('adds a property to', { properties: { ...properties, [MANUAL_PROPERTY]: serial } })],
      [1, () => put(`gives the name renamed-${serial} to`, { name: `renamed-${serial}` })],
      [2, () => this.#sendRequest(`starts ${title}`, 'PUT', `${path}/start`)],
      [1, remove],
    ]);
  }

  #sendRequest(description: string, method: string, path: string, body?: object): void {
    const { manager, history } = this.#context;
    const reply = manager.handle({ method, path: API_PREFIX + path, body: JSON.stringify(body) });
    const id = reply.location?.split('/').at(-1);
    if (id && method === 'POST') history.manuallyCreatedIds.add(id);
    this.#context.incrementCounter(reply.status < 400 ? 'hand edit' : 'manual edit rejected');
    this.#context.addTrace(
      'admin',
      `${description} -> ${reply.status} ${reply.status < 400 ? (id ?? '') : reply.body}`,
    );
  }
}
