/** The state shared by all components of one scenario: the clock, the two servers and the trace. */
import { SECOND } from '../../src/util/time.ts';
import { FakeClock } from '../fake-clock.ts';
import { ManagerSimulator } from '../manager/simulator.ts';
import { MemoryKube } from '../memory-kube/memory-kube.ts';
import { ObjectHistory, type ObjectVersion } from './history.ts';
import { SeededRandom } from './seeded-random.ts';
import { getSeedVariants, type ScenarioVariant } from './variants.ts';

/** Shorter than the defaults, so that each interval elapses several times in a few simulated minutes. */
export const TIMING = {
  poll: 30 * SECOND,
  sync: 30 * SECOND,
  read: 5 * SECOND,
  write: 10 * SECOND,
  grace: 60 * SECOND,
  lease: { leaseDuration: 30 * SECOND, renewDeadline: 24 * SECOND, retryPeriod: 10 * SECOND },
} as const;

export const CONTROLLER_NAMESPACE = 'scylla-manager';
export const LEASE_NAME = 'scylla-manager-controller-lock';

export type SafetyRule =
  | 'an unreadable value is not treated as absent'
  | 'only managed resources are written'
  | 'update in place'
  | 'a removed backup is disabled'
  | 'retention is never shortened'
  | 'keep what the source cannot express'
  | 'a converged state causes no writes'
  | 'a new database gets a new ID'
  | 'a restore starts at most once'
  | 'namespaces are isolated'
  | 'an unhealthy backup shows in a metric'
  | 'a cluster without a recovery point is not healthy'
  | 'a purge has a warning Event'
  | 'a snapshot lasts as long as its owner declared'
  | 'a restore keeps its snapshot'
  | 'a legal hold keeps its snapshot'
  | 'an anomaly keeps the last good snapshot'
  | 'an anomaly has a critical alert'
  | 'a stopped backup has a critical alert'
  | 'a takeover writes nothing'
  | 'installations are isolated'
  | 'shards are isolated'
  | 'operator-managed objects are not written'
  | 'the operator cannot overwrite managed tasks'
  | 'owners get their grace period'
  | 'a mass deletion requires confirmation'
  | 'writes follow a fresh read'
  | 'writes follow a declaration'
  | 'only the leader writes'
  | 'tokens stay secret'
  | 'the process survives'
  | 'a timed suspension ends on time'
  | 'it converges';

export interface InvariantViolation {
  readonly rule: SafetyRule;
  readonly detail: string;
}

/**
 * A copy of the Kubernetes cluster has its own context, which shares everything except the API server and its history.
 */
export class SimulationContext {
  readonly seed: number;
  readonly variants: ReadonlySet<ScenarioVariant>;
  readonly original: SimulationContext | undefined;
  readonly clock: FakeClock;
  readonly kube: MemoryKube;
  readonly manager: ManagerSimulator;
  readonly retainsDisabledBackups: boolean;
  readonly history: ObjectHistory;
  readonly trace: string[];
  /** How often each kind of fault or write happened, to show that the scenarios reach it. */
  readonly tally: Record<string, number>;
  /** How far the wall clock of replica `b` is ahead. */
  replicaSkew = 0;
  /** The time since etcd was last rolled back. Adding `offset` to a `resourceVersion` gives its revision. */
  epoch = { offset: 0, began: -Infinity };
  /** The creation time of each etcd backup that has been restored. */
  readonly restoredEtcdBackupTimes: number[] = [];
  readonly #shared: { violation?: InvariantViolation; readonly histories: ObjectHistory[] };

  constructor(seed: number, original?: SimulationContext) {
    this.seed = seed;
    this.variants = getSeedVariants(seed);
    this.original = original;
    this.clock = original?.clock ?? new FakeClock(this.hasWarmUpHour ? '2025-12-31T22:57:00Z' : undefined);
    this.kube = new MemoryKube({ clock: this.clock });
    this.history = new ObjectHistory(original?.history);
    this.trace = original?.trace ?? [];
    this.tally = original?.tally ?? {};
    this.#shared = original ? original.#shared : { histories: [] };
    this.#shared.histories.push(this.history);

    const rng = this.createRng('manager');
    const version = rng.pick(['3.14.1', '3.14.1', '3.10.1', '3.5.0']);
    this.retainsDisabledBackups = original?.retainsDisabledBackups ?? version === '3.14.1';
    this.manager = original?.manager ?? this.#startManager(version, rng);
  }

  /** The first violation. Later ones are ignored. */
  get violation(): InvariantViolation | undefined {
    return this.#shared.violation;
  }

  /** Counts the changes in Kubernetes. Unlike a `resourceVersion`, it never decreases. */
  get revision(): number {
    return this.epoch.offset + this.kube.version;
  }

  /**
   * A cluster taken over from operator 1.17 gets the controller's labels after an hour. Half of the seeds with a copy
   * start with that hour, so that a copy meets both states.
   */
  get hasWarmUpHour(): boolean {
    const { variants, seed } = this;
    return (
      variants.has('takeover') &&
      variants.has('copy') &&
      new SeededRandom(seed, 'first hour').nextBoolean(0.5)
    );
  }

  /** Searches both installations. */
  findOriginalOwner(clusterId: string): ObjectVersion | undefined {
    return this.#shared.histories.map(({ originalOwners }) => originalOwners.get(clusterId)).find(Boolean);
  }

  /** The object that has this UID, in either installation. */
  findObjectByUid(uid: string | undefined): ObjectVersion | undefined {
    return this.#shared.histories.map((history) => history.findLatestByUid(uid)).find(Boolean);
  }

  /** Every version of every object, in either installation. */
  listAllVersions(): ObjectVersion[] {
    return this.#shared.histories.flatMap(({ versions }) => versions);
  }

  createRng(streamName: string): SeededRandom {
    return new SeededRandom(this.seed, this.original ? `${streamName} of the copy` : streamName);
  }

  addTrace(actor: string, message: string): void {
    if (this.violation) return;
    const time = (this.clock.monotonic() / SECOND).toFixed(3).padStart(8);
    this.trace.push(`${time} ${`${actor}${this.original ? "'" : ''}`.padEnd(9)} ${message}`);
  }

  incrementCounter(message: string): void {
    this.tally[message] = (this.tally[message] ?? 0) + 1;
  }

  reportViolation(rule: SafetyRule, detail: string): void {
    this.addTrace('BROKEN', `${rule}: ${detail}`);
    this.#shared.violation ??= { rule, detail };
  }

  #startManager(version: string, rng: SeededRandom): ManagerSimulator {
    const runDuration = rng.pick([2, 2, 10, 25]) * SECOND;
    const manager = new ManagerSimulator({ clock: this.clock, random: rng.random, version, runDuration });
    manager.stopDuration = rng.pick([0, 3 * SECOND]);
    this.addTrace('seed', `has the variants: ${[...this.variants].join(', ') || 'none'}`);
    this.addTrace('manager', `is ${version}, and a run takes ${runDuration} ms`);
    return manager;
  }
}
