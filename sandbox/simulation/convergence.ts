/**
 * The expected state of Manager and of every status once faults have stopped. It reads the servers, not the controller.
 */
import { CONFIG_MAPS } from '../../src/clientset/types.ts';
import { STATE_CONFIG_MAP_NAME } from '../../src/model/index.ts';
import { findConfigDivergences } from './config-rules.ts';
import { CONTROLLER_NAMESPACE, type SimulationContext } from './context.ts';
import {
  formatObjectRef,
  getClusterHost,
  getManagerName,
  isCluster,
  isSameObjectRef,
  type ObjectVersion,
  type TaskSpec,
} from './history.ts';
import { getResource, getSecretRef } from './manifests.ts';
import { findPolicyDivergences } from './policy-rules.ts';
import type { RunOracle } from './run-oracle.ts';
import { DAILY_CRON } from './schedules.ts';
import {
  type WireCluster,
  getCronSpec,
  getOwnerUid,
  getOwnerRetentionCount,
  getSerial,
  isInherited,
  isOperatorOwned,
  isRunning,
  isUnfinished,
  listManagerClusters,
  listManagerTasks,
  MANUAL_TOKEN,
  type WireTask,
  WRITTEN_FOR_LABEL,
} from './wire.ts';
import { getClusterPolicy, getTaskPolicy } from './write-context.ts';

interface ObjectStatus {
  readonly managerId?: string;
  readonly clusterId?: string;
  readonly taskId?: string;
  readonly phase?: string;
  readonly lastHandledRunRequest?: string;
  readonly observedGeneration?: number;
  readonly conditions?: readonly { type: string; status: string; reason: string; message: string }[];
  readonly backups?: readonly { name: string; id?: string; error?: string }[];
  readonly repairs?: ObjectStatus['backups'];
}

type Divergences = Generator<string, void, void>;

const isOperatorManaged = ({ history }: SimulationContext, { kind }: ObjectVersion): boolean =>
  kind === 'ScyllaCluster' && history.isOperatorInstalled;

function readStatus(
  { kube }: SimulationContext,
  object: ObjectVersion,
): ObjectStatus & { readonly current: boolean } {
  const stored = kube.get(getResource(object), object.namespace, object.name);
  const { status = {} } = stored as { status?: ObjectStatus };
  return { ...status, current: status.observedGeneration === stored?.metadata.generation };
}

function* checkReadiness(context: SimulationContext, object: ObjectVersion, ready: boolean): Divergences {
  if (object.kind === 'ScyllaCluster' || object.kind === 'ManagerRestore') return;
  const { conditions, current } = readStatus(context, object);
  const condition = conditions?.find(({ type }) => type === 'Ready');
  if (!current || condition?.status !== (ready ? 'True' : 'False'))
    yield `${formatObjectRef(object)} should ${ready ? '' : 'not '}be Ready, and has ${JSON.stringify(condition)}`;
}

