const formatRow = (cells: readonly string[]): string =>
  `| ${cells.map((cell) => cell.replaceAll('|', '\\|')).join(' | ')} |`;

export function formatTable(header: readonly string[], rows: readonly (readonly string[])[]): string {
  if (rows.length === 0) throw new Error('the table would be empty');
  return [header, header.map(() => '---'), ...rows].map(formatRow).join('\n');
}

export const formatCode = (text: string): string => `\`${text}\``;

const LITERALS = [
  /"[^"]+"/,
  // A flag, a variable or a path.
  /--[a-z-]*[a-z]|\$[A-Z_]+|~\/[\w./]*\w/,
  /manager-controller\.io\/[\w-]+/,
  // A pattern, a placeholder or a name that contains a special character.
  /[^\s"(]*[<[{@_][^\s,;]*[^\s,;.]/,
  // A name in camelCase.
  /[a-z]+[A-Z]\w*/,
];

/** Formats the literals in plain help `text`, and any of `words`, as Markdown code. */
export function markLiteralsAsCode(text: string, words: readonly string[] = []): string {
  const patterns = [
    ...LITERALS.map(({ source }) => source),
    ...words.map((word) => `${RegExp.escape(word)}\\b`),
  ];
  const literal = new RegExp(`(?<![\\w-])(?:${patterns.join('|')})`, 'g');
  return text.replace(literal, (match) => formatCode(match.replace(/^"(.*)"$/, '$1')));
}
