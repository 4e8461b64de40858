/** Runs several test files in one ava process, which then loads and optimizes each module once. */
import { registerHooks } from 'node:module';
import test from 'ava';
import { importTestFile, type TestFile } from './scoped-ava.ts';

const SCOPED_AVA_URL = import.meta.resolve('./scoped-ava.ts');

async function importTestFiles(paths: readonly string[]): Promise<TestFile[]> {
  const hooks = registerHooks({
    resolve: (specifier, context, nextResolve) =>
      nextResolve(specifier === 'ava' ? SCOPED_AVA_URL : specifier, context),
  });
  const files = [];
  for (const path of paths) files.push(await importTestFile(path));
  hooks.deregister();
  return files;
}

async function runHooks(hooks, t): Promise<void> {
  for (const hook of hooks) await hook(t);
}

/** The tests run serially, in the order of `paths`, and each title starts with its file's path. */
export async function runBatch(paths: readonly string[]): Promise<void> {
  // ava rejects a declaration that follows an asynchronous wait, so all files are imported before the first.
  const files = await importTestFiles(paths);
  for (const { path, tests } of files) {
    for (const { title, args, isSkipped } of tests)
      (isSkipped ? test.serial.skip : test.serial)(`${path} › ${title}`, ...args);
  }

  let currentFile: TestFile | undefined;
  /** Kept, so that a failed `before` hook fails every test of its file. */
  let setUp: Promise<void>;
  test.beforeEach('file hooks', async (t) => {
    const file = files.find(({ path }) => t.title.startsWith(`file hooks for ${path} `));
    if (file !== currentFile) {
      const afterHooks = currentFile?.afterHooks ?? [];
      currentFile = file;
      setUp = runHooks([...afterHooks, ...file.beforeHooks], t);
    }
    await setUp;
  });
  test.after.always((t) => runHooks(currentFile?.afterHooks ?? [], t));
}
