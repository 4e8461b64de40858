/** The simulator as a child process. It sends timestamped messages to its parent, which therefore does not poll. */
import { serveSimulator } from '../sandbox/manager/server.ts';
import { ManagerSimulator, type TrafficStats } from '../sandbox/manager/simulator.ts';
import { SkippingClock } from './skipping-clock.ts';
import { getMonotonicMs } from './time.ts';

export type SimulatorMessage =
  | { readonly kind: 'listening'; readonly url: string }
  | { readonly kind: 'filled'; readonly at: number; readonly stats: TrafficStats }
  | { readonly kind: 'updated'; readonly at: number; readonly retention: number }
  | { readonly kind: 'ran'; readonly at: number }
  | { readonly kind: 'skipped' }
  | { readonly kind: 'hung'; readonly clusterId: string };

const LATENCY_MS = 2;
const RUN_MS = 12_000;

const sendToParent = (message: SimulatorMessage): void => void process.send?.(message);
const expectedTaskCount = Number(process.argv[2]);
const clock = new SkippingClock();
const simulator = new ManagerSimulator({ clock, random: Math.random, runDuration: RUN_MS });
simulator.latency = LATENCY_MS;

const createdTasks = new Set<string>();
simulator.onRequest(({ method, path, body = '{}', status }) => {
  if (status === 0)
    return sendToParent({ kind: 'hung', clusterId: /\/cluster\/([^/?]+)/.exec(path)?.[1] ?? '' });
  if (status >= 300 || method === 'GET' || !path.includes('/task')) return;
  const task = JSON.parse(body) as { name?: string; properties?: { retention?: number } };
  const retention = task.properties?.retention;
  if (method === 'PUT' && retention) sendToParent({ kind: 'updated', at: getMonotonicMs(), retention });
  if (
    method === 'POST' &&
    createdTasks.size < expectedTaskCount &&
    createdTasks.add(`${path} ${task.name}`).size === expectedTaskCount
  )
    sendToParent({ kind: 'filled', at: getMonotonicMs(), stats: simulator.stats });
});

const unsubscribeFromRuns = simulator.onRun(
  ({ status }) => status === 'DONE' && sendToParent({ kind: 'ran', at: getMonotonicMs() }),
);

// The parent's only message is the number of milliseconds to skip. Skipping causes thousands of runs, which are not
// reported.
process.on('message', (ms: number) => {
  unsubscribeFromRuns();
  clock.skip(ms);
  sendToParent({ kind: 'skipped' });
});

process.on('disconnect', () => process.exit());
sendToParent({ kind: 'listening', url: (await serveSimulator(simulator)).url });
