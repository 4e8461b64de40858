import { mkdirSync, mkdtempDisposableSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

/** Returns the path of an empty directory, which is removed when the test `t` ends. */
export function createTempDirectory(t): string {
  const { path, remove } = mkdtempDisposableSync(join(tmpdir(), 'manager-controller-test-'));
  t.teardown(remove);
  return path;
}

/**
 * Creates a temporary `directory`. `write(name, content)` creates an executable file in it, serializing `content` as
 * JSON unless it is a string or Buffer, and returns the file's path.
 */
export function createTempFiles(t) {
  const directory = createTempDirectory(t);
  const write = (name, content) => {
    const path = join(directory, name);
    const data = typeof content === 'string' || Buffer.isBuffer(content) ? content : JSON.stringify(content);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, data, { mode: 0o700 });
    return path;
  };
  return { directory, write };
}

export const writeTempFile = (t, content, name = 'config.yaml') => createTempFiles(t).write(name, content);
