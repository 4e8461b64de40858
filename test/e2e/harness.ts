/** Harness of the end-to-end tests: a real API server for each file, and a Manager and daemons for each test. */
import { readFileSync } from 'node:fs';
import { type KubeServer, parseManifests } from '../../sandbox/kube/server.ts';
import { serveSimulator } from '../../sandbox/manager/server.ts';
import { ManagerSimulator } from '../../sandbox/manager/simulator.ts';
import { waitUntil } from '../../sandbox/wait.ts';
import { systemClock } from '../../src/util/clock.ts';
import { startDaemon } from '../helpers/cli.ts';
import {
  buildManagerClusterWithSecret,
  buildNamespace,
  buildScheduledTask,
  buildScyllaClusterWithSecret,
} from '../world/builders.ts';
import { DAILY } from '../world/fixtures.ts';
import { Sctool } from '../world/sctool.ts';

export const CONTROLLER_NAMESPACE = 'scylla-manager';
export const LOCK = 'scylla-manager-controller-lock';
export const STATE = 'scylla-manager-controller-state';
export const LEADING = /Caches are synced/;

const OWN_API_VERSION = 'manager-controller.io/v1alpha1';
const API_VERSIONS = {
  ScyllaCluster: 'scylla.scylladb.com/v1',
  ManagerCluster: OWN_API_VERSION,
  ManagerTask: OWN_API_VERSION,
  ManagerRestore: OWN_API_VERSION,
  Lease: 'coordination.k8s.io/v1',
};
const TIMEOUT_MS = 60_000;

export const readManifest = (path) =>
  parseManifests(readFileSync(new URL(`../../${path}`, import.meta.url), 'utf8'));
export const CRDS = readManifest('deploy/manifests/crds.yaml');

/** `ref` is `namespace/name`, or a name in the namespace `db`. */
const splitRef = (ref) => (ref.includes('/') ? ref.split('/') : ['db', ref]);

function getApiPath(kind, ref) {
  const [namespaceName, name] = splitRef(ref);
  const root = kind in API_VERSIONS ? `/apis/${API_VERSIONS[kind]}` : '/api/v1';
  return `${root}/namespaces/${namespaceName}/${kind.toLowerCase()}s/${name}`.replace(/\/$/, '');
}

/** These tests poll for a task while its cluster may still be unregistered, so that is no error here. */
class PollingSctool extends Sctool {
  listTasks(cluster) {
    return this.getCluster(cluster) ? super.listTasks(cluster) : [];
  }
}

export class E2eHarness {
  readonly manager = new ManagerSimulator({ clock: systemClock, random: Math.random, runDuration: 50 });
  readonly sctool = new PollingSctool(this.manager);
  /** Every request to Manager but a GET, as `METHOD path`. */
  readonly writes: string[] = [];
  managerUrl = '';
  readonly #daemons = [];
  readonly #namespaces = new Set(['db']);
  readonly kube: KubeServer;
  readonly kubeconfig: string;

  private constructor(kube, kubeconfig) {
    this.kube = kube;
    this.kubeconfig = kubeconfig;
  }

