/** Finds the reasons why a restore must fail. */
import { isSystemKeyspace } from '../../backup/snapshot.ts';
import type { ManagerError } from '../../managerclient/errors.ts';
import { isReleaseBefore } from '../../model/capabilities.ts';
import type { VersionRequirement } from '../../model/index.ts';
import {
  formatDoctorCommand,
  formatListCommand,
  formatRestoreCommand,
  formatTablesCommand,
  type RestoreArguments,
} from '../../model/restore-commands.ts';
import { checkVersionRequirements } from '../../planner/manager-version.ts';
import { classifyStartFailure } from '../../planner/restore/state-machine.ts';
import { parseTableKind, unquoteName } from '../../tasktypes/table-summary.ts';
import { formatTruncatedList } from '../../util/format.ts';
import {
  buildCredentialsRemedy,
  buildMissingTableRemedy,
  buildSchemaRemedy,
  type Remedy,
  type RemedyContext,
} from './remedies.ts';

export type PreviewProblemReason =
  | 'TableMissing'
  | 'NoMatchingTables'
  | 'NoSchema'
  | 'SnapshotGone'
  | 'SchemaExists'
  | 'DatacenterMissing'
  | 'CredentialsMissing'
  | 'LoginRejected'
  | 'MethodUnsupported'
  | 'InvalidDcMapping'
  | 'ManagerTooOld'
  | 'Refused';

export interface PreviewProblem extends Remedy {
  readonly reason: PreviewProblemReason;
  readonly message: string;
}

export interface ProblemContext extends RemedyContext {
  /** False if the restore has no schema step, or skips it because it resumes an unfinished task. */
  readonly replaysSchema: boolean;
  /** The daemon is about to give Manager a login, which the dry runs did not have. */
  readonly hasPendingCredentials: boolean;
}

export interface PreviewFindings {
  readonly problems: PreviewProblem[];
  readonly warnings: string[];
}

const buildMethodRemedy = ({ restore }: RemedyContext): Remedy => ({
  remedy: 'let Manager choose a method that fits',
  command: formatRestoreCommand({ ...restore, method: 'auto' }),
});

/** Undefined if the restore can succeed in spite of `error`. */
function classifyDryRunError(
  context: ProblemContext,
  error: ManagerError,
): [PreviewProblemReason, Remedy] | undefined {
  const { restore, hasPendingCredentials } = context;
  const doctorCommand = formatDoctorCommand(restore);
  switch (error.rejectionReason) {
    case 'tableMissing':
      return ['TableMissing', buildMissingTableRemedy(context, error.detail)];
    case 'noSchema':
      return ['NoSchema', buildSchemaRemedy(context)];
    case 'noMatchingTables':
      return [
        'NoMatchingTables',
        {
          remedy: "there is no table to restore. This lists the snapshot's",
          command: formatTablesCommand(restore),
        },
      ];
    case 'noSnapshot':
      return ['SnapshotGone', { remedy: 'choose another snapshot', command: formatListCommand(restore) }];
    case 'credentialsMissing':
      return hasPendingCredentials
        ? undefined
        : ['CredentialsMissing', buildCredentialsRemedy(context, error.detail)];
    case 'loginRejected': {
      const remedy = 'correct the Secret that cqlCredentialsSecretRef names, and check the login';
      return hasPendingCredentials ? undefined : ['LoginRejected', { remedy, command: doctorCommand }];
    }
    case 'methodUnsupported':
      return ['MethodUnsupported', buildMethodRemedy(context)];
    case 'invalidDcMapping': {
      const command = formatRestoreCommand({ ...restore, dcMapping: undefined });
      return ['InvalidDcMapping', { remedy: 'correct the mapping, or load every datacenter', command }];
    }
    // A proxy may have dropped the body of the dry run, which is a GET request.
    case 'malformedRequest':
      return undefined;
    default:
      return classifyStartFailure(error) === 'fail'
        ? ['Refused', { remedy: "check the cluster's agents and buckets", command: doctorCommand }]
        : undefined;
  }
}

function classifyDryRunErrors(context: ProblemContext): PreviewFindings {
  const findings: PreviewFindings = { problems: [], warnings: [] };
  for (const error of new Map(context.facts.dryRunErrors.map((item) => [item.detail, item])).values()) {
    const [reason, remedy] = classifyDryRunError(context, error) ?? [];
    if (reason && remedy)
      findings.problems.push({ reason, message: `Manager would refuse it: ${error.detail}`, ...remedy });
    else if (error.failure === 'rejected')
      findings.warnings.push(`Manager could not check the restore now: ${error.detail}`);
    else findings.warnings.push(`Manager's dry run returned no response: ${error.detail}`);
  }
  return findings;
}

