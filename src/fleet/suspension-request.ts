/** Suspends or resumes clusters in Manager, and waits for the result. It writes nothing to Kubernetes. */
import type { DesiredCluster, PlanInput } from '../model/index.ts';
import { formatTaskTitle } from '../model/names.ts';
import { getOwnedCluster } from '../observer/cluster-state.ts';
import { getOwnerRef } from '../observer/desired/source.ts';
import { isOwnSuspension } from '../planner/suspension-state.ts';
import { isRunning } from '../planner/task-schedule.ts';
import { DeadlineExceededError, runWithTimeout } from '../util/clock.ts';
import { mapParallel } from '../util/concurrency.ts';
import { formatCount } from '../util/format.ts';
import { getErrorMessage } from '../util/text.ts';
import { formatTimestamp } from '../util/time.ts';
import { ClusterSuspender } from './cluster-suspender.ts';
import { DAEMON_RESPONSE_TIMEOUT, type PollContext, pollUntilDefined } from './poll.ts';
import type { ResolvedCluster } from './resolve-cluster.ts';

export interface SuspensionResult {
  readonly kind: string;
  readonly namespace: string;
  readonly name: string;
  /** `Requested`: Manager has the request, and the command did not wait. */
  readonly result: 'Suspended' | 'Resumed' | 'NotSuspended' | 'Requested' | 'Skipped' | 'Failed';
  readonly until?: string;
  /** The tasks that were running, and whose runs a suspension stops. */
  readonly interrupted?: readonly string[];
  readonly detail?: string;
}

type SuspensionOutcome = Omit<SuspensionResult, 'kind' | 'namespace' | 'name'>;

export interface SuspensionRequest extends PollContext {
  /** Undefined to resume. */
  readonly until: number | undefined;
  /** How long to wait for interrupted runs to end. If undefined, the command does not wait. */
  readonly timeout: number | undefined;
}

function findDesiredCluster({ object, plannedState }: ResolvedCluster): DesiredCluster | undefined {
  return plannedState.input.desired.desiredClusters.find(({ owner }) => owner.uid === object.metadata.uid);
}

interface SubmittedRequest {
  readonly outcome: SuspensionOutcome;
  /** Continues the request, and returns whether it is complete. Absent if there is nothing to wait for. */
  readonly complete?: (signal: AbortSignal) => Promise<boolean>;
}

/** Returns why the cluster stays suspended regardless of the command. */
function describeOtherSuspension(desiredCluster: DesiredCluster, input: PlanInput): string | undefined {
  const { suspend, owner } = desiredCluster;
  if (suspend) {
    const patch = JSON.stringify({ spec: { suspend: false } });
    return `spec.suspend keeps it suspended until that is unset: kubectl -n ${owner.namespace} patch ${owner.kind.toLowerCase()} ${owner.name} --type=merge -p '${patch}'`;
  }
  return input.observed.suspension && !isOwnSuspension(desiredCluster, input)
    ? 'someone else suspended it in Manager, so it stays suspended until "sctool resume"'
    : undefined;
}

async function submitSuspend(
  suspender: ClusterSuspender,
  desiredCluster: DesiredCluster,
  until: number,
  signal: AbortSignal,
): Promise<SubmittedRequest> {
  const { input } = suspender;
  const { suspension, resumeTask, tasks } = input.observed;
  const detail = describeOtherSuspension(desiredCluster, input);
  if (desiredCluster.owner.paused)
    throw new Error('it is paused or being deleted, so nothing is written for it');
  if (!suspension || (resumeTask && isOwnSuspension(desiredCluster, input)))
    await suspender.suspend(until, signal);
  else if (!detail)
    throw new Error(
      'its suspension has no resume task, so its end cannot be changed: run "resume", then "suspend"',
    );
  const interrupted = tasks.filter(isRunning).map(formatTaskTitle);
  return {
    outcome: { result: 'Requested', until: detail ? undefined : formatTimestamp(until), interrupted, detail },
    complete: (pollSignal) => suspender.completeSuspension(pollSignal),
  };
}

