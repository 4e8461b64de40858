/**
 * Leader election on a Lease. A leader acts until `renewDeadline` after it sent its last successful renewal; candidates
 * wait the longer `leaseDuration` from when they observed it. Only the clock rates have to agree.
 *
 * This is not fencing: a request in flight can be applied after the Lease has changed holders.
 */
import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import { hasStatusCode } from '../clientset/api-error.ts';
import { type Random, type Runnable, runWithCancel, runWithTimeout, sleep } from '../util/clock.ts';
import type { Logger } from '../util/log.ts';
import { getErrorMessage } from '../util/text.ts';
import { formatDuration, SECOND } from '../util/time.ts';
import { getHolderIdentity, type Lease, type LeaseClaim, LeaseLock, type LockSettings } from './lock.ts';

/** In milliseconds. */
interface ElectionTiming {
  /** How long others wait after they last saw the Lease change. */
  readonly leaseDuration: number;
  /** How long the leader acts after it sent its last successful renewal. */
  readonly renewDeadline: number;
  readonly retryPeriod: number;
}

/** Candidates wait `retryPeriod`, plus up to this multiple of it. */
const JITTER = 1.2;

/** The Lease stores its duration in an int32. */
const MAX_SECONDS = 2 ** 31 - 1;

export function validateElectionTiming({
  leaseDuration,
  renewDeadline,
  retryPeriod,
}: ElectionTiming): string[] {
  const lease = `the lease duration (${formatDuration(leaseDuration)})`;
  const renew = `the renew deadline (${formatDuration(renewDeadline)})`;
  const retry = `the retry period (${formatDuration(retryPeriod)})`;
  const rules: [isValid: boolean, message: string][] = [
    [leaseDuration % SECOND === 0, `${lease} must be a whole number of seconds`],
    [leaseDuration <= MAX_SECONDS * SECOND, `${lease} must be at most ${MAX_SECONDS} seconds`],
    [leaseDuration > renewDeadline, `${lease} must be greater than ${renew}`],
    [renewDeadline > JITTER * retryPeriod, `${renew} must be greater than ${JITTER} times ${retry}`],
    [retryPeriod > 0, `${retry} must be greater than zero`],
  ];
  return rules.filter(([isValid]) => !isValid).map(([, message]) => message);
}

/** The UUID prevents a restarted container from treating its predecessor's Lease as its own. */
export function createIdentity(): string {
  return `${hostname()}_${randomUUID()}`;
}

/** For all attempts together. The pod has 10 s to exit, most of it for the workers. */
export const RELEASE_TIMEOUT = 3 * SECOND;
const RELEASE_RETRY_PERIOD = 200;
/** How long after the Lease's expiry a former leader may take to stop before liveness fails. */
export const LIVENESS_TOLERANCE = 20 * SECOND;
/** The number of consecutive failed attempts after which `acquireError` is set. */
const PERSISTENT_FAILURES = 3;

export class LeaseLostError extends Error {}

interface ElectorSettings extends LockSettings, ElectionTiming {
  readonly random: Random;
  readonly log: Logger;
}

/** Lasts from winning the Lease until the leader's work has stopped. */
interface LeadershipTerm {
  /** Aborts the leader's work. */
  readonly work: AbortController;
  claim: LeaseClaim;
  lastError?: string;
  /** Final: a renewal that succeeds late does not undo it. */
  lost?: LeaseLostError;
}

export class LeaderElector {
  readonly #settings: ElectorSettings;
  readonly #lock: LeaseLock;
  /** `namespace/name`. */
  readonly #lease: string;
  #started = false;
  #term: LeadershipTerm | undefined;
  #acquireError: string | undefined = 'no attempt to acquire the Lease has completed yet';

  constructor(settings: ElectorSettings) {
    const errors = validateElectionTiming(settings);
    if (!settings.identity) errors.push('the identity must not be empty');
    if (errors.length > 0) throw new RangeError(`leader election: ${errors.join('; ')}`);
    this.#settings = settings;
    this.#lock = new LeaseLock(settings);
    this.#lease = `${settings.namespace}/${settings.name}`;
  }

