/** One Pod of the Deployment: the real daemon, restarted whenever it exits. */
import { Registry } from '@prometheus-io/client';
import { createDaemon, type Daemon } from '../../src/cmd/daemon/create-daemon.ts';
import { resolveRateLimit } from '../../src/cmd/options/connection.ts';
import { CONTROLLER_DESCRIPTORS } from '../../src/cmd/options/plan.ts';
import { LeaseLostError } from '../../src/leaderelection/elector.ts';
import type { ControllerSettings } from '../../src/observer/settings.ts';
import type { LogFields, Logger } from '../../src/util/log.ts';
import { getErrorMessage } from '../../src/util/text.ts';
import { SECOND } from '../../src/util/time.ts';
import { getDefaultSettings } from '../settings.ts';
import { CONTROLLER_NAMESPACE, type SimulationContext, TIMING } from './context.ts';
import { type Shard, TOKEN_PREFIX } from './history.ts';
import { SHARD_LABEL } from './manifests.ts';
import { type NetworkState, ProcessNetwork } from './network.ts';
import { type PodSpec, SimulatedProcess } from './process.ts';
import type { WriteOracle } from './write-oracle.ts';

const SETTINGS: ControllerSettings = {
  ...getDefaultSettings(CONTROLLER_NAMESPACE),
  orphanGracePeriod: TIMING.grace,
  managerWriteTimeout: TIMING.write,
  concurrentSyncs: 3,
  syncTimeout: TIMING.sync,
  pollInterval: TIMING.poll,
  healthcheckConcurrentSyncs: 1,
};

interface RunningInstance {
  readonly process: SimulatedProcess;
  readonly daemon: Daemon;
  readonly registry: Registry;
  readonly abort: AbortController;
}

export class Replica {
  readonly #context: SimulationContext;
  readonly #pod: PodSpec;
  readonly #networkState: NetworkState;
  readonly #oracle: WriteOracle;
  #instance: RunningInstance | undefined;
  #startCount = 0;

  constructor(context: SimulationContext, pod: PodSpec, networkState: NetworkState, oracle: WriteOracle) {
    this.#context = context;
    this.#pod = pod;
    this.#networkState = networkState;
    this.#oracle = oracle;
  }

  get isLeader(): boolean {
    return this.#instance?.daemon.isLeader() ?? false;
  }

  get shard(): Shard | undefined {
    return this.#pod.shard;
  }

  /** Returns undefined if the process is dead or paused. */
  scrape(): Registry | undefined {
    return this.#instance?.process.paused ? undefined : this.#instance?.registry;
  }

  start(): void {
    const context = this.#context;
    const process = new SimulatedProcess(context, {
      ...this.#pod,
      name: `${this.#pod.name}.${++this.#startCount}`,
    });
    const { shard } = process;
    const registry = new Registry();
    const rng = context.createRng(process.name);
    const network = new ProcessNetwork(context, process, this.#networkState, this.#oracle, () =>
      this.#endProcess(process, 'is killed'),
    );
    const daemon = createDaemon({
      kube: { local: { transport: network.kube, ...resolveRateLimit(undefined, undefined) } },
      manager: { transport: network.manager, timeout: TIMING.read, writeTimeout: TIMING.write },
      settings: {
        ...SETTINGS,
        serverSideApply: context.seed % 4 !== 0,
        shard,
        selects: (labels) => labels[SHARD_LABEL] === shard,
      },
      election: { name: process.lease, ...TIMING.lease },
      // In the seed bundle their `import()` does no I/O, so it resolves at a deterministic time.
      controllerDescriptors: context.variants.has('policies') ? CONTROLLER_DESCRIPTORS : undefined,
      identity: process.name,
      registry,
      clock: process.clock,
      random: rng.random,
      log: this.#createLogger(process),
    });
    const abort = new AbortController();
    this.#instance = { process, daemon, registry, abort };
    daemon.run(abort.signal).then(
      () => this.#endProcess(process, 'exits'),
      (error: unknown) => {
        if (error instanceof LeaseLostError) context.incrementCounter('Lease lost');
        else
          context.reportViolation(
            'the process survives',
            error instanceof Error ? `${error.stack}` : String(error),
          );
        this.#endProcess(process, `exits: ${getErrorMessage(error)}`);
      },
    );
  }

  /** `downtime` delays the restart, in milliseconds. */
  kill(downtime = 0): void {
    if (this.#instance) this.#endProcess(this.#instance.process, 'is killed', downtime);
  }

  terminate(): void {
    const instance = this.#instance;
    instance?.process.deliver(() => {
      this.#context.addTrace(instance.process.name, 'gets SIGTERM');
      instance.abort.abort(new Error('SIGTERM'));
    });
  }

  pause(ms: number): void {
    this.#instance?.process.pause(ms);
  }

  #endProcess(process: SimulatedProcess, reason: string, downtime = 0): void {
    if (!process.alive) return;
    process.kill();
    this.#instance = undefined;
    this.#context.addTrace(process.name, reason);
    const delay = this.#context.createRng(`restart of ${process.name}`).nextInt(SECOND, 10 * SECOND);
    this.#context.clock.after(downtime + delay, () => this.start());
  }

  #createLogger(process: SimulatedProcess): Logger {
    const write = (message: string, fields: LogFields = {}): void => {
      const line = `${message} ${JSON.stringify(fields)}`;
      if (process.alive) this.#context.addTrace(process.name, `logs ${line}`);
      if (fields.reason === 'SnapshotsAtRisk') process.purgeWarningCount++;
      if (line.includes(TOKEN_PREFIX))
        this.#context.reportViolation('tokens stay secret', 'one is in the log');
    };
    return { debug: () => undefined, info: write, warn: write, error: write };
  }
}
