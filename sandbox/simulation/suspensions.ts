/** Users who run `suspend` and `resume`, and the oracle that checks that each timed suspension ends on time. */
import { setMaxListeners } from 'node:events';
import { runCommandLine } from '../../src/cmd/cli.ts';
import type { Io } from '../../src/cmd/command.ts';
import { resolveRateLimit } from '../../src/cmd/options/connection.ts';
import { resumeCommand } from '../../src/cmd/resume/command.ts';
import { run as runResume } from '../../src/cmd/resume/run.ts';
import { suspendCommand } from '../../src/cmd/suspend/command.ts';
import { run as runSuspend } from '../../src/cmd/suspend/run.ts';
import type { ManagerTransport } from '../../src/managerclient/transport.ts';
import { MINUTE, SECOND } from '../../src/util/time.ts';
import { API_PREFIX } from '../manager/wire.ts';
import type { SimulationContext } from './context.ts';
import { isCluster } from './history.ts';
import type { Installation } from './installation.ts';
import { MAX_FAULT_DELAY } from './network.ts';
import type { SeededRandom } from './seeded-random.ts';
import { getOwnerUid, listManagerClusters, type WireCluster } from './wire.ts';

const CHECK_INTERVAL = 10 * SECOND;
/** Manager may resume two minutes late, counted from a write that the network may have delayed. */
const MAX_RESUME_DELAY = 2 * MINUTE + MAX_FAULT_DELAY;
/** If runs take time to stop, the resume may be scheduled for when they must have ended. */
const STOP_TIMEOUT = 15 * MINUTE;

export class SuspensionScenario {
  readonly #context: SimulationContext;
  readonly #installation: Installation;
  readonly #rng: SeededRandom;
  /** By cluster ID, the time by which its present suspension must have ended. */
  readonly #deadlines = new Map<string, number>();
  #latestCommandEnd = 0;

