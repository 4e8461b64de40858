/**
 * One seed: several minutes of edits and faults, then a fault-free phase in which the controllers must converge and
 * stop writing.
 */
import { createHash } from 'node:crypto';
import { HOUR, MINUTE, SECOND } from '../../src/util/time.ts';
import { ManagerAdmin } from './admin.ts';
import { SimulationContext, TIMING, type InvariantViolation } from './context.ts';
import { findDivergences } from './convergence.ts';
import { backUpEtcd, injectRandomFault } from './fault-injection.ts';
import { Installation } from './installation.ts';
import { MAX_FAULT_DELAY } from './network.ts';
import { seedOperatorState, SimulatedOperator } from './operator.ts';
import { checkRecoveryPoints } from './recovery-point-oracle.ts';
import { RunOracle } from './run-oracle.ts';
import { SnapshotScenario } from './snapshots/scenario.ts';
import { SuspensionScenario } from './suspensions.ts';

const STEP_COUNT = 40;
/** Covers a stalled watch, a leader change, the grace period and the maximum backoff, in sequence. */
const CONVERGENCE_TIMEOUT = 20 * MINUTE;
const IDLE_PERIOD = 3 * TIMING.poll;
/** Every cron except the daily one fires twice within four minutes, and the next poll observes the result. */
const OVERDUE_AFTER = 4 * MINUTE + TIMING.poll;

export interface SimulationResult {
  readonly seed: number;
  readonly violation: InvariantViolation | undefined;
  readonly tally: Readonly<Record<string, number>>;
  readonly trace: readonly string[];
  /** The SHA-256 of `trace`. */
  readonly digest: string;
}

class Scenario {
  readonly #context: SimulationContext;
  readonly #runOracle: RunOracle;
  readonly #installations: [original: Installation, ...copies: Installation[]];
  readonly #operator: SimulatedOperator;
  readonly #suspensions: SuspensionScenario;
  #rollBack: (() => void) | undefined;

