import { FakeClock } from '../../sandbox/fake-clock.ts';
import { runCommandLine } from '../../src/cmd/cli.ts';
import { daemonCommand } from '../../src/cmd/daemon/command.ts';

export function createCapturedOutput(colour = false) {
  const out = { text: '', colour, isTerminal: colour, write: (text) => void (out.text += text) };
  return out;
}

/** Runs a command line in process. Commands record how they were called, in `ran`, and do nothing else. */
export async function dryRun(argv, env = {}, subcommands = []) {
  let ran;
  const withRecording = (command) => ({
    ...command,
    load: async () => ({
      run(invocation) {
        ran = { name: command.name, ...invocation };
        return 0;
      },
    }),
  });
  const [stdout, stderr] = [createCapturedOutput(), createCapturedOutput()];
  const io = { stdout, stderr, env, clock: new FakeClock(), signal: new AbortController().signal };
  const code = await runCommandLine(argv, io, withRecording(daemonCommand), subcommands.map(withRecording));
  return { code, stdout: stdout.text, stderr: stderr.text, ran, flags: ran?.flags };
}
