/** Requests one run of a ManagerTask through its annotation, and reads the task's status until the daemon starts it. */
import { readAnnotations } from '../api/annotations.ts';
import { ANNOTATIONS } from '../api/names.ts';
import { getPendingRunRequest } from '../api/run-requests.ts';
import { findRunRisk, type PurgeRisk } from '../backup/purge-risk.ts';
import { hasStatusCode, isNotFound } from '../clientset/api-error.ts';
import type { Clientset, ObjectName } from '../clientset/types.ts';
import { buildBackupSettings } from '../kinds/change-warnings.ts';
import { MANAGER_TASKS, type ManagerTask } from '../kinds/managertask/schema.ts';
import { resolveSchedule } from '../kinds/managertask/translate.ts';
import type { TaskRef } from '../managerclient/client.ts';
import { isManagerError } from '../managerclient/errors.ts';
import { computeRunDigest } from '../planner/purge-confirmation.ts';
import { MAX_CLOCK_SKEW } from '../planner/task-schedule.ts';
import { findCondition } from '../status/conditions.ts';
import { getTaskType } from '../tasktypes/lookup.ts';
import { getTaskSection, toProperties } from '../tasktypes/properties.ts';
import { runWithTimeout } from '../util/clock.ts';
import { formatDidYouMean, getErrorMessage } from '../util/text.ts';
import { formatTimestamp, parseTimestamp, SECOND } from '../util/time.ts';
import { pollStatus, type StatusPollContext } from './poll-status.ts';
import {
  DAEMON_RESPONSE_TIMEOUT,
  followRun,
  PollAbortedError,
  type PollContext,
  type RunResult,
} from './poll.ts';
import { readAccessibleSecrets } from './secrets.ts';

/** At the default poll interval, status reflects the end of a run within half this time. */
const STATUS_UPDATE_TIMEOUT = 10 * SECOND;

/** Returns the reason, according to status, that a run requested now would be delayed. */
export function describeExpectedDelay(task: ManagerTask): string | undefined {
  const running = findCondition(task, 'Running');
  if (running?.reason === 'ClusterSuspended')
    return 'Its cluster is suspended, so the run starts only once that is resumed';
  if (running?.status === 'True') return 'It starts when the run in progress has ended';
  const ready = findCondition(task, 'Ready');
  return ready && ready.status !== 'True'
    ? `It may have to wait (${ready.reason}): ${ready.message}`
    : undefined;
}

function isRunInStatus(
  { status = {} }: ManagerTask,
  previousStatus: ManagerTask['status'],
  result: RunResult,
): boolean {
  const ended = formatTimestamp(parseTimestamp(result.endedAt)) ?? '';
  // A later run may have ended before the daemon polled, in which case status never shows this run.
  const hasReachedEnd = (time = '', before = ''): boolean =>
    time === ended || (time > ended && time !== before);
  if (result.status === 'ERROR')
    return hasReachedEnd(status.lastFailure?.time, previousStatus?.lastFailure?.time);
  if (result.status === 'STOPPED') return status.state !== 'RUNNING' && status.state !== 'STOPPING';
  // Manager restarts an aborted run immediately, so status does not record it.
  if (result.status !== 'DONE') return true;
  return (
    hasReachedEnd(status.lastSuccess, previousStatus?.lastSuccess) &&
    (!result.snapshotTag || !!status.lastSnapshotTag)
  );
}

async function rereadTask(
  kube: Clientset,
  { metadata }: ManagerTask,
  signal: AbortSignal,
): Promise<ManagerTask> {
  const task = await kube.resource(MANAGER_TASKS).get(metadata, { signal });
  if (task.metadata.uid !== metadata.uid) throw new PollAbortedError('the ManagerTask was replaced');
  return task;
}

/** Scripts often read the snapshot tag from status next, so `run --wait` returns only after status shows `result`. */
async function waitForStatusUpdate(
  kube: Clientset,
  requested: ManagerTask,
  result: RunResult,
  pollContext: StatusPollContext,
): Promise<void> {
  const { display, clock, signal } = pollContext;
  const startedAt = clock.monotonic();
  const readTask = (): Promise<ManagerTask> => rereadTask(kube, requested, signal);
  await pollStatus(pollContext, readTask, (task) => {
    if (isRunInStatus(task, requested.status, result)) return true;
    if (clock.monotonic() - startedAt >= STATUS_UPDATE_TIMEOUT)
      display.printMessage(
        `The run has ended (${result.status}); waiting for the daemon to put that in status`,
      );
    return undefined;
  });
}

