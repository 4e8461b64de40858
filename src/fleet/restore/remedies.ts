/** For each reason why a restore must fail, what to do instead. */
import { API_VERSION } from '../../api/names.ts';
import { parseMissingTable } from '../../managerclient/errors.ts';
import type { DesiredCluster } from '../../model/index.ts';
import {
  formatDoctorCommand,
  formatRestoreCommand,
  formatSchemaCommand,
  quoteShellWord,
  type RestoreArguments,
} from '../../model/restore-commands.ts';
import { isAlternatorName } from '../../snapshots/schema-statements.ts';
import { formatTruncatedList } from '../../util/format.ts';
import { getQualifiedName, type RestoreFacts, type SelectedTable } from './facts.ts';
import type { SchemaComparison } from './schema-comparison.ts';

export interface Remedy {
  /** A clause, which `command` follows. */
  readonly remedy: string;
  /** One line for a POSIX shell. */
  readonly command: string;
}

export interface RemedyContext {
  readonly restore: RestoreArguments;
  readonly facts: RestoreFacts;
  readonly comparison: SchemaComparison;
  readonly cluster: Pick<DesiredCluster, 'owner' | 'configRef'>;
  /** The address at which Manager reaches the target. */
  readonly host: string;
}

/** A keyspace stands for its tables if `tables` has all that the snapshot has. */
function toGlobs(tables: readonly SelectedTable[], { snapshot }: RestoreFacts): string[] {
  const tableCounts = new Map(snapshot.keyspaces.map((item) => [item.keyspace, item.tables.length]));
  return [...Map.groupBy(tables, ({ keyspace }) => keyspace)].flatMap(([keyspace, group]) =>
    group.length === tableCounts.get(keyspace) ? keyspace : group.map(getQualifiedName),
  );
}

/** For missing tables and for a schema that Manager cannot replay. Its command restores the tables that were selected. */
export function buildSchemaRemedy({ restore, facts, comparison, host }: RemedyContext): Remedy {
  const { existingKeyspaces, missingTables, dcMapping } = comparison;
  const loadCommand = formatRestoreCommand({ ...restore, content: 'Tables' });
  if (missingTables.length === 0)
    return { remedy: 'the tables exist, so only their rows can be restored', command: loadCommand };

  const isReplayable = facts.target && existingKeyspaces.length === 0 && dcMapping.size === 0;
  if (isReplayable && restore.content === 'Tables' && !facts.lacksSchema)
    return {
      remedy: "the cluster has none of the snapshot's keyspaces, so restore the schema too",
      command: formatRestoreCommand({ ...restore, content: 'SchemaAndTables' }),
    };

  const formatNames = (tables: readonly SelectedTable[]): string =>
    formatTruncatedList(tables.map(getQualifiedName));
  if (!facts.statements)
    return {
      remedy: `Manager cannot show the snapshot's schema, so create ${formatNames(missingTables)} from your own records, and then load the rows`,
      command: loadCommand,
    };
  const { alternator, cql } = Object.groupBy(missingTables, ({ keyspace, table }) =>
    isAlternatorName(keyspace, table) ? 'alternator' : 'cql',
  );
  const precondition = alternator ? `first create ${formatNames(alternator)} through Alternator; then ` : '';
  if (!cql) return { remedy: `${precondition}load the rows`, command: loadCommand };

  const keyspace = toGlobs(cql, facts);
  const createCommand = `${formatSchemaCommand({ ...restore, keyspace, dcMapping })} | cqlsh ${quoteShellWord(host)}`;
  const creation = `${precondition}create ${formatNames(cql)}${dcMapping.size > 0 ? " in the cluster's datacenters" : ''}`;
  if (restore.content === 'Schema') return { remedy: creation, command: createCommand };
  const narrowing =
    missingTables.length < facts.tables.length ? ' of all selected tables, which --keyspace can narrow' : '';
  return {
    remedy: `${creation}, and then load the rows${narrowing}`,
    command: `${createCommand} && ${loadCommand}`,
  };
}

/** Manager also misses what no statement of a base table creates, such as a dropped view or the audit log. */
export function buildMissingTableRemedy(context: RemedyContext, detail: string): Remedy {
  const { restore, comparison } = context;
  const name = parseMissingTable(detail);
  if (comparison.missingTables.length > 0 || name === undefined) return buildSchemaRemedy(context);
  const keyspace = [...(restore.keyspace ?? ['*']), `!${name}`];
  return {
    remedy: `${name} is a view, an index or a table of ScyllaDB's own, so leave it out`,
    command: formatRestoreCommand({ ...restore, keyspace }),
  };
}

/** By Manager's name for the login: the field that refers to its Secret, and the variable for each key. */
const LOGINS = {
  CQL: {
    field: 'cqlCredentialsSecretRef',
    variables: { username: 'CQL_USERNAME', password: 'CQL_PASSWORD' },
  },
  alternator: {
    field: 'alternatorCredentialsSecretRef',
    variables: { accessKeyId: 'ALTERNATOR_ACCESS_KEY_ID', secretAccessKey: 'ALTERNATOR_SECRET_ACCESS_KEY' },
  },
} as const;

/** Sets `spec` on the cluster's config if it takes one, which it may create, and otherwise on the cluster's object. */
function formatSettingsCommand({ owner, configRef }: RemedyContext['cluster'], spec: object): string {
  const { kind, name } = configRef ?? owner;
  const kubectl = `kubectl -n ${owner.namespace}`;
  if (name !== undefined)
    return `${kubectl} patch ${kind.toLowerCase()} ${name} --type merge -p '${JSON.stringify({ spec })}'`;
  const manifest = {
    apiVersion: API_VERSION,
    kind,
    metadata: { name: owner.name },
    spec: { clusterRef: { kind: owner.kind, name: owner.name }, ...spec },
  };
  return `echo '${JSON.stringify(manifest)}' | ${kubectl} create -f -`;
}

/** `detail` is Manager's error, which names the kind of credentials. */
export function buildCredentialsRemedy({ restore, cluster }: RemedyContext, detail: string): Remedy {
  const [kind, login] = Object.entries(LOGINS).find(([name]) => detail.includes(`requires ${name} `)) ?? [];
  if (!kind || !login)
    return {
      remedy: "name a client certificate's Secret in clientCertificateSecretRef, and check the cluster",
      command: formatDoctorCommand(restore),
    };
  const { namespace, name } = cluster.owner;
  const secretName = `${name}-${kind.toLowerCase()}-login`;
  const literals = Object.entries(login.variables).map(
    ([key, variable]) => `--from-literal=${key}="\${${variable}:?}"`,
  );
  return {
    remedy: `set ${Object.values(login.variables).join(' and ')}, and give Manager that login before you restore`,
    command: `kubectl -n ${namespace} create secret generic ${secretName} ${literals.join(' ')} && ${formatSettingsCommand(cluster, { [login.field]: { name: secretName } })}`,
  };
}
