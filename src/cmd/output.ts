/**
 * Prints lines, tables, JSON, YAML and the names for `-o name`. All output has its control characters escaped, to
 * prevent terminal escape injection. Strings that match the token pattern are redacted, except in manifests that are
 * printed to be applied.
 */
import { styleText } from 'node:util';
import { Document, visit } from 'yaml';
import type { KubeObject } from '../clientset/types.ts';
import type { TaskTarget } from '../fleet/task.ts';
import { API_KINDS, UNVALIDATED_KINDS } from '../kinds/registry.ts';
import { escapeControlCharacters, redactTokens, redactTokensInJson } from '../util/text.ts';
import type { OutputStream } from './command.ts';

export type OutputFormat = 'table' | 'json' | 'yaml' | 'name';
export type TextStyle = 'red' | 'green' | 'yellow' | 'cyan' | 'bold' | 'dim';
/** A segment of a line, or a table cell. */
export type TextSpan = string | { readonly text: string; readonly style: TextStyle | undefined };

/** Spaces between the columns of a table. */
export const COLUMN_GAP = 3;
/** Erases the current terminal line so that it can be redrawn. */
export const CLEAR_LINE = '\r\x1b[K';

export const toPlainText = (span: TextSpan): string =>
  escapeControlCharacters(redactTokens(typeof span === 'string' ? span : span.text));

function applyStyle(out: OutputStream, span: TextSpan): string {
  if (typeof span === 'string' || !span.style || !out.colour) return toPlainText(span);
  return styleText(span.style, toPlainText(span), { validateStream: false });
}

/** Prints exactly one line; newlines in `spans` are escaped. */
export function printLine(out: OutputStream, ...spans: readonly TextSpan[]): void {
  out.write(`${spans.map((span) => applyStyle(out, span)).join('')}\n`);
}

/** Aligns columns as kubectl does. If `header` is empty, no header row is printed. */
export function printTable(
  out: OutputStream,
  header: readonly string[],
  rows: readonly (readonly TextSpan[])[],
): void {
  const lines = header.length > 0 && !out.omitsHeaders ? [header, ...rows] : rows;
  const getDisplayWidth = (span: TextSpan): number => [...toPlainText(span)].length;
  const widths: number[] = [];
  for (const line of lines)
    line.forEach((cell, i) => (widths[i] = Math.max(widths[i] ?? 0, getDisplayWidth(cell))));
  for (const line of lines) {
    const cells = line.map(
      (cell, i) => applyStyle(out, cell) + ' '.repeat((widths[i] ?? 0) - getDisplayWidth(cell)),
    );
    out.write(`${cells.join(' '.repeat(COLUMN_GAP)).trimEnd()}\n`);
  }
}

const escapeLines = (text: string): string => text.split('\n').map(escapeControlCharacters).join('\n');

function writeJson(out: OutputStream, value: unknown): void {
  out.write(`${escapeLines(JSON.stringify(value, undefined, 2))}\n`);
}

export function printJson(out: OutputStream, value: unknown): void {
  writeJson(out, redactTokensInJson(value));
}

/**
 * Prints one YAML document per value. Strings that YAML 1.1 would parse as another type, as kubectl does `no`, are
 * quoted.
 */
export function printYaml(out: OutputStream, ...documents: readonly unknown[]): void {
  const texts = documents.map((value) => {
    const document = new Document(value, { compat: 'yaml-1.1', aliasDuplicateObjects: false });
    visit(document, {
      Scalar(_key, node) {
        // Control characters are escaped below, and YAML parses escapes only in double-quoted scalars.
        if (typeof node.value === 'string' && escapeControlCharacters(node.value) !== node.value)
          node.type = 'QUOTE_DOUBLE';
      },
    });
    return escapeLines(document.toString({ lineWidth: 0, doubleQuotedAsJSON: true }));
  });
  out.write(texts.join('---\n'));
}

/** As `kubectl get -o name` prints an object. */
export function formatKubectlName({ apiVersion = '', kind = '', metadata }: KubeObject): string {
  const group = apiVersion.split('/').slice(0, -1);
  return `${[kind.toLowerCase(), ...group].join('.')}/${metadata.name}`;
}

function printNames(out: OutputStream, names: readonly string[]): void {
  for (const name of names) printLine(out, name);
}

/** Prints `value` as JSON or YAML, prints `names` for `-o name`, or calls `printHumanReadable` for table output. */
export function printInFormat(
  out: OutputStream,
  format: Exclude<OutputFormat, 'name'>,
  value: unknown,
  printHumanReadable: () => void,
): void;
export function printInFormat(
  out: OutputStream,
  format: OutputFormat,
  value: unknown,
  printHumanReadable: () => void,
  names: readonly string[],
): void;
export function printInFormat(
  out: OutputStream,
  format: OutputFormat,
  value: unknown,
  printHumanReadable: () => void,
  names: readonly string[] = [],
): void {
  if (format === 'json') printJson(out, value);
  else if (format === 'yaml') printYaml(out, redactTokensInJson(value));
  else if (format === 'name') printNames(out, names);
  else printHumanReadable();
}

/** Kubernetes objects, in a form that `kubectl apply -f -` takes, or their names. */
export function printObjects(
  out: OutputStream,
  format: Exclude<OutputFormat, 'table'>,
  items: readonly KubeObject[],
): void {
  if (format === 'json') writeJson(out, { apiVersion: 'v1', kind: 'List', items });
  else if (format === 'name') printNames(out, items.map(formatKubectlName));
  else printYaml(out, ...items);
}

export function printWarnings(out: OutputStream, warnings: readonly string[]): void {
  for (const warning of warnings) printLine(out, `Warning: ${warning}`);
}

/** Omits the namespace only if it is `scope`, the one that the command was run in. The result is then kubectl's form. */
const formatScopedName = (namespace: string | undefined, name: string, scope: string | undefined): string =>
  namespace === scope ? name : `${namespace}/${name}`;

/** For an object of a kind that the controller reconciles. */
export function formatObjectName(
  { kind, namespace, name }: { readonly kind: string; readonly namespace?: string; readonly name: string },
  scope: string | undefined,
): string {
  const apiVersion = [...API_KINDS, ...UNVALIDATED_KINDS].find(({ resource }) => resource.kind === kind)
    ?.resource.apiVersion;
  return formatKubectlName({
    apiVersion,
    kind,
    metadata: { name: formatScopedName(namespace, name, scope) },
  });
}

/** For a task in Manager, which may have no object. `run`, `stop` and `describe` take this form. */
export function formatTaskName({ resolvedCluster: { object }, task }: TaskTarget, scope: string): string {
  const { namespace, name } = object.metadata;
  return `${object.kind}/${formatScopedName(namespace, name, scope)}/${task.type}/${task.name || task.id}`;
}
