/** `npm start`: the built daemon between a real API server and the Manager simulator, all on loopback. */
import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { systemClock } from '../src/util/clock.ts';
import { getErrorMessage } from '../src/util/text.ts';
import { logSimulatorActivity } from './demo/activity-log.ts';
import { createShell, type SandboxShell } from './demo/shell.ts';
import { formatTour } from './demo/tour.ts';
import { DRILL_FLAGS, runFakeDrillControllers } from './drills/fake-controllers.ts';
import { createTempDirectory, findFreePort, LOOPBACK, ManagedProcess } from './kube/process.ts';
import { type KubeServer, startKubeServer } from './kube/server.ts';
import { serveSimulator } from './manager/server.ts';
import { ManagerSimulator } from './manager/simulator.ts';
import { waitUntil } from './wait.ts';

const ROOT = resolve(import.meta.dirname, '..');
const MAIN = resolve(process.env.TEST_DIST ?? join(ROOT, 'dist'), 'main.js');
const EXAMPLES = ['scyllacluster', 'managercluster', 'managertask'].map((name) => `examples/${name}.yaml`);
/** The namespace and account of deploy/manifests. */
const [NAMESPACE, ACCOUNT] = ['scylla-manager', 'manager-controller'];

const readRepositoryFile = (path: string): Promise<string> => readFile(join(ROOT, path), 'utf8');
const cleanUps: (() => Promise<void>)[] = [];

/**
 * No Pod runs for the manifests' Deployment here, so the daemon runs as a local process with the same service account.
 */
async function startDaemon(
  kube: KubeServer,
  managerUrl: string,
  metricsAddress: string,
  logFile: string,
): Promise<ManagedProcess> {
  const kubeconfig = await kube.createKubeconfig(NAMESPACE, ACCOUNT);
  await kube.request('POST', '/api/v1/namespaces', { metadata: { name: 'db' } });
  const files = ['manifests/crds', 'manifests/manager-controller', 'drills/rights'];
  const manifests = files.map((file) => readRepositoryFile(`deploy/${file}.yaml`));
  await kube.apply((await Promise.all(manifests)).join('\n---\n'));
  const flags = [
    `--kubeconfig=${kubeconfig}`,
    `--manager-url=${managerUrl}`,
    `--namespace=${NAMESPACE}`,
    '--poll-interval=2s',
    ...DRILL_FLAGS,
    `--metrics-bind-address=${metricsAddress}`,
    `--health-bind-address=${LOOPBACK}:0`,
  ];
  const daemon = new ManagedProcess(process.execPath, [MAIN, ...flags], logFile);
  cleanUps.push(() => daemon.kill());
  return daemon;
}

async function isSynced(kube: KubeServer): Promise<boolean> {
  const ready = '{.status.managerId}{.status.conditions[?(@.type=="Ready")].status}';
  const kinds = 'scyllaclusters,managerclusters,managertasks';
  const text = await kube.kubectl(['-n', 'db', 'get', kinds, `-o=jsonpath={range .items[*]}${ready},{end}`]);
  return text
    .split(',')
    .slice(0, -1)
    .every((value) => !['', 'False', 'Unknown'].includes(value));
}

async function runAndPrint(shell: SandboxShell, command: string): Promise<void> {
  console.log(`\n$ ${command}\n${(await shell.run(command)).trimEnd()}`);
}

async function runDemo(): Promise<never> {
  console.log('Scylla Manager is SIMULATED here: no database is backed up or repaired.');
  console.log('The daemon, etcd and kube-apiserver are real, and listen on 127.0.0.1 only.\n');
  const tempDirectory = createTempDirectory();
  cleanUps.push(() => tempDirectory.remove());

  console.log('Starting Kubernetes...');
  const kube = await startKubeServer();
  cleanUps.push(() => kube.stop());
  const simulator = new ManagerSimulator({ clock: systemClock, random: Math.random });
  const manager = await serveSimulator(simulator);
  cleanUps.push(() => manager.close());
  logSimulatorActivity(simulator, (line) => console.log(`  Manager: ${line}`));

  console.log('Starting the daemon...');
  const logFile = join(tempDirectory.path, 'daemon.log');
  const metricsAddress = `${LOOPBACK}:${await findFreePort()}`;
  const daemon = await startDaemon(kube, manager.url, metricsAddress, logFile);
  const daemonExit = daemon.exited.then(() => {
    throw new Error(`the daemon exited:\n${daemon.readLogTail()}`);
  });
  const shell = await createShell(tempDirectory.path, {
    kube,
    main: MAIN,
    manager,
    metricsAddress,
    namespace: NAMESPACE,
  });

  const applyExamplesAndPrintTour = async (): Promise<never> => {
    console.log(`Applying ${EXAMPLES.join(', ')}`);
    await kube.apply((await Promise.all(EXAMPLES.map(readRepositoryFile))).join('\n---\n'));
    await waitUntil(() => isSynced(kube), 'the examples to reach Manager');
    await runAndPrint(shell, 'manager-controller status');
    console.log(
      `\nTry these in another terminal, in this directory:\n\n${formatTour(shell.envFile, simulator)}\n`,
    );
    console.log('To rehearse losing a whole database, follow docs/guides/restore.md.');
    console.log(`The daemon logs to ${logFile}`);
    console.log('What Manager does shows below. Ctrl-C stops and removes everything.');
    return daemonExit;
  };
  const fakeControllersDone = runFakeDrillControllers(
    { kube, manager: simulator, clock: systemClock },
    interruption.signal,
  );
  return Promise.race([applyExamplesAndPrintTour(), daemonExit, fakeControllersDone.then(() => daemonExit)]);
}

// Ctrl-C delivers two signals, from the terminal and from npm, so the listeners stay registered.
const interruption = new AbortController();
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => interruption.abort());
try {
  await Promise.race([runDemo(), once(interruption.signal, 'abort')]);
} catch (error) {
  console.error(`Error: ${getErrorMessage(error)}`);
  process.exitCode = 1;
}
for (const cleanUp of cleanUps.toReversed()) await cleanUp();
console.log('\nThe sandbox is stopped and removed.');
// A server that is still starting is killed when this process exits.
process.exit();
