/**
 * What the daemon has concluded about one key, and no object's status can store: the run state of the tasks that
 * scylla-operator writes, and the completed repairs with their scopes. It is an entry of the inventory's ConfigMaps.
 */
import * as z from 'zod/mini';
import type { DesiredState, DesiredTask, ObservedTask } from '../model/index.ts';
import type { DeclaredState, StoredStatus } from '../model/status-input.ts';
import { toWholeSeconds } from '../planner/task-schedule.ts';
import { UNEXPLAINED_FAILURE } from '../status/run-status.ts';
import type { ReconcileStatus } from '../status/types.ts';
import { TABLE_KINDS } from '../tasktypes/repair-deadline.ts';
import { computeDigest } from '../util/digest.ts';
import { parseJson } from '../util/json.ts';
import { graceFields } from './inventory-records.ts';

const repairSchema = z.object({
  began: z.number(),
  ended: z.number(),
  scope: z.object({
    kinds: z.readonly(z.array(z.enum(TABLE_KINDS))),
    keyspaceGlobs: z.readonly(z.array(z.string())),
    uncertainty: z.optional(z.string()),
  }),
});

/** A stored format: every later release must read it. */
const recordSchema = z.object({
  /** By subject ID. */
  tasks: z.record(
    z.string(),
    z.object({
      lastSuccess: z.optional(z.number()),
      overdue: z.optional(z.boolean()),
      failing: z.optional(z.boolean()),
    }),
  ),
  repairs: z.optional(
    z.object({
      /** The UID of the cluster's object. */
      uid: z.string(),
      completed: z.array(repairSchema),
      schema: z.optional(z.object(graceFields)),
    }),
  ),
});
const entrySchema = z.extend(recordSchema, { version: z.literal(1) });

export type HealthRecord = z.infer<typeof recordSchema>;

/** The name derives from `key`, since a cluster's ID changes when Manager loses its database. */
export const getHealthEntryName = (key: string): string => `health.${computeDigest(key)}`;

/** Undefined if `text` is in an unknown format. */
export const parseHealthRecord = (text: string | undefined): HealthRecord | undefined =>
  text === undefined ? undefined : entrySchema.safeParse(parseJson(text)).data;

/** Returns `state` with a `readStoredStatus` in which `record` takes precedence over the objects' status. */
export function withHealthRecord<T extends DeclaredState>(state: T, record: HealthRecord | undefined): T {
  if (!record) return state;
  const readStoredStatus: DeclaredState['readStoredStatus'] = (owner, task): StoredStatus => {
    const stored = state.readStoredStatus(owner, task);
    if (!task) return record.repairs?.uid === owner.uid ? { ...stored, repairs: record.repairs } : stored;
    const runs = record.tasks[task.id];
    if (!runs) return stored;
    const { lastSuccess, overdue = false, failing } = runs;
    return { ...stored, runs: { lastSuccess, overdue, failure: failing ? UNEXPLAINED_FAILURE : undefined } };
  };
  return { ...state, readStoredStatus };
}

/** Returns the tasks whose objects' status belongs to scylla-operator. */
function listOperatorTasks({ desiredClusters, danglingReferences }: DesiredState): DesiredTask[] {
  return [
    ...desiredClusters.flatMap(({ mode, owner, tasks }) =>
      tasks.filter((task) => task.isOperatorManaged ?? (mode === 'observe' && task.owner.uid === owner.uid)),
    ),
    ...(danglingReferences?.tasks.filter(({ isOperatorManaged }) => isOperatorManaged) ?? []),
  ];
}

function buildRepairsRecord({ recovery }: ReconcileStatus): HealthRecord['repairs'] {
  if (!recovery) return undefined;
  const { grace } = recovery.schema;
  return {
    uid: recovery.uid,
    completed: recovery.repairs.completed.filter(({ scope }) => scope.kinds.length > 0),
    schema: grace && { period: grace.period, table: grace.table },
  };
}

/** Returns undefined if there is nothing to store. The repairs of `stored` are kept until the cluster has been read. */
export function buildHealthRecord(
  desired: DesiredState,
  status: ReconcileStatus,
  stored: HealthRecord | undefined,
): HealthRecord | undefined {
  const operatorTaskIds = new Set(listOperatorTasks(desired).map(({ id }) => id));
  const tasks = status.tasks
    .filter(({ id }) => operatorTaskIds.has(id))
    .map(({ id, runs: { lastSuccess, overdue, failure } }) => {
      const failing = failure !== undefined;
      return [id, { lastSuccess, overdue: overdue || undefined, failing: failing || undefined }] as const;
    });
  const repairs = buildRepairsRecord(status) ?? stored?.repairs;
  const hasRepairs =
    status.clusters.some(({ owner }) => owner.uid === repairs?.uid) &&
    (repairs?.schema !== undefined || repairs?.completed.length !== 0);
  if (tasks.length === 0 && !hasRepairs) return undefined;
  return { tasks: Object.fromEntries(tasks), repairs: hasRepairs ? repairs : undefined };
}

/**
 * Whether `record` has no problem, and only successes from before `since` that `observedTasks` still show. Such a
 * record is not created, so that a first start writes nothing for a healthy cluster.
 */
export function isRecordRedundant(
  record: HealthRecord,
  { clusters }: ReconcileStatus,
  observedTasks: readonly ObservedTask[],
  since: number,
): boolean {
  const [tasks, repairs] = [Object.values(record.tasks), record.repairs?.completed ?? []];
  const hasProblem =
    tasks.some(({ overdue, failing }) => overdue ?? failing) ||
    repairs.some(({ scope }) => scope.uncertainty !== undefined) ||
    clusters.some((cluster) => cluster.repairs?.state === 'Missed' || cluster.repairs?.state === 'AtRisk');
  const observedSeconds = new Set(observedTasks.map(({ lastSuccess = 0 }) => toWholeSeconds(lastSuccess)));
  const successTimes = [
    ...tasks.flatMap(({ lastSuccess }) => lastSuccess ?? []),
    ...repairs.map(({ ended }) => ended),
  ];
  return (
    !hasProblem && successTimes.every((time) => time < since && observedSeconds.has(toWholeSeconds(time)))
  );
}