  /** Daemons use `kubeconfig` unless told otherwise. When the test ends they are killed, and its objects deleted. */
  static async open(t, kube: KubeServer, kubeconfig = kube.kubeconfig): Promise<E2eHarness> {
    const harness = new E2eHarness(kube, kubeconfig);
    const server = await serveSimulator(harness.manager);
    harness.managerUrl = server.url;
    harness.manager.onRequest(
      ({ method, path }) => method === 'GET' || harness.writes.push(`${method} ${path}`),
    );
    t.teardown(async () => {
      await Promise.all(harness.#daemons.map((daemon) => daemon.stop('SIGKILL')));
      await server.close();
      if (!t.passed) t.log(harness.getLogs());
      const kinds = ['ManagerRestore', 'ManagerTask', 'ManagerCluster', 'ScyllaCluster', 'Secret'];
      for (const namespaceName of [...harness.#namespaces, CONTROLLER_NAMESPACE]) {
        for (const kind of [...kinds, 'Event', 'Lease', 'ConfigMap'])
          await kube.request('DELETE', getApiPath(kind, `${namespaceName}/`));
      }
    });
    return harness;
  }

  /** Polls Manager every second. */
  start(flags = [], options = {}) {
    const isOverridden = (flag) => flags.some((item) => item.startsWith(`${flag.split('=')[0]}=`));
    const defaults = [
      `--kubeconfig=${this.kubeconfig}`,
      `--namespace=${CONTROLLER_NAMESPACE}`,
      '--poll-interval=1s',
    ];
    return this.spawn([...defaults.filter((flag) => !isOverridden(flag)), ...flags], options);
  }

  /** With exactly these arguments. Manager's URL goes in a variable. */
  spawn(args, { env = {}, ...options } = {}) {
    const daemon = startDaemon(args, {
      ...options,
      env: { MANAGER_CONTROLLER_MANAGER_URL: this.managerUrl, ...env },
    });
    this.#daemons.push(daemon);
    return daemon;
  }

  getLogs(): string {
    return this.#daemons.map((daemon) => daemon.getOutput()).join('\n--- next daemon ---\n');
  }

  /** Resolves to the first truthy result of `condition`. Rejects at once if it is falsy after a daemon has crashed. */
  waitUntil(condition, description) {
    const check = async () => {
      const result = await condition();
      if (!result && this.#daemons.some(({ child }) => child.exitCode === 1))
        throw new Error(`a daemon exited with code 1 while waiting for ${description}\n${this.getLogs()}`);
      return result;
    };
    return waitUntil(check, description, { timeout: TIMEOUT_MS, getDiagnostics: () => this.getLogs() });
  }

  /** Waits until the tasks of each named cluster have been listed `times` more, which shows that syncs went by. */
  async waitForPolls(times, ...names) {
    const remainingPolls = new Map(names.map((name) => [this.sctool.getCluster(name).id, times]));
    const stop = this.manager.onRequest(({ method, path }) => {
      const id = method === 'GET' && /\/cluster\/([^/]+)\/tasks/.exec(path)?.[1];
      if (remainingPolls.has(id)) remainingPolls.set(id, remainingPolls.get(id) - 1);
    });
    await this.waitUntil(
      () => [...remainingPolls.values()].every((count) => count <= 0),
      `${times} polls`,
    ).finally(stop);
  }

  async #request(method, path, body?) {
    const reply = await this.kube.request(method, path, body);
    if (reply.status >= 300) throw new Error(`${method} ${path}: ${JSON.stringify(reply.body)}`);
    return reply.body;
  }

  get(kind, ref) {
    return this.#request('GET', getApiPath(kind, ref));
  }

  patch(kind, ref, patch) {
    return this.#request('PATCH', getApiPath(kind, ref), patch);
  }

  remove(kind, ref) {
    return this.#request('DELETE', getApiPath(kind, ref));
  }

  /** Creates the objects in order, and their namespaces. Returns the last object as stored. */
  async createObjects(...objects) {
    let created;
    for (const object of objects) {
      const { namespace } = object.metadata;
      await this.kube.request('POST', '/api/v1/namespaces', buildNamespace(namespace));
      this.#namespaces.add(namespace);
      created = await this.#request('POST', getApiPath(object.kind, `${namespace}/`), object);
    }
    return created;
  }

  create(kind, ref, { metadata = {}, ...fields }) {
    const [namespace, name] = splitRef(ref);
    const apiVersion = API_VERSIONS[kind] ?? 'v1';
    return this.createObjects({ apiVersion, kind, metadata: { ...metadata, namespace, name }, ...fields });
  }

  putScyllaCluster(ref, spec = { backups: [DAILY] }, metadata = {}) {
    const [namespace, name] = splitRef(ref);
    return this.createObjects(...buildScyllaClusterWithSecret(name, spec, { ...metadata, namespace }));
  }

  /** At the host `NAME.test`, so that each is a different database. */
  putManagerCluster(ref, spec = {}, metadata = {}) {
    const [namespace, name] = splitRef(ref);
    return this.createObjects(
      ...buildManagerClusterWithSecret(name, { host: `${name}.test`, ...spec }, { ...metadata, namespace }),
    );
  }

  putBackupTask(ref, clusterRef, spec = {}) {
    const [namespace, name] = splitRef(ref);
    const backup = { location: DAILY.location };
    return this.createObjects(buildScheduledTask(name, { clusterRef, backup, ...spec }, { namespace }));
  }

  /** Waits for a condition of the present generation to have these fields, and gives the object. */
  waitForCondition(kind, ref, type, expected = { status: 'True' }) {
    return this.waitUntil(
      async () => {
        const object = await this.get(kind, ref);
        const found = findCondition(object, type);
        const current = object.status?.observedGeneration === object.metadata.generation;
        return current && Object.entries(expected).every(([key, value]) => found?.[key] === value) && object;
      },
      `${kind} ${ref} to have ${type} ${JSON.stringify(expected)}`,
    );
  }

  /** Waits for a ScyllaCluster's status to show each of its tasks in Manager, and gives the object. */
  waitForSync(ref) {
    return this.waitUntil(async () => {
      const object = await this.get('ScyllaCluster', ref);
      const { spec, status } = object;
      const isListed = (key) =>
        (status[key] ?? []).filter(({ id }) => id).length === (spec[key] ?? []).length;
      return status?.managerId && isListed('backups') && isListed('repairs') && object;
    }, `ScyllaCluster ${ref} to be reconciled`);
  }

  async listEvents(namespaceName = 'db') {
    return (await this.get('Event', `${namespaceName}/`)).items;
  }

  waitForEvent(reason, namespaceName = 'db') {
    return this.waitUntil(
      async () => (await this.listEvents(namespaceName)).find((event) => event.reason === reason),
      `an Event ${reason}`,
    );
  }

  /** By the API server's own count, which takes in writes that change nothing. */
  async countStatusWrites() {
    const { body } = await this.kube.request('GET', '/metrics');
    const lines = body.match(
      /^apiserver_request_total\{.*resource="(manager|scylla)\w+".*subresource="status".*$/gm,
    );
    return (lines ?? []).reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  }
}

export const findCondition = (object, type) => object.status?.conditions?.find((item) => item.type === type);

export async function fetchText(url) {
  const response = await fetch(url);
  return { status: response.status, text: await response.text() };
}
