/**
 * Manager's REST API: `ManagerClient` has the calls that concern no single cluster, and `ClusterClient` all others.
 * Calls fail with `ManagerError`, the signal's reason, or the error that `fence` throws.
 */
import { readDetail, readProgress } from '../tasktypes/lookup.ts';
import { isRestore } from '../tasktypes/restore.ts';
import type { RunDetail, TaskProgress } from '../tasktypes/run-progress.ts';
import { quote } from '../util/text.ts';
import { BucketClient } from './bucket-client.ts';
import {
  buildClusterBody,
  buildTaskBody,
  CREDENTIAL_FLAGS,
  toCluster,
  toListedCluster,
  toNode,
  toRun,
  toTaskListing,
} from './conversion.ts';
import { isManagerError, ManagerError } from './errors.ts';
import { redactAndTruncate, SecretRegistry, type SecretValues } from './redaction.ts';
import { ClockSkewEstimator, type ManagerClientOptions, type RequestPath, RequestSender } from './sender.ts';
import * as wire from './wire.ts';

export interface TaskId {
  readonly type: string;
  readonly id: string;
}

export interface TaskRef extends TaskId {
  readonly clusterId: string;
}

export interface RunProgress extends TaskProgress {
  readonly run: Run;
}

export type DetailedRun = RunProgress & RunDetail;

/** The newest runs of a task, newest first. */
export interface RunPage {
  readonly runs: readonly Run[];
  /** False if the task may have older runs. */
  readonly isComplete: boolean;
}

/** Enough to skip the retries that follow a success. */
const FIRST_PAGE_SIZE = 20;
/** Manager's API has no offset, so a longer history is read again with a limit this many times higher. */
const PAGE_SIZE_FACTOR = 100;

/** URLs resolve `.` and `..` however they are encoded, which could turn a task's DELETE into its cluster's. */
function encodeManagerIdentifier(text: string): string {
  if (/^\.{0,2}$|\p{Surrogate}/u.test(text)) {
    throw new ManagerError('call Manager', 'notSent', `${quote(text)} is not an ID or a name`);
  }
  return encodeURIComponent(text);
}

/**
 * Manager's REST API for one cluster. It redacts that cluster's secrets, so its errors and run causes are safe to
 * display.
 */
import type {
  ClusterFields,
  ClusterWrite,
  CredentialKind,
  ObservedNode,
  Run,
  TaskListing,
  TaskWrite,
} from '../model/index.ts';
export class ClusterClient {
  readonly #id: string;
  readonly #knownSecrets: SecretRegistry;
  readonly #sender: RequestSender;
  /** By task ID and limit. */
  readonly #runPages = new Map<string, Promise<RunPage>>();
  readonly #redact = (text: string): string => redactAndTruncate(text, this.#knownSecrets.get(this.#id));

  constructor(id: string, options: ManagerClientOptions, knownSecrets: SecretRegistry) {
    this.#id = id;
    this.#knownSecrets = knownSecrets;
    this.#sender = new RequestSender(options, () => knownSecrets.get(id));
  }

  /**
   * Registers `secrets` for redaction, such as a password sent before a restart. The client registers those in its own
   * requests and responses.
   */
  registerSecrets(secrets: SecretValues): void {
    this.#knownSecrets.add(this.#id, secrets);
  }

