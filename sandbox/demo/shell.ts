/** A file to `source`, after which kubectl, cqlsh and manager-controller reach the sandbox and nothing else. */
import { execFile } from 'node:child_process';
import { mkdir, symlink, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { LOOPBACK } from '../kube/process.ts';
import type { KubeServer } from '../kube/server.ts';
import type { SimulatorServer } from '../manager/server.ts';

export interface SandboxShell {
  readonly envFile: string;
  /** Returns the command's stdout and stderr, regardless of its exit code. */
  run(command: string): Promise<string>;
}

interface SandboxEndpoints {
  readonly kube: KubeServer;
  readonly manager: SimulatorServer;
  /** The path of the built command. */
  readonly main: string;
  readonly metricsAddress: string;
  readonly namespace: string;
}

/** Sends the statements of `cqlsh HOST -e STATEMENTS`, or those on stdin, to the simulated database at HOST. */
const CQLSH = `#!/bin/sh
if [ "\${2:-}" = -e ]; then script=$3; else script=$(cat); fi
exec curl --silent --show-error --fail-with-body -X POST --get "$MANAGER/_sim/cql" \\
  --data-urlencode "host=$1" --data-urlencode "script=$script"
`;

export const quoteShellWord = (text: string): string =>
  /^[\w./:-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;

export async function createShell(
  directory: string,
  { kube, manager, main, metricsAddress, namespace }: SandboxEndpoints,
): Promise<SandboxShell> {
  const [bin, envFile] = [join(directory, 'bin'), join(directory, 'env')];
  await mkdir(bin);
  await symlink(kube.kubectlPath, join(bin, 'kubectl'));
  const wrapper = `#!/bin/sh\nexec ${quoteShellWord(process.execPath)} ${quoteShellWord(main)} "$@"\n`;
  await writeFile(join(bin, 'manager-controller'), wrapper, { mode: 0o755 });
  await writeFile(join(bin, 'cqlsh'), CQLSH, { mode: 0o755 });

  const variables = {
    KUBECONFIG: kube.kubeconfig,
    KUBECACHEDIR: join(directory, 'cache'),
    MANAGER_CONTROLLER_KUBECONFIG: kube.kubeconfig,
    MANAGER_CONTROLLER_MANAGER_URL: manager.url,
    MANAGER_CONTROLLER_NAMESPACE: namespace,
    MANAGER: new URL(manager.url).origin,
    METRICS: `http://${metricsAddress}/metrics`,
  };
  const lines = [
    ...Object.entries(variables).map(([name, value]) => `export ${name}=${quoteShellWord(value)}`),
    `export PATH=${quoteShellWord(bin)}:"$PATH"`,
    `export no_proxy="${LOOPBACK},$no_proxy"`,
  ];
  await writeFile(envFile, `${lines.join('\n')}\n`);

  const runCommand = (command: string): Promise<string> =>
    new Promise((resolve) => {
      const script = `. ${quoteShellWord(envFile)} && ${command} 2>&1`;
      const env = { PATH: process.env.PATH, TZ: process.env.TZ };
      execFile('/bin/sh', ['-c', script], { env }, (error, output) =>
        resolve(output || (error?.message ?? '')),
      );
    });
  return { envFile, run: runCommand };
}
