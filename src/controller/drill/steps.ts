/**
 * The state machine of a running drill. Each step derives from status and observed state, never from memory, so it is
 * the same after a restart.
 *
 * Preparing -> Restoring -> Verifying -> (result) -> KeepingFailed -> CleaningUp. Restoring returns to Preparing if the
 * snapshot was purged.
 */
import { getCopyName } from '../../kinds/managerdrill/copy-rules.ts';
import type { CurrentDrill, ManagerDrill } from '../../kinds/managerdrill/schema.ts';
import { MANAGER_RESTORES, type ManagerRestore } from '../../kinds/managerrestore/schema.ts';
import { findCondition } from '../../status/conditions.ts';
import { formatDuration, formatTimestamp } from '../../util/time.ts';
import { buildDrillJob, buildDrillRestore } from './builders.ts';
import { type DrillStepInput, planCopy } from './copy.ts';
import {
  type DrillCluster,
  type DrillResource,
  type DrillStep,
  findKeptVolumes,
  findStaleResources,
  findTrueCondition,
  getDrillRestoreName,
  getJobName,
  getResetRecord,
  isCopyOf,
  isOfAttempt,
  type Job,
  type JobPurpose,
  JOBS,
} from './resources.ts';
import { describeDisplacedMember } from './scheduling.ts';
import {
  buildClusterNotFound,
  type DrillFailure,
  getClusterHost,
  getManagerClusterId,
  validateScratchCluster,
} from './scratch-validation.ts';
import {
  buildDrillResult,
  type DrillOutcome,
  getDrillTimeout,
  isDrillDue,
  parseValidDuration,
} from './status.ts';

export function startDrill({ metadata, spec: { scratch } }: ManagerDrill, now: number): CurrentDrill {
  return {
    phase: 'Preparing',
    startedAt: formatTimestamp(now),
    attempt: 1,
    scratch: scratch.clusterRef ?? { kind: 'ScyllaCluster', name: getCopyName(metadata.name) },
    resetCronJob: scratch.resetCronJob,
  };
}

const findRestore = ({ drill, current, observed }: DrillStepInput): ManagerRestore | undefined =>
  observed.restores.find(({ metadata }) => metadata.name === getDrillRestoreName(drill, current));

const findJob = ({ drill, current, observed }: DrillStepInput, purpose: JobPurpose): Job | undefined =>
  observed.jobs.find(({ metadata }) => metadata.name === getJobName(drill, current, purpose));

const transition = ({ current }: DrillStepInput, change: Partial<CurrentDrill>): DrillStep => ({
  current: { ...current, waitingFor: undefined, ...change },
});

const waitFor = (input: DrillStepInput, waitingFor: string): DrillStep => transition(input, { waitingFor });

function buildRemovalStep(input: DrillStepInput, remove: readonly DrillResource[]): DrillStep {
  const names = remove.slice(0, 3).map(({ resource, object }) => `${resource.kind} ${object.metadata.name}`);
  return { ...waitFor(input, `the deletion of ${names.join(', ')}`), remove };
}

/** The stale resources, without the reset Jobs that would show to others that the scratch cluster has restored data. */
function findRemovableResources(
  { drill, current, observed }: DrillStepInput,
  activeAttempt?: CurrentDrill,
): DrillResource[] {
  return findStaleResources(drill.metadata.name, observed, activeAttempt).filter(
    ({ object }) => !current.needsReset || !getResetRecord(object),
  );
}

function finishDrill(input: DrillStepInput, outcome: DrillOutcome): DrillStep {
  const { drill, current, now } = input;
  const keep = outcome.outcome === 'Failed' && drill.spec.keepFailedFor !== undefined;
  return {
    ...transition(input, { phase: keep ? 'KeepingFailed' : 'CleaningUp' }),
    result: buildDrillResult(drill, current, outcome, findRestore(input), now),
  };
}

