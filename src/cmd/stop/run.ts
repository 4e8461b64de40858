import { type StopResult, stopRun } from '../../fleet/direct-run.ts';
import type { ObservedTask } from '../../model/index.ts';
import { isRunning } from '../../planner/task-schedule.ts';
import { getTaskType } from '../../tasktypes/lookup.ts';
import { formatTimestamp } from '../../util/time.ts';
import { formatTaskName, printInFormat, printLine, printWarnings } from '../output.ts';
import { ProgressLine } from '../progress.ts';
import { withSession } from '../session.ts';
import { createPollContext, describeRunStatus, openTask } from '../task.ts';
import type { stopFlags } from './command.ts';

const RUNNING_AGAIN_EXIT_CODE = 2;

function formatStopResult(title: string, { run }: StopResult): string {
  if (!run) return `No run of ${title} is in progress`;
  if (run.status === 'STOPPED') return `Stopped ${title}`;
  return `The run of ${title} ${describeRunStatus(run.status)} before it could be stopped`;
}

function formatNextRun(task: ObservedTask): string {
  if (isRunning(task)) return 'Manager has started the next run, which was already due; stop that one too';
  if (task.nextRun === undefined) return 'No run is scheduled';
  return `Its next ${task.retryPending ? 'retry' : 'run'} is at ${formatTimestamp(task.nextRun)}`;
}

export const run = withSession<typeof stopFlags>(async ({ args, flags }, io, session) => {
  const target = await openTask(args[0] ?? '', flags, io, session);
  const pollContext = createPollContext(target, new ProgressLine(io.stderr), io);
  const stopResult = await stopRun(target, flags.timeout || Infinity, pollContext);
  const { run, task } = stopResult;
  const { namespace, name: cluster } = target.resolvedCluster.object.metadata;
  const record = {
    ...{ namespace, cluster, type: task.type, name: task.name, taskId: task.id },
    runId: run?.id,
    status: run?.status,
    running: isRunning(task),
    nextRun: formatTimestamp(task.nextRun),
  };
  printInFormat(
    io.stdout,
    flags.output,
    record,
    () => printLine(io.stdout, `${formatStopResult(target.title, stopResult)}. ${formatNextRun(task)}`),
    [formatTaskName(target, (await session.getKubeClients()).defaultNamespace)],
  );
  if (run?.status === 'STOPPED' && getTaskType(task.type).locks === 'cluster') {
    printWarnings(io.stderr, [
      'a restore that is stopped can leave views dropped and tombstone_gc disabled, until the same task is continued',
    ]);
  }
  return record.running ? RUNNING_AGAIN_EXIT_CODE : 0;
});
