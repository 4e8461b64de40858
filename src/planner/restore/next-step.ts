/**
 * Resolves a restore's snapshot, and starts its next step once the preconditions hold. They are checked in the order in
 * which they appear.
 */
import { isDeepStrictEqual } from 'node:util';
import { getTaskBuckets } from '../../backup/snapshot.ts';
import type {
  DesiredRestore,
  FoundSnapshot,
  ObservedTask,
  PlannedStep,
  RestoreOutcome,
  RestoreSpec,
  SearchFailureKind,
  SearchResult,
  TaskWrite,
} from '../../model/index.ts';
import { formatTaskTitle } from '../../model/names.ts';
import { formatTimestamp, SECOND } from '../../util/time.ts';
import { isSameObjectName, LABELS, parseOwnerLabel } from '../labels.ts';
import { checkVersionRequirements } from '../manager-version.ts';
import type { RestorePlanContext } from './context.ts';
import { buildStartCommand, describeUnfinished, isUnfinishedRestore } from './task-state.ts';
import { buildRestoreTask, checkClusterAvailable, planRestoreResume, planRestoreStart } from './writes.ts';

const SEARCH_FAILURE_OUTCOMES: Readonly<
  Record<SearchFailureKind, readonly [RestoreOutcome, advice: string]>
> = {
  none: ['SnapshotNotFound', 'The command `manager-controller snapshots` lists the available snapshots'],
  incomplete: ['SnapshotNotFound', 'Narrow keyspace, or set snapshotTag to restore one as it is'],
  ambiguous: ['AmbiguousSnapshot', 'Set snapshotTag to the intended snapshot'],
  shared: ['AmbiguousSnapshot', 'Choose another snapshot, or copy this one to a bucket of its own'],
  forbidden: ['WrongSource', "Have its owner add this namespace to the cluster's allowRestoreTo"],
  foreign: ['WrongSource', 'To restore it, set source.clusterId to its cluster ID'],
};

/**
 * Status can record a step but no snapshot, as when it was lost and the step was recovered from Manager's task. By
 * then `latest` may be another snapshot, such as one of the still empty tables. So the tag is taken from that task.
 */
function resolveSelector(
  context: RestorePlanContext,
  { selector }: RestoreSpec,
): RestoreSpec['selector'] | undefined {
  const [firstStep] = context.record.steps;
  if (!firstStep || selector.kind === 'tag') return selector;
  const tag = context.findTask(firstStep)?.properties.snapshot_tag;
  return typeof tag === 'string' ? { kind: 'tag', tag } : undefined;
}

/** Returns the search's result, once there is one. */
function requestSearch(context: RestorePlanContext, spec: RestoreSpec): SearchResult | undefined {
  const { builder, restore, input, record } = context;
  builder.searches.push(
    record.steps.length === 0
      ? restore
      : { ...restore, spec: { known: true, value: { ...spec, isSourceAccepted: true } } },
  );
  return input.searches?.get(restore.id);
}

/** Only a recorded snapshot is held, so a step in progress looks up one that status lacks. It continues regardless. */
export function recordSnapshotOfOpenStep(context: RestorePlanContext, spec: RestoreSpec): void {
  const selector = context.record.snapshot ? undefined : resolveSelector(context, spec);
  const result = selector && requestSearch(context, { ...spec, selector });
  if (result?.kind === 'found') context.updateRecord({ snapshot: result.snapshot });
}

/**
 * Resolves a restore's snapshot. The search is slow and runs outside the reconcile; this requests it and reads its
 * result. Returns undefined while the restore has to wait for the search, or if it has just failed for lack of a
 * snapshot.
 */
function resolveSnapshot(context: RestorePlanContext, spec: RestoreSpec): FoundSnapshot | undefined {
  const { builder, record } = context;
  if (record.snapshot) return record.snapshot;
  const selector = resolveSelector(context, spec);
  if (!selector) {
    const detail = 'neither status nor Manager records the snapshot tag of its schema step';
    context.finish(
      'SnapshotNotFound',
      `${detail}. Restore the tables with a new object that has snapshotTag`,
    );
    return undefined;
  }
  const result = requestSearch(context, { ...spec, selector });
  if (!result) {
    context.block({
      reason: 'FindingSnapshot',
      message: 'the snapshot search is in progress, and can take minutes',
    });
  } else if (result.kind === 'blocked') {
    context.block(result.blockingReason);
    builder.requeueAt(result.retryAt);
  } else if (result.kind === 'found') {
    context.updateRecord({ snapshot: result.snapshot });
  } else {
    const [reason, advice] = SEARCH_FAILURE_OUTCOMES[result.kind];
    context.finish(reason, `${result.message}. ${advice}`);
  }
  return context.record.snapshot;
}

