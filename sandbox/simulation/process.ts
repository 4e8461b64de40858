/** An operating system's view of one process: it can be paused and killed between any two callbacks. */
import { type Clock, onAbort } from '../../src/util/clock.ts';
import { LEASE_NAME, type SimulationContext } from './context.ts';
import type { Shard } from './history.ts';
import { ObservationLog } from './observation-log.ts';
import type { SeededRandom } from './seeded-random.ts';

export interface PodSpec {
  readonly name: string;
  readonly shard: Shard | undefined;
  /** How far its node's wall clock is ahead. */
  readonly skew: number;
}

export class SimulatedProcess {
  readonly name: string;
  readonly shard: Shard | undefined;
  readonly lease: string;
  /** The number of SnapshotsAtRisk Events that the process has recorded. */
  purgeWarningCount = 0;
  readonly observations: ObservationLog;
  readonly clock: Clock;
  readonly #context: SimulationContext;
  readonly #rng: SeededRandom;
  /** Timers and connections, which end with the process. */
  readonly #resources = new Set<() => void>();
  #backlog: (() => void)[] | undefined;
  #timePaused = 0;
  #alive = true;

  constructor(context: SimulationContext, { name, shard, skew }: PodSpec) {
    this.name = name;
    this.shard = shard;
    this.lease = shard ? `${LEASE_NAME}-${shard}` : LEASE_NAME;
    this.#context = context;
    this.#rng = context.createRng(`scheduler of ${name}`);
    const { clock } = context;
    this.observations = new ObservationLog(() => clock.monotonic() - this.#timePaused);
    this.clock = {
      now: () => clock.now() + skew,
      monotonic: () => clock.monotonic(),
      yield: () => Promise.resolve(),
      after: (ms, callback) => {
        const cancel = (): void => {
          this.#resources.delete(cancel);
          stop();
        };
        const stop = clock.after(ms, () => this.deliver(() => this.#resources.delete(cancel) && callback()));
        this.#resources.add(cancel);
        return cancel;
      },
    };
  }

  get alive(): boolean {
    return this.#alive;
  }

  get paused(): boolean {
    return this.#backlog !== undefined;
  }

  /** Calls `callback` immediately, on resume if the process is paused, or never if it has been killed. */
  deliver(callback: () => unknown): void {
    if (!this.#alive) return;
    if (this.#backlog) this.#backlog.push(callback);
    else callback();
  }

  waitUntilRunning(): Promise<void> {
    return new Promise((resolve) => this.deliver(resolve));
  }

  /** Delivers the result of I/O to the process. An abort rejects without waiting for the I/O, which continues. */
  receive<T>(outcome: Promise<T>, signal: AbortSignal): Promise<T> {
    return new Promise((resolve, reject: (error: Error) => void) => {
      const stop = onAbort(signal, () => this.deliver(() => reject(signal.reason as Error)));
      const settle = (callback: () => void): void => this.deliver(() => (stop(), callback()));
      outcome.then(
        (value) => settle(() => resolve(value)),
        (error: Error) => settle(() => reject(error)),
      );
    });
  }

  /** Callbacks queued during the pause run in random order, so a reply may be handled before an overdue timer. */
  pause(ms: number): void {
    if (this.#backlog || !this.#alive) return;
    const { clock } = this.#context;
    const backlog: (() => void)[] = (this.#backlog = []);
    this.#context.addTrace(this.name, `is paused for ${ms} ms`);
    clock.after(ms, () => {
      this.#timePaused += ms;
      this.#backlog = undefined;
      this.#context.addTrace(this.name, 'resumes');
      while (backlog.length > 0) {
        const [callback] = backlog.splice(this.#rng.nextInt(0, backlog.length - 1), 1);
        if (callback) clock.after(0, () => this.deliver(callback));
      }
    });
  }

  kill(): void {
    this.#alive = false;
    for (const releaseResource of this.#resources) releaseResource();
  }
}
