/** The progress of a restore over all of its steps. */
import { computeFraction } from '../tasktypes/run-progress.ts';
import type { RestoreStatus } from './types.ts';

/** After loading all data, Manager still has to repair the tables and to rebuild their views. */
const MAX_INCOMPLETE_PERCENT = 99;

/**
 * For a restore that is not complete. Only its last step counts: a schema step before it loads no table. Undefined if
 * Manager reported no progress for that step.
 */
export function computeRestorePercent({ restore, record, observed }: RestoreStatus): number | undefined {
  if (restore.spec.known && record.steps.length < restore.spec.value.steps.length) return 0;
  const { restored = 0, size = 0 } = observed?.restoreRun ?? {};
  const fraction = computeFraction(restored, size);
  return fraction && Math.min(MAX_INCOMPLETE_PERCENT, Math.floor(100 * fraction));
}