/** The end of a rollout triggers no reconcile, so it is polled at this interval. */
const ROLLOUT_POLL_INTERVAL = 5 * SECOND;

/**
 * Ends a restore that has not begun by its `notAfter`. One that has begun continues, since a partial restore is
 * harmful.
 */
export function expireIfLate(context: RestorePlanContext, { notAfter }: RestoreSpec): boolean {
  if (notAfter === undefined || context.record.steps.length > 0) return false;
  const isLate = context.input.now > notAfter;
  if (isLate)
    context.finish(
      'Expired',
      `it had not started by notAfter (${formatTimestamp(notAfter)}), so it has expired`,
    );
  else context.builder.requeueAt(notAfter + 1);
  return isLate;
}

/**
 * Kubernetes drops status on create, so a finished restore that is applied again looks new. The task of an earlier
 * object of the same name shows that the step has run. Fail rather than wait: that task is the only evidence, and once
 * it is cleaned up a waiting restore would start.
 */
function failIfAlreadyRestored(
  context: RestorePlanContext,
  { selector, steps }: RestoreSpec,
  { content }: PlannedStep,
): boolean {
  const { restore, input, record } = context;
  // A recovery that starts over has the same name. Its schema step fails unless the restored keyspaces are gone.
  if (restore.isRecovery && steps[0]?.content === 'Schema') return false;
  const tag = selector.kind === 'tag' ? selector.tag : record.snapshot?.tag;
  const previousTasks = input.observed.tasks.filter(({ labels, properties }) => {
    const owner = parseOwnerLabel(labels);
    // Backups may have run since an earlier object of this name chose `latest`, so any tag that it restored counts.
    const sameSnapshot = selector.kind === 'latest' || properties.snapshot_tag === tag;
    return owner !== undefined && isSameObjectName(owner, restore.owner) && sameSnapshot;
  });
  const completedTask = previousTasks.find(
    ({ labels, lastSuccess, state }) =>
      labels[LABELS.restoreStep] === content && (lastSuccess !== undefined || state === 'DONE'),
  );
  // If the earlier object's restore is unfinished, this one completes it rather than repeats it, so it may proceed.
  if (!completedTask || previousTasks.some(isUnfinishedRestore)) return false;
  context.finish(
    'RestoreFailed',
    `an earlier ${restore.owner.kind} of this name restored ${String(completedTask.properties.snapshot_tag)}, in ${formatTaskTitle(completedTask)}. To restore again, use another name`,
  );
  return true;
}

/** An object that has created a task under its current UID has already passed this check. */
function canRunAsCopy(context: RestorePlanContext): boolean {
  const { copiedBy, owner } = context.restore;
  if (copiedBy === undefined || context.input.observed.tasks.some((task) => context.ownsTask(task)))
    return true;
  const explanation = `${copiedBy} recreated it from a backup of its namespace, so it may have run already. If so, delete it`;
  return context.requireConfirmation(`copy ${owner.uid}`, 'NeedsConfirmation', explanation);
}

/**
 * Nothing shows that a finished restore which is applied again has run, once its task is cleaned up. A schema step then
 * fails on the keyspaces that exist, but tables would be loaded again. A copy has been confirmed already.
 */
function canRunWithoutDeadline(
  context: RestorePlanContext,
  { steps, notAfter }: RestoreSpec,
  { tag, clusterId }: FoundSnapshot,
): boolean {
  const { restore, record } = context;
  const isExempt = record.steps.length > 0 || restore.copiedBy !== undefined;
  if (notAfter !== undefined || steps[0]?.content !== 'Tables' || isExempt) return true;
  const explanation = `it would load ${tag} of cluster ID ${clusterId} into existing tables, and has no notAfter, so it may be a finished restore that was applied again. If so, delete it`;
  return context.requireConfirmation(`no deadline ${restore.owner.uid}`, 'NeedsConfirmation', explanation);
}

