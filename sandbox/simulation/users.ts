/** Simulated users who edit Kubernetes objects. Names come from small pools, so that they collide and are reused. */
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { STATE_CONFIG_MAP_NAME } from '../../src/model/index.ts';
import { DAY, MINUTE } from '../../src/util/time.ts';
import { CqlSession } from '../manager/keyspaces.ts';
import { buildSnapshotContents } from '../manager/snapshots.ts';
import { CONTROLLER_NAMESPACE, type SimulationContext } from './context.ts';
import {
  type DeclaredKind,
  type DeclaredObject,
  type DeletionPolicyName,
  formatObjectRef,
  getManagerName,
  isCluster,
  isSameObjectRef,
  type ObjectRef,
  type ObjectVersion,
  POLICY_REF,
  type Shard,
  SHARDS,
  type SpecDefect,
  type TaskSpec,
  TOKEN_PREFIX,
} from './history.ts';
import { buildManifest, getResource, getSecretRef, LOCATION } from './manifests.ts';
import { ObjectStore } from './object-store.ts';
import { CRONS, DAILY_CRON } from './schedules.ts';
import type { SeededRandom } from './seeded-random.ts';
import { getOwnerUid, isOperatorOwned, listManagerClusters, listManagerTasks } from './wire.ts';

export const CLUSTERS: readonly [ObjectRef, ...ObjectRef[]] = [
  { kind: 'ScyllaCluster', namespace: 'db', name: 'prod' },
  { kind: 'ManagerCluster', namespace: 'db', name: 'vm' },
  { kind: 'ScyllaCluster', namespace: 'web', name: 'prod' },
];
const CROSS_NAMESPACE_CLUSTER: ObjectRef = { kind: 'ManagerCluster', namespace: 'web', name: 'intruder' };
const STATE_CONFIG_MAP = 'scylla-manager-controller-state';
const CLUSTER_KINDS = ['ScyllaCluster', 'ManagerCluster'] as const;
const ENTRY_NAMES = ['backup-a', 'backup-b', 'repair-a'] as const;
const TEMPLATE_NAMES = ['backup-p', 'repair-p'] as const;
export const TASK_NAMES = ['backup-x', 'backup-y', 'repair-x'] as const;

/** Formats the declaration for the trace, without its identity and its token. */
function summarizeDeclaration({ cluster, ...declaration }: DeclaredObject): string {
  const omittedKeys = ['kind', 'namespace', 'uid', 'since', 'until', 'token'];
  return JSON.stringify(
    { for: cluster && formatObjectRef(cluster), ...declaration, name: undefined },
    (key, value: unknown) =>
      omittedKeys.includes(key) || value === false || (Array.isArray(value) && !value.length)
        ? undefined
        : value,
  );
}

export class SimulatedUsers {
  readonly #context: SimulationContext;
  readonly #rng: SeededRandom;
  /** Often only one: with fewer clusters, edits and faults interact more. */
  readonly #clusters: readonly [ObjectRef, ...ObjectRef[]];

