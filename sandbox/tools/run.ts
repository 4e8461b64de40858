import { execFile } from 'node:child_process';
import { basename } from 'node:path';

/** kubectl, helm and promtool exit within seconds, so garbage collection below the limit only costs them CPU. */
export const GO_COMMAND_ENV = { GOGC: 'off', GOMEMLIMIT: '256MiB' };

export interface RunOptions {
  readonly input?: string;
  readonly env?: NodeJS.ProcessEnv;
  readonly cwd?: string;
}

/**
 * Runs `program` to completion and returns its stdout. On failure, the error message includes its stderr and stdout.
 */
export function runProgram(
  program: string,
  args: readonly string[],
  options: RunOptions = {},
): Promise<string> {
  const { input, cwd } = options;
  const env = { ...GO_COMMAND_ENV, ...(options.env ?? process.env) };
  return new Promise((resolve, reject) => {
    const child = execFile(program, args, { env, cwd, maxBuffer: Infinity }, (error, stdout, stderr) => {
      if (!error) return resolve(stdout);
      const output = [stderr.trim(), stdout.trim()].filter(Boolean).join('\n') || error.message;
      reject(new Error(`${basename(program)} failed: ${output}`, { cause: error }));
    });
    // A program may exit without reading its input. Its exit status reports any failure.
    child.stdin?.on('error', () => undefined).end(input);
  });
}