/** Manager's dry run of a schema checks neither of these. */
function findSchemaConflicts(context: ProblemContext): PreviewFindings {
  const { facts, comparison } = context;
  const { existingKeyspaces, dcMapping } = comparison;
  const findings: PreviewFindings = { problems: [], warnings: [] };
  const addProblem = (reason: PreviewProblemReason, cause: string): void =>
    void findings.problems.push({
      reason,
      message: `the schema step would fail, because ${cause}`,
      ...buildSchemaRemedy(context),
    });
  if (existingKeyspaces.length > 0)
    addProblem('SchemaExists', `the cluster already has ${formatTruncatedList(existingKeyspaces)}`);
  if (!facts.target) {
    findings.warnings.push(
      "Manager did not list the cluster's keyspaces and datacenters, so the schema may conflict with them",
    );
    return findings;
  }
  const { datacenters } = facts.target;
  const describeMismatch = (names: readonly string[]): string =>
    `${names.join(', ')}, and the cluster has only ${datacenters.join(', ')}`;
  if (dcMapping.size > 0)
    addProblem(
      'DatacenterMissing',
      `its keyspaces are replicated to ${describeMismatch([...dcMapping.keys()])}`,
    );
  const absentDatacenters = facts.datacenters.filter((name) => !datacenters.includes(name));
  if (!facts.statements && absentDatacenters.length > 0)
    findings.warnings.push(
      `the schema step fails if a keyspace is replicated to ${describeMismatch(absentDatacenters)}`,
    );
  return findings;
}

/** With no other method allowed, Manager finds a table unfit for `tablet` only after it has dropped the views. */
function findTabletConflicts(context: ProblemContext): PreviewFindings {
  const { restore, facts } = context;
  const vnodeKeyspaces = new Set(
    facts.statements
      ?.filter(({ type, cql }) => type === 'keyspace' && parseTableKind(cql) === 'vnodes')
      .map(({ keyspace }) => unquoteName(keyspace)),
  );
  const unfitKeyspaces = facts.tables
    .filter(({ keyspace, size }) => size > 0 && (vnodeKeyspaces.has(keyspace) || isSystemKeyspace(keyspace)))
    .map(({ keyspace }) => keyspace);
  const absentDatacenters = [...(restore.dcMapping?.keys() ?? facts.datacenters)].filter(
    (name) => facts.target?.datacenters.includes(name) === false,
  );
  const causes = [
    unfitKeyspaces.length > 0 &&
      `keyspaces with vnodes (${formatTruncatedList([...new Set(unfitKeyspaces)])})`,
    absentDatacenters.length > 0 && `datacenters that the cluster lacks (${absentDatacenters.join(', ')})`,
  ].filter(Boolean);
  if (causes.length === 0) {
    const warning =
      'with only the method tablet, the restore fails after it has dropped the views if the snapshot is of a ScyllaDB before 2026.1.1 or has other racks; tablet,rclone does not';
    return { problems: [], warnings: [warning] };
  }
  const message = `the method tablet cannot restore ${causes.join(' or ')}`;
  return {
    problems: [{ reason: 'MethodUnsupported', message, ...buildMethodRemedy(context) }],
    warnings: [],
  };
}

/** If there is one, the dry runs' errors say no more than it does. */
export function findVersionProblem(
  restore: RestoreArguments,
  requirements: readonly VersionRequirement[],
  version: string,
): PreviewFindings | undefined {
  const message = checkVersionRequirements(requirements, version)?.message;
  if (message === undefined) return undefined;
  const isSupported = (name: string): boolean =>
    requirements.every(({ field, since }) => field !== `spec.${name}` || !isReleaseBefore(version, since));
  const command = formatRestoreCommand({
    ...restore,
    method: isSupported('method') ? restore.method : undefined,
    dcMapping: isSupported('dcMapping') ? restore.dcMapping : undefined,
  });
  const remedy = 'upgrade Manager, or restore without the settings that it lacks';
  return { problems: [{ reason: 'ManagerTooOld', message, remedy, command }], warnings: [] };
}

export function findProblems(context: ProblemContext): PreviewFindings {
  const findings = [
    classifyDryRunErrors(context),
    context.replaysSchema ? findSchemaConflicts(context) : [],
    context.restore.method === 'tablet' ? findTabletConflicts(context) : [],
  ].flat();
  return {
    problems: findings.flatMap(({ problems }) => problems),
    warnings: findings.flatMap(({ warnings }) => warnings),
  };
}
