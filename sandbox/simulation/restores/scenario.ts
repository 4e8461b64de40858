/**
 * One seed of the restore scenario: a backup with a low retention, and users who create, delete, retry and resume
 * restores of its snapshots, while runs fail and the controller is killed at random calls.
 */
import { type KubeObject, type Resource, SECRETS } from '../../../src/clientset/types.ts';
import { MINUTE, SECOND } from '../../../src/util/time.ts';
import { FakeClock } from '../../fake-clock.ts';
import { ManagerSimulator } from '../../manager/simulator.ts';
import { buildSnapshotContents } from '../../manager/snapshots.ts';
import { MemoryKube } from '../../memory-kube/memory-kube.ts';
import { getDefaultSettings } from '../../settings.ts';
import { CrashingController } from '../crashing-controller.ts';
import { SeededRandom } from '../seeded-random.ts';
import { RestoreOracle, type RestoreRequest, type RestoreRequestStatus } from './oracle.ts';

const STEP_COUNT = 30;
const GROUP = 'manager-controller.io';
const RUN_REQUEST_ANNOTATION = `${GROUP}/run-requested-at`;
const NAMESPACE = 'db';
const OTHER_NAMESPACE = 'tenant';
const LOCATION = 's3:backups';
const FOREIGN_CLUSTER_ID = '0b5f4a52-6c1e-4a0e-9d53-3f1f0c7a9e11';
const SETTINGS = {
  ...getDefaultSettings('home'),
  orphanGracePeriod: MINUTE,
  pollInterval: 30 * SECOND,
  managerWriteTimeout: 10 * SECOND,
};

type StoredResource = KubeObject & { readonly spec: object; readonly status?: RestoreRequestStatus };

/** The fields of a restore that select its snapshot, and what the oracle expects of them. */
type SnapshotChoice = Partial<Pick<RestoreRequest, 'sourceId' | 'isByTime' | 'isForbidden'>> & {
  readonly fields: object;
};

const getResource = (kind: string): Resource<StoredResource> => ({
  apiVersion: `${GROUP}/v1alpha1`,
  kind,
  plural: `${kind.toLowerCase()}s`,
});
const RESTORES = getResource('ManagerRestore');
const buildClusterRef = (name: string): object => ({ kind: 'ManagerCluster', name });

class RestoreScenario {
  readonly #clock = new FakeClock();
  readonly #kube = new MemoryKube({ clock: this.#clock });
  readonly #manager = new ManagerSimulator({ clock: this.#clock, runDuration: 40 * SECOND });
  readonly #rng: SeededRandom;
  readonly oracle = new RestoreOracle(
    this.#manager,
    this.#clock,
    ({ name }) => this.#kube.get(RESTORES, NAMESPACE, name)?.status,
  );
  readonly #controller: CrashingController;
  #isFailing = false;