/** A user who finished a step manually in Manager may also have run the remaining steps. */
function canContinueAfterManualResume(context: RestorePlanContext): boolean {
  const last = context.record.steps.at(-1);
  const explanation =
    'its schema step succeeded after the restore had failed, and the tables have not been started';
  return (
    !last?.resumedByHand ||
    context.requireConfirmation(`after ${last.taskId}`, 'NeedsConfirmation', explanation)
  );
}

function isRolloutComplete(context: RestorePlanContext): boolean {
  const { builder, input } = context;
  const explanation = 'the cluster reports that it is still rolling out, and a restore needs every node';
  if (
    !builder.owningCluster?.rollingOut ||
    context.requireConfirmation('rollout', 'ClusterNotReady', explanation)
  )
    return true;
  builder.requeueAt(input.now + ROLLOUT_POLL_INTERVAL);
  return false;
}

/** A restarted task keeps the tables of its first run, so it can be reused only for exactly the same scope. */
function canContinue({ restore }: RestorePlanContext, task: ObservedTask, desired: TaskWrite): boolean {
  const getScope = (item: TaskWrite): unknown[] => {
    const { snapshot_tag: tag, keyspace, dc_mapping: mapping } = item.properties;
    return [tag, keyspace ?? undefined, mapping ?? undefined, getTaskBuckets(item).sort()];
  };
  const isResumable = parseOwnerLabel(task.labels) !== undefined && task.lastSuccess === undefined;
  return isResumable && !restore.isDrill && isDeepStrictEqual(getScope(task), getScope(desired));
}

/** The tables exist, since their restore had begun, so a schema step that has not run is skipped. */
function adoptUnfinishedTask(
  context: RestorePlanContext,
  spec: RestoreSpec,
  task: ObservedTask,
  desired: TaskWrite,
): void {
  const { record, input } = context;
  const skippedSteps = spec.steps
    .slice(record.steps.length, -1)
    .map(({ content }) => ({ content, requestedAt: input.now, completedAt: input.now }));
  planRestoreResume(
    context,
    task,
    {
      ...desired,
      name: task.name,
      labels: { ...task.labels, ...desired.labels },
      schedule: { ...desired.schedule, startDate: task.schedule.startDate },
    },
    {
      before: [...record.steps, ...skippedSteps],
      content: 'Tables',
      why: `it finishes ${formatTaskTitle(task)}, which partially restored the same snapshot`,
    },
  );
}

function canLeaveUnfinished(context: RestorePlanContext, task: ObservedTask): boolean {
  const command = buildStartCommand(context.input.observed.cluster?.id, task);
  const explanation = `${describeUnfinished(task)}. Only ${formatTaskTitle(task)} can revert that, and this restore would not. To finish that task first, retry it or run: ${command}`;
  return context.requireConfirmation(`unfinished ${task.id}`, 'NeedsConfirmation', explanation);
}

/** `activeRestore` is the restore that precedes this one on the cluster, if any. */
export function startNextStep(
  context: RestorePlanContext,
  spec: RestoreSpec,
  next: PlannedStep,
  activeRestore: DesiredRestore | undefined,
): void {
  if (expireIfLate(context, spec) || failIfAlreadyRestored(context, spec, next) || !canRunAsCopy(context))
    return;
  const versionError = checkVersionRequirements(spec.needs, context.input.observed.version);
  if (versionError) return context.block(versionError);
  const snapshot = resolveSnapshot(context, spec);
  // A snapshot that is chosen by time has no tag until it is found, so the check for a repeat is made here.
  if (!snapshot || failIfAlreadyRestored(context, spec, next)) return;
  if (
    !canRunWithoutDeadline(context, spec, snapshot) ||
    !canContinueAfterManualResume(context) ||
    !isRolloutComplete(context) ||
    !checkClusterAvailable(context, activeRestore)
  )
    return;

  const tables = spec.steps.find(({ content }) => content === 'Tables');
  if (tables) {
    const desired = buildRestoreTask(context, spec, tables, snapshot);
    const unfinished = context.input.observed.tasks.filter(isUnfinishedRestore);
    const resumableTask = unfinished.find((task) => canContinue(context, task, desired));
    if (resumableTask) return adoptUnfinishedTask(context, spec, resumableTask, desired);
    if (!unfinished.every((task) => canLeaveUnfinished(context, task))) return;
  }
  planRestoreStart(context, buildRestoreTask(context, spec, next, snapshot), next);
}
