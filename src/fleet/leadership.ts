/**
 * Reads from the Leases whether a daemon leads. A command reads each Lease once, so unlike the elector it has to compare
 * `renewTime` with the local clock.
 */
import { hasStatusCode, isNotFound } from '../clientset/api-error.ts';
import type { Clientset } from '../clientset/types.ts';
import { listOnce } from '../informers/pager.ts';
import {
  getHolderIdentity,
  getLeaderProblems,
  getLeaseName,
  type Lease,
  LEASES,
  parseShardName,
} from '../leaderelection/lock.ts';
import type { PlanSettings } from '../observer/settings.ts';
import type { Clock } from '../util/clock.ts';
import { formatAge, formatRelativeTime } from '../util/format.ts';
import { getErrorMessage } from '../util/text.ts';
import { SECOND } from '../util/time.ts';

export interface Leadership {
  /** `Unknown`: the Lease cannot be read, or its `renewTime` is not comparable with the local clock. */
  readonly state: 'Leading' | 'NoLease' | 'Released' | 'Expired' | 'Unknown';
  readonly shard: string | undefined;
  /** The identity that last acquired the Lease, as `hostname_uuid`. Empty if there is none. */
  readonly identity: string;
  /** As the Lease has it, by the leader's clock. */
  readonly renewTime?: string;
  /** Explains `state`, and names the Lease. */
  readonly message: string;
  /** What the leader reports about itself. */
  readonly problems: readonly string[];
}

type LeaseScope = Pick<PlanSettings, 'namespace' | 'shard'>;

interface ReadContext {
  readonly clock: Clock;
  readonly signal: AbortSignal;
}

/** The host name in an identity. In Kubernetes it is the name of the Pod. */
export const getLeaderHostname = ({ identity }: Leadership): string => identity.split('_')[0] ?? '';

const describeLease = ({ namespace, shard }: LeaseScope): string =>
  `the Lease ${namespace}/${getLeaseName(shard)}`;

function evaluateLease(lease: Lease | undefined, scope: LeaseScope, now: number): Leadership {
  const identity = getHolderIdentity(lease);
  const title = describeLease(scope);
  const buildResult = (state: Leadership['state'], message: string): Leadership => ({
    state,
    shard: scope.shard,
    identity,
    renewTime: lease?.spec?.renewTime,
    message,
    problems: getLeaderProblems(lease).map((problem) => `the daemon ${identity} ${problem}`),
  });
  if (!lease) return buildResult('NoLease', `no daemon leads: ${title} does not exist`);
  if (!identity) return buildResult('Released', `no daemon leads: ${title} was released`);
  const renewedAt = Date.parse(lease.spec?.renewTime ?? '');
  const duration = (lease.spec?.leaseDurationSeconds ?? NaN) * SECOND;
  const age = now - renewedAt;
  if (age > duration)
    return buildResult('Expired', `no daemon leads: ${identity} last renewed ${title} ${formatAge(age)} ago`);
  if (age >= -duration) return buildResult('Leading', `${identity} leads, with ${title}`);
  return buildResult(
    'Unknown',
    Number.isNaN(age + duration)
      ? `${title} has no valid renewTime or leaseDurationSeconds`
      : `the renewTime of ${title} is ${formatRelativeTime(renewedAt, now)}, so the local clock or the daemon's is wrong`,
  );
}

async function readLease(
  local: Clientset,
  scope: LeaseScope,
  { clock, signal }: ReadContext,
): Promise<Leadership> {
  const { namespace, shard } = scope;
  const name = getLeaseName(shard);
  try {
    return evaluateLease(
      await local.resource(LEASES).get({ namespace, name }, { signal }),
      scope,
      clock.now(),
    );
  } catch (error) {
    signal.throwIfAborted();
    if (isNotFound(error, name) || isNotFound(error, namespace))
      return evaluateLease(undefined, scope, clock.now());
    const message = `cannot read ${describeLease(scope)}: ${getErrorMessage(error)}`;
    return { state: 'Unknown', shard, identity: '', message, problems: [] };
  }
}

/** Empty if the user may not list Leases. */
async function listShardLeases(
  local: Clientset,
  namespace: string,
  { clock, signal }: ReadContext,
): Promise<Leadership[]> {
  const leases = await listOnce(local.resource(LEASES), { selection: { namespace }, clock }, signal).catch(
    (error: unknown) => {
      if (hasStatusCode(error, 403)) return [];
      throw error;
    },
  );
  return leases.flatMap((lease) => {
    const shard = parseShardName(lease.metadata.name);
    return shard ? evaluateLease(lease, { namespace, shard }, clock.now()) : [];
  });
}

/**
 * Returns one result for each Lease that needs a leader, and never none. With `scope.shard` that is the shard's Lease.
 * Otherwise it is every shard's Lease, or the unsharded one if no shard has a Lease. While an unsharded daemon leads,
 * shards without a leader count as retired and are omitted.
 */
export async function readLeadership(
  local: Clientset,
  scope: LeaseScope,
  context: ReadContext,
): Promise<Leadership[]> {
  const leadership = await readLease(local, scope, context);
  if (scope.shard || leadership.state === 'Unknown') return [leadership];
  const shards = await listShardLeases(local, scope.namespace, context);
  if (leadership.state === 'Leading')
    return [leadership, ...shards.filter(({ state }) => state === 'Leading')];
  return shards.length > 0 ? shards : [leadership];
}
