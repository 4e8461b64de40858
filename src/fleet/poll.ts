/** Polls a run of any task in Manager until it ends. */
import { hasStatusCode } from '../clientset/api-error.ts';
import type { ManagerClient, TaskRef } from '../managerclient/client.ts';
import { isManagerError } from '../managerclient/errors.ts';
import type { TaskProgress } from '../tasktypes/run-progress.ts';
import { type Clock, sleep } from '../util/clock.ts';
import { getErrorMessage } from '../util/text.ts';
import { MINUTE, SECOND } from '../util/time.ts';

const POLL_INTERVAL = SECOND;
/** Manager or the API server may restart during a run of hours, so failed reads are retried for this long. */
const OUTAGE_TIMEOUT = 2 * MINUTE;
/** A running daemon reflects a request in the object's status well within this time. */
export const DAEMON_RESPONSE_TIMEOUT = 15 * SECOND;

/** Displays progress and messages while a command waits. */
export interface ProgressDisplay {
  showProgress(progress: TaskProgress, elapsed: number): void;
  printMessage(message: string): void;
}

/** The awaited condition can no longer become true, so `pollUntilDefined` does not retry. */
export class PollAbortedError extends Error {}

export interface PollContext {
  readonly manager: ManagerClient;
  /**
   * Values to redact from messages. Read at the start, since a run that began before a rotation may quote the old ones.
   */
  readonly secrets: readonly string[];
  readonly display: ProgressDisplay;
  readonly clock: Clock;
  readonly signal: AbortSignal;
}

export interface RunResult {
  readonly runId: string;
  /** `DONE`, `ERROR`, `STOPPED` or `ABORTED`. */
  readonly status: string;
  readonly startedAt: string | undefined;
  readonly endedAt: string | undefined;
  readonly snapshotTag: string | undefined;
  readonly cause: string | undefined;
}

/** Calls `check` every `POLL_INTERVAL` until it returns a value other than undefined. */
export async function pollUntilDefined<T>(
  { display, clock, signal }: PollContext,
  check: () => Promise<T | undefined>,
): Promise<T> {
  for (let lastSuccessAt = clock.monotonic(); ; await sleep(clock, POLL_INTERVAL, signal)) {
    signal.throwIfAborted();
    try {
      const result = await check();
      if (result !== undefined) return result;
      lastSuccessAt = clock.monotonic();
    } catch (error) {
      const isPermanent =
        error instanceof PollAbortedError ||
        isManagerError(error, 'notFound') ||
        hasStatusCode(error, 401, 403, 404);
      if (isPermanent || signal.aborted || clock.monotonic() - lastSuccessAt >= OUTAGE_TIMEOUT) throw error;
      display.printMessage(`Trying again: ${getErrorMessage(error)}`);
    }
  }
}

/** RFC 3339 without trailing zeros in the fraction, as Manager formats it. */
const formatRunTime = (time: number | undefined): string | undefined =>
  time === undefined ? undefined : Temporal.Instant.fromEpochMilliseconds(time).toString();

/** The runs that `followRun` ignores. */
export interface ExcludedRuns {
  readonly ids: ReadonlySet<string>;
  /** Runs that started before this time are ignored. */
  readonly notBefore: number;
}

/**
 * Waits for a run that is not in `ids` and did not start before `notBefore`, and reports its progress until it ends.
 */
export async function followRun(
  ref: TaskRef,
  { ids, notBefore }: ExcludedRuns,
  pollContext: PollContext,
): Promise<RunResult> {
  const { manager, display, clock, signal } = pollContext;
  const cluster = manager.forCluster(ref.clusterId);
  cluster.registerSecrets(pollContext.secrets);
  const knownRunIds = new Set(ids);
  const findNextRunId = async (): Promise<string | undefined> => {
    const [newest] = await cluster.listRuns(ref, 1, signal);
    if ((newest?.startTime ?? Infinity) < notBefore) return undefined;
    return newest?.id && !knownRunIds.has(newest.id) ? newest.id : undefined;
  };

  for (;;) {
    const runId = await pollUntilDefined(pollContext, findNextRunId);
    knownRunIds.add(runId);
    const { run, snapshotTag } = await pollUntilDefined(pollContext, async () => {
      const { run, ...progress } = await cluster.getProgress(ref, runId, signal);
      const elapsed = run.startTime === undefined ? 0 : (run.endTime ?? clock.now()) - run.startTime;
      display.showProgress(
        run.status === 'DONE' ? { ...progress, share: 1 } : progress,
        Math.max(elapsed, 0),
      );
      return ['NEW', 'RUNNING', 'STOPPING'].includes(run.status) ? undefined : { run, ...progress };
    });
    if (run.status === 'WAITING') {
      display.printMessage("The task's window has closed; the run continues when it opens again");
      continue;
    }
    // The token may have been rotated during the run. Reading the cluster registers the new token with the client, and
    // the cause is then read again so that the new token is redacted too.
    const redactedProgress = run.cause
      ? await pollUntilDefined(pollContext, () =>
          cluster.get(signal).then(() => cluster.getProgress(ref, runId, signal)),
        )
      : undefined;
    return {
      runId,
      status: run.status,
      startedAt: formatRunTime(run.startTime),
      endedAt: formatRunTime(run.endTime),
      snapshotTag: (run.status === 'DONE' && snapshotTag) || undefined,
      cause: redactedProgress?.run.cause,
    };
  }
}
