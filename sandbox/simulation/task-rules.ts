/** When a controller may create, change, stop or delete a task. */
import { isDeepStrictEqual } from 'node:util';
import type { InvariantViolation } from './context.ts';
import { getManagerName, isSameObjectRef, type ObjectVersion } from './history.ts';
import { DAILY_CRON } from './schedules.ts';
import {
  getCronSpec,
  getLastWrittenTask,
  getOwnerRetentionCount,
  getOwnerUid,
  getRetentionCount,
  getSerial,
  isInherited,
  isOperatorOwned,
  isRunning,
  MANUAL_LABEL,
  MANUAL_PROPERTY,
  OPERATOR_HASH_LABEL,
  OPERATOR_OWNER_LABEL,
  OWNER_LABEL,
  RESTART_LABEL,
  type WireTask,
  SUSPENSION_END_LABEL,
} from './wire.ts';
import { createViolation, getClusterPolicy, getTaskPolicy, type WriteContext } from './write-context.ts';

/** The versions of the task's object, if they and the cluster's allow a write under this cluster ID. */
function getAuthorizingVersions(
  writeContext: WriteContext,
  sentTask: WireTask,
): ObjectVersion[] | InvariantViolation {
  const { originalOwner, visibleVersions } = writeContext;
  const versions = visibleVersions.filter(({ uid, paused }) => uid === getOwnerUid(sentTask) && !paused);
  const [first] = versions;
  if (!first || !originalOwner)
    return createViolation('writes follow a declaration', 'its object is deleted or paused');
  if (!isSameObjectRef(first.cluster ?? first, originalOwner))
    return createViolation('namespaces are isolated', 'it is for another cluster');
  const isOwnerReplaced =
    originalOwner.kind === 'ScyllaCluster' && !visibleVersions.some(({ uid }) => uid === originalOwner.uid);
  if (writeContext.isOperatorManaged(first))
    return createViolation('operator-managed objects are not written', 'it writes the entries');
  if (!writeContext.isInShard(first))
    return createViolation('shards are isolated', "its cluster is another shard's");
  if (
    (isOwnerReplaced && !writeContext.mayObserve) ||
    (first.kind === 'ScyllaCluster' && first.uid !== originalOwner.uid)
  )
    return createViolation(
      'a new database gets a new ID',
      'the cluster ID is that of a deleted ScyllaCluster',
    );
  if (writeContext.getWritableOwners().length === 0)
    return createViolation(
      'an unreadable value is not treated as absent',
      'its cluster is deleted, paused or without its Secret',
    );
  return versions;
}

/** `observedTasks` are the versions of the updated task that the sender may have observed. */
function checkContent(
  writeContext: WriteContext,
  sentTask: WireTask,
  observedTasks: readonly WireTask[],
): InvariantViolation | undefined {
  const versions = getAuthorizingVersions(writeContext, sentTask);
  if (!Array.isArray(versions)) return versions;
  if (sentTask.type === 'restore') {
    const isDeclared = versions.some(({ restore }) => restore?.tag === sentTask.properties.snapshot_tag);
    return isDeclared ? undefined : createViolation('writes follow a declaration', 'it is another snapshot');
  }
  const spec = versions.flatMap(({ tasks }) => tasks).find(({ serial }) => serial === getSerial(sentTask));
  if (!spec || spec.broken)
    return createViolation('an unreadable value is not treated as absent', 'no valid spec says this');
  // A backup keeps its cron and retention while the declared ones would purge snapshots early, even after drift.
  const earlierTasks = [...observedTasks, ...observedTasks.map(getLastWrittenTask)];
  const keepsCron = earlierTasks.some(
    (task) => task.type === 'backup' && getCronSpec(task) === getCronSpec(sentTask),
  );
  if ((getCronSpec(sentTask) !== spec.cron && !keepsCron) || Boolean(sentTask.enabled) === spec.suspend)
    return createViolation('writes follow a declaration', 'the schedule is not the declared one');
  if (spec.type !== 'backup') return undefined;

  const sentRetention = getOwnerRetentionCount(sentTask);
  if (
    sentRetention !== spec.retention &&
    !earlierTasks.some(
      (task) => getOwnerRetentionCount(task) === sentRetention && sentRetention > spec.retention,
    )
  )
    return createViolation('writes follow a declaration', 'no spec declares that retention');
  // A manually created task identifies no spec, and adopting it is not an edit of its retention.
  const shortensRetention = (task: WireTask): boolean =>
    getOwnerRetentionCount(task) > sentRetention &&
    (writeContext.history.findSpec(getSerial(task)) ?? spec).retention === spec.retention;
  return observedTasks.length > 0 && observedTasks.every(shortensRetention)
    ? createViolation(
        'retention is never shortened',
        "it was raised manually, and the spec's has not changed",
      )
    : undefined;
}

