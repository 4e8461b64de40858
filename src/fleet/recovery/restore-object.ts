/**
 * The ManagerRestore that recovers one cluster. Its name is derived from the target's object, so it is the only state
 * of a recovery: a second `recovery run` finds it, and follows it instead of creating another.
 */
import { ANNOTATIONS } from '../../api/names.ts';
import { getIfExists, hasStatusCode } from '../../clientset/api-error.ts';
import type { Clientset, ObjectName } from '../../clientset/types.ts';
import { MANAGER_RESTORES, type ManagerRestore } from '../../kinds/managerrestore/schema.ts';
import { formatKubectlAnnotate } from '../../model/names.ts';
import type { SourceObject } from '../../observer/desired/source.ts';
import { findCondition } from '../../status/conditions.ts';
import { computeDigest } from '../../util/digest.ts';
import { formatTimestamp, HOUR, MINUTE } from '../../util/time.ts';
import type { StatusPollContext } from '../poll-status.ts';
import { ConfirmationTimeoutError, followRestore, type RestoreResult } from '../restore/follow.ts';
import { truncateNamePrefix } from '../restore/propose.ts';
import type { RecoveryProblem } from './targets.ts';

/** A restore that has not begun this long after its creation fails. */
export const START_TIMEOUT = 6 * HOUR;

/** A restore that awaits a confirmation for this long is no longer followed, so that the next cluster can start. */
const CONFIRMATION_TIMEOUT = 5 * MINUTE;

export interface FollowResult {
  readonly result: RestoreResult['phase'] | 'InProgress' | 'Blocked';
  readonly problems: readonly RecoveryProblem[];
}

/** Later releases must derive the same name, or they would repeat a recovery that this one began. */
export function getRecoveryRestoreName({ metadata: { namespace, name, uid } }: SourceObject): ObjectName {
  const suffix = Buffer.from(computeDigest(uid), 'base64url').toString('hex', 0, 4);
  return { namespace, name: `${truncateNamePrefix(name)}-recovery-${suffix}` };
}

export const findRecoveryRestore = (
  kube: Clientset,
  target: SourceObject,
  signal: AbortSignal,
): Promise<ManagerRestore | undefined> =>
  getIfExists(kube.resource(MANAGER_RESTORES), getRecoveryRestoreName(target), signal);

function formatDeleteCommand({ metadata: { namespace, name } }: ManagerRestore): string {
  return `kubectl -n ${namespace} delete managerrestore ${name}`;
}

/** `mismatch` is a predicate that says how `restore` differs from what this run asks for. */
export function describeEarlierRecovery(restore: ManagerRestore, mismatch: string): RecoveryProblem {
  const message = `ManagerRestore ${restore.metadata.name}, of an earlier recovery, ${mismatch}. To start over: ${formatDeleteCommand(restore)}`;
  return { reason: 'EarlierRecovery', message };
}

const describeScope = ({ spec }: ManagerRestore): string =>
  `${spec.content} from ${spec.snapshotTag} of cluster ID ${spec.source?.clusterId}`;

/** Includes the command after which `recovery run` continues with this cluster. */
export function describeRestoreFailure(restore: ManagerRestore): RecoveryProblem {
  const { reason = 'RestoreFailed', message } = findCondition(restore, 'Failed') ?? {};
  const { namespace = '', name } = restore.metadata;
  const owner = { kind: MANAGER_RESTORES.kind, namespace, name };
  const advice = restore.status?.steps?.length
    ? `To retry it: ${formatKubectlAnnotate(owner, ANNOTATIONS.runRequestedAt, '"$(date +%s)"')}`
    : `To start over: ${formatDeleteCommand(restore)}`;
  return { reason, message: `${message}. ${advice}` };
}

/** Creates `manifest` unless it has a UID or a concurrent run has created it, and follows it to its end. */
export async function createAndFollowRestore(
  kube: Clientset,
  manifest: ManagerRestore,
  pollContext: StatusPollContext,
): Promise<FollowResult> {
  const { display, clock, signal } = pollContext;
  const restores = kube.resource(MANAGER_RESTORES);
  const createRestore = (): Promise<ManagerRestore> => {
    // A cluster can wait for its turn longer than `START_TIMEOUT`, so that counts from now.
    const spec = { ...manifest.spec, notAfter: formatTimestamp(clock.now() + START_TIMEOUT) };
    return restores.create({ ...manifest, spec }, { signal }).catch((error: unknown) => {
      if (!hasStatusCode(error, 409)) throw error;
      return restores.get(manifest.metadata, { signal });
    });
  };
  const restore = manifest.metadata.uid ? manifest : await createRestore();
  if (describeScope(restore) !== describeScope(manifest)) {
    const problem = describeEarlierRecovery(restore, `restores ${describeScope(restore)}`);
    return { result: 'Blocked', problems: [problem] };
  }
  display.printMessage(`Following ManagerRestore ${restore.metadata.namespace}/${restore.metadata.name}`);
  try {
    const { phase } = await followRestore(kube, restore, pollContext, CONFIRMATION_TIMEOUT);
    if (phase === 'Complete') return { result: phase, problems: [] };
  } catch (error) {
    if (!(error instanceof ConfirmationTimeoutError)) throw error;
    return { result: 'InProgress', problems: [{ reason: 'NeedsConfirmation', message: error.message }] };
  }
  const failedRestore = await restores.get(restore.metadata, { signal });
  return { result: 'Failed', problems: [describeRestoreFailure(failedRestore)] };
}
