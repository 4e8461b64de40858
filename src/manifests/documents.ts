/** Parses YAML and JSON as kubectl does, keeping the line number of every field. */
import {
  Composer,
  type CST,
  type Document,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  Lexer,
  LineCounter,
  type Node,
  type Pair,
  Parser,
  type Tags,
  type YAMLMap,
} from 'yaml';
import type { FieldPath } from '../api/names.ts';
import { MIB } from '../util/text-file.ts';
import {
  DUPLICATE_KEY_ADVICE,
  getSyntaxAdvice,
  normalizeLineEndings,
  QUOTE_VALUE_ADVICE,
} from '../util/yaml.ts';
import { yieldToEventLoop } from './event-loop.ts';

/** Enough for thousands of tasks that each merge in a whole spec. */
const MAX_EXPANSION = 8 * MIB;
export const MAX_DEPTH = 200;
const DEPTH_LIMIT_MESSAGE = `it is nested deeper than the limit of ${MAX_DEPTH} levels`;

class YamlError extends Error {
  readonly offset: number;

  constructor(offset: number, message: string) {
    super(message);
    this.offset = offset;
  }
}

interface AnchoredNode {
  readonly node: Node;
  /** `length` and `height` are measured with nested aliases expanded. */
  readonly length: number;
  readonly height: number;
}

/** The number of characters that alias expansion adds to one file. */
interface AliasExpansion {
  length: number;
}

/**
 * Replaces each alias with its anchor's node and finds duplicate keys, in one pass. Throws a `YamlError`. The YAML library
 * searches the document again for each alias and the mapping for each key, and its expansion limit ignores empty lists.
 */
function resolveAliases(document: Document, expansion: AliasExpansion): void {
  const anchors = new Map<string, AnchoredNode | undefined>();
  let maxDepth = 0;

  function resolveChildren(node: Node, depth: number): void {
    if (isSeq(node)) node.items = node.items.map((item) => resolveNode(item, depth));
    if (!isMap(node)) return;
    const keys = new Set<unknown>();
    for (const pair of node.items) {
      const offset = isNode(pair.key) ? (pair.key.range?.[0] ?? 0) : 0;
      pair.key = resolveNode(pair.key, depth);
      const key = isScalar(pair.key) ? pair.key.value : pair.key;
      if (keys.has(key)) throw new YamlError(offset, `not valid YAML or JSON: ${DUPLICATE_KEY_ADVICE}`);
      keys.add(key);
      pair.value = resolveNode(pair.value, depth);
    }
  }

  function resolveAlias(name: string, offset: number, depth: number): Node {
    const target = anchors.get(name);
    if (!target)
      throw new YamlError(
        offset,
        `not valid YAML or JSON: this alias has no finished anchor before it; ${QUOTE_VALUE_ADVICE}`,
      );
    expansion.length += target.length;
    if (expansion.length > MAX_EXPANSION)
      throw new YamlError(offset, `its aliases expand beyond the limit of ${MAX_EXPANSION / MIB} MiB`);
    if (depth + target.height > MAX_DEPTH) throw new YamlError(offset, DEPTH_LIMIT_MESSAGE);
    maxDepth = Math.max(maxDepth, depth + target.height);
    return target.node;
  }

  function resolveNode(node: unknown, depth: number): unknown {
    if (!isNode(node)) return node;
    const [start, end] = node.range ?? [0, 0];
    if (isAlias(node)) return resolveAlias(node.source, start, depth);
    const [lengthBefore, previousMaxDepth] = [expansion.length, maxDepth];
    maxDepth = depth;
    if (node.anchor) anchors.set(node.anchor, undefined);
    resolveChildren(node, depth + 1);
    const length = end - start + expansion.length - lengthBefore;
    // If a descendant redefined the anchor name, that later definition takes precedence.
    if (node.anchor && !anchors.get(node.anchor))
      anchors.set(node.anchor, { node, length, height: maxDepth - depth });
    maxDepth = Math.max(maxDepth, previousMaxDepth);
    return node;
  }

  resolveNode(document.contents, 0);
}

type ParsedDocument =
  | {
      readonly ok: true;
      readonly value: unknown;
      /** The line of the field, or of its nearest existing ancestor. */
      readonly getLine: (path: FieldPath) => number;
    }
  | { readonly ok: false; readonly line: number; readonly error: string };

/** The parser keeps all tokens of a document in memory. This is about 5,000 objects in a `List` from kubectl. */
const MAX_TOKENS = 2_500_000;
const TOKEN_LIMIT_MESSAGE =
  'this document exceeds the limit of 2.5 million YAML tokens; split it, or put --- between its objects';
/** Enough for 10,000 clusters, each with its Secret and three tasks. */
export const MAX_OBJECTS = 50_000;
export const OBJECT_LIMIT_MESSAGE = `it contains more than the limit of ${MAX_OBJECTS} objects; split it into several files`;
const TOKENS_PER_YIELD = 20_000;

/** kubectl reads YAML 1.1, but keeps timestamps and sexagesimal values such as 22:00 as strings. */
const filterKubectlTags = (tags: Tags): Tags =>
  tags.filter((tag) => typeof tag === 'string' || !(tag.format === 'TIME' || tag.tag.endsWith(':timestamp')));

