import test from 'ava';
import { runCli } from '../helpers/cli.ts';

/** Runs `action` in the command's process as soon as it has installed its handlers, before it has loaded the rest. */
function runDuringLoad(action) {
  const script = `process.on('newListener', (name) => name === 'uncaughtException' && queueMicrotask(${action}));`;
  const nodeArguments = ['--import', `data:text/javascript,${encodeURIComponent(script)}`];
  // With its input ended, the command could finish before the signal is delivered.
  return runCli(['validate', '-'], { nodeArguments, input: null });
}

test('a signal during loading is heeded, and a second one exits at once', async (t) => {
  const once = await runDuringLoad(`() => process.kill(process.pid, 'SIGTERM')`);
  t.deepEqual(once, { code: 130, stdout: '', stderr: '' });
  // The command could exit cleanly between two real signals, so the second follows the first's handler directly.
  const twice = await runDuringLoad(
    `() => process.once('SIGTERM', () => process.emit('SIGINT')).kill(process.pid, 'SIGTERM')`,
  );
  t.deepEqual(twice, { code: 1, stdout: '', stderr: '' });
});

test("a rejection that nothing handles ends the process, without printing the error's properties", async (t) => {
  const { code, stderr } = await runDuringLoad(
    `() => { Promise.reject(Object.assign(new Error('stray'), { body: ['hunter', 2].join('') })); }`,
  );
  t.is(code, 1);
  t.regex(stderr, /^Error: stray\n +at /);
  t.notRegex(stderr, /hunter2/);
});