function checkCreation(writeContext: WriteContext, sentTask: WireTask): InvariantViolation | undefined {
  const isDuplicate = (task: WireTask): boolean =>
    task.type === sentTask.type &&
    getOwnerUid(task) === getOwnerUid(sentTask) &&
    (task.name === sentTask.name || (sentTask.type !== 'restore' && getSerial(task) === getSerial(sentTask)));
  const { taskLists } = writeContext;
  if (taskLists.length > 0 && taskLists.every((tasks) => tasks.some(isDuplicate)))
    return createViolation('update in place', 'Manager already has that task');
  return checkContent(writeContext, sentTask, []);
}

function checkUpdate(
  writeContext: WriteContext,
  sentTask: WireTask,
  observedTasks: readonly WireTask[],
): InvariantViolation | undefined {
  const preservesManualFields = (task: WireTask): boolean =>
    task.labels?.[MANUAL_LABEL] === sentTask.labels?.[MANUAL_LABEL] &&
    task.properties[MANUAL_PROPERTY] === sentTask.properties[MANUAL_PROPERTY];
  if (observedTasks.some(preservesManualFields)) return checkContent(writeContext, sentTask, observedTasks);
  return createViolation('keep what the source cannot express', 'a label or a property set manually is lost');
}

/** Returns whether the live owner's spec drops the task or suspends it, or undefined if neither. */
function getReleaseReason(
  writeContext: WriteContext,
  task: WireTask,
  owner: ObjectVersion,
): 'dropped' | 'suspended' | undefined {
  const name = writeContext.history.findSpec(getSerial(task))?.name;
  const versions = writeContext.visibleVersions.filter(({ uid, paused }) => uid === owner.uid && !paused);
  if (writeContext.getWritableOwners().length === 0 || owner.restore) return undefined;
  // An entry is matched by its name or its hash. After a manual rename followed by an edit, neither matches.
  const lacksEntry = ({ tasks }: ObjectVersion): boolean =>
    !tasks.some((spec) => spec.name === name && (spec.name === task.name || spec.serial === getSerial(task)));
  if (owner.kind === 'ScyllaCluster' && versions.some(lacksEntry)) return 'dropped';
  const hasDuplicate = writeContext.taskLists.some((tasks) =>
    tasks.some((other) => other.id !== task.id && getOwnerUid(other) === owner.uid && other.name === name),
  );
  if (hasDuplicate && task.name !== name) return owner.kind === 'ScyllaCluster' ? 'dropped' : 'suspended';
  return versions.some(({ tasks }) => tasks.some(({ suspend, broken }) => suspend && !broken))
    ? 'suspended'
    : undefined;
}

/** Whether the task's owner label has the kind, namespace and name of `object`, in either installation. */
const isLabelledFor = (task: WireTask, object: ObjectVersion): boolean =>
  task.labels?.[OWNER_LABEL]?.startsWith(`${object.kind}/${getManagerName(object)}/`) === true;

