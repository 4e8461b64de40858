/** Matches each desired task with its observed task. IDs in status are only hints, never authoritative. */
import type { DesiredCluster, DesiredTask, ObservedTask, OwnerRef, PlanInput } from '../model/index.ts';
import { describeOwner } from '../model/names.ts';
import {
  isInherited,
  isOperatorTask,
  isSameObjectName,
  LABELS,
  OPERATOR_HASH,
  OPERATOR_OWNER,
  parseOwnerLabel,
} from './labels.ts';
import { buildNextAdoptCommand, compareByAge, hasAdoptRequest } from './ownership.ts';

export interface TaskMatching {
  /** By subject ID. */
  readonly matches: ReadonlyMap<string, ObservedTask>;
  /** By subject ID, why it may neither take a task nor create one, or, if it has one, not rename it. */
  readonly conflicts: ReadonlyMap<string, string>;
  /** The tasks in Manager that nothing declares. */
  readonly unmatchedTasks: readonly ObservedTask[];
  /** The IDs of unmatched tasks that a desired task requests but cannot take. */
  readonly contested: ReadonlySet<string>;
}

interface TaskPairs {
  readonly matches: Map<string, ObservedTask>;
  readonly desiredByTask: Map<ObservedTask, DesiredTask>;
}

/** Whether it is one of the tasks that a cluster's own object lists. */
export const isEntry = ({ owner }: { owner: OwnerRef }, { traits }: PlanInput): boolean =>
  traits[owner.kind]?.manyTasks === true;

/** Whether scylla-operator writes the task of `desired`, so that we only monitor it. */
export const isWrittenByOperator = (
  owningCluster: DesiredCluster,
  desired: DesiredTask,
  input: PlanInput,
): boolean => desired.isOperatorManaged ?? (owningCluster.mode === 'observe' && isEntry(desired, input));

/** Whether the task was written for an entry of this object, by us or by operator 1.17. */
export function isEntryOf(owningCluster: DesiredCluster, task: ObservedTask, input: PlanInput): boolean {
  if (!input.traits[owningCluster.owner.kind]?.manyTasks) return false;
  return isInherited(task) || parseOwnerLabel(task.labels)?.uid === owningCluster.owner.uid;
}

/** Whether the task was last written for the object that declares `desired`. */
export const isOwnTask = (desired: DesiredTask, task: ObservedTask, input: PlanInput): boolean =>
  parseOwnerLabel(task.labels)?.uid === desired.owner.uid || (isEntry(desired, input) && isInherited(task));

/** Describes the other owner, if any, of a task that no desired task matches. */
function describeOtherOwner(
  owningCluster: DesiredCluster,
  task: ObservedTask,
  input: PlanInput,
): string | undefined {
  if (isOperatorTask(task)) return 'scylla-operator 1.18 or later';
  const owner = parseOwnerLabel(task.labels);
  if (!owner || input.missing.has(owner.uid)) return undefined;
  return owningCluster.mode === 'manage' && isEntryOf(owningCluster, task, input)
    ? undefined
    : describeOwner(owner);
}

/**
 * Two installations can both observe one of the operator's clusters, and each treats the other's objects as missing. On
 * such a cluster, another installation's task is adopted only on request.
 */
const isOfAnotherInstallation = (
  owningCluster: DesiredCluster,
  task: ObservedTask,
  { instance }: PlanInput,
): boolean => owningCluster.mode === 'observe' && (task.labels[LABELS.instance] ?? instance) !== instance;

/** Applies the strongest matching rule first, so that an owner never loses its task to a match by name. */
function pairTasks(
  owningCluster: DesiredCluster,
  desiredTasks: readonly DesiredTask[],
  tasks: readonly ObservedTask[],
  input: PlanInput,
): TaskPairs {
  const matches = new Map<string, ObservedTask>();
  const desiredByTask = new Map<ObservedTask, DesiredTask>();

  function pairBy(isMatch: (desired: DesiredTask, task: ObservedTask) => boolean): void {
    for (const desired of desiredTasks.filter(({ id }) => !matches.has(id))) {
      const candidates = tasks.filter(
        (task) => !desiredByTask.has(task) && task.type === desired.type && isMatch(desired, task),
      );
      const task =
        candidates.find(({ name }) => name !== '' && name === desired.name) ??
        candidates.find(({ id }) => id === desired.previousId) ??
        candidates.find(({ enabled }) => enabled) ??
        candidates[0];
      if (!task) continue;
      matches.set(desired.id, task);
      desiredByTask.set(task, desired);
    }
  }
  const isUnowned = (task: ObservedTask): boolean =>
    describeOtherOwner(owningCluster, task, input) === undefined;
  const isReclaimable = (task: ObservedTask): boolean =>
    isUnowned(task) && !isOfAnotherInstallation(owningCluster, task, input);

  // An entry's hash covers its name, so it finds a task that was renamed in Manager.
  pairBy((desired, task) =>
    isEntry(desired, input)
      ? isEntryOf(owningCluster, task, input) &&
        task.labels[desired.specHash.label] === desired.specHash.value
      : parseOwnerLabel(task.labels)?.uid === desired.owner.uid,
  );
  pairBy(
    (desired, task) =>
      isEntry(desired, input) && isEntryOf(owningCluster, task, input) && task.name === desired.name,
  );
  pairBy(
    (desired, task) =>
      isEntry(desired, input) && isEntryOf(owningCluster, task, input) && task.id === desired.previousId,
  );
  pairBy((desired, task) => hasAdoptRequest(desired, task) && isUnowned(task));
  const wasOwnedBy = (desired: DesiredTask, task: ObservedTask, name = desired.owner.name): boolean => {
    const previousOwner = parseOwnerLabel(task.labels);
    return previousOwner !== undefined && isSameObjectName(previousOwner, { ...desired.owner, name });
  };
  const isRecreatedOwner = (desired: DesiredTask, task: ObservedTask): boolean =>
    !isEntry(desired, input) && wasOwnedBy(desired, task) && isReclaimable(task);
  // An object that was created again precedes an older one that has been waiting for the task's name.
  pairBy((desired, task) => task.name === desired.name && isRecreatedOwner(desired, task));
  // A task that was ours is reused with its ID. An unmanaged task of that name is adopted only by an entry.
  pairBy((desired, task) => {
    const isManaged =
      LABELS.owner in task.labels ||
      (owningCluster.mode === 'manage' && isEntryOf(owningCluster, task, input));
    return (
      task.name !== '' &&
      task.name === desired.name &&
      isReclaimable(task) &&
      !desired.overlapsWith?.some((name) => wasOwnedBy(desired, task, name)) &&
      (isManaged || isEntry(desired, input))
    );
  });
  pairBy(isRecreatedOwner);
  return { matches, desiredByTask };
}

