/** Evaluates whether a cluster can be restored: the problems that need attention. */
import type { HoldStatus, Owner } from '../model/index.ts';
import type { BackupCheck } from '../model/inventory.ts';
import type { DrillFacts, HealthProblem, NodeHealth } from '../model/status-input.ts';
import { formatTimestamp } from '../util/time.ts';
import { buildUnknownCondition, type ConditionValue } from './conditions.ts';
import type { RepairDeadlineStatus } from './recoverability.ts';
import type { ClusterFacts, ClusterHealth, ClusterStatus } from './types.ts';

/** While a listing is pending after a new success, the result of the previous listing applies. */
export function describeUnlisted({ summary, failure }: BackupCheck): string | undefined {
  if (failure !== undefined) return `its snapshots cannot be listed: ${failure}`;
  return summary ? undefined : 'its snapshots have not been listed yet';
}

/** The health of a backup's snapshots, or undefined if they are healthy. */
export function evaluateSnapshotHealth(
  snapshots: BackupCheck | undefined,
  anomaly?: HoldStatus,
): ConditionValue | undefined {
  if (anomaly) return { status: 'False', reason: 'SnapshotAnomaly', message: anomaly.message };
  const problems = snapshots?.summary?.problems ?? [];
  if (problems[0]) {
    const message = problems.map((problem) => problem.message).join('; ');
    return { status: 'False', reason: problems[0].reason, message };
  }
  const uncertainty = snapshots && describeUnlisted(snapshots);
  return uncertainty === undefined ? undefined : buildUnknownCondition('SnapshotsUnknown', uncertainty);
}

/** A task's `Healthy` condition. `False` takes precedence over `Unknown`, and otherwise the runs over the snapshots. */
export function mergeTaskHealth(runs: ConditionValue, snapshots: ConditionValue | undefined): ConditionValue {
  if (!snapshots || runs.status === 'False') return runs;
  return runs.status === 'True' || snapshots.status === 'False' ? snapshots : runs;
}

function evaluateRepairHealth(repairs: RepairDeadlineStatus | undefined): HealthProblem[] {
  if (!repairs || repairs.state === 'OnTime' || repairs.state === 'NoDeadline') return [];
  const { state, deadline, message } = repairs;
  if (state === 'Unknown')
    return [{ reason: 'Unverified', message: `its repair deadline is unknown: ${message}` }];
  return state === 'AtRisk'
    ? [
        {
          reason: 'RepairAtRisk',
          message: `a complete repair has to end by ${formatTimestamp(deadline)}: ${message}`,
        },
      ]
    : [{ reason: 'RepairMissed', message: `a complete repair had to end by ${formatTimestamp(deadline)}` }];
}

function evaluateHoldHealth({ reason, tag, state, message }: HoldStatus): HealthProblem[] {
  if (reason === 'Anomaly') return [{ reason: 'BadSnapshot', message: `SnapshotAnomaly: ${message}` }];
  if (state === 'Active') return [];
  return [
    {
      reason: state === 'Failed' ? 'Blocked' : 'Pending',
      message: `the ${reason} hold does not protect ${tag}: ${message}`,
    },
  ];
}

/** A drill that is suspended or has yet to run raises no alert, so it is no problem. */
export function evaluateDrillHealth({ name, ready, healthy }: DrillFacts): HealthProblem[] {
  const problems: HealthProblem[] = [];
  if (healthy?.status === 'False')
    problems.push({ reason: 'DrillFailed', message: `drill ${name}: ${healthy.reason}: ${healthy.message}` });
  if (!ready) problems.push({ reason: 'Pending', message: `drill ${name} has no status yet` });
  else if (ready.status !== 'True')
    problems.push({ reason: 'Blocked', message: `drill ${name}: ${ready.reason}: ${ready.message}` });
  return problems;
}

/** Why the nodes are not checked. A check that got no response has the same reason, with its error as the message. */
export const NOT_CHECKED_CAUSES = {
  unregistered: 'it is not registered in Manager',
  off: 'the health check is off',
  inProgress: 'the first health check is in progress',
};

function evaluateNodeCheck(nodes: NodeHealth | undefined): HealthProblem[] {
  if (nodes?.reachable.status !== 'Unknown') return [];
  const { message } = nodes.reachable;
  if (Object.values(NOT_CHECKED_CAUSES).includes(message)) return [];
  return [{ reason: 'Unverified', message: `its nodes cannot be checked: ${message}` }];
}

const PARTIAL_RESTORE: HealthProblem = {
  reason: 'Failing',
  message: 'a restore of its tables is unfinished',
};

interface ClusterHealthInput extends Pick<ClusterStatus, 'repairs' | 'nodes'> {
  readonly owner: Owner;
  readonly facts: ClusterFacts;
  /** Undefined unless Manager was read and has the cluster. */
  readonly backups: Pick<ClusterHealth, 'recoveryPoint' | 'problems'> | undefined;
  readonly drills: readonly DrillFacts[];
  readonly daemonProblems: readonly HealthProblem[] | undefined;
}

/** A scratch cluster raises no alert, so it has no problems. */
export function evaluateClusterHealth(
  input: ClusterHealthInput,
): Pick<ClusterStatus, 'recoveryPoint' | 'lastDrill' | 'problems'> {
  const { owner, facts, nodes, repairs, backups, drills, daemonProblems = [] } = input;
  const problems = [
    ...facts.holds.flatMap(evaluateHoldHealth),
    ...(facts.isPartiallyRestored ? [PARTIAL_RESTORE] : []),
    ...(backups?.problems ?? []),
    ...evaluateNodeCheck(nodes),
    ...evaluateRepairHealth(repairs),
    ...drills.flatMap(evaluateDrillHealth),
    ...daemonProblems,
  ];
  return {
    recoveryPoint: backups?.recoveryPoint,
    lastDrill: drills
      .flatMap(({ lastResult }) => lastResult ?? [])
      .sort((a, b) => b.finishedAt - a.finishedAt)[0],
    problems: owner.scratch ? [] : problems,
  };
}