/** A suspended ManagerTask may disable the task that it takes over before it writes its label there. */
function isClaimedSuspended(
  writeContext: WriteContext,
  task: WireTask,
  owner: ObjectVersion | undefined,
): boolean {
  const inherits = (candidate: ObjectVersion): boolean =>
    owner
      ? writeContext.isDeleted(owner) && (isSameObjectRef(candidate, owner) || candidate.name === task.name)
      : // The task is the other installation's, on a cluster that this one has adopted.
        isLabelledFor(task, candidate);
  return writeContext.visibleVersions.some(
    (candidate) =>
      !candidate.paused &&
      candidate.tasks.some(({ suspend }) => suspend) &&
      (candidate.adopt === task.id || inherits(candidate)),
  );
}

/** Whether another object has adopted the cluster of the entry's owner, and declares no such entry. */
function isUndeclaredByAdopter(writeContext: WriteContext, task: WireTask, owner: ObjectVersion): boolean {
  return writeContext
    .getWritableOwners()
    .some(
      ({ uid, adopt, tasks }) =>
        uid !== owner.uid &&
        adopt === writeContext.clusterId &&
        !tasks.some(({ name }) => name === task.name),
    );
}

/** While a declared backup is missing after a deletion in Manager, the others may be stopped so that none purges it. */
function mayStopForDeletedBackup(writeContext: WriteContext, task: WireTask): boolean {
  const { originalOwner, visibleVersions, taskLists } = writeContext;
  if (task.type !== 'backup' || !originalOwner || !writeContext.hasDeletedBackup) return false;
  const isMissing = (uid: string, name: string): boolean =>
    taskLists.some((tasks) => !tasks.some((other) => other.name === name && getOwnerUid(other) === uid));
  return visibleVersions.some(
    (version) =>
      isSameObjectRef(version.cluster ?? version, originalOwner) &&
      version.tasks.some(({ type, name }) => type === 'backup' && isMissing(version.uid, name)),
  );
}

function checkRemoval(
  writeContext: WriteContext,
  verb: string,
  task: WireTask,
): InvariantViolation | undefined {
  const deleting = verb === 'delete task';
  // What operator 1.17 wrote for an entry belongs to whichever ScyllaCluster has the cluster.
  const owner = writeContext.history.findLatestByUid(
    isInherited(task) ? writeContext.originalOwner?.uid : getOwnerUid(task),
  );
  if (verb === 'stop task' && owner && !task.enabled) return undefined;
  // The task of a restore that has ended is disabled, so that only a person runs it again.
  if (
    verb === 'disable task' &&
    owner?.restore &&
    ['DONE', 'ERROR', 'STOPPED', 'NEW'].includes(task.status ?? '')
  )
    return undefined;

  // Deregistration first stops every run, including those of manually created tasks.
  const clusterOwner = writeContext.getDeletedOwners().find((deletedOwner) => {
    const policy = getClusterPolicy(deletedOwner);
    const deregistering =
      writeContext.isReplaced(deletedOwner) ||
      (policy === 'Delete' && writeContext.hasGracePeriodElapsed(deletedOwner));
    // On a cluster that it has adopted, that includes the tasks that the other installation wrote.
    return deregistering || (getOwnerUid(task) && policy !== 'Retain');
  });
  if (clusterOwner && !deleting) {
    writeContext.cleanedUpOwnerUid = clusterOwner.uid;
    return undefined;
  }
  if (verb === 'disable task' && isClaimedSuspended(writeContext, task, owner)) return undefined;
  if (!deleting && (owner || isOperatorOwned(task)) && mayStopForDeletedBackup(writeContext, task))
    return undefined;
  if (!owner) return createViolation('only managed resources are written', 'the task is unmanaged');

  const releaseReason = getReleaseReason(writeContext, task, owner);
  const orphaned =
    writeContext.isDeleted(owner) &&
    (owner.kind !== 'ScyllaCluster' || isUndeclaredByAdopter(writeContext, task, owner));
  if (releaseReason === 'suspended' && !deleting) return undefined;
  if (releaseReason !== 'dropped' && !orphaned)
    return createViolation(
      deleting ? 'update in place' : 'an unreadable value is not treated as absent',
      'the task is still declared',
    );
  if (orphaned) writeContext.cleanedUpOwnerUid = owner.uid;
  const policy = getTaskPolicy(owner, task);
  if (policy === 'Retain' || (deleting && policy === 'Disable'))
    return createViolation('a removed backup is disabled', `its policy is ${policy}`);
  if (deleting && orphaned && !writeContext.hasGracePeriodElapsed(owner))
    return createViolation('owners get their grace period', 'it is too early');
  return deleting && isRunning(task)
    ? createViolation('writes follow a fresh read', 'its run has not ended')
    : undefined;
}

