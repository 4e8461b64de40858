/** Emulates a Pod's environment: the image's Node flags, and a service account instead of a kubeconfig. */
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import type { KubeServer } from '../sandbox/kube/server.ts';

export interface LaunchCommand {
  readonly program: string;
  readonly args: readonly string[];
  /** The complete environment, except PATH. */
  readonly env: Readonly<Record<string, string>>;
}

export type ApiAccess = Pick<KubeServer, 'url' | 'ca' | 'token' | 'kubeconfig'>;

const ACCOUNT_MOUNT = '/var/run/secrets/kubernetes.io/serviceaccount';
/** Runs in a mount namespace of its own. It ends in `exec`, so the process that is measured is the controller. */
const MOUNT_AND_RUN = `mount -t tmpfs none /var/run && mkdir -p ${ACCOUNT_MOUNT} && cp "$0"/* ${ACCOUNT_MOUNT} && exec "$@"`;

/** Reads the arguments for Node and the environment variables that the image sets. */
export function readImageSettings(): { nodeArguments: string[]; env: Record<string, string> } {
  const dockerfile = readFileSync(join(import.meta.dirname, '..', 'Dockerfile'), 'utf8');
  const entrypoint = /^ENTRYPOINT (\[.*\])$/m.exec(dockerfile)?.[1];
  if (!entrypoint) throw new Error('the Dockerfile has no ENTRYPOINT on one line');
  const variables = dockerfile.matchAll(/^ENV (\w+)=(\S*)$/gm);
  return {
    nodeArguments: (JSON.parse(entrypoint) as string[]).slice(1, -1),
    env: Object.fromEntries(variables.map(([, name = '', value = '']) => [name, value])),
  };
}

export function wrapInPodEnvironment(
  { program, args, env }: LaunchCommand,
  { url, ca, token, kubeconfig }: ApiAccess,
): LaunchCommand {
  // In the kubeconfig's directory, so that it is removed with the API server.
  const accountDirectory = join(dirname(kubeconfig), 'serviceaccount');
  mkdirSync(accountDirectory, { recursive: true });
  writeFileSync(join(accountDirectory, 'ca.crt'), ca);
  writeFileSync(join(accountDirectory, 'token'), token, { mode: 0o600 });
  const { hostname, port } = new URL(url);
  return {
    program: 'unshare',
    args: [
      '--user',
      '--map-root-user',
      '--mount',
      'sh',
      '-c',
      MOUNT_AND_RUN,
      accountDirectory,
      program,
      ...args,
    ],
    env: { ...env, KUBERNETES_SERVICE_HOST: hostname, KUBERNETES_SERVICE_PORT: port },
  };
}