  constructor(seed: number) {
    this.#rng = new SeededRandom(seed, 'restores');
    this.#controller = this.#createController();
    this.#manager.failRuns(({ type }) => type === 'restore' && this.#isFailing, RestoreOracle.FAILURE_CAUSE);
    for (const name of ['live', 'spare']) {
      const secret = {
        apiVersion: 'v1',
        kind: 'Secret',
        metadata: { namespace: NAMESPACE, name },
        data: { token: btoa(name) },
      };
      this.#kube.put(SECRETS, secret);
      this.#put(
        'ManagerCluster',
        { name },
        { host: `${name}.example`, authTokenSecretRef: { name, key: 'token' } },
      );
    }
    for (const [name, allowedNamespace] of Object.entries({ private: 'elsewhere', shared: NAMESPACE })) {
      const spec = { host: `${name}.example`, allowRestoreTo: [allowedNamespace] };
      this.#put('ManagerCluster', { namespace: OTHER_NAMESPACE, name }, spec);
    }
    const backup = { location: [LOCATION], retention: 2 };
    this.#put(
      'ManagerTask',
      { name: 'often' },
      { clusterRef: buildClusterRef('live'), schedule: { cron: '* * * * *', numRetries: 0 }, backup },
    );
  }

  async run(): Promise<void> {
    const rng = this.#rng;
    await this.#advanceTime(3 * MINUTE);
    for (let step = 0; step < STEP_COUNT && !this.oracle.violation; step++) {
      const restore = rng.pick(this.oracle.restores.filter(({ deletedAt }) => deletedAt === undefined));
      rng.runBiasedAction([
        [4, () => this.#createRestore()],
        [3, () => restore && this.#delete(restore)],
        [2, () => restore && this.#requestRun(restore)],
        [2, () => this.#resumeManually()],
        [2, () => (this.#isFailing = !this.#isFailing)],
        [2, () => (this.#controller.callsUntilCrash = rng.nextInt(1, 20))],
      ]);
      await this.#advanceTime(rng.nextInt(1, 8) * 5 * SECOND);
    }
    this.#controller.kill();
    await this.#clock.advance(10 * SECOND);
    this.#manager.close();
  }

  async #advanceTime(time: number): Promise<void> {
    for (let remainingMs = time; remainingMs > 0; remainingMs -= 5 * SECOND) {
      if (!this.#controller.isRunning) this.#controller.start();
      await this.#clock.advance(5 * SECOND);
      this.oracle.updateHolds();
    }
  }

  #put(kind: string, metadata: KubeObject['metadata'], spec: object): StoredResource {
    const { apiVersion } = getResource(kind);
    return this.#kube.put(getResource(kind), {
      apiVersion,
      kind,
      metadata: { namespace: NAMESPACE, ...metadata },
      spec,
    });
  }

  #getClusterId(name: string): string {
    const clusters = this.#manager.call('GET', '/clusters') as { id: string; name: string }[];
    return clusters.find((cluster) => cluster.name === name)?.id ?? '';
  }

  /** Another backup of `live` has just stored one table, or one datacenter. */
  #seedPartialSnapshot(): void {
    const contents = buildSnapshotContents();
    const [taskId, partialFields] = this.#rng.pick([
      [FOREIGN_CLUSTER_ID, { tables: contents.tables.slice(2) }],
      [FOREIGN_CLUSTER_ID.replace('0', '1'), { nodes: contents.nodes.slice(1, 2) }],
    ] as const);
    this.#manager.seedSnapshot({
      location: LOCATION,
      clusterId: this.#getClusterId(`${NAMESPACE}/live`),
      taskId,
      time: this.#clock.now() - 2 * SECOND,
      contents: { ...contents, ...partialFields },
    });
  }

  /** A snapshot of a cluster that is unknown or of another namespace. A third cluster may share its tag. */
  #chooseForeignSnapshot(): SnapshotChoice {
    const [rng, manager] = [this.#rng, this.#manager];
    const [privateId = '', sharedId = ''] = ['private', 'shared'].map((name) =>
      this.#getClusterId(`${OTHER_NAMESPACE}/${name}`),
    );
    const clusterId = rng.pick([FOREIGN_CLUSTER_ID, privateId, sharedId] as const);
    const time = this.#clock.now() - rng.nextInt(10, 1e6) * MINUTE;
    const { tag } = manager.seedSnapshot({ location: LOCATION, clusterId, time });
    if (rng.nextBoolean(0.3))
      manager.seedSnapshot({ location: LOCATION, clusterId: FOREIGN_CLUSTER_ID.replace('0', '1'), time });
    if (rng.nextBoolean(0.25)) return { fields: { snapshotTag: tag } };
    const fields = { snapshotTag: tag, source: { clusterId } };
    return { fields, sourceId: clusterId, isForbidden: clusterId === privateId };
  }

  #chooseLiveSnapshot(): SnapshotChoice {
    const rng = this.#rng;
    const sourceId = this.#getClusterId(`${NAMESPACE}/live`);
    const source = { clusterRef: buildClusterRef('live') };
    if (rng.nextBoolean(0.3)) {
      if (rng.nextBoolean(0.5)) this.#seedPartialSnapshot();
      return { fields: { snapshot: { latest: true }, source }, sourceId, isByTime: true };
    }
    const snapshot = rng.pick(
      this.#manager.listSnapshots().filter(({ clusterId }) => clusterId === sourceId),
    );
    const [unfinishedRestore] = this.oracle.unfinished.values();
    const snapshotTag = unfinishedRestore && rng.nextBoolean(0.5) ? unfinishedRestore.tag : snapshot?.tag;
    return rng.nextBoolean(0.8) ? { fields: { snapshotTag, source }, sourceId } : { fields: { snapshotTag } };
  }

  #createRestore(): void {
    const rng = this.#rng;
    const name = `r${this.oracle.restores.length}`;
    const [copy, late, drill, hasNotAfter] = [
      rng.nextBoolean(0.15),
      rng.nextBoolean(0.1),
      rng.nextBoolean(0.15),
      rng.nextBoolean(0.85),
    ];
    const {
      fields,
      sourceId,
      isByTime = false,
      isForbidden = false,
    } = rng.nextBoolean(0.3) ? this.#chooseForeignSnapshot() : this.#chooseLiveSnapshot();
    const labels = {
      ...(copy && { 'velero.io/restore-name': 'all' }),
      ...(drill && { [`${GROUP}/drill`]: 'weekly' }),
    };
    const { metadata } = this.#put(
      'ManagerRestore',
      { name, labels, annotations: rng.nextBoolean(0.3) ? { [RUN_REQUEST_ANNOTATION]: 'long ago' } : {} },
      {
        clusterRef: buildClusterRef(rng.pick(['live', 'spare', 'spare'])),
        content: 'Tables',
        location: [LOCATION],
        numRetries: 0,
        ...fields,
        ...(hasNotAfter && { notAfter: '2099-01-01T00:00:00Z' }),
        ...(late && { notAfter: '2025-01-01T00:00:00Z' }),
      },
    );
    this.oracle.restores.push({
      name,
      uid: metadata.uid ?? '',
      copy,
      late,
      drill,
      hasNotAfter,
      isByTime,
      sourceId,
      isForbidden,
      runRequestCount: 0,
      startCount: 0,
    });
  }

  #delete(restore: RestoreRequest): void {
    restore.deletedAt = this.#clock.now();
    this.#kube.remove(RESTORES, NAMESPACE, restore.name);
  }

  #requestRun(restore: RestoreRequest): void {
    const annotations = { [RUN_REQUEST_ANNOTATION]: String(++restore.runRequestCount) };
    this.#kube.edit(
      RESTORES,
      NAMESPACE,
      restore.name,
      ({ metadata }) => void Object.assign(metadata, { annotations }),
    );
  }

  /** Starts the task as the controller's messages advise, once the controller has disabled it. */
  #resumeManually(): void {
    const [id, { clusterId = '' } = {}] = this.#rng.pick([...this.oracle.unfinished]) ?? [];
    if (!id) return;
    const path = `/cluster/${clusterId}/task/restore/${id}`;
    const { enabled, status } = this.#manager.call('GET', path) as { enabled?: boolean; status: string };
    if (enabled || status === 'RUNNING') return;
    this.oracle.manuallyStartedTaskIds.add(id);
    this.#manager.call('PUT', `${path}/start`);
  }

  #createController(): CrashingController {
    const [kube, manager] = [this.#kube.createTransport(), this.#manager.createTransport()];
    const sendToKube: typeof kube.send = (request, signal) => {
      this.oracle.checkKubeRequest(request.method, request.path);
      return kube.send(request, signal);
    };
    const sendToManager: typeof manager.send = (request, signal) => {
      this.oracle.checkManagerRequest(request.method, request.path, request.body);
      return manager.send(request, signal);
    };
    const noop = (): void => undefined;
    return new CrashingController({
      kube: { ...kube, send: sendToKube },
      manager: { ...manager, send: sendToManager },
      settings: SETTINGS,
      clock: this.#clock,
      rng: this.#rng,
      log: { debug: noop, info: noop, warn: noop, error: noop },
    });
  }
}

export async function simulateRestores(
  seed: number,
): Promise<Pick<RestoreOracle, 'violation' | 'tally'> & { seed: number }> {
  const scenario = new RestoreScenario(seed);
  await scenario.run();
  return { seed, violation: scenario.oracle.violation, tally: scenario.oracle.tally };
}
