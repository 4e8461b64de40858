/**
 * One seed of the `snapshots` variant: months of backups of one cluster, and then weeks in which its owners, an
 * administrator and the controller act. The wall clock jumps from each backup to the next, so a day costs a few polls.
 */
import { CONTROLLER_DESCRIPTORS } from '../../../src/cmd/options/plan.ts';
import type { ControllerSettings } from '../../../src/observer/settings.ts';
import type { LogFields } from '../../../src/util/log.ts';
import { DAY, MINUTE, SECOND } from '../../../src/util/time.ts';
import { getDefaultSettings } from '../../settings.ts';
import { CONTROLLER_NAMESPACE, type SimulationContext } from '../context.ts';
import { CrashingController } from '../crashing-controller.ts';
import { getClusterHost } from '../history.ts';
import type { SeededRandom } from '../seeded-random.ts';
import { SnapshotAdmin } from './admin.ts';
import { ObjectStore } from '../object-store.ts';
import { SnapshotOracle } from './oracle.ts';
import { RestoreUser } from './restores.ts';
import { BackupOwners } from './users.ts';

const STEP_COUNT = 14;
const HISTORY_DAYS = 125;
/** Covers the wait before a new process lists the bucket, and two polls. */
const REACTION_TIME = 3 * MINUTE;
const RESTART_DELAY = 10 * SECOND;
/** The long intervals save the work that does not affect snapshots. */
const SETTINGS: ControllerSettings = {
  ...getDefaultSettings(CONTROLLER_NAMESPACE),
  minWatchSeconds: DAY / SECOND,
  healthcheckInterval: DAY,
  scyllaClusterMode: 'manage',
  orphanGracePeriod: MINUTE,
  pollInterval: 80 * SECOND,
};

export class SnapshotScenario {
  readonly #context: SimulationContext;
  readonly #rng: SeededRandom;
  readonly #oracle: SnapshotOracle;
  readonly #owners: BackupOwners;
  readonly #restoreUser: RestoreUser;
  readonly #admin: SnapshotAdmin;
  readonly #controller: CrashingController;

  constructor(context: SimulationContext) {
    const objects = new ObjectStore(context);
    this.#context = context;
    this.#rng = context.createRng('steps');
    this.#oracle = new SnapshotOracle(context);
    this.#owners = new BackupOwners(context, this.#oracle, objects);
    this.#restoreUser = new RestoreUser(context, this.#oracle, objects);
    this.#admin = new SnapshotAdmin(context, this.#oracle);
    const log = (message: string, fields: LogFields = {}): void =>
      context.addTrace('daemon', `logs ${message} ${JSON.stringify(fields)}`);
    this.#controller = new CrashingController({
      kube: context.kube.createTransport(),
      manager: context.manager.createTransport(),
      clock: context.clock,
      rng: context.createRng('daemon'),
      settings: SETTINGS,
      controllerDescriptors: CONTROLLER_DESCRIPTORS,
      log: { debug: () => undefined, info: log, warn: log, error: log },
    });
    context.manager.onRequest(({ method, path }) => {
      const [, deletedId] = (method === 'DELETE' && /\/task\/backup\/(.*)/.exec(path)) || [];
      const series = this.#oracle.retentions.series.get(deletedId ?? '');
      if (series) series.isDeleted = true;
    });
  }

  async run(): Promise<void> {
    const [context, rng, owners] = [this.#context, this.#rng, this.#owners];
    // A long run is still in progress when the controller has reacted.
    context.manager.runDuration = rng.pick([20 * SECOND, 5 * MINUTE]);
    owners.populate();
    await this.#waitForReaction();
    await this.#stopController(HISTORY_DAYS * DAY);
    await this.#waitForReaction();
    for (let step = 0; step < STEP_COUNT && !context.violation; step++) {
      await this.#skipToNextRun();
      if (rng.nextBoolean(0.15)) this.#controller.callsUntilCrash = rng.nextInt(1, 15);
      this.#oracle.observeBackups();
      if (rng.nextBoolean(0.25)) owners.confirmRandomPurge();
      rng.runBiasedAction([
        [8, () => owners.performRandomAction()],
        [2, () => this.#admin.changeManager()],
        [1, () => this.#admin.changeDatabase(getClusterHost(owners.cluster))],
        [1, () => this.#restoreUser.performRandomAction(owners.cluster)],
        [3, () => undefined],
      ]);
      if (rng.nextBoolean(0.85)) await this.#waitForReaction();
      if (rng.nextBoolean(0.05)) await this.#uninstall();
    }
    // Whatever is protected by now must outlast the controller.
    await this.#stopController(35 * DAY);
  }

  /** Returns shortly after the next backup has started. A run that is in progress ends first. */
  async #skipToNextRun(): Promise<void> {
    const { clock, manager } = this.#context;
    const activations = this.#oracle
      .observeBackups()
      .flatMap(({ next_activation: time }) => (time ? Date.parse(time) - clock.now() : []));
    clock.skew(Math.max(Math.min(...activations, DAY) - SECOND, 0));
    manager.rescheduleTimers();
    await clock.advance(5 * SECOND);
  }

  /** Runs the controller until it has had `REACTION_TIME` without a crash. */
  async #waitForReaction(): Promise<void> {
    const controller = this.#controller;
    const { clock } = this.#context;
    await clock.advance(RESTART_DELAY);
    controller.callsUntilCrash = Infinity;
    if (!controller.isRunning) {
      this.#context.addTrace('daemon', 'starts');
      controller.start();
    }
    const knownHolds = this.#oracle.beginReaction();
    await clock.advance(REACTION_TIME);
    await this.#oracle.checkAfterReaction(knownHolds, controller.registry);
  }

  async #stopController(duration: number): Promise<void> {
    this.#context.addTrace('daemon', `is down for ${duration / DAY} days`);
    this.#controller.kill();
    await this.#context.clock.advance(duration);
  }

  /** Removes the controller, and half of the time its CRDs too, and installs it again days or weeks later. */
  async #uninstall(): Promise<void> {
    const deletesCrds = this.#rng.nextBoolean(0.5);
    this.#context.incrementCounter('uninstall');
    if (deletesCrds) {
      this.#restoreUser.deleteRestore();
      this.#owners.deleteCustomResources();
    }
    await this.#stopController(this.#rng.pick([2, 6, 40]) * DAY);
    if (deletesCrds) this.#owners.applyAll();
    await this.#waitForReaction();
  }
}
