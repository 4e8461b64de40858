/** The pure modules may depend on their input alone. Unlike the lint rule, this follows imports transitively. */
import { globSync } from 'node:fs';
import test from 'ava';
import { build } from 'esbuild';

const listSources = (directory) => globSync(`${directory}/**/*.ts`);
const PURE_FILES =
  /^src\/((planner|status|model|backup|tasktypes|schedule)\/|api\/(event-reasons|fields|names|rules|values)\.ts|util\/(digest|format|json|kube-syntax|result|text|time)\.ts)/;
/** `node:crypto` is for hashes; `AMBIENT` matches its random functions. */
const PURE_PACKAGES = ['node:crypto', 'node:util', 'lru-cache', 'zod/mini', 'fastest-levenshtein'];
const AMBIENT =
  /\b(Date\.now|Date\(\)|Math\.random|random[A-Z]\w*\(|(process|console|performance|crypto|globalThis)\.|(setTimeout|setInterval|setImmediate|fetch|import)\(|async |await )/g;

async function findImpurities(entry) {
  const { metafile, outputFiles } = await build({
    ...entry,
    bundle: true,
    format: 'esm',
    packages: 'external',
    platform: 'node',
    minifyWhitespace: true,
    metafile: true,
    write: false,
    outdir: 'unwritten',
  });
  const { '<stdin>': stdinInput, ...inputs } = metafile.inputs;
  const packages = Object.values(inputs).flatMap(({ imports }) => imports.filter(({ external }) => external));
  return [
    ...Object.keys(inputs).filter((file) => !PURE_FILES.test(file)),
    ...packages.map(({ path }) => path).filter((name) => !PURE_PACKAGES.includes(name)),
    ...outputFiles.flatMap(({ text }) => text.match(AMBIENT) ?? []),
    ...outputFiles.flatMap(({ text }) => text.match(/new Date(?![\w(])/g) ?? []),
  ];
}

/** These await the evidence that their caller passes in, since reading all of it first costs a request per snapshot. */
const SELECTION_FILES = ['src/backup/select-recovery-point.ts', 'src/backup/snapshot-gaps.ts'];

for (const directory of ['src/backup', 'src/planner', 'src/status']) {
  test(`${directory} reaches no client, clock, logger or randomness`, async (t) => {
    const entryPoints = listSources(directory).filter((file) => !SELECTION_FILES.includes(file));
    t.not(entryPoints.length, 0);
    t.deepEqual(await findImpurities({ entryPoints }), []);
  });
}

test('snapshot selection is asynchronous, but reaches no client, clock, logger or randomness', async (t) => {
  const impurities = await findImpurities({ entryPoints: SELECTION_FILES });
  t.deepEqual(new Set(impurities), new Set(['async ', 'await ']));
});

for (const [contents, impurity] of [
  ["export * from './src/util/log.ts'", 'src/util/log.ts'],
  ["export * from './src/util/text-file.ts'", 'node:fs'],
  ["import { randomUUID } from 'node:crypto'; export const id = () => randomUUID()", 'randomUUID('],
  ['export const now = () => Date.now()', 'Date.now'],
  ['export const now = () => new Date()', 'new Date'],
]) {
  test(`${impurity} would be noticed`, async (t) => {
    t.true((await findImpurities({ stdin: { contents, resolveDir: process.cwd() } })).includes(impurity));
  });
}
