import { existsSync } from 'node:fs';
import { readdir, readFile } from 'node:fs/promises';
import { join, posix } from 'node:path';
import test from 'ava';
import { parse } from 'yaml';
import { getDescendants, findNodes, pages, ROOT, shellSnippets } from './_pages.ts';

/** As GitHub names them: a repeated heading gets -1, -2 and so on. */
function getAnchors(page: string): string[] {
  const slugs = findNodes('heading')
    .filter((heading) => heading.page === page)
    .map((heading) => getDescendants(heading).map(({ value = '' }) => value))
    .map((parts) =>
      parts
        .join('')
        .toLowerCase()
        .replace(/[^\p{L}\p{N}_ -]/gu, '')
        .replaceAll(' ', '-'),
    );
  return slugs.map((slug, index) => {
    const earlier = slugs.slice(0, index).filter((other) => other === slug).length;
    return earlier > 0 ? `${slug}-${earlier}` : slug;
  });
}

function resolveLink({ page, url }): { path: string; anchor?: string } {
  const [file, anchor] = url.split('#').map(decodeURIComponent);
  return { path: file ? posix.join(posix.dirname(page), file) : page, anchor };
}

const findMatches = (pattern: RegExp) =>
  shellSnippets.flatMap(({ text, location }) =>
    (text.match(pattern) ?? []).map((word) => ({ word, location })),
  );

test('every relative link and anchor resolves', (t) => {
  const links = findNodes('link', 'image', 'definition').filter(({ url }) => !/^[a-z]+:/.test(url));
  const broken = links.filter((link) => {
    const { path, anchor } = resolveLink(link);
    return !existsSync(join(ROOT, path)) || (anchor !== undefined && !getAnchors(path).includes(anchor));
  });
  t.true(links.some(({ url }) => url.includes('#')));
  t.deepEqual(
    broken.map(({ location, url }) => `${location}: ${url}`),
    [],
  );
});

test('every alert links to its own section, which gives its severity and wait, and no section is left over', async (t) => {
  const page = 'docs/guides/alerts.md';
  const { groups } = parse(await readFile(join(ROOT, 'deploy/chart/files/alerts.yaml'), 'utf8'));
  const text = await readFile(join(ROOT, page), 'utf8');
  const sections = [...text.matchAll(/^### (\w+)\n\n\*\*(\w+), after (\w+)\.\*\* \w/gm)];
  t.deepEqual(
    groups
      .flatMap(({ rules }) => rules)
      .map((rule) => [rule.alert, rule.labels.severity, rule.for, rule.annotations.runbook_url])
      .sort(),
    sections
      .map(([, name, severity, wait]) => [
        name,
        severity.toLowerCase(),
        wait,
        `${page}#${name.toLowerCase()}`,
      ])
      .sort(),
  );
});

test("every page is in the README's table", (t) => {
  const listed = findNodes('table')
    .filter(({ page }) => page === 'README.md')
    .flatMap(getDescendants)
    .flatMap(({ url }) => (url ? resolveLink({ page: 'README.md', url }).path : []));
  const manual = pages.map(({ path }) => path).filter((path) => path.startsWith('docs/'));
  t.not(manual.length, 0);
  t.deepEqual(
    manual.filter((path) => !listed.includes(path)),
    [],
  );
});

test('every path of the project that the docs name exists', async (t) => {
  const entries = await readdir(ROOT, { withFileTypes: true });
  const directories = entries
    .filter((entry) => entry.isDirectory() && !['dist', 'node_modules'].includes(entry.name))
    .map(({ name }) => name.replace('.', '\\.'));
  const paths = findMatches(new RegExp(`(?<![\\w./-])(${directories.join('|')})/[\\w./-]*`, 'g'));
  t.not(paths.length, 0);
  t.deepEqual(
    paths.filter(({ word }) => !existsSync(join(ROOT, word))),
    [],
  );
});

test('every npm script that the docs name exists, and the version that they name is ours', async (t) => {
  const { scripts, version } = JSON.parse(await readFile(join(ROOT, 'package.json'), 'utf8'));
  const named = findMatches(/(?<=\bnpm run )[\w:-]+|(?<=\bnpm )(start|test)\b/g);
  t.not(named.length, 0);
  t.deepEqual(
    named.filter(({ word }) => !Object.hasOwn(scripts, word)),
    [],
  );
  t.deepEqual(
    [...new Set(findMatches(/(?<=manager-controller[:-])\d+\.\d+\.\d+/g).map(({ word }) => word))],
    [version],
  );
});
