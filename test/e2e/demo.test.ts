import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdir } from 'node:fs/promises';
import { runProgram } from '../../sandbox/tools/run.ts';
import { KUBERNETES } from '../../sandbox/tools/toolsets.ts';
import { waitUntil } from '../../sandbox/wait.ts';
import { ROOT } from '../deploy/_support.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { requireTools } from '../helpers/tools.ts';

const test = (await requireTools(KUBERNETES)).suite();

/** What `npm start` runs after building. Every server of the demo has a path below `tmp` among its arguments. */
async function startDemo(t) {
  const tmp = createTempDirectory(t);
  const child = spawn(process.execPath, ['sandbox/demo.ts'], {
    cwd: ROOT,
    detached: true,
    env: { ...process.env, TMPDIR: tmp },
  });
  t.teardown(() => child.kill('SIGKILL'));
  const exited = once(child, 'close');
  let output = '';
  for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));
  const processes = async () =>
    (await runProgram('ps', ['-A', '-ww', '-o', 'args'])).split('\n').filter((line) => line.includes(tmp));
  return {
    exited,
    processes,
    getOutput: () => output,
    listDirectories: () => readdir(tmp),
    pressCtrlC: () => process.kill(-child.pid, 'SIGINT'),
    matches: (pattern) =>
      waitUntil(() => {
        if (child.exitCode !== null) throw new Error(`the demo exited:\n${output}`);
        return pattern.test(output);
      }, `the demo to show ${pattern}`),
  };
}

async function assertNothingLeft(t, demo) {
  await waitUntil(async () => (await demo.processes()).length === 0, 'its processes to end');
  t.deepEqual(await demo.listDirectories(), []);
}

// The first two tests share one demo, as a user's session does.
let demo;
const teardowns = [];
test.before(async () => {
  demo = await startDemo({ teardown: (step) => teardowns.unshift(step) });
  await demo.matches(/Ctrl-C/);
});
test.after.always(async () => {
  for (const step of teardowns) await step();
});

const getPrintedCommands = () =>
  demo
    .getOutput()
    .split('Try these')[1]
    .match(/(?<=^ {4})\S.*/gm);

/** After the first printed command, which points the shell at the sandbox. If that fails, nothing else runs. */
function runInShell(script) {
  const lines = [getPrintedCommands()[0], script.replace(/--timeout=\w+/g, '--timeout=90s')];
  return runProgram('bash', ['--norc', '-ec', lines.join('\n')], {
    cwd: ROOT,
    env: { PATH: process.env.PATH },
  });
}

test('the demo syncs the examples, and its commands do what it says', async (t) => {
  const [intro] = demo.getOutput().split('Try these');
  t.regex(intro, /Manager is SIMULATED/);
  t.regex(intro, /Manager: created backup "daily" of db\/example/);
  t.regex(intro, /\$ manager-controller status\n[^]*vm-backup/);

  const commands = getPrintedCommands();
  const printed = [];
  for (const command of commands) printed.push(await runInShell(command));
  t.regex(printed[commands.indexOf('manager-controller status')], /disk full/);
  t.regex(printed.join(''), /^manager_controller_task_failing\{.*"vm-backup".*\} 1$/m);
  t.regex(printed.join(''), /vm-backup succeeded[^]*managercluster\S+\/legacy created/);
  t.regex(printed.join(''), /ManagerRestore db\/vm-\S+ is complete[^]*count\s+-+\s+393216/);
  await demo.matches(
    /updated backup "vm-backup"[^]*ERROR, disk full[^]*disabled repair "weekly"[^]*updated repair "weekly"/,
  );
  await waitUntil(async () => /DriftRepaired/.test(await runInShell(commands.at(-1))), 'the Event');
});

test('Ctrl-C leaves no process and no file', async (t) => {
  const running = (await demo.processes()).join('\n');
  for (const name of ['etcd', 'kube-apiserver', 'main.js']) t.true(running.includes(name), name);
  demo.pressCtrlC();
  t.deepEqual(await demo.exited, [0, null]);
  await assertNothingLeft(t, demo);
});

test('Ctrl-C while Kubernetes is starting leaves nothing either', async (t) => {
  const demo = await startDemo(t);
  await waitUntil(async () => (await demo.processes()).some((line) => line.includes('--data-dir')), 'etcd');
  demo.pressCtrlC();
  t.deepEqual(await demo.exited, [0, null]);
  await assertNothingLeft(t, demo);
});
