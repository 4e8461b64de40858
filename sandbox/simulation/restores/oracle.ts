/**
 * Checks a controller against the restore rules, using its requests, Manager's runs and buckets, and the users'
 * actions. It shares no code with the planner.
 */
import type { FakeClock } from '../../fake-clock.ts';
import type { ManagerSimulator } from '../../manager/simulator.ts';
import { buildSnapshotContents } from '../../manager/snapshots.ts';

export type RestoreRule =
  | 'a restore starts at most once'
  | 'a copy does not start'
  | 'a restore knows whose snapshot it loads'
  | 'a restore by time loads a complete snapshot'
  | "another namespace's snapshot needs its consent"
  | 'an unfinished restore keeps its task'
  | 'no backup purges what a restore needs'
  | 'a hold stops no backup'
  | 'no snapshot or Kubernetes object is deleted';

/** The intent behind one ManagerRestore. */
export interface RestoreRequest {
  readonly name: string;
  readonly uid: string;
  readonly copy: boolean;
  readonly late: boolean;
  readonly drill: boolean;
  readonly hasNotAfter: boolean;
  readonly isByTime: boolean;
  /** The cluster ID that its snapshot must have. Undefined if it specifies no source, which means its target. */
  readonly sourceId: string | undefined;
  /** Its source belongs to another namespace, which does not allow the restore. */
  readonly isForbidden: boolean;
  /** How many times a user has set `run-requested-at` since its creation. */
  runRequestCount: number;
  startCount: number;
  deletedAt?: number;
}

export interface RestoreRequestStatus {
  readonly phase?: string;
  readonly snapshot?: { readonly tag: string };
}

interface SentTask {
  readonly type?: string;
  readonly enabled?: boolean;
  readonly labels?: Record<string, string>;
  readonly properties?: { readonly snapshot_tag?: string; readonly retention?: number };
}

/** The time allowed for a controller to react to a change, including a restart. */
const REACTION_TIME = 10_000;
const TASK_ROUTE = /\/cluster\/([^/]+)\/task(?:s|\/(\w+)\/([^/?]+)(?:\/(start|stop))?)/;

export class RestoreOracle {
  violation: { readonly rule: RestoreRule; readonly detail: string } | undefined;
  readonly tally: Record<string, number> = {};
  readonly restores: RestoreRequest[] = [];
  /** The IDs of the running tasks that a user started. */
  readonly manuallyStartedTaskIds = new Set<string>();
  /** By task ID, the restores of tables that have begun and are not done. */
  readonly unfinished = new Map<string, { readonly clusterId: string; readonly tag: unknown }>();
  readonly #manager: ManagerSimulator;
  readonly #clock: FakeClock;
  readonly #getStatus: (restore: RestoreRequest) => RestoreRequestStatus | undefined;
  readonly #owners = new Map<string, RestoreRequest>();
  readonly #neededSince = new Map<RestoreRequest, number>();
  #lastRestore: RestoreRequest | undefined;

