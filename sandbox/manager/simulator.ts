/**
 * Scylla Manager's API, scheduler and backup retention, in memory. It is the oracle that the controller
 * is tested against, so it shares no scheduling or comparing code with it. It never opens a connection.
 */
import { hash } from 'node:crypto';
import type { ManagerTransport } from '../../src/managerclient/transport.ts';
import type { Clock, Random } from '../../src/util/clock.ts';
import type { SimulatorContext } from './context.ts';
import { copyCluster, type IdentityRewriter } from './copy-cluster.ts';
import { type Credentials, Database, type EndStatus, RESUME_TASK_ID } from './database.ts';
import { type CqlSession, EMPTY_SCHEMA } from './keyspaces.ts';
import { type HttpExchange, type InjectedFault, SimulatedNetwork, type TrafficStats } from './network.ts';
import { NodeRegistry } from './nodes.ts';
import { createRouter } from './routes.ts';
import type { FailingTask, RunEvent } from './runner.ts';
import { Scheduler } from './scheduler.ts';
import {
  BucketStore,
  buildSnapshotContents,
  formatTag,
  parseTagTime,
  type Snapshot,
  stripDatacenter,
} from './snapshots.ts';
import { TimerQueue } from './timer-queue.ts';
import { SimulatedVersion } from './version.ts';
import { API_PREFIX, formatUuid, NIL_ID, type ApiReply, type ApiRequest } from './wire.ts';

/** Returns a generator of unordered UUIDs. The counter keeps them unique even if `random` repeats a value. */
export function createIdGenerator(random: Random): () => string {
  let count = 0;
  return () => formatUuid(hash('sha1', `${count++} ${random()}`));
}

export type {
  Credentials,
  HttpExchange,
  FailingTask,
  InjectedFault,
  ApiReply,
  ApiRequest,
  RunEvent,
  Snapshot,
  TrafficStats,
};

export interface SimulatorOptions {
  readonly clock: Clock;
  /** Seeds the IDs. Without it, every simulator generates the same sequence of IDs. */
  readonly random?: Random;
  readonly version?: string;
  readonly runDuration?: number;
}

export class ManagerSimulator {
  readonly #context: SimulatorContext;
  readonly #scheduler: Scheduler;
  readonly #route: (request: ApiRequest) => ApiReply;
  readonly #network: SimulatedNetwork;
  /**
   * The offset of Manager's clock from the `clock` option, in milliseconds. Timers that are already set keep their
   * duration.
   */
  clockSkew = 0;