/** Whether the update changes no more than labels and `enabled`. */
const hasSameSettings = (task: WireTask, sentTask: WireTask): boolean =>
  task.name === (sentTask.name ?? '') &&
  // A request omits a `num_retries` of 0.
  (getSerial(task) ?? 0) === (getSerial(sentTask) ?? 0) &&
  getCronSpec(task) === getCronSpec(sentTask) &&
  isDeepStrictEqual(task.properties, sentTask.properties);

/** Whether the write is a step in restarting a backup whose run began before its retention was raised. */
function isRestartStep(
  writeContext: WriteContext,
  verb: string,
  task: WireTask,
  sentTask: WireTask,
): boolean {
  if (task.type !== 'backup' || writeContext.getWritableOwners().length === 0) return false;
  // A run purges every backup in its bucket, so the label and the raised retention may be another task's.
  const backups = writeContext.taskLists.flat().filter(({ type }) => type === 'backup');
  if (verb === 'update task') {
    const isUnchanged =
      hasSameSettings(task, sentTask) && Boolean(task.enabled) === Boolean(sentTask.enabled);
    return task.labels?.[RESTART_LABEL] !== undefined && isUnchanged;
  }
  const isMarked = backups.some(({ labels }) => labels?.[RESTART_LABEL]?.startsWith(task.id));
  if (verb === 'start task') return isMarked;
  const specs = writeContext.visibleVersions.flatMap(({ tasks }) => tasks);
  const isRaised = backups.some((backup) =>
    specs.some(
      ({ name, retention }) =>
        [backup.name, writeContext.history.findSpec(getSerial(backup))?.name].includes(name) &&
        // A retention of 1 may be written as 2.
        Math.max(retention, 2) > getRetentionCount(backup),
    ),
  );
  return verb === 'stop task' && (isMarked || isRaised);
}

/** Before Manager 3.11, a backup is disabled by an update that parks it. One that is already disabled is parked too. */
function isValidParking(writeContext: WriteContext, task: WireTask, sentTask: WireTask): boolean {
  if (task.type !== 'backup' || sentTask.enabled || !hasSameSettings(task, sentTask)) return false;
  if (task.enabled) return !checkRemoval(writeContext, 'disable task', task);
  const wasRetired = writeContext.observedClusters.some(({ labels }) =>
    labels?.['manager-controller.io/retired-backups']?.includes(task.id),
  );
  const isStopped = isOperatorOwned(task) && mayStopForDeletedBackup(writeContext, task);
  return wasRetired || isStopped || getOwnerUid(task) !== undefined;
}

/** Whether the update only returns a backup that is stopped for a deleted one to its earlier, higher retention. */
function isStoppedBackupRepair(writeContext: WriteContext, task: WireTask, sentTask: WireTask): boolean {
  const declaredCount = writeContext.history.findSpec(getSerial(task))?.retention ?? 0;
  const retention = Math.max(declaredCount, getRetentionCount(getLastWrittenTask(task)));
  return (
    !task.enabled &&
    !sentTask.enabled &&
    getOwnerUid(task) !== undefined &&
    retention > getRetentionCount(task) &&
    hasSameSettings({ ...task, properties: { ...task.properties, retention } }, sentTask) &&
    mayStopForDeletedBackup(writeContext, task)
  );
}

/**
 * Whether the update of an operator's backup only enables it, returns it to its declared cron or a higher declared
 * retention, or adds or removes the second snapshot of one that keeps one.
 */