export const failDrill = (input: DrillStepInput, { reason, message }: DrillFailure): DrillStep =>
  finishDrill(input, { outcome: 'Failed', reason, message });

const failAsInterrupted = (input: DrillStepInput, description: string): DrillStep =>
  failDrill(input, { reason: 'Interrupted', message: `${description} before the drill had a result` });

const buildCronJobNotFound = (name: string): DrillFailure => ({
  reason: 'CronJobNotFound',
  message: `there is no CronJob ${name} in this namespace`,
});

type JobState =
  | { readonly state: 'pending'; readonly step: DrillStep }
  | { readonly state: 'done' }
  | { readonly state: 'failed' | 'impossible'; readonly failure: DrillFailure };

function runJob(
  input: DrillStepInput,
  purpose: JobPurpose,
  template: string,
  scratch: DrillCluster,
  tag = '',
): JobState {
  const { drill, current, observed } = input;
  const name = getJobName(drill, current, purpose);
  const job = findJob(input, purpose);
  const waiting = waitFor(input, `Job ${name}`);
  if (!job) {
    const cronJob = observed.cronJobs.find(({ metadata }) => metadata.name === template);
    if (!cronJob) return { state: 'impossible', failure: buildCronJobNotFound(template) };
    const object = buildDrillJob(cronJob, drill, current, { purpose, host: getClusterHost(scratch), tag });
    return { state: 'pending', step: { ...waiting, create: { resource: JOBS, object } } };
  }
  if (findTrueCondition(job, 'Complete')) return { state: 'done' };
  const failed = findTrueCondition(job, 'Failed');
  if (!failed) return { state: 'pending', step: waiting };
  const message = `Job ${name}, from CronJob ${template}, failed: ${failed.message || 'see its log'}`;
  return {
    state: 'failed',
    failure: { reason: purpose === 'check' ? 'CheckFailed' : 'ResetFailed', message },
  };
}

/** Returns undefined once the copy is available. */
function prepareCopy(input: DrillStepInput, source: DrillCluster): DrillStep | undefined {
  const copy = planCopy(input, source);
  if (copy.state === 'available') return undefined;
  if (copy.state === 'failed') return failDrill(input, copy.failure);
  return { ...waitFor(input, copy.waitingFor), create: copy.create };
}

/** Undefined once the existing scratch cluster has been emptied. */
function prepareExisting(
  input: DrillStepInput,
  template: string,
  scratch: DrillCluster,
): DrillStep | undefined {
  const job = runJob(input, 'reset', template, scratch);
  if (job.state === 'done') return undefined;
  return job.state === 'pending' ? job.step : failDrill(input, job.failure);
}

function prepareScratch(input: DrillStepInput): DrillStep {
  const { drill, current, observed } = input;
  const { source, scratch, cronJobs } = observed;
  const { verifyCronJob } = drill.spec;
  const { resetCronJob } = current;
  if (findRestore(input)) return transition(input, { phase: 'Restoring' });
  if (!source) return failDrill(input, buildClusterNotFound(drill.spec.source.clusterRef));
  // Checked first, since creating the scratch cluster can take an hour.
  if (verifyCronJob && !cronJobs.some(({ metadata }) => metadata.name === verifyCronJob))
    return failDrill(input, buildCronJobNotFound(verifyCronJob));
  const staleResources = findRemovableResources(input, current);
  if (staleResources.length > 0) return buildRemovalStep(input, staleResources);

  const unready =
    resetCronJob && scratch ? prepareExisting(input, resetCronJob, scratch) : prepareCopy(input, source);
  return (
    unready ?? {
      ...transition(input, {
        needsReset: resetCronJob ? true : undefined,
        waitingFor: `ManagerRestore ${getDrillRestoreName(drill, current)}`,
      }),
      create: { resource: MANAGER_RESTORES, object: buildDrillRestore(drill, current) },
    }
  );
}

