/** A schema as CQL, in the rows of `DESCRIBE SCHEMA WITH INTERNALS` that a backup stores. */
import {
  DEFAULT_GRACE_SECONDS,
  getQualifiedName,
  type Keyspace,
  type Schema,
  type SchemaRow,
  type Table,
  type View,
} from './keyspaces.ts';

/** Role statements, which a client must filter out. */
const ROLE_ROWS: readonly SchemaRow[] = [
  {
    type: 'role',
    name: 'app_user',
    cql_stmt: "CREATE ROLE IF NOT EXISTS app_user WITH HASHED PASSWORD = '$6$simulated' AND LOGIN = true;",
  },
  { type: 'grant_permission', name: 'app_user', cql_stmt: 'GRANT SELECT ON ALL KEYSPACES TO app_user;' },
];

function formatKeyspaceStatement({ name, datacenters, tablets }: Keyspace): string {
  const factors = datacenters.map((dc) => `, '${dc}': '1'`).join('');
  const tabletOption = tablets === undefined ? '' : ` AND tablets = {'enabled': ${tablets}}`;
  return `CREATE KEYSPACE ${name} WITH replication = {'class': 'org.apache.cassandra.locator.NetworkTopologyStrategy'${factors}} AND durable_writes = true${tabletOption};`;
}

function formatTableStatement(table: Table): string {
  return [
    `CREATE TABLE ${getQualifiedName(table)} (`,
    '    id uuid,',
    '    value text,',
    '    PRIMARY KEY (id)',
    ") WITH compaction = {'class': 'IncrementalCompactionStrategy'}",
    `    AND gc_grace_seconds = ${table.gcGraceSeconds}`,
    `    AND tombstone_gc = {'mode': '${table.tombstoneGc}', 'propagation_delay_in_seconds': '3600'};`,
  ].join('\n');
}

export function formatViewStatement(view: View, ifNotExists = false): string {
  const [base, guard] = [`${view.keyspace}.${view.baseTable}`, ifNotExists ? ' IF NOT EXISTS' : ''];
  if (view.type === 'SecondaryIndex') return `CREATE INDEX${guard} ${view.name} ON ${base}(value);`;
  return [
    `CREATE MATERIALIZED VIEW${guard} ${getQualifiedName(view)} AS`,
    `    SELECT * FROM ${base}`,
    '    WHERE value IS NOT null',
    '    PRIMARY KEY (value, id)',
    `    WITH gc_grace_seconds = ${view.gcGraceSeconds ?? DEFAULT_GRACE_SECONDS};`,
  ].join('\n');
}

export function describeSchema({ keyspaces, tables, views, rows }: Schema): SchemaRow[] {
  const buildTableRows = (table: Table): SchemaRow[] => [
    { keyspace: table.keyspace, type: 'table', name: table.name, cql_stmt: formatTableStatement(table) },
    ...views
      .filter(({ keyspace, baseTable }) => keyspace === table.keyspace && baseTable === table.name)
      .map((view) => ({
        keyspace: view.keyspace,
        type: view.type === 'SecondaryIndex' ? 'index' : 'view',
        name: view.name,
        cql_stmt: formatViewStatement(view),
      })),
  ];
  const buildKeyspaceRows = (keyspace: Keyspace): SchemaRow[] => [
    {
      keyspace: keyspace.name,
      type: 'keyspace',
      name: keyspace.name,
      cql_stmt: formatKeyspaceStatement(keyspace),
    },
    ...tables.filter((table) => table.keyspace === keyspace.name).flatMap(buildTableRows),
  ];
  return [...(rows ?? keyspaces.flatMap(buildKeyspaceRows)), ...ROLE_ROWS];
}
