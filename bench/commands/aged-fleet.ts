/**
 * A healthy fleet with a year of history, in memory. The daemon and the simulator produce the first cluster. Every other
 * cluster is a copy of it under other names and IDs, so 10,000 take seconds.
 */
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { Registry } from '@prometheus-io/client';
import type { IdentityRewriter } from '../../sandbox/manager/copy-cluster.ts';
import { ManagerSimulator } from '../../sandbox/manager/simulator.ts';
import { MemoryKube } from '../../sandbox/memory-kube/memory-kube.ts';
import { PRELOADED_CONTROLLERS } from '../../sandbox/preloaded-controllers.ts';
import { getDefaultSettings } from '../../sandbox/settings.ts';
import { CONFIG_MAPS, type KubeObject, type Resource, SECRETS } from '../../src/clientset/types.ts';
import { createDaemon } from '../../src/cmd/daemon/create-daemon.ts';
import { buildCrds, CRDS } from '../../src/kinds/crds.ts';
import { buildChildTasks, toClusterName } from '../../src/kinds/managerpolicy/children.ts';
import { MANAGER_POLICIES, type ManagerPolicy } from '../../src/kinds/managerpolicy/schema.ts';
import { MANAGER_TASKS } from '../../src/kinds/managertask/schema.ts';
import { SCYLLA_CLUSTERS } from '../../src/kinds/scyllacluster/schema.ts';
import { getLeaseName, LEASES } from '../../src/leaderelection/lock.ts';
import { computeClusterHash } from '../../src/model/operator-hash.ts';
import { getInventoryConfigMapName } from '../../src/state/inventory-records.ts';
import { createLogger } from '../../src/util/log.ts';
import { DAY, HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { CONTROLLER_NAMESPACE } from '../fleet.ts';
import { buildScyllaCluster, buildTokenSecret, getClusterName, NAMESPACE } from '../objects.ts';
import { SkippingClock } from '../skipping-clock.ts';

const HISTORY_DURATION = 365 * DAY;
/** Long enough for the daemon to list every bucket and store the results. */
const DAEMON_RUN_DURATION = 5 * MINUTE;
const COPIED_RESOURCES: readonly Resource[] = [SECRETS, SCYLLA_CLUSTERS, MANAGER_TASKS];
/** No run starts during a measurement. */
const RUN_HOUR = (new Date().getUTCHours() + 12) % 24;

/** Three tiers, so each cluster has three ManagerTasks. */
export const buildPolicy = (dailyCount = 7): ManagerPolicy => ({
  apiVersion: MANAGER_POLICIES.apiVersion,
  kind: MANAGER_POLICIES.kind,
  metadata: { name: 'all' },
  spec: {
    tasks: [
      {
        name: 'nightly',
        schedule: { cron: `0 ${RUN_HOUR} * * *` },
        backup: { location: ['s3:backups'] },
        tiers: { daily: dailyCount, weekly: 4, monthly: 12 },
      },
    ],
  },
});

/** Its only entry is a weekly repair. That spells out the CRD's defaults, which the in-memory server does not apply. */
export function buildPolicyCluster(index: number): KubeObject {
  const { spec, ...cluster } = buildScyllaCluster(index);
  const defaults = { numRetries: 3, intensity: '1', parallel: 0, smallTableThreshold: '1GiB' };
  const repairs = [{ name: 'weekly', cron: `30 ${RUN_HOUR} * * SUN`, ...defaults }];
  return { ...cluster, spec: { ...spec, backups: undefined, repairs } } as KubeObject;
}

/** The fields of Manager's reply that are used here. */
interface ManagerCluster {
  readonly id: string;
  readonly auth_token: string;
  readonly host: string;
}

/** The state of the first cluster. */
interface Template {
  readonly cluster: ManagerCluster;
  readonly ownerUid: string;
  readonly objects: readonly (readonly [Resource, KubeObject])[];
  readonly ids: readonly string[];
  readonly inventoryRecord: string;
}

export class AgedFleet {
  size = 1;
  readonly #clock = new SkippingClock(-HISTORY_DURATION);
  readonly kube = new MemoryKube({ clock: this.#clock });
  readonly manager = new ManagerSimulator({ clock: this.#clock, random: Math.random, runDuration: MINUTE });
  readonly #policy = this.kube.put(MANAGER_POLICIES, buildPolicy());
  #template: Template | undefined;

  static async create(): Promise<AgedFleet> {
    const fleet = new AgedFleet();
    for (const crd of buildCrds()) fleet.kube.put(CRDS, crd);
    fleet.kube.put(SECRETS, buildTokenSecret(0));
    fleet.kube.put<KubeObject>(SCYLLA_CLUSTERS, buildPolicyCluster(0));
    await fleet.#runDaemon();
    fleet.#clock.skip(Date.now() - fleet.#clock.now() - DAEMON_RUN_DURATION);
    await fleet.#runDaemon();
    return fleet;
  }

  growTo(size: number): void {
    const template = (this.#template ??= this.#readTemplate());
    const records: [clusterId: string, record: string][] = [];
    for (; this.size < size; this.size++) {
      const rewrite = this.#createRewriter(template, this.size);
      this.manager.copyCluster(template.cluster.id, rewrite);
      for (const [resource, object] of template.objects) this.kube.put(resource, rewrite(object));
      records.push(rewrite([template.cluster.id, template.inventoryRecord]));
    }
    for (const [name, entries] of Map.groupBy(records, ([id]) => getInventoryConfigMapName(id))) {
      const { data } = this.kube.get(CONFIG_MAPS, CONTROLLER_NAMESPACE, name) ?? {};
      const metadata = { namespace: CONTROLLER_NAMESPACE, name };
      this.kube.put(CONFIG_MAPS, { metadata, data: { ...data, ...Object.fromEntries(entries) } });
    }
  }

  /**
   * The copies share their tags, and a restore refuses such a snapshot. This gives each cluster a newer one with a tag
   * of its own, until the result is disposed.
   */
  addRestorableSnapshots(): Disposable {
    const { manager } = this;
    const newestSnapshots = new Map(
      manager.listSnapshots().map((snapshot) => [snapshot.clusterId, snapshot]),
    );
    const added = new Set(
      newestSnapshots
        .values()
        .map(({ tag, time, ...snapshot }, index) =>
          manager.seedSnapshot({ ...snapshot, time: time + (index + 1) * SECOND }),
        ),
    );
    return { [Symbol.dispose]: () => manager.removeSnapshots((snapshot) => added.has(snapshot)) };
  }

  /** No daemon runs during a measurement, but the commands have to find a leader. */
  renewLease(): void {
    this.kube.put(LEASES, {
      metadata: { namespace: CONTROLLER_NAMESPACE, name: getLeaseName(undefined) },
      spec: {
        holderIdentity: 'bench',
        leaseDurationSeconds: HOUR / SECOND,
        renewTime: new Date().toISOString(),
      },
    });
  }

  async #runDaemon(): Promise<void> {
    const clock = this.#clock;
    const stop = new AbortController();
    const finished = createDaemon({
      kube: { local: { transport: this.kube.createTransport(), qps: 50, burst: 75 } },
      manager: { transport: this.manager.createTransport(), timeout: MINUTE, writeTimeout: MINUTE },
      settings: getDefaultSettings(CONTROLLER_NAMESPACE),
      controllerDescriptors: PRELOADED_CONTROLLERS,
      election: undefined,
      identity: 'bench',
      registry: new Registry(),
      clock,
      random: Math.random,
      log: createLogger({ level: 'warn', format: 'text', clock, write: (line) => console.error(line) }),
    }).run(stop.signal);
    for (let elapsed = 0; elapsed < DAEMON_RUN_DURATION; elapsed += SECOND) {
      await yieldToEventLoop();
      clock.skip(SECOND);
    }
    stop.abort(new Error('stopped'));
    await finished;
  }

  #readTemplate(): Template {
    const { kube, manager } = this;
    const cluster = manager.call('GET', `/cluster/${NAMESPACE}%2F${getClusterName(0)}`) as ManagerCluster;
    const tasks = manager.call('GET', `/cluster/${cluster.id}/tasks?all=true`) as { id: string }[];
    const objects = COPIED_RESOURCES.flatMap((resource) =>
      kube.list(resource).map((object) => [resource, object] as const),
    );
    const inventory = kube.get(CONFIG_MAPS, CONTROLLER_NAMESPACE, getInventoryConfigMapName(cluster.id));
    const inventoryRecord = inventory?.data?.[cluster.id];
    if (inventoryRecord === undefined) throw new Error('the daemon stored no inventory record');
    return {
      cluster,
      ownerUid: kube.list(SCYLLA_CLUSTERS)[0]?.metadata.uid ?? '',
      objects,
      ids: [cluster.id, ...tasks.map(({ id }) => id), ...objects.map(([, item]) => item.metadata.uid ?? '')],
      inventoryRecord,
    };
  }

  /** The strings that differ between clusters, in the same order for each `index`. Longer names precede their parts. */
  #listIdentifiers({ cluster, ownerUid, ids }: Template, index: number): string[] {
    const name = getClusterName(index);
    const deriveId = (id: string): string =>
      (parseInt(id.slice(0, 7), 16) ^ index).toString(16).padStart(7, '0') + id.slice(7);
    const clusterName = toClusterName(buildPolicyCluster(index));
    const children = this.#policy.spec.tasks.flatMap((task) =>
      buildChildTasks(this.#policy, clusterName, task),
    );
    const hashedFields = {
      name: `${NAMESPACE}/${name}`,
      host: cluster.host.replace(getClusterName(0), name),
      authToken: cluster.auth_token,
      ownerUid: deriveId(ownerUid),
    };
    return [
      ...children.map(({ metadata }) => metadata.name),
      name,
      computeClusterHash(hashedFields, '1.17'),
      ...ids.map(deriveId),
    ];
  }

  #createRewriter(template: Template, index: number): IdentityRewriter {
    const [originals, copies] = [this.#listIdentifiers(template, 0), this.#listIdentifiers(template, index)];
    const pattern = new RegExp(originals.map((text) => RegExp.escape(text)).join('|'), 'g');
    return <T>(value: T): T =>
      JSON.parse(
        JSON.stringify(value).replace(pattern, (text) => copies[originals.indexOf(text)] ?? text),
      ) as T;
  }
}
