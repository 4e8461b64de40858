import { basename } from 'node:path';
import { getErrorMessage } from '../../src/util/text.ts';
import { formatDuration, SECOND } from '../../src/util/time.ts';
import { findExecutable, getPathDirectories, type Installer } from './find.ts';
import { runProgram } from './run.ts';

const CLIENTS = ['micromamba', 'mamba', 'conda'];
const PROGRESS_SECONDS = 10;

/** Installs from conda-forge alone, whatever other channels the user has configured. */
export function createCondaInstaller(packages: readonly string[]): Installer {
  return {
    name: 'conda-forge',
    async install(prefix, { env, reportProgress }) {
      const client = CLIENTS.map((name) => findExecutable(name, getPathDirectories(env))).find(Boolean);
      if (!client) throw new Error(`none of ${CLIENTS.join(', ')} is on PATH`);
      reportProgress(`Installing ${packages.join(', ')} from conda-forge with ${basename(client)} (once)`);
      let seconds = 0;
      const ticker = setInterval(() => {
        seconds += PROGRESS_SECONDS;
        reportProgress(`  still installing (${formatDuration(seconds * SECOND)})`);
      }, PROGRESS_SECONDS * SECOND);
      try {
        const channel = ['--override-channels', '--channel', 'conda-forge'];
        await runProgram(
          client,
          ['create', '--yes', '--quiet', '--prefix', prefix, ...channel, ...packages],
          {
            env,
          },
        );
      } catch (error) {
        reportProgress(`  ${getErrorMessage(error).split('\n')[0]}`);
        throw error;
      } finally {
        clearInterval(ticker);
      }
    },
  };
}
