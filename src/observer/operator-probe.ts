/** Detects scylla-operator 1.18 or later, which reconciles its own clusters and may be installed at any time. */
import type { Clientset, Resource } from '../clientset/types.ts';
import { type Clock, runWithTimeout, sleep } from '../util/clock.ts';
import type { Logger } from '../util/log.ts';
import { getErrorMessage } from '../util/text.ts';
import { MINUTE, SECOND } from '../util/time.ts';
import type { SourceKind } from './desired/source-kind.ts';

/** Served only where operator 1.18 or later is installed. */
export const OPERATOR_REGISTRATIONS: Resource = {
  apiVersion: 'scylla.scylladb.com/v1alpha1',
  kind: 'ScyllaDBManagerClusterRegistration',
  plural: 'scylladbmanagerclusterregistrations',
};

/** The operator also marks each object that it reconciles, which the watch shows immediately, so this can be long. */
const PROBE_INTERVAL = MINUTE;
const RETRY_DELAY = 2 * SECOND;
const PROBE_TIMEOUT = 15 * SECOND;

export interface OperatorProbeOptions {
  readonly kube: Clientset;
  /** The kinds that are only observed while the operator is installed. */
  readonly kinds: readonly SourceKind[];
  readonly onChange: () => void;
  readonly clock: Clock;
  readonly log: Logger;
}

export class OperatorProbe {
  readonly #options: OperatorProbeOptions;
  #installed: boolean | undefined;

  constructor(options: OperatorProbeOptions) {
    this.#options = options;
  }

  /** Undefined until discovery has answered. */
  get installed(): boolean | undefined {
    return this.#installed;
  }

  async open(signal: AbortSignal): Promise<void> {
    do await this.#probeDiscovery(signal);
    while (this.#installed === undefined && (await sleep(this.#options.clock, RETRY_DELAY, signal)));
  }

  async run(signal: AbortSignal): Promise<void> {
    while (await sleep(this.#options.clock, PROBE_INTERVAL, signal)) await this.#probeDiscovery(signal);
  }

  async #probeDiscovery(signal: AbortSignal): Promise<void> {
    const { kube, kinds, onChange, clock, log } = this.#options;
    const wasInstalled = this.#installed;
    try {
      this.#installed = await runWithTimeout(clock, PROBE_TIMEOUT, signal, (deadline) =>
        kube.isServed(OPERATOR_REGISTRATIONS, { signal: deadline }),
      );
    } catch (error) {
      if (!signal.aborted)
        log.warn('Cannot tell whether scylla-operator 1.18 or later is installed', {
          error: getErrorMessage(error),
        });
    }
    if (Boolean(wasInstalled) === Boolean(this.#installed)) return;
    const kindNames = kinds.map(({ resource }) => `${resource.kind}s`).join(' and ');
    log.info(
      this.#installed
        ? `scylla-operator 1.18 or later is installed, so ${kindNames} are only observed`
        : 'scylla-operator 1.18 or later is no longer installed',
    );
    onChange();
  }
}
