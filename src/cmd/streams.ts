import type { Writable } from 'node:stream';
import type { Env } from '../util/url.ts';
import type { Io, OutputStream } from './command.ts';

type TerminalStream = Writable & {
  readonly isTTY?: boolean;
  readonly columns?: number;
  readonly rows?: number;
};

export interface StreamOutput extends OutputStream {
  /** Waits for all pending writes. Returns the first write error, unless it is EPIPE. */
  flush(): Promise<Error | undefined>;
}

/** EPIPE, as when piping into `head`, is not an error: the remaining output is discarded. */
export function createStreamOutput(stream: TerminalStream, env: Env): StreamOutput {
  const isTerminal = stream.isTTY === true;
  let writeError: NodeJS.ErrnoException | undefined;
  let lastWrite = Promise.resolve();
  stream.on('error', (error) => (writeError ??= error));
  return {
    isTerminal,
    colour: isTerminal && !env.NO_COLOR && env.TERM !== 'dumb',
    get columns() {
      return (isTerminal && stream.columns) || undefined;
    },
    get rows() {
      return (isTerminal && stream.rows) || undefined;
    },
    write(text) {
      if (writeError?.code === 'EPIPE') return;
      lastWrite = new Promise((resolve) =>
        stream.write(text, (error) => {
          writeError ??= error ?? undefined;
          resolve();
        }),
      );
    },
    async flush() {
      await lastWrite;
      return writeError?.code === 'EPIPE' ? undefined : writeError;
    },
  };
}

/** For `--no-headers`. Getters are preserved, since a terminal can be resized and reading `stdin` opens it. */
export function withoutHeaders(io: Io): Io {
  const copyWithOverrides = <T extends object>(original: T, overrides: Partial<T>): T =>
    Object.assign(Object.defineProperties({}, Object.getOwnPropertyDescriptors(original)) as T, overrides);
  return copyWithOverrides(io, { stdout: copyWithOverrides(io.stdout, { omitsHeaders: true }) });
}
