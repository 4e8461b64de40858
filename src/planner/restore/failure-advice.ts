/** What to do about a restore's failure that every retry would repeat. */
import type { PermanentRestoreFailure } from '../../model/index.ts';
import { formatRestoreCommand, toRestoreArguments } from '../../model/restore-commands.ts';
import type { RestorePlanContext } from './context.ts';

/** A sentence that ends with a command. A drill gets none, since it deletes its failed restore. */
export function getFailureAdvice(
  { builder, restore, record, input }: RestorePlanContext,
  failure: PermanentRestoreFailure | undefined,
): string | undefined {
  if (!failure || failure === 'snapshotNotFound') return undefined;
  const cluster = builder.owningCluster?.owner;
  if (restore.isDrill || !cluster || !restore.spec.known || !record.snapshot) return undefined;
  const { value: spec } = restore.spec;
  const remainingSteps = spec.steps.slice(record.steps.length - 1);
  const remaining = toRestoreArguments(
    cluster,
    input.observed.cluster?.id,
    { ...spec, steps: remainingSteps },
    record.snapshot,
  );
  return failure === 'methodUnsupported'
    ? `To let Manager choose a method that fits, run: ${formatRestoreCommand({ ...remaining, method: 'auto' })}`
    : `Every attempt would fail in this way. For the commands that fix it, run: ${formatRestoreCommand(remaining)} --dry-run`;
}