  constructor({ clock, random = () => 0, version = '3.14.1', runDuration = 2000 }: SimulatorOptions) {
    const skewedClock: Clock = {
      now: () => clock.now() + this.clockSkew,
      monotonic: () => clock.monotonic(),
      after: (ms, callback) => clock.after(ms, callback),
      yield: () => clock.yield(),
    };
    this.#context = {
      clock: skewedClock,
      timers: new TimerQueue(skewedClock),
      generateId: createIdGenerator(random),
      managerVersion: new SimulatedVersion(version),
      db: new Database(),
      nodes: new NodeRegistry(),
      buckets: new BucketStore(),
    };
    this.#scheduler = new Scheduler(this.#context);
    this.#route = createRouter(this.#context, this.#scheduler);
    this.#network = new SimulatedNetwork(clock, (request) => this.handle(request));
    this.runDuration = runDuration;
  }

  /** Responds synchronously, without faults, and is not counted in `stats`. */
  handle(request: ApiRequest): ApiReply {
    this.#context.timers.resume();
    return this.#route(request);
  }

  /**
   * Calls `handle` for a path under `/api/v1`. Returns the parsed body or the new ID, and throws on an error status.
   */
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- the shape depends on the path
  call(method: string, path: string, body?: unknown): any {
    const reply = this.handle({ method, path: API_PREFIX + path, body: JSON.stringify(body) });
    if (reply.status >= 400) throw new Error(`${method} ${path} answered ${reply.status}: ${reply.body}`);
    return reply.location?.split('/').at(-1) ?? (reply.body ? JSON.parse(reply.body) : undefined);
  }

  /** A client's request: counted, and subject to faults. */
  send(request: ApiRequest, signal: AbortSignal): Promise<ApiReply> {
    return this.#network.send(request, signal);
  }

  /** The `Date` header of a reply that is sent now. */
  getDateHeader(): string {
    return new Date(this.#context.clock.now()).toUTCString();
  }

  createTransport(): ManagerTransport {
    return {
      send: ({ method, path, body }, signal) =>
        this.send({ method, path: API_PREFIX + path, body }, signal).then((reply) => ({
          ...reply,
          date: this.getDateHeader(),
        })),
      close: () => undefined,
    };
  }

  /** Releases every timer, so that a process on the real clock can exit. The next request re-arms them. */
  close(): void {
    this.#network.resetConnections();
    this.#context.timers.pause();
  }

  /** Makes runs start and end by the wall clock again, after it has been stepped. */
  rescheduleTimers(): void {
    this.#context.timers.pause();
    this.#context.timers.resume();
  }

  get stats(): TrafficStats {
    return this.#network.stats;
  }

  /** Deleted tasks, health checks and Manager's resume tasks are left out. */
  getCounts(): { clusters: number; tasks: number } {
    const { clusters, tasks } = this.#context.db;
    const live = [...tasks].filter(
      ({ deleted, type, id }) => !deleted && type !== 'healthcheck' && id !== RESUME_TASK_ID,
    );
    return { clusters: clusters.size, tasks: live.length };
  }

  /** The API does not list deleted tasks. */
  hasDeletedBackup(clusterId: string): boolean {
    return this.#context.db.listTasks(clusterId).some(({ type, deleted }) => type === 'backup' && deleted);
  }

  onRequest(listener: (exchange: HttpExchange) => void): () => void {
    return this.#network.exchanges.add(listener);
  }

  get latency(): number {
    return this.#network.latency;
  }

  set latency(ms: number) {
    this.#network.latency = ms;
  }

  /** A listing takes this long for each node of each snapshot that it has to read. */
  get manifestReadTime(): number {
    return this.#network.manifestReadTime;
  }

  set manifestReadTime(ms: number) {
    this.#network.manifestReadTime = ms;
  }

  /** While true, connections are refused. Tasks still run. */
  get down(): boolean {
    return this.#network.down;
  }

  set down(down: boolean) {
    this.#network.down = down;
  }

  inject(fault: InjectedFault): () => void {
    return this.#network.inject(fault);
  }

  restart(): void {
    this.#network.resetConnections();
    this.#scheduler.shutDown();
    this.#scheduler.loadTasks();
  }

  /** Shuts Manager down: nothing runs and connections are refused until `startProcess`. */
  stopProcess(): void {
    this.down = true;
    this.#network.resetConnections();
    this.#scheduler.shutDown();
  }

  startProcess(): void {
    this.down = false;
    this.#scheduler.loadTasks();
  }

  /** Restarts without a shutdown. Manager never corrects the status of a run that it was stopping. */
  kill(): void {
    for (const task of this.#context.db.tasks) this.#scheduler.runner.abandonIfStopping(task);
    this.restart();
  }

  /** Restarts with an empty database. Snapshots stay. */
  wipe(): void {
    this.#network.resetConnections();
    this.#scheduler.shutDown();
    this.#context.db.clear();
  }

  /** `rewrite` has to replace the name and the ID of the cluster, and the IDs of its tasks. */
  copyCluster(clusterId: string, rewrite: IdentityRewriter): void {
    copyCluster(this.#context, this.#scheduler, clusterId, rewrite);
  }

  setVersion(version: string): void {
    this.#context.managerVersion.version = version;
  }

  /** The agents at `host` reject any other token. */
  setAgentToken(host: string, token: string): void {
    this.#context.nodes.getHost(host).token = token;
  }

  setHostDown(host: string, down: boolean): void {
    this.#context.nodes.getHost(host).down = down;
  }

  /** Sets the state of one of the three nodes behind `host`, by zero-based index. The others still respond. */
  setNodeDown(host: string, node: number, down: boolean): void {
    this.#context.nodes.getHost(host).downNodes[down ? 'add' : 'delete'](node);
  }

  /** The default is `dc1` and `dc2`. */
  setDatacenters(host: string, names: readonly string[]): void {
    this.#context.nodes.getHost(host).datacenters = names;
  }

  /** The keyspaces, tables and views behind a host, to read or change. */
  connectCql(host: string): CqlSession {
    return this.#context.nodes.getHost(host).session;
  }

  /** Drops every keyspace at `host`. The nodes keep their host IDs. */
  emptyDatabase(host: string): void {
    this.connectCql(host).dropEverything();
  }

  /** Gives the nodes at `host` new host IDs and `schema`, as when a cluster is re-created on new volumes. */
  replaceDatabase(host: string, schema = EMPTY_SCHEMA): void {
    const state = this.#context.nodes.getHost(host);
    state.databaseId += '+';
    state.session.schema = schema;
  }

  /** Makes `alias` another name for the database at `host`. Otherwise each name has a database of its own. */
  addHostAlias(alias: string, host: string): void {
    this.#context.nodes.addAlias(alias, host);
  }

  /** Listings break off after `count` snapshots of a bucket: an error from 3.13, and a shorter list before. */
  setListingLimit(count: number): void {
    this.#context.buckets.listingLimit = count;
  }

  setBucketMissing(bucket: string, missing: boolean): void {
    this.#context.buckets.missing[missing ? 'add' : 'delete'](bucket.slice(bucket.lastIndexOf(':') + 1));
  }

  /** The node with the zero-based index `node` fails a backup's check of its location with `error`. */
  denyBucketAccess(host: string, node: number, error: string): void {
    this.#context.nodes.getHost(host).bucketErrors.set(node, error);
  }

  /** Other credentials show as `UNAUTHORIZED` in the node status. */
  requireCql(host: string, username: string, password: string): void {
    this.#context.nodes.getHost(host).cql = { username, password };
  }

  getCredentials(clusterId: string): Credentials {
    const cluster = this.#context.db.clusters.get(clusterId);
    if (!cluster) throw new Error(`there is no cluster ${clusterId}`);
    return { ...cluster.credentials };
  }

  /** For runs that start from now on. With Infinity, only `finishRun` completes a run. */
  get runDuration(): number {
    return this.#scheduler.runner.runDuration;
  }

  set runDuration(ms: number) {
    this.#scheduler.runner.runDuration = ms;
  }

  /** How long a stopped run stays `STOPPING`. */
  get stopDuration(): number {
    return this.#scheduler.runner.stopDuration;
  }

  set stopDuration(ms: number) {
    this.#scheduler.runner.stopDuration = ms;
  }

  finishRun(taskId: string, status: EndStatus, cause?: string): void {
    const task = this.#context.db.tasks.values().find(({ id }) => id === taskId);
    if (!task || !this.#scheduler.runner.isRunning(task)) throw new Error(`task ${taskId} is not running`);
    this.#scheduler.runner.end(task, status, cause);
  }

  /** Matching runs end in `ERROR` after their duration. Returns a function that removes the rule. */
  failRuns(match: (task: FailingTask) => boolean, cause: string): () => void {
    const { failures } = this.#scheduler.runner;
    const rule = { match, cause };
    failures.add(rule);
    return () => void failures.delete(rule);
  }

  onRun(listener: (event: RunEvent) => void): () => void {
    return this.#scheduler.runner.events.add(listener);
  }

  listSnapshots(): Snapshot[] {
    return this.#context.buckets.list();
  }

  /**
   * Either of `tag` and `time` is derived from the other; the default is the current time. `buildSnapshotContents`
   * builds custom `contents`. A node without a `hostId` gets that of the cluster's node, if the cluster is registered.
   */
  seedSnapshot(seed: Partial<Snapshot> & { readonly location: string }): Snapshot {
    const { clusterId = NIL_ID, taskId = NIL_ID } = seed;
    const tag = seed.tag ?? formatTag(seed.time ?? this.#context.clock.now());
    const { db, nodes } = this.#context;
    const cluster = db.clusters.get(clusterId);
    const contents = seed.contents ?? buildSnapshotContents();
    const snapshot = {
      clusterName: cluster?.name,
      ...seed,
      clusterId,
      taskId,
      location: stripDatacenter(seed.location),
      tag,
      time: seed.time ?? parseTagTime(tag),
      contents: {
        ...contents,
        nodes: contents.nodes.map((node, index) => ({
          hostId: cluster && nodes.getHostId(cluster, index),
          ...node,
        })),
      },
    };
    if (Number.isNaN(snapshot.time)) throw new Error(`"${tag}" is not a tag such as sm_20260101000000UTC`);
    this.#context.buckets.add(snapshot);
    return snapshot;
  }

  /**
   * Deletes snapshots without Manager's involvement, like a bucket lifecycle rule. `onPurge` listeners are not called.
   */
  removeSnapshots(match: (snapshot: Snapshot) => boolean): void {
    const { buckets } = this.#context;
    for (const id of new Set(buckets.list().map(({ clusterId }) => clusterId))) buckets.remove(id, match);
  }

  /** Called for each snapshot that a backup run purges. */
  onPurge(listener: (snapshot: Snapshot) => void): () => void {
    return this.#context.buckets.purges.add(listener);
  }
}
