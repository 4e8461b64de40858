/** Follows a ManagerRestore through its status until it is complete or has failed. */
import { getIfExists } from '../../clientset/api-error.ts';
import type { Clientset } from '../../clientset/types.ts';
import {
  MANAGER_RESTORES,
  type ManagerRestore,
  type ManagerRestoreStatus,
} from '../../kinds/managerrestore/schema.ts';
import { findCondition, findNotReadyCondition } from '../../status/conditions.ts';
import { pollStatus, type StatusPollContext } from '../poll-status.ts';
import { DAEMON_RESPONSE_TIMEOUT, PollAbortedError } from '../poll.ts';
import { getRestoreProgress } from './progress.ts';

export interface RestoreResult {
  readonly phase: 'Complete' | 'Failed';
  readonly reason: string | undefined;
  readonly message: string | undefined;
  readonly leftUndone: ManagerRestoreStatus['leftUndone'];
}

/** The restore still exists, and continues once it is confirmed. The message has the command that confirms it. */
export class ConfirmationTimeoutError extends PollAbortedError {}

/** Throws a `ConfirmationTimeoutError` once the restore has awaited a confirmation for `confirmationTimeout` ms. */
export function followRestore(
  kube: Clientset,
  { metadata }: ManagerRestore,
  pollContext: StatusPollContext,
  confirmationTimeout = Infinity,
): Promise<RestoreResult> {
  const { display, clock, signal } = pollContext;
  const startedAt = clock.monotonic();
  let awaitingSince: number | undefined;
  async function readRestore(): Promise<ManagerRestore> {
    const restore = await getIfExists(kube.resource(MANAGER_RESTORES), metadata, signal);
    if (!restore || restore.metadata.uid !== metadata.uid)
      throw new PollAbortedError('the ManagerRestore was deleted, which stops it');
    return restore;
  }

  return pollStatus(pollContext, readRestore, (restore) => {
    const { status = {} } = restore;
    const { phase, steps, leftUndone } = status;
    const elapsed = clock.monotonic() - startedAt;
    if (phase === 'Complete' || phase === 'Failed') {
      if (phase === 'Complete') display.showProgress(getRestoreProgress(status), elapsed);
      const { reason, message } = findCondition(restore, phase) ?? {};
      return { phase, reason, message, leftUndone };
    }
    const unreadyCondition = findNotReadyCondition(restore);
    if (unreadyCondition?.reason === 'NeedsConfirmation') {
      awaitingSince ??= elapsed;
      if (elapsed - awaitingSince >= confirmationTimeout)
        throw new ConfirmationTimeoutError(unreadyCondition.message);
    } else awaitingSince = undefined;
    if (unreadyCondition)
      display.printMessage(`Waiting (${unreadyCondition.reason}): ${unreadyCondition.message}`);
    else if (steps) display.showProgress(getRestoreProgress(status), elapsed);
    else if (!phase && elapsed >= DAEMON_RESPONSE_TIMEOUT)
      display.printMessage('Still waiting: it has no status yet. Is the daemon running?');
    return undefined;
  });
}
