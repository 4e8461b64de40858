/** Compares two of Manager's lists of globs, without knowing the cluster's keyspaces or datacenters. */

/** A placeholder for any name that no glob contains literally. */
export const UNMATCHED_NAME = '\u0000';
/** The work grows with the cube of this. Longer lists are compared as text. */
const MAX_GLOBS = 40;

/** Manager trims a glob, so the second item of `*, !app` excludes. */
export const EXCLUSION = /^\s*!+/;

interface Glob {
  readonly includes: boolean;
  /** A datacenter, or a keyspace and a table. */
  readonly parts: readonly string[];
}

/** `token` is `?`, a character, an escaped character, or a class such as `[a-z]` or `[!abc]`. */
function matchesToken(token: string, character: string): boolean {
  if (!token.startsWith('[') || token.length === 1) return token === '?' || token.at(-1) === character;
  const isNegated = token[1] === '!';
  const members = token.slice(isNegated ? 2 : 1, -1);
  const [, low, high] = /^(.)-(.)$/su.exec(members) ?? [];
  return (low && high ? low <= character && character <= high : members.includes(character)) !== isNegated;
}

/** `tokens` has no alternation. A string is read as one token for each character. */
export function matchesGlob(tokens: ArrayLike<string>, name: string): boolean {
  let [tokenIndex, star, resumeAt] = [0, -1, 0];
  for (let index = 0; index < name.length;) {
    if (tokens[tokenIndex] === '*') [star, resumeAt] = [tokenIndex++, index];
    else if (matchesToken(tokens[tokenIndex] ?? '', name.charAt(index)))
      [tokenIndex, index] = [tokenIndex + 1, index + 1];
    else if (star < 0) return false;
    else [tokenIndex, index] = [star + 1, ++resumeAt];
  }
  while (tokens[tokenIndex] === '*') tokenIndex += 1;
  return tokenIndex >= tokens.length;
}

/** As in Manager, the last glob that matches a name decides. */
const isSelected = (globs: readonly Glob[], name: readonly string[]): boolean =>
  globs.findLast(({ parts }) => parts.every((part, index) => matchesGlob(part, name[index] ?? '')))
    ?.includes ?? false;

/** A name that the first pattern matches, made to match the second too where that is simple. */
const buildExampleName = (pattern: string, other: string): string =>
  pattern.replaceAll('*', () => other.replaceAll('*', UNMATCHED_NAME)).replaceAll('?', UNMATCHED_NAME);

/** Names that fall under each glob, and under each two of them together. */
function buildExampleNames(globs: readonly Glob[]): string[][] {
  const buildExamplePair = (a = '', b = ''): string[] => [buildExampleName(a, b), buildExampleName(b, a)];
  return globs.flatMap(({ parts: a }, index) =>
    globs
      .slice(index)
      .flatMap(({ parts: b }) =>
        buildExamplePair(a[0], b[0]).flatMap((outer) =>
          buildExamplePair(a[1], b[1]).map((inner) => [outer, inner]),
        ),
      ),
  );
}

function parseGlob(text: string, target: 'tables' | 'datacenters'): Glob {
  const includes = !EXCLUSION.test(text);
  const pattern = text.trimStart().replace(EXCLUSION, '');
  const [keyspace = '', ...table] = pattern.split('.');
  return { includes, parts: target === 'tables' ? [keyspace, table.join('.') || '*'] : [pattern] };
}

const isTooLong = (globs: readonly string[]): boolean =>
  globs.length > MAX_GLOBS || globs.some(({ length }) => length > 100);

/**
 * Whether `after` could exclude something that `before` selects. An empty list selects everything. Classes and
 * alternations, such as `[ab]` and `{a,b}`, are not evaluated, so the result is true when uncertain.
 */
export function narrowsSelection(
  before: readonly string[],
  after: readonly string[],
  target: 'tables' | 'datacenters',
): boolean {
  const added = after.filter((text) => !before.includes(text));
  const onlyGrows =
    before.length > 0 &&
    before.every((text, index) => after[index] === text) &&
    after.slice(before.length).every((text) => !EXCLUSION.test(text));
  if (after.length === 0 || onlyGrows) return false;
  const hasComplexExclusion = added.some((text) => EXCLUSION.test(text) && /[[{]/.test(text));
  if (isTooLong([...before, ...after]) || hasComplexExclusion) return true;
  const old = (before.length > 0 ? before : ['*']).map((text) => parseGlob(text, target));
  const next = after.map((text) => parseGlob(text, target));
  return buildExampleNames([...old, ...next]).some(
    (name) => isSelected(old, name) && !isSelected(next, name),
  );
}

/**
 * Divides the names that `universe` selects into the sets that `lists` tell apart. Each result tells whether one of
 * `lists`, or the empty list, selects all of its set. If the lists cannot be evaluated, the sets are the lists
 * themselves, which overlap.
 */
export function partitionNames(
  universe: readonly string[],
  lists: readonly (readonly string[])[],
  target: 'tables' | 'datacenters',
): ((globs: readonly string[]) => boolean)[] {
  if (lists.length === 0) return [() => true];
  const texts = [...new Set(['*', ...lists.flat()])];
  if (isTooLong(texts) || texts.some((text) => /[[{]/.test(text)))
    return [universe, ...lists].map((list) => (globs) => !narrowsSelection(list, globs, target));
  const parseGlobs = (globs: readonly string[]): Glob[] => globs.map((text) => parseGlob(text, target));
  const [parsedUniverse, parsedLists] = [parseGlobs(universe), lists.map(parseGlobs)];
  const namesBySignature = new Map(
    buildExampleNames(parseGlobs(texts))
      .filter((name) => isSelected(parsedUniverse, name))
      .map((name) => [parsedLists.map((globs) => isSelected(globs, name)).join(), name]),
  );
  return [...namesBySignature.values()].map(
    (name) => (globs) => globs.length === 0 || isSelected(parseGlobs(globs), name),
  );
}