function* checkDeclaredTask(
  context: SimulationContext,
  owner: ObjectVersion,
  spec: TaskSpec,
  tasks: WireTask[],
  suspended: boolean,
): Divergences {
  const title = `${spec.name} of ${formatObjectRef(owner)}`;
  const status = readStatus(context, owner);
  const entry = status[`${spec.type}s`]?.find(({ name }) => name === spec.name);
  const task = tasks.find(({ name }) => name === spec.name);
  const isNameInUse =
    task && ((!getOwnerUid(task) && owner.adopt !== task.id) || isNameOnlyMatch(task, owner, tasks));
  if (
    spec.broken ||
    isNameInUse ||
    (suspended && !tasks.some((candidate) => getSerial(candidate) === spec.serial))
  ) {
    if (owner.kind === 'ScyllaCluster' && !entry?.error) yield `${title} shows no error`;
    if (!suspended || spec.broken) yield* checkReadiness(context, owner, false);
    return;
  }
  if (!task) return yield `${title} is not in Manager`;
  // Any update cancels a pending retry, so an update of only the owner label may be deferred.
  const labelOwner = context.findObjectByUid(getOwnerUid(task));
  const isRelabelDeferred =
    task.retry &&
    labelOwner &&
    (getTaskPolicy(labelOwner, task) !== 'Delete' || getTaskPolicy(owner, task) === 'Delete');
  // The user confirms no purge but that of a deleted backup, so a faster cron and the run of a suspended backup stay blocked.
  const blockingMessage =
    entry?.error ?? status.conditions?.find(({ type }) => type === 'Ready')?.message ?? '';
  const awaitsConfirmation = spec.type === 'backup' && blockingMessage.includes('confirm-purge=');
  const isCronBlocked =
    awaitsConfirmation &&
    spec.cron !== DAILY_CRON &&
    getCronSpec(task) !== spec.cron &&
    task.status !== 'NEW';
  const isRunPending = owner.runRequest !== undefined && status.lastHandledRunRequest !== owner.runRequest;
  const isRunBlocked = awaitsConfirmation && isRunPending && spec.suspend === true;
  const matches =
    (labelOwner?.uid === owner.uid || isInherited(task) || isRelabelDeferred) &&
    getSerial(task) === spec.serial &&
    (getCronSpec(task) === spec.cron || isCronBlocked) &&
    Boolean(task.enabled) !== spec.suspend &&
    (spec.type !== 'backup' || getOwnerRetentionCount(task) >= spec.retention);
  if (!matches) yield `${title} differs from task ${JSON.stringify(task)}`;
  if ((entry?.id ?? status.taskId) !== task.id) yield `the status of ${title} does not name task ${task.id}`;
  if (!suspended && isRunPending && !isRunBlocked) yield `the run requested of ${title} has not started`;
  const isRetentionRaised = spec.type === 'backup' && getOwnerRetentionCount(task) > spec.retention;
  // Operator 1.17 does not record the declared retention, so for its tasks the controller must assume that it was
  // raised manually.
  const { manualRetentionIds, manuallyCreatedIds } = context.history;
  // The ScyllaCluster CRD fills in a retention of 3, so that value lowers nothing.
  const mayBeUnset = owner.kind === 'ScyllaCluster' && spec.retention === 3;
  const isKeptFromEarlierSpec = context
    .listAllVersions()
    .some(
      ({ uid, tasks: specs }) =>
        (uid !== owner.uid || mayBeUnset) &&
        specs.some(({ name, retention }) => name === spec.name && retention === getOwnerRetentionCount(task)),
    );
  if (
    isRetentionRaised &&
    !isKeptFromEarlierSpec &&
    !manualRetentionIds.has(task.id) &&
    !manuallyCreatedIds.has(task.id) &&
    !task.labels?.[WRITTEN_FOR_LABEL]
  )
    yield `${title} keeps ${getOwnerRetentionCount(task)} snapshots, which no spec declares`;
  const isBlocked = isRetentionRaised || isCronBlocked || isRunBlocked;
  if (entry && Boolean(entry.error) !== isBlocked) yield `${title} has the error ${entry.error}`;
  if (!suspended) yield* checkReadiness(context, owner, !isBlocked);
}

/** Whether `task` matches only by name, while the ManagerTask owns another task with a different name. */
const isNameOnlyMatch = (task: WireTask, owner: ObjectVersion, tasks: WireTask[]): boolean =>
  owner.kind === 'ManagerTask' &&
  getOwnerUid(task) !== owner.uid &&
  tasks.some((candidate) => getOwnerUid(candidate) === owner.uid);

