/**
 * Checks clusters' nodes through Manager. Manager responds only after probing every node, so this has its own workers.
 * A cluster whose last check failed slowly is isolated on the slow-key workers.
 */
import { isDeepStrictEqual } from 'node:util';
import type { ManagerClient } from '../../managerclient/client.ts';
import { isManagerError } from '../../managerclient/errors.ts';
import type { ObservedCluster, ObservedNode } from '../../model/index.ts';
import type { ControllerSettings } from '../../observer/settings.ts';
import type { NodeHealth } from '../../model/status-input.ts';
import { SLOW_FAILURE_THRESHOLD } from '../../util/concurrency.ts';
import { getErrorMessage } from '../../util/text.ts';
import { type ReconcileResult, runController } from '../../workqueue/controller.ts';
import { type QueueContext, RateLimitingQueue } from '../../workqueue/rate-limiting-queue.ts';

/** The maximum number of nodes listed in a message. */
const MAX_LISTED_NODES = 5;

interface HealthCheckOptions extends QueueContext {
  readonly settings: ControllerSettings;
  readonly manager: ManagerClient;
  readonly onChange: (key: string) => void;
}

interface TrackedCluster {
  readonly cluster: ObservedCluster;
  health?: NodeHealth;
  isSlow?: boolean;
}

function describeNodeFault({ host, status, cqlStatus, restStatus }: ObservedNode): string[] {
  // Manager does not ping a node that is up and joining, leaving or moving. Scaling a cluster is not a failure.
  if (/^U[JLM]$/.test(status)) return [];
  if (status !== 'UN') return [`${host} is ${status || 'in an unknown state'}`];
  const faults = Object.entries({ CQL: cqlStatus, REST: restStatus }).filter(([, state]) => state !== 'UP');
  return faults.length > 0
    ? [`${host} has ${faults.map(([api, state]) => `${api} ${state || 'unchecked'}`).join(' and ')}`]
    : [];
}

function computeNodeHealth(nodes: readonly ObservedNode[]): NodeHealth {
  const faults = nodes.flatMap(describeNodeFault).sort();
  const [total, up] = [nodes.length, nodes.length - faults.length];
  if (total > 0 && up === total)
    return {
      total,
      up,
      reachable: { status: 'True', reason: 'NodesUp', message: `all ${total} nodes are up` },
    };
  const message = [`${up} of ${total} nodes are up`, ...faults.slice(0, MAX_LISTED_NODES)].join('; ');
  return { total, up, reachable: { status: 'False', reason: 'NodesUnreachable', message } };
}

export class NodeHealthChecker {
  readonly #options: HealthCheckOptions;
  readonly #queue: RateLimitingQueue;
  readonly #trackedClusters = new Map<string, TrackedCluster>();

  constructor(options: HealthCheckOptions) {
    this.#options = options;
    this.#queue = new RateLimitingQueue(options, { name: 'healthcheck' });
  }

  /** Returns the last result. A cluster is checked at once when it is new, or its registration has changed. */
  track(key: string, cluster: ObservedCluster): NodeHealth | undefined {
    const previous = this.#trackedClusters.get(key);
    if (previous?.cluster === cluster) return previous.health;
    const health = previous?.cluster.id === cluster.id ? previous.health : undefined;
    this.#trackedClusters.set(key, { cluster, health });
    this.#queue.add(key, 'normal');
    return health;
  }

  getLastResult(key: string): NodeHealth | undefined {
    return this.#trackedClusters.get(key)?.health;
  }

  forget(key: string): void {
    this.#trackedClusters.delete(key);
  }

  run(signal: AbortSignal): Promise<void> {
    const { settings } = this.#options;
    return runController(
      {
        queue: this.#queue,
        workerCount: settings.healthcheckConcurrentSyncs,
        timeout: settings.syncTimeout,
        reconcile: (key, deadline) => this.#checkNodes(key, deadline),
        errorLog: { message: 'Cannot check the nodes of a cluster; will retry' },
        getSlowPriority: (key) => (this.#trackedClusters.get(key)?.isSlow ? 'slowNormal' : undefined),
      },
      signal,
    );
  }

  async #checkNodes(key: string, signal: AbortSignal): Promise<ReconcileResult> {
    const { settings, manager, clock, onChange } = this.#options;
    const tracked = this.#trackedClusters.get(key);
    if (!tracked) return {};
    const startedAt = clock.monotonic();
    const health = await manager
      .forCluster(tracked.cluster.id)
      .listNodes(signal)
      .then(computeNodeHealth, (error: unknown): NodeHealth => {
        const message = getErrorMessage(error);
        // Manager responds with an error when no agent accepts its request.
        return isManagerError(error, 'rejected')
          ? { up: 0, reachable: { status: 'False', reason: 'NodesUnreachable', message } }
          : { reachable: { status: 'Unknown', reason: 'NotChecked', message } };
      });
    const isUnknown = health.reachable.status === 'Unknown';
    tracked.isSlow =
      health.reachable.status !== 'True' && clock.monotonic() - startedAt > SLOW_FAILURE_THRESHOLD;
    if (!isDeepStrictEqual(health, tracked.health)) {
      tracked.health = health;
      onChange(key);
    }
    return {
      requeueAfter: Math.min(settings.healthcheckInterval, isUnknown ? settings.pollInterval : Infinity),
    };
  }
}
