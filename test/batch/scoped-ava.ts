/** What a test file of a batch gets when it imports `ava`. It records the file's declarations for `runBatch`. */
export { registerCompletionHandler } from 'ava';

export interface TestFile {
  readonly path: string;
  readonly tests: { title: string; args: unknown[]; isSkipped: boolean }[];
  readonly beforeHooks: ((t) => unknown)[];
  readonly afterHooks: ((t) => unknown)[];
}

let currentFile: TestFile;

export async function importTestFile(path: string): Promise<TestFile> {
  currentFile = { path, tests: [], beforeHooks: [], afterHooks: [] };
  await import(new URL(`../../${path}`, import.meta.url).href);
  if (currentFile.tests.length === 0) throw new Error(`${path} declares no tests`);
  return currentFile;
}

const createDeclarer =
  (isSkipped) =>
  (title, ...args) =>
    void currentFile.tests.push({ title, args, isSkipped });

/** The part of ava's interface that a batch supports. A hook's optional title is ignored. */
const test = Object.assign(createDeclarer(false), {
  skip: createDeclarer(true),
  before: (...args) => void currentFile.beforeHooks.push(args.at(-1)),
  after: { always: (...args) => void currentFile.afterHooks.push(args.at(-1)) },
  meta: {
    get file() {
      return currentFile.path;
    },
  },
});

export default Object.assign(test, { serial: test });