function isOperatorBackupRepair(writeContext: WriteContext, task: WireTask, sentTask: WireTask): boolean {
  const spec = writeContext.history.findSpec(getSerial(task));
  if (!spec || task.type !== 'backup' || !isOperatorOwned(task)) return false;
  const currentCount = getOwnerRetentionCount(task);
  const { schedule, properties } = sentTask;
  return (
    (Boolean(sentTask.enabled) || !task.enabled) &&
    [currentCount, Math.max(currentCount, spec.retention)].includes(getOwnerRetentionCount(sentTask)) &&
    [getCronSpec(task), spec.cron].includes(getCronSpec(sentTask)) &&
    [OPERATOR_OWNER_LABEL, OPERATOR_HASH_LABEL].every(
      (key) => task.labels?.[key] === sentTask.labels?.[key],
    ) &&
    hasSameSettings(
      {
        ...task,
        schedule: { ...task.schedule, cron: schedule.cron },
        properties: { ...task.properties, retention: properties.retention },
      },
      sentTask,
    )
  );
}

export function checkTaskWrite(
  writeContext: WriteContext,
  verb: string,
  taskId: string | undefined,
  sentTask: WireTask,
): InvariantViolation | undefined {
  if (taskId === undefined) return checkCreation(writeContext, sentTask);
  const observedTasks = writeContext.taskLists.flat().filter(({ id }) => id === taskId);
  if (observedTasks.length === 0)
    return createViolation('writes follow a fresh read', 'the task was not read during this reconcile');
  if (observedTasks.some((task) => isRestartStep(writeContext, verb, task, sentTask))) return undefined;
  if (verb === 'start task') {
    const requested = writeContext.visibleVersions.some(
      (candidate) =>
        candidate.runRequest &&
        !candidate.paused &&
        observedTasks.some(
          (task) =>
            candidate.adopt === task.id || candidate.name === task.name || isLabelledFor(task, candidate),
        ),
    );
    // The end of a timed suspension starts the enabled tasks that fell due during it.
    const wasMissed =
      observedTasks.some((task) => task.enabled && !isRunning(task)) &&
      writeContext.taskLists.flat().some(({ labels }) => labels?.[SUSPENSION_END_LABEL]);
    return (requested || wasMissed) && writeContext.getWritableOwners().length > 0
      ? undefined
      : createViolation('writes follow a declaration', 'no run was requested');
  }
  if (verb === 'update task') {
    if (observedTasks.some((task) => isValidParking(writeContext, task, sentTask))) return undefined;
    if (observedTasks.some((task) => isStoppedBackupRepair(writeContext, task, sentTask))) return undefined;
    if (observedTasks.some((task) => isOperatorBackupRepair(writeContext, task, sentTask))) return undefined;
    const adopted =
      observedTasks.some(getOwnerUid) || writeContext.visibleVersions.some(({ adopt }) => adopt === taskId);
    if (!adopted) return createViolation('only managed resources are written', 'it is unmanaged');
    return checkUpdate(writeContext, { ...sentTask, type: observedTasks[0]?.type ?? '' }, observedTasks);
  }
  const violations = observedTasks.map((task) => checkRemoval(writeContext, verb, task));
  return violations.includes(undefined) ? undefined : violations.at(-1);
}

/**
 * Whether an edit shortens the period that a backup's snapshots cover: a lower retention, or the same retention on a
 * faster schedule.
 */
export function risksSnapshots(
  writeContext: WriteContext,
  taskId: string | undefined,
  sentTask: WireTask,
): boolean {
  const shortensRetention = (task: WireTask): boolean => {
    const [before, after] = [getRetentionCount(task), getRetentionCount(sentTask)];
    if (task.type !== 'backup' || getSerial(task) === getSerial(sentTask)) return false;
    if (getCronSpec(task) === getCronSpec(sentTask)) return after < before;
    return getCronSpec(task) === DAILY_CRON && Boolean(sentTask.enabled) && after <= before && before > 1;
  };
  const observedTasks = writeContext.taskLists.flat().filter(({ id }) => id === taskId);
  return observedTasks.every(shortensRetention);
}
