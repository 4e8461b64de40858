/** Resolves a task name from the command line. */
import { MANAGER_TASKS } from '../kinds/managertask/schema.ts';
import type { TaskRef } from '../managerclient/client.ts';
import type { ObservedTask, Owner } from '../model/index.ts';
import { describeOwner, formatTaskTitle } from '../model/names.ts';
import { getOwnerRef, type SourceObject } from '../observer/desired/source.ts';
import { isObjectName } from '../util/kube-syntax.ts';
import { formatDidYouMean, quote } from '../util/text.ts';
import type { Fleet } from './fleet.ts';
import {
  formatReference,
  matchesReference,
  NameNotFoundError,
  parseObjectReference,
  splitKindPrefix,
} from './object-names.ts';
import {
  buildClusterNotFoundError,
  buildUndeclaredClusterError,
  matchCluster,
  readResolvedCluster,
  requireOwnedCluster,
  type ResolvedCluster,
} from './resolve-cluster.ts';

export interface TaskTarget {
  readonly resolvedCluster: ResolvedCluster;
  readonly task: ObservedTask;
  readonly ref: TaskRef;
  /** Display name, such as `backup "daily" of db/prod`. */
  readonly title: string;
  /** The object that declares it, if one does. */
  readonly declaredBy: Owner | undefined;
}

/** Returns the ManagerTask that `argument` can only refer to, so that no cluster has to be read to find it. */
export function parseManagerTaskName(argument: string): { namespace?: string; name: string } | undefined {
  const { kind, namespace, name } = parseObjectReference(argument);
  const isManagerTask = kind === undefined ? namespace === undefined : kind === MANAGER_TASKS.kind;
  return isManagerTask && isObjectName(name) ? { namespace, name } : undefined;
}

function buildTaskTarget(resolvedCluster: ResolvedCluster, task: ObservedTask): TaskTarget {
  const { id, name } = requireOwnedCluster(resolvedCluster);
  const { owningCluster, matches } = resolvedCluster.plannedState.plan;
  const desiredTasks = [...(owningCluster?.tasks ?? []), ...(owningCluster?.restores ?? [])];
  return {
    resolvedCluster,
    task,
    ref: { clusterId: id, type: task.type, id: task.id },
    title: `${formatTaskTitle(task)} of ${name || id}`,
    declaredBy: desiredTasks.find((item) => matches.get(item.id) === task)?.owner,
  };
}

const formatQualifiedName = ({ type, name, id }: ObservedTask): string => `${type}/${name || id}`;

export function findTask(resolvedCluster: ResolvedCluster, argument: string): TaskTarget {
  const cluster = requireOwnedCluster(resolvedCluster).name || resolvedCluster.object.metadata.name;
  const { tasks } = resolvedCluster.plannedState.input.observed;
  const matchingTasks = tasks.filter((task) =>
    [task.name, formatQualifiedName(task), task.id, `${task.type}/${task.id}`].includes(argument),
  );
  const [first, second] = matchingTasks;
  if (second)
    throw new Error(
      `${quote(argument)} names several tasks of ${cluster}; say ${matchingTasks.map(formatQualifiedName).join(' or ')}`,
    );
  if (first) return buildTaskTarget(resolvedCluster, first);
  const names = tasks.map((task) =>
    argument.includes('/') ? formatQualifiedName(task) : task.name || task.id,
  );
  const hint = formatDidYouMean(argument, names) || `; "status" lists those that it has`;
  throw new NameNotFoundError(`Manager has no task ${quote(argument)} on ${cluster}${hint}`, 'cluster');
}

/** The task that Manager has for the desired task `id`. */
function findDeclaredTask(resolvedCluster: ResolvedCluster, id: string, title: string): TaskTarget {
  const { matches, blockedActions } = resolvedCluster.plannedState.plan;
  const task = matches.get(id);
  if (task) return buildTaskTarget(resolvedCluster, task);
  const explanation = blockedActions.find(({ subject }) => subject.id === id)?.message;
  throw new Error(`${title} is not in Manager${explanation ? `: ${explanation}` : ' yet'}`);
}

/** A task in Manager, or the object that declares one. Manager may not have that object's task yet. */
export type TaskMatch =
  | { readonly target: TaskTarget; readonly object?: undefined }
  | { readonly fleet: Fleet; readonly object: SourceObject; readonly target?: undefined };

/** The objects that declare a task or a restore. */
const listTaskObjects = ({ objectIndex }: Fleet): SourceObject[] =>
  objectIndex.listSelected().filter((object) => objectIndex.getKind(object).role === 'attached');

/** A ManagerTask takes precedence over an object of another kind with the same name. */
function matchTaskObject(fleet: Fleet, defaultNamespace: string, argument: string): SourceObject | undefined {
  const reference = parseObjectReference(argument);
  const objects = listTaskObjects(fleet).filter((object) =>
    matchesReference(object, reference, defaultNamespace),
  );
  const managerTask = objects.find(({ kind }) => kind === MANAGER_TASKS.kind);
  if (managerTask || objects.length < 2) return managerTask ?? objects[0];
  const references = objects.map((object) => formatReference(object, defaultNamespace));
  throw new Error(`${quote(argument)} names several objects; say ${references.join(' or ')}`);
}

