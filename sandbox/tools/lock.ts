import { readlink, rm, symlink } from 'node:fs/promises';
import { setTimeout as sleep } from 'node:timers/promises';

const RETRY_MS = 200;

const getErrorCode = (error: unknown): string | undefined => (error as NodeJS.ErrnoException).code;

export function isRunning(pid: number): boolean {
  try {
    return pid > 0 && process.kill(pid, 0);
  } catch (error) {
    return getErrorCode(error) === 'EPERM';
  }
}

/** Removal takes a second lock; otherwise a slow waiter could remove the lock that a faster waiter just acquired. */
function breakLock(path: string, ownerPid: string): Promise<void> {
  return withLock(
    `${path}.break`,
    () => undefined,
    async () => {
      if ((await readlink(path).catch(() => undefined)) === ownerPid) await rm(path, { force: true });
    },
  );
}

/**
 * Runs `callback` in one process at a time. The lock is a symbolic link to its ownerPid's process ID, so it is created
 * atomically with its content. It is broken if that process has exited.
 */
export async function withLock<T>(
  path: string,
  onWait: (ownerPid: number) => void,
  callback: () => Promise<T>,
): Promise<T> {
  let reportedOwnerPid: string | undefined;
  for (;;) {
    try {
      await symlink(String(process.pid), path);
      break;
    } catch (error) {
      if (getErrorCode(error) !== 'EEXIST') throw error;
    }
    const ownerPid = await readlink(path).catch((error: unknown) => {
      if (getErrorCode(error) !== 'ENOENT') throw error;
    });
    if (!ownerPid) continue;
    if (isRunning(Number(ownerPid))) {
      if (ownerPid !== reportedOwnerPid) onWait(Number(ownerPid));
      reportedOwnerPid = ownerPid;
      await sleep(RETRY_MS);
    } else {
      await breakLock(path, ownerPid);
    }
  }
  try {
    return await callback();
  } finally {
    await rm(path, { force: true });
  }
}
