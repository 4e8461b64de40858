/** Uses the built daemon and commands as an operator would, between a real API server and the Manager simulator. */
import { copyFileSync, readFileSync } from 'node:fs';
import { Agent } from 'node:https';
import { join } from 'node:path';
import axios from 'axios';
import { parseManifests } from '../../sandbox/kube/server.ts';
import { serveSimulator } from '../../sandbox/manager/server.ts';
import { ManagerSimulator } from '../../sandbox/manager/simulator.ts';
import { waitUntil } from '../../sandbox/wait.ts';
import { systemClock } from '../../src/util/clock.ts';
import { createAuthority } from '../helpers/certs.ts';
import { runCli, startDaemon } from '../helpers/cli.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { listKeyFacts, listMetricFacts } from './facts.ts';
import { SEEDED_SOURCE } from '../world/fixtures.ts';

const NAMESPACED_API_PATH = '/apis/manager-controller.io/v1alpha1/namespaces/db';
const LEASE = '/apis/coordination.k8s.io/v1/namespaces/scylla-manager/leases/scylla-manager-controller-lock';
const MANIFESTS = readFileSync(new URL('installation.yaml', import.meta.url), 'utf8');
const PROBES = [
  ...['/healthz', '/healthz/ping', '/healthz/leadership', '/readyz', '/readyz/ping', '/readyz/lease'],
  ...['/readyz/informers', '/readyz/webhook', '/readyz?verbose', '/readyz?exclude=lease'],
];

export class Tour {
  manager = new ManagerSimulator({ clock: systemClock, random: Math.random, runDuration: 300 });
  #authority = createAuthority();

  static async open(t, kube) {
    const tour = new Tour();
    const server = await serveSimulator(tour.manager);
    const certDir = createTempDirectory(t);
    t.teardown(async () => {
      await tour.daemon?.stop('SIGKILL');
      await server.close();
    });
    const { certFile, keyFile } = tour.#authority.issue('webhook');
    copyFileSync(certFile, join(certDir, 'tls.crt'));
    copyFileSync(keyFile, join(certDir, 'tls.key'));
    const connection = [`--kubeconfig=${kube.kubeconfig}`, `--manager-url=${server.url}`];
    return Object.assign(tour, { kube, certDir, connection });
  }

