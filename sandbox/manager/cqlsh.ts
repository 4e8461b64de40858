/** The CQL statements that the guides need. Tables have no rows here, so a count is derived from the table's size. */
import type { CqlSession } from './keyspaces.ts';

const BYTES_PER_ROW = 1024;

type MutationHandler = (cql: CqlSession, ...names: string[]) => void;
/** Returns what cqlsh would print. */
type QueryHandler = (cql: CqlSession, ...names: string[]) => string;
type Statement = readonly [RegExp, MutationHandler | QueryHandler];

const STATEMENTS: readonly Statement[] = [
  [
    /^CREATE KEYSPACE (IF NOT EXISTS |)(\w+)(?: WITH replication = \{(.*?)\})?/i,
    (cql, guard = '', name = '', replication = ''): void => {
      const datacenters = [...replication.matchAll(/'([^']+)': '\d+'/g)].map(([, dc = '']) => dc);
      if (!guard || !cql.schema.keyspaces.some((candidate) => candidate.name === name))
        cql.createKeyspace(name, replication ? datacenters : undefined);
    },
  ],
  [/^CREATE TABLE (\w+\.\w+)/i, (cql, name = ''): void => cql.createTable(name, { size: 0 })],
  [
    /^CREATE INDEX (\w+) ON (\w+)\.(\w+)/i,
    (cql, name = '', keyspace = '', baseTable = ''): void =>
      cql.createView({ keyspace, name, baseTable, type: 'SecondaryIndex' }),
  ],
  [
    /^CREATE MATERIALIZED VIEW (\w+)\.(\w+) AS .*? FROM \w+\.(\w+)/i,
    (cql, keyspace = '', name = '', baseTable = ''): void =>
      cql.createView({ keyspace, name, baseTable, type: 'MaterializedView' }),
  ],
  [/^DROP KEYSPACE (\w+)$/i, (cql, name = ''): void => cql.dropKeyspace(name)],
  [/^DROP TABLE (\w+\.\w+)$/i, (cql, name = ''): void => cql.dropTable(name)],
  [
    /^SELECT COUNT\(\*\) FROM (\w+\.\w+)$/i,
    (cql, name = ''): string => {
      const table = cql.getTable(name);
      if (!table) throw new Error(`unconfigured table ${name}`);
      return `\n count\n--------\n ${Math.floor(table.size / BYTES_PER_ROW)}\n\n(1 rows)\n`;
    },
  ],
];

/** Returns what cqlsh would print. Throws at the first rejected statement. */
export function runCql(cql: CqlSession, script: string): string {
  const statements = script.split(';').map((candidate) => candidate.trim().replace(/\s+/g, ' '));
  return statements
    .filter(Boolean)
    .map((text) => {
      const [pattern, handler] = STATEMENTS.find(([candidate]) => candidate.test(text)) ?? [];
      if (!pattern || !handler) throw new Error(`the simulator does not know this statement: ${text}`);
      return handler(cql, ...(pattern.exec(text)?.slice(1) ?? [])) ?? '';
    })
    .join('');
}