  constructor(installation: Installation) {
    this.#context = installation.context;
    this.#installation = installation;
    this.#rng = this.#context.createRng('suspensions');
    if (this.#context.variants.has('suspensions')) this.#checkDeadlines();
  }

  get hasPendingEnd(): boolean {
    return this.#deadlines.size > 0;
  }

  performRandomAction(): void {
    const { users, replicas } = this.#installation;
    const rng = this.#rng;
    const minutes = rng.nextInt(1, 4);
    const end = this.#context.clock.now() + minutes * MINUTE;
    rng.runWeightedAction([
      [3, () => users.setSuspendUntil(end)],
      [1, () => users.setSuspendUntil(undefined)],
      [
        3,
        () => {
          this.#latestCommandEnd = Math.max(this.#latestCommandEnd, end);
          this.#runCommand('suspend', `--for=${minutes}m`);
        },
      ],
      [1, () => this.#runCommand('resume')],
      [
        0.5,
        () => {
          this.#context.incrementCounter('daemon downtime');
          for (const replica of replicas) replica.kill(2 * minutes * MINUTE);
        },
      ],
    ]);
  }

  /** Some commands are killed after a few writes. */
  #runCommand(name: 'suspend' | 'resume', ...flags: string[]): void {
    const context = this.#context;
    const cluster = this.#rng.pick(context.history.listLive().filter(isCluster));
    if (!cluster) return;
    const args = [name, `--namespace=${cluster.namespace}`, `${cluster.kind}/${cluster.name}`, ...flags];
    const writeLimit = this.#rng.nextBoolean(0.25) ? this.#rng.nextInt(1, 2) : Infinity;
    const network = {
      kube: () =>
        Promise.resolve({
          local: {
            transport: context.kube.createTransport(),
            server: 'memory',
            namespace: cluster.namespace,
            ...resolveRateLimit(-1, 0),
          },
          remote: undefined,
        }),
      manager: () => Promise.resolve(this.#createTransport(writeLimit)),
      canResolveHost: () => Promise.resolve(true),
    };
    const { signal } = new AbortController();
    setMaxListeners(0, signal);
    const output = { write: (text: string) => context.addTrace('command', text.trimEnd()) };
    const io = { stdin: [], stdout: output, stderr: output, env: {}, clock: context.clock, signal };
    const commands = [
      { ...suspendCommand, run: runSuspend },
      { ...resumeCommand, run: runResume },
    ].map(({ run, ...command }) => ({
      ...command,
      load: () =>
        Promise.resolve({ run: (invocation: never, commandIo: Io) => run(invocation, commandIo, network) }),
    }));
    context.addTrace('user', `runs ${args.join(' ')}`);
    void runCommandLine(args, io as unknown as Io, undefined, commands).then((exitCode) =>
      context.incrementCounter(`${name} exits ${exitCode}`),
    );
  }

  #createTransport(writeLimit: number): ManagerTransport {
    const context = this.#context;
    let writeCount = 0;
    return {
      send: async ({ method, path, body }) => {
        await new Promise<void>((resolve) => context.clock.after(this.#rng.nextInt(1, 40), resolve));
        if (writeCount >= writeLimit) {
          context.incrementCounter('command killed');
          return new Promise(() => undefined);
        }
        if (this.#installation.networkState.managerDown)
          throw Object.assign(new Error('ECONNREFUSED'), { code: 'ECONNREFUSED' });
        const reply = context.manager.handle({ method, path: API_PREFIX + path, body });
        if (method !== 'GET') {
          writeCount++;
          context.addTrace('command', `${method} ${path} ${body ?? ''} -> ${reply.status}`);
        }
        return { ...reply, date: context.manager.getDateHeader() };
      },
      close: () => undefined,
    };
  }

  /**
   * A deadline begins once Manager has scheduled a resume, and holds whatever happens to the daemon or the object.
   * Before that, only the convergence check applies.
   */
  #checkDeadlines(): void {
    const context = this.#context;
    const { manager, clock } = context;
    const previousDeadlines = new Map(this.#deadlines);
    this.#deadlines.clear();
    for (const cluster of listManagerClusters(manager)) {
      if (manager.call('GET', `/cluster/${cluster.id}/suspended`) !== true) continue;
      const previousDeadline = previousDeadlines.get(cluster.id);
      const latestEnd = this.#getLatestEnd(cluster);
      if (latestEnd === Infinity || (previousDeadline === undefined && !this.#hasScheduledResume(cluster)))
        continue;
      const maxDelay = MAX_RESUME_DELAY + (manager.stopDuration > 0 ? STOP_TIMEOUT : 0);
      const deadline = Math.max(previousDeadline ?? clock.now() + maxDelay, latestEnd + maxDelay);
      this.#deadlines.set(cluster.id, deadline);
      if (previousDeadline === undefined) context.incrementCounter('timed suspension');
      if (clock.now() > deadline)
        context.reportViolation('a timed suspension ends on time', `${cluster.name} is still suspended`);
    }
    clock.after(CHECK_INTERVAL, () => this.#checkDeadlines());
  }

  #hasScheduledResume({ id }: WireCluster): boolean {
    const tasks = this.#context.manager.call('GET', `/cluster/${id}/tasks?type=suspend`) as
      { next_activation: string | null }[] | null;
    return tasks?.some((task) => task.next_activation) ?? false;
  }

  /** The latest end that anyone has requested. It is Infinity if the cluster has had `spec.suspend`. */
  #getLatestEnd(cluster: WireCluster): number {
    const context = this.#context;
    // An object of the copied installation may have adopted the cluster.
    if (context.findObjectByUid(getOwnerUid(cluster))?.suspend) return Infinity;
    const ownerName = context.findOriginalOwner(cluster.id)?.name;
    const ends = context.history.versions
      .filter((version) => isCluster(version) && version.name === (ownerName ?? version.name))
      .map(({ suspend, suspendUntil = 0 }) => (suspend ? Infinity : suspendUntil));
    return Math.max(this.#latestCommandEnd, ...ends);
  }
}
