/** The owners of one cluster's backups, who act through Kubernetes objects and tell the oracle what they declare. */
import { DAY } from '../../../src/util/time.ts';
import type { SimulationContext } from '../context.ts';
import { getClusterHost, type ObjectRef, TOKEN_PREFIX } from '../history.ts';
import { buildManifest, getResource, getSecretRef, PREFIX } from '../manifests.ts';
import type { SeededRandom } from '../seeded-random.ts';
import { type BackupDeclaration, DEFAULT_LIMITS, PERIODS_BY_SCHEDULE, UPPER_TIERS } from './declarations.ts';
import { buildClusterSettings, buildManagerTask, buildPolicy, buildScyllaCluster } from './manifests.ts';
import type { ObjectStore } from '../object-store.ts';
import type { SnapshotOracle } from './oracle.ts';
import { expandDeclaration, pickTierCounts } from './tiers.ts';

interface BackupOwner {
  readonly kind: 'ManagerTask' | 'ManagerPolicy' | 'entry';
  readonly backupName: string;
  /** The minute of its cron. A run of several minutes overlaps the next owner's. */
  readonly minute: number;
  /** For a policy, the values of the cluster's label that it selects. */
  readonly labelValues?: readonly string[];
  readonly deletionPolicy?: 'Delete';
}

const LABEL_VALUES = ['gold', 'silver', 'both', 'both', 'none'] as const;
/**
 * `gold` and `silver` have a template of one name, and both select a cluster whose label is `both`. In some seeds
 * `tiered`, whose template has or gets tiers, replaces `first`.
 */
const OWNERS: Readonly<Record<string, BackupOwner>> = {
  first: { kind: 'ManagerTask', backupName: 'first', minute: 0 },
  tiered: { kind: 'ManagerPolicy', backupName: 'tiered', minute: 0, labelValues: LABEL_VALUES },
  second: { kind: 'ManagerTask', backupName: 'second', minute: 4 },
  disposable: { kind: 'ManagerTask', backupName: 'disposable', minute: 30, deletionPolicy: 'Delete' },
  entry: { kind: 'entry', backupName: 'entry', minute: 20 },
  gold: { kind: 'ManagerPolicy', backupName: 'shared', minute: 40, labelValues: ['gold', 'both'] },
  silver: { kind: 'ManagerPolicy', backupName: 'shared', minute: 40, labelValues: ['silver', 'both'] },
};
const SCHEDULES = Object.keys(PERIODS_BY_SCHEDULE);

export class BackupOwners {
  readonly cluster: ObjectRef;
  readonly #context: SimulationContext;
  readonly #oracle: SnapshotOracle;
  readonly #objects: ObjectStore;
  readonly #rng: SeededRandom;
  readonly #owners: [string, BackupOwner][];
  /** By owner, the latest declaration, even of a deleted object. */
  readonly #declarations = new Map<string, BackupDeclaration>();
  readonly #liveOwners = new Set<string>();
  /** By tag. */
  readonly #legalHolds = new Map<string, object>();
  #tier: string;
  #requestCount = 0;

