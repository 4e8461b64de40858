import type { PurgeRisk } from '../../backup/purge-risk.ts';
import { assertSafeToStart, findTargetRisk, startAndFollowRun, startRun } from '../../fleet/direct-run.ts';
import {
  describeExpectedDelay,
  findDeclaredRunRisk,
  getRunnableTask,
  requestAndFollowRun,
  requestRun,
} from '../../fleet/run-request.ts';
import { parseManagerTaskName, requireTaskTarget, type TaskTarget } from '../../fleet/task.ts';
import { MANAGER_TASKS, type ManagerTask } from '../../kinds/managertask/schema.ts';
import { CommandError, type Io } from '../command.ts';
import type { FlagValues } from '../flag.ts';
import { formatObjectName, formatTaskName, printInFormat, printLine } from '../output.ts';
import { ProgressLine } from '../progress.ts';
import { type Session, withSession } from '../session.ts';
import { createPollContext, findTaskMatch, formatRunOutcome, getRunExitCode, openTask } from '../task.ts';
import { type runFlags, selectsTasks } from './command.ts';
import { confirmPurge } from './confirm-purge.ts';
import { runSelectedTasks } from './run-selected.ts';

type RunValues = FlagValues<typeof runFlags>;

/** Reads Manager only if the object alone cannot rule out a risk. If that read fails, the risk stands. */
async function findRequestRisk(
  task: ManagerTask,
  flags: RunValues,
  io: Io,
  session: Session,
): Promise<PurgeRisk | undefined> {
  const declaredRisk = findDeclaredRunRisk(task, io.clock.now());
  if (!declaredRisk) return undefined;
  const { namespace, name } = task.metadata;
  return openTask(`${MANAGER_TASKS.kind}/${namespace}/${name}`, flags, io, session).then(
    (target) => findTargetRisk(target, io.signal),
    () => {
      io.signal.throwIfAborted();
      return declaredRisk;
    },
  );
}

async function runViaDaemon(
  reference: { namespace?: string; name: string },
  flags: RunValues,
  io: Io,
  session: Session,
): Promise<number> {
  const { stdout, stderr, clock, signal } = io;
  const { watched, defaultNamespace } = await session.getKubeClients();
  const { namespace = defaultNamespace, name } = reference;
  if (namespace !== (flags.namespace ?? namespace))
    throw new CommandError([`ManagerTask ${namespace}/${name} is not in --namespace ${flags.namespace}`]);
  const task = await getRunnableTask(watched, { namespace, name }, signal);
  const title = `ManagerTask ${namespace}/${name}`;
  const confirmsPurge = flags.yes
    ? task.spec.backup !== undefined
    : await confirmPurge(title, await findRequestRisk(task, flags, io, session), io);
  const requestedAt = new Date(clock.now()).toISOString();
  const request = { requestedAt, confirmsPurge };
  const record = { namespace, name, requestedAt };
  const names = [formatObjectName({ kind: MANAGER_TASKS.kind, namespace, name }, defaultNamespace)];
  if (!flags.wait) {
    await requestRun(watched, task, request, signal);
    printInFormat(
      stdout,
      flags.output,
      record,
      () => printLine(stdout, `Requested a run of ${title}`),
      names,
    );
    const delayMessage = describeExpectedDelay(task);
    if (delayMessage) printLine(stderr, delayMessage);
    return 0;
  }

  const display = new ProgressLine(stderr);
  const manager = await session.createManagerClient();
  const waitOptions = {
    kube: watched,
    manager,
    display,
    timeout: flags.timeout || Infinity,
    clock,
    signal,
    readLeadership: session.readLeadership,
  };
  const result = await requestAndFollowRun(task, request, waitOptions).finally(() => display.end());
  printInFormat(
    stdout,
    flags.output,
    { ...record, ...result },
    () => printLine(stdout, formatRunOutcome(title, result)),
    names,
  );
  return getRunExitCode(result);
}

async function runViaManager(
  target: TaskTarget,
  flags: RunValues,
  io: Io,
  session: Session,
): Promise<number> {
  const names = [formatTaskName(target, (await session.getKubeClients()).defaultNamespace)];
  const { stdout, stderr, clock } = io;
  const { resolvedCluster, task, title } = target;
  const { namespace, name: cluster } = resolvedCluster.object.metadata;
  assertSafeToStart(target, task);
  if (!flags.yes) await confirmPurge(title, await findTargetRisk(target, io.signal), io);
  const requestedAt = new Date(clock.now()).toISOString();
  const record = { namespace, cluster, type: task.type, name: task.name, taskId: task.id, requestedAt };
  const display = new ProgressLine(stderr);
  const pollContext = createPollContext(target, display, io);
  if (!flags.wait) {
    await startRun(target, pollContext);
    printInFormat(stdout, flags.output, record, () => printLine(stdout, `Started ${title}`), names);
    return 0;
  }
  const result = await startAndFollowRun(target, flags.timeout || Infinity, pollContext).finally(() =>
    display.end(),
  );
  printInFormat(
    stdout,
    flags.output,
    { ...record, ...result },
    () => printLine(stdout, formatRunOutcome(title, result)),
    names,
  );
  return getRunExitCode(result);
}

export const run = withSession<typeof runFlags>(async ({ args, flags }, io, session) => {
  const [argument] = args;
  if ((argument !== undefined) === selectsTasks(flags))
    throw new CommandError(['run needs TASK, or else --selector or --all-namespaces to choose several']);
  if (argument === undefined) return runSelectedTasks(flags, io, session);
  const reference = parseManagerTaskName(argument);
  if (reference) return runViaDaemon(reference, flags, io, session);
  const match = await findTaskMatch(argument, flags, io, session);
  if (match.object?.kind === MANAGER_TASKS.kind)
    return runViaDaemon(match.object.metadata, flags, io, session);
  return runViaManager(await requireTaskTarget(match, io.signal), flags, io, session);
});
