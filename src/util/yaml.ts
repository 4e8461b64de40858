/** YAML parsing and syntax error advice for manifests, kubeconfigs, token files and the config file. */
import { Composer, type Document, type ErrorCode, LineCounter, Parser, type YAMLError } from 'yaml';

/** YAML counts a lone CR as a line break, but the parser does not. */
export const normalizeLineEndings = (text: string): string => text.replace(/\r\n?/g, '\n');

export const QUOTE_VALUE_ADVICE = 'put a value that begins with @, *, ! or % in quotes';
export const DUPLICATE_KEY_ADVICE = 'this key is given twice; remove one, or put --- between two objects';

/** The parser's own messages quote the source, which may be a Secret. */
const SYNTAX_ADVICE: Partial<Record<ErrorCode, string>> = {
  BAD_ALIAS: QUOTE_VALUE_ADVICE,
  BAD_DQ_ESCAPE: 'a backslash in double quotes starts an escape; use single quotes',
  BAD_INDENT: 'the indentation is inconsistent, or a bracket is not closed',
  BAD_SCALAR_START: QUOTE_VALUE_ADVICE,
  BLOCK_AS_IMPLICIT_KEY: 'check the indentation, and put a value that contains ": " in quotes',
  MISSING_CHAR: 'a quote, bracket, comma, colon, dash or space is missing',
  MULTILINE_IMPLICIT_KEY: 'a key needs a colon and a plain space (not a no-break one) after it',
  TAB_AS_INDENT: 'indent with spaces, not tabs',
};

/** `source` is the text that was parsed. */
export function getSyntaxAdvice({ code, pos }: YAMLError, source: string): string {
  const [line = ''] = source.slice(source.lastIndexOf('\n', pos[0] - 1) + 1).split('\n', 1);
  if (line.startsWith('```')) return 'remove the Markdown fence';
  if (line.includes('{{')) return 'render a template first, as with "helm template"';
  if (/:\s+[*!]/.test(line)) return QUOTE_VALUE_ADVICE;
  return SYNTAX_ADVICE[code] ?? `check the punctuation, and ${QUOTE_VALUE_ADVICE}`;
}

interface ParsedYaml {
  /** Empty text is one document with null contents. */
  readonly documents: readonly [Document.Parsed, ...Document.Parsed[]];
  readonly getLineAt: (offset: number) => number;
  /** The first error in any document. It never quotes the source. */
  readonly syntaxError?: { readonly line: number; readonly col: number; readonly advice: string };
}

export function parseYaml(source: string, options: { merge?: boolean; uniqueKeys?: boolean }): ParsedYaml {
  const text = normalizeLineEndings(source);
  const { addNewLine, linePos } = new LineCounter();
  const composer = new Composer({ ...options, logLevel: 'error' });
  const documents = [...composer.compose(new Parser(addNewLine).parse(text), true, text.length)];
  const [error] = documents.flatMap(({ errors }) => errors);
  return {
    documents: documents as [Document.Parsed],
    getLineAt: (offset) => linePos(offset).line,
    syntaxError: error && { ...linePos(error.pos[0]), advice: getSyntaxAdvice(error, text) },
  };
}