const CLUSTER_TASK_HINT = `; a ScyllaCluster's own backup or repair is named as CLUSTER/TASK`;

export function getManagerTask(kube: Clientset, ref: ObjectName, signal: AbortSignal): Promise<ManagerTask> {
  const { namespace, name } = ref;
  const tasks = kube.resource(MANAGER_TASKS);
  return tasks.get(ref, { signal }).catch(async (error: unknown) => {
    if (!hasStatusCode(error, 404)) throw error;
    if (!isNotFound(error, name)) throw new Error(`the ManagerTask CRD is not installed${CLUSTER_TASK_HINT}`);
    const { items } = await tasks.list({ namespace, limit: 500 }, { signal }).catch(() => ({ items: [] }));
    const hint = formatDidYouMean(
      name,
      items.map(({ metadata }) => metadata.name),
    );
    throw new Error(`there is no ManagerTask ${name} in namespace ${namespace}${hint || CLUSTER_TASK_HINT}`);
  });
}

/** Throws if the task does not exist, is paused or is being deleted. */
export async function getRunnableTask(
  kube: Clientset,
  ref: ObjectName,
  signal: AbortSignal,
): Promise<ManagerTask> {
  const { namespace, name } = ref;
  const task = await getManagerTask(kube, ref, signal);
  // A request on a paused task persists, and would start an unexpected run when the task is unpaused.
  if (readAnnotations(task.metadata).values.paused || task.metadata.deletionTimestamp) {
    throw new Error(`ManagerTask ${namespace}/${name} is paused or being deleted, so no run was requested`);
  }
  return task;
}

/** The risk of a run, as far as the object shows it. The number of its snapshots is unknown unless it has none. */
export function findDeclaredRunRisk(task: ManagerTask, now: number): PurgeRisk | undefined {
  const { spec, status } = task;
  if (!spec.backup || status?.taskId === undefined) return undefined;
  const schedule = resolveSchedule(task);
  const { timing, properties } = buildBackupSettings({ ...schedule }, { ...spec.backup });
  const lastSuccess = parseTimestamp(status.lastSuccess);
  const startDate = parseTimestamp(status.nextRun);
  const backup = {
    enabled: !spec.suspend,
    timing: { ...timing, timezone: schedule.timezone ?? '', startDate: timing.cron ? undefined : startDate },
    properties,
    lastSuccess,
    successes: status.state === 'NEW' ? 0 : undefined,
  };
  return findRunRisk(backup, now);
}

export interface RunRequest {
  readonly requestedAt: string;
  /** The user accepts that this run may purge a snapshot early. */
  readonly confirmsPurge: boolean;
}

export function requestRun(
  kube: Clientset,
  task: ManagerTask,
  { requestedAt, confirmsPurge }: RunRequest,
  signal: AbortSignal,
): Promise<ManagerTask> {
  const annotations = {
    [ANNOTATIONS.runRequestedAt]: requestedAt,
    ...(confirmsPurge && {
      [ANNOTATIONS.confirmPurge]: computeRunDigest(task.metadata.uid ?? '', requestedAt),
    }),
  };
  return kube.resource(MANAGER_TASKS).mergePatch(task.metadata, { metadata: { annotations } }, { signal });
}

function getTaskRef({ spec, status }: ManagerTask): TaskRef | undefined {
  const { clusterId, taskId: id } = status ?? {};
  return clusterId && id ? { clusterId, id, type: getTaskSection(spec).type } : undefined;
}

/**
 * Returns the IDs of the runs that precede the request. Also verifies that Manager is reachable before the request is
 * written.
 */
async function listExistingRunIds(
  task: ManagerTask,
  { manager, secrets, signal }: PollContext,
): Promise<Set<string>> {
  const ref = getTaskRef(task);
  if (ref) manager.forCluster(ref.clusterId).registerSecrets(secrets);
  await manager.getVersion(signal);
  if (!ref) return new Set();
  try {
    const { runs } = await manager.forCluster(ref.clusterId).listRecentRuns(ref, signal);
    return new Set(runs.map(({ id }) => id));
  } catch (error) {
    if (isManagerError(error, 'notFound')) return new Set();
    throw error;
  }
}