  constructor(context: SimulationContext) {
    this.#context = context;
    this.#rng = context.createRng('users');
    const [first, second] = [this.#rng.pick(CLUSTERS), this.#rng.pick(CLUSTERS)];
    this.#clusters = this.#rng.pick<readonly [ObjectRef, ...ObjectRef[]]>([
      [first],
      [first],
      [first, second],
      CLUSTERS,
    ]);
  }

  populate(): void {
    for (const objectRef of this.#clusters) if (this.#rng.nextBoolean(0.9)) this.#createCluster(objectRef);
    for (let count = this.#rng.nextInt(1, 3); count > 0; count--) this.#createTask();
    if (this.#context.variants.has('policies')) this.#editPolicy();
    if (this.#context.variants.has('configs')) this.#editConfig();
  }

  performRandomAction(): void {
    const rng = this.#rng;
    const { variants } = this.#context;
    rng.runBiasedAction([
      [3, () => this.#createCluster(rng.pick(this.#clusters))],
      [3, () => this.#createTask()],
      [3, () => this.#createRestore()],
      [5, () => this.#withRandomObject(['ScyllaCluster'], (object) => this.#editEntry(object))],
      [4, () => this.#withRandomObject(['ManagerTask'], (object) => this.#editTask(object))],
      [
        1,
        () =>
          this.#withRandomObject(['ManagerCluster'], (target) =>
            this.#apply({ ...target, suspend: !target.suspend }),
          ),
      ],
      [
        1,
        () =>
          this.#withRandomObject(undefined, (target) => this.#apply({ ...target, paused: !target.paused })),
      ],
      [3, () => this.#withRandomObject(undefined, (object) => this.#delete(object))],
      [3, () => this.#withRandomObject(undefined, (object) => this.#recreate(object))],
      [2, () => this.#rotateToken(rng.pick(this.#clusters))],
      [1, () => this.#delete(getSecretRef(rng.pick(this.#clusters)))],
      [0.5, () => this.#claimAcrossNamespaces()],
      [
        1,
        () =>
          this.#withRandomObject(['ManagerCluster'], (target) =>
            this.#apply({ ...target, login: !target.login }),
          ),
      ],
      [
        1,
        () =>
          this.#withRandomObject(['ManagerTask'], (target) =>
            this.#apply({ ...target, runRequest: `${this.#context.history.allocateSerial()}` }),
          ),
      ],
      [2, () => this.#withRandomObject(['ManagerTask'], (object) => this.#adoptTask(object))],
      [
        variants.has('shards') ? 4 : 0,
        () =>
          this.#withRandomObject(CLUSTER_KINDS, (target) =>
            this.#apply({ ...target, shard: this.#pickShard() }),
          ),
      ],
      [
        variants.has('copy') ? 2 : 0,
        () => this.#withRandomObject(CLUSTER_KINDS, (object) => this.#adoptCluster(object)),
      ],
      [variants.has('policies') ? 5 : 0, () => this.#editPolicy()],
      [
        variants.has('policies') ? 3 : 0,
        () =>
          this.#withRandomObject(CLUSTER_KINDS, (target) =>
            this.#apply({ ...target, hasPolicyLabel: !target.hasPolicyLabel }),
          ),
      ],
      [variants.has('policies') ? 1 : 0, () => this.#deleteChild()],
      ...(variants.has('configs') ? [[8, () => this.#editConfig()] as const] : []),
    ]);
  }

  /** As Velero restores objects and the state ConfigMap: with new UIDs and no status. Restores and policies are left out. */
  copyFrom({ history, kube }: SimulationContext): void {
    for (const object of history.listLive())
      if (!object.restore && !object.isPolicyChild && object.kind !== 'ManagerPolicy') this.#apply(object);
    const metadata = { namespace: CONTROLLER_NAMESPACE, name: STATE_CONFIG_MAP, uid: history.allocateUid() };
    const { data } = kube.get(CONFIG_MAPS, CONTROLLER_NAMESPACE, STATE_CONFIG_MAP) ?? {};
    this.#context.kube.put(CONFIG_MAPS, { apiVersion: 'v1', kind: 'ConfigMap', metadata, data });
  }

  /** Creates enough owners for their deletion to open the deletion circuit breaker. */
  createManyOwners(): void {
    for (const cluster of CLUSTERS) {
      this.#createCluster(cluster);
      for (const name of TASK_NAMES) this.#createTask(cluster, `${name}-${cluster.name}`);
    }
  }

  /** Moves some backups to the daily schedule, by which none of them is late. */
  postponeBackups(): void {
    const postpone = (task: TaskSpec): TaskSpec =>
      task.type === 'backup' && this.#rng.nextBoolean(0.7)
        ? this.#buildEditedSpec(task, { cron: DAILY_CRON })
        : task;
    for (const object of this.#context.history.listLive())
      if (object.tasks.length > 0 && !object.isPolicyChild)
        this.#apply({ ...object, tasks: object.tasks.map(postpone) });
  }

  setSuspendUntil(suspendUntil: number | undefined): void {
    this.#withRandomObject(CLUSTER_KINDS, (target) => this.#apply({ ...target, suspendUntil }));
  }

  deleteEverything(): void {
    const { history } = this.#context;
    for (const object of history.listLive().filter(({ kind }) => kind !== 'Secret')) {
      if (object.kind !== 'ManagerRestore') history.unconfirmedUids.add(object.uid);
      this.#delete(object);
    }
  }

  /** Runs the confirmation command that the deletion circuit breaker stores in the state ConfigMap. */
  confirmDeletions(): void {
    const { kube, history } = this.#context;
    const state = kube.get(CONFIG_MAPS, CONTROLLER_NAMESPACE, STATE_CONFIG_MAP_NAME);
    const [, command = ''] =
      Object.entries(state?.data ?? {}).find(([key]) => key.startsWith('to-confirm')) ?? [];
    const [, name, key, value] = / configmap (\S+) (\S+)=(\w+)/.exec(command) ?? [];
    if (!name || !key || !value || state?.metadata.annotations?.[key] === value) return;
    this.#context.addTrace('user', `confirms deletions ${value}`);
    this.#context.incrementCounter('deletions confirmed');
    history.unconfirmedUids.clear();
    kube.edit(
      CONFIG_MAPS,
      CONTROLLER_NAMESPACE,
      name,
      ({ metadata }) => void (metadata.annotations = { [key]: value }),
    );
  }

  /** Accepts the purge for one backup that was deleted in Manager, which the controller otherwise does not replace. */
  confirmDeletedBackup(): void {
    const objects = new ObjectStore(this.#context);
    const request = objects
      .listConfirmationRequests()
      .find(({ message }) => message.includes('was deleted in Manager'));
    if (request) objects.confirm(request);
  }

  #withRandomObject(
    kinds: readonly DeclaredKind[] | undefined,
    action: (object: ObjectVersion) => void,
  ): void {
    const live = this.#context.history.listLive();
    const object = this.#rng.pick(
      live.filter(
        ({ kind, isPolicyChild }) => kind !== 'Secret' && !isPolicyChild && (kinds?.includes(kind) ?? true),
      ),
    );
    if (object) action(object);
  }

  #buildTaskSpec(name: string, changes: Partial<TaskSpec> = {}): TaskSpec {
    return {
      type: name.startsWith('backup') ? 'backup' : 'repair',
      name,
      cron: this.#rng.pick(CRONS),
      retention: this.#rng.nextInt(1, 4),
      suspend: false,
      broken: false,
      ...changes,
      serial: this.#context.history.allocateSerial(),
    };
  }

  #pickShard(): Shard | undefined {
    return this.#context.variants.has('shards') ? this.#rng.pick(SHARDS) : undefined;
  }

  /** Half of all edits leave the retention as it is. */
  #buildEditedSpec({ name, retention }: TaskSpec, changes: Partial<TaskSpec> = {}): TaskSpec {
    return this.#buildTaskSpec(name, this.#rng.nextBoolean(0.5) ? { retention, ...changes } : changes);
  }

  #pickDeletionPolicy(): DeletionPolicyName | undefined {
    return this.#rng.nextBoolean(0.25) ? this.#rng.pick(['Disable', 'Delete', 'Retain']) : undefined;
  }

  #createCluster(objectRef: ObjectRef): void {
    const { history } = this.#context;
    if (!history.findLive(getSecretRef(objectRef))) this.#rotateToken(objectRef);
    if (history.findLive(objectRef)) return;
    const names =
      objectRef.kind === 'ScyllaCluster' ? ENTRY_NAMES.filter(() => this.#rng.nextBoolean(0.6)) : [];
    const tasks = names.map((name) => this.#buildTaskSpec(name));
    const hasPolicyLabel = this.#context.variants.has('policies') && this.#rng.nextBoolean(0.7);
    this.#apply({
      ...objectRef,
      tasks,
      policy: this.#pickDeletionPolicy(),
      shard: this.#pickShard(),
      hasPolicyLabel,
    });
  }

  #createTask(cluster = this.#rng.pick(this.#clusters), name: string = this.#rng.pick(TASK_NAMES)): void {
    const objectRef = { kind: 'ManagerTask', namespace: cluster.namespace, name } as const;
    if (this.#context.history.findLive(objectRef)) return;
    const maxAge = this.#rng.nextBoolean(0.3) ? this.#rng.nextInt(1, 4) * MINUTE : undefined;
    this.#apply({
      ...objectRef,
      cluster,
      tasks: [this.#buildTaskSpec(name)],
      policy: this.#pickDeletionPolicy(),
      maxAge,
    });
  }

  #createRestore(
    cluster = this.#rng.pick(this.#clusters),
    name: string = this.#rng.pick(['r1', 'r2']),
  ): void {
    const { history, manager, clock } = this.#context;
    const objectRef = { kind: 'ManagerRestore', namespace: cluster.namespace, name } as const;
    this.#delete(objectRef);
    // A unique tag lets the oracle map a restore in Manager to its object.
    const time = clock.now() - history.versions.length * DAY;
    const content = this.#rng.pick(['Schema', 'Tables', 'SchemaAndTables'] as const);
    // A schema can be restored only where its keyspaces do not exist yet.
    const source = new CqlSession();
    if (content !== 'Tables') {
      source.dropEverything();
      source.createKeyspace(`k${history.versions.length}`);
      source.createTable(`k${history.versions.length}.rows`);
    }
    const { tag } = manager.seedSnapshot({
      location: LOCATION,
      time,
      contents: buildSnapshotContents(source.schema, 3),
    });
    this.#apply({ ...objectRef, cluster, tasks: [], restore: { tag, content } });
  }

  #editEntry(object: ObjectVersion): void {
    const rng = this.#rng;
    // Under the operator, an entry may take the name of a ManagerTask.
    const name =
      this.#context.history.isOperatorInstalled && rng.nextBoolean(0.3)
        ? TASK_NAMES[0]
        : rng.pick(ENTRY_NAMES);
    const currentSpec = object.tasks.find((task) => task.name === name);
    const otherSpecs = object.tasks.filter((task) => task.name !== name);
    const previousSpec = this.#context.history.versions
      .flatMap((version) => (isSameObjectRef(version, object) ? version.tasks : []))
      .findLast((task) => task.name === name);
    const applyEntries = (...tasks: TaskSpec[]): void =>
      this.#apply({ ...object, tasks: [...otherSpecs, ...tasks] });
    if (!currentSpec)
      return applyEntries((rng.nextBoolean(0.5) && previousSpec) || this.#buildTaskSpec(name));
    rng.runWeightedAction([
      [3, () => applyEntries(this.#buildEditedSpec(currentSpec))],
      [3, () => applyEntries()],
      [1, () => applyEntries(this.#buildTaskSpec(name, { broken: 'cron' }))],
    ]);
  }

  #editTask(object: ObjectVersion): void {
    const rng = this.#rng;
    const malformed = this.#context.variants.has('malformed');
    const defect = malformed ? rng.pick<SpecDefect>(['depth', 'shape']) : 'cron';
    const broken = rng.nextBoolean(malformed ? 0.4 : 0.15) && defect;
    if (broken) this.#context.incrementCounter(`bad ${broken}`);
    const changes = { suspend: rng.nextBoolean(0.25), broken };
    this.#apply({ ...object, tasks: object.tasks.map((task) => this.#buildEditedSpec(task, changes)) });
  }

  /** Each template is kept, edited, added or removed. Only the first installation has a policy. */
  #editPolicy(): void {
    const rng = this.#rng;
    if (this.#context.original) return;
    const policy = this.#context.history.findLive(POLICY_REF);
    const tasks = TEMPLATE_NAMES.filter(() => rng.nextBoolean(0.8)).map((name) => {
      const currentSpec = policy?.tasks.find((task) => task.name === name);
      if (!currentSpec) return this.#buildTaskSpec(name);
      if (!currentSpec.broken && rng.nextBoolean(0.4)) return currentSpec;
      return this.#buildEditedSpec(currentSpec, {
        suspend: rng.nextBoolean(0.15),
        broken: rng.nextBoolean(0.15) && 'cron',
      });
    });
    if (tasks.length > 0) this.#apply({ ...POLICY_REF, paused: policy?.paused, tasks });
  }

  /** Creates or edits a config. One with the second name duplicates the first, if that exists. */
  #editConfig(): void {
    const rng = this.#rng;
    const cluster = rng.pick(this.#clusters.filter(({ kind }) => kind === 'ScyllaCluster'));
    if (!cluster) return;
    const name = rng.nextBoolean(0.85) ? cluster.name : `${cluster.name}-second`;
    const objectRef = { kind: 'ManagerClusterConfig', namespace: cluster.namespace, name } as const;
    if (this.#context.history.findLive(objectRef) && rng.nextBoolean(name === cluster.name ? 0.15 : 0.8))
      return this.#delete(objectRef);
    const isInvalid = rng.nextBoolean(0.15);
    this.#context.incrementCounter(isInvalid ? 'invalid config' : 'valid config');
    const hasPolicyLabel = rng.pick([true, true, false, undefined]);
    this.#apply({
      ...objectRef,
      cluster,
      tasks: [],
      isInvalid,
      hasPolicyLabel,
      paused: rng.nextBoolean(0.1),
    });
  }

  #deleteChild(): void {
    const child = this.#rng.pick(
      this.#context.history.listLive().filter((candidate) => candidate.isPolicyChild),
    );
    if (child) this.#delete(child);
  }

  #recreate(object: ObjectVersion): void {
    if (object.restore) return this.#createRestore(object.cluster, object.name);
    this.#delete(object);
    if (isCluster(object) && this.#rng.nextBoolean(0.5)) this.#rotateToken(object);
    this.#apply(object);
  }

  #rotateToken({ kind, namespace, name }: ObjectRef): void {
    const cluster = { kind, namespace, name };
    this.#apply({
      ...getSecretRef(cluster),
      cluster,
      tasks: [],
      token: `${TOKEN_PREFIX}${this.#context.history.allocateSerial()}`,
    });
  }

  /** Resolves a conflict with a manually created task of the same name. */
  #adoptTask(object: ObjectVersion): void {
    const { manager } = this.#context;
    const cluster = listManagerClusters(manager).find(
      ({ name }) => object.cluster && name === getManagerName(object.cluster),
    );
    const task = cluster && listManagerTasks(manager, cluster).find(({ name }) => name === object.name);
    if (task && !getOwnerUid(task) && !isOperatorOwned(task)) this.#apply({ ...object, adopt: task.id });
  }

  /**
   * Sets the adopt annotation for the cluster of the same name, whichever installation owns it, and never removes it.
   */
  #adoptCluster(object: ObjectVersion): void {
    const cluster = listManagerClusters(this.#context.manager).find(
      ({ name }) => name === getManagerName(object),
    );
    if (cluster && getOwnerUid(cluster)) this.#apply({ ...object, adopt: cluster.id });
  }

  #claimAcrossNamespaces(): void {
    const name = getManagerName(this.#rng.pick([CLUSTERS[0], CLUSTERS[1] as ObjectRef]));
    const adopt = listManagerClusters(this.#context.manager).find((cluster) => cluster.name === name)?.id;
    this.#delete(CROSS_NAMESPACE_CLUSTER);
    this.#rotateToken(CROSS_NAMESPACE_CLUSTER);
    this.#apply({
      ...CROSS_NAMESPACE_CLUSTER,
      tasks: [],
      crossNamespaceClaim: { name, adopt },
      shard: this.#pickShard(),
    });
  }

  #apply(declaration: DeclaredObject): void {
    const { kube, history } = this.#context;
    const before = history.findLive(declaration);
    const uid = before?.uid ?? history.allocateUid();
    const manifest = buildManifest(declaration);
    kube.put(getResource(declaration), { ...manifest, metadata: { ...manifest.metadata, uid } });
    if (before) before.until = this.#context.revision;
    history.add(declaration, uid, this.#context.revision);
    this.#context.addTrace(
      'user',
      `${before ? 'edits' : 'creates'} ${formatObjectRef(declaration)} #${Number(uid.slice(-6))} ${summarizeDeclaration(declaration)}`,
    );
  }

  #delete(objectRef: ObjectRef): void {
    const { kube, history, clock } = this.#context;
    const version = history.findLive(objectRef);
    if (!version) return;
    kube.remove(getResource(objectRef), objectRef.namespace, objectRef.name);
    version.until = this.#context.revision;
    history.deletedAt.set(version.uid, clock.monotonic());
    this.#context.addTrace('user', `deletes ${formatObjectRef(objectRef)}`);
  }
}
