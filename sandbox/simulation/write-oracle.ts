/**
 * Checks every write that a controller sends against the safety rules. It uses the scenario's history and the responses
 * that the sender received, and shares no code with the planner.
 */
import type { TransportRequest } from '../../src/clientset/types.ts';
import { LEASES } from '../../src/leaderelection/lock.ts';
import type { ManagerRequest, ManagerResponse } from '../../src/managerclient/transport.ts';
import { SECOND } from '../../src/util/time.ts';
import { checkClusterWrite } from './cluster-rules.ts';
import { checkConfigAllowsWrite } from './config-rules.ts';
import { CONTROLLER_NAMESPACE, type SimulationContext, TIMING } from './context.ts';
import { type Shard, TOKEN_PREFIX } from './history.ts';
import { checkClusterOwnership } from './ownership-rules.ts';
import { checkChildWrite, isChildWrite } from './policy-rules.ts';
import type { SimulatedProcess } from './process.ts';
import type { RunOracle } from './run-oracle.ts';
import { checkTaskWrite, risksSnapshots } from './task-rules.ts';
import {
  type WireCluster,
  getCronSpec,
  getOwnerUid,
  getRetentionCount,
  getSerial,
  unparkTask,
  type WireTask,
} from './wire.ts';
import { WriteContext } from './write-context.ts';

const ROUTE =
  /^\/clusters?(?:\/([^/?]+))?(?:\/(tasks|suspended)|\/task\/\w+\/([^/?]+)(?:\/(start|stop))?)?(?:\?(.*))?$/;

/** The maximum number of owners that may be cleaned up after a mass deletion before a user confirms it. */
const MAX_UNCONFIRMED_CLEANUPS = 5;

function parseManagerRequest({ method, path, body }: ManagerRequest): {
  clusterId: string;
  taskId: string | undefined;
  verb: string;
  sent: unknown;
} {
  const [routeMatch, clusterId = '', part, taskId, action, query] = ROUTE.exec(path) ?? [];
  const sent: unknown = body ? JSON.parse(body) : undefined;
  const methodVerb = { POST: 'create', PUT: 'update', DELETE: 'delete', GET: 'read' }[method];
  const actionVerb = query?.includes('disable=true') ? 'disable' : (action ?? methodVerb);
  let verb = `${actionVerb} ${taskId || part === 'tasks' ? 'task' : 'cluster'}`;
  if (part === 'suspended') verb = sent ? 'suspend cluster' : 'resume cluster';
  if (path.includes('/task/suspend/') || (sent as WireTask | undefined)?.type === 'suspend')
    verb = 'record suspension';
  if (verb === 'delete cluster' && query) verb = 'strip cluster';
  const decoded = sent && verb.endsWith(' task') ? unparkTask(sent as WireTask) : sent;
  return { clusterId, taskId, verb: routeMatch ? verb : `${method} ${path}`, sent: decoded };
}

export class WriteOracle {
  lastManagerWrite = { at: 0, what: '' };
  lastKubeWrite = { at: 0, what: '' };
  readonly #context: SimulationContext;
  readonly #runOracle: RunOracle;
  /** Each shard has its own deletion circuit breaker. */
  readonly #cleanedUpOwners = new Map<Shard | undefined, Set<string>>();
  /** The writes that require a SnapshotsAtRisk warning. */
  readonly #purgingWrites = new WeakSet<ManagerRequest>();
  /** The writes that passed the checks, and so may change a backup's retention. */
  readonly #validWrites = new WeakSet<ManagerRequest>();

  constructor(context: SimulationContext, runOracle: RunOracle) {
    this.#context = context;
    this.#runOracle = runOracle;
  }

