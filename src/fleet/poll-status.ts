/** Polls an object whose status the daemon writes, and gives up if no daemon is running. */
import type { KubeObject } from '../clientset/types.ts';
import { formatDuration, MINUTE, SECOND } from '../util/time.ts';
import type { Leadership } from './leadership.ts';
import { PollAbortedError, type PollContext, pollUntilDefined } from './poll.ts';

/** Longer than a failover or a restart of the daemon's Pod. */
const NO_DAEMON_TIMEOUT = 2 * MINUTE;
const LEASE_POLL_INTERVAL = 15 * SECOND;

/** The object is unchanged, so a daemon that starts later acts on it. */
export class NoDaemonError extends PollAbortedError {}

export interface StatusPollContext extends PollContext {
  readonly readLeadership: (signal: AbortSignal) => Promise<readonly Leadership[]>;
}

interface ObjectWithStatus extends KubeObject {
  readonly status?: object;
}

/**
 * Why no daemon seems to serve `object`. A missing or unreadable Lease proves nothing, since a daemon can run without
 * leader election, and the object may be of another shard than a leaderless one. Both count only if it has no status.
 */
function describeDaemonAbsence(
  { status }: ObjectWithStatus,
  leaderships: readonly Leadership[],
): string | undefined {
  const hasStopped = leaderships.every(({ state }) => state === 'Released' || state === 'Expired');
  return hasStopped || !status ? leaderships.find(({ state }) => state !== 'Leading')?.message : undefined;
}

/** Passes each result of `readObject` to `check`, until that returns a value other than undefined. */
export function pollStatus<Subject extends ObjectWithStatus, Result>(
  pollContext: StatusPollContext,
  readObject: () => Promise<Subject>,
  check: (object: Subject) => Result | undefined,
): Promise<Result> {
  const { clock, signal, readLeadership } = pollContext;
  let lastActivity: string | undefined;
  let checkedAt = clock.monotonic();
  let daemonSeenAt = checkedAt;
  return pollUntilDefined(pollContext, async () => {
    const object = await readObject();
    const result = check(object);
    const now = clock.monotonic();
    if (result !== undefined || now - checkedAt < LEASE_POLL_INTERVAL) return result;
    checkedAt = now;
    const leaderships = await readLeadership(signal);
    // If the local clock is ahead, a Lease seems expired although it is being renewed.
    const renewTimes = leaderships.flatMap(({ state, renewTime }) => (state === 'Expired' ? renewTime : []));
    const activity = [object.metadata.resourceVersion, ...renewTimes].join();
    const absence = activity === lastActivity ? describeDaemonAbsence(object, leaderships) : undefined;
    lastActivity = activity;
    if (absence === undefined) daemonSeenAt = now;
    if (now - daemonSeenAt < NO_DAEMON_TIMEOUT) return undefined;
    const { namespace, name } = object.metadata;
    throw new NoDaemonError(
      `the status of ${object.kind} ${namespace}/${name} has not changed for ${formatDuration(NO_DAEMON_TIMEOUT)}, and ${absence}. Start the daemon, which then continues with it`,
    );
  });
}
