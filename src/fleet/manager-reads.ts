/** Reads of Manager that need no Kubernetes object. */
import type { ManagerClient } from '../managerclient/client.ts';
import { isManagerError } from '../managerclient/errors.ts';
import type { TaskListing } from '../model/index.ts';
import { ManagerClusterCache } from '../observer/observed/cluster-cache.ts';
import type { Clock } from '../util/clock.ts';
import { fail, ok, type Result } from '../util/result.ts';
import { getErrorMessage } from '../util/text.ts';

export async function loadClusterCache(
  manager: ManagerClient,
  { clock, signal }: { clock: Clock; signal: AbortSignal },
): Promise<ManagerClusterCache> {
  const clusterCache = new ManagerClusterCache({ manager, clock });
  await clusterCache.waitForList(clusterCache.getNextListGeneration(), signal).catch((error: unknown) => {
    signal.throwIfAborted();
    throw new Error(`cannot read Manager: ${getErrorMessage(error)}`);
  });
  return clusterCache;
}

/** Excludes Manager's built-in health checks. Returns undefined if the cluster was deleted after it was listed. */
export async function listTasks(
  manager: ManagerClient,
  clusterId: string,
  signal: AbortSignal,
): Promise<TaskListing | undefined> {
  try {
    return await manager.forCluster(clusterId).listTasks(signal);
  } catch (error) {
    if (isManagerError(error, 'notFound')) return undefined;
    throw error;
  }
}

/**
 * After this many consecutive reads without a response, Manager is considered down; each further read would block until
 * its timeout.
 */
const MAX_CONSECUTIVE_FAILURES = 32;

/**
 * Circuit breaker for one pass over many clusters. A failed read is returned as that cluster's result, until
 * `MAX_CONSECUTIVE_FAILURES` reads get no response. Unresponsive clusters time out together, so a failure is counted
 * only if no other read succeeded while it was pending.
 */
export class ManagerCircuitBreaker {
  #consecutiveFailures = 0;
  #successCount = 0;

  async run<T>(pendingRead: Promise<T>, signal: AbortSignal): Promise<Result<T>> {
    const initialSuccessCount = this.#successCount;
    try {
      const value = await pendingRead;
      this.#successCount += 1;
      this.#consecutiveFailures = 0;
      return ok(value);
    } catch (error) {
      signal.throwIfAborted();
      const failure = getErrorMessage(error);
      const isManagerUnresponsive =
        this.#successCount === initialSuccessCount &&
        isManagerError(error, 'notFound', 'notSent', 'indeterminate');
      if (isManagerUnresponsive && ++this.#consecutiveFailures >= MAX_CONSECUTIVE_FAILURES)
        throw new Error(`Manager has stopped responding: ${failure}`, { cause: error });
      return fail(failure);
    }
  }
}
