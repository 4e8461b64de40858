// The configuration of `npm test`: the files of ava.config.js, most of them in batches that each run in one process.
import { globSync, mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import config, { SLOW_TEST_FILES, TEST_FILE_PATTERN } from './ava.config.js';

const ENTRY_DIRECTORY = 'test/batch/generated';
const SEEDS_FILE = 'test/sandbox/simulation/seeds.test.ts';
const CORE_COUNT = availableParallelism();
/** With only one for each core, the longest would still be running when all the other files have ended. */
const IN_PROCESS_BATCH_COUNT = CORE_COUNT + 1;

/** The files of a batch share one kube-apiserver. */
const USES_API_SERVER = /createKubeSuite\(/;
/** nock patches `node:http` on import, and the simulation's seed timeout counts the CPU time of its whole process. */
const NEEDS_OWN_PROCESS = /'nock'|simulation\/pool\.ts/;
/** These files spend their time in child processes. */
const SPAWNS_COMMANDS = /helpers\/(cli|tools)\.ts/;

function classifyFile(path) {
  const source = readFileSync(path, 'utf8');
  if (USES_API_SERVER.test(source)) return 'kube';
  if (NEEDS_OWN_PROCESS.test(source)) return 'isolated';
  return SPAWNS_COMMANDS.test(source) ? 'subprocess' : 'inProcess';
}

/** Writes an entry file for each batch of `paths`, and returns the paths of the entries. */
function writeBatches(name, paths, getBatchIndex) {
  const batches = Map.groupBy(paths, (_, index) => `${ENTRY_DIRECTORY}/${name}-${getBatchIndex(index)}.js`);
  for (const [entry, batch] of batches) {
    writeFileSync(
      entry,
      `import { runBatch } from '../run-batch.ts';\nawait runBatch(${JSON.stringify(batch)});\n`,
    );
  }
  return [...batches.keys()];
}

rmSync(ENTRY_DIRECTORY, { recursive: true, force: true });
mkdirSync(ENTRY_DIRECTORY);
const testFiles = globSync(TEST_FILE_PATTERN, { exclude: SLOW_TEST_FILES }).sort();
const { kube, inProcess, subprocess, isolated } = Object.groupBy(testFiles, classifyFile);
// In start order, longest first.
const files = [
  SEEDS_FILE,
  // These are idle for about half of their time, which leaves a core for the other files.
  ...writeBatches('kube', kube, (index) => index % CORE_COUNT),
  // Contiguous, because the files of a directory share optimized code and generated inputs.
  ...writeBatches('in-process', inProcess, (index) =>
    Math.floor((index * IN_PROCESS_BATCH_COUNT) / inProcess.length),
  ),
  ...writeBatches('subprocess', subprocess, (index) => index % CORE_COUNT),
  ...isolated.filter((path) => path !== SEEDS_FILE),
];
const getFileIndex = (absolutePath) => files.findIndex((file) => absolutePath.endsWith(`/${file}`));

export default {
  ...config,
  files,
  extensions: ['ts', 'js'],
  // Just enough to keep the cores busy, since further processes only compete for them and their caches.
  concurrency: CORE_COUNT + 1,
  sortTestFiles: (first, second) => getFileIndex(first) - getFileIndex(second),
};