const pairIndexes = new WeakMap<YAMLMap, Map<unknown, Pair>>();

/** Each field of a large mapping may have a problem, so each mapping is indexed once. */
function findPair(map: YAMLMap, name: string | number): Pair | undefined {
  const index = pairIndexes.getOrInsertComputed(
    map,
    () => new Map(map.items.map((pair) => [isScalar(pair.key) && pair.key.source, pair])),
  );
  return index.get(name);
}

/** Returns the key node and the value node of `segment` in `node`. Follows merge keys. */
function findChild(node: unknown, segment: string | number): [unknown, unknown] | undefined {
  if (isSeq(node))
    return typeof segment === 'number' ? [node.items[segment], node.items[segment]] : undefined;
  if (!isMap(node)) return undefined;
  const directPair = findPair(node, segment);
  if (directPair) return [directPair.key, directPair.value];
  const merged = findPair(node, '<<')?.value;
  return (isSeq(merged) ? merged.items : [merged]).map((map) => findChild(map, segment)).find(Boolean);
}

interface DocumentSource {
  readonly text: string;
  readonly getLineAt: (offset: number) => number;
  readonly expansion: AliasExpansion;
}

function convertDocument(
  document: Document.Parsed,
  { text, getLineAt, expansion }: DocumentSource,
): ParsedDocument {
  const buildFailure = (offset: number, error: string): ParsedDocument => ({
    ok: false,
    line: getLineAt(offset),
    error,
  });
  // Later errors mostly follow from the first.
  const [error] = document.errors;
  if (error) return buildFailure(error.pos[0], `not valid YAML or JSON: ${getSyntaxAdvice(error, text)}`);
  const { contents } = document;
  const start = contents?.range[0] ?? document.range[0];
  let value: unknown;
  try {
    resolveAliases(document, expansion);
    value = document.toJS();
  } catch (cause) {
    if (cause instanceof YamlError) return buildFailure(cause.offset, cause.message);
    return buildFailure(start, 'not valid YAML or JSON: the value of the merge key << is not a mapping');
  }
  return { ok: true, value, getLine: createLineFinder(contents, start, getLineAt) };
}

const createLineFinder =
  (root: unknown, start: number, getLineAt: DocumentSource['getLineAt']) =>
  (path: FieldPath): number => {
    let [node, offset] = [root, start];
    for (const segment of path) {
      const matched = findChild(node, segment);
      if (!matched) break;
      if (isNode(matched[0])) offset = matched[0].range?.[0] ?? offset;
      node = matched[1];
    }
    return getLineAt(offset);
  };

/** Parsing takes far longer than counting. YAML allows this marker nowhere but before a document. */
function hasTooManyDocuments(text: string): boolean {
  const marker = /^---(?=\s|$)/gm;
  let count = 0;
  while (count <= MAX_OBJECTS && marker.test(text)) count += 1;
  return count > MAX_OBJECTS;
}

/** Yields one document at a time. Stops at the first document that exceeds a limit. */
export async function* parseDocuments(content: string, signal?: AbortSignal): AsyncGenerator<ParsedDocument> {
  const lines = normalizeLineEndings(content);
  // kubectl also takes JSON objects one after another, as jq prints them.
  const text = /^\s*\{/.test(lines) ? lines.replace(/\}(\s*\n)\{/g, '}$1--- {') : lines;
  if (hasTooManyDocuments(text)) {
    yield { ok: false, line: 1, error: OBJECT_LIMIT_MESSAGE };
    return;
  }
  const lineCounter = new LineCounter();
  lineCounter.addNewLine(0);
  const source: DocumentSource = {
    text,
    getLineAt: (offset) => lineCounter.linePos(offset).line,
    expansion: { length: 0 },
  };
  const parser = new Parser(lineCounter.addNewLine);
  const composer = new Composer({
    version: '1.1',
    schema: 'yaml-1.1',
    customTags: filterKubectlTags,
    merge: true,
    uniqueKeys: false,
    logLevel: 'error',
  });
  const composeToken = (token: CST.Token): ParsedDocument[] =>
    [...composer.next(token)].map((item) => convertDocument(item, source));

  let [tokenCount, documentStartCount] = [0, 0];
  for (const lexeme of new Lexer().lex(text)) {
    for (const token of parser.next(lexeme)) {
      if (token.type === 'document') documentStartCount = tokenCount;
      yield* composeToken(token);
    }
    tokenCount += 1;
    if (tokenCount % TOKENS_PER_YIELD === 0) await yieldToEventLoop(signal);
    const limitError =
      (tokenCount - documentStartCount > MAX_TOKENS && TOKEN_LIMIT_MESSAGE) ||
      (parser.stack.length > MAX_DEPTH && DEPTH_LIMIT_MESSAGE);
    if (limitError) {
      for (const document of composer.end()) yield convertDocument(document, source);
      yield { ok: false, line: source.getLineAt(parser.offset), error: limitError };
      return;
    }
  }
  for (const token of parser.end()) yield* composeToken(token);
  for (const document of composer.end()) yield convertDocument(document, source);
}
