import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { dirname, join } from 'node:path';
import { createInterface } from 'node:readline';
import { ControlPlane } from '../../sandbox/kube/control-plane.ts';
import { findFreePort } from '../../sandbox/kube/process.ts';
import { startKubeServer } from '../../sandbox/kube/server.ts';
import { KUBERNETES } from '../../sandbox/tools/toolsets.ts';
import { waitUntil } from '../../sandbox/wait.ts';
import { ROOT } from '../deploy/_support.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { requireTools } from '../helpers/tools.ts';

const { programs, suite } = await requireTools(KUBERNETES);
const test = suite();

async function isListening(port) {
  const socket = connect(port, '127.0.0.1');
  const connected = await once(socket, 'connect').then(Boolean, () => false);
  socket.destroy();
  return connected;
}

test('a port that is taken first is replaced, and stop leaves nothing', async (t) => {
  const occupyingServer = createServer((socket) => socket.destroy()).listen(0, '127.0.0.1');
  await once(occupyingServer, 'listening');
  t.teardown(() => occupyingServer.close());
  // etcd takes two ports at each try, so the fifth is kube-apiserver's first.
  const picked = [];
  const pickPort = async () => {
    picked.push([0, 4].includes(picked.length) ? occupyingServer.address().port : await findFreePort());
    return picked.at(-1);
  };
  const server = await startKubeServer({ pickPort });
  t.teardown(() => server.stop());
  t.true(picked.length >= 6);
  t.is((await server.request('GET', '/readyz')).body, 'ok');

  await server.stop();
  t.false(await isListening(picked.at(-1)));
  t.false(existsSync(dirname(server.kubeconfig)));
});

test('a server that cannot start is reported with its own output', async (t) => {
  // `ls` stands for an etcd that refuses its flags.
  const plane = new ControlPlane({ ...programs, etcd: 'ls' }, createTempDirectory(t));
  await t.throwsAsync(plane.start(), { message: /cannot start ls: it exited\nls: / });
});

test('a child survives Ctrl-C, but it and its directory are removed when its parent is killed', async (t) => {
  const port = await findFreePort();
  const script = `
    import { ManagedProcess, createTempDirectory } from ${JSON.stringify(join(ROOT, 'sandbox/kube/process.ts'))};
    const { path } = createTempDirectory();
    new ManagedProcess(process.execPath, ['-e', 'net.createServer((s) => s.destroy()).listen(${port}, "127.0.0.1")'], path + '/log');
    process.on('SIGINT', () => console.log('interrupted'));
    console.log(path);`;
  const parent = spawn(process.execPath, ['--input-type=module', '-e', script], {
    cwd: ROOT,
    detached: true,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  t.teardown(() => parent.kill('SIGKILL'));
  const lines = createInterface(parent.stdout)[Symbol.asyncIterator]();
  const { value: directory } = await lines.next();
  await waitUntil(() => isListening(port), 'the child to listen');

  process.kill(-parent.pid, 'SIGINT');
  t.is((await lines.next()).value, 'interrupted');
  t.true(await isListening(port));
  t.true(existsSync(directory));

  parent.kill('SIGKILL');
  await waitUntil(
    async () => !existsSync(directory) && !(await isListening(port)),
    'the child and its directory to be removed',
  );
});
