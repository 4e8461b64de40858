/** Emits each key once per interval. Keys are spread over the interval, and together never exceed the rate limit. */
import { hash } from 'node:crypto';
import type { ObservedTask } from '../../model/index.ts';
import { isRunning } from '../../planner/task-schedule.ts';
import type { Clock } from '../../util/clock.ts';
import { TokenBucket } from '../../util/rate-limit.ts';
import { SECOND } from '../../util/time.ts';
import { WorkQueue } from '../../workqueue/queue.ts';

/** At the default interval of one minute this polls every 3 s, so status reflects the end of a run within 5 s. */
const FAST_POLLS_PER_INTERVAL = 20;

/**
 * Manager cannot be watched, so a cluster is polled faster during a run. Returns the milliseconds until `tasks` should
 * be polled again, or Infinity if none runs or is scheduled. `now` is by Manager's clock.
 */
export function computeNextPollDelay(
  tasks: readonly ObservedTask[],
  pollInterval: number,
  now: number,
): number {
  const fastPollInterval = Math.max(pollInterval / FAST_POLLS_PER_INTERVAL, SECOND);
  const delays = tasks.map((task) => {
    if (isRunning(task)) return fastPollInterval;
    const untilStart = (task.nextRun ?? Infinity) - now;
    // A run that is more than `pollInterval` late is not about to start.
    return untilStart < -pollInterval ? Infinity : Math.max(untilStart, 0) + fastPollInterval;
  });
  return Math.min(...delays);
}

/** The key's offset within the interval, from 0 to 1. */
const computePhase = (key: string): number => Number.parseInt(hash('sha256', key).slice(0, 8), 16) / 2 ** 32;

export class PollScheduler {
  readonly #clock: Clock;
  readonly #dueQueue: WorkQueue<'due'>;
  readonly #bucket: TokenBucket;

  constructor(clock: Clock, perSecond: number) {
    this.#clock = clock;
    this.#dueQueue = new WorkQueue({ clock, priorities: ['due'] });
    // Timers fire late, so without a little burst the rate would fall short.
    this.#bucket = new TokenBucket(clock, perSecond, Math.max(1, perSecond / 20));
  }

  /** Schedules `key` at its next phase offset. Repeated calls before then have no effect. */
  schedule(key: string, interval: number): void {
    const position = (this.#clock.monotonic() + Math.floor(computePhase(key) * interval)) % interval;
    this.#dueQueue.addAfter(key, interval - position, 'due');
  }

  /** Emits `key` as soon as the rate limit allows. */
  enqueue(key: string): void {
    this.#dueQueue.add(key, 'due');
  }

  /** Emits `key` after `delay`, unless it is scheduled sooner. */
  enqueueAfter(key: string, delay: number): void {
    this.#dueQueue.addAfter(key, delay, 'due');
  }

  async run(signal: AbortSignal, poll: (key: string) => void): Promise<void> {
    for (;;) {
      const work = await this.#dueQueue.get(['due'], signal);
      if (!work) break;
      if (await this.#bucket.take(signal)) poll(work.key);
      this.#dueQueue.done(work.key);
    }
    this.#dueQueue.shutDown();
  }
}