function* checkUndeclaredTask(
  context: SimulationContext,
  task: WireTask,
  clusterOwner: ObjectVersion,
): Divergences {
  const { history } = context;
  const owner = isInherited(task) ? clusterOwner : history.findLatestByUid(getOwnerUid(task));
  if (!owner || isOperatorManaged(context, owner)) return;
  const isOwnerDeleted = history.deletedAt.has(owner.uid);
  const name = history.findSpec(getSerial(task))?.name;
  const isStillDeclared = owner.tasks.some(
    (spec) => spec.name === task.name || (spec.broken && spec.name === name),
  );
  if (!isOwnerDeleted && (isStillDeclared || owner.paused || owner.restore)) return;
  // A ManagerTask that has adopted the task, or still may, is responsible for it.
  const mayBeAdopted = history
    .listLive()
    .some(
      (candidate) =>
        isSameObjectRef(candidate, owner) && (candidate.paused || candidate.tasks[0]?.broken || task.retry),
    );
  const keepsOtherName =
    !isOwnerDeleted && owner.kind === 'ManagerTask' && readStatus(context, owner).taskId === task.id;
  if ((isOwnerDeleted && mayBeAdopted) || keepsOtherName) return;
  // A partially completed table restore keeps its task. The scenarios in restores/ check that.
  const isReleased = isOwnerDeleted || owner.kind === 'ScyllaCluster';
  const policy = isReleased && !isUnfinished(task) ? getTaskPolicy(owner, task) : 'Disable';
  if (policy === 'Delete' || (policy === 'Disable' && task.enabled))
    yield `${task.name} (${task.id}) is declared no more, and its policy ${policy} has not been applied`;
}

/** A table restore does not start without a run request while another is partially completed. */
const needsManualAction = ({ uid, restore: restoreSpec }: ObjectVersion, tasks: WireTask[]): boolean =>
  restoreSpec?.content !== 'Schema' &&
  tasks.some((task) => isUnfinished(task) && !isRunning(task) && getOwnerUid(task) !== uid);

/** A restore fails when its target is deleted. If its schema step then succeeds, the tables need a confirmation. */
function isWaitingAfterTargetDeletion(context: SimulationContext, object: ObjectVersion): boolean {
  const { versions, deletedAt } = context.history;
  const createdAt = versions.find(({ uid }) => uid === object.uid)?.since ?? Infinity;
  const wasTargetDeleted = versions.some(
    (target) =>
      isSameObjectRef(object.cluster, target) && deletedAt.has(target.uid) && target.until > createdAt,
  );
  const { conditions = [] } = readStatus(context, object);
  return wasTargetDeleted && conditions.some(({ reason }) => reason === 'NeedsConfirmation');
}

function* checkRestore(
  context: SimulationContext,
  runOracle: RunOracle,
  object: ObjectVersion,
  idle: boolean,
): Divergences {
  const { phase } = readStatus(context, object);
  const { tag, content = '' } = object.restore ?? {};
  const restored = content.split('And').every((step) => runOracle.completedSteps.has(`${tag} ${step}`));
  if (phase === 'Complete' && !restored)
    yield `${formatObjectRef(object)} is Complete, and Manager has not done it`;
  if (idle && phase !== 'Complete' && phase !== 'Failed' && !isWaitingAfterTargetDeletion(context, object))
    yield `${formatObjectRef(object)} is still ${phase}`;
}

/** Whether `cluster` is owned by an object created after `object`, which a rollback has restored. */
function isOwnedBySuccessor(
  { history }: SimulationContext,
  object: ObjectVersion,
  cluster: WireCluster,
): boolean {
  const getCreationIndex = (uid: string | undefined): number =>
    history.versions.findIndex((candidate) => candidate.uid === uid);
  return getCreationIndex(getOwnerUid(cluster)) > getCreationIndex(object.uid);
}

/** Whether a controller observed the deletion of `ownerUid`, and its tombstone is still in the state ConfigMap. */
function isDeletionRecorded({ kube }: SimulationContext, ownerUid: string | undefined): boolean {
  const { data = {} } = kube.get(CONFIG_MAPS, CONTROLLER_NAMESPACE, STATE_CONFIG_MAP_NAME) ?? {};
  return Object.entries(data)
    .filter(([key]) => key.startsWith('missing-owners'))
    .flatMap(([, text]) => (JSON.parse(text) as { owners: { uid: string; seen?: boolean }[] }).owners)
    .some(({ uid, seen }) => uid === ownerUid && seen);
}

