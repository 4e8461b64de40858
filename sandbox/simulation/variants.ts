/** Scenario variants that only some seeds enable, in addition to the edits and faults common to all seeds. */
import { SeededRandom } from './seeded-random.ts';

/** The probability of each variant. A seed may have several, or none. */
const VARIANT_PROBABILITIES = {
  /** Two shards split the clusters by a label, which users change. */
  shards: 0.15,
  /** scylla-operator 1.18 is installed at the start or during the scenario. */
  operator: 0.15,
  /** The Kubernetes cluster is copied, and the copy's controller uses the same Manager. */
  copy: 0.12,
  /** Operator 1.17 populated Manager before the first replica starts. */
  takeover: 0.12,
  /** Manager's clock is temporarily skewed, and the replicas' clocks differ. */
  skew: 0.15,
  /** etcd is restored from an earlier backup. */
  rollback: 0.15,
  /** Some stored ManagerTasks violate the CRD schema, or are nested thousands of levels deep. */
  malformed: 0.2,
  /** Manager temporarily returns empty cluster or task lists. */
  empty: 0.2,
  /** A ManagerPolicy gives tasks to the clusters that have its label. */
  policies: 0.2,
  /** ScyllaClusters have ManagerClusterConfigs, which may be paused, invalid or duplicated. */
  configs: 0.2,
  /** Backups fail from the start, and once they are overdue, users move some to a later time. */
  overdue: 0.04,
  /** Users suspend clusters for a time, by command and by annotation, and the daemon has downtime. */
  suspensions: 0.2,
  /** Another scenario, of months of backups, which checks every purge. It excludes the other variants. */
  snapshots: 0.2,
} as const;

export type ScenarioVariant = keyof typeof VARIANT_PROBABILITIES;
export const SCENARIO_VARIANTS = Object.keys(VARIANT_PROBABILITIES) as readonly ScenarioVariant[];

export function getSeedVariants(seed: number): ReadonlySet<ScenarioVariant> {
  const variants = new Set(
    SCENARIO_VARIANTS.filter((variant) =>
      new SeededRandom(seed, `twist ${variant}`).nextBoolean(VARIANT_PROBABILITIES[variant]),
    ),
  );
  if (variants.has('snapshots')) return new Set(['snapshots']);
  // A copy is most dangerous to clusters that only operator 1.17 has labelled.
  if (variants.has('copy') && new SeededRandom(seed, 'copy after a takeover').nextBoolean(0.2))
    variants.add('takeover');
  // A copied or rolled-back operator loses track of its own objects, which tests nothing in the controller.
  if (variants.has('copy') || variants.has('rollback')) variants.delete('operator');
  // The deadline of a suspension is defined only while all clocks agree.
  if (variants.has('skew')) variants.delete('suspensions');
  return variants;
}

/** Returns the first `count` seeds, starting at `first`, that have all of `variants`. */
export function findSeedsWithVariants(
  variants: readonly ScenarioVariant[],
  first: number,
  count: number,
): number[] {
  if (variants.includes('operator') && (variants.includes('copy') || variants.includes('rollback')))
    throw new Error('no seed has the operator together with a copy or a rollback');
  if (variants.includes('suspensions') && variants.includes('skew'))
    throw new Error('no seed has suspensions together with clock skew');
  if (variants.includes('snapshots') && variants.some((variant) => variant !== 'snapshots'))
    throw new Error('no seed has snapshots together with another variant');
  const seeds: number[] = [];
  for (let seed = first; seeds.length < count; seed++) {
    const seedVariants = getSeedVariants(seed);
    if (variants.every((variant) => seedVariants.has(variant))) seeds.push(seed);
  }
  return seeds;
}
