import { createHash } from 'node:crypto';
import type { Random } from '../../src/util/clock.ts';

type WeightedActions = readonly (readonly [weight: number, move: () => unknown])[];

/**
 * A seeded random number generator. Each `streamName` has an independent stream, so an extra request does not change
 * the users' actions.
 */
export class SeededRandom {
  #state: number;
  readonly #biases: number[] = [];

  constructor(seed: number, streamName: string) {
    this.#state = createHash('sha256').update(`${seed} ${streamName}`).digest().readUInt32BE() || 1;
  }

  /** Marsaglia's xorshift32. */
  readonly random: Random = () => {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return (this.#state >>> 0) / 2 ** 32;
  };

  nextBoolean(probability: number): boolean {
    return this.random() < probability;
  }

  /** `low` and `high` are inclusive. */
  nextInt(low: number, high: number): number {
    return low + Math.floor(this.random() * (high - low + 1));
  }

  pick<T>(choices: readonly [T, ...T[]]): T;
  pick<T>(choices: readonly T[]): T | undefined;
  pick<T>(choices: readonly T[]): T | undefined {
    return choices[this.nextInt(0, choices.length - 1)];
  }

  /**
   * Like `runWeightedAction`, but each weight is multiplied by a bias that is fixed for the seed. Unbiased weights
   * reach few edge cases.
   */
  runBiasedAction(actions: WeightedActions): void {
    this.runWeightedAction(
      actions.map(([weight, action], index) => [
        weight * (this.#biases[index] ??= this.pick([0.1, 1, 1, 5])),
        action,
      ]),
    );
  }

  /** Runs one of `actions`, chosen by weight. */
  runWeightedAction(actions: WeightedActions): void {
    let remainingWeight = this.random() * actions.reduce((sum, [weight]) => sum + weight, 0);
    actions.find(([weight]) => (remainingWeight -= weight) < 0)?.[1]();
  }
}
