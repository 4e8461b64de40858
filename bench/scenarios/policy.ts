/** One ManagerPolicy over a fleet that is already in Manager. */
import { setTimeout as sleep } from 'node:timers/promises';
import { MANAGER_POLICIES, type ManagerPolicy } from '../../src/kinds/managerpolicy/schema.ts';
import { SECOND } from '../../src/util/time.ts';
import type { BenchmarkFleet } from '../fleet.ts';
import { getMonotonicMs } from '../time.ts';
import type { BenchmarkContext } from './context.ts';

const POLICIES_PATH = `/apis/${MANAGER_POLICIES.apiVersion}/${MANAGER_POLICIES.plural}`;
const POLL_INTERVAL_MS = 100;
const READY_TIMEOUT = 1200 * SECOND;

const POLICY = {
  apiVersion: MANAGER_POLICIES.apiVersion,
  kind: MANAGER_POLICIES.kind,
  metadata: { name: 'all' },
  spec: {
    tasks: [
      {
        name: 'offsite',
        schedule: { cron: 'H H(3-5) 1 1 *' },
        backup: { location: ['s3:offsite-{namespace}'] },
      },
      {
        name: 'check',
        schedule: { cron: 'H H(8-16) 1 1 *' },
        validateBackup: { location: ['s3:offsite-{namespace}'] },
      },
    ],
  },
};

export interface PolicyMeasurements {
  readonly clusters: number;
  /** Until the policy's status counts every cluster as ready. */
  readonly seconds: number;
  readonly writesPerTask: number;
  /** Writes to Kubernetes and Manager in the `linger` period after the policy is ready. */
  readonly laterWrites: number;
}

/** Reads the API server's request counter, which includes rejected and no-op writes. */
async function readWriteCount(fleet: BenchmarkFleet): Promise<number> {
  const lines = (await fleet.request<string>('GET', '/metrics')).split('\n');
  return lines
    .filter((line) =>
      /^apiserver_request_total\{.*resource="manager(tasks|policies)".*verb="(POST|PUT|PATCH|APPLY|DELETE)"/.test(
        line,
      ),
    )
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

export async function measurePolicy(
  { fleet, manager, daemon }: BenchmarkContext,
  linger: number,
): Promise<PolicyMeasurements> {
  const taskCount = fleet.size * POLICY.spec.tasks.length;
  await fleet.request('POST', POLICIES_PATH, POLICY);
  const start = getMonotonicMs();
  const readReadyCount = async (): Promise<number | undefined> =>
    (await fleet.request<ManagerPolicy>('GET', `${POLICIES_PATH}/${POLICY.metadata.name}`)).status?.ready;
  while ((await readReadyCount()) !== fleet.size) {
    daemon.assertRunning();
    if (getMonotonicMs() - start > READY_TIMEOUT) throw new Error('the policy did not become ready');
    await sleep(POLL_INTERVAL_MS);
  }
  const seconds = (getMonotonicMs() - start) / SECOND;
  const [kubernetesWrites, managerWrites] = [await readWriteCount(fleet), (await manager.getStats()).writes];
  await sleep(linger);
  return {
    clusters: fleet.size,
    seconds,
    writesPerTask: kubernetesWrites / taskCount,
    laterWrites:
      (await readWriteCount(fleet)) - kubernetesWrites + (await manager.getStats()).writes - managerWrites,
  };
}
