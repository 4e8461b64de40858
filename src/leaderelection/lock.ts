/** Reads and writes the Lease as client-go does, so that a Go process and ours exclude each other. */
import { ApiError, isNotFound } from '../clientset/api-error.ts';
import type { CallOptions, Clientset, KubeObject, Resource, ResourceClient } from '../clientset/types.ts';
import { type Clock, runWithTimeout } from '../util/clock.ts';
import { SECOND } from '../util/time.ts';

export interface Lease extends KubeObject {
  readonly spec?: {
    readonly holderIdentity?: string;
    readonly leaseDurationSeconds?: number;
    readonly acquireTime?: string;
    readonly renewTime?: string;
    readonly leaseTransitions?: number;
  };
}

export const LEASES: Resource<Lease> = {
  apiVersion: 'coordination.k8s.io/v1',
  kind: 'Lease',
  plural: 'leases',
};

/** scylla-operator's own controller uses this Lease too, so the two never lead at once. */
const LEASE_NAME = 'scylla-manager-controller-lock';

export const getLeaseName = (shard: string | undefined): string =>
  shard ? `${LEASE_NAME}-${shard}` : LEASE_NAME;

/** The shard whose Lease is named `leaseName`, if any. */
export const parseShardName = (leaseName: string): string | undefined =>
  leaseName.startsWith(`${LEASE_NAME}-`) ? leaseName.slice(LEASE_NAME.length + 1) : undefined;

export interface LockSettings {
  readonly clientset: Clientset;
  readonly namespace: string;
  readonly name: string;
  readonly identity: string;
  readonly leaseDuration: number;
  readonly clock: Clock;
  /** What is wrong with the holder, as predicates of a sentence. Each claim stores them in the Lease. */
  readonly listProblems?: () => readonly string[];
}

/** `timeout` applies to each request by itself, so one that hangs leaves time for the next. */
interface LeaseCallOptions {
  readonly signal: AbortSignal;
  readonly timeout: number;
}

/** `sentAt` is monotonic. No other process can have seen the write before then. */
export interface LeaseClaim {
  readonly lease: Lease;
  readonly sentAt: number;
}

/** The API server refuses anything but six fractional digits. */
const formatMicroTime = (ms: number): string => new Date(ms).toISOString().replace('Z', '000Z');

export const getHolderIdentity = (lease: Lease | undefined): string => lease?.spec?.holderIdentity ?? '';

const PROBLEMS_ANNOTATION = 'manager-controller.io/problems';

export const getLeaderProblems = (lease: Lease | undefined): string[] =>
  lease?.metadata.annotations?.[PROBLEMS_ANNOTATION]?.split('\n') ?? [];

function withProblems(metadata: Lease['metadata'], problems: readonly string[]): Lease['metadata'] {
  const entries = Object.entries(metadata.annotations ?? {}).filter(([key]) => key !== PROBLEMS_ANNOTATION);
  if (problems.length > 0) entries.push([PROBLEMS_ANNOTATION, problems.join('\n')]);
  return { ...metadata, annotations: entries.length > 0 ? Object.fromEntries(entries) : undefined };
}

export class LeaseLock {
  readonly #settings: LockSettings;
  readonly #client: ResourceClient<Lease>;
  /** The record as last read, and when it last changed on our monotonic clock. */
  #observed = { record: '', at: 0, transitions: 0, isRolledBack: false };
  #mayHold = false;

  constructor(settings: LockSettings) {
    this.#settings = settings;
    this.#client = settings.clientset.resource(LEASES);
  }

  /** Whether a claim was sent and not refused, since the Lease was last seen with another holder. */
  get mayHold(): boolean {
    return this.#mayHold;
  }

  /** Undefined if there is no Lease. */
  async read(callOptions: LeaseCallOptions): Promise<Lease | undefined> {
    const { namespace, name, identity, clock } = this.#settings;
    try {
      const lease = await this.#call(callOptions, (options) =>
        this.#client.get({ namespace, name }, options),
      );
      const record = JSON.stringify(lease.spec ?? {});
      if (record !== this.#observed.record) {
        const transitions = lease.spec?.leaseTransitions ?? 0;
        const isRolledBack = transitions < this.#observed.transitions;
        this.#observed = { record, at: clock.monotonic(), transitions, isRolledBack };
      }
      this.#mayHold = getHolderIdentity(lease) === identity;
      return lease;
    } catch (error) {
      if (isNotFound(error, name)) return undefined;
      throw error;
    }
  }

  /** Whether the Lease just read may be claimed. Its times come from another machine, and are never used. */
  isAcquirable(lease: Lease | undefined): boolean {
    const { identity, leaseDuration, clock } = this.#settings;
    // After an etcd restore, the record may show a free Lease although the leader is still active.
    if (lease && this.#observed.isRolledBack) return clock.monotonic() - this.#observed.at >= leaseDuration;
    if (getHolderIdentity(lease) === '' || getHolderIdentity(lease) === identity) return true;
    const seconds = lease?.spec?.leaseDurationSeconds;
    return clock.monotonic() - this.#observed.at >= (seconds ? seconds * SECOND : leaseDuration);
  }

  /** Creates, takes over or renews the Lease. The server returns 409 if it no longer matches `observed`. */
  async claim(observed: Lease | undefined, callOptions: LeaseCallOptions): Promise<LeaseClaim> {
    const { namespace, name, identity, leaseDuration, clock } = this.#settings;
    const now = formatMicroTime(clock.now());
    const takeover = {
      acquireTime: now,
      leaseTransitions: observed ? (observed.spec?.leaseTransitions ?? 0) + 1 : 0,
    };
    const next: Lease = {
      ...observed,
      metadata: withProblems(
        observed?.metadata ?? { namespace, name },
        this.#settings.listProblems?.() ?? [],
      ),
      spec: {
        ...observed?.spec,
        ...(getHolderIdentity(observed) !== identity && takeover),
        holderIdentity: identity,
        leaseDurationSeconds: leaseDuration / SECOND,
        renewTime: now,
      },
    };
    const sentAt = clock.monotonic();
    const previousMayHold = this.#mayHold;
    this.#mayHold = true;
    try {
      const lease = await this.#call(callOptions, (options) =>
        observed ? this.#client.update(next, options) : this.#client.create(next, options),
      );
      return { lease, sentAt };
    } catch (error) {
      if (error instanceof ApiError && error.code < 500) this.#mayHold = previousMayHold;
      throw error;
    }
  }

  /** Frees the Lease if a fresh read names us, and says whether it did. */
  async release(callOptions: LeaseCallOptions): Promise<boolean> {
    const lease = await this.read(callOptions);
    if (!lease || getHolderIdentity(lease) !== this.#settings.identity) return false;
    const now = formatMicroTime(this.#settings.clock.now());
    // A duration of zero is invalid.
    const spec = {
      ...lease.spec,
      holderIdentity: '',
      leaseDurationSeconds: 1,
      acquireTime: now,
      renewTime: now,
    };
    await this.#call(callOptions, (options) => this.#client.update({ ...lease, spec }, options));
    return true;
  }

  #call(
    { signal, timeout }: LeaseCallOptions,
    send: (options: CallOptions) => Promise<Lease>,
  ): Promise<Lease> {
    return runWithTimeout(this.#settings.clock, timeout, signal, (timeoutSignal) =>
      send({ signal: timeoutSignal, priority: 'critical' }),
    );
  }
}
