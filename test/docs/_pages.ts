/** Every Markdown file of the project, parsed. */
import { readdir, readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import { parsers } from 'prettier/plugins/markdown';

export const ROOT = join(import.meta.dirname, '../..');

async function findMarkdownFiles(directory: string): Promise<string[]> {
  const paths: string[] = [];
  for (const entry of await readdir(join(ROOT, directory), { withFileTypes: true })) {
    const path = posix.join(directory, entry.name);
    if (entry.isDirectory() && !/^(\.|node_modules$|dist$)/.test(entry.name)) {
      paths.push(...(await findMarkdownFiles(path)));
    } else if (path.endsWith('.md')) paths.push(path);
  }
  return paths;
}

export const getDescendants = (node) => [node, ...(node.children ?? []).flatMap(getDescendants)];

export const pages = await Promise.all(
  (await findMarkdownFiles('.')).map(async (path) => {
    const tree = await parsers.markdown.parse(await readFile(join(ROOT, path), 'utf8'), {});
    return { path, nodes: getDescendants(tree) };
  }),
);

/** Finds the nodes of `types` in every page, each with its `page` and its `place` (`path:line`) for messages. */
export const findNodes = (...types: string[]) =>
  pages.flatMap(({ path, nodes }) =>
    nodes
      .filter(({ type }) => types.includes(type))
      .map((node) => ({ ...node, page: path, location: `${path}:${node.position.start.line}` })),
  );

/** What a reader might type: inline code, shell blocks, and the prompted lines of transcripts. */
export const shellSnippets = findNodes('inlineCode', 'code').flatMap(({ type, lang, value, location }) => {
  if (lang === 'console') return value.match(/(?<=^\$ ).*/gm).map((text) => ({ text, location }));
  return type === 'inlineCode' || lang === 'sh' ? [{ text: value.replaceAll('\\\n', ''), location }] : [];
});
