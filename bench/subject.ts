/** The programs that can be measured, and the commands that connect them to the benchmark's servers. */
import { join } from 'node:path';
import { CONTROLLER_NAMESPACE } from './fleet.ts';
import type { BenchmarkOptions } from './options.ts';
import { type ApiAccess, type LaunchCommand, readImageSettings, wrapInPodEnvironment } from './pod.ts';

/** `unlimited` is the original with its client-side rate limit out of reach. */
export type SubjectName = 'ours' | 'original' | 'unlimited';

export interface BenchmarkSubject {
  readonly name: SubjectName;
  buildCommand(api: ApiAccess, managerUrl: string): LaunchCommand;
}

const NAMESPACE_FLAG = `--namespace=${CONTROLLER_NAMESPACE}`;
const UNLIMITED_FLAGS = ['--qps=5000', '--burst=5000'];

export function createControllerSubject({
  node,
  nodeArguments,
  dist,
}: Pick<BenchmarkOptions, 'node' | 'nodeArguments' | 'dist'>): BenchmarkSubject {
  return {
    name: 'ours',
    buildCommand(api, managerUrl) {
      const image = readImageSettings();
      const args = [
        ...image.nodeArguments,
        ...nodeArguments,
        join(dist, 'main.js'),
        NAMESPACE_FLAG,
        `--manager-url=${managerUrl}`,
        '--metrics-bind-address=127.0.0.1:0',
        '--health-bind-address=127.0.0.1:0',
      ];
      return wrapInPodEnvironment({ program: node, args, env: image.env }, api);
    },
  };
}

/**
 * scylla-operator always calls `http://scylla-manager`. Only HTTP_PROXY prevents it from reaching a real Manager of
 * that name.
 */
export function createOperatorSubject(
  binary: string,
  name: Exclude<SubjectName, 'ours'> = 'original',
): BenchmarkSubject {
  const flags = name === 'unlimited' ? UNLIMITED_FLAGS : [];
  return {
    name,
    buildCommand: ({ kubeconfig }, managerUrl) => ({
      program: binary,
      args: ['manager-controller', `--kubeconfig=${kubeconfig}`, NAMESPACE_FLAG, ...flags],
      env: { HTTP_PROXY: new URL(managerUrl).origin },
    }),
  };
}
