#!/usr/bin/env node
/** Process entry point: signal handlers, standard streams and the exit code. */
import { setMaxListeners } from 'node:events';
import { basename } from 'node:path';
import { addAbortSignal } from 'node:stream';
import { isatty } from 'node:tty';
import { systemClock } from '../util/clock.ts';
import { escapeControlCharacters, getErrorMessage } from '../util/text.ts';
import { createStreamOutput } from './streams.ts';

// In a container this is PID 1, for which a signal without a handler is dropped. So handlers are set before loading the rest.
const shutdownController = new AbortController();
setMaxListeners(0, shutdownController.signal);
for (const name of ['SIGTERM', 'SIGINT', 'SIGABRT'] as const) {
  process.on(name, () =>
    shutdownController.signal.aborted
      ? process.exit(1)
      : shutdownController.abort(new Error(`received ${name}`)),
  );
}

// axios reads this global as it loads, which makes Node load undici: 4 MiB and 40 ms for an unused feature.
Reflect.deleteProperty(globalThis, 'FormData');

const stdout = createStreamOutput(process.stdout, process.env);
const stderr = createStreamOutput(process.stderr, process.env);

// Node's own crash report prints an error's properties, and an HTTP client's errors hold the request with its
// token. So only the message and the stack are printed.
process.on('uncaughtException', (error: unknown) => {
  const frames = error instanceof Error ? (error.stack?.match(/^ +at .*/gm) ?? []) : [];
  stderr.write(
    `${[`Error: ${getErrorMessage(error)}`, ...frames].map(escapeControlCharacters).join('\n')}\n`,
  );
  process.exit(1);
});

const { runCommandLine } = await import('./cli.ts');
const exitCode = await runCommandLine(process.argv.slice(2), {
  get stdin() {
    return addAbortSignal(shutdownController.signal, process.stdin);
  },
  stdout,
  stderr,
  env: process.env,
  clock: systemClock,
  signal: shutdownController.signal,
  inheritedStreams: { isStdinTerminal: isatty(0), isStderrTerminal: stderr.isTerminal },
  invokedAs: basename(process.argv[1] ?? ''),
});

const writeError = await stdout.flush();
if (writeError) stderr.write(`Error: cannot write the output: ${writeError.message}\n`);
await stderr.flush();
// A request still pending after its timeout must not keep the process alive.
process.exit(writeError ? 1 : exitCode);
