/** Rules about the source files taken together, which a lint rule that sees one file at a time cannot check. */
import { globSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import test from 'ava';
import ts from 'typescript';

const FILES = ['src', 'sandbox', 'bench'].flatMap((directory) => globSync(`${directory}/**/*.ts`));

/** A command's declaration loads its implementation lazily, and the implementation imports the declared flags. */
const isLazyCommandImport = (file, fileName) =>
  /^src\/cmd\/\w+\/command\.ts$/.test(file) && ['./run.ts', './export.ts'].includes(fileName);

/** Imports of types and any other `import()` count too. */
const getImports = (file, text) =>
  ts
    .preProcessFile(text)
    .importedFiles.filter(({ fileName }) => fileName.startsWith('.') && !isLazyCommandImport(file, fileName))
    .map(({ fileName }) => join(dirname(file), fileName));

function findImportCycles(texts) {
  const cycles = [];
  const done = new Set();
  function visit(file, path) {
    if (path.includes(file)) cycles.push([...path.slice(path.indexOf(file)), file].join(' -> '));
    else if (!done.has(file)) {
      for (const next of getImports(file, texts[file] ?? '')) visit(next, [...path, file]);
      done.add(file);
    }
  }
  for (const file of Object.keys(texts)) visit(file, []);
  return cycles;
}

test('there are no import cycles', (t) => {
  t.true(FILES.includes('src/cmd/main.ts'));
  t.deepEqual(
    findImportCycles(Object.fromEntries(FILES.map((file) => [file, readFileSync(file, 'utf8')]))),
    [],
  );
});

test('a cycle through a type import, a re-export and a lazy import is detected', (t) => {
  const texts = {
    'a.ts': "import type { B } from './b.ts';",
    'b.ts': "export * from './c.ts';",
    'c.ts': "export const load = () => import('./a.ts');",
  };
  t.deepEqual(findImportCycles(texts), ['a.ts -> b.ts -> c.ts -> a.ts']);
});
