/** Reduces a schema to what the repair deadline and the check of `keyspace` globs need, so that no table list is kept. */
import { isDeepStrictEqual } from 'node:util';
import type { SchemaGrace, SchemaStatement, TableGroup, TableKind } from '../model/index.ts';
import { computeDigest } from '../util/digest.ts';
import { DAY, SECOND } from '../util/time.ts';
import { compileSelection, findUnmatchedGlobs, SYSTEM_KEYSPACES } from './glob-match.ts';

/** ScyllaDB's default for `gc_grace_seconds`. */
export const DEFAULT_GRACE = 10 * DAY;

export const unquoteName = (name: string): string => name.replace(/^"(.*)"$/, '$1');

/** The `tombstone_gc` mode and the `gc_grace_seconds`, in milliseconds, of a table's statement. */
export function parseTombstoneGc(cql: string): { readonly mode: string; readonly grace: number } {
  const options = cql.replace(/\bcomment\s*=\s*'[^']*'(?:'[^']*')*/gi, '');
  const mode = /\btombstone_gc\s*=\s*\{[^}]*'mode'\s*:\s*'(\w+)'/i.exec(options)?.[1] ?? 'timeout';
  const seconds = /\bgc_grace_seconds\s*=\s*(\d+)/i.exec(options)?.[1];
  return {
    mode: mode.toLowerCase(),
    grace: seconds === undefined ? DEFAULT_GRACE : Number(seconds) * SECOND,
  };
}

/**
 * Only the `tombstone_gc` mode `timeout`, which is the default, drops tombstones by the clock. A grace of 0 is for
 * tables whose rows only expire, and no repair could meet it.
 */
function parseGracePeriod(cql: string): number {
  const { mode, grace } = parseTombstoneGc(cql);
  return mode === 'timeout' && grace > 0 ? grace : Infinity;
}

/** Undefined if the keyspace statement `cql` does not say whether it uses tablets. */
export function parseTableKind(cql: string): TableKind | undefined {
  const enabled = /\btablets\s*=\s*\{[^}]*'enabled'\s*:\s*'?(true|false)/i.exec(cql)?.[1];
  return enabled === undefined ? undefined : enabled.toLowerCase() === 'true' ? 'tablets' : 'vnodes';
}

/** A factor is a number, or a list of racks. */
function hasSingleReplica({ cql }: SchemaStatement): boolean {
  const replication = /\{[^}]*\}/.exec(cql)?.[0] ?? '';
  const counts = [...replication.matchAll(/:\s*(?:'?(\d+)|\[([^\]]+)\])/g)].map(([, factor, racks = '']) =>
    factor ? Number(factor) : racks.split(',').length,
  );
  return counts.reduce((sum, count) => sum + count, 0) <= 1;
}

/** The keyspaces with a replication factor of 1 in all, which Manager does not repair. */
export const findUnreplicatedKeyspaces = (statements: readonly SchemaStatement[]): Set<string> =>
  new Set(
    statements
      .filter((statement) => statement.type === 'keyspace' && hasSingleReplica(statement))
      .map(({ keyspace }) => unquoteName(keyspace)),
  );

/** A stored format. It identifies a set of `keyspace.table` names. */
export const computeTablesDigest = (names: readonly string[]): string =>
  computeDigest(names.toSorted()).slice(0, 12);

/** ScyllaDB stores the index `name` in the table `name_index`. */
const getTableName = ({ keyspace, type, name }: SchemaStatement): string =>
  `${unquoteName(keyspace)}.${unquoteName(name)}${type === 'index' ? '_index' : ''}`;

/**
 * Returns the smallest grace outside ScyllaDB's own keyspaces, and what each of `globLists` selects. A materialized
 * view counts as a table, since it has tombstones and a grace of its own. The statement of an index shows no grace.
 */
export function summarizeSchema(
  statements: readonly SchemaStatement[],
  globLists: readonly (readonly string[])[],
): SchemaGrace {
  const kinds = new Map(
    statements.flatMap(({ keyspace, type, cql }) =>
      type === 'keyspace' ? [[keyspace, parseTableKind(cql)] as const] : [],
    ),
  );
  const tables = statements.filter(
    ({ keyspace, type }) => ['table', 'view', 'index'].includes(type) && !SYSTEM_KEYSPACES.has(keyspace),
  );
  const predicates = globLists.map((globs) => compileSelection(globs, 'keyspace'));
  const groups = new Map<string, TableGroup>();
  let smallest: SchemaGrace = { period: Infinity };
  for (const statement of tables.filter(({ type }) => type !== 'index')) {
    const [table, period] = [getTableName(statement), parseGracePeriod(statement.cql)];
    const kind = kinds.get(statement.keyspace);
    const selectedBy = predicates.flatMap((isSelected, index) => (isSelected(table) ? index : []));
    const isView = statement.type === 'view' || undefined;
    const key = `${kind} ${isView} ${selectedBy.join()}`;
    const group = groups.get(key);
    if (!group || period < group.period) groups.set(key, { period, table, kind, isView, selectedBy });
    if (period < smallest.period) smallest = { period, table };
  }
  const names = tables.map(getTableName);
  const unreplicatedKeyspaces = findUnreplicatedKeyspaces(statements);
  const replicatedNames = tables
    .filter(({ keyspace }) => !unreplicatedKeyspaces.has(unquoteName(keyspace)))
    .map(getTableName);
  const selections = globLists.map((globs) => ({
    globs,
    unmatchedGlobs: findUnmatchedGlobs(globs, 'keyspace', names),
    repairDigest: computeTablesDigest(replicatedNames.filter(compileSelection(globs, 'keyspace'))),
  }));
  return {
    ...smallest,
    summary: { selections, groups: [...groups.values()], repairDigest: computeTablesDigest(replicatedNames) },
  };
}

/** Returns the index of `globs` in `grace.summary.selections`, or -1 if they were not evaluated. */
export const findSelectionIndex = (grace: SchemaGrace | undefined, globs: readonly string[]): number =>
  grace?.summary?.selections.findIndex((selection) => isDeepStrictEqual(selection.globs, globs)) ?? -1;

/** Whether `grace` was summarized with each of `globLists`. */
export const hasSelections = (
  grace: SchemaGrace | undefined,
  globLists: readonly (readonly string[])[],
): boolean => globLists.every((globs) => findSelectionIndex(grace, globs) >= 0);