function handleFailedRestore(input: DrillStepInput, failure: DrillFailure): DrillStep {
  const { current, observed } = input;
  const retryDrill = (message: string, sourceId: string | undefined): DrillStep => ({
    ...transition(input, { phase: 'Preparing', attempt: current.attempt + 1, sourceId }),
    notice: { reason: 'DrillRetried', message },
  });
  if (failure.reason === 'SnapshotPurged')
    return retryDrill(
      'the snapshot was purged meanwhile, so the drill begins again with the latest',
      current.sourceId,
    );
  // A source that was created again has snapshots of two databases. The drill is about the one that runs now.
  const currentId = observed.source && getManagerClusterId(observed.source);
  if (failure.reason === 'AmbiguousSnapshot' && currentId && !current.sourceId)
    return retryDrill(
      `several snapshots fit, so the drill begins again with those of ID ${currentId}`,
      currentId,
    );
  return failDrill(input, failure);
}

function verifyRestore(input: DrillStepInput, scratch: DrillCluster, tag: string | undefined): DrillStep {
  const { verifyCronJob } = input.drill.spec;
  const passed = { outcome: 'Passed', reason: 'DrillPassed' } as const;
  if (!verifyCronJob)
    return finishDrill(input, { ...passed, message: `snapshot ${tag} was restored, and no check is set` });
  const exists = findJob(input, 'check') !== undefined;
  if (input.current.phase === 'Verifying' && !exists)
    return failAsInterrupted(input, "the check's Job was deleted");
  if (input.current.phase === 'Restoring' && exists) return transition(input, { phase: 'Verifying' });
  const job = runJob(input, 'check', verifyCronJob, scratch, tag);
  if (job.state === 'pending') return job.step;
  if (job.state === 'done')
    return finishDrill(input, {
      ...passed,
      check: 'Passed',
      message: `snapshot ${tag} was restored and passed the check`,
    });
  return finishDrill(input, {
    outcome: 'Failed',
    ...job.failure,
    check: job.state === 'failed' ? 'Failed' : undefined,
  });
}

function pollRestore(input: DrillStepInput): DrillStep {
  const { drill, current, observed } = input;
  const { scratch } = observed;
  const restore = findRestore(input);
  if (!restore) return failAsInterrupted(input, 'its ManagerRestore was deleted');
  const isOwnedCopy = (copy: DrillCluster): boolean =>
    isCopyOf(drill.metadata.name, copy) && isOfAttempt(copy, current);
  if (!scratch || (!current.resetCronJob && !isOwnedCopy(scratch)))
    return failAsInterrupted(input, 'the scratch cluster was deleted or taken over');
  const { phase, snapshot } = restore.status ?? {};
  const gap = snapshot?.selection?.coverage.gap;
  if (gap)
    return failDrill(input, {
      reason: 'IncompleteCoverage',
      message: `snapshot ${snapshot.tag} has only a part of the requested tables: ${gap}. Back them up, or leave them out in spec.keyspace`,
    });
  if (phase === 'Complete') return verifyRestore(input, scratch, snapshot?.tag);
  const state = findCondition(restore, 'Complete');
  if (phase === 'Failed' && state) return handleFailedRestore(input, state);
  if (state?.reason === 'ManagerTooOld') return failDrill(input, state);
  return waitFor(input, `ManagerRestore ${restore.metadata.name}${state ? `: ${state.message}` : ''}`);
}

/**
 * Returns the reason why the drill must give up its scratch cluster immediately. It is evaluated before every step, so
 * removing the scratch annotation protects a cluster, and a copy frees its resources when the source needs them.
 */
function checkScratch({ drill, current, observed }: DrillStepInput): DrillFailure | undefined {
  const { source, scratch, sourcePods } = observed;
  if (current.resetCronJob) return validateScratchCluster(current.scratch, scratch, source);
  if (!source || !scratch || !isCopyOf(drill.metadata.name, scratch)) return undefined;
  const displacedMember = describeDisplacedMember(source, sourcePods);
  if (!displacedMember) return undefined;
  return {
    reason: 'SourceUnschedulable',
    message: `the copy was deleted to free its resources, because ${displacedMember}`,
  };
}

