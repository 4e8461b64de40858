/** Evaluates a cluster's backups together: the time to which all of its data can be restored, and what they omit. */
import { type ClusterContents, findOmittedParts, listBackupParts } from '../backup/data-parts.ts';
import type { ObservedTask, Properties } from '../model/index.ts';
import type { BackupCheck } from '../model/inventory.ts';
import type { HealthProblem } from '../model/status-input.ts';
import { getRunProperties } from '../planner/scope-history.ts';
import { quote } from '../util/text.ts';
import { describeUnlisted } from './health.ts';
import { isProtecting } from './recoverability.ts';
import type { ClusterHealth, RecoveryPointStatus } from './types.ts';

export interface CheckedTask {
  readonly task: ObservedTask;
  readonly snapshots: BackupCheck | undefined;
}

export interface RecoveryPointInput extends ClusterContents, Pick<ClusterHealth, 'protection'> {
  readonly tasks: readonly CheckedTask[];
  /** A snapshot may have a schema that would show which tables exist, but it has not been read. */
  readonly isSchemaUnread?: boolean;
  readonly now: number;
}

/** The oldest of the newest complete snapshots of each part that `backups` select or omit by accident. */
function findRecoveryPoint(
  backups: readonly Properties[],
  input: RecoveryPointInput,
): RecoveryPointStatus | undefined {
  const points = input.tasks.flatMap(({ task, snapshots }) => {
    const time = snapshots?.lastCompleteAt;
    return time === undefined ? [] : { time, properties: getRunProperties(task, time) };
  });
  if (points.length === 0) return undefined;
  const pointSelections = points.map(({ properties }) => properties);
  const selections = backups.length > 0 ? backups : pointSelections;
  const times = listBackupParts([...selections, ...pointSelections], input)
    .filter((part) => selections.some(part.isSelectedBy))
    .map((part) =>
      Math.max(...points.flatMap((point) => (part.isSelectedBy(point.properties) ? point.time : []))),
    );
  const newestTime = Math.max(...points.map(({ time }) => time));
  return {
    time: Math.min(newestTime, ...times.filter(Number.isFinite)),
    isPartial: !times.every(Number.isFinite) || findOmittedParts(selections, input).length > 0,
  };
}

function findOmission(selections: readonly Properties[], input: RecoveryPointInput): HealthProblem[] {
  const buildProblem = (data: string, example: string): HealthProblem[] => [
    {
      reason: 'PartialBackup',
      message: `no backup selects ${data}: select it in one, or exclude it on purpose, as in ${quote(`!${example}`)}`,
    },
  ];
  const [omitted] = findOmittedParts(selections, input);
  if (!omitted) return [];
  const [{ datacenter } = {}] = findOmittedParts(
    selections.map(({ dc }) => ({ dc })),
    input,
  );
  if (datacenter !== undefined) return buildProblem(`datacenter ${datacenter}`, datacenter);
  const { table } = omitted.tables ?? {};
  const suffix = omitted.datacenter === undefined ? '' : ` in datacenter ${omitted.datacenter}`;
  if (table !== undefined) return buildProblem(`table ${table}${suffix}`, table);
  const message =
    `its backups may omit data${suffix}, and no snapshot's schema shows which tables exist: ` +
    'begin their lists with "*", and exclude what needs no backup, as in "!scratch"';
  return [{ reason: input.isSchemaUnread ? 'Unverified' : 'PartialBackup', message }];
}

function listProblems(
  backups: readonly CheckedTask[],
  recoveryPoint: RecoveryPointStatus | undefined,
  input: RecoveryPointInput,
): HealthProblem[] {
  const succeeded = backups.filter(({ task }) => task.lastSuccess !== undefined);
  const selections = backups.map(({ task }) => task.properties);
  // Until a backup has succeeded, nothing shows which tables exist.
  const problems = succeeded.length > 0 ? findOmission(selections, input) : [];
  // A backup whose snapshots are unknown has that problem itself, so it is not reported for the cluster too.
  if (succeeded.some(({ snapshots }) => !snapshots || describeUnlisted(snapshots) !== undefined))
    return problems;
  if (!recoveryPoint)
    problems.push({ reason: 'NoSnapshot', message: 'none of its backups has a complete snapshot' });
  else if (recoveryPoint.isPartial && problems.length === 0)
    problems.push({ reason: 'NoSnapshot', message: 'some of its data is in no complete snapshot' });
  return problems;
}

export function evaluateRecoveryPoint(
  input: RecoveryPointInput,
): Pick<ClusterHealth, 'recoveryPoint' | 'problems'> {
  const backups = input.tasks.filter(({ task }) => isProtecting(task, input.now));
  const recoveryPoint = findRecoveryPoint(
    backups.map(({ task }) => task.properties),
    input,
  );
  return {
    recoveryPoint,
    problems: input.protection === 'protected' ? listProblems(backups, recoveryPoint, input) : [],
  };
}
