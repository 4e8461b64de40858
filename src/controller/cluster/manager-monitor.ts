/** Lists Manager's clusters once per poll, which also detects outages, recovery and clock skew. */
import type { ManagerClusterCache } from '../../observer/observed/cluster-cache.ts';
import { type Clock, Notifier, type Random } from '../../util/clock.ts';
import { formatAge } from '../../util/format.ts';
import { computeBackoff } from '../../util/rate-limit.ts';
import { getErrorMessage } from '../../util/text.ts';
import { MINUTE, SECOND } from '../../util/time.ts';
import type { RecordEvent } from '../event-recorder.ts';

/** An outage rewrites every object's status as it begins and as it ends, so one lost request does not count as one. */
const OUTAGE_FAILURE_THRESHOLD = 2;
const MAX_RETRY_DELAY = 15 * SECOND;

export interface MonitorHandler {
  readonly onListed: () => void;
  readonly onDown: (cause: string) => void;
  readonly onRecovered: () => void;
}

interface MonitorOptions {
  readonly clusterCache: ManagerClusterCache;
  readonly pollInterval: number;
  readonly clock: Clock;
  readonly random: Random;
}

export class ManagerMonitor {
  readonly #options: MonitorOptions;
  readonly #notifier: Notifier;
  #failureCount = 0;
  #outage: string | undefined;
  #hasListed = false;

  constructor(options: MonitorOptions) {
    this.#options = options;
    this.#notifier = new Notifier(options.clock);
  }

  /** The first error of the current outage. Later messages may differ, which would rewrite status each time. */
  get outage(): string | undefined {
    return this.#outage;
  }

  /** Undefined until it is known. */
  get isUp(): boolean | undefined {
    if (this.#outage !== undefined) return false;
    return this.#hasListed ? true : undefined;
  }

  /**
   * Call when a reconcile got no response. Lists immediately, since each cluster reports the error itself until an
   * outage is detected.
   */
  requestCheck(): void {
    if (this.#failureCount === 0) this.#notifier.notify();
  }

  /** Returns once it is known whether Manager is up. */
  async open(handler: MonitorHandler, signal: AbortSignal): Promise<void> {
    await this.#listClusters(handler, signal);
    while (this.isUp === undefined && (await this.#waitForNextPoll(signal)))
      await this.#listClusters(handler, signal);
  }

  async run(handler: MonitorHandler, signal: AbortSignal): Promise<void> {
    while (await this.#waitForNextPoll(signal)) await this.#listClusters(handler, signal);
  }

  #waitForNextPoll(signal: AbortSignal): Promise<boolean> {
    const { random, pollInterval } = this.#options;
    const range = { base: SECOND, cap: Math.min(pollInterval, MAX_RETRY_DELAY) };
    return this.#notifier.wait(
      this.#failureCount > 0 ? computeBackoff(this.#failureCount - 1, range, random) : pollInterval,
      signal,
    );
  }

  async #listClusters({ onListed, onDown, onRecovered }: MonitorHandler, signal: AbortSignal): Promise<void> {
    const { clusterCache } = this.#options;
    try {
      // Manager may have been down for an upgrade, so its version is read again.
      if (this.#failureCount > 0) await clusterCache.checkVersion(0, signal);
      await clusterCache.waitForList(clusterCache.getNextListGeneration(), signal);
    } catch (error) {
      if (signal.aborted || ++this.#failureCount !== OUTAGE_FAILURE_THRESHOLD) return;
      this.#outage = `Manager cannot be read: ${getErrorMessage(error)}`;
      return onDown(this.#outage);
    }
    const wasDown = this.#outage !== undefined;
    this.#failureCount = 0;
    this.#outage = undefined;
    this.#hasListed = true;
    if (wasDown) onRecovered();
    onListed();
  }
}

/** The alert ManagerClockSkewed has the same limit. */
const MAX_TOLERATED_SKEW = MINUTE;

/**
 * Returns a function to call with each measured skew. It records one Event when the skew exceeds the limit, and one on
 * recovery.
 */
export function createSkewReporter(recordEvent: RecordEvent): (skew: number) => void {
  let warned = false;
  return (skew) => {
    const absoluteSkew = Math.abs(skew);
    if (!warned && absoluteSkew > MAX_TOLERATED_SKEW) {
      warned = true;
      const skewDescription = `${formatAge(absoluteSkew)} ${skew > 0 ? 'ahead of' : 'behind'}`;
      recordEvent(
        undefined,
        'ClockSkewed',
        `Manager's clock is ${skewDescription} the controller's. Manager starts runs and dates snapshots by its own, so check the time on both hosts`,
      );
    } else if (warned && absoluteSkew < MAX_TOLERATED_SKEW / 2) {
      // Hysteresis: with one threshold for both Events, a skew close to it would repeat them.
      warned = false;
      recordEvent(undefined, 'Recovered', "Manager's clock agrees with the controller's again");
    }
  };
}
