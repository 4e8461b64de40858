/** Progress output: one redrawn line on a terminal, and periodic lines otherwise. */
import type { ProgressDisplay } from '../fleet/poll.ts';
import type { BucketQuery } from '../managerclient/bucket-client.ts';
import type { BucketReader } from '../snapshots/listing.ts';
import type { TaskProgress } from '../tasktypes/run-progress.ts';
import { formatAge } from '../util/format.ts';
import { escapeControlCharacters } from '../util/text.ts';
import { SECOND } from '../util/time.ts';
import type { Io, OutputStream } from './command.ts';
import { CLEAR_LINE, printLine } from './output.ts';

const BAR_WIDTH = 30;
/** Without a terminal, a line is printed every 10%. */
const PROGRESS_STEP_COUNT = 10;

export function formatProgressBar({ share: fraction, text }: TaskProgress, elapsed: number): string {
  const filledWidth = Math.floor((fraction ?? 0) * BAR_WIDTH);
  const percent = fraction === undefined ? '' : `${Math.floor(fraction * 100)}%`;
  return `[${'#'.repeat(filledWidth).padEnd(BAR_WIDTH, '.')}] ${percent.padStart(4)}  ${formatAge(elapsed)}  ${text}`.trimEnd();
}

export const getProgressStep = ({ share = 0 }: TaskProgress): number =>
  Math.floor(share * PROGRESS_STEP_COUNT);

export class ProgressLine implements ProgressDisplay {
  readonly #out: OutputStream;
  #isDrawn = false;
  #lastStep: number | undefined;
  #lastMessage = '';

  constructor(out: OutputStream) {
    this.#out = out;
  }

  showProgress(progress: TaskProgress, elapsed: number): void {
    const line = formatProgressBar(progress, elapsed);
    const { isTerminal, columns = 80 } = this.#out;
    const step = getProgressStep(progress);
    // Only the terminal's last row can be redrawn, so the line is truncated to prevent wrapping.
    if (isTerminal) this.#out.write(CLEAR_LINE + escapeControlCharacters(line).slice(0, columns - 1));
    else if (step !== this.#lastStep) printLine(this.#out, line);
    this.#isDrawn = isTerminal;
    this.#lastStep = step;
  }

  /** Prints `message` on its own line, unless it equals the previous message. */
  printMessage(message: string): void {
    if (message === this.#lastMessage) return;
    this.end();
    printLine(this.#out, (this.#lastMessage = message));
  }

  end(): void {
    if (this.#isDrawn) this.#out.write('\n');
    this.#isDrawn = false;
  }
}

/**
 * Manager reports no progress while it reads a bucket, so only the query and the elapsed time are shown. Wraps `reader`
 * to redraw a line every second on a terminal, or print one every 30 s otherwise. A faster read prints nothing.
 */
export function withProgress(
  reader: BucketReader,
  { stderr, clock }: Pick<Io, 'stderr' | 'clock'>,
): BucketReader {
  const { isTerminal, columns = 80 } = stderr;
  const interval = isTerminal ? SECOND : 30 * SECOND;
  const startedAt = clock.monotonic();
  let lastDrawnAt = startedAt;

  async function trackRead<T>({ location, tag }: BucketQuery, pendingRead: Promise<T>): Promise<T> {
    let isDrawn = false;
    const scheduleDraw = (): (() => void) =>
      clock.after(lastDrawnAt + interval - clock.monotonic(), drawLine);
    const drawLine = (): void => {
      lastDrawnAt = clock.monotonic();
      const line = escapeControlCharacters(
        `Reading ${tag ? `${tag} in ` : ''}${location}, ${formatAge(lastDrawnAt - startedAt)} so far`,
      );
      stderr.write(isTerminal ? CLEAR_LINE + line.slice(0, columns - 1) : `${line}\n`);
      isDrawn = isTerminal;
      cancelTimer = scheduleDraw();
    };
    let cancelTimer = scheduleDraw();
    try {
      return await pendingRead;
    } finally {
      cancelTimer();
      if (isDrawn) stderr.write(CLEAR_LINE);
    }
  }

  return {
    list: (query, signal) => trackRead(query, reader.list(query, signal)),
    listFiles: (query, signal) => trackRead(query, reader.listFiles(query, signal)),
    getSchema: (query, signal) => trackRead(query, reader.getSchema(query, signal)),
  };
}
