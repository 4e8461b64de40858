/** Selects and rewrites the CQL statements of a snapshot's schema. */
import {
  CDC_LOG_SUFFIX,
  isSystemKeyspace,
  type KeyspaceTables,
  LWT_STATE_SUFFIX,
  type Snapshot,
} from '../backup/snapshot.ts';
import { CAPABILITY_VERSIONS, isReleaseBefore } from '../model/capabilities.ts';
import type { SchemaStatement } from '../model/index.ts';
import { unquoteName } from '../tasktypes/table-summary.ts';
import { readSchema } from './contents.ts';
import { type BucketReader, type ListingQuery, listSnapshots, mergeKeyspaces } from './listing.ts';

/** Each Alternator table has a keyspace of its own, which is named after it. */
export const isAlternatorName = (keyspace: string, table: string): boolean =>
  keyspace === `alternator_${table}`;

const isAlternatorTable = ({ keyspace, type, name }: SchemaStatement): boolean =>
  type === 'table' && isAlternatorName(unquoteName(keyspace), unquoteName(name));

/** The statements that Manager's schema restore executes. It creates Alternator tables through Alternator's API. */
function filterReplayedStatements(statements: readonly SchemaStatement[]): SchemaStatement[] {
  const alternatorKeyspaces = new Set(statements.filter(isAlternatorTable).map(({ keyspace }) => keyspace));
  return statements.filter(
    ({ keyspace, type, name }) =>
      !isSystemKeyspace(keyspace) &&
      !alternatorKeyspaces.has(keyspace) &&
      !type.endsWith('_config') &&
      !(type === 'table' && unquoteName(name).endsWith(LWT_STATE_SUFFIX)),
  );
}

/** Only its statement tells which table a view or an index is on. */
const BASE_TABLE = /\b(?:FROM|ON)\s+(?:"[^"]+"|\w+)\.("[^"]+"|\w+)/i;

export const isViewStatement = ({ type }: SchemaStatement): boolean => type === 'view' || type === 'index';

/** Undefined for a statement that belongs to its whole keyspace. */
function getBaseTable(statement: SchemaStatement): string | undefined {
  if (isViewStatement(statement)) return unquoteName(BASE_TABLE.exec(statement.cql)?.[1] ?? '') || undefined;
  if (statement.type !== 'table') return undefined;
  const name = unquoteName(statement.name);
  return name.endsWith(CDC_LOG_SUFFIX) ? name.slice(0, -CDC_LOG_SUFFIX.length) : name;
}

/** A selected table comes with its views, indexes and CDC log, and with its keyspace and that keyspace's types. */
export function filterStatementsByTables(
  statements: readonly SchemaStatement[],
  selected: readonly KeyspaceTables[],
): SchemaStatement[] {
  const tablesByKeyspace = new Map(selected.map(({ keyspace, tables }) => [keyspace, new Set(tables)]));
  return statements.filter((statement) => {
    const [tables, table] = [tablesByKeyspace.get(unquoteName(statement.keyspace)), getBaseTable(statement)];
    return tables !== undefined && (table === undefined || tables.has(table));
  });
}

/** Returns `keyspace.name`, without CQL's quotes. */
export const getStatementName = ({ keyspace, name }: SchemaStatement): string =>
  `${unquoteName(keyspace)}.${unquoteName(name)}`;

const TOPOLOGY_REPLICATION = /(?<=\breplication\s*=\s*\{)[^}]*NetworkTopologyStrategy[^}]*/i;
/** The value is a replication factor, or a list of racks. */
const REPLICATION_OPTION = /'([^']+)'\s*:\s*(\[[^\]]*\]|'[^']*'|\d+)/g;

const parseReplicationOptions = (text: string): [name: string, value: string][] =>
  [...text.matchAll(REPLICATION_OPTION)].map(([, name = '', value = '']) => [name, value]);

