/** Resolves the TASK argument to a task in Manager, and formats the outcome of its run. */
import type { PollContext, RunResult } from '../fleet/poll.ts';
import { NameNotFoundError } from '../fleet/object-names.ts';
import { getManagerTask } from '../fleet/run-request.ts';
import {
  matchTask,
  parseManagerTaskName,
  requireTaskTarget,
  type TaskMatch,
  type TaskTarget,
} from '../fleet/task.ts';
import { formatAge } from '../util/format.ts';
import type { Io } from './command.ts';
import type { FlagValues } from './flag.ts';
import { NameResolver } from './name-resolver.ts';
import type { clusterFlags } from './options/client.ts';
import type { TextSpan } from './output.ts';
import type { ProgressLine } from './progress.ts';
import type { Session } from './session.ts';

export async function findTaskMatch(
  argument: string,
  flags: FlagValues<typeof clusterFlags>,
  io: Io,
  session: Session,
): Promise<TaskMatch> {
  try {
    return await new NameResolver(flags, io, session).search(argument, (fleet, defaultNamespace) =>
      matchTask(fleet, defaultNamespace, argument, io.signal),
    );
  } catch (error) {
    const reference = parseManagerTaskName(argument);
    if (!(error instanceof NameNotFoundError) || !reference) throw error;
    // This throws the more exact error if the ManagerTask or its CRD does not exist.
    const { watched, defaultNamespace } = await session.getKubeClients();
    await getManagerTask(
      watched,
      { name: reference.name, namespace: reference.namespace ?? defaultNamespace },
      io.signal,
    );
    throw new Error(
      `ManagerTask ${reference.name} exists, but the daemon's --controllers, --shard or --selector excludes it`,
      { cause: error },
    );
  }
}

/** Throws if Manager does not have the task. */
export async function openTask(
  argument: string,
  flags: FlagValues<typeof clusterFlags>,
  io: Io,
  session: Session,
): Promise<TaskTarget> {
  return requireTaskTarget(await findTaskMatch(argument, flags, io, session), io.signal);
}

/** `secrets` is empty because reading the cluster already registered its secrets with the client for redaction. */
export const createPollContext = (
  { resolvedCluster: cluster }: TaskTarget,
  display: ProgressLine,
  { clock, signal }: Io,
): PollContext => ({
  manager: cluster.fleet.manager,
  secrets: [],
  display,
  clock,
  signal,
});

const RUN_FAILED_EXIT_CODE = 2;
const RUN_STATUS_DESCRIPTIONS: Readonly<Record<string, string>> = {
  DONE: 'succeeded',
  STOPPED: 'was stopped',
  ABORTED: 'was aborted by a restart of Manager',
  WAITING: 'was paused by its window',
};

export const describeRunStatus = (status: string): string => RUN_STATUS_DESCRIPTIONS[status] ?? 'failed';

export const getRunExitCode = ({ status }: RunResult): number =>
  status === 'DONE' ? 0 : RUN_FAILED_EXIT_CODE;

export function formatRunOutcome(
  task: string,
  { status, startedAt = '', endedAt = '', snapshotTag, cause }: RunResult,
): TextSpan {
  const durationMs = Date.parse(endedAt) - Date.parse(startedAt);
  const detail = snapshotTag ? `snapshot ${snapshotTag}` : cause;
  return {
    text: `${task} ${describeRunStatus(status)}${durationMs >= 0 ? ` after ${formatAge(durationMs)}` : ''}${detail ? `: ${detail}` : ''}`,
    style: status === 'DONE' ? 'green' : 'red',
  };
}
