/** A cluster's `Protected` condition, which follows the alerts about missing and partial backups. */
import type { Condition } from '../api/fields.ts';
import { MINUTE } from '../util/time.ts';
import { buildUnknownCondition, type ConditionValue } from './conditions.ts';
import type { ClusterStatus } from './types.ts';

/** The `for` of `ManagerClusterUnprotected` and `ManagerClusterBackupPartial`. */
const PROTECTION_ALERT_DELAY = 30 * MINUTE;

function findBackupProblem({
  protection,
  problems,
}: ClusterStatus): Pick<ConditionValue, 'reason' | 'message'> | undefined {
  return protection === 'unprotected'
    ? { reason: 'NoBackup', message: 'Manager has no enabled backup of it that repeats' }
    : problems.find(({ reason }) => reason === 'PartialBackup');
}

/**
 * A new cluster has no backup until its ManagerTask is applied, which may be in a later sync wave. So until the alert
 * would fire, the reason is `AwaitingBackup`, which Argo CD's health check accepts. `stored` is the condition in status.
 */
export function buildProtectedCondition(
  cluster: ClusterStatus,
  stored: Condition | undefined,
  now: number,
): ConditionValue {
  if (cluster.protection === 'excused')
    return { status: 'True', reason: 'NotRequired', message: 'it needs no backups' };
  const storedProblem = stored?.status === 'False' ? stored : undefined;
  if (cluster.protection === 'unknown')
    return storedProblem ?? buildUnknownCondition('SyncFailed', 'its backups cannot be read in Manager');
  const problem = findBackupProblem(cluster);
  if (!problem)
    return {
      status: 'True',
      reason: 'BackupScheduled',
      message: 'Manager has an enabled backup that repeats',
    };
  const problemStart = storedProblem ? Date.parse(storedProblem.lastTransitionTime) : now;
  const reason = now - problemStart < PROTECTION_ALERT_DELAY ? 'AwaitingBackup' : problem.reason;
  return { status: 'False', reason, message: problem.message };
}