function waitForRunStart(
  kube: Clientset,
  requested: ManagerTask,
  pollContext: StatusPollContext,
): Promise<TaskRef> {
  const { display, clock, signal } = pollContext;
  const getRunRequest = ({ metadata }: ManagerTask): string | undefined =>
    metadata.annotations?.[ANNOTATIONS.runRequestedAt];
  const startedAt = clock.monotonic();
  const readTask = (): Promise<ManagerTask> => rereadTask(kube, requested, signal);
  return pollStatus(pollContext, readTask, (task) => {
    const handled = task.status?.lastHandledRunRequest;
    // A GitOps tool may revert the annotation to an earlier value. The daemon has already handled that value, so no
    // run starts.
    const isStale =
      handled !== getRunRequest(requested) && handled === requested.status?.lastHandledRunRequest;
    if (isStale && getRunRequest(task) && !getPendingRunRequest(getRunRequest(task), task.status))
      throw new PollAbortedError(
        `the request was withdrawn: ${ANNOTATIONS.runRequestedAt} has its earlier value`,
      );
    // A later request overwrites this one, and a single run satisfies both.
    const isHandled =
      !getPendingRunRequest(getRunRequest(requested), task.status) ||
      (handled && handled === getRunRequest(task));
    if (isHandled && getTaskRef(task)) return getTaskRef(task);
    if (!getRunRequest(task))
      throw new PollAbortedError(`the request was withdrawn: ${ANNOTATIONS.runRequestedAt} was removed`);

    const unreadyCondition = task.status?.conditions?.find(
      ({ type, status }) => type === 'Ready' && status !== 'True',
    );
    if (unreadyCondition)
      display.printMessage(`Waiting (${unreadyCondition.reason}): ${unreadyCondition.message}`);
    else if (task.status?.state === 'RUNNING') display.printMessage('Waiting for the run in progress to end');
    else if (clock.monotonic() - startedAt >= DAEMON_RESPONSE_TIMEOUT)
      display.printMessage(
        'Still waiting: another run on the cluster has to end first, or the daemon is not running',
      );
    return undefined;
  });
}

async function followRequest(
  kube: Clientset,
  requested: ManagerTask,
  ids: ReadonlySet<string>,
  pollContext: StatusPollContext,
): Promise<RunResult> {
  const requestedAt = pollContext.manager.now();
  const ref = await waitForRunStart(kube, requested, pollContext);
  // If status had no ID for this task, its previous runs could not be listed, so they are excluded by start time.
  const notBefore = getTaskRef(requested)?.id === ref.id ? -Infinity : requestedAt - MAX_CLOCK_SKEW;
  const result = await followRun(ref, { ids, notBefore }, pollContext);
  // Manager assigns a tag even to a purge-only backup. No snapshot has that tag, so it is omitted.
  const { type, values } = getTaskSection(requested.spec);
  const hasSnapshot = getTaskType(type).takesSnapshot?.(toProperties(type, values));
  const outcome = hasSnapshot ? result : { ...result, snapshotTag: undefined };
  await waitForStatusUpdate(kube, requested, outcome, pollContext);
  return outcome;
}

export interface RunWaitOptions extends Omit<StatusPollContext, 'secrets'> {
  readonly kube: Clientset;
  /** How long to wait, counted from when the run was requested. */
  readonly timeout: number;
}

export async function requestAndFollowRun(
  task: ManagerTask,
  request: RunRequest,
  { kube, timeout, ...rest }: RunWaitOptions,
): Promise<RunResult> {
  const { manager, display, clock, signal } = rest;
  const secrets = await readAccessibleSecrets(task, kube, manager, clock, signal);
  const pollContext = { ...rest, secrets };
  const existingRunIds = await listExistingRunIds(task, pollContext).catch((error: unknown) => {
    signal.throwIfAborted();
    throw new Error(`no run was requested, because --wait cannot read Manager: ${getErrorMessage(error)}`);
  });
  const requested = await requestRun(kube, task, request, signal);
  display.printMessage(`Requested a run of ManagerTask ${task.metadata.namespace}/${task.metadata.name}`);
  try {
    return await runWithTimeout(clock, timeout, signal, (deadline) =>
      followRequest(kube, requested, existingRunIds, { ...pollContext, signal: deadline }),
    );
  } catch (error) {
    if (error instanceof PollAbortedError) throw error;
    display.printMessage('No longer following it. That cancels neither the request nor the run.');
    throw error;
  }
}