function* checkDeclaredCluster(
  context: SimulationContext,
  runOracle: RunOracle,
  object: ObjectVersion,
  clusters: WireCluster[],
): Divergences {
  const { history, manager } = context;
  const token = history.findLive(getSecretRef(object))?.token;
  const clusterByName = clusters.find(({ name }) => name === getManagerName(object));
  const ownedCluster = clusters.find((cluster) => getOwnerUid(cluster) === object.uid);
  if (history.isWriteBlocked(object)) return;
  if (isOperatorManaged(context, object))
    return yield* checkOperatorManagedCluster(context, runOracle, object, clusterByName);
  // Unless an object of this installation owns the cluster, it was created manually or belongs to the other
  // installation.
  if (
    !token ||
    object.crossNamespaceClaim ||
    (clusterByName && !history.findLatestByUid(getOwnerUid(clusterByName)))
  )
    return yield* checkReadiness(context, object, false);
  // An adoption applies once, so a user must request it again. Only a user can choose between two registrations.
  if (
    clusterByName &&
    isOwnedBySuccessor(context, object, clusterByName) &&
    (ownedCluster || object.adopt === clusterByName.id)
  )
    return yield* checkReadiness(context, object, false);
  // After a manual token change, the hash no longer proves that operator 1.17 wrote the earlier cluster. Without a record
  // of its owner's deletion, the object may be in a copy, since the scenario never replaces the nodes.
  if (
    clusterByName &&
    getOwnerUid(clusterByName) !== object.uid &&
    isInherited(clusterByName) &&
    (clusterByName.auth_token === MANUAL_TOKEN || !isDeletionRecorded(context, getOwnerUid(clusterByName)))
  )
    return;
  if (!clusterByName || getOwnerUid(clusterByName) !== object.uid)
    return yield `${formatObjectRef(object)} is not registered${ownedCluster ? ` but as ${ownedCluster.name}` : ''}`;

  const suspended = manager.call('GET', `/cluster/${clusterByName.id}/suspended`) === true;
  // A later owner treats an earlier owner's settings as manual changes.
  const previousOwners = history.versions.filter(
    (candidate) => isSameObjectRef(candidate, object) && candidate.uid !== object.uid,
  );
  const adopted = object.adopt === clusterByName.id;
  const inherited = adopted || previousOwners.some(({ suspend }) => suspend);
  const password = manager.getCredentials(clusterByName.id).cql?.password;
  const allowsAnyLogin =
    object.kind === 'ScyllaCluster' || adopted || previousOwners.some(({ login }) => login);
  if (object.login ? password !== token : password && !allowsAnyLogin)
    yield `${formatObjectRef(object)} has the wrong login`;
  if (suspended !== Boolean(object.suspend) && !(suspended && inherited))
    yield `${formatObjectRef(object)} is ${suspended ? '' : 'not '}suspended`;
  if (clusterByName.auth_token !== token || clusterByName.host !== getClusterHost(object))
    yield `${formatObjectRef(object)} has the wrong token or host`;
  const { managerId, clusterId } = readStatus(context, object);
  if ((managerId ?? clusterId) !== clusterByName.id)
    yield `the status of ${formatObjectRef(object)} does not name ${clusterByName.id}`;
  yield* checkReadiness(context, object, true);
  yield* checkClusterTasks(context, runOracle, object, clusterByName, suspended);
}

/** The operator manages the registration, the entries and the status. The controller manages the rest. */
function* checkOperatorManagedCluster(
  context: SimulationContext,
  runOracle: RunOracle,
  object: ObjectVersion,
  clusterByName: WireCluster | undefined,
): Divergences {
  if (!clusterByName || !isOperatorOwned(clusterByName)) return;
  yield* checkClusterTasks(context, runOracle, object, clusterByName, false);
  if (object.paused) return;
  for (const task of listManagerTasks(context.manager, clusterByName).filter(isOperatorOwned)) {
    const spec = object.tasks.find(({ name, serial }) => name === task.name && serial === getSerial(task));
    if (spec?.type === 'backup' && !spec.broken && getOwnerRetentionCount(task) < spec.retention)
      yield `the operator's backup ${task.name} (${task.id}) keeps fewer than ${spec.retention} snapshots`;
  }
}

