/** Manager's lists of globs, in which the last that matches decides and `!` excludes. */
import { createBadRequestError, quote } from './wire.ts';

/** `{a,b}` is an alternation. An unclosed one extends to the end of the glob, and is not an error. */
function convertGlobToPattern(glob: string): string {
  let depth = 0;
  const pattern = glob.replace(/\[!|[.+^${}()|\\*?,]/g, (token) => {
    if (token === '{') depth += 1;
    else if (token === '}' && depth > 0) depth -= 1;
    else if (token !== ',' || depth === 0) return { '*': '.*', '?': '.', '[!': '[^' }[token] ?? `\\${token}`;
    return { '{': '(?:', ',': '|', '}': ')' }[token];
  });
  return `^${pattern}${')'.repeat(depth)}$`;
}

function matchesGlob(glob: string, text: string): boolean {
  try {
    return new RegExp(convertGlobToPattern(glob)).test(text);
  } catch {
    throw createBadRequestError(`invalid glob pattern ${quote(glob)}`);
  }
}

/** An empty `globs` list matches everything. Whitespace around a glob is trimmed. */
export function matchesGlobList(globs: readonly string[], text: string): boolean {
  const last = globs
    .map((glob) => glob.trim())
    .findLast((glob) => matchesGlob(glob.replace(/^!+/, ''), text));
  return globs.length === 0 || (last !== undefined && !last.startsWith('!'));
}

/** A glob without a dot names keyspaces, with all their tables. */
export function filterTables<T extends { readonly keyspace: string; readonly name: string }>(
  tables: readonly T[],
  globs: readonly string[] = [],
): T[] {
  const globWithoutKeyspace = globs.find((glob) => glob.startsWith('.'));
  if (globWithoutKeyspace)
    throw createBadRequestError(`invalid filters: ${quote(globWithoutKeyspace)}: missing keyspace`);
  const qualifiedGlobs = globs.map((glob) => (glob.includes('.') ? glob : `${glob}.*`));
  return tables.filter(({ keyspace, name }) => matchesGlobList(qualifiedGlobs, `${keyspace}.${name}`));
}
