// Finds the programs that the sandbox and the tests run, and installs them into a cache when they are missing.
import { accessSync, constants, statSync } from 'node:fs';
import { mkdir, rename, rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { delimiter, isAbsolute, join, resolve } from 'node:path';
import { getErrorMessage } from '../../src/util/text.ts';
import { withLock } from './lock.ts';

export interface ToolContext {
  readonly env: NodeJS.ProcessEnv;
  readonly reportProgress: (line: string) => void;
}

export interface Installer {
  readonly name: string;
  /** Creates `prefix`, with the programs in its `bin`. They must still run once it has been moved. */
  install(prefix: string, context: ToolContext): Promise<void>;
}

/** Programs that are installed from one source, so that their versions are compatible. */
export interface Toolset<Program extends string> {
  /** Its directory name in the cache. */
  readonly name: string;
  readonly programs: readonly Program[];
  /** An environment variable that names a directory containing the programs, and overrides every other source. */
  readonly variable?: string;
  /** For a toolset of one particular version, which the programs on PATH are unlikely to be. */
  readonly ignorePath?: boolean;
  /** Tried in order. */
  readonly installers: readonly Installer[];
  /** Manual instructions, shown when every source fails. */
  readonly advice: string;
}

function isExecutable(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

export const getPathDirectories = (env: NodeJS.ProcessEnv): string[] =>
  (env.PATH ?? '').split(delimiter).filter(Boolean);

export function findExecutable(program: string, directories: readonly string[]): string | undefined {
  return directories.map((directory) => resolve(directory, program)).find(isExecutable);
}

function locatePrograms<Program extends string>(
  programs: readonly Program[],
  directories: readonly string[],
): Record<Program, string> | undefined {
  const programPaths = programs.map((program) => [program, findExecutable(program, directories)] as const);
  return programPaths.every(([, path]) => path)
    ? (Object.fromEntries(programPaths) as Record<Program, string>)
    : undefined;
}

function getCacheDirectory({ XDG_CACHE_HOME: base, HOME: home }: NodeJS.ProcessEnv): string {
  return join(base && isAbsolute(base) ? base : join(home || homedir(), '.cache'), 'manager-controller');
}

/** The cache entry is created by an atomic rename, so an interrupted install leaves no partial entry. */
async function installToolset(
  { programs }: Toolset<string>,
  installer: Installer,
  entry: string,
  context: ToolContext,
): Promise<void> {
  // Only the lock holder gets here, so an existing staging directory is from an interrupted install.
  const staging = `${entry}.partial`;
  await rm(staging, { recursive: true, force: true });
  await mkdir(staging);
  try {
    const prefix = join(staging, 'prefix');
    await installer.install(prefix, context);
    const missing = programs.filter((program) => !findExecutable(program, [join(prefix, 'bin')]));
    if (missing.length > 0) throw new Error(`it did not provide ${missing.join(', ')}`);
    await rm(entry, { recursive: true, force: true });
    await rename(prefix, entry);
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

/** The path of each program: from the toolset's variable, PATH, the cache, or the first installer that works. */
export async function findTools<Program extends string>(
  toolset: Toolset<Program>,
  { env = process.env, reportProgress = (line) => console.error(line) }: Partial<ToolContext> = {},
): Promise<Record<Program, string>> {
  const { programs, variable } = toolset;
  const names = programs.join(', ');

  const overrideDirectory = variable && env[variable];
  if (overrideDirectory) {
    const programPaths = locatePrograms(programs, [overrideDirectory]);
    if (programPaths) return programPaths;
    const missing = programs.filter((program) => !findExecutable(program, [overrideDirectory]));
    throw new Error(
      `${variable} is ${overrideDirectory}, which lacks ${missing.join(', ')}. Fix it or unset it.`,
    );
  }

  const entry = join(getCacheDirectory(env), toolset.name);
  const findCached = (): Record<Program, string> | undefined =>
    locatePrograms(programs, [join(entry, 'bin')]);
  const path = toolset.ignorePath ? [] : getPathDirectories(env);
  const existingPaths = locatePrograms(programs, path) ?? findCached();
  if (existingPaths) return existingPaths;

  const failures = toolset.ignorePath
    ? []
    : [`PATH: no ${programs.filter((p) => !findExecutable(p, path)).join(', ')}`];
  const installAny = async (): Promise<void> => {
    for (const installer of toolset.installers) {
      if (findCached()) return;
      try {
        await installToolset(toolset, installer, entry, { env, reportProgress });
        reportProgress(`Installed ${names} in ${entry}`);
      } catch (error) {
        failures.push(`${installer.name}: ${getErrorMessage(error)}`);
      }
    }
  };
  if (toolset.installers.length > 0) {
    try {
      await mkdir(getCacheDirectory(env), { recursive: true });
      const onWait = (pid: number): void => reportProgress(`Waiting for process ${pid} to install ${names}`);
      await withLock(`${entry}.lock`, onWait, installAny);
    } catch (error) {
      failures.push(`cache: ${getErrorMessage(error)}`);
    }
  }
  const installed = findCached();
  if (installed) return installed;
  throw new Error(
    [`Cannot get ${names}.`, ...failures.map((line) => `  ${line}`), toolset.advice].join('\n'),
  );
}