const hasSameName = (a: DesiredTask, b: DesiredTask | ObservedTask): boolean =>
  a.type === b.type && a.name !== '' && a.name === b.name;

/**
 * `task` has the name or ID that `desired` requests, `matchedTask` is its current match, and `otherOwner` has
 * precedence.
 */
function describeConflict(
  desired: DesiredTask,
  task: ObservedTask | undefined,
  matchedTask: ObservedTask | undefined,
  otherOwner: string | undefined,
): string | undefined {
  if (otherOwner)
    return `${task ? `task ${task.id}` : 'that name'} belongs to ${otherOwner}: rename or remove one of the two`;
  if (!task) return undefined;
  if (matchedTask)
    return `task ${task.id} has that name, so task ${matchedTask.id} keeps its own: rename one of the two`;
  if (task.type !== desired.type) return `task ${task.id} cannot be adopted because it is a ${task.type}`;
  const conflictDescription =
    LABELS.owner in task.labels
      ? `task ${task.id} was adopted by another object, possibly in another installation`
      : 'Manager has an unmanaged task with this name';
  return `${conflictDescription}. To adopt it, run: ${buildNextAdoptCommand(desired, task)}`;
}

function isOperatorTaskFor(desired: DesiredTask, task: ObservedTask): boolean {
  if (task.type !== desired.type) return false;
  if (desired.isOperatorManaged) return task.labels[OPERATOR_OWNER] === desired.owner.uid;
  // The operator refuses a task on which we have put its owner label.
  if (OPERATOR_OWNER in task.labels && !isOperatorTask(task)) return false;
  return task.name === desired.name && (task.name !== '' || OPERATOR_HASH in task.labels);
}

export function matchTasks(
  owningCluster: DesiredCluster,
  tasks: readonly ObservedTask[],
  input: PlanInput,
): TaskMatching {
  const desiredTasks = owningCluster.tasks
    .filter((task) => !isWrittenByOperator(owningCluster, task, input))
    .sort(compareByAge);
  const { matches, desiredByTask } = pairTasks(owningCluster, desiredTasks, tasks, input);
  const ranked = desiredTasks.toSorted((a, b) => Number(matches.has(b.id)) - Number(matches.has(a.id)));

  const conflicts = new Map<string, string>();
  const contested = new Set<string>();
  for (const desired of desiredTasks) {
    const matchedTask = matches.get(desired.id);
    if (matchedTask?.name === desired.name) continue;
    const adoptionTarget = matchedTask ? undefined : tasks.find(({ id }) => id === desired.adopt);
    const task = adoptionTarget ?? tasks.find((item) => hasSameName(desired, item));
    const competingTask = task ? desiredByTask.get(task) : ranked.find((item) => hasSameName(desired, item));
    const otherOwner =
      competingTask && competingTask !== desired
        ? describeOwner(competingTask.owner)
        : task && describeOtherOwner(owningCluster, task, input);
    if (task && !matchedTask) contested.add(task.id);
    const conflict = describeConflict(desired, task, matchedTask, otherOwner);
    if (conflict) conflicts.set(desired.id, conflict);
  }

  // The operator's tasks are paired only to report on their runs. Those that match by UID take precedence.
  const operatorTasks = owningCluster.tasks
    .filter((task) => isWrittenByOperator(owningCluster, task, input))
    .sort((a, b) => Number(isEntry(a, input)) - Number(isEntry(b, input)));
  for (const desired of operatorTasks) {
    const task = tasks.find((item) => !desiredByTask.has(item) && isOperatorTaskFor(desired, item));
    if (!task) continue;
    matches.set(desired.id, task);
    desiredByTask.set(task, desired);
  }
  return { matches, conflicts, contested, unmatchedTasks: tasks.filter((task) => !desiredByTask.has(task)) };
}