function* checkClusterTasks(
  context: SimulationContext,
  runOracle: RunOracle,
  object: ObjectVersion,
  clusterByName: WireCluster,
  suspended: boolean,
): Divergences {
  const { history, manager } = context;
  const attached = history
    .listLive()
    .filter(({ cluster, token }) => !token && isSameObjectRef(cluster, object));
  const tasks = listManagerTasks(manager, clusterByName);
  // Manager's second retry of a restore occurs after the convergence timeout.
  const retrying = tasks.some(({ type, retry }) => type === 'restore' && retry);
  const idle =
    !suspended && !retrying && !attached.some((candidate) => candidate.restore && candidate.paused);
  for (const owner of [object, ...attached].filter(
    (candidate) => !candidate.paused && !isOperatorManaged(context, candidate),
  )) {
    for (const spec of owner.tasks) yield* checkDeclaredTask(context, owner, spec, tasks, suspended);
    if (owner.restore)
      yield* checkRestore(context, runOracle, owner, idle && !needsManualAction(owner, tasks));
  }
  for (const task of tasks) yield* checkUndeclaredTask(context, task, object);
}

function* checkRegisteredCluster(context: SimulationContext, cluster: WireCluster): Divergences {
  const { history, manager } = context;
  const owner = history.findLatestByUid(getOwnerUid(cluster));
  if (!owner || isOperatorManaged(context, owner)) return;
  const successor = history.findLive(owner);
  const isBlocked =
    successor && (history.isWriteBlocked(successor) || !history.findLive(getSecretRef(owner)));
  // If the controller missed the deletion, a cluster with only operator 1.17's labels is a foreign orphan.
  if (isInherited(cluster) && successor?.uid !== owner.uid) return;
  if (isBlocked || (successor && cluster.name === getManagerName(owner))) return;
  const title = `${cluster.name} (${cluster.id}) of ${formatObjectRef(owner)}`;
  const active = listManagerTasks(manager, cluster).filter((task) => {
    const taskOwner = history.findLatestByUid(getOwnerUid(task));
    const retained =
      taskOwner &&
      taskOwner !== owner &&
      history.deletedAt.has(taskOwner.uid) &&
      taskOwner.policy === 'Retain';
    return taskOwner && !retained && (task.enabled || isRunning(task));
  });
  if (successor?.uid === owner.uid) {
    const clusterByName = listManagerClusters(manager).find(({ name }) => name === getManagerName(owner));
    const nameIsTaken =
      clusterByName &&
      (!history.findLatestByUid(getOwnerUid(clusterByName)) ||
        isOwnedBySuccessor(context, owner, clusterByName));
    if (active.length > 0 && !nameIsTaken)
      yield `${title} is a second registration, and ${active[0]?.name} runs there`;
  } else if (getClusterPolicy(owner) === 'Delete') yield `${title} is still registered`;
  else if (getClusterPolicy(owner) === 'Disable' && active.length > 0)
    yield `${title} still has ${active[0]?.name} enabled`;
}

/** Yields each difference between the expected and the observed state. */
export function* findDivergences(context: SimulationContext, runOracle: RunOracle): Divergences {
  const { history, manager } = context;
  const clusters = listManagerClusters(manager);
  yield* findPolicyDivergences(context);
  yield* findConfigDivergences(context);
  for (const object of history.listLive()) {
    if (isCluster(object)) yield* checkDeclaredCluster(context, runOracle, object, clusters);
    else if (object.kind === 'ManagerTask' && object.cluster && !history.findLive(object.cluster))
      yield* checkReadiness(context, object, false);
  }
  for (const cluster of clusters) yield* checkRegisteredCluster(context, cluster);
}