/** `status` lists a restore as `restore/NAME` with its object's name, which its tasks in Manager do not have. */
function matchInCluster(resolvedCluster: ResolvedCluster, taskName: string): TaskMatch {
  const { fleet, plannedState } = resolvedCluster;
  const { owningCluster, matches } = plannedState.plan;
  const declared =
    owningCluster?.restores.find(({ owner }) => taskName === `restore/${owner.name}`) ??
    owningCluster?.tasks.find(({ id, type, name }) => taskName === `${type}/${name}` && !matches.has(id));
  const object =
    declared && listTaskObjects(fleet).find(({ metadata }) => metadata.uid === declared.owner.uid);
  if (object) return { fleet, object };
  return {
    target: declared
      ? findDeclaredTask(resolvedCluster, declared.id, declared.title)
      : findTask(resolvedCluster, taskName),
  };
}

/** Each way to split `argument` into CLUSTER and TASK. Both may contain slashes. */
function listClusterTaskSplits(argument: string): { clusterName: string; taskName: string }[] {
  const prefixLength = argument.length - splitKindPrefix(argument).path.length;
  return [...argument.matchAll(/\/(?=.)/g)]
    .filter(({ index }) => index > prefixLength)
    .map(({ index }) => ({ clusterName: argument.slice(0, index), taskName: argument.slice(index + 1) }));
}

function buildTaskNotFoundError(fleet: Fleet, defaultNamespace: string, argument: string): NameNotFoundError {
  const { kind, namespace = defaultNamespace, name } = parseObjectReference(argument);
  const objects = listTaskObjects(fleet).filter(
    (object) => object.metadata.namespace === namespace && object.kind === (kind ?? object.kind),
  );
  const isNamespace = fleet.objectIndex
    .listSelected()
    .some(({ metadata }) => metadata.namespace === namespace);
  const [shortSplit, longSplit] = listClusterTaskSplits(argument);
  const split = isNamespace ? longSplit : shortSplit;
  if (split) return buildClusterNotFoundError(fleet, defaultNamespace, split.clusterName);
  const hint = formatDidYouMean(
    name,
    objects.map(({ metadata }) => metadata.name),
  );
  return new NameNotFoundError(
    `there is no ${kind ?? 'task'} ${quote(name)} in namespace ${namespace}${hint}`,
    isNamespace ? 'namespace' : 'nothing',
  );
}

/** Reads `argument` as CLUSTER/TASK first, and then as an object. A bare name is in `defaultNamespace`. */
export async function matchTask(
  fleet: Fleet,
  defaultNamespace: string,
  argument: string,
  signal: AbortSignal,
): Promise<TaskMatch> {
  let clusterError: NameNotFoundError | undefined;
  for (const { clusterName, taskName } of listClusterTaskSplits(argument)) {
    const cluster = matchCluster(fleet, defaultNamespace, clusterName);
    if (!cluster) continue;
    try {
      if (!cluster.object) throw buildUndeclaredClusterError(clusterName);
      return matchInCluster(await readResolvedCluster(fleet, cluster.object, signal), taskName);
    } catch (error) {
      if (!(error instanceof NameNotFoundError)) throw error;
      clusterError = error;
    }
  }
  const object = matchTaskObject(fleet, defaultNamespace, argument);
  if (object) return { fleet, object };
  throw clusterError ?? buildTaskNotFoundError(fleet, defaultNamespace, argument);
}

/** Reads the cluster of an object that declares a task. Returns undefined if that does not exist. */
async function readParentCluster(
  fleet: Fleet,
  object: SourceObject,
  signal: AbortSignal,
): Promise<ResolvedCluster | undefined> {
  const clusterRef = fleet.objectIndex.getClusterRef(object);
  const cluster = clusterRef && fleet.objectIndex.findByName(clusterRef);
  return cluster && readResolvedCluster(fleet, cluster, signal);
}

/** The task `taskId` of a restore's cluster, if Manager still has it. */
export async function findRestoreStep(
  fleet: Fleet,
  restore: SourceObject,
  taskId: string | undefined,
  signal: AbortSignal,
): Promise<TaskTarget | undefined> {
  const cluster = taskId === undefined ? undefined : await readParentCluster(fleet, restore, signal);
  const task = cluster?.plannedState.input.observed.tasks.find(({ id }) => id === taskId);
  return cluster && task && buildTaskTarget(cluster, task);
}

/** Throws if Manager does not have the task. */
export async function requireTaskTarget(match: TaskMatch, signal: AbortSignal): Promise<TaskTarget> {
  if (match.target) return match.target;
  const { fleet, object } = match;
  const owner = getOwnerRef(object);
  const cluster = await readParentCluster(fleet, object, signal);
  if (!cluster) throw new Error(`${describeOwner(owner)} refers to a cluster that does not exist`);
  return findDeclaredTask(cluster, owner.uid, describeOwner(owner));
}