async function submitResume(
  suspender: ClusterSuspender,
  desiredCluster: DesiredCluster,
  signal: AbortSignal,
): Promise<SubmittedRequest> {
  const { suspension } = suspender.input.observed;
  const detail = describeOtherSuspension(desiredCluster, suspender.input);
  await suspender.requestResume(signal);
  if (suspension && detail) return { outcome: { result: 'Failed', detail } };
  const isResumed = await suspender.completeResume(signal);
  if (!suspension) return { outcome: { result: 'NotSuspended' } };
  return {
    outcome: { result: 'Requested' },
    complete: async (pollSignal) => isResumed || suspender.completeResume(pollSignal),
  };
}

async function submitRequest(
  resolvedCluster: ResolvedCluster,
  { manager, clock, until, signal }: SuspensionRequest,
): Promise<SubmittedRequest> {
  const { plannedState } = resolvedCluster;
  const desiredCluster = findDesiredCluster(resolvedCluster);
  if (!desiredCluster || desiredCluster.mode === 'ignore')
    return { outcome: { result: 'Skipped', detail: 'it has opted out of registration in Manager' } };
  const owned = getOwnedCluster(plannedState, desiredCluster.owner.uid);
  if (!owned.ok && until === undefined) return { outcome: { result: 'NotSuspended' } };
  if (!owned.ok) throw new Error(`it ${owned.error}`);
  const client = manager.forCluster(owned.value.cluster.id);
  const suspender = new ClusterSuspender(client, clock, desiredCluster, plannedState.input);
  await suspender.refresh(signal);
  return until === undefined
    ? submitResume(suspender, desiredCluster, signal)
    : submitSuspend(suspender, desiredCluster, until, signal);
}

/** Removes each request from `pending` once it is complete. */
async function waitForCompletion(
  pending: Set<SubmittedRequest>,
  timeout: number,
  suspensionRequest: SuspensionRequest,
): Promise<void> {
  const { display, clock } = suspensionRequest;
  const startedAt = clock.monotonic();
  await runWithTimeout(clock, timeout, suspensionRequest.signal, (signal) =>
    pollUntilDefined({ ...suspensionRequest, signal }, async () => {
      await mapParallel([...pending], async (request) => {
        if (await request.complete?.(signal)) pending.delete(request);
      });
      if (pending.size === 0) return true;
      if (clock.monotonic() - startedAt >= DAEMON_RESPONSE_TIMEOUT)
        display.printMessage(`Still waiting for runs to stop on ${formatCount(pending.size, 'cluster')}`);
      return undefined;
    }),
  );
}

/** A failure in one cluster does not affect the others. */
export async function requestSuspension(
  resolvedClusters: readonly ResolvedCluster[],
  suspensionRequest: SuspensionRequest,
): Promise<SuspensionResult[]> {
  const { timeout, until, signal } = suspensionRequest;
  const requests = await mapParallel(resolvedClusters, async (resolvedCluster) => {
    const request = await submitRequest(resolvedCluster, suspensionRequest).catch(
      (error: unknown): SubmittedRequest => ({
        outcome: { result: 'Failed', detail: getErrorMessage(error) },
      }),
    );
    return { ...request, owner: getOwnerRef(resolvedCluster.object) };
  });
  signal.throwIfAborted();
  const pending = new Set<SubmittedRequest>(requests.filter(({ complete }) => complete));
  let failure = '';
  if (timeout !== undefined) {
    await waitForCompletion(pending, timeout, suspensionRequest).catch((error: unknown) => {
      signal.throwIfAborted();
      const hint = error instanceof DeadlineExceededError ? '. Manager is still stopping its runs' : '';
      failure = `the request remains in effect, but the wait for it ended: ${getErrorMessage(error)}${hint}`;
    });
  }
  return requests.map((request) => {
    const { owner, outcome } = request;
    const record = { kind: owner.kind, namespace: owner.namespace, name: owner.name, ...outcome };
    if (outcome.result !== 'Requested' || timeout === undefined) return record;
    if (pending.has(request))
      return { ...record, result: 'Failed', until: undefined, interrupted: undefined, detail: failure };
    return { ...record, result: until === undefined ? 'Resumed' : 'Suspended' };
  });
}