  get isLeader(): boolean {
    return !!this.#term && !this.#term.lost && this.#getRemainingTime(this.#term) > 0;
  }

  /**
   * Why this standby could not take over. Set initially and after three consecutive failed attempts; cleared by a
   * successful one. A rollout would otherwise replace a working leader with Pods that cannot lead.
   */
  get acquireError(): string | undefined {
    return this.#acquireError;
  }

  /** Call it just before each write. It reads the clock: after a stall, work may run before any timer does. */
  assertLeading(): void {
    if (!this.#term) throw new LeaseLostError(`this process does not hold the Lease ${this.#lease}`);
    if (!this.#checkLeadership(this.#term)) throw this.#term.lost as LeaseLostError;
  }

  /** Why liveness should fail: the Lease expired long ago, and the leader's work has still not stopped. */
  getLivenessError(): string | undefined {
    const { clock, leaseDuration } = this.#settings;
    const age = this.#term ? clock.monotonic() - this.#term.claim.sentAt : 0;
    if (age <= leaseDuration + LIVENESS_TOLERANCE) return undefined;
    return `the Lease ${this.#lease} was last renewed ${formatDuration(age)} ago, and the leader has not stopped`;
  }

  /**
   * Waits for the Lease, runs `lead`, and keeps renewing until `lead` has settled; only then is the Lease
   * released. `lead` is aborted by `signal` or by losing the Lease, which rejects with `LeaseLost`.
   */
  async run(signal: AbortSignal, lead: Runnable): Promise<void> {
    if (this.#started)
      throw new Error(
        'LeaderElector.run can be called only once; restart the process to rejoin the election',
      );
    this.#started = true;
    const claim = await this.#acquire(signal);
    if (!claim || signal.aborted) return this.#release();

    await runWithCancel(signal, async (work) => {
      const term: LeadershipTerm = { work, claim };
      const failures = await this.#runAsLeader(term, lead);
      if (term.lost) throw term.lost;
      await this.#release();
      if (failures.length > 0 && !(signal.aborted && failures[0] === signal.reason)) throw failures[0];
    });
  }

  async #acquire(signal: AbortSignal): Promise<LeaseClaim | undefined> {
    const { clock, random, log, identity, renewDeadline, retryPeriod } = this.#settings;
    const attempt = { signal, timeout: renewDeadline / 2 };
    let failures = 0;
    let holderIdentity = '';
    log.info('Waiting for the Lease', { lease: this.#lease, identity });
    do {
      try {
        const observed = await this.#lock.read(attempt);
        const claim = this.#lock.isAcquirable(observed)
          ? await this.#lock.claim(observed, attempt)
          : undefined;
        failures = 0;
        this.#acquireError = undefined;
        if (claim) return claim;
        if (holderIdentity !== getHolderIdentity(observed)) {
          holderIdentity = getHolderIdentity(observed);
          // eslint-disable-next-line no-restricted-syntax -- The key of a log field is public.
          log.info('Another process holds the Lease', { lease: this.#lease, holder: holderIdentity });
        }
      } catch (error) {
        // A 409 only means that another candidate wrote first.
        if (signal.aborted || hasStatusCode(error, 409)) continue;
        const persistent = ++failures >= PERSISTENT_FAILURES;
        if (persistent)
          this.#acquireError = `cannot acquire the Lease ${this.#lease}: ${getErrorMessage(error)}`;
        const fields = { lease: this.#lease, failures, error: getErrorMessage(error) };
        log[persistent ? 'error' : 'warn']('Cannot acquire the Lease', fields);
      }
    } while (await sleep(clock, retryPeriod * (1 + JITTER * random()), signal));
    return undefined;
  }

  /** Returns what `lead` threw, if anything. */
  async #runAsLeader(term: LeadershipTerm, lead: Runnable): Promise<unknown[]> {
    const { log, identity } = this.#settings;
    this.#term = term;
    log.info('Acquired the Lease', { lease: this.#lease, identity });
    const renewal = new AbortController();
    const maintenance = Promise.all([
      this.#renew(term, renewal.signal),
      this.#enforceRenewDeadline(term, renewal),
    ]);
    try {
      this.assertLeading();
      await lead(term.work.signal);
      return [];
    } catch (error) {
      return [error];
    } finally {
      this.#term = undefined;
      term.work.abort();
      renewal.abort();
      await maintenance;
    }
  }

  /** Ends the term on time, whatever a renewal is waiting for. */
  async #enforceRenewDeadline(term: LeadershipTerm, renewal: AbortController): Promise<void> {
    while (this.#checkLeadership(term)) {
      if (!(await sleep(this.#settings.clock, this.#getRemainingTime(term), renewal.signal))) return;
    }
    renewal.abort();
  }

  async #renew(term: LeadershipTerm, signal: AbortSignal): Promise<void> {
    const { clock, log, retryPeriod } = this.#settings;
    const getRenewDelay = (): number => term.claim.sentAt + retryPeriod - clock.monotonic();
    let wait = getRenewDelay();
    while ((await sleep(clock, wait, signal)) && this.#checkLeadership(term)) {
      try {
        const claim = await this.#renewOnce(term, signal);
        if (!claim || !this.#checkLeadership(term)) return;
        term.claim = claim;
        term.lastError = undefined;
        wait = getRenewDelay();
      } catch (error) {
        if (signal.aborted) return;
        term.lastError = getErrorMessage(error);
        log.warn('Cannot renew the Lease', { lease: this.#lease, error: term.lastError });
        // The retry interval shrinks as `renewDeadline` approaches, so a short outage does not lose the Lease.
        wait = Math.min(retryPeriod, Math.max(this.#getRemainingTime(term) / 2, retryPeriod / 10));
      }
    }
  }

  /** Undefined once the term is lost. */
  async #renewOnce(term: LeadershipTerm, signal: AbortSignal): Promise<LeaseClaim | undefined> {
    const { identity, renewDeadline, retryPeriod } = this.#settings;
    // Half of the renewal window, so that time remains for a retry if one request times out.
    const attempt = { signal, timeout: (renewDeadline - retryPeriod) / 2 };
    let observed: Lease | undefined;
    try {
      return await this.#lock.claim(term.claim.lease, attempt);
    } catch {
      observed = await this.#lock.read(attempt);
    }
    const holderIdentity = getHolderIdentity(observed);
    if (holderIdentity !== '' && holderIdentity !== identity)
      this.#markLost(term, `${holderIdentity} holds it now`);
    return this.#checkLeadership(term) ? this.#lock.claim(observed, attempt) : undefined;
  }

  #getRemainingTime(term: LeadershipTerm): number {
    return term.claim.sentAt + this.#settings.renewDeadline - this.#settings.clock.monotonic();
  }

  /** Ends the term if `renewDeadline` has elapsed. Returns whether the Lease is still held. */
  #checkLeadership(term: LeadershipTerm): boolean {
    if (this.#getRemainingTime(term) <= 0) {
      const cause = term.lastError ? `: ${term.lastError}` : '';
      this.#markLost(
        term,
        `it was not renewed within ${formatDuration(this.#settings.renewDeadline)}${cause}`,
      );
    }
    return !term.lost;
  }

  #markLost(term: LeadershipTerm, reason: string): void {
    term.lost ??= new LeaseLostError(`lost the Lease ${this.#lease}: ${reason}`);
    term.work.abort(term.lost);
  }

  /** Never throws: a Lease that is not released only makes the standby wait for its expiry. */
  async #release(): Promise<void> {
    if (!this.#lock.mayHold) return;
    const { clock, log } = this.#settings;
    await runWithTimeout(clock, RELEASE_TIMEOUT, new AbortController().signal, async (signal) => {
      let cause: string;
      do {
        try {
          const released = await this.#lock.release({ signal, timeout: RELEASE_TIMEOUT });
          if (released) log.info('Released the Lease', { lease: this.#lease });
          return;
        } catch (error) {
          cause = getErrorMessage(error);
        }
      } while (await sleep(clock, RELEASE_RETRY_PERIOD, signal));
      log.warn('Cannot release the Lease; a standby must wait for it to expire', {
        lease: this.#lease,
        error: cause,
      });
    });
  }
}
