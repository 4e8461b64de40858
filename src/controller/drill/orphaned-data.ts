/**
 * Empties the existing scratch cluster of a drill that was deleted while it ran, or that ended without emptying it. There
 * is no finalizer, and the CronJob may be deleted with the drill, so the record is the drill's reset Job: it has no
 * owner, names both clusters, and is the template of the Job that empties the cluster again. If that Job fails, both
 * remain, so that the alert survives a restart.
 */
import { buildRepeatedJob } from './builders.ts';
import type { DrillReader } from './reader.ts';
import {
  describeClearFailure,
  type DrillStep,
  findClearJob,
  findStaleResources,
  findTrueCondition,
  getClearJobName,
  getResetRecord,
  JOBS,
  type OwnedResources,
  type ResetFailure,
} from './resources.ts';
import { getClusterHost, validateScratchCluster } from './scratch-validation.ts';

export interface OrphanStep extends Pick<DrillStep, 'create' | 'remove'> {
  readonly failure?: ResetFailure;
}

/** The next step for the objects of `drill`, of which no attempt is in progress. Undefined if no data remains. */
export async function planOrphanedData(
  drill: string,
  owned: OwnedResources,
  reader: DrillReader,
  now: number,
): Promise<OrphanStep | undefined> {
  const resetJob = owned.jobs.find((job) => getResetRecord(job));
  const record = resetJob && getResetRecord(resetJob);
  if (!resetJob || !record) return undefined;
  const clearJob = findClearJob(resetJob, owned.jobs);
  const remove = findStaleResources(drill, owned).filter(
    ({ object }) => object !== resetJob && object !== clearJob,
  );
  if (remove.length > 0) return { remove };

  const finished = { remove: [{ resource: JOBS, object: resetJob }] };
  // Another drill empties the cluster itself, and must not lose its restore.
  if ((clearJob && findTrueCondition(clearJob, 'Complete')) || (await reader.findDrillUsing(record.scratch)))
    return finished;
  const [scratch, source] = await Promise.all([
    reader.getScratchCluster(record.scratch),
    reader.getCluster(record.source),
  ]);
  const refusal = validateScratchCluster(record.scratch, scratch, source);
  if (refusal || !scratch) return { ...finished, failure: refusal && { ...record, cause: refusal.message } };
  if (!clearJob)
    return {
      create: {
        resource: JOBS,
        object: buildRepeatedJob(resetJob, getClearJobName(resetJob), getClusterHost(scratch)),
      },
    };
  const cause = describeClearFailure(clearJob, now);
  return cause ? { failure: { ...record, cause } } : {};
}