function advanceActiveDrill(input: DrillStepInput): DrillStep {
  const { drill, current, now } = input;
  const failure = checkScratch(input);
  // `keepFailedFor` would keep a restore writing to a cluster that is no longer scratch, or keep the copy's resources.
  if (failure) return { ...failDrill(input, failure), ...transition(input, { phase: 'CleaningUp' }) };
  const step = current.phase === 'Preparing' ? prepareScratch(input) : pollRestore(input);
  const timeout = getDrillTimeout(drill);
  const changesPhase = step.current?.phase !== current.phase && step.current?.attempt === current.attempt;
  if (changesPhase || now < Date.parse(current.startedAt) + timeout) return step;
  const waiting = step.current?.waitingFor ?? 'another attempt';
  return failDrill(input, {
    reason: 'TimedOut',
    message: `after ${formatDuration(timeout)} it was still waiting for ${waiting}`,
  });
}

const getTimeSinceResult = ({ drill, now }: DrillStepInput): number =>
  now - Date.parse(drill.status?.results?.[0]?.finishedAt ?? '');

function retainFailedDrill(input: DrillStepInput): DrillStep {
  const { drill, now } = input;
  const keep =
    getTimeSinceResult(input) < parseValidDuration(drill.spec.keepFailedFor ?? '0s') &&
    !isDrillDue(drill, now) &&
    !checkScratch(input);
  return keep ? waitFor(input, 'the end of keepFailedFor') : transition(input, { phase: 'CleaningUp' });
}

/** Leaves no restored data in an existing scratch cluster. The next drill empties it again in any case. */
function clearScratch(input: DrillStepInput, template: string): DrillStep {
  const { drill, current, observed } = input;
  const done = transition(input, { needsReset: undefined });
  function abandonReset({ message }: Pick<DrillFailure, 'message'>): DrillStep {
    // The Jobs remain, and `planOrphanedData` retries or reports the reset.
    if (observed.jobs.some((job) => getResetRecord(job))) return { current: undefined };
    return {
      ...done,
      notice: {
        reason: 'ResetFailed',
        message: `the scratch cluster may still contain restored data: ${message}`,
      },
    };
  }
  const failure = checkScratch(input);
  if (failure || !observed.scratch) return abandonReset(failure ?? buildClusterNotFound(current.scratch));
  const job = runJob(input, 'clear', template, observed.scratch, drill.status?.results?.[0]?.snapshotTag);
  if (job.state !== 'pending') return job.state === 'done' ? done : abandonReset(job.failure);
  const late =
    getTimeSinceResult(input) > parseValidDuration(drill.spec.keepFailedFor ?? '0s') + getDrillTimeout(drill);
  return late && !job.step.create
    ? abandonReset({ message: 'the Job that empties it did not end in time' })
    : job.step;
}

function cleanUp(input: DrillStepInput): DrillStep {
  const { current } = input;
  const template = current.needsReset ? current.resetCronJob : undefined;
  const clearing = template && findJob(input, 'clear');
  const remaining = findRemovableResources(input).filter(({ object }) => object !== clearing);
  if (remaining.length > 0) return buildRemovalStep(input, remaining);
  return template ? clearScratch(input, template) : { current: undefined };
}

function advancePhase(input: DrillStepInput): DrillStep {
  switch (input.current.phase) {
    case 'Preparing':
    case 'Restoring':
    case 'Verifying':
      return advanceActiveDrill(input);
    case 'KeepingFailed':
      return retainFailedDrill(input);
    case 'CleaningUp':
      return cleanUp(input);
  }
}

export function computeNextStep(input: DrillStepInput): DrillStep {
  return { ...advancePhase(input), release: findKeptVolumes(input.drill.metadata.name, input.observed) };
}
