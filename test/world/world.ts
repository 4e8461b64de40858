/**
 * The whole daemon on a fake clock, between an in-memory API server and the Manager simulator. A test declares
 * objects, starts the daemon, lets time pass, and looks:
 *
 *     const world = new World(t);
 *     world.putManagerCluster('vm');
 *     world.putManagerTask('daily', { suspend: true });
 *     await world.start();
 *     world.editSpec('ManagerTask', 'daily', (spec) => (spec.suspend = false));
 *     await world.advance(SECOND);
 *     t.true(world.sctool.getTask('db/vm', 'daily').enabled);
 *
 * - Kubernetes: `put`, `get`, `edit`, `events` and the rest of objects.ts. Inject faults through `world.kube`.
 * - Manager: `world.sctool` reads and edits it as a person would. Inject faults through `world.manager`.
 * - The daemon's metrics and log: `world.daemon`. Commands: `runCommand(world, 'status')`, from commands.ts.
 *
 * Nothing happens between two calls unless the clock is advanced. What only one subject's tests need is a
 * function that takes the world, kept beside those tests: do not subclass it.
 */
import { FakeClock } from '../../sandbox/fake-clock.ts';
import { ManagerSimulator } from '../../sandbox/manager/simulator.ts';
import { MemoryKube } from '../../sandbox/memory-kube/memory-kube.ts';
import { HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { startInProcessDaemon } from './daemon.ts';
import { KubeObjects } from './objects.ts';
import { Sctool } from './sctool.ts';

/** Long enough for a change in Kubernetes, a deletion included, to be recorded and acted on. */
export const RECONCILE_WAIT = 5 * SECOND;
/** Long enough for a change in Manager to be noticed. */
export const POLL_WAIT = MINUTE + RECONCILE_WAIT;
/** Settings for tests that span days. A fixed `scyllaClusterMode` avoids the operator discovery request each minute. */
export const SLOW_POLLS = {
  pollInterval: 10 * MINUTE,
  healthcheckInterval: 24 * HOUR,
  scyllaClusterMode: 'manage',
};

const LONG_WATCH_SECONDS = (9 * HOUR) / SECOND;

export class World extends KubeObjects {
  clock;
  manager;
  sctool;
  /** Every daemon started so far, oldest first. */
  daemons = [];
  /** Every request to Manager, as `{method, path, body, at}`. What a test does through `sctool` is left out. */
  requests = [];
  /** Those of them that are not GETs, as `METHOD path`. */
  writes = [];
  /** The same for Kubernetes. */
  kubeWrites = [];
  /** Every run that Manager has started. */
  runs = [];
  #defaultSettings = {};

  /** `simulator` holds the options of the Manager simulator, such as `version` and `runDuration`. */
  constructor(t, simulator = {}) {
    const clock = new FakeClock();
    super(new MemoryKube({ clock }));
    this.clock = clock;
    this.manager = new ManagerSimulator({ clock, ...simulator });
    this.sctool = new Sctool(this.manager);
    this.manager.onRequest((request) => {
      this.requests.push({ ...request, at: clock.monotonic() });
      if (request.method !== 'GET') this.writes.push(`${request.method} ${request.path}`);
    });
    this.manager.onRun((run) => run.status === 'RUNNING' && this.runs.push(run));
    this.kube.onRequest(({ method, path }) => method !== 'GET' && this.kubeWrites.push(`${method} ${path}`));
    t.teardown(() => Promise.all(this.daemons.map((daemon) => daemon.stop())));
  }

  /** The daemon that was started last. */
  get daemon() {
    return this.daemons.at(-1);
  }

  /** Starts a daemon and advances the clock by 1 s. `dependencies` overrides arguments of `createDaemon`. */
  async start(settings = {}, dependencies = {}) {
    const daemon = startInProcessDaemon(
      this,
      `replica-${this.daemons.length}`,
      { ...this.#defaultSettings, ...settings },
      dependencies,
    );
    this.daemons.push(daemon);
    await this.advance(SECOND);
    return daemon;
  }

  /** Stops the last daemon and starts another, by default with the same settings. */
  async restart(settings = this.daemon.settings, dependencies = this.daemon.dependencies) {
    await this.daemon.stop();
    return this.start(settings, dependencies);
  }

  advance(ms = SECOND) {
    return this.clock.advance(ms);
  }

  /** `time` is in January 2026, UTC, where the clock starts: `02T08:00` is the second morning. */
  advanceTo(time) {
    return this.advance(Date.parse(`2026-01-${time}Z`) - this.clock.now());
  }

  /** Advances by RECONCILE_WAIT, skews the clock by `ms` without firing timers, then advances by POLL_WAIT. */
  async skip(ms) {
    await this.advance(RECONCILE_WAIT);
    this.clock.skew(ms);
    await this.advance(POLL_WAIT);
  }

  /** Renewing idle watches is nearly all the work of a simulated day, so long tests call this before `start`. */
  withLongWatches() {
    this.#defaultSettings = { minWatchSeconds: LONG_WATCH_SECONDS };
    return this;
  }

  clearTraffic() {
    this.requests.length = this.writes.length = this.kubeWrites.length = 0;
  }

  /**
   * Clears the recorded traffic and advances by `ms`. Returns the requests to Manager, and the writes to both servers.
   */
  async recordTraffic(ms) {
    this.clearTraffic();
    await this.advance(ms);
    return { requests: [...this.requests], writes: [...this.writes, ...this.kubeWrites] };
  }

  /** The writes to Manager while `action` runs. */
  async recordWrites(action) {
    const before = this.writes.length;
    await action();
    return this.writes.slice(before);
  }
}
