/**
 * Plans the clusters and tasks that nothing declares. One whose owner is confirmed missing is disabled immediately, and
 * its deletion policy applies after the grace period.
 */
import {
  type ActionTarget,
  type DeletionPolicy,
  type DesiredCluster,
  type Labels,
  type ObservedCluster,
  type ObservedTask,
  type OwnerRef,
  type PlanInput,
  STATE_CONFIG_MAP_NAME,
  type TombstoneRecord,
} from '../model/index.ts';
import { buildUndeclaredTarget, describeOwner } from '../model/names.ts';
import { getTaskType } from '../tasktypes/lookup.ts';
import { mayHoldSnapshotOf } from './holds/resolve.ts';
import {
  getDefaultClusterPolicy,
  getDefaultTaskPolicy,
  isInherited,
  LABELS,
  OPERATOR_OWNER,
  parseOwnerLabel,
  parsePolicyLabel,
} from './labels.ts';
import { isEntry, isEntryOf, type TaskMatching } from './matching.ts';
import type { PlanBuilder } from './plan-builder.ts';
import { isBackup } from './purge-gate.ts';
import { planDeregistration, planDisable, planQuiesce, planTaskRemoval } from './removal.ts';
import { describePartialRestore, isPartiallyRestored, isUnfinishedRestore } from './restore/state-machine.ts';
import { isRetiredCluster } from './retirement.ts';
import { isSnapshotTask } from './task-health.ts';
import { isOneShot, isRunning } from './task-schedule.ts';

interface OrphanedResource {
  readonly subject: ActionTarget;
  readonly owner: OwnerRef;
  readonly labels: Labels;
  readonly defaultPolicy: DeletionPolicy;
  /** The policy in the tombstone, which overrides the label. */
  readonly recordedPolicy: DeletionPolicy | undefined;
  /** It has a task that is still enabled. */
  readonly active: boolean;
}

/** Deleting such an object is the usual way to stop its run or to clean up after it. */
const isUrgent = (owner: OwnerRef, { traits }: PlanInput): boolean =>
  traits[owner.kind]?.deletionIsUrgent === true;

const mayCleanUp = (owner: OwnerRef, labels: Labels, input: PlanInput): boolean =>
  input.cleanUpOrphans &&
  (input.missing.get(owner.uid)?.seen === true || labels[LABELS.instance] === input.instance);

const getGracePeriodEnd = ({ since, unserved }: TombstoneRecord, { now, gracePeriod }: PlanInput): number =>
  (unserved ? now : since) + gracePeriod;

/** Adds a note if the orphan is skipped; otherwise returns its policy and whether the grace period has ended. */
function applyDeletionPolicy(
  builder: PlanBuilder,
  orphan: OrphanedResource,
  input: PlanInput,
): { policy: DeletionPolicy; due: boolean; why: string } | undefined {
  const { subject, owner, labels } = orphan;
  const record = input.missing.get(owner.uid);
  const labelPolicy = parsePolicyLabel(labels) ?? orphan.defaultPolicy;
  const recorded = orphan.recordedPolicy ?? labelPolicy;
  const optedOut = input.desired.desiredClusters.find(
    (desiredCluster) => desiredCluster.owner.uid === owner.uid,
  );
  // An object that has opted out still exists, and can change its policy.
  const policy = optedOut ? (optedOut.deletionPolicy ?? orphan.defaultPolicy) : recorded;
  const explanation = `${describeOwner(owner)} ${optedOut ? 'has opted out of registration' : 'no longer exists'}`;
  const needsCleanup = policy === 'Delete' || (policy === 'Disable' && orphan.active);

  if (!mayCleanUp(owner, labels, input)) {
    const cause = input.cleanUpOrphans
      ? 'this installation neither wrote it nor observed that change'
      : 'the orphans controller is disabled';
    if (needsCleanup)
      builder.addNote(subject, 'Leftover', `${explanation}, but ${cause}, so it is not modified`);
    if (record) builder.stillMissing.push(owner);
    return undefined;
  }
  // If the recorded policy differs from the label's, dropping the record would let the outdated label decide.
  if (needsCleanup || policy !== labelPolicy) builder.stillMissing.push(owner);
  // The state ConfigMap may be full or unreadable, and stopping this run must not wait for a tombstone.
  if (needsCleanup && isUrgent(owner, input) && (!record || record.hold === 'elsewhere'))
    return { policy, due: false, why: explanation };
  if (!needsCleanup || !record || record.hold === 'elsewhere' || policy !== recorded) return undefined;
  if (record.hold === 'braked') {
    const describeCommand = `kubectl -n ${input.stateNamespace} describe configmap ${STATE_CONFIG_MAP_NAME}`;
    builder.blockAction(subject, {
      reason: 'DeletionWithheld',
      message: `${explanation}, and the deletion circuit breaker is open. For the confirmation command, run: ${describeCommand}`,
    });
    return undefined;
  }

  const gracePeriodEnd = getGracePeriodEnd(record, input);
  if (policy === 'Delete' && input.now < gracePeriodEnd) {
    const message = `${explanation}, so it is removed from Manager at ${new Date(gracePeriodEnd).toISOString()}`;
    if (!isUrgent(owner, input)) builder.addNote(subject, 'Orphaned', message);
    builder.requeueAt(gracePeriodEnd);
  }
  return { policy, due: input.now >= gracePeriodEnd, why: explanation };
}