  /** Snapshots, of this cluster or any other, as this cluster's agents can read them. */
  getBucketClient(): BucketClient {
    return new BucketClient(this.#sender, this.#buildPath());
  }

  /** `credentials` is empty: only `listClusters` reports them. */
  async get(signal: AbortSignal): Promise<ClusterFields> {
    const cluster = await this.#sender.read(this.#buildPath(), wire.clusterReply, signal);
    this.registerSecrets([cluster.auth_token]);
    return toCluster(cluster);
  }

  async update(cluster: ClusterWrite, signal: AbortSignal): Promise<void> {
    const body = buildClusterBody(cluster);
    this.registerSecrets(wire.listBodySecrets(body));
    await this.#sender.send('PUT', this.#buildPath(), signal, { ...body, id: this.#id });
  }

  async delete(signal: AbortSignal): Promise<void> {
    await this.#sender.send('DELETE', this.#buildPath(), signal);
  }

  /** A Manager that does not know `kind` deletes the whole cluster: `alternator` needs `alternatorCredentials`. */
  async deleteCredentials(kind: CredentialKind, signal: AbortSignal): Promise<void> {
    await this.#sender.send('DELETE', this.#buildPath('', `?${CREDENTIAL_FLAGS[kind]}=true`), signal);
  }

  async listNodes(signal: AbortSignal): Promise<ObservedNode[]> {
    const nodes = await this.#sender.read(this.#buildPath('/status'), wire.nodesReply, signal);
    return (nodes ?? []).map((node) => toNode(node, this.#redact));
  }

  async isSuspended(signal: AbortSignal): Promise<boolean> {
    return this.#sender.read(this.#buildPath('/suspended'), wire.suspendedReply, signal);
  }

  /** The task type that a suspension lets through. Needs Manager 3.6. */
  async getAllowedTaskType(signal: AbortSignal): Promise<string | undefined> {
    const details = await this.#sender.read(
      this.#buildPath('/suspended/details'),
      wire.suspensionReply,
      signal,
    );
    return details.allow_task_type ?? undefined;
  }

  /** Resuming also restarts the runs that the suspension interrupted. Before 3.8, Manager ignores `startMissed`. */
  async setSuspended(suspended: boolean, signal: AbortSignal, startMissed = false): Promise<void> {
    const resume = `?start_tasks=true${startMissed ? '&start_tasks_missed_activation=true' : ''}`;
    await this.#sender.send('PUT', this.#buildPath('/suspended', suspended ? '' : resume), signal, suspended);
  }

  async listTasks(signal: AbortSignal): Promise<TaskListing> {
    return toTaskListing(
      (await this.#sender.read(this.#buildPath('/tasks', '?all=true'), wire.taskListReply, signal)) ?? [],
    );
  }

  /** Returns the new ID. Before it stores a restore, here or in `updateTask`, Manager reads the snapshot's manifests. */
  async createTask(task: TaskWrite, signal: AbortSignal): Promise<string> {
    return this.#sender.create(
      { ...this.#buildPath('/tasks'), readsBucket: isRestore(task) },
      { ...buildTaskBody(task), type: task.type },
      signal,
    );
  }

  async updateTask(task: TaskId, write: TaskWrite, signal: AbortSignal): Promise<void> {
    const path = { ...this.#buildTaskPath(task), readsBucket: isRestore(task) };
    await this.#sender.send('PUT', path, signal, buildTaskBody(write));
  }

  async startTask(task: TaskId, signal: AbortSignal): Promise<void> {
    await this.#sender.send('PUT', this.#buildTaskPath(task, '/start'), signal);
  }

  /** Unlike an update, this works while the cluster is down. A nonexistent task counts as stopped. */
  async stopTask(task: TaskId, disable: boolean, signal: AbortSignal): Promise<void> {
    return this.#ignoreNotFound(
      this.#sender.send('PUT', this.#buildTaskPath(task, '/stop', `?disable=${disable}`), signal),
    );
  }

  async deleteTask(task: TaskId, signal: AbortSignal): Promise<void> {
    return this.#ignoreNotFound(this.#sender.send('DELETE', this.#buildTaskPath(task), signal));
  }

  /** Creates the task if `existing` is undefined, deletes it if `write` is, and otherwise updates it. */
  async writeResumeTask(
    existing: TaskId | undefined,
    write: TaskWrite | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    if (existing && write) await this.updateTask(existing, write, signal);
    else if (existing) await this.deleteTask(existing, signal);
    else if (write) await this.createTask(write, signal);
  }

  /** Newest first. Never cached, so it is suitable for polling. */
  async listRuns(task: TaskId, limit: number, signal: AbortSignal): Promise<Run[]> {
    const runs = await this.#sender.read(
      this.#buildTaskPath(task, '/history', `?limit=${limit}`),
      wire.historyReply,
      signal,
    );
    return (runs ?? []).map((run) => toRun(run, this.#redact));
  }

  /** The first page of `iterateRuns`, for a caller that may spend only one request. */
  listRecentRuns(task: TaskId, signal: AbortSignal): Promise<RunPage> {
    return this.#readRunPage(task, FIRST_PAGE_SIZE, signal);
  }

  /** Yields all runs, newest first, and requests older ones on demand. This instance requests each page only once. */
  async *iterateRuns(
    task: TaskId,
    signal: AbortSignal,
    firstPageSize = FIRST_PAGE_SIZE,
  ): AsyncGenerator<Run> {
    let previousRuns: readonly Run[] = [];
    for (let limit = firstPageSize; ; limit *= PAGE_SIZE_FACTOR) {
      const { runs, isComplete } = await this.#readRunPage(task, limit, signal);
      // A run that started between two requests shifts the indexes, so continue after the last yielded ID.
      const lastId = previousRuns.at(-1)?.id;
      yield* runs.slice(runs.findIndex(({ id }) => id === lastId) + 1 || previousRuns.length);
      if (isComplete) return;
      previousRuns = runs;
    }
  }

  #readRunPage(task: TaskId, limit: number, signal: AbortSignal): Promise<RunPage> {
    const key = `${task.id} ${limit}`;
    const page =
      this.#runPages.get(key) ??
      this.listRuns(task, limit, signal).then((runs) => ({ runs, isComplete: runs.length < limit }));
    this.#runPages.set(key, page);
    return page;
  }

  /** Returns the progress of run `runId`, or of the latest run, in the form that all task types share. */
  async getProgress(task: TaskId, runId: string | undefined, signal: AbortSignal): Promise<RunProgress> {
    const { run, progress } = await this.getRawProgress(task, runId, signal);
    return { ...readProgress(task.type, progress), run };
  }

  /** Like `getProgress`, with per-node progress and the tables that failed. */
  async getRunDetail(task: TaskId, runId: string, signal: AbortSignal): Promise<DetailedRun> {
    const { run, progress } = await this.getRawProgress(task, runId, signal);
    const detail = readDetail(task.type, progress);
    const failures = detail.failures.map((item) => ({ ...item, error: this.#redact(item.error) }));
    return { ...readProgress(task.type, progress), ...detail, failures, run };
  }

  /** Like `getProgress`, in Manager's wire format for the task type. */
  async getRawProgress(
    task: TaskId,
    runId: string | undefined,
    signal: AbortSignal,
  ): Promise<{ readonly run: Run; readonly progress: unknown }> {
    const { route } = this.#buildTaskPath(task, '/{run}');
    const { path } = this.#buildTaskPath(task, `/${encodeManagerIdentifier(runId ?? 'latest')}`);
    const reply = await this.#sender.read({ route, path }, wire.progressReply, signal);
    return { progress: reply.progress, run: toRun(reply.run, this.#redact) };
  }

  #buildPath(suffix = '', query = ''): RequestPath {
    return {
      route: `/cluster/{id}${suffix}`,
      path: `/cluster/${encodeManagerIdentifier(this.#id)}${suffix}${query}`,
    };
  }

  #buildTaskPath({ type, id }: TaskId, suffix = '', query = ''): RequestPath {
    return {
      route: `/cluster/{id}/task/{type}/{id}${suffix}`,
      path: `${this.#buildPath().path}/task/${encodeManagerIdentifier(type)}/${encodeManagerIdentifier(id)}${suffix}${query}`,
    };
  }

  async #ignoreNotFound(call: Promise<unknown>): Promise<void> {
    try {
      await call;
    } catch (error) {
      if (!isManagerError(error, 'notFound')) throw error;
    }
  }
}

const toRequestPath = (path: string): RequestPath => ({ route: path, path });

export class ManagerClient {
  readonly #options: ManagerClientOptions;
  readonly #knownSecrets = new SecretRegistry();
  readonly #skew = new ClockSkewEstimator();
  readonly #sender: RequestSender;

  constructor(options: ManagerClientOptions) {
    this.#options = { ...options, skew: this.#skew };
    this.#sender = new RequestSender(this.#options, () => this.#knownSecrets.listAll());
  }

  /** By how many milliseconds Manager's clock was ahead of ours at its last reply. Negative if it was behind. */
  get clockSkew(): number {
    return this.#skew.ms;
  }

  /** The current time on Manager's clock, which is the clock of its schedules and runs. */
  now(): number {
    return this.#options.clock.now() + this.#skew.ms;
  }

  /** Cheap. The result caches the pages of `iterateRuns`, so use it for at most one reconcile or command. */
  forCluster(id: string): ClusterClient {
    return new ClusterClient(id, this.#options, this.#knownSecrets);
  }

  async getVersion(signal: AbortSignal): Promise<string> {
    return (await this.#sender.read(toRequestPath('/version'), wire.versionReply, signal)).version;
  }

  async listClusters(signal: AbortSignal): Promise<ClusterFields[]> {
    const clusters = await this.#sender.read(toRequestPath('/clusters'), wire.clusterListReply, signal);
    this.#knownSecrets.retainClusters(new Set(clusters.map(({ id }) => id)));
    for (const { id, auth_token: token } of clusters) this.#knownSecrets.add(id, [token]);
    return clusters.map(toListedCluster);
  }

  /** Returns the new ID. Manager adds no weekly repair of its own. */
  async createCluster(cluster: ClusterWrite, signal: AbortSignal): Promise<string> {
    const body = buildClusterBody(cluster);
    const secrets = wire.listBodySecrets(body);
    const sender = new RequestSender(this.#options, () => secrets);
    const id = await sender.create(toRequestPath('/clusters'), { ...body, without_repair: true }, signal);
    this.#knownSecrets.add(id, secrets);
    return id;
  }
}
