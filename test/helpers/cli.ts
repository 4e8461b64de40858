/** Runs the built command, in an environment that leads to no server but those that a test names. */
import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { resolve } from 'node:path';

const MAIN = resolve(process.env.TEST_DIST ?? resolve(import.meta.dirname, '../../dist'), 'main.js');
const TIMEOUT_MS = 90_000;
const children = new Set();

function killChildren() {
  for (const child of children) child.kill('SIGKILL');
}

function spawnCli(args, { env = {}, bin, cwd, nodeArguments = [] }) {
  const [command, ...rest] = bin ? [bin, ...args] : [process.execPath, ...nodeArguments, MAIN, ...args];
  const { PATH, NODE_COMPILE_CACHE, NODE_V8_COVERAGE } = process.env;
  const child = spawn(command, rest, {
    cwd,
    env: { PATH, NODE_COMPILE_CACHE, NODE_V8_COVERAGE, HOME: '/nonexistent', ...env },
  });
  if (!process.listeners('exit').includes(killChildren)) process.on('exit', killChildren);
  children.add(child);
  const exited = once(child, 'close').then(([code, signal]) => {
    children.delete(child);
    return { code, signal };
  });
  // A command may exit without reading its input.
  child.stdin.on('error', () => undefined);
  child.stdout.setEncoding('utf8');
  child.stderr.setEncoding('utf8');
  return { child, exited };
}

/** Options: `env`, `input` (null leaves it open), `cwd`, `bin` (an installed command), `nodeArguments`. */
export async function runCli(args, { input = '', ...options } = {}) {
  const { child, exited } = spawnCli(args, options);
  const timer = setTimeout(() => child.kill('SIGKILL'), TIMEOUT_MS);
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].on('data', (text) => (output[name] += text));
  if (input !== null) child.stdin.end(input);
  const { code } = await exited.finally(() => clearTimeout(timer));
  return { code, ...output };
}

/**
 * `exited` and `stop()` resolve to `{code, signal}`; `waitForLog` to the match. The three URLs are promises of
 * an origin, such as `http://127.0.0.1:40000`.
 */
export function startDaemon(args, { env = {}, ...options } = {}) {
  const toVariableName = (flag) => `MANAGER_CONTROLLER_${flag.toUpperCase().replaceAll('-', '_')}`;
  for (const flag of ['kubeconfig', 'manager-url']) {
    const hasFlag = args.some(
      (arg, i) => (arg === `--${flag}` && args[i + 1]) || new RegExp(`^--${flag}=.`).test(arg),
    );
    const inPod = flag === 'kubeconfig' && env.KUBERNETES_SERVICE_HOST === '127.0.0.1';
    if (!hasFlag && !inPod && !env[toVariableName(flag)])
      throw new Error(`a test must give the daemon --${flag}`);
  }
  // As variables, so that the arguments stay exactly the test's and a flag still wins.
  const addresses = ['metrics', 'health', 'webhook'].map((name) => [
    toVariableName(`${name}-bind-address`),
    '127.0.0.1:0',
  ]);
  const { child, exited } = spawnCli(args, {
    ...options,
    env: { ...Object.fromEntries(addresses), ...env },
  });
  child.stdin.end();

  let output = '';
  let running = true;
  const changes = new EventEmitter().setMaxListeners(0);
  for (const stream of [child.stdout, child.stderr]) {
    stream.on('data', (text) => {
      output += text;
      changes.emit('change');
    });
  }
  child.on('close', () => {
    running = false;
    changes.emit('change');
  });

  async function waitForLog(pattern, timeout = TIMEOUT_MS) {
    const signal = AbortSignal.timeout(timeout);
    for (;;) {
      const match = output.match(pattern);
      if (match) return match;
      if (!running || signal.aborted) {
        throw new Error(
          `the daemon ${running ? 'has not logged' : 'exited without logging'} ${pattern}:\n${output}`,
        );
      }
      await once(changes, 'change', { signal }).catch(() => undefined);
    }
  }
  const waitForOrigin = async (scheme, what) =>
    `${scheme}://${(await waitForLog(new RegExp(`Serving ${what}.*address"?[=:]"?([^\\s"]+)["\\s]`)))[1]}`;

  return {
    child,
    exited,
    getOutput: () => output,
    waitForLog,
    stop(signal = 'SIGTERM') {
      child.kill(signal);
      return exited;
    },
    getMetricsUrl: () => waitForOrigin('http', 'metrics'),
    getHealthUrl: () => waitForOrigin('http', 'probes'),
    webhookUrl: () => waitForOrigin('https', 'the webhook'),
  };
}