  constructor(context: SimulationContext) {
    this.#context = context;
    this.#runOracle = new RunOracle(context);
    const original = new Installation(context, this.#runOracle);
    this.#installations = [original];
    this.#suspensions = new SuspensionScenario(original);
    this.#operator = new SimulatedOperator(context, this.#runOracle, original.networkState);
  }

  async runFaultPhase(): Promise<void> {
    const [context, installations] = [this.#context, this.#installations];
    const [original] = installations;
    const { variants } = context;
    const rng = context.createRng('steps');
    const faultRng = context.createRng('mishaps');
    const admin = new ManagerAdmin(context, this.#runOracle);
    // The rates vary by seed: constant faults would prevent the controllers from making progress.
    const faultRate = rng.pick([0.005, 0.02, 0.05]);
    const [faultWeight, adminWeight] = [rng.nextInt(1, 3), rng.nextInt(1, 4)];
    const massDeletion = rng.nextBoolean(0.06);
    const variantStep = rng.nextInt(1, STEP_COUNT / 2);
    // Most edits make the controller label an inherited cluster, so without the warm-up hour the copy precedes them.
    const copyStep = variants.has('takeover') && !context.hasWarmUpHour ? 0 : variantStep;
    const upgrades = variants.has('operator') && rng.nextBoolean(0.5);

    if (variants.has('operator') && !upgrades) this.#operator.install();
    await this.#startInstallation(massDeletion);
    original.networkState.faultRate = faultRate;
    for (let step = 0; step < STEP_COUNT && !context.violation; step++) {
      await context.clock.advance(rng.nextInt(0, rng.pick([50, 3 * SECOND, 30 * SECOND])));
      if (step === variantStep && upgrades) this.#operator.install();
      if (step === copyStep && variants.has('copy'))
        this.#copyInstallation().networkState.faultRate = faultRate;
      const installation = rng.pick(installations);
      rng.runWeightedAction([
        [6, () => installation.users.performRandomAction()],
        [adminWeight, () => admin.performRandomAction()],
        [faultWeight, () => injectRandomFault(installation, faultRng)],
        [variants.has('rollback') ? 1 : 0, () => this.#backUpOrRollBack()],
        [variants.has('operator') ? 0.5 : 0, () => this.#operator.resync()],
        [variants.has('suspensions') ? 3 : 0, () => this.#suspensions.performRandomAction()],
      ]);
    }
    if (massDeletion) original.users.deleteEverything();
    await context.clock.advance(rng.nextInt(0, 10 * SECOND));
    for (const { networkState } of installations) networkState.faultRate = 0;
    context.addTrace('fault', 'no new faults from here on');
    await context.clock.advance(MAX_FAULT_DELAY);
  }

  /** Returns once `IDLE_PERIOD` has passed with no divergence and no write. */
  async runConvergencePhase(): Promise<void> {
    const [context, installations] = [this.#context, this.#installations];
    const { clock } = context;
    // A delay may be measured from a status timestamp written by the other replica, and so be longer by their clock
    // skew.
    const deadline = clock.monotonic() + CONVERGENCE_TIMEOUT + Math.abs(context.replicaSkew);
    let convergedAt = Infinity;
    while (!context.violation) {
      const now = clock.monotonic();
      const [divergence] = installations.flatMap(
        (installation) => findDivergences(installation.context, this.#runOracle).next().value ?? [],
      );
      convergedAt = divergence === undefined ? Math.min(convergedAt, now) : Infinity;
      const last = this.#getLastWrite();
      if (now - Math.max(convergedAt, last.at) >= IDLE_PERIOD) {
        const hasUnreportedBackups = installations.some(
          ({ alertOracle }) => alertOracle.hasUnreportedBackups,
        );
        if (!hasUnreportedBackups && !this.#suspensions.hasPendingEnd) return;
      } else if (now >= deadline) {
        context.reportViolation(
          divergence ? 'it converges' : 'a converged state causes no writes',
          divergence ?? last.what,
        );
      }
      for (const { users } of installations) {
        users.confirmDeletions();
        if (divergence) users.confirmDeletedBackup();
      }
      this.#operator.resync();
      await clock.advance(TIMING.poll);
    }
  }

  /** Starts the first installation, without faults. */
  async #startInstallation(isMassDeletion: boolean): Promise<void> {
    const context = this.#context;
    const [original] = this.#installations;
    original.users.populate();
    if (isMassDeletion) original.users.createManyOwners();
    if (context.variants.has('takeover')) seedOperatorState(context, this.#runOracle);
    original.start();
    if (context.hasWarmUpHour) await context.clock.advance(HOUR + 3 * MINUTE);
    if (context.variants.has('overdue')) await this.#makeBackupsOverdue();
  }

  async #makeBackupsOverdue(): Promise<void> {
    const context = this.#context;
    const rng = context.createRng('overdue');
    context.addTrace('fault', 'every backup fails');
    const removeFailureRule = context.manager.failRuns(({ type }) => type === 'backup', 'disk full');
    await context.clock.advance(OVERDUE_AFTER);
    this.#installations[0].users.postponeBackups();
    if (rng.nextBoolean(0.5)) context.clock.after(rng.nextInt(0, 3 * MINUTE), removeFailureRule);
  }

  #copyInstallation(): Installation {
    const context = this.#context;
    context.addTrace('fault', 'the Kubernetes cluster is copied');
    context.incrementCounter('copy');
    const copy = new Installation(new SimulationContext(context.seed, context), this.#runOracle);
    copy.users.copyFrom(context);
    copy.start();
    this.#installations.push(copy);
    return copy;
  }

  #backUpOrRollBack(): void {
    const rollBack = this.#rollBack;
    this.#rollBack = rollBack ? undefined : backUpEtcd(this.#context, this.#installations[0].networkState);
    rollBack?.();
  }

  #getLastWrite(): { at: number; what: string } {
    return this.#installations
      .flatMap(({ oracle: { lastManagerWrite, lastKubeWrite } }) => {
        // A run changes the status of its task, whenever it happens.
        const isCausedByRun = lastKubeWrite.at - this.#runOracle.lastRunAt <= 2 * TIMING.poll;
        return isCausedByRun ? [lastManagerWrite] : [lastManagerWrite, lastKubeWrite];
      })
      .reduce((latest, write) => (write.at > latest.at ? write : latest));
  }
}

/** Run one seed at a time per thread: an unhandled rejection is attributed to the running scenario. */
export async function simulateSeed(seed: number): Promise<SimulationResult> {
  const context = new SimulationContext(seed);
  const onCrash = (error: unknown): void =>
    context.reportViolation(
      'the process survives',
      error instanceof Error ? `${error.stack}` : String(error),
    );
  process.on('unhandledRejection', onCrash);
  try {
    if (context.variants.has('snapshots')) {
      await new SnapshotScenario(context).run();
    } else {
      const scenario = new Scenario(context);
      await scenario.runFaultPhase();
      await scenario.runConvergencePhase();
      if (!context.violation) await checkRecoveryPoints(context);
    }
  } catch (error) {
    onCrash(error);
  } finally {
    process.off('unhandledRejection', onCrash);
  }
  const { violation, tally, trace } = context;
  return {
    seed,
    violation,
    tally,
    trace,
    digest: createHash('sha256').update(trace.join('\n')).digest('hex'),
  };
}
