import { fork, type ChildProcess } from 'node:child_process';
import { once } from 'node:events';
import { CONTROL_PREFIX } from '../sandbox/manager/control.ts';
import type { TrafficStats } from '../sandbox/manager/simulator.ts';
import { waitUntil } from '../sandbox/wait.ts';
import type { SimulatorMessage } from './manager-process.ts';
import { getClusterName, NAMESPACE } from './objects.ts';
import { WAIT_OPTIONS } from './time.ts';

export const TASKS_PER_CLUSTER = 2;

/** An initially empty Manager simulator in a child process. */
export class ManagerProcess {
  url = '';
  /** When the fleet's last task was created, and the traffic up to then. */
  allTasksCreated: { readonly at: number; readonly stats: TrafficStats } | undefined;
  /** When each retention first arrived in an update. */
  readonly updatedAt = new Map<number, number>();
  /** When each successful run ended. */
  readonly runEndTimes: number[] = [];
  /** The number of hanging requests, by cluster ID. */
  readonly hangingRequestCounts = new Map<string, number>();
  readonly #child: ChildProcess;
  #isSkipping = false;

  private constructor(child: ChildProcess) {
    this.#child = child;
  }

  static async use<T>(clusters: number, callback: (manager: ManagerProcess) => Promise<T>): Promise<T> {
    const child = fork(
      new URL('manager-process.ts', import.meta.url),
      [String(clusters * TASKS_PER_CLUSTER)],
      {
        execArgv: [],
      },
    );
    const exited = once(child, 'exit');
    const manager = new ManagerProcess(child);
    child.on('message', (message: SimulatorMessage) => manager.#handleMessage(message));
    try {
      await waitUntil(
        () => {
          if (child.exitCode !== null) throw new Error('the simulator exited');
          return manager.url !== '';
        },
        'the simulator to listen',
        WAIT_OPTIONS,
      );
      return await callback(manager);
    } finally {
      child.kill('SIGKILL');
      await exited;
    }
  }

  getStats(): Promise<TrafficStats & { clusters: number; tasks: number }> {
    return this.#sendControlRequest('GET', 'stats');
  }

  /** Advances Manager's clock by `ms` and executes every run that is due in that interval. */
  async skipTime(ms: number): Promise<void> {
    this.#isSkipping = true;
    this.#child.send(ms);
    await waitUntil(() => !this.#isSkipping, 'the simulator to skip ahead', WAIT_OPTIONS);
  }

  hangCluster(index: number): Promise<void> {
    return this.#sendControlRequest('POST', `hang?cluster=${NAMESPACE}/${getClusterName(index)}`);
  }

  delayWrites(index: number, ms: number): Promise<void> {
    return this.#sendControlRequest('POST', `slow?cluster=${NAMESPACE}/${getClusterName(index)}&ms=${ms}`);
  }

  /** Also ends `delayWrites`. */
  stopHanging(): Promise<void> {
    return this.#sendControlRequest('DELETE', 'hang');
  }

  setDown(down: boolean): Promise<void> {
    return this.#sendControlRequest(down ? 'POST' : 'DELETE', 'down');
  }

  async #sendControlRequest<T>(method: string, route: string): Promise<T> {
    const response = await fetch(new URL(CONTROL_PREFIX + route, this.url), { method });
    if (!response.ok) throw new Error(`the simulator refused ${method} ${route}: ${await response.text()}`);
    return (await response.json()) as T;
  }

  #handleMessage(message: SimulatorMessage): void {
    switch (message.kind) {
      case 'listening':
        this.url = message.url;
        break;
      case 'filled':
        this.allTasksCreated = message;
        break;
      case 'updated':
        this.updatedAt.getOrInsert(message.retention, message.at);
        break;
      case 'ran':
        this.runEndTimes.push(message.at);
        break;
      case 'skipped':
        this.#isSkipping = false;
        break;
      case 'hung':
        this.hangingRequestCounts.set(
          message.clusterId,
          (this.hangingRequestCounts.get(message.clusterId) ?? 0) + 1,
        );
    }
  }
}
