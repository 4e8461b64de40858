/**
 * The progress of a batch. A terminal shows a redrawn line for each job in progress, and one for the whole batch.
 * Without a terminal, those lines are printed at every 10%.
 */
import { type BatchJob, type BatchObserver, type JobOutcome, runBatch } from '../fleet/batch.ts';
import type { ProgressDisplay } from '../fleet/poll.ts';
import type { TaskProgress } from '../tasktypes/run-progress.ts';
import type { Clock } from '../util/clock.ts';
import type { Io, OutputStream } from './command.ts';
import { printLine, type TextSpan, toPlainText } from './output.ts';
import { formatProgressBar, getProgressStep } from './progress.ts';

/** The exit code of a batch of which some part did not succeed. */
export const BATCH_INCOMPLETE_EXIT_CODE = 2;

const OVERALL_LABEL = 'Overall';

/** Moves the cursor up by `lineCount` lines, and erases everything below. */
const formatEraseLines = (lineCount: number): string => (lineCount > 0 ? `\x1b[${lineCount}F\x1b[J` : '');

interface ActiveJob {
  progress: TaskProgress;
  elapsed: number;
  lastMessage: string;
}

export interface BatchDisplayOptions<Value> {
  readonly parallel: number;
  /** The line to print when a job ends. A job that was interrupted prints none. */
  readonly formatOutcome: (job: BatchJob<Value>, outcome: JobOutcome<Value>) => TextSpan;
}

const getWeight = ({ weight = 1 }: BatchJob<unknown>): number => Math.max(weight, 1);

class BatchDisplay<Value> implements BatchObserver<Value> {
  readonly #out: OutputStream;
  readonly #clock: Clock;
  readonly #formatOutcome: BatchDisplayOptions<Value>['formatOutcome'];
  readonly #jobCount: number;
  readonly #totalWeight: number;
  readonly #labelWidth: number;
  readonly #startedAt: number;
  readonly #activeJobs = new Map<BatchJob<Value>, ActiveJob>();
  /** By label, the step of the last line that was printed without a terminal. */
  readonly #printedSteps = new Map<string, number>();
  #endedCount = 0;
  #endedWeight = 0;
  #drawnLineCount = 0;

  constructor(
    jobs: readonly BatchJob<Value>[],
    formatOutcome: BatchDisplayOptions<Value>['formatOutcome'],
    { stderr, clock }: Io,
  ) {
    this.#out = stderr;
    this.#clock = clock;
    this.#formatOutcome = formatOutcome;
    this.#jobCount = jobs.length;
    this.#totalWeight = jobs.reduce((sum, job) => sum + getWeight(job), 0);
    this.#labelWidth = jobs.reduce((width, { name }) => Math.max(width, name.length), OVERALL_LABEL.length);
    this.#startedAt = clock.monotonic();
  }

  onStart(job: BatchJob<Value>): ProgressDisplay {
    const activeJob: ActiveJob = { progress: { share: 0, text: '' }, elapsed: 0, lastMessage: '' };
    this.#activeJobs.set(job, activeJob);
    return {
      showProgress: (progress, elapsed) => {
        Object.assign(activeJob, { progress, elapsed });
        if (!this.#out.isTerminal) this.#printStep(job.name, progress, elapsed);
        this.#update();
      },
      printMessage: (message) => {
        if (message !== activeJob.lastMessage) this.#update(`${job.name}: ${message}`);
        activeJob.lastMessage = message;
      },
    };
  }

  onEnd(job: BatchJob<Value>, outcome: JobOutcome<Value>): void {
    if (outcome.state === 'interrupted') return;
    this.#activeJobs.delete(job);
    this.#endedCount += 1;
    this.#endedWeight += getWeight(job);
    this.#update(this.#formatOutcome(job, outcome));
  }

  #getOverallProgress(): TaskProgress {
    const activeWeight = this.#activeJobs
      .entries()
      .reduce((sum, [job, { progress }]) => sum + getWeight(job) * (progress.share ?? 0), 0);
    const share = (this.#endedWeight + activeWeight) / this.#totalWeight;
    return {
      // A job can report 100% before it ends.
      share: this.#endedCount < this.#jobCount ? Math.min(share, 0.99) : 1,
      text: `${this.#endedCount} of ${this.#jobCount} ended, ${this.#activeJobs.size} in progress`,
    };
  }

  #formatLine(label: string, progress: TaskProgress, elapsed: number): string {
    return `${label.padEnd(this.#labelWidth)}  ${formatProgressBar(progress, elapsed)}`;
  }

  #printStep(label: string, progress: TaskProgress, elapsed: number): void {
    const step = getProgressStep(progress);
    if (step !== this.#printedSteps.get(label))
      printLine(this.#out, this.#formatLine(label, progress, elapsed));
    this.#printedSteps.set(label, step);
  }

  /** Prints `message` above the progress lines, and brings those up to date. */
  #update(message?: TextSpan): void {
    const { isTerminal, columns = 80, rows = 24 } = this.#out;
    this.#out.write(formatEraseLines(this.#drawnLineCount));
    if (message) printLine(this.#out, message);
    const [overall, overallElapsed] = [this.#getOverallProgress(), this.#clock.monotonic() - this.#startedAt];
    if (!isTerminal) return this.#printStep(OVERALL_LABEL, overall, overallElapsed);
    // A line that wraps, or that scrolls off the screen, cannot be erased.
    const lines = [
      ...this.#activeJobs
        .entries()
        .take(Math.max(rows - 2, 0))
        .map(([{ name }, { progress, elapsed }]) => this.#formatLine(name, progress, elapsed)),
      this.#formatLine(OVERALL_LABEL, overall, overallElapsed),
    ];
    this.#out.write(lines.map((line) => `${toPlainText(line).slice(0, columns - 1)}\n`).join(''));
    this.#drawnLineCount = lines.length;
  }
}

/** Calls `runBatch`, and shows the progress on standard error. */
export function runBatchWithProgress<Value>(
  jobs: readonly BatchJob<Value>[],
  { parallel, formatOutcome }: BatchDisplayOptions<Value>,
  io: Io,
): Promise<JobOutcome<Value>[]> {
  return runBatch(jobs, { parallel, observer: new BatchDisplay(jobs, formatOutcome, io), signal: io.signal });
}

/** Such as `10 Complete, 2 Failed`. */
export function formatResultCounts(items: readonly { readonly result: string }[]): string {
  return [...Map.groupBy(items, ({ result }) => result)]
    .map(([result, group]) => `${group.length} ${result}`)
    .join(', ');
}