function planOrphanedTask(
  builder: PlanBuilder,
  subject: ActionTarget,
  task: ObservedTask,
  owner: OwnerRef,
  input: PlanInput,
): void {
  const defaultPolicy = isUnfinishedRestore(task) ? 'Disable' : getDefaultTaskPolicy(task.type);
  if (isPartiallyRestored(task) && !task.enabled)
    builder.addNote(subject, 'RestoreUnfinished', describePartialRestore(task, input));
  const ownerPolicy = input.missing.get(owner.uid)?.policy;
  // The tombstone of an object with entries has its cluster's policy, which defaults to Delete. That must not delete
  // its backups, so an entry is deleted only if its own label says Delete.
  const recordedPolicy =
    input.traits[owner.kind]?.manyTasks && ownerPolicy === 'Delete' ? undefined : ownerPolicy;
  const policy = recordedPolicy ?? parsePolicyLabel(task.labels) ?? defaultPolicy;
  const retired = !task.enabled && (policy === 'Disable' || (isUrgent(owner, input) && !isRunning(task)));
  builder.undeclaredTaskStates.set(
    task.id,
    policy === 'Retain' ? 'unmanaged' : retired ? 'retired' : 'orphaned',
  );
  const decision = applyDeletionPolicy(
    builder,
    { subject, owner, labels: task.labels, defaultPolicy, recordedPolicy, active: task.enabled },
    input,
  );
  if (!decision) return;
  if (decision.due) planTaskRemoval(builder, subject, task, decision.policy, decision.why, input);
  else if (getTaskType(task.type).stopsWithOwner) planQuiesce(builder, subject, task, decision.why, input);
  else planDisable(builder, subject, task, decision.why);
}

/** The object that declared this task alone, if that object is missing too. */
function findMissingOwner(task: ObservedTask, input: PlanInput): OwnerRef | undefined {
  const owner = parseOwnerLabel(task.labels);
  return owner && !input.traits[owner.kind]?.manyTasks && input.missing.has(owner.uid) ? owner : undefined;
}

/**
 * Sets `builder.deletedCluster` while a deletion that has stopped the cluster's backups is in its grace period. That
 * needs the tombstone, which the policy `Disable` alone would drop. Call it after the tasks have been planned.
 */
function trackStoppedBackups(
  builder: PlanBuilder,
  cluster: ObservedCluster,
  owner: OwnerRef,
  input: PlanInput,
): void {
  const record = input.missing.get(owner.uid);
  const isOptedOut = input.desired.desiredClusters.some((item) => item.owner.uid === owner.uid);
  if (isOptedOut || isRetiredCluster(cluster) || !mayCleanUp(owner, cluster.labels, input)) return;

  const backups = input.observed.tasks.filter((task) => isSnapshotTask(task) && !isOneShot(task.schedule));
  // For the backups that follow the cluster's own policy, `applyDeletionPolicy` keeps the tombstone until they stop.
  const isStopping = backups.some(
    (task) =>
      task.enabled &&
      findMissingOwner(task, input) &&
      builder.undeclaredTaskStates.get(task.id) === 'orphaned',
  );
  const isStopped = backups.length > 0 && backups.every(({ enabled }) => !enabled);
  const mayBeAccidental =
    record && !record.exempt && record.hold !== 'confirmed' && input.now < getGracePeriodEnd(record, input);
  const isReported = isStopped && mayBeAccidental;
  if ((isStopping || isReported) && !builder.stillMissing.includes(owner)) builder.stillMissing.push(owner);
  if (isReported && record.hold !== 'elsewhere') builder.deletedCluster = owner;
}

/**
 * Once a cluster's object is missing, a new, empty database may come up at the same address, and its backups under
 * this ID would purge the snapshots of the old one. So the tasks of objects that still exist are disabled too.
 * Where the database outlives its object, a task whose own object is also missing follows that object's policy.
 */