/** The datacenters that the keyspaces' replication names. ScyllaDB refuses a keyspace with one that it lacks. */
export function listReplicationDatacenters(statements: readonly SchemaStatement[]): string[] {
  const names = statements
    .filter(({ type }) => type === 'keyspace')
    .flatMap(({ cql }) => parseReplicationOptions(TOPOLOGY_REPLICATION.exec(cql)?.[0] ?? ''))
    .map(([name]) => name);
  return [...new Set(names)].filter((name) => name !== 'class' && name !== 'replication_factor');
}

/** If `dcMapping` gives several datacenters one name, the replication factor of the first applies. */
function renameDatacenters(statement: SchemaStatement, dcMapping: DatacenterMapping): SchemaStatement {
  if (statement.type !== 'keyspace') return statement;
  const cql = statement.cql.replace(TOPOLOGY_REPLICATION, (text) => {
    const options = new Map<string, string>();
    for (const [name, value] of parseReplicationOptions(text))
      options.getOrInsert(dcMapping.get(name) ?? name, value);
    return [...options].map(([name, value]) => `'${name.replaceAll("'", "''")}': ${value}`).join(', ');
  });
  return { ...statement, cql };
}

/** When a table is dropped, its keyspace and that keyspace's types usually remain. */
function addIfNotExists(statement: SchemaStatement): SchemaStatement {
  const cql = statement.cql.replace(
    /^\s*CREATE (KEYSPACE|TYPE|FUNCTION|AGGREGATE) (?!IF NOT EXISTS )/i,
    '$&IF NOT EXISTS ',
  );
  return { ...statement, cql };
}

/** From a datacenter of the snapshot to one of the target. */
type DatacenterMapping = ReadonlyMap<string, string>;

export interface SchemaRequest extends Pick<ListingQuery, 'locations' | 'keyspace'> {
  readonly managerVersion: string;
  readonly dcMapping?: DatacenterMapping;
}

export interface SelectedSchema {
  readonly statements: readonly SchemaStatement[];
  /** The selected tables that CQL cannot create. */
  readonly alternatorTables: readonly string[];
}

/** The CQL that creates a snapshot's tables again. */
export async function readSchemaStatements(
  reader: BucketReader,
  snapshot: Snapshot,
  { locations, keyspace, managerVersion, dcMapping }: SchemaRequest,
  signal: AbortSignal,
): Promise<SelectedSchema> {
  const { tag, clusterId } = snapshot;
  if (isReleaseBefore(managerVersion, CAPABILITY_VERSIONS.snapshotSchema))
    throw new Error(
      `reading a schema needs Manager ${CAPABILITY_VERSIONS.snapshotSchema}, but this is ${managerVersion}`,
    );
  let statements = await readSchema(reader, snapshot, locations, signal);
  if (!statements)
    throw new Error(
      `${tag} has no schema: it was taken with skipSchema, or of a ScyllaDB before 6.0 or 2024.2, ` +
        'or its backup was interrupted before it stored the schema',
    );
  if (dcMapping) {
    const datacenters = listReplicationDatacenters(statements);
    const unknown = dcMapping.keys().find((name) => !datacenters.includes(name));
    if (unknown !== undefined)
      throw new Error(`no keyspace of ${tag} is replicated to ${unknown}, only to ${datacenters.join(', ')}`);
    statements = statements.map((statement) => renameDatacenters(statement, dcMapping));
  }
  if (keyspace) {
    // Manager applies the globs, so that they mean here what they mean in a restore.
    const query = { locations, clusterIds: [clusterId], tag, keyspace };
    const selected = (await listSnapshots(reader, query, signal)).flatMap(({ keyspaces }) => keyspaces);
    if (selected.length === 0) throw new Error(`no table in ${tag} matches ${keyspace.join(',')}`);
    statements = filterStatementsByTables(statements, mergeKeyspaces(selected)).map(addIfNotExists);
  }
  return {
    statements: filterReplayedStatements(statements),
    alternatorTables: statements.filter(isAlternatorTable).map(({ name }) => unquoteName(name)),
  };
}