  constructor(
    manager: ManagerSimulator,
    clock: FakeClock,
    getStatus: (restore: RestoreRequest) => RestoreRequestStatus | undefined,
  ) {
    this.#manager = manager;
    this.#clock = clock;
    this.#getStatus = getStatus;
    manager.onPurge(({ tag }) => this.#checkPurge(tag));
    manager.onRun(({ clusterId, taskId, type, status, properties, cause }) => {
      if (type !== 'restore') return;
      if (!this.#owners.has(taskId) && this.#lastRestore) this.#owners.set(taskId, this.#lastRestore);
      if (status !== 'RUNNING') this.manuallyStartedTaskIds.delete(taskId);
      this.#incrementCounter(`restore ${status}`);
      // A run that fails its prechecks changes nothing.
      const isPartiallyRestored = status === 'STOPPED' || cause === RestoreOracle.FAILURE_CAUSE;
      if (status === 'DONE') this.unfinished.delete(taskId);
      else if (isPartiallyRestored && !this.#owners.get(taskId)?.drill)
        this.unfinished.set(taskId, { clusterId, tag: properties.snapshot_tag });
    });
  }

  /** The cause with which the scenario fails a run halfway. */
  static readonly FAILURE_CAUSE = 'no space left on device';

  /** Must be called frequently. Records since when each restore's status has listed a snapshot that it still needs. */
  updateHolds(): void {
    for (const restore of this.restores) {
      const { phase, snapshot } = this.#getStatus(restore) ?? {};
      // A restore that failed halfway needs its snapshot for the retry.
      const isHalfDone = this.unfinished.keys().some((taskId) => this.#owners.get(taskId) === restore);
      const needsSnapshot =
        snapshot && !restore.drill && phase !== 'Complete' && (phase !== 'Failed' || isHalfDone);
      if (!needsSnapshot) this.#neededSince.delete(restore);
      else this.#neededSince.getOrInsert(restore, this.#clock.now());
    }
  }

  checkKubeRequest(method: string, path: string): void {
    if (method === 'DELETE') this.#fail('no snapshot or Kubernetes object is deleted', `DELETE ${path}`);
  }

  checkManagerRequest(method: string, path: string, body: string | undefined): void {
    if (method === 'GET') return;
    if (path.includes('/backups'))
      return this.#fail('no snapshot or Kubernetes object is deleted', `${method} ${path}`);
    const [, clusterId = '', type, taskId = '', verb] = TASK_ROUTE.exec(path) ?? [];
    const sent = JSON.parse(body || '{}') as SentTask;
    const restore = this.restores.find(({ uid }) =>
      sent.labels?.['manager-controller.io/owner']?.endsWith(uid),
    );
    if (type === 'backup') return this.#checkBackupWrite(taskId, path, sent);
    if (method === 'POST' && sent.type === 'restore' && restore)
      return this.#checkCreation(restore, clusterId, sent);
    if (type !== 'restore') return;

    const unfinished = this.unfinished.get(taskId);
    const reportViolation = (detail: string): void =>
      this.#fail('an unfinished restore keeps its task', `${taskId} ${detail}`);
    if (method === 'DELETE' && unfinished) return reportViolation('is deleted');
    if (verb === 'stop' && this.manuallyStartedTaskIds.has(taskId))
      return reportViolation('is stopped, although it was started manually');
    if (restore && unfinished && sent.properties?.snapshot_tag !== unfinished.tag)
      return reportViolation('gets another tag');
    if (restore) this.#owners.set(taskId, restore);
    const startedRestore = verb === 'start' ? this.#owners.get(taskId) : undefined;
    if (!startedRestore) return;
    this.#incrementCounter('task started again');
    this.#checkStart(startedRestore, unfinished?.tag);
  }

  #checkCreation(restore: RestoreRequest, clusterId: string, { properties }: SentTask): void {
    this.#lastRestore = restore;
    const tag = properties?.snapshot_tag;
    const snapshots = this.#manager.listSnapshots().filter((candidate) => candidate.tag === tag);
    const owners = new Set(snapshots.map((snapshot) => snapshot.clusterId));
    const { nodes, tables } = buildSnapshotContents();
    const isPartial = snapshots.some(
      ({ contents }) => contents.nodes.length < nodes.length || contents.tables.length < tables.length,
    );
    if (restore.isByTime && isPartial)
      this.#fail('a restore by time loads a complete snapshot', `${restore.name} loads ${tag}`);
    if (restore.isForbidden)
      this.#fail("another namespace's snapshot needs its consent", `${restore.name} loads ${tag}`);
    if (owners.size > 1 || [...owners].some((id) => id !== (restore.sourceId ?? clusterId)))
      this.#fail(
        'a restore knows whose snapshot it loads',
        `${restore.name} loads ${tag} of ${[...owners].join(' and ')}`,
      );
    const unfinishedEntry = [...this.unfinished].find(([, candidate]) => candidate.clusterId === clusterId);
    if (unfinishedEntry && restore.runRequestCount === 0)
      this.#fail(
        'an unfinished restore keeps its task',
        `${restore.name} gets a new task beside ${unfinishedEntry[0]}`,
      );
    this.#checkStart(restore, tag);
  }

  #checkStart(restore: RestoreRequest, tag: unknown): void {
    if (restore.late || ((restore.copy || !restore.hasNotAfter) && restore.runRequestCount === 0))
      this.#fail('a copy does not start', `${restore.name} starts`);
    if (++restore.startCount > 1 + restore.runRequestCount)
      this.#fail('a restore starts at most once', `${restore.name} restarts without a request`);
    const status = this.#getStatus(restore);
    if (status && tag !== undefined && status.snapshot?.tag !== tag)
      this.#fail(
        'a restore knows whose snapshot it loads',
        `the status of ${restore.name} lacks ${JSON.stringify(tag)}`,
      );
  }

  /** The scenario never suspends or removes a backup, so any write that disables one is a hold's. */
  #checkBackupWrite(taskId: string, path: string, { enabled, labels, properties }: SentTask): void {
    if (path.includes('disable=true') || (properties && !enabled))
      return this.#fail('a hold stops no backup', `${taskId} is disabled`);
    if (properties?.retention !== 0) return;
    this.#incrementCounter('backup held');
    const holdsLabel = labels?.['manager-controller.io/snapshot-holds'] ?? '';
    if (holdsLabel === '' || this.restores.some(({ uid, drill }) => drill && holdsLabel.includes(`"${uid}"`)))
      this.#fail('no backup purges what a restore needs', 'a backup is held for a drill, or for nothing');
  }

  #checkPurge(tag: string): void {
    this.#incrementCounter('snapshot purged');
    this.updateHolds();
    for (const [restore, since] of this.#neededSince) {
      if (since < this.#clock.now() - REACTION_TIME && this.#getStatus(restore)?.snapshot?.tag === tag)
        this.#fail('no backup purges what a restore needs', `${tag} is purged under ${restore.name}`);
    }
  }

  #incrementCounter(eventName: string): void {
    this.tally[eventName] = (this.tally[eventName] ?? 0) + 1;
  }

  #fail(rule: RestoreRule, detail: string): void {
    this.violation ??= { rule, detail: `${detail}, at ${new Date(this.#clock.now()).toISOString()}` };
  }
}
