/** Finds and reads manifest files, and distinguishes Kustomize patches and kustomizations from complete manifests. */
import { readdir, stat } from 'node:fs/promises';
import { basename, dirname, join, resolve } from 'node:path';
import { asArray, asString, isRecord } from '../util/json.ts';
import { fail, ok, type Result } from '../util/result.ts';
import { MIB, readText, readTextFile } from '../util/text-file.ts';
import { getErrorMessage } from '../util/text.ts';
import { parseDocuments } from './documents.ts';

/** Enough for the manifests of thousands of clusters. Parsing needs up to fifty times a file's size in memory. */
const MAX_FILE_BYTES = 16 * MIB;

export const STDIN_NAME = '<stdin>';

export type Stdin = AsyncIterable<Uint8Array | string>;

interface FileText {
  readonly file: string;
  readonly text: Result<string>;
}

const ERRNO_MESSAGES: Readonly<Record<string, string>> = {
  ENOENT: 'no such file or directory',
  EACCES: 'permission denied',
};

const toReadFailure = (error: unknown): Result<never> =>
  fail(ERRNO_MESSAGES[(error as NodeJS.ErrnoException).code ?? ''] ?? getErrorMessage(error));

const toReadResult = (pendingRead: Promise<string>): Promise<Result<string>> =>
  pendingRead.then(ok, toReadFailure);

/** Skips hidden entries, and does not follow symlinks to directories, which could form a cycle. */
async function listManifestFiles(directory: string): Promise<string[]> {
  const files: string[] = [];
  for (const entry of await readdir(directory, { withFileTypes: true })) {
    if (entry.name.startsWith('.') || entry.name === 'node_modules') continue;
    const path = join(directory, entry.name);
    if (entry.isDirectory()) files.push(...(await listManifestFiles(path)));
    else if (/\.(ya?ml|json)$/i.test(entry.name)) files.push(path);
  }
  return files.sort();
}

async function expandPath(path: string): Promise<Result<string[]>> {
  try {
    const files = (await stat(path)).isDirectory() ? await listManifestFiles(path) : [path];
    return files.length > 0 ? ok(files) : fail('contains no .yaml, .yml or .json file');
  } catch (error) {
    return toReadFailure(error);
  }
}

/** Yields the text of each file, of every manifest below each directory, and of standard input for `-`. */
export async function* readFiles(paths: readonly string[], stdin: Stdin): AsyncGenerator<FileText> {
  for (const path of new Set(paths)) {
    if (path === '-') {
      yield { file: STDIN_NAME, text: await toReadResult(readText(stdin, MAX_FILE_BYTES)) };
      continue;
    }
    const files = await expandPath(path);
    if (!files.ok) yield { file: path, text: files };
    else
      for (const file of files.value)
        yield { file, text: await toReadResult(readTextFile(file, MAX_FILE_BYTES)) };
  }
}

const KUSTOMIZATION_FILE_NAMES = ['kustomization.yaml', 'kustomization.yml', 'Kustomization'];
const PATCH_LIST_FIELDS = ['patches', 'patchesStrategicMerge', 'patchesJson6902', 'replacements'];

export const isKustomization = (file: string): boolean => KUSTOMIZATION_FILE_NAMES.includes(basename(file));

/** A missing or unreadable kustomization lists no patches, so all files in `directory` are validated. */
async function readPatchPaths(directory: string): Promise<Set<string>> {
  const patches = new Set<string>();
  for (const name of KUSTOMIZATION_FILE_NAMES) {
    for await (const document of parseDocuments(
      await readTextFile(join(directory, name), MIB).catch(() => ''),
    )) {
      const kustomization = document.ok && isRecord(document.value) ? document.value : {};
      for (const patch of PATCH_LIST_FIELDS.flatMap((list) => asArray(kustomization[list])))
        patches.add(resolve(directory, asString(isRecord(patch) ? patch.path : patch)));
    }
  }
  return patches;
}

/**
 * Returns a function that finds the directory whose kustomization lists `file` as a patch. Kustomize loads patches only
 * from its own directory and below, so only the file's directory and its ancestors are searched.
 */
export function createPatchFinder(): (file: string) => Promise<string | undefined> {
  const patchesByDirectory = new Map<string, Set<string>>();
  return async (file) => {
    const path = resolve(file);
    for (
      let [childPath, directory] = [path, dirname(path)];
      directory !== childPath;
      [childPath, directory] = [directory, dirname(directory)]
    ) {
      const patches = patchesByDirectory.get(directory) ?? (await readPatchPaths(directory));
      patchesByDirectory.set(directory, patches);
      if (patches.has(path)) return directory;
    }
    return undefined;
  };
}