  /** Called when the request is sent: an invalid write is a violation even if the network drops it. */
  checkManagerWrite(process: SimulatedProcess, request: ManagerRequest): void {
    const context = this.#context;
    const { clusterId, taskId, verb, sent } = parseManagerRequest(request);
    const description = `${process.name} sends ${request.method} ${request.path} ${this.summarizeRequest(request)}`;
    this.lastManagerWrite = { at: context.clock.monotonic(), what: description };
    context.incrementCounter(verb);

    const leaderIdentity = context.kube.get(LEASES, CONTROLLER_NAMESPACE, process.lease)?.spec
      ?.holderIdentity;
    // An etcd rollback can return the Lease to an earlier leaderIdentity, which the leader detects at its next renewal.
    const isRecentRollback = context.clock.monotonic() - context.epoch.began <= TIMING.lease.renewDeadline;
    if (leaderIdentity !== process.name && !isRecentRollback)
      context.reportViolation(
        'only the leader writes',
        `${description} while ${leaderIdentity} has the Lease`,
      );

    const writeContext = new WriteContext(context, process, clusterId);
    const registeredFor =
      verb === 'create cluster'
        ? context.history.findLatestByUid(getOwnerUid(sent as WireCluster))
        : writeContext.originalOwner;
    const stopsRestore = /^(stop|disable) task$/.test(verb) && request.path.includes('/task/restore/');
    const violation =
      checkClusterOwnership(context, writeContext, verb, sent) ??
      checkConfigAllowsWrite(writeContext, registeredFor, stopsRestore) ??
      (verb.endsWith(' task')
        ? checkTaskWrite(writeContext, verb, taskId, sent as WireTask)
        : checkClusterWrite(writeContext, verb, sent as WireCluster));
    if (violation) return context.reportViolation(violation.rule, `${description}: ${violation.detail}`);
    this.#validWrites.add(request);
    if (verb === 'update task' && risksSnapshots(writeContext, taskId, sent as WireTask))
      this.#purgingWrites.add(request);

    const cleanedUpOwners = this.#cleanedUpOwners.getOrInsert(process.shard, new Set());
    if (writeContext.cleanedUpOwnerUid && context.history.unconfirmedUids.has(writeContext.cleanedUpOwnerUid))
      cleanedUpOwners.add(writeContext.cleanedUpOwnerUid);
    if (cleanedUpOwners.size > MAX_UNCONFIRMED_CLEANUPS)
      context.reportViolation('a mass deletion requires confirmation', description);
  }

  /** Called when the sender receives a successful response to a write. */
  onWriteSucceeded(process: SimulatedProcess, request: ManagerRequest): void {
    const { verb, clusterId } = parseManagerRequest(request);
    if (verb === 'update cluster') process.observations.recordClusterUpdate(clusterId);
    if (!this.#purgingWrites.has(request)) return;
    const before = process.purgeWarningCount;
    this.#context.incrementCounter('edit that purges');
    process.clock.after(SECOND, () => {
      if (process.purgeWarningCount > before) return;
      this.#context.reportViolation(
        'a purge has a warning Event',
        `${process.name} gave no warning for ${this.summarizeRequest(request)}`,
      );
    });
  }

  applyRequest(request: ManagerRequest, handle: () => ManagerResponse): ManagerResponse {
    const reply = handle();
    if (request.method === 'GET' || reply.status >= 400) return reply;
    const { clusterId, taskId, verb, sent } = parseManagerRequest(request);
    const id = reply.location?.split('/').at(-1) ?? '';
    const { history } = this.#context;
    const owner =
      /^(create|update) cluster/.test(verb) && history.findLatestByUid(getOwnerUid(sent as WireCluster));
    if (owner && (verb === 'create cluster' || owner.adopt === clusterId))
      history.originalOwners.set(id || clusterId, owner);
    if (verb === 'update cluster' && !(sent as WireCluster).name.includes('_retired_'))
      history.unclaimedClusterIds.delete(clusterId);
    if (verb === 'create task' && (sent as WireTask).type === 'backup')
      this.#runOracle.onBackupCreated(clusterId, id);
    if (taskId && /^(update|delete)/.test(verb) && this.#validWrites.has(request))
      this.#runOracle.approveRetention(clusterId, taskId);
    return reply;
  }

  checkKubeWrite(process: SimulatedProcess, request: TransportRequest): void {
    const context = this.#context;
    const { method, path, body = '' } = request;
    const violation =
      isChildWrite(request) && checkChildWrite(new WriteContext(context, process, ''), request);
    if (violation)
      context.reportViolation(violation.rule, `${process.name} sends ${method} ${path}: ${violation.detail}`);
    if (body.includes(TOKEN_PREFIX))
      context.reportViolation('tokens stay secret', `one is in ${method} ${path}`);
    if (!path.includes('/leases'))
      this.lastKubeWrite = { at: context.clock.monotonic(), what: `${method} ${path} ${body}` };
  }

  /** Summarizes the request body for the trace. */
  summarizeRequest(request: ManagerRequest): string {
    const { verb, sent } = parseManagerRequest(request);
    if (typeof sent !== 'object') return request.body ?? '';
    const task = sent as WireTask;
    if (verb === 'record suspension') return JSON.stringify([task.enabled, task.labels]);
    const owner = `${task.name} of #${Number(getOwnerUid(task)?.slice(-6))}`;
    if (!verb.endsWith(' task') || task.type === 'restore') return `{${owner}}`;
    const state = `serial ${getSerial(task)}, "${getCronSpec(task)}", retention ${getRetentionCount(task)}`;
    return `{${owner}, ${state}${task.enabled ? '' : ', disabled'}}`;
  }
}