  #waitUntil(condition, description) {
    return waitUntil(condition, description, { getDiagnostics: () => this.daemon.getOutput() });
  }

  #waitForCondition(path, type) {
    return this.#waitUntil(async () => {
      const { body } = await this.kube.request('GET', `${NAMESPACED_API_PATH}/${path}`);
      return body.status?.conditions?.some(
        (candidate) => candidate.type === type && candidate.status === 'True',
      );
    }, `${path} to be ${type}`);
  }

  #getTask(name) {
    const { id } = this.manager.call('GET', '/clusters').find((cluster) => cluster.name === 'db/vm');
    const task = this.manager
      .call('GET', `/cluster/${id}/tasks?all=true`)
      .find((candidate) => candidate.name === name);
    return { ...task, path: `/cluster/${id}/task/${task.type}/${task.id}` };
  }

  /** The exit code, and the keys of what it printed. */
  async #runCommand(title, [name, ...args], input) {
    const connection = name === 'validate' ? [] : this.connection;
    const { code, stdout, stderr } = await runCli([name, ...args, ...connection, '-o', 'json'], { input });
    if (!stdout) throw new Error(`${title} printed nothing: ${stderr}`);
    return [`${title} exits ${code}`, ...listKeyFacts(name, JSON.parse(stdout))];
  }

  async #start() {
    this.daemon = startDaemon([
      ...this.connection,
      '--namespace=scylla-manager',
      '--poll-interval=1s',
      '--readiness-poll-interval=200ms',
      '--leader-election-retry-period=500ms',
      `--webhook-cert-dir=${this.certDir}`,
    ]);
    await this.daemon.waitForLog(/Caches are synced/);
  }

  /** Leaves a daemon running, after a backup, a failure, a restore, a deletion and a repair of drift. */
  async install() {
    const { kube, manager } = this;
    const namespaces = ['db', 'scylla-manager'].map((name) => ({
      apiVersion: 'v1',
      kind: 'Namespace',
      metadata: { name },
    }));
    const crds = parseManifests((await runCli(['crds'])).stdout);
    await kube.apply([...crds, ...namespaces, ...parseManifests(MANIFESTS)]);
    manager.failRuns(({ name }) => name === 'broken', 'disk full');
    const facts = await this.#runCommand('plan with changes', ['plan']);

    await this.#start();
    for (const name of ['nightly', 'broken', 'deleted'])
      await this.#waitForCondition(`managertasks/${name}`, 'Ready');
    facts.push(
      ...(await this.#runCommand('a run that succeeds', ['run', '-n', 'db', 'nightly', '--wait'])),
      ...(await this.#runCommand('a run that fails', ['run', '-n', 'db', 'broken', '--wait'])),
    );

    // The repair deadline is evaluated only after a complete repair.
    await this.#runCommand('a repair', ['run', '-n', 'db', 'prod/weekly', '--wait']);

    const { tag } = manager.seedSnapshot({ location: 's3:archive' });
    for (const { host } of manager.call('GET', '/clusters')) manager.connectCql(host).dropEverything();
    await kube.request('POST', `${NAMESPACED_API_PATH}/managerrestores`, {
      apiVersion: 'manager-controller.io/v1alpha1',
      kind: 'ManagerRestore',
      metadata: { name: 'recover' },
      spec: {
        clusterRef: { kind: 'ScyllaCluster', name: 'prod' },
        location: ['s3:archive'],
        source: SEEDED_SOURCE,
        snapshotTag: tag,
        content: 'SchemaAndTables',
      },
    });
    await kube.request('DELETE', `${NAMESPACED_API_PATH}/managertasks/deleted`);
    // The first repair is refused, so that a retry is counted too.
    manager.inject({
      match: ({ method, path }) => method === 'PUT' && path.includes('/task/backup/'),
      status: 500,
      times: 1,
    });
    const { path } = this.#getTask('nightly');
    manager.call('PUT', path, { ...manager.call('GET', path), enabled: false });
    await this.#waitForCondition('managerrestores/recover', 'Complete');
    await this.#waitForCondition('managerclusters/vm', 'Reachable');
    await this.#waitUntil(
      () => this.#getTask('nightly').enabled && !this.#getTask('deleted').enabled,
      'the tasks to settle',
    );
    return facts;
  }

  async runCommands() {
    const { manager } = this;
    const legacy = manager.call('POST', '/clusters', {
      name: 'legacy',
      host: 'legacy.test',
      auth_token: 'token-of-legacy',
    });
    for (const id of [legacy, manager.call('GET', '/clusters').find(({ name }) => name === 'db/vm').id]) {
      manager.call('POST', `/cluster/${id}/tasks`, {
        type: 'backup',
        name: 'by-hand',
        enabled: true,
        schedule: { cron: '0 12 * * *' },
        properties: { location: ['s3:old'], retention: 3 },
      });
    }
    const edited = MANIFESTS.replaceAll('retention: 7', 'retention: 2').replace('token-of-vm', 'rotated');
    const misspelt = MANIFESTS.replace('numRetries', 'numRetrys');
    const results = await Promise.all([
      this.#runCommand('status', ['status', '--timeline']),
      this.#runCommand('status --check with a failing task', ['status', '--check']),
      this.#runCommand('plan of an edit', ['plan', '-f', '-'], edited),
      this.#runCommand('plan with nothing to change', ['plan', '-n', 'scylla-manager']),
      this.#runCommand('import', ['import', '-n', 'db', '--include-secrets']),
      this.#runCommand('validate of good manifests', ['validate', '-'], MANIFESTS),
      this.#runCommand('validate of a misspelt field', ['validate', '-'], misspelt),
    ]);
    return results.flat();
  }

  async requestRoutes() {
    const { daemon } = this;
    const http = axios.create({
      proxy: false,
      validateStatus: null,
      httpsAgent: new Agent({ ca: this.#authority.cert }),
    });
    const get = async (origin, path) => `GET ${path} answers ${(await http.get(origin + path)).status}`;
    const object = parseManifests(MANIFESTS).find(({ kind }) => kind === 'ManagerTask');
    const kind = { group: 'manager-controller.io', version: 'v1alpha1', kind: 'ManagerTask' };
    const review = await http.post(`${await daemon.webhookUrl()}/validate`, {
      apiVersion: 'admission.k8s.io/v1',
      kind: 'AdmissionReview',
      request: { uid: '1', operation: 'CREATE', kind, object },
    });
    const health = await daemon.getHealthUrl();
    return [
      `POST /validate answers ${review.status}, allowed: ${review.data.response?.allowed}`,
      await get(await daemon.getMetricsUrl(), '/metrics'),
      ...(await Promise.all(PROBES.map((path) => get(health, path)))),
    ];
  }

  async scrapeMetrics() {
    return listMetricFacts(await (await fetch(`${await this.daemon.getMetricsUrl()}/metrics`)).text());
  }

  /** Ends with no daemon running. */
  async runEndings() {
    const facts = [];
    for (const signal of ['SIGTERM', 'SIGINT', 'SIGABRT']) {
      facts.push(`the daemon exits ${(await this.daemon.stop(signal)).code} on ${signal}`);
      await this.#start();
    }
    const spec = { holderIdentity: 'another', renewTime: new Date().toISOString().replace('Z', '000Z') };
    await this.kube.request('PATCH', LEASE, { spec });
    await this.#waitUntil(() => this.daemon.child.exitCode !== null, 'the daemon to give up the Lease');
    facts.push(`the daemon exits ${this.daemon.child.exitCode} on losing the Lease`);

    const waiting = startDaemon(['run', '-n', 'db', 'nightly', '--wait', ...this.connection]);
    await waiting.waitForLog(/Requested a run/);
    return [...facts, `an interrupted command exits ${(await waiting.stop('SIGINT')).code}`];
  }
}
