import { devNull } from 'node:os';
import { join } from 'node:path';
import { parseManifests } from '../kube/server.ts';
import { runProgram } from './run.ts';

export const CHART_DIRECTORY = join(import.meta.dirname, '../../deploy/chart');

export interface HelmRelease {
  readonly name?: string;
  readonly namespace?: string;
  readonly values?: object;
  /** Another chart, such as a parent of ours. */
  readonly chart?: string;
  readonly flags?: readonly string[];
}

/** The chart's objects, without its CRDs. Contacts no cluster. */
export async function renderChart(helm: string, helmRelease: HelmRelease = {}): Promise<object[]> {
  const {
    name = 'manager-controller',
    namespace = 'scylla-manager',
    values = {},
    chart = CHART_DIRECTORY,
    flags = [],
  } = helmRelease;
  const yaml = await runProgram(
    helm,
    ['template', name, chart, `--namespace=${namespace}`, '--values=-', ...flags],
    {
      input: JSON.stringify(values),
      env: { ...process.env, KUBECONFIG: devNull },
    },
  );
  return parseManifests(yaml);
}