  constructor(context: SimulationContext, oracle: SnapshotOracle, objects: ObjectStore) {
    this.#context = context;
    this.#oracle = oracle;
    this.#objects = objects;
    const rng = (this.#rng = context.createRng('owners'));
    const kind = rng.pick(['ManagerCluster', 'ScyllaCluster'] as const);
    const hasPolicies = rng.nextBoolean(0.4);
    this.cluster = { kind, namespace: 'db', name: 'prod' };
    this.#tier = rng.pick(LABEL_VALUES);
    const hasTiers = context.createRng('tiers').nextBoolean(0.3);
    this.#owners = Object.entries(OWNERS).filter(([name, owner]) => {
      if (name === 'first' || name === 'tiered') return hasTiers === (name === 'tiered');
      if (owner.kind === 'ManagerPolicy') return hasPolicies && !hasTiers;
      if (owner.kind === 'entry') return kind === 'ScyllaCluster';
      return rng.nextBoolean(owner.deletionPolicy ? 0.15 : hasTiers ? 0.3 : 0.6);
    });
  }

  /** The first backup is daily, and the others mostly rarer, so that they have snapshots older than 30 days. */
  populate(): void {
    const secret = {
      ...getSecretRef(this.cluster),
      cluster: this.cluster,
      tasks: [],
      token: `${TOKEN_PREFIX}1`,
    };
    this.#context.kube.put(getResource(secret), buildManifest(secret));
    for (const [name, owner] of this.#owners) {
      const schedule =
        name === 'first' || name === 'tiered'
          ? '2 * * *'
          : this.#rng.pick(['2 1 * *', '2 1 * *', '2 * * 0', '2 * * *']);
      const fields = {
        owner: name,
        name: owner.backupName,
        cron: `${owner.minute} ${schedule}`,
        isSuspended: false,
      };
      const hasTiers = name === 'tiered' && this.#rng.nextBoolean(0.5);
      const retention = hasTiers ? { tiers: pickTierCounts(this.#rng) } : this.#pickRetention(owner);
      this.#declarations.set(name, this.#oracle.declarations.add({ ...fields, ...retention }));
      this.#liveOwners.add(name);
    }
    this.applyAll();
  }

  applyAll(): void {
    this.#applySettings();
    for (const [name, owner] of this.#owners) this.#applyOwner(name, owner);
  }

  /** Deleting the CRDs deletes every object, with the status that records the tasks. */
  deleteCustomResources(): void {
    this.#objects.deleteCustomResources();
    for (const [name, owner] of this.#owners) if (owner.kind !== 'entry') this.#setActiveTasks(name, []);
  }

  performRandomAction(): void {
    const rng = this.#rng;
    const [name, owner] = rng.pick(this.#owners) ?? [];
    if (!name || !owner) return;
    const isSuspended = !this.#declarations.get(name)?.isSuspended;
    // The ScyllaCluster CRD fills in a count of 3, so an entry cannot leave it unset.
    const defaultCount = owner.kind === 'entry' ? DEFAULT_LIMITS.count : undefined;
    const cron = `${owner.minute} ${rng.pick(SCHEDULES)}`;
    const isTiered = name === 'tiered';
    rng.runBiasedAction([
      [isTiered ? 10 : 0, () => this.#editTiers(name, owner)],
      [isTiered ? 0 : 3, () => this.#edit(name, owner, this.#pickRetention(owner))],
      [
        isTiered ? 0 : 1,
        () => this.#edit(name, owner, { retention: defaultCount, retentionDays: undefined }),
      ],
      [isTiered ? 0 : 2, () => this.#edit(name, owner, { cron })],
      [owner.kind === 'entry' ? 0 : 2, () => this.#edit(name, owner, { isSuspended })],
      [2, () => this.#toggleOwner(name, owner)],
      [owner.kind === 'ManagerTask' ? 2 : 0, () => this.#requestRun(owner.backupName)],
      [owner.kind === 'ManagerPolicy' && !isTiered ? 5 : 0, () => this.#relabel()],
      [owner.kind === 'ManagerPolicy' ? 3 : 0, () => this.#deleteChild()],
      [2, () => this.#addLegalHold()],
      [1, () => this.#removeLegalHold()],
    ]);
  }

  /** Runs one of the commands that the controller has put in a status. */
  confirmRandomPurge(): void {
    const { retentions, holds, runRequests, runConfirmedAt } = this.#oracle;
    const request = this.#rng.pick(this.#objects.listConfirmationRequests());
    if (!request) return;
    const deletedSeries = retentions.series.get(
      /task (\S+) of .* was deleted/.exec(request.message)?.[1] ?? '',
    );
    const isAnomaly = request.message.includes('If the change is intended');
    if (deletedSeries) {
      deletedSeries.isReleased = true;
    } else if (request.backupName && !isAnomaly) {
      retentions.recordConfirmation(request.backupName);
      runRequests.delete(request.backupName);
      runConfirmedAt.set(request.backupName, this.#context.clock.now());
    } else {
      holds.clearAnomalies();
    }
    const subject = deletedSeries ? 'deletion' : isAnomaly ? 'anomaly' : 'change';
    this.#context.incrementCounter(`${subject} confirmed`);
    this.#objects.confirm(request);
  }

  #pickRetention({ kind }: BackupOwner): Pick<BackupDeclaration, 'retention' | 'retentionDays'> {
    const rng = this.#rng;
    return kind === 'entry' || rng.nextBoolean(0.7)
      ? { retention: rng.nextInt(1, 4), retentionDays: undefined }
      : { retention: undefined, retentionDays: rng.pick([3, 45, 100]) };
  }

  #edit(name: string, owner: BackupOwner, changes: Partial<BackupDeclaration>): void {
    const before = this.#declarations.get(name);
    if (!before) return;
    const after = this.#oracle.declarations.add({ ...before, ...changes });
    this.#declarations.set(name, after);
    // An object that is created again is another owner, whose spec is no edit of the deleted one's.
    if (this.#liveOwners.has(name) || owner.kind === 'entry')
      this.#oracle.retentions.recordEdit(before, after);
    this.#liveOwners.add(name);
    this.#applyOwner(name, owner);
  }

  /** Adds or changes the template's tiers, or replaces them with the count of the daily tier. */
  #editTiers(name: string, owner: BackupOwner): void {
    const before = this.#declarations.get(name);
    if (!before) return;
    const retention = before.tiers && this.#rng.nextBoolean(0.3) ? before.tiers.daily : undefined;
    const after = this.#oracle.declarations.add({
      ...before,
      retention,
      retentionDays: undefined,
      tiers: retention ? undefined : pickTierCounts(this.#rng),
      mayCarryAge: before.mayCarryAge ?? before.retentionDays !== undefined,
    });
    this.#declarations.set(name, after);
    this.#context.incrementCounter(`tiers ${retention ? 'removed' : before.tiers ? 'changed' : 'added'}`);
    if (this.#liveOwners.has(name))
      this.#oracle.retentions.recordTierEdit(before, after, this.#context.clock.now());
    this.#liveOwners.add(name);
    this.#applyOwner(name, owner);
  }

  #toggleOwner(name: string, owner: BackupOwner): void {
    if (!this.#liveOwners.delete(name)) this.#liveOwners.add(name);
    this.#applyOwner(name, owner);
  }

  #applyOwner(name: string, owner: BackupOwner): void {
    const backup = this.#liveOwners.has(name) ? this.#declarations.get(name) : undefined;
    const objects = this.#objects;
    if (owner.kind === 'entry') objects.apply(buildScyllaCluster(this.cluster, backup ? [backup] : []));
    else if (!backup) objects.delete(owner.kind, name);
    else if (owner.labelValues) objects.apply(buildPolicy(backup, owner.labelValues));
    else objects.apply(buildManagerTask(this.cluster, backup, owner.deletionPolicy));
    const isSelected = owner.labelValues?.includes(this.#tier) ?? true;
    this.#setActiveTasks(name, backup && isSelected ? expandDeclaration(backup) : []);
  }

  #setActiveTasks(name: string, tasks: readonly BackupDeclaration[]): void {
    for (const taskOwner of [name, ...UPPER_TIERS.map((tier) => `${name}-${tier}`)]) {
      const task = tasks.find(({ owner }) => owner === taskOwner);
      if (task) this.#oracle.declarations.active.set(taskOwner, task);
      else this.#recordRemoval(taskOwner);
    }
  }

  #recordRemoval(name: string): void {
    this.#oracle.declarations.active.delete(name);
    this.#recordStatusLoss(name);
    if (!OWNERS[name]?.deletionPolicy) return;
    for (const series of this.#oracle.retentions.listByOwner(name)) series.isReleased = true;
  }

  /** Only an object's status tells of a task that was deleted in Manager, and only that object can lower retention. */
  #recordStatusLoss(name: string): void {
    for (const series of this.#oracle.retentions.listByOwner(name)) {
      series.isUnrecorded ||= series.isDeleted;
      series.isLowered = false;
    }
  }

  #relabel(): void {
    this.#tier = this.#rng.pick(LABEL_VALUES);
    this.applyAll();
  }

  #deleteChild(): void {
    const children = this.#objects.list('ManagerTask').filter(({ metadata }) => metadata.ownerReferences);
    const { metadata } = this.#rng.pick(children) ?? {};
    if (!metadata) return;
    this.#objects.delete('ManagerTask', metadata.name);
    const policy = metadata.ownerReferences?.[0]?.name ?? '';
    const tier = metadata.labels?.[`${PREFIX}/tier`] ?? 'daily';
    this.#recordStatusLoss(tier === 'daily' ? policy : `${policy}-${tier}`);
  }

  #requestRun(name: string): void {
    const task = this.#oracle.observeBackups().find((backup) => backup.name === name);
    if (task?.next_activation) this.#oracle.runRequests.set(name, Date.parse(task.next_activation));
    const value = String(++this.#requestCount);
    this.#objects.annotate('ManagerTask', this.cluster.namespace, name, 'run-requested-at', value);
  }

  #addLegalHold(): void {
    const { manager, clock } = this.#context;
    const snapshot = this.#rng.pick(manager.listSnapshots());
    if (!snapshot || this.#legalHolds.has(snapshot.tag)) return;
    const until = this.#rng.nextBoolean(0.3) ? clock.now() + 3 * DAY : undefined;
    const { tag } = snapshot;
    this.#legalHolds.set(tag, {
      snapshotTag: tag,
      reason: 'audit',
      until: until && new Date(until).toISOString(),
    });
    this.#oracle.holds.add('legal', tag, snapshot, until);
    this.#applySettings();
  }

  #removeLegalHold(): void {
    const tag = this.#rng.pick([...this.#legalHolds.keys()]);
    if (!tag) return;
    this.#legalHolds.delete(tag);
    this.#oracle.holds.remove('legal', tag);
    this.#applySettings();
  }

  #applySettings(): void {
    const { cluster } = this;
    const snapshotHolds = [...this.#legalHolds.values()];
    this.#objects.apply(
      buildClusterSettings({ cluster, host: getClusterHost(cluster), tier: this.#tier, snapshotHolds }),
    );
  }
}
