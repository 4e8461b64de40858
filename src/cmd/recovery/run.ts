/** `recovery run`: previews, confirms and restores the clusters of a recovery file. */
import { resolveTimeInput } from '../../api/time-input.ts';
import { type BatchJob, estimateBatchDuration, type JobOutcome } from '../../fleet/batch.ts';
import { readRecoveryFile } from '../../fleet/recovery/file.ts';
import {
  type ClusterRecovery,
  estimateRemainingTime,
  previewRecovery,
  type RecoveryContext,
} from '../../fleet/recovery/preview.ts';
import { createAndFollowRestore } from '../../fleet/recovery/restore-object.ts';
import { type RecoveryTarget, selectTargets } from '../../fleet/recovery/targets.ts';
import { formatAge, formatBytes, formatCount } from '../../util/format.ts';
import { SECOND } from '../../util/time.ts';
import { BATCH_INCOMPLETE_EXIT_CODE, formatResultCounts, runBatchWithProgress } from '../batch-progress.ts';
import { CommandError, type Io } from '../command.ts';
import { getNamespaceFilter, openFleet } from '../open-fleet.ts';
import { printInFormat, printLine, printWarnings } from '../output.ts';
import { ProgressLine } from '../progress.ts';
import { canPrompt, promptConfirmation } from '../prompt.ts';
import { type Session, withSession } from '../session.ts';
import type { recoveryRunFlags } from './command.ts';
import { printRecoveryPreview, printRecoverySummary, RESULT_STYLES } from './print.ts';

type RestoreEnd = Pick<ClusterRecovery, 'result' | 'problems'>;

function previewWithProgress(
  context: RecoveryContext,
  targets: readonly RecoveryTarget[],
  { stderr, clock }: Io,
): Promise<ClusterRecovery[]> {
  const progress = new ProgressLine(stderr);
  const startedAt = clock.monotonic();
  let previewedCount = 0;
  return previewRecovery(context, targets, () => {
    previewedCount += 1;
    const text = `previewed ${previewedCount} of ${formatCount(targets.length, 'cluster')}`;
    const elapsed = clock.monotonic() - startedAt;
    if (elapsed >= SECOND) progress.showProgress({ share: previewedCount / targets.length, text }, elapsed);
  }).finally(() => progress.end());
}

/** In milliseconds. Undefined unless every cluster of `queue` has an estimate. */
function estimateTotalTime(queue: readonly ClusterRecovery[], parallel: number): number | undefined {
  const durations = queue.flatMap((item) => estimateRemainingTime(item) ?? []);
  return durations.length === queue.length ? estimateBatchDuration(durations, parallel) : undefined;
}

function formatTotals(queue: readonly ClusterRecovery[], parallel: number): string {
  if (queue.length === 0) return 'Nothing to restore.';
  const size = queue.reduce((sum, { snapshot }) => sum + (snapshot?.size ?? 0), 0);
  const duration = estimateTotalTime(queue, parallel);
  return `To restore: ${formatCount(queue.length, 'cluster')}, ${formatBytes(size)}, ${parallel} at a time. Estimated time: ${duration === undefined ? 'unknown' : formatAge(duration)}.`;
}

function toRestoreEnd(outcome: JobOutcome<RestoreEnd>, wasCreated: boolean): RestoreEnd {
  switch (outcome.state) {
    case 'returned':
      return outcome.value;
    case 'threw':
      return { result: 'Unknown', problems: [{ reason: 'RequestFailed', message: outcome.message }] };
    case 'interrupted':
      return { result: 'InProgress', problems: [] };
    case 'notStarted':
      return { result: wasCreated ? 'InProgress' : 'NotStarted', problems: [] };
  }
}

