/** Compares a snapshot's schema with the cluster that it is restored into. */
import { isSystemKeyspace, listUserKeyspaces } from '../../backup/snapshot.ts';
import { getStatementName, listReplicationDatacenters } from '../../snapshots/schema-statements.ts';
import { unquoteName } from '../../tasktypes/table-summary.ts';
import { getQualifiedName, type RestoreFacts, type SelectedTable } from './facts.ts';

export interface SchemaComparison {
  /** The keyspaces of the schema that the target has. The schema has every keyspace, even those not backed up. */
  readonly existingKeyspaces: readonly string[];
  /** The selected tables that the target lacks. All of them if its tables are unknown. */
  readonly missingTables: readonly SelectedTable[];
  /** Maps each datacenter that the schema names and the target lacks to one that it has. */
  readonly dcMapping: ReadonlyMap<string, string>;
}

/** Datacenters of the target that the schema does not name are used first, and in order. */
function suggestDcMapping(sources: readonly string[], targets: readonly string[]): Map<string, string> {
  const candidates = [...targets.filter((name) => !sources.includes(name)), ...targets];
  return new Map(
    sources
      .filter((name) => !targets.includes(name))
      .map((name, index) => [name, candidates[index % candidates.length] ?? '']),
  );
}

export function compareSchema(facts: RestoreFacts): SchemaComparison {
  const { snapshot, tables, statements, target, tablesDryRun } = facts;
  const liveTables = [...(target?.tables ?? []), ...(tablesDryRun?.tables ?? [])];
  const liveKeyspaces = new Set(liveTables.map(({ keyspace }) => keyspace));
  const liveNames = new Set(liveTables.map(getQualifiedName));
  const userStatements = statements?.filter(({ keyspace }) => !isSystemKeyspace(keyspace));
  const keyspaces =
    userStatements?.map(({ keyspace }) => unquoteName(keyspace)) ?? listUserKeyspaces(snapshot);
  // A snapshot can have the files of views and indexes, which a backup's dry run does not list.
  const baseTables =
    statements && new Set(statements.filter(({ type }) => type === 'table').map(getStatementName));
  const isMissing = (name: string): boolean => !liveNames.has(name) && (baseTables?.has(name) ?? true);
  return {
    existingKeyspaces: [...new Set(keyspaces)].filter((keyspace) => liveKeyspaces.has(keyspace)),
    missingTables: tables.filter((table) => isMissing(getQualifiedName(table))),
    dcMapping: target?.datacenters.length
      ? suggestDcMapping(listReplicationDatacenters(userStatements ?? []), target.datacenters)
      : new Map(),
  };
}
