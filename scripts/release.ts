// Writes what a release publishes into release/: the npm package, the chart, plain manifests and their checksums.
import { createHash } from 'node:crypto';
import { cp, mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join, relative } from 'node:path';
import manifest from '../package.json' with { type: 'json' };
import { findTools } from '../sandbox/tools/find.ts';
import { CHART_DIRECTORY } from '../sandbox/tools/helm.ts';
import { runProgram } from '../sandbox/tools/run.ts';
import { HELM } from '../sandbox/tools/toolsets.ts';

const ROOT = join(import.meta.dirname, '..');
const RELEASE_DIRECTORY = join(ROOT, 'release');
const { name, version } = manifest;

const runNode = (...args: string[]): Promise<string> => runProgram(process.execPath, args, { cwd: ROOT });

async function packChart(): Promise<void> {
  const { helm } = await findTools(HELM);
  await runProgram(helm, ['package', CHART_DIRECTORY, `--destination=${RELEASE_DIRECTORY}`]);
  // Helm gives its archive the name that npm will give the package.
  await rename(
    join(RELEASE_DIRECTORY, `${name}-${version}.tgz`),
    join(RELEASE_DIRECTORY, `${name}-chart-${version}.tgz`),
  );
}

/** The bundle contains every library that it uses, so installing the package downloads nothing and runs no scripts. */
async function packCommand(): Promise<void> {
  const directory = join(RELEASE_DIRECTORY, 'package');
  const { scripts, devDependencies, allowScripts, ...published } = manifest;
  await runNode('scripts/build.js', join(directory, 'dist'));
  await writeFile(join(directory, 'package.json'), `${JSON.stringify(published, undefined, 2)}\n`);
  for (const file of ['LICENSE', 'README.md']) await cp(join(ROOT, file), join(directory, file));
  await runProgram('npm', ['pack', `--pack-destination=${RELEASE_DIRECTORY}`], { cwd: directory });
  await rm(directory, { recursive: true });
}

/** In the format that `sha256sum --check` reads. */
async function computeChecksums(): Promise<string> {
  const entries = await readdir(RELEASE_DIRECTORY, { recursive: true, withFileTypes: true });
  const paths = entries.filter((entry) => entry.isFile()).map((entry) => join(entry.parentPath, entry.name));
  const lines = paths.sort().map(async (path) => {
    const hash = createHash('sha256').update(await readFile(path));
    return `${hash.digest('hex')}  ${relative(RELEASE_DIRECTORY, path)}\n`;
  });
  return (await Promise.all(lines)).join('');
}

await runNode('scripts/render-deploy.ts', '--check');
await rm(RELEASE_DIRECTORY, { recursive: true, force: true });
await mkdir(RELEASE_DIRECTORY);
await packChart();
await packCommand();
for (const path of ['manifests', 'kustomization.yaml']) {
  await cp(join(ROOT, 'deploy', path), join(RELEASE_DIRECTORY, path), { recursive: true });
}
const sums = await computeChecksums();
await writeFile(join(RELEASE_DIRECTORY, 'SHA256SUMS'), sums);
process.stdout.write(sums);
