/** One daemon without leader election, which a scenario stops, or kills at a chosen request. */
import { Registry } from '@prometheus-io/client';
import type { Transport } from '../../src/clientset/types.ts';
import { createDaemon } from '../../src/cmd/daemon/create-daemon.ts';
import type { ManagerTransport } from '../../src/managerclient/transport.ts';
import { waitForAbort } from '../../src/util/clock.ts';
import { SECOND } from '../../src/util/time.ts';
import type { SeededRandom } from './seeded-random.ts';

type DaemonOptions = Parameters<typeof createDaemon>[0];

export interface CrashingControllerOptions extends Pick<
  DaemonOptions,
  'clock' | 'settings' | 'log' | 'controllerDescriptors'
> {
  readonly kube: Transport;
  readonly manager: ManagerTransport;
  readonly rng: SeededRandom;
}

export class CrashingController {
  /** The controller is killed at this many requests from now. */
  callsUntilCrash = Infinity;
  /** The metrics of the latest process. */
  registry = new Registry();
  readonly #options: CrashingControllerOptions;
  #abortController: AbortController | undefined;

  constructor(options: CrashingControllerOptions) {
    this.#options = options;
  }

  get isRunning(): boolean {
    return this.#abortController?.signal.aborted === false;
  }

  start(): void {
    const { kube, manager, rng, ...options } = this.#options;
    const abortController = (this.#abortController = new AbortController());
    this.callsUntilCrash = Infinity;
    this.registry = new Registry();
    /** A killed controller sends no further requests. The request during which it is killed may have been applied. */
    const sendUnlessKilled = async <Reply>(
      send: () => Promise<Reply>,
      signal: AbortSignal,
    ): Promise<Reply> => {
      if (!abortController.signal.aborted) {
        if (--this.callsUntilCrash > 0) return send();
        if (rng.nextBoolean(0.5)) await send();
        abortController.abort(new Error('killed'));
      }
      await waitForAbort(signal);
      throw new Error('killed');
    };
    const daemon = createDaemon({
      ...options,
      kube: {
        local: {
          transport: {
            ...kube,
            send: (request, signal) => sendUnlessKilled(() => kube.send(request, signal), signal),
          },
          qps: 50,
          burst: 75,
        },
      },
      manager: {
        transport: {
          ...manager,
          send: (request, signal) => sendUnlessKilled(() => manager.send(request, signal), signal),
        },
        timeout: 5 * SECOND,
        writeTimeout: options.settings.managerWriteTimeout,
      },
      election: undefined,
      identity: 'only',
      registry: this.registry,
      random: rng.random,
    });
    void daemon.run(abortController.signal);
  }

  kill(): void {
    this.#abortController?.abort(new Error('killed'));
  }
}
