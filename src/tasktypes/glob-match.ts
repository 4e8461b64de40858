/** Evaluates Manager's `keyspace` and `dc` globs against the names that exist. */
import type { JsonObject } from '../util/json.ts';
import { asArray, asString } from '../util/json.ts';
import { EXCLUSION, matchesGlob, narrowsSelection } from './glob-selection.ts';
import { expandCommas, splitGlobTokens } from './property-rules.ts';

export type GlobField = 'keyspace' | 'dc';

export const SYSTEM_KEYSPACES: ReadonlySet<string> = new Set([
  'system',
  'system_schema',
  'system_auth',
  'system_auth_v2',
  'system_traces',
  'system_distributed',
  'system_distributed_everywhere',
  'system_replicated_keys',
  'audit',
]);

const USER_KEYSPACE_GLOBS = ['*', ...SYSTEM_KEYSPACES.values().map((keyspace) => `!${keyspace}`)];

/** `globs`, or if there are none, globs that select every table outside ScyllaDB's own keyspaces. */
export const getTableGlobs = (globs: readonly string[]): readonly string[] =>
  globs.length > 0 ? globs : USER_KEYSPACE_GLOBS;

export const getGlobs = (properties: JsonObject, field: string): string[] =>
  asArray(properties[field]).map(asString);

/** Whether `globs` select every table outside ScyllaDB's own keyspaces, whatever the schema is. */
export const selectsAllUserTables = (globs: readonly string[]): boolean =>
  !narrowsSelection(USER_KEYSPACE_GLOBS, globs, 'tables');

type NamePredicate = (name: string) => boolean;

/** Manager appends `.*` to a `keyspace` glob without a dot, and then trims it. Throws as `expandCommas` does. */
function compileGlob(glob: string, field: GlobField): NamePredicate {
  const qualifiedGlob = field === 'keyspace' && !glob.includes('.') ? `${glob}.*` : glob;
  const alternatives = expandCommas(qualifiedGlob.replace(EXCLUSION, '').trim()).map(splitGlobTokens);
  return (name) => alternatives.some((tokens) => matchesGlob(tokens, name));
}

/** The predicate takes a datacenter, or `keyspace.table`. The last matching glob decides, and no globs select all. */
export function compileSelection(globs: readonly string[], field: GlobField): NamePredicate {
  const rules = globs.map((glob) => ({ includes: !EXCLUSION.test(glob), matches: compileGlob(glob, field) }));
  return (name) => rules.length === 0 || (rules.findLast(({ matches }) => matches(name))?.includes ?? false);
}

/** Returns the inclusions that match none of `names`. No schema lists ScyllaDB's own tables, so those count as matches. */
export function findUnmatchedGlobs(
  globs: readonly string[],
  field: GlobField,
  names: readonly string[],
): string[] {
  if (!canCompileGlobs(globs)) return [];
  const mayMatchSystemTable = (glob: string): boolean =>
    field === 'keyspace' &&
    SYSTEM_KEYSPACES.values().some(compileGlob(glob.trim().split('.')[0] ?? '', 'dc'));
  return globs.filter(
    (glob) => !EXCLUSION.test(glob) && !names.some(compileGlob(glob, field)) && !mayMatchSystemTable(glob),
  );
}

/** False if `globs` have too many alternatives to expand. */
export function canCompileGlobs(globs: readonly string[]): boolean {
  try {
    compileSelection(globs, 'dc');
    return true;
  } catch {
    return false;
  }
}
