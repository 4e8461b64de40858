/**
 * Tracks the write attempts of one key and when each may be retried. Backoff is per action target, so a task that
 * Manager rejects delays no other. Only a change to the target's inputs resets its backoff.
 */
import type { Action, ActionTarget, BlockingReason } from '../../model/index.ts';
import { formatFieldList } from '../../planner/plan-builder.ts';
import type { Clock, Random } from '../../util/clock.ts';
import { computeBackoff } from '../../util/rate-limit.ts';
import { MINUTE, SECOND } from '../../util/time.ts';

/** The cap is how long a fix outside Kubernetes, such as a new bucket, can go unnoticed. */
const BACKOFF = { base: SECOND, cap: 5 * MINUTE };
/** How many times a write may succeed without converging before it is stalled. */
const MAX_REPEATS = 3;

/** One target's actions, in order. Each assumes that the preceding ones succeeded. */
export interface ActionBatch {
  readonly subject: ActionTarget;
  readonly actions: readonly Action[];
}

interface WriteAttempt {
  readonly signature: string;
  /** Absent if it succeeded. */
  readonly failure?: string;
  readonly count: number;
  readonly retryAt: number;
}

/**
 * A failed write may be replanned with a new relative date each time, so `changes` are included only if it `succeeded`.
 */
function computeSignature({ subject, actions }: ActionBatch, succeeded: boolean): string {
  const steps = actions.map(({ kind, changes }) => [
    kind,
    succeeded && changes?.map(({ field, from }) => [field, from]),
  ]);
  return JSON.stringify([subject.revision, steps]);
}

export class WriteBackoff {
  readonly #attempts = new Map<string, WriteAttempt>();
  readonly #clock: Clock;
  readonly #random: Random;

  constructor(clock: Clock, random: Random) {
    this.#clock = clock;
    this.#random = random;
  }

  /** Whether any failed write is waiting for a retry. */
  get hasFailures(): boolean {
    return this.#attempts.values().some(({ failure }) => failure !== undefined);
  }

  /**
   * Groups `actions` by target: blocking batches first, previously failed ones last. Drops attempts that no longer
   * match a batch.
   */
  groupIntoBatches(actions: readonly Action[]): ActionBatch[] {
    const groups = new Map<string, ActionBatch>();
    for (const action of actions) {
      const { subject } = action;
      groups.set(subject.id, { subject, actions: [...(groups.get(subject.id)?.actions ?? []), action] });
    }
    for (const [id, { signature, failure }] of this.#attempts) {
      const batch = groups.get(id);
      if (!batch || computeSignature(batch, failure === undefined) !== signature) this.#attempts.delete(id);
    }
    // A write that hangs until the reconcile timeout would otherwise starve the later ones.
    const getRank = (batch: ActionBatch): number =>
      batch.actions.some(({ blocking }) => blocking) ? -2 : (this.#getFailedAttempt(batch)?.retryAt ?? -1);
    return [...groups.values()].sort((a, b) => getRank(a) - getRank(b));
  }

  /** Milliseconds until `batch` may be attempted; Infinity once it has stalled. */
  getDelay(batch: ActionBatch): number {
    const attempt = this.#attempts.get(batch.subject.id);
    if (!attempt) return 0;
    return this.#isStalled(batch) ? Infinity : Math.max(0, attempt.retryAt - this.#clock.monotonic());
  }

  getBlockingReason(batch: ActionBatch): BlockingReason | undefined {
    const failure = this.#getFailedAttempt(batch)?.failure;
    if (failure !== undefined) return { reason: 'WriteFailed', message: failure };
    if (!this.#isStalled(batch)) return undefined;
    const fields = formatFieldList(batch.actions.flatMap(({ changes = [] }) => changes)) || 'its state';
    return {
      reason: 'NotConverging',
      message: `Manager accepted ${MAX_REPEATS} writes and still differs in ${fields}, so no more are sent: look for another writer, then set the reconcile-requested-at annotation on its mtask, mcluster or mconfig`,
    };
  }

  recordAttempt(batch: ActionBatch, failure?: string): void {
    const signature = computeSignature(batch, failure === undefined);
    const previousAttempt = this.#attempts.get(batch.subject.id);
    const count = previousAttempt?.signature === signature ? previousAttempt.count : 0;
    const retryAt = this.#clock.monotonic() + computeBackoff(count, BACKOFF, this.#random);
    this.#attempts.set(batch.subject.id, { signature, failure, count: count + 1, retryAt });
  }

  forgetAll(): void {
    this.#attempts.clear();
  }

  /** Call when the cause of the failures may be resolved: Manager has recovered, or the cluster has a new token. */
  forgetFailures(): void {
    for (const [id, { failure }] of this.#attempts) if (failure !== undefined) this.#attempts.delete(id);
  }

  #getFailedAttempt({ subject }: ActionBatch): WriteAttempt | undefined {
    const attempt = this.#attempts.get(subject.id);
    return attempt?.failure === undefined ? undefined : attempt;
  }

  /** Repeating only `stopTask` never stalls, since a run may take arbitrarily long to stop. */
  #isStalled({ subject, actions }: ActionBatch): boolean {
    const { failure, count = 0 } = this.#attempts.get(subject.id) ?? {};
    return failure === undefined && count >= MAX_REPEATS && actions.some(({ kind }) => kind !== 'stopTask');
  }
}
