import { mkdir, readdir, rename, rm } from 'node:fs/promises';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { type Installer, getPathDirectories, findExecutable } from './find.ts';
import { runProgram } from './run.ts';

/**
 * Takes one program out of a package from the machine's own apt sources, using the first of `packages` that they have.
 * The package is only unpacked: installing it would need root, and could start a service.
 */
export function createDebianInstaller(program: string, packages: readonly string[]): Installer {
  return {
    name: 'Debian package',
    async install(prefix, { env, reportProgress }) {
      const aptGet = findExecutable('apt-get', getPathDirectories(env));
      if (!aptGet) throw new Error('apt-get is not on PATH');
      reportProgress(`Unpacking ${program} from its Debian package (once)`);

      const tempDirectory = join(prefix, 'apt');
      await mkdir(join(tempDirectory, 'lists/partial'), { recursive: true });
      // Separate package lists leave the machine's lists unchanged.
      const options = [
        `Dir::State::Lists=${join(tempDirectory, 'lists')}`,
        `Dir::Cache=${tempDirectory}`,
        `APT::Sandbox::User=${userInfo().username}`,
      ].flatMap((option) => ['-o', option]);
      const runAptGet = (...args: string[]): Promise<string> =>
        runProgram(aptGet, [...options, '-qq', ...args], { env, cwd: tempDirectory });

      await runAptGet('update');
      let failure: unknown;
      for (const name of packages) {
        failure = await runAptGet('download', name).then(
          () => undefined,
          (error: unknown) => error,
        );
        if (!failure) break;
      }
      const archive = (await readdir(tempDirectory)).find((file) => file.endsWith('.deb'));
      if (!archive) throw failure;

      await runProgram('dpkg-deb', ['--extract', archive, 'root'], { env, cwd: tempDirectory });
      await mkdir(join(prefix, 'bin'));
      await rename(join(tempDirectory, 'root/usr/bin', program), join(prefix, 'bin', program));
      await rm(tempDirectory, { recursive: true });
    },
  };
}