export function planOrphanedCluster(
  builder: PlanBuilder,
  cluster: ObservedCluster,
  owner: OwnerRef,
  input: PlanInput,
): void {
  const { tasks } = input.observed;
  const ownTasks = tasks.filter((task) =>
    input.traits[owner.kind]?.databaseDiesWithObject
      ? LABELS.owner in task.labels || isInherited(task)
      : LABELS.owner in task.labels && !findMissingOwner(task, input),
  );
  for (const task of tasks)
    builder.undeclaredTaskStates.set(task.id, ownTasks.includes(task) ? 'orphaned' : 'unmanaged');

  const subject = {
    id: cluster.id,
    title: `cluster ${JSON.stringify(cluster.name)}`,
    isCluster: true,
    owner: undefined,
    revision: '',
  };
  const defaultPolicy = getDefaultClusterPolicy(input.traits[owner.kind]);
  const active = ownTasks.some(({ enabled }) => enabled);
  const recordedPolicy = input.missing.get(owner.uid)?.policy;
  const decision = applyDeletionPolicy(
    builder,
    { subject, owner, labels: cluster.labels, defaultPolicy, recordedPolicy, active },
    input,
  );
  // Deregistering deletes every task. A database that outlives its object still needs the task of an unfinished
  // restore.
  const unfinishedRestore = input.traits[owner.kind]?.databaseDiesWithObject
    ? undefined
    : tasks.find(isUnfinishedRestore);
  if (decision?.due && decision.policy === 'Delete' && unfinishedRestore) {
    builder.blockAction(subject, {
      reason: 'DeletionWithheld',
      message: describePartialRestore(unfinishedRestore, input),
    });
  } else if (decision?.due && decision.policy === 'Delete') {
    const explanation = `${decision.why}; its snapshots stay under cluster ID ${cluster.id}`;
    if (planDeregistration(builder, subject, 'ClusterDeregistered', explanation, input)) return;
  }
  const plannedIds = new Set(builder.actions.map((action) => action.subject.id));
  for (const task of tasks.filter(({ id }) => !plannedIds.has(id))) {
    const taskOwner = findMissingOwner(task, input);
    if (decision && task.enabled && ownTasks.includes(task))
      planDisable(builder, buildUndeclaredTarget(task, undefined), task, decision.why);
    else if (taskOwner)
      planOrphanedTask(builder, buildUndeclaredTarget(task, undefined), task, taskOwner, input);
  }
  trackStoppedBackups(builder, cluster, owner, input);
}

function isPrunable(
  owningCluster: DesiredCluster,
  task: ObservedTask,
  { contested }: TaskMatching,
  { traits }: PlanInput,
): boolean {
  const isUnlabelled = !(OPERATOR_OWNER in task.labels) && !(LABELS.owner in task.labels);
  const managed = traits[owningCluster.owner.kind]?.manyTasks === true && owningCluster.mode === 'manage';
  return isUnlabelled && managed && getTaskType(task.type).prunable === true && !contested.has(task.id);
}

/** The tasks on one of our clusters that nothing declares. */
export function planUndeclaredTasks(
  builder: PlanBuilder,
  owningCluster: DesiredCluster,
  matching: TaskMatching,
  input: PlanInput,
): void {
  // A new restore can take over the task of a deleted one. That task still names its old owner, but is no orphan.
  const restoreTasks = new Set(builder.matches.values());
  for (const task of matching.unmatchedTasks.filter((item) => !restoreTasks.has(item))) {
    const subject = buildUndeclaredTarget(task, owningCluster.owner);
    const owner = parseOwnerLabel(task.labels);
    const sameOwnerTask = owningCluster.tasks.find(
      (desired) => desired.owner.uid === owner?.uid && matching.matches.has(desired.id),
    );

    if (owningCluster.mode === 'manage' && isEntryOf(owningCluster, task, input)) {
      const policy = owningCluster.deletionPolicy ?? getDefaultTaskPolicy(task.type);
      builder.undeclaredTaskStates.set(task.id, policy === 'Retain' ? 'unmanaged' : 'retired');
      planTaskRemoval(builder, subject, task, policy, 'the spec no longer declares it', input);
    } else if (owner && input.missing.has(owner.uid)) {
      planOrphanedTask(builder, subject, task, owner, input);
    } else if (sameOwnerTask && !isEntry(sameOwnerTask, input) && sameOwnerTask.spec.known) {
      // Manager rejects a duplicate task name, but the creation of a nameless task can take effect twice.
      builder.undeclaredTaskStates.set(task.id, 'retired');
      planDisable(builder, buildUndeclaredTarget(task, sameOwnerTask.owner), task, 'it is a duplicate task');
    } else if (input.pruneUnmanaged && isPrunable(owningCluster, task, matching, input)) {
      builder.undeclaredTaskStates.set(task.id, 'unmanaged');
      const explanation = 'it is unmanaged and --prune-unmanaged is set';
      const holdContext = { owningCluster, restoreRecords: builder.restores, input };
      if (isBackup(task) && mayHoldSnapshotOf(task.id, holdContext)) {
        const message = `${explanation}, but a legal or restore hold may need one of its snapshots`;
        builder.blockAction(subject, { reason: 'DeletionWithheld', message });
      } else planTaskRemoval(builder, subject, task, 'Delete', explanation, input);
    } else if (!owningCluster.restores.some((restore) => restore.owner.uid === owner?.uid)) {
      builder.undeclaredTaskStates.set(task.id, 'unmanaged');
      // The operator manages its own tasks, so they are counted but get no Event.
      if (!owner && owningCluster.mode === 'observe' && OPERATOR_OWNER in task.labels) continue;
      const explanation = owner
        ? `it was created for ${describeOwner(owner)}, which does not declare it on ${describeOwner(owningCluster.owner)}`
        : 'nothing declares it';
      builder.addNote(subject, 'Unmanaged', `${explanation}, so it is not modified`);
    }
  }
}