/** Returns the end of each cluster in `queue`. */
async function restoreClusters(
  { fleet: { manager }, kube }: RecoveryContext,
  queue: readonly ClusterRecovery[],
  parallel: number,
  io: Io,
  { readLeadership }: Session,
): Promise<Map<ClusterRecovery, RestoreEnd>> {
  const { clock, signal } = io;
  const jobs = queue.map(({ name, snapshot, restore }): BatchJob<RestoreEnd> => ({
    name,
    weight: snapshot?.size,
    run(display) {
      if (!restore) throw new TypeError(`${name} was queued without a ManagerRestore`);
      return createAndFollowRestore(kube, restore, {
        manager,
        secrets: [],
        display,
        clock,
        signal,
        readLeadership,
      });
    },
  }));
  const outcomes = await runBatchWithProgress(
    jobs,
    {
      parallel,
      formatOutcome({ name }, outcome) {
        const { result, problems } = toRestoreEnd(outcome, true);
        const text = [name, result, ...problems.map(({ message }) => message)].join(': ');
        return { text, style: RESULT_STYLES[result] };
      },
    },
    io,
  );
  return new Map(
    queue.map((item, index) => [
      item,
      toRestoreEnd(outcomes[index] ?? { state: 'notStarted' }, item.result === 'InProgress'),
    ]),
  );
}

export const run = withSession<typeof recoveryRunFlags>(async ({ args, flags }, io, session) => {
  const { stdout, stderr, clock, signal } = io;
  const { filename = '', parallel, content, output } = flags;
  const before = flags.before && resolveTimeInput(flags.before, clock.now());
  const entries = await readRecoveryFile(filename, io.stdin, signal);
  const fleet = await openFleet(flags, io, session, {}, flags['list-timeout']);
  printWarnings(stderr, fleet.unlistedWarnings);
  const targets = selectTargets(fleet, entries, { clusterNames: args, namespace: getNamespaceFilter(flags) });
  if (targets.length === 0) throw new CommandError([`no cluster of ${filename} matches -n and -l`]);

  const context = { fleet, kube: (await session.getKubeClients()).watched, content, before, signal };
  const previews = await previewWithProgress(context, targets, io);
  const listWithResult = (expected: ClusterRecovery['result']): ClusterRecovery[] =>
    previews.filter(({ result }) => result === expected);
  // The restores that are in progress come first, since they count towards `parallel`.
  const queue = [...listWithResult('InProgress'), ...listWithResult('Ready')];
  if (output === 'table') printRecoveryPreview(stdout, previews, clock.now());
  printLine(stderr, `${formatResultCounts(previews)}. ${formatTotals(queue, parallel)}`);
  if (flags['dry-run'] || queue.length === 0) {
    printInFormat(stdout, output, { items: previews }, () => undefined);
    if (flags['dry-run']) printLine(stderr, 'This was a dry run, so nothing was created.');
    return previews.some(({ problems }) => problems.length > 0) ? BATCH_INCOMPLETE_EXIT_CODE : 0;
  }

  const newCount = listWithResult('Ready').length;
  if (newCount > 0 && !flags.yes) {
    if (!canPrompt(io) || filename === '-')
      throw new CommandError(['nothing was created, since there is no terminal to ask on; add --yes']);
    if (output !== 'table' || !stdout.isTerminal) printRecoveryPreview(stderr, previews, clock.now());
    if (!(await promptConfirmation(io, `Restore ${formatCount(newCount, 'cluster')}?`)))
      throw new CommandError(['nothing was created, since the answer was not yes']);
  }

  const ends = await restoreClusters(context, queue, parallel, io, session);
  const items = previews.map((item) => ({ ...item, ...ends.get(item) }));
  printInFormat(stdout, output, { items }, () => printRecoverySummary(stdout, items));
  const isComplete = items.every(({ result }) => result === 'Complete');
  const advice = isComplete ? '' : ' The same command continues with what is left.';
  printLine(stderr, `${formatResultCounts(items)}.${advice}`);
  signal.throwIfAborted();
  return isComplete ? 0 : BATCH_INCOMPLETE_EXIT_CODE;
});
