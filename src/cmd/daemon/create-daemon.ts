/**
 * Builds a leader-elected controller from transports. It performs no I/O itself, so the simulation runs it unmodified.
 */
import type { Registry } from '@prometheus-io/client';
import { createClientset } from '../../clientset/clientset.ts';
import { BufferedEventRecorder } from '../../clientset/recorder.ts';
import type { Clientset, Transport } from '../../clientset/types.ts';
import { type Controllers, createControllers } from '../../controller/controllers.ts';
import type { ControllerDescriptor } from '../../controller/descriptor.ts';
import { LeaderElector } from '../../leaderelection/elector.ts';
import { ManagerClient } from '../../managerclient/client.ts';
import { createRequestMetrics } from '../../managerclient/request-metrics.ts';
import type { ControllerSettings } from '../../observer/settings.ts';
import { registerLeaderGauge } from '../../server/metrics-routes.ts';
import { type Clock, onAbort, type Random, runErrorGroup } from '../../util/clock.ts';
import type { Logger } from '../../util/log.ts';
import { SECOND } from '../../util/time.ts';
import type { ManagerTarget, RateLimit } from '../options/connection.ts';
import type { ElectionConfig } from '../options/daemon.ts';

/** Waits for `task`, for at most `timeoutMs` after `signal` aborts. Returns whether `task` finished. */
export async function waitForShutdown(
  clock: Clock,
  timeoutMs: number,
  signal: AbortSignal,
  task: Promise<void>,
): Promise<boolean> {
  using cleanup = new DisposableStack();
  const expired = Promise.withResolvers<boolean>();
  cleanup.defer(onAbort(signal, () => cleanup.defer(clock.after(timeoutMs, () => expired.resolve(false)))));
  return await Promise.race([task.then(() => true), expired.promise]);
}

/**
 * The pod's termination grace period is 10 s, and the Lease must be released within it. A worker that is still running
 * after this timeout cannot write to Manager, because the client checks the Lease before each write.
 */
const WORKER_SHUTDOWN_TIMEOUT = 4 * SECOND;

type ApiServer = RateLimit & { readonly transport: Transport };

export interface DaemonDependencies {
  readonly kube: { readonly local: ApiServer; readonly remote?: ApiServer };
  readonly manager: ManagerTarget;
  readonly settings: ControllerSettings;
  /** Additional controllers to run. Defaults to none. */
  readonly controllerDescriptors?: readonly ControllerDescriptor[];
  /** Undefined if leader election is off. */
  readonly election: ElectionConfig | undefined;
  readonly identity: string;
  readonly registry: Registry;
  readonly clock: Clock;
  readonly random: Random;
  readonly log: Logger;
}

export interface Daemon {
  /** Clientset of the Kubernetes cluster that contains the watched objects. */
  readonly watched: Clientset;
  /** Clientset of the Kubernetes cluster that the daemon runs in. */
  readonly local: Clientset;
  /** For the webhook's reads, which need no Lease. */
  readonly manager: ManagerClient;
  isLeader(): boolean;
  /** Returns the reason to fail the liveness probe, if any. */
  getLivenessError(): string | undefined;
  /** Returns the error that prevents this standby from acquiring the Lease, if any. */
  getAcquireError(): string | undefined;
  /** Returns the names of the informers that have not synced. Empty on a standby. */
  listUnsyncedInformers(): string[];
  /** Returns what is wrong with the leader itself. Empty on a standby. */
  listProblems(): string[];
  /**
   * Acquires the Lease, then runs the controller. Rejects if the Lease is lost; on abort it stops the workers and
   * releases the Lease.
   */
  run(signal: AbortSignal): Promise<void>;
}

export function createDaemon(dependencies: DaemonDependencies): Daemon {
  const { kube, settings, election, identity, registry, clock, random, log } = dependencies;
  const createClients = ({
    transport,
    qps,
    burst,
  }: ApiServer): { clientset: Clientset; recorder: BufferedEventRecorder } => {
    const clientset = createClientset(transport, { qps, burst, clock });
    return {
      clientset,
      recorder: new BufferedEventRecorder({ clientset, component: 'manager-controller', clock, random, log }),
    };
  };
  const local = createClients(kube.local);
  const watched = kube.remote ? createClients(kube.remote) : local;
  const elector =
    election &&
    new LeaderElector({
      ...election,
      clientset: local.clientset,
      namespace: settings.namespace,
      identity,
      listProblems: (): string[] => controller?.listProblems() ?? [],
      clock,
      random,
      log,
    });

  let controller: Controllers | undefined;
  const isLeader = (): boolean => elector?.isLeader ?? controller !== undefined;
  registerLeaderGauge(registry, isLeader);

  // Created only after acquiring the Lease, so that a standby exports no task, cluster or Manager metrics.
  async function runAsLeader(signal: AbortSignal): Promise<void> {
    const manager = new ManagerClient({
      ...dependencies.manager,
      clock,
      fence: elector && (() => elector.assertLeading()),
      observe: createRequestMetrics(registry),
    });
    controller = createControllers({
      settings,
      kube: watched.clientset,
      local: local.clientset,
      manager,
      descriptors: dependencies.controllerDescriptors ?? [],
      recorder: watched.recorder,
      localRecorder: local.recorder,
      registry,
      clock,
      random,
      log,
    });
    if (!(await waitForShutdown(clock, WORKER_SHUTDOWN_TIMEOUT, signal, controller.run(signal)))) {
      log.warn('Some workers did not stop in time');
    }
  }

  return {
    watched: watched.clientset,
    local: local.clientset,
    manager: new ManagerClient({ ...dependencies.manager, clock }),
    isLeader,
    getLivenessError: () => elector?.getLivenessError(),
    getAcquireError: () => elector?.acquireError,
    listProblems: () => controller?.listProblems() ?? [],
    listUnsyncedInformers: () => controller?.listUnsyncedCaches() ?? [],
    async run(signal) {
      // The recorders stop after the workers, so that they flush the last Events.
      const finished = new AbortController();
      const recorders = [...new Set([local.recorder, watched.recorder])];
      await runErrorGroup(signal, [
        (signal) =>
          (elector ? elector.run(signal, runAsLeader) : runAsLeader(signal)).finally(() => finished.abort()),
        ...recorders.map((recorder) => () => recorder.run(finished.signal)),
      ]);
    },
  };
}
