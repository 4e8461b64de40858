/** A policy template's `tiers`, as the tasks and the minimum retention that the manual promises for them. */
import type { SeededRandom } from '../seeded-random.ts';
import { type BackupDeclaration, type TierCounts, UPPER_TIERS, type UpperTier } from './declarations.ts';

/** The fewest days that `count` consecutive intervals of a tier can span. */
const MIN_SPAN_DAYS: Readonly<Record<UpperTier, (count: number) => number>> = {
  weekly: (count) => 7 * count,
  monthly: (count) => 30 * count - 2,
  yearly: (count) => 365 * count,
};

export function pickTierCounts(rng: SeededRandom): TierCounts {
  const monthly = rng.nextBoolean(0.7) ? rng.nextInt(1, 4) : undefined;
  return {
    daily: rng.nextInt(1, 6),
    weekly: rng.nextBoolean(0.7) ? rng.nextInt(1, 8) : undefined,
    monthly,
    yearly: monthly && rng.nextBoolean(0.5) ? 1 : undefined,
  };
}

/** Returns one declaration for each task of `template`. Each upper tier is an owner of its own, as its child is. */
export function expandDeclaration(template: BackupDeclaration): BackupDeclaration[] {
  const { tiers, owner, name, mayCarryAge } = template;
  const toCountedTask = (retention: number): BackupDeclaration => ({
    ...template,
    retention,
    retentionDays: mayCarryAge ? retention : undefined,
  });
  if (!tiers) return [mayCarryAge && template.retention ? toCountedTask(template.retention) : template];
  const upperTasks = UPPER_TIERS.flatMap((tier) => {
    const count = tiers[tier];
    if (!count) return [];
    const retentionDays = MIN_SPAN_DAYS[tier](count);
    return { ...template, owner: `${owner}-${tier}`, name: `${name}-${tier}`, retentionDays };
  });
  return [toCountedTask(tiers.daily), ...upperTasks];
}
